"""Data error: the sampling error that estimates have before any privacy noise."""

from typing import Annotated, Any, Final, Self

import numpy as np
from pydantic import PlainValidator, model_validator

from ..core import Floats, Frozen, InputError, find_name, fold, validate
from ..mechanisms.interface import Sampler
from ..tabular import Table
from ..tabular.reading import table_source
from .problem import Problem

SAIPE: Final = "saipe"
# The Bureau's median coefficients of variation for school districts' poor children, by the most
# people in a district, as Steed and others take them from its guidance on SAIPE.
_SAIPE_PEOPLE = (2_500, 5_000, 10_000, 20_000, 65_000)
_SAIPE_CVS = np.array([0.67, 0.42, 0.35, 0.28, 0.23, 0.15])
_PEOPLE_PER_CHILD = 6.1  # in SAIPE 2019
_LARGEST_CV = 2.0


def _number_or_name(value: Any) -> float | str:
    try:
        return str(value) if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return SAIPE if fold(value) == SAIPE else str(value).strip()


class DataError(Frozen):
    """Normal error in each area's estimate, which is then rounded and raised to zero.

    Wherever one is taken, text will do: ``"saipe"``, a coefficient of variation such as ``0.2``, or
    a column of standard errors; after ``COUNT=`` if need be, as in ``"limited_english=0.2"``.

    Attributes:
        cv: The coefficient of variation, which is the standard error over the count: a number, a
            column, or ``"saipe"`` for the Bureau's figures for a district's poor children.
        se: Instead, a column of standard errors.
        of: The count that is estimated; for `Counts`, a group of people. By default it is Title
            I's poor children, and else each cell has an error of its own.
        among: For `Counts`, the group whose number stays as it is. By default, everyone.
        level: For `Counts`, the areas whose errors are independent. By default, the outcomes'.
        columns: For `Counts`, a table of those areas with the column ``cv`` or ``se``.
    """

    cv: Annotated[Any, PlainValidator(_number_or_name)] = None
    se: str | None = None
    of: str | None = None
    among: str | None = None
    level: str | None = None
    columns: Annotated[Any, PlainValidator(table_source)] = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str | int | float | np.number):
            return value
        of, _, text = str(value).rpartition("=")
        size = _number_or_name(text)
        key = "se" if isinstance(size, str) and size != SAIPE else "cv"
        return {key: size} | ({"of": of.strip()} if of else {})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.cv in (None, "")) == (not self.se):
            raise InputError("data error is 'saipe', a coefficient (cv) or a column (se): give one")
        if isinstance(self.cv, float) and not 0 <= self.cv <= _LARGEST_CV:
            raise InputError(
                f"a coefficient of variation is a fraction, such as 0.2 for 20%, not {self.cv:g}"
            )
        return self

    @property
    def column(self) -> str | None:
        """The user's column that gives the size of the errors, if one does."""
        return self.se or (self.cv if isinstance(self.cv, str) and self.cv != SAIPE else None)

    def standard_errors(self, counts: Floats, people: Floats | None, table: Table | None) -> Floats:
        """Those of some areas' counts. ``table`` has a row for each area, with the `column`."""
        if self.cv == SAIPE:
            assert people is not None
            return np.asarray(_SAIPE_CVS[np.searchsorted(_SAIPE_PEOPLE, people)] * counts)
        if not self.column:
            return np.asarray(self.cv * counts)
        assert table is not None
        if not table.find(self.column):
            raise InputError(
                f"data error is 'saipe', a number or a column, and {table.source} has no column "
                f"{self.column!r}"
            )
        values = table.numbers(self.column, missing=True)
        table.refuse(np.isnan(values) & (counts > 0), self.column, "is blank, but its count is not")
        table.refuse(values < 0, self.column, "is negative")
        if not self.se:
            table.refuse(values > _LARGEST_CV, self.column, "is no fraction, such as 0.2 for 20%")
        return np.nan_to_num(values if self.se else values * counts)

    def words(self, counts: str) -> str:
        """A sentence about this error in some counts."""
        if self.cv == SAIPE:
            size = "SAIPE's coefficients of variation, from 15% to 67% by the area's population"
        elif self.column:
            what = "standard errors" if self.se else "coefficients of variation"
            size = f"the {what} in the column {self.column!r}"
        else:
            size = f"a coefficient of variation of {100 * self.cv:g}%"
        return f"Data error is normal and independent in {counts}, with {size}."


DataErrorLike = DataError | str | float | dict[str, Any]
"""A `DataError`, its keys, or the text or number that stands for one."""


def as_data_error(given: DataErrorLike) -> DataError:
    """The `DataError` that something stands for."""
    keys: Any = given
    return validate(keys, DataError, "data_error")


def estimated(counts: Floats, errors: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """Estimates of some counts with these standard errors, one replicate a row."""
    values = rng.standard_normal((rows, len(counts)))
    values *= errors
    values += counts
    return np.rint(np.maximum(values, 0, out=values), out=values)


def cell_estimates(error: DataError, problem: Problem) -> tuple[Sampler, str]:
    """Draws a problem's cells with data error in them; and a sentence that describes it.

    The counts inside the estimated one move in proportion, and the one around it stays as it is.
    """
    for key in ("among", "level", "columns"):
        if getattr(error, key) is not None:
            raise InputError(
                f"data error's {key} is for a study of counts: a rule's table has its own rows"
            )
    cells, name = problem.cells, error.of or problem.estimated
    if not name and (error.column or error.cv == SAIPE) and len(cells.names) == 1:
        name = cells.names[0]
    if not name:
        if error.column or error.cv == SAIPE:
            example = f"{(*cells.names, 'COUNT')[0]}={error.column or SAIPE}"
            raise InputError(f"say which count has the data error, as in {example}")
        errors = error.standard_errors(cells.counts, None, None)
        return lambda n, rng: estimated(cells.counts, errors, n, rng), error.words("each cell")
    kind = cells.names.index(name := find_name("count", name, cells.names))
    kinds = range(kind + 1) if cells.nested else [kind]
    edges = np.searchsorted(cells.kinds, np.arange(kind + 3))
    own, after = slice(edges[kinds[0]], edges[kind + 1]), slice(*edges[kind + 1 :])
    sums = np.cumsum(cells.counts[own].reshape(len(kinds), -1), axis=0)
    true, (people, caveat) = sums[-1], _people(error, problem)
    table = None if problem.inputs is None else Table(problem.inputs.reset_index(drop=True))
    if (error.column and (table is None or len(table) != len(true))) or (
        people is not None and len(people) != len(true)
    ):
        raise InputError("this rule takes data error only as one coefficient of variation")
    errors = error.standard_errors(true, people, table)

    def draw(replicates: int, rng: np.random.Generator) -> Floats:
        values = estimated(true, errors, replicates, rng)
        drawn = np.tile(cells.counts, (replicates, 1))
        if cells.nested and kind + 1 < len(cells.names):
            drawn[:, after] = np.maximum(cells.counts[after] + true - values, 0)
        if len(kinds) > 1:
            inner = np.rint(values[:, None] * (sums[:-1] / np.maximum(true, 1)))
            values = np.diff(inner, axis=1, prepend=0, append=values[:, None])
        drawn[:, own] = values.reshape(replicates, -1)
        return drawn

    return draw, error.words(f"each row's count {name!r}") + caveat


def _people(error: DataError, problem: Problem) -> tuple[Floats | None, str]:
    """Each assignee's population if the error depends on it, and what was assumed for that."""
    if error.cv != SAIPE:
        return None, ""
    table, people = problem.assignees, problem.people
    if people is None and "population" in table:
        people = table["population"].to_numpy(float, na_value=0)
    if people is not None and not np.isnan(people).any():
        return people, ""
    if "children" not in table:
        raise InputError("SAIPE's data error needs each district's population, or its children")
    guess = _PEOPLE_PER_CHILD * table["children"].to_numpy(float, na_value=0)
    caveat = f" Where the table has no population, it is {_PEOPLE_PER_CHILD} people for each child."
    return (guess if people is None else np.where(np.isnan(people), guess, people)), caveat

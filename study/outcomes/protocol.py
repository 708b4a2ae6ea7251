"""What every outcome is: a way from counts to labelled figures.

An `Outcome` holds the settings. Made ready on true counts it is an `Evaluator`, which gives the
figures of any protected version of them. An `Accumulator` adds up their errors over replicates.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import PlainValidator, model_validator

from ...core import Floats, Frozen, InputError, Ints, Membership, Names
from ...core.statistics import Moments
from ...geography import Crosswalk
from ...geography.kinds import SPINE
from ...mechanisms import Mechanism
from ...mechanisms.interface import Sampler
from ...tabular.reading import table_source
from ...topdown import Counts
from ...topdown.accuracy import Errors as Errors
from ...topdown.areas import made_of_blocks

Protected = Counts | Floats
"""What one run gives an evaluator: counts, or the figures that its own `sampler` drew."""

NO_LEVEL = "figure"
"""Stands for the level of figures that do not say which areas they are of."""


MAX_QUANTILES = 100


def _classes(value: Any, is_named: bool = False) -> Any:
    if isinstance(value, Mapping) and not is_named:
        return {str(name): _classes(rule, True) for name, rule in value.items()}
    if value is None or (isinstance(value, int) and 2 <= value <= MAX_QUANTILES):
        return value
    cuts = np.asarray(value if isinstance(value, list | tuple | np.ndarray | range) else [])
    is_numbers = (
        cuts.ndim == 1 and cuts.size and cuts.dtype.kind in "iuf" and np.isfinite(cuts).all()
    )
    if not is_numbers or any(a >= b for a, b in pairwise(cuts)):
        raise InputError(
            f"expected a number of classes from 2 to {MAX_QUANTILES}, or a list of the rising cut "
            f"points at which they begin, not {value!r:.60}"
        )
    return tuple(cuts.tolist())


TableSource = Annotated[Any, PlainValidator(table_source)]
OptionalTable = Annotated[Any, PlainValidator(lambda v: v if v is None else table_source(v))]


class Outcome(Frozen, ABC):
    """Something to measure on counts, as studies, budgets and intervals take it.

    For one of your own, a function or a `Statistic` is usually enough.

    Attributes:
        name: what the results call it.
        truth: which of a study's truths it is measured on, if not the first.
        against: what a study splits its errors by: ``size``, ``people``, ``diversity``, ``rural``,
            ``metro``, ``group_quarters``, ``turnout``, a share such as ``hispanic/total``, a kind
            of area, one of your ``columns``, or a formula such as ``dem_share=dem/dem+rep``.
        columns: a table of your own, or its file, with a GEOID in each row.
        classes: how numbers are put in classes: so many of equal count, or the cut points at
            which they begin; or either of those for each name in ``against``. By default, five.
    """

    name: str = ""
    truth: str = ""
    against: Names = ()
    columns: OptionalTable = None
    classes: Annotated[Any, PlainValidator(lambda value: _classes(value))] = None

    kind: ClassVar[str] = "own"  # the key of a study that holds it, and its part of the report
    tables: ClassVar[tuple[str, str]] = ("own_errors", "own_figures")  # summary, then details
    measure_column: ClassVar[str] = "measure"  # the details' name for a row's measure
    measure_keys: ClassVar[tuple[str, ...]] = ()  # the settings that only choose the measures

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, keys: Any) -> Any:
        given = keys.values() if isinstance(keys, Mapping) else ()
        listed = (value if isinstance(value, list | tuple) else [value] for value in given)
        if any(isinstance(one, Crosswalk) for several in listed for one in several):
            raise InputError(
                'an outcome takes areas by name: use truth.with_areas("ward", crosswalk) as the '
                'truth, and "ward" as the level'
            )
        return keys

    @property
    def title(self) -> str:
        """The name, or else one made from the settings."""
        return self.name or type(self).__name__

    def finest_level(self, truth: Counts) -> str:
        """The level at which a run can stop."""
        return truth.levels[-1]

    @abstractmethod
    def gauge(self, truth: Counts) -> "Evaluator":
        """This outcome made ready on true counts, to evaluate privatized versions of them."""

    def for_areas(self, level: str) -> Self:
        """This outcome in the areas that a target names, if it names none of its own."""
        return self

    def with_map(self, file: Path) -> Self:
        """This outcome with the truth's map, if it needs one and names none of its own."""
        return self

    def cell_by_cell(self, counts: Counts) -> "Outcome":
        """This outcome with a figure for everything that it would otherwise only summarise."""
        return self


class Evaluation(NamedTuple):
    """All that a study keeps of one run: each figure, and a summary of their errors.

    ``errors`` are those of `Evaluator.compared`, if the figures do not tell them.
    """

    values: Floats
    summary: Floats
    errors: tuple[Errors, ...] = ()


class Compared(NamedTuple):
    """The true figures of one measure in the areas of one level."""

    measure: str
    level: str
    areas: "pd.Index[str]"
    true: Floats


class Evaluator(ABC):
    """An outcome made ready on true counts. A subclass gives ``rows`` and `compute`.

    Attributes:
        rows: one for each figure, with its ``measure``, its ``area``, and whatever describes that.
        level: the level or kind of those areas.
        notes: what the outcome assumed.
        has_percents: whether an error means something as a percentage of the true figure.
    """

    rows: pd.DataFrame
    level: str = NO_LEVEL
    notes: tuple[str, ...] = ()
    has_percents: bool = True
    statistics: tuple[str, ...] = ("figures", "mae", "bias", "max", "mape")

    def __init__(self, truth: Counts) -> None:
        self.truth = truth

    @abstractmethod
    def compute(self, counts: Counts) -> Floats:
        """`values`, for counts that are known to fit."""

    @cached_property
    def true(self) -> Floats:
        """Each row's value on the true counts."""
        return self.values(self.truth)

    def values(self, counts: Protected) -> Floats:
        """Each row's value on counts with the truth's leaves and cells; NaN if it has none."""
        if not isinstance(counts, Counts):
            return counts
        same_leaves = np.array_equal(counts.spine.leaves, self.truth.spine.leaves)
        if not same_leaves or counts.schema != self.truth.schema:
            raise InputError(
                f"this gauge was made for the units and cells of {self.truth}, not of {counts}: "
                "make it from the simulation's own truth"
            )
        if counts.provenance.attached != self.truth.provenance.attached:  # which may be a level
            counts = replace(counts, areas=self.truth.areas).with_provenance(
                attached=self.truth.provenance.attached, public=self.truth.provenance.public
            )
        return self.compute(counts)

    def errors(self, private: Protected) -> Iterator[tuple[str, str, Errors]]:
        """Each measure, its level, and its errors in the areas where it is defined."""
        values = self.values(private)
        for measure, rows in self._measures.items():
            yield str(measure), self.level, known_errors(self.true[rows], values[rows])

    def compared(self) -> Iterator[Compared]:
        """The figures whose errors a study can split, by measure and level."""
        for (measure, level), rows in self._compared.items():
            areas = pd.Index(self.rows["area"].iloc[rows], dtype="str")
            yield Compared(str(measure), str(level), areas, self.true[rows])

    def own_areas(self, level: str, truth: Counts) -> Membership | None:
        """The areas of a level that only this outcome knows. Ones of no leaves have only names."""
        return None

    def compared_errors(self, evaluation: Evaluation) -> Iterator[Errors]:
        """One run's errors in each of those. They are NaN where a figure is undefined."""
        signed = evaluation.values - self.true
        every = Errors(signed, np.abs(signed), self.true)
        return map(every.of, self._compared.values())

    def limits(self) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        """The least and most that each figure can be, and whether it is a whole number."""
        return -np.inf, np.inf, False

    def bases(self) -> ArrayLike:
        """What each true figure is multiplied by to give a count of people, or else NaN."""
        return np.nan

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.true)

    def cell_classes(self) -> Ints:
        """A number for each schema cell, shared by the cells that no figure tells apart."""
        return np.arange(self.truth.schema.size)

    def sampler(self, mechanism: Mechanism) -> Sampler | None:
        """Draws the figures from a mechanism's noisy counts, if it can take those as they are."""
        return None

    def evaluate(self, private: Protected) -> Evaluation:
        """One run's figures, and the ``statistics`` of their errors in each measure."""
        values = self.values(private)
        errors = (known_errors(self.true[rows], values[rows]) for rows in self._measures.values())
        return Evaluation(values, np.array([error_statistics(some) for some in errors]))

    def accumulator(self) -> "Accumulator":
        """Empty running sums for what `evaluate` gives."""
        return ErrorAccumulator(self)

    @cached_property
    def keys(self) -> pd.DataFrame:
        """A row that labels each row of a run's summary."""
        return pd.DataFrame({"measure": list(self._measures)})

    def describe(self, areas: Membership) -> pd.DataFrame:
        """A row an area: its code and people, and its name, type and coordinates if known."""
        table = pd.DataFrame({"area": areas.geoids, "people": areas.sums(self.truth.people())})
        if areas.names is not None and areas.name not in SPINE:
            table.insert(1, "name", areas.names)
        if self.truth.areas is None or areas.shares is not None:
            return table
        known = self.truth.areas
        for part in ("title", "type"):
            if f"{areas.name}_{part}" in known:
                table[part] = known[f"{areas.name}_{part}"].groupby(areas.of_leaf).first()
        if {"lat", "lon"} <= set(known):
            table[["lat", "lon"]] = known[["lat", "lon"]].groupby(areas.of_leaf).mean()
        return table

    @cached_property
    def _measures(self) -> dict[Any, Any]:
        return dict(self.rows.groupby("measure", sort=False).indices)

    @cached_property
    def _compared(self) -> dict[Any, Any]:
        rows = self.rows if "level" in self.rows else self.rows.assign(level=self.level)
        parts = rows.groupby(["measure", "level"], sort=False).indices
        return dict(sorted(parts.items(), key=lambda part: part[1][0]))


class Accumulator(Protocol):
    """Running sums over replicates, which take the same memory for any number of them.

    ``summary`` and ``details`` give the outcome's two tables. ``state`` is what a checkpoint keeps.
    """

    def add(self, evaluation: Evaluation) -> None: ...

    def state(self) -> dict[str, NDArray[Any]]: ...

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None: ...

    def summary(self) -> pd.DataFrame: ...

    def details(self) -> pd.DataFrame: ...


class ErrorAccumulator:
    """Each figure's errors, and the mean of the runs' summaries."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._first = np.full(len(evaluator.true), np.nan)
        self._by_row = Moments(len(self._first))
        self._summary = Moments(len(evaluator.keys), len(evaluator.statistics))

    def add(self, evaluation: Evaluation) -> None:
        if not self._summary.sums[0].any():
            self._first[:] = evaluation.values
        self._by_row.add(evaluation.values - self._evaluator.true)
        self._summary.add(evaluation.summary)

    def state(self) -> dict[str, NDArray[Any]]:
        return {"first": self._first, "rows": self._by_row.sums, "summary": self._summary.sums}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        for name, sums in self.state().items():
            sums[...] = state[name]

    def summary(self) -> pd.DataFrame:
        """Each statistic's mean over replicates, with standard errors for ``mae`` and ``bias``."""
        figures, columns = self._summary.figures(), {}
        for k, name in enumerate(self._evaluator.statistics):
            columns[name] = figures["mean"][:, k]
            if name in ("mae", "bias"):
                columns[f"{name}_se"] = figures["se"][:, k]
        if not self._evaluator.has_percents:
            columns["mape"] = np.full(len(figures["n"]), np.nan)
        return self._evaluator.keys.assign(**columns)[figures["n"][:, 0] > 0]

    def details(self) -> pd.DataFrame:
        """Each row's true value, its value in the first replicate, and its errors over them all."""
        figures, true = self._by_row.figures(), self._evaluator.true
        has_percent = (true > 0) & self._evaluator.has_percents
        return self._evaluator.rows.drop(columns=["lat", "lon"], errors="ignore").assign(
            true=true,
            first=self._first,
            bias=figures["mean"],
            bias_se=figures["se"],
            mae=figures["size"],
            rmse=figures["rms"],
            replicates=figures["n"].astype(np.int64),
            mape=100 * figures["size"] / np.where(has_percent, true, np.nan),
        )


def classes_of(groups: NDArray[Any]) -> Ints:
    """`Evaluator.cell_classes` for figures of these groups x cells."""
    return np.unique(groups, axis=1, return_inverse=True)[1].ravel()


def known_errors(true: Floats, private: Floats) -> Errors:
    """The errors of the figures that are defined on both sides."""
    signed = private - true
    return Errors(signed, np.abs(signed), true).of(~np.isnan(signed))


def error_statistics(errors: Errors) -> list[float]:
    """The number of some errors, their mean size, their mean, their largest size and their MAPE."""
    if not len(size := errors.absolute):
        return [np.nan] * 5
    return [len(size), size.mean(), errors.signed.mean(), size.max(), errors.mape]


def level_needed(counts: Counts, *names: str) -> str:
    """The level that a run must reach for these areas. Places and the like always need leaves."""
    kinds = [counts.membership(name) for name in names]
    others = {areas.name for areas in kinds} - set(counts.levels)
    if any(made_of_blocks(name) or name in counts.provenance.attached for name in others):
        return counts.levels[-1]
    return max((areas.made_of for areas in kinds), key=counts.spine.depth)

"""What every rule does with its input: tabulate counts, and check a table of assignees."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import (
    CountsLike,
    Flags,
    Floats,
    InputError,
    Ints,
    Membership,
    Routine,
    fold,
    unknown_name,
)
from ..geography import Crosswalk
from ..geography.identifiers import identify
from ..geography.kinds import KINDS, SPINE
from ..geography.states import State, match_state
from ..tabular import Source, Table, is_total, read_table
from ..tabular.table import POPULATION_COLUMNS, TOTAL_COLUMNS
from .problem import Tabulation

POPULATION = (*POPULATION_COLUMNS, "P1_001N", *TOTAL_COLUMNS)

AreaKind = str | Crosswalk | None
"""The name of a level or of a kind of area, such as ``"place"``, or a `geography.Crosswalk`."""


class AreaTable(Table):
    """A table made of counts. Its first column has the areas' codes, which need not be GEOIDs."""


def tabulated(
    source: Source | CountsLike,
    level: Any,  # An `AreaKind`; `CountsLike` cannot name a crosswalk, which is a layer above it.
    tabulate: Callable[[CountsLike, Membership], pd.DataFrame],
    *usual: str,
) -> tuple[Source, Tabulation | None]:
    """A rule's table: the one given, or else that of the counts, with how it was made.

    With no ``level``, counts are tabulated by the first ``usual`` one that they have, or by leaf.
    """
    if not isinstance(source, CountsLike):
        if level is not None:
            raise InputError("level is for counts, as topdown.read gives; a table has its own rows")
        return source, None
    if level is None:
        known = [name for name in usual if name in (*source.levels, *source.area_kinds)]
        areas = next(filter(len, map(source.membership, [*known, source.levels[-1]])))
    elif not len(areas := source.membership(level)):
        raise InputError(f"nobody in these counts is in any {areas.name}")
    level, table = level or areas.name, tabulate(source, areas.unsplit())
    words = KINDS[areas.name].words if areas.name in KINDS else areas.name.replace("_", " ")
    by_level = Routine(f"Counts are tabulated by {words}.")
    notes = (*source.assumptions, *areas.caveats, by_level)

    def recount(counts: CountsLike) -> pd.DataFrame:
        return tabulate(counts, counts.membership(level))

    made = Tabulation(areas.name, table, recount, notes, areas.name, area_names(areas))
    return AreaTable(table, f"the counts by {areas.name}"), made


def area_names(areas: Membership) -> "pd.Series[str] | None":
    """The names of areas off the spine by their codes, if they are known."""
    unnamed = areas.names is None or areas.name in SPINE
    return None if unnamed else pd.Series(areas.names, areas.geoids)


def area_sums(areas: Membership, **by_leaf: Ints) -> pd.DataFrame:
    """A row an area, with its ``geoid`` and the sum of each of these counts."""
    sums = {name: areas.sums(values) for name, values in by_leaf.items()}
    return pd.DataFrame({"geoid": areas.geoids, **sums})


def population_table(counts: CountsLike, areas: Membership) -> pd.DataFrame:
    """Each area's population and, if the counts have them, its housing units."""
    table, housing = area_sums(areas, population=counts.people()), counts.housing_units
    return table if housing is None else table.assign(housing_units=areas.sums(housing))


def require_labels(counts: CountsLike, rule: str, survey: str = "", **labels: str | None) -> None:
    """Refuse counts that lack one of a rule's attributes, or any label that it needs there.

    ``survey`` is the file that has them, if no census does.
    """
    try:
        for attribute, label in labels.items():
            if label not in (*counts.labels(attribute), None):
                raise unknown_name("label", label, counts.labels(attribute), attribute)
    except InputError as error:
        remedy = f". No census has those: give {survey}, with a mechanism's noise (--epsilon)"
        raise InputError(
            f"{rule} needs counts by {', '.join(map(repr, labels))}: {error}{remedy * bool(survey)}"
        ) from None


def identified(source: Source, column: str | None, *expect: str) -> tuple[Table, pd.DataFrame]:
    """The table without any rows of totals, and the one column that identifies its assignees.

    That is the column named, or else the GEOID, or else ``name`` or the first column.
    """
    table = read_rows(source, *expect)
    if isinstance(table, AreaTable):
        return table, table.frame.iloc[:, :1]
    units = identify(table, column)
    if units is None or not (units.certain or len(units.names) == len(units.table)):
        units = identify(table, table.find("name") or str(table.frame.columns[0]))
    assert units is not None
    labels = units.names.take(units.codes).to_frame(index=False)
    refuse_repeats(units.table, labels, units.columns[-1])
    return units.table, labels


def read_rows(source: Source, *expect: str) -> Table:
    """A table with some of the columns expected. A header with nothing under it is refused."""
    table = read_table(source, expect=expect)
    if not len(table):
        raise InputError(f"{table.source}: there are no rows to assign to")
    return table


def refuse_repeats(table: Table, keys: pd.DataFrame, column: str | None) -> None:
    """Refuse two rows for the same assignee."""
    repeated = keys.duplicated().to_numpy()
    if repeated.any():
        row = int(repeated.argmax())
        first = int((keys == keys.iloc[row]).all(axis=1).argmax())
        name = " ".join(str(key) for key in keys.iloc[row] if key != "")
        raise table.error(row, column, f"{name} is repeated from {table.place(first)}")


def refuse_unnested(table: Table, counts: Mapping[str, Floats]) -> None:
    """Refuse a row in which a count is above the next one, which includes it."""
    for (inner, small), (outer, large) in pairwise(counts.items()):
        table.refuse(small > large, inner, f"is more than the row's {outer!r}, which includes it")


def read_counts(table: Table, column: str) -> Floats:
    """A column of counts, with NaN where one is suppressed."""
    return np.asarray(table.counts(column, missing=True), dtype=float)


def any_suppressed(counts: Mapping[str, Floats]) -> Flags:
    """The rows in which one of these counts is suppressed."""
    return np.asarray(np.isnan(list(counts.values())).any(axis=0))


def population_column(table: Table, name: str | None) -> str:
    """The column named, or else the one that has a usual name for the total population."""
    usual = table.find("apportionment population", "pop_total", *POPULATION)
    return table.column(
        name or usual or column_starting(table, "population", "apportionment pop", "resident pop")
    )


def column_starting(table: Table, *names: str) -> str:
    """The column with one of these names, or else the only one whose long heading begins so."""
    if exact := table.find(*names):
        return exact
    for name in names:
        longer = [str(c) for c in table.frame.columns if fold(c).startswith(fold(name))]
        if len(longer) == 1:
            return longer[0]
    return table.column(*names)


def read_states(table: Table, column: str) -> list[State]:
    """A column of states, by name, postal abbreviation or FIPS code."""
    positions, spellings = table.distinct(column)
    found = [match_state(spelling.removesuffix(".0")) for spelling in spellings.to_pylist()]
    table.refuse(
        np.array([state is None for state in found], bool)[positions], column, "is not a state"
    )
    return [state for position in positions if (state := found[position])]


def state_codes(table: Table, column: str) -> "pd.Series[str]":
    """As `read_states`, but each state's FIPS code."""
    positions, _ = table.distinct(column)
    firsts = np.unique(positions, return_index=True)[1]
    codes = pd.Index([state.fips for state in read_states(table.select(firsts), column)])
    return pd.Series(codes.take(positions))


def folded(labels: "pd.Series[str]") -> "pd.Series[str]":
    """Labels without their letter case and spacing."""
    codes, distinct = pd.factorize(labels)
    return pd.Series(distinct.map(fold).astype(str).take(codes), labels.index)


def is_nation(labels: "pd.Series[str]") -> "pd.Series[bool]":
    """Which labels are those of a row for the whole country."""
    pattern = r"(?i)(grand )?total\b.*|total\d|u\.? ?s\.?a?( total)?|united states.*|nation(al)?"
    return labels.str.fullmatch(pattern) | labels.isin([*filter(is_total, labels.unique())])


def as_integers(counts: ArrayLike) -> "pd.Series[int]":
    """Counts for a table of results: integers, and missing where they are suppressed."""
    return pd.Series(np.asarray(counts, dtype=float)).astype("Int64")


def with_counts(labels: pd.DataFrame, counts: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """The assignees' labels, and beside them their true counts."""
    return labels.assign(**{name: as_integers(values) for name, values in counts.items()})

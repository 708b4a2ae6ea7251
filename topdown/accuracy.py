"""How far privatized counts are from the truth, by level, query and size of area."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from ..core import Flags, Floats, InputError, Ints, Membership, Routine, as_names
from ..core.statistics import BUREAU, SIZES, Sizes, as_sizes, size_edges
from ..core.statistics import size_classes as size_classes
from ..geography import Crosswalk
from ..tabular import Source
from .alignment import align
from .areas import coverage
from .comparability import quarters_on_one_side, require_same_imputations
from .counts import AreaKind, Counts, as_counts
from .groups import parse_queries
from .metrics import MEASURES, Layout, measures, racial_groups
from .schema import Schema

COLUMNS = ("level", "query", "size", "units", "mae", "bias", "rmse", "p95", "max", "mape")
_CENSUS_CROSSES = ("hispanic*cenrace", "votingage*hispanic*cenrace")


class Errors(NamedTuple):
    """Each area's error and true figure. A query of several cells has those of its cells added."""

    signed: Floats
    absolute: Floats
    true: Floats

    @property
    def mape(self) -> float:
        """The mean absolute percent error of the areas whose true figure is above zero."""
        above = self.true > 0
        if not (count := np.count_nonzero(above)):
            return np.nan
        ratios = np.divide(self.absolute, self.true, out=np.zeros(len(above)), where=above)
        return float(100 * ratios.sum() / count)

    def of(self, areas: Ints | Flags | slice) -> Self:
        """The errors of some of the areas."""
        return type(self)(*(figures[areas] for figures in self))


@dataclass(frozen=True, eq=False)
class UnitErrors:
    """The units of one level: their errors by cell, true totals, and whether each counts.

    ``adders`` take cells to those of each query, and ``parts`` has the true figures of the queries
    that leave some people out.
    """

    error: csr_array
    people: NDArray[Any]
    live: Flags
    adders: Mapping[str, csr_array]
    parts: Mapping[str, NDArray[Any]]

    @classmethod
    def leaves(cls, truth: Counts, private: Counts, adders: Mapping[str, csr_array]) -> Self:
        """The leaves of two sets of counts that ``align`` has lined up."""
        people = _row_sums(truth.histogram)
        live = (people > 0) | (np.diff(private.histogram.indptr) > 0)
        for units in (truth.units, private.units):
            if units is not None:
                live |= units.any(axis=1)
        if not live.any():
            raise InputError("neither the true nor the privatized counts hold anyone")
        parts = {
            query: truth.histogram @ np.diff(adder.indptr)
            for query, adder in adders.items()
            if adder.nnz < adder.shape[0]
        }
        return cls(private.histogram - truth.histogram, people, live, adders, parts)

    def summed(self, owner: Ints) -> Self:
        """The larger units to which these belong. An owner of -1 leaves a unit out."""
        return self._weighted(indicator(owner).T.tocsr())

    def in_areas(self, areas: Membership) -> Self:
        """The areas that hold these leaves, with the same shares of a split leaf on both sides."""
        holders = self.summed(areas.holders)
        return holders if areas.shares is None else holders._weighted(areas.shares.T.tocsr())

    def in_query(self, query: str) -> Errors:
        """Each unit's errors in a query."""
        error = self.error @ self.adders[query]
        signed = _row_sums(error)
        # Gains alone fit in 32 bits, as gains plus losses need not.
        np.maximum(error.data, 0, out=error.data)
        absolute = 2.0 * _row_sums(error) - signed
        return Errors(signed.astype(float), absolute, self.parts.get(query, self.people))

    def _weighted(self, weights: csr_array) -> Self:
        parts = {query: weights @ true for query, true in self.parts.items()}
        error, people, live = weights @ self.error, weights @ self.people, weights @ self.live > 0
        return type(self)(error, people, live, self.adders, parts)


def compare(
    truth: Counts | Source,
    private: Counts | None = None,
    *,
    levels: AreaKind | Sequence[AreaKind] | None = None,
    queries: str | Sequence[str] | None = None,
    sizes: Sizes = SIZES,
) -> pd.DataFrame:
    """The error of privatized counts: one row for each level, query and size of area.

    A unit's error is the sum, over the query's cells, of |privatized - true|. A unit counts if it
    has people on either side or has housing units; one that a side does not list is zero there.
    The two are compared on the attributes, levels and territory that they share, and
    ``attrs["notes"]`` of the result says what was left out.

    Args:
        truth: the true counts; or alone, a file with both sides, as `read_pair` takes it.
        levels: levels of the spine, or columns of ``areas`` such as ``"place"``. By default, all
            from the smallest unit that holds everyone.
        queries: such as ``"total"``, ``"hispanic*cenrace"``, ``"detailed"``, or one group such as
            ``"nh_black"``. By default the total, each attribute, the usual crosses and detailed,
            less any whose privatized figures were drawn at random in reading them.
        sizes: the true totals at which a new size class begins; or ``"bureau"`` for the areas,
            size classes and percent errors of the Bureau's Detailed Summary Metrics.

    Returns:
        ``level``, ``query``, ``size`` (``"all"``, ``"1 or more"``, ``"0"``, ``"1 to 9"`` and so
        on, leaving out classes with no unit), the number of ``units``, then the mean (``mae``),
        root mean square (``rmse``), 95th percentile (``p95``) and ``max`` of their errors.
        ``bias`` is the mean of privatized minus true, with the query's cells added. ``mape`` is the
        mean of each unit's error as a percentage of its true figure, where that is above zero.

        With ``sizes="bureau"``, every unit counts and has a percent error, which is 0 or 200 if
        its true figure is zero. ``malpe`` is their mean with its sign, and ``cv`` is ``rmse`` as a
        percentage of the mean true figure. ``from_2_to_5``, ``over_5`` and ``over_10`` count the
        units by percent error, and ``over_200`` those that are off by over 200 people.
    """
    asked, sizes = as_names(queries), as_sizes(sizes)
    if queries is not None and not asked:
        raise InputError("name at least one query")
    given = _both_sides(truth, private)
    if isinstance(levels, Crosswalk) and levels.name == given[1].levels[-1]:
        # The privatized counts were added up to these areas already, as by a run to that level.
        given = given[0].at(levels.name if levels.name in given[0].levels else levels), given[1]
        levels = levels.name
    truth, private, notes = align(*given, totals_only=asked == ["total"])
    truth = truth.with_provenance(sealed=given[1].provenance.sealed)
    if not asked:
        asked, remarks = _comparable(truth, private, given[1])
        notes += remarks
    elif drawn := _drawn(given, truth.schema, asked):
        notes += (f"The errors in {', '.join(drawn)} rest on detail that was drawn at random.",)
    require_same_imputations(truth, private, asked)
    notes += coverage(truth.spine)
    adders = {name: indicator(q.group) for name, q in parse_queries(truth.schema, asked).items()}
    wanted = _memberships(truth, levels)
    table = error_table(truth, private, wanted, adders, sizes)
    empty = () if sizes == BUREAU else _empty(table, wanted)
    notes = (*given[0].provenance.earlier_noise, *empty, *notes, *table.attrs["notes"])
    if truth.provenance.is_protected and not private.provenance.is_protected:
        notes += ("The counts given as true are privatized: is the order right?",)
    table.attrs["notes"] = list(notes)
    return table


def _empty(table: pd.DataFrame, wanted: Mapping[str, Membership]) -> Iterator[str]:
    """A note on the areas that the table's means leave out, if there are any."""
    counted = table[table["size"] == "all"].groupby("level", sort=False)["units"].first()
    sizes = ((level, len(wanted[str(level)]), units) for level, units in counted.items())
    if parts := [f"{n - units:,} of {n:,} by {level}" for level, n, units in sizes if units < n]:
        yield Routine(f"Areas that are empty on both sides are left out: {', '.join(parts)}.")


def error_table(
    truth: Counts,
    private: Counts,
    wanted: Mapping[str, Membership],
    adders: Mapping[str, csr_array],
    sizes: Sizes = SIZES,
) -> pd.DataFrame:
    """The table of `compare` for counts that are lined up, in these areas and queries."""
    levels = _units(truth, UnitErrors.leaves(truth, private, adders), wanted)
    notes: tuple[str, ...] = ()
    if isinstance(sizes, str):
        layouts = {level: Layout.of(truth, areas) for level, areas in wanted.items()}
        groups = racial_groups(truth, {q: np.diff(a.indptr) > 0 for q, a in adders.items()})
        rows = {level: list(_metrics(units, layouts[level], groups)) for level, units in levels}
        notes = tuple(note for layout in layouts.values() for note in layout.notes)
    else:
        rows = {level: list(_summaries(units, size_edges(sizes))) for level, units in levels}
    listed = [(level, *row) for level in wanted for row in rows[level]]
    table = pd.DataFrame(listed, columns=list(columns(sizes)))
    table.attrs["notes"] = notes
    return table


def columns(sizes: Sizes) -> tuple[str, ...]:
    """The columns of the error table."""
    return (*COLUMNS, *MEASURES) if sizes == BUREAU else COLUMNS


def _both_sides(truth: Counts | Source, private: Counts | None) -> tuple[Counts, Counts]:
    if private is not None:
        return as_counts(truth), as_counts(private)
    if isinstance(truth, Counts):
        raise InputError("give the privatized counts too, or one file that has both sides")
    from .files.reading import read_pair

    return read_pair(truth)


def _comparable(truth: Counts, private: Counts, read: Counts) -> tuple[list[str], tuple[str, ...]]:
    """The usual queries whose errors mean something. ``read`` is ``private`` as it was given."""
    queries, notes = usual_queries(truth.schema), []
    if quarters_on_one_side(truth, private):
        queries = [q for q in queries if q not in ("hhgq", "detailed")]
        notes.append("Only one side knows who is in group quarters, so hhgq is not compared.")
    # What a run's truth had drawn was privatized like anything else.
    drawn = [] if read.provenance.is_protected else _drawn([read], truth.schema, queries[1:])
    if drawn:
        notes.append(f"Left out, as they rest on detail drawn at random: {', '.join(drawn)}.")
    return [q for q in queries if q not in drawn], tuple(notes)


def _drawn(sides: Sequence[Counts], shared: Schema, queries: Sequence[str]) -> list[str]:
    """The queries, on the attributes that both share, that some side's input did not give."""
    spelt = {q: "*".join(shared.names) if q == "detailed" else q for q in queries}
    drawn = {
        text
        for side in sides
        for text, query in parse_queries(side.schema, list(spelt.values())).items()
        if not side.provenance.settles(side.schema, query)
    }
    return [query for query, text in spelt.items() if text in drawn]


def usual_queries(schema: Schema) -> list[str]:
    """The total, each attribute, the crosses of the P.L. tables, and detailed."""
    crosses = [name for name in _CENSUS_CROSSES if set(name.split("*")) <= set(schema.axis_names)]
    detailed = ["detailed"] if len(schema.names) > 1 else []
    return ["total", *schema.names, *crosses, *detailed]


def usual_levels(counts: Counts) -> tuple[str, ...]:
    """The levels of the spine, from the smallest unit that holds everyone, that have errors."""
    if coverage(counts.spine):  # A state's places do not add up to it.
        return counts.levels[-1:]
    single = sum(len(codes) == 1 for codes in counts.spine.codes)
    levels = counts.levels[max(single - 1, 0) :]
    return tuple(level for level in levels if level != "county" or not counts.provenance.sealed)


def _memberships(
    counts: Counts, levels: AreaKind | Sequence[AreaKind] | None
) -> dict[str, Membership]:
    made = counts.provenance
    if levels is None:
        usual = map(counts.membership, (*usual_levels(counts), *counts.area_kinds))
        return {areas.name: areas for areas in usual if not made.seals(areas)}
    if isinstance(levels, str | Crosswalk):
        levels = as_names(levels) if isinstance(levels, str) else [levels]
    if not len(levels):
        raise InputError("name at least one level")
    return {areas.name: made.require_unsealed(areas) for areas in map(counts.membership, levels)}


def _units(
    counts: Counts, units: UnitErrors, wanted: Mapping[str, Membership]
) -> Iterator[tuple[str, UnitErrors]]:
    """The errors of each kind of area. For speed, the spine's are summed from the level below."""
    spine = counts.spine
    nested = [name for name, areas in wanted.items() if areas.made_of == name]
    for name in wanted.keys() - set(nested):
        yield name, units.in_areas(wanted[name])
    for level in sorted(nested, key=spine.depth, reverse=True):
        if level != spine.levels[-1]:
            units, spine = units.summed(spine.ancestors(level)), spine.down_to(level)
        yield level, units


def _summaries(units: UnitErrors, edges: list[int]) -> Iterator[tuple[object, ...]]:
    """The rows of one level, from the query onward."""
    order = np.flatnonzero(units.live)
    size = size_classes(_rounded(units.people[order]), edges)
    order = order[np.argsort(size.codes, kind="stable")]
    starts = np.append(0, np.cumsum(np.bincount(size.codes, minlength=len(edges))))
    classes = {
        "all": (0, len(order)),
        "1 or more": (starts[1], len(order)),
        **dict(zip(size.categories, pairwise(starts), strict=True)),
    }
    for query in units.adders:
        everyone = units.in_query(query).of(order)
        for name, (first, last) in classes.items():
            if last > first:
                own = everyone.of(slice(first, last))
                yield query, name, *_statistics(own), own.mape


def _metrics(
    units: UnitErrors, layout: Layout, groups: Collection[str]
) -> Iterator[tuple[object, ...]]:
    """As `_summaries`, in the workbook's layout. ``groups`` are the queries of race or origin."""
    for query in units.adders:
        everyone = units.in_query(query)
        group = _rounded(everyone.true) if query in groups else None
        for name, chosen in layout.classes(_rounded(units.people), group).items():
            if chosen.any():
                own = everyone.of(chosen)
                yield query, name, *_statistics(own), *measures(*own)


def _statistics(errors: Errors) -> tuple[object, ...]:
    """The columns from ``units`` to ``max``."""
    size, count = errors.absolute, len(errors.absolute)
    rank = -(-95 * count // 100) - 1
    ends = np.partition(size, rank)[rank], size.max()
    means = size.mean(), errors.signed.sum() / count, np.sqrt(size @ size / count)
    return count, *means, *map(float if errors.true.dtype.kind == "f" else int, ends)


def _rounded(people: NDArray[Any]) -> NDArray[Any]:
    """Shares of split units as whole people, and at least one if there are any."""
    return np.maximum(np.rint(people), people > 0) if people.dtype.kind == "f" else people


def _row_sums(table: csr_array) -> NDArray[Any]:
    sums = table @ np.ones(table.shape[1], np.int32)
    return np.asarray(sums, np.result_type(sums, np.int64))


def indicator(group: NDArray[np.integer], groups: int | None = None) -> csr_array:
    """Items x groups, with a 1 where an item is in a group. An item of group -1 is in none."""
    items = np.flatnonzero(group >= 0).astype(np.int32)
    index = items, group[items].astype(np.int32)
    shape = len(group), int(group.max(initial=0)) + 1 if groups is None else groups
    return coo_array((np.ones(len(items), np.int32), index), shape).tocsr()

"""The check of a run's invariants, on the published areas that its result is tabulated by."""

from dataclasses import dataclass

import numpy as np

from ...core import Codes, Ints, Ints32
from ...geography.spine import run_starts
from ..model.preparation import Prepared
from ..model.spine import published
from ..schema import Query
from ..sparse import Rows, as_histogram, summed, unsorted_sums


@dataclass(frozen=True, eq=False)
class ExactTable:
    """What one invariant asks of the nodes at which a run stops."""

    query: Query
    level: str
    geoids: Codes  # [area]
    runs: Ints  # offsets of the rows, such that each run lies in one area
    area: Ints32  # [run]
    lower: Ints  # [area, cell of the query]
    upper: Ints  # the same, unless saved measurements leave the figure out

    def breach(self, rows: Rows) -> str | None:
        """In words, the first figure of these counts that is not the invariant's."""
        sums = unsorted_sums(rows, self.runs, self.query.group, self.query.size)
        table = as_histogram(sums, self.query.size)
        found = _by_area(table.toarray(), self.area, len(self.geoids))
        for area, cell in np.argwhere((found < self.lower) | (found > self.upper))[:1]:
            return (
                f"{self.level} {self.geoids[area].decode()} has {found[area, cell]:,} where the "
                f"invariant {self.query.name!r} is {self.lower[area, cell]:,}"
            )
        return None


def exact_tables(prepared: Prepared, depth: int, places: Ints32) -> list[ExactTable]:
    """Each invariant, at the lowest published level that it binds and that ``depth`` adds up to.

    Node ``i`` is to be in row ``places[i]``. The figures come from the constraints, so saved
    measurements are checked without the truth.
    """
    strategy, optimized, spine = prepared.strategy, prepared.optimized, prepared.counts.spine
    names, tables = optimized.spine.levels, []
    for number in strategy.binding(names[0])[strategy.bounded :]:
        lowest = max(d for d in range(depth + 1) if number in strategy.binding(names[d]))
        listed = [published(n) for n in names[: lowest + 1] if published(n) in spine.levels]
        level, nodes = (listed or spine.levels[:1])[-1], prepared.tree.levels[lowest].nodes
        geoids = spine.codes[spine.depth(level)]
        holders = spine.ancestors(level).astype(np.int32)
        exact, area = (
            holders[optimized.order[optimized.spine.leaf_starts(names[d])[:-1]]]
            for d in (lowest, depth)
        )
        slots = strategy.slots(number)
        lower, upper = (
            _by_area(end[:, slots], exact, len(geoids)) for end in (nodes.lower, nodes.upper)
        )
        if len(nodes.state) and strategy.constrained[number].size == 1 and (lower < upper).any():
            lower[exact, 0] = upper[exact, 0] = nodes.state_total
        area[places] = area.copy()
        runs, query = run_starts(area), strategy.constrained[number]
        tables.append(ExactTable(query, level, geoids, runs, area[runs[:-1]], lower, upper))
    return tables


def require_tie(prepared: Prepared, depth: int, places: Ints32, rows: Rows) -> None:
    """Give no result that differs from the earlier release, if there is one."""
    if tie := prepared.strategy.tie:
        nodes, both = np.arange(len(rows[0])), (rows, prepared.tree.levels[depth].nodes.held)
        found, held = (summed(as_histogram(own, len(tie.group)), nodes, tie.group) for own in both)
        if (found[places] != held).nnz:
            raise RuntimeError("the run broke its tie, so it gives no result")


def _by_area(table: Ints32, area: Ints32, areas: int) -> Ints:
    sums = np.zeros((areas, table.shape[1]), np.int64)
    np.add.at(sums, area, table.astype(np.int64))
    return sums

"""Implied constraints: what the invariants below a node ask of the node's own counts.

Summed bounds do not say all of it. So each node gets a linear program, whose whole solutions are
the ways to fill the units below it. It is made of public constraints alone, never of the truth.
See "Implied constraints" in docs/mathematics.md.
"""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from ...core import Floats, InputError, Ints, Ints32, require_memory
from ...core.names import listed
from ...geography import Spine
from ..plan_parts import Level
from ..schema import Query
from .classes import Classes
from .constraints import NodeBounds
from .partitions import nested
from .strategy import QueryStrategy, once_a_level
from .tree import UNBOUNDED, Implied

_SWEEPS = 2  # of the constraints, in narrowing the boxes. More would only save the program work.
_COUNTS_AT_ONCE = 1 << 18
_BYTES_A_COUNT = 16
# The most counts left open at a level where so many invariants all cross. With three, the linear
# program's solution is seldom whole, and branch and bound takes minutes at twice the limit.
_MOST_OPEN = {3: 10_000, 2: 200_000}


class _Sums(NamedTuple):
    """Limits on the sums of some classes, for each node of a level."""

    group: Ints32  # [class]: the sum that counts it, or -1
    lower: Ints32  # [node, sum]
    upper: Ints32


class _Rows(NamedTuple):
    """Some rows of a program."""

    matrix: csr_array
    lower: Floats
    upper: Floats
    node: Ints


def implied_by_level(
    strategy: QueryStrategy, levels: Sequence[Level], spine: Spine, bounds: list[NodeBounds]
) -> list[Implied | None]:
    """For each level, its implied constraints, or ``None`` if the solver's own say everything."""
    binding = [strategy.binding(level.name) for level in levels]
    first = int(strategy.bounded)
    invariants = [[number for number in own if number >= first] for own in binding]
    lowest = [own != below for own, below in zip(invariants, [*invariants[1:], []], strict=True)]
    crossed = [_is_crossed(strategy, level) for level in levels]
    needed = [own or (strategy.bounded and any(lowest[d + 1 :])) for d, own in enumerate(crossed)]
    found: list[Implied | None] = [None] * len(levels)
    below, holder = None, np.empty(0, np.int64)
    for depth in reversed(range(needed.index(True), len(levels))) if any(needed) else ():
        if below is not None:
            starts = spine.starts[depth]
            holder = np.repeat(np.arange(len(starts) - 1), np.diff(starts))[holder]
        if needed[depth] or lowest[depth]:
            classes = Classes.of(strategy, levels[depth], crossed[depth])
            implied = _implied(classes, bounds[depth], below, holder)
            found[depth] = implied if needed[depth] else None
            if lowest[depth]:
                below, holder = implied, np.arange(len(implied.least))
    return found


@once_a_level
def _is_crossed(strategy: QueryStrategy, level: Level) -> bool:
    """Whether a constraint cuts across another, or across one of the level's rounding queries."""
    names = {name for stage in level.stages for names in stage.rounding for name in names}
    rounded: list[Query] = [strategy.rounded[name] for name in names]
    pairs = [*combinations(strategy.constrained, 2), *product(strategy.constrained, rounded)]
    return not all(nested(*pair) for pair in pairs)


def _implied(classes: Classes, bounds: NodeBounds, below: Implied | None, holder: Ints) -> Implied:
    """A level's program, over that of the next level ``below`` with an invariant of its own."""
    nodes, strategy = len(bounds.lower), classes.strategy
    require_memory(
        _BYTES_A_COUNT * nodes * len(classes.sample),
        f"keeping the invariants of each {classes.level.name}",
        "keep fewer cells exact, or keep them at a higher level",
    )
    sums = [
        _Sums(
            strategy.constrained[number].group[classes.sample],
            bounds.lower[:, strategy.slots(number)].astype(np.int32, copy=False),
            bounds.upper[:, strategy.slots(number)],
        )
        for number in strategy.binding(classes.level.name)
    ]
    summed = []
    if below is not None:
        firsts = np.searchsorted(holder, np.arange(nodes))
        ends = (_capped(np.add.reduceat(end, firsts, dtype=np.int64)) for end in below.box)
        summed = [_Sums(below.classes.group[classes.sample], *ends)]
    least, most = _box(classes, nodes, [*summed, *sums])

    # A column counts the people of one node and class beyond the least that it can have.
    node, own = np.nonzero(least < most)
    _require_nesting(classes, len(node))
    room = np.where(most[node, own] < UNBOUNDED, most[node, own] - least[node, own], np.inf)
    width = len(node) + (0 if below is None else len(below.room))
    rows = [_limits(limits, least, node, own, room, width) for limits in sums]
    if len(bounds.state):
        rows.append(_states(bounds, least, node, width))
    if below is not None:
        rows += _links(summed[0], least, node, own, below, holder)
        node = np.append(node, np.repeat(holder, np.diff(below.first_columns)))
        own, room = np.append(own, np.full(len(below.room), -1)), np.append(room, below.room)

    row_node = np.concatenate([np.empty(0, np.int64), *(part.node for part in rows)])
    down, across = np.argsort(row_node, kind="stable"), np.argsort(node, kind="stable")
    matrix = csr_array(vstack([csr_array((0, width)), *(part.matrix for part in rows)], "csr"))
    return Implied(
        classes=classes,
        least=least,
        most=most,
        matrix=matrix[down][:, across],
        lower=np.concatenate([[], *(part.lower for part in rows)])[down],
        upper=np.concatenate([[], *(part.upper for part in rows)])[down],
        room=room[across],
        own=own[across],
        first_rows=np.searchsorted(row_node[down], np.arange(nodes + 1)),
        first_columns=np.searchsorted(node[across], np.arange(nodes + 1)),
    )


def _require_nesting(classes: Classes, unknowns: int) -> None:
    """Invariants that cross leave a choice in nearly every node, and the programs grow slow."""
    strategy, level = classes.strategy, classes.level.name
    exact = [strategy.constrained[n] for n in strategy.binding(level)[strategy.bounded :]]
    for number, limit in _MOST_OPEN.items():
        for some in combinations(exact, number) if unknowns > limit else ():
            if not any(nested(*pair) for pair in combinations(some, 2)):
                raise InputError(
                    f"the invariants {listed(repr(query.name) for query in some)} cut across each "
                    f"other, and leave {unknowns:,} counts open at level {level!r}, where the "
                    f"limit is {limit:,}: keep exact one query that is finer than two of them, "
                    "keep one of them at a higher level, or run on fewer units"
                )


def _box(classes: Classes, nodes: int, sums: list[_Sums]) -> tuple[Ints32, Ints32]:
    """The least and most people [node, class] that each sum leaves room for, beside the others."""
    least = np.zeros((nodes, len(classes.sample)), np.int32)
    most = np.tile(np.where(classes.allowed, UNBOUNDED, 0).astype(np.int32), (nodes, 1))
    step = 1 + _COUNTS_AT_ONCE // len(classes.sample)
    for run in (slice(first, first + step) for first in range(0, nodes, step)):
        for group, lower, upper in sums * _SWEEPS:
            held = np.flatnonzero(group >= 0)
            low, high, own = least[run, held], most[run, held], group[held]
            floor, ceiling = (_added(end, own, lower.shape[1]) for end in (low, high))
            spare = np.where(upper[run] < UNBOUNDED, upper[run] - floor, UNBOUNDED)
            most[run, held] = np.minimum(high, low + spare[:, own])
            least[run, held] = np.maximum(low, high - (ceiling - lower[run])[:, own])
    return least, most


def _limits(sums: _Sums, least: Ints32, node: Ints, own: Ints, room: Floats, width: int) -> _Rows:
    """The rows of those sums that the boxes alone do not keep."""
    columns, size = np.flatnonzero(sums.group[own] >= 0), sums.lower.shape[1]
    row, keys = pd.factorize(node[columns] * size + sums.group[own[columns]])
    at = np.divmod(keys, size)
    floor = _added(least, sums.group, size)[at]
    lower = (sums.lower[at] - floor).astype(np.float64)
    upper = np.where(sums.upper[at] < UNBOUNDED, sums.upper[at] - floor, np.inf)
    kept = (lower > 0) | (upper < np.bincount(row, room[columns], len(keys)))
    matrix = csr_array((np.ones(len(row)), (row, columns)), (len(keys), width))
    return _Rows(matrix[kept], lower[kept], upper[kept], at[0][kept])


def _states(bounds: NodeBounds, least: Ints32, node: Ints, width: int) -> _Rows:
    """The rows by which the parts of each state add to its total."""
    _, firsts, state = np.unique(bounds.state, return_index=True, return_inverse=True)
    rest = (bounds.state_total[firsts] - np.bincount(state, least.sum(axis=1))).astype(np.float64)
    entries = np.ones(len(node)), (state[node], np.arange(len(node)))
    return _Rows(csr_array(entries, (len(firsts), width)), rest, rest, firsts)


def _links(
    summed: _Sums, least: Ints32, node: Ints, own: Ints, below: Implied, holder: Ints
) -> list[_Rows]:
    """The rows by which each node is the sum of the units below it, and then those units' own."""
    size, theirs = summed.lower.shape[1], np.flatnonzero(below.own >= 0)
    holders = np.repeat(holder, np.diff(below.first_columns))[theirs]
    row, keys = pd.factorize(
        np.append(node * size + summed.group[own], holders * size + below.own[theirs])
    )
    at, columns = np.divmod(keys, size), np.append(np.arange(len(node)), len(node) + theirs)
    rest = (summed.lower[at] - _added(least, summed.group, size)[at]).astype(np.float64)
    signs, width = np.where(columns < len(node), 1.0, -1.0), len(node) + len(below.room)
    inner = below.matrix
    shifted = csr_array(
        (inner.data, len(node) + inner.indices, inner.indptr), (len(below.lower), width)
    )
    return [
        _Rows(csr_array((signs, (row, columns)), (len(keys), width)), rest, rest, at[0]),
        _Rows(shifted, below.lower, below.upper, np.repeat(holder, np.diff(below.first_rows))),
    ]


def _added(table: Ints32, group: Ints32, size: int) -> Ints:
    """A table [node, class], added up by groups of classes."""
    sums = np.zeros((size + 1, len(table)), np.int64)
    for column, number in zip(table.T, group, strict=True):
        sums[number] += column
    return sums[:-1].T


def _capped(sums: Ints) -> Ints32:
    return np.minimum(sums, UNBOUNDED).astype(np.int32)

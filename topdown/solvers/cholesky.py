"""A preconditioner for large programs: the Cholesky factors of each child's block of the Hessian.

The blocks share one pattern, so they are factored ``LANES`` at a time, as L D L'.
See "Preconditioning" in docs/mathematics.md.
"""

from typing import NamedTuple

import numpy as np

from ...core import Flags, Floats, Ints, Ints32, kernel
from ...core.compiled import lean_kernel
from .lanes import LANES, Lanes, aligned, get, largest, put
from .program import Point, Program

_MOST_WORK = 45  # steps for each entry that factoring may take, where a product takes two
_MOST_ELEMENTS = 3  # of L, for each entry
_USES = 10  # times that a Newton step goes through the elements, to clear them and to solve
_LEAST_PIVOT = 1e-9  # of the diagonal: below this, rounding error could make it negative


class Factors(NamedTuple):
    """Column ``k`` is ``starts[k]:starts[k + 1]`` of L's elements. Its first holds 1 / D."""

    steps: int  # that it takes to factor one lane of children, and to use the factors; or 0
    in_use: Flags  # one flag, which the solver raises when the diagonal proves too poor
    order: Ints  # [column]: its row of the program
    starts: Ints
    below: Ints  # [element]: its row of L
    column: Ints  # [element]
    firsts: Ints  # row k of L is the elements ``across[firsts[k]:firsts[k + 1]]``
    across: Ints
    offsets: Ints  # atom a adds to the elements ``pairs[offsets[a]:offsets[a + 1]]``
    pairs: Ints
    values: Floats  # [children / LANES, element, lane]
    work: Floats  # [column, lane]


@kernel
def plan_factors(program: Program, width: int, wanted: bool) -> Factors:
    """The pattern of the factors, or none if they would not repay their cost."""
    none, atoms, entries = np.empty(0, np.int64), len(program.offsets) - 1, program.offsets[-1]
    rows, nothing = len(program.rows.weight), np.empty(0)
    in_use = np.zeros(1, np.bool_)
    unused = Factors(0, in_use, none, none, none, none, none, none, none, none, nothing, nothing)
    if not wanted:
        return unused
    offsets = np.zeros(atoms + 1, np.int64)
    owner = np.empty(entries, np.int64)
    for a in range(atoms):
        size = program.offsets[a + 1] - program.offsets[a]
        offsets[a + 1] = offsets[a] + size * (size + 1) // 2
        owner[program.offsets[a] : program.offsets[a + 1]] = a
    ends, members = _sort(program.entries[:entries].astype(np.int64), rows)
    for i in range(entries):
        members[i] = owner[members[i]]
    _, order = _sort(_degrees(program, ends, members), rows + 1)
    _, rank = _sort(order, rows)
    # Row k of L has each column on the way up the elimination tree from a row that meets row k.
    budget = _MOST_WORK * entries - offsets[-1]
    parent, seen, sizes = np.full(rows, -1), np.full(rows, -1), np.ones(rows, np.int64)
    found = np.empty(_MOST_ELEMENTS * entries + rows, np.int64)
    pairs, cursor = np.empty(offsets[-1] if budget > 0 else 0, np.int64), offsets.copy()
    firsts, latest, end = np.zeros(rows + 1, np.int64), np.empty(rows, np.int64), 0
    for k in range(rows):
        if budget <= 0 or end + k >= len(found):
            return unused
        found[end], seen[k], latest[k], end = k, k, end, end + 1
        for a in members[ends[order[k]] : ends[order[k] + 1]]:
            for entry in range(program.offsets[a], program.offsets[a + 1]):
                j = first = rank[program.entries[entry]]
                while j < k and seen[j] != k:
                    found[end], seen[j], latest[j], end = j, k, end, end + 1
                    parent[j] = k if parent[j] < 0 else parent[j]
                    sizes[j] += 1
                    budget, j = budget - sizes[j], parent[j]
                if first <= k:
                    pairs[cursor[a]], cursor[a] = latest[first], cursor[a] + 1
        firsts[k + 1] = end
    starts, source = _sort(found[:end], rows)
    _, across = _sort(source, end)
    below, column = np.empty(end, np.int64), np.empty(end, np.int64)
    for k in range(rows):
        for i in range(firsts[k], firsts[k + 1]):
            below[across[i]], column[across[i]] = k, found[i]
    for i in range(len(pairs)):
        pairs[i] = across[pairs[i]]
    values, work = aligned(end * width), aligned(rows * LANES)
    steps = _MOST_WORK * entries - budget + _USES * end
    return Factors(
        steps, in_use, order, starts, below, column, firsts, across, offsets, pairs, values, work
    )


@kernel
def _sort(keys: Ints, limit: int) -> tuple[Ints, Ints]:
    """Where each key below a limit starts when they are sorted, and their stable order."""
    starts, order = np.zeros(limit + 2, np.int64), np.empty(len(keys), np.int64)
    for key in keys:
        starts[key + 2] += 1
    for key in range(limit):
        starts[key + 2] += starts[key + 1]
    for i, key in enumerate(keys):
        order[starts[key + 1]] = i
        starts[key + 1] += 1
    return starts[:-1], order


@kernel
def _degrees(program: Program, ends: Ints, members: Ints) -> Ints:
    """How many rows each row meets. Taking the least first keeps the factors sparse."""
    degrees, seen = np.zeros(len(ends) - 1, np.int64), np.full(len(ends) - 1, -1)
    for j in range(len(degrees)):
        for a in members[ends[j] : ends[j + 1]]:
            for entry in range(program.offsets[a], program.offsets[a + 1]):
                degrees[j] += seen[program.entries[entry]] != j
                seen[program.entries[entry]] = j
    return degrees


@lean_kernel
def factorize(factors: Factors, point: Point, movable: Ints32) -> None:
    """Factor each child's block of minus the generalized Hessian."""
    _, _, order, starts, below, column, firsts, across, offsets, pairs, _, work = factors
    width = len(point.work)
    for c in range(0, width, LANES):
        values = factors.values[c * len(below) :]
        for i in range(len(below)):
            put(values, i * LANES, 0)
        for k in range(len(order)):
            put(values, starts[k] * LANES, get(point.curvature, order[k] * width + c))
        for a in movable:
            free = get(point.free, a * width + c)
            own = free * (1 - free * point.inv_free[a])
            for i in pairs[offsets[a] : offsets[a + 1] if largest(free) else 0]:
                put(values, i * LANES, get(values, i * LANES) + own)
        for k in range(len(order)):
            for i in range(starts[k], starts[k + 1]):
                put(work, below[i] * LANES, get(values, i * LANES))
            for i in across[firsts[k] + 1 : firsts[k + 1]]:
                times = get(values, i * LANES) / get(values, starts[column[i]] * LANES)
                _subtract(work, below, values, i, starts[column[i] + 1], times)
            pivot = max(get(work, k * LANES), _LEAST_PIVOT * get(values, starts[k] * LANES))
            put(values, starts[k] * LANES, 1 / pivot)
            for i in range(starts[k] + 1, starts[k + 1]):
                put(values, i * LANES, get(work, below[i] * LANES) * get(values, starts[k] * LANES))


@lean_kernel
def solve(factors: Factors, given: Floats, found: Floats) -> None:
    """Solve each child's block, for tables [row, child]."""
    order, starts, below, work = factors.order, factors.starts, factors.below, factors.work
    width = given.shape[1]
    for c in range(0, width, LANES):
        values = factors.values[c * len(below) :]
        for k in range(len(order)):
            put(work, k * LANES, get(given, order[k] * width + c))
        for k in range(len(order)):
            _subtract(work, below, values, starts[k] + 1, starts[k + 1], get(work, k * LANES))
        for k in range(len(order) - 1, -1, -1):
            own = get(work, k * LANES) * get(values, starts[k] * LANES)
            for i in range(starts[k] + 1, starts[k + 1]):
                own = own - get(values, i * LANES) * get(work, below[np.uint64(i)] * LANES)
            put(work, k * LANES, own)
            put(found, order[k] * width + c, own)


@lean_kernel
def _subtract(
    work: Floats, below: Ints, values: Floats, first: int, last: int, times: Lanes
) -> None:
    """Take a multiple of some elements of a column from the rows of ``work`` that they are in."""
    for i in range(first, last):
        place = below[np.uint64(i)] * LANES
        put(work, place, get(work, place) - times * get(values, i * LANES))

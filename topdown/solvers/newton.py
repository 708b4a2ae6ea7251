"""Solving a program by a semismooth Newton method on its dual, inside proximal point rounds.

See "Newton's method" in docs/mathematics.md. The constants from ``_ROUNDS`` on were tuned on
families of every built-in plan. They change the speed, and the solution only within the tolerance.
"""

from typing import NamedTuple

import numpy as np

from ...core import Floats, Ints32, kernel
from ...core.compiled import lean_kernel
from ..model.tree import UNBOUNDED
from .cholesky import Factors, plan_factors
from .lanes import LANES, aligned, clear, get, largest, put, zeros
from .program import (
    FAR,
    Links,
    Point,
    Program,
    Terms,
    evaluate_dual,
    link,
)
from .steps import Search, dot, newton_step

TOLERANCE = 1e-3  # people: how far a row may end from the sum of its atoms
_UNANCHORED = 5e-3  # the same if no term needs an anchor, which would magnify the error
_ROUNDS, _NEWTON_STEPS, _BACKTRACKS = 80, 60, 30  # caps on the three nested loops

_FIRST_ANCHOR = 0.05  # of the heaviest row's weight
_LONG_ROW, _BY_ATOM = 100, 0.1  # and by this for each atom of a mean row, if it is so long
_LOOSENING = 0.3  # each solved round multiplies the anchor by this,
_LAST_ANCHOR = 0.1  # down to this share of the least weight
_BOXED_ROW, _IDLE_ROW = 0.3, 1e-9  # a weightless row's share of the anchor, with and without bounds
_ROUGH = 1.0  # people: the tolerance of the first round
_INEXACT = 0.03  # a later round's tolerance, as a share of how far the counts last moved

_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 0.1, 1e-9, 10.0  # in the units of ``Search.unit``
_EASING, _STIFFENING = 0.2, 2  # the damping's factor after a whole step, and after a shortened one
_BY_GRADIENT, _GRADIENT_CAP = 3, 10.0  # a row's further damping for each person of gradient, capped
_FIXED_ATOM = 1e-6  # the share that an atom with no room has in the units, to keep them above 0

_ARMIJO = 0.2  # a step must gain this share of what its slope promises,
_ROUNDOFF = 1e-13  # give or take this share of the dual's value
_SHORTEST = 0.1  # a backtrack keeps at least this share of the step

_LEAST_ENTRIES = 800  # with fewer, the diagonal is always a good enough preconditioner
_ATOM_TABLES, _ROW_TABLES = 4, 12  # how many a point and a search need, beside the bounds


class _Space(NamedTuple):
    """The memory in which each run of a program is solved in turn."""

    numbers: Floats
    links: Links
    movable: Ints32
    columns: Ints32
    factors: Factors


@kernel
def minimise(program: Program, counts: Floats) -> bool:
    """Replace ``counts``, which are a first guess, by the solution. False if none was reached.

    Runs of atoms that share no row are solved one after another.
    """
    cuts, atoms, rows = _independent_runs(program), 0, 0
    for run in range(len(cuts) - 1):
        atoms = max(atoms, cuts[run + 1, 0] - cuts[run, 0])
        rows = max(rows, cuts[run + 1, 1] - cuts[run, 1])
    width = program.atoms.lower.shape[1]
    numbers = aligned((_ATOM_TABLES * atoms + _ROW_TABLES * rows + 1) * width + 4 * atoms)
    links = Links(np.empty(atoms + 1, np.uint64), np.empty(program.offsets[-1], np.uint64))
    factors = plan_factors(program, width, len(cuts) == 2 and program.offsets[-1] >= _LEAST_ENTRIES)
    movable, columns = np.empty(atoms, np.int32), np.empty(atoms * (width // LANES + 1), np.int32)
    space = _Space(numbers, links, movable, columns, factors)
    return _minimise_runs(program, counts, cuts, space)


@kernel
def _independent_runs(program: Program) -> Ints32:
    """The first atom and the first row of each run, and then the ends."""
    offsets, atoms, rows = program.offsets, len(program.offsets) - 1, len(program.rows.weight)
    lowest = np.empty(atoms + 1, np.int32)  # the lowest row of this atom and all later ones
    lowest[atoms] = rows
    for a in range(atoms - 1, -1, -1):
        lowest[a] = lowest[a + 1]
        for k in range(offsets[a], offsets[a + 1]):
            lowest[a] = min(lowest[a], program.entries[k])
    cuts, run, seen = np.zeros((rows + 2, 2), np.int32), 0, 0
    for a in range(atoms):
        if cuts[run, 1] < seen <= lowest[a] < rows:
            run += 1
            cuts[run, 0], cuts[run, 1] = a, seen
        for k in range(offsets[a], offsets[a + 1]):
            seen = max(seen, program.entries[k] + 1)
    cuts[run + 1, 0], cuts[run + 1, 1] = atoms, rows
    return cuts[: run + 2]


@lean_kernel
def _minimise_runs(whole: Program, counts: Floats, cuts: Ints32, space: _Space) -> bool:
    solved = True
    for run in range(len(cuts) - 1):
        first, last, top, bottom = cuts[run, 0], cuts[run + 1, 0], cuts[run, 1], cuts[run + 1, 1]
        program = Program(
            whole.children, whole.parent[first:last], whole.offsets[first : last + 1],
            whole.entries, _between(whole.atoms, first, last), _between(whole.rows, top, bottom),
            whole.state,
        )  # fmt: skip
        point, search = _lay_out(program, top, counts[first:last], space)
        solved &= _rounds(program, point, search, counts[first:last])
    return solved


@lean_kernel
def _between(terms: Terms, first: int, last: int) -> Terms:
    weight, target, lower, upper = terms
    return Terms(weight[first:last], target[first:last], lower[first:last], upper[first:last])


@lean_kernel
def _lay_out(program: Program, top: int, counts: Floats, space: _Space) -> tuple[Point, Search]:
    """Start at the guessed counts, with every dual variable at zero. Entries count from ``top``."""
    (atoms, width), rows, numbers = counts.shape, len(program.rows.weight), space.numbers
    middle = _ATOM_TABLES * atoms * width
    end = middle + _ROW_TABLES * rows * width
    x = numbers[:middle].reshape(_ATOM_TABLES, atoms, width)
    z = numbers[middle:end].reshape(_ROW_TABLES, rows, width)
    each = numbers[end + width : end + width + 4 * atoms].reshape(4, atoms)
    point = Point(
        program.parent, program.state, space.links,
        x[0], program.atoms.lower, program.atoms.upper, x[1], x[2], x[3],
        z[0], program.rows.lower, program.rows.upper, z[1], z[2], z[3], z[4], z[5],
        each[0], each[1], each[2], each[3], numbers[end : end + width],
    )  # fmt: skip
    link(program, top, point.links)
    for a in range(atoms):
        point.multiplier[a] = point.inv_slope[a] = 0
    clear(point.free)
    clear(point.dual)
    lists = space.movable, space.columns
    return point, Search(z[6], z[7], z[8], z[9], z[10], z[11], *lists, space.factors)


@lean_kernel
def _rounds(program: Program, point: Point, search: Search, counts: Floats) -> bool:
    """Solve anchored programs until the counts come to rest, keeping the last in ``counts``."""
    (least, anchor), tolerance = _scales(program), _ROUGH
    for _ in range(_ROUNDS):
        anchored = _anchor(program, point, search.unit, counts, anchor)
        solved = _ascend(point, search, tolerance if anchored else _UNANCHORED, anchored)
        moves = zeros()
        for i in range(0, counts.size, LANES):
            moves = max(moves, abs(get(point.counts, i) - get(counts, i)))
            put(counts, i, get(point.counts, i))
        moved = largest(moves)
        at_rest = anchor * moved <= TOLERANCE * least
        if solved and (not anchored or (at_rest and tolerance == TOLERANCE)):
            return True
        tolerance = TOLERANCE if at_rest else min(_ROUGH, max(TOLERANCE, _INEXACT * moved))
        if solved:
            anchor = max(_LOOSENING * anchor, _LAST_ANCHOR * least)
    return False


@lean_kernel
def _scales(program: Program) -> tuple[float, float]:
    """The least weight that the answer depends on, and the weight of the first anchor."""
    atoms, rows = program.atoms, program.rows
    lightest = lightest_atom = zeros() - FAR  # negated, so that the largest is wanted
    heaviest = ties = zeros()
    for i in range(0, atoms.weight.size, LANES):
        weight, loose = get(atoms.weight, i), get(atoms.lower, i) < get(atoms.upper, i)
        lightest_atom = max(lightest_atom, (loose - 1) * FAR - weight)
        lightest = max(lightest, (loose * (weight > 0) - 1) * FAR - weight)
    for i in range(0, rows.weight.size, LANES):
        weight = get(rows.weight, i)
        lightest = max(lightest, ((weight > 0) - 1) * FAR - weight)
        heaviest = max(heaviest, weight)
        ties += get(rows.lower, i) == get(rows.upper, i)
    least_atom, least, most = -largest(lightest_atom), -largest(lightest), largest(heaviest)
    size = (program.offsets[-1] - program.offsets[0]) / max(len(rows.weight), 1)
    if least_atom == 0 and size > _LONG_ROW:  # Many weightless atoms make a row slack.
        most *= _BY_ATOM * size
    least = least_atom if least_atom > 0 else least
    least = 1.0 if least == FAR else least
    if largest(ties):  # Noise far above the counts makes it nearly linear: anchor it firmly.
        most = max(most, np.sqrt(least))
    return least, max(_FIRST_ANCHOR * most, _LAST_ANCHOR * least)


@lean_kernel
def _anchor(program: Program, point: Point, unit: Floats, counts: Floats, anchor: float) -> bool:
    """Top up light terms with a pull toward their current values. False if none needs it."""
    atoms, rows, width, anchored = program.atoms, program.rows, len(point.work), zeros()
    clear(point.gradient)
    clear(point.give)
    clear(unit)
    for a in range(len(counts)):
        for c in range(0, width, LANES):
            i = a * width + c
            weight, loose = get(atoms.weight, i), get(atoms.lower, i) < get(atoms.upper, i)
            extra, people = max(anchor - weight, 0), get(counts, i)
            anchored += extra * loose
            inv_weight = 1 / (weight + extra)
            put(point.inv_weight, i, inv_weight)
            put(point.centre, i, inv_weight * (weight * get(atoms.target, i) + extra * people))
            for k in range(point.links.offsets[a], point.links.offsets[a + 1]):
                j = np.int64(point.links.places[k]) + c
                put(point.gradient, j, get(point.gradient, j) + people)
                put(point.give, j, get(point.give, j) + loose * inv_weight)
                put(unit, j, max(get(unit, j), max(loose, _FIXED_ATOM) * inv_weight))
    for i in range(0, unit.size, LANES):
        weight, lower, upper = get(rows.weight, i), get(rows.lower, i), get(rows.upper, i)
        boxed, weightless = max(lower > 0, upper < UNBOUNDED), weight == 0
        anchored += weightless * boxed * (lower < upper)
        current = min(max(get(point.gradient, i), lower), upper)
        share = max(boxed * _BOXED_ROW, _IDLE_ROW)
        put(point.row_inv_weight, i, 1 / (weight + weightless * anchor * share))
        put(point.row_centre, i, weightless * current + (1 - weightless) * get(rows.target, i))
    return bool(largest(anchored) > 0)


@lean_kernel
def _ascend(point: Point, search: Search, tolerance: float, anchored: bool) -> bool:
    """Take Newton steps until no row's error is above ``tolerance``."""
    objective, widest = evaluate_dual(point, anchored)
    if widest <= tolerance:
        return True
    size, damping = point.dual.size, _FIRST_DAMPING
    for _ in range(_NEWTON_STEPS):
        for i in range(0, size, LANES):
            distance = min(abs(get(point.gradient, i)), _GRADIENT_CAP)
            added = damping * get(search.unit, i) * (1 + _BY_GRADIENT * distance)
            put(point.curvature, i, get(point.curvature, i) + added)
        slope, length, base = newton_step(point, search, tolerance), 1.0, objective
        start = search.residual  # which is idle until the next step
        for i in range(0, size, LANES):
            put(start, i, get(point.dual, i))
        for _ in range(_BACKTRACKS):
            for i in range(0, size, LANES):
                put(point.dual, i, get(start, i) + length * get(search.step, i))
            objective, widest = evaluate_dual(point, anchored)
            if widest <= tolerance:
                return True
            gain = objective - base + _ROUNDOFF * abs(base)
            if gain >= _ARMIJO * length * slope or dot(point.gradient, search.step) >= 0:
                break
            length *= max(_SHORTEST, 0.5 * slope * length / (slope * length - gain))
        if length == 1:
            damping = max(_EASING * damping, _LEAST_DAMPING)
        else:
            damping = min(_STIFFENING * damping / length, _MOST_DAMPING)
    return False

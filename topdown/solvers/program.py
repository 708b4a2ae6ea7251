"""One pass of least squares as a quadratic program, and its dual function.

The program has counts [atom, child], and rows that each add some atoms of one child. Given a dual
variable for each row, the atoms come apart, and each is a projection onto a capped simplex.
See "The program of one pass" and "The dual" in docs/mathematics.md.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import Floats, Ints32
from ...core.compiled import lean_kernel
from .lanes import LANES, Lanes, as_bits, clear, get, largest, put, total, zeros

FAR = 1e300  # stands for infinity
_PROJECTION_STEPS = 100  # a cap; a warm start mostly needs one or two
_EXACT, _ROUNDOFF = 1e-7, 1e-14  # children match their parent to so many people, plus this share,
_DRIFT = 2e-17  # or this share for each free child, as rounding errors can all lean one way


class Terms(NamedTuple):
    """A weighted square and a box for each atom or row, and each child.

    The children that pad the tables have no weight. Their atoms are closed and their rows open.
    """

    weight: Floats
    target: Floats
    lower: Floats
    upper: Floats


class Program(NamedTuple):
    """Atom ``a`` lies in the rows ``entries[offsets[a]:offsets[a + 1]]``."""

    children: int
    parent: Floats  # [atom]; empty if the children are free
    offsets: Ints32
    entries: Ints32
    atoms: Terms
    rows: Terms
    state: Ints32  # [child]: if states are split, row 0 is averaged over the parts of each


class Links(NamedTuple):
    """A program's rows of each atom, unsigned to spare each use a check for a negative index."""

    offsets: NDArray[np.uint64]
    places: NDArray[np.uint64]  # [entry]: where its row starts in a table of rows


class Point(NamedTuple):
    """The solver's arrays at some dual variables. Weights and centres include the anchors."""

    parent: Floats
    state: Ints32
    links: Links
    counts: Floats  # [atom, child]
    lower: Floats
    upper: Floats
    inv_weight: Floats
    centre: Floats  # the target
    free: Floats  # ``inv_weight`` where the count is inside its box, else 0
    dual: Floats  # [row, child]
    row_lower: Floats
    row_upper: Floats
    row_inv_weight: Floats
    row_centre: Floats
    curvature: Floats  # ``row_inv_weight`` where the row is inside its box, else 0
    gradient: Floats  # the sum of the row's atoms, less its value
    give: Floats  # the sum of ``inv_weight`` over the row's atoms that are not fixed
    multiplier: Floats  # [atom]: makes its children add to the parent; kept net of the rows' pull
    inv_slope: Floats  # [atom]: 1 / the sum of ``free``, or 0
    inv_free: Floats  # [atom]: the same, but 0 at the root, and -1 if the atom is stuck
    mean: Floats  # [atom]: room for the mean move of its children along a direction
    work: Floats  # [child]


@lean_kernel
def evaluate_dual(point: Point, anchored: bool) -> tuple[float, float]:
    """Move the point to its dual variables. Gives the dual's value, and the widest row's error.

    The error is the gradient. Without anchors, a row inside its box is only a measurement that is
    off by so much, and its error is how far that moves its atoms.
    """
    objective, squares, widest = _project_atoms(point), zeros(), zeros()
    average_states(point.state, point.gradient, point.work)
    for i in range(0, point.dual.size, LANES):
        inv_weight, centre = get(point.row_inv_weight, i), get(point.row_centre, i)
        lower, upper = get(point.row_lower, i), get(point.row_upper, i)
        wanted, people = centre + get(point.dual, i) * inv_weight, get(point.gradient, i)
        value = min(max(wanted, lower), upper)
        curvature, gradient = (wanted > lower) * (wanted < upper) * inv_weight, people - value
        put(point.curvature, i, curvature)
        put(point.gradient, i, gradient)
        squares += (value - centre) * (value - centre) / inv_weight
        squares += 2 * gradient * get(point.dual, i)
        error = abs(gradient)
        if not anchored:
            error = error - error * curvature / (curvature + get(point.give, i) + 1 / FAR)
        widest = max(max(widest, error), max(lower - people, people - upper))
    return objective + total(squares) / 2, largest(widest)


@lean_kernel
def _project_atoms(point: Point) -> float:
    """Find each atom's multiplier by Newton steps inside a bracket.

    The first guess is right if the same children are free as before.
    Leaves the sum of each row's atoms in ``gradient``, and gives the atoms' part of the dual.
    """
    work, width, objective, squares = point.work, len(point.work), 0.0, zeros()
    may_drift = _DRIFT * width > _ROUNDOFF
    clear(point.gradient)
    for a in range(len(point.counts)):
        pull = zeros()
        for c in range(0, width, LANES):
            put(work, c, sum_of_rows(point.links, a, point.dual, c))
            pull += get(work, c) * get(point.free, a * width + c)
        multiplier, low, high = point.multiplier[a] - total(pull) * point.inv_slope[a], -FAR, FAR
        for _ in range(_PROJECTION_STEPS):
            tried, counts, slopes, free = multiplier, zeros(), zeros(), zeros()
            for c in range(0, width, LANES):
                i = a * width + c
                inv_weight = get(point.inv_weight, i)
                lower, upper = get(point.lower, i), get(point.upper, i)
                wanted = get(point.centre, i) - (get(work, c) + multiplier) * inv_weight
                count, inside = min(max(wanted, lower), upper), (wanted > lower) * (wanted < upper)
                put(point.counts, i, count)
                put(point.free, i, inside * inv_weight)
                counts, slopes, free = counts + count, slopes + inside * inv_weight, free + inside
            people, slope = total(counts), total(slopes)
            excess = people - point.parent[a] if len(point.parent) else 0.0
            share = max(_ROUNDOFF, _DRIFT * total(free)) if may_drift else _ROUNDOFF
            if abs(excess) <= _EXACT + share * people:
                break
            low, high = (multiplier, high) if excess > 0 else (low, multiplier)
            multiplier = multiplier + excess / slope if slope else _first_free(point, a, excess)
            if not low < multiplier < high:
                if low == -FAR or high == FAR:
                    break
                multiplier = (low + high) / 2
        objective, pull = objective + tried * excess, zeros()
        for c in range(0, width, LANES):
            i = a * width + c
            gap = get(point.counts, i) - get(point.centre, i)
            squares += gap * gap / get(point.inv_weight, i)
            pull += get(work, c) * get(point.free, i)
            if as_bits(get(point.counts, i)):
                add_to_rows(point.links, a, point.gradient, c, get(point.counts, i))
        inv_slope = point.inv_slope[a] = 1 / slope if slope and len(point.parent) else 0.0
        point.multiplier[a] = tried + total(pull) * inv_slope
        point.inv_free[a] = inv_slope if total(free) > min(len(point.parent), 1) else -1
    return objective + total(squares) / 2


@lean_kernel
def _first_free(point: Point, a: int, excess: float) -> float:
    """The multiplier just past where the first child of an atom comes free."""
    width, sign, nearest = len(point.work), 1.0 if excess > 0 else -1.0, zeros() - FAR
    for c in range(0, width, LANES):
        i = a * width + c
        count = get(point.counts, i)
        room = abs((get(point.lower, i) if excess > 0 else get(point.upper, i)) - count)
        edge = count - sign * min(room / 2, abs(excess))
        reach = (get(point.centre, i) - edge) / get(point.inv_weight, i) - get(point.work, c)
        nearest = max(nearest, ((room > 0) - 1) * FAR - sign * reach)
    return -sign * largest(nearest)


@lean_kernel
def link(program: Program, top: int, links: Links) -> None:
    """Fill the links of a program whose first row has the number ``top``."""
    atoms, width = program.atoms.weight.shape
    for a in range(atoms + 1):
        links.offsets[a] = program.offsets[a]
    for k in range(program.offsets[0], program.offsets[atoms]):
        links.places[k] = (program.entries[k] - top) * width


@lean_kernel
def sum_of_rows(links: Links, a: int, rows: Floats, c: int) -> Lanes:
    """The sum of the rows that hold an atom, for the children from ``c`` on."""
    found = zeros()
    for k in range(links.offsets[a], links.offsets[a + 1]):
        found += get(rows, np.int64(links.places[k]) + c)
    return found


@lean_kernel
def add_to_rows(links: Links, a: int, rows: Floats, c: int, amount: Lanes) -> None:
    """Add to each row that holds an atom, for the children from ``c`` on."""
    for k in range(links.offsets[a], links.offsets[a + 1]):
        i = np.int64(links.places[k]) + c
        put(rows, i, get(rows, i) + amount)


@lean_kernel
def average_states(state: Ints32, rows: Floats, work: Floats) -> None:
    """Replace row 0 by its mean over the parts of each child's state."""
    for c in range(len(state)):
        parts, work[c] = 0, 0.0
        for other in range(len(state)):
            if state[other] == state[c]:
                parts, work[c] = parts + 1, work[c] + rows[0, other]
        work[c] /= parts
    for c in range(len(state)):
        rows[0, c] = work[c]

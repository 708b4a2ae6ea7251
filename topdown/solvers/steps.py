"""One step of Newton's method, by preconditioned conjugate gradients.

See "Newton's method" and "Preconditioning" in docs/mathematics.md.
"""

from typing import NamedTuple

import numpy as np

from ...core import Floats, Ints32
from ...core.compiled import lean_kernel
from .cholesky import Factors, factorize, solve
from .lanes import LANES, as_bits, get, largest, put, total, zeros
from .program import Point, add_to_rows, average_states, sum_of_rows

_CG_STEPS = 200  # a cap
# Conjugate gradients stop when the residual's widest entry is this share of the gradient's, or
# this share of the tolerance, or when its scaled square has fallen to this share.
_CG_WIDEST, _CG_TOLERANCE, _CG_SQUARE = 0.1, 0.3, 0.05

_WORTH = 2.0  # factoring starts once conjugate gradients take so many times its steps
_TOGETHER = 0.03  # in a row's units: the least curvature of a move of all its children

_WIDE, _TILE = 2**16, 2**11  # the rows of so many children outgrow the cache, and of so few fit


class Search(NamedTuple):
    """The arrays [row, child] of one Newton step, padded as a ``Point``'s are."""

    step: Floats
    unit: Floats  # how far one free atom would move the row if its dual variable moved by 1
    scale: Floats  # from here on, those of conjugate gradients
    direction: Floats
    image: Floats
    residual: Floats
    movable: Ints32  # room to list the atoms that are not stuck,
    columns: Ints32  # and for each in turn, where its lanes start that have anyone free, then -1
    factors: Factors


@lean_kernel
def newton_step(point: Point, search: Search, tolerance: float) -> float:
    """Solve the Newton system roughly, by conjugate gradients. Gives the slope."""
    step, direction, image, residual = search.step, search.direction, search.image, search.residual
    size, widest = step.size, zeros()
    atoms, columns = list_movable(point, search.movable, search.columns)
    movable, products = search.movable[:atoms], 0
    if search.factors.in_use[0]:
        factorize(search.factors, point, movable)
    else:
        _invert_diagonal(point, movable, search.scale)
    for i in range(0, size, LANES):
        put(step, i, 0)
        put(residual, i, get(point.gradient, i))
        widest = max(widest, abs(get(residual, i)))
    product = _precondition(point, search, direction)
    narrow = max(_CG_WIDEST * largest(widest), _CG_TOLERANCE * tolerance)
    small = _CG_SQUARE * product
    for _ in range(_CG_STEPS):
        hessian_times(point, movable, search.columns, direction, image)
        products += 1
        length, widest = product / dot(direction, image), zeros()
        for i in range(0, size, LANES):
            put(step, i, get(step, i) + length * get(direction, i))
            put(residual, i, get(residual, i) - length * get(image, i))
            widest = max(widest, abs(get(residual, i)))
        if largest(widest) <= narrow:
            break
        following = _precondition(point, search, image)
        if following <= small:
            break
        carry, product = following / product, following
        for i in range(0, size, LANES):
            put(direction, i, get(image, i) + carry * get(direction, i))
    entries = len(point.links.places) / len(point.counts)
    spent = products * (2 * entries * (columns - atoms) + size // 2) * LANES / len(point.work)
    search.factors.in_use[0] |= 0 < _WORTH * search.factors.steps < spent
    return dot(step, point.gradient)


@lean_kernel
def list_movable(point: Point, movable: Ints32, columns: Ints32) -> tuple[int, int]:
    """Fill the two lists of a ``Search``, and give their lengths."""
    width, atoms, end = len(point.work), 0, 0
    for a in range(len(point.counts)):
        if point.inv_free[a] >= 0:
            for c in range(0, width, LANES):
                columns[np.uint64(end)] = c
                end += as_bits(get(point.free, a * width + c)) > 0
            movable[np.uint64(atoms)], columns[np.uint64(end)] = a, -1
            atoms, end = atoms + 1, end + 1
    return atoms, end


@lean_kernel
def _invert_diagonal(point: Point, movable: Ints32, scale: Floats) -> None:
    width = len(point.work)
    for i in range(0, scale.size, LANES):
        put(scale, i, get(point.curvature, i))
    for a in movable:
        for c in range(0, width, LANES):
            free = get(point.free, a * width + c)
            add_to_rows(point.links, a, scale, c, free * (1 - free * point.inv_free[a]))
    average_states(point.state, scale, point.work)
    for i in range(0, scale.size, LANES):
        put(scale, i, 1 / get(scale, i))


@lean_kernel
def _precondition(point: Point, search: Search, found: Floats) -> float:
    """Set ``found`` to a rough solution for the residual. Gives its product with the residual."""
    residual, width, products = search.residual, len(point.work), zeros()
    if not search.factors.in_use[0]:
        for i in range(0, found.size, LANES):
            put(found, i, get(search.scale, i) * get(residual, i))
            products += get(found, i) * get(residual, i)
        return total(products)
    solve(search.factors, residual, found)
    # A row's dual variables can all move together without moving a count, which no block shows.
    for first in range(0, found.size if len(point.parent) else 0, width):
        left, curvature = zeros(), zeros()
        for i in range(first, first + width, LANES):
            moves = get(point.give, i) > 0
            left += moves * get(residual, i)
            curvature += moves * get(point.curvature, i) + _TOGETHER * get(search.unit, i)
        together = total(left) / total(curvature)
        for i in range(first, first + width, LANES):
            put(found, i, get(found, i) + together * (get(point.give, i) > 0))
    average_states(point.state, found, point.work)
    return dot(found, residual)


@lean_kernel
def hessian_times(
    point: Point, movable: Ints32, columns: Ints32, direction: Floats, image: Floats
) -> None:
    """Set ``image`` to minus the dual's generalized Hessian, times a direction."""
    free, work, width = point.free, point.work, len(point.work)
    if width > _WIDE:
        _hessian_times_in_tiles(point, movable, direction, image)
    else:
        for i in range(0, image.size, LANES):
            put(image, i, get(point.curvature, i) * get(direction, i))
        end = 0
        for a in movable:
            weighted, first = zeros(), end
            while columns[np.uint64(end)] >= 0:
                c = columns[np.uint64(end)]
                put(work, c, sum_of_rows(point.links, a, direction, c))
                weighted += get(work, c) * get(free, a * width + c)
                end += 1
            mean = total(weighted) * point.inv_free[a]
            for k in range(first, end):
                c = columns[np.uint64(k)]
                add_to_rows(
                    point.links, a, image, c, (get(work, c) - mean) * get(free, a * width + c)
                )
            end += 1
    average_states(point.state, image, work)


@lean_kernel
def _hessian_times_in_tiles(
    point: Point, movable: Ints32, direction: Floats, image: Floats
) -> None:
    """Fetch each row twice, not once for each atom, in loops so plain that the fetches overlap."""
    free, work, width = point.free, point.work, len(point.work)
    for a in movable:
        point.mean[a] = 0
    for first in range(0, width, _TILE):
        for a in movable:
            weighted = zeros()
            for row in point.links.places[point.links.offsets[a] : point.links.offsets[a + 1]]:
                for c in range(first, min(first + _TILE, width), LANES):
                    weighted += get(direction, np.int64(row) + c) * get(free, a * width + c)
            point.mean[a] += total(weighted) * point.inv_free[a]
    for first in range(0, width, _TILE):
        size = min(_TILE, width - first)
        for start in range(first, image.size, width):
            for i in range(start, start + size, LANES):
                put(image, i, get(point.curvature, i) * get(direction, i))
        for a in movable:
            mean = point.mean[a]
            for c in range(0, size, LANES):
                put(work, c, sum_of_rows(point.links, a, direction, first + c) - mean)
            for c in range(0, size, LANES):
                put(work, c, get(work, c) * get(free, a * width + first + c))
            for row in point.links.places[point.links.offsets[a] : point.links.offsets[a + 1]]:
                place = np.int64(row) + first
                for c in range(0, size, LANES):
                    put(image, place + c, get(image, place + c) + get(work, c))


@lean_kernel
def dot(one: Floats, other: Floats) -> float:
    products = zeros()
    for i in range(0, one.size, LANES):
        products += get(one, i) * get(other, i)
    return total(products)

"""Controlled rounding: a family's fitted counts become whole numbers by one min-cost flow.

See "Controlled rounding" in docs/mathematics.md.
"""

from typing import Any

import numpy as np

from ...core import Floats, Ints32, kernel
from ...core.compiled import lean_kernel
from ...mechanisms.noise import keyed_bits
from ..model.tree import UNBOUNDED
from .family import Family
from .fitting import set_sums
from .flow import CLOSED, WORD, Network, balance, below, move, step_cost
from .lanes import LANES, blank_table, clear, get, put, tables, total, zeros

_FINE = 1024  # fitted values are snapped to this grid, so that rounding error cannot tip a half
_JITTER = 2.0**-30 / _FINE  # scales 30 random bits to less than that grid, to break ties
_JITTER_COUNTERS = 2**40  # where its counters start, clear of those that the flow uses


@lean_kernel
def target_of(value: Any, grid: int) -> Any:
    """A fitted value, or lanes of them, in steps of 1 / grid, with halves to even."""
    return np.rint(np.rint(value * _FINE) * (grid / _FINE))


@lean_kernel
def floor_of(value: Any) -> Any:
    """The lower of the two whole numbers that a fitted cell may take."""
    return np.floor(value + 0.5 / _FINE)


@kernel
def round_family(
    family: Family, fitted: Floats, grid: int, excess: int, key: np.uint64
) -> tuple[Floats, bool]:
    """The rounded counts [cell, child], and whether they meet every constraint."""
    # The flow serves children a word at a time, so the first of several words must be anyone's.
    children = family.children
    turn = below(children, key, _JITTER_COUNTERS) if children > WORD else 0
    fitted = _turned(fitted, children, turn)
    network = build_network(family, fitted, turn, grid, excess)
    heap, keys = np.empty(children, np.int32), np.empty((2, children))
    _largest_remainders(network, family.parent, fitted, key, heap, keys)
    feasible = balance(network, key)
    return _turned(network.flow[: len(fitted)], children, -turn), feasible


@kernel
def _turned(table: Floats, children: int, turn: int) -> Floats:
    """The table with its children in a circle, from the one at ``turn`` on."""
    if not turn:
        return table
    found = blank_table(len(table), children)
    for line in range(len(table)):
        for c in range(children):
            found[line, c] = table[line, (c + turn) % children]
    return found


@kernel
def build_network(family: Family, fitted: Floats, turn: int, grid: int, excess: int) -> Network:
    """The network with each arc at its own target, for a fit whose children are turned.

    The cells' arcs come first, and arc ``i`` of a set leads to point ``i``. The next point has the
    children's totals. It is the source, unless states are split: then each has a point and an arc.
    """
    (cells, width), sums, above = fitted.shape, set_sums(family, fitted), _hierarchy(family)
    number, top = _innermost_first(family, above)
    states = len(family.state)
    arcs, source = top + states, top + states + 1 if states else top
    own, surplus = tables(7, arcs, width), blank_table(source + 1, width)
    ends, shared = np.empty(2 * arcs, np.int32), np.zeros(source + 1, np.bool_)
    network = Network(
        ends, shared, surplus, grid, np.zeros(arcs), np.zeros(arcs),
        own[0], own[1], own[2], own[3], own[4], own[5], own[6],
    )  # fmt: skip
    lower = _turned(family.lower, family.children, turn)
    upper = _turned(family.upper, family.children, turn)
    for i in range(len(number)):
        arc = number[i]
        if arc >= 0:
            drains = i < cells and not len(family.parent)  # as the root's cells do, to the source
            ends[2 * arc] = source if drains else arc
            ends[2 * arc + 1] = number[above[i]] if above[i] >= 0 else top
            network.weight[arc], network.excess[arc] = family.weight[i], excess * (i < cells)
            _aim(network, arc, sums, lower, upper, i)
    shared[source] = True
    for s in range(len(family.parent)):
        shared[s], surplus[s, 0] = True, -family.parent[s]
        surplus[source, 0] += family.parent[s]
    if states:
        _add_states(network, family, fitted, turn, top, tables(3, 1, width))
    return network


@lean_kernel
def _aim(network: Network, arc: int, sums: Floats, lower: Floats, upper: Floats, i: int) -> None:
    """Give an arc the target and bounds that are in line ``i`` of some tables."""
    width, grid = sums.shape[1], network.grid
    weight, excess = network.weight[arc], network.excess[arc]
    for c in range(0, width, LANES):
        place, value = arc * width + c, get(sums, i * width + c)
        low, high = get(lower, i * width + c), get(upper, i * width + c)
        target, floor = target_of(value, grid), floor_of(value)
        flow = min(max(np.floor((target + grid // 2) * (1 / grid)), low), high)
        put(network.target, place, target)
        put(network.floor, place, floor)
        put(network.lower, place, low)
        put(network.upper, place, high)
        put(network.flow, place, flow)
        rise = step_cost(weight, excess, grid, target, floor, low, high, flow)
        fall = 0 - step_cost(weight, excess, grid, target, floor, low, high, flow - 1)
        put(network.rise, place, rise)
        put(network.fall, place, fall)


@lean_kernel
def _add_states(
    network: Network, family: Family, fitted: Floats, turn: int, top: int, line: Floats
) -> None:
    """Each state supplies its total, along an arc that is open to its own parts alone."""
    for state in range(len(family.state)):
        arc, point = top + state, top + 1 + state
        clear(line)
        for c in range(len(family.state)):
            child = (c + turn) % family.children
            if family.state[child] == state:
                network.surplus[point, 0], line[2, 0, c] = family.state_total[child], UNBOUNDED
                for s in range(len(fitted)):
                    line[0, 0, c] += fitted[s, c]
        network.surplus[-1, 0] -= network.surplus[point, 0]
        network.ends[2 * arc], network.ends[2 * arc + 1], network.shared[point] = top, point, True
        _aim(network, arc, line[0], line[1], line[2], 0)


@kernel
def _hierarchy(family: Family) -> Ints32:
    """For each cell and nested set, the smallest nested set that holds it, or -1."""
    above = np.full(len(family.size), -1, np.int32)
    for s in range(len(family.offsets) - 1):
        inner = s
        while above[inner] < 0:
            for k in range(family.offsets[s], family.offsets[s + 1]):
                outer, best = family.sets[k], above[inner]
                holds = family.nested[outer] and family.size[outer] > family.size[inner]
                if holds and (best < 0 or family.size[outer] < family.size[best]):
                    above[inner] = outer
            if above[inner] < 0:
                break
            inner = above[inner]
    return above


@kernel
def _innermost_first(family: Family, above: Ints32) -> tuple[Ints32, int]:
    """A number for each cell and nested set, above those of all within it; and their count."""
    cells = count = len(family.offsets) - 1
    number, inside = np.full(len(above), -1, np.int32), np.zeros(len(above), np.int32)
    for i in range(len(above)):
        if above[i] >= 0:
            inside[above[i]] += 1
    for s in range(cells):
        number[s], outer = s, above[s]
        while outer >= 0:
            inside[outer] -= 1
            if inside[outer]:
                break
            number[outer], count, outer = count, count + 1, above[outer]
    return number, count


@lean_kernel
def _largest_remainders(
    network: Network, parent: Floats, fitted: Floats, key: np.uint64, heap: Ints32, keys: Floats
) -> None:
    """Make each cell add to the parent by moving the children that are nearest to moving.

    The cell's potential becomes the cost of the last move, under which all its arcs are optimal.
    """
    flow, width, cost, remainder = network.flow, fitted.shape[1], keys[0], keys[1]
    for s in range(len(parent)):
        first, people, potential = s * width, zeros(), 0.0
        for i in range(first, first + width, LANES):
            people += get(flow, i)
        short = int(parent[s] - total(people))
        if not short:
            continue
        sign, costs = (1, network.rise) if short > 0 else (-1, network.fall)
        for c in range(len(heap)):
            bits = keyed_bits(key, np.uint64(_JITTER_COUNTERS + first + c)) >> np.uint64(34)
            heap[c], cost[c] = c, costs[s, c]
            remainder[c] = sign * (fitted[s, c] - flow[s, c]) + np.int64(bits) * _JITTER
        for place in range(len(heap) // 2 - 1, -1, -1):
            _sift(heap, place, cost, remainder)
        for _ in range(abs(short)):
            if cost[0] >= CLOSED:
                break
            potential = sign * cost[0]
            move(network, s, heap[0], sign)
            cost[0], remainder[0] = costs[s, heap[0]], remainder[0] - 1
            _sift(heap, 0, cost, remainder)
        for i in range(first, first + width, LANES):
            put(network.rise, i, get(network.rise, i) - potential)
            put(network.fall, i, get(network.fall, i) + potential)


@lean_kernel
def _sift(heap: Ints32, place: int, cost: Floats, remainder: Floats) -> None:
    """Let a child sink in a heap whose top has the least cost, and then the largest remainder.

    Costs and remainders move with their children, so that those compared lie side by side.
    """
    child, own, left = heap[place], cost[place], remainder[place]
    while 2 * place + 1 < len(heap):
        best, other = 2 * place + 1, min(2 * place + 2, len(heap) - 1)
        if (cost[other], remainder[best]) < (cost[best], remainder[other]):
            best = other
        if (cost[best], left) >= (own, remainder[best]):
            break
        heap[place], cost[place], remainder[place] = heap[best], cost[best], remainder[best]
        place = best
    heap[place], cost[place], remainder[place] = child, own, left

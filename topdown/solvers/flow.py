"""Integer min-cost flow with convex costs, by the primal-dual method.

Every child has a copy of the same arcs, so the copies are searched together, as the bits of a word.
See "Solving the flow" in docs/mathematics.md.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core import Flags, Floats, Ints, Ints32, kernel
from ...core.compiled import lean_kernel
from ...mechanisms.noise import keyed_bits
from .lanes import LANES, as_bits, count_bits, from_bits, get, largest, put, total, zeros

CLOSED = 2.0**200  # the cost of passing a bound, beside which any other is lost in rounding
WORD = 64  # children


class Network(NamedTuple):
    """A flow n on an arc costs weight * |grid * n - target|.

    Each unit below ``floor`` or above ``floor + 1`` costs ``excess`` more. An arc joins two
    *points*. Each child has a node of its own at a point, unless that is ``shared``.
    """

    ends: Ints32  # [way]: where it ends. Way 2 * arc runs along the arc, and the next against it
    shared: Flags  # [point]
    surplus: Floats  # [point, child]: what it supplies, before any flow. If shared, in column 0
    grid: int
    weight: Floats  # [arc]
    excess: Floats  # [arc]
    target: Floats  # [arc, child], as are the rest
    floor: Floats
    lower: Floats
    upper: Floats
    flow: Floats
    rise: Floats  # the reduced cost of raising the flow by one
    fall: Floats  # and of lowering it


class _Search(NamedTuple):
    """Sets of children, as flat arrays [point or way, word]. A shared node is its first word."""

    words: int
    spare: Ints  # the nodes with a surplus
    short: Ints  # with a deficit
    reach: Ints  # from which free moves lead to a deficit
    before: Ints  # ``reach`` before the last pass
    free: Ints  # the moves that cost nothing
    onward: Ints  # the free moves by which nodes joined ``reach``


class _Paths(NamedTuple):
    """What a depth-first search needs."""

    starts: Ints32  # the ways out of point p are ``ways[starts[p]:starts[p + 1]]``
    ways: Ints32
    cursors: Ints32  # [node]: the sweep that last came, the next place to look, and how many remain
    path: Ints32  # [step]: its way and its child


@lean_kernel
def step_cost(
    weight: float, excess: float, grid: int, target: Any, floor: Any, low: Any, high: Any, flow: Any
) -> Any:
    """The cost of raising a flow, or lanes of flows, by one. Out of bounds it is ±CLOSED."""
    gap = grid * flow - target
    cost = weight * (abs(gap + grid) - abs(gap)) + excess * ((flow > floor) - (flow < floor))
    return cost + CLOSED * ((flow + 1 > high) - (flow < low))


@lean_kernel
def move(network: Network, arc: int, c: int, sign: int) -> None:
    """Raise or lower one child's flow by one."""
    ahead, behind = (network.rise, network.fall) if sign > 0 else (network.fall, network.rise)
    taken, change = network.flow[arc, c] + min(sign, 0), 0.0
    for further in range(2):
        change = -change + step_cost(
            network.weight[arc], network.excess[arc], network.grid, network.target[arc, c],
            network.floor[arc, c], network.lower[arc, c], network.upper[arc, c],
            taken + sign * further,
        )  # fmt: skip
    network.flow[arc, c] += sign
    ahead[arc, c], behind[arc, c] = ahead[arc, c] + sign * change, -ahead[arc, c]


@kernel
def balance(network: Network, key: np.uint64) -> bool:
    """Make the flow feasible at least cost, breaking ties by ``key``. False if it cannot be.

    No reduced cost may be negative. Arcs should come before those that lead to them.
    """
    (points, width), ways = network.surplus.shape, len(network.ends)
    words = -(-width // WORD)
    nodes, moves = np.zeros((4, points * words), np.int64), np.zeros((2, ways * words), np.int64)
    search = _Search(words, nodes[0], nodes[1], nodes[2], nodes[3], moves[0], moves[1])
    starts, listed = np.zeros(points + 2, np.int32), np.empty(ways, np.int32)
    for way in range(ways):
        starts[network.ends[way] + 2] += 1
    for point in range(points):
        starts[point + 2] += starts[point + 1]
    for way in range(ways):
        listed[starts[network.ends[way] + 1]] = way ^ 1
        starts[network.ends[way] + 1] += 1
    cursors, path = np.zeros((points * width, 3), np.int32), np.empty((points * width, 2), np.int32)
    return _balance(network, search, _Paths(starts, listed, cursors, path), key)


@lean_kernel
def _balance(network: Network, search: _Search, paths: _Paths, key: np.uint64) -> bool:
    waiting, sweep = _begin(network, search), 0
    while waiting:
        for i in range(len(search.reach)):
            search.reach[i] = search.before[i] = search.short[i]
        for i in range(len(search.onward)):
            search.onward[i] = 0
        while not _grow(network.ends, network.shared, search):
            if not _open_a_move(network, search):
                return False
        sweep += 1
        waiting -= _sweep(network, search, paths, sweep, keyed_bits(key, np.uint64(sweep)))
    return True


@lean_kernel
def _begin(network: Network, search: _Search) -> int:
    """Take the flow from the surpluses, and mark them and the free moves. Gives their sum."""
    surplus, width, words, units = network.surplus, network.flow.shape[1], search.words, zeros()
    for way in range(len(network.ends)):
        arc, point, sign = way >> 1, network.ends[way], 1.0 - 2 * (way & 1)
        costs = network.fall if way & 1 else network.rise
        for c in range(0, width, LANES):
            i = point * width + c
            put(surplus, i, get(surplus, i) + sign * get(network.flow, arc * width + c))
            search.free[way * words + c // WORD] |= _free(get(costs, arc * width + c)) << c % WORD
    for point in range(len(surplus)):
        if network.shared[point]:
            own = zeros()
            for c in range(0, width, LANES):
                own += get(surplus, point * width + c)
            surplus[point, 0] = total(own)
            search.spare[point * words], search.short[point * words] = (
                total(own) > 0,
                -(total(own) < 0),
            )
            units += max(total(own), 0) / LANES
            continue
        for c in range(0, width, LANES):
            own = get(surplus, point * width + c)
            search.spare[point * words + c // WORD] |= as_bits(own) << c % WORD
            search.short[point * words + c // WORD] |= as_bits(0 - own) << c % WORD
            units += max(own, 0)
    return int(total(units))


@lean_kernel
def _free(costs: Any) -> Any:
    """The bits of those lanes that cost nothing. Any other cost is a whole number."""
    return as_bits(0.5 - costs)


@lean_kernel
def _place(shared: Flags, words: int, point: int, word: int) -> np.uint64:
    """Where a point's nodes are in the sets of a search."""
    return np.uint64(point * words + (0 if shared[np.uint64(point)] else word))


@lean_kernel
def _grow(ends: Ints32, shared: Flags, search: _Search) -> bool:
    """Extend ``reach`` by passes along and against the arcs. True as soon as it has a surplus."""
    words, spare, _, reach, before, free, onward = search
    against, idle, last = 0, 0, len(ends) - 1
    while idle < 2:
        for word in range(words):
            for step in range(0, last, 2):
                way = last - step if against else step
                i = np.uint64(way * words + word)
                start = _place(shared, words, ends[np.uint64(way ^ 1)], word)
                end = _place(shared, words, ends[np.uint64(way)], word)
                joining = free[i] & reach[end] & ~before[start]
                onward[i] |= joining
                reach[start] |= joining
        grown = met = 0
        for point in range(len(shared)):
            i = np.uint64(point * words)
            reach[i] |= -np.int64(shared[point] & (reach[i] != 0))
        for k in range(len(reach)):
            grown, met = grown | (reach[k] ^ before[k]), met | (reach[k] & spare[k])
            before[k] = reach[k]
        if met:
            return True
        against, idle = 1 - against, 0 if grown else idle + 1
    return False


@lean_kernel
def _open_a_move(network: Network, search: _Search) -> bool:
    """Change the potential of the nodes in reach, until a move into them is free."""
    ends, shared, rise, fall = network.ends, network.shared, network.rise, network.fall
    width, words, nearest, shift = rise.shape[1], search.words, zeros() - CLOSED, 0.0
    for is_found in range(2):
        for arc in range(len(rise)):
            for word in range(words):
                head = search.reach[_place(shared, words, ends[2 * arc], word)]
                tail = search.reach[_place(shared, words, ends[2 * arc + 1], word)]
                if head == tail:
                    continue
                first, rising, falling = arc * width + word * WORD, 0, 0
                for c in range(0, min(WORD, width - word * WORD), LANES):
                    inward = from_bits(head >> c) - from_bits(tail >> c)
                    up = get(rise, first + c) - inward * shift
                    down = get(fall, first + c) + inward * shift
                    if is_found:
                        put(rise, first + c, up)
                        put(fall, first + c, down)
                        rising, falling = rising | _free(up) << c, falling | _free(down) << c
                    else:
                        nearest = max(nearest, ((inward > 0) - 1) * CLOSED - up)
                        nearest = max(nearest, ((inward < 0) - 1) * CLOSED - down)
                if is_found:
                    search.free[2 * arc * words + word] = rising
                    search.free[(2 * arc + 1) * words + word] = falling
        shift = -largest(nearest)
        if shift >= CLOSED:
            return False
    return True


@lean_kernel
def _sweep(network: Network, search: _Search, paths: _Paths, sweep: int, key: np.uint64) -> int:
    """Send units from the surpluses in reach, in a random order. Gives how many were sent."""
    sent, size = 0, len(search.spare)
    i = below(size, key, 0)
    for _ in range(size):
        i = i + 1 if i + 1 < size else 0
        while search.spare[i] & search.reach[i]:
            key, waiting = keyed_bits(key, np.uint64(1)), search.spare[i] & search.reach[i]
            point, c = i // search.words, i % search.words * WORD + _any_bit(waiting, key, 0)
            length = _find_path(network, search, paths, sweep, key, point, c)
            if length:
                _send(network, search, paths.path[:length])
                sent += 1
    return sent


@lean_kernel
def _find_path(
    network: Network, search: _Search, paths: _Paths, sweep: int, key: np.uint64, point: int, c: int
) -> int:
    """The length of a path to a deficit, or 0. The nodes that it tries leave ``reach``."""
    ends, shared, words, cursors = network.ends, network.shared, search.words, paths.cursors
    length = 0
    while True:
        own, span, bit = (0, words, -1) if shared[point] else (c, 1, 1 << c % WORD)
        if network.surplus[point, own] < 0:
            return length
        search.reach[point * words + own // WORD] &= ~bit
        node, first = point * network.surplus.shape[1] + own, paths.starts[point]
        places = (paths.starts[point + 1] - first) * span
        if cursors[node, 0] != sweep:
            cursors[node, 0], cursors[node, 2] = sweep, places
            cursors[node, 1] = below(places, key, node + 1)
        place, left, found = cursors[node, 1], cursors[node, 2], 0
        while left:
            way, word = paths.ways[first + place // span], place % span + own // WORD
            found = search.onward[way * words + word] & search.free[way * words + word] & bit
            found &= search.reach[_place(shared, words, ends[way], word)]
            if found:
                break
            place, left = place + 1 if place + 1 < places else 0, left - 1
        cursors[node, 1], cursors[node, 2] = place, left
        if found:
            point, c = ends[way], word * WORD + _any_bit(found, key, -1 - node)
            paths.path[length, 0], paths.path[length, 1], length = way, c, length + 1
        elif length:
            length -= 1
            point, c = ends[paths.path[length, 0] ^ 1], paths.path[length, 1]
        else:
            return 0


@lean_kernel
def _send(network: Network, search: _Search, path: Ints32) -> None:
    """Send one unit, and put the path's nodes back in reach."""
    words = search.words
    for step in range(len(path)):
        way, c = path[step, 0], path[step, 1]
        arc, word, bit = way >> 1, c // WORD, 1 << c % WORD
        move(network, arc, c, 1 - 2 * (way & 1))
        if (network.fall if way & 1 else network.rise)[arc, c] > 0:
            search.free[way * words + word] &= ~bit
        search.free[(way ^ 1) * words + word] |= bit
        for side in range(2):
            point = network.ends[way ^ side]
            own, node = (0, -1) if network.shared[point] else (c, bit)
            i = point * words + own // WORD
            network.surplus[point, own] += 1 - 2 * side
            search.reach[i] |= node
            if not network.surplus[point, own]:
                search.spare[i] &= ~node
                search.short[i] &= ~node


@lean_kernel
def _any_bit(bits: int, key: np.uint64, counter: int) -> int:
    """The position of one of the bits that are set, at random."""
    for _ in range(below(count_bits(bits), key, counter)):
        bits &= bits - 1
    return int(count_bits(~bits & (bits - 1)))


@lean_kernel
def below(limit: int, key: np.uint64, counter: int) -> int:
    """A random whole number below a limit: 31 random bits, scaled. Counter 1 makes the next key."""
    return int((np.int64(keyed_bits(key, np.uint64(2 * counter)) >> np.uint64(33)) * limit) >> 31)

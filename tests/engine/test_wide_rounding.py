"""The rounder on invented families of many children: against networkx, and for bias in ties."""

from functools import partial
from itertools import chain

import networkx as nx
import numpy as np
import pytest

from censusdp.topdown.model.tree import UNBOUNDED
from censusdp.topdown.solvers.family import Family
from censusdp.topdown.solvers.rounding import round_family

P = 2**14


def table(values):
    out = np.zeros((len(values), -(-values.shape[1] // 8) * 8))
    out[:, : values.shape[1]] = values
    return out


def family(parent, members, weight, lower, upper, state=(), totals=()):
    cells = sum(len(m) == 1 for m in members)
    held = [[i for i, m in enumerate(members) if len(m) > 1 and s in m] for s in range(cells)]
    i32, n, zero = partial(np.array, dtype=np.int32), len(members), table(0 * lower)
    return Family(
        lower.shape[1], np.array(parent, float), i32(np.cumsum([0, *map(len, held)])),
        i32([*chain(*held)]), i32([*map(len, members)]), i32([0] * n), i32([0] * n), zero, zero,
        table(lower), table(upper), np.array(weight, float), np.ones(n, bool), i32(state),
        np.array(totals, np.int64), i32([]), i32([]),
    )  # fmt: skip


def cost(n, value, weight, excess, grid):
    target, floor = int(np.rint(np.rint(value * 1024) * grid / 1024)), int(value + 0.5 / 1024)
    return weight * abs(grid * n - target) + excess * max(floor - n, n - floor - 1, 0)


@pytest.mark.parametrize("children", [1, 8, 63, 64, 65, 128, 300])
@pytest.mark.parametrize("seed", range(12))
def test_wide_families_cost_what_networkx_finds(children, seed):
    rng = np.random.default_rng([seed, children])
    root, split, grid, broken = seed & 1, seed & 2, [1, 256][seed >> 2 & 1], seed >= 8
    members = [(0,), (1,), (2,), (3,), (0, 1), (0, 1, 2), (0, 1, 2, 3)]
    above, weight, excess = [4, 4, 5, 6, 5, 6, None], [1, 1, 1, 1 + P, P, P, P * P], grid * P**3
    add = np.array([[s in m for s in range(4)] for m in members], int)
    truth = rng.poisson(0.8, (4, children))
    fitted = truth + rng.random(truth.shape) * rng.choice([1, 3], truth.shape)
    parent = truth.sum(axis=1)
    fitted *= (parent / fitted.sum(axis=1))[:, None]
    sums, values = add @ truth, add @ fitted
    lower = np.where(rng.random(sums.shape) < 0.15, sums, 0)
    upper = np.where(rng.random(sums.shape) < 0.15, sums, UNBOUNDED)
    if broken:
        upper[6] = sums[6]
        upper[6, -1] = max(upper[6, -1] - 1, lower[6, -1])
    state = np.unique(rng.integers(0, children // 2 + 1, children), return_inverse=True)[1]
    totals = np.bincount(state, sums[6]).astype(int)
    own = family(
        [] if root else parent,
        members,
        weight,
        lower,
        upper,
        *([state, totals[state]] if split else []),
    )
    counts, feasible = round_family(own, table(fitted), grid, excess, np.uint64(seed))
    graph, base, supply = nx.MultiDiGraph(), 0, {"source": 0}
    if not root:
        supply |= {"source": int(parent.sum())} | {s: -int(p) for s, p in enumerate(parent)}
    if split:
        supply["source"] -= int(totals.sum())
        supply |= {f"s{s}": int(t) for s, t in enumerate(totals)}
    for (i, c), value in np.ndenumerate(values):
        tail = (above[i], c) if above[i] else f"s{state[c]}" if split else "source"
        head = (i, c) if i > 3 else "source" if root else i
        low, high = int(lower[i, c]), int(min(upper[i, c], 40))
        costs = [cost(n, value, weight[i], excess * (i < 4), grid) for n in range(low, high + 1)]
        base += costs[0]
        supply[tail] = supply.get(tail, 0) - low
        supply[head] = supply.get(head, 0) + low
        steps = np.diff(costs).tolist()
        for step in set(steps):
            graph.add_edge(tail, head, capacity=steps.count(step), weight=step)
    graph.add_nodes_from((node, {"demand": -amount}) for node, amount in supply.items())
    try:
        best = base + nx.min_cost_flow_cost(graph)
    except nx.NetworkXUnfeasible:
        assert not feasible
        return
    assert feasible
    assert not counts[:, children:].any()
    found = add @ counts[:, :children].astype(int)
    assert ((lower <= found) & (found <= upper)).all()
    assert root or (found[:4].sum(axis=1) == parent).all()
    assert not split or (np.bincount(state, found[6]) == totals).all()
    assert best == sum(
        cost(int(found[i, c]), v, weight[i], excess * (i < 4), grid)
        for (i, c), v in np.ndenumerate(values)
    )


def total_errors(children, trials, cells=12):
    """[trial, child]: rounded less fitted totals, for children that are exchangeable."""
    rng, errors = np.random.default_rng(0), []
    members = [*((s,) for s in range(cells)), tuple(range(cells))]
    lower = np.zeros((cells + 1, children))
    for trial in range(trials):
        parent = rng.integers(1, children, cells)
        fitted = rng.dirichlet(np.ones(children), cells) * parent[:, None]
        own = family(parent, members, [1] * cells + [P], lower, lower + UNBOUNDED)
        counts, _ = round_family(own, table(fitted), 1, P * P, np.uint64(trial))
        errors.append(counts[:, :children].sum(axis=0) - np.rint(fitted.sum(axis=0)))
    return np.array(errors)


@pytest.mark.parametrize("children", [65, 129, 256])
def test_ties_do_not_fall_on_the_last_children(children):
    moved = np.abs(total_errors(children, 2500)).mean(axis=0)
    first, last = moved[:64].mean(), moved[(children - 1) // 64 * 64 :].mean()
    assert 0.6 < last / first < 1.5

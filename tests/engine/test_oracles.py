"""The fast solver against cvxpy, SciPy and networkx."""

from unittest.mock import patch

import networkx as nx
import numpy as np
import pytest

from censusdp import topdown
from censusdp.core.errors import InputError
from censusdp.topdown.model.stages import PRIORITY, UNFITTED
from censusdp.topdown.solvers import fast, fitting
from censusdp.topdown.solvers.cholesky import plan_factors
from censusdp.topdown.solvers.family import pose_family
from censusdp.topdown.solvers.fitting import fit
from censusdp.topdown.solvers.interior import minimise_by_piqp
from censusdp.topdown.solvers.newton import minimise
from censusdp.topdown.solvers.parts import pack
from censusdp.topdown.solvers.reference import CvxpyFamily, ReferenceSolver
from censusdp.topdown.solvers.rounding import floor_of, round_family, target_of

PLANS = [n for n in topdown.plan_names() if n[0] == "2" and "housing" not in n and "dhc" not in n]


def solve_fast(level, key, first, last, support, parent):
    """The fitted and the rounded counts, [child, cell]."""
    totals = np.empty(0) if parent is None else parent.astype(float)
    place = np.full(len(level.design.slot), -1, np.int32)
    (stage,) = level.stages
    family = pose_family(level.design, stage, level.nodes, key, first, last, support, totals, place)
    if stage.held >= 0:
        fitted, rounded, converged, feasible = solve_held(family, stage, key[0])
    else:
        fitted, converged = fit(family)
        rounded, feasible = round_family(family, fitted, stage.grid, stage.excess, key[0])
    assert converged
    assert feasible
    return fitted.T[: last - first], rounded.T[: last - first]


def solve_held(family, stage, key):
    """As ``solve_parts``, but first the fit that each pack was rounded from."""
    fits, places = [], []

    def rounding(packed, fitted, grid, excess, key):
        fits.append(fitted[:, : packed.children])
        return round_family(packed, fitted, grid, excess, np.uint64(key))

    def packing(family, parts, cells):
        places.append((cells[:, None], parts.children[family.part[cells]]))
        return pack(family, parts, cells)

    with patch.multiple(fast, round_family=rounding, pack=packing):
        rounded, converged, feasible = fast.solve_parts.py_func(family, stage, key)
    fitted = rounded.astype(float)
    for own, (cells, children) in zip(fits, places, strict=True):
        fitted[cells, children[:, : own.shape[1]]] = own
    return fitted, rounded, converged, feasible


def reference(level, _, first, last, support, parent):
    return CvxpyFamily(ReferenceSolver(topdown.REDISTRICTING), level, first, last, support, parent)


def pass_costs(problem, fitted, counts):
    passes = problem.rounding_passes(fitted)
    return [(np.abs(counts @ query - target) @ weight).sum() for query, target, weight in passes]


def spread(families, each):
    """Some families of every stage of every level."""
    by_level = {}
    for family in families:
        by_level.setdefault((family[0].name, family[0].stages[0].number), []).append(family)
    return [f for found in by_level.values() for f in found[:: -(-len(found) // each)]]


def assert_matches_reference(family):
    fitted, rounded = solve_fast(*family)
    problem = reference(*family)
    gaps = fitted - problem.fit(family[1])
    if len(problem.stage.coarse):  # Such a stage need not measure each of its cells.
        gaps = gaps @ problem.queries(problem.stage.fit_pass != UNFITTED)[2]
    assert np.abs(gaps).max(initial=0) < 0.05
    if fitted.size < 1500:
        theirs = pass_costs(problem, fitted, problem.round(fitted))
        assert pass_costs(problem, fitted, rounded) == pytest.approx(theirs)


@pytest.mark.parametrize("seed", range(25))
def test_random_families_match_the_reference(world, families, seed):
    for family in spread(families(*world(seed), seed), 2):
        assert_matches_reference(family)


@pytest.mark.parametrize("seed", range(12))
def test_random_families_in_stages_match_the_reference(staged_world, families, seed):
    truth, plan, earlier = staged_world(seed)
    for family in spread(families(truth, plan, seed, earlier), 2):
        assert_matches_reference(family)


def test_families_of_the_dhc_match_the_reference(families):
    people = topdown.synth(200, 1)
    earlier, truth = topdown.run(people, seed=1, whole=True), topdown.fill(people, topdown.DHC)
    found = families(truth, "2020-dhc", 1, earlier)
    small = spread([f for f in found if f[5] is not None and (f[3] - f[2]) * len(f[4]) < 4000], 2)
    assert len(small) >= 6
    assert min((f[3] - f[2]) * len(f[4]) for f in small) < 1500  # whose rounding is compared
    for family in small:
        assert_matches_reference(family)


@pytest.mark.parametrize("plan", PLANS)
def test_built_in_plans_match_the_reference_with_quarters_and_tribal_parts(states, families, plan):
    for family in spread(families(states, plan), 2):
        assert_matches_reference(family)


@pytest.mark.parametrize("plan", ["2020-production", "2019-10", "2020-05", "2020-09"])
def test_rhode_island_matches_the_reference(rhode_island, families, plan):
    small = [f for f in families(rhode_island, plan) if (f[3] - f[2]) * len(f[4]) < 3000]
    for family in spread(small, 3):
        assert_matches_reference(family)


def test_a_wide_tied_family_matches_the_newton_method(families, monkeypatch):
    """Programs that go to the interior-point library have the solution that compiled code finds."""
    gaps = []

    def both(program, counts):
        ours = counts.copy()
        assert minimise(program, ours)
        assert minimise_by_piqp(program, counts)
        gaps.append(np.abs(ours - counts)[program.atoms.weight > 0].max(initial=0))
        return True

    monkeypatch.setattr(fitting, "minimise_outside", both)
    monkeypatch.setattr(
        fitting,
        "suits_interior_point",
        lambda program: (program.rows.lower == program.rows.upper).any(),
    )
    monkeypatch.setattr(fitting, "_fit_pass", fitting._fit_pass.py_func)
    found = families(topdown.synth(6000, 1).at("tract"), "2020-09")
    level, seed, first, last, support, parent = max(found, key=lambda f: f[3] - f[2])
    place = np.full(len(level.design.slot), -1, np.int32)
    posed = level.design, *level.stages, level.nodes, seed, first, last
    fit.py_func(pose_family(*posed, support, parent.astype(float), place))
    assert len(gaps) >= 3
    assert max(gaps) < 0.05


def test_a_large_family_of_the_dhc_is_factored_and_matches_the_interior_point_method(families):
    people = topdown.synth(200, 1)
    earlier, truth = topdown.run(people, seed=1, whole=True), topdown.fill(people, topdown.DHC)
    below = [f for f in families(truth, "2020-dhc", 1, earlier) if f[5] is not None]
    large = [f for f in below if f[0].stages[0].coupled and len(f[4]) > 750]
    family = min(large, key=lambda f: (f[3] - f[2]) * len(f[4]))
    gaps = []

    def both(program, counts):
        assert len(plan_factors(program, counts.shape[1], True).order) > 100
        theirs = counts.copy()
        assert minimise_by_piqp(program, theirs)
        solved = minimise(program, counts)
        gaps.append(np.abs(theirs - counts).max())
        return solved

    in_python = patch.multiple(fitting, minimise=both, _fit_pass=fitting._fit_pass.py_func)
    with in_python, patch.object(fast, "fit", fit.py_func):
        solve_fast(*family)
    assert max(gaps) < 0.05


def networkx_cost(problem, fitted):
    """The least cost of rounding, from a network built here out of the plan's own queries."""
    design, stage, nodes = problem.level.design, problem.stage, problem.level.nodes
    rows, partitions, query = problem.queries(stage.nested)
    members = [frozenset(np.flatnonzero(column).tolist()) for column in query.toarray().T]
    sets = {*members, *(frozenset([cell]) for cell in range(fitted.shape[1]))}
    graph, base = nx.MultiDiGraph(), 0
    supply = {"source": int(problem.parent.sum())}
    supply |= {cell: -int(count) for cell, count in enumerate(problem.parent)}
    for child, values in enumerate(fitted):
        for own in sets:
            holders = [other for other in sets if own < other]
            tail = (child, min(holders, key=len)) if holders else "source"
            head = min(own) if len(own) == 1 else (child, own)
            value, floors = (
                values[list(own)].sum(),
                sum(int(floor_of(values[cell])) for cell in own),
            )
            low, high, weight = floors, floors + len(own), 0
            for row, partition, other in zip(rows, partitions, members, strict=True):
                weight += int(stage.weight[partition]) * (other == own)
                if other == own and design.slot[row] >= 0:
                    low = max(low, int(nodes.lower[problem.first + child, design.slot[row]]))
                    high = min(high, int(nodes.upper[problem.first + child, design.slot[row]]))
            target = int(target_of(value, stage.grid))
            costs = [weight * abs(stage.grid * n - target) for n in range(low, high + 1)]
            base += costs[0]
            supply[tail], supply[head] = supply.get(tail, 0) - low, supply.get(head, 0) + low
            for step in np.diff(costs):
                graph.add_edge(tail, head, capacity=1, weight=int(step))
    graph.add_nodes_from((node, {"demand": -amount}) for node, amount in supply.items())
    return base + nx.min_cost_flow_cost(graph)


def assert_cost_equals_networkx(family):
    fitted, rounded = solve_fast(*family)
    problem = reference(*family)
    costs = pass_costs(problem, fitted, rounded)
    ours = sum(cost * PRIORITY**rank for rank, cost in enumerate(costs[::-1]))
    assert ours * problem.stage.grid == networkx_cost(problem, fitted)


def test_rounding_costs_what_networkx_finds_on_random_families(world, families):
    found = [f for seed in range(30) for f in spread(families(*world(seed), seed), 2)]
    below_the_root = [family for family in found if family[5] is not None]
    assert len(below_the_root) > 40
    for family in below_the_root:
        assert_cost_equals_networkx(family)


def test_rounding_costs_what_networkx_finds_in_rhode_island(rhode_island, families):
    lower = [f for f in families(rhode_island, "2020-production") if "block" in f[0].name]
    for family in spread(lower, 8):
        assert_cost_equals_networkx(family)


def test_the_fit_is_weighted_least_squares_on_the_published_measurements(tmp_path):
    """Far from zero no bound binds, so the answer is a linear solve on the exported file."""
    schema = topdown.Schema(attributes=topdown.REDISTRICTING.attributes[1:3])
    shares = {"total": "0.5", "hispanic": "0.3", "detailed": "0.2"}
    levels = [{"name": "leaf", "share": 1, "queries": shares}]
    plan = topdown.Plan(schema=schema, noise="gaussian", rho="0.001", levels=levels)
    truth = topdown.Counts.from_entries(schema, ["x"] * 4, range(4), [900, 800, 700, 600], ["leaf"])
    topdown.write_measurements(truth, tmp_path / "noisy", plan, seed=3)
    tables = [topdown.read_measurements(tmp_path / "noisy").table("leaf", q) for q in shares]
    matrix = np.vstack([np.ones((1, 4)), np.tile(np.eye(2), 2), np.eye(4)])
    values, variances = (np.concatenate([t[c] for t in tables]) for c in ("value", "variance"))
    assert variances == pytest.approx([2000] + [1e4 / 3] * 2 + [5000] * 4)
    expected = np.linalg.lstsq(matrix / np.sqrt(variances)[:, None], values / np.sqrt(variances))[0]
    assert topdown.run(truth, plan, 3).histogram.toarray()[0].tolist() == np.rint(expected).tolist()


def test_the_reference_solver_takes_a_users_constraints(world):
    truth, plan = world(4)
    plan = plan.replace(invariants=[])

    def no_more_than_half(family):
        first = (family.cells["a"] == "a0").to_numpy(float)
        return [2 * family.counts @ first <= family.counts @ np.ones(len(first))]

    def breaches(private):
        table = private.tabulate(by="a", wide=True).set_index("geoid")
        return (2 * table["a0"] > table.sum(axis=1)).sum()

    assert breaches(topdown.run(truth, plan, 1, solver="reference")) > 0
    assert (
        breaches(topdown.run(truth, plan, 1, solver="reference", constraints=no_more_than_half))
        == 0
    )
    with pytest.raises(InputError, match="no counts can meet all the constraints"):
        topdown.run(truth, plan, 1, solver="reference", constraints=lambda f: [f.counts <= -1])

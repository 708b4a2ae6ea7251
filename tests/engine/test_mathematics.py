"""The formulas of docs/mathematics.md, worked by hand or with dense matrices, against the code."""

import numpy as np
import pandas as pd
import pytest

from censusdp import topdown
from censusdp.topdown.model.measurement import as_run_key
from censusdp.topdown.model.pooling import pool
from censusdp.topdown.solvers import steps
from censusdp.topdown.solvers.lanes import LANES
from censusdp.topdown.solvers.program import Links, Point, Program, Terms, evaluate_dual


def plan_of_two_levels(cells, **leaf):
    """The parent is exact in every cell, so that one family decides the whole result."""
    return topdown.Plan(
        schema={"attributes": [{"name": "kind", "labels": list("abc"[:cells])}]},
        noise="gaussian",
        rho=leaf.pop("rho"),
        invariants=[{"query": "detailed", "level": "top"}],
        levels=[
            {"name": "top", "share": "1/2", "queries": {"detailed": 1}},
            {"name": "leaf", "share": "1/2", **leaf},
        ],
    )


def counts_of(plan, people):
    leaf, cell = np.indices((len(people), plan.schema.size)).reshape(2, -1)
    geoids, values = np.array(list(people))[leaf], np.ravel(list(people.values()))
    return topdown.Counts.from_entries(plan.schema, geoids, cell, values, plan.level_names)


def saved(truth, plan, seed, folder):
    topdown.write_measurements(truth, folder, plan, seed)
    return topdown.read_measurements(folder)


def overwrite(folder, **values):
    """Put chosen answers [leaf, cell] in the place of the leaves' noisy ones."""
    path = folder / "Level_2.parquet" / "DPQuery" / "part-0.parquet"
    rows = pd.read_parquet(path)
    for query, answers in values.items():
        chosen = rows.index[rows["query_name"] == f"{query}_dpq"]
        rows.loc[chosen, "value"] = pd.Series(list(np.array(answers)), chosen)
    rows.to_parquet(path, index=False)


@pytest.mark.parametrize(
    ("rounding", "totals"),
    [([["total"], ["detailed"]], [2, 1]), ([["detailed"], ["total"]], [3, 0])],
)
def test_the_first_rounding_pass_wins(rounding, totals):
    # The parent has one person in each of three cells. Only the children's totals are measured,
    # without noise, so the fit is 2/3 and 1/3 in each cell. Totals first keeps 2 and 1.
    # Cells first rounds each 2/3 up and each 1/3 down, which leaves the totals no choice.
    plan = plan_of_two_levels(3, rho=10**9, queries={"total": 1}, rounding=rounding)
    truth = counts_of(plan, {"x/1": [1, 1, 0], "x/2": [0, 0, 1]})
    for seed in range(5):
        assert topdown.run(truth, plan, seed).tabulate()["count"].tolist() == totals


PASSES = {"total first": [["total"], ["rest"]], "together": [["rest"]]}
PASSES["cells first"] = [["detailed"], ["total"]]


def two_children(passes):
    queries = {"total": "1/10", "detailed": "9/10"}
    plan = plan_of_two_levels(2, rho="1/1000", queries=queries, passes=PASSES[passes])
    return counts_of(plan, {"x/1": [3000, 5000], "x/2": [7000, 5000]}), plan


@pytest.mark.parametrize("passes", PASSES)
def test_a_run_fits_its_passes_apart_and_in_order(tmp_path, passes):
    # The second child is the parent less the first, so the first has two readings of each figure,
    # whose means are t for its total and d for its cells. With weights 1 and 9, the least of
    # (x1 + x2 - t)^2 + 9 |x - d|^2 moves each cell by 1/11 of t - d1 - d2. If the total is fitted
    # first the cells must make up all of that, half each. If they are first, they do not move.
    share = {"total first": 1 / 2, "together": 1 / 11, "cells first": 0}[passes]
    truth, plan = two_children(passes)
    for seed in range(3):
        noisy = saved(truth, plan, seed, tmp_path / str(seed))
        totals, cells = (noisy.table("leaf", q)["value"].to_numpy() for q in ("total", "detailed"))
        t, d = (totals[0] + 20_000 - totals[1]) / 2, (cells[:2] + 10_000 - cells[2:]) / 2
        assert abs(t - d.sum()) > 12  # so that the three answers are more than a person apart
        first = topdown.run(truth, plan, seed).histogram.toarray()[0]
        assert first == pytest.approx(d + share * (t - d.sum()), abs=0.501)


@pytest.mark.parametrize("solver", ["fast", "reference"])
@pytest.mark.parametrize(
    ("passes", "first"),
    [("total first", [3110, 5110]), ("together", [3020, 5020]), ("cells first", [3000, 5000])],
)
def test_chosen_measurements_give_the_counts_worked_by_hand(tmp_path, solver, passes, first):
    # As above, with d = (3000, 5000) and t = 8220: the cells move by 220/2, 220/11 or nothing.
    noisy = saved(*two_children(passes), 0, tmp_path / "noisy")
    overwrite(tmp_path / "noisy", total=[[8240], [11800]], detailed=[[2990, 5030], [6990, 5030]])
    private = noisy.post_process(0, solver=solver).histogram.toarray()
    assert private.tolist() == [first, [10_000 - count for count in first]]


def test_the_shrunk_estimator_moves_a_child_toward_its_parent(tmp_path):
    # The noise has variance 2000, and the first fit is the measurements. Each child has 100 people
    # and the parent is half and half, so each guess is 50, with variance 0.02 + 3 * 50 + 15^2 +
    # 40^2 / 2 = 1175.02. The weighted mean of 90 and 50 is then 64.8.
    plan = plan_of_two_levels(2, rho="1/1000", queries={"detailed": 1})
    noisy = saved(counts_of(plan, {"x/1": [50, 50], "x/2": [50, 50]}), plan, 0, tmp_path / "noisy")
    overwrite(tmp_path / "noisy", detailed=[[90, 10], [10, 90]])
    private = noisy.post_process(0, estimator="shrunk")
    assert private.histogram.toarray().tolist() == [[65, 35], [35, 65]]


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """A tree with families of 1 to 4, its measurements, and which leaves each of them adds up."""
    shares = {"top": "1/10", "upper": "1/10", "lower": "3/10", "leaf": "5/10"}
    plan = topdown.Plan(
        schema={"attributes": [{"name": "kind", "labels": ["a", "b"]}]},
        noise="gaussian",
        rho="1/1000",
        queries={"detailed": 1},
        levels=[{"name": name, "share": share} for name, share in shares.items()],
    )
    paths = 111, 112, 113, 114, 121, 122, 211, 212, 311, 312, 321
    leaves = ["/".join(f"x{path}") for path in paths]
    truth = counts_of(plan, dict.fromkeys(leaves, (5000, 9000)))
    noisy = saved(truth, plan, 1, tmp_path_factory.mktemp("pooling") / "noisy")
    table = pd.concat(noisy.table(level, "detailed") for level in shares)
    return truth, plan, table, lambda code: np.strings.startswith(leaves, code).astype(float)


def least_squares(table, holds, code, kind):
    """The generalized least squares estimate of one node's cell, and its variance."""
    table = table[table["kind"] == kind]
    design = np.array([holds(own) for own in table["geocode"]])
    weights = np.diag(1 / table["variance"].to_numpy())
    covariance = np.linalg.pinv(design.T @ weights @ design, 1e-9)
    leaves = covariance @ design.T @ weights @ table["value"].to_numpy()
    return holds(code) @ leaves, holds(code) @ covariance @ holds(code)


def test_pooling_is_generalized_least_squares_on_each_subtree(uneven):
    truth, plan, table, holds = uneven
    tree = pool(topdown.Simulation.of(truth, plan).prepared.tree, as_run_key(1))
    for level in tree.levels[:-1]:
        for node, code in enumerate(level.codes.astype(str)):
            below = table[table["geocode"].str.startswith(code)]
            values, variances = zip(
                *(least_squares(below, holds, code, k) for k in "ab"), strict=True
            )
            assert level.nodes.values[node] == pytest.approx(values)
            assert level.design.variance[node, 0] == pytest.approx(variances[0])


def test_a_pooled_run_of_one_query_is_generalized_least_squares_on_the_whole_tree(uneven):
    truth, plan, table, holds = uneven
    codes = truth.spine.geoids()
    expected = [[least_squares(table, holds, code, kind)[0] for kind in "ab"] for code in codes]
    pooled, bureau = (topdown.run(truth, plan, 1, estimator=e) for e in ("pooled", "bureau"))
    assert np.abs(pooled.histogram.toarray() - expected).max() < 1.5  # each level is rounded
    assert np.abs(bureau.histogram.toarray() - expected).max() > 10


MEMBERS = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 1, 1, 1, 0]])  # [row, atom]


def random_program(rng, kind):
    """A program of four children, in which some atoms and rows are at their bounds."""

    def terms(count, most):
        shape = count, 4
        return Terms(rng.uniform(0.5, 2, shape), rng.uniform(-2, most + 2, shape),
                     np.zeros(shape), np.full(shape, most))  # fmt: skip

    atom, row = np.nonzero(MEMBERS.T)
    offsets = np.searchsorted(atom, np.arange(6)).astype(np.int32)
    parent = rng.uniform(4, 16, 0 if kind == "root" else 5)
    state = np.array([0, 1, 1, 2] if kind == "split states" else [], np.int32)
    atoms, rows = terms(5, 6.0), terms(3, 9.0)
    if len(state):  # Row 0 is then each state's total, shared among its parts.
        rows.lower[0] = rows.upper[0] = 7, 4, 4, 8
    return Program(4, parent, offsets, row.astype(np.int32), atoms, rows, state)


def hessian_times(point, direction, image):
    movable, columns = np.empty(5, np.int32), np.empty(point.counts.size, np.int32)
    atoms, _ = steps.list_movable(point, movable, columns)
    steps.hessian_times(point, movable[:atoms], columns, direction, image)


def padded(table, value=0.0):
    return np.pad(table, [(0, 0), (0, LANES - 4)], constant_values=value)


def compiled(program, dual):
    def tables(terms):
        inv_weight, unset = padded(1 / terms.weight, 1), padded(0 * terms.weight)
        return padded(terms.lower), padded(terms.upper), inv_weight, padded(terms.target), unset

    entries = program.offsets.astype(np.uint64), program.entries.astype(np.uint64) * LANES
    point = Point(
        program.parent, program.state, Links(*entries), np.zeros((5, LANES)),
        *tables(program.atoms), padded(dual), *tables(program.rows), *np.zeros((2, 3, LANES)),
        *np.zeros((4, 5)), np.zeros(LANES),
    )  # fmt: skip
    return evaluate_dual(point, True)[0], point


def least_lagrangian(program, dual):
    """The dual function by its definition, with the counts and rows' values that attain it."""
    import cvxpy as cp

    x, z = cp.Variable((5, 4)), cp.Variable((3, 4))
    cost, constraints = cp.sum(cp.multiply(dual, MEMBERS @ x - z)), []
    for value, terms in ((x, program.atoms), (z, program.rows)):
        cost += cp.sum(cp.multiply(terms.weight, cp.square(value - terms.target))) / 2
        constraints += [value >= terms.lower, value <= terms.upper]
    if len(program.parent):
        constraints.append(cp.sum(x, axis=1) == program.parent)
    return cp.Problem(cp.Minimize(cost), constraints).solve(cp.CLARABEL), x.value, z.value


def written_hessian_times(program, x, z, direction):
    def free(value, terms):
        return ((value > terms.lower + 1e-4) & (value < terms.upper - 1e-4)) / terms.weight

    hessian = np.diag(free(z, program.rows).ravel())
    for rows, f in zip(MEMBERS.T, free(x, program.atoms), strict=True):
        coupling = np.outer(f, f) / f.sum() if len(program.parent) else 0
        hessian += np.kron(np.outer(rows, rows), np.diag(f) - coupling)
    return (hessian @ direction.ravel()).reshape(direction.shape)


@pytest.mark.parametrize("kind", ["family", "root", "split states"])
@pytest.mark.parametrize("seed", range(3))
def test_the_dual_its_gradient_and_its_hessian_are_as_written(seed, kind):
    def averaged(rows):
        if kind == "split states":
            rows[0, 1:3] = rows[0, 1:3].mean()
        return rows

    rng, step = np.random.default_rng(seed), 1e-4
    program = random_program(rng, kind)
    dual, direction = (averaged(rng.normal(0, scale, (3, 4))) for scale in (2, 1))
    value, point = compiled(program, dual)
    least, x, z = least_lagrangian(program, dual)
    assert 0 < np.count_nonzero(point.free) < x.size
    assert value == pytest.approx(least, abs=1e-5)
    assert point.gradient[:, :4] == pytest.approx(averaged(MEMBERS @ x - z), abs=1e-3)

    (above, after), (below, before) = (
        compiled(program, dual + h * direction) for h in (step, -step)
    )
    assert (above - below) / (2 * step) == pytest.approx((point.gradient * padded(direction)).sum())
    image = padded(direction)
    hessian_times(point, padded(direction), image)
    assert image == pytest.approx((before.gradient - after.gradient) / (2 * step), abs=1e-5)
    written = averaged(written_hessian_times(program, x, z, direction))
    assert image == pytest.approx(padded(written))


def wide_point(members, centre, parent):
    """A point with unit weights and no bounds but 0, whose dual variables are zero."""
    (atom, row), (atoms, width) = np.nonzero(members.T), centre.shape

    def tables(centre):
        return [np.full(centre.shape, value, float) for value in (0, 0, 1e9, 1, centre, 0)]

    offsets = np.searchsorted(atom, np.arange(atoms + 1)).astype(np.uint64)
    rows = np.ones((len(members), width))
    return Point(
        parent, np.empty(0, np.int32), Links(offsets, (row * width).astype(np.uint64)),
        *tables(centre), *tables(rows), rows, rows, *np.zeros((4, atoms)), np.zeros(width),
    )  # fmt: skip


def test_the_hessian_of_a_very_wide_family_is_as_written():
    rng, width = np.random.default_rng(0), 70_008  # which ends inside a tile
    point = wide_point(MEMBERS, rng.normal(1, 2, (5, width)), np.full(5, float(width)))
    evaluate_dual(point, True)
    direction, image = rng.normal(1, 1, (2, 3, width))
    hessian_times(point, direction, image)
    moves = MEMBERS.T @ direction
    moves -= np.average(moves, axis=1, weights=point.free, keepdims=True)
    assert np.abs(image - direction - MEMBERS @ (point.free * moves)).max() < 1e-9


def test_the_exact_multiplier_of_a_million_children_is_accepted_despite_rounding_error():
    # Whole answers give every count the same fraction, so the errors of their sum do not cancel.
    width = 2**20
    for share in (0.1, 0.3, 0.7):
        parent = np.array([(16 - share) * width])
        point = wide_point(np.ones((0, 1)), np.full((1, width), 16.0), parent)
        point.multiplier[0] = share
        evaluate_dual(point, True)
        assert point.multiplier[0] == share

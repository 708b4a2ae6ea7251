"""Disparity figures against whole-array arithmetic and closed forms; remedies; plots."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from censusdp import assignment, mechanisms
from censusdp.assignment import Disparity, NoPenalty, PosteriorCoverage, Projection, custom
from censusdp.core.errors import InputError
from censusdp.mechanisms import Laplace

TOWNS = pd.DataFrame(
    {"town": list("abcde"), "people": [3, 95, 104, 130, 2000], "Coast": list("nynyy")}
)
SCHOOLS = pd.DataFrame(
    {"geoid": [f"26{i:05}" for i in range(1, 7)], "poor": [0, 1, 5, 60, 900, 4000]}
)


def threshold():
    return custom(TOWNS, lambda people: people > 100, counts=["people"])


def three_kinds(people):
    return {"large": people > 100, "seats": (people // 50).astype(int), "dollars": 2.0 * people}


def proportional():
    return assignment.title1(SCHOOLS, formula="proportional", appropriations={"basic": 1000})


def test_rates_match_the_laplace_tail():
    found = assignment.simulate(threshold(), Laplace(0.1), replicates=50_000, seed=0).outcome(
        "outcome"
    )
    wrong = 0.5 * np.exp(-0.1 * np.abs(TOWNS.people - 100))
    assert (np.abs(1 - found.correct - wrong) <= 4 * found.correct_se + 1e-4).all()
    assert (found.false_positive + found.false_negative).tolist() == pytest.approx(
        1 - found.correct
    )
    assert (found.false_positive[2:] == 0).all()
    assert (found.false_negative[:2] == 0).all()


def test_streamed_figures_equal_those_of_the_whole_array():
    problem = custom(TOWNS, three_kinds, counts=["people"])
    noisy = Laplace(0.05).release(TOWNS.people, np.random.default_rng(0), replicates=301)
    run = Disparity(problem, by=["coast", "size"])
    for batch in np.split(noisy, [1, 100]):
        run.add(problem.decide(batch))
    errors = {
        name: values * 1.0 - problem.truth[name] for name, values in three_kinds(noisy).items()
    }
    table, dollars = run.table(), errors["dollars"]
    expected = {
        "dollars_bias": dollars.mean(axis=0),
        "dollars_bias_se": stats.sem(dollars),
        "dollars_ratio": noisy.mean(axis=0) / TOWNS.people,
        "dollars_gained": dollars.clip(0).mean(axis=0),
        "dollars_lost": (-dollars).clip(0).mean(axis=0),
        "dollars_rmse": np.sqrt((dollars**2).mean(axis=0)),
        "seats_at_risk": (errors["seats"] < 0).mean(axis=0),
        "seats_correct_se": stats.sem(errors["seats"] == 0),
    }
    for column, values in expected.items():
        assert table[column].tolist() == pytest.approx(list(values)), column

    summary = run.summary().set_index(["outcome", "group", "measure"])
    coast = (TOWNS.Coast == "y").to_numpy()
    totals = {
        ("dollars", "y", "misallocation"): np.abs(dollars[:, coast]).sum(axis=1),
        ("dollars", "100 to 999", "net"): dollars[:, 2:4].sum(axis=1),
        ("large", "all", "false_negatives"): (errors["large"] < 0).sum(axis=1),
        ("large", "y", "worst_rate"): errors["large"][:, 1] == 0,
    }
    for row, values in totals.items():
        assert summary.loc[row, ["value", "se"]].tolist() == pytest.approx(
            [values.mean(), stats.sem(values)]
        )
    assert summary.value["large", "all", "reliable_share"] == 0.4
    assert summary.value["dollars", "all", "highest_ratio"] == table.dollars_ratio.max()


def test_a_privatized_table_is_matched_by_assignee():
    run = Disparity(threshold())
    private = TOWNS.assign(people=[3, 101, 104, 130, 2000])[::-1]
    run.add_problem(custom(private, lambda people: people > 100, counts=["people"]))
    assert run.table().outcome_correct.tolist() == [1, 0, 1, 1, 1]
    with pytest.raises(InputError, match="no outcome for e"):
        run.add_problem(custom(TOWNS[:4], lambda people: people > 100, counts=["people"]))


def test_a_run_goes_on_from_its_saved_state():
    problem = threshold()
    run, resumed = assignment.simulate(problem, Laplace(0.1), seed=0), Disparity(problem)
    resumed.restore(run.state())
    for each in (run, resumed):
        each.add(problem.decide(np.zeros((3, 5))))
    assert resumed.replicates == 1003
    pd.testing.assert_frame_equal(resumed.summary(), run.summary())
    with pytest.raises(InputError, match="other assignees, outcomes or splits"):
        Disparity(problem, by="size").restore(run.state())


def test_memory_does_not_grow_with_replicates():
    table = pd.DataFrame({"id": range(1, 1001), "people": 100})
    problem = custom(table, lambda people: people > 100, counts=["people"])
    peaks = []
    for replicates in (10, 500, 10_000):
        tracemalloc.start()
        assignment.simulate(problem, Laplace(1), replicates=replicates, seed=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("name", mechanisms.NAMES)
def test_every_mechanism_drives_a_rule_and_repeats_with_the_seed(name):
    table = TOWNS.assign(adults=TOWNS.people // 2)
    problem = custom(
        table, lambda adults, people: adults + people, counts=["adults", "people"], nested=True
    )
    first, again = (
        assignment.sweep(problem, name, [0.1, 10], replicates=50, seed=3).table() for _ in "ab"
    )
    pd.testing.assert_frame_equal(first, again)
    rmse = first.groupby("epsilon").outcome_rmse.mean()
    assert rmse[10] < rmse[0.1]


def test_smallest_epsilon_matches_the_closed_form():
    found = assignment.smallest_epsilon(
        threshold(), "laplace", measure="worst_rate", bound=0.9, replicates=40_000, seed=0
    )
    assert found.epsilon == pytest.approx(np.log(5) / 4, rel=0.05)
    assert found.value >= 0.9
    problem = custom(TOWNS, lambda people: people, counts=["people"])
    found = assignment.smallest_epsilon(problem, Laplace, measure="misallocation", bound=10, seed=0)
    assert found.epsilon == pytest.approx(0.5, rel=0.06)


@pytest.mark.parametrize("seen", [-30.0, 4.0, 25.0])
def test_posterior_coverage_uses_the_truncated_laplace_posterior(seen):
    problem = custom(TOWNS[:1], lambda people: people > 10, counts=["people"])
    chance = stats.laplace(seen, 10).sf(10) / stats.laplace(seen, 10).sf(0)
    said = [
        PosteriorCoverage(chance + shift, 4000)(
            problem, Laplace(0.1), np.array([[seen]]), np.random.default_rng(0)
        )["outcome"].item()
        for shift in (-0.03, 0.03)
    ]
    assert said == [True, False]


def test_posterior_coverage_trades_false_negatives_for_false_positives():
    cost = assignment.remedy_cost(threshold(), Laplace(0.1), PosteriorCoverage(0.1), seed=0)
    change = cost.set_index("measure").change
    assert change["false_negatives"] < -0.2
    assert change["false_positives"] > 0.2


def test_no_penalty_leaves_nobody_short_and_overspends():
    problem, rng = proportional(), np.random.default_rng(0)
    noisy = problem.cells.sampler(Laplace(0.1))(5000, rng)
    dollars = NoPenalty(0.05)(problem, Laplace(0.1), noisy, rng)["basic"]
    assert (dollars >= problem.truth["basic"]).all(axis=1).mean() > 0.95
    assert (dollars.sum(axis=1) > 1000).all()


def test_no_penalty_costs_michigan_187_percent(data):
    problem = assignment.title1(
        data / "title1" / "saipe19.xls", formula="proportional", states=["MI"]
    )
    cost = assignment.remedy_cost(problem, Laplace(0.1), NoPenalty(0.05), seed=0).set_index(
        "measure"
    )
    assert 1 + cost.after["net"] / problem.truth["basic"].sum() == pytest.approx(1.87, abs=0.01)
    with pytest.raises(InputError, match=r"undefined at epsilon 0\.01"):
        assignment.simulate(problem, Laplace(0.01), remedy=NoPenalty(0.05))


@pytest.mark.parametrize("seed", range(4))
def test_projection_is_the_nearest_point_of_the_simplex(seed):
    point = np.random.default_rng(seed).normal(0.2, 0.5, 6)
    nearest = optimize.minimize(
        lambda x: ((x - point) ** 2).sum(),
        np.full(6, 1 / 6),
        bounds=[(0, 1)] * 6,
        constraints=optimize.LinearConstraint(np.ones(6), 1, 1),
        tol=1e-12,
    )
    assert mechanisms.project_onto_simplex(point) == pytest.approx(nearest.x, abs=1e-5)


@pytest.mark.parametrize("epsilon", [0.02, 0.0001])
def test_projection_spends_the_pot(epsilon):
    cost = assignment.remedy_cost(proportional(), Laplace(epsilon), Projection(), seed=0).set_index(
        "measure"
    )
    assert cost.after["net"] == 0
    assert epsilon < 0.01 or cost.change["highest_ratio"] < 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Disparity(threshold(), by="cost"), "did you mean 'Coast'"),
        (lambda: Disparity(threshold()).summary(), "no replicate"),
        (lambda: custom(TOWNS, lambda people: people.sum(), counts=["people"]).outcomes(), "shape"),
        (lambda: assignment.simulate(threshold(), Laplace(1), replicates=10**9), "limit"),
        (lambda: assignment.simulate(threshold(), Laplace(1), remedy=Projection()), "proportional"),
        (
            lambda: assignment.simulate(proportional(), Laplace(1), remedy=PosteriorCoverage()),
            "yes or no",
        ),
        (
            lambda: assignment.simulate(proportional(), mechanisms.DAWA(1), remedy=NoPenalty()),
            "Laplace",
        ),
        (
            lambda: assignment.smallest_epsilon(threshold(), "laplace", measure="worst", bound=1),
            "measure",
        ),
        (
            lambda: assignment.smallest_epsilon(
                threshold(), "laplace", measure="worst_rate", bound=2
            ),
            "no epsilon",
        ),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("outcome", ["large", "seats", "dollars"])
def test_names_in_figures_stay_text(outcome):
    problem = custom(TOWNS.assign(town=TOWNS.town + r" $\oops{$"), three_kinds, counts=["people"])
    run = assignment.simulate(problem, Laplace(0.1), replicates=50, seed=0)
    figure = assignment.plot_disparity({r"_one $\oops{$": run}, outcome)
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [r"_one $\oops{$"]


def test_the_talks_other_figures_show_the_figures_that_they_name():
    counts, states = [5, 0, 90, 91], ["01", "01", "01", "02"]
    panel = assignment.plot_state_errors(states, 1, ["identity"]).axes[0]
    assert panel.lines[0].get_xydata() == pytest.approx(np.array([[3, 6**0.5], [1, 2**0.5]]))
    panel = assignment.plot_mechanisms(counts, {"Laplace": Laplace(100)}, seed=0).axes[0]
    assert panel.lines[1].get_ydata() == pytest.approx(counts, abs=0.01)
    county = {
        "geoid": ["01001"],
        "language": "x",
        "citizens": 200,
        "limited_english": 20,
        "illiterate": 1,
    }
    run = assignment.simulate(assignment.section203(pd.DataFrame(county)), Laplace(1), replicates=5)
    assert assignment.plot_thresholds(run).axes[0].collections[0].get_offsets().tolist() == [
        [10, 5]
    ]


def test_sizes_split_at_powers_of_ten_and_an_unknown_size_stands_apart():
    people = [0, 1, 9, 10, 999_999, 10**6, None]
    towns = pd.DataFrame({"name": list("abcdefg"), "population": people, "housing_units": 2000})
    run = assignment.simulate(assignment.urban_status(towns), Laplace(1), replicates=2, by="size")
    sizes = run.summary().query("by == 'size' and measure == 'worst_rate'")
    assert list(zip(sizes.group, sizes.assignees, strict=True)) == [
        ("0", 1),
        ("1 to 9", 2),
        ("10 to 99", 1),
        ("100,000 to 999,999", 1),
        ("1,000,000 to 9,999,999", 1),
        ("(missing)", 1),
    ]


def test_a_sweep_takes_in_the_smallest_epsilon_that_meets_a_bound():
    town = pd.DataFrame({"town": ["Ash"], "people": [110]})
    problem = custom(town, lambda people: people > 100, counts=["people"])
    runs = assignment.sweep(
        problem, "laplace", [1], bound=("worst_rate", 0.9), replicates=20_000, seed=0
    )
    # The decision is wrong with chance exp(-10 epsilon) / 2.
    assert runs.smallest.epsilon == pytest.approx(np.log(5) / 10, rel=0.05)
    assert runs.headlines().worst_rate.to_dict() == {
        ("outcome", 1): pytest.approx(1, abs=0.001),
        ("outcome", runs.smallest.epsilon): runs.smallest.value,
    }


def test_headlines_are_over_everyone_and_show_net_only_if_it_moves():
    towns = pd.DataFrame({"town": ["Ash", "Elm"], "people": [1, 20]})
    run = Disparity(
        custom(towns, lambda people: {"a": people, "b": people}, counts="people"), "size"
    )
    run.add({"a": np.array([[4.0, 17.0]]), "b": np.array([[2.0, 23.0]])})
    assert run.headlines().fillna(-1).to_dict("index") == {
        "a": {"misallocation": 6, "net": -1},
        "b": {"misallocation": 4, "net": 4},
    }


def test_remedies_by_name():
    names = ("posterior", "no-penalty=0.2", "projection")
    expected = [PosteriorCoverage(0.25), NoPenalty(0.2), Projection()]
    assert [assignment.named_remedy(name) for name in names] == expected
    for text in ("projection=1", "posterior=2", "posterior=x", "rounding"):
        with pytest.raises(InputError):
            assignment.named_remedy(text)


def test_plots_draw_on_the_callers_axes():
    from matplotlib.figure import Figure

    towns = pd.DataFrame({"name": ["a", "b"], "population": [2400, 2600]})
    run = assignment.simulate(assignment.urban_status(towns, year=2010), Laplace(1), replicates=2)
    figure = Figure()
    axes = figure.subplots(1, 5)
    assert assignment.plot_disparity(run, ax=axes[0]) is figure
    assignment.plot_disparity(run, ax=axes[1:3])
    assignment.plot_mechanisms([1, 2], {"laplace": Laplace(1)}, ax=axes[3])
    assignment.plot_state_errors(["a", "b"], 1, ["identity"], ax=axes[4])
    assert all(panel.lines for panel in axes)
    assert axes[2].lines[0].get_xdata().tolist() == [-100, 100]
    assert len(figure.axes) == 5
    with pytest.raises(InputError, match="needs 2 in ax"):
        assignment.plot_disparity(run, ax=axes)


def test_a_rule_may_fill_the_same_array_for_every_batch():
    table, kept = pd.DataFrame({"id": range(1, 2001), "people": 100}), {}

    def reusing(people):
        return np.multiply(people, 2, out=kept.setdefault(people.shape, np.empty(people.shape)))

    problems = [custom(table, r, counts=["people"]) for r in (reusing, lambda people: people * 2)]
    tables = [assignment.simulate(p, Laplace(1), replicates=650, seed=0).table() for p in problems]
    np.testing.assert_array_equal(*(own.select_dtypes("number") for own in tables))

import math

import numpy as np
import pandas as pd
import pytest

from censusdp import study, topdown
from censusdp.core.errors import InputError
from censusdp.mechanisms import noise
from censusdp.mechanisms.budget import Epsilon
from censusdp.study import CountErrors, Segregation, Target
from censusdp.topdown.accuracy import Errors

TRACTS = CountErrors(levels="tract")


@pytest.fixture(scope="module")
def truth():
    return topdown.synth(1500, 3).at("tract")


def small_plan(queries, **keys):
    levels = [{"name": name, "share": "1/3"} for name in ("state", "county", "tract")]
    keys = {"schema": "redistricting", "noise": "gaussian", "rho": "0.3"} | keys
    return topdown.Plan(**keys, queries=queries, levels=levels, rounding=[["hispanic", "detailed"]])


def test_closed_form_matches_the_bureaus_shares():
    table = study.noise_errors("2020-production").set_index(["level", "query"])
    cost = 293764 / 114921 * 687 / 4099 * 1567 / 4102
    assert table.loc[("tract", "total"), "sd"] == pytest.approx(cost**-0.5)
    assert table.loc[("state", "total"), ["source", "sd", "within"]].tolist() == ["invariant", 0, 1]
    assert table.loc[("block", "hispanic*cenrace"), "source"] == "detailed"
    assert (table["combined_sd"] <= table["sd"] + 1e-12).all()


@pytest.mark.parametrize("kind", ["gaussian", "geometric"])
def test_closed_form_matches_summed_draws(kind):
    budget = {"noise": kind} | ({} if kind == "gaussian" else {"rho": None, "epsilon": "3"})
    plan = small_plan({"hispanic*race": "1"}, **budget)
    row = study.noise_errors(plan, "race=black", within=3).iloc[-1]
    rng, shape = np.random.default_rng(1), (200_000, 2)
    draws = noise.discrete_gaussian(10, shape, rng) if plan.rho else noise.geometric(2, shape, rng)
    errors = np.abs(draws.sum(axis=1))
    assert row["sd"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.01)
    assert row["mae"] == pytest.approx(errors.mean(), rel=0.01)
    assert row["within"] == pytest.approx(np.mean(errors <= 3), abs=0.005)
    assert row["p95"] == np.quantile(errors, 0.95, method="inverted_cdf")


def test_closed_form_combines_sources_and_knows_what_it_cannot_answer():
    plan = small_plan({"total": "1/3", "hispanic": "1/3", "gqlevels": "1/3"})
    table = study.noise_errors(plan, ["total", "cenrace", "hhgq=college"]).set_index("query")[-3:]
    assert table.loc["total", "combined_sd"] == pytest.approx(math.sqrt(1 / (1 / 30 + 1 / 60)))
    assert table.loc["cenrace"].drop("level").isna().all()
    assert table.loc["hhgq=college", "source"] == "gqlevels"


def test_errors_are_those_of_compare_on_the_same_seeds(truth):
    outcome = CountErrors(levels="county,tract,cbsa", queries="total,hispanic*race,race=black")
    table = study.compare_plans(truth, "2020-05", outcome, replicates=2, seed=7)
    runs = [topdown.run(truth, "2020-05", seed) for seed in np.random.SeedSequence(7).spawn(2)]
    by_hand = pd.concat(
        topdown.compare(truth, run, levels=outcome.levels, queries=outcome.queries) for run in runs
    )
    figures = ["mae", "bias", "p95"]
    expected = by_hand[by_hand["size"] == "all"].groupby(["level", "query"], sort=False)[figures]
    np.testing.assert_allclose(table[figures], expected.mean())


def test_a_sweep_follows_the_square_root_law_with_common_random_numbers(truth):
    budgets = [0.01, 0.0101, 0.04]
    table = study.compare_plans(
        truth, "2020-production", TRACTS, budgets=budgets, replicates=4, seed=1
    )
    assert table["rho"].tolist() == budgets
    np.testing.assert_allclose(table["ratio"], [1, 1.01**-0.5, 0.5], atol=0.02)
    assert table["ratio_se"][2] < table["mae_se"][2] / table["mae"][0] / 2


def test_plans_share_random_numbers_without_a_seed_and_whatever_the_workers(truth):
    outcomes = [Segregation(groups="white,black"), study.Assignment(rule="urban", level="tract")]
    table = study.compare_plans(truth, ["2020-05", "2020-05"], outcomes, replicates=2, workers=2)
    assert table["plan"].unique().tolist() == ["2020-05", "2020-05 (2)"]
    assert (table["ratio"] == 1).all()
    again = study.compare_plans(
        truth, "2020-05", outcomes, replicates=2, seed=table.attrs["seed"], workers=1
    )
    assert again["mae"].tolist() == table["mae"][: len(again)].tolist()


def test_an_epsilon_puts_plans_of_either_kind_at_one_guarantee(truth):
    plans = ["2020-05", "2020-09-reported", "2020-production"]
    table = study.compare_plans(
        truth.at("county"), plans, CountErrors(levels="county"), budgets=Epsilon(4), replicates=1
    )
    np.testing.assert_allclose(table["epsilon"][[0, 2]], 4, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("95% of tracts within 5 people", Target(5, 0.95, "tracts")),
        (
            " 99.5 percent of the Block Groups are within 1,000. ",
            Target(1000, 0.995, "block groups"),
        ),
        ("90% within .01", Target(0.01, 0.9)),
        ("all counties within 1 person", Target(1, 1, "counties")),
        ("mean within 0.002", Target(0.002, None)),
        ("mean error of CBSAs at most 0.5", Target(0.5, None, "cbsas")),
        ("95% of counties within 5%", Target(5, 0.95, "counties", relative=True)),
        ("mean within 0.5 percent", Target(0.5, None, relative=True)),
    ],
)
def test_targets_as_people_write_them(text, target):
    assert Target.parse(text) == target


@pytest.mark.parametrize(
    "text",
    [
        "good",
        "120% within 5",
        "0% within 5",
        "95% within -1",
        "95% within 1 percentage point",
        "95% within 0,5",
    ],
)
def test_bad_targets_are_refused(text):
    with pytest.raises(InputError, match="target"):
        Target.parse(text)


def test_a_target_in_percent_is_of_each_true_figure():
    absolute = np.array([5.0, 11, 1, 0])
    errors = Errors(absolute, absolute, np.array([100.0, -200, 0, 0]))
    assert Target.parse("95% within 5%").achieved(errors) == 0.5
    assert Target.parse("mean within 5%").achieved(errors) == pytest.approx(5.25)


def test_the_smallest_budget_meets_the_target_and_a_little_less_does_not(truth):
    plan = small_plan({"total": "1/2", "detailed": "1/2"})
    found = study.smallest_budget(truth, "90% of tracts within 8", plan, seed=2)
    budget, trials = float(found.plan.budget), found.trials
    assert found.bounded
    assert 0.97 * budget < trials["budget"][~trials["met"]].max() * 1.1 < 1.1 * budget
    simulation = topdown.Simulation.of(truth, found.plan)
    true = truth.tabulate("tract")["count"]
    errors = [simulation.run(seed).tabulate("tract")["count"] - true for seed in range(100, 110)]
    assert 0.86 < np.mean(np.abs(errors) <= 8) < 0.96


def test_a_target_that_no_budget_can_meet(truth):
    totals_only = small_plan({"total": "1"})
    race = CountErrors(levels="county", queries="race=black")
    with pytest.raises(
        InputError, match=r"no budget up to rho 300000 meets .*race=black by county"
    ):
        study.smallest_budget(truth.at("county"), "95% within 5", totals_only, race, replicates=1)
    with pytest.raises(InputError, match=r"no budget up to epsilon 0\.5 "):
        study.smallest_budget(
            truth, "all tracts within 1", "2020-05", most=0.5, replicates=1, fill=False
        )


def test_an_invariant_is_met_at_any_budget(truth):
    found = study.smallest_budget(truth.at("county"), "all states within 0", replicates=1, seed=1)
    assert not found.bounded


@pytest.mark.parametrize(
    ("target", "outcome", "message"),
    [
        ("95% within 5", None, "which areas"),
        ("95% of trcts within 5", None, "tract"),
        ("95% of counties within 5", TRACTS, "each county, but the outcomes are by tract"),
        ("95% within 5", "tract", "at least one outcome"),
    ],
)
def test_targets_that_do_not_fit_the_outcomes(truth, target, outcome, message):
    with pytest.raises(InputError, match=message):
        study.smallest_budget(truth, target, outcomes=outcome, replicates=1)


def test_the_search_finds_the_optimum_of_a_grid(truth):
    plan = small_plan({"total": "9/10", "hispanic": "1/10"})
    outcome = CountErrors(levels="county,tract", queries="hispanic")
    hispanic = topdown.read(truth.tabulate("tract", ["hispanic"]))
    as_given = {"fill": False, "whole": True}
    found = study.search_allocation(
        hispanic, outcome, plan, floor=0.001, evaluations=25, seed=1, **as_given
    )
    grid = [
        small_plan({"hispanic": "1"}).with_shares(
            {"state": f"{s}/20", "county": f"{c}/20", "tract": f"{20 - s - c}/20"}
        )
        for s, c in [(1, 6), (1, 10), (1, 14), (4, 6), (4, 10)]
    ]
    table = study.compare_plans(
        hispanic, [plan, found.plan, *grid], outcome, replicates=30, seed=9, **as_given
    )
    _, searched, *others = table.groupby("plan", sort=False)["ratio"].mean()
    assert searched < min(others) * 1.04 < 0.6


@pytest.fixture(scope="module")
def found():
    outcome = CountErrors(name="<b>Tracts</b>", levels="tract", queries="votingage*hispanic")
    return study.search_allocation(
        topdown.synth(400, 3),
        outcome,
        keep="block",
        floor=0.2,
        evaluations=25,
        replicates=2,
        seed=1,
    )


def test_the_search_keeps_the_budget_the_floor_and_the_kept_levels(found):
    assert topdown.privacy_loss(found.plan) == topdown.privacy_loss(found.baseline)
    kept = found.noise["share_after"] / found.noise["share_before"]
    assert kept.min() == pytest.approx(0.2, rel=0.05)
    np.testing.assert_allclose(kept[found.noise["level"] == "block"], 1, rtol=0.002)
    assert len(found.history) <= 26
    assert found.ratio < 0.6


def test_the_report_shows_what_got_worse(found):
    assert "total" in found.worse["measure"].tolist()
    assert (found.worse["after"] > found.worse["before"]).all()
    assert not found.worse["searched_for"].any()
    page = study.allocation_report(found).html()
    assert "What got worse" in page
    assert f"{len(found.worse)} of the {len(found.changes)} errors" in page
    assert "<b>Tracts" not in page


def test_a_gaussian_plan_in_epsilon_is_searched_at_its_true_loss(truth):
    outcome = CountErrors(levels="county")
    found = study.search_allocation(
        truth.at("county"), outcome, "2020-09-reported", evaluations=3, replicates=2, seed=1
    )
    assert found.ratio < 1
    assert topdown.privacy_loss(found.plan) == topdown.privacy_loss(found.baseline)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"floor": 0}, "floor"),
        ({"keep": "blok"}, "block"),
        ({"keep": topdown.load_plan("2020-production").level_names}, "no budget to move"),
        ({"weights": {"Count": 2}}, "Counts"),
        ({"weights": {"Counts": -1}}, "positive"),
        ({"evaluations": 0}, "at least 1 evaluation"),
        ({"replicates": 10**9}, "limit"),
        ({"seed": -1}, "seed"),
        ({"outcomes": CountErrors(levels="state"), "replicates": 1}, "nothing to improve"),
    ],
)
def test_bad_searches_are_refused(truth, options, message):
    with pytest.raises(InputError, match=message):
        study.search_allocation(truth, **{"outcomes": TRACTS} | options)


def test_rhode_island_tract_totals_at_half_the_error(data):
    truth = topdown.read(data / "census" / "ri2010.pl.zip").at("tract")
    found = study.search_allocation(truth, TRACTS, evaluations=14, replicates=2, seed=1)
    assert found.ratio <= 0.5
    assert "cenrace" in found.worse["measure"].tolist()

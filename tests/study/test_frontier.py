import math

import pandas as pd
import pytest

from censusdp import study, topdown
from censusdp.core import InputError
from censusdp.study.report.privacy import losses_finding
from censusdp.topdown.accounting import costs
from censusdp.topdown.curves import percent_up

TRACTS = study.CountErrors(levels="tract", queries="total,race")
QUICK = {"replicates": 2, "evaluations": 2, "seed": 1, "workers": 1}


@pytest.fixture(scope="module")
def truth():
    return topdown.synth(600, 3).at("tract")


@pytest.fixture(scope="module")
def found(truth):
    return study.trace_frontier(truth, TRACTS, "race", losses="0.4,2", **QUICK)


def test_each_point_has_its_own_loss_and_the_searches_keep_to_theirs(found):
    points = found.points.set_index("plan")
    for label, plan in found.plans.items():
        assert points.loc[label, "loss"] == float(topdown.privacy_loss(plan, "race"))
    kinds = dict(list(points.groupby("kind")))
    assert list(kinds["marked"].index) == ["2021-04-eps12", "2021-04-eps4", "2020-09"]
    assert (kinds["searched"]["loss"] <= [0.4, 2]).all()
    assert kinds["searched"]["total"].tolist() == pytest.approx([2.556226] * 2)
    assert kinds["scaled"]["loss"].tolist() == pytest.approx([0.4])
    by_race = found.errors.query("measure == 'race'").set_index("plan")["mae"]
    assert by_race["searched (rho 2)"] < by_race["searched (rho 0.4)"]
    assert kinds["searched"]["ratio"].iloc[0] < kinds["scaled"]["ratio"].iloc[0]
    assert kinds["start"]["ratio"].item() == 1 and kinds["swapping"]["loss"].isna().all()


def test_a_point_is_what_a_search_with_that_cap_finds(truth, found):
    alone = study.search_allocation(truth, TRACTS, caps={"race": 0.4}, **QUICK)
    assert found.plans["searched (rho 0.4)"] == alone.plan
    point = found.points.set_index("plan").loc["searched (rho 0.4)"]
    assert point["ratio"] == pytest.approx(alone.ratio)
    page = study.allocation_report(alone).html()
    assert "What it gives away" in page and "Block within an optimized block group" in page


def test_the_command_says_where_swapping_and_a_plan_do_not_compare(cli, truth, tmp_path):
    path, page, table = (tmp_path / name for name in ("truth.parquet", "f.html", "f.csv"))
    topdown.write(truth, path)
    words = ["budget", "frontier", path, "--level", "tract", "--secret", "block in tract"]
    words += ["--loss", 2, "--mark", "2020-09", "--replicates", 2, "--evaluations", 1]
    said = cli(*words, "--seed", 1, "--report", page, "--table", table).output
    assert "1 of the 1 figures exact" in said and "no formal guarantee" in said
    assert "use the secret 'block in optimized block_group'" in said and "tribal" in said
    assert pd.read_csv(table).set_index("plan").loc["2020-09", "loss"] == math.inf
    assert "no limit" in page.read_text("utf-8") and "total by state" in page.read_text("utf-8")
    assert (tmp_path / "f-figures" / "01-the-frontier-all-figures-together.svg").exists()


def test_the_default_secret_is_what_a_plan_spends_on_blocks():
    blocks = study.CountErrors(levels="block", queries="total")
    alone = {"marked": (), "swap": None, **QUICK}
    found = study.trace_frontier(topdown.synth(60, 3), blocks, losses=0.4, **alone)
    spent = [float(sum(costs(own, own.levels[-1]).values())) for own in found.plans.values()]
    assert found.points["loss"].tolist() == pytest.approx(spent)
    assert "Which secret" not in dict(study.frontier_report(found).findings)


def test_the_whole_record_varies_the_total_and_a_refused_swap_is_explained(truth):
    counties = study.CountErrors(levels="county", queries="race")
    found = study.trace_frontier(
        truth.at("county"), counties, "everything", losses=[5], marked=(), **QUICK
    )
    assert found.points["kind"].tolist() == ["start", "searched", "scaled"]
    assert found.points["total"].tolist() == pytest.approx([2.556226, 5, 5])
    assert "cannot be judged here" in dict(study.frontier_report(found).findings)["Swapping"]


@pytest.mark.parametrize(
    ("secret", "options", "message"),
    [
        ("rcae", {}, "did you mean 'race'"),
        ("block in nation", {}, "no privacy loss holds"),
        ("race", {"losses": [0]}, "above 0"),
        ("race", {"losses": "a lot"}, "not a finite number"),
        ("race", {"plan": "2020-dhc", "losses": [1]}, "earlier release has spent"),
        ("race", {"marked": "2020-production-housing"}, "unknown secret"),
    ],
)
def test_a_slip_is_refused_before_any_search(truth, secret, options, message):
    with pytest.raises(InputError, match=message):
        study.trace_frontier(truth, TRACTS, secret, **options)


def test_a_comparison_says_what_its_plans_give_away_also_from_a_file(truth, tmp_path):
    plans = ["2020-production", "2021-04-eps12", "2021-04-eps4"]
    study.compare_plans(truth, plans, TRACTS, replicates=2).to_parquet(tmp_path / "e.parquet")
    errors = pd.read_parquet(tmp_path / "e.parquet").query("plan != '2021-04-eps4'")
    report = study.comparison_report(errors)
    assert "from rho 0.103 to rho 0.531" in dict(report.findings)["What it gives away"]
    assert "low-budget" not in report.html()


def test_a_finding_gives_the_power_of_a_geometric_plan_whose_epsilon_is_no_larger():
    blunt = topdown.load_plan("2019-10")
    shares = dict.fromkeys(blunt.level_names, "1/100")
    sharp = blunt.with_shares(shares | {"nation": f"{101 - len(shares)}/100"})
    powers = [topdown.privacy_curve(plan).power() for plan in (blunt, sharp)]
    assert powers[1] > 2 * powers[0]
    assert f"whole record is {percent_up(powers[1])}" in losses_finding({"a": blunt, "b": sharp})[1]


def test_a_power_that_falls_as_the_loss_grows_is_explained():
    def plan(rho, *names):
        keys = {"schema": "redistricting", "noise": "gaussian", "rounding": [["detailed"]]}
        levels = [{"name": name, "share": f"1/{len(names)}"} for name in names]
        return topdown.Plan(**keys, rho=rho, queries={"detailed": "1"}, levels=levels)

    start = plan("2", "state", "county")
    for rho, words in (("2.05", "Yet the power for that falls"), ("3", "and the power for that")):
        assert words in losses_finding({"a": start, "b": plan(rho, "state")})[1]

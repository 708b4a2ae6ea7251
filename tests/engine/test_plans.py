"""Plans: their published figures, their files, and how they meet users' counts."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from censusdp import study, topdown
from censusdp.topdown.model import preparation
from censusdp.topdown.plan import first_meaning, plan_file


def figures(plan, column):
    table = topdown.noise_table(topdown.load_plan(plan))
    return table.pivot_table(column, "query", "level", sort=False)


def test_production_variances_are_those_of_the_bureaus_configuration():
    small = [2429.62, 760.38, 1469.73, 1914.91, 1744.40, 7963.26]
    expected = {
        "total": [np.nan, 1.21, 4.70, 6.11, 3.07, 7963.26],
        "cenrace": [1214.81, 760.38, 1469.73, 1196.82, 1744.40, 4424.03],
        **dict.fromkeys(["hispanic", "votingage", "hhinstlevels", "hhgq"], small),
        "votingage*hispanic": small,
        "hispanic*cenrace": [485.92, 380.19, 524.90, 4.95, 4.96, 1896.01],
        "votingage*cenrace": [485.92, 380.19, 524.90, 478.73, 581.47, 1896.01],
        "votingage*hispanic*cenrace": [142.92, 134.18, 145.52, 142.90, 218.05, 560.79],
        "detailed": [19.66, 19.84, 19.49, 19.86, 4.06, 10.09],
    }
    found = figures("2020-production", "variance").round(2)
    np.testing.assert_array_equal(found.loc[list(expected)], list(expected.values()))
    housing = figures("2020-production-housing", "variance").round(2)
    assert housing.loc["detailed"].tolist() == [2735.39, 2735.39, 156.31, 37.57, 31.10, 110.52]


@pytest.mark.parametrize(
    ("plan", "scales"),
    [
        ("2019-10", [(5, 8.3), (12.5, 20.8), (25, 41.7), *[(50, 83.3)] * 4]),
        ("2020-05", [(8.3, 13.9), (8.6, 14.4), (10, 16.7), (16.7, 27.8), (250, 416.7)]),
        ("2020-09-reported", [(8.3, 10.4), *[(25, 31.2)] * 5, (33.3, 41.7), *[(100, 125)] * 5]),
    ],
)
def test_demonstration_scales_are_those_reported_for_the_nation_and_blocks(plan, scales):
    found = figures(plan, "scale")[["nation", "block"]].sort_values("nation")
    np.testing.assert_allclose(found, scales, atol=0.051)


def test_the_later_formula_for_september_2020_and_the_april_2021_shares():
    later = figures("2020-09", "sd").round(1)
    assert [*later.loc["total", ["nation", "block"]], later.at["detailed", "block"]] == [
        9.5,
        10.6,
        36.7,
    ]
    for plan, scale in [("2021-04-eps12", 429 / 439), ("2021-04-eps4", 2379 / 1024)]:
        expected = scale**2 * 1024 / 519 * 1024 / 989
        assert figures(plan, "variance").at["detailed", "block"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("plan", "epsilon"),
    [
        ("2020-production", "17.14"),
        ("2020-production-housing", "2.47"),
        ("2021-04-eps12", "10.30"),
        ("2021-04-eps4", "4.00"),
        ("2020-production-pr", "17.14"),
        ("2020-production-housing-pr", "2.47"),
        ("2020-09", "4.00"),
        ("2020-09-zcdp", "4.00"),
        ("2019-10", "4 (pure"),
    ],
)
def test_plans_report_their_privacy_loss(cli, plan, epsilon):
    assert f"epsilon {epsilon}" in cli("plan", "show", plan).output
    assert plan in cli("plan", "list").output


def test_september_2020_as_reported_spends_the_sum_of_its_inverse_variances():
    expected = (1 / figures("2020-09-reported", "variance")).to_numpy().sum()
    assert float(topdown.privacy_loss("2020-09-reported")) == pytest.approx(expected)


def test_the_released_name_of_the_later_formula_is_september_2020():
    assert topdown.load_plan("2020-09-ZCDP") == topdown.load_plan("2020-09")
    assert study.Scenario(plan="2020-09-zcdp").load_plan() == topdown.load_plan("2020-09")


def test_may_2020_rounds_cell_by_cell_so_totals_leave_their_fit(states):
    """Totals are fitted first, so later passes cannot move them. Only the rounder can."""
    truth, plan = topdown.fill(states.at("county"), topdown.DEMOGRAPHIC), "2020-05"
    held, free = (topdown.run(truth, p, 1).people() for p in (first_meaning(plan), plan))
    assert held.sum() == free.sum() == truth.total
    assert np.abs(held - free).max() > 2


@pytest.mark.parametrize("name", topdown.plan_names())
def test_a_plan_survives_both_of_its_texts(cli, tmp_path, name):
    plan = topdown.load_plan(name)
    for text in (plan.toml(), cli("plan", "show", name, "--toml").output):
        (tmp_path / "plan.toml").write_text(text)
        assert topdown.load_plan(tmp_path / "plan.toml") == plan


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("noise =", "noice =", "unknown key 'noice'; did you mean 'noise'"),
        ('share = "165', 'shares = "165', "did you mean 'share'"),
        ("165/4099", "166/4099", "levels' shares must sum to 1, but sum to 4100/4099"),
        ("3945/4097", "3944/4097", "shares at level 'block' must sum to 1"),
        ('hispanic = "26', 'hispanc = "26', "did you mean 'hispanic'"),
        ('["nursing"]', '["nursng"]', "did you mean 'nursing'"),
        ('level = "state"', 'level = "states"', "did you mean 'state'"),
        ('level = "state"', 'level = "county"', "needs each_part = true"),
        ('[["total"], ["rest"]]', '[["total"]]', "measures 'cenrace', but no pass fits it"),
        ('"gaussian"', '"geometric"', "divides an epsilon"),
        ('"293764/114921"', '"-1"', "rho must be positive"),
        ('"redistricting"', '"redistrict"', "did you mean 'redistricting'"),
        ('"hhgq*hispanic", ', '"cenrace", ', "'hhgq' and 'cenrace' cut across each other"),
    ],
)
def test_a_fault_in_a_plan_is_named_and_leaves_no_output(cli, tmp_path, states, old, new, message):
    text = plan_file("2020-production").read_text()
    assert old in text
    (tmp_path / "plan.toml").write_text(text.replace(old, new))
    topdown.write(states, tmp_path / "truth.parquet")
    out = tmp_path / "out.parquet"
    result = cli("run", tmp_path / "truth.parquet", "--plan", tmp_path / "plan.toml", "--out", out)
    assert result.exit_code == 2
    assert message in result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plan.toml", "truth.parquet"]


def blocks(*geoids):
    return topdown.Counts.from_entries(
        topdown.REDISTRICTING, geoids, [126] * len(geoids), [50] * len(geoids)
    )


def test_an_only_child_gives_its_budget_to_its_parent():
    truth = blocks("440010301001000", "440010301002000", "440010301002001")
    plan = topdown.load_plan("2020-production").on_published_spine()
    prepared = topdown.Simulation.of(truth, plan, whole=True).prepared
    groups, leaves = prepared.tree.levels[1:]
    detailed = prepared.strategy.kinds.index(("detailed", 1))
    variance = groups.design.variance[groups.nodes.noise_class, detailed]
    assert variance == pytest.approx([4.06 * 1256 / (1256 + 165), 4.06], abs=0.01)
    assert np.isinf(leaves.design.variance[leaves.nodes.noise_class[0]]).all()


def test_a_run_that_would_outspend_its_plan_is_stopped(monkeypatch, states):
    honest = preparation.bypass

    def generous(*arguments):
        *upper, (noise_class, multiples) = honest(*arguments)
        return [*upper, (noise_class, [multiple * Fraction(101, 100) for multiple in multiples])]

    monkeypatch.setattr(preparation, "bypass", generous)
    with pytest.raises(RuntimeError, match="would spend"):
        topdown.run(states)


def test_a_state_keeps_its_total_and_a_county_does_not():
    def totals(*geoids):
        return {topdown.run(blocks(*geoids), seed=seed, whole=True).total for seed in range(8)}

    assert totals("440010301001000", "440030301001000") == {100}
    assert len(totals("440010301001000", "440010302001000")) > 1
    assert totals("110010001001000", "110010002001000") == {100}  # DC's one county is the state


def test_counts_without_blocks_leave_the_lower_budget_unspent(states):
    private = topdown.run(states.at("tract"), seed=1)
    assert private.spine.levels[-1] == "tract"
    assert (
        "The input stops at the tract, so the budget below it goes unspent." in private.assumptions
    )


def test_cells_that_merge_get_the_sum_of_their_noise(states, tmp_path):
    """Without sex, citizenship or single years, a minor's cell merges 2 x 2 x 18 and so on."""
    topdown.write_measurements(states, tmp_path / "noisy", "2019-10", seed=1, fill=False)
    noisy = topdown.read_measurements(tmp_path / "noisy")
    table = noisy.table("block", "detailed").query("cenrace != 'white'")
    one = figures("2019-10", "variance")["block"]
    for ages, label in [(18, "under_18"), (98, "18_plus")]:
        cells = table[table["votingage"] == label]
        assert cells["variance"].to_numpy() == pytest.approx(4 * ages * one["detailed"])
        assert cells["value"].var() == pytest.approx(4 * ages * one["detailed"], rel=0.02)
    straddling = noisy.table("block", "age4*sex")  # 16 to 19 has minors and adults
    assert straddling["variance"].to_numpy() == pytest.approx(2 * 29 * one["age4*sex"])


def test_block_groups_are_recut_by_place_and_quarters_into_short_runs():
    geoids = [f"39059977100{1 + n // 50}{n % 50:03}" for n in range(100)]
    units = np.eye(8, dtype=np.int32)[[0] * 100]
    places = pd.DataFrame({"place": ["1"] * 30 + ["2"] * 70}, dtype="category")
    truth = replace(blocks(*geoids), units=units, areas=places)
    histogram = truth.histogram.tolil()
    histogram[99, 5 * 252 + 126], units[99, 5] = 3, 1
    spine = topdown.Simulation.of(
        replace(truth, histogram=histogram.tocsr()), whole=True
    ).prepared.optimized.spine
    assert np.diff(spine.starts[-1]).tolist() == [23, 7, 23, 23, 23, 1]  # sqrt(100) + 13 at most


def test_tract_groups_are_the_first_nine_digits(states):
    spine = topdown.Simulation.of(states, "2019-10").prepared.optimized.spine
    assert list(spine.geoids("tract_group")[:2].str[1:]) == ["040010001", "040010200"]


def test_the_full_schema_keeps_its_age_limits(states):
    truth = topdown.fill(states.at("county"), topdown.DEMONSTRATION)
    private = topdown.run(truth, "2019-10", 1).tabulate("nation", ["hhgq", "age"])
    ages = private["age"].astype(int).groupby(private["hhgq"], observed=True)
    assert ages.min()["nursing"] >= 20
    assert 16 <= ages.min()["college"] <= ages.max()["college"] <= 65


def test_the_list_of_plans_sets_each_name_apart(cli):
    assert set(topdown.plan_names()) <= set(cli("plan", "list").output.split())


def test_editing_a_loaded_plan_changes_no_later_load_or_run():
    truth, plan = topdown.synth(100, 1), topdown.load_plan("2021-04-eps4")
    before, first = plan.toml(), topdown.run(truth, plan, 1)
    plan.levels[-1].queries["detailed"] /= 100
    assert topdown.load_plan("2021-04-eps4").toml() == before
    assert (topdown.run(truth, "2021-04-eps4", 1).histogram != first.histogram).nnz == 0

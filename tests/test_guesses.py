"""What a newcomer would try either works, or is answered with the right call."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from censusdp import InputError, assignment, mechanisms, segregation, study, topdown
from censusdp.cli import main
from censusdp.core import sort_notes

TRACTS = study.CountErrors(levels="tract")


@pytest.fixture(scope="module")
def truth():
    return topdown.synth(400, seed=1).at("tract")


@pytest.fixture(scope="module")
def seeded(truth):
    """Each kind of entry point, as a function from a seed to something that it decides."""
    problem = assignment.urban_status(truth, year=2010)
    return [
        lambda seed: topdown.synth(20, seed).total,
        lambda seed: topdown.run(truth, seed=seed).people().tolist(),
        lambda seed: (
            assignment.simulate(problem, mechanisms.Laplace(1e-3), seed=seed).table().to_csv()
        ),
        lambda seed: study.Study(truth=truth, scenarios="2020-05", counts={}, seed=seed).seed,
    ]


@pytest.mark.parametrize("make", [lambda: 2**100, lambda: [7, 8], lambda: np.random.RandomState(7)])
def test_a_seed_that_works_anywhere_repeats_everywhere(seeded, make):
    assert [call(make()) for call in seeded] == [call(make()) for call in seeded]


@pytest.mark.parametrize("seed", [7.0, "7", True, -1])
def test_what_is_no_seed_is_refused_everywhere(seeded, seed):
    for call in seeded:
        with pytest.raises(InputError, match="a seed must be"):
            call(seed)


def test_a_run_takes_its_budget(truth, tmp_path):
    plan = topdown.load_plan("2020-production").with_budget(1)
    expected = topdown.run(truth, plan, 1).people().tolist()
    assert topdown.run(truth, seed=1, rho=1).people().tolist() == expected
    assert topdown.run(truth, epsilon=4).plan.budget.epsilon() == pytest.approx(4)
    files = [str(tmp_path / name) for name in ("true.parquet", "private.parquet")]
    topdown.write(truth, files[0])
    CliRunner().invoke(main, ["run", files[0], "--rho", "1", "--seed", "1", "--out", files[1]])
    assert topdown.read(files[1]).people().tolist() == expected


def test_lists_may_be_text_with_commas(truth):
    table = study.compare_plans(truth, "2020-05", TRACTS, budgets="0.5,1", replicates=1)
    assert table["budget"].tolist() == [0.5, 1]
    towns = pd.DataFrame({"name": ["Ash", "Elm"], "population": [2400, 2600], "coast": ["y", "n"]})
    problem = assignment.urban_status(towns, year=2010)
    runs = assignment.simulate(problem, mechanisms.Laplace(1), by="size,coast")
    assert set(runs.summary()["by"]) == {"all", "size", "coast"}
    voters = topdown.synth(400, seed=1, schema="section203")
    two = voters.labels("language")[1:3]
    kept = assignment.section203(voters, languages=",".join(two)).assignees
    assert set(kept["language"]) == set(two)


def test_a_kind_of_area_is_a_districting_plan():
    blocks = topdown.synth(400, seed=1)
    people = assignment.district_tests(blocks, "district").assignees["population"]
    assert people.tolist() == blocks.tabulate("district")["count"].tolist()


def test_a_second_round_of_noise_is_noted_except_in_intervals(truth):
    def noted(notes):
        return any("already privatized" in note for note in notes)

    private = topdown.run(truth, seed=1)
    assert not noted(private.assumptions)
    assert noted(topdown.run(private).assumptions)
    assert noted(study.compare_plans(private, mechanisms.Laplace(1), TRACTS).attrs["notes"])
    assert not noted(study.estimate_intervals(private, TRACTS, reruns=5).attrs["notes"])


def test_the_published_counts_of_2020_are_noted_as_privatized_except_in_intervals(truth):
    def noted(notes):
        return any("already privatized" in note for note in sort_notes(notes).important)

    invented, earlier = (truth.with_provenance(year=year) for year in (2020, 2010))
    published, earlier = (own.with_provenance(invented=False) for own in (invented, earlier))
    for counts in (published, invented, earlier):
        private = topdown.run(counts, seed=1)
        tables = [
            topdown.compare(counts, private),
            segregation.compare(counts, private, "white,black"),
            study.compare_plans(counts, mechanisms.Laplace(1), TRACTS),
        ]
        told = [private.assumptions, *(table.attrs["notes"] for table in tables)]
        assert list(map(noted, told)) == [counts is published] * 4
    assert not noted(study.estimate_intervals(published, TRACTS, reruns=5).attrs["notes"])


def test_title_1_under_topdown_is_sent_to_a_mechanism(truth, cli, tmp_path):
    saipe, out = tmp_path / "ussd21.csv", ["--out", tmp_path / "out.csv"]
    districts = {"State Postal Code": "NH", "District ID": [1, 2], "children": 200, "poor": 40}
    districts["Estimated Total Population"] = 900
    pd.DataFrame(districts).to_csv(saipe, index=False)
    for words in (
        ["assign", "title1", saipe, "--topdown", "title1"],
        ["budget", "sweep", saipe, "--rule", "title1", "--rho", "1,2"],
    ):
        assert "assign title1 FILE --epsilon" in cli(*words, *out).output
    with pytest.raises(InputError, match="No census counts poverty by block, so use a mechanism"):
        topdown.run(study.Truth(file=saipe, product="saipe").load(), "title1")
    with pytest.raises(InputError, match="give SAIPE's school districts"):
        assignment.title1(truth)
    assert (
        "goes with fiscal year 2023" in cli("assign", "title1", saipe, "--epsilon", 1, *out).output
    )
    assert "goes with" not in cli("assign", "title1", saipe, "--fiscal-year", 2026, *out).output


def test_a_bound_that_a_threshold_defeats_names_who_is_on_it():
    districts = pd.DataFrame({"name": ["Above", "Edge"], "children": 100, "poor": [30, 10]})
    asked = {"measure": "worst_rate", "bound": 0.9, "outcome": "basic_eligible", "seed": 1}
    problem = assignment.title1(districts, fiscal_year="none")
    with pytest.raises(InputError, match=r"for Edge\. .*laplace-rounded"):
        assignment.smallest_epsilon(problem, "laplace", replicates=50, **asked)
    assert (
        assignment.smallest_epsilon(problem, "laplace-rounded", replicates=50, **asked).epsilon < 9
    )


def test_a_name_that_is_taken_for_a_count_is_answered_with_groups():
    table = pd.DataFrame({"GEOID": ["17031220702"], "NAME.x": 2207.02, "total": 5, "H": 2, "W": 3})
    with pytest.raises(InputError, match=r"not a whole number.*--groups"):
        topdown.read(table)
    assert topdown.read(table, groups="H,W").total == 5


def test_a_run_says_if_its_total_may_change(truth):
    note, table = "even the total may change", truth.tabulate("tract", "race")
    county = topdown.read(table[table["geoid"].str.startswith("01001")])
    assert note in " ".join(topdown.run(county).assumptions)
    assert note not in " ".join(topdown.run(truth).assumptions)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: topdown.run(t, "2020"), "did you mean .*'2020-production'"),
        (lambda t: t.tabulate("race"), "an attribute, not a level"),
        (lambda t: t.tabulate("block"), "stop at the tract"),
        (lambda t: t.tabulate(t.tabulate()), "read_crosswalk"),
        (lambda t: topdown.run(t, rho=1, epsilon=1), "either rho or epsilon"),
        (lambda t: study.compare_plans(t, "laplace", TRACTS), r"mechanisms.named\('laplace'"),
        (lambda t: assignment.simulate(assignment.urban_status(t), "2020-05"), "topdown_disparity"),
    ],
)
def test_a_wrong_guess_is_told_the_right_call(truth, call, message):
    with pytest.raises(InputError, match=message):
        call(truth)

"""What made some counts is typed, survives Parquet, and is never read from a sentence."""

import numpy as np
import pandas as pd
import pytest

from censusdp import InputError, topdown
from censusdp.core.notes import sort_notes


@pytest.fixture(scope="module")
def truth():
    return topdown.synth(300, seed=1)


def test_a_run_records_its_plan_estimator_levels_and_invariants(truth, tmp_path):
    topdown.write(topdown.run(truth, seed=1, estimator="pooled"), tmp_path / "c.parquet")
    private = topdown.read(tmp_path / "c.parquet")
    made = private.provenance
    assert private.plan == topdown.plan_of(private) == topdown.load_plan("2020-production")
    assert made.estimator == "pooled"
    assert (made.measured_levels[0], made.measured_levels[-1]) == ("state", "block")
    assert [(rule.query, rule.level) for rule in made.invariants] == [("total", "state")]
    assert "The estimator was 'pooled', not the Bureau's." in private.assumptions


def test_a_default_run_on_pooled_counts_is_the_bureaus(truth):
    again = topdown.run(topdown.run(truth, seed=1, estimator="pooled"), seed=2)
    assert again.provenance.estimator == "bureau"
    assert not any("pooled" in sentence for sentence in again.assumptions)


def test_a_remark_is_never_taken_for_a_fact(truth, tmp_path):
    remarked = truth.assuming("The estimator was 'shrunk', not the Bureau's.")
    topdown.write(remarked, tmp_path / "c.parquet")
    assert topdown.read(tmp_path / "c.parquet").provenance == remarked.provenance
    assert remarked.provenance.estimator is None


def test_imputed_attributes_are_named(tmp_path):
    table = pd.DataFrame({"geoid": ["01001020100"], "nh_white": [7], "hispanic": [9]})
    counts = topdown.fill(topdown.read(table, groups="nh_white,hispanic"), topdown.REDISTRICTING)
    topdown.write(counts, tmp_path / "c.parquet")
    imputed = topdown.read(tmp_path / "c.parquet").provenance.imputed
    assert [(fact.attribute, fact.how) for fact in imputed] == [
        ("hhgq", "drawn"),
        ("cenrace", "partly_drawn"),
        ("votingage", "drawn"),
    ]


def test_counts_take_assumptions_and_a_plans_text(truth):
    plan = topdown.load_plan("2020-05")
    counts = topdown.Counts(
        truth.schema, truth.spine, truth.histogram, assumptions=("A guess.",), plan=plan.toml()
    )
    assert (counts.assumptions, counts.plan) == (("A guess.",), plan)


def test_a_plan_may_be_given_by_name_wherever_its_loss_is_asked_for():
    plan = topdown.load_plan("2020-production")
    assert float(topdown.privacy_loss("2020-production")) == pytest.approx(293764 / 114921)
    assert topdown.noise_table("2020-production").equals(topdown.noise_table(plan))
    assert "epsilon 17.14" in topdown.describe_loss("2020-production")


def test_a_bad_model_is_an_input_error():
    with pytest.raises(InputError, match="Plan: the key 'levels' is missing"):
        topdown.Plan(schema="housing", noise="gaussian", rho=1)
    with pytest.raises(InputError, match=r"Schema, at attributes\[1\]: unknown key 'label'"):
        topdown.Schema(attributes=[{"name": "a", "label": ["x"]}])


@pytest.mark.parametrize("kind", [int, np.int64, np.random.SeedSequence, np.random.default_rng])
def test_every_seed_takes_the_same_things(truth, kind):
    adults = pd.DataFrame({"geoid": ["01001020100"], "nh_white": [700], "hispanic": [900]})
    for job in (
        lambda seed: topdown.synth(20, seed),
        lambda seed: topdown.run(truth, seed=seed),
        lambda seed: topdown.fill(truth, seed=seed),
        lambda seed: topdown.read(adults, groups="nh_white,hispanic", seed=seed),
    ):
        first, same, other = (job(kind(n)).tabulate(by="detailed") for n in (1, 1, 2))
        assert first.equals(same)
        assert not first.equals(other)
        with pytest.raises(InputError, match="a seed must be"):
            job(-1)


def test_shrunk_counts_say_that_they_understate_segregation(truth):
    for estimator in ("pooled", "shrunk"):
        notes = sort_notes(topdown.run(truth, seed=1, estimator=estimator).assumptions)
        assert any("understated" in note for note in notes.important) == (estimator == "shrunk")


def test_a_total_that_its_groups_match_is_not_called_unread():
    table = {"GEOID": ["44001", "44003"], "total": [5, 9], "owners": [2, 4], "renters": [3, 5]}
    counts = topdown.read(pd.DataFrame(table))
    assert counts.total == 14
    assert not any("not read" in note for note in counts.assumptions)

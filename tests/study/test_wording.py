"""A report gives names and whole sentences, and puts first what a reader must know."""

import re

import pandas as pd
import pytest

from censusdp import study, topdown
from censusdp.core import sort_notes
from censusdp.study.report.names import area_names, scenario_names
from censusdp.study.report.prose import area_noun, plural
from censusdp.topdown.wording import query_words

NOISE = {"mechanism": "laplace", "epsilon": 0.5}


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("total", "total population"),
        ("hispanic*cenrace", "table by Hispanic origin and detailed race"),
        ("nh_black*votingage=18_plus", "number of non-Hispanic single-race Black adults"),
        ("(any_black+latino)*adult", "number of any-part Black or Hispanic adults"),
        ("cenrace=white+black", "number of White and Black people"),
        ("female*age>=65", "number of females aged 65 and over"),
        ("under_5*race", "table of people under 5 by race"),
        ("hispanic=not_hispanic*hhgq=nursing", "number of non-Hispanic people in nursing homes"),
        ("numraces=2", "number of people whose number of races is 2"),
    ],
)
def test_queries_in_words(query, words):
    assert query_words(topdown.DEMOGRAPHIC, query) == words


@pytest.mark.parametrize(
    ("kind", "nouns"),
    [
        ("sldl", "state house districts"),
        ("house", "house districts"),
        ("wards", "wards"),
        ("town", "towns"),
        ("parish", "parishes"),
        ("zip", "ZIP areas"),
        ("plan_b", "“plan b” areas"),
    ],
)
def test_any_kind_of_area_is_a_noun(kind, nouns):
    assert plural(area_noun(kind)) == nouns


def test_two_scenarios_never_share_a_name():
    assert scenario_names(["2020-05, rho 1", "2020-050"]) == {
        "2020-05, rho 1": "May 2020 trial, rho 1",
        "2020-050": "2020-050",
    }
    assert len(set(scenario_names(["2020-09", "2020-09-zcdp"]).values())) == 2


def test_areas_are_called_as_the_bureau_calls_them(data):
    counts = topdown.read(data / "census/ri2010.pl.zip")
    expected = {
        ("county", "44007"): "Providence County",
        ("mcd", "4400549960"): "Newport city",
        ("sldl", "44075"): "State House District 75",
        ("tract", "44007000101"): "Tract 1.01, Providence County",
        ("block_group", "440010301002"): "Block group 2, Tract 301, Bristol County",
    }
    assert {key: area_names(counts, key[0], key[1:])[0] for key in expected} == expected


def test_counties_of_several_states_have_their_states():
    counts = topdown.read(pd.DataFrame({"county_fips": ["44007", "09001"], "total": [5, 6]}))
    assert area_names(counts, "county", ["09001"]) == ["County 001, Connecticut"]
    invented = counts.with_provenance(invented=True)
    assert area_names(invented, "county", ["09001"]) == ["County 001, Invented state 09"]


@pytest.mark.parametrize("budgets", [[0.5], [0.05, 50], [0.01, 0.1, 1, 10, 100]])
def test_findings_are_sentences_without_codes(budgets):
    keys = {
        "truth": topdown.synth(300, 1),
        "scenarios": NOISE | {"epsilon": budgets},
        "counts": {"levels": "state,block_group", "queries": "nh_black,votingage*hispanic"},
        "ratios": {"ratios": "nh_black*adult/adult", "levels": "county"},
        "segregation": {"groups": "nh_white,nh_black", "by": "county", "indices": "D,exposure"},
        "assignment": [
            {"rule": "districts", "level": "tract", "options": {"minority": "nh_white"}},
            {"rule": "apportionment", "level": "county"},
            {"rule": "urban", "level": "tract"},
        ],
    }
    findings = study.run_study(keys | {"replicates": 2, "seed": 1}).findings()
    assert len(findings) >= 8
    for topic, text in findings:
        assert re.fullmatch(r"[A-Z].*\.", text)
        codes = r"[_*=]|\bnan\b|(?<![.\d])\d{5}|  | [.,]|\.\.|votingage"
        assert not re.search(codes, f"{topic} {text}")
    assert re.search(r"\d (people|person) \([\d.,]+%\)", findings[0][1])
    assert "Hispanic origin, with the errors of its cells added, is off" in findings[0][1]


def test_a_stand_in_comes_before_the_findings_and_the_routine_after(cli, tmp_path):
    (tmp_path / "t.csv").write_text("geoid,total\n44001030100,4000\n44001030200,3000\n")
    file = tmp_path / "study.toml"
    file.write_text('replicates = 1\ntruth = "t.csv"\nscenarios = "2020-production"\n[[counts]]\n')
    printed = cli("study", file, "--out", tmp_path / "out").output
    assert printed.startswith("Important: The input is part of Rhode Island")
    assert "The root is" not in printed
    html = (tmp_path / "out" / "report.html").read_text("utf-8")
    marks = ("stand-in", "<h2>Findings", "Routine assumptions", "The root is the state")
    assert sorted(marks, key=html.index) == list(marks)


def test_only_the_figures_that_rest_on_a_draw_are_said_to():
    keys = {"truth": topdown.fill(topdown.synth(50, 1), topdown.DEMOGRAPHIC), "scenarios": NOISE}

    def important(**outcomes):
        return sort_notes(study.run_study(keys | outcomes | {"replicates": 1}).assumptions())[0]

    rule = {"rule": "apportionment", "level": "county"}
    assert important(counts={"queries": "total,race"}, assignment=rule) == ()
    (note,) = important(counts={"queries": "total,female"})
    assert note.startswith("The errors in the number of females rest on detail drawn at random")
    (note,) = important(ratios={"ratios": "female/total"})
    assert note.startswith("Some ratios rest on detail drawn at random")


def test_every_query_is_given_under_each_scenario_by_name():
    scenarios = [{"name": name, "mechanism": "laplace", "epsilon": 1} for name in "AB"]
    counts = {"levels": "tract", "queries": "total,hispanic"}
    design = {"truth": topdown.synth(200, 1), "scenarios": scenarios, "counts": counts}
    text = dict(study.run_study(design | {"replicates": 2, "seed": 1}).findings())["Counts"]
    named = re.findall(r"Under “(.)”, in the average tract", text)
    assert named == ["A", "B"]

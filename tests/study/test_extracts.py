"""Intervals for part of a state, or for a table of its areas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from censusdp import study, topdown
from censusdp.core.errors import InputError
from censusdp.study import CountErrors, Ratios, Segregation
from censusdp.topdown.selection import only_leaves
from censusdp.topdown.stand_ins import cut_counties

QUICK = {"reruns": 5, "seed": 4}
KEYS = ["outcome", "measure", "level", "area"]


@pytest.fixture(scope="module")
def state():
    return topdown.run(topdown.synth(500, 3), seed=1)


@pytest.fixture(scope="module")
def everything(state):
    levels = "county,tract,block_group,block,place,mcd"
    outcomes = [
        CountErrors(levels=levels, queries="total,race,latino"),
        Ratios(levels=levels, ratios="latino/total"),
    ]
    return study.estimate_intervals(state, outcomes, **QUICK)


def download(state, level, by="hispanic,race", rows=slice(None)):
    """A table of some areas, which says nothing of where it came from."""
    table = state.tabulate(level, by, names=False)
    return table[table["geoid"].isin(state.membership(level).geoids[rows])]


def read(table, level):
    return topdown.read(table, kind=level)


def same_rows(table, everything):
    expected = table[KEYS].merge(everything, "left")[table.columns]
    pd.testing.assert_frame_equal(table, expected)


@pytest.mark.parametrize("level", ["place", "mcd", "block", "block_group", "tract", "county"])
def test_any_extract_gets_the_states_own_intervals(state, everything, level):
    rows = slice(1, 40 if level == "block" else 3)
    extract = read(download(state, level, rows=rows), level)
    outcomes = [
        CountErrors(levels=level, queries="latino"),
        Ratios(levels=level, ratios="latino/total"),
    ]
    table = study.estimate_intervals(extract, outcomes, within=state, **QUICK)
    assert table["area"].tolist() == 2 * extract.spine.geoids().tolist()
    same_rows(table, everything)


@pytest.mark.parametrize("level", ["county", "tract", "place"])
def test_an_interval_does_not_depend_on_what_else_is_asked(state, everything, level):
    outcome = CountErrors(levels=level, queries="race=asian")
    same_rows(study.estimate_intervals(state, outcome, **QUICK), everything)


def test_an_area_that_the_extract_cuts_gets_the_whole_areas_figures(state, everything):
    extract = read(download(state, "block", rows=slice(3)), "block")
    table = study.estimate_intervals(extract, CountErrors(levels="tract"), within=state, **QUICK)
    same_rows(table, everything)
    assert table["value"].item() > extract.total
    assert any("for the whole area" in note for note in table.attrs["notes"])


def test_indices_rules_and_functions_of_an_extract(state):
    county = read(download(state, "county", rows=slice(1)), "county")
    outcomes = [
        Segregation(groups="white,black", by="county"),
        study.Assignment(rule="urban", level="tract"),
        study.Statistic(lambda c: c.tabulate("tract").set_index("geoid")["count"], name="own"),
    ]
    whole = study.estimate_intervals(state, outcomes, **QUICK)
    part = study.estimate_intervals(county, outcomes, within=state, **QUICK)
    inside = whole["area"].str.startswith(county.spine.geoids()[0])
    pd.testing.assert_frame_equal(part, whole[inside].reset_index(drop=True))
    total = study.estimate_intervals(county, lambda c: c.total, within=state, **QUICK).squeeze()
    assert total["lower"] < total["value"] == county.total < total["upper"]


def test_areas_that_only_the_extract_knows(state):
    extract = read(download(state, "block", rows=slice(30)), "block")
    wards = pd.DataFrame({"geoid": extract.spine.geoids()})
    wards["ward"] = np.where(wards.index < 10, "east", "west")
    outcome = CountErrors(levels="ward")
    part = study.estimate_intervals(
        extract.with_areas("ward", wards), outcome, within=state, **QUICK
    )
    whole = study.estimate_intervals(
        state.with_areas("ward", wards, partial=True), outcome, **QUICK
    )
    pd.testing.assert_frame_equal(part, whole)


@pytest.mark.parametrize("level", ["place", "block", "block_group", "tract"])
def test_without_the_state_an_extract_is_refused(state, level):
    extract = read(download(state, level, rows=slice(2)), level)
    with pytest.raises(InputError, match=r"state's privatized blocks \(within, --within\)"):
        study.estimate_intervals(extract, CountErrors(levels=level), "2020-production")


def test_the_user_or_the_provenance_may_say_that_units_are_whole(state):
    county = read(download(state, "tract"), "tract")
    tracts, plan = CountErrors(levels="tract"), "2020-production"
    assert len(study.estimate_intervals(county, tracts, plan, whole=True, **QUICK))
    assert len(study.estimate_intervals(topdown.run(county, whole=True), tracts, **QUICK))
    with pytest.raises(InputError, match=r"only a part of.*--whole"):
        study.estimate_intervals(topdown.run(county), tracts)
    with pytest.raises(InputError, match="never measures"):
        study.estimate_intervals(state.at("place"), CountErrors(), whole=True)


def test_a_state_that_cannot_hold_the_extract_is_refused(state):
    places, outcome = read(download(state, "place"), "place"), CountErrors()
    for within, message in [
        (state.at("tract"), "cannot place the input"),
        (state.at("place"), "state's counts .* are by place"),
        (read(download(state, "block"), "block"), "state's counts .* only a part"),
    ]:
        with pytest.raises(InputError, match=message):
            study.estimate_intervals(places, outcome, "2020-production", within=within)
    table = download(state, "tract", rows=slice(1))
    elsewhere = read(table.assign(geoid="44" + table["geoid"].str[2:]), "tract")
    with pytest.raises(InputError, match=r"has tract 44\d+, which the state .* lacks"):
        study.estimate_intervals(elsewhere, outcome, within=state)


def test_figures_that_differ_from_the_states_are_named(state):
    table = download(state, "mcd", "hispanic", slice(2)).reset_index(drop=True)
    code, (people, others) = table["geoid"][0], table["count"][:2]
    for change, message in [
        (
            [1, 0],
            f"{code} has {people + others + 1:,} for total in the input and {people + others:,}",
        ),
        (
            [-1, 1],
            f"{code} has {people - 1:,} for hispanic=not_hispanic in the input and {people:,}",
        ),
    ]:
        changed = table.assign(count=table["count"] + np.r_[change, 0, 0])
        with pytest.raises(InputError, match=message):
            study.estimate_intervals(read(changed, "mcd"), CountErrors(), within=state)


def test_drawn_detail_is_not_compared_but_given_lines_are(state):
    groups = {"pop_hisp": "hispanic", "pop_white": "nh_white", "pop_black": "nh_black"}
    groups |= {"pop_aian": "nh_aian", "pop_asian": "nh_asian", "pop_nhpi": "nh_nhopi"}
    groups |= {"pop_other": "nh_some_other", "pop_two": "nh_two_or_more"}
    table = state.group_table(groups, "tract")[["geoid", *groups]].head(2)
    table["pop"] = table[list(groups)].sum(axis=1)
    tracts = CountErrors(levels="tract")
    assert len(study.estimate_intervals(topdown.read(table), tracts, within=state, **QUICK)) == 2
    moved = table.assign(pop_white=table["pop_white"] - 1, pop_black=table["pop_black"] + 1)
    with pytest.raises(InputError, match="not from the same release"):
        study.estimate_intervals(topdown.read(moved), tracts, within=state)


def test_a_2020_file_was_made_by_the_bureaus_plan(state):
    def plan(counts):
        outcome = CountErrors(levels="county")
        return study.estimate_intervals(counts, outcome, **QUICK).attrs["plan"]

    bare = replace(state.at("county"), plan=None)
    assert plan(bare.with_provenance(year=2020)) == "2020-production"
    homes = topdown.synth(200, 1, schema="housing").with_provenance(year=2020)
    assert plan(homes) == "2020-production-housing"
    with pytest.raises(InputError, match="which plan"):
        plan(bare.with_provenance(year=2010))


def test_the_command_places_a_table_and_a_crosswalk(cli, state, everything, tmp_path):
    whole, towns, wards, out = (tmp_path / n for n in ("s.parquet", "t.csv", "w.csv", "i.csv"))
    topdown.write(state, whole)
    download(state, "mcd", rows=slice(2)).to_csv(towns, index=False)
    words = "intervals", towns, "--kind", "mcd", "--reruns", 5, "--seed", 4, "--out", out
    refused = cli(*words, "--level", "town", "--plan", "2020-production")
    assert refused.exit_code == 2
    assert "--within" in refused.output
    assert cli(*words, "--level", "town", "--within", whole).exit_code == 0
    table = pd.read_csv(out, dtype={"area": "str"})
    assert table["upper"].tolist() == table[KEYS].merge(everything)["upper"].tolist()
    pd.DataFrame({"geoid": state.spine.geoids(), "ward": "all"}).to_csv(wards, index=False)
    assert cli(*words, "--crosswalk", wards, "--within", whole).exit_code == 0
    assert pd.read_csv(out)["lower"].tolist() == [state.total]


def test_a_2020_table_of_ages_was_made_by_the_dhcs_plan():
    blocks = topdown.fill(topdown.synth(40, 1), topdown.DHC).with_provenance(year=2020)
    table = study.estimate_intervals(
        blocks, CountErrors(levels="tract", queries="sex*age"), **QUICK
    )
    assert table.attrs["plan"] == "2020-dhc"
    assert table["value"].sum() == blocks.total
    assert (table["upper"] > table["lower"]).mean() > 0.9


@pytest.fixture(scope="module")
def rhode_island(data):
    return topdown.read(data / "census" / "ri2010.pl.zip")


def part(counts, kind, geoid):
    areas = counts.membership(kind)
    return only_leaves(counts, areas.of_leaf == areas.geoids.get_loc(geoid))


def test_every_town_is_seen_to_cut_its_county_and_no_county_is(rhode_island):
    assert not list(cut_counties(rhode_island, ["44"]))
    for town in rhode_island.membership("mcd").geoids:
        assert list(cut_counties(part(rhode_island, "mcd", town), ["44"])) == [town[:5]]


def test_a_town_in_every_tract_of_a_small_county_is_told_by_its_people():
    blocks = [f"50013000{tract}00100{block}" for tract in (1, 2) for block in range(5)]
    town = topdown.read(pd.DataFrame({"GEOID": blocks, "total": 200}))  # of 6,970 people
    with pytest.raises(InputError, match="only a part of county 50013"):
        study.estimate_intervals(town, CountErrors(), "2020-production", whole=True)


def test_a_town_is_not_whole_and_gets_its_countys_intervals(rhode_island):
    county = part(rhode_island, "county", "44001")
    town, outcome = part(county, "mcd", "4400173760"), CountErrors(levels="mcd")
    options = {"plan": "2020-production", "whole": True, **QUICK}
    for within in (None, town):
        with pytest.raises(InputError, match=r"part of county 44001.*--within COUNTY_FILE --whole"):
            study.estimate_intervals(town, outcome, within=within, **options)
    table = study.estimate_intervals(town, outcome, within=county, **options)
    assert table["area"].tolist() == ["4400173760"]
    same_rows(table, study.estimate_intervals(county, outcome, **options))

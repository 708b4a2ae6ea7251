"""Inputs that have less than the Bureau ran on: fewer attributes, or part of a state."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from censusdp import InputError, study, topdown
from censusdp.geography import Spine
from censusdp.geography.states import SIZES, county_people, county_tracts
from censusdp.topdown.conformance import conform
from censusdp.topdown.provenance import ADULTS, HOUSEHOLDS
from censusdp.topdown.schema import HISPANIC, VOTINGAGE
from censusdp.topdown.siblings import whole_states

COARSE = topdown.Schema(attributes=(VOTINGAGE, HISPANIC))
STORED = Path(__file__).parents[1] / "stored" / "version1"


def part(counts, kept):
    """Some leaves, or those under some GEOIDs, with no record of being whole."""
    kept = counts.spine.geoids().str.startswith(kept) if isinstance(kept, str | tuple) else kept
    return replace(
        counts,
        spine=Spine.from_geoids(counts.spine.leaves[kept]),
        histogram=counts.histogram[kept],
        units=None if counts.units is None else counts.units[kept],
        areas=None if counts.areas is None else counts.areas[kept].reset_index(drop=True),
    ).with_provenance(whole_states=(), partial_states=())


def same(first, second):
    alike = first.schema == second.schema and first.spine.geoids().equals(second.spine.geoids())
    return alike and not (first.histogram != second.histogram).nnz


def error(truth, level, by, runs, **options):
    simulation = topdown.Simulation.of(truth, level=level, **options)
    true = simulation.truth.matrix(by=by)
    return np.mean([abs(simulation.run(seed).matrix(by=by) - true).sum() for seed in range(runs)])


def tracts(people, schema=topdown.REDISTRICTING, cell=126):
    return topdown.Counts.from_entries(
        schema, list(people), [cell] * len(people), [*people.values()]
    )


@pytest.fixture(scope="module")
def state():
    return topdown.synth(1000, seed=1)


@pytest.fixture(scope="module")
def county(state):
    sizes = np.diff(state.spine.starts[2])
    return part(state, state.spine.geoids("county")[sizes.argmax()])


def coarse(counts):
    return replace(conform(counts, COARSE), units=None).with_provenance(assumed=())


def housed(counts, adults=False):
    """The counts as a table without group quarters gives them."""
    by = ["votingage", "hispanic", "cenrace"]
    table = counts.matrix(by=by).toarray() * (np.arange(252) >= 126 * adults)
    histogram = type(counts.histogram)(np.pad(table, ((0, 0), (0, 1764))).astype(np.int32))
    counts = replace(counts, histogram=histogram, units=None)
    return counts.assuming(HOUSEHOLDS, *[ADULTS] * adults)


def test_rhode_island_cut_down_has_the_block_errors_of_the_whole_file(rhode_island):
    cut, by = coarse(rhode_island), "votingage,hispanic"
    whole = error(rhode_island, "block", by, 1)
    assert error(cut, "block", by, 1) == pytest.approx(whole, rel=0.12)
    assert error(cut, "block", by, 1, fill=False) > 2 * whole


def test_guernsey_alone_has_the_tract_errors_of_guernsey_inside_ohio(data):
    guernsey = topdown.read(data / "guernsey" / "sf1_as_records.csv.gz")
    nation = pd.read_csv(data / "tracts" / "tracts2010_us.csv.gz", dtype=str)
    ohio = topdown.read(nation[nation["GEOID"].str.startswith("39")])
    inside = error(guernsey, "tract", "cenrace", 12, within=ohio)
    assert error(guernsey, "tract", "cenrace", 12) == pytest.approx(inside, rel=0.1)
    assert error(guernsey, "tract", "cenrace", 12, whole=True) > 1.15 * inside


def test_the_published_sizes_add_up(data):
    states = [size for code, size in SIZES.items() if code != "72"]
    assert np.sum(states, axis=0).tolist() == [308_745_538, 331_449_281, 3_142]
    counties = pd.read_csv(data / "tracts" / "counties_p5_vap_us.csv.gz", dtype={"GEOID10": str})
    totals = counties.groupby(counties["GEOID10"].str[:2])["TOTPOP"].sum()
    assert totals.to_dict() == {code: size.in_2010 for code, size in SIZES.items()}


def test_a_run_is_that_of_the_filled_counts_summed_back(state):
    truth = coarse(state)
    filled = topdown.run(topdown.fill(truth, topdown.REDISTRICTING, seed=4), seed=1)
    assert same(topdown.run(truth, seed=1, fill=True, fill_seed=4), filled)
    private = topdown.run(truth, seed=1, fill_seed=4)
    assert private.schema.names == COARSE.names
    assert private.tabulate(by="detailed").equals(filled.tabulate(by=COARSE.names))
    assert [fact.attribute for fact in private.provenance.filled] == ["hhgq", "cenrace"]
    assert (private.units, private.provenance.imputed) == (None, ())
    assert not same(private, topdown.run(truth, seed=1))


@pytest.mark.parametrize("adults", [False, True])
def test_without_noise_the_input_comes_back_as_it_went_in(state, county, adults):
    for truth in (housed(state, adults), housed(county, adults)):
        simulation = topdown.Simulation.of(truth, topdown.load_plan("2020-production", rho=10**6))
        assert simulation.prepared.counts.people({"hhgq": "nursing"}).any()
        assert simulation.prepared.counts.people({"votingage": "under_18"}).any()
        private = simulation.run(1)
        assert same(private, truth)
        assert set(truth.provenance.assumed) <= set(private.provenance.assumed)


def test_a_complete_input_is_left_alone(state):
    simulation = topdown.Simulation.of(state)
    assert simulation.prepared.counts.histogram is state.histogram
    assert same(simulation.run(1), topdown.run(state, seed=1, fill=False, whole=True))


def test_a_zero_of_the_plans_own_that_imputed_people_break_names_the_remedy(state):
    plan = topdown.load_plan("2020-production").replace(zeros=[{"cenrace": ["asian"]}])
    with pytest.raises(InputError, match=r"structural zero.*--no-fill"):
        topdown.run(coarse(state), plan)


DELAWARE = ["10001040100", "10003000200", "10005050101"]


@pytest.mark.parametrize(
    ("people", "universe", "expected"),
    [
        ([897_932, 1, 1], "people", True),
        ([989_946, 1, 1], "people", True),
        ([897_931, 1, 1], "people", False),
        ([2_000_000], "people", True),
        ([692_167, 1, 1], "adults", True),
        ([692_167, 1], "adults", False),
        ([9_000, 1, 1], "adults", False),
        ([405_883, 1, 1], "housing", True),
        ([405_883, 1], "housing", False),
    ],
)
def test_a_state_is_whole_by_its_total_or_else_its_counties(people, universe, expected):
    people = dict(zip(DELAWARE, people, strict=False))
    counts = tracts(people, topdown.HOUSING, 1) if universe == "housing" else tracts(people)
    counts = counts.assuming(*[ADULTS] * (universe == "adults"))
    assert whole_states(counts) == {"10": expected}


def test_whole_and_partial_states_run_together_and_are_recorded(tmp_path):
    people = dict(zip(DELAWARE, [297_934, 400_000, 200_000], strict=True))
    truth = tracts(people | {"11001000100": 900, "11001000201": 800, "44001030100": 700})
    runs = [topdown.run(truth, seed=seed, rho=0.01) for seed in range(4)]
    totals = np.array([run.tabulate("state")["count"] for run in runs])
    assert (totals[:, 0] == 897_934).all()
    assert totals[:, 1:].std(axis=0).all()
    assert abs(totals[:, 1:] - [1700, 700]).max() < 300
    topdown.write(runs[0], tmp_path / "private.parquet")
    back = topdown.read(tmp_path / "private.parquet")
    assert back.spine.geoids().equals(truth.spine.geoids())
    assert (back.provenance.whole_states, back.provenance.partial_states) == (("10",), ("11", "44"))


def test_synthetic_counts_and_files_of_version_1_are_whole(state, tmp_path):
    topdown.write(state, tmp_path / "truth.parquet")
    for path in (tmp_path / "truth.parquet", STORED / "counts.parquet"):
        assert set(whole_states(topdown.read(path)).values()) == {True}


@pytest.mark.parametrize("level", ["county", "tract", "block_group"])
def test_no_part_of_a_state_is_a_root_or_an_only_child(state, level):
    code = state.spine.geoids(level)[0]
    truth = replace(part(state, code), areas=None)
    simulation = topdown.Simulation.of(truth)
    levels = {own.name: own for own in simulation.prepared.tree.levels}
    assert next(iter(levels)) == "state"
    assert levels[level].nodes.noise_class[0] > 0
    assert simulation.run(1).spine is truth.spine
    for larger in ("state", "tract"):
        assert same(topdown.run(truth, seed=1, level=larger), simulation.run(1).at(larger))
    root = topdown.run(truth, seed=1, whole=True).provenance.measured_levels[0]
    assert root != "state"


def test_a_stand_in_does_not_copy_the_input_or_tell_its_total():
    def drawn(people, cell):
        counts = topdown.Simulation.of(tracts({"44001030100": people}, cell=cell)).prepared.counts
        return counts.histogram[1:].toarray()

    assert (drawn(700, 126) == drawn(700, 129)).all()
    assert abs(drawn(700, 126) - drawn(701, 126)).sum() == 1
    assert drawn(700, 126).sum() + 700 == SIZES["44"].in_2010


def family_sizes(truth, **options):
    """For each level, how many children the parent of the input's first unit has in a run."""
    spine = topdown.Simulation.of(truth, **options).prepared.counts.spine
    spine = spine.down_to(truth.levels[-1])
    first = spine.geoids().get_loc(truth.spine.geoids()[0])
    parents = [spine.ancestors(level)[first] for level in spine.levels[1:-1]]
    return [np.diff(starts)[at] for starts, at in zip(spine.starts[1:], parents, strict=True)]


BRISTOL = [f"44001030{n}00" for n in range(1, 10)]  # It had 11 tracts.


@pytest.mark.parametrize(
    ("people", "sizes"),
    [
        ({"440010301001000": 50}, [5, 11, 3, 29]),
        ({"440010301001000": 5000}, [5, 11, 3, 29]),
        ({"440010301001000": 0, "440010301001001": 0}, [5, 11, 3, 30]),
        ({"440010301001000": 9, "440010301002000": 7, "440010302001000": 8}, [5, 11, 4, 1]),
        ({f"4400103010010{n}": 20 for n in range(10, 20)}, [5, 11, 3, 10]),
        ({"440010301001000": 700, "440010301001001": 700}, [5, 11, 3, 30]),
        ({f"440010301{g}00{b}": 400 for g in ("001", "002") for b in (0, 1)}, [5, 11, 2, 2]),
        ({"483019501001000": 9, "483019501001001": 7}, [254, 1, 3, 30]),
        ({"449990001001000": 9}, [5, 23, 3, 29]),
        ({"440010301001": 900, "440010301003": 900}, [5, 11, 4]),
        ({"44007000101": 4000, "44007000102": 4000}, [5, 24]),
        (dict.fromkeys(BRISTOL[:8], 4000), [5, 11]),
        (dict.fromkeys(BRISTOL, 4000), [5, 9]),
        ({"48301950100": 82}, [254, 1]),
    ],
)
def test_a_few_units_get_siblings_at_each_level_where_they_look_cut(people, sizes):
    truth = tracts(people)
    assert family_sizes(truth) == sizes
    assert same(topdown.run(truth, rho=10**6), truth)


def test_the_counties_tracts_add_up_to_those_with_people():
    assert (len(county_tracts()), sum(county_tracts().values())) == (3_143, 73_057 - 526)
    assert (len(county_people()), sum(county_people().values())) == (3_143, 308_745_538)


def test_a_county_that_is_one_town_gets_no_more_tracts():
    blocks = [f"{tract}{group}00{n}" for tract in BRISTOL for group in (1, 2) for n in (0, 1)]
    truth = replace(
        tracts(dict.fromkeys(blocks, 900)), areas=pd.DataFrame({"place": ["09280"] * len(blocks)})
    )
    assert family_sizes(truth) == [5, 9, 2, 2]


def town(numbers, **areas):
    """Blocks with these numbers in one block group of each of two tracts."""
    truth = tracts({f"44001030{tract}001{n:03}": 20 for tract in (1, 2) for n in numbers})
    return replace(truth, areas=pd.DataFrame(areas, range(2 * len(numbers))) if areas else None)


@pytest.mark.parametrize("apart", [True, False])
def test_stand_in_blocks_lie_outside_a_town_that_the_spine_follows(apart):
    truth = town(range(40, 46), mcd="11111", place="11111") if apart else town(range(12))
    simulation = topdown.Simulation.of(truth)
    optimized = simulation.prepared.optimized
    is_own = simulation.prepared.counts.spine.geoids().isin(truth.spine.geoids())
    group = optimized.spine.ancestors("block_group")[is_own[optimized.order]]
    assert (np.diff(optimized.spine.starts[-1])[np.unique(group)].sum() == is_own.sum()) == apart
    assert "what they lack is a guess" in " ".join(simulation.truth.assumptions)


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        (town(range(6), mcd="11111", place="11111"), "a whole town, or block groups"),
        (town(range(40, 46), mcd="11111", place="22222"), "in one place"),
        (town(range(6), mcd=["11111", "33333"] * 6, place="22222"), "in one place"),
        (town(range(40, 52)), "parts of block groups"),
    ],
)
def test_blocks_whose_total_has_an_unknown_error_are_refused(truth, cause):
    with pytest.raises(InputError, match=f"{cause}.*--within RI"):
        topdown.run(truth)
    assert topdown.run(truth, whole=True).spine.geoids().equals(truth.spine.geoids())


def test_a_table_of_block_groups_has_the_errors_of_its_blocks(rhode_island):
    table = rhode_island.at("block_group")
    for by in ([], "race"):
        real = error(rhode_island, "block_group", by, 1)
        assert error(table, "block_group", by, 1) == pytest.approx(real, rel=0.15)


def test_a_lone_block_group_has_the_error_that_it_has_in_its_state(rhode_island):
    table = rhode_island.at("block_group")
    inside = error(rhode_island, "block_group", [], 1) / len(table.spine.leaves)
    rows = [part(table, code) for code in table.spine.geoids()[::40]]
    assert 0.7 < np.mean([error(row, "block_group", [], 1) for row in rows]) / inside < 2


@pytest.mark.parametrize("cut", [lambda counts: counts, coarse, housed])
def test_invented_blocks_come_back_as_their_block_groups(state, county, cut, tmp_path):
    for number, whole in enumerate((state, county)):
        truth = cut(whole).at("block_group")
        assert same(topdown.run(truth, rho=10**6), truth)
        private = topdown.run(truth, seed=2)
        assert private.provenance.measured_levels[-1] == "block"
        assert same(topdown.run(truth, seed=2, level="tract"), private.at("tract"))
        topdown.write_measurements(truth, tmp_path / str(number), seed=2)
        noisy = topdown.read_measurements(tmp_path / str(number))
        assert same(noisy.post_process(2), private)
        assert len(noisy.table("tract", "total")) >= len(truth.spine.geoids("tract"))
    assert same(topdown.run(truth, rho=10**6, within=state), truth)


def test_a_few_blocks_have_about_the_errors_that_they_have_in_their_state(rhode_island):
    people = rhode_island.people()
    lived_in, errors = np.flatnonzero(people), []
    inside = np.mean([abs(topdown.run(rhode_island, seed=s).people() - people) for s in (1, 2)], 0)
    for blocks in np.array_split(lived_in, 30):
        few = part(rhode_island, np.isin(np.arange(len(people)), blocks[:6]))
        errors.append([error(few, "block", [], 2), inside[blocks[:6]].sum()])
    alone, among = np.sum(errors, axis=0)
    assert alone == pytest.approx(among, rel=0.25)


def test_a_town_of_whole_tracts_is_part_of_its_county(data):
    providence = topdown.read(data / "census" / "ri2018_2020Style.pl.zip")
    assert family_sizes(providence)[1] == len(providence.spine.geoids("tract")) + 22


def test_siblings_in_larger_units_get_only_their_own_levels_budget(state, county):
    def classes(within):
        levels = topdown.Simulation.of(county, within=within).prepared.tree.levels
        return set(next(own for own in levels if own.name == "county").nodes.noise_class)

    assert classes(state.at("county")) == classes(state) == {1}


def test_a_state_may_be_any_table_that_can_be_read(state, county):
    table = state.tabulate("county", "detailed")
    expected = topdown.run(county, seed=1, within=topdown.read(table))
    assert same(topdown.run(county, seed=1, within=table), expected)
    with pytest.raises(InputError):
        topdown.run(county, within=44)


def test_puerto_rico_gets_a_stand_in_beside_a_state_that_is_given():
    truth = tracts({"44001030100": 900, "72001956300": 700})
    private = topdown.run(truth, within=tracts({"44001030100": 900, "44003020101": 800}))
    assert "among the other units of Rhode Island" in " ".join(private.assumptions)
    assert "part of Puerto Rico" in " ".join(private.assumptions)
    with pytest.raises(InputError, match="is Delaware"):
        topdown.run(truth, within=tracts({"10001040100": 900}))


def test_a_part_claims_no_exact_total(state, county):
    assert topdown.run(state).provenance.invariants
    assert not topdown.run(county).provenance.invariants


def test_a_false_of_numpys_imputes_nothing(state):
    assert topdown.run(coarse(state), fill=np.False_).provenance.merged


def test_a_stand_in_hides_the_total_of_a_part_that_outgrows_its_state():
    def total(people):
        truth = tracts({"10003": people}).with_provenance(partial_states=("10",))
        return topdown.Simulation.of(truth).prepared.counts.total

    assert total(2_000_001) == total(2_000_002)


@pytest.mark.parametrize("real", [False, True])
def test_files_hold_no_true_people_and_no_confidential_columns(state, county, tmp_path, real):
    def secret(counts):
        return counts.attach(pd.DataFrame({"secret": counts.people()}))

    truth = secret(housed(part(county, np.arange(len(county.spine.leaves)) < 5)))
    within = secret(state) if real else None
    topdown.write_measurements(truth, tmp_path / "noisy", seed=1, within=within)
    for name in ("geography", "completed"):
        stored = topdown.read(tmp_path / "noisy" / f"{name}.parquet")
        assert (stored.total, "secret" in stored.areas) == (0, False)
    private = topdown.run(truth, seed=1, within=within)
    assert "secret" not in private.areas
    assert np.array_equal(private.units, truth.units)
    assert same(topdown.read_measurements(tmp_path / "noisy").post_process(1), private)


@pytest.mark.parametrize("cut", [lambda counts: counts, coarse])
def test_an_extract_within_its_state_is_that_states_run(states, cut):
    state = part(states, "04").with_provenance(whole_states=("04",))
    kept = (state.areas["place"] == "1").to_numpy() & state.spine.geoids().str.startswith("04001")
    extract = replace(cut(part(state, kept)), areas=None)
    plan = topdown.load_plan("2020-production").replace(
        spine={"tribal_split": True, "recut_block_groups": ["place", "quarters"], "bypass": False}
    )
    simulation = topdown.Simulation.of(extract, plan, within=state)
    assert len(simulation.prepared.counts.spine.leaves) < len(state.spine.leaves)
    expected = part(topdown.run(state, plan, 1), kept).tabulate(by=extract.schema.names)
    assert simulation.run(1).tabulate(by="detailed").equals(expected)
    assert simulation.truth.provenance.partial_states == ("04",)


def test_the_input_replaces_its_states_units(state, county):
    changed = replace(county, histogram=county.histogram * 2)
    for within in (state, state.at("tract"), state.at("county")):
        assert same(topdown.run(changed, rho=10**6, within=within), changed)


def test_a_state_that_does_not_fit_is_refused(state, county, states):
    few = part(county, np.arange(len(county.spine.leaves)) < 3)
    renumbered = replace(
        county,
        spine=Spine.from_geoids(
            county.spine.geoids().str[:5] + "9" + county.spine.geoids().str[6:]
        ),
    )
    for truth, options, message in [
        (county, {"within": part(states, "44")}, "but the state .* is Rhode Island"),
        (county, {"within": state.at("state")}, "must both be by county"),
        (few, {"within": state.at("county")}, "give the state .* by block"),
        (renumbered, {"within": state}, "of the same census"),
        (county, {"within": coarse(state), "fill": False}, "a fuller table"),
        (
            county.with_provenance(year=2010),
            {"within": state.with_provenance(year=2020)},
            "different censuses",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            topdown.run(truth, **options)


def test_whole_says_that_the_file_of_within_is_all_there_is(states):
    county = part(states, "44001")
    county = county.with_provenance(whole_states=(), partial_states=("44",))
    tract = part(county, county.spine.geoids("tract")[0])
    notes = [topdown.run(tract, within=county, whole=own).assumptions for own in (False, True)]
    assert ["stand-in" in " ".join(own) for own in notes] == [True, False]


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("fill", [None, True, False])
def test_saved_measurements_agree_with_a_run(state, county, tmp_path, fill, real):
    truth = housed(part(county, county.spine.geoids("tract")[0]))
    truth = replace(truth, areas=truth.areas.drop(columns=["place", "mcd"]))
    options = {"fill": fill, "within": state if real else None}
    topdown.write_measurements(truth, tmp_path / "noisy", seed=2, **options)
    noisy = topdown.read_measurements(tmp_path / "noisy")
    for estimator in ("bureau", "pooled"):
        direct = topdown.run(truth, seed=2, estimator=estimator, **options)
        saved = noisy.post_process(2, estimator=estimator)
        assert same(saved, direct)
        assert saved.provenance == direct.provenance
    assert set(noisy.table("tract", "total")["geoid"]) == {*truth.spine.geoids("tract")}
    with pytest.raises(InputError, match="only part of each county"):
        noisy.table("county", "total")


def test_the_commands_take_the_same_choices(cli, state, county, tmp_path):
    truth, out = coarse(county), tmp_path / "out.parquet"
    paths = {"truth": tmp_path / "truth.parquet", "state": tmp_path / "state.parquet"}
    topdown.write(truth, paths["truth"])
    topdown.write(state, paths["state"])
    for words, options in [
        ([], {}),
        (["--fill", "--fill-seed", 3], {"fill": True, "fill_seed": 3}),
        (["--no-fill", "--whole"], {"fill": False, "whole": True}),
        (["--within", paths["state"]], {"within": state}),
    ]:
        assert cli("run", paths["truth"], *words, "--seed", 1, "--out", out).exit_code == 0
        assert same(topdown.read(out), topdown.run(truth, seed=1, **options))
    records = tmp_path / "records.csv"
    cli("run", paths["truth"], "--format", "ppmf", "--seed", 1, "--out", records)
    expected = topdown.run(truth, seed=1, fill=True).tabulate(by="detailed")
    assert topdown.read(records).tabulate(by="detailed").equals(expected)
    over = cli("run", paths["truth"], "--within", paths["state"], "--out", paths["state"])
    assert over.exit_code == 2


def test_studies_budgets_and_intervals_take_the_same_choices(county):
    truth, outcome = coarse(county), study.CountErrors(levels=["tract"], queries=["hispanic"])
    found = []
    for options in ({}, {"fill": False, "whole": True}):
        keys = {"truth": {"file": truth, **options}, "scenarios": "2020-production"}
        results = study.run_study(keys | {"outcomes": [outcome], "replicates": 2, "seed": 1})
        budget = study.compare_plans(
            truth, "2020-production", outcome, replicates=2, seed=1, **options
        )
        # Intervals take no stand-in for the rest of a state.
        private = topdown.run(truth, seed=1, **options | {"whole": True})
        intervals = study.estimate_intervals(private, outcome, reruns=5, seed=1)
        for notes in (results.arms[0].assumptions, budget.attrs["notes"], intervals.attrs["notes"]):
            text = " ".join(notes)
            found.append(("imputed" in text, "stand-in" in text, "merge" in text))
    assert found == [(True, True, False)] * 2 + [(True, False, False)] + [(False, False, True)] * 3


def test_a_released_manifest_runs_its_truth_as_it_is(county, tmp_path):
    topdown.write(coarse(county), tmp_path / "truth.parquet")
    keys = 'replicates = 2\ntruth = "truth.parquet"\nscenarios = "2020-production"\n[[counts]]\n'
    (tmp_path / "new.toml").write_text(keys)
    (tmp_path / "old.toml").write_text(keys + '[record.versions]\ncensusdp = "0.1.0"\n')
    for name, expected in (("old", {"fill": False, "whole": True}), ("new", {})):
        study.run_study(tmp_path / f"{name}.toml", tmp_path / name)
        assert study.read_study(tmp_path / name / "manifest.toml").truth[0].completion == expected


@pytest.mark.parametrize("cut", [coarse, housed, lambda counts: housed(counts, adults=True)])
def test_a_swap_is_that_of_the_filled_counts_summed_back(state, cut):
    truth = cut(state)
    filled = topdown.swap(topdown.fill(truth, topdown.REDISTRICTING), 0.2, 1)
    assert same(topdown.swap(truth, 0.2, 1, fill=True), filled)
    swapped = topdown.swap(truth, 0.2, 1)
    assert same(swapped.at("state"), truth.at("state"))
    assert (swapped.people() == truth.people()).all()
    adults = {"votingage": "18_plus", "hispanic": "hispanic"}
    assert (swapped.people(adults) == filled.people(adults)).all()
    assert not same(swapped, topdown.swap(truth, 0.2, 1, fill=False))

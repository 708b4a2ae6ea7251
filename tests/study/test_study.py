import shutil
import threading
import tomllib
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from censusdp import study, topdown
from censusdp.core.errors import InputError
from censusdp.core.statistics import Moments
from censusdp.study.folder import Checkpoints

STUDY = """
replicates = 4
truth = "truth.parquet"

[[scenarios]]
plan = "2020-production"
rho = [0.02, 2]

[[counts]]
levels = ["county", "tract"]
queries = ["total", "race"]

[[segregation]]
groups = ["white", "black"]
by = "county"

[[assignment]]
rule = "urban"
level = "tract"
"""


@pytest.fixture(scope="module")
def truth():
    return topdown.synth(800, 2)


@pytest.fixture
def file(truth, tmp_path):
    topdown.write(truth, tmp_path / "truth.parquet")
    (path := tmp_path / "study.toml").write_text(STUDY)
    return path


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a small study's time."""
    monkeypatch.setattr(study.Results, "report", lambda self: study.Report("", self.findings()))


def tables(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.csv")}


def assert_same(first, second):
    for name, table in first.tables.items():
        pd.testing.assert_frame_equal(table, second[name], check_exact=True)


def test_the_tables_are_those_of_a_plain_loop(file, truth):
    results = study.run_study(study.read_study(file).replace(seed=7))
    plan = topdown.load_plan("2020-production").with_budget("0.02")
    runs = [topdown.run(truth, plan, np.random.SeedSequence(7, spawn_key=(i,))) for i in range(4)]

    def tracts(counts):
        return counts.tabulate("tract", "race", wide=True).set_index("geoid")

    def dissimilarity(table):
        shares = table / table.groupby(table.index.str[:5]).transform("sum")
        return (shares["white"] - shares["black"]).abs().groupby(table.index.str[:5]).sum() / 2

    def rows(name, condition):
        return results[name].query(f"scenario == '2020-production, rho 0.02' and {condition}")

    errors = np.array([tracts(run) - tracts(truth) for run in runs])
    means = np.abs(errors).sum(axis=2).mean(axis=1)
    row = rows("count_errors", "level == 'tract' and query == 'race' and size == 'all'").squeeze()
    assert (row["mae"], row["mae_se"]) == pytest.approx((means.mean(), means.std(ddof=1) / 2))
    places = rows("count_places", "level == 'tract'")
    np.testing.assert_allclose(places["bias"], errors.sum(axis=2).mean(axis=0))
    np.testing.assert_allclose(places["first"] - places["true"], errors[0].sum(axis=1))

    changes = np.array([dissimilarity(tracts(r)) - dissimilarity(tracts(truth)) for r in runs])
    regions = rows("index_regions", "`index` == 'D'")
    np.testing.assert_allclose(regions["rmse"], np.sqrt((changes**2).mean(axis=0)))
    overall = rows("index_errors", "`index` == 'D' and by == 'all'").squeeze()
    assert overall["mae"] == pytest.approx(np.abs(changes).mean())
    assert "down to the tract" in results["scenarios"]["method"][0]


def test_the_manifest_reruns_an_unseeded_study_exactly(cli, file, tmp_path, no_figures):
    first = cli("study", file, "--out", tmp_path / "a", "--workers", 2)
    assert first.exit_code == 0
    assert "In the 10 tracts with residents" in first.output
    manifest = (tmp_path / "a" / "manifest.toml").read_text()
    assert "NOT a private release" in manifest
    assert str(tmp_path) not in manifest
    cli("study", tmp_path / "a" / "manifest.toml", "--out", tmp_path / "b", "--workers", 1)
    assert len(tables(tmp_path / "a")) == 8
    assert tables(tmp_path / "a") == tables(tmp_path / "b")
    assert (tmp_path / "b" / "manifest.toml").read_text() == manifest

    over_itself = cli("study", tmp_path / "a" / "manifest.toml", "--out", tmp_path / "a")
    assert "would replace an input" in over_itself.output
    topdown.write(topdown.synth(800, 3), tmp_path / "truth.parquet")
    changed = cli("study", tmp_path / "a" / "manifest.toml", "--out", tmp_path / "c")
    assert changed.exit_code == 2
    assert "truth.parquet has changed" in changed.output


def test_a_manifest_lists_its_inputs_in_one_order():
    """Resuming rests on it, and the order of a set changes from process to process."""
    names = ["a.csv", "b.toml", "c.csv", "d.zip"]
    truth = {"map": names[3], "crosswalks": {"x": names[2]}, "mapping": names[1], "file": names[0]}
    design = study.Study(scenarios={"plan": "e.toml"}, truth=truth, counts={})
    assert [file.name for file in design.files()] == [*names, "e.toml"]


@pytest.mark.parametrize("table", [False, True])
def test_objects_from_python_are_kept_for_the_manifest(truth, tmp_path, no_figures, table):
    if table:
        people = truth.tabulate("tract").rename(columns={"count": "adults"}).assign(minors=7)
        columns = {"adults": {"votingage": "18_plus"}, "minors": {"votingage": "under_18"}}
        truth = {"file": people, "mapping": {"columns": columns}}
    plan = topdown.load_plan("2020-05").with_budget(9)
    keys = {"truth": truth, "scenarios": [plan], "counts": {"levels": "tract"}}
    first = study.run_study(keys | {"replicates": 2, "format": "parquet"}, tmp_path / "a")
    shutil.move(tmp_path / "a", tmp_path / "moved")
    again = study.run_study(tmp_path / "moved" / "manifest.toml")
    pd.testing.assert_frame_equal(first["count_places"], again["count_places"])
    assert len(pd.read_parquet(tmp_path / "moved" / "count_places.parquet")) == len(
        again["count_places"]
    )


@pytest.mark.parametrize("damage", [False, True])
def test_an_interrupted_study_resumes(file, tmp_path, monkeypatch, no_figures, damage):
    out, run, calls = tmp_path / "out", topdown.Simulation.run, []

    def failing(self, *args, **options):
        calls.append(1)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return run(self, *args, **options)

    monkeypatch.setattr(topdown.Simulation, "run", failing)
    with pytest.raises(KeyboardInterrupt):
        study.run_study(file, out, workers=1)
    (unfinished,) = out.iterdir()
    if damage:
        (unfinished / "1.npz").write_bytes(b"PK half a file")
    resumed = study.run_study(file, out, workers=1)
    assert resumed.resumed == 4 if damage else resumed.resumed in (5, 6)
    assert len(calls) == 7 + 8 - resumed.resumed
    assert not unfinished.exists()
    assert_same(resumed, study.run_study(out / "manifest.toml"))


def test_a_full_disk_leaves_no_worker_running(file, tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Checkpoints, "save", full)
    before = set(threading.enumerate())
    with pytest.raises(OSError, match="No space") as raised:
        study.run_study(file, tmp_path / "out", workers=2)
    assert raised.traceback  # which keeps the study's frames alive
    assert not [t for t in set(threading.enumerate()) - before if "ThreadPool" in t.name]


def test_dask_gives_the_same_tables(file):
    from distributed import LocalCluster

    seeded = study.read_study(file).replace(seed=1, replicates=2)
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **options) as cluster:
        remote = study.run_study(seeded, scheduler=cluster.scheduler_address)
    assert_same(remote, study.run_study(seeded))


def test_memory_does_not_grow_with_the_replicates(truth):
    def peak(replicates):
        keys = {"truth": truth, "replicates": replicates, "counts": {"levels": "block"}}
        tracemalloc.start()
        study.run_study(keys | {"scenarios": {"mechanism": "geometric", "epsilon": 1}}, workers=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    readings_of_fifty = 50 * 800 * 8
    assert peak(55) - peak(5) < readings_of_fifty / 2


def test_a_mechanism_has_its_known_error(truth):
    keys = {"truth": truth, "seed": 1, "replicates": 20, "counts": {"levels": "block_group"}}
    results = study.run_study(keys | {"scenarios": {"mechanism": "geometric", "epsilon": 0.1}})
    row = results["count_errors"].query("size == 'all'").squeeze()
    assert row["mae"] == pytest.approx(1 / np.sinh(0.1), abs=4 * row["mae_se"])


def test_a_huge_budget_changes_nothing(file):
    exact = [
        {"plan": "2020-production", "rho": 1e7},
        {"mechanism": "geometric", "epsilon": 50, "replicates": 3},
    ]
    results = study.run_study(study.read_study(file).replace(scenarios=exact, replicates=1))
    assert list(results["scenarios"]["replicates"]) == [1, 3]
    assert not results["count_errors"]["max"].any()
    assert not results["index_errors"]["max"].any()
    assert (results["assignees"]["correct"] == 1).all()
    assert "No release changed" in results.report().html()


def test_the_bureaus_own_release_has_its_published_error(data):
    folder = data / "guernsey"
    keys = {
        "truth": {
            "file": folder / "sf1_as_records.csv.gz",
            "map": folder / "tl_2010_39059_tract10.zip",
        },
        "scenarios": {"file": folder / "ppmf_20210608_guernsey.csv.gz"},
        "counts": {"queries": "total,cenrace,race=black"},
        "segregation": {"groups": "white,black", "by": "county", "bandwidth": 5000},
    }
    results = study.run_study(keys)
    blocks = results["count_errors"].query("level == 'block' and size == '1 or more'")
    assert list(blocks["mae"].round(2)) == [3.19, 4.13, 0.35]
    assert "single-race Black people is off by 0.35 people" in dict(results.findings())["Counts"]
    county = results["count_places"].query("level == 'county' and query == 'total'").squeeze()
    assert (county["true"], county["first"]) == (40_087, 40_085)
    assert "Small areas gain" in dict(results.findings())["Bias by size of area"]


def test_no_index_is_said_to_move_most_where_another_does(data):
    folder = data / "guernsey"
    release = {"name": "release", "file": folder / "ppmf_20210608_guernsey.csv.gz"}
    keys = {
        "truth": folder / "sf1_as_records.csv.gz",
        "scenarios": [release, {"name": "laplace", "mechanism": "laplace", "epsilon": 1}],
        "segregation": {"groups": "white,black", "by": "tract", "level": "block"},
    }
    text = dict(study.run_study(keys | {"seed": 1, "replicates": 3}).findings())["Segregation"]
    assert "a release is off by 0.049 under “release”" in text
    assert "it has the largest error under “Laplace noise”" in text
    assert "“release”, the largest error is in the White\N{EN DASH}Black information" in text
    assert text.endswith("index (H): 0.076.")


def test_a_map_may_be_finer_than_the_run(data):
    folder = data / "guernsey"
    truth = {
        "file": folder / "sf1_as_records.csv.gz",
        "map": folder / "tl_2010_39059_tabblock10.zip",
    }
    keys = {"truth": truth, "scenarios": {"plan": "2020-05"}, "counts": {"levels": "tract"}}
    report = study.run_study(keys | {"replicates": 1}).report()
    assert "Maps" in [section.title for section in report.sections]


def test_crosswalks_name_the_areas(data):
    crosswalks = {
        "congress": data / "geography" / "44_RI_CD116.csv",
        "metro": data / "geography" / "List1_Dec2009.txt",
    }
    keys = {
        "truth": {"file": data / "census" / "ri2010.pl.zip", "crosswalks": crosswalks},
        "scenarios": {"mechanism": "geometric", "epsilon": 50},
        "replicates": 1,
        "counts": {"levels": "congress,metro"},
        "assignment": {"rule": "districts", "level": "congress"},
    }
    results = study.run_study(keys)
    districts = results["assignees"].query("measure == 'population'")
    assert list(districts["true"]) == [526_283, 526_284]
    places = results["count_places"]
    assert list(places["true"]) == [526_283, 526_284, 1_052_567]
    assert places["title"].iloc[-1].startswith("Providence")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicates", "replicats", "unknown key 'replicats'; did you mean 'replicates'?"),
        ("replicates = 4", "replicates = 1000000", "less than or equal to 100000"),
        ("queries", "querys", "at counts[1]: unknown key 'querys'; did you mean 'queries'?"),
        ("truth.parquet", "truht.parquet", "did you mean 'truth.parquet'?"),
        ('"truth.parquet"', '{fle = "truth.parquet"}', "did you mean 'file'?"),
        ('"truth.parquet"', "3", "at truth"),
        ("2020-production", "2020-prodution", "did you mean '2020-production'?"),
        ("2020-production", "2020-05", "cannot take a rho"),
        ("[0.02, 2]", "[2, 2]", "2 scenarios are called"),
        ("[0.02, 2]", "0", "greater than 0"),
        ('plan = "2020-production"', 'mechanism = "laplace"', "rho has no meaning for a mechanism"),
        ("rho = [0.02, 2]", 'truth = "other"', "unknown truth 'other'"),
        ('"race"]', '"rase"]', "did you mean 'race'?"),
        ('"county", "tract"', '"county", "trakt"', "did you mean 'tract'?"),
        ('"black"', '"blakc"', "did you mean 'black'?"),
        ('by = "county"', 'by = "cbas"', "did you mean 'cbsa'?"),
        ('by = "county"', 'by = "tract"', "each region would be a single tract"),
        ('by = "county"', 'by = "place"', "not made of whole units"),
        ('by = "county"', 'indices = "modified_D"\nbandwidth = 900', "no spatial version"),
        ('"urban"', '"urbane"', "did you mean 'urban'?"),
        ('"urban"', '"section203"', "outcome 'Section 203': "),
        ('level = "tract"', "options.yaer = 2010", "did you mean 'year'?"),
        ('level = "tract"', 'options.year = "last"', "valid integer"),
        ('level = "tract"', 'by = "sise"', "did you mean 'size'?"),
    ],
)
def test_a_fault_is_named_before_any_work(cli, file, tmp_path, monkeypatch, old, new, message):
    monkeypatch.delattr(topdown.Simulation, "run")
    assert old in STUDY
    file.write_text(STUDY.replace(old, new))
    result = cli("study", file, "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert "study.toml" in result.output
    assert message in result.output
    assert not (tmp_path / "out").exists()


def test_a_file_that_is_not_a_studys_is_never_replaced(file, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="would be lost"):
        study.run_study(file, tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize("name", ["manifest.toml", "report.html", "count_errors.csv"])
def test_an_edited_result_is_never_replaced(file, tmp_path, no_figures, name):
    quick, out = study.read_study(file).replace(replicates=1), tmp_path / "out"
    study.run_study(quick, out)
    edited = (out / name).read_text() + "# my note\n"
    (out / name).write_text(edited)
    with pytest.raises(InputError, match=f"{name} .* would be lost"):
        study.run_study(quick, out)
    assert (out / name).read_text() == edited


def test_own_files_beside_an_earlier_study_are_kept(file, tmp_path, no_figures):
    quick = study.read_study(file).replace(replicates=1, assignment=[])
    study.run_study(quick, tmp_path)
    mine = [tmp_path / "count_errors.parquet", tmp_path / "assignees.csv"]
    for path in mine:
        path.write_text("mine")
    study.run_study(quick, tmp_path)
    with pytest.raises(InputError, match=r"assignees\.csv .* would be lost"):
        study.run_study(file, tmp_path)
    assert [path.read_text() for path in mine] == ["mine", "mine"]


def test_a_new_study_leaves_no_table_of_the_last(file, tmp_path, no_figures):
    first = study.read_study(file).replace(replicates=1)
    study.run_study(first, tmp_path / "out")
    study.run_study(first.replace(segregation=[], assignment=[]), tmp_path / "out")
    assert len(tables(tmp_path / "out")) == 4
    assert "segregation" not in tomllib.loads((tmp_path / "out" / "manifest.toml").read_text())


def test_place_names_stay_text(tmp_path):
    towns = ["<img src=x onerror=alert(1)>", "=1+1", r"$\frac{$ & Sons"]
    rng = np.random.default_rng(1)
    rows = [(town, f"ward {k}", *rng.integers(5, 90, 2)) for town in towns for k in range(4)]
    pd.DataFrame(rows, columns=["town", "ward", "a", "b"]).to_csv(tmp_path / "t.csv", index=False)
    keys = {
        "title": towns[0],
        "replicates": 2,
        "truth": {"file": tmp_path / "t.csv", "levels": "town,ward", "groups": "a,b"},
        "scenarios": {"name": towns[2], "mechanism": "laplace", "epsilon": 1},
        "segregation": {
            "groups": "a,b",
            "attribute": "group",
            "indices": "D",
            "by": "town",
            "level": "ward",
        },
    }
    study.run_study(keys, tmp_path / "out")
    html = (tmp_path / "out" / "report.html").read_text()
    assert "<img src=x" not in html
    assert "<td>&lt;img src=x onerror=alert(1)&gt;</td>" in html
    assert "'=1+1" in (tmp_path / "out" / "index_regions.csv").read_text()


def test_moments_skip_what_is_missing():
    values = np.random.default_rng(1).normal(size=(9, 5))
    values[values > 1] = np.nan
    moments = Moments(5)
    for row in values:
        moments.add(row)
    frame, figures = pd.DataFrame(values), moments.figures()
    np.testing.assert_allclose(figures["mean"], frame.mean())
    np.testing.assert_allclose(figures["se"], frame.sem())
    np.testing.assert_allclose(figures["size"], frame.abs().mean())


def test_a_manifest_of_version_1_reruns_with_the_same_noise():
    """Version 0.1 chose otherwise among equally good roundings, which moves a count by 1."""
    folder = Path(__file__).parents[1] / "stored" / "version1" / "study"
    manifest = study.read_study(folder / "manifest.toml")
    results, other = (study.run_study(manifest.model_copy(update={"seed": s})) for s in (5, 6))
    assert any("written with censusdp 0.1.0" in note for note in results.assumptions())
    for name, rounding in (("count_places", 1 + 1e-9), ("index_regions", 5e-4)):
        stored, figures = pd.read_csv(folder / f"{name}.csv"), ["first", "bias", "rmse"]
        np.testing.assert_allclose(results[name]["true"], stored["true"], atol=1e-12)
        np.testing.assert_allclose(results[name][figures], stored[figures], atol=rounding)
        assert (other[name][figures] - stored[figures]).abs().max().min() > 5 * rounding


def test_no_mapping_may_be_said_with_none():
    assert study.Truth(file="counts.csv", mapping=None).mapping is None

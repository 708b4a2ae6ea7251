"""``censusdp segregation``, and tables of groups from Census counts."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

from censusdp import segregation, study, topdown
from censusdp.core.errors import InputError
from censusdp.topdown.groups import disjoint

TRACTS = pd.DataFrame(
    {
        "GEOID": ["01001020100", "01001020200", "01003010100"],
        "metro": "=A1",
        "a": [90, 10, 20],
        "b": [10, 10, 380],
        "north": 0.0,
        "east": np.degrees(np.array([0, 1000, 2000]) / 6_378_137),
    }
)


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRACTS.to_csv("tracts.csv", index=False)

    def run(words, table="tracts.csv"):
        result = cli("segregation", table, *words.split(), "--out", "out.parquet")
        assert result.exit_code == 0, result.output
        return pd.read_parquet("out.parquet")

    return run


def test_aspatial_and_spatial(run):
    result = run("--groups a,b --by metro --index D,H")
    assert result.iloc[0, :2].to_dict() == {"metro": "=A1", "index": "D"}
    assert result["value"].tolist() == pytest.approx([0.783333, 0.552244], abs=1e-6)
    result = run("--groups A,B --index h --bandwidth 2000,1 --lat north --lon east")
    assert result["value"].tolist() == pytest.approx([0.484249, 0.552244], abs=1e-6)


def test_a_map_as_the_table_or_beside_it(run, tmp_path):
    squares = [shapely.box(x, 0, x + 1000, 1000) for x in (0, 1000, 2000)]
    shapes = geopandas.GeoDataFrame(TRACTS, geometry=squares, crs=3857)
    shapes.to_parquet("map.parquet")
    shapes[["GEOID", "geometry"]][::-1].to_file("map.gpkg")
    words = "--groups a,b --index H --bandwidth 2000 --kernel triangular"
    for result in (run(words, "map.parquet"), run(f"{words} --geometry map.gpkg --map h.png")):
        assert result["value"].tolist() == pytest.approx([0.491906], abs=1e-6)
    scores = run("--groups a,b --local --map local.svg", "map.parquet")
    assert np.average(scores["D"], weights=scores["population"]) == pytest.approx(0.783333)
    assert (tmp_path / "h.png").read_bytes().startswith(b"\x89PNG")


def test_other_analyses(run):
    counties = run("--groups a,b --level county --by metro --index M")["value"][0]
    assert run("--groups a,b --decompose county")["value"][0] == pytest.approx(counties)
    first, second = (run("--groups a,b --expected --seed 3") for _ in range(2))
    assert first.equals(second) and first["expected"].between(0, 0.1).all()


def test_comparisons(run, tmp_path):
    noisy = TRACTS[["GEOID"]].assign(a=[80, 20, 20], b=[20, 0, 380])
    noisy.to_csv("noisy.csv", index=False)
    TRACTS.merge(noisy, on="GEOID", suffixes=("_sf", "_dp")).to_csv("nhgis.csv", index=False)
    words = "--groups a,b --by metro --index isolation --lat north --lon east --map map.png"
    result = run(f"{words} --private noisy.csv --plot plot.pdf")
    assert result["difference"].tolist() == pytest.approx([85 / 120 - 87 / 120])
    assert result.equals(run(f"{words} --demonstration", "nhgis.csv"))
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--groups a,bb", "did you mean 'b'"),
        ("--by metro", "give --groups"),
        ("--groups a,b --bandwidth 2,000", "write 2000"),
        ("--groups a,b --bandwidth 2km", "not a number of metres"),
        ("--groups a,b --bandwidth 2000", "need lat and lon"),
        ("--groups a,b --local --expected", "choose one"),
        ("--groups a,b --plot p.png", "draws a comparison"),
        ("--groups a,b --map m.png", "no geometry"),
        ("--groups a,b --level block", "no GEOIDs that add up to each block"),
        ("--groups a,b --out tracts.csv", "would replace an input"),
    ],
)
def test_refusals_write_nothing(run, cli, tmp_path, words, message):
    out = [] if "--out" in words else ["--out", "out.csv"]
    result = cli("segregation", "tracts.csv", *out, *words.split())
    assert (result.exit_code, [path.name for path in tmp_path.iterdir()]) == (2, ["tracts.csv"])
    assert message in result.output


def test_groups_from_counts_match_the_published_table(data):
    groups = ["nh_other", "nh_white", "nh_black", "hispanic"]
    table = study.race_table(data / "census/ri2010.pl.zip", groups).set_index("geoid")
    published = pd.read_csv(data / "tracts/tracts2010_us.csv.gz", dtype={"GEOID": str})
    published = published.set_index("GEOID").loc[table.index]
    assert (table[groups] == published[groups]).all(axis=None)
    assert table[groups].sum().sum() == 1_052_567


@pytest.mark.parametrize("name", ["counts.parquet", "counts.csv"])
def test_a_file_of_counts_is_measured_by_tract(run, name):
    counts, groups = topdown.synth(400, seed=1), "nh_white,hispanic,nh_other"
    topdown.write(counts, name)
    expected = segregation.measure(study.race_table(counts, groups), groups, by="county")
    assert run(f"--groups {groups} --by county", name)["value"].equals(expected["value"])
    assert expected["value"].max() > 0


def test_remainders_take_the_cells_that_are_left():
    cells = disjoint(topdown.REDISTRICTING, ["other", "nh_other", "nh_white"])
    assert [int(column.sum()) for column in cells.values()] == [16 * 63, 16 * 62, 16]


def test_overlapping_groups_are_refused():
    counts = topdown.Counts.from_entries(topdown.REDISTRICTING, ["010010201001000"], [0], [5])
    assert study.race_table(counts, "other,white_alone").iloc[0].tolist() == ["01001020100", 0, 5]
    with pytest.raises(InputError, match="hispanic overlaps another"):
        study.race_table(counts, ["white", "hispanic"])


@pytest.mark.parametrize(("level", "digits"), [("tract", 11), ("block", 15)])
def test_the_bureaus_own_release_against_the_published_blocks(run, data, level, digits):
    ppmf, published = (
        data / "guernsey" / n for n in ("ppmf_20210608_guernsey.csv.gz", "guernsey_P5.csv.gz")
    )
    true = pd.read_csv(published, dtype=str)
    true = true.assign(nh_white=true["P0050003"].astype(int), nh_black=true["P0050004"].astype(int))
    true.to_csv("true.csv", index=False)
    words = f"--groups nh_white,nh_black --by county --index D --level {level} --private {ppmf}"
    people = pd.read_csv(ppmf, dtype=str).query("CENHISP == '1'")
    tables = [
        true[["nh_white", "nh_black"]]
        .groupby((true["TRACT"] + true["BLOCK"]).str[: digits - 5])
        .sum(),
        pd.crosstab(people["GEOID10"].str[:digits], people["CENRACE"])[["1", "2"]],
    ]
    expected = [np.abs(np.diff(table / table.sum())).sum() / 2 for table in tables]
    for source in ("true.csv", data / "guernsey/sf1_as_records.csv.gz"):
        assert run(words, source)[["true", "private"]].to_numpy().tolist() == [
            pytest.approx(expected)
        ]


def test_counts_by_race_alone_take_the_level_of_the_true_table(cli, tmp_path):
    true, noisy, out = (tmp_path / f"{name}.csv" for name in ("true", "noisy", "out"))
    true.write_text("geoid,white,black\n010010201001,30,10\n010010201002,10,30\n")
    topdown.write(topdown.read(true), noisy)
    words = ["--private", noisy, "--groups", "white,black", "--index", "D", "--out", out]
    assert cli("segregation", true, *words).exit_code == 0
    assert pd.read_csv(out).loc[0, ["true", "private"]].tolist() == [0.5, 0.5]
    true.write_text("geoid,white,black,hispanic\n010010201001,30,10,4\n010010201002,10,30,4\n")
    assert "may or may not include Hispanics" in cli("segregation", true, *words).output


def test_labels_of_a_long_table_are_not_taken_for_the_bureaus_races(cli, tmp_path):
    long = tmp_path / "long.csv"
    long.write_text("geoid,race,count\n01001,white,3\n01001,hispanic,9\n01003,black,5\n")
    result = cli("segregation", long, "--groups", "white,black", "--out", tmp_path / "out.csv")
    assert "give --group-column race" in result.output


def test_places_are_measured_on_their_blocks_and_never_on_whole_tracts(cli, data, tmp_path):
    source, out = data / "census/ri2010.pl.zip", tmp_path / "out.csv"
    words = ["segregation", source, "--groups", "white,black", "--by", "place", "--out", out]
    assert "needs --level block" in cli(*words).output
    assert cli(*words, "--level", "block").exit_code == 0
    words[1] = data / "census/ri2018_2020Style.pl.zip"  # Its places are made of whole tracts.
    assert cli(*words).exit_code == 0


def test_a_census_export_has_the_named_groups(cli, data, tmp_path):
    source, results = data / "exports/DECENNIALPL2020.P2-Data.csv.gz", []
    for groups in ("nh_white,nh_black", "P2_005N,P2_006N"):
        cli(
            "segregation", source, "--groups", groups, "--by", "county", "--out", tmp_path / "d.csv"
        )
        results.append(pd.read_csv(tmp_path / "d.csv")["value"])
    np.testing.assert_allclose(*results)


def test_rows_of_totals_among_names_are_not_counted_twice():
    towns = pd.DataFrame({"town": ["A", "B", "Total", "C"], "a": [1, 2, 3, 4], "b": [5, 1, 6, 2]})
    long = towns.drop(2).melt("town", var_name="race", value_name="count")
    by_sex = pd.concat([long.assign(sex="Female"), long.assign(sex="Total")])
    for table, options in [
        (towns, {"groups": ["a", "b"]}),
        (towns, {"groups": ["a", "b"], "unit": "town"}),
        (by_sex, {"group": "race", "unit": "town"}),
        (long.replace("b", "Total"), {"group": "race", "unit": "town"}),
    ]:
        with pytest.raises(InputError, match="'Total' adds up other rows"):
            segregation.measure(table, **options)
    assert len(segregation.measure(by_sex, group="race", unit="town", by="sex")) == 4


def test_a_tables_white_beside_hispanics_is_not_set_against_the_counts_own():
    counts = topdown.synth(200, seed=1)
    table = study.race_table(counts, "nh_white,nh_black,hispanic")
    table = table.rename(columns={"nh_white": "white", "nh_black": "black"})
    with pytest.raises(InputError, match="call the column white_alone or nh_white"):
        segregation.compare(table, counts, "white,black")


def test_several_files_of_ones_own_columns_are_stacked(run):
    TRACTS[:1].to_csv("first.csv", index=False)
    TRACTS[1:].rename(columns=str.upper).to_csv("rest.csv", index=False)
    assert run("rest.csv --groups a,b", "first.csv").equals(run("--groups a,b"))


def test_census_lines_are_groups_by_their_names_or_as_columns(run, data):
    path = data / "exports/DECENNIALPL2020.P2-Data.csv.gz"
    named = run("--groups nh_white,nh_black --by county --keep state", path)
    assert named["value"].equals(run("--groups P2_005N,P2_006N --by county", path)["value"])
    assert set(named["state"]) == {"17"}


def test_the_reading_options_explain_a_table(run):
    tenures = pd.DataFrame({"zone": list("nnss"), "tenure": ["own", "rent"] * 2})
    tenures.assign(count=[8, 2, 2, 8]).to_csv("tenure.csv", index=False)
    result = run("--groups own,rent --levels zone --attributes tenure --index D", "tenure.csv")
    assert result["value"].item() == pytest.approx(0.6)


def test_a_crosswalk_with_a_column_of_shares(run):
    parts = pd.concat([TRACTS[["GEOID"]].assign(zone=z, f=f) for z, f in (("a", 30), ("b", 70))])
    parts.to_csv("parts.csv", index=False)
    split = run("--groups a,b --index D --crosswalk parts.csv --share f")
    assert split["value"].tolist() == pytest.approx([run("--groups a,b --index D")["value"][0]] * 2)


def boxes(table):
    shapes = shapely.box(range(len(table)), 0, range(1, len(table) + 1), 1)
    return geopandas.GeoDataFrame(table, geometry=shapes, crs="EPSG:4326")


@pytest.mark.parametrize("name", ["map.geojson", "map.gpkg"])
def test_a_map_with_census_lines_is_read_as_counts(run, name):
    lines = {
        "P0020001": TRACTS["a"] + TRACTS["b"],
        "P0020005": TRACTS["a"],
        "P0020006": TRACTS["b"],
    }
    boxes(TRACTS[["GEOID"]].assign(**lines)).to_file(name)
    assert topdown.read(name).people("nh_black").tolist() == [10, 10, 380]
    result = run("--groups nh_white,nh_black --index D --map map.png", name)
    assert result["value"].item() == pytest.approx(0.783333, abs=1e-6)


def test_regions_are_drawn_on_their_own_map(run, cli):
    counties = boxes(pd.DataFrame({"GEOID10": ["01003", "01001"]}))
    counties.to_file("counties.geojson")
    words = "--groups a,b --by county --index D --map map.png"
    assert "--geometry" in cli("segregation", "tracts.csv", *words.split()).output
    result = run(f"{words} --geometry counties.geojson")
    drawn = (
        segregation.choropleth(result, "value", places=places, on="county").axes[0].collections[0]
        for places in (counties, counties.rename(columns={"GEOID10": "county"}))
    )
    np.testing.assert_array_equal(*(shapes.get_facecolor() for shapes in drawn))

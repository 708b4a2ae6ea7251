"""The atlas's table, claims and outlines, and its page in a real browser."""

import json
import re
import shutil
from dataclasses import replace

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

from censusdp import study, topdown
from censusdp.core import sort_notes
from censusdp.core.errors import InputError
from censusdp.geography.geometry import dissolved
from censusdp.study.atlas.areas import layers_of
from censusdp.study.atlas.measures import measures_of
from censusdp.study.atlas.outlines import outlines, read_maps

MARKUP = "</script><img src=x onerror=alert(1)> & <!-- <b>O'Brien</b> city"
PLACES = ["St. Mary's city", "Española city", "La Salle village", MARKUP]
QUICK = {"reruns": 5, "seed": 1}


def data_of(html):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html, re.DOTALL)[1])


def outlined(counts, layers, sources):
    return outlines(counts, layers, read_maps(counts, layers, sources))


def squares(codes, column="GEOID"):
    """A map with a square of 100 metres for each code, in rows of thirty."""
    y, x = np.divmod(np.arange(len(codes)), 30)
    x, y = 500_000 + 100 * x, 4_000_000 + 100 * y
    boxes = shapely.box(x, y, x + 100, y + 100)
    return geopandas.GeoDataFrame({column: list(codes)}, geometry=boxes, crs="EPSG:32616")


@pytest.fixture(scope="module")
def counts():
    """An invented state, whose first and last towns share a name."""
    counts = topdown.synth(900, 2)
    towns, places = counts.membership("mcd"), counts.membership("place")
    names = [f"Hamlet {k} town" for k in range(len(towns))]
    names[0] = names[-1] = "Washington town"
    names[1] = "Barrow town"
    place_names = [*PLACES, *(f"Place {k} CDP" for k in range(len(PLACES), len(places))), None]
    county_names = ["Alder County", *(f"Birch {k} County" for k in range(1, 30))]
    areas = counts.areas.assign(
        mcd_name=pd.Categorical(np.array(names)[towns.of_leaf]),
        place_name=pd.Categorical(np.array(place_names)[places.of_leaf]),
        county_name=pd.Categorical(np.array(county_names)[counts.spine.ancestors("county")]),
    )
    notes = [f"Note {k} takes up room in print. " * 6 for k in range(3)]
    return replace(counts, areas=areas).with_provenance(year=2020, invented=False).assuming(*notes)


@pytest.fixture(scope="module")
def atlas(counts):
    shapes = squares(counts.spine.geoids("block"))
    return study.make_atlas(counts, shapes=shapes, **QUICK)


@pytest.fixture(scope="module")
def barrow(atlas):
    return atlas.intervals[atlas.intervals["name"] == "Barrow town"].set_index("measure")


@pytest.fixture
def page(atlas, browser, tmp_path, request):
    """The open atlas. It must log nothing, and ask for no other file."""
    atlas.write(tmp_path)
    address = (tmp_path / "atlas.html").as_uri()
    page = browser.new_page(viewport={"width": getattr(request, "param", 1280), "height": 800})
    faults, requests = [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda asked: requests.append(asked.url))
    page.goto(address)
    yield page
    page.close()
    assert faults == []
    assert {url.split("#")[0] for url in requests if not url.startswith("data:")} == {address}


def matches(page, text):
    page.get_by_role("combobox", name="Find an area").fill(text)
    return page.get_by_role("option").all_inner_texts()


def heading(page, name):
    page.get_by_role("heading", level=1, name=name, exact=True).wait_for()
    return page.get_by_role("heading", level=1).count() == 1


def visit(page, level, code):
    page.goto(f"{page.url.split('#')[0]}#{level}/{code}")
    page.locator(".where").filter(has_text=f"Code {code}").wait_for()


@pytest.mark.parametrize("page", [1280, 360], indirect=True)
def test_a_reader_finds_a_town_reads_its_interval_and_opens_its_link(page, barrow):
    fits = "document.documentElement.scrollWidth <= innerWidth"
    home = page.get_by_role("heading", level=1).inner_text()
    assert page.evaluate(fits)
    assert matches(page, "barrow")[0].startswith("Barrow town")
    page.keyboard.press("Enter")
    assert heading(page, "Barrow town")

    value, lower, upper = (f"{x:,.0f}" for x in barrow.loc["total", ["value", "lower", "upper"]])
    sentence = page.locator("#sentence").inner_text()
    assert f"published a count of {value} people" in sentence
    assert f"between {lower} and {upper}" in sentence
    line = page.get_by_role("row").filter(has_text="White").last.inner_text()
    count, share = barrow.loc["nh_white*adult"], barrow.loc["nh_white*adult/adult"]
    assert f"{count['lower']:,.0f} to {count['upper']:,.0f}" in line
    shown = re.search(r"([\d.]+)%\s+([\d.]+) to ([\d.]+)%", line).groups()
    wanted = 100 * share[["value", "lower", "upper"]].to_numpy(float)
    assert np.array(shown, float) == pytest.approx(wanted, abs=0.051)
    assert page.get_by_role("img", name="A map of Barrow town").is_visible()
    assert "not undercount" in page.locator("article").inner_text()
    assert page.evaluate(fits)

    assert page.url.endswith(f"#mcd/{barrow['area'].iloc[0]}")
    page.go_back()
    assert heading(page, home)
    page.go_forward()
    page.reload()
    assert heading(page, "Barrow town")


def test_the_search_forgives_and_tells_namesakes_apart(page, barrow):
    found = {
        "SAINT MARYS": "St. Mary's city",
        "mary st": "St. Mary's city",
        "espanola": "Española city",
        "lasalle": "La Salle village",
        "town barr": "Barrow town",
        "hamlet 2": "Hamlet 2 town",
        barrow["area"].iloc[0]: "Barrow town",
        f"0600000US{barrow['area'].iloc[0]}": "Barrow town",
    }
    assert {text: matches(page, text)[0].split("\n")[0].strip() for text in found} == found
    assert matches(page, "constructor") == []
    assert "Alder County" in matches(page, "washington, alder")[0]
    first, second = matches(page, "washington")[:2]
    assert first.startswith("Washington town")
    assert second.startswith("Washington town")
    assert ("Alder County" in first) != ("Alder County" in second)
    page.keyboard.press("ArrowDown")
    assert page.get_by_role("option", selected=True).inner_text() == second


def test_a_name_with_markup_stays_text(page, atlas):
    assert "<img" not in atlas.html
    assert matches(page, "obrien")[0].startswith(MARKUP)
    page.get_by_role("option").first.click()
    assert heading(page, MARKUP)
    assert page.title().startswith(MARKUP)
    assert page.locator("img, b").count() == 0


def test_the_thresholds_in_doubt_are_those_that_the_intervals_straddle(page, atlas, barrow):
    table = atlas.intervals.dropna(subset="lower")
    ends = table[["value", "lower", "upper"]]
    table = table.assign(least=ends.min(axis=1), most=ends.max(axis=1))
    cutoff = int(barrow.loc["total", "upper"])

    def listed(caption):
        while (more := page.get_by_role("button", name="Show")).count():
            more.first.click()
        links = page.get_by_role("table", name=caption).get_by_role("link")
        return set(links.evaluate_all("all => all.map(a => a.hash.slice(1).split('?')[0])"))

    page.get_by_label("Try your own cut-off").fill(f"{cutoff:,}")
    near = table.query(f"measure == 'total' and least < {cutoff} <= most")
    assert listed("cut-offs") == set(near["level"] + "/" + near["area"])
    shares = table[table["measure"].str.contains("/") & (table["measure"] != "adult/total")]
    close = shares.query("least <= 0.5 < most")
    assert len(close)
    assert listed("Majorities") == set(close["level"] + "/" + close["area"])

    page.get_by_role("table", name="cut-offs").get_by_role("link", name="Barrow town").click()
    page.reload()
    assert f"at least {cutoff:,} people is in doubt" in page.locator(".doubtful").first.inner_text()
    page.get_by_label("Try your own cut-off").fill(str(cutoff + 1000))
    assert page.locator(".verdict").first.inner_text().startswith("Not in doubt")


@pytest.mark.parametrize("paper", ["Letter", "A4"])
def test_an_area_prints_on_one_page(page, atlas, paper):
    totals = atlas.intervals.query("measure == 'total' and value > 0")
    for row in (totals.nsmallest(1, "value"), totals[totals["name"] == MARKUP]):
        visit(page, *row[["level", "area"]].iloc[0])
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1


def test_only_the_states_total_is_called_exact(page):
    visit(page, "state", "01")
    assert "it is exact" in page.locator("#sentence").inner_text()
    assert page.get_by_role("cell", name="Exact").count() == 1
    page.goto(f"{page.url.split('#')[0]}#place/none")
    assert "no area at that address" in page.get_by_role("alert").inner_text()


def test_rhode_islands_counts_are_the_published_ones(cli, data, tmp_path, monkeypatch):
    monkeypatch.setenv("CENSUSDP_CACHE", str(tmp_path))
    shutil.copy(data / "census" / "ri2010.pl.zip", tmp_path)
    plan = data / "geography" / "44_RI_CD116.csv"
    options = ["--crosswalk", plan, "--reruns", 5, "--seed", 1, "--out", tmp_path]
    result = cli("atlas", "RI", "--year", 2010, *options)
    assert result.exit_code == 0, result.output
    table = pd.read_csv(tmp_path / "intervals.csv", dtype={"area": str})
    assert list(table)[:5] == ["outcome", "measure", "level", "area", "name"]
    values = table.set_index(["level", "name", "measure"])["value"].sort_index()
    state = values["state", "Rhode Island"]
    assert list(state[["total", "adult", "hispanic"]]) == [1_052_567, 828_611, 130_655]
    assert values["place", "Providence city", "total"] == 178_042
    assert values["mcd", "Barrington town", "total"] == 16_310
    assert values["area", "District 01", "total"] == 526_283
    assert ("tract", "Tract 1.01", "total") in values
    html = (tmp_path / "atlas.html").read_text(encoding="utf-8")
    for text in (result.output, html):
        assert "counts never had this noise" in text
    assert data_of(html)["whatIf"]


@pytest.mark.parametrize(
    ("year", "options", "origin", "what_if", "words"),
    [
        (2020, {}, "published", False, None),
        (2020, {"plan": "2021-04-eps4"}, "published", True, "2021-04-eps4 would mean"),
        (2020, {"estimator": "pooled"}, "published", True, "pooled estimator would mean"),
        (2010, {"plan": "2020-production"}, "given", True, "never had this noise"),
        (None, {"plan": "2020-production"}, "given", True, "Nothing in the input says"),
        (2010, {"privatized": True}, "privatized", False, "TopDown added noise"),
    ],
)
def test_the_page_says_what_its_counts_are(year, options, origin, what_if, words):
    counts = topdown.synth(400, 1).with_provenance(year=year, invented=False)
    atlas = study.make_atlas(counts, levels="county", **options, **QUICK)
    data = data_of(atlas.html)
    assert (data["origin"], data["whatIf"]) == (origin, what_if)
    assert words in atlas.notes[0] if words else "Read this first" not in atlas.html


def test_an_invented_state_is_no_real_one():
    counts = topdown.synth(400, 1).with_provenance(year=2020)
    for own, origin in ((counts, "given"), (topdown.run(counts, seed=1), "simulated")):
        atlas = study.make_atlas(own, levels="county", **QUICK)
        assert "Alabama" not in atlas.html + atlas.intervals.to_csv()
        assert "counts for an invented state?" in atlas.html
        assert data_of(atlas.html)["origin"] == origin


def test_a_state_whose_total_gets_noise_is_not_called_exact():
    atlas = study.make_atlas(topdown.synth(200, 1), levels="county", **QUICK)  # It has one county.
    state = atlas.intervals.query("level == 'state' and measure == 'total'").iloc[0]
    assert state["lower"] < state["upper"]
    assert not data_of(atlas.html)["exactStates"]
    assert "totals are exact" not in atlas.html


def test_some_blocks_are_not_called_their_countys_published_count(cli, browser, tmp_path):
    blocks = [f"50013000{tract}00100{block}" for tract in (1, 2) for block in range(5)]
    pd.DataFrame({"GEOID20": blocks, "total": 600}).to_csv(tmp_path / "city.csv", index=False)
    result = cli("atlas", tmp_path / "city.csv", "--whole", "--reruns", 5, "--out", tmp_path)
    assert "names no towns" in result.output
    page = browser.new_page()
    page.goto(f"{(tmp_path / 'atlas.html').as_uri()}#county/50013")
    sentence, first = (page.locator(part).inner_text() for part in ("#sentence", ".important"))
    headings = page.get_by_role("columnheader").all_inner_texts()
    page.close()
    assert "published counts add up to 6,000 people" in sentence
    assert "outside the input is left out" in sentence
    assert "The county is simulated by itself" in first
    assert "Share" not in headings


def test_a_draw_on_which_no_figure_rests_is_routine(counts):
    blocks = topdown.read(counts.tabulate("block", "race"))
    notes = sort_notes(study.make_atlas(blocks, levels="county", whole=True, **QUICK).notes)
    assert any("leaves detailed race open" in note for note in notes.routine)
    assert not any("drawn" in note for note in notes.important)


def test_a_run_of_ours_brings_its_plan_and_is_not_called_published(counts):
    private = topdown.run(counts, "2021-04-eps12", seed=1)
    atlas = study.make_atlas(private, levels="county", **QUICK)
    assert data_of(atlas.html)["origin"] == "simulated"
    assert "2021-04-eps12" in atlas.notes[0]


def test_an_extract_gets_its_states_figures_or_is_refused(counts, atlas, barrow):
    blocks = counts.tabulate("block", "hispanic")
    towns = dict(zip(counts.spine.geoids("block"), counts.membership("mcd").labels, strict=True))
    extract = topdown.read(blocks[blocks["geoid"].map(towns) == barrow["area"].iloc[0]])
    with pytest.raises(InputError, match="--within"):
        study.make_atlas(extract)
    own = study.make_atlas(extract, within=counts, **QUICK)
    keys = ["measure", "level", "area"]
    rows = own.intervals.set_index(keys)
    pd.testing.assert_frame_equal(rows, atlas.intervals.set_index(keys).loc[rows.index])
    data = data_of(own.html)
    assert data["origin"] == "published"
    assert data["names"][:3] == ["Alabama", "Alder County", "Barrow town"]
    assert data["measures"][0]["count"] == rows.xs("total")["value"].tolist()


def test_figures_that_rest_on_imputed_detail_are_left_out(data):
    precincts = topdown.read(data / "alarm" / "ri_2020_vtd.csv.gz")
    names = [measure.name for measure in measures_of(precincts)]
    assert "nh_black*adult" in names
    assert "any_black*adult" not in names
    table = pd.DataFrame({"GEOID": ["44001030100"] * 2, "race": ["white", "black"], "count": 9})
    filled = topdown.fill(topdown.read(table), topdown.REDISTRICTING, seed=1)
    names = {measure.name for measure in measures_of(filled)}
    assert {"total", "white", "black"} <= names
    assert not any("hispanic" in name or "nh_" in name or "adult" in name for name in names)


def test_a_downloaded_tables_names_give_its_counties_theirs(data):
    tracts = topdown.read(data / "exports" / "DECENNIALPL2020.P2-Data.csv.gz")
    names = [layer.names[0] for layer in layers_of(tracts, [], whole=True)]
    assert names == ["Illinois", "Adams County", "Census Tract 1"]


def test_what_an_atlas_cannot_show_is_refused(counts):
    with pytest.raises(InputError, match="only housing units"):
        study.make_atlas(topdown.synth(100, 1, schema="housing"))
    with pytest.raises(InputError, match="were swapped"):
        study.make_atlas(topdown.swap(counts, 0.02, seed=1))


def area_of(path):
    """The square metres within an SVG path, whose rings are odd and even."""
    shape = shapely.Polygon()
    for ring in path.split("z")[:-1]:
        steps = np.array(re.findall(r"-?\d+", ring), float).reshape(-1, 2)
        shape ^= shapely.make_valid(shapely.Polygon(5 * steps.cumsum(axis=0)))
    return shape.area


def test_outlines_are_made_of_blocks_or_given_or_else_a_point(counts):
    layers = layers_of(counts, ["place"], whole=True)
    places = layers[-1].areas
    blocks = squares(counts.spine.geoids("block"))
    drawn = outlined(counts, layers, [blocks])[-len(places) :]
    sizes = 1e4 * places.sums(np.ones(len(blocks)))
    assert [area_of(own.path) for own in drawn] == pytest.approx(sizes, rel=0.1)

    tracts = squares(counts.spine.geoids("tract"))
    drawn = outlined(counts, layers, [tracts])
    assert drawn[0].path
    assert all(own.point and not own.path for own in drawn[-len(places) :])
    own = squares(places.geoids).assign(PLACEFP=places.geoids.str[2:])
    drawn = outlined(counts, layers, [own, tracts])[-len(places) :]
    assert [area_of(own.path) for own in drawn] == pytest.approx([1e4] * len(places), rel=0.1)


def test_districts_of_your_own_take_their_own_map(counts):
    tracts = counts.spine.geoids("tract")
    wards = pd.DataFrame({"GEOID": tracts, "ward": np.arange(len(tracts)) % 3 + 1})
    counts = counts.with_areas("ward", wards)
    layers = layers_of(counts, ["ward"], whole=True)
    assert layers[-1].names == ["Ward 1", "Ward 2", "Ward 3"]
    drawn = outlined(counts, layers, [squares([3, 2, 1], "number")])[-3:]
    assert drawn[0].point[0] > drawn[1].point[0] > drawn[2].point[0]


def test_a_map_of_another_census_is_refused(counts, data):
    layers = layers_of(counts, [], whole=True)
    with pytest.raises(InputError, match=r"lacks .* tracts"):
        outlined(counts, layers, [squares(counts.spine.geoids("tract")[1:])])
    with pytest.raises(InputError, match="of 2010 and the counts of 2020"):
        outlined(counts, layers, [data / "guernsey" / "tl_2010_39059_tract10.zip"])


def test_overlapping_polygons_dissolve_into_their_union():
    boxes = shapely.box([0, 1, 5, 6, 9], 0, [2, 3, 6, 7, 10], 1)
    unions = dissolved(boxes, np.array([0, 0, 2, 2, -1]), 3)
    assert unions[1] is None
    assert shapely.area(unions[[0, 2]]).tolist() == [3, 2]


def test_a_map_names_the_areas_that_the_input_does_not():
    tracts = ["44001030100", "44001030200", "44001030300", "44003020101"]
    table = pd.DataFrame({"GEOID": tracts, "total": 4000})
    counts = topdown.read(table).with_provenance(whole_states=("44",))
    shapes = squares(["44001", "44003"]).assign(NAMELSAD20=["Bristol County", "Kent County"])
    bare, named = (study.make_atlas(counts, shapes=own, **QUICK) for own in ((), shapes))
    assert data_of(named.html)["names"][1:3] == ["Bristol County", "Kent County"]
    assert "no names for its counties" in " ".join(bare.notes)
    assert "no names" not in " ".join(named.notes)

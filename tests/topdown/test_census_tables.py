"""Lines of Census tables under each source's spelling, against the people that they describe."""

import itertools
import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from censusdp import topdown
from censusdp.core.errors import InputError
from censusdp.tabular import delimited
from censusdp.topdown.catalogue import census_table

TRACTS = ["01001020100", "01001020200", "01003010100", "44007000101"]
PLACES = ["1600000US0100124", "1600000US0100460"]
RACES = ["white", "black", "aian", "asian", "nhopi", "other"]
MIXES = [["+".join(mix) for mix in itertools.combinations(RACES, n)] for n in range(1, 7)]
EVERY_RACE = [mix for mixes in MIXES for mix in mixes]
QUARTERS = ["correctional", "juvenile", "nursing", "other_institutional"]
QUARTERS += ["college", "military", "other_noninstitutional"]
BANDS = [0, 5, 10, 15, 18, 20, 21, 22, *range(25, 61, 5), 62, 65, 67, 70, 75, 80, 85, 116]


# The tables, written out from the Bureau's documentation. A line is {attribute: labels}.
def within(cells, lines):
    return [cells | line for line in lines]


def ages(edges):
    return [{"age": [*map(str, range(a, b))]} for a, b in itertools.pairwise(edges)]


def by_sex(lines, total=None):
    return within(
        total or {},
        [{}, *(x for s in ("male", "female") for x in within({"sex": [s]}, [{}, *lines]))],
    )


def each(name, labels):
    return [{name: [label]} for label in labels]


NOT_HISPANIC, HISPANIC = {"hispanic": ["not_hispanic"]}, {"hispanic": ["hispanic"]}
ADULT, SEVERAL = {"votingage": ["18_plus"]}, {"cenrace": EVERY_RACE[6:]}
SEVEN = [*each("cenrace", RACES), SEVERAL]
RACE = [{}, {"cenrace": RACES}, *SEVEN]
RACE += [line for mixes in MIXES[1:] for line in [{"cenrace": mixes}, *each("cenrace", mixes)]]
ORIGIN = [{}, HISPANIC, *within(NOT_HISPANIC, RACE)]
GROUP_QUARTERS = [{"hhgq": QUARTERS}]
for kinds in (QUARTERS[:4], QUARTERS[4:]):
    GROUP_QUARTERS += [{"hhgq": kinds}, *each("hhgq", kinds)]
ITERATIONS = [*SEVEN, HISPANIC, *within(NOT_HISPANIC, SEVEN), *within(HISPANIC, SEVEN)]
BY_BAND, BY_YEAR = by_sex(ages(BANDS)), by_sex(ages([*range(101), 105, 110, 116]))
P43 = by_sex(
    [x for a in ages([0, 18, 65, 116]) for x in within(a, GROUP_QUARTERS)], GROUP_QUARTERS[0]
)


def iterated(name, lines, last):
    letters = map(chr, range(ord("A"), ord(last) + 1))
    return {name + c: within(cells, lines) for c, cells in zip(letters, ITERATIONS, strict=False)}


PL = {"P1": RACE, "P2": ORIGIN, "P3": within(ADULT, RACE), "P4": within(ADULT, ORIGIN)}
TWINS = {
    "P1": [{}],
    "P3": [{}, *SEVEN],
    "P4": [{}, NOT_HISPANIC, HISPANIC],
    "P5": [{}, *within(NOT_HISPANIC, [{}, *SEVEN]), *within(HISPANIC, [{}, *SEVEN])],
    **dict(zip(["P8", "P9", "P10", "P11"], PL.values(), strict=True)),
    "P12": BY_BAND,
    "P14": by_sex(ages(range(21)), ages([0, 20])[0]),
    "PCT12": BY_YEAR,
    **iterated("PCT12", BY_YEAR, "O"),
}
TABLES = {
    "pl": PL | {"P5": GROUP_QUARTERS},
    "sf1": TWINS | iterated("P12", BY_BAND, "I") | {"P42": GROUP_QUARTERS, "P43": P43},
    "dhc": TWINS | iterated("P12", BY_BAND, "V") | {"P18": P43},
}
NHGIS = {
    "pl": {"P1": "U7B", "P2": "U7C", "P3": "U7D", "P4": "U7E", "P5": "U7F"},
    "sf1": {"P1": "H7V", "P3": "H7X", "P4": "H7Y", "P5": "H7Z", "P8": "H72", "P9": "H73"}
    | {"P10": "H74", "P11": "H75", "P12": "H76", "P14": "H78", "P42": "H80", "P12B": "H9B"},
    "dhc": {"P1": "U7H", "P5": "U7L", "P9": "U7P", "P12": "U7S", "PCT12": "VCG"},
}


def spelt(style, product, table, line):
    series, number, letter = re.fullmatch(r"([A-Z]+)(\d+)([A-Z]?)", table).groups()
    if style == "nhgis":
        return f"{NHGIS[product][table]}{line:03}"
    if style == "bureau":
        return f"{series}{number:0>3}{letter or 0}{line:03}"
    return f"{series}{number:0>3}{letter}{line:03}" if product == "sf1" else f"{table}_{line:03}N"


def draw_people(seed, size=400):
    rng = np.random.default_rng(seed)
    hhgq = np.where(rng.random(size) < 0.8, "household", rng.choice(QUARTERS, size))
    age = np.where(hhgq == "household", rng.integers(0, 116, size), rng.integers(20, 26, size))
    return pd.DataFrame(
        {
            "geoid": rng.choice(TRACTS, size),
            "hhgq": hhgq,
            "sex": rng.choice(["male", "female"], size),
            "age": age.astype(str),
            "votingage": np.where(age < 18, "under_18", "18_plus"),
            "hispanic": rng.choice(["not_hispanic", "hispanic"], size),
            "cenrace": np.array(EVERY_RACE)[np.minimum(rng.geometric(0.2, size) - 1, 62)],
        }
    )


def tally(people, line):
    chosen = np.all([np.ones(len(people)), *(people[n].isin(c) for n, c in line.items())], axis=0)
    return people.geoid[chosen].value_counts().reindex(TRACTS, fill_value=0).to_numpy()


def held(counts, line):
    return counts.histogram @ counts.schema.select(line).astype(np.int64)


def published(product, *tables, style="api", seed=0):
    people = draw_people(seed)
    lines = {
        spelt(style, product, name, number): tally(people, line)
        for name in tables
        for number, line in enumerate(TABLES[product][name], 1)
    }
    return pd.DataFrame({"GEOID": TRACTS, **lines})


def frame(**columns):
    return pd.DataFrame({"GEOID": TRACTS[:2], **columns})


def total(counts, **line):
    return held(counts, {name: [label] for name, label in line.items()}).sum()


@pytest.mark.parametrize("product", TABLES)
def test_the_catalogue_has_the_bureaus_lines(product):
    schema = topdown.DEMOGRAPHIC

    def labels(cells):
        """The categories of each attribute that some cells cover."""
        found = {}
        for name, choice in cells.items():
            axis = schema.axis(name)
            chosen = schema.positions(name, [choice] if isinstance(choice, str) else choice)
            found[axis.attribute] = np.flatnonzero(np.isin(axis.group, chosen)).tolist()
        return found

    for name, lines in TABLES[product].items():
        table = census_table(product, name)
        assert table.size == len(lines)
        step = 1 if name[-1].isdigit() else 24
        assert [labels(x.cells) for x in table.lines[::step]] == [*map(labels, lines[::step])]


def save(table, path, form):
    if form == "long":
        table = table.melt(id_vars="GEOID")
    elif form == "export":
        table = table.rename(columns={"GEOID": "GEO_ID"}).assign(GEO_ID="1400000US" + table.GEOID)
        labels = dict.fromkeys(table, "!!Total:") | {"GEO_ID": "Geography"}
        table = pd.concat([pd.DataFrame([labels]), table])
    elif form == "json":
        parts = {"state": slice(2), "county": slice(2, 5), "tract": slice(5, 11)}
        table = table.assign(**{n: table.GEOID.str[at] for n, at in parts.items()}).iloc[:, 1:]
        return path.write_text(json.dumps([[*table], *table.astype(str).values.tolist()]))
    return table.to_csv(path, index=False)


@pytest.mark.parametrize("seed", range(24))
def test_any_published_lines_hold(seed, tmp_path):
    rng, people = np.random.default_rng(seed), draw_people(seed)
    product, style = [*TABLES][seed % 3], rng.choice(["api", "bureau", "nhgis"])
    names = [*(NHGIS if style == "nhgis" else TABLES)[product]]
    names = [name for name in names if not re.fullmatch(r"PCT12[C-N]|P12[C-GK-U]", name)]
    lines, files = {}, []
    for name in rng.choice(names, rng.integers(1, 5), replace=False):
        every = TABLES[product][name]
        some = rng.permutation(len(every))[: rng.choice([1, 3, 12, len(every)])]
        own = {spelt(style, product, name, at + 1): every[at] for at in some}
        table = pd.DataFrame({"GEOID": TRACTS, **{c: tally(people, x) for c, x in own.items()}})
        form = rng.choice(["wide", "long", "export", "json"])
        for rows in (
            [[3, 0, 2, 1]] if rng.random() < 0.6 else [[3], [0, 1, 2, 3][: rng.integers(3, 5)]]
        ):
            files.append(tmp_path / f"part{len(files)}.{'json' if form == 'json' else 'csv'}")
            save(table.iloc[rows], files[-1], form)
        lines |= own
    if rng.random() < 0.3:
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
            for file in files:
                archive.write(file, file.name)
        files = tmp_path / "all.zip"
    counts = topdown.read(files, product=product)
    assert counts.spine.geoids().tolist() == TRACTS
    for column, line in lines.items():
        np.testing.assert_array_equal(held(counts, line), tally(people, line), column)


@pytest.mark.parametrize(
    ("files", "people"),
    [
        ("franklin/*.csv.gz", 1_163_414),
        ("guernsey/guernsey_P*.csv.gz", 40_087),
        ("census/nc_county_2010_pct12.csv.gz", 9_535_483),
    ],
)
def test_real_summary_file_tables_all_hold(data, files, people):
    paths = sorted(data.glob(files))
    counts = topdown.read(paths)
    assert (counts.total, counts.provenance.year) == (people, 2010)
    by_cell = counts.histogram.T.tocsr()
    for path in paths:
        table = pd.read_csv(path)
        table = table.sort_values([c for c in ("TRACT", "BLOCK", "geocode") if c in table])
        name = path.name.split("_")[-1].split(".")[0].upper()
        for number, line in enumerate(TABLES["sf1"][name], 1):
            ours = by_cell[counts.schema.select(line)].sum(axis=0)
            np.testing.assert_array_equal(ours, table[spelt("bureau", "sf1", name, number)])


@pytest.mark.parametrize(
    ("name", "level", "year"),
    [("ri_2010_block", "block", 2010), ("ri_2020_vtd", "vtd", 2020), ("de_2020_vtd", "vtd", 2020)],
)
def test_alarms_files_keep_their_groups_and_votes(data, name, level, year):
    path = data / f"alarm/{name}.csv.gz"
    counts, table = topdown.read(path), pd.read_csv(path, dtype={"GEOID": str, "GEOID20": str})
    table = table.set_index(table.columns[0]).loc[counts.spine.geoids()]
    assert (counts.spine.levels[-1], counts.provenance.year) == (level, year)
    groups = ["white", "black", "aian", "asian", "nhpi", "other", "two", "hisp"]
    for group, line in zip(groups, [*within(NOT_HISPANIC, SEVEN), HISPANIC], strict=True):
        np.testing.assert_array_equal(held(counts, line), table[f"pop_{group}"])
        np.testing.assert_array_equal(held(counts, line | ADULT), table[f"vap_{group}"])
    np.testing.assert_allclose(counts.areas.pre_20_dem_bid, table.pre_20_dem_bid)
    assert "pre_20_dem_bid" in counts.provenance.public and "pop" not in counts.areas


P4 = {"P004001": [10, 20], "P004002": [7, 15], "P004003": [3, 5]}


def test_a_name_with_two_meanings_is_refused_until_something_settles_it(tmp_path):
    with pytest.raises(InputError, match=r"table P4 .* adults .* or everyone .*--product"):
        topdown.read(frame(**P4))
    frame(**P4).to_csv(tmp_path / "DECENNIALSF12010.P4-Data.csv", index=False)
    labels = ["Geography", "Total", "Total!!Not Hispanic or Latino", "Total!!Hispanic or Latino"]
    labelled = pd.concat([pd.DataFrame([labels], columns=["GEOID", *P4]), frame(**P4)])
    labelled.to_csv(tmp_path / "labelled.csv", index=False)
    for source in (
        frame(**P4, FILEID="SF1ST"),
        frame(**P4, P012001=[10, 20]),
        *tmp_path.iterdir(),
    ):
        assert total(topdown.read(source), hispanic="hispanic") == 8
    assert total(topdown.read(frame(**P4), product="SF1"), hispanic="hispanic") == 8
    for source in (frame(**P4, FILEID="PLST"), frame(**P4, P001001=[12, 20])):
        assert total(topdown.read(source), hispanic="hispanic", votingage="18_plus") == 22


@pytest.mark.parametrize(
    ("product", "table", "style", "size"),
    [
        ("pl", "P3", "bureau", 8),
        ("sf1", "P3", "api", 8),
        ("pl", "P5", "api", 10),
        ("dhc", "P5", "api", 10),
    ],
)
def test_figures_that_add_up_in_one_product_alone_settle_it(product, table, style, size):
    given = published(product, table, style=style).iloc[:, : size + 1]
    counts = topdown.read(given)
    for column, line in zip(given.columns[1:], TABLES[product][table], strict=False):
        np.testing.assert_array_equal(held(counts, line), given[column])


def test_urban_people_are_not_hispanics():
    urban = frame(P2_001N=[10, 20], P2_002N=[7, 0], P2_003N=[3, 20], P2_004N=0)
    with pytest.raises(InputError, match="urban and rural"):
        topdown.read(urban)
    counts = topdown.read(urban, product="dhc")
    assert (counts.total, counts.schema.names, counts.provenance.year) == (30, ("hhgq",), 2020)
    assert counts.areas.P2_002N.tolist() == [7, 0]
    assert total(topdown.read(urban.assign(P2_004N=[3, 19])), hispanic="hispanic") == 7


def test_housing_is_never_people():
    housing = {"H003001": [5, 6], "H003002": [4, 4], "H003003": [1, 2]}
    both = frame(P001001=[10, 20], **housing)
    assert (topdown.read(both).total, topdown.read(both).units[:, 0].tolist()) == (30, [5, 6])
    assert total(topdown.read(both, universe="housing"), occupancy="vacant") == 3
    alone = topdown.read(frame(**housing))
    assert alone.schema == topdown.HOUSING and "housing units" in alone.assumptions[-1]
    assert topdown.read(frame(population=[10, 20], **housing)).total == 30
    with pytest.raises(InputError, match="counts persons"):
        topdown.read(frame(**housing), universe="persons")
    with pytest.raises(InputError, match="counts housing"):
        topdown.read(frame(P001001=[10, 20]), universe="housing")


def test_groups_of_ones_own_are_read_if_they_add_up_to_a_tables_total():
    table = frame(P0010001=[10, 20], nh_white=[6, 15], hispanic=[4, 5])
    assert total(topdown.read(table), hispanic="hispanic") == 9
    short = topdown.read(table.assign(hispanic=1))
    assert (short.total, short.provenance.attached) == (30, ("nh_white", "hispanic"))


def test_censuses_are_not_mixed(tmp_path):
    both = frame(P001001=[10, 20], P1_001N=[11, 22])
    rows = pd.concat([frame(P0010001=[10, 20], YEAR=2010), frame(P0010001=[11, 22], YEAR=2020)])
    for table in (both, rows):
        with pytest.raises(InputError, match=r"(20[12]0.*){2}--year"):
            topdown.read(table)
        assert [topdown.read(table, year=year).total for year in (2010, 2020)] == [30, 33]
    with pytest.raises(InputError, match="different censuses"):
        topdown.read([both.iloc[:1, :2], both.iloc[1:, ::2]])
    with pytest.raises(InputError, match="not of the 2020 census"):
        topdown.read(frame(P0010001=[10, 20], FILEID="SF1ST"), year=2020)
    both.iloc[:, :2].to_csv(path := tmp_path / "study_2020.csv", index=False)
    with pytest.raises(InputError, match="the file's name says 2020"):
        topdown.read(path)
    assert topdown.read(path, year=2010).provenance.year == 2010
    frame(P0010001=[1, 2]).to_csv(earlier := tmp_path / "study_2010.csv", index=False)
    counts = topdown.read([path, earlier], year=2010)
    assert counts.total == 3 and "2020 census are left out" in counts.assumptions[-1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (frame(B03002_001E=[9, 9], B03002_003E=[4, 4]), "American Community Survey"),
        (frame(variable="white", estimate=[9, 9], moe=2), "American Community Survey"),
        (frame(P013001=[34.5, 40.1]), "P013001 and the like are lines of no table"),
        (frame(P001001=[9, None]), "row 2, column 'P001001': the value is missing"),
        (frame(P001001=[9, 2.5]), "not a whole number"),
        (frame(P001001=[9, 2**31]), "too large"),
        (frame(P012001=[9, 9], P012002=[4, 10]), f"{TRACTS[1]}.*P012002"),
        (
            frame(P008001=[9, 9], P009001=[9, 8]),
            f"{TRACTS[1]}, where P008001 .* 9 but P009001 .* 8",
        ),
        (
            [frame(P001001=[9, 9]), frame(P012002=[4, 4])[:1]],
            f"{TRACTS[1]} .* no figure for P012002",
        ),
        ([frame(P001001=[9, 9]), frame(P001001=[9, 9], GEOID=["01", "44"])], "disagree in 01,"),
        ([frame(P001001=[9, 9]), frame(P001001=[9, 9], GEOID=PLACES)], "of one level"),
        (frame(GEOID=TRACTS[0], variable="P001001", value=[9, 9]), "is repeated"),
        (frame(P003001=[9, 9], YEAR=2000), "of the 2000 census"),
    ],
)
def test_what_cannot_be_read_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        topdown.read(source)


def test_a_download_with_annotations_totals_and_many_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 6000)
    white = np.arange(1500)
    table = pd.DataFrame({"GEO_ID": [f"1400000US44007{n + 100:06}" for n in white]})
    table = table.assign(P1_001N=white + 2, P1_001NA="null", P1_003N=white, P1_004N=None, x=white)
    table = table.astype(object)
    table.loc[1500] = ["0400000US44", table.P1_001N.sum(), "null", f"{white.sum():,}", None, 2e6]
    table.to_csv(tmp_path / "p1.csv", index=False)
    counts = topdown.read(tmp_path / "p1.csv")
    np.testing.assert_array_equal(held(counts, {"race": ["white"]}), white)
    assert (counts.total, counts.provenance.attached) == (white.sum() + 3000, ("x",))


def test_tidycensus_denominators_and_named_variables():
    long = frame(P2_002N=[1, 2], P2_005N=[5, 9], summary_value=[10, 20])
    counts = topdown.read(long.melt(id_vars=["GEOID", "summary_value"]))
    assert (counts.total, total(counts, hispanic="hispanic")) == (30, 3)
    named = frame(nh_white=[5, 9], hispanic=[1, 2]).melt(id_vars="GEOID")
    assert total(topdown.read(named), hispanic="hispanic") == 3


def test_factfinder_names_its_table_in_the_files_name(tmp_path):
    table = published("sf1", "P5").set_axis(
        ["GEO.id2", *(f"D{n:03}" for n in range(1, 18))], axis=1
    )
    table.insert(0, "GEO.id", "1400000US" + table["GEO.id2"])
    table.to_csv(path := tmp_path / "DEC_10_SF1_P5_with_ann.csv", index=False)
    assert total(topdown.read(path), hispanic="hispanic") == table.D010.sum()


def test_an_nhgis_codebook_tells_a_code_that_we_lack(tmp_path):
    table = pd.DataFrame({"GISJOIN": ["G0100010020100"], "ZZZ001": 9, "ZZZ002": 4}).to_csv(
        index=False
    )
    codebook = "NHGIS code:  2020_DHCa\n\n  Source code: P12H\n  NHGIS code:  ZZZ\n"
    (tmp_path / "tract.csv").write_text(table)
    with pytest.raises(InputError, match="beside its codebook"):
        topdown.read(tmp_path / "tract.csv")
    (tmp_path / "tract_codebook.txt").write_text(codebook)
    with zipfile.ZipFile(tmp_path / "extract.zip", "w") as archive:
        archive.writestr("csv/tract.csv", table)
        archive.writestr("csv/tract_codebook.txt", codebook)
    for name in ("tract.csv", "extract.zip"):
        assert total(topdown.read(tmp_path / name), hispanic="hispanic", sex="male") == 4


def test_the_apis_tables_of_2000():
    counts = topdown.read(frame(PL002001=[10, 20], PL002002=[3, 4], PL003001=[8, 15]))
    assert (counts.provenance.year, counts.total) == (2000, 30)
    assert (total(counts, hispanic="hispanic"), total(counts, votingage="18_plus")) == (7, 23)


def test_a_comparison_of_places_has_no_state_and_says_which_are_empty():
    table = pd.DataFrame({"GEO_ID": PLACES, "H7V001_sf": [10, 0], "H7V001_dp": [13, 0]})
    errors = topdown.compare(table, queries="total")
    assert errors.query("size == 'all'")[["level", "mae"]].to_numpy().tolist() == [["place", 3]]
    assert "left out: 1 of 2 by place" in " ".join(errors.attrs["notes"])


def test_a_paired_file_has_two_sides():
    table = frame(H7V001_dp=[12, 19], H7V001_sf=[10, 20], income=[5, 6])
    truth, private = topdown.read_pair(table)
    assert (truth.total, private.total, topdown.read(table).total) == (30, 31, 30)
    assert "these are the true" in topdown.read(table).assumptions[-1]
    assert "these are the true" not in " ".join(truth.assumptions)
    assert (truth.provenance.attached, private.provenance.attached) == (("income",), ())
    for unpaired in (frame(H7V001=[10, 20]), frame(total=[10, 20])):
        with pytest.raises(InputError, match="not a paired file"):
            topdown.read_pair(unpaired)


def test_other_columns_are_joined_across_files():
    first = frame(P001001=[10, 20], income=[5.5, 6], place=["0103220", None])[::-1]
    medians = frame(P013001=[34.5, 40.1])
    more = frame(GEOID=TRACTS[2:], P001001=[1, 2], income=[7, 8], place="4459000")
    counts = topdown.read([more, medians, first], public="Income")
    assert counts.areas.income.tolist() == [5.5, 6, 7, 8]
    assert counts.areas.place.dropna().tolist() == ["0103220", "4459000", "4459000"]
    np.testing.assert_array_equal(counts.areas.P013001, [34.5, 40.1, np.nan, np.nan])
    assert counts.provenance.public == ("income",)
    with pytest.raises(InputError, match="did you mean 'income'"):
        topdown.read(first, public=["incom"])


def test_rows_that_share_a_stand_in_unit_are_added():
    parts = {"state": 1, "county": 1, "tract": ["020100", None, None]}
    table = pd.DataFrame(parts | {"P001001": [90, 2, 3], "votes": [40, 1, 2], "note": [*"abc"]})
    counts = topdown.read(table)
    assert counts.tabulate()["count"].tolist() == [90, 5]
    assert counts.areas.values.tolist() == [[40, "a"], [3, "b"]]


GROUPS = frame(total=[10, 20], w=[6, 9], b=[3, 8], h=[5, 4], kids=[2, 7])


def test_margins_of_a_mapping_may_overlap():
    margins = {"w": "white", "b": {"race": "black"}, "h": "latino", "total - kids": "18_plus"}
    counts = topdown.read(GROUPS, mapping={"margins": margins, "total": "total"})
    lines = [{}, *SEVEN[:2], HISPANIC, {"votingage": ["under_18"]}]
    for column, line in zip(GROUPS.columns[1:], lines, strict=True):
        np.testing.assert_array_equal(held(counts, line), GROUPS[column])
    with pytest.raises(InputError, match="list columns that overlap under 'margins'"):
        topdown.read(GROUPS, mapping={"columns": margins})
    with pytest.raises(InputError, match="differ in several attributes"):
        topdown.read(GROUPS, mapping={"margins": {"w": "nh_white+hispanic"}})


def test_columns_of_a_mapping_that_share_cells_are_added():
    counts = topdown.read(GROUPS, mapping={"columns": {"b": HISPANIC, "h": HISPANIC}})
    assert held(counts, HISPANIC).tolist() == [8, 12]


def test_a_total_is_not_a_group():
    with pytest.raises(InputError, match="'total' is a total that includes the other groups"):
        topdown.read(GROUPS, groups=["total", "w"])


def test_the_2000_summary_files_people_are_not_adults():
    table = frame(P001001=[100, 200], P004002=[20, 30], P004005=[50, 90])
    with pytest.raises(InputError, match="P004005 only in the 2000 census"):
        topdown.read(table, product="sf1")
    with pytest.raises(InputError, match="P004001 equals P001001"):
        topdown.read(table.assign(P004001=table.P001001))
    assert total(topdown.read(table.assign(P004001=[80, 150])), votingage="18_plus") == 230
    assert topdown.read(table.assign(P004001=table.P001001), product="pl").total == 300


def test_a_line_spelt_as_in_2010_is_not_of_a_table_of_2020():
    counts = topdown.read(frame(P005001=[10, 20], P005003=[4, 5]), product="pl")
    assert total(counts, hispanic="not_hispanic", race="white") == 9


@pytest.mark.parametrize("names", [("field", "count"), ("table_cell", "total"), ("var", "value")])
def test_a_long_table_of_lines_is_told_by_its_values(names):
    long = frame(P2_001N=[9, 20], P2_005N=[3, 4]).melt("GEOID", None, *names)
    for table in (long, long.assign(race=["all", "all", "white", "white"])):
        counts = topdown.read(table)
        assert (counts.total, total(counts, hispanic="not_hispanic", race="white")) == (29, 7)


def test_housing_does_not_stand_in_for_tables_of_people_that_we_lack():
    nhgis = pd.DataFrame({"GISJOIN": ["G0100010020100"], "IFC001": 11, "ZZZ001": 30})
    for table in (frame(P0060001=[10, 20], H0010001=[5, 6]), nhgis):
        with pytest.raises(InputError, match=r": (P0060001|ZZZ001) and the like.*--universe"):
            topdown.read(table)
        assert topdown.read(table, universe="housing").total == 11


def test_a_total_of_housing_is_not_people():
    counts = topdown.read(frame(total=[5, 6], H1_002N=[4, 4], H1_003N=[1, 2]))
    assert (counts.schema, counts.total) == (topdown.HOUSING, 11)
    tenure = topdown.read(frame(total=[5, 6], H4_002N=[4, 4], H4_003N=[1, 2]))
    assert tenure.schema.axis("group").labels == ("H4_002N", "H4_003N")
    assert topdown.read(frame(POP100=[10, 20], HU100=[5, 6])).total == 30


def test_the_columns_of_a_mapping_count_everyone_beside_its_margins():
    table = frame(a=[400, 300], b=[900, 10], c=[200, 250])
    mapping = {"columns": {"a": "white", "b": "black"}, "margins": {"c": "hispanic"}}
    counts = topdown.read(table, mapping=mapping)
    assert (counts.total, total(counts, hispanic="hispanic")) == (1610, 450)
    assert not any("only" in note for note in counts.assumptions)


def test_adults_are_not_joined_to_everyone():
    adults = frame(a=[4, 3], b=[9, 1])
    mapping = {"columns": {"a": "18_plus * hispanic", "b": "18_plus * nh_white"}}
    counts = topdown.read(adults, mapping=mapping)
    assert "The input counts only adults." in counts.assumptions
    everyone = frame(GEOID=TRACTS[2:], P1_001N=[9, 9], P4_005N=[3, 4])
    with pytest.raises(InputError, match=r"counts only adults, and .* counts everyone"):
        topdown.read([counts, everyone])


def test_a_wide_table_is_of_one_census():
    table = pd.concat([frame(total=[10, 20], year=2010), frame(total=[11, 22], year=2020)])
    with pytest.raises(InputError, match=r"2010 and 2020.*--year"):
        topdown.read(table.iloc[[0, 3]])
    assert topdown.read(table, year=2020).total == 33


def test_the_remedies_for_areas_with_no_geoids_work(tmp_path):
    name = "Block 1000, Block Group 1, Census Tract 1.01, Providence County, Rhode Island"
    named = pd.DataFrame({"Block": [name], "Total": 12})
    with pytest.raises(InputError, match=r"no GEOIDs.*ZIP.*'Block' \(levels, --levels\)"):
        topdown.read(named)
    assert topdown.read(named, levels=["Block"]).total == 12
    shown = tmp_path / "DECENNIALPL2020.P1-2023-04-13T192742.csv"
    shown.write_text(
        f'"Label (Grouping)","{name}"\n"Total:","12"\n"  Population of one race:","9"\n'
    )
    with pytest.raises(InputError, match="choose ZIP"):
        topdown.read(shown)
    with zipfile.ZipFile(path := tmp_path / "DECENNIALPL2020.P1.zip", "w") as archive:
        archive.writestr(
            "DECENNIALPL2020.P1-Data.csv",
            "GEO_ID,NAME,P1_001N,P1_002N,\n"
            "Geography,Geographic Area Name, !!Total:, !!Total:!!Population of one race:,\n"
            f'1000000US440070001011000,"{name}",12,9,\n',
        )
        archive.writestr("DECENNIALPL2020.P1-Column-Metadata.csv", "Column Name,Label\nNAME,x\n")
        archive.writestr("DECENNIALPL2020.P1-Table-Notes.txt", "RACE\n")
    assert topdown.read(path).total == 12

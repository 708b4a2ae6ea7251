"""The part of a study's report on errors in counts."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ...core.statistics import BUREAU
from ...topdown import Counts
from ...topdown.wording import is_table, query_words
from ..outcomes.counts import CountErrors
from ..results import StudyTables
from .charts import dots
from .maps import Layer
from .names import with_names
from .page import MOST_ROWS, Charts, Listing, Section, listing
from .prose import (
    about,
    area_noun,
    capital,
    each_scenario,
    few_scenarios,
    listed,
    opening,
    plural,
    so_many,
    under,
    with_percent,
)

_WHOLES = ("all", "1 or more")
_WORST_SHOWN = 10
_ERRORS = {"mae": "Average error", "mape": "Percent error", "bias": "Average overcount"}
_HEADINGS = {
    "level": "Kind of area",
    "size": "True size",
    "scenario": "Scenario",
    "units": "Areas",
    **_ERRORS,
    "p95": "95% are off by at most",
    "max": "Largest error",
}
_FORMATS = {
    "Average overcount": "{:+z,.2f}",
    "Average error": "{:,.2f}",
    "Percent error": lambda mape: f"{about(mape)}%",
    "95% are off by at most": "{:,.0f}",
    "Largest error": "{:,.0f}",
}
_METRICS = {
    "mae": "Mean absolute error (MAE)",
    "rmse": "Root mean squared error (RMSE)",
    "mape": "Mean absolute percent error (MAPE)",
    "cv": "Coefficient of variation (CV)",
    "malpe": "Mean algebraic percent error (MALPE)",
    "from_2_to_5": "Off by 2% to 5%",
    "over_5": "Off by over 5%",
    "over_10": "Off by over 10%",
    "over_200": "Off by over 200",
}


def findings(results: StudyTables) -> Iterator[tuple[str, str]]:
    """How far off the first query is, how the others compare, and whether small areas gain."""
    for outcome in results.study.counts:
        table, truth = results.rows("count_errors", outcome), results.evaluator(outcome).truth
        rows = table[table["query"] == table["query"].iloc[0]]
        populated = rows[rows["size"] == "1 or more"]
        if populated.empty:
            continue
        level = _smallest(populated)
        yield outcome.title, _typical(table[table["size"] == "1 or more"], level, truth)
        if outcome.sizes == BUREAU:
            continue  # Its classes need not be of an area's total.
        if tilt := _tilt(rows[rows["level"] == level], area_noun(level), truth):
            yield "Bias by size of area", tilt


def section(results: StudyTables) -> Section:
    """Figures and tables for each query."""
    introduction = (
        "An area's error is the distance between its protected count and its true one, and its "
        "percent error is that as a share of the true count, where there is one. In a table, the "
        "errors of all the cells are added. An overcount keeps the direction: below zero, it is an "
        "undercount. Every figure is an average over the releases."
    )
    parts = []
    for outcome in results.study.counts:
        truth = results.evaluator(outcome).truth
        for query, rows in results.rows("count_errors", outcome).groupby("query", sort=False):
            words = capital(query_words(truth.schema, str(query)))
            blocks = _workbook(rows) if outcome.sizes == BUREAU else _blocks(rows, truth.noun)
            blocks += _areas(results, outcome, str(query))
            parts.append(Section(": ".join(filter(None, [outcome.name, words])), blocks))
    return Section("Errors in counts", [introduction, *parts])


def layers(results: StudyTables) -> Iterator[Layer]:
    """The error of the first query, at the level with the most areas."""
    for counts in results.study.counts:
        rows, truth = results.rows("count_places", counts), results.evaluator(counts).truth
        if len(rows):
            rows = rows[rows["query"] == rows["query"].iloc[0]]
            level = str(rows["level"].value_counts().index[0])
            rows = rows[rows["level"] == level]
            what = query_words(truth.schema, rows["query"].iloc[0])
            caption = f"The overcount in the {what} of each {area_noun(level)}, in one release."
            values = rows.assign(value=rows["first"] - rows["true"])
            yield Layer(counts, level, values, f"Overcount, in {truth.noun}", caption)


def _by_level(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of errors with their levels in words, and the scenarios of a class side by side."""
    order = rows.groupby(["level", "size"], sort=False).ngroup()
    rows = rows.assign(level=rows["level"].map(area_noun).map(capital), units=rows["units"].round())
    return rows.iloc[order.argsort(kind="stable")]


def _blocks(rows: pd.DataFrame, things: str) -> list[Charts | Listing]:
    named = _by_level(rows)
    populated, sized = named[named["size"] == "1 or more"], named[~named["size"].isin(_WHOLES)]
    by_level = {name: heading for name, heading in _HEADINGS.items() if name != "size"}
    tables: list[Charts | Listing] = [
        listing(populated, by_level, "Table: by kind of area", _FORMATS, folded=True),
        listing(sized, _HEADINGS, "Table: by kind and size of area", _FORMATS, folded=True),
    ]
    if populated.empty:
        return tables
    noun = area_noun(_smallest(rows[rows["size"] == "1 or more"]))
    finest, areas = sized[sized["level"] == capital(noun)], capital(plural(noun))
    finest = finest.assign(size=finest["size"] + f" {things}")
    error, bias = f"Average error, in {things}", f"Average overcount, in {things}"
    figures = [dots(populated, "level", "mae", title="Error by kind of area", label=error)]
    if len(shares := populated.dropna(subset="mape")):
        title = "Percent error by kind of area"
        figures.append(
            dots(shares, "level", "mape", title=title, label="Average error, in percent")
        )
    figures += [
        dots(finest, "size", "mae", title=f"{areas}: error by true size", label=error),
        dots(finest, "size", "bias", title=f"{areas}: overcount by true size", label=bias),
    ]
    return [Charts(figures, "Averages over areas. Bars are two standard errors."), *tables]


def _workbook(rows: pd.DataFrame) -> list[Charts | Listing]:
    rows = _by_level(rows)
    headings = {name: _HEADINGS[name] for name in ("level", "size", "scenario", "units")} | _METRICS
    title = "Table: as in the Census Bureau's Detailed Summary Metrics"
    formats = dict.fromkeys(_METRICS.values(), "{:z,.2f}")
    return [listing(rows[rows["size"] != "1 or more"], headings, title, formats)]


def _areas(results: StudyTables, outcome: CountErrors, query: str) -> Iterator[Listing]:
    """For each level, every area by name if they are few, and else those that are most off."""
    table, truth = results.rows("count_places", outcome), results.evaluator(outcome).truth
    headings = {"scenario": "Scenario", "true": "True count", **_ERRORS}
    for level, rows in table[table["query"] == query].groupby("level", sort=False):
        noun = area_noun(str(level))
        if len(rows) <= MOST_ROWS:
            shown, caption = rows, f"Table: each {noun}"
        else:
            shown = rows.nlargest(_WORST_SHOWN, "mape")
            caption = f"Table: the {plural(noun)} with the largest percent errors"
        shown = with_names(shown, truth, str(level))
        if len(rows) <= MOST_ROWS:
            shown = shown.sort_values("area", key=_in_order, kind="stable")
        yield listing(shown, {"area": capital(noun), **headings}, caption, _FORMATS, folded=True)


def _in_order(names: "pd.Series[str]") -> "pd.Series[str]":
    """Keys by which District 2 comes before District 10."""
    return names.str.casefold().str.replace(r"\d+", lambda m: m[0].zfill(15), regex=True)


def _smallest(populated: pd.DataFrame) -> str:
    """The level with the most areas."""
    return str(populated.nlargest(1, "units")["level"].iloc[0])


def _typical(populated: pd.DataFrame, level: str, truth: Counts) -> str:
    """The first query at one level, the other levels in one scenario, and the other queries."""
    query, noun = populated["query"].iloc[0], area_noun(level)
    own = populated[(populated["level"] == level) & (populated["query"] == query)]
    rows, extremes = few_scenarios(own, "mae")
    first = rows.iloc[0]

    def error(row: Any) -> str:
        return with_percent(so_many(about(row.mae), truth.noun), row.mape)

    def words(query: str) -> str:
        added = ", with the errors of its cells added," * is_table(truth.schema, query)
        return query_words(truth.schema, query) + added

    having = "with residents" if truth.noun == "people" else "with housing"
    is_alone = first["units"] == 1
    where = f"the one {noun}" if is_alone else f"the {first['units']:,.0f} {plural(noun)} {having}"
    errors = each_scenario(list(rows["scenario"]), list(map(error, rows.itertuples())))
    text = f"In {where}, the {words(query)} is off on average by {errors}.{extremes}"
    same = populated[populated["scenario"] == first["scenario"]]
    levels = same[(same["query"] == query) & (same["level"] != level) & (same["units"] > 1)]
    more = []
    if first["units"] >= 20:
        most = so_many(f"{first['p95']:,.0f}", truth.noun)
        more.append(f"95% of these {plural(noun)} are off by at most {most}")
    if len(levels):
        others = levels.nlargest(3, "units").itertuples()
        parts = (f"{error(row)} for {plural(area_noun(str(row.level)))}" for row in others)
        also = "in the same scenario, " * bool(more and len(own) > 1)
        more.append(f"{also}the average error is {listed(parts)}")
    if more:
        more[0] = opening(under(first["scenario"], len(own)), more[0])
    queries = populated[(populated["level"] == level) & (populated["query"] != query)]
    for scenario in rows["scenario"] if len(queries) else ():
        others = queries[queries["scenario"] == scenario].itertuples()
        parts = (f"the {words(str(row.query))} is off by {error(row)}" for row in others)
        clause = f"in the {'' if is_alone else 'average '}{noun}, {listed(parts)}"
        more.append(opening(under(scenario, len(own)), clause))
    return text + "".join(f" {capital(sentence)}." for sentence in more)


def _tilt(rows: pd.DataFrame, noun: str, truth: Counts) -> str:
    """Said only where the smallest areas gain and the largest lose, beyond doubt."""
    sized = rows[~rows["size"].isin([*_WHOLES, "0"]) & (rows["units"] >= 30)]
    for scenario, own in sized.groupby("scenario", sort=False):
        doubt = 2 * own["bias_se"].fillna(own["rmse"] / own["units"] ** 0.5)
        small, large = own.iloc[0], own.iloc[-1]
        if small["bias"] > doubt.iloc[0] and large["bias"] < -doubt.iloc[-1]:
            words, things = query_words(truth.schema, small["query"]), truth.noun
            return (
                f"Small areas gain and large ones lose{under(scenario, rows['scenario'].nunique())}"
                f". On average, the {words} is too high by {so_many(about(small['bias']), things)} "
                f"in {plural(noun)} of {small['size']} {things}, and too low by "
                f"{about(-large['bias'])} in those of {large['size']}."
            )
    return ""

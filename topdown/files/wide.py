"""Tables with one row a unit and one column a group of people."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ...core import Flags, InputError, Ints, fold
from ...geography import GEOID_COLUMNS, Spine
from ...tabular import Table
from ...tabular.table import TOTAL_COLUMNS, is_total_column
from ..attachments import is_votes
from ..catalogue.spellings import Speller, is_factfinder, is_nhgis, is_survey
from ..composition import Cells
from ..counts import Counts
from ..grid import as_box
from ..imputation import is_built_in, refine
from ..margins import Line, Margins, impute
from ..schema import DEMONSTRATION, HOUSING, Attribute, Schema
from .joining import checked_histogram
from .leaves import Placed
from .mapping import (
    TableMapping,
    cells_named,
    cells_of,
    doubts_about,
    known_layout,
    race_groups,
    schema_for,
)
from .others import other_columns
from .totals import partial_units
from .years import apparent_year

SURVEY = (
    "these are estimates of the American Community Survey, and not counts of a decennial census. "
    "To treat them as counts all the same, give a mapping (mapping, --mapping)"
)
_NOT_PEOPLE = re.compile(
    r"a(rea)?(land|wate?r)\d*|year|hu100|sumlev|logrecno|column\d+|unnamed:\d+"
)
_OWN = "group"


def read_wide(
    placed: Placed,
    named: Sequence[str],
    mapping: TableMapping,
    base: Schema | None,
    rng: np.random.Generator,
) -> Counts:
    """Counts from a wide table, by its mapping, a layout that we know, or its columns' names."""
    table = placed.table
    placed.check_distinct()
    doubts: tuple[str, ...] = ()
    checked = None  # a total that the groups were found to match
    is_guessed = not (mapping.is_wide or named)
    if not mapping.is_wide:
        is_census = base is None or is_built_in(base, "cenrace")
        if is_census and not named and (layout := known_layout(table)):
            mapping = layout
        else:
            groups, doubts = _named_groups(placed, base, named)
            checked = None if base else table.find(*TOTAL_COLUMNS)
            mapping = TableMapping.model_validate({"columns": groups})
            if base is None and all(cells == {_OWN: name} for name, cells in groups.items()):
                base = Schema(attributes=(Attribute(name=_OWN, labels=tuple(groups)),))
    counts = _mapped(placed, mapping, base, rng)
    keys = (*mapping.columns, *mapping.margins, *filter(None, [mapping.total]))
    used = {table.column(term) for key in keys for term in _terms(table, key)[::2]}
    others = other_columns(placed, used)
    counts = replace(counts, areas=placed.areas(used)).attach(others, in_order=True)
    if is_guessed and (unread := _unread(others, checked)):
        doubts += (unread,)
    counts = counts.assuming(*partial_units(placed, sorted(used)))
    return counts.assuming(*placed.assumptions, *doubts).with_provenance(year=apparent_year(table))


def _unread(others: pd.DataFrame, total: str | None) -> str:
    """A sentence for the columns that look like counts and were not read, if there are any."""
    names = [
        str(name)
        for name, column in others.select_dtypes("integer").items()
        if name != total
        and not (is_votes(str(name), column) or _NOT_PEOPLE.fullmatch(fold(str(name))))
    ]
    if not names:
        return ""
    more = f" and {len(names) - 4:,} more" * (len(names) > 4)
    return (
        f"Some columns of whole numbers were not read, as their meaning is unknown: "
        f"{', '.join(names[:4])}{more}. If they count people, give a mapping (mapping, --mapping)."
    )


def _mapped(
    placed: Placed, mapping: TableMapping, base: Schema | None, rng: np.random.Generator
) -> Counts:
    """Counts that hold the figure of each key of a mapping."""
    table = placed.table
    meanings = [*mapping.columns.items(), *mapping.margins.items()]
    if mapping.margins and mapping.total:
        meanings.append((mapping.total, {}))
    try:
        lines = tuple(Line(key, cells_of(key, meaning, base)) for key, meaning in meanings)
        schema = schema_for((name for line in lines for name in line.cells), base)
        shared = _overlap(schema, lines[: len(mapping.columns)])
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from error
    figures, blank = zip(*(_figures(placed, ln.name, mapping.blank) for ln in lines), strict=True)
    if mapping.columns and mapping.total:
        own = np.stack(figures[: len(mapping.columns)], axis=1)
        _check_total(placed, own, table.column(mapping.total))
    elif mapping.columns and mapping.margins:
        lines += (Line("the sum of the mapping's columns", {}),)
        figures += (sum(figures[: len(mapping.columns)]),)
        blank += (np.zeros_like(blank[0]),)
    people = np.stack(figures, axis=1)
    spine = Spine.from_geoids(placed.leaves, placed.levels)
    if not shared:
        unknown = csr_array(np.stack(blank, axis=1)) if np.any(blank) else None
        margins = Margins(spine, lines, csr_array(people), unknown, table.source)
        complete = not mapping.margins
        return impute(margins, rng, schema, complete=complete, shares_source=mapping.source)
    # Columns of different people in the same cells, such as two origins of Hispanics, are added.
    total = table.find(*TOTAL_COLUMNS)
    if mapping.margins or (total and (people.sum(axis=1) > _totals(placed, total)).any()):
        raise InputError(
            f"{table.source}: the mapping's columns {shared[0]!r} and {shared[1]!r} overlap, so "
            "some people would be counted twice; list columns that overlap under 'margins'"
        )
    groups = Schema(attributes=(Attribute(name=_OWN, labels=tuple(mapping.columns)),))
    counts = Counts(groups, spine, checked_histogram(people, table.source))
    return refine(
        counts, lambda i: (repr(lines[i].name), lines[i].cells), schema, rng, mapping.source
    )


def _overlap(schema: Schema, lines: Sequence[Line]) -> tuple[str, ...]:
    """The names of two lines that share a cell, if any do."""
    owner = np.full(schema.size, -1)
    for number, line in enumerate(lines):
        try:
            own = schema.select(dict(as_box(line.cells)))
        except InputError as error:
            raise InputError(f"the mapping of {line.name!r}: {error}") from error
        if (other := owner[own].max(initial=-1)) >= 0:
            return lines[other].name, line.name
        owner[own] = number
    return ()


def _terms(table: Table, key: str) -> list[str]:
    """The columns of a mapping's key, with the signs between them."""
    return [key] if table.find(key) else re.split(r"\s+([-+])\s+", key.strip())


def _figures(placed: Placed, key: str, may_be_blank: Sequence[str]) -> tuple[Ints, Flags]:
    """A column, or sums and differences of columns, in each leaf; and where that is unknown."""
    table = placed.table
    signs, columns = ["+", *_terms(table, key)[1::2]], _terms(table, key)[::2]
    values = np.zeros(len(table))
    for sign, column in zip(signs, columns, strict=True):
        figures = table.counts(column, missing=fold(column) in map(fold, may_be_blank))
        values += figures if sign == "+" else -figures
    if (values < 0).any():
        raise table.error(int((values < 0).argmax()), None, f"{key} is negative")
    blank = placed.sums(np.isnan(values).astype(np.int64)) > 0
    return placed.sums(np.nan_to_num(values).astype(np.int64)) * ~blank, blank


def _totals(placed: Placed, column: str) -> Ints:
    """A column that may count everyone. Where it is no count, it sets no limit."""
    try:
        return _columns(placed, column)[:, 0]
    except InputError:
        return np.full(len(placed.leaves), np.iinfo(np.int64).max)


def _check_total(placed: Placed, people: Ints, column: str) -> None:
    sums = people.sum(axis=1)
    wrong = (sums != placed.sums(placed.table.counts(column)))[placed.leaf]
    if wrong.any():
        cause = (
            f"is not the sum of the groups ({sums[placed.leaf[wrong.argmax()]]:,}); name the "
            "columns that count everyone once as the groups (--groups), or give a mapping "
            "(--mapping), whose 'margins' may overlap"
        )
        placed.table.refuse(wrong, column, cause)


def _named_groups(
    placed: Placed, base: Schema | None, named: Sequence[str]
) -> tuple[Mapping[str, Cells], tuple[str, ...]]:
    """Each column of counts as a group, and what that assumes.

    A group has the cells that it is named for, or a label of its own. Columns may overlap. Unless
    their names rule that out, they need the user's word or a total that they match.
    """
    table = placed.table
    total = table.find(*TOTAL_COLUMNS)
    is_numbered = table.find("GEO.id") and any(map(is_factfinder, table.frame.columns))
    if is_numbered and not (named or Speller.of(Path(table.source).name).table):
        raise InputError(
            f"{table.source}: only the file's name tells which table American FactFinder's "
            "columns D001, D002... are lines of. Give it back its name, which has the year, "
            "product and table, as DEC_10_SF1_P9.csv has"
        )
    columns = [table.column(name) for name in named] or _count_columns(placed, total, base)
    if total and not columns and not base:
        columns = _lines_that_add_up(placed, total)
    if total and columns in ([], [total]):
        return {total: {}}, ()
    labels, races = _meanings(columns, base)
    for cells, doubts in [(labels, ()), (races, doubts_about(races))]:
        if cells and total and not named:
            if (_columns(placed, *cells).sum(axis=1) == _columns(placed, total)[:, 0]).all():
                return cells, doubts
        elif cells and len(cells) == len(columns) and (named or not doubts):
            return cells, doubts
    if named and not base:
        _check_no_total(placed, columns)
    else:
        _check_unnamed(placed, columns, total, base)
    return {column: {_OWN: column} for column in columns}, ()


def _lines_that_add_up(placed: Placed, total: str) -> list[str]:
    """The lines of a table that we don't model, if they are the parts of a total."""
    columns = [c for c in placed.table.frame.columns if Speller()(c)]
    parts = sum(_totals(placed, column).astype(float) for column in columns)
    return columns if np.array_equal(parts, _totals(placed, total)) else []


def _check_unnamed(
    placed: Placed, columns: Sequence[str], total: str | None, base: Schema | None
) -> None:
    """Refuse columns of unknown meaning, unless they add up to a total."""
    table = placed.table
    if survey := next(filter(is_survey, columns), None):
        raise InputError(f"{table.source}: to judge by the column {survey}, {SURVEY}")
    if total and not base:
        try:
            people = _columns(placed, *columns)
        except InputError as error:
            raise InputError(
                f"{error}. If that column counts nobody, name those that count everyone once as "
                "the groups (--groups)"
            ) from error
        return _check_total(placed, people, total)
    if lines := [column for column in table.frame.columns if is_unknown_line(table, column)]:
        raise InputError(
            f"{table.source}: {', '.join(lines[:3])} and the like are lines of no table that we "
            "model. Keep an NHGIS file beside its codebook, or give a mapping (--mapping)"
        )
    if not columns:
        raise InputError(f"{table.source}: there is no column of counts or of attributes")
    raise InputError(
        f"{table.source}: cannot tell which of the columns {', '.join(columns[:12])} count "
        "everyone once; name them as the groups (--groups), or give a mapping"
    )


def is_unknown_line(table: Table, column: str) -> bool:
    """Whether a column is a line of a Census table, unless of one of housing that we model."""
    if line := Speller()(column):
        return not any(own.universe == "housing" for own in line.tables)
    return bool(table.find("gisjoin")) and is_nhgis(column)


def _check_no_total(placed: Placed, columns: Sequence[str]) -> None:
    """Refuse a total among groups: a column that is named as one and holds all of the others."""
    people = _columns(placed, *columns)
    for column, own in zip(columns, people.T, strict=True):
        if len(columns) > 1 and is_total_column(column) and (own >= people.max(axis=1)).all():
            raise InputError(
                f"{placed.table.source}: {column!r} is a total that includes the other groups, so "
                "their people would be counted twice; leave it out of the groups (--groups)"
            )


def _meanings(
    columns: Sequence[str], base: Schema | None
) -> tuple[Mapping[str, Cells], Mapping[str, Cells]]:
    """The columns that are named for labels of a schema, and those named for racial groups."""
    labels = cells_named(columns, [base] if base else [DEMONSTRATION, HOUSING])
    return labels, race_groups(columns) if base is None or is_built_in(base, "cenrace") else {}


def _count_columns(placed: Placed, total: str | None, base: Schema | None) -> list[str]:
    """The columns of figures, and any named as their fellows are, whatever those hold."""
    others, spell = {*map(fold, (*GEOID_COLUMNS, *placed.columns, total))}, Speller()
    columns = [
        column
        for column in placed.table.frame.columns
        if fold(column) not in others and not (_NOT_PEOPLE.fullmatch(fold(column)) or spell(column))
    ]
    counted = set(filter(placed.table.holds_numbers, columns))
    if counted and len(counted) < len(columns):
        counted.update(*(cells for cells in _meanings(columns, base) if counted & set(cells)))
    return [column for column in columns if column in counted]


def _columns(placed: Placed, *names: str) -> Ints:
    return np.stack([placed.sums(placed.table.counts(name)) for name in names], axis=1)

"""One downloaded file of Census lines, as sparse figures by unit."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array, hstack, vstack

from ....core import InputError, Routine
from ....tabular import Source, Table, join_pieces
from ....tabular.archives import Member, open_unpacked
from ...catalogue import CensusTable
from ...catalogue.spellings import Speller, Spelling, products_named, side_of
from ...catalogue.tables import halves, is_modelled, modelled
from ...counts import MAX_PEOPLE
from ...margins import Line
from ...provenance import Assumption
from ..leaves import Placed
from ..others import other_columns
from ..totals import partial_units
from ..years import census_year, file_ids, file_name
from .products import find_tables

_BLANK = -1
_CODEBOOK_BYTES = 1 << 24
_SUMMARY = Routine("The column summary_value is taken to count everyone.")
_BOTH = Routine("The input's columns _sf are the true counts, and _dp the privatized ones.")
_SIDES = {
    "true": "The input pairs true counts (_sf) with privatized ones (_dp); these are the true.",
    "private": "These are the input's privatized counts (_dp).",
}


@dataclass(frozen=True, eq=False)
class Sheet:
    """The lines that one file gives. ``values`` and ``others`` have a row for each leaf."""

    placed: Placed
    lines: tuple[Line, ...]
    values: csr_array
    others: pd.DataFrame
    year: int | None
    assumptions: tuple[Assumption, ...]


def speller_of(source: Source) -> Speller:
    """The reader of a file's names of columns, which knows any NHGIS codebook beside it."""
    if not isinstance(source, str | Path | Member):
        return Speller()
    name = source.names[-1] if isinstance(source, Member) else str(source)
    stem, is_csv, _ = name.rpartition(".csv")
    beside: str | Member = f"{stem}_codebook.txt"
    if isinstance(source, Member):
        beside = replace(source, names=(*source.names[:-1], str(beside)))
    try:
        with open_unpacked(beside) as stream:
            codebook = stream.read(_CODEBOOK_BYTES).decode("latin-1") if is_csv else ""
    except (InputError, KeyError):
        codebook = ""
    return Speller.of(Path(name).name, codebook)


def read_sheet(
    pieces: Iterable[Table],
    spell: Speller,
    place: Callable[[Table], Placed],
    *,
    year: int | None,
    product: str | None,
    side: str | None,
) -> Sheet:
    """The lines of a table with a row for each unit. ``side`` asks for one side of a pair."""
    rests, blocks = list[Table](), list[csr_array]()
    for piece in map(Table.expanded, pieces):
        if not rests:
            spelt, unwanted = _choose(piece, spell, year, side)
            kept = [c for c in piece.frame.columns if c not in spelt and c not in unwanted]
        blocks.append(_figures(piece, list(spelt)))
        rests.append(replace(piece, frame=piece.frame[kept].copy()))
    table, values = join_pieces(rests), csr_array(vstack(blocks, format="csr"))
    del rests, blocks
    evidence = {s.years: column for column, s in reversed(spelt.items()) if s.years}
    year = census_year(table, {f"the name {c}": years for years, c in evidence.items()}, year)
    spelt, values = _without_empty(spelt, values)
    placed = place(_with_largest(table, list(spelt), values))
    placed.check_distinct()
    values = _by_leaf(placed, list(spelt), values)
    tables = find_tables(placed, spelt, values, year, product)
    lines = {c: t.lines[spelt[c].line - 1] for c, t in tables.items() if t.lines}
    columns = list(lines)
    paired = {columns[at] for pair in halves(list(lines.values())) for at in pair}
    lines = {c: line for c, line in lines.items() if is_modelled(line) or c in paired}
    is_line = np.array([column in lines for column in spelt], np.bool_)
    rest = pd.DataFrame(values[:, ~is_line].toarray(), columns=[c for c in spelt if c not in lines])
    sheet = Sheet(
        placed,
        *modelled(
            [Line(column, lines[column].cells) for column in spelt if column in lines],
            values if is_line.all() else values[:, is_line],
        ),
        pd.concat([other_columns(placed, spelt), rest], axis=1),
        year or _only_year([spelt[column] for column in tables], placed.table),
        (
            *placed.assumptions,
            *partial_units(placed, [c for c in spelt if c in placed.table.frame]),
            *sorted({_BOTH if side else _SIDES[s.side] for s in spelt.values() if s.side}),
        ),
    )
    return _with_summary(sheet, [tables[column] for column in lines])


def _choose(
    table: Table, spell: Speller, year: int | None, side: str | None
) -> tuple[dict[str, Spelling], list[str]]:
    """The columns of lines to read; and annotations and the other side of a pair, to leave out."""
    found = {column: own for column in table.frame.columns if (own := spell(column))}
    sides = {own.side for own in found.values()}
    if side and not sides >= _SIDES.keys():
        raise InputError(
            f"{table.source}: this is not a paired file, which has each line twice, as H72001_sf "
            "and H72001_dp"
        )
    side = side or ("true" if "true" in sides else "private")
    unwanted = [
        column for column in table.frame.columns if any(sides) and side_of(column) not in ("", side)
    ]
    spelt = {c: own for c, own in found.items() if own.tables and own.side in ("", side)}
    counted = {own.table for own in spelt.values() if not any(t.has_averages for t in own.tables)}
    spelt = {column: own for column, own in spelt.items() if own.table in counted}
    if any(year in own.years for own in spelt.values()):
        spelt = {c: own for c, own in spelt.items() if year in own.years or not own.years}
    return spelt, [*unwanted, *filter(spell.is_annotation, table.frame.columns)]


def _figures(table: Table, columns: Sequence[str]) -> csr_array:
    """Some columns of counts, with their blanks marked."""
    dense = np.empty((len(columns), len(table)), np.int32)
    for row, column in zip(dense, columns, strict=True):
        values = table.frame[column].values
        if values.dtype != np.int32 or values.min() < 0:
            values = np.nan_to_num(table.counts(column, missing=True), nan=_BLANK)
            table.refuse(values > MAX_PEOPLE, column, "is too large for a count")
        row[:] = values
    at = np.flatnonzero(dense != 0)
    starts = np.searchsorted(at, np.arange(len(columns) + 1) * len(table))
    rows = at - np.repeat(np.arange(len(columns)) * len(table), np.diff(starts))
    parts = (dense.ravel()[at], rows.astype(np.int32), starts.astype(np.int32))
    return csc_array(parts, dense.shape[::-1]).tocsr()


def _without_empty(
    spelt: Mapping[str, Spelling], values: csr_array
) -> tuple[dict[str, Spelling], csr_array]:
    """Leave out the lines that are blank throughout, as those not published for these units are."""
    blanks = np.bincount(values.indices[values.data == _BLANK], minlength=len(spelt))
    given = blanks < values.shape[0]
    if given.all() or not given.any():
        return dict(spelt), values
    return {c: own for (c, own), g in zip(spelt.items(), given, strict=True) if g}, values[:, given]


def _with_largest(table: Table, columns: Sequence[str], values: csr_array) -> Table:
    """The table with one line put back, by which a row of totals can be told."""
    if not columns:
        return table
    sums = values.T @ np.ones(len(table))
    figures = values @ (np.arange(len(columns)) == sums.argmax()).astype(np.float64)
    line = {columns[sums.argmax()]: np.where(figures == _BLANK, np.nan, figures)}
    return replace(table, frame=table.frame.assign(**line))


def _by_leaf(placed: Placed, columns: Sequence[str], values: csr_array) -> csr_array:
    """Figures by row of the file as figures by leaf. None may be blank."""
    values = values if placed.kept.all() else values[placed.kept]
    if values.data.min(initial=0) == _BLANK:
        at = int(values.data.argmin())
        row = int(np.searchsorted(values.indptr, at, "right")) - 1
        raise placed.table.error(row, columns[values.indices[at]], "the value is missing")
    rows = np.arange(len(placed.leaf))
    if len(rows) == len(placed.leaves):
        return values if (placed.leaf == rows).all() else values[np.argsort(placed.leaf)]
    return csr_array(csr_array((np.ones_like(rows), (placed.leaf, rows))) @ values)


def _only_year(spellings: Collection[Spelling], table: Table) -> int | None:
    """The census, if only one has all of these lines in any product that the file mentions."""
    told = products_named(" ".join([file_name(table), *file_ids(table)]))
    tables = [[t for t in own.tables if t.product in told] or own.tables for own in spellings]
    years = [{year for one in own for year in one.years} for own in tables]
    common = set.intersection(*years) if years else set()
    return min(common) if len(common) == 1 else None


def _with_summary(sheet: Sheet, tables: Sequence[CensusTable]) -> Sheet:
    """Take tidycensus's denominator for everyone, unless the lines are of some part alone."""
    column = sheet.placed.table.find("summary_value")
    sexes = {line.cells.get("sex") for line in sheet.lines}
    is_part = any(table.lines[0].cells for table in tables) or sexes in ({"male"}, {"female"})
    if not (column and tables) or is_part or not all(line.cells for line in sheet.lines):
        return sheet
    everyone = csr_array(sheet.placed.sums(sheet.placed.table.counts(column))[:, None])
    return replace(
        sheet,
        lines=(*sheet.lines, Line(column, {})),
        values=csr_array(hstack([sheet.values, everyone], format="csr")),
        others=sheet.others.drop(columns=column),
        assumptions=(*sheet.assumptions, _SUMMARY),
    )

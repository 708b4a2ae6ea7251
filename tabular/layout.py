"""Where the table is among the rows of a file: its header, rows of labels and footnotes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..core import InputError, Ints, check_limit, fold
from ..core.limits import MAX_COLUMNS
from .numerals import MISSING
from .table import TEXT, Table
from .text import NOT_TEXT
from .writing import BLANK_ROW

HEAD_ROWS = 200

_FIGURE = re.compile(r"[-+$G]?\.?\d[\d.,\s]*([eE][-+]?\d+|US\d*|%|\(r\d+\))?")
_NOTE = re.compile(
    r"((foot)?notes?|(data )?sources?|(suggested )?citation|[\w ]*release date)\s*\d*\s*:|```",
    re.IGNORECASE,
)
_GEOGRAPHY_LABELS = {"geography", "id", "gisjoinmatchcode"}
_YEAR = re.compile(r"19[5-9]\d|20[0-4]\d")
_DATING = re.compile(r":|\b(year|vintage|census|date|estimates?)\b|\S+ +\S+ +\S", re.IGNORECASE)
_NO_ANSWER = re.compile(
    r"suppressed|withheld|redacted|missing|unknown|refused|declined|blank|no (answer|data|response)"
    r"|(do not|don.?t) know|not (applicable|available|known|reported|stated)|prefer not to \w+",
    re.IGNORECASE,
)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))


def clean(text: str) -> str:
    """Text with composed accents and plain spaces, so that equal names compare equal."""
    if not text.isascii():
        text = re.sub("[\xa0\u202f\u2009]", " ", unicodedata.normalize("NFC", text))
    return text.replace("\ufeff", "")


def unnamed(position: int) -> str:
    return f"column {position + 1}"


class Header(NamedTuple):
    """The names of the columns, their labels if a row gives them, and the first row below."""

    names: list[str]
    labels: dict[str, str]
    start: int


def find_header(rows: Sequence[Row], expect: Collection[str], source: str) -> Header:
    """The header is the first row that names the columns in use, or has more expected names."""
    filled = [i for i, row in enumerate(rows) if row.filled]
    if not filled:
        raise InputError(f"{source}: the file is empty")
    body = [rows[i] for i in filled]
    body = body[: _footnotes_start(body)] or body
    filled = filled[: len(body)]
    used = _columns_in_use(body[len(body) // 2 :])
    wide = list(islice((i for i in filled if _names_all(rows[i], used)), 20))
    wanted = {fold(name) for name in expect}
    most = max(len(row.filled) for row in body)
    first = wide[0] if wide else next(i for i in filled if len(rows[i].filled) == most)
    above = [i for i in filled if i < first and 2 * len(rows[i].filled) > max(len(used), 2)]
    if above and any(map(_FIGURE.fullmatch, rows[first].cells)):
        first = above[-1]
    candidates = [first, *(i for i in wide if not any(map(_FIGURE.fullmatch, rows[i].cells)))]
    at = max(candidates, key=lambda i: len(wanted & {fold(cell) for cell in rows[i].cells}))
    below = [i for i in filled if i > at]
    names = column_names(rows[at], source)
    if any(map(_FIGURE.fullmatch, rows[at].cells)):  # A header may name only the columns wanted.
        sparse = [i for i in filled if i < at and wanted >= {*map(fold, rows[i].filled)}]
        if sparse and not wanted & {*map(fold, rows[at].cells)}:
            names = column_names(rows[sparse[-1]], source)
            names += map(unnamed, range(len(names), len(rows[at].cells)))
            return Header(names, {}, sparse[-1] + 1)
    for row in (rows[i] for i in filled if i < at):
        if any(_is_like(row.cells, rows[i]) for i in below[:3]):
            raise InputError(
                f"{source}, line {row.line}: this looks like a row of data, but is above the "
                f"header on line {rows[at].line}; put the header first, or delete the line"
            )
    if below and _is_labels(rows[below[0]], [rows[i] for i in below[1:]]):
        return Header(names, dict(zip(names, rows[below[0]].cells, strict=False)), below[0] + 1)
    return Header(names, {}, at + 1)


def _columns_in_use(rows: Sequence[Row]) -> set[int]:
    columns = zip_longest(*(row.cells for row in rows), fillvalue="")
    return {j for j, cells in enumerate(columns) if 2 * cells.count("") < len(rows)}


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _is_like(cells: Sequence[str], other: Row) -> bool:
    """Whether some cells are data, as another row is: its first, and figures where it has them.

    A setting such as "Year,2020" or "Exported:,12" is none, nor is "Population by county, 2020".
    """
    if not other.filled or not any(cells):
        return False
    first = next(filter(None, cells))
    pairs = [(a, b) for a, b in zip(cells, other.cells, strict=False) if not _is_blank(a, b)]
    figures = [(bool(_FIGURE.fullmatch(a)), bool(_FIGURE.fullmatch(b))) for a, b in pairs]
    is_dated = _DATING.search(first) and not _DATING.search(other.filled[0])
    numbers = [(a, b) for a, b in pairs if _FIGURE.fullmatch(a)]
    return (
        not (first.endswith(":") or first.startswith("#") or fold(first) == "year")
        and not (is_dated and _are_years(numbers))
        and cells.index(first) <= other.cells.index(other.filled[0])
        and len(pairs) > max(len(other.filled) / 2, 1)
        and (True, True) in figures
        and all(a == b for a, b in figures)
    )


def _are_years(pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether some figures are all years, where those of a row of data beside them are not."""
    return all(_YEAR.fullmatch(own) and not _YEAR.fullmatch(data) for own, data in pairs)


def _is_blank(*cells: str) -> bool:
    """Whether any of these cells says that there is no value."""
    return any(cell.casefold() in MISSING or _NO_ANSWER.fullmatch(cell) for cell in cells)


def _names_all(row: Row, used: set[int]) -> bool:
    """Whether the row could be a header. The first column may be an index without a name."""
    opening = row.filled[0]
    is_title = opening.endswith(":") or opening.startswith("# ") or _NOTE.match(opening)
    return not is_title and all(_cell(row, j) for j in used - {0})


def _is_labels(row: Row, body: Sequence[Row]) -> bool:
    """Whether a row describes the columns: different words above every column of figures.

    A row that shares a value or a form of code with one below it is data, however bad its figures.
    """
    if any(map(_FIGURE.fullmatch, row.cells)):
        return False
    is_above_codes = not body or re.search(r"\d|US", body[0].cells[0])  # "ID" is also Idaho.
    if (fold(row.cells[0]) in _GEOGRAPHY_LABELS and is_above_codes) or not fold("".join(row.cells)):
        return True
    if body and any(map(_are_numbered_alike, row.cells, body[0].cells)):
        return False
    if any(cell and cell == _cell(other, j) for other in body for j, cell in enumerate(row.cells)):
        return False
    above_figures = {
        cell
        for j, cell in enumerate(row.cells)
        if 2 * sum(bool(_FIGURE.fullmatch(_cell(other, j))) for other in body[:20]) > len(body[:20])
    }
    words = {c for c in above_figures if not _is_blank(c) and re.search(r"[^\W\d]", c)}
    return len(words) > 1 and words == above_figures - {""}


def _are_numbered_alike(cell: str, other: str) -> bool:
    """Whether two texts differ only in their numbers, as "Ward 1" and "Ward 12" do."""
    parts = re.split(r"\d+", cell)
    return len(parts) > 1 and parts == re.split(r"\d+", other)


def column_names(row: Row, source: str) -> list[str]:
    """The names in a header. They may repeat, as the Census API repeats NAME and GEO_ID."""
    if re.search(r"[\x00-\x08\x7f]", "".join(row.cells)):
        raise InputError(f"{source}: {NOT_TEXT}")
    width = max((j for j, cell in enumerate(row.cells) if cell), default=0) + 1
    check_limit(width, MAX_COLUMNS, "columns", source)
    return [" ".join(_cell(row, j).split()) or unnamed(j) for j in range(width)]


def check_distinct(names: Sequence[str], where: str) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{where}: two columns are named {repeated[0]!r}")


def may_be_footnote(row: Row) -> bool:
    filled = row.filled
    is_words = len(filled) == 1 and not _FIGURE.fullmatch(filled[0])
    return not filled or is_words or bool(_NOTE.match(filled[0]))


def _footnotes_start(rows: Sequence[Row]) -> int:
    """The position at which the footnotes begin, or the number of rows if there are none.

    A lone name may be a data row whose figures are missing, so it stays. A footnote announces
    itself ("Source:"), or is in the first column and is a sentence or several words below a figure.
    So is all that stands alone in its row from a rule ("---") to the end. None is like a data row.
    """
    ruled = end = len(rows)
    while end and len(rows[end - 1].filled) < 2:
        end -= 1
    if end:
        ruled = next((i for i in range(end, ruled) if rows[i].filled == ["---"]), ruled)
    end = ruled
    while end and may_be_footnote(rows[end - 1]):
        end -= 1
    last = rows[end - 1] if end else Row(0, [])
    start = max((i + 1 for i in range(end, len(rows)) if _holds_a_row(rows[i], last)), default=end)
    found = (i for i in range(start, ruled) if rows[i].filled and _begins_notes(rows[i], last))
    return next(found, max(start, ruled))


def _begins_notes(row: Row, last: Row) -> bool:
    text = row.filled[0]
    if _NOTE.match(text):
        return True
    column = row.cells.index(text)
    if not last.filled or any(last.cells[:column]) or len(text.split()) < 2 or _is_blank(text):
        return False
    is_sentence = text.endswith(".") and len(text.split()) > 4
    return bool(_FIGURE.fullmatch(_cell(last, column)) or is_sentence or text[0] in "*#†")


def _holds_a_row(row: Row, last: Row) -> bool:
    """Whether a line is like the last row of data, though it may have another separator."""
    if len(row.filled) != 1:  # A note may end in a year, after a comma that it does not quote.
        pairs = zip(row.cells, last.cells, strict=False)
        return sum(bool(_FIGURE.fullmatch(a) and _FIGURE.fullmatch(b)) for a, b in pairs) > 1
    text, width = row.filled[0], len(last.cells)
    splits = ([cell.strip() for cell in text.split(mark)] for mark in "\t;|,")
    if any(len(cells) == width and _is_like(cells, last) for cells in splits):
        return True
    # Spaces also part the words of a name, so only the ends of the line can be compared.
    words, known = text.split(), last.filled
    if not len(words) >= len(known) > 1 or text.endswith(".") or len(words[0]) < len(known[0]) - 1:
        return False
    ends = [(words[0], known[0]), (words[-1], known[-1])]
    return all(_FIGURE.fullmatch(cell) for pair in ends for cell in pair) and not _are_years(ends)


def table_of_rows(names: list[str], rows: list[Row], source: str, footnotes: bool = True) -> Table:
    """The rows below a header, which may end in `footnotes`. A ragged row is refused."""
    width, end = len(names), _footnotes_start(rows) if footnotes else len(rows)
    kept = [row for row in rows[:end] if any(row.cells)]
    for row in kept:
        if len(row.cells) < width or any(row.cells[width:]):
            cause = (
                "the row is incomplete or the file is cut short"
                if len(row.cells) < width
                else "a column has no name, or a value with a separator in it lacks quotes"
            )
            raise InputError(
                f"{source}, line {row.line}: {len(row.cells)} cells under a header of {width}; "
                f"{cause}"
            )
    columns = [pa.array([row.cells[j] for row in kept], pa.large_string()) for j in range(width)]
    table = table_of(names, columns, np.array([row.line for row in kept], np.int64), source)
    return replace(table, footnotes=tuple(" ".join(row.filled) for row in rows[end:] if row.filled))


def table_of(
    names: list[str], columns: list[pa.Array], lines: Ints, source: str, times: Ints | None = None
) -> Table:
    """Columns of text as a table, without blank rows, repeats of the header and copies."""
    names, columns = _without_copies(names, columns, source)
    blanks = [pc.equal(pc.binary_length(column), 0) for column in columns]
    skip = reduce(pc.and_, blanks)
    if len(names) > 1 and pc.any(pc.equal(columns[0], names[0])).as_py():
        skip = pc.or_(skip, reduce(pc.and_, map(pc.equal, columns, names)))
    if pc.any(marked := pc.equal(columns[0], BLANK_ROW)).as_py():
        blanks[0] = pc.or_(blanks[0], reduce(pc.and_, blanks[1:], marked))
    columns = [
        pc.if_else(blank, pa.scalar(None, column.type), column) if pc.any(blank).as_py() else column
        for column, blank in zip(columns, blanks, strict=True)
    ]
    frame = pa.table(columns, names).to_pandas(types_mapper=lambda _: TEXT, use_threads=False)
    return Table(frame, source, lines, times=times).select(~np.asarray(skip, dtype=bool))


def table_of_figures(names: list[str], columns: list[pa.Array], lines: Ints, source: str) -> Table:
    """As `table_of`, where some columns are numbers, so that no row is blank or a header."""
    names, columns = _without_copies(names, columns, source)
    texts, numbers = {}, {}
    for name, column in zip(names, columns, strict=True):
        if pa.types.is_large_string(column.type):
            texts[name] = pd.array(pc.if_else(pc.equal(column, ""), None, column), TEXT)
        else:
            numbers[name] = column.to_numpy()
    # As one block, since pandas is slow with thousands of separate columns.
    block = pd.DataFrame(np.array([*numbers.values()]).T, columns=[*numbers], copy=False)
    frame = pd.concat([pd.DataFrame(texts, block.index), block], axis=1)
    return Table(frame if [*texts, *numbers] == names else frame[names], source, lines)


def _without_copies(
    names: list[str], columns: list[pa.Array], source: str
) -> tuple[list[str], list[pa.Array]]:
    """Each name once. Columns of one name must have the same values."""
    kept: dict[str, pa.Array] = {}
    for name, column in zip(names, columns, strict=True):
        if kept.setdefault(name, column) is not column and not kept[name].equals(column):
            raise InputError(f"{source}: two columns are named {name!r}")
    return list(kept), list(kept.values())

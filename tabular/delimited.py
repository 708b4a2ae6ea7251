"""Text with separators, parsed by Arrow a block at a time."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..core import InputError, Ints, check_limit
from ..core.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS
from .layout import (
    HEAD_ROWS,
    Row,
    clean,
    find_header,
    may_be_footnote,
    table_of,
    table_of_figures,
    table_of_rows,
)
from .numerals import decimal_mark
from .table import Table
from .text import open_text
from .writing import FORMULA

_BLOCK_BYTES = 1 << 24
_LEAST_BYTES_A_COLUMN = 1 << 12  # for a thread to parse
_SAMPLE_LINES = 5000
_SEPARATORS = "\t;|,"
_PADDING = " \t\0"


def read_delimited(
    stream: io.BufferedReader,
    expect: Collection[str],
    source: str,
    collapse: bool,
    integers: Callable[[str], object] | None,
) -> Iterator[Table]:
    """The table in a text, in pieces of consecutive rows."""
    blocks = _blocks(stream, source)
    first, last = next(blocks)
    head = [found[1] for found in islice(re.finditer("(.*)\n", first), 2 * HEAD_ROWS)] or [first]
    separator = _separator(head)
    if head[0].lower().startswith("sep="):
        head[0] = ""
    content = _encoded("\n".join([*head, ""]), separator)
    rows = list(islice(_rows(content, separator, 1, 1, source), HEAD_ROWS + 1))
    names, labels, start = find_header(rows[:HEAD_ROWS], expect, source)
    mark = decimal_mark(set().union(*(row.cells for row in rows[start:])), separator)
    line, opening = rows[min(start, len(rows) - 1)]
    width = max(len(names), len(opening))
    first = "".join(first.split("\n", line - 1)[line - 1 :])
    counted = [j for j, name in enumerate(names) if integers and integers(name)]
    for block, is_last in chain([(first, last)], blocks):
        content = _encoded(block, separator)
        distinct, lines, times = _lines(content, line, collapse)
        following = line + (len(lines) if times is None else int(times.sum()))
        if counted and (columns := _figures(content, separator, width, len(names), counted)):
            lines = np.arange(line, following)
            table = table_of_figures(names, columns, lines, source)
        elif _is_regular(
            columns := _split(distinct, separator, width)[0], len(lines), len(names), is_last
        ):
            table = table_of(names, [c[:-1] for c in columns[: len(names)]], lines, source, times)
        else:
            *rows, end = _rows(content, separator, width, line, source)
            if end.line < following:
                raise InputError(f"{source}, line {end.line}: a quote is never closed")
            table = table_of_rows(names, rows, source, footnotes=is_last)
        line = following
        yield replace(table, line_word="line", decimal=mark, labels=labels, separator=separator)


def _blocks(stream: io.BufferedReader, source: str) -> Iterator[tuple[str, bool]]:
    """Runs of whole rows, and whether each is the last. The last is never a short remainder."""

    def read() -> str:
        parts = [text.read(_BLOCK_BYTES)]
        quotes = parts[0].count('"') if '"' in parts[0] else 0
        while (len(parts) == 1 or quotes % 2) and len(parts) <= HEAD_ROWS:
            parts.append(text.readline(MAX_LINE_CHARACTERS + 1))
            check_limit(len(parts[-1]), MAX_LINE_CHARACTERS, "characters in a line", source)
            quotes += parts[-1].count('"')
        return parts[0] + "".join(parts[1:])

    with open_text(stream, source) as text:
        block = read()
        while len(following := read()) >= _BLOCK_BYTES // 2:
            yield clean(block), False
            block = following
    # A spreadsheet may save a million rows of commas after the last row with a value.
    block = clean(block + following)
    end = block.find("\n", len(block.rstrip(_SEPARATORS + " \n\x1a")))
    yield block.rstrip("\x1a") + "\n" if end < 0 else block[: end + 1], True


def _separator(lines: list[str]) -> str:
    """The separator that splits the most lines into the same number of cells."""
    if declared := re.match(r"sep=([\t -~])", lines[0], re.IGNORECASE):
        return declared[1]
    bare = re.sub(r'"[^"]*"', "x", "\n".join(lines)).split("\n")

    def agreement(separator: str) -> int:
        counts = Counter(line.count(separator) for line in bare if separator in line)
        return max(counts.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else ","


def _encoded(text: str, separator: str) -> bytes:
    """Text for Arrow, to which a quote that follows a space is a letter like any other."""
    if '"' in text and (f'{separator} "' in text or '\n "' in f"\n{text}"):
        text = re.sub(rf'(?<![^{re.escape(separator)}\n]) *+((?:"[^"]*+"?)++)', r"\1", text)
    return text.encode()


def _lines(content: bytes, line: int, collapse: bool) -> tuple[bytes, Ints, Ints | None]:
    """The lines to parse and their numbers; with how often each occurs, if many are repeats."""
    sample = list(islice(io.BytesIO(content), _SAMPLE_LINES))
    is_end = np.frombuffer(content, np.uint8) == ord("\n")
    if not collapse or len(sample) < _SAMPLE_LINES or len(set(sample)) > 0.8 * _SAMPLE_LINES:
        return content, line + np.arange(np.count_nonzero(is_end)), None
    offsets = np.concatenate([[0], np.flatnonzero(is_end) + 1])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    coded = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers).dictionary_encode()
    positions = np.asarray(coded.indices)
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(positions), prepend=-1))
    text = coded.dictionary.buffers()[2][: pc.sum(pc.binary_length(coded.dictionary)).as_py()]
    return text.to_pybytes(), line + firsts, np.bincount(positions)


def _split(
    content: bytes, separator: str, width: int
) -> tuple[list[pa.ChunkedArray], list[csv.InvalidRow]]:
    """The columns of the rows that are blank or have `width` cells, and the other rows.

    A blank row is added at the end, which a quote that is never closed swallows.
    """
    names, ragged = [str(j) for j in range(width)], []

    def skip(row: csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    types = dict.fromkeys(names, pa.large_string())
    columns = csv.read_csv(
        pa.py_buffer(content + b"\n"),
        csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
        csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=skip),
        csv.ConvertOptions(check_utf8=False, column_types=types),
    ).columns
    return _trimmed(columns, content, separator), ragged


def _figures(
    content: bytes, separator: str, width: int, named: int, counted: list[int]
) -> list[pa.ChunkedArray]:
    """The named columns, if each line is one row whose `counted` cells are plain whole numbers."""
    types = {str(j): pa.large_string() for j in range(width)} | {
        str(j): pa.int32() for j in counted
    }
    size = max(_BLOCK_BYTES // 4, _LEAST_BYTES_A_COLUMN * width)
    try:
        columns = csv.read_csv(
            pa.py_buffer(content),
            csv.ReadOptions(column_names=list(types), block_size=min(size, 2 * _BLOCK_BYTES)),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(check_utf8=False, column_types=types, null_values=[]),
        ).columns
    except pa.ArrowInvalid:
        return []
    columns = _trimmed(columns, content, separator)
    is_regular = len(columns[0]) == content.count(b"\n") and not _has_values(columns[named:])
    return columns[:named] if is_regular else []


def _trimmed(
    columns: list[pa.ChunkedArray], content: bytes, separator: str
) -> list[pa.ChunkedArray]:
    """Text without its padding, and the apostrophe that keeps it from running as a formula."""
    is_padded = any(space.encode() in content for space in _PADDING.replace(separator, ""))
    is_marked = b"'" in content

    def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
        column = pc.ascii_trim(column, _PADDING) if is_padded else column
        return pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1") if is_marked else column

    return [trimmed(c) if pa.types.is_large_string(c.type) else c for c in columns]


def _has_values(columns: list[pa.ChunkedArray]) -> bool:
    return any(pc.any(pc.not_equal(column, "")).as_py() for column in columns)


def _is_regular(columns: list[pa.ChunkedArray], lines: int, named: int, last: bool) -> bool:
    """Whether each line is one row, with no value outside the named columns and no footnote."""
    return (
        len(columns[0]) == lines + 1
        and not _has_values(columns[named:])
        and not (last and may_be_footnote(Row(0, [c[lines - 1].as_py() for c in columns])))
    )


def _rows(content: bytes, separator: str, width: int, line: int, source: str) -> Iterator[Row]:
    """Every row in order, however many cells it has, with the line on which it begins."""
    columns, ragged = _split(content, separator, width)
    texts, width_of = defaultdict(list), {row.number: row.actual_columns for row in ragged}
    for row in ragged:
        texts[row.actual_columns].append(row.text)
    check_limit(max(texts, default=0), MAX_COLUMNS, "columns", source)
    groups = {n: _split("\n".join(rows).encode(), separator, n)[0] for n, rows in texts.items()}
    groups[width] = columns
    queues = {n: zip(*(c.to_numpy() for c in group), strict=True) for n, group in groups.items()}
    for number in range(1, len(columns[0]) + len(ragged) + 1):
        cells = next(queues[width_of.get(number, width)])
        yield Row(line, [*map(str.strip, cells)])
        line += 1 + "".join(cells).count("\n")

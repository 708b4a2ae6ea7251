"""The one reader of users' tables: frames, Parquet, Stata, JSON, workbooks and delimited text."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa

from ..core import InputError, check_limit
from ..core.limits import MAX_CELLS, MAX_ROWS
from .archives import Member, open_unpacked, seekable, zip_members
from .containers import PARQUET, plain, read_json, read_parquet, read_stata, read_workbook
from .delimited import read_delimited
from .layout import Row, clean, table_of_rows, unnamed
from .table import Table, is_total
from .text import open_text


@runtime_checkable
class ArrowFrame(Protocol):
    """A frame of pandas, polars, Arrow or any other library that can hand its columns to Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source = str | os.PathLike[str] | ArrowFrame | pd.DataFrame | Table | Member
"""A table, or the path of a file that holds one."""

_JSON = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(\[\s*[\[{]|\{\s*\")")
_FIRST_BYTES = 1024
_STATA = re.compile(rb"<stata_dta>|[h-s][\x01\x02]\x01")


def is_source(given: object) -> bool:
    """Whether this is one table, and not a list of them."""
    return isinstance(given, str | os.PathLike | ArrowFrame | Table | Member)


def table_source(value: Any) -> Path | pd.DataFrame:
    """A user's table: a file, or a frame that can be saved beside a manifest."""
    if isinstance(value, str | Path | pd.DataFrame):
        return value if isinstance(value, pd.DataFrame) else Path(value)
    if not is_source(value):
        raise InputError(f"expected a table or its file, not {type(value).__name__}")
    return read_table(value).frame


def members(source: Source) -> list[Source]:
    """Each table in a zip, and in the zips that it holds; or else the source itself."""
    if isinstance(source, str | os.PathLike) and (found := zip_members(Path(source).expanduser())):
        return [*found]
    return [source]


def read_table(source: Source, *, expect: Collection[str] = (), member: str | None = None) -> Table:
    """Read a table: delimited text, a workbook, Parquet, Stata or JSON, bare or in a gzip or zip.

    Titles, a second header row of labels, blank rows, footnotes, empty columns without a name and
    a last row of totals that add up are left out.

    Args:
        source: A path, a Table, or a frame of pandas, polars or Arrow.
        expect: Column names that help to find the header row and the worksheet.
        member: Part of the name of the file to read, if a zip holds several.
    """
    if isinstance(source, Table):
        return source
    return join_pieces(read_pieces(source, expect=expect, member=member, max_cells=MAX_CELLS))


def read_fixed(source: Source, line: re.Pattern[str], what: str) -> Table | None:
    """A text with no header, whose columns are the named groups of a pattern for its lines.

    It is None unless the source is a file that begins with such a line. Any later line that is
    neither blank nor ``what`` is refused.
    """
    if not isinstance(source, str | os.PathLike | Member):
        return None
    path = str(source if isinstance(source, Member) else Path(source).expanduser())
    if not isinstance(source, Member) and not Path(path).is_file():  # A pipe is read only once.
        return None
    with open_unpacked(source) as stream:
        start = stream.peek(_FIRST_BYTES)[:_FIRST_BYTES].replace(b"\0", b"")
        opening = start.lstrip(b"\xef\xbb\xbf\xfe\xff \r\n").decode(errors="replace").split("\n")
        if not line.fullmatch(clean(opening[0].partition("\r")[0]).strip()):
            return None
        rows = []
        with open_text(stream, path) as text:
            for number, row in enumerate(iter(lambda: text.readline(_FIRST_BYTES), ""), 1):
                if found := line.fullmatch(row := clean(row).strip(" \t\n\x1a")):
                    rows.append(Row(number, [found[name] or "" for name in line.groupindex]))
                    check_limit(len(rows) * line.groups, MAX_CELLS, "cells", path)
                elif row:
                    raise InputError(f"{path}, line {number}: {row[:60]!r} is not {what}")
    return replace(table_of_rows([*line.groupindex], rows, path, False), line_word="line")


def join_pieces(runs: Iterable[Table]) -> Table:
    """The pieces of a table as one, if it is within the limit on cells."""
    pieces, cells = [], 0
    for piece in map(Table.expanded, runs):
        cells += piece.frame.size
        check_limit(cells, MAX_CELLS, "cells", piece.source)
        pieces.append(piece)
    if len(pieces) == 1:
        return pieces[0]
    frame = pd.concat([piece.frame for piece in pieces], ignore_index=True)
    lines = np.concatenate([piece.lines for piece in pieces if piece.lines is not None])
    return replace(pieces[0], frame=frame, lines=lines, footnotes=pieces[-1].footnotes)


def read_pieces(
    source: Source,
    *,
    expect: Collection[str] = (),
    member: str | None = None,
    max_cells: int | None = None,
    collapse: bool = False,
    integers: Callable[[str], object] | None = None,
) -> Iterator[Table]:
    """As `read_table`, but in runs of rows, so that a file need not fit in memory.

    `max_cells` refuses at once a file that declares more cells than that. `collapse` lets
    equal lines be parsed once, which is far faster for person records: see `Table.times`.
    `integers` tells by its name a column of counts, which long texts then give as numbers.
    """
    if isinstance(source, Table):
        yield source
        return
    if isinstance(source, ArrowFrame):
        frame = source if isinstance(source, pd.DataFrame) else pa.table(source).to_pandas()
        yield Table(plain(frame, "the table"))
        return
    if not is_source(source):
        raise InputError(f"a table is a path or a DataFrame, not {type(source).__name__}")
    path, rows = str(source if isinstance(source, Member) else Path(source).expanduser()), 0
    with open_unpacked(source, member) as stream:
        start = stream.peek(64)[:64]
        if start.startswith(PARQUET):
            pieces = read_parquet(seekable(stream), path, max_cells)
        elif _STATA.match(start):
            pieces = read_stata(seekable(stream), path)
        elif _JSON.match(start.replace(b"\0", b"")):
            pieces = iter([read_json(stream, path)])
        elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            pieces = _tidied(iter([read_workbook(stream.read(), expect, path)]))
        else:
            pieces = _tidied(read_delimited(stream, expect, path, collapse, integers))
        for piece in pieces:
            rows += len(piece) if piece.times is None else int(piece.times.sum())
            check_limit(rows, MAX_ROWS, "rows", path)
            if len(piece):
                yield piece
    if not rows:
        raise InputError(f"{path}: there is a header but no rows")


def _tidied(pieces: Iterator[Table]) -> Iterator[Table]:
    """Tidy a table that comes in one piece, as all that people edit by hand do."""
    first, second = next(pieces), next(pieces, None)
    if second is None:
        frame = first.frame
        empty = [n for j, n in enumerate(frame.columns) if n == unnamed(j) and not frame[n].count()]
        yield _without_totals(replace(first, frame=frame.drop(columns=empty)) if empty else first)
    else:
        yield first
        yield second
        del first, second
        yield from pieces


def _without_totals(table: Table) -> Table:
    """Leave out a last row that is called "Total", if it is the sum of the rows above it."""
    if len(table) < 3:
        return table
    labels = {str(c): v for c, v in table.frame.iloc[-1].dropna().items()}
    called = [c for c, v in labels.items() if is_total(v)]
    if not called or (table.frame[called[0]] == labels[called[0]]).sum() > 1:
        return table
    for column in labels:
        try:
            values = table.numbers(column, missing=True)
        except InputError:
            continue
        if values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-9):
            return table.select(np.arange(len(table) - 1))
    return table

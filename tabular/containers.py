"""Tables that a library parses whole: frames, Parquet, Stata, JSON and workbooks."""

import io
import json
import struct
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..core import InputError, check_limit, fold
from ..core.limits import MAX_JSON_CHARACTERS, MAX_ROWS, MAX_WORKBOOK_CELLS
from .layout import HEAD_ROWS, Row, check_distinct, clean, column_names, find_header, table_of_rows
from .table import Table
from .text import open_text

PARQUET = b"PAR1"
"""How a Parquet file begins and ends."""

_PIECE_CELLS = 1 << 23


def plain(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """The frame with text for names, and with a named index as columns."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    names = [str(name).strip() for name in frame.columns]
    check_distinct(names, source)
    is_plain = names == list(frame.columns) and frame.columns.name is None
    return frame if is_plain else frame.set_axis(names, axis="columns")


def read_parquet(stream: io.BufferedReader, source: str, max_cells: int | None) -> Iterator[Table]:
    """A Parquet file in pieces."""
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(stream)
        rows, width = file.metadata.num_rows, max(file.metadata.num_columns, 1)
        check_limit(rows, MAX_ROWS, "rows", source)
        if max_cells:
            check_limit(rows * width, max_cells, "cells", source)
        stored = file.metadata.metadata or {}
        metadata = {key.decode(errors="replace"): value for key, value in stored.items()}
        done = 0
        for batch in file.iter_batches(_PIECE_CELLS // width):
            lines = np.arange(done + 1, done + len(batch) + 1)
            done += len(batch)
            yield Table(plain(batch.to_pandas(), source), source, lines, metadata=metadata)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source}: the Parquet file is cut short or damaged ({error})") from error


def read_stata(stream: io.BufferedReader, source: str) -> Iterator[Table]:
    """A Stata file, in which a labelled value reads as its label."""
    try:
        frame = pd.read_stata(stream)
    except (ValueError, LookupError, OverflowError, struct.error) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{source}: this Stata file cannot be read ({cause})") from error
    yield Table(plain(frame, source), source)


def read_json(stream: io.BufferedReader, source: str) -> Table:
    """A list of rows under a header, as the Census API answers; a list of objects; or a graph."""
    with open_text(stream, source) as file:
        text = file.read(MAX_JSON_CHARACTERS + 1)
    check_limit(len(text), MAX_JSON_CHARACTERS, "characters of JSON", source)
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: this JSON is cut short or damaged ({error})") from error
    if is_graph := isinstance(rows, dict) and "nodes" in rows:
        rows = rows["nodes"]
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        rows = _in_order(rows) if is_graph else rows
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        check_limit(len(names) * len(rows), MAX_JSON_CHARACTERS, "cells", source)
        rows = [names, *([*map(row.get, names)] for row in rows)]
    if not (isinstance(rows, list) and all(isinstance(row, list) for row in rows)):
        raise InputError(f"{source}: this JSON is not a table, which is a list of rows")
    header, *body = (Row(line, [*map(_text, row)]) for line, row in enumerate(rows, 1))
    return table_of_rows(column_names(header, source), body, source, footnotes=False)


def _in_order(nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The nodes that GerryChain saved. An `id` that only numbers them gives their order."""
    if {str(node.get("id")) for node in nodes} != set(map(str, range(len(nodes)))):
        return nodes
    return sorted(nodes, key=lambda node: int(node.pop("id")))


def read_workbook(content: bytes, expect: Collection[str], source: str) -> Table:
    """The first visible sheet that holds an expected name, or else the first that is not empty.

    A table that may go on in another sheet is refused.
    """
    wanted = {fold(name) for name in expect}
    sheets = [
        sheet
        for sheet in _sheets(content, source)
        if sheet.head or sheet.cells > MAX_WORKBOOK_CELLS
    ]
    if not sheets:
        raise InputError(f"{source}: the file is empty")
    chosen = next((s for s in sheets if any(wanted & _names(row) for row in s.head)), sheets[0])
    check_limit(chosen.cells, MAX_WORKBOOK_CELLS, "cells up to a sheet's last value", source)
    names, labels, start = find_header(chosen.head, expect, source)
    header = _names(chosen.head[start - 1 - bool(labels)])
    for other in sheets:
        if other is not chosen and header in map(_names, other.head[:-1]):
            raise InputError(
                f"{source}: the sheets {chosen.name!r} and {other.name!r} have the same columns; "
                "put all the rows on one sheet, or hide the sheets that are not to be read"
            )
    return replace(
        table_of_rows(names, [*chosen.head[start:], *chosen.rest], source), labels=labels
    )


def _names(row: Row) -> set[str]:
    return set(map(fold, row.filled))


class _Sheet(NamedTuple):
    """The rows that are not blank. A sheet of too many `cells` has only its first."""

    name: str
    cells: int
    head: list[Row]
    rest: Iterator[Row]


def _sheets(content: bytes, source: str) -> Iterator[_Sheet]:
    """Each visible sheet."""
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(io.BytesIO(content))
        for tab in book.sheets_metadata:
            if tab.visible != calamine.SheetVisibleEnum.Visible:
                continue
            sheet = book.get_sheet_by_name(tab.name, load_merged_cells=False)
            cells = (sheet.total_height + 1) * (sheet.total_width + 1)
            most = None if cells <= MAX_WORKBOOK_CELLS else HEAD_ROWS
            values: list[Any] = sheet.to_python(False, most, preserve_errors=True)
            every = (Row(line, [*map(_text, row)]) for line, row in enumerate(values, 1))
            rows = (row for row in every if any(row.cells))
            yield _Sheet(tab.name, cells, [*islice(rows, HEAD_ROWS)], rows)
    except BaseException as error:
        # A panic in the library's Rust is a BaseException, of a class that cannot be imported.
        if isinstance(error, calamine.CalamineError) or type(error).__name__ == "PanicException":
            cause = f"this is not a readable Excel workbook, or it has a password ({error})"
            raise InputError(f"{source}: {cause}; save it again, without one") from error
        raise


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return clean(str(getattr(value, "value", value))).strip()  # An error has a value: "#REF!".

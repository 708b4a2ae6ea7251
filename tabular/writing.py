"""The one writer of tables. An output appears whole or not at all, and never retargets an input."""

import gzip
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..core import InputError, PathLike, check_output, whole_file
from ..core.figures import save_figure
from ..core.locks import hidden

Metadata = Mapping[str, str | bytes]

FORMULA = r"'*\s*[=+\-@]"
"""Text that begins so is written after an apostrophe, so that a spreadsheet does not run it."""
BLANK_ROW = "#N/A"
"""Alone in its first cell, this tells a row whose values are all missing from an empty line."""

_BATCH_ROWS = 1 << 20
FIGURE_FORMATS = (".png", ".svg", ".pdf")


def table_format(path: PathLike) -> str:
    """The format that a file's name asks for: "parquet" or "csv"."""
    name = Path(path).name.lower()
    if name.endswith((".csv", ".csv.gz")):
        return "csv"
    if name.endswith(".parquet"):
        return "parquet"
    raise InputError(f"{path}: the name of a table to write must end in .parquet, .csv or .csv.gz")


class Outputs:
    """The files of one job. They are checked before the work, and take their names together.

    Args:
        inputs: the paths that no output may replace.
        tables, figures, pages, plans: the paths to write, by kind. `None` is one not asked for.
    """

    def __init__(
        self,
        inputs: Iterable[object] = (),
        *,
        tables: Iterable[Path | None] = (),
        figures: Iterable[Path | None] = (),
        pages: Iterable[Path | None] = (),
        plans: Iterable[Path | None] = (),
    ) -> None:
        self.paths = list(filter(None, tables))
        for path in self.paths:
            table_format(path)
        for paths, endings in ((figures, FIGURE_FORMATS), (pages, [".html"]), (plans, [".toml"])):
            for path in filter(None, paths):
                if path.suffix.lower() not in endings:
                    raise InputError(f"{path}: this file's name must end in {', '.join(endings)}")
                self.paths.append(path)
        inputs, targets = list(inputs), [hidden(path) for path in self.paths]
        for path in self.paths:
            check_output(path, inputs)
            if targets.count(hidden(path)) > 1:
                raise InputError(f"{path}: two outputs name the same file")

    def write(self, contents: Mapping[Path | None, Any]) -> None:
        """Write a DataFrame, a figure or text to each of the paths: all of them, or none."""
        with ExitStack() as drafts:
            # Jobs that lock in one order cannot wait for each other.
            for path in sorted(self.paths, key=hidden):
                content, draft = contents[path], drafts.enter_context(whole_file(path))
                if isinstance(content, pd.DataFrame):
                    write_table(content, draft)
                elif isinstance(content, str):
                    draft.write_text(content, encoding="utf-8")
                else:
                    save_figure(content, draft)
            for path in self.paths:
                check_output(path)  # One may have been opened meanwhile, as in a spreadsheet.


def write_table(
    frame: pd.DataFrame,
    path: PathLike,
    *,
    inputs: Iterable[object] = (),
    metadata: Metadata | None = None,
) -> None:
    """Write a frame, without its index, as Parquet or CSV. Only Parquet keeps `metadata`."""
    mixed = [
        name
        for name, column in frame.items()
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    ]
    table = pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False)
    schema = table.schema.with_metadata({**table.schema.metadata, **(metadata or {})})
    write_batches(table.to_batches(_BATCH_ROWS), schema, path, inputs=inputs)


def write_batches(
    batches: Iterable[pa.RecordBatch],
    schema: pa.Schema,
    path: PathLike,
    *,
    inputs: Iterable[object] = (),
    footer: Metadata | None = None,
    **encoding: Any,
) -> None:
    """As `write_table`, for a table that is made a batch at a time.

    `footer` is bulky metadata, which Parquet stores once and not in the schema too. It is read
    after the last batch. `encoding` holds options of pyarrow's `ParquetWriter`.
    """
    kind = table_format(path)
    check_output(path, inputs)
    with whole_file(path) as draft:
        if kind == "csv":
            header = pa.record_batch([pa.array([name]) for name in schema.names], schema.names)
            _write_csv(chain([header], batches), draft)
        else:
            import pyarrow.parquet as pq

            with pq.ParquetWriter(draft, schema, compression="zstd", **encoding) as writer:
                for batch in batches:
                    writer.write_batch(batch, row_group_size=len(batch) or None)
                writer.add_key_value_metadata(dict(footer or {}))


def _write_csv(batches: Iterable[pa.RecordBatch], path: Path) -> None:
    packed = path.suffix.lower() == ".gz"
    with gzip.GzipFile(path, "wb", compresslevel=3, mtime=0) if packed else path.open("wb") as file:
        for batch in batches:
            file.write(_csv_lines(batch))


def _csv_lines(batch: pa.RecordBatch) -> pa.Buffer:
    """The rows of a batch, with text in quotes only if some of it needs them."""
    columns, quote = [], False
    for column in batch.columns:
        coded = pa.types.is_dictionary(column.type)
        values = column.dictionary if coded else column
        is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
        if is_text and not pc.all(pc.ascii_is_alnum(values)).as_py():
            is_number = pc.match_substring_regex(values, r"^[-+]\d+(\.\d+)?$")
            escaped = pc.replace_substring_regex(values, f"^({FORMULA})", r"'\1")
            values = pc.if_else(is_number, values, escaped)
            quote |= bool(pc.any(pc.match_substring_regex(values, '[,;\t|"\r\n]')).as_py())
        columns.append(values.take(column.indices) if coded else values)
    if columns and all(column.null_count for column in columns):
        blank = reduce(pc.and_, map(pc.is_null, columns))
        columns[0] = pc.if_else(blank, BLANK_ROW, columns[0].cast(pa.string()))
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=1 << 14, quoting_style="needed" if quote else "none"
    )
    pyarrow.csv.write_csv(pa.record_batch(columns, batch.schema.names), sink, options)
    return sink.getvalue()

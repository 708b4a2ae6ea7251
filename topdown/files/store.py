"""Our own files of counts: long and sparse, with the rest in Parquet's metadata."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array, csr_array

from ...core import Codes, Frozen, InputError, Ints32, limits, validate
from ...core.machine import release_memory
from ...core.workers import in_threads, meanwhile
from ...geography import Spine
from ...geography.spine import as_codes, is_census
from ...tabular import table_format, write_batches
from ...tabular.containers import PARQUET
from ..accounting import describe_privacy
from ..areas import made_of_blocks, off_spine
from ..counts import MAX_PEOPLE, Counts
from ..provenance import ADULTS, HOUSEHOLDS, Assumption, Imputed, Inferred, Provenance
from ..schema import Schema
from ..sparse import row_runs
from .joining import checked_histogram, join_areas

FORMAT_VERSION = 3

_KEY = "censusdp"
_BATCH_ROWS = 1 << 20
_PART_LEAVES = 1 << 20
_GROUPS_A_TASK = 3  # Each task opens the file, which copies its whole footer.
_ROWS_AT_ONCE = 1 << 17  # few enough to stay in the processor's cache
_DEGREE = 10_000_000
_UNITS = "units:"


class _Description(Frozen):
    """What the metadata says besides the schema and the leaves."""

    format_version: int
    levels: tuple[str, ...]
    plan: str | None
    assumptions: tuple[str, ...]
    leaf_parts: int
    provenance: Provenance | None = None  # from version 2; it leaves its plan to ``plan``
    privacy: str | None = None  # from version 3, for readers without censusdp


def text_array(codes: Codes) -> pa.Array:
    letters, width = np.ascontiguousarray(codes).view(np.uint8), codes.itemsize
    if letters[width - 1 :: width].all():  # None is padded, so Arrow can take them as they lie.
        fixed = pa.Array.from_buffers(pa.binary(width), len(codes), [None, pa.py_buffer(letters)])
        return fixed.cast(pa.binary()).cast(pa.string())
    return pa.chunked_array(pa.array(codes, pa.binary())).combine_chunks().cast(pa.string())


def write_counts(counts: Counts, path: Path) -> None:
    """Write the columns ``geoid``, one an attribute, and ``count``, a batch at a time."""
    labels = [pa.array(a.labels) for a in counts.schema.attributes]
    cells = np.unravel_index(np.arange(counts.schema.size), counts.schema.shape)
    codes = [c.astype(np.int8 if c[-1] < 127 else np.int32) for c in cells]
    kinds = [pa.dictionary(pa.from_numpy_dtype(c.dtype), pa.string()) for c in codes]
    fields = [
        ("geoid", pa.string()),
        *zip(counts.schema.names, kinds, strict=True),
        ("count", pa.int64()),
    ]
    # CSV has no metadata, and a precinct's GEOID may pass for a tract's.
    is_csv = table_format(path) == "csv"
    is_marked = is_csv and off_spine(counts.spine) and "kind" not in counts.schema.names
    marks = {"kind": counts.levels[-1]} if is_marked else {}
    fields += [(name, pa.string()) for name in marks]
    layout = pa.schema([pa.field(name, kind, nullable=False) for name, kind in fields])
    histogram = counts.histogram
    runs = list(row_runs(histogram.indptr, _BATCH_ROWS))

    def batch(run: tuple[int, int]) -> pa.RecordBatch:
        first, last = run
        offsets = histogram.indptr[first : last + 1]
        entries = slice(offsets[0], offsets[-1])
        leaf = np.repeat(np.arange(last - first, dtype=np.int32), np.diff(offsets))
        cell = histogram.indices[entries].astype(np.intp)
        columns = [
            pa.DictionaryArray.from_arrays(code.take(cell), own, safe=False)
            for code, own in zip(codes, labels, strict=True)
        ]
        geoids = text_array(counts.spine.leaves[first:last]).take(leaf)
        people = pa.array(histogram.data[entries].astype(np.int64))
        marked = [pa.repeat(mark, len(people)) for mark in marks.values()]
        return pa.record_batch([geoids, *columns, people, *marked], schema=layout)

    if is_csv:
        write_batches(in_threads(batch, runs), layout, path)
        return
    if counts.provenance.is_protected:
        counts = counts.without_confidential()
    # Parquet limits the size of each item of its metadata.
    part = _PART_LEAVES // (1 + len(counts.provenance.attached) // 4) or 1
    starts = range(0, len(counts.spine.leaves), part)
    description = {
        "format_version": FORMAT_VERSION,
        "schema": counts.schema.model_dump(),
        "levels": counts.spine.levels,
        "plan": counts.plan and counts.plan.toml(),
        "assumptions": counts.assumptions,
        "provenance": counts.provenance.model_dump(exclude={"plan"}),
        "privacy": describe_privacy(counts) if counts.provenance.is_protected else None,
        "leaf_parts": len(starts),
    }
    footer: dict[str, bytes] = {}

    def with_leaves(run: tuple[int, int]) -> tuple[pa.RecordBatch, dict[str, bytes]]:
        """A batch, and the parts of the footer that begin among its leaves."""
        return batch(run), {
            f"{_KEY}.leaves.{number}": _pack_leaves(counts, slice(start, start + part))
            for number, start in enumerate(starts)
            if run[0] <= start < run[1]
        }

    def batches() -> Iterator[pa.RecordBatch]:
        for rows, leaves in in_threads(with_leaves, runs):
            footer.update(leaves)
            yield rows

    write_batches(
        batches(),
        layout.with_metadata({_KEY: json.dumps(description)}),
        path,
        footer=footer,
        use_dictionary=layout.names[1:],  # GEOIDs pack faster and smaller without one.
        write_statistics=["geoid"],  # The other columns' ranges would let a reader skip nothing.
    )


def _pack_leaves(counts: Counts, rows: slice) -> bytes:
    """Some leaves, with their units and areas, as a small Parquet file in base 64."""
    import pyarrow.parquet as pq

    columns = {"geoid": text_array(counts.spine.leaves[rows])}
    encodings = {"geoid": "DELTA_BYTE_ARRAY"}
    if counts.units is not None:
        units = counts.units[rows]
        pieces = np.array_split(units, 1 + units.size // _ROWS_AT_ONCE)
        by_type = zip(*(piece.T.copy() for piece in pieces), strict=True)
        columns |= {f"{_UNITS}{k}": pa.chunked_array(own) for k, own in enumerate(by_type)}
    for name, column in () if counts.areas is None else counts.areas.iloc[rows].items():
        if name in ("lat", "lon") and not (column.abs() > 200).any():
            column = (column * _DEGREE).round().astype("Int32")
            encodings[str(name)] = "DELTA_BINARY_PACKED"
        columns[str(name)] = pa.array(column, from_pandas=True)
    sink = pa.BufferOutputStream()
    plain = [name for name in columns if name not in encodings]
    options = {"use_dictionary": plain, "column_encoding": encodings, "write_statistics": False}
    pq.write_table(pa.table(columns), sink, compression="zstd", **options)
    return base64.b64encode(sink.getvalue())


def read_stored(path: Path) -> Counts | None:
    """The counts in a Parquet file of ours, or None if the file is anything else."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        if stream.read(len(PARQUET)) != PARQUET:
            return None
    import pyarrow.parquet as pq

    try:
        footer = pq.read_metadata(path)
        metadata = {key.decode(errors="replace"): v for key, v in (footer.metadata or {}).items()}
        if _KEY not in metadata or f"{_KEY}.leaves.0" not in metadata:
            return None
        keys = json.loads(metadata[_KEY])
        if keys["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{path}: this is format version {keys['format_version']}, and this censusdp "
                f"reads up to version {FORMAT_VERSION}; upgrade it"
            )
        schema = validate(keys.pop("schema"), Schema, str(path))
        about = validate(keys, _Description, str(path))
        limits.check_limit(footer.num_rows, limits.MAX_ROWS, "rows", str(path))
        packed = (metadata.pop(f"{_KEY}.leaves.{number}") for number in range(about.leaf_parts))
        parts = [pq.ParquetFile(pa.BufferReader(base64.b64decode(part))) for part in packed]
        leaves = np.concatenate([*in_threads(_unpack_geoids, parts)])
        with meanwhile(partial(_unpack_leaves, parts, leaves, about), len(parts) > 1) as unpacked:
            histogram = _read_histogram(path, footer, schema, leaves)
        spine, units, areas = unpacked.result()
        if len(parts) > 1:
            parts.clear()
            release_memory()
        counts = Counts(schema, spine, histogram, units, areas, plan=about.plan)
        provenance = about.provenance or _provenance_of_version_1(counts, about.assumptions)
        counts = counts.with_provenance(**dict(provenance) | {"plan": counts.plan})
        return counts if about.format_version >= 3 else _with_unrecorded(counts)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path}: the Parquet file is cut short or damaged ({error})") from error


def _with_unrecorded(counts: Counts) -> Counts:
    """Counts from a file that did not say what was read off the truth."""
    if counts.provenance.is_protected:
        return counts.inferring(Inferred(what="unrecorded"))
    what: Literal["units", "unhoused"] = "units" if counts.units is None else "unhoused"
    return counts.inferring(Inferred(what=what, of=counts.levels[-1]))


def _unpack_geoids(part: Any) -> Codes:
    return as_codes(part.read(["geoid"], use_threads=False)["geoid"])


def _unpack_leaves(
    parts: list[Any], leaves: Codes, about: _Description
) -> tuple[Spine, Ints32 | None, pd.DataFrame | None]:
    """The spine, units and areas that the parts of the footer hold."""
    spine, names = Spine.from_geoids(leaves, about.levels), parts[0].schema_arrow.names
    kinds = [name for name in names if name.startswith(_UNITS)]
    others = [name for name in names if name not in ("geoid", *kinds)]
    units = _unpack_units(parts, kinds, len(leaves)) if kinds else None
    return spine, units, join_areas([_unpack_areas(p, others) for p in parts]) if others else None


def _unpack_units(parts: list[Any], kinds: list[str], leaves: int) -> Ints32:
    dtype = parts[0].schema_arrow.field(kinds[0]).type.to_pandas_dtype()
    units, end = np.zeros((leaves, len(kinds)), dtype), 0
    for part in parts:
        for batch in part.iter_batches(
            _ROWS_AT_ONCE // len(kinds) + 1, columns=kinds, use_threads=False
        ):
            own, end = slice(end, end + len(batch)), end + len(batch)
            np.stack([batch[name].to_numpy() for name in kinds], axis=1, out=units[own])
    return units


def _unpack_areas(part: Any, names: list[str]) -> pd.DataFrame:
    table = part.read(names, use_threads=False)
    frame: pd.DataFrame = table.to_pandas(use_threads=False, split_blocks=True)
    for name in ("lat", "lon"):
        if name in frame and pa.types.is_integer(table[name].type):
            frame[name] = frame[name] / _DEGREE
    return frame


def _read_histogram(path: Path, footer: Any, schema: Schema, leaves: Codes) -> csr_array:
    import pyarrow.parquet as pq

    groups, source = range(footer.num_row_groups), str(path)
    starts = [0, *accumulate(footer.row_group(group).num_rows for group in groups)]
    cells, people = (np.zeros(footer.num_rows, np.int32) for _ in range(2))
    labels = [pa.array(attribute.labels) for attribute in schema.attributes]

    def batches(first: int) -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(path, metadata=footer, read_dictionary=schema.names) as file:
            columns = ["geoid", *schema.names, "count"]
            for group in groups[first : first + _GROUPS_A_TASK]:
                yield from file.iter_batches(_ROWS_AT_ONCE, [group], columns, use_threads=False)

    def decode(first: int) -> list[Ints32]:
        """Fill in some row groups' entries, and give the leaf and the length of each run."""
        end, runs = starts[first], []
        for batch in filter(len, batches(first)):
            own, end = slice(end, end + len(batch)), end + len(batch)
            values = np.asarray(batch["count"])
            if values.dtype.kind != "i" or values.min() < 0 or values.max() > MAX_PEOPLE:
                raise InputError(f"{source}: a count is negative, fractional, missing or too large")
            people[own] = values
            runs.append(_leaf_runs(batch["geoid"], leaves, source))
            for name, known in zip(schema.names, labels, strict=True):
                given, positions = batch[name].dictionary, np.arange(len(known), dtype=np.int32)
                if not given.equals(known):
                    positions = np.array(schema.positions(name, given.to_pylist()), np.int32)
                cells[own] *= len(known)
                cells[own] += positions.take(np.asarray(batch[name].indices))
        return runs

    runs = [run for own in in_threads(decode, groups[::_GROUPS_A_TASK]) for run in own]
    rows, lengths = np.concatenate([np.empty((2, 0), np.int32), *runs], axis=1)
    shape = (len(leaves), schema.size)
    if (rows[1:] < rows[:-1]).any():
        return checked_histogram(coo_array((people, (rows.repeat(lengths), cells)), shape), source)
    offsets = np.zeros(len(leaves) + 1, np.int32)
    np.add.at(offsets[1:], rows, lengths)
    return checked_histogram(csr_array((people, cells, offsets.cumsum(out=offsets)), shape), source)


def _leaf_runs(geoids: pa.Array, leaves: Codes, source: str) -> Ints32:
    """The leaf and the length of each run of equal GEOIDs."""
    geoids = geoids.cast(pa.string()).fill_null("") if geoids.null_count else geoids
    changes = pc.indices_nonzero(pc.not_equal(geoids[1:], geoids[:-1]))
    starts = np.concatenate([[0], np.asarray(changes, np.int64) + 1, [len(geoids)]])
    distinct = as_codes(geoids.take(starts[:-1]))
    first, last = np.searchsorted(leaves, distinct[[distinct.argmin(), distinct.argmax()]])
    among = leaves[first : last + 1]
    # Both are usually in order, and then a merge is several times as fast as a search for each.
    merged = np.argsort(np.concatenate([among, distinct]), kind="stable") - len(among)
    at, places = np.empty(len(distinct), np.int64), np.flatnonzero(merged >= 0)
    at[merged[places]] = first + places - np.arange(1, len(places) + 1)
    if (unknown := leaves.take(at) != distinct).any():
        raise InputError(f"{source}: {distinct[unknown][0].decode()} is not among its units")
    return np.array([at, np.diff(starts)], np.int32)


# Format version 1 kept provenance only as sentences. The wording is that of the stored files, so
# it must not follow later changes to the sentences.
_FACTS: dict[str, Assumption] = {
    "The input has no group quarters, so everyone is taken to live in a household.": HOUSEHOLDS,
    "The input counts only adults.": ADULTS,
}
_DRAWN = re.compile(r"The input has no (.+), so it is drawn at random from (.+)\.")
_PARTLY_DRAWN = re.compile(r"Where the input leaves (.+) open, it is drawn from (.+)\.")
_ESTIMATOR = re.compile(r"The estimator was '(\w+)', not the Bureau's\.")
_ROOT = re.compile(r"The root is the (.+), measured with that level's budget\..*")
_LEAVES = re.compile(r"The input stops at the (.+), so the budget below it goes unspent\.")


def _provenance_of_version_1(counts: Counts, sentences: Sequence[str]) -> Provenance:
    """The facts that a file's sentences state or imply. ``counts`` holds the rest of the file."""

    def last(pattern: re.Pattern[str]) -> str | None:
        return next((m[1] for m in map(pattern.fullmatch, reversed(sentences)) if m), None)

    names = list(counts.plan.level_names) if counts.plan else []
    root, leaves = last(_ROOT), last(_LEAVES)
    first = names.index(root) if root in names else 0
    end = names.index(leaves) + 1 if leaves in names else len(names)
    has_states = is_census(counts.levels) and "state" in counts.levels
    return Provenance(
        estimator=last(_ESTIMATOR) or ("bureau" if counts.plan else None),
        measured_levels=tuple(names[first:end]),
        assumed=tuple(_fact(text) for text in sentences if not _ESTIMATOR.fullmatch(text)),
        merged=counts.plan is not None,
        whole_states=tuple(counts.spine.geoids("state")) if has_states else (),
        cut_areas=_cut_areas(counts),
    )


def _fact(sentence: str) -> Assumption:
    if found := _DRAWN.fullmatch(sentence):
        return Imputed(attribute=found[1], how="drawn", source=found[2])
    if found := _PARTLY_DRAWN.fullmatch(sentence):
        return Imputed(attribute=found[1], how="partly_drawn", source=found[2])
    return _FACTS.get(sentence, sentence)


def _cut_areas(counts: Counts) -> tuple[str, ...]:
    """Above the block, a blank may be a unit that several areas share."""
    levels, areas = counts.levels, counts.areas
    if areas is None or not is_census(levels) or levels[-1] == "block":
        return ()
    metros = () if "county" in levels else ("cbsa", "cbsa_type")
    kinds = [name for name in map(str, areas) if made_of_blocks(name) or name in metros]
    return tuple(name for name in kinds if areas[name].isna().any())

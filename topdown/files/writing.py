"""Writing counts: in our own formats, or as the Bureau's records (a PPMF)."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core import InputError, PathLike, check_output, unknown_name
from ...geography.spine import CENSUS_DIGITS
from ...tabular import table_format, write_batches
from ..composition import has_attribute
from ..counts import Counts, as_counts
from ..dhc_schema import RELGQ
from ..schema import AGE, CENRACE, CITIZEN, HHGQ, HISPANIC, HOUSING, SEX, VOTINGAGE
from ..sparse import row_runs
from .ppmf import RELGQ_FIELDS
from .store import text_array, write_counts

FORMATS = ("counts", "parquet", "csv", "ppmf")


def check_writable(
    counts: Counts, path: PathLike, format: str | None = None, *, inputs: Iterable[object] = ()
) -> None:
    """Raise what ``write`` would, so that a long job can be refused before it starts."""
    as_counts(counts)
    if format not in (None, *FORMATS):
        raise unknown_name("format", format, FORMATS)
    if table_format(path) != format and format in ("parquet", "csv"):
        raise InputError(f"{path}: the name of a {format} file must end in .{format}")
    check_output(path, inputs)
    if format == "ppmf":
        check_ppmf(counts)


def write(
    counts: Counts, path: PathLike, format: str | None = None, *, inputs: Iterable[object] = ()
) -> None:
    """Write counts to a .parquet, .csv or .csv.gz file, whole or not at all.

    Only Parquet keeps the schema, plan, assumptions, units, areas and leaves without people.

    Args:
        counts: The counts to write.
        path: The file, whose extension gives its type.
        format: ``"ppmf"`` writes the Bureau's records, one row a person, instead of counts.
        inputs: Paths that the output must not replace.
    """
    check_writable(counts, path, format, inputs=inputs)
    (write_ppmf if format == "ppmf" else write_counts)(counts, Path(path).expanduser())


_BATCH_RECORDS = 1 << 20
_VINTAGE = "censusdp"
_GEOGRAPHY = {
    "TABBLKST": (0, 2),
    "TABBLKCOU": (2, 5),
    "TABTRACTCE": (5, 11),
    "TABBLKGRPCE": (11, 12),
    "TABBLK": (11, 15),
}
_Column = tuple[str, str, Sequence[str]]
"""A column's name, its attribute, and the code for each of the attribute's labels."""


def check_ppmf(counts: Counts) -> list[_Column]:
    """The PPMF's columns of attributes, or the reason why these counts cannot fill them."""
    if counts.spine.levels != tuple(CENSUS_DIGITS):
        raise InputError(
            f"a PPMF places records in blocks, and these counts are by {counts.spine.levels[-1]}"
        )
    if counts.schema == HOUSING:
        return [("RTYPE", "occupancy", "22"), ("HH_STATUS", "occupancy", "21")]
    for attribute in (HHGQ, VOTINGAGE, HISPANIC, CENRACE):
        if not has_attribute(counts.schema, attribute):
            raise InputError(
                f"a PPMF needs the Bureau's {attribute.name!r}, which these counts lack: "
                "run with fill=True"
            )
    columns: list[_Column] = [
        ("RTYPE", "hhgq", "35555555"),
        ("GQTYPE_PL", "hhgq", "01234567"),
        ("VOTING_AGE", "votingage", "12"),
        ("CENHISP", "hispanic", "12"),
        ("CENRACE", "cenrace", [f"{number:02}" for number in range(1, 64)]),
    ]
    if has_attribute(counts.schema, RELGQ):
        for name, codes in RELGQ_FIELDS.items():
            columns.append((name, RELGQ.name, [f"{c:0{len(str(max(codes)))}}" for c in codes]))
    more = [("QSEX", SEX, "12"), ("QAGE", AGE, AGE.labels), ("CITIZEN", CITIZEN, "21")]
    return columns + [(n, a.name, codes) for n, a, codes in more if has_attribute(counts.schema, a)]


def write_ppmf(counts: Counts, path: Path) -> None:
    """Write a row for each person or housing unit, in order of block."""
    columns = check_ppmf(counts)
    if path.suffix.lower() == ".csv":
        _check_disk(path, counts.total * (31 + 2 * len(columns)))
    codes = [(counts.schema.query([name]).group, pa.array(list(own))) for _, name, own in columns]
    names = ["VINTAGE", *_GEOGRAPHY, *(name for name, _, _ in columns)]
    layout = pa.schema([(name, pa.string()) for name in names])
    histogram = counts.histogram
    people = np.concatenate([[0], np.cumsum(histogram.sum(axis=1), dtype=np.int64)])

    def batches() -> Iterator[pa.RecordBatch]:
        for first, last in row_runs(people, _BATCH_RECORDS):
            entries = slice(histogram.indptr[first], histogram.indptr[last])
            cells = np.repeat(histogram.indices[entries], histogram.data[entries])
            leaf = np.repeat(np.arange(last - first), np.diff(people[first : last + 1]))
            geoids = text_array(counts.spine.leaves[first:last])
            parts = [
                pc.utf8_slice_codeunits(geoids, *span).take(leaf) for span in _GEOGRAPHY.values()
            ]
            values = [own.take(group[cells]) for group, own in codes]
            yield pa.record_batch([pa.repeat(_VINTAGE, len(cells)), *parts, *values], schema=layout)

    write_batches(batches(), layout, path)


def free_disk(path: Path) -> int:
    """The bytes that are free on the disk to which an output would go."""
    return shutil.disk_usage(next(p for p in path.resolve().parents if p.exists())).free


def _check_disk(path: Path, needed: int) -> None:
    free = free_disk(path)
    if needed > free:
        raise InputError(
            f"{path}: the records need about {needed / 1e9:.1f} GB and the disk has "
            f"{free / 1e9:.1f} GB free; write .csv.gz or .parquet, or counts instead of records"
        )

"""Sums over sparse histograms, whose rows are geographic units and whose columns are cells."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..core import Ints, Ints32, kernel
from ..core.machine import release_memory
from ..core.workers import in_threads

Rows = tuple[Ints, Ints32, Ints32]
"""A histogram as kernels take it: row offsets, then each entry's cell and count."""
NarrowRows = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]
"""The same in any types of integer, to be kept until `placed` takes them."""

_ENTRIES_A_PIECE = 1 << 21
_PIECES_A_RELEASE = 4


def as_rows(histogram: csr_array) -> Rows:
    return (
        histogram.indptr.astype(np.int64),
        histogram.indices.astype(np.int32, copy=False),
        histogram.data.astype(np.int32, copy=False),
    )


def as_histogram(rows: Rows, cells: int) -> csr_array:
    offsets, columns, counts = rows
    return csr_array(
        (counts, columns, offsets.astype(np.int32, copy=False)), (len(offsets) - 1, cells)
    )


def summed(histogram: csr_array, starts: Ints, group: Ints32 | None = None) -> csr_array:
    """Add the rows ``starts[i]:starts[i + 1]``, and the cells of each group (-1 leaves one out)."""
    if group is None:
        group = np.arange(histogram.shape[1], dtype=np.int32)
    width = int(group.max()) + 1
    return _sorted(unsorted_sums(as_rows(histogram), starts, group, width), width)


def merged(rows: Rows, cell: Ints32) -> Rows:
    """The rows with each cell's count added to the cell that stands for it."""
    return as_rows(_sorted(_sum_rows(rows, np.arange(len(rows[0])), cell, len(cell)), len(cell)))


def unsorted_sums(rows: Rows, starts: Ints, group: Ints32, width: int) -> Rows:
    """As `summed`, with each row's cells in the order in which they first come."""
    if len(rows[1]) <= _ENTRIES_A_PIECE or len(starts) <= 2:
        return _sum_rows(rows, starts, group, width)
    pieces = [starts[a : b + 1] for a, b in row_runs(rows[0][starts], _ENTRIES_A_PIECE)]
    return stacked([*in_threads(lambda own: _sum_rows(rows, own, group, width), pieces)])


def _sorted(rows: Rows, cells: int) -> csr_array:
    histogram = as_histogram(rows, cells)
    histogram.sort_indices()
    return histogram


def relabelled(rows: Rows, cell: Ints32) -> Rows:
    """The rows with another number for each cell, which may leave them out of order."""
    return rows[0], cell[rows[1]], rows[2]


def empty_rows(count: int) -> Rows:
    return np.zeros(count + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.int32)


def _sum_rows(rows: Rows, starts: Ints, group: Ints32, width: int) -> Rows:
    room = min(rows[0][starts[-1]] - rows[0][starts[0]], (len(starts) - 1) * width) + 1
    offsets, cells, counts = np.zeros(len(starts), np.int64), *np.empty((2, room), np.int32)
    _fill_sums(rows, starts, group, np.zeros(width, np.int32), (offsets, cells, counts))
    return offsets, cells[: offsets[-1]].copy(), counts[: offsets[-1]].copy()


@kernel
def _fill_sums(rows: Rows, starts: Ints, group: Ints32, sums: Ints32, out: Rows) -> None:
    """``sums`` holds a zero for each group, and ``out`` has room for one entry to spare."""
    offsets, cells, counts = rows
    out_offsets, out_cells, out_counts = out
    end = 0
    for unit in range(len(starts) - 1):
        for entry in range(offsets[starts[unit]], offsets[starts[unit + 1]]):
            cell = group[cells[entry]]
            if cell >= 0 and counts[entry] > 0:
                out_cells[end] = cell
                end += sums[cell] == 0  # A branch here would often be mispredicted.
                sums[cell] += counts[entry]
        for entry in range(out_offsets[unit], end):
            out_counts[entry] = sums[out_cells[entry]]
            sums[out_cells[entry]] = 0
        out_offsets[unit + 1] = end


def row_range(rows: Rows, first: int, last: int) -> Rows:
    """The rows ``first:last``, sharing memory with the whole."""
    offsets, cells, counts = rows
    begin, end = offsets[first], offsets[last]
    return offsets[first : last + 1] - begin, cells[begin:end], counts[begin:end]


def stacked(parts: Sequence[Rows]) -> Rows:
    """The rows of each part in turn."""
    if len(parts) == 1:
        return parts[0]
    lengths = np.concatenate([[0], *(np.diff(part[0]) for part in parts)])
    cells = np.concatenate([part[1] for part in parts])
    return np.cumsum(lengths), cells, np.concatenate([part[2] for part in parts])


def narrowed(rows: Rows) -> NarrowRows:
    """The rows in as few bytes as will hold them."""
    offsets, cells, counts = (own.astype(np.min_scalar_type(own.max(initial=0))) for own in rows)
    return offsets, cells, counts


def placed(parts: list[NarrowRows], places: Ints32) -> Rows:
    """The rows of each part in turn, with the one at ``i`` moved to ``places[i]``.

    Each part leaves the list once it is placed, so that memory never holds both in full.
    """
    firsts = np.cumsum([0, *(len(part[0]) - 1 for part in parts)])
    places_of, offsets = np.split(places, firsts[1:-1]), np.zeros(len(places) + 1, np.int64)
    for number, own in enumerate(places_of):
        offsets[1:][own] = np.diff(parts[number][0])
    offsets.cumsum(out=offsets)
    cells, counts = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int32)

    def move(run: tuple[int, int]) -> None:
        for number in range(*run):
            part, parts[number] = parts[number], empty_rows(0)
            starts = part[0].astype(np.int64)
            entries = np.repeat(offsets[places_of[number]] - starts[:-1], np.diff(starts))
            entries += np.arange(len(entries))
            cells[entries], counts[entries] = part[1].astype(np.int32), part[2].astype(np.int32)

    runs = list(row_runs(np.cumsum([0, *(len(part[1]) for part in parts)]), _ENTRIES_A_PIECE))
    for done, _ in enumerate(in_threads(move, runs), 1):
        if done % _PIECES_A_RELEASE == 0:
            release_memory()
    return offsets, cells, counts


def row_runs(offsets: NDArray[Any], size: int) -> Iterator[tuple[int, int]]:
    """Runs of whole rows that hold about ``size`` of what ``offsets`` accumulates."""
    cuts = np.searchsorted(offsets, np.arange(size, offsets[-1], size))
    return pairwise(np.unique([0, *cuts, len(offsets) - 1]).tolist())

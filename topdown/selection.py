"""Counts on other leaves: only some of their own, or more that are empty."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ..core import Flags, Ints
from ..geography import Spine
from .counts import Counts


def on_leaves(counts: Counts, spine: Spine, rows: Ints) -> Counts:
    """The counts on a spine whose leaves are these rising rows of theirs. A row of -1 is empty."""
    is_held, histogram, areas = rows >= 0, counts.histogram, counts.areas
    if is_held.sum() < histogram.shape[0]:
        histogram = histogram[rows[is_held]]
    offsets = histogram.indptr[np.append(0, np.cumsum(is_held))]
    shape = len(rows), counts.schema.size
    histogram = csr_array((histogram.data, histogram.indices, offsets), shape)
    units = None if counts.units is None else counts.units[rows] * is_held[:, None]
    if areas is not None:
        areas = areas.reset_index(drop=True).reindex(rows).reset_index(drop=True)
    return replace(counts, spine=spine, histogram=histogram, units=units, areas=areas)


def only_leaves(counts: Counts, kept: Flags) -> Counts:
    """The counts of some of their leaves."""
    if kept.all():
        return counts
    spine = Spine.from_geoids(counts.spine.leaves[kept], counts.levels)
    return on_leaves(counts, spine, np.flatnonzero(kept))

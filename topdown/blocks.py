"""Invented blocks for block groups.

The Bureau measured groups of blocks of its own, which cut across the published block groups. So a
published block group has the error of a sum of blocks, and a run needs blocks to give it that.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array, csr_array, vstack

from ..core import Floats, Ints, Ints32, Seed
from ..geography import Spine
from .counts import Counts
from .imputation import generator
from .model.spine import COLLAPSED, is_collapsed
from .schema import HHGQ, HOUSING
from .siblings import shaping_areas

# The nation in 2010: the people of an inhabited block, and its housing units.
_PEOPLE, _HOUSING = 50, 21
SPREAD = 1.2
"""The deviation of the logarithm of a unit's people among its siblings."""
# The same for a block group's mean block, as in Rhode Island in 2010.
_AMONG_GROUPS = 0.53
_TOGETHER = 3  # people of one cell who go to the same block, as a household's do
_MOST_BLOCKS = 900
_DRAWS_A_BATCH = 1 << 22


def in_blocks(counts: Counts, wanted: Spine, seed: Seed) -> Counts:
    """The counts with invented blocks for each whole block group in the tracts of a spine.

    People in households are dealt among blocks of unequal sizes, and each type of group quarters
    has a block to itself. Any other leaf stays one leaf.
    """
    leaves, has_blocks = counts.spine.leaves, counts.levels[-1] == "block"
    near = np.isin(leaves.astype("S11"), wanted.codes[wanted.depth("tract")])
    is_larger = is_collapsed(counts) | (not has_blocks)
    is_split = near & is_larger
    if not is_split.any():
        return counts
    rng, kind = generator(seed).spawn(1)[0], _kinds(counts)
    people = counts.histogram @ (kind[:, None] == np.arange(kind.max() + 1)).astype(np.int32)
    units = counts.units
    if units is not None and units.shape != people.shape:  # They bound another attribute.
        units = None
    has_quarters = (people if units is None else units)[:, 1:] > 0
    has_quarters &= is_split[:, None]
    mean = _HOUSING if counts.schema == HOUSING else _PEOPLE
    # A sibling keeps the usual size, since one draw for it would bias every input alike.
    scales = rng.lognormal(_AMONG_GROUPS**2 / 2, _AMONG_GROUPS, len(leaves))
    usual = mean * np.where(np.isin(leaves, wanted.leaves), scales, 1)
    homes = np.where(is_split, np.rint(people[:, 0] / usual).clip(1, _MOST_BLOCKS), 1).astype(int)
    sizes = homes + has_quarters.sum(axis=1)
    starts = np.r_[0, np.cumsum(sizes)]
    parent = np.repeat(np.arange(len(leaves)), sizes)
    number = np.arange(len(parent)) - starts[parent]
    weights = rng.lognormal(0, SPREAD, len(parent)) * (number < homes[parent])
    # For each leaf and type, its first block: of households, or the one of those group quarters.
    first = np.c_[np.zeros_like(homes), homes[:, None] + has_quarters.cumsum(axis=1) - 1]
    first = starts[:-1, None] + first * np.c_[is_split, has_quarters]
    histogram = _dealt(counts.histogram, kind, first, starts, weights, rng)
    codes = leaves[parent].astype("S15")
    is_new = is_split[parent] | (not has_blocks)
    endings = np.strings.zfill(np.arange(sizes.max()).astype("S3"), 3)
    codes[is_new] = codes[is_new].astype("S12") + endings[number[is_new]]
    areas = shaping_areas(counts).take(parent).reset_index(drop=True)
    areas = areas.assign(**{COLLAPSED: (is_larger & ~near)[parent]})
    if units is not None:
        units = _units(units, people[:, 0], histogram @ (kind == 0), parent, first)
    spine = Spine.from_geoids(codes)
    return replace(counts, spine=spine, histogram=histogram, units=units, areas=areas)


def _kinds(counts: Counts) -> Ints32:
    """Each cell's type of group quarters, which is 0 for households."""
    schema = counts.schema
    return schema.query([HHGQ.name] if HHGQ.name in schema.axis_names else []).group


def _dealt(
    histogram: csr_array,
    kind: Ints32,
    first: Ints,
    starts: Ints,
    weights: Floats,
    rng: np.random.Generator,
) -> csr_array:
    """Blocks x cells. Leaf ``i`` has the blocks ``starts[i]:starts[i + 1]``."""
    ends = np.cumsum(weights)
    before, totals = np.r_[0, ends][starts[:-1]], np.add.reduceat(weights, starts[:-1])
    is_shared = np.add.reduceat(weights > 0, starts[:-1], dtype=np.int64) > 1
    batch = np.cumsum(histogram.sum(axis=1) * is_shared) // (_TOGETHER * _DRAWS_A_BATCH)
    parts = []
    for low, high in pairwise([0, *np.flatnonzero(np.diff(batch)) + 1, len(batch)]):
        own = histogram[low:high].tocoo()
        leaf, cell = own.coords[0] + low, own.coords[1]
        is_drawn = is_shared[leaf] & (kind[cell] == 0)
        draws = np.where(is_drawn, -(-own.data // _TOGETHER), 1)
        amounts = np.full(draws.sum(), _TOGETHER, np.int32)
        amounts[np.cumsum(draws) - 1] = own.data - _TOGETHER * (draws - 1)
        leaf, cell, is_drawn = (np.repeat(each, draws) for each in (leaf, cell, is_drawn))
        drawn = np.searchsorted(ends, before[leaf] + rng.random(len(leaf)) * totals[leaf])
        drawn = drawn.clip(starts[leaf], starts[leaf + 1] - 1)
        block = np.where(is_drawn, drawn, first[leaf, kind[cell]]) - starts[low]
        shape = starts[high] - starts[low], histogram.shape[1]
        parts.append(coo_array((amounts, (block.astype(np.int32), cell)), shape).tocsr())
    return csr_array(vstack(parts, format="csr"))


def _units(units: Ints32, housed: Ints, in_block: Ints, parent: Ints, first: Ints) -> Ints32:
    """The blocks' units. Housing follows the people, and is rounded up so that it holds them."""
    result = np.zeros((len(parent), units.shape[1]), np.int32)
    leaf, kind = np.nonzero(units)
    result[first[leaf, kind], kind] = units[leaf, kind]
    is_lived_in = housed[parent] > 0
    shares = units[parent, 0] * in_block.astype(np.float64) / np.maximum(housed[parent], 1)
    result[is_lived_in, 0] = np.ceil(shares[is_lived_in])
    return result

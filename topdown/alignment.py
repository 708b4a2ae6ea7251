"""True and privatized counts, brought to the same cells and the same units."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core import Flags, InputError, Ints, Routine
from ..geography import Spine
from .areas import coverage, off_spine
from .conformance import conform
from .counts import Counts, as_counts
from .schema import Attribute, Schema
from .selection import on_leaves, only_leaves

_NOISE_IN_A_TOTAL = 100
_LIKELY_GAP = 0.02
_MOST_UNMATCHED = 0.25


class Pair(NamedTuple):
    """Counts with one schema, spine and table of areas, and a sentence for each thing left out."""

    truth: Counts
    private: Counts
    notes: tuple[str, ...]


def align(truth: Counts, private: Counts, *, totals_only: bool = False) -> Pair:
    """Line two sets of counts up on the attributes, levels and territory that they share.

    A leaf that only one side lists is empty on the other. Where both give a leaf's areas, the
    truth's stand, and only the truth keeps attached columns that are not public. ``totals_only``
    accepts schemas that share nothing, and sums them away.
    """
    notes: list[str] = []
    years = [as_counts(side).provenance.year for side in (truth, private)]
    if all(years) and years[0] != years[1]:
        raise InputError(
            f"the true counts are of {years[0]} and the privatized ones of {years[1]}: different "
            "censuses have different areas and people, so give counts of one"
        )
    private = private.without_confidential()
    if truth.levels != private.levels:
        level = _finest_shared_level(truth, private)
        notes.append(
            Routine(f"Only one side goes below the {level}, so the comparison stops there.")
        )
        truth, private = truth.at(level), private.at(level)
        if truth.levels != private.levels:  # One side's areas have no parents.
            flat = (Spine((level,), (c.spine.leaves,), ()) for c in (truth, private))
            truth, private = replace(truth, spine=next(flat)), replace(private, spine=next(flat))
    if truth.schema != private.schema:
        truth, private = (_totals if totals_only else _shared_cells)(truth, private)
        notes.append(f"The schemas differ, so only {', '.join(truth.schema.names)} is compared.")

    spine, rows = _union(truth.spine, private.spine)
    sides = list(zip((truth, private), rows, strict=True))
    known = [(frame, at) for c, at in sides if (frame := c.whole_areas) is not None]
    areas = _merged_areas(known, spine)
    attached = _attached(truth, private, () if areas is None else areas.columns)
    both = [
        _spread(c, at, spine, areas).with_provenance(cut_areas=(), **attached) for c, at in sides
    ]
    if min(map(len, rows)) < len(spine.leaves):
        totals = np.array([counts.histogram.sum(axis=1) for counts in both], np.int64)
        listed = np.array([np.bincount(at, minlength=len(spine.leaves)) > 0 for at in rows])
        covered, remarks = _shared_territory(spine, totals, listed)
        _require_same_map(spine, totals * covered, listed)
        notes += remarks
        both = [only_leaves(counts, covered) for counts in both]
    return Pair(both[0], both[1].without_confidential(), tuple(notes))


def _attached(truth: Counts, private: Counts, held: Collection[str]) -> dict[str, tuple[str, ...]]:
    """The attached columns among those held. One that both sides have is as the truth has it."""
    own = () if truth.areas is None else truth.areas.columns
    theirs = [name for name in private.provenance.public if name not in own]
    return {
        field: tuple(n for n in (*getattr(truth.provenance, field), *theirs) if n in held)
        for field in ("attached", "public")
    }


def _finest_shared_level(truth: Counts, private: Counts) -> str:
    for coarse, fine in ((private, truth), (truth, private)):
        level, nested = coarse.levels[-1], coarse.levels == fine.levels[: len(coarse.levels)]
        known = level in (*fine.area_kinds, *fine.provenance.attached)
        if known or (nested and not coverage(fine.spine)):
            return level
    for coarse, fine in ((private, truth), (truth, private)):
        if off_spine(coarse.spine):
            fine.membership(coarse.levels[-1])  # which says what the other side lacks
    raise InputError(
        f"the true counts have the levels {', '.join(truth.levels)}, but the privatized "
        f"counts have {', '.join(private.levels)}"
    )


def _shared_cells(truth: Counts, private: Counts) -> tuple[Counts, Counts]:
    causes = []
    for fuller, other in ((truth, private), (private, truth)):
        try:
            narrowed = conform(other, fuller.schema)
            both = conform(fuller, narrowed.schema), narrowed
        except InputError as cause:
            causes.append(cause)
        else:
            return both if fuller is truth else (both[1], both[0])
    if set(truth.schema.axis_names) & set(private.schema.axis_names):
        raise InputError(f"the true and privatized counts have different labels: {causes[0]}")
    raise InputError(
        f"the true counts are by {', '.join(truth.schema.names)} and the privatized counts by "
        f"{', '.join(private.schema.names)}, with no attribute in common: if they do count the "
        "same people, ask for the query 'total' alone"
    )


def _totals(truth: Counts, private: Counts) -> tuple[Counts, Counts]:
    schema = Schema(attributes=(Attribute(name="population", labels=("all",)),))
    true, noisy = (replace(c, schema=schema, histogram=c.matrix()) for c in (truth, private))
    return true, noisy


def _union(first: Spine, second: Spine) -> tuple[Spine, list[Ints]]:
    """The spine over the leaves of both, and where the leaves of each stand in it."""
    if first.leaves is second.leaves or np.array_equal(first.leaves, second.leaves):
        return first, [np.arange(len(first.leaves))] * 2
    # A stable sort merges the two sorted runs in linear time.
    both = np.concatenate([first.leaves, second.leaves])
    order = np.argsort(both, kind="stable")
    both = both[order]
    new = np.append(True, both[1:] != both[:-1])
    rows = np.empty(len(both), np.int64)
    rows[order] = np.cumsum(new) - 1
    return Spine.from_geoids(both[new], first.levels), np.split(rows, [len(first.leaves)])


def _merged_areas(sides: list[tuple[pd.DataFrame, Ints]], spine: Spine) -> pd.DataFrame | None:
    """Each leaf's areas from the first side that lists it, given each side's leaves' positions."""
    everyone = pd.RangeIndex(len(spine.leaves))
    columns = {}
    for name in dict.fromkeys(name for frame, _ in sides for name in frame.columns):
        column, *others = (frame[name].set_axis(at) for frame, at in sides if name in frame)
        if len(column) < len(everyone):
            coded = column.dtype.kind not in "iuf"
            column = pd.concat([column, *(o[~o.index.isin(column.index)] for o in others)])
            column = (column.astype("category") if coded else column).reindex(everyone)
        columns[name] = column.set_axis(everyone)
    return pd.DataFrame(columns, copy=False) if columns else None


def _spread(counts: Counts, at: Ints, spine: Spine, areas: pd.DataFrame | None) -> Counts:
    """The counts with their leaves at these rising positions of a spine, and the rest empty."""
    if len(at) < len(spine.leaves):
        rows = np.full(len(spine.leaves), -1)
        rows[at] = np.arange(len(at))
        counts = on_leaves(replace(counts, areas=None), spine, rows)
    return replace(counts, spine=spine, areas=areas)


def _shared_territory(spine: Spine, totals: Ints, listed: Flags) -> tuple[Flags, list[str]]:
    """The leaves that both sides cover, and notes if some are left out or the totals disagree.

    A unit that one side lacks may have lost all its people to noise, or may lie outside that file.
    Noise only moves people to the unit's siblings, so the two grand totals tell which it is.
    """
    gaps, covered, notes = totals[1] - totals[0], np.ones(len(spine.leaves), np.bool_), []
    for level in spine.levels:
        starts = spine.leaf_starts(level)
        shared = np.logical_and(*np.logical_or.reduceat(listed, starts[:-1], axis=1))
        if not shared.any():
            first, second = spine.geoids(level)[spine.ancestors(level)[listed.argmax(axis=1)]]
            raise InputError(
                f"the true and privatized counts have no {level} in common: the first has "
                f"{first} and the second {second}"
            )
        inside = np.repeat(shared, np.diff(starts))
        explained = abs(gaps @ covered) > max(_NOISE_IN_A_TOTAL, 10 * abs(gaps @ inside))
        # A table of places or precincts lists those that were asked for, however few live there.
        chosen = level == spine.levels[-1] and off_spine(spine) and not shared.all()
        if chosen or (explained and level != "block"):
            covered = inside
            notes = [
                f"The two cover different territory, so only the {shared.sum():,} of "
                f"{len(shared):,} units of level {level} that both have are compared."
            ]
    true, noisy = totals @ covered
    if abs(noisy - true) > max(_NOISE_IN_A_TOTAL, _LIKELY_GAP * true):
        notes.append(
            f"The true total is {true:,} and the privatized one {noisy:,}: check that the two "
            "count the same people."
        )
    return covered, notes


def _require_same_map(spine: Spine, totals: Ints, listed: Flags) -> None:
    unmatched = (totals * ~listed[::-1]).sum(axis=1) / np.maximum(totals.sum(axis=1), 1)
    if unmatched.min() > _MOST_UNMATCHED:
        raise InputError(
            f"{unmatched[0]:.0%} of the true and {unmatched[1]:.0%} of the privatized people are "
            f"in units of level {spine.levels[-1]} that the other side lacks: the two seem to use "
            "the geography of different censuses"
        )

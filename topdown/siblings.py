"""Whether counts are whole states, and the real siblings of those that are not.

A unit's error depends on its siblings, since their counts must add up to the parent's. A root has
none, and so keeps all its positive noise.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from ..core import Codes, InputError, Ints, as_text
from ..core.names import listed
from ..geography import Spine, find_state
from ..geography.spine import is_census, run_starts
from ..geography.states import SIZES
from .counts import Counts
from .files.joining import join_areas
from .imputation import is_built_in
from .model.spine import COLLAPSED, SHAPING, is_collapsed, is_tribal
from .provenance import ADULTS, MINORS
from .schema import HOUSING
from .selection import on_leaves
from .sparse import summed

# Fewer adults, and fewer housing units, for each resident than any state has had since 2010.
_LEAST_ADULTS, _LEAST_HOUSING = 0.65, 0.3
# A unit of the state may hold this many more people than the input has in it, and this part more.
_GAP, _RELATIVE_GAP = 100, 0.05
_MOST_UNMATCHED = 0.25


def whole_states(counts: Counts) -> dict[str, bool]:
    """For each state that the counts divide, by its FIPS code, whether they hold all of it."""
    if not is_census(counts.levels) or "county" not in counts.levels:
        return {}
    facts, states = counts.provenance, counts.spine.geoids("state").tolist()
    known = dict.fromkeys(facts.whole_states, True) | dict.fromkeys(facts.partial_states, False)
    if known.keys() >= set(states):
        return {state: known[state] for state in states}
    by_leaf, least = counts.people(), None
    if MINORS in facts.assumed and "votingage" in counts.schema.axis_names:
        by_leaf, least = counts.people({"votingage": "18_plus"}), _LEAST_ADULTS
    elif ADULTS in facts.assumed or MINORS in facts.assumed:
        least = _LEAST_ADULTS
    elif counts.schema == HOUSING:
        least = _LEAST_HOUSING
    elif not any(is_built_in(counts.schema, name) for name in counts.schema.names):
        least = 0  # They may count anything.
    totals = np.add.reduceat(by_leaf, counts.spine.leaf_starts("state")[:-1]).tolist()
    counties = np.diff(counts.spine.starts[1]).tolist()

    def is_whole(state: str, total: int, held: int) -> bool:
        if state not in SIZES:
            return True
        size, published = SIZES[state], SIZES[state].populations(facts.year)
        if total in SIZES[state].populations() or total > published[-1]:
            return True
        if held < size.counties:
            return False
        return counts.levels[-1] == "county" or (
            least is not None and total >= least * published[0]
        )

    found = zip(states, totals, counties, strict=True)
    return {state: known.get(state, is_whole(state, *sizes)) for state, *sizes in found}


def state_names(codes: Iterable[str]) -> str:
    """Some states in words."""
    names = [find_state(code).name if code in SIZES else code for code in sorted(codes)]
    return f"{len(names)} states" if len(names) > 4 else listed(names)


def positions(codes: Codes, among: Codes) -> Ints:
    """Where each code stands among some sorted ones, or -1."""
    at = np.searchsorted(among, codes).clip(max=len(among) - 1)
    return np.where(among[at] == codes, at, -1)


def holders(run: Spine, given: Spine) -> Ints:
    """For each leaf of a run, the leaf of its input that is it or holds it, or -1."""
    leaves = run.leaves
    if run.levels != given.levels:
        leaves = leaves.astype(f"S{len(given.leaves[0])}")
    return positions(leaves, given.leaves)


def padded(codes: Codes, like: Codes) -> Codes:
    """The GEOIDs of larger units, each as that of one leaf in it."""
    return np.strings.ljust(codes, len(like[0]), b"0")


def real_siblings(counts: Counts, state: Counts) -> tuple[Counts, set[str]]:
    """The counts beside the other units of their states, and the states that had any.

    The counts replace the state's own for the same units. Its areas stand, so that the blocks of a
    tract are grouped by one set of places.
    """
    if not all(is_census(c.levels) and "county" in c.levels for c in (counts, state)):
        raise InputError(
            "an input and its state (within, --within) must both be by county, tract, block group "
            f"or block, and these are by {counts.levels[-1]} and {state.levels[-1]}"
        )
    level, leaves = state.levels[-1], counts.spine.leaves
    covered = np.isin(leaves.astype("S2"), state.spine.codes[1])
    if not covered.any():
        ours, theirs = (state_names(c.spine.geoids("state")) for c in (counts, state))
        raise InputError(f"the input is in {ours}, but the state (within, --within) is {theirs}")
    rows, people = (
        positions(leaves.astype(f"S{len(state.spine.leaves[0])}"), state.spine.leaves),
        counts.people(),
    )
    if (lost := people[covered & (rows < 0)].sum()) > _MOST_UNMATCHED * people[covered].sum():
        raise InputError(
            f"{lost:,} of the input's {counts.noun} are in units of level {level} that the state "
            "(within, --within) lacks: give the state's file of the same census"
        )
    others = np.isin(state.spine.leaves.astype("S2"), counts.spine.codes[1])
    others[rows[rows >= 0]] = False
    if level == counts.levels[-1]:
        counts = _in_areas_of(state, counts, rows)
    else:
        _require_filled(state, rows[rows >= 0], people[rows >= 0], counts.levels[-1])
    if not others.any():
        return counts, set()
    areas = shaping_areas(state).assign(**{COLLAPSED: level != counts.levels[-1]})
    spine = Spine.from_geoids(padded(state.spine.leaves[others], leaves))
    siblings = on_leaves(replace(state, areas=areas), spine, np.flatnonzero(others))
    return side_by_side(counts, siblings), set(siblings.spine.geoids("state"))


def side_by_side(counts: Counts, others: Counts) -> Counts:
    """Two sets of leaves as one, with the first's provenance and the areas that shape a spine."""
    both = counts, others
    leaves = np.concatenate([part.spine.leaves for part in both])
    order = np.argsort(leaves, kind="stable")
    units = None
    if counts.units is not None:
        theirs = np.zeros((len(others.spine.leaves), counts.units.shape[1]), np.int32)
        is_alike = others.units is not None and others.units.shape == theirs.shape
        units = np.concatenate([counts.units, others.units if is_alike else theirs])[order]
    areas = join_areas([shaping_areas(part) for part in both]).iloc[order].reset_index(drop=True)
    areas[COLLAPSED] = np.concatenate([is_collapsed(part) for part in both])[order]
    histogram = csr_array(vstack([part.histogram for part in both], format="csr"))[order]
    spine = Spine.from_geoids(leaves[order])
    return replace(counts, spine=spine, histogram=histogram, units=units, areas=areas)


def collapsed(counts: Counts, wanted: Codes) -> Counts:
    """The counts with one leaf for each county or tract that holds none of the wanted leaves.

    Such a unit is then solved among its siblings, and nothing is solved below it. Its tribal part
    is a unit apart.
    """
    spine, is_wanted = counts.spine, positions(counts.spine.leaves, wanted) >= 0
    first = np.arange(len(is_wanted))
    for level in (name for name in ("tract", "county") if name in spine.levels):
        starts, holder = spine.leaf_starts(level)[:-1], spine.ancestors(level)
        first = np.where(np.logical_or.reduceat(is_wanted, starts)[holder], first, starts[holder])
    _, heads, unit = np.unique(
        2 * first + is_tribal(counts), return_index=True, return_inverse=True
    )
    order = np.argsort(heads[unit], kind="stable")
    starts = run_starts(heads[unit][order])
    heads, units = order[starts[:-1]], counts.units
    areas = shaping_areas(counts).iloc[heads].reset_index(drop=True)
    areas[COLLAPSED] = is_collapsed(counts)[heads] | (np.diff(starts) > 1)
    histogram = summed(counts.histogram[order], starts)
    return replace(
        counts,
        spine=Spine.from_geoids(spine.leaves[heads]),
        histogram=histogram,
        units=None if units is None else np.add.reduceat(units[order], starts[:-1], dtype=np.int32),
        areas=areas,
    )


def shaping_areas(counts: Counts) -> pd.DataFrame:
    """The columns of ``areas`` that may shape a spine, with a row for each leaf."""
    rows = pd.RangeIndex(len(counts.spine.leaves))
    return pd.DataFrame(index=rows) if counts.areas is None else counts.areas.filter(SHAPING)


def _in_areas_of(state: Counts, counts: Counts, rows: Ints) -> Counts:
    """The counts in the state's areas. A leaf that it lacks keeps its own."""
    theirs, ours = shaping_areas(state), shaping_areas(counts)
    both = join_areas([theirs, ours.filter(theirs.columns)])
    picked = both.iloc[np.where(rows < 0, len(theirs) + np.arange(len(rows)), rows)]
    columns = {str(name): column for name, column in picked.reset_index(drop=True).items()}
    return replace(counts, areas=ours.assign(**columns))


def _require_filled(state: Counts, rows: Ints, people: Ints, leaves: str) -> None:
    """A state in larger units than the input's gives no siblings inside those units."""
    held, theirs = np.unique(rows), state.people()
    ours = np.bincount(rows, people, len(theirs)).astype(np.int64)
    short = held[(theirs - ours > np.maximum(_GAP, _RELATIVE_GAP * theirs))[held]]
    if len(short):
        unit = f"{state.levels[-1]} {as_text(state.spine.leaves[short[:1]])[0]}"
        raise InputError(
            f"the input has only {ours[short[0]]:,} of the {theirs[short[0]]:,} {state.noun} of "
            f"{unit}: give the state (within, --within) by {leaves}"
        )

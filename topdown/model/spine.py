"""The optimized spine, whose units get noise: the published spine, reshaped as a plan chooses.

In a unit's code, the digit before the state is 1 in tribal areas and 0 elsewhere, and any primitive
area comes last. Leaves keep their real GEOIDs.
"""

from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core import Codes, Flags, InputError, Ints, Ints32, Routine, fold, unknown_name
from ...geography import Spine
from ...geography.kinds import SPINE
from ...geography.spine import CENSUS_DIGITS, is_census, run_starts
from ...geography.states import PUERTO_RICO
from ..areas import SHAPING_KINDS, off_spine
from ..counts import Counts
from ..plan import Plan
from ..provenance import ADULTS

SHAPING = (*SHAPING_KINDS, "place_status", "mcd_status")
"""The columns of ``areas`` by which the spine is reshaped."""
COLLAPSED = "collapsed sibling"
"""The column of a run's ``areas`` that marks each leaf which stands for a whole larger unit."""

# The levels that a plan may have, from the top down, and the digits that their leaves share.
_DIGITS = {
    **{name: CENSUS_DIGITS[name] for name in SPINE[:3]},
    "prim": 5,
    "tract_subset_group": 5,
    "tract_group": 9,
    "tract_subset": 11,
    **{name: CENSUS_DIGITS[name] for name in SPINE[3:]},
}
_MISSPELT = 0.8  # difflib's likeness from which one name is taken as a slip for another
_DISTRICT_OF_COLUMBIA = "11001"
# States in which minor civil divisions, such as towns, stand in for places.
MCD_STATES = tuple(b"09 23 25 26 27 33 34 36 42 44 50 55".split())
# The Bureau's spine counts seven classes of area as tribal. These codes are the others: the tribal
# and the state designated statistical areas.
_DESIGNATED = r"(8\d|9[5-9])\d\d[RT]?"
_SPARE_UNITS = 13  # a group holds at most this many more units than the root of its parent's
# The functional statuses of governments, and four places that count as primitive without one.
_GOVERNED_SUBDIVISIONS, _GOVERNED_PLACES = "ABC", "ABF"
_PRIMITIVE_PLACES = ("2236255", "1150000", "1571550", "2071450")


@dataclass(frozen=True, eq=False)
class OptimizedSpine:
    """A spine whose leaf ``i`` is leaf ``order[i]`` of the counts.

    ``off_spine`` names the levels whose units are not made of, or part of, the published ones.
    """

    spine: Spine
    order: Ints
    off_spine: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()


def require_runnable(counts: Counts, plan: Plan) -> Counts:
    """The counts, unless they are of units or people on which a run would mislead."""
    kind = off_spine(counts.spine)
    if kind is not None and kind.name not in plan.level_names:
        remedy = f"Give blocks, such as the state's P.L. file, and ask for the level {kind.name}"
        if "poverty" in counts.schema.names:
            remedy = "No census counts poverty by block, so use a mechanism such as laplace"
        raise InputError(
            f"these counts are by {kind.words}, which plan {plan.name!r} never measures: the error "
            f"of a {kind.words} is that of its blocks. {remedy}"
        )
    if (limit := counts.provenance.universe) not in (None, ADULTS):
        raise InputError(
            "TopDown adds noise to everyone in an area, so it cannot run on a part of them. "
            f"{limit} Give a table of the whole population beside it, such as P1"
        )
    return counts


def shared_levels(spine: Spine, plan: Plan) -> list[str]:
    """The plan's levels that these counts can give, from the smallest unit that holds them all.

    Any other level of the plan must lie above the counts or below them, or it is refused.
    """
    known = tuple(_DIGITS) if is_census(spine.levels) else spine.levels
    _require_fit(plan, list(known), spine.levels)
    given = known[: known.index(spine.levels[-1]) + 1]
    names = [name for name in plan.level_names if name in given]
    if published(names[-1]) not in spine.levels:
        raise InputError(
            f"a run cannot end at the {names[-1]}, which is not published: add to the plan a level "
            f"below it that the counts have, such as {spine.levels[-1]!r}, or remove it"
        )
    if not is_census(spine.levels):  # levels of a user's own are a whole, not part of a nation
        return names
    single = [n for n in names if n in spine.levels and len(spine.codes[spine.depth(n)]) == 1]
    if single[-2:] == ["state", "county"] and spine.geoids("county")[0] == _DISTRICT_OF_COLUMBIA:
        single.pop()  # its one county is the whole state, whose total is invariant
    if not single:
        return names
    # Below the state, a unit with an invariant stays in the run even if it has only one child.
    tops = {single[-1], *(r.level for r in plan.invariants if r.level not in ("nation", "state"))}
    return names[next(depth for depth, name in enumerate(names) if name in tops) :]


def _require_fit(plan: Plan, known: list[str], held: tuple[str, ...]) -> None:
    """Check the plan's levels against a hierarchy, of which the counts hold the top part."""
    names, where = plan.level_names, f"plan {plan.name!r} does not fit these counts"
    if {"tract", "tract_subset"} <= set(names) and "tract_subset" in known:
        raise InputError(f"{where}: a tract subset is a tract's part, so give only one of the two")
    absent = [fold(name) for name in known if name not in names]
    strangers = [name for name in names if name not in known]
    refused = [name for name in strangers if get_close_matches(fold(name), absent, 1, _MISSPELT)]
    if not refused and not set(names) & set(held):
        listed, given = ", ".join(names), ", ".join(held)
        raise InputError(
            f"the counts have none of the plan's levels ({listed}), only {given}. Give counts by "
            "block, such as the state's P.L. file, and your own areas as a crosswalk; or write a "
            "plan with your levels"
        )
    leaf_or_lower = known[known.index(held[-1]) :]
    first = names.index(held[0]) if held[0] in names else 0
    last = next((i for i, name in enumerate(names) if name in leaf_or_lower), len(names))
    refused += [name for name in names[first:last] if name in strangers]
    if refused:
        raise unknown_name("level", refused[0], known, where)
    if [name for name in names if name in known] != [name for name in known if name in names]:
        raise InputError(f"the plan's levels must run from the top down: {', '.join(known)}")


def optimize_spine(counts: Counts, plan: Plan, levels: list[str], live: Ints) -> OptimizedSpine:
    """The plan's spine over the ``live`` leaves. The last of ``levels`` is the counts' last."""
    if not is_census(counts.spine.levels) or levels == ["nation"]:
        above = [counts.spine.ancestors(level)[live] for level in levels]
        runs = [run_starts(units) for units in above]
        codes = [
            counts.spine.codes[counts.spine.depth(level)][units[run[:-1]]]
            for level, units, run in zip(levels, above, runs, strict=True)
        ]
        return OptimizedSpine(_spine(levels, codes, runs[:-1]), live)
    in_area = is_tribal(counts)[live] & plan.spine.tribal_split
    order = np.concatenate([live[~in_area], live[in_area]])
    tribal = np.zeros(len(order), np.bool_)
    tribal[len(order) - np.count_nonzero(in_area) :] = True
    parts: list[NDArray[Any]] = [tribal]  # what keeps leaves apart, besides their GEOIDs
    if "prim" in levels:
        prim, prims = primitive_areas(counts)
        order = order[np.lexsort([prim[order], counts.spine.ancestors("county")[order], tribal])]
        parts.append(prim[order])
    tracts = {"tract", "tract_subset"} & set(levels)
    recut = bool(plan.recuts and tracts) and levels[-2:] == list(SPINE[-2:])
    # No level above the leaves divides a piece, so those levels need only each piece's first leaf.
    if recut:
        order, pieces, number = _recut(counts, plan, order, parts)
    elif levels[-1] == "block":
        pieces = run_starts(*parts, counts.spine.ancestors("block_group")[order])
    else:
        pieces = np.arange(len(order) + 1)
    geoids, parts = counts.spine.leaves[order[pieces[:-1]]], [own[pieces[:-1]] for own in parts]
    flags = np.where(parts[0], b"1", b"0")
    runs, codes = [], []
    for depth, level in enumerate(levels[:-1]):
        held = parts if "prim" in levels[: depth + 1] else parts[:1]
        prefix = geoids.astype(f"S{_DIGITS[level] or 1}")
        if level == "nation":
            run, code = np.array([0, len(geoids)]), np.array([b"US"])
        elif level == "block_group" and recut:
            run = np.arange(len(pieces))
            code = flags[run[:-1]] + geoids[run[:-1]].astype("S11") + np.strings.zfill(number, 4)
        elif level == "tract_subset_group":
            run = _subset_groups(geoids, held)
            code = flags[run[:-1]] + geoids[run[:-1]].astype("S11")
        else:
            run = run_starts(*held, prefix)
            code = flags[run[:-1]] + prefix[run[:-1]]
        runs.append(pieces[run])
        codes.append(code + prims[held[1][run[:-1]]] if len(held) > 1 else code)
    spine = _spine(levels, [*codes, counts.spine.leaves.take(order)], runs)
    crosses = recut and "block_group" not in plan.spine.recut_block_groups
    notes = _notes(counts, plan, levels, recut)
    return OptimizedSpine(spine, order, ("block_group",) if crosses else (), notes)


def published(level: str) -> str:
    """The published level of which a plan's level is the whole units or their parts."""
    return "tract" if level == "tract_subset" else level


def primitive_areas(counts: Counts) -> tuple[Ints, Codes]:
    """For each leaf, the number of its primitive area within its county; and their codes.

    A *primitive area* is a county subdivision by a place. Subdivisions count in a county where any
    has a government, and places if they have one. Puerto Rico's are its municipios.
    """
    if counts.levels[-1] != "block":  # Larger leaves may lie in several.
        return np.zeros(len(counts.spine.leaves), np.int64), np.array([b""])
    states, county = counts.spine.leaves.astype("S2"), counts.spine.ancestors("county")
    governed = _has_status(counts, "mcd", _GOVERNED_SUBDIVISIONS, np.isin(states, MCD_STATES))
    by_mcd = np.bincount(county, governed)[county] > 0
    names = _column(counts, "place_name")
    is_named = ~np.append(names.categories.str.endswith(" CDP"), False)[names.codes]
    by_place = _has_status(counts, "place", _GOVERNED_PLACES, is_named)
    by_place |= _column(counts, "place").isin(_PRIMITIVE_PLACES)
    number = np.zeros(len(states), np.int64)
    for kind, counted in (("mcd", by_mcd), ("place", by_place)):
        column = _column(counts, kind)
        own = pd.to_numeric(column.categories.to_series().str[-5:], errors="coerce").fillna(0)
        code = np.append(own.to_numpy(np.int64), 0)[column.codes]
        number = number * 10**5 + code * (counted & (states != PUERTO_RICO.encode()))
    prim, numbers = pd.factorize(number, sort=True)
    return prim, np.strings.zfill(numbers.astype("S10"), 10)


def _column(counts: Counts, name: str) -> "pd.Categorical[Any]":
    """A column of ``areas`` as text, which is missing throughout if the counts lack it."""
    if counts.areas is None or name not in counts.areas:
        coded = pd.Categorical.from_codes(np.full(len(counts.spine.leaves), -1), pd.Index([""]))
    else:
        coded = pd.Categorical(counts.areas[name])
    return pd.Categorical.from_codes(coded.codes, coded.categories.astype("str"))


def _has_status(counts: Counts, kind: str, letters: str, otherwise: Flags) -> Flags:
    """Which leaves lie in an area with one of these functional statuses, where that is known."""
    status = _column(counts, f"{kind}_status")
    return np.where(status.isna(), otherwise, status.isin(list(letters)))


def _subset_groups(geoids: Codes, parts: list[NDArray[Any]]) -> Ints:
    """The runs of leaves into which each primitive area's tracts are cut."""
    subsets = run_starts(*parts, geoids.astype("S11"))
    prims = np.searchsorted(subsets, run_starts(*parts, geoids.astype("S5")))
    return subsets[_cut(prims, prims)]


def _cut(groups: Ints, parents: Ints) -> Ints:
    """Runs with each long one cut up, to the most that its parent's size allows."""
    longest = np.sqrt(np.diff(parents)).astype(np.int64) + _SPARE_UNITS
    longest = np.repeat(longest, np.diff(np.searchsorted(groups, parents)))
    pieces = -(-np.diff(groups) // longest)
    group = np.repeat(np.arange(len(pieces)), pieces)
    rank = np.arange(len(group)) - (np.cumsum(pieces) - pieces)[group]
    return np.append(groups[group] + rank * longest[group], groups[-1])


def is_tribal(counts: Counts) -> Flags:
    """Which leaves lie in the tribal part of their state."""
    return _areas(counts, "aian") >= 0


def is_collapsed(counts: Counts) -> Flags:
    """Which leaves stand for a whole larger unit."""
    if counts.areas is None or COLLAPSED not in counts.areas:
        return np.zeros(len(counts.spine.leaves), np.bool_)
    return counts.areas[COLLAPSED].to_numpy(np.bool_)


def _spine(levels: list[str], codes: list[Codes], runs: list[Ints]) -> Spine:
    """A spine from the runs of leaves that make the units of each level above them."""
    starts = [np.searchsorted(below, run) for run, below in pairwise(runs)]
    return Spine(tuple(levels), tuple(codes), (*starts, *runs[-1:]))


def _has(counts: Counts, name: str) -> bool:
    return counts.areas is not None and name in counts.areas


def _areas(counts: Counts, kind: str, leaves: Ints | slice = slice(None)) -> Ints32:
    """For each leaf, the rank of its area's code, or -1. It tells areas apart within a tract."""
    if counts.areas is None or kind not in counts.areas:
        return np.full(len(counts.spine.leaves), -1, np.int32)[leaves]
    coded = pd.Categorical(counts.areas[kind])
    rank = np.full(len(coded.categories) + 1, -1, np.int32)
    rank[coded.categories.argsort()] = np.arange(len(coded.categories))
    if kind == "aian":
        rank[:-1][coded.categories.astype("str").str.fullmatch(_DESIGNATED)] = -1
    return np.asarray(rank[coded.codes[leaves]])


def _recut(
    counts: Counts, plan: Plan, order: Ints, parts: list[NDArray[Any]]
) -> tuple[Ints, Ints, Codes]:
    """Group each tract's blocks by the plan's keys, and cut the long groups.

    Gives the new order of the blocks, each group's run in it, and its number within its tract.
    """
    wanted = plan.spine.recut_block_groups
    tracts = run_starts(*parts, counts.spine.ancestors("tract")[order])
    tract = np.repeat(np.arange(len(tracts) - 1, dtype=np.int32), np.diff(tracts))
    keys: list[NDArray[Any]] = [tract]
    if _has(counts, COLLAPSED):
        keys.append(np.where(is_collapsed(counts)[order], order, -1))
    if "block_group" in wanted:
        keys.append(counts.spine.ancestors("block_group")[order])
    if "aian" in wanted or "place" in wanted:
        keys.append(aian := _areas(counts, "aian", order))
    if "place" in wanted:
        states = counts.spine.leaves[order[tracts[:-1]]].astype("S2")
        by_mcd = np.isin(states, MCD_STATES).repeat(np.diff(tracts))
        by_mcd &= (aian < 0) & _has(counts, "mcd")
        place, mcd = (_areas(counts, kind, order) for kind in ("place", "mcd"))
        keys.append(np.where(by_mcd, mcd, place))
    if "school_district" in wanted:
        keys.append(_areas(counts, "school_district", order))
    if "quarters" in wanted and counts.units is not None:
        keys += [own[order] for own in _quarters(counts.units).T]
    regroup = np.lexsort(keys[::-1])
    runs = _cut(run_starts(*(key[regroup] for key in keys)), tracts)
    firsts = runs[:-1]
    number = np.arange(len(firsts)) - np.searchsorted(firsts, tracts)[tract[firsts]]
    return order[regroup], runs, number.astype("S4")


def _quarters(units: Ints32) -> NDArray[np.uint8]:
    """For each leaf, bytes with a bit for each type of group quarters that it has."""
    has = np.zeros((len(units), -(-units.shape[1] // 8) * 8), np.bool_)
    np.greater(units, 0, out=has[:, : units.shape[1]])
    has[:, 0] = False
    return np.packbits(has).reshape(len(units), -1)  # far faster than along an axis


def _notes(counts: Counts, plan: Plan, levels: list[str], recut: bool) -> tuple[str, ...]:
    notes = []
    if plan.spine.tribal_split and not _has(counts, "aian"):
        notes.append(Routine("The input names no tribal areas, so the spine has no tribal split."))
    if recut and "place" in plan.spine.recut_block_groups and not _has(counts, "place"):
        notes.append(
            Routine("The input names no places, so block groups were re-cut without them.")
        )
    if "prim" in levels and not (_has(counts, "place") and levels[-1] == "block"):
        notes.append(Routine("The input names no places by block, so no city cuts a tract."))
    return tuple(notes)

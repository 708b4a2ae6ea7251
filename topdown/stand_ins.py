"""Stand-ins: invented siblings for part of a state whose other units are not given.

Each is one leaf, so it is solved only beside the units whose sibling it is. Their people follow the
nation's shares and never the input's, of which they would otherwise be an enlarged copy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array

from ..core import Codes, Flags, Floats, InputError, Ints, Seed
from ..geography import Spine, find_state
from ..geography.spine import run_starts
from ..geography.states import SIZES, county_people, county_tracts
from .blocks import SPREAD
from .composition import reference_weights
from .conformance import conform, structural_zeros
from .counts import Counts
from .imputation import census_schema, fill, generator, is_census_schema
from .model.spine import COLLAPSED, MCD_STATES, is_collapsed
from .plan import Plan
from .provenance import ADULTS, HOUSEHOLDS, Inferred
from .schema import HOUSING, Schema
from .siblings import padded, shaping_areas, state_names

# The nation in 2010: adults and housing units for each resident, and the people of a tract and of a
# block group.
_ADULTS, _HOUSING = 0.76, 0.43
_TRACT, _BLOCK_GROUP = 4200, 1400
# The siblings of a lone unit: the nation has 23 tracts, 3 block groups and 29 inhabited blocks in
# each parent.
_OTHER_TRACTS, _OTHER_BLOCK_GROUPS, _OTHER_BLOCKS = 22, 2, 28
# A county is cut if it has less than this part of its tracts or people of 2010.
_LEAST_HELD = 0.75
# The Bureau draws tracts to hold this many people at least. A few whole ones may look cut.
_LEAST_TRACT, _MOST_CUT = 1200, 0.25
# Fewer blocks than this are not all of a block group, town or county.
_FEW_BLOCKS = 10
# Blocks are numbered in order, and files omit the empty ones. Nine in ten whole block groups hold
# the first of these parts of the numbers up to their highest, and 49 in 50 the second (2010: North
# Carolina, Rhode Island and Franklin County, Ohio).
_USUAL_NUMBERS, FEWEST_NUMBERS = 0.5, 0.3
# A state gets at most this many cells of stand-ins, or else this many stand-ins.
_MOST_CELLS, FEWEST = 600_000, 15
# The draw sees the missing people only in these steps, so it does not tell the input's total.
_STEP = 100
# Every population from `synth` has this tract, which is in no census.
_FIRST_INVENTED = b"01001000100"


def stand_ins(
    counts: Counts, states: Sequence[str], plan: Plan, seed: Seed, *, quarters: bool
) -> Counts | None:
    """The rest of some states of which the counts hold a part, with what that assumes."""
    spine, most = counts.spine, max(FEWEST, _MOST_CELLS // counts.schema.size)
    share, starts, people = _share(counts), spine.leaf_starts("state"), counts.people()
    sizes: dict[bytes, int] = {}
    odd: dict[bytes, int] = {}
    beside: dict[bytes, int] = {}  # for a stand-in inside a tract, a leaf in whose areas it lies
    widths, facts = set(), [Inferred(what="total")]
    for state in states:
        number = spine.geoids("state").tolist().index(state)
        own = slice(*starts[number : number + 2])
        leaves, held, towns = spine.leaves[own], int(people[own].sum()), _towns(counts, own)
        wholes = [
            round(share * total) for total in SIZES[state].populations(counts.provenance.year)
        ]
        rest = next((total - held for total in wholes if total > held), _STEP + -held % _STEP)
        near, judged = _neighbours(
            leaves, people[own] / share, is_collapsed(counts)[own], bool(towns)
        )
        is_apart = _follows_places(plan) and _is_set_apart(towns, state, counts)
        _require_settled(leaves, near, towns, is_apart, plan, state)
        facts += [Inferred(what="cut")] * judged
        near = {code: round(share * size) for code, size in near.items()}
        left = max(rest - rest % _STEP - sum(near.values()), 0)
        units = near | _others(leaves, spine.levels, state, left, most, share, near)
        if units:
            sizes |= units
            odd[next(reversed(units))] = rest % _STEP
        widths |= {len(code) for code in near}
        if not is_apart:
            beside |= {code: _nearest(spine.leaves, code) for code in near if len(code) > 11}
    if not sizes:
        return None
    codes = np.array(sorted(sizes))
    stand_in = Spine.from_geoids(padded(codes, spine.leaves))
    drawn, added = (np.array([own.get(code, 0) for code in codes]) for own in (sizes, odd))
    histogram = _people(stand_in, drawn, added, counts.schema, plan, seed, quarters)
    areas = shaping_areas(counts).reset_index(drop=True)
    areas = areas.reindex([beside.get(code, -1) for code in codes])
    areas = areas.reset_index(drop=True).assign(**{COLLAPSED: np.strings.str_len(codes) < 15})
    note = _note(states, max(widths, default=5), spine.levels[-1])
    return Counts(counts.schema, stand_in, histogram, areas=areas).assuming(note).inferring(*facts)


def cut_counties(counts: Counts, states: Sequence[str]) -> Iterator[str]:
    """The counties of some states that the counts evidently hold only in part, as a town's do."""
    spine, people, larger = counts.spine, counts.people() / _share(counts), is_collapsed(counts)
    if spine.levels[-1] == "county" or _FIRST_INVENTED in spine.leaves.astype("S11"):
        return
    for county, ends in zip(
        spine.geoids("county"), pairwise(spine.leaf_starts("county")), strict=True
    ):
        own = slice(*ends)
        if county[:2] in states:
            leaves, is_town = spine.leaves[own], bool(_towns(counts, own))
            is_thin = is_town and (_numbers_held(leaves) < _USUAL_NUMBERS).mean() > _MOST_CUT
            is_small = people[own].sum() < _LEAST_HELD * county_people().get(county, 0)
            if is_thin or is_small or _neighbours(leaves, people[own], larger[own], is_town)[0]:
                yield county


def _share(counts: Counts) -> float:
    """How many of what the counts count there are for each resident."""
    if counts.schema == HOUSING:
        return _HOUSING
    return _ADULTS if ADULTS in counts.provenance.assumed else 1


def _numbers_held(blocks: Codes) -> Floats:
    """For each block group, the part of the numbers up to its highest that these blocks have."""
    starts = run_starts(blocks.astype("S12"))
    return np.asarray(np.diff(starts) / (blocks[starts[1:] - 1].astype(np.int64) % 1000 + 1))


def _note(states: Sequence[str], width: int, leaves: str) -> str:
    """What was assumed, if the smallest stand-ins have GEOIDs of this width."""
    note = f"The input is part of {state_names(states)}, so it runs beside a stand-in for the rest"
    note += ", and even the total may change."
    if width > 11:
        return f"{note} Its tracts look cut, so what they lack is a guess without --within."
    if (whole := "tract" if width == 11 else "county") != leaves:
        return f"{note} Each {whole} is taken to be whole: if not, give the state (--within)."
    return note


def _towns(counts: Counts, own: slice) -> dict[str, str]:
    """The place and county subdivision of which these leaves may be all the blocks."""
    if counts.levels[-1] != "block" or counts.areas is None or own.stop - own.start < _FEW_BLOCKS:
        return {}
    areas = counts.areas.filter(["mcd", "place"]).iloc[own]
    return {
        str(kind): str(codes.iloc[0])[-5:]
        for kind, codes in areas.items()
        if codes.notna().all() and codes.nunique() == 1
    }


def _is_set_apart(towns: dict[str, str], state: str, counts: Counts) -> bool:
    """Whether re-cut block groups follow the town's boundary, so that stand-ins lie outside it.

    Where they follow county subdivisions, a place with another code is only a part of one.
    """
    if state.encode() in MCD_STATES and counts.areas is not None and "mcd" in counts.areas:
        return "mcd" in towns and len(set(towns.values())) == 1
    return "place" in towns


def _follows_places(plan: Plan) -> bool:
    return "place" in plan.spine.recut_block_groups or "prim" in plan.level_names


def _require_settled(
    leaves: Codes,
    near: dict[bytes, int],
    towns: dict[str, str],
    is_apart: bool,
    plan: Plan,
    state: str,
) -> None:
    """Refuse blocks whose sum's error depends on others that no stand-in can guess.

    A stand-in serves a few blocks, whole block groups, and a whole town that the spine follows.
    """
    if len(leaves[0]) < 15:
        return
    cut, few = ({code[:11] for code in near if len(code) == width} for width in (12, 15))
    own = leaves[np.isin(leaves.astype("S11"), list(cut if is_apart else cut - few))]
    least = _numbers_held(own).min() if len(own) else None
    if is_apart:
        if least is None or least < FEWEST_NUMBERS:
            return
        cause = "may be a whole town, or block groups of a larger one"
    elif "place" in towns and (least is not None or _follows_places(plan)):
        cause = f"lie in one place, whose boundary plan {plan.name!r} may not follow"
    elif least is not None and least < _USUAL_NUMBERS:
        cause = "look like parts of block groups"
    else:
        return
    raise InputError(
        f"the input's blocks {cause}. The error of their total depends on the blocks around them, "
        "and may be 2 people or 20: give the state (within, --within), as in "
        f"--within {find_state(state).abbreviation}"
    )


def _nearest(leaves: Codes, code: bytes) -> int:
    """The leaf of a unit's tract that comes just before it, or else just after."""
    at = int(np.searchsorted(leaves, code))
    return at - 1 if at and leaves[at - 1][:11] == code[:11] else at


def _neighbours(
    leaves: Codes, people: Floats, larger: Flags, is_town: bool
) -> tuple[dict[bytes, int], bool]:
    """The codes and people of stand-ins inside the counties of which some leaves are a part.

    The ``larger`` leaves are real siblings that stand for whole units. The flag says whether any
    tract was judged by its people.
    """
    units: dict[bytes, int] = {}
    width, judged = len(leaves[0]), False
    for first, end in pairwise(run_starts(leaves.astype("S5"))):
        own, county = leaves[first:end], leaves[first][:5]
        if width < 11 or larger[first:end].all():
            continue
        held = len(run_starts(own.astype("S11"))) - 1
        tracts = county_tracts().get(county.decode(), held if held > 1 else 1 + _OTHER_TRACTS)
        if is_cut := held < _LEAST_HELD * tracts:
            others = _free_tracts(own, county, min(tracts - held, _OTHER_TRACTS))
            units |= dict.fromkeys(others, _TRACT)
        is_doubtful = is_cut or is_town or (width == 15 and len(own) < _FEW_BLOCKS)
        if is_doubtful and width > 11 and not larger[first:end].any():
            units |= _in_cut_tracts(own, people[first:end])
            judged = True
    return units, judged


def _in_cut_tracts(leaves: Codes, people: Floats) -> dict[bytes, int]:
    """Stand-ins for the rest of a county's tracts that look cut.

    Such a tract has too few people or one block group, or skips a block group's number. It gets
    blocks only if it has too few to be one another's siblings: blocks of another mix than their
    siblings' gain or lose people, so stand-ins would bias the sum of many.
    """
    runs = run_starts(leaves.astype("S11"))
    groups = np.unique(leaves.astype("S12"))
    starts, number = run_starts(groups.astype("S11")), groups.astype(np.int64) % 10
    held = np.add.reduceat(number > 0, starts[:-1], dtype=np.int64)  # Number 0 is water.
    skipped = number[starts[1:] - 1] - held
    is_cut = (held == 1) | (skipped > 0)
    is_cut |= np.add.reduceat(people, runs[:-1]) < _LEAST_TRACT
    units: dict[bytes, int] = {}
    if is_cut.mean() <= _MOST_CUT:
        return units
    sizes = _divided(_BLOCK_GROUP, _unequal(_OTHER_BLOCKS))
    for at in np.flatnonzero(is_cut):
        own = leaves[runs[at] : runs[at + 1]]
        others = _free(own, own[0][:11], range(1, 10), max(skipped[at], _OTHER_BLOCK_GROUPS))
        units |= dict.fromkeys(others, _BLOCK_GROUP)
        if len(own[0]) == 15 and len(own) < _FEW_BLOCKS:
            blocks = _free(own, own[-1][:12], range(999, 99, -1), _OTHER_BLOCKS)
            units |= zip(blocks, sizes, strict=True)
    return units


def _others(
    leaves: Codes,
    levels: Sequence[str],
    state: str,
    people: int,
    most: int,
    share: float,
    near: dict[bytes, int],
) -> dict[bytes, int]:
    """The state's missing counties or, if it lacks none, tracts in each of those that it has.

    If they are more than ``most``, that many of the same sizes have the same effect.
    """
    counties = np.unique(leaves.astype("S5"))
    if (missing := SIZES[state].counties - len(counties)) > 0:
        codes = _free(leaves, state.encode(), range(999, 99, -1), min(missing, most))
        weights = np.sort(_unequal(len(codes)))
    elif "tract" in levels and not near:
        missing = max(1, round(people / (share * _TRACT)))
        each = np.bincount(np.arange(min(missing, most)) % len(counties))
        by_county = zip(counties, each, strict=False)
        codes = [code for county, n in by_county for code in _free_tracts(leaves, county, n)]
        weights = np.ones(len(codes))
    else:
        return {}
    people = _STEP * round(people * len(codes) / missing / _STEP)
    return dict(zip(codes, _divided(people, weights), strict=True))


def _unequal(number: int) -> Floats:
    """Lognormal sizes, in an order that mixes large and small ones."""
    from scipy.special import ndtri

    ranks = np.argsort(np.arange(number) * (np.sqrt(5) - 1) / 2 % 1)
    return np.asarray(np.exp(SPREAD * ndtri((ranks + 0.5) / number)))


def _divided(people: int, weights: Floats) -> list[int]:
    ends = np.rint(np.cumsum(weights) / weights.sum() * people)
    return list(np.diff(ends, prepend=0).astype(int).tolist())


def _free_tracts(leaves: Codes, county: bytes, number: int) -> list[bytes]:
    """Codes for new tracts, each in a tract group of its own."""
    return [code + b"00" for code in _free(leaves, county, range(9999, 999, -1), number)]


def _free(leaves: Codes, parent: bytes, numbers: range, wanted: int) -> list[bytes]:
    """Codes for new children of a unit, with which no leaf's begins."""
    codes = np.strings.add(parent, np.array(numbers).astype(f"S{len(str(numbers[0]))}"))
    return list(codes[~np.isin(codes, leaves.astype(codes.dtype))][:wanted].tolist())


def _people(
    spine: Spine, drawn: Ints, added: Ints, schema: Schema, plan: Plan, seed: Seed, quarters: bool
) -> csr_array:
    """People at the nation's shares, and a few more in the commonest cell."""
    allowed = ~structural_zeros(plan, schema)
    weights = reference_weights(schema) * allowed
    if is_census_schema(plan.schema):
        housed = census_schema([])
        totals = csr_array(np.outer(drawn, np.arange(housed.size) == 0).astype(np.int32))
        counts = Counts(housed, spine, totals, assumptions=[HOUSEHOLDS])
        counts = fill(counts, plan.schema, seed=seed, quarters=quarters)
        histogram = replace(conform(counts, schema), schema=schema).histogram
        histogram = histogram @ diags_array(allowed.astype(np.int32), dtype=np.int32)
    else:
        histogram = csr_array(generator(seed).multinomial(drawn, weights / weights.sum()))
    rows, short = np.arange(len(drawn)), drawn + added - histogram.sum(axis=1)
    more = coo_array((short, (rows, np.full_like(rows, weights.argmax()))), histogram.shape)
    histogram = csr_array(histogram + more, dtype=np.int32).sorted_indices()
    histogram.eliminate_zeros()
    return histogram

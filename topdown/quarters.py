"""Group quarters for counts that lack them: from each unit's housing, and else at national rates.

docs/imputation.md describes the method, and says where each constant comes from.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, hstack

from ..core import Flags, Floats, Ints, Ints32, Routine
from ..geography import Spine
from .attachments import housing_of
from .composition import has_attribute
from .counts import Counts
from .provenance import ADULTS, HOUSEHOLDS, Imputed
from .schema import CENRACE, HHGQ, VOTINGAGE, Schema

ONE_HOUSING_UNIT = Routine("A unit with residents but no housing is given one housing unit.")
_FIRST_NOISY_YEAR = 2020

# One column for each type: correctional, juvenile, nursing, other institutional, college, military
# and other. The share of counties in 2010 that had any, for counties between these populations:
_COUNTY_SIZES = (10_000, 50_000, 250_000)
_HAVE_ANY = np.array(
    [
        [0.56, 0.11, 0.77, 0.06, 0.06, 0.02, 0.49],
        [0.86, 0.37, 0.97, 0.11, 0.29, 0.03, 0.89],
        [0.97, 0.84, 1.00, 0.40, 0.63, 0.14, 1.00],
        [1.00, 0.99, 1.00, 0.87, 0.93, 0.33, 1.00],
    ]
)
# The residents of one type in a unit that has any are log-normal: their mean, and the deviation of
# their logarithm. Those of blocks are assumed. Those of larger units, which hold a whole campus,
# are from Illinois's tracts and Georgia's precincts in 2020.
_IN_BLOCKS = np.array([[200, 17, 70, 35, 110, 120, 14], [1.5, 1.0, 0.7, 1.2, 1.2, 1.2, 1.2]])
_IN_TRACTS = np.array([[490, 23, 105, 50, 740, 1200, 28], [1.1, 1.0, 0.8, 1.0, 1.1, 0.9, 1.2]])
_LARGE_UNIT = 500  # people, on average
_LARGEST = 20_000
# Those who take the fewest kinds of people choose first.
_ORDER = (1, 2, 5, 4, 0, 3, 6)
_ROUNDS = 12
# Prisoners per 100,000 people in 2010 (the Prison Policy Initiative, from SF1); then everyone
# else's, by subtraction. Assumed: facilities of a type differ as much as samples of so many people.
_IMPRISONED, _OTHERS_IMPRISONED = {"black": 2306, "asian": 115}, 529
_SAMPLE = 20

# The nation's households in 2010: the mean of their people, and of their adults. Assumed: the
# coefficients of variation of those among a unit's households, and among neighbouring units.
_PEOPLE_PER_HOUSEHOLD = (2.58, 0.58, 0.2)
_ADULTS_PER_HOUSEHOLD = (1.94, 0.45, 0.15)
_DEVIATIONS = 3
_ENOUGH = 30  # units, and people in each, to measure their scatter
_NATIONAL_HOUSEHOLDS = 100  # the weight of the nation's mean in a neighbourhood's


@dataclass(frozen=True, eq=False)
class Evidence:
    """What each leaf's households say of its group quarters.

    Attributes:
        shown: the people whom its households cannot hold, or 0 if they may hold everyone.
        unseen: the largest facility that would not have shown.
        no_homes: whether it has no household, so that all its people are in group quarters.
        householders: how many of its people must stay in households.
    """

    shown: Ints
    unseen: Floats
    no_homes: Flags
    householders: Ints

    @classmethod
    def of(
        cls, spine: Spine, households: Floats, people: Ints, adults: Ints | None, *, exact: bool
    ) -> Self:
        """Compare each leaf's adults, or else its people, with its households (NaN if unknown).

        Unless they are ``exact``, the households are all the housing, of which some is vacant.
        """
        mean, within, among = _PEOPLE_PER_HOUSEHOLD if adults is None else _ADULTS_PER_HOUSEHOLD
        counted, no_homes = people if adults is None else adults, households == 0
        homes = np.where(households > 0, households, np.nan)
        near, usual = spine.ancestors(_neighbourhood(spine)), mean * homes
        most = np.exp(_DEVIATIONS * np.sqrt(within**2 / homes + among**2))
        for _ in range(2):
            plain = counted <= usual * most
            held, holding = (np.bincount(near, np.where(plain, x, 0)) for x in (counted, homes))
            local = (held + mean * _NATIONAL_HOUSEHOLDS) / (holding + _NATIONAL_HOUSEHOLDS)
            usual = (local if exact else np.maximum(local, mean))[near] * homes
            among = max(among, _scatter(counted, local[near] * homes, within**2 / homes))
            most = np.exp(_DEVIATIONS * np.sqrt(within**2 / homes + among**2))
        shown = np.where(counted > usual * most, counted - usual, people * no_homes)
        unseen = np.where(no_homes, 0, np.nan_to_num(usual * (most - 1), nan=np.inf))
        householders = np.nan_to_num(households * exact).astype(np.int64)
        return cls(np.rint(shown).astype(np.int64), unseen, no_homes, householders)


def _neighbourhood(spine: Spine) -> str:
    """The level within which leaves are neighbours: the tract, or else their parents'."""
    return "tract" if "tract" in spine.levels[:-1] else spine.levels[-2:][0]


def _scatter(counted: Ints, usual: Floats, chance: Floats) -> float:
    """How far units' logarithms stray from the usual, beyond their variances by chance.

    Group quarters only add people, so it is measured on those who have fewer than usual.
    """
    large = np.flatnonzero((usual >= _ENOUGH) & (counted > 0))
    if len(large) < _ENOUGH:
        return 0
    low, middle = np.quantile(np.log(counted[large] / usual[large]), [0.16, 0.5])
    return float(np.sqrt(max((middle - low) ** 2 - chance[large].mean(), 0)))


def lacks_quarters(counts: Counts, schema: Schema) -> bool:
    """Whether the schema has group quarters, and the counts only assume that nobody is in any."""
    if not has_attribute(schema, HHGQ) or HOUSEHOLDS not in counts.provenance.assumed:
        return False
    if not has_attribute(counts.schema, HHGQ):
        return True
    in_quarters = counts.schema.query([HHGQ.name]).group > 0
    return not in_quarters[counts.histogram.indices].any()  # One of several inputs may have some.


def with_quarters(
    counts: Counts, people: csr_array, chances: Floats, rng: Generator
) -> tuple[Counts, csr_array]:
    """Move some people into group quarters.

    Args:
        counts: Counts that lack them.
        people: Their leaves x kinds of people.
        chances: Types of group quarters x kinds: the nation's share of each kind who live there.
        rng: Draws the facilities and their residents.

    Returns:
        The counts with their new ``units`` and provenance, and leaves x (``hhgq`` by the kinds).
    """
    occupied, vacant = housing_of(counts.areas)
    evidence, units = _evidence(counts, occupied, vacant), counts.units
    housed, facilities = _house(counts, people, chances, evidence, rng)
    assumed = [f for f in counts.provenance.assumed if f != ONE_HOUSING_UNIT or vacant is None]
    if units is not None:
        units = np.column_stack([units[:, 0], facilities])
        if evidence is not None and vacant is not None:
            units[evidence.no_homes & (vacant == 0), 0] = 0
    source = f"{'' if evidence is None else 'its housing and '}the 2010 census's national rates"
    assumed[assumed.index(HOUSEHOLDS)] = Imputed(attribute=HHGQ.name, how="drawn", source=source)
    return replace(counts, units=units).with_provenance(assumed=()).assuming(*assumed), housed


def _evidence(counts: Counts, occupied: Floats | None, vacant: Floats | None) -> Evidence | None:
    """What the counts' housing shows, if it is known and they count everyone or every adult."""
    facts, schema = counts.provenance, counts.schema
    if facts.universe not in (None, ADULTS):
        return None
    # Noise leaves many blocks with households but no occupied unit. It spares all housing.
    is_noisy = facts.plan is not None or (facts.year or 0) >= _FIRST_NOISY_YEAR
    if occupied is not None and not is_noisy:
        households = occupied
    elif occupied is not None and vacant is not None:
        households = occupied + vacant
    elif counts.housing_units is not None:
        households = counts.housing_units.astype(np.float64)
    else:
        return None
    adults = None
    if has_attribute(schema, VOTINGAGE) and facts.settles(schema, schema.query([VOTINGAGE.name])):
        adults = counts.people({VOTINGAGE.name: "18_plus"})
    exact = households is occupied
    return Evidence.of(counts.spine, households, counts.people(), adults, exact=exact)


def _house(
    counts: Counts, people: csr_array, chances: Floats, evidence: Evidence | None, rng: Generator
) -> tuple[csr_array, Ints32]:
    """Leaves x (``hhgq`` by the kinds of people), and leaves x types: the facilities."""
    spine, totals = counts.spine, counts.people()
    county = spine.ancestors("county" if "county" in spine.levels else spine.levels[0])
    have_any = _HAVE_ANY[np.searchsorted(_COUNTY_SIZES, np.bincount(county, totals), "right")]
    usual = _IN_TRACTS if totals.sum() > _LARGE_UNIT * np.count_nonzero(totals) else _IN_BLOCKS
    shown = (
        None if evidence is None else _shown_types(counts, people, chances, usual, evidence, rng)
    )
    left = csr_array((people.data.copy(), people.indices, people.indptr), people.shape)
    facilities = np.zeros((len(totals), len(_ORDER)), np.int32)
    residents: dict[int, csr_array] = {}
    spare = totals - (0 if evidence is None else np.minimum(evidence.householders, totals))
    for kind in _ORDER:
        room = np.minimum(left @ (chances[kind] > 0).astype(np.int64), spare)
        expected = people @ chances[kind]
        by_county = np.bincount(county, expected).astype(np.float64)
        if "county" not in spine.levels:
            have_any[:, kind] = -np.expm1(-np.maximum(by_county, 1) / usual[0, kind])
        places, sizes = _facilities(by_county, have_any[:, kind], usual[:, kind], rng)
        leaves, sizes = _place(places, sizes, county, expected, room, evidence, rng)
        wanted = np.bincount(leaves, sizes, len(totals)).astype(np.int64)
        if evidence is not None:
            wanted[shown == kind] = evidence.shown[shown == kind]
            if kind == _ORDER[-1]:
                wanted[evidence.no_homes] = room[evidence.no_homes]
        wanted = np.minimum(wanted, room)
        spare -= wanted
        number = np.maximum(np.bincount(leaves, minlength=len(totals)), -(-wanted // _LARGEST))
        facilities[:, kind] = np.minimum(number, wanted)
        residents[kind] = _take(left, wanted, chances[kind], rng)
    housed = csr_array(hstack([left, *(residents[kind] for kind in sorted(_ORDER))], format="csr"))
    housed.eliminate_zeros()
    return housed, facilities


def _shown_types(
    counts: Counts,
    people: csr_array,
    chances: Floats,
    usual: Floats,
    evidence: Evidence,
    rng: Generator,
) -> Ints:
    """For each leaf that shows a facility, a type that suits its size and the leaf's people."""
    types, at = np.full(people.shape[0], -1), np.flatnonzero(evidence.shown)
    # Weighted by its residents, a log-normal size has a mean logarithm that is one variance more.
    mean, spread = usual
    deviations = (np.log(evidence.shown[at, None] / mean) - spread**2 / 2) / spread
    odds = (people[at] @ chances.T) * np.exp(-(deviations**2) / 2) / spread
    odds *= 2 * (people[at] @ (chances.T > 0).astype(np.int64)) > evidence.shown[at, None]
    odds[:, 0] *= _like_a_prison(counts, evidence.shown, at)
    types[at] = np.argmax(odds / rng.exponential(size=odds.shape), axis=1)
    return types


def _like_a_prison(counts: Counts, shown: Ints, at: Ints) -> Floats:
    """How much likelier some leaves' races are in a prison than among their neighbours or state.

    It is 1 if the races were drawn, or if most of a leaf's people are in households.
    """
    if not has_attribute(counts.schema, CENRACE) or counts.drawn({r: [r] for r in _IMPRISONED}):
        return np.ones(len(at))
    totals, named = counts.people(), [counts.people(race) for race in _IMPRISONED]
    races = np.column_stack([*named, totals - sum(named)])

    def others_in(level: str) -> Floats:
        area = counts.spine.ancestors(level)
        return np.column_stack(
            [np.bincount(area, race * (shown == 0))[area[at]] for race in races.T]
        )

    sample = races[at] * np.minimum(_SAMPLE / totals[at], 1)[:, None]

    def log_likelihood(mix: Floats) -> Floats:
        return np.asarray((sample * np.log(mix / mix.sum(axis=1, keepdims=True))).sum(axis=1))

    state = others_in("state" if "state" in counts.levels else counts.levels[0]) + 1
    near = others_in(_neighbourhood(counts.spine)) + 1
    prison = log_likelihood(state * [*_IMPRISONED.values(), _OTHERS_IMPRISONED])
    ratio = np.exp(prison - np.maximum(log_likelihood(state), log_likelihood(near)))
    return np.where(2 * shown[at] > totals[at], ratio, 1)


def _facilities(
    expected: Floats, have_any: Floats, usual: Floats, rng: Generator
) -> tuple[Ints, Ints]:
    """The county and size of each facility of a type, so that counties have the people expected."""
    mean, spread = usual
    rate = expected / have_any / mean
    number = (rng.random(len(rate)) < have_any) * (1 + rng.poisson(np.maximum(rate - 1, 0)))
    county = np.repeat(np.arange(len(rate)), number)
    sizes = rng.lognormal(np.log(mean) - spread**2 / 2, spread, len(county))
    sizes *= np.minimum(rate, 1)[county]
    people = (np.minimum(sizes, _LARGEST) + rng.random(len(county))).astype(np.int64)
    return county[people > 0], people[people > 0]


def _place(
    places: Ints,
    sizes: Ints,
    county: Ints,
    expected: Floats,
    room: Ints,
    evidence: Evidence | None,
    rng: Generator,
) -> tuple[Ints, Ints]:
    """The leaf and size of each facility: a leaf of its county, by the residents expected there.

    Where households are known, a facility stays only if they would not have shown it. Elsewhere it
    looks for a leaf that has room for it, or for ever smaller parts of it.
    """
    edges = np.concatenate([[0], np.cumsum(expected)])
    starts = np.searchsorted(county, np.arange(county[-1] + 2))

    def pick(places: Ints) -> Ints:
        low, high = edges[starts[places]], edges[starts[places + 1]]
        leaves = np.searchsorted(edges, rng.uniform(low, high), "right") - 1
        return np.clip(leaves, starts[places], starts[places + 1] - 1)

    leaves, found = pick(places), []
    if evidence is not None:
        is_known = np.isfinite(evidence.unseen[leaves])
        stays = is_known & (sizes <= evidence.unseen[leaves]) & (evidence.shown[leaves] == 0)
        found.append((leaves[stays], sizes[stays]))
        places, sizes = places[~is_known], sizes[~is_known]
        room = room * ~np.isfinite(evidence.unseen)
    free = room.copy()
    for _ in range(_ROUNDS):
        # The roomiest of a few leaves, or the first that holds the whole facility.
        tried = pick(np.repeat(places, _ROUNDS)).reshape(-1, _ROUNDS)
        best = np.minimum(free[tried], sizes[:, None]).argmax(axis=1)
        leaves = tried[np.arange(len(tried)), best]
        order = np.argsort(leaves, kind="stable")
        leaves, places, sizes = leaves[order], places[order], sizes[order]
        before = np.cumsum(sizes) - sizes
        before -= before[np.searchsorted(leaves, leaves)]
        placed = np.clip(free[leaves] - before, 0, sizes)
        np.subtract.at(free, leaves, placed)
        found.append((leaves[placed > 0], placed[placed > 0]))
        places, sizes = places[placed < sizes], (sizes - placed)[placed < sizes]
    leaves, sizes = map(np.concatenate, zip(*found, strict=True))
    return leaves, sizes


def _take(left: csr_array, wanted: Ints, chances: Floats, rng: Generator) -> csr_array:
    """Take so many people out of each leaf, by systematic sampling with their kinds' chances."""
    leaves = np.flatnonzero(wanted)
    lengths = np.diff(left.indptr)[leaves]
    owner = np.repeat(np.arange(len(leaves)), lengths)
    entries = np.arange(len(owner)) + (left.indptr[leaves] - np.cumsum(lengths) + lengths)[owner]
    before, lacking, at, own = left.data[entries], wanted[leaves], entries, owner
    while lacking.any():
        weights = left.data[at] * chances[left.indices[at]] * (lacking[own] > 0)
        at, own, weights = at[weights > 0], own[weights > 0], weights[weights > 0]
        shares = weights / np.bincount(own, weights)[own] * lacking[own]
        ends = np.cumsum(lacking)
        points = np.minimum(np.cumsum(shares) + rng.random(len(leaves))[own], ends[own])
        points = np.where(np.diff(own, append=-1), ends[own], points).astype(np.int64)
        points = np.maximum(points, (ends - lacking)[own])
        taken = np.minimum(np.diff(points, prepend=0), left.data[at])
        left.data[at] -= taken.astype(left.dtype)
        lacking = lacking - np.bincount(own, taken, len(leaves)).astype(np.int64)
    offsets = np.zeros(len(wanted) + 1, left.indptr.dtype)
    offsets[leaves + 1] = lengths
    taken = before - left.data[entries]
    return csr_array(
        (taken, left.indices[entries], offsets.cumsum(dtype=offsets.dtype)), left.shape
    )

"""Swapping the households of some counts, a state at a time."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from ...core import Floats, InputError, Ints, Membership, Routine, Seed, as_seed, require_memory
from ...core.names import plain
from ...core.workers import open_workers
from ...geography.projection import earth_centred
from ...geography.spine import is_census
from ...geography.states import lack_counties
from ..aggregation import add_histograms
from ..areas import off_spine
from ..completion import Completion
from ..conformance import in_given_cells
from ..counts import AreaKind, Counts, as_truth
from ..provenance import ADULTS
from ..schema import HOUSING
from ..siblings import whole_states
from .households import Households, Residents
from .permutation import permute
from .settings import Swap, as_swap, permutation_epsilon
from .targeted import Places, pair, safety_of

_BYTES_PER_PERSON = 40
_STREAM = 1990  # keeps the draw apart from TopDown's noise under the same seed
_NOTICEABLE = 0.95  # of the rate, below which a result says that it fell short
_UNCHANGED = "A swap keeps totals, adults and group quarters, so none of these counts can change."


class _State(NamedTuple):
    """A run of leaves within which households move."""

    first: int
    last: int
    places: Places | None


class _Result(NamedTuple):
    change: csr_array
    moved: int = 0
    largest_stratum: int = 0


@dataclass(frozen=True, eq=False)
class Swapper:
    """A swap made ready on some counts, to run with any number of seeds.

    Each run draws the households afresh, since the counts do not tell them. Runs on several
    threads may share it.

    Attributes:
        truth: the true counts on the areas of the output, with the swap's assumptions.
    """

    swap: Swap
    truth: Counts
    _counts: Counts
    _areas: Membership
    _residents: Residents
    _states: tuple[_State, ...]

    @classmethod
    def of(
        cls,
        truth: Counts,
        swap: Swap | float = 0.02,
        level: AreaKind | None = None,
        *,
        fill: bool | None = None,
        fill_seed: Seed = None,
    ) -> Self:
        """Complete the truth, and check it against a swap or its rate, as `swap` does."""
        swap, completion = as_swap(swap), Completion(fill, fill_seed)
        counts, given = completion.for_swapping(_require_swappable(as_truth(truth), swap))
        areas, residents = counts.membership(level).unsplit(), Residents.of(counts)
        given = given.with_provenance(sealed=_lacks_counties(counts))
        given.provenance.require_unsealed(areas)
        if not swap.is_targeted:  # Its epsilon is that of the completed counts.
            given = given.inferring(*counts.provenance.drawn_from_truth)
        states, notes = _states(counts, swap, residents.households)
        if given.schema.size == 1 or {"hhgq", "votingage"}.issuperset(given.schema.names):
            notes += (_UNCHANGED,)
        truth = given.assuming(*residents.assumptions, *notes).at(level or counts.levels[-1])
        return cls(swap, truth, counts, areas, residents, states)

    def run(self, seed: Seed = None, *, workers: int | None = None) -> Counts:
        """One set of swapped counts. The arguments are those of ``topdown.swap``."""
        entropy, counts, residents = as_seed(seed), self._counts, self._residents

        def one(state: _State) -> _Result:
            return self._swap_in(state, np.random.default_rng([entropy, _STREAM, state.first]))

        with open_workers(workers) as pool:
            people = np.add.reduceat(counts.people(), [state.first for state in self._states])
            needed = _BYTES_PER_PERSON * np.sort(people)[-pool.count :].sum()
            require_memory(needed, "swapping", "use fewer workers (workers, --workers)")
            results = list(pool.map(one, self._states))
        change = vstack([result.change for result in results], format="csr")
        entries = change.data, residents.cells[change.indices].astype(np.int32), change.indptr
        histogram = counts.histogram + csr_array(entries, counts.histogram.shape).sorted_indices()
        histogram = add_histograms(histogram, self._areas, None)
        if self.truth.provenance.filled:
            histogram = in_given_cells(histogram, counts.schema, self.truth)
        swapped = replace(self.truth, histogram=histogram)
        epsilon, rate = None, sum(r.moved for r in results) / residents.households.sum()
        if not self.swap.is_targeted:
            epsilon = permutation_epsilon(self.swap.rate, max(r.largest_stratum for r in results))
        elif rate < _NOTICEABLE * self.swap.rate:
            swapped = swapped.assuming(f"Partners ran out when {rate:.1%} of households had moved.")
        return swapped.with_provenance(
            swap=self.swap, swap_epsilon=epsilon, plan=None, estimator=None, measured_levels=()
        ).without_confidential()

    def _swap_in(self, state: _State, rng: np.random.Generator) -> _Result:
        residents, rate = self._residents, self.swap.rate
        shape = state.last - state.first, len(residents.cells)
        homes = residents.draw(state.first, state.last, rng)
        if not len(homes):
            return _Result(csr_array(shape, dtype=np.int32))
        stratum, keys = pd.factorize(homes.tally((1 << 32) + residents.adult.astype(np.int64)))
        stratum = stratum.astype(np.min_scalar_type(len(keys)))  # NumPy sorts short ones by radix.
        if state.places is None:
            record = homes.tally(_tags(shape[1], rng)) + _tags(shape[0], rng)[homes.leaf]
            movers, successors, largest = permute(stratum, record, rate, rng)
            return _Result(homes.change(movers, successors, shape), len(movers), largest)
        population = self._counts.histogram[state.first : state.last].sum(axis=1)[homes.leaf]
        safety = safety_of(self._flags(homes, state.places, rng), population, rng)
        pairs = pair(stratum, homes.leaf, safety, state.places, rate, rng)
        movers, successors = np.concatenate(pairs), np.concatenate(pairs[::-1])
        return _Result(homes.change(movers, successors, shape), len(movers))

    def _flags(self, homes: Households, places: Places, rng: np.random.Generator) -> Ints:
        """A number that households share if they are alike, and lie in one tract or block."""
        residents, area = self._residents, places.tract[places.of_leaf]
        traits = [*residents.traits, np.zeros_like(residents.kind)]  # The last counts people.
        if self.swap.flags == "block":
            traits[-1], area = residents.adult.astype(np.int32), np.arange(len(area))
        weights = np.sum([_tags(labels.max() + 1, rng)[labels] for labels in traits], axis=0)
        where: Ints = _tags(int(np.ptp(area)) + 1, rng)[area - area[0]]
        return homes.tally(weights) + where[homes.leaf]


def swap(
    truth: Counts,
    rate: Swap | float = 0.02,
    seed: Seed = None,
    *,
    algorithm: str | None = None,
    flags: str | None = None,
    level: AreaKind | None = None,
    fill: bool | None = None,
    fill_seed: Seed = None,
    workers: int | None = None,
) -> Counts:
    """Protect counts by swapping households, as the censuses before 2020 were.

    Households are drawn from the counts, and some trade homes with others in their state that have
    as many people and adults. So each leaf keeps its people, adults and group quarters, and each
    state all its counts.

    Args:
        truth: the true counts, as `read` gives them.
        rate: the share of households that move, or a `Swap`. That of 2010 is secret, and is
            reported to be 0.02 to 0.04.
        seed: an integer, ``SeedSequence`` or ``Generator``. By default, randomness comes from the
            operating system.
        algorithm: ``"targeted"``, the default, or ``"permutation"``.
        flags: for the targeted algorithm, ``"tract"``, the default, or ``"block"``. See `Swap`.
        level: a level, a kind of area or a `Crosswalk`, to which the result is summed.
        fill, fill_seed: as for `run`. Group quarters, minors, voting age, origin and race are
            imputed first where they are lacking, unless the counts have attributes of your own.
        workers: threads to use, each on one state. The result does not depend on it.
    """
    settings = as_swap(rate, algorithm, flags)
    swapper = Swapper.of(truth, settings, level, fill=fill, fill_seed=fill_seed)
    return swapper.run(seed, workers=workers)


def _lacks_counties(counts: Counts) -> bool:
    if all(whole_states(counts).values()):
        return False
    counties = counts.spine.codes[counts.spine.depth("county")].astype(np.int64)
    return lack_counties(counties)


def _tags(count: int, rng: np.random.Generator) -> Ints:
    """Random 64-bit numbers. Sums of them are equal only if the same ones were added."""
    return rng.integers(-(2**63), 2**63, count)


def _require_swappable(counts: Counts, swap: Swap) -> Counts:
    """The counts, unless they are of units or people on which a swap would mislead."""
    if counts.schema == HOUSING:
        raise InputError("swapping leaves counts of housing units as they are: give people")
    if (limit := counts.provenance.universe) not in (None, ADULTS):
        raise InputError(
            "swapping moves whole households, so it cannot run on a part of the people. "
            f"{limit} Give a table of the whole population beside it, such as P1"
        )
    census, leaf = is_census(counts.levels), plain(counts.levels[-1])
    if off_spine(counts.spine) or (census and swap.is_targeted and "tract" not in counts.levels):
        raise InputError(
            f"households are swapped between tracts, and these counts are by {leaf}: give blocks "
            f"or tracts, such as the state's P.L. file, and ask for the level {counts.levels[-1]}"
        )
    if census and swap.flags == "block" and leaf != "block":
        raise InputError(
            f"block flags need blocks, and these counts are by {leaf}: give the state's P.L. file, "
            "or use tract flags (flags, --swap-flags)"
        )
    return counts


def _states(
    counts: Counts, swap: Swap, households: Ints
) -> tuple[tuple[_State, ...], tuple[str, ...]]:
    """The states, and what was assumed of them. Levels of your own may name no state or tract."""
    spine, levels = counts.spine, counts.levels
    starts = spine.leaf_starts("state") if "state" in levels else np.array([0, len(spine.leaves)])
    runs = list(pairwise(starts.tolist()))
    across = "tract" if swap.is_targeted and "tract" in levels else levels[-1]
    tract = spine.ancestors(across)
    if not any(len(np.unique(tract[a:b][households[a:b] > 0])) > 1 for a, b in runs):
        raise InputError(
            f"no household has a partner, since no state has households in more than one "
            f"{plain(across)}: give more of the state, or smaller units"
        )
    notes = []
    if is_census(levels) and len(spine.geoids("county")) == 1:
        notes.append("Every partner is found within this county, so its own counts do not change.")
    if not swap.is_targeted:
        return tuple(_State(a, b, None) for a, b in runs), tuple(notes)
    points, states = _points(counts), []
    for a, b in runs:
        if np.isnan(points[a:b]).any():
            points[a:b] = tract[a:b, None]
            notes.append(
                Routine(
                    f"With no coordinates, each {across} is taken to be nearest the next in order."
                )
            )
        states.append(_State(a, b, Places.of(points[a:b], tract[a:b], levels[-1] == "block")))
    return tuple(states), tuple(notes)


def _points(counts: Counts) -> Floats:
    """Each leaf's position in metres, or else that of the least area of its state that has one."""
    points = np.full((len(counts.spine.leaves), 3), np.nan)
    if counts.areas is None or not {"lat", "lon"} <= set(counts.areas):
        return points
    lon, lat = counts.areas[["lon", "lat"]].to_numpy(np.float64).T
    known = ~np.isnan(lon + lat)
    points[known] = earth_centred(lon[known], lat[known])
    for level in counts.levels[-2::-1]:
        if level != "nation" and np.isnan(points).any():
            means = pd.DataFrame(points).groupby(counts.spine.ancestors(level)).transform("mean")
            points = np.where(np.isnan(points), means, points)
    return points

"""Opening a folder of noisy measurements, and what can be made of them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array, eye_array, hstack

from ....core import Floats, InputError, Ints, Membership, Seed, as_text, check_limit, unknown_name
from ....core.limits import MAX_CELLS
from ....geography import Crosswalk, Spine, find_kind
from ....geography.spine import CENSUS_DIGITS, is_census
from ....tabular import Source
from ...accuracy import indicator
from ...completion import Completion, Within
from ...conformance import in_given_cells
from ...counts import AreaKind, Counts
from ...engine.simulation import Simulation
from ...model.least_squares import least_squares
from ...model.preparation import Prepared
from ...model.spine import is_collapsed, optimize_spine, published, shared_levels
from ...model.strategy import query_strategy
from ...model.tree import UNBOUNDED
from ...plan import Plan, PlanLike, load_plan
from ...provenance import COLUMN_LISTS
from ...siblings import holders, positions, state_names
from ..store import read_stored
from . import contents, layout
from .bureau import product_in, read_bureaus
from .contents import LevelFiles
from .rows import REMEDY, Loader


@dataclass(frozen=True, eq=False)
class Measurements:
    """The noisy measurements in a folder, as `read_measurements` opens them."""

    prepared: Prepared
    loader: Loader

    def table(self, level: str, query: str) -> pd.DataFrame:
        """One row a unit and cell of a query: ``geocode``, labels, ``value`` and ``variance``.

        A value is the true count plus noise, so it is unbiased and may be negative. On a published
        level, ``geoid`` is the area of which the unit is the whole, the tribal part or the rest.
        Units that hold any sibling of the input's are left out.
        """
        strategy, optimized = self.prepared.strategy, self.prepared.optimized
        own = self.prepared.tree.levels[optimized.spine.depth(level)]
        if query not in strategy.measured:
            raise unknown_name("query", query, strategy.measured)
        firsts = optimized.spine.leaf_starts(own.name)[:-1]
        kept = np.flatnonzero(np.logical_and.reduceat(self._leaves >= 0, firsts))
        if not len(kept):
            raise InputError(f"the input is only part of each {own.name}: ask for a lower level")
        cells, size = strategy.rows_of(query), strategy.measured[query].size
        check_limit(len(kept) * size, MAX_CELLS, "measurements")
        stated, found = (
            np.zeros(len(kept)),
            list(self.loader.read(own.name, own.codes[kept], [query])),
        )
        values = np.zeros((len(kept), size), np.result_type(np.int64, *(f.values for f in found)))
        for rows in found:
            values[rows.nodes], stated[rows.nodes] = rows.values, rows.variance
        kept, values, stated = kept[stated > 0], values[stated > 0], stated[stated > 0]
        units = {"geocode": own.codes[kept]}
        if (
            self.loader.census
            and CENSUS_DIGITS.get(own.name)
            and own.name not in optimized.off_spine
        ):
            leaves = optimized.spine.leaves[firsts[kept]]
            units["geoid"] = leaves.astype(f"S{CENSUS_DIGITS[own.name]}")
        terms = np.array([terms for _, terms in strategy.kinds])[strategy.kind[cells]]
        return pd.DataFrame(
            {
                **{name: as_text(codes).repeat(size) for name, codes in units.items()},
                **strategy.measured[query].labels(np.tile(np.arange(size), len(kept))),
                "value": values.ravel(),
                "variance": np.outer(stated, terms / terms.max()).ravel(),
            }
        )

    def post_process(
        self, seed: Seed = None, *, level: AreaKind | None = None, **options: Any
    ) -> Counts:
        """Non-negative integer counts. The seed breaks ties in rounding; options are ``run``'s."""
        self.require_level(level)
        simulation = Simulation.at(self.prepared, level)
        # A cluster's workers cannot see this machine's temporary files.
        is_remote = options.get("scheduler") is not None
        with (
            nullcontext(self.loader)
            if is_remote
            else self.loader.in_order(self.prepared.tree) as load
        ):
            return replace(simulation, prepared=replace(self.prepared, load=load)).run(
                seed, **options
            )

    def require_level(self, level: AreaKind | None) -> None:
        """Refuse a kind of area off the spine, such as the place, if the folder names none."""
        kind, own = find_kind(level) if isinstance(level, str) else None, self.prepared.returned
        if kind and not kind.on_spine and own.areas is None and own.levels[-1] == "block":
            raise InputError(
                f"the measurements do not say which {kind.words} holds each block: give the "
                "state's P.L. file or its code, such as RI (within, --within)"
            )

    def with_areas(
        self, name: str, crosswalk: Crosswalk | Source, *, partial: bool = False, **columns: Any
    ) -> Self:
        """These measurements with a crosswalk's areas, as for `Counts.with_areas`."""
        located = self.geography.with_areas(name, crosswalk, partial=partial, **columns)
        return self._returning(replace(located, histogram=self.prepared.returned.histogram))

    @cached_property
    def geography(self) -> Counts:
        """The leaves and their areas, with one person in each leaf that may have any.

        So a crosswalk that leaves out such a leaf is refused, as it would be for counts.
        """
        returned, live = self.prepared.returned, self._leaves[self._leaves >= 0]
        ones = np.ones(len(live), np.int32), (live.astype(np.int32), np.zeros(len(live), np.int32))
        return replace(returned, histogram=coo_array(ones, returned.histogram.shape).tocsr())

    def estimate(
        self, areas: Sequence[Membership], groups: csr_array, *, progress: bool = False
    ) -> tuple[Floats, Floats]:
        """Least-squares counts [area, group] and their variances, for `study.least_squares`.

        Args:
            areas: some of `geography`'s, whose rows follow one another in the result.
            groups: its cells x the groups of people, with 1 where a group counts a cell.
        """
        prepared, parts = self.prepared, []
        for own in areas:
            holder = np.where(self._leaves < 0, -1, own.holders[self._leaves])
            shares = eye_array(len(own), format="csr") if own.shares is None else own.shares
            parts.append(indicator(holder, shares.shape[0]).astype(float) @ shares)
        if prepared.given is not None and prepared.given.provenance.filled:
            schema = prepared.counts.schema
            each = eye_array(schema.size, dtype=np.int32, format="csr")
            groups = in_given_cells(each, schema, prepared.given) @ groups
        with self.loader.in_order(prepared.tree) as load:
            weights = csr_array(hstack(parts, format="csr"))
            return least_squares(prepared.strategy, prepared.tree, load, weights, groups, progress)

    @cached_property
    def _leaves(self) -> Ints:
        """For each leaf of the tree, its position among those that come back, or -1."""
        prepared = self.prepared
        return holders(prepared.counts.spine, prepared.returned.spine)[prepared.optimized.order]

    def _returning(self, given: Counts) -> Self:
        return replace(self, prepared=replace(self.prepared, given=given))


def read_measurements(
    folder: str | Path,
    plan: PlanLike | None = None,
    year: int | None = None,
    *,
    within: Within | None = None,
) -> Measurements:
    """Open the Bureau's noisy measurement files, or a folder that `write_measurements` made.

    A folder that lacks any part of its states is refused. Values are read as they are needed.

    Args:
        folder: the one that holds the levels, such as ``US_Person_PL_PROD``, or the one above it.
        plan: the plan that made them. A folder of ours carries its own. For any other the default
            is the 2020 production plan, and the files' variances must be the plan's.
        year: the census, whose published totals bind the states. By default it is the one that the
            measurements agree with.
        within: a state's P.L. file, counts or code, for its places and other areas, with their
            names. Results are then of that state alone. None of its counts is used.
    """
    plan = None if plan is None else load_plan(plan)
    folder, notes = product_in(Path(folder).expanduser().resolve(), plan)
    if (folder / layout.GEOGRAPHY_FILE).exists():
        noisy = Measurements(*_read_ours(folder, plan, year))
    else:
        noisy = Measurements(*read_bureaus(folder, plan, year))
    if notes:
        noisy = noisy._returning(noisy.prepared.returned.assuming(*notes))
    return noisy if within is None else noisy._returning(_in_areas_of(within, noisy, year))


def _read_ours(folder: Path, named: Plan | None, year: int | None) -> tuple[Prepared, Loader]:
    """The run that our own files describe. Its measurements may have been edited."""
    given, counts = _stored(folder, named, year)
    assert counts.plan is not None
    plan, census = counts.plan, is_census(counts.levels)
    strategy, names = query_strategy(plan, counts.schema), shared_levels(counts.spine, plan)
    folders = [layout.level_folder(folder, name, depth, census) for depth, name in enumerate(names)]
    levels = list(map(LevelFiles.at, folders, names))
    contents.require_every_part(levels, every_state=True)
    leaves = (
        layout.leaf_geoids(published(names[-1]), levels[-1].codes) if census else levels[-1].codes
    )
    live = np.unique(positions(leaves, counts.spine.leaves))
    if live[0] < 0:
        raise InputError(f"{folders[-1]}: the units here are not those of {layout.GEOGRAPHY_FILE}")
    optimized = optimize_spine(counts, plan, names, live)
    codes = _codes(optimized.spine, levels, census)
    states = (contents.stored_totals(level) for level in levels if level.name == "state")
    totals = next(states, {})
    bounds = [
        contents.node_bounds(strategy, *own, totals) for own in zip(levels, codes, strict=True)
    ]
    loader, collapsed = contents.loader_of(strategy, levels, census), is_collapsed(counts)
    tree = contents.tree_of(loader, optimized.spine, codes, bounds, collapsed[optimized.order])
    for level in tree.levels:
        contents.require_measured(loader, level, as_planned=False)
    types = strategy.constrained[0].size if strategy.bounded else 0
    inferred = bool((bounds[-1].upper[:, :types] == UNBOUNDED).any(axis=1).all())
    return Prepared(counts, strategy, optimized, tree, inferred, loader, given), loader


def _stored(folder: Path, named: Plan | None, year: int | None) -> tuple[Counts | None, Counts]:
    """The cells and leaves that come back, if they are not those that were measured; and those."""
    counts = read_stored(folder / layout.GEOGRAPHY_FILE)
    if counts is None or counts.plan is None:
        raise InputError(f"{folder}: its {layout.GEOGRAPHY_FILE} is not one that `measure` wrote")
    own, labels = counts.plan, {"name": "", "description": ""}
    meant = (plan for plan in (named, named and named.for_puerto_rico()) if plan)
    if named and own.replace(**labels) not in (plan.replace(**labels) for plan in meant):
        raise InputError(
            f"{folder} was measured under plan {own.name!r} at {own.budget}, which differs from "
            f"{named.name!r} at {named.budget}: name no plan, and its own is used"
        )
    if year and counts.provenance.year not in (None, year):
        raise InputError(f"{folder} is of {counts.provenance.year}, not {year} (year, --year)")
    if (completed := read_stored(folder / layout.COMPLETED_FILE)) and completed.plan:
        return counts, completed
    if counts.provenance.filled:
        raise InputError(f"{folder}: these measurements need their {layout.COMPLETED_FILE}")
    return None, counts


def _codes(spine: Spine, levels: Sequence[LevelFiles], census: bool) -> Sequence[Any]:
    """The codes that the files give to the nodes of a spine."""
    for coder in (layout.geocodes, layout.first_geocodes):
        codes = coder(spine) if census else spine.codes
        if all(np.array_equal(np.sort(c), own.codes) for c, own in zip(codes, levels, strict=True)):
            return codes
    sizes = (len(codes) != len(own.codes) for codes, own in zip(spine.codes, levels, strict=True))
    odd = next((level for level, differs in zip(levels, sizes, strict=True) if differs), levels[-1])
    raise InputError(
        f"{odd.folder}: the units here do not match those of {levels[-1].folder.name} and "
        f"{layout.GEOGRAPHY_FILE}, so some are missing: {REMEDY}"
    )


def _in_areas_of(within: Within, noisy: Measurements, year: int | None) -> Counts:
    """What comes back, on the leaves and areas of some whole states."""
    own = noisy.prepared.returned
    own, level = own.with_provenance(year=own.provenance.year or year), own.levels[-1]
    if own.provenance.partial_states or not is_census(own.levels) or level == "nation":
        raise InputError(
            "a state's areas (within, --within) fit only the measurements of whole states: for "
            "other areas, give a crosswalk to with_areas, or to the command intervals or tabulate"
        )
    state = Completion(within=within).read_within(own).without_confidential()
    if level not in state.levels or not is_census(state.levels):
        raise InputError(
            f"the state (within, --within) must be by {level}, as the measurements are"
        )
    state, measured = state.at(level), noisy.prepared.optimized.spine
    if len(absent := np.setdiff1d(state.spine.codes[1], own.spine.codes[1])):
        raise InputError(
            f"the state (within, --within) is {state_names(as_text(absent))}, and the measurements "
            f"are of {state_names(own.spine.geoids('state'))}"
        )
    is_lost = holders(measured, state.spine) < 0
    is_lost &= np.isin(measured.leaves.astype("S2"), state.spine.codes[1])
    if len(lost := measured.leaves[is_lost]):
        raise InputError(
            f"the state (within, --within) lacks {len(lost):,} measured units, such as "
            f"{lost[0].decode()}: give the whole state's file of the same census"
        )
    nobody = csr_array((len(state.spine.leaves), own.schema.size), dtype=np.int32)
    located = replace(own, spine=state.spine, histogram=nobody, units=None, areas=state.areas)
    lists = state.provenance.model_dump(include=set(COLUMN_LISTS))
    return located.with_provenance(**lists, whole_states=tuple(state.spine.geoids("state")))

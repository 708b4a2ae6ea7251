"""Completing an input to what the Bureau ran on: whole states, with every attribute.

The run is on the completed counts, and its result is summed back to what the user gave.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

import numpy as np

from ..core import InputError, Routine, Seed, as_seed
from .accounting import may_spend_more
from .blocks import in_blocks
from .conformance import conform, in_given_cells
from .counts import Counts
from .imputation import census_schema, fill, is_census_schema
from .model.constraints import with_units
from .model.preparation import Prepared, prepare
from .model.spine import published, require_runnable, shared_levels
from .plan import Plan
from .provenance import ADULTS, HOUSEHOLDS, INVENTED_BLOCKS, Inferred
from .quarters import lacks_quarters
from .schema import HOUSING, REDISTRICTING, Schema
from .siblings import (
    collapsed,
    holders,
    positions,
    real_siblings,
    side_by_side,
    state_names,
    whole_states,
)
from .stand_ins import stand_ins
from .ties import following, matched, with_fewer_stand_ins

Within = Counts | str | os.PathLike[str]
_INVENTED = Routine("Each block group was run as invented blocks, which the plan groups anew.")


class CompletionOptions(TypedDict, total=False):
    """The keywords of ``topdown.run`` that say how an input is completed."""

    fill: bool | None
    fill_seed: Seed
    within: Within | None
    whole: bool


@dataclass(frozen=True)
class Completion:
    """How inputs are completed. The fields are as for ``topdown.run``."""

    fill: bool | None = None
    fill_seed: Seed = None
    within: Within | None = None
    whole: bool = False
    # ``within`` as it was read and filled, which reruns on other counts need not do again.
    _states: dict[object, Counts] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        if self.fill not in (None, True, False):
            raise InputError(f"fill must be True, False or None, not {self.fill!r}")
        vars(self).update(fill=None if self.fill is None else bool(self.fill))
        vars(self).update(fill_seed=as_seed(0 if self.fill_seed is None else self.fill_seed))

    def prepare(self, truth: Counts, plan: Plan, release: Counts | None = None) -> Prepared:
        """A run of the plan on the completed counts, which gives back the truth's own.

        A tied plan follows ``release``, or else a run of its earlier plan.
        """
        if plan.tie:
            return _as_stated(self._tied(truth, plan, plan.tie.plan, release))
        if release is not None:
            raise InputError(
                f"plan {plan.name!r} is tied to no earlier release (earlier, --earlier): use a "
                "plan that is, such as 2020-dhc"
            )
        return _as_stated(self._untied(truth, plan))

    def _untied(self, truth: Counts, plan: Plan) -> Prepared:
        leaves = published(shared_levels(truth.spine, plan)[-1])
        whole = self._whole_states(truth)
        truth = truth.with_provenance(filled=(), merged=self.fill is False)
        filled = self._filled(truth, plan.schema)
        needs_blocks = leaves == "block_group" and self._invents_blocks(plan)
        if filled is truth and self.within is None and all(whole.values()) and not needs_blocks:
            return _with_inferred(prepare(_on_record(truth, whole), plan), leaves)

        given = own = conform(truth.at(leaves), plan.schema, merging=filled is truth)
        if filled is not truth:
            own, given = filled.at(leaves), _noting(given, filled)
        state = None if self.within is None else self._state(truth, plan, own.schema)
        if state is not None:
            own = _with_detail_of(state, own, given)
        if self.fill:
            summed_over = (f for f in given.provenance.assumed if f not in truth.provenance.assumed)
            given = own.assuming(*summed_over)
        counts, inferred, partial = self._among_siblings(own, state, plan, whole)
        if leaves in ("block_group", "block") and self._invents_blocks(plan):
            counts = in_blocks(counts, own.spine, self.fill_seed)
        if needs_blocks:
            counts = counts.assuming(_INVENTED).inferring(INVENTED_BLOCKS)
        try:
            prepared = prepare(counts, plan, inferred)
        except InputError as error:
            if filled is truth:
                raise
            raise InputError(
                f"{error}. That is with the missing detail imputed: to run on the input's own "
                "cells, give fill=False (--no-fill)"
            ) from error
        notes = (f for f in prepared.counts.provenance.assumed if f not in own.provenance.assumed)
        given = _on_record(given, {state: state not in partial for state in whole})
        given = given.assuming(*notes, *self._cut_units(prepared, given))
        return _with_inferred(replace(prepared, given=given), leaves)

    def _whole_states(self, counts: Counts) -> dict[str, bool]:
        return {state: self.whole or own for state, own in whole_states(counts).items()}

    def _cut_units(self, prepared: Prepared, given: Counts) -> list[str]:
        """What to say of units below the state that have an invariant, and also siblings in them.

        An invariant does not fix the input's part of one, so that part may not rest on a guess.
        """
        spine, plan, notes = prepared.optimized.spine, prepared.strategy.plan, []
        levels = {rule.level for rule in plan.invariants} & set(spine.levels) - {"nation", "state"}
        for level in sorted(levels, key=spine.depth, reverse=True):
            is_given = holders(prepared.counts.spine, given.spine)[prepared.optimized.order] >= 0
            starts = spine.leaf_starts(level)
            held = np.add.reduceat(is_given, starts[:-1], dtype=np.int64)
            if not len(cut := spine.geoids(level)[(held > 0) & (held < np.diff(starts))]):
                continue
            units = f"{level} {cut[0][1:]}" + (
                f" and {len(cut) - 1:,} more" if len(cut) > 1 else ""
            )
            if self.within is None:
                raise InputError(
                    f"the plan has an invariant for each {level}, and the input seems to hold only "
                    f"part of {units}: give the state (within, --within), or take the input as all "
                    "that there is (whole, --whole)"
                )
            notes.append(f"The input holds only part of {units}, and no invariant fixes that part.")
        return notes

    def apart(self, parts: Sequence[Counts]) -> list["Completion"]:
        """For each of an input's separate runs, this without a ``within`` that is the other's."""
        if self.within is None:
            return [self] * len(parts)
        state = self.read_within(parts[0])
        codes = state.spine.leaves.astype("S2")
        shares = [np.isin(part.spine.codes[1], codes).any() for part in parts]
        alone = replace(self, within=None) if any(shares) else self
        return [self if share else alone for share in shares]

    def for_swapping(self, truth: Counts) -> tuple[Counts, Counts]:
        """The counts with all that a swap looks at, and those that it gives back."""
        truth = truth.with_provenance(filled=(), merged=self.fill is False)
        if not is_census_schema(truth.schema):
            return truth, truth
        filled = self._filled(truth, census_schema([*truth.schema.names, *REDISTRICTING.names]))
        return filled, filled if self.fill or filled is truth else _noting(truth, filled)

    def _tied(self, truth: Counts, plan: Plan, earlier: Plan, release: Counts | None) -> Prepared:
        """The earlier plan runs as it would alone, and the same people then get their detail."""
        leaves = published(shared_levels(truth.spine, plan)[-1])
        if leaves != published(shared_levels(truth.spine, earlier)[-1]):
            raise InputError(f"plan {plan.name!r} and its earlier plan must end at the same level")
        if self.fill is False or not is_census_schema(plan.schema):
            _require_whole(truth, plan)
            truth = conform(truth, plan.schema)  # The earlier plan may count by its recodes.
        if release is not None:
            truth, release = matched(truth.at(leaves), release, earlier)
        first = replace(self, fill=self.fill is not False).prepare(truth, earlier)
        base = (
            first.counts
            if self.within is not None
            else with_fewer_stand_ins(first.counts, truth.spine)
        )
        detailed = conform(self._widened(truth, earlier.schema), plan.schema, merging=False)
        return following(first, base, detailed.at(leaves), plan, release, self.fill_seed)

    def _invents_blocks(self, plan: Plan) -> bool:
        """Whether the plan re-cuts block groups, so that a run needs the blocks of each."""
        return self.fill is not False and plan.recuts and "block" in plan.level_names

    def _filled(self, counts: Counts, schema: Schema) -> Counts:
        """The counts on the whole schema, or these very counts if there is nothing to impute."""
        wide = self._widened(counts, schema)
        if wide is counts:
            return counts
        return replace(conform(wide, schema), schema=schema, provenance=wide.provenance)

    def _widened(self, counts: Counts, schema: Schema) -> Counts:
        """As `_filled`, with the input's other attributes, such as ages, which guide the draw."""
        if self.fill is False or not is_census_schema(schema):
            return counts
        held = conform(counts, schema, merging=False)
        lacks_minors = "votingage" in schema.axis_names and ADULTS in counts.provenance.assumed
        if lacks_minors and "votingage" in held.schema.axis_names:  # A joined input may have some.
            lacks_minors = not held.people({"votingage": "under_18"}).any()
        if held.schema.names == schema.names and not (lacks_minors or lacks_quarters(held, schema)):
            return counts
        if not is_census_schema(counts.schema):  # Its labels may be in another order, or coarser.
            counts = held if "hhgq" in held.schema.names else replace(held, units=None)
        elif not set(counts.schema.names) <= set(schema.axis_names):
            schema = census_schema([*counts.schema.names, *schema.names])
        return fill(counts, schema, seed=self.fill_seed, minors=lacks_minors)

    def _state(self, truth: Counts, plan: Plan, schema: Schema) -> Counts:
        """``within`` on the schema of the run, no finer than its leaves."""
        key = truth.provenance.year, truth.levels, plan.level_names, schema.model_dump_json()
        if key in self._states:
            return self._states[key]
        state = require_runnable(self.read_within(truth), plan)
        whole = self._whole_states(state)
        state = conform(conform(self._filled(state, plan.schema), plan.schema), schema)
        if state.schema.attributes != schema.attributes:
            raise InputError(
                f"the state (within, --within) is by {', '.join(state.schema.names)}, and the run "
                f"by {', '.join(schema.names)}: give a fuller table of the state, or none"
            )
        leaves = published(shared_levels(truth.spine, plan)[-1])
        state = state.at(leaves) if leaves in state.levels else state
        return self._states.setdefault(key, _on_record(replace(state, schema=schema), whole))

    def read_within(self, truth: Counts) -> Counts:
        """``within`` as counts of the truth's own census and universe."""
        from .files.download.products import is_state_code
        from .files.reading import read

        assert self.within is not None
        state, year = self.within, truth.provenance.year
        if not isinstance(state, Counts):
            universe = "housing" if truth.schema == HOUSING else None
            wanted = year if isinstance(state, str | os.PathLike) and is_state_code(state) else None
            if (key := (universe, wanted)) not in self._states:
                self._states[key] = read(state, universe=universe, year=wanted, seed=self.fill_seed)
            state = self._states[key]
        if year and state.provenance.year not in (None, year):
            raise InputError(
                f"the input is of {year} and the state (within, --within) of "
                f"{state.provenance.year}: different censuses have different areas"
            )
        return state

    def _among_siblings(
        self, own: Counts, state: Counts | None, plan: Plan, whole: dict[str, bool]
    ) -> tuple[Counts, bool, set[str]]:
        """The counts of the run, whether any units were inferred, and the states that gained."""
        counts, inferred = with_units(own, plan)
        partial: set[str] = set()
        if state is not None:
            state, guessed = with_units(state, plan)
            counts, partial = real_siblings(counts, state)
            inferred |= guessed
            whole = whole | {
                s: is_whole for s, is_whole in whole_states(state).items() if s in whole
            }
            if partial:
                counts = counts.assuming(
                    f"The input runs among the other units of {state_names(partial)}, so even the "
                    "total may change."
                )
        lacking = [code for code, is_whole in whole.items() if not is_whole]
        if lacking and "county" in counts.levels:
            housed = HOUSEHOLDS in own.provenance.assumed
            rest = stand_ins(counts, lacking, plan, self.fill_seed, quarters=not housed)
            if rest is not None:
                counts = side_by_side(counts, with_units(rest, plan)[0])
                counts = counts.assuming(*rest.provenance.assumed)
                counts = counts.inferring(*rest.provenance.inferred)
        if state is not None:
            counts = collapsed(counts, own.spine.leaves)
        return counts, inferred, partial.union(lacking)


def _as_stated(prepared: Prepared) -> Prepared:
    """The run, unless its root would spend more on some secret than the plan's losses state."""
    root, *below = prepared.tree.levels
    plan = prepared.strategy.plan
    if root.nodes.noise_class.max() > 1 and not may_spend_more(plan, root.name):
        raise InputError(
            f"only one {below[0].name} of these counts has any people or housing, so the nation "
            "would be measured in its place, and tell more of each person than plan "
            f"{plan.name!r} states: leave out each {below[0].name} that is empty"
        )
    return prepared


def _with_inferred(prepared: Prepared, leaves: str) -> Prepared:
    """A run whose counts name all that it reads off the truth, and no more."""
    counts, given = prepared.counts, prepared.given
    made = counts.provenance
    facts = [
        fact
        for fact in made.inferred
        if fact.what != "labels" or fact.of in counts.schema.axis_names
    ]
    if prepared.returned.units is not None:
        facts.insert(0, Inferred(what="housing", of=leaves))
    if prepared.inferred:
        facts += _read_for_bounds(prepared.strategy.plan, made.listed, leaves)
    facts += made.drawn_from_truth
    inferred = tuple(dict.fromkeys(facts))
    given = given and given.with_provenance(inferred=inferred)
    return replace(prepared, counts=counts.with_provenance(inferred=inferred), given=given)


def _read_for_bounds(plan: Plan, listed: bool, leaves: str) -> list[Inferred]:
    """What a run learns of the truth when it infers the units that bound each leaf."""
    rule = plan.bounds
    if rule is None or (listed and not any(rule.least.values())):
        return []
    if rule.attribute != "hhgq":
        return [Inferred(what="labels", of=f"{rule.attribute} in each {leaves}")]
    households = [Inferred(what="households", of=leaves)] * (
        not listed or "household" in rule.least
    )
    return [*households, Inferred(what="quarters", of=leaves)]


def _require_whole(truth: Counts, plan: Plan) -> None:
    held = conform(truth, plan.schema, merging=False).schema.names
    if lacking := [name for name in plan.schema.names if name not in held]:
        raise InputError(
            f"plan {plan.name!r} is tied to an earlier release, so it cannot merge cells, and the "
            f"counts lack {lacking[0]}: give it, or let the run impute it (fill, --fill)"
        )


def _noting(given: Counts, filled: Counts) -> Counts:
    facts = [fact for fact in filled.provenance.imputed if fact not in given.provenance.assumed]
    return given.with_provenance(filled=tuple(facts))


def _on_record(counts: Counts, whole: dict[str, bool]) -> Counts:
    return counts.with_provenance(
        whole_states=tuple(state for state in whole if whole[state]),
        partial_states=tuple(state for state in whole if not whole[state]),
    )


def _with_detail_of(state: Counts, own: Counts, given: Counts) -> Counts:
    """The state's own rows in place of the filled ones, if the input is an extract of it."""
    rows = positions(own.spine.leaves, state.spine.leaves)
    if state.levels != own.levels or rows.min() < 0:
        return own
    histogram = state.histogram[rows]
    if (in_given_cells(histogram, own.schema, given) != given.histogram).nnz:
        return own
    units = None if state.units is None else state.units[rows]
    return replace(own, histogram=histogram, units=units)

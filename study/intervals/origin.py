"""What made some privatized counts, and whether they are enough to run it again."""

from dataclasses import replace

from ...core import InputError
from ...topdown import DHC, HOUSING, REDISTRICTING, Counts, Plan
from ...topdown.areas import off_spine
from ...topdown.completion import CompletionOptions
from ...topdown.provenance import INVENTED_BLOCKS
from ...topdown.siblings import state_names, whole_states
from ...topdown.stand_ins import cut_counties
from ..protections import (
    AgainstSwapped,
    Protection,
    ProtectionLike,
    Swapping,
    TopDown,
    as_protection,
)

WITHIN = "(within, --within)"
_STATES_BLOCKS = f"the state's privatized blocks {WITHIN}, as its P.L. file or its postal code"


def published_plan(*inputs: Counts) -> str | None:
    """The plan that the Bureau used, if the inputs are of the 2020 census and name none."""
    facts, schema = [counts.provenance for counts in inputs], inputs[0].schema
    if any(own.is_protected for own in facts) or all(own.year != 2020 for own in facts):
        return None
    if schema == HOUSING:
        return "2020-production-housing"
    beyond = set(schema.names).difference(REDISTRICTING.axis_names).intersection(DHC.axis_names)
    return "2020-dhc" if beyond else "2020-production"


def protection_of(
    private: Counts, given: ProtectionLike | None, estimator: str | None
) -> Protection:
    """What made the counts. What is stated of it may not contradict what they say themselves."""
    stored, made_by = private.plan, private.provenance.estimator
    swap = private.provenance.swap
    given = stored or swap if given is None else given
    if given is None:
        raise InputError(
            "these counts do not say which plan privatized them: name it, "
            "such as 2020-production for the 2020 redistricting data (plan, --plan), or give a "
            "rate of swapping (Swapping(0.02), --swap 0.02)"
        )
    protection = as_protection(given, estimator)
    if swap and not (isinstance(protection, Swapping) and protection.swap == swap):
        raise InputError(
            f"these counts were swapped ({swap}): name no plan or swap, and theirs is used"
        )
    if isinstance(protection, AgainstSwapped):
        raise InputError("a swapped copy makes no counts: give the plan or the swap that did")
    if not protection.random:
        raise InputError("one release cannot be rerun: give the plan that made the counts")
    if not isinstance(protection, TopDown):
        if stored:
            raise InputError(f"these counts were privatized by plan {stored.name!r}: name no plan")
        return protection
    if given is stored and protection.on(private).plan != stored:
        # Puerto Rico was run with the states' shares, which only a plan of another name keeps.
        protection = replace(protection, plan=protection.plan.replace(name="the states' shares"))
    protection = protection.on(private)
    plan, labels = protection.plan, {"name": "", "description": ""}
    if stored and stored is not plan and stored.replace(**labels) != plan.replace(**labels):
        raise InputError(
            f"these counts were privatized by plan {stored.name!r} at {stored.budget}, which "
            f"differs from {plan.name!r} at {plan.budget}: name no plan, and theirs is used"
        )
    if made_by and made_by != protection.estimator and (estimator or isinstance(given, TopDown)):
        raise InputError(
            f"these counts were made by the estimator {made_by!r}, not {protection.estimator!r}: "
            "name no estimator, and theirs is used"
        )
    return as_protection(protection, made_by)


def completing(protection: Protection, private: Counts, options: CompletionOptions) -> Protection:
    """Reruns complete the counts as their own run did, and return no imputed detail."""
    protection = protection.completing(**options)
    if not isinstance(protection, TopDown | Swapping):
        return protection
    stated = protection.completion.fill
    merges = private.provenance.merged if stated is None else not stated
    return protection.completing(fill=False if merges else None, within=None)


def require_whole(private: Counts, protection: TopDown, *, is_within: bool) -> None:
    """Refuse counts on which reruns would not make the errors that the release made in them."""
    plan, kind = protection.plan, off_spine(private.spine)
    these = f"the state's counts {WITHIN}" if is_within else "these counts"
    if kind is not None and kind.name not in plan.level_names:
        raise InputError(
            f"{these} are by {kind.words}, which plan {plan.name!r} never measures: the error of a "
            f"{kind.words} is that of its blocks. Give blocks: {_STATES_BLOCKS}, and ask for the "
            f"level {kind.name}"
        )
    partial = [state for state, is_whole in whole_states(private).items() if not is_whole]
    if not partial:
        return
    remedy = f"and an area's error depends on the blocks around it: give {_STATES_BLOCKS}"
    if county := next(cut_counties(private, partial), None):
        raise InputError(
            f"{these} seem to hold only a part of county {county}, {remedy}. The whole county's "
            "blocks will also do, as in --within COUNTY_FILE --whole"
        )
    if not protection.completion.whole:
        raise InputError(
            f"{these} hold only a part of {state_names(partial)}, {remedy}. If every county, tract "
            "and block group in them is whole, you may say so instead (whole, --whole)"
        )


def require_blocks(private: Counts, plan: Plan, level: str) -> None:
    """A published block group's error depends on its real blocks, unless the run had none."""
    made = private.provenance
    measured = made.measured_levels[-1:] == ("block_group",) or INVENTED_BLOCKS in made.inferred
    recut = plan.recuts and "block" in plan.level_names and not measured
    if recut and level == private.spine.levels[-1] == "block_group":
        raise InputError(
            f"plan {plan.name!r} measures block groups of its own, and the published ones are sums "
            f"of blocks: give {_STATES_BLOCKS}, or ask about tracts"
        )

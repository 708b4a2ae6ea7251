"""From a plan's shares to noise, and from noise back to the privacy loss."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import TYPE_CHECKING

import pandas as pd

from ..core import InputError
from ..core.names import listed, plain
from ..mechanisms import Epsilon, Rho
from ..mechanisms.budget import DELTA
from ..mechanisms.noise import Noise
from .plan import Plan, PlanLike, load_plan
from .plan_parts import Invariant, Level
from .secrets import Exposure, exposures, has_census_levels, is_everything

if TYPE_CHECKING:
    from .counts import Counts
    from .provenance import Inferred

SWAP_INVARIANTS = (
    "each unit's people, adults, housing and group quarters; every count of each state"
)


def costs(plan: Plan, level: Level) -> dict[str, Fraction]:
    """What each measured query of a level spends: rho under Gaussian noise, else epsilon.

    A Gaussian plan that divides an epsilon gives each query a standard deviation of
    2 / (its epsilon), which really costs a rho of (its epsilon)^2 / 4.
    """
    budget = plan.budget.value * level.share
    parts = {query: budget * share for query, share in level.queries.items() if share}
    if plan.noise == "gaussian" and plan.rho is None:
        return {query: part**2 / 4 for query, part in parts.items()}
    return parts


def noise_for(plan: Plan, cost: Fraction, terms: int = 1) -> Noise:
    """The noise that a cost buys when one record changes, so that two cells each move by 1."""
    scale = math.sqrt(1 / cost) if plan.noise == "gaussian" else float(2 / cost)
    return Noise(plan.noise, scale, terms)


def spent(noises: Iterable[Noise]) -> float:
    """The cost of some measurements, worked out from their noise alone."""
    return sum(n.scale**-2 if n.kind == "gaussian" else 2 / n.scale for n in noises)


def own_loss(plan: Plan) -> Fraction:
    """What a plan's own measurements spend, without those of an earlier release."""
    return sum((cost for level in plan.levels for cost in costs(plan, level).values()), Fraction())


def privacy_loss(plan: PlanLike, secret: str | None = None) -> Epsilon | Rho:
    """What the plan's noise really spends on a path from the nation to a block.

    That is the sum over its levels and queries of 1 / sd^2 for Gaussian noise (a *rho*, the loss
    in zero-concentrated differential privacy), or of 2 / scale for geometric noise (an *epsilon*).
    For a plan that is tied to an earlier release, it is the loss of both.

    Args:
        secret: only a part of one's record, such as ``"race"`` or ``"block in tract"``. The loss
            is then the most that anyone's path spends on measurements that depend on it. An area is
            any published one. ``"block in undivided tract"`` is for a tract that no tribal
            boundary crosses, and ``"block in optimized block_group"`` for a unit of the plan's own
            spine. A secret that an invariant gives away is refused.
    """
    plan = load_plan(plan)
    if told := giveaways(plan, secret):
        raise InputError(
            f"no privacy loss holds for {secret!r} under plan {plan.name!r}, which publishes "
            f"{listed(told)} with no noise: choose a secret that leaves the invariants as they are"
        )
    total = sum(map(most_spent, exposures(plan, secret)), Fraction())
    if not total:
        raise InputError(f"plan {plan.name!r} measures nothing of {secret!r}, so that loss is 0")
    return Rho(total) if plan.noise == "gaussian" else Epsilon(total)


def giveaways(plan: PlanLike, secret: str | None) -> list[str]:
    """The invariants, in words, that tell a narrower secret with no noise."""
    found = [] if is_everything(secret) else exposures(plan, secret)
    return [words for own in found for words in _exact(own.plan, own.invariants)]


def loss_or_infinity(plan: Plan, secret: str) -> float:
    """`privacy_loss` as a number, which may be 0, and is infinite if an invariant tells."""
    if giveaways(plan, secret):
        return math.inf
    return float(sum(map(most_spent, exposures(plan, secret))))


def as_epsilon(plan: Plan, loss: float, delta: float = DELTA) -> float:
    """The bound on epsilon that follows from a loss in the plan's unit."""
    return Rho(loss).epsilon(delta) if plan.noise == "gaussian" and 0 < loss < math.inf else loss


def common_unit(plans: Iterable[Plan]) -> str:
    """The unit in which the losses of these plans can be compared."""
    return "rho" if all(plan.noise == "gaussian" for plan in plans) else "epsilon"


def may_spend_more(plan: Plan, level: str) -> bool:
    """Whether the stated losses allow for a unit of this level that spends its only child's budget.

    The nation does not: a run of one state starts at that state, and any other is refused.
    """
    return plan.spine.bypass and not (level == "nation" and has_census_levels(plan))


def stretches(exposure: Exposure) -> list[list[list[Fraction]]]:
    """The costs that bear on a secret at ``[depth][n]``: in a unit with n bypassed levels below.

    Such a unit spends their budgets too, in the shares of its own level.
    """
    plan, found = exposure.plan, []
    by_level = [costs(plan, level) for level in plan.levels]
    budgets = [sum(own.values(), Fraction()) for own in by_level]
    for depth, level in enumerate(plan.levels):
        own = [cost for query, cost in by_level[depth].items() if exposure.bears(level.name, query)]
        end = None if may_spend_more(plan, level.name) else depth + 1
        multiples = [total / budgets[depth] for total in accumulate(budgets[depth:end])]
        found.append([[cost * multiple for cost in own] for multiple in multiples])
    return found


def most_spent(exposure: Exposure) -> Fraction:
    """What bears on a secret along the worst path, whichever of its units are bypassed."""
    below = [Fraction()]  # the most from each lower level down, the nearest first
    for choices in reversed(stretches(exposure)):
        below.insert(0, max(sum(own, rest) for own, rest in zip(choices, below, strict=False)))
    return below[0]


def describe_loss(plan: PlanLike, delta: float = DELTA) -> str:
    """The plan's privacy loss in words, with the epsilon that a rho amounts to at this delta."""
    loss, tie = privacy_loss(plan), load_plan(plan).tie
    both = f" together with {tie.plan.name}" if tie else ""
    if isinstance(loss, Rho):
        return f"{loss}{both}, which is epsilon {loss.epsilon(delta):.2f} at delta {delta:g}"
    return f"{loss}{both} (pure differential privacy)"


def describe_privacy(subject: "Counts | PlanLike", delta: float = DELTA) -> str:
    """The privacy loss of protected counts or of a plan, and everything that it does not cover.

    An *invariant* gets no noise, so the loss says nothing of what it reveals. Some are the plan's
    choice. Others are read off the true counts, such as which units hold anyone.
    """
    if isinstance(subject, PlanLike):
        return f"{describe_loss(subject, delta)}. {describe_invariants(subject)}"
    made = subject.provenance
    if made.swap:
        loss = made.swap.describe_loss(made.swap_epsilon)
    elif made.plan:
        loss = describe_loss(made.plan, delta)
    else:
        raise InputError("these counts do not say what protected them: give the plan instead")
    return f"{loss}. {describe_invariants(subject)}"


def describe_invariants(subject: "Counts | PlanLike") -> str:
    """The sentences of `describe_privacy` that follow the loss."""
    if isinstance(subject, PlanLike):
        plan = load_plan(subject)
        first = plan.tie.plan if plan.tie else plan
        exact = _exact(first, first.invariants) + [
            f"each {own.level_names[-1]}'s units of each type of {own.bounds.attribute}"
            for own in (first, plan)
            if own.bounds
        ]
        return _invariants([*exact, "whatever a run must read off its input, which it then names"])
    made = subject.provenance
    exact = _exact(made.plan, made.invariants) if made.plan else []
    if made.swap:
        exact = [SWAP_INVARIANTS]
    read = [f for f in made.inferred if f.what != "imputed" and not _is_implied(f, made.plan)]
    sentences = [_invariants(exact + [str(fact) for fact in read])]
    if drawn := [fact.of for fact in made.inferred if fact.what == "imputed"]:
        detail = listed(dict.fromkeys(drawn))
        sentences.append(
            f"The loss is that of the counts with imputed {detail}, and is no guarantee "
            "for the input from which those were drawn."
        )
    return " ".join(sentences)


def _exact(plan: Plan, rules: Iterable[Invariant]) -> list[str]:
    """Some of a plan's invariants in words."""
    is_cut = plan.spine.tribal_split or "prim" in plan.level_names
    parts = " and by each part into which the spine cuts one" * is_cut
    return [f"{r.query} by {plain(r.level)}{parts * r.each_part}" for r in rules]


def _is_implied(fact: "Inferred", plan: Plan | None) -> bool:
    """Whether an invariant already tells which units hold anyone, so that no list hides it."""
    if fact.what != "units" or plan is None or fact.of not in plan.level_names:
        return False
    return any(plan.schema.query(r.query).group.min() >= 0 for r in plan.invariants_at(fact.of))


def _invariants(facts: Sequence[str]) -> str:
    return f"Invariants, which get no noise: {'; '.join(dict.fromkeys(facts)) or 'none'}."


def noise_table(plan: PlanLike) -> pd.DataFrame:
    """One row for each level and query: shares, the pass, and the noise of a unit not bypassed.

    A unit is *bypassed* if it is an only child: it copies its parent, which gets its budget.
    """
    plan, rows = load_plan(plan), []
    for level in plan.levels:
        for query, cost in costs(plan, level).items():
            noise = noise_for(plan, cost)
            rows.append(
                {
                    "level": level.name,
                    "level_share": float(level.share),
                    "query": query,
                    "query_share": float(level.queries[query]),
                    "pass": (level.pass_of(query) or 0) + 1,
                    "scale": noise.scale,
                    "sd": math.sqrt(noise.variance),
                    "variance": noise.variance,
                }
            )
    return pd.DataFrame(rows)

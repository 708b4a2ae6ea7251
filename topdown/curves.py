"""What a plan gives away of each secret: the exact curve of its noise, and a test's power."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import reduce
from itertools import combinations_with_replacement, product

import pandas as pd

from ..core import as_names, checks
from ..core.names import plain
from ..mechanisms.budget import DELTA
from ..mechanisms.curve import FALSE_ALARMS, LossGrid, PrivacyCurve, Spectrum
from .accounting import (
    as_epsilon,
    costs,
    describe_invariants,
    giveaways,
    loss_or_infinity,
    noise_for,
    privacy_loss,
    stretches,
)
from .plan import Plan, PlanLike, load_plan
from .secrets import Exposure, exposures, leaf_secret, secret_words, usual_secrets


def privacy_curve(plan: PlanLike, secret: str | None = None) -> PrivacyCurve:
    """Every (epsilon, delta) guarantee of a plan's discrete noise, composed over its measurements.

    One changed record moves two cells of each measurement that bears on the secret. Where units can
    be bypassed, it is the curve of the worst pair of paths. With more than six levels or an earlier
    release there may be too many pairs, and it then lies slightly above that.

    Args:
        secret: as for `privacy_loss`. By default, the whole record.
    """
    plan = load_plan(plan)
    runs = exposures(plan, secret)
    grid = LossGrid(privacy_loss(plan, secret), 2 * sum(len(_costs(own)) for own in runs))
    paths = reduce(
        lambda ours, theirs: grid.worst([a * b for a, b in product(ours, theirs)]),
        (_paths(grid, own) for own in runs),
    )
    return grid.curve(a * b for a, b in combinations_with_replacement(paths, 2))


def _paths(grid: LossGrid, exposure: Exposure) -> list[Spectrum]:
    """The loss of one more person in a block, for the worst choices of bypassed units above it."""
    below = [[grid.composed([])]]  # from each lower level down, the nearest first
    for choices in reversed(stretches(exposure)):
        units = (grid.composed(noise_for(exposure.plan, c) for c in spent) for spent in choices)
        paths = [unit * path for unit, rest in zip(units, below, strict=False) for path in rest]
        below.insert(0, grid.worst(paths))
    return below[0]


def secret_losses(
    plan: PlanLike,
    secrets: str | Iterable[str] | None = None,
    *,
    delta: float = DELTA,
) -> pd.DataFrame:
    """What a plan gives away of each secret.

    Args:
        secrets: as for `privacy_loss`. By default the whole record, one's block within a block
            group and a tract, and each attribute.

    Returns:
        A row for each ``secret``. ``rho`` is its loss under Gaussian noise, and ``epsilon`` the
        Bureau's bound at ``delta``, or the pure epsilon of geometric noise. ``exact_epsilon`` is
        from `privacy_curve`, and ``power`` is the most often that a test can confirm a true claim,
        if it confirms 5% of false ones. ``nominal_epsilon`` is counted as on the Bureau's
        certificates, which take every area to be a unit of the spine, and leave out bypassing and
        invariants. ``told_by`` names any invariant that gives the secret away, whose loss is then
        infinite.
    """
    plan, rows = load_plan(plan), []
    checks.fraction("delta", delta)
    curves: dict[object, PrivacyCurve] = {}  # several secrets may have the same measurements
    for secret in as_names(secrets) or usual_secrets(plan):
        runs, loss = exposures(plan, secret), loss_or_infinity(plan, secret)
        exact, power = loss, 1.0 if loss else FALSE_ALARMS
        if 0 < loss < math.inf:
            if (key := tuple((own.attributes, own.moved) for own in runs)) not in curves:
                curves[key] = privacy_curve(plan, secret)
            exact, power = curves[key].epsilon(delta), curves[key].power(FALSE_ALARMS)
        certified = float(sum(cost for own in runs for cost in _costs(own.on_own_spine())))
        bound, nominal = (as_epsilon(plan, own, delta) for own in (loss, certified))
        rows.append(
            (secret, loss, bound, exact, power, nominal, "; ".join(giveaways(plan, secret)))
        )
    columns = ["secret", "rho", "epsilon", "exact_epsilon", "power", "nominal_epsilon", "told_by"]
    table = pd.DataFrame(rows, columns=columns)
    return table if plan.noise == "gaussian" else table.assign(rho=math.nan)


def describe_power(plan: PlanLike, secret: str | None = None) -> str:
    """In words, the most that any test can learn about one person, and what that leaves out."""
    plan = load_plan(plan)
    power = privacy_curve(plan, secret).power(FALSE_ALARMS)
    return (
        f"Take any test of a claim about one person's {secret_words(secret)}, even by someone who "
        f"knows all else. If it confirms false claims {100 * FALSE_ALARMS:g}% of the time, it "
        f"confirms true ones at most {percent_up(power)} of the time. {describe_limits(plan)}"
    )


def describe_locations(plan: Plan, secrets: Iterable[str]) -> str:
    """Which secret to weigh plans by, if one of these counts the measurements of larger areas."""
    own = [exposures(plan, secret)[0] for secret in secrets]
    if not (wider := [each for each in own if each.moved != each.on_own_spine().moved]):
        return ""
    lowest = plan.levels[-1]
    said = (
        f"To weigh what plans spend on {plain(lowest.name)}s ({float(lowest.share):.1%} of this "
        f"one's budget), use the secret {leaf_secret(plan)!r}. The loss within a published area is "
        "larger, since the plan's own units cut across it."
    )
    if plan.spine.tribal_split and any(each.area and not each.area.undivided for each in wider):
        said += (
            " Without 'undivided', it is the worst case: an area that a tribal boundary crosses."
        )
    return said


def describe_limits(plan: Plan) -> str:
    """What a plan's losses and powers do not cover."""
    limits = f"No such limit covers what the invariants tell. {describe_invariants(plan)}"
    if apart := plan.for_puerto_rico():
        limits += f" Puerto Rico has other shares, and so other losses: see {apart.name}."
    return limits


def percent_up(power: float) -> str:
    """A power as a percentage, rounded up so that it stays a bound."""
    return f"{math.ceil(round(1000 * power, 6)) / 10:g}%"


def _costs(exposure: Exposure) -> list[Fraction]:
    """What each measurement that bears on a secret spends, where no unit is bypassed."""
    plan = exposure.plan
    spent = ((level.name, *own) for level in plan.levels for own in costs(plan, level).items())
    return [cost for level, query, cost in spent if exposure.bears(level, query)]

"""What some plans give away, for the reports that say what they buy."""

import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import product

import pandas as pd

from ...core import InputError
from ...topdown import Plan, privacy_curve, secret_losses
from ...topdown.accounting import as_epsilon, common_unit, loss_or_infinity
from ...topdown.curves import describe_limits, describe_locations, percent_up
from ...topdown.secrets import EVERYTHING, secret_words, usual_secrets
from .names import scenario_names
from .page import Bullets, Listing, Section, in_words
from .prose import capital, quoted

POWER = (
    "The power of a test is how often it confirms a true claim about one person. The figures are "
    "the most that any test can reach if it confirms false claims 5% of the time, even for someone "
    "who knows everyone else's record. A power of 5% is no better than guessing."
)
_SECRETS = (
    "A secret is a part of one person's record. Its loss counts only the measurements that depend "
    "on it. An undivided area is one that no tribal boundary crosses. An optimized area is one of "
    "those that the plan itself measures, which differ from the published ones."
)
_MOST_ACROSS = 4  # plans as the columns of a table
_SLIGHT = 1.02  # a ratio of losses below this is not worth a sentence


def losses_finding(plans: Mapping[str, Plan]) -> tuple[str, str]:
    """A topic and its sentences: the first plan's loss, and which grows most under another."""
    named = _named(plans)
    table, unit = _losses(named)
    first = str(table["plan"].iloc[0])
    base = table[table["plan"] == first].set_index("secret")["loss"]

    def spent(loss: float) -> str:
        return f"{unit} " * math.isfinite(loss) + loss_in_words(loss)

    def power(name: str, secret: str) -> str:
        return percent_up(secret_losses(named[name], [secret])["power"].iloc[0])

    total = "" if f"({unit} " in first else f" ({spent(base[EVERYTHING])})"
    sentences = [
        f"Under {quoted(first)}{total}, a test about one person with 5% false "
        f"alarms has a power of at most {power(first, EVERYTHING)}."
    ]
    growth = (table["loss"] / table["secret"].map(base)).round(3)
    if growth.max() > _SLIGHT:
        name, secret, loss = table.to_numpy()[growth.argmax()]
        before, after = power(first, secret), power(name, secret)
        change = f", and the power for that from {before} to {after}."
        if float(after[:-1]) < float(before[:-1]):
            change = (
                f". Yet the power for that falls from {before} to {after}: with whole-number "
                "noise, it also depends on how the loss is split among the measurements."
            )
        sentences.append(
            f"The loss grows most for one's {secret_words(secret)}, under {quoted(name)}: from "
            f"{spent(base[secret])} to {spent(loss)}{change}"
        )
        if describe_locations(named[name], [secret]):
            sentences.append(
                "That loss also counts the plan's larger units, which cut across published areas."
            )
    elif len(plans) > 1:
        sentences.append("No other plan here loses over 2% more of any usual secret.")
        totals = table[table["secret"] == EVERYTHING]
        name, _, loss = totals.to_numpy()[totals["loss"].argmin()]
        if loss * _SLIGHT < base[EVERYTHING] and named[name].noise != "geometric":
            sentences.append(
                f"Under {quoted(name)}, the power for a whole record is {power(name, EVERYTHING)}."
            )
    if others := [name for name in list(named)[1:] if named[name].noise == "geometric"]:
        # At one epsilon, a few sharp measurements give a test more power than many blunt ones.
        most = max(others, key=lambda name: privacy_curve(named[name]).power())
        sentences.append(
            f"Under {quoted(most)}, the power for a whole record is {power(most, EVERYTHING)}."
        )
    return "What it gives away", " ".join([*sentences, "The invariants get no protection."])


def losses_section(plans: Mapping[str, Plan], *secrets: str) -> Section:
    """The loss and the power under each plan, for these secrets and the usual ones."""
    named = _named(plans)
    table, unit = _losses(named, *secrets)
    each = table.groupby("plan", sort=False)["secret"]
    table["power"] = [p for n, own in each for p in secret_losses(named[str(n)], own)["power"]]
    table["Secret"] = table["secret"].map(secret_words).map(capital)
    scale = "rho" if unit == "rho" else "epsilon (for Gaussian noise, at delta 1e-10)"
    limits: dict[str, list[str]] = {}
    for name, plan in named.items():
        limits.setdefault(describe_limits(plan), []).append(quoted(name))
    said = [
        text if len(limits) == 1 else f"{', '.join(names)}: {text}"
        for text, names in limits.items()
    ]
    blocks: list[str | Listing | Bullets] = [
        _SECRETS,
        _across(table, "loss", f"The privacy loss for each secret, as {scale}."),
        POWER,
        _across(table, "power", "The most power of a test about each secret."),
        Bullets(said),
    ]
    return Section("What each plan gives away", blocks)


def loss_in_words(loss: float) -> str:
    """A loss, which is infinite where an invariant tells the secret."""
    return "no limit" if math.isinf(loss) else in_words(loss)


def _named(plans: Mapping[str, Plan]) -> dict[str, Plan]:
    return dict(zip(scenario_names(plans).values(), plans.values(), strict=True))


def _losses(plans: Mapping[str, Plan], *secrets: str) -> tuple[pd.DataFrame, str]:
    """The ``loss`` of each ``plan`` and ``secret``, and the unit that all of them have.

    The secrets are these and the first plan's usual ones, less any that a plan has no place for.
    """
    first, *_ = plans.values()
    unit, rows = common_unit(plans.values()), []
    for (name, plan), secret in product(
        plans.items(), dict.fromkeys([*usual_secrets(first), *secrets])
    ):
        with suppress(InputError):
            loss = loss_or_infinity(plan, secret)
            rows.append((name, secret, loss if unit == "rho" else as_epsilon(plan, loss)))
    return pd.DataFrame(rows, columns=["plan", "secret", "loss"]), unit


def _across(table: pd.DataFrame, value: str, caption: str) -> Listing:
    """Secrets down and plans across, or the other way if there are many plans."""
    wide = table.pivot_table(value, "Secret", "plan", sort=False)
    if wide.shape[1] > _MOST_ACROSS:
        wide = wide.T.rename_axis("Plan")
    form = percent_up if value == "power" else loss_in_words
    return Listing(wide.reset_index(), caption, dict.fromkeys(wide.columns, form))

"""The smallest budget that meets a target for accuracy."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from tqdm import tqdm

from ...core import InputError, Seed, as_seed, fold
from ...mechanisms.budget import PRECISION, exact, least_budget
from ...topdown import Counts
from ...topdown.completion import CompletionOptions
from ...topdown.counts import as_counts
from ...topdown.model.partitions import splits
from ..outcomes.counts import CountErrors
from ..outcomes.own import OutcomeLike, as_outcomes
from ..outcomes.protocol import NO_LEVEL, Errors, Outcome
from ..protections import Protection, ProtectionLike, TopDown, for_budgets
from ..truths import LoadedTruth
from .compare import Measure, Trial
from .probing import Probe, all_tied

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d*\.?\d+)"
_PHRASE = re.compile(
    rf"(?:(?P<percent>\d*\.?\d+) ?(?:%|percent)|(?P<all>all|every)"
    r"|(?:the )?(?:mean|average)(?: error)?)"
    rf"(?:(?: of| in)?(?: the)? (?P<areas>[^\d%]+?))??(?: are| is)? (?:within|at most) "
    rf"(?P<within>{_NUMBER})(?:(?P<relative> ?%| percent)| people| persons?)?\.?"
)
_STEP = 4.0  # the factor by which the budget moves until the answer is bracketed
_REACH = (1e-4, 1e6)  # the multiples of the plan's budget beyond which the search does not go


@dataclass(frozen=True)
class Target:
    """A ``share`` of the areas ``within`` some error; with no share, the mean error within it.

    ``areas`` is their level or kind, if the target names it. A ``relative`` error is a percentage
    of the true figure: where that is zero it must be exact, and a mean leaves it out.
    """

    within: float
    share: float | None = 0.95
    areas: str | None = None
    relative: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.within < math.inf:
            raise InputError(f"a target's error must be a number from 0 up, not {self.within}")
        if self.share is not None and not 0 < self.share <= 1:
            raise InputError(
                f"a target's share must be above 0% and at most 100%, not {self.share:.4%}"
            )

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a phrase such as "95% of tracts within 5 people" or "mean within 0.002"."""
        found = _PHRASE.fullmatch(" ".join(text.casefold().split()))
        if not found:
            raise InputError(
                f'{text!r} is not a target: write one such as "95% of tracts within 5 people", '
                '"all counties within 2%" or "mean within 0.002". A bare number is in the '
                "figure's own unit: 1000 for as many dollars, or 0.01 for a point of a share"
            )
        share = float(found["percent"]) / 100 if found["percent"] else 1.0 if found["all"] else None
        within = float(found["within"].replace(",", ""))
        return cls(within, share, found["areas"], bool(found["relative"]))

    def achieved(self, errors: Errors) -> float:
        """The share of these errors that are within the target's, or else their mean."""
        if self.relative:
            errors = errors._replace(true=np.abs(errors.true))
        if self.share is None:
            return errors.mape if self.relative else float(np.mean(errors.absolute))
        limit = self.within * errors.true / 100 if self.relative else self.within
        return float(np.mean(errors.absolute <= limit))

    def met_by(self, achieved: float) -> bool:
        """Whether this share of the areas, or with no share this mean error, is good enough."""
        return achieved <= self.within if self.share is None else achieved >= self.share - 1e-12

    def describe(self, achieved: float) -> str:
        """What was achieved, in words."""
        if self.share is None:
            return f"a mean error of {achieved:.4g}{self._unit}"
        return f"{achieved:.1%} within {self.within:g}{self._unit}"

    @property
    def _unit(self) -> str:
        return "% of the true figure" * self.relative

    def __str__(self) -> str:
        areas = f" of {self.areas}" if self.areas else ""
        amount = "mean error" if self.share is None else f"{100 * self.share:g}%"
        return f"{amount}{areas} within {self.within:g}{self._unit}"


@dataclass(frozen=True, eq=False)
class SmallestBudget:
    """What ``smallest_budget`` found.

    Attributes:
        plan: the ``Plan`` at that budget; or the `Protection`, if it is not TopDown.
        trials: a row for each budget tried and each measure, with what it ``achieved``, whether
            that ``met`` the target, and whether the seeds were the ``fresh`` ones.
        bounded: false if even the lowest budget tried met the target, as an invariant does.
    """

    plan: Any
    target: Target
    trials: pd.DataFrame
    bounded: bool
    assumptions: tuple[str, ...]


def smallest_budget(
    truth: Counts,
    target: Target | str,
    plan: ProtectionLike = "2020-production",
    outcomes: OutcomeLike | Iterable[OutcomeLike] | None = None,
    *,
    most: float | None = None,
    replicates: int | None = None,
    estimator: str | None = None,
    seed: Seed = None,
    workers: int | None = None,
    progress: bool = False,
    **completion: Unpack[CompletionOptions],
) -> SmallestBudget:
    """The least total, to within 2%, at which a plan's shares meet a target after post-processing.

    The total is bisected with common random numbers, and then raised until it meets the target
    on fresh seeds too. If no budget meets it, that is an ``InputError``. Of a tied plan, only its
    own total varies, and not that of its earlier release.

    Args:
        target: a ``Target``, or a phrase such as ``"95% of tracts within 5 people"``.
        plan: a plan, a mechanism, or any other `Protection` that has a budget.
        outcomes: what must meet it, in every measure for the areas that the target names. By
            default, the total population of those areas.
        most: the largest total to consider. By default, a million times the plan's.
        replicates: runs at each budget. By default, from 3 to 40, by the size of the job.
        estimator: as for ``topdown.run``. By default, the Bureau's.
        **completion: ``fill``, ``fill_seed``, ``within`` and ``whole``, as for ``topdown.run``.
    """
    plan = for_budgets(plan, estimator, **completion)
    if plan.budget is None:
        raise InputError(f"{plan.title} has no budget to vary: give a plan or a mechanism")
    target = Target.parse(target) if isinstance(target, str) else target
    if outcomes is None and not target.areas:
        raise InputError('say which areas the target is for, as in "95% of tracts within 5"')
    listed = as_outcomes(CountErrors(queries=("total",)) if outcomes is None else outcomes)
    level = target.areas and _level(as_counts(truth), target.areas, listed)
    loaded = LoadedTruth(truth, [o.for_areas(level) if level else o for o in listed])
    trial = Trial(loaded, as_seed(seed), workers)
    own = float(plan.budget)
    highest = own * _REACH[1] if most is None else float(plan.with_budget(most).budget or most)
    tied = _tied(plan, loaded, level)
    count = trial.replicates(plan, replicates)
    rows: list[tuple[float, bool, str, str, str, float, bool]] = []
    assumptions: tuple[str, ...] = ()

    def meets(budget: float, fresh: bool = False) -> bool:
        nonlocal assumptions
        numbers = range(count, 2 * count) if fresh else range(count)
        scaled = plan.with_budget(exact(budget))
        runs, assumptions, _ = trial.run(scaled, numbers, lambda errors: [target.achieved(errors)])
        aimed = [key for key in runs if not level or key.level in (level, NO_LEVEL)]
        if not aimed:
            levels = ", ".join(dict.fromkeys(key.level for key in runs))
            raise InputError(f"the target is for each {level}, but the outcomes are by {levels}")
        achieved = {key: float(runs[key].mean()) for key in aimed}
        rows.extend((budget, fresh, *key, x, target.met_by(x)) for key, x in achieved.items())
        bar.update()
        for key in (key for key in tied if not target.met_by(achieved[key])):
            raise InputError(
                f'no budget of {plan.title!r} meets the target "{target}": {key.measure} by '
                f"{key.level} has {target.describe(achieved[key])}, and is that of the earlier "
                "release. Find that release's budget first"
            )
        return all(map(target.met_by, achieved.values()))

    with tqdm(desc="Budgets tried", disable=None if progress else True, leave=False) as bar:
        meeting = _least(meets, min(own, highest), own * _REACH[0], highest)
    if meeting is None:
        *_, measure, areas, achieved, _ = next(row for row in reversed(rows) if not row[-1])
        raise InputError(
            f'no budget up to {plan.with_budget(highest).budget} meets the target "{target}" '
            f"under {plan.title!r}: there, {measure} by {areas} has {target.describe(achieved)}"
        )
    columns = ["budget", "fresh", *Measure._fields, "achieved", "met"]
    trials = pd.DataFrame(rows, columns=columns)
    trials.attrs = {"replicates": count, "seed": trial.seed}
    least = plan.with_budget(meeting)
    found = least.plan if isinstance(least, TopDown) else least
    return SmallestBudget(found, target, trials, not trials["met"].all(), assumptions)


def _tied(plan: Protection, truth: LoadedTruth, level: str | None) -> list[Measure]:
    """The measures that a tied plan's budget cannot change. If that is all, it is refused."""
    if not isinstance(plan, TopDown) or not plan.plan.tie:
        return []
    tied, free = [], False
    for outcome, own in zip(truth.outcomes, plan.experiment(truth).evaluators, strict=True):
        schema = own.truth.schema
        earlier = schema.query(plan.plan.tie.query)
        for (measure, areas), axes in Probe(own).axes(schema.axis_names).items():
            if level and areas not in (level, NO_LEVEL):
                continue
            if splits(earlier, schema.query(axes)):
                tied.append(Measure(outcome.title, measure, areas))
            else:
                free = True
    if tied and not free:
        raise all_tied(plan.plan)
    return tied


def _least(meets: Callable[..., bool], start: float, lowest: float, highest: float) -> float | None:
    """Bracket the least budget, bisect, and raise it until fresh seeds agree. None if none does."""
    meeting = min(_rounded(start), highest)
    if meets(meeting):
        while meeting > lowest and meets(_rounded(meeting / _STEP)):
            meeting = _rounded(meeting / _STEP)
        failing = _rounded(meeting / _STEP) if meeting > lowest else 0
    elif meeting >= highest or not meets(highest):
        return None
    else:
        failing = meeting
        while (higher := _rounded(failing * _STEP)) < highest and not meets(higher):
            failing = higher
        meeting = min(higher, highest)
    if failing:
        meeting = least_budget(meets, failing, meeting, _rounded)
    step = PRECISION
    while not meets(meeting, fresh=True):
        if meeting >= highest:
            return None
        meeting, step = min(_rounded(meeting * step), highest), step**1.5
    return meeting


def _rounded(budget: float) -> float:
    return float(f"{budget:.4g}")


def _level(truth: Counts, words: str, outcomes: Iterable[Outcome]) -> str:
    """The level or kind of area that a plural such as "counties" or "block groups" names."""
    if fold(words) not in map(fold, (*truth.levels, *truth.area_kinds)):
        words = re.sub("ies$", "y", words).removesuffix("s")
    if words in ("district", "plan") and any(own.kind == "districts" for own in outcomes):
        return words  # which that outcome draws for itself
    return truth.membership(words).name

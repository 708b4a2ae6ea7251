"""Replicates of a problem under a mechanism, in batches that keep memory bounded."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import mechanisms
from ..core import (
    Floats,
    InputError,
    Seed,
    as_generator,
    as_seed,
    fold,
    replicate_count,
    unknown_name,
)
from ..mechanisms import Mechanism
from ..mechanisms.budget import least_budget
from .data_error import DataErrorLike, as_data_error, cell_estimates
from .errors import Disparity, headline_table
from .marginal import MarginalDisparity
from .problem import Outcomes, Problem
from .remedies import Remedy, named_remedy

MechanismMaker = str | Callable[[float], Mechanism]
"""A name in `mechanisms.NAMES`, or a function from epsilon to a mechanism."""

_BATCH_CELLS = 1 << 17
_AT_LEAST = ("reliable_share", "worst_rate", "lowest_ratio")


def simulate(
    problem: Problem,
    mechanism: Mechanism | None = None,
    *,
    replicates: int = 1000,
    seed: Seed = None,
    by: str | Sequence[str] = (),
    remedy: Remedy | str | None = None,
    data_error: DataErrorLike | None = None,
) -> Disparity:
    """Privatize the counts many times, decide each time, and compare with the true outcomes.

    ``by`` is as for `Disparity`, and a ``remedy`` may be named as for `named_remedy`. A seed gives
    the same noise with and without one.

    With ``data_error``, each replicate first draws estimates of the counts as that `DataError`
    says, and the mechanism privatizes those. The result is then a `MarginalDisparity`. With no
    mechanism it is the disparity of the data error alone.
    """
    replicate_count(replicates)
    if mechanism is None:
        if data_error is None or remedy:
            raise InputError(
                "give a mechanism, such as mechanisms.Laplace(1), or only a data_error"
            )
    elif not isinstance(mechanism, Mechanism):
        if not isinstance(mechanism, str) or fold(mechanism) not in map(fold, mechanisms.NAMES):
            raise InputError(
                f"{mechanism!r:.40} is not a mechanism, such as mechanisms.Laplace(1): for a rule "
                "under a TopDown plan, use study.topdown_disparity"
            )
        raise InputError(f"give the mechanism its budget: mechanisms.named({mechanism!r}, epsilon)")
    remedy = named_remedy(remedy) if isinstance(remedy, str) else remedy
    for_noise, for_remedy = as_generator(seed).spawn(2)
    batch = max(1, _BATCH_CELLS // len(problem.cells.counts))
    sizes = [min(batch, replicates - done) for done in range(0, replicates, batch)]

    def decide(cells: Floats) -> Outcomes:
        if remedy and mechanism:
            return remedy(problem, mechanism, cells, for_remedy)
        return problem.decide(cells)

    if data_error is None:
        assert mechanism is not None
        draw, rng = problem.cells.sampler(mechanism), for_noise
    else:
        draw, rng = cell_estimates(as_data_error(data_error), problem)[0], for_remedy.spawn(1)[0]
    if data_error is None or mechanism is None:
        disparity = Disparity(problem, by)
        _in_stages(sizes, lambda size: draw(size, rng), [decide], disparity.add)
        return disparity
    marginal, release = MarginalDisparity(problem, by), problem.cells.releaser(mechanism)
    both = [problem.decide, lambda cells: decide(release(cells, for_noise))]
    _in_stages(sizes, lambda size: draw(size, rng), both, marginal.add_pair)
    return marginal


def _in_stages(
    sizes: Sequence[int],
    draw: Callable[[int], Floats],
    rules: Sequence[Callable[[Floats], Outcomes]],
    add: Callable[..., None],
) -> None:
    """Decide each batch while the next is drawn and the last is added up.

    Each stage has one thread and takes the batches in order, so a seed gives the same sums.
    """
    with ThreadPoolExecutor(1) as drawing, ThreadPoolExecutor(1) as adding:
        drawn, added = drawing.submit(draw, sizes[0]), None
        for following in [*sizes[1:], 0]:
            cells = drawn.result()
            if following:
                drawn = drawing.submit(draw, following)
            # Copies, since a rule of the user's may fill the same arrays again.
            outcomes = [{name: own.copy() for name, own in rule(cells).items()} for rule in rules]
            if added:
                added.result()
            added = adding.submit(add, *outcomes)
        assert added
        added.result()


def remedy_cost(
    problem: Problem,
    mechanism: Mechanism,
    remedy: Remedy | str,
    *,
    replicates: int = 1000,
    seed: Seed = None,
    by: str | Sequence[str] = (),
    data_error: DataErrorLike | None = None,
) -> pd.DataFrame:
    """Each measure of `Disparity.summary` ``before`` and ``after`` a remedy, on the same noise."""
    shared: dict[str, Any] = {"replicates": replicates, "seed": as_seed(seed), "by": by}
    after, before = (
        simulate(problem, mechanism, remedy=one, data_error=data_error, **shared).summary()
        for one in (remedy, None)
    )
    return (
        before.loc[:, :"se"]
        .rename(columns={"value": "before", "se": "before_se"})
        .assign(after=after.value, after_se=after.se, change=after.value - before.value)
    )


class SmallestEpsilon(NamedTuple):
    """An epsilon, and the measure there with its Monte Carlo standard error."""

    epsilon: float
    value: float
    se: float


@dataclass(frozen=True, eq=False)
class Sweep:
    """A problem's disparity at each of several epsilons, and the ``smallest`` to meet a bound."""

    runs: Mapping[float, Disparity]
    smallest: SmallestEpsilon | None = None

    def table(self) -> pd.DataFrame:
        """`Disparity.table` for each epsilon."""
        return self._stacked(lambda run: run.table())

    def outcome(self, name: str) -> pd.DataFrame:
        """`Disparity.outcome` for each epsilon."""
        return self._stacked(lambda run: run.outcome(name))

    def summary(self) -> pd.DataFrame:
        """`Disparity.summary` for each epsilon."""
        return self._stacked(lambda run: run.summary())

    def headlines(self) -> pd.DataFrame:
        """`Disparity.headlines` for each epsilon."""
        return headline_table(self.summary(), ["outcome", "epsilon"])

    def _stacked(self, view: Callable[[Disparity], pd.DataFrame]) -> pd.DataFrame:
        frames = {epsilon: view(run) for epsilon, run in self.runs.items()}
        return pd.concat(frames, names=["epsilon", None]).reset_index(0).reset_index(drop=True)


def sweep(
    problem: Problem,
    mechanism: MechanismMaker,
    epsilons: Sequence[float] = (),
    *,
    replicates: int = 1000,
    seed: Seed = None,
    by: str | Sequence[str] = (),
    remedy: Remedy | str | None = None,
    bound: tuple[str, float] | None = None,
    outcome: str | None = None,
    data_error: DataErrorLike | None = None,
) -> Sweep:
    """`simulate` at each epsilon, from the same random numbers so that the runs compare closely.

    A ``bound`` such as ``("worst_rate", 0.9)`` adds the `smallest_epsilon` at which an ``outcome``
    meets it.
    """
    chosen = {float(epsilon): _at(mechanism, epsilon) for epsilon in epsilons}
    shared: dict[str, Any] = {"replicates": replicates, "seed": as_seed(seed), "remedy": remedy}
    shared["data_error"], found = data_error, None
    if bound:
        found = smallest_epsilon(
            problem, mechanism, measure=bound[0], bound=bound[1], outcome=outcome, **shared
        )
        chosen[found.epsilon] = _at(mechanism, found.epsilon)
    if not chosen:
        raise InputError("a sweep needs at least one epsilon, or a bound")
    return Sweep({e: simulate(problem, one, by=by, **shared) for e, one in chosen.items()}, found)


def smallest_epsilon(
    problem: Problem,
    mechanism: MechanismMaker,
    *,
    measure: str,
    bound: float,
    outcome: str | None = None,
    replicates: int = 1000,
    seed: Seed = None,
    remedy: Remedy | str | None = None,
    between: tuple[float, float] = (1e-4, 100.0),
    data_error: DataErrorLike | None = None,
) -> SmallestEpsilon:
    """The smallest epsilon, to within 2%, at which a measure of `Disparity.summary` meets a bound.

    ``reliable_share``, ``worst_rate`` and ``lowest_ratio`` must be at least the bound, and the
    others at most. The outcome defaults to the first. The search goes down from the top of
    ``between`` by powers of ten and bisects the first step that fails, always with the same noise.
    With ``data_error``, the bound is on both kinds of error together.
    """
    lowest, highest = between
    if not 0 < lowest < highest < np.inf:
        raise InputError(f"between must be two increasing positive epsilons, not {between}")
    name, common = outcome or next(iter(problem.truth)), as_seed(seed)
    problem.kind(name)

    def run(epsilon: float) -> Disparity:
        shared: dict[str, Any] = {"seed": common, "remedy": remedy, "data_error": data_error}
        return simulate(problem, _at(mechanism, epsilon), replicates=replicates, **shared)

    @cache
    def tried(epsilon: float) -> SmallestEpsilon:
        summary = run(epsilon).summary()
        rows = summary[summary.outcome == name].set_index("measure")
        if measure not in rows.index:
            raise unknown_name("measure", measure, rows.index, name)
        return SmallestEpsilon(epsilon, float(rows.value[measure]), float(rows.se[measure]))

    def meets(epsilon: float) -> bool:
        value = tried(epsilon).value
        return value >= bound if measure in _AT_LEAST else value <= bound

    if not meets(highest):
        raise InputError(
            f"no epsilon up to {highest:g} meets the bound of {bound:g}: "
            f"there, {measure} is {tried(highest).value:g}"
            + (_worst(run(highest), name) if measure == "worst_rate" else "")
        )
    while highest > lowest and meets(lower := max(lowest, highest / 10)):
        highest = lower
    return tried(least_budget(meets, lower, highest))


def _worst(run: Disparity, outcome: str) -> str:
    """Who has the worst rate, and what to try in its place."""
    rows = run.outcome(outcome)
    worst = rows.nsmallest(1, "correct").filter([*run.problem.keys, "name"]).iloc[0]
    return (
        f", for {', '.join(map(str, dict.fromkeys(worst)))}. A count that lies on a threshold goes "
        "either way under the least noise: bound reliable_share instead, or round the noise "
        "(the mechanism laplace-rounded)"
    )


def _at(mechanism: MechanismMaker, epsilon: float) -> Mechanism:
    return (
        mechanisms.named(mechanism, epsilon) if isinstance(mechanism, str) else mechanism(epsilon)
    )

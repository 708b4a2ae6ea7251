"""The parametric bootstrap: reruns of a protection on populations like the true one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Unpack

import numpy as np
import pandas as pd

from ...core import (
    InputError,
    Routine,
    Seed,
    as_generator,
    as_seed,
    check_limit,
    fraction,
    require_memory,
)
from ...core.limits import MAX_REPLICATES
from ...core.machine import usable_cores
from ...core.replicates import replicates
from ...topdown import Counts
from ...topdown.aggregation import add_histograms
from ...topdown.areas import off_spine
from ...topdown.completion import Completion, CompletionOptions
from ...topdown.counts import as_counts
from ...topdown.model.spine import shared_levels
from ...topdown.provenance import PUBLISHED
from ..draws import weighed
from ..outcomes.own import OutcomeLike, as_outcomes
from ..protections import Prepared, Protection, ProtectionLike, Swapping, TopDown
from ..truths import LoadedTruth
from .bootstrap import BootstrapPopulations
from .ends import LEAST_RERUNS, Errors, Rerun, vanishing
from .extracts import Extract
from .figures import Figures, stacked
from .origin import completing, protection_of, published_plan, require_blocks, require_whole

# For the table and its sums, and for each rerun that is under way.
_BYTES_A_ROW, _BYTES_A_ROW_A_WORKER = 110, 17


def estimate_intervals(
    private: Counts,
    outcomes: OutcomeLike | Iterable[OutcomeLike],
    plan: ProtectionLike | None = None,
    *,
    estimator: str | None = None,
    confidence: float = 0.95,
    reruns: int = 30,
    sampling: bool = False,
    seed: Seed = None,
    workers: int | None = None,
    progress: bool = False,
    **completion: Unpack[CompletionOptions],
) -> pd.DataFrame:
    """The bias of each privatized count or index, and an interval for its true value.

    This is a parametric bootstrap. Each rerun draws a bootstrap population from the privatized
    counts, runs the plan on it, and notes each figure's error. An interval comes from the figure's
    own errors and those of the same measure in the other areas of its kind. It uses no true count,
    so it spends no privacy budget. The manual has the formula, and the coverage that was measured.

    Args:
        private: whole states; or with ``within``, any part of one or a table of its areas.
        outcomes: ``CountErrors``, ``Ratios``, ``Segregation``, ``Assignment``, or a function from
            ``Counts`` to a number, an array or a Series; or several of those.
        plan: the plan, or other `Protection`, that made the counts. Those that ``topdown.run`` or
            ``topdown.swap`` made carry their own, and for the 2020 census it is the Bureau's.
        estimator: the one that made them, if they do not say. By default, the Bureau's.
        sampling: take the people counted for a sample too, as ``segregation.bootstrap`` does. The
            bias and interval of each segregation index then hold both errors, whose parts are
            ``privacy_bias``, ``privacy_se``, ``sampling_bias`` and ``sampling_se``.
        **completion: ``within`` is the privatized state that the counts are from, or its file or
            code. The result is then the state's own rows for the areas that they touch. ``whole``
            says that every county is whole in them, or else in ``within``; a county that is
            evidently cut is refused. ``fill`` and ``fill_seed`` are as for ``topdown.run``, whose
            counts say whether they are whole and whether it filled them.

    Returns:
        A row a figure, with its ``outcome``, ``measure`` and ``area`` (for one bare function,
        its ``figure``); then the privatized ``value``, its estimated ``bias`` and ``rmse``, the
        interval from ``lower`` to ``upper``, and the number of ``reruns`` in which it was defined.
        ``attrs["notes"]`` lists what was assumed. Beyond two million rows, labels are categories.
    """
    fraction("confidence", confidence)
    if reruns < LEAST_RERUNS:
        raise InputError(f"an interval needs at least {LEAST_RERUNS} reruns, not {reruns}")
    check_limit(reruns, MAX_REPLICATES, "reruns")
    seed, listed = as_seed(seed), as_outcomes(outcomes)
    if sampling and any(outcome.kind != "segregation" for outcome in listed):
        raise InputError("sampling error is given for segregation indices: ask for those alone")
    release = _Release.of(as_counts(private), plan, estimator, completion)
    protection, extract = release.protection, release.extract
    if extract and off_spine(private.spine):
        listed = tuple(outcome.for_areas(private.levels[-1]) for outcome in listed)
    level = release.level_for(listed)
    ready = release.prepare(level, workers)
    each = [Figures.of(outcome, ready.truth, extract) for outcome in listed]
    rows = sum(figures.evaluator.size for figures in each)
    require_memory(
        rows * (_BYTES_A_ROW + _BYTES_A_ROW_A_WORKER * min(workers or usable_cores(), reruns)),
        f"intervals for {rows:,} figures",
        "ask for fewer cells (queries, --query) or larger areas (levels, --level)",
    )

    # The user's seed may be the one that made the noise, so the reruns draw from another.
    own = as_seed(np.random.default_rng([seed, 1]))
    draw, plain = release.bootstrap(ready, own, workers)

    def rerun(key: Seed) -> list[Rerun]:
        rng = as_generator(key)
        prepared = protection.prepare(draw(rng), level)
        again = as_counts(prepared.run(rng))
        return [Rerun.of(one.values(prepared.truth), one.values(again)) for one in each]

    errors = [Errors(figures.evaluator, figures.like()) for figures in each]
    label = "Reruns" if progress else None
    for found in replicates(rerun, reruns, own, workers=workers, progress=label):
        for sums, one in zip(errors, found, strict=True):
            sums.add(one)
    tables = []
    for figures in each:  # Each one's sums are let go as its table is made.
        in_any_cell = None if plain is None else _in_any_cell(figures, plain, confidence)
        columns = errors.pop(0).columns(confidence, in_any_cell)
        if sampling:
            from .sampling import with_sampling

            drawing = np.random.default_rng([seed, 2])
            columns = with_sampling(columns, figures.evaluator, confidence, drawing, workers)
        tables.append(figures.table(columns, is_bare=callable(outcomes)))
    table = stacked(tables)
    # A rerun takes published counts for a truth on purpose.
    idle = {PUBLISHED}.difference(release.counts.assumptions)
    notes = [note for note in ready.truth.assumptions if note not in idle]
    notes += [*release.notes, *(n for one in each for n in one.notes())]
    name = protection.plan.name if isinstance(protection, TopDown) else protection.title
    gauged = [(outcome, one.evaluator) for outcome, one in zip(listed, each, strict=True)]
    table.attrs = {"notes": weighed(gauged, notes), "seed": seed, "plan": name}
    return table


@dataclass(frozen=True, eq=False)
class _Release:
    """The counts to rerun, which from here on stand for the truth, and what made them."""

    counts: Counts
    protection: Protection
    extract: Extract | None
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        given: Counts,
        plan: ProtectionLike | None,
        estimator: str | None,
        options: CompletionOptions,
    ) -> "_Release":
        how = replace(plan.completion if isinstance(plan, TopDown) else Completion(), **options)
        counts, notes = given if how.within is None else how.read_within(given), []
        if counts is not given and not counts.provenance.is_protected:
            made = {name: getattr(given.provenance, name) for name in ("plan", "estimator", "swap")}
            counts = counts.with_provenance(**made)
        if plan is None and (plan := published_plan(counts, given)):
            notes.append(Routine(f"The counts are of the 2020 census, so the plan is {plan}."))
        protection = completing(protection_of(counts, plan, estimator), counts, options)
        if isinstance(protection, TopDown):
            require_whole(counts, protection, is_within=how.within is not None)
        extract = None if how.within is None else Extract.of(given, counts)
        counts = counts.with_provenance(plan=None, swap=None, swap_epsilon=None)
        return cls(counts, protection, extract, tuple(notes))

    def level_for(self, outcomes: Sequence[OutcomeLike]) -> str:
        """The level at which reruns can stop."""
        located = self.extract.located(self.counts) if self.extract else self.counts
        level = LoadedTruth(located, outcomes).level
        if isinstance(self.protection, TopDown):
            require_blocks(self.counts, self.protection.plan, level)
        return self.counts.levels[-1] if self.extract else level

    def prepare(self, level: str, workers: int | None) -> Prepared:
        """The protection made ready for one run on the counts as they are, with every worker."""
        if isinstance(self.protection, TopDown):
            return replace(self.protection, workers=workers).prepare(self.counts, level)
        return self.protection.prepare(self.counts, level)

    def bootstrap(
        self, ready: Prepared, seed: int, workers: int | None
    ) -> tuple[Callable[[np.random.Generator], Counts], Counts | None]:
        """A way to draw populations; and but for a swap, a plain rerun on the leaves of ``ready``.

        TopDown's populations are the same whatever level is asked about.
        """
        protection, seen, plan = self.protection, ready.truth, None
        # People move between states, so a population's totals cannot say which are whole.
        extent = seen.provenance.model_dump(include={"whole_states", "partial_states"})
        counts = self.counts.with_provenance(**extent)
        if isinstance(protection, Swapping):
            # A further swap puts unusual households where the first may have taken them from.
            further = protection.prepare(counts, counts.levels[-1])
            return lambda rng: replace(counts, histogram=further.run(rng).histogram), None
        if isinstance(protection, TopDown):
            plan = protection.plan
            if (finest := shared_levels(counts.spine, plan)[-1]) != seen.levels[-1]:
                ready = self.prepare(finest, workers)
        if seen.schema != counts.schema:
            counts = ready.truth if plan else protection.prepare(counts, counts.levels[-1]).truth
        plain = as_counts(ready.run(seed))
        return BootstrapPopulations.of(counts, plain, plan).draw, plain.at(seen.levels[-1])


def _in_any_cell(figures: Figures, plain: Counts, confidence: float) -> Callable[[int], float]:
    """For a row, the `vanishing` size of all the cells in its kind of area, in a plain rerun."""
    seen = figures.evaluator.truth

    @cache
    def at(level: str) -> float:
        areas = seen.membership(level)
        true, private = (add_histograms(c.histogram, areas, None) for c in (seen, plain))
        lost = true - true.multiply(private > 0)
        return vanishing(lost.data[lost.data > 0], confidence)

    return lambda row: at(figures.levels[row])

"""Running TopDown."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from ...core import InputError, Ints, Ints32, Seed, as_generator, unknown_name
from ...core.workers import meanwhile, open_workers
from ...geography import Crosswalk
from ...mechanisms.budget import Number
from ..areas import shaping_kind
from ..completion import Completion, CompletionOptions, Within
from ..conformance import in_given_cells
from ..counts import AreaKind, Counts, as_counts, as_truth
from ..model.measurement import as_run_key
from ..model.preparation import Prepared
from ..model.spine import published, require_runnable
from ..plan import PlanLike, load_plan
from ..provenance import ESTIMATORS
from ..siblings import holders
from ..solvers.fast import FastSolver
from ..solvers.reference import Constraints, ReferenceSolver
from ..solvers.staging import Solver
from ..sparse import Rows, as_histogram, summed
from ..ties import tied_to, with_release
from .checkpoints import EARLIER, RunCheckpoints
from .descent import Descent, publish, require_room
from .territories import joined, separate_runs
from .verification import ExactTable, exact_tables, require_tie

SOLVERS = ("fast", "reference")


class _Layout(NamedTuple):
    """The rows of a result: one for each node at which the run stops, in order of their areas."""

    places: Ints32  # [node]: its row
    starts: Ints32  # offsets of the areas' rows. The nodes in no area come first.


@dataclass(frozen=True, eq=False)
class Simulation:
    """A plan made ready on some counts, to run with any number of seeds.

    It holds the true counts. Runs on several threads may share it.
    """

    prepared: Prepared
    level: AreaKind

    @classmethod
    def of(
        cls,
        truth: Counts,
        plan: PlanLike = "2020-production",
        level: AreaKind | None = None,
        *,
        earlier: Counts | None = None,
        **completion: Unpack[CompletionOptions],
    ) -> "Simulation":
        """Complete the truth, and check it against the plan. The arguments are as for `run`."""
        return cls.completing(Completion(**completion), truth, plan, level, earlier)

    @classmethod
    def completing(
        cls,
        completion: Completion,
        truth: Counts,
        plan: PlanLike,
        level: AreaKind | None,
        earlier: Counts | None = None,
    ) -> "Simulation":
        """As `of`, with a completion that other simulations may share."""
        plan, truth = tied_to(load_plan(plan), earlier), _with_shaping(as_counts(truth), level)
        runs = separate_runs(require_runnable(as_truth(truth), plan), plan)
        if len(runs) > 1:
            areas = truth.membership(level).unsplit()
            stop = max(areas.made_of, "state", key=truth.levels.index)
            each = zip(completion.apart([counts for counts, _ in runs]), runs, strict=True)
            states, apart = (cls.completing(own, *run, stop, earlier) for own, run in each)
            level = areas.name if level is None or isinstance(level, str) else level
            return _SeparateRuns(states.prepared, level, truth.at(stop), states, apart)
        return cls.at(completion.prepare(*runs[0], earlier), level)

    @classmethod
    def at(cls, prepared: Prepared, level: AreaKind | None) -> Self:
        """Runs that give other areas, from another simulation's ``prepared``."""
        name = prepared.returned.membership(level).unsplit().name
        return cls(prepared, name if level is None or isinstance(level, str) else level)

    @cached_property
    def truth(self) -> Counts:
        """The true counts on the schema and areas of the output, with the run's assumptions."""
        return self.prepared.returned.at(self.level)

    @cached_property
    def _leaves(self) -> Ints:
        """For each leaf of the tree, its position among those that come back, or -1."""
        prepared, order = self.prepared, self.prepared.optimized.order
        if prepared.given is None or prepared.given.spine is prepared.counts.spine:
            return order
        return holders(prepared.counts.spine, prepared.given.spine)[order]

    def run(
        self,
        seed: Seed = None,
        *,
        solver: str = "fast",
        estimator: str = "bureau",
        constraints: Constraints | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        parts: str | Path | None = None,
        progress: bool = False,
    ) -> Counts:
        """One set of privatized counts. The arguments are those of ``topdown.run``."""
        prepared, depth = self.prepared, self._depth
        if estimator not in ESTIMATORS:
            raise unknown_name("estimator", estimator, ESTIMATORS)
        if parts is not None and (constraints or prepared.load):
            raise InputError(
                "parts cannot be kept with saved measurements or constraints of your own, "
                "since a change in those would go unnoticed"
            )
        solve = self._solver(solver, estimator, constraints)
        if prepared.strategy.plan.tie and seed is not None:
            # The earlier run takes the seed as it would alone, and this one what follows in it.
            seed = as_generator(seed)
            if not prepared.first:  # A given release may be of this very seed.
                as_run_key(seed)
        if prepared.first:
            earlier = self._first.run(
                seed, solver=solver, estimator=estimator, workers=workers, scheduler=scheduler,
                parts=parts and Path(parts, EARLIER), progress=progress,
            )  # fmt: skip
            prepared = prepared.tied(with_release(earlier, prepared))
            del earlier
        descent = Descent(as_run_key(seed), solve, estimator != "bureau", prepared.load)
        plan = prepared.strategy.plan
        with (
            open_workers(1 if solver == "reference" else workers, scheduler) as pool,
            ExitStack() as stack,
        ):
            saved = prepared.load is not None
            threads = 1 if scheduler else pool.count
            require_room(prepared.tree, depth, threads, descent.pooled or saved, saved)
            kept = RunCheckpoints()
            # Pooling reads each measurement twice, so it cannot go on with fresh randomness.
            if parts is not None and (seed is not None or not descent.pooled):
                settings = f"{plan.toml()} {solver} {estimator} {depth} {prepared.counts.schema}"
                used = None if seed is None else descent.run_key
                keeping = RunCheckpoints.open(Path(parts), prepared.tree, settings, used)
                # The input's digest takes one core, and what the result will need takes another.
                with meanwhile(lambda: self._exact, pool.executor is not None):
                    kept = stack.enter_context(keeping)
            places = self._layout.places
            rows, notes = publish(descent, prepared.tree, depth, places, pool, kept, progress)
        self._require_invariants(rows, parts)
        require_tie(prepared, depth, places, rows)
        private = self._as_counts(rows).without_confidential().assuming(*notes)
        levels = prepared.optimized.spine.levels
        if plan.invariants and not plan.invariants_at(levels[0]):
            private = private.assuming("No count is kept exact, so even the total may change.")
        return private.with_provenance(plan=plan, estimator=estimator, measured_levels=levels)

    @cached_property
    def _first(self) -> "Simulation":
        """The run of the earlier plan, which gives back every leaf, siblings and all."""
        assert self.prepared.first is not None
        return Simulation.at(replace(self.prepared.first, given=None), None)

    @cached_property
    def _exact(self) -> list[ExactTable]:
        return exact_tables(self.prepared, self._depth, self._layout.places)

    def _require_invariants(self, rows: Rows, parts: str | Path | None) -> None:
        for breach in filter(None, (table.breach(rows) for table in self._exact)):
            if parts is not None:
                raise InputError(f"{parts}: with these parts, {breach}. Delete them and run again")
            if self.prepared.load:
                raise InputError(f"the saved constraints disagree with one another: {breach}")
            raise RuntimeError(f"the run broke its plan, so it gives no result: {breach}")

    def _solver(self, name: str, estimator: str, constraints: Constraints | None) -> Solver:
        if name not in SOLVERS:
            raise unknown_name("solver", name, SOLVERS)
        plan = self.prepared.strategy.plan
        if estimator == "shrunk" and (plan.tie or self.prepared.tree.levels[-1].stages[1:]):
            raise InputError(
                'the estimator "shrunk" does not serve a plan with a tie or with stages: use '
                '"bureau" or "pooled" (estimator, --estimator)'
            )
        if name == "reference":
            if estimator == "shrunk":
                raise InputError('the estimator "shrunk" needs the fast solver')
            return ReferenceSolver(self.prepared.counts.schema, constraints)
        if constraints is not None:
            raise InputError('constraints of your own need solver="reference"')
        return FastSolver(self.prepared.tree.levels[-1].name if estimator == "shrunk" else None)

    @cached_property
    def _depth(self) -> int:
        """The depth of the tree's first level whose nodes add up to the areas asked for."""
        levels, optimized = self.prepared.counts.levels, self.prepared.optimized
        if self.prepared.tree.levels[0].moves:  # Children need not then add up to their parent.
            return len(optimized.spine.levels) - 1
        made_of = self.prepared.returned.membership(self.level).made_of
        usable = set(levels[levels.index(made_of) :]) - set(optimized.off_spine)
        changes = np.flatnonzero(np.diff(self._leaves < 0)) + 1  # to or from the siblings' leaves
        return next(
            depth
            for depth, name in enumerate(optimized.spine.levels)
            if published(name) in usable
            and (not len(changes) or np.isin(changes, optimized.spine.leaf_starts(name)).all())
        )

    @cached_property
    def _layout(self) -> _Layout:
        spine = self.prepared.optimized.spine
        areas = self.prepared.returned.membership(self.level)
        leaves = self._leaves[spine.leaf_starts(spine.levels[self._depth])[:-1]]
        area = np.where(leaves < 0, -1, areas.of_leaf[leaves])
        places = np.empty(len(area), np.int32)
        places[np.argsort(area, kind="stable")] = np.arange(len(area), dtype=np.int32)
        starts = np.bincount(area + 1, minlength=len(areas) + 1).cumsum(dtype=np.int32)
        return _Layout(places, starts)

    def _as_counts(self, rows: Rows) -> Counts:
        """The rows of a result, summed by the areas asked for."""
        schema, given = self.prepared.counts.schema, self.prepared.given
        histogram, starts = as_histogram(rows, schema.size), self._layout.starts
        if given is not None and given.provenance.filled:
            histogram = in_given_cells(histogram, schema, given)
        if starts[0] or np.diff(starts).max() > 1:
            return replace(self.truth, histogram=summed(histogram, starts.astype(np.int64)))
        spread = histogram.indptr[starts], histogram.indices, histogram.data
        return replace(self.truth, histogram=as_histogram(spread, self.truth.schema.size))


@dataclass(frozen=True, eq=False)
class _SeparateRuns(Simulation):
    """A run of the states and one of Puerto Rico, side by side. ``prepared`` is the states'."""

    whole: Counts  # the input, at the level at which both runs stop
    states: Simulation
    puerto_rico: Simulation

    @cached_property
    def truth(self) -> Counts:
        return joined(self.whole, self.states.truth, self.puerto_rico.truth).at(self.level)

    def run(self, seed: Seed = None, *, parts: str | Path | None = None, **options: Any) -> Counts:
        both = self.states.run(seed, parts=parts, **options), self.puerto_rico.run(seed, **options)
        return joined(self.whole, *both).at(self.level).without_confidential()


def run(
    truth: Counts,
    plan: PlanLike = "2020-production",
    seed: Seed = None,
    *,
    rho: Number | None = None,
    epsilon: Number | None = None,
    level: AreaKind | None = None,
    fill: bool | None = None,
    fill_seed: Seed = None,
    within: Within | None = None,
    whole: bool = False,
    earlier: Counts | None = None,
    solver: str = "fast",
    estimator: str = "bureau",
    constraints: Constraints | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    parts: str | Path | None = None,
    progress: bool = False,
) -> Counts:
    """Privatize counts with the TopDown algorithm.

    Noise is added to the plan's queries at every geographic level. Working down from the top, each
    parent's children are then fitted by least squares and rounded to whole counts that add to it.
    The Bureau ran it on whole states with every attribute, so a smaller input is first completed to
    that. The result has the input's own units and attributes.

    Args:
        truth: the true counts, as `read` gives them.
        plan: a built-in plan's name, a TOML file, or a ``Plan``. Under the production plans,
            Puerto Rico is a separate run with its own shares, as it was for the Bureau.
        seed: an integer, ``SeedSequence`` or ``Generator``. By default, randomness comes from the
            operating system. Anyone who has the seed can take the noise out again.
        rho, epsilon: a total budget in place of the plan's own.
        level: a level such as ``"tract"``, a kind of area such as ``"place"``, or a `Crosswalk`.
            The result equals a whole run's, summed to those areas.
        fill: ``True`` returns the imputed detail too. ``False`` imputes nothing, and merges the
            plan's cells to those of the input, which gives larger errors than the real ones.
        fill_seed: chooses the imputed detail and any stand-in. It is 0 by default, whatever
            ``seed`` is.
        within: for part of a state, the state's counts, file or code. Its other units are then
            the input's siblings, in place of a stand-in.
        whole: take the input, or else ``within``, as all that there is, and add no other siblings.
        earlier: for a plan with a tie, such as ``"2020-dhc"``, the release to which the result must
            add up. By default the earlier plan runs first. Such a plan returns its whole schema.
        solver: ``"fast"``, or ``"reference"`` for cvxpy.
        estimator: ``"bureau"``, or the more accurate ``"pooled"`` or ``"shrunk"``.
        constraints: for the reference solver, a function from a ``FamilyView`` to more cvxpy
            constraints on it.
        workers: threads to use; by default, one a core. The result does not depend on it.
        scheduler: the address of a Dask scheduler to use instead.
        parts: a folder in which to keep finished parts, and from which to resume. Remove it with
            ``discard_parts`` once the result is stored.
        progress: show a progress bar if standard error is a terminal.
    """
    plan, completion = (
        load_plan(plan, rho=rho, epsilon=epsilon),
        Completion(fill, fill_seed, within, whole),
    )
    return Simulation.completing(completion, truth, plan, level, earlier).run(
        seed,
        solver=solver,
        estimator=estimator,
        constraints=constraints,
        workers=workers,
        scheduler=scheduler,
        parts=parts,
        progress=progress,
    )


def _with_shaping(truth: Counts, level: AreaKind | None) -> Counts:
    """Blocks with the areas that a run is to give, if the spine would follow them."""
    if not isinstance(level, Crosswalk) or level.splits or truth.levels[-1] != "block":
        return truth
    kind = shaping_kind(level.name, level)
    return truth if kind in (None, *truth.area_kinds) else truth.with_areas(str(kind), level)

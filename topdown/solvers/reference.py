"""The reference solver: each family written out for cvxpy, on the parent's support.

OSQP fits and HiGHS rounds. It shares the measurements and constraints with the fast solver and
none of the solving, so it is the oracle for it. It also takes constraints of the user's own.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...core import Flags, Floats, Ints, Ints32, as_text
from ..model.measurement import RunKey, measure
from ..model.stages import PRIORITY, UNFITTED, StageDesign
from ..model.tree import UNBOUNDED, TreeLevel
from ..schema import Schema
from ..sparse import Rows, as_histogram, as_rows, row_range, stacked
from .fast import INFEASIBLE, SOLVED
from .rounding import floor_of, target_of
from .staging import in_stages

_POLISHED = 1e-6  # OSQP's residuals are below this when its polishing step has succeeded
_HAIR = 1e-4  # how much a rounding pass may worsen an earlier one: less than any real step


@dataclass(frozen=True, eq=False)
class FamilyView:
    """One family, for constraints of your own.

    ``counts`` is a cvxpy expression with a row for each of ``geoids`` and a column for each row
    of ``cells``, which labels the cells in which the parent has anyone. ``geoids`` are the codes
    of the plan's spine. An only child copies its parent, and is not shown.
    """

    level: str
    geoids: "pd.Index[str]"
    cells: pd.DataFrame
    counts: Any


Constraints = Callable[[FamilyView], Sequence[Any]]


@dataclass(frozen=True)
class ReferenceSolver:
    """Solves the families of a level one by one, with the signature of the fast solver."""

    schema: Schema
    constraints: Constraints | None = None

    def __call__(
        self, level: TreeLevel, run_key: RunKey, parents: Rows, starts: Ints, free: bool
    ) -> tuple[Rows, NDArray[np.int8]]:
        if self.constraints is not None:  # They may tell any two cells apart.
            stages = (stage._replace(coarse=stage.coarse[:0]) for stage in level.stages)
            level = replace(level, stages=tuple(stages))
        return in_stages(self._solve_stage, level, run_key, parents, starts, free)

    def _solve_stage(
        self, level: TreeLevel, run_key: RunKey, parents: Rows, starts: Ints, free: bool
    ) -> tuple[Rows, NDArray[np.int8]]:
        parts, status = [], np.full(len(starts) - 1, SOLVED, np.int8)
        for family, (first, last) in enumerate(pairwise(starts)):
            _, support, parent = row_range(parents, family, family + 1)
            if free and (held := level.stages[0].held) >= 0:
                row, known = level.design.row[:, held], row_range(level.nodes.held, first, last)[1]
                support = support[np.isin(row[support], row[known])]
            counts: NDArray[Any] | None = np.tile(parent[: len(support)], (last - first, 1))
            if len(support) and (free or last - first > 1):
                problem = CvxpyFamily(self, level, first, last, support, None if free else parent)
                fitted = problem.fit(run_key)
                counts = None if fitted is None else problem.round(fitted)
            if counts is None:
                status[family], counts = INFEASIBLE, np.zeros((last - first, 0))
            offsets, columns, values = as_rows(csr_array(counts))
            parts.append((offsets, support[columns], values))
        return stacked(parts), status


@dataclass(frozen=True, eq=False)
class CvxpyFamily:
    """The children ``first:last`` of a level of one stage, by the support's cells."""

    solver: ReferenceSolver
    level: TreeLevel
    first: int
    last: int
    support: Ints32
    parent: Ints32 | None

    @property
    def stage(self) -> StageDesign:
        (stage,) = self.level.stages
        return stage

    def fit(self, run_key: RunKey) -> Floats | None:
        """Weighted non-negative least squares, with each pass tied to those before it."""
        import cvxpy as cp

        design, nodes = self.level.design, self.level.nodes.between(self.first, self.last)
        counts = cp.Variable((self.last - self.first, len(self.support)), nonneg=True)
        constraints, ties = self._constraints(counts), list[Any]()
        for number in np.unique(self.stage.fit_pass[self.stage.fit_pass != UNFITTED]):
            rows, _, query = self.queries(self.stage.fit_pass == number)
            if not len(rows):
                continue
            place = np.full(len(design.salt), -1, np.int32)
            place[rows] = np.arange(len(rows))
            answers = measure(design, nodes, run_key, 0, len(nodes.key), rows, place)
            variance = design.variance[nodes.noise_class][:, design.kind[rows]]
            errors = cp.multiply(np.sqrt(variance.min() / variance), counts @ query - answers)
            if not _minimise(cp.sum_squares(errors), constraints, ties):
                return None
            ties.append(counts @ query - np.maximum(counts.value, 0) @ query)
        if not ties and not _minimise(0, constraints, ties):
            return None
        return np.asarray(np.maximum(counts.value, 0))

    def round(self, fitted: Floats) -> Ints | None:
        """Each cell's floor or ceiling, or any count at all if constraints leave no other way."""
        import cvxpy as cp

        floors = np.vectorize(floor_of)(fitted)
        counts = self._round(fitted, floors + cp.Variable(fitted.shape, boolean=True))
        if counts is None:
            counts = self._round(fitted, cp.Variable(fitted.shape, integer=True, nonneg=True))
        return counts

    def rounding_passes(self, fitted: Floats) -> list[tuple[csr_array, Floats, Ints]]:
        """For each pass: its queries [cell, row], their targets [child, row] and weights [row]."""
        weights, grid, passes = self.stage.weight, self.stage.grid, []
        while weights.any():
            weights, own = np.divmod(weights, PRIORITY)
            _, partitions, query = self.queries(own > 0)
            if len(partitions):
                targets = np.vectorize(target_of)(fitted @ query, grid) / grid
                passes.append((query, targets, own[partitions]))
        return passes[::-1]

    def queries(self, chosen: Flags) -> tuple[Ints32, Ints, csr_array]:
        """The rows of some partitions that meet the support, their partitions, and [cell, row]."""
        table = self.level.design.row[self.support]
        cells, partitions = np.nonzero((table >= 0) & chosen)
        rows, firsts, columns = np.unique(
            table[cells, partitions], return_index=True, return_inverse=True
        )
        query = csr_array((np.ones(len(cells)), (cells, columns)), (len(table), len(rows)))
        return rows, partitions[firsts], query

    def _round(self, fitted: Floats, counts: Any) -> Ints | None:
        import cvxpy as cp

        constraints = self._constraints(counts)
        costs = [
            cp.sum(cp.abs(counts @ query - targets) @ weights)
            for query, targets, weights in self.rounding_passes(fitted)
        ]
        for cost in costs or [0 * cp.sum(counts)]:
            problem = cp.Problem(cp.Minimize(cost), constraints)
            problem.solve(solver=cp.HIGHS, mip_rel_gap=0)
            if problem.status != cp.OPTIMAL:
                return None
            constraints.append(cost <= problem.value + _HAIR)
        return np.asarray(np.rint(counts.value), np.int64)

    def _constraints(self, counts: Any) -> list[Any]:
        import cvxpy as cp

        design, nodes = self.level.design, self.level.nodes.between(self.first, self.last)
        found = [] if self.parent is None else [cp.sum(counts, axis=0) == self.parent]
        rows, _, query = self.queries(self.stage.nested)
        slots = design.slot[rows]
        if (slots >= 0).any():
            sums = counts @ query[:, np.flatnonzero(slots >= 0)]
            lower, upper = (table[:, slots[slots >= 0]] for table in (nodes.lower, nodes.upper))
            most = UNBOUNDED if self.parent is None else self.parent.sum()
            if (exact := lower == upper).any():
                found.append(sums[exact] == lower[exact])
            if (floored := (lower > 0) & ~exact).any():
                found.append(sums[floored] >= lower[floored])
            if (capped := (upper < most) & ~exact).any():
                found.append(sums[capped] <= upper[capped])
        if self.stage.held >= 0:
            rows, _, query = self.queries(np.arange(len(self.stage.nested)) == self.stage.held)
            offsets, filled, people = nodes.held
            columns = np.searchsorted(rows, design.row[filled, self.stage.held]).astype(np.int32)
            known = as_histogram((offsets, columns, people), len(rows)).toarray()
            found.append(counts @ query == known)
        if len(nodes.state):
            together = (nodes.state[:, None] == nodes.state).astype(float)
            found.append(together @ cp.sum(counts, axis=1) == nodes.state_total)
        if self.solver.constraints is not None:
            cells = pd.DataFrame(self.solver.schema.query("detailed").labels(self.support))
            geoids = as_text(self.level.codes[self.first : self.last])
            found += self.solver.constraints(FamilyView(self.level.name, geoids, cells, counts))
        return found


def _minimise(objective: Any, constraints: list[Any], ties: list[Any]) -> bool:
    """Solve with the ties at zero, by OSQP at cvxpy's defaults if its polishing step succeeds.

    Otherwise OSQP runs to a tighter tolerance. It does not finish some badly conditioned programs,
    and its own error can leave the ties just infeasible: those go to the interior-point solvers
    PIQP and then Clarabel, with a hair of slack.
    """
    import cvxpy as cp

    usual, tight = {"solver": cp.OSQP}, {"solver": cp.OSQP, "eps_abs": 1e-6, "eps_rel": 1e-9}
    clarabel = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-13}
    piqp = {"solver": cp.PIQP, "eps_abs": 1e-7, "eps_rel": 1e-13, "eps_duality_gap_rel": 1e-13}
    piqp |= {"eps_duality_gap_abs": 1e-5}
    tries = (usual, 0), (tight, 0), (piqp, 1e-5), (clarabel, 1e-5), (clarabel, 1e-3)
    for options, slack in tries:
        held = [cp.abs(tie) <= slack if slack else tie == 0 for tie in ties]
        problem = cp.Problem(cp.Minimize(objective), constraints + held)
        # cvxpy raises a ValueError when a solver stops at something that is not a number.
        with warnings.catch_warnings(), suppress(cp.SolverError, ValueError):
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            problem.solve(**options)
        if problem.status == cp.OPTIMAL or (slack and problem.status == cp.OPTIMAL_INACCURATE):
            found = problem.solver_stats.extra_stats.info if options is usual else None
            if found is None or max(found.prim_res, found.dual_res) < _POLISHED:
                return True
    return False

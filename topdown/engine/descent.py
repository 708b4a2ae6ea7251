"""The tasks of a run, and their order: the upper levels one at a time, then whole branches.

Each task needs only its arguments, so it can run on any machine.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from tqdm import tqdm

from ...core import InputError, Ints, Ints32, require_memory
from ...core.workers import Workers
from ..model.measurement import RunKey
from ..model.moves import moved
from ..model.pooling import pool
from ..model.tree import Tree, TreeLevel
from ..solvers.fast import INFEASIBLE, UNSETTLED
from ..solvers.lanes import LANES
from ..solvers.settling import solve_settled
from ..solvers.staging import Solver
from ..sparse import Rows, narrowed, placed, row_range, stacked
from .checkpoints import Published, RunCheckpoints


@dataclass(frozen=True)
class Descent:
    """What all the tasks of a run share."""

    run_key: RunKey
    solver: Solver
    pooled: bool = False
    load: Callable[[Tree], Tree] | None = None  # attaches saved measurements to a tree

    def measured(self, tree: Tree, cells: Ints32 | None = None) -> Tree:
        """The tree with the measurements that the estimator uses, at least for these cells."""
        tree = self.load(tree) if self.load else tree
        return pool(tree, self.run_key, cells) if self.pooled else tree

    def root(self, tree: Tree) -> Published:
        """The top level's counts. Its nodes have no parent, and only a state's parts are tied."""
        top, roots, parts = tree.down_to(0), len(tree.levels[0].codes), []
        are_tied = len(top.levels[0].nodes.state) > 0
        step = roots if are_tied else 1 + _ROOT_CELLS // len(tree.allowed)
        for first in range(0, roots, step):
            count = min(step, roots - first)
            level = top.branch(0, first, first + count).levels[0]
            starts = np.array([0, count]) if are_tied else np.arange(count + 1)
            parts.append(self._solve(level, _everywhere(tree, len(starts) - 1), starts, free=True))
        return _joined(parts, ())

    def descend(self, task: tuple[Tree, Rows]) -> Published:
        """The last level's counts, given the top level's."""
        tree, rows = task
        notes: tuple[str, ...] = ()
        for parent, level in pairwise(tree.levels):
            rows, more = self._solve(level, rows, parent.starts, free=False)
            notes += more
        return Published(rows, notes)

    def branch(self, task: tuple[Tree, Rows | None, int]) -> Published:
        """As ``descend``, to a given depth, for a tree whose measurements are not yet attached.

        Without counts for its top level, those nodes are roots. The result is `narrowed`.
        """
        tree, rows, depth = task
        tree = self.measured(tree, rows and rows[1]).down_to(depth)
        top = Published(rows) if rows else self.root(tree)
        rows, notes = self.descend((tree, top.rows))
        return Published(narrowed(rows), top.notes + notes)

    def top_level(self, tree: Tree) -> TreeLevel:
        """A tree's top level, with its measurements attached."""
        return self.measured(tree if self.pooled else tree.down_to(0)).levels[0]

    def _solve(self, level: TreeLevel, parents: Rows, starts: Ints, free: bool) -> Published:
        variables = np.diff(parents[0]) * np.diff(starts)
        if variables.max(initial=0) > _LARGE_FAMILY:
            most = int(variables.argmax())
            first, last = starts[most : most + 2]
            require_memory(
                _family_bytes(level, row_range(parents, most, most + 1)[1], last - first),
                f"solving {level.name} {level.codes[first].decode()} and its siblings",
                _less_memory(level),
            )
        rows, status = solve_settled(self.solver, level, self.run_key, parents, starts, free)
        for family in np.flatnonzero(status == INFEASIBLE):
            raise InputError(
                f"no counts can meet all the constraints of {level.name} "
                f"{level.codes[starts[family]].decode()} and its siblings. A plan's own can always "
                "be met, so check any saved ones, and give any of your own to the parents too"
            )
        notes = [
            f"The fit of {level.name} {level.codes[starts[family]].decode()} and its siblings "
            "stopped short of its tolerance. Every constraint still holds."
            for family in np.flatnonzero(status == UNSETTLED)
        ]
        return Published(moved(rows, level, self.run_key), tuple(notes))


def _everywhere(tree: Tree, families: int) -> Rows:
    """Stand-in parents that list every allowed cell."""
    cells = np.tile(tree.allowed, families)
    return np.arange(families + 1) * len(tree.allowed), cells, np.ones_like(cells)


_BRANCHES = 128  # a level with this many nodes is cut into branches
_TASKS = 32  # tasks to aim for, so that workers finish together, within these limits of size
_LONE_TASKS = 8  # the same for a lone worker, since each task has a cost of its own
_LEAVES_A_TASK = (300, 30_000)
_CHILDREN_A_TASK = (20, 1_000)
_ROOT_CELLS = 2**18  # roots are solved in runs with about this many cells in all
_BYTES_A_ROW = 16  # a unit's cell in the result, and in its part or in the sums by area
# A child's cell, through the fit and the flow network. Held counts make the networks small,
# and the fits too unless they are coupled.
_BYTES_A_VARIABLE, _BYTES_IF_COUPLED, _BYTES_IF_APART = 350, 170, 70
_CHILDREN_A_CELL = 4  # a cell's own arrays take as much as this many more children
# Noise can double the cells in which a parent has anyone. But past a few thousand, most hold one
# person, and about two thirds of them empty. So a large family is checked again when it is known.
_SUPPORT_GROWTH, _SMALL_SUPPORT, _SUPPORT_LOSS = 2, 4_000, 4
_TIED_RESULT = 0.7  # its rows for each true one: the DHC's noise gathers people into fewer cells
_LARGE_FAMILY = 10**6


def publish(
    descent: Descent,
    tree: Tree,
    depth: int,
    places: Ints32,
    workers: Workers,
    kept: RunCheckpoints,
    progress: bool,
) -> Published:
    """The privatized counts of the level at ``depth``, with node ``i`` in row ``places[i]``."""
    cut = cut_depth(tree, depth)
    # Small tasks share the work, keep it, and bound the memory of measurements and of roots.
    is_plain = not (descent.pooled or descent.load or is_forest(tree))
    is_lone = is_plain and workers.count == 1 and kept.folder is None
    runs = branch_runs(tree, cut, _LONE_TASKS if is_lone else _TASKS)
    hidden = None if progress else True  # None hides the bar unless there is a terminal
    with tqdm(total=len(runs) + 1, desc="TopDown", unit="part", disable=hidden, leave=False) as bar:
        top = None
        if not is_forest(tree):
            top = kept.load("top") or kept.save("top", _upper_levels(descent, tree, cut, workers))
            if cut == depth:
                return top._replace(rows=placed([top.rows], places))
            kept = kept.below(top)
        done = {run: part for run in runs if (part := kept.load(f"{run[0]}-{run[1]}"))}
        bar.update(1 + len(done))
        # The largest go first, so that no worker waits for one later on.
        starts, missing = tree.leaf_starts(cut), [run for run in runs if run not in done]
        missing.sort(key=lambda run: starts[run[0]] - starts[run[1]])
        tasks = (
            (tree.branch(cut, *run), top and row_range(top.rows, *run), depth - cut)
            for run in missing
        )
        for run, part in zip(missing, workers.map(descent.branch, tasks), strict=True):
            done[run] = kept.save(f"{run[0]}-{run[1]}", part)
            if top is None:
                _require_room_for_the_rest(tree, depth, list(done.values()))
            bar.update()
    notes = (*(top.notes if top else ()), *(note for run in runs for note in done[run].notes))
    return Published(placed([done.pop(run).rows for run in runs], places), notes)


def is_forest(tree: Tree) -> bool:
    """Whether the roots are so many that each is solved in the task of its own branch."""
    return len(tree.levels[0].codes) >= _BRANCHES and not len(tree.levels[0].nodes.state)


def cut_depth(tree: Tree, depth: int) -> int:
    """The level whose nodes head the branches. It does not depend on the workers."""
    wide = (d for d in range(depth) if len(tree.levels[d].codes) >= _BRANCHES)
    return next(wide, max(depth - 1, 0))


def branch_runs(tree: Tree, cut: int, tasks: int = _TASKS) -> list[tuple[int, int]]:
    """The runs of a level's nodes that each make one task."""
    return _runs(tree.leaf_starts(cut), _LEAVES_A_TASK, tasks)


def _upper_levels(descent: Descent, whole: Tree, cut: int, workers: Workers) -> Published:
    tree = _measured_top(descent, whole, cut, workers)
    published = descent.root(tree)
    for depth in range(cut):
        pair, rows = tree.down_to(depth + 1), published.rows
        runs = _runs(tree.levels[depth].starts, _CHILDREN_A_TASK)
        tasks = ((pair.branch(depth, *run), row_range(rows, *run)) for run in runs)
        published = _joined(workers.map(descent.descend, tasks), published.notes)
    return published


def _measured_top(descent: Descent, whole: Tree, cut: int, workers: Workers) -> Tree:
    """The levels down to the cut. Pooling has to climb every branch before they can be solved."""
    tree = whole.down_to(cut)
    if not descent.pooled:
        return descent.measured(tree)
    branches = (whole.branch(cut, *run) for run in branch_runs(whole, cut))
    tops = list(workers.map(descent.top_level, branches))
    tree = replace(descent, pooled=False).measured(tree)
    if len(whole.levels) > cut + 1:
        values = np.concatenate([level.nodes.values for level in tops])
        variance = np.concatenate([level.design.variance for level in tops])
        last = tree.levels[-1].with_values(values, variance)
        tree = replace(tree, levels=(*tree.levels[:-1], last))
    return replace(descent, load=None).measured(tree)


def _runs(starts: Ints, limits: tuple[int, int], tasks: int = _TASKS) -> list[tuple[int, int]]:
    size = int(np.clip(starts[-1] // tasks, *limits))
    edges = np.unique(np.searchsorted(starts, [*range(0, starts[-1], size), starts[-1]])).tolist()
    return list(pairwise(edges))


def _joined(parts: Iterable[Published], notes: tuple[str, ...]) -> Published:
    listed = list(parts)
    more = tuple(note for part in listed for note in part.notes)
    return Published(stacked([part.rows for part in listed]), notes + more)


def require_room(tree: Tree, depth: int, threads: int, dense: bool, saved: bool) -> None:
    """Check the largest families, and the measurements if they are held in full (``dense``)."""
    top, cut = tree.levels[0], cut_depth(tree, depth)
    early = [(_family_bytes(top, tree.allowed, max(1, len(top.nodes.state))), "the root")]
    late = early.copy() if is_forest(tree) else []  # those solved while the result grows
    for own in range(depth):
        (early if own < cut else late).extend(_largest_families(tree, own, threads))
    growth = _TIED_RESULT if top.stages[0].held >= 0 else _SUPPORT_GROWTH if is_forest(tree) else 1
    result = _BYTES_A_ROW * growth * len(tree.levels[depth].nodes.truth[1])
    before, after = (sum(size for size, _ in sorted(own)[-threads:]) for own in (early, late))
    require_memory(
        max(before, after + result),
        f"solving {max(early + late)[1]} and holding the result",
        _less_memory(top),
    )
    if dense:
        upper = 0 if is_forest(tree) else sum(len(level.codes) for level in tree.levels[: cut + 1])
        held = (tree.branch(cut, *run).levels for run in branch_runs(tree, cut))
        branch = max(sum(len(one.codes) for one in own[: None if saved else -1]) for own in held)
        rows = len(tree.levels[0].design.salt)
        require_memory(
            8 * rows * max(2 * upper, 2 * threads * branch),
            f"holding {rows:,} measurements for each unit",
            "use the default estimator, fewer workers, or a schema with fewer cells",
        )


def _largest_families(tree: Tree, depth: int, count: int) -> Iterator[tuple[int, str]]:
    """The bytes and the name of the largest families whose parents are at a depth."""
    level, below = tree.levels[depth : depth + 2]
    children, is_tied = np.diff(level.starts), level.stages[0].held >= 0

    def support(true: Any) -> Any:
        """A tie keeps about the true cells, since it leaves people few others to go to."""
        small = np.minimum(_SUPPORT_GROWTH * true, min(_SMALL_SUPPORT, len(tree.allowed)))
        return np.maximum(small, true if is_tied else true // _SUPPORT_LOSS)

    variables = support(np.diff(level.nodes.truth[0])) * np.where(children > 1, children, 0)
    for node in np.argsort(variables, kind="stable")[-count:]:
        if variables[node]:
            true = np.unique(row_range(level.nodes.truth, node, node + 1)[1])
            cells, name = support(len(true)), f"{level.name} {level.codes[node].decode()}"
            size = _family_bytes(below, true, children[node]) * int(cells) // len(true)
            yield (
                size,
                f"the family of {name} ({children[node]:,} children by about {cells:,} cells)",
            )


def _less_memory(level: TreeLevel) -> str:
    if level.stages[0].held >= 0:  # A tied plan cannot merge cells.
        return "use fewer workers, or run fewer states at a time"
    return (
        "use fewer workers, a schema with fewer cells (fill=False, --no-fill), or a plan with a "
        "level in between"
    )


def _family_bytes(level: TreeLevel, support: Ints32, children: int) -> int:
    """The memory that the largest stage of one of a level's families takes."""
    most, width = 0, int(children + _CHILDREN_A_CELL)
    padded = max(width, -(-int(children) // LANES) * LANES)  # which only held stages notice
    for stage in level.stages:
        cells = len(np.unique(stage.coarse[support]) if len(stage.coarse) else support)
        held = _BYTES_IF_COUPLED if stage.coupled else _BYTES_IF_APART
        most = max(most, cells * (_BYTES_A_VARIABLE * width if stage.held < 0 else held * padded))
    return most


def _require_room_for_the_rest(tree: Tree, depth: int, parts: list[Published]) -> None:
    """A root keeps all its positive noise, so only finished ones tell how large the result is."""
    level, rows = tree.levels[depth], sum(len(part.rows[1]) for part in parts)
    expected = rows * len(level.codes) // sum(len(part.rows[0]) - 1 for part in parts)
    require_memory(
        _BYTES_A_ROW * expected - sum(array.nbytes for part in parts for array in part.rows),
        f"a result of about {expected:,} rows, each a {level.name} and a cell,",
        f"measure the total, give the plan a level above the {tree.levels[0].name}, or use a "
        "schema with fewer cells (fill=False, --no-fill)",
    )

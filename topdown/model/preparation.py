"""From true counts and a plan to the tree that a run descends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...core import Codes, Flags, InputError, Ints, Ints32, Routine, kernel
from ...core.machine import release_memory
from ...core.workers import in_threads, meanwhile
from ...geography import Spine
from ...mechanisms.noise import keyed_bits
from ..accounting import spent
from ..conformance import conform
from ..counts import Counts
from ..plan import Plan
from ..plan_parts import Level
from ..sparse import Rows, as_rows, empty_rows, unsorted_sums
from . import constraints
from .constraints import LeafBounds, NodeBounds
from .earlier import at_leaves, tied_tree
from .implied import implied_by_level
from .moves import with_moves
from .spine import OptimizedSpine, is_collapsed, optimize_spine, published, shared_levels
from .stages import stage_designs
from .strategy import QueryStrategy, query_strategy, text_key
from .tree import Nodes, Tree, TreeLevel

NoiseClasses = tuple[Ints32, list[Fraction]]
"""Each node's noise class, and for each class the multiple of its level's budget that it spends."""

_LEAVES_A_PIECE = 1 << 16


@dataclass(frozen=True, eq=False)
class Prepared:
    """Everything about a run that does not depend on the seed."""

    counts: Counts  # the truth, on the schema and levels of the run
    strategy: QueryStrategy
    optimized: OptimizedSpine
    tree: Tree
    inferred: bool  # whether the unit counts in ``counts`` were inferred
    load: Callable[[Tree], Tree] | None = None  # attaches saved measurements to part of the tree
    given: Counts | None = None  # the cells and leaves that come back, if ``counts`` has more
    earlier: Counts | None = None  # the release that the tree is held to, if the plan has a tie
    first: "Prepared | None" = None  # the run that makes that release, or its other leaves

    @property
    def returned(self) -> Counts:
        """The truth on the cells and leaves that a run gives back."""
        if self.given is not None:
            return self.given
        return replace(self.counts, units=None) if self.inferred else self.counts

    def tied(self, earlier: Counts) -> "Prepared":
        """The same run, held to another earlier release of the same leaves."""
        earlier = at_leaves(earlier, self.counts)
        tree = tied_tree(self.tree, self.strategy, self.optimized.order, earlier)
        return replace(self, tree=tree, earlier=earlier)


def prepare(
    truth: Counts, plan: Plan, inferred: bool = False, earlier: Counts | None = None
) -> Prepared:
    """Check the truth against the plan, and build the tree. Its units may be ``inferred``.

    A plan with a tie runs only with an ``earlier`` release, given here or to `Prepared.tied`.
    The tree has every leaf that the earlier plan could fill, and any other that this release does.
    """
    names = shared_levels(truth.spine, plan)
    counts, lacked = constraints.with_units(
        conform(truth.at(published(names[-1])), plan.schema), plan
    )
    inferred |= lacked
    strategy = query_strategy(plan, counts.schema)
    leaves = constraints.leaf_bounds(counts, strategy, inferred)
    is_large = len(counts.spine.leaves) > _LEAVES_A_PIECE
    with meanwhile(partial(_require_feasible, counts, strategy, leaves), is_large):
        earlier = earlier and at_leaves(earlier, counts)
        live = _live_leaves(counts, strategy, leaves, earlier)
        optimized = optimize_spine(counts, plan, names, live)
    spine, order = optimized.spine, optimized.order
    with meanwhile(partial(_truths, counts, optimized), is_large) as truths:
        bounds = constraints.bounds_by_level(strategy, spine, truths.result, leaves, order)
    counts = counts.assuming(*optimized.assumptions, *_scope_notes(truth, plan, names))
    tree = grow(strategy, spine, truths.result(), bounds, is_collapsed(counts)[order])
    if plan.bounds and plan.bounds.by_moves:
        tree = with_moves(tree, strategy, plan.bounds)
    if is_large:
        release_memory()
    prepared = Prepared(counts, strategy, optimized, tree, inferred)
    return prepared if earlier is None else prepared.tied(earlier)


def _require_feasible(counts: Counts, strategy: QueryStrategy, leaves: LeafBounds) -> None:
    if strategy.tie is None:  # A tied run takes no constraint from the truth, but measures it.
        constraints.require_zeros(counts, strategy)
    constraints.require_bounds(counts, strategy, leaves)


def _truths(counts: Counts, optimized: OptimizedSpine) -> list[Rows]:
    """The true counts of each level's nodes, from the top down."""
    truths = [as_rows(counts.histogram[optimized.order])]
    for starts in reversed(optimized.spine.starts):
        truths.insert(0, _parents_truth(truths[0], starts, counts.schema.size))
    return truths


def _parents_truth(truth: Rows, starts: Ints, cells: int) -> Rows:
    """The sums of runs of rows. If that would not halve them, they share the rows' own entries."""
    sums = unsorted_sums(truth, starts, np.arange(cells, dtype=np.int32), cells)
    return sums if 2 * len(sums[1]) <= len(truth[1]) else (truth[0][starts], truth[1], truth[2])


def grow(
    strategy: QueryStrategy,
    spine: Spine,
    truths: list[Rows],
    bounds: list[NodeBounds],
    collapsed: Flags,
) -> Tree:
    """The tree over the plan's spine, with each node's budget settled and audited."""
    plan = strategy.plan
    levels = [level for level in plan.levels if level.name in spine.levels]
    classes = bypass(strategy, levels, spine, collapsed)
    audit(strategy, levels, spine, classes)
    implied = implied_by_level(strategy, levels, spine, bounds)
    grown = []
    for depth, starts in enumerate([*spine.starts, np.empty(0, np.int64)]):
        name, codes = spine.levels[depth], spine.codes[depth]
        truth, (noise_class, multiples) = truths[depth], classes[depth]
        keys, held = node_keys(name, codes), empty_rows(len(codes))
        nodes = Nodes(truth, held, keys, noise_class, *bounds[depth], np.empty((0, 0)))
        design = strategy.design(levels[depth], tuple(multiples))
        stages = stage_designs(strategy, levels[depth])
        grown.append(TreeLevel(name, codes, nodes, design, stages, starts, implied[depth]))
    return Tree(tuple(grown), strategy.allowed)


def bypass(
    strategy: QueryStrategy, levels: Sequence[Level], spine: Spine, collapsed: Flags
) -> list[NoiseClasses]:
    """An only child copies its parent, so it is not measured, and its parent gets its budget.

    A ``collapsed`` leaf stands for a unit that has many children, so it passes no budget up.
    """
    plan, own = strategy.plan, [strategy.cost(level) for level in levels]
    chain = np.ones(len(spine.leaves), np.int32)  # how many levels' budgets each node spends
    found = []
    for depth in reversed(range(len(levels))):
        noise_class = chain.copy()
        if depth:
            starts = spine.starts[depth - 1]
            only = np.diff(starts) == 1
            noise_class[starts[:-1][only]] = 0
            collapsed = only & collapsed[starts[:-1]]
            chain = np.where(only & ~collapsed & plan.spine.bypass, 1 + chain[starts[:-1]], 1)
        lengths = range(noise_class.max() + 1)
        found.append((noise_class, [sum(own[depth : depth + n]) / own[depth] for n in lengths]))
    return found[::-1]


def audit(
    strategy: QueryStrategy, levels: Sequence[Level], spine: Spine, classes: list[NoiseClasses]
) -> None:
    """Check, from the noise itself, that no path from the root to a leaf outspends the plan."""
    path = np.zeros(len(spine.codes[0]))
    for depth, (noise_class, multiples) in enumerate(classes):
        by_class = []
        for multiple in multiples:
            kinds = zip(strategy.kinds, strategy.noises(levels[depth], multiple), strict=True)
            by_class.append(spent({query: noise for (query, _), noise in kinds if noise}.values()))
        if depth:
            path = np.repeat(path, np.diff(spine.starts[depth - 1]))
        path += np.array(by_class)[noise_class]
    allowed = sum(map(strategy.cost, strategy.plan.levels))
    if path.max() > float(allowed) * (1 + 1e-9):
        leaf = spine.leaves[path.argmax()].decode()
        raise RuntimeError(f"the path to {leaf} would spend {path.max():.6g}, more than {allowed}")


def node_keys(level: str, codes: Codes) -> NDArray[np.uint64]:
    """A key for each node that depends on its level and code alone."""
    keys = np.full(len(codes), text_key(level))

    def mix(first: int) -> None:
        own = slice(first, first + _LEAVES_A_PIECE)
        _mix_rows(keys[own], codes[own].copy().view(np.uint8).reshape(-1, codes.itemsize))

    list(in_threads(mix, range(0, len(codes), _LEAVES_A_PIECE)))
    return keys


@kernel
def _mix_rows(keys: NDArray[np.uint64], letters: NDArray[np.uint8]) -> None:
    for position in range(letters.shape[1]):
        for node in range(len(letters)):
            if letters[node, position]:
                keys[node] = keyed_bits(keys[node], np.uint64(letters[node, position]))


def _live_leaves(
    counts: Counts, strategy: QueryStrategy, leaves: LeafBounds, earlier: Counts | None
) -> Ints:
    """The leaves that may hold someone, judged only by what is public."""
    plan = strategy.plan
    live = np.ones(len(counts.spine.leaves), np.bool_)
    if strategy.bounded:
        live = np.einsum("ij->i", leaves.units) > 0  # several times as fast as `any`
    elif plan.tie and plan.tie.plan.bounds:
        filled = [np.diff(own.histogram.indptr) > 0 for own in (counts, earlier) if own]
        live = np.any(filled + ([] if counts.units is None else [counts.units.any(axis=1)]), axis=0)
    elif any(
        rule.level == plan.level_names[-1] and rule.query == "total" for rule in plan.invariants
    ):
        live = np.diff(counts.histogram.indptr) > 0
    if not live.any():
        raise InputError("the counts hold no people and no housing units")
    return np.flatnonzero(live)


def _scope_notes(truth: Counts, plan: Plan, names: list[str]) -> list[str]:
    notes: list[str] = []
    is_told = plan.tie and names[0] in plan.tie.plan.level_names  # by the earlier run
    if names[0] != plan.level_names[0] and not is_told:
        root = f"The root is the {names[0]}, measured with that level's budget."
        alone = (
            f"The {names[0].replace('_', ' ')} is simulated by itself, without the areas around "
            "it, and even its total may change."
        )
        is_free = plan.invariants and not plan.invariants_at(names[0])
        notes.append(alone if is_free else Routine(root))
        kept = plan.invariants_at(names[0])
        notes += [
            f"The run has no {rule.level}, so its invariant {rule.query!r} binds nothing."
            for rule in plan.invariants
            if kept and rule not in kept
        ]
    if plan.spine.recut_block_groups and not plan.recuts and names[-1] == "block":
        notes.append(
            "Block groups have an invariant, so they were measured as they are published, and not "
            "re-cut. That alone makes them more accurate, and places less."
        )
    if names[-1] != plan.level_names[-1]:
        last = published(names[-1])
        notes.append(
            Routine(f"The input stops at the {last}, so the budget below it goes unspent.")
        )
    if names[-1] == "block_group" != plan.level_names[-1] and plan.recuts:
        notes.append(
            "The block groups were measured as they are published, which the Bureau did not do: "
            "its errors for them are several times these. For those, leave out --no-fill."
        )
    if published(names[-1]) != truth.spine.levels[-1]:
        notes.append(
            Routine(f"The plan stops at the {names[-1]}, so the counts were summed to it.")
        )
    return notes

"""Bounds and invariants: worked out for the leaves, and summed upward."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...core import Flags, InputError, Ints, Ints32, Routine, as_text, require_memory
from ...core.workers import in_threads
from ...geography import Spine
from ..counts import Counts
from ..plan import Plan
from ..sparse import Rows, as_histogram, as_rows, relabelled, row_range, row_runs, summed
from .spine import is_collapsed
from .strategy import QueryStrategy
from .tree import UNBOUNDED

_BYTES_A_SLOT = 16  # a leaf's two bounds on one cell of an invariant, and a copy of them
_LEAVES_A_PIECE = 1 << 15  # few enough that their tables stay in the processor's cache

_MANY_LEAVES = 1 << 20
_Truths = Callable[[], list[Rows]]  # each level's true counts, which only invariants wait for
_ByType = Callable[[int, int], tuple[Ints, Ints]]  # the bounds [node, type] of a run of nodes


class NodeBounds(NamedTuple):
    """The constraints on the nodes of one level. The fields are those of ``Nodes``."""

    lower: Ints32
    upper: Ints32
    state: Ints32
    state_total: Ints


class LeafBounds(NamedTuple):
    """What gives the fewest and most people of each type in each leaf."""

    units: Ints32  # [leaf, type]; it has no columns if no bounds apply
    least: Ints  # [type]: people for each unit
    most: int
    uncapped: Flags  # [leaf]

    def of(self, leaves: Ints) -> tuple[Ints, Ints]:
        """The lower and upper bounds of some leaves."""
        units = self.units.take(leaves, axis=0).astype(np.int64)
        lower, upper = units * self.least, units * self.most
        upper[self.uncapped[leaves]] = units[self.uncapped[leaves]] * UNBOUNDED
        return _capped(lower), _capped(upper)


def with_units(counts: Counts, plan: Plan) -> tuple[Counts, bool]:
    """The counts with the units that bound them, and whether those had to be inferred."""
    if plan.bounds is None or plan.bounds.by_moves:
        return counts, False
    attribute = plan.bounds.attribute
    if attribute not in counts.schema.names:
        return counts.assuming(
            Routine(f"Without {attribute}, the plan's bounds do not apply.")
        ), False
    if counts.units is not None and attribute == "hhgq":
        return counts, False
    present = counts.matrix(by=[attribute]).minimum(1).toarray().astype(np.int32)
    given = "housing unit or facility of each type that has residents"
    if counts.provenance.listed:  # A unit that may be vacant tells nothing, so every leaf has one.
        present[:, [not plan.bounds.least.get(label) for label in counts.labels(attribute)]] = 1
        given = "housing unit, and a facility of each type that has residents"
    note = Routine(
        f"The input has no counts of housing units: each {counts.spine.levels[-1]} was given one "
        f"{given}, with no cap on its people."
    )
    return replace(counts, units=present).assuming(note), True


def leaf_bounds(counts: Counts, strategy: QueryStrategy, inferred: bool) -> LeafBounds:
    """The plan's bounds on the leaves. Collapsed siblings' units may be inferred in any case."""
    rule, siblings = strategy.plan.bounds, is_collapsed(counts)
    if rule is None or counts.units is None or not strategy.bounded:
        return LeafBounds(np.empty((len(siblings), 0), np.int32), np.empty(0, int), 0, siblings)
    labels = counts.schema.axis(rule.attribute).labels
    if counts.units.shape[1] != len(labels):
        raise InputError(f"units must have one column for each of: {', '.join(labels)}")
    least = np.array([rule.least.get(label, 0) for label in labels])
    return LeafBounds(counts.units, least, UNBOUNDED if inferred else rule.most, siblings)


def require_bounds(counts: Counts, strategy: QueryStrategy, bounds: LeafBounds) -> None:
    """Refuse truth that has too few or too many people of a type in any leaf."""
    if not bounds.units.size:
        return
    query, rows = strategy.constrained[0], as_rows(counts.histogram)
    for first in range(0, len(bounds.units), _LEAVES_A_PIECE):
        last = min(first + _LEAVES_A_PIECE, len(bounds.units))
        by_type = relabelled(row_range(rows, first, last), query.group)
        people = as_histogram(by_type, query.size).toarray()
        lower, upper = bounds.of(np.arange(first, last))
        if (broken := (people < lower) | (people > upper)).any():
            at = leaf, kind = tuple(np.argwhere(broken)[0])
            raise InputError(
                f"the truth breaks the plan's bounds: {_leaf_name(counts, first + leaf)} has "
                f"{people[at]} people in {bounds.units[first + leaf, kind]} units of type "
                f"{query.axes[0].labels[kind]!r}, where the plan allows {lower[at]} to {upper[at]}"
            )


def require_zeros(counts: Counts, strategy: QueryStrategy) -> None:
    """Refuse truth that has anyone in a structural zero."""
    forbidden = np.ones(counts.schema.size, np.bool_)
    forbidden[strategy.allowed] = False
    entries = np.flatnonzero(forbidden[counts.histogram.indices])
    if len(entries):
        leaf = np.searchsorted(counts.histogram.indptr, entries[0], side="right") - 1
        labels = counts.schema.query("detailed").labels(counts.histogram.indices[entries[:1]])
        cell = ", ".join(f"{name} {column[0]}" for name, column in labels.items())
        raise InputError(
            f"the truth breaks a structural zero of the plan: {_leaf_name(counts, int(leaf))} "
            f"has {counts.histogram.data[entries[0]]} people with {cell}"
        )


def bounds_by_level(
    strategy: QueryStrategy, spine: Spine, truths: _Truths, leaves: LeafBounds, order: Ints
) -> list[NodeBounds]:
    """The bounds of each level of the plan's spine, from the top. Its leaves are ``order``."""
    if (slots := sum(query.size for query in strategy.invariant)) > 1:
        require_memory(
            _BYTES_A_SLOT * slots * len(spine.leaves),
            f"carrying {slots:,} exact cells down to each {spine.levels[-1]}",
            "keep fewer cells exact, or run on fewer units",
        )
    types, found = leaves.units.shape[1], list[NodeBounds]()

    def of_leaves(first: int, last: int) -> tuple[Ints, Ints]:
        return leaves.of(order[first:last])

    for depth in reversed(range(len(spine.levels))):
        starts = spine.starts[depth] if found else np.arange(len(order) + 1)
        exact = _invariants(strategy, spine, depth, truths)
        shape = len(starts) - 1, types + exact.lower.shape[1]
        lower = np.empty(shape, np.int32 if found else _type_of_lower(leaves, exact))
        own = exact._replace(lower=lower, upper=np.empty(shape, np.int32))
        by_type = partial(_added, found[-1], types, starts) if found else of_leaves
        fill = partial(_fill, strategy, own, by_type, exact)
        list(in_threads(fill, list(row_runs(starts, _LEAVES_A_PIECE))))
        found.append(own)
    return found[::-1]


def _type_of_lower(leaves: LeafBounds, exact: NodeBounds) -> type[np.signedinteger]:
    """Millions of leaves keep their lower bounds in fewer bytes, if those will hold them."""
    if len(exact.lower) <= _MANY_LEAVES:
        return np.int32
    most = int(leaves.units.max(initial=0)) * int(leaves.least.max(initial=0))
    return np.int16 if max(most, exact.lower.max(initial=0)) < 2**15 else np.int32


def _fill(
    strategy: QueryStrategy,
    out: NodeBounds,
    by_type: _ByType,
    exact: NodeBounds,
    run: tuple[int, int],
) -> None:
    """Write some nodes' bounds by type, and beside them those of the invariants."""
    own = slice(*run)
    known = exact.lower[own], exact.upper[own]
    ends = _tightened(strategy, *by_type(*run), *known)
    for table, end, fixed in zip((out.lower, out.upper), ends, known, strict=True):
        np.concatenate([end, fixed], axis=1, out=table[own])


def _added(below: NodeBounds, types: int, starts: Ints, first: int, last: int) -> tuple[Ints, Ints]:
    """The bounds by type of some nodes, which are the sums of their children's."""
    own, offsets = slice(starts[first], starts[last]), starts[first : last + 1] - starts[first]
    holds = csr_array((np.ones(offsets[-1], np.int64), np.arange(offsets[-1]), offsets))
    lower, upper = (_capped(holds @ end[own])[:, :types] for end in (below.lower, below.upper))
    return lower, upper


def _invariants(strategy: QueryStrategy, spine: Spine, depth: int, truths: _Truths) -> NodeBounds:
    plan, level, nodes = strategy.plan, spine.levels[depth], len(spine.codes[depth])
    lower = np.zeros((nodes, sum(query.size for query in strategy.invariant)), np.int32)
    upper, end = np.full_like(lower, UNBOUNDED), 0
    state, state_total = np.empty(0, np.int32), np.empty(0, np.int64)
    for rule, query in zip(plan.invariants, strategy.invariant, strict=True):
        slots, end = slice(end, end + query.size), end + query.size
        low, high = lower[:, slots], upper[:, slots]
        if rule in plan.invariants_at(level):
            truth = as_histogram(truths()[depth], strategy.schema.size)
            true = summed(truth, np.arange(nodes + 1), query.group).toarray()
            low[:, : true.shape[1]] = true
            high[:] = low
            split = plan.spine.tribal_split and depth < len(spine.starts)
            split &= not any(  # The same query may be exact in each part already.
                own.query == rule.query and (own.each_part or own.level != level)
                for own in plan.invariants_at(level)
            )
            if split and rule.level == level == "state":
                _, number = np.unique(as_text(spine.codes[depth]).str[-2:], return_inverse=True)
                if (shared := np.bincount(number)[number] > 1).any():
                    state = number.astype(np.int32)
                    state_total = np.bincount(state, true[:, 0]).astype(np.int64)[state]
                    low[shared, 0], high[shared, 0] = 0, state_total[shared]
    return NodeBounds(lower, upper, state, state_total)


def _tightened(
    strategy: QueryStrategy, lower: Ints, upper: Ints, exact_lower: Ints32, exact_upper: Ints32
) -> tuple[Ints, Ints]:
    """Where a total is known, each type holds what the other types leave room for."""
    queries = strategy.invariant
    firsts = np.cumsum([0, *(query.size for query in queries)])
    for query, slot in zip(queries, firsts, strict=False):
        if query.size == 1 and exact_upper[0, slot] < UNBOUNDED and (query.group == 0).all():
            most = exact_upper[:, [slot]] - (lower.sum(axis=1, keepdims=True) - lower)
            least = exact_lower[:, [slot]] - (upper.sum(axis=1, keepdims=True) - upper)
            lower, upper = np.maximum(lower, least), np.minimum(upper, most)
    return lower, upper


def _capped(table: Ints) -> Ints:
    return table.clip(0, UNBOUNDED, out=table)


def _leaf_name(counts: Counts, leaf: int) -> str:
    return f"{counts.spine.levels[-1]} {counts.spine.leaves[leaf].decode()}"

"""The query strategy: a plan as flat arrays, for compiled code.

Each query that is measured, constrained, rounded or tied is a *partition* of the schema's cells,
and each cell of a query is one *row*. Measured rows come first.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache, wraps
from itertools import chain
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ...core import Floats, Ints, Ints32
from ...mechanisms.noise import Noise
from ..accounting import costs, noise_for
from ..conformance import merged_query, structural_zeros
from ..plan import Plan, own_copy
from ..plan_parts import Level
from ..schema import Query, Schema
from .partitions import coarsest_cells, splits

_CELLS_AT_ONCE = 2**13  # few enough that their rows stay in the processor's cache
_LEAST_VARIANCE = 1e-3  # keeps weights finite at budgets so large that noise vanishes
_MOST_CELLS_KEPT = 500_000  # the strategy of a larger schema takes too much memory to keep

F = TypeVar("F", bound=Callable[..., Any])


class Design(NamedTuple):
    """How one level is measured and bounded."""

    row: Ints32  # [cell, partition]: the row that counts the cell, or -1
    slot: Ints32  # [row]: its column in the units' bounds, or -1
    salt: NDArray[np.uint64]  # [measured row]: its counter in a unit's random stream
    kind: Ints32  # [measured row]: rows of one kind have the same noise
    variance: Floats  # [noise class, kind]
    table: Ints  # [noise class, kind]: where the noise's table starts in ``tables``
    tables: Floats


def once_a_level(function: F) -> F:
    """Keep the results of a function of a strategy, a level of its plan and any other keys."""

    @wraps(function)
    def kept(strategy: "QueryStrategy", level: Level, *keys: Any) -> Any:
        key = function.__qualname__, level.name, *keys
        if key not in strategy.known:
            strategy.known[key] = function(strategy, level, *keys)
        return strategy.known[key]

    return cast(F, kept)


@dataclass(frozen=True, eq=False)
class QueryStrategy:
    """What the levels of a run share: the plan's queries on the schema of the counts."""

    plan: Plan
    schema: Schema
    measured: dict[str, Query]
    constrained: tuple[Query, ...]  # the bounds' attribute, if it applies, then the invariants
    rounded: dict[str, Query]
    tie: Query | None
    kinds: tuple[tuple[str, int], ...]  # a measured query, and how many draws a cell sums
    kind: Ints32
    allowed: Ints32  # the cells that are not structural zeros
    known: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def partitions(self) -> tuple[Query, ...]:
        """The measured queries, the constrained ones, and any other that is rounded or tied."""
        measured, others = self.measured.values(), [*self.rounded.values(), self.tie]
        fresh = dict.fromkeys(query for query in others if query and query not in measured)
        return *measured, *self.constrained, *fresh

    @cached_property
    def first_rows(self) -> Ints:
        """Each partition's first row, and then the end."""
        return np.cumsum([0, *(query.size for query in self.partitions)])

    @cached_property
    def row(self) -> Ints32:
        """The row that counts each cell in each partition, or -1."""
        row = np.empty((self.schema.size, len(self.partitions)), np.int32)
        for first in range(0, len(row), _CELLS_AT_ONCE):
            own = slice(first, first + _CELLS_AT_ONCE)
            groups = np.stack([query.group[own] for query in self.partitions])
            row[own] = np.add(groups, self.first_rows[:-1, None], groups, where=groups >= 0).T
        return row

    @cached_property
    def finer(self) -> list[list[int]]:
        """For each measured query, those whose cells add up to its own and are not the same."""
        queries = list(self.measured.values())
        split = [[splits(fine, coarse) for fine in queries] for coarse in queries]
        numbers = range(len(queries))
        return [[p for p in numbers if split[q][p] and not split[p][q]] for q in numbers]

    @property
    def bounded(self) -> bool:
        return len(self.constrained) > len(self.plan.invariants)

    @property
    def invariant(self) -> tuple[Query, ...]:
        """The query of each of the plan's invariants."""
        return self.constrained[1:] if self.bounded else self.constrained

    def binding(self, level: str) -> list[int]:
        """The numbers of the constrained queries that bind a level."""
        rules, first = self.plan.invariants_at(level), int(self.bounded)
        exact = [first + n for n, rule in enumerate(self.plan.invariants) if rule in rules]
        return [*range(first), *exact]

    def slots(self, number: int) -> slice:
        """The columns of a constrained query in the nodes' bounds."""
        first = sum(query.size for query in self.constrained[:number])
        return slice(first, first + self.constrained[number].size)

    def holding(self, constrained: Sequence[Query], rounded: dict[str, Query]) -> "QueryStrategy":
        """The same measurements, with other queries to constrain and round."""
        return replace(self, constrained=tuple(constrained), rounded=rounded)

    def partition_of(self, query: Query) -> int:
        """The partition of a rounded or tied query."""
        measured = query in self.measured.values()
        first = 0 if measured else len(self.measured) + len(self.constrained)
        return self.partitions.index(query, first)

    def coarse(self, *partitions: int) -> Ints32:
        """For each cell, one that stands for all that these partitions do not tell from it."""
        if partitions not in self._coarse:
            self._coarse[partitions] = coarsest_cells([self.partitions[p] for p in partitions])
        return self._coarse[partitions]

    def rows_of(self, query: str) -> slice:
        """The rows of a measured query."""
        number = list(self.measured).index(query)
        return slice(int(self.first_rows[number]), int(self.first_rows[number + 1]))

    @once_a_level
    def cost(self, level: Level) -> Fraction:
        """What a level's measurements spend in all."""
        return sum(costs(self.plan, level).values(), Fraction())

    @once_a_level
    def noises(self, level: Level, multiple: Fraction) -> list[Noise | None]:
        """The noise of each kind, for a unit that spends ``multiple`` times its level's budget."""
        cost = costs(self.plan, level) if multiple else {}
        return [
            noise_for(self.plan, cost[query] * multiple, terms) if query in cost else None
            for query, terms in self.kinds
        ]

    @once_a_level
    def design(self, level: Level, multiples: tuple[Fraction, ...]) -> Design:
        """The design of a level with one noise class for each multiple of its budget."""
        noises = [self.noises(level, multiple) for multiple in multiples]
        tables = {n: n.table() for n in dict.fromkeys(chain(*noises)) if n}
        starts = dict(zip(tables, np.cumsum([0, *map(len, tables.values())]), strict=False))
        variance = [[n.variance if n else np.inf for n in row] for row in noises]
        return Design(
            row=self.row,
            slot=self._slot,
            salt=self._salt,
            kind=self.kind,
            variance=np.maximum(variance, _LEAST_VARIANCE),
            table=np.array([[starts[n] if n else -1 for n in row] for row in noises], np.int64),
            tables=np.concatenate([np.empty(0), *tables.values()]),
        )

    @cached_property
    def _slot(self) -> Ints32:
        slot, measured = np.full(self.first_rows[-1], -1, np.int32), len(self.measured)
        begin, end = self.first_rows[[measured, measured + len(self.constrained)]]
        slot[begin:end] = np.arange(end - begin)
        return slot

    @cached_property
    def _salt(self) -> NDArray[np.uint64]:
        return np.concatenate([_salts(name, query.size) for name, query in self.measured.items()])

    @cached_property
    def _coarse(self) -> dict[tuple[int, ...], Ints32]:
        return {}


@dataclass(frozen=True)
class _Request:
    """A plan and a schema, which cannot be hashed, under a text that can."""

    text: str
    plan: Plan = field(compare=False)
    schema: Schema = field(compare=False)


def query_strategy(plan: Plan, schema: Schema) -> QueryStrategy:
    """The query strategy of a plan on a schema that ``conform`` gave. The last few are kept."""
    if schema.size > _MOST_CELLS_KEPT:
        return _strategy(plan, schema)
    return _kept_strategy(_Request(plan.model_dump_json() + schema.model_dump_json(), plan, schema))


@lru_cache(4)
def _kept_strategy(request: _Request) -> QueryStrategy:
    return _strategy(own_copy(request.plan), request.schema)


def _strategy(plan: Plan, schema: Schema) -> QueryStrategy:
    known: dict[frozenset[str], tuple[Query, Ints]] = {}

    def merged(name: str) -> tuple[Query, Ints]:
        """The same object for each spelling of a query."""
        axes = frozenset(axis.name for axis in plan.schema.axes(name))
        if axes not in known:
            known[axes] = merged_query(plan.schema, schema, name)
        return known[axes]

    names = {name for level in plan.levels for name, share in level.queries.items() if share}
    measured = {name: merged(name)[0] for name in sorted(names)}
    constrained = [merged(rule.query)[0] for rule in plan.invariants]
    if plan.bounds and not plan.bounds.by_moves and plan.bounds.attribute in schema.names:
        constrained.insert(0, schema.query([plan.bounds.attribute]))
    stages = [stage for level in plan.levels for stage in level.stages]
    rounded = {name: merged(name)[0] for s in stages for names in s.rounding for name in names}
    kinds: list[tuple[str, int]] = []
    kind = []
    for name in measured:
        terms = merged(name)[1]
        distinct = terms[:1] if (terms == terms[0]).all() else np.unique(terms)
        kind.append(len(kinds) + np.searchsorted(distinct, terms).astype(np.int32))
        kinds += [(name, int(count)) for count in distinct]
    return QueryStrategy(
        plan=plan,
        schema=schema,
        measured=measured,
        constrained=tuple(constrained),
        rounded=rounded,
        tie=merged(plan.tie.query)[0] if plan.tie else None,
        kinds=tuple(kinds),
        kind=np.concatenate(kind),
        allowed=np.flatnonzero(~structural_zeros(plan, schema)).astype(np.int32),
    )


def text_key(text: str) -> np.uint64:
    """64 bits that stand for a name in the random streams."""
    return np.uint64(int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()))


def _salts(query: str, size: int) -> NDArray[np.uint64]:
    return text_key(query) + np.arange(size, dtype=np.uint64)

"""Classes: the groups of cells that no constraint of a level tells apart.

The Bureau calls their attributes the minimal schema. Once each child's people in each class are
settled, every constraint holds however the classes are divided into cells.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from ...core import Flags, Ints32
from ..plan_parts import Level
from ..schema import Axis, Query
from .partitions import divided, nested, samples
from .stages import StageDesign, stage_designs
from .strategy import Design, QueryStrategy


@dataclass(frozen=True, eq=False)
class Classes:
    """The classes of one level, and how to solve it with bounds on them."""

    strategy: QueryStrategy
    level: Level
    crossed: bool  # whether constraints cross, so that the level's own design cannot round
    group: Ints32  # [cell]: its class
    sample: Ints32  # [class]: one of its cells

    @classmethod
    def of(cls, strategy: QueryStrategy, level: Level, crossed: bool) -> Self:
        group = np.zeros(strategy.schema.size, np.int32)
        for number in strategy.binding(level.name):
            group = divided(group, strategy.constrained[number].group + 1)
        return cls(strategy, level, crossed, group, samples(group))

    @property
    def allowed(self) -> Flags:
        """Which classes have a cell that is not a structural zero."""
        return np.bincount(self.group[self.strategy.allowed], minlength=len(self.sample)) > 0

    @cached_property
    def kept(self) -> list[int]:
        """The numbers of some constrained queries that nest. Invariants go before the bounds."""
        queries, kept = self.strategy.constrained, list[int]()
        for number in reversed(self.strategy.binding(self.level.name)):
            if all(nested(queries[number], queries[other]) for other in kept):
                kept.append(number)
        return kept

    @cached_property
    def design(self) -> Design:
        """A design, without noise, that constrains the ``kept`` queries and then the classes."""
        return self._holding.design(self.level, (Fraction(),))

    @cached_property
    def stages(self) -> tuple[StageDesign, ...]:
        """The stages that go with it."""
        return stage_designs(self._holding, self.level)

    @cached_property
    def _holding(self) -> QueryStrategy:
        """The strategy of that design.

        A rounding query that cuts across those is rounded within each class.
        """
        held = [*(self.strategy.constrained[number] for number in self.kept), _query(self.group)]
        rounded = {
            name: query
            if all(nested(query, other) for other in held)
            else _query(divided(self.group, query.group))
            for name, query in self.strategy.rounded.items()
        }
        return self.strategy.holding(held, rounded)


def _query(group: Ints32) -> Query:
    labels = ("",) * max(1, int(group.max()) + 1)
    return Query((Axis("class", "class", labels, group),), group)

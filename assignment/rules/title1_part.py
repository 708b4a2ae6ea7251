"""Title I for part of the nation, whose other districts keep their true counts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ...core import Flags, Floats, Ints
from .title1_grants import GRANTS, Counties, Grants
from .title1_years import NO_STATE, Year, grants_for

_WHOLE = 0.9  # of a state's children, whose number changes a little from year to year
_SCHEDULES = ["incentive_1", "incentive_2", "incentive_3"]


@dataclass(frozen=True, eq=False)
class Rest:
    """The nation's other districts, summed by state.

    Attributes:
        nation: The rule for these states, with the pots that all the districts compete for.
        poor: The other districts' poor children.
        weights, floors: By grant, the weight of those above their floors, and the others' floors.
        takers: By grant, whether any of them is eligible.
    """

    nation: Grants
    poor: Floats
    weights: Floats
    floors: Floats
    takers: Flags

    @classmethod
    def of_year(cls, year: Year, factors: pd.DataFrame, given: pd.DataFrame, **fields: Any) -> Self:
        """The year's children less those ``given`` by state. A whole state has no others."""
        table = year.children.loc[factors.index.intersection(year.children.index)]
        schedules = factors.schedule[table.index].to_numpy()
        table = table.assign(incentive=np.choose(schedules, table[_SCHEDULES].to_numpy().T))
        if NO_STATE in given.index:
            table = table.sum().to_frame(NO_STATE).T
        given = given.reindex(table.index, fill_value=0)
        others = (table[given.columns] - given).clip(lower=0)
        others[given.children >= _WHOLE * table.children] = 0
        nation = grants_for(table.index.to_series(), factors, Counties(), **fields)
        weights = nation.per_child * others[list(GRANTS)].to_numpy().T
        return cls(nation, others.poor.to_numpy(), weights, 0 * weights, weights > 0)

    def joined(self, rule: Grants, poor: Floats, children: Floats, rows: Flags) -> Self:
        """With these rows of a rule's districts among the others."""
        counts = rule.counted(poor[None], children[None])
        _, weights, floors = (own[:, 0] for own in rule.formulas(*counts))
        paid = np.zeros(weights.shape)
        paid[: len(rule.grants)] = rule.by_county(poor[None], children[None])[1][:, 0]
        is_held = (floors > 0) & (paid <= floors)
        states = pd.Index(self.nation.states).get_indexer(pd.Index(rule.states))
        state = np.repeat(states, rule.sizes)
        adding = (state[:, None] == np.arange(len(self.poor))) & rule.counties.split(rows)[:, None]
        return replace(
            self,
            poor=self.poor + counts[0][0] @ adding,
            weights=self.weights + (weights * ~is_held) @ adding,
            floors=self.floors + (floors * is_held) @ adding,
            takers=self.takers | ((weights > 0) @ adding),
        )


@dataclass(frozen=True, eq=False)
class PartGrants(Grants):
    """The grants of districts that compete with the ``rest`` for any pot that is not their own."""

    rest: Rest = field(kw_only=True)

    @property
    def grants(self) -> tuple[str, ...]:
        return max(super().grants, self.rest.nation.grants, key=len)

    def share(self, g: int, weights: Floats, floors: Floats, poor: Floats, takers: Flags) -> None:
        if GRANTS[g] in self.appropriations:
            super().share(g, weights, floors, poor, takers)
            return
        rest, (nation, states, runs) = self.rest, self._whole
        all_weights, all_floors = (np.zeros((len(x), nation.edges[-1])) for x in (weights, floors))
        for own, national in runs:
            all_weights[:, national], all_floors[:, national] = weights[:, own], floors[:, own]
        all_weights[:, nation.edges[1:] - 1] = rest.weights[g]
        all_floors[:, nation.edges[1:] - 2] = rest.floors[g]
        all_poor, all_takers = (np.tile(x, (len(poor), 1)) for x in (rest.poor, rest.takers[g]))
        all_poor[:, states] += poor
        all_takers[:, states] |= takers
        nation.share(g, all_weights, all_floors, all_poor, all_takers)
        for own, national in runs:
            weights[:, own] = all_weights[:, national]

    @cached_property
    def _whole(self) -> tuple[Grants, Ints, list[tuple[slice, slice]]]:
        """The nation's rule, and the places in it of these states and each one's districts.

        Each state ends with two districts that stand for its others: one at its floor, one above.
        """
        states = pd.Index(self.rest.nation.states).get_indexer(pd.Index(self.states))
        sizes = np.full(len(self.rest.poor), 2)
        sizes[states] += self.sizes
        nation = replace(self.rest.nation, sizes=sizes)
        starts = zip(self.edges, nation.edges[states], self.sizes, strict=False)
        return nation, states, [(slice(a, a + n), slice(b, b + n)) for a, b, n in starts]

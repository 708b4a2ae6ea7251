"""The stages of a level, as flat arrays: what each fits, rounds and takes as known.

See "Stages" in docs/mathematics.md.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ...core import Flags, InputError, Ints, Ints32
from ..plan_parts import Level
from .partitions import nested, splits
from .strategy import QueryStrategy, once_a_level

UNFITTED = 1000  # the number of a pass that never comes
PRIORITY = 2**14  # how much more a rounding pass weighs than the next
_FITTED_GRID = 256  # steps a person, where rounding aims at the fitted values themselves


class StageDesign(NamedTuple):
    """How one stage of a level is fitted and rounded."""

    number: int
    coarse: Ints32  # [cell]: the cell that stands for it; empty if the stage tells all apart
    partitions: Ints32  # those that the stage reads
    held: int  # the partition whose counts the tie or the stage before has settled, or -1
    coupled: bool  # whether a query that it fits spans cells of that partition
    fit_pass: Ints32  # [partition]: the pass that fits it, or UNFITTED
    implied_after: Ints32  # [partition]: the first pass that fits a finer one
    weight: Ints  # [partition]: the cost of each person of error in rounding
    nested: Flags  # [partition]: whether it is constrained, held or rounded
    grid: int  # rounding aims at fitted values rounded to this many steps a person
    excess: int  # the cost of each person beyond a cell's floor and ceiling


@once_a_level
def stage_designs(strategy: QueryStrategy, level: Level) -> tuple[StageDesign, ...]:
    """The design of each of a level's stages."""
    _require_nesting(strategy, level)
    count, measured = len(strategy.partitions), len(strategy.measured)
    passes, constrained = np.full(count, UNFITTED, np.int32), np.zeros(count, np.bool_)
    passes[:measured] = [
        (level.pass_of(q) or 0) if level.queries.get(q) else UNFITTED for q in strategy.measured
    ]
    constrained[measured : measured + len(strategy.constrained)] = True
    weights = np.zeros((len(level.stages), count), np.int64)
    for own, stage in zip(weights, level.stages, strict=True):
        for rank, names in enumerate(stage.rounding[::-1]):
            for name in set(names):
                own[strategy.partition_of(strategy.rounded[name])] += PRIORITY**rank
    stage_of = np.searchsorted(np.cumsum([len(s.passes) for s in level.stages]), passes, "right")
    idle = (passes == UNFITTED) & ~weights.any(axis=0)
    held = -1 if strategy.tie is None else strategy.partition_of(strategy.tie)
    grid = _FITTED_GRID if strategy.plan.rounding_target == "fitted" else 1
    designs = []
    for number, (weight, stage) in enumerate(zip(weights, level.stages, strict=True)):
        fit_pass = np.where(stage_of == number, passes, UNFITTED).astype(np.int32)
        whole = constrained | (weight > 0) | (np.arange(count) == held)
        used, is_last = whole | (fit_pass != UNFITTED), number == len(weights) - 1
        coarse = np.empty(0, np.int32) if is_last else strategy.coarse(*np.flatnonzero(used))
        partitions = np.flatnonzero(used | (idle & (len(weights) == 1))).astype(np.int32)
        implied, excess = _implied_after(strategy, fit_pass), grid * PRIORITY ** len(stage.rounding)
        fitted = (strategy.partitions[p] for p in np.flatnonzero(fit_pass != UNFITTED))
        coupled = held < 0 or not all(splits(query, strategy.partitions[held]) for query in fitted)
        fields = partitions, held, coupled, fit_pass, implied, weight, whole, grid, excess
        designs.append(StageDesign(number, coarse, *fields))
        held = held if is_last else _settled(strategy, level, held, np.flatnonzero(weight))
    return tuple(designs)


def _implied_after(strategy: QueryStrategy, fit_pass: Ints32) -> Ints32:
    implied = np.full(len(fit_pass), -1, np.int32)
    for own, finer in enumerate(strategy.finer):
        if fit_pass[own] != UNFITTED:
            implied[own] = fit_pass[finer].min(initial=UNFITTED)
    return implied


def _settled(strategy: QueryStrategy, level: Level, held: int, rounded: Ints) -> int:
    """The partition whose counts give all that a stage has rounded or was held to."""
    numbers = [*rounded.tolist(), *[held] * (held >= 0)]
    queries = [strategy.partitions[number] for number in numbers]
    for number, query in zip(numbers, queries, strict=True):
        if all(splits(query, other) for other in queries) and query.group.min() >= 0:
            return int(number)
    raise InputError(
        f"at level {level.name!r}, a stage before the last must round one query that counts "
        f"everyone and is at least as fine as each of {', '.join(q.name for q in queries)}: "
        "add such a query to its rounding"
    )


def _require_nesting(strategy: QueryStrategy, level: Level) -> None:
    names = (name for stage in level.stages for listed in stage.rounding for name in listed)
    queries = [*(strategy.rounded[name] for name in names), *filter(None, [strategy.tie])]
    what = "rounding queries and the tie" if strategy.tie else "rounding queries"
    for one, other in combinations(queries, 2):
        if not nested(one, other):
            raise InputError(
                f"at level {level.name!r}, the {what} must nest, but "
                f"{one.name!r} and {other.name!r} cut across each other"
            )

"""The sums of some columns over every district of many plans, as one sparse product.

Units are put in an order in which neighbours follow one another. A district is then a few runs of
consecutive units, and its sum is that of the differences of two cumulative sums. So the matrix has
an entry a run, and not a unit; and a district that the plans of a chain share is summed once.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from ..core import Ints, Ints32, kernel, require_memory
from ..geography.ensemble import Assignments, stretches
from ..geography.spine import run_starts

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PLANS_TO_ORDER_BY = 24
_BYTES_A_RUN = 16  # held twice while the matrix is put together
_BYTES_A_UNIT = 60
Unsigned = NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class Tallies:
    """A sparse matrix of the districts of all the plans, plan by plan, x the units.

    Attributes:
        plan, label: each district's plan, and its number in that plan.
        order: the units, in the order in which runs count them.
        runs: the first unit of each run, and the one after its last.
        bounds: where the runs of each distinct district begin, and where the last ends.
        distinct: which of those each district is.
    """

    plan: Ints
    label: Ints
    order: Ints
    runs: Unsigned
    bounds: Ints
    distinct: Ints

    @classmethod
    def of(cls, districts: Assignments, columns: Ints) -> Self:
        """``districts`` are plans x their own units, and ``columns`` has each of ours, or -1."""
        held = np.flatnonzero(columns >= 0)
        sample = districts[:: -(-len(districts) // _PLANS_TO_ORDER_BY)]
        order = held[np.lexsort(sample[:, columns[held]])]
        # Districts with the same sum of random numbers are the same, but for a chance of 2^-64.
        marks = np.random.default_rng(0).integers(2**64, size=len(order) + 1, dtype=np.uint64)
        parts, known = [], 0
        for rows in stretches(len(districts), len(order)):
            own = districts[rows].take(columns[order], axis=1)
            plan, label, runs, sizes, distinct = _distinct_districts(own, marks)
            parts.append((plan + rows.start, label, runs, sizes, distinct + known))
            known += len(sizes)
            if not rows.start:
                needed = _BYTES_A_RUN * len(runs) * len(districts) / len(own)
                require_memory(needed, f"{len(districts):,} plans", "give fewer at a time")
        plan, label, runs, sizes, distinct = map(np.concatenate, zip(*parts, strict=True))
        return cls(plan, label, order, runs, np.append(0, sizes.cumsum()), distinct)

    def sums(self, by_unit: NDArray[Any]) -> Ints32:
        """Columns x units of people, as columns x districts."""
        cumulative = np.zeros((len(by_unit), len(self.order) + 1), np.int32)
        np.cumsum(by_unit[:, self.order], axis=1, out=cumulative[:, 1:])
        sums = np.empty((len(by_unit), len(self.bounds) - 1), np.int32)
        _product(self.bounds, self.runs, cumulative, sums)
        return sums.take(self.distinct, axis=1)

    def matrix(self, units: int) -> "csr_array":
        """Districts x units, with a 1 for each unit, which takes far more memory than the runs."""
        from scipy.sparse import csr_array

        needed = _BYTES_A_UNIT * len(self.order) * (self.plan[-1] + 1)
        require_memory(needed, "describing each district", "give fewer plans (only)")
        first, lengths = self.runs[:, 0], np.diff(self.runs.astype(np.int64)).ravel()
        ends = np.append(0, lengths.cumsum())
        held = self.order[np.arange(ends[-1]) + (first - ends[:-1]).repeat(lengths)]
        shape = len(self.bounds) - 1, units
        return csr_array((np.ones(len(held)), held, ends[self.bounds]), shape)[self.distinct]


def _distinct_districts(
    districts: Assignments, marks: NDArray[np.uint64]
) -> tuple[Ints, Ints, Unsigned, Ints, Ints]:
    """Each district's plan and label; the distinct ones' runs, and how many; and which each is."""
    width, labels = districts.shape[1], int(districts.max()) + 1
    changes = np.ones(districts.shape, np.bool_)
    np.not_equal(districts[:, 1:], districts[:, :-1], out=changes[:, 1:])
    starts = np.flatnonzero(changes)
    lengths, label = np.diff(starts, append=changes.size), districts.ravel()[starts]
    plan = np.arange(len(districts)).repeat(np.count_nonzero(changes, axis=1))
    key = (plan * labels + label).astype(np.min_scalar_type(len(districts) * labels))
    inside = np.flatnonzero(label >= 0)
    inside = inside[np.argsort(key[inside], kind="stable")]
    first = (starts - plan * width)[inside]
    runs = np.stack([first, first + lengths[inside]], axis=1, dtype=np.uint32, casting="unsafe")
    bounds = run_starts(key[inside]) if len(inside) else np.zeros(1, np.int64)
    sums = np.add.reduceat(marks[runs[:, 1]] - marks[runs[:, 0]], bounds[:-1])
    _, examples, which = np.unique(sums, return_index=True, return_inverse=True)
    is_example, sizes = np.zeros(len(sums), np.bool_), np.diff(bounds)
    is_example[examples] = True
    distinct, heads = (is_example.cumsum() - 1)[examples][which], inside[bounds[:-1]]
    kept = runs.compress(is_example.repeat(sizes), axis=0)
    return plan[heads], label[heads].astype(np.int64), kept, sizes[is_example], distinct


@kernel
def _product(bounds: Ints, runs: Unsigned, cumulative: Ints32, sums: Ints32) -> None:
    for district in range(len(bounds) - 1):
        own = runs[bounds[district] : bounds[district + 1]]
        for column in range(len(cumulative)):
            before, total = cumulative[column], 0
            for run in range(len(own)):
                total += before[own[run, 1]] - before[own[run, 0]]
            sums[column, district] = total

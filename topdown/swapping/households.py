"""Households, drawn from counts of people.

Each household gets one adult of its leaf. Everyone else joins a household of the leaf whose first
adult has their own race and origin, or any household if there is none. The counts stay exact.

A tract nearly always has such an adult, where a block often has none. So in a leaf that is no
block, a person finds one only with the chance that a block's worth of its households holds one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array, csr_array

from ...core import Flags, Ints, Ints32, Routine, kernel
from ...core.names import plain
from ..attachments import housing_of
from ..composition import has_attribute
from ..counts import Counts
from ..schema import DEMONSTRATION, HHGQ, VOTINGAGE, Schema
from ..sparse import Rows, as_rows, row_range

# The 2010 census had 116,716,292 households.
_PER_ADULT = 116_716_292 / 234_564_071
_PER_PERSON = 116_716_292 / 308_745_538
PER_BLOCK = 43
"""The households in the median adult's block in North Carolina in 2010, at that national ratio."""
MOST_PER_UNIT = 7
"""More people than this in each housing unit are taken for group quarters that are not marked."""


@dataclass(frozen=True, eq=False)
class Households:
    """The households of some leaves, in the order of those leaves.

    Attributes:
        leaf: each household's leaf, counted from the first of them.
        home: each person's household.
        column: each person's cell, as a column of `Residents`.
    """

    leaf: Ints32
    home: Ints32
    column: Ints32

    def __len__(self) -> int:
        return len(self.leaf)

    def tally(self, weights: Ints) -> Ints:
        """The sum over each household's people of their columns' weights, which may wrap around."""
        return _tally(self.home, self.column, weights, len(self))

    def change(self, movers: Ints, successors: Ints, shape: tuple[int, int]) -> csr_array:
        """The change in the counts when each mover takes the home of its successor."""
        to = np.full(len(self), -1, np.int32)
        to[movers] = self.leaf[successors]
        people = np.flatnonzero((to >= 0)[self.home])
        home, column = self.home[people], self.column[people]
        index = np.concatenate([to[home], self.leaf[home]]), np.tile(column, 2)
        return coo_array((np.repeat(np.array([1, -1], np.int32), len(home)), index), shape).tocsr()


@dataclass(frozen=True, eq=False)
class Residents:
    """The people who live in households, and so may be swapped.

    Attributes:
        rows: leaves x columns. The columns are cells, in order of race and origin.
        cells: each column's cell of the schema.
        traits: for race and for origin, each column's label.
        kind: each column's combination of those.
        adult: which columns are of adults. All are, if the counts have no ages.
        households: how many each leaf has.
        reach: the most households among which a person looks for their own kind.
        assumptions: how that number was found.
    """

    rows: Rows
    cells: Ints
    traits: tuple[Ints32, ...]
    kind: Ints32
    adult: Flags
    households: Ints
    reach: int
    assumptions: tuple[str, ...]

    @classmethod
    def of(cls, counts: Counts) -> Self:
        """The residents of counts in any schema of people."""
        schema, names = counts.schema, _trait_names(counts.schema)
        housed = _cells(schema, HHGQ.name, "household", has_attribute(schema, HHGQ))
        adult = _cells(schema, VOTINGAGE.name, "18_plus", has_attribute(schema, VOTINGAGE))
        people, adults = (
            counts.histogram @ own.astype(np.int64) for own in (housed, housed & adult)
        )
        households, notes = _how_many(counts, people, adults)
        kind = schema.query(names).group + 1
        cells = np.flatnonzero(housed)[np.argsort(kind[housed], kind="stable")]
        histogram = counts.histogram[:, cells]
        histogram.data *= np.repeat(households > 0, np.diff(histogram.indptr))
        histogram.eliminate_zeros()
        histogram.sort_indices()
        traits = tuple(schema.query([name]).group[cells] + 1 for name in names)
        rows, reach = (
            as_rows(histogram),
            counts.total if counts.levels[-1] == "block" else PER_BLOCK,
        )
        return cls(rows, cells, traits, kind[cells], adult[cells], households, reach, notes)

    def draw(self, first: int, last: int, rng: np.random.Generator) -> Households:
        """One way in which the people of the leaves ``first:last`` might share their homes."""
        rows, households = row_range(self.rows, first, last), self.households[first:last]
        column = np.repeat(rows[1], rows[2])
        home, spans = np.empty_like(column), np.empty((self.kind[-1] + 1, 2), np.int64)
        _house(rows, households, self.kind, self.adult, self.reach, home, spans, rng)
        return Households(
            np.repeat(np.arange(last - first, dtype=np.int32), households), home, column
        )


def occupied_units(counts: Counts) -> Ints | None:
    """Each leaf's occupied housing units, if every leaf's are attached."""
    occupied, _ = housing_of(counts.areas)
    return None if occupied is None or np.isnan(occupied).any() else occupied.astype(np.int64)


def _cells(schema: Schema, name: str, label: str, known: bool) -> Flags:
    return schema.select({name: [label]} if known else {})


def _trait_names(schema: Schema) -> list[str]:
    """Race and origin; or in counts that have neither, the attributes of the user's own."""
    census: list[str] = [name for name in ("race", "hispanic") if name in schema.axis_names]
    return census or [name for name in schema.names if name not in DEMONSTRATION.axis_names]


def _how_many(counts: Counts, people: Ints, adults: Ints) -> tuple[Ints, tuple[str, ...]]:
    """Each leaf's households, which are none if its people are taken to be in group quarters."""
    leaf = plain(counts.levels[-1])
    occupied = occupied_units(counts)
    units = counts.housing_units if occupied is None else occupied
    if occupied is not None:
        wanted, basis = occupied, "one for each occupied unit"
    else:
        has_ages = has_attribute(counts.schema, VOTINGAGE)
        share, whom = (_PER_ADULT, "adults") if has_ages else (_PER_PERSON, "people")
        wanted = np.rint(adults * share).astype(np.int64)
        basis = f"one for every {1 / share:.2f} {whom}, as in the nation in 2010"
        if units is not None:
            wanted, basis = np.minimum(wanted, units), f"{basis}, up to the housing units"
    households = np.where(people > 0, wanted.clip(1, np.maximum(adults, 1)), 0)
    notes = [Routine(f"Households are drawn at random within each {leaf}: {basis}.")]
    unmarked = not has_attribute(counts.schema, HHGQ) or any(
        fact.attribute == HHGQ.name for fact in counts.provenance.imputed
    )
    crowded = people > (np.inf if units is None else MOST_PER_UNIT * units.astype(np.int64))
    if unmarked and crowded.any():
        households[crowded] = 0
        notes.append(
            Routine(
                f"A {leaf} with over {MOST_PER_UNIT} people a unit is taken to hold group "
                "quarters, and nobody in it is swapped."
            )
        )
    return households, tuple(notes)


@kernel
def _house(
    rows: Rows,
    households: Ints,
    kind: Ints32,
    adult: Flags,
    reach: int,
    home: Ints32,
    spans: Ints,
    rng: np.random.Generator,
) -> None:
    """Fill in ``home``. A leaf's households are numbered in order of their first adults' kinds."""
    offsets, columns, counts = rows
    person = made = 0
    for leaf in range(len(households)):
        entries = range(offsets[leaf], offsets[leaf + 1])
        adults = everyone = 0
        for entry in entries:
            everyone += counts[entry]
            adults += counts[entry] * adult[columns[entry]]
        # Selection sampling: each adult in turn is taken with the chance wanted / left.
        first, end, left, previous = made, made + households[leaf], adults or everyone, -1
        for entry in entries:
            own, may_head = kind[columns[entry]], adult[columns[entry]] or not adults
            if own != previous:
                spans[own, 0], previous = made, own
            for _ in range(counts[entry]):
                is_head = may_head and rng.random() * left < end - made
                home[person] = made if is_head else -1
                made, left, person = made + is_head, left - may_head, person + 1
            spans[own, 1] = made
        person -= everyone
        for entry in entries:
            low, high = spans[kind[columns[entry]], 0], spans[kind[columns[entry]], 1]
            apart = 1.0 if low == high else 0.0
            if end - first > reach:
                apart = (1 - (high - low) / (end - first)) ** reach
            for _ in range(counts[entry]):
                if home[person] < 0:
                    start, stop = (first, end) if apart and rng.random() < apart else (low, high)
                    home[person] = start + int(rng.random() * (stop - start))
                person += 1


@kernel
def _tally(home: Ints32, column: Ints32, weights: Ints, households: int) -> Ints:
    sums = np.zeros(households, np.int64)
    for person in range(len(home)):
        sums[home[person]] += weights[column[person]]
    return sums

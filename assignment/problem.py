"""An assignment problem: its assignees, the disjoint cells that take the noise, and its rule."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..core import CountsLike, Flags, Floats, InputError, Ints, Seed, as_generator, unknown_name
from ..mechanisms import Mechanism, Workload
from ..mechanisms.interface import Sampler

Outcomes = Mapping[str, NDArray[Any]]
"""Each outcome's values, with shape (replicates, assignees)."""
Kind = Literal["decision", "seats", "amount"]


@dataclass(frozen=True, eq=False)
class DisjointCells:
    """True counts that share no person, so that one release of them all costs one budget.

    ``add_up`` turns cells, one replicate a row, into the named counts that a rule takes. A
    mechanism sees the cells of each of the ``kinds`` as one vector, with the workload of cells,
    ``states`` and nation. Where a person may be in k cells, because areas overlap in unknown ways,
    ``overlap`` is k and the cell gets 1/k of the budget. ``names`` are the counts that the first
    kinds make, row by row: each from its own kind alone or, if ``nested``, with the earlier kinds.
    """

    counts: Floats
    add_up: Callable[[Floats], dict[str, Floats]]
    kinds: Ints
    states: Ints
    overlap: Ints
    names: tuple[str, ...] = ()
    nested: bool = True

    def sampler(self, mechanism: Mechanism) -> Sampler:
        """Draws private versions of the cells."""
        order = np.lexsort((self.states, self.overlap, self.kinds))
        changes = (np.diff(self.kinds[order]) != 0) | (np.diff(self.overlap[order]) != 0)
        samplers = [
            mechanism.share(Fraction(1, int(self.overlap[part[0]]))).prepare(
                self.counts[part], Workload.county_state_nation(self.states[part])
            )
            for part in np.split(order, np.flatnonzero(changes) + 1)
        ]
        back = None if (np.diff(order) == 1).all() else np.argsort(order)

        def draw(replicates: int, seed: Seed) -> Floats:
            rng = as_generator(seed)
            noisy = np.hstack([sampler(replicates, rng) for sampler in samplers])
            return noisy if back is None else noisy.take(back, axis=1)

        return draw

    def releaser(self, mechanism: Mechanism) -> Callable[[Floats, np.random.Generator], Floats]:
        """Privatizes other values of the same cells, one replicate a row."""
        if mechanism.is_additive:
            draw = self.sampler(mechanism)
            return lambda cells, rng: draw(len(cells), rng) + (cells - self.counts)
        return lambda cells, rng: np.vstack(
            [replace(self, counts=row).sampler(mechanism)(1, rng) for row in cells]
        )


def adding(targets: Ints, height: int) -> Any:
    """The sparse matrix that adds entry k of a vector to row ``targets[k]``, unless that is -1."""
    from scipy.sparse import csr_array

    sources = np.flatnonzero(targets >= 0)
    return csr_array((np.ones(len(sources)), (targets[sources], sources)), (height, len(targets)))


def cells_of(
    counts: Mapping[str, Floats], *, nested: bool = False, states: ArrayLike | None = None
) -> DisjointCells:
    """Cells for columns of counts that are disjoint or, if ``nested``, each inside the next.

    Nested counts become their differences. A suppressed (NaN) count stays NaN in every replicate.
    """
    stacked = np.array(list(counts.values()), dtype=float)
    known = np.nan_to_num(stacked)
    columns, rows = stacked.shape
    if nested:
        known = np.maximum.accumulate(known)
    gaps = stacked - known

    def add_up(cells: Floats) -> dict[str, Floats]:
        sums = np.split(cells, columns, axis=1)
        if nested:
            sums = list(accumulate(sums))
        return {
            name: values + gap if gap.any() else values
            for name, values, gap in zip(counts, sums, gaps, strict=True)
        }

    codes = np.zeros(rows, np.int64) if states is None else pd.factorize(np.asarray(states))[0]
    return DisjointCells(
        counts=(np.diff(known, axis=0, prepend=0) if nested else known).ravel(),
        add_up=add_up,
        kinds=np.repeat(np.arange(columns), rows),
        states=np.tile(codes, columns),
        overlap=np.ones(known.size, np.int64),
        names=tuple(counts),
        nested=nested,
    )


@dataclass(frozen=True, eq=False)
class Tabulation:
    """A rule's table, made from counts at a ``level``. ``recount`` repeats that on other counts.

    ``kind`` is that of the assignees, and ``names`` has theirs by code, if they are off the spine
    and the counts know them.
    """

    level: str
    table: pd.DataFrame
    recount: Callable[[CountsLike], pd.DataFrame]
    notes: tuple[str, ...]
    kind: str
    names: "pd.Series[str] | None" = None

    def of_rows(self, rows: pd.DataFrame, columns: Mapping[str, str]) -> Self:
        """Recount just these rows and columns, as the rule names them. An absent row has nobody."""
        labels = self.table.select_dtypes(exclude="number")
        keys = rows[labels.columns]
        usual = keys.merge(labels.assign(_row=np.arange(len(labels))), how="left")["_row"]

        def recount(counts: CountsLike) -> pd.DataFrame:
            table = self.recount(counts)
            if usual.notna().all() and table[labels.columns].equals(labels):
                table = table.take(usual.to_numpy()).reset_index(drop=True)
            else:
                table = keys.merge(table, how="left")
            return pd.DataFrame({name: table[column] for name, column in columns.items()}).fillna(0)

        return replace(self, recount=recount)


@dataclass(frozen=True, eq=False)
class Problem:
    """A rule together with the true counts that it is applied to.

    Attributes:
        assignees: A row each, with labels and true counts.
        keys: The columns of ``assignees`` that identify one.
        size: The column of ``assignees`` that says how large one is.
        cells: The disjoint counts that take the noise.
        rule: Takes the named counts as keywords, one replicate a row. Returns named outcomes:
            booleans are decisions, integers are seats and floats are amounts.
        details: Further columns about the true outcomes, such as ``covered_distance``.
        undetermined: The assignees whose outcome hangs on a suppressed count.
        inputs: The assignees' rows as given, whose columns can group them.
        notes: What was assumed in reading the input.
        tabulation: For a rule that was given counts, the table that it made of them.
        estimated: The count that data error falls on, unless it names another.
        people: Each assignee's whole population, if that is known and the rule does not read it.
    """

    assignees: pd.DataFrame
    keys: tuple[str, ...]
    size: str
    cells: DisjointCells
    rule: Callable[..., Outcomes]
    details: Mapping[str, Any] = field(default_factory=dict)
    undetermined: Flags | None = None
    inputs: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    tabulation: Tabulation | None = None
    estimated: str | None = None
    people: Floats | None = None

    def __post_init__(self) -> None:
        if self.tabulation:
            object.__setattr__(self, "notes", (*dict.fromkeys(self.tabulation.notes + self.notes),))
        if self.tabulation and self.tabulation.names is not None:
            key = "geoid" if "geoid" in self.keys else self.keys[0]
            named = self.assignees.drop(columns="name", errors="ignore")
            place = list(named).index(key) + 1
            named.insert(place, "name", named[key].map(self.tabulation.names))
            object.__setattr__(self, "assignees", named)

    def decide(self, cells: Floats) -> Outcomes:
        """The outcomes for each row of cells."""
        return self.checked(self.rule(**self.cells.add_up(cells)), len(cells))

    def checked(self, outcomes: Outcomes, replicates: int) -> Outcomes:
        """The outcomes, if each has one number a replicate and assignee."""
        shape = (replicates, len(self.assignees))
        for name, values in outcomes.items():
            if values.shape != shape or values.dtype.kind not in "biuf":
                raise InputError(
                    f"outcome {name!r} must be numbers or booleans of shape {shape} (replicates, "
                    f"assignees); got {values.dtype} of shape {values.shape}"
                )
        return outcomes

    @cached_property
    def truth(self) -> Outcomes:
        """Each outcome on the true counts, one value an assignee."""
        return {name: rows[0] for name, rows in self.decide(self.cells.counts[None]).items()}

    @cached_property
    def determined(self) -> Flags:
        """The assignees that have an outcome."""
        if self.undetermined is None:
            return np.ones(len(self.assignees), dtype=bool)
        return ~self.undetermined

    def kind(self, outcome: str) -> Kind:
        """Whether an outcome is a yes-or-no decision, whole seats or an amount."""
        if outcome not in self.truth:
            raise unknown_name("outcome", outcome, self.truth)
        letter = self.truth[outcome].dtype.kind
        return "decision" if letter == "b" else "amount" if letter == "f" else "seats"

    def outcomes(self) -> pd.DataFrame:
        """A row an assignee: labels, counts, true outcomes (blank if undetermined) and details."""
        columns = {name: self.true_column(name) for name in self.truth}
        if self.undetermined is not None:
            columns["undetermined"] = self.undetermined
        return self.assignees.assign(**columns, **self.details)

    def true_column(self, outcome: str) -> Any:
        """One true outcome, as `outcomes` has it."""
        if self.undetermined is None:
            return self.truth[outcome]
        types = {"decision": "boolean", "seats": "Int64", "amount": "float64"}
        column = pd.Series(self.truth[outcome], dtype=types[self.kind(outcome)])
        return column.mask(self.undetermined)

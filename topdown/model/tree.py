"""The tree that a run descends. Its *nodes* are the geographic units of the optimized spine."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...core import Codes, Floats, Ints, Ints32
from ..sparse import Rows, row_range
from .classes import Classes
from .stages import StageDesign
from .strategy import Design

UNBOUNDED = 2**31 - 1


class Nodes(NamedTuple):
    """The nodes of one level, as compiled code reads them."""

    truth: Rows  # above the leaves, a node's cells may repeat, and are in no order
    held: Rows  # counts that add up to the tie, or to what the stage before has settled
    key: NDArray[np.uint64]  # [node]: names its random stream
    noise_class: Ints32  # [node]: its row in the design's variances
    lower: Ints32  # [node, slot]; narrower in a level of millions, until `between` takes a part
    upper: Ints32  # [node, slot]
    state: Ints32  # [node]: the parts of a state share a number; empty if none is split
    state_total: Ints  # [node]: the exact total of its state
    values: Floats  # [node, measured row]; empty if noise is drawn when needed

    def between(self, first: int, last: int) -> "Nodes":
        arrays: list[Any] = [np.asarray(array)[first:last] for array in self[2:]]
        own = Nodes(row_range(self.truth, first, last), row_range(self.held, first, last), *arrays)
        return own._replace(lower=own.lower.astype(np.int32, copy=False))


@dataclass(frozen=True, eq=False)
class Implied:
    """For each node of a level, an integer program of the counts that meet every constraint below.

    A column counts the people of one class beyond their least, in the node or in a unit below it.
    Only the parts of a state share rows.
    """

    classes: Classes
    least: Ints32  # [node, class]
    most: Ints32  # [node, class]
    matrix: csr_array  # [row, column]
    lower: Floats  # [row]
    upper: Floats  # [row]
    room: Floats  # [column]: its most
    own: Ints  # [column]: its class, or -1 if it is of a unit below
    first_rows: Ints  # [node], with the end
    first_columns: Ints  # [node], with the end

    @property
    def box(self) -> tuple[Ints32, Ints32]:
        return self.least, self.most

    def between(self, first: int, last: int) -> "Implied":
        rows, columns = self.first_rows[first : last + 1], self.first_columns[first : last + 1]
        down, across = slice(rows[0], rows[-1]), slice(columns[0], columns[-1])
        return Implied(
            self.classes, self.least[first:last], self.most[first:last], self.matrix[down, across],
            self.lower[down], self.upper[down], self.room[across], self.own[across],
            rows - rows[0], columns - columns[0],
        )  # fmt: skip


class Reach(NamedTuple):
    """Where a person may go: from a cell, to its ``origin`` plus any of the ``steps``."""

    origin: Ints32
    steps: Ints32


class Moves(NamedTuple):
    """How the nodes of one level meet bounds by moving people between types."""

    units: Rows  # nodes x types
    type: Ints32  # [cell]: its type, or -1 if nobody may be in it or move from it
    tie: Ints32  # [cell]: its cell of the tie
    least: Ints  # [type]: people for each unit
    most: int
    near: Reach  # changes only the type
    far: Reach  # also whatever else may change at this level


@dataclass(frozen=True, eq=False)
class TreeLevel:
    """One level of the tree. Its node ``i`` has the children ``starts[i]:starts[i + 1]``."""

    name: str
    codes: Codes
    nodes: Nodes
    design: Design
    stages: tuple[StageDesign, ...]
    starts: Ints  # empty for the last level
    implied: Implied | None  # if the nodes' bounds are not all that they must meet
    moves: Moves | None = None

    def with_values(self, values: Floats, variance: Floats) -> Self:
        """This level with given measurements [node, row] and variances [node, kind]."""
        own = np.arange(len(values), dtype=np.int32)
        nodes = self.nodes._replace(values=values, noise_class=own)
        return replace(self, nodes=nodes, design=self.design._replace(variance=variance))


@dataclass(frozen=True, eq=False)
class Tree:
    """Levels from the top down, and the cells that may hold people."""

    levels: tuple[TreeLevel, ...]
    allowed: Ints32

    def branch(self, depth: int, first: int, last: int) -> Self:
        """Some neighbouring nodes of one level, and everything below them."""
        levels = []
        for level in self.levels[depth:]:
            starts = level.starts[first : last + 1]
            codes, nodes = level.codes[first:last], level.nodes.between(first, last)
            own = replace(level, codes=codes, nodes=nodes, starts=starts - starts[:1])
            implied, moves = level.implied and level.implied.between(first, last), level.moves
            moves = moves and moves._replace(units=row_range(moves.units, first, last))
            levels.append(replace(own, implied=implied, moves=moves))
            if len(starts):
                first, last = starts[0], starts[-1]
        return replace(self, levels=tuple(levels))

    def down_to(self, depth: int) -> Self:
        """The tree without the levels below this depth."""
        last = replace(self.levels[depth], starts=np.empty(0, np.int64))
        return replace(self, levels=(*self.levels[:depth], last))

    def leaf_starts(self, depth: int) -> Ints:
        """Offsets such that node ``i`` at this depth holds the last level's ``[i]:[i + 1]``."""
        offsets = np.arange(len(self.levels[depth].codes) + 1)
        for level in self.levels[depth:-1]:
            offsets = level.starts[offsets]
        return offsets

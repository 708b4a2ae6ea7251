"""The margins of the leaves and of larger units that hold them, as layers over the same classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, hstack

from ...core import Floats, InputError, Ints, Ints32
from ..composition import least
from ..imputation import is_silent_on_quarters
from ..schema import Query
from ..siblings import positions
from ..sparse import summed
from .lines import Line, Margins
from .outline import Case, Classes, Outline
from .partitions import Partitions, components, partition
from .units import Units


@dataclass(frozen=True, eq=False)
class Layer:
    """The margins of one level.

    Attributes:
        class_of: the class of its partitions that holds each cell of the schema, or -1.
        units: the position of each leaf's unit among the margins' own leaves.
    """

    margins: Margins
    partitions: Partitions
    class_of: Ints
    units: Ints

    @property
    def level(self) -> str:
        return self.margins.spine.levels[-1]

    @property
    def size(self) -> int:
        """The number of parts."""
        return int(self.partitions.formulas.shape[1])

    def parts(self, cells: Ints) -> Ints32:
        """Cells x partitions: the part of each, or -1 where no figure counts it."""
        parts, nobody = self.partitions.parts, self.partitions.nobody
        is_free = parts == self.size
        if nobody is not None:
            is_free |= parts == parts[nobody, 0]
        table = np.vstack([np.where(is_free, -1, parts), np.full_like(parts[:1], -1)])
        return np.asarray(table[self.class_of[cells]])

    def figures(self, units: Ints) -> csr_array:
        """These units x parts."""
        return Units(self.margins, units, self.partitions).figures()

    def people_by(self, query: Query) -> Floats:
        """Units x a query's cells: those people whom some partition shows to be in each."""
        cells = np.flatnonzero(self.class_of >= 0)
        figures = self.figures(np.arange(len(self.margins.spine.leaves)))
        people = np.zeros((figures.shape[0], query.size))
        for part in self.parts(cells).T:
            is_in = np.zeros((self.size + 1, query.size), np.bool_)
            is_in[part, query.group[cells]] = True
            people = np.maximum(people, figures @ (is_in * (is_in.sum(axis=1) == 1)[:, None])[:-1])
        return people


@dataclass(frozen=True, eq=False)
class Layers:
    """The leaves' layer and those of larger units, the largest last.

    Attributes:
        classes: the cells that share a part in every partition of every layer.
        parts: classes x all those partitions. Each layer's parts follow the last's, and the number
            after them all is for a class in none.
        keys: for each class, in their order: its part of the leaves' base; that with the leaves'
            kind of residence; and its class in the leaves' layer.
        firsts: the first class within each class of the leaves' layer.
    """

    layers: tuple[Layer, ...]
    classes: Classes
    parts: Ints32
    keys: Ints
    firsts: Ints

    @classmethod
    def of(
        cls, margins: Margins, outline: Outline, case: Case, larger: Sequence[Margins]
    ) -> "Layers":
        """Layers whose figures agree wherever two of them count the same people."""
        grid, partitions = outline.grid, case.partitions
        own = np.where(outline.is_open, partitions.class_of[grid.of_cell], -1)
        layers = [Layer(margins, partitions, own, np.arange(len(margins.spine.leaves)))]
        for above in sorted(larger, key=lambda above: -len(above.spine.levels)):
            layers.append(_above(layers[0], outline, above))
            _check_sums(layers[0], layers[-1])
        cells = np.flatnonzero(own >= 0)
        residence = least(np.unravel_index(grid.of_cell[cells], grid.shape)[0], own[cells])
        base = partitions.parts[own[cells], 0].astype(np.int64)
        number = homes = base * grid.shape[0] + residence[own[cells]]
        for layer in layers:
            key = number * (len(layer.partitions.parts) + 1) + layer.class_of[cells] + 1
            _, first, number = np.unique(key, return_index=True, return_inverse=True)
        class_of = np.full(len(own), -1)
        class_of[cells] = number
        ends = np.cumsum([0, *(layer.size for layer in layers)]).tolist()
        tables = (layer.parts(cells[first]) for layer in layers)
        parts = [np.where(t < 0, ends[-1], t + end) for t, end in zip(tables, ends, strict=False)]
        keys = np.stack([base[first], homes[first], own[cells[first]]])
        present, at = np.unique(keys[-1], return_index=True)
        firsts = np.zeros(len(partitions.parts), np.int64)
        firsts[present] = at
        classes = Classes.of(outline.prior, class_of)
        return cls(tuple(layers), classes, np.hstack(parts), keys, firsts)


def _above(leaves: Layer, outline: Outline, above: Margins) -> Layer:
    """The layer of some larger units, of which it keeps those that hold the leaves."""
    spine, level, schema = leaves.margins.spine, above.spine.levels[-1], outline.schema
    own = Outline.of(above.lines, schema)
    cause = None
    if leaves.partitions.nobody is not None:
        cause = "no total; give one"
    elif outline.housed and not is_silent_on_quarters(schema, (ln.cells for ln in above.lines)):
        cause = "no group quarters; give those too, such as SF1's P43 or the DHC's P18"
    elif (own.counted & ~outline.counted).any():
        cause = "fewer people; give a table that counts them all"
    if cause:
        raise InputError(
            f"{above.source}: these figures by {level} cannot be dealt to each {leaves.level}, "
            f"whose own tables tell of {cause}"
        )
    wanted = spine.down_to(level)
    rows = positions(wanted.leaves, above.spine.leaves)
    if len(lacking := wanted.leaves[rows < 0]):
        raise InputError(
            f"{level} {lacking[0].decode()} is in {leaves.margins.source}, but not in "
            f"{above.source} ({len(lacking):,} of {len(rows):,} are not); download each table for "
            "the same area"
        )
    partitions = partition(own.grid, own.sets, {})
    margins = replace(above, spine=wanted, values=above.values[rows])
    layer = Layer(
        margins, partitions, partitions.class_of[own.grid.of_cell], spine.ancestors(level)
    )
    layer.figures(np.arange(len(rows)))
    return layer


def _check_sums(leaves: Layer, above: Layer) -> None:
    """Refuse larger units whose parts differ from the leaves' parts that have the same cells."""
    cells = np.flatnonzero(leaves.class_of >= 0)
    sums = summed(leaves.margins.values, leaves.margins.spine.leaf_starts(above.level))
    sums.resize((sums.shape[0], len(leaves.margins.lines)))
    values = csr_array(hstack([sums, above.margins.values], format="csr"), dtype=np.int64)
    size = leaves.size + above.size
    for upper in above.parts(cells).T:
        for lower in leaves.parts(cells).T:
            # The node after the parts is for the cells in none, of which no sum is known.
            one = np.where(lower < 0, size, lower).astype(np.int64)
            pairs = np.zeros((size + 1) ** 2, np.bool_)
            pairs[one * (size + 1) + np.where(upper < 0, size, upper + leaves.size)] = True
            edges = np.divmod(np.flatnonzero(pairs), size + 1)
            block = components(*edges, size + 1)
            nodes = np.unique(np.concatenate(edges))
            nodes = nodes[block[nodes] != block[size]]
            signs = np.where(nodes < leaves.size, 1, -1)
            terms = csr_array((signs, (nodes, block[nodes])), (size, size))
            below = leaves.partitions.formulas @ terms[: leaves.size]
            beyond = above.partitions.formulas @ terms[leaves.size :]
            gaps = (
                values[:, : sums.shape[1]] @ below + values[:, sums.shape[1] :] @ beyond
            ).tocoo()
            for unit, column in zip(*gaps.nonzero(), strict=True):
                weights = [part[:, [column]].toarray()[:, 0] for part in (below, beyond)]
                raise _disagreement(leaves, above, values, unit, np.concatenate(weights))


def _disagreement(
    leaves: Layer, above: Layer, values: csr_array, unit: int, weights: Floats
) -> InputError:
    lines = [Line(f"the {leaves.level}s' {ln.name}", ln.cells) for ln in leaves.margins.lines]
    both = replace(above.margins, lines=(*lines, *above.margins.lines), values=values)
    return InputError(
        f"{both.contradiction(unit, weights, 'equal')}. Give every {leaves.level} of the "
        f"{above.level}, from the same release"
    )

"""Holding the margins of larger units, by dealing again the people of the leaves in each."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import block_diag, coo_array, csr_array, vstack

from ...core import Flags, Floats, InputError, Ints, require_memory
from ...geography.spine import run_starts
from ..composition import ODDS_OF_A_COST, is_outside_limits
from ..relationships import Facilities
from .layers import Layers
from .program import Undecided, nearest
from .redealing import PLENTY, Options, list_options, place, search

_BASE, _HOMES, _CLASS = range(3)  # the rows of `Layers.keys`
# What people keep in each attempt, and whether they keep to the age limits.
_ATTEMPTS = ((_HOMES, True), (_BASE, True), (_BASE, True), (_BASE, False))
_BYTES, _BYTES_A_PART = 64, 8  # for each option


@dataclass(frozen=True, eq=False)
class Families:
    """The largest units of some layers, each with its leaves."""

    layers: Layers
    facilities: Facilities | None

    def people(self, dealt: csr_array, rng: np.random.Generator) -> csr_array:
        """Leaves x classes that hold every layer, from leaves x the classes of the leaves' own."""
        layers = self.layers.layers
        starts = layers[0].margins.spine.leaf_starts(layers[-1].level)
        parts = []
        for first, last in pairwise(starts.tolist()):
            entries = dealt[first:last].tocoo()
            people = self._family(np.arange(first, last), entries, rng)
            parts.append(coo_array(people, dtype=np.int32).tocsr())
        return csr_array(vstack(parts, format="csr"))

    def _family(self, leaves: Ints, dealt: coo_array, rng: np.random.Generator) -> coo_array:
        layers, shape = self.layers.layers, (len(leaves), len(self.layers.parts))
        units = [np.unique(layer.units[leaves], return_inverse=True) for layer in layers]
        tables = [layer.figures(own) for layer, (own, _) in zip(layers, units, strict=True)]
        above = np.cumsum([0, *(table.shape[0] for table in tables[:-1])])
        rows = np.stack([row for _, row in units], axis=1) + above
        figures = csr_array(block_diag(tables, format="csr"))
        is_counted = np.zeros(figures.shape[1] + 1, np.bool_)
        is_counted[self._counted] = True
        figures.data *= is_counted[figures.indices]
        figures.eliminate_zeros()
        people = coo_array((dealt.data, (dealt.row, self.layers.firsts[dealt.col])), shape)
        people.sum_duplicates()
        is_placed = False
        for key, is_strict in _ATTEMPTS:
            attempt = _Attempt.of(self, leaves, people, figures, rows, key, is_strict)
            if attempt is None:
                continue
            found, lacking = attempt.start(people, is_placed, rng)
            costs = self._outside[attempt.options.classes].astype(np.int64)
            is_right = search(attempt.options, attempt.weights, costs, lacking, found, rng)
            people, is_placed = attempt.people(found, shape), True
            if is_right:
                return people
        try:
            if attempt is not None:
                mended = nearest(attempt.options.parts, costs, figures.data, found)
                if mended is not None:
                    return attempt.people(mended, shape)
            cause = "no whole counts hold"
        except Undecided:
            cause = "no counts were found in time that hold"
        top = layers[-1]
        raise InputError(
            f"{top.margins.source}: {cause} both the figures of {top.level} "
            f"{top.margins.spine.leaves[top.units[leaves[0]]].decode()} and those of each "
            f"{layers[0].level} in it; give tables of one release, or fewer of them"
        )

    @cached_property
    def _counted(self) -> Ints:
        """The parts that have any class."""
        return np.flatnonzero(np.bincount(self.layers.parts.ravel()))

    @cached_property
    def _outside(self) -> Flags:
        """The classes that are outside the age limits."""
        return is_outside_limits(self.layers.classes.costs)

    @cached_property
    def open_classes(self) -> dict[bool, Flags]:
        """The classes that people may take, if they keep to the age limits and if not."""
        return {True: ~self._outside, False: np.ones_like(self._outside)}

    @cached_property
    def weights(self) -> Floats:
        """Those of the classes, with their costs."""
        classes = self.layers.classes
        return np.asarray(classes.weights * ODDS_OF_A_COST**classes.costs)

    @cached_property
    def spans(self) -> Ints:
        """Keys x classes x 2: the span of the classes that have the same key."""
        runs = map(run_starts, self.layers.keys)
        spans = (np.stack([r[:-1], r[1:]], axis=1).repeat(np.diff(r), axis=0) for r in runs)
        return np.stack(list(spans))

    @cached_property
    def facility_types(self) -> Ints:
        """The one type of facility of each class, or 0."""
        classes = self.layers.classes
        return Facilities.type_of(classes.cells, classes.starts)


@dataclass(frozen=True, eq=False)
class _Attempt:
    """One family's slots, if its people keep one of the keys. ``leaves`` are those of the slots."""

    families: Families
    key: int
    figures: csr_array
    leaves: Ints
    options: Options
    weights: Floats

    @classmethod
    def of(
        cls,
        families: Families,
        leaves: Ints,
        people: coo_array,
        figures: csr_array,
        rows: Ints,
        key: int,
        is_strict: bool,
    ) -> "_Attempt | None":
        """The attempt, unless some people would have no option."""
        parts, spans = families.layers.parts, families.spans[key, people.col]
        firsts = run_starts(people.row, spans[:, 0])[:-1] if people.nnz else np.zeros(0, np.int64)
        own = people.row[firsts].astype(np.int64)
        offsets, numbers = figures.indptr.astype(np.int64), figures.indices.astype(np.int32)
        size, is_open = figures.shape[1], families.open_classes[is_strict]
        count = 0
        for _ in range(2):  # The first pass counts them.
            needed = count * (_BYTES + _BYTES_A_PART * parts.shape[1])
            require_memory(needed, "holding the larger units' figures", "give those of tracts")
            lists = (np.empty(shape, np.int32) for shape in (count, count, (count, parts.shape[1])))
            options = Options(np.zeros(len(own) + 1, np.int64), *lists)
            count = list_options(
                offsets, numbers, rows[own], spans[firsts], parts, size, is_open, options
            )
        if not np.diff(options.starts).all():
            return None
        weights = families.weights[options.classes]
        if families.facilities:
            types = families.facility_types[options.classes]
            weights *= families.facilities.factors(leaves[own[options.slots]], types)
        return cls(families, key, figures, own, options, weights)

    def start(
        self, people: coo_array, is_placed: bool, rng: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """The people of each option, and what each part then lacks.

        They stay in their class if it ``is_placed``, else within their class of the leaves' layer,
        and else within their slot, as far as there are such options.
        """
        families, options, width = self.families, self.options, people.shape[1]
        listed = self.leaves[options.slots] * width + options.classes
        first = people.row[:, None].astype(np.int64) * width
        choices = [families.spans[key, people.col] for key in (self.key, _CLASS)]
        choices += [people.col[:, None] + np.arange(2)] * is_placed
        spans, *narrower = (np.searchsorted(listed, first + own) for own in choices)
        for own in narrower:
            spans = np.where(np.diff(own) > 0, own, spans)
        order = np.argsort(np.diff(spans).ravel(), kind="stable")
        found, lacking = np.zeros(len(listed), np.int64), np.append(self.figures.data, PLENTY)
        waiting = people.data[order].astype(np.int64)
        place(spans[order], waiting, options.parts, self.weights, lacking, found, rng)
        return found, lacking

    def people(self, found: Ints, shape: tuple[int, int]) -> coo_array:
        """Leaves x classes, from the people of each option."""
        at = np.flatnonzero(found)
        index = self.leaves[self.options.slots[at]], self.options.classes[at]
        return coo_array((found[at], tuple(own.astype(np.int32) for own in index)), shape)

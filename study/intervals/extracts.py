"""Part of a state, or a table of areas off the spine, placed among the state's own units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ...core import Flags, InputError, Ints
from ...geography.kinds import KINDS
from ...topdown import Counts
from ...topdown.accuracy import indicator
from ...topdown.aggregation import add_histograms
from ...topdown.areas import DESCRIPTIONS, text_codes
from ...topdown.provenance import ADULTS, HOUSEHOLDS, Given, tells_quarters
from ...topdown.schema import Query
from ...topdown.siblings import positions, state_names
from .origin import WITHIN


@dataclass(frozen=True, eq=False)
class Extract:
    """Counts whose every figure is the state's. ``holder`` is each state leaf's unit, or -1."""

    counts: Counts
    state: Counts
    holder: Ints

    @classmethod
    def of(cls, counts: Counts, state: Counts) -> Self:
        """Find the units of the counts in the state, and check that the figures agree."""
        level = counts.levels[-1]
        try:
            areas = state.membership(level).unsplit()
        except InputError as error:
            raise InputError(f"the state {WITHIN} cannot place the input: {error}") from error
        found = positions(counts.spine.leaves, areas.codes)
        if (lost := np.flatnonzero((found < 0) & (counts.people() > 0))).size:
            held = state_names(state.spine.geoids("state")) if "state" in state.levels else "it"
            raise InputError(
                f"the input has {_unit(counts, lost[0])}{_more(len(lost), 'units')}, which the "
                f"state {WITHIN} lacks: it holds {held}. Give the input's own state and census"
            )
        unit = np.append(positions(areas.codes, counts.spine.leaves), -1)
        extract = cls(counts, state, unit[areas.of_leaf])
        extract._require_same_figures()
        return extract

    def cut(self, state: Counts) -> Counts:
        """Counts on the state's leaves, added up to the extract's units."""
        histogram = csr_array(self._adder @ state.histogram).sorted_indices()
        facts = self.counts.provenance.model_copy(update={"assumed": state.provenance.assumed})
        return replace(
            self.counts, schema=state.schema, histogram=histogram, units=None, provenance=facts
        )

    def located(self, state: Counts) -> Counts:
        """Counts on the state's leaves, with the areas that only the extract knows."""
        if not self._own_areas:
            return state
        known = pd.DataFrame(index=range(len(self.holder))) if state.areas is None else state.areas
        described = [f"{name}_{part}" for name in self._own_areas for part in DESCRIPTIONS]
        known = known.drop(columns=described, errors="ignore")
        return replace(state, areas=known.assign(**self._own_areas))

    def share_held(self, state: Counts, level: str) -> "pd.Series[float]":
        """For each area of a level, by its code, the share of its leaves that the extract holds."""
        areas = state.membership(level)
        held, leaves = (areas.sums(own * 1.0, whole=False) for own in self._leaves_held)
        return pd.Series(held / np.where(held > 0, leaves, 1), areas.geoids)

    @cached_property
    def _leaves_held(self) -> tuple[Flags, Flags]:
        """Which leaves it holds, and which it would need to. A file may leave out empty ones."""
        held = self.holder >= 0
        return held, held | (self.state.people() > 0)

    @cached_property
    def _adder(self) -> csr_array:
        adder = indicator(self.holder)
        adder.resize(len(self.holder), len(self.counts.spine.leaves))
        return csr_array(adder.T)

    @cached_property
    def _own_areas(self) -> dict[str, "pd.Categorical[str]"]:
        """The extract's columns of areas that the state lacks or draws otherwise, by state leaf."""
        known, columns = self.counts.areas, {}
        for kind in set(self.counts.area_kinds).difference(self.state.levels):
            assert known is not None
            if kind in self.state.area_kinds:
                ours, theirs = self.counts.membership(kind), self.state.membership(kind)
                if ours.shares is None and theirs.shares is None:
                    area = np.append(ours.of_leaf, -1)[self.holder]
                    same = positions(ours.codes, theirs.codes)[area[area >= 0]]
                    if same.min(initial=0) >= 0 and (same == theirs.of_leaf[area >= 0]).all():
                        continue
            for name in known.columns.intersection([kind, *(f"{kind}_{d}" for d in DESCRIPTIONS)]):
                columns[name] = text_codes(known[name]).take(self.holder, allow_fill=True)
        return columns

    def _require_same_figures(self) -> None:
        ours, theirs = self.counts, self.cut(self.state)
        if ours.noun != theirs.noun:
            raise InputError(f"the input counts {ours.noun}, and the state {WITHIN} {theirs.noun}")
        if ADULTS in ours.provenance.assumed and "votingage" in theirs.schema.axis_names:
            adults = theirs.histogram.multiply(theirs.schema.select({"votingage": ["18_plus"]}))
            theirs = replace(theirs, histogram=csr_array(adults))
        for figure, one, other in _shared_figures(ours, theirs):
            mine, its = _table(ours, one), _table(theirs, other)
            if (gaps := (mine != its).tocoo()).nnz:
                leaf, cell = gaps.row[0], gaps.col[0]
                labels = [f"{n}={own[0]}" for n, own in one.labels(gaps.col[:1]).items()]
                raise InputError(
                    f"the input is not from the same release as the state {WITHIN}: "
                    f"{_unit(ours, leaf)} has {mine[leaf, cell]:,} for "
                    f"{'*'.join(labels) or figure} in the input and {its[leaf, cell]:,} in the "
                    f"state{_more(gaps.nnz, 'such figures differ')}. Give the privatized state "
                    "that the input came from"
                )


def _shared_figures(ours: Counts, theirs: Counts) -> Iterator[tuple[str, Query, Query]]:
    """The figures that both sides were given and did not draw, coarsest first, as queries."""
    sides = ours, theirs
    housed = any(HOUSEHOLDS in side.provenance.assumed for side in sides)

    def is_given(*queries: Query) -> bool:
        return all(
            side.provenance.settles(side.schema, query)
            and not (housed and tells_quarters(side.schema, query))
            for side, query in zip(sides, queries, strict=True)
        )

    def group(side: Counts, labels: dict[str, tuple[str, ...]]) -> Query:
        return Query((), side.schema.select(labels).astype(np.int32) - 1)

    facts = ours.provenance.assumed
    if ours.provenance.universe in (None, ADULTS):
        yield "total", ours.schema.query(), theirs.schema.query()
        crossed: dict[str, str] = {}  # each attribute's finest axis
        for name in sorted(_shared_axes(*sides), key=lambda n: len(ours.schema.axis(n).labels)):
            if is_given(*(queries := _crosses(ours, theirs, [name]))):
                crossed[ours.schema.axis(name).attribute] = name
                yield name, *queries
        if len(crossed) > 1 and is_given(*(queries := _crosses(*sides, list(crossed.values())))):
            yield "detailed", *queries
    for line in (dict(line) for fact in facts if isinstance(fact, Given) for line in fact.lines):
        try:
            queries = group(ours, line), group(theirs, line)
        except InputError:  # One side lacks the line's attributes or labels.
            continue
        if is_given(*queries):
            yield "*".join(f"{n}={'+'.join(own)}" for n, own in line.items()) or "total", *queries


def _shared_axes(ours: Counts, theirs: Counts) -> list[str]:
    """The attributes and recodes that count everyone by the same labels on both sides."""
    names = (name for name in ours.schema.axis_names if name in theirs.schema.axis_names)
    pairs = ((ours.schema.axis(name), theirs.schema.axis(name)) for name in names)
    return [
        one.name
        for one, other in pairs
        if set(one.labels) == set(other.labels) and min(one.group.min(), other.group.min()) >= 0
    ]


def _crosses(ours: Counts, theirs: Counts, names: list[str]) -> tuple[Query, Query]:
    """One cross on each side's schema, with its labels in our order."""
    axes = []
    for mine, its in ((ours.schema.axis(name), theirs.schema.axis(name)) for name in names):
        order = np.array([mine.labels.index(label) for label in its.labels], np.int32)
        axes.append(replace(its, labels=mine.labels, group=order[its.group]))
    return ours.schema.cross([*map(ours.schema.axis, names)]), theirs.schema.cross(axes)


def _table(counts: Counts, query: Query) -> csr_array:
    return add_histograms(counts.histogram, counts.membership(), query)


def _unit(counts: Counts, leaf: int) -> str:
    areas = counts.membership()
    name = None if areas.names is None else areas.names[leaf]
    words = KINDS[areas.name].words if areas.name in KINDS else areas.name
    return f"{words} {areas.geoids[leaf]}" + (f" ({name})" if isinstance(name, str) else "")


def _more(count: int, what: str) -> str:
    return f", and {count - 1:,} more {what}" * (count > 1)

"""Counts: a sparse histogram for each leaf of a spine."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from types import EllipsisType
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_numeric_dtype
from scipy.sparse import coo_array, csr_array

from ..core import InputError, Ints, Ints32, Membership, as_names, fold
from ..core.counts import Group
from ..geography import Crosswalk, Spine, read_crosswalk
from ..geography.spine import as_codes
from ..tabular import Source, parse_toml
from . import areas as geo
from .aggregation import add_histograms, add_rows, regrouped
from .attachments import attachable, by_leaf, summed_housing, summed_votes
from .groups import GroupList, RaceGroup, disjoint, intersection, parse_query
from .plan import Plan
from .provenance import COLUMN_LISTS, Assumption, Inferred, Provenance
from .schema import HOUSING, Schema
from .tabulation import cell_table, labelled, leaf_facts

MAX_PEOPLE = 2**31 - 1

AreaKind = str | Crosswalk
"""A level of the spine, a kind of area such as ``"place"``, or a crosswalk to areas of your own."""


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Counts:
    """Non-negative whole counts by leaf and cell, true or privatized.

    A *leaf* is a unit of the finest geographic level, such as a block, and a *cell* is one
    combination of the attributes. ``assumptions`` and ``plan``, if given, go into ``provenance``.

    Attributes:
        histogram: leaves x schema cells, with sorted int32 indices, int32 counts and no zeros.
        units: leaves x the labels of ``hhgq``: the housing units, then the group-quarters
            facilities of each type. ``None`` if unknown, and then a run infers them.
        areas: what is known of each leaf, in the spine's order: a categorical code for each kind of
            area, such as ``place`` (missing outside any), names such as ``place_name``,
            ``cbsa_type``, ``lat`` and ``lon``. These are copied to privatized counts, so add
            anything that might be a confidential count with `attach`.
        provenance: what was assumed or imputed, and what privatized the counts.
    """

    schema: Schema
    spine: Spine
    histogram: csr_array
    units: Ints32 | None
    areas: pd.DataFrame | None
    provenance: Provenance

    def __init__(
        self,
        schema: Schema,
        spine: Spine,
        histogram: csr_array,
        units: Ints32 | None = None,
        areas: pd.DataFrame | None = None,
        assumptions: Iterable[Assumption] | None = None,
        plan: Plan | str | EllipsisType | None = ...,
        *,
        provenance: Provenance = Provenance(),  # noqa: B008 (it is immutable)
    ) -> None:
        if assumptions is not None:
            provenance = provenance.model_copy(update={"assumed": tuple(assumptions)})
        if plan is not ...:
            plan = parse_toml(plan, Plan, "the stored plan") if isinstance(plan, str) else plan
            provenance = provenance.model_copy(update={"plan": plan})
        leaves = len(spine.leaves)
        if histogram.shape != (leaves, schema.size):
            raise InputError(
                f"the histogram is {histogram.shape}, but there are {leaves} leaves "
                f"and {schema.size} cells"
            )
        for name, table in (("units", units), ("areas", areas)):
            if table is not None and len(table) != leaves:
                raise InputError(f"{name} has {len(table)} rows, but there are {leaves} leaves")
        _require_counts(histogram.data)
        if units is not None:
            _require_counts(units)
        vars(self).update(schema=schema, spine=spine, histogram=histogram, units=units)
        vars(self).update(areas=areas, provenance=provenance)

    @classmethod
    def from_entries(
        cls,
        schema: Schema,
        geoids: ArrayLike | Sequence[str],
        cells: ArrayLike,
        counts: ArrayLike,
        levels: Sequence[str] | None = None,
    ) -> Self:
        """Counts from one (GEOID, cell, count) an entry, in any order. Repeats are added."""
        leaves, rows = np.unique(as_codes(geoids), return_inverse=True)
        values = np.asarray(counts)
        _require_counts(values)
        index = (rows.astype(np.int32), np.asarray(cells, np.int32))
        if not 0 <= index[1].min(initial=0) <= index[1].max(initial=0) < schema.size:
            raise InputError(f"a cell is a number from 0 to {schema.size - 1:,} in this schema")
        histogram = coo_array((values.astype(np.int32), index), (len(leaves), schema.size)).tocsr()
        histogram.eliminate_zeros()
        spine = Spine.from_geoids(leaves, levels)
        return cls(schema, spine, histogram).inferring(Inferred(what="units", of=spine.levels[-1]))

    @property
    def total(self) -> int:
        """Everyone, or everything, that is counted."""
        return int(self.histogram.data.sum(dtype=np.int64))

    @property
    def noun(self) -> str:
        """What is counted: ``"people"`` or ``"housing units"``."""
        return "housing units" if self.schema == HOUSING else "people"

    @property
    def plan(self) -> Plan | None:
        """The plan that privatized these counts, or ``None`` if they are true or do not say."""
        return self.provenance.plan

    @property
    def assumptions(self) -> tuple[str, ...]:
        """A sentence for each thing that was assumed or filled in."""
        return tuple(dict.fromkeys((*self.provenance.sentences(), *geo.coverage(self.spine))))

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels of the spine, from the top down."""
        return self.spine.levels

    @property
    def area_kinds(self) -> tuple[str, ...]:
        """The kinds of area off the spine, such as ``"place"``, that the leaves add up to."""
        unfit = (*self.provenance.cut_areas, *self.provenance.attached)
        return geo.whole_kinds(geo.coded_columns(self.spine, self.areas), unfit)

    @property
    def whole_areas(self) -> pd.DataFrame | None:
        """``areas``, without the kinds that cut across the leaves."""
        cut = list(self.provenance.cut_areas)
        return None if self.areas is None else self.areas.drop(columns=cut, errors="ignore")

    @property
    def housing_units(self) -> Ints32 | None:
        """Each leaf's housing units, if they are known."""
        return None if self.units is None else self.units[:, 0]

    def membership(self, level: AreaKind | None = None) -> Membership:
        """Which area holds each leaf, for any level, kind of area or crosswalk.

        A kind such as the place has the Bureau's GEOID as its code, so that two states' areas are
        never taken for one. It may go by a usual synonym, such as ``"town"`` for ``"mcd"``.
        """
        spine, known = self.spine, self.areas
        if isinstance(level, Crosswalk):
            return geo.of_crosswalk(spine, self.people(), level)
        if not isinstance(level, str | None):
            raise InputError(
                f"a level is a name or a Crosswalk, not {type(level).__name__}: "
                "geography.read_crosswalk makes one from a table or its file"
            )
        name = level or self.levels[-1]
        if name not in self.levels:
            columns = geo.coded_columns(spine, known)
            if name in self.schema.axis_names and name not in columns:
                raise InputError(f"{name!r} is an attribute, not a level: give it as by")
            name = geo.find_level(spine, columns, self.provenance.cut_areas, name)
        if known is None or name in self.levels:
            areas = geo.of_level(spine, name)
        elif name in self._confidential and is_numeric_dtype(known[name]):
            raise InputError(
                f"the column {name!r} holds numbers, which may be true counts: if they are labels "
                "of areas, make it public (public, --public)"
            )
        else:
            areas = geo.of_column(spine, name, known[name])
        return replace(geo.named(areas, known), extract=name in self.provenance.extracts)

    def labels(self, attribute: str) -> tuple[str, ...]:
        """The labels of an attribute or a recode."""
        return self.schema.axis(attribute).labels

    def includes_hispanics(self, group: str) -> bool:
        """Whether a group has Hispanics in it although its name does not say so, as ``white``."""
        race = RaceGroup.parse(group) if "race" in self.schema.axis_names else None
        return bool(race and not (race.origin or race.any_part or fold(group).endswith("alone")))

    def drawn(self, groups: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """The groups whose counts the input did not give, each ``"drawn"`` or ``"partly_drawn"``.

        Each group is a sum of some that `group_table` takes.
        """
        cells = disjoint(self.schema, [*chain.from_iterable(groups.values())])
        chosen = {name: np.any([cells[m] for m in own], axis=0) for name, own in groups.items()}
        found = {name: self.provenance.drew(self.schema, own) for name, own in chosen.items()}
        return {name: how for name, how in found.items() if how}

    def people(self, *groups: Group) -> Ints:
        """Each leaf's people who are in every one of these groups; with none, all its people."""
        chosen = intersection(self.schema, groups).astype(np.int32)
        return np.asarray(self.histogram @ chosen, np.int64)

    def matrix(self, level: AreaKind | None = None, by: str | Sequence[str] = ()) -> csr_array:
        """The areas of a level (the leaves by default) x the cells of the query ``by``."""
        areas, query = self.membership(level), parse_query(self.schema, as_names(by))
        return add_histograms(self.histogram, areas, query)

    def tabulate(
        self,
        level: AreaKind | None = None,
        by: str | Sequence[str] = (),
        *,
        wide: bool = False,
        names: bool | None = None,
        only: str | Sequence[str] = (),
    ) -> pd.DataFrame:
        """A table of ``geoid``, one column for each attribute or recode in ``by``, and ``count``.

        Args:
            level: the areas, such as ``"tract"`` or ``"place"``. By default, the leaves.
            by: attributes to cross, such as ``"hispanic,race"``, and any group to keep to, such as
                ``"nh_black"``. With an attribute the table has no row for a count of zero.
            wide: give one row an area, and one column a combination of labels.
            names: whether ``name`` follows ``geoid``. By default it does for areas off the spine
                whose names the input gave.
            only: the areas to keep, by name or GEOID, such as ``"Barrington"``.

        Where a crosswalk splits units by shares, the counts are fractions. The table's
        ``attrs["assumptions"]`` are those that touch its figures, and say if any were drawn.
        """
        areas, query = self.membership(level), parse_query(self.schema, as_names(by))
        self.provenance.check_counted(self.schema, query)
        if query.group.any():  # A swap keeps every total.
            self.provenance.require_unsealed(areas)
        table = cell_table(self.histogram, areas, query, wide, names)
        if only:
            table = table[table["geoid"].isin(geo.called(areas, only))].reset_index(drop=True)
        self.provenance.check_whole(areas.name, pd.Index(table["geoid"]) if only else areas.geoids)
        notes = self.provenance.sentences_about(self.schema, query)
        table.attrs["assumptions"] = [
            *dict.fromkeys((*notes, *geo.coverage(self.spine), *areas.caveats))
        ]
        return table

    def group_table(
        self,
        groups: GroupList,
        level: AreaKind | None = None,
        *,
        names: bool | None = None,
    ) -> pd.DataFrame:
        """One row an area: its ``geoid``, the areas that it lies in, its votes, and each group.

        Args:
            groups: names such as ``"nh_white,nh_black,hispanic,nh_other"``. They may not overlap.
                ``nh_other`` is the non-Hispanic people in none of the others, and ``other``
                everyone who is left. ``minority=nh_black+latino``, or a mapping, names a sum.
            level: the rows. By default they are tracts, if the counts go down to those.
            names: as for `tabulate`.
        """
        cells = disjoint(self.schema, groups)
        if not cells:
            raise InputError("name at least one group")
        level = level or ("tract" if "tract" in self.levels else self.levels[-1])
        areas, counts = self.membership(level), self
        self.provenance.check_whole(areas.name, areas.geoids)
        table: dict[str, Any] = labelled(areas, names)
        if areas.shares is None:
            counts = self._at(areas, level).without_confidential()
            histogram = counts.histogram
            table |= leaf_facts(counts.spine, counts.whole_areas, counts.area_kinds)
        else:
            histogram = add_histograms(self.histogram, areas, None)
            table |= self._votes(areas)
        people = histogram @ np.column_stack(list(cells.values())).astype(np.int64)
        table = {name: column for name, column in table.items() if name not in cells}
        result = pd.DataFrame(table | dict(zip(cells, people.T, strict=True)))
        result.attrs["assumptions"] = list(counts.assumptions)
        return result

    def at(self, level: AreaKind) -> Self:
        """These counts with the units of a coarser level, or the areas of a kind, as leaves.

        A unit takes each code in ``areas`` that all its leaves share, their mean coordinates and
        the sums of their votes and housing. Other attached numbers may be rates, so they are
        dropped. A kind off the spine keeps only the levels that its GEOIDs name, as a place's name
        its state, and people outside all its areas are left out.
        """
        is_same = isinstance(level, str) and level == self.levels[-1]
        return self if is_same else self._at(self.membership(level), level)

    def with_areas(
        self,
        name: str,
        crosswalk: Crosswalk | Source,
        *,
        partial: bool = False,
        **columns: Any,
    ) -> Self:
        """These counts with a crosswalk's areas as a further kind, to be asked for by ``name``.

        ``partial`` lets people live outside every area. The crosswalk may split units by shares.
        For a table or its file, ``area``, ``share`` and the like go to ``read_crosswalk``.
        If the name or the crosswalk's column shows areas that shape the spine, such as places, true
        blocks that lack that kind gain it too.
        """
        if fold(name) in map(fold, self.levels):
            raise InputError(f"the crosswalk {name!r} has the name of a level: give it another")
        if name == "geoid":
            raise InputError("'geoid' names the counts' own units: give the crosswalk another name")
        crosswalk = read_crosswalk(crosswalk, **columns)
        added = geo.crosswalk_columns(self.spine, self.people(), name, crosswalk, partial)
        splits, names = geo.has_shares(added[name].cat.categories), [name]
        # Protected counts keep the spine on which they were made.
        if self.levels[-1] == "block" and not (splits or self.provenance.is_protected):
            kind = geo.shaping_kind(name, crosswalk)
            if kind and kind != name and kind not in self._known_areas():
                added[kind], names = added[name], [name, kind]
        counts = self._without([name, *(f"{name}_{part}" for part in geo.DESCRIPTIONS)])
        counts = replace(counts, areas=counts._known_areas().assign(**added))
        if splits:
            sentence = f"Where a unit is split by {name}, each group is split in the same shares."
            counts = counts.assuming(sentence)
        if geo.beyond(self.spine, crosswalk):
            counts = counts.with_provenance(extracts=(*counts.provenance.extracts, *names))
            if cut := crosswalk.incomplete(self.spine.geoids("county")):
                sentence = f"The counts hold only a part of some areas of {name}, such as {cut[0]}."
                counts = counts.assuming(sentence)
        return counts

    def attach(
        self, columns: pd.DataFrame, public: Sequence[str] = (), *, in_order: bool = False
    ) -> Self:
        """These counts with more columns in ``areas``, which have a row for each leaf.

        Rows are matched by a column or an index of GEOIDs. Without one they are taken in order.

        A column of text works as a level. One that is named like a kind of area, a level or a
        coordinate gets ``attached_`` before its name.

        Args:
            columns: anything that is known of each leaf, such as its votes.
            public: the columns that may be published beside privatized counts. Columns of votes
                are public by their names. Any other might be a true count, and a run drops it.
            in_order: take the rows in the order of the leaves, whatever they hold.
        """
        columns = columns if in_order else by_leaf(columns, self.spine)
        if len(columns) != len(self.spine.leaves):
            raise InputError(f"the columns have {len(columns):,} rows, but need one for each leaf")
        taken = {*self.levels, *self._known_areas()} - set(self.provenance.attached)
        added, shown = attachable(columns, as_names(public), taken)
        if not len(added.columns):
            return self
        counts = self._without(list(added.columns))
        areas = pd.concat([counts._known_areas(), added], axis=1)
        return replace(counts, areas=areas).with_provenance(
            attached=(*counts.provenance.attached, *added),
            public=(*counts.provenance.public, *shown),
        )

    def without_confidential(self) -> Self:
        """These counts without the attached columns that are not public."""
        return self._without(self._confidential)

    def assuming(self, *sentences: Assumption) -> Self:
        """These counts with more assumptions on record."""
        assumed = tuple(dict.fromkeys(self.provenance.assumed + sentences))
        return self.with_provenance(assumed=assumed)

    def inferring(self, *facts: Inferred) -> Self:
        """These counts with more facts on record that a run would publish without noise."""
        return self.with_provenance(inferred=tuple(dict.fromkeys(self.provenance.inferred + facts)))

    def with_provenance(self, **facts: Any) -> Self:
        """These counts with some fields of their `Provenance` changed."""
        old = dict(self.provenance)
        if old | facts == old or (provenance := Provenance(**(old | facts))) == self.provenance:
            return self
        changed = copy(self)  # ``replace`` would check every count again.
        vars(changed).update(provenance=provenance)
        return changed

    def _known_areas(self) -> pd.DataFrame:
        leaves = pd.RangeIndex(len(self.spine.leaves))
        return pd.DataFrame(index=leaves) if self.areas is None else self.areas

    @property
    def _confidential(self) -> list[str]:
        return [name for name in self.provenance.attached if name not in self.provenance.public]

    def _without(self, columns: Collection[str]) -> Self:
        """These counts with no trace of some columns of ``areas``."""
        if self.areas is None or not set(columns) & set(self.areas):
            return self
        return self._holding(self.areas.drop(columns=list(columns), errors="ignore"))

    def _holding(self, areas: pd.DataFrame, **changes: Any) -> Self:
        """These counts with another table of areas, of which the provenance lists no other."""
        lists = {
            field: tuple(name for name in getattr(self.provenance, field) if name in areas)
            for field in COLUMN_LISTS
        }
        counts = replace(self, areas=areas if len(areas.columns) else None, **changes)
        return counts.with_provenance(**lists)

    def _votes(self, areas: Membership) -> dict[str, Any]:
        return summed_votes(self._known_areas().filter(self.provenance.public), areas)

    def _at(self, areas: Membership, level: AreaKind) -> Self:
        on_spine = isinstance(level, str) and areas.name in self.levels
        if on_spine and areas.name == self.levels[-1]:
            return self
        if not len(areas.unsplit()):
            raise InputError(f"no {self.levels[-1]} of these counts lies in any {areas.name}")
        known = self._known_areas()
        numbers = known.filter(self.provenance.attached).select_dtypes("number")
        kinds = None if on_spine else self.area_kinds
        spine, known, cut = regrouped(self.spine, known.drop(columns=numbers.columns), areas, kinds)
        cut_areas = tuple(dict.fromkeys((*self.provenance.cut_areas, *cut)))
        counts = self.with_provenance(cut_areas=cut_areas)._holding(
            known.assign(**self._votes(areas) | summed_housing(numbers, areas)),
            spine=spine,
            histogram=add_histograms(self.histogram, areas, None),
            units=None if self.units is None else add_rows(self.units, areas),
        )
        outside = [geo.left_out(areas.name)] if areas.of_leaf.min() < 0 else []
        return counts.assuming(*areas.caveats, *geo.coverage(self.spine), *outside)

    def __repr__(self) -> str:
        kind = "privatized" if self.plan else "swapped" if self.provenance.swap else "true"
        kind += " housing units" * (self.schema == HOUSING)
        leaves = f"{len(self.spine.leaves):,} of level {self.levels[-1]}"
        return f"<Counts: {self.total:,} {kind} in {leaves}, by {', '.join(self.schema.names)}>"


def plan_of(counts: Counts) -> Plan | None:
    """The plan that privatized these counts, if they carry one."""
    return as_counts(counts).plan


def as_counts(given: object) -> Counts:
    """The counts that a function was given, or the error for anything else."""
    if not isinstance(given, Counts):
        raise InputError(f"expected Counts, as topdown.read gives, not {type(given).__name__}")
    return given


def as_truth(given: object) -> Counts:
    """Counts that are about to get noise, with a note if they have had some already."""
    counts = as_counts(given)
    if notes := counts.provenance.earlier_noise:
        return counts.with_provenance(swap=None, swap_epsilon=None, sealed=False).assuming(*notes)
    return counts


def _require_counts(values: NDArray[Any]) -> None:
    whole = values.dtype.kind in "iu" or bool((values == np.floor(values)).all())
    if not whole or values.min(initial=0) < 0:
        raise InputError("counts must be whole numbers, with none negative or missing")
    if values.sum(dtype=np.float64) > MAX_PEOPLE:
        raise InputError(f"the counts add to more than the limit of {MAX_PEOPLE:,}")

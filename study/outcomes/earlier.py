"""An earlier census, carried to the areas of the later one, for outcomes of change.

A GEOID does not always mean the same ground twice, so areas are matched by their codes only where
nothing shows a change, and otherwise through the user's crosswalk.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field
from scipy.sparse import csr_array, vstack

from ...core import Flags, Floats, InputError, Ints32, Membership, Routine
from ...geography import KINDS, levels_of, read_crosswalk, read_geoids
from ...geography.kinds import SPINE
from ...geography.states import SIZES, county_tracts, lack_counties
from ...tabular import read_table
from ...topdown import Counts
from ...topdown.accuracy import indicator
from ...topdown.groups import select
from ...topdown.provenance import ADULTS, MINORS
from ...topdown.siblings import whole_states
from ..area_columns import area_positions, parts_of, weights_of
from ..truths import CrosswalkFile, Truth, file_alone
from .by_area import AreaOutcome

# Their codes are used again for other ground after each census.
_REDRAWN = ("vtd", "cd", "sldu", "sldl", "district", "cbsa", "urban_rural")
# Counties that came or went since 2000, each with those whose ground changed under the same code.
_CHANGED_COUNTIES = {
    "08014": ("08001", "08013", "08059", "08123"),
    "51560": ("51005",),
    "51515": ("51019",),
    "02201": ("02130",),
    **dict.fromkeys(("02232", "02105", "02230", "02280", "02195", "02275", "02198"), ()),
    **dict.fromkeys(("02261", "02063", "02066", "02270", "02158", "46113", "46102"), ()),
}
_STRAY_SHARE = 0.05  # of an area's people, who may be in units that were drawn anew
_FEWEST_TRACTS = 0.8  # of those of 2010, that a whole county has
_LOST_SHARE = 0.01  # of the earlier people, whom a crosswalk may send to blocks now empty
_REMEDY = "Give a crosswalk from the earlier units to the later ones, such as NHGIS's (crosswalk)"


class ChangeOutcome(AreaOutcome):
    """An outcome of change since an ``earlier`` census, which has no noise."""

    earlier: Truth
    crosswalk: Annotated[CrosswalkFile | None, BeforeValidator(file_alone)] = None
    shared_only: bool = False
    years: int | None = Field(None, ge=1, le=50)

    def levels_in(self, truth: Counts) -> tuple[str, ...]:
        return self.levels or ("county" if "county" in truth.levels else truth.levels[-1],)

    def finest_level(self, truth: Counts) -> str:
        if truth.levels[-1] != (level := super().finest_level(truth)):
            Earlier.of(self, truth)  # Only the finer units can show that an area is not whole.
        return level


class _Units(NamedTuple):
    """The earlier people in units of one kind. ``weights`` is those units x the earlier leaves."""

    kind: str
    codes: "pd.Index[str]"
    weights: csr_array
    people: Floats

    @classmethod
    def of(cls, counts: Counts, kind: str) -> Self:
        areas = counts.membership(kind)
        weights = weights_of(areas)
        return cls(areas.name, areas.geoids, weights, weights @ counts.people().astype(np.float64))

    def by(self, level: str) -> "pd.Series[float]":
        """The people of each unit of this kind, or of a level above it."""
        codes = self.codes if level == self.kind else self.codes.str[: KINDS[level].digits]
        return pd.Series(self.people).groupby(codes).sum()

    def has(self, level: str) -> bool:
        return self.kind in KINDS and level in levels_of(self.kind)


@dataclass(frozen=True, eq=False)
class Earlier:
    """The earlier counts, and how they add up to the later areas of each level in turn.

    Attributes:
        weights: those areas x the earlier leaves.
        matched: which of the areas have earlier figures.
    """

    counts: Counts
    later: Counts
    weights: csr_array
    matched: Flags
    years: int
    notes: tuple[str, ...]

    @classmethod
    def of(cls, outcome: ChangeOutcome, later: Counts) -> Self:
        """Read the earlier census and match it, or refuse areas that are not the same in both."""
        counts, weights, matched = outcome.earlier.load(), [], []
        notes = [Routine("The earlier census is taken as exact: only the later one has noise.")]
        if counts.noun != later.noun:
            raise InputError(f"the earlier file counts {counts.noun}, and the truth {later.noun}")
        carried = outcome.crosswalk and _carried(counts, outcome.crosswalk)
        for areas in {a.name: a for a in map(later.membership, outcome.levels_in(later))}.values():
            if carried:
                own, odd, said = _through_crosswalk(carried, later, areas)
            else:
                own, odd, said = _by_code(counts, later, areas)
            if len(odd) and (not outcome.shared_only or len(odd) == len(areas)):
                other = ", or leave those out (shared_only)" * (len(odd) < len(areas))
                raise InputError(
                    f"{len(odd):,} of the {len(areas):,} areas {areas.name!r} are not the same in "
                    f"the two censuses, such as {odd.index[0]}: {odd.iloc[0]}. {_REMEDY}{other}"
                )
            if len(odd):
                said.append(
                    f"The figures leave out {len(odd):,} of the {len(areas):,} areas "
                    f"{areas.name!r} as changed, such as {odd.index[0]}: {odd.iloc[0]}."
                )
            weights.append(own)
            matched.append(~areas.geoids.isin(odd.index))
            notes += [*said, *areas.caveats]  # type: ignore[list-item]
        years = _years(outcome.years, counts.provenance.year, later.provenance.year)
        stacked = csr_array(vstack(weights, format="csr"))
        return cls(counts, later, stacked, np.concatenate(matched), years, (*dict.fromkeys(notes),))

    def cells(self, group: str) -> Flags:
        """The earlier cells of a group of people, if both censuses count all of it."""
        try:
            cells = select(self.counts.schema, group)
        except InputError as error:
            raise InputError(f"in the earlier census, {error}") from error
        limits = [_universe(counts, group) for counts in (self.counts, self.later)]
        if limits[0] != limits[1]:
            side, only = ("earlier", limits[0]) if limits[0] else ("later", limits[1])
            raise InputError(
                f"the {side} census counts only {only}, and the other counts more of {group}: give "
                "files of the same people, or a group that both count, such as adult"
            )
        return cells

    def people(self, classes: Ints32, size: int) -> Floats:
        """The later areas x some classes of the earlier cells, of which -1 is none."""
        sums = (self.weights @ (self.counts.histogram @ indicator(classes, size))).toarray()
        return np.where(self.matched[:, None], sums, np.nan)

    def drawn(self, *cells: Flags) -> tuple[str, ...]:
        """A note, if the earlier file does not give the count of some of these cells."""
        is_drawn = any(self.counts.provenance.drew(self.counts.schema, own) for own in cells)
        return ("Some earlier figures rest on detail drawn at random.",) * is_drawn


def _years(given: int | None, earlier: int | None, later: int | None) -> int:
    if earlier and later and (earlier > later or (earlier == later and not given)):
        raise InputError(
            f"the earlier file is of {earlier} and the truth of {later}: the truth is the later "
            "census, which gets the noise"
        )
    return given or (later - earlier if earlier and later else 10)


def _universe(counts: Counts, group: str) -> str:
    """Whom some counts are limited to, if that may leave out part of a group."""
    facts, schema = counts.provenance.assumed, counts.schema
    limit = ADULTS if MINORS in facts else counts.provenance.universe
    if limit == ADULTS and "votingage" in schema.axis_names:
        return ADULTS.only * bool((select(schema, group) & ~select(schema, "adult")).any())
    return limit.only if limit else ""


def _carried(counts: Counts, given: CrosswalkFile) -> _Units:
    """The earlier people in a crosswalk's later units, whose kind is not yet known."""
    crosswalk = read_crosswalk(given.file, **given.model_dump(exclude={"file", "partial"}))
    return _Units.of(counts.with_areas("later", crosswalk, partial=given.partial), "later")


def _through_crosswalk(
    units: _Units, later: Counts, areas: Membership
) -> tuple[csr_array, "pd.Series[str]", list[str]]:
    """Areas x the earlier leaves, why any area has no match, and notes."""
    is_direct = (area_positions(areas, units.codes) >= 0).any()
    try:
        table = read_table(pd.DataFrame({"geoid": units.codes}))
        if is_direct and areas.name not in SPINE:
            units = units._replace(kind=areas.name)
        else:
            found = read_geoids(table, "geoid", areas.name if is_direct else None)
            if not found.rows.all():
                raise InputError("they are of several kinds")
            units = units._replace(kind=found.level, codes=pd.Index(found.text))
    except InputError as error:
        raise InputError(
            f"the crosswalk's areas must be units of the later census: {error}"
        ) from error
    links = parts_of(units.codes, units.kind, areas, later, "the crosswalk")
    if links is None:
        raise InputError(
            f"the crosswalk leads to units of the kind {units.kind}, which do not add up to the "
            f"areas {areas.name!r}: give one that leads to these, or to blocks"
        )
    notes = [Routine("A crosswalk carries each group of the earlier people in the same shares.")]
    is_unreached = (np.diff(links.indptr) == 0) & (areas.sums(later.people()) > 0)
    odd = pd.Series("the crosswalk leads nowhere in it", areas.geoids[is_unreached])
    odd = pd.concat([odd, *_cut_short(units, later, areas)])
    return (
        links @ units.weights,
        odd[~odd.index.duplicated()],
        [*notes, *_lost(units, later, areas)],
    )


def _lost(units: _Units, later: Counts, areas: Membership) -> Iterator[str]:
    """A note on people who are carried to blocks that the later counts leave out as empty."""
    if areas.name in SPINE or units.kind != "block" or later.levels[-1] != "block":
        return
    is_near = units.codes.str[:11].isin(later.spine.geoids("tract"))
    lost = units.people[is_near & ~units.codes.isin(later.spine.geoids())].sum()
    said = f"{lost:,.0f} of the earlier people are carried to blocks that the truth does not list"
    if lost > _LOST_SHARE * units.people[is_near].sum():
        raise InputError(f"{said}: give a crosswalk that leads straight to the {areas.name}")
    if lost >= 0.5:
        yield f"{said}, and so are in no {areas.name}."


def _by_code(
    counts: Counts, later: Counts, areas: Membership
) -> tuple[csr_array, "pd.Series[str]", list[str]]:
    """As `_through_crosswalk`, for units that have the same codes in both censuses."""
    known = (*counts.levels, *counts.area_kinds)
    kind = areas.name if areas.name in known and areas.name not in _REDRAWN else areas.made_of
    if kind not in known or kind in _REDRAWN:
        cause = "are drawn anew after each census" if areas.name in known else "are not in it"
        raise InputError(
            f"the earlier file is by {counts.levels[-1]}, and the areas {areas.name!r} {cause}. "
            f"{_REMEDY}"
        )
    units, now = _Units.of(counts, kind), _Units.of(later, kind)

    def holders(codes: "pd.Index[str]") -> "pd.Index[str]":
        """The areas that hold some of the later units."""
        parts = parts_of(codes, kind, areas, later, "the truth") if len(codes) else None
        return areas.geoids[[] if parts is None else np.diff(parts.indptr) > 0]

    new = now.codes[(now.people > 0) & ~now.codes.isin(units.codes)]
    gone = units.codes[(units.people > 0) & ~units.codes.isin(now.codes)]
    odd = [pd.Series(f"the earlier census has no {kind} of its code", holders(new))]
    if kind == "county":
        for code in _CHANGED_COUNTIES.keys() & {*new, *gone}:
            changed = holders(now.codes.intersection(list(_CHANGED_COUNTIES[code])))
            odd.append(pd.Series(f"its ground changed with that of county {code}", changed))
    elif kind in ("tract", "block_group", "block", "mcd") and len(gone):
        # A unit that is gone gave its ground to others, which may have kept their codes.
        parent = KINDS["county" if kind in ("tract", "mcd") else "tract"].digits
        whole = _whole_states(later)
        gone = gone[gone.str[:2].isin(whole) | gone.str[:parent].isin(new.str[:parent])]
        near = now.codes[now.codes.str[:parent].isin(gone.str[:parent])]
        if kind == "tract":  # A tract that is split gives its number to its parts.
            near = near[near.str[:5].isin(gone[~gone.str[:9].isin(new.str[:9])].str[:5])]
        odd.append(pd.Series(f"an earlier {kind} beside it is gone", holders(near)))
    short = _cut_short(_Units.of(counts, counts.levels[-1]), later, later.membership(kind))
    odd += [pd.Series(own.iloc[0], holders(own.index)) for own in short if len(own)]
    if kind in SPINE[:3] and "tract" not in later.levels:
        odd.append(_doubtful("earlier", "tract", _few_tracts(counts), later, areas))
    shared = np.flatnonzero(units.codes.isin(now.codes))
    links = parts_of(units.codes[shared], kind, areas, later, "the earlier file")
    assert links is not None
    note = (
        f"Each {kind} is matched by its code, so a change in its boundary counts as a change in "
        "its people. A crosswalk would hold the ground fixed."
    )
    found = pd.concat(odd)
    said = [Routine(note) if kind in SPINE[:3] else note]
    return links @ units.weights[shared], found[~found.index.duplicated()], said


def _cut_short(units: _Units, later: Counts, areas: Membership) -> Iterator["pd.Series[str]"]:
    """The areas of the spine of which one census holds only a part."""
    if areas.name not in SPINE[:4]:
        return
    below, size = SPINE[SPINE.index(areas.name) + 1], KINDS[areas.name].digits
    now, whole = _Units.of(later, later.levels[-1]), _whole_states(later)
    short = dict.fromkeys(("earlier", "later"), areas.geoids[:0])
    if units.has(below) and now.has(below):
        before, after = units.by(below), now.by(below)
        short = {"earlier": _lacking(before, after, size), "later": _lacking(after, before, size)}
    elif areas.name == "state" and units.has(below):
        counties = np.asarray(units.by(below).index, np.int64)
        states = (counties[counties // 1000 == int(state)] for state in areas.geoids)
        short["earlier"] = areas.geoids[[lack_counties(own) for own in states]]
    elif areas.name == "state" and now.has(below):
        short["later"] = areas.geoids
    if size:
        short["later"] = short["later"][~short["later"].str[:2].isin(whole)]
    for side, codes in short.items():
        held = areas.geoids.intersection(codes) if size else areas.geoids[: len(codes)]
        yield pd.Series(f"the {side} census holds only a part of it", held)
    if areas.name in SPINE[:3]:
        if not units.has("tract"):
            yield _doubtful("later", "tract", _few_tracts(later), later, areas)
        yield _doubtful("earlier", units.kind, _unproven(units, now), later, areas)
        yield _doubtful("later", now.kind, _unproven(now, units), later, areas)


def _doubtful(
    side: str, kind: str, counties: "pd.Index[str]", later: Counts, areas: Membership
) -> "pd.Series[str]":
    """The areas that hold some counties, of which one census may have too few units."""
    parts = parts_of(counties, "county", areas, later, "the truth") if len(counties) else None
    return pd.Series(
        f"the {side} census holds only a part of it, as far as its units by {kind} can show. If "
        "they are all there, give that census by county, or for the whole state",
        areas.geoids[[] if parts is None else np.diff(parts.indptr) > 0],
    )


def _few_tracts(counts: Counts) -> "pd.Index[str]":
    """The counties of which some counts have far fewer tracts than there were in 2010."""
    facts = counts.provenance
    if "tract" not in counts.levels or facts.invented or (facts.year or 2010) < 2010:
        return pd.Index([], dtype="str")
    tracts = counts.spine.geoids("tract").str[:5].value_counts()
    few = tracts.index[tracts < _FEWEST_TRACTS * pd.Series(county_tracts()).reindex(tracts.index)]
    return few[~few.str[:2].isin(_whole_states(counts))]


def _unproven(own: _Units, other: _Units) -> "pd.Index[str]":
    """The counties whose precincts or towns may not all be there.

    They are, if their state has a published population, or if they are all those of the other.
    """
    if own.kind in SPINE or not own.has("county"):
        return pd.Index([], dtype="str")
    counties, states = own.by("county").index, own.by("state").round()
    whole = [s for s, people in states.items() if s in SIZES and people in SIZES[s].populations()]
    if other.kind == own.kind:
        lacked = other.codes[other.people > 0].difference(own.codes)
        counties = counties.intersection(lacked.str[:5])
    return counties[~counties.str[:2].isin(whole)]


def _lacking(own: "pd.Series[float]", other: "pd.Series[float]", size: int) -> "pd.Index[str]":
    """The areas, whose GEOIDs are this long, in which one census lacks units of the other's."""

    def by_area(people: "pd.Series[float]") -> "pd.Series[float]":
        return people.groupby(people.index.str[:size]).sum()

    lacked = other[other > 0].drop([*own.index, *_CHANGED_COUNTIES], errors="ignore")
    if size < KINDS["county"].digits:
        return by_area(lacked).index
    # Where each has units that the other lacks, they were drawn anew.
    redrawn = by_area(own[own > 0].drop(other.index, errors="ignore")).index
    shares = (by_area(lacked) / by_area(other)).drop(redrawn, errors="ignore")
    return shares.index[shares > _STRAY_SHARE]


def _whole_states(counts: Counts) -> list[str]:
    return [state for state, is_whole in whole_states(counts).items() if is_whole]

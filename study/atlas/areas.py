"""The areas of an atlas: their kinds, their names, and where each lies."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, compress

import numpy as np
from scipy.sparse import csr_array

from ...core import Flags, InputError, Ints, Membership
from ...geography.kinds import KINDS, SPINE, levels_of
from ...geography.spine import has_geoids
from ...geography.states import STATES
from ...topdown import Counts
from ..report.names import name_by_geoid, state_name
from ..report.prose import capital, plain, plural

OWN = "area"
"""What a crosswalk's areas are called, unless the user names them."""

# The usual kinds in the order shown, each as one and several of them are called on the page.
_WORDS = {
    "state": ("state", "states"),
    "county": ("county", "counties"),
    "mcd": ("town or county subdivision", "towns and county subdivisions"),
    "place": ("city or other place", "cities and other places"),
    "aian": ("tribal area", "tribal areas"),
    "cd": ("congressional district", "congressional districts"),
    "sldu": ("state senate district", "state senate districts"),
    "sldl": ("state house district", "state house districts"),
    "school_district": ("school district", "school districts"),
    "vtd": ("precinct", "precincts"),
    "tract": ("census tract", "census tracts"),
}
_TOWNS = ("place", "mcd")
_NAMED = ("county", *_TOWNS, "aian", "school_district")
_SMALL = ("vtd", "tract", "block_group", "block")
_MOST_COUNTIES = 3
_STATE_NAMES = frozenset(state.name for state in STATES)


@dataclass(frozen=True, eq=False)
class Layer:
    """The areas of one kind, with a name for each."""

    areas: Membership
    names: list[str]

    @property
    def level(self) -> str:
        return self.areas.name

    @property
    def words(self) -> tuple[str, str]:
        """What one of them is called, and what several are."""
        kind = KINDS.get(self.level)
        one = kind.words if kind else "custom district" if self.level == OWN else plain(self.level)
        return _WORDS.get(self.level, (one, plural(one)))

    @property
    def parts(self) -> csr_array:
        """Leaves x areas: the share of each leaf that lies in each area."""
        holders, shares = self.areas.holders, self.areas.shares
        leaves = np.flatnonzero(holders >= 0)
        shape = len(holders), len(self.areas) if shares is None else shares.shape[0]
        parts = csr_array((np.ones(len(leaves)), (leaves, holders[leaves])), shape)
        return parts if shares is None else parts @ shares

    @property
    def is_nameless(self) -> bool:
        """Whether these are areas that people know by name, and have only their codes."""
        return self.level in _NAMED and self.names == _names(replace(self.areas, names=None), {})

    def named(self, told: Mapping[str, str]) -> "Layer":
        """With these names, by GEOID, for areas that have only their codes."""
        own = zip(self.areas.geoids, self.names, strict=True)
        given = {code: name for code, name in own if name != _from_code(self.level, code)}
        return Layer(self.areas, _names(replace(self.areas, names=None), {**told, **given}))

    def only(self, kept: Flags) -> "Layer":
        """Some of these areas."""
        areas = replace(self.areas, codes=self.areas.codes[kept], names=None)
        if areas.shares is None:
            renumbered = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
            areas = replace(areas, holders=renumbered[areas.holders])
        else:
            areas = replace(areas, shares=areas.shares[:, np.flatnonzero(kept)])
        return Layer(areas, list(compress(self.names, kept)))


def layers_of(counts: Counts, levels: Sequence[str], *, whole: bool) -> list[Layer]:
    """The kinds asked for, or the usual ones and the user's own. Only a whole state is an area."""
    held = (*counts.levels, *counts.area_kinds)
    if levels:
        wanted = [*(name for name in ("state", "county") if name in held), *levels]
    else:
        own = [name for name in held if name not in KINDS]
        unusual = [name for name in counts.levels[-1:] if name not in SPINE]
        wanted = [name for name in (*_WORDS, *own, *unusual) if name in held]
    found = {areas.name: areas for areas in map(counts.membership, wanted) if len(areas)}
    for name in ("nation",) if whole else ("nation", "state"):
        found.pop(name, None)
    if not found:
        raise InputError("the counts have no areas below the nation: give them by county or finer")
    order = [*list(_WORDS)[:5], *(name for name in found if name not in KINDS), *_WORDS, *found]
    told = {"county": _counties_in_names(counts.membership())}
    if "state" in found and has_geoids(counts.levels):
        told["state"] = {code: state_name(counts, code) for code in found["state"].geoids}
    return [
        Layer(found[n], _names(found[n], told.get(n, {}))) for n in sorted(found, key=order.index)
    ]


def locations(layers: Sequence[Layer], people: Ints) -> list[list[int]]:
    """For each area, the positions among all areas of those that say where it lies.

    They are the town that holds most of a small area's people, the counties of an area that has
    few, and its state if there are several.
    """
    by_level = {layer.level: layer for layer in layers}
    sizes = [len(layer.areas) for layer in layers]
    starts = dict(zip(by_level, accumulate(sizes, initial=0), strict=False))
    weights = people[:, None] + 1e-9  # An area where nobody lives still lies somewhere.
    found: list[list[int]] = []
    for layer in layers:
        held = layer.parts.multiply(weights).T.tocsr()
        totals, rows = held.sum(axis=1), [list[int]() for _ in layer.names]
        for level in _locating(layer.level, by_level):
            overlap = (held @ by_level[level].parts).tolil()
            for row, total, others, shared in zip(
                rows, totals, overlap.rows, overlap.data, strict=True
            ):
                ranked = sorted(zip(shared, others, strict=True), reverse=True)
                if level in _TOWNS:
                    row += [starts[level] + k for part, k in ranked if part > total / 2 and not row]
                elif len(ranked) <= _MOST_COUNTIES:
                    row += [starts[level] + k for _, k in ranked]
        found += rows
    return found


def _locating(level: str, layers: dict[str, Layer]) -> list[str]:
    """The kinds of area that say where one of this kind lies."""
    wanted = [*_TOWNS] * (level in _SMALL) + ["county"] * (level not in ("county", "state"))
    if level != "state" and "state" in layers and len(layers["state"].areas) > 1:
        wanted.append("state")
    return [name for name in wanted if name in layers]


def _names(areas: Membership, told: Mapping[str, str]) -> list[str]:
    """Each area's own name, without the county and state that downloaded tables add to it."""
    given = [""] * len(areas) if areas.names is None else areas.names.fillna("")
    return [
        _split_name(name, areas.name)[0] or told.get(code) or _from_code(areas.name, code)
        for name, code in zip(given, areas.geoids, strict=True)
    ]


def _counties_in_names(leaves: Membership) -> dict[str, str]:
    """The name of each county that the leaves' names give, by its GEOID."""
    if leaves.names is None:
        return {}
    named = zip(leaves.geoids, leaves.names.fillna(""), strict=True)
    return {code[:5]: own for code, name in named if (own := _split_name(name, leaves.name)[1])}


def _split_name(name: str, level: str) -> tuple[str, str]:
    """The area and the county of a name such as "Census Tract 1, Adams County, Illinois"."""
    *parts, last = re.split("[,;] ", name)
    if not parts or level not in KINDS or last not in _STATE_NAMES:
        return name, ""
    if len(parts) > 1 and "county" in levels_of(level)[:-1]:
        return ", ".join(parts[:-1]), parts[-1]
    return ", ".join(parts), ""


def _from_code(level: str, code: str) -> str:
    """A name for an area that the input does not name."""
    if level in KINDS:
        return name_by_geoid(level, code)
    noun = "District" if level == OWN else capital(plain(level))
    return f"{noun} {code}" if len(code) < 3 or code.isdigit() else code

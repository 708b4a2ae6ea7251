"""A table, a map or ``Counts`` as one kind of input, at the level that is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core import CountsLike, InputError, Membership, as_names, fold
from ..geography import GEOID_COLUMNS, Crosswalk
from ..geography.columns import geoid_columns
from ..geography.geometry import attributes, is_map, read_features
from ..geography.identifiers import Identifiers, identify
from ..geography.kinds import KINDS, SPINE, find_kind, levels_of
from ..tabular import Table, read_table
from .derived import parts_of, with_differences, with_joined
from .groups import GroupNames, members_of, sums_of, wide_columns, with_rest
from .input_table import InputTable
from .options import SKIP_BLANK, Settings


def read_input(
    data: Any, groups: GroupNames, settings: Settings, areas: Sequence[str] = ()
) -> InputTable:
    """A table, a map or counts, at the level asked for. ``areas`` are needed besides ``by``."""
    named = [*settings.by, *settings.keep, *areas]
    groups = with_rest(groups, settings.total)
    if isinstance(data, CountsLike):
        return _from_counts(data, groups, settings, named)
    members = members_of(groups)
    kept = [*named, *filter(None, (settings.replicate, settings.group))]
    source = _from_table(data, settings, members, kept)
    kind = find_kind(settings.level) if isinstance(settings.level, str) else None
    if not settings.level or (kind and kind.name == source.level):
        return source
    return _added_up(source, groups, settings, kept)


def read_pair(
    first: Any, second: Any, groups: GroupNames, settings: Settings, *, borrow: bool = False
) -> tuple[InputTable, InputTable]:
    """Two inputs with the same units: counts beside a table are added up to the table's level.

    With ``borrow``, counts that come second may leave it to the first to name the regions.
    """
    if isinstance(first, CountsLike) and not isinstance(second, CountsLike):
        return read_pair(second, first, groups, settings)[::-1]
    if isinstance(first, CountsLike) and not settings.level and "tract" not in second.levels:
        level = second.levels[-1] if second.levels[-1] in first.levels else None
        settings = settings.model_copy(update={"level": level})
    source = read_input(first, groups, settings)
    if isinstance(second, CountsLike):
        unclear = list(filter(second.includes_hispanics, members_of(groups, second)))
        if unclear and source.table.find("hispanic"):
            raise InputError(
                f"{source.table.source}: {unclear[0]!r} may or may not include Hispanics; to match "
                f"the counts, call the column {unclear[0]}_alone or nh_{unclear[0]}"
            )
        if isinstance(first, CountsLike) and isinstance(settings.level, str):
            second = _lent(second, first, first.membership(settings.level))
        level, by = settings.level or source.level, () if borrow else settings.by
        settings = settings.model_copy(update={"level": level, "by": by, "unit": None})
    return source, read_input(second, groups, settings)


def _lent(counts: Any, lender: CountsLike, areas: Membership) -> Any:
    """Some counts with a kind of area that only other counts of the same leaves were given."""
    if areas.name in (*counts.levels, *counts.area_kinds) or counts.levels != lender.levels:
        return counts
    holders = pd.Series(areas.labels, lender.membership().geoids, "str", areas.name)
    return counts.with_areas(areas.name, Crosswalk(holders), partial=bool(holders.hasnans))


def _from_table(data: Any, settings: Settings, members: list[str], kept: list[str]) -> InputTable:
    shapes = None
    if is_map(data):
        frame = read_features(data)
        table, shapes = attributes(frame, data), frame.geometry
    else:
        named = settings.model_dump(include={"unit", "group", "count", "lat", "lon", "x", "y"})
        expect = [*members, *kept, *filter(None, [*named.values(), settings.total])]
        parts = [*as_names(settings.unit), *as_names(settings.group)]
        table = read_table(data, expect=[*dict.fromkeys([*expect, *parts]), *GEOID_COLUMNS])
    if "censusdp" in table.metadata and not settings.group:
        raise InputError(f"{table.source} holds Counts: give topdown.read of it, and not its path")
    if not len(table):
        raise InputError(f"{table.source} has no rows")
    labels = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(table))
    assumed = tuple(getattr(data, "attrs", {}).get("assumptions", ()))
    unit = settings.unit
    if (parts := parts_of(table, unit)) and {*parts} == {*geoid_columns(table)}:
        unit = None  # They are the parts of a GEOID.
    table = with_joined(with_joined(table, unit), settings.group)
    table = table if settings.group else with_differences(table, members)
    found = identify(table, unit, settings.kind)
    if found is None:
        return InputTable(table, None, labels, shapes, 0, assumed)
    if not settings.unit and found.columns[-1] in map(table.find, settings.by):
        found = replace(found, certain=False)
    shapes = None if shapes is None else shapes[found.rows]
    totals = len(table) - len(found.table)
    return InputTable(found.table, found, labels[found.rows], shapes, totals, assumed)


def _added_up(
    source: InputTable, groups: GroupNames, settings: Settings, kept: list[str]
) -> InputTable:
    """A table's sums for each area of the level, or each part of one that is ``kept`` apart."""
    table, found, level = source.table, source.identifiers, settings.level_name
    if source.shapes is not None:
        raise InputError(f"{table.source}: a map is measured by its own units, so give no level")
    values = _counts_to_add(source, groups, settings)
    kind = find_kind(level) if isinstance(settings.level, str) else None
    standard = source.geoids(kind) if kind else None
    if standard is None and kind and kind.on_spine and not (found and found.doubt):
        raise InputError(f"{table.source}: there are no GEOIDs that add up to each {kind.name}")
    if isinstance(settings.level, Crosswalk):
        people = np.nansum(list(values.values()), axis=0)
        unit, codes = source.assigned(settings.level, people, settings.partial)
    else:
        unit, codes = standard or source.areas(level)
    keys = {}
    for name in filter(source.tells, kept):
        as_it_is = table.find(name) and name in (*settings.keep, settings.group, settings.replicate)
        rows, labels = source.column(name) if as_it_is else source.areas(name)
        keys[str(labels.name)] = pd.Series(labels).reindex(rows).array
    if not settings.group or source.count_column(settings):
        source.refuse_repeats([*filter(table.find, values)], settings)
    inside = unit >= 0
    if not inside.any():
        raise InputError(f"{table.source}: no row lies in any {level}")
    frame = pd.DataFrame({**keys, "geoid": unit, **values})[inside]
    sums = (
        frame.groupby(list(dict.fromkeys(["geoid", *keys])), dropna=False, observed=True)
        .sum(skipna=False)
        .reset_index()
    )
    used, numbers = np.unique(sums["geoid"], return_inverse=True)
    ids = codes[used].astype("str").rename("geoid" if standard else codes.name)
    summed = Table(sums.assign(geoid=ids[numbers]), f"{table.source}, by {level}")
    own = kind.name if kind and standard else None
    units = Identifiers(summed, np.ones(len(sums), bool), numbers, ids, own, ("geoid",))
    names = {fold(column): source.names(column) for column in keys}
    names["geoid"] = source.names_of(kind, standard)
    result = replace(source, table=summed, identifiers=units, labels=sums.index)
    return replace(result, outside=int((~inside).sum()), given_names=names, added_from=table)


def _counts_to_add(source: InputTable, groups: GroupNames, settings: Settings) -> dict[str, Any]:
    """The columns of counts, with both sides of a demonstration table. A blank stays blank."""
    table, members = source.table, members_of(groups)
    if settings.group:
        columns = [*filter(None, [source.count_column(settings)])]
    else:
        columns = [
            found for m in members for s in ("", "_sf", "_dp") if (found := table.find(m + s))
        ]
        if members and not columns:
            wide_columns(table, groups)
    values = {column: table.numbers(column, missing=True) for column in columns}
    for column, counts in values.items():
        table.refuse(counts < 0, column, "is negative, and a count cannot be")
        if not (settings.skip_blank or settings.group) and np.isnan(counts).any():
            row = int(np.isnan(counts).argmax())
            cause = f"the count is missing{table.coded_blank(column, rows=[row])}; {SKIP_BLANK}"
            raise table.error(row, column, cause)
    if settings.group:
        return values or {settings.count or "count": np.ones(len(table))}
    if members and all(map(table.find, members)):
        source.check_groups({table.column(m): values[table.column(m)] for m in members})
    return values or {"rows": np.ones(len(table))}


def _from_counts(
    counts: CountsLike, groups: GroupNames, settings: Settings, areas: Sequence[str]
) -> InputTable:
    """One row a unit. Codes are not read as GEOIDs, as a CBSA's would pass for a county's."""
    if settings.group:
        raise InputError("counts are not a long table: leave out the column of groups (group)")
    if settings.unit:
        raise InputError("counts have no column of units; name a kind of area (level, --level)")
    asked_for: Any = settings.level or ("tract" if "tract" in counts.levels else counts.levels[-1])
    units = counts.membership(asked_for)
    frame = counts.group_table(members_of(groups, counts) or ["total"], asked_for)
    assumed = tuple(frame.attrs.pop("assumptions"))
    if not settings.level and units.name != counts.levels[-1]:
        leaf = counts.levels[-1]
        assumed += (f"The units are tracts. For the input's own, ask for {leaf} (level, --level).",)
    table = Table(frame, f"the counts by {units.name}")
    census = counts.levels[-1] in KINDS and counts.levels == levels_of(counts.levels[-1])
    level = units.name if census and units.name in KINDS and isinstance(asked_for, str) else None
    told = [*levels_of(level)[1:]] if level in SPINE else []
    told += [settings.crosswalk.name] if settings.crosswalk else []
    described = {fold(name) for name in frame.columns if name not in counts.area_kinds}
    asked = [name for name in areas if fold(name) not in {*map(fold, told), *described}]
    holders = {name: counts.membership(name) for name in asked}
    frame = frame.assign(**{n: _holders(units, h) for n, h in holders.items() if not table.find(n)})
    table, rows = replace(table, frame=frame), np.arange(len(units))
    found = Identifiers(table, np.ones(len(units), bool), rows, units.geoids, level, ("geoid",))
    names = {
        fold(name): pd.Series(own.names, own.geoids)
        for name, own in (holders | {"geoid": units}).items()
        if own.names is not None and own.name not in SPINE
    }
    return InputTable(
        table,
        found,
        frame.index,
        assumptions=assumed,
        given_names=names,
        drawn=_drawn(counts, groups),
    )


def _drawn(counts: CountsLike, groups: GroupNames) -> tuple[str, ...]:
    """The groups that were in part drawn at random. One that was wholly drawn is an error."""
    drawn = counts.drawn(sums_of(groups, counts))
    if wholly := [name for name, how in drawn.items() if how == "drawn"]:
        raise InputError(
            f"the input does not say who is in {' or '.join(wholly)}: that was drawn at random, so "
            "an index would measure the draw; name groups that the input gives, or read a table "
            "that has these"
        )
    return tuple(drawn)


def _holders(units: Membership, areas: Membership) -> pd.Categorical[Any]:
    """The area that each unit lies in, if no area cuts across a unit."""
    holder, cut = units.within(areas.unsplit())
    if len(cut):
        raise InputError(
            f"the region {areas.name!r} is not made of whole units of the level {units.name}, "
            f'so it needs --level {areas.made_of} (level="{areas.made_of}")'
        )
    return pd.Categorical.from_codes(holder, areas.geoids)

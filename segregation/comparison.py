"""Indices on true counts beside those on privatized counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core import CountsLike, InputError, fold
from ..geography.identifiers import categories, first_rows, positions
from ..geography.projection import LATITUDES, LONGITUDES
from ..tabular.table import name_key
from .groups import GroupNames, parse_groups, with_rest
from .input_table import InputTable
from .inputs import read_input, read_pair
from .measurement import beside, measure_units
from .options import Settings
from .unit_counts import UnitCounts, count_units

_MOST_STRANGERS = 0.05
_RANK_DECIMALS = 12


def compare(
    truth: Any,
    private: Any = None,
    groups: GroupNames = None,
    *,
    indices: str | Sequence[str] = ("D", "H"),
    atkinson_b: float = 0.5,
    **options: Any,
) -> pd.DataFrame:
    """Each region's ``true`` and ``private`` value, their ``difference`` and its change of rank.

    ``private`` may hold replicates, and takes the regions and locations that it lacks from
    ``truth``. Without it, ``truth`` is an NHGIS demonstration table: each group has a column ending
    in ``_sf`` (as published) and one in ``_dp`` (privatized). ``Counts`` beside a table are added
    up to the table's level; in them ``white`` includes Hispanics, and ``nh_white`` does not. A
    ``cbsa_type`` column is kept when the regions are CBSAs. The other arguments are those of
    `measure`, and `compare_values` explains the result's columns.
    """
    groups = with_rest(groups, options.pop("total", None))
    settings = Settings.of(options)
    if private is None:
        if isinstance(truth, CountsLike):
            raise InputError("give the privatized counts to compare with, after the true ones")
        true = noisy = read_input(truth, groups, settings)
    else:
        true, noisy = read_pair(truth, private, groups, settings, borrow=True)
        if isinstance(truth, CountsLike) != isinstance(private, CountsLike):
            noisy = _without_other_codes(noisy, true, settings.by)
    if true.table.find("cbsa_type") and any("cbsa" in fold(name) for name in settings.by):
        settings = settings.model_copy(update={"keep": (*settings.keep, "cbsa_type")})
    once = settings.model_copy(update={"replicate": None})
    if private is None:
        before, after = (count_units(true, suffixed(groups, end), once) for end in ("_sf", "_dp"))
    else:
        before = count_units(true, groups, once)
        after = count_units(_completed(noisy, true, settings), groups, settings, like=before)
        _check_same_units(before, after)
    true_values, before = measure_units(before, settings, indices, atkinson_b)
    noisy_values, after = measure_units(after, settings, indices, atkinson_b)
    result = before.annotate(compare_values(true_values, noisy_values), after)
    result.attrs["level"] = true.level
    made = [own.provenance for own in (truth, private) if hasattr(type(own), "plan")]
    if hasattr(type(truth), "plan"):
        result.attrs["notes"] += truth.provenance.earlier_noise
    if len(made) == 2 and made[0].plan and not made[1].plan:
        result.attrs["notes"].append("The counts given as true are privatized: is the order right?")
    return result


def suffixed(groups: GroupNames, suffix: str) -> dict[str, list[str]]:
    """The groups of one side of an NHGIS demonstration table."""

    def stem(name: str) -> str:
        return name[:-3] if name.lower().endswith(("_sf", "_dp")) else name

    parsed = parse_groups(groups).items()
    return {stem(name): [stem(m) + suffix for m in members] for name, members in parsed}


def _without_other_codes(private: InputTable, true: InputTable, by: Sequence[str]) -> InputTable:
    """Drop a column of regions that is coded in another way: counts put the state in a place's."""
    frame = private.table.frame
    for name in filter(true.table.find, filter(private.table.find, by)):
        if (positions(*(categories(t.table, name)[1] for t in (true, private))) < 0).all():
            frame = frame.drop(columns=private.table.column(name))
    return replace(private, table=replace(private.table, frame=frame))


def _completed(private: InputTable, true: InputTable, settings: Settings) -> InputTable:
    """The privatized table with the columns and shapes that only the true one has."""
    ours, theirs = private.identifiers, true.identifiers
    usual = (*LATITUDES, *LONGITUDES) if settings.bandwidth and settings.geometry is None else ()
    named = (settings.lat, settings.lon, settings.x, settings.y, *settings.by, *settings.keep)
    lacking = [n for n in (*named, *usual) if n and _lacks(private, true, n)]
    unshaped = settings.spatial and true.shapes is not None and private.shapes is None
    if ours is None or theirs is None or not (lacking or unshaped):
        return private
    found = positions(theirs.names, ours.names)
    if (found < 0).any():
        raise InputError(
            f"{private.table.source}: {(found < 0).sum():,} units, such as "
            f"{ours.names[found < 0][0]}, are not in the true table, which alone says where they "
            "are; the two may be of different levels or vintages (census years)"
        )
    first = first_rows(theirs.codes, len(theirs.names))
    source, columns = first[found][ours.codes], {}
    for name in lacking:
        if name not in settings.by and true.table.find(name):
            columns[true.table.column(name)] = true.table.frame[true.table.column(name)].array[
                source
            ]
            continue
        codes, labels = true.areas(name)
        if name in settings.by and (codes[first][theirs.codes] != codes).any():
            raise InputError(
                f"{private.table.source} has no {name}, and some true units lie in more than one: "
                "give it that column, or choose a finer level"
            )
        columns[str(labels.name)] = pd.Series(labels).reindex(codes[source]).array
    borrowed = pd.DataFrame(columns, private.table.frame.index)
    table = replace(private.table, frame=pd.concat([private.table.frame, borrowed], axis=1))
    shapes = true.shapes.iloc[source] if unshaped else private.shapes
    return replace(private, table=table, shapes=shapes)


def _lacks(private: InputTable, true: InputTable, name: str) -> bool:
    """Whether only the true table has a column, or tells a kind of area."""
    if private.table.find(name):
        return False
    return bool(true.table.find(name)) or (true.tells(name) and not private.tells(name))


def _check_same_units(true: UnitCounts, private: UnitCounts) -> None:
    """Noise moves a few people into units that a sparse true table omits, but never many."""
    ours, theirs = private.source.identifiers, true.source.identifiers
    if ours is None or theirs is None or "row" in (true.ids.name, private.ids.name):
        return
    people = private.counts.sum(axis=(0, 2))
    strange = positions(theirs.names, private.ids) < 0
    shared = np.ones(len(strange), bool)
    if len(true.labels.columns):
        shared = private.labels.iloc[:, 0].isin(true.labels.iloc[:, 0]).to_numpy()[private.region]
    if strange.all() or people[strange & shared].sum() > _MOST_STRANGERS * people[shared].sum():
        raise InputError(
            f"{strange.sum():,} privatized units, such as {private.ids[strange][0]}, are not in "
            "the true table; the two may be of different places, levels or vintages (census years)"
        )


def compare_values(truth: pd.DataFrame, private: pd.DataFrame) -> pd.DataFrame:
    """Join two results of ``measure``, of which only ``private`` may have replicates.

    ``difference`` is private minus true. Rank 1 is the highest value of an index among the regions
    that have both values, and equal values share a rank. ``rank_change`` is the true rank minus
    the private one: it is positive where a region looks more segregated against the others.
    """
    if "name" in private and "name" not in truth:
        private = private.drop(columns="name")
    if "name" in truth and "name" not in private:
        truth = truth.drop(columns="name")
    keys = [name for name in truth.columns if name not in ("value", "reason")]
    runs = [name for name in private.columns if name not in truth.columns]
    for name in keys:
        if truth[name].dtype != private[name].dtype:
            truth, private = (t.assign(**{name: _as_text(t[name])}) for t in (truth, private))
    if runs:
        truth = private[runs].drop_duplicates().merge(truth, how="cross")
    truth, private = (table.assign(_order=np.arange(len(table))) for table in (truth, private))
    both = truth.merge(private, "outer", on=[*keys, *runs], suffixes=("", "_private"))
    both = both.sort_values(["_order", "_order_private"], ignore_index=True)
    before, after = both["value"], both["value_private"]
    defined = before.notna() & after.notna()
    within = [both[name] for name in (*runs, "bandwidth", "index") if name in both]
    ranks = [
        values.where(defined).round(_RANK_DECIMALS).groupby(within).rank("min", ascending=False)
        for values in (before, after)
    ]
    reason = ("true: " + both["reason"]).fillna("private: " + both["reason_private"])
    columns = {
        "true": before,
        "private": after,
        "difference": after - before,
        "true_rank": ranks[0].astype("Int64"),
        "private_rank": ranks[1].astype("Int64"),
        "rank_change": (ranks[0] - ranks[1]).astype("Int64"),
        "reason": reason.fillna("the region is in only one of the tables").where(~defined),
    }
    return beside(both[[n for n in private if n in (*keys, *runs)]], pd.DataFrame(columns))


def _as_text(labels: pd.Series[Any]) -> pd.Series[str]:
    """Labels that one table holds as numbers and the other as text."""
    return labels.astype("str").str.replace(r"^[\d.]+$", lambda code: name_key(code[0]), regex=True)

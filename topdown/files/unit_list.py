"""A public list of units, in place of the units that the true counts happen to name."""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core import InputError
from ...geography import Spine
from ...geography.geometry import attributes, is_map, read_features
from ...tabular import Source, is_source, read_table
from ..attachments import HOUSING_COLUMNS
from ..counts import Counts
from ..provenance import Inferred
from ..selection import on_leaves
from ..siblings import positions
from .leaves import Placed, place

UnitList = Source | Sequence[str]


def units_named(counts: Counts) -> Counts:
    """Counts whose leaves are those that had a row, with what that tells on record."""
    facts = [Inferred(what="units", of=counts.levels[-1])]
    if counts.areas is not None:
        facts.append(Inferred(what="areas", of=", ".join(map(str, counts.areas))))
    return counts.inferring(*facts)


def on_list(counts: Counts, listed: UnitList, column: str | None) -> Counts:
    """The counts on the list's units and areas. Attached columns are no longer public.

    Whatever the input says of a unit is blank for those that it lacks, and so would tell them.
    Where it counts housing, which tells them anyway, it keeps its areas, since they shape a run.
    """
    if counts.provenance.is_protected:
        raise InputError("these counts are already protected: give a list of units with the truth")
    placed, level = _placed(listed, counts, column), counts.levels[-1]
    rows = positions(placed.leaves, counts.spine.leaves)
    people = counts.people()
    people[rows[rows >= 0]] = 0
    if len(absent := np.flatnonzero(people)):
        more = f" and {len(absent) - 1:,} more" * (len(absent) > 1)
        raise InputError(
            f"{placed.table.source}: the list lacks {level} "
            f"{counts.spine.leaves[absent[0]].decode()}{more}, where the input has {counts.noun}: "
            "list every unit (unit_list, --unit-list)"
        )
    moved = on_leaves(counts, Spine.from_geoids(placed.leaves, counts.levels), rows)
    made = counts.provenance
    kept = tuple(fact for fact in made.inferred if fact.what not in ("units", "areas"))
    result = replace(moved, areas=placed.areas()).with_provenance(inferred=kept, listed=True)
    if moved.units is not None and moved.areas is not None and kept == made.inferred:
        own = moved.areas.fillna(dict.fromkeys(HOUSING_COLUMNS, 0))
        added = pd.DataFrame(result.areas).reset_index(drop=True)
        return replace(result, areas=own.assign(**{str(k): v for k, v in added.items()}))
    result = result.with_provenance(cut_areas=(), extracts=(), attached=(), public=())
    if moved.areas is None or not made.attached:
        return result
    attached = moved.areas[list(made.attached)]
    return result.attach(attached, in_order=True).with_provenance(public=())


def _placed(listed: UnitList, counts: Counts, column: str | None) -> Placed:
    source: Any = listed
    if is_map(listed):
        source = attributes(read_features(source), source)
    elif not is_source(listed):
        if not isinstance(listed, Sequence | Set | pd.Index | pd.Series | np.ndarray):
            raise InputError("a list of units is a table, its file or a list of GEOIDs")
        source = pd.DataFrame({"geoid": list(listed)})
    table = read_table(source, expect=(*counts.levels, column or "geoid"))
    if not len(table):
        raise InputError(f"{table.source}: the list of units is empty")
    return place(table, counts.levels, column and table.find(column))

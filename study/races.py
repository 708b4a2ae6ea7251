"""Census files as input to the segregation indices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import topdown
from ..core import Flags, InputError, as_names, fold
from ..geography import GEOID_COLUMNS
from ..geography.geometry import attributes, is_map, read_features
from ..geography.identifiers import categories
from ..segregation.comparison import suffixed
from ..segregation.derived import column_terms, with_differences
from ..segregation.groups import GroupNames, members_of, wide_columns
from ..tabular import Table, join_pieces, members, read_pieces
from ..topdown.files.summary.archives import find_states
from ..topdown.groups import RACE_NAMES, disjoint, select

if TYPE_CHECKING:
    from ..topdown import Counts
    from ..topdown.counts import AreaKind

_EXPLANATIONS = ("mapping", "levels", "attributes", "universe")


def race_table(
    counts: Counts | str | Path, groups: GroupNames, level: AreaKind | None = None
) -> pd.DataFrame:
    """One row a unit: its ``geoid``, the areas that it is known to lie in, and a column a group.

    Whatever was assumed in reading the counts is listed in ``attrs["assumptions"]``.

    Args:
        counts: ``Counts``, or a file that ``topdown.read`` takes, such as a P.L. file or a PPMF.
        groups: names such as ``white``, ``nh_black``, ``hispanic`` and ``nh_other``, as
            ``Counts.group_table`` takes them. A sum of groups has a column for each of its parts.
        level: a level or a kind of area. By default tracts, if the counts go down to those.
    """
    counts = counts if isinstance(counts, topdown.Counts) else topdown.read(counts)
    return counts.group_table(members_of(groups, counts), level)


def segregation_inputs(
    *paths: str | Path | Sequence[str | Path],
    groups: GroupNames,
    expect: Sequence[str] = (),
    group: str | None = None,
    paired: bool = False,
    **reading: Any,
) -> list[Counts | Table | Path]:
    """Files as the functions of ``segregation`` take them, such as a true and a privatized one.

    A table or a map with a column for each group stays as it is. Anything else that
    ``topdown.read`` takes becomes ``Counts``.

    Args:
        *paths: for each input, a file, a list of files or a state's code.
        groups: the groups, as ``segregation.measure`` takes them.
        expect: other columns, to help find a table's header.
        group: the column of group labels, if the tables are long.
        paired: whether the input is an NHGIS demonstration table. If the groups are not its
            columns, it becomes the true and the privatized counts.
        **reading: keywords of ``topdown.read``.
    """
    columns = as_names(group) if group else members_of(groups)
    if paired and not group:
        columns = [name for own in suffixed(groups, "_sf").values() for name in own]
    inputs: list[Counts | Table | Path] = []
    for given in paths:
        files = [Path(one) for one in ([given] if isinstance(given, str | Path) else given)]
        if len(files) == 1 and is_map(files[0]):
            table = attributes(read_features(files[0]), files[0])
            has_groups = group or all(_has(table, column) for column in columns)
            if has_groups or not _is_of_the_census(table, columns):
                inputs.append(files[0])
            else:
                inputs += _as_counts(files, table, groups, columns, paired, reading)
            continue
        explained = not group and any(map(reading.get, _EXPLANATIONS))
        opened = [] if explained else [_opened(file, [*columns, *expect]) for file in files]
        own = [
            join_pieces(chain([first], rest))
            for first, rest in filter(None, opened)
            if group or all(_has(first, column) for column in columns)
        ]
        if len(own) == len(files):
            inputs.append(_stacked(own, columns))
        else:
            first = next((first for first, _ in filter(None, opened)), None)
            inputs += _as_counts(files, first, groups, columns, paired, reading)
    return inputs


def _has(table: Table, name: str) -> bool:
    """Whether a table has a column, or those of a difference such as ``total-hispanic``."""
    stem, side = (name[:-3], "_sf") if name.endswith("_sf") else (name, "")
    return bool(table.find(name) or column_terms(table, stem, side))


def own_level(files: Sequence[Path], counts: Counts, product: str | None = None) -> str | None:
    """The level of some tables' rows, which are the units however the groups are named.

    P.L. files and tables, records and the results of runs have none: they go by tracts.
    """
    from ..topdown.catalogue.spellings import products_named
    from ..topdown.files.mapping import known_layout
    from ..topdown.files.summary.sheets import speller_of

    for file in files:
        if not file.is_file() or find_states(file):
            continue
        if is_map(file):
            return counts.levels[-1]
        for member in members(file):
            first = next(read_pieces(member, expect=GEOID_COLUMNS))
            lines = [*filter(None, map(speller_of(member), first.frame.columns))]
            told = {product} if product else products_named(Path(first.source).name)
            may_be_pl = all(
                any(t.product == "pl" for t in own.tables) for own in lines if own.tables
            )
            is_pl = may_be_pl and (not told or "pl" in told)
            if (lines and not is_pl) or (not lines and known_layout(first)):
                return counts.levels[-1]
    return None


def _opened(path: Path, expect: list[str]) -> tuple[Table, Iterator[Table]] | None:
    """The first piece of a file that holds one table, and the rest."""
    if not path.is_file() or find_states(path) or len(members(path)) > 1:
        return None
    pieces = read_pieces(path, expect=[*expect, *GEOID_COLUMNS])
    return next(pieces), pieces


def _stacked(tables: list[Table], columns: list[str]) -> Table:
    """Tables of different units, such as one for each state, as one."""
    first = tables[0]
    _refuse_shared_cells(first, columns)
    if len(tables) == 1:
        return first
    for table in tables:
        if {*map(fold, table.frame)} != {*map(fold, first.frame)} or table.decimal != first.decimal:
            raise InputError(
                f"{table.source} is not laid out as {first.source} is; join them first"
            )
    frames = [table.frame.rename(columns=first.column) for table in tables]
    lines = np.concatenate(
        [np.arange(1, len(t) + 1) if t.lines is None else t.lines for t in tables]
    )
    source = " or ".join(table.source for table in tables)
    return replace(first, frame=pd.concat(frames, ignore_index=True), lines=lines, source=source)


def _refuse_shared_cells(table: Table, columns: list[str]) -> None:
    """Refuse lines of Census tables that count some of the same people, whichever the product."""
    if not any(letter.isdigit() for column in columns for letter in column):
        return  # Every line is numbered, and the catalogue is slow to load.
    from ..topdown.catalogue.spellings import Speller
    from ..topdown.schema import DEMONSTRATION

    speller = Speller.of(Path(table.source).name)
    cells: dict[str, dict[str, Flags]] = {}  # by column, and by the product that it could be of
    for column in dict.fromkeys(columns):
        for found in spelling.tables if (spelling := speller(column)) else ():
            line = (
                found.lines[spelling.line - 1]
                if spelling and found.lines and found.universe == "persons"
                else None
            )
            if line and line.cells.keys() <= set(DEMONSTRATION.axis_names):
                labels = {a: [c] if isinstance(c, str) else [*c] for a, c in line.cells.items()}
                cells.setdefault(column, {})[found.product] = select(DEMONSTRATION, labels)
    for one, other in combinations(cells, 2):
        products = cells[one].keys() & cells[other].keys()
        if products and all((cells[one][p] & cells[other][p]).any() for p in products):
            raise InputError(
                f"{table.source}: the lines {one!r} and {other!r} count some of the same people, "
                "so they would be counted twice; give groups that do not overlap"
            )


def _as_counts(
    files: list[Path],
    first: Table | None,
    groups: GroupNames,
    columns: list[str],
    paired: bool,
    reading: dict[str, Any],
) -> list[Counts]:
    """Read counts. If a table is not of the Bureau's kind either, a column is misspelt."""
    if first is not None:
        _refuse_long(first, columns)
    try:
        counts = topdown.read_pair(files, **reading) if paired else [topdown.read(files, **reading)]
        disjoint(counts[0].schema, members_of(groups, counts[0]))
    except InputError:
        if first is not None and not _is_of_the_census(first, columns):
            wide_columns(with_differences(first, columns), {name: name for name in columns})
        raise
    return list(counts)


def _refuse_long(table: Table, names: list[str]) -> None:
    """Refuse a long table whose labels are the groups, unless they are the Bureau's races."""
    if column := table.find("race", "group", "variable"):
        labels = {fold(label) for label in categories(table, column)[1]}
        is_race = fold(column) == "race" and labels <= RACE_NAMES.keys()
        if not is_race and labels.issuperset(map(fold, names)):
            raise InputError(
                f"{table.source}: the groups are labels of a long table; "
                f"give --group-column {column}"
            )


def _is_of_the_census(table: Table, names: list[str]) -> bool:
    """Whether a table has the Bureau's races or lines, and the groups are not named as lines."""
    from ..topdown.catalogue.spellings import Speller

    speller = Speller.of(Path(table.source).name)
    has_lines = any(map(speller, table.frame.columns)) and not any(map(speller, names))
    return has_lines or bool(table.find("cenrace", "race"))

"""Reading districting plans as GerryChain, redist and mapping programs give them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..core import InputError, as_names, fold
from ..tabular import Source, Table, is_source, join_pieces, members, read_pieces, read_table
from ..tabular.archives import open_unpacked
from ..tabular.table import is_total_column
from ..tabular.text import open_text
from .columns import WHOLE, geography_columns, geoid_columns
from .crosswalk import Crosswalk
from .crosswalk_files import read_crosswalk
from .ensemble import Assignments, Ensemble, check_size, coded, numbered, shared_labels
from .identifiers import Identifiers, categories, identify
from .kinds import LEGISLATIVE, as_kind, kind_of_column
from .partitions import (
    districts_of,
    is_list_of_districts,
    is_one_plan,
    json_plans,
    node_names,
    readable,
    units_of,
)

_PLAN_COLUMNS = ("plan", "draw", "step", "sample", "plan_id")
_DISTRICT_COLUMNS = ("district", "assignment")
_UNIT_COLUMNS = ("unit", "precinct", "precinct10", "precinct20", "id")
_ROW_NUMBERS = re.compile(r"column1|unnamed:0|x|index|\.\.\.1|__index_level_0__")
_NOT_A_PLAN = re.compile(r"(?!.*(plan|draw|step|sample)).*(pop|vap|votes).*|n[dr]v|a[dr]v\d\d")
_GEOID = re.compile(r"(\w{7}US)?\d{4}[\w-]+")
_GRAPH = re.compile(rb'"(multigraph|nodes)"\s*:')
_PACKED = {
    **dict.fromkeys(
        (".rds", ".rda", ".rdata"), "in R, write get_plans_matrix(plans) as a CSV file"
    ),
    **dict.fromkeys((".ben", ".xben"), "decode it to JSON lines"),
    **dict.fromkeys((".p", ".pkl", ".pickle", ".chain"), "load it in Python, and give its plans"),
}


def read_ensemble(
    plans: Any, *, units: Any = None, kind: str | None = None, only: str | Iterable[str] = ()
) -> Ensemble:
    """Read many districting plans on the same units.

    Args:
        plans: one of these, or a list of any of them.

            - A table or its file, with a row a unit and a column a plan; or the other way round;
              or with the columns `plan` and `district` beside the units.
            - A block assignment file, a `Crosswalk`, or a mapping from each unit to its district.
            - A folder or a zip of such files.
            - A GerryChain `MarkovChain` or `Partition`, or a file of JSON lines that each have an
              `assignment`.
            - An array of units by plans or plans by units, or its `.npy` or text file.
        units: for plans that only list districts, the units in the same order: their GEOIDs, or a
            table or a GerryChain graph's JSON file that has them. For partitions, the attribute
            of the nodes that names them, if it is not a usual one such as `GEOID20`.
        kind: the kind of area that the units are, such as `"vtd"`, if their codes do not show it.
        only: the names of the plans to keep. A table's other columns may then hold anything, and
            the table may be a GerryChain graph's JSON file.

    Examples:
        >>> read_ensemble([[1, 1, 2], [1, 2, 2]], units=["44001", "44003", "44005"], kind="county")
        <Ensemble: 2 plans on 3 of level county>
    """
    reader = _Reader(units, kind and as_kind(kind).name, names := as_names(only))
    ensemble = Ensemble.join(list(reader.parts(plans)))
    return ensemble.only(names) if names else ensemble


class _Reader:
    """Reads plans of any form, with what the user said of their units."""

    def __init__(self, units: Any, kind: str | None, only: Sequence[str]) -> None:
        self._units, self._kind, self._only = units, kind, only

    def parts(self, given: Any) -> Iterator[Ensemble]:
        """The ensembles in one input."""
        if isinstance(given, Ensemble):
            yield given
        elif isinstance(given, Crosswalk):
            yield _of_crosswalk(given, given.name)
        elif isinstance(given, np.ndarray):
            yield self._of_array(given, "the array of plans")
        elif isinstance(given, str | os.PathLike):
            yield from map(self._of_file, _files(Path(given).expanduser()))
        elif isinstance(given, pd.DataFrame):
            yield self._of_table(iter([_with_index(given)]))
        elif is_one_plan(given):
            yield self._of_plans([given], "the plan")
        elif is_source(given):
            yield self._of_table(read_pieces(given))
        elif not isinstance(given, Iterable):
            raise InputError(f"plans are a table, a file, an array or a chain, not {given!r:.60}")
        elif (first := next(rest := iter(given), None)) is None:
            raise InputError("there is no plan: the list is empty, or the chain was used up")
        elif np.isscalar(first) and not isinstance(first, str):
            yield self._of_array(np.array([first, *rest]), "the plan")
        elif is_one_plan(first) or is_list_of_districts(first):
            yield self._of_plans(chain([first], rest), "the plans")
        else:
            yield from chain.from_iterable(map(self.parts, chain([first], rest)))

    def _of_file(self, file: Source) -> Ensemble:
        source = str(file)
        with open_unpacked(file) as stream:  # type: ignore[arg-type]
            start = stream.peek(1 << 12)[: 1 << 12]
            if start.startswith(b"\x93NUMPY"):
                with readable(source, "NumPy array"):
                    return self._of_array(np.lib.format.read_array(stream), source)
            if re.match(rb"(\xef\xbb\xbf)?\s*\{", start) and not (
                self._only and _GRAPH.search(start)
            ):
                found = self._of_plans(json_plans(stream, source), source)
                return replace(found, names=pd.Index([_stem(file)])) if len(found) == 1 else found
            if self._units is not None and (separator := _headerless(start)):
                with open_text(stream, source) as text, readable(source, "array of districts"):
                    values = np.loadtxt(text, np.float32, delimiter=separator.strip(" ") or None)
                return self._of_array(values, source)
        pieces = read_pieces(file, expect=WHOLE, integers=_is_numbered_plan)
        return self._of_table(pieces, _stem(file))

    def _of_table(self, pieces: Iterator[Table], name: str = "") -> Ensemble:
        first = next(pieces)
        pieces, columns = chain([first], pieces), list(first.frame.columns)
        plan, district = first.find(*_PLAN_COLUMNS), first.find(*_DISTRICT_COLUMNS)
        if plan and district:
            return self._of_long(join_pieces(pieces), plan, district)
        has_units = first.find(*WHOLE, *_UNIT_COLUMNS)
        if len(columns) > 2 and all(map(_GEOID.fullmatch, columns[1:])) and not has_units:
            return self._of_rows(pieces, first)
        key = _unit_columns(first)
        if not key and (len(columns) != 2 or self._units is not None):
            return self._of_bare(pieces, first)
        if len(columns) == 2 and self._kind == "vtd" and key:  # A crosswalk takes them for tracts.
            one = self._of_columns(pieces, first, key)
            return replace(one, names=pd.Index([name])) if name else one
        if len(columns) == 2:
            crosswalk = read_crosswalk(join_pieces(pieces))
            return replace(_of_crosswalk(crosswalk, name or crosswalk.name), source=first.source)
        return self._of_columns(pieces, first, key)

    def _of_columns(self, pieces: Iterator[Table], first: Table, key: Sequence[str]) -> Ensemble:
        """A row a unit, and a column a plan."""
        places = {c for c in geography_columns(first) if not _is_legislative(c)} | {*key}
        places |= set(_row_numbers(first))
        others = [c for c in first.frame.columns if c not in places]
        unused = [c for c in others if _is_not_a_plan(c)]
        names = [c for c in others if c not in unused]
        if named := [c for name in self._only if (c := first.find(name))]:
            names, unused = named, []
        about, districts, labels = _split(pieces, names)
        units = self._identified(about, key[0] if len(key) == 1 else None)
        districts = districts if units.rows.all() else districts[units.rows]
        ensemble = _ensemble(units, names, districts.T, labels)
        is_alike = districts.min(axis=0) == districts.max(axis=0)
        if is_alike.any() and not is_alike.all():  # as a column of remarks, or an empty one
            unused += list(ensemble.names[is_alike])
            ensemble = ensemble.only(list(ensemble.names[~is_alike]))
        return replace(ensemble, unused=tuple(unused))

    def _of_rows(self, pieces: Iterator[Table], first: Table) -> Ensemble:
        """A row a plan, and a column a unit."""
        geoids = [c for c in first.frame.columns if _GEOID.fullmatch(c)]
        about, districts, labels = _split(pieces, geoids)
        column = next(iter(about.frame.columns), None)
        names = about.text(column) if column else numbered(len(districts), 1)
        return _ensemble(self._named(geoids, first.source), names, districts, labels)

    def _of_bare(self, pieces: Iterator[Table], first: Table) -> Ensemble:
        """Districts alone, as R writes redist's matrix and pandas an array."""
        columns = list(first.frame.columns.drop(_row_numbers(first)))
        _, districts, labels = _split(pieces, columns)
        return self._in_order(districts, labels, first.source, columns)

    def _of_long(self, table: Table, plan: str, district: str) -> Ensemble:
        """A row for each unit of each plan."""
        about = replace(table, frame=table.frame.drop(columns=[plan, district]))
        key = _unit_columns(about) or about.frame.columns.drop(_row_numbers(about))[:1]
        if not len(key) or not (_unit_columns(about) or len(about.frame.columns) == 1):
            raise InputError(
                f"{table.source} has no column of units, such as geoid. A summary of each district "
                "does not tell what is in it: from redist, write get_plans_matrix(plans)"
            )
        units = self._identified(about, key[0] if len(key) == 1 else None)
        table = table.select(units.rows)
        plans, names = categories(table, plan)
        table.refuse(plans < 0, plan, "names no plan")
        check_size(len(names), len(units.names), table.source)
        repeated = pd.Index(plans * len(units.names) + units.codes).duplicated()
        table.refuse(repeated, plan, "has another row for the same unit")
        rows, texts = table.distinct(district)
        own, labels = coded(texts.to_numpy(zero_copy_only=False), table.source)
        districts = np.full((len(names), len(units.names)), -1, own.dtype)
        districts[plans, units.codes] = own[rows]
        return Ensemble(units.names, names, districts, labels, units.level, table.source)

    def _of_array(self, values: NDArray[Any], source: str) -> Ensemble:
        if values.ndim not in (1, 2):
            raise InputError(f"{source} has {values.ndim} dimensions, and needs units by plans")
        values = values.reshape(len(values), -1)
        check_size(*values.shape, source)
        if values.dtype.kind == "f" and (whole := np.nan_to_num(values, nan=-1)).size:
            small = whole.clip(-2, np.iinfo(np.int16).max).astype(np.int16)
            values = small if np.array_equal(small, whole) else values
        return self._in_order(*coded(values, source), source)

    def _in_order(
        self,
        districts: Assignments,
        labels: pd.Index[str],
        source: str,
        columns: Sequence[str] = (),
    ) -> Ensemble:
        """Districts whose rows, or else whose columns, are the user's ``units``."""
        if self._units is None:
            raise InputError(
                f"{source} does not say which unit each district is of: add a column geoid, or "
                "give the units in the same order (units)"
            )
        count = len(self._listed.codes)
        if count not in districts.shape:
            rows, across = districts.shape
            raise InputError(
                f"{source} has {rows:,} rows and {across:,} columns of districts, but "
                f"{count:,} units are given"
            )
        if len(districts) != count:
            return _ensemble(self._listed, numbered(len(districts), 1), districts, labels, source)
        names = columns or numbered(districts.shape[1], 1)
        return _ensemble(self._listed, names, districts.T, labels, source)

    def _of_plans(self, plans: Iterable[Any], source: str) -> Ensemble:
        """Partitions, mappings or lists of districts, of which one is held at a time."""
        rows: list[tuple[Assignments, pd.Index[str]]] = []
        first: Any = None
        keys: Any = None
        for plan in plans:
            if not rows:
                first, keys = plan, units_of(plan)
            rows.append(coded(districts_of(plan, first, keys, len(rows) + 1, source), source))
            check_size(len(rows), len(rows[0][0]), source)
        if not rows:
            raise InputError(f"{source} has no plan")
        labels, districts = shared_labels(rows)
        are_nodes = keys is not None and set(map(str, keys)) == set(numbered(len(keys)))
        if hasattr(first, "graph"):
            units = self._named(node_names(first.graph, keys, self._units), source)
        elif keys is None or are_nodes:
            order = slice(None) if keys is None else np.argsort(list(map(int, keys)))
            return self._in_order(np.stack(districts, axis=1)[order], labels, source)
        else:
            units = self._named(keys, source)
        return _ensemble(units, numbered(len(rows), 1), np.stack(districts), labels)

    @cached_property
    def _listed(self) -> Identifiers:
        """The units that the user gave."""
        given = self._units
        if not is_source(given) or isinstance(given, pd.Series):
            return self._named(list(given), "the list of units")
        table = read_table(given, expect=WHOLE)
        columns = _unit_columns(table) or table.frame.columns[:1]
        if not _unit_columns(table) and len(table.frame.columns) > 1:
            raise InputError(f"{table.source}: call the column of units geoid, or keep only it")
        return self._identified(table, columns[0] if len(columns) == 1 else None)

    def _named(self, names: Sequence[Any], source: str) -> Identifiers:
        return self._identified(Table(pd.DataFrame({"geoid": list(names)}), source), "geoid")

    def _identified(self, table: Table, column: str | None) -> Identifiers:
        try:
            units = identify(table, column, self._kind)
        except InputError:  # Precincts often have names, or codes, that are not the Bureau's.
            if self._kind != "vtd" or not (units := identify(table, column)) or units.level:
                raise
        assert units is not None
        return units


def _ensemble(
    units: Identifiers, names: Any, districts: Assignments, labels: pd.Index[str], source: str = ""
) -> Ensemble:
    source = source or units.table.source
    if len(units.codes) != districts.shape[1]:
        raise InputError(f"{source}: some of the units are larger areas that hold the others")
    geoids, names = units.names.take(units.codes), pd.Index(names).astype("str").rename(None)
    return Ensemble(geoids, names, districts, labels, units.level, source)


def _of_crosswalk(plan: Crosswalk, name: str) -> Ensemble:
    if plan.splits:
        raise InputError(f"{plan.source} splits units, and in a plan each lies in one district")
    codes, distinct = pd.factorize(plan.areas, use_na_sentinel=False)
    own, labels = coded(np.asarray(distinct, object), plan.source)
    units = pd.Index(plan.areas.index)
    return Ensemble(units, pd.Index([name]), own[codes][None], labels, plan.level, plan.source)


def _files(path: Path) -> list[Source]:
    """A file, or those of a folder or a zip, with plan2 before plan10."""
    if advice := _PACKED.get(path.suffix.lower()):
        raise InputError(f"{path}: files of this kind are not read; {advice}")
    inside = [p for p in path.glob("[!.]*") if p.is_file()] if path.is_dir() else [path]
    if not inside:
        raise InputError(f"{path}: the folder has no files")
    found = [member for file in inside for member in members(file)]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _stem(file: Any) -> str:
    name = Path(file.names[-1] if hasattr(file, "names") else file).name
    return re.sub(r"(\.[a-z]\w*)+$", "", name, flags=re.IGNORECASE)


def _headerless(start: bytes) -> str | None:
    """The separator, if the first line is of districts' numbers: as no header does, it repeats."""
    line = start.decode("utf-8-sig", "replace").splitlines()[0].strip() if start else ""
    separator = next((mark for mark in ",;\t" if mark in line), " ")
    cells = line.split(separator)
    is_numbers = re.fullmatch(r"[-+.\deE,;\s]+", line) and "" not in cells[:-1]
    return separator if is_numbers and len(set(cells)) < len(cells) else None


def _with_index(frame: pd.DataFrame) -> Table:
    """A frame as a table. An index without a name holds the units, unless it numbers the rows."""
    is_rows = frame.index.dtype.kind == "i" and not (frame.index > len(frame)).all()
    if frame.index.names == [None] and not is_rows:
        frame = frame.rename_axis("column 1")
    return read_table(frame)


def _unit_columns(table: Table) -> tuple[str, ...]:
    """The columns that name the units, if any do."""
    first = table.frame.columns[0]
    codes = (c for c in table.frame.columns[:3] if kind_of_column(c) and not _is_legislative(c))
    whole = geoid_columns(table)
    own = table.find(*_UNIT_COLUMNS) or next(codes, None)
    if table.find(*WHOLE) or len(whole) > 1:
        return whole
    if own or _row_numbers(table):
        return (own,) if own else ()
    sample = Table(table.frame[[first]].head(200)).text(first)
    return (first,) if sample.is_unique and (sample.str.len() > 3).all() else ()


def _row_numbers(table: Table) -> list[str]:
    """The first column, if it is one in which R or pandas numbered the rows."""
    first = table.frame.columns[0]
    if not (_ROW_NUMBERS.fullmatch(fold(first)) or table.find(*_PLAN_COLUMNS) == first):
        return []
    sample = Table(table.frame[[first]].head(200)).text(first).tolist()
    return [first] * any(sample == list(numbered(len(sample), start)) for start in (0, 1))


def _is_legislative(column: str) -> bool:
    kind = kind_of_column(column)
    return bool(kind and kind.name in LEGISLATIVE) or bool(re.match(r"cd\d|sld", fold(column)))


def _is_numbered_plan(column: str) -> bool:
    """Whether a column is named as programs name each plan of many, such as V12 or draw_12."""
    return bool(re.fullmatch(r"((plan|draw|step|sample|[vx])[ _.]?)?\d+", column, re.IGNORECASE))


def _is_not_a_plan(column: str) -> bool:
    """Whether a column is named as people or votes are. plan1001 only looks like a total."""
    is_figure = is_total_column(column) or _NOT_A_PLAN.fullmatch(fold(column))
    return bool(is_figure) and not _is_numbered_plan(column)


def _split(pieces: Iterable[Table], columns: list[str]) -> tuple[Table, Assignments, pd.Index[str]]:
    """A table without some columns of districts; and those as an array, with its labels."""
    rest: list[Table] = []
    blocks, rows = [], 0
    for piece in pieces:
        if not columns:
            raise InputError(f"{piece.source} has no column of districts")
        check_size(rows := rows + len(piece), len(columns), piece.source)
        kept = piece.frame.columns.difference(columns, sort=False)
        rest.append(replace(piece, frame=piece.frame[kept]))
        blocks.append(coded(piece.frame[columns].to_numpy(), piece.source))
    labels, arrays = shared_labels(blocks)
    return join_pieces(rest), arrays[0] if len(arrays) == 1 else np.concatenate(arrays), labels

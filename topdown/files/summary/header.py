"""The geography header of a raw state file: its blocks, the areas that hold them, and names."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ....core import Codes, Flags, Floats, InputError, Ints, kernel
from ....geography import Geoids, read_areas
from ....geography.geoid import geoid_codes
from ....geography.kinds import KINDS
from ....geography.spine import run_starts
from ....tabular import Table
from ...areas import COORDINATES
from ...catalogue.positions import positions
from .archives import HEADER, StateFiles, line_batches

_NAMED = ("state", "county", *(name for name, kind in KINDS.items() if not kind.on_spine))
_GOVERNED = ("mcd", "place")  # the kinds whose functional status is kept
_CODE_BYTES = 6
_LINE_FEED, _SPACE, _PLUS, _MINUS, _DOT, _ZERO, _PIPE = b"\n +-.0|"

_Fields = Mapping[str, Floats]
"""Some rows' numbers and codes. A code is its bytes as one number, which is 0 if it is blank."""


@dataclass(frozen=True)
class Header:
    """A state's blocks, in order of their GEOIDs, and its rows for the areas that have names.

    Attributes:
        records: the number of every row of the file, sorted.
        numbers: each block's GEOID as an integer.
        names: the name in each of the rows of ``larger``.
        tracts: the rows for whole tracts, in order of their GEOIDs.
    """

    files: StateFiles
    records: Ints
    numbers: Ints
    blocks: _Fields
    larger: _Fields
    names: NDArray[np.object_]
    tracts: _Fields

    def tract_geoids(self) -> Codes:
        """The GEOIDs of the tracts."""
        return geoid_codes(_numbers(self.tracts) // 10 ** KINDS["block"].width, "tract")

    def geoids(self, blocks: Ints) -> Codes:
        """The GEOIDs of some of the blocks."""
        return geoid_codes(self.numbers[blocks], "block")

    def areas(self, blocks: Ints) -> pd.DataFrame:
        """For some of the blocks, each kind of area that holds them, its name, and their point."""
        # Blocks that follow one another are mostly in the same areas, so one stands for each run.
        given = {n: self.blocks[n][blocks] for n in positions().codes if self.blocks[n].any()}
        runs = run_starts(self.numbers[blocks] // 10**10, *given.values())
        firsts, lengths = runs[:-1], np.diff(runs)
        # The larger areas go below the blocks, so that both get their GEOIDs by one rule.
        numbers = np.concatenate([self.numbers[blocks[firsts]], _numbers(self.larger)])
        year = "20" if self.files.layout.piped else "10"
        fields = {n + year: _texts(np.append(c[firsts], self.larger[n])) for n, c in given.items()}
        every = np.ones(len(numbers), np.bool_)
        table = Table(pd.DataFrame(fields, pd.RangeIndex(len(numbers))), self.files.name)
        geoids = Geoids(table, numbers, "block", every, (), ~every)
        found: dict[str, Any] = {str(name): c.array for name, c in read_areas(geoids).items()}
        coded = {name: column.codes for name, column in found.items()}
        coded |= {level: geoids.holders(level) for level in _NAMED[:2]}
        columns: dict[str, Any] = {}
        for name, codes in coded.items():
            of_run, of_larger = codes[: len(firsts)], codes[len(firsts) :]
            if name in found:
                columns[name] = _used(of_run, found[name].dtype).repeat(lengths)
            if name in _NAMED:
                names = self._labels(self.names, name, of_run, of_larger)
                # Even a state with no tribal area has the column, so that states can be joined.
                if len(names.categories) or (of_run < 0).all():
                    columns[f"{name}_name"] = names.repeat(lengths)
            if name in _GOVERNED and (of_run >= 0).any():
                letters = np.asarray(_texts(self.larger["status"]), object)
                status = self._labels(letters, name, of_run, of_larger)
                columns[f"{name}_status"] = status.repeat(lengths)
        points = {name: self.blocks[name][blocks] for name in COORDINATES}
        return pd.DataFrame(columns | points, copy=False)

    def _labels(
        self, texts: NDArray[np.object_], kind: str, of_block: Ints, of_larger: Ints
    ) -> pd.Categorical:
        """The larger row's text for each block's area of a kind, given each row's area's number."""
        own = _are(self.larger["sumlev"], kind) & (of_larger >= 0) & np.isin(of_larger, of_block)
        labels, numbers = np.unique(texts[own], return_inverse=True)
        of_area = np.full(int(of_block.max()) + 2, -1)
        of_area[of_larger[own]] = numbers
        return pd.Categorical.from_codes(of_area[of_block], pd.Index(labels, dtype="str"))


def read_header(files: StateFiles) -> Header:
    """The blocks of a geography file, and its rows of names."""
    known, piped = positions(), files.layout.piped
    fields = [*known.numbers, *known.codes, "status"]
    places = np.array([*known.numbers.values(), *known.codes.values(), known.status, known.name])
    level, record = fields.index("sumlev"), fields.index("logrecno")
    records, blocks, larger, names, tracts = [], [], [], [], []
    with files.open(HEADER) as stream:
        for lines in line_batches(stream):
            text = np.frombuffer(lines, np.uint8)
            rows, spans = _scan(text, places, len(known.numbers), piped)
            is_named = _are(rows[:, level], *_NAMED)
            records.append(np.where(np.isnan(rows[:, level]), np.nan, rows[:, record]))
            blocks.append(rows[_are(rows[:, level], "block")])
            tracts.append(rows[_are(rows[:, level], "tract")])
            larger.append(rows[is_named])
            names += [_name(lines[start:end]) for start, end in spans[is_named].tolist()]
    where = f"{files.holder}, {files.parts[HEADER]}: cut short, or not in the Bureau's layout"
    if not records or np.isnan(numbered := np.concatenate(records)).any():
        row = int(np.isnan(numbered).argmax()) + 1 if records else 1
        lacks = "no record number, or no summary level, or too few fields"
        raise InputError(f"{where} (row {row:,} has {lacks})")
    table = np.concatenate(blocks)
    if not len(table):
        raise InputError(f"{files.name}: there are no blocks; is this a state's whole file?")
    if (bad := np.isnan(table) & ~np.isin(fields, COORDINATES)).any():
        row, field = np.argwhere(bad)[0]
        raise InputError(f"{where} (record {table[row, record]:.0f}, field {fields[field]})")
    numbers = _numbers(dict(zip(fields, table.T, strict=True)))
    order = np.argsort(numbers, kind="stable")
    if (twice := np.diff(numbers[order]) == 0).any():
        raise InputError(f"{files.name}: block {numbers[order[twice.argmax()]]:015} is repeated")
    of_tracts = dict(zip(fields, np.nan_to_num(np.concatenate(tracts)).T, strict=True))
    _, distinct = np.unique(_numbers(of_tracts), return_index=True)
    return Header(
        files,
        np.sort(numbered).astype(np.int64),
        numbers[order],
        dict(zip(fields, table.T.take(order, axis=1), strict=True)),
        dict(zip(fields, np.nan_to_num(np.concatenate(larger)).T, strict=True)),
        np.array(names, object),
        {field: column[distinct] for field, column in of_tracts.items()},
    )


def _are(levels: Floats, *kinds: str) -> Flags:
    """Which summary levels are those of a state file's rows for areas of these kinds."""
    return np.asarray((levels == _levels(kinds)[:, None]).any(axis=0))


@cache
def _levels(kinds: tuple[str, ...]) -> Floats:
    parts = (level for kind, level in positions().part_levels.items() if kind in kinds)
    wholes = (level for kind in kinds for level in KINDS[kind].summary_levels)
    return np.array([*parts, *wholes], float)


def _numbers(rows: _Fields) -> Ints:
    """Each row's block GEOID as an integer, with zeros for the parts that it lacks."""
    numbers = np.zeros(len(rows["state"]), np.int64)
    for level in ("state", "county", "tract", "block"):
        numbers = numbers * 10 ** KINDS[level].width + rows[level].astype(np.int64)
    return numbers


def _texts(codes: Floats) -> pd.arrays.ArrowExtensionArray:
    rows, found = pd.factorize(codes.astype(np.int64))
    texts = [code.to_bytes(_CODE_BYTES).lstrip(b"\0").decode("latin-1") for code in found.tolist()]
    return pd.arrays.ArrowExtensionArray(pa.array(texts).take(rows))


def _used(codes: Ints, labels: pd.CategoricalDtype) -> pd.Categorical:
    """A categorical column with only the labels that it uses."""
    column = pd.Categorical.from_codes(codes, dtype=labels)
    is_used = np.isin(np.arange(len(labels.categories)), codes)
    return column if is_used.all() else column.remove_unused_categories()


def _name(field: bytes) -> str:
    """A name in UTF-8 or Latin-1, without the mark of a state's part of the area."""
    try:
        name = field.decode()
    except UnicodeDecodeError:
        name = field.decode("latin-1")
    return name.strip().removesuffix(" (part)")


@kernel
def _scan(text: NDArray[np.uint8], places: Ints, numeric: int, piped: bool) -> tuple[Floats, Ints]:
    """For each line its ``numeric`` numbers and then its codes, and the span of its last place.

    A field that is not what it should be is NaN. So is all of a short line, which ends the scan.
    """
    fields, needed = len(places) - 1, places[:, 0].max()
    most = len(text) // needed + 1
    rows, spans = np.empty((most, fields)), np.zeros((most, 2), np.int64)
    pipes = np.empty(len(text) + 1, np.int64)
    lines = start = length = 0
    while start < len(text):
        end, count = start, 1
        pipes[0] = start - 1
        if not piped and start + length < len(text) and text[start + length] == _LINE_FEED:
            end += length  # as long as the line before
        while text[np.uint64(end)] != _LINE_FEED:
            pipes[np.uint64(count)] = end
            count += text[np.uint64(end)] == _PIPE
            end += 1
        pipes[count], length = end, end - start
        if (count if piped else length) >= needed:
            for field in range(fields + 1):
                if piped:
                    first, last = pipes[places[field, 0] - 1] + 1, pipes[places[field, 0]]
                else:
                    first = min(start + places[field, 1] - 1, end)
                    last = min(first + places[field, 2], end)
                if field < fields:
                    rows[lines, field] = _value(text, first, last, field < numeric)
                spans[lines, 0], spans[lines, 1] = first, last
            lines += 1
        elif _value(text, start, end, False) != 0:
            rows[lines] = np.nan
            return rows[: lines + 1], spans[: lines + 1]
        start = end + 1
    return rows[:lines], spans[:lines]


@kernel
def _value(text: NDArray[np.uint8], first: int, last: int, is_number: bool) -> float:
    """A field without its spaces, as the number that it spells or the number of its bytes."""
    while first < last and text[np.uint64(first)] <= _SPACE:
        first += 1
    while first < last and text[np.uint64(last - 1)] <= _SPACE:
        last -= 1
    value, scale, sign = 0, 0.0, 1
    for at in range(first, last):
        letter = text[np.uint64(at)]
        if not is_number:
            value = 256 * value + letter
        elif _ZERO <= letter <= _ZERO + 9:
            value, scale = 10 * value + letter - _ZERO, 10 * scale
        elif letter == _DOT and not scale:
            scale = 1.0
        elif at == first and letter in (_PLUS, _MINUS):
            sign = 1 if letter == _PLUS else -1
        else:
            return np.nan
    fits = 0 < last - first <= 15 if is_number else last - first <= _CODE_BYTES
    return sign * value / max(scale, 1.0) if fits else np.nan

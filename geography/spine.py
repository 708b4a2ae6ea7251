"""The spine: nested geographic units, stored as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from ..core import Codes, InputError, Ints, as_text, find_name
from .kinds import KINDS, SPINE, levels_of

CENSUS_DIGITS: Mapping[str, int] = MappingProxyType({name: KINDS[name].digits for name in SPINE})


@dataclass(frozen=True, eq=False)
class Spine:
    """A hierarchy of areas, such as nation, state, county, tract. The smallest are the leaves.

    `codes[d]` holds the GEOIDs at depth `d` as UTF-8 bytes. The children of unit `i` are
    the units `starts[d][i]:starts[d][i + 1]` of the next level.
    """

    levels: tuple[str, ...]
    codes: tuple[Codes, ...]
    starts: tuple[Ints, ...]

    @classmethod
    def from_geoids(
        cls, geoids: ArrayLike | Sequence[str], levels: Sequence[str] | None = None
    ) -> Self:
        """The spine above leaves that are sorted and distinct.

        Without `levels` the leaves are Census GEOIDs of one length, and the spine runs down
        from the nation. With the `levels_of` another kind, such as places, they are its GEOIDs.
        With levels of your own they are paths, as `join_paths` makes them.
        """
        leaves = as_codes(geoids)
        if not len(leaves):
            raise InputError("there are no geographic units")
        if not (leaves[1:] > leaves[:-1]).all():
            raise InputError("the leaves of a spine must be sorted and distinct")
        census = levels is None or is_census(levels)
        names = _census_levels(leaves) if census else tuple(levels or ())
        nested = census or (has_geoids(names) and leaves[0].count(b"/") < len(names) - 1)
        codes, starts = [leaves], list[Ints]()
        for name in reversed(names[:-1]):
            above = _prefix(codes[0], name) if nested else np.char.rpartition(codes[0], b"/")[:, 0]
            starts.insert(0, run_starts(above))
            codes.insert(0, above[starts[0][:-1]])
        return cls(names, tuple(codes), tuple(starts))

    @property
    def leaves(self) -> Codes:
        """The GEOIDs of the last level, as bytes."""
        return self.codes[-1]

    def depth(self, level: str) -> int:
        """The position of a level, whose letter case and spacing are ignored."""
        return self.levels.index(find_name("level", level, self.levels))

    def geoids(self, level: str | None = None) -> "pd.Index[str]":
        """The GEOIDs of a level (the leaves by default) as text."""
        return as_text(self.leaves if level is None else self.codes[self.depth(level)])

    def leaf_starts(self, level: str) -> Ints:
        """Offsets such that unit `i` of the level holds leaves `[i]:[i + 1]`."""
        depth = self.depth(level)
        offsets = np.arange(len(self.codes[depth]) + 1)
        for starts in self.starts[depth:]:
            offsets = starts[offsets]
        return offsets

    def ancestors(self, level: str) -> Ints:
        """For each leaf, the position of the unit of this level that holds it."""
        if self.depth(level) == len(self.starts):
            return np.arange(len(self.leaves))
        sizes = np.diff(self.leaf_starts(level))
        return np.repeat(np.arange(len(sizes)), sizes)

    def down_to(self, level: str) -> Self:
        """This spine without the levels below the one named."""
        depth = self.depth(level)
        return type(self)(self.levels[: depth + 1], self.codes[: depth + 1], self.starts[:depth])


def is_census(levels: Sequence[str]) -> bool:
    """Whether these are the Census levels, from the nation down."""
    return tuple(levels) == SPINE[: len(levels)]


def has_geoids(levels: Sequence[str]) -> bool:
    """Whether these are the levels of any kind of Census area, on the spine or off it."""
    return bool(levels) and levels[-1] in KINDS and tuple(levels) == levels_of(levels[-1])


def as_codes(geoids: Any) -> Codes:
    """Text GEOIDs (any sequence, Series or Arrow array) as an array of UTF-8 bytes."""
    if isinstance(geoids, np.ndarray) and geoids.dtype.kind == "S":
        return geoids
    try:
        # Arrow would take a chunked array of its own as a list, an item at a time.
        given = geoids if isinstance(geoids, pa.ChunkedArray) else pa.array(geoids)
        text = pa.chunked_array(given).cast(pa.large_binary()).combine_chunks()
    except (pa.ArrowException, TypeError, KeyError) as error:
        raise InputError(
            "GEOIDs are a list of text, such as ['01001']: a number would lose its leading zero"
        ) from error
    if not len(text):
        return np.empty(0, "S1")
    _, offsets, content = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    width = int(ends[1] - ends[0])
    if width and (np.diff(ends) == width).all():
        return np.frombuffer(content, f"S{width}", len(text), int(ends[0]))
    return np.array(text.to_pylist(), dtype=np.bytes_)


def join_paths(labels: pd.DataFrame) -> Codes:
    """One GEOID a row for levels of your own: the row's labels, top level first, joined by `/`.

    Labels need only be distinct among siblings. A `/` or `%` in one is percent-encoded.
    """
    parts = [
        labels[level].astype("str").str.replace("%", "%25").str.replace("/", "%2F")
        for level in labels.columns
    ]
    return as_codes(sum(("/" + part for part in parts[1:]), start=parts[0]))


def run_starts(*keys: NDArray[Any]) -> Ints:
    """The offsets, with the end, of the runs in which every key stays the same."""
    changes = keys[0][1:] != keys[0][:-1]
    for key in keys[1:]:
        changes |= key[1:] != key[:-1]
    return np.concatenate([[0], np.flatnonzero(changes) + 1, [len(keys[0])]], dtype=np.int64)


def _census_levels(leaves: Codes) -> tuple[str, ...]:
    if leaves[0] == b"US":
        return ("nation",)
    letters = np.ascontiguousarray(leaves).view(np.uint8)
    is_plain = ord("0") <= letters.min() and letters.max() <= ord("9")
    checked = leaves[:1] if is_plain else leaves  # Plain ones are all digits, with no padding.
    lengths = np.strings.str_len(checked)
    odd = ~np.strings.isdigit(checked) | (lengths != lengths[0])
    if odd.any() or lengths[0] not in CENSUS_DIGITS.values():
        example = leaves[odd.argmax()].decode()
        raise InputError(f"{example!r} is not a Census GEOID of the same level as the others")
    return tuple(name for name, digits in CENSUS_DIGITS.items() if digits <= lengths[0])


def _prefix(codes: Codes, level: str) -> Codes:
    digits = CENSUS_DIGITS[level]
    return codes.astype(f"S{digits}") if digits else np.full(len(codes), b"US")

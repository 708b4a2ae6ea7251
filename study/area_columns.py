"""A user's own columns about areas, such as votes or incomes, joined to the areas of counts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from ..core import Flags, Floats, InputError, Ints, Membership, as_names, unknown_name
from ..geography import GEOID_COLUMNS, KINDS, levels_of, read_geoids
from ..geography.identifiers import is_special_tract
from ..tabular import Source, Table, name_keys, read_table
from ..topdown import Counts
from ..topdown.accuracy import indicator
from ..topdown.siblings import whole_states
from .outcomes.by_area import over

_REDRAWN = ("tract", "block_group", "block", "vtd")
_MOST_UNLISTED = 0.05  # of an area's people, whose units may have no row in a sum


class Formula(NamedTuple):
    """A named sum, or a quotient of two: ``dem_share=dem/dem+rep``. ``below`` may be blank."""

    name: str
    above: str
    below: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """The formula that some text spells. One with no name is called by its own text."""
        name, _, rest = (part.strip() for part in text.partition("="))
        if not rest or any(sign in name for sign in "+*/()<>"):
            name = rest = text.strip()
        sides = [side.strip() for side in rest.split("/")]
        if not name or len(sides) > 2 or not all(sides):
            raise InputError(
                f"{text!r} is no column, sum or quotient of sums, such as dem_share=dem/dem+rep"
            )
        return cls(name, *sides)


def terms(side: str) -> list[str]:
    """The columns that one side of a formula adds."""
    is_enclosed = side.startswith("(") and side.endswith(")")
    return [term.strip() for term in (side[1:-1] if is_enclosed else side).split("+")]


@dataclass(frozen=True, eq=False)
class AreaRows:
    """A table whose rows have been found among some areas.

    Attributes:
        kind: what its rows are.
        links: areas x rows. It holds the share of each row that lies in each area; or, if the rows
            are ``larger`` than the areas, a 1 for the row that holds each area.
        strays: the rows of units that the counts lack, although they hold the ground around them.
        unlisted: the share of each area's people who are in units with no row, if it has any row.
    """

    table: Table
    areas: Membership
    kind: str
    links: csr_array
    larger: bool
    strays: Flags
    unlisted: Floats

    @classmethod
    def of(cls, table: Table, areas: Membership, counts: Counts | None = None) -> Self:
        """Rows of these areas, of their parts, or of larger units.

        Only ``counts`` can tell how areas nest where their GEOIDs do not.
        """
        if areas.name not in KINDS and table.find(areas.name, "area"):
            return cls._linked(*located(table, areas), areas.name, areas, counts)
        try:
            found = read_geoids(table)
            return cls._linked(found.table, found.text, found.level, areas, counts)
        except InputError as error:
            try:  # Bare codes, such as those of precincts, may not tell their kind.
                return cls._linked(*located(table, areas), areas.name, areas, counts)
            except InputError:
                raise error from None

    @classmethod
    def _linked(
        cls,
        table: Table,
        codes: "pd.Series[str]",
        kind: str,
        areas: Membership,
        counts: Counts | None,
    ) -> Self:
        units = pd.Index(codes)
        if units.has_duplicates:
            row = int(units.duplicated().argmax())
            raise table.error(row, None, f"{kind} {units[row]} has a row already: keep one")
        parts = parts_of(units, kind, areas, counts, table.source)
        links = _holders_of(units, kind, areas, counts, table.source) if parts is None else parts
        if links is None:
            raise InputError(
                f"{table.source}: its rows are by {kind}, and it is not known how those nest with "
                f"the areas {areas.name!r}: give a row for each of these or for each block, or a "
                f"crosswalk from blocks to each {kind} (with_areas, --crosswalk)"
            )
        if not links.nnz:
            raise InputError(
                f"{table.source}: no row is about a {areas.name} that the counts have, such as "
                f"{areas.geoids[0]}"
            )
        strays = _strays(units, kind, areas, counts)
        if kind not in KINDS and strays.any() and not np.diff(links.indptr).all():
            row = int(strays.argmax())
            raise table.error(row, None, str(unknown_name(kind, units[row], areas.geoids)))
        unlisted = _unlisted(units, kind, areas, counts, parts)
        return cls(table, areas, kind, links, parts is None, strays, unlisted)

    @property
    def notes(self) -> list[str]:
        """Sentences on the rows that are of no area, and on the units that have no row."""
        notes = []
        if self.strays.any() and not np.diff(self.links.indptr).all():
            notes.append(
                f"The counts have no {self.kind} for {self.strays.sum():,} of the rows of your "
                f"table, such as {self.table.place(int(self.strays.argmax()))}, and some areas "
                "have no row."
            )
        if self.unlisted.any():
            short = np.count_nonzero(self.unlisted > _MOST_UNLISTED)
            notes.append(
                f"Your table has no row for some inhabited {self.kind}s, as in {self.areas.name} "
                f"{self.areas.geoids[int(self.unlisted.argmax())]}. They add nothing to a sum."
            )
            if short:
                notes.append(
                    f"{short:,} of the areas {self.areas.name!r} have over {_MOST_UNLISTED:.0%} of "
                    "their people in those, and so no sum: add the rows, with 0 if they have none."
                )
        return notes

    def columns(self, side: str) -> list[str] | None:
        """The columns that one side of a formula adds, if the table has them all."""
        found = [
            self.table.find(term) for term in ([side] if self.table.find(side) else terms(side))
        ]
        return None if None in found else [str(name) for name in found]

    def sums(self, side: str) -> Floats:
        """Some columns added up in each area. It is NaN with too few rows, or a blank in one."""
        names = self.columns(side) or [self.table.column(term) for term in terms(side)]
        values = np.sum([self.table.numbers(name, missing=True) for name in names], axis=0)
        lost = self.strays & (np.nan_to_num(values) != 0)
        if lost.any() and self.kind != self.areas.name and not self.larger:
            raise self.table.error(
                int(lost.argmax()),
                names[0],
                f"the counts have no such {self.kind}, so some {self.areas.name}'s sum would be "
                f"short: mend or delete the row, or give a row for each {self.areas.name}",
            )
        is_whole = (np.diff(self.links.indptr) > 0) & (self.unlisted <= _MOST_UNLISTED)
        if not is_whole.any():
            raise InputError(
                f"{self.table.source}: in every {self.areas.name} some inhabited {self.kind}s have "
                f"no row, so its sum would be short: add those rows, with 0 if they have none, or "
                f"give a row for each {self.areas.name}"
            )
        return np.where(is_whole, self.links @ values, np.nan)

    def shared(self, column: str) -> "pd.Series[Any]":
        """A column of numbers or of text that describes each area, and so is never added up."""
        values: pd.Series[Any]
        if self.table.holds_numbers(column) and not self.table.text(column).str.match(r"0\d").any():
            values = pd.Series(self.table.numbers(column, missing=True))
        else:
            values = _labels(self.table, column)
        links, number = self.links.tocoo(), pd.factorize(values, use_na_sentinel=False)[0]
        row = np.full(len(self.areas), -1)
        row[links.row] = links.col
        if (mixed := number[row[links.row]] != number[links.col]).any():
            raise InputError(
                f"{self.table.source}: {column!r} differs among the rows of {self.areas.name} "
                f"{self.areas.geoids[links.row[mixed.argmax()]]}. Give one row for each "
                f"{self.areas.name}; or, if the column is a count, ask for its sum as "
                f"sum_of_{column}={column}, or for a quotient such as {column}/total"
            )
        return pd.Series(values.array.take(row, allow_fill=True))

    def require_parts(self) -> Self:
        """These rows, unless they are of larger units, whose counts are not those of the areas."""
        if self.larger:
            raise InputError(
                f"{self.table.source}: its rows are by {self.kind}, so its counts cannot be "
                f"divided among the areas {self.areas.name!r}: give rows of these or of their parts"
            )
        return self


def read_columns(
    source: Source, areas: Membership, names: str | Iterable[str], counts: Counts | None = None
) -> pd.DataFrame:
    """Some columns of your own table, with a row for each area in the order of ``areas``.

    Args:
        source: a table or its file, keyed by GEOID. Rows of finer units are summed.
        areas: as ``Counts.membership`` gives them. One that has no row gets NaN; and so does
            one with over 5% of its people in units that have none, if ``counts`` are given.
        names: columns of numbers, or sums and quotients of sums such as ``dem_share=dem/dem+rep``.
            A column of text is taken as it is, if the rows of each area agree.
        counts: those that the areas are of. They are needed to sum blocks to areas off the spine.

    A row of a unit that the counts lack is refused if a sum would be short of it. Rows of other
    states and counties are passed over, and ``attrs["notes"]`` tells of any others that are.

    Examples:
        >>> from censusdp import topdown
        >>> votes = pd.DataFrame({"geoid": ["01001", "01003"], "dem": [1, 5], "rep": [3, 1]})
        >>> states = topdown.synth(600, seed=1).membership("state")
        >>> read_columns(votes, states, "dem,dem_share=dem/dem+rep").to_dict("list")
        {'dem': [6.0], 'dem_share': [0.6]}
    """
    rows = AreaRows.of(read_own(source), areas, counts).require_parts()
    columns: dict[str, Any] = {}
    for text in as_names(names):
        name, above, below = Formula(text, text) if rows.table.find(text) else Formula.parse(text)
        if not below and rows.table.find(above) and not rows.table.holds_numbers(above):
            columns[name] = rows.shared(above).array
        else:
            columns[name] = over(rows.sums(above), rows.sums(below)) if below else rows.sums(above)
    table = pd.DataFrame(columns, areas.geoids)
    table.attrs["notes"] = rows.notes
    return table


def read_own(source: Source) -> Table:
    """A user's table about areas."""
    return read_table(source, expect=GEOID_COLUMNS)


def located(table: Table, areas: Membership) -> tuple[Table, "pd.Series[str]"]:
    """The rows about such areas, and each one's code."""
    if areas.name not in KINDS or not areas.geoids.str[:2].str.isdecimal().any():
        usual = (areas.name, "area", "geoid")
        column = table.find(*usual) or _naming(table, areas) or table.column(*usual)
        table.refuse_totals(column)
        return table, table.text(column)
    found = read_geoids(table, table.find(f"{areas.name} code"), areas.name)
    return found.table, found.text


def _naming(table: Table, areas: Membership) -> str | None:
    """The one column whose texts differ and mostly name areas, whatever it is called."""
    texts = {column: pd.Index(table.text(column)) for column in table.frame.columns}
    found = [c for c, own in texts.items() if own.is_unique and own.isin(areas.geoids).mean() > 0.5]
    return found[0] if len(found) == 1 else None


def area_positions(areas: Membership, codes: "pd.Index[str]") -> Ints:
    """Each code's area, or -1. A user's own labels may be spelt otherwise, as 01 for 1."""
    exact = areas.geoids.get_indexer(codes)
    if areas.name in KINDS or (exact >= 0).all():
        return exact
    ours, theirs = (_keys(own) for own in (areas.geoids, codes))
    return ours.get_indexer(theirs) if ours.is_unique else exact


def parts_of(
    units: "pd.Index[str]", kind: str, areas: Membership, counts: Counts | None, source: str
) -> csr_array | None:
    """Areas x some units: the share of each unit that is in each area, if units are their parts."""
    if kind == areas.name or areas.name in _lineage(kind):
        held = indicator(_found(_cut(units, kind, areas.name), areas, source), len(areas))
        return held.T.tocsr()
    own = _units_of(counts, kind)
    holder = None if own is None else _nesting(own, areas)
    if own is None or holder is None:
        return None
    rows = _found(_cut(units, kind, own.name), own, source)
    return _spread(np.append(holder, -1)[rows], areas)


def _holders_of(
    units: "pd.Index[str]", kind: str, areas: Membership, counts: Counts | None, source: str
) -> csr_array | None:
    """Areas x some larger units, with a 1 for the unit that holds each area."""
    own = _units_of(counts, kind)
    if own is None or own.name != kind or areas.shares is not None:
        return None
    if (holder := _nesting(areas, own)) is None:
        return None
    return (indicator(holder, len(own)) @ indicator(_found(units, own, source), len(own)).T).tocsr()


def _strays(units: "pd.Index[str]", kind: str, areas: Membership, counts: Counts | None) -> Flags:
    """The units that the counts lack, in a state that they hold whole or a tract that they have."""
    own = areas if areas.name in (kind, *_lineage(kind)) else _units_of(counts, kind) or areas
    is_unknown = area_positions(own, _cut(units, kind, own.name)) < 0
    if "state" not in _lineage(kind) or not is_unknown.any():
        return is_unknown & (kind not in KINDS)
    whole = [
        state for state, is_whole in (whole_states(counts) if counts else {}).items() if is_whole
    ]
    is_near = units.str[:2].isin(whole)
    if own.name in ("block_group", "block"):
        is_near |= units.str[:11].isin(own.geoids.str[:11])
    return np.asarray(is_unknown & is_near)


def _unlisted(
    units: "pd.Index[str]",
    kind: str,
    areas: Membership,
    counts: Counts | None,
    parts: csr_array | None,
) -> Floats:
    """`AreaRows.unlisted`. It is 0 unless the rows are the counts' units within the areas."""
    own = _units_of(counts, kind)
    if counts is None or own is None or parts is None or kind == areas.name or own.name != kind:
        return np.zeros(len(areas))
    is_listed = np.isin(own.of_leaf, (found := area_positions(own, units))[found >= 0])
    people, weights = counts.people(), weights_of(areas)
    shares = np.nan_to_num(over(weights @ (people * ~is_listed), weights @ people))
    return np.where(np.diff(parts.indptr) > 0, shares, 0)


def _units_of(counts: Counts | None, kind: str) -> Membership | None:
    """The counts' units of a kind; or, if those are finer than the leaves, the leaves."""
    if counts is None:
        return None
    if kind in (*counts.levels, *counts.area_kinds):
        own = counts.membership(kind)
        return own if own.shares is None else None
    return counts.membership() if counts.levels[-1] in _lineage(kind) else None


def _nesting(small: Membership, large: Membership) -> Ints | None:
    """The holder of each small area among some large ones, unless one of them straddles two."""
    holder, cut = small.within(large)
    return None if len(cut) else holder


def _found(codes: "pd.Index[str]", areas: Membership, source: str) -> Ints:
    """`area_positions`, unless each side has areas in some county that the other lacks."""
    found = area_positions(areas, codes)
    if areas.name not in _REDRAWN or (found >= 0).all():
        return found
    ours, theirs = areas.geoids, codes.unique()
    if areas.name != "vtd":
        ours, theirs = (own.str[:11].unique() for own in (ours, theirs))
        ours, theirs = (own[~is_special_tract(own)] for own in (ours, theirs))
    strange, lacking = theirs.difference(ours), ours.difference(theirs)
    if len(strange := strange[strange.str[:5].isin(lacking.str[:5])]):
        beside = lacking[lacking.str[:5] == strange[0][:5]][0]
        raise InputError(
            f"{source} has {strange[0]}, which the counts lack, and lacks their {beside}, so it is "
            "of another vintage (census year): give a table of the counts' own areas"
        )
    return found


def weights_of(areas: Membership) -> csr_array:
    """Areas x leaves: the share of each leaf that lies in each area."""
    return _spread(areas.holders, areas)


def _spread(holders: Ints, areas: Membership) -> csr_array:
    if areas.shares is None:
        return indicator(holders, len(areas)).T.tocsr()
    return (indicator(holders, areas.shares.shape[0]) @ areas.shares).T.tocsr()


def _lineage(kind: str) -> tuple[str, ...]:
    return levels_of(kind) if kind in KINDS else ()


def _cut(units: "pd.Index[str]", kind: str, level: str) -> "pd.Index[str]":
    """The GEOIDs of the units of a level that hold these ones."""
    if level == "nation":
        return pd.Index(["US"] * len(units))
    return units if level == kind else units.str[: KINDS[level].digits]


def _keys(names: "pd.Index[str]") -> "pd.Index[str]":
    keys: list[str] = name_keys(pa.array(list(names), pa.large_string())).to_pylist()
    return pd.Index(keys)


def _labels(table: Table, column: str) -> "pd.Series[Any]":
    """A column as categories, with the spellings of one name together under the first."""
    given = table.frame[table.column(column)]
    if isinstance(given.dtype, pd.CategoricalDtype) and given.cat.ordered:
        return given.cat.rename_categories(str).reset_index(drop=True)
    number, texts = table.distinct(column)
    names = (
        pd.Series(texts.to_pandas()).groupby(name_keys(texts).to_numpy(False)).transform("first")
    )
    return pd.Series(pd.Categorical(names.where(names != "")).take(number))

"""Which product a table is from, since one name may stand for several tables.

P3 is adults in the P.L. 94-171 file and everyone in Summary File 1; P2 is Hispanic origin or urban
and rural; P5 is group quarters or origin by race.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ....core import InputError
from ....geography import Spine
from ...catalogue import PRODUCTS, CensusTable
from ...catalogue.spellings import Spelling, label_says, products_named
from ...catalogue.tables import URBAN, attribute_of, is_modelled
from ...dhc_schema import RELGQ
from ...imputation import census_schema
from ...margins import Line, Margins, impute
from ...schema import Schema
from ..leaves import Placed
from ..years import file_ids, file_name

_TRIAL_UNITS = 200
_MOST_WITHOUT_MINORS = 100  # people, as in a few blocks


@dataclass(frozen=True)
class _Columns:
    """The columns of one table's name, by their lines from 0, and the tables that they may be."""

    lines: Mapping[str, int]
    tables: tuple[CensusTable, ...]

    def read_as(self, table: CensusTable) -> list[Line]:
        lines = table.lines
        return [Line(column, lines[at].cells) for column, at in self.lines.items() if lines]

    @property
    def is_settled(self) -> bool:
        first, *others = (list(filter(is_modelled, self.read_as(t))) for t in self.tables)
        return all(other == first for other in others)

    @property
    def products(self) -> set[str]:
        return {table.product for table in self.tables}

    def where(self, fits: Callable[[CensusTable], bool]) -> "_Columns":
        """With only the tables that fit some evidence. If none does, it says nothing here."""
        return replace(self, tables=tuple(filter(fits, self.tables)) or self.tables)

    def among(self, products: set[str]) -> "_Columns":
        return self.where(lambda table: table.product in products)

    def labelled(self, labels: Mapping[str, str]) -> "_Columns":
        def fits(line: Line) -> bool:
            cells = {attribute_of(name): choice for name, choice in line.cells.items()}
            said = label_says(labels.get(line.name, "")).items()
            return all(name in cells and label in ("", cells[name]) for name, label in said)

        return self.where(lambda table: all(map(fits, self.read_as(table))))


def find_tables(
    placed: Placed,
    spelt: Mapping[str, Spelling],
    values: csr_array,
    year: int | None,
    product: str | None,
) -> dict[str, CensusTable]:
    """The table of each column that is in the catalogue. ``values`` is leaves x ``spelt``.

    The evidence is weighed from the firmest down: which lines exist, FILEID, the row of labels, the
    user's word, the year, the file's name, the figures, and the file's other tables.
    """
    table = placed.table
    stated = [products_named(" ".join(file_ids(table))), {product} if product else set[str]()]
    named = products_named(file_name(table))
    told = set.union(*stated, named, {own.product for own in spelt.values() if own.product})
    if "pl" not in told and (sign := _sign_of_2000(spelt, values, year, told)):
        raise InputError(
            f"{table.source}: {sign}, of which we know only the P.L. 94-171 tables. Say that "
            "these are those (product, --product), or give a mapping (mapping, --mapping)"
        )
    groups = [
        group.among(stated[0])
        .labelled(table.labels)
        .among(stated[1])
        .where(lambda own: year in own.years)
        .among(named)
        for group in _by_table(spelt)
    ]
    if unclear := [group for group in groups if not group.is_settled]:
        products = set.intersection(*(group.products for group in unclear))
        products = {p for p in products if _add_up(placed, list(spelt), values, groups, p)}
        groups = [group.among(products) for group in groups]
        fellows = [g.products for g in groups if g.is_settled and g.tables[0].universe == "persons"]
        groups = [group.among(set(PRODUCTS).intersection(*fellows)) for group in groups]
    for group in groups:
        if not group.is_settled:
            raise _unclear(table.source, group)
    return {column: group.tables[0] for group in groups for column in group.lines}


def _sign_of_2000(
    spelt: Mapping[str, Spelling], values: csr_array, year: int | None, told: set[str]
) -> str | None:
    """Any sign of 2000's Summary File 1, whose P3 and P4 are the P.L. file's, but of everyone."""
    if year == 2000:
        return "this is of the 2000 census"
    own = {(s.table, s.line): c for c, s in spelt.items() if 2000 in s.years}
    adults = [
        c for (name, _), c in own.items() if name in ("P3", "P4") and len(spelt[c].tables) == 1
    ]
    if not adults:
        return None
    if "sf1" in told:
        return f"Summary File 1 has {adults[0]} only in the 2000 census"
    sums = dict(zip(spelt, values.sum(axis=0), strict=True))
    everyone, total = own.get(("P1", 1)), own.get((spelt[adults[0]].table, 1))
    if everyone and total and sums[total] == sums[everyone] > _MOST_WITHOUT_MINORS:
        return f"{total} equals {everyone}, as in Summary File 1 of the 2000 census"
    return None


def _by_table(spelt: Mapping[str, Spelling]) -> list[_Columns]:
    found: dict[tuple[str, str | None], dict[str, int]] = {}
    for column, spelling in spelt.items():
        found.setdefault((spelling.table, spelling.product), {})[column] = spelling.line - 1
    groups = [_Columns(own, spelt[max(own, key=own.__getitem__)].tables) for own in found.values()]
    return [group for group in groups if group.tables]


def _add_up(
    placed: Placed, columns: list[str], values: csr_array, groups: Sequence[_Columns], product: str
) -> bool:
    """Whether any people could have the largest units' figures, if the product is this one."""
    lines: list[Line] = []
    for group in groups:
        table = group.among({product}).tables[0]
        own = group.read_as(table) if table.universe == "persons" else []
        lines += filter(_is_plain, own) if group.is_settled else own
    if not lines:
        return True
    leaves = np.sort(np.argsort(values.sum(axis=1), kind="stable")[-_TRIAL_UNITS:])
    figures = values[leaves][:, [columns.index(line.name) for line in lines]]
    # The Bureau's tables of urban and rural keep a last line that is always zero.
    if figures[:, [line.cells.get(URBAN.name) == URBAN.labels[-1] for line in lines]].nnz:
        return False
    census = census_schema({name for line in lines for name in line.cells} - {URBAN.name})
    urban = [URBAN] * any(URBAN.name in line.cells for line in lines)
    schema = Schema(attributes=(*census.attributes, *urban), recodes=census.recodes)
    spine = Spine.from_geoids(placed.leaves[leaves], placed.levels)
    try:
        impute(Margins(spine, tuple(lines), figures), np.random.default_rng(0), schema)
    except InputError:
        return False
    return True


def _is_plain(line: Line) -> bool:
    """Whether a line is quick to try beside others."""
    return len(line.cells) < 2 and RELGQ.name not in line.cells


def _unclear(source: str, group: _Columns) -> InputError:
    columns = ", ".join([*group.lines][:3]) + (", ..." if len(group.lines) > 3 else "")
    return InputError(
        f"{source}: table {group.tables[0].name} ({columns}) may be "
        f"{' or '.join(map(str, group.tables))}. These lines are in each, and no FILEID, label, "
        "name of the file or sum of the figures tells them apart. Say which it is: "
        f"{' or '.join(table.product for table in group.tables)} (product, --product)"
    )

"""Which line of which table a column's name stands for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from string import ascii_uppercase
from typing import NamedTuple, Self

from .tables import PRODUCTS, CensusTable, data, tables_of

_CODEBOOK_DATASET = re.compile(r"NHGIS code:\s+(\d{4})_(PL|SF1|DHC)")
_CODEBOOK_TABLE = re.compile(r"Source code:\s+(\w+)\s+NHGIS code:\s+(\w{3})\b")


class Spelling(NamedTuple):
    """A line, from 1, of a table of some name. The spelling may also limit the product and year.

    ``side`` is ``"true"`` or ``"private"`` in a paired file, and otherwise empty.
    """

    table: str
    line: int
    product: str | None = None
    years: tuple[int, ...] = ()
    side: str = ""

    @property
    def tables(self) -> tuple[CensusTable, ...]:
        """The tables in the catalogue that have such a line, in a year that spells it so."""
        found = (tables_of(p).get(self.table) for p in PRODUCTS if self.product in (None, p))
        tables = (table for table in found if table and 0 < self.line <= table.size)
        return tuple(t for t in tables if not self.years or set(self.years) & set(t.years))


@dataclass(frozen=True, eq=False)
class Speller:
    """Reads the names of one file's columns.

    Attributes:
        table: The table that the file's name tells, if its columns are only numbered.
        codes: The table of each NHGIS code in the file's codebook.
    """

    table: Spelling | None = None
    codes: Mapping[str, Spelling] = field(default_factory=dict)

    @classmethod
    def of(cls, file_name: str, codebook: str = "") -> Self:
        """For a file of this name, and the text of its NHGIS codebook if it has one."""
        table, codes = None, {}
        if told := re.search(data("spellings")["factfinder"]["file"], file_name.upper()):
            years = (2000 + int(told["year"]),)
            table = Spelling(told["table"], 0, told["product"].lower(), years)
        if len(datasets := set(_CODEBOOK_DATASET.findall(codebook))) == 1:
            [(year, product)] = datasets
            for name, code in _CODEBOOK_TABLE.findall(codebook):
                codes[code] = Spelling(name, 0, product.lower(), (int(year),))
        return cls(table, codes)

    def __call__(self, column: str) -> Spelling | None:
        """The line that a column holds, even of a table that we don't model."""
        name, side = column.strip().upper(), side_of(column)
        found = self._line(name[:-3] if side else name)
        return found and found._replace(side=side)

    def is_annotation(self, column: str) -> bool:
        """Whether a column only remarks on a line, as ``P2_005NA`` does."""
        name, marks = column.upper(), data("spellings")["annotations"]
        return any(name.endswith(mark) and self(name.removesuffix(mark)) for mark in marks)

    def _line(self, name: str) -> Spelling | None:
        spellings = data("spellings")
        for style in spellings["lines"]:
            if found := re.fullmatch(style["pattern"], name):
                letter = found.groupdict().get("letter") or ""
                table = f"{found['series']}{int(found['number'])}{letter}"
                years = tuple(style.get("years", ()))
                return Spelling(table, int(found["line"]), style.get("product"), years)
        if self.table and (found := re.fullmatch(spellings["factfinder"]["pattern"], name)):
            return self.table._replace(line=int(found["line"]))
        if found := re.fullmatch(spellings["nhgis"]["pattern"], name):
            known = self.codes.get(found["code"]) or _nhgis_codes().get(found["code"])
            return known and known._replace(line=int(found["line"]))
        return None


@cache
def _nhgis_codes() -> Mapping[str, Spelling]:
    codes = {}
    for product, years in data("spellings")["nhgis"]["codes"].items():
        for year, tables in years.items():
            for key, table in tables.items():
                code, _, last = key.partition("..")
                run = range(ord(code[-1]), ord(last or code[-1]) + 1)
                for end, letter in zip(run, ascii_uppercase if last else [""], strict=False):
                    codes[code[:-1] + chr(end)] = Spelling(table + letter, 0, product, (int(year),))
    return codes


def side_of(column: str) -> str:
    """``"true"`` or ``"private"`` for a column named as in a paired file, or else ""."""
    found = re.search(r"[-_. ](\w\w)$", column.strip().upper())
    return str(data("spellings")["sides"].get(found[1], "")) if found else ""


def is_survey(column: str) -> bool:
    """Whether a column is named as an estimate of the American Community Survey."""
    return bool(re.fullmatch(data("spellings")["survey"], column.upper()))


def is_factfinder(column: str) -> bool:
    """Whether a column is numbered as a line is by American FactFinder."""
    return bool(re.fullmatch(data("spellings")["factfinder"]["pattern"], column.upper()))


def is_nhgis(column: str) -> bool:
    """Whether a column has the form of an NHGIS code, known or not."""
    return bool(re.match(data("spellings")["nhgis"]["pattern"] + r"(_\w\w)?$", column.upper()))


def products_named(text: str) -> set[str]:
    """The products that a file's name or a FILEID mentions."""
    patterns = data("spellings")["products"]
    return {product for product in PRODUCTS if re.search(patterns[product], text.upper())}


def year_of_file_id(file_id: str) -> int | None:
    """The census of a FILEID, if only one has it."""
    years = data("spellings")["file_ids"].items()
    return next((year for mark, year in years if re.fullmatch(mark, file_id.upper())), None)


def label_says(label: str) -> dict[str, str]:
    """The attributes that a line's label mentions, each with its category or ""."""
    said: dict[str, str] = {}
    for words, cells in data("spellings")["labels"].items():
        if re.search(words, label.upper()):
            said = cells | said
    return said

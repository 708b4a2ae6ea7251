"""SAIPE's school districts as counts, so that they can be a study's truth."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from .. import topdown
from ..assignment.rules.title1_files import read_districts, read_people
from ..core import InputError, Routine
from ..tabular import Source

_NOTES = (
    Routine("SAIPE tells only which children are poor, so everyone else is counted as not poor."),
    Routine("People who live in both an elementary and a secondary district count in each."),
)


def read_saipe(sources: Sequence[Source]) -> topdown.Counts:
    """Counts by ``schoolage`` and ``poverty`` for each district in some of SAIPE's files."""
    schema, tables = topdown.load_plan("title1").schema, list(map(_long, sources))
    return topdown.read(tables, schema=schema, kind="school_district").assuming(*_NOTES)


def refuse_saipe(source: Any) -> None:
    """If a file that could not be read as counts is SAIPE's, say what can be done with it."""
    try:
        _long(source)
    except InputError:
        return
    raise InputError(
        "these are school districts with their poor children, which SAIPE estimates and TopDown "
        "does not make. To add noise to them, use `censusdp assign title1 FILE --epsilon 0.1,1`; "
        'or in a study, give product = "saipe" and a mechanism such as laplace'
    )


def _long(source: Source) -> pd.DataFrame:
    districts, table = read_districts(source, need_children=True)
    if (people := read_people(table)) is None:
        raise InputError(f"{table.source}: as counts, the districts need their total population")
    poor, children = districts["poor"], districts["children"]
    cells = {
        ("other", "not_poor"): people - children,
        ("5_to_17", "not_poor"): children - poor,
        ("5_to_17", "poor"): poor,
    }
    if not (fits := (people >= children) & poor.notna()).all():
        raise table.error(int(fits.argmin()), None, "a count is blank, or above the population")
    keys = districts.filter(["geoid", "name"])
    parts = (keys.assign(schoolage=a, poverty=p, count=n) for (a, p), n in cells.items())
    return pd.concat(parts, ignore_index=True)

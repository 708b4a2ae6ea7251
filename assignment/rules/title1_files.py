"""Title I's tables: the districts, each state's spending, and last year's grants."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import pandas as pd

from ...core import Flags, Floats, InputError, Routine, fold
from ...geography import STATES, find_state
from ...geography.states import match_state
from ...tabular import Source, Table, read_fixed
from .. import inputs
from .title1_grants import GRANTS
from .title1_years import NO_STATE

_STATE = ("State FIPS Code", "state", "State Postal Code", "state name", "state_fips", "stabrev")
_DISTRICT = ("District ID", "district", "distid")
_KINDS = tuple(f"school district ({kind})" for kind in ("unified", "elementary", "secondary"))
_POOR = ("poor", "poor children", "Estimated number of relevant children", "saepov5_17rv")
_CHILDREN = ("children", "Estimated Population 5-17", "saepov5_17v", "rpop5_17v")
_PEOPLE = ("Estimated Total Population", "saepovall", "rpopall", *inputs.POPULATION)
_SAIPE_LINE = re.compile(
    r"(?P<state>\d\d) (?P<district>\d{5}) (?P<name>\S.*?) +(?P<population>\d+) +(?P<children>\d+)"
    r" +(?P<poor>\d+)(?: +\S+\.(?i:txt|dat)\b.*)?"
)
_SAIPE_NAME = re.compile(r"(?i)(?:ussd|sd|saipe)[-_ ]?(?:20)?([0-4]\d)(?!\d)")
_SPENDING = ("spending", "ppe", "sppe")
_FACTORS = {"effort": (0.5, 2.0), "equity": (0.0, 1.0)}
_OUTLYING = r"(?i).*(samoa|guam|mariana|virgin islands|bureau of indian|defense|dodea).*"
_FOOTNOTE_MARK = r"(?<=[A-Za-z])[\s.…]*(\\?\d\\?,?)*[\s.…]*$"
_TOTALS = "allocation|total|amount|dollars|grant"
_ABBREVIATIONS = {state.fips: state.abbreviation for state in STATES}


def read_districts(source: Source, need_children: bool) -> tuple[pd.DataFrame, Table]:
    """The columns geoid, state, name, children and poor, and the table's rows in the same order."""
    source = read_fixed(source, _SAIPE_LINE, "a line of SAIPE's text file") or source
    table, districts = _district_keys(source, *_STATE, *_POOR, *_CHILDREN)
    if name := table.find("name", "district name", "sd_name"):
        districts["name"] = table.text(name)
    columns = {"poor": inputs.column_starting(table, *_POOR)}
    if need_children or _starting(table, *_CHILDREN):
        columns["children"] = inputs.column_starting(table, *_CHILDREN)
    counts = {column: inputs.read_counts(table, column) for column in columns.values()}
    inputs.refuse_unnested(table, counts)
    return districts.assign(**{name: counts[columns[name]] for name in sorted(columns)}), table


def read_people(table: Table) -> Floats | None:
    """Each district's whole population, if the table has it."""
    column = table.find(*_PEOPLE) or _starting(table, *_PEOPLE[:3])
    return table.numbers(column, missing=True) if column and table.holds_numbers(column) else None


def saipe_year(table: Table) -> int | None:
    """The year of the estimates, if the file has a name such as the Bureau's ussd21.xls."""
    found = _SAIPE_NAME.match(PurePath(table.source).name)
    return 2000 + int(found[1]) if found else None


def _starting(table: Table, *names: str) -> str | None:
    starts = tuple(map(fold, names))
    return next((str(c) for c in table.frame.columns if fold(c).startswith(starts)), None)


def _district_keys(source: Source, *expect: str) -> tuple[Table, pd.DataFrame]:
    """Each district's GEOID (for a school district, state and five digits) and state, if any."""
    table = inputs.read_rows(source, *expect, *_DISTRICT)
    state, district = table.find(*_STATE), table.find(*_DISTRICT, *_KINDS)
    stated = table.find("geoid") or table.find("leaid")
    if state and district and not stated:
        fips = inputs.state_codes(table, state)
        codes = table.text(district)
        for other in filter(None, map(table.find, _KINDS)):  # The API has a column for each kind.
            codes = codes.mask(codes == "", table.text(other))
        table.refuse(codes == "", district, "is blank, and every district needs an identifier")
        padded = codes.str.zfill(5).where(codes.str.len() <= 5, codes.str.zfill(7).str[2:])
        geoid = (fips + padded).where(codes.str.fullmatch(r"\d{1,7}"), fips + " " + codes)
        inputs.refuse_repeats(table, geoid.to_frame(), district)
    else:
        key = None if table.find("geoid") else table.find("leaid", "id", *_DISTRICT, "name")
        table, keys = inputs.identified(table, key)
        geoid = keys.iloc[:, 0]
        if not isinstance(table, inputs.AreaTable):
            geoid = geoid.mask(geoid.str.fullmatch(r"\d{6}"), "0" + geoid)
        fips = geoid.str[:2]
        if state:
            fips = inputs.state_codes(table, state)
        elif not (fips.isin(_ABBREVIATIONS) & geoid.str.fullmatch(r"\d{2}(\d{3,})?")).all():
            if stated:
                raise InputError(
                    f"{table.source}: not every {stated} begins with a state's code; "
                    "mend them, or add a column 'state'"
                )
            geoid, fips = keys.iloc[:, 0], pd.Series("", geoid.index)
    return table, pd.DataFrame({"geoid": geoid, "state": fips.map(_ABBREVIATIONS)})


def read_spending(source: Source, states: Collection[str]) -> tuple[pd.DataFrame, list[str]]:
    """By state, any of ``spending`` (over the nation's), ``effort`` and ``equity``; and notes."""
    table = inputs.read_rows(source, *_STATE, *_SPENDING)
    state = table.find(*_STATE[1:], _STATE[0]) or str(table.frame.columns[0])
    factors = {name: found for name in _FACTORS if (found := _starting(table, name))}
    amount, attendance = _spending_columns(table, [state, *factors.values()], bool(factors))
    labels = table.text(state).str.replace(_FOOTNOTE_MARK, "", regex=True)
    nation = table.select(inputs.is_nation(labels))
    table, names, notes = _state_rows(table, state, labels)
    columns = {name: table.numbers(column, missing=True) for name, column in factors.items()}
    for name, values in columns.items():
        low, high = _FACTORS[name]
        cause = f"is no {name} factor, which is a ratio from {low:g} to {high:g}"
        table.refuse((values < low) | (values > high), factors[name], cause)
    if amount is None:
        return pd.DataFrame(columns, names), notes
    spending = pd.Series(table.numbers(amount, missing=True), names)
    table.refuse(spending <= 0, amount, "is not a positive amount")
    if absent := sorted(set(states) - set(spending.dropna().index) - {"PR", NO_STATE}):
        listed = ", ".join(find_state(name).name for name in absent)
        raise InputError(f"{table.source}: there is no spending per pupil for {listed}")
    mainland = (spending.notna() & (spending.index != "PR")).to_numpy()
    pupils = table.select(mainland).numbers(attendance) if attendance else np.ones(mainland.sum())
    if not pupils.sum() > 0:
        raise InputError(f"{table.source}: no state has both spending and pupils")
    stated = [value for value in nation.numbers(amount, missing=True) if value > 0]
    national = stated[0] if stated else np.average(spending[mainland], weights=pupils)
    basis = "weighted by attendance" if attendance else "unweighted, as the table has no attendance"
    basis = "as given" if stated else f"the mean of {mainland.sum()} listed, {basis}"
    notes.append(Routine(f"National spending per pupil is ${national:,.0f} ({basis})."))
    return pd.DataFrame(columns, names).assign(spending=spending / national), notes


def _state_rows(
    table: Table, column: str, labels: "pd.Series[str]"
) -> tuple[Table, list[str], list[str]]:
    """The rows that are states, their abbreviations, and a note on the others.

    A row that is no state may be a misspelt one, so it is refused unless all fifty are there.
    """
    found = [match_state(label) for label in labels]
    names = [state.abbreviation for state in found if state]
    is_state = np.array([state is not None for state in found])
    others = ~is_state & ~inputs.is_nation(labels).to_numpy()
    if len({*names} - {"DC", "PR"}) < 50:
        table.refuse(others & ~labels.str.fullmatch(_OUTLYING), column, "is not a state")
    table = inputs.read_rows(table.select(is_state))
    inputs.refuse_repeats(table, pd.DataFrame({"state": names}), column)
    if not others.any():
        return table, names, []
    example = "".join(f", such as {label}" for label in labels[others & (labels != "")][:1])
    note = f"Rows of the spending table that are no states go unused: {others.sum():,}{example}."
    return table, names, [Routine(note)]


def _spending_columns(
    table: Table, taken: list[str], optional: bool
) -> tuple[str | None, str | None]:
    """The columns of spending per pupil and of pupils."""
    others = table.frame.columns.drop(taken)
    spelt = inputs.folded(others.to_series())
    is_money = spelt.str.contains("spending|expenditure|ppe|perpupil")
    is_rate = spelt.str.contains("ppe|perpupil|perstudent|perattendance")
    pupils = list(others[spelt.str.contains("attendance|enrol|pupils") & ~is_money & ~is_rate])
    found = list(others[is_rate]) or list(others[is_money]) or ([] if optional else list(others))
    if optional and not found:
        return None, None
    amount = found[0] if len(found) == 1 else table.column(*_SPENDING)
    return amount, pupils[0] if len(pupils) == 1 else None


@dataclass(frozen=True, eq=False)
class Prior:
    """Last year's dollars for each of this year's districts, which are 0 where it has none.

    ``dollars`` has a row for each grant, or else one row of totals.
    """

    dollars: Floats
    ineligible_years: Floats
    notes: list[str]

    def of(self, rows: Flags) -> "Prior":
        """Those of some of the districts."""
        return Prior(self.dollars[:, rows], self.ineligible_years[rows], self.notes)


def read_prior(source: Source, geoids: "pd.Series[str]", grants: Collection[str]) -> Prior:
    """Last year's grants or their totals, and the runs of ineligible years."""
    table, keys = _district_keys(source, *GRANTS, "total", "allocation", "geoid", "leaid")
    rows = pd.Index(keys.geoid).get_indexer(pd.Index(geoids))
    if (rows < 0).all():
        raise InputError(
            f"{table.source}: none of its districts, such as {keys.geoid[0]}, is among this "
            f"year's, such as {geoids.iloc[0]}"
        )
    columns = [table.find(grant, f"{grant} grant", f"{grant} grants") for grant in GRANTS]
    lacking = [grant for grant, column in zip(grants, columns, strict=False) if not column]
    notes = [f"Last year's table has no {grant} grants to protect." for grant in lacking]
    if not any(columns):
        columns = [_total_column(table)]
        notes = ["Last year's totals are divided among the grants as this year's would be."]
    dollars = np.zeros((len(columns), len(table)))
    for g, column in enumerate(columns):
        if column:
            dollars[g] = table.numbers(column, missing=True)
            table.refuse(dollars[g] < 0, column, "is negative, and a grant cannot be")
    years = np.zeros(len(table))
    if table.find("ineligible_years"):
        years = np.nan_to_num(inputs.read_counts(table, "ineligible_years"))
    dollars = np.where(rows >= 0, dollars[:, rows], np.nan)
    if blank := np.isnan(dollars).any(axis=0).sum():
        notes.append(f"Districts absent or blank in last year's table have no floor: {blank:,}.")
    if len(gone := keys.geoid[~keys.geoid.isin(geoids)]):
        such = f"{len(gone):,}, such as {gone.iloc[0]}"
        notes.append(
            Routine(f"Rows of last year's table for other districts are not used: {such}.")
        )
    return Prior(np.nan_to_num(dollars), np.where(rows >= 0, years[rows], 0), notes)


def _total_column(table: Table) -> str:
    names = table.frame.columns.to_series()
    spelt = inputs.folded(names)
    found = list(names[spelt.str.contains(_TOTALS) & ~spelt.str.contains("pop|child")])
    if column := table.find("total", "allocation") or (len(found) == 1 and found[0]):
        return str(column)
    raise InputError(
        f"{table.source}: last year's table needs a column 'total', or one for each grant "
        f"({', '.join(GRANTS)})"
    )

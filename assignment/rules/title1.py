"""Title I as an assignment problem, from its districts, state spending and last year's grants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd

from ...core import (
    CountsLike,
    Flags,
    Floats,
    InputError,
    Membership,
    Routine,
    as_names,
    find_name,
)
from ...geography import find_state
from ...tabular import Source
from .. import inputs
from ..problem import Problem, cells_of
from .title1_files import Prior, read_districts, read_people, read_prior, read_spending, saipe_year
from .title1_grants import (
    APPROPRIATIONS,
    GRANTS,
    TESTED,
    Counties,
    Grants,
    Proportional,
    eligibility_margins,
)
from .title1_part import PartGrants, Rest
from .title1_years import (
    NO_STATE,
    USUAL_FACTORS,
    FiscalYear,
    Year,
    counties_of,
    grants_for,
    is_nation,
    state_factors,
)

Formula = Literal["statute", "proportional"]


def title1(
    source: Source | CountsLike,
    *,
    level: inputs.AreaKind = None,
    formula: Formula = "statute",
    fiscal_year: FiscalYear = None,
    appropriations: Mapping[str, float] | None = None,
    spending: Source | None = None,
    prior: Source | None = None,
    state_minimum: bool = True,
    appropriations_2001: Mapping[str, float] | None = None,
    states: Sequence[str] = (),
) -> Problem:
    """Dollars in ``basic``, ``concentration``, ``targeted``, ``incentive`` and ``total``.

    Under 20 U.S.C. 6332-6337 each grant is shared in proportion to a district's poor children F,
    times its state's amount for a child. With P all its children aged 5 to 17, the basic grant
    needs F >= 10 and F / P > 2%, and concentration also F > 6,500 or F / P > 15%. The targeted
    grant needs F >= 10 and F / P >= 5%, and weights F more as F or F / P rises. Eligibility for
    each is an outcome too. The incentive grant goes first to states, and then within each much as
    the targeted grant does. Rows come sorted by state.

    Args:
        source: SAIPE's school districts in any of its forms, a table with geoid, children and
            poor, or counts by schoolage and poverty.
        level: For counts, the districts: by default school districts, or else counties.
        formula: ``proportional`` is Miklau's: the basic grant alone, with no thresholds,
            clipping, floors or minimums.
        fiscal_year: Whose published appropriations and state spending to use; by default the
            latest. Part of the nation gets about what it would in the whole. With ``"none"`` any
            table shares all of `APPROPRIATIONS`, states weigh the same and no district is split.
        appropriations: Dollars by grant for these districts to share, in place of the year's.
            If the other three are given, there is no incentive grant unless it is too.
        spending: A table of states, with any of spending per pupil, ``effort`` and ``equity``.
        prior: Last year's grants as this rule writes them, or their totals. It turns on
            hold-harmless.
        state_minimum: False leaves out the minimums for small states.
        appropriations_2001: The basic and concentration pots of 2001, if they have grown since.
        states: The states to keep; by default, all. They share any appropriation that is given.
            For a year's pots they compete with the others, whose counts stay true.
    """
    statute = find_name("formula", formula, get_args(Formula)) == "statute"
    given, year = _checked(appropriations), Year.named(fiscal_year)
    if not statute and (prior is not None or given.keys() - {"basic"}):
        raise InputError("the proportional formula has the basic grant only, and no hold-harmless")
    source, tabulation = inputs.tabulated(source, level, _tabulate, "school_district", "county")
    everywhere, table = read_districts(source, need_children=statute)
    chosen = _in_states(everywhere, states, table.source)
    if spending is not None and everywhere.state.isna().any():
        raise InputError(f"{table.source}: a spending table needs each district's state or GEOID")

    usual = year.pots if year and not given.keys() >= {*TESTED} else APPROPRIATIONS
    pots = (usual if statute else {"basic": usual["basic"]}) | given
    defaults = [grant for grant in pots if grant not in given]
    weighed = everywhere if defaults else everywhere[chosen]
    factors, notes = _factors(year, spending, weighed.state, statute, pots.get("incentive", 0) > 0)
    minimums = {
        "state_minimum": state_minimum,
        "appropriations_2001": _checked(appropriations_2001),
    }
    terms = _Terms(statute, year, pots, factors, minimums)
    everywhere = everywhere.iloc[np.argsort(_states(everywhere).map(factors.fips), kind="stable")]
    chosen = chosen[everywhere.index]
    last = None if prior is None else read_prior(prior, everywhere.geoid, terms.grants)
    if defaults and year and not ((whole := is_nation(everywhere)) and chosen.all()):
        terms = terms.in_nation(everywhere, defaults, whole)
    terms = terms.leaving(everywhere, ~chosen, defaults, last)

    districts, last = everywhere[chosen].reset_index(drop=True), last and last.of(chosen)
    rule, counts = terms.rule(districts, last), _counts(districts, statute)
    unknown = inputs.any_suppressed(counts)
    notes += [*(last.notes if last else ()), *terms.notes()]
    if year and fiscal_year is None and (own := saipe_year(table)) and own + 2 < year.number:
        notes.append(
            f"SAIPE {own} goes with fiscal year {own + 2}, but the default is {year.number}: for "
            "that year's grants, name it (fiscal_year, --fiscal-year)."
        )
    if unknown.any():
        notes.append(
            "Districts with a suppressed count are undetermined; the rest share the money."
        )
    details = {}
    if isinstance(rule, Grants):
        notes += _grant_notes(rule, districts.geoid, **counts)
        details = _details(rule, unknown, last.ineligible_years if last else 0, **counts)
    shown = {name: districts[name] for name in ("children", "poor") if name in districts}
    kept, people = everywhere.index[chosen], read_people(table)
    rows = table.frame.loc[kept]
    return Problem(
        assignees=inputs.with_counts(districts, shown),
        keys=("geoid",),
        size="poor",
        cells=cells_of(counts, nested=True, states=_states(districts)),
        rule=rule,
        details=details,
        undetermined=unknown,
        inputs=rows,
        notes=tuple(notes),
        tabulation=tabulation and tabulation.of_rows(rows, {name: name for name in counts}),
        estimated="poor",
        people=None if people is None else people[kept],
    )


@dataclass(frozen=True, eq=False)
class _Terms:
    """All that makes a rule for some districts. The fields are as for `Grants`.

    ``rest`` is as for `PartGrants`, and ``part`` says that the table is not the nation's.
    """

    statute: bool
    year: Year | None
    pots: Mapping[str, float]
    factors: pd.DataFrame
    minimums: Mapping[str, Any]
    rest: Rest | None = None
    elsewhere: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    part: bool = False

    @property
    def grants(self) -> list[str]:
        return [grant for grant in GRANTS if grant in (*self.pots, *self._national)]

    @property
    def _national(self) -> Mapping[str, float]:
        return self.rest.nation.appropriations if self.rest else {}

    def rule(self, districts: pd.DataFrame, last: Prior | None = None) -> Grants | Proportional:
        states, spent = _states(districts), self.elsewhere
        left = {grant: pot - spent.get(grant, (0, 0))[0] for grant, pot in self.pots.items()}
        if not self.statute:
            return Proportional(left["basic"], states.map(self.factors.per_child).to_numpy(float))
        counties = counties_of(districts.geoid) if self.year else Counties()
        fields: dict[str, Any] = {"appropriations": left, "elsewhere": spent, **self.minimums}
        fields |= {"kind": PartGrants, "rest": self.rest} if self.rest else {}
        rule = grants_for(states, self.factors, counties, **fields)
        return rule if last is None else _held_harmless(rule, last, **_counts(districts, True))

    def in_nation(self, districts: pd.DataFrame, grants: Sequence[str], whole: bool) -> Self:
        """With the year's other districts beside these, to take their part of these grants."""
        assert self.year
        if self.statute:
            given, national = self._state_sums(districts), {g: self.pots[g] for g in grants}
            given = given + np.inf if whole else given
            rest = Rest.of_year(
                self.year, self.factors, given, appropriations=national, **self.minimums
            )
            pots = {grant: pot for grant, pot in self.pots.items() if grant not in grants}
            return replace(self, pots=pots, rest=rest, part=not whole)
        weights = self.factors.per_child
        share = (districts.poor * _states(districts).map(weights)).sum()
        share /= (self.year.children.poor * weights).sum()
        if whole or share > 1:
            return self
        return replace(self, pots={"basic": self.pots["basic"] * share}, part=True)

    def leaving(
        self, districts: pd.DataFrame, others: Flags, grants: Sequence[str], last: Prior | None
    ) -> Self:
        """With the other districts among the rest, or else without what they get of these pots."""
        if not (grants and others.any()):
            return self
        rule, counts = self.rule(districts, last), _counts(districts, self.statute)
        if isinstance(rule, PartGrants):
            return replace(self, rest=rule.rest.joined(rule, rows=others, **counts))
        paid = rule(**{name: own[None] for name, own in counts.items()})
        others = others & ~inputs.any_suppressed(counts)
        poor = districts.poor[others].sum()
        return replace(self, elsewhere={g: (paid[g][0, others].sum(), poor) for g in grants})

    def notes(self) -> list[str]:
        left = {g: f"${self.pots[g] - own[0]:,.0f} of " for g, own in self.elsewhere.items()}
        pots = [f"{g} {left.get(g, '')}${pot:,.0f}" for g, pot in self.pots.items()]
        notes: list[str] = [Routine(f"The fiscal year is {self.year.number}.")] if self.year else []
        if pots:
            notes.append(
                Routine(f"Appropriations, which these districts share: {', '.join(pots)}.")
            )
        if pots and self._national:
            notes.append(f"The year's pots add these grants: {', '.join(self._national)}.")
        if self.rest:
            notes.append(
                Routine("Other districts keep their true counts, so errors move money in and out.")
            )
        if self.year and self.part:
            notes.append(
                "The table is not the nation's, so each district gets what its children would "
                f"bring in its state, among the nation's poor children of {self.year.estimates}."
            )
        return notes

    def _state_sums(self, districts: pd.DataFrame) -> pd.DataFrame:
        """Each state's poor children, all its children, and its weighted ones by grant."""
        rule = self.rule(districts)
        assert isinstance(rule, Grants)
        counts = rule.counted(*(own[None] for own in _counts(districts, True).values()))
        columns = np.concatenate([counts, rule.formulas(*counts)[1]])[:, 0]
        sums = np.add.reduceat(columns, rule.edges[:-1], axis=1)
        sums[2:] /= rule.per_child
        return pd.DataFrame(
            sums.T, pd.Index(_states(districts).unique()), ["poor", "children", *GRANTS]
        )


def _tabulate(counts: CountsLike, districts: Membership) -> pd.DataFrame:
    """Each district's children aged 5 to 17, those of them in poverty, its people and state."""
    labels = {"schoolage": "5_to_17", "poverty": "poor"}
    inputs.require_labels(counts, "Title I", "SAIPE's school districts", **labels)
    child, poor = {"schoolage": ["5_to_17"]}, {"poverty": ["poor"]}
    sums = {"children": counts.people(child), "poor": counts.people(child, poor)}
    table = inputs.area_sums(districts, **sums, population=counts.people())
    if "state" not in (*counts.levels, *counts.area_kinds):
        return table.rename(columns={"geoid": "id"})
    states, state = counts.membership("state"), np.zeros(len(districts) + 1, np.int64)
    state[districts.of_leaf] = states.of_leaf
    if (split := (state[districts.of_leaf] != states.of_leaf) & (districts.of_leaf >= 0)).any():
        name = districts.labels[split][0]
        raise InputError(f"Title I pays by state, but {districts.name} {name} is in several")
    return table.assign(state=states.geoids[state[:-1]])


def _states(districts: pd.DataFrame) -> "pd.Series[str]":
    return districts.state.fillna(NO_STATE)


def _in_states(districts: pd.DataFrame, states: Sequence[str], source: str) -> Flags:
    wanted = [find_state(name) for name in as_names(states)]
    for state in wanted:
        if not (districts.state == state.abbreviation).any():
            raise InputError(f"{source}: there is no district in {state.name}")
    return np.asarray(districts.state.isin([s.abbreviation for s in wanted]) | (not wanted))


def _counts(districts: pd.DataFrame, statute: bool) -> dict[str, Floats]:
    names = ("poor", "children") if statute else ("poor",)
    return {name: districts[name].to_numpy() for name in names}


def _factors(
    year: Year | None,
    spending: Source | None,
    states: "pd.Series[str]",
    statute: bool,
    incentive: bool,
) -> tuple[pd.DataFrame, list[str]]:
    """What `state_factors` gives, from the table given and then the year's own; and notes."""
    stated, notes = pd.DataFrame(), list[str]()
    if spending is not None:
        stated, notes = read_spending(spending, states.unique())
    if states.isna().any():
        notes.append("The table names no states, so its districts are taken to be in one.")
    elif "spending" not in stated and year:
        notes.append(year.spending_note)
    elif "spending" not in stated:
        note = "With no spending table, all states are weighted equally."
        notes.append(Routine(note) if states.nunique() == 1 else note)
    factors = stated.reindex(states.fillna(NO_STATE).unique(), columns=["effort", "equity"])
    if incentive and factors.isna().any(axis=None):
        notes.append(USUAL_FACTORS)
    own = stated.get("spending", year.spending if year else None)
    if own is not None and (states == "PR").any() and pd.isna(own.get("PR")):
        notes.append(Routine("Puerto Rico's spending is not given, so it is the lowest state's."))
    return state_factors(stated, year, clip=statute), notes


def _held_harmless(rule: Grants, last: Prior, poor: Floats, children: Floats) -> Grants:
    """The rule with last year's dollars. What they leave undivided goes as this year's would."""
    counties, now = rule.counties, np.zeros((len(GRANTS), rule.edges[-1]))
    now[: len(rule.grants)] = rule.by_county(poor[None], children[None])[1][:, 0]
    weights = now + 1e-9 * np.fmax(now.mean(axis=1, keepdims=True), 1e-9)  # where it gets nothing
    whole = weights.sum(axis=0) if len(last.dollars) == 1 else weights
    dollars = counties.split(last.dollars * ~np.isnan(poor + children))
    prior = dollars * (weights / counties.split(counties.summed(whole)))
    return replace(rule, prior=prior, ineligible_years=counties.split(last.ineligible_years))


def _details(
    rule: Grants, unknown: Flags, earlier: Floats | float, poor: Floats, children: Floats
) -> dict[str, Any]:
    counted = rule.counted(poor[None], children[None])
    eligible = rule.counties.summed(rule.formulas(*counted)[0][GRANTS.index("concentration"), 0])
    years = np.where(unknown, np.nan, np.where(eligible, 0, earlier + 1))
    margins = eligibility_margins(poor, children)
    for row, (own_poor, own_children) in rule.counties.shares.items():
        by_county = eligibility_margins(poor[row] * own_poor, children[row] * own_children)
        for grant in TESTED:
            margins[grant][row] = by_county[grant].max()
    return {
        **{f"{grant}_eligible_distance": margins[grant] for grant in TESTED},
        "ineligible_years": inputs.as_integers(years),
    }


def _checked(pots: Mapping[str, float] | None) -> dict[str, float]:
    for grant, dollars in (pots or {}).items():
        if not 0 <= dollars < np.inf:
            raise InputError(f"the {grant} grant needs zero or more dollars, not {dollars}")
    return {find_name("grant", grant, GRANTS): dollars for grant, dollars in (pots or {}).items()}


def _grant_notes(
    rule: Grants, geoids: "pd.Series[str]", poor: Floats, children: Floats
) -> list[str]:
    """Which districts are split, which floors are cut, and which grants nobody is eligible for."""
    notes: list[str] = []
    if split := ", ".join(geoids[list(rule.counties.shares)]):
        notes.append(Routine(f"These districts count as one for each of their counties: {split}."))
    _, weights, floors = rule.formulas(*rule.counted(poor[None], children[None]))
    for g, grant in enumerate(rule.grants):
        if (needed := floors[g].sum()) > (pot := rule.appropriations.get(grant, np.inf)):
            notes.append(
                f"The hold-harmless floors of the {grant} grant add up to ${needed:,.0f}, which is "
                f"more than its ${pot:,.0f}, so they are cut in proportion."
            )
        if not weights[g].any() and grant in rule.appropriations:
            notes.append(f"No district is eligible for the {grant} grant, so it is not spent.")
    return notes

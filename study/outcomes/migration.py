"""Net migration by age since an earlier census, as an outcome."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainValidator, model_validator

from ...core import Floats, InputError, Ints, Ints32, Membership, Routine, Several
from ...tabular import read_table
from ...tabular.reading import table_source
from ...topdown import Counts
from ...topdown.composition import has_attribute
from ...topdown.groups import disjoint, group_name, select
from ...topdown.schema import AGE, DEMOGRAPHIC, SEX
from .by_area import AreaEvaluator, Wording, over
from .earlier import ChangeOutcome, Earlier
from .events import Events
from .protocol import OptionalTable
from .survival import DEFAULT, YEARS, cohort_shares, own_ratios, usual_ratios
from .wonder import WonderQuery

RATE, MIGRANTS = "migration_rate", "net_migrants"
_OLDEST_BAND = 75


def _ratios(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(age): ratio for age, ratio in value.items()}
    return None if value is None else table_source(value)


class Migration(ChangeOutcome):
    """Each area's net migration by age: its later people, less those expected with no migration.

    The expected people are the earlier census's times their ``survival`` (the cohort survival
    method), or less their ``deaths`` (the vital statistics method). They are exact, and only the
    later census has noise. A rate is net migrants per 100 expected people.

    Attributes:
        earlier: the earlier census, as a study's truth is given: a file, or a table of keys.
        levels: levels of the spine, or kinds of area. By default, the county.
        group: whose migration, such as ``"nh_black"``.
        ages: the ages at the later census at which bands begin. By default, every fifth to 75.
        survival: the share who survive the period, by their age at the earlier census: a table
            with ``age``, ``survival`` and perhaps ``sex``, or a mapping. The age ``births`` is for
            those born in it. By default, the US life tables of 2011.
        deaths: each area's deaths in the whole period, as `Rates` takes events: by ``age`` at
            death, or by ``cohort``, the age that they would have had at the later census.
        births: each area's births in the whole period. Without them, the young have no figure.
        crosswalk, shared_only, years: as for `Growth`.
    """

    group: str = "total"
    ages: Several[int] = ()
    survival: Annotated[Any, PlainValidator(_ratios)] = None
    deaths: OptionalTable = None
    births: OptionalTable = None

    kind = "migration"
    tables = ("migration_errors", "migration_areas")
    measure_keys = ("levels",)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.survival is not None and self.deaths is not None:
            raise InputError("give either survival or deaths: each tells who would be left")
        if any(a >= b for a, b in pairwise((-1, *self.ages, YEARS))):
            raise InputError(f"ages must rise, from 0 or more to under {YEARS}")
        return self

    @property
    def title(self) -> str:
        whom = "" if self.group == "total" else f" of {group_name(self.group)} people"
        return self.name or f"Net migration{whom}"

    def gauge(self, truth: Counts) -> "MigrationEvaluator":
        return MigrationEvaluator(truth, self)


class MigrationEvaluator(AreaEvaluator):
    """Its measures are the rate and the migrants of all its ages, and then those of each band."""

    has_percents = False

    def __init__(self, truth: Counts, outcome: Migration) -> None:
        super().__init__(truth, outcome.levels_in(truth), ())
        earlier, self._group = Earlier.of(outcome, truth), outcome.group
        self._years, self.notes = earlier.years, earlier.notes
        deaths = None if outcome.deaths is None else self._deaths(outcome.deaths)
        by_age = not (lack := _lacking_ages(earlier.counts, truth, deaths))
        if lack and (deaths is None or outcome.births is None or outcome.ages):
            raise InputError(
                f"net migration by age needs ages, and {lack}. For all ages together, give births "
                "and deaths, and no ages"
            )
        starts = self._starts(outcome) if by_age else [0]
        expected = self._expected(outcome, earlier, deaths, by_age)
        self._expected_people = np.add.reduceat(expected, starts, axis=1)
        band = np.searchsorted(starts, _ages(truth), side="right") - 1
        self._classes = np.where(select(truth.schema, outcome.group), band, -1).astype(np.int32)
        if by_age:
            cohorts = np.searchsorted(starts, _ages(earlier.counts) + self._years, side="right")
            cells = earlier.cells(outcome.group)
            self.notes += earlier.drawn(*(cells & (cohorts == k) for k in np.unique(cohorts)))
        self.bands = [f"{a}-{b - 1}" for a, b in pairwise(starts)] + [f"{starts[-1]}+"]
        self.bands = self.bands if len(starts) > 1 else []
        every = f": {starts[0]}+" * (starts[0] > 0)
        self.measures = [RATE + every, MIGRANTS + every]
        self.measures += [f"{kind}: {ages}" for kind in (RATE, MIGRANTS) for ages in self.bands]

    @property
    def headlines(self) -> list[str]:
        return list(self.measures[:2])

    def wording(self, measure: str) -> Wording:
        kind, _, ages = measure.partition(": ")
        aged = f" at ages {ages.replace('-', ' to ').replace('+', ' and over')}" * bool(ages)
        if kind == RATE:
            return Wording(f"Net migration rate{aged}", "per 100 expected people")
        return Wording(f"Net migrants{aged}", "people")

    def compute(self, counts: Counts) -> Floats:
        expected = self._expected_people
        net = self.people(counts, self._classes, expected.shape[1]) - expected
        figures = [100 * over(net.sum(axis=1), expected.sum(axis=1)), net.sum(axis=1)]
        if self.bands:
            figures += [100 * over(net, expected).T.ravel(), net.T.ravel()]
        return np.concatenate(figures)

    def cell_classes(self) -> Ints:
        return self._classes.astype(np.int64) + 1

    def _starts(self, outcome: Migration) -> list[int]:
        """The first age of each band. Those born between the censuses are one band, or in none."""
        years, has_births = self._years, outcome.births is not None
        starts = list(outcome.ages) or [years, *range(years // 5 * 5 + 5, _OLDEST_BAND + 1, 5)]
        if has_births and starts[0] >= years:
            starts = sorted({0, years, *starts})
        if any(age < years and (age or not has_births) for age in starts):
            raise InputError(
                f"those under {years} were born after the earlier census: begin the ages at "
                f"{years} or more; or give births, and let one band from 0 hold them all"
            )
        return starts

    def _expected(
        self, outcome: Migration, earlier: Earlier, deaths: Floats | None, by_age: bool
    ) -> Floats:
        """Areas x ages at the later census: who would be there with no migration."""
        counts, years = earlier.counts, self._years
        ratios, of_births = np.ones((2, YEARS)), 1.0
        if outcome.survival is not None:
            ratios, of_births = own_ratios(outcome.survival)
        elif deaths is None:
            ratios, of_births = usual_ratios(years)
            self.notes += (
                f"Survival is that of {DEFAULT}, in every area and group. Errors in people do not "
                "depend on it, but the true net migration does, most at old ages.",
            )
        has_sexes = has_attribute(counts.schema, SEX)
        classes = _ages(counts) + (
            YEARS * counts.schema.query([SEX.name]).group if has_sexes else 0
        )
        classes = np.where(earlier.cells(outcome.group), classes, -1).astype(np.int32)
        people = earlier.people(classes, 2 * YEARS).reshape(-1, 2, YEARS)
        alive = (people * (ratios if has_sexes else ratios.mean(axis=0))).sum(axis=1)
        expected: Floats = np.zeros_like(alive)
        np.add.at(expected.T, np.minimum(np.arange(YEARS) + years, YEARS - 1), alive.T)
        if outcome.births is not None:
            if np.isnan(of_births):
                raise InputError("survival has no ratio for births: add one with the age 'births'")
            born = [self._events(outcome.births, "births", a)[0] for a in self.areas.values()]
            expected[:, 0] += of_births * np.concatenate(born).sum(axis=1)
        if deaths is not None and by_age:
            return expected - deaths
        if deaths is not None:
            expected[:, 0] -= deaths.sum(axis=1)
        return expected

    def _deaths(self, source: Any) -> Floats:
        """Areas x ages at the later census; or one column, if the deaths have no ages."""
        table, parts = read_table(source), []
        if cohort := table.find("cohort"):
            ages = table.frame.drop(columns=[*filter(None, [table.find("age")])])
            table = replace(table, frame=ages.rename(columns={cohort: "age"}))
        for areas in self.areas.values():
            counts, bands = self._events(table, "deaths", areas)
            if (bands[0][0], bands[-1][1]) != (0, YEARS - 1):
                raise InputError(
                    f"{table.source}: the deaths are of ages {bands[0][0]} to {bands[-1][1]}: give "
                    "them for all ages, from 0 to an open band such as 85+"
                )
            if len(bands) == 1:
                parts.append(counts.sum(axis=1, keepdims=True))
                continue
            stated, shares = counts[:, :-1], cohort_shares(bands, 0 if cohort else self._years)
            scale = 1 + np.nan_to_num(over(counts[:, -1], np.nansum(stated, axis=1)))[:, None]
            is_withheld = np.isnan(stated) @ shares > 0
            parts.append(np.where(is_withheld, np.nan, np.nan_to_num(stated) * scale @ shares))
        if parts[0].shape[1] > 1 and not cohort:
            self.notes += (
                Routine("Deaths by age at death are shared among cohorts evenly over the years."),
            )
        return np.concatenate(parts)

    def _events(
        self, source: Any, name: str, areas: Membership
    ) -> tuple[Floats, tuple[tuple[int, int], ...]]:
        """The group's events in the whole period, as areas x bands of age; and those bands."""
        table = read_table(source)
        events = Events.of(table, areas, table.find(name), None)
        is_dated = table.find("year", "years") or WonderQuery.of(table)
        if is_dated and events.years != self._years:
            raise InputError(
                f"{table.source}: the {name} are of {events.years:g} years, and the censuses are "
                f"{self._years} apart: give those of the whole period. If the first and last are "
                "parts of years, delete the column of years"
            )
        if withheld := int(np.isnan(events.counts).any(axis=(0, 2)).sum()):
            self.notes += (f"{withheld:,} areas lack some of their {name}, and so some figures.",)
        if events.groups == ("total",):
            return events.counts[0], events.bands
        wanted, cells = (
            select(DEMOGRAPHIC, self._group),
            disjoint(DEMOGRAPHIC, {g: [g] for g in events.groups}),
        )
        inside = [k for k, own in enumerate(cells.values()) if not (own & ~wanted).any()]
        if (np.any([[*cells.values()][k] for k in inside], axis=0) != wanted).any():
            raise InputError(
                f"{table.source}: its groups, such as {events.groups[0]}, do not add up to "
                f"{self._group}: give the {name} of just those people, with no column of groups"
            )
        return events.counts[inside].sum(axis=0), events.bands


def _lacking_ages(earlier: Counts, later: Counts, deaths: Floats | None) -> str:
    """Which input has no ages and what to give instead, or nothing if they all have."""
    if not has_attribute(earlier.schema, AGE):
        return "the earlier census has none: give table P12, or a table with a column age"
    if not has_attribute(later.schema, AGE):
        return (
            "the later census or its plan has none: give table P12, or a table with a column age, "
            "and the plan 2020-dhc"
        )
    return "the deaths have none: give them by age" * (deaths is not None and deaths.shape[1] == 1)


def _ages(counts: Counts) -> Ints32:
    """Each cell's year of age, or 0 if the counts have none."""
    if not has_attribute(counts.schema, AGE):
        return np.zeros(counts.schema.size, np.int32)
    return counts.schema.query([AGE.name]).group

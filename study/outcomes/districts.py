"""Equal population and majority-minority districts in any number of plans, as an outcome."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, PlainValidator, PrivateAttr, field_validator, model_validator

from ...assignment.rules.districts import deviations, is_majority, total_deviation
from ...core import (
    Flags,
    Floats,
    InputError,
    Ints,
    Membership,
    Names,
    Routine,
    Several,
    as_names,
    find_name,
)
from ...core.limits import MAX_DISTRICTS
from ...geography import Ensemble, find_kind, read_ensemble
from ...geography.spine import as_codes
from ...topdown import Counts
from ...topdown.comparability import require_quarters
from ...topdown.groups import intersection
from ...topdown.wording import group_words
from .by_area import Wording, over
from .plans import Districting, enacted_plans, level_of, random_plans
from .protocol import (
    Errors,
    Evaluation,
    Evaluator,
    Outcome,
    Protected,
    classes_of,
    error_statistics,
    known_errors,
    level_needed,
)

_ERRORS = ("population_error", "largest_error")  # whose true values are 0
_OF_PLANS = (*_ERRORS, "total_deviation", "max_deviation", "plan_passes", "majority_minority")
_OF_DISTRICTS = ("population", "share")
_OF_GROUPS = ("majority_minority", "share")
_FEW_PLANS = 20
_RANDOM = Routine(
    "The random plans are cut by straight lines. They show the error in compact districts of that "
    "size, and are no sample of lawful plans."
)


def _is_kind(name: str) -> bool:
    return name == "district" or bool(find_kind(name))


def _kinds_in(given: str | Path) -> list[str]:
    """The kinds of district that some text lists, unless it is a file's name."""
    names = as_names(given) if isinstance(given, str) else []
    return names if all(map(_is_kind, names)) else []


def _plan(value: Any) -> Path | str | Ensemble:
    """A kind of district, a file, or plans that were read already."""
    if isinstance(value, str) and _is_kind(value):
        return value
    return value if isinstance(value, Ensemble) else Path(value)


def _units(value: Any) -> Path | pd.DataFrame:
    if isinstance(value, str | Path):
        return Path(value)
    return value if isinstance(value, pd.DataFrame) else pd.DataFrame({"geoid": list(value)})


def _read_plans(plans: Any, units: Any, level: Any, only: Any) -> Ensemble:
    kind = level if isinstance(level, str) and find_kind(level) else None
    try:
        return read_ensemble(plans, units=units, kind=kind, only=only)
    except InputError as error:  # Here, kind would be that of the counts.
        cause = str(error).replace("(kind, --kind)", "(level, --level)")
        raise InputError(cause.replace("order (units)", "order (units, --units)")) from error


class Districts(Outcome):
    """Population error, deviation and majority-minority districts, in any number of plans.

    Attributes:
        plans: whatever ``geography.read_ensemble`` reads, such as a GerryChain chain or a table of
            units by plans; or kinds of district that the counts have, such as ``"sldu"``.
        random, seats, seed: in place of ``plans``, this many plans of so many districts, cut by
            straight lines in random directions.
        level: the level or kind of the units that the plans assign, if their codes do not tell.
            For random plans the default is the smallest.
        units: as for ``read_ensemble``.
        only: the names of the plans to keep, if not all.
        partial: whether the plans may cover only a part of the counts, such as one city.
        groups: such as ``"any_black,hispanic,any_black+hispanic"``. A coalition counts each person
            once.
        among: the people of whom a group must be more than the ``threshold``.
        tolerance: the total deviations at which a plan is to pass, as shares of the ideal.
        measures: some of ``population_error``, ``largest_error``, ``total_deviation``,
            ``max_deviation``, ``plan_passes`` and ``majority_minority``, which are of each plan,
            and ``population`` and ``share``, which are of each district. By default, all.
        by_district: whether the details have rows for each district. By default they do for up to
            20 plans, or with ``against``. The summary covers the districts either way.

    Examples:
        >>> from censusdp import topdown
        >>> plans = Districts(random=3, seats=4, measures="plan_passes")
        >>> plans.gauge(topdown.synth(2000, seed=1)).true
        array([1., 1., 1.])
    """

    plans: Several[Annotated[Any, PlainValidator(_plan)]] = ()
    random: int = Field(0, ge=0)
    seats: int | None = Field(None, ge=2, lt=MAX_DISTRICTS)
    seed: int = Field(0, ge=0)
    level: str | None = None
    units: Annotated[Any, PlainValidator(_units)] = None
    only: Names = ()
    partial: bool = False
    groups: Names = ()
    among: str = "adult"
    threshold: float = Field(0.5, gt=0, lt=1)
    tolerance: Several[Annotated[float, Field(ge=0, lt=1)]] = (0.1,)
    measures: Names = ()
    by_district: bool | None = None

    _read: dict[object, Ensemble] = PrivateAttr(default_factory=dict)

    kind = "districts"
    tables = ("district_errors", "district_plans")

    @model_validator(mode="before")
    @classmethod
    def _read_at_once(cls, keys: Any) -> Any:
        """Plans that are in no file are read now, since a chain can be run through only once."""
        if not isinstance(keys, Mapping):
            return keys
        keys = {key: value for key, value in keys.items() if value is not None}
        plans = keys.get("plans", ())
        listed = plans if isinstance(plans, list | tuple) else [plans]
        if all(isinstance(one, str | Path) for one in listed):
            return keys | {"plans": [name for one in listed for name in _kinds_in(one) or [one]]}
        units = keys.pop("units", None)
        return keys | {"plans": _read_plans(plans, units, keys.get("level"), keys.get("only", ()))}

    @field_validator("measures")
    @classmethod
    def _known(cls, measures: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(find_name("measure", name, _OF_PLANS + _OF_DISTRICTS) for name in measures)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.plans) == bool(self.random) or bool(self.random) != bool(self.seats):
            raise InputError("give either the plans, or a number of random ones and their seats")
        if 0 < len(self._kinds) < len(self.plans):
            raise InputError(f"give {self._kinds[0]} an outcome of its own, apart from the files")
        if not self.groups and (asked := set(self.measures).intersection(_OF_GROUPS)):
            raise InputError(f"{min(asked)} needs groups, such as any_black")
        return self

    @property
    def title(self) -> str:
        return self.name or "Districts"

    def finest_level(self, truth: Counts) -> str:
        return level_needed(truth, *self._kinds or [self._level(truth)])

    def gauge(self, truth: Counts) -> "DistrictEvaluator":
        level = self._level(truth)
        if self.seats:
            ensemble = random_plans(truth, level, self.random, self.seats, self.seed)
        else:
            ensemble = enacted_plans(truth, self._kinds) if self._kinds else self._ensemble()
        ensemble = ensemble.only(self.only) if self.only else ensemble
        return DistrictEvaluator(truth, self, Districting.of(ensemble, truth, level, self.partial))

    def cell_by_cell(self, counts: Counts) -> Self:
        measures = [name for name in self.asked if name not in _ERRORS] or ["population"]
        by_district = self.by_district is not False
        return self.model_copy(update={"measures": tuple(measures), "by_district": by_district})

    @property
    def asked(self) -> list[str]:
        """The measures, with those of plans first."""
        usual = (name for name in _OF_PLANS + _OF_DISTRICTS if name in (self.measures or [name]))
        return [name for name in usual if self.groups or name not in _OF_GROUPS]

    @property
    def _kinds(self) -> list[str]:
        return [plan for plan in self.plans if isinstance(plan, str)]

    def _level(self, truth: Counts) -> str:
        if self._kinds:
            return truth.levels[-1]
        return self.level or (level_of(self._ensemble(), truth) if self.plans else truth.levels[-1])

    def _ensemble(self) -> Ensemble:
        """The plans. Files are read once, unless they change."""
        given = [one for one in (*self.plans, self.units) if isinstance(one, Path)]
        files = (file for path in given for file in (path, *path.glob("*")) if file.exists())
        key = (self.plans, self.level, self.only, *((f, f.stat().st_mtime_ns) for f in files))
        if key not in self._read:
            self._read.clear()
            self._read[key] = _read_plans(self.plans, self.units, self.level, self.only)
        return self._read[key]


class DistrictEvaluator(Evaluator):
    """Its figures go measure by measure: each plan's, and then each district's.

    A measure of a group or at a tolerance says so, as in ``"share: hispanic"``. Beside the usual
    statistics, ``true`` is the mean true figure, and ``changed`` the share that noise changes.
    """

    statistics = (*Evaluator.statistics, "true", "changed")
    level = "plan"

    def __init__(self, truth: Counts, outcome: Districts, districting: Districting) -> None:
        super().__init__(truth)
        self.outcome, self.districting, self._sizes = outcome, districting, districting.by_size()
        self.groups = list(dict.fromkeys(outcome.groups))
        counted = [[], [outcome.among], *([outcome.among, group] for group in self.groups)]
        counted = counted if self.groups else counted[:1]
        self._cells: Flags = np.array([intersection(truth.schema, own) for own in counted])
        require_quarters(truth, [outcome.among, *self.groups] if self.groups else [])
        if self.groups:
            truth.provenance.require_unsealed(districting.units)
        self._true_sums = self._sums(truth)
        self._true = self._figures(self._true_sums)
        ends = np.cumsum([len(figures) for figures in self._true.values()])
        self._parts = {
            measure: slice(end - len(figures), end)
            for (measure, figures), end in zip(self._true.items(), ends, strict=True)
        }
        is_few = len(districting.plans) <= _FEW_PLANS
        of_plans = [measure for measure in self._true if _level(measure) == "plan"]
        usual = is_few or bool(outcome.against)
        is_whole = usual if outcome.by_district is None else outcome.by_district
        self._shown = list(self._true) if is_whole or not of_plans else of_plans
        self.notes = (*districting.notes, *self._unequal(), *[_RANDOM] * bool(outcome.random))

    @cached_property
    def rows(self) -> pd.DataFrame:  # type: ignore[override]
        own, people = self.districting, self._true_sums[0]
        plans = {"area": own.plans, "plan": own.plans, "people": own.totals(people).astype(int)}
        tables = {"plan": pd.DataFrame(plans | {"seats": np.diff(own.starts)})}
        if _level(self._shown[-1]) == "district":
            table = tables["plan"].take(own.tallies.plan)
            tables["district"] = table.assign(area=own.names, people=people.astype(int))
        parts = (tables[_level(m)].assign(measure=m, level=_level(m)) for m in self._shown)
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def keys(self) -> pd.DataFrame:
        return pd.DataFrame({"measure": list(self._true), "level": [*map(_level, self._true)]})

    def compute(self, counts: Counts) -> Floats:
        """The figures of every measure, of which the first are those of the rows."""
        return np.concatenate(list(self._figures(self._sums(counts)).values()))

    def values(self, counts: Protected) -> Floats:
        return self._of_rows(super().values(counts))

    def evaluate(self, private: Protected) -> Evaluation:
        values, summary = super().values(private), []
        for measure, true in self._true.items():
            errors = known_errors(true, values[self._parts[measure]])
            usual = [errors.true.mean(), (errors.absolute > 0).mean()] if errors.true.size else []
            summary.append([*error_statistics(errors), *(usual or [np.nan] * 2)])
        return Evaluation(self._of_rows(values), np.array(summary))

    def errors(self, private: Protected) -> Iterator[tuple[str, str, Errors]]:
        values = super().values(private)
        for measure, true in self._true.items():
            if measure not in _ERRORS or "population" not in self._true:
                yield measure, _level(measure), known_errors(true, values[self._parts[measure]])

    def own_areas(self, level: str, truth: Counts) -> Membership:
        if level == "district":
            return self.districting.districts_of(truth)
        names = as_codes(list(self.districting.plans))
        return Membership(level, names, np.empty(0, np.int64), truth.levels[-1])

    def limits(self) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        name = self.rows["measure"].map({m: m.partition(":")[0] for m in self._shown})
        most = np.where(name.isin(["share", "plan_passes"]), 1, np.inf)
        most = np.where(name == "majority_minority", self.rows["seats"], most)
        return 0, most, name.isin(["population", "plan_passes", "majority_minority"])

    def cell_classes(self) -> Ints:
        return classes_of(self._cells)

    def wording(self, measure: str) -> Wording:
        """What a report calls one of the measures."""
        name, _, which = measure.partition(": ")
        if name == "plan_passes":
            return Wording(f"plans within a total deviation of {100 * float(which):g}%", "%", 100)
        if name in _OF_GROUPS:
            who, among = group_words(which), group_words(self.outcome.among)
            if name == "share":
                return Wording(
                    f"{who} as a share of a district's {among}", "percentage points", 100
                )
            least = f"{100 * self.outcome.threshold:g}%"
            return Wording(f"districts where over {least} of {among} are {who}", "districts")
        return {
            "population": Wording("a district's population", "people"),
            "population_error": Wording("the average error among a plan's districts", "people"),
            "largest_error": Wording("the largest error among a plan's districts", "people"),
            "total_deviation": Wording("a plan's total deviation", "percentage points", 100),
            "max_deviation": Wording("a plan's maximum deviation", "percentage points", 100),
        }[name]

    def _of_rows(self, values: Floats) -> Floats:
        return values[: self._parts[self._shown[-1]].stop].copy()

    def _sums(self, counts: Counts) -> Floats:
        by_leaf = counts.histogram @ self._cells.T.astype(np.int32)
        return self.districting.sums(list(by_leaf.T)).astype(np.float64)

    def _figures(self, sums: Floats) -> dict[str, Floats]:
        """Each measure, from the districts' people, adults and groups."""
        own, people, adults = self.districting, sums[0], sums[1:2].ravel()
        errors, (spread, most) = np.abs(people - self._true_sums[0]), self._deviations(people)
        found = {
            "population_error": own.totals(errors) / np.diff(own.starts),
            "largest_error": np.maximum.reduceat(errors, own.starts[:-1]),
            "total_deviation": spread,
            "max_deviation": most,
        }
        found |= {f"plan_passes: {limit:g}": 1.0 * (spread <= limit) for limit in self._tolerances}
        groups = dict(zip(self.groups, sums[2:], strict=True))
        for name, group in groups.items():
            majorities = is_majority(group, adults, self.outcome.threshold)
            found[f"majority_minority: {name}"] = own.totals(majorities)
        found["population"] = people
        found |= {f"share: {name}": over(group, adults) for name, group in groups.items()}
        asked = self.outcome.asked
        return {name: figures for name, figures in found.items() if name.split(":")[0] in asked}

    @property
    def _tolerances(self) -> tuple[float, ...]:
        return self.outcome.tolerance or (0.1,)

    def _deviations(self, people: Floats) -> Floats:
        """Each plan's total deviation, and the largest of any of its districts."""
        found = np.empty((2, len(self.districting.plans)))
        for plans, districts in self._sizes:
            own = people[districts]
            found[:, plans] = total_deviation(own), np.abs(deviations(own)).max(axis=1)
        return found

    def _unequal(self) -> Iterator[str]:
        spread, plans = self._deviations(self._true_sums[0])[0], self.districting.plans
        if (odd := np.flatnonzero(spread > 1)).size:
            yield (
                f"In {len(odd):,} of the plans, such as {plans[odd[0]]}, districts differ by more "
                "than the ideal population. Each is taken to elect one member. If a column is no "
                "plan, name those that are (only)."
            )


def _level(measure: str) -> str:
    return "district" if measure.partition(":")[0] in _OF_DISTRICTS else "plan"

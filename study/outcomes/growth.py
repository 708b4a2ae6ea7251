"""Growth since an earlier census, as an outcome."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from ...core import Floats, Ints, Names, find_name
from ...topdown import Counts
from ...topdown.comparability import require_quarters
from ...topdown.groups import select
from ...topdown.wording import group_words
from .by_area import CASES, AreaEvaluator, Wording, over
from .earlier import ChangeOutcome, Earlier
from .protocol import classes_of


class _Measure(NamedTuple):
    wording: Wording
    of: Callable[[Floats, Floats, int], Floats]  # from the earlier and later people, and the years
    least: float = -np.inf
    most: float = np.inf


def _yearly(before: Floats, after: Floats, years: int) -> Floats:
    return np.asarray(100 * np.log(over(np.where(after > 0, after, np.nan), before)) / years)


def _grew(before: Floats, after: Floats, _: int) -> Floats:
    return np.where(np.isnan(before), np.nan, after > before)


_MEASURES = {
    "growth": _Measure(
        Wording("Growth", "percentage points"), lambda a, b, _: 100 * over(b - a, a), -100
    ),
    "annual_growth": _Measure(Wording("Yearly growth", "percentage points a year"), _yearly),
    "change": _Measure(Wording("Change", "people"), lambda a, b, _: b - a),
    "grew": _Measure(Wording("Whether there was growth", CASES, 100), _grew, 0, 1),
}


class Growth(ChangeOutcome):
    """Each area's growth from an earlier census, which is exact, to the truth, which gets noise.

    Attributes:
        earlier: the earlier census, as a study's truth is given: a file, or a table of keys.
        levels: levels of the spine, or kinds of area. By default, the county.
        groups: whose growth, such as ``"total"`` or ``"nh_black"``.
        measures: ``growth``, in percent of the earlier count; ``annual_growth``, the exponential
            rate in percent a year; ``change``, in people; and ``grew``, which is 1 or 0.
        crosswalk: from the earlier units to the later ones, if they differ.
        shared_only: leave out the areas that are not the same in both, and do not refuse them.
        years: between the two. By default, what the files tell, or 10.
    """

    groups: Names = Field(("total",), min_length=1)
    measures: Names = Field(("growth",), min_length=1)

    kind = "growth"
    tables = ("growth_errors", "growth_areas")
    measure_keys = ("levels", "groups", "measures")

    @field_validator("measures")
    @classmethod
    def _check(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(find_name("measure", name, _MEASURES) for name in names))

    @property
    def title(self) -> str:
        return self.name or "Growth"

    def gauge(self, truth: Counts) -> "GrowthEvaluator":
        return GrowthEvaluator(truth, self)


class GrowthEvaluator(AreaEvaluator):
    """Its measures go kind by kind, and within a kind group by group: ``growth: nh_black``."""

    has_percents = False

    def __init__(self, truth: Counts, outcome: Growth) -> None:
        groups, self._kinds = list(dict.fromkeys(outcome.groups)), outcome.measures
        measures = [k if g == "total" else f"{k}: {g}" for k in self._kinds for g in groups]
        super().__init__(truth, outcome.levels_in(truth), measures)
        require_quarters(truth, groups)
        self._cells = np.array([select(truth.schema, group) for group in groups], np.int32)
        earlier = Earlier.of(outcome, truth)
        cells = [earlier.cells(group) for group in groups]
        require_quarters(earlier.counts, groups)
        before = [earlier.people(own.astype(np.int32) - 1, 1) for own in cells]
        self._before, self._years = np.concatenate(before).ravel(), earlier.years
        self.notes = (*earlier.drawn(*cells), *earlier.notes)

    def wording(self, measure: str) -> Wording:
        kind, _, group = measure.partition(": ")
        wording = _MEASURES[kind].wording
        whom = group_words(group) if group else "the population"
        return wording._replace(name=f"{wording.name} in {whom}")

    def compute(self, counts: Counts) -> Floats:
        after = np.concatenate([self.people(counts, own - 1, 1) for own in self._cells]).ravel()
        kinds = (_MEASURES[kind].of for kind in self._kinds)
        return np.concatenate([of(self._before, after, self._years) for of in kinds])

    def limits(self) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        each = [(_MEASURES[k].least, _MEASURES[k].most, k == "grew") for k in self._kinds]
        least, most, is_whole = np.repeat(each, len(self._before), axis=0).T
        return least, most, is_whole > 0

    def cell_classes(self) -> Ints:
        return classes_of(self._cells)

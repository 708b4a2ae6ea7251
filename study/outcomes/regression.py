"""Ecological regression of votes on a group's share of each precinct, as an outcome."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from ...core import Flags, Floats, InputError, Ints, Membership, Names, Routine, find_name, fold
from ...topdown import Counts
from ...topdown.comparability import require_quarters
from ...topdown.groups import intersection
from ...topdown.wording import group_words
from ..area_columns import Formula, read_columns, terms
from .by_area import Wording, over
from .protocol import NO_LEVEL, Evaluator, Outcome, classes_of

METHODS = ("plain", "weighted", "filtered")
FIGURES = ("support", "others", "gap", "polarized")
_LEAST_PRECINCTS = 3
_NO_SPREAD = 1e-18  # a variance of shares that is only rounding


class Lines(NamedTuple):
    """A least-squares line for each region, from some precincts in it."""

    precincts: Floats
    figures: Floats  # its height at 1 and at 0, and its slope
    errors: Floats  # their standard errors

    @classmethod
    def fit(cls, x: Floats, y: Floats, weights: Floats, region: Ints, regions: int) -> Self:
        """Precincts with no weight or no x are left out. A line needs three, which must vary."""
        used = (weights > 0) & ~np.isnan(x) & (region >= 0)
        x, y, weights, region = x[used], y[used], weights[used], region[used]

        def total(values: Floats | float) -> Floats:
            return np.bincount(region, weights * values, regions).astype(np.float64)

        count, weight = np.bincount(region, minlength=regions).astype(np.float64), total(1)
        mean_x, mean_y = over(total(x), weight), over(total(y), weight)
        x, y = x - mean_x[region], y - mean_y[region]
        spread = total(x * x)
        spread[(count < _LEAST_PRECINCTS) | (spread <= _NO_SPREAD * weight)] = 0
        slope = over(total(x * y), spread)
        residual = over(total((y - slope[region] * x) ** 2), count - 2)
        gaps = np.array([1 - mean_x, -mean_x])
        at_ends = over(1 + over(weight * gaps**2, spread), weight)
        variances = np.vstack([at_ends, over(np.ones(regions), spread)])
        return cls(count, np.vstack([mean_y + slope * gaps, slope]), np.sqrt(residual * variances))


class EcologicalRegression(Outcome):
    """Goodman's regression of a candidate's share of each precinct's votes on a group's share.

    The line's height where the group is everyone is its ``support``, and where it is nobody, that
    of ``others``. The ``gap`` is their difference, and voting is ``polarized`` if they are on
    opposite sides of a half. The votes are exact, and only the group's shares have noise. A
    precinct with no votes or no adults is left out.

    Attributes:
        votes: the candidate's votes over all the votes, as in ``"dem/dem+rep"``. They are columns
            of ``columns``, or else columns that came with the counts.
        groups: such as ``"hispanic,any_black+hispanic"``. Each has a regression of its own.
        level: the precincts. By default, the counts' voting districts, or else their own units.
        among: the people of whom a group is a share.
        methods: ``plain`` counts every precinct alike, ``weighted`` weights each by its votes, and
            ``filtered`` leaves out the tiny ones. By default, all three.
        tiny: the most votes that a tiny precinct has.
        by: a level or kind of area, such as ``"county"``, to fit a line in each.
    """

    votes: str
    groups: Names = Field(min_length=1)
    level: str | None = None
    among: str = "adult"
    methods: Names = Field(METHODS, min_length=1)
    tiny: float = Field(10, ge=0)
    by: str | None = None

    kind = "regression"
    tables = ("regression_errors", "regression_figures")

    @field_validator("votes")
    @classmethod
    def _is_a_share(cls, votes: str) -> str:
        if not Formula.parse(votes).below:
            raise InputError(
                f"the votes are a candidate's over everyone's, as dem/dem+rep, not {votes!r}"
            )
        return votes

    @field_validator("methods")
    @classmethod
    def _known(cls, methods: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(find_name("method", name, METHODS) for name in methods))

    @property
    def title(self) -> str:
        return self.name or "Ecological regression"

    def gauge(self, truth: Counts) -> "RegressionEvaluator":
        usual = (name for name in ("vtd", "precinct") if name in map(fold, truth.area_kinds))
        level = self.level or next(usual, truth.levels[-1])
        precincts = truth.provenance.require_unsealed(truth.membership(level))
        (won, cast), notes = self._votes(truth, precincts)
        if self.methods != ("plain",) and _are_shares(cast):
            raise InputError(
                f"{self.votes} seems to be of shares or percentages, which do not tell a "
                "precinct's size: give counts of votes, or fit only the plain line (methods)"
            )
        evaluator = RegressionEvaluator(truth, self, precincts, won, cast)
        evaluator.notes += tuple(notes)
        return evaluator

    def _votes(self, truth: Counts, precincts: Membership) -> tuple[Floats, list[str]]:
        """The candidate's votes in each precinct, and all its votes; and notes on their table."""
        _, *sides = Formula.parse(self.votes)
        if self.columns is not None:
            names = [f"{name}={side}" for name, side in zip(("won", "cast"), sides, strict=True)]
            table = read_columns(self.columns, precincts, names, truth)
            if len(table.select_dtypes("number").columns) < len(sides):
                raise InputError(f"the votes {self.votes} are not all columns of numbers")
            return table.to_numpy(np.float64).T, table.attrs["notes"]
        known = pd.DataFrame(truth.areas).filter(truth.provenance.attached).select_dtypes("number")
        if known.empty:
            raise InputError(
                "these counts came with no votes: give a table of them (columns, --columns)"
            )
        added = (
            [find_name("column", term, known.columns) for term in terms(side)] for side in sides
        )
        by_leaf = (known[names].to_numpy(np.float64).sum(axis=1) for names in added)
        return np.array([precincts.sums(votes, whole=False) for votes in by_leaf]), []


class RegressionEvaluator(Evaluator):
    """Its measures are each figure of each group by each method: ``"gap: hispanic (plain)"``.

    Its rows also have the ``precincts`` in the true regression, and that one's standard error.
    """

    has_percents = False

    def __init__(
        self,
        truth: Counts,
        outcome: EcologicalRegression,
        precincts: Membership,
        won: Floats,
        cast: Floats,
    ) -> None:
        super().__init__(truth)
        if (odd := (won < 0) | (won > cast * (1 + 1e-9))).any():
            at = int(odd.argmax())
            raise InputError(
                f"in {precincts.name} {precincts.geoids[at]}, {outcome.votes} is {won[at]:g} votes "
                f"of {cast[at]:g}: put all the votes below the line, as in dem/dem+rep"
            )
        self.outcome, self.precincts, self.vote_shares = outcome, precincts, over(won, cast)
        self.groups, self.votes = list(dict.fromkeys(outcome.groups)), np.nan_to_num(cast + 0 * won)
        counted = [[outcome.among], *([outcome.among, group] for group in self.groups)]
        self._cells: Flags = np.array([intersection(truth.schema, own) for own in counted])
        require_quarters(truth, [outcome.among, *self.groups])
        self._regions = truth.membership(outcome.by) if outcome.by else None
        self._region = _regions_of(precincts, self._regions)
        self.level = NO_LEVEL if self._regions is None else self._regions.name
        weights = (self.votes > 0, self.votes, self.votes > outcome.tiny)
        self._weights = [1.0 * weights[METHODS.index(method)] for method in outcome.methods]
        self._fits = list(product(self.groups, outcome.methods))
        if np.isnan(self.true).all():
            raise InputError(
                f"a regression needs at least {_LEAST_PRECINCTS} precincts with votes and with "
                f"different shares of the group, and the areas {precincts.name!r} give none"
            )
        self.notes = tuple(self._left_out())

    @cached_property
    def rows(self) -> pd.DataFrame:  # type: ignore[override]
        whole = pd.DataFrame({"area": ["all"], "people": self.truth.total})
        areas = whole if self._regions is None else self.describe(self._regions)
        lines = self._lines(self.truth)
        errors = (np.vstack([one.errors, np.full(len(areas), np.nan)]) for one in lines)
        precincts = (np.tile(one.precincts, len(FIGURES)) for one in lines)
        return self.keys.merge(areas, "cross").assign(
            precincts=np.concatenate(list(precincts)).astype(int),
            standard_error=np.concatenate(list(errors), axis=None),
        )

    @cached_property
    def keys(self) -> pd.DataFrame:
        rows = [(f"{f}: {g} ({m})", g, m, f) for g, m in self._fits for f in FIGURES]
        return pd.DataFrame(rows, columns=["measure", "group", "method", "figure"])

    def shares(self, counts: Counts) -> Floats:
        """Groups x precincts: each one's share."""
        by_leaf = counts.histogram @ self._cells.T.astype(np.int32)
        everyone, *groups = (self.precincts.sums(own) for own in by_leaf.T)
        return over(np.array(groups), everyone)

    def compute(self, counts: Counts) -> Floats:
        figures = []
        for lines in self._lines(counts):
            support, others, gap = lines.figures
            polarized = np.where(np.isnan(gap), np.nan, (support > 0.5) != (others > 0.5))
            figures += [support, others, gap, polarized]
        return np.concatenate(figures)

    def limits(self) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        is_decision = self.rows["figure"] == "polarized"
        return np.where(is_decision, 0, -np.inf), np.where(is_decision, 1, np.inf), is_decision

    def cell_classes(self) -> Ints:
        return classes_of(self._cells)

    def wording(self, measure: str) -> Wording:
        """What a report calls one of the measures."""
        group, method, figure = map(str, self.keys.set_index("measure").loc[measure])
        who = group_words(group)
        name = {
            "support": f"support among {who}",
            "others": f"support among all but {who}",
            "gap": f"the gap in support between {who} and others",
            "polarized": f"whether {who} and others prefer different sides",
        }[figure]
        return Wording(f"{name} ({method})", "percentage points", 100)

    def _lines(self, counts: Counts) -> list[Lines]:
        regions = 1 if self._regions is None else len(self._regions)
        pairs = product(self.shares(counts), self._weights)
        return [Lines.fit(x, self.vote_shares, w, self._region, regions) for x, w in pairs]

    def _left_out(self) -> Iterator[str]:
        peopled, name = self.precincts.sums(self.truth.people()) > 0, self.precincts.name
        if (without := peopled & (self.votes == 0)).any():
            note = (
                f"{without.sum():,} of the {peopled.sum():,} areas by {name} have people but no "
                f"votes, such as {self.precincts.geoids[without][0]}, and are left out."
            )
            yield note if without.sum() > peopled.sum() / 20 else Routine(note)
        if "filtered" in self.outcome.methods:
            tiny = np.count_nonzero((self.votes > 0) & (self.votes <= self.outcome.tiny))
            yield Routine(
                f"The filtered regression leaves out the areas with at most {self.outcome.tiny:g} "
                f"votes, of which there are {tiny:,}."
            )


def _are_shares(cast: Floats) -> bool:
    """Whether the votes of most precincts add up to about 1 or 100, and those of none to more."""
    some = cast[cast > 0]
    return some.size > 0 and any(
        np.median(some) > 0.8 * whole and some.max() < 1.02 * whole for whole in (1, 100)
    )


def _regions_of(precincts: Membership, regions: Membership | None) -> Ints:
    """Each precinct's region, or -1."""
    if regions is None:
        return np.zeros(len(precincts), np.int64)
    region, cut = precincts.within(regions.unsplit())
    if len(cut):
        raise InputError(
            f"{precincts.name} {precincts.geoids[precincts.of_leaf[cut[0]]]} lies in "
            f"more than one {regions.name}: fit the lines by areas that hold whole precincts"
        )
    return region

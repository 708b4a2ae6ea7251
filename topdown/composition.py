"""The shares from which missing detail is drawn: the user's, and else those built in here."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core import Floats, InputError, Ints
from .schema import AGE, CENRACE, CITIZEN, HHGQ, HISPANIC, RACES, SEX, VOTINGAGE, Attribute, Schema

Cells = Mapping[str, str | Sequence[str] | Mapping[str, float]]
"""Some cells of a schema. For each attribute or recode: a label, labels, or labels with shares."""
Choices = Callable[[int], tuple[Ints, Floats]]
"""For each column of a histogram, the cells that its people may be in, and their weights."""

SOURCES = {
    "hhgq": "equal shares, with nobody in group quarters unless the input puts them there",
    "relgq": "the 2010 census's national shares by age, with one type of facility to a unit",
    "votingage": "the 2010 census's national shares",
    "hispanic": "the 2010 census's shares, by state",
    "cenrace": "the 2010 census's shares, by state and by the unit's other people",
    "sex": "the 2010 census's national shares, by race, origin and type of quarters",
    "age": "the 2010 census's national shares, by race, origin and type of quarters",
    "citizen": "assumed shares of 96%, and 75% among Hispanics",
}

# fmt: off
# The 2010 census of the United States: the six races alone, then two or more.
NOT_HISPANIC = np.array([196817552, 37685848, 2247098, 14465124, 481576, 604265, 5966481])
NOT_HISPANIC_ADULTS = np.array([157100990, 27323665, 1599777, 11288995, 345986, 381045, 3176910])
HISPANICS = np.array([26735713, 1243471, 685150, 209128, 58437, 18503103, 3042592])
HISPANIC_ADULTS = 33346703
# Its people in households, then in each type of group quarters.
RESIDENTS = np.array([300758215, 2263602, 151315, 1502264, 76478, 2521090, 338191, 1134383])
# The same census by five years of age, males then females: "Age and Sex Composition: 2010".
_PYRAMID = np.array([
    [10319427, 10389638, 10579862, 11303666, 11014176, 10635591, 9996500, 10042022, 10393977,
     11209085, 10933274, 9523648, 8077500, 5852547, 4243972, 3182388, 2294374, 1273867, 424387,
     82263, 9162],
    [9881935, 9959019, 10097332, 10736677, 10571823, 10466258, 9965599, 10137620, 10496987,
     11499506, 11364851, 10141157, 8740424, 6582716, 5034194, 4135407, 3448953, 2346592, 1023979,
     288981, 44202],
])
# The same census's 15 pairs of races, then those of three, four, five and six races (table P1).
_MULTIRACIAL = np.array([
    1834212, 1432309, 1623234, 169991, 1740924, 269421, 185595, 50308, 314571, 58829, 11039, 115752,
    165690, 234462, 58981, 676469, 57875, 8619, 792,
])
# The 57 combinations of races in Rhode Island in 2010: everyone (P1), then non-Hispanics (P2).
_COMBINATIONS = np.array([
    [8201, 3223, 4432, 400, 6375, 2029, 323, 115, 4103, 155, 26, 758, 110, 601, 604, 1328, 155, 36,
     530, 68, 13, 132, 65, 86, 71, 22, 13, 238, 18, 51, 125, 6, 39, 15, 3, 65, 7, 114, 7, 19, 14,
     21, 5, 5, 2, 2, 7, 6, 4, 3, 8, 22, 0, 1, 4, 0, 2],
    [6367, 2819, 4206, 350, 1421, 1784, 275, 103, 2714, 123, 17, 236, 100, 348, 233, 1069, 129, 33,
     311, 51, 10, 55, 59, 43, 35, 20, 6, 180, 12, 37, 107, 5, 2, 6, 3, 55, 5, 57, 7, 19, 5,
     20, 1, 3, 1, 0, 7, 6, 1, 1, 3, 18, 0, 0, 1, 0, 0],
])
# fmt: on
_CITIZENS = np.array([0.96, 0.75])
# The ages that the 2019 demonstration product allows in each type of group quarters.
_AGE_LIMITS = {
    "correctional": (15, 115),
    "juvenile": (0, 25),
    "nursing": (20, 115),
    "college": (16, 65),
    "military": (17, 65),
}
# Assumed: how likely people of some ages are to live there, relative to each other. The years
# between are interpolated. Then how many times as likely a male is as a female.
_BY_AGE = {
    "correctional": {17: 0.1, 18: 0.5, 22: 1, 35: 1, 50: 0.5, 65: 0.1, 80: 0.02},
    "juvenile": {8: 0.03, 15: 1, 17: 1, 20: 0.05},
    "nursing": {35: 0.002, 55: 0.015, 70: 0.09, 80: 0.3, 90: 1, 100: 3},
    "other_institutional": {17: 0.5, 18: 1},
    "college": {17: 0.01, 18: 1, 19: 1, 21: 0.5, 25: 0.02, 35: 0.001},
    "military": {17: 0.02, 18: 0.5, 20: 1, 25: 0.25, 40: 0.02, 60: 0.001},
    "other_noninstitutional": {17: 0.2, 18: 1},
}
_MALE_ODDS = {"correctional": 10, "juvenile": 3, "military": 6, "other_noninstitutional": 1.5}
_TAKES_FIRST = {"juvenile": "under_18"} | dict.fromkeys(
    ("correctional", "college", "military"), "18_plus"
)
# What it costs to be of the other voting age, outside the age limits, or in group quarters at all.
_SECOND_CHOICE, OUTSIDE_LIMITS, _IN_QUARTERS = 1, 2, 4
RARE = 1e-6
ODDS_OF_A_COST = 1e-3
"""Where costs only weigh on a draw, the factor on a weight for each unit of its cost."""
_SWEEPS = 30
_TOLERANCE = 0.005


@dataclass(frozen=True, eq=False)
class Prior:
    """How to choose among the cells of a schema that an input leaves open.

    People go to the cells of least cost that the input allows, in proportion to their weights.
    A cell of no weight is a structural zero, which nobody can be in.
    """

    schema: Schema
    weights: Floats
    costs: Ints
    is_built_in: bool = False

    @classmethod
    def built_in(cls, schema: Schema, *, housed: bool = True) -> Self:
        """The nation's shares, and the rules of group quarters.

        If people may be ``housed`` by assumption, households have the whole nation's shares.
        """
        return cls(schema, reference_weights(schema, housed), _costs(schema), is_built_in=True)

    def choices(self, cells: Ints) -> tuple[Ints, Floats]:
        """Those of these cells that people are drawn into, and their weights."""
        cells = cells[self.weights[cells] > 0]
        costs = self.costs[cells]
        cells = cells[costs == costs.min()] if len(cells) else cells
        return cells, self.weights[cells]

    def within(self, cells: Cells) -> Self:
        """This prior with nobody outside these cells."""
        weights, inside = np.zeros(self.schema.size), members(self.schema, cells)
        weights[inside] = self.weights[inside]
        return replace(self, weights=weights)

    def in_quarters(self, known: Sequence[str]) -> Floats:
        """Types of group quarters x the cross of some axes: the share of people who live there."""
        kind, query = self.schema.query([HHGQ.name]).group, self.schema.query([HHGQ.name, *known])
        usual = self.weights * (self.costs % _IN_QUARTERS == 0)
        usual *= (RESIDENTS / _or_one(np.bincount(kind, usual)))[kind]
        people = np.bincount(query.group + 1, usual, query.size + 1)[1:].reshape(len(RESIDENTS), -1)
        return np.asarray(people[1:] / _or_one(people.sum(axis=0)))

    def with_shares(self, cells: Cells) -> Self:
        """This prior with any shares that are stated for these cells, whose total weight stays."""
        stated = {name: choice for name, choice in cells.items() if isinstance(choice, Mapping)}
        if not stated:
            return self
        schema, inside = self.schema, members(self.schema, cells)
        inside = inside[self.weights[inside] > 0]
        costs, own = self.costs.copy(), self.weights[inside]
        shares, group = np.ones(len(inside)), np.zeros(len(inside), np.int64)
        for name, choice in stated.items():
            chosen = _share_of_label(schema, name, choice)[schema.query([name]).group[inside]]
            shares *= np.array(list(choice.values()))[chosen]
            group = group * len(choice) + chosen
            if schema.axis(name).attribute == "hhgq":
                costs[inside] &= ~_SECOND_CHOICE
        costs[inside] -= least(costs[inside], group)[group]
        usual = np.bincount(group, own * (costs[inside] == 0))
        weights = self.weights.copy()
        weights[inside] = own * shares * usual.sum() / usual[group]
        return type(self)(schema, weights, costs)


def labels_of(name: str, choice: str | Sequence[str] | Mapping[str, float]) -> tuple[str, ...]:
    """The labels that some cells allow on one axis."""
    if isinstance(choice, str):
        return (choice,)
    if isinstance(choice, Mapping):
        check_shares(name, choice)
        return tuple(label for label, share in choice.items() if share > 0)
    return tuple(choice)


def members(schema: Schema, cells: Cells) -> Ints:
    """The numbers of these cells in the schema."""
    return np.flatnonzero(schema.select({name: labels_of(name, c) for name, c in cells.items()}))


def least(values: Ints, group: Ints) -> Ints:
    """The least of the values in each group."""
    lowest = np.full(group.max(initial=0) + 1, values.max(initial=0))
    np.minimum.at(lowest, group, values)
    return lowest


def _share_of_label(schema: Schema, name: str, shares: Mapping[str, float]) -> Ints:
    """For each label of an axis, which of the shares covers it."""
    owner = np.full(len(schema.axis(name).labels), -1)
    for number, label in enumerate(shares):
        positions = schema.positions(name, [label])
        if (owner[positions] >= 0).any():
            raise InputError(f"the shares of {name} cover {label!r} twice")
        owner[positions] = number
    return owner


def _costs(schema: Schema) -> Ints:
    if not has_attribute(schema, HHGQ):
        return np.zeros(schema.size, np.int64)
    kind = schema.query(["hhgq"]).group
    costs = np.where(kind > 0, _IN_QUARTERS, 0)
    if has_attribute(schema, VOTINGAGE):
        second = [[_TAKES_FIRST.get(k, v) != v for v in VOTINGAGE.labels] for k in HHGQ.labels]
        costs += _SECOND_CHOICE * np.array(second)[kind, schema.query(["votingage"]).group]
    if has_attribute(schema, AGE):
        costs += OUTSIDE_LIMITS * ~_within_limits()[kind, schema.query(["age"]).group]
    return costs


def is_outside_limits(costs: Ints) -> NDArray[np.bool_]:
    """Which of these costs are those of people outside the age limits."""
    return np.asarray(costs & OUTSIDE_LIMITS > 0)


def _within_limits() -> NDArray[np.bool_]:
    """Which years of age each type of quarters allows."""
    years = np.arange(len(AGE.labels))
    low, high = np.array([_AGE_LIMITS.get(kind, (0, 115)) for kind in HHGQ.labels]).T
    return np.asarray((low[:, None] <= years) & (years <= high[:, None]))


def reference_weights(schema: Schema, housed: bool = True) -> Floats:
    """A weight for each cell, from the built-in shares. Attributes of your own weigh evenly."""
    people = _nation(housed or not has_attribute(schema, HHGQ))
    weights = _spread(schema, (HHGQ, VOTINGAGE, SEX, AGE, HISPANIC, CENRACE), people)
    origins = np.array([NOT_HISPANIC.sum(), HISPANICS.sum()])
    citizens = origins[:, None] * np.stack([1 - _CITIZENS, _CITIZENS], axis=1)
    weights *= _spread(schema, (HISPANIC, CITIZEN), citizens)
    return weights / _spread(schema, (HISPANIC,), origins)


@cache
def published() -> Mapping[str, Any]:
    """The tables of ``composition.toml``."""
    return tomllib.loads(files(__package__).joinpath("composition.toml").read_text("utf-8"))


@cache
def _nation(housed: bool) -> Floats:
    """People by type of quarters, voting age, sex, age, origin and race. Types weigh alike."""
    everyone = np.einsum("vhr,hrvsa->vsahr", _people(), _ages())
    by_type = _by_type()[:, None, :, :, None, None] * everyone
    by_type /= by_type.sum(axis=(1, 2, 3, 4, 5), keepdims=True)
    if not housed:
        by_type[0] -= np.tensordot(RESIDENTS[1:] / RESIDENTS.sum(), by_type[1:], 1)
    return np.asarray(by_type * RESIDENTS.sum())


def _people() -> Floats:
    """The nation by voting age, Hispanic origin and the 63 races."""
    everyone = np.stack([NOT_HISPANIC, HISPANICS])
    adult = np.stack(
        [NOT_HISPANIC_ADULTS / NOT_HISPANIC, np.full(7, HISPANIC_ADULTS / HISPANICS.sum())]
    )
    within = np.hstack([np.ones((2, 6)), _combinations()])
    seven = np.stack([everyone * (1 - adult), everyone * adult])
    return np.asarray(seven[:, :, np.minimum(np.arange(63), 6)] * within)


def _combinations() -> Floats:
    """Each origin's shares of the 57 combinations: Rhode Island's, raked to the nation's."""
    mix = np.stack([_COMBINATIONS[1], _COMBINATIONS[0] - _COMBINATIONS[1]]) + 0.5
    line = np.repeat(np.arange(len(_MULTIRACIAL)), [*[1] * 15, 20, 15, 6, 1])
    origins = np.array([NOT_HISPANIC[-1], HISPANICS[-1]])
    for _ in range(_SWEEPS):
        mix *= (_MULTIRACIAL / np.bincount(line, origins @ mix))[line]
        mix /= mix.sum(axis=1, keepdims=True)
    return np.asarray(mix)


def _ages() -> Floats:
    """For each origin, race and voting age, the shares by sex and year of age."""
    years = np.arange(len(AGE.labels))
    band = np.searchsorted(published()["bands"], years, "right") - 1
    pyramid = _PYRAMID[:, np.minimum(years // 5, 20)] * 0.6 ** np.maximum(years - 100, 0)
    pyramid /= np.stack([np.bincount(band, row)[band] for row in pyramid])
    groups = [*RACES[:5], "hispanic", *["two_or_more"] * 57, *["hispanic"] * 63]
    people = np.array([published()["ages"][group] for group in groups])[:, :, band] * pyramid
    people = people.reshape(2, 63, 1, 2, -1) * np.stack([years < 18, years >= 18])[:, None]
    return np.asarray(people / people.sum(axis=(3, 4), keepdims=True))


def _by_type() -> Floats:
    """Weights by type of quarters, sex and year of age."""
    years = np.arange(len(AGE.labels))
    by_age = np.where(_within_limits(), 1, RARE)
    by_age[HHGQ.labels.index("nursing"), :18] = 0
    for row, kind in zip(by_age, HHGQ.labels, strict=True):
        known = _BY_AGE.get(kind, {0: 1})
        row *= np.exp(np.interp(years, list(known), np.log(list(known.values()))))
    by_sex = np.array([[_MALE_ODDS.get(kind, 1), 1] for kind in HHGQ.labels])
    return np.asarray(by_sex[:, :, None] * by_age[:, None])


def has_attribute(schema: Schema, attribute: Attribute) -> bool:
    """Whether the schema has this attribute of the Bureau's, if only as a recode."""
    named = attribute.name in schema.axis_names
    return named and schema.axis(attribute.name).labels == attribute.labels


def _spread(schema: Schema, attributes: Sequence[Attribute], table: ArrayLike) -> Floats:
    """A table's value for each cell of the schema, summed over the attributes that it lacks."""
    present = [has_attribute(schema, attribute) for attribute in attributes]
    if attributes[0] == HHGQ and not present[0]:
        return _spread(schema, attributes[1:], np.asarray(table)[0])
    margin = np.sum(table, axis=tuple(i for i, has in enumerate(present) if not has), dtype=float)
    index = tuple(
        schema.query([a.name]).group for a, has in zip(attributes, present, strict=True) if has
    )
    return np.broadcast_to(margin[index], schema.size).copy()


def _or_one(values: NDArray[Any]) -> NDArray[Any]:
    return np.where(values > 0, values, 1)


def check_shares(name: str, shares: Mapping[str, float]) -> None:
    total = sum(shares.values())
    if not abs(total - 1) <= _TOLERANCE or min(shares.values()) < 0:
        raise InputError(f"the shares of {name} must be non-negative and sum to 1, not {total:g}")

"""Secrets: the parts of one person's record, and the measurements that depend on each.

A test about a secret tells apart two censuses that differ only in that part of one record. A
measurement bears on it if the two can give it different true answers.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from ..core import InputError, find_name, fold, unknown_name
from ..geography.kinds import SPINE
from .plan import Plan, PlanLike, load_plan
from .plan_parts import Invariant
from .wording import attribute_words

EVERYTHING = "everything"
_LOCATION = re.compile(r"(.+?) (?:in|within) (?:(optimi[sz]ed|undivided) )?(.+)", re.IGNORECASE)
# For the levels that are not published: the published area that each one never cuts (unless a
# primitive area does), and the one that holds it.
_MADE_OF = dict.fromkeys(["tract_subset_group", "tract_group", "tract_subset"], "tract")
_HELD_BY = dict.fromkeys(["prim", "tract_subset_group", "tract_group"], "county")
_HELD_BY["tract_subset"] = "tract"
# The attributes that read otherwise after "one's".
_WORDS = {
    "hhgq": "kind of residence",
    "relgq": "relationship or kind of residence",
    "cenrace": "race",
}


@dataclass(frozen=True)
class Area:
    """What two homes are known to share.

    Attributes:
        level: the kind of area that holds both.
        undivided: they are on the same side of every tribal boundary.
        optimized: the area is a unit of the plan's own spine, and not a published one.
    """

    level: str
    undivided: bool = False
    optimized: bool = False


@dataclass(frozen=True)
class Exposure:
    """How one run's measurements depend on a secret.

    Attributes:
        plan: the run's plan.
        attributes: those of its attributes that may differ.
        area: what the two homes share, if they may differ.
        moved: the levels at which they may lie in different units.
    """

    plan: Plan
    attributes: frozenset[str]
    area: Area | None
    moved: tuple[str, ...]

    def bears(self, level: str, query: str) -> bool:
        """Whether a query of a level depends on the secret."""
        return level in self.moved or self._tells(query)

    def on_own_spine(self) -> "Exposure":
        """The exposure if the area were always a unit of the plan's spine, as the Bureau has it."""
        if self.area is None:
            return self
        return _exposure(self.plan, self.attributes, Area(self.area.level, optimized=True))

    @property
    def invariants(self) -> list[Invariant]:
        """The plan's invariants that depend on the secret, and so give it away."""
        uncut = self.on_own_spine().moved
        return [
            rule
            for rule in self.plan.invariants
            if rule.level in (self.moved if rule.each_part else uncut) or self._tells(rule.query)
        ]

    def _tells(self, query: str) -> bool:
        axes = self.plan.schema.axes(query)
        return any(a.attribute in self.attributes and a.group.min() < a.group.max() for a in axes)


def exposures(plan: PlanLike, secret: str | None = None) -> list[Exposure]:
    """How a plan's run depends on a secret, and then how any earlier release does."""
    plan = load_plan(plan)
    runs = [plan, plan.tie.plan] if plan.tie else [plan]
    if secret is None or is_everything(secret):
        return [Exposure(run, frozenset(run.schema.names), None, run.level_names) for run in runs]
    attributes, area = _parse(plan, secret)
    found = [_exposure(plan, attributes, area)]
    for earlier in runs[1:]:
        own = (n for n in earlier.schema.names if plan.schema.axis(n).attribute in attributes)
        found.append(_exposure(earlier, own, area and _seen_from_outside(plan, area)))
    return found


def exposing(plan: PlanLike, secret: str | None = None) -> frozenset[tuple[str, str]]:
    """The levels and queries of a plan that depend on a secret, also those with a share of 0.

    Their costs add up to the loss, with two exceptions. An earlier release adds its own. And for
    an attribute, a bypassed unit's budget may move to a level that spends more of it on that.
    """
    own = exposures(plan, secret)[0]
    listed = ((level.name, query) for level in own.plan.levels for query in level.queries)
    return frozenset(pair for pair in listed if own.bears(*pair))


def is_everything(secret: str | None) -> bool:
    """Whether a secret is the whole record."""
    return secret is None or secret.strip().casefold() == EVERYTHING


def has_census_levels(plan: Plan) -> bool:
    """Whether a plan's levels are the Bureau's, and not a user's own."""
    return all(name in SPINE or name in _HELD_BY for name in plan.level_names)


def secret_words(secret: str | None) -> str:
    """A secret as it reads after "one's"."""
    if secret is None or is_everything(secret):
        return "whole record"
    names = secret.replace("*", " and ").split()
    words = (_WORDS.get(name) or attribute_words(name) for name in names)
    return re.sub(r"\b(with)?in (?=(\w))", _within, " ".join(words))


def _within(found: re.Match[str]) -> str:
    return "within an " if found[2].lower() in "aeiou" else "within a "


def leaf_secret(plan: PlanLike) -> str:
    """The secret on which, of a plan's own measurements, only those of its lowest level bear."""
    plan = load_plan(plan)
    if len(plan.levels) == 1:
        return EVERYTHING
    return _locations(plan, plan.level_names[-2])[0]


def usual_secrets(plan: PlanLike) -> list[str]:
    """The whole record, one's smallest unit within the next two areas, and each attribute."""
    plan, found = load_plan(plan), [EVERYTHING]
    for level in reversed([_MADE_OF.get(name, name) for name in plan.level_names[:-1]][-2:]):
        found += _locations(plan, level)
    has_race = any(own.name == "race" for own in plan.schema.recodes)
    named = ("race" if name == "cenrace" and has_race else name for name in plan.schema.names)
    return list(dict.fromkeys([*found, *named]))


def _locations(plan: Plan, level: str) -> list[str]:
    """One's smallest unit within each kind of area that has a loss of its own, the least first."""
    distinct: dict[object, str] = {}
    for kind in ("", "undivided ", "optimized "):
        secret = f"{plan.level_names[-1]} in {kind}{level}"
        distinct.setdefault(tuple(own.moved for own in exposures(plan, secret)), secret)
    return list(distinct.values())[::-1]


def _parse(plan: Plan, secret: str) -> tuple[frozenset[str], Area | None]:
    """The attributes and the area of a secret such as ``"race and block in tract"``."""
    attributes, areas = set(), []
    for part in re.split(r" ?\* ?| and ", " ".join(secret.split())):
        if part not in plan.schema.axis_names and (where := _LOCATION.fullmatch(part)):
            areas.append(_area(plan, *where.groups()))
            continue
        known = {fold(name): name for name in plan.schema.axis_names}
        name = part if part in known.values() else known.get(fold(part))
        if name is None:
            raise unknown_name("secret", part, usual_secrets(plan), f"plan {plan.name!r}")
        attributes.add(plan.schema.axis(name).attribute)
    if len(areas) > 1:
        raise InputError(f"the secret {secret!r} may name only one area")
    return frozenset(attributes), areas[0] if areas else None


def _area(plan: Plan, inner: str, kind: str | None, outer: str) -> Area:
    names = plan.level_names
    if has_census_levels(plan):
        names = tuple(dict.fromkeys([*SPINE[:3], *_HELD_BY, *SPINE[3:]]))
        names = tuple(name for name in names if name in SPINE or name in plan.level_names)
    small, large = (find_name("level", name, names) for name in (inner, outer))
    if names.index(small) <= names.index(large):
        raise InputError(f"a {small} does not lie within a {large}: name the smaller area first")
    kind = (kind or "").casefold()
    return Area(large, kind == "undivided", kind.startswith("optimi") or large not in SPINE)


def _seen_from_outside(plan: Plan, area: Area) -> Area:
    """What another plan can rely on, of two homes that share an area of this one."""
    if not area.optimized:
        return area
    crosses = plan.recuts and "block_group" not in plan.spine.recut_block_groups
    level = "tract" if area.level == "block_group" and crosses else area.level
    return Area(_HELD_BY.get(level, level), plan.spine.tribal_split and level != "nation")


def _exposure(plan: Plan, attributes: Iterable[str], area: Area | None) -> Exposure:
    names = plan.level_names
    if area is None:
        return Exposure(plan, frozenset(attributes), None, ())
    shared = names[: _depth_below(names, area.level)]
    if not area.optimized:
        shared = tuple(takewhile(lambda name: not _cuts(plan, name, area), shared))
    return Exposure(plan, frozenset(attributes), area, names[len(shared) :])


def _depth_below(names: tuple[str, ...], level: str) -> int:
    """How many of a plan's levels lie at or above an area, which the plan may lack."""
    if level in names:
        return names.index(level) + 1
    above = SPINE[: SPINE.index(level) + 1] if level in SPINE else ()
    return max(
        (n + 1 for n, name in enumerate(names) if _MADE_OF.get(name, name) in above), default=0
    )


def _cuts(plan: Plan, level: str, area: Area) -> bool:
    """Whether a level at or above a published area may still part two of its blocks."""
    is_split = plan.spine.tribal_split and level != "nation" and not area.undivided
    return is_split or level == "prim" or (level == "block_group" and plan.recuts)

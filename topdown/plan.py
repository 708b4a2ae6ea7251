"""A plan: everything that the Bureau chose for one release, built in or a user's own."""

from collections.abc import Mapping
from copy import deepcopy
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from .. import mechanisms
from ..core import Frozen, InputError, unknown_name
from ..mechanisms import Epsilon, Rho
from ..mechanisms.budget import Number, exact, exact_shares
from ..tabular import parse_toml, read_toml
from .plan_parts import Bounds, Exact, Invariant, Level, NamedSchema, SpineChoices, as_shares
from .schema import Schema

_STAGE_KEYS = ("passes", "rounding", "then")


def _named_plan(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not built_in_name(value):
        raise unknown_plan(value)
    return load_plan(value)


class Tie(Frozen):
    """An earlier release, which every unit must equal in each cell of that release's plan."""

    plan: Annotated["Plan", BeforeValidator(_named_plan)]

    @property
    def query(self) -> str:
        """The cross of the earlier plan's attributes."""
        return "*".join(self.plan.schema.names)


class Plan(Frozen):
    """The schema, levels, budget, noise, passes, invariants and constraints of a release.

    The fields are the keys of a plan file, which the manual's page on plans explains.

    Attributes:
        name, description: what results and ``censusdp plan list`` call it.
        noise: the distribution of the noise, which is always in whole numbers.
        rho, epsilon: the total budget that the levels' shares divide. Give one of the two.
        rounding_target: whether rounding aims at fitted answers or their nearest whole numbers.
        spine: how the units that get noise depart from the published ones.
        bounds: the least and most people that a leaf's housing and group quarters can hold.
        zeros: the structural zeros, each as the labels of the cells that must stay empty.
        invariants: the queries that are kept exact.
        tie: the earlier release that its counts must add up to.
        levels: the geographic levels from the top down, with their shares, queries and passes.
    """

    name: str = "custom"
    description: str = ""
    cells: NamedSchema = Field(alias="schema")
    noise: Literal["gaussian", "geometric"]
    rho: Exact | None = None
    epsilon: Exact | None = None
    rounding_target: Literal["rounded", "fitted"] = "rounded"
    spine: SpineChoices = SpineChoices()
    bounds: Bounds | None = None
    zeros: tuple[dict[str, tuple[str, ...]], ...] = ()
    invariants: tuple[Invariant, ...] = ()
    tie: Tie | None = None
    levels: tuple[Level, ...] = Field(min_length=1)

    @property
    def schema(self) -> Schema:  # type: ignore[override]
        """The attributes by which it counts people."""
        return self.cells

    @property
    def budget(self) -> Epsilon | Rho:
        """The budget that the shares divide."""
        return Epsilon(self.epsilon or 0) if self.rho is None else Rho(self.rho)

    @property
    def level_names(self) -> tuple[str, ...]:
        """The names of its levels, from the top down."""
        return tuple(level.name for level in self.levels)

    @property
    def recuts(self) -> bool:
        """Whether block groups are re-cut. Not with an invariant, which would bind each piece."""
        is_exact = any(rule.level == "block_group" for rule in self.invariants)
        return bool(self.spine.recut_block_groups) and not is_exact

    def invariants_at(self, level: str) -> list[Invariant]:
        """The invariants that bind a level: its own, and those of the levels below."""
        below = self.level_names[self.level_names.index(level) :]
        return [rule for rule in self.invariants if rule.level in below]

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some top-level keys changed, spelt as in the TOML file."""
        keys = {k: v for k, v in (self._keys() | _plain(changes)).items() if v is not None}
        return parse_toml(tomli_w.dumps(keys), type(self), "plan")

    def with_budget(self, budget: Epsilon | Rho | Number) -> Self:
        """This plan at another total. A plain number is in the plan's own unit.

        A plan in rho takes an ``Epsilon`` as the guarantee to meet at delta = 1e-10.
        """
        if isinstance(budget, Epsilon) and self.rho is not None:
            budget = Rho.from_epsilon(float(budget))
        if isinstance(budget, Rho) and self.rho is None:
            raise InputError(f"plan {self.name!r} divides an epsilon, so it cannot take a rho")
        value = budget.value if isinstance(budget, Epsilon | Rho) else exact(budget)
        return self.replace(**{"epsilon" if self.rho is None else "rho": value})

    def with_shares(
        self,
        levels: Mapping[str, Number] | None = None,
        queries: Mapping[str, Mapping[str, Number]] | None = None,
    ) -> Self:
        """This plan with other shares for the levels, or for the queries of some levels."""
        levels, queries = levels or {}, queries or {}
        for name in [*levels, *queries]:
            self._require_level(name)
        return self.replace(
            levels=[
                level.model_dump()
                | {"share": levels.get(level.name, level.share)}
                | {"queries": queries.get(level.name, level.queries)}
                for level in self.levels
            ]
        )

    def on_published_spine(self) -> Self:
        """This plan with no tribal split and with the published block groups."""
        tie = self.tie and {"plan": self.tie.plan.on_published_spine()}
        return self.replace(spine={"bypass": self.spine.bypass}, tie=tie)

    def for_puerto_rico(self) -> Self | None:
        """This plan with the levels of Puerto Rico's separate run, if the release had one.

        A plan has one if it keeps the name and levels of a built-in plan NAME, beside which there
        is a NAME-pr. Any other change, such as another budget, carries over.
        """
        name = built_in_name(f"{self.name}-pr")
        if name is None or self.levels != load_plan(self.name).levels:
            return None
        own = load_plan(name)
        # Puerto Rico is the root of its run, so it keeps exact what the nation would.
        root = {"level": own.level_names[0], "each_part": True}
        rules = [r.model_copy(update=root) if r.level == "nation" else r for r in self.invariants]
        tie = self.tie and {"plan": self.tie.plan.for_puerto_rico() or self.tie.plan}
        return self.replace(
            name=name, description=own.description, levels=own.levels, invariants=rules, tie=tie
        )

    def toml(self) -> str:
        """The plan as the text of a plan file."""
        return tomli_w.dumps(self._keys())

    def _keys(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)

    @model_validator(mode="before")
    @classmethod
    def _share_defaults(cls, keys: Any) -> Any:
        """Top-level queries and stages serve the levels that have none. Budgets become shares."""
        if not isinstance(keys, dict) or not isinstance(keys.get("levels"), list | tuple):
            return keys
        shared = {key: keys[key] for key in ("queries", *_STAGE_KEYS) if key in keys}
        total = keys.get("rho", keys.get("epsilon"))
        levels = [
            shared | as_shares(level, total) if isinstance(level, dict) else level
            for level in keys["levels"]
        ]
        return {key: keys[key] for key in keys if key not in shared} | {"levels": levels}

    def model_post_init(self, _: Any) -> None:
        # Not an "after" validator, which would run again whenever another model takes this plan.
        if (self.rho is None) == (self.epsilon is None):
            raise InputError("give the budget as either rho or epsilon")
        if isinstance(self.budget, Rho) and self.noise == "geometric":
            raise InputError("geometric noise divides an epsilon, not a rho")
        if len(set(self.level_names)) < len(self.levels):
            raise InputError("each level may be listed once")
        exact_shares({level.name: level.share for level in self.levels}, "the levels' shares")
        measured = {query for level in self.levels for query in level.queries}
        for level in self.levels:
            level.check(self.schema, measured)
        for invariant in self.invariants:
            self._check_invariant(invariant)
        for zero in self.zeros:
            for name, labels in zero.items():
                self.schema.positions(name, labels)
        if self.bounds:
            self._check_bounds(self.bounds)
        if self.tie:
            self._check_tie(self.tie.plan)

    def _check_invariant(self, invariant: Invariant) -> None:
        self._require_level(invariant.level)
        axes = self.schema.axes(invariant.query)
        whole = invariant.level == "nation" or (invariant.level == "state" and not axes)
        same = [own for own in self.invariants_at(invariant.level) if own.query == invariant.query]
        if any(own.each_part or own.level == "block" for own in same):
            return
        if self.spine.tribal_split and not whole:
            raise InputError(
                f"the tribal split cuts each {invariant.level} in two, so the invariant "
                f"{invariant.query!r} there needs each_part = true, which makes both parts exact, "
                "or a spine without the split (on_published_spine, or tribal_split = false)"
            )
        above = self.level_names[: self.level_names.index(invariant.level)]
        if "prim" in above and invariant.level in ("tract_group", "tract", "block_group"):
            raise InputError(
                f"primitive areas cut each {invariant.level} into parts, so the invariant "
                f"{invariant.query!r} there needs each_part = true, which makes every part exact"
            )

    def _check_bounds(self, bounds: Bounds) -> None:
        self.schema.positions(bounds.attribute, bounds.least)
        if bounds.may_change and not bounds.by_moves:
            raise InputError("the bounds' may_change is for moves: give by_moves = true")
        for name in bounds.may_change:
            if name not in self.schema.names:
                raise unknown_name("attribute", name, self.schema.names, "may_change")
            self._require_level(bounds.may_change[name])
        if bounds.by_moves != bool(self.tie):
            raise InputError(
                "bounds are met by moves (by_moves = true) in a plan with a tie, which may leave "
                "no way to meet them, and in no other"
            )

    def _check_tie(self, earlier: "Plan") -> None:
        where = f"the earlier plan {earlier.name!r}"
        if earlier.tie:
            raise InputError(f"{where} has a tie of its own, and a plan can follow only one other")
        if earlier.noise != self.noise:
            raise InputError(f"{where} has {earlier.noise} noise, so this plan must have it too")
        if self.invariants:
            raise InputError(f"a tied plan keeps the invariants of {where}, and has none itself")
        for attribute in earlier.schema.attributes:
            axis = self.schema.axis(attribute.name)
            if axis.labels != attribute.labels or axis.group.min() < 0:
                raise InputError(
                    f"{attribute.name!r} must have the labels that it has in {where}, and count "
                    "everyone"
                )

    def _require_level(self, name: str) -> None:
        if name not in self.level_names:
            raise unknown_name("level", name, self.level_names)


def _plain(value: Any) -> Any:
    """A value as TOML can hold it."""
    if isinstance(value, Frozen):
        return value.model_dump(by_alias=True, exclude_none=True)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Fraction) else value


PlanLike = Plan | str | Path
_FOLDER = Path(__file__).with_name("plans")
REVISION = 2  # of the built-in plans. Raise it when a name's meaning changes; manifests record it.
_OTHER_NAMES = {"2020-09-zcdp": "2020-09", "2020-rebalanced-pr": "2020-production-pr"}


def plan_names() -> list[str]:
    """The names of the built-in plans."""
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def built_in_name(name: str) -> str | None:
    """The built-in plan that a name stands for, if any."""
    name = _OTHER_NAMES.get(name.lower(), name.lower())
    return name if name in plan_names() else None


def plan_file(plan: str | Path) -> Path:
    """The file of a built-in plan, or the path itself."""
    if isinstance(plan, str) and (name := built_in_name(plan)):
        return _FOLDER / f"{name}.toml"
    if Path(plan).is_file() or Path(plan).suffix == ".toml":
        return Path(plan)
    raise unknown_plan(str(plan))


def first_meaning(name: str) -> Plan | str:
    """The plan that a built-in name stood for in the first revision, which censusdp 0.1 had."""
    if name == "2020-05":
        plan = load_plan(name)
        rounding = [["total", "hhgq", "hhgq*votingage*hispanic*cenrace", "detailed"]]
        levels = [level.model_dump() | {"rounding": rounding} for level in plan.levels]
        return plan.replace(levels=levels, rounding_target="rounded")
    return "2020-09-reported" if name == "2020-09" else name


def unknown_plan(name: str) -> InputError:
    """The error for a name that is no built-in plan's."""
    if name.lower() in mechanisms.NAMES:
        return InputError(
            f"{name!r} is a mechanism, not a plan: studies take it with its epsilon, as in "
            f"mechanisms.named({name!r}, 1)"
        )
    return unknown_name("plan", name, plan_names())


@cache
def _built_in(name: str) -> Plan:
    return read_toml(plan_file(name), Plan)


def own_copy(plan: Plan) -> Plan:
    """A plan that shares no table of shares with this one, so that a cache's cannot be edited."""
    return deepcopy(plan, {id(plan.schema): plan.schema})


def load_plan(plan: PlanLike, *, rho: Number | None = None, epsilon: Number | None = None) -> Plan:
    """A built-in plan by its name, or the plan in a TOML file.

    ``rho`` or ``epsilon`` is another total budget, as for `Plan.with_budget`.
    """
    if not isinstance(plan, Plan | str | Path):
        raise InputError(f"a plan is a name, a TOML file or a Plan, not {type(plan).__name__}")
    if rho is not None and epsilon is not None:
        raise InputError("give the budget as either rho or epsilon")
    if isinstance(plan, str) and (name := built_in_name(plan)):
        plan = own_copy(_built_in(name))
    loaded = plan if isinstance(plan, Plan) else read_toml(plan_file(plan), Plan)
    if rho is not None:
        return loaded.with_budget(Rho(rho))
    return loaded if epsilon is None else loaded.with_budget(Epsilon(epsilon))

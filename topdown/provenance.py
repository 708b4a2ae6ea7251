"""Where some counts came from: what was assumed in reading them, and what privatized them.

Code asks these typed facts. The sentences in ``Counts.assumptions`` are rendered from them,
and a fact that changes no conclusion gives a `core.Routine` one.
"""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator

from ..core import Flags, Frozen, InputError, Membership, Routine
from ..core.names import listed, plain
from .grid import Box, is_unchanged, perturbation
from .plan import Plan
from .plan_parts import Invariant
from .schema import Query, Schema
from .swapping.settings import Swap
from .wording import attribute_words

NO_QUARTERS = "The input does not tell group quarters apart, so everyone is put in a household."
PUBLISHED = "The counts taken as true were already privatized, as they are of the 2020 census."
ESTIMATORS = ("bureau", "pooled", "shrunk")
COLUMN_LISTS = ("cut_areas", "extracts", "attached", "public")
"""The fields of `Provenance` that name columns of ``areas``."""


class Imputed(Frozen):
    """An attribute that the input did not give.

    Attributes:
        how: ``"drawn"`` for everyone, ``"partly_drawn"`` where the input left it open,
            ``"households"``, which puts nobody in group quarters, or ``"minors"``, which adds
            them to an input of adults.
        source: the shares that it was drawn from, in words.
        known: the finest recode of it that the input does give, such as ``"race"`` for ``cenrace``.
    """

    attribute: str
    how: Literal["drawn", "partly_drawn", "households", "minors"]
    source: str = ""
    known: str | None = None

    def alters(self, schema: Schema, query: Query) -> bool:
        """Whether a query tells apart labels between which people were drawn."""
        if self.how == "minors":
            has_ages = self.attribute in schema.axis_names
            young = schema.select({self.attribute: ["under_18"]} if has_ages else {})
            return bool((query.group[young] >= 0).any())
        if self.how == "households" or self.attribute not in schema.names:
            return False
        along = schema.names.index(self.attribute)
        known = np.zeros(schema.shape[along], np.int32)
        if self.known is not None and self.known in schema.axis_names:
            known = schema.axis(self.known).group
        _, first, alike = np.unique(known, return_index=True, return_inverse=True)
        group = query.group.reshape(schema.shape)
        return bool((group.take(first[alike], along) != group).any())

    def __str__(self) -> str:
        name, source = _detail(self.attribute), self.source
        if self.how == "drawn":
            return f"The input has no data on {name}, so it is drawn at random from {source}."
        if self.how == "partly_drawn":
            return f"Where the input leaves {name} open, it is drawn from {source}."
        if self.how == "minors":
            return f"The input counts only adults, so minors are added at random from {source}."
        return Routine(NO_QUARTERS)


class Crossed(Frozen):
    """Crosses that were drawn, although the input gives each of their attributes or recodes."""

    crosses: tuple[tuple[str, ...], ...]

    def __str__(self) -> str:
        crosses = listed((" by ".join(map(_detail, cross)) for cross in self.crosses), "or")
        drawn = "they are" if len(self.crosses) > 1 else "it is"
        return f"The input does not give {crosses} in full, so {drawn} drawn within its figures."


class Given(Frozen):
    """The lines of figures from which the rest was drawn. It has no sentence.

    Attributes:
        lines: for each line, the labels that it counts on each attribute or recode that it names.
        blank: the same for lines that only some of these units give.
    """

    lines: tuple[Box, ...]
    blank: tuple[Box, ...] = ()


class Universe(Frozen):
    """The part of the population to which the input is limited, in words: ``"adults"``."""

    only: str

    def __str__(self) -> str:
        return f"The input counts only {self.only}."


class Partial(Frozen):
    """Units whose own rows in the input count more than the finer rows that were read.

    Attributes:
        shares: while files are being joined, the part of its unit that each run of rows holds,
            by the run's first GEOID. They come from true counts, so no result keeps them.
    """

    level: str
    geoids: tuple[str, ...]
    shares: dict[str, float] = Field(default_factory=dict, exclude=True)

    def __hash__(self) -> int:
        return hash((self.level, self.geoids))

    def __str__(self) -> str:
        more = f" and of {len(self.geoids) - 1:,} more" * (len(self.geoids) > 1)
        return (
            f"The counts hold only a part of {self.level} {self.geoids[0]}{more}: the input's row "
            "for the whole counts more than its finer rows, and was left out."
        )


class Inferred(Frozen):
    """A fact that is read off the true counts, and so reaches a run's result without noise.

    Attributes:
        what: the kind of fact, which ``str`` puts in words. ``"imputed"`` is detail that was drawn
            from the true counts.
        of: the level, attribute, columns or detail.
    """

    what: Literal[
        "units",
        "labels",
        "groups",
        "areas",
        "housing",
        "unhoused",
        "households",
        "quarters",
        "total",
        "cut",
        "imputed",
        "unrecorded",
    ]
    of: str = ""

    def __str__(self) -> str:
        level = plain(self.of)
        return {
            "units": f"whether each {level} holds anyone (--unit-list hides that)",
            "labels": "which labels of {} occur{}{}".format(*self.of.partition(" in each ")),
            "groups": f"which groups the column {self.of} names",
            "areas": f"each unit's {self.of} in the records",
            "housing": f"each {level}'s housing units and group-quarters facilities",
            "unhoused": f"whether each {level} without housing has residents",
            "households": f"whether anyone in each {level} is in a household",
            "quarters": f"which types of group quarters have residents in each {level}",
            "total": "the input's total in each state, to the nearest 100",
            "cut": "which of its tracts have too few people to be whole",
            "imputed": self.of,
            "unrecorded": "others that a file of an earlier release did not record, such as "
            "which units hold anyone",
        }[self.what]


def _as_remark(given: object) -> str:
    match given:
        case str():
            return given
        case {"routine": str(sentence)}:
            return Routine(sentence)
    raise ValueError("expected a sentence")


def _stored(remark: str) -> str | dict[str, str]:
    return {"routine": str(remark)} if isinstance(remark, Routine) else remark


_Remark = Annotated[str, PlainValidator(_as_remark), PlainSerializer(_stored)]

Assumption = Imputed | Crossed | Given | Universe | Partial | _Remark
"""A fact that code may ask about, or a remark that is only for the reader."""

HOUSEHOLDS = Imputed(attribute="hhgq", how="households")
MINORS = Imputed(attribute="votingage", how="minors", source="the 2010 census's national shares")
INVENTED_BLOCKS = Inferred(what="imputed", of="blocks")
ADULTS = Universe(only="adults")
DRAWN = "The input does not give these figures exactly: they rest on detail drawn at random."


def _details(facts: Iterable[Imputed]) -> list[str]:
    """What each of some facts drew, in words."""
    return ["minors" if fact == MINORS else _detail(fact.attribute) for fact in facts]


def _detail(attribute: str) -> str:
    return "group quarters" if attribute == HOUSEHOLDS.attribute else attribute_words(attribute)


def tells_quarters(schema: Schema, query: Query) -> bool:
    """Whether a query splits or picks people by household and type of group quarters."""
    return Imputed(attribute=HOUSEHOLDS.attribute, how="drawn").alters(schema, query)


class Provenance(Frozen):
    """What is known about how some counts were made. `Counts.provenance` holds one.

    Attributes:
        plan: the plan that privatized them, or ``None`` if they are true or do not say.
        estimator: how that run turned its noisy measurements into counts.
        measured_levels: the plan's levels that got noise in that run, from the top down.
        swap: the household swapping that protected them, in place of a plan.
        swap_epsilon: its epsilon, if the algorithm was the permutation.
        sealed: whether the swap had only some of a state's counties in which to find partners.
        assumed: whatever was assumed or filled in, in order.
        inferred: what is read off the true counts without noise. `describe_privacy` names it.
        listed: whether the leaves are those of a public list, so that the empty ones get noise.
        filled: what that run imputed before its noise, and left out of its result.
        fill_seeds: each attribute that `fill` drew, and a short digest of its whole-number seed.
        merged: whether that run was told to impute nothing, and to merge the plan's cells.
        whole_states, partial_states: the FIPS codes of the states of which the counts are known to
            hold all, and only a part. Any other is judged by its published total.
        cut_areas: the columns of ``areas`` whose areas cut across the leaves, as places cut across
            tracts. Such a column has a code only for the leaves that lie wholly in one area.
        extracts: the columns of ``areas`` that are from a crosswalk of more of a state than the
            counts cover.
        attached: the columns of ``areas`` that came with the input and say nothing of geography,
            such as votes.
        public: those attached columns that may be published beside privatized counts.
        year: the census that the input is from, if it says so.
        invented: whether `synth` made them, so that their codes are no real areas'.
    """

    plan: Plan | None = None
    estimator: str | None = None
    measured_levels: tuple[str, ...] = ()
    swap: Swap | None = None
    swap_epsilon: float | None = None
    sealed: bool = False
    assumed: tuple[Assumption, ...] = ()
    inferred: tuple[Inferred, ...] = ()
    listed: bool = False
    filled: tuple[Imputed, ...] = ()
    fill_seeds: tuple[tuple[str, str], ...] = ()
    merged: bool = False
    whole_states: tuple[str, ...] = ()
    partial_states: tuple[str, ...] = ()
    cut_areas: tuple[str, ...] = ()
    extracts: tuple[str, ...] = ()
    attached: tuple[str, ...] = ()
    public: tuple[str, ...] = ()
    year: int | None = None
    invented: bool = False

    @property
    def is_protected(self) -> bool:
        """Whether a plan or a swap is known to have made the counts."""
        return self.plan is not None or self.swap is not None

    @property
    def earlier_noise(self) -> tuple[str, ...]:
        """What to say of counts that are taken as true, if they have been protected."""
        if self.swap:
            return (f"The counts taken as true were already swapped: {self.swap}.",)
        if self.plan:
            return (
                f"The counts taken as true were already privatized, by the plan {self.plan.name}.",
            )
        return (PUBLISHED,) if self.year == 2020 and not self.invented else ()

    @property
    def imputed(self) -> tuple[Imputed, ...]:
        """The attributes that the input did not give."""
        return tuple(fact for fact in self.assumed if isinstance(fact, Imputed))

    @property
    def universe(self) -> Universe | None:
        """The part of the population to which the input is limited, if it is."""
        return next((fact for fact in self.assumed if isinstance(fact, Universe)), None)

    @property
    def drawn_from_truth(self) -> list[Inferred]:
        """The imputed detail, as facts that a privacy loss does not cover."""
        drawn = (fact for fact in self.imputed if fact != HOUSEHOLDS)
        return [Inferred(what="imputed", of=name) for name in _details(drawn)]

    @property
    def invariants(self) -> tuple[Invariant, ...]:
        """The plan's invariants that the run kept: those at or below its top level.

        Part of a state does not keep those of the state, though a whole state beside it does.
        """
        levels = self.measured_levels
        if self.partial_states:
            cut = ("nation",) if self.whole_states else ("nation", "state")
            levels = tuple(level for level in levels if level not in cut)
        if self.plan is None or not levels:
            return ()
        plan = self.plan.tie.plan if self.plan.tie else self.plan
        return tuple(plan.invariants_at(levels[0])) if levels[0] in plan.level_names else ()

    def settles(self, schema: Schema, query: Query) -> bool:
        """Whether the input gave this query's counts, so that no draw could change them."""
        housed = HOUSEHOLDS in self.assumed
        try:
            changes = [
                perturbation(schema, fact.lines, fact.blank, housed)
                for fact in self.assumed
                if isinstance(fact, Given)
            ]
        except InputError:  # An attribute of the lines has since been summed out.
            changes = []
        if changes:
            return all(is_unchanged(change, query) for change in changes) and not any(
                fact.alters(schema, query) for fact in self.imputed if fact.how != "partly_drawn"
            )

        def tells(name: str) -> bool:
            attribute = schema.axis(name).attribute if name in schema.axis_names else name
            return Imputed(attribute=attribute, how="drawn").alters(schema, query)

        crosses = (c for fact in self.assumed if isinstance(fact, Crossed) for c in fact.crosses)
        return not any(fact.alters(schema, query) for fact in self.imputed) and not any(
            all(map(tells, cross)) for cross in crosses
        )

    def drew(self, schema: Schema, cells: Flags) -> str | None:
        """How the count of some cells was made, unless the input gave it."""
        query = Query((), np.where(cells, 0, -1))
        if self.settles(schema, query):
            return None
        wholly = (fact for fact in self.imputed if fact.how == "drawn")
        return "drawn" if any(fact.alters(schema, query) for fact in wholly) else "partly_drawn"

    def check_whole(self, level: str, geoids: Collection[str]) -> None:
        """Refuse to give a sum of some rows as a unit's true count, if the input gave another."""
        facts = (own for own in self.assumed if isinstance(own, Partial) and own.level == level)
        short = next((geoid for fact in facts for geoid in fact.geoids if geoid in geoids), None)
        if short and self.plan is None:
            raise InputError(
                f"the input holds only a part of {level} {short}, whose own row counts "
                f"more. For that row's figures, read the kind {level} (kind, --kind); for "
                "the sum of the finer rows, delete that row"
            )

    def seals(self, areas: Membership) -> bool:
        """Whether these areas' error is that of trades with households that the swap lacked."""
        if not self.sealed or areas.name in ("nation", "state"):
            return False
        return areas.name == "county" or (len(areas) == 1 and bool(areas.holders.min() >= 0))

    def require_unsealed(self, areas: Membership) -> Membership:
        """The areas, unless the swap left their counts too near the truth."""
        if self.seals(areas):
            raise InputError(
                f"a swap changes the counts of a {areas.name} through partners outside it, which "
                "this input lacks: give the whole state, and read your own rows of the result"
            )
        return areas

    def check_counted(self, schema: Schema, query: Query) -> None:
        """Refuse a query about none but people whom the input leaves out."""
        limit = self.universe
        if limit is None or query.group.min() >= 0:
            return
        given = (fact for fact in self.assumed if isinstance(fact, Given))
        lines = [line for fact in given for line in (*fact.lines, *fact.blank)]
        lines = [(("votingage", ("18_plus",)),)] if limit == ADULTS else lines
        if not lines or any(name not in schema.axis_names for line in lines for name, _ in line):
            return
        if not any((query.group[schema.select(dict(line))] >= 0).any() for line in lines):
            raise InputError(
                f"the input counts only {limit.only}, and says nothing of this group: read a "
                "table that counts it"
            )

    def sentences_about(self, schema: Schema, query: Query) -> tuple[str, ...]:
        """What a reader of one query's counts should know, and first whether they were drawn."""
        draws = [fact for fact in self.assumed if isinstance(fact, Imputed | Crossed)]
        is_total = not query.group.any()
        is_drawn = bool(draws) and not is_total and not self.settles(schema, query)

        def touches(fact: Imputed | Crossed) -> bool:
            if isinstance(fact, Crossed) or not (is_drawn or fact == HOUSEHOLDS):
                return is_drawn
            return Imputed(attribute=fact.attribute, how="drawn").alters(schema, query)

        idle = {str(fact) for fact in draws if not touches(fact)}
        told = [text for text in self.sentences() if text not in idle]
        first = [DRAWN] * is_drawn + [NO_QUARTERS] * (NO_QUARTERS in told)
        return tuple(dict.fromkeys((*first, *told)))

    def sentences(self) -> tuple[str, ...]:
        """What a reader of the counts should know."""
        told = (fact for fact in self.assumed if not isinstance(fact, Given))
        sentences = [fact if isinstance(fact, str) else str(fact) for fact in told]
        if any(fact.attribute == HOUSEHOLDS.attribute for fact in self.filled):
            sentences = [text for text in sentences if text != str(HOUSEHOLDS)]
        if self.filled:
            detail = listed(dict.fromkeys(_details(self.filled)))
            sentences.append(
                Routine(f"The run imputed {detail} beforehand; the result has no such detail.")
            )
        if self.estimator not in (None, "bureau"):
            sentences.append(Routine(f"The estimator was {self.estimator!r}, not the Bureau's."))
        if self.estimator == "shrunk":
            sentences.append(
                "That estimator makes the smallest units look like their neighbours, so "
                "segregation among them is understated."
            )
        if self.swap is not None:
            sentences.append(Routine(f"These counts are swapped: {self.swap}."))
        return tuple(dict.fromkeys(sentences))

"""Language assistance under Section 203 of the Voting Rights Act (52 U.S.C. 10503(b))."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ...core import (
    CountsLike,
    Flags,
    Floats,
    InputError,
    Ints,
    Membership,
    Routine,
    as_names,
    fold,
    unknown_name,
)
from ...geography.states import lack_counties
from ...tabular import Source
from ..inputs import AreaKind, as_integers, require_labels, tabulated
from ..problem import DisjointCells, Outcomes, Problem, adding
from .section203_files import (
    NATIONAL_RATES,
    NATIVE_AREAS,
    LanguageCounts,
    read_language_counts,
    short_name,
)

Variant = Literal["statute", "talk"]

_COUNTS = ["citizens", "limited_english", "illiterate"]
_GROUNDS = ("own counts", "statewide", "reservation")
_GAPS = ("undetermined: a count is suppressed", "undetermined: no counts for its reservation")
_SHARED = Routine(
    "A person may be in several language groups, so under noise a place's groups divide its "
    "epsilon. One group alone has it all (languages, --language)."
)
_NATIVE_LANGUAGES = ("american_indian", "alaska_native")


def section203_covered(
    citizens: ArrayLike,
    limited_english: ArrayLike,
    illiterate: ArrayLike,
    *,
    is_state: ArrayLike = False,
    national_rate: float = NATIONAL_RATES[2016],
) -> Flags:
    """Whether areas qualify on their own counts, for arrays of any shape.

    Limited-English citizens must be over 5% of all voting-age citizens or, except in a state, over
    10,000; and their illiteracy rate must be over the national one. After noise, an area with no
    limited-English citizens (zero or fewer) fails. One that has some, but a total of zero or fewer,
    passes the 5% test: its citizens are at least those people.
    """
    total, limited = np.asarray(citizens), np.asarray(limited_english)
    share, count, illiteracy = _margins(total, limited, np.asarray(illiterate), national_rate)
    large = (share > 0) | ((count > 0) & ~np.asarray(is_state, dtype=bool))
    return np.asarray(large & (illiteracy > 0) & (limited > 0))


def _margins(
    citizens: Floats, limited: Floats, illiterate: Floats, national_rate: float
) -> tuple[Floats, Floats, Floats]:
    """By how many people each test is passed. A count right at a threshold gives exactly 0."""
    rate = Fraction(str(national_rate))
    national = limited * float(rate.numerator) / float(rate.denominator)
    return limited - citizens / 20, limited - 10_000.0, illiterate - national


@dataclass(frozen=True, eq=False)
class Coverage:
    """The whole statute, on columns for the jurisdictions followed by those for reservations.

    ``state`` is each jurisdiction's state's column, or -1. Link k says that jurisdiction
    ``holder[k]`` holds part of ``reservation[k]``; the links are sorted by holder.
    """

    national_rate: float
    share_only: Flags
    state: Ints
    holder: Ints
    reservation: Ints

    def __call__(self, citizens: Floats, limited_english: Floats, illiterate: Floats) -> Outcomes:
        own, statewide, reservation = self.grounds(citizens, limited_english, illiterate)
        return {"covered": own | statewide | reservation}

    def grounds(self, citizens: Floats, limited: Floats, illiterate: Floats) -> list[Flags]:
        """Who is covered on their own counts, through their state, and through a reservation."""
        counts, rate = (citizens, limited, illiterate), self.national_rate
        own = section203_covered(*counts, is_state=self.share_only, national_rate=rate)
        return self._spread(own, (20 * limited >= citizens) & (limited > 0), False)

    def distance(self, citizens: Floats, limited: Floats, illiterate: Floats) -> Floats:
        """People to spare in the deciding test: positive if covered, and negative if short."""
        share, count, illiteracy = _margins(citizens, limited, illiterate, self.national_rate)
        own = np.minimum(np.fmax(share, np.where(self.share_only, -np.inf, count)), illiteracy)
        return np.asarray(np.fmax.reduce(self._spread(own, share, np.nan)))

    def _spread(
        self, own: NDArray[Any], not_exempt: NDArray[Any], never: float
    ) -> list[NDArray[Any]]:
        """Minimum is "and" and maximum is "or", both for verdicts and for their margins."""
        size = len(self.state)
        statewide, reservation = (np.full_like(own[:, :size], never) for _ in range(2))
        inside = np.flatnonzero(self.state >= 0)
        statewide[:, inside] = np.minimum(own[:, self.state[inside]], not_exempt[:, inside])
        holders, first = np.unique(self.holder, return_index=True)
        reservation[:, holders] = np.fmax.reduceat(own[:, self.reservation], first, axis=1)
        return [own[:, :size], statewide, reservation]


def section203(
    source: Source | CountsLike,
    *,
    level: AreaKind = None,
    variant: Variant = "statute",
    year: int | None = None,
    national_rate: float | None = None,
    languages: Sequence[str] = (),
    states: bool = True,
) -> Problem:
    """Who must give language assistance: the outcome ``covered``, by jurisdiction and language.

    Under 52 U.S.C. 10503(b) a jurisdiction is covered if it passes `section203_covered`; if its
    state does and its own share is at least 5%; or if it holds part of a reservation that does.

    Args:
        source: One of the Bureau's determination files, or its zip; a table with the columns
            geoid, language, citizens (all of voting age in the area), limited_english and
            illiterate; or counts by cvap, language, english and literacy.
        level: For counts, the jurisdictions: by default, counties. Areas other than counties and
            county subdivisions (``mcd``) are judged on their own counts alone.
        variant: ``talk`` is Miklau's simpler formula. It divides by the group's own citizens
            (the column group_citizens), treats states as any other area, and has no reservations.
        year: The determination whose national illiteracy rate applies: 2016 or 2021.
        national_rate: That rate itself, as a fraction.
        languages: The language groups to keep, such as ``Navajo``. By default, all.
        states: False leaves out the states' rows, and so statewide coverage.
    """
    if variant not in get_args(Variant):
        raise unknown_name("variant", variant, get_args(Variant))
    source, tabulation = tabulated(source, level, _tabulate, "county")
    given = read_language_counts(source)
    rate = _national_rate(given, year, national_rate)
    rows = _chosen_rows(given, variant, languages, states)
    native = rows.level.isin(NATIVE_AREAS)
    parts, jurisdictions = rows[native], _with_holders(rows[~native], rows[native])
    reservations = parts.drop_duplicates(["level", "geoid", "language"])
    rows = pd.concat([jurisdictions, reservations], ignore_index=True)
    rule = _coverage(rows, len(jurisdictions), parts, rate, variant)
    undetermined, details = _explained(rule, rows)
    if jurisdictions.official.notna().any():
        details["official"] = jurisdictions.official
    is_the_bureaus = variant == "statute" and states and rate == given.national_rate
    labels = jurisdictions[["level", "geoid", "name", "language"]]
    if tabulation:
        base = {"citizens": "group_citizens"} if variant == "talk" else {}
        columns = {name: base.get(name, name) for name in _COUNTS}
        tabulation = tabulation.of_rows(tabulation.table.iloc[rows.row], columns)
    # Counts give each person one language. A table's groups are of race and origin, which overlap.
    shared = tabulation is None and rows.language.nunique() > 1
    return Problem(
        assignees=labels.assign(**{name: as_integers(jurisdictions[name]) for name in _COUNTS}),
        keys=("geoid", "language"),
        size="citizens",
        cells=_cells(*_nested_areas(rows, parts, variant), shared),
        rule=rule,
        details=details,
        undetermined=undetermined,
        inputs=given.table.frame.reindex(jurisdictions.row),
        notes=(
            Routine(f"The national illiteracy rate is taken as {rate:.2%}."),
            *[_SHARED] * shared,
            *given.notes,
            *(_against_the_flags(jurisdictions, details["reason"]) if is_the_bureaus else ()),
        ),
        tabulation=tabulation,
    )


def _tabulate(counts: CountsLike, areas: Membership) -> pd.DataFrame:
    """A row for each language and each state, jurisdiction and part of a reservation.

    Counts in some of its counties are not taken for their state.
    """
    labels = {"cvap": "voting_age_citizen", "english": "limited", "literacy": "illiterate"}
    require_labels(counts, "Section 203", "a determination file", **labels, language=None)
    citizen, limited, illiterate = ({name: [label]} for name, label in labels.items())
    groups = {
        name: {
            "group_citizens": counts.people(citizen, {"language": [name]}),
            "limited_english": counts.people(citizen, {"language": [name]}, limited),
            "illiterate": counts.people(citizen, {"language": [name]}, limited, illiterate),
        }
        for name in counts.labels("language")
        if name != "none"
    }

    def rows(held: Membership, level: str, names: Sequence[str], base: Ints) -> pd.DataFrame:
        order = held.geoids.argsort(kind="stable")
        sums = {"citizens": held.sums(base)[order].repeat(len(names))}
        for count in ("group_citizens", "limited_english", "illiterate"):
            sums[count] = np.array([held.sums(groups[n][count])[order] for n in names]).T.ravel()
        languages = pd.array(names, "str").take(np.tile(np.arange(len(names)), len(held)))
        geoids = held.geoids.take(order.repeat(len(names)))
        return pd.DataFrame({"geoid": geoids, **sums, "language": languages, "level": level})

    citizens = counts.people(citizen)
    if areas.name not in ("county", "mcd"):
        level = "state" if areas.name == "state" else "area"
        return rows(areas, level, [*groups], citizens)
    tables = [rows(areas, areas.name, [*groups], citizens)]
    if len(counties := counts.membership("county").geoids) > 1:
        states = rows(counts.membership("state"), "state", [*groups], citizens)
        tables.insert(0, states[~states.geoid.isin(_partial_states(counties))])
    native = [name for name in groups if name in _NATIVE_LANGUAGES]
    if native and "aian" in counts.area_kinds:
        tribal, base = counts.membership("aian"), counts.people(citizen, {"language": native})
        parts = pd.DataFrame({"geoid": tribal.labels, "within": areas.labels}).dropna()
        reservations = rows(tribal, "reservation", native, base)
        tables.append(reservations.merge(parts.drop_duplicates().astype(str)))
    return pd.concat(tables, ignore_index=True)


def _partial_states(counties: "pd.Index[str]") -> list[str]:
    """The states of which these are only some of the counties."""
    if not counties.str.fullmatch(r"\d{5}").all():
        return []
    codes = counties.to_numpy().astype(np.int64)
    states = codes // 1000
    return [f"{state:02}" for state in np.unique(states) if lack_counties(codes[states == state])]


def _explained(rule: Coverage, rows: pd.DataFrame) -> tuple[Flags, dict[str, Any]]:
    """The jurisdictions that the true counts leave undetermined, and each one's reason."""
    true = citizens, limited, illiterate = [rows[name].to_numpy(float)[None] for name in _COUNTS]
    own = np.arange(len(rule.state))
    suppressed = np.isnan(citizens + limited + illiterate)[0]
    in_state = (rule.state >= 0) & suppressed[rule.state] & (20 * limited >= citizens)[0, own]
    in_reservation = np.isin(own, rule.holder[suppressed[rule.reservation]])
    no_reservation = rows.flagged.to_numpy(bool)[own] & ~np.isin(own, rule.holder)
    grounds = [ground[0] for ground in rule.grounds(*true)]
    gaps = [suppressed[own] | in_state | in_reservation, no_reservation]
    undetermined = ~np.any(grounds, axis=0) & np.any(gaps, axis=0)
    return undetermined, {
        "reason": np.select(grounds + gaps, [*_GROUNDS, *_GAPS], "not covered"),
        "covered_distance": np.where(undetermined, np.nan, rule.distance(*true)[0]),
    }


def _against_the_flags(jurisdictions: pd.DataFrame, reason: NDArray[Any]) -> Iterator[str]:
    """A note on the rows that the Bureau decided otherwise."""
    differs = (jurisdictions.official != np.isin(reason, _GROUNDS)) & ~np.isin(reason, _GAPS)
    if len(rows := jurisdictions[differs.fillna(False)]):
        name, geoid, language = rows[["name", "geoid", "language"]].iloc[0]
        yield (
            f"The Bureau, whose counts are not rounded, decided {len(rows):,} of these otherwise, "
            f"such as {name or geoid} ({language}). Its decision is the column official."
        )


def _national_rate(given: LanguageCounts, year: int | None, rate: float | None) -> float:
    if rate is None:
        if year is None:
            return given.national_rate
        if year not in NATIONAL_RATES:
            raise InputError(f"the national rate is known for 2016 and 2021; give it for {year}")
        return NATIONAL_RATES[year]
    if not 0 <= rate < 1:
        raise InputError(f"the national rate is a fraction, such as 0.0131 for 1.31%, not {rate}")
    return rate


def _chosen_rows(
    given: LanguageCounts, variant: Variant, languages: Sequence[str], states: bool
) -> pd.DataFrame:
    rows, source = given.rows.assign(row=given.rows.index), given.table.source
    known = rows.language.unique()

    def called(name: str) -> list[str]:
        exact = [own for own in known if fold(own) == fold(name)]
        return exact or [own for own in known if short_name(own) == short_name(name)]

    is_one = isinstance(languages, str) and called(languages)
    wanted = [str(languages)] if is_one else as_names(languages)  # A name may hold a comma.
    for language in wanted:
        if not called(language):
            raise unknown_name("language", language, known, source)
    if wanted:
        rows = rows[rows.language.isin([own for name in wanted for own in called(name)])]
    if not states:
        rows = rows[rows.level != "state"]
    if variant == "talk":
        if rows.group_citizens.isna().all():
            raise InputError(f"{source}: the talk's variant needs a column 'group_citizens'")
        rows = rows[~rows.level.isin(NATIVE_AREAS)]
        rows = rows.assign(citizens=rows.group_citizens, flagged=False)
    if rows.empty:
        raise InputError(f"{source}: there are no jurisdictions to decide")
    return rows


def _with_holders(listed: pd.DataFrame, parts: pd.DataFrame) -> pd.DataFrame:
    """Add the jurisdictions that are listed only for the reservation that they hold."""
    unknown = dict.fromkeys(_COUNTS, np.nan) | {"official": parts.official.mask(parts.within != "")}
    holders = parts.assign(geoid=parts.within, within="", **unknown)
    holders["name"] = holders.geoid.map(listed.groupby("geoid")["name"].first()).fillna("")
    holders["level"] = np.where(holders.geoid.str.len() == 7, "mcd", "county")
    return pd.concat([listed, holders]).drop_duplicates(["geoid", "language"], ignore_index=True)


def _coverage(
    rows: pd.DataFrame, size: int, parts: pd.DataFrame, rate: float, variant: Variant
) -> Coverage:
    def find(among: pd.DataFrame, **columns: "pd.Series[str]") -> Ints:
        index = pd.MultiIndex.from_frame(among[list(columns)])
        return index.get_indexer(pd.MultiIndex.from_arrays(list(columns.values())))

    jurisdictions, statute = rows[:size], variant == "statute"
    state = find(jurisdictions, geoid=jurisdictions.state, language=jurisdictions.language)
    holder = find(jurisdictions, geoid=parts.within, language=parts.language)
    area = size + find(rows[size:], level=parts.level, geoid=parts.geoid, language=parts.language)
    order = np.argsort(holder)
    return Coverage(
        national_rate=rate,
        share_only=rows.level.isin(["state", *NATIVE_AREAS]).to_numpy() & statute,
        state=np.where((jurisdictions.level != "state") & statute, state, -1),
        holder=holder[order],
        reservation=area[order],
    )


def _nested_areas(
    rows: pd.DataFrame, parts: pd.DataFrame, variant: Variant
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Name what each row's count of citizens belongs to, and link the areas that overlap.

    The talk's variant has a copy of each area for each language of its state.
    """
    group = " " + rows.language if variant == "talk" else ""
    native = rows.level.isin(NATIVE_AREAS)
    languages = rows.groupby(rows.state.mask(rows.state == "", rows.geoid)).language
    rows = rows.assign(
        copies=languages.transform("nunique") if variant == "talk" else 1,
        area=rows.geoid.mask(native, rows.level + rows.geoid) + group,
        state_area=rows.state + group,
        under=rows.within + group,
    )
    distinct = rows[~native].drop_duplicates("area")
    towns = distinct[pd.Index(distinct.area).get_indexer(pd.Index(distinct.under)) >= 0]
    under = parts.within.replace(dict(zip(towns.area, towns.under, strict=True)))
    areas = parts.assign(area=parts.level + parts.geoid, under=under)
    return rows, pd.concat([towns, areas])[["level", "area", "under"]]


def _cells(rows: pd.DataFrame, links: pd.DataFrame, shared: bool) -> DisjointCells:
    """Disjoint cells for counts that nest, in areas that overlap.

    Each area has two cells for each language group (illiterate, and other limited-English) and one
    for the rest of its citizens. A state is the sum of its listed areas and of its remainder.
    ``links`` pairs an ``area`` of some ``level`` with each area that lies ``under`` it.
    If people are ``shared`` among groups, an area with several has a cell of all its citizens.
    """
    size = len(rows)
    area, names = pd.factorize(rows.area)
    first = np.unique(area, return_index=True)[1]
    illiterate, limited, citizens = (rows[name].to_numpy(float) for name in reversed(_COUNTS))
    known = ~np.isnan(illiterate + limited)

    summed = ((rows.level != "state") & ~rows.area.isin(links.area.unique())).to_numpy()
    parent = np.where(summed, names.get_indexer(pd.Index(rows.state_area)), -1)
    groups = pd.MultiIndex.from_arrays([area, rows.language])
    parent_row = groups.get_indexer(pd.MultiIndex.from_arrays([parent, rows.language]))
    parent_row[~known] = -1
    parent = parent[first]
    # An area that lacks one of its state's groups shares those people with the state's remainder.
    listed = np.bincount(area[parent_row >= 0], minlength=len(names))
    sizes = np.bincount(area)
    hidden = np.where(parent >= 0, sizes[parent] - listed, 0)
    hides = hidden > 0
    overlapped = np.isin(np.arange(len(names)), parent[hides]) | (shared & (sizes > 1))

    to_state_row, to_state = adding(parent_row, size), adding(parent, len(names))
    to_area = adding(np.where(overlapped[area], -1, area), len(names))
    own = np.nan_to_num([illiterate, limited - np.nan_to_num(illiterate)])
    own = np.maximum(own - (to_state_row @ own.T).T, 0)
    in_groups = to_area @ own.sum(axis=0)
    total = np.fmax(pd.Series(citizens).groupby(area).first().to_numpy(), in_groups)
    counts = np.r_[own.ravel(), np.maximum(total - in_groups - to_state @ total, 0)]

    def sums(cells: Floats) -> Floats:
        """The three counts of each row, from cells with a column a replicate."""
        inner, outer, rest = np.split(cells, [size, 2 * size])
        outer = outer + inner
        everyone = rest + to_area @ outer
        everyone += to_state @ everyone
        return np.array(
            [inner + to_state_row @ inner, outer + to_state_row @ outer, everyone[area]]
        )

    # Rounded counts need not add up, and a suppressed one must stay NaN.
    gaps = np.array([illiterate, limited, citizens])[..., None] - sums(counts[:, None])

    def add_up(cells: Floats) -> dict[str, Floats]:
        totals = sums(np.ascontiguousarray(cells.T)) + gaps
        return dict(zip(reversed(_COUNTS), totals.transpose(0, 2, 1), strict=True))

    if shared:
        overlap = _overlaps(names, links, parent, np.where(overlapped, sizes + 1, 1), hidden)
        overlap *= rows.copies.to_numpy()[first]
    else:
        overlap = _overlaps(names, links, parent, np.ones_like(sizes), hides)
    in_group = overlap[area] - (hides[area] & known & (not shared))
    states = pd.factorize(rows.state.mask(rows.level.isin(NATIVE_AREAS), ""))[0]
    return DisjointCells(
        counts=counts,
        add_up=add_up,
        kinds=np.repeat([0, 1, 2], [size, size, len(names)]),
        states=np.r_[states, states, states[first]],
        overlap=np.r_[in_group, in_group, overlap],
        names=("illiterate", "limited_english"),
    )


def _overlaps(names: Any, links: pd.DataFrame, parent: Ints, own: Ints, hidden: Any) -> Ints:
    """For each area, a bound on how many cells one of its people is in.

    They are in at most ``own`` of the area's cells, and ``hidden`` of its state's remainder.
    """
    over, under = names.get_indexer(links.area), names.get_indexer(links.under)
    overlap, hides = own + hidden, hidden > 0
    for level in links.level.unique():
        most, chosen = np.zeros_like(own), (links.level == level).to_numpy()
        np.maximum.at(most, under[chosen], own[over[chosen]])
        overlap += most
    np.maximum.at(overlap, over, overlap[under])
    np.maximum.at(overlap, parent[hides], overlap[hides])
    return np.asarray(overlap)

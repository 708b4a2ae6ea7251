"""Disclosure risk: whether an intruder finds a person's record, or guesses a value in it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ...core import Flags, Floats, InputError, Ints, Seed, as_generator, positive, whole
from ..records import Records, Source, group_numbers, read_records, shared_codes
from ..regression import check_size, terms_of

Radius = float | Mapping[str, float]
MAX_FIELDS = 10
MAX_NEIGHBOURS = 100
_EDGE = 1e-12
_MAX_ROUNDS = 5_000


@dataclass(frozen=True)
class Boxes:
    """Which points fall in which boxes, without forming pairs. Coordinates are records x columns.

    A point is a released record. A box is what an intruder knows of a person: a group (the values
    that must agree exactly) and a closed range in each numeric column.
    """

    group: Ints
    low: Floats
    high: Floats
    point_group: Ints
    points: Floats

    def hold_own_point(self) -> Flags:
        """Whether box i holds point i."""
        inside = ((self.low <= self.points) & (self.points <= self.high)).all(axis=1)
        own: Flags = inside & (self.group == self.point_group)
        return own

    def count(self) -> Ints:
        """The number of points in each box."""
        columns = self.points.shape[1]
        if columns == 0:
            return np.bincount(self.point_group, minlength=self._groups)[self.group]
        if columns == 1:
            _, start, stop = self._runs(0)
            return stop - start
        return self._count_in_a_plane() if columns == 2 else self._search(take=False)

    def take(self) -> Ints:
        """Give each box in turn an unclaimed point from near its centre, or -1 if none is left."""
        if self.points.shape[1]:
            return self._search(take=True)
        sizes = np.bincount(self.point_group, minlength=self._groups)
        order = np.argsort(self.group, kind="stable")
        group = self.group[order]
        turn = np.arange(len(group)) - np.searchsorted(group, group)
        served = turn < sizes[group]
        place = (np.cumsum(sizes) - sizes)[group[served]] + turn[served]
        taken = np.full(len(group), -1)
        taken[order[served]] = np.argsort(self.point_group, kind="stable")[place]
        return taken

    @property
    def _groups(self) -> int:
        return int(max(self.group.max(initial=0), self.point_group.max(initial=0))) + 1

    def _runs(self, column: int) -> tuple[Ints, Ints, Ints]:
        """With the points sorted by group and one column, each box holds a run of them.

        The result is the points' sort keys, and where each run starts and stops. Values are
        ranked, so that (group, value) is one integer.
        """
        values, rank = np.unique(self.points[:, column], return_inverse=True)
        stride = len(values) + 1
        keys = self.point_group * stride + rank
        order = np.argsort(self.low[:, column])  # Bisecting in order keeps the search in the cache.
        base, ordered = self.group[order] * stride, np.sort(keys)
        first = base + np.searchsorted(values, self.low[order, column], side="left")
        last = base + np.searchsorted(values, self.high[order, column], side="right")
        ends, turns = np.empty((2, len(order)), dtype=np.int64), np.argsort(first)
        ends[:, order[turns]] = np.searchsorted(ordered, [first[turns], last[turns]])
        return keys, ends[0], ends[1]

    def _count_in_a_plane(self) -> Ints:
        """Sweep along the first column, counting the second's runs among the points passed."""
        from .trees import count_passed

        (across, left, right), (up, bottom, top) = self._runs(0), self._runs(1)
        heights = np.argsort(np.argsort(up))[np.argsort(across)]
        before, through = (
            count_passed(heights, x, np.argsort(x), bottom, top) for x in (left, right)
        )
        return through - before

    def _search(self, *, take: bool) -> Ints:
        from . import trees

        rows = np.lexsort((self.points[:, 0], self.point_group))
        points = np.ascontiguousarray(self.points[rows])
        starts = np.searchsorted(self.point_group[rows], np.arange(self._groups + 1))
        tree = trees.build(points, rows, starts)
        # Counts can be found in any order, and neighbouring boxes visit the same nodes.
        turns = np.arange(len(self.group)) if take else np.lexsort((self.low[:, 0], self.group))
        low, high = np.ascontiguousarray(self.low[turns]), np.ascontiguousarray(self.high[turns])
        found = np.empty(len(turns), dtype=np.int64)
        found[turns] = trees.search(points, rows, *tree, self.group[turns], low, high, take)
        return found


@dataclass(frozen=True)
class Intruder:
    """Fields to compare. Row i of the original and row i of the release are the same person."""

    size: int
    exact: dict[str, Ints]
    """Codes of the original records, followed by those of the released ones."""
    near: dict[str, tuple[Floats, Floats, Floats]]
    """The low and high end of what counts as each person's value, and the released values."""

    @classmethod
    def of(
        cls,
        original: Source,
        released: Source,
        known: Sequence[str],
        synthesized: str | Sequence[str],
        radius: Radius,
        relative: bool,
    ) -> "Intruder":
        before, after = read_records(original), read_records(released)
        before.check_paired(after)
        ranged = before.columns(synthesized)
        keys = [column for column in before.columns(known) if column not in ranged]
        before.columns(keys + ranged, purpose="that the intruder knows")
        if isinstance(radius, Mapping):
            radii = {before.column(column): value for column, value in radius.items()}
            if set(radii) != set(ranged):
                raise InputError(f"give a radius for exactly these columns: {', '.join(ranged)}")
        else:
            radii = dict.fromkeys(ranged, radius)
        near = {}
        for column in ranged:
            value = before.numbers(column)
            unit = np.abs(value) if relative else 1
            reach = positive("radius", radii[column], or_zero=True) * unit
            # The ends are inclusive: rounding must not push a value on the very end outside.
            reach = reach + 1e-15 * reach + 1e-15 * np.abs(value)
            near[column] = value - reach, value + reach, after.numbers(column)
        return cls(len(before), {key: shared_codes(before, after, key) for key in keys}, near)

    @property
    def fields(self) -> list[str]:
        return [*self.exact, *self.near]

    def boxes(self, fields: Iterable[str], people: Ints, records: Ints) -> Boxes:
        """The search, for these people, of these released records that agree on every field."""
        chosen = list(fields)
        rows = np.concatenate([people, self.size + records])
        group = group_numbers([self.exact[f][rows] for f in chosen if f in self.exact], len(rows))
        ranges = [self.near[field] for field in chosen if field in self.near]
        low, high, points = (
            np.reshape([ends[part][among] for ends in ranges], (len(ranges), len(among))).T
            for part, among in enumerate((people, people, records))
        )
        return Boxes(group[: len(people)], low, high, group[len(people) :], points)


@dataclass(frozen=True)
class MatchRisk:
    """With c matches for a person, and T = 1 when the person's own record is among them:"""

    expected: float
    """The sum of T/c: how many people an intruder finds by picking among the matches."""
    true_rate: float
    """The share of people whose one match is their own record."""
    false_rate: float
    """The share of unique matches that are wrong. NaN when no match is unique."""
    unique: int
    """The number of people with exactly one match."""
    by_record: pd.DataFrame = field(repr=False, compare=False)
    """One row a person: `matches` (c), `own` (T) and `risk` (T/c)."""


def match_risk(
    original: Source,
    synthetic: Source,
    *,
    known: Sequence[str],
    synthesized: str | Sequence[str] = (),
    radius: Radius = 0.2,
    relative: bool = True,
) -> MatchRisk:
    """Expected match risk and the true and false match rates, after Reiter and Mitra (2009).

    With c matches for a person, and T = 1 if the person's own record is one, the risk is Σ T/c.
    A released record matches a person when it agrees on every `known` column, and each
    `synthesized` value lies within `radius` x |true value| of the true one, ends included.
    Without `relative` the radius is in the column's own units. A blank in a known column
    agrees only with a blank. The two tables hold the same people in the same order; pass the
    original twice for the risk of releasing it as it is.
    """
    intruder = Intruder.of(original, synthetic, known, synthesized, radius, relative)
    everyone = np.arange(intruder.size)
    boxes = intruder.boxes(intruder.fields, everyone, everyone)
    matches, own = boxes.count(), boxes.hold_own_point()
    risk = own / np.maximum(matches, 1)
    unique, right = int((matches == 1).sum()), int((own & (matches == 1)).sum())
    return MatchRisk(
        expected=float(risk.sum()),
        true_rate=right / intruder.size,
        false_rate=(unique - right) / unique if unique else np.nan,
        unique=unique,
        by_record=pd.DataFrame({"matches": matches, "own": own, "risk": risk}),
    )


@dataclass(frozen=True)
class Linkage:
    """One-to-one links between people and released records."""

    true_rate: float
    """The share of people who are linked to their own record."""
    false_rate: float
    """The share of links that are wrong. NaN when there are no links."""
    linked: int
    """The number of links."""
    fields: pd.DataFrame = field(repr=False, compare=False)
    """For each `field`, its chance of agreeing in a true pair (`m`) and any other (`u`)."""
    links: pd.DataFrame = field(repr=False, compare=False)
    """The row numbers, from 0, in the `original` and the `synthetic`, and the `weight`."""


def link_records(
    original: Source,
    synthetic: Source,
    *,
    known: Sequence[str],
    synthesized: str | Sequence[str] = (),
    radius: Radius = 0.2,
    relative: bool = True,
    threshold: float = -np.inf,
    seed: Seed = None,
) -> Linkage:
    """Link the two tables as an intruder would, who cannot see that their rows correspond.

    This is the Fellegi-Sunter model (Winkler 2000). Fields agree as in `match_risk`: with chance m
    in a true pair, and u in any other. A pair weighs the sum of ln(m/u) over the fields that agree
    and ln((1 - m)/(1 - u)) over the rest. The EM algorithm fits m and u to the agreement patterns
    of all n² pairs, knowing that n of them are true. When both tables hold the same combinations of
    known values, the intruder sees that those were left alone, and their m is 1.

    Pairs are linked greedily, heaviest first, down to the `threshold`; by default everyone is
    linked. People take turns at random, and among records of equal weight each takes one that is
    close in the synthesized values.
    """
    intruder = Intruder.of(original, synthetic, known, synthesized, radius, relative)
    fields = np.array(intruder.fields, dtype=object)
    if len(fields) > MAX_FIELDS:
        raise InputError(f"linkage compares at most {MAX_FIELDS} columns, not {len(fields)}")
    agrees = (np.arange(2 ** len(fields))[:, None] >> np.arange(len(fields))) & 1 == 1
    pairs = _pattern_counts(intruder, agrees)
    m, u = _fit(agrees, pairs, intruder.size, _untouched(intruder))
    weight = _log_chance(agrees, m) - _log_chance(agrees, u)
    rng = as_generator(seed)
    people, records = rng.permutation(intruder.size), rng.permutation(intruder.size)
    partner, link_weight = np.full(intruder.size, -1), np.zeros(intruder.size)
    # Since m >= u, a pair that agrees on more than a pattern's fields has had its turn already.
    for pattern in np.lexsort((-agrees.sum(axis=1), -weight)):
        if weight[pattern] < threshold or not len(people):
            break
        if pairs[pattern]:
            taken = intruder.boxes(fields[agrees[pattern]], people, records).take()
            found = taken >= 0
            partner[people[found]] = records[taken[found]]
            link_weight[people[found]] = weight[pattern]
            people, records = people[~found], np.delete(records, taken[found])
    rows = np.flatnonzero(partner >= 0)
    right = int((partner[rows] == rows).sum())
    return Linkage(
        true_rate=right / intruder.size,
        false_rate=1 - right / len(rows) if len(rows) else np.nan,
        linked=len(rows),
        fields=pd.DataFrame({"field": intruder.fields, "m": m, "u": u}),
        links=pd.DataFrame(
            {"original": rows, "synthetic": partner[rows], "weight": link_weight[rows]}
        ),
    )


def _pattern_counts(intruder: Intruder, agrees: Flags) -> Ints:
    """How many pairs agree on exactly each set of fields, by inclusion and exclusion."""
    fields, everyone = np.array(intruder.fields, dtype=object), np.arange(intruder.size)
    pairs = np.array([intruder.boxes(fields[s], everyone, everyone).count().sum() for s in agrees])
    for column in agrees.T:
        pairs[~column] -= pairs[column]
    return pairs


def _untouched(intruder: Intruder) -> Flags:
    """The fields that were plainly released as they were."""
    before, after = np.split(group_numbers(intruder.exact.values(), 2 * intruder.size), 2)
    same = np.array_equal(np.sort(before), np.sort(after))
    return np.array([same and name in intruder.exact for name in intruder.fields])


def _log_chance(agrees: Flags, chance: Floats) -> Floats:
    result: Floats = np.where(agrees, np.log(chance), np.log1p(-chance)).sum(axis=1)
    return result


def _fit(agrees: Flags, pairs: Ints, size: int, untouched: Flags) -> tuple[Floats, Floats]:
    """EM for m and u. With the share of true pairs left free it finds other clusters instead."""
    prior_odds = 1 / max(size - 1, 1)
    u = np.clip(pairs @ agrees / pairs.sum(), _EDGE**2, 1 - _EDGE)
    m = np.maximum(u, np.where(untouched, 1 - _EDGE, 0.9))
    for _ in range(_MAX_ROUNDS):
        odds = prior_odds * np.exp(_log_chance(agrees, m) - _log_chance(agrees, u))
        true, other, previous = pairs * odds / (1 + odds), pairs / (1 + odds), m
        u = np.clip(other @ agrees / other.sum(), _EDGE**2, 1 - _EDGE)
        # The extra pair keeps a fitted m below 1, where one disagreement would veto a link.
        m = np.maximum(u, np.where(untouched, 1 - _EDGE, true @ agrees / (true.sum() + 1)))
        if np.abs(m - previous).max() < 1e-7:
            break
    return m, u


@dataclass(frozen=True)
class AttributeRisk:
    """The errors of an intruder's guesses. Larger errors mean less risk."""

    synthetic_mse: float
    """The mean squared error of guesses from the release."""
    original_mse: float
    """The same from the original file, which holds each person's own record."""
    holdout_mse: float
    """The same from the original file less that record: what is learnt of a non-participant."""
    closer_share: float
    """The share of people who are guessed better from the release than from the original."""


def attribute_risk(
    original: Source, synthetic: Source, *, known: Sequence[str], target: str, k: int = 5
) -> AttributeRisk:
    """Guess each person's `target` as its mean over the k nearest records in the known columns.

    The risk is judged by the mean of (guess - truth)², as in *Bayesian Data Synthesis for
    Protecting Sensitive Salary Data Information* (2022), section 2.4.4.
    Distance is Euclidean, with numbers in standard deviations of the original, and 1 for each
    category that differs. Records with the same known values are taken all together or not at
    all, so the order of rows does not matter, and more than k may be used.
    """
    before, after = read_records(original), read_records(synthetic)
    target, *known = before.columns([target, *before.columns(known, purpose="that are known")])
    whole("k", k, most=min(MAX_NEIGHBOURS, len(before) - 1, len(after)))
    truth = before.numbers(target)
    people, released = _Profiles(before, before, known), _Profiles(after, before, known)
    sums, counts = released.nearest(people.points, after.numbers(target), k + 1)
    from_release = _mean_of_first(sums, counts, k)[people.profile]
    sums, counts = people.nearest(people.points, truth, k + 1)
    from_original = _mean_of_first(sums, counts, k)[people.profile]
    # A person's own record is at distance 0, so it is always among the first k + 1.
    stop = np.arange(len(counts)), (counts > k).argmax(axis=1)
    held_out = (sums[stop][people.profile] - truth) / (counts[stop][people.profile] - 1)
    errors = [(guess - truth) ** 2 for guess in (from_release, from_original, held_out)]
    synthetic_mse, original_mse, holdout_mse = (float(error.mean()) for error in errors)
    return AttributeRisk(
        synthetic_mse, original_mse, holdout_mse, float((errors[0] < errors[1]).mean())
    )


def _mean_of_first(sums: Floats, counts: Floats, k: int) -> Floats:
    stop = np.arange(len(counts)), (counts >= k).argmax(axis=1)
    return np.asarray(sums[stop] / counts[stop])


class _Profiles:
    """The distinct combinations of known values in a table, as points."""

    def __init__(self, records: Records, original: Records, known: Sequence[str]) -> None:
        terms = terms_of(original, known)
        values = [
            records.numbers(t.column) if t.levels is None else records.codes(t.column, t.levels)
            for t in terms
        ]
        ranks = [np.unique(column, return_inverse=True)[1] for column in values]
        groups = group_numbers(ranks, len(records))
        first = np.unique(groups, return_index=True)[1]
        first = first[np.lexsort([rank[first] for rank in ranks])]
        self.profile = np.argsort(groups[first])[groups]
        check_size(len(first), sum(len(term.names) + 1 for term in terms), terms)
        self.points = np.column_stack(
            [
                column[first] / (original.numbers(term.column).std() or 1)
                if term.levels is None
                else np.eye(len(term.levels))[column[first].astype(int)] / np.sqrt(2)
                for term, column in zip(terms, values, strict=True)
            ]
        )

    def nearest(self, points: Floats, target: Floats, k: int) -> tuple[Floats, Floats]:
        """Running sums of the target, and running counts, over each point's k nearest profiles."""
        from scipy.spatial import KDTree

        ranks = list(range(1, min(k, len(self.points)) + 1))
        near = KDTree(self.points, balanced_tree=False).query(points, ranks, workers=-1)[1]
        sums, counts = np.bincount(self.profile, target), np.bincount(self.profile)
        return sums[near].cumsum(axis=1), counts[near].cumsum(axis=1, dtype=float)

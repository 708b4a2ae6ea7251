"""Imputation: drawing the detail that an input lacks."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
from pydantic import RootModel
from scipy.sparse import coo_array, csr_array, vstack

from ..core import Floats, InputError, Ints, Ints32, Seed, as_seed, require_memory
from ..tabular.text import as_settings
from .composition import SOURCES, Cells, Choices, Prior, has_attribute, members
from .counts import Counts, as_counts
from .dhc_schema import DHC, RELGQ
from .grid import Grid, as_box, is_unchanged
from .locality import Tilt, local_tilts
from .provenance import ADULTS, HOUSEHOLDS, MINORS, Crossed, Given, Imputed
from .quarters import lacks_quarters, with_quarters
from .relationships import with_relgq
from .schema import DEMOGRAPHIC, DEMONSTRATION, HHGQ, HOUSING, VOTINGAGE, Schema
from .sparse import row_runs, summed

_Shares = RootModel[dict[str, dict[str, float]]]

_BYTES_KEPT, _BYTES_DRAWING = 16, 40  # for each entry
_ENTRIES_A_RUN = 1 << 24
_CHUNK = 1 << 22
_MOST_GIVEN = 1000  # groups that a provenance lists
_STREAM = 94171  # keeps the draw apart from a run's noise under the same seed


def fill(
    counts: Counts,
    schema: Schema = DEMONSTRATION,
    *,
    shares: Mapping[str, Mapping[str, float]] | str | os.PathLike[str] | None = None,
    seed: Seed = None,
    quarters: bool = True,
    minors: bool = True,
) -> Counts:
    """Counts in a richer schema, with each attribute that they lack drawn for each person.

    Every count of the input still holds, so ages agree with voting age; they also keep to the age
    limits of group quarters. Attributes that ``schema`` lacks are summed out.

    Args:
        counts: The counts to fill.
        schema: The schema of the result.
        shares: For an attribute or recode, its labels' shares of everyone, or a TOML file of them:
            ``{"sex": {"male": 0.49, "female": 0.51}}``. The Bureau's attributes have built-in ones.
        seed: Chooses the draw, which is no privacy noise: the default is 0, so that reading a file
            twice gives the same truth.
        quarters: Impute group quarters if the input says nothing of them, and ``schema`` has only
            the Bureau's attributes. Otherwise its people stay in households.
        minors: Add minors to an input that counts only adults, if ``schema`` has ages and only the
            Bureau's attributes.
    """
    stated = as_settings(shares, _Shares, "the shares").root
    if is_built_in(schema, RELGQ.name) and RELGQ.name not in as_counts(counts).schema.names:
        base = fill(counts, DEMOGRAPHIC, shares=stated, seed=seed, quarters=quarters, minors=minors)
        drawn = Imputed(attribute=RELGQ.name, how="drawn", source=SOURCES["relgq"], known="hhgq")
        histogram = with_relgq(base.histogram, generator(seed).spawn(1)[0])
        full = replace(base, schema=schema, histogram=histogram).assuming(drawn)
        return _with_seed(full, base.provenance.imputed, seed)
    known = _shared_axes(as_counts(counts).schema, schema)
    if counts.schema == HOUSING and not known:
        raise InputError("these counts are of housing units, which tell nothing of people")
    before = counts.provenance.imputed
    counts = counts.assuming(*_what_is_filled(schema, known, stated))
    is_census = is_census_schema(schema)
    is_stated = any(schema.axis(name).attribute == HHGQ.name for name in stated)
    if imputes := quarters and is_census and not is_stated and lacks_quarters(counts, schema):
        known = [name for name in known if schema.axis(name).attribute != HHGQ.name]
    elif {HHGQ.name, RELGQ.name}.isdisjoint(known):
        counts = replace(counts, units=None)
    people, rng = counts.matrix(by=known), generator(seed)
    if people.sum() != counts.total:
        raise InputError(f"the recodes {known} leave some of the input out")
    facts = counts.provenance.assumed
    prior = Prior.built_in(schema, housed=HOUSEHOLDS in facts and not imputes)
    prior = prior.with_shares(stated).within(stated)
    if imputes:
        counts, people = with_quarters(counts, people, prior.in_quarters(known), rng)
        known = [HHGQ.name, *known]
    choices, is_everyone = _choices(prior, known), counts.provenance.universe is None
    tilts = local_tilts(prior, counts.spine, people, choices, ages=is_everyone)
    histogram = draw(people, choices, schema.size, rng, tilts)
    counts = replace(counts, schema=schema, histogram=histogram)
    if minors and is_census and has_attribute(schema, VOTINGAGE) and ADULTS in facts:
        counts = _with_minors(counts, prior, rng)
    return _with_seed(counts, before, seed)


def _with_seed(counts: Counts, before: Sequence[Imputed], seed: Seed) -> Counts:
    """The counts with a digest of the seed that drew each newly imputed attribute.

    The seed itself is not kept, since a user may have given the same one for the noise.
    """
    if not isinstance(seed, int | np.integer | None):
        return counts
    made, digest = counts.provenance, hashlib.sha256(str(seed or 0).encode()).hexdigest()[:6]
    new = {f.attribute: digest for f in made.imputed if f not in (*before, HOUSEHOLDS)}
    return counts.with_provenance(fill_seeds=tuple((dict(made.fill_seeds) | new).items()))


def _what_is_filled(schema: Schema, known: Sequence[str], stated: Cells) -> list[Imputed]:
    """A fact for each attribute that the input lacks, once it is sure that all can be drawn."""
    missing = [name for name in schema.names if name not in known]
    given = {schema.axis(name).attribute for name in stated}
    if surplus := sorted(given.difference(missing) | set(stated).intersection(known)):
        raise InputError(f"shares are given for {surplus[0]!r}, which the input already has")
    facts = []
    for name in missing:
        if name not in given and not is_built_in(schema, name):
            raise InputError(f"the input has no {name!r}, and no shares are given to draw it from")
        source = "the shares given" if name in given else SOURCES[name]
        recode = next((axis for axis in known if schema.axis(axis).attribute == name), None)
        drawn = Imputed(attribute=name, how="drawn", source=source, known=recode)
        is_silent = name == "hhgq" and name not in given and recode is None
        facts.append(HOUSEHOLDS if is_silent else drawn)
    return facts


def _choices(prior: Prior, known: Sequence[str]) -> Choices:
    """For each cell of the cross of the known axes, the schema's cells in it and their weights."""
    schema = prior.schema
    missing = [name for name in schema.names if name not in known]
    query = schema.query(known)
    order = np.argsort(query.group, kind="stable")
    starts = np.searchsorted(query.group[order], np.arange(query.size + 1))

    @cache
    def choices(column: int) -> tuple[Ints, Floats]:
        cells = order[starts[column] : starts[column + 1]]
        if not missing:
            return cells, np.ones(1)
        cells, weights = prior.choices(cells)
        if not len(cells):
            labels = {name: label[0] for name, label in query.labels(np.array([column])).items()}
            raise InputError(
                f"no {' and '.join(missing)} can be drawn for the people with {labels}"
            )
        return cells, weights

    return choices


def _with_minors(counts: Counts, prior: Prior, rng: np.random.Generator) -> Counts:
    """Counts of adults, with minors of the same origin and race in their households."""
    schema = counts.schema
    alike = [name for name in ("hispanic", "cenrace") if name in schema.names]
    kind, is_minor = schema.query(alike).group, schema.query([VOTINGAGE.name]).group == 0
    at_home = schema.select({"hhgq": ["household"]} if "hhgq" in schema.names else {})
    young, old = (np.bincount(kind, prior.weights * at_home * own) for own in (is_minor, ~is_minor))
    leaves = np.arange(len(counts.spine.leaves) + 1)
    added = summed(counts.histogram, leaves, np.where(at_home, kind, -1).astype(np.int32))
    added.data = rng.poisson(
        added.data * (young / np.where(old > 0, old, np.inf))[added.indices]
    ).astype(np.int32)
    cells = np.flatnonzero(at_home & is_minor)
    added.eliminate_zeros()
    drawn = draw(
        added, lambda column: prior.choices(cells[kind[cells] == column]), schema.size, rng
    )
    assumed = tuple(MINORS if fact == ADULTS else fact for fact in counts.provenance.assumed)
    return replace(counts, histogram=counts.histogram + drawn).with_provenance(assumed=assumed)


def _shared_axes(source: Schema, target: Schema) -> list[str]:
    """For each attribute of the target, the axis that tells the most of it in both schemas."""
    shared = []
    for attribute in target.names:
        recodes = (r.name for r in target.recodes if r.attribute == attribute)
        names = (
            [attribute]
            if attribute in source.axis_names
            else [n for n in recodes if n in source.names]
        )
        for name in names[:1]:
            if source.axis(name).labels != target.axis(name).labels:
                raise InputError(f"the labels of {name!r} differ between the two schemas")
            shared.append(name)
    return shared


def is_built_in(schema: Schema, name: str) -> bool:
    """Whether this attribute of the schema is one of the Bureau's, with built-in shares."""
    if name == RELGQ.name:
        return schema.attributes == DHC.attributes
    return any(
        a.name == name and has_attribute(schema, a) for a in (*DEMONSTRATION.attributes, VOTINGAGE)
    )


def is_census_schema(schema: Schema) -> bool:
    """Whether every attribute of the schema is one of the Bureau's."""
    return all(is_built_in(schema, name) for name in schema.names)


def census_schema(names: Iterable[str]) -> Schema:
    """The part of the Bureau's schemas that holds these attributes or recodes, and ``hhgq``."""
    names = set(names)
    if names == set(HOUSING.names):
        return HOUSING
    if not names.isdisjoint(set(DHC.axis_names) - set(DEMONSTRATION.axis_names)):
        return DHC
    wanted = {"hhgq", *(n if n == "votingage" else DEMONSTRATION.axis(n).attribute for n in names)}
    attributes = [
        VOTINGAGE if a.name == "age" and "age" not in wanted else a
        for a in DEMONSTRATION.attributes
    ]
    recodes = tuple(recode for recode in DEMONSTRATION.recodes if recode.attribute in wanted)
    return Schema(attributes=tuple(a for a in attributes if a.name in wanted), recodes=recodes)


def refine(
    groups: Counts,
    meaning: Callable[[int], tuple[str, Cells]],
    schema: Schema,
    rng: np.random.Generator,
    source: str = "",
) -> Counts:
    """Counts of groups that count nobody twice, as counts of the schema's cells.

    ``meaning`` gives the name and the cells of the group in each column of the histogram.
    """
    prior = Prior.built_in(schema)

    @cache
    def options(column: int) -> tuple[Ints, Floats]:
        name, cells = meaning(column)
        try:
            return prior.with_shares(cells).choices(members(schema, cells))
        except InputError as error:
            raise InputError(f"the mapping of {name}: {error}") from error

    def choices(column: int) -> tuple[Ints, Floats]:
        if not len(options(column)[0]):
            name, cells = meaning(column)
            raise InputError(f"{name}: no person can be all of {dict(cells)}")
        return options(column)

    # Each label is tried, with or without people: the assumptions are published, so they must
    # not tell which groups are empty.
    shape = groups.schema.shape
    tried = [
        label * math.prod(shape[axis + 1 :])
        for axis, size in enumerate(shape)
        for label in range(size)
    ]
    change, noise = np.zeros(schema.size), np.random.default_rng(0)
    for cells, _ in map(options, tried):
        moves = noise.standard_normal(len(cells))
        change[cells] += moves - np.roll(moves, 1)
    facts = what_is_drawn(schema, change, [meaning(column)[1] for column in tried], source)
    given = []
    if change.any() and groups.schema.size <= _MOST_GIVEN:
        lines = tuple(as_box(meaning(column)[1]) for column in range(groups.schema.size))
        if np.max(sum(table.sum(axis=0) for table in Grid.of(schema, lines).tables())) <= 1:
            given = [Given(lines=lines)]
    is_stated = any(isinstance(c, Mapping) for at in tried for c in meaning(at)[1].values())
    tilts = [] if is_stated else local_tilts(prior, groups.spine, groups.histogram, choices)
    histogram = draw(groups.histogram, choices, schema.size, rng, tilts)
    return replace(groups, schema=schema, histogram=histogram).assuming(*facts, *given)


def is_silent_on_quarters(schema: Schema, groups: Iterable[Cells]) -> bool:
    """Whether the schema has group quarters, and none of these groups says where people live."""
    names = {name for cells in groups for name in cells}
    told = {schema.axis(name).attribute for name in names}
    return has_attribute(schema, HHGQ) and schema.axis(HHGQ.name).attribute not in told


def what_is_drawn(
    schema: Schema, change: Floats, groups: Sequence[Cells], source: str = ""
) -> list[Imputed | Crossed]:
    """The facts about a draw, from a random change of the cells that keeps every given figure.

    Args:
        schema: The schema of the result.
        change: As `grid.perturbation` gives it.
        groups: What the input counts.
        source: Where their shares, if they have any, come from.
    """
    housed = is_silent_on_quarters(schema, groups)
    facts: list[Imputed | Crossed] = [HOUSEHOLDS] if housed else []
    if not change.any():
        return facts

    def is_given(names: Sequence[str]) -> bool:
        return is_unchanged(change, schema.query(names))

    known = []
    for name in (name for name in schema.names if not (housed and name == "hhgq")):
        recodes = (schema.axis(r.name) for r in schema.recodes if r.attribute == name)
        axes = [schema.axis(name), *sorted(recodes, key=lambda axis: -len(axis.labels))]
        finest = next((a.name for a in axes if a.group.min() >= 0 and is_given([a.name])), None)
        known += [finest] if finest else []
        if finest != name:
            facts += [
                Imputed(attribute=name, how="partly_drawn", source=shares, known=finest)
                for shares in _sources(schema, name, groups, source)
            ]
    crosses: list[tuple[str, ...]] = []
    for size in range(2, len(known) + 1):
        for cross in combinations(known, size):
            if not any(set(found) <= set(cross) for found in crosses) and not is_given(cross):
                crosses.append(cross)
    return [*facts, Crossed(crosses=tuple(crosses))] if crosses else facts


def _sources(schema: Schema, attribute: str, groups: Sequence[Cells], source: str) -> list[str]:
    """The shares from which an attribute is drawn: built in, stated for some groups, or both."""
    usual = SOURCES[attribute] if is_built_in(schema, attribute) else "equal shares"
    names = [name for name in schema.axis_names if schema.axis(name).attribute == attribute]
    plain = [g for g in groups if not any(isinstance(g.get(name), Mapping) for name in names)]
    if len(plain) == len(groups):
        return [usual]
    stated = f"the mapping's shares{f' ({source})' if source else ''}"
    labels = schema.query([attribute]).group
    is_open = any(np.ptp(labels[members(schema, cells)]) for cells in plain)
    return [usual, stated] if is_open else [stated]


def generator(seed: Seed) -> np.random.Generator:
    """The generator for filling in, on a stream of its own."""
    return np.random.default_rng([0 if seed is None else as_seed(seed), _STREAM])


def draw(
    histogram: csr_array,
    choices: Choices,
    width: int,
    rng: np.random.Generator,
    tilts: Sequence[Tilt] = (),
) -> csr_array:
    """Give each person in each column one of that column's new cells, by weights and tilts."""
    options = {int(c): choices(int(c)) for c in np.flatnonzero(np.bincount(histogram.indices))}
    if all(len(cells) == 1 for cells, _ in options.values()):
        only = np.zeros(histogram.shape[1], np.int32)
        only[list(options)] = [cells[0] for cells, _ in options.values()]
        arrays = histogram.data, only[histogram.indices], histogram.indptr
        result = csr_array(tuple(a.astype(np.int32) for a in arrays), (histogram.shape[0], width))
        result.sum_duplicates()
        result.eliminate_zeros()
        return result
    cells = np.zeros(histogram.shape[1], np.int32)
    cells[list(options)] = [np.count_nonzero(weights) for _, weights in options.values()]
    most = np.minimum(histogram.data, cells[histogram.indices]).cumsum(dtype=np.int64)
    offsets = np.append(0, most)[histogram.indptr]
    needed = _BYTES_KEPT * offsets[-1] + _BYTES_DRAWING * min(offsets[-1], _ENTRIES_A_RUN)
    require_memory(needed, "filling in the detail", "fill fewer attributes, or a state at a time")
    parts = []
    for first, last in row_runs(offsets, _ENTRIES_A_RUN):
        by_column, entries = histogram[first:last].tocsc(), [np.empty((3, 0), np.int32)]
        for column, (cells, weights) in options.items():
            order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
            run = slice(*by_column.indptr[column : column + 2])
            rows, people = first + by_column.indices[run], by_column.data[run]
            entries += _entries(rows, people, cells[order], weights[order], tilts, rng)
        rows, cells, amounts = np.concatenate(entries, axis=1)
        parts.append(coo_array((amounts, (rows - first, cells)), (last - first, width)).tocsr())
    return csr_array(vstack(parts, format="csr"))


def _entries(
    rows: Ints32,
    people: Ints32,
    cells: Ints,
    weights: Floats,
    tilts: Sequence[Tilt],
    rng: np.random.Generator,
) -> Iterator[Ints32]:
    """Arrays of rows, cells and people. A band is drawn for each tilt, and then a cell."""
    if not tilts:
        step = max(_CHUNK // len(cells), 1)
        for start in range(0, len(rows), step):
            own = people[start : start + step]
            at, picks, amounts = _multinomial(own, weights / weights.sum(), rng)
            yield np.array([rows[start + at], cells[picks], amounts], np.int32)
        return
    tilt, *others = tilts
    band = tilt.band[cells]
    totals = np.bincount(band, weights)
    bands = np.flatnonzero(totals)
    if len(bands) == 1:
        yield from _entries(rows, people, cells, weights, others, rng)
        return
    step = _CHUNK // len(bands)
    for start in range(0, len(rows), step):
        chunk = slice(start, start + step)
        odds = tilt.factors(rows[chunk])[:, bands] * totals[bands]
        table = rng.multinomial(people[chunk], odds / odds.sum(axis=1, keepdims=True))
        for number in np.flatnonzero(table.any(axis=0)):
            at, inside = np.flatnonzero(table[:, number]), band == bands[number]
            amounts = table[at, number].astype(np.int32)
            yield from _entries(
                rows[start + at], amounts, cells[inside], weights[inside], others, rng
            )


def _multinomial(
    people: Ints32, chances: Floats, rng: np.random.Generator
) -> tuple[Ints, Ints, Ints]:
    """Sparse multinomial draws: a person at a time for small counts, and else a cell at a time."""
    if len(chances) == 1:
        rows = np.flatnonzero(people)
        return rows, np.zeros_like(rows), people[rows].astype(np.int64)
    few = people < len(chances)
    singles, many = np.repeat(np.flatnonzero(few), people[few]), np.flatnonzero(~few)
    picks = np.searchsorted(np.cumsum(chances[:-1]), rng.random(len(singles)), side="right")
    table = rng.multinomial(people[many], chances)
    at, cells = np.nonzero(table)
    amounts = np.concatenate([np.ones(len(singles), np.int64), table[at, cells]])
    return np.concatenate([singles, many[at]]), np.concatenate([picks, cells]), amounts

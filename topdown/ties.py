"""The counts of a tied plan's two runs, which must be the same people in the same places."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array, csr_array, vstack

from ..core import Flags, InputError, Ints, Seed, as_text
from ..geography import Spine
from ..geography.spine import is_census, run_starts
from .conformance import conform
from .counts import Counts
from .imputation import fill, generator
from .model.preparation import Prepared, prepare
from .plan import Plan
from .provenance import Inferred
from .schema import HHGQ, Schema
from .selection import on_leaves, only_leaves
from .siblings import holders, positions, state_names
from .sparse import row_runs, summed
from .stand_ins import FEWEST

_MOST_UNMATCHED = 0.05  # of the people, in units that only the input or only the release has
_GAP, _RELATIVE_GAP = 500, 0.02  # between their totals
_PEOPLE_A_RUN = 1 << 22
_RELEASE = "the earlier release (earlier, --earlier)"
_UNKNOWN_PLAN = "The earlier release names no plan, so the privacy loss takes it to be of {}."


def tied_to(plan: Plan, release: Counts | None) -> Plan:
    """The plan with a tie to whichever plan made a release, so that its loss is that of both."""
    made = release and release.provenance.plan
    if not plan.tie or not made or made == plan.tie.plan:
        return plan
    if made.noise != plan.noise or made.schema.attributes != plan.tie.plan.schema.attributes:
        raise InputError(
            f"{_RELEASE} was made by plan {made.name!r}, which has other cells or noise than "
            f"{plan.tie.plan.name!r}: give a release of a plan like that one"
        )
    return plan.replace(tie={"plan": made})


def with_fewer_stand_ins(counts: Counts, own: Spine) -> Counts:
    """The counts with only some of the invented counties, which cost much on a large schema.

    That many, of the same sizes, have the same effect as siblings.
    """
    if not is_census(counts.levels):
        return counts
    kept = np.isin(counts.spine.leaves.astype("S5"), own.leaves.astype("S5"))
    for state in np.unique(counts.spine.leaves[~kept].astype("S2")):
        others = np.flatnonzero(~kept & (counts.spine.leaves.astype("S2") == state))
        evenly_spaced = (2 * np.arange(FEWEST) + 1) * len(others) // (2 * FEWEST)
        kept[others[evenly_spaced]] = True
    return only_leaves(counts, kept)


def following(
    first: Prepared, base: Counts, detailed: Counts, plan: Plan, release: Counts | None, seed: Seed
) -> Prepared:
    """The run of a tied plan, which gives back its whole schema.

    Args:
        first: the run of the earlier plan.
        base: that run's counts, in the leaves that this one needs.
        detailed: the input, with all that it tells of the plan's schema. The rest is drawn.
        plan: the tied plan.
        release: counts on the input's leaves, to stand in place of the first run's there.
        seed: chooses the detail.
    """
    if release is not None and base.levels != release.levels:
        raise InputError(
            f"block groups run as invented blocks, which {_RELEASE} lacks: give the input in "
            "blocks, or in tracts"
        )
    holder = holders(base.spine, detailed.spine)
    histogram, own = _in_detail(base, detailed, holder, plan.schema, seed)
    counts = replace(base, schema=plan.schema, histogram=histogram)
    prepared = prepare(counts, plan, earlier=release and _on(base.spine, release))
    returned, made = first.returned, own.provenance
    summed_over = conform(detailed, base.schema, merging=False).provenance.assumed
    notes = (fact for fact in prepared.counts.provenance.assumed if fact not in summed_over)
    inferred = made.drawn_from_truth
    if plan.bounds:
        inferred.append(
            Inferred(what="labels", of=f"{plan.bounds.attribute} in each {own.levels[-1]}")
        )
    given = replace(returned, schema=plan.schema, histogram=own.histogram)
    given = given.with_provenance(assumed=made.assumed, fill_seeds=made.fill_seeds)
    if release is not None and release.provenance.plan is None:
        given = given.assuming(_UNKNOWN_PLAN.format(first.strategy.plan.name))
    needs_run = release is None or holder.min() < 0
    given = given.assuming(*notes).inferring(*inferred)
    return replace(prepared, given=given, first=first if needs_run else None)


def _in_detail(
    base: Counts, detailed: Counts, holder: Ints, schema: Schema, seed: Seed
) -> tuple[csr_array, Counts]:
    """The leaves of ``base`` by the cells of a wider schema, and their sums by the input's."""
    is_own, paired = holder >= 0, _paired(base, detailed, holder, seed)

    def drawn(counts: Counts) -> Counts:
        return counts if counts.schema == schema else fill(counts, schema, seed=seed)

    own = only_leaves(base, is_own)
    own = drawn(
        replace(own, schema=detailed.schema, histogram=paired, provenance=detailed.provenance)
    )
    histogram = sums = own.histogram
    if not is_own.all():
        both = vstack([histogram, drawn(only_leaves(base, ~is_own)).histogram], format="csr")
        histogram = csr_array(both)[np.argsort(np.argsort(~is_own, kind="stable"))]
    if is_own.sum() > len(detailed.spine.leaves):
        sums = summed(sums, run_starts(holder[is_own]))
    return histogram, replace(detailed, schema=schema, histogram=sums, provenance=own.provenance)


def _paired(base: Counts, detailed: Counts, holder: Ints, seed: Seed) -> csr_array:
    """The leaves of ``base`` that have a holder, by the cells of ``detailed``.

    Each person of ``base`` takes the further attributes of a like person in the leaf's holder.
    """
    schema, rows = detailed.schema, np.flatnonzero(holder >= 0)
    coarse = base.histogram[rows]
    is_alike = len(rows) == len(detailed.spine.leaves)
    if is_alike and not (detailed.matrix(by=base.schema.names) != coarse).nnz:
        return detailed.histogram
    given = sorted(base.schema.names, key=lambda n: (n == HHGQ.name, n in schema.names))
    starts = np.searchsorted(holder[rows], np.arange(len(detailed.spine.leaves) + 1))
    likeness = base.schema.query(given).group, schema.query(given).group
    rng, parts = generator(seed).spawn(2)[1], []
    for first, last in row_runs(np.append(0, detailed.people().cumsum()), _PEOPLE_A_RUN):
        own = coarse[starts[first] : starts[last]]
        (leaf, cell), (other, detail) = _people(own), _people(detailed.histogram[first:last])
        order = np.lexsort([likeness[0][cell], holder[rows[starts[first] + leaf]]])
        detail = detail[np.lexsort((rng.random(len(other)), likeness[1][detail], other))]
        cells = _overlaid(cell[order], base.schema, detail, schema)
        entries = np.ones_like(cells), (leaf[order], cells)
        parts.append(coo_array(entries, (own.shape[0], schema.size)).tocsr())
    return csr_array(vstack(parts, format="csr"))


def _people(histogram: csr_array) -> list[Ints]:
    """Each person's leaf and cell."""
    entries = histogram.tocoo()
    return [np.repeat(index, entries.data) for index in entries.coords]


def _overlaid(cells: Ints, schema: Schema, detail: Ints, wider: Schema) -> Ints:
    """Cells of a wider schema, with the labels of ``cells`` in the attributes that both have."""
    labels = dict(zip(wider.names, np.unravel_index(detail, wider.shape), strict=True))
    labels |= zip(schema.names, np.unravel_index(cells, schema.shape), strict=True)
    return np.ravel_multi_index([labels[name] for name in wider.names], wider.shape).astype(
        np.int32
    )


def with_release(made: Counts, prepared: Prepared) -> Counts:
    """The earlier run's counts, with any release that the user gave in the input's own leaves."""
    made = _on(prepared.counts.spine, made)
    if prepared.earlier is None:
        return made
    is_sibling = holders(made.spine, prepared.returned.spine) < 0
    siblings = csr_array(made.histogram * is_sibling[:, None].astype(np.int32))
    return replace(made, histogram=siblings + prepared.earlier.histogram)


def matched(truth: Counts, release: Counts, plan: Plan) -> tuple[Counts, Counts]:
    """The truth and an earlier release on the same leaves, if they are of the same people.

    The release may cover more counties. The truth gains the leaves that only the release fills.
    """
    release = _in_cells_of(plan, release)
    years = truth.provenance.year, release.provenance.year
    if None not in years and years[0] != years[1]:
        raise InputError(f"the input is of the {years[0]} census, and {_RELEASE} of {years[1]}")
    if truth.levels != release.levels[: len(truth.levels)]:
        raise InputError(
            f"the input is by {truth.levels[-1]}, and {_RELEASE} by {release.levels[-1]}: give a "
            "release in units that are as small"
        )
    release = release.at(truth.levels[-1])
    ours, theirs, kept = truth.spine.leaves, release.spine.leaves, release.people() > 0
    if is_census(truth.levels) and "state" in truth.levels:
        if lacking := set(truth.spine.geoids("state")) - set(release.spine.geoids("state")):
            raise InputError(
                f"the input is in {state_names(lacking)}, and {_RELEASE} only in "
                f"{state_names(release.spine.geoids('state'))}"
            )
        kept &= np.isin(theirs.astype("S5"), ours.astype("S5"))
    leaves = np.union1d(ours, theirs[kept])
    spine = truth.spine if len(leaves) == len(ours) else Spine.from_geoids(leaves, truth.levels)
    truth, release = _on(spine, truth), _on(spine, release)
    _require_alike(truth, release, positions(leaves, ours) >= 0)
    return truth, release


def _in_cells_of(plan: Plan, release: Counts) -> Counts:
    schema = plan.schema
    drawn = [f.attribute for f in release.provenance.imputed if f.attribute in schema.names]
    lacking = [
        name for name in schema.names if name in drawn or name not in release.schema.axis_names
    ]
    if lacking:
        raise InputError(
            f"{_RELEASE} does not give {lacking[0]} in full, and a run must equal it in every "
            f"cell of {' by '.join(schema.names)}: give its person records, or a run's result "
            "with its imputed detail (fill, --fill)"
        )
    return conform(release, schema)


def _on(spine: Spine, counts: Counts) -> Counts:
    """Counts on other leaves, which are empty where the counts lack them."""
    if spine is counts.spine:
        return counts
    return on_leaves(counts, spine, positions(spine.leaves, counts.spine.leaves))


def _require_alike(truth: Counts, release: Counts, is_listed: Flags) -> None:
    ours, theirs, level = truth.people(), release.people(), truth.levels[-1]
    for people, name, other in (
        (ours * (theirs == 0), "the input", _RELEASE),
        (theirs * ~is_listed, _RELEASE, "the input"),
    ):
        if people.sum() > _MOST_UNMATCHED * ours.sum():
            example = as_text(truth.spine.leaves[[people.argmax()]])[0]
            raise InputError(
                f"{name} has {people.sum():,} people in units of level {level} where {other} has "
                f"none, such as {example}: give both for the same area and the same census"
            )
    if abs(theirs.sum() - ours.sum()) > max(_GAP, _RELATIVE_GAP * ours.sum()):
        raise InputError(
            f"the input has {ours.sum():,} people, and {_RELEASE} has {theirs.sum():,} in the same "
            "units, which is more than noise could change: give both for the same census"
        )

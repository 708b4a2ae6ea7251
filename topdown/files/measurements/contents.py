"""What a folder holds, and whether that is all that it should: units, bounds and variances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np

from ....core import Codes, Flags, InputError, as_text
from ....geography import Spine
from ...model.constraints import NodeBounds
from ...model.preparation import grow
from ...model.strategy import QueryStrategy
from ...model.tree import UNBOUNDED, Tree, TreeLevel
from ...sparse import empty_rows
from . import layout
from .rows import REMEDY, Listing, Loader, listing, opened, rows, units

_FIRST_STATE_TOTAL = "state_total_con"  # where our earlier folders have the states' totals
_TOLERANCE = 0.01  # of a variance. The Bureau's are in single precision, from rounded shares.


@dataclass(frozen=True, eq=False)
class LevelFiles:
    """A level's folder, and the units that have constraints there, which every unit has."""

    name: str
    folder: Path
    queries: Listing
    constraints: Listing
    codes: Codes

    @classmethod
    def at(cls, folder: Path, name: str) -> "LevelFiles":
        queries, constraints = (listing(folder / k) for k in (layout.QUERIES, layout.CONSTRAINTS))
        if not len(codes := units([*chain(*constraints.values())])):
            raise missing(folder / layout.CONSTRAINTS)
        return cls(name, folder, queries, constraints, codes)


def missing(path: Path) -> InputError:
    return InputError(f"{path} is missing or empty, so the measurements are not whole: {REMEDY}")


def require_every_part(levels: Sequence[LevelFiles], every_state: bool) -> None:
    """Refuse a state, or a part of one, that has files at only some levels or at none.

    Unless ``every_state`` that we wrote is needed, one may be absent as a whole.
    """
    divided = [level for level in levels if level.name != "nation"]
    parts = {part for level in divided for part in (*level.queries, *level.constraints)}
    states, written = {part[-2:] for part in parts}, _written_parts(levels[0].folder.parent)
    parts |= {f"State={part}" for part in written if every_state or part[-2:] in states}
    for level in divided:
        if lacking := sorted(parts - set(level.constraints)):
            raise missing(level.folder / layout.CONSTRAINTS / lacking[0])


def _written_parts(folder: Path) -> dict[str, int | None]:
    if not (path := folder / layout.PARTS_FILE).exists():
        return {}
    with opened(path) as file:
        table = file.read()
        return dict(zip(table["part"].to_pylist(), table["state_total"].to_pylist(), strict=True))


def stored_totals(level: LevelFiles) -> dict[str, int]:
    """The totals of states, by FIPS code, that the folder gives in one place or another."""
    written, states = _written_parts(level.folder.parent), as_text(level.codes).str[-2:]
    totals = {part[-2:]: total for part, total in written.items() if total is not None}
    paths, is_split = [*chain(*level.constraints.values())], states.duplicated(keep=False)
    for found in rows(paths, level.codes, {"total_con": 1, _FIRST_STATE_TOTAL: 1}, ["value"]):
        kept = is_split[found.nodes] == (found.name == _FIRST_STATE_TOTAL)
        totals |= zip(states[found.nodes[kept]], found.values[kept, 0].tolist(), strict=True)
    return {state: totals[state] for state in states if state in totals}


def node_bounds(
    strategy: QueryStrategy, level: LevelFiles, codes: Codes, totals: Mapping[str, int]
) -> NodeBounds:
    """The bounds of a level's nodes, from its rows and the states' ``totals``."""
    rules = layout.constraints_at(strategy, level.name)
    lower = np.zeros((len(codes), sum(query.size for query in strategy.constrained)), np.int32)
    upper, held = np.full_like(lower, UNBOUNDED), np.zeros((len(rules), len(codes)), np.int8)
    sizes = {rule.name: rule.query.size for rule in rules}
    for found in rows([*chain(*level.constraints.values())], codes, sizes, ["value"]):
        if found.values.min() < 0:
            raise InputError(f"{level.folder}: a row of {found.name} is negative: {REMEDY}")
        for rule, times in zip(rules, held, strict=True):
            if rule.name == found.name:
                np.add.at(times, found.nodes, 1)
                for side in {">=": [lower], "<=": [upper], "=": [lower, upper]}[rule.sign]:
                    side[found.nodes, rule.slots] = found.values.astype(float).clip(max=UNBOUNDED)
    state, state_total = np.empty(0, np.int32), np.empty(0, np.int64)
    for rule, times in zip(rules, held, strict=True):
        if rule.is_by_state and not times.all():
            states, number = np.unique(as_text(codes).str[-2:], return_inverse=True)
            if lacking := sorted(set(states) - set(totals)):
                raise InputError(
                    f"{level.folder}: state {lacking[0]} has no total, so one of its two parts or "
                    f"the file {layout.PARTS_FILE} is missing: {REMEDY}"
                )
            whole = np.array([totals[own] for own in states], np.int64)[number]
            shared = np.bincount(number)[number] > 1
            lower[:, rule.slots.start], upper[:, rule.slots.start] = whole * ~shared, whole
            if shared.any():
                state, state_total = number.astype(np.int32), whole
        elif (times != 1).any():
            code = codes[(times != 1).argmax()].decode()
            raise InputError(
                f"{level.folder}: under plan {strategy.plan.name!r}, each unit needs one row of "
                f"{rule.name}, and {code!r} lacks that: name the plan that made these measurements "
                f"(plan, --plan), or {REMEDY}"
            )
    return NodeBounds(lower, upper, state, state_total)


def loader_of(strategy: QueryStrategy, levels: Sequence[LevelFiles], census: bool) -> Loader:
    folders = {level.name: level.folder for level in levels}
    return Loader(strategy, census, folders, {level.name: level.queries for level in levels})


def tree_of(
    loader: Loader, spine: Spine, codes: Sequence[Codes], bounds: list[NodeBounds], collapsed: Flags
) -> Tree:
    """The tree with nobody in it, whose nodes go by their ``codes`` in the files."""
    for depth, starts in enumerate(spine.starts):
        room = np.add.reduceat(bounds[depth + 1].upper, starts[:-1], dtype=np.int64)
        if (short := (bounds[depth].upper > room).any(axis=1)).any():
            raise incomplete(loader.folders[spine.levels[depth + 1]], codes[depth][short.argmax()])
    nobody = [empty_rows(len(own)) for own in codes]
    tree = grow(loader.strategy, spine, nobody, bounds, collapsed)
    levels = (replace(level, codes=own) for level, own in zip(tree.levels, codes, strict=True))
    return replace(tree, levels=tuple(levels))


def incomplete(folder: Path, parent: bytes) -> InputError:
    return InputError(
        f"{folder}: some or all of the units within {parent.decode() or 'the nation'} are "
        f"missing, and a part of a state cannot stand for the whole: {REMEDY}"
    )


def require_measured(loader: Loader, level: TreeLevel, as_planned: bool) -> None:
    """Check that each unit has the plan's measurements, and if ``as_planned`` its variances."""
    strategy, folder = loader.strategy, loader.folders[level.name]
    names = list(strategy.measured)
    kinds = [np.unique(strategy.kind[strategy.rows_of(name)]) for name in names]
    shares = strategy.plan.levels[strategy.plan.level_names.index(level.name)]
    plain = [noise.variance if noise else np.inf for noise in strategy.noises(shares, Fraction(1))]
    classes = np.vstack([level.design.variance, plain])
    planned = np.column_stack([classes[:, own].max(axis=1) for own in kinds])
    times = np.zeros((len(level.codes), len(names)), np.int8)
    for found in loader.read(level.name, level.codes, names, ["variance"], only=True):
        query = names.index(found.name)
        np.add.at(times[:, query], found.nodes, 1)
        # Any class of noise will do, so that only the shares are judged, and not who is bypassed.
        gaps = np.abs(found.variance[:, None] / planned[:, query] - 1).min(axis=1)
        if as_planned and gaps.max() > _TOLERANCE:
            node = found.nodes[gaps.argmax()]
            own = planned[level.nodes.noise_class[node] or -1, query]
            raise InputError(
                f"{folder}: {found.name} of {level.codes[node].decode() or 'the nation'} has the "
                f"variance {found.variance[gaps.argmax()]:.4g}, and plan {strategy.plan.name!r} "
                f"{f'gives it {own:.4g}' if np.isfinite(own) else 'does not measure it'}: name the "
                "plan that made these measurements (plan, --plan)"
            )
    wrong = (times > 1) | ((times < 1) & np.isfinite(planned)[level.nodes.noise_class])
    for node, query in np.argwhere(wrong)[:1]:
        state, _ = next(layout.partitions(level.name, level.codes[node:], loader.census))
        fault = "several measurements" if times[node, query] else "no measurement"
        raise InputError(
            f"{folder}: {level.codes[node].decode() or 'the nation'} has {fault} of "
            f"{names[query]} in {Path(layout.QUERIES, state)}: {REMEDY}"
        )

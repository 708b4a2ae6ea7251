"""Folders with no file of ours, such as the Bureau's own. The geocodes give the spine."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from ....core import Codes, Floats, InputError, Ints, Routine, as_text
from ....geography import Spine
from ....geography.spine import CENSUS_DIGITS, run_starts
from ....geography.states import PUERTO_RICO, SIZES
from ...counts import Counts
from ...model.preparation import Prepared
from ...model.spine import OptimizedSpine
from ...model.strategy import query_strategy
from ...plan import Plan, load_plan
from ...schema import HOUSING
from ...siblings import positions, state_names
from . import contents, layout
from .contents import LevelFiles
from .rows import REMEDY, Loader, listing, opened, rows

YEARS = (2010, 2020)
# The states that have a tribal part in the Bureau's files: in both censuses, and in only one.
_TRIBAL = (
    "01 02 04 06 08 09 12 13 15 16 19 20 22 23 25 26 27 28 30 31 32 35 36 37 38 40 41 45 46 48 49 "
    "51 53 55 56"
)
_ALSO_TRIBAL = {2010: "44", 2020: "18 47"}
# Where each water block's people of 2020 were published: paragraph 7 of DATA_PRODUCT_README.md in
# uscensusbureau/DAS_2020_GLS_Uncertainty_Evaluation.
_WATER_BLOCKS = {
    "010039900000001": "010030108002009", "060739901000002": "060730187001280",
    "060759902000001": "060750179031031", "120759900000008": "120759704001101",
    "120869900000022": "120860080002011", "250259901010031": "250250503001006",
    "360819901000002": "360810916041000", "410079900000010": "410079511004030",
    "450299901000001": "450299708003004", "450539901000002": "450539503024009",
    "481679901000039": "481677239003135", "530099901000035": "530090019021025",
    "530619900020017": "530610401004007", "550259917020003": "550250032001000",
    "721039900130009": "721031704004006",
}  # fmt: skip
_NEEDS_PARTS = f"A folder that `censusdp measure` wrote needs its {layout.PARTS_FILE}"
_IMPLAUSIBLE = 12  # standard deviations
_SUMMED_LEVELS = 3  # Below these, the bounds show any unit that is missing.


def products(folder: Path) -> list[Path]:
    """The folders of levels that are this one, or else lie at most two below it."""
    for depth in range(3):
        inner = (f"{'*/' * depth}*.parquet/{kind}" for kind in (layout.QUERIES, layout.CONSTRAINTS))
        if found := {path.parents[1] for own in inner for path in folder.glob(own)}:
            return sorted(found)
    return []


def product_in(folder: Path, plan: Plan | None) -> tuple[Path, list[str]]:
    """The one of `products` that a plan is for; and a note if there were others."""
    found = products(folder)
    if not found:
        raise InputError(
            f"{folder} holds no noisy measurements: give the folder that has State.parquet and the "
            "other levels, or the one above it"
        )
    wanted = plan is not None and plan.schema == HOUSING, bool(plan and plan.name.endswith("-pr"))
    fitting = [path for path in found if _is_housing(path) == wanted[0]] or found
    fitting = [path for path in fitting if _is_puerto_rico(path) == wanted[1]] or fitting
    if len(fitting) > 1:
        raise InputError(
            f"{folder} holds several sets of measurements: give one, such as {fitting[0]}"
        )
    others = ", ".join(path.name for path in found if path != fitting[0])
    return fitting[0], [Routine(f"The measurements are {fitting[0].name}, not {others}.")] * bool(
        others
    )


def _is_housing(product: Path) -> bool:
    for path in product.glob("*.parquet/**/[!._]*.parquet"):
        with opened(path) as file:
            return layout.HOUSING_COLUMN in file.schema_arrow.names
    return False


def _is_puerto_rico(product: Path) -> bool:
    states = listing(product / "State.parquet" / layout.CONSTRAINTS)
    return {name[-2:] for name in states} == {PUERTO_RICO}


def read_bureaus(folder: Path, plan: Plan | None, year: int | None) -> tuple[Prepared, Loader]:
    """The run that a product's files describe, if they are of whole states and of this plan."""
    plan = _plan_of(folder, plan)
    strategy, names = query_strategy(plan, plan.schema), list(plan.level_names)
    below = names[names.index("state") :]
    levels = [LevelFiles.at(layout.level_folder(folder, name, 0, True), name) for name in below]
    contents.require_every_part(levels, every_state=False)
    spine = _spine(levels)
    loader = contents.loader_of(strategy, levels, census=True)
    totals, year = _state_totals(loader, levels[0], year)
    bounds = [contents.node_bounds(strategy, own, own.codes, totals) for own in levels]
    states = tuple(sorted(set(as_text(levels[0].codes).str[-2:])))
    notes = [] if year == 2010 else _water_notes(spine.leaves)
    if "nation" in names and _is_nation(folder, levels[0], totals):
        nation = LevelFiles.at(layout.level_folder(folder, "nation", 0, True), "nation")
        if len(nation.codes) > 1:
            raise InputError(f"{nation.folder}: the nation has several geocodes: {REMEDY}")
        levels.insert(0, nation)
        bounds.insert(0, contents.node_bounds(strategy, nation, nation.codes, {}))
        starts = np.array([0, len(spine.codes[0])]), *spine.starts
        spine = Spine(tuple(names), (np.array([b"US"]), *spine.codes), starts)
        loader = contents.loader_of(strategy, levels, census=True)
    elif "nation" in names:
        notes.append(
            Routine("The root is the state: the nation's measurements need every state's.")
        )
    codes, none = [level.codes for level in levels], np.zeros(len(spine.leaves), np.bool_)
    tree = contents.tree_of(loader, spine, codes, bounds, none)
    for level in tree.levels:
        contents.require_measured(loader, level, as_planned=True)
    _require_sums(loader, levels[-len(below) :][:_SUMMED_LEVELS], spine.starts[1 - len(below) :])
    published = Spine.from_geoids(np.sort(spine.leaves))
    nobody = csr_array((len(spine.leaves), plan.schema.size), dtype=np.int32)
    counts = Counts(plan.schema, published, nobody, assumptions=notes, plan=plan).with_provenance(
        measured_levels=spine.levels, whole_states=states, year=year
    )
    optimized = OptimizedSpine(spine, positions(spine.leaves, published.leaves), _off_spine(spine))
    return Prepared(counts, strategy, optimized, tree, False, loader), loader


def _plan_of(folder: Path, plan: Plan | None) -> Plan:
    """The plan, by default the one whose measurements the Bureau published."""
    is_housing = _is_housing(folder)
    usual = "2020-production" + "-housing" * is_housing
    plan = layout.require_untied(plan or load_plan(usual))
    is_census = "state" in plan.level_names and plan.level_names[-1] == "block"
    if not is_census or (folder / "Level_1.parquet").exists():
        raise InputError(
            f"{folder}: a folder of measurements needs its {layout.GEOGRAPHY_FILE}, unless they "
            "and the plan go from states down to blocks"
        )
    held = {path.parent for path in folder.glob(f"*.parquet/{layout.CONSTRAINTS}")}
    planned = {layout.level_folder(folder, name, 0, True) for name in ("nation", *plan.level_names)}
    if others := held - planned:
        raise InputError(
            f"{folder} has the level {min(others).stem}, which plan {plan.name!r} lacks: name the "
            "plan that made these measurements (plan, --plan). The DHC's cannot be read, since "
            "they are tied to the redistricting counts"
        )
    if is_housing != (plan.schema == HOUSING):
        what = "housing units" if is_housing else "people"
        raise InputError(
            f"{folder} measures {what}, and plan {plan.name!r} does not: name one that does, such "
            f"as {usual} (plan, --plan)"
        )
    return (_is_puerto_rico(folder) and plan.for_puerto_rico()) or plan


def _spine(levels: Sequence[LevelFiles]) -> Spine:
    """The spine from the states down, with the codes that a run on the same units would have."""
    for level in levels:
        codes, least = level.codes, {"state": 3, "block": 19}.get(level.name, 4)
        odd = ~np.strings.isdigit(codes) | (np.strings.str_len(codes) != max(len(codes[0]), least))
        if odd.any():
            raise InputError(
                f"{level.folder}: {codes[odd.argmax()].decode()!r} is not a geocode of this level, "
                "whose codes are digits of one width"
            )
    starts = []
    for above, level in pairwise(levels):
        prefixes = level.codes.astype(f"S{len(above.codes[0])}")
        starts.append(run_starts(prefixes))
        if len(lost := np.setdiff1d(above.codes, prefixes[starts[-1][:-1]])):
            raise contents.incomplete(level.folder, lost[0])
        if len(lost := np.setdiff1d(prefixes[starts[-1][:-1]], above.codes)):
            raise InputError(f"{above.folder}: the unit {lost[0].decode()} is missing: {REMEDY}")
    geoids = layout.leaf_geoids("block", levels[-1].codes)
    theirs = (*(level.codes for level in levels[:-1]), geoids)
    spine = Spine(tuple(level.name for level in levels), theirs, tuple(starts))
    return replace(spine, codes=tuple(_own_codes(spine, d) for d in range(len(levels))))


def _own_codes(spine: Spine, depth: int) -> Codes:
    """A node's code seeds its ties in rounding, so it is the one that `optimize_spine` gives."""
    level, codes = spine.levels[depth], spine.codes[depth]
    if level not in ("county", "tract", "block_group"):
        return codes
    geoids = spine.leaves[spine.leaf_starts(level)[:-1]]
    own: Codes = codes.astype("S1") + geoids.astype(f"S{min(CENSUS_DIGITS[level], 11)}")
    if level != "block_group":
        return own
    starts = spine.starts[depth - 1]
    ranks = np.arange(len(codes)) - np.repeat(starts[:-1], np.diff(starts))
    return np.strings.add(own, np.strings.zfill(ranks.astype("S4"), 4))


def _off_spine(spine: Spine) -> tuple[str, ...]:
    """The levels with a unit that reaches across the published units of that name."""
    return tuple(
        level
        for level in spine.levels[:-1]
        if CENSUS_DIGITS.get(level)
        and not np.isin(
            run_starts(spine.leaves.astype(f"S{CENSUS_DIGITS[level]}")), spine.leaf_starts(level)
        ).all()
    )


def _state_totals(
    loader: Loader, parts: LevelFiles, year: int | None
) -> tuple[dict[str, int], int | None]:
    """The states' totals, from the folder or else as published, and the census if that is known."""
    if year not in (None, *YEARS):
        raise InputError(
            f"the Bureau's measurements are of 2010 or 2020, not {year} (year, --year)"
        )
    totals = contents.stored_totals(parts)
    states, number = np.unique(as_text(parts.codes).str[-2:], return_inverse=True)
    is_exact = any(rule.is_by_state for rule in layout.constraints_at(loader.strategy, "state"))
    lacking = [state for state in states if is_exact and state not in totals]
    people, variance = (np.bincount(number, own) for own in _measured_totals(loader, parts))
    found = dict(
        zip(states, zip(people, _IMPLAUSIBLE * np.sqrt(variance), strict=True), strict=True)
    )

    def misfits(census: int) -> list[str]:
        sizes = {state: SIZES[state].populations(census)[0] for state in lacking if state in SIZES}
        return [s for s in lacking if abs(found[s][0] - sizes.get(s, np.inf)) > found[s][1]]

    for census in YEARS:
        if any(SIZES[s].populations(census) == [totals[s]] for s in set(totals) & set(SIZES)):
            if year not in (None, census):
                raise InputError(
                    f"{parts.folder} has totals of {census}, not {year} (year, --year)"
                )
            year = census
    if year is None and lacking:
        year = min(YEARS, key=lambda census: len(misfits(census)))
    if not (parts.folder.parent / layout.PARTS_FILE).exists():
        _require_parts(parts, lacking if is_exact else list(states), loader.strategy.plan, year)
    for state in misfits(year)[:1] if year else ():
        sizes = [f"{SIZES[state].populations(y)[0]:,} in {y}" for y in YEARS if state in SIZES]
        raise InputError(
            f"{parts.folder}: {state_names([state])} has about {found[state][0]:,.0f} people here, "
            f"and its published total is {' and '.join(sizes) or 'unknown'}: give the right census "
            f"(year, --year). {_NEEDS_PARTS}"
        )
    return totals | {state: SIZES[state].populations(year)[0] for state in lacking}, year


def _require_parts(parts: LevelFiles, states: Sequence[str], plan: Plan, year: int | None) -> None:
    """Refuse a state that lacks one of the parts that the Bureau's files give it."""
    tribal = f"{_TRIBAL} {_ALSO_TRIBAL.get(year or 0, '')}".split()
    for state in states:
        for part in (f"0{state}", f"1{state}")[: 1 + (state in tribal and plan.spine.tribal_split)]:
            if part.encode() not in parts.codes:
                lacking = contents.missing(parts.folder / layout.CONSTRAINTS / f"State={part}")
                raise InputError(f"{lacking}. {_NEEDS_PARTS}")


def _water_notes(geoids: Codes) -> list[str]:
    """What to know of the blocks whose people the Bureau published in other tracts."""
    held = as_text(np.intersect1d(geoids, np.array(list(_WATER_BLOCKS), "S")))
    moves = ", ".join(f"from block {block} to {_WATER_BLOCKS[block]}" for block in held)
    return [
        f"The Bureau moved people out of water blocks after measuring them: {moves}. Here they "
        "are not moved, so those blocks' tracts and other areas differ from the published ones."
    ] * bool(moves)


def _is_nation(folder: Path, parts: LevelFiles, totals: dict[str, int]) -> bool:
    """Whether these are all the states, or all that the nation's own total counts."""
    if set(as_text(parts.codes).str[-2:]) >= set(SIZES) - {PUERTO_RICO}:
        return True
    place = layout.level_folder(folder, "nation", 0, True)
    if not listing(place / layout.CONSTRAINTS):
        return False

    def exact(level: LevelFiles) -> int:
        paths = [path for own in level.constraints.values() for path in own]
        found = rows(paths, level.codes, {"total_con": 1}, ["value"])
        return sum(int(own.values.sum()) for own in found)

    return 0 < exact(LevelFiles.at(place, "nation")) in (exact(parts), sum(totals.values()))


def _measured_totals(loader: Loader, level: LevelFiles) -> tuple[Floats, Floats]:
    """Each unit's noisy total and its variance, from the level's smallest query of everyone."""
    plan, measured = loader.strategy.plan, loader.strategy.measured
    shares = plan.levels[plan.level_names.index(level.name)].queries
    names = [name for name in shares if shares[name] and measured[name].group.min() >= 0]
    total, variance = np.zeros(len(level.codes)), np.full(len(level.codes), np.inf)
    smallest = sorted(names, key=lambda name: measured[name].size)[:1]
    for found in loader.read(level.name, level.codes, smallest):
        total[found.nodes] = found.values.sum(axis=1)
        variance[found.nodes] = found.variance * found.values.shape[1]
    return total, variance


def _require_sums(loader: Loader, levels: Sequence[LevelFiles], starts: Sequence[Ints]) -> None:
    """Refuse a unit whose children hold far fewer people than it does."""
    total, variance = _measured_totals(loader, levels[0])
    for (above, level), own in zip(pairwise(levels), starts, strict=False):
        children, doubt = _measured_totals(loader, level)
        gap = total - np.add.reduceat(children, own[:-1])
        short = gap > _IMPLAUSIBLE * np.sqrt(variance + np.add.reduceat(doubt, own[:-1]))
        if short.any():
            raise contents.incomplete(level.folder, above.codes[short.argmax()])
        is_bypassed = np.isinf(doubt)
        total = np.where(is_bypassed, np.repeat(total, np.diff(own)), children)
        variance = np.where(is_bypassed, np.repeat(variance, np.diff(own)), doubt)

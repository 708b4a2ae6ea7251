"""Segregation indices, as an outcome."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import model_validator
from scipy.sparse import csr_array

from ... import segregation
from ...core import Floats, InputError, Ints, Membership, Names
from ...core.statistics import size_classes
from ...geography.geometry import attributes, by_geoid, dissolved, read_geometry
from ...geography.kinds import SPINE
from ...geography.projection import mended
from ...segregation import Settings
from ...segregation.groups import parse_groups
from ...segregation.indices import parse_indices
from ...segregation.locations import empty_units_lacking
from ...segregation.territory import LAND_AREAS, POLYGONS
from ...topdown import Counts
from ...topdown.accuracy import indicator
from ...topdown.groups import disjoint
from .protocol import (
    Evaluation,
    Evaluator,
    Outcome,
    Protected,
    error_statistics,
    known_errors,
    level_needed,
)

LARGE_CHANGE = 0.05
"""An index that moves by more than this is counted as having moved far."""

_REGION_SIZES = (1_000, 10_000, 100_000, 1_000_000)


class Segregation(Outcome):
    """Segregation indices for each region, as ``segregation.measure`` gives them.

    Attributes:
        groups: racial and ethnic groups as ``race_table`` names them, or labels of ``attribute``.
            ``"other=asian+aian"`` adds several into one.
        attribute: an attribute or recode whose labels are the groups, if they are not races.
        indices: such as ``"D"``, ``"H"``, ``"isolation:nh_black"`` or ``"all"``.
        by: the regions: a level of the spine, or a kind of area.
        level: the units, which stand for neighbourhoods: a level or a kind of area too.
        bandwidth: a distance in metres, which makes the indices spatial.
        kernel: how weight falls with distance. The default is the biweight.
        geometry: a map of the units, or of smaller ones, for the indices that need areas or
            neighbours. In a study, the default is the truth's ``map``.
        land_area: that map's column of square metres, if it has no usual name such as ``ALAND``.
        centre, decay: as for ``segregation.measure``.
    """

    groups: Names
    attribute: str | None = None
    indices: Names = ("D", "H")
    by: str = "cbsa"
    level: str = "tract"
    bandwidth: float | None = None
    kernel: str | None = None
    geometry: Path | None = None
    land_area: str | None = None
    centre: str | tuple[float, float] | None = None
    decay: float | None = None

    kind = "segregation"
    tables = ("index_errors", "index_regions")
    measure_column = "index"
    measure_keys = ("indices",)

    @model_validator(mode="after")
    def _check(self) -> Self:
        parse_indices(
            self.indices, list(parse_groups(self.groups)), Settings.of(self.options).spatial
        )
        return self

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of ``segregation.prepare`` that this sets."""
        return self.model_dump(include={"bandwidth", "kernel", "land_area", "centre", "decay"})

    @property
    def needs(self) -> set[str]:
        """What its indices must know of where the units are."""
        indices = parse_indices(self.indices, list(parse_groups(self.groups)), spatial=False)
        return {need for index in indices for need in index.definition.needs}

    def with_map(self, file: Path) -> Self:
        wanted = self.geometry is None and self.needs & {"areas", "links", "borders"}
        return self.model_copy(update={"geometry": file}) if wanted else self

    @property
    def title(self) -> str:
        reach = f" within {self.bandwidth:,g} m" if self.bandwidth else ""
        return self.name or f"{', '.join(parse_groups(self.groups))} by {self.by}{reach}"

    def finest_level(self, truth: Counts) -> str:
        units, regions = truth.membership(self.level), truth.membership(self.by)
        _regions_of(units, regions)
        return max(level_needed(truth, units.name), regions.made_of, key=truth.spine.depth)

    def gauge(self, truth: Counts) -> "IndexEvaluator":
        return IndexEvaluator(truth, self)


class IndexEvaluator(Evaluator):
    """Its figures are each index in each region, one index after another."""

    statistics = ("regions", "mae", "bias", "max", "moved_far", "rank_correlation", "mape")

    def __init__(self, truth: Counts, outcome: Segregation) -> None:
        super().__init__(truth)
        groups = parse_groups(outcome.groups)
        prefix = "" if outcome.attribute is None else f"{outcome.attribute}="
        cells = disjoint(truth.schema, [prefix + n for names in groups.values() for n in names])
        columns = [np.any([cells[prefix + n] for n in names], axis=0) for names in groups.values()]
        self._members = np.column_stack(columns).astype(np.int32)  # schema cells x groups
        self._spatial = outcome.bandwidth is not None
        areas = truth.membership(outcome.by)
        within, shapes, unlisted = truth.membership(outcome.level), None, ""
        if outcome.geometry:
            shapes, unlisted = _mapped(outcome.geometry, outcome, within, truth)
        units, self._weights = self._units(outcome, within, areas, shapes)
        regions = segregation.prepare(units, by="region", unit="unit", **outcome.options)
        self.regions = replace(regions, unlisted=unlisted)
        self.indices, notes = self.regions.parse(outcome.indices, list(groups))
        table = self.describe(areas).take(self.regions.labels["region"].to_numpy(int))
        parts = [table.assign(measure=index.label) for index in self.indices]
        self.rows, self.level = pd.concat(parts, ignore_index=True), areas.name
        self.notes = tuple(notes)

    def people(self, counts: Counts) -> Floats:
        """The counts of each unit and group, as ``regions`` takes them."""
        return np.asarray(self._weights @ (counts.histogram @ self._members))

    def compute(self, counts: Counts) -> Floats:
        values, _ = self.regions.evaluate(self.people(counts)[None], self.indices)
        return np.asarray(values[0].T.ravel())

    def limits(self) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        bounds = [index.definition.bounds(self._spatial) for index in self.indices]
        least, most = np.repeat(bounds, len(self.regions.labels), axis=0).T
        return least, most, False

    def cell_classes(self) -> Ints:
        return np.unique(self._members, axis=0, return_inverse=True)[1].ravel()

    def evaluate(self, private: Protected) -> Evaluation:
        values = self.values(private)
        summary = [_changes(self.true[rows], values[rows]) for rows in self._splits.values()]
        return Evaluation(values, np.array(summary))

    @cached_property
    def keys(self) -> pd.DataFrame:
        return pd.DataFrame(list(self._splits), columns=["index", "by", "group"])

    @cached_property
    def _splits(self) -> dict[tuple[object, str, str], Ints]:
        """The rows of each index: for all regions, and by their size and type."""
        rows = self.rows.assign(all="all", size=size_classes(self.rows["people"], _REGION_SIZES))
        return {
            (index, split, str(group)): members.index.to_numpy()
            for index, own in rows.groupby("measure", sort=False)
            for split in ("all", "size", "type")
            if split in rows
            for group, members in own.groupby(split, observed=True)
        }

    def _units(
        self, outcome: Segregation, units: Membership, regions: Membership, shapes: Any
    ) -> tuple[pd.DataFrame, csr_array]:
        """A row for each unit, or part of one, that is in a region; and those rows x the leaves."""
        parts = _regions_of(units, regions).tocoo()
        if not parts.nnz:
            raise InputError(f"no unit lies in any {regions.name}: choose other regions (by)")
        table = pd.DataFrame({"unit": units.geoids[parts.row], "region": parts.col})
        known = self.describe(units).take(parts.row).reset_index(drop=True)
        is_placed = np.ones(len(table), bool)
        if shapes is not None:
            shapes = shapes.take(parts.row).reset_index(drop=True)
            table, is_placed = shapes.assign(**table), shapes.geometry.notna().to_numpy()
        elif "lat" in known and (self._spatial or outcome.needs):
            table[["lat", "lon"]], is_placed = (
                known[["lat", "lon"]],
                known["lat"].notna().to_numpy(),
            )
        elif self._spatial:
            raise InputError("a bandwidth needs coordinates: give the truth lat and lon, or a map")
        table["region"] = table["region"].where(is_placed | (known["people"] > 0))
        if "areas" in outcome.needs and outcome.geometry and table["unit"].duplicated().any():
            raise InputError(
                f"indices that need areas take whole units, and {regions.name} splits some"
            )
        leaves = indicator(units.of_leaf).T.tocsr()[parts.row]
        return table, csr_array(leaves.multiply(parts.data[:, None].astype(float)))


def _mapped(file: Path, outcome: Segregation, units: Membership, truth: Counts) -> tuple[Any, str]:
    """A GeoDataFrame of each unit's shape and any land area, from a map of them or their parts.

    Also what the indices that count empty units lack, if the truth omits some of the map's.
    """
    import geopandas

    frame = read_geometry(file)
    level, shapes = by_geoid(frame, file)
    if level == units.name or (level in SPINE and units.name in SPINE[: SPINE.index(level)]):
        codes = shapes.index if level == units.name else shapes.index.str[: len(units.geoids[0])]
        holders = units.geoids.get_indexer(codes)
        unlisted = empty_units_lacking(units.name, units.geoids, codes[holders < 0])
    elif level == truth.levels[-1]:
        listed = truth.membership().geoids
        leaves = listed.get_indexer(shapes.index)
        holders = np.where(leaves >= 0, units.of_leaf[leaves], -1)
        unlisted = empty_units_lacking(level, listed, shapes.index[leaves < 0])
        if unlisted and outcome.needs:
            raise InputError(f"{file}: the shape of each {units.name} needs {unlisted}")
    else:
        raise InputError(f"{file}: the map is by {level}, but the units are each a {units.name}")
    if holders.max() < 0:
        raise InputError(f"{file}: the map has none of the units, such as {units.geoids[0]}")
    polygons, crs = mended(shapes)
    mapped = geopandas.GeoDataFrame(geometry=dissolved(polygons, holders, len(units)), crs=crs)
    table = attributes(frame, file)
    if (column := outcome.land_area or table.find(*LAND_AREAS)) and column != POLYGONS:
        areas = table.numbers(column, missing=True)
        mapped[column] = np.bincount(holders + 1, areas, len(units) + 1)[1:]
    return mapped, unlisted


def _regions_of(units: Membership, regions: Membership) -> csr_array:
    """Units x regions: the share of each that lies in each, which only a crosswalk may split."""
    if regions.name == units.name:
        raise InputError(f"each region would be a single {units.name}: set a finer level")
    holder, cut = units.within(regions)
    if len(cut):
        raise InputError(
            f"the areas {regions.name!r} are not made of whole units of level {units.name!r}: "
            f"set level = {regions.made_of!r}, or use larger areas"
        )
    held = indicator(holder)
    return held if regions.shares is None else held @ regions.shares[: held.shape[1]]


def _changes(true: Floats, private: Floats) -> list[float]:
    """The statistics of some regions in one run, among those where the index is defined."""
    defined = ~np.isnan(true + private)
    if not defined.any():
        return [np.nan] * len(IndexEvaluator.statistics)
    errors = known_errors(true, private)
    # Spearman's correlation is Pearson's, of the ranks.
    ranks = [pd.Series(values[defined]).rank().to_numpy() for values in (true, private)]
    spearman = np.corrcoef(ranks[0], ranks[1])[0, 1] if np.ptp(ranks, axis=1).all() else np.nan
    *usual, mape = error_statistics(errors)
    return [*usual, float(np.mean(errors.absolute > LARGE_CHANGE)), spearman, mape]

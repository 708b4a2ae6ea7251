"""The maps of a study's report: where each outcome goes wrong."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ...core import Floats, Ints
from ...core.figures import panel
from ...topdown import Counts
from ..outcomes.protocol import Outcome, level_needed
from ..results import StudyTables
from ..truths import Truth
from .page import Charts, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_MAPS = 4
_MOST_DOTS = 80_000


class Layer(NamedTuple):
    """What to map: the ``scenario``, ``area`` and ``value`` of each area of one kind."""

    outcome: Outcome
    kind: str
    values: pd.DataFrame
    legend: str
    caption: str


def section(results: StudyTables, layers: Iterable[Layer]) -> Section | None:
    """For each outcome a map a scenario, if the truth has coordinates or a map."""
    charts = []
    for layer in layers:
        if not layer.values["value"].fillna(0).any():
            continue
        scenario = results.of(layer.outcome)[0].scenario
        places = _places(scenario.truth, scenario.loaded.counts, layer.kind)
        if places is None or not places.has_any(layer.values["area"]):
            continue
        scenarios = list(layer.values.groupby("scenario", sort=False))[:_MOST_MAPS]
        figures = [_map(layer, rows, places, str(name)) for name, rows in scenarios]
        dotted = " Dots show where people live." if places.are_dots else ""
        charts.append(Charts(figures, layer.caption + dotted))
    note = "Maps that stand together share one scale. Cream marks where there is no figure."
    return Section("Maps", [note, *charts]) if charts else None


class _Places(NamedTuple):
    """A GeoSeries, or longitudes and latitudes; and which of the ``areas`` holds each, or -1."""

    where: Any
    holders: Ints
    areas: "pd.Index[str]"

    @property
    def are_dots(self) -> bool:
        return isinstance(self.where, np.ndarray) or bool((self.where.geom_type == "Point").all())

    def has_any(self, areas: "pd.Series[Any]") -> bool:
        found = self.areas.get_indexer(pd.Index(areas))
        return bool(np.isin(found[found >= 0], self.holders).any())

    def values(self, rows: pd.DataFrame) -> Floats:
        by_area = rows.set_index("area")["value"].reindex(self.areas)
        return np.append(by_area.to_numpy(float, na_value=np.nan), np.nan)[self.holders]


def _places(truth: Truth, counts: Counts, kind: str) -> _Places | None:
    """Shapes or dots; or nothing, if there are neither."""
    membership, spine = counts.membership(kind), counts.spine
    if len(membership) < 2 or membership.shares is not None:
        return None
    holders, areas = membership.of_leaf, membership.geoids
    if truth.map is not None:
        level, shapes = truth.shapes(counts)
        if spine.depth(level) >= spine.depth(level_needed(counts, kind)):
            is_mapped = ~shapes.isna().to_numpy()
            return _Places(
                shapes[is_mapped], holders[spine.leaf_starts(level)[:-1]][is_mapped], areas
            )
    if counts.areas is None or "lat" not in counts.areas:
        return None
    lived_in = (np.diff(counts.histogram.indptr) > 0) & counts.areas["lat"].notna().to_numpy()
    shown = np.flatnonzero(lived_in)[:: 1 + lived_in.sum() // _MOST_DOTS]
    return _Places(counts.areas[["lon", "lat"]].to_numpy(float)[shown], holders[shown], areas)


def _map(layer: Layer, rows: pd.DataFrame, places: _Places, title: str) -> "Figure":
    from ...segregation.maps import colour_places

    figure, axes = panel(title, width=4.8)
    figure.set_layout_engine("compressed")
    colour_places(axes, places.where, places.values(rows), layer.legend, layer.values["value"])
    figure.axes[-1].tick_params(labelsize=9)
    dots: Any = axes.collections[-1]
    dots.set_sizes(dots.get_sizes() / 2)
    tallness = axes.get_data_ratio() * float(axes.get_aspect())
    figure.set_figheight(float(np.clip(0.5 + 3.7 * tallness, 2.4, 3.8)))
    return figure

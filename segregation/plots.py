"""Scatter plots of true against privatized indices, and maps."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from ..core import InputError, as_names, unknown_name
from ..core.figures import (
    MOST_VECTORS,
    figure_of,
    fitted,
    heading,
    literal_legend,
    new_figure,
    short_ticks,
    wrapped,
)
from ..geography.geometry import codes_of, is_map, read_features
from ..tabular import read_table
from .comparison import suffixed
from .groups import GroupNames, with_rest
from .local import local_scores
from .maps import colour_places
from .unit_counts import DrawnWarning, LeftOutWarning

_METRO, _MICRO, _NEITHER = "#d1452e", "#2a6fb0", "#8c8c8c"
_PANELS_ACROSS = 3
_MOST_COLOURS = 10


def scatter(
    comparison: pd.DataFrame,
    *,
    colour: str | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Privatized against true values, a panel for each index, from the result of ``compare``.

    Args:
        comparison: the result of ``compare``, or some of its rows.
        colour: a column of categories. By default it is ``cbsa_type`` if there is one, with
            metropolitan areas in red and micropolitan ones in blue.
        title: the heading of the figure, or of ``ax``.
        ax: matplotlib axes to draw one index on. Their figure is returned.
    """
    _require(comparison, "index", "true", "private", *([colour] if colour else []))
    colour = colour or ("cbsa_type" if "cbsa_type" in comparison else None)
    kinds = comparison[colour].astype("str").fillna("(none)") if colour else "regions"
    points = comparison[["true", "private"]].assign(kind=kinds)
    palette = _palette(sorted(points["kind"].unique()))
    titles = comparison["index"].astype(str)
    if "bandwidth" in comparison:
        titles += comparison["bandwidth"].map(" at {:,g} m".format)
    panels = points.groupby(titles.to_numpy(), sort=False)
    if ax is not None:
        if len(panels) > 1:
            raise InputError(f"ax= holds one panel, not {len(panels)}: keep one index")
        _draw_points(ax, points.dropna(), palette, legend=bool(colour))
        return _titled(ax, title)
    across = min(len(panels), _PANELS_ACROSS)
    down = -(-len(panels) // across)
    figure = new_figure(4.2 * across, 4.3 * down)
    for k, (name, rows) in enumerate(panels):
        axes = figure.add_subplot(down, across, k + 1)
        _draw_points(axes, rows.dropna(), palette, legend=bool(colour) and k == 0)
        axes.set_title(**fitted(axes, name))
    if title:
        heading(figure, title)
    return figure


def _titled(axes: Axes, title: str | None) -> Figure:
    if title:
        axes.set_title(**fitted(axes, title))
    return figure_of(axes)


def _require(frame: pd.DataFrame, *columns: str) -> None:
    for column in columns:
        if column not in frame:
            raise unknown_name("column", column, frame.columns)
    if frame.empty:
        raise InputError("there is nothing to draw: the table has no rows")


def _palette(kinds: list[str]) -> dict[str, str]:
    if len(kinds) > _MOST_COLOURS:
        raise InputError(f"{len(kinds)} categories are too many to colour: {_MOST_COLOURS} can be")
    known = {"metro": _METRO, "micro": _MICRO, "(none": _NEITHER}
    if all(kind[:5].lower() in known for kind in kinds):
        return {kind: known[kind[:5].lower()] for kind in kinds}
    return {kind: f"C{k}" for k, kind in enumerate(kinds)}


def _draw_points(axes: Axes, rows: pd.DataFrame, palette: dict[str, str], *, legend: bool) -> None:
    many = len(rows) > MOST_VECTORS
    for kind, colour in reversed(palette.items()):
        x, y = rows.loc[rows["kind"] == kind, ["true", "private"]].to_numpy().T
        axes.plot(x, y, "o", c=colour, ms=2 if many else 4, mew=0, alpha=0.6, rasterized=many)
    values = rows[["true", "private"]].to_numpy()
    low, high = values.min(initial=0), 1.05 * values.max(initial=0.01)
    axes.axline((0, 0), slope=1, color="0.4", linewidth=0.8, zorder=0)
    axes.set(xlim=(low, high), ylim=(low, high), xlabel="True", ylabel="Privatized", aspect=1)
    axes.spines[["top", "right"]].set_visible(False)
    short_ticks(axes.xaxis)
    short_ticks(axes.yaxis)
    if legend:
        keys = [Line2D([], [], color=colour, marker="o", ls="") for colour in palette.values()]
        names = [wrapped(kind, 1.6, 10) for kind in palette]
        literal_legend(axes, keys, names, loc="lower right", frameon=False)


def choropleth(
    values: pd.DataFrame,
    column: str,
    *,
    places: Any = None,
    on: str | list[str] | None = None,
    scale_to: ArrayLike | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A map of one column. Values of both signs get a scale that is centred on zero.

    Args:
        values: a GeoDataFrame, such as the result of ``local_scores``; or, with ``places``, a
            table with one row a region, such as one index's rows of ``measure`` or ``compare``.
        column: the column to draw. Missing values are cream.
        places: a GeoDataFrame of the regions or their units, each drawn in its region's colour.
        on: the column or columns that name the region in both ``values`` and ``places``. A map of
            that kind of area, such as a TIGER/Line file, needs only its GEOIDs.
        scale_to: the values that set the colour scale, so that several maps can share one.
        title: the map's heading.
        ax: matplotlib axes to draw on, with the colour bar beside them. Their figure is returned.
    """
    _require(values, column)
    shown = read_features(values if places is None else places)
    numbers = read_table(values[[column]].assign(_=0)).numbers(column, missing=True)
    numbers = np.asarray(numbers, float)
    if places is not None:
        numbers = np.append(numbers, np.nan)[_rows_of(shown, values, on)]
    if ax is None:
        figure = new_figure(7.5, 5)
        figure.set_layout_engine("compressed")
        ax = figure.add_subplot()
    colour_places(ax, shown.geometry, numbers, column, scale_to)
    return _titled(ax, title)


def map_index(
    result: pd.DataFrame,
    data: Any,
    groups: GroupNames = None,
    *,
    demonstration: bool = False,
    regions: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Figure:
    """A map of the first index of a result, with each unit in its region's colour.

    It shows the ``value`` from `measure`, or the ``difference`` from `compare`. ``data``,
    ``groups`` and ``options`` are those that gave the result (of a comparison, the truth), and
    ``demonstration`` says that ``data`` is an NHGIS demonstration table. ``regions`` is a map of
    the regions themselves, to draw in place of the units.
    """
    _require(result, "index")
    index, compared = result["index"].iloc[0], "difference" in result
    rows, column = result[result["index"] == index], "difference" if compared else "value"
    title = f"{index}: privatized minus true" if compared else index
    if regions is not None:
        on = str(result.columns[0])
        return choropleth(rows, column, places=regions, on=on, title=title, ax=ax)
    groups = with_rest(groups, options.pop("total", None))
    options |= dict.fromkeys(("bandwidth", "kernel", "cell", "graph"))
    if compared:
        options |= {"replicate": None, "level": options.get("level") or result.attrs.get("level")}
    with warnings.catch_warnings(action="ignore", category=LeftOutWarning):
        warnings.simplefilter("ignore", DrawnWarning)
        units = local_scores(data, suffixed(groups, "_sf") if demonstration else groups, **options)
    if not is_map(units):
        raise InputError(
            "the input has no geometry: give a map of the units or the regions (geometry or "
            "regions, --geometry)"
        )
    shared = result.loc[:, :"index"].columns.intersection(units.columns)
    return choropleth(
        rows.assign(everywhere=1),
        column,
        places=units.assign(everywhere=1),
        on=["everywhere", *(shared.drop("name") if "name" in shared[1:] else shared)],
        title=title,
        ax=ax,
    )


def _rows_of(places: pd.DataFrame, values: pd.DataFrame, on: str | list[str] | None) -> Any:
    if not on:
        raise InputError("with places=, name the column that holds the region with on=")
    names = as_names(on)
    for name in set(names).difference(places.columns):
        if (codes := codes_of(places, name)) is not None:
            places = places.assign(**{name: codes})
    _require(places, *names)
    _require(values, *names)
    wanted, held = (pd.MultiIndex.from_frame(f[names].astype("str")) for f in (places, values))
    if held.has_duplicates:
        raise InputError("a region has several values: keep one index, bandwidth and replicate")
    rows = held.get_indexer(wanted)
    if (rows < 0).all():
        raise InputError(f"no place is in any of the regions: {wanted[0]} is not like {held[0]}")
    return rows

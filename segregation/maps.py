"""Drawing a map: shapes or dots in the colours of their values, and a colour bar."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import allow_rasterization
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, IdentityTransform
from numpy.typing import ArrayLike

from ..core import Flags, Floats, InputError
from ..core.figures import MOST_VECTORS, literal, short_ticks, wrapped

_NO_VALUE = "#f6f1df"
_QUANTILE_SHOWN = 0.995
_MOST_DOTS = 1_000  # as vectors
_FINEST = 1 / 1500  # of a map's extent: smaller bends in an outline are not drawn


def colour_places(
    axes: Axes, places: Any, numbers: Floats, label: str, scale_to: ArrayLike | None = None
) -> None:
    """Draw a GeoSeries, or an array of longitudes and latitudes, with a number for each place."""
    scaled = numbers if scale_to is None else np.asarray(scale_to, float)
    sizes = np.abs(scaled[np.isfinite(scaled) & (scaled != 0)])
    reach = np.quantile(sizes, _QUANTILE_SHOWN, method="higher") if len(sizes) else 1.0
    signed = (scaled < 0).any()
    colours = colormaps["coolwarm" if signed else "YlOrRd"].with_extremes(bad=_NO_VALUE)
    scale = ScalarMappable(Normalize(-reach if signed else 0, reach), colours)
    below, above = (numbers < scale.get_clim()[0]).any(), (numbers > reach).any()
    extend = ("both" if above else "min") if below else ("max" if above else "neither")

    faces = np.asarray(scale.to_rgba(np.ma.masked_invalid(numbers)))
    draw = _draw_points if isinstance(places, np.ndarray) else _draw_shapes
    draw(axes, places, faces, np.nan_to_num(np.abs(numbers)))
    axes.autoscale_view()
    axes.set_axis_off()
    bar = axes.figure.colorbar(scale, ax=axes, extend=extend)
    bar.set_label(wrapped(label, 2, 10), **literal(label))
    short_ticks(bar.ax.yaxis)


def _draw_points(axes: Axes, degrees: Floats, colours: Floats, sizes: Floats) -> None:
    moved = degrees.copy()
    for chosen, move in _insets(degrees):
        moved[chosen] = move(moved[chosen])
    axes.set_aspect(_aspect(moved[:, 1].min(), moved[:, 1].max()))
    _add_dots(axes, moved, colours, sizes, len(moved))


def _draw_shapes(axes: Axes, geometry: Any, colours: Floats, sizes: Floats) -> None:
    """Draw without geopandas' own plotting, which goes through pyplot."""
    import shapely

    parts, owner = np.array(geometry.array, dtype=object), np.arange(len(geometry))
    if not (shapely.get_type_id(parts) == shapely.GeometryType.POINT).all():  # Splitting copies.
        parts, owner = shapely.get_parts(parts, return_index=True)
    parts, owner = parts[~shapely.is_empty(parts)], owner[~shapely.is_empty(parts)]
    if not len(parts):
        raise InputError("there is nothing to draw: no row has a place")
    colours = colours[owner]
    in_degrees = geometry.crs is not None and geometry.crs.is_geographic
    for chosen, move in _insets(shapely.bounds(parts)[:, :2]) if in_degrees else ():
        parts[chosen] = shapely.transform(parts[chosen], move)
    boxes = shapely.bounds(parts)
    (west, south), (east, north) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    axes.set_aspect(_aspect(south, north) if in_degrees else 1)
    areal = shapely.get_dimensions(parts) == 2
    finest = _FINEST * max(east - west, north - south)
    paths = [
        Path.make_compound_path(
            *(Path(shapely.get_coordinates(ring), closed=True) for ring in shapely.get_rings(part))
        )
        for part in shapely.normalize(shapely.simplify(parts[areal], finest))
    ]
    many = len(parts) > MOST_VECTORS
    edges = {"edgecolors": "white", "linewidths": 0.4 if len(parts) < 500 else 0}
    axes.add_collection(PathCollection(paths, facecolors=colours[areal], rasterized=many, **edges))
    middles = boxes[~areal].reshape(-1, 2, 2).mean(axis=1)
    _add_dots(axes, middles, colours[~areal], sizes[owner[~areal]], len(parts))


def _aspect(south: float, north: float) -> float:
    return float(1 / np.cos(np.radians((south + north) / 2)))


def _insets(corners: Floats) -> Iterator[tuple[Flags, Callable[[Floats], Floats]]]:
    """Moves that, on a map with the mainland, put Alaska and Hawaii below its southwest."""
    lon, lat = corners.T
    alaska = (lat > 51) & ((lon < -129) | (lon > 172))
    yield alaska, lambda xy: xy - np.where(xy > 0, [360, 0], 0)
    if ((lon > -125) & (lon < -66) & (lat > 24) & (lat < 50)).any():
        yield alaska, lambda xy: xy * [0.25, 0.4] + [-80, 2]
        yield (lat > 18) & (lat < 29) & (lon < -154), lambda xy: xy + np.array([51, 5])


def _add_dots(axes: Axes, at: Floats, colours: Floats, sizes: Floats, places: int) -> None:
    """The dots of one colour are drawn together, and the colours of the largest values on top."""
    codes = np.ascontiguousarray(255 * colours, np.uint8).view(np.uint32).ravel()
    _, colour = np.unique(codes, return_inverse=True)
    largest = np.zeros(colour.max(initial=0) + 1)
    np.maximum.at(largest, colour, sizes)
    ranks = largest.argsort(kind="stable").argsort().astype(np.uint16)
    order = ranks[colour].argsort(kind="stable")
    dots = _Dots(
        [Path.circle(radius=0.5)],
        [np.clip(30_000 / places, 4, 40)],
        offsets=at[order],
        offset_transform=axes.transData,
        transform=IdentityTransform(),
        facecolors=colours[order],
        linewidths=0,
        rasterized=len(at) > _MOST_DOTS,
    )
    axes.add_collection(dots, autolim=False)
    axes.update_datalim(at)


class _Dots(PathCollection):
    """Dots of one size. In a picture they are stamped, which is ten times as fast as filling."""

    @allow_rasterization  # type: ignore[untyped-decorator]
    def draw(self, renderer: Any) -> None:
        at, colours = np.asarray(self.get_offsets()), np.asarray(self.get_facecolor())
        is_alike = len(self.get_sizes()) == 1 and len(colours) == len(at)
        if not (self.get_visible() and self.get_rasterized() and is_alike):
            super().draw(renderer)
            return
        pen = renderer.new_gc()
        pen.set_linewidth(0)
        pen.set_snap(False)
        pen.set_clip_rectangle(self.get_clip_box())
        size = Affine2D().scale(renderer.points_to_pixels(np.sqrt(self.get_sizes()[0])))
        changes = 1 + np.unique(np.flatnonzero(colours[1:] != colours[:-1]) // 4)
        [dot], place = self.get_paths(), self.get_offset_transform()
        for first, last in pairwise([0, *changes, len(at)]):
            renderer.draw_markers(pen, dot, size, Path(at[first:last]), place, colours[first])
        pen.restore()

"""Each area's outline, from maps of the areas or of smaller units, as short SVG paths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core import Flags, Floats, InputError, Ints
from ...geography.columns import NAMES, named
from ...geography.geometry import (
    MapSource,
    attributes,
    by_geoid,
    codes_of,
    dissolved,
    read_geometry,
)
from ...geography.kinds import KINDS, SPINE
from ...geography.projection import has_shape, mended
from ...topdown import Counts
from ...topdown.files.years import apparent_year
from .areas import Layer

_STEP = 5.0  # metres in one unit of a path
_DETAIL = 400  # An outline may stray by its own width over this.
_MOST_POINTS = 500_000
_MOST_UNMAPPED = 0.01  # the share of its people that an outline may leave out


class Outline(NamedTuple):
    """A point in an area, and if it has a shape, the box around that and its path."""

    point: list[int]
    box: list[int] | None = None
    path: str | None = None


class Map(NamedTuple):
    """Polygons on a plane, in units of a path, by the code of their area, and any names."""

    source: str
    level: str
    codes: pd.Index[str]
    shapes: NDArray[Any]
    names: dict[str, str]


def outlines(counts: Counts, layers: Sequence[Layer], maps: Sequence[Map]) -> list[Outline | None]:
    """For each area of the layers its outline, or else the middle of its people, or nothing."""
    shapes: dict[str, NDArray[Any]] = {}
    points = {layer.level: np.full((len(layer.areas), 2), np.nan) for layer in layers}
    # The finest map goes first, so that a map of the areas themselves has the last word.
    for own in sorted(maps, key=lambda own: -SPINE.index(own.level) if own.level in SPINE else 0):
        if own.level in SPINE:
            units = _Units.of(own, counts)
            if units.level not in ("state", "county"):  # which are too large to place a town
                points |= {layer.level: units.middles(layer) for layer in layers}
            shapes |= units.dissolve(layers)
        else:
            shapes[own.level] = _of_own_kind(own, layers)
    blank = {layer.level: np.full(len(layer.areas), None, object) for layer in layers}
    every = np.concatenate(list((blank | shapes).values()))
    return _encoded(every, np.concatenate(list(points.values())))


def read_maps(counts: Counts, layers: Sequence[Layer], sources: Sequence[MapSource]) -> list[Map]:
    """One map for each kind of area, all on one plane."""
    import geopandas
    import shapely

    plane, maps = None, dict[str, Map]()
    for source in sources:
        name = "the GeoDataFrame" if isinstance(source, pd.DataFrame) else str(source)
        frame = read_geometry(source)
        table = attributes(frame, source)
        year, own_year = apparent_year(table), counts.provenance.year
        if year and own_year and year != own_year:
            raise InputError(
                f"{name}: the map is of {year} and the counts of {own_year}, and different "
                f"censuses have different areas: give a map of {own_year} (shapes, --shapes)"
            )
        level, geometry = _identified(frame, name, layers)
        kept = has_shape(geometry) & (shapely.get_dimensions(geometry.array) == 2)
        if level in SPINE and "state" in counts.levels:
            kept &= geometry.index.str[:2].isin(counts.spine.geoids("state"))
        elif level not in SPINE:
            kept &= geometry.index.isin(_layer(level, name, layers).areas.geoids)
        if not kept.any():
            raise InputError(f"{name}: the map has no polygon of any of the input's areas")
        shapes, crs = mended(geometry[kept])
        series = geopandas.GeoSeries(shapes, crs=crs)
        plane = plane or _plane(series)
        shapes = shapely.transform(
            np.array(series.to_crs(plane).array), lambda xy: xy * [1, -1] / _STEP
        )
        codes, names = geometry.index[kept], {}
        if (columns := named(table, NAMES)) and (own := codes_of(frame, level)) is not None:
            names = dict(zip(own, table.text(columns[0]), strict=True))
        if earlier := maps.get(level):
            names |= earlier.names
            new = ~codes.isin(earlier.codes)
            codes, shapes = earlier.codes.append(codes[new]), np.append(earlier.shapes, shapes[new])
        maps[level] = Map(name, level, codes, shapes, names)
    return list(maps.values())


def _identified(frame: Any, source: str, layers: Sequence[Layer]) -> tuple[str, Any]:
    """A map's kind of area and its shapes by code. One column may list the user's own areas."""
    try:
        return by_geoid(frame, source)
    except InputError:
        table = attributes(frame)
        for layer in (layer for layer in layers if layer.level not in KINDS):
            own = pd.Series(layer.areas.geoids, layer.areas.geoids.str.lstrip("0"))
            for column in table.frame if own.index.is_unique else ():
                codes = table.text(str(column)).str.lstrip("0")
                if codes.is_unique and set(codes) == set(own.index):
                    return layer.level, frame.geometry.set_axis(pd.Index(codes.map(own)))
        raise


def _layer(level: str, source: str, layers: Sequence[Layer]) -> Layer:
    for layer in layers:
        if layer.level == level:
            return layer
    raise InputError(
        f"{source}: the map is of {KINDS[level].plural}, and the atlas has none: give a map of "
        "blocks, of tracts or of one of its kinds of area (shapes, --shapes)"
    )


def _of_own_kind(own: Map, layers: Sequence[Layer]) -> NDArray[Any]:
    positions = own.codes.get_indexer(_layer(own.level, own.source, layers).areas.geoids)
    return _where(positions >= 0, own.shapes[positions])


def _where(kept: Flags, shapes: NDArray[Any]) -> NDArray[Any]:
    return np.where(kept, shapes, np.array(None))


def _plane(series: Any) -> str:
    """An equal-area projection whose centre is among these shapes."""
    sample = series.iloc[:: len(series) // 1000 + 1].representative_point().to_crs("EPSG:4326")
    lon = np.angle(np.exp(1j * np.radians(sample.x.to_numpy())).mean(), deg=True)
    return f"+proj=laea +lat_0={sample.y.mean()} +lon_0={lon} +ellps=GRS80"


class _Units(NamedTuple):
    """A map of the spine, at the finest level that the counts have too.

    Attributes:
        of_leaf: the shape that holds each leaf, or -1.
        like: for each shape, a leaf whose areas it lies in, or -1.
    """

    counts: Counts
    level: str
    codes: pd.Index[str]
    shapes: NDArray[Any]
    centres: Floats
    of_leaf: Ints
    like: Ints

    @classmethod
    def of(cls, own: Map, counts: Counts) -> _Units:
        import shapely

        shared = [name for name in SPINE[1 : SPINE.index(own.level) + 1] if name in counts.levels]
        if not shared:
            raise InputError(f"{own.source}: the map is by {own.level}, and the counts have none")
        level, spine, codes, shapes = shared[-1], counts.spine, own.codes, own.shapes
        if level != own.level:
            holders, codes = pd.factorize(codes.str[: KINDS[level].digits])
            shapes = dissolved(shapes, holders, len(codes))
        of_unit = codes.get_indexer(spine.geoids(level))
        _require_covered(own.source, counts, level, of_unit >= 0)
        like = np.full(len(codes) + 1, -1)
        like[of_unit] = spine.leaf_starts(level)[:-1]
        centres = shapely.get_coordinates(shapely.centroid(shapes))
        like = _with_empty_blocks(like[:-1], codes, centres) if level == "block" else like[:-1]
        return cls(counts, level, codes, shapes, centres, of_unit[spine.ancestors(level)], like)

    def middles(self, layer: Layer) -> Floats:
        """The mean position of each area's people."""
        weights = (self.counts.people() + 1e-9) * (self.of_leaf >= 0)
        sums = layer.parts.T @ np.column_stack(
            [self.centres[self.of_leaf] * weights[:, None], weights]
        )
        return np.asarray(
            sums[:, :2] / np.where(self._is_mapped(layer), sums[:, 2], np.nan)[:, None]
        )

    def dissolve(self, layers: Sequence[Layer]) -> dict[str, NDArray[Any]]:
        """The shapes of the areas that are made of whole units."""
        depth = self.counts.spine.depth
        made = [
            layer
            for layer in layers
            if layer.areas.shares is None and depth(layer.areas.made_of) <= depth(self.level)
        ]
        if not made:
            return {}
        holders = np.column_stack([np.append(o.areas.of_leaf, -1)[self.like] for o in made])
        # The units that lie in all the same areas are joined once, for every kind.
        distinct, piece = np.unique(holders, axis=0, return_inverse=True)
        pieces = dissolved(self.shapes, piece.ravel(), len(distinct))
        return {
            layer.level: _where(self._is_mapped(layer), dissolved(pieces, own, len(layer.areas)))
            for layer, own in zip(made, distinct.T, strict=True)
        }

    def _is_mapped(self, layer: Layer) -> Flags:
        people = self.counts.people() + 1e-9
        lost = layer.areas.sums(people * (self.of_leaf < 0), whole=False)
        return np.asarray(lost <= _MOST_UNMAPPED * layer.areas.sums(people, whole=False))


def _require_covered(source: str, counts: Counts, level: str, is_mapped: Flags) -> None:
    """Refuse a map that lacks units of the counties that it reaches, as another census's does."""
    units = counts.spine.geoids(level)
    counties, people = units.str[:5], counts.membership(level).sums(counts.people())
    reached = counties.isin(counties[is_mapped].unique())
    lacking = reached & ~is_mapped if is_mapped.any() else ~is_mapped
    if people[lacking].sum() > _MOST_UNMAPPED * people[reached].sum():
        raise InputError(
            f"{source}: the map lacks {lacking.sum():,} of the input's {KINDS[level].plural}, such "
            f"as {units[lacking][0]}: give a map of the same area and census (shapes, --shapes)"
        )


def _with_empty_blocks(like: Ints, codes: pd.Index[str], centres: Floats) -> Ints:
    """Counts omit the blocks where nobody lives. Each goes with the nearest one of its tract."""
    from scipy.spatial import KDTree

    apart = 4 * np.ptp(centres) + 1
    places = np.column_stack([centres, apart * pd.factorize(codes.str[:11])[0]])
    known = np.flatnonzero(like >= 0)
    _, nearest = KDTree(places[known]).query(places[like < 0], distance_upper_bound=apart / 2)
    like = like.copy()
    like[like < 0] = np.append(like[known], -1)[nearest]
    return like


def _encoded(shapes: NDArray[Any], middles: Floats) -> list[Outline | None]:
    """Each shape is simplified for a picture of itself, and further if the page would be large."""
    import shapely

    drawn = np.flatnonzero(~shapely.is_missing(shapes))
    boxes = shapely.bounds(shapes[drawn])
    tolerance = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) / _DETAIL
    simple = shapes[drawn]
    for _ in range(5):
        fewer = shapely.simplify(simple, tolerance, preserve_topology=False)
        simple = np.where(shapely.is_empty(fewer), simple, fewer)
        if shapely.get_num_coordinates(simple).sum() <= _MOST_POINTS:
            break
        tolerance *= 2
    found = [None if np.isnan(xy[0]) else Outline(_whole(xy)) for xy in middles]
    points = shapely.get_coordinates(shapely.point_on_surface(simple))
    for area, point, box, path in zip(drawn, points, boxes, _paths(simple), strict=True):
        found[area] = Outline(_whole(point), _whole(box), path)
    return found


def _paths(shapes: NDArray[Any]) -> list[str]:
    """Each ring is its first point and then the steps to the others."""
    import shapely

    polygons, shape_of = shapely.get_parts(shapes, return_index=True)
    rings, polygon_of = shapely.get_rings(polygons, return_index=True)
    paths = [""] * len(shapes)
    for ring, shape in zip(rings, shape_of[polygon_of], strict=True):
        points = np.rint(shapely.get_coordinates(ring)[:-1]).astype(np.int64)
        steps = " ".join(map(str, np.diff(points, axis=0).ravel().tolist())).replace(" -", "-")
        paths[shape] += f"M{points[0, 0]} {points[0, 1]}l{steps}z"
    return paths


def _whole(values: Floats) -> list[int]:
    return [round(value) for value in values.tolist()]

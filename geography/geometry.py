"""Maps (shapefiles, GeoPackage, GeoJSON and GeoParquet), and which of their polygons touch."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..core import Floats, InputError, Ints, find_name, unknown_name
from ..tabular import Table, read_table
from ..tabular.archives import intact, open_member, open_unpacked
from .identifiers import identify
from .kinds import find_kind
from .projection import Outlines, has_shape, mended, paths

if TYPE_CHECKING:
    import networkx
    from geopandas import GeoDataFrame

MapSource: TypeAlias = "str | os.PathLike[str] | GeoDataFrame"

CONTIGUITIES = ("rook", "queen")
_MAP_SUFFIXES = (".shp", ".gpkg", ".geojson", ".fgb", ".geoparquet")
_ZIPPED_SUFFIXES = (".shp", ".gpkg", ".geojson")
_MAP_IN_JSON = re.compile(  # A graph's nodes may have geometry too.
    rb'[^\[{]*\{(?!.*"nodes"\s*:\s*\[).*"(features|geometry|geometries|arcs)"\s*:', re.DOTALL
)
_PARQUET_SUFFIXES = (".parquet", ".geoparquet")


def is_map(source: object) -> bool:
    """Whether a path or a frame holds geometry."""
    if isinstance(source, pd.DataFrame):
        return getattr(source, "active_geometry_name", None) is not None
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source)
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        try:
            return b"geo" in (pyarrow.parquet.read_schema(path).metadata or {})
        except pyarrow.ArrowException:
            return False
    if path.suffix.lower() == ".json":
        with open_unpacked(path) as stream:
            return bool(_MAP_IN_JSON.match(stream.read(1 << 16)))
    with _zipped_maps(path) as maps:
        return path.suffix.lower() in _MAP_SUFFIXES or bool(maps)


def read_geometry(source: MapSource, *, layer: str | None = None) -> GeoDataFrame:
    """A map with a known coordinate reference system (CRS), from a file or a GeoDataFrame.

    `layer` chooses among the layers of a GeoPackage or the maps in a zip file.
    """
    frame = read_features(source, layer=layer)
    require_crs(frame, "the GeoDataFrame" if isinstance(source, pd.DataFrame) else str(source))
    return frame


def require_crs(geometry: Any, source: str) -> None:
    """Refuse geometry whose coordinates could be in any unit."""
    if geometry.crs is None:
        raise InputError(
            f"{source}: the geometry has no coordinate reference system (CRS), so its units are "
            "unknown; keep the .prj file beside a shapefile, or call set_crs on a GeoDataFrame"
        )


def read_features(source: MapSource, *, layer: str | None = None) -> GeoDataFrame:
    """A map, with or without a CRS: enough for work that measures no distance."""
    if isinstance(source, pd.DataFrame):
        if not is_map(source):
            raise InputError("the table has no geometry: give a GeoDataFrame or a map file")
        return source

    import geopandas
    import pyogrio.errors

    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    try:
        if path.suffix.lower() in _PARQUET_SUFFIXES:
            return geopandas.read_parquet(path)
        with _zipped_maps(path) as maps:
            if maps:
                archive, member = _choose(path, maps, layer)
                return _read_zipped(archive, member, str(path))
        if path.suffix.lower() in (".json", ".csv") and not is_map(path):
            raise InputError(f"{path}: this is a table with no geometry, and not a map")
        layers = {name: name for name in geopandas.list_layers(path).dropna()["name"]}
        return geopandas.read_file(path, layer=_choose(path, layers, layer))
    except InputError:
        raise
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as a map: {error}") from error


def attributes(frame: GeoDataFrame, source: object = None) -> Table:
    """A map's columns other than geometry, as a table whose errors name `source`."""
    plain = [k for k, dtype in enumerate(frame.dtypes) if dtype.name != "geometry"]
    table = read_table(pd.DataFrame(frame).take(plain, axis=1))
    named = isinstance(source, str | os.PathLike)
    return replace(table, source=str(source), line_word="feature") if named else table


def by_geoid(frame: GeoDataFrame, source: object) -> tuple[str, Any]:
    """The kind of area that a map is of, and its GeoSeries with their GEOIDs as the index."""
    found = identify(attributes(frame, source))
    if found is None or found.level is None or len(found.names) < len(found.codes):
        raise InputError(f"{source}: the map needs a GEOID for each shape, and none twice")
    return found.level, frame.geometry[found.rows].set_axis(found.names.take(found.codes))


def codes_of(frame: GeoDataFrame, kind: str) -> pd.Series[str] | None:
    """Each shape's GEOID, if the map is one of this kind of area."""
    wanted, found = find_kind(kind), identify(attributes(frame))
    if wanted is None or found is None or found.level != wanted.name:
        return None
    codes = pd.Series(found.names.take(found.codes), np.arange(len(frame))[found.rows])
    return codes.reindex(range(len(frame))).set_axis(frame.index)


def dissolved(shapes: NDArray[Any], holders: Ints, size: int) -> NDArray[Any]:
    """For each of `size` areas, the union of the valid polygons that it holds, or `None`.

    A holder of -1 is no area.
    """
    import shapely

    order = np.argsort(holders, kind="stable")
    starts = np.searchsorted(holders[order], np.arange(size + 1))
    unions = np.full(size, None, object)
    for area in np.flatnonzero(np.diff(starts)):
        parts = shapes[order[starts[area] : starts[area + 1]]]
        # Polygons that share their edges exactly, as the Bureau's do, join many times faster.
        with suppress(shapely.errors.GEOSException):
            unions[area] = parts[0] if len(parts) == 1 else shapely.coverage_union_all(parts)
        if not shapely.is_valid(unions[area]):
            unions[area] = shapely.union_all(parts)
    return unions


@contextmanager
def _zipped_maps(path: Path) -> Iterator[dict[str, tuple[zipfile.ZipFile, str]]]:
    """The archive and file of each map in a zip, or in a zip in it as NHGIS sends them, by name."""

    def walk(archive: zipfile.ZipFile, prefix: str) -> Iterator[tuple[str, zipfile.ZipFile, str]]:
        for name in (name for name in archive.namelist() if not Path(name).name.startswith(".")):
            if name.lower().endswith(_ZIPPED_SUFFIXES):
                yield prefix + name, archive, name
            elif name.lower().endswith(".zip") and not prefix:
                stream = stack.enter_context(open_member(archive, name, str(path)))
                yield from walk(stack.enter_context(zipfile.ZipFile(stream)), f"{name}/")

    with intact(str(path)), ExitStack() as stack:
        zipped = path.suffix.lower() == ".zip" and zipfile.is_zipfile(path)
        found = list(walk(stack.enter_context(zipfile.ZipFile(path)), "")) if zipped else []
        by_stem = {Path(name).stem: (archive, name) for _, archive, name in found}
        yield by_stem if len(by_stem) == len(found) else {full: (a, n) for full, a, n in found}


def _read_zipped(archive: zipfile.ZipFile, member: str, source: str) -> GeoDataFrame:
    """A map from a copy of its file and of those that go with it, such as the .dbf and .prj."""
    import geopandas

    stem, suffix = member.lower().rsplit(".", 1)
    with tempfile.TemporaryDirectory() as folder:
        for name in archive.namelist():
            if name.lower().rpartition(".")[0] == stem and not name.lower().endswith(".zip"):
                copy = Path(folder, "map" + Path(name).suffix.lower())
                with open_member(archive, name, source) as packed, copy.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
        return geopandas.read_file(Path(folder, f"map.{suffix}"))


def _choose(path: Path, layers: dict[str, Any], layer: str | None) -> Any:
    if layer is not None:
        if layer not in layers:
            raise unknown_name("layer", layer, layers, str(path))
        return layers[layer]
    if not layers:
        raise InputError(f"{path}: the file holds no geometry")
    if len(layers) > 1:
        raise InputError(f"{path}: the file has several layers; choose one of {', '.join(layers)}")
    return next(iter(layers.values()))


def adjacency(
    polygons: MapSource, *, unit: str | None = None, contiguity: str = "rook"
) -> networkx.Graph:
    """The graph that joins each polygon to its neighbours. An island or an empty shape has none.

    Args:
        polygons: a GeoDataFrame or a map file.
        unit: the column that names the nodes. By default they are the GEOIDs, as text, or the
            frame's index if there are none.
        contiguity: `rook` joins polygons that share a stretch of boundary or overlap; `queen`
            also those that meet at a point.
    """
    import networkx

    frame = read_features(polygons)
    names = _node_names(frame, unit)
    if names.has_duplicates:
        raise InputError(
            f"several polygons are named {names[names.duplicated()].tolist()[0]!r}; dissolve them "
            "into one, or name a column that tells them apart"
        )
    first, second = touching(frame.geometry, contiguity)
    graph = networkx.Graph()
    graph.add_nodes_from(names.tolist())
    graph.add_edges_from(zip(names[first].tolist(), names[second].tolist(), strict=True))
    return graph


def _node_names(frame: pd.DataFrame, unit: str | None) -> pd.Index[Any]:
    units = identify(attributes(frame), unit)
    if units is None or not units.certain:
        return frame.index
    if not units.rows.all():
        raise InputError("the map mixes summary levels, so its polygons overlap; keep one level")
    if unit and units.level is None:
        return units.table.frame.set_index(units.columns[0]).index
    return units.names.take(units.codes)


def touching(geometry: Any, contiguity: str) -> tuple[Ints, Ints]:
    """The positions of each pair of neighbours in a GeoSeries of polygons, the lower first."""
    import shapely

    contiguity = find_name("contiguity", contiguity, CONTIGUITIES)
    shapes, _ = mended(geometry)
    if (others := (shapely.get_dimensions(geometry.array) != 2) & has_shape(geometry)).any():
        row = int(others.argmax())
        found = shapes[row].geom_type
        raise InputError(f"contiguity needs polygons, but shape number {row + 1} is {found}")
    first, second = shapely.STRtree(shapes).query(shapes)
    first, second = first[first < second], second[first < second]
    size = shapely.get_num_coordinates(shapes)
    larger, smaller = np.where(size[first] > size[second], (first, second), (second, first))
    _, _, owner, other = _shared_segments(shapes)
    sharing = np.minimum(owner, other) * len(shapes) + np.maximum(owner, other)
    joined = np.isin(first * len(shapes) + second, pd.unique(sharing[other >= 0]))
    doubtful = np.flatnonzero(~joined)
    shapely.prepare(shapes)
    meeting = doubtful[shapely.intersects(shapes[larger[doubtful]], shapes[smaller[doubtful]])]
    if contiguity == "rook":
        relation = shapely.relate(shapes[first[meeting]], shapes[second[meeting]])
        meeting = meeting[[code[0] == "2" or code[4] == "1" for code in relation]]
    joined[meeting] = True
    return first[joined], second[joined]


def shared_borders(outlines: Outlines) -> tuple[Ints, Ints, Floats]:
    """Each pair of polygons that share a border, the lower first, and its length in metres."""
    import shapely

    shapes, size = outlines.shapes, len(outlines.shapes)
    start, end, owner, other = _shared_segments(shapes)
    loose = np.bincount(owner[other < 0], minlength=size) > 0
    # A polygon all of whose segments are another's too has no other borders.
    sure = (owner < other) & ~(loose[owner] & loose[other])
    metres = np.linalg.norm(outlines.to_metres(start[sure]) - outlines.to_metres(end[sure]), axis=1)
    pair, pairs = pd.factorize(owner[sure] * size + other[sure])
    doubtful = np.flatnonzero(loose)
    first, second = doubtful[shapely.STRtree(shapes[doubtful]).query(shapes[doubtful])]
    first, second = first[first < second], second[first < second]
    common = shapely.intersection(shapes[first], shapes[second])
    parts, whose = shapely.get_parts(common, return_index=True)
    # Where two polygons overlap, their border runs along both sides of a sliver.
    found = outlines.lengths(parts) / shapely.get_dimensions(parts).clip(min=1)
    length = np.append(np.bincount(pair, metres, len(pairs)), np.bincount(whose, found, len(first)))
    first, second = np.append(pairs // size, first), np.append(pairs % size, second)
    return first[length > 0], second[length > 0], np.asarray(length[length > 0], np.float64)


def _shared_segments(shapes: NDArray[Any]) -> tuple[Floats, Floats, Ints, Ints]:
    """The ends of each segment, its polygon, and the one other that has it too, or -1.

    Most neighbours have successive vertices in common, which is quick to find.
    """
    points, ring, ring_shape = paths(shapes)
    vertex = points.view(np.complex128).ravel()
    starts = np.flatnonzero((ring[1:] == ring[:-1]) & (vertex[1:] != vertex[:-1]))
    along = vertex.real + np.pi * vertex.imag  # Equal segments have equal midpoints on any line.
    starts = starts[np.argsort((along[1:] + along[:-1])[starts])]
    start, end, owner = vertex[starts], vertex[starts + 1], ring_shape[ring[starts]]
    same = (start[1:] == end[:-1]) & (end[1:] == start[:-1])
    same |= (start[1:] == start[:-1]) & (end[1:] == end[:-1])
    same = np.pad(same, 1)
    twins = np.flatnonzero(same[1:-1] & ~same[:-2] & ~same[2:])
    other = np.full(len(owner), -1)
    other[twins], other[twins + 1] = owner[twins + 1], owner[twins]
    return start.view(float).reshape(-1, 2), end.view(float).reshape(-1, 2), owner, other

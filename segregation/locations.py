"""Where the units are: their shapes or coordinates, as points in metres."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core import Flags, Floats, InputError, Ints
from ..geography import KINDS, Sites
from ..geography.geometry import attributes, read_features, require_crs
from ..geography.identifiers import identify, positions
from ..geography.projection import LATITUDES, LONGITUDES, Outlines, earth_centred, has_shape
from ..tabular import Table
from .options import Settings
from .unit_counts import UnitCounts

_DEGREES = "EPSG:4326"
_HOLDERS = {"block": "tract", "block_group": "county", "tract": "county"}


class LackingError(InputError):
    """The input does not tell something. The message ends a sentence such as "delta needs"."""


@dataclass(frozen=True, eq=False)
class Locations:
    """The units of a table, and the settings that say where they are."""

    units: UnitCounts
    settings: Settings

    @cached_property
    def shapes(self) -> Any:
        """The table's own geometry, or that of a separate map, missing for the units it lacks."""
        units = self.units
        if self.settings.geometry is not None:
            shapes, _, rows, _ = self._map
            return shapes.reset_index(drop=True).reindex(rows)
        shapes = units.source.shapes
        if shapes is not None and len(shapes) > len(units.first):
            units.each(shapes.bounds.sum(axis=1, skipna=False).to_numpy(), "geometry")
        return None if shapes is None else shapes.iloc[units.first]

    @cached_property
    def polygons(self) -> bool:
        """Whether the units have polygons."""
        import shapely

        return self.shapes is not None and 2 in shapely.get_dimensions(self.shapes.array)

    def mapped(self, what: str) -> Ints:
        """The units that have a shape. If there is no map, ``what`` is lacking."""
        if self.shapes is None:
            raise LackingError(what)
        return placed(self.units, has_shape(self.shapes), "geometry")

    @cached_property
    def outlines(self) -> Outlines:
        """The shapes, to be measured in metres."""
        own = self.settings.geometry is None
        try:
            require_crs(self.shapes, self.units.source.table.source if own else "the map")
        except InputError as error:
            raise LackingError(f"lengths on the ground ({error})") from error
        self.mapped("geometry")
        return Outlines.of(self.shapes)

    def on_map(self, column: str) -> Floats:
        """A column of numbers of the separate map, which the table was found to lack."""
        if self.settings.geometry is None:
            self.units.source.table.column(column)
        _, table, rows, _ = self._map
        return np.append(table.numbers(column, missing=True), np.nan)[rows]

    def map_column(self, *names: str) -> str | None:
        """The first of these that is a column of the separate map, if there is one."""
        return None if self.settings.geometry is None else self._map[1].find(*names)

    @cached_property
    def unlisted(self) -> str:
        """As `empty_units_lacking`, for the map or graph of a table that may omit its empty units.

        Any other table is taken to list its units, however much more its map covers.
        """
        source, graph = self.units.source, self.settings.graph
        sparse = source.given_names is not None or self.settings.group or source.level == "block"
        if not sparse or source.identifiers is None:
            return ""
        known = pd.Index(list(graph) if hasattr(graph, "edges") else [], tupleize_cols=False)
        if self.settings.geometry is not None:
            known = known.append(self._map[3])
        absent = known[positions(source.identifiers.names, known) < 0] if len(known) else known
        return empty_units_lacking(source.level, self.units.ids, absent)

    @cached_property
    def _map(self) -> tuple[Any, Table, Ints, "pd.Index[Any]"]:
        """The separate map's shapes and columns, each unit's row in them or -1, and their names."""
        units, settings = self.units, self.settings
        frame = read_features(settings.geometry)
        table = attributes(frame, settings.geometry)
        mapped = identify(table, settings.unit and table.find(settings.unit))
        if mapped is None or units.ids.name == "row":
            raise InputError(
                "the table and the map are joined on their GEOIDs or unit, and one has none"
            )
        names, level = mapped.names.take(mapped.codes), units.source.level
        if level and mapped.level and level != mapped.level:
            raise InputError(
                f"the table is by {level}, but the map is by {mapped.level}: give a map of the "
                "units. One of the regions serves only to draw them (map_index's regions, --map)"
            )
        if names.has_duplicates:
            raise InputError(f"{table.source}: {names[names.duplicated()][0]} has several shapes")
        found = positions(names, units.ids)
        placed(units, found >= 0, f"shape in {table.source}", "; is it of another vintage (year)?")
        return frame.geometry[mapped.rows], mapped.table, found, names

    @cached_property
    def _columns(self) -> tuple[str, str] | None:
        """The columns of coordinates, which were named or have usual names."""
        table, settings = self.units.source.table, self.settings
        x, y = settings.x or settings.lon, settings.y or settings.lat
        if x and y:
            return table.column(x), table.column(y)
        x, y = table.find(*LONGITUDES), table.find(*LATITUDES)
        return (x, y) if x and y else None

    @property
    def _by_shape(self) -> bool:
        return not (self.settings.lat or self.settings.x) and self.shapes is not None

    def geometry(self) -> Any:
        """A GeoSeries with each unit's shape or point, or ``None`` if they are not known."""
        if self.shapes is not None or self._columns is None:
            return self.shapes
        import geopandas

        table, first = self.units.source.table, self.units.first
        x, y = (table.numbers(column, missing=True)[first] for column in self._columns)
        return geopandas.GeoSeries.from_xy(x, y, crs=None if self.settings.x else _DEGREES)

    def sites(self, cell: float | None = None) -> Sites:
        """Sites for the units that have a location."""
        if self._by_shape:
            return self.outlines.sites(cell)
        units, columns = self.units, self._columns
        if cell:
            raise LackingError("polygons for a cell")
        if columns is None:
            raise LackingError("lat and lon, x and y, or geometry")
        x, y = (units.each(units.source.table.numbers(c, missing=True), c) for c in columns)
        known = placed(units, ~np.isnan(x + y), " or ".join(columns))
        metres = np.column_stack([x, y]) if self.settings.x else _from_degrees(units, x, y, columns)
        sites = Sites.at(metres[known])
        return Sites(sites.metres, known, sites.share)

    @cached_property
    def points(self) -> Floats:
        """Each unit's point or centroid as three coordinates in metres, or NaN."""
        sites = self.sites()
        return self._spread(sites.metres, sites.unit)

    def _spread(self, values: Floats, units: Ints) -> Floats:
        spread = np.full((len(self.units.region), *values.shape[1:]), np.nan)
        spread[units] = values
        return spread

    def to_metres(self, xy: Floats, crs: Any) -> Floats:
        """Coordinates as `points` has them. With no CRS, they are like the units' own."""
        import pyproj

        try:
            crs = None if crs is None else pyproj.CRS(crs)
        except pyproj.exceptions.CRSError as error:
            raise InputError(f"{crs!r} is not a coordinate reference system (CRS)") from error
        if self.settings.x:
            if crs is not None and crs.is_geographic:
                raise InputError(
                    "the units are in metres on a plane, and the network is in degrees; project "
                    "it to that plane, or give the units as lat and lon or as a map"
                )
            return Sites.at(xy).metres
        own = self.outlines.crs if self._by_shape else _DEGREES
        crs = crs or (self.shapes.crs if self._by_shape else own)
        x, y = pyproj.Transformer.from_crs(crs, own, always_xy=True).transform(*xy.T)
        if self._by_shape:
            return self.outlines.to_metres(np.column_stack([x, y]))
        return earth_centred(x, y)


def placed(units: UnitCounts, known: Flags, what: str, advice: str = "") -> Ints:
    """The units of which something is known. Any other must be empty."""
    lost = ~known & (units.counts.any(axis=(0, 2)) if units.members and known.any() else True)
    if lost.any():
        raise InputError(
            f"{units.source.table.source}: there is no {what} for {lost.sum():,} of the units, "
            f"such as {units.name(int(lost.argmax()))}{advice}"
        )
    return np.flatnonzero(known)


def empty_units_lacking(level: str | None, listed: "pd.Index[Any]", absent: "pd.Index[Any]") -> str:
    """What an index of the land needs, if a map's ``absent`` units lie among the listed ones.

    Nothing tells whether such a unit is empty, or else outside the regions.
    """
    if level not in _HOLDERS:
        return ""
    digits, absent = KINDS[_HOLDERS[level]].digits, absent.astype("str").unique()
    among = absent[absent.str[:digits].isin(listed.str[:digits].unique())]
    if among.empty:
        return ""
    return (
        f"the empty {KINDS[level].plural} too, and the counts lack {len(among):,} that lie among "
        f"theirs, such as {among[0]}; read the counts with a map or list of all the blocks "
        "(unit_list, --unit-list), give those units rows of zeros, or take them off the map if "
        "they are outside the regions"
    )


def _from_degrees(units: UnitCounts, x: Floats, y: Floats, columns: tuple[str, str]) -> Floats:
    for column, values, limit in zip(columns, (x, y), (360, 90), strict=True):
        if (beyond := np.abs(values) > limit).any():
            unit = beyond.argmax()
            cause = (
                f"{values[unit]:g} is not in degrees from -{limit} to {limit}; latitude and "
                "longitude may be swapped, and coordinates in metres are given as x and y"
            )
            raise units.source.table.error(units.first[unit], column, cause)
    return earth_centred(x, y)

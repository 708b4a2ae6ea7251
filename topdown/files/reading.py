"""Reading counts from whatever holds them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core import InputError, Seed, find_name
from ...geography import geometry
from ...geography.kinds import as_kind
from ...tabular import Source, is_source, members
from ..counts import Counts
from ..imputation import generator
from ..schema import HOUSING, Schema
from .download.products import located
from .joining import merge
from .mapping import TableMapping
from .options import ReadOptions
from .ppmf import record_files
from .store import read_stored
from .summary.archives import find_states
from .summary.states import read_state
from .tables import read_tables
from .totals import with_parts_joined
from .unit_list import UnitList, on_list
from .years import common_year, files_of_year


def read(
    source: Source | Counts | Iterable[Source | Counts],
    *,
    mapping: TableMapping | Mapping[str, Any] | str | os.PathLike[str] | None = None,
    levels: Sequence[str] | None = None,
    schema: Schema | None = None,
    attributes: Sequence[str] = (),
    groups: Sequence[str] = (),
    universe: str | None = None,
    kind: str | None = None,
    year: int | None = None,
    product: str | None = None,
    public: Sequence[str] = (),
    seed: Seed = None,
    unit_list: UnitList | None = None,
    all_tables: bool = False,
) -> Counts:
    """Read counts from one input or several, such as states. Its kind is told by its content.

    An input is a raw P.L. 94-171 file (a zip or a folder), PPMF or other records, a long or wide
    table of counts, lines of Census tables as data.census.gov, NHGIS and others give them, a map
    with such columns, or a file that ``write`` made. Whatever had to be assumed is listed in the
    result's ``assumptions``.

    Args:
        source: A path or DataFrame, or a list of them.
        mapping: What a table's own columns mean: a ``TableMapping``, its keys, or a TOML file.
        levels: The columns of your own nested levels, from the top down, instead of GEOIDs.
        schema: A schema of your own, whose attributes or labels the columns are named for.
        attributes: The columns to take as attributes of your own, with their values as labels.
        groups: The columns of a wide table that count everyone once.
        universe: ``"persons"``, or ``"housing"`` for occupied and vacant units. By default it is
            persons if the input has both.
        kind: The kind of area that a table's rows are, such as ``"place"``, if it does not say.
        year: The census to read, if a table does not say or holds several.
        product: ``"pl"``, ``"sf1"`` or ``"dhc"``, if a table's name has several meanings.
        public: Other columns that are public, and so may go into a privatized file.
        seed: Chooses the draw of any missing detail. That is no privacy noise: the default is 0,
            so that reading a file twice gives the same truth.
        unit_list: A public list of every unit, empty or not: a table or map of their levels or
            GEOIDs and any other areas, or a list of GEOIDs. A run then hides which hold anyone.
        all_tables: From a raw SF1 or DHC file, also read relationships, and the tracts' single
            years of age and types of group quarters. That is slower, and gives the schema `DHC`.
    """
    return _read(
        source,
        ReadOptions.of(
            mapping,
            levels,
            schema,
            attributes,
            groups,
            universe,
            kind,
            year,
            product,
            public,
            seed,
            unit_list,
            all_tables,
        ),
    )


def read_pair(source: Source | Iterable[Source], **options: Any) -> tuple[Counts, Counts]:
    """The true and the privatized counts of a paired file, as NHGIS publishes them.

    Such a file has each line twice: ``H72001_sf`` from Summary File 1, and ``H72001_dp`` from one
    of the Bureau's demonstration products.

    Args:
        source: A path or DataFrame, or a list of them.
        **options: Those of `read`.
    """
    given = ReadOptions.of(**options)
    sources = _as_list(source)
    truth, private = (_read(sources, replace(given, side=side)) for side in ("true", "private"))
    return truth, private.without_confidential()


def _as_list(source: Any) -> list[Any]:
    is_single = is_source(source) or isinstance(source, Counts) or not isinstance(source, Iterable)
    if not (sources := [source] if is_single else list(source)):
        raise InputError("there is no input to read")
    return sources


def _read(source: Any, options: ReadOptions) -> Counts:
    parts: list[tuple[Counts, str]] = []
    tables: list[Source] = []
    for one in _as_list(source):
        if isinstance(one, str | os.PathLike):
            one = located(one, options.year, options.product)
        if not options.side and (found := _read_whole(one, options)):
            parts += [_of_kind(*part, options.kind) for part in found]
        elif _is_map(one):
            tables.append(geometry.attributes(geometry.read_features(one), one))
        else:
            tables += record_files(one, options.universe)
    tables, notes = files_of_year(tables, options.year)
    parts += read_tables(tables, options)
    universe = options.universe
    for counts, name in parts:
        if universe and (counts.schema == HOUSING) != (universe == "housing"):
            raise InputError(f"{name}: this does not count {universe}")
    _check_same_people(parts)
    year = common_year(((name, counts.provenance.year) for counts, name in parts), options.year)
    counts = merge([counts for counts, _ in parts], [name for _, name in parts])
    counts = with_parts_joined(counts)
    if options.unit_list is not None:
        counts = on_list(counts, options.unit_list, options.mapping.geoid)
    return _with_public(counts.with_provenance(year=year).assuming(*notes), options.public)


def _is_map(source: object) -> bool:
    """Whether a file is a map. Of a zip that also holds tables, those are read."""
    is_file = isinstance(source, Path) and source.is_file() and members(source) == [source]
    return is_file and geometry.is_map(source)


def _check_same_people(parts: Sequence[tuple[Counts, str]]) -> None:
    """Refuse to join the counts of some people, such as adults, to those of others."""
    holders: dict[str, str] = {}
    for counts, name in parts:
        limit = counts.provenance.universe
        holders.setdefault(f"only {limit.only}" if limit else "everyone", name)
    if len(holders) > 1:
        told = ", and ".join(f"{name} counts {who}" for who, name in holders.items())
        raise InputError(f"the inputs cannot be joined: {told}")


def _read_whole(source: object, options: ReadOptions) -> list[tuple[Counts, str]]:
    """The counts, with their names, of an input that is no mere table."""
    if isinstance(source, Counts):
        return [(source, "the counts")]
    if not isinstance(source, Path):
        return []
    if (stored := read_stored(source)) is not None:
        return [(stored, str(source))]
    if states := find_states(source, options.product):
        if options.levels or options.schema or options.columns or options.is_of_records:
            raise InputError(f"{source}: a raw file takes no mapping, levels, schema or columns")
        for state in states:
            if options.product not in (None, state.layout.product):
                raise InputError(
                    f"{state.name}: this is of the product {state.layout.product}, not of "
                    f"{options.product} (product, --product)"
                )
        how = {"all_tables": options.all_tables, "empty": options.unit_list is not None}
        return [
            (read_state(s, options.universe, generator(options.seed), **how), s.name)
            for s in states
        ]
    if source.is_dir():
        raise InputError(
            f"{source}: the folder holds no raw Census files, such as rigeo2020.pl; for tables, "
            f"name the files themselves, as {source / '*.csv'} does on the command line"
        )
    return []


def _of_kind(counts: Counts, name: str, kind: str | None) -> tuple[Counts, str]:
    if kind and as_kind(kind).name != counts.levels[-1]:
        raise InputError(
            f"{name}: these counts are by {counts.levels[-1]}. To add them up to another kind of "
            "area, ask for it as the level, and not as the kind"
        )
    return counts, name


def _with_public(counts: Counts, names: Sequence[str]) -> Counts:
    public = [find_name("other column", name, counts.provenance.attached) for name in names]
    return (
        counts.attach(counts.areas[public], public, in_order=True)
        if counts.areas is not None and public
        else counts
    )

"""``censusdp segregation``: indices for every region of a table."""

import warnings
from pathlib import Path
from typing import Any

import click

from .. import segregation, study, tabular
from ..core import as_names
from . import options as shared
from .options import FILE, INPUT

_SECTIONS = {
    "What to measure": "groups by index atkinson-b help",
    "Results and figures": "out keep local decompose plot map",
    "Chance and differences": "bootstrap confidence test expected versus draws seed",
    "True against privatized": "private demonstration",
    "The table": "unit level kind replicate group-column count-column skip-blank",
    "Regions from a crosswalk": "crosswalk member area share partial",
    "Places and distances": "bandwidth kernel contiguity lat lon x y geometry cell network centre "
    "decay land-area",
}
_JOBS = (
    "private",
    "demonstration",
    "local",
    "decompose",
    "bootstrap",
    "test",
    "expected",
    "versus",
)


def _metres(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        values = [float(word) for word in as_names(text)]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number of metres, such as 2000") from None
    if any(word.startswith("0") and word.isdecimal() for word in as_names(text)[1:]):
        raise click.BadParameter("commas separate bandwidths, so write 2000 and not 2,000")
    return values[0] if len(values) == 1 else values


class _Sectioned(click.Command):
    """A command whose help has its options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        for title, names in [*_SECTIONS.items(), ("Reading Census files", None)]:
            own = [o for o in options if names is None or o.opts[-1][2:] in names.split()]
            options = [option for option in options if option not in own]
            with formatter.section(title):
                formatter.write_dl([*filter(None, (o.get_help_record(ctx) for o in own))])


@click.command("segregation", cls=_Sectioned)
@click.argument("tables", nargs=-1, required=True, type=shared.COUNTS)
@click.option(
    "--groups",
    help="Columns of counts, or groups of people: white,other=black+asian; black,rest=total-black.",
)
@click.option("--by", help="The regions: columns, or a kind of area such as county or place.")
@click.option(
    "--index",
    "indices",
    help="Such as D, H, M, gini, isolation, delta or rank_order; or all. Groups can be named: "
    "isolation:black, exposure:black:white, D:white:black.  [default: D,H]",
)
@click.option("--atkinson-b", default=0.5, show_default=True, help="Its shape, from 0 to 1.")
@shared.crosswalk_for("A CBSA list or other file that gives the regions.")
@click.option("--keep", help="Columns that describe a region, to copy to the result.")
@click.option("--unit", help="The columns that name the units, if they have no GEOIDs.")
@click.option("--level", help="The units: first add counts up to tract, block_group, vtd, mcd...")
@click.option("--replicate", help="The column that tells replicates apart.")
@click.option("--group-column", "group", help="The columns of group labels in a long table.")
@click.option("--count-column", "count", help="Its column of counts, or 1 if each row is a person.")
@click.option("--skip-blank", is_flag=True, help="Leave out, and list, the regions with blanks.")
@click.option(
    "--bandwidth",
    callback=_metres,
    metavar="METRES",
    help="Makes the indices spatial. Several, with commas between, give a profile.",
)
@click.option(
    "--kernel", help="biweight (the default), exponential, gaussian, triangular or uniform."
)
@click.option("--lat", help="The column of latitudes.")
@click.option("--lon", help="The column of longitudes.")
@click.option("--x", help="The column of eastings in metres.")
@click.option("--y", help="The column of northings in metres.")
@click.option("--geometry", type=INPUT, help="A map of the units, or for --map of the regions.")
@click.option("--cell", type=float, metavar="METRES", help="Spread polygons over such a grid.")
@click.option("--contiguity", "graph", help="rook or queen: spatial indices with no bandwidth.")
@click.option("--network", type=INPUT, help="Streets, as GraphML, along which to measure distance.")
@click.option("--centre", help="For centralization: mean, median, population, a unit or a column.")
@click.option("--decay", type=float, metavar="METRES", help="For clustering.  [default: 1000]")
@click.option("--land-area", help="For concentration: the column of square metres.")
@click.option("--private", type=shared.COUNTS, help="Privatized counts to compare with TABLE.")
@click.option("--demonstration", is_flag=True, help="Compare TABLE's NHGIS _sf and _dp columns.")
@click.option("--local", is_flag=True, help="Give each unit's local scores.")
@click.option("--expected", is_flag=True, help="Add the values to expect with no segregation.")
@click.option("--bootstrap", is_flag=True, help="Add each index's bias, error and interval.")
@click.option("--confidence", type=float, help="Of the intervals.  [default: 0.95]")
@click.option("--test", metavar="NULL", help="Test against evenness, or against locations.")
@click.option(
    "--versus",
    metavar="TABLE|A,B",
    help="Test each region's difference from another table, or that between two regions.",
)
@click.option("--draws", type=int, help="Random tables.  [default: about 1000; --expected, 100]")
@click.option("--decompose", metavar="LEVELS", help="Split M and H over nested levels.")
@shared.reading_except("groups")
@shared.seed
@click.option("--plot", type=FILE, help="Draw a comparison: .png, .svg or .pdf.")
@click.option("--map", "map_", type=FILE, help="Map the first index: .png, .svg or .pdf.")
@shared.out_or_screen
def command(
    tables: tuple[Path, ...], out: Path | None, plot: Path | None, map_: Path | None, **given: Any
) -> None:
    """Segregation indices for each region, or true against privatized.

    TABLES are tables or a map with a column for each group. They may also be anything that
    `tabulate` reads, such as Census tables, a state's code or the result of `run`; the groups are
    then such as white, black, nh_white, hispanic and nh_other.
    """
    _check_request(given, plot, map_)
    given["second"] = _second_table(given)
    others = [
        given["second"],
        given["crossing"].crosswalk,
        given["geometry"],
        given["network"],
        *given["reader"].files,
    ]
    outputs = tabular.Outputs([*tables, *others], tables=[out], figures=[plot, map_])
    data, options = _read(tables, given)
    regions = _regions_map(options) if map_ and not given["local"] else None
    if regions is not None:
        options["geometry"] = None
    with warnings.catch_warnings(action="ignore", category=segregation.LeftOutWarning):
        warnings.simplefilter("ignore", segregation.DrawnWarning)  # The notes are printed.
        result = _compute(data, given, options)
    table = result.drop(columns="geometry", errors="ignore")
    contents: dict[Path | None, Any] = {out: table}
    if plot:
        contents[plot] = segregation.scatter(result)
    if map_ and given["local"]:
        contents[map_] = segregation.choropleth(result, _first_score(result))
    elif map_:
        options["regions"] = regions
        options["demonstration"] = given["demonstration"] and len(data) == 1
        contents[map_] = segregation.map_index(result, data[0], **options)
    outputs.write(contents)
    _summarise(result)
    shared.wrote(table, out)
    for path in filter(None, [plot, map_]):
        click.echo(f"Drew {path}.")


def _check_request(given: dict[str, Any], plot: Path | None, map_: Path | None) -> None:
    jobs = [job for job in _JOBS if given[job]]
    if len(jobs) > 1:
        raise click.UsageError(f"choose one of --{' and --'.join(jobs)}")
    if not (given["groups"] or given["group"]):
        raise click.UsageError("give --groups, or --group-column for a long table")
    if plot and not (given["private"] or given["demonstration"]):
        raise click.UsageError("--plot draws a comparison: give --private or --demonstration")
    if map_ and (given["decompose"] or given["versus"]):
        raise click.UsageError("--map cannot draw a decomposition or a test of a difference")
    if given["draws"] is not None and not {*jobs} & {*_JOBS[4:]}:
        raise click.UsageError("--draws needs --bootstrap, --test, --expected or --versus")
    if given["confidence"] is not None and not (given["bootstrap"] or given["versus"]):
        raise click.UsageError("--confidence needs --bootstrap or --versus")


def _second_table(given: dict[str, Any]) -> Any:
    """The privatized table, or that of --versus unless it names two regions."""
    versus = given["versus"]
    if not versus or (len(as_names(versus)) == 2 and not Path(versus).exists()):
        return given["private"]
    return shared.COUNTS.convert(versus, None, click.get_current_context())


def _read(tables: tuple[Path, ...], given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The true and any privatized table, and the keywords that describe them."""
    crossing, reader = given["crossing"], given["reader"]
    known = given | {"crosswalk": crossing.read(), "partial": crossing.partial, "kind": reader.kind}
    options = {name: known.get(name) for name in ("groups", *segregation.Settings.model_fields)}
    named = [n for key in ("by", "keep", "replicate", "decompose") for n in as_names(given[key])]
    data = study.segregation_inputs(
        tables,
        *filter(None, [given["second"]]),
        groups=given["groups"],
        expect=named,
        group=given["group"],
        paired=given["demonstration"],
        **reader.given,
    )
    if not given["level"] and len(data) == 1 and not isinstance(data[0], tabular.Table | Path):
        from ..geography.geometry import is_map
        from ..study.races import own_level

        options["level"] = own_level(tables, data[0], reader.product)
        if len(tables) == 1 and tables[0].is_file() and is_map(tables[0]):
            options["geometry"] = given["geometry"] or tables[0]
    return data, options


def _regions_map(options: dict[str, Any]) -> Any:
    """The map of --geometry, if it is of the regions and not of their units."""
    from ..geography.geometry import codes_of, read_features

    if not (options["geometry"] and options["by"]):
        return None
    shapes = read_features(options["geometry"])
    return None if codes_of(shapes, options["by"]) is None else shapes


def _compute(data: list[Any], given: dict[str, Any], options: dict[str, Any]) -> Any:
    if given["local"]:
        return segregation.local_scores(*data, indices=given["indices"], **options)
    if given["decompose"]:
        return segregation.decompose(*data, levels=given["decompose"], **options)
    options = options | {"indices": given["indices"] or "D,H", "atkinson_b": given["atkinson_b"]}
    options |= {key: given[key] for key in ("draws", "confidence") if given[key] is not None}
    if given["expected"]:
        return segregation.expected(*data, seed=given["seed"], **options)
    if given["bootstrap"]:
        return segregation.bootstrap(*data, seed=given["seed"], **options)
    if given["test"]:
        return segregation.null_test(*data, null=given["test"], seed=given["seed"], **options)
    if given["versus"]:
        between = None if given["second"] else given["versus"]
        return segregation.difference_test(*data, between=between, seed=given["seed"], **options)
    if given["private"] or given["demonstration"]:
        return segregation.compare(*data, **options)
    return segregation.measure(*data, **options)


def _first_score(scores: Any) -> str:
    return str(scores.columns[scores.columns.get_loc("population") + 1])


def _summarise(result: Any) -> None:
    shared.assumed(result.attrs["notes"])
    if "reason" in result:
        for reason, count in result["reason"].value_counts().items():
            click.echo(f"Undefined in {count:,} of the rows: {reason}.")
    if "private" in result and "difference" in result:
        for index, errors in result["difference"].abs().groupby(result["index"], sort=False):
            mean, most = errors.mean(), errors.max()
            click.echo(f"{index}: mean absolute difference {mean:.4f}, largest {most:.4f}.")

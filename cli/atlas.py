"""``censusdp atlas``."""

from pathlib import Path
from typing import Any

import click

from .. import study
from . import options as shared


@click.command("atlas")
@click.argument("paths", metavar="INPUT...", type=shared.COUNTS, nargs=-1, required=True)
@click.option("--out", required=True, type=shared.FOLDER, help="The folder for the page and table.")
@click.option(
    "--plan", help="The plan of the noise.  [default: the counts' own, or 2020-production]"
)
@click.option(
    "--privatized",
    is_flag=True,
    help="The counts had that noise although they do not say so, as a demonstration file's had.",
)
@shared.listing(
    "--level", "The kinds of area, besides the state and counties.  [default: the usual]"
)
@shared.crosswalk_for("A file that puts each unit in a district of your own.")
@click.option("--called", metavar="WORD", help="What one of those is called, such as ward.")
@click.option(
    "--shapes",
    type=shared.INPUT,
    multiple=True,
    help="A map of blocks, of tracts or of the areas themselves. It may be repeated.",
)
@click.option(
    "--cutoff",
    type=click.IntRange(min=1),
    multiple=True,
    help="A population that decides something. It may be repeated.  [default: round numbers]",
)
@click.option("--title", help="The page's heading.")
@shared.estimator(None)
@shared.confidence
@shared.reruns
@shared.seed
@shared.workers
@shared.completing
@shared.reading
def command(
    paths: tuple[Path, ...],
    out: Path,
    level: list[str],
    crossing: shared.Crossing,
    called: str | None,
    cutoff: tuple[int, ...],
    completing: shared.Completing,
    reader: shared.Reader,
    **options: Any,
) -> None:
    """Make a page that shows how far privacy noise could have moved each named area's counts.

    INPUT is a state's code, its published file, or the result of `censusdp run`. The folder gets
    atlas.html, which needs no network, and intervals.csv. For example:

    \b
        censusdp atlas RI --year 2020 --out rhode-island
    """
    from ..study.atlas.areas import OWN
    from ..study.atlas.making import PAGE, TABLE, outputs

    if called and not crossing.crosswalk:
        raise click.UsageError("--called belongs to --crosswalk")
    inputs = [*paths, *options["shapes"], options["plan"], reader.mapping, crossing.crosswalk]
    outputs(out, [*inputs, completing.within])
    own = [called or OWN] if crossing.crosswalk else []
    atlas = study.make_atlas(
        crossing.attach(reader(paths), called or OWN),
        levels=[*level, *own] if level else (),
        cutoffs=cutoff,
        progress=True,
        **options | completing.given(reader),
    )
    atlas.write(out)
    shared.assumed(atlas.notes)
    if not (level or own or atlas.intervals["level"].isin(["mcd", "place"]).any()):
        click.echo(
            "The input names no towns or places. For those, give the state's code or its P.L. "
            "file, or a --crosswalk."
        )
    areas = len(atlas.intervals.drop_duplicates(["level", "area"]))
    click.echo(
        f"Open {out / PAGE}. It has {areas:,} areas, and {TABLE} beside it has every figure."
    )

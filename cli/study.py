"""``censusdp study``, ``demo`` and ``intervals``."""

import textwrap
import time
from pathlib import Path
from typing import Any

import click

from .. import study, tabular
from ..core import sort_notes
from . import measurements
from . import options as shared
from .outcomes import Asked, outcome_options


def run_and_tell(design: Any, out: Path, **options: Any) -> None:
    """Run a study, then print its findings and where its results are."""
    from ..study.folder import MANIFEST, REPORT

    began = time.perf_counter()
    try:
        results = study.run_study(design, out, progress=True, **options)
    except KeyboardInterrupt:
        click.echo("\nThe same command resumes from the replicates that were saved.", err=True)
        raise
    if important := sort_notes(results.assumptions()).important:
        shared.assumed(important)
        click.echo()
    for topic, text in results.findings():
        click.echo(textwrap.fill(f"{topic}. {text}", 100, break_on_hyphens=False) + "\n")
    total = sum(scenario.replicates for scenario in results.arms)
    resumed = f" ({results.resumed:,} of them before an interruption)" if results.resumed else ""
    click.echo(f"Replicates: {total:,}{resumed}, in {time.perf_counter() - began:.1f} s.")
    beside = f"its figures, {len(results.tables)} tables and {MANIFEST}"
    click.echo(f"Open {out / REPORT}. Beside it are {beside}.")


@click.command("study")
@click.argument(
    "path", metavar="STUDY", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--out", required=True, type=shared.FOLDER, help="The folder for the results.")
@shared.workers
@click.option("--scheduler", metavar="ADDRESS", help="Run the replicates on a Dask cluster.")
def study_file(path: Path, out: Path, **options: Any) -> None:
    """Run the study in a TOML file, and write its tables and report.

    The same command resumes an interrupted study. The results describe the true counts, and are
    not a private release. A small study file:

    \b
        replicates = 20
        truth = "ri2010.pl.zip"
        [[scenarios]]
        plan = "2020-production"
        [[counts]]
        queries = ["total", "race"]
        [[segregation]]
        groups = ["white", "black"]
        by = "county"
    """
    run_and_tell(path, out, **options)


@click.command()
@click.option(
    "--out",
    type=shared.FOLDER,
    default="censusdp-demo",
    show_default=True,
    help="The folder for the results.",
)
@shared.workers
def demo(out: Path, workers: int | None) -> None:
    """Run a small complete study on an invented state, with no network.

    TopDown's output drives segregation indices, Section 203 and Title I, at the 2020 budget and at
    a tight one. The folder's manifest.toml is a study file to start your own from.
    """
    click.echo("Privatizing an invented state.", err=True)
    run_and_tell(study.demo_study(), out, workers=workers)


@click.command()
@click.argument("private", type=shared.COUNTS, nargs=-1, required=True)
@click.option("--plan", help="The plan that made the counts, if they do not carry it.")
@shared.estimator(None)
@shared.swapping("The share of households that were swapped, if the counts do not say.")
@outcome_options
@shared.confidence
@shared.reruns
@click.option("--sampling", is_flag=True, help="Add the sampling error of segregation indices.")
@shared.seed
@shared.workers
@shared.completing
@shared.reading
@shared.out
def intervals(
    private: tuple[Path, ...],
    asked: Asked,
    swapping: shared.Swapping,
    completing: shared.Completing,
    reader: shared.Reader,
    out: Path,
    **options: Any,
) -> None:
    """Estimate the bias of privatized counts or indices, and intervals for their true values.

    PRIVATE is the result of `censusdp run`, a file of the 2020 census, or another release with
    its --plan. For part of a state, or a table of towns, precincts or the like, give the state's
    privatized blocks as --within.
    For a folder of noisy measurements, it gives least-squares counts and their standard errors.
    Give --estimator only for counts that do not carry theirs, as a CSV file does not.
    Choose counts with --level and --query, or indices with --segregation.
    """
    from ..geography.kinds import SPINE
    from ..study.report.page import in_words
    from ..topdown.completion import Completion

    outputs = tabular.Outputs(
        [*private, options["plan"], *reader.files, *asked.files, completing.within],
        tables=[out],
    )
    options["plan"] = swapping.instead_of("plan", "estimator", "within", "whole") or options["plan"]
    options |= completing.given(reader)
    if not (outcomes := asked.outcomes()):
        raise click.UsageError(
            "say what needs intervals: --level, --query, --ratio, --segregation or --rule"
        )
    if measurements.are_measurements(private):
        table = measurements.least_squares(asked)
    else:
        counts, crosswalk = reader(private), asked.crossing.read()
        if crosswalk and completing.within and crosswalk.level in SPINE:
            # Its areas may reach beyond the input.
            state = Completion(**completing.given(reader)).read_within(counts)
            options["within"] = state.with_areas(asked.areas, crosswalk, partial=True)
        elif crosswalk:
            counts = counts.with_areas(asked.areas, crosswalk, partial=asked.crossing.partial)
        table = study.estimate_intervals(counts, outcomes, progress=True, **options)
    outputs.write({out: table})
    shared.assumed(table.attrs["notes"])
    keys = [name for name in ("measure", "level") if name in table]
    summary = (
        table[[*keys, "bias"]]
        .assign(width=table["upper"] - table["lower"], size=table["bias"].abs())
        .groupby(keys, sort=False, dropna=False)
        .agg(
            intervals=("width", "count"),
            mean_bias=("bias", "mean"),
            median_width=("width", "median"),
            size=("size", "mean"),
        )
    )
    shown = summary.head(20).drop(columns="size").reset_index().astype(dict.fromkeys(keys, "str"))
    click.echo(shown.fillna({"level": ""}).to_string(index=False, float_format=in_words))
    if (summary["mean_bias"].abs() < 1e-9 * summary["size"]).any():
        click.echo("A mean bias of 0 hides areas' biases that cancel: the file has each one's own.")
    click.echo(f"Wrote {len(table):,} rows to {out}.")


COMMANDS = [study_file, demo, intervals]

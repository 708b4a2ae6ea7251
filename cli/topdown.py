"""The commands that run TopDown: ``run``, ``measure``, ``postprocess`` and ``plan``."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from .. import tabular, topdown
from ..core import locked
from . import options as shared


@dataclass(frozen=True)
class _Truth:
    """The inputs, and the options that say what to run on them."""

    inputs: tuple[Path, ...]
    plan: str
    budget: str | None
    rho: str | None
    epsilon: str | None
    published_spine: bool
    completing: shared.Completing
    reader: shared.Reader

    def load(self) -> "tuple[topdown.Counts, topdown.Plan]":
        if self.budget is not None and (self.rho or self.epsilon):
            raise click.UsageError("give only one of --budget, --rho and --epsilon")
        plan = topdown.load_plan(self.plan, rho=self.rho, epsilon=self.epsilon)
        plan = plan if self.budget is None else plan.with_budget(self.budget)
        plan = plan.on_published_spine() if self.published_spine else plan
        return self.reader.for_plan(self.inputs, plan), plan

    def completion(self, counts: "topdown.Counts", form: str | None = None) -> dict[str, Any]:
        """The keywords that complete the counts. Records need any attribute that they lack."""
        keywords = self.completing.given(self.reader)
        lacks = not set(topdown.REDISTRICTING.names) <= set(counts.schema.axis_names)
        return {"fill": True} | keywords if form == "ppmf" and lacks else keywords


_truth = shared.bundled(
    "truth",
    _Truth,
    click.argument("inputs", nargs=-1, required=True, type=shared.COUNTS),
    shared.plan,
    click.option("--budget", help="Another total for the plan, in its own unit: rho or epsilon."),
    click.option("--rho", help="The same as a rho."),
    click.option("--epsilon", help="The same as an epsilon (at delta 1e-10 for a rho plan)."),
    click.option("--published-spine", is_flag=True, help="Keep block groups and states whole."),
    shared.seed,
    shared.completing,
    shared.reading,
)
_TOPDOWN_ONLY = [
    "within",
    "whole",
    "earlier",
    "plan",
    "budget",
    "rho",
    "epsilon",
    "published_spine",
    "estimator",
    "solver",
    "scheduler",
]
_estimation = shared.together(
    click.option("--level", help="Stop at this level or kind of area.  [default: the finest]"),
    shared.estimator(),
    click.option(
        "--solver",
        type=click.Choice(["fast", "reference"], case_sensitive=False),
        default="fast",
        show_default=True,
        help="reference solves the same programs with cvxpy, slowly.",
    ),
    shared.workers,
    click.option("--scheduler", help="The address of a Dask scheduler to run on."),
    click.option(
        "--format",
        "form",
        type=click.Choice(["parquet", "csv", "ppmf"], case_sensitive=False),
        help="ppmf writes person records.",
    ),
    shared.out,
)


def _tell(counts: "topdown.Counts") -> None:
    """Print the assumptions and the privacy loss."""
    shared.assumed(counts.assumptions)
    name = f"Plan {counts.plan.name}" if counts.plan else "Privacy loss"
    click.echo(f"{name}: {topdown.describe_privacy(counts)}")


def _wrote(private: "topdown.Counts", out: Path, started: float) -> None:
    _tell(private)
    what = f"{private.total:,} {private.noun} in {len(private.spine.leaves):,} units"
    seconds = time.perf_counter() - started
    click.echo(f"Wrote {what} of level {private.levels[-1]} to {out} ({seconds:.1f} s).")


@click.command()
@_truth
@shared.crosswalk_for(
    "A file of areas to keep with the result as `area`, or to stop at with --level."
)
@click.option(
    "--earlier",
    type=shared.INPUT,
    help="For a DHC plan, the redistricting release to add up to, in place of a run of its own.",
)
@shared.swapping("Swap this share of households, such as 0.02, in place of TopDown.")
@_estimation
def run(
    truth: _Truth,
    swapping: shared.Swapping,
    crossing: shared.Crossing,
    earlier: Path | None,
    seed: int | None,
    level: str | None,
    form: str | None,
    out: Path,
    **options: Any,
) -> None:
    """Privatize counts with the TopDown algorithm, or by swapping households.

    INPUTS are Census tables or state files, person records or tables of your own, or a state's
    code. Finished parts are kept in the folder OUT.parts until OUT is written, so the same command
    resumes an interrupted run.
    The first run after installing compiles the solver, which takes about 20 seconds.
    """
    started = time.perf_counter()
    sources = (*truth.inputs, *truth.reader.files, truth.plan, crossing.crosswalk)
    sources += (truth.completing.within, earlier)
    tabular.Outputs(sources, tables=[out])
    swap = swapping.instead_of(*_TOPDOWN_ONLY)
    if truth.reader.public and tabular.table_format(out) != "parquet":
        raise click.UsageError("a CSV file holds only the counts: for --public, write .parquet")
    counts, chosen = truth.load()
    counts = crossing.attach(counts, crossing.name(counts, level))
    if swap:
        swapper = topdown.Swapper.of(counts, swap, level, **truth.completion(counts, form))
        topdown.check_writable(swapper.truth, out, form, inputs=sources)
        swapped = swapper.run(seed, workers=options["workers"])
        topdown.write(swapped, out, form, inputs=sources)
        _wrote(swapped, out, started)
        return
    release = topdown.read(earlier) if earlier else None
    completion = truth.completion(counts, form)
    simulation = topdown.Simulation.of(counts, chosen, level, earlier=release, **completion)
    del counts, release
    topdown.check_writable(simulation.truth, out, form, inputs=sources)
    click.get_current_context().with_resource(locked(out))
    parts = out.with_name(f"{out.name}.parts")
    try:
        private = simulation.run(seed, parts=parts, progress=True, **options)
    except KeyboardInterrupt:
        click.echo("Stopped. Give the same command again to resume.", err=True)
        raise
    del simulation
    topdown.write(private, out, form, inputs=sources)
    topdown.discard_parts(parts)
    _wrote(private, out, started)


@click.command()
@_truth
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder.")
def measure(truth: _Truth, seed: int | None, out: Path) -> None:
    """Write a run's noisy measurements in the Bureau's Parquet layout."""
    counts, chosen = truth.load()
    count = topdown.write_measurements(counts, out, chosen, seed, **truth.completion(counts))
    _tell(topdown.read(out / "geography.parquet"))
    click.echo(f"Wrote {count:,} noisy measurements to {out}.")


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--plan", help="The plan that made them.  [default: theirs, or the Bureau's of 2020]")
@click.option("--year", type=int, help="Their census.  [default: the one that they agree with]")
@click.option(
    "--within",
    type=shared.COUNTS,
    metavar="STATE",
    help="A state's P.L. file or code, for its places and other areas.",
)
@click.option("--seed", type=click.IntRange(min=0), help="Breaks the ties in rounding repeatably.")
@_estimation
def postprocess(
    folder: Path,
    plan: str | None,
    year: int | None,
    within: Path | None,
    seed: int | None,
    form: str | None,
    out: Path,
    **options: Any,
) -> None:
    """Turn noisy measurements into counts, without the truth.

    FOLDER holds the Bureau's noisy measurement files, or those that `censusdp measure` wrote.
    """
    started, sources = time.perf_counter(), [*folder.rglob("*.parquet"), plan, within]
    measurements = topdown.read_measurements(folder, plan, year, within=within)
    measurements.require_level(options["level"])
    geography = measurements.prepared.returned
    topdown.check_writable(
        geography.at(options["level"] or geography.levels[-1]), out, form, inputs=sources
    )
    private = measurements.post_process(seed, progress=True, **options)
    topdown.write(private, out, form, inputs=sources)
    _wrote(private, out, started)


@click.group()
def plan() -> None:
    """List the built-in plans, or show one."""


@plan.command("list")
def list_plans() -> None:
    """List the built-in plans, with the privacy loss that each really has."""
    names = topdown.plan_names()
    width = 2 + max(map(len, names))
    for name in names:
        plan = topdown.load_plan(name)
        click.echo(f"{name:<{width}}{plan.description}\n{'':<{width}}{topdown.describe_loss(plan)}")
    click.echo("No loss covers a plan's invariants, which `censusdp plan show NAME` lists.")


@plan.command()
@click.argument("name")
@click.option("--toml", is_flag=True, help="Print the plan's file, to save and edit.")
@click.option("--privacy", is_flag=True, help="Print what it gives away of each usual secret.")
@shared.listing("--secret", 'The same for these secrets: "block in tract",race.')
def show(name: str, toml: bool, privacy: bool, secret: list[str]) -> None:
    """Show a plan's shares, noise, passes and privacy loss. NAME may be a TOML file."""
    from ..topdown.plan import plan_file

    plan = topdown.load_plan(name)
    if privacy or secret:
        if toml:
            raise click.UsageError("--toml prints only the file: leave out --privacy and --secret")
        _show_privacy(plan, secret)
        return
    if toml:
        click.echo(tabular.read_text(plan_file(name)), nl=False)
        return
    click.echo(f"{plan.name}: {plan.description}")
    click.echo(f"Schema: {' x '.join(plan.schema.names)} ({plan.schema.size:,} cells)")
    click.echo(f"Noise: {plan.noise}, dividing {plan.budget}")
    click.echo(f"Privacy loss: {topdown.describe_privacy(plan)}")
    table = topdown.noise_table(plan)
    for level in plan.levels:
        rows = table[table["level"] == level.name].drop(columns=["level", "level_share"])
        rounding = "; then ".join(
            ", ".join(names) for own in level.stages for names in own.rounding
        )
        click.echo(f"\n{level.name}: share {level.share} ({float(level.share):.1%})")
        formats = {"query_share": "{:.4f}".format}
        click.echo(rows.to_string(index=False, formatters=formats, float_format="{:.2f}".format))
        click.echo(f"Rounding: {rounding}")


def _show_privacy(plan: "topdown.Plan", secrets: list[str]) -> None:
    """Print the loss for each secret. Then the curve, and the power in words, for the first."""
    from ..topdown.curves import describe_limits, describe_locations, percent_up

    losses = topdown.secret_losses(plan, secrets)
    shown = losses.drop(columns="told_by").dropna(axis="columns")
    formats = {"rho": "{:.4g}".format, "power": percent_up}
    click.echo(f"{plan.name}: {topdown.describe_loss(plan)}")
    click.echo(shown.to_string(index=False, formatters=formats, float_format="{:.2f}".format))
    click.echo(
        "Epsilons are at delta 1e-10, and the nominal one is counted as on the Bureau's "
        "certificates. The power is a test's best, at 5% false alarms."
    )
    if advice := describe_locations(plan, losses.loc[losses["told_by"] == "", "secret"]):
        click.echo(advice)
    for secret, invariants in losses.loc[losses["told_by"] != "", ["secret", "told_by"]].to_numpy():
        click.echo(f"An invariant can give away {secret}: {invariants}.")
    first = losses.iloc[0]
    if first["told_by"] or not first["epsilon"]:
        click.echo(describe_limits(plan))
        return
    curve = topdown.privacy_curve(plan, first["secret"]).table()
    formats = {"delta": "{:.0e}".format}
    click.echo(f"\nThe curve for {first['secret']}:")
    click.echo(curve.to_string(index=False, formatters=formats, float_format="{:.2f}".format))
    click.echo(f"\n{topdown.describe_power(plan, first['secret'])}")


COMMANDS = [run, measure, postprocess, plan]

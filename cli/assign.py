"""What the rules of ``censusdp assign`` share: noise, outputs and the closing summary."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import assignment, study, tabular
from ..core import Routine, as_names
from . import ensembles
from . import options as shared
from .options import FILE, INPUT

_REPLICATES, _TOPDOWN_REPLICATES = 1000, 20

if TYPE_CHECKING:
    from ..study.protections import ProtectionLike


def _epsilons(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> list[float]:
    return [click.FLOAT(text, param, ctx) for text in as_names(",".join(given))]


def _bound(
    ctx: click.Context, param: click.Parameter, text: str | None
) -> tuple[str, float] | None:
    if text is None:
        return None
    name, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter("write it as MEASURE=VALUE, such as worst_rate=0.9")
    return name.strip(), click.FLOAT(value, param, ctx)


@dataclass(frozen=True)
class Assigning:
    """The options that every rule's command has: its input, its noise and its outputs."""

    sources: tuple[Path, ...]
    reader: shared.Reader
    crossing: shared.Crossing
    out: Path
    mechanism: str | None
    epsilons: list[float]
    topdown: str | None
    swapping: shared.Swapping
    completing: shared.Completing
    counts: bool
    level: str | None
    replicates: int | None
    seed: int | None
    remedy: str | None
    data_error: str | None
    bound: tuple[str, float] | None
    outcome: str | None
    by: Sequence[str]
    summary: Path | None
    plot: Path | None

    @property
    def protection(self) -> ProtectionLike | None:
        """The plan or the swap that protects a file of counts, if there is one."""
        others = "topdown", "epsilons", "mechanism", "remedy", "bound", "within", "whole"
        return self.swapping.instead_of(*others) or self.topdown

    def __post_init__(self) -> None:
        private = self.protection or self.epsilons or self.bound
        for name in ("mechanism", "replicates", "remedy", "outcome", "by", "summary", "plot"):
            noisy = private or (self.data_error and name not in ("mechanism", "remedy"))
            if getattr(self, name) and not noisy:
                raise click.UsageError(f"--{name} needs noise: give --epsilon, such as 0.1,1")
        if not self.protection and self.completing.given(shared.Reader()):
            raise click.UsageError("--fill, --no-fill, --within and --whole belong to --topdown")
        if self.topdown and (self.epsilons or self.mechanism or self.remedy or self.bound):
            raise click.UsageError(
                "--topdown takes its noise from the plan, so it excludes "
                "--epsilon, --mechanism, --remedy and --bound"
            )

    def _reads_counts(self, options: dict[str, Any]) -> bool:
        """Whether the input is counts to tabulate, and not the rule's own table."""
        from ..topdown.files.download.products import is_state_code
        from ..topdown.files.summary.archives import find_states

        first, *others = self.sources
        told = self.protection or self.counts or self.reader.given or others or is_state_code(first)
        if told or not first.is_file() or find_states(first) or _is_stored(first):
            return True
        return "population" in options and not options["population"] and _has_only_lines(first)

    def run(self, rule: str, **options: Any) -> None:
        """Apply the rule with its own options, write the outputs and print the summary."""
        from ..assignment.data_error import as_data_error, cell_estimates

        files = [option for option in options.values() if isinstance(option, Path)]
        outputs = tabular.Outputs(
            [
                *self.sources,
                *self.reader.files,
                self.crossing.crosswalk,
                self.topdown,
                self.completing.within,
                *files,
            ],
            tables=[self.out, self.summary],
            figures=[self.plot],
        )
        problem, runs = self._decide(rule, options)
        lines = _true_outcomes(problem)
        if self.outcome:
            problem.kind(self.outcome)
        notes = list(problem.notes)
        if self.data_error and not runs:
            notes.append(Routine(cell_estimates(as_data_error(self.data_error), problem)[1]))
        if self.epsilons or self.bound:
            runs = self._sweep(problem, lines)
        elif self.data_error and not runs:
            runs = assignment.simulate(problem, **self._repeats(_REPLICATES))
            lines.append(f"Data error alone, {runs.replicates:,} replicates.")
        table = runs.table() if runs else problem.outcomes()
        contents: dict[Path | None, Any] = {self.out: table}
        if runs:
            contents[self.summary] = self.summary and runs.summary()
            contents[self.plot] = self.plot and assignment.plot_disparity(runs, self.outcome)
            lines.append(_headlines(runs))
        outputs.write(contents)
        shared.assumed(notes)
        click.echo("\n".join([*lines, f"Wrote {len(table):,} rows to {self.out}."]))

    def _decide(
        self, rule: str, options: dict[str, Any]
    ) -> tuple[assignment.Problem, assignment.Disparity | assignment.Sweep | None]:
        is_plan = rule == "districts"  # Its crosswalk is the plan, and not a level to add up to.
        if is_plan:
            options = options | {"plan": self.crossing.read()}
        if not self._reads_counts(options):
            if self.level or (self.crossing.crosswalk and not is_plan):
                raise click.UsageError("--level and --crosswalk are for counts: add --counts")
            return assignment.RULES[rule](self.sources[0], **options), None
        counts, level = self.reader(self.sources), self.level
        if not is_plan:
            counts, level = self.crossing.as_level(counts, level)
        if not (protection := self.protection):
            return assignment.RULES[rule](counts, level=level, **options), None
        repeats = self._repeats(_TOPDOWN_REPLICATES) | self.completing.given(self.reader)
        runs = study.topdown_disparity(counts, rule, protection, options, level=level, **repeats)
        return runs.problem, runs

    def _repeats(self, usual: int) -> dict[str, Any]:
        given = {"seed": self.seed, "by": self.by, "data_error": self.data_error}
        return {"replicates": self.replicates or usual, **given}

    def _sweep(self, problem: assignment.Problem, lines: list[str]) -> assignment.Sweep:
        mechanism, options = self.mechanism or "laplace", self._repeats(_REPLICATES)
        options |= {"remedy": self.remedy, "bound": self.bound, "outcome": self.outcome}
        runs = assignment.sweep(problem, mechanism, self.epsilons, **options)
        lines.append(f"Noise: {mechanism}, {options['replicates']:,} replicates.")
        if self.bound and (found := runs.smallest):
            lines.append(
                f"The smallest epsilon that meets the bound is {found.epsilon:.3g}: "
                f"{self.bound[0]} is {found.value:.4g} (standard error {found.se:.2g})."
            )
        return runs


def _is_stored(path: Path) -> bool:
    """Whether a file holds counts as ``censusdp`` stores them."""
    from ..tabular.containers import PARQUET

    with path.open("rb") as stream:
        if stream.read(len(PARQUET)) != PARQUET:
            return False
    from ..topdown.files.store import read_stored

    return bool(read_stored(path))


def _has_only_lines(path: Path) -> bool:
    """Whether a table gives its people as lines of the Census tables, and not as a column."""
    from ..assignment.inputs import POPULATION

    table = next(tabular.read_pieces(tabular.members(path)[0]))
    if table.find(*POPULATION):
        return False
    from ..topdown.catalogue.spellings import Speller

    return any(map(Speller.of(table.source), table.frame.columns))


def _true_outcomes(problem: assignment.Problem) -> list[str]:
    known = problem.determined
    totals = [
        f"{name} {values[known].sum():,.0f}" + (" yes" if problem.kind(name) == "decision" else "")
        for name, values in problem.truth.items()
    ]
    unknown = "" if known.all() else f" ({(~known).sum():,} undetermined)"
    return textwrap.wrap(f"{len(known):,} assignees{unknown}: {'; '.join(totals)}.", 100)


def _headlines(runs: assignment.Disparity | assignment.Sweep) -> str:
    from ..assignment.marginal import effect_table

    table, summary = runs.headlines(), runs.summary()
    if "privacy" in summary:
        table = effect_table(summary, list(map(str, table.index.names)))
    if table.empty:
        return "No assignee has an outcome to compare."
    return table.to_string(
        na_rep="", float_format=lambda x: f"{x:,.0f}" if abs(x) >= 1000 else f"{x:.3f}"
    )


_OPTIONS = (
    click.argument("sources", metavar="INPUT...", nargs=-1, required=True, type=shared.COUNTS),
    shared.out,
    click.option(
        "--mechanism",
        metavar="NAME",
        help="laplace (the default), laplace-clipped, laplace-rounded, geometric, "
        "gaussian, matrix, matrix-identity, matrix-workload, matrix-optimised, dawa, mwem, or "
        "dawa-ektelo (the published code, which does not keep its epsilon).",
    ),
    click.option(
        "--epsilon",
        "epsilons",
        metavar="E,E",
        multiple=True,
        callback=_epsilons,
        help="Budgets to try.",
    ),
    click.option(
        "--topdown",
        metavar="PLAN",
        help="Use TopDown with this plan as the noise. INPUT is then read as by 'run'.",
    ),
    shared.completing,
    shared.swapping("Swap this share of households as the noise. INPUT is read as by 'run'."),
    click.option(
        "--counts",
        is_flag=True,
        help="Read INPUT as 'run' does, and tabulate it (automatic for Census files and ours).",
    ),
    click.option("--level", help="For a file of counts: the level or kind of area to tabulate."),
    click.option(
        "--replicates",
        type=click.IntRange(min=1),
        help="[default: 1000, or 20 of TopDown or swapping]",
    ),
    shared.seed,
    click.option(
        "--remedy",
        metavar="NAME",
        help="posterior[=PROBABILITY], no-penalty[=DELTA] or projection.",
    ),
    click.option(
        "--data-error",
        metavar="[COUNT=]SIZE",
        help="Add sampling error first, and report what privacy adds to it. SIZE is saipe, a "
        "coefficient of variation such as 0.2, or a column of standard errors.",
    ),
    click.option(
        "--bound",
        metavar="MEASURE=VALUE",
        callback=_bound,
        help="Find the smallest epsilon that meets this, such as worst_rate=0.9.",
    ),
    click.option("--outcome", help="The outcome for --bound and --plot. By default, the first."),
    shared.listing("--by", "Split the summary by size or by these columns."),
    click.option("--summary", type=FILE, help="Write the measures of disparity to this table."),
    click.option("--plot", type=FILE, help="Draw the disparity: .png, .svg or .pdf."),
)


def _assigning(
    reading: shared.Decorator = shared.reading, crosswalk: shared.Decorator = shared.crosswalk
) -> shared.Decorator:
    return shared.bundled("assigning", Assigning, *_OPTIONS, reading, crosswalk)


_POT: dict[str, Any] = {
    "type": click.FloatRange(min=0),
    "metavar": "DOLLARS",
    "help": "What these districts share of the grant.",
}
_population = click.option("--population", metavar="COL", help="The column of people.")


@click.group("assign")
def command() -> None:
    """Apply a public rule to counts, and see who bears the cost of noise.

    Each rule writes one row an assignee. With --epsilon it writes one for each epsilon, and adds
    what noise does to each outcome.
    """


@command.command()
@click.option(
    "--variant",
    type=click.Choice(["statute", "talk"]),
    default="statute",
    help="talk: Miklau's simpler formula, which divides by the group's own citizens.",
)
@click.option("--year", type=int, help="Use the national illiteracy rate of 2016 or 2021.")
@click.option("--national-rate", type=float, help="That rate itself, such as 0.0131.")
@click.option("--language", "languages", multiple=True, help="Keep this group. May be repeated.")
@click.option("--states/--no-states", default=True, help="Keep the states, and statewide coverage.")
@_assigning(shared.reading_except("year"))
def section203(assigning: Assigning, **options: Any) -> None:
    """Language assistance under the Voting Rights Act.

    INPUT is one of the Bureau's determination files, or a table of geoid, language, citizens,
    limited_english and illiterate.
    """
    assigning.run("section203", **options)


@command.command()
@click.option(
    "--formula",
    type=click.Choice(["statute", "proportional"]),
    default="statute",
    help="proportional: the basic grant alone, with no thresholds or floors.",
)
@click.option(
    "--fiscal-year",
    metavar="YEAR",
    help="Use its published pots and state spending, or none.  [default: the latest]",
)
@click.option("--basic", **_POT)
@click.option("--concentration", **_POT)
@click.option("--targeted", **_POT)
@click.option("--incentive", **_POT)
@click.option("--spending", type=INPUT, help="A table of states' spending, effort or equity.")
@click.option("--prior", type=INPUT, help="Last year's grants or totals, for hold-harmless.")
@click.option("--state-minimum/--no-state-minimum", default=True, help="Minimums for small states.")
@shared.listing("--state", "Keep these states, with their part of any default pot.")
@_assigning()
def title1(assigning: Assigning, state: Sequence[str], **options: Any) -> None:
    """Title I grants to school districts.

    INPUT is SAIPE's school districts in any form, or a table of geoid, children and poor.
    """
    from ..assignment.rules.title1_grants import GRANTS

    pots = {grant: options.pop(grant) for grant in GRANTS}
    given = {grant: dollars for grant, dollars in pots.items() if dollars is not None}
    assigning.run("title1", appropriations=given, states=state, **options)


@command.command()
@click.option("--seats", type=int, help="The size of the house.  [default: 435]")
@_population
@_assigning()
def apportionment(assigning: Assigning, **options: Any) -> None:
    """Seats in the House, by Huntington-Hill.

    INPUT is a table of states and their populations.
    """
    assigning.run("apportionment", **options)


@command.command()
@click.option(
    "--year",
    type=int,
    default=2020,
    show_default=True,
    help="The thresholds of 2010 or 2020, and the census of a state's code.",
)
@click.option(
    "--map",
    "neighbours",
    type=INPUT,
    help="The rows' polygons. Contiguous dense rows are then assembled into areas.",
)
@click.option("--key", metavar="COL", help="The column that identifies a row.")
@_population
@_assigning(shared.reading_except("year"))
def urban(assigning: Assigning, **options: Any) -> None:
    """Urban or rural status.

    INPUT is a table of areas with population and, for 2020, housing_units.
    """
    from ..topdown.files.download.products import located

    sources = tuple(
        located(path, options["year"], assigning.reader.product) for path in assigning.sources
    )
    replace(assigning, sources=sources).run("urban", **options)


@command.command()
@click.option("--tolerance", type=float, default=0.1, show_default=True, help="Of total deviation.")
@click.option(
    "--minority",
    metavar="COL",
    help="The group's voting-age people. With counts, a group such as black or hispanic.",
)
@click.option("--voting-age", metavar="COL", help="All voting-age people.")
@ensembles.ensemble
@ensembles.units
@_population
@_assigning(
    crosswalk=shared.crosswalk_for(
        "Each block's district, if INPUT lacks it; with --ensemble, its precinct.", "--districts"
    )
)
def districts(
    assigning: Assigning, ensemble: tuple[str, ...], units: Path | None, **options: Any
) -> None:
    """Population deviation and majority-minority status.

    INPUT is a table of one state's blocks. With --ensemble it is read as by 'run', and the rows
    that are written are of plans.
    """
    if ensemble:
        ensembles.assign(assigning, ensemble, units, **options)
    elif units:
        raise click.UsageError("--units belongs to --ensemble")
    else:
        assigning.run("districts", **options)

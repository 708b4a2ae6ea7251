"""Options, and lines of output, that several commands share."""

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import geography, topdown
from ..core import InputError, as_names, fold, sort_notes

if TYPE_CHECKING:
    import pandas as pd

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


class _CountsPath(click.Path):
    """A file of counts, a state within a zip, or a state's code, which stands for its file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from ..topdown.files.download.products import is_state_code

        is_named = is_state_code(value) or Path(value).parent.is_file()
        return Path(value) if is_named else super().convert(value, param, ctx)


COUNTS = _CountsPath(exists=True, path_type=Path)
INPUT = click.Path(exists=True, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
USUAL_PLAN = "2020-production"
_SHOWN_ROWS = 120

out = click.option("--out", required=True, type=FILE, help="The file to write: .parquet or .csv.")
out_or_screen = click.option(
    "--out", type=FILE, help="The file to write: .parquet or .csv.  [default: print the table]"
)
seed = click.option(
    "--seed",
    type=click.IntRange(min=0),
    help="Makes the result repeatable. Without it, randomness comes from the operating system.",
)
confidence = click.option(
    "--confidence", default=0.95, show_default=True, help="The nominal coverage."
)
reruns = click.option(
    "--reruns", default=30, show_default=True, help="Runs of TopDown to learn from."
)
workers = click.option(
    "--workers", type=click.IntRange(min=1), help="Threads to use.  [default: one a core]"
)
plan = click.option(
    "--plan",
    default=USUAL_PLAN,
    show_default=True,
    help="A built-in plan (see `censusdp plan list`) or a TOML file.",
)


def estimator(default: str | None = "bureau") -> Decorator:
    """The option that chooses how noisy measurements become counts."""
    return click.option(
        "--estimator",
        type=click.Choice(["bureau", "pooled", "shrunk"], case_sensitive=False),
        default=default,
        show_default=True,
        help="pooled and shrunk are more accurate than the Bureau's, at the same privacy loss.",
    )


def together(*options: Decorator) -> Decorator:
    """Several options as one decorator."""
    return lambda function: functools.reduce(lambda f, option: option(f), options[::-1], function)


def bundled(name: str, kind: Any, *options: Decorator, without: Collection[str] = ()) -> Decorator:
    """Options that reach a command as one argument: the dataclass that has a field for each.

    The fields in ``without`` keep their defaults.
    """
    names = [field.name for field in fields(kind) if field.name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_bundle(**given: Any) -> None:
            bundle = kind(**{own: given.pop(own) for own in names})
            command(**{name: bundle}, **given)

        return together(*options)(with_bundle)

    return decorate


def listing(
    name: str, text: str, required: bool = False, absent: Iterable[str] | None = ()
) -> Decorator:
    """An option that takes names with commas between them, and may be repeated."""
    return click.option(
        name,
        help=text,
        required=required,
        multiple=True,
        metavar="A,B",
        callback=lambda _, __, values: as_names(",".join(values)) or absent,
    )


@dataclass(frozen=True)
class Reader:
    """``topdown.read`` with the options that the user gave."""

    mapping: Path | None = None
    levels: str | None = None
    attributes: str | None = None
    groups: str | None = None
    universe: str | None = None
    kind: str | None = None
    year: int | None = None
    product: str | None = None
    public: str | None = None
    unit_list: Path | None = None
    all_tables: bool = False
    fill_seed: int = 0

    @property
    def files(self) -> tuple[Path | None, ...]:
        """The files that it reads besides the counts."""
        return self.mapping, self.unit_list

    @property
    def given(self) -> dict[str, Any]:
        """The keywords of ``topdown.read`` that the user gave."""
        named = {name: value for name, value in vars(self).items() if value}
        return {"seed" if name == "fill_seed" else name: value for name, value in named.items()}

    def __call__(self, paths: Sequence[Path]) -> "topdown.Counts":
        try:
            return topdown.read(paths, **self.given)
        except InputError:
            from ..study.saipe import refuse_saipe

            refuse_saipe(paths[0])
            raise

    def for_plan(self, paths: Sequence[Path], plan: "topdown.Plan") -> "topdown.Counts":
        """The counts that a plan needs: housing units or people. Its file's labels are public."""
        reader = replace(self, universe="housing") if plan.schema == topdown.HOUSING else self
        counts = reader(paths)
        inferred = tuple(fact for fact in counts.provenance.inferred if fact.what != "labels")
        return counts.with_provenance(inferred=inferred)


_READING = {
    "mapping": {"type": INPUT, "help": "A TOML file that explains the columns."},
    "levels": {"help": "Columns of your own nested levels, top first: region,district."},
    "attributes": {"help": "Columns to take as attributes of your own: tenure,income."},
    "groups": {"help": "Columns of a wide table that count everyone once."},
    "universe": {
        "type": click.Choice(["persons", "housing"], case_sensitive=False),
        "help": "What to count in an input that has both.  [default: persons]",
    },
    "kind": {"help": "The kind of area of the rows, if the table does not show it: vtd, place..."},
    "year": {"type": int, "help": "The input's census.  [default for a state's code: 2020]"},
    "product": {
        "type": click.Choice(["pl", "sf1", "dhc"], case_sensitive=False),
        "help": "Whose tables the input holds.  [default for a state's code: pl]",
    },
    "public": {"help": "Other columns that are public, to copy beside privatized counts."},
    "unit_list": {
        "type": INPUT,
        "help": "A public list of every unit, so that empty ones get noise.",
    },
    "all_tables": {
        "is_flag": True,
        "help": "From a raw SF1 or DHC file, also read relationships and the tracts' single years.",
    },
    "fill_seed": {
        "type": click.IntRange(min=0),
        "default": 0,
        "show_default": True,
        "help": "Chooses the draw of any detail that the input lacks.",
    },
}


def reading_except(*own: str) -> Decorator:
    """The options of `Reader`, but for those that a command has with a meaning of its own."""
    kept: dict[str, Any] = {name: keys for name, keys in _READING.items() if name not in own}
    options = (click.option(f"--{name.replace('_', '-')}", **keys) for name, keys in kept.items())
    return bundled("reader", Reader, *options, without=own)


reading = reading_except()


@dataclass(frozen=True)
class Completing:
    """How TopDown is to complete its input."""

    fill: bool | None
    within: Path | None
    whole: bool

    def given(self, reader: Reader) -> dict[str, Any]:
        """The keywords of ``topdown.run`` that the user gave."""
        keywords = {"within": self.within, "whole": self.whole, "fill_seed": reader.fill_seed}
        keywords = {name: value for name, value in keywords.items() if value}
        return keywords if self.fill is None else keywords | {"fill": self.fill}


completing = bundled(
    "completing",
    Completing,
    click.option(
        "--fill/--no-fill",
        default=None,
        help="A run imputes the detail that its input lacks. --fill keeps that in the result, and "
        "--no-fill merges the plan's cells instead.",
    ),
    click.option(
        "--within",
        type=COUNTS,
        metavar="STATE",
        help="For part of a state: the state's file or code. Without it, a run uses a stand-in for "
        "the rest, and intervals are refused.",
    ),
    click.option(
        "--whole",
        is_flag=True,
        help="The input, or else the file of --within, is all there is: add no other siblings.",
    ),
)


@dataclass(frozen=True)
class Crossing:
    """``geography.read_crosswalk`` with the options that the user gave."""

    crosswalk: Path | None
    member: str | None
    area: str | None
    share: str | None
    partial: bool

    def __post_init__(self) -> None:
        context = click.get_current_context(silent=True)
        given = [name for name, value in vars(self).items() if value]
        if context and context.params.get("ensemble"):  # Its plans may be partial too.
            given = [name for name in given if name != "partial"]
        if given and not self.crosswalk:
            hint = "; `tabulate --only NAME` gives one area" * (given[0] == "area")
            raise click.UsageError(f"--{given[0]} belongs to --crosswalk{hint}")

    def read(self) -> "geography.Crosswalk | None":
        if self.crosswalk is None:
            return None
        keywords: dict[str, Any] = {"member": self.member, "area": self.area, "share": self.share}
        return geography.read_crosswalk(self.crosswalk, **keywords)

    def attach(self, counts: "topdown.Counts", name: str) -> "topdown.Counts":
        """The counts, with any crosswalk's areas under this name."""
        crosswalk = self.read()
        return counts.with_areas(name, crosswalk, partial=self.partial) if crosswalk else counts

    def name(self, counts: "topdown.Counts", levels: str | None) -> str:
        """What the areas are called: by a level asked for that is off the spine, or else `area`."""
        others = [name for name in as_names(levels) if fold(name) not in map(fold, counts.levels)]
        new = [name for name in others if fold(name) not in map(fold, counts.area_kinds)]
        return (new or others or ["area"])[-1]

    def as_level(
        self, counts: "topdown.Counts", levels: str | None
    ) -> "tuple[topdown.Counts, str | None]":
        """The counts with any crosswalk's areas; and the levels, by default those areas."""
        if self.crosswalk is None:
            return counts, levels
        name = self.name(counts, levels)
        if levels and name not in as_names(levels):
            raise click.UsageError("to use the crosswalk, ask for its areas: --level area")
        return self.attach(counts, name), levels or name


def crosswalk_for(purpose: str, *other_names: str) -> Decorator:
    """The options of `Crossing`."""
    return bundled(
        "crossing",
        Crossing,
        click.option("--crosswalk", *other_names, "crosswalk", type=INPUT, help=purpose),
        click.option("--member", help="The crosswalk's file in a zip of several: CD, SLDU, VTD..."),
        click.option("--area", help="The crosswalk's column of areas, if it has several."),
        click.option("--share", help="Its column of shares, if it splits units among areas."),
        click.option("--partial", is_flag=True, help="It may leave people outside every area."),
    )


crosswalk = crosswalk_for("A file that puts each unit in an area, to use as --level area.")


@dataclass(frozen=True)
class Swapping:
    """``topdown.Swap`` with the options that the user gave."""

    swap: float | None
    swap_algorithm: str | None
    swap_flags: str | None

    def instead_of(self, *others: str) -> "topdown.Swap | None":
        """The swap, if one was asked for. These other parameters may not be given with it."""
        from ..topdown.swapping.settings import NOT_WITHIN, as_swap

        if self.swap is None:
            if self.swap_algorithm or self.swap_flags:
                raise click.UsageError("--swap-algorithm and --swap-flags need --swap RATE")
            return None
        context = click.get_current_context()
        for option in context.command.params:
            source = context.get_parameter_source(option.name or "")
            if option.name in others and source is not click.core.ParameterSource.DEFAULT:
                needless = f"{option.opts[0]} has no meaning with --swap"
                raise click.UsageError(NOT_WITHIN if option.name == "within" else needless)
        return as_swap(self.swap, self.swap_algorithm, self.swap_flags)


def swapping(purpose: str) -> Decorator:
    """The options of `Swapping`."""
    return bundled(
        "swapping",
        Swapping,
        click.option("--swap", type=float, metavar="RATE", help=purpose),
        click.option(
            "--swap-algorithm",
            type=click.Choice(["targeted", "permutation"], case_sensitive=False),
            help="Swap unusual households with near ones, or shuffle any.  [default: targeted]",
        ),
        click.option(
            "--swap-flags",
            type=click.Choice(["tract", "block"], case_sensitive=False),
            help="Where a targeted household is unusual.  [default: tract]",
        ),
    )


def assumed(sentences: Iterable[str]) -> None:
    """Print each important note on a line of its own, and then the routine ones together."""
    important, routine = sort_notes(sentences)
    for sentence in important:
        click.secho(f"Important: {sentence}", bold=True)
    if routine:
        click.secho(f"Assumed: {' '.join(routine)}", dim=True)


def wrote(table: "pd.DataFrame", out: Path | None, rows: str = "rows") -> None:
    """Say where a table went, or print it if it was not to be written."""
    if out:
        click.echo(f"Wrote {len(table):,} {rows} to {out}.")
        return
    click.echo(table.head(_SHOWN_ROWS).to_string(index=False, na_rep=""))
    if len(table) > _SHOWN_ROWS:
        click.echo(f"These are the first of {len(table):,} {rows}: give --out FILE for them all.")

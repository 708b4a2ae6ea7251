"""The ``censusdp`` command. Each module imports its libraries inside its commands' functions."""

import atexit
import gc
import io
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from .. import __version__
from ..core import InputError
from . import assign, atlas, budget, counts, microdata, segregation, study, topdown

_FATAL = ("strict", "surrogateescape")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Refusal(click.ClickException):
    exit_code = 2


class _Program(click.Group):
    """Turns bad input into one message."""

    def main(self, *args: Any, **options: Any) -> Any:
        # A pipe or a file on Windows has a small character set, which a name may go beyond.
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in _FATAL:
            sys.stdout.reconfigure(errors="backslashreplace")
        with _collecting_seldom():
            return super().main(*args, **options)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        _refuse_repeats(self, ctx, args)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise _Refusal(f"{place}{error.strerror or error}") from error
        except MemoryError as error:
            raise _Refusal("this job needs more memory than the machine has free") from error
        except SystemError:
            from ..core.compiled import plain_interrupts

            with plain_interrupts():
                raise
        except InputError as error:
            raise _Refusal(str(error)) from error


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Python would search the libraries' objects for garbage again and again as they load."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


def _refuse_repeats(command: click.Command, ctx: click.Context, words: list[str]) -> None:
    """Refuse an option that takes one value and is given several, of which click keeps the last."""
    while isinstance(command, click.Group):
        if not words or not (inner := command.get_command(ctx, words[0])):
            return
        ctx = click.Context(inner, ctx, words[0], resilient_parsing=True)
        command = inner
        _, words, given = command.make_parser(ctx).parse_args(words[1:])
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, click.Option) and _takes_one(option):
                names = " / ".join([*option.opts, *option.secondary_opts])
                raise click.UsageError(f"{names} is given {times} times; give it once", ctx)


def _takes_one(option: click.Option) -> bool:
    return not option.multiple and (not option.is_flag or bool(option.secondary_opts))


@click.group(
    "censusdp",
    cls=_Program,
    commands=[
        *counts.COMMANDS,
        *topdown.COMMANDS,
        *study.COMMANDS,
        assign.command,
        atlas.command,
        budget.command,
        microdata.command,
        segregation.command,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Show what the Census Bureau's TopDown privacy algorithm does to counts and decisions."""
    # On a small input, sweeping the libraries' objects at exit takes a sixth of the whole run.
    atexit.register(gc.freeze)

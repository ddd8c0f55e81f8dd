"""The command line. It holds no statistics, and loads a command only when that one runs."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from fwerbayes import __version__
from fwerbayes.errors import DeviceError, InputError, ShardFinished

_COMMANDS = (
    "demo",
    "permute",
    "correct",
    "posterior",
    "compare",
    "report",
    "jointly",
    "combine",
    "conjunction",
    "randomise",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="fwerbayes")
def cli() -> None:
    """Find what survives in a brain image: by permutation, classically, or by empirical Bayes."""


def _fail(message: object, status: int) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(status)


def run_command(command: click.Command, arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit with 0 on success, 2 for bad input, 1 if the machine fails, and 130 on Ctrl-C."""
    # Collecting garbage among the libraries' objects would take a fifth of a small job's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in sys.stdout, sys.stderr:
        # A name that the console cannot show must not end a finished analysis in a traceback.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        # We expand patterns ourselves, in an order that does not depend on the system.
        status = command.main(arguments, standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except (click.Abort, KeyboardInterrupt):
        click.echo("Stopped.", err=True)
        sys.exit(130)
    except ShardFinished as finished:
        click.echo(finished)
        sys.exit(0)
    except InputError as error:
        _fail(error, 2)
    except DeviceError as error:
        _fail(error, 1)
    except MemoryError:
        _fail("Out of memory. Use a mask, fewer workers, or a machine with more memory.", 1)
    sys.exit(status if isinstance(status, int) else 0)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    run_command(cli, arguments)

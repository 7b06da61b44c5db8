"""The `cannery` command. Each subcommand parses, calls and prints, in a file of its own."""

import gc
import importlib
import signal
import sys
from typing import Annotated

import typer

from cannery._version import __version__
from cannery.cli.output import COULD_NOT_START, print_error
from cannery.model.errors import CanneryError

_COMMANDS = ("golden", "compare", "cases", "npu", "ttk-plugin", "check", "opinfo", "export", "layout", "tiling", "show")
_MODULES = {name: name.replace("-", "_") for name in _COMMANDS} | {"list": "list_operators"}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cannery {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Define, check and run Huawei CANN (Ascend) operators with no NPU and no CANN install.

    \b
    Example:
      cannery golden cases.csv -o data/
    """


def _app(arguments: list[str]) -> typer.Typer:
    """With only the command that is asked for, since the others would take longer to load than it takes to run."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_options)
    for name in [each for each in arguments[:1] if each in _MODULES] or _MODULES:
        module = importlib.import_module(f"{__name__}.{_MODULES[name]}")
        app.command(name, context_settings=getattr(module, "CONTEXT", None))(module.command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit: 0 if all is well, 1 if it found a fault, 2 if it could not start."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled CI job tidies up as Ctrl-C does
    arguments = sys.argv[1:] if arguments is None else arguments
    app = _app(arguments)
    gc.freeze()  # all that was imported lives to the end, so no collection need visit it
    try:
        app(arguments, prog_name="cannery")
    except CanneryError as error:
        print_error(f"error: {error}")
        sys.exit(COULD_NOT_START)

"""`cannery npu`."""

import os
import signal
import sysconfig
from typing import Annotated

import typer

from cannery.model.errors import CanneryError
from cannery.model.npu_machine import CHIPS, DEFAULT_DEVICES, DEFAULT_SOC, Machine

# Everything from the command's name on is the command's own.
CONTEXT = {"allow_interspersed_args": False}


def command(
    words: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="The command to run, with its arguments.")],
    soc: Annotated[
        str | None, typer.Option("--soc", metavar="SOC", help=f"One of {', '.join(CHIPS)}. [default: {DEFAULT_SOC}]")
    ] = None,
    devices: Annotated[
        int | None, typer.Option("--devices", metavar="N", help=f"How many NPUs it sees. [default: {DEFAULT_DEVICES}]")
    ] = None,
) -> None:
    """Run a command with a stand-in for torch_npu, and exit with its status.

    \b
    Examples:
      cannery npu python train.py
      cannery npu --soc ascend950 pytest tests/
      cannery npu --devices 2 torchrun --nproc-per-node 2 train.py
    """
    environment = os.environ | Machine.of(soc, devices).environment()
    # `python` must be one that has Cannery, even if its virtual environment is not active.
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    try:
        os.execvpe(words[0], words, environment)
    except (OSError, ValueError) as error:
        raise CanneryError(f"cannot run {words[0]!r}: {getattr(error, 'strerror', error)}") from None

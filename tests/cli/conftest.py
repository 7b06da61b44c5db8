import functools
import gc
import json
import signal
from typing import NamedTuple

import pytest

from cannery.cli import main
from tests.cli.plugin_files import run_golden


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, from a temporary folder."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Result(ending.value.code, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def golden(cli):
    """Runs `cannery golden` with a plugin, on small cases with these cells changed."""
    return functools.partial(run_golden, cli)

"""Runs the tests of Ascend/op-plugin, unchanged, on the stand-in for torch_npu, and counts those that pass.

    python -m tools.op_plugin CHECKOUT [FILE[::TEST]...] [--suite custom|two-device|base]

Each test has a process of its own, with a cap on time and memory, and runs under the SoC that it asks for.
tools/op_plugin_failures/ says why each of the others fails.
"""

import argparse
import ast
import contextlib
import faulthandler
import functools
import importlib
import itertools
import multiprocessing
import os
import re
import resource
import signal
import sys
import tempfile
import unittest
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import cannery.torch
from cannery.model.npu_machine import CHIPS, DEFAULT_DEVICES, DEFAULT_SOC, SITE

_SUITES = {"custom": ("test_custom_ops", 1), "two-device": ("test_custom_ops", 2), "base": ("test_base_ops", 1)}
_FAILURES = Path(__file__).with_name("op_plugin_failures")
_SOC_NAMED = {"Ascend910B": "ascend910b", "Ascend910_93": "ascend910_93", "Ascend950": "ascend950"}
_SOC_NAMED |= {"Ascend310P": "ascend310p", "Ascend910A": "ascend910"}


class Test(NamedTuple):
    path: Path
    case: str
    method: str
    soc: str
    devices: int


def tests_in(path: Path) -> Iterator[Test]:
    """Those that are not skipped outright. One that names no SoC takes that of the file's first that does."""
    tree = ast.parse(text := path.read_text("utf-8-sig"))
    for case in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        methods = {node.name: node for node in case.body if isinstance(node, ast.FunctionDef)}
        for name, method in methods.items():
            gates = " ".join(map(ast.unparse, [*method.decorator_list, *case.decorator_list]))
            if name.startswith("test") and not re.search(r"\bskip\(", gates):
                gate = re.search(r"skipIfUnsupportMultiNPU\((\d+)", gates)
                devices = int(gate[1]) if gate else 2 if "init_process_group" in text else 1
                yield Test(
                    path,
                    case.name,
                    name,
                    _soc_in(gates) or _soc_in(text) or DEFAULT_SOC,
                    devices,
                )


def _soc_in(text: str) -> str | None:
    gates = re.findall(r"SupportedDevices\(([^)]*)", text)
    return next((soc for gate in gates for name, soc in _SOC_NAMED.items() if name in gate), None)


def _parametrised(method: Any) -> Iterator[unittest.TestCase]:
    """A method of a plain class, with each combination of the values in its pytest marks."""
    choices = dict(mark.args for mark in getattr(method, "pytestmark", []) if mark.name == "parametrize")
    for values in itertools.product(*choices.values()):
        yield unittest.FunctionTestCase(functools.partial(method, **dict(zip(choices, values, strict=True))))


def _run_here(test: Test, soc: str, gibibytes: int, seconds: int, log: Any, outcome: Any) -> None:
    faulthandler.register(signal.SIGXCPU, log, chain=True)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.setsid()  # so that the ranks which it starts can be ended with it
    for stream in (1, 2):
        os.dup2(log.fileno(), stream)
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    soft = gibibytes << 30 if hard == resource.RLIM_INFINITY else min(gibibytes << 30, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
    cannery.torch.npu.install(soc, devices=max(test.devices, DEFAULT_DEVICES))
    np.random.seed(0)
    sys.path.insert(0, str(test.path.parent))
    case = getattr(importlib.import_module(test.path.stem), test.case)
    # A decorator may have made several tests of one.
    names = (
        [test.method]
        if hasattr(case, test.method)
        else [each for each in dir(case) if each.startswith(f"{test.method}_")]
    )
    result = unittest.TestResult()
    is_for_pytest = not issubclass(case, unittest.TestCase)
    unittest.TestSuite(_parametrised(getattr(case(), test.method)) if is_for_pytest else map(case, names)).run(result)
    for _, text in (*result.errors, *result.failures, *result.skipped):
        print(text, flush=True)
    outcome.send("fail" if not result.wasSuccessful() else "skip" if result.skipped or not names else "pass")


def _run_on(test: Test, soc: str, options: argparse.Namespace) -> tuple[str, str]:
    """The outcome, and what the test printed."""
    context = multiprocessing.get_context("fork")
    outcomes, outcome = context.Pipe(duplex=False)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = context.Process(target=_run_here, args=(test, soc, options.memory, options.seconds, log, outcome))
        process.start()
        process.join(5 * options.seconds)  # for one that waits for ever
        ending = f"exit status {process.exitcode}" if process.exitcode not in (None, -signal.SIGXCPU) else "out of time"
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
        log.seek(0)
        text = log.read()[-20_000:]
        return (outcomes.recv(), text) if outcomes.poll() else ("fail", text + ending * (process.exitcode != 1))


def run(test: Test, options: argparse.Namespace) -> tuple[str, str]:
    """A test may ask for its SoC in other ways than by a decorator, so one that skips is tried on the rest."""
    first = _run_on(test, test.soc, options)
    others = (_run_on(test, soc, options) for soc in reversed(CHIPS) if soc != test.soc)
    return next((each for each in others if each[0] != "skip"), first) if first[0] == "skip" else first


def recorded_failures() -> dict[tuple[str, str], str]:
    """By file and test: `ours` or `theirs`."""
    rows = (line.split("\t") for path in _FAILURES.glob("*.tsv") for line in path.read_text("utf-8").splitlines())
    return {(row[0], row[1]): row[2] for row in rows if len(row) == 4}


def write_names(checkout: Path) -> None:
    config = (checkout / "op_plugin/config/op_plugin_functions.yaml").read_text("utf-8")
    custom = config[config.index("\ncustom:") : config.index("\nsymint:")]
    names = {f"npu::{name}" for name in re.findall(r"- func: (\w+)", custom)}
    for source in (checkout / "op_plugin/ops/atb").glob("*.cpp"):
        names |= {f"atb::{name}" for name in re.findall(r'm\.def\(\s*"(\w+)', source.read_text("utf-8"))}
    (SITE.parent / "op_plugin_names.txt").write_text("".join(f"{name}\n" for name in sorted(names)), "ascii")


def _chosen(options: argparse.Namespace) -> list[Test]:
    folder, devices = _SUITES[options.suite]
    chosen = []
    for pattern, _, method in (each.partition("::") for each in options.files or ["test_*.py"]):
        for path in sorted((options.checkout.resolve() / "test" / folder).glob(Path(pattern).name)):
            tests = [*tests_in(path)]
            if options.files or max((test.devices for test in tests), default=0) == devices:
                chosen += [test for test in tests if method in test.method]
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.op_plugin", description=__doc__.partition("\n")[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("files", nargs="*", metavar="FILE[::TEST]", help="a name or a glob; by default all the suite")
    parser.add_argument("--suite", choices=_SUITES, default="custom")
    parser.add_argument("--seconds", type=int, default=120, help="the cap on the CPU time of one test")
    parser.add_argument("--memory", type=int, default=9, metavar="GIB", help="the cap for one test")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--verbose", "-v", action="store_true", help="print all that a failing test printed")
    parser.add_argument(
        "--write-names", action="store_true", help="rewrite the list of op-plugin's functions, and stop"
    )
    options = parser.parse_intermixed_args()
    if options.write_names:
        write_names(options.checkout)
        return
    tests, recorded, counts = _chosen(options), recorded_failures(), Counter[str]()
    cannery.torch.npu.install()
    importlib.import_module("torch._dynamo")  # once, and not in every test
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        os.chdir(folder)  # tests leave files where they run
        for test, (outcome, text) in zip(tests, pool.map(lambda test: run(test, options), tests), strict=True):
            blame = recorded.get((test.path.name, test.method), "unexplained")
            counts[outcome if outcome == "pass" else blame] += 1
            if outcome != "pass":
                errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", text, re.MULTILINE) or text.splitlines() or [""]
                shown = f"\n{text}" if options.verbose else errors[-1][:300]
                print(f"{outcome}\t{test.path.name}\t{test.method}\t{blame}\t{shown}", flush=True)
    others = "".join(f"; {count} {blame}" for blame, count in counts.items() if blame != "pass")
    print(f"{counts['pass']} of {len(tests)} tests pass ({counts['pass'] / max(len(tests), 1):.1%}){others}")


if __name__ == "__main__":
    main()

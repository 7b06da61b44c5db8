"""Measures the language-model cells on a warm allocator, and prints them in Markdown."""

import argparse
import functools
import importlib
import os
import pkgutil
import re
import statistics
import sys

from benchmarks.timing import WARM_ALLOCATOR, best_times

if not WARM_ALLOCATOR.items() <= os.environ.items():
    os.execve(sys.executable, sys.orig_argv, os.environ | WARM_ALLOCATOR)

import torch
from torch.utils._pytree import tree_leaves

from benchmarks import models
from benchmarks.agreement import check_agreement
from benchmarks.copies import copies

_PEERS = ("eager", "compile", "copy")


def _ratios(work: models.Work, rounds: int, *, with_compile: bool, with_copy: bool) -> tuple[float, dict[str, float]]:
    """Our least seconds, and each peer's over that."""
    results = work.ours(*work.arguments)
    check_agreement(results, work.peer(*work.arguments))
    forms = {"ours": [work.ours], "eager": [work.peer, *work.other_forms]}
    if with_compile:
        torch.compiler.reset()  # or else a new shape would make the sizes symbolic, which is slower
        forms["compile"] = [torch.compile(work.peer, dynamic=False)]
    calls = {peer: [functools.partial(form, *work.arguments) for form in each] for peer, each in forms.items()}
    if with_copy:
        tensors = (each for each in tree_leaves([work.arguments, results]) if isinstance(each, torch.Tensor))
        calls["copy"] = copies(work.moved or sum(tensor.nbytes for tensor in tensors))
    times = best_times({f"{peer} {n}": call for peer, each in calls.items() for n, call in enumerate(each)}, rounds)
    least = {peer: min(times[f"{peer} {n}"] for n in range(len(each))) for peer, each in calls.items()}
    return least["ours"], {peer: least[peer] / least["ours"] for peer in _PEERS if peer in least}


def _row(title: str, time: str, ratios: dict[str, float]) -> str:
    return f"| {title} | {time} | {' | '.join(f'{ratios[peer]:.2f}' if peer in ratios else '-' for peer in _PEERS)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    for family in pkgutil.iter_modules(models.__path__):
        if not family.name.startswith("_"):
            importlib.import_module(f"benchmarks.models.{family.name}")
    torch.manual_seed(0)
    print("| Work | Ours, ms | torch eager | torch.compile | Copy |\n|---|--:|--:|--:|--:|")
    found: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    for cell in sorted(models.CELLS, key=lambda cell: cell.is_product):
        for tokens in models.TOKENS:
            if re.search(options.only, title := f"{cell.name}, {tokens:,} token{'s' * (tokens > 1)}"):
                streams = not cell.is_product
                with_compile = streams and not options.no_compile
                seconds, ratios = _ratios(
                    cell.make(tokens), options.rounds, with_compile=with_compile, with_copy=streams
                )
                found[cell.is_product].append(ratios)
                print(_row(title, f"{seconds * 1e3:.3g}", ratios), flush=True)
    for title, rows in zip(("all but products and attention", "products and attention"), found.values(), strict=True):
        if rows:
            means = {peer: statistics.geometric_mean(row[peer] for row in rows) for peer in rows[0]}
            print(_row(f"Geometric mean of {title}", "", means))


main()

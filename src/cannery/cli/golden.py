"""`cannery golden`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from cannery.cases.golden import GoldenOptions, check_row, cross_check_row, write_row
from cannery.cases.memory import default_budget, format_size, parse_size
from cannery.cases.plugins.library import Plugins
from cannery.cases.selection import Selection, load
from cannery.cases.store import Store
from cannery.cli.case_runs import CaseOption, CaseRun, CasesArgument, OpOption, definitions_for_cases
from cannery.cli.output import FormatOption, OutputFormat
from cannery.cli.source_options import DefineOption, IncludeOption
from cannery.kernels import threads
from cannery.kernels.buffers import Arena
from cannery.kernels.llvm import compiler
from cannery.model.errors import CanneryError, about, brief
from cannery.model.socs import family_of


def command(
    cases: CasesArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Where the case folders go.")
    ] = None,
    seed: Annotated[int, typer.Option(help="With the row, this decides every input.")] = 0,
    case: CaseOption = None,
    op: OpOption = None,
    soc: Annotated[
        str | None, typer.Option(help="Leave out rows for other chips, and refuse what this one lacks.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Take the Ith of every N cases; I runs from 1 to N.")
    ] = None,
    max_memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Skip cases above this size, such as 4G.  [default: half the free memory]"),
    ] = None,
    reference: Annotated[
        bool, typer.Option("--reference", help="Compute in float64 through NumPy, and round once.")
    ] = False,
    plugin: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="Run this TTK golden plugin, or file of Cannery operators, or those in this folder. Repeatable.",
        ),
    ] = None,
    definition: Annotated[
        list[Path] | None,
        typer.Option("--def", metavar="PATH", help="C++ definitions of the plugins' operators. Repeatable."),
    ] = None,
    define: DefineOption = None,
    include: IncludeOption = None,
    cross_check: Annotated[
        bool, typer.Option("--cross-check", help="Run Cannery's kernel too, and fail where a plugin disagrees with it.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the rows, and make no data.")] = False,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Write inputs and expected outputs for TTK case files, as folders that TTK can replay.

    \b
    Examples:
      cannery golden cases.csv -o data/
      cannery golden cases/ -o data/ --case 'add_*' --shard 1/4
      cannery golden cases.csv --dry-run
      cannery golden cases.csv -o data/ --plugin golden.py --def my_op_def.cpp
      cannery golden cases.csv --plugin golden.py --cross-check
    """
    if output is None and not (dry_run or cross_check):
        raise CanneryError("say where the data goes with -o DIR, or only check the rows with --dry-run")
    if (definition or cross_check) and not plugin:
        raise CanneryError(f"{'--def' if definition else '--cross-check'} is about a plugin, so it needs --plugin")
    if cross_check and dry_run:
        raise CanneryError("--dry-run computes nothing to cross-check; to keep no data, just leave out -o")
    with about("--max-memory"):
        budget = parse_size(max_memory) if max_memory is not None else sys.maxsize if dry_run else default_budget()
    family = None if soc is None else family_of(soc)
    selection = Selection(case or (), op or (), family, None if shard is None else _parse_shard(shard))
    plugins = Plugins(plugin or (), definitions_for_cases(definition, define, include))
    worklist = load(cases, selection, plugins.definition)
    run = CaseRun(worklist, output_format, "checked" if dry_run or output is None else "written")
    options = GoldenOptions(budget, seed, reference, family, plugins, cross_check)

    if dry_run:
        run.run(lambda row: check_row(row, options))
    else:
        threads.thread_count(), compiler.host()  # a bad CANNERY_ setting stops the command, not every row
        arena = Arena()
        if output is None:
            run.run(lambda row: cross_check_row(row, options, arena))
        else:
            with Store(output, selection.shard) as store:
                run.run(lambda row: write_row(row, options, store, arena))
    done = [each.details for each in run.outcomes if each.status in ("written", "checked")]
    size = format_size(sum(details["bytes"] for details in done))
    remarks = [f"{size} would be written"] if dry_run else [f"{size} in {output}"] if output else []
    if plugin:
        remarks.append(f"{sum('plugins' in details for details in done)} with plugins")
    if cross_check:
        remarks.append(f"{sum('cross_checked' in details for details in done)} cross-checked")
    run.finish(f" ({'; '.join(remarks)})")


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise CanneryError(f"--shard takes I/N with I from 1 to N, such as 1/4, not {brief(text)}")
    return int(match[1]), int(match[2])

"""`cannery cases`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from cannery.cases.binding import bind_row
from cannery.cases.coverage import Coverage
from cannery.cases.generating import DEFAULT_MAX_ELEMENTS, GenerateOptions, generate_rows
from cannery.cases.outcomes import Outcome
from cannery.cases.rows import Row
from cannery.cases.selection import Selection, load
from cannery.cases.table import table_bytes
from cannery.cli.case_runs import CaseRun
from cannery.cli.output import FormatOption, OutputFormat, print_json, print_table, print_text
from cannery.model.columns import Column
from cannery.model.errors import CanneryError, about
from cannery.model.files import write_whole
from cannery.model.registry import Operator, find_operator
from cannery.model.socs import family_of


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="OP...", help="Operators, as HcPost or hc_post.", show_default=False)
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .csv or .xlsx file.  [default: standard output]"),
    ] = None,
    coverage: Annotated[
        list[Path] | None,
        typer.Option(metavar="CASES", help="Write nothing, and tell what these case files or folders never test."),
    ] = None,
    soc: Annotated[str | None, typer.Option(help="Only this chip's columns.")] = None,
    seed: Annotated[int, typer.Option(help="Decides the shapes, attributes and ranges.")] = 0,
    max_elements: Annotated[
        int, typer.Option(metavar="N", min=1 << 10, max=1 << 31, help="The most elements in any tensor.")
    ] = DEFAULT_MAX_ELEMENTS,
    repeats: Annotated[int, typer.Option(metavar="N", min=1, max=100, help="Rows for each column and rank.")] = 1,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that has other contents.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="With --coverage, fail if a column is untested.")] = False,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Write an operator's TTK cases as CANN's precision standard prescribes, or tell what a case file never tests.

    \b
    Examples:
      cannery cases HcPost -o hc_post.csv
      cannery cases Add --soc ascend950 --max-elements 1048576 -o add.xlsx
      cannery cases --coverage cases.csv
    """
    family = None if soc is None else family_of(soc)
    if coverage:
        if output is not None:
            raise CanneryError("--coverage writes no file, so it takes no -o")
        more_files = [name for name in names or () if not name.isidentifier()]  # as after --coverage *.csv
        operators = _operators([name for name in names or () if name.isidentifier()])
        _report_coverage([*coverage, *map(Path, more_files)], operators, family, strict, output_format)
    elif not names:
        raise CanneryError("name an operator, as in `cannery cases Add -o add.csv`, or give --coverage FILE")
    else:
        _generate(_operators(names), GenerateOptions(seed, family, max_elements, repeats), output, force, output_format)


def _operators(names: list[str]) -> list[Operator]:
    return [*dict.fromkeys(map(find_operator, names))]


def _generate(
    operators: list[Operator], options: GenerateOptions, output: Path | None, force: bool, output_format: OutputFormat
) -> None:
    if output is None and output_format is OutputFormat.JSON:
        raise CanneryError("--format json prints a report, so the cases need -o FILE")
    rows = {operator: generate_rows(operator, options) for operator in operators}
    all_rows = [row for each in rows.values() for row in each]
    if output is None:
        sys.stdout.write(table_bytes(all_rows).decode())
        return
    with about(str(output)):
        write_whole(output, table_bytes(all_rows, output.suffix), force=force)
    counts = [
        {"op": operator.name, "cases": len(each), "columns": len(operator.columns(options.family))}
        for operator, each in rows.items()
    ]
    if output_format is OutputFormat.JSON:
        print_json({"path": str(output), "operators": counts})
    else:
        for count in counts:
            print_text(f"{count['op']}: {count['cases']} cases over {count['columns']} columns in {output}")


def _report_coverage(
    paths: list[Path], operators: list[Operator], family: str | None, strict: bool, output_format: OutputFormat
) -> None:
    selection = Selection(operators=[operator.name for operator in operators], family=family)
    run = CaseRun(load(paths, selection), output_format, "checked")
    found: dict[str, Coverage] = {}

    def count(row: Row) -> Outcome:
        with suppress(CanneryError):  # an operator is reported even if all its rows fail
            operator = find_operator(row.cells.get("op_name", ""))
            if operator.columns(family):
                found.setdefault(operator.name, Coverage(operator, family))
        job = bind_row(row, family)
        found[job.operator.name].add(job)
        return Outcome("checked", row.place(), row.name, warnings=job.warnings, details={"op": job.operator.name})

    run.run(count)
    reports = [_report(each) for _, each in sorted(found.items())]
    if output_format is OutputFormat.TEXT:
        for report in reports:
            _print_report(report)
    has_gaps = not reports or any(report["untested"] for report in reports)
    run.finish(findings={"operators": reports}, is_fault=strict and has_gaps)


def _report(coverage: Coverage) -> dict[str, Any]:
    columns = [{**_ports(column), "cases": count} for column, count in coverage.columns()]
    return {
        "op": coverage.operator.name,
        "columns": len(columns),
        "tested": [column for column in columns if column["cases"]],
        "untested": [column for column in columns if not column["cases"]],
        "untested_ranks": coverage.untested_ranks(),
        "untested_inputs": coverage.untested_inputs(),
    }


def _ports(column: Column) -> dict[str, Any]:
    return {
        side: {name: {"dtype": dtype, "format": layout} for name, (dtype, layout) in ports.items()}
        for side, ports in (("inputs", column.inputs), ("outputs", column.outputs))
    }


def _print_report(report: dict[str, Any]) -> None:
    print_text(f"{report['op']}: {len(report['tested'])} of {report['columns']} columns tested")
    if untested := report["untested"]:
        print_text("  columns never tested:")
        header = [*untested[0]["inputs"], "->", *untested[0]["outputs"]]
        lines = [[*_cells(column["inputs"]), "->", *_cells(column["outputs"])] for column in untested]
        print_table([header, *lines], indent="    ")
    for what in ("ranks", "inputs"):
        if missing := report[f"untested_{what}"]:
            print_text(f"  {what} never tested: {', '.join(map(str, missing))}")


def _cells(ports: dict[str, Any]) -> list[str]:
    return [
        f"{port['dtype'] or 'any'}{'' if port['format'] in ('ND', None) else ' ' + port['format']}"
        for port in ports.values()
    ]

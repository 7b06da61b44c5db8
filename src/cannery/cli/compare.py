"""`cannery compare`."""

from pathlib import Path
from typing import Annotated

import typer

from cannery.cases.comparing.api import compare
from cannery.cases.comparing.results import Report
from cannery.cases.comparing.standards import STANDARDS
from cannery.cases.tensor_files import parse_shape
from cannery.cli.output import FOUND_A_FAULT, print_error, print_text
from cannery.model.errors import about


def command(
    golden: Annotated[Path, typer.Argument(metavar="GOLDEN", help="A .npy or raw file, or a folder of goldens.")],
    actual: Annotated[Path, typer.Argument(metavar="ACTUAL", help="The device's file, or its folder of dumps.")],
    standard: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"{', '.join(STANDARDS)}.  [default: TTK's for the dtype]")
    ] = None,
    dtype: Annotated[str | None, typer.Option(help="The output's, where no header or file name gives it.")] = None,
    shape: Annotated[str | None, typer.Option(metavar="SIZES", help="The shape of raw data, such as 16,4096.")] = None,
    rtol: Annotated[float | None, typer.Option(help="The relative tolerance. Alone, it chooses close.")] = None,
    atol: Annotated[float | None, typer.Option(help="The absolute tolerance. Alone, it chooses close.")] = None,
    ptol: Annotated[float | None, typer.Option(help="The share of elements that may fail.")] = None,
    ulps: Annotated[float | None, typer.Option(help="The limit in ULPs. Alone, it chooses ulp.")] = None,
    third: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The result that cross_check measures against.")
    ] = None,
    level: Annotated[str | None, typer.Option(help="L0, L1 or L2, for cross_check.  [default: L1]")] = None,
    case: Annotated[
        list[str] | None,
        typer.Option("--case", "-k", metavar="NAME", help="Only cases of this name; * and ? match. Repeatable."),
    ] = None,
    soc: Annotated[str | None, typer.Option(help="The chip that ran, to tell its cores' shares.")] = None,
) -> None:
    """Judge device output by CANN's precision standard, and say what kind of fault a failure looks like.

    \b
    Examples:
      cannery compare data/ dump/
      cannery compare golden.npy output.bin --dtype float16 --shape 16,4096 --ulps 2
    """
    with about("--shape"):
        sizes = None if shape is None else parse_shape(shape)
    result = compare(
        golden,
        actual,
        standard=standard,
        rtol=rtol,
        atol=atol,
        ptol=ptol,
        ulps=ulps,
        level=level,
        third=third,
        dtype=dtype,
        shape=sizes,
        cases=case or (),
        soc=soc,
    )
    report = result if isinstance(result, Report) else Report([result])
    for warning in report.warnings:
        print_error(f"warning: {warning}")
    for output in report.outputs:
        print_text(f"{output.name}: {output.summary}")
    print_text(report.totals)
    raise typer.Exit(0 if report.passed else FOUND_A_FAULT)

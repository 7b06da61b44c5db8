"""`compare` and `assert_close`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from cannery.cases.comparing.folders import compare_folders
from cannery.cases.comparing.outputs import Expected, Given, compare_output
from cannery.cases.comparing.results import Comparison, Report
from cannery.cases.comparing.standards import Standard, Tolerance
from cannery.model.dtypes import as_dtype
from cannery.model.errors import CanneryError, close_match
from cannery.model.shapes import as_shape
from cannery.model.socs import Platform
from cannery.model.tiling import Tiling
from cannery.runtime.arrays import read


class Options(TypedDict, total=False):
    """The keywords of `compare`, as docs/comparing.md describes them."""

    standard: str | None
    rtol: float | None
    atol: float | None
    ptol: float | None
    ulps: float | None
    level: str | None
    third: Any
    dtype: object
    shape: Sequence[int] | None
    tiling: Tiling | None
    cases: Sequence[str]
    soc: str | Platform | None


def compare(golden: Any, actual: Any, **options: Unpack[Options]) -> Comparison | Report:
    """Judge an output by a precision standard, and explain it if it fails.

    Both are arrays, torch tensors or files, for a Comparison; or they are a folder from `cannery golden` and a
    folder of device dumps, for a Report. Either has `passed` and `summary`.
    """
    for name in options.keys() - Options.__annotations__.keys():
        raise CanneryError(f"compare has no option {name!r}{close_match(name, Options.__annotations__)}")
    limits = Tolerance(*(options.get(name) for name in ("rtol", "atol", "ptol", "ulps", "level")))  # type: ignore[arg-type]
    third = None if options.get("third") is None else _given("third", options["third"])
    standard = Standard(options.get("standard"), limits, has_third=third is not None)
    golden, actual = _given("golden", golden), _given("actual", actual)
    dtype, shape, tiling, soc = options.get("dtype"), options.get("shape"), options.get("tiling"), options.get("soc")

    if not any(isinstance(each, Path) and each.is_dir() for each in (golden, actual)):
        if options.get("cases") or soc is not None:
            raise CanneryError("cases and a chip can be chosen only in a folder")
        expected = Expected(
            None if dtype is None else as_dtype(dtype),
            None if shape is None else as_shape(shape),
            core_shares=lambda: {"this chip": tiling.core_shares} if tiling else {},
        )
        return compare_output(golden, actual, standard, expected, third)

    if not all(isinstance(each, Path) and not each.is_file() for each in (golden, actual, third) if each is not None):
        raise CanneryError("a folder is compared with a folder, and a file with a file")
    if dtype is not None or shape is not None or tiling is not None:
        raise CanneryError("a golden folder knows its dtypes, shapes and tilings, so none can be given")
    platform = Platform(soc) if isinstance(soc, str) else soc
    cases = options.get("cases") or ()
    names = [cases] if isinstance(cases, str) else cases
    return compare_folders(golden, actual, standard, third=third, names=names, platform=platform)  # type: ignore[arg-type]


def assert_close(actual: Any, golden: Any, **options: Unpack[Options]) -> None:
    """Raise AssertionError with the explanation unless `compare` passes. As in NumPy and torch, the output is first."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    if not (result := compare(golden, actual, **options)).passed:
        raise AssertionError(result.summary if isinstance(result, Report) else f"{result.name} {result.summary}")


def _given(role: str, given: Any) -> Given:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    return read(role, given.detach().cpu() if hasattr(given, "detach") else given)

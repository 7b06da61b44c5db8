"""One output against its golden, each an array or a file."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from cannery.cases.comparing.explaining import explain, explain_size
from cannery.cases.comparing.measures import Grid
from cannery.cases.comparing.places import CoreShares
from cannery.cases.comparing.results import Comparison
from cannery.cases.comparing.sources import Source, array_source, declared_by, file_source
from cannery.cases.comparing.standards import Standard, Tolerance
from cannery.cases.tensor_files import UNNAMED, is_npy
from cannery.model.dtypes import COMPLEX, COMPLEX_PARTS, HELD, Array, DType, as_dtype
from cannery.model.errors import DataError
from cannery.model.shapes import Shape

Given = Array | Path


@dataclass(frozen=True)
class Expected:
    """What is known of an output besides its data. `core_shares` is asked only if it fails."""

    dtype: DType | None = None
    shape: Shape | None = None
    tolerance: Tolerance | None = None
    core_shares: Callable[[], CoreShares] = dict


def compare_output(
    golden: Given, actual: Given, standard: Standard, expected: Expected, third: Given | None = None
) -> Comparison:
    """A file that is missing, damaged or of the wrong size is a failure, and no error."""
    name = str(actual) if isinstance(actual, Path) else None
    try:
        with ExitStack() as files:
            dtype = expected.dtype or _declared(actual)[0] or _declared(golden)[0]
            reference = _source(files, golden, _own_dtype(golden, dtype), expected.shape)
            sources = [_source(files, actual, dtype, None), reference]
            if third is not None:
                sources.append(_source(files, third, _own_dtype(third, dtype), None))
            return replace(_judge(sources, standard, expected), actual=name)
    except DataError as error:
        return Comparison([str(error)], actual=name)


def _declared(given: Given) -> tuple[DType | None, Shape | None]:
    return declared_by(given) if isinstance(given, Path) else (as_dtype(given.dtype), given.shape)


def _kind(dtype: DType) -> str:
    return "complex" if dtype in COMPLEX else "float" if Grid(dtype).is_float else "integer" if dtype in HELD else dtype


def _own_dtype(golden: Given, dtype: DType | None) -> DType | None:
    """A golden may be wider than the output. Where its file names only the output's bits or parts, it is not."""
    own = _declared(golden)[0]
    if own is None or dtype is None:
        return own or dtype
    return dtype if dtype in UNNAMED and _kind(own) != _kind(dtype) else own


def _source(files: ExitStack, given: Given, dtype: DType | None, shape: Shape | None) -> Source:
    if not isinstance(given, Path):
        source = array_source(given)
        return source if shape is None or given.size != math.prod(shape) else array_source(given.reshape(shape))
    if is_npy(given):
        source = file_source(files, given, dtype, None)
        parts = shape if shape is None or source.dtype not in COMPLEX_PARTS else (*shape, 2)
        if parts is not None and math.prod(parts) != source.size:
            raise DataError(f"{given}: has shape {source.shape}, not {shape}")
        return source if parts is None else replace(source, shape=parts)
    own_dtype, own_shape = declared_by(given)
    if own_shape is not None and dtype is DType.complex32 and own_dtype is DType.float16:
        own_shape = own_shape[:-1]
    return file_source(files, given, dtype, own_shape if shape is None else shape)


def _judge(sources: list[Source], standard: Standard, expected: Expected) -> Comparison:
    actual, golden, *_ = sources
    found = Comparison([], dtype=actual.dtype, shape=golden.shape)
    for role, source in zip(("output", "golden", "third result"), sources, strict=False):
        if _kind(source.dtype) != _kind(golden.dtype):
            return replace(found, faults=[f"the {role} is {source.dtype}, but the golden is {golden.dtype}"])
        if source.size != golden.size:
            fault = f"the {role} has the wrong size: {source.size:,} elements, and the golden {golden.size:,}"
            if source.size in (2 * golden.size, golden.size / 2):
                fault += f"; is it really {source.dtype}?"
            return replace(found, faults=[fault], explanation=explain_size(source, golden))

    rule = standard.rule_for(actual.dtype, expected.tolerance)
    found = replace(found, standard=rule.name, limits=rule.limits)
    faults, figures = [], {}
    if not _is_same_shape(actual, golden):
        faults.append(f"the output has shape {actual.shape}, but the golden {golden.shape}")
    if golden.size:
        verdict = rule.judge(sources if rule.name == "cross_check" else sources[:2])
        faults, figures = faults + verdict.faults, verdict.figures
        if verdict.faults:
            found = replace(found, explanation=explain(actual, golden, rule, expected.core_shares()))
    return replace(found, faults=faults, figures=figures)


def _is_same_shape(actual: Source, golden: Source) -> bool:
    """Axes of length 1 make no difference, and flat data fits any shape."""
    shapes = [
        [size for size in each.shape[: -1 if each.dtype in COMPLEX else None] if size != 1] for each in (actual, golden)
    ]
    return shapes[0] == shapes[1] or min(map(len, shapes)) <= 1

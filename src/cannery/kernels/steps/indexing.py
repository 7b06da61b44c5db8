"""Reading and writing at indices along an axis. Native code checks nothing, so each step checks its indices first."""

import math
from typing import NoReturn

from cannery.kernels.loops import Loops
from cannery.kernels.patterns.chains import combine_chains, link_chains
from cannery.kernels.patterns.gather import counted_from_start
from cannery.kernels.patterns.scatter import scatter_lines
from cannery.kernels.primitives import index_along
from cannery.kernels.values import FOLDS, Value
from cannery.kernels.views import View
from cannery.model.dtypes import COMPLEX, INTEGERS, Array, DType
from cannery.model.errors import DataError, DefinitionError
from cannery.model.shapes import as_axis, with_size

_ROUNDING = ("add", "multiply")
_FEW_ELEMENTS = 1 << 16  # to widen all of these costs less than the steps that pick some
_LONG_ROW = 32


def refuse_indices(name: str, indices: Array, least: int, size: int) -> NoReturn:
    """Say which of them is not from `least` up and below `size`."""
    wrong = indices.max() if indices.max() >= size else indices.min()
    allowed = f"an index must be from {least} to {size - 1}" if size else "the axis is empty"
    raise DataError(f"{name} holds {wrong}, but {allowed}")


def check_indices(program: Loops, name: str, indices: View, least: int, size: int) -> None:
    if indices.dtype not in INTEGERS:
        raise DefinitionError(f"{name} must be integers, not {indices.dtype}")
    program.check_range(indices, least, size, lambda array: refuse_indices(name, array, least, size))


def gather(program: Loops, source: View, indices: View, target: View, axis: int, name: str, from_end: bool) -> None:
    axis = as_axis("the axis of a gather", axis, len(source.shape))
    after = source.shape[axis + 1 :]
    if target.shape != (expected := (*source.shape[:axis], *indices.shape, *after)):
        raise DefinitionError(f"a gather gives the shape {expected}, not {target.shape}")
    flat = program.reshape(indices, (indices.size, *[1] * len(after)))
    gather_along(
        program, source, flat, target.reshape(with_size(source.shape, axis, indices.size)), axis, name, from_end
    )


def gather_along(
    program: Loops, source: View, indices: View, target: View, axis: int, name: str, from_end: bool
) -> None:
    if source.dtype is not target.dtype or len(source.shape) != len(target.shape):
        raise DefinitionError("the source and the target of a gather must have one dtype and one rank")
    axis = as_axis("the axis of a gather", axis, len(source.shape))
    check_indices(program, name, indices, -source.shape[axis] * from_end, source.shape[axis])
    source = source.broadcast_to(with_size(target.shape, axis, source.shape[axis]))
    indices = indices.broadcast_to(target.shape)
    if target.size and source.size:
        source, bits = source.bits(), target.bits()
        if bits.shape != target.shape:
            indices = indices.reshape((*target.shape, 1)).broadcast_to(bits.shape)
        program.gather_runs(source, indices, bits, axis)


def scatter_along(
    program: Loops, source: View, indices: View, target: View, axis: int, combine: str | None, name: str, from_end: bool
) -> None:
    dtypes = (target.dtype, program.computed(target.dtype)) if combine in _ROUNDING else (target.dtype,)
    if source.dtype not in dtypes or len(source.shape) != len(target.shape):
        raise DefinitionError("the source and the target of a scatter must have one dtype and one rank")
    if combine not in (None, *(["add"] if target.dtype in COMPLEX else FOLDS.values())):
        raise DefinitionError(f"a scatter cannot combine {target.dtype} with {combine!r}")
    axis = as_axis("the axis of a scatter", axis, len(target.shape))
    check_indices(program, name, indices, -target.shape[axis] * from_end, target.shape[axis])
    indices = indices.broadcast_to((1,) * (len(target.shape) - len(indices.shape)) + indices.shape)
    count = indices.shape[axis] if source.shape[axis] == 1 else source.shape[axis]
    source, indices = (view.broadcast_to(with_size(target.shape, axis, count)) for view in (source, indices))
    if not (source.size and target.size):
        return
    is_widened = combine in _ROUNDING and program.computed(target.dtype) is not target.dtype
    is_sparse = target.size > max(2 * source.size, _FEW_ELEMENTS)
    is_by_line = axis == len(target.shape) - 1 and target.size > target.shape[axis] and target.dtype not in COMPLEX
    if program.is_on_cpu and is_by_line and not (is_widened and is_sparse):
        _scatter_lines(program, indices, source, target, combine)
        return
    rows = _row_numbers(program, indices, axis, target.shape[axis], from_end)
    width, dense = source.size // rows.size, program.contiguous(target)
    terms, matrix = program.reshape(source, (rows.size, width)), dense.reshape((target.size // width, width))
    if combine is None or not is_widened:
        program.scatter(rows, terms.real_parts(), matrix.real_parts(), combine)
    elif program.is_on_cpu and (is_sparse or width >= _LONG_ROW):
        _combine_by_chains(program, rows, terms.real_parts(), matrix.real_parts(), combine)
    else:
        _combine_widely(program, rows, terms.real_parts(), matrix.real_parts(), combine)
    if dense is not target:
        program.copy(dense, target)


def _scatter_lines(program: Loops, indices: View, source: View, target: View, combine: str | None) -> None:
    if combine is None:
        source, target = source.bits(), target.bits()
    totals = program.widened(target) if combine in _ROUNDING else target
    program.add_combining(scatter_lines(indices, source, totals, combine), totals, combine)
    if totals is not target:
        program.copy(totals, target)


def _combine_by_chains(program: Loops, rows: View, terms: View, target: View, combine: str) -> None:
    """Only the rows that are named are widened, and those in no tensor."""
    count, width = target.shape[0], terms.size // rows.size
    firsts, nexts = (program.temporary((size,), DType.int64) for size in (count, rows.size))
    links = program.contiguous(rows), firsts, nexts
    terms, target = program.rows(terms, (rows.size, width)), target.reshape((count, width))
    program.add_step(link_chains(*links))
    step = combine_chains(links, terms, target, combine, program.computed(target.dtype))
    program.add_combining(step, target, combine)


def _combine_widely(program: Loops, rows: View, terms: View, target: View, combine: str) -> None:
    """On the CPU, the scatter pattern widens each term as it reads it."""
    totals = program.widened(target)
    program.scatter(rows, terms if program.is_on_cpu else program.widened(terms), totals, combine)
    program.copy(totals, target)


def _row_numbers(program: Loops, indices: View, axis: int, size: int, from_end: bool) -> View:
    """Where each row of the source goes, flat in the target. A row spans the last axes that share one index."""
    rank = len(indices.shape)
    while rank > axis + 1 and (indices.strides[rank - 1] == 0 or indices.shape[rank - 1] == 1):
        rank -= 1
        indices = indices.narrow(rank, 0, 1)
    shape = math.prod(indices.shape[:axis]), indices.shape[axis], math.prod(indices.shape[axis + 1 :])
    if shape[0] == shape[2] == 1 and not from_end:
        return program.reshape(indices, shape)

    def row_number(index: Value, size: Value, inner: Value) -> Value:
        return (index_along(0) * size + counted_from_start(index, size)) * inner + index_along(2)

    sizes = [program.constant(each, DType.int64) for each in (size, shape[2])]
    program.map(row_number, [program.reshape(indices, shape), *sizes], [rows := program.temporary(shape, DType.int64)])
    return rows

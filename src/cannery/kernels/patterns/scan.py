"""The scan pattern: running sums along one axis, each added strictly in order."""

import math
from collections.abc import Iterator

from cannery.kernels.llvm.builder import Buffer, Builder
from cannery.kernels.llvm.launch import Launch
from cannery.kernels.llvm.storage import prepared_to_round
from cannery.kernels.values import Value, constant, minimum
from cannery.kernels.views import View
from cannery.model.dtypes import DType
from cannery.model.shapes import cdiv

_LANES, _TILE = 16, 1024
_ITEM_ELEMENTS = 1 << 14


def total_dtype(dtype: DType) -> DType:
    """That in which running sums of `dtype` are kept."""
    return DType.float64 if dtype.is_float else dtype


def scan(source: View, target: View, axis: int) -> Launch:
    """The views are contiguous, and have one shape and one real dtype. They are not empty, and do not overlap."""
    length, width = source.shape[axis], math.prod(source.shape[axis + 1 :])
    if width < _LANES:
        stretch = length * width * cdiv(_ITEM_ELEMENTS, length * width)
        arguments = source, target, source.size, stretch, length
        return Launch(
            _scan_narrow, arguments, cdiv(source.size, stretch), 4 * stretch * source.dtype.itemsize, width=width
        )
    tiles = cdiv(width, _TILE)
    items = source.size // (length * width) * tiles
    return Launch(_scan_wide, (source, target, length, width, tiles), items, 2 * source.nbytes // items)


def _zero(dtype: DType) -> Value:
    return constant(-0.0 if dtype.is_float else 0, total_dtype(dtype))  # 0.0 would turn a first -0.0 into 0.0


def _scan_wide(
    k: Builder, items: Iterator[Value], source: Buffer, target: Buffer, length: Value, width: Value, tiles: Value
) -> None:
    """An item is a tile of the columns of one matrix, and vectors run across them."""
    zero = _zero(source.dtype)
    totals = k.local(zero.dtype, _TILE)
    for item in items:
        matrix, tile = k.divmod(item, tiles)
        count = minimum(width - tile * _TILE, _TILE)
        for span in k.spans(count, _LANES, then=4):
            totals.keep(span, zero)
        for row in k.range(matrix * length, (matrix + 1) * length):
            start = row * width + tile * _TILE
            for span in k.spans(count, _LANES, then=4):
                totals.keep(span, total := totals[span] + source[span + start].astype(zero.dtype))
                target[span + start] = prepared_to_round(total, target.dtype)


def _scan_narrow(
    k: Builder,
    items: Iterator[Value],
    source: Buffer,
    target: Buffer,
    size: Value,
    stretch: Value,
    length: Value,
    *,
    width: int,
) -> None:
    """An item is some whole matrices. Only the additions are scalar: tiles are widened and rounded in vectors."""
    zero, tile = _zero(source.dtype), _TILE // width * width
    stage = k.local(zero.dtype, tile)
    for item in items:
        stop, totals = minimum((item + 1) * stretch, size), [k.variable(zero) for _ in range(width)]
        matrix_end = k.variable(item * stretch + length * width)
        for start in k.range(item * stretch, stop, tile):
            end, done = minimum(start + tile, stop), k.variable(start)
            for span in k.spans(end - start, _LANES):
                stage.keep(span, source[span + start].astype(zero.dtype))
            with k.forever() as go_on_if:
                for row in k.range(done.get() - start, minimum(matrix_end.get(), end) - start, width):
                    for column, total in enumerate(totals):
                        total.set(total.get() + stage[row + column])
                        stage.keep(row + column, total.get())
                go_on_if(matrix_end.get() <= end)
                done.set(matrix_end.get())
                matrix_end.set(done.get() + length * width)
                for total in totals:
                    total.set(zero)
            for span in k.spans(end - start, _LANES):
                target[span + start] = prepared_to_round(stage[span], target.dtype)

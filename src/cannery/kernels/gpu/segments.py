"""The scatter pattern with no atomics: rows are sorted by their target, and each target folds its own in order."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from cannery.kernels.gpu.launch import GpuLaunch, power_of_two, tensor_of
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES
from cannery.model.shapes import cdiv

_TILE = 1024
_WIDEST = 512


def sort_by_target(indices: View, first: int, order: View, starts: View, slots: Sequence[torch.Tensor]) -> None:
    """Target `first + n` gets the rows `order[starts[n] : starts[n + 1]]`, which ascend."""
    ordered, positions = torch.sort(tensor_of(indices, slots).long(), stable=True)
    targets = torch.arange(first, first + starts.size, device=ordered.device)
    tensor_of(order, slots).copy_(positions)
    tensor_of(starts, slots).copy_(torch.searchsorted(ordered, targets))


def fold_segments(
    order: View, starts: View, source: View, target: View, combine: str | None, *, keeps: bool
) -> GpuLaunch:
    """A target starts from its own row if it `keeps` that, else from zeros. Without `combine` the last row wins."""
    count, width = target.shape
    columns = min(power_of_two(width), _WIDEST)
    rows = min(power_of_two(count), _TILE // columns, 128)  # a tile lasts as long as its longest segment
    return GpuLaunch(
        _fold_segments,
        cdiv(count, rows) * cdiv(width, columns),
        [order, starts, source, target, source.strides[0], count, width],
        COMBINE=combine or "last",
        KEEPS=keeps,
        WIDENS=target.dtype in HALVES,
        ROWS=rows,
        COLUMNS=columns,
    )


@triton.jit
def _is_negative(x):
    if x.dtype == tl.float64:
        return x.to(tl.int64, bitcast=True) < 0
    else:
        return x.to(tl.int32, bitcast=True) < 0


@triton.jit
def _combined(total, term, COMBINE: tl.constexpr):
    if COMBINE == "add":
        result = total + term
    elif COMBINE == "multiply":
        result = total * term
    else:
        wins = term > total if COMBINE == "maximum" else term < total
        if term.dtype.is_floating():  # nan stays, and -0 is below 0
            is_better_zero = _is_negative(total) if COMBINE == "maximum" else _is_negative(term)
            wins = wins | (term != term) | ((term == total) & is_better_zero)
        result = tl.where(wins, term, total)
    return result


@triton.jit
def _fold_segments(
    order,
    starts,
    source,
    target,
    source_stride,
    count,
    width,
    COMBINE: tl.constexpr,
    KEEPS: tl.constexpr,
    WIDENS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    program, tiles = tl.program_id(0).to(tl.int64), (width - 1) // COLUMNS + 1
    segment = program // tiles * ROWS + tl.arange(0, ROWS)[:, None]
    column = program % tiles * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    start = tl.load(starts + segment, mask=segment < count, other=0)
    length = tl.load(starts + segment + 1, mask=segment < count, other=0) - start
    places, is_inside = target + segment * width + column, (segment < count) & (column < width)
    total = tl.load(places, mask=is_inside) if KEEPS else tl.zeros((ROWS, COLUMNS), target.dtype.element_ty)
    if WIDENS:
        total = total.to(tl.float32)

    if COMBINE == "last":
        row = tl.load(order + start + length - 1, mask=length > 0, other=0)
        term = tl.load(source + row * source_stride + column, mask=is_inside & (length > 0))
        total = tl.where(length > 0, term.to(total.dtype), total)
    else:
        for step in range(tl.max(length)):
            row = tl.load(order + start + step, mask=step < length, other=0)
            term = tl.load(source + row * source_stride + column, mask=is_inside & (step < length))
            total = tl.where(step < length, _combined(total, term.to(total.dtype), COMBINE), total)
    tl.store(places, total.to(target.dtype.element_ty), mask=is_inside)

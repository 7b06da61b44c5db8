"""The scatter pattern: each row of a source goes to the row of a target that an index names, in order."""

import math
from collections.abc import Iterator, Sequence

from cannery.kernels import threads
from cannery.kernels.llvm.builder import CACHE_LINE, INDEX, Buffer, Builder, Span
from cannery.kernels.llvm.launch import Launch
from cannery.kernels.patterns.axes import AxisTable, axis_table, run_starts
from cannery.kernels.patterns.gather import counted_from_start
from cannery.kernels.values import Value, apply, minimum
from cannery.kernels.views import View, merge_axes
from cannery.model.shapes import cdiv

# Every thread scans all indices for those in its band of the target, which pays only if rows are this long.
_BYTES_WORTH_A_BAND = 64
_ROWS_AHEAD = 8
_ROWS_LISTED = 512
_CACHED_BYTES = 32 << 10
_MOST_PREFETCHED_BYTES = 256
_ITEM_ELEMENTS = 1 << 13
_UNROLLED_WIDTHS = (1, 2, 3, 4, 8, 16, 32, 64)


def scatter_rows(indices: View, source: View, target: View, combine: str | None, first: int) -> Launch:
    """`indices` and `target` are contiguous, and so is each row of `source`. None of them is empty."""
    (rows, width), count = source.shape, target.shape[0]
    bands = min(threads.thread_count(), count) if width * source.dtype.itemsize >= _BYTES_WORTH_A_BAND else 1
    return Launch(
        _scatter_rows,
        [indices, source, source.strides[0], target, rows, width, first, count, cdiv(count, bands)],
        bands,
        3 * source.nbytes // bands,
        combine=combine,
        fixed_width=width if width in _UNROLLED_WIDTHS else 0,
        lines=cdiv(min(width * target.dtype.itemsize, _MOST_PREFETCHED_BYTES), CACHE_LINE)
        * (target.nbytes > _CACHED_BYTES),
        is_shared=bands > 1,
    )


def _scatter_rows(
    k: Builder,
    bands: Iterator[Value],
    indices: Buffer,
    source: Buffer,
    source_stride: Value,
    target: Buffer,
    rows: Value,
    width: Value,
    first: Value,
    count: Value,
    band_size: Value,
    *,
    combine: str | None,
    fixed_width: int,
    lines: int,
    is_shared: bool,
) -> None:
    """Each band of the target belongs to one thread, which meets its rows in ascending order."""
    ahead = Span(0, lines * CACHE_LINE // target.dtype.itemsize)

    def index_of(row: Value) -> Value:
        return indices[row].astype(INDEX) - first

    def own_rows(start: Value, stop: Value) -> Iterator[tuple[Value, Value]]:
        """Each with a later one. They are listed without a branch, which would be guessed wrong half of the time."""
        listed = k.local(INDEX, _ROWS_LISTED)
        for top in k.range(0, rows, _ROWS_LISTED):
            found = k.variable(0)
            for row in k.range(top, minimum(top + _ROWS_LISTED, rows)):
                listed[found.get()], index = row, index_of(row)
                found.set(found.get() + ((index >= start) & (index < stop)).astype(INDEX))
            for n in k.range(0, total := found.get()):
                yield listed[n], listed[minimum(n + _ROWS_AHEAD, total - 1)]

    for band in bands:
        start = band * band_size
        stop = minimum(start + band_size, count)
        every_row = ((row, minimum(row + _ROWS_AHEAD, rows - 1)) for row in k.range(0, rows))
        for row, later in own_rows(start, stop) if is_shared else every_row:
            target.at(index_of(later) * width).prefetch(ahead)
            if is_shared:  # its rows then have gaps, which the CPU cannot foresee
                source.at(later * source_stride).prefetch(ahead)
            index = index_of(row)
            with k.when((index >= start) & (index < stop)):
                given, kept = source.at(row * source_stride), target.at(index * width)
                spans = [Span(0, fixed_width)] if fixed_width else k.spans(width, 2 * k.lanes(target.dtype), then=4)
                for span in spans:
                    kept[span] = given[span] if combine is None else apply(combine, kept[span], given[span])


def scatter_lines(indices: View, source: View, target: View, combine: str | None) -> Launch:
    """An index for each element, along the last axis. The views differ in no other, and none is empty."""
    views, length = (indices, source, target), source.shape[-1]
    axes = merge_axes([view.narrow(-1, 0, 1) for view in views]) or [(1, (0, 0, 0))]
    count, strides = axes.pop()
    per_item, steps = min(count, cdiv(_ITEM_ELEMENTS, length)), tuple(view.strides[-1] for view in views)
    return Launch(
        _scatter_lines,
        (views, strides, (count, per_item), (length, target.shape[-1]), steps, axis_table(axes)),
        cdiv(count, per_item) * math.prod(size for size, _ in axes),
        32 * per_item * length,
        combine=combine,
    )


def _scatter_lines(
    k: Builder,
    items: Iterator[Value],
    tensors: Sequence[Buffer],
    strides: Sequence[Value],
    counts: tuple[Value, Value],
    sizes: tuple[Value, Value],
    steps: Sequence[Value],
    outer: AxisTable,
    *,
    combine: str | None,
) -> None:
    for indices, source, target in run_starts(k, items, tensors, strides, *counts, outer):
        for n in k.range(0, sizes[0]):
            target.prefetch(strides[2] + n * steps[2])  # the CPU cannot foresee the next line, which is met in no order
            kept, given = (
                target.at(counted_from_start(indices[n * steps[0]], sizes[1]) * steps[2]),
                source[n * steps[1]],
            )
            kept[0] = given if combine is None else apply(combine, kept[0], given)

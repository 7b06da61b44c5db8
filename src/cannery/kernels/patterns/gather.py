"""The gather pattern: each element or row of a target comes from the place along one axis that an index names."""

import math
from collections.abc import Iterator, Sequence

from cannery.kernels.llvm.builder import CACHE_LINE, INDEX, Buffer, Builder
from cannery.kernels.llvm.launch import Launch
from cannery.kernels.patterns.axes import AxisTable, axis_table, bands
from cannery.kernels.patterns.moves import Moves
from cannery.kernels.values import Value, minimum, where
from cannery.kernels.views import View, merge_axes
from cannery.model.dtypes import SIGNED
from cannery.model.shapes import cdiv

_ITEM_ELEMENTS = 1 << 13
_AHEAD_BYTES = 8192
_CACHED_BYTES = 4 << 20
_SHORT_RUN = 128  # bytes. The CPU fetches several such runs at once by itself.
_STREAMED_RUN = 4096  # bytes, which repay two ends that are not streamed
_FEWEST_RUNS = 8  # along one axis, to pay for finding where they start


def counted_from_start(index: Value, size: Value) -> Value:
    """An index as int64. A negative one counts from the end."""
    wide = index.astype(INDEX)
    return where(wide < 0, wide + size, wide) if index.dtype in SIGNED else wide


def gather_runs(source: View, indices: View, target: View, axis: int, streams: bool) -> Launch:
    """`indices` has the shape of `target`, which is not empty. So has `source`, but along `axis`."""
    views = source.narrow(axis, 0, 1).broadcast_to(target.shape), indices, target
    axes = merge_axes(views)
    length = axes.pop()[0] if axes and axes[-1][1] == (1, 0, 1) else 1
    axes = axes or [(1, (0, 0, 0))]
    count, strides = axes.pop(max(range(len(axes)), key=lambda n: (min(axes[n][0], _FEWEST_RUNS), n)))
    per_item, run_bytes = min(count, cdiv(_ITEM_ELEMENTS, length)), length * target.dtype.itemsize
    ahead = cdiv(_AHEAD_BYTES, run_bytes)
    return Launch(
        _gather_runs,
        (views, strides, (count, per_item, ahead), length, source.shape[axis], source.strides[axis], axis_table(axes)),
        cdiv(count, per_item) * math.prod(size for size, _ in axes),
        per_item * max(2 * run_bytes, 32),
        moves=Moves.of(length, target.dtype.itemsize),
        prefetches=run_bytes > _SHORT_RUN and source.shape[axis] * run_bytes > _CACHED_BYTES,
        reads_next_line=length == 1 and source.strides[axis] == 1 and not strides[0] and bool(axes),
        streams=streams and (run_bytes >= _STREAMED_RUN or run_bytes % CACHE_LINE == 0),
    )


def _gather_runs(
    k: Builder,
    items: Iterator[Value],
    tensors: Sequence[Buffer],
    strides: Sequence[Value],
    counts: tuple[Value, Value, Value],
    length: Value,
    size: Value,
    step: Value,
    outer: AxisTable,
    *,
    moves: Moves,
    prefetches: bool,
    reads_next_line: bool,
    streams: bool,
) -> None:
    count, per_item, ahead = counts
    for (source, indices, targets), band in bands(k, items, tensors, count, per_item, outer):
        for run in k.range(*band):
            chosen, later = (
                source.at(each * strides[0] + counted_from_start(indices[each * strides[1]], size) * step)
                for each in (run, minimum(run + ahead, count - 1))
            )
            target = targets.at(run * strides[2])
            if reads_next_line:  # the CPU cannot foresee a line that is met in no order
                source.prefetch(size + run)
            for span in moves.aligned_spans(k, length, target, streams=streams):
                if prefetches:
                    later.prefetch(span)
                target[span] = chosen[span]

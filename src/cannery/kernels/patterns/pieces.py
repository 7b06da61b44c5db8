"""The piece pattern: several copies of short rows in one pass, where a pass each would meet the same cache lines."""

import math
from collections.abc import Iterator, Sequence

from cannery.kernels.llvm.builder import Buffer, Builder
from cannery.kernels.llvm.launch import Launch
from cannery.kernels.patterns.axes import AxisTable, axis_table, bands
from cannery.kernels.patterns.moves import Moves
from cannery.kernels.values import Value
from cannery.kernels.views import View, merge_axes
from cannery.model.shapes import cdiv

_MOST_PIECES = 8
_LONGEST_BYTES = 1024
_ITEM_BYTES = 4096  # so that what one piece fetched is still in the first-level cache for the next


def copy_pieces(sources: Sequence[View], targets: Sequence[View]) -> Launch | None:
    """For pairs of non-empty views of one shape, as bits. None unless all differ only along a short last axis."""
    views = [view for pair in zip(sources, targets, strict=True) for view in pair]
    if not (2 <= len(targets) <= _MOST_PIECES and len({view.shape[:-1] for view in views}) == 1 and views[0].shape):
        return None
    lengths, itemsize = [view.shape[-1] for view in targets], targets[0].dtype.itemsize
    steps = [view.strides[-1] if view.shape[-1] > 1 else 1 for view in views]
    axes = merge_axes([view.narrow(-1, 0, 1) for view in views])
    if not axes or max(lengths) * itemsize > _LONGEST_BYTES or set(steps[::2]) - {0, 1} or set(steps[1::2]) != {1}:
        return None
    *outer, (rows, strides) = axes
    if all(stride == view.shape[-1] for stride, view in zip(strides, views, strict=True)):
        return None  # the rows of each lie end to end, so the pieces share no cache line
    per_item = min(rows, cdiv(_ITEM_BYTES, sum(lengths) * itemsize))
    return Launch(
        _move_pieces,
        (tuple(views), strides, rows, per_item, tuple(lengths), axis_table(outer)),
        cdiv(rows, per_item) * math.prod(size for size, _ in outer),
        2 * per_item * sum(max(length * itemsize, 8) for length in lengths),
        pieces=tuple((Moves.of(length, itemsize), step) for length, step in zip(lengths, steps[::2], strict=True)),
    )


def _move_pieces(
    k: Builder,
    items: Iterator[Value],
    tensors: Sequence[Buffer],
    strides: Sequence[Value],
    rows: Value,
    per_item: Value,
    lengths: Sequence[Value],
    outer: AxisTable,
    *,
    pieces: tuple[tuple[Moves, int], ...],
) -> None:
    """Each piece has its moves, and its source's step: 0 for a constant."""
    for placed, band in bands(k, items, tensors, rows, per_item, outer):
        for n, (length, (moves, step)) in enumerate(zip(lengths, pieces, strict=True)):
            for row in k.range(*band):
                source, target = (placed[each].at(row * strides[each]) for each in (2 * n, 2 * n + 1))
                for span in moves.spans(k, length):
                    target[span] = source[span if step else 0]

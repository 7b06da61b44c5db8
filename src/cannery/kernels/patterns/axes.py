"""Walking outer axes inside a kernel. Their number is an argument, so one kernel serves every rank."""

from collections.abc import Iterator, Sequence

import numpy as np

from cannery.kernels.llvm.builder import Buffer, Builder
from cannery.kernels.values import Value, minimum
from cannery.model.dtypes import Array
from cannery.model.shapes import Shape

Axis = tuple[int, Shape]  # a size, and each operand's stride
AxisTable = tuple[Buffer, Value]


def axis_table(axes: Sequence[Axis]) -> tuple[Array, int]:
    """Axes, outermost first, as a kernel's argument."""
    return np.array([(size, *strides) for size, strides in reversed(axes)], np.int64), len(axes)


def locate(k: Builder, index: Value, table: AxisTable, starts: Sequence[Value | int]) -> list[Value]:
    """Each operand's offset at a flat index over the axes, counted from its start."""
    axes, rank = table
    rest, offsets = k.variable(index), [k.variable(start) for start in starts]
    for axis in k.range(0, rank):
        row = axes.at(axis * (1 + len(starts)))
        quotient, position = k.divmod(rest.get(), row[0])
        rest.set(quotient)
        for column, offset in enumerate(offsets, 1):
            offset.set(offset.get() + position * row[column])
    return [offset.get() for offset in offsets]


def run_starts(
    k: Builder,
    items: Iterator[Value],
    tensors: Sequence[Buffer],
    strides: Sequence[Value],
    count: Value,
    per_item: Value,
    outer: AxisTable,
) -> Iterator[list[Buffer]]:
    """Every tensor at the start of each run. An item is `per_item` of the `count` runs at one index over `outer`."""
    for placed, runs in bands(k, items, tensors, count, per_item, outer):
        for run in k.range(*runs):
            yield [each.at(run * stride) for each, stride in zip(placed, strides, strict=True)]


def bands(
    k: Builder, items: Iterator[Value], tensors: Sequence[Buffer], count: Value, per_item: Value, outer: AxisTable
) -> Iterator[tuple[list[Buffer], tuple[Value, Value]]]:
    """For each item, every tensor at its index over `outer`, and its first run and the one after its last."""
    items_per_axis, _ = k.divmod(count + per_item - 1, per_item)
    for item in items:
        outer_index, part = k.divmod(item, items_per_axis)
        offsets = locate(k, outer_index, outer, [0] * len(tensors))
        placed = [each.at(offset) for each, offset in zip(tensors, offsets, strict=True)]
        yield placed, (part * per_item, minimum((part + 1) * per_item, count))

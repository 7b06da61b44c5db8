"""An `Attention` as the arguments of a kernel: first as the plan passes them, then as the kernel reads them.

An absent operand is passed as a stand-in and a flag, so that all modes share one compiled kernel.
"""

import math
from typing import Any, NamedTuple

from cannery.catalog.attention.core.description import Attention, Cache
from cannery.catalog.attention.core.table import ROWS, plan_table
from cannery.kernels import threads
from cannery.kernels.llvm.builder import Buffer
from cannery.kernels.llvm.launch import Argument
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import DType
from cannery.model.shapes import cdiv

KEYS = 64  # of a tile
WIDEST_VECTOR = 16
ROW_PITCH = ROWS + WIDEST_VECTOR  # lines a power of two apart would evict each other


def wide_dtype(program: Program) -> DType:
    """The dtype that the kernels compute in."""
    return program.computed(DType.float32)


def converted(program: Program, view: View, dtype: DType) -> View:
    """The view if it has the dtype, and else a copy that does."""
    if view.dtype is dtype:
        return view
    program.copy(view, copy := program.temporary(view.shape, dtype))
    return copy


def in_whole_vectors(channels: int) -> int:
    return cdiv(channels, WIDEST_VECTOR) * WIDEST_VECTOR


class Grid(NamedTuple):
    """A tensor that a kernel reads one element at a time. Its axes of size 1 broadcast."""

    buffer: Buffer
    strides: tuple[Value, ...]
    presence: Value

    @property
    def is_present(self) -> Value:
        return self.presence != 0

    def at(self, *index: Value | int) -> Buffer:
        """What lies at an index into the leading axes."""
        buffer = self.buffer
        for position, stride in zip(index, self.strides, strict=False):
            buffer = buffer.at(position * stride)
        return buffer


def grid(view: View, *, is_present: bool = True) -> Argument:
    """A `Grid`."""
    strides = tuple(0 if size == 1 else stride for size, stride in zip(view.shape, view.strides, strict=True))
    return view, strides, int(is_present)


def optional_grid(program: Program, view: View | None, rank: int, dtype: DType) -> Argument:
    """A `Grid`, with a stand-in of `dtype` for an absent view."""
    return grid(program.constant(0, dtype).reshape((1,) * rank), is_present=False) if view is None else grid(view)


class Lines(NamedTuple):
    """A tensor that a kernel moves a line of channels at a time. A line is `chunks` runs of `width` neighbours."""

    data: Grid
    chunks: Value
    width: Value
    scale: Grid | None
    offset: Grid | None
    by_sequence: Value

    @classmethod
    def read(cls, given: Any) -> "Lines":
        data, chunks, width, scale, offset, by_sequence = given
        return cls(Grid(*data), chunks, width, scale and Grid(*scale), offset and Grid(*offset), by_sequence)

    @property
    def channels(self) -> Value:
        return self.chunks * self.width


def lines(program: Program, given: Cache | View | None, stand_in: DType = DType.float32) -> Argument:
    """`Lines`. Absent ones have no channels."""
    if given is None:
        return optional_grid(program, None, 4, stand_in), 0, 0, None, None, 0
    cache = Cache(given) if isinstance(given, View) else given
    data = program.rows(cache.data, cache.data.shape)
    data = data if len(data.shape) == 5 else data.reshape((*data.shape[:3], 1, data.shape[3]))
    factors: list[Argument] = [None, None]
    if cache.scale is not None:
        wide, shape = wide_dtype(program), cache.scale.shape
        offset = program.constant([0] * shape[3], wide).broadcast_to(shape) if cache.offset is None else cache.offset
        factors = [grid(program.rows(converted(program, each, wide), shape)) for each in (cache.scale, offset)]
    return grid(data), *data.shape[3:], *factors, int(cache.by_sequence)


class Operands(NamedTuple):
    """What both kernels read."""

    query: Lines
    query_rope: Lines
    key: Lines
    key_rope: Lines
    value: Lines
    block_table: Grid
    mask: Grid
    bias: Grid
    slopes: Grid
    kept: Grid
    table: Buffer
    sequences: Value
    key_heads: Value
    group: Value
    block_size: Value
    mask_block: tuple[Value, Value]
    takes_root: Value
    scale: Value
    bias_scale: Value
    keep_share: Value
    arrivals: Buffer  # counts the threads, so that each takes panels of its own
    panels: Grid
    pitch: Value  # of the lines in a panel

    @classmethod
    def read(cls, given: Any) -> "Operands":
        all_lines, grids, numbers, panels, pitch = given
        parts: list[Any] = [*map(Lines.read, all_lines), *(Grid(*each) for each in grids), *numbers]
        return cls._make([*parts, Grid(*panels), pitch])


def operands(program: Program, attention: Attention, panels: int) -> Argument:
    """`Operands`, with that many panels for each thread. A panel holds a tile's lines, upright or transposed."""
    wide, dtype, mask, slopes = wide_dtype(program), attention.query.dtype, attention.mask, attention.slopes
    table = plan_table(program, attention)
    if mask is not None:
        mask = (mask if mask.dtype.itemsize == 1 else converted(program, mask, DType.bool)).bits()
    program.fill(arrivals := program.temporary((1,), DType.int64), 0)
    pitch = in_whole_vectors(max(attention.channels, attention.value.channels)) + WIDEST_VECTOR
    room = program.temporary((threads.thread_count(), panels, max(ROW_PITCH, KEYS) * pitch), wide)
    tensors = (attention.query, attention.query_rope, attention.key, attention.key_rope, attention.value)
    grids = (
        optional_grid(program, attention.block_table, 3, DType.int32),
        optional_grid(program, mask, 4, DType.uint8),
        optional_grid(program, attention.bias, 4, dtype),
        optional_grid(program, None if slopes is None else converted(program, slopes, wide), 2, wide),
        optional_grid(program, attention.kept, 1, DType.uint8),
    )
    sizes = (attention.count, attention.key_heads, attention.group, attention.key.data.shape[2])
    factors = map(float, (attention.scale, attention.bias_scale, attention.keep_share))
    numbers: Argument = (table, *sizes, attention.mask_block, int(attention.takes_root), *factors, arrivals)
    return tuple(lines(program, each, dtype) for each in tensors), grids, numbers, grid(room), pitch


def work_of(attention: Attention) -> int:
    """About how many bytes a copy moves in the time that one tile of rows takes."""
    keys = attention.key_room // (attention.count if attention.key.data.shape[0] == 1 else 1)
    rows = min(ROWS, attention.group * math.prod(attention.query.shape[:3:2]) // attention.count)
    return (keys + 1) * (attention.channels + attention.value.channels) * max(rows, WIDEST_VECTOR) // 2

"""The map, row and column patterns as one kind of kernel: tiles of a matrix, whose rows may span many axes.

Sizes and strides are arguments, and all offsets are 64-bit. The order of a sum depends on layouts alone.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cannery.kernels.gpu.emitter import Emitter, type_of
from cannery.kernels.gpu.launch import GpuLaunch, jit_source, power_of_two
from cannery.kernels.gpu.rewrites import as_ordered, from_ordered
from cannery.kernels.graphs import Graph, folds_by_pass, identity_of, placeholders
from cannery.kernels.patterns.axes import Axis
from cannery.kernels.values import FOLDS, Value, apply, leaf, where
from cannery.kernels.views import View, merge_axes
from cannery.model.dtypes import DType
from cannery.model.shapes import cdiv

_TILE = 2048
_ROW_IN_REGISTERS = 8192
_ACROSS = 64  # a side of a tile in which some operand runs down the columns
_ELEMENTS_PER_WARP = 512

_HEADER = """
@triton.jit
def product(a, b):
    return a * b


@triton.jit
"""


class _Operand(NamedTuple):
    dtype: DType
    by_row: bool
    by_column: bool


def gpu_map(graph: Graph, views: Sequence[View]) -> GpuLaunch:
    """The map over its inputs and then its outputs, which are non-empty views of one shape."""
    *outer, columns = merge_axes(views) or [(1, (1,) * len(views))]
    return _launch(graph, views, outer, columns, folds=False)


def gpu_fold_rows(graph: Graph, inputs: Sequence[View], outputs: Sequence[View]) -> GpuLaunch:
    """Along the last axis, an output has either the inputs' length or length 1."""
    views = [*inputs, *outputs]
    steps = tuple(view.strides[-1] if view.shape[-1] > 1 else 0 for view in views)
    outer = merge_axes([view.narrow(-1, 0, 1) for view in views])
    return _launch(graph, views, outer, (inputs[0].shape[-1], steps), folds=True)


def _launch(graph: Graph, views: Sequence[View], outer: list[Axis], columns: Axis, *, folds: bool) -> GpuLaunch:
    (length, steps), rows = columns, math.prod(size for size, _ in outer)
    across = [axis for axis in outer if any(abs(a) == 1 < abs(b) for a, b in zip(axis[1], steps, strict=True))][-1:]
    outer = [axis for axis in outer if not any(axis is each for each in across)] + across
    widest = _ACROSS if across else _ROW_IN_REGISTERS if folds and length <= _ROW_IN_REGISTERS else _TILE
    width = min(power_of_two(length), widest)
    height = min(power_of_two(rows), max(_TILE // width, 1))
    operands = tuple(
        _Operand(view.dtype, any(strides[n] for _, strides in outer), steps[n] != 0) for n, view in enumerate(views)
    )
    numbers = [
        rows,
        length,
        *(size for size, _ in outer[1:]),
        *(each for _, strides in [*outer, columns] for each in strides),
    ]
    return GpuLaunch(
        _kernel(graph, operands, len(outer), folds, loops=folds and length > width),
        cdiv(rows, height) * (1 if folds else cdiv(length, width)),
        [*views, *numbers],
        HEIGHT=height,
        WIDTH=width,
        num_warps=min(max(height * width // _ELEMENTS_PER_WARP, 1), 16),
    )


class _Tile:
    """Where a program's rows lie in each operand."""

    def __init__(self, operands: Sequence[_Operand], rank: int, *, is_whole_row: bool) -> None:
        self.code, self._operands, self._rank = Emitter(), operands, rank
        line = self.code.line
        line("program = tl.program_id(0).to(tl.int64)")
        if not is_whole_row:
            line("tiles = (length - 1) // WIDTH + 1")
            line("first, program = program % tiles * WIDTH, program // tiles")
        line("index0 = program * HEIGHT + tl.arange(0, HEIGHT)[:, None]")
        line("row_mask = index0 < rows")
        for axis in reversed(range(1, rank)):
            line(f"index{axis}, index0 = index0 % size{axis}, index0 // size{axis}")
        for n, operand in enumerate(operands):
            offsets = [f"index{axis} * stride{axis}_{n}" for axis in range(rank) if operand.by_row]
            line(f"row{n} = tensor{n} + ({' + '.join(offsets) or 'tl.zeros((1, 1), tl.int64)'})")

    @property
    def parameters(self) -> list[str]:
        count, rank = len(self._operands), self._rank
        strides = [f"stride{axis}_{n}" for axis in range(rank + 1) for n in range(count)]
        sizes = ["rows", "length", *(f"size{axis}" for axis in range(1, rank))]
        return [*(f"tensor{n}" for n in range(count)), *sizes, *strides, "HEIGHT: tl.constexpr", "WIDTH: tl.constexpr"]

    def columns_from(self, first: str) -> None:
        self._columns = self.code.name(f"{first} + tl.arange(0, WIDTH)[None, :].to(tl.int64)")
        self.column_mask = self.code.name(f"{self._columns} < length")

    def _place(self, n: int) -> tuple[str, str | None]:
        _, by_row, by_column = self._operands[n]
        masks = ["row_mask"] * by_row + ([self.column_mask] if by_column else [])
        return f"row{n} + {self._columns} * stride{self._rank}_{n}" if by_column else f"row{n}", " & ".join(
            masks
        ) or None

    def load(self, n: int) -> Value:
        return self.code.load(*self._place(n), self._operands[n].dtype)

    def store(self, n: int, value: Value) -> None:
        pointers, mask = self._place(n)
        self.code.store(pointers, value, mask or "None", self._operands[n].dtype)


@functools.lru_cache(maxsize=4096)
def _kernel(graph: Graph, operands: tuple[_Operand, ...], rank: int, folds: bool, *, loops: bool) -> Any:
    tile, count = _Tile(operands, rank, is_whole_row=folds), len(graph.dtypes)
    arguments = placeholders(graph.dtypes)
    results = graph(*arguments)
    totals: list[tuple[Value, Value]] = []

    def sweep() -> Iterator[None]:
        if loops:
            with tile.code.block("for start in range(0, length, WIDTH):"):
                tile.columns_from("start")
                yield
        else:
            tile.columns_from("0" if folds else "first")
            yield

    def evaluate(wanted: Sequence[Value], *, per_row: bool = False) -> tuple[Value, ...]:
        loaded = [(each, tile.load(n)) for n, each in enumerate(arguments) if not (per_row and operands[n].by_column)]
        known, values = zip(*loaded, *totals, strict=True) if loaded or totals else ((), ())
        return Graph.between(known, wanted)(*values)

    for each_pass in folds_by_pass(results):
        sums = [_Accumulator(tile.code, fold) for fold in each_pass]
        for _ in sweep():
            for accumulator, term in zip(sums, evaluate([fold.operands[0] for fold in each_pass]), strict=True):
                accumulator.add(term, tile.column_mask)
        totals += [(fold, accumulator.total()) for fold, accumulator in zip(each_pass, sums, strict=True)]

    targets = list(enumerate(results, count))
    if spread := [(n, result) for n, result in targets if operands[n].by_column or not folds]:
        for _ in sweep():
            # All is loaded before anything is stored, since an output may be an input too.
            values = [leaf(each.dtype, tile.code.lower(each)) for each in evaluate([result for _, result in spread])]
            for (n, _), value in zip(spread, values, strict=True):
                tile.store(n, value)
    for n, result in targets:
        if folds and not operands[n].by_column:
            tile.store(n, *evaluate([result], per_row=True))
    return jit_source(f"{_HEADER}def kernel({', '.join(tile.parameters)}):\n" + "\n".join(tile.code.lines) + "\n")


class _Accumulator:
    """One partial result for each lane of the tile. They meet in a tree at the end."""

    def __init__(self, code: Emitter, fold: Value) -> None:
        self._code, self._dtype, self._fold = code, fold.dtype, fold.primitive
        self._identity = self._carried(identity_of(self._fold, fold.dtype))
        self._name = code.variable(f"tl.broadcast_to({code.lower(self._identity)}, (HEIGHT, WIDTH))")

    def _carried(self, term: Value) -> Value:
        return (
            term if self._fold in ("sum_of", "product_of") else as_ordered(term, nan_is_greatest=self._fold == "max_of")
        )

    def add(self, term: Value, mask: str) -> None:
        term = where(leaf(DType.bool, mask), self._carried(term), self._identity)
        self._code.line(
            f"{self._name} = {self._code.lower(apply(FOLDS[self._fold], leaf(term.dtype, self._name), term))}"
        )

    def total(self) -> Value:
        dtype, name = self._identity.dtype, self._name
        call = f"tl.reduce({name}, 1, product)" if self._fold == "product_of" else f"tl.{self._fold[:3]}({name}, 1)"
        total = leaf(dtype, self._code.variable(f"{call}[:, None].to({type_of(dtype)})"))
        return total if self._fold in ("sum_of", "product_of") else from_ordered(total, self._dtype)

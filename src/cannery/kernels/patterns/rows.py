"""The row pattern: a formula that folds along the last axis, with all its passes over a row made in the cache.

Vectors here have one width on every CPU, and so the order of a sum depends on the length of the row alone.
"""

import functools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence

from cannery.kernels.approximations import APPROXIMATIONS
from cannery.kernels.graphs import Graph, folds_by_pass, identity_of, placeholders
from cannery.kernels.llvm.builder import CACHE_LINE, INDEX, Buffer, Builder, Span, Variable
from cannery.kernels.llvm.launch import Launch
from cannery.kernels.patterns.axes import AxisTable, axis_table, run_starts
from cannery.kernels.patterns.prefetching import is_busy, prefetch_beyond
from cannery.kernels.values import FOLDS, Value, apply, constant, in_order, minimum, where
from cannery.kernels.views import View, merge_axes
from cannery.model.dtypes import DType
from cannery.model.shapes import cdiv

SHORTEST_ROW = 8
LONGEST_ROW = 1 << 15
_WIDE = 32
_BLOCK = 1024  # elements summed on their own before they join the row's total
_UNROLLED = (8, 16, 32, 64)  # with no loop inside a row, the CPU works on several rows at once
_ITEM_ELEMENTS = 1 << 13


def fold_rows(graph: Graph, inputs: Sequence[View], outputs: Sequence[View], streams: bool) -> Launch:
    """Along the last axis, inputs have stride 0 or 1, and an output has either the same length or length 1.

    With `streams`, long rows of the outputs may be stored past the caches.
    """
    views, length = [*inputs, *outputs], inputs[0].shape[-1]
    axes = merge_axes([view.narrow(-1, 0, 1) for view in views]) or [(1, (0,) * len(views))]
    *outer, (rows, row_strides) = axes
    rows_per_item = min(rows, cdiv(_ITEM_ELEMENTS, length))
    along = tuple(view.shape[-1] > 1 and view.strides[-1] != 0 for view in views)
    return Launch(
        _fold_rows,
        (tuple(views), row_strides, rows, rows_per_item, length, axis_table(outer)),
        cdiv(rows, rows_per_item) * math.prod(size for size, _ in outer),
        rows_per_item * length * sum(4 * moves for moves in along),
        graph=graph,
        along=along,
        is_short=length < _WIDE,
        is_long=length > _BLOCK,
        fixed_length=length if length in _UNROLLED else 0,
        prefetches=is_busy(graph, views),
        streams=streams and length > _BLOCK,
    )


class _Row:
    """The values of one row's formula, inside the kernel."""

    def __init__(
        self, arguments: Sequence[Value], buffers: Sequence[Buffer], along: Sequence[bool], *, prefetches: bool
    ) -> None:
        self.prefetches = prefetches
        self.known: list[tuple[Value, Value]] = []  # the same all along the row
        self.stored: list[tuple[Value, Buffer]] = []
        for argument, buffer, moves in zip(arguments, buffers, along, strict=False):
            if moves:
                self.stored.append((argument, buffer))
            else:
                self.known.append((argument, buffer[0]))

    def at(self, wanted: Sequence[Value], span: Span) -> tuple[Value, ...]:
        """The wanted values of the formula, at these positions."""
        cuts = [value for value, _ in (*self.known, *self.stored)]
        return Graph.between(cuts, wanted)(
            *(value for _, value in self.known), *(each[span] for _, each in self.stored)
        )


def _fold_rows(
    k: Builder,
    items: Iterator[Value],
    tensors: Sequence[Buffer],
    row_strides: Sequence[Value],
    rows: Value,
    rows_per_item: Value,
    length: Value,
    outer: AxisTable,
    *,
    graph: Graph,
    along: tuple[bool, ...],
    is_short: bool,
    is_long: bool,
    fixed_length: int,
    prefetches: bool,
    streams: bool,
) -> None:
    arguments = placeholders(graph.dtypes)
    results = graph(*arguments)
    passes = folds_by_pass(results)
    sweep = _Unrolled(k, fixed_length) if fixed_length else _Sweep(k, length, is_short, is_long)
    for buffers in run_starts(k, items, tensors, row_strides, rows, rows_per_item, outer):
        row = _Row(arguments, buffers, along, prefetches=prefetches)
        for folds in passes:
            _fold_pass(sweep, row, folds, _worth_keeping(folds, results, row))
        targets = list(zip(results, buffers[len(arguments) :], along[len(arguments) :], strict=True))
        _write(row, [(result, buffer) for result, buffer, moves in targets if not moves], [Span(0, 1)])
        if spread := [(result, buffer) for result, buffer, moves in targets if moves]:
            any_order = len({buffer.dtype for _, buffer in (*row.stored, *spread)}) == 1
            _write(row, spread, sweep.spans([buffer for _, buffer in spread if streams], any_order))


def _write(row: _Row, targets: Sequence[tuple[Value, Buffer]], spans: Iterable[Span]) -> None:
    for span in spans:
        for (_, buffer), value in zip(targets, row.at([result for result, _ in targets], span), strict=True):
            buffer[span] = value


def _worth_keeping(folds: Sequence[Value], results: Sequence[Value], row: _Row) -> list[Value]:
    """What this pass computes at a cost, and a later one needs again."""
    settled = {id(value) for value, _ in (*row.known, *row.stored)}
    later = {id(value) for value in in_order(results, settled | {id(fold) for fold in folds})}
    return [value for value in in_order(folds, settled) if value.primitive in APPROXIMATIONS and id(value) in later]


class _Sweep:
    """How a row is cut: into wide vectors, then narrow ones, of which the last may overlap the one before."""

    def __init__(self, k: Builder, length: Value, is_short: bool, is_long: bool) -> None:
        self.k, self.length, self.is_short, self.is_long = k, length, is_short, is_long
        self.wide_end: Value | int = 0 if is_short else length & -_WIDE

    def wide(self, start: Value | int, stop: Value | int) -> Iterator[Span]:
        if not self.is_short:
            yield from (Span(position, _WIDE) for position in self.k.range(start, stop, _WIDE))

    def narrow(self) -> Iterator[tuple[Span, Value]]:
        """Each span, and which of its lanes are new."""
        for position in self.k.range(self.wide_end, self.length, SHORTEST_ROW):
            start = minimum(position, self.length - SHORTEST_ROW)
            yield Span(start, SHORTEST_ROW), self.k.lane_numbers(SHORTEST_ROW) >= (position - start).astype(DType.int32)

    def spans(self, streamed: Sequence[Buffer], any_order: bool) -> Iterator[Span]:
        """For the last pass. Rows are `streamed` only if they all start on a cache line."""
        start: Value | int = 0
        if streamed:
            addresses = functools.reduce(operator.or_, (buffer.address() for buffer in streamed))
            start = where(addresses & CACHE_LINE - 1 == 0, self.wide_end, 0)
            yield from (Span(span.start, _WIDE, CACHE_LINE, any_order) for span in self.wide(0, start))
        yield from (Span(span.start, _WIDE, 0, any_order) for span in self.wide(start, self.wide_end))
        yield from (span for span, _ in self.narrow())


class _Unrolled(_Sweep):
    """The same cuts, for a length that is known when the kernel is compiled."""

    def __init__(self, k: Builder, length: int) -> None:
        super().__init__(k, constant(length, INDEX), is_short=length < _WIDE, is_long=False)
        self._length = length

    def wide(self, start: Value | int, stop: Value | int) -> Iterator[Span]:
        yield from (Span(position, _WIDE) for position in range(0, self._length & -_WIDE, _WIDE))

    def narrow(self) -> Iterator[tuple[Span, Value]]:
        for position in range(self._length & -_WIDE, self._length, SHORTEST_ROW):
            yield Span(position, SHORTEST_ROW), constant(True, DType.bool)


def _fold_pass(sweep: _Sweep, row: _Row, folds: Sequence[Value], kept: Sequence[Value]) -> None:
    """Fold along the row, and leave the totals in `row.known`."""
    k = sweep.k
    stages = [k.local(value.dtype, LONGEST_ROW) for value in kept]
    coming = [buffer for _, buffer in row.stored] if row.prefetches else []
    identities = [identity_of(fold.primitive, fold.dtype) for fold in folds]

    def terms(span: Span) -> Sequence[Value]:
        values = row.at([*(fold.operands[0] for fold in folds), *kept], span)
        for stage, value in zip(stages, values[len(folds) :], strict=True):
            stage.bits[span] = value.reinterpret(stage.bits.dtype)
        if span.lanes == _WIDE:
            prefetch_beyond(span, coming)
        return values[: len(folds)]

    def add(totals: Sequence[Variable], values: Iterable[Value]) -> None:
        for fold, total, value in zip(folds, totals, values, strict=True):
            total.set(apply(FOLDS[fold.primitive], total.get(), value))

    def narrowed(totals: Sequence[Variable], lanes: int, target: int) -> list[Value]:
        values = [total.get() for total in totals]
        while lanes > target:
            values = [
                apply(FOLDS[fold.primitive], *k.halves(value, lanes)) for fold, value in zip(folds, values, strict=True)
            ]
            lanes //= 2
        return values

    totals = [k.variable(identity, _WIDE) for identity in identities]
    if sweep.is_long:
        for start in k.range(0, sweep.wide_end, _BLOCK):
            block = [k.variable(identity, _WIDE) for identity in identities]
            for span in sweep.wide(start, minimum(start + _BLOCK, sweep.wide_end)):
                add(block, terms(span))
            add(totals, [each.get() for each in block])
    else:
        for span in sweep.wide(0, sweep.wide_end):
            add(totals, terms(span))
    totals = [
        k.variable(value, SHORTEST_ROW)
        for value in (identities if sweep.is_short else narrowed(totals, _WIDE, SHORTEST_ROW))
    ]
    for span, is_new in sweep.narrow():
        add(totals, [where(is_new, term, identity) for term, identity in zip(terms(span), identities, strict=True)])
    row.known += zip(folds, narrowed(totals, SHORTEST_ROW, 1), strict=True)
    row.stored += zip(kept, stages, strict=True)
    row.prefetches = False  # later passes find the row in the cache

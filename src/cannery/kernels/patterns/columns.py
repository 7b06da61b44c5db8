"""The column pattern: folds along an outer axis, with vectors across the elements that are kept."""

import functools
import math
from collections.abc import Iterator, Sequence

from cannery.kernels.graphs import Graph, identity_of
from cannery.kernels.llvm.builder import Buffer, Builder, Span, Variable
from cannery.kernels.llvm.launch import Launch
from cannery.kernels.patterns.axes import AxisTable, axis_table, locate
from cannery.kernels.patterns.prefetching import gains_by_prefetching, prefetch_beyond
from cannery.kernels.values import FOLDS, Value, apply, constant, minimum
from cannery.kernels.views import View, merge_axes
from cannery.model.shapes import cdiv

ROWS_PER_PART = 128  # folded one after another; the parts are then folded in their turn
_TILE = 4096
_NARROW = 8
_IN_REGISTERS = 128
_DENSE_ROWS = 8


def fold_columns(
    terms: Graph, folds: tuple[str, ...], inputs: Sequence[View], parts: Sequence[View], axis: int
) -> Launch:
    """Fold each term over every ROWS_PER_PART positions of `axis`, into `parts`.

    Along the last axis that is not of size 1, which is not `axis`, every view has stride 0 or 1.
    """
    views, rows = [*inputs, *parts], inputs[0].shape[axis]
    *outer, (width, steps) = merge_axes([view.narrow(axis, 0, 1) for view in views])
    row_strides = tuple(view.strides[axis] for view in views)
    part_count, tile = parts[0].shape[axis], min(width, _TILE)
    placed = list(zip(row_strides, steps, strict=True))[: len(inputs)]
    is_dense = width < _NARROW and set(placed) <= {(width, 1), (0, 1), (0, 0)} and (width, 1) in placed
    return Launch(
        _fold_columns,
        (tuple(views), row_strides, rows, part_count, width, axis_table(outer)),
        part_count * cdiv(width, _TILE) * math.prod(size for size, _ in outer),
        min(rows, ROWS_PER_PART) * tile * 4 * len(inputs),
        terms=terms,
        folds=folds,
        along=tuple(step != 0 for step in steps),
        fixed_width=width if width < _NARROW or (width % _NARROW == 0 and width * len(folds) <= _IN_REGISTERS) else 0,
        dense=tuple(stride != 0 for stride, _ in placed) if is_dense else (),
        prefetched=tuple(
            n
            for n, each in enumerate(placed)
            if each == (width, 1) and width >= _NARROW and gains_by_prefetching(terms, inputs)
        ),
    )


def _fold_columns(
    k: Builder,
    items: Iterator[Value],
    tensors: Sequence[Buffer],
    row_strides: Sequence[Value],
    rows: Value,
    part_count: Value,
    width: Value,
    outer: AxisTable,
    *,
    terms: Graph,
    folds: tuple[str, ...],
    along: tuple[bool, ...],
    fixed_width: int,
    dense: tuple[bool, ...],
    prefetched: tuple[int, ...],
) -> None:
    count, dtypes = len(terms.dtypes), terms.result_dtypes
    identities = [identity_of(fold, dtype) for fold, dtype in zip(folds, dtypes, strict=True)]
    tiles, _ = k.divmod(width + _TILE - 1, constant(_TILE, width.dtype))
    for item in items:
        rest, tile = k.divmod(item, tiles)
        outer_index, part = k.divmod(rest, part_count)
        offsets = locate(k, outer_index, outer, [tile * _TILE if moves else 0 for moves in along])
        placed = [(each.at(offset), stride) for each, offset, stride in zip(tensors, offsets, row_strides, strict=True)]
        targets = [buffer.at(part * stride) for buffer, stride in placed[count:]]
        first, last = part * ROWS_PER_PART, minimum((part + 1) * ROWS_PER_PART, rows)
        size = minimum(width - tile * _TILE, _TILE)

        def step(totals: Sequence[Value], row: Value, span: Span, placed: _Placed = placed[:count]) -> list[Value]:
            prefetch_beyond(span, (placed[n][0].at(row * placed[n][1]) for n in prefetched))
            loaded = [
                each.at(row * stride)[span if moves else 0]
                for (each, stride), moves in zip(placed, along, strict=False)
            ]
            return [
                apply(FOLDS[fold], total, term) for fold, total, term in zip(folds, totals, terms(*loaded), strict=True)
            ]

        if fixed_width:  # so few columns that their totals stay in registers
            span = Span(0, fixed_width)
            totals = [k.variable(identity, fixed_width) for identity in identities]
            if dense:
                sources = [(each, moves, steps) for (each, _), moves, steps in zip(placed, along, dense, strict=False)]
                first = _fold_dense_rows(k, terms, folds, sources, totals, first, last, fixed_width)
            for row in k.range(first, last):
                for total, value in zip(totals, step([each.get() for each in totals], row, span), strict=True):
                    total.set(value)
            _store(targets, span, [total.get() for total in totals])
            continue
        for span in k.spans(size, _NARROW):
            _store(targets, span, identities)
        for row in k.range(first, last):
            for span in k.spans(size, 4 * _NARROW, then=_NARROW):
                _store(targets, span, step([target[span] for target in targets], row, span))


def _fold_dense_rows(
    k: Builder,
    terms: Graph,
    folds: tuple[str, ...],
    sources: Sequence[tuple[Buffer, bool, bool]],
    totals: Sequence[Variable],
    first: Value,
    last: Value,
    width: int,
) -> Value:
    """Narrow rows that lie end to end share vectors, and join their totals in the usual order. Returns the next row.

    Each source comes with whether it varies along a row, and from row to row.
    """
    lanes, stop = _DENSE_ROWS * width, first + (last - first & -_DENSE_ROWS)
    fixed = [None if steps else source[Span(0, width) if moves else 0] for source, moves, steps in sources]
    fixed = [
        k.shuffle(row, row, [*range(width)] * _DENSE_ROWS) if row is not None and moves else row
        for row, (_, moves, _) in zip(fixed, sources, strict=True)
    ]
    for row in k.range(first, stop, _DENSE_ROWS):
        loaded = [
            each[Span(row * width, lanes)] if same is None else same
            for (each, _, _), same in zip(sources, fixed, strict=True)
        ]
        for fold, total, term in zip(folds, totals, terms(*loaded), strict=True):
            combine, count = functools.partial(apply, FOLDS[fold]), _DENSE_ROWS
            while count > 1 and (fold in ("max_of", "min_of") or not term.is_float):  # for which order is nothing
                term, count = combine(*k.halves(term, count * width)), count // 2
            term = k.spread(term, count * width)
            parts = (k.shuffle(term, term, range(n * width, (n + 1) * width)) for n in range(count))
            total.set(functools.reduce(combine, parts, total.get()))
    return stop


_Placed = Sequence[tuple[Buffer, Value]]


def _store(targets: Sequence[Buffer], span: Span, values: Sequence[Value]) -> None:
    for target, value in zip(targets, values, strict=True):
        target[span] = value

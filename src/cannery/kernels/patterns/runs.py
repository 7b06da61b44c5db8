"""The map pattern without staging: run by run, where runs are long enough for that, or are only moved."""

import math
from collections.abc import Iterator, Sequence

from cannery.kernels.graphs import Graph
from cannery.kernels.llvm.builder import CACHE_LINE, Buffer, Builder, Span
from cannery.kernels.llvm.launch import Launch
from cannery.kernels.patterns.axes import AxisTable, axis_table, run_starts
from cannery.kernels.patterns.moves import Moves
from cannery.kernels.patterns.prefetching import gains_by_prefetching, prefetch_beyond
from cannery.kernels.patterns.tiles import SMALL_STRIDE, STAGED_TILE
from cannery.kernels.patterns.widths import lanes_for
from cannery.kernels.values import Value
from cannery.kernels.views import View, merge_axes
from cannery.model.shapes import cdiv

_LONG_RUN = 128
_FEWEST_RUNS = 8  # along one axis, to pay for finding where they start
_ITEM_ELEMENTS = 1 << 14


def map_runs(graph: Graph, views: Sequence[View], streams: bool) -> Launch | None:
    """The map over its inputs and then its outputs; None if tiles serve it better."""
    axes, is_move = merge_axes(views), not graph.nodes
    if axes and is_move and len(views) == 2 and (axes[-1][1][1] != 1 or abs(axes[-1][1][0]) > SMALL_STRIDE):
        axes.append((1, (0, 0)))  # each element is a run
    if len(axes) < 2:
        return None
    *outer, (count, strides), (length, steps) = axes
    is_long = _LONG_RUN <= length <= STAGED_TILE
    repeats_a_row = strides[0] == 0 and views[-1].is_contiguous  # which tiles stage once, and then copy flat
    is_short_move = is_move and length < _LONG_RUN and count >= _FEWEST_RUNS and not repeats_a_row
    if not (set(steps) <= {0, 1} and (is_long or is_short_move)):
        return None
    per_item, itemsize = min(count, cdiv(_ITEM_ELEMENTS, length)), views[-1].dtype.itemsize
    alignment = math.gcd(length * itemsize, CACHE_LINE)  # streaming pays only if runs need no single stores
    return Launch(
        _sweep_runs,
        (tuple(views), strides, count, per_item, length, axis_table(outer)),
        cdiv(count, per_item) * math.prod(size for size, _ in outer),
        per_item * max(length, 4) * sum(view.dtype.itemsize for view in views),
        graph=graph,
        along=tuple(step != 0 for step in steps),
        moves=None if is_long else Moves.of(length, itemsize),
        alignment=alignment if streams and is_long and alignment >= 16 and views[-1].is_contiguous else 0,
        prefetched=tuple(
            n for n in range(len(graph.dtypes)) if views[n].is_contiguous and gains_by_prefetching(graph, views)
        ),
    )


def _sweep_runs(
    k: Builder,
    items: Iterator[Value],
    tensors: Sequence[Buffer],
    strides: Sequence[Value],
    count: Value,
    per_item: Value,
    length: Value,
    outer: AxisTable,
    *,
    graph: Graph,
    along: tuple[bool, ...],
    moves: Moves | None,
    alignment: int,
    prefetched: tuple[int, ...],
) -> None:
    inputs = len(graph.dtypes)
    lanes = lanes_for(k, graph, tensors)
    is_uniform = len({tensor.dtype for tensor, varies in zip(tensors, along, strict=True) if varies}) == 1

    def spans(target: Buffer) -> Iterator[Span]:
        if moves is not None:
            yield from moves.spans(k, length)
        else:
            yield from k.spans(
                length,
                lanes,
                then=min(8, lanes),
                stream_to=target if alignment else None,
                alignment=alignment,
                any_order=is_uniform,
            )

    for placed in run_starts(k, items, tensors, strides, count, per_item, outer):
        constants = {position: placed[position][0] for position in range(inputs) if not along[position]}
        for span in spans(placed[-1]):
            prefetch_beyond(span, (placed[n] for n in prefetched))
            results = graph(*(constants[n] if n in constants else placed[n][span] for n in range(inputs)))
            for target, result in zip(placed[inputs:], results, strict=True):
                target[span] = result

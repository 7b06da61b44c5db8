"""The backward pass. It computes each tile's weights again, from the statistics of the forward pass.

A work item is one key head of one sequence, so no two threads add to one gradient, and the sums have a fixed order.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cannery.catalog.attention.core import panels
from cannery.catalog.attention.core.description import Attention, Statistics
from cannery.catalog.attention.core.operands import (
    Grid,
    Lines,
    Operands,
    converted,
    grid,
    in_whole_vectors,
    lines,
    operands,
    optional_grid,
    wide_dtype,
    work_of,
)
from cannery.catalog.attention.core.panels import Panel, put
from cannery.catalog.attention.core.table import ROWS
from cannery.catalog.attention.core.tiles import WORKSPACE_PANELS, Keys, Rows, Workspace
from cannery.kernels.llvm.builder import Buffer, Builder
from cannery.kernels.primitives import exp, sum_of
from cannery.kernels.program import Program
from cannery.kernels.values import Value, where
from cannery.kernels.views import View
from cannery.model.shapes import Shape, cdiv


@dataclass(frozen=True)
class Gradients:
    """The views to write, each shaped like its input. Those of the queries have their channels side by side.

    Those of `bias`, `slopes` and `sinks` are contiguous, and are computed only if they are given.
    """

    query: View
    key: View
    value: View
    query_rope: View | None = None
    key_rope: View | None = None
    bias: View | None = None
    slopes: View | None = None
    sinks: View | None = None


def attend_backward(
    program: Program, attention: Attention, out: View, statistics: Statistics, dout: View, gradients: Gradients
) -> None:
    """Add the steps that write the gradients, given the forward pass's results. A row whose total is 0 adds nothing.

    There is no block table, and no two sequences share a query or a key. A log-sum-exp serves as the greatest score,
    with a total of 1.
    """
    assert attention.block_table is None
    wide, heads = wide_dtype(program), attention.query.shape[1]

    def zeros(shape: Shape) -> View:
        program.fill(view := program.temporary(shape, wide), 0)
        return view

    statistics = Statistics(*(converted(program, each, wide) for each in statistics))
    drift = program.temporary((*out.shape[:3], 1), wide)  # the weighted mean of a row's gradients of its weights
    program.reduce(lambda out, dout: sum_of(out * dout), [out, dout], [drift], [3])
    dkey, dvalue = (
        zeros((*attention.key.data.shape[:3], in_whole_vectors(channels)))
        for channels in (attention.channels, attention.value.channels)
    )
    dbias = None if gradients.bias is None else zeros((attention.count, heads, *gradients.bias.shape[2:]))
    dslopes = None if gradients.slopes is None else zeros((attention.count, heads))
    for dquery in filter(None, (gradients.query, gradients.query_rope)):
        program.fill(dquery, 0)
    shared = operands(program, attention, WORKSPACE_PANELS + 3)
    if drift.size and attention.count:
        by_line = (dout, gradients.query, gradients.query_rope)
        sums = (
            *map(grid, (dkey, dvalue)),
            optional_grid(program, dbias, 4, wide),
            optional_grid(program, dslopes, 2, wide),
        )
        rows = math.prod(attention.query.shape[:3:2]) * attention.group // attention.count
        program.launch(
            _attend_backward,
            [
                shared,
                tuple(lines(program, each, dout.dtype) for each in by_line),
                (*map(grid, (*statistics, drift)), *sums),
            ],
            items=attention.count * attention.key_heads,
            item_bytes=2 * work_of(attention) * cdiv(rows + 1, ROWS),
        )
    _hand_over(program, attention, dkey, dvalue, gradients)
    for parts, target in ((dbias, gradients.bias), (dslopes, gradients.slopes)):
        if parts is not None and target is not None:
            program.reduce(sum_of, [parts], [target], [axis for axis in (0, 1) if target.shape[axis] == 1])
    if attention.sinks is not None and gradients.sinks is not None:
        sinks = attention.sinks.reshape((heads, 1, 1))
        program.reduce(_sink_gradient, [*statistics, drift, sinks], [gradients.sinks], [0, 2, 3])


def _hand_over(program: Program, attention: Attention, dkey: View, dvalue: View, gradients: Gradients) -> None:
    program.copy(dkey.narrow(3, 0, attention.key.channels), gradients.key)
    program.copy(dvalue.narrow(3, 0, attention.value.channels), gradients.value)
    if gradients.key_rope is not None:
        program.copy(dkey.narrow(3, attention.key.channels, gradients.key_rope.shape[3]), gradients.key_rope)


def _weight(score: Value, greatest: Value, total: Value) -> Value:
    return where((total == 0) | (score == -math.inf), 0, exp(score - greatest) / total)


def _sink_gradient(greatest: Value, total: Value, drift: Value, sink: Value) -> Value:
    return sum_of(-_weight(sink, greatest, total) * drift)


def _add(added: Value, earlier: Value, _: object) -> Value:
    return earlier + added


def _attend_backward(k: Builder, items: Iterator[Value], shared: Any, by_line: Any, grids: Any) -> None:
    given, (dout, dquery, dquery_rope) = Operands.read(shared), map(Lines.read, by_line)
    *by_row, dkey, dvalue, dbias, dslopes = (Grid(*each) for each in grids)
    space = Workspace(k, given)
    douts, douts_across, dqueries = space.panel(), space.transposed_panel(), space.panel()
    dscores = space.tile(space.wide)
    statistics = [k.local(space.wide, ROWS) for _ in by_row]
    channels, value_channels = given.key.channels + given.key_rope.channels, given.value.channels
    scale = given.scale.astype(space.wide)
    for item in items:
        sequence, key_head = k.divmod(item, given.key_heads)
        for tile in k.range(0, space.entry(sequence, "tiles")):
            rows = Rows(space, sequence, key_head, tile)
            rows.load([dout], douts, douts_across)
            dqueries.clear(rows.count, channels)
            for row in k.range(0, rows.width):
                for source, copy in zip(by_row, statistics, strict=True):
                    copy[row] = where(row < rows.count, source.at(*rows.place(row))[0], 0)
            for keys in rows.key_tiles():
                sizes = (keys.count, value_channels, rows.width)
                panels.multiply(space.values, douts_across, dscores, sizes, lambda total, *_: total)
                _weigh(keys, dscores, *statistics)
                _add_to_biases(keys, dscores, dbias, dslopes)
                _add_to_keys(keys, space.scores, douts, value_channels, dvalue, None)
                _add_to_keys(keys, dscores, space.queries, channels, dkey, scale)
                sizes = (rows.count, keys.count, channels)
                panels.multiply(dscores, space.keys, dqueries, sizes, _add, transposes_left=True)
            for sums, target in ((dqueries, dquery), (dqueries.from_column(dquery.width), dquery_rope)):
                panels.store(sums, rows.count, target, rows.place, lambda total, _: total * scale)


def _weigh(keys: Keys, dscores: Panel, all_greatest: Buffer, totals: Buffer, drifts: Buffer) -> None:
    """Turn the scores into the weights that the values got, and the gradients of those into those of the scores."""
    keep_share = keys.operands.keep_share.astype(keys.space.wide)
    for span in keys.rows.spans():
        greatest, total, drift = all_greatest[span], totals[span], drifts[span]
        for key, score in keys.each_score(span):
            weight = _weight(score, greatest, total)
            dweight = keys.if_kept(key, span, dscores.line(key)[span] / keep_share)
            put(dscores.line(key), span, where(weight == 0, 0, weight * (dweight - drift)))
            put(keys.space.scores.line(key), span, keys.if_kept(key, span, weight / keep_share))


def _add_to_keys(keys: Keys, weights: Panel, right: Panel, channels: Value, sums: Grid, scale: Value | None) -> None:
    """Add weights @ right, times any scale, to the lines of these keys."""
    rows = keys.rows
    target = Panel(sums.at(rows.sequence, rows.key_head, rows.entries["key_starts"] + keys.first), sums.strides[2])
    sizes = (keys.count, rows.count, channels)
    panels.multiply(
        weights, right, target, sizes, _add if scale is None else lambda added, sum_, _: sum_ + added * scale
    )


def _add_to_biases(keys: Keys, dscores: Panel, dbias: Grid, dslopes: Grid) -> None:
    k, rows = keys.k, keys.rows
    for row, key, element in keys.each_element(dbias):
        put(element, 0, element[0] + dscores.line(key)[row] * keys.operands.bias_scale.astype(keys.space.wide))
    with k.when(dslopes.is_present):
        for row in k.range(0, rows.count):
            element = dslopes.at(rows.sequence, rows.heads[row])
            for key in k.range(0, keys.count):
                put(element, 0, element[0] - dscores.line(key)[row] * keys.distance(row, key))

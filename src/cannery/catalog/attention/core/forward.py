"""The forward pass. Each tile of rows goes through its keys once, and rescales its sums as the greatest score grows."""

import math
from collections.abc import Iterator
from typing import Any

from cannery.catalog.attention.core import panels
from cannery.catalog.attention.core.description import Attention, Statistics
from cannery.catalog.attention.core.operands import (
    Grid,
    Lines,
    Operands,
    converted,
    grid,
    lines,
    operands,
    wide_dtype,
    work_of,
)
from cannery.catalog.attention.core.panels import put
from cannery.catalog.attention.core.table import ROWS
from cannery.catalog.attention.core.tiles import WORKSPACE_PANELS, Keys, Rows, Workspace
from cannery.kernels.llvm.builder import Buffer, Builder
from cannery.kernels.primitives import exp, multiply_add
from cannery.kernels.program import Program
from cannery.kernels.range_faults import OVERFLOW
from cannery.kernels.values import Value, constant, where
from cannery.kernels.views import View
from cannery.model.shapes import cdiv


def attend(program: Program, attention: Attention, out: View) -> Statistics:
    """Add the steps that write `out`: [batch, heads, tokens, channels of a value], with its channels side by side.

    A row that sees no key gets 0, and so does one outside all sequences. No two sequences may share a query.
    """
    assert out.strides[3] == 1 or out.shape[3] <= 1 or not out.size
    wide, (batch, heads, tokens, _) = wide_dtype(program), attention.query.shape
    statistics = Statistics(*(program.temporary((batch, heads, tokens, 1), wide) for _ in range(2)))
    for target, number in zip((out, *statistics), (0, -math.inf, 0), strict=True):
        program.fill(target, number)
    sinks = program.constant([-math.inf], wide) if attention.sinks is None else attention.sinks
    shared = operands(program, attention, WORKSPACE_PANELS + 1)
    if statistics.total.size and attention.count:
        rows = tokens * attention.group
        # Where the sequences share a batch, each may end in a part of a tile.
        tiles = batch * cdiv(rows, ROWS) + attention.count - batch
        program.launch(
            _attend,
            [shared, grid(converted(program, sinks, wide)), lines(program, out), *map(grid, statistics)],
            items=tiles * attention.key_heads,
            item_bytes=work_of(attention),
        )
    return statistics


def _each_tile(space: Workspace, items: Iterator[Value]) -> Iterator[Rows]:
    """A loop over this thread's tiles. Its items rise, so it only ever moves on in the table."""
    k, count, heads = space.k, space.operands.sequences, space.operands.key_heads
    current = k.variable(0)
    for item in items:
        with k.when(item < space.entry(count - 1, "tiles_so_far") * heads):
            with k.forever() as go_on_if:
                go_on_if(item >= space.entry(current.get(), "tiles_so_far") * heads)
                current.set(current.get() + 1)
            sequence = current.get()
            tiles = space.entry(sequence, "tiles")
            head, tile = k.divmod(item - (space.entry(sequence, "tiles_so_far") - tiles) * heads, tiles)
            yield Rows(space, sequence, head, tile)


def _attend(k: Builder, items: Iterator[Value], shared: Any, *arguments: Any) -> None:
    given, sinks, out = Operands.read(shared), Grid(*arguments[0]), Lines.read(arguments[1])
    all_greatest, all_totals = (Grid(*each) for each in arguments[2:])
    space = Workspace(k, given)
    sums, channels = space.panel(), given.value.channels
    greatest, totals, shrink = (k.local(space.wide, ROWS) for _ in range(3))
    for rows in _each_tile(space, items):
        sums.clear(rows.count, channels)
        for row in k.range(0, rows.width):
            greatest[row] = sink = sinks.at(rows.heads[row])[0]
            totals[row] = exp(sink - _finite(sink))
        for keys in rows.key_tiles():
            _weigh(keys, greatest, totals, shrink)
            panels.multiply(
                space.scores,
                space.values,
                sums,
                (rows.count, keys.count, channels),
                lambda added, earlier, row: multiply_add(earlier, shrink[row], added),
                transposes_left=True,
            )
        for row in k.range(0, rows.count):
            all_totals.at(*rows.place(row))[0] = total = totals[row]
            all_greatest.at(*rows.place(row))[0] = where(total != total, total, greatest[row])
            totals[row] = total * given.keep_share.astype(space.wide)
        panels.store(sums, rows.count, out, rows.place, lambda sum_, row: _quotient(sum_, totals[row]))
    k.take_faults()
    k.faults.set(k.faults.get() & OVERFLOW)  # a weight is meant to vanish


def _finite(greatest: Value) -> Value:
    """What to take from the scores of a row. If all are -inf, their weights are to be 0, and not nan."""
    return where(greatest == -math.inf, 0, greatest)


def _quotient(sum_: Value, total: Value) -> Value:
    return where(total == 0, 0, sum_ / total)


def _weigh(keys: Keys, greatest: Buffer, totals: Buffer, shrink: Buffer) -> None:
    """Turn a tile's scores into weights, and update each row's statistics. Its earlier sums are to `shrink`."""
    k, space = keys.k, keys.space
    for span in keys.rows.spans():
        highest = k.variable(earlier := greatest[span], span.lanes)
        for key, score in keys.each_score(span):
            put(space.scores.line(key), span, score)
            so_far = highest.get()
            highest.set(where(score > so_far, score, so_far))
        shift, added = _finite(highest.get()), k.variable(constant(0, space.wide), span.lanes)
        for key in k.range(0, keys.count):
            weight = exp(space.scores.line(key)[span] - shift)
            added.set(added.get() + weight)
            put(space.scores.line(key), span, keys.if_kept(key, span, weight))
        factor = exp(earlier - shift)
        put(shrink, span, factor)
        put(greatest, span, highest.get())
        put(totals, span, multiply_add(totals[span], factor, added.get()))

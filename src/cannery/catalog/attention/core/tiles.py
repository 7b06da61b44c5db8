"""The walk over tiles of scores, which the forward and the backward kernel share.

A tile has a line for each key and a column for each row, so vectors run along the rows, and the softmax needs no fold
within a vector. The heads that share a key head are rows of one tile, so their keys are read once.
"""

import math
from collections.abc import Iterator

from cannery.catalog.attention.core import panels
from cannery.catalog.attention.core.operands import KEYS, ROW_PITCH, Grid, Lines, Operands
from cannery.catalog.attention.core.panels import Panel, Place, put
from cannery.catalog.attention.core.table import COLUMNS, ROWS
from cannery.kernels.llvm.builder import CACHE_LINE, INDEX, Buffer, Builder, Span
from cannery.kernels.primitives import multiply_add, sqrt
from cannery.kernels.values import Value, constant, leaf, maximum, minimum, where
from cannery.model.dtypes import DType

_FEW_ROWS = 6  # up to which vectors along the rows would be too empty, as in decoding
WORKSPACE_PANELS = 4


class Workspace:
    """A thread's own memory, for as long as the kernel runs."""

    def __init__(self, k: Builder, operands: Operands) -> None:
        self.k, self.operands, self.wide = k, operands, operands.panels.buffer.dtype
        self.lanes, self._taken = k.lanes(self.wide), 0
        self._thread = leaf(
            INDEX, k.emitter.effect("i64", 1, f"atomicrmw add {operands.arrivals.pointer}, i64 1 monotonic")
        )
        self.scores, self.queries, self.queries_across = self.tile(self.wide), self.panel(), self.transposed_panel()
        self.keys, self.values = self.panel(), self.panel()
        self.hidden, self.dropped = self.tile(DType.uint8), self.tile(DType.uint8)
        for flags in (self.hidden, self.dropped):
            for start in k.range(0, KEYS * ROW_PITCH, CACHE_LINE):
                flags.buffer[Span(start, CACHE_LINE)] = 0

    def tile(self, dtype: DType) -> Panel:
        return Panel(self.k.local(dtype, KEYS * ROW_PITCH), ROW_PITCH)

    def panel(self) -> Panel:
        """Room for the channels of a tile's rows or keys, a line for each. Past the channels it stays 0."""
        panel = Panel(self.transposed_panel().buffer, self.operands.pitch)
        panel.clear(max(ROWS, KEYS), panel.pitch)
        return panel

    def transposed_panel(self) -> Panel:
        """Room for the channels of a tile's rows, a column for each."""
        self._taken += 1
        return Panel(self.operands.panels.at(self._thread, self._taken - 1), ROW_PITCH)

    def entry(self, sequence: Value, column: str) -> Value:
        """What the table says of a sequence."""
        return self.operands.table[sequence * len(COLUMNS) + COLUMNS.index(column)]


class Rows:
    """The rows of one tile: up to ROWS pairs of a query and a head, which share their keys."""

    def __init__(self, space: Workspace, sequence: Value, key_head: Value, tile: Value) -> None:
        k, group = space.k, space.operands.group
        self.space, self.sequence, self.key_head = space, sequence, key_head
        self.entries = entries = {column: space.entry(sequence, column) for column in COLUMNS}
        self.count = minimum(entries["query_lengths"] * group - tile * ROWS, ROWS)
        self.width = self.count + space.lanes - 1 & -space.lanes
        self.tokens, self.heads = k.local(INDEX, ROWS), k.local(INDEX, ROWS)
        self.lowest, self.highest = k.local(DType.int32, ROWS), k.local(DType.int32, ROWS)
        for row in k.range(0, self.width):  # the lanes past the last row repeat it
            token, member = k.divmod(tile * ROWS + minimum(row, self.count - 1), group)
            self.tokens[row], self.heads[row] = token, key_head * group + member
            self.lowest[row], self.highest[row] = token + entries["lowest"], token + entries["highest"]
        self.load([space.operands.query, space.operands.query_rope], space.queries, space.queries_across)

    def place(self, row: Value) -> Place:
        """Where a row lies in the queries, and in any tensor like them."""
        return self.sequence, self.heads[row], self.entries["query_starts"] + self.tokens[row]

    def spans(self) -> Iterator[Span]:
        """A loop over vectors of rows."""
        for start in self.space.k.range(0, self.width, self.space.lanes):
            yield Span(start, self.space.lanes)

    def load(self, parts: list[Lines], upright: Panel, transposed: Panel) -> None:
        """Fill both panels with the channels of these tensors, one after the other."""
        channels = constant(0, INDEX)
        for part in parts:
            panels.load(part, self.place, self.count, upright.from_column(channels))
            channels += part.channels
        transposed.from_column(self.width - self.space.lanes).clear(channels, self.space.lanes)
        panels.transpose(upright, transposed, self.count, channels)

    def key_tiles(self) -> Iterator["Keys"]:
        """A loop over the tiles in which some row may see a key. The workspace then has its scores, keys and values."""
        k, operands, prefix = self.space.k, self.space.operands, self.entries["prefixes"]
        start = where(prefix > 0, 0, maximum(self.lowest[0].astype(INDEX), 0))
        stop = minimum(maximum(self.highest[self.count - 1].astype(INDEX) + 1, prefix), self.entries["key_lengths"])
        for first in k.range(start, stop, KEYS):
            keys = Keys(self, first, minimum(stop - first, KEYS))
            with k.when(keys.read_mask()):
                keys.read_dropout()
                keys.locate()
                keys.load([operands.key, operands.key_rope], self.space.keys)
                keys.score()
                keys.load([operands.value], self.space.values)
                yield keys


class Keys:
    """The keys of one tile, from the key `first` of their sequence."""

    def __init__(self, rows: Rows, first: Value, count: Value) -> None:
        self.rows, self.first, self.count = rows, first, count
        self.space, self.k, self.operands = rows.space, rows.space.k, rows.space.operands
        self._blocks, self._tokens = self.k.local(INDEX, KEYS), self.k.local(INDEX, KEYS)

    def read_mask(self) -> Value:
        """Note what the mask hides. Whether it shows anything."""
        k, rows, mask, (height, width) = self.k, self.rows, self.operands.mask, self.operands.mask_block
        shown = k.variable(1 - mask.presence)
        with k.when(mask.is_present):
            columns = k.local(INDEX, KEYS)
            for key in k.range(0, self.count):
                columns[key] = k.divmod(rows.entries["mask_columns"] + self.first + key, width)[0] * mask.strides[3]
            for row in k.range(0, rows.count):
                number = k.divmod(rows.entries["mask_rows"] + rows.tokens[row], height)[0]
                line = mask.at(rows.sequence, rows.heads[row], number)
                for key in k.range(0, self.count):
                    self.space.hidden.line(key)[row] = flag = line[columns[key]]
                    shown.set(shown.get() | (flag == 0).astype(INDEX))
        return shown.get() != 0

    def read_dropout(self) -> None:
        k, rows, kept = self.k, self.rows, self.operands.kept
        with k.when(kept.is_present):
            for row in k.range(0, rows.count):
                number = rows.heads[row] * rows.entries["query_lengths"] + rows.tokens[row]
                start = rows.entries["first_bits"] + number * rows.entries["key_lengths"] + self.first
                for key in k.range(0, self.count):
                    byte = kept.at(start + key >> 3)[0]
                    for places in (4, 2, 1):  # a value can be shifted only by a constant
                        byte = where((start + key & places) != 0, byte >> places, byte)
                    self.space.dropped.line(key)[row] = ~byte & 1

    def locate(self) -> None:
        """Find each key's block, or batch, and its token there."""
        k, rows, table = self.k, self.rows, self.operands.block_table
        start = rows.entries["key_starts"] + self.first
        with k.when(table.is_present):
            for key in k.range(0, self.count):
                entry, self._tokens[key] = k.divmod(start + key, self.operands.block_size)
                self._blocks[key] = table.at(rows.sequence, rows.key_head, entry)[0]
        with k.when(~table.is_present):
            for key in k.range(0, self.count):
                self._blocks[key], self._tokens[key] = rows.sequence, start + key

    def place(self, key: Value) -> Place:
        return self._blocks[key], self.rows.key_head, self._tokens[key]

    def _places(self, key: Value) -> tuple[Place, Place]:
        rows = self.rows
        return self.place(key), (rows.sequence, rows.key_head, rows.entries["key_starts"] + self.first + key)

    def load(self, parts: list[Lines], target: Panel) -> None:
        """Fill a panel with the channels of these tensors, one after the other."""
        for part in parts:
            panels.load(part, self.place, self.count, target)
            panels.dequantise(part, self._places, self.count, target)
            target = target.from_column(part.channels)

    def score(self) -> None:
        """Fill the workspace's scores, with their biases. Nothing is hidden yet."""
        k, space, operands, rows = self.k, self.space, self.operands, self.rows
        scale, bias_scale = operands.scale.astype(space.wide), operands.bias_scale.astype(space.wide)
        sizes = (self.count, operands.key.channels + operands.key_rope.channels, rows.count)
        with k.when(rows.count <= _FEW_ROWS):
            space.scores.clear(self.count, _FEW_ROWS)
            panels.multiply_lines(space.keys, space.queries, space.scores, sizes, scale)
        with k.when(rows.count > _FEW_ROWS):
            panels.multiply(space.keys, space.queries_across, space.scores, sizes, lambda total, *_: total * scale)
        for row, key, element in self.each_element(operands.bias):
            line = space.scores.line(key)
            put(line, row, multiply_add(element[0].astype(space.wide), bias_scale, line[row]))
        with k.when(operands.slopes.is_present):
            for row in k.range(0, rows.count):
                slope = operands.slopes.at(rows.sequence, rows.heads[row])[0]
                for key in k.range(0, self.count):
                    line = space.scores.line(key)
                    put(line, row, line[row] - slope * self.distance(row, key))

    def each_element(self, grid: Grid) -> Iterator[tuple[Value, Value, Buffer]]:
        """A loop over the rows and keys, with their element of a tensor like the bias, if that is present."""
        k, rows = self.k, self.rows
        with k.when(grid.is_present):
            for row in k.range(0, rows.count):
                number, column = rows.entries["mask_rows"] + rows.tokens[row], rows.entries["mask_columns"] + self.first
                line = grid.at(rows.sequence, rows.heads[row], number, column)
                for key in k.range(0, self.count):
                    yield row, key, line.at(key * grid.strides[3])

    def distance(self, row: Value, key: Value) -> Value:
        """What a slope is multiplied by."""
        plain = abs((self.first + key - self.rows.tokens[row] + self.rows.entries["shifts"]).astype(self.space.wide))
        return where(self.operands.takes_root != 0, sqrt(plain), plain)

    def each_score(self, span: Span) -> Iterator[tuple[Value, Value]]:
        """A loop over the keys, with their scores for a vector of rows: -inf where they are hidden."""
        lowest, highest = self.rows.lowest[span], self.rows.highest[span]
        prefix = self.rows.entries["prefixes"].astype(DType.int32)
        for key in self.k.range(0, self.count):
            position = (self.first + key).astype(DType.int32)
            is_in_band = (lowest <= position) & (position <= highest) | (position < prefix)
            is_shown = is_in_band & (self.space.hidden.line(key)[span] == 0)
            yield key, where(is_shown, self.space.scores.line(key)[span], -math.inf)

    def if_kept(self, key: Value, span: Span, value: Value) -> Value:
        """The value, or 0 where dropout takes it."""
        return where(self.space.dropped.line(key)[span] == 0, value, 0)

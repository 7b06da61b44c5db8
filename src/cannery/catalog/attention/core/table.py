"""The table of sequences that the kernels read, and the checks that let them trust it."""

import functools
import sys
from collections.abc import Container

import numpy as np

from cannery.catalog.attention.core.description import Attention
from cannery.catalog.attention.core.sequences import NO_LIMIT, Sequences
from cannery.kernels.program import Program
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import DataError, ShapeError

ROWS = 64  # of a tile. A row is one head of one query, and the heads that share keys are neighbours.

# The columns of the table: those of `Sequences`, and then three that follow from them.
GIVEN = (
    *("query_lengths", "key_lengths", "query_starts", "key_starts", "lowest", "highest", "prefixes"),
    *("mask_rows", "mask_columns", "shifts"),
)
COLUMNS = (*GIVEN, "tiles", "tiles_so_far", "first_bits")


def plan_table(program: Program, attention: Attention) -> View:
    """The table, made and checked now if the sequences are known, and else on each run."""
    _check_shapes(attention)
    sequences, blocks = attention.sequences, attention.block_table
    if isinstance(sequences, Sequences):
        table = program.constant(_table(attention, sequences), DType.int64)
    else:
        table = program.temporary((attention.count, len(COLUMNS)), DType.int64)

        @functools.lru_cache(1)  # the layers of a model have the same lengths
        def table_for(*contents: bytes) -> Array:
            pairs = zip(contents, sequences.inputs, strict=True)
            arrays = [np.frombuffer(each, view.dtype.numpy).reshape(view.shape) for each, view in pairs]
            return _table(attention, sequences.describe(*arrays))

        def fill(*arrays: Array) -> None:
            arrays[-1][...] = table_for(*(each.tobytes() for each in arrays[:-1]))

        program.raw_numpy(fill, sequences.inputs, [table])
    if blocks is not None:
        program.raw_numpy(
            lambda *arrays: _check_blocks(attention.key.data, *arrays), [blocks[: attention.count], table]
        )
    return table


def _check_shapes(attention: Attention) -> None:
    """An operator should have refused these in its own words. Native code would read past the end of a tensor."""
    query, key, blocks, count = attention.query.shape, attention.key.data.shape, attention.block_table, attention.count

    def check(name: str, view: View | None, *allowed: Container[int]) -> None:
        if view is not None and not all(size in sizes for size, sizes in zip(view.shape, allowed, strict=False)):
            raise ShapeError(f"{name} has the sizes {view.shape}, which do not fit {count} sequences of query {query}")

    batches, heads, rope = (1, count), (1, query[1]), attention.key_rope.channels if attention.key_rope else 0
    check("query", attention.query, batches, [attention.group * key[1]], query[2:3], [attention.key.channels])
    check("query_rope", attention.query_rope, *([size] for size in query[:3]), [rope])
    check("key_rope", attention.key_rope.data if attention.key_rope and attention.query_rope is None else None, ())
    check("key", attention.key.data, batches if blocks is None else key[:1])
    check("block_table", blocks, range(count, sys.maxsize), (1, key[1]))
    for name, view in (("the mask", attention.mask), ("the bias", attention.bias), ("the slopes", attention.slopes)):
        check(name, view, batches, heads)
    check("the sink", attention.sinks, heads)
    for name, cache in (("key", attention.key), ("value", attention.value), ("key_rope", attention.key_rope)):
        if cache is not None:
            check(name, cache.data, *([size] for size in key[:3]))
            places = (batches, range(sys.maxsize)) if cache.by_sequence else ((1, key[0]), (1, key[2]))
            check(f"the scale of {name}", cache.scale, places[0], (1, key[1]), places[1], (1, cache.channels))
            check(f"the offset of {name}", cache.offset, *([size] for size in (cache.scale or cache.data).shape))


def _table(attention: Attention, sequences: Sequences) -> Array:
    assert sequences.count == attention.count
    table = np.empty((sequences.count, len(COLUMNS)), np.int64)
    columns = dict(zip(COLUMNS, table.T, strict=True))
    for name in GIVEN:
        columns[name][...] = getattr(sequences, name)
    for name in ("lowest", "highest", "prefixes"):
        columns[name][...] = np.maximum(np.minimum(columns[name], NO_LIMIT), -NO_LIMIT)
    _check_lengths(attention, columns, *sequences.names)
    bits = attention.query.shape[1] * columns["query_lengths"] * columns["key_lengths"]
    if attention.kept is not None and 8 * attention.kept.size < (needed := sum(bits.tolist())):
        raise ShapeError(f"drop_mask has {attention.kept.size} bytes, but the scores need {needed} bits")
    columns["tiles"][...] = (columns["query_lengths"] * attention.group + ROWS - 1) // ROWS
    columns["tiles_so_far"][...] = columns["tiles"].cumsum()
    columns["first_bits"][...] = bits.cumsum() - bits
    return table


def _check_lengths(attention: Attention, columns: dict[str, Array], query_name: str, key_name: str) -> None:
    def check(name: str, kind: str, starts: str, room: int, holder: str) -> None:
        lengths, first, room = columns[f"{kind}_lengths"], columns[starts], min(room, NO_LIMIT - 1)
        if (is_bad := (lengths < 0) | (first < 0) | (first > room) | (lengths > room - first)).any():
            bad = int(is_bad.argmax())
            stretch = f"{lengths[bad]} from token {first[bad]} on" if first[bad] else lengths[bad]
            raise DataError(
                f"{name} gives sequence {bad} a {kind} length of {stretch}, but {holder} has room for {room}"
            )

    check(query_name, "query", "query_starts", attention.query.shape[2], "query")
    check(key_name, "key", "key_starts", attention.key_room, "key" if attention.block_table is None else "block_table")
    for holder, grid, block in (
        ("the mask", attention.mask, attention.mask_block),
        ("the bias", attention.bias, (1, 1)),
    ):
        if grid is not None:
            rows, keys = (
                NO_LIMIT if size == 1 else size * step for size, step in zip(grid.shape[2:], block, strict=True)
            )
            check(query_name, "query", "mask_rows", rows, holder)
            check(key_name, "key", "mask_columns", keys, holder)
    for cache in (attention.key, attention.value, attention.key_rope):
        if cache and cache.by_sequence and cache.scale is not None and cache.scale.shape[2] != 1:
            check(key_name, "key", "key_starts", cache.scale.shape[2], "the scale of each token")


def _check_blocks(cache: View, blocks: Array, table: Array) -> None:
    (count, _, size), blocks = cache.shape[:3], blocks[: len(table)]
    if (is_bad := (blocks < 0) | (blocks >= count)).any():
        starts, lengths = (table[:, COLUMNS.index(name), None, None] for name in ("key_starts", "key_lengths"))
        first = np.arange(blocks.shape[2]) * size
        if (is_bad := is_bad & (first < starts + lengths) & (first + size > starts) & (lengths > 0)).any():
            sequence, head, position = np.argwhere(is_bad)[0]
            block = np.broadcast_to(blocks, is_bad.shape)[sequence, head, position]
            raise DataError(f"block_table gives sequence {sequence} the block {block}, but key has {count} blocks")

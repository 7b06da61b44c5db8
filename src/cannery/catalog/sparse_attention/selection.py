"""Attention in which each query token has a list of the blocks of keys that it sees.

For the core, each pair of a token and a key head is a sequence, and each key is a block of its own in a block table.
"""

import numpy as np

from cannery.catalog.attention import samples
from cannery.catalog.attention.core import Attention, Cache, LateSequences, Sequences, Statistics, attend
from cannery.catalog.sparse_attention.tokens import Located, Tokens
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import AttrError, DataError

_LARGEST_BLOCK = 128


def check_block_size(name: str, size: int) -> None:
    if not 1 <= size <= _LARGEST_BLOCK:
        raise AttrError(f"{name} is {size}, but must be from 1 to {_LARGEST_BLOCK}")


class Selection:
    """On each run, `table` gets the rows that each sequence sees, and `counts` says how many those are."""

    def __init__(self, program: Program, tokens: Tokens, port: str, indices: View, block_size: int) -> None:
        self._program, self._port, self._block_size = program, port, block_size
        self._count = tokens.query.batch * tokens.query.tokens * tokens.key.heads
        self._group = tokens.query.heads // tokens.key.heads
        self.table = program.temporary((self._count, indices.shape[-1] * block_size), DType.int32)
        self.counts, self._queries = (program.temporary((self._count,), DType.int64) for _ in range(2))
        tokens.add_step(program, self._fill, [indices], [self.table, self.counts, self._queries])

    def _fill(self, located: Located, indices: Array, table: Array, counts: Array, queries: Array) -> None:
        heads, size = indices.shape[-2], self._block_size
        sequences, lengths, visible, queries[...] = (np.repeat(each, heads) for each in located[:4])
        indices = indices.reshape(self._count, indices.shape[-1])
        is_listed = np.logical_and.accumulate(indices != -1, axis=1) & (queries[:, None] != 0)
        firsts = indices.astype(np.int64) * size
        for row, column in np.argwhere(is_listed & ((firsts < 0) | (firsts >= lengths[:, None])))[:1]:
            raise DataError(
                f"{self._port} gives token {row // heads} the index {indices[row, column]},"
                f" but its sequence has {lengths[row]} keys, in blocks of {size}"
            )
        keys = firsts[:, :, None] + np.arange(size)
        is_seen = (is_listed[:, :, None] & (keys < visible[:, None, None])).reshape(table.shape)
        counts[...], rows = is_seen.sum(1), is_seen.nonzero()[0]
        slots = located.slots(sequences[rows], keys.reshape(table.shape)[is_seen])
        table[...] = 0
        table[np.arange(table.shape[1]) < counts[:, None]] = slots * heads + rows % heads

    def _by_sequence(self, view: View) -> View:
        return self._program.reshape(view, (self._count, self._group, 1, view.shape[-1]))

    def attend(
        self,
        query: View,
        key: View,
        value: View,
        out: View,
        scale: float,
        ropes: tuple[View, View] | None = None,
        sinks: View | None = None,
    ) -> Statistics:
        """The keys, their rope and the values are rows. The statistics are in the order of the query's heads."""

        def cache(rows: View) -> Cache:
            return Cache(rows.reshape((rows.shape[0], 1, 1, rows.shape[1])))

        attention = Attention(
            self._by_sequence(query),
            cache(key),
            cache(value),
            LateSequences(self._count, lambda *lengths: Sequences(self._count, *lengths), [self._queries, self.counts]),
            scale,
            query_rope=self._by_sequence(ropes[0]) if ropes else None,
            key_rope=cache(ropes[1]) if ropes else None,
            block_table=self.table.reshape((self._count, 1, self.table.shape[1])),
            sinks=sinks,
        )
        return attend(self._program, attention, self._by_sequence(out))


def mend_indices(random: Randomness, tokens: Tokens, indices: Array, block_size: int) -> None:
    """Mend the lists, and give each token neighbouring blocks from any start, and -1 once it has all."""
    tokens.mend_lists(random)
    if samples.is_drawn(indices) and indices.size:
        lengths = tokens.locate(tokens.lists).key_lengths.repeat(tokens.key.heads)
        blocks = (lengths[:, None] + block_size - 1) // block_size
        places, starts = np.arange(indices.shape[-1]), random.below(1 << 30, len(blocks))[:, None]
        indices.flat[:] = np.where(places < blocks, (starts + places) % np.maximum(blocks, 1), -1).ravel()

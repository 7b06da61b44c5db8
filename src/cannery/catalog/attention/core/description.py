"""What an operator tells the core, and what it gets back."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from cannery.catalog.attention.core.sequences import LateSequences, Sequences
from cannery.kernels.primitives import log
from cannery.kernels.program import Program
from cannery.kernels.values import where
from cannery.kernels.views import View


@dataclass(frozen=True)
class Cache:
    """Keys or values of any real dtype: [batch, heads, tokens, channels], or under a block table [blocks, ...].

    The channels may be two axes, as in the NZ format. With a `scale`, an element means `(element + offset) * scale`.
    `scale` and `offset` have one shape, of rank 4, that broadcasts to the data's. If they go `by_sequence`, it
    broadcasts to [sequences, heads, tokens, channels] instead, whatever block a token lies in.
    """

    data: View
    scale: View | None = None
    offset: View | None = None
    by_sequence: bool = False

    @property
    def channels(self) -> int:
        return math.prod(self.data.shape[3:])


@dataclass(frozen=True)
class Attention:
    """One call. Consecutive query heads share a key head. The values may have other channels than the keys.

    `query_rope` and `key_rope` are further channels of the queries and the keys.

    `block_table` is int32 [sequences, 1 or key heads, blocks]. Key j of a sequence is then token `j % size` of the
    block at `j // size`, where j includes `key_starts`. Entries that no key needs are not read.

    `mask` and `bias` are [sequences, heads, queries, keys], where an axis of size 1 broadcasts, and the last two may be
    longer than needed. A key is hidden where `mask` is not 0. One element of it covers `mask_block` queries and keys.
    `bias` is added to the scaled scores, times `bias_scale`. `slopes` is [sequences or 1, heads]: a score loses its
    slope times the distance from query to key, or with `takes_root` times the root of that.

    `sinks` is [heads]: one more score in each row, whose value is 0.

    `kept` holds dropout's bits, lowest first, for [heads, queries, keys] of one sequence after the other. A weight
    whose bit is 0 is dropped after the softmax, and the others are divided by `keep_share`.
    """

    query: View
    key: Cache
    value: Cache
    sequences: Sequences | LateSequences
    scale: float = 1.0
    query_rope: View | None = None
    key_rope: Cache | None = None
    block_table: View | None = None
    mask: View | None = None
    mask_block: tuple[int, int] = (1, 1)
    bias: View | None = None
    bias_scale: float = 1.0
    slopes: View | None = None
    takes_root: bool = False
    sinks: View | None = None
    kept: View | None = None
    keep_share: float = 1.0

    @property
    def count(self) -> int:
        """The number of sequences."""
        return self.sequences.count if isinstance(self.sequences, Sequences) else self.sequences.number

    @property
    def key_heads(self) -> int:
        return self.key.data.shape[1]

    @property
    def group(self) -> int:
        """How many query heads share a key head."""
        return self.query.shape[1] // max(self.key_heads, 1)

    @property
    def channels(self) -> int:
        """Those of a query or a key, with its rope."""
        return self.key.channels + (self.key_rope.channels if self.key_rope else 0)

    @property
    def key_room(self) -> int:
        """The most keys that one sequence can have."""
        return self.key.data.shape[2] * (1 if self.block_table is None else self.block_table.shape[2])


class Statistics(NamedTuple):
    """Each row's greatest score, and its sum of exp(score - greatest), as [batch, heads, tokens, 1].

    For a row that sees no key and has no sink, and for one outside all sequences, they are -inf and 0.
    """

    greatest: View
    total: View

    def log_sum_exp(self, program: Program, target: View, *, empty: float = -math.inf) -> None:
        """Store it in a view of the same shape. A row that sees nothing gets `empty`."""
        program.map(lambda greatest, total: where(total == 0, empty, greatest + log(total)), self, [target])

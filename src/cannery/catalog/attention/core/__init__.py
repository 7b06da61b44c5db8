"""The attention core: softmax(scale * query @ key.T + bias) @ value, and its gradients, in tiles.

It holds the scores of one tile at a time, so its memory grows linearly with the sequences. A kernel hook describes
its call as an `Attention`, and passes that to `attend` or `attend_backward`:

    attention = Attention(query, Cache(key), Cache(value), Sequences(batch, queries, keys), scale=scale)
    statistics = attend(program, attention, out)

All tensors are views with the axes [batch, heads, tokens, channels], at any strides; `layouts.by_heads` makes them.
The core checks their sizes, the lengths and the block table before native code runs. It runs only on the CPU.
"""

from cannery.catalog.attention.core.backward import Gradients, attend_backward
from cannery.catalog.attention.core.description import Attention, Cache, Statistics
from cannery.catalog.attention.core.forward import attend
from cannery.catalog.attention.core.sequences import NO_LIMIT, LateSequences, Sequences

__all__ = [
    "NO_LIMIT",
    "Attention",
    "Cache",
    "Gradients",
    "LateSequences",
    "Sequences",
    "Statistics",
    "attend",
    "attend_backward",
]

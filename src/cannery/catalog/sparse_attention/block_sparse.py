"""BlockSparseAttention and its gradient."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cannery.authoring.sampling import Drawn, Fixed, Sampler
from cannery.catalog.attention import samples
from cannery.catalog.attention.core import (
    NO_LIMIT,
    Attention,
    Cache,
    Gradients,
    Sequences,
    Statistics,
    attend,
    attend_backward,
)
from cannery.catalog.attention.layouts import by_heads, check_groups, common_sizes, sizes_of
from cannery.catalog.attention.sparsity import check_choice, check_same_count, listed
from cannery.catalog.sparse_attention.declaring import declare
from cannery.catalog.sparse_attention.tokens import in_a_row, mend_packed_lengths
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, Array, DType
from cannery.model.errors import AttrError, DataError, ShapeError, brief
from cannery.model.shapes import UNKNOWN, Shape, cdiv, common_shape, common_size, with_rank

_LENGTHS = ("actual_seq_lengths", "actual_seq_lengths_kv")
_LAST = "block_sparse_mask: int8, block_shape!: int64, actual_seq_lengths?!: int64, actual_seq_lengths_kv?!: int64"
_ATTRS = {"q_input_layout": "TND", "kv_input_layout": "TND", "num_key_value_heads": 1, "scale_value": 0.0}


class _Call:
    """Attention in which a block of queries sees a block of keys where block_sparse_mask is not 0.

    The lengths are plain lengths, also in TND. A row that sees no key gives 0, and its softmax_lse is +inf.
    """

    def __init__(self, ports: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
        self.ports, self.attrs, self.layout = ports, attrs, attrs["q_input_layout"]
        check_choice("q_input_layout", self.layout, ("TND", "BNSD"))
        check_choice("kv_input_layout", attrs["kv_input_layout"], (self.layout,))
        if (key_heads := attrs["num_key_value_heads"]) < 1:
            raise AttrError(f"num_key_value_heads is {key_heads}, but must be at least 1")
        self.query = sizes_of("query", ports["query"].shape, self.layout, UNKNOWN, "")
        self.key = sizes_of("key", ports["key"].shape, self.layout, key_heads, "num_key_value_heads")
        check_groups(self.query.heads, key_heads)
        common_sizes("batch channels", query=self.query, key=self.key)
        common_shape(value=ports["value"].shape, key=ports["key"].shape)
        mask = with_rank("block_sparse_mask", ports["block_sparse_mask"].shape, 4, "[sequences, heads, blocks, blocks]")
        common_size("the number of heads", block_sparse_mask=mask[1], query=self.query.heads)
        for port in (port for port in _LENGTHS if ports[port] is None and self.layout == "TND"):
            raise ShapeError(f"{port} must be specified, since the layout is TND")
        self.lse_shape = self.query._replace(channels=1).shape_in(self.layout)

    def shapes(self) -> list[Shape]:
        return [self.query.shape_in(self.layout), self.lse_shape]

    def by_heads(self, view: View) -> View:
        return by_heads(view, self.layout, UNKNOWN)

    def _stretches(self, port: str, whole: int) -> tuple[Array, Array | int]:
        lengths = listed(self.ports[port])
        if self.layout == "TND":
            return in_a_row(np.zeros(0) if lengths is None else lengths)
        if lengths is not None:
            common_size("the number of sequences", **{port: len(lengths)}, query=self.query.batch)
        return np.full(self.query.batch, whole) if lengths is None else lengths, 0

    def attention(self, program: Program) -> Attention:
        shown, block = self.ports["block_sparse_mask"], self.ports["block_shape"].value.ravel().tolist()
        if len(block) != 2 or not all(0 < size < NO_LIMIT for size in block):
            raise DataError(f"block_shape is {brief(block)}, but must hold the queries and the keys of a block")
        queries, query_starts = self._stretches(_LENGTHS[0], self.query.tokens)
        keys, key_starts = self._stretches(_LENGTHS[1], self.key.tokens)
        count = check_same_count(**dict(zip(_LENGTHS, (queries, keys), strict=True)))
        needed = [cdiv(int(each.max(initial=0)), size) for each, size in zip((queries, keys), block, strict=True)]
        if shown.shape[0] != count or any(size < least for size, least in zip(shown.shape[2:], needed, strict=True)):
            raise ShapeError(f"block_sparse_mask has shape {shown.shape}, but {count} sequences have {needed} blocks")
        program.map(lambda flag: flag == 0, [shown], [hidden := program.temporary(shown.shape, DType.bool)])
        query, key, value = (self.by_heads(self.ports[port]) for port in ("query", "key", "value"))
        sequences = Sequences(count, queries, keys, query_starts, key_starts, names=_LENGTHS)
        scale = self.attrs["scale_value"]
        return Attention(query, Cache(key), Cache(value), sequences, scale, mask=hidden, mask_block=tuple(block))

    def add_steps(self, program: Program, *outputs: View) -> None:
        out, lse = map(self.by_heads, outputs)
        attend(program, self.attention(program), out).log_sum_exp(program, lse, empty=np.inf)

    def make_valid(self, random: Randomness) -> None:
        mend = mend_packed_lengths if self.layout == "TND" else samples.mend_lengths
        for port, sizes in zip(_LENGTHS, (self.query, self.key), strict=True):
            mend(random, self.ports[port], sizes.tokens)

    @staticmethod
    def sample(sampler: Sampler) -> tuple[dict[str, Any], dict[str, Any]]:
        layout, block = sampler.choice("BNSD", "TND"), [sampler.choice(1, 8, 100), sampler.choice(2, 128)]
        count, query, key, _ = samples.sample_sizes(sampler, is_packed=layout == "TND")
        inputs: dict[str, Any] = {
            **dict.fromkeys(("query", "dout", "attention_out"), samples.moderate(query.shape_in(layout))),
            **dict.fromkeys(("key", "value"), samples.moderate(key.shape_in(layout))),
            "softmax_lse": Drawn(query._replace(channels=1).shape_in(layout), 1, 4),
            "block_sparse_mask": Drawn((count, query.heads, *map(cdiv, (query.tokens, key.tokens), block)), 0, 1),
            "block_shape": Fixed(block),
        }
        if layout == "TND" or sampler.choice(False, True):
            for port, sizes in zip(_LENGTHS, (query, key), strict=True):
                inputs[port] = Fixed(samples.lengths_of(samples.sample_ends(sampler, count, sizes.tokens)))
        attrs = {"num_key_value_heads": key.heads, "scale_value": query.channels**-0.5}
        return inputs, attrs | dict.fromkeys(("q_input_layout", "kv_input_layout"), layout)


class _BackwardCall(_Call):
    """The gradients of BlockSparseAttention, from its attention_out and softmax_lse as they are given."""

    def shapes(self) -> list[Shape]:
        shapes = {port: self.ports[port].shape for port in ("query", "dout", "attention_out")}
        common_shape(softmax_lse=self.ports["softmax_lse"].shape, **{"the forward pass's": self.lse_shape})
        return [common_shape(**shapes), *[self.key.shape_in(self.layout)] * 2]

    def add_steps(self, program: Program, *outputs: View) -> None:
        out, lse, dout = (self.by_heads(self.ports[port]) for port in ("attention_out", "softmax_lse", "dout"))
        statistics = Statistics(lse, program.constant(1, lse.dtype).broadcast_to(lse.shape))
        gradients = Gradients(*map(self.by_heads, outputs))
        attend_backward(program, self.attention(program), out, statistics, dout, gradients)


declare(
    "BlockSparseAttention",
    f"query: T, key: T, value: T, {_LAST} -> attention_out: T, softmax_lse: float32",
    HALVES,
    _ATTRS,
    _Call,
)
declare(
    "BlockSparseAttentionGrad",
    f"dout: T, query: T, key: T, value: T, attention_out: T, softmax_lse: float32, {_LAST} -> dq: T, dk: T, dv: T",
    HALVES,
    _ATTRS,
    _BackwardCall,
)

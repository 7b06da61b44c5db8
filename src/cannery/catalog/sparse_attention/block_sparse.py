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
from cannery.catalog.attention.sparsity import check_choice, check_same_count, listed, refuse_given
from cannery.catalog.sparse_attention.declaring import declare, plain_name
from cannery.catalog.sparse_attention.tokens import in_a_row, mend_packed_lengths
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, Array, DType
from cannery.model.errors import AttrError, DataError, ShapeError, brief
from cannery.model.shapes import UNKNOWN, Shape, cdiv, common_shape, common_size, with_rank

_LENGTHS = ("actual_seq_lengths", "actual_seq_lengths_kv")
_USUAL_BLOCK, _WHOLE_BAND = [128, 128], 2**31 - 1
_READ = {"dout", "query", "key", "value", "attention_out", "softmax_lse", "block_sparse_mask", "block_shape", *_LENGTHS}
_SERVED: dict[str, tuple[object, ...]] = {
    "q_input_layout": ("TND", "BNSD"),
    **dict.fromkeys(("mask_type", "block_size", "quant_mode", "dst_type_max"), (0,)),
    **dict.fromkeys(("pre_tokens", "next_tokens"), (_WHOLE_BAND,)),
    **dict.fromkeys(("inner_precise", "softmax_lse_flag"), (0, 1)),
}


class _Call:
    """Attention in which a block of queries sees a block of keys where block_sparse_mask is not 0.

    The lengths are plain lengths, also in TND. A row that sees no key gives 0, and its softmax_lse is +inf.
    softmax_lse is always written here, but CANN promises it only with softmax_lse_flag.
    """

    def __init__(self, ports: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
        self.spelt = spelt = {plain_name(name): name for name in (*ports, *attrs)}
        ports, attrs = ({plain_name(name): each for name, each in given.items()} for given in (ports, attrs))
        self.ports, self.attrs, self.layout = ports, attrs, attrs["q_input_layout"]
        refuse_given("it is not implemented", **{spelt[port]: ports[port] for port in ports if port not in _READ})
        for name, served in (_SERVED | {"kv_input_layout": (self.layout,)}).items():
            if name in attrs:
                check_choice(spelt[name], attrs[name], served)
        for port in ("block_sparse_mask", *_LENGTHS * (self.layout == "TND")):
            if ports[port] is None:
                raise ShapeError(f"{spelt[port]} must be specified, in the layout {self.layout}")
        if (key_heads := attrs["num_key_value_heads"]) < 1:
            raise AttrError(f"{spelt['num_key_value_heads']} is {key_heads}, but must be at least 1")
        self.query = sizes_of("query", ports["query"].shape, self.layout, UNKNOWN, "")
        self.key = sizes_of("key", ports["key"].shape, self.layout, key_heads, spelt["num_key_value_heads"])
        check_groups(self.query.heads, key_heads)
        common_sizes("batch channels", query=self.query, key=self.key)
        common_shape(value=ports["value"].shape, key=ports["key"].shape)
        port = spelt["block_sparse_mask"]
        mask = with_rank(port, ports["block_sparse_mask"].shape, 4, "[sequences, heads, blocks, blocks]")
        common_size("the number of heads", **{port: mask[1]}, query=self.query.heads)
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
            common_size("the number of sequences", **{self.spelt[port]: len(lengths)}, query=self.query.batch)
        return np.full(self.query.batch, whole) if lengths is None else lengths, 0

    def attention(self, program: Program) -> Attention:
        sizes, names = listed(self.ports["block_shape"]), (self.spelt[_LENGTHS[0]], self.spelt[_LENGTHS[1]])
        shown, block = self.ports["block_sparse_mask"], _USUAL_BLOCK if sizes is None else sizes.tolist()
        if len(block) != 2 or not all(0 < size < NO_LIMIT for size in block):
            raise DataError(f"{self.spelt['block_shape']} is {brief(block)}, but must count a block's queries and keys")
        queries, query_starts = self._stretches(_LENGTHS[0], self.query.tokens)
        keys, key_starts = self._stretches(_LENGTHS[1], self.key.tokens)
        count = check_same_count(**dict(zip(names, (queries, keys), strict=True)))
        needed = [cdiv(int(each.max(initial=0)), size) for each, size in zip((queries, keys), block, strict=True)]
        if shown.shape[0] != count or any(size < least for size, least in zip(shown.shape[2:], needed, strict=True)):
            port = self.spelt["block_sparse_mask"]
            raise ShapeError(f"{port} has shape {shown.shape}, but {count} sequences have {needed} blocks")
        program.map(lambda flag: flag == 0, [shown], [hidden := program.temporary(shown.shape, DType.bool)])
        query, key, value = (self.by_heads(self.ports[port]) for port in ("query", "key", "value"))
        sequences = Sequences(count, queries, keys, query_starts, key_starts, names=names)
        scale, mask_block = self.attrs["scale_value"], (block[0], block[1])
        return Attention(query, Cache(key), Cache(value), sequences, scale, mask=hidden, mask_block=mask_block)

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
    """The gradients of BlockSparseAttention, from its attentionOut and softmaxLse as they are given."""

    def shapes(self) -> list[Shape]:
        shapes = {self.spelt[port]: self.ports[port].shape for port in ("query", "dout", "attention_out")}
        common_shape(softmaxLse=self.ports["softmax_lse"].shape, **{"the forward pass's": self.lse_shape})
        return [common_shape(**shapes), *[self.key.shape_in(self.layout)] * 2]

    def add_steps(self, program: Program, *outputs: View) -> None:
        out, lse, dout = (self.by_heads(self.ports[port]) for port in ("attention_out", "softmax_lse", "dout"))
        statistics = Statistics(lse, program.constant(1, lse.dtype).broadcast_to(lse.shape))
        gradients = Gradients(*map(self.by_heads, outputs))
        attend_backward(program, self.attention(program), out, statistics, dout, gradients)


declare(
    "BlockSparseAttention",
    "query: T, key: T, value: T, block_sparse_mask?: int8, atten_mask?: int8, block_shape?!: int64,"
    " actual_seq_lengths?!: int64, actual_seq_lengths_kv?!: int64, block_table?: int32, q_dequant_scale?: float32,"
    " k_dequant_scale?: float32, v_dequant_scale?: float32, p_quant_scale?: float32"
    " -> attention_out: T, softmax_lse: float32",
    HALVES,
    {
        "q_input_layout": "TND",
        "kv_input_layout": "TND",
        "num_key_value_heads": 1,
        "mask_type": 0,
        "scale_value": 0.0,
        "inner_precise": 0,
        "block_size": 0,
        "pre_tokens": _WHOLE_BAND,
        "next_tokens": _WHOLE_BAND,
        "softmax_lse_flag": 0,
        "quant_mode": 0,
        "dst_type_max": 0.0,
    },
    _Call,
)
declare(
    "BlockSparseAttentionGrad",
    "dout: T, query: T, key: T, value: T, attentionOut: T, softmaxLse: float32, blockSparseMaskOptional?: M,"
    " attenMaskOptional?: uint8, blockShapeOptional?!: int64, actualSeqLengthsOptional?!: int64,"
    " actualSeqLengthsKvOptional?!: int64, qDequantScaleOptional?: float32, kDequantScaleOptional?: float32,"
    " vDequantScaleOptional?: float32, doDequantScaleOptional?: float32, pQuantScaleOptional?: float32,"
    " dsQuantScaleOptional?: float32 -> dq: T, dk: T, dv: T",
    {"M": ("uint8", "int8"), "T": HALVES},  # torch_npu passes the forward pass's mask
    {
        "qInputLayout": "TND",
        "kvInputLayout": "TND",
        "numKeyValueHeads": 1,
        "maskType": 0,
        "scaleValue": 0.0,
        "preTokens": _WHOLE_BAND,
        "nextTokens": _WHOLE_BAND,
        "quantMode": 0,
    },
    _BackwardCall,
)

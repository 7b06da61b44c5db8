"""The merging of attention over parts of the keys into attention over all of them."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.catalog.attention import samples
from cannery.catalog.attention.core.operands import wide_dtype
from cannery.catalog.attention.layouts import by_heads, sizes_of
from cannery.catalog.attention.sparsity import from_ends
from cannery.catalog.attention.training_calls import COPIES
from cannery.kernels.primitives import exp, log
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.values import Value, maximum, where
from cannery.kernels.views import View
from cannery.model.dtypes import SINGLES, Array, DType
from cannery.model.errors import AttrError, DataError, ShapeError
from cannery.model.shapes import UNKNOWN, Shape, common_shape, with_rank
from cannery.model.tensor_spec import TensorSpec

_MOST_PARTS = 16
_STATISTICS = ("prev_softmax_max", "prev_softmax_sum", "cur_softmax_max", "cur_softmax_sum")


def _total(terms: Sequence[Value]) -> Value:
    return functools.reduce(Value.__add__, terms)


def _merged(greatests: Sequence[Value], totals: Sequence[Value | float]) -> tuple[Value, ...]:
    """The greatest score, the sum of weights, and each part's share of that. A part with no keys has -inf."""
    greatest = functools.reduce(maximum, greatests)
    pairs = zip(greatests, totals, strict=True)
    parts = [where(each == -math.inf, 0, exp(each - greatest) * total) for each, total in pairs]
    total = _total(parts)
    return greatest, total, *(where(part == 0, 0, part / total) for part in parts)


def _mix(*shares_and_parts: Value) -> Value:
    """A part with no share may hold anything."""
    count = len(shares_and_parts) // 2
    pairs = zip(shares_and_parts[:count], shares_and_parts[count:], strict=True)
    return _total([where(share == 0, 0, share * part) for share, part in pairs])


def _update_shapes(lse: list[TensorSpec], go: list[TensorSpec], *, sp: int) -> list[Shape]:
    if not 1 <= sp <= _MOST_PARTS:
        raise AttrError(f"sp is {sp}, but must be from 1 to {_MOST_PARTS}")
    if (len(lse), len(go)) != (sp, sp):
        raise ShapeError(f"lse has {len(lse)} tensors and go has {len(go)}, but sp is {sp}")
    shape = common_shape(**{f"go[{number}]": each.shape for number, each in enumerate(go)})
    shape = with_rank("go", shape, 2, "[rows, channels]")
    rows = {f"lse[{number}]": each.shape for number, each in enumerate(lse)}
    return [shape, common_shape(**rows, **{"the rows of go": shape[:1]})]


def _sample_update(sampler: Sampler) -> Sample:
    shape, parts = sampler.with_rank(2, 2), sampler.choice(2, 1, 3)
    inputs: list[Any] = [[Drawn(each, -4, 4)] * parts for each in (shape[:1], shape)]
    return Sample(inputs, {"update_type": sampler.choice(0, 1), "sp": parts})


@operator(
    "AttentionUpdate",
    "lse*: float32, go*: T -> output: T, lse_m: float32",
    SINGLES,
    shape=_update_shapes,
    sample=_sample_update,
)
def attention_update(
    program: Program,
    lse: list[View],
    go: list[View],
    output: View,
    lse_m: View,
    *,
    update_type: Literal[0, 1],
    sp: int,
) -> None:
    """The sum of sp results, each weighted by the softmax of their log-sum-exps; also the merged log-sum-exp.

    A log-sum-exp of +inf or -inf marks a part with no keys. If all are such, the result is 0 and keeps the first mark.
    lse_m is always written here, but CANN promises it only with update_type 1.
    """

    def weigh(*logs: Value) -> tuple[Value, ...]:
        greatest, total, *shares = _merged([where(each == math.inf, -math.inf, each) for each in logs], [1] * sp)
        return where(total == 0, logs[0], greatest + log(total)), *shares

    shares = [program.temporary(lse_m.shape, wide_dtype(program)) for _ in range(sp)]
    program.map(weigh, lse, [lse_m, *shares])
    program.map(_mix, [*(share.reshape((share.size, 1)) for share in shares), *go], [output])


def _ring_shapes(*specs: Any, input_layout: str) -> list[Shape]:
    prev_out, prev_max, prev_sum, cur_out, cur_max, cur_sum, ends = specs
    shape = common_shape(prev_attn_out=prev_out.shape, cur_attn_out=cur_out.shape)
    shapes = {port: each.shape for port, each in zip(_STATISTICS, (prev_max, prev_sum, cur_max, cur_sum), strict=True)}
    layout = "TND" if input_layout == "TND" else "BNSD"
    heads = sizes_of(_STATISTICS[0], common_shape(**shapes), layout, UNKNOWN, "").heads
    sizes = sizes_of("prev_attn_out", shape, input_layout, heads, _STATISTICS[0])
    statistic = common_shape(**shapes, **{"those of prev_attn_out": sizes._replace(channels=COPIES).shape_in(layout)})
    if input_layout == "TND" and ends is None:
        raise ShapeError("actual_seq_qlen is missing, but input_layout TND needs it")
    return [shape, statistic, statistic]


def _sample_ring(sampler: Sampler) -> Sample:
    layout = sampler.choice("SBH", "TND")
    count, sizes, *_ = samples.sample_sizes(sampler, is_packed=layout == "TND")
    statistic = sizes._replace(channels=COPIES).shape_in("TND" if layout == "TND" else "BNSD")
    part = [Drawn(sizes.shape_in(layout), -4, 4), Drawn(statistic, -4, 4), Drawn(statistic, 1, 9)]
    return Sample(
        [*part, *part, Drawn((count,), 0, 0) if layout == "TND" else None],
        {"input_layout": layout, "input_softmax_layout": sampler.choice("", layout)},
    )


def _mend_ring(random: Randomness, *arrays: Any) -> None:
    samples.mend_ends(random, arrays[-1], len(arrays[0]))


def _order_by_token(ends: Array, order: Array) -> None:
    """Where each token and head lies in statistics that hold [heads, tokens] for one sequence after the other."""
    (tokens, heads), (lengths, starts) = order.shape, from_ends("actual_seq_qlen", ends.ravel())
    if lengths.sum() != tokens:
        raise DataError(f"actual_seq_qlen ends at {lengths.sum()}, but prev_attn_out has {tokens} tokens")
    start, length = (each.repeat(lengths)[:, None] for each in (starts, lengths))
    order[...] = start * heads + np.arange(heads) * length + np.arange(tokens)[:, None] - start


@operator(
    "RingAttentionUpdate",
    "prev_attn_out: T, prev_softmax_max: float32, prev_softmax_sum: float32, cur_attn_out: T, cur_softmax_max: float32,"
    " cur_softmax_sum: float32, actual_seq_qlen?: int64 -> attn_out: T, softmax_max: float32, softmax_sum: float32",
    SINGLES,
    shape=_ring_shapes,
    sample=_sample_ring,
    make_valid=_mend_ring,
)
def ring_attention_update(
    program: Program,
    prev_attn_out: View,
    prev_softmax_max: View,
    prev_softmax_sum: View,
    cur_attn_out: View,
    cur_softmax_max: View,
    cur_softmax_sum: View,
    actual_seq_qlen: View | None,
    attn_out: View,
    softmax_max: View,
    softmax_sum: View,
    *,
    input_layout: Literal["SBH", "TND"] = "SBH",
    input_softmax_layout: Literal["", "SBH", "TND"] = "",
) -> None:
    """Two results of FlashAttentionScore with their statistics, as one over the keys of both.

    In TND the statistics hold [heads, tokens] for one sequence after the other, unless input_softmax_layout is TND.
    """
    heads, statistics = softmax_max.shape[1], [prev_softmax_max, cur_softmax_max, prev_softmax_sum, cur_softmax_sum]
    shares = [program.temporary(softmax_max.shape, wide_dtype(program)) for _ in range(2)]
    program.map(lambda *each: _merged(each[:2], each[2:]), statistics, [softmax_max, softmax_sum, *shares])
    shares = [share.narrow(-1, 0, 1) for share in shares]
    if actual_seq_qlen is not None and input_layout == "TND" and input_softmax_layout != "TND":
        program.raw_numpy(
            _order_by_token, [actual_seq_qlen], [order := program.temporary(attn_out.shape[:2], DType.int64)]
        )
        stored, shares = shares, [program.temporary(share.shape, share.dtype) for share in shares]
        for source, target in zip(stored, shares, strict=True):
            program.gather(program.reshape(source, (order.size, 1)), order, target)
    shares = [by_heads(share, "TND", heads) if input_layout == "TND" else share for share in shares]
    *parts, out = (by_heads(each, input_layout, heads) for each in (prev_attn_out, cur_attn_out, attn_out))
    program.map(_mix, [*shares, *parts], [out])

"""Sparse attention, as dense attention under a mask, with the keys of one sequence at a time."""

import numpy as np
from scipy.special import logsumexp

from cannery import AttrError, DataError, ShapeError
from cannery.model.dtypes import as_dtype
from tests.catalog.records import record, refusal
from tests.catalog.records.attention import Softmax, by_port, from_bnsd, stretches, to_bnsd
from tests.support import narrowed

BAND = {"sparse_mode": 3, "pre_tokens": 2**63 - 1, "next_tokens": 2**63 - 1}


def atb(given, *, scale_value, mask_type, takes_root):
    query, table, mask = given["query"], given["block_table"], given["mask"]
    lengths = np.ones_like(given["context_lens"]) if given["seq_len"] is None else given["seq_len"]
    out = np.zeros((2, *query.shape[:2], given["value"].shape[-1]))
    places = zip(stretches(lengths.cumsum()), stretches(given["context_lens"].cumsum()), strict=True)
    for number, (rows, keys) in enumerate(places):
        i, j = np.ogrid[: rows.stop - rows.start, : keys.stop - keys.start]
        key, value = (
            x[keys] if table is None else x[table[number, j[0] // x.shape[2]], :, j[0] % x.shape[2]]
            for x in (given["key"], given["value"])
        )
        ahead, bias, hidden = j - i - (j.size - i.size), 0, False
        if mask_type == "causal":
            hidden = ahead > 0
        else:
            own = mask[number % len(mask)][:, i + rows.start * (mask_type == "added_by_token"), j]
            bias, hidden = (0, own != 0) if mask_type == "hiding" else (own, False)
        if given["slopes"] is not None:
            bias = bias + given["slopes"][:, None, None] * abs(ahead) ** (0.5 if takes_root else 1)
        softmax = Softmax(query[rows].swapaxes(0, 1), key.swapaxes(0, 1), scale_value, bias, hidden, None)
        out[0, rows], out[1, rows] = (each.swapaxes(0, 1) for each in softmax.times(value.swapaxes(0, 1)))
    return ([*out],)


record(
    "AtbAttention",
    **by_port(atb, "query key value context_lens seq_len block_table mask slopes"),
    defaults={"scale_value": 1.0, "mask_type": "added", "takes_root": False},
    refusals=[
        refusal(DataError, context_lens=[3, 9]),
        refusal(DataError, seq_len=[-1, 2]),
        refusal(ShapeError, num_kv_heads=3),
        refusal(ShapeError, mask=(2, 4)),
        refusal(ShapeError, takes_root=True),
    ],
)


def each_token(given, layout):
    """Its index into the queries, its position, its sequence's queries, and an index of that sequence's keys."""
    query, key, table, queries, keys = (given[port] for port in ("query", "key", "table", "queries", "keys"))
    if layout == "TND":
        tokens = [[(row,) for row in range(rows.start, rows.stop)] for rows in stretches(queries)]
    else:
        queries = [query.shape[1]] * len(query) if queries is None else queries
        tokens = [[(number, row) for row in range(count)] for number, count in enumerate(queries)]
    for number, own in enumerate(tokens):
        if table is not None:
            j = np.arange(keys[number])
            where = table[number, j // key.shape[1]], j % key.shape[1]
        else:
            where = (
                stretches(keys)[number] if layout == "TND" else np.s_[number, : None if keys is None else keys[number]]
            )
        for position, token in enumerate(own):
            yield token, position, len(own), where


def selected(given, layout, mode, scale, block_size):
    """The result, the greatest score and the sum of weights, each with its magnitude."""
    query, key, value = (given[port] for port in ("query", "key", "value"))
    if given["key_rope"] is not None:
        query, key = (np.concatenate([given[port], given[f"{port}_rope"]], -1) for port in ("query", "key"))
    out, (greatest, total) = np.zeros((2, *query.shape[:-1], value.shape[-1])), np.zeros((2, 2, *query.shape[:-1], 1))
    greatest[0] = -np.inf
    for token, position, count, where in each_token(given, layout):
        j = np.arange(len(key[where]))
        hidden = np.array([~np.isin(j // block_size, listed) for listed in given["indices"][token]])
        hidden |= j > {0: len(j), 2: position, 3: position + len(j) - count}[mode]
        hidden = hidden.repeat(query.shape[-2] // len(hidden), 0)[:, None]
        softmax = Softmax(query[token][:, None], key[where].swapaxes(0, 1), scale, 0, hidden, given["sinks"])
        for target, pair in (
            (out, softmax.times(value[where].swapaxes(0, 1))),
            (greatest, (softmax.greatest, softmax.error)),
            (total, (softmax.total, softmax.error * (1 + len(j)))),
        ):
            target[0][token], target[1][token] = (each[:, 0] for each in pair)
    return out, greatest, total


def sparse_flash(given, *, scale_value, sparse_block_size, layout_query, sparse_mode, return_softmax_lse):
    out, *statistics = selected(given, layout_query, sparse_mode, scale_value, sparse_block_size)
    statistics = (
        [*np.expand_dims(each[..., 0], -3)] if return_softmax_lse else (np.zeros(0), 0) for each in statistics
    )
    return [*out], *statistics


def quantised_sparse_flash(
    given,
    *,
    scale_value,
    sparse_block_size,
    layout_query,
    sparse_mode,
    return_softmax_lse,
    rope_head_dim,
    tile_size,
    dtypes,
):
    channels, dtype = given["query"].shape[-1] - rope_head_dim, np.dtype(dtypes["query"])
    codes, rest = given["key"][..., :channels], narrowed(given["key"][..., channels:], as_dtype(dtypes["key"]).numpy)
    rope, scales = (np.ascontiguousarray(each).view(np.uint8) for each in np.split(rest, [2 * rope_head_dim], -1))
    value = (codes * scales.view(np.float32).astype(float).repeat(tile_size, -1)).astype(dtype).astype(float)
    given |= {"key": np.concatenate([value, rope.view(dtype).astype(float)], -1), "value": value}
    attrs = {"scale_value": scale_value, "sparse_block_size": sparse_block_size, "sparse_mode": sparse_mode}
    return sparse_flash(given, layout_query=layout_query, return_softmax_lse=return_softmax_lse, **attrs)


SPARSE_DEFAULTS = BAND | {
    "sparse_block_size": 1,
    "layout_query": "BSND",
    "layout_kv": "BSND",
    "return_softmax_lse": False,
}
SPARSE_REFUSALS = [
    refusal(DataError, sparse_indices=np.full((2, 2, 1, 3), 4)),
    refusal(DataError, sparse_indices=np.full((2, 2, 1, 3), -2)),
    refusal(ShapeError, sparse_indices=(2, 3, 1, 3)),
    refusal(AttrError, attention_mode=0),
    refusal(AttrError, pre_tokens=5),
    refusal(AttrError, layout_kv="TND"),
]
record(
    "SparseFlashAttention",
    **by_port(sparse_flash, "query key value indices table queries keys query_rope key_rope sinks"),
    defaults=SPARSE_DEFAULTS | {"attention_mode": 2},
    refusals=SPARSE_REFUSALS,
)
record(
    "KvQuantSparseFlashAttention",
    **by_port(quantised_sparse_flash, "query key value indices _ _ table queries keys sinks"),
    defaults=SPARSE_DEFAULTS | {"attention_mode": 0, "quant_scale_repo_mode": 1, "tile_size": 128, "rope_head_dim": 64},
    refusals=[*SPARSE_REFUSALS, refusal(ShapeError, key=(2, 4, 1, 3)), refusal(AttrError, key_quant_mode=1)],
)


def nsa(given, *, scale_value, selected_block_size):
    out, *statistics = selected(given, "TND", 0 if given["mask"] is None else 2, scale_value, selected_block_size)
    return *([*each.repeat(8, -1)] for each in statistics), [*out]


record(
    "NsaSelectedAttention",
    **by_port(nsa, "query key value indices mask queries keys"),
    defaults={"scale_value": 1.0, "head_num": 1, "sparse_mode": 0},
    refusals=[refusal(DataError, actual_seq_kvlen=[2, 9]), refusal(ShapeError, selected_block_count=3)],
)


def indexer(given, *, layout_query, sparse_count, sparse_mode, return_values=None):
    query, key = given["query"], given["key"]
    if given["key_scale"] is not None:
        query, key = query * given["query_scale"][..., None], key * given["key_scale"][..., None]
    indices = np.full((*query.shape[:-2], 1, sparse_count), -1)
    values, sizes = np.full(indices.shape, -np.inf), np.zeros(indices.shape)
    for token, position, count, where in each_token(given, layout_query):
        keys, weights = key[where][:, 0], given["weights"][token]
        keys = keys[: max(len(keys) - count + position + 1, 0)] if sparse_mode else keys
        scores = weights @ np.maximum(query[token] @ keys.T, 0)
        best = sorted(range(len(keys)), key=(-scores).__getitem__)[:sparse_count]
        indices[token][0, : len(best)], values[token][0, : len(best)] = best, scores[best]
        sizes[token] = (abs(weights) @ abs(query[token]) @ abs(keys.T)).max(initial=0)
    return [(indices, 0), (values, sizes) if return_values else (np.zeros(0), 0)][: 1 if return_values is None else 2]


INDEXER_DEFAULTS = BAND | {"layout_query": "BSND", "layout_key": "BSND", "sparse_count": 2048}
INDEXER_REFUSALS = [
    refusal(AttrError, sparse_count=0),
    refusal(ShapeError, weights=(2, 2, 3)),
    refusal(ShapeError, key=(2, 4, 2, 3)),
]
record(
    "LightningIndexer",
    **by_port(indexer, "query key weights queries keys table"),
    defaults=INDEXER_DEFAULTS | {"return_values": False},
    refusals=INDEXER_REFUSALS,
)
record(
    "QuantLightningIndexer",
    **by_port(indexer, "query key weights query_scale key_scale queries keys table") | {"ulps": 0},
    defaults=INDEXER_DEFAULTS | {"key_stride0": -1, "key_dequant_scale_stride0": -1},
    refusals=[*INDEXER_REFUSALS, refusal(AttrError, key_quant_mode=1), refusal(AttrError, key_stride0=64)],
)


def block_sparse_sequences(given, layout, scale):
    """For each: where its rows and keys lie in BNSD, and its softmax."""
    query, key = (to_bnsd(given[port], layout, None) for port in ("query", "key"))
    for number, mask in enumerate(given["mask"]):
        rows, keys = (
            np.s_[0, :, stretches(each.cumsum())[number]]
            if layout == "TND"
            else np.s_[number, :, : None if each is None else each[number]]
            for each in (given["queries"], given["keys"])
        )
        i, j = np.ogrid[: query[rows].shape[1], : key[keys].shape[1]]
        hidden = mask[:, i // given["block"][0], j // given["block"][1]] == 0
        yield rows, keys, Softmax(query[rows], key[keys], scale, 0, hidden, None)


def block_sparse(given, *, q_input_layout, scale_value):
    query, value = (to_bnsd(given[port], q_input_layout, None) for port in ("query", "value"))
    out, lse = np.zeros((2, *query.shape)), np.full((2, *query.shape[:3], 1), np.inf)
    for rows, keys, softmax in block_sparse_sequences(given, q_input_layout, scale_value):
        out[0][rows], out[1][rows] = softmax.times(value[keys])
        lse[0][rows] = np.where(softmax.total == 0, np.inf, softmax.greatest + np.log(softmax.total))
        lse[1][rows] = softmax.error + softmax.scores.shape[2]
    return [[from_bnsd(each, q_input_layout) for each in pair] for pair in (out, lse)]


def block_sparse_backward(given, *, qInputLayout, scaleValue):  # noqa: N803
    """The sizes of the terms come from the same sums, with every sign made positive."""
    q_input_layout, scale_value = qInputLayout, scaleValue
    dout, value, out, lse = (to_bnsd(given[port], q_input_layout, None) for port in ("dout", "value", "out", "lse"))
    dq, (dk, dv) = np.zeros((2, *out.shape)), np.zeros((2, 2, *value.shape))
    for rows, keys, softmax in block_sparse_sequences(given, q_input_layout, scale_value):
        for side, (size, sign) in enumerate(((np.positive, -1), (abs, 1))):
            weights = softmax.weights(softmax.scores, lse[rows], 1)
            weights = weights * (softmax.error + abs(lse[rows])) + 1e-30 if side else weights
            dweights = size(dout[rows]) @ size(softmax.for_each_head(value[keys])).swapaxes(1, 2)
            drift = size(out[rows] * dout[rows]).sum(-1, keepdims=True)
            dscores = np.where(weights == 0, 0, weights * (dweights + sign * drift)) * scale_value
            dq[side][rows] = dscores @ size(softmax.key)
            for target, left, right in ((dk, dscores, softmax.query), (dv, weights, dout[rows])):
                target[side][keys] = [each.sum(0) for each in np.split(left.swapaxes(1, 2) @ size(right), dk.shape[2])]
    return [[from_bnsd(each, q_input_layout) for each in pair] for pair in (dq, dk, dv)]


record(
    "BlockSparseAttention",
    **by_port(block_sparse, "query key value mask _ block queries keys" + " _" * 5),
    defaults={"q_input_layout": "TND", "kv_input_layout": "TND", "num_key_value_heads": 1}
    | dict.fromkeys(("mask_type", "scale_value", "inner_precise", "block_size", "softmax_lse_flag"), 0)
    | {"pre_tokens": 2**31 - 1, "next_tokens": 2**31 - 1, "quant_mode": 0, "dst_type_max": 0},
    refusals=[
        refusal(ShapeError, block_sparse_mask=(2, 2, 1, 2)),
        refusal(DataError, block_shape=[0, 2]),
        refusal(AttrError, kv_input_layout="TND"),
        refusal(AttrError, mask_type=1),
    ],
)
record(
    "BlockSparseAttentionGrad",
    **by_port(block_sparse_backward, "dout query key value out lse mask _ block queries keys" + " _" * 6),
    defaults={"qInputLayout": "TND", "kvInputLayout": "TND", "numKeyValueHeads": 1, "maskType": 0, "scaleValue": 0}
    | {"preTokens": 2**31 - 1, "nextTokens": 2**31 - 1, "quantMode": 0},
    refusals=[
        refusal(ShapeError, blockSparseMaskOptional=(2, 2, 1, 2)),
        refusal(DataError, blockShapeOptional=[0, 2]),
        refusal(AttrError, kvInputLayout="TND"),
        refusal(AttrError, preTokens=1),
    ],
)


def update(given):
    lse, parts = np.array(given["lse"]), np.array(given["go"])
    gaps = (lse - lse.max(0))[..., None]
    shares = np.exp(gaps - logsumexp(gaps, 0))
    merged = lse.max(0) + logsumexp(gaps, 0)[:, 0], 1
    return ((shares * parts).sum(0), abs(parts).sum(0)), merged


record(
    "AttentionUpdate",
    **by_port(update, "lse go"),
    refusals=[refusal(ShapeError, sp=3), refusal(AttrError, update_type=2)],
)


def ring(given, *, input_layout, input_softmax_layout):
    greatest, heads = np.maximum(given["max0"], given["max1"]), given["max0"].shape[1]
    parts = [given[f"sum{side}"] * np.exp(given[f"max{side}"] - greatest) for side in "01"]
    out = size = 0
    for side, part in enumerate(parts):
        share = (part / sum(parts))[..., :1]
        if input_layout == "TND" and input_softmax_layout != "TND":
            share = np.concatenate([share[rows].reshape(heads, -1, 1) for rows in stretches(given["ends"])], 1)[None]
        elif input_layout == "TND":
            share = to_bnsd(share, "TND", heads)
        out = out + from_bnsd(share * to_bnsd(given[f"out{side}"], input_layout, heads), input_layout)
        size = size + abs(given[f"out{side}"])
    return (out, size), (greatest, 0), (sum(parts), given["sum0"] + given["sum1"])


record(
    "RingAttentionUpdate",
    **by_port(ring, "out0 max0 sum0 out1 max1 sum1 ends"),
    defaults={"input_layout": "SBH", "input_softmax_layout": ""},
    refusals=[refusal(ShapeError, cur_softmax_sum=(2, 2, 2, 1)), refusal(AttrError, input_layout="BSH")],
)

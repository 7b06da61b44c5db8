"""The attention operators for inference. Caches are dequantised whole, and their blocks are laid end to end."""

import numpy as np

from cannery import AttrError, ShapeError
from tests.catalog.records import record, refusal
from tests.catalog.records.attention import ALL, SHARED_REFUSALS, Softmax, band, by_port, from_bnsd, stretches, to_bnsd


def cache_of(given, port, layout, heads, mode, both_mode):
    """As [batch, heads, tokens, channels]."""
    x, blocks = given[port][0] if isinstance(given[port], list) else given[port], given["block_table"]
    if blocks is None or x.ndim < 5:
        x = to_bnsd(x, layout if blocks is None else {3: "BSH", 4: "BNSD"}[x.ndim], heads)
    else:
        x = np.concatenate([*x.transpose(2, 0, 1, 3, 4)], 3)
    scale, offset = given[f"{port}_scale"], given[f"{port}_offset"]
    if given["both_scale"] is not None and port != "key_rope":
        scale, offset = (
            each if each is None else each[int(port == "value")] for each in (given["both_scale"], given["both_offset"])
        )
        mode = both_mode

    def dequantised(x):
        if mode in (0, 2):
            shape = (heads, 1, -1) if scale.size > 1 else ()
        else:
            shape = (len(x), heads if mode in (3, 5) else 1, scale.shape[-1], 1)
        x = x[:, :, : shape[2]] if mode in (1, 3) else x
        return (x if offset is None else x + offset.reshape(shape)) * scale.reshape(shape)

    x = dequantised(x) if scale is not None and mode > 3 else x
    x = x if blocks is None else np.stack([np.concatenate([*x[row]], 1) for row in blocks])
    return dequantised(x) if scale is not None and mode <= 3 else x


def places_of(given, query, key, layout, is_prompt):
    """Where the rows and the keys of each sequence lie."""
    queries, keys = given["queries"], given["keys"]
    if "T" in layout:
        rows = [np.s_[0, :, each] for each in stretches(queries)]
        if given["block_table"] is None:
            return zip(rows, [np.s_[0, :, each] for each in stretches(keys)], strict=True)
    else:
        is_whole = queries is None or (query.shape[2] == 1 and not is_prompt)
        rows = [np.s_[n, :, : None if is_whole else queries[n]] for n in range(len(query))]
    return zip(rows, [np.s_[n, :, : None if keys is None else keys[n]] for n in range(len(key))], strict=True)


def fused(
    given,
    *,
    num_heads,
    input_layout,
    num_key_value_heads,
    scale=None,
    scale_value=None,
    pre_tokens=ALL,
    next_tokens=ALL,
    sparse_mode=0,
    antiquant_mode=0,
    key_antiquant_mode=0,
    value_antiquant_mode=0,
    softmax_lse_flag=None,
):
    layout, is_prompt = input_layout.split("_")[0], not isinstance(given["key"], list)
    query, mask, pse = to_bnsd(given["query"], layout, num_heads) * 1.0, given["atten_mask"], given["pse"]
    key, value, rope = (
        None if given[port] is None else cache_of(given, port, layout, num_key_value_heads, mode, antiquant_mode)
        for port, mode in (("key", key_antiquant_mode), ("value", value_antiquant_mode), ("key_rope", 0))
    )
    if rope is not None:
        rope = rope if given["query_scale"] is None else rope * given["key_scale"]
        query = np.concatenate([query, to_bnsd(given["query_rope"], layout, num_heads)], 3)
        key = np.concatenate([key, rope[:, :, : key.shape[2]]], 3)
    if given["query_scale"] is not None:
        query = query * to_bnsd(given["query_scale"][..., None], layout.replace("H", "ND"), None)
    is_decoding = query.shape[2] == 1 and "T" not in layout and rope is None and not is_prompt
    out, lse = np.zeros((2, *query.shape[:3], value.shape[3])), np.full((2, *query.shape[:3], 1), np.inf)
    for number, (rows, keys) in enumerate(places_of(given, query, key, layout, is_prompt)):
        shape, hidden = (query[rows].shape[1], key[keys].shape[1]), False
        if mask is not None and (sparse_mode > 1 or not is_decoding):
            hidden = band(sparse_mode, *shape, pre_tokens, next_tokens)
        if mask is not None and sparse_mode < 2:
            hidden = hidden | (mask if mask.ndim == 2 else mask[number % len(mask)])[
                ..., : shape[0], : shape[1]
            ].astype(bool)
        bias = 0 if pse is None else pse[number % len(pse), :, : shape[0], : shape[1]]
        softmax = Softmax(query[rows], key[keys], scale_value if scale is None else scale, bias, hidden, given["sink"])
        out[0][rows], out[1][rows] = softmax.times(value[keys])
        lse[0][rows] = np.where(softmax.total == 0, np.inf, softmax.greatest + np.log(softmax.total))
        lse[1][rows] = softmax.error + np.log1p(shape[1])
    if given["out_scale"] is not None:
        shape = (num_heads, 1, -1) if given["out_scale"].size > 1 else ()
        factor, offset = (
            0 if given[port] is None else given[port].reshape(shape) for port in ("out_scale", "out_offset")
        )
        out = np.clip(out[0] * factor + offset, -128, 127), out[1] * abs(factor) + abs(offset)
    out = [from_bnsd(each, input_layout.split("_")[-1]) for each in out]
    if softmax_lse_flag is None:
        return (out,)
    return out, [from_bnsd(each, "TND") if "T" in layout else each for each in lse] if softmax_lse_flag else (
        np.zeros(0),
        0,
    )


QUANT = "_ _ _ out_scale out_offset"
DEFAULTS = {"input_layout": "BSH", "num_key_value_heads": 0, "inner_precise": 1}
REFUSALS = [*SHARED_REFUSALS, refusal(ShapeError, num_heads=3), refusal(AttrError, inner_precise=4)]
record(
    "FusedInferAttentionScore",
    **by_port(
        fused,
        f"query key value pse atten_mask queries keys {QUANT} both_scale both_offset block_table _ _ key_scale"
        " key_offset value_scale value_offset _ _ _ query_rope key_rope _ query_scale sink _ _",
    ),
    defaults={
        **DEFAULTS,
        "scale": 1.0,
        "pre_tokens": ALL,
        "next_tokens": ALL,
        "softmax_lse_flag": False,
        **dict.fromkeys(("sparse_mode", "block_size", "antiquant_mode", "key_antiquant_mode"), 0),
        **dict.fromkeys(("value_antiquant_mode", "query_quant_mode", "pse_type", "out_dtype"), 0),
    },
    refusals=[*REFUSALS[3:], refusal(ShapeError, sparse_mode=3), refusal(AttrError, key_antiquant_mode=6)],
)
record(
    "PromptFlashAttention",
    **by_port(fused, f"query key value pse atten_mask queries keys {QUANT}"),
    defaults=DEFAULTS | {"scale_value": 1.0, "pre_tokens": 214748647, "next_tokens": 0, "sparse_mode": 0},
    refusals=[*REFUSALS, refusal(AttrError, sparse_mode=5)],
)
record(
    "IncreFlashAttention",
    **by_port(fused, f"query key value pse atten_mask keys {QUANT} both_scale both_offset block_table _"),
    defaults=DEFAULTS | {"scale_value": 1.0, "block_size": 0},
    refusals=[*REFUSALS[3:], refusal(ShapeError, query=(2, 2, 2, 3))],
)

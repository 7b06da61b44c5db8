import ml_dtypes
import numpy as np

from cannery import AttrError, DataError, ShapeError
from tests.catalog.records import record, refusal
from tests.catalog.records.positions import rotary, rotary_terms

GREATEST = {"int8": 127, "float8_e4m3fn": 448, "float8_e5m2": 57344, "hifloat8": 32768}


def by_slot(cache, is_nz):
    """A view in which a block and a place in it pick a row."""
    return np.moveaxis(cache, -2, 1) if is_nz else cache


def scattered(rows, cache, slots, is_nz=False):
    paged = by_slot(cache, is_nz)
    paged[np.divmod(slots.ravel(), paged.shape[1])] = rows.reshape(slots.size, *paged.shape[2:])
    return cache


def scatter_both(key, key_cache, slots, value, value_cache, *_, cache_mode):
    return tuple(scattered(*pair, slots, cache_mode == "PA_NZ") for pair in ((key, key_cache), (value, value_cache)))


def scatter_in_torch(key, key_cache, slots, *_):
    key_cache.flatten(0, 1).index_copy_(0, slots.long(), key)
    return key_cache


def gather_both(key_cache, value_cache, tables, seq_lens, key, value, starts, *, cache_mode, is_seq_lens_cumsum):
    for cache, rows in ((key_cache, key), (value_cache, value)):
        paged, done = by_slot(cache, cache_mode == "PA_NZ"), 0
        for n, length in enumerate(np.diff(seq_lens) if is_seq_lens_cumsum else seq_lens):
            blocks = paged[tables[n, 0 if starts is None else starts[n] // paged.shape[1] :]]
            rows[done : done + length] = blocks.reshape(len(blocks) * paged.shape[1], *rows.shape[1:])[:length]
            done += length
    return key, value


_SLOTS = [refusal(DataError, slot_mapping=[12]), refusal(DataError, slot_mapping=[-2])]

record(
    "ScatterPaCache",
    reference=lambda key, key_cache, slots, *_: scattered(key, key_cache, slots),
    special="extremes",
    defaults={"cache_mode": "Norm"},
    refusals=[*_SLOTS, refusal(ShapeError, key_cache=(3, 4, 2, 4)), refusal(AttrError, cache_mode="PA_NZ")],
    peer=scatter_in_torch,
)
record(
    "ScatterPaKvCache",
    reference=scatter_both,
    special="extremes",
    defaults={"cache_mode": "Norm", "scatter_mode": "None", "strides": [1, 1], "offsets": [0, 0]},
    refusals=[
        *_SLOTS,
        refusal(ShapeError, value_cache=(3, 2, 2, 3)),
        refusal(ShapeError, cache_mode="PA_NZ"),
        refusal(AttrError, scatter_mode="Alibi"),
        refusal(AttrError, strides=[2, 1]),
    ],
    peer=lambda key, key_cache, slots, value, value_cache, *_: (
        scatter_in_torch(key, key_cache, slots),
        scatter_in_torch(value, value_cache, slots),
    ),
)
record(
    "GatherPaKvCache",
    reference=gather_both,
    special="extremes",
    defaults={"cache_mode": "Norm", "is_seq_lens_cumsum": True},
    refusals=[
        refusal(DataError, seq_lens=[0, 1, 0]),
        refusal(DataError, seq_lens=[1, 1, 1]),
        refusal(DataError, seq_lens=[0, 1, 2]),
        refusal(DataError, seq_lens=[1, 1], is_seq_lens_cumsum=False),
        refusal(DataError, block_tables=[[3], [3]]),
        refusal(DataError, block_tables=[[-1], [-1]]),
        refusal(DataError, block_tables=(2, 0)),
        refusal(ShapeError, seq_lens=(2,)),
    ],
)


class Exact:
    """The arithmetic of the references."""

    of, rope = np.positive, staticmethod(rotary)

    @staticmethod
    def saturated(x, dtype):
        return np.clip(np.nan_to_num(x), -GREATEST[dtype] - (dtype == "int8"), GREATEST[dtype])


class Terms:
    """The same, for the size of the terms that may cancel."""

    of, rope = np.abs, staticmethod(rotary_terms)

    @staticmethod
    def saturated(x, dtype):
        return np.abs(x)


def rstd(x, epsilon):
    return ((x * x).sum(-1, keepdims=True) / x.shape[-1] + epsilon) ** -0.5


def cached(kind, rows, scale, cache, dtype, slots, is_nz):
    """The cache is [blocks, block_size, 1, width] in any layout."""
    rows, cache = (
        rows if scale is None else kind.saturated(rows * scale, dtype),
        kind.of(cache.astype(float, order="C")),
    )
    chunk = 16 if scale is None else 32
    paged = cache.reshape(len(cache), cache.shape[-1] // chunk, cache.shape[1], chunk) if is_nz else cache
    scattered(rows, paged, slots, is_nz)
    return cache


def kv_rms_norm_rope_cache(kind):
    def compute(kv, gamma, cos, sin, index, k_cache, ckv_cache, *scales, epsilon, cache_mode, dtypes):
        (batch, _, length, _), (front, rest) = kv.shape, np.split(kv, [len(gamma)], -1)
        results = kind.rope(rest, cos, sin), kind.of(front * rstd(front, epsilon) * gamma)
        if cache_mode == "Norm":
            index = index + np.arange(batch)[:, None] * k_cache.shape[2]
        elif "BLK" in cache_mode and index.size:
            index = np.add.outer(index, np.arange(k_cache.shape[1])).reshape(batch, -1)[:, :length]
        order = (0, 2, 1, 3) if cache_mode == "Norm" else (0, 1, 2, 3)
        caches = (
            cached(kind, rows, scale, cache.transpose(order), dtypes[port], index, "NZ" in cache_mode).transpose(order)
            for rows, scale, cache, port in zip(
                results, scales, (k_cache, ckv_cache), ("k_cache", "ckv_cache"), strict=False
            )
        )
        return *caches, *results

    return compute


record(
    "KvRmsNormRopeCache",
    reference=kv_rms_norm_rope_cache(Exact),
    ulps=4,
    magnitude=kv_rms_norm_rope_cache(Terms),
    special=None,
    defaults={"epsilon": 1e-5, "cache_mode": "Norm", "is_output_kv": False},
    refusals=[
        refusal(DataError, index=[0, 8]),
        refusal(DataError, index=[0, -2]),
        refusal(ShapeError, index=(3,)),
        refusal(ShapeError, k_cache="int8"),
        refusal(ShapeError, cache_mode="Norm"),
        refusal(ShapeError, k_cache=(2, 4, 1, 8), cache_mode="PA_NZ"),
        refusal(AttrError, cache_mode="PA_BSND"),
    ],
)


def nearest(x, dtype):
    return np.rint(x) if dtype == "int8" else x.astype(ml_dtypes.float8_e4m3fn).astype(float)


def in_steps(x, dtype):
    """Each row over its scale, and that scale."""
    peak = np.abs(x).max(-1, keepdims=True, initial=0)
    return x * GREATEST[dtype] / np.where(peak, peak, 1), peak / GREATEST[dtype]


def in_mx_steps(x):
    peak = np.abs(x).reshape(len(x), x.shape[1] // 32, 32).max(-1)
    scale = 2.0 ** np.maximum(np.floor(np.log2(peak)) - 8, -127)
    return np.clip(x / np.repeat(scale, 32, 1), -448, 448), scale


def mla_prolog(kind, given, attrs, dtypes):
    """Each value on the way goes with the size of its terms, and `kind` picks one of the two at the end."""
    is_mx, pick = dtypes["dequant_scale_x"] == "float8_e8m0", int(kind is Terms)
    tokens, (heads, depth, latent) = given["token_x"].shape[:-1], given["weight_uk"].shape
    count, low_dtype = int(np.prod(tokens)), dtypes["weight_uq_qr"]

    def scaled(rows, scale):
        return rows * (1.0 if scale is None else np.repeat(scale, 32, 1)[:, : rows.shape[1]] if is_mx else scale)

    def projected(rows, terms, name):
        scale = given[f"dequant_scale_w_{name}"]
        weight = scaled(given[f"weight_{name}"].T, scale if is_mx or scale is None else scale.T).T
        return rows @ weight, terms @ abs(weight)

    def normalised(rows, terms, name, gain):
        inverse = rstd(rows, attrs[f"rmsnorm_epsilon_{name}"])
        factor = inverse * given[f"rmsnorm_gamma_{name}"] * attrs.get(gain, 1)
        return rows * factor, (terms + abs(rows) * inverse * terms.max(-1, keepdims=True)) * abs(factor)

    x = scaled(given["token_x"].reshape(count, len(given["weight_dq"])), given["dequant_scale_x"])
    low = norm = normalised(*projected(x, abs(x), "dq"), "cq", "qc_qr_scale")
    norm_scale = query_scale = (np.empty(0),) * 2
    if low_dtype != "bfloat16":
        exact, terms = (each * (1 if given["smooth_scales_cq"] is None else given["smooth_scales_cq"]) for each in low)
        steps, scale = in_mx_steps(exact) if is_mx else in_steps(exact, low_dtype)
        norm, norm_scale = (
            (steps, scaled(terms, 1 / scale)),
            (scale, terms.max(-1, keepdims=True) / GREATEST[low_dtype]),
        )
        rows = scaled(nearest(steps, low_dtype), scale.astype(np.float32))
        low = rows, abs(rows)

    cos, sin = (given[port].reshape(count, 1, given[port].shape[-1]) for port in ("rope_cos", "rope_sin"))
    full = [each.reshape(count, heads, depth + cos.shape[-1]) for each in projected(*low, "uq_qr")]
    exact, terms = (
        np.einsum("tnd,ndh->tnh", each[..., :depth], of(given["weight_uk"]))
        for each, of in zip(full, (np.positive, np.abs), strict=True)
    )
    query, query_rope = (exact, terms), kind.rope(full[pick][..., depth:], cos, sin)
    scales = given["quant_scale_ckv"], given["quant_scale_ckr"]
    if dtypes["query"] != "bfloat16":
        (steps, scale), scales = in_steps(exact, dtypes["query"]), (scales[0].flat[0], None)
        query, query_scale = (steps, terms / scale), (scale, terms.max(-1, keepdims=True) / GREATEST[dtypes["query"]])
        query_rope = query_rope * scales[0] / np.where(scale, scale.astype(np.float32), 1)

    key = projected(x, abs(x), "dkv_kr")
    rows = (
        normalised(*(each[:, :latent] for each in key), "ckv", "kc_scale")[pick],
        kind.rope(key[pick][:, latent:], cos[:, 0], sin[:, 0]),
    )
    slots, caches = given["cache_index"], []
    for port, each, scale in zip(("kv_cache", "kr_cache"), rows, scales, strict=True):
        paged = given[port] if slots is not None else given[port].reshape(count, 1, *given[port].shape[-2:])
        places = np.arange(count) if slots is None else slots
        written = cached(kind, each, scale, paged, dtypes[port], places, attrs["cache_mode"] == "PA_NZ")
        caches.append(written.reshape(given[port].shape))
    queries = [each.reshape(*tokens, *each.shape[1:]) for each in (query[pick], query_rope, norm[pick])]
    norms = (queries[2], norm_scale[pick]) if attrs.get("query_norm_flag") else (np.empty(0),) * 2
    return *queries[:2], *caches, query_scale[pick], *norms


_WEIGHTS = "token_x weight_dq weight_uq_qr weight_uk weight_dkv_kr rmsnorm_gamma_cq rmsnorm_gamma_ckv rope_sin rope_cos"
_SCALES = (
    "dequant_scale_x dequant_scale_w_dq dequant_scale_w_uq_qr dequant_scale_w_dkv_kr quant_scale_ckv quant_scale_ckr"
    " smooth_scales_cq"
)


def mla_prolog_v2(kind):
    def compute(*inputs, rmsnorm_epsilon_cq, rmsnorm_epsilon_ckv, cache_mode, dtypes):
        given = dict(zip(f"{_WEIGHTS} cache_index kv_cache kr_cache {_SCALES}".split(), inputs, strict=True))
        return mla_prolog(kind, given, locals(), dtypes)[:5]

    return compute


def mla_prolog_v3(kind):
    def compute(
        *inputs, rmsnorm_epsilon_cq, rmsnorm_epsilon_ckv, cache_mode, query_norm_flag, qc_qr_scale, kc_scale, dtypes
    ):
        given = dict(zip(f"{_WEIGHTS} kv_cache kr_cache cache_index {_SCALES}".split(), inputs, strict=False))
        return mla_prolog(kind, given, locals(), dtypes)

    return compute


_PROLOG_DEFAULTS = {"rmsnorm_epsilon_cq": 1e-5, "rmsnorm_epsilon_ckv": 1e-5, "cache_mode": "BNSD"}
_PROLOG_REFUSALS = [
    refusal(DataError, cache_index=[0, 8]),
    refusal(AttrError, cache_mode="PA_BLK_NZ"),
    refusal(ShapeError, weight_uq_qr=(12, 70)),
    refusal(ShapeError, kv_cache=(8, 1, 32), kr_cache=(8, 1, 32)),
]

record(
    "MlaPrologV2",
    reference=mla_prolog_v2(Exact),
    ulps=8,
    magnitude=mla_prolog_v2(Terms),
    special=None,
    defaults=_PROLOG_DEFAULTS,
    refusals=_PROLOG_REFUSALS,
)
record(
    "MlaPrologV3",
    reference=mla_prolog_v3(Exact),
    ulps=8,
    magnitude=mla_prolog_v3(Terms),
    special=None,
    defaults=_PROLOG_DEFAULTS
    | dict.fromkeys(("weight_quant_mode", "kv_cache_quant_mode", "query_quant_mode"), 0)
    | {"query_norm_flag": False, "ckvkr_repo_mode": 0, "quant_scale_repo_mode": 0, "tile_size": 128}
    | dict.fromkeys(("k_nope_clip_alpha", "qc_qr_scale", "kc_scale"), 1.0),
    refusals=[
        *_PROLOG_REFUSALS,
        refusal(AttrError, weight_quant_mode=2),
        refusal(AttrError, kv_cache_quant_mode=3),
        refusal(AttrError, ckvkr_repo_mode=1),
    ],
)

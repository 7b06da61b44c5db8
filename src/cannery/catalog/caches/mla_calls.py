"""What a call of the MLA prologue may be: its ports, its kinds of quantisation, its checks and its samples."""

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

from cannery.authoring.definitions import Choices
from cannery.authoring.sampling import Drawn, Sample, Sampled, Sampler
from cannery.catalog.caches.latent_rows import check_scale
from cannery.catalog.caches.pages import check_whole_chunks
from cannery.catalog.quantisation.mx_blocks import MX_BLOCK
from cannery.model.dtypes import DType
from cannery.model.errors import AttrError, ShapeError, brief
from cannery.model.shapes import UNKNOWN, UNKNOWN_RANK, Shape, cdiv, common_shape, holds, is_known, with_rank
from cannery.model.tensor_spec import TensorSpec

WEIGHTS = (
    "token_x: X[*t, He], weight_dq: X[He, Hcq], weight_uq_qr: U[Hcq, N * (D + 2*pairs)],"
    " weight_uk: bfloat16[N, D, Hckv], weight_dkv_kr: X[He, Hckv + 2*pairs], rmsnorm_gamma_cq: bfloat16[Hcq],"
    " rmsnorm_gamma_ckv: bfloat16[Hckv], rope_sin: bfloat16[*t, 2*pairs], rope_cos: bfloat16[*t, 2*pairs]"
)
CACHES = "kv_cache: C[*c, 1, Hckv], kr_cache: R[*c, 1, 2*pairs]"
SCALES = (
    "dequant_scale_x?: S, dequant_scale_w_dq?: S, dequant_scale_w_uq_qr?: S, dequant_scale_w_dkv_kr?: S,"
    " quant_scale_ckv?: float32, quant_scale_ckr?: float32, smooth_scales_cq?: float32[1, Hcq]"
)
PAGED_MODES = ("PA_BSND", "PA_NZ")
_DENSE_MODES = {"TND": 1, "BSND": 2}  # each with its number of axes of tokens
_PLAIN, _INT8, _FLOAT8 = DType.bfloat16, DType.int8, DType.float8_e4m3fn
_MOST_SAMPLED = 128  # tokens, and inputs of each


def _column(x: DType, up: DType, kv: DType = _PLAIN, kr: DType = _PLAIN, scale: DType = DType.float32) -> Choices:
    return {"X": x, "U": up, "C": kv, "R": kr, "S": scale, "Q": kv if kr is _PLAIN else _PLAIN}


INT8_COLUMNS = [
    _column(_PLAIN, _PLAIN),
    *(_column(x, _INT8, cache, cache) for x in (_PLAIN, _INT8) for cache in (_PLAIN, _INT8)),
    _column(_INT8, _INT8, _INT8),
]
FLOAT8_COLUMNS = [
    _column(_FLOAT8, _FLOAT8, kv, scale=scale)
    for scale in (DType.float32, DType.float8_e8m0)
    for kv in (_PLAIN, _FLOAT8)
]


class WeightMode(IntEnum):
    """The values of weight_quant_mode."""

    PLAIN, UP_ONLY, INT8, MX, FLOAT8 = range(5)


class CacheMode(IntEnum):
    """The values of kv_cache_quant_mode. With one scale for the tensor, the query is quantised too."""

    PLAIN, BY_TENSOR, BY_CHANNEL = range(3)


def modes_of(dtypes: Mapping[str, DType]) -> tuple[WeightMode, CacheMode]:
    """Those that the dtypes of the ports mean."""
    cache = CacheMode.BY_TENSOR if dtypes["kr_cache"] is _PLAIN else CacheMode.BY_CHANNEL
    cache = CacheMode.PLAIN if dtypes["kv_cache"] is _PLAIN else cache
    if dtypes["token_x"] is _PLAIN:
        return WeightMode.PLAIN if dtypes["weight_uq_qr"] is _PLAIN else WeightMode.UP_ONLY, cache
    if dtypes["token_x"] is _INT8:
        return WeightMode.INT8, cache
    return WeightMode.MX if dtypes.get("dequant_scale_x") is DType.float8_e8m0 else WeightMode.FLOAT8, cache


def modes_in(specs: Mapping[str, TensorSpec]) -> tuple[WeightMode, CacheMode]:
    return modes_of({port: spec.dtype for port, spec in specs.items() if spec is not None})


def _mode_attrs(weights: WeightMode, cache: CacheMode) -> dict[str, int]:
    quantises_query = cache is CacheMode.BY_TENSOR
    return {"weight_quant_mode": +weights, "kv_cache_quant_mode": +cache, "query_quant_mode": +quantises_query}


def _mx_blocks(size: int) -> int:
    return UNKNOWN if size == UNKNOWN else cdiv(size, MX_BLOCK)


def _token_count(token_x: Shape) -> int:
    return math.prod(token_x[:-1]) if token_x != UNKNOWN_RANK and is_known(token_x[:-1]) else UNKNOWN


def _dequant_shapes(shapes: Mapping[str, Shape], mode: WeightMode) -> dict[str, Shape | None]:
    """The shape of each factor's scale, or None if it is not quantised."""
    is_mx, all_are = mode is WeightMode.MX, mode > WeightMode.UP_ONLY
    wanted: dict[str, Shape | None] = {}
    for name in ("dq", "uq_qr", "dkv_kr"):
        rows, columns = with_rank(f"weight_{name}", shapes[f"weight_{name}"], 2, "a matrix")
        is_quantised = all_are or (name == "uq_qr" and mode is WeightMode.UP_ONLY)
        wanted[f"dequant_scale_w_{name}"] = (
            ((columns, _mx_blocks(rows)) if is_mx else (1, columns)) if is_quantised else None
        )
    width, _ = with_rank("weight_dq", shapes["weight_dq"], 2, "a matrix")
    by_token = _token_count(shapes["token_x"]), _mx_blocks(width) if is_mx else 1
    return {"dequant_scale_x": by_token if all_are else None, **wanted}


def _check_scales(specs: Mapping[str, TensorSpec], latent: int, rope: int) -> None:
    weights, cache = modes_in(specs)
    wanted = _dequant_shapes({port: spec.shape for port, spec in specs.items() if spec is not None}, weights)
    if weights in (WeightMode.PLAIN, WeightMode.MX):
        wanted["smooth_scales_cq"] = None
    for name, width in (("kv", latent), ("kr", rope)):
        check_scale(f"{name}_cache", specs[f"{name}_cache"], port := f"quant_scale_c{name}", specs[port])
        if specs[port] is not None and not (cache is CacheMode.BY_TENSOR and {*specs[port].shape} <= {1, UNKNOWN, -2}):
            wanted[port] = (1, width)
    for port, shape in wanted.items():
        if (specs[port] is None) != (shape is None):
            state = "absent" if shape is None else "given"
            raise ShapeError(f"{port} must be {state}, as the dtypes are those of weight_quant_mode {+weights}")
        if shape is not None:
            common_shape(**{port: specs[port].shape, f"what weight_quant_mode {+weights} needs": shape})


def _check_caches(specs: Mapping[str, TensorSpec], cache_mode: str, latent: int, rope: int) -> None:
    if cache_mode not in (known := (*PAGED_MODES, *_DENSE_MODES)):
        raise AttrError(f"cache_mode is {brief(cache_mode)}, but must be {' or '.join(known)}")
    if cache_mode in _DENSE_MODES:
        rank = _DENSE_MODES[cache_mode]
        tokens = with_rank("token_x", specs["token_x"].shape, rank + 1, f"as the cache_mode {cache_mode} says")[:-1]
        common_shape(**{"kv_cache": specs["kv_cache"].shape, "a row for each token": (*tokens, 1, latent)})
        if specs["cache_index"] is not None:
            raise ShapeError(f"cache_index is given, but the cache_mode {cache_mode} takes none")
        return
    if specs["cache_index"] is None:
        raise ShapeError(f"cache_index is absent, but the cache_mode {cache_mode} needs it")
    with_rank("kv_cache", specs["kv_cache"].shape, 4, "[blocks, block_size, 1, Hckv]")
    if cache_mode == "PA_NZ":
        check_whole_chunks("kv_cache", specs["kv_cache"], latent)
        check_whole_chunks("kr_cache", specs["kr_cache"], rope)


def output_shapes(specs: Mapping[str, TensorSpec], attrs: Mapping[str, Any]) -> list[Shape]:
    """Those of MlaPrologV3, for a call that fits its signature. An output that is not computed is empty."""
    token_x, (weights, cache) = specs["token_x"].shape, modes_in(specs)
    for name in ("ckvkr_repo_mode", "quant_scale_repo_mode"):
        if attrs.get(name):
            raise AttrError(f"{name} is {attrs[name]}, but Cannery has only 0: each cache and scale is a tensor")
    for name, meant in _mode_attrs(weights, cache).items():
        if attrs.get(name, meant) != meant:
            raise AttrError(f"{name} is {attrs[name]}, but the dtypes of the inputs are those of {meant}")
    if specs.get("actual_seq_len") is not None:
        raise ShapeError("actual_seq_len is given, but Cannery does not have the cache modes that read it")
    heads, _, latent = with_rank("weight_uk", specs["weight_uk"].shape, 3, "[N, D, Hckv]")
    _, low_rank = with_rank("weight_dq", specs["weight_dq"].shape, 2, "a matrix")
    rope = UNKNOWN if specs["rope_sin"].rank is None else specs["rope_sin"].shape[-1]
    _check_caches(specs, attrs["cache_mode"], latent, rope)
    _check_scales(specs, latent, rope)
    if weights is WeightMode.MX and low_rank != UNKNOWN and not holds(low_rank % (2 * MX_BLOCK) == 0):
        raise ShapeError(f"weight_dq has {low_rank} columns, but with MX scales that is a multiple of {2 * MX_BLOCK}")

    def by_token(*row: int) -> Shape:
        return UNKNOWN_RANK if token_x == UNKNOWN_RANK else (*token_x[:-1], *row)

    count, gives_norm = _token_count(token_x), attrs.get("query_norm_flag")
    norm_scale = count, _mx_blocks(low_rank) if weights is WeightMode.MX else 1
    return [
        *(by_token(heads, latent), by_token(heads, rope), specs["kv_cache"].shape, specs["kr_cache"].shape),
        (count, heads, 1) if cache is CacheMode.BY_TENSOR else (0,),
        by_token(low_rank) if gives_norm else (0,),
        norm_scale if gives_norm and weights is not WeightMode.PLAIN else (0,),
    ]


def sample(ports: Sequence[str], sampler: Sampler) -> Sample:
    """A call of either version, which the sampler's dtypes tell apart."""
    *tokens, width = (min(size, _MOST_SAMPLED) for size in sampler.with_rank(2, 3))
    (weights, cache), is_v3 = modes_of(sampler.dtypes), "query_norm" in sampler.dtypes
    mode = sampler.choice(*PAGED_MODES, *[[*_DENSE_MODES][len(tokens) - 1]] * is_v3)
    heads, depth, low_rank, latent, rope = sampler.choice(2, 1), 5, 64 if weights is WeightMode.MX else 12, 32, 32
    slots = (cdiv(math.prod(tokens), 4) + 1, 4) if mode in PAGED_MODES else tokens
    shapes: dict[str, Shape] = {
        "token_x": (*tokens, width),
        "weight_dq": (width, low_rank),
        "weight_uq_qr": (low_rank, heads * (depth + rope)),
        "weight_uk": (heads, depth, latent),
        "weight_dkv_kr": (width, latent + rope),
        "rmsnorm_gamma_cq": (low_rank,),
        "rmsnorm_gamma_ckv": (latent,),
        "kv_cache": (*slots, 1, latent),
        "kr_cache": (*slots, 1, rope),
    }
    inputs: dict[str, Sampled | None] = {
        **shapes,
        **dict.fromkeys(("rope_sin", "rope_cos"), Drawn((*tokens, rope), -1, 1)),
        **{port: Drawn(shape, 2**-6, 1) for port, shape in _dequant_shapes(shapes, weights).items() if shape},
        "cache_index": Drawn((*tokens,), 0, 1) if mode in PAGED_MODES else None,
    }
    if cache is not CacheMode.PLAIN:
        inputs["quant_scale_ckv"] = Drawn((1,) if is_v3 and cache is CacheMode.BY_TENSOR else (1, latent), 1, 32)
    if cache is CacheMode.BY_CHANNEL:
        inputs["quant_scale_ckr"] = Drawn((1, rope), 2**-6, 1)
    if weights not in (WeightMode.PLAIN, WeightMode.MX):
        inputs["smooth_scales_cq"] = sampler.choice(None, Drawn((1, low_rank), 0.5, 2))
    attrs = {"cache_mode": mode, "rmsnorm_epsilon_cq": sampler.choice(1e-5, 0.5)}
    if is_v3:
        attrs |= _mode_attrs(weights, cache) | {"query_norm_flag": sampler.choice(False, True)}
        attrs |= {"qc_qr_scale": sampler.choice(1.0, 2.5), "kc_scale": sampler.choice(1.0, 0.75)}
    return Sample([inputs.get(port) for port in ports], attrs)

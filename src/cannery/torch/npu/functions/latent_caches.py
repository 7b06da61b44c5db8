"""The steps of multi-head latent attention that fill its caches."""

from typing import Any

from torch import Tensor

from cannery.torch.npu.adapting import A2_AND_LATER, OPS, NotServedError, function

_KV = "Tensor kv, Tensor gamma, Tensor cos, Tensor sin, Tensor index"
_KV_OPTIONS = """*, Tensor? k_rope_scale=None, Tensor? c_kv_scale=None, Tensor? k_rope_offset=None,
    Tensor? c_kv_offset=None, Tensor? v=None, float epsilon=1e-5, str cache_mode='Norm', bool is_output_kv=False"""
_KV_DTYPES = "int? k_cache_dtype=None, int? ckv_cache_dtype=None"
_WEIGHTS = """Tensor token_x, Tensor weight_dq, Tensor weight_uq_qr, Tensor weight_uk, Tensor weight_dkv_kr,
    Tensor rmsnorm_gamma_cq, Tensor rmsnorm_gamma_ckv, Tensor rope_sin, Tensor rope_cos"""
_SCALES = """Tensor? dequant_scale_x=None, Tensor? dequant_scale_w_dq=None, Tensor? dequant_scale_w_uq_qr=None,
    Tensor? dequant_scale_w_dkv_kr=None, Tensor? quant_scale_ckv=None, Tensor? quant_scale_ckr=None,
    Tensor? smooth_scales_cq=None"""
_ATTRS = 'float rmsnorm_epsilon_cq=1e-05, float rmsnorm_epsilon_ckv=1e-05, str cache_mode="PA_BSND"'
_V3_OPTIONS = f"""*, Tensor? cache_index=None, {_SCALES}, Tensor? actual_seq_len=None, Tensor? k_nope_clip_alpha=None,
    {_ATTRS}, bool query_norm_flag=False, int weight_quant_mode=0, int kv_cache_quant_mode=0, int query_quant_mode=0,
    int ckvkr_repo_mode=0, int quant_scale_repo_mode=0, int tile_size=128, float qc_qr_scale=1.0, float kc_scale=1.0,
    int? token_x_dtype=None, int? weight_dq_dtype=None, int? weight_uq_qr_dtype=None, int? weight_dkv_kr_dtype=None,
    int? kv_cache_dtype=None"""


def _returning(count: int) -> str:
    return f"-> ({', '.join(['Tensor'] * count)})"


def _without_dtypes(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that name a tensor's dtype are only for hifloat8."""
    for name in (name for name, value in given.items() if name.endswith("_dtype") and value is not None):
        raise NotServedError(f"{name} is given, but the stand-in does not serve hifloat8 here")
    return {name: value for name, value in given.items() if not name.endswith("_dtype")}


@function(
    f"""npu_kv_rmsnorm_rope_cache_v2({_KV}, Tensor(a!) k_cache, Tensor(b!) ckv_cache, {_KV_OPTIONS}, {_KV_DTYPES})
    {_returning(2)}""",
    socs=A2_AND_LATER,
)
def npu_kv_rmsnorm_rope_cache_v2(**given: Any) -> Any:
    return OPS.kv_rms_norm_rope_cache(**_without_dtypes(given))


@function(
    f"npu_kv_rmsnorm_rope_cache({_KV}, Tensor k_cache, Tensor ckv_cache, {_KV_OPTIONS}) {_returning(4)}",
    socs=A2_AND_LATER,
)
def npu_kv_rmsnorm_rope_cache(**given: Any) -> Any:
    """torch_npu overwrites the caches, though the schema does not say so."""
    return given["k_cache"], given["ckv_cache"], *OPS.kv_rms_norm_rope_cache(**given)


@function(
    f"""npu_kv_rmsnorm_rope_cache_v2_functional({_KV}, Tensor k_cache, Tensor ckv_cache, {_KV_OPTIONS}, {_KV_DTYPES})
    {_returning(4)}""",
    socs=A2_AND_LATER,
)
def npu_kv_rmsnorm_rope_cache_v2_functional(k_cache: Tensor, ckv_cache: Tensor, **others: Any) -> Any:
    caches = {"k_cache": k_cache.clone(), "ckv_cache": ckv_cache.clone()}
    return *npu_kv_rmsnorm_rope_cache_v2(**others, **caches), *caches.values()


@function(
    f"""npu_mla_prolog_v2({_WEIGHTS}, Tensor cache_index, Tensor kv_cache, Tensor kr_cache, *, {_SCALES}, {_ATTRS})
    {_returning(5)}""",
    socs=("ascend910b", "ascend910_93"),
)
def npu_mla_prolog_v2(**given: Any) -> Any:
    """torch_npu overwrites the caches, though the schema does not say so."""
    query, query_rope, scale = OPS.mla_prolog_v2(**given)
    return query, query_rope, given["kv_cache"], given["kr_cache"], scale if scale.dim() > 1 else scale.new_zeros(1)


@function(
    f"npu_mla_prolog_v3({_WEIGHTS}, Tensor(a!) kv_cache, Tensor(b!) kr_cache, {_V3_OPTIONS}) {_returning(5)}",
    socs=A2_AND_LATER,
)
def npu_mla_prolog_v3(k_nope_clip_alpha: Tensor | None, **others: Any) -> Any:
    if k_nope_clip_alpha is not None:
        raise NotServedError("k_nope_clip_alpha is given, but the stand-in does not serve kv_cache_quant_mode 3")
    return OPS.mla_prolog_v3(**_without_dtypes(others))


@function(
    f"npu_mla_prolog_v3_functional({_WEIGHTS}, Tensor kv_cache, Tensor kr_cache, {_V3_OPTIONS}) {_returning(7)}",
    socs=A2_AND_LATER,
)
def npu_mla_prolog_v3_functional(kv_cache: Tensor, kr_cache: Tensor, **others: Any) -> Any:
    caches = {"kv_cache": kv_cache.clone(), "kr_cache": kr_cache.clone()}
    return *npu_mla_prolog_v3(**others, **caches), *caches.values()

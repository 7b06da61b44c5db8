"""ATB's multi-head latent attention, which FusedInferAttentionScore computes."""

from typing import Any

from torch import Tensor

from cannery.catalog.attention.sparsity import check_choice
from cannery.model.dtypes import as_dtype
from cannery.model.errors import AttrError
from cannery.torch.npu.adapting import A2_AND_LATER, OPS
from cannery.torch.npu.functions.atb_attention import atb_function, by_token, heads_first, into
from cannery.torch.npu.functions.attention_training import no_workspace

_LATENT = """Tensor q_nope, Tensor q_rope, Tensor ctkv, Tensor k_rope, Tensor block_tables, SymInt[] context_lens,
    int q_headnum, float qk_scale, int kv_headnum"""
_LATENT_MODES = """*, Tensor? mask=None, SymInt[]? qseqlen=None, Tensor? qk_descale=None, Tensor? pv_descale=None,
    str? mask_type=None, str? calc_type=None, str? cache_mode=None"""
_WITH_LSE = f"{_LATENT}, bool return_lse, {_LATENT_MODES}"


@atb_function(f"_npu_multi_head_latent_attention_get_workspace.lse({_WITH_LSE}) -> Tensor", socs=A2_AND_LATER)
def no_latent_workspace(**given: Any) -> Any:
    return no_workspace(query=given["q_nope"])


@atb_function(f"npu_multi_head_latent_attention({_LATENT}, {_LATENT_MODES}) -> Tensor", socs=A2_AND_LATER)
@atb_function(
    f"npu_multi_head_latent_attention.out({_LATENT}, {_LATENT_MODES}, Tensor(a!) output) -> Tensor(a!)",
    socs=A2_AND_LATER,
)
@atb_function(
    f"npu_multi_head_latent_attention.lse({_WITH_LSE}, Tensor? workspace=None) -> (Tensor, Tensor)", socs=A2_AND_LATER
)
@atb_function(
    f"""npu_multi_head_latent_attention.lse_out({_WITH_LSE}, Tensor? workspace=None, Tensor(a!) output, Tensor(b!) lse)
    -> (Tensor(a!), Tensor(b!))""",
    socs=A2_AND_LATER,
)
def npu_multi_head_latent_attention(
    q_nope: Tensor,
    q_rope: Tensor,
    ctkv: Tensor,
    k_rope: Tensor,
    block_tables: Tensor,
    context_lens: list[int],
    q_headnum: int,
    qk_scale: float,
    kv_headnum: int,
    mask_type: str | None,
    calc_type: str | None,
    cache_mode: str | None,
    return_lse: bool | None = None,
    output: Tensor | None = None,
    lse: Tensor | None = None,
) -> Any:
    """One token of each sequence. The log-sum-exp has the query's dtype, and only calc_type_ring makes it."""
    check_choice("mask_type", mask_type, (None, "undefined"))
    check_choice("calc_type", calc_type, (None, "calc_type_undefined", "calc_type_ring"))
    check_choice("cache_mode", cache_mode, (None, "krope_ctkv", "nzcache"))
    if return_lse and lse is not None and calc_type != "calc_type_ring":
        raise AttrError(f"calc_type is {calc_type!r}, but only 'calc_type_ring' writes lse")
    cache = heads_first("ctkv", ctkv, kv_headnum, is_nz=cache_mode == "nzcache")
    result, logs = OPS.fused_infer_attention_score(
        by_token("q_nope", q_nope, q_headnum)[:, None],
        [cache],
        [cache],
        actual_seq_lengths_kv=context_lens,
        block_table=block_tables,
        query_rope=by_token("q_rope", q_rope, q_headnum)[:, None],
        key_rope=heads_first("k_rope", k_rope, kv_headnum, is_nz=cache_mode == "nzcache"),
        num_heads=q_headnum,
        num_key_value_heads=kv_headnum,
        scale=qk_scale,
        input_layout="BSND",
        softmax_lse_flag=True,
    )
    result = result[:, 0] if output is None else into("output", output, result)
    if calc_type == "calc_type_ring":
        logs = OPS.cast(logs[..., 0], dst_type=as_dtype(result.dtype).code)
        lse = logs if lse is None else into("lse", lse, logs)
    return result if return_lse is None else (result, lse if return_lse or output is not None else None)

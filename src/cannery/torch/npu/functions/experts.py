"""Gates, top-k filters, and the way of tokens to their experts and back. `expert_routing.py` has the newer routing."""

from typing import Any

import torch
from torch import Tensor

from cannery.model.errors import AttrError
from cannery.torch.npu.adapting import A2_AND_LATER, OPS, function
from cannery.torch.npu.narrow import dtype_of


@function("npu_moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1) -> (Tensor, Tensor, Tensor)")
def npu_moe_gating_top_k_softmax(x: Tensor, finished: Tensor | None, k: int) -> Any:
    return OPS.moe_gating_top_k_softmax(x, finished, k=k)


@function(
    """npu_moe_gating_top_k_softmax_v2(Tensor x, *, int k=1, Tensor? finished=None, int? renorm=0,
    bool? output_softmax=False) -> (Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_moe_gating_top_k_softmax_v2(
    x: Tensor, k: int, finished: Tensor | None, renorm: int | None, output_softmax: bool | None
) -> Any:
    y, experts, softmax = OPS.moe_gating_top_k_softmax_v2(
        x, finished, k=k, renorm=renorm or 0, output_softmax_result_flag=bool(output_softmax)
    )
    return y, experts, x.new_empty(0, dtype=torch.float32) if softmax is None else softmax


@function(
    """npu_moe_gating_top_k(Tensor x, int k, *, Tensor? bias=None, Tensor? input_ids=None, Tensor? tid2eid=None,
    int k_group=1, int group_count=1, int group_select_mode=0, int renorm=0, int norm_type=0, bool out_flag=False,
    float routed_scaling_factor=1.0, float eps=1e-20) -> (Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
    hints=["out_flag"],
)
def npu_moe_gating_top_k(
    x: Tensor,
    k: int,
    bias: Tensor | None,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    norm_type: int,
    routed_scaling_factor: float,
    eps: float,
) -> Any:
    groups = {"k_group": k_group, "group_count": group_count, "group_select_mode": group_select_mode}
    weighting = {"norm_type": norm_type, "routed_scaling_factor": routed_scaling_factor, "eps": eps}
    return OPS.moe_gating_top_k(x, bias, k=k, **groups, **weighting)


@function("_npu_group_topk(Tensor self, int k=0, int group_num=1, int n=1) -> ()", namespace="atb")
def npu_group_topk(self: Tensor, k: int, group_num: int, n: int) -> None:
    OPS.group_topk(self, k=k, group_num=group_num, n=n)


@function("npu_top_k_top_p(Tensor logits, Tensor? p=None, Tensor? k=None) -> Tensor", socs=A2_AND_LATER)
def npu_top_k_top_p(logits: Tensor, p: Tensor | None, k: Tensor | None) -> Any:
    ascending = OPS.top_kv2(logits, logits.shape[-1] if logits.dim() else 0, largest=False)
    return OPS.apply_top_k_top_p_with_sorted(*ascending, p, k)


@function(
    """npu_moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None, bool padded_mode=False)
    -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_moe_token_permute(tokens: Tensor, indices: Tensor, num_out_tokens: int | None) -> Any:
    return OPS.moe_token_permute(tokens, indices, num_out_tokens=num_out_tokens or 0)


@function(
    """npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None,
    bool padded_mode=False, int[]? restore_shape=None) -> Tensor""",
    hints=["restore_shape"],
)
def npu_moe_token_unpermute(permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None) -> Any:
    if probs is None:  # the same result, from an operator that keeps no tokens alive for its gradient
        return OPS.moe_token_permute_grad(permuted_tokens, sorted_indices, num_topk=1)
    return OPS.moe_token_unpermute(permuted_tokens, sorted_indices, probs)


@function(
    """npu_moe_token_permute_grad(Tensor tokens, Tensor grad_permuted_tokens, Tensor indices, Tensor sorted_indices,
    bool padded_mode=False) -> Tensor""",
    socs=A2_AND_LATER,
    hints=["tokens"],
)
def npu_moe_token_permute_grad(grad_permuted_tokens: Tensor, indices: Tensor, sorted_indices: Tensor) -> Any:
    slots = indices.shape[-1] if indices.dim() > 1 else 1
    return OPS.moe_token_permute_grad(grad_permuted_tokens, sorted_indices, num_topk=slots)


@function(
    """npu_moe_token_unpermute_grad(Tensor permuted_tokens, Tensor grad_unpermuted_tokens, Tensor sorted_indices,
    Tensor? probs=None, bool padded_mode=False, int[]? restore_shape=None) -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
    hints=["restore_shape"],
)
def npu_moe_token_unpermute_grad(
    permuted_tokens: Tensor, grad_unpermuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None
) -> Any:
    return OPS.moe_token_unpermute_grad(permuted_tokens, grad_unpermuted_tokens, sorted_indices, probs)


@function(
    """npu_moe_init_routing(Tensor x, Tensor row_idx, Tensor expert_idx, int active_num)
    -> (Tensor, Tensor, Tensor)"""
)
def npu_moe_init_routing(x: Tensor, row_idx: Tensor, expert_idx: Tensor, active_num: int) -> Any:
    return OPS.moe_init_routing(x, row_idx, expert_idx, active_num=active_num)


@function(
    """npu_moe_finalize_routing(Tensor expanded_permuted_rows, Tensor? skip1, Tensor? skip2, Tensor? bias,
    Tensor? scales, Tensor expanded_src_to_dst_row, Tensor? export_for_source_row, int? drop_pad_mode=0, int? k=1)
    -> Tensor"""
)
def npu_moe_finalize_routing(
    expanded_permuted_rows: Tensor,
    skip1: Tensor | None,
    skip2: Tensor | None,
    bias: Tensor | None,
    scales: Tensor | None,
    expanded_src_to_dst_row: Tensor,
    export_for_source_row: Tensor | None,
    drop_pad_mode: int | None,
    k: int | None,
) -> Any:
    rows, places = expanded_permuted_rows, expanded_src_to_dst_row
    if k is not None and k > 1:
        scales = rows.new_ones(places.numel() // k, k) if scales is None else scales
        if scales.shape[-1:] != (k,):
            raise AttrError(f"k is {k}, but scales has the shape {(*scales.shape,)}")
    return OPS.moe_finalize_routing_v2(
        rows, places, skip1, skip2, bias, scales, export_for_source_row, drop_pad_mode=drop_pad_mode or 0
    )


@function("npu_moe_compute_expert_tokens(Tensor sorted_expert_for_source_row, int num_expert) -> Tensor")
def npu_moe_compute_expert_tokens(sorted_expert_for_source_row: Tensor, num_expert: int) -> Any:
    return OPS.moe_compute_expert_tokens(sorted_expert_for_source_row, num_experts=num_expert)


@function(
    """npu_moe_re_routing(Tensor tokens, Tensor expert_token_num_per_rank, *, Tensor? per_token_scales=None,
    int expert_token_num_type=1, int idx_type=0, int? tokens_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_moe_re_routing(
    tokens: Tensor,
    expert_token_num_per_rank: Tensor,
    per_token_scales: Tensor | None,
    tokens_dtype: int | None,
    expert_token_num_type: int,
    idx_type: int,
) -> Any:
    if tokens_dtype is not None:
        dtype_of(tokens_dtype, "tokens_dtype")
    rows, scales = tokens, per_token_scales
    if tokens.itemsize == 1:  # only bytes move, so any dtype can pass for one that the operator has with such scales
        has_mx_scales = scales is not None and scales.itemsize == 1
        rows = tokens.view(torch.float8_e4m3fn if has_mx_scales else torch.int8)
        scales = scales.view(torch.float8_e8m0fnu) if scales is not None and has_mx_scales else scales
    rows, scales, *others = OPS.moe_re_routing(
        rows, expert_token_num_per_rank, scales, expert_token_num_type=expert_token_num_type, idx_type=idx_type
    )
    rows = rows.view(tokens.dtype)
    return rows, scales if per_token_scales is None else scales.view(per_token_scales.dtype), *others


@function(
    """npu_moe_update_expert(Tensor expert_ids, Tensor eplb_table, *, Tensor? expert_scales=None,
    Tensor? pruning_threshold=None, Tensor? active_mask=None, int local_rank_id=-1, int world_size=-1,
    int balance_mode=0) -> (Tensor, Tensor)""",
    socs=("ascend910_93", "ascend950"),
)
def npu_moe_update_expert(**arguments: Any) -> Any:
    return OPS.moe_update_expert(**arguments)

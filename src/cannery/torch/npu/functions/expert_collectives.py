"""The fused collectives of expert parallelism: tokens go to the ranks of their experts, and come back summed."""

from typing import Any

from torch import Tensor

from cannery.model.dtypes import DType
from cannery.torch.npu.adapting import A2_AND_LATER, OPS, NotServedError, function
from cannery.torch.npu.narrow import dtype_of

_GROUP = "str group_ep, int ep_world_size, int ep_rank_id, int moe_expert_num"
_SHARING = """str group_tp="", int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0, int shared_expert_num=1,
    int shared_expert_rank_num=0"""
_DISPATCH = f"""Tensor x, Tensor expert_ids, {_GROUP}, *, Tensor? scales=None, Tensor? x_active_mask=None,
    Tensor? expert_scales=None"""
_DISPATCH_MODES = f"{_SHARING}, int quant_mode=0, int global_bs=0, int expert_token_nums_type=1"
_SPECIAL_EXPERTS = 'str comm_alg="", int zero_expert_num=0, int copy_expert_num=0, int const_expert_num=0'
_DISPATCHED = "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"


def _refuse(**arguments: object) -> None:
    for name in (name for name, given in arguments.items() if given is not None):
        raise NotServedError(f"{name} is given, but the stand-in does not serve that argument")


@function(f"npu_moe_distribute_dispatch({_DISPATCH}, {_DISPATCH_MODES}) -> {_DISPATCHED}", socs=A2_AND_LATER)
def npu_moe_distribute_dispatch(**arguments: Any) -> Any:
    return OPS.moe_distribute_dispatch(**arguments)


@function(
    f"""npu_moe_distribute_dispatch_v2({_DISPATCH}, Tensor? elastic_info=None, Tensor? performance_info=None,
    {_DISPATCH_MODES}, {_SPECIAL_EXPERTS}, int? y_dtype=None, int? x_dtype=None, int? scales_dtype=None)
    -> {_DISPATCHED}""",
    socs=A2_AND_LATER,
)
def npu_moe_distribute_dispatch_v2(
    performance_info: Tensor | None,
    y_dtype: int | None,
    x_dtype: int | None,
    scales_dtype: int | None,
    **arguments: Any,
) -> Any:
    is_as_usual = y_dtype is None or (dtype_of(y_dtype, "y_dtype") is DType.int8 and arguments["quant_mode"])
    _refuse(performance_info=performance_info, x_dtype=x_dtype, scales_dtype=scales_dtype)
    _refuse(y_dtype=None if is_as_usual else y_dtype)
    return OPS.moe_distribute_dispatch_v2(**arguments)


@function(
    f"""npu_moe_distribute_combine(Tensor expand_x, Tensor expert_ids, Tensor expand_idx, Tensor ep_send_counts,
    Tensor expert_scales, {_GROUP}, *, Tensor? tp_send_counts=None, Tensor? x_active_mask=None,
    Tensor? activation_scale=None, Tensor? weight_scale=None, Tensor? group_list=None, Tensor? expand_scales=None,
    Tensor? shared_expert_x=None, {_SHARING}, int global_bs=0, int out_dtype=0, int comm_quant_mode=0,
    int group_list_type=0) -> Tensor""",
    socs=A2_AND_LATER,
)
def npu_moe_distribute_combine(shared_expert_x: Tensor | None, **arguments: Any) -> Any:
    _refuse(shared_expert_x=shared_expert_x)
    return OPS.moe_distribute_combine(**arguments)


@function(
    f"""npu_moe_distribute_combine_v2(Tensor expand_x, Tensor expert_ids, Tensor assist_info_for_combine,
    Tensor ep_send_counts, Tensor expert_scales, {_GROUP}, *, Tensor? tp_send_counts=None, Tensor? x_active_mask=None,
    Tensor? expand_scales=None, Tensor? shared_expert_x=None, Tensor? elastic_info=None, Tensor? ori_x=None,
    Tensor? const_expert_alpha_1=None, Tensor? const_expert_alpha_2=None, Tensor? const_expert_v=None,
    Tensor? performance_info=None, {_SHARING}, int global_bs=0, int comm_quant_mode=0, {_SPECIAL_EXPERTS})
    -> Tensor""",
    socs=A2_AND_LATER,
)
def npu_moe_distribute_combine_v2(
    performance_info: Tensor | None, shared_expert_x: Tensor | None, **arguments: Any
) -> Any:
    _refuse(performance_info=performance_info)
    is_batched = shared_expert_x is not None and shared_expert_x.dim() > 2
    shared = shared_expert_x.flatten(0, -2) if shared_expert_x is not None and is_batched else shared_expert_x
    return OPS.moe_distribute_combine_v2(shared_expert_x=shared, **arguments)

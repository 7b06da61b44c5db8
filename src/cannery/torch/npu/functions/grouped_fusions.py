"""The functions that fuse a grouped product with what comes before or after it."""

import json
from typing import Any

import torch
from torch import Tensor

from cannery.model.dtypes import DType, as_dtype
from cannery.model.errors import AttrError, DTypeError
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, NotServedError, function
from cannery.torch.npu.functions.formats import FORMATS, format_of, is_real
from cannery.torch.npu.functions.grouped_products import scales_of, weights_of
from cannery.torch.npu.narrow import dtype_of, packed, unpacked


def _out_of_blocks(weight: list[Tensor]) -> tuple[list[Tensor], str | None]:
    """Five axes are blocks of FRACTAL_NZ. But npu_format_cast moves nothing here, so a view of its result is plain."""
    if len(weight) != 1 or weight[0].dim() != 5:
        return weight, None
    if not is_real(weight[0]):
        raise NotServedError("weight has five axes, and under tracing no format tells what they mean; give it three")
    if format_of(weight[0]) != FORMATS["FRACTAL_NZ"]:
        return weight, json.dumps({"weight": "FRACTAL_NZ"})
    experts, across, down, height, width = weight[0].shape
    return [weight[0].reshape(experts, down * height, across * width)], None


@function(
    """npu_grouped_matmul_swiglu_quant(Tensor x, Tensor weight, Tensor group_list, Tensor weight_scale, Tensor x_scale,
    *, Tensor? bias=None, Tensor? offset=None) -> (Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_grouped_matmul_swiglu_quant(
    x: Tensor, weight: Tensor, group_list: Tensor, weight_scale: Tensor, x_scale: Tensor, bias: Tensor | None
) -> Any:
    (weight,), formats = _out_of_blocks([weight])
    (scale,) = scales_of([weight_scale]) or [weight_scale]
    y, y_scale = OPS.grouped_matmul_swiglu_quant(
        x, weight, scale, x_scale, bias, group_list, dequant_mode=int(scale.dim() == 3), formats=formats
    )
    return y, y_scale, y_scale.new_zeros(())


@function(
    """npu_grouped_matmul_swiglu_quant_v2(Tensor x, Tensor[] weight, Tensor[] weight_scale, Tensor x_scale,
    Tensor group_list, *, Tensor? smooth_scale=None, Tensor[]? weight_assist_matrix=None, Tensor? bias=None,
    int? dequant_mode=0, int? dequant_dtype=0, int? quant_mode=0, int? quant_dtype=1, int? group_list_type=0,
    int[]? tuning_config=None, int? x_dtype=None, int? weight_dtype=None, int? weight_scale_dtype=None,
    int? x_scale_dtype=None) -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
    hints=("tuning_config",),
)
def npu_grouped_matmul_swiglu_quant_v2(x: Tensor, weight: list[Tensor], **given: Any) -> Any:
    weight, formats = _out_of_blocks(weight)
    weights, is_transposed = weights_of(weight, given["weight_dtype"], x)
    # torch_npu takes 0 for either dtype to mean its default.
    dtypes = {name: given[name] and dtype_of(given[name], name).code for name in ("dequant_dtype", "quant_dtype")}
    modes = {name: given[name] for name in ("dequant_mode", "quant_mode", "group_list_type")}
    y, y_scale = OPS.grouped_matmul_swiglu_quant_v2(
        unpacked(x, given["x_dtype"]),
        unpacked(given["x_scale"], given["x_scale_dtype"]),
        given["group_list"],
        weights,
        scales_of(given["weight_scale"], given["weight_scale_dtype"]),
        given["weight_assist_matrix"],
        given["bias"],
        given["smooth_scale"],
        transpose_weight=is_transposed,
        formats=formats,
        **{name: value or 0 for name, value in (dtypes | modes).items()},
    )
    return packed(y, torch.float4_e2m1fn_x2 if as_dtype(y.dtype) is DType.float4_e2m1 else None), y_scale


@function(
    """npu_grouped_matmul_finalize_routing(Tensor x, Tensor w, Tensor group_list, *, Tensor? scale=None,
    Tensor? bias=None, Tensor? offset=None, Tensor? pertoken_scale=None, Tensor? shared_input=None, Tensor? logit=None,
    Tensor? row_index=None, ScalarType? dtype=None, float? shared_input_weight=1.0, int? shared_input_offset=0,
    int? output_bs=0, int? group_list_type=1, int[]? tuning_config=None, int? x_dtype=None, int? w_dtype=None,
    int? scale_dtype=None, int? pertoken_scale_dtype=None) -> Tensor""",
    socs=A2_AND_LATER,
    hints=("tuning_config",),
)
def npu_grouped_matmul_finalize_routing(x: Tensor, w: Tensor, dtype: torch.dtype | None, **given: Any) -> Any:
    if dtype not in (None, torch.float32):
        raise DTypeError(f"dtype is {dtype}, but must be float32")
    weights, is_transposed = weights_of([w], given["w_dtype"], x)
    for name in ("scale", "pertoken_scale"):
        given[name] = None if given[name] is None else unpacked(given[name], given[f"{name}_dtype"])
    inputs = ("scale", "bias", "pertoken_scale", "group_list", "shared_input", "logit", "row_index", "offset")
    attrs = ("shared_input_weight", "shared_input_offset", "output_bs", "group_list_type")
    return OPS.grouped_matmul_finalize_routing(
        unpacked(x, given["x_dtype"]),
        *weights or (),
        *map(given.get, inputs),
        transpose_w=is_transposed,
        **{name: given[name] for name in attrs if given[name] is not None},
    )


@function(
    """npu_quant_grouped_matmul_dequant(Tensor x, Tensor quantized_weight, Tensor weight_scale, Tensor group_list, *,
    Tensor? bias=None, Tensor? x_scale=None, Tensor? x_offset=None, Tensor? smooth_scale=None,
    str? quant_mode='pertoken') -> Tensor""",
    socs=("ascend310p",),
)
def npu_quant_grouped_matmul_dequant(quant_mode: str | None, **tensors: Tensor | None) -> Any:
    return OPS.quant_grouped_matmul_dequant(**tensors, x_quant_mode=quant_mode or "pertoken")


_ADDED = """Tensor x1, Tensor x2, Tensor x2_scale, Tensor group_list, *, Tensor? x1_scale=None, int? group_list_type=0,
    int[]? group_sizes=None, int? x1_dtype=None, int? x2_dtype=None, int? x1_scale_dtype=None,
    int? x2_scale_dtype=None"""


@function(f"npu_add_quant_gmm_(Tensor(a!) self, {_ADDED}) -> Tensor(a!)", socs=ONLY_950)
def npu_add_quant_gmm_(self: Tensor, **given: Any) -> Tensor:
    if given["group_sizes"]:
        raise NotServedError(f"group_sizes is {given['group_sizes']}, but must be None")
    x1, x2, scale1, scale2 = (
        None if given[name] is None else unpacked(given[name], given[f"{name}_dtype"])
        for name in ("x1", "x2", "x1_scale", "x2_scale")
    )
    # The catalogue has the summed axis first in x1 too, and in its MX scales.
    x1, scale1 = (
        each.transpose(0, 1) if each is not None and each.dim() == rank else each
        for each, rank in ((x1, 2), (scale1, 3))
    )
    kind = given["group_list_type"] or 0
    OPS.quant_grouped_matmul_inplace_add(x1, x2, scale2, given["group_list"], self, scale1, group_list_type=kind)
    return self


@function(f"npu_add_quant_gmm(Tensor self, {_ADDED}) -> Tensor", socs=ONLY_950)
def npu_add_quant_gmm(self: Tensor, **given: Any) -> Tensor:
    return npu_add_quant_gmm_(self.clone(), **given)


@function(
    """npu_ffn(Tensor x, Tensor weight1, Tensor weight2, str activation, *, int[]? expert_tokens=None,
    int[]? expert_tokens_index=None, Tensor? bias1=None, Tensor? bias2=None, Tensor? scale=None, Tensor? offset=None,
    Tensor? deq_scale1=None, Tensor? deq_scale2=None, Tensor? antiquant_scale1=None, Tensor? antiquant_scale2=None,
    Tensor? antiquant_offset1=None, Tensor? antiquant_offset2=None, int? inner_precise=None,
    ScalarType? output_dtype=None) -> Tensor"""
)
def npu_ffn(
    x: Tensor,
    expert_tokens: list[int] | None,
    expert_tokens_index: list[int] | None,
    inner_precise: int | None,
    output_dtype: torch.dtype | None,
    **others: Any,
) -> Any:
    if expert_tokens and expert_tokens_index:
        raise AttrError("expert_tokens and expert_tokens_index are both given, but only one may be")
    if output_dtype not in (None, torch.float16, torch.bfloat16):
        raise DTypeError(f"output_dtype is {output_dtype}, but must be float16 or bfloat16")
    listed = expert_tokens or expert_tokens_index
    return OPS.ffn(
        x,
        expert_tokens=torch.tensor(listed, device=x.device) if listed else None,
        inner_precise=inner_precise or 0,
        output_dtype=int(output_dtype is torch.bfloat16),
        tokens_index_flag=bool(expert_tokens_index),
        **others,
    )

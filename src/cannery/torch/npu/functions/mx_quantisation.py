"""Quantisation to the MX formats, alone and after a norm or a gate. Only ascend950 has these."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from cannery.model.dtypes import DType
from cannery.model.errors import DTypeError
from cannery.torch.npu.adapting import ONLY_950, OPS, Body, function
from cannery.torch.npu.narrow import dtype_of, packed, unpacked

_FOUR = "(Tensor, Tensor, Tensor, Tensor)"
_NORM = (
    'Tensor gamma, *, Tensor? beta=None, float epsilon=1e-06, int scale_alg=0, str round_mode="rint", int dst_type=296'
)
_DUAL = """*, Tensor? group_index=None, bool activate_left=True, str round_mode="rint", int scale_alg=1,
    int dst_type=24, float dst_type_max=0"""


def _on_950(schema: str) -> Callable[[Body], Body]:
    return function(schema, socs=ONLY_950)


def _code(dst_type: int) -> int:
    return dtype_of(dst_type, "dst_type").code


def _quantised(operator: Any, *inputs: Tensor, dst_type: int, **arguments: Any) -> tuple[Tensor, ...]:
    """Call an operator that names its arguments as the function does. For None, it takes its own default."""
    given = {name: each for name, each in arguments.items() if each is not None}
    return _all_packed(operator(*inputs, dst_type=_code(dst_type), **given))


def _all_packed(outputs: Iterable[Tensor]) -> tuple[Tensor, ...]:
    return tuple(map(packed, outputs))


@_on_950(
    """npu_dynamic_mx_quant(Tensor input, *, int axis=-1, str round_mode="rint", int dst_type=296, int block_size=32,
    int? scale_alg=0, float dst_type_max=0.0, float max_low_bound=0.0) -> (Tensor, Tensor)"""
)
def npu_dynamic_mx_quant(input: Tensor, block_size: int, **attrs: Any) -> Any:
    return _quantised(OPS.dynamic_mx_quant, input, blocksize=block_size, **attrs)


@_on_950(
    f"""npu_dynamic_mx_quant_with_dual_axis(Tensor input, *, str round_mode="rint", int dst_type=296, int scale_alg=0,
    float? dst_type_max=0.0) -> {_FOUR}"""
)
def npu_dynamic_mx_quant_with_dual_axis(input: Tensor, **attrs: Any) -> Any:
    return _quantised(OPS.dynamic_mx_quant_with_dual_axis, input, **attrs)


@_on_950(
    """npu_dynamic_block_mx_quant(Tensor input, *, str round_mode="rint", int dst_type=296, int scale_alg=0,
    float dst_type_max=0.0) -> (Tensor, Tensor, Tensor)"""
)
def npu_dynamic_block_mx_quant(input: Tensor, **attrs: Any) -> Any:
    return _quantised(OPS.dynamic_block_mx_quant, input, **attrs)


@_on_950(
    """npu_dynamic_dual_level_mx_quant(Tensor input, *, Tensor? smooth_scale=None, str round_mode="rint")
    -> (Tensor, Tensor, Tensor)"""
)
def npu_dynamic_dual_level_mx_quant(input: Tensor, **arguments: Any) -> Any:
    return _all_packed(OPS.dynamic_dual_level_mx_quant(input, **arguments))


@_on_950(
    """npu_grouped_dynamic_mx_quant(Tensor x, Tensor group_index, *, str round_mode="rint", int dst_type=23,
    int blocksize=32, int? scale_alg=0, float? dst_type_max=0.0) -> (Tensor, Tensor)"""
)
def npu_grouped_dynamic_mx_quant(**arguments: Any) -> Any:
    return _quantised(OPS.grouped_dynamic_mx_quant, **arguments)


@_on_950("npu_anti_mx_quant(Tensor x, Tensor mxscale, *, int? axis=-1, int? dst_type=15, int? src_type=292) -> Tensor")
def npu_anti_mx_quant(x: Tensor, mxscale: Tensor, axis: int | None, dst_type: int | None, src_type: int | None) -> Any:
    source = DType.float4_e2m1 if src_type is None else dtype_of(src_type, "src_type")
    if (elements := unpacked(x, source, -1)).dtype is not x.dtype and x.dtype not in (
        torch.uint8,
        torch.float4_e2m1fn_x2,
    ):
        raise DTypeError(f"x is {x.dtype}, but src_type is {source}")
    code = DType.bfloat16.code if dst_type is None else _code(dst_type)
    scales = unpacked(mxscale, DType.float8_e8m0)
    return OPS.anti_mx_quant(elements, scales, axis=-1 if axis is None else axis, dst_type=code)


def _normalised(operator: Any, *terms: Tensor, **arguments: Any) -> tuple[Tensor, ...]:
    """torch_npu gives rstd only for training."""
    is_training = all(term.requires_grad for term in terms)
    *others, rstd = _quantised(operator, *terms, output_rstd=is_training, **arguments)
    return *others, rstd if is_training else rstd.new_empty(0)


@_on_950(f"npu_rms_norm_dynamic_mx_quant(Tensor x, {_NORM}) -> (Tensor, Tensor, Tensor)")
def npu_rms_norm_dynamic_mx_quant(x: Tensor, **arguments: Any) -> Any:
    return _normalised(OPS.rms_norm_dynamic_mx_quant, x, **arguments)


@_on_950(f"npu_add_rms_norm_dynamic_mx_quant(Tensor x1, Tensor x2, {_NORM}) -> {_FOUR}")
def npu_add_rms_norm_dynamic_mx_quant(x1: Tensor, x2: Tensor, **arguments: Any) -> Any:
    return _normalised(OPS.add_rms_norm_dynamic_mx_quant, x1, x2, **arguments)


@_on_950(
    """npu_swiglu_mx_quant(Tensor x, *, Tensor? group_index=None, int activate_dim=-1, bool activate_left=False,
    int swiglu_mode=0, float clamp_limit=7.0, float glu_alpha=1.702, float glu_bias=1.0, int group_mode=0, int axis=-1,
    int dst_type=296, str round_mode="rint", int scale_alg=0, float max_dtype_value=0) -> (Tensor, Tensor)"""
)
def npu_swiglu_mx_quant(**arguments: Any) -> Any:
    return _quantised(OPS.swiglu_mx_quant, **arguments)


@_on_950(f"npu_swiglu_mx_quant_with_dual_axis(Tensor x, {_DUAL}) -> {_FOUR}")
def npu_swiglu_mx_quant_with_dual_axis(dst_type_max: float, **arguments: Any) -> Any:
    return _quantised(OPS.swiglu_mx_quant_with_dual_axis, max_dtype_value=dst_type_max, **arguments)


@_on_950(f"_npu_swiglu_backward_mx_quant_with_dual_axis(Tensor x, Tensor y_grad, {_DUAL}) -> {_FOUR}")
def npu_swiglu_backward_mx_quant_with_dual_axis(dst_type: int, dst_type_max: float, **arguments: Any) -> Any:
    attrs = {"dst_dtype": _code(dst_type), "max_dtype_value": dst_type_max}
    return _all_packed(OPS.swiglu_backward_mx_quant_with_dual_axis(**arguments, **attrs))


@_on_950(
    """npu_swiglu_group_quant(Tensor x, *, Tensor? weight=None, Tensor? group_index=None, Tensor? scale=None,
    int dst_type=291, int quant_mode=0, int block_size=0, bool round_scale=False, float clamp_limit=-1.0,
    float dst_type_max=15.0, bool output_origin=False) -> (Tensor, Tensor, Tensor)"""
)
def npu_swiglu_group_quant(**arguments: Any) -> Any:
    y, y_scale, y_origin = _quantised(OPS.swiglu_group_quant, **arguments)
    return y, y_scale, y_origin if arguments["output_origin"] else y_origin.new_empty(0)


@_on_950(
    """npu_swiglu_group_quant_backward(Tensor grad_y, Tensor x, *, Tensor? weight=None, Tensor? y_origin=None,
    Tensor? group_index=None, float clamp_limit=0.0) -> (Tensor, Tensor)"""
)
def npu_swiglu_group_quant_backward(**arguments: Any) -> Any:
    grad_x, grad_weight = OPS.swiglu_group_quant_grad(**arguments)
    return grad_x, grad_x.new_empty(0, dtype=torch.float32) if arguments["weight"] is None else grad_weight

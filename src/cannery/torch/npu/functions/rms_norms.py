"""RMS norms, plain and quantising."""

from typing import Any

import torch
from torch import Tensor

from cannery.catalog.norms.rms_quantised import wanted_ways
from cannery.model.dtypes import DType
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, function, require_soc
from cannery.torch.npu.narrow import dtype_of, packed


def code_or_int8(given: int | None, subject: str = "dst_type") -> int:
    """CANN's code for a dtype that torch_npu was given."""
    return (DType.int8 if given is None else dtype_of(given, subject)).code


@function("npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float) -> Any:
    return OPS.rms_norm(self, gamma, epsilon=epsilon)


@function("npu_rms_norm_backward(Tensor dy, Tensor self, Tensor gamma, Tensor rstd) -> (Tensor, Tensor)")
def npu_rms_norm_backward(dy: Tensor, self: Tensor, gamma: Tensor, rstd: Tensor) -> Any:
    return OPS.rms_norm_grad(dy, self, rstd, gamma)


@function("npu_gemma_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)", socs=A2_AND_LATER)
def npu_gemma_rms_norm(self: Tensor, gamma: Tensor, epsilon: float) -> Any:
    return OPS.gemma_rms_norm(self, gamma, epsilon=epsilon)


@function("npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor, Tensor)")
def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> Any:
    return OPS.add_rms_norm(x1, x2, gamma, epsilon=epsilon)


@function(
    """npu_add_rms_norm_cast(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06)
    -> (Tensor, Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_add_rms_norm_cast(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> Any:
    return OPS.add_rms_norm_cast(x1, x2, gamma, epsilon=epsilon)


@function(
    """npu_add_rms_norm_v2_functional(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06)
    -> (Tensor, Tensor, Tensor)"""
)
def npu_add_rms_norm_v2_functional(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> Any:
    y, rstd, x = OPS.add_rms_norm(x1, x2, gamma, epsilon=epsilon)
    return rstd, y, x


@function("npu_add_rms_norm_v2(Tensor(a!) x1, Tensor(b!) x2, Tensor gamma, float epsilon=1e-06) -> Tensor")
def npu_add_rms_norm_v2(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> Any:
    y, rstd, x = OPS.add_rms_norm(x1, x2, gamma, epsilon=epsilon)
    x1.copy_(y)
    x2.copy_(x)
    return rstd


def _factors(x: Tensor, *factors: Tensor | None) -> list[Tensor | None]:
    """Scales and zero points, in the dtype of x if all have it, and else in float32, which every column of x takes."""
    have_its_dtype = all(each is None or each.dtype is x.dtype for each in factors)
    return [each if each is None or have_its_dtype else each.float() for each in factors]


@function(
    """npu_add_rms_norm_quant(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, Tensor? zero_points1,
    Tensor? beta=None, Tensor? scales2=None, Tensor? zero_points2=None, *, int axis=-1, float epsilon=1e-06,
    bool div_mode=True, int? dst_type=None) -> (Tensor, Tensor, Tensor)"""
)
def npu_add_rms_norm_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    zero_points1: Tensor | None,
    beta: Tensor | None,
    scales2: Tensor | None,
    zero_points2: Tensor | None,
    axis: int,
    epsilon: float,
    div_mode: bool,
    dst_type: int | None,
) -> Any:
    if x1.dtype is torch.float32:
        require_soc(ONLY_950, "an x1 of float32")
    factors = _factors(x1, scales1, scales2, zero_points1, zero_points2)
    attrs = {"axis": axis, "epsilon": epsilon, "div_mode": div_mode, "dst_type": code_or_int8(dst_type)}
    y1, y2, x = OPS.add_rms_norm_quant(x1, x2, gamma, *factors, beta, **attrs)
    return packed(y1), packed(y2), x


def _quantised_norm(
    x: Tensor, gamma: Tensor, beta: Tensor | None, scale: Tensor, offset: Tensor | None, **attrs: Any
) -> tuple[Tensor, Tensor]:
    """Only the last axis is normalised, even where the parameters are [1, n]."""
    gamma, beta = gamma.flatten(), None if beta is None else beta.flatten()
    factors = (each if each is None else each.flatten() for each in _factors(x, scale, None, offset, None))
    y, _, rstd = OPS.rms_norm_quant_v3(x, gamma, *factors, beta, **attrs)
    return packed(y), rstd


@function(
    """npu_rms_norm_quant(Tensor x, Tensor gamma, Tensor beta, Tensor scale, Tensor offset, float epsilon=1e-06, *,
    int? dst_dtype=None) -> Tensor"""
)
def npu_rms_norm_quant(
    x: Tensor, gamma: Tensor, beta: Tensor, scale: Tensor, offset: Tensor, epsilon: float, dst_dtype: int | None
) -> Tensor:
    return _quantised_norm(
        x, gamma, beta, scale, offset, epsilon=epsilon, dst_type=code_or_int8(dst_dtype, "dst_dtype")
    )[0]


@function(
    """npu_rms_norm_quant_v2(Tensor x, Tensor gamma, Tensor scale, *, Tensor? offset=None, Tensor? beta=None,
    float epsilon=1e-06, bool div_mode=True, int? dst_dtype=None) -> (Tensor, Tensor)""",
    socs=ONLY_950,
)
def npu_rms_norm_quant_v2(
    x: Tensor,
    gamma: Tensor,
    scale: Tensor,
    offset: Tensor | None,
    beta: Tensor | None,
    epsilon: float,
    div_mode: bool,
    dst_dtype: int | None,
) -> Any:
    """It gives rstd only if x needs a gradient, for which the caller then runs npu_rms_norm_backward."""
    attrs = {"epsilon": epsilon, "div_mode": div_mode, "dst_type": code_or_int8(dst_dtype, "dst_dtype")}
    y, rstd = _quantised_norm(x.detach(), gamma, beta, scale, offset, **attrs)
    return y, rstd if x.requires_grad else rstd.new_empty(0)


@function(
    """npu_add_rms_norm_dynamic_quant(Tensor x1, Tensor x2, Tensor gamma, *, Tensor? smooth_scale1=None,
    Tensor? smooth_scale2=None, Tensor? beta=None, float epsilon=1e-6, bool[2]? output_mask=None, int? y_dtype=None)
    -> (Tensor, Tensor, Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_add_rms_norm_dynamic_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    smooth_scale1: Tensor | None,
    smooth_scale2: Tensor | None,
    beta: Tensor | None,
    epsilon: float,
    output_mask: list[bool] | None,
    y_dtype: int | None,
) -> Any:
    """An output that is not wanted has no axes."""
    mask, code = output_mask or [], code_or_int8(y_dtype, "y_dtype")
    y1, y2, x, scale1, scale2 = OPS.add_rms_norm_dynamic_quant(
        x1, x2, gamma, smooth_scale1, smooth_scale2, beta, epsilon=epsilon, output_mask=mask, dst_type=code
    )
    wants_y1, wants_y2 = wanted_ways(smooth_scale1, smooth_scale2, mask)
    if wants_y1 and wants_y2:
        return packed(y1), packed(y2), x, scale1, scale2
    y = packed(y1 if wants_y1 else y2)
    return (y, y.new_zeros(()), x, scale1, scale2[0]) if wants_y1 else (y.new_zeros(()), y, x, scale1[0], scale2)

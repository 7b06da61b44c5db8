"""Gated activations, plain and quantising."""

from typing import Any

import torch
from torch import Tensor

from cannery.model.dtypes import DType
from cannery.model.errors import AttrError, DTypeError
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, function, require_soc
from cannery.torch.npu.functions.rms_norms import code_or_int8
from cannery.torch.npu.narrow import packed

_QUANT_MODES = ("static", "dynamic")
_ROUND_MODES = ("rint", "round", "floor", "ceil", "trunc")
_SWIGLU_QUANT_TYPES = {None: DType.int8, torch.int8: DType.int8, torch.quint4x2: DType.int4}


def _named(argument: str, number: int, names: tuple[str, ...]) -> str:
    if not 0 <= number < len(names):
        choices = " or ".join(f"{position} ({name})" for position, name in enumerate(names))
        raise AttrError(f"{argument} is {number}, but must be {choices}")
    return names[number]


@function("npu_swiglu(Tensor self, int dim=-1) -> Tensor")
def npu_swiglu(self: Tensor, dim: int) -> Any:
    return OPS.swi_glu(self, dim=dim)


@function("npu_swiglu_backward(Tensor grad_output, Tensor self, int dim=-1) -> Tensor")
def npu_swiglu_backward(grad_output: Tensor, self: Tensor, dim: int) -> Any:
    return OPS.swi_glu_grad(grad_output, self, dim=dim)


@function(
    """npu_clipped_swiglu(Tensor x, *, Tensor? group_index=None, int dim=-1, float alpha=1.702, float limit=7.0,
    float bias=1.0, bool interleaved=True) -> Tensor""",
    socs=A2_AND_LATER,
)
def npu_clipped_swiglu(x: Tensor, group_index: Tensor | None, **attrs: Any) -> Any:
    return OPS.clipped_swiglu(x, group_index, **attrs)


@function("npu_geglu(Tensor self, int dim=-1, int approximate=1, bool activate_left=False) -> (Tensor, Tensor)")
def npu_geglu(self: Tensor, **attrs: Any) -> Any:
    return OPS.ge_glu_v2(self, **attrs)


@function(
    """npu_geglu_grad(Tensor grad_output, Tensor self, Tensor gelu, int dim=-1, int approximate=1,
    bool activate_left=False) -> Tensor"""
)
def npu_geglu_grad(grad_output: Tensor, self: Tensor, gelu: Tensor, **attrs: Any) -> Any:
    return OPS.ge_glu_grad_v2(grad_output, self, gelu, **attrs)


@function("npu_gelu_mul(Tensor input, *, str approximate='none') -> Tensor")
def npu_gelu_mul(input: Tensor, approximate: str) -> Any:
    return OPS.gelu_mul(input, approximate=approximate)


@function(
    """npu_swiglu_quant(Tensor x, *, Tensor? smooth_scales=None, Tensor? offsets=None, Tensor? group_index=None,
    bool activate_left=False, int quant_mode=0, int group_list_type=0, ScalarType? dst_type=None)
    -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_swiglu_quant(
    x: Tensor,
    smooth_scales: Tensor | None,
    offsets: Tensor | None,
    group_index: Tensor | None,
    quant_mode: int,
    dst_type: torch.dtype | None,
    **attrs: Any,
) -> Any:
    if dst_type not in _SWIGLU_QUANT_TYPES:
        raise DTypeError(f"dst_type is {dst_type}, but must be torch.int8, or torch.quint4x2 for int4")
    attrs |= {
        "quant_mode": _named("quant_mode", quant_mode, _QUANT_MODES),
        "dst_type": _SWIGLU_QUANT_TYPES[dst_type].code,
    }
    y, scale = OPS.swi_glu_quant(x, smooth_scales, offsets, group_index, **attrs)
    return packed(y, torch.int8), scale


@function(
    """npu_dequant_swiglu_quant(Tensor x, *, Tensor? weight_scale=None, Tensor? activation_scale=None,
    Tensor? bias=None, Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? group_index=None,
    bool activate_left=False, int quant_mode=0, int? dst_type=None, int? round_mode=None, int? activate_dim=None,
    int swiglu_mode=0, float clamp_limit=7.0, float glu_alpha=1.702, float glu_bias=1.0) -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_dequant_swiglu_quant(
    x: Tensor, quant_mode: int, dst_type: int | None, round_mode: int | None, activate_dim: int | None, **others: Any
) -> Any:
    if activate_dim not in (None, -1, x.dim() - 1):
        require_soc(ONLY_950, "an activate_dim other than the last")
    y, scale = OPS.dequant_swiglu_quant(
        x,
        quant_mode=_named("quant_mode", quant_mode, _QUANT_MODES),
        dst_type=code_or_int8(dst_type),
        round_mode=_named("round_mode", round_mode or 0, _ROUND_MODES),
        activate_dim=-1 if activate_dim is None else activate_dim,
        **others,
    )
    return packed(y), scale

"""The forms of GELU, and softmaxes."""

from typing import Any

from torch import Tensor

from cannery.torch.npu.adapting import ONLY_950, OPS, function
from cannery.torch.npu.functions.rms_norms import code_or_int8
from cannery.torch.npu.narrow import packed


@function("fast_gelu(Tensor self) -> Tensor")
@function("npu_fast_gelu(Tensor self) -> Tensor")
def npu_fast_gelu(self: Tensor) -> Any:
    return OPS.fast_gelu(self)


@function("npu_fast_gelu_backward(Tensor grad, Tensor self) -> Tensor")
def npu_fast_gelu_backward(grad: Tensor, self: Tensor) -> Any:
    return OPS.fast_gelu_grad(grad, self)


@function("npu_gelu(Tensor self, *, str approximate='none') -> Tensor")
def npu_gelu(self: Tensor, approximate: str) -> Any:
    return OPS.gelu_v2(self, approximate=approximate)


@function("npu_gelu_backward(Tensor grad_output, Tensor self, *, str approximate='none') -> Tensor")
def npu_gelu_backward(grad_output: Tensor, self: Tensor, approximate: str) -> Any:
    return OPS.gelu_grad_v2(grad_output, self, approximate=approximate)


@function(
    """npu_gelu_quant(Tensor self, *, Tensor? input_scale=None, Tensor? input_offset=None, str approximate='none',
    str quant_mode='dynamic', int? dst_type=None, str round_mode='rint') -> (Tensor, Tensor)""",
    socs=ONLY_950,
)
def npu_gelu_quant(
    self: Tensor, input_scale: Tensor | None, input_offset: Tensor | None, dst_type: int | None, **attrs: Any
) -> Any:
    y, scale = OPS.gelu_quant(self, input_scale, input_offset, dst_type=code_or_int8(dst_type), **attrs)
    return packed(y), scale if attrs["quant_mode"] == "dynamic" else None


@function("npu_attn_softmax_(Tensor(a!) self) -> Tensor(a!)")
def npu_attn_softmax_(self: Tensor) -> Tensor:
    return self.copy_(OPS.softmax_v2(self))


@function("npu_attn_softmax_backward_(Tensor(a!) self, Tensor grad_output, Tensor values) -> Tensor(a!)")
def npu_attn_softmax_backward_(self: Tensor, grad_output: Tensor, values: Tensor) -> Tensor:
    """self holds the softmax, and grad_output is the gradient of its product with values."""
    return self.copy_(OPS.softmax_grad(self, OPS.batch_mat_mul_v3(grad_output, values, adj_x2=True)))


@function(
    """npu_masked_softmax_with_rel_pos_bias(Tensor x, Tensor? atten_mask, Tensor relative_pos_bias,
    float scale_value=1.0, int inner_precision_mode=0) -> Tensor"""
)
def npu_masked_softmax_with_rel_pos_bias(
    x: Tensor, atten_mask: Tensor | None, relative_pos_bias: Tensor, scale_value: float
) -> Any:
    return OPS.masked_softmax_with_rel_pos_bias(x, atten_mask, relative_pos_bias, scale_value=scale_value)

"""Products of floats."""

from typing import Any

from torch import Tensor

from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, function

_LORA = """Tensor x, Tensor weight_b, Tensor indices, Tensor? weight_a=None, int layer_idx=0, float scale=1e-3,
    int y_offset=0, int y_slice_size=-1"""


@function(
    """npu_transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None, Tensor? scale=None,
    int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None, int? batch_split_factor=1) -> Tensor""",
    socs=A2_AND_LATER,
)
def npu_transpose_batchmatmul(
    input: Tensor, weight: Tensor, bias: Tensor | None, scale: Tensor | None, **attrs: Any
) -> Any:
    return OPS.transpose_batch_mat_mul(input, weight, bias, scale, **given(attrs))


def given(attrs: dict[str, Any]) -> dict[str, Any]:
    """Without those that are None, so that the operator's defaults hold."""
    return {name: value for name, value in attrs.items() if value is not None}


@function(
    "npu_fused_matmul(Tensor x1, Tensor x2, *, Tensor? bias=None, Tensor? x3=None, str fused_op_type='') -> Tensor",
    socs=ONLY_950,
)
def npu_fused_matmul(x1: Tensor, x2: Tensor, bias: Tensor | None, x3: Tensor | None, fused_op_type: str) -> Any:
    return OPS.fused_mat_mul(x1, x2, bias, x3, fused_op_type=fused_op_type)


@function("_npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ()", namespace="atb", socs=A2_AND_LATER)
def npu_matmul_add_fp32(x: Tensor, weight: Tensor, C: Tensor) -> None:
    C.copy_(OPS.gemm_v3(x, weight, C, alpha=1.0, beta=1.0, transpose_a=True, transpose_b=False, enable_hf32=False))


@function(f"npu_batch_gather_matmul(Tensor self, {_LORA}) -> Tensor")
def npu_batch_gather_matmul(
    self: Tensor, x: Tensor, weight_b: Tensor, indices: Tensor, weight_a: Tensor | None, **attrs: Any
) -> Any:
    """torch_npu writes to `self` here too, though the schema does not say so."""
    self.copy_(result := OPS.add_lora(self, x, weight_b, indices, weight_a, **attrs))
    return result


@function(f"npu_batch_gather_matmul_(Tensor(a!) self, {_LORA}) -> Tensor(a!)")
def npu_batch_gather_matmul_(self: Tensor, **others: Any) -> Tensor:
    npu_batch_gather_matmul(self, **others)
    return self

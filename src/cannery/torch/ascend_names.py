"""The names under which model code written for Ascend calls these operators."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cannery.model.errors import AttrError, ShapeError, about
from cannery.model.shapes import cdiv

_C0 = 16

# A registration lasts only as long as its library.
_LIBRARIES: list[torch.library.Library] = []


def _hc_post(x: Tensor, residual: Tensor, post: Tensor, comb: Tensor) -> Any:
    return torch.ops.cannery.hc_post(x, residual, post, comb)


def _hc_pre(
    x: Tensor, fn: Tensor, scale: Tensor, base: Tensor, hc_mult: int, iterations: int, norm_eps: float, hc_eps: float
) -> Any:
    return torch.ops.cannery.hc_pre(
        x, fn, scale, base, hc_mult=hc_mult, hc_sinkhorn_iters=iterations, hc_eps=hc_eps, norm_eps=norm_eps
    )


def _gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> Any:
    return torch.ops.cannery.gemma_rms_norm(x, gamma, epsilon=epsilon)


def _experts_swiglu(
    x: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    x_scale: Tensor,
    group_list: Tensor,
    *,
    bias: Tensor | None = None,
    offset: Tensor | None = None,
    swiglu_limit: float = 0.0,
) -> Any:
    if offset is not None:
        raise AttrError("grouped_matmul_swiglu_quant_weight_nz: offset is not supported")
    y, scale = torch.ops.cannery.grouped_matmul_swiglu_quant(
        x,
        weight,
        weight_scale,
        x_scale,
        bias,
        group_list,
        dequant_mode=int(weight_scale.dim() == 3),
        limited=swiglu_limit,
    )
    return y, scale, scale.new_zeros(())


def _in_blocks(x: Tensor) -> Tensor:
    """[N, C, ...] in the shape of NC1HWC0. An addition does not mind the order within a block, so nothing moves."""
    batch, channels, *rest = x.shape
    if channels % _C0:
        x = torch.nn.functional.pad(x, [0, 0] * len(rest) + [0, -channels % _C0])
    return x.reshape(batch, cdiv(channels, _C0), 1, math.prod(rest), _C0)


def stride_add(x1: Tensor, x2: Tensor, *scalars: float) -> Any:
    offset1, offset2, c1_len = map(torch.sym_int, scalars)  # torch_npu also truncates floats
    if min(x1.dim(), x2.dim()) < 2 or x1.shape[2:] != x2.shape[2:]:
        with about("npu_stride_add"):
            raise ShapeError(
                f"self {tuple(x1.shape)} and other {tuple(x2.shape)} must be [N, C, ...], and may differ only in C"
            )
    blocks = torch.ops.cannery.stride_add(
        _in_blocks(x1), _in_blocks(x2), x1_c1_offset=offset1, x2_c1_offset=offset2, c1_len=c1_len
    )
    return blocks.reshape(x1.shape[0], c1_len * _C0, *x1.shape[2:])


_HC_POST_ARGUMENTS = "(Tensor x, Tensor residual, Tensor post, Tensor comb)"
_NAMES: dict[str, tuple[str, Callable[..., Any]]] = {
    "_C_ascend::npu_hc_post": (f"{_HC_POST_ARGUMENTS} -> (Tensor out)", _hc_post),
    "_C_ascend::npu_hc_pre_v2": (
        "(Tensor x, Tensor hc_fn, Tensor hc_scale, Tensor hc_base, int hc_mult, int hc_sinkhorn_iters, "
        "float norm_eps, float hc_eps) -> (Tensor out0, Tensor out1, Tensor out2)",
        _hc_pre,
    ),
    "_C_ascend::npu_gemma_rms_norm": (
        "(Tensor x, Tensor gamma, float epsilon=1e-6) -> (Tensor y, Tensor rstd)",
        _gemma_rms_norm,
    ),
    "_C_ascend::grouped_matmul_swiglu_quant_weight_nz": (
        "(Tensor x, Tensor weight, Tensor weight_scale, Tensor x_scale, Tensor group_list, *, Tensor? bias=None, "
        "Tensor? offset=None, float swiglu_limit=0.0) -> (Tensor output, Tensor output_scale, Tensor output_offset)",
        _experts_swiglu,
    ),
    "custom::npu_hc_post": (f"{_HC_POST_ARGUMENTS} -> Tensor", _hc_post),
    "npu::npu_stride_add": (
        "(Tensor self, Tensor other, Scalar offset1, Scalar offset2, Scalar c1_len) -> Tensor",
        stride_add,
    ),
}


def install_ascend_names() -> None:
    """Provide the `torch.ops` names of vllm-ascend, cann-recipes-infer and torch_npu, on top of Cannery's operators.

    A name that exists is left alone, so call this after importing any package that may bring the real one.
    """
    for qualified, (schema, function) in _NAMES.items():
        namespace, name = qualified.split("::")
        if not hasattr(getattr(torch.ops, namespace), name):
            library = torch.library.Library(namespace, "FRAGMENT")  # type: ignore[no-untyped-call]
            _LIBRARIES.append(library)
            torch.library.define(qualified, schema, lib=library, tags=(torch.Tag.pt2_compliant_tag,))
            # Autograd and the compiler see through such a kernel, to the operators that it calls.
            torch.library.impl(qualified, "CompositeImplicitAutograd", function, lib=library)

"""Manifold-constrained hyper-connections. MhcPost and its gradient are HcPost and HcPostGrad, in another order."""

from typing import Any

import torch
from torch import Tensor

from cannery.model.errors import DTypeError, ShapeError
from cannery.torch.npu.adapting import ONLY_950, OPS, function


def _checked_h_res(x: Tensor, h_res: Tensor | None, h_post: Tensor) -> Tensor:
    """Without h_res, each stream stays itself. What the device lacks is refused, in the words of torch_npu."""
    if x.dtype not in (torch.float16, torch.bfloat16):
        raise DTypeError(f"x dtype must be FLOAT16 or BFLOAT16, but got {x.dtype}")
    if h_post.dtype is not torch.float32:
        raise DTypeError(f"h_post dtype must be FLOAT32, but got {h_post.dtype}")
    if x.dim() not in (3, 4):
        raise ShapeError(f"x dim must be 3 or 4, but got {x.dim()}")
    shape = (*x.shape[:-1], x.shape[-2])
    if h_res is not None and h_res.shape != shape:
        raise ShapeError(f"h_res shape must be {shape}, but got {(*h_res.shape,)}")
    return torch.eye(shape[-1], dtype=torch.float32, device=x.device).expand(shape) if h_res is None else h_res


@function("npu_mhc_post(Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post) -> Tensor", socs=ONLY_950)
def npu_mhc_post(x: Tensor, h_res: Tensor | None, h_out: Tensor, h_post: Tensor) -> Any:
    return OPS.hc_post(h_out, x, h_post, _checked_h_res(x, h_res, h_post))


@function(
    """npu_mhc_post_backward(Tensor grad_y, Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post)
    -> (Tensor, Tensor, Tensor, Tensor)""",
    socs=ONLY_950,
)
def npu_mhc_post_backward(grad_y: Tensor, x: Tensor, h_res: Tensor | None, h_out: Tensor, h_post: Tensor) -> Any:
    h_res = _checked_h_res(x, h_res, h_post)
    if grad_y.shape != x.shape:
        raise ShapeError(f"grad_y shape must be the same as x shape, {(*x.shape,)}, but got {(*grad_y.shape,)}")
    dh_out, dx, dh_post, dh_res = OPS.hc_post_grad(grad_y, h_out, x, h_post, h_res)
    return dx, dh_res, dh_out, dh_post


def _detached(saved: list[Tensor | None]) -> list[Tensor | None]:
    return [each if each is None else each.detach() for each in saved]


@function(
    """npu_mhc_pre(Tensor x, Tensor phi, Tensor alpha, Tensor bias, *, Tensor? gamma=None, float norm_eps=1e-6,
    float hc_eps=1e-6, int out_flag=0, int inner_precise=0) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)""",
    socs=ONLY_950,
)
def npu_mhc_pre(inner_precise: int, **arguments: Any) -> Any:
    h_in, h_post, h_res, *saved = OPS.mhc_pre(op_impl_mode=inner_precise, **arguments)
    return h_in, h_post, h_res, *_detached(saved)


@function(
    """npu_mhc_pre_backward(Tensor x, Tensor phi, Tensor alpha, Tensor grad_h_in, Tensor grad_h_post,
    Tensor grad_h_res, Tensor inv_rms, Tensor h_mix, Tensor h_pre, Tensor h_post, Tensor? gamma=None,
    float hc_eps=1e-6, Tensor? grad_x_post=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)""",
    socs=ONLY_950,
)
def npu_mhc_pre_backward(x: Tensor, **arguments: Any) -> Any:
    *gradients, dgamma = OPS.mhc_pre_backward(x, **arguments)
    return *gradients, x.new_zeros(x.shape[-2:], dtype=torch.float32) if dgamma is None else dgamma


@function(
    "npu_mhc_sinkhorn(Tensor x, *, float eps=1e-6, SymInt num_iters=20, int out_flag=0) -> (Tensor, Tensor, Tensor)",
    socs=ONLY_950,
)
def npu_mhc_sinkhorn(x: Tensor, **attrs: Any) -> Any:
    y, *saved = OPS.mhc_sinkhorn(x, **attrs)
    return y, *_detached(saved)


@function("npu_mhc_sinkhorn_backward(Tensor grad_y, Tensor norm, Tensor sum) -> Tensor", socs=ONLY_950)
def npu_mhc_sinkhorn_backward(**tensors: Tensor) -> Any:
    return OPS.mhc_sinkhorn_backward(**tensors)

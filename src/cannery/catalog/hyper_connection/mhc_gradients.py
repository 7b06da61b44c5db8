"""MhcPre and MhcSinkhorn. A call that saved nothing for its gradient is made again."""

from typing import Any

from torch import Tensor

from cannery.authoring.gradients import OPS, Gradients, gradient_of
from cannery.model.errors import CanneryError


def _refuse_gradients(operator: str, **of_saved: Tensor | None) -> None:
    for port in (port for port, grad in of_saved.items() if grad is not None):
        raise CanneryError(f"{operator}: {port} is only for the backward pass, and has no gradient; detach it")


@gradient_of("MhcPre")
def _mhc_pre(
    dhin: Tensor,
    dpost: Tensor,
    dres: Tensor,
    dinv_rms: Tensor | None = None,
    dmix: Tensor | None = None,
    dpre: Tensor | None = None,
    *,
    x: Tensor,
    phi: Tensor,
    alpha: Tensor,
    bias: Tensor,
    gamma: Tensor | None,
    h_post: Tensor,
    inv_rms: Tensor | None,
    h_mix: Tensor | None,
    h_pre: Tensor | None,
    attrs: dict[str, Any],
) -> Gradients:
    _refuse_gradients("MhcPre", inv_rms=dinv_rms, h_mix=dmix, h_pre=dpre)
    if inv_rms is None:
        inv_rms, h_mix, h_pre = OPS.mhc_pre(x, phi, alpha, bias, gamma, **attrs | {"out_flag": 1})[3:]
    found = OPS.mhc_pre_backward(
        x, phi, alpha, dhin, dpost, dres, inv_rms, h_mix, h_pre, h_post, gamma, None, hc_eps=attrs["hc_eps"]
    )
    return dict(zip(("x", "phi", "alpha", "bias", "gamma"), found, strict=True))


@gradient_of("MhcSinkhorn")
def _mhc_sinkhorn(
    dy: Tensor,
    dnorm: Tensor | None = None,
    dsum: Tensor | None = None,
    *,
    h_res: Tensor,
    norm_out: Tensor | None,
    sum_out: Tensor | None,
    eps: float,
    num_iters: int,
) -> Gradients:
    _refuse_gradients("MhcSinkhorn", norm_out=dnorm, sum_out=dsum)
    if norm_out is None:
        _, norm_out, sum_out = OPS.mhc_sinkhorn(h_res, eps=eps, num_iters=num_iters, out_flag=1)
    return {"h_res": OPS.mhc_sinkhorn_backward(dy, norm_out, sum_out)}

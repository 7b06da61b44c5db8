"""RMS norms. All go through RmsNormGrad."""

from torch import Tensor

from cannery.authoring.gradient_precision import double, wide
from cannery.authoring.gradients import OPS, Gradients, gradient_of


def _backward(dy: Tensor, drstd: Tensor | None, x: Tensor, gamma: Tensor, rstd: Tensor) -> tuple[Tensor, Tensor]:
    dx, dgamma = OPS.rms_norm_grad(dy, x, rstd, gamma)
    if drstd is not None:
        dx = dx - x * (drstd * double(rstd) ** 3 / gamma.numel())
    return dx, dgamma


@gradient_of("RmsNorm")
def _rms_norm(dy: Tensor, drstd: Tensor | None = None, *, x: Tensor, gamma: Tensor, rstd: Tensor) -> Gradients:
    return dict(zip(("x", "gamma"), _backward(dy, drstd, x, gamma, rstd), strict=True))


@gradient_of("GemmaRmsNorm")
def _gemma_rms_norm(dy: Tensor, drstd: Tensor | None = None, *, x: Tensor, gamma: Tensor, rstd: Tensor) -> Gradients:
    return _rms_norm(dy, drstd, x=x, gamma=1 + wide(gamma), rstd=rstd)


@gradient_of("AddRmsNorm")
def _add_rms_norm(
    dy: Tensor,
    drstd: Tensor | None = None,
    dx: Tensor | None = None,
    *,
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    rstd: Tensor,
) -> Gradients:
    total = wide(x1) + x2  # the output x is rounded, and this was not
    dtotal, dgamma = _backward(wide(dy), drstd, total, wide(gamma), rstd)
    dtotal = dtotal if dx is None else dtotal + dx
    return {"x1": dtotal, "x2": dtotal, "gamma": dgamma}


@gradient_of("AddRmsNormCast")
def _add_rms_norm_cast(
    dy1: Tensor,
    dy2: Tensor,
    drstd: Tensor | None = None,
    dx: Tensor | None = None,
    *,
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    rstd: Tensor,
) -> Gradients:
    return _add_rms_norm(dy1 + dy2, drstd, dx, x1=x1, x2=x2, gamma=gamma, rstd=rstd)

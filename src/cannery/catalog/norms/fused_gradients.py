"""DeepNorm and GroupNormSwish."""

import math

from torch import Tensor

from cannery.authoring.gradient_precision import double, wide
from cannery.authoring.gradients import OPS, Gradients, gradient_of


def _through_statistics(
    centred: Tensor, rstd: Tensor, dmean: Tensor | None, drstd: Tensor | None, count: int
) -> Tensor:
    """What the gradients of the mean and of rstd add to that of the normalised tensor."""
    slope = 0 if drstd is None else -drstd * double(rstd) ** 3
    return (centred * slope + (0 if dmean is None else dmean)) / count


@gradient_of("DeepNorm")
def _deep_norm(
    dmean: Tensor | None = None,
    drstd: Tensor | None = None,
    dy: Tensor | None = None,
    *,
    x: Tensor,
    gx: Tensor,
    gamma: Tensor,
    mean: Tensor,
    rstd: Tensor,
    alpha: float,
) -> Gradients:
    dy = x.new_zeros(x.shape) if dy is None else dy
    dx, dgx, dbeta, dgamma = OPS.deep_norm_grad(dy, x, gx, gamma, mean, rstd, alpha=alpha)
    if dmean is not None or drstd is not None:
        more = _through_statistics(alpha * double(x) + gx - mean, rstd, dmean, drstd, gamma.numel())
        dx, dgx = dx + alpha * more, dgx + more
    return {"x": dx, "gx": dgx, "beta": dbeta, "gamma": dgamma}


@gradient_of("GroupNormSwish")
def _group_norm_swish(
    dy: Tensor,
    dmean: Tensor | None = None,
    drstd: Tensor | None = None,
    *,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    mean: Tensor,
    rstd: Tensor,
    num_groups: int,
    eps: float,
    activate_swish: bool,
    swish_scale: float,
) -> Gradients:
    gamma, beta = wide(gamma), wide(beta)
    if mean.dtype is not gamma.dtype:  # stored in 16 bits, it has too few to centre x with
        _, mean, rstd = OPS.group_norm_swish(x, gamma, beta, num_groups=num_groups, eps=eps, activate_swish=False)
    if not activate_swish:  # with a scale of 0, the swish only halves
        dy, x, swish_scale = 2 * wide(dy), wide(x), 0.0
    dx, dgamma, dbeta = OPS.group_norm_swish_grad(
        dy, mean, rstd, x, gamma, beta, num_groups=num_groups, swish_scale=swish_scale
    )
    if dmean is not None or drstd is not None:
        count = math.prod(x.shape[1:]) // num_groups
        centred = double(x).reshape(*mean.shape, count).movedim(-1, 0) - mean
        dx = dx + _through_statistics(centred, rstd, dmean, drstd, count).movedim(0, -1).reshape(x.shape)
    return {"x": dx, "gamma": dgamma, "beta": dbeta}

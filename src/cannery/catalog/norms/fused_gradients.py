"""DeepNorm and GroupNormSwish."""

from torch import Tensor

from cannery.authoring.gradient_precision import double, wide
from cannery.authoring.gradients import OPS, Gradients, gradient_of


def _through_statistics(x: Tensor, rstd: Tensor, dmean: Tensor | None, drstd: Tensor | None) -> Tensor:
    """What the gradients of the mean and of rstd add to that of x."""
    rows = x.reshape(rstd.numel(), x.numel() // max(rstd.numel(), 1))
    slope = 0 if drstd is None else (-drstd * double(rstd) ** 3).reshape(-1, 1)
    more = (rows - rows.mean(1, keepdim=True)) * slope + (0 if dmean is None else dmean.reshape(-1, 1))
    return more.reshape(x.shape) / rows.shape[1]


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
        more = _through_statistics(alpha * double(x) + gx, rstd, dmean, drstd)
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
        dx = dx + _through_statistics(double(x), rstd, dmean, drstd)
    return {"x": dx, "gamma": dgamma, "beta": dbeta}

import numpy as np
import torch

from cannery import DTypeError, ShapeError
from tests.catalog.records import BY_ROWS, record, refusal
from tests.catalog.records.norms import mean_over


def last_axes(gamma):
    return tuple(range(-gamma.ndim, 0))


def rms_norm(x, gamma, *, epsilon):
    rstd = (mean_over(np.square(x), last_axes(gamma)) + epsilon) ** -0.5
    return gamma * rstd * x, rstd


def rms_norm_in_torch(x, gamma, epsilon):
    return torch.ops.aten._fused_rms_norm(x, gamma.shape, gamma, epsilon)


OF_RMS_NORMS = {"ulps": 4, "defaults": {"epsilon": 1e-6}, "timing": BY_ROWS}

record(
    "RmsNorm", reference=rms_norm, refusals=[refusal(ShapeError, gamma=(7,))], peer=rms_norm_in_torch, **OF_RMS_NORMS
)
record(
    "GemmaRmsNorm",
    reference=lambda x, gamma, epsilon: rms_norm(x, gamma + 1, epsilon=epsilon),
    refusals=[refusal(ShapeError, gamma=(7,))],
    peer=lambda x, gamma, epsilon: rms_norm_in_torch(x, gamma + 1, epsilon),
    **OF_RMS_NORMS,
)


def add_rms_norm(x1, x2, gamma, *, epsilon):
    return *rms_norm(x1 + x2, gamma, epsilon=epsilon), x1 + x2


def add_rms_norm_in_torch(x1, x2, gamma, epsilon):
    x = x1 + x2
    return *rms_norm_in_torch(x, gamma, epsilon), x


record(
    "AddRmsNorm",
    reference=add_rms_norm,
    refusals=[refusal(ShapeError, x2=(7,)), refusal(DTypeError, gamma="int32")],
    peer=add_rms_norm_in_torch,
    **OF_RMS_NORMS,
)


def add_rms_norm_cast(x1, x2, gamma, *, epsilon):
    y, *rest = add_rms_norm(x1, x2, gamma, epsilon=epsilon)
    return y, y, *rest


def add_rms_norm_cast_in_torch(x1, x2, gamma, epsilon):
    y, *rest = add_rms_norm_in_torch(x1, x2, gamma, epsilon)
    return y.float(), y, *rest


record(
    "AddRmsNormCast",
    reference=add_rms_norm_cast,
    refusals=[refusal(ShapeError, x2=(7,))],
    peer=add_rms_norm_cast_in_torch,
    **OF_RMS_NORMS,
)


def rms_norm_grad(dy, x, rstd, gamma, sign=-1):
    """By the chain rule, with rstd's own derivative: -x * rstd³ / count."""
    leading = x.ndim - gamma.ndim
    rstd = rstd.reshape(x.shape[:leading] + (1,) * gamma.ndim)
    through_rstd = mean_over(dy * gamma * x, last_axes(gamma)) * rstd**3 * x
    return dy * gamma * rstd + sign * through_rstd, (dy * x * rstd).sum(tuple(range(leading)))


def rms_norm_grad_in_torch(dy, x, rstd, gamma):
    wide, unit = dy.float(), x * rstd
    scaled = wide * gamma
    dx = scaled.addcmul(unit, (scaled * unit).mean(-1, keepdim=True), value=-1).mul_(rstd)
    return dx.to(x.dtype), (wide * unit).sum(0)


record(
    "RmsNormGrad",
    reference=rms_norm_grad,
    ulps=3,
    magnitude=lambda *inputs: rms_norm_grad(*map(abs, inputs), sign=1),
    special=None,
    refusals=[refusal(ShapeError, rstd=(7,)), refusal(ShapeError, gamma=(7,))],
    peer=rms_norm_grad_in_torch,
    timing=BY_ROWS,
)

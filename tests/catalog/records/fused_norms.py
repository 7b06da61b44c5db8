import functools
import math

import numpy as np
import torch
from scipy import special
from torch.nn import functional

from cannery import AttrError, ShapeError
from tests.catalog.records import BY_ROWS, Timing, record, refusal
from tests.catalog.records.norms import add_layer_norm, mean_over, sizes_with_sum
from tests.catalog.records.self_gated import logistic, swish_slope


def deep_norm(function):
    def compute(x, gx, beta, gamma, *, alpha, epsilon):
        y, mean, rstd, _ = function(alpha * x, gx, gamma, beta, None, epsilon=epsilon)
        return mean, rstd, y

    return compute


def deep_norm_in_torch(x, gx, beta, gamma, alpha, epsilon):
    y, mean, rstd = torch.native_layer_norm(gx.add(x, alpha=alpha), gamma.shape, gamma, beta, epsilon)
    return mean, rstd, y


record(
    "DeepNorm",
    reference=deep_norm(add_layer_norm),
    ulps=4,
    magnitude=deep_norm(sizes_with_sum),
    defaults={"alpha": 0.3, "epsilon": 1e-6},
    refusals=[refusal(ShapeError, gx=(7,))],
    peer=deep_norm_in_torch,
    timing=BY_ROWS,
)


def through_norm(scaled, centred, rstd, axes, sign):
    """By the chain rule. With a sign of 1 and magnitudes for the rest, the size of its terms."""
    through_rstd = mean_over(scaled * centred, axes) * rstd**3 * centred
    return scaled * rstd + sign * (mean_over(scaled, axes) * rstd + through_rstd)


def deep_norm_grad(dy, x, gx, gamma, mean, rstd, *, alpha, sign=-1):
    leading = x.ndim - gamma.ndim
    mean, rstd = (each.reshape(x.shape[:leading] + (1,) * gamma.ndim) for each in (mean, rstd))
    centred, rows = alpha * x + gx + sign * mean, tuple(range(leading))
    dgx = through_norm(dy * gamma, centred, rstd, tuple(range(leading, x.ndim)), sign)
    return alpha * dgx, dgx, dy.sum(rows), (dy * centred * rstd).sum(rows)


record(
    "DeepNormGrad",
    reference=deep_norm_grad,
    ulps=4,
    magnitude=lambda *inputs, alpha: deep_norm_grad(*map(abs, inputs), alpha=abs(alpha), sign=1),
    special=None,
    defaults={"alpha": 0.3},
    refusals=[refusal(ShapeError, mean=(7,))],
)


def in_groups(x, groups):
    return x.reshape(len(x), groups, x.shape[1] // groups, math.prod(x.shape[2:]))


def by_channel(parameter, groups, absent=None):
    return absent if parameter is None else parameter.reshape(groups, len(parameter) // groups, 1)


def group_norm(x, gamma, beta, *, num_groups, eps, swish_scale=1.0, activate_swish=True, activate_silu=True):
    """Its outputs, and the sizes of their terms."""
    grouped, gamma, beta = in_groups(x, num_groups), by_channel(gamma, num_groups, 1), by_channel(beta, num_groups, 0)
    mean = mean_over(grouped, (2, 3))
    rstd = (mean_over((grouped - mean) ** 2, (2, 3)) + eps) ** -0.5
    unit = (grouped - mean) * rstd
    z, terms = unit * gamma + beta, (abs(unit) + 1) * abs(gamma) + abs(beta)
    y = z * logistic(swish_scale * z) if activate_swish and activate_silu else z
    outputs = y.reshape(x.shape), mean[..., 0, 0], rstd[..., 0, 0]
    return outputs, (terms.reshape(x.shape), mean_over(abs(grouped), (2, 3))[..., 0, 0], 0)


def group_norm_in_torch(x, gamma, beta, num_groups, eps):
    y, mean, rstd = torch.native_group_norm(x, gamma, beta, *x.shape[:2], math.prod(x.shape[2:]), num_groups, eps)
    return functional.silu(y, inplace=True), mean, rstd


def part(position):
    @functools.wraps(group_norm)
    def compute(*inputs, **attrs):
        return group_norm(*inputs, **attrs)[position]

    return compute


OF_GROUP_NORMS = {
    "reference": part(0),
    "ulps": 5,
    "magnitude": part(1),
    "refusals": [refusal(AttrError, num_groups=2), refusal(AttrError, num_groups=0), refusal(ShapeError, gamma=(7,))],
    "peer": group_norm_in_torch,
    "timing": Timing(shapes=((8, 320, 64, 64),)),
}

record("GroupNormSilu", defaults={"eps": 1e-5, "activate_silu": True}, **OF_GROUP_NORMS)
record(
    "GroupNormSwish",
    defaults={"data_format": "NCHW", "eps": 1e-5, "activate_swish": True, "swish_scale": 1.0},
    **OF_GROUP_NORMS,
)


def group_norm_grad(dy, mean, rstd, x, gamma, beta, *, num_groups, swish_scale, sign=-1):
    rstd, gamma, beta = rstd[..., None, None], by_channel(gamma, num_groups), by_channel(beta, num_groups)
    centred = in_groups(x, num_groups) + sign * mean[..., None, None]
    z = swish_scale * (centred * rstd * gamma + beta)
    dz = in_groups(dy, num_groups) * (swish_slope(z) if sign < 0 else 1 + z)  # an error in z reaches the slope
    dx = through_norm(dz * gamma, centred, rstd, (2, 3), sign)
    return dx.reshape(x.shape), (dz * centred * rstd).sum((0, 3)).ravel(), dz.sum((0, 3)).ravel()


record(
    "GroupNormSwishGrad",
    reference=group_norm_grad,
    ulps=4,
    magnitude=lambda *inputs, num_groups, swish_scale: group_norm_grad(
        *map(abs, inputs), num_groups=num_groups, swish_scale=swish_scale, sign=1
    ),
    special=None,
    defaults={"data_format": "NCHW", "swish_scale": 1.0, "dgamma_is_require": True, "dbeta_is_require": True},
    refusals=[refusal(ShapeError, mean=(7, 1))],
)


def window_logits(x, mask, bias, scale_value):
    heads, *scores = x.shape[-3:]
    logits = scale_value * x.reshape(math.prod(x.shape[:-3]), heads, *scores) + bias.reshape(heads, *scores)
    if mask is not None and x.size:
        masks = mask.reshape(-1, 1, *scores)
        logits = logits + masks[np.arange(len(logits)) % len(masks)]
    return logits.reshape(x.shape)


def window_softmax(x, mask, bias, *, scale_value):
    return special.softmax(window_logits(x, mask, bias, scale_value), -1) if x.size else x


def window_softmax_sizes(x, mask, bias, *, scale_value):
    """The logits are rounded, and any of them may be the greatest."""
    terms = window_logits(abs(x), mask if mask is None else abs(mask), abs(bias), scale_value)
    error = np.where(np.isfinite(terms), terms, 0).max(-1, keepdims=True, initial=0)
    return error * np.where(error > 1e4, 1, window_softmax(x, mask, bias, scale_value=scale_value))


record(
    "MaskedSoftmaxWithRelPosBias",
    reference=window_softmax,
    ulps=4,
    magnitude=window_softmax_sizes,
    defaults={"scale_value": 1.0, "inner_precision_mode": 0},
    refusals=[refusal(ShapeError, relative_pos_bias=(7, 2, 3)), refusal(AttrError, inner_precision_mode=1)],
)

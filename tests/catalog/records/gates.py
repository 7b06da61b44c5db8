import functools
import math

import numpy as np
import torch
from torch.nn import functional

from cannery import AttrError, DTypeError, ShapeError
from tests.catalog.records import record, refusal
from tests.catalog.records.quantisation import LIMITS, quantised_rows, saturated
from tests.catalog.records.self_gated import (
    amplified,
    gelu,
    gelu_slope,
    gelu_slope_size,
    logistic,
    swish_slope,
)

ODD_OR_NO_AXIS = [refusal(ShapeError, x=(2, 3)), refusal(AttrError, dim=7)]


def parted(x, dim=-1, activate_left=True):
    return np.split(x, 2, dim)[:: 1 if activate_left else -1]


def swi_glu(x, dim=-1, activate_left=True):
    gate, linear = parted(x, dim, activate_left)
    return gate * logistic(gate) * linear


def swi_glu_in_torch(x, dim):
    gate, linear = x.chunk(2, dim)
    return functional.silu(gate).mul_(linear)


record("SwiGlu", reference=swi_glu, ulps=4, defaults={"dim": -1}, refusals=ODD_OR_NO_AXIS, peer=swi_glu_in_torch)


def swi_glu_grad(y_grad, x, *, dim):
    gate, linear = parted(x, dim)
    return np.concatenate([y_grad * linear * swish_slope(gate), y_grad * (gate * logistic(gate))], dim)


def swi_glu_grad_sizes(y_grad, x, *, dim):
    gate, linear = parted(x, dim)
    return np.concatenate([abs(y_grad * linear * logistic(gate)), 0 * gate], dim)


def swi_glu_grad_in_torch(y_grad, x, dim):
    gate, linear = x.chunk(2, dim)
    return torch.cat([torch.ops.aten.silu_backward(y_grad * linear, gate), functional.silu(gate).mul_(y_grad)], dim)


record(
    "SwiGluGrad",
    reference=swi_glu_grad,
    ulps=4,
    magnitude=swi_glu_grad_sizes,
    defaults={"dim": -1},
    refusals=[refusal(ShapeError, y_grad=(7,)), refusal(AttrError, dim=7)],
    peer=swi_glu_grad_in_torch,
)


def clipped(gate, linear, limit, alpha, bias, clamp_mode):
    if clamp_mode:
        return np.minimum(gate * logistic(gate), limit) * np.clip(linear, -limit, limit)
    gate = np.minimum(gate, limit)
    return gate * logistic(alpha * gate) * (np.clip(linear, -limit, limit) + bias)


def clipped_parts(x, dim, interleaved):
    flat = x.reshape(*x.shape[:dim], math.prod(x.shape[dim:]))
    parts = (flat[..., 0::2], flat[..., 1::2]) if interleaved else parted(flat)
    return [part.reshape(parted(x, dim)[0].shape) for part in parts]


def clipped_swiglu(x, group_index, *, dim, alpha, limit, bias, interleaved, clamp_mode):
    """Drawn groups take every row."""
    return clipped(*clipped_parts(x, dim, interleaved), limit, alpha, bias, clamp_mode)


def clipped_swiglu_sizes(x, group_index, *, dim, alpha, limit, bias, interleaved, clamp_mode):
    gate, linear = clipped_parts(x, dim, interleaved)
    return amplified(clipped(gate, linear, limit, alpha, bias, clamp_mode), gate)


def clipped_swiglu_in_torch(x, group_index, alpha, limit, bias):
    gate = x[..., ::2].clamp(max=limit)
    return (gate * alpha).sigmoid_().mul_(gate).mul_(x[..., 1::2].clamp(-limit, limit).add_(bias))


record(
    "ClippedSwiglu",
    reference=clipped_swiglu,
    ulps=5,
    magnitude=clipped_swiglu_sizes,
    defaults={"dim": -1, "alpha": 1.702, "limit": 7.0, "bias": 1.0, "interleaved": True, "clamp_mode": 0},
    refusals=[*ODD_OR_NO_AXIS, refusal(AttrError, limit=0.0), refusal(AttrError, clamp_mode=2)],
    peer=clipped_swiglu_in_torch,
)


def ge_glu(x, *, approximate, dim=-1, activate_left=True):
    gate, linear = parted(x, dim, activate_left)
    activated = gelu(gate, approximate)
    return activated * linear, activated


def ge_glu_sizes(x, *, approximate, dim=-1, activate_left=True):
    results = ge_glu(x, approximate=approximate, dim=dim, activate_left=activate_left)
    return tuple(amplified(each, parted(x, dim, activate_left)[0]) for each in results)


def ge_glu_in_torch(x, dim):
    linear, gate = x.chunk(2, dim)
    activated = functional.gelu(gate, approximate="tanh")
    return activated * linear, activated


GE_GLU_DEFAULTS = {"dim": -1, "approximate": 1, "activate_left": False}

record(
    "GeGluV2",
    reference=ge_glu,
    ulps=5,
    magnitude=ge_glu_sizes,
    defaults=GE_GLU_DEFAULTS,
    refusals=[*ODD_OR_NO_AXIS, refusal(AttrError, approximate=2)],
    peer=ge_glu_in_torch,
)
record(
    "GeluMul",
    reference=lambda x, approximate: ge_glu(x, approximate=approximate)[0],
    ulps=5,
    magnitude=ge_glu_sizes,
    defaults={"approximate": "none"},
    refusals=[refusal(ShapeError, input=(2, 3))],
    peer=lambda x: functional.gelu(x.chunk(2, -1)[0]).mul_(x.chunk(2, -1)[1]),
)


def ge_glu_grad(slope, finish=np.positive):
    def compute(dy, x, activated, *, dim, approximate, activate_left):
        gate, linear = parted(x, dim, activate_left)
        parts = dy * linear * slope(gate, approximate), dy * activated
        return finish(np.concatenate(parts if activate_left else parts[::-1], dim))

    return compute


def ge_glu_grad_in_torch(dy, x, activated, dim):
    linear, gate = x.chunk(2, dim)
    return torch.cat([dy * activated, torch.ops.aten.gelu_backward(dy * linear, gate, approximate="tanh")], dim)


record(
    "GeGluGradV2",
    reference=ge_glu_grad(gelu_slope),
    ulps=4,
    magnitude=ge_glu_grad(gelu_slope_size, np.abs),
    special=None,
    defaults=GE_GLU_DEFAULTS,
    refusals=[refusal(ShapeError, gelu=(7,))],
    peer=ge_glu_grad_in_torch,
)


def for_rows(table, counts, rows, absent):
    """A parameter's entries for each row. Drawn groups take every row."""
    if table is None:
        return absent
    counts = [math.prod(rows)] if counts is None else counts
    table = table if table.ndim == 2 else table[:, None] if len(table) == len(counts) else table[None]
    return np.repeat(np.broadcast_to(table, (len(counts), table.shape[1])), counts, 0).reshape(*rows, table.shape[1])


def swi_glu_quant(x, smooth_scales, offsets, group_index, *, activate_left, quant_mode, group_list_type, dtypes):
    counts = group_index if group_index is None or group_list_type else np.diff(group_index, prepend=0)
    y = swi_glu(x, -1, activate_left) * for_rows(smooth_scales, counts, x.shape[:-1], 1)
    if quant_mode == "static":
        return saturated(y + for_rows(offsets, counts, x.shape[:-1], 0), dtypes["y"]), np.zeros(x.shape[:-1])
    y, scale = quantised_rows(y, dtypes["y"])
    return y, 1 / scale


def quantised_sizes(reference, offset_position, share_of_peak=0):
    """An offset may cancel what it is added to. A row whose scale vanishes in float32 may count as a row of zeros."""

    @functools.wraps(reference)
    def compute(*inputs, **attrs):
        offset, size = inputs[offset_position], LIMITS[attrs["dtypes"]["y"]][1] * share_of_peak
        if attrs["quant_mode"] == "static":
            return size + (0 if offset is None else abs(offset).max(initial=0)), 0
        scale = reference(*inputs, **attrs)[1]
        is_inverse = reference is swi_glu_quant
        vanishes = (scale != 0) & ((1 / scale if is_inverse else scale) < 1e-38)
        return np.where(vanishes[..., None], 1e9, size), 0

    return compute


record(
    "SwiGluQuant",
    reference=swi_glu_quant,
    ulps=8,
    magnitude=quantised_sizes(swi_glu_quant, 2),
    defaults={"activate_left": False, "quant_mode": "dynamic", "group_list_type": 0, "dst_type": 2},
    refusals=[refusal(ShapeError, x=(2, 3)), refusal(AttrError, quant_mode="dynamic_msd")],
)


def gelu_quant(x, scale, offset, *, approximate, quant_mode, dtypes):
    y = gelu(x, approximate) * (1 if scale is None else scale)
    if quant_mode == "static":
        return saturated(y + (0 if offset is None else offset), dtypes["y"]), np.zeros(1)
    return quantised_rows(y, dtypes["y"])


record(
    "GeluQuant",
    reference=gelu_quant,
    ulps=32,
    magnitude=quantised_sizes(gelu_quant, 2),
    defaults={"approximate": "none", "quant_mode": "dynamic", "dst_type": 2, "round_mode": "rint"},
    refusals=[refusal(AttrError, round_mode="floor"), refusal(ShapeError, quant_mode="static")],
)


def dequantised(x, weight_scale, activation_scale, bias, group_index):
    rows, is_early = x.shape[:-1], bias is not None and bias.dtype.kind == "i"
    bias = for_rows(bias, group_index, rows, 0)
    scale = for_rows(weight_scale, group_index, rows, 1) * (
        1 if activation_scale is None else activation_scale[..., None]
    )
    return (x.astype(np.float64) + bias) * scale if is_early else x * scale + bias


def dequant_swiglu_quant(
    *inputs, activate_left, quant_mode, activate_dim, swiglu_mode, clamp_limit, glu_alpha, glu_bias, dtypes
):
    *dequantising, quant_scale, quant_offset, group_index = inputs
    x = dequantised(*dequantising, group_index)
    parts = clipped_parts(x, -1, True) if swiglu_mode == 1 else parted(x, activate_dim, activate_left)
    if swiglu_mode:
        y = clipped(*parts, clamp_limit, glu_alpha, glu_bias, swiglu_mode == 3)
    else:
        y = swi_glu(x, activate_dim, activate_left)
    scale, offset = (for_rows(each, group_index, y.shape[:-1], n) for each, n in ((quant_scale, 1), (quant_offset, 0)))
    if quant_mode == "static":
        return saturated(y / scale + offset, dtypes["y"]), np.zeros(y.shape[:-1])
    return quantised_rows(y * scale, dtypes["y"])


def dequant_swiglu_quant_in_torch(x, weight_scale, activation_scale, *_):
    scaled = x.float() if weight_scale is None else (x * weight_scale).mul_(activation_scale.unsqueeze(-1))
    gate, linear = scaled.chunk(2, -1)
    y = functional.silu(gate).mul_(linear)
    scale = y.abs().amax(-1, keepdim=True) / 127
    return y.div_(scale).round_().char(), scale.squeeze(-1)


record(
    "DequantSwigluQuant",
    reference=dequant_swiglu_quant,
    ulps=32,
    magnitude=quantised_sizes(dequant_swiglu_quant, 5, 1 / 8),  # as may a bias, or glu_bias
    defaults={
        "activate_left": False,
        "quant_mode": "static",
        "dst_type": 2,
        "round_mode": "rint",
        "activate_dim": -1,
        "swiglu_mode": 0,
        "clamp_limit": 7.0,
        "glu_alpha": 1.702,
        "glu_bias": 1.0,
    },
    refusals=[
        refusal(ShapeError, weight_scale=(7,)),
        refusal(ShapeError, activation_scale=(7,)),
        refusal(DTypeError, x="float16"),
        refusal(AttrError, round_mode="floor"),
        refusal(AttrError, swiglu_mode=1, activate_left=False),
    ],
    peer=dequant_swiglu_quant_in_torch,
)

import numpy as np

from cannery import AttrError, ShapeError
from tests.catalog.records import BY_ROWS, record, refusal

LIMITS = {
    "int4": (-8, 7),
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int32": (-(2**31), 2**31 - 1),
    "hifloat8": (-32768, 32768),
    "float8_e4m3fn": (-448, 448),
    "float8_e5m2": (-57344, 57344),
    "float4_e2m1": (-6, 6),
    "float4_e1m2": (-1.75, 1.75),
}


def quantised_rows(x, dtype="int8", axis=-1, greatest=0):
    """y before it is rounded, and its scale."""
    scale = np.abs(x).max(axis, keepdims=True, initial=0) / (greatest or LIMITS[dtype][1])
    return x / np.where(scale == 0, 1, scale), scale.squeeze(axis)


def by_row(by_group, ends):
    return np.repeat(by_group, np.diff(ends, prepend=0), 0)


def smoothed(x, smooth_scales, group_index):
    if group_index is not None:
        return x * by_row(smooth_scales, group_index).reshape(x.shape)
    return x if smooth_scales is None else x * smooth_scales


def dynamic_quant_in_torch(x, smooth_scales, group_index):
    scale = x.abs().amax(-1, keepdim=True).float() / 127
    return (x / scale).round_().char(), scale.squeeze(-1)


record(
    "DynamicQuant",
    reference=lambda *inputs, dtypes: quantised_rows(smoothed(*inputs), dtypes["y"]),
    ulps=2,
    defaults={"dst_type": 2},
    refusals=[refusal(AttrError, dst_type=1), refusal(ShapeError, x=())],
    peer=dynamic_quant_in_torch,
    timing=BY_ROWS,
)


def dynamic_quant_v2(x, smooth_scales, group_index, *, is_symmetrical, quant_mode, dst_type_max, dtypes):
    if quant_mode == "perchannel" and smooth_scales is not None:
        smooth_scales = smooth_scales[:, None]
    x, axis = smoothed(x, smooth_scales, group_index), -2 if quant_mode == "perchannel" else -1
    rows = x.reshape(1, x.size) if quant_mode == "pertensor" else x
    least, greatest = (-dst_type_max, dst_type_max) if dst_type_max else LIMITS[dtypes["y"]]
    if is_symmetrical:
        y, scale = quantised_rows(rows, axis=axis, greatest=greatest)
        return y.reshape(x.shape), scale, np.zeros_like(scale)
    high, low = rows.max(axis, keepdims=True, initial=-np.inf), rows.min(axis, keepdims=True, initial=np.inf)
    scale = (high - low) / (greatest - least)
    offset = greatest - high / scale
    y = (rows - low) / scale + least
    y = np.where(np.isinf(scale), rows / scale + offset, y)
    y, scale, offset = (np.where(scale <= 0, 0, each) for each in (y, scale, offset))
    return y.reshape(x.shape), scale.squeeze(axis), offset.squeeze(axis)


def dynamic_quant_v2_in_torch(x, smooth_scales, group_index):
    low, high = (each.float() for each in (x.amin(-1, keepdim=True), x.amax(-1, keepdim=True)))
    scale = (high - low) / 255
    offset = 127 - high / scale
    return (x / scale).add_(offset).round_().char(), scale.squeeze(-1), offset.squeeze(-1)


def dynamic_quant_v2_magnitude(x, smooth_scales, group_index, *, is_symmetrical, dst_type_max, dtypes):
    cancelling = 0 if is_symmetrical else 2 * (dst_type_max or LIMITS[dtypes["y"]][1])
    return cancelling, 0, cancelling


record(
    "DynamicQuantV2",
    reference=dynamic_quant_v2,
    ulps=3,
    magnitude=dynamic_quant_v2_magnitude,
    defaults={"dst_type": 2, "is_symmetrical": False, "quant_mode": "pertoken", "dst_type_max": 0.0},
    refusals=[refusal(AttrError, quant_mode="perhead")],
    peer=dynamic_quant_v2_in_torch,
    timing=BY_ROWS,
)

"""Each reference dequantises both factors in full, and then multiplies group by group."""

import functools

import ml_dtypes
import numpy as np
from scipy.special import expit

from cannery import AttrError, DataError, ShapeError
from tests.catalog.records import record, refusal
from tests.support import BFLOAT16, narrowed

E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)
HALVES = {"float16": np.float16, "bfloat16": BFLOAT16}
ACTIVATIONS = {
    "relu": lambda x: np.where(x <= 0, 0, x),
    "gelu": lambda x: np.where(x < -30, 0, x * expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3))),
    "fastgelu": lambda x: x * expit(1.702 * x),
    "silu": lambda x: x * expit(x),
}
GREATEST = {"int8": 127, "float8_e4m3fn": 448, "float8_e5m2": 57344, "hifloat8": 32768, "float4_e2m1": 6}


def numbers(array, tag=None):
    """In float64: out of FRACTAL_NZ, with the int4s out of an int32 and the scale out of an int64."""
    if array is None:
        return None
    if tag:
        *batch, across, down, height, c0 = array.shape
        array = np.moveaxis(array, -4, -2).reshape(*batch, down * height, across * c0)[..., : tag[1][-2], : tag[1][-1]]
    if array.dtype in (np.int64, np.uint64):
        return (array % 2**32 // 2**13 * 2**13).astype(np.uint32).view(np.float32).astype(float)
    return array.astype(float)


def factor(array, tag=None):
    if array.dtype == np.int32:
        nibbles = (array[..., None].astype(np.int64) // 16 ** np.arange(8) + 8) % 16 - 8
        return nibbles.reshape(*array.shape[:-1], 8 * array.shape[-1]).astype(float)
    return numbers(array, tag)


def spread(scale, shape, dtype, block, *, is_swapped=False):
    """A scale for each element of a [k, n] matrix."""
    if scale.ndim < 2:
        return scale
    scale = scale.swapaxes(0, 1) if is_swapped else scale
    terms, columns = np.indices(shape)
    if dtype == "float8_e8m0":
        return scale[terms // 64, columns, terms // 32 % 2] if scale.ndim == 3 else scale[terms // 32, columns]
    down, across = block or (max(shape[0] // len(scale), 1), 1)
    return scale[terms // down if len(scale) > 1 else 0, columns // across]


def groups_in(listed, kind):
    """Each group's expert, and what it spans."""
    experts, sizes = listed.T if kind == 2 else (range(len(listed)), listed if kind else np.diff(listed, prepend=0))
    return [
        (expert, slice(end - size, end)) for expert, size, end in zip(experts, sizes, np.cumsum(sizes), strict=True)
    ]


def product(a, b):
    """With no BLAS, which may skip a zero that meets an infinity."""
    return np.einsum("...k,kn->...n", a, b)


class Layer:
    """Experts' weights and what goes with them, by their roles. `types` has the dtypes of x, weight and scale."""

    def __init__(self, types, weight, *, tag=None, is_transposed=False, **others):
        self.x_type, self.weight_type, self.scale_type = types
        self.is_transposed, self.has_inner_bias = is_transposed, self.x_type == "int8" == self.weight_type
        weight = [factor(each, tag) for each in (weight if isinstance(weight, list) else [weight])]
        self.parts = {"weight": weight[0] if weight[0].ndim == 3 else weight}
        for role, held in others.items():
            held = held if isinstance(held, list) else [held]
            if held[0] is not None:
                self.has_inner_bias &= role != "bias" or held[0].dtype == np.int32
                self.parts[role] = numbers(held[0]) if weight[0].ndim == 3 else [*map(numbers, held)]
        self.n = weight[0].shape[-2 if is_transposed else -1]

    def times(self, x, x_scale, expert, size=lambda each: each):
        """`size` is np.abs for the size of the terms."""
        own = {role: np.asarray(each[expert]) for role, each in self.parts.items()}
        weight, is_float = own["weight"].T if self.is_transposed else own["weight"], "float" in self.weight_type
        where = weight.shape, self.scale_type, is_float and (128, 128)
        scale, shift = (
            spread(own[role], *where, is_swapped=is_float and self.is_transposed) if role in own else otherwise
            for role, otherwise in (("scale", 1.0), ("weight_offset", 0.0))
        )
        bias, offset = (size(own[role].ravel()) if role in own else 0.0 for role in ("bias", "offset"))
        if self.x_type in HALVES and "scale" in own:
            half = HALVES[self.x_type]
            weight, scale = ((weight + shift).astype(half).astype(float) * scale).astype(half).astype(float), 1.0
        if x_scale is None or x_scale.ndim < 2 or x_scale.shape[1:] == (1,):
            by_token = 1.0 if x_scale is None else size(x_scale.reshape(-1, 1))
        else:
            x, by_token = x * spread(x_scale.swapaxes(0, 1), x.shape[::-1], self.scale_type, (128, 1)).T, 1.0
        if self.x_type == "int8" and self.weight_type in ("int4", "int32") and "bias" in own:
            return (
                product(size(x - 8), size(weight * scale)) + bias + size(x).sum(1, keepdims=True) * offset
            ) * by_token
        if self.has_inner_bias:
            return (product(size(x), size(weight)) + bias) * size(scale) * by_token
        return product(size(x), size(weight * scale)) * by_token + bias

    def by_rows(self, x, x_scale, listed, kind, size=lambda each: each):
        y = np.zeros((len(x), self.n))
        for expert, rows in groups_in(listed, kind):
            if rows.stop > rows.start:
                own = None if x_scale is None else x_scale[rows if len(x_scale) == len(x) else [expert]]
                y[rows] = self.times(x[rows], own, expert, size)
        return y


def by_terms(x, x_scale, weight, scale, listed, kind, is_mx, size):
    y = np.zeros((len(listed), x.shape[1], weight.shape[1]))
    for group, terms in groups_in(listed, kind):
        a, b = (each[terms] for each in (x, weight))
        if is_mx:
            first = terms.start // 64 + group
            a, b = (
                each * spread(by[first:], each.shape, "float8_e8m0", None) for each, by in ((a, x_scale), (b, scale))
            )
        elif len(a):
            a, b = (each if by is None else each * numbers(by)[group] for each, by in ((a, x_scale), (b, scale)))
        y[group] = product(size(a.T), size(b))
    return y


def sized(reference):
    """The size of the terms, from a reference that takes `size`."""
    return functools.wraps(reference)(functools.partial(reference, size=np.abs))


def grouped_matmul(
    x,
    weight,
    bias,
    scale,
    offset,
    antiquant_scale,
    antiquant_offset,
    group_list,
    per_token_scale,
    *,
    transpose_weight,
    group_type,
    group_list_type,
    act_type,
    dtypes,
    formats,
    size=lambda each: each,
):
    x, scale_type = [*map(factor, x)], dtypes["scale" if scale else "antiquant_scale"]
    if group_type == 2 and group_list is None:
        parts = groups_in(np.array([*map(len, weight)]), 1)
        return [product(size(x[0][terms].T), size(each)) for (_, terms), each in zip(parts, weight, strict=True)]
    if group_type == 2:
        is_mx = scale_type == "float8_e8m0"
        return [
            by_terms(x[0], per_token_scale, weight[0], scale and scale[0], group_list, group_list_type, is_mx, size)
        ]
    layer = Layer(
        (dtypes["x"], dtypes["weight"], scale_type),
        weight,
        tag=formats.get("weight"),
        is_transposed=transpose_weight,
        scale=scale or antiquant_scale,
        weight_offset=antiquant_offset,
        bias=bias,
        offset=offset,
    )
    if group_type == -1:
        y = [layer.times(each, None, expert, size) for expert, each in enumerate(x)]
    else:
        listed = (np.array([*map(len, x)]), 1) if group_list is None else (group_list, group_list_type)
        y = [layer.by_rows(np.concatenate(x), per_token_scale, *listed, size)]
    if size is np.abs:
        return y
    if act_type:
        return [ACTIVATIONS[{1: "relu", 2: "gelu", 4: "fastgelu", 5: "silu"}[act_type]](each) for each in y]
    return [{"int8": each.clip(-128, 127), "int32": each.astype(int)}.get(dtypes["y"], each) for each in y]


FALLING = [2, 1, 2, 2]

record(
    "GroupedMatmul",
    reference=grouped_matmul,
    has_long_double=False,
    ulps=4,
    magnitude=sized(grouped_matmul),
    defaults={
        "split_item": 0,
        "dtype": 0,
        "transpose_weight": False,
        "transpose_x": False,
        "group_type": -1,
        "group_list_type": 0,
        "act_type": 0,
        "tuning_config": [0],
    },
    refusals=[
        refusal(DataError, group_list=FALLING),
        refusal(DataError, group_list=[0, 1, 2, 3]),
        refusal(ShapeError, group_list=(3,)),
        refusal(AttrError, split_item=1),
        refusal(AttrError, transpose_x=True),
        refusal(AttrError, act_type=3),
        refusal(AttrError, act_type=1),
    ],
)


def inplace_add(x1, x2, scale2, group_list, y, scale1, *, group_list_type, dtypes, size=lambda each: each):
    return size(y) + by_terms(x1, scale1, x2, scale2, group_list, group_list_type, dtypes["x1"] != "hifloat8", size)


record(
    "QuantGroupedMatmulInplaceAdd",
    reference=inplace_add,
    ulps=4,
    magnitude=sized(inplace_add),
    defaults={"group_list_type": 0, "group_size": 0},
    refusals=[
        refusal(DataError, group_list=FALLING),
        refusal(ShapeError, y=(4, 2, 1)),
        refusal(AttrError, group_size=32),
    ],
)


def quantised_swiglu(layer, x, x_scale, listed, kind, limit, smooth, dtype, size):
    """y and its scale, or with `size` how large their rounding errors may be."""
    (gate, linear), sizes = (
        np.split(layer.by_rows(factor(x), x_scale, listed, kind, by), 2, 1) for by in (np.asarray, np.abs)
    )
    if limit:
        gate, linear = np.minimum(gate, limit), linear.clip(-limit, limit)
    factors = np.ones_like(gate)
    for expert, rows in groups_in(listed, kind) if smooth is not None else ():
        factors[rows] = smooth[expert]
    result, share, greatest = gate * expit(gate) * linear * factors, expit(gate), GREATEST[dtype]
    error = (
        np.abs(factors)
        * share
        * (sizes[0] * np.abs(linear) * (1 + np.abs(gate) * (1 - share)) + sizes[1] * np.abs(gate))
    )
    m, n = result.shape
    if layer.scale_type == "float8_e8m0":
        peak = np.abs(np.pad(result, ((0, 0), (0, -n % 64)))).reshape(m, -(-n // 64), 2, 32).max(3)
        scale = np.maximum(2 ** (np.floor(np.log2(peak)) - np.floor(np.log2(greatest))), 2.0**-127)
        step = scale.reshape(m, 2 * scale.shape[1]).repeat(32, 1)[:, :n]
        return (
            (error / step, 0) if size is np.abs else ((result / step).clip(-greatest, greatest), narrowed(scale, E8M0))
        )
    scale, worst = (np.abs(each).max(1, initial=0) / greatest for each in (result, error))
    step = np.where(scale == 0, 1, scale)[:, None]
    return ((error + greatest * worst[:, None]) / step, worst) if size is np.abs else (result / step, scale)


def swiglu_quant(x, weight, weight_scale, x_scale, matrix, group_list, *, limited, dtypes, formats, size=None):
    types = "int8", dtypes["weight"], dtypes["weight_scale"]
    layer = Layer(types, weight, tag=formats.get("weight"), scale=weight_scale, bias=matrix)
    return quantised_swiglu(layer, x, x_scale, group_list, 0, limited, None, "int8", size)


def swiglu_quant_v2(
    x, x_scale, group_list, weight, weight_scale, matrix, bias, smooth_scale, *,
    transpose_weight, group_list_type, swiglu_limit, dtypes, formats, size=None,
):  # fmt: skip
    types, tag = (dtypes["x"], dtypes["weight"], dtypes["weight_scale"]), formats.get("weight")
    layer = Layer(types, weight, tag=tag, is_transposed=transpose_weight, scale=weight_scale, bias=matrix)
    groups = group_list, group_list_type
    return quantised_swiglu(layer, x, x_scale, *groups, swiglu_limit, smooth_scale, dtypes["y"], size)


record(
    "GroupedMatmulSwigluQuant",
    reference=swiglu_quant,
    ulps=8,
    magnitude=sized(swiglu_quant),
    defaults={"is_enable_weight_assistance_matrix": True, "dequant_mode": 0, "limited": 0.0},
    refusals=[
        refusal(DataError, group_list=FALLING),
        refusal(ShapeError, weight_scale=(4, 3)),
        refusal(ShapeError, x_scale=(3,)),
        refusal(AttrError, dequant_mode=1),
    ],
)
record(
    "GroupedMatmulSwigluQuantV2",
    reference=swiglu_quant_v2,
    ulps=8,
    magnitude=sized(swiglu_quant_v2),
    defaults={
        "dequant_mode": 0,
        "dequant_dtype": 0,
        "quant_mode": 0,
        "quant_dtype": 0,
        "transpose_weight": False,
        "group_list_type": 0,
        "tuning_config": [0],
        "swiglu_limit": 0.0,
    },
    refusals=[
        refusal(DataError, group_list=FALLING),
        refusal(AttrError, quant_mode=2),
        refusal(AttrError, dequant_dtype=3),
        refusal(AttrError, quant_dtype=3),
    ],
)


def finalize_routing(
    x, w, scale, bias, pertoken_scale, group_list, shared_input, logit, row_index, offset, *,
    shared_input_weight, shared_input_offset, transpose_w, output_bs, group_list_type, dtypes, formats,
    size=lambda each: each,
):  # fmt: skip
    types = dtypes["x"], dtypes["w"], dtypes["scale"]
    layer = Layer(types, w, tag=formats.get("w"), is_transposed=transpose_w, scale=scale, bias=bias, offset=offset)
    rows = layer.by_rows(factor(x), pertoken_scale, group_list, group_list_type, size)
    y, used = np.zeros((output_bs or len(x), layer.n)), groups_in(group_list, group_list_type)[-1][1].stop
    if shared_input is not None:
        y[shared_input_offset:][: len(shared_input)] = size(shared_input_weight * shared_input)
    np.add.at(y, row_index[:used], (rows if logit is None else rows * size(logit[:, None]))[:used])
    return y


record(
    "GroupedMatmulFinalizeRouting",
    reference=finalize_routing,
    ulps=4,
    magnitude=sized(finalize_routing),
    defaults={
        "dtype": 0,
        "shared_input_weight": 1.0,
        "shared_input_offset": 0,
        "transpose_x": False,
        "transpose_w": False,
        "output_bs": 0,
        "group_list_type": 1,
        "tuning_config": [0],
    },
    refusals=[
        refusal(DataError, group_list=[1, -1, 1, 1]),
        refusal(ShapeError, shared_input=(3, 5)),
        refusal(AttrError, transpose_x=True),
        refusal(AttrError, output_bs=-1),
    ],
)


def grouped_dequant(
    x, weight, weight_scale, group_list, bias, x_scale, x_offset, smooth_scale, *, transpose_weight, formats, size=None
):
    tag = formats.get("quantized_weight")
    layer = Layer(("int8", "int8", None), weight, tag=tag, is_transposed=transpose_weight, scale=weight_scale)
    x = x if smooth_scale is None else x * smooth_scale
    is_dynamic = x_scale is None
    x_scale = np.abs(x).max(1, initial=0) / 127 if is_dynamic else np.broadcast_to(x_scale, len(x))
    steps = x / np.where((x_scale == 0) & is_dynamic, 1, x_scale)[:, None]
    whole = np.nan_to_num(np.rint(steps)).clip(-128, 127)
    doubt = (np.abs(steps % 1 - 0.5) <= np.abs(steps) * 2.0**-20) * 2.0**23  # a near tie may differ by a whole step
    return layer.by_rows(np.abs(whole) + doubt if size else whole, x_scale, group_list, 0, size or np.asarray)


record(
    "QuantGroupedMatmulDequant",
    reference=grouped_dequant,
    ulps=4,
    magnitude=sized(grouped_dequant),
    defaults={"x_quant_mode": "pertoken", "transpose_weight": True},
    refusals=[refusal(DataError, group_list=FALLING), refusal(ShapeError, x_quant_mode="pertensor")],
)


def ffn_int8(x, nudge, activate, scale, offset, dtype):
    """Where a nudge changes the result, float32 may give either."""
    held = (lambda each: np.float16(each).astype(float)) if dtype == "float16" else np.asarray
    steps = held(held(held(activate(held(x * nudge)) * nudge) * held(scale)) + held(offset))
    return np.nan_to_num(np.rint(steps)).clip(-128, 127)


def ffn(x, weight1, weight2, tokens, *others, activation, tokens_index_flag, dtypes, size=None):
    biases, (scale, offset), deq_scales, scales, offsets = zip(others[::2], others[1::2], strict=True)
    types, groups = (dtypes["x"], dtypes["weight1"], None), (tokens, int(not tokens_index_flag))
    groups = (np.array([len(x)]), 1) if tokens is None else groups
    first, second = (
        Layer(types, weight, bias=bias, scale=antiquant if deq is None else deq, weight_offset=shift)
        for weight, bias, deq, antiquant, shift in zip(
            (weight1, weight2), biases, deq_scales, scales, offsets, strict=True
        )
    )
    hidden, error = (first.by_rows(factor(x), None, *groups, by) for by in (np.asarray, np.abs))
    if gate := {"geglu": "gelu", "swiglu": "silu", "reglu": "relu"}.get(activation):
        (linear, opened), errors = np.split(hidden, 2, 1), np.split(error, 2, 1)
        hidden, error = linear * ACTIVATIONS[gate](opened), 2 * errors[0] * errors[1]
    elif scale is None:
        hidden = ACTIVATIONS[activation](hidden)
    for expert, rows in groups_in(*groups) if scale is not None else ():
        low, middle, high = (
            ffn_int8(hidden[rows], nudge, ACTIVATIONS[activation], scale[expert], offset[expert], dtypes["y"])
            for nudge in (1 - 2.0**-19, 1, 1 + 2.0**-19)
        )
        hidden[rows], error[rows] = middle, np.abs(middle) + (np.abs(high - middle) + np.abs(middle - low)) * 2.0**23
    return second.by_rows(error if size else hidden, None, *groups, size or np.asarray)


record(
    "FFN",
    reference=ffn,
    ulps=8,
    magnitude=sized(ffn),
    defaults={"inner_precise": 0, "output_dtype": -1, "tokens_index_flag": False},
    refusals=[
        refusal(DataError, expert_tokens=[1, 1, 1, 1]),
        refusal(ShapeError, weight2=(4, 2, 3)),
        refusal(AttrError, activation="tanh"),
    ],
)

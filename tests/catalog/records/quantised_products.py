import functools

import numpy as np

from cannery import AttrError, DTypeError, ShapeError
from tests.catalog.records import record, refusal
from tests.catalog.records.products import matrices, times
from tests.support import narrowed, widened

FLOAT4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def numbers(scale):
    """A scale as floats, also if it is packed."""
    if scale.dtype.kind == "f":
        return scale
    return (scale % 2**32 // 2**13 * 2**13).astype("uint32").view("float32").astype(float)


def offsets(packed):
    return (packed.astype("int64") // 2**37 + 256) % 512 - 256.0


def to_int8(y, offset):
    """Not yet rounded, so that a near tie may go either way."""
    return np.clip(np.clip(y, -256, 255) + np.clip(np.rint(offset), -256, 255), -128, 127)


def rounded(x, dtype):
    return widened(narrowed(x, np.dtype(dtype)))


def spread(scale, shape, is_left, is_transposed=False, group_size=0, is_mx=False):
    """A scale for each element of an operand, or for each of its lines."""
    if scale is None:
        return np.ones((1, 1))
    scale, group_size = numbers(scale), max(group_size, 0)
    if scale.ndim == 1:
        return scale[:, None] if is_left else scale[None]
    rows, columns = np.indices(shape[-2:], sparse=True)
    if is_mx:
        scale = scale.swapaxes(-2, -3) if is_transposed else scale
        if is_left:
            return scale[..., rows, columns // 64, columns // 32 % 2]
        return scale[..., rows // 64, columns, rows // 32 % 2]
    m, n, k = (max(group_size >> shift & 0xFFFF, 1) for shift in (32, 16, 0))
    down, across = (m, k) if is_left else (k, n)
    return matrices(scale, None, is_transposed)[..., rows // down, columns // across]


def scaled_operands(x1, x2, x1_scale, x2_scale, transposes, group_size, is_mx, tag=None):
    a, b = matrices(x1, None, transposes[0]), matrices(x2, tag, transposes[1])
    first = spread(x1_scale, a.shape, True, transposes[0], group_size, is_mx)
    return a, b, first, spread(x2_scale, b.shape, False, transposes[1], group_size, is_mx)


def with_terms(function):
    """The reference and the magnitude, from a function that gives the result and the size of its terms."""

    def part(index):
        return functools.wraps(function)(lambda *inputs, **attrs: function(*inputs, **attrs)[index])

    return {"reference": part(0), "magnitude": part(1), "has_long_double": False, "ulps": 4, "special": None}


def summed(a, b, added=None):
    added = 0 if added is None else added
    return times(a, b) + added, times(np.abs(a), np.abs(b)) + np.abs(added)


def quant_matmul(x1, x2, scale, offset, bias, pertoken, *, transpose_x1, transpose_x2, group_size, dtypes, formats):
    is_mx = "float8_e8m0" in dtypes.values()
    a, b, first, second = scaled_operands(
        x1, x2, pertoken, scale, (transpose_x1, transpose_x2), group_size, is_mx, formats.get("x2")
    )
    if dtypes["y"] == "int32":
        return summed(a, b, bias)[0].astype("int64"), 0
    if bias is not None and (dtypes["bias"] == "int32" or ("float" in dtypes["x1"] and pertoken is None)):
        bias = bias * first * second
    y, size = summed(a * first, b * second, bias)
    return to_int8(y, offsets(scale)) if dtypes["y"] == "int8" else y, size


record(
    "QuantBatchMatmulV3",
    **with_terms(quant_matmul),
    defaults={"transpose_x1": False, "transpose_x2": False, "group_size": 0},
    refusals=[
        refusal(ShapeError, x2=(7, 3)),
        refusal(ShapeError, scale=(7,)),
        refusal(ShapeError, scale=(3, 3)),
        refusal(ShapeError, pertoken_scale=(3,)),
        refusal(ShapeError, bias=(2, 3)),
        refusal(AttrError, dtype=9),
        refusal(DTypeError, x2="float16"),
    ],
)


def quant_matmul_v4(x1, x2, *others, transpose_x1, transpose_x2, group_size, dtypes, formats):
    bias, x1_scale, x2_scale, y_scale, _, x2_offset, y_offset, _ = others
    if dtypes["x2"] != "int4" and y_scale is None:
        attrs = {"transpose_x1": transpose_x1, "transpose_x2": transpose_x2, "group_size": group_size}
        return quant_matmul(x1, x2, x2_scale, None, bias, x1_scale, **attrs, dtypes=dtypes, formats=formats)
    a, b, first, second = scaled_operands(
        x1, x2, x1_scale, x2_scale, (transpose_x1, transpose_x2), group_size, False, formats.get("x2")
    )
    if y_scale is not None:
        return summed(a, rounded(rounded(b * second, dtypes["x2_scale"]), dtypes["x1"]) * numbers(y_scale))
    if y_offset is not None:
        return summed((a - 8.0) * first, b * second, y_offset * first)
    return summed(a * first, (b - spread(x2_offset, b.shape, False, transpose_x2, group_size)) * second, bias)


record(
    "QuantBatchMatmulV4",
    **with_terms(quant_matmul_v4),
    defaults={"compute_type": -1, "transpose_x1": False, "transpose_x2": False, "group_size": -1},
    refusals=[refusal(ShapeError, x2_scale=(7,)), refusal(AttrError, compute_type=2)],
)


def added_product(x1, x2, x2_scale, y, x1_scale, *, transpose_x1, transpose_x2, dtypes):
    is_mx = dtypes["x1_scale"] == "float8_e8m0"
    a, b, first, second = scaled_operands(x1, x2, x1_scale, x2_scale, (transpose_x1, transpose_x2), 0, is_mx)
    return summed(a * first, b * second, y)


record(
    "QuantBatchMatmulInplaceAdd",
    **with_terms(added_product),
    defaults={"transpose_x1": False, "transpose_x2": False, "group_size": 0},
    refusals=[
        refusal(ShapeError, y=(7, 3)),
        refusal(ShapeError, x2_scale=(2, 3, 2)),
        refusal(AttrError, group_size=64),
    ],
)


def dual_level(x1, x2, x1_outer, x1_inner, x2_outer, x2_inner, bias, *, level0_group_size):
    a, b, first, second = scaled_operands(x1, x2, x1_inner, x2_inner, (False, True), 0, True)
    stretch = np.arange(len(b)) // level0_group_size
    return summed(a * first * x1_outer[:, stretch], b * second * x2_outer[stretch], bias)


record(
    "DualLevelQuantBatchMatmul",
    **with_terms(dual_level),
    defaults={"transpose_x1": False, "transpose_x2": True, "level0_group_size": 512, "level1_group_size": 32},
    refusals=[refusal(ShapeError, x1_level0_scale=(2, 2)), refusal(AttrError, level1_group_size=16)],
)


def nibbles(words):
    codes = np.ascontiguousarray(words).view("uint32")[..., None] >> np.arange(0, 32, 4, dtype="uint32") & 15
    return codes.reshape(*words.shape[:-1], 8 * words.shape[-1]).astype(int)


def weight_quant(
    x, weight, scale, offset, *others, transpose_x, transpose_weight, antiquant_group_size, dtypes, formats
):
    quant_scale, quant_offset, bias = others
    weight = matrices(weight, formats.get("weight"))
    if dtypes["weight"] == "int32":
        weight = (nibbles(weight) + 8) % 16 - 8
    elif dtypes["weight"] == "float32":
        weight = FLOAT4[nibbles(weight.astype("float32"))]
    weight = matrices(weight, None, transpose_weight).astype(float)

    def by_row(parameter):
        if parameter.ndim == 1:
            return parameter
        groups = np.arange(len(weight)) // antiquant_group_size if antiquant_group_size else [0]
        return matrices(parameter, None, transpose_weight)[groups]

    weight = weight if offset is None else rounded(weight + by_row(offset), dtypes["x"])
    weight = (
        rounded(weight * by_row(scale), dtypes["x"]) if scale.dtype.kind == "f" else weight * by_row(numbers(scale))
    )
    y, size = summed(matrices(x, None, transpose_x), weight, bias)
    if quant_scale is None:
        return y, size
    shift = offsets(quant_scale) if quant_scale.dtype.kind != "f" else 0 if quant_offset is None else quant_offset
    return to_int8(y * numbers(quant_scale), shift), size * np.abs(numbers(quant_scale))


record(
    "WeightQuantBatchMatmulV2",
    **with_terms(weight_quant),
    defaults={
        "transpose_x": False,
        "transpose_weight": False,
        "antiquant_group_size": 0,
        "dtype": -1,
        "inner_precise": 0,
    },
    refusals=[
        refusal(ShapeError, weight=(7, 3)),
        refusal(ShapeError, antiquant_scale=(2, 3)),
        refusal(ShapeError, antiquant_offset=(1,)),
        refusal(AttrError, antiquant_group_size=-32),
        refusal(AttrError, dtype=2),
    ],
)


def by_token(y, parts):
    if parts == 1:
        return y.swapaxes(0, 1)
    return np.stack([np.concatenate([*heads], -1) for heads in np.split(y, parts)])


def transposing(x1, x2, bias, scale, *, perm_x1, perm_x2, batch_split_factor):
    y, size = (by_token(each, batch_split_factor) for each in summed(x1.transpose(perm_x1), x2.transpose(perm_x2)))
    if scale is None:
        return y, size
    y, size = (each.reshape(len(y), 1, len(scale)) * numbers(scale) for each in (y, size))
    return to_int8(y, 0), size


PERMS = {"perm_x1": [], "perm_x2": [], "perm_y": [], "batch_split_factor": 1}

record(
    "TransposeBatchMatMul",
    **with_terms(transposing),
    defaults={**PERMS, "enable_hf32": False},
    refusals=[
        refusal(AttrError, perm_y=[0, 1, 2]),
        refusal(AttrError, batch_split_factor=2),
        refusal(ShapeError, x2=(2, 3, 3)),
    ],
)


def transposing_quantised(x1, x2, bias, x1_scale, x2_scale, *, perm_x1, perm_x2, batch_split_factor):
    is_mx = x1_scale.ndim == 4
    x1_scale = x1_scale.transpose(*perm_x1, 3) if is_mx else x1_scale
    transposes = False, perm_x2[1] == 2
    a, b, first, second = scaled_operands(x1.transpose(perm_x1), x2, x1_scale, x2_scale, transposes, 0, is_mx)
    return [by_token(each, batch_split_factor) for each in summed(a * first, b * second)]


record(
    "TransposeQuantBatchMatMul",
    **with_terms(transposing_quantised),
    defaults={**PERMS, "group_size": 0},
    refusals=[refusal(AttrError, perm_x1=[1, 1, 2]), refusal(ShapeError, x1_scale=(2, 1, 2, 2))],
)


def packed_parameters(scale, offset, *, round_mode):
    fraction, exponent = np.frexp(scale)
    kept = np.ldexp((np.rint if round_mode else np.trunc)(fraction * 2**11), exponent - 11)
    word = np.float32(kept).view("uint32").astype("uint64") + 2**46
    return word if offset is None else word + np.uint64(np.clip(np.rint(offset), -256, 255) % 512) * 2**37


record("TransQuantParamV2", reference=packed_parameters, special=None, defaults={"round_mode": 0})


def packed_weight(weight, *, dtypes):
    if dtypes["weight"] == "float32":
        weight = weight.astype("float4_e2m1fn").view("uint8")
    digits = weight.astype("int64").reshape(*weight.shape[:-1], weight.shape[-1] // 8, 8) % 16
    return (digits @ 16 ** np.arange(8)).astype("uint32").view(dtypes["weight"])


record("ConvertWeightToINT4Pack", reference=packed_weight, special=None, refusals=[refusal(ShapeError, weight=(2, 12))])

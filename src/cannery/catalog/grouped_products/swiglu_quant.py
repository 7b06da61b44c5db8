"""A grouped product, SwiGLU and a dynamic quantisation, as the first half of a quantised expert's work."""

from collections.abc import Sequence
from typing import Any, Literal

from cannery.authoring.decorators import operator
from cannery.authoring.definitions import Choices
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.catalog.gates.halves import halves
from cannery.catalog.gates.swiglu import swiglu
from cannery.catalog.grouped_products import samples
from cannery.catalog.grouped_products.checks import (
    Weights,
    check_form,
    check_group_list,
    check_plain,
    check_presence,
    require_ranks,
    sides_of_x,
    token_scale_forms,
    unless_placeholder,
)
from cannery.catalog.grouped_products.expert_products import INT4S, Experts, multiply_rows
from cannery.catalog.grouped_products.group_lists import ENDS, GroupList
from cannery.catalog.quantisation.mx_blocks import MX_ELEMENTS, MxScheme, mx_scale_shape, quantise_mx
from cannery.catalog.quantisation.scaling import FLOAT8S, dtype_coded, quantised_row
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.values import Value, maximum, minimum
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, SINGLES, Array, DType
from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import UNKNOWN, Shape, holds
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.structure import Held

# The values of dequant_mode and of quant_mode.
_BY_LINE, _BY_GROUP, _MX = 0, 1, 2
_E8M0, _FLOAT4 = DType.float8_e8m0, DType.float4_e2m1


def _result_shape(
    x: TensorSpec,
    x_scale: TensorSpec,
    group_list: TensorSpec,
    weight: Held[TensorSpec],
    weight_scale: Held[TensorSpec],
    assistance: tuple[str, Held[TensorSpec]],
    dequant_mode: int,
    transpose_weight: bool = False,
) -> Shape:
    port, matrix = assistance
    require_ranks(x, x_scale, group_list, weight, weight_scale, matrix)
    check_plain(x=x, x_scale=x_scale, group_list=group_list, weight_scale=weight_scale, **{port: matrix})
    (m, k), weights = sides_of_x(x), Weights.of("weight", weight, is_transposed=transpose_weight)
    weights.check_depth(k)
    check_group_list("group_list", group_list, ENDS, weights.count)
    check_form("x_scale", x_scale, *token_scale_forms(m, k, x.dtype, x_scale.dtype)[:2])
    is_assisted = x.dtype is DType.int8 and weights.dtype in INT4S
    check_presence(f"a product of {x.dtype} and {weights.dtype}", {port: matrix}, allowed=[port] * is_assisted)
    weights.check_channels(port, matrix)
    modes = [_MX] if x_scale.dtype is _E8M0 else [_BY_LINE, _BY_GROUP] if weights.dtype in INT4S else [_BY_LINE]
    if dequant_mode not in modes:
        raise AttrError(f"dequant_mode is {dequant_mode}, but these dtypes need {' or '.join(map(str, modes))}")
    if dequant_mode != _MX:
        weights.check_each("weight_scale", weight_scale, lambda _, n: [(UNKNOWN, n) if dequant_mode else (n,)])
    weights.check_scales("weight_scale", weight_scale)
    if (n := weights.n) != UNKNOWN and not holds(n % 2 == 0):
        raise ShapeError(f"weight has {n} columns, but SwiGLU needs two equal halves")
    return m, UNKNOWN if n == UNKNOWN else n // 2


def _steps(
    program: Program,
    x: View,
    x_scale: View,
    experts: Experts,
    groups: GroupList,
    y: View,
    y_scale: View,
    *,
    limit: float,
    smooth_scale: View | None = None,
    rounded_to: DType | None = None,
    is_transposed: bool = False,
) -> None:
    def activated(gate: Value, linear: Value, *smooth: Value) -> Value:
        if limit > 0:
            gate, linear = minimum(gate, limit), maximum(minimum(linear, limit), -limit)
        # The quantisation scales up a row that is too small for float32, and this costs little beside the product.
        result = swiglu(gate.widened(), linear.widened())
        return result * smooth[0].widened() if smooth else result

    m, half = y.shape
    product = program.temporary((m, 2 * half), rounded_to or program.computed(DType.float32))
    multiply_rows(program, x, x_scale, experts, groups, product, is_transposed=is_transposed)
    inputs = [*halves(product, 1)]
    if smooth_scale is not None:
        by_row = groups.by_row(program, smooth_scale, m)
        inputs.append(by_row if len(by_row.shape) == 2 else by_row.reshape((m, 1)))
    if y_scale.dtype is _E8M0:
        quantise_mx(program, MxScheme(y.dtype), inputs, y, y_scale, values=activated)
    elif half:
        program.reduce(lambda *each: quantised_row(activated(*each), y.dtype), inputs, [y, y_scale], [1])
    else:
        program.fill(y_scale, 0)


def _sample_product(sampler: Sampler, kind: int, *, is_stacked: bool, is_transposed: bool) -> tuple[Any, ...]:
    """The inputs in the order of the second version, but with the experts in place of the last two, then the rest."""
    (m, k, n, count), dtypes = samples.sizes(sampler, multiple=2), sampler.dtypes
    experts = samples.Experts(sampler, count, k, n, is_stacked, is_transposed)
    is_int4, is_mx = dtypes["weight"] in INT4S, dtypes["x_scale"] is _E8M0
    mode = _MX if is_mx else sampler.integer(_BY_LINE, _BY_GROUP if is_int4 else _BY_LINE)
    form = experts.scale_form("weight_scale", "weight") if is_mx else experts.by_group() if mode else (n,)
    x_scale = samples.token_scales(sampler, "x_scale", m, k) if is_mx else Drawn((m,), 0.005, 0.02)
    weight, formats = experts.weights("weight")
    matrix = experts.each(n) if is_int4 and dtypes["x"] is DType.int8 else None
    listed, scales = samples.group_list(sampler, m, count, kind), experts.scales("weight_scale", form)
    return samples.values(dtypes["x"], (m, k)), x_scale, listed, weight, scales, matrix, experts, mode, formats


def _sample(sampler: Sampler) -> Sample:
    x, x_scale, listed, weight, scales, matrix, _, mode, formats = _sample_product(
        sampler, ENDS, is_stacked=True, is_transposed=False
    )
    attrs = {"dequant_mode": mode, "limited": sampler.choice(0.0, 1.5)}
    return Sample([x, weight[0], scales[0], x_scale, matrix and matrix[0], listed], attrs, formats)


def _shapes(*specs: Any, is_enable_weight_assistance_matrix: bool, dequant_mode: int) -> tuple[Shape, Shape]:
    x, weight, weight_scale, x_scale, matrix, group_list = specs
    if matrix is not None and not is_enable_weight_assistance_matrix:
        raise AttrError("is_enable_weight_assistance_matrix is off, but weight_assistance_matrix is given")
    assistance = "weight_assistance_matrix", matrix
    shape = _result_shape(x, x_scale, group_list, weight, weight_scale, assistance, dequant_mode)
    return shape, shape[:1]


def _make_valid(random: Randomness, x: Array, _: Array, weight_scale: Array, *others: Array) -> None:
    samples.draw_packed_scales(random, weight_scale)
    samples.draw_group_list(random, others[-1], len(x), ENDS)


@operator(
    "GroupedMatmulSwigluQuant",
    "x: int8, weight: W, weight_scale: S, x_scale: float32, weight_assistance_matrix?: float32, group_list: int64"
    " -> y: int8, y_scale: float32",
    [{"W": "int8", "S": SINGLES}, {"W": INT4S, "S": "uint64"}],
    shape=_shapes,
    sample=_sample,
    make_valid=_make_valid,
    reads_formats=True,
)
def _swiglu_quant(
    program: Program,
    x: View,
    weight: View,
    weight_scale: View,
    x_scale: View,
    weight_assistance_matrix: View | None,
    group_list: View,
    y: View,
    y_scale: View,
    *,
    is_enable_weight_assistance_matrix: bool = True,
    dequant_mode: Literal[0, 1] = 0,
    limited: float = 0.0,
) -> None:
    """The scaled product of each group of rows and its expert, through SwiGlu, and quantised with a scale for each row.

    group_list holds where each group ends. Rows beyond the last give zeros and a scale of 0, as a row of zeros does.
    If `limited` is above 0, it caps the gate, and the magnitude of the other half.
    """
    experts = {"weight": weight, "scale": weight_scale, "bias": weight_assistance_matrix}
    _steps(program, x, x_scale, experts, GroupList(group_list), y, y_scale, limit=limited)


def _sample_v2(sampler: Sampler) -> Sample:
    kind, is_stacked, is_transposed = (
        sampler.choice(0, 1),
        sampler.choice(True, True, False),
        sampler.choice(False, True),
    )
    *inputs, experts, mode, formats = _sample_product(sampler, kind, is_stacked=is_stacked, is_transposed=is_transposed)
    smooth = sampler.choice((experts.count, experts.n // 2), (experts.count,)) if sampler.dtypes["x"] in INT4S else None
    attrs = {"dequant_mode": mode, "quant_mode": _MX * (mode == _MX), "quant_dtype": sampler.dtypes["y"].code}
    attrs |= {"transpose_weight": is_transposed, "group_list_type": kind, "swiglu_limit": sampler.choice(0.0, 1.5)}
    return Sample([*inputs, None, smooth], attrs, formats)


def _shapes_v2(
    *specs: Any, dequant_mode: int, dequant_dtype: int, quant_mode: int, transpose_weight: bool
) -> tuple[Shape, Shape]:
    x, x_scale, group_list, weight, weight_scale, matrix, bias, smooth_scale = specs
    dtype_coded(dequant_dtype, SINGLES, "dequant_dtype")
    if (quant_mode == _MX) != (dequant_mode == _MX):
        raise AttrError(f"quant_mode is {quant_mode} and dequant_mode is {dequant_mode}, but both or neither must be 2")
    optional = {"bias": bias, "smooth_scale": smooth_scale}
    check_presence(f"an x of {x.dtype}", optional, allowed=["smooth_scale"] * (x.dtype in INT4S))
    require_ranks(smooth_scale)
    check_plain(smooth_scale=smooth_scale)
    assistance = "weight_assist_matrix", unless_placeholder(matrix)
    shape = _result_shape(x, x_scale, group_list, weight, weight_scale, assistance, dequant_mode, transpose_weight)
    check_form("smooth_scale", smooth_scale, (*group_list.shape, shape[1]), group_list.shape)
    return shape, mx_scale_shape(shape) if quant_mode == _MX else shape[:1]


def _dtypes_v2(_: TensorSpec, x_scale: TensorSpec, *__: object, quant_dtype: int) -> tuple[DType, DType]:
    choices = (DType.int8, DType.hifloat8, *MX_ELEMENTS)
    return dtype_coded(quant_dtype, choices, "quant_dtype") if quant_dtype else DType.int8, x_scale.dtype


def _make_valid_v2(random: Randomness, x: Array, *others: Any, group_list_type: int) -> None:
    _, group_list, _, weight_scale, *_ = others
    samples.draw_packed_scales(random, weight_scale)
    samples.draw_group_list(random, group_list, len(x), group_list_type)


def _columns_v2(x: object, weight: object, weight_scale: object, y: object) -> Choices:
    return {
        "x": x,
        "weight": weight,
        "weight_scale": weight_scale,
        "y": y,
        "S": _E8M0 if weight_scale is _E8M0 else "float32",
    }


@operator(
    "GroupedMatmulSwigluQuantV2",
    "x: X, x_scale: S, group_list: int64, weight*: W, weight_scale*: V, weight_assist_matrix*?: float32,"
    " bias?: float32, smooth_scale?: float32 -> y: Y, y_scale: S",
    [
        _columns_v2("int8", "int8", SINGLES, "int8"),
        _columns_v2("int8", INT4S, "uint64", "int8"),
        *(_columns_v2(each, each, "uint64", "int8") for each in INT4S),
        _columns_v2(FLOAT8S, FLOAT8S, _E8M0, FLOAT8S),
        _columns_v2(_FLOAT4, _FLOAT4, _E8M0, (*FLOAT8S, _FLOAT4)),
        _columns_v2("float8_e4m3fn", _FLOAT4, _E8M0, "float8_e4m3fn"),
        _columns_v2("hifloat8", "hifloat8", ("bfloat16", "float32"), "hifloat8"),
        _columns_v2(FLOAT8S, FLOAT8S, ("bfloat16", "float32"), FLOAT8S),
    ],
    shape=_shapes_v2,
    dtype=_dtypes_v2,
    sample=_sample_v2,
    make_valid=_make_valid_v2,
    reads_formats=True,
)
def _swiglu_quant_v2(
    program: Program,
    x: View,
    x_scale: View,
    group_list: View,
    weight: list[View],
    weight_scale: list[View],
    weight_assist_matrix: list[View] | None,
    bias: None,
    smooth_scale: View | None,
    y: View,
    y_scale: View,
    *,
    dequant_mode: Literal[0, 1, 2] = 0,
    dequant_dtype: int = 0,
    quant_mode: Literal[0, 2] = 0,
    quant_dtype: int = 0,
    transpose_weight: bool = False,
    group_list_type: Literal[0, 1] = 0,
    tuning_config: Sequence[int] = (0,),
    swiglu_limit: float = 0.0,
) -> None:
    """As GroupedMatmulSwigluQuant, and also for lists of weights, 4-bit x, 8-bit floats and the MX formats.

    dequant_mode and quant_mode are 2 for MX. quant_dtype is the code of y's dtype, or 0 for int8. If dequant_dtype is
    that of float16 or bfloat16, the product is rounded to it. smooth_scale multiplies the result of SwiGlu.
    """
    _steps(
        program,
        x,
        x_scale,
        {"weight": weight, "scale": weight_scale, "bias": unless_placeholder(weight_assist_matrix)},
        GroupList(group_list, group_list_type),
        y,
        y_scale,
        limit=swiglu_limit,
        smooth_scale=smooth_scale,
        rounded_to=next((dtype for dtype in HALVES if dtype.code == dequant_dtype), None),
        is_transposed=transpose_weight,
    )

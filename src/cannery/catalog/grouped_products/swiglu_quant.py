"""A grouped product, SwiGLU and a dynamic quantisation, as the first half of a quantised expert's work."""

from typing import Any, Literal

from cannery.authoring.decorators import operator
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
)
from cannery.catalog.grouped_products.expert_products import INT4S, Experts, multiply_rows
from cannery.catalog.grouped_products.group_lists import ENDS, GroupList
from cannery.catalog.quantisation.mx_blocks import MxScheme, quantise_mx
from cannery.catalog.quantisation.scaling import quantised_row
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.values import Value, maximum, minimum
from cannery.kernels.views import View
from cannery.model.dtypes import SINGLES, Array, DType
from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import UNKNOWN, Shape, holds
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.structure import Held

# The values of dequant_mode and of quant_mode.
_BY_LINE, _BY_GROUP, MX = 0, 1, 2
E8M0 = DType.float8_e8m0


def result_shape(
    x: TensorSpec,
    x_scale: TensorSpec,
    group_list: TensorSpec,
    weight: Held[TensorSpec],
    weight_scale: Held[TensorSpec],
    assistance: tuple[str, Held[TensorSpec]],
    dequant_mode: int,
    transpose_weight: bool = False,
) -> Shape:
    """That of y. `assistance` is the port of the bias that int4 weights take, and what it holds."""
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
    modes = [MX] if x_scale.dtype is E8M0 else [_BY_LINE, _BY_GROUP] if weights.dtype in INT4S else [_BY_LINE]
    if dequant_mode not in modes:
        raise AttrError(f"dequant_mode is {dequant_mode}, but these dtypes need {' or '.join(map(str, modes))}")
    if dequant_mode != MX:
        weights.check_each("weight_scale", weight_scale, lambda _, n: [(UNKNOWN, n) if dequant_mode else (n,)])
    weights.check_scales("weight_scale", weight_scale, x.dtype)
    if (n := weights.n) != UNKNOWN and not holds(n % 2 == 0):
        raise ShapeError(f"weight has {n} columns, but SwiGLU needs two equal halves")
    return m, UNKNOWN if n == UNKNOWN else n // 2


def add_steps(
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
    """The product, SwiGLU and the quantisation. With `rounded_to`, the product is held in that dtype."""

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
    if y_scale.dtype is E8M0:
        quantise_mx(program, MxScheme(y.dtype), inputs, y, y_scale, values=activated)
    elif half:
        program.reduce(lambda *each: quantised_row(activated(*each), y.dtype), inputs, [y, y_scale], [1])
    else:
        program.fill(y_scale, 0)


def sample_product(sampler: Sampler, kind: int, *, is_stacked: bool, is_transposed: bool) -> tuple[Any, ...]:
    """x, x_scale, group_list, weight, weight_scale and the assistance; then the experts, dequant_mode and formats."""
    (m, k, n, count), dtypes = samples.sizes(sampler, multiple=2), sampler.dtypes
    experts = samples.Experts(sampler, count, k, n, is_stacked, is_transposed)
    is_int4, is_mx = dtypes["weight"] in INT4S, dtypes["x_scale"] is E8M0
    mode = MX if is_mx else sampler.integer(_BY_LINE, _BY_GROUP if is_int4 else _BY_LINE)
    form = experts.scale_form("weight_scale", "weight") if is_mx else experts.by_group() if mode else (n,)
    x_scale = samples.token_scales(sampler, "x_scale", m, k) if is_mx else Drawn((m,), 0.005, 0.02)
    weight, formats = experts.weights("weight")
    matrix = experts.each(n) if is_int4 and dtypes["x"] is DType.int8 else None
    listed, scales = samples.group_list(sampler, m, count, kind), experts.scales("weight_scale", form)
    return samples.values(dtypes["x"], (m, k)), x_scale, listed, weight, scales, matrix, experts, mode, formats


def _sample(sampler: Sampler) -> Sample:
    x, x_scale, listed, weight, scales, matrix, _, mode, formats = sample_product(
        sampler, ENDS, is_stacked=True, is_transposed=False
    )
    attrs = {"dequant_mode": mode, "limited": sampler.choice(0.0, 1.5)}
    return Sample([x, weight[0], scales[0], x_scale, matrix and matrix[0], listed], attrs, formats)


def _shapes(*specs: Any, is_enable_weight_assistance_matrix: bool, dequant_mode: int) -> tuple[Shape, Shape]:
    x, weight, weight_scale, x_scale, matrix, group_list = specs
    if matrix is not None and not is_enable_weight_assistance_matrix:
        raise AttrError("is_enable_weight_assistance_matrix is off, but weight_assistance_matrix is given")
    assistance = "weight_assistance_matrix", matrix
    shape = result_shape(x, x_scale, group_list, weight, weight_scale, assistance, dequant_mode)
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
    add_steps(program, x, x_scale, experts, GroupList(group_list), y, y_scale, limit=limited)

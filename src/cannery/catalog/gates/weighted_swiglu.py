"""SwiGlu times each token's routing weight, in four quantisations, and its gradient."""

import functools
import math
import sys
from typing import Literal

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.catalog.activations.self_gated import at_most, clamped
from cannery.catalog.gates.halves import halves
from cannery.catalog.gates.row_groups import draw_groups
from cannery.catalog.gates.swiglu import swiglu, swiglu_gradients
from cannery.catalog.quantisation.blocking import by_blocks
from cannery.catalog.quantisation.groups import spread_over_rows
from cannery.catalog.quantisation.mx_blocks import MX_BLOCK, MX_ELEMENTS, MxScheme, mx_scale_shape, quantise_mx
from cannery.catalog.quantisation.scaling import FLOAT8S, dtype_coded, in_steps, limits_of, peak_of, saturated
from cannery.kernels.primitives import sum_of
from cannery.kernels.program import Program
from cannery.kernels.round_modes import binade_of
from cannery.kernels.steps.products import group_stretches
from cannery.kernels.values import Value, maximum, where
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, SINGLES, Array, DType, as_float32
from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import UNKNOWN, Shape, cdiv, common_shape, common_size, is_known
from cannery.model.tensor_spec import TensorSpec

_BLOCKS, _MX, _STATIC, _DYNAMIC = range(4)  # the values of quant_mode
_BLOCK_SIZES = {_BLOCKS: 128, _MX: MX_BLOCK}
_LEAST_BLOCK_PEAK, _LEAST_GROUP_PEAK = as_float32(1e-4), as_float32(1e-8)


def _check_rows(x: TensorSpec, weight: TensorSpec | None, clamp_limit: float) -> None:
    if not (clamp_limit > 0 or clamp_limit in (0, -1)):
        raise AttrError(f"clamp_limit is {clamp_limit}, but must be above 0, or -1 or 0 for none")
    if weight is not None and is_known(weight.shape) and is_known(x.shape):
        common_size("the number of tokens", weight=weight.size, x=math.prod(x.shape[:-1]))


def _as_rows(program: Program, view: View, rows: int) -> View:
    return program.reshape(view, (rows, view.shape[-1]))


def _weights(program: Program, weight: View | None, rows: int) -> View:
    return program.constant(1, DType.float32) if weight is None else program.reshape(weight, (rows, 1))


def _groups_of_rows(program: Program, group_index: View | None, rows: int) -> tuple[View, int]:
    """The number of each row's group, and the count of groups, which is also the number of rows that have none."""

    def number(counts: Array, groups: Array) -> None:
        stretches = group_stretches(counts.tolist(), sys.maxsize, "group_index", cumulative=False)
        groups[...] = np.searchsorted([each.stop for each in stretches], np.arange(rows), "right")

    groups = program.temporary((rows,), DType.int64)
    if group_index is None:
        program.fill(groups, 0)
        return groups, 1
    program.raw_numpy(number, [group_index], [groups])
    return groups, group_index.size


def _clear_ungrouped(program: Program, groups: View, count: int, outputs: list[View]) -> None:
    def clear(groups: Array, *arrays: Array) -> None:
        for array in arrays:
            array[np.searchsorted(groups, count) :] = 0

    if rows := groups.size:
        program.raw_numpy(clear, [groups], [view.bits().reshape((rows, view.size // rows)) for view in outputs])


def _dtypes(x: TensorSpec, *_: object, dst_type: int, quant_mode: int) -> tuple[DType, DType, DType]:
    if quant_mode == _MX:
        return dtype_coded(dst_type, MX_ELEMENTS), DType.float8_e8m0, x.dtype
    return dtype_coded(dst_type, FLOAT8S) if quant_mode == _BLOCKS else DType.hifloat8, DType.float32, x.dtype


def _shapes(
    x: TensorSpec,
    weight: TensorSpec | None,
    group_index: TensorSpec | None,
    scale: TensorSpec | None,
    *,
    quant_mode: int,
    block_size: int,
    round_scale: bool,
    clamp_limit: float,
    dst_type_max: float,
) -> list[Shape]:
    _check_rows(x, weight, clamp_limit)
    if block_size not in (0, own := _BLOCK_SIZES.get(quant_mode, 0)):
        raise AttrError(f"block_size is {block_size}, but for quant_mode {quant_mode} must be {own}")
    if quant_mode == _MX and not round_scale:
        raise AttrError("round_scale must be true for quant_mode 1")
    if quant_mode == _DYNAMIC and not 0 < dst_type_max <= limits_of(DType.hifloat8)[1]:
        raise AttrError(f"dst_type_max is {dst_type_max}, but must be above 0 and within hifloat8")
    width, groups = x.shape[-1], (1,) if group_index is None else (group_index.shape[0],)
    y = (*x.shape[:-1], UNKNOWN if width == UNKNOWN else width // 2)
    if quant_mode == _STATIC:
        if scale is None:
            raise ShapeError("scale is absent, but quant_mode 2 needs it")
        common_shape(scale=scale.shape, **{"the groups": groups})
    blocks = (*y[:-1], UNKNOWN if width == UNKNOWN else cdiv(y[-1], _BLOCK_SIZES[_BLOCKS]))
    return [y, (blocks, mx_scale_shape(y), (0,), groups)[quant_mode], y]


def _sample_rows(sampler: Sampler) -> tuple[Shape, Shape, Drawn | None, Drawn | None]:
    """The shapes of x and of its result, the weights and the groups."""
    half = sampler.with_rank(2, 7)
    groups = sampler.choice(None, Drawn((sampler.integer(1, 3),), 0, 1))
    return (*half[:-1], 2 * half[-1]), half, sampler.choice(Drawn((*half[:-1], 1), 0.1, 1), None), groups


def _sample(sampler: Sampler) -> Sample:
    dtype, (x, _, weight, groups) = sampler.dtypes["y"], _sample_rows(sampler)
    if dtype is DType.hifloat8:
        mode = sampler.choice(_DYNAMIC, _STATIC)
    else:
        mode = _MX if sampler.dtypes["y_scale"] is DType.float8_e8m0 else _BLOCKS
    scale = Drawn(groups.shape if groups else (1,), 0.5, 8) if mode == _STATIC else None
    attrs = {"dst_type": dtype.code, "quant_mode": mode, "clamp_limit": sampler.choice(-1.0, 1.5)}
    round_scale = mode == _MX or (mode == _BLOCKS and sampler.choice(False, True))
    return Sample([x, weight, groups, scale], attrs | {"round_scale": round_scale})


def _float8_block(x: Value, dtype: DType, round_scale: bool) -> tuple[Value, Value]:
    """What is not finite has no part in the scale, and passes through."""
    scale = maximum(peak_of(where(abs(x) < math.inf, x, 0)), _LEAST_BLOCK_PEAK) / limits_of(dtype)[1]
    if round_scale:
        below = binade_of(scale, scale.dtype.layout)
        scale = where(scale > below, 2 * below, below)
    return x / scale, scale


def _hifloat8_by_groups(
    program: Program, values: View, groups: View, count: int, y: View, y_scale: View, greatest: float
) -> None:
    row_peaks, peaks = (program.temporary((size,), values.dtype) for size in (groups.size, count + 1))
    program.reduce(peak_of, [values], [row_peaks], [1])
    program.fill(peaks, _LEAST_GROUP_PEAK)
    program.scatter_along(groups, row_peaks, peaks, 0, "maximum")
    program.map(Value.__truediv__, [peaks[:count], greatest], [y_scale])
    by_row = spread_over_rows(program, peaks, groups).reshape((groups.size, 1))
    program.map(lambda *each: saturated(in_steps(*each), y.dtype), [values, by_row, greatest], [y])


@operator(
    "SwigluGroupQuant",
    "x: T[..., 2*n], weight?: float32, group_index?: int64[e], scale?: float32 -> y: Q, y_scale: S, y_origin: T",
    [
        {"Q": FLOAT8S, "T": HALVES, "S": "float32"},
        {"Q": MX_ELEMENTS, "T": HALVES, "S": "float8_e8m0"},
        {"Q": "hifloat8", "T": SINGLES, "S": "float32"},
    ],
    shape=_shapes,
    dtype=_dtypes,
    sample=_sample,
    make_valid=lambda random, x, weight, group_index, scale: draw_groups(random, group_index, math.prod(x.shape[:-1])),
)
def swiglu_group_quant(
    program: Program,
    x: View,
    weight: View | None,
    group_index: View | None,
    scale: View | None,
    y: View,
    y_scale: View,
    y_origin: View,
    *,
    dst_type: int = 36,
    quant_mode: Literal[0, 1, 2, 3] = 0,
    block_size: int = 0,
    round_scale: bool = False,
    clamp_limit: float = -1.0,
    dst_type_max: float = 15.0,
    output_origin: bool = False,
) -> None:
    """Quantises y_origin = SwiGlu(x) * weight. A clamp_limit above 0 bounds the gate above, and the other half.

    quant_mode 0 gives float8 in blocks of 128, whose scales round_scale rounds up to powers of two, and 1 gives an MX
    format. 2 and 3 give hifloat8: times each group's scale, or with each group's greatest magnitude at dst_type_max.
    group_index counts the rows of each group, as far as x has rows; later ones give 0. y_origin is always written.
    """

    def activated(gate: Value, linear: Value, weight: Value, limit: Value) -> tuple[Value, Value]:
        return (result := swiglu(at_most(gate, limit), clamped(linear, limit)) * weight), result

    rows, width = math.prod(y.shape[:-1]), y.shape[-1]
    values, flat_y = program.temporary((rows, width), program.computed(x.dtype)), y.reshape((rows, width))
    sources = [*halves(_as_rows(program, x, rows), -1), _weights(program, weight, rows)]
    groups, count = _groups_of_rows(program, group_index, rows)
    program.map(
        activated, [*sources, clamp_limit if clamp_limit > 0 else math.inf], [values, y_origin.reshape(values.shape)]
    )
    if quant_mode == _BLOCKS:
        formula = functools.partial(_float8_block, dtype=y.dtype, round_scale=round_scale)
        by_blocks(program, formula, [values], flat_y, y_scale, {1: _BLOCK_SIZES[_BLOCKS]})
    elif quant_mode == _MX:
        bounded = MxScheme(y.dtype, "rint", 1, 0, _LEAST_BLOCK_PEAK) if y.dtype in FLOAT8S else MxScheme(y.dtype)
        quantise_mx(program, bounded, [values.reshape(y.shape)], y, y_scale)
    elif quant_mode == _DYNAMIC:
        _hifloat8_by_groups(program, values, groups, count, flat_y, y_scale, dst_type_max)
    elif scale is not None:
        program.fill(factors := program.temporary((count + 1,), scale.dtype), 0)
        program.copy(scale, factors[:count])
        by_row = spread_over_rows(program, factors, groups).reshape((rows, 1))
        program.map(lambda x, factor: saturated(x * factor, y.dtype), [values, by_row], [flat_y])
    _clear_ungrouped(program, groups, count, [y, y_scale] if quant_mode in _BLOCK_SIZES else [y])


def _check_grad(
    grad_y: TensorSpec,
    x: TensorSpec,
    weight: TensorSpec | None,
    y_origin: TensorSpec | None,
    *_: object,
    clamp_limit: float,
) -> None:
    _check_rows(x, weight, clamp_limit)
    if weight is not None and y_origin is None:
        raise ShapeError("y_origin is absent, but the gradient of weight needs it")


def _sample_grad(sampler: Sampler) -> Sample:
    x, half, weight, groups = _sample_rows(sampler)
    return Sample([half, x, weight, half if weight else None, groups], {"clamp_limit": sampler.choice(-1.0, 1.5)})


@operator(
    "SwigluGroupQuantGrad",
    "grad_y: T[..., n], x: T[..., 2*n], weight?: float32[*w], y_origin?: T[..., n], group_index?: int64[e]"
    " -> grad_x: T[..., 2*n], grad_weight?: float32[*w]",
    SINGLES,
    check=_check_grad,
    sample=_sample_grad,
    make_valid=lambda random, grad_y, *others: draw_groups(random, others[-1], math.prod(grad_y.shape[:-1])),
)
def swiglu_group_quant_grad(
    program: Program,
    grad_y: View,
    x: View,
    weight: View | None,
    y_origin: View | None,
    group_index: View | None,
    grad_x: View,
    grad_weight: View | None,
    *,
    clamp_limit: float = -1.0,
) -> None:
    """The gradient of SwigluGroupQuant's y_origin with respect to x; also the sum of grad_y * y_origin in each row.

    The gradient is 0 at clamp_limit and beyond it, and in rows after the last group.
    """

    def gradients(dy: Value, gate: Value, linear: Value, weight: Value, limit: Value) -> tuple[Value, Value]:
        of_gate, of_linear = swiglu_gradients(dy * weight, at_most(gate, limit), clamped(linear, limit))
        if clamp_limit <= 0:
            return of_gate, of_linear
        return where(gate >= limit, 0, of_gate), where(abs(linear) >= limit, 0, of_linear)

    rows = math.prod(x.shape[:-1])
    sources = [
        _as_rows(program, grad_y, rows),
        *halves(_as_rows(program, x, rows), -1),
        _weights(program, weight, rows),
    ]
    groups, count = _groups_of_rows(program, group_index, rows)
    program.map(
        gradients, [*sources, clamp_limit if clamp_limit > 0 else math.inf], halves(_as_rows(program, grad_x, rows), -1)
    )
    if y_origin is not None and grad_weight is not None:
        program.reduce(lambda dy, y: sum_of(dy * y), [grad_y, y_origin], [grad_weight], [-1])
    _clear_ungrouped(program, groups, count, [grad_x] if grad_weight is None else [grad_x, grad_weight])

"""The product of rows and their experts' weights, which every operator of this family starts with."""

import functools
from collections.abc import Mapping
from typing import TypeAlias

from cannery.catalog.grouped_products.checks import INT4S_IN_INT32, SCALE_BLOCK
from cannery.catalog.grouped_products.group_lists import PAIRS, GroupList
from cannery.catalog.quantised_products.scaled import MX_BLOCK, mx_scaled, scaled_product, unpacked_offset
from cannery.kernels.primitives import sum_of
from cannery.kernels.program import Program
from cannery.kernels.steps.factors import Factor
from cannery.kernels.views import View
from cannery.model.dtypes import FLOATS, HALVES, Array, DType
from cannery.model.formats import Format
from cannery.runtime.layouts import blocking_of
from cannery.runtime.structure import Held, members

# By the names of the parameters of `multiply`: the weights, and what is stacked or listed as they are.
Experts: TypeAlias = Mapping[str, Held[View]]

INT4S = (DType.int4, DType.int32)  # an int32 holds eight
_NIBBLE_BIAS = 8


def multiply_rows(
    program: Program,
    x: View,
    x_scale: View | None,
    experts: Experts,
    groups: GroupList,
    y: View,
    *,
    is_transposed: bool = False,
) -> None:
    """`multiply` for each group of rows. Rows beyond the last group are 0."""
    lists = {name: members(held) for name, held in experts.items() if held is not None}
    is_stacked = len(lists["weight"][0].shape) % 2 == 1
    if is_stacked and groups.kind != PAIRS:
        stacks = {name: view for name, (view,) in lists.items()}
        multiply(program, x=x, x_scale=x_scale, y=y, is_transposed=is_transposed, groups=groups, **stacks)
        return
    by_rows = {"x": x} if x_scale is None else {"x": x, "x_scale": x_scale}
    run = program.replanned(functools.partial(multiply, is_transposed=is_transposed))

    def step(listed: Array, *arrays: Array) -> None:
        remaining, result = iter(arrays), arrays[-1]
        whole = {name: next(remaining) for name in by_rows}
        held = {name: next(remaining) if is_stacked else [next(remaining) for _ in lists[name]] for name in lists}
        for expert, rows in groups.shares(listed, len(result)):
            own = {name: each[expert, ...] if is_stacked else each[expert] for name, each in held.items()}  # type: ignore[call-overload]
            run(y=result[rows], **{name: each[rows] for name, each in whole.items()}, **own)
        result[groups.end(listed, len(result)) :] = 0

    program.raw_numpy(step, [groups.view, *by_rows.values(), *(view for each in lists.values() for view in each)], [y])


def multiply(
    program: Program,
    *,
    x: View,
    weight: View,
    y: View,
    x_scale: View | None = None,
    scale: View | None = None,
    weight_offset: View | None = None,
    bias: View | None = None,
    offset: View | None = None,
    is_transposed: bool = False,
    groups: GroupList | None = None,
) -> None:
    """y = (x * x_scale) @ ((weight + weight_offset) * scale) + bias, in shapes that `Weights` has checked.

    An int32 bias comes before the scales. With `groups`, all but x, x_scale and y are stacked.
    """
    lead, in_order = int(groups is not None), groups and groups.in_order
    left = _factor(program, x)
    right = _weights(program, weight, lead, (left.shape[1], y.shape[1]), is_transposed)
    if scale is not None:
        right = _scaled_weights(program, right, scale, weight_offset, is_transposed, x.dtype)
    bias, offset = (each and _as_row(program, each, lead) for each in (bias, offset))
    if x.dtype is DType.int8 and weight.dtype in INT4S and bias is not None:
        left, shift = _recentred(program, x, bias, offset, groups)
        by_token = x_scale and program.reshape(x_scale, (x_scale.size, 1))
        scaled_product(program, left, right, y, bias=shift, y_scale=by_token, groups=in_order)
        return
    if x_scale is not None:
        left = _scaled_rows(program, left, x_scale)
    zero_point = None
    if y.dtype is DType.int8 and right.scale is not None:
        program.map(unpacked_offset, [right.scale], [zero_point := program.temporary(right.scale.shape, DType.float32)])
    inner, outer = (bias, None) if bias is not None and bias.dtype is DType.int32 else (None, bias)
    scaled_product(program, left, right, y, inner_bias=inner, bias=outer, y_offset=zero_point, groups=in_order)


def _factor(program: Program, values: View) -> Factor:
    return Factor.packed(program, values, DType.int4) if values.dtype is DType.int32 else Factor(values)


def _weights(program: Program, stored: View, lead: int, sides: tuple[int, int], is_transposed: bool) -> Factor:
    """As [..., k, n]. A list's members come without their tags, so it is the rank that tells of FRACTAL_NZ."""
    if len(stored.shape) == lead + 4:
        rows, columns = sides[::-1] if is_transposed else sides
        columns //= INT4S_IN_INT32 if stored.dtype is DType.int32 else 1
        plain = program.temporary((*stored.shape[:lead], rows, columns), stored.dtype)
        blocking_of(plain.shape, Format.ND, Format.FRACTAL_NZ, stored.shape[-1]).unblock(program, stored, plain)
        stored = plain
    factor = _factor(program, stored)
    return factor.transposed() if is_transposed else factor


def _as_row(program: Program, view: View, lead: int) -> View:
    """An expert's number or vector, as a matrix of one row."""
    return program.reshape(view, (*view.shape[:lead], 1, view.shape[-1] if len(view.shape) > lead else 1))


def _scaled_weights(
    program: Program, weights: Factor, scale: View, offset: View | None, is_transposed: bool, x_dtype: DType
) -> Factor:
    lead = len(weights.shape) - 2
    # Against an x that is not quantised, the device makes each weight a 16-bit float first.
    rounded_to = next((each for each in (x_dtype, scale.dtype) if each in HALVES and x_dtype in FLOATS), None)
    if len(scale.shape) < lead + 2:
        return weights.scaled(
            _as_row(program, scale, lead), offset and _as_row(program, offset, lead), (1, 1), rounded_to
        )
    if not weights.dtype.is_float:
        return weights.scaled(scale, offset, (max(weights.shape[-2] // scale.shape[-2], 1), 1), rounded_to)
    if is_transposed:
        scale = scale.transpose((*range(lead), lead + 1, lead, *range(lead + 2, len(scale.shape))))
    if len(scale.shape) == lead + 3:
        scale = mx_scaled(program, weights, scale, -2).scale or scale
    is_mx = scale.dtype is DType.float8_e8m0
    return weights.scaled(scale, None, (MX_BLOCK, 1) if is_mx else (SCALE_BLOCK, SCALE_BLOCK), rounded_to)


def _scaled_rows(program: Program, rows: Factor, scale: View) -> Factor:
    if len(scale.shape) == 3:
        return mx_scaled(program, rows, scale, -1)
    if len(scale.shape) < 2:
        return rows.scaled(program.reshape(scale, (scale.size, 1)))
    return rows.scaled(scale, block=(1, MX_BLOCK if scale.dtype is DType.float8_e8m0 else SCALE_BLOCK))


def _recentred(
    program: Program, x: View, bias: View, offset: View | None, groups: GroupList | None
) -> tuple[Factor, View]:
    """The device multiplies int4 weights by x - 8, and the caller's bias makes up for it. This gives both terms."""
    recentred = Factor(x, offset=program.constant([[-_NIBBLE_BIAS]], DType.float32))
    if offset is None:
        return recentred, bias
    m, wide = x.shape[0], program.computed(DType.float32)
    if groups is not None:
        bias, offset = (groups.by_row(program, each[:, 0], m) for each in (bias, offset))
    sums, shift = program.temporary((m, 1), DType.int64), program.temporary((m, bias.shape[-1]), wide)
    program.reduce(lambda x: sum_of(x.astype(DType.int64)), [x], [sums], [1])
    program.map(lambda bias, offset, total: bias + total.astype(offset.dtype) * offset, [bias, offset, sums], [shift])
    return recentred, shift

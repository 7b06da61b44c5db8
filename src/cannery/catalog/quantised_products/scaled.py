"""The product of two quantised factors, with its biases. Every operator of this family comes down to it."""

from cannery.kernels.program import Program
from cannery.kernels.round_modes import round_whole
from cannery.kernels.steps.factors import Factor, as_factor
from cannery.kernels.steps.products import Groups
from cannery.kernels.values import Value, maximum, minimum
from cannery.kernels.views import View
from cannery.model.dtypes import DType

MX_BLOCK = 32
PACKED_SCALES = (DType.uint64, DType.int64)
# A packed scale has the top 19 bits of a float32 in its low half, and a signed offset of 9 bits from bit 37 up.
SCALE_BITS, OFFSET_SHIFT, OFFSET_BITS = 0xFFFFE000, 37, 9


def scaled_product(
    program: Program,
    left: View | Factor,
    right: View | Factor,
    y: View,
    *,
    inner_bias: View | None = None,
    bias: View | None = None,
    y_scale: View | None = None,
    y_offset: View | None = None,
    groups: Groups | None = None,
) -> None:
    """y = ((left @ right + inner_bias) * the scales of rows and columns + bias) * y_scale + y_offset, rounded once.

    The factors are [..., m, k] and [..., k, n], and the other views broadcast to y. Scales that vary along k, or that
    come with a rounding, apply before the sum. The others apply after it, so integers are summed exactly.
    A scale of 64-bit integers is a packed one. An int32 y takes no scales. An int8 y is rounded to nearest even and
    saturates, and so are the two terms of its last sum, at 9 bits.

    With `groups`, it is `Program.grouped_product`. Whatever differs by group then has rank 3, such as a scale or
    a bias of [groups, 1, n].
    """
    (left, row_scale), (right, column_scale) = (
        _split(program, as_factor(left), -1),
        _split(program, as_factor(right), -2),
    )
    if y.dtype is DType.int32:
        row_scale = column_scale = None
    steps = [
        (Value.__add__, inner_bias),
        (Value.__mul__, column_scale),
        (Value.__mul__, row_scale),
        (Value.__add__, bias),
        (Value.__mul__, y_scale),
        (_add_at_9_bits if y.dtype is DType.int8 else Value.__add__, y_offset),
    ]
    operations, extras = [step for step, view in steps if view is not None], [v for _, v in steps if v is not None]

    def finish(total: Value, *operands: Value) -> Value:
        for operation, operand in zip(operations, operands, strict=True):
            total = operation(total, _as_number(operand, total))
        return round_whole(total) if y.dtype is DType.int8 else total

    formula = finish if extras or y.dtype is DType.int8 else None
    if groups is None:
        program.batched_product(left, right, y, formula, extras)
    else:
        program.grouped_product(
            left, right, groups.view, y, formula, extras, name=groups.name, cumulative=groups.cumulative
        )


def _split(program: Program, factor: Factor, summed: int) -> tuple[Factor, View | None]:
    """The factor, and apart from it a scale that is the same all along the summed axis."""
    scale, other = factor.scale, -3 - summed
    if scale is None:
        return factor, None
    is_by_line = scale.shape[summed] == 1 and (scale.shape[other] == 1 or factor.block[other] == 1)
    if is_by_line and factor.rounded_to is None:
        return factor.scaled(None, factor.offset, factor.block), scale
    if scale.dtype in PACKED_SCALES:
        program.map(unpacked_scale, [scale], [scale := program.temporary(scale.shape, DType.float32)])
    return factor.scaled(scale, factor.offset, factor.block, factor.rounded_to), None


def _as_number(operand: Value, total: Value) -> Value:
    number = unpacked_scale(operand) if operand.dtype in PACKED_SCALES else operand
    return number if number.is_float and total.is_float else number.astype(total.dtype)


def _add_at_9_bits(first: Value, second: Value) -> Value:
    return to_9_bits(first) + to_9_bits(second)


def to_9_bits(x: Value) -> Value:
    """The nearest whole number that 9 bits hold."""
    return minimum(maximum(round_whole(x), -(1 << OFFSET_BITS - 1)), (1 << OFFSET_BITS - 1) - 1)


def unpacked_scale(packed: Value) -> Value:
    """The float32 scale in a 64-bit word."""
    return (packed.astype(DType.uint32) & SCALE_BITS).reinterpret(DType.float32)


def unpacked_offset(packed: Value) -> Value:
    """The float32 offset in a 64-bit word."""
    return (packed.astype(DType.int64) << 64 - OFFSET_SHIFT - OFFSET_BITS >> 64 - OFFSET_BITS).astype(DType.float32)


def mx_scaled(program: Program, factor: Factor, scale: View, summed: int) -> Factor:
    """With MX scales along the axis `summed`: [..., rows, pairs, 2] for -1, and [..., pairs, columns, 2] for -2."""
    *batch, first, second, _ = scale.shape
    if summed == -1:
        return factor.scaled(program.reshape(scale, (*batch, first, 2 * second)), block=(1, MX_BLOCK))
    rank = len(batch)
    by_block = scale.transpose((*range(rank + 1), rank + 2, rank + 1))
    return factor.scaled(program.reshape(by_block, (*batch, 2 * first, second)), block=(MX_BLOCK, 1))

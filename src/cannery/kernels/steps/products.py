"""Batched and grouped matrix products. A native loop takes the large ones, and BLAS those in float64 and the rest."""

import itertools
import math
from typing import NamedTuple

from cannery.kernels.loops import Loops
from cannery.kernels.steps.blas import Result, check_sums, pieces, stacked, suits_blas, summed_in, temporary_like
from cannery.kernels.steps.factors import Factor, transposed
from cannery.kernels.steps.native_products import planning
from cannery.kernels.views import View
from cannery.model.dtypes import INTEGERS, Array, DType
from cannery.model.errors import DataError, DefinitionError
from cannery.model.shapes import broadcast

# BLAS repacks the whole operand for each stripe of the other, so stripes are never very thin.
_STRIPE_ELEMENTS, _LEAST_STRIPE_ROWS = 1 << 22, 512


class Groups(NamedTuple):
    """A list that splits an axis, and its name in messages. It holds where each group ends, or else its size."""

    view: View
    name: str = "group_list"
    cumulative: bool = True

    def stretches(self, listed: Array, size: int) -> list[slice]:
        return group_stretches(listed.tolist(), size, self.name, self.cumulative)


def group_stretches(listed: list[int], size: int, name: str, cumulative: bool) -> list[slice]:
    """Each group's stretch of an axis of this size, from the list of their ends or of their sizes."""
    ends = listed if cumulative else [*itertools.accumulate(listed)]
    stretches = [slice(start, stop) for start, stop in itertools.pairwise([0, *ends])]
    for group, each in enumerate(stretches):
        if each.stop < each.start:
            rule = f"cannot fall below {each.start}" if cumulative else "a count cannot be negative"
            raise DataError(f"{name} holds {listed[group]} at position {group}, but {rule}")
    if ends and ends[-1] > size:
        raise DataError(f"the groups in {name} end at {ends[-1]}, but the axis that they split has only {size}")
    return stretches


def batched_product(program: Loops, left: Factor, right: Factor, result: Result) -> None:
    if left.shape[-1] != right.shape[-2]:
        raise DefinitionError(f"the shapes {left.shape} and {right.shape} have no matrix product")
    batch = broadcast(left=left.shape[:-2], right=right.shape[:-2])
    if result.view.shape != (expected := (*batch, left.shape[-2], right.shape[-1])):
        raise DefinitionError(f"a product gives the shape {expected}, not {result.view.shape}")
    _check_dtypes(left, right)
    if planning.takes(program, left, right, result):
        planning.add_product(program, left, right, result)
    elif result.view.size:
        extras = [each.broadcast_to(expected) for each in result.extras]
        if left.shape[-2] < right.shape[-1] and not batch:  # so that it is the larger factor that goes in stripes
            left, right = right.transposed(), left.transposed()
            result, extras = result._replace(view=transposed(result.view)), [*map(transposed, extras)]
        _in_stripes(program, left, right, result._replace(extras=extras))


def grouped_product(program: Loops, left: Factor, right: Factor, groups: Groups, result: Result) -> None:
    if len(left.shape) != 2 or len(right.shape) != 3 or left.shape[1] != right.shape[1]:
        raise DefinitionError(f"the shapes {left.shape} and {right.shape} have no grouped product")
    if groups.view.dtype not in INTEGERS or groups.view.shape != right.shape[:1]:
        raise DefinitionError(f"{groups.name} must be a vector of integers, one for each group")
    if result.view.shape != (expected := (left.shape[0], right.shape[2])):
        raise DefinitionError(f"a grouped product gives the shape {expected}, not {result.view.shape}")
    _check_dtypes(left, right)

    def find_bounds(listed: Array, bounds: Array, product: Array) -> None:
        bounds[:] = [0, *(rows.stop for rows in groups.stretches(listed, len(product)))]
        product[bounds[-1] :] = 0

    bounds = program.temporary((right.shape[0] + 1,), DType.int64)
    program.raw_numpy(find_bounds, [groups.view], [bounds, result.view.bits()])
    if planning.takes(program, left, right, result):
        planning.add_product(program, left, right, result, bounds)
    elif result.view.size:
        _group_by_group(program, left, right, bounds, result)


def _group_by_group(program: Loops, left: Factor, right: Factor, bounds: View, result: Result) -> None:
    """Each group is a plain product, which is planned once its size is known. Idle groups cost nothing."""
    if left.parameters or left.nibbles:
        left = Factor(left.widened(program, program.computed(DType.float32) if left.parameters else left.dtype))
    count, own = right.shape[0], 1 + len(right.parameters)
    by_group = [each.broadcast_to((count, *each.shape[-2:])) for each in (right.values, *right.parameters)]
    by_row = [each.broadcast_to((count, *result.view.shape)) for each in (*result.extras, result.view)]
    by_row.append(left.values.broadcast_to((count, *left.shape)))

    def plan(inner: Loops, **named: View) -> None:
        views = [*named.values()]
        *extras, product, rows = views[own:]
        batched_product(inner, Factor(rows), right.with_views(*views[:own]), Result(product, result.finish, extras))

    multiply = program.replanned(plan)

    def step(limits: Array, *arrays: Array) -> None:
        for group, (start, stop) in enumerate(itertools.pairwise(limits.tolist())):
            if stop > start:
                parts = [each[group] if index < own else each[group, start:stop] for index, each in enumerate(arrays)]
                multiply(**{f"part {index}": part for index, part in enumerate(parts)})

    program.raw_numpy(step, [bounds], [*by_group, *by_row])


def _in_stripes(program: Loops, left: Factor, right: Factor, result: Result) -> None:
    """By BLAS, some rows at a time, so that the wide copies stay small. The extras have the product's shape."""
    program.will_use_blas()
    meant = _meant(left, right)
    deciding = [each for each in meant if each.is_float] or meant
    dtype = max((summed_in(program, each, left.shape[-1]) for each in deciding), key=lambda each: each.itemsize)
    is_ready = right.dtype is dtype and not right.parameters and suits_blas(right.values)
    b = right.values if is_ready else right.widened(program, dtype)
    by_row = [left.widened(program, dtype) if left.parameters else left.unpacked(program).values, result.view]
    by_row += result.extras
    if len(b.shape) == 2:
        by_row = stacked(by_row) or by_row
    *batch, rows, columns = by_row[1].shape
    stripes = pieces(rows, max(_STRIPE_ELEMENTS // ((b.shape[-2] + columns) * math.prod(batch)), _LEAST_STRIPE_ROWS))
    a, product, *_ = (each.narrow(-2, 0, stripes[0].stop) for each in by_row)
    left_room = None if a.dtype is dtype and suits_blas(a) else temporary_like(program, a, dtype)
    takes_sums = product.dtype is dtype and result.finish is None and suits_blas(product)
    total_room = None if takes_sums else temporary_like(program, product, dtype)
    for stripe in stripes:
        height = len(range(rows)[stripe])
        a, target, *extras = (each.narrow(-2, stripe.start, height) for each in by_row)
        if left_room is not None:
            program.copy(a, a := left_room.narrow(-2, 0, height))
        total = target if total_room is None else total_room.narrow(-2, 0, height)
        program.matmul(a, b, total)
        check_sums(program, total, [a, b], left.shape[-1], *meant)
        if total is not target:
            program.map(result.formula(is_whole=not any(each.is_float for each in meant)), [total, *extras], [target])


def _meant(*factors: Factor) -> list[DType]:
    """The dtypes of what the factors' elements mean."""
    return [DType.float32 if each.parameters else each.dtype for each in factors]


def _check_dtypes(left: Factor, right: Factor) -> None:
    meant = _meant(left, right)
    if meant != [DType.int32] * 2 and not all(each.is_float or each.widened is DType.int8 for each in meant):
        raise DefinitionError(f"there is no matrix product of {left.dtype} and {right.dtype}")

"""Batched and grouped matrix products. A native loop takes the large ones, and BLAS those in float64 and the rest."""

import itertools
import math
from typing import NamedTuple

from cannery.kernels.loops import Loops, multiply_matrices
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
    splits_rows, product, listed = len(right.shape) == 3, result.view, groups.view
    if len(left.shape) != 2 or len(right.shape) > 3 or left.shape[1] != right.shape[-2]:
        raise DefinitionError(f"the shapes {left.shape} and {right.shape} have no grouped product")
    if listed.dtype not in INTEGERS or listed.shape != (right.shape if splits_rows else product.shape)[:1]:
        raise DefinitionError(f"{groups.name} must be a vector of integers, one for each group")
    if product.shape != (expected := (*(() if splits_rows else listed.shape), left.shape[0], right.shape[-1])):
        raise DefinitionError(f"a grouped product gives the shape {expected}, not {product.shape}")
    _check_dtypes(left, right)
    (_split_rows if splits_rows else _split_terms)(program, left, right, groups, result)


def _split_rows(program: Loops, left: Factor, right: Factor, groups: Groups, result: Result) -> None:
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


def _split_terms(program: Loops, left: Factor, right: Factor, groups: Groups, result: Result) -> None:
    def step(listed: Array, a: Array, b: Array, sums: Array) -> None:
        for terms, matrix in zip(groups.stretches(listed, left.shape[1]), sums, strict=True):
            multiply_matrices(a[:, terms], b[terms], matrix)

    program.raw_numpy(lambda listed: groups.stretches(listed, left.shape[1]), [groups.view])
    if result.view.size:
        dtype = _prepare_blas(program, left, right)
        factors, total = [_for_blas(program, each, dtype) for each in (left, right)], _room_for(program, result, dtype)
        program.raw_numpy(step, [groups.view, *factors], [total])
        _finish(program, _meant(left, right), factors, total, result)


def _in_stripes(program: Loops, left: Factor, right: Factor, result: Result) -> None:
    """By BLAS, some rows at a time, so that the wide copies stay small. The extras have the product's shape."""
    dtype, meant = _prepare_blas(program, left, right), _meant(left, right)
    b = _for_blas(program, right, dtype)
    by_row = [left.widened(program, dtype) if left.parameters else left.unpacked(program).values, result.view]
    by_row += result.extras
    if len(b.shape) == 2:
        by_row = stacked(by_row) or by_row
    *batch, rows, columns = by_row[1].shape
    stripes = pieces(rows, max(_STRIPE_ELEMENTS // ((b.shape[-2] + columns) * math.prod(batch)), _LEAST_STRIPE_ROWS))
    a, product, *_ = (each.narrow(-2, 0, stripes[0].stop) for each in by_row)
    left_room = None if a.dtype is dtype and suits_blas(a) else temporary_like(program, a, dtype)
    total_room = _room_for(program, result._replace(view=product), dtype)
    for stripe in stripes:
        height = len(range(rows)[stripe])
        a, target, *extras = (each.narrow(-2, stripe.start, height) for each in by_row)
        if left_room is not None:
            program.copy(a, a := left_room.narrow(-2, 0, height))
        total = target if total_room is product else total_room.narrow(-2, 0, height)
        program.matmul(a, b, total)
        _finish(program, meant, [a, b], total, Result(target, result.finish, extras))


def _meant(*factors: Factor) -> list[DType]:
    """The dtypes of what the factors' elements mean."""
    return [DType.float32 if each.parameters else each.dtype for each in factors]


def _check_dtypes(left: Factor, right: Factor) -> None:
    meant = _meant(left, right)
    if meant != [DType.int32] * 2 and not all(each.is_float or each.widened is DType.int8 for each in meant):
        raise DefinitionError(f"there is no matrix product of {left.dtype} and {right.dtype}")


def _prepare_blas(program: Loops, left: Factor, right: Factor) -> DType:
    """It gives the dtype to sum in."""
    program.will_use_blas()
    meant = _meant(left, right)
    deciding = [each for each in meant if each.is_float] or meant
    return max((summed_in(program, each, left.shape[-1]) for each in deciding), key=lambda each: each.itemsize)


def _for_blas(program: Loops, factor: Factor, dtype: DType) -> View:
    is_ready = factor.dtype is dtype and not factor.parameters and suits_blas(factor.values)
    return factor.values if is_ready else factor.widened(program, dtype)


def _room_for(program: Loops, result: Result, dtype: DType) -> View:
    """Where the sums go: the product itself, if it can take them as they are."""
    is_ready = result.view.dtype is dtype and result.finish is None and suits_blas(result.view)
    return result.view if is_ready else temporary_like(program, result.view, dtype)


def _finish(program: Loops, meant: list[DType], factors: list[View], total: View, result: Result) -> None:
    check_sums(program, total, factors, factors[0].shape[-1], *meant)
    if total is not result.view:
        is_whole = not any(each.is_float for each in meant)
        program.map(result.formula(is_whole=is_whole), [total, *result.extras], [result.view])

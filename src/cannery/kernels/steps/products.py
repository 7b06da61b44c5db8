"""Batched and grouped matrix products. A native loop takes the large ones, and BLAS those in float64 and the rest."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from cannery.kernels.loops import Loops, multiply_matrices
from cannery.kernels.steps.blas import Result, check_sums, suits_blas, summed_in
from cannery.kernels.steps.factors import Factor
from cannery.kernels.steps.native_products import planning
from cannery.kernels.views import View
from cannery.model.dtypes import INTEGERS, Array, DType
from cannery.model.errors import DataError, DefinitionError
from cannery.model.shapes import broadcast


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
    if planning.takes(program, left, right, result):
        planning.add_product(program, left, right, result)
        return

    def multiply(dtype: DType, total: View) -> list[View]:
        a, b = _for_blas(program, left, dtype), _for_blas(program, right, dtype)
        rows = a.size // a.shape[-1]
        tall, tall_total = a.try_reshape((rows, a.shape[-1])), total.try_reshape((rows, total.shape[-1]))
        if len(b.shape) == 2 and tall is not None and tall_total is not None and suits_blas(tall):
            a, total = tall, tall_total  # one product is quicker than many thin ones
        program.matmul(a, b, total)
        return [a, b]

    _in_one_rounding(program, left, right, result, multiply)


def grouped_product(program: Loops, left: Factor, right: Factor, groups: Groups, result: Result) -> None:
    splits_rows, product, listed = len(right.shape) == 3, result.view, groups.view
    if len(left.shape) != 2 or len(right.shape) > 3 or left.shape[1] != right.shape[-2]:
        raise DefinitionError(f"the shapes {left.shape} and {right.shape} have no grouped product")
    if listed.dtype not in INTEGERS or listed.shape != (right.shape if splits_rows else product.shape)[:1]:
        raise DefinitionError(f"{groups.name} must be a vector of integers, one for each group")
    if product.shape != (expected := (*(() if splits_rows else listed.shape), left.shape[0], right.shape[-1])):
        raise DefinitionError(f"a grouped product gives the shape {expected}, not {product.shape}")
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

    def multiply(dtype: DType, total: View) -> list[View]:
        factors = [_for_blas(program, each, dtype) for each in (left, right)]
        program.raw_numpy(step, [groups.view, *factors], [total])
        return factors

    program.raw_numpy(lambda listed: groups.stretches(listed, left.shape[1]), [groups.view])
    _in_one_rounding(program, left, right, result, multiply)


def _for_blas(program: Loops, factor: Factor, dtype: DType) -> View:
    is_ready = factor.dtype is dtype and not factor.parameters and suits_blas(factor.values)
    return factor.values if is_ready else factor.widened(program, dtype)


def _in_one_rounding(
    program: Loops, left: Factor, right: Factor, result: Result, multiply: Callable[[DType, View], list[View]]
) -> None:
    """`multiply` gets the dtype to sum in and a view for the sums, and gives the factors. None of them is empty."""
    product, terms = result.view, left.shape[-1]
    stored = dict.fromkeys(DType.float32 if each.parameters else each.dtype for each in (left, right))
    floats = [each for each in stored if each.widened is not DType.int8]
    if [*stored] != [DType.int32] and not all(each.is_float for each in floats):
        raise DefinitionError(f"there is no matrix product of {left.dtype} and {right.dtype}")
    if not product.size:
        return
    program.will_use_blas()
    dtype = max((summed_in(program, each, terms) for each in floats or stored), key=lambda each: each.itemsize)
    is_ready = product.dtype is dtype and product.is_contiguous and result.finish is None
    total = product if is_ready else program.temporary(product.shape, dtype)
    if terms:
        check_sums(program, total, multiply(dtype, total), terms, *stored)
    else:
        program.fill(total, 0)
    if not is_ready:
        is_whole = not any(each.is_float for each in stored)
        program.map(result.formula(is_whole=is_whole), [total, *result.extras], [product])

"""Batched and grouped matrix products. BLAS multiplies; widening and the one rounding are vector code."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from cannery.kernels.buffers import address_of
from cannery.kernels.loops import Loops, multiply_matrices
from cannery.kernels.steps.blas import Result, check_sums, suits_blas, summed_in, temporary_like
from cannery.kernels.steps.factors import Factor
from cannery.kernels.values import Precision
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
    size, count = left.shape[0], right.shape[0]

    def spread(extra: View) -> View:
        def step(listed: Array, by_group: Array, by_row: Array) -> None:
            by_row[...] = 0
            for rows, entry in zip(groups.stretches(listed, size), by_group, strict=True):
                by_row[rows] = entry

        room = program.temporary((size, extra.shape[-1]), extra.dtype)
        program.raw_numpy(step, [groups.view, extra.broadcast_to((count, 1, extra.shape[-1])).bits()], [room.bits()])
        return room

    def clear_the_rest(listed: Array, target: Array) -> None:
        target[max((rows.stop for rows in groups.stretches(listed, size)), default=0) :] = 0

    def multiply(dtype: DType, total: View) -> list[View]:
        parts = [each.broadcast_to((count, *each.shape[-2:])) for each in (right.values, *right.parameters)]
        rooms, widen = _widener(program, right.with_views(*parts), dtype)

        def step(listed: Array, a: Array, *others: Array) -> None:
            sums, *room = others[len(parts) :]
            for rows, *matrix in zip(groups.stretches(listed, size), *others[: len(parts)], strict=True):
                if rows.stop > rows.start:
                    multiply_matrices(a[rows], widen(*matrix, *room), sums[rows])
            clear_the_rest(listed, sums)

        program.raw_numpy(step, [groups.view, a := _for_blas(program, left, dtype), *parts], [total, *rooms])
        return [a, *parts]

    extras = [spread(each) if len(each.shape) == 3 else each for each in result.extras]
    _in_one_rounding(program, left, right, result._replace(extras=extras), multiply)
    program.raw_numpy(clear_the_rest, [groups.view], [result.view.bits()])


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


def _is_ready(factor: Factor, dtype: DType) -> bool:
    return factor.dtype is dtype and not factor.parameters and suits_blas(factor.values)


def _for_blas(program: Loops, factor: Factor, dtype: DType) -> View:
    return factor.values if _is_ready(factor, dtype) else factor.widened(program, dtype)


def _widener(program: Loops, matrices: Factor, dtype: DType) -> tuple[list[View], Callable[..., Array]]:
    """Room for one matrix, if need be, and a function that puts it there. Idle groups then cost nothing."""
    if not matrices.values.size or _is_ready(matrices, dtype):
        return [], lambda matrix, *_: matrix
    room = temporary_like(program, matrices.values[0], dtype, matrices.shape[1:])
    writing = Loops(Precision.EXACT if dtype is DType.float64 and not program.reference else program.precision)
    writing.will_use_blas()
    parts = [each[0] for each in (matrices.values, *matrices.parameters)]
    *sources, target = (writing.argument(view, view.strides) for view in (*parts, room))
    matrices.with_views(*sources).write(writing, target)

    def widen(*arrays: Array) -> Array:
        writing.run([*map(address_of, arrays)])
        return arrays[-1]

    return [room], widen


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

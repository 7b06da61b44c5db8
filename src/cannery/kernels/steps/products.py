"""Batched and grouped matrix products. BLAS multiplies; widening and the one rounding are vector code."""

import itertools
from collections.abc import Callable

from cannery.kernels.buffers import address_of
from cannery.kernels.loops import Loops, multiply_matrices
from cannery.kernels.steps.blas import as_result, check_sums, suits_blas, summed_in, temporary_like
from cannery.kernels.values import compute_dtype
from cannery.kernels.views import View
from cannery.model.dtypes import FLOATS, INTEGERS, Array, DType
from cannery.model.errors import DataError, DefinitionError
from cannery.model.shapes import broadcast


def batched_product(program: Loops, left: View, right: View, product: View) -> None:
    if min(len(left.shape), len(right.shape)) < 2 or left.shape[-1] != right.shape[-2]:
        raise DefinitionError(f"the shapes {left.shape} and {right.shape} have no matrix product")
    batch = broadcast(left=left.shape[:-2], right=right.shape[:-2])
    if product.shape != (expected := (*batch, left.shape[-2], right.shape[-1])):
        raise DefinitionError(f"a product gives the shape {expected}, not {product.shape}")

    def multiply(dtype: DType, total: View) -> None:
        a, b = _for_blas(program, left, dtype), _for_blas(program, right, dtype)
        rows = a.size // a.shape[-1]
        tall, tall_total = a.try_reshape((rows, a.shape[-1])), total.try_reshape((rows, total.shape[-1]))
        if len(b.shape) == 2 and tall is not None and tall_total is not None and suits_blas(tall):
            a, total = tall, tall_total  # one product is quicker than many thin ones
        program.matmul(a, b, total)

    _in_one_rounding(program, left, right, product, multiply)


def grouped_product(
    program: Loops, left: View, right: View, groups: View, product: View, name: str, cumulative: bool
) -> None:
    splits_rows = len(right.shape) == 3
    if len(left.shape) != 2 or len(right.shape) not in (2, 3) or left.shape[1] != right.shape[-2]:
        raise DefinitionError(f"the shapes {left.shape} and {right.shape} have no grouped product")
    if groups.dtype not in INTEGERS or groups.shape != (right if splits_rows else product).shape[:1]:
        raise DefinitionError(f"{name} must be a vector of integers, one for each group")
    if product.shape != (expected := (*(() if splits_rows else groups.shape), left.shape[0], right.shape[-1])):
        raise DefinitionError(f"a grouped product gives the shape {expected}, not {product.shape}")
    size = left.shape[0 if splits_rows else 1]

    def stretches(listed: Array) -> list[slice]:
        return group_stretches(listed.tolist(), size, name, cumulative)

    def by_rows(dtype: DType, total: View) -> None:
        room, widen = _widener(program, right, dtype)

        def step(listed: Array, a: Array, matrices: Array, sums: Array, *rooms: Array) -> None:
            parts = stretches(listed)
            for rows, matrix in zip(parts, matrices, strict=True):
                if rows.stop > rows.start:
                    multiply_matrices(a[rows], widen(matrix, *rooms), sums[rows])
            sums[parts[-1].stop if parts else 0 :] = 0

        program.raw_numpy(step, [groups, _for_blas(program, left, dtype), right], [total, *room])

    def by_terms(dtype: DType, total: View) -> None:
        def step(listed: Array, a: Array, b: Array, sums: Array) -> None:
            for terms, matrix in zip(stretches(listed), sums, strict=True):
                multiply_matrices(a[:, terms], b[terms], matrix)

        program.raw_numpy(step, [groups, *(_for_blas(program, each, dtype) for each in (left, right))], [total])

    program.raw_numpy(stretches, [groups])
    _in_one_rounding(program, left, right, product, by_rows if splits_rows else by_terms)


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


def _widener(program: Loops, matrices: View, dtype: DType) -> tuple[list[View], Callable[..., Array]]:
    """Room for one matrix, if need be, and a function that puts it there. Idle groups then cost nothing."""
    if not matrices.size or (matrices.dtype is dtype and suits_blas(matrices)):
        return [], lambda matrix: matrix
    room, copying = temporary_like(program, matrices[0], dtype), Loops()
    copying.will_use_blas()
    copying.copy(*(copying.argument(view, view.strides) for view in (matrices[0], room)))

    def widen(matrix: Array, wide: Array) -> Array:
        copying.run([address_of(matrix), address_of(wide)])
        return wide

    return [room], widen


def _for_blas(program: Loops, view: View, dtype: DType) -> View:
    if view.dtype is dtype and suits_blas(view):
        return view
    program.copy(view, room := temporary_like(program, view, dtype))
    return room


def _in_one_rounding(
    program: Loops, left: View, right: View, product: View, multiply: Callable[[DType, View], None]
) -> None:
    """`multiply` gets the dtype to sum in, and a view of that dtype for the sums. No tensor is empty by then."""
    stored, terms = dict.fromkeys((left.dtype, right.dtype)), left.shape[-1]
    if [*stored] != [DType.int32] and any(compute_dtype(each) not in (*FLOATS, DType.int8) for each in stored):
        raise DefinitionError(f"there is no matrix product of {left.dtype} and {right.dtype}")
    if not (terms and product.size):
        program.fill(product, 0)
        return
    program.will_use_blas()
    floats = [each for each in stored if each is not DType.int8]
    dtype = max((summed_in(program, each, terms) for each in floats or stored), key=lambda each: each.itemsize)
    is_ready = product.dtype is dtype and product.is_contiguous
    total = product if is_ready else program.temporary(product.shape, dtype)
    multiply(dtype, total)
    check_sums(program, total, (left, right), terms, *stored)
    if total is not product:
        program.map(lambda sums: as_result(sums, product.dtype), [total], [product])

"""What matrix products and convolutions share: the types in which they sum, and the pieces in which they work."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cannery.kernels.loops import Loops
from cannery.kernels.primitives import max_of, min_of
from cannery.kernels.range_faults import Remedy
from cannery.kernels.schedule import WIDE_RANGING
from cannery.kernels.values import Formula, Value, compute_dtype, where
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.shapes import cdiv

# Each piece is planned, so past this many they grow instead.
_MAX_PIECES = 256
# A product of int8 is at most 2^14, and float32 holds every whole number up to 2^24. For float64 the like bound is
# 2^39 terms, which no memory holds.
INT8_TERMS_IN_FLOAT32 = 1 << 10


class Result(NamedTuple):
    """Where the sums of a product go, and the formula of a sum and the `extras` that they pass on their way."""

    view: View
    finish: Formula | None = None
    extras: Sequence[View] = ()

    def formula(self, *, is_whole: bool) -> Formula:
        """What is stored, from a sum in whichever type it was taken."""

        def stored(total: Value, *extras: Value) -> Value | tuple[Value, ...]:
            total = as_result(total, self.view.dtype)
            if self.finish is None:
                return total
            is_widened = is_whole and self.view.dtype is not DType.int32
            return self.finish(total.astype(DType.float64) if is_widened else total, *extras)

        return stored


def summed_in(program: Loops, dtype: DType, terms: int) -> DType:
    """The type in which that many products are summed. For integers it is exact, in any order."""
    if dtype.widened is DType.int8:
        return DType.float32 if terms <= INT8_TERMS_IN_FLOAT32 else DType.float64
    return program.computed(dtype) if program.is_on_cpu else compute_dtype(dtype, reference=program.reference)


def check_sums(program: Loops, sums: View, factors: Sequence[View], terms: int, *stored: DType) -> None:
    """Look for range faults in sums of `terms` products each, since the flags of BLAS's threads cannot be read."""
    if program.remedy is not Remedy.RERUN or not {*stored} & WIDE_RANGING:
        return
    tiny = float(np.finfo(sums.dtype.numpy).tiny)

    def has_fault(least: Array, greatest: Array, *arrays: Array) -> object:
        return not greatest < math.inf or (least < terms * tiny and math.prod(map(_least_above_zero, arrays)) < tiny)

    sizes = [program.temporary((), sums.dtype) for _ in range(2)]
    in_memory_order = sums.transpose(sorted(range(len(sums.shape)), key=lambda axis: -sums.strides[axis]))
    program.reduce(lambda x: (min_of(abs(x)), max_of(abs(x))), [in_memory_order], sizes, range(len(sums.shape)))
    program.check_for_faults(has_fault, [*sizes, *factors])


def least_size(x: Value) -> Value:
    """The least above 0. A nan does not count, since it may lie in rows that no group has."""
    size = abs(x if x.is_float else x.astype(DType.float32))
    return min_of(where(size > 0, size, math.inf))


def _least_above_zero(array: Array) -> float:
    def plan(program: Loops, x: View, least: View) -> None:
        program.will_use_blas()
        program.reduce(least_size, [x], [least], [0])

    Loops.run_once(plan, array.ravel("K"), least := np.empty((), np.float64))
    return float(least)


def suits_blas(matrices: View) -> bool:
    """Whether each is row-major or column-major, perhaps with gaps between its lines."""
    (rows, columns), (down, across) = matrices.shape[-2:], matrices.strides[-2:]
    is_ordered = (across == 1 and down >= columns) or (down == 1 and across >= rows)
    return is_ordered and min(matrices.strides) >= 0


def temporary_like(program: Loops, matrices: View, dtype: DType) -> View:
    """Room in the same memory order. BLAS takes either, so no copy need transpose."""
    *batch, rows, columns = matrices.shape
    if abs(matrices.strides[-2]) < abs(matrices.strides[-1]):
        rank = len(batch)
        return program.temporary((*batch, columns, rows), dtype).transpose((*range(rank), rank + 1, rank))
    return program.temporary(matrices.shape, dtype)


def stacked(views: Sequence[View]) -> list[View] | None:
    """Each as one matrix with the rows of all, if none needs a copy for that. One product beats many thin ones."""
    tall = [each.try_reshape((math.prod(each.shape[:-1]), each.shape[-1])) for each in views]
    return None if any(each is None for each in tall) else [each for each in tall if each is not None]


def as_result(total: Value, dtype: DType) -> Value:
    """A sum, ready to be stored as `dtype`. A whole one wraps, where a direct cast of a float would saturate."""
    return total.astype(DType.int64).astype(dtype) if dtype is DType.int32 and total.is_float else total


def pieces(size: int, length: int) -> list[slice]:
    """Even stretches of at most about `length` that cover `size`, the longest first."""
    step = cdiv(size, min(cdiv(size, max(length, 1)), _MAX_PIECES)) if size else 1
    return [slice(start, start + step) for start in range(0, size, step)]

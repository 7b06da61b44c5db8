"""Which products the loop takes, with which instruction, and how it cuts them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cannery.kernels import threads
from cannery.kernels.graphs import Graph
from cannery.kernels.llvm import compiler
from cannery.kernels.llvm.builder import CACHE_LINE
from cannery.kernels.llvm.emitter import has_vector_code
from cannery.kernels.loops import Loops
from cannery.kernels.primitives import sum_of
from cannery.kernels.range_faults import OVERFLOW, Remedy, faults_of_formula, faults_of_sums
from cannery.kernels.roundings import Roundings
from cannery.kernels.steps.blas import INT8_TERMS_IN_FLOAT32, Result, least_size, stacked
from cannery.kernels.steps.factors import Factor
from cannery.kernels.steps.native_products.dots import WORD, Dots
from cannery.kernels.steps.native_products.kernel import TILE_ROWS, TOTALS, Form, multiply
from cannery.kernels.steps.native_products.panels import MOST_COLUMNS, PANEL_WORDS, RUN
from cannery.kernels.steps.native_products.reading import Storage
from cannery.kernels.tracing import ready_to_store, trace
from cannery.kernels.values import Precision
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.shapes import Shape, cdiv
from cannery.model.tensor_spec import TensorSpec

# Below this many elements, a product is done before its loop would be compiled.
LEAST_WORK = 1 << 17
_LEAST_COLUMNS, _LEAST_MATRIX = 16, 1024
_INT8_TERMS_IN_INT32 = (1 << 17) - 1
_FEW_ROWS = 12  # up to here, reading the right factor costs more than multiplying
_SOME_ROWS = 64
_MOST_ROWS_IN_PLACE = 4
_WIDEST_STRIP = 64


def takes(program: Loops, left: Factor, right: Factor, result: Result) -> bool:
    """Whether to use the loop. It sums floats in float32, and integers in int32."""
    (terms, columns), product = right.shape[-2:], result.view
    if not program.is_on_cpu or program.precision is Precision.REFERENCE or columns < _LEAST_COLUMNS:
        return False
    if not product.size or product.strides[-1] != 1 or terms * columns < _LEAST_MATRIX:
        return False
    if right.values.size + product.size * terms // 64 < LEAST_WORK:
        return False
    if _is_whole(left, right):
        fits = terms <= _INT8_TERMS_IN_INT32
    else:
        is_narrow = all(each.dtype.widened in (DType.float32, DType.int8) for each in (left, right))
        fits = is_narrow and program.computed(DType.float32) is DType.float32
    return fits and all(
        has_vector_code(each.primitive, each.dtype) for each in _finish(program, left, right, result).nodes
    )


def add_product(program: Loops, left: Factor, right: Factor, result: Result, bounds: View | None = None) -> None:
    """A batched product, or a grouped one, where matrix g has the rows from bounds[g] to bounds[g + 1]."""
    right = _readable(program, right)
    dots, storage, is_whole = _dots_for(left, right), _storage(right), _is_whole(left, right)
    is_guarded = dots is Dots.HALVES and program.remedy is Remedy.RERUN
    batch, (terms, columns) = result.view.shape[:-2] if bounds is None else right.shape[:1], right.shape[-2:]
    extras = [each if each.shape[-1:] in ((), (1,)) else program.rows(each, each.shape) for each in result.extras]
    by_row = [_in_batch(each, batch) for each in _packed(program, left, dots, is_guarded=is_guarded)]
    by_row += [each.broadcast_to((*batch, *result.view.shape[-2:])) for each in (result.view, *extras)]
    own = [right.values, *right.parameters]
    if bounds is None and all(math.prod(each.shape[:-2]) == 1 for each in own) and (tall := stacked(by_row)):
        batch, by_row = (), tall
    (packed, notes, product, *extras), (values, *parameters) = by_row, (_in_batch(each, batch) for each in own)

    count, rows = math.prod(batch), product.shape[-2]
    busy = count if bounds is None else min(count, rows)
    usual_rows = rows if bounds is None else cdiv(rows, busy)
    has_whole_vectors = not storage.lines_are_rows and terms * dots.value.itemsize % CACHE_LINE == 0
    is_in_place = has_whole_vectors and usual_rows <= (_MOST_ROWS_IN_PLACE if storage.suits(dots) else 1)
    height, depth, width = _cuts(storage, dots, usual_rows, columns, busy)
    if is_whole and dots is Dots.SINGLES:  # in place, each lane sums its share of the terms
        depth = min(depth, INT8_TERMS_IN_FLOAT32)
        is_in_place &= terms <= INT8_TERMS_IN_FLOAT32 * (compiler.host().register_bytes // WORD.itemsize)
    shares, panels = cdiv(usual_rows, height), cdiv(columns, width)
    views = [packed, notes, values, product], parameters, extras
    finish, has_lone_rows = _finish(program, left, right, result), storage.lines_are_rows and usual_rows == 1
    has_columns = tuple(each.strides[-1] != 0 for each in extras)
    program.launch(
        multiply,
        [
            *(tuple((each, *each.strides[-2:]) for each in kind) for kind in views),
            _starts([each for kind in views for each in kind], batch),
            bounds,
            (rows, terms, columns),
            (_rows_alike(right), right.block[1]),
            (height, depth, width, shares, panels),
        ],
        items=count * shares * panels,
        item_bytes=cdiv(terms * width * (right.dtype.itemsize + min(usual_rows, height) // 4) * busy, count),
        faults=_faults(right, finish, product) if program.remedy is Remedy.RERUN else 0,
        form=Form(dots, storage, finish, has_columns, is_guarded, is_in_place, has_lone_rows),
    )


def _faults(right: Factor, finish: Graph, product: View) -> int:
    """A float16 that is only read raises no flag, but one that is rounded to does."""
    if right.rounded_to is DType.float16:
        return OVERFLOW
    return faults_of_sums([product]) & faults_of_formula(Roundings(finish).primitives)


def _is_whole(left: Factor, right: Factor) -> bool:
    return all(each.dtype.widened is DType.int8 and not each.parameters for each in (left, right))


def _fits_bfloat16(factor: Factor) -> bool:
    """Whether that holds what each element means, if it is not tiny."""
    if factor.parameters and factor.rounded_to is not None:
        return factor.rounded_to is DType.bfloat16
    is_scaled_exactly = factor.offset is None and (factor.scale is None or factor.scale.dtype is DType.float8_e8m0)
    return is_scaled_exactly and (factor.dtype is DType.bfloat16 or factor.dtype.bits <= 8)


def _dots_for(left: Factor, right: Factor) -> Dots:
    if _is_whole(left, right):
        dots = Dots.BYTES
    else:
        dots = Dots.HALVES if _fits_bfloat16(left) and _fits_bfloat16(right) else Dots.SINGLES
    return dots if dots.runs_on(compiler.host()) else Dots.SINGLES


def _finish(program: Loops, left: Factor, right: Factor, result: Result) -> Graph:
    is_whole = _is_whole(left, right)
    total = View(TensorSpec((), DType.int32 if is_whole else DType.float32), slot=0)
    formula, outputs = result.formula(is_whole=is_whole), [result.view]
    traced = trace(formula, [total, *result.extras], outputs, program.precision, program.remedy, is_last_step=False)
    return ready_to_store(traced.graph, outputs)


def _rows_alike(right: Factor) -> int:
    """How many rows share their parameters."""
    return right.block[0] if any(each.shape[-2] > 1 for each in right.parameters) else cdiv(right.shape[-2], RUN) * RUN


def _readable(program: Loops, right: Factor) -> Factor:
    """The right factor, in a form that a panel can be filled from."""
    has_even_columns = right.block[1] == 1 or right.block[1] % _WIDEST_STRIP == 0
    if _rows_alike(right) % RUN or not (has_even_columns or all(each.shape[-1] == 1 for each in right.parameters)):
        return Factor(right.widened(program, DType.float32))
    strides = right.values.strides
    if right.nibbles and strides[right.nibbles.axis] != 1:
        return right.unpacked(program)
    return right if 1 in strides[-2:] else replace(right, values=program.rows(right.values, right.values.shape))


def _storage(right: Factor) -> Storage:
    lines_are_rows = right.nibbles.axis == -1 if right.nibbles else right.values.strides[-1] == 1
    is_by_column = tuple(each.shape[-1] > 1 and right.block[1] == 1 for each in right.parameters)
    bits = right.dtype.bits if right.nibbles else 8 * right.dtype.itemsize
    return Storage(right.dtype, bits, lines_are_rows, right.meaning, is_by_column)


def _packed(program: Loops, left: Factor, dots: Dots, *, is_guarded: bool) -> tuple[View, View]:
    """The left factor as rows of whole words, and the notes on it that the loop needs."""
    *leading, terms = left.shape
    # Rows that lie a power of two apart would evict each other.
    line = CACHE_LINE // dots.value.itemsize
    room = program.temporary((*leading, (cdiv(terms, line) | 1) * line), dots.value)
    if terms % dots.terms:
        program.fill(room.narrow(-1, terms, dots.terms - terms % dots.terms), 0)
    if is_guarded and left.parameters:
        left = Factor(left.widened(program, DType.float32))
    left.write(program, packed := room.narrow(-1, 0, terms))
    if dots is Dots.BYTES:
        notes = program.temporary((*leading, 1), DType.int32)
        program.reduce(lambda x: sum_of(x.astype(DType.int32)), [packed], [notes], [-1])
        return room, notes
    least = program.temporary((), DType.float32)
    if is_guarded:
        sizes = left.values if left.dtype is DType.float32 else packed
        program.reduce(least_size, [sizes], [least], range(len(left.shape)))
    return room, least.broadcast_to((*leading, 1))


def _in_batch(matrices: View, batch: Shape) -> View:
    """Repeated over the batch, with a stride of 0 for each axis of size 1."""
    matrices = matrices if batch else matrices[(0,) * (len(matrices.shape) - 2)]
    return matrices.broadcast_to((*batch, *matrices.shape[-2:]))


def _starts(views: Sequence[View], batch: Shape) -> Array:
    """[matrix, view]: the offset of each."""
    indices = np.indices(batch, np.int64).reshape(len(batch), math.prod(batch))
    strides = np.array([each.strides[:-2] for each in views], np.int64).reshape(len(views), len(batch))
    return (strides @ indices).T


def _cuts(storage: Storage, dots: Dots, rows: int, columns: int, matrices: int) -> Shape:
    """The rows and the terms that are multiplied at a time, and the columns of a work item.

    The fewer the rows, the longer the stretches in which the right factor is read, and the smaller the panel.
    """
    if storage.lines_are_rows and rows <= _FEW_ROWS:
        parts = max(cdiv(columns, MOST_COLUMNS), cdiv(threads.thread_count(), matrices))
        depth, width = RUN, cdiv(columns, parts * _WIDEST_STRIP) * _WIDEST_STRIP
    else:
        strips = 1 if not storage.lines_are_rows else 8 if rows <= _SOME_ROWS else 2
        width = _WIDEST_STRIP * min(strips, 1 << cdiv(columns, _WIDEST_STRIP).bit_length() - 1)
        depth = PANEL_WORDS // width * dots.terms // (4 if rows <= _SOME_ROWS else 1)
    most_rows = TOTALS // width // TILE_ROWS * TILE_ROWS
    for_all_threads = cdiv(threads.thread_count(), matrices * cdiv(columns, width))
    shares = max(cdiv(rows, most_rows), min(for_all_threads, cdiv(rows, _SOME_ROWS)))
    return most_rows if shares == 1 else cdiv(rows, shares * TILE_ROWS) * TILE_ROWS, depth, width

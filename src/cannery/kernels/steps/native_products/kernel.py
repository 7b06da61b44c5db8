"""The loop. A work item is some columns of one matrix, for a share of its rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cannery.kernels.graphs import Graph
from cannery.kernels.llvm.builder import Buffer, Builder, Span
from cannery.kernels.range_faults import OVERFLOW, UNDERFLOW
from cannery.kernels.steps.native_products.dots import BYTE_BIAS, WORD, Dots, folded, registers, strip_columns
from cannery.kernels.steps.native_products.panels import MOST_COLUMNS, Panel, Parameter, Piece, Source
from cannery.kernels.steps.native_products.reading import Reader, Storage
from cannery.kernels.values import Value, constant, maximum, minimum, where
from cannery.model.dtypes import DType

TOTALS = 1 << 16
TILE_ROWS = 6
_MOST_SINGLE_ROWS = 2  # that are quicker one by one than in a tile
_LINES_AT_ONCE = 4
_TINY = DType.float32.layout.least_normal
_NEARLY_TINY = _TINY * 2.0**26

# A buffer, and its strides down and across.
Strided = tuple[Buffer, Value, Value]


class Form(NamedTuple):
    """All that is compiled in."""

    dots: Dots
    storage: Storage
    finish: Graph
    has_columns: tuple[bool, ...]  # for each extra: whether it varies along a row
    is_guarded: bool  # whether to look for range faults that raise no flag
    is_in_place: bool  # whether to multiply by the right factor where it lies, and need no panel
    has_lone_rows: bool  # whether a matrix usually meets one row, and lines are rows


class _Sums(NamedTuple):
    """What an item adds up: rows of the packed left factor, and their totals."""

    left: Buffer
    left_pitch: Value
    rows: Value
    totals: Buffer
    width: Value


def multiply(
    k: Builder,
    items: Iterator[Value],
    matrices: tuple[Strided, Strided, Strided, Strided],
    parameters: Sequence[Strided],
    extras: Sequence[Strided],
    starts: Buffer,
    bounds: Buffer | None,
    sizes: tuple[Value, ...],
    block: tuple[Value, Value],
    cuts: tuple[Value, ...],
    *,
    form: Form,
) -> None:
    """For each matrix, `starts` says where it is in each of the buffers, and `bounds` which rows it has.

    `matrices` are the left factor, the notes on it, the right factor and the product. For BYTES the notes are the sum
    of each row, and if `is_guarded` they are the least size above 0.
    """
    (rows, terms, columns), (height, depth, width, shares, panels) = sizes, cuts
    everything = [*matrices, *parameters, *extras]
    totals = k.local(form.finish.dtypes[0], TOTALS)
    reader = Reader(k, form.storage, form.dots, is_guarded=form.is_guarded)
    panel = Panel(k, reader, depth)
    for item in items:
        rest, across = k.divmod(item, panels)
        matrix, share = k.divmod(rest, shares)
        own = [starts[matrix * len(everything) + index] for index in range(len(everything))]
        left, notes, right, product, *others = (
            (buffer.at(start), down, step) for (buffer, down, step), start in zip(everything, own, strict=True)
        )
        scales = [Parameter(*each) for each in others[: len(parameters)]]
        source = Source(right[0], right[1] if form.storage.lines_are_rows else right[2], terms, columns, scales, block)
        first, end = (0, rows) if bounds is None else (bounds[matrix], bounds[matrix + 1])
        whole = Piece(constant(0, terms.dtype), terms, across * width, minimum(columns - across * width, width))
        for top in k.range(share * height + first, end, shares * height):
            sums = _Sums(left[0].at(top * left[1]), left[1], minimum(end - top, height), totals, width)
            reader.forget_sizes()
            if form.is_in_place:
                _add_in_place(k, reader, sums, source, whole)
            elif form.has_lone_rows:
                with k.when(sums.rows == 1):
                    _add_lone_row(k, form.dots, sums, source, whole, panel, depth)
                with k.when(sums.rows > 1):
                    _add_by_panels(k, form.dots, sums, source, whole, panel, depth)
            else:
                _add_by_panels(k, form.dots, sums, source, whole, panel, depth)
            if form.dots is Dots.BYTES:
                _remove_bias(k, sums, whole, notes[0].at(top))
            elif form.is_guarded:
                _guard(k, sums, whole, notes[0][0], reader.least_size())
            _finish(k, form, sums, top, whole, product, others[len(parameters) :])


def _add_by_panels(
    k: Builder, dots: Dots, sums: _Sums, source: Source, whole: Piece, panel: Panel, depth: Value
) -> None:
    strip, lanes = strip_columns(k.target), k.lanes(WORD)
    spare = k.divmod(sums.rows, constant(TILE_ROWS, sums.rows.dtype))[1]
    tiled = where(spare > _MOST_SINGLE_ROWS, sums.rows + (TILE_ROWS - spare), sums.rows - spare)
    for place in k.range(0, maximum(tiled, sums.rows) * sums.width, lanes):
        sums.totals.bits[Span(place, lanes)] = 0
    for first in k.range(0, whole.terms, depth):
        piece = whole._replace(first_term=first, terms=minimum(whole.terms - first, depth))
        panel.fill(source, piece)
        for start, stop, height in ((0, tiled, TILE_ROWS), (tiled, sums.rows, 1)):
            for top in k.range(start, stop, height):
                # Past the last row, a tile repeats that row.
                starts = [minimum(top + row, sums.rows - 1) * sums.left_pitch + first for row in range(height)]
                rows = [_as_words(sums.left.at(start)) for start in starts]
                for column in k.range(0, piece.columns, strip):
                    totals = [sums.totals.at((top + row) * sums.width + column) for row in range(height)]
                    _add_tile(k, dots, rows, panel.strip_at(column), _word_count(piece.terms, dots), totals)


def _add_tile(
    k: Builder, dots: Dots, rows: Sequence[Buffer], strip: Buffer, words: Value, totals: Sequence[Buffer]
) -> None:
    lanes, columns = k.lanes(WORD), strip_columns(k.target)
    spans = [Span(start, lanes) for start in range(0, columns, lanes)]
    sums = [[k.variable(constant(0, dots.sum_dtype), lanes) for _ in spans] for _ in rows]
    for word in k.range(0, words):
        vectors = [strip.at(word * columns)[span] for span in spans]
        for row, own in zip(rows, sums, strict=True):
            terms = row[word]
            for vector, total in zip(vectors, own, strict=True):
                total.set(dots.added(k, total.get(), terms, vector))
    for target, own in zip(totals, sums, strict=True):
        for span, total in zip(spans, own, strict=True):
            _add_to(target, span, total.get())


def _add_lone_row(
    k: Builder, dots: Dots, sums: _Sums, source: Source, whole: Piece, panel: Panel, depth: Value
) -> None:
    """The sums of `_add_by_panels`, in its order. Each word is used once, so it is not stored."""
    lanes, partial = k.lanes(WORD), k.local(dots.sum_dtype, MOST_COLUMNS)
    for column in k.range(0, sums.width, lanes):
        sums.totals.bits[Span(column, lanes)] = partial.bits[Span(column, lanes)] = 0
    for first in k.range(0, whole.terms, depth):
        piece = whole._replace(first_term=first, terms=minimum(whole.terms - first, depth))
        for word, column, words in panel.sweep(source, piece):
            terms = _as_words(sums.left.at(first))[word]
            for index, vector in enumerate(registers(k, words)):
                span = Span(column + index * lanes, lanes)
                partial.bits[span] = dots.added(k, partial[span], terms, vector).reinterpret(WORD)
        for column in k.range(0, whole.columns, lanes):
            _add_to(sums.totals, span := Span(column, lanes), partial[span])
            partial.bits[span] = 0


def _add_to(totals: Buffer, span: Span, sums: Value) -> None:
    totals.bits[span] = (totals[span] + sums.astype(totals.dtype)).reinterpret(WORD)


def _add_in_place(k: Builder, reader: Reader, sums: _Sums, source: Source, whole: Piece) -> None:
    """For a few rows, and columns whose terms fill whole vectors. Vectors then run along the summed axis."""
    dots, lanes, per_element = reader.dots, k.lanes(WORD), reader.storage.per_element
    for first in k.range(0, whole.columns, _LINES_AT_ONCE):
        columns = [whole.first_column + minimum(first + n, whole.columns - 1) for n in range(_LINES_AT_ONCE)]
        lines = [source.elements.bits.at(column * source.pitch) for column in columns]
        across = [k.divmod(column, source.block[1])[0] for column in columns]
        for row in k.range(0, sums.rows):
            totals, block = [k.variable(constant(0, dots.sum_dtype), lanes) for _ in lines], k.variable(0)
            for start in k.range(0, whole.terms, source.block[0]):
                parameters = [[reader.parameter(each.at(block.get(), n)) for each in source.parameters] for n in across]
                block.set(block.get() + 1)
                for term in k.range(start, minimum(start + source.block[0], whole.terms), lanes * dots.terms):
                    terms = _as_words(sums.left.at(row * sums.left_pitch + term))[Span(0, lanes)]
                    span = Span(term >> per_element - 1, lanes * dots.terms // per_element)
                    for line, own, total in zip(lines, parameters, totals, strict=True):
                        line.prefetch(span + source.pitch * _LINES_AT_ONCE)
                        total.set(dots.added(k, total.get(), terms, reader.words_along(line[span], own)))
            for n, total in enumerate(totals):
                whole_sum = folded(k, total.get().astype(sums.totals.dtype), Value.__add__)
                sums.totals.bits[row * sums.width + first + n] = whole_sum.reinterpret(WORD)


def _as_words(terms: Buffer) -> Buffer:
    return Buffer(terms.builder, terms.pointer, WORD)


def _word_count(terms: Value, dots: Dots) -> Value:
    return terms + (dots.terms - 1) >> dots.terms.bit_length() - 1


def _remove_bias(k: Builder, sums: _Sums, whole: Piece, row_sums: Buffer) -> None:
    for row in k.range(0, sums.rows):
        totals, excess = sums.totals.at(row * sums.width), row_sums[row] * BYTE_BIAS
        for column in k.range(0, whole.columns, k.lanes(WORD)):
            totals[Span(column, k.lanes(WORD))] -= excess


def _guard(k: Builder, sums: _Sums, whole: Piece, left_least: Value, right_least: Value) -> None:
    """Report a fault if a sum is not finite, or if what HALVES took as 0 may have counted."""
    lanes = k.lanes(WORD)
    least, greatest = (k.variable(constant(bits, WORD), lanes) for bits in (0x7FFFFFFF, 0))
    for row in k.range(0, sums.rows):
        for span in k.spans(whole.columns, lanes):
            size = sums.totals.bits[span + row * sums.width] & 0x7FFFFFFF
            least.set(minimum(least.get(), size))
            greatest.set(maximum(greatest.get(), size))
    a, b = left_least.widened(), right_least.widened()
    least_sum = folded(k, least.get(), minimum).reinterpret(DType.float32).widened()
    may_vanish = (a * b < _NEARLY_TINY) & (least_sum < whole.terms.astype(DType.float64) * _NEARLY_TINY)
    with k.when((folded(k, greatest.get(), maximum) >= 0x7F800000) | (a < _TINY) | (b < _TINY) | may_vanish):
        k.faults.set(k.faults.get() | OVERFLOW | UNDERFLOW)


def _finish(
    k: Builder, form: Form, sums: _Sums, top: Value, whole: Piece, product: Strided, extras: Sequence[Strided]
) -> None:
    for row in k.range(0, sums.rows):
        target, *lines = (
            each.at((top + row) * down + whole.first_column * step) for each, down, step in (product, *extras)
        )
        for span in k.spans(whole.columns, k.lanes(WORD)):
            operands = [line[span if varies else 0] for line, varies in zip(lines, form.has_columns, strict=True)]
            (target[span],) = form.finish(sums.totals[span + row * sums.width], *operands)

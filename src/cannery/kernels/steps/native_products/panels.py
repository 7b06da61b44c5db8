"""Panels: pieces of the right factor, dequantised and laid out for `Dots`, as [strip, word, column of the strip]."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cannery.kernels.llvm.builder import Buffer, Builder, Span
from cannery.kernels.steps.native_products.dots import WORD, recut, strip_columns
from cannery.kernels.steps.native_products.reading import Reader
from cannery.kernels.values import Value, constant, maximum, minimum, where
from cannery.model.dtypes import DType

PANEL_WORDS = 1 << 16
MOST_COLUMNS = 2048
# The terms that surely share their scale and offset.
RUN = 32
_LINES_AHEAD, _BYTES_AHEAD = 16, 256


class Parameter(NamedTuple):
    """One matrix's scale or offset, and its strides from block to block."""

    elements: Buffer
    down: Value
    across: Value

    def at(self, down: Value, across: Value) -> Value:
        return self.elements[down * self.down + across * self.across]


class Source(NamedTuple):
    """One matrix of the right factor. `pitch` leads from a line to the next, and `block` is as in `Factor`."""

    elements: Buffer
    pitch: Value
    terms: Value
    columns: Value
    parameters: Sequence[Parameter]
    block: tuple[Value, Value]


class Piece(NamedTuple):
    """The part of a matrix that a panel holds."""

    first_term: Value
    terms: Value
    first_column: Value
    columns: Value


class Panel:
    """Room for a piece of up to `depth` terms. Beyond the matrix, it holds zeros."""

    def __init__(self, k: Builder, reader: Reader, depth: Value) -> None:
        storage, dots = reader.storage, reader.dots
        self._k, self._reader, self._storage, self._dots = k, reader, storage, dots
        self._lanes, self._strip = k.lanes(WORD), strip_columns(k.target)
        # One word more keeps the strips out of each other's sets of the cache.
        self._strip_pitch = (depth >> _log2(dots.terms)) + 1
        self._words = k.local(WORD, PANEL_WORDS + MOST_COLUMNS)
        self._tables = [k.local(DType.float32, PANEL_WORDS * dots.terms // RUN) for _ in storage.is_by_column]

    def strip_at(self, column: Value) -> Buffer:
        return self._words.at(column * self._strip_pitch)

    def fill(self, source: Source, piece: Piece) -> None:
        if self._storage.lines_are_rows:
            for word, column, words in self.sweep(source, piece):
                self.strip_at(column)[Span(word * self._strip, self._strip)] = words
        else:
            self._from_columns(source, piece)

    def _fetch_parameters(self, source: Source, piece: Piece) -> None:
        """Each table becomes [block of terms, column], in float32."""
        k = self._k
        for parameter, table, is_by_column in zip(
            source.parameters, self._tables, self._storage.is_by_column, strict=True
        ):
            first, last = (k.divmod(piece.first_term + each, source.block[0])[0] for each in (0, piece.terms - 1))
            for column in k.range(0, self._padded(piece.columns), self._lanes):
                place = minimum(piece.first_column + column, source.columns - 1)
                for block in k.range(first, last + 1):
                    line = parameter.elements.at(block * parameter.down)
                    target = Span((block - first) * self._padded(piece.columns) + column, self._lanes)
                    if not is_by_column:
                        table[target] = self._reader.parameter(
                            line[k.divmod(place, source.block[1])[0] * parameter.across]
                        )
                        continue
                    is_flat = (parameter.across == 1) & (place + self._lanes <= source.columns)
                    with k.when(is_flat):
                        table[target] = self._reader.parameter(line[Span(place, self._lanes)])
                    with k.when(~is_flat):
                        places = minimum(k.lane_numbers(self._lanes).astype(place.dtype) + place, source.columns - 1)
                        table[target] = self._reader.parameter(k.gather(line, places * parameter.across))

    def _padded(self, columns: Value) -> Value:
        return columns + (self._strip - 1) & -self._strip

    def _parameters_at(self, source: Source, piece: Piece, term: Value) -> list[Buffer]:
        if not self._tables:
            return []
        first, block = (self._k.divmod(piece.first_term + each, source.block[0])[0] for each in (0, term))
        return [table.at((block - first) * self._padded(piece.columns)) for table in self._tables]

    def sweep(self, source: Source, piece: Piece) -> Iterator[tuple[Value, Value, Value]]:
        """If lines are rows: a loop over each word and strip. It gives the word's number, the column and the words."""
        self._fetch_parameters(source, piece)
        k, count, per_element = self._k, self._dots.terms, self._storage.per_element
        length = self._strip // per_element
        for run in k.range(0, piece.terms, RUN):
            parameters = self._parameters_at(source, piece, run)
            for term in k.range(run, minimum(run + RUN, piece.terms), count):
                for column in k.range(0, piece.columns, self._strip):
                    start = piece.first_column + column >> _log2(per_element)
                    corner = source.elements.at((piece.first_term + term) * source.pitch + start)
                    reach = piece.terms - term, (source.columns >> _log2(per_element)) - start
                    lines = _window(corner, source.pitch, reach, count, length)
                    ahead = where(piece.columns > 4 * self._strip, constant(count, term.dtype), _LINES_AHEAD)
                    for line in range(count):
                        corner.prefetch(Span((ahead + line) * source.pitch, length))
                    rows = [self._reader.one_to_a_lane(line[Span(0, length)]) for line in lines]
                    own = [each[Span(column, self._strip)] for each in parameters]
                    yield term >> _log2(count), column, self._reader.words_of_rows(rows, own)

    def _from_columns(self, source: Source, piece: Piece) -> None:
        """A square of words is transposed at a time, and only then taken apart."""
        self._fetch_parameters(source, piece)
        k, lanes, per_element = self._k, self._lanes, self._storage.per_element
        per_word, square = WORD.bits // self._storage.bits, k.local(WORD, lanes * lanes)
        length = lanes * per_word // per_element
        for column in k.range(0, self._padded(piece.columns), lanes):
            target = self.strip_at(column & -self._strip).at(column & self._strip - 1)
            for first in k.range(0, piece.terms, lanes * per_word):
                start = piece.first_term + first >> _log2(per_element)
                corner = source.elements.at((piece.first_column + column) * source.pitch + start)
                reach = piece.columns - column, (source.terms >> _log2(per_element)) - start
                lines = _window(corner, source.pitch, reach, lanes, length)
                for line in lines:
                    line.prefetch(_BYTES_AHEAD // line.dtype.itemsize)
                loaded = [recut(k, line[Span(0, length)], WORD) for line in lines]
                for index, words in enumerate(_transposed(k, loaded)):
                    square[Span(index * lanes, lanes)] = words
                self._take_apart(source, piece, square, first, column, target)

    def _take_apart(
        self, source: Source, piece: Piece, square: Buffer, first: Value, column: Value, target: Buffer
    ) -> None:
        k, lanes, count, per_word = self._k, self._lanes, self._dots.terms, WORD.bits // self._storage.bits
        end = minimum(first + lanes * per_word, piece.terms)
        for run in k.range(first, end, RUN):
            parameters = [each[Span(column, lanes)] for each in self._parameters_at(source, piece, run)]
            for term in k.range(run, minimum(run + RUN, end), per_word):
                stored = square[Span((term - first >> _log2(per_word)) * lanes, lanes)]
                for index, word in enumerate(self._reader.words_of_word(stored, parameters)):
                    target[Span(((term >> _log2(count)) + index) * self._strip, lanes)] = word


def _log2(power: int) -> int:
    return power.bit_length() - 1


def _window(corner: Buffer, pitch: Value, reach: tuple[Value, Value], count: int, length: int) -> list[Buffer]:
    """`count` lines of `length`, as bits. If the matrix does not `reach` so far, they are a copy, padded with zeros."""
    k, source = corner.builder, corner.bits
    copy, is_inside = k.local(source.dtype, count * length), (reach[0] >= count) & (reach[1] >= length)
    with k.when(~is_inside):
        for line in k.range(0, count):
            copy[Span(line * length, length)] = 0
        for line in k.range(0, minimum(reach[0], count)):
            for span in k.spans(maximum(minimum(reach[1], length), 0), 8):
                copy[span + line * length] = source[span + line * pitch]
    choice = f"select {k.emitter.lower(is_inside)}, {source.pointer}, {copy.pointer}"
    first = Buffer(k, k.emitter.effect("ptr", 1, choice), source.dtype)
    return [first.at(where(is_inside, pitch, length) * line) for line in range(count)]


def _transposed(k: Builder, rows: list[Value]) -> list[Value]:
    """A square, by swapping ever smaller squares across its diagonal."""
    size, rows = len(rows), [*rows]
    for reach in (1 << power for power in range(_log2(size))):
        low = [lane + size - reach if lane & reach else lane for lane in range(size)]
        high = [lane + size if lane & reach else lane + reach for lane in range(size)]
        for upper in (row for row in range(size) if not row & reach):
            pair = rows[upper], rows[upper + reach]
            rows[upper], rows[upper + reach] = k.shuffle(*pair, low), k.shuffle(*pair, high)
    return rows

"""From the right factor's elements, as they are stored, to the words that `Dots` takes."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cannery.kernels.codecs import decode
from cannery.kernels.llvm.builder import Builder
from cannery.kernels.llvm.storage import memory_dtype, narrow, widen
from cannery.kernels.steps.factors import Dequantiser, one_to_a_byte
from cannery.kernels.steps.native_products.dots import BYTE_BIAS, WORD, Dots, folded, recut, registers
from cannery.kernels.values import Value, constant, leaf, minimum
from cannery.model.dtypes import DType, as_dtype

_WIDEST = 16  # the words in a register of AVX-512
# An integer plus a float32 is 0, or the float32, or at least this.
_LEAST_SUM = 2.0**-24


class Storage(NamedTuple):
    """How the right factor is held. A line is a row or a column, whichever has its elements side by side."""

    dtype: DType
    bits: int  # that an element takes in memory
    lines_are_rows: bool
    meaning: Dequantiser
    is_by_column: tuple[bool, ...]  # for each parameter: whether neighbouring columns may differ in it

    @property
    def per_element(self) -> int:
        """How many values an element in memory holds."""
        return max(8 // self.bits, 1)

    def suits(self, dots: Dots) -> bool:
        """Whether the elements are terms as they are."""
        return self.dtype is dots.value and not self.is_by_column


class Reader:
    """If it `is_guarded`, it keeps track of how small the terms are."""

    def __init__(self, k: Builder, storage: Storage, dots: Dots, *, is_guarded: bool) -> None:
        self._k, self.storage, self.dots = k, storage, dots
        may_be_tiny = storage.dtype is DType.bfloat16 or storage.is_by_column
        self._least = k.variable(constant(0, WORD), k.lanes(WORD)) if is_guarded and may_be_tiny else None

    def one_to_a_lane(self, elements: Value) -> Value:
        """A stretch of a line, with packed values apart."""
        return recut(self._k, one_to_a_byte(elements), DType.uint8) if self.storage.per_element > 1 else elements

    def words_along(self, elements: Value, parameters: Sequence[Value]) -> Value:
        """One register of words, from a stretch of one column."""
        codes = self.one_to_a_lane(elements)
        if self.dots is Dots.BYTES or self.storage.suits(self.dots):
            terms = decode(codes, self.storage.dtype) if self.dots is Dots.BYTES else codes
            return self.as_taken(recut(self._k, terms, WORD))
        numbers = self._number(codes.astype(WORD), 0, parameters)
        if self.dots is Dots.SINGLES:
            return numbers.reinterpret(WORD)
        self._note_terms([numbers])
        return recut(self._k, self._as_bfloat16(*registers(self._k, numbers)), WORD)

    def words_of_rows(self, rows: list[Value], parameters: Sequence[Value]) -> Value:
        """One word for each column, from as many rows as it has terms."""
        if self.dots is Dots.BYTES:
            rows = [decode(row, self.storage.dtype).reinterpret(DType.uint8) for row in rows]
        elif not self.storage.suits(self.dots):
            return self._word([self._number(row.astype(WORD), 0, parameters) for row in rows])
        while len(rows) > 1:
            rows = [self._interleaved(*rows[first : first + 2]) for first in range(0, len(rows), 2)]
        return self.as_taken(rows[0])

    def words_of_word(self, stored: Value, parameters: Sequence[Value]) -> Iterator[Value]:
        """Those for 32 bits of each column."""
        if self.storage.suits(self.dots):
            yield self.as_taken(stored)
            return
        bits, count = self.storage.bits, self.dots.terms
        for first in range(0, WORD.bits, bits * count):
            yield self._word([self._number(stored, first + bits * n, parameters) for n in range(count)])

    def as_taken(self, words: Value) -> Value:
        """Words that hold terms already."""
        if self.dots is Dots.HALVES:
            self._note(words << 16)
            self._note(words & 0xFFFF0000)
        return words ^ BYTE_BIAS * 0x01010101 if self.dots is Dots.BYTES else words

    def parameter(self, value: Value) -> Value:
        """A scale or an offset, in float32. They bound the terms of integers, and are far fewer."""
        value = value.astype(DType.float32)
        if self.storage.dtype.is_integer:
            self._note(value.reinterpret(WORD))
        return value

    def forget_sizes(self) -> None:
        if self._least is not None:
            self._least.set(0xFFFFFFFF)

    def least_size(self) -> Value:
        """A float64 that no term since `forget_sizes` is below, unless it is 0. It is 1 if none can be tiny."""
        if self._least is None:
            return constant(1, DType.float64)
        bits = minimum(folded(self._k, self._least.get(), minimum), 0xFF000000) + 1 >> 1
        least = minimum(bits.reinterpret(DType.float32).widened(), 1)
        return (
            least * least * _LEAST_SUM if self.storage.dtype.is_integer and self.storage.meaning.has_offset else least
        )

    def _note_terms(self, numbers: list[Value]) -> None:
        if self.storage.dtype.is_float:
            for each in numbers:
                self._note(each.reinterpret(WORD))

    def _note(self, bits: Value) -> None:
        if self._least is not None:
            sizes = (bits << 1) - 1  # 0 becomes the greatest
            self._least.set(functools.reduce(minimum, registers(self._k, sizes), self._least.get()))

    def _joined(self, parts: list[Value]) -> Value:
        while len(parts) > 1:
            parts = [self._k.join(*parts[first : first + 2]) for first in range(0, len(parts), 2)]
        return parts[0]

    def _interleaved(self, low: Value, high: Value) -> Value:
        lanes = self._k.emitter.lower(low).lanes
        picks = [lane + half for lane in range(lanes) for half in (0, lanes)]
        return recut(self._k, self._k.shuffle(low, high, picks), as_dtype(f"uint{2 * low.dtype.bits}"))

    def _number(self, words: Value, shift: int, parameters: Sequence[Value]) -> Value:
        """What the element at `shift` bits means: an int32 for BYTES, and else a float32."""
        dtype, target = self.storage.dtype, self._k.target
        if dtype.bits == 4 and self.dots is not Dots.BYTES and self._k.lanes(WORD) == _WIDEST:
            value = self._joined([self._looked_up(each) for each in registers(self._k, words >> shift)])
        elif dtype.is_integer:
            value = (words << WORD.bits - dtype.bits - shift).reinterpret(DType.int32) >> WORD.bits - dtype.bits
        elif dtype is DType.float32:
            value = words.reinterpret(dtype)
        else:
            value = widen((words >> shift).astype(memory_dtype(dtype)), dtype, target)
        if self.dots is Dots.BYTES:
            return value
        is_left_to_round = self.dots is Dots.HALVES  # as a word is made
        return self.storage.meaning(value, *parameters, convert=self._rounded, rounds_last=not is_left_to_round)

    def _looked_up(self, codes: Value) -> Value:
        """One register holds all sixteen numbers, and its shuffle looks only at the low 4 bits of each index."""
        k = self._k
        numbers = decode(k.lane_numbers(_WIDEST).astype(DType.uint8), self.storage.dtype).astype(DType.float32)
        table, indices = k.emitter.lower(numbers), k.emitter.lower(codes)
        call = f"call {table.type} @llvm.x86.avx512.permvar.sf.512({table}, {indices})"
        return leaf(DType.float32, k.emitter.pure(table.element, _WIDEST, call, table, indices))

    def _rounded(self, value: Value, dtype: DType) -> Value:
        """`astype`, in a few instructions. No nan here has any of its low 16 bits set."""
        if dtype is DType.bfloat16:
            bits = value.reinterpret(WORD)
            return (bits + 0x7FFF + (bits >> 16 & 1) & 0xFFFF0000).reinterpret(DType.float32)
        return widen(narrow(value, dtype, self._k.target), dtype, self._k.target)

    def _word(self, numbers: list[Value]) -> Value:
        bits = [number.reinterpret(WORD) for number in numbers]
        if self.dots is Dots.BYTES:
            return self.as_taken(
                functools.reduce(operator.or_, [(each & 0xFF) << 8 * n for n, each in enumerate(bits)])
            )
        if self.dots is Dots.SINGLES:
            return bits[0]
        self._note_terms(numbers)
        if self.storage.meaning.rounded_to is None or not self.storage.is_by_column:
            return bits[0] >> 16 | bits[1] & 0xFFFF0000
        return self._joined([*map(self._rounded_pairs, *(registers(self._k, each) for each in numbers))])

    def _rounded_pairs(self, low: Value, high: Value) -> Value:
        halves, lanes = self._as_bfloat16(low, high), self._k.lanes(WORD)
        picks = [lane + half for lane in range(lanes) for half in (0, lanes)]
        return recut(self._k, self._k.shuffle(halves, halves, picks), WORD)

    def _as_bfloat16(self, low: Value, high: Value) -> Value:
        """Two registers of float32, rounded into one of uint16."""
        k = self._k
        first, second = k.emitter.lower(low), k.emitter.lower(high)
        lanes = 2 * first.lanes
        call = f"call <{lanes} x bfloat> @llvm.x86.avx512bf16.cvtne2ps2bf16.{16 * lanes}({second}, {first})"
        return recut(k, leaf(DType.uint16, k.emitter.pure("bfloat", lanes, call, first, second)), DType.uint16)

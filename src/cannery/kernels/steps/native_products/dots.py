"""The instructions that multiply and add. In each, a word of 32 bits holds neighbours along the summed axis."""

from collections.abc import Callable
from enum import Enum

from cannery.kernels.llvm.builder import Builder
from cannery.kernels.llvm.emitter import element_type, vector_type
from cannery.kernels.llvm.target import Target
from cannery.kernels.primitives import multiply_add
from cannery.kernels.values import Value, leaf
from cannery.model.dtypes import DType

WORD = DType.uint32
# BYTES takes the right factor as unsigned, so it is raised by this much, and each sum is lowered to match.
BYTE_BIAS = 128


class Dots(Enum):
    """Each has the dtype of its terms as its value."""

    BYTES = DType.int8
    HALVES = DType.bfloat16  # takes subnormal numbers as 0, and raises no flags
    SINGLES = DType.float32

    @property
    def terms(self) -> int:
        """How many a word holds."""
        return WORD.itemsize // self.value.itemsize

    @property
    def sum_dtype(self) -> DType:
        return DType.int32 if self is Dots.BYTES else DType.float32

    def runs_on(self, target: Target) -> bool:
        features = target.features.split(",")
        if self is Dots.BYTES:
            return ("+avx512vnni" if target.register_bytes == 64 else "+avxvnni") in features
        return self is Dots.SINGLES or "+avx512bf16" in features

    def added(self, k: Builder, total: Value, left: Value, right: Value) -> Value:
        """`total` plus the products of the terms in each pair of words. `left` may be one word for all."""
        if self is Dots.SINGLES:
            return multiply_add(left.reinterpret(DType.float32), right.reinterpret(DType.float32), total)
        emitter, sums = k.emitter, k.emitter.lower(total)
        name, element = ("avx512.vpdpbusd", "i8") if self is Dots.BYTES else ("avx512bf16.dpbf16ps", "bfloat")
        lanes = sums.lanes * self.terms
        words = [emitter.spread(emitter.lower(each), sums.lanes) for each in (right, left)]
        terms = [emitter.effect(element, lanes, f"bitcast {each} to {vector_type(element, lanes)}") for each in words]
        call = f"call {sums.type} @llvm.x86.{name}.{32 * sums.lanes}({sums}, {terms[0]}, {terms[1]})"
        return leaf(total.dtype, emitter.effect(sums.element, sums.lanes, call))


def strip_columns(target: Target) -> int:
    """The columns of a tile. With its rows, their sums fill three quarters of the registers."""
    has_32_registers = target.register_bytes == 64 or not target.triple.startswith("x86")
    return target.register_bytes // WORD.itemsize * (4 if has_32_registers else 2)


def recut(k: Builder, vector: Value, dtype: DType) -> Value:
    """The same bytes, in lanes of another width."""
    source, element = k.emitter.lower(vector), element_type(dtype)
    lanes = source.lanes * vector.dtype.itemsize // dtype.itemsize
    return leaf(dtype, k.emitter.pure(element, lanes, f"bitcast {source} to {vector_type(element, lanes)}", source))


def registers(k: Builder, vector: Value) -> list[Value]:
    """Lanes of 32 bits, a register at a time."""
    lanes, count = k.lanes(WORD), k.emitter.lower(vector).lanes
    if count <= lanes:
        return [vector]
    return [k.shuffle(vector, vector, range(first, first + lanes)) for first in range(0, count, lanes)]


def folded(k: Builder, vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """All lanes combined into one."""
    while (lanes := k.emitter.lower(vector).lanes) > 1:
        vector = combine(*k.halves(vector, lanes))
    return vector

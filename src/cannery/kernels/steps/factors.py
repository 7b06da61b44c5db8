"""Factor: the matrices on one side of a product, as they are stored: perhaps packed, and perhaps quantised."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from cannery.kernels.loops import Loops
from cannery.kernels.steps.blas import temporary_like
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import DType
from cannery.model.errors import DefinitionError
from cannery.model.shapes import Shape, cdiv, with_size


def transposed(matrices: View) -> View:
    """With the last two axes swapped."""
    rank = len(matrices.shape)
    return matrices.transpose((*range(rank - 2), rank - 1, rank - 2))


def one_to_a_byte(pair: Value) -> Value:
    """The halves of a byte, each in a byte of a uint16."""
    wide = pair.astype(DType.uint16)
    return (wide | wide << 4) & 0x0F0F


class Nibbles(NamedTuple):
    """Bytes that each hold two neighbours along `axis`, which is -1 or -2. The first is in the low half."""

    dtype: DType
    axis: int


@dataclass(frozen=True)
class Factor:
    """Matrices [..., rows, columns] whose elements mean (value + offset) * scale.

    `scale` and `offset` are [..., blocks down, blocks across], with an element for each `block` of rows and columns.
    An axis of size 1 serves all, so the default block covers scales for a tensor, a row and a column. Blocks beyond
    the matrix are not read. With `rounded_to`, both the sum and the product are rounded to that dtype.
    """

    values: View
    scale: View | None = None
    offset: View | None = None
    block: tuple[int, int] = (1, 1)
    rounded_to: DType | None = None
    nibbles: Nibbles | None = None

    def __post_init__(self) -> None:
        if len(self.values.shape) < 2 or min(self.block) < 1:
            raise DefinitionError(f"{self.values.shape} in blocks of {self.block} are no matrices")
        for each in self.parameters:
            sizes = zip(each.shape[-2:], self.shape[-2:], self.block, strict=False)
            if len(each.shape) < 2 or any(count != 1 and count < cdiv(size, block) for count, size, block in sizes):
                raise DefinitionError(f"{each.shape} does not cover {self.shape} in blocks of {self.block}")

    @classmethod
    def packed(cls, program: Loops, words: View, dtype: DType) -> Factor:
        """The 4-bit elements that fill each word, such as an int32, along the last axis. The lowest comes first."""
        *leading, length = words.shape
        raw = program.reshape(words.reinterpret(DType.uint8), (*leading, length * words.dtype.itemsize))
        return cls(raw, nibbles=Nibbles(dtype, -1))

    @property
    def dtype(self) -> DType:
        """That of the values."""
        return self.nibbles.dtype if self.nibbles else self.values.dtype

    @property
    def shape(self) -> Shape:
        shape = self.values.shape
        if self.nibbles is None:
            return shape
        return with_size(shape, len(shape) + self.nibbles.axis, 2 * shape[self.nibbles.axis])

    @property
    def parameters(self) -> list[View]:
        """The offset and the scale, where there are any."""
        return [each for each in (self.offset, self.scale) if each is not None]

    @property
    def meaning(self) -> Dequantiser:
        return Dequantiser(self.offset is not None, self.scale is not None, self.rounded_to)

    def scaled(
        self,
        scale: View | None,
        offset: View | None = None,
        block: tuple[int, int] = (1, 1),
        rounded_to: DType | None = None,
    ) -> Factor:
        """The same values, with these parameters."""
        return Factor(self.values, scale, offset, block, rounded_to, self.nibbles)

    def transposed(self) -> Factor:
        """With rows and columns swapped, in the parameters too."""
        scale, offset = (None if each is None else transposed(each) for each in (self.scale, self.offset))
        nibbles = self.nibbles and Nibbles(self.nibbles.dtype, -3 - self.nibbles.axis)
        return Factor(transposed(self.values), scale, offset, self.block[::-1], self.rounded_to, nibbles)

    def with_views(self, values: View, *parameters: View) -> Factor:
        """The like of it over other views, which stand for `values` and `parameters`."""
        offset, scale = None if self.offset is None else parameters[0], None if self.scale is None else parameters[-1]
        return replace(self, values=values, offset=offset, scale=scale)

    def unpacked(self, program: Loops) -> Factor:
        """With a value in each element."""
        if self.nibbles is None:
            return self
        if self.nibbles.axis == -2:
            return self.transposed().unpacked(program).transposed()
        pairs = program.temporary(self.values.shape, DType.uint16)
        program.map(one_to_a_byte, [self.values], [pairs])
        return replace(self, values=pairs.reinterpret(self.dtype).reshape(self.shape), nibbles=None)

    def widened(self, program: Loops, dtype: DType) -> View:
        """What the elements mean, in a new temporary."""
        plain = self.unpacked(program)
        plain.write(program, room := temporary_like(program, plain.values, dtype))
        return room

    def write(self, program: Loops, target: View) -> None:
        """Store what the elements mean."""
        values = self.unpacked(program).values
        if not self.parameters:
            program.copy(values, target)
            return
        sizes = zip(self.shape[-2:], self.block, strict=True)
        runs = [[(0, size // block, block), (size // block, 1, size % block)] for size, block in sizes]
        for piece in itertools.product(*([each for each in axis if each[1] * each[2]] for axis in runs)):
            source, result = (self._in_blocks(view, piece) for view in (values, target))
            program.map(self.meaning, [source, *(_of_blocks(each, piece) for each in self.parameters)], [result])

    def _in_blocks(self, view: View, piece: _Piece) -> View:
        for axis, (first, count, length) in zip((-2, -1), piece, strict=True):
            view = view.narrow(axis, first * self.block[axis], count * length)
        return view.reshape((*view.shape[:-2], *piece[0][1:], *piece[1][1:]))


# Down and across: the first block, how many there are, and how long each is.
_Piece = tuple[tuple[int, int, int], ...]


def _of_blocks(parameter: View, piece: _Piece) -> View:
    for axis, (first, count, _) in zip((-2, -1), piece, strict=True):
        parameter = parameter if parameter.shape[axis] == 1 else parameter.narrow(axis, first, count)
    *batch, down, across = parameter.shape
    return parameter.reshape((*batch, down, 1, across, 1))


@dataclass(frozen=True)
class Dequantiser:
    """The formula that gives what a value means, from it and its factor's `parameters`."""

    has_offset: bool
    has_scale: bool
    rounded_to: DType | None

    def __call__(
        self, *operands: Value, convert: Callable[[Value, DType], Value] = Value.astype, rounds_last: bool = True
    ) -> Value:
        value, *parameters = (each if each.is_float else each.astype(DType.float32) for each in operands)
        operations = [Value.__add__] * self.has_offset + [Value.__mul__] * self.has_scale
        for done, (operation, parameter) in enumerate(zip(operations, parameters, strict=True), 1):
            value = operation(value, parameter)
            if self.rounded_to is not None and (rounds_last or done < len(operations)):
                value = convert(value, self.rounded_to)
        return value


def as_factor(matrices: View | Factor) -> Factor:
    return matrices if isinstance(matrices, Factor) else Factor(matrices)

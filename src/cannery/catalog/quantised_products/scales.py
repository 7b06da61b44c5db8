"""What the shape and the dtype of a scale say of it: for a tensor, for each line, for blocks, or MX."""

from typing import NamedTuple

import numpy as np

from cannery.authoring.sampling import Drawn, Sampler
from cannery.catalog.products.operands import swapped
from cannery.catalog.quantised_products.scaled import MX_BLOCK, PACKED_SCALES, SCALE_BITS, mx_scaled
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.steps.factors import Factor, transposed
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType, as_dtype
from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import UNKNOWN, UNKNOWN_RANK, Shape, cdiv, check_broadcasts, holds, surely
from cannery.model.tensor_spec import TensorSpec

FLOAT8S = (DType.float8_e4m3fn, DType.float8_e5m2)
LEFT, RIGHT = -1, -2  # the axis of each operand that is summed
PACKED_MARK = 1 << 46  # set in every packed scale


class Blocks(NamedTuple):
    """The sizes of a block of scales along m, n and k. 0 leaves one to the shapes."""

    m: int
    n: int
    k: int

    @classmethod
    def of(cls, group_size: int) -> "Blocks":
        """From CANN's attribute, which has 16 bits for each."""
        if not -1 <= group_size < 1 << 48:
            raise AttrError(f"group_size is {group_size}, but must be m << 32 | n << 16 | k, with 16 bits for each")
        return cls(*(max(int(group_size), 0) >> shift & 0xFFFF for shift in (32, 16, 0)))

    @property
    def group_size(self) -> int:
        return self.m << 32 | self.n << 16 | self.k


class Side(NamedTuple):
    """An operand: its shape as it is multiplied, its summed axis, and whether it is stored transposed.

    A scale of several axes is stored as its operand is.
    """

    shape: Shape
    summed: int
    is_transposed: bool
    blocks: Blocks

    @property
    def lines(self) -> int:
        """Its rows or its columns, whichever the product keeps."""
        return self.shape[-3 - self.summed]

    @property
    def terms(self) -> int:
        return self.shape[self.summed]

    def _ordered(self, lines: int, terms: int) -> tuple[int, int]:
        return (lines, terms) if self.summed == LEFT else (terms, lines)

    def is_by_line(self, scale: TensorSpec) -> bool:
        """Whether it is a vector, which may be written as a column for the left side and as a row for the right."""
        if scale.dtype is DType.float8_e8m0 or len(scale.shape) > 2:
            return False
        if len(scale.shape) < 2:
            return True
        is_vector = not any(self.blocks) and surely(scale.shape[self.summed] == 1)
        return is_vector and any(surely(scale.shape[-3 - self.summed] == size) for size in (1, self.lines))

    def check(self, port: str, scale: TensorSpec | None, *, takes_blocks: bool = True) -> None:
        """Refuse a scale that does not fit."""
        if scale is None or scale.shape == UNKNOWN_RANK or (UNKNOWN in scale.shape and len(scale.shape) > 1):
            return
        if scale.dtype is DType.float8_e8m0:
            self._check_mx(port, scale.shape)
        elif self.is_by_line(scale):
            if UNKNOWN not in (scale.size, self.lines) and not (
                surely(scale.size == 1) or holds(scale.size == self.lines)
            ):
                raise ShapeError(f"{port} has shape {scale.shape}, but must hold 1 value or {self.lines}")
        elif not takes_blocks or len(scale.shape) != len(self.shape):
            otherwise = f", or have a value for each block of {self.shape}" * takes_blocks
            raise ShapeError(f"{port} has shape {scale.shape}, but must be a vector of 1 or {self.lines}{otherwise}")
        else:
            check_broadcasts("its operand", self.shape[:-2], **{port: scale.shape[:-2]})
            self._block(port, swapped(scale.shape, self.is_transposed))

    def mx_shape(self) -> Shape:
        """That of its MX scales, with no batch axes."""
        pairs = UNKNOWN if self.terms == UNKNOWN else cdiv(self.terms, 2 * MX_BLOCK)
        return *swapped(self._ordered(self.lines, pairs), self.is_transposed), 2

    def _check_mx(self, port: str, shape: Shape) -> None:
        if self.blocks.k not in (0, MX_BLOCK) or max(self.blocks[:2]) > 1:
            raise AttrError(f"group_size gives blocks of {tuple(self.blocks)}, but those of MX are (1, 1, {MX_BLOCK})")
        expected = self.mx_shape()
        if len(shape) < 3 or not all(
            size == UNKNOWN or holds(given == size) for given, size in zip(shape[-3:], expected, strict=True)
        ):
            raise ShapeError(f"{port} has shape {shape}, but MX scales must end in {expected}")
        check_broadcasts("its operand", self.shape[:-2], **{port: shape[:-3]})

    def _block(self, port: str, counts: Shape) -> tuple[int, int]:
        given = self._ordered(self.blocks.m if self.summed == LEFT else self.blocks.n, self.blocks.k)
        block = []
        for count, size, length in zip(counts[-2:], self.shape[-2:], given, strict=True):
            if size == UNKNOWN or surely(count == 1) or surely(count == size == 0):
                block.append(1)
                continue
            length = length or (size // count if count and size % count == 0 else 0)
            if not length or not holds(cdiv(size, length) == count):
                raise ShapeError(
                    f"{port} has {count} blocks along an axis of {size}, which does not fit blocks of "
                    f"{tuple(self.blocks)} along m, n and k; a size of 0 needs a count that divides the axis"
                )
            block.append(length)
        return block[0], block[1]

    def scaled(self, program: Program, factor: Factor, scale: View | None) -> Factor:
        """The operand, with a scale that `check` has passed."""
        if scale is None:
            return factor
        if scale.dtype is DType.float8_e8m0:
            rank = len(scale.shape)
            scale = scale.transpose((*range(rank - 3), rank - 2, rank - 3, rank - 1)) if self.is_transposed else scale
            return mx_scaled(program, factor, scale, self.summed)
        if self.is_by_line(scale):
            return factor.scaled(program.reshape(scale, self._ordered(scale.size, 1)))
        scale = transposed(scale) if self.is_transposed else scale
        return factor.scaled(scale, block=self._block("", scale.shape))

    def sample(self, sampler: Sampler, port: str) -> Drawn:
        """A scale of that port's dtype: in blocks if there are any."""
        if sampler.dtypes[port] is DType.float8_e8m0:
            return Drawn(self.mx_shape(), 0.125, 4)
        if not any(self.blocks):
            return Drawn(sampler.choice((self.lines,), (1,)), 0, 1)
        lines = cdiv(self.lines, (self.blocks.m if self.summed == LEFT else self.blocks.n) or 1)
        counts = self._ordered(lines, cdiv(self.terms, self.blocks.k))
        return Drawn((*self.shape[:-2], *swapped(counts, self.is_transposed)), -1, 1)


def make_scales_valid(random: Randomness, *arrays: Array | None) -> None:
    """Packed scales become the words for sizes from 2^-8 to 1, and an MX scale that is nan becomes 1."""
    for array in arrays:
        if array is None or not array.flags.writeable:
            continue
        if as_dtype(array.dtype) in PACKED_SCALES:
            least, one = (int(np.float32(each).view(np.uint32)) for each in (2.0**-8, 1))
            bits = random.below(one - least, array.size).astype(np.int64) + least
            array[...] = (bits & SCALE_BITS | PACKED_MARK).reshape(array.shape)
        elif as_dtype(array.dtype) is DType.float8_e8m0:
            codes = array.view(np.uint8)
            codes[codes == 0xFF] = 127

"""What is known of a tensor without its data."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from cannery.model.dtypes import Array, DType, as_dtype
from cannery.model.formats import Format, as_format
from cannery.model.shapes import UNKNOWN_RANK, Shape, as_shape


@dataclass(init=False, unsafe_hash=True)
class TensorSpec:
    """A shape and a dtype. A size of -1 is unknown, and the shape (-2,) is an unknown rank.

    `format` tags the layout, `plain_shape` is what a blocked tensor measures without its padding, and `value`
    holds the data of an input that decides a shape. None of these takes part in equality.
    """

    shape: Shape
    dtype: DType
    format: Format = field(compare=False)
    value: Array | None = field(compare=False, repr=False)
    plain_shape: Shape | None = field(compare=False, repr=False)

    def __init__(
        self,
        shape: Iterable[int],
        dtype: object,
        format: str = Format.ND,
        value: Array | None = None,
        plain_shape: Iterable[int] | None = None,
    ) -> None:
        self.shape = as_shape(shape)
        self.dtype = as_dtype(dtype)
        self.format = as_format(format)
        self.value = value
        self.plain_shape = None if plain_shape is None else as_shape(plain_shape)

    @property
    def rank(self) -> int | None:
        """The number of axes, if it is known."""
        return None if self.shape == UNKNOWN_RANK else len(self.shape)

    @property
    def integers(self) -> tuple[int, ...] | None:
        """The elements of an input that decides a shape, flat, if they are known."""
        if self.value is None:
            return None
        entries = self.value.ravel().tolist()
        return tuple(entries if self.value.dtype == object else map(int, entries))  # objects are symbolic sizes

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take."""
        return self.size * self.dtype.itemsize

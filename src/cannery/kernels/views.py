"""View: a tensor as a plan sees it, with a layout but no address yet."""

from __future__ import annotations

import copy
import ctypes
import math
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from cannery.model.dtypes import COMPLEX_PARTS, Array, DType, unsigned_like
from cannery.model.errors import DefinitionError
from cannery.model.shapes import Shape
from cannery.model.tensor_spec import TensorSpec

# All addresses as one buffer, in which NumPy places an array far more quickly than through its array interface.
_FIRST_ADDRESS = 64
_MEMORY = memoryview((ctypes.c_char * (sys.maxsize // 2)).from_address(_FIRST_ADDRESS))
_READ_ONLY_MEMORY = _MEMORY.toreadonly()


def contiguous_strides(shape: Shape) -> Shape:
    """The strides of C order, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def element_strides(array: Array) -> Shape:
    """An array's strides, in elements."""
    return tuple(stride // array.itemsize for stride in array.strides)


class View(TensorSpec):
    """Elements at `offset` from the address in a program's `slot`. Offset and strides count elements.

    Every method checks its arguments, so no view reaches outside the tensor that it came from.
    """

    def __init__(self, spec: TensorSpec, slot: int, strides: Shape | None = None) -> None:
        self.shape, self.dtype, self.format, self.value = spec.shape, spec.dtype, spec.format, spec.value
        self.plain_shape, self.slot = spec.plain_shape, slot
        self.strides = contiguous_strides(spec.shape) if strides is None else strides
        self.offset = 0

    def _with(self, shape: Iterable[int], strides: Iterable[int], offset: int | None = None) -> View:
        view = copy.copy(self)
        view.shape, view.strides, view.value = tuple(shape), tuple(strides), None
        view.offset = self.offset if offset is None else offset
        return view

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements lie side by side in C order."""
        steps = zip(self.shape, self.strides, contiguous_strides(self.shape), strict=True)
        return self.size == 0 or all(size == 1 or stride == dense for size, stride, dense in steps)

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> View:
        """Integers and slices on the leading axes, as in NumPy."""
        picks = index if isinstance(index, tuple) else (index,)
        shape, strides, offset = [], [], self.offset
        for axis, pick in enumerate(picks):
            chosen = range(self.shape[axis])[pick]
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(self.strides[axis] * chosen.step)
                chosen = chosen[0] if chosen else 0
            offset += chosen * self.strides[axis]
        return self._with((*shape, *self.shape[len(picks) :]), (*strides, *self.strides[len(picks) :]), offset)

    def narrow(self, axis: int, start: int, length: int) -> View:
        """`length` positions along one axis."""
        return self[(*[slice(None)] * (axis % len(self.shape)), slice(start, start + length))]

    def transpose(self, axes: Sequence[int]) -> View:
        """The axes in another order."""
        if sorted(axes) != list(range(len(self.shape))):
            raise DefinitionError(f"{axes} is no order of the axes of {self.shape}")
        return self._with((self.shape[axis] for axis in axes), (self.strides[axis] for axis in axes))

    def broadcast_to(self, shape: Shape) -> View:
        """Repeated to `shape`, as in NumPy."""
        added = len(shape) - len(self.shape)
        if added < 0 or any(size not in (1, shape[added + axis]) for axis, size in enumerate(self.shape)):
            raise DefinitionError(f"a view of shape {self.shape} does not broadcast to {shape}")
        strides = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self._with(shape, (*[0] * added, *strides))

    def windows(self, axis: int, size: int, step: int = 1, dilation: int = 1) -> View:
        """Sliding windows, to be read only: a new first axis runs within a window, and `axis` over those that fit."""
        if min(size, step, dilation) < 1:
            raise DefinitionError(f"a window's size, step and dilation are {size, step, dilation}, but start at 1")
        shape, strides = [*self.shape], [*self.strides]
        shape[axis] = len(range(0, shape[axis] - (size - 1) * dilation, step))
        strides[axis] *= step
        return self._with((size, *shape), (self.strides[axis] * dilation, *strides))

    def reshape(self, shape: Shape) -> View:
        """The same elements in another shape. `Program.reshape` copies where the strides forbid this."""
        if (view := self.try_reshape(shape)) is None:
            raise DefinitionError(f"a view of shape {self.shape} and strides {self.strides} cannot become {shape}")
        return view

    def try_reshape(self, shape: Shape) -> View | None:
        """The same elements in another shape, or None if that takes a copy."""
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            return None
        if self.size == 0:
            return self._with(shape, contiguous_strides(shape))
        runs = merge_axes([self])
        strides, remaining, stride = [], 1, 1
        for size in reversed(shape):
            if remaining == 1 and size != 1:
                remaining, (stride,) = runs.pop()
            if remaining % size:
                return None
            strides.append(stride)
            remaining, stride = remaining // size, stride * size
        return self._with(shape, reversed(strides))

    def reinterpret(self, dtype: DType) -> View:
        """The same bytes as another dtype. A narrower one adds a last axis, which spans one old element."""
        parts, rest = divmod(self.dtype.itemsize, dtype.itemsize)
        if rest:
            raise DefinitionError(f"{self.dtype} cannot be read as the wider {dtype}")
        shape, strides = self.shape, tuple(stride * parts for stride in self.strides)
        if parts > 1:
            shape, strides = (*shape, parts), (*strides, 1)
        view = self._with(shape, strides, self.offset * parts)
        view.dtype = dtype
        return view

    def bits(self) -> View:
        """The same bytes as unsigned integers, in which elements move untouched. complex128 gains an axis of 2."""
        return self.reinterpret(DType.uint64 if self.dtype.itemsize > 8 else unsigned_like(self.dtype))

    def real_parts(self) -> View:
        """A complex view as real numbers with a last axis of 2; any other as it is."""
        return self.reinterpret(COMPLEX_PARTS[self.dtype]) if self.dtype in COMPLEX_PARTS else self

    def as_array(self, addresses: Sequence[int], *, writable: bool = True) -> Array:
        """A NumPy array over this view's memory, valid while the program runs."""
        if self.size == 0:
            return np.empty(self.shape, self.dtype.numpy)
        dtype = self.dtype.numpy
        start = addresses[self.slot] + self.offset * dtype.itemsize - _FIRST_ADDRESS
        strides = [stride * dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, dtype, _MEMORY if writable else _READ_ONLY_MEMORY, start, strides)


def merge_axes(views: Sequence[View]) -> list[tuple[int, Shape]]:
    """The fewest axes that walk views of one shape in C order: (size, each view's stride), outermost first."""
    axes: list[tuple[int, Shape]] = []
    for axis, size in enumerate(views[0].shape):
        strides = tuple(view.strides[axis] for view in views)
        if size == 1:
            continue
        if axes and axes[-1][1] == tuple(stride * size for stride in strides):
            size *= axes.pop()[0]
        axes.append((size, strides))
    return axes

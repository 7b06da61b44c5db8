"""How the map pattern cuts tensors of any layout into tiles that it can sweep as flat arrays.

A tile is some whole inner axes and a stretch of the next one out, so short rows cost no more than long ones.
An operand that is neither flat nor constant over a tile is staged through the stack, following a table.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cannery.kernels.patterns.axes import Axis
from cannery.kernels.views import View, merge_axes
from cannery.model.dtypes import Array
from cannery.model.shapes import Shape, cdiv

STAGED_TILE = 2048
SMALL_STRIDE = 16
_DIRECT_TILE = 32768
_WHOLE_VECTORS = 64  # a tile with a multiple of this many elements has no tail
_MOVE_BYTES = 64


class Access(NamedTuple):
    """How an operand lies within a tile. A staged one moves `run` elements at a time, copied or repeated.

    For a strided one, `run` is the stride. A stretched one is a column, each element of which fills a row of `run`.
    """

    kind: Literal["flat", "constant", "strided", "copied", "repeated", "stretched"]
    run: int = 1

    @property
    def is_staged(self) -> bool:
        return self.has_moves or self.kind == "stretched"

    @property
    def has_moves(self) -> bool:
        """Whether it is staged by a table."""
        return self.kind in ("copied", "repeated")


@dataclass(frozen=True)
class Tiles:
    """Tiles of `slabs` slabs, each of `slab_size` elements. The last along the cut axis may have fewer."""

    slab_size: int
    slabs: int
    cut_size: int
    cut_strides: Shape
    outer_axes: list[Axis]
    inner_axes: list[Axis]

    @property
    def count(self) -> int:
        return cdiv(self.cut_size, self.slabs) * math.prod(size for size, _ in self.outer_axes)

    def _axes_of(self, operand: int) -> list[tuple[int, int]]:
        axes = [(self.slabs, self.cut_strides), *self.inner_axes]
        return [(size, strides[operand]) for size, strides in axes]

    def access(self, operand: int, itemsize: int, *, is_input: bool) -> Access:
        """How an operand is best reached."""
        axes = self._axes_of(operand)
        moving = [
            (stride, math.prod(n for n, _ in axes[axis + 1 :])) for axis, (size, stride) in enumerate(axes) if size > 1
        ]
        if all(stride == dense for stride, dense in moving):
            return Access("flat")
        if all(stride == 0 for stride, _ in moving):
            return Access("constant")
        row, stride = axes[-1]
        if is_input and not self.inner_axes and abs(stride) <= SMALL_STRIDE:
            return Access("strided", stride)
        if is_input and stride == 0 and row <= SMALL_STRIDE and [step for _, step in axes] == [1, 0]:
            return Access("stretched", row)
        widest = _MOVE_BYTES // itemsize
        if stride == 0:  # repeats may run past the end of a row, since the next row then overwrites them
            return Access("repeated", min(widest, 1 << (row - 1).bit_length()))
        return Access("copied", min(widest, 1 << row.bit_length() - 1) if stride == 1 else 1)

    def moves(self, operand: int, access: Access) -> Array:
        """For each move of a staged operand, its offset in the tensor and its position in the tile."""
        *leading, (row, stride) = self._axes_of(operand)
        starts = np.arange(0, row, access.run)
        if access.kind == "copied":
            starts = np.minimum(starts, row - access.run)  # the last copy overlaps the one before
        offsets = np.zeros((), np.int64)
        for size, step in leading:
            offsets = np.add.outer(offsets, np.arange(size) * step)
        positions = np.arange(offsets.size) * row
        return np.stack([np.add.outer(offsets, starts * stride).ravel(), np.add.outer(positions, starts).ravel()], 1)


def cut_into_tiles(views: Sequence[View]) -> Tiles:
    """Tiles over non-empty views of one shape."""
    axes = merge_axes(views) or [(1, (1,) * len(views))]
    inner: list[Axis] = []
    slab_size = 1
    while len(axes) > 1 and 2 * slab_size * axes[-1][0] <= STAGED_TILE:
        inner.insert(0, axes.pop())
        slab_size *= inner[0][0]
    cut_size, cut_strides = axes.pop()
    is_direct = not inner and set(cut_strides) <= {0, 1}
    slabs = (_DIRECT_TILE if is_direct else STAGED_TILE) // slab_size
    step = _WHOLE_VECTORS // math.gcd(slab_size, _WHOLE_VECTORS)
    slabs = min(slabs - slabs % step or slabs, cut_size)
    return Tiles(slab_size, slabs, cut_size, cut_strides, axes, inner)

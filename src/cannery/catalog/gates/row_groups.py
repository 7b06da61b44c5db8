"""Rows that a list sends to experts. The last rows may belong to no expert."""

import numpy as np

from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.steps.products import group_stretches
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import ShapeError
from cannery.model.shapes import UNKNOWN_RANK, Shape, is_known
from cannery.model.tensor_spec import TensorSpec


class RowGroups:
    """`rows` is the shape of the axes that group_index splits as one. Without that list, there is one group."""

    def __init__(self, program: Program, group_index: View | None, rows: Shape, *, cumulative: bool = False) -> None:
        self._program, self._index, self._rows, self._cumulative = program, group_index, rows, cumulative
        if group_index is None:
            return
        self._group_of_row = program.temporary(rows, DType.int64)
        program.raw_numpy(self._number, [group_index], [self._group_of_row])

    def _stretches(self, listed: Array) -> list[slice]:
        return group_stretches(listed.tolist(), self._group_of_row.size, "group_index", self._cumulative)

    def _number(self, listed: Array, group_of_row: Array) -> None:
        used = np.repeat(np.arange(listed.size), [each.stop - each.start for each in self._stretches(listed)])
        flat = group_of_row.reshape(-1)
        flat[: used.size], flat[used.size :] = used, 0

    def by_row(self, table: View) -> View:
        """A parameter that `check_tables` has accepted, in a shape that broadcasts against [*rows, width]."""
        program = self._program
        table = program.reshape(table, _as_matrix(table.shape, 1 if self._index is None else self._index.size))
        if table.shape[0] == 1:
            return table.reshape((1,) * len(self._rows) + table.shape[1:])
        spread = program.temporary((*self._rows, table.shape[1]), table.dtype)
        program.gather(table, self._group_of_row, spread)
        return spread

    def clear_the_rest(self, *outputs: View) -> None:
        """Write zeros to the rows of no group, where CANN writes nothing."""

        def clear(listed: Array, *arrays: Array) -> None:
            end = self._stretches(listed)[-1].stop
            for array in arrays:
                array[end:] = 0

        if self._index is not None and (count := self._group_of_row.size):
            by_row = [view.bits().reshape((count, view.size // count)) for view in outputs]
            self._program.raw_numpy(clear, [self._index], by_row)


def _as_matrix(shape: Shape, groups: int) -> Shape:
    if len(shape) != 1:
        return shape
    return (groups, 1) if shape[0] == groups else (1, shape[0])


def check_tables(group_index: TensorSpec | None, width: int, **tables: TensorSpec | None) -> None:
    """A parameter is [groups, width]. Either size may be 1 or be left out; in doubt, the width is left out."""
    groups = 1 if group_index is None else -1 if group_index.shape == UNKNOWN_RANK else group_index.shape[0]
    if groups == 0:
        raise ShapeError("group_index is empty, but must have one group or more")
    for name, table in tables.items():
        if table is not None and is_known((groups, width, *table.shape)):
            shape = _as_matrix(table.shape, groups)
            if len(shape) != 2 or shape[0] not in (groups, 1) or shape[1] not in (width, 1):
                raise ShapeError(
                    f"{name} has shape {table.shape}, but must have a row for each of {groups} groups, "
                    f"a column for each of {width} channels, or both"
                )


def draw_groups(random: Randomness, group_index: Array | None, rows: int, *, cumulative: bool = False) -> None:
    """For `make_valid`: groups that take every row, so that a device writes every output."""
    if group_index is not None and group_index.size and group_index.flags.writeable:
        ends = np.append(np.sort(random.below(rows + 1, group_index.size - 1)).astype(np.int64), rows)
        group_index[...] = ends if cumulative else np.diff(ends, prepend=0)

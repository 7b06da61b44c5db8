"""Rows that a list sends to experts. The last rows may belong to no expert."""

import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.steps.products import group_stretches
from cannery.kernels.values import Formula, Value, where
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import ShapeError
from cannery.model.shapes import UNKNOWN_RANK, Shape, is_known
from cannery.model.tensor_spec import TensorSpec

Operands: TypeAlias = Mapping[str, View | float | None]


class RowGroups:
    """`rows` is the shape of the axes that group_index splits as one. Without that list, there is one group."""

    def __init__(self, program: Program, group_index: View | None, rows: Shape, *, cumulative: bool = False) -> None:
        self._program, self._index, self._rows, count = program, group_index, rows, math.prod(rows)
        if group_index is None:
            return

        def number(listed: Array, by_row: Array) -> None:
            by_row.fill(0)
            for group, stretch in enumerate(group_stretches(listed.tolist(), count, "group_index", cumulative)):
                if stretch.stop > stretch.start:
                    by_row[0, stretch] = group
                    by_row[1, stretch] = 1

        program.raw_numpy(number, [group_index], [by_row := program.temporary((2, count), DType.int32)])
        self._group_of_row, self._has_group = by_row[0], by_row[1].reshape((*rows, 1))

    def by_row(self, table: View) -> View:
        """A parameter that `check_tables` has accepted, in a shape that broadcasts against [*rows, width]."""
        program = self._program
        table = program.reshape(table, _as_matrix(table.shape, 1 if self._index is None else self._index.size))
        if table.shape[0] == 1:
            return table.reshape((1,) * len(self._rows) + table.shape[1:])
        spread = program.temporary((self._group_of_row.size, table.shape[1]), table.dtype)
        program.gather(table, self._group_of_row, spread)
        return spread.reshape((*self._rows, table.shape[1]))

    def add_step(self, formula: Formula, operands: Operands, y: View, scale: View | None = None) -> None:
        """A formula that takes by keyword those operands that are present. To give a scale, it folds the last axis.

        The rows of no group, where CANN writes nothing, give zeros.
        """
        given = {name: each for name, each in operands.items() if each is not None}
        inputs = [*given.values()] if self._index is None else [*given.values(), self._has_group]

        def by_position(*values: Value) -> tuple[Value, ...]:
            results = formula(**dict(zip(given, values, strict=False)))
            results = results if isinstance(results, tuple) else (results,)
            return results if self._index is None else tuple(where(values[-1] != 0, each, 0) for each in results)

        if scale is None:
            self._program.map(by_position, inputs, [y])
        else:
            self._program.reduce(by_position, inputs, [y, scale], [-1])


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

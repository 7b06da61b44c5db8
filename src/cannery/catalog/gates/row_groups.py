"""Rows that a list sends to experts. The last rows may belong to no expert."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.steps.products import Groups
from cannery.kernels.values import Formula, Value
from cannery.kernels.views import View
from cannery.model.dtypes import Array
from cannery.model.errors import ShapeError
from cannery.model.shapes import UNKNOWN_RANK, Shape, is_known
from cannery.model.tensor_spec import TensorSpec

Operands: TypeAlias = Mapping[str, View | float | None]


def as_tables(program: Program, groups: Groups | None, **parameters: View | None) -> dict[str, View]:
    """Those that are present, as [groups, width], in which either size may be 1. `check_tables` has accepted them."""
    count = 1 if groups is None else groups.view.size
    present = {name: view for name, view in parameters.items() if view is not None}
    return {name: program.reshape(view, _as_matrix(view.shape, count)) for name, view in present.items()}


def groups_of(group_index: View | None, *, cumulative: bool = False) -> Groups | None:
    return None if group_index is None else Groups(group_index, "group_index", cumulative)


def add_step(program: Program, formula: Formula, operands: Operands, y: View, scale: View | None = None) -> None:
    """A formula that takes by keyword those operands that are present. To give a scale, it folds the last axis."""
    given = {name: each for name, each in operands.items() if each is not None}

    def by_position(*values: Value) -> Any:
        return formula(**dict(zip(given, values, strict=True)))

    if scale is None:
        program.map(by_position, [*given.values()], [y])
    else:
        program.reduce(by_position, [*given.values()], [y, scale], [-1])


def add_grouped_step(
    program: Program,
    groups: Groups | None,
    formula: Formula,
    operands: Operands,
    tables: Mapping[str, View],
    y: View,
    scale: View | None = None,
) -> None:
    """As `add_step`, and each group of rows also gets its row of the tables. Rows of no group give zeros."""
    if groups is None:
        add_step(program, formula, {**operands, **{name: table[0] for name, table in tables.items()}}, y, scale)
        return
    rows = math.prod(y.shape[:-1])
    numbers = {name: each for name, each in operands.items() if not isinstance(each, View)}
    sources = {
        name: program.reshape(each, (rows, each.shape[-1])) for name, each in operands.items() if isinstance(each, View)
    }
    targets = {"y": y.reshape((rows, y.shape[-1]))} | ({} if scale is None else {"y_scale": scale.reshape((rows,))})

    def plan(program: Program, y: View, y_scale: View | None = None, **views: View) -> None:
        add_step(program, formula, {**views, **numbers}, y, y_scale)

    run_piece = program.replanned(plan)

    def run(listed: Array, *arrays: Array) -> None:
        by_row, end = dict(zip(sources | targets, arrays[len(tables) :], strict=True)), 0
        for group, stretch in enumerate(groups.stretches(listed, rows)):
            for piece in _in_powers_of_two(stretch):
                own = {name: table[group % len(table)] for name, table in zip(tables, arrays, strict=False)}
                run_piece(**{name: array[piece] for name, array in by_row.items()}, **own)
                end = piece.stop
        for name in targets if end < rows else ():
            by_row[name][end:].view(np.uint8).fill(0)

    program.raw_numpy(run, [groups.view, *tables.values(), *sources.values()], [*targets.values()])


def _in_powers_of_two(stretch: slice) -> Iterator[slice]:
    """So that a few plans serve groups of every size."""
    start = stretch.start
    while start < stretch.stop:
        size = 1 << (stretch.stop - start).bit_length() - 1
        yield slice(start, start + size)
        start += size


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

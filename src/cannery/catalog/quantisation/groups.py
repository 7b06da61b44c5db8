"""Lists that split the rows of a tensor among groups, by giving the row at which each group ends."""

from collections.abc import Callable, Sequence

import numpy as np

from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.steps.products import group_stretches
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import DataError
from cannery.model.shapes import UNKNOWN, cdiv


def covering_groups(ends: Array, rows: int, name: str) -> list[slice]:
    """The rows of each group. A list that falls, or that does not end at `rows`, is refused."""
    groups = group_stretches(ends.tolist(), rows, name, cumulative=True)
    if (last := groups[-1].stop if groups else 0) != rows:
        raise DataError(f"the groups in {name} end at {last}, but must end at the number of rows, which is {rows}")
    return groups


def group_of_rows(program: Program, ends: View, rows: int, name: str) -> View:
    """The number of each row's group."""

    def number(ends: Array, groups: Array) -> None:
        sizes = [group.stop - group.start for group in covering_groups(ends, rows, name)]
        groups[...] = np.repeat(np.arange(ends.size), sizes)

    program.raw_numpy(number, [ends], [groups := program.temporary((rows,), DType.int64)])
    return groups


def spread_over_rows(program: Program, by_group: View, groups: View) -> View:
    """For each row, the entry of `by_group` that `group_of_rows` picks."""
    program.gather(by_group, groups, by_row := program.temporary((groups.size, *by_group.shape[1:]), by_group.dtype))
    return by_row


def draw_ends(random: Randomness, ends: Array | None, rows: int) -> None:
    """For `make_valid`: fill a drawn list with valid ends."""
    if ends is not None and ends.size and ends.flags.writeable:
        ends[...] = [*np.sort(random.below(rows + 1, ends.size - 1)), rows]


def spaced_size(rows: int, block: int, groups: int) -> int:
    """The rows of scales that leave room for any split into groups, each of which starts a new block."""
    return UNKNOWN if UNKNOWN in (rows, groups) else rows // block + groups


def spaced(groups: Sequence[slice], block: int) -> list[tuple[slice, slice]]:
    """The rows of each group, and those of its scales, which start where any earlier groups would leave room."""
    starts = [spaced_size(group.start, block, number) for number, group in enumerate(groups)]
    return [
        (rows, slice(at, at + cdiv(rows.stop - rows.start, block))) for rows, at in zip(groups, starts, strict=True)
    ]


def each_group(
    program: Program,
    plan: Callable[..., None],
    places: Callable[[Array], list[tuple[slice, slice]]],
    listed: View,
    x: View,
    y: View,
    scales: View,
) -> None:
    """Run `plan(program, x, y, scales)` on each group of the rows of each matrix. What no group has is 0.

    `places` checks the list, and gives the rows of each group and those of its scales.
    """
    run = program.replanned(plan)

    def step(listed: Array, x: Array, y: Array, scales: Array) -> None:
        filled = [(rows, held) for rows, held in places(listed) if rows.stop > rows.start]
        for matrix in np.ndindex(x.shape[:-2]):
            for rows, held in filled:
                run(x=x[matrix][rows], y=y[matrix][rows], scales=scales[matrix][held])

    for output in (y, scales):
        program.fill(output.bits(), 0)
    program.raw_numpy(step, [listed, x], [y, scales])

"""Lists that split the rows of a tensor among groups, by giving the row at which each group ends."""

import numpy as np

from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import DataError


def group_sizes(ends: Array, rows: int, name: str) -> Array:
    """The number of rows in each group. A list that falls, or that does not end at `rows`, is refused."""
    edges = np.concatenate([[0], ends])
    for position in np.flatnonzero(edges[1:] < edges[:-1])[:1]:
        raise DataError(
            f"{name} holds {ends[position]} at position {position}, but cannot fall below {edges[position]}"
        )
    if edges[-1] != rows:
        raise DataError(f"the groups in {name} end at {edges[-1]}, but must end at the number of rows, which is {rows}")
    return np.diff(edges)


def spread_over_rows(program: Program, by_group: View, ends: View, rows: int, name: str) -> View:
    """For each row, the entry of `by_group` that belongs to its group."""

    def number(ends: Array, groups: Array) -> None:
        groups[...] = np.repeat(np.arange(ends.size), group_sizes(ends, rows, name))

    program.raw_numpy(number, [ends], [groups := program.temporary((rows,), DType.int64)])
    program.gather(by_group, groups, by_row := program.temporary((rows, *by_group.shape[1:]), by_group.dtype))
    return by_row


def draw_ends(random: Randomness, ends: Array | None, rows: int) -> None:
    """For `make_valid`: fill a drawn list with valid ends."""
    if ends is not None and ends.size and ends.flags.writeable:
        ends[...] = [*np.sort(random.below(rows + 1, ends.size - 1)), rows]

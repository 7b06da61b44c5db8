"""Group lists, which say what stretch of an axis goes to each expert."""

from typing import NamedTuple

import numpy as np

from cannery.kernels.program import Program
from cannery.kernels.steps.products import Groups
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import DataError

# The values of group_list_type: where each group ends, its size, or pairs of an expert and a size.
ENDS, SIZES, PAIRS = 0, 1, 2


class GroupList(NamedTuple):
    """A list with an entry for each expert, and its name in messages."""

    view: View
    kind: int = ENDS
    name: str = "group_list"

    @property
    def in_order(self) -> Groups:
        """The groups, without the experts that pairs name."""
        return Groups(self.view[:, 1] if self.kind == PAIRS else self.view, self.name, self.kind == ENDS)

    def shares(self, listed: Array, size: int) -> list[tuple[int, slice]]:
        """The expert and the stretch of each group that is not empty. A list that is not valid is refused."""
        experts = listed[:, 0].tolist() if self.kind == PAIRS else range(len(listed))
        stretches = self.in_order.stretches(listed[:, 1] if self.kind == PAIRS else listed, size)
        shares = [(expert, each) for expert, each in zip(experts, stretches, strict=True) if each.stop > each.start]
        for expert, _ in shares:
            if not 0 <= expert < len(listed):
                raise DataError(f"{self.name} names the expert {expert}, but they are from 0 to {len(listed) - 1}")
        return shares

    def end(self, listed: Array, size: int) -> int:
        """Where the last group ends."""
        return max((stretch.stop for _, stretch in self.shares(listed, size)), default=0)

    def by_row(self, program: Program, by_expert: View, rows: int) -> View:
        """For each row, its expert's entry along the first axis. A row beyond the last group gets the first entry."""

        def find_experts(listed: Array, experts: Array) -> None:
            experts[:] = 0
            for expert, stretch in self.shares(listed, rows):
                experts[stretch] = expert

        experts = program.temporary((rows,), DType.int32)
        program.raw_numpy(find_experts, [self.view], [experts])
        program.gather(by_expert, experts, result := program.temporary((rows, *by_expert.shape[1:]), by_expert.dtype))
        return result


def list_of(sizes: Array, kind: int, experts: Array | None = None) -> Array:
    """The list of one kind for groups of these sizes. Pairs name the `experts`, or else each in turn."""
    if kind == PAIRS:
        return np.stack([np.arange(len(sizes)) if experts is None else experts, sizes], 1)
    return np.cumsum(sizes) if kind == ENDS else sizes

"""Sums over stretches of an axis: all that lies before each element, or each group of rows."""

from typing import Literal

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.catalog.reductions.over_axes import plan_sum
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.steps.products import group_stretches
from cannery.kernels.views import View
from cannery.model.dtypes import INDEX, INTEGERS, SINGLES, Array
from cannery.model.errors import DataError
from cannery.model.shapes import Shape, with_rank
from cannery.model.tensor_spec import TensorSpec


@operator(
    "Cumsum",
    "x: T[*a, n @ axis, *b], axis!: I[*ones()] -> y: T[*a, n, *b]",
    {"T": (*SINGLES, *INTEGERS), "I": INDEX},
    single_values=["axis"],
)
def cumsum(program: Program, x: View, axis: View, y: View, *, exclusive: bool = False, reverse: bool = False) -> None:
    """The running sum along an axis.

    With exclusive, each sum leaves out its own element. With reverse, the sums run from the end. Floats are added in
    float64, and integers wrap.
    """
    (along,) = axis.integers or ()
    along %= len(x.shape)
    if reverse:
        x, y = (view[(*[slice(None)] * along, slice(None, None, -1))] for view in (x, y))
    if exclusive and y.size:
        program.fill(y.narrow(along, 0, 1), 0)
        x, y = x.narrow(along, 0, x.shape[along] - 1), y.narrow(along, 1, x.shape[along] - 1)
    program.running_sum(x, y, along)


def _grouped_shape(grad_y: TensorSpec, group_idx: TensorSpec | None) -> Shape:
    if group_idx is None:
        return with_rank("grad_y", grad_y.shape, 3, "[groups, rows, channels] if there is no group_idx")[::2]
    _, channels = with_rank("grad_y", grad_y.shape, 2, "[rows, channels] if there is a group_idx")
    return *with_rank("group_idx", group_idx.shape, 1, "a list"), channels


def _sample_grouped(sampler: Sampler) -> Sample:
    shape, attrs = sampler.with_rank(2, 2), {"group_idx_type": sampler.choice(0, 1)}
    groups = Drawn((sampler.choice(4, 1, 9),), 0, shape[0])
    return Sample(sampler.choice([shape, groups], [shape, groups], [sampler.with_rank(3, 3), None]), attrs)


def _stretches(group_idx: Array, rows: int, group_idx_type: int) -> list[slice]:
    stretches = group_stretches(group_idx.tolist(), rows, "group_idx", cumulative=group_idx_type == 0)
    if (end := stretches[-1].stop if stretches else 0) < rows:
        raise DataError(f"the groups in group_idx end at {end}, but must cover the {rows} rows of grad_y")
    return stretches


def _make_groups_valid(random: Randomness, grad_y: Array, group_idx: Array | None, *, group_idx_type: int) -> None:
    if group_idx is not None and group_idx.size and group_idx.flags.writeable:
        try:
            _stretches(group_idx, len(grad_y), group_idx_type)
        except DataError:
            ends = np.append(np.sort(random.below(len(grad_y) + 1, group_idx.size - 1)), len(grad_y))
            group_idx[:] = np.diff(ends, prepend=0) if group_idx_type else ends


@operator(
    "GroupedBiasAddGrad",
    "grad_y: T, group_idx?: I -> grad_bias: T",
    {"T": SINGLES, "I": INDEX},
    shape=_grouped_shape,
    sample=_sample_grouped,
    make_valid=_make_groups_valid,
)
def grouped_bias_add_grad(
    program: Program, grad_y: View, group_idx: View | None, grad_bias: View, *, group_idx_type: Literal[0, 1] = 0
) -> None:
    """The sum of the rows of each group.

    group_idx holds where each group ends if group_idx_type is 0, and its size if that is 1. The groups must cover all
    rows, and an empty one gives 0. With no group_idx, grad_y is [groups, rows, channels].
    """
    if group_idx is None:
        plan_sum(program, grad_y, grad_bias, (1,))
        return
    add_rows = program.replanned(lambda program, rows, total: plan_sum(program, rows, total, (0,)))

    def add_groups(grad_y: Array, group_idx: Array, grad_bias: Array) -> None:
        for stretch, total in zip(_stretches(group_idx, len(grad_y), group_idx_type), grad_bias, strict=True):
            add_rows(rows=grad_y[stretch], total=total)

    program.raw_numpy(add_groups, [grad_y, group_idx], [grad_bias])

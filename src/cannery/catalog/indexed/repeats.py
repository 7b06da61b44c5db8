"""RepeatInterleaveGrad, and lists of counts that split an axis into runs."""

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.catalog.indexed.valid_indices import make_add_up
from cannery.kernels.program import Program
from cannery.kernels.views import View
from cannery.model.dtypes import INDEX, SINGLES, Array, DType
from cannery.model.errors import DataError
from cannery.model.shapes import cdiv, with_size


def check_counts(name: str, counts: Array, total: int, what: str) -> None:
    """Refuse counts that do not split `total` things. Each is checked by itself first, so that no sum wraps."""
    for wrong in counts[(counts < 0) | (counts > total)][:1]:
        raise DataError(f"{name} holds {wrong}, but each count must be from 0 to {what}, which is {total}")
    if counts.sum() != total:
        raise DataError(f"{name} adds up to {counts.sum()}, but {what} is {total}")


def _sample(sampler: Sampler) -> Sample:
    shape = sampler.with_rank(1)
    axis = sampler.axis(len(shape))
    return Sample([shape, Drawn((cdiv(shape[axis], 4) + 1,), 0, 4)], {"axis": axis})


@operator(
    "RepeatInterleaveGrad",
    "y_grad: T[*a, n @ axis, *b], repeats: I[runs] -> x_grad: T[*a, runs, *b]",
    {"I": INDEX, "T": SINGLES},
    sample=_sample,
    make_valid=lambda random, y_grad, repeats, *, axis: make_add_up(random, repeats, y_grad.shape[axis]),
)
def repeat_interleave_grad(program: Program, y_grad: View, repeats: View, x_grad: View, *, axis: int = -1) -> None:
    """The sum of each run of y_grad along axis. repeats holds their lengths, which must add up to that axis."""
    axis %= len(y_grad.shape)
    length = y_grad.shape[axis]

    def number(repeats: Array, runs: Array) -> None:
        check_counts("repeats", repeats, length, "the size of y_grad along axis")
        runs[...] = np.repeat(np.arange(repeats.size), repeats)

    program.raw_numpy(number, [repeats], [runs := program.temporary((length,), DType.int64)])
    program.fill(x_grad, 0)
    program.scatter_along(runs.reshape(with_size((1,) * len(y_grad.shape), axis, length)), y_grad, x_grad, axis, "add")

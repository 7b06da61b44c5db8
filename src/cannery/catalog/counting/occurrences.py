"""How often each whole number occurs, or the sum of its weights."""

import functools
import math

import numpy as np

from cannery.authoring.decorators import arraywise, operator
from cannery.authoring.sampling import Drawn, Fixed, Sample, Sampled, Sampler
from cannery.catalog.indexed.row_sums import add_rows
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import INDEX, Array, DType
from cannery.model.errors import DataError, ShapeError, brief
from cannery.model.shapes import holds, is_known, surely
from cannery.model.tensor_spec import TensorSpec


def _check_weights(name: str, values: TensorSpec, weights: TensorSpec) -> None:
    is_sized = is_known(values.shape) and is_known(weights.shape)
    if is_sized and not surely(weights.size == 0) and not holds(weights.size == values.size):
        raise ShapeError(f"weights has {weights.size} elements, but must have none, or the {values.size} of {name}")


def _check_natural(name: str, values: Array) -> None:
    if (least := values.min(initial=0)) < 0:
        raise DataError(f"{name} holds {least}, but may hold no negative number")


def _totals(values: Array, weights: Array, size: int, rows: int, row_of: Array) -> Array:
    """[rows, size], where `row_of` gives each value's row."""
    _check_natural("values", values := values.ravel())
    spare = rows * size  # the bin of those that do not count
    places = np.where(values < size, values.astype(np.int64) + row_of * size, spare)
    return np.bincount(places, weights.ravel() if weights.size else None, spare + 1)[:spare].reshape(rows, size)


def _make_natural(_: object, values: Array, *_others: Array) -> None:
    if values.flags.writeable:
        np.invert(values, out=values, where=values < 0)


def _sample_counted(sampler: Sampler) -> list[Sampled]:
    shape, size = (math.prod(sampler.shape),), sampler.choice(64, 1, 5, 0)
    return [Drawn(shape, 0, max(size + sampler.choice(-1, 2), 0)), Fixed([size]), sampler.choice(shape, (0,))]


@operator(
    "Bincount",
    "array: int32[*a], size!: int32[*ones()], weights: T[*w] -> bins: T[size]",
    ["float32"],
    check=lambda array, _, weights: _check_weights("array", array, weights),
    sample=lambda sampler: Sample(_sample_counted(sampler)),
    make_valid=_make_natural,
    single_values=["size"],
)
def bincount(program: Program, array: View, size: View, weights: View, bins: View) -> None:
    """For each number below size, the sum of the weights at the places where array holds it.

    Empty weights count as ones. Numbers from size up are not counted, and negative ones are refused.
    """
    program.check_range(array, 0, 1 << 31, functools.partial(_check_natural, "array"))
    terms = weights if weights.size else program.constant(1, weights.dtype).broadcast_to(array.shape)
    program.fill(totals := program.temporary((bins.size, 1), DType.float64), 0)
    add_rows(program, program.reshape(array, (array.size,)), program.reshape(terms, (array.size, 1)), totals)
    program.copy(totals.reshape(bins.shape), bins)


def _are_splits(splits: Array, count: int) -> bool:
    return bool(splits[0] == 0 and splits[-1] == count and (splits[:-1] <= splits[1:]).all())


def _make_rows_valid(random: Randomness, splits: Array, values: Array, *_: Array) -> None:
    _make_natural(random, values)
    if splits.flags.writeable and not _are_splits(splits, values.size):
        splits[:] = np.sort(random.below(values.size + 1, splits.size))
        splits[[0, -1]] = 0, values.size


def _sample_rows(sampler: Sampler) -> Sample:
    splits = Drawn((sampler.choice(5, 2, 12),), 0, 0)
    return Sample([splits, *_sample_counted(sampler)], {"binary_output": sampler.choice(False, True)})


@arraywise(
    "RaggedBinCount",
    "splits: int64[rows + 1], values: I[*a], size!: I[*ones()], weights: float32[*w] -> output: float32[rows, size]",
    [{"I": INDEX}, {"I": "int32", "size": "int64"}],  # CANN lacks the last, which is for a size that is a Python int
    check=lambda _, values, _size, weights: _check_weights("values", values, weights),
    sample=_sample_rows,
    make_valid=_make_rows_valid,
    single_values=["size"],
)
def ragged_bin_count(
    splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool = False
) -> Array:
    """Bincount for each row of a ragged tensor, whose row i is values[splits[i]:splits[i + 1]].

    values and weights are read flat. splits must run from 0 to the number of values, and never fall. With
    binary_output, each number that occurs gives 1, whatever its weights are.
    """
    if not _are_splits(splits, values.size):
        raise DataError(f"splits is {brief(splits.tolist())}, but must run from 0 to {values.size} and never fall")
    rows = len(splits) - 1
    row_of = np.repeat(np.arange(rows), np.diff(splits))
    totals = _totals(values, np.empty(0) if binary_output else weights, size.item(), rows, row_of)
    return np.minimum(totals, 1) if binary_output else totals

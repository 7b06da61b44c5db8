"""Top-k and top-p filtering of logits that have been sorted."""

import numpy as np

from cannery.authoring.decorators import arraywise
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.kernels.randomness import Randomness
from cannery.model.dtypes import SINGLES, Array
from cannery.model.errors import DataError, ShapeError
from cannery.model.tensor_spec import TensorSpec


def _check_filters(
    _value: TensorSpec, _indices: TensorSpec, p: TensorSpec | None, k: TensorSpec | None, _logits: object
) -> None:
    if p is None and k is None:
        raise ShapeError("needs p, or k, or both")


def _sample(sampler: Sampler) -> Sample:
    rows, size = shape = sampler.with_rank(2, 2)
    p, k = Drawn((rows,), 0, 1), Drawn((rows,), sampler.choice(1, -1), min(size, 1024) + 1)
    values = Drawn(shape, -4, 4)
    return Sample(
        [values, Drawn(shape, 0, 0), *sampler.choice((p, k), (p, None), (None, k)), sampler.choice(None, values)]
    )


def _sort_rows(
    random: Randomness,
    sorted_value: Array,
    sorted_indices: Array,
    p: Array | None,
    k: Array | None,
    logits: Array | None,
) -> None:
    """The drawn values are taken as the logits, and sorted."""
    if sorted_value.flags.writeable and sorted_indices.flags.writeable:
        unsorted = sorted_value if logits is None else logits
        sorted_indices[...] = np.argsort(unsorted.astype(np.float32), kind="stable")
        sorted_value[...] = np.take_along_axis(unsorted, sorted_indices, 1)


def _check_order(sorted_value: Array, sorted_indices: Array) -> None:
    size = sorted_value.shape[1]
    if (falls := sorted_value[:, 1:] < sorted_value[:, :-1]).any():
        raise DataError(f"row {falls.any(1).argmax()} of sorted_value falls, but each must be in ascending order")
    if (strays := sorted_indices[(sorted_indices < 0) | (sorted_indices >= size)]).size:
        raise DataError(f"sorted_indices holds {strays[0]}, but an index must be from 0 to {size - 1}")


@arraywise(
    "ApplyTopKTopPWithSorted",
    "sorted_value: T[b, v], sorted_indices: int32[b, v], p?: T[b], k?: int32[b], logits?: T[b, v] -> out: T[b, v]",
    SINGLES,
    check=_check_filters,
    sample=_sample,
    make_valid=_sort_rows,
)
def apply_top_k_top_p_with_sorted(
    sorted_value: Array, sorted_indices: Array, p: Array | None, k: Array | None, logits: Array | None
) -> Array:
    """Logits in their own order, with -inf for those that top-k and then top-p remove. Rows come in ascending order.

    Top-k removes what is below the k-th greatest, so it keeps ties; a k that is not from 1 to v removes nothing.
    Top-p removes the least while their softmax sums to at most 1 - p, but never the last. What is kept is taken
    from logits, if that is given.
    """
    if not sorted_value.size:
        return sorted_value
    _check_order(sorted_value, sorted_indices)
    size = sorted_value.shape[1]
    is_removed = np.zeros(sorted_value.shape, bool)
    if k is not None:
        place = np.where((k >= 1) & (k <= size), size - k, 0)
        is_removed = sorted_value < np.take_along_axis(sorted_value, place[:, None], 1)
    if p is not None:
        weights = np.exp(sorted_value - sorted_value[:, -1:], out=np.zeros_like(sorted_value), where=~is_removed)
        running = np.cumsum(weights, 1, out=weights)
        is_removed[:, :-1] |= running[:, :-1] <= (1 - p[:, None]) * running[:, -1:]
    rows, places = np.nonzero(~is_removed)
    kept, out = (rows, sorted_indices[rows, places]), np.full_like(sorted_value, -np.inf)
    out[kept] = sorted_value[rows, places] if logits is None else logits[kept]
    return out

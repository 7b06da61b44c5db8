"""Operators that fill the places where a mask is true, from the start of another tensor."""

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import FLOATS, SIGNED, Array, DType
from cannery.model.errors import DataError
from cannery.model.shapes import common_shape

_DTYPES = (*FLOATS, *SIGNED, DType.uint8, DType.bool)


def _fill_masked(program: Program, mask: View, updates: View, target: View) -> None:
    def fill(mask: Array, updates: Array, target: Array) -> None:
        places = np.flatnonzero(mask)  # to index by the mask would branch at every element
        if places.size > updates.size:
            raise DataError(f"updates has {updates.size} elements, but mask is true at {places.size} places of x")
        target.put(places, updates[: places.size])

    flat = program.reshape(updates, (updates.size,))
    program.raw_numpy(fill, [mask.broadcast_to(target.shape), flat.bits()], [target.bits()])


def _fit_mask(random: Randomness, x: Array, mask: Array, updates: Array) -> None:
    if mask.flags.writeable and x.size > updates.size:
        mask.flat[np.flatnonzero(mask)[updates.size // (x.size // mask.size) :]] = False


@operator(
    "MaskedScatter",
    "x: T[*s], mask: bool[~s], updates: T -> y: T[*s]",
    _DTYPES,
    sample=lambda sampler: Sample([sampler.shape, sampler.broadcastable(sampler.shape), sampler.shape]),
    make_valid=_fit_mask,
)
def masked_scatter(program: Program, x: View, mask: View, updates: View, y: View) -> None:
    """x, with the first elements of updates where mask is true, both in C order.

    mask broadcasts to x. updates may have any shape, but too few elements are an error.
    """
    program.copy(x, y)
    _fill_masked(program, mask, updates, y)


def _sample_positions(sampler: Sampler) -> Sample:
    shape = sampler.shape
    split = sampler.integer(0, len(shape))
    mask = sampler.choice(shape[split:], (*shape[:split], *[1] * (len(shape) - split)))  # the two that a device takes
    return Sample([shape, mask, Drawn(mask, 0, 1), shape])


def _count_mask(random: Randomness, x: Array, mask: Array, position: Array, updates: Array) -> None:
    if position.flags.writeable:
        _fit_mask(random, x, mask, updates)
        position[...] = np.cumsum(mask).reshape(position.shape)
    elif mask.flags.writeable:
        mask[...] = (np.diff(position.ravel(), prepend=0) > 0).reshape(mask.shape)


def _check_positions(mask: Array, position: Array) -> None:
    counts = np.cumsum(mask)
    for at in np.flatnonzero(counts != position.ravel())[:1]:
        raise DataError(f"element {at} of position is {position.flat[at]}, but the running sum of mask is {counts[at]}")


@operator(
    "MaskedScatterWithPosition",
    "x: T[*s], mask: bool[~s], position: int64, updates: T -> x: T[*s]",
    _DTYPES,
    check=lambda x, mask, position, updates: common_shape(position=position.shape, mask=mask.shape),
    sample=_sample_positions,
    make_valid=_count_mask,
)
def masked_scatter_with_position(program: Program, x: View, mask: View, position: View, updates: View) -> None:
    """MaskedScatter in place. position is the running sum of mask in C order, before mask is broadcast.

    A device relies on position, so any other values in it are an error. Drawn inputs get the right ones.
    """
    program.raw_numpy(_check_positions, [mask, position])
    _fill_masked(program, mask, updates, x)

"""HistogramV2: counts in bins of equal width."""

import math

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.kernels.primitives import truncated_divide
from cannery.kernels.program import Program
from cannery.kernels.values import Value, minimum, where
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import AttrError, DataError

_FLOATS = (DType.float32, DType.float16)
_MOST_BINS = 1 << 26  # each takes 12 bytes, however small x is
_NO_BIN = -1


def _single(x: Value) -> Value:
    return x.astype(DType.float32).widened()


def _float_bin(x: Value, low: Value, high: Value, bins: Value) -> Value:
    x, low, high = x.widened(), low.widened(), high.widened()
    margin = (low == high).astype(DType.float64)
    is_inside = (x - low >= -margin) & (x - high <= margin)
    span = high - low + 2 * margin
    scale = where(span > 2.0**64, span * 0 + 2.0**-64, 1)  # changes no rounding, and keeps the product in range
    offset = _single(where(is_inside, x - low + margin, 0) * scale)
    place = _single(_single(offset * _single(bins)) / _single(span * scale))
    return where(is_inside, minimum(place.astype(DType.int32), bins - 1), _NO_BIN)


def _integer_bin(x: Value, low: Value, high: Value, bins: Value) -> Value:
    is_point, is_long = low == high, x.dtype is DType.int64
    is_inside = ((x >= low) | (is_point & (low - x == 1))) & ((x <= high) | (is_point & (x - high == 1)))
    x, low, high, count = (each.astype(DType.int64).reinterpret(DType.uint64) for each in (x, low, high, bins))
    offset, span = x - low + is_point.astype(DType.uint64), where(is_point, 2, high - low)
    place = _long_place(offset, span, count) if is_long else truncated_divide(offset * count, span)
    return where(is_inside, minimum(place, count - 1).astype(DType.int32), _NO_BIN)


def _long_place(offset: Value, span: Value, bins: Value) -> Value:
    """offset * bins // span, where that product would wrap. A guess is at most 1 off, and the bins' edges mend it."""
    width = truncated_divide(span, bins)

    def start_of(place: Value) -> Value:
        return place * width + truncated_divide(place * (span - width * bins) + bins - 1, bins)

    share = offset.astype(DType.float64) / span.astype(DType.float64)
    guess = minimum((share * bins.astype(DType.float64)).astype(DType.uint64), bins - 1)
    return where(offset < start_of(guess), guess - 1, where(offset < start_of(guess + 1), guess, guess + 1))


def _check_bins(*_: object, bins: int) -> None:
    if not 1 <= bins <= _MOST_BINS:
        raise AttrError(f"bins is {bins}, but must be from 1 to {_MOST_BINS:,}")


def _check_bounds(low: Array, high: Array) -> None:
    if not -math.inf < low.item() <= high.item() < math.inf:
        raise DataError(f"min is {low.item()} and max is {high.item()}, but they must be finite and in that order")


def _make_valid(_: object, _x: Array, low: Array, high: Array) -> None:
    for bound in (low, high):
        if bound.flags.writeable:
            np.nan_to_num(bound, copy=False)
    if (pair := (low.item(), high.item()))[0] > pair[1]:
        for bound, other in zip((high, low), pair, strict=True):
            if bound.flags.writeable:
                bound[...] = other


def _sample(sampler: Sampler) -> Sample:
    reach = 4 if sampler.dtypes["x"].is_float else 100
    attrs = {"bins": sampler.choice(100, 1, 7, 1000), "y_dtype": sampler.dtypes["y"].code}
    return Sample([sampler.shape, Drawn((1,), -reach, reach / 4), Drawn((1,), reach / 2, reach)], attrs)


@operator(
    "HistogramV2",
    "x: T[...], min: T[*ones()], max: T[*ones()] -> y: Y[bins]",
    [{"T": (*_FLOATS, "int64", "int32", "int16", "int8", "uint8"), "Y": "int32"}, {"T": _FLOATS, "Y": "float32"}],
    {"bins": 100, "y_dtype": DType.int32.code},
    check=_check_bins,
    sample=_sample,
    make_valid=_make_valid,
    dtype_attr="y_dtype",
)
def histogram_v2(program: Program, x: View, low: View, high: View, y: View, *, bins: int) -> None:
    """How many elements lie in each of so many bins of equal width from min to max.

    The bin of an element is (x - min) * bins / (max - min), cut to a whole number, and max is in the last bin. For
    integers that is exact. For floats each step is rounded to float32, as in CANN's kernels, since that decides the
    bin of an element at an edge. nan and elements outside the bounds are not counted.

    Equal bounds are moved apart by 1 each, as in CANN's kernels; it is aclnnHistc that looks at the data instead.
    Bounds that are not finite, or not in order, are refused, and so are more than 2^26 bins.
    """
    program.raw_numpy(_check_bounds, [low, high])
    places, counts = program.temporary(x.shape, DType.int32), program.temporary((bins, 1), DType.int64)
    bounds = [low.reshape(()), high.reshape(()), program.constant(bins, DType.int32)]
    program.map(_float_bin if x.dtype.is_float else _integer_bin, [x, *bounds], [places])
    program.fill(counts, 0)
    program.scatter(
        places.reshape((x.size,)), program.constant(1, DType.int64).broadcast_to((x.size, 1)), counts, "add"
    )
    program.copy(counts.reshape(y.shape), y)

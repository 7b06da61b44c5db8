"""StatelessDropOutGenMask: the bits that FlashAttentionScore's drop_mask takes, from the Philox4x32-10 generator."""

import math

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Fixed, Sample, Sampler
from cannery.kernels.primitives import index_along
from cannery.kernels.program import Program
from cannery.kernels.values import Value, where
from cannery.kernels.views import View
from cannery.model.dtypes import SINGLES, Array, DType
from cannery.model.errors import DataError, ShapeError, brief
from cannery.model.shapes import UNKNOWN, Shape, cdiv, check_one_element, common_shape, holds
from cannery.model.tensor_spec import TensorSpec, entry_count

# Those of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
_MULTIPLIERS, _KEY_STEPS, _ROUNDS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85), 10
_INDICES = ("int32", "int64")


def _halves(number: Value) -> tuple[Value, Value]:
    """The low and the high word of a uint64."""
    return number.astype(DType.uint32), (number >> 32).astype(DType.uint32)


def _philox(low: Value, high: Value, seed: Value) -> tuple[Value, ...]:
    """The four words for a counter of 128 bits."""
    (a, b), (c, d), keys = _halves(low), _halves(high), _halves(seed)
    for _ in range(_ROUNDS):
        (low_a, high_a), (low_c, high_c) = (
            _halves(x.astype(DType.uint64) * m) for x, m in zip((a, c), _MULTIPLIERS, strict=True)
        )
        a, b, c, d = high_c ^ b ^ keys[0], low_c, high_a ^ d ^ keys[1], low_a
        keys = keys[0] + _KEY_STEPS[0], keys[1] + _KEY_STEPS[1]
    return a, b, c, d


def _byte(prob: Value, seed: Value, low: Value, high: Value, count: Value) -> Value:
    index, byte = index_along(0), count.astype(DType.uint32) & 0
    seed, low, high = (each.astype(DType.int64).reinterpret(DType.uint64) for each in (seed, low, high))
    for half in range(2):
        counter = low + (2 * index + half).reinterpret(DType.uint64)
        for bit, word in enumerate(_philox(counter, high + (counter < low).astype(DType.uint64), seed), 4 * half):
            uniform = ((word.astype(DType.float64) + 0.5) * 2.0**-32).astype(DType.float32)
            is_set = ((uniform < prob) | (prob == 1)) & (8 * index + bit < count)
            byte = where(is_set, byte | 1 << bit, byte)
    return byte.astype(DType.uint8)


def _mask_shape(
    shape: TensorSpec, prob: TensorSpec, seed: TensorSpec, seed1: TensorSpec, offset: TensorSpec | None
) -> Shape:
    entry_count("shape", shape)
    check_one_element(prob=prob.shape, seed=seed.shape, seed1=seed1.shape)
    if offset is not None:
        common_shape(offset=offset.shape, **{"a counter of 128 bits": (2,)})
    if (sizes := shape.integers) is None:
        return (UNKNOWN,)
    if not all(holds(size >= 0) for size in sizes):
        raise ShapeError(f"shape is {brief(sizes)}, but no size may be negative")
    return (16 * cdiv(math.prod(sizes), 128),)


def _sample(sampler: Sampler) -> Sample:
    prob, seed = Fixed([sampler.choice(0.875, 0.25, 1)]), Drawn((1,), -1000, 1000)
    offset = sampler.choice(Drawn((2,), 0, 1000), None, Fixed([-3, 7]))
    return Sample([Fixed(sampler.with_rank(1)), prob, seed, seed, offset])


def _check_prob(prob: Array) -> None:
    if not 0 <= prob.item() <= 1:
        raise DataError(f"prob is {prob.item()}, but must be from 0 to 1")


def _make_valid(_: object, _shape: Array, prob: Array, *_others: Array) -> None:
    if prob.flags.writeable and not 0 <= prob.item() <= 1:
        prob[...] = 0.5


@operator(
    "StatelessDropOutGenMask",
    "shape!: I, prob: T, seed: A, seed1: B, offset?: int64 -> y: uint8",
    {"I": _INDICES, "T": SINGLES, "A": _INDICES, "B": _INDICES},
    shape=_mask_shape,
    sample=_sample,
    make_valid=_make_valid,
)
def stateless_drop_out_gen_mask(
    program: Program, shape: View, prob: View, seed: View, seed1: View, offset: View | None, y: View
) -> None:
    """A bit for each element of a shape, lowest first, which is 1 with the probability prob. Zeros pad y to 128 bits.

    seed is the generator's key, and offset its first counter, low half first. seed1 has no effect, as in CANN.
    """
    counter = program.constant([0, 0], DType.int64) if offset is None else offset
    program.raw_numpy(_check_prob, [prob])
    count = program.constant(math.prod(shape.integers or ()), DType.int64)
    program.map(_byte, [prob.reshape(()), seed.reshape(()), counter[0], counter[1], count], [y])

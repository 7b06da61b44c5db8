"""What the samplers of all attention operators share, and the mending of inputs that were drawn for a case row."""

import functools
import itertools
import math

import numpy as np

from cannery.authoring.sampling import Drawn, Fixed, Sampled, Sampler
from cannery.catalog.attention import sparsity
from cannery.catalog.attention.layouts import Sizes
from cannery.kernels.randomness import Randomness
from cannery.model.dtypes import Array
from cannery.model.shapes import Shape

_MOST_TOKENS, _MOST_CHANNELS = 150, 80  # the scores grow with the square of the tokens
_compressed_mask = functools.cache(sparsity.compressed_mask)


def sample_sizes(sampler: Sampler, *, is_packed: bool = False) -> tuple[int, Sizes, Sizes, Sizes]:
    """The number of sequences, and the sizes of query, key and value. The shape gives the tokens and channels."""
    *others, last = sampler.with_rank(1)
    tokens, channels = min(math.prod(others), _MOST_TOKENS), min(max(last, 1), _MOST_CHANNELS)
    keys = sampler.choice(tokens + 2, tokens, tokens + 70, max(tokens - 3, 1)) if last else 0
    count, key_heads = sampler.integer(1, 3, 2), sampler.integer(1, 2, 2)
    query = Sizes(1 if is_packed else count, key_heads * sampler.choice(1, 2, 3), tokens, channels)
    key = query._replace(heads=key_heads, tokens=keys)
    return count, query, key, key._replace(channels=sampler.choice(channels, channels // 2 + 1))


def moderate(shape: Shape) -> Drawn:
    """Values whose scores leave weight to more than one key."""
    return Drawn(shape, -1, 1)


def sample_ends(sampler: Sampler, count: int, total: int) -> list[int]:
    """Running totals of `count` lengths, which may be 0."""
    return [*sorted(sampler.integer(0, total, total // 2) for _ in range(count - 1)), total]


def lengths_of(ends: list[int]) -> list[int]:
    return [end - start for start, end in itertools.pairwise([0, *ends])]


def sample_mask(mode: int, shape: Shape) -> Sampled:
    """The compressed mask of a mode that has one, and else any of this shape."""
    return Fixed(_compressed_mask(mode)) if mode in sparsity.COMPRESSED else Drawn(shape, 0, 1)


def is_drawn(array: Array | None) -> bool:
    """Whether a case row has the input and left its values open."""
    return array is not None and array.flags.writeable


def mend_mask(random: Randomness, mask: Array | None, mode: int) -> None:
    """Make a drawn mask the compressed one, or else one that hides a quarter of the keys."""
    if mask is not None and is_drawn(mask):
        is_compressed = mask.shape[-2:] == sparsity.COMPRESSED.get(mode)
        mask[...] = _compressed_mask(mode) if is_compressed else random.below(4, mask.size).reshape(mask.shape) == 0


def mend_ends(random: Randomness, ends: Array | None, total: int) -> None:
    if ends is not None and is_drawn(ends) and ends.size:
        ends.flat[:] = [*np.sort(random.below(total + 1, ends.size - 1)), total]


def mend_lengths(random: Randomness, lengths: Array | None, most: int) -> None:
    if lengths is not None and is_drawn(lengths):
        lengths.flat[:] = most - random.below(max(most, 1), lengths.size)

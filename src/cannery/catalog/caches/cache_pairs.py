"""What the operators on a cache of keys and a cache of values share."""

import math

from cannery.authoring.sampling import Sampler
from cannery.catalog.caches.pages import CHUNK_BYTES, check_holds_rows, check_same_slots
from cannery.model.dtypes import SINGLES, DType
from cannery.model.shapes import Shape, cdiv
from cannery.model.tensor_spec import TensorSpec

_INTEGERS = (DType.int8, DType.uint8, DType.int16, DType.uint16, DType.int32, DType.uint32)
CACHED = (*SINGLES, *_INTEGERS, DType.hifloat8, DType.float8_e5m2, DType.float8_e4m3fn)


def check_caches(key: TensorSpec, key_cache: TensorSpec, value: TensorSpec, value_cache: TensorSpec, mode: str) -> None:
    check_holds_rows("key_cache", key_cache, "key", key, mode)
    check_holds_rows("value_cache", value_cache, "value", value, mode)
    check_same_slots(key_cache, value_cache, mode)


def _sampled_cache(sampler: Sampler, port: str, pages: tuple[int, int], row: Shape, mode: str) -> Shape:
    chunk = math.gcd(math.prod(row), CHUNK_BYTES // sampler.dtypes[port].itemsize)
    return (pages[0], math.prod(row) // chunk, pages[1], chunk) if mode == "PA_NZ" else (*pages, *row)


def sampled_pages(sampler: Sampler, tokens: int) -> tuple[int, int]:
    block_size = sampler.choice(4, 1, 5)
    return cdiv(tokens, block_size) + 2, block_size


def sampled_pair(sampler: Sampler) -> tuple[Shape, Shape, Shape, Shape, tuple[int, int], str]:
    """The shapes of key, its cache, value and its cache; the number and size of blocks; and the cache_mode."""
    key, mode = sampler.with_rank(3, 3), sampler.choice("Norm", "PA_NZ")
    value, pages = (*key[:2], sampler.choice(key[2], 16)), sampled_pages(sampler, key[0])
    caches = [_sampled_cache(sampler, port, pages, rows[1:], mode) for port, rows in (("key", key), ("value", value))]
    return key, caches[0], value, caches[1], pages, mode

import numpy as np
import pytest

from cannery import ops
from tests.catalog.records.positions import MODE_NUMBERS, rotary
from tests.support import BFLOAT16, assert_same, widened


def eighths(seed, *shape, dtype=BFLOAT16):
    """Their products and sums are exact in float32, so a result has only one right value."""
    return (np.random.default_rng(seed).integers(-32, 32, shape) / 8).astype(dtype)


@pytest.mark.parametrize("dtype", [BFLOAT16, np.float16])
@pytest.mark.parametrize("mode", range(4))
def test_each_mode_in_whole_vectors_and_their_tails(mode, dtype):
    x, (cos, sin) = eighths(0, 2, 3, 9, 172, dtype=dtype), eighths(1, 2, 3, 1, 172, dtype=dtype)
    expected = rotary(widened(x), widened(cos), widened(sin), mode=mode).astype(dtype)
    assert_same(ops.rotary_position_embedding(x, cos, sin, mode=mode), expected)


@pytest.mark.parametrize("offset", [0, 3])
def test_a_large_result_is_streamed_at_any_address(offset):
    x, (cos, sin) = np.tile(eighths(0, 1, 32, 128), (1600, 1, 1)), eighths(1, 2, 1, 1, 128)
    y = np.empty(x.size + offset, BFLOAT16)[offset:].reshape(x.shape)
    ops.rotary_position_embedding(x, cos, sin, out=y)
    expected = rotary(widened(x[:1]), widened(cos), widened(sin), mode=0).astype(BFLOAT16)
    assert (y.view(np.uint16) == expected.view(np.uint16)).all()


@pytest.mark.parametrize("mode", MODE_NUMBERS)
def test_in_place_a_product_may_overflow_where_the_sum_does_not(mode):
    query, key, (cos, sin) = eighths(0, 5, 4, 128), eighths(1, 5, 1, 128), eighths(2, 2, 5, 1, 128)
    query[3, 2], cos[3], sin[3] = 2.0**127, 4, 3.5
    with np.errstate(over="ignore"):
        expected = rotary(widened(query), widened(cos), widened(sin), mode=MODE_NUMBERS[mode]).astype(BFLOAT16)
    ops.apply_rotary_pos_emb(query, key, cos, sin, layout=4, rotary_mode=mode)
    assert query[3, 2, 0] == 2.0**126
    assert_same(query, expected)


def test_query_and_key_may_be_parts_of_one_projection():
    fused, (cos, sin) = eighths(0, 5, 6, 16), eighths(1, 2, 5, 1, 16)
    expected = fused.copy()
    expected[:, :5] = rotary(widened(fused[:, :5]), widened(cos), widened(sin), mode=0).astype(BFLOAT16)
    ops.apply_rotary_pos_emb(fused[:, :4], fused[:, 4:5], cos, sin, layout=4)
    assert_same(fused, expected)


@pytest.mark.parametrize(
    ("sections", "cache_mode", "rows"),
    [([1, 2, 3], 0, [0, 1, 1, 2, 2, 2]), ([2, 1, 0, 3], 0, [0, 0, 1, 3, 3, 3]), ([3, 2, 1], 1, [0, 1, 2, 0, 1, 0])],
)
def test_each_pair_follows_its_section(sections, cache_mode, rows):
    """The cosine at each position is that position, and the sine is 0."""
    cache = np.outer(np.arange(4), [1] * 6 + [0] * 6).astype(np.float32)
    positions, ones = np.arange(len(sections))[:, None], np.ones((1, 14), np.float32)
    query, _ = ops.rope_with_sin_cos_cache(
        positions, ones, ones, cache, numQHeads=1, numKHeads=1, headSize=14, mropeSection=sections, cacheMode=cache_mode
    )
    assert query.tolist() == [[*rows, *rows, 1, 1]]

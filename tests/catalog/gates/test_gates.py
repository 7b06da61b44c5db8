"""What the records cannot see: rows of no group, rows of zeros, directed rounding and the far tail of GELU."""

import numpy as np
import pytest
from scipy import special

import cannery
from cannery import AttrError, DataError, DType, ops
from tests.support import widened

X = np.random.default_rng(0).normal(size=(6, 16)).astype("float16")
SCALES = np.float32([[1], [-2], [3]])


def grouped(counts):
    ends = np.cumsum(counts, dtype=np.int32)
    return {
        "clipped": lambda: [ops.clipped_swiglu(X, np.int64(counts))],
        "dynamic": lambda: ops.dequant_swiglu_quant(
            X, quant_scale=SCALES, group_index=np.int64(counts), quant_mode="dynamic"
        ),
        "static": lambda: ops.swi_glu_quant(X, SCALES, SCALES + 9, ends, quant_mode="static")[:1],
    }


@pytest.mark.parametrize("kind", ["clipped", "dynamic", "static"])
def test_rows_beyond_the_last_group_give_zeros(kind):
    for short, full in zip(grouped([1, 0, 3])[kind](), grouped([1, 0, 5])[kind](), strict=True):
        np.testing.assert_array_equal(short[:4], full[:4])
        assert full[4:].any()
        assert not short[4:].any()


@pytest.mark.parametrize("kind", ["clipped", "dynamic", "static"])
@pytest.mark.parametrize(("counts", "message"), [([3, -1, 2], "at position 1"), ([3, 2, 2], "end at 7")])
def test_a_bad_group_list_is_refused(kind, counts, message):
    with pytest.raises(DataError, match=f"group_index.*{message}"):
        grouped(counts)[kind]()


def test_a_row_of_zeros_gives_zeros():
    y, scale = ops.dequant_swiglu_quant(0 * X, quant_mode="dynamic")
    assert not y.any()
    assert not scale.any()
    y, inverse = ops.swi_glu_quant(0 * X)
    assert not y.any()
    assert np.isposinf(inverse).all()


def test_a_bias_of_int32_neither_wraps_nor_rounds():
    x, bias = np.int32([[2**31 - 1, 2**30 + 1]]), np.int32([2**31 - 1, -(2**30)])
    _, scale = ops.dequant_swiglu_quant(x, np.float32([1, 1]), None, bias, activate_left=True, quant_mode="dynamic")
    assert scale.tolist() == [pytest.approx(2**32 / 127)]


@pytest.mark.parametrize(
    ("mode", "expected"), [("floor", [6, 2, -3]), ("ceil", [6, 3, -2]), ("trunc", [6, 2, -2]), ("round", [6, 2, -2])]
)
def test_float4_rounds_in_each_mode_and_keeps_its_peak(mode, expected):
    linear = np.linspace(1, 2, 200, dtype=np.float32)[:, None] * [6, 2.25, -2.25]
    x = np.concatenate([linear, np.full_like(linear, 1.7)], 1).astype("float16")
    y, _ = ops.dequant_swiglu_quant(x, quant_mode="dynamic", dst_type=DType.float4_e2m1.code, round_mode=mode)
    assert (widened(y) == expected).all()


def test_groups_need_the_last_axis():
    with pytest.raises(AttrError, match="activate_dim is 0"):
        ops.dequant_swiglu_quant(X, group_index=np.int64([6]), activate_dim=0)


def test_gelu_does_not_cancel_far_below_zero():
    x = np.linspace(-13, 13, 521, dtype=np.float32)
    exact = x * special.ndtr(x.astype(np.float64))
    np.testing.assert_allclose(ops.gelu_v2(x), exact, rtol=1e-5)
    np.testing.assert_array_equal(cannery.run("GeluV2", {"x": x}, exact=True)["y"], exact.astype(np.float32))

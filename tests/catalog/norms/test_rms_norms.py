"""What the records cannot see: rows of zeros, ties, and which sum is normalised."""

import numpy as np
import pytest

from cannery import AttrError, ops

ONES = np.ones(4, "float16")


def test_a_row_of_zeros_gives_zeros_and_a_scale_of_zero():
    x = np.float16([[0, 0, 0, 0], [1, -1, 1, 1]])
    y, _, _, scale, _ = ops.add_rms_norm_dynamic_quant(x, x, ONES, epsilon=1e-12)
    assert y.tolist() == [[0] * 4, [127, -127, 127, 127]]
    assert scale.tolist() == [0, pytest.approx(1 / 127)]


def test_static_quantisation_takes_ties_to_even_and_saturates():
    y1, y2, _ = ops.add_rms_norm_quant(ONES, ONES, np.float16([1, 3, 999, -999]), 2 * ONES, epsilon=0.0)
    assert y1.tolist() == [0, 2, 127, -128]
    assert y2.tolist() == [1, 3, 127, -128]


def test_a_sum_that_overflows_its_dtype_is_still_normalised():
    y, _, x = ops.add_rms_norm(60000 * ONES, 60000 * ONES, ONES)
    assert y.tolist() == [1] * 4
    assert np.isposinf(x).all()


@pytest.mark.parametrize("mask", [[], [True, False]])
def test_a_smoothing_scale_is_never_ignored(mask):
    with pytest.raises(AttrError, match="smooth_scale2"):
        ops.add_rms_norm_dynamic_quant(ONES, ONES, ONES, None, ONES, output_mask=mask)

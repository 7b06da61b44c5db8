import numpy as np
import pytest

from cannery import FormatError, ops

MATRIX = np.arange(1, 201, dtype=np.float32).reshape(20, 10)


def test_a_format_may_name_its_block_size():
    blocked = ops.trans_data(MATRIX, src_format="ND", dst_format="FRACTAL_NZ_C0_8")
    assert blocked.shape == (2, 2, 16, 8)
    assert blocked[1, 1, 3, 1] == MATRIX[19, 9]
    padded = ops.trans_data(blocked, src_format="FRACTAL_NZ", dst_format="ND")
    np.testing.assert_array_equal(padded, np.pad(MATRIX, [(0, 12), (0, 6)]))


def test_a_filter_comes_back_from_fractal_z_only_with_its_plain_shape():
    weights = MATRIX.reshape(5, 4, 2, 5)
    blocked = ops.trans_data(weights, src_format="NCHW", dst_format="FRACTAL_Z")
    assert blocked[1 * 5 + 2, 0, 4, 3] == weights[4, 3, 1, 2]
    back = {"src_format": "FRACTAL_Z", "dst_format": "NCHW"}
    np.testing.assert_array_equal(
        ops.trans_data(blocked, **back, formats={"src": ("FRACTAL_Z", weights.shape)}), weights
    )
    with pytest.raises(FormatError, match="plain shape"):
        ops.trans_data(blocked, **back)


def test_between_plain_layouts_the_axes_move():
    images = MATRIX.reshape(5, 4, 2, 5)
    moved = ops.trans_data(images, src_format="NCHW", dst_format="HWCN")
    np.testing.assert_array_equal(moved, np.einsum("nchw->hwcn", images))


def test_a_tag_must_agree_with_the_attribute():
    with pytest.raises(FormatError, match="src_format is ND, but src is in FRACTAL_NZ"):
        ops.trans_data(MATRIX, src_format="ND", dst_format="FRACTAL_NZ", formats={"src": "FRACTAL_NZ"})

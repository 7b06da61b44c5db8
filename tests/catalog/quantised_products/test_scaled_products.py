import numpy as np
import pytest

from cannery import AttrError, DType, ShapeError, ops
from tests.cases.helpers import make_row, read_bin, write_golden

FLOAT8, E8M0 = DType.float8_e4m3fn.numpy, DType.float8_e8m0.numpy


def test_a_sum_is_exact_where_float32_is_not():
    """127² * 1041 is odd and above 2^24, and the bias leaves only its last digits."""
    x = np.full((1, 1041), 127, "int8")
    bias, one = np.int32([3 - 127 * 127 * 1041]), np.float32([1])
    assert ops.quant_batch_matmul_v3(x, x.T, one, None, bias, dtype=DType.float16.code).tolist() == [[3]]


def test_an_int8_result_rounds_to_even_and_saturates_twice():
    x, weights = np.int8([[1], [100]]), np.int8([[1, 3, 100]])
    scale = ops.trans_quant_param_v2(np.float32([0.5]), np.float32([0, 0, -200]))
    y = ops.quant_batch_matmul_v3(x, weights, scale, dtype=DType.int8.code)
    assert y.tolist() == [[0, 2, -128], [50, 127, 255 - 200]]


def test_mx_scales_may_cancel_beyond_the_range_of_float32():
    x = np.full((1, 64), 16, FLOAT8)
    small, large = (np.full((1, 1, 2), 2.0**power, E8M0) for power in (-127, 127))
    assert ops.quant_batch_matmul_v3(x, x.T, large, None, None, small, dtype=DType.float16.code).tolist() == [[16384]]


def test_blocks_are_found_from_the_shapes_only_if_they_divide():
    x, scale = np.ones((2, 6), FLOAT8), np.float32([[1, 10], [100, 1000]])
    y = ops.quant_batch_matmul_v3(x, x.T, np.ones((2, 1), "float32"), None, None, scale, dtype=0)
    assert y.tolist() == [[33, 33], [3300, 3300]]
    with pytest.raises(ShapeError, match="scale has 4 blocks along an axis of 6"):
        ops.quant_batch_matmul_v3(x, x.T, np.ones((4, 1), "float32"), None, None, scale, dtype=0)


def test_an_offset_needs_an_int8_result():
    x, one = np.int8([[1]]), np.float32([1])
    with pytest.raises(AttrError, match="offset is given"):
        ops.quant_batch_matmul_v3(x, x, one, one, dtype=DType.float16.code)


@pytest.mark.parametrize("output_shapes", ["((5, 3),)", "ELEWISE"])
def test_the_output_of_a_row_overrules_its_dtype_attribute(tmp_path, output_shapes):
    row = make_row(
        op_name="quant_batch_matmul_v3",
        input_shapes="((5, 8), (8, 3), (1,))",
        input_dtypes="('int8', 'int8', 'float32')",
        input_data_ranges="((2, 2),)",
        output_shapes=output_shapes,
        output_dtypes="int32",
        attributes="{'dtype': 1}",
    )
    write_golden(tmp_path, row)
    (golden,) = (tmp_path / "one").glob("golden*")
    assert read_bin(golden, "int32").tolist() == [32] * 15

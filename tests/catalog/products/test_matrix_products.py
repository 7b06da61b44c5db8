import itertools

import numpy as np
import pytest
from scipy import special

import cannery
from cannery import AttrError, CanneryError, DTypeError, FormatError, ShapeError, TensorSpec, ops
from tests.cases.helpers import make_row, read_bin, write_golden
from tests.catalog.records.products import fractal_nz
from tests.support import BFLOAT16, assert_same, random_array

NZ = "FRACTAL_NZ"


def whole_numbers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize(("dtype", "big"), [(np.float16, 2048), (BFLOAT16, 256)])
def test_the_bias_is_added_before_the_one_rounding(dtype, big):
    # big + 1 is a tie that would round down, and so would big + 0.5 afterwards.
    y = ops.mat_mul(np.array([[big, 1]], dtype), np.ones((2, 1), dtype), np.array([0.5], np.float32))
    assert_same(y, np.array([[big + 2]], dtype))


def test_reference_sums_in_float64():
    inputs = {"x1": np.array([[2**30, 1, -(2**30)]], np.float32), "x2": np.ones((3, 1), np.float32)}
    assert cannery.run("MatMul", inputs, reference=True)["y"].tolist() == [[1]]


@pytest.mark.parametrize("reference", [False, True])
def test_int32_is_exact_and_wraps(reference):
    random = np.random.default_rng(0)
    x1, x2, bias = (random_array(random, shape, "int32", special=True) for shape in ((5, 70), (70, 9), (9,)))
    expected = (x1.astype(object) @ x2.astype(object) + bias.astype(object) + 2**31) % 2**32 - 2**31
    y = cannery.run("MatMul", {"x1": x1, "x2": x2, "bias": bias}, reference=reference)["y"]
    assert y.tolist() == expected.tolist()


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("k", [1024, 1025, 1026, 140_001])
def test_int8_is_exact_past_float32_and_wraps(k, reference):
    x = np.full((1, k), -128, np.int8)
    x[0, -1] = 1
    inputs = {"x1": x, "x2": x.T, "bias": np.array([2**31 - 2], np.int32)}
    total = (k - 1) * 2**14 + 1 + 2**31 - 2
    assert cannery.run("MatMulV2", inputs, reference=reference)["y"].tolist() == [[(total + 2**31) % 2**32 - 2**31]]


@pytest.mark.parametrize("reference", [False, True])
def test_hf32_rounds_ties_away_and_leaves_the_bias(reference):
    step = 2.0**-11
    x = np.array([1 + step / 2, -1 - step / 2, 1 + step / 2 - 2.0**-23, np.inf, 0, 0], np.float32)
    x.view(np.uint32)[-2:] = 0x7FFFFFFF, 0x7F800001  # nans that rounding would turn into -0 and inf
    expected = np.array([1 + step, -1 - step, 1, np.inf, np.nan, np.nan], np.float32)

    def run(mode, **inputs):
        return cannery.run("MatMulV3", inputs, {"opImplMode": mode}, reference=reference)["y"].ravel()

    one = np.ones((1, 1), np.float32)
    assert_same(run(64, x1=x[:, None], x2=one), expected)
    assert_same(run(64, x1=one, x2=x[None]), expected)
    assert_same(run(32, x1=one, x2=x[None]), x)
    assert_same(run(64, x1=0 * one, x2=one, bias=x[:1]), x[:1])


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
@pytest.mark.parametrize(("m", "k", "n"), [(300_001, 9, 7), (7, 9, 300_001)])
def test_several_stripes(m, k, n, dtype):
    x1, x2, bias = whole_numbers((m, k), dtype), whole_numbers((k, n), dtype, 1), whole_numbers(n, dtype, 2)
    np.testing.assert_array_equal(ops.mat_mul(x1, x2, bias), x1.astype(int) @ x2.astype(int) + bias)


@pytest.mark.parametrize(("m", "k", "n"), [*itertools.product((1, 5), (0, 1, 4), (1, 6))])
def test_what_the_output_held_does_not_matter(m, k, n):
    out = np.full((m, n), np.nan, np.float32)
    x1 = np.broadcast_to(np.float32(1), (m, k))
    ops.mat_mul(x1, np.ones((k, n), np.float32), np.full((1, n), 0.5, np.float32), out=out)
    assert_same(out, np.full((m, n), k + 0.5, np.float32))


def test_without_a_plain_shape_the_other_tensors_crop_the_padding():
    x1, x2, bias = (whole_numbers(shape, "float16") for shape in ((3, 20), (20, 5), (5,)))
    product = (x1.astype(int) @ x2.astype(int)).astype("float16")
    a, b = fractal_nz(x1), fractal_nz(x2)
    check = np.testing.assert_array_equal
    check(ops.mat_mul(x1, b, bias, formats={"x2": NZ}), product + bias)
    check(ops.mat_mul(x1, fractal_nz(x2.T), bias, transpose_x2=True, formats={"x2": NZ}), product + bias)
    check(ops.mat_mul(x1, b, formats={"x2": NZ}), np.pad(product, [(0, 0), (0, 11)]))
    check(ops.mat_mul(a, b, formats={"x1": NZ, "x2": NZ}), np.pad(product, [(0, 13), (0, 11)]))
    check(ops.mat_mul(a, b, bias, formats={"x1": NZ, "x2": NZ, "y": (NZ, (3, 5))}), fractal_nz(product + bias))


def test_padding_is_not_taken_for_a_size_while_the_bias_is_unknown():
    specs = {"x1": TensorSpec((3, 20), "float16"), "x2": TensorSpec((1, 2, 16, 16), "float16", NZ)}
    assert cannery.infer("MatMul", specs | {"bias": TensorSpec((-1,), "float16")})["y"].shape == (3, -1)


def test_offsets_are_ignored_but_for_int8():
    x = np.ones((2, 2), np.float16)
    assert_same(ops.mat_mul_v3(x, x, None, np.ones(2, np.int8), offset_x=3), 2 * x)
    with pytest.raises(AttrError, match="offset_x is 3"):
        ops.mat_mul_v2(x.astype(np.int8), x.astype(np.int8), offset_x=3)


def test_a_result_beyond_memory_is_refused():
    with pytest.raises(CanneryError, match="memory"):
        ops.mat_mul(np.ones((10**8, 0), np.float16), np.ones((0, 10**8), np.float16))


@pytest.mark.parametrize(
    ("shapes", "formats", "error", "message"),
    [
        ([(2, 3), (4, 5)], {}, ShapeError, "is 3 in x1 but 4 in x2"),
        ([(0, 3), (4, 0)], {}, ShapeError, "is 3 in x1 but 4 in x2"),
        ([(3,), (3, 5)], {}, ShapeError, "x1 has shape"),
        ([(2, 3), (1, 3, 5)], {}, ShapeError, "x2 has shape"),
        ([(2, 3), (3, 5), (2,)], {}, ShapeError, "is 5 in x2 but 2 in bias"),
        ([(2, 3), (3, 5), (1,)], {}, ShapeError, "is 5 in x2 but 1 in bias"),
        ([(2, 3), (3, 5), (2, 5)], {}, ShapeError, "bias has shape"),
        ([(2, 16), (1, 2, 16, 16)], {"x2": NZ}, ShapeError, "16 in x1 but from 17 to 32"),
        ([(2, 3), (1, 1, 16, 8)], {"x2": (NZ, (3, 9))}, ShapeError, "9 in the plain shape of x2 but from 1 to 8"),
        ([(2, 3), (1, 1, 16, 8)], {"x2": (NZ, (3,))}, ShapeError, "plain shape of x2"),
        ([(2, 3), (1, 1, 8, 16)], {"x2": NZ}, ShapeError, "height of a block"),
        ([(2, 3), (1, 1, 16, 0)], {"x2": NZ}, ShapeError, "C0"),
        ([(2, 3), (3, 5)], {"x2": NZ}, ShapeError, "rank 4"),
        ([(2, 3), (3, 5)], {"y": (NZ, (2, 6))}, ShapeError, "plain shape of y"),
        ([(2, 3), (1, 1, 16, 16)], {"x2": "FRACTAL_Z"}, FormatError, "x2 is in FRACTAL_Z"),
        ([(2, 3), (3, 5)], {"y": "NC1HWC0"}, FormatError, "y is in NC1HWC0"),
        ([(2, 3), (3, 5), (5,)], {"bias": NZ}, FormatError, "bias is in"),
    ],
)
def test_refusals(shapes, formats, error, message):
    with pytest.raises(error, match=message):
        ops.mat_mul(*(np.ones(shape, np.float32) for shape in shapes), formats=formats)


def test_operands_share_a_dtype():
    with pytest.raises(DTypeError, match="x2 is float16"):
        ops.mat_mul(np.ones((1, 1), np.float32), np.ones((1, 1), np.float16))


@pytest.mark.parametrize(("dtype", "expected"), [("float32", 2049), ("float16", 2048)])
def test_a_row_may_ask_for_float32_from_16_bits(dtype, expected, tmp_path):
    shapes = {"input_shapes": "((1, 2, 2049), (2049, 1))", "output_shapes": "((1, 2, 1),)"}
    dtypes = {"input_dtypes": "float16", "output_dtypes": dtype}
    write_golden(tmp_path, make_row(op_name="batch_mat_mul_v3", input_data_ranges="((1, 1),)", **shapes, **dtypes))
    (golden,) = (tmp_path / "one").glob("golden*")
    assert read_bin(golden, dtype).tolist() == [expected] * 2


def test_a_fused_gelu_does_not_cancel():
    x = np.float32([[-5], [-9]])
    y = ops.fused_mat_mul(x, np.float32([[1]]), fused_op_type="gelu_erf")
    np.testing.assert_allclose(y, x * special.ndtr(x.astype(float)), rtol=1e-5)

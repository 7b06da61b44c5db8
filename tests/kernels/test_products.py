"""Products of packed and quantised factors. The numbers are such that every sum is exact, in any order."""

import numpy as np
import pytest

from cannery import DType
from cannery.kernels.steps.factors import Factor
from cannery.kernels.steps.native_products import planning
from cannery.kernels.steps.native_products.dots import Dots
from cannery.kernels.values import Precision
from tests.kernels.running import run_guarded


@pytest.fixture(autouse=True)
def _small_ones_are_native(monkeypatch):
    monkeypatch.setattr(planning, "LEAST_WORK", 0)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def drawn(random, shape, dtype):
    """Numbers that the dtype holds, and the same in float64."""
    if dtype == "int8":
        numbers = random.integers(-128, 128, shape).astype(float)
    else:
        numbers = random.choice([-6.0, -3, -2, -1, 0, 1, 2, 4], shape)
    return numbers.astype(DType(dtype).numpy), numbers


def in_order(array, order):
    return array if order == "C" else np.ascontiguousarray(array.swapaxes(-1, -2)).swapaxes(-1, -2)


def by_element(blocks, block, shape):
    return blocks.repeat(block[0], -2).repeat(block[1], -1)[..., : shape[-2], : shape[-1]]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("first", "second", "stored"),
    [
        ("int8", "int8", "int32"),
        ("int4", "int4", "float32"),
        ("bfloat16", "bfloat16", "bfloat16"),
        ("float16", "int8", "float32"),
        ("float8_e4m3fn", "float4_e2m1", "float32"),
    ],
)
def test_each_kind_of_factor(first, second, stored, order, random):
    for shapes in [((2, 1, 9, 131), (3, 131, 70)), ((1, 4160), (2, 4160, 130)), ((1100, 70), (70, 20))]:
        (left, a), (right, b) = drawn(random, shapes[0], first), drawn(random, shapes[1], second)
        product = np.empty((a @ b).shape, stored)
        run_guarded(lambda program, *views: program.batched_product(*views), left, in_order(right, order), product)
        assert np.array_equal(product, (a @ b).astype(stored))


@pytest.mark.parametrize("has_dot_products", [True, False])
@pytest.mark.parametrize(("rows", "terms"), [(13, 5001), (1, 4096), (1, 131_008)])
def test_deep_sums_of_integers_are_exact(rows, terms, has_dot_products, monkeypatch, random):
    if not has_dot_products:
        monkeypatch.setattr(Dots, "runs_on", lambda dots, target: False)
    left, right = random.integers(-128, -125, (rows, terms)), random.integers(125, 128, (16, terms)).T
    factors, product = (left.astype("int8"), right.astype("int8")), np.ones((rows, 16), "int32")
    run_guarded(lambda program, *views: program.batched_product(*views), *factors, product)
    assert np.array_equal(product, left @ right)


def test_a_sum_of_integers_may_pass_int32():
    left, right, product = np.full((1, 140_000), -128, "int8"), np.full((140_000, 16), -128, "int8"), np.ones((1, 16))
    run_guarded(lambda program, *views: program.batched_product(*views, lambda total: total + 1), left, right, product)
    assert (product == 140_000 * 2**14 + 1).all()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("block", "rounded_to"), [((64, 1), DType.bfloat16), ((32, 24), None), ((7, 1), None)])
def test_packed_and_scaled_groups(block, rounded_to, order, random):
    (left, a), (_, b) = drawn(random, (30, 200), "bfloat16"), drawn(random, (3, 200, 88), "int4")
    blocks = (3, -(-200 // block[0]), -(-88 // block[1]))
    scale, offset = (in_order(drawn(random, blocks, "bfloat16")[0], order) for _ in range(2))
    scale *= scale.dtype.type(1.375 if rounded_to is None else 1 + 2**-7)
    bias, ends = drawn(random, (3, 1, 88), "float32")[0], np.int64([8, 8, 27])
    codes = np.ascontiguousarray(b if order == "C" else b.swapaxes(1, 2)).astype("int8").view("uint8") & 15
    words = (codes[..., ::2] | codes[..., 1::2] << 4).view("int32")

    def plan(program, left, words, scale, offset, bias, ends, product):
        right = Factor.packed(program, words, DType.int4)
        right = (right if order == "C" else right.transposed()).scaled(scale, offset, block, rounded_to)
        program.grouped_product(left, right, ends, product, lambda total, bias: total + bias, [bias])

    weights = (b + by_element(offset, block, b.shape)) * by_element(scale, block, b.shape)
    weights = weights if rounded_to is None else weights.astype("bfloat16").astype(float)
    expected = np.concatenate([a[:8] @ weights[0] + bias[0], a[8:27] @ weights[2] + bias[2], np.zeros((3, 88))])
    for precision in (Precision.FAST, Precision.REFERENCE):
        product = np.ones((30, 88), "float32")
        run_guarded(plan, left, words, scale, offset, bias, ends, product, precision=precision)
        assert np.array_equal(product, expected)


@pytest.mark.parametrize("order", "CF")
def test_one_row_for_each_group(order, random):
    (left, a), (right, b) = drawn(random, (2, 192), "bfloat16"), drawn(random, (3, 192, 150), "int8")
    scale, product = drawn(random, (3, 3, 2), "bfloat16")[0], np.ones((2, 150), "float32")

    def plan(program, left, right, scale, ends, product):
        program.grouped_product(left, Factor(right, scale, None, (64, 128), DType.bfloat16), ends, product)

    run_guarded(plan, left, in_order(right, order), scale, np.int64([1, 1, 2]), product)
    weights = (b * by_element(scale, (64, 128), b.shape)).astype("bfloat16").astype(float)
    assert np.array_equal(product, [a[0] @ weights[0], a[1] @ weights[2]])


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([2.0**100] * 64, [2.0**100, -(2.0**100)] * 32, 0),
        ([2.0**-65] * 64, [2.0**-65] * 64, 2.0**-124),
        ([2.0**-130] * 64, [2.0**100] * 64, 2.0**-24),
        ([2.0**100] * 64, [2.0**-130] * 64, 2.0**-24),
    ],
)
def test_no_term_overflows_or_vanishes(left, right, expected):
    for order in "CF":
        factors = np.array([left], "bfloat16"), in_order(np.array([right] * 16, "bfloat16").T.copy(), order)
        product = np.ones((1, 16), "bfloat16")
        run_guarded(lambda program, *views: program.batched_product(*views), *factors, product)
        assert (product.astype(float) == expected).all()


def test_a_nan_beyond_the_groups_hides_no_tiny_term():
    left, right = np.array([[2.0**-130] * 64, [np.nan] * 64], "bfloat16"), np.full((1, 64, 16), 2.0**100, "bfloat16")
    product = np.ones((2, 16), "bfloat16")
    run_guarded(lambda program, *views: program.grouped_product(*views), left, right, np.int64([1]), product)
    assert product.astype(float).tolist() == [[2.0**-24] * 16, [0] * 16]


def test_a_temporary_product_does_not_vanish_beside_a_float16_scale():
    def plan(program, left, right, scale, by_token, product):
        scaled = program.temporary(product.shape, program.computed(DType.float32))
        program.batched_product(left, right, scaled, lambda total, a, b: total * a * b, [scale, by_token])
        program.map(lambda x: x * 2.0**100, [scaled], [product])

    left, right, product = np.ones((1, 64), "int8"), np.ones((64, 16), "int8"), np.ones((1, 16), "float32")
    run_guarded(plan, left, right, np.float16([2.0**-20]), np.float32([2.0**-140]), product)
    assert (product == 2.0**-54).all()

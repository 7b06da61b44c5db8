"""Complex numbers in vector code, against NumPy's own complex arithmetic."""

import itertools
import operator

import numpy as np
import pytest

from cannery import DType, Program
from cannery.kernels import loops
from cannery.kernels.primitives import conjugate, from_parts, imag, mean_of, real, sqrt
from cannery.kernels.values import where
from tests.kernels.running import mapped, run_guarded, run_program
from tests.support import COMPLEX32, HAS_LONG_DOUBLE, limits_of, narrowed, random_array, scrambled, widened

DTYPES = pytest.mark.parametrize("dtype", [COMPLEX32, np.dtype("complex64"), np.dtype("complex128")], ids=str)
FORMULAS = {
    "sum": (operator.add, np.add),
    "product": (operator.mul, np.multiply),
    "quotient": (operator.truediv, np.divide),
    "modulus": (lambda x, _: abs(x), lambda x, _: np.abs(x)),
    "choice": (lambda x, y: where(x == y, 2 - 3j, conjugate(-x)), lambda x, y: np.where(x == y, 2 - 3j, np.conj(-x))),
}


@pytest.fixture
def without_numpy(monkeypatch):
    monkeypatch.delattr(loops, "sweep")


def parts(array):
    return np.stack([widened(array).real, widened(array).imag])


def assert_near(actual, exact, ulps):
    """Part by part, with the same infinities, nans and signs of zero."""
    limits, expected = limits_of(actual.dtype), parts(narrowed(exact.astype(complex), actual.dtype))
    np.testing.assert_allclose(parts(actual), expected, ulps * limits.eps, ulps * limits.smallest_subnormal)
    np.testing.assert_array_equal(np.signbit(parts(actual)[expected == 0]), np.signbit(expected[expected == 0]))


def all_pairs(numbers, dtype):
    """Two arrays, in which every choice of four parts comes once."""
    return narrowed(np.array([*itertools.product(numbers, repeat=4)]).view(complex).T.copy(), dtype)


@pytest.mark.usefixtures("without_numpy")
@DTYPES
@pytest.mark.parametrize("name", FORMULAS)
def test_special_values_give_what_numpy_gives(name, dtype):
    formula, peer = FORMULAS[name]
    x, y = all_pairs([0.0, -0.0, 1.5, -3.0, 7.25, np.inf, -np.inf, np.nan, 640.0], dtype)
    with np.errstate(all="ignore"):
        assert_near(mapped(formula, [x, y], dtype), peer(widened(x), widened(y)), ulps=2 * (dtype == "complex128"))


@pytest.mark.optimised
@pytest.mark.skipif(not HAS_LONG_DOUBLE, reason="this machine has no type wider than float64")
@pytest.mark.parametrize("name", ["product", "quotient", "modulus"])
def test_no_step_of_complex128_leaves_the_range(name):
    formula, peer = FORMULAS[name]
    x, y = all_pairs([1.1e-320, -1.3e-170, 1.7, 1.4e154, -0.5e154, 1.2e308], complex)
    with np.errstate(all="ignore"):
        exact = peer(x.astype(np.clongdouble), y.astype(np.clongdouble))
    for n in np.flatnonzero(np.abs(exact) < 1.7e308)[::11]:  # each alone, or one's fault would hide another's
        result = np.empty(1, complex)
        run_guarded(lambda program, *views: program.map(formula, views[:2], views[2:]), x[[n]], y[[n]], result)
        assert abs(result[0] - exact[n]) <= 1e-15 * abs(exact[n]) + 1e-323, (x[n], y[n])


@pytest.mark.usefixtures("without_numpy")
@DTYPES
def test_strides_and_broadcasting_change_no_byte(dtype):
    random = np.random.default_rng(0)
    x = random_array(random, (37, 5), dtype)
    for y in (x[::-1], x[0], x[:, :1], x[0, :1]):
        expected = mapped(operator.mul, [x, np.broadcast_to(y, x.shape).copy()], dtype)
        assert mapped(operator.mul, [scrambled(random, x), y], dtype).tobytes() == expected.tobytes()
    spaced = np.zeros((37, 10), dtype)
    run_program(lambda program, *views: program.map(operator.mul, views[:2], views[2:]), x, y, spaced[:, ::2])
    assert spaced[:, ::2].tobytes() == expected.tobytes()
    assert not widened(spaced[:, 1::2]).any()


@pytest.mark.usefixtures("without_numpy")
@pytest.mark.parametrize(("shape", "axis"), [((5, 3), 1), ((3, 1100), 1), ((300, 3), 0), ((9, 70), 0)])
@pytest.mark.parametrize("dtype", [COMPLEX32, "complex128"], ids=str)
def test_folds_of_products(shape, axis, dtype):
    x = random_array(np.random.default_rng(0), shape, dtype)
    result = np.empty(shape[1 - axis], complex)
    run_program(lambda program, x, y: program.reduce(lambda x: mean_of(x * x), [x], [y], [axis]), x, result)
    np.testing.assert_allclose(result, (widened(x) ** 2).mean(axis), atol=1e-14)


@pytest.mark.usefixtures("without_numpy")
def test_each_part_of_complex32_is_rounded_once():
    """float32 would round this to a tie of float16, which then goes down."""
    x, result = np.full(70, (1 + 2.0**-11 + 2.0**-40) * (1 - 1j)), np.empty(70, COMPLEX32)
    run_program(Program.copy, x, result)
    assert (widened(result) == (1 + 2.0**-10) * (1 - 1j)).all()
    assert (mapped(lambda x: x.astype(DType.complex32), [x], complex) == widened(result)).all()


@pytest.mark.parametrize("finish", [operator.neg, sqrt], ids=["in vector code", "in numpy"])
def test_a_formula_takes_numbers_apart_and_puts_them_together(finish):
    x = random_array(np.random.default_rng(0), 70, "complex64")
    swapped = 1j * widened(x).conj()
    actual = mapped(lambda x: finish(from_parts(imag(x), real(x))), [x], "complex64")
    assert_near(actual, np.sqrt(swapped) if finish is sqrt else -swapped, ulps=1)

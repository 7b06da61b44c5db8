"""Formulas whose intermediate values leave the range, though their results fit."""

import math

import numpy as np
import pytest

from cannery.kernels.primitives import exp, log, sqrt, tanh
from cannery.kernels.range_faults import without_reruns
from tests.kernels.running import mapped, run_guarded
from tests.support import HAS_LONG_DOUBLE

pytestmark = pytest.mark.optimised  # range faults are flags that the machine code raises


@pytest.mark.parametrize("stored", ["float16", "float32"])
@pytest.mark.parametrize(("dtype", "tiny"), [("float32", 2.0**-100), ("float64", 2.0**-700)])
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda a, b: (a * a) / (b * b), 0.25),
        (lambda a, b: tanh(a * a / b / b), math.tanh(0.25)),
        (lambda a, b: exp((a * a) / (b * b)), math.exp(0.25)),
        (lambda a, b: exp(sqrt(a * a) / b), math.exp(0.5)),
        (lambda a, b: log(b * b) / log(a * a) * 0 + 1, 1),
    ],
)
def test_a_product_does_not_vanish(formula, expected, dtype, tiny, stored):
    if dtype == "float64" and not HAS_LONG_DOUBLE:
        pytest.skip("this machine has no type wider than float64")
    a = np.full(40, tiny, dtype)
    result = mapped(formula, [a, 2 * a], stored, run=run_guarded)
    np.testing.assert_allclose(result, expected, rtol=np.finfo(stored).eps)


@pytest.mark.parametrize("size", [2.0**-20, 2.0**14])
def test_a_high_power_of_float16_stays_in_range(size):
    a = np.full(40, size, np.float16)
    result = mapped(lambda a, b: math.prod([a] * 9) / math.prod([b] * 9), [a, 2 * a], "float16", run=run_guarded)
    assert (result == 2.0**-9).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_subnormal_results_are_rounded_once_and_cause_no_rerun(dtype):
    ties = (np.arange(-2100, 2100) * 2.0**-25).astype(dtype)
    x = np.concatenate([ties, ties * (1 + np.finfo(dtype).eps), ties * (1 - np.finfo(dtype).eps)])
    with without_reruns():
        result = mapped(lambda x, two: x * two / two, [x, np.full_like(x, 2)], "float16", run=run_guarded)
    assert result.tobytes() == x.astype(np.float16).tobytes()


def test_an_exponential_vanishes_without_a_rerun():
    x = np.linspace(-110, -80, 64, dtype=np.float32)
    with without_reruns():
        result = mapped(lambda x: exp(x) / ((1 + exp(x)) * (1 + exp(x))), [x], "float32", run=run_guarded)
    np.testing.assert_allclose(result, np.exp(x.astype(np.float64)), rtol=1e-6, atol=2e-45)

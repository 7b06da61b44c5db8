import numpy as np
import pytest

from cannery.kernels.values import Precision
from tests.catalog.records.ranking import best_first
from tests.kernels.running import run_guarded
from tests.support import assert_same, random_array, scrambled


@pytest.mark.parametrize(
    ("dtype", "count", "precision"),
    [
        *(("float32", count, Precision.FAST) for count in (1, 8, 9, 64, 65, 150)),
        ("float32", 5, Precision.REFERENCE),
        ("float64", 5, Precision.FAST),
        ("uint32", 5, Precision.FAST),
        ("uint64", 5, Precision.FAST),
    ],
)
@pytest.mark.parametrize("largest", [True, False])
def test_top_k_puts_nan_on_top_and_the_lower_of_equals_first(dtype, count, precision, largest):
    random = np.random.default_rng(0)
    x = random.choice(random_array(random, (200,), dtype, special=True), (7, 150))
    x[0], x[1], x[2] = x[0, 0], np.sort(x[1]), np.sort(x[2])[::-1]
    if x.dtype.kind == "f":
        x[3], x[4, ::7] = random.choice([0.0, -0.0], 150), -np.nan
    values, indices = np.empty((7, count), dtype), np.empty((7, count), np.int32)
    run_guarded(
        lambda program, *views: program.top_k(*views, largest=largest),
        *(scrambled(random, x), values, indices),
        precision=precision,
    )
    np.testing.assert_array_equal(indices, best_first(x, largest)[:, :count])
    assert_same(values, np.take_along_axis(x, indices, 1))


@pytest.mark.parametrize(
    "choices", [[3], [0, 1, 2047], [-1, 2047], [5, 2**22, 2**22 + 5], [-(2**63), -1, 0, 2**63 - 1]]
)
def test_the_stable_order_of_keys_of_any_range(choices):
    keys = np.random.default_rng(0).choice(np.array(choices, np.int64), (50, 3))
    order, places = np.empty((2, keys.size), np.int32)
    run_guarded(lambda program, *views: program.stable_order(*views), keys, order, places)
    assert order.tolist() == sorted(range(keys.size), key=keys.ravel().__getitem__)
    assert places[order].tolist() == [*range(keys.size)]

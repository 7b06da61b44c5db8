"""The checks of values, with special values, strides and empty shapes, on the GPU path."""

import functools

import numpy as np
import pytest

import cannery
from tests.catalog.records import COMPUTING
from tests.catalog.test_values import LARGE, SMALL, checking, main_columns
from tests.catalog.test_vectors import CASES
from tests.gpu.running import DEVICE, noting_refusal, reaches_the_gpu, run_on_device, to_device
from tests.tiers import THOROUGH

NAMES = [name for name in COMPUTING if reaches_the_gpu(name)]
WITHOUT_VECTORS = sorted({*NAMES} - {case["op"] for case in CASES})
# One operator for each form of the patterns and each rewritten primitive.
FEW = ["Add", "Cast", "FloorMod", "Maximum", "ReduceMax", "ReduceProd", "ReduceSum", "SoftmaxV2", "UnsortedSegmentMin"]
# Past a tile, a row in registers and a part of a column, yet few enough for the interpreter.
MIDDLING = [(9001,), (2, 8300), (300, 70), (5, 130, 3)]


def with_gaps(array):
    """On the device with its axes reversed in memory, and gaps between elements."""
    if not array.size or not array.ndim:
        return to_device(array)
    return to_device(np.stack([array.T] * 2, axis=-1))[..., 0].permute(*range(array.ndim)[::-1])


def is_for_torch(column):
    return all(dtype is None or dtype.torch_name for dtype, _ in (*column.inputs.values(), *column.outputs.values()))


@pytest.fixture
def check(monkeypatch):
    def run(name, cases):
        cases, refusals = [case for case in cases if is_for_torch(case[0])], []
        for column, shape, seed in cases:
            wrap = with_gaps if seed % 3 == 1 else to_device
            monkeypatch.setattr("tests.catalog.test_values.run", functools.partial(run_on_device, wrap=wrap))
            with noting_refusal(name, refusals):
                checking(name, [(column, shape, seed)])
        if len(refusals) == len(cases):
            assert name not in FEW, refusals
            assert not cannery.operators()[name].hooks.gpu_kernel, refusals
            pytest.skip(refusals[0] if refusals else "torch lacks its dtypes")

    return run


@pytest.mark.parametrize("name", NAMES if THOROUGH else WITHOUT_VECTORS)
def test_a_plain_call(name, check):
    check(name, [(main_columns(name)[0], SMALL[3], 3)])


@pytest.mark.parametrize("name", NAMES if THOROUGH else FEW)
def test_every_column(name, check):
    columns = [column for column in cannery.operators()[name].columns() if is_for_torch(column)]
    columns = columns[:: 1 if THOROUGH or name != "Cast" else 5]
    check(name, [(column, SMALL[n % 2 * 3], 2 * n + 1) for n, column in enumerate(columns)])


@pytest.mark.parametrize("name", NAMES if THOROUGH else [*FEW, "Conv2DBackpropFilterD", "Conv2DBackpropInputD"])
def test_small_and_empty_shapes(name, check):
    check(name, [(main_columns(name)[0], shape, 100 + n) for n, shape in enumerate(SMALL)])


@pytest.mark.parametrize("name", NAMES if THOROUGH else ["Add", "Transpose", "ReduceSum", "ReduceMax", "SoftmaxV2"])
def test_large_shapes(name, check):
    columns, shapes = main_columns(name), MIDDLING + LARGE * (DEVICE.type == "cuda")
    check(name, [(columns[n % len(columns)], shape, 200 + n) for n, shape in enumerate(shapes)])

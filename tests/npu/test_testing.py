"""The rules of torch_npu.testing. `python -m tools.npu_testing` holds them against the real wheel."""

import unittest

import numpy as np
import pytest
import torch

from torch_npu.testing import common_distributed, common_utils, decorator, testcase

CASE = testcase.TestCase()


def passes(check, *arguments, **options):
    try:
        check(*arguments, **options)
    except AssertionError:
        return False
    return True


def spoilt(size, count, dtype="float32"):
    return np.ones(size, dtype), np.concatenate([np.full(count, 2, dtype), np.ones(size - count, dtype)])


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        (spoilt(20_000, 2), True),
        (spoilt(20_000, 3), False),
        (spoilt(2000, 2, "float16"), True),
        (spoilt(2000, 3, "float16"), False),
        ((np.float32([1e6]), np.float32([1e6 + 90])), True),
        ((np.float32([0]), np.float32([9e-5])), True),
        ((np.float32([0, 1e6]), np.float32([9e-5, 1e6 + 90])), False),
        ((np.float32([np.nan]), np.float32([np.nan])), True),
        ((np.float32([np.inf]), np.float32([np.inf])), False),
        ((np.float32([1]), np.float64([1])), False),
        ((np.float32([1]), np.float32([[1]])), False),
        ((torch.ones(9999).bfloat16(), torch.ones(9999).bfloat16().index_fill(0, torch.tensor(0), 1.01)), False),
        (([torch.ones(1).npu(), 2.0], [torch.ones(1), 2.0]), True),
    ],
)
def test_assert_rtol_equal(pair, expected):
    assert passes(CASE.assertRtolEqual, *pair) is expected


@pytest.mark.parametrize(
    ("pair", "options", "expected"),
    [
        ((torch.ones(2).npu(), torch.ones(2) + 9e-6), {}, True),
        ((torch.ones(2).npu(), torch.ones(2) + 2e-5), {}, False),
        ((torch.ones(2), torch.ones(2).double()), {"exact_dtype": True}, False),
        (({"a": [1, "x"]}, {"a": [1.05, "x"]}), {"prec": 0.1}, True),
        (([1], [1, 2]), {}, False),
        ((np.inf, np.inf), {}, False),
        ((np.inf, np.inf), {"allow_inf": True}, True),
    ],
)
def test_assert_equal(pair, options, expected):
    assert passes(CASE.assertEqual, *pair, **options) is expected


def test_gates_and_generated_tests():
    @decorator.instantiate_tests
    class Gated(testcase.TestCase):
        @common_utils.SupportedDevices(["Ascend910B"])
        @common_distributed.skipIfUnsupportMultiNPU(4)
        @decorator.Dtypes(torch.half, torch.float)
        def test_runs(self, dtype):
            on_cpu, on_npu = common_utils.create_dtype_tensor((3,), dtype, 29)
            self.assertRtolEqual(on_cpu, on_npu)

        test_other_chip = common_utils.SupportedDevices(["Ascend950"])(lambda self: self.fail())
        test_more_devices = common_distributed.skipIfUnsupportMultiNPU(5)(lambda self: self.fail())
        test_later_toolkit = common_utils.SkipIfNotGteCANNVersion("10.0.0")(lambda self: self.fail())

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Gated).run(unittest.TestResult())
    assert (result.testsRun, len(result.skipped), result.errors, result.failures) == (5, 3, [], [])

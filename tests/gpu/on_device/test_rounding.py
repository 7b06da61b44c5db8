"""astype and the round_modes give the CPU's numbers, which tests/kernels holds against their definitions."""

import numpy as np
import pytest
import torch

from cannery import DType, TensorSpec, ops
from cannery.kernels.gpu.program import GpuProgram
from cannery.model.dtypes import as_dtype
from cannery.primitives import round_to
from tests.gpu.running import DEVICE, to_device, to_host
from tests.kernels.running import mapped
from tests.kernels.test_codecs import FLOATS, boundaries
from tests.support import assert_same


@pytest.mark.parametrize("dtype", [DType.float16, DType.bfloat16, *FLOATS, DType.int4])
def test_a_formula_rounds(dtype):
    x = boundaries(DType.float8_e5m2 if dtype.bits == 16 or dtype.is_integer else dtype, "float32")
    x = np.concatenate([x, np.random.default_rng(0).normal(size=100).astype("float32")])
    for formula in (lambda x: x.astype(dtype), lambda x: round_to(x, dtype, "odd")):
        program, y = GpuProgram(DEVICE), to_device(np.empty_like(x))
        source, target = (program.argument(TensorSpec(x.shape, x.dtype)) for _ in range(2))
        program.map(formula, [source], [target])
        program.run([to_device(x), y])
        assert_same(to_host(y), mapped(formula, [x], "float32"))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_every_8_bit_float_is_read_and_written(dtype):
    codes = torch.arange(256, dtype=torch.uint8).view(dtype)
    numbers = ops.cast(codes.to(DEVICE), dst_type=DType.float32.code)
    assert_same(to_host(numbers), codes.float().numpy())
    stored = ops.cast(numbers, dst_type=as_dtype(dtype).code)
    assert_same(stored.cpu().float().numpy(), codes.float().numpy())


def test_a_dtype_that_torch_cannot_copy_reaches_a_strided_out():
    codes = torch.zeros(6, dtype=torch.uint8, device=DEVICE)
    ops.cast(to_device(np.int32([1, -2, 7])), dst_type=DType.int4.code, out=codes.view(torch.int4)[::2])
    assert codes.tolist() == [1, 0, 14, 0, 7, 0]

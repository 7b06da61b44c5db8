"""`torch_npu.testing.common_utils`: tensors for both devices, and gates on the chip and on CANN's version."""

import contextlib
import functools
import os
import unittest
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from torch_npu.npu import get_device_name, set_device, utils

Test = Callable[..., Any]
_FAMILY_PREFIXES = {"Ascend910_": 12, "Ascend950": 9}  # how much of such a name tells its family; for others, 10


def get_npu_device() -> str:
    return f"npu:{os.environ.get('SET_NPU_DEVICE', '0')}"


def set_npu_device() -> str:
    set_device(device := get_npu_device())
    return device


def is_iterable(given: Any) -> bool:
    try:
        iter(given)
    except TypeError:
        return False
    return True


@contextlib.contextmanager
def freeze_rng_state() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        yield


def _on_both(array: Any, device: Any, npu_format: int = -1) -> tuple[torch.Tensor, torch.Tensor]:
    on_device = torch.from_numpy(array).to(device or get_npu_device())
    return torch.from_numpy(array), on_device if npu_format == -1 else torch.ops.npu.npu_format_cast(
        on_device, npu_format
    )


def create_common_tensor(item: Sequence[Any], minValue: float, maxValue: float, device: Any = None) -> Any:  # noqa: N803
    """The same uniform values on the CPU and on the device. `item` is a NumPy dtype, a format and a shape."""
    return _on_both(np.random.uniform(minValue, maxValue, item[2]).astype(item[0]), device, item[1])


def create_dtype_tensor(
    shape: Any,
    dtype: torch.dtype,
    npu_format: int = -1,
    min_value: int = -5,
    max_value: int = 5,
    no_zero: bool = False,
    device: Any = None,
) -> Any:
    """Any dtype but bool, float16 and float32 gives int32."""
    array: Any
    if is_float := dtype in (torch.float16, torch.float32):
        array = np.random.uniform(min_value, max_value, shape).astype(f"f{dtype.itemsize}")
    elif dtype is torch.bool:
        array = np.random.randint(0, 2, shape).astype(bool)
    else:
        array = np.random.randint(min_value, max_value + 1, shape).astype(np.int32)
    if no_zero:
        array[array == 0] = 1
    return _on_both(array, device, npu_format if is_float else -1)


def test_2args_broadcast(fn: Test) -> list[list[Any]]:
    """What `fn` gives on the CPU and on the device, for two pairs of shapes that broadcast."""
    results = []
    for shapes in (((2, 3, 4, 5), (1, 1, 1)), ((2, 3, 4, 5), (4, 5))):
        operands = [_on_both(np.random.rand(*shape).astype(np.float32), None) for shape in shapes]
        results.append([fn(*side).cpu().numpy() for side in zip(*operands, strict=True)])
    return results


def skipping(reason: Callable[[], str | None]) -> Callable[[Test], Test]:
    """A decorator that skips a test if, when that starts, there is a reason to."""

    def decorate(test: Test) -> Test:
        @functools.wraps(test)
        def gated(*arguments: Any, **keywords: Any) -> Any:
            if found := reason():
                raise unittest.SkipTest(found)
            return test(*arguments, **keywords)

        return gated

    return decorate


def SupportedDevices(supported_devices: Sequence[str]) -> Callable[[Test], Test]:  # noqa: N802
    def reason() -> str | None:
        name = get_device_name(0)
        name = name[: next((length for start, length in _FAMILY_PREFIXES.items() if name.startswith(start)), 10)]
        return None if name in supported_devices else f"Only run on {supported_devices!r}, current device is {name}."

    return skipping(reason)


def SkipIfNotGteCANNVersion(base_version: str, module: str = "CANN") -> Callable[[Test], Test]:  # noqa: N802
    is_met = utils._is_gte_cann_version(base_version, module)
    return skipping(lambda: None if is_met else f"Only run on CANN {base_version} or greater.")

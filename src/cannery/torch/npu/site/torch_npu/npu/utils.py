"""`torch_npu.npu.utils`."""

import re

from torch_npu.npu.devices import current_device, device, device_count, get_device_name, get_soc_version, set_device
from torch_npu.npu.streams import current_stream, stream, synchronize

__all__ = [
    "current_device", "current_stream", "device", "device_count", "get_cann_version", "get_device_name",
    "get_soc_version", "set_device", "stream", "synchronize",
]  # fmt: skip

_CANN_VERSION = "9.0.0"


def get_cann_version(module: str = "CANN") -> str:
    return _CANN_VERSION


def _is_gte_cann_version(version: str, module: str = "CANN") -> bool:
    ours, wanted = ([*map(int, re.findall(r"\d+", each)[:3])] for each in (_CANN_VERSION, version))
    return ours >= wanted

"""Which devices there are, and which one is current."""

from types import SimpleNamespace
from typing import Any

import torch

from cannery.torch.npu.adapting import A2_AND_LATER
from cannery.torch.npu.device import state
from cannery.torch.npu.device.state import current_device, device_count

__all__ = [
    "_initialized", "_is_in_bad_fork", "_lazy_init", "can_device_access_peer", "current_device", "device",
    "device_count", "device_of", "get_device_capability", "get_device_name", "get_device_properties",
    "get_soc_version", "init", "is_available", "is_bf16_supported", "is_initialized", "set_device",
]  # fmt: skip


def is_available() -> bool:
    return True


def init() -> None:
    """There is nothing to start, so a fork is safe too."""


def _is_in_bad_fork() -> bool:
    return False


is_initialized, _lazy_init = is_available, init
_initialized = True  # without it, activation checkpointing would not draw the same dropout again


def set_device(device: Any) -> None:
    state.exchange_device(device)


class device:  # noqa: N801
    """Makes a device current inside a `with` block."""

    def __init__(self, device: Any) -> None:
        self.idx = -1 if device is None or device == -1 else state.index_of(device)

    def __enter__(self) -> None:
        self.prev_idx = state.exchange_device(self.idx)

    def __exit__(self, *error: object) -> None:
        state.exchange_device(self.prev_idx)


def device_of(tensor: torch.Tensor) -> device:
    return device(tensor.device if tensor.device.type == "npu" else None)


def get_device_properties(device: Any = None) -> SimpleNamespace:
    chip, index = state.machine.chip, state.index_of(device)
    return SimpleNamespace(
        name=chip.name,
        total_memory=chip.gibibytes << 30,
        cube_core_num=chip.cube_cores,
        vector_core_num=chip.vector_cores,
        multi_processor_count=chip.vector_cores,
        uuid=f"00000000-0000-0000-0000-{index:012}",
    )


def get_device_name(device: Any = None) -> str:
    return str(get_device_properties(device).name)


def get_device_capability(device: Any = None) -> None:
    """torch_npu has the name only for code that was written for CUDA."""


def get_soc_version() -> int:
    return state.machine.chip.soc_version


def is_bf16_supported(including_emulation: bool = False) -> bool:
    return state.machine.soc in A2_AND_LATER


def can_device_access_peer(device: Any, peer_device: Any) -> bool:
    return state.index_of(device) != state.index_of(peer_device)

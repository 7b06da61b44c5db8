"""The machine that this process presents, and each thread's current device."""

import os
import threading
from collections.abc import Callable
from typing import Any

import torch

from cannery.model.errors import CanneryError
from cannery.model.npu_machine import Machine

LEAST_TORCH = (2, 10)  # the first in which Python can register a device

machine = Machine.of()
on_leaving_first_device: list[Callable[[], None]] = []


class _Current(threading.local):
    def __init__(self) -> None:
        self.index = 0  # torch.compile would not notice a change to an attribute of the class


_current = _Current()


def check_torch() -> None:
    if tuple(map(int, torch.__version__.split(".")[:2])) < LEAST_TORCH:
        raise CanneryError(f"the stand-in for torch_npu needs torch 2.10 or later, not {torch.__version__}")


def device_count() -> int:
    visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    return min(machine.devices, len(visible.split(","))) if visible else machine.devices


def current_device() -> int:
    return _current.index


def index_of(device: Any = None) -> int:
    """The index that a number, a name or a torch.device means. With none of its own, it is the current one."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != "npu":
            raise ValueError(f"Expected a npu device, but got: {device}")
        device = device.index
    if device is None:
        return _current.index
    if device and not 0 <= device < device_count():
        raise RuntimeError(f"Invalid device ID {device}: there are {device_count()}; see `cannery npu --devices`")
    return int(device)


def exchange_device(device: Any) -> int:
    """Set the current device, unless this one is negative, and return the one before."""
    before = _current.index
    if not (isinstance(device, int) and device < 0):
        _current.index = index_of(device)
    while _current.index and on_leaving_first_device:
        on_leaving_first_device.pop()()
    return before

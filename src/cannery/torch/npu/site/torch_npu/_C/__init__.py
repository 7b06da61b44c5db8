"""The few names of torch_npu's native module that its clients use."""

import torch

from cannery.torch.npu.device.recording import Task
from torch_npu._C import _distributed_c10d
from torch_npu.npu import options

__all__ = ["_distributed_c10d"]

_NPUTaskGroupHandle = Task
_weak_ref_tensor = torch.Tensor.detach  # a graph keeps its memory here anyway


def _npu_getOption(name: str) -> bytes | None:  # noqa: N802
    if name == "ALLOW_INTERNAL_FORMAT":
        return b"enable" if options.config.allow_internal_format else b"disable"
    return options.OPTIONS[name].encode() if name in options.OPTIONS else None

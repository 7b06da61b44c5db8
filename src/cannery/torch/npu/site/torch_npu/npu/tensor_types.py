"""`torch.npu.FloatTensor` and its like."""

from typing import Any

import torch


class _TensorType(type):
    on_cpu: Any
    dtype: torch.dtype

    def __call__(cls, *arguments: Any, device: Any = "npu") -> Any:
        on_cpu = (each.cpu() if isinstance(each, torch.Tensor) else each for each in arguments)
        return cls.on_cpu(*on_cpu).npu(device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch.Tensor) and instance.device.type == "npu" and instance.dtype is cls.dtype


def _named(name: str) -> _TensorType:
    """`Tensor.type` goes by the full name."""
    on_cpu = getattr(torch, name)
    return _TensorType(f"torch.npu.{name}", (), {"on_cpu": on_cpu, "dtype": on_cpu.dtype})


_KINDS = "BFloat16 Bool Byte Char Double Float Half Int Long Short"
TENSOR_TYPES = {f"{kind}Tensor": _named(f"{kind}Tensor") for kind in _KINDS.split()}

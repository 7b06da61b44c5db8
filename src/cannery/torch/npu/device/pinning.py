"""Pinned memory, which is plain memory with a mark. torch would ask the device for an allocator in C++."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.jit import _builtins
from torch.utils._device import _device_constructors

_FACTORIES = "arange empty empty_like empty_strided full full_like ones ones_like rand randint randn randperm tensor"
_FACTORIES += " zeros zeros_like"


def _marked(tensor: Tensor) -> Tensor:
    if not tensor.is_cpu:
        raise RuntimeError(f"cannot pin a tensor on {tensor.device}: only dense CPU tensors can be pinned")
    if not torch.compiler.is_compiling():
        vars(tensor.untyped_storage())["is_marked_pinned"] = True
    return tensor


def _is_pinned(tensor: Tensor, device: Any = None) -> bool:
    return "is_marked_pinned" in vars(tensor.untyped_storage())


def _pinning(factory: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(factory)
    def make(*arguments: Any, pin_memory: bool | None = False, **keywords: Any) -> Tensor:
        tensor = factory(*arguments, **keywords)
        return _marked(tensor) if pin_memory else tensor

    return make


def serve_pinned_memory() -> None:
    _device_constructors()  # it remembers torch's own, which `with device:` sees
    for name in _FACTORIES.split():
        vars(torch)[name] = _pinning(vars(torch)[name])
        _builtins._register_builtin(vars(torch)[name], f"aten::{name}")
    tensors: Any = Tensor
    tensors.is_pinned = _is_pinned
    tensors.pin_memory = lambda tensor, device=None: tensor if _is_pinned(tensor) else _marked(tensor.clone())

"""Pinned memory, which is plain memory with a mark."""

import ctypes
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.jit import _builtins
from torch.utils._device import _device_constructors

_FACTORIES = "arange empty empty_like empty_strided full full_like ones ones_like rand randint randn randperm tensor"
_FACTORIES += " zeros zeros_like"
_HOOKS_HEADER = Path(torch.__file__).with_name("include") / "ATen" / "detail" / "AcceleratorHooksInterface.h"
_YES = ctypes.CFUNCTYPE(ctypes.c_bool)(lambda: True)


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

    make.__qualname__ = make.__name__  # by which pickle finds it
    return make


def _answer_in_cpp() -> None:
    """C++ asks the device's hooks for pinned memory, as DistributedDataParallel does to find unused parameters.

    Python cannot override those two methods, so the hooks get a changed copy of their table of virtual methods.
    Its order is that of the header which torch ships. Without the header, such a request raises torch's error.
    """
    header = _HOOKS_HEADER.read_text("utf-8") if _HOOKS_HEADER.exists() else ""
    methods = re.findall(r"^\s*virtual [^(]*?(~?\w+)\(", header, re.MULTILINE)
    library = ctypes.CDLL(torch._C.__file__)
    answers = {"getPinnedMemoryAllocator": library["_ZN3c1015GetCPUAllocatorEv"], "isPinnedPtr": _YES}
    if not (answers.keys() <= {*methods} and methods[0].startswith("~")):
        return
    hooks = ctypes.CFUNCTYPE(ctypes.c_void_p)(("_ZN2at6detail19getPrivateUse1HooksEv", library))()
    pointer, prefix = ctypes.c_size_t.from_address(hooks), 2 * ctypes.sizeof(ctypes.c_size_t)
    # Two words stand before the table, the destructor has two entries, and the subclass adds a few.
    table = (ctypes.c_void_p * (len(methods) + 8))()
    ctypes.memmove(table, pointer.value - prefix, ctypes.sizeof(table))
    for name, answer in answers.items():
        table[3 + methods.index(name)] = ctypes.cast(answer, ctypes.c_void_p)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(table))  # the hooks outlive this module
    pointer.value = ctypes.addressof(table) + prefix


def serve_pinned_memory() -> None:
    _answer_in_cpp()
    _device_constructors()  # it remembers torch's own, which `with device:` sees
    for name in _FACTORIES.split():
        vars(torch)[name] = _pinning(vars(torch)[name])
        _builtins._register_builtin(vars(torch)[name], f"aten::{name}")
    tensors: Any = Tensor
    tensors.is_pinned = _is_pinned
    tensors.pin_memory = lambda tensor, device=None: tensor if _is_pinned(tensor) else _marked(tensor.clone())

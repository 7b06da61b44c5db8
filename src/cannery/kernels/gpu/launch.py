"""A Triton kernel with its settings, and the torch tensors that stand for views."""

import hashlib
import importlib.abc
import importlib.util
import sys
import threading
from collections.abc import Sequence
from typing import Any

import torch

from cannery.kernels.views import View
from cannery.model.dtypes import CODED, DType
from cannery.model.errors import CanneryError, DTypeError

MAX_PROGRAMS = 2**31 - 1
# A product is rounded before it is added, subnormals are kept, and integers wrap even under TRITON_DEBUG.
_EXACT = {"enable_fp_fusion": False, "enable_reflect_ftz": False, "sanitize_overflow": False}
_IMPORTING = threading.Lock()


class NoGpuPathError(CanneryError):
    """What a call needs has no GPU form."""

    def __init__(self, what: str) -> None:
        super().__init__(f"has no GPU path for {what}; move the tensors to the CPU to run it there")


def power_of_two(size: int) -> int:
    """The least that is not below `size`."""
    return 1 << max(size - 1, 0).bit_length()


def torch_dtype(dtype: DType) -> torch.dtype:
    if dtype.torch_name is None:
        raise DTypeError(f"torch has no type that holds {dtype}; pass NumPy arrays")
    found: torch.dtype = getattr(torch, dtype.torch_name)
    return found


def _over(tensor: torch.Tensor, view: View, dtype: torch.dtype, shape: Any, strides: Any) -> torch.Tensor:
    start = int(tensor.storage_offset()) * tensor.itemsize // dtype.itemsize + view.offset
    return torch.empty(0, dtype=dtype, device=tensor.device).set_(tensor.untyped_storage(), start, shape, strides)


def tensor_of(view: View, slots: Sequence[torch.Tensor]) -> torch.Tensor:
    """A view with no negative stride, for torch to work on."""
    return _over(slots[view.slot], view, torch_dtype(view.dtype), view.shape, view.strides)


def pointed_to(dtype: DType) -> DType:
    """What a kernel's pointer holds. bool and the coded dtypes are bytes."""
    return DType.uint8 if dtype is DType.bool or dtype in CODED else dtype


class GpuLaunch:
    """Call it with the tensor in each slot. The kernel gets a pointer for each View, and `settings` by keyword."""

    def __init__(self, kernel: Any, programs: int, arguments: Sequence[object], **settings: object) -> None:
        if programs > MAX_PROGRAMS:
            raise NoGpuPathError(f"a grid of {programs:,} programs")
        self.kernel, self._grid, self._arguments, self._settings = kernel, (programs,), arguments, settings | _EXACT
        self._views = [
            (position, each, torch_dtype(pointed_to(each.dtype)))
            for position, each in enumerate(arguments)
            if isinstance(each, View)
        ]

    def __call__(self, slots: Sequence[Any]) -> None:
        arguments: list[Any] = [*self._arguments]
        for position, view, dtype in self._views:
            tensor = slots[view.slot]
            is_pointer = tensor.dtype is dtype and not view.offset
            arguments[position] = tensor if is_pointer else _over(tensor, view, dtype, (min(view.size, 1),), (1,))
        self.kernel[self._grid](*arguments, **self._settings)


class _Source(importlib.abc.SourceLoader):
    def __init__(self, text: str) -> None:
        self._text = text

    def get_filename(self, name: str | None = None) -> str:
        return f"{name}.py"

    def get_data(self, path: str) -> bytes:
        return self._text.encode()


def jit_source(text: str) -> Any:
    """The `kernel` of a generated module. Triton compiles source, which it must be able to find again."""
    name = f"cannery_kernel_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
    with _IMPORTING:
        if not hasattr(sys.modules.get(name), "kernel"):
            loader = _Source(f"import triton\nimport triton.language as tl\n\n{text}")
            spec = importlib.util.spec_from_loader(name, loader)
            assert spec is not None
            sys.modules[name] = importlib.util.module_from_spec(spec)
            loader.exec_module(sys.modules[name])
    return sys.modules[name].kernel

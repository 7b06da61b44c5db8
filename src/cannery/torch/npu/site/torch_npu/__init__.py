"""Cannery's stand-in for torch_npu. Nothing here runs on an NPU."""

import enum
import sys
from types import ModuleType
from typing import Any


def _autoload() -> None:
    """torch calls this once it has imported us. It stands first, since we may be the ones importing torch."""


import torch

from cannery.model.dtypes import DType
from cannery.torch.npu import registering
from cannery.torch.npu.functions.formats import FORMATS
from cannery.torch.npu.narrow import code_of
from cannery.torch.npu.starting import start
from torch_npu import _C, npu, profiler, utils

__all__ = ["_C", "npu", "profiler", "utils"]
__version__ = torch.__version__.partition("+")[0]

Format = enum.IntEnum("Format", FORMATS)  # type: ignore[misc]

_DTYPE_NAMES = {"float8_e8m0fnu": DType.float8_e8m0, "float4_e2m1fn_x2": DType.float4_e2m1}
_DTYPE_NAMES |= {"float4_e1m2fn_x2": DType.float4_e1m2}
_DTYPE_NAMES |= {str(dtype): dtype for dtype in DType if dtype.torch_name and dtype not in _DTYPE_NAMES.values()}
globals().update({name: code_of(dtype) for name, dtype in _DTYPE_NAMES.items()})


def __getattr__(name: str) -> Any:
    namespace = registering.op_plugin_names().get(name)
    if namespace is None:
        raise AttributeError(f"module 'torch_npu' has no attribute {name!r}")
    return getattr(getattr(torch.ops, namespace), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *registering.op_plugin_names()})


atb = sys.modules["torch_npu.atb"] = ModuleType("torch_npu.atb")
vars(atb)["__getattr__"] = __getattr__

start(npu)
globals().update({each.name: __getattr__(each.name) for each in registering.declared_functions()})


def npu_apply_adam_w(*arguments: Any, out: tuple[torch.Tensor, ...] = (), **keywords: Any) -> Any:
    """Callers give the three tensors that it updates as `out`."""
    return torch.ops.npu.npu_apply_adam_w(*arguments, **dict(zip(("var", "m", "v"), out, strict=False)), **keywords)

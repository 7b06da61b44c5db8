"""Importing this makes "cuda" mean "npu", and "nccl" mean "hccl"."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._device import _device_constructors

from torch_npu import npu


def _translated(given: Any) -> Any:
    if isinstance(given, torch.device) and given.type == "cuda":
        return torch.device("npu", given.index)
    if isinstance(given, str) and given.partition(":")[0] in ("cuda", "nccl") and "." not in given:
        return given.replace("cuda", "npu").replace("nccl", "hccl")
    return given


def _translating(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def translate(*arguments: Any, **keywords: Any) -> Any:
        return function(*map(_translated, arguments), **{name: _translated(each) for name, each in keywords.items()})

    return translate


def _translate_in(owner: Any, names: Any) -> None:
    for name in names:
        setattr(owner, name, _translating(getattr(owner, name)))


_factories = {each.__name__ for each in _device_constructors()} & vars(torch).keys()
_translate_in(torch, [*_factories, "load", "normal", *(name for name in vars(torch) if name.endswith("_like"))])
_translate_in(torch.Tensor, ["to", "new_empty", "new_full", "new_ones", "new_tensor", "new_zeros"])
_translate_in(torch.nn.Module, ["to", "to_empty"])
_translate_in(torch.distributed, ["init_process_group", "new_group"])
_translate_in(torch.autocast, ["__init__"])
_translate_in(torch.amp.GradScaler, ["__init__"])
_translate_in(torch.Generator, ["__new__"])

for _owner, _name in ((torch.Tensor, "cuda"), (torch.Tensor, "is_cuda"), (torch.nn.Module, "cuda")):
    _own = getattr(_owner, _name.replace("cuda", "npu"))
    setattr(_owner, _name, _translating(_own) if callable(_own) else _own)
for _name, _own in vars(npu).items():
    if not _name.startswith("_") and hasattr(torch.cuda, _name) and callable(_own):
        setattr(torch.cuda, _name, _own if isinstance(_own, type) else _translating(_own))
for _name in ("autocast", "GradScaler", "custom_fwd", "custom_bwd"):  # the module stays, as the compiler reads from it
    setattr(torch.cuda.amp, _name, getattr(npu.amp, _name))
vars(torch.cuda)["CUDAGraph"] = npu.NPUGraph

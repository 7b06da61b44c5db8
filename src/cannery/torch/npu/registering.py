"""Gives torch the functions of op-plugin, and the device a kernel for each operator of the catalogue."""

import functools
import importlib
import pkgutil
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch._ops import _OpNamespace

from cannery.torch.npu import functions
from cannery.torch.npu.adapting import FUNCTIONS, Function, NotServedError, kernel_of, library_of
from cannery.torch.npu.device.kernels import host_kernel
from cannery.torch.operators import for_each_registered

NAMESPACES = ("npu", "atb")


def declared_functions() -> list[Function]:
    for module in pkgutil.iter_modules(functions.__path__, f"{functions.__name__}."):
        importlib.import_module(module.name)
    return FUNCTIONS


@functools.cache
def op_plugin_names() -> dict[str, str]:
    """Each function of op-plugin, with its namespace. `python -m tools.op_plugin --write-names` lists them."""
    lines = Path(__file__).with_name("op_plugin_names.txt").read_text("ascii").split()
    listed = {name: namespace for namespace, name in (line.split("::") for line in lines)}
    return listed | {each.name: each.namespace for each in FUNCTIONS}


def register_functions() -> None:
    for declared in declared_functions():
        library, qualified = library_of(declared.namespace), f"{declared.namespace}::{declared.schema}"
        library.define(declared.schema, tags=(torch.Tag.pt2_compliant_tag,))  # type: ignore[no-untyped-call]
        library.impl(
            declared.schema.partition("(")[0],
            kernel_of(declared, torch._C.parse_schema(qualified)),
            "CompositeImplicitAutograd",
        )  # type: ignore[no-untyped-call]
    for namespace in NAMESPACES:
        getattr(torch.ops, namespace).__class__ = _Namespace
    for_each_registered(_serve_on_the_device)


def _serve_on_the_device(overload: Any, run: Any) -> None:
    library_of(overload.namespace).impl(overload, host_kernel(overload._schema, run), "PrivateUse1")  # type: ignore[no-untyped-call]


class _Unserved:
    """A function of op-plugin that has no adapter. It exists, as it would on a device, but cannot be called."""

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self.default = self.out = self

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotServedError(f"{self.__name__} is a function of torch_npu that Cannery's stand-in does not have")


class _Namespace(_OpNamespace):
    __module__ = _OpNamespace.__module__  # torch names each operator's module after it, and prints that in graphs

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if op_plugin_names().get(name) != self.name:
                raise
            return _Unserved(name)

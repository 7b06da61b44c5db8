"""Registers operators as `torch.ops.cannery.*`, and sends `cannery.ops` there when torch has to see a call."""

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from cannery.model.errors import DTypeError, about, brief
from cannery.model.names import python_name
from cannery.model.registry import Operator, defined_operator, operators, operators_like
from cannery.runtime.arguments import inputs_of, tags_of
from cannery.runtime.arrays import read_values
from cannery.runtime.functions import function_for
from cannery.runtime.groups import is_collective
from cannery.runtime.structure import ByPort, flatten, in_port_order, leaves, map_ports
from cannery.runtime.torch_tensors import is_watched, needs_gradient
from cannery.torch.autograd import autograd_kernel
from cannery.torch.effects import keep_in_order
from cannery.torch.fakes import fake_call
from cannery.torch.namespaces import registering
from cannery.torch.schemas import Schema, has_schema

_LIBRARY = torch.library.Library("cannery", "FRAGMENT")  # type: ignore[no-untyped-call]
_SYMBOLS = (torch.SymInt, torch.SymFloat)
_kernels: dict[Any, Callable[..., Any]] = {}
_observers: list[Callable[[Any, Callable[..., Any]], None]] = []


def for_each_registered(observer: Callable[[Any, Callable[..., Any]], None]) -> None:
    """Tell `observer` of each torch operator and its kernel, of those that exist and of any that is made later."""
    with registering():
        _observers.append(observer)
        for overload, kernel in _kernels.items():
            observer(overload, kernel)


def register_operators() -> None:
    """Give every operator that computes its `torch.ops.cannery` form at once, which it otherwise gets on first use."""
    for operator in filter(has_schema, operators().values()):
        _registered(operator)


def register_named(name: str) -> None:
    """Register the operator whose function has this name, if there is one and it computes."""
    for operator in operators_like(name):
        if operator.function_name == name and defined_operator(operator.name) and has_schema(operator):
            _registered(operator)


def keep_whole(operator: Operator, function: Callable[..., Any]) -> None:
    """Have the compiler call a function of `cannery.ops`, which sends the call to torch, and not trace into it."""
    if has_schema(operator):
        torch.compiler.allow_in_graph(function)  # type: ignore[no-untyped-call]


def _registered(operator: Operator) -> tuple[Schema, Any]:
    function_for(operator)  # it may import the compiler, which is not to be done under a lock
    with registering():
        return _register(operator)


@functools.cache
def _register(operator: Operator) -> tuple[Schema, Any]:
    schema, name, library = Schema(operator), operator.function_name, _LIBRARY
    # Kernels take any strides, so the compiler need not lay inputs out as eager mode did.
    torch.library.define(
        f"cannery::{name}",
        str(schema).removeprefix(name),
        lib=library,
        tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout, torch.Tag.cudagraph_unsafe),
    )
    overload = getattr(torch.ops.cannery, name).default
    # If it were left to the compiler, a call outside a graph would be traced into.
    run = torch.compiler.disable(_kernel(schema))  # type: ignore[no-untyped-call]
    torch.library.impl(overload.name(), "CompositeExplicitAutograd", run, lib=library)
    torch.library.impl(overload.name(), "Autograd", functools.partial(autograd_kernel, schema, overload), lib=library)
    torch.library.register_fake(overload, functools.partial(fake_call, schema), lib=library)
    if is_collective(operator.name):
        keep_in_order(schema, overload, run, library)
    _kernels[overload] = run
    for observer in _observers:
        observer(overload, run)
    keep_whole(operator, function_for(operator))  # its function may be older than its kernel
    return schema, overload


def _kernel(schema: Schema) -> Callable[..., Any]:
    operator, function = schema.operator, function_for(schema.operator)
    ports, outputs = operator.definition.inputs, operator.definition.outputs
    has_data, returns_all = len(schema.constants) < len(ports), len(schema.results) == len(outputs)

    def run(*arguments: Any, **keywords: Any) -> Any:
        if not has_data:  # the result would be NumPy's
            with about(operator.name):
                arguments = tuple(map(torch.from_numpy, flatten(inputs_of(operator, schema.inputs(arguments)))))
        if "formats" in keywords and operator.hooks.reads_formats:
            with about(operator.name):
                keywords["formats"] = schema.formats(keywords)
        if is_watched() or (torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)):
            with torch.no_grad(), _disable_current_modes():  # or the function would send the call back here
                results = function(*arguments, **keywords)
        else:
            results = function(*arguments, **keywords)
        if returns_all:
            return results
        return schema.returned(dict(zip(outputs, [results] if len(outputs) == 1 else results, strict=True)))

    return run


def _must_be_seen(given: object) -> bool:
    """Whether it needs a gradient, is on "npu", or stands in for a tensor or a size while torch traces."""
    if isinstance(given, torch.Tensor):
        is_stand_in = type(given).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        return needs_gradient(given) or is_stand_in or given.device.type == "npu"
    return any(map(_must_be_seen, given)) if isinstance(given, tuple) else isinstance(given, _SYMBOLS)


def through_torch(
    operator: Operator, given: Mapping[str, Any], attrs: Mapping[str, object], formats: Any
) -> ByPort[Any] | None:
    """The outputs of a `cannery.ops` call that torch has to see; None for any other call."""
    inputs = in_port_order(operator.definition.inputs, given)
    is_claimed = any(map(_must_be_seen, flatten(inputs)))
    if not (is_claimed or is_watched()) or not has_schema(operator):
        return None
    schema, overload = _registered(operator)
    data = flatten(schema.tensors([*inputs.values()]))
    if not (data or is_claimed) or not all(isinstance(each, torch.Tensor) for each in data):
        return None  # the call path serves NumPy's arrays, and refuses a mixture
    if schema.constants:
        inputs |= map_ports(functools.partial(_as_numbers, schema), {name: inputs[name] for name in schema.constants})
    attrs = {name: float(value) if isinstance(value, torch.SymFloat) else value for name, value in attrs.items()}
    keywords = {python_name(name): value for name, value in operator.bound_attrs(attrs, inputs).items()}
    if formats is not None:
        keywords["formats"] = json.dumps(dict(tags_of(operator, formats)), default=int)
    outputs = schema.outputs(overload(*inputs.values(), **keywords))
    return {name: outputs[name] if name in outputs else inputs[name] for name in operator.definition.outputs}


def _as_numbers(schema: Schema, name: str, constant: Any) -> Any:
    if isinstance(constant, torch.Tensor | np.ndarray | np.generic):
        constant = read_values(name, constant).tolist()
    numbers = list(leaves(constant))
    is_single, is_whole = name in schema.operator.hooks.single_values, name in schema.integer_constants
    if not all(_is_number(each, is_whole) for each in numbers) or (is_single and len(numbers) != 1):
        kind = "whole number" if is_whole else "number"
        raise DTypeError(f"must hold {f'one {kind}' if is_single else f'{kind}s'}, not {brief(constant)}")
    return numbers[0] if is_single else tuple(numbers)


def _is_number(given: object, must_be_whole: bool) -> bool:
    if isinstance(given, int | np.integer):
        return not isinstance(given, bool) and -(2**63) <= int(given) < 2**63
    return isinstance(given, torch.SymInt if must_be_whole else (float, np.floating, *_SYMBOLS))

"""Registers operators as `torch.ops.cannery.*`, and sends `cannery.ops` there when torch has to see a call."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from cannery.model.attrs import bind_attrs
from cannery.model.errors import DTypeError, about, brief
from cannery.model.names import python_name
from cannery.model.registry import Operator, operators
from cannery.runtime.arguments import inputs_of, tags_of
from cannery.runtime.arrays import common_library, library_of, read
from cannery.runtime.functions import function_for
from cannery.runtime.structure import ByPort, flatten, in_port_order, map_ports
from cannery.runtime.torch_tensors import needs_gradient
from cannery.torch.autograd import autograd_kernel
from cannery.torch.fakes import fake_call
from cannery.torch.schemas import Schema, has_schema

_LIBRARY = torch.library.Library("cannery", "FRAGMENT")  # type: ignore[no-untyped-call]


def register_operators() -> None:
    """Give each operator that computes its `torch.ops.cannery` form. Call it again after adding your own."""
    for operator in operators().values():
        if has_schema(operator):
            _registered(operator)


@functools.cache
def _registered(operator: Operator) -> tuple[Schema, Any]:
    schema, name, library = Schema(operator), operator.function_name, _LIBRARY
    # Kernels take any strides, so the compiler need not lay inputs out as eager mode did.
    torch.library.define(
        f"cannery::{name}",
        str(schema).removeprefix(name),
        lib=library,
        tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout),
    )
    overload = getattr(torch.ops.cannery, name).default
    # If it were left to the compiler, a call outside a graph would be traced into.
    run = torch.compiler.disable(functools.partial(_run, schema))  # type: ignore[no-untyped-call]
    torch.library.impl(overload.name(), "CompositeExplicitAutograd", run, lib=library)
    torch.library.impl(overload.name(), "Autograd", functools.partial(autograd_kernel, schema, overload), lib=library)
    torch.library.register_fake(overload, functools.partial(fake_call, schema), lib=library)
    torch.compiler.allow_in_graph(function_for(operator))  # type: ignore[no-untyped-call]
    return schema, overload


def _run(schema: Schema, /, *arguments: Any, **keywords: Any) -> Any:
    operator, inputs = schema.operator, schema.inputs(arguments)
    if not any(isinstance(each, torch.Tensor) for each in flatten(inputs)):  # the result would be NumPy's
        inputs = map_ports(lambda _, array: torch.from_numpy(array), inputs_of(operator, inputs))
    attrs = schema.attrs(keywords)
    if keywords.get("formats") is not None:
        with about(operator.name):
            attrs["formats"] = schema.formats(keywords)
    given = list(inputs.values())[: len(arguments)]
    results = function_for(operator)(*given, **attrs)
    names = operator.definition.outputs
    return schema.returned(dict(zip(names, [results] if len(names) == 1 else results, strict=True)))


def _must_be_seen(given: object) -> bool:
    """Whether it needs a gradient, or stands in for a tensor while torch traces."""
    return isinstance(given, torch.Tensor) and (
        needs_gradient(given) or type(given).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    )


def through_torch(
    operator: Operator, given: Mapping[str, Any], attrs: Mapping[str, object], formats: Any
) -> ByPort[Any] | None:
    """The outputs of a `cannery.ops` call that torch has to see; None for any other call."""
    inputs = in_port_order(operator.definition.inputs, given)
    if not any(map(_must_be_seen, flatten(inputs))) or not has_schema(operator):
        return None
    schema, overload = _registered(operator)
    data = {name: held for name, held in inputs.items() if name not in schema.constants}
    common_library(flatten(map_ports(lambda _, tensor: library_of(tensor), data)))
    inputs |= map_ports(functools.partial(_as_numbers, schema), {name: inputs[name] for name in schema.constants})
    keywords = {python_name(name): value for name, value in bind_attrs(operator.definition.attrs, attrs).items()}
    if formats is not None:
        keywords["formats"] = json.dumps(dict(tags_of(operator, formats)))
    outputs = schema.outputs(overload(*inputs.values(), **keywords))
    return {name: outputs[name] if name in outputs else inputs[name] for name in operator.definition.outputs}


def _as_numbers(schema: Schema, name: str, constant: Any) -> Any:
    if isinstance(constant, torch.Tensor | np.ndarray | np.generic):
        constant = read(name, constant).tolist()
    numbers = _flat(constant)
    is_single = name in schema.operator.hooks.single_values
    kinds = (int, np.integer, torch.SymInt) if schema.takes_integers(name) else (int, float, np.number, torch.SymInt)
    if not all(isinstance(number, kinds) for number in numbers) or (is_single and len(numbers) != 1):
        raise DTypeError(f"must hold {'one whole number' if is_single else 'whole numbers'}, not {brief(constant)}")
    return numbers[0] if is_single else tuple(numbers)


def _flat(nested: Any) -> list[Any]:
    return [item for each in nested for item in _flat(each)] if isinstance(nested, list | tuple | range) else [nested]

"""What an operator returns under tracing: empty tensors, from its shape rule."""

from typing import Any

import numpy as np
import torch
import torch.fx
from torch.utils._pytree import tree_map_only

from cannery.model.dtypes import DType
from cannery.model.errors import CanneryError, about
from cannery.model.shapes import UNKNOWN
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.api import infer
from cannery.runtime.arguments import integer_dtype
from cannery.runtime.groups import refusing_together
from cannery.runtime.structure import flatten, map_ports
from cannery.runtime.torch_tensors import torch_dtype
from cannery.torch.schemas import Schema

# torch.compile prints each graph that it traces, and has no short name for these two.
_SHORT_NAMES = vars(torch.fx.graph)["dtype_abbrs"]
_SHORT_NAMES.setdefault(torch_dtype(DType.int4), "i4")
_SHORT_NAMES.setdefault(torch_dtype(DType.uint1), "u1")


def fake_call(schema: Schema, /, *arguments: Any, **keywords: Any) -> Any:
    """Sizes stay symbolic. One that depends on a tensor's values becomes a new symbol."""
    operator, inputs, attrs = schema.operator, schema.inputs(arguments), schema.attrs(keywords)

    def spec_of(name: str, given: Any) -> Any:
        if isinstance(given, torch.Tensor):
            return TensorSpec(given.shape, given.dtype)
        numbers = given if isinstance(given, tuple) else (given,)
        if not all(type(number) in (int, torch.SymInt) for number in numbers):
            return tree_map_only((torch.SymInt, torch.SymFloat), float, given)
        values = np.fromiter(numbers, object, len(numbers))  # any other dtype would pin a symbolic size to its example
        values = values if isinstance(given, tuple) else values.reshape(())
        return TensorSpec(values.shape, integer_dtype(operator, name), value=values)

    devices = [each.device for each in flatten(inputs) if isinstance(each, torch.Tensor)] or [torch.device("cpu")]
    with about(operator.name), refusing_together(operator.name, attrs):
        if len({each.type == "meta" for each in devices}) > 1:  # torch sends such a call here, though it is no trace
            raise CanneryError("got tensors on the meta device, which have no data, together with others")
        specs = infer(operator.name, map_ports(spec_of, inputs), attrs, formats=schema.formats(keywords))
    fresh = {port.name: specs.get(port.name) for port in schema.results}
    return schema.returned(map_ports(lambda _, spec: _empty(spec.shape, spec.dtype, devices[0]), fresh))


def _empty(shape: tuple[Any, ...], dtype: DType, device: torch.device) -> torch.Tensor:
    sizes = [torch.library.get_ctx().new_dynamic_size() if size == UNKNOWN else size for size in shape]
    return torch.empty(sizes, dtype=torch_dtype(dtype), device=device)

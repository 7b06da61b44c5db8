"""A caller's inputs and format tags, put into the form that the call path works with."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cannery.model.dtypes import DType
from cannery.model.errors import DTypeError, FormatError, brief, suggestion
from cannery.model.formats import as_tag
from cannery.model.registry import Operator
from cannery.runtime.inference import Tags
from cannery.runtime.structure import ByPort, in_port_order, map_ports


def inputs_of(operator: Operator, given: Mapping[str, Any]) -> ByPort[Any]:
    """The inputs in port order. Python numbers may stand for an input whose values decide a shape."""
    inputs = in_port_order(operator.definition.inputs, given)
    if by_value := {name: inputs[name] for name in operator.value_inputs}:
        inputs |= map_ports(lambda name, value: _as_tensor(operator, name, value), by_value)
    return inputs


def integer_dtype(operator: Operator, name: str) -> DType:
    """The dtype that Python integers take when they stand for this input."""
    return DType.int64 if any(column.inputs[name][0] is DType.int64 for column in operator.columns()) else DType.int32


def _as_tensor(operator: Operator, name: str, value: Any) -> Any:
    if isinstance(value, np.generic) or not isinstance(value, int | float | list | tuple | range):
        return value
    try:
        numbers = np.array(value)
        if numbers.size and numbers.dtype.kind == "f":
            return numbers.astype(np.float32)
        if numbers.size == 0 or numbers.dtype.kind == "i":
            return np.array(numbers.tolist(), integer_dtype(operator, name).numpy)
    except (ValueError, OverflowError):
        pass
    raise DTypeError(f"must be a tensor, or numbers that one can hold, not {brief(value)}")


def tags_of(operator: Operator, formats: Mapping[str, object] | None) -> Tags:
    """The layouts that a call names, checked against the ports."""
    if formats is None:
        return ()
    if not isinstance(formats, Mapping):
        raise FormatError(f"formats are given as a dict by port name, not as {brief(formats)}")
    ports = [*operator.definition.inputs, *operator.definition.outputs]
    for name in formats:
        if name not in ports:
            raise FormatError(f"formats names no port: {brief(name)}{suggestion(name, ports)}")
    return tuple((name, as_tag(tag)) for name, tag in formats.items())

"""Cannery's operators, called as TTK calls a golden. The file from `cannery ttk-plugin` imports `serve`."""

from collections.abc import Mapping, Sequence
from typing import Any

from cannery.cases.plugins.ttk_call import TtkCall
from cannery.cases.plugins.widened_calls import Reading, readings
from cannery.cases.reading.binaries import as_ttk_holds
from cannery.kernels.numpy_evaluator import convert
from cannery.kernels.values import Precision
from cannery.model.dtypes import Array
from cannery.model.errors import DTypeError, about
from cannery.model.registry import find_operator
from cannery.runtime.calls import execute
from cannery.runtime.plans import Settings
from cannery.runtime.structure import ByPort, flatten, map_ports, members_or_gap


def serve(op: str, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> list[Array | None]:
    """The outputs as one flat list, with None for an absent one. The inputs are left as they are."""
    operator = find_operator(op)
    with about(operator.name):
        call = TtkCall(operator, inputs, keywords)
        outputs, *others = (_run(call, reading) for reading in readings(call))
        if any(
            a.shape != b.shape or a.tobytes() != b.tobytes()
            for other in others
            for a, b in zip(flatten(outputs), flatten(other), strict=True)
        ):
            raise DTypeError(
                "this result depends on the row's dtype, which widened inputs with these values do not tell: "
                "run this case with --golden-mode Enable, or replay it from cannery golden"
            )
    arrays: list[Any] = [array for held in outputs.values() for array in members_or_gap(held)]
    return [None if array is None else as_ttk_holds(array) for array in arrays]


def _run(call: TtkCall, reading: Reading) -> ByPort[Array]:
    operator, arrays, dtypes = reading
    changed = map_ports(lambda _, array: array.copy(), {name: arrays[name] for name in operator.changed_inputs})
    outputs = execute(operator, arrays | changed, call.attrs, Settings(call.tags, precision=Precision.EXACT))
    return map_ports(lambda name, array: convert(array, dtypes[name]) if name in dtypes else array, outputs)

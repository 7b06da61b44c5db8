"""Every operator whose test record has a peer, against torch eager. It prints one JSON line a cell."""

import argparse
import functools
import inspect
import json
import re
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import cannery
from benchmarks.agreement import check_agreement
from benchmarks.copies import copies
from benchmarks.timing import best_times
from cannery.cases.generating.samples import sample_call
from cannery.model.attrs import bind_attrs
from cannery.model.columns import Column
from cannery.model.names import python_name
from cannery.runtime.structure import flatten, map_ports
from tests.catalog.records import RECORDS

ELEMENTS = 1 << 23
LONG_ROW, SHORT_ROWS = 4096, (64, 16, 3)
DTYPES = ("float32", "float16", "bfloat16")


def _tensor(array: np.ndarray) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).clone()
    return torch.from_numpy(array).clone()


def _columns(operator: cannery.Operator) -> dict[str, Column]:
    """For each float dtype, the first column whose first float is of it; the very first if there are no floats."""
    found: dict[str, Column] = {}
    for column in operator.columns():
        dtypes = [dtype for dtype, _ in (*column.inputs.values(), *column.outputs.values()) if dtype in cannery.FLOATS]
        if dtypes and dtypes[0] in DTYPES:
            found.setdefault(dtypes[0], column)
    return found or {str(next(iter(operator.columns()[0].inputs.values()))[0]): operator.columns()[0]}


@functools.cache
def _copy_time(megabytes: int) -> float:
    return best_times({"copy": copies(megabytes << 20)[0]}, rounds=5)["copy"]


def contenders(name: str, column: Column, shape: tuple[int, ...], axis: int) -> tuple[dict[str, Callable], int]:
    """The operator's typical call, of our function and of its peer, once they agree. Then the bytes that it moves."""
    operator, compute = cannery.operators()[name], RECORDS[name].peer
    call = sample_call(operator, column, shape, typical_axis=axis)
    attrs = {python_name(attr): value for attr, value in bind_attrs(operator.definition.attrs, call.attrs).items()}
    offered = attrs | {"formats": call.formats, "dtype": getattr(torch, next(iter(column.outputs.values()))[0])}
    wanted = {attr: value for attr, value in offered.items() if attr in inspect.signature(compute).parameters}
    tensors = map_ports(lambda _, array: _tensor(array), call.inputs)
    is_number = {
        port for port in operator.value_inputs if all(each.size < 64 for each in flatten({port: call.inputs[port]}))
    }
    arguments = map_ports(lambda port, tensor: tensor.tolist() if port in is_number else tensor.clone(), tensors)
    formats = {"formats": call.formats} if call.formats else {}
    ours = functools.partial(getattr(cannery.ops, operator.function_name), *tensors.values(), **attrs, **formats)
    theirs = functools.partial(compute, *arguments.values(), **wanted)
    try:
        check_agreement(results := ours(), theirs())
    except AssertionError:  # torch keeps some long sums in 16 bits, and then it is right only in float32
        wide = map_ports(lambda _, it: it.float() if torch.is_tensor(it) and it.is_floating_point() else it, arguments)
        check_agreement(results, compute(*wide.values(), **wanted))
    return {"ours": ours, "eager": theirs}, sum(
        tensor.nbytes for tensor in flatten(tensors) + tree_leaves(results) if tensor is not None
    )


def measure(name: str, column: Column, shape: tuple[int, ...], axis: int, rounds: int) -> dict[str, float]:
    """The least seconds of our function, its peer and a copy of as many bytes."""
    calls, moved = contenders(name, column, shape, axis)
    return best_times(calls, rounds) | {"copy": _copy_time(moved >> 20)}


def cells(only: str, elements: int) -> Iterator[tuple[dict[str, object], Column]]:
    for name, timing in sorted((name, record.timing) for name, record in RECORDS.items() if record.peer):
        rows = (LONG_ROW, *SHORT_ROWS) if timing.rows_matter else (LONG_ROW,)
        for shape in timing.shapes or [(elements // row, row) for row in rows]:
            for axis in timing.axes:
                for dtype, column in _columns(cannery.operators()[name]).items():
                    label = f"{name} {' x '.join(map(str, shape))}{f', axis {axis}' * (len(timing.axes) > 1)}, {dtype}"
                    if re.search(only, label):
                        cell = {"name": label, "op": name, "shape": shape, "axis": axis, "blas": timing.uses_blas}
                        yield cell, column


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", default="")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--elements", type=int, default=ELEMENTS)
    options = parser.parse_args()
    for cell, column in cells(options.only, options.elements):
        times = measure(cell["op"], column, cell["shape"], cell["axis"], options.rounds)
        print(json.dumps({**cell, "times": times}), flush=True)


if __name__ == "__main__":
    main()

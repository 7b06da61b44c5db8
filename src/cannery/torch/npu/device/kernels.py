"""A kernel for the device, made from the CPU's: it checks where the tensors are, and runs over the same memory."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame

from cannery.torch.npu.device import generators, state
from cannery.torch.npu.device.memory import CPU, Place, block_of, follow, on_device, on_host, place_at

Kernel = Callable[..., Any]
_NUMBERS = {bool, int, float, complex}
_ON_CPU = object()


def untraced(function: Kernel) -> Kernel:
    """Keep torch.compile out of a kernel that runs between two of its graphs. Unlike `disable`, it costs nothing."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


class _Parameter(NamedTuple):
    """One that takes tensors. `key` is its position, or its name if it has none."""

    key: Any
    is_written: bool
    may_be_anywhere: bool


def _down(given: Any, places: list[Any]) -> Any:
    """An argument as the CPU's kernel needs it. Where its tensors are goes to `places`."""
    if not isinstance(given, Tensor):
        return [_down(each, places) for each in given] if type(given) is list else given
    if given.is_cpu:
        if given.dim():  # as on hardware, a single number may come from the CPU
            places.append(_ON_CPU)
        return given
    block = block_of(given.untyped_storage())
    places.append(block.place)
    return on_host(given, block)


def _up(result: Any, place: Place, written: list[tuple[Tensor, Tensor]]) -> Any:
    if isinstance(result, Tensor):
        for tensor, host in written:
            if host is result:
                return tensor
        return on_device(result, place)
    if isinstance(result, list | tuple):
        return type(result)(_up(each, place, written) for each in result)
    return result


def _one_place(name: str, places: list[Any], others: list[Any]) -> Place:
    """Where a call runs. `others` are the places of the tensors that may be anywhere."""
    found = [*dict.fromkeys(places)]
    if found in ([], [_ON_CPU]):
        found += [each for each in others if each is not _ON_CPU][:1]
    if len(found) > 1:
        first, second = ("cpu" if each is _ON_CPU else each.device for each in found[:2])
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but found at least two devices, {first} and {second}! "
            f"(when calling {name})"
        )
    place: Place = found[0] if found and found[0] is not _ON_CPU else place_at(state.current_device())
    return place


def host_kernel(schema: Any, compute: Kernel, *, anywhere: Collection[str] = ()) -> Kernel:
    """`compute` takes CPU tensors. The arguments named in `anywhere` may be on any device."""
    by_key = {each.name if each.kwarg_only else position: each for position, each in enumerate(schema.arguments)}
    types = {key: str(each.real_type) for key, each in by_key.items()}
    parameters = [
        _Parameter(key, each.is_write, each.name in anywhere) for key, each in by_key.items() if "Tensor" in types[key]
    ]
    generator = next((key for key in by_key if "Generator" in types[key]), None)
    name, takes_device = schema.name, "device" in by_key
    # torch hands a Python kernel a bare number where its caller had wrapped one, but few operators take that back.
    takes_numbers = torch._C._should_allow_numbers_as_tensors(name.partition("::")[2])
    # Autograd refuses a stale gradient only if it hears of each write, and torch leaves that to these kernels.
    reports_writes = name.startswith("aten::_foreach_") or not name.startswith("aten::")

    @untraced
    def kernel(*arguments: Any, **keywords: Any) -> Any:
        hosts, count = [*arguments], len(arguments)
        places: list[Any] = []
        others: list[Any] = []
        written: list[tuple[Tensor, Tensor]] = []
        for key, is_written, may_be_anywhere in parameters:
            holder: Any = hosts if type(key) is int else keywords
            if not (key < count if holder is hosts else key in keywords) or (given := holder[key]) is None:
                continue
            if type(given) in _NUMBERS:
                holder[key] = given if takes_numbers else _as_tensor(given, arguments)
                continue
            holder[key] = host = _down(given, others if may_be_anywhere else places)
            if is_written:
                written += zip(given, host, strict=True) if type(given) is list else [(given, host)]
                if host is given and not may_be_anywhere:
                    places.append(_ON_CPU)

        is_plain = places and places[0] is not _ON_CPU and places.count(places[0]) == len(places)
        place = places[0] if is_plain else _one_place(name, places, others)
        if takes_device and (device := keywords.get("device")) is not None:
            if device.type != "npu":
                return compute(*hosts, **keywords)
            place, keywords["device"] = place_at(state.index_of(device)), CPU
            keywords.pop("pin_memory", None)
        if type(generator) is int and generator < count:
            hosts[generator] = generators.checked(hosts[generator], place.index)
        elif generator is not None:
            keywords["generator"] = generators.checked(keywords.get("generator"), place.index)

        try:
            return _up(compute(*hosts, **keywords), place, written)
        finally:  # it may have moved their memory, even if it then failed
            for tensor, host in written:
                if tensor is not host:
                    follow(tensor, host)
                    if reports_writes:
                        torch.autograd.graph.increment_version(tensor)

    return kernel


def _as_tensor(number: Any, arguments: tuple[Any, ...]) -> Tensor:
    other = next(each for each in arguments if isinstance(each, Tensor))
    return torch.scalar_tensor(number, dtype=torch.result_type(other, number), device=CPU)

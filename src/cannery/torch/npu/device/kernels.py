"""A kernel for the device, made from the CPU's: it checks where the tensors are, and runs over the same memory."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame

from cannery.torch.npu.device import generators, state
from cannery.torch.npu.device.memory import CPU, Place, block_of, follow, on_device, on_host, place_at

Kernel = Callable[..., Any]
_NUMBERS = (bool, int, float, complex)
_ON_CPU = object()


def untraced(function: Kernel) -> Kernel:
    """Keep torch.compile out of a kernel that runs between two of its graphs. Unlike `disable`, it costs nothing."""
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


def _down(given: Any, places: list[Any]) -> Any:
    """An argument as the CPU's kernel needs it. Where its tensors are goes to `places`."""
    if isinstance(given, Tensor):
        if given.is_cpu:
            if given.dim():  # as on hardware, a single number may come from the CPU
                places.append(_ON_CPU)
            return given
        block = block_of(given.untyped_storage())
        places.append(block.place)
        return on_host(given, block)
    if type(given) is list and given and type(given[0]) is not int:
        return [_down(each, places) for each in given]
    return given


def _up(result: Any, place: Place, originals: dict[int, Tensor]) -> Any:
    if isinstance(result, Tensor):
        return originals[id(result)] if id(result) in originals else on_device(result, place)
    if isinstance(result, list | tuple):
        return type(result)(_up(each, place, originals) for each in result)
    return result


def _pairs(given: Any, host: Any) -> list[tuple[Tensor, Tensor]]:
    if isinstance(given, list):
        return [pair for each in zip(given, host, strict=True) for pair in _pairs(*each)]
    return [(given, host)] if isinstance(given, Tensor) else []


def _mixed(name: str, places: list[Any]) -> RuntimeError:
    first, second = [*dict.fromkeys("cpu" if each is _ON_CPU else str(each.device) for each in places)][:2]
    return RuntimeError(
        f"Expected all tensors to be on the same device, but found at least two devices, {first} and {second}! ({name})"
    )


def host_kernel(schema: Any, compute: Kernel, *, anywhere: frozenset[str] = frozenset()) -> Kernel:
    """`compute` takes CPU tensors. The arguments named in `anywhere` may be on any device."""
    name, parameters = schema.name, schema.arguments
    keys = [each.name if each.kwarg_only else position for position, each in enumerate(parameters)]
    types = {key: str(each.real_type) for key, each in zip(keys, parameters, strict=True)}
    tensors = [
        (key, each.name in anywhere) for key, each in zip(keys, parameters, strict=True) if "Tensor" in types[key]
    ]
    written = [key for key, each in zip(keys, parameters, strict=True) if each.alias_info and each.alias_info.is_write]
    generator = next((key for key in keys if "Generator" in types[key]), None)
    takes_device = "device" in types
    # torch hands a Python kernel a bare number where its caller had wrapped one, but few operators take that back.
    takes_numbers = torch._C._should_allow_numbers_as_tensors(name.partition("::")[2])

    @untraced
    def kernel(*arguments: Any, **keywords: Any) -> Any:
        hosts, host_keywords, count = [*arguments], keywords.copy(), len(arguments)
        places: list[Any] = []
        others: list[Any] = []
        for key, is_free in tensors:
            if type(key) is int:
                if key < count:
                    if type(given := arguments[key]) in _NUMBERS and not takes_numbers:
                        hosts[key] = _as_tensor(given, arguments)
                    else:
                        hosts[key] = _down(given, others if is_free else places)
            elif key in keywords:
                host_keywords[key] = _down(keywords[key], others if is_free else places)
        if places and places.count(places[0]) < len(places):
            raise _mixed(name, places)
        place = places[0] if places else None
        if takes_device and (device := keywords.get("device")) is not None:
            place = place_at(state.index_of(device)) if device.type == "npu" else None
            host_keywords["device"] = device if place is None else CPU
            host_keywords.pop("pin_memory", None)
        elif place is None or place is _ON_CPU:
            if found := [each for each in others if each is not _ON_CPU]:
                if place is _ON_CPU:
                    raise _mixed(name, [place, *found])
                place = found[0]
            else:
                place = place_at(state.current_device())
        if generator is not None and place is not None:
            if type(generator) is int and generator < count:
                hosts[generator] = generators.checked(arguments[generator], place.index)
            else:
                host_keywords["generator"] = generators.checked(keywords.get("generator"), place.index)
        if not written:
            result = compute(*hosts, **host_keywords)
            if place is None:
                return result
            return on_device(result, place) if type(result) is Tensor else _up(result, place, {})

        given_by_key, hosts_by_key = dict(enumerate(arguments)) | keywords, dict(enumerate(hosts)) | host_keywords
        pairs = [pair for key in written for pair in _pairs(given_by_key.get(key), hosts_by_key.get(key))]
        if places and any(tensor is host and not tensor.dim() for tensor, host in pairs) and not anywhere:
            raise _mixed(name, [_ON_CPU, *places])
        try:
            result = compute(*hosts, **host_keywords)
        finally:  # it may have moved the memory before it failed
            for tensor, host in pairs:
                if tensor is not host:
                    follow(tensor, host)
        return _up(result, place, {id(host): tensor for tensor, host in pairs})

    return kernel


def _as_tensor(number: Any, arguments: tuple[Any, ...]) -> Tensor:
    other = next(each for each in arguments if isinstance(each, Tensor))
    return torch.scalar_tensor(number, dtype=torch.result_type(other, number), device=CPU)

"""Runs a method of Buffer for tensors of the stand-in's device. Imported only once a caller has passed one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor

from cannery.torch.deep_ep.routes import Handle
from cannery.torch.npu.device.memory import alias_on_host, on_device, place_at


def run_on_host(
    method: Callable[..., Any], tensors: Sequence[Tensor], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Any, ...]:
    """The `tensors` among the arguments go in as CPU tensors over the same memory, and results come back so."""
    hosts = {id(each): alias_on_host(each).requires_grad_(each.requires_grad) for each in tensors}
    originals = {id(hosts[id(each)]): each for each in tensors}

    def returned(result: Any) -> Any:
        if isinstance(result, Handle):
            handle = Handle(map(returned, result))
            handle.route = result.route
            return handle
        if id(result) in originals or not isinstance(result, Tensor):
            return originals.get(id(result), result)
        return on_device(result, place_at(tensors[0].device.index))

    given = {name: hosts.get(id(each), each) for name, each in keywords.items()}
    return tuple(map(returned, method(*(hosts.get(id(each), each) for each in arguments), **given)))

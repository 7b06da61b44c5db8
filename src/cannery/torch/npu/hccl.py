"""The "hccl" backend of torch.distributed: gloo, over the memory of the device's tensors."""

import functools
import warnings
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist

from cannery.torch.distributed import register_group
from cannery.torch.npu.device.kernels import untraced
from cannery.torch.npu.device.memory import block_of, on_host

_LIBRARY = torch.library.Library("c10d", "IMPL")  # type: ignore[no-untyped-call]


def register_hccl() -> None:
    # The CPU too, since that is where the tensors are by the time that the group sees them.
    dist.Backend.register_backend("hccl", _new_backend, extended_api=True, devices=["npu", "cpu"])
    dist.Backend.default_device_backend_map |= {"npu": "hccl", "cpu": "gloo"}
    dist.ProcessGroupGloo.get_hccl_comm_name = _comm_name  # type: ignore[attr-defined]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch has kernels there already, and says that these replace them
        for name in torch._C._dispatch_get_all_op_names():
            if name.startswith("c10d::") and torch._C._dispatch_has_kernel_for_dispatch_key(name, "PrivateUse1"):
                operator = getattr(torch.ops.c10d, name.removeprefix("c10d::"))
                _LIBRARY.impl(name, functools.partial(_collective, operator), "PrivateUse1", allow_override=True)  # type: ignore[no-untyped-call]


def _new_backend(options: Any, _: Any) -> Any:
    return dist.ProcessGroupGloo(options.store, options.group_rank, options.group_size, options.timeout)


def _comm_name(backend: Any, rank: int = 0, init_comm: bool = True) -> str:
    """The name by which fused collectives find the backend's group."""
    group = next(group for group in dist.distributed_c10d._world.pg_map if backend in _backends_of(group))
    register_group(name := f"group_name_{group.group_name}", group)
    return name


def _backends_of(group: Any) -> Iterator[Any]:
    return map(group._get_backend, group._device_types)


@untraced
def _collective(operator: Any, *arguments: Any) -> Any:
    originals: dict[int, torch.Tensor] = {}
    hosts = _mapped(functools.partial(_host_of, originals), arguments)
    if len(devices := {str(each.device) for each in originals.values()}) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but found {' and '.join(sorted(devices))}")
    return _mapped(lambda host: originals[id(host)], operator(*hosts))


def _host_of(originals: dict[int, torch.Tensor], tensor: torch.Tensor) -> torch.Tensor:
    # A tensor of its own, since gloo may resize it from another thread.
    host = tensor if tensor.is_cpu else on_host(tensor, block_of(tensor.untyped_storage())).detach()
    originals[id(host)] = tensor
    return host


def _mapped(convert: Any, given: Any) -> Any:
    return torch.utils._pytree.tree_map_only(torch.Tensor, convert, given)

"""The "hccl" backend of torch.distributed: gloo, over the memory of the device's tensors."""

import functools
import warnings
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_map_only

from cannery.torch.distributed import register_group
from cannery.torch.npu.device.kernels import untraced
from cannery.torch.npu.device.memory import CPU, block_of, on_host

_LIBRARY = torch.library.Library("c10d", "IMPL")  # type: ignore[no-untyped-call]


def register_hccl() -> None:
    dist.Backend.register_backend("hccl", _new_backend, extended_api=True, devices=["npu"])
    dist.Backend.default_device_backend_map["npu"] = "hccl"
    dist.ProcessGroupGloo.get_hccl_comm_name = _comm_name  # type: ignore[attr-defined]
    vars(dist)["is_hccl_available"] = dist.is_gloo_available
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch has kernels there already, and says that these replace them
        for name in torch._C._dispatch_get_all_op_names():
            if name.startswith("c10d::") and torch._C._dispatch_has_kernel_for_dispatch_key(name, "PrivateUse1"):
                kernel = functools.partial(_collective, getattr(torch.ops.c10d, name.removeprefix("c10d::")))
                _LIBRARY.impl(name, kernel, "PrivateUse1", allow_override=True)  # type: ignore[no-untyped-call]


def _new_backend(options: Any, _: Any) -> Any:
    return dist.ProcessGroupGloo(options.store, options.group_rank, options.group_size, options.timeout)


def _backend_of(group: Any) -> Any:
    return group._get_backend(torch.device("npu"))


def _comm_name(backend: Any, rank: int = 0, init_comm: bool = True) -> str:
    """The name by which fused collectives find the backend's group."""
    groups = (group for group in dist.distributed_c10d._world.pg_map if torch.device("npu") in group._device_types)
    group = next(group for group in groups if _backend_of(group) is backend)
    register_group(name := f"group_name_{group.group_name}", group)
    return name


def _for_the_cpu(boxed: Any) -> Any:
    """A group with the same backend. The caller's own takes no CPU tensors, as on hardware."""
    backend, kinds = _backend_of(dist.ProcessGroup.unbox(boxed)), dist.ProcessGroup.BackendType
    twin: Any = dist.ProcessGroup(backend.rank(), backend.size())  # type: ignore[call-arg]
    twin._register_backend(CPU, kinds.GLOO, backend)
    return twin.boxed()


@untraced
def _collective(operator: Any, *arguments: Any) -> Any:
    originals: dict[int, torch.Tensor] = {}
    hosts = tree_map_only(torch.Tensor, functools.partial(_host_of, originals), arguments)
    if len(devices := {str(each.device) for each in originals.values()}) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but found {' and '.join(sorted(devices))}")
    names = (each.name for each in operator.default._schema.arguments)
    hosts = [_for_the_cpu(each) if name == "process_group" else each for name, each in zip(names, hosts, strict=False)]
    return tree_map_only(torch.Tensor, lambda host: originals[id(host)], operator(*hosts))


def _host_of(originals: dict[int, torch.Tensor], tensor: torch.Tensor) -> torch.Tensor:
    host = tensor if tensor.is_cpu else on_host(tensor, block_of(tensor.untyped_storage())).detach()
    originals[id(host)] = tensor
    return host

"""The "hccl" backend of torch.distributed: gloo, over the memory of the device's tensors."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._prims_common import is_non_overlapping_and_dense_or_false
from torch.utils._pytree import tree_leaves, tree_map_only

from cannery.torch.distributed import register_group
from cannery.torch.npu.device import generators
from cannery.torch.npu.device.kernels import untraced
from cannery.torch.npu.device.memory import CPU, alias_on_host

_LIBRARY = torch.library.Library("c10d", "IMPL")  # type: ignore[no-untyped-call]


def register_hccl() -> None:
    dist.Backend.register_backend("hccl", _new_backend, extended_api=True, devices=["npu"])
    dist.Backend.default_device_backend_map["npu"] = "hccl"
    dist.ProcessGroupGloo.get_hccl_comm_name = _comm_name  # type: ignore[attr-defined]
    vars(dist)["is_hccl_available"] = dist.is_gloo_available
    _give_futures_the_devices_tensors()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch has kernels there already, and says that these replace them
        for name in torch._C._dispatch_get_all_op_names():
            if name.startswith("c10d::") and torch._C._dispatch_has_kernel_for_dispatch_key(name, "PrivateUse1"):
                kernel = functools.partial(_collective, getattr(torch.ops.c10d, name.removeprefix("c10d::")))
                _LIBRARY.impl(name, kernel, "PrivateUse1", allow_override=True)  # type: ignore[no-untyped-call]


def _new_backend(options: Any, _: Any) -> Any:
    _let_dtensor_draw()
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
    if len(devices := {str(each.device) for each in tree_leaves(arguments) if isinstance(each, Tensor)}) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but found {' and '.join(sorted(devices))}")
    names = (each.name for each in operator.default._schema.arguments)
    given = dict(zip(names, tree_map_only(Tensor, _host_of, arguments), strict=False))
    if not all(map(is_non_overlapping_and_dense_or_false, given.get("tensors", ()))):
        raise RuntimeError("Tensors must be contiguous")  # gloo would take the elements in the gaps
    if "process_group" in given:
        given["process_group"] = _for_the_cpu(given["process_group"])
    return _originals(_BEYOND_GLOO.get(operator.__name__, _as_it_is)(operator, *given.values()))


def _host_of(tensor: Tensor) -> Tensor:
    host = tensor.detach() if tensor.is_cpu else alias_on_host(tensor)
    vars(host)["stands_for"] = tensor
    return host


def _originals(hosts: Any) -> Any:
    return tree_map_only(Tensor, lambda host: vars(host).get("stands_for", host), hosts)


def _give_futures_the_devices_tensors() -> None:
    works: Any = dist.Work
    get_future = works.get_future
    works.get_future = lambda work: get_future(work).then(lambda done: _originals(done.value()))


def _as_it_is(operator: Any, *arguments: Any) -> Any:
    return operator(*arguments)


def _flattened(operator: Any, output: Tensor, given: Tensor, *others: Any) -> Any:
    """gloo takes the ranks' parts only joined along the first axis, and not stacked."""
    return output, operator(output.view(-1), given.reshape(-1), *others)[1]


def _exchanged(_: Any, outputs: list[Tensor], inputs: list[Tensor], group: Any, *others: Any) -> Any:
    """gloo takes parts of unequal sizes only in one tensor."""
    received, sent = ([each.numel() for each in side] for side in (outputs, inputs))
    joined = outputs[0].new_empty(sum(received))
    work = torch.ops.c10d.alltoall_base_(
        joined, torch.cat([*map(torch.flatten, inputs)]), group, received, sent, *others
    )
    dist.Work.unbox(work).wait()
    for output, part in zip(outputs, joined.split_with_sizes(received), strict=True):
        output.copy_(part.view_as(output))
    return outputs, work


def _gathered(operator: Any, outputs: list[list[Tensor]], inputs: list[Tensor], *others: Any) -> Any:
    if len({each.shape for each in outputs[0]}) < 2:
        return operator(outputs, inputs, *others)
    return outputs, _exchanged(operator, outputs[0], inputs * len(outputs[0]), *others)[1]


_BEYOND_GLOO: dict[str, Any] = {
    "_allgather_base_": _flattened,
    "_reduce_scatter_base_": _flattened,
    "alltoall_": _exchanged,
    "allgather_": _gathered,
}


@functools.cache
def _let_dtensor_draw() -> None:
    """DTensor moves each shard to its own offset in a generator, and ours has none. Each gets its own seed instead."""
    from torch.distributed.tensor import _random

    tracker: Any = _random.OffsetBasedRNGTracker

    @contextlib.contextmanager
    def region(self: Any, spec: Any, generator: torch.Generator | None = None) -> Iterator[None]:
        default = generators.default_generator(self._device.index)
        on_all_ranks = int(torch.randint(1 << 31, (), generator=generator or default, device=CPU))
        afterwards = default.get_state()
        default.manual_seed(on_all_ranks + self._compute_rng_offsets(spec)[0])
        try:
            yield
        finally:
            default.set_state(afterwards)

    tracker._distribute_region = region

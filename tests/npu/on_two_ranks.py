"""A program for torchrun, written as for real devices. It never imports torch_npu."""

import os

import pytest
import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives, tensor

from cannery.torch.deep_ep import Buffer

rank = int(os.environ["LOCAL_RANK"])
torch.npu.set_device(rank)
dist.init_process_group("hccl")


def own(*values):
    return torch.tensor(values, dtype=torch.float32, device="npu") + 10 * rank


def check(result, *values):
    assert (result.device, result.tolist()) == (torch.device("npu", rank), [*values]), result


dist.all_reduce(total := own(1, 2), async_op=True).wait()
check(total, 12, 14)
dist.all_reduce(mean := own(1), dist.ReduceOp.AVG)
check(mean, 6)
dist.broadcast(first := own(3), 0)
check(first, 3)
dist.all_gather_into_tensor(gathered := torch.empty(2).npu(), own(1))
check(gathered, 1, 11)
dist.all_gather(pieces := [own(0), own(0)], own(2))
check(torch.cat(pieces), 2, 12)
dist.reduce_scatter_tensor(share := own(0), own(1, 2))
check(share, 12 + 2 * rank)
dist.all_to_all_single(swapped := own(0, 0), own(1, 2))
check(swapped, 1 + rank, 11 + rank)
(dist.recv if rank else dist.send)(message := own(7), 1 - rank)
check(message, 7)
dist.all_gather_object(names := [None, None], f"rank {rank}")
assert names == ["rank 0", "rank 1"]
dist.barrier()
with pytest.raises(RuntimeError, match="device type cpu"):
    dist.all_reduce(torch.ones(1))
with pytest.raises(RuntimeError, match="contiguous"):
    dist.all_reduce(own(1, 2, 3)[::2])

check(dist.all_reduce(own(1), async_op=True).get_future().wait()[0], 12)
dist.all_gather_into_tensor(stacked := torch.empty(2, 2).npu(), own(1, 2))
check(stacked, [1, 2], [11, 12])
dist.all_gather(pieces := [own(0), own(0, 0)], own(1, 2)[: rank + 1])
check(torch.cat(pieces), 1, 11, 12)
dist.all_to_all(pieces := [own(0, 0)[: rank + 1] for _ in range(2)], [own(1), own(2, 3)])
check(torch.cat(pieces), *([2, 3, 12, 13] if rank else [1, 11]))

total, graph = own(1), torch.npu.NPUGraph()
with torch.npu.graph(graph):
    dist.all_reduce(total)
    again = _functional_collectives.all_reduce(total, "sum", dist.group.WORLD) + 1
total += 1
graph.replay()
check(torch.cat([total, again]), 14, 29)

torch.manual_seed(0)
mesh = tensor.init_device_mesh("npu", (2,))
shards, copies = (tensor.rand(4, device_mesh=mesh, placements=[each]) for each in (tensor.Shard(0), tensor.Replicate()))
assert len({*shards.full_tensor().tolist(), *copies.to_local().tolist()}) == 8
dist.all_gather(pieces := [torch.empty(4).npu() for _ in range(2)], copies.to_local())
assert pieces[0].equal(pieces[1])

pair = dist.new_group([0, 1], backend="hccl")
name = pair._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
check(torch.ops.cannery.hcom_all_reduce(own(1), reduction="sum", group=name), 12)

layer = torch.nn.parallel.DistributedDataParallel(
    torch.nn.Linear(1, 1, bias=False).npu(), device_ids=[rank], find_unused_parameters=True
)
layer(own(2)).sum().backward()
check(layer.module.weight.grad[0], 7)

buffer, ids, weights = Buffer(dist.group.WORLD), torch.tensor([[0, 1]]).npu(), torch.tensor([[1.0, 0.5]]).npu()
buffer.clean_low_latency_buffer(8, 1, 2)
per_rank, _, per_expert, in_rank, _ = buffer.get_dispatch_layout(ids, 2)
rows, _, _, _, handle, _ = buffer.dispatch(own(2)[None], None, per_rank, None, in_rank, per_expert, ids, weights)
check(rows.flatten(), 2, 12)
check(handle[3], 0, 0, rank, 1, 0, rank)
check(buffer.combine(rows * (rank + 1), handle)[0][0], (2 + 10 * rank) * 2)

dist.destroy_process_group()
print(f"rank {rank} is done")

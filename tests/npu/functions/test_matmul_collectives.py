"""The fused products on two ranks, which are threads here. The catalogue's tests have the quantised forms."""

import functools

import torch

from cannery.runtime.groups import on_each_rank


def test_a_tensor_parallel_layer_on_two_ranks():
    import torch_npu

    x, weights = torch.randint(-4, 5, (2, 4, 6)).half(), torch.randint(-4, 5, (2, 6, 3)).half()

    def layer(rank):
        own = x[rank].npu(), weights[rank].npu(), "tp"
        gathered, rows = torch_npu.npu_all_gather_base_mm(*own, 2)
        scattered = torch_npu.npu_mm_reduce_scatter_base(*own, 2, comm_mode="aiv")
        reduced = torch_npu.npu_mm_all_reduce_base(*own, bias=torch.ones(3).half().npu())
        return [each.cpu() for each in (gathered, rows, scattered, reduced)]

    total, rows = (x @ weights).sum(0), x.flatten(0, 1)
    for rank, results in enumerate(on_each_rank([functools.partial(layer, rank) for rank in range(2)])):
        torch.testing.assert_close(
            results, [rows @ weights[rank], rows, total.chunk(2)[rank], total + 2], rtol=0, atol=0
        )

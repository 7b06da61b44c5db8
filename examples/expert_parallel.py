"""A mixture-of-experts layer whose experts are spread over processes, checked against the same layer on one.

torchrun --standalone --nproc-per-node 2 examples/expert_parallel.py
"""

import torch
import torch.distributed as dist
from torch import nn

from cannery import ops
from cannery.torch.deep_ep import Buffer

HIDDEN, EXPERTS_PER_RANK, TOP_K = 64, 4, 2


class MixtureOfExperts(nn.Module):
    def __init__(self, experts: int) -> None:
        super().__init__()
        self.router = nn.Linear(HIDDEN, experts)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(HIDDEN, 4 * HIDDEN), nn.SiLU(), nn.Linear(4 * HIDDEN, HIDDEN))
            for _ in range(experts)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        weights, ids = self.router(x).softmax(-1).topk(TOP_K)
        y = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            tokens, slots = torch.where(ids == number)
            y.index_add_(0, tokens, weights[tokens, slots, None] * expert(x[tokens]))
        return y


class ExpertParallel(nn.Module):
    """One rank's part of the layer: the router, and its own experts."""

    def __init__(self, layer: MixtureOfExperts, group: dist.ProcessGroup) -> None:
        super().__init__()
        self.buffer, self.router = Buffer(group), layer.router
        first = group.rank() * EXPERTS_PER_RANK
        self.experts = layer.experts[first : first + EXPERTS_PER_RANK]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        weights, ids = self.router(x).softmax(-1).topk(TOP_K)
        per_rank, _, per_expert, in_rank, _ = self.buffer.get_dispatch_layout(ids, self.router.out_features)
        rows, _, _, counts, handle, _ = self.buffer.dispatch(
            x,
            topk_idx=ids,
            topk_weights=weights,
            num_tokens_per_rank=per_rank,
            is_token_in_rank=in_rank,
            num_tokens_per_expert=per_expert,
        )
        results = [expert(share) for expert, share in zip(self.experts, rows.split(counts), strict=True)]
        return self.buffer.combine(torch.cat(results), handle)[0]  # which applies the weights


@torch.no_grad()
def main() -> None:
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)  # so that every rank builds the same layer
    layer = MixtureOfExperts(EXPERTS_PER_RANK * size)
    torch.manual_seed(1 + rank)
    x = torch.randn(100 + 30 * rank, HIDDEN)

    torch.testing.assert_close(ExpertParallel(layer, dist.group.WORLD)(x), layer(x))

    tokens = ops.hcom_all_reduce(torch.tensor(len(x)), reduction="sum", group="hccl_world_group")
    if rank == 0:
        print(f"{tokens} tokens on {size} ranks: the same results as on one process")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main()
    dist.destroy_process_group()

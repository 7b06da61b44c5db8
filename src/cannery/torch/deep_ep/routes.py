"""Where each (token, slot) pair goes, and the moves there and back. The arguments have been checked.

A pair is numbered token * K + slot. A sender lists its pairs by expert, so they arrive by source rank, local expert,
token and slot; the experts get them by local expert first. Rows that stay on their rank never meet the backend.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cannery.catalog.collectives.token_rows import pack_rows, sum_rows
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.api import run
from cannery.runtime.torch_results import allocator
from cannery.torch.distributed import TorchRanks


class Layout(NamedTuple):
    """What one rank sends. A token counts once for a rank, and once a slot for an expert."""

    num_tokens_per_rank: Tensor
    num_tokens_per_expert: Tensor
    is_token_in_rank: Tensor


def layout_of(topk_idx: Tensor, experts: int, ranks: int) -> Layout:
    ids = _unmasked(topk_idx, experts)
    in_rank = ids.new_zeros((len(ids), ranks + 1), dtype=torch.bool).scatter_(1, ids // (experts // ranks), True)
    per_expert = torch.bincount(ids.flatten(), minlength=experts + 1)
    return Layout(in_rank[:, :-1].sum(0).int(), per_expert[:-1].int(), in_rank[:, :-1].contiguous())


def _unmasked(topk_idx: Tensor, experts: int) -> Tensor:
    """The ids, with masked slots given to an expert beyond the last."""
    return topk_idx.long().masked_fill(topk_idx < 0, experts)


class _Transfer(NamedTuple):
    """One all-to-all of rows: those to send, and how many go to and come from each rank."""

    rows: Tensor
    sent: list[int]
    received: list[int]

    def run(self, ranks: TorchRanks, x: Tensor) -> Tensor:
        shape = (sum(self.received), x.shape[1])
        arrived = allocator(TensorSpec(shape, x.dtype))() if x.is_cpu else x.new_empty(shape)
        ranks.exchange(pack_rows([x], self.rows), arrived, self.sent, self.received)
        return arrived


class Route:
    """One dispatch's plan. Making it is a collective, and so are `scatter` and `gather`.

    `sources`, `tokens`, `slots`, `experts` and `weights` describe the received rows, in the experts' order.
    """

    def __init__(self, ranks: TorchRanks, name: str, layout: Layout, topk_idx: Tensor, topk_weights: Tensor) -> None:
        self.ranks, self.serial = ranks, ranks.exchanges
        self.topk_weights = topk_weights.clone()
        per_expert = layout.num_tokens_per_expert
        self.counts, most_tokens = _notify(ranks, name, per_expert, len(topk_idx))
        sent, received = per_expert.view(ranks.size, -1).sum(1), self.counts.sum(1)

        pairs = torch.argsort(_unmasked(topk_idx, len(per_expert)).flatten(), stable=True)[: int(sent.sum())]
        labels = torch.stack([pairs, topk_weights.flatten()[pairs].view(torch.int32)], dim=1)
        arrived = labels.new_empty((int(received.sum()), 2))
        ranks.exchange(labels, arrived, sent.tolist(), received.tolist())

        runs, local_experts = torch.repeat_interleave(self.counts.flatten()), self.counts.shape[1]
        self.experts, arrival = torch.sort(runs % local_experts, stable=True)
        self.sources = runs[arrival] // local_experts
        self.tokens, self.slots = arrived[arrival, 0] // topk_idx.shape[1], arrived[arrival, 0] % topk_idx.shape[1]
        self.weights = arrived[arrival, 1].int().view(torch.float32)
        self._plan_scatter(layout.is_token_in_rank, most_tokens)
        self._plan_gather(pairs, sent, received)

    def _plan_scatter(self, is_token_in_rank: Tensor, most_tokens: int) -> None:
        """A token travels once to each other rank that wants it, however many experts do there."""
        ranks, is_foreign = self.ranks, self.sources != self.ranks.rank
        wanted, places = torch.unique((self.sources * most_tokens + self.tokens)[is_foreign], return_inverse=True)
        received = torch.bincount(wanted // most_tokens, minlength=ranks.size)
        self._outward = _Transfer(*self._leaving(is_token_in_rank.T), received.tolist())
        self._packing = self.tokens.masked_scatter(is_foreign, len(is_token_in_rank) + places)

    def _leaving(self, is_wanted_by_rank: Tensor) -> tuple[Tensor, list[int]]:
        ranks, tokens = is_wanted_by_rank.nonzero(as_tuple=True)
        is_leaving = ranks != self.ranks.rank
        return tokens[is_leaving], torch.bincount(ranks[is_leaving], minlength=self.ranks.size).tolist()

    def _plan_gather(self, pairs: Tensor, sent: Tensor, received: Tensor) -> None:
        """Every pair's row comes back whole. Sums made on the experts' ranks would change the order of additions."""
        rank, by_source = self.ranks.rank, torch.argsort(self.sources, stable=True)
        is_foreign, has_left = torch.repeat_interleave(received) != rank, torch.repeat_interleave(sent) != rank
        going, coming = received.tolist(), sent.tolist()
        going[rank] = coming[rank] = 0
        self._homeward = _Transfer(by_source[is_foreign], going, coming)
        summing = pairs.new_full((self.topk_weights.numel(),), -1)
        summing[pairs[~has_left]] = by_source[~is_foreign]
        summing[pairs[has_left]] = len(by_source) + torch.arange(sum(coming), device=pairs.device)
        self._summing = summing.view(self.topk_weights.shape)

    def scatter(self, x: Tensor) -> Tensor:
        """The rows for this rank's experts, given its own tokens."""
        rows: Tensor = pack_rows([x, self._outward.run(self.ranks, x)], self._packing)
        return rows

    def gather(self, x: Tensor) -> Tensor:
        """The weighted sum for each of this rank's tokens, given its experts' results."""
        sums: Tensor = sum_rows([x, self._homeward.run(self.ranks, x)], self._summing, self.topk_weights)
        return sums


def _notify(ranks: TorchRanks, name: str, per_expert: Tensor, tokens: int) -> tuple[Tensor, int]:
    """How many pairs each rank has for each local expert, and the most tokens that a rank has."""
    counts = per_expert.cpu().numpy()
    inputs = {"sendData": np.empty(3 * counts.size, np.int32), "tokenPerExpertData": counts}
    attrs = {"sendCount": 3 * counts.size, "num_tokens": tokens, "comm_group": name}
    attrs |= {
        "rank_size": ranks.size,
        "rank_id": ranks.rank,
        "local_rank_size": ranks.size,
        "local_rank_id": ranks.rank,
    }
    triples = run("NotifyDispatch", inputs, attrs)["recvData"].reshape(ranks.size, -1, 3)
    return torch.tensor(triples[..., 0], dtype=torch.int64, device=per_expert.device), int(triples[..., 2].max())


class Handle(tuple[Tensor | None, ...]):
    """Upstream's eight entries, of which the first three mean nothing, and the route that `combine` takes back."""

    route: Route

"""Routing among 128 experts, of which each token has 8. DeepSeek's gate has 256, in 8 groups."""

import functools

import torch

from benchmarks.models import WIDTH, Work, cell, random
from cannery import ops

EXPERTS, SLOTS = 128, 8


def _logits(tokens, count):
    """With no ties, among which torch would choose as it likes."""
    values = torch.linspace(-4, 4, count).bfloat16()
    return values[torch.rand(tokens, count).argsort()]


def _experts(tokens):
    return torch.rand(tokens, EXPERTS).topk(SLOTS).indices.int()


def _places(tokens):
    return _experts(tokens).flatten().argsort(stable=True).argsort().int()


@cell("MoeGatingTopKSoftmax")
def _softmax_gate(tokens):
    def peer(x):
        weights, experts = x.softmax(-1, dtype=torch.float32).topk(SLOTS)
        return weights.to(x.dtype), experts.int(), torch.arange(len(x) * SLOTS, dtype=torch.int32).view(SLOTS, -1).T

    return Work(functools.partial(ops.moe_gating_top_k_softmax, k=SLOTS), peer, [_logits(tokens, EXPERTS)])


@cell("MoeGatingTopK")
def _grouped_gate(tokens):
    def peer(x, bias):
        scores = x.float().sigmoid()
        merits = (scores + bias).view(len(x), 8, -1)
        groups = merits.topk(2).values.sum(-1).topk(4, sorted=False).indices
        is_out = torch.ones(len(x), 8, dtype=torch.bool).scatter_(1, groups, False)
        experts = merits.masked_fill(is_out[..., None], -torch.inf).flatten(1).topk(SLOTS).indices
        weights = scores.gather(1, experts)
        return (weights * (2.5 / weights.sum(-1, keepdim=True))).to(x.dtype), experts.int(), scores

    attrs = {"k_group": 4, "group_count": 8, "group_select_mode": 1, "norm_type": 1, "routed_scaling_factor": 2.5}
    ours = functools.partial(ops.moe_gating_top_k, k=SLOTS, **attrs)
    return Work(ours, peer, [_logits(tokens, 256), random(256) / 16])


def _permute(x, experts):
    order = experts.flatten().argsort(stable=True)
    places = torch.empty(len(order), dtype=torch.int32).scatter_(0, order, torch.arange(len(order), dtype=torch.int32))
    return x.index_select(0, order // SLOTS), places


def _counts(experts, dtype):
    flat = experts.flatten()
    return torch.zeros(EXPERTS, dtype=dtype).index_add_(0, flat, torch.ones_like(flat, dtype=dtype))


@cell("MoeTokenPermute")
def _token_permute(tokens):
    return Work(ops.moe_token_permute, _permute, [random(tokens, WIDTH), _experts(tokens)])


@cell("MoeInitRoutingV2")
def _init_routing_v2(tokens):
    def ours(x, experts):
        return ops.moe_init_routing_v2(x, experts, expert_num=EXPERTS, expert_tokens_count_or_cumsum_flag=2)[:3]

    def peer(x, experts):
        return *_permute(x, experts), _counts(experts, torch.int32)

    return Work(ours, peer, [random(tokens, WIDTH), _experts(tokens)])


@cell("MoeInitRoutingV3")
def _init_routing_v3(tokens):
    def ours(x, experts):
        return ops.moe_init_routing_v3(x, experts, expert_num=EXPERTS, expert_tokens_num_type=1)[:3]

    def peer(x, experts):
        return *_permute(x, experts), _counts(experts, torch.int64)

    return Work(ours, peer, [random(tokens, WIDTH), _experts(tokens)])


@cell("MoeInitRoutingV3 to int8")
def _init_routing_quantised(tokens):
    def peer(x, experts):
        peak = x.abs().amax(-1, keepdim=True).float()
        steps, order = (x * (127 / peak)).round_().to(torch.int8), experts.flatten().argsort(stable=True)
        places = torch.empty_like(order, dtype=torch.int32).scatter_(0, order, torch.arange(len(order)).int())
        sources = order // SLOTS
        return steps.index_select(0, sources), places, _counts(experts, torch.int64), (peak[:, 0] / 127)[sources]

    ours = functools.partial(ops.moe_init_routing_v3, expert_num=EXPERTS, expert_tokens_num_type=1, quant_mode=1)
    return Work(ours, peer, [random(tokens, WIDTH), _experts(tokens)])


def _weighted_sum(rows, places, weights):
    return (rows.index_select(0, places).view(-1, SLOTS, WIDTH).float() * weights[..., None]).sum(1)


def _in_bags(rows, places, weights):
    return torch.nn.functional.embedding_bag(places.view(-1, SLOTS), rows, mode="sum", per_sample_weights=weights)


def _weights(tokens):
    return random(tokens, SLOTS).softmax(-1)


@cell("MoeTokenUnpermute")
def _token_unpermute(tokens):
    def peer(rows, places, weights):
        return _weighted_sum(rows, places, weights).to(rows.dtype)

    arguments = [random(tokens * SLOTS, WIDTH), _places(tokens), _weights(tokens)]
    return Work(ops.moe_token_unpermute, peer, arguments, other_forms=[_in_bags])


@cell("MoeFinalizeRoutingV2")
def _finalize_routing(tokens):
    def ours(rows, places, weights, x):
        return ops.moe_finalize_routing_v2(rows, places, x, scales=weights, drop_pad_mode=2)

    def peer(rows, places, weights, x):
        return (x + _weighted_sum(rows, places, weights)).to(x.dtype)

    def in_bags(rows, places, weights, x):
        return _in_bags(rows, places, weights).add_(x)

    arguments = [random(tokens * SLOTS, WIDTH), _places(tokens), _weights(tokens), random(tokens, WIDTH)]
    return Work(ours, peer, arguments, other_forms=[in_bags])

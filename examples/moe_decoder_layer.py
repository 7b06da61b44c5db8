"""One decoder layer of a W8A8 mixture-of-experts model, from Cannery's operators alone: prefill, then decode.

It is checked against the same layer in plain torch, which sees the whole sequence at once and has no cache.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cannery import DType, ops

HIDDEN, HEADS, KV_HEADS, HEAD, EXPERTS, TOP_K, INNER = 256, 4, 2, 64, 8, 2, 128
PROMPT, STEPS, BLOCK = 21, 12, 16
QKV_WIDTHS = [HEADS * HEAD, KV_HEADS * HEAD, KV_HEADS * HEAD]
BFLOAT16 = torch.bfloat16


class Weight(NamedTuple):
    """int8 values [..., k, n], and a scale for each of the n channels."""

    values: Tensor
    scales: Tensor

    @classmethod
    def random(cls, *shape: int) -> "Weight":
        scales = (0.5 + torch.rand(*shape[:-2], shape[-1])) / (73 * shape[-2] ** 0.5)
        return cls(torch.randint(-127, 128, shape, dtype=torch.int8), scales)


torch.manual_seed(0)
NORMS = (1 + torch.randn(2, HIDDEN) / 10).to(BFLOAT16)
QKV, OUTPUT = Weight.random(HIDDEN, sum(QKV_WIDTHS)), Weight.random(HEADS * HEAD, HIDDEN)
ROUTER = (torch.randn(HIDDEN, EXPERTS) / 8).to(BFLOAT16)
GATE_UP, DOWN = Weight.random(EXPERTS, HIDDEN, 2 * INNER), Weight.random(EXPERTS, INNER, HIDDEN)
ANGLES = torch.arange(PROMPT + STEPS)[:, None] * 1e4 ** -(torch.arange(0, HEAD, 2) / HEAD)
COS_SIN = torch.cat([ANGLES.cos(), ANGLES.sin()], 1).to(BFLOAT16)
BLOCK_TABLE = torch.tensor([[3, 0, 2]], dtype=torch.int32)  # where the sequence's blocks lie in the cache
CAUSAL = torch.ones(2048, 2048, dtype=torch.bool).triu(1)


def project(x: Tensor, weight: Weight) -> Tensor:
    values, scales = ops.dynamic_quant(x)
    return ops.quant_batch_matmul_v3(
        values, weight.values, weight.scales, pertoken_scale=scales, dtype=DType.bfloat16.code
    )


def attend(x: Tensor, positions: Tensor, caches: Tensor) -> Tensor:
    q, k, v = project(x, QKV).split(QKV_WIDTHS, 1)
    q, k = ops.rope_with_sin_cos_cache(positions, q, k, COS_SIN, numQHeads=HEADS, numKHeads=KV_HEADS, headSize=HEAD)
    slots = torch.stack([BLOCK_TABLE[0, positions // BLOCK].long(), positions % BLOCK], 1)
    for cache, new in zip(caches, (k, v), strict=True):
        ops.scatter_nd_update(cache, slots, new)
    attended, _ = ops.fused_infer_attention_score(
        q.view(-1, HEADS, HEAD),
        [caches[0]],
        [caches[1]],
        atten_mask=CAUSAL,
        actual_seq_lengths=[len(x)],
        actual_seq_lengths_kv=[int(positions[-1]) + 1],
        block_table=BLOCK_TABLE,
        block_size=BLOCK,
        num_heads=HEADS,
        num_key_value_heads=KV_HEADS,
        scale=HEAD**-0.5,
        input_layout="TND",
        sparse_mode=3,
    )
    return project(attended.flatten(1), OUTPUT)


def mix_experts(x: Tensor) -> Tensor:
    weights, experts, _ = ops.moe_gating_top_k_softmax(ops.batch_mat_mul_v3(x, ROUTER), k=TOP_K)
    rows, order, ends, scales = ops.moe_init_routing_v3(
        x, experts, expert_num=EXPERTS, expert_tokens_num_flag=True, quant_mode=1
    )
    rows, scales = ops.grouped_matmul_swiglu_quant(rows, GATE_UP.values, GATE_UP.scales, scales, None, ends)
    [results] = ops.grouped_matmul(
        [rows],
        [DOWN.values],
        scale=[DOWN.scales],
        group_list=ends,
        per_token_scale=scales,
        split_item=3,
        group_type=0,
        dtype=1,
    )
    return ops.moe_token_unpermute(results, order, weights)


def layer(x: Tensor, positions: Tensor, caches: Tensor) -> Tensor:
    attended = attend(ops.rms_norm(x, NORMS[0])[0], positions, caches)
    normed, _, residual = ops.add_rms_norm(x, attended, NORMS[1])
    return ops.add(residual, mix_experts(normed))


def layer_in_torch(x: Tensor) -> Tensor:
    """In float64, with a rounding wherever the layer above stores a tensor."""

    def stored(x: Tensor) -> Tensor:
        return x.to(BFLOAT16).double()

    def norm(x: Tensor, gamma: Tensor) -> Tensor:
        return stored(functional.rms_norm(x, [HIDDEN], gamma.double(), 1e-6))

    def quantised_product(x: Tensor, values: Tensor, scales: Tensor) -> Tensor:
        greatest = x.abs().amax(1, keepdim=True)
        return (x * 127 / greatest).round() @ values.double() * (greatest / 127).float() * scales

    def turned(x: Tensor) -> Tensor:
        (cos, sin), (first, second) = COS_SIN.double().chunk(2, -1), x.chunk(2, -1)
        return stored(torch.cat([first * cos - second * sin, second * cos + first * sin], -1))

    x = x.double()
    projected = stored(quantised_product(norm(x, NORMS[0]), *QKV)).split(QKV_WIDTHS, 1)
    q, k, v = (each.unflatten(1, (-1, HEAD)).transpose(0, 1) for each in projected)
    attended = functional.scaled_dot_product_attention(turned(q), turned(k), v, is_causal=True, enable_gqa=True)
    x = x + stored(quantised_product(stored(attended.transpose(0, 1).flatten(1)), *OUTPUT))
    normed, mixed = norm(x, NORMS[1]), torch.zeros_like(x)
    weights, experts = stored(normed @ ROUTER.double()).softmax(1).topk(TOP_K)
    for expert in range(EXPERTS):
        tokens, slots = torch.where(experts == expert)
        gate, up = quantised_product(normed[tokens], GATE_UP.values[expert], GATE_UP.scales[expert]).chunk(2, 1)
        result = quantised_product(functional.silu(gate) * up, DOWN.values[expert], DOWN.scales[expert])
        mixed[tokens] += stored(weights[tokens, slots, None]) * stored(result)
    return stored(stored(x) + stored(mixed))


def main() -> None:
    x, caches = (
        torch.randn(PROMPT + STEPS, HIDDEN).to(BFLOAT16),
        torch.zeros(2, 4, BLOCK, KV_HEADS * HEAD, dtype=BFLOAT16),
    )
    calls = torch.arange(len(x)).split([PROMPT] + [1] * STEPS)
    ours, expected = torch.cat([layer(x[positions], positions, caches) for positions in calls]), layer_in_torch(x)
    for phase, tokens in (("prefill", slice(PROMPT)), ("decode", slice(PROMPT, None))):
        error = (ours[tokens] - expected[tokens]).norm() / (expected[tokens] - x[tokens]).norm()
        print(f"{phase}: differs from plain torch by {error:.2%} of what the layer adds")
        assert error < 0.01


if __name__ == "__main__":
    main()

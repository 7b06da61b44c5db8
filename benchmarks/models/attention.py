"""Attention with 32 heads of 128: a causal prompt of 2,048 tokens, and one token on a cache of 8,192."""

import torch
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.models import WIDTH, Work, cell, random
from cannery import ops

HEAD, CACHED, BLOCK = 128, 8192, 128
HEADS, SCALE = WIDTH // HEAD, HEAD**-0.5


def _tensors(tokens, key_heads):
    return [
        random(1, HEADS, tokens, HEAD),
        *(random(1, key_heads, CACHED if tokens == 1 else tokens, HEAD) for _ in "kv"),
    ]


def _causal(tokens):
    return {} if tokens == 1 else {"atten_mask": torch.ones(2048, 2048, dtype=torch.bool).triu(1), "sparse_mode": 3}


def _peer(query, key, value):
    if query.shape[2] > 1:
        return scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
    # With the heads of a group as rows, torch reads each key once, and is several times as quick as with enable_gqa.
    return scaled_dot_product_attention(query.view(1, key.shape[1], -1, HEAD), key, value).view(query.shape)


def _fused(tokens, key_heads):
    options = {"num_heads": HEADS, "num_key_value_heads": key_heads, "scale": SCALE, **_causal(tokens)}

    def ours(query, key, value):
        return ops.fused_infer_attention_score(query, [key], [value], input_layout="BNSD", **options)[0]

    return Work(ours, _peer, _tensors(tokens, key_heads))


cell("FusedInferAttentionScore", is_product=True)(lambda tokens: _fused(tokens, HEADS))
cell("FusedInferAttentionScore, 8 key heads", is_product=True)(lambda tokens: _fused(tokens, 8))


@cell("FusedInferAttentionScore, 8 key heads, paged", is_product=True)
def _paged(tokens):
    """As vLLM calls it. The peer gets its keys in order, at no cost."""
    query, key, value = arguments = _tensors(tokens, 8)
    order = torch.randperm(key.shape[2] // BLOCK)
    caches = [[each[0].transpose(0, 1).reshape(len(order), BLOCK, -1)[order]] for each in (key, value)]
    packed, options = (
        query[0].transpose(0, 1).contiguous(),
        {"block_table": order.argsort().int()[None], **_causal(tokens)},
    )
    options |= {"actual_seq_lengths": [tokens], "actual_seq_lengths_kv": [key.shape[2]], "block_size": BLOCK}
    options |= {"num_heads": HEADS, "num_key_value_heads": 8, "scale": SCALE, "input_layout": "TND"}
    return Work(
        lambda *_: ops.fused_infer_attention_score(packed, *caches, **options)[0].transpose(0, 1), _peer, arguments
    )


@cell("PromptFlashAttention or IncreFlashAttention", is_product=True)
def _older(tokens):
    options = {"num_heads": HEADS, "scale_value": SCALE, "input_layout": "BNSD", **_causal(tokens)}

    def ours(query, key, value):
        if tokens == 1:
            return ops.incre_flash_attention(query, [key], [value], **options)
        return ops.prompt_flash_attention(query, key, value, **options)

    return Work(ours, _peer, _tensors(tokens, HEADS))


@cell("FlashAttentionScore and its gradient", is_product=True)
def _training(tokens):
    import cannery.torch  # noqa: F401 (it turns the gradients on)

    options = {"head_num": HEADS, "scale_value": SCALE, "input_layout": "BNSD", **_causal(tokens)}

    def with_gradients(forward):
        return lambda dy, *leaves: torch.autograd.grad(forward(*leaves), leaves, dy)

    arguments = [random(1, HEADS, tokens, HEAD), *(each.requires_grad_() for each in _tensors(tokens, HEADS))]
    return Work(
        with_gradients(lambda *leaves: ops.flash_attention_score(*leaves, **options)[3]),
        with_gradients(_peer),
        arguments,
    )

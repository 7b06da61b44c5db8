"""The gradient of BlockSparseAttention, by BlockSparseAttentionGrad."""

from typing import Any

from torch import Tensor

from cannery.authoring.gradients import OPS, Gradients, gradient_of


@gradient_of("BlockSparseAttention", constants=("softmax_lse",))
def _block_sparse_attention(
    dout: Tensor,
    _dlse: None = None,
    *,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_out: Tensor,
    softmax_lse: Tensor,
    block_sparse_mask: Tensor,
    block_shape: Any,
    actual_seq_lengths: Any,
    actual_seq_lengths_kv: Any,
    attrs: dict[str, Any],
) -> Gradients:
    lists = (block_shape, actual_seq_lengths, actual_seq_lengths_kv)
    gradients = OPS.block_sparse_attention_grad(
        dout, query, key, value, attention_out, softmax_lse, block_sparse_mask, *lists, **attrs
    )
    return dict(zip(("query", "key", "value"), gradients, strict=True))

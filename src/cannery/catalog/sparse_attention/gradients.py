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
    q_input_layout: str,
    num_key_value_heads: int,
    scale_value: float,
) -> Gradients:
    gradients = OPS.block_sparse_attention_grad(
        *(dout, query, key, value, attention_out, softmax_lse, block_sparse_mask, None),
        *(block_shape, actual_seq_lengths, actual_seq_lengths_kv),
        qInputLayout=q_input_layout,
        kvInputLayout=q_input_layout,
        numKeyValueHeads=num_key_value_heads,
        scaleValue=scale_value,
    )
    return dict(zip(("query", "key", "value"), gradients, strict=True))

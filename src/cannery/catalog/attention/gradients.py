"""The gradient of FlashAttentionScore, by FlashAttentionScoreGrad."""

from typing import Any

from torch import Tensor

from cannery.authoring.gradients import OPS, Gradients, gradient_of


@gradient_of("FlashAttentionScore", constants=("softmax_max", "softmax_sum", "softmax_out"))
def _flash_attention_score(
    _dmax: None = None,
    _dsum: None = None,
    _dsoftmax: None = None,
    dy: Tensor | None = None,
    *,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    real_shift: Tensor | None,
    drop_mask: Tensor | None,
    atten_mask: Tensor | None,
    query_rope: Tensor | None,
    key_rope: Tensor | None,
    sink: Tensor | None,
    softmax_max: Tensor,
    softmax_sum: Tensor,
    attention_out: Tensor,
    prefix: Any,
    actual_seq_qlen: Any,
    actual_seq_kvlen: Any,
    q_start_idx: Any,
    kv_start_idx: Any,
    attrs: dict[str, Any],
) -> Gradients:
    gradients = OPS.flash_attention_score_grad(
        *(query, key, value, dy, real_shift, drop_mask, None, atten_mask),
        *(softmax_max, softmax_sum, None, attention_out),
        *(prefix, actual_seq_qlen, actual_seq_kvlen, q_start_idx, kv_start_idx),
        query_rope=query_rope,
        key_rope=key_rope,
        sink=sink,
        **{name.replace("softmax_out", "softmax_in"): given for name, given in attrs.items()},
    )
    return dict(zip(("query", "key", "value", "real_shift", "query_rope", "key_rope", "sink"), gradients, strict=True))

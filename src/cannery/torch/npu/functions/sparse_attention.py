"""Attention over chosen keys, the indexers that choose them, and the merging of partial results."""

from typing import Any

from torch import Tensor

from cannery.catalog.attention.sparsity import LEFT_UP
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, function, require_soc
from cannery.torch.npu.narrow import unpacked

_BAND = "int sparse_mode=3, int pre_tokens=9223372036854775807, int next_tokens=9223372036854775807"
_INDEXING = f"""*, Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_key=None, Tensor? block_table=None,
    str layout_query="BSND", str layout_key="BSND", int sparse_count=2048, {_BAND}"""
_SELECTED = "Tensor query, Tensor key, Tensor value, Tensor sparse_indices, float scale_value"
_LISTS = "Tensor? block_table=None, Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_kv=None"
_MODES = f'int sparse_block_size=1, str layout_query="BSND", str layout_kv="BSND", {_BAND}, int attention_mode=0'


def _with_dtypes(given: dict[str, Any], *names: str) -> dict[str, Any]:
    for name in names:
        given[name] = unpacked(given[name], given.pop(f"{name}_dtype"))
    return given


def _check_sinks(given: dict[str, Any]) -> None:
    if given["sinks"] is not None:
        require_soc(ONLY_950, "sinks")


@function(
    "npu_attention_update(Tensor[] lse, Tensor[] local_out, int update_type) -> (Tensor, Tensor)", socs=A2_AND_LATER
)
def npu_attention_update(lse: list[Tensor], local_out: list[Tensor], update_type: int) -> Any:
    out, merged = OPS.attention_update(lse, local_out, update_type=update_type, sp=len(lse))
    return out, merged if update_type else None


@function(
    """npu_ring_attention_update(Tensor prev_attn_out, Tensor prev_softmax_max, Tensor prev_softmax_sum,
    Tensor cur_attn_out, Tensor cur_softmax_max, Tensor cur_softmax_sum, *, Tensor? actual_seq_qlen=None,
    str input_layout="SBH", str input_softmax_layout="") -> (Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_ring_attention_update(**given: Any) -> Any:
    return OPS.ring_attention_update(**given)


@function(
    f"""npu_lightning_indexer(Tensor query, Tensor key, Tensor weights, {_INDEXING}, bool return_value=False)
    -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_lightning_indexer(return_value: bool, **given: Any) -> Any:
    return OPS.lightning_indexer(return_values=return_value, **given)


@function(
    f"""npu_quant_lightning_indexer(Tensor query, Tensor key, Tensor weights, Tensor query_dequant_scale,
    Tensor key_dequant_scale, int query_quant_mode, int key_quant_mode, {_INDEXING}, int? query_dtype=None,
    int? key_dtype=None) -> Tensor""",
    socs=A2_AND_LATER,
)
def npu_quant_lightning_indexer(**given: Any) -> Any:
    return OPS.quant_lightning_indexer(**_with_dtypes(given, "query", "key"))


@function(
    f"""npu_sparse_flash_attention({_SELECTED}, *, {_LISTS}, Tensor? query_rope=None, Tensor? key_rope=None, {_MODES},
    bool return_softmax_lse=False, Tensor? sinks=None) -> (Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_sparse_flash_attention(**given: Any) -> Any:
    _check_sinks(given)
    return OPS.sparse_flash_attention(**given)


@function(
    f"""npu_kv_quant_sparse_flash_attention({_SELECTED}, int key_quant_mode, int value_quant_mode, *,
    Tensor? key_dequant_scale=None, Tensor? value_dequant_scale=None, {_LISTS}, {_MODES}, int quant_scale_repo_mode=1,
    int tile_size=128, int rope_head_dim=64, int? key_dtype=None, int? value_dtype=None, Tensor? sinks=None)
    -> Tensor""",
    socs=A2_AND_LATER,
)
def npu_kv_quant_sparse_flash_attention(**given: Any) -> Any:
    _check_sinks(given)
    return OPS.kv_quant_sparse_flash_attention(**_with_dtypes(given, "key", "value"))[0]


@function(
    """npu_nsa_select_attention(Tensor query, Tensor key, Tensor value, Tensor topk_indices, float scale_value,
    int head_num, int select_block_size, int select_block_count, *, Tensor? atten_mask=None,
    int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None) -> (Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_nsa_select_attention(select_block_size: int, select_block_count: int, **given: Any) -> Any:
    blocks = {"selected_block_size": select_block_size, "selected_block_count": select_block_count}
    greatest, total, out = OPS.nsa_selected_attention(input_layout="TND", sparse_mode=LEFT_UP, **blocks, **given)
    return out, greatest, total


@function(
    """npu_block_sparse_attention(Tensor query, Tensor key, Tensor value, Tensor block_sparse_mask, int[] block_shape,
    *, str q_input_layout='TND', str kv_input_layout='TND', int num_key_value_heads=1, float scale_value=0.0,
    int inner_precise=1, int[]? actual_seq_lengths=None, int[]? actual_seq_lengths_kv=None, int? softmax_lse_flag=0)
    -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_block_sparse_attention(softmax_lse_flag: int | None, **given: Any) -> Any:
    """Without softmax_lse_flag a device leaves the second result unwritten. Here it is always right."""
    return OPS.block_sparse_attention(softmax_lse_flag=softmax_lse_flag or 0, **given)


@function(
    """npu_block_sparse_attention_backward(Tensor d_out, Tensor query, Tensor key, Tensor value, Tensor attention_out,
    Tensor softmax_lse, Tensor block_sparse_mask, int[]? block_shape, int[]? actual_seq_lengths,
    int[]? actual_seq_lengths_kv, str q_input_layout, str kv_input_layout, int num_key_value_heads, float scale_value)
    -> (Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_block_sparse_attention_backward(**given: Any) -> Any:
    tensors = ("d_out", "query", "key", "value", "attention_out", "softmax_lse", "block_sparse_mask")
    return OPS.block_sparse_attention_grad(
        *(given[name] for name in tensors),
        blockShapeOptional=given["block_shape"],
        actualSeqLengthsOptional=given["actual_seq_lengths"],
        actualSeqLengthsKvOptional=given["actual_seq_lengths_kv"],
        qInputLayout=given["q_input_layout"],
        kvInputLayout=given["kv_input_layout"],
        numKeyValueHeads=given["num_key_value_heads"],
        scaleValue=given["scale_value"],
    )

"""npu_fused_infer_attention_score in its two versions, and the older functions for prompts and for decoding."""

from typing import Any

import torch
from torch import Tensor

from cannery.model.dtypes import DType, as_dtype
from cannery.model.errors import DTypeError, ShapeError
from cannery.torch.npu.adapting import A2_AND_LATER, OPS, NotServedError, function
from cannery.torch.npu.functions.attention_training import no_workspace
from cannery.torch.npu.narrow import dtype_of, unpacked


def _optional(kind: str, names: str) -> str:
    return ", ".join(f"{kind}? {name}=None" for name in names.split())


_HEAD = "Tensor query, Tensor key, Tensor value, *"
_QUANT = "dequant_scale1 quant_scale1 dequant_scale2 quant_scale2 quant_offset2"
_BAND = 'int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH"'
_V1 = f"""{_HEAD}, {_optional("Tensor", "pse_shift atten_mask")},
    {_optional("SymInt[]", "actual_seq_lengths actual_seq_lengths_kv")},
    {_optional("Tensor", f"{_QUANT} antiquant_scale antiquant_offset key_antiquant_scale key_antiquant_offset")},
    {_optional("Tensor", "value_antiquant_scale value_antiquant_offset block_table query_padding_size")},
    {_optional("Tensor", "kv_padding_size key_shared_prefix value_shared_prefix")},
    SymInt[]? actual_shared_prefix_len=None, {_optional("Tensor", "query_rope key_rope key_rope_antiquant_scale")},
    int num_heads=1, float scale=1.0, {_BAND}, int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0,
    int block_size=0, int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0,
    bool softmax_lse_flag=False"""
_TYPED = (
    *("query", "key", "value", "query_rope", "key_rope", "key_shared_prefix", "value_shared_prefix"),
    *(f"dequant_scale_{name}" for name in ("query", "key", "value", "key_rope")),
)
_V2 = f"""{_HEAD}, {_optional("Tensor", "query_rope key_rope pse_shift atten_mask")},
    {_optional("SymInt[]", "actual_seq_qlen actual_seq_kvlen")},
    {_optional("Tensor", "block_table dequant_scale_query dequant_scale_key dequant_offset_key dequant_scale_value")},
    {_optional("Tensor", "dequant_offset_value dequant_scale_key_rope quant_scale_out quant_offset_out")},
    {_optional("Tensor", "quant_scale_p learnable_sink")}, int num_query_heads=1, int num_key_value_heads=0,
    float softmax_scale=1.0, {_BAND}, int sparse_mode=0, int block_size=0, int query_quant_mode=0,
    int key_quant_mode=0, int value_quant_mode=0, int inner_precise=0, bool return_softmax_lse=False,
    {_optional("int", " ".join(f"{name}_dtype" for name in (*_TYPED, "out")))}"""
# op-plugin lists the two outputs by name, but its callers and its tests pass them as `out=[attention_out, lse]`.
_OUT = "Tensor? workspace=None, Tensor(a!)[] out"
_FIRST_NAMES = {
    "actual_seq_qlen": "actual_seq_lengths",
    "actual_seq_kvlen": "actual_seq_lengths_kv",
    **{
        f"dequant_{kind}_{side}": f"{side}_antiquant_{kind}"
        for kind in ("scale", "offset")
        for side in ("key", "value")
    },
    "dequant_scale_key_rope": "key_rope_antiquant_scale",
    "quant_scale_out": "quant_scale2",
    "quant_offset_out": "quant_offset2",
    "quant_scale_p": "quant_scale1",
    "num_query_heads": "num_heads",
    "softmax_scale": "scale",
    "key_quant_mode": "key_antiquant_mode",
    "value_quant_mode": "value_antiquant_mode",
    "return_softmax_lse": "softmax_lse_flag",
}
_PRECISE_SPARSE_MODES = range(10, 15)  # the modes 0 to 4, with a device's slower arithmetic

function(f"_npu_fused_infer_attention_score_get_max_workspace({_V1}) -> Tensor", socs=A2_AND_LATER)(no_workspace)
function(f"_npu_fused_infer_attention_score_v2_get_max_workspace({_V2}) -> Tensor", socs=A2_AND_LATER)(no_workspace)


def _as_lists(*caches: Tensor) -> list[list[Tensor]]:
    """An int32 holds eight int4."""
    return [[unpacked(each, DType.int4, -1) if each.dtype is torch.int32 else each] for each in caches]


def _into(out: list[Tensor] | None, results: tuple[Tensor, Tensor]) -> Any:
    """Without softmax_lse_flag, the second of `out` is a placeholder of any shape, and stays as it is."""
    if out is None:
        return results
    if len(out) != len(results):
        raise ShapeError(f"out has {len(out)} tensors, but must be [attention_out, softmax_lse]")
    for name, target, result in zip(("attention_out", "softmax_lse"), out, results, strict=True):
        if name == "softmax_lse" and result.dim() == 1:
            continue
        if target.dtype is not result.dtype:
            raise DTypeError(f"{name} is {target.dtype}, but the result is {result.dtype}")
        if target.numel() != result.numel():
            raise ShapeError(f"{name} has shape {(*target.shape,)}, but the result has {(*result.shape,)}")
        target.copy_(result.reshape(target.shape))
    return tuple(out)


@function(f"npu_fused_infer_attention_score({_V1}) -> (Tensor, Tensor)", socs=A2_AND_LATER)
@function(f"npu_fused_infer_attention_score.out({_V1}, {_OUT}) -> (Tensor, Tensor)", socs=A2_AND_LATER)
def npu_fused_infer_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    workspace: Tensor | None = None,
    out: list[Tensor] | None = None,
    **given: Any,
) -> Any:
    return _into(out, OPS.fused_infer_attention_score(query, *_as_lists(key, value), **given))


@function(f"npu_fused_infer_attention_score_v2({_V2}) -> (Tensor, Tensor)", socs=A2_AND_LATER)
@function(f"npu_fused_infer_attention_score_v2.out({_V2}, {_OUT}) -> (Tensor, Tensor)", socs=A2_AND_LATER)
def npu_fused_infer_attention_score_v2(out_dtype: int | None, **given: Any) -> Any:
    for name in _TYPED:
        if (code := given.pop(f"{name}_dtype")) is not None and given.get(name) is not None:
            given[name] = unpacked(given[name], code, -1)
    results = npu_fused_infer_attention_score(**{_FIRST_NAMES.get(name, name): each for name, each in given.items()})
    if out_dtype is not None and dtype_of(out_dtype, "out_dtype") is not as_dtype(results[0].dtype):
        raise NotServedError(
            f"out_dtype is {dtype_of(out_dtype)}, but the stand-in serves only {results[0].dtype} here"
        )
    return results


def _refuse_padding_mask(padding_mask: Tensor | None) -> None:
    if padding_mask is not None:
        raise NotServedError("padding_mask is given, but no device takes it")


@function(
    f"""npu_prompt_flash_attention({_HEAD}, {_optional("Tensor", "padding_mask atten_mask pse_shift")},
    int[]? actual_seq_lengths=None, {_optional("Tensor", _QUANT.replace("dequant", "deq"))}, int num_heads=1,
    float scale_value=1.0, int pre_tokens=2147483647, int next_tokens=0, str input_layout="BSH",
    int num_key_value_heads=0, int[]? actual_seq_lengths_kv=None, int sparse_mode=0) -> Tensor"""
)
def npu_prompt_flash_attention(padding_mask: Tensor | None, sparse_mode: int, **given: Any) -> Any:
    _refuse_padding_mask(padding_mask)
    mode = sparse_mode - _PRECISE_SPARSE_MODES[0] if sparse_mode in _PRECISE_SPARSE_MODES else sparse_mode
    return OPS.prompt_flash_attention(sparse_mode=mode, **given)


@function(
    f"""npu_incre_flash_attention({_HEAD}, {_optional("Tensor", "padding_mask atten_mask pse_shift")},
    SymInt[]? actual_seq_lengths=None,
    {_optional("Tensor", f"antiquant_scale antiquant_offset block_table {_QUANT} kv_padding_size")}, int num_heads=1,
    float scale_value=1.0, str input_layout="BSH", int num_key_value_heads=0, int block_size=0, int inner_precise=1)
    -> Tensor"""
)
def npu_incre_flash_attention(
    query: Tensor, key: Tensor, value: Tensor, padding_mask: Tensor | None, **given: Any
) -> Any:
    _refuse_padding_mask(padding_mask)
    return OPS.incre_flash_attention(query, [key], [value], **given)

"""The attention functions of the ATB library. They write into `out`, and their lengths may be on the host."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cannery.catalog.attention.sparsity import check_choice
from cannery.model.dtypes import DType, as_dtype
from cannery.model.errors import DTypeError, ShapeError
from cannery.torch.npu.adapting import A2_AND_LATER, OPS, Body, function, soc
from cannery.torch.npu.functions.attention_training import no_workspace

_TENSORS = "Tensor query, Tensor key, Tensor value"
_CACHES = "Tensor query, Tensor key_cache, Tensor value_cache"
_OF_PROMPTS = "Tensor seq_len, float scale_value, int num_heads, int num_kv_heads"
_HEADS = "int num_kv_heads, int num_heads, float scale_value"
_PAGES = "Tensor block_table, Tensor context_lens"
_OUT = "Tensor(a!) out"
_V2 = """Tensor query, Tensor key_cache, Tensor block_table, SymInt[] context_lens, *, Tensor? value_cache=None,
    Tensor? mask=None, int num_kv_heads=0, int num_heads=0, float scale_value=1.0, int mask_type=0"""

# ATB numbers the masks of prompts and of paged attention differently.
_NORM, _ALIBI, _COMPRESSED, _COMPRESSED_ALIBI, _COMPRESSED_ROOT_ALIBI = range(1, 6)
_PAGED_COMPRESSED, _ALL_IN_INT8 = 5, 3
_NZ_WIDTH = 16


def atb_function(schema: str, **options: Any) -> Callable[[Body], Body]:
    """A kernel_type only picks a device's arithmetic."""
    return function(schema, namespace="atb", hints=("workspace", "kernel_type"), **options)


def _lengths(given: Tensor | Sequence[int], like: Tensor) -> Tensor:
    """A captured graph keeps the lengths that the host had at the time, and so gets a copy of them."""
    lengths = given if isinstance(given, Tensor) else torch.tensor(given, dtype=torch.int32, device="cpu")
    return lengths.clone().to(like.device) if lengths.is_cpu else lengths


def _split(name: str, tensor: Tensor, axis: int, heads: int) -> Tensor:
    if heads < 1 or tensor.shape[axis] % heads:
        raise ShapeError(f"{name} has shape {(*tensor.shape,)}, which does not split into {heads} heads")
    return torch.unflatten(tensor, axis, (heads, tensor.shape[axis] // heads))


def by_token(name: str, tensor: Tensor, heads: int) -> Tensor:
    """As [tokens, heads, channels]. The last two may have been one."""
    tensor = _split(name, tensor, 1, heads) if tensor.dim() == 2 else tensor
    if tensor.dim() != 3 or tensor.shape[1] != heads:
        raise ShapeError(f"{name} has shape {(*tensor.shape,)}, but must be [tokens, {heads}, channels]")
    return tensor


def heads_first(name: str, cache: Tensor, heads: int, *, is_nz: bool) -> Tensor:
    """From [blocks, size, heads, channels], or in NZ [blocks, heads * channels / 16, size, 16], to heads first."""
    if cache.dim() != 4:
        return cache
    return _split(name, cache, 1, heads) if is_nz else cache.transpose(1, 2)


def _as_grid(mask: Tensor, *, has_heads: bool) -> Tensor:
    """As [sequences, heads, queries, keys]. On ascend310p it comes in NZ, as [batch, keys / 16, queries, 16]."""
    if soc() == "ascend310p" and mask.dim() == 4 and mask.shape[3] == _NZ_WIDTH:
        mask = mask.transpose(1, 2).flatten(2)
    if mask.dim() == 2:
        return mask[None, None]
    return mask.unsqueeze(0 if has_heads else 1) if mask.dim() == 3 else mask


def into(name: str, out: Tensor, result: Tensor) -> Tensor:
    if out.dtype is not result.dtype:
        raise DTypeError(f"{name} is {out.dtype}, but the result is {result.dtype}")
    if out.numel() != result.numel():
        raise ShapeError(f"{name} has shape {(*out.shape,)}, but the result has {(*result.shape,)}")
    return out.copy_(result.reshape(out.shape))


def _attend(given: dict[str, Any], mask_type: str = "added", *, has_heads: bool = False, **attrs: Any) -> Any:
    """Without a block table, seq_len is also the length of the keys."""
    query, mask, seq_len = (
        by_token("query", given["query"], given["num_heads"]),
        given.get("mask"),
        given.get("seq_len"),
    )
    key_heads, seq_len = (
        given["num_kv_heads"] or given["num_heads"],
        None if seq_len is None else _lengths(seq_len, query),
    )
    if "block_table" in given:
        is_nz, context_lens = soc() == "ascend310p", _lengths(given["context_lens"], query)
        key, value = (heads_first(name, given[name], key_heads, is_nz=is_nz) for name in ("key_cache", "value_cache"))
        tensors: tuple[Any, ...] = (key, value, context_lens, seq_len, given["block_table"])
    else:
        key, value = (by_token(name, given[name], key_heads) for name in ("key", "value"))
        tensors = (key, value, seq_len, seq_len, None)
    mask = None if mask is None else _as_grid(mask, has_heads=has_heads)
    attrs |= {"num_kv_heads": key_heads, "scale_value": given["scale_value"], "mask_type": mask_type}
    return OPS.atb_attention(query, *tensors, mask, given.get("slopes"), **attrs)


def _require(given: dict[str, Any], name: str, *, is_needed: bool) -> None:
    if (given.get(name) is not None) != is_needed:
        state = "missing, but needed" if is_needed else "given, but not read"
        raise ShapeError(f"{name} is {state} with mask_type {given['mask_type']}")


def _attend_to_prompts(given: dict[str, Any], served: Sequence[int]) -> Tensor:
    check_choice("mask_type", mask_type := given["mask_type"], served)
    _require(given, "mask", is_needed=True)
    _require(given, "slopes", is_needed=mask_type >= _COMPRESSED_ALIBI)
    if mask_type >= _COMPRESSED:
        result = _attend(given, "causal", takes_root=mask_type == _COMPRESSED_ROOT_ALIBI)
    else:  # a device multiplies a plain mask of bfloat16 by -3e38
        hides = mask_type == _NORM and given["mask"].dtype is torch.bfloat16
        result = _attend(given, "hiding" if hides else "added", has_heads=mask_type == _ALIBI)
    return into("out", given["out"], result)


@atb_function(f"_npu_paged_attention({_CACHES}, {_HEADS}, {_PAGES}, {_OUT}, *, Tensor? workspace=None) -> ()")
@atb_function(f"_npu_flash_attention_unpad({_TENSORS}, {_OF_PROMPTS}, {_OUT}) -> ()")
@atb_function(f"_npu_flash_attention_unpad_v2({_TENSORS}, {_OF_PROMPTS}, *, int? kernel_type=0, {_OUT}) -> ()")
def without_a_mask(out: Tensor, **given: Any) -> None:
    into("out", out, _attend(given))


atb_function(f"_npu_paged_attention_get_workspace({_CACHES}, {_HEADS}, {_PAGES}, {_OUT}) -> Tensor")(no_workspace)
atb_function(f"_npu_paged_attention_v2_get_workspace({_V2}, {_OUT}) -> Tensor")(no_workspace)


@atb_function(f"_npu_flash_attention({_TENSORS}, Tensor mask, {_OF_PROMPTS}, {_OUT}) -> ()")
def npu_flash_attention(**given: Any) -> None:
    _attend_to_prompts(given | {"mask_type": _NORM}, [_NORM])


@atb_function(
    f"""_npu_flash_attention_v2.out({_TENSORS}, SymInt[] seq_len, *, Tensor? mask=None, Tensor? slopes=None,
    int kernel_type=0, int mask_type=2, float scale_value=1, int num_heads=0, int num_kv_heads=0, {_OUT})
    -> Tensor(a!)"""
)
def npu_flash_attention_v2(**given: Any) -> Tensor:
    return _attend_to_prompts(given, range(_NORM, _COMPRESSED_ROOT_ALIBI + 1))


@atb_function(f"_npu_flash_attention_v3({_TENSORS}, Tensor mask, {_OF_PROMPTS}, *, int? mask_type=3, {_OUT}) -> ()")
@atb_function(
    f"""_npu_flash_attention_qlens({_CACHES}, Tensor block_table, Tensor mask, Tensor seq_len, Tensor context_lens,
    {_HEADS}, {_OUT}) -> ()"""
)
def with_a_compressed_mask(mask_type: int | None = None, **given: Any) -> None:
    _attend_to_prompts(given | {"mask_type": _COMPRESSED if mask_type is None else mask_type}, [_COMPRESSED])


@atb_function(
    f"""_npu_flash_attention_prefix_v2.out({_CACHES}, Tensor block_table, Tensor mask, SymInt[] seq_len,
    SymInt[] context_lens, *, Tensor? slopes=None, int kernel_type=1, int mask_type=3, int num_kv_heads=0,
    int num_heads=0, float scale_value=1, {_OUT}) -> Tensor(a!)""",
    socs=A2_AND_LATER,
)
def npu_flash_attention_prefix_v2(**given: Any) -> Tensor:
    return _attend_to_prompts(given, range(_COMPRESSED, _COMPRESSED_ROOT_ALIBI + 1))


@atb_function(f"_npu_paged_attention_v2.out({_V2}, Tensor? workspace=None, {_OUT}) -> Tensor(a!)")
def npu_paged_attention_v2(out: Tensor, **given: Any) -> Tensor:
    check_choice("mask_type", given["mask_type"], (0, _ALIBI))
    _require(given, "value_cache", is_needed=True)
    _require(given, "mask", is_needed=given["mask_type"] == _ALIBI)
    return into("out", out, _attend(given, has_heads=True))


@atb_function(
    f"_npu_paged_attention_splitfuse({_CACHES}, {_PAGES}, Tensor mask, Tensor seq_len, {_HEADS}, {_OUT}) -> ()"
)
def npu_paged_attention_splitfuse(out: Tensor, **given: Any) -> None:
    into("out", out, _attend(given, "added_by_token"))


@atb_function(
    f"""_npu_paged_attention_splitfuse_v2({_CACHES}, {_PAGES}, Tensor mask, Tensor seq_len, {_HEADS}, *,
    int? mask_type=5, {_OUT}) -> ()"""
)
def npu_paged_attention_splitfuse_v2(out: Tensor, mask_type: int | None, **given: Any) -> None:
    check_choice("mask_type", mask_type, (_PAGED_COMPRESSED, None))
    into("out", out, _attend(given, "causal"))


@atb_function(
    f"_npu_paged_attention_mla(Tensor query, Tensor key_cache, {_HEADS}, {_PAGES}, int mla_vheadsize, {_OUT}) -> ()",
    socs=A2_AND_LATER,
)
def npu_paged_attention_mla(out: Tensor, mla_vheadsize: int, **given: Any) -> None:
    """The values are the first channels of the keys."""
    if (cache := given["key_cache"]).dim() != 4 or not 0 < mla_vheadsize <= cache.shape[3]:
        raise ShapeError(f"mla_vheadsize is {mla_vheadsize}, which does not fit a key_cache of {(*cache.shape,)}")
    into("out", out, _attend(given | {"value_cache": cache[..., :mla_vheadsize]}))


@atb_function(
    f"""_npu_paged_attention_quant({_CACHES}, {_HEADS}, {_PAGES}, int quant_type, int outdata_type, Tensor k_descale,
    Tensor v_descale, {_OUT}) -> ()""",
    socs=A2_AND_LATER,
)
def npu_paged_attention_quant(query: Tensor, quant_type: int, outdata_type: int, out: Tensor, **given: Any) -> None:
    """Each query head has a scale for its scores, and one for its result."""
    check_choice("quant_type", quant_type, (_ALL_IN_INT8,))
    check_choice("outdata_type", outdata_type, (as_dtype(out.dtype).code,))
    for name in ("k_descale", "v_descale"):
        if given[name].shape != (given["num_heads"],):
            raise ShapeError(f"{name} has shape {(*given[name].shape,)}, but must be [num_heads]")
    query = OPS.cast(by_token("query", query, given["num_heads"]), dst_type=DType.float32.code)
    result = OPS.mul(
        _attend(given | {"query": OPS.mul(query, given["k_descale"][:, None])}), given["v_descale"][:, None]
    )
    into("out", out, OPS.cast(result, dst_type=outdata_type))

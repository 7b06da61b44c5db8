"""Rotary position embeddings."""

from typing import Any

import torch
from torch import Tensor

from cannery.catalog.positions.given_tables import LAYOUTS, MODES
from cannery.model.errors import AttrError, ShapeError, brief
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, function, soc

_LAYOUT_NUMBERS = {name: number for number, name in LAYOUTS.items()} | {"BSH": 1}
_CACHE_MODES = ("default", "interleave")


def _mode_number(rotary_mode: str, name: str) -> int:
    """The message starts as torch_npu's does, since callers match it."""
    modes = [mode.name for mode in (MODES if soc() in ONLY_950 else MODES[:2])]
    if rotary_mode not in modes:
        raise AttrError(f"The rotary_mode of {name} should be {' or '.join(modes)}, but got {rotary_mode}, on {soc()}")
    return modes.index(rotary_mode)


@function("npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half', Tensor? rotate=None) -> Tensor")
def npu_rotary_mul(self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str) -> Any:
    mode = _mode_number(rotary_mode, "npu_rotary_mul")
    return OPS.rotary_position_embedding(self, r1.to(self.dtype), r2.to(self.dtype), mode=mode)


@function(
    """npu_rotary_mul_backward(Tensor grad, Tensor self, Tensor r1, Tensor r2, str rotary_mode='half')
    -> (Tensor, Tensor, Tensor)"""
)
def npu_rotary_mul_backward(grad: Tensor, self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str) -> Any:
    mode, inputs = _mode_number(rotary_mode, "npu_rotary_mul_backward"), (grad, r1, r2, self)
    return OPS.rotary_position_embedding_grad(*(each.to(self.dtype) for each in inputs), mode=mode)


@function(
    """npu_apply_rotary_pos_emb(Tensor query, Tensor key, Tensor cos, Tensor sin, str layout='BSND',
    str rotary_mode='half') -> (Tensor, Tensor)"""
)
def npu_apply_rotary_pos_emb(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, layout: str, rotary_mode: str
) -> tuple[Tensor, Tensor]:
    """torch_npu overwrites query and key, though the schema does not say so."""
    if layout not in _LAYOUT_NUMBERS:
        raise AttrError(f"layout is {brief(layout)}, but must be {' or '.join(_LAYOUT_NUMBERS)}")
    OPS.apply_rotary_pos_emb(query, key, cos, sin, layout=_LAYOUT_NUMBERS[layout], rotary_mode=rotary_mode)
    return query, key


@function("npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor", socs=A2_AND_LATER)
def npu_interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Any:
    return OPS.interleave_rope(x, cos, sin)


def _by_position(positions: Tensor, query: Tensor, key: Tensor, cache: Tensor, head_size: int, **attrs: Any) -> Any:
    if head_size < 1:
        raise AttrError(f"head_size is {head_size}, but must be from 1 up")
    if query.dim() != 2 or key.dim() != 2:
        raise ShapeError("query and key must be [tokens, heads * head_size]")
    heads = {"numQHeads": query.shape[1] // head_size, "numKHeads": key.shape[1] // head_size}
    positions = positions.long() if positions.dtype is torch.int32 else positions
    return OPS.rope_with_sin_cos_cache(positions, query, key, cache, headSize=head_size, **heads, **attrs)


@function(
    """npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, int head_size, *,
    int[]? mrope_section=None, str? rotary_mode='half', str? cache_mode='default') -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_mrope(mrope_section: list[int] | None, rotary_mode: str | None, cache_mode: str | None, **given: Any) -> Any:
    """torch_npu's code says "interleave", where its manual and vllm-ascend say "interleaved"."""
    if rotary_mode not in (None, "half", "interleave", "interleaved"):
        raise AttrError(f"rotary_mode only support half or interleave, but it is {brief(rotary_mode)}")
    if cache_mode not in (None, *_CACHE_MODES):
        raise AttrError(f"cache_mode only support default or interleave, but it is {brief(cache_mode)}")
    return _by_position(
        *given.values(),
        mropeSection=mrope_section or [0, 0, 0],
        isNeoxStyle=rotary_mode in (None, "half"),
        cacheMode=_CACHE_MODES.index(cache_mode or "default"),
    )


@function(
    """_npu_rotary_embedding(Tensor positions, Tensor(a!) query, Tensor(b!) key, int head_size, Tensor cos_sin_cache,
    bool is_neox_style) -> ()""",
    namespace="atb",
)
def npu_rotary_embedding(
    positions: Tensor, query: Tensor, key: Tensor, head_size: int, cos_sin_cache: Tensor, is_neox_style: bool
) -> None:
    """The cache may be float32 where query and key are not."""
    if min(query.dim(), key.dim()) < 2:
        raise ShapeError("query and key must be [tokens, heads * head_size], or [..., heads, head_size]")
    rows = [x if x.dim() == 2 else x.flatten(-2).flatten(0, -2) for x in (query, key)]
    query_rows, key_rows = (x.float() if cos_sin_cache.dtype is torch.float32 else x for x in rows)
    results = _by_position(
        positions.flatten(), query_rows, key_rows, cos_sin_cache, head_size, isNeoxStyle=is_neox_style
    )
    for x, result in zip((query, key), results, strict=True):
        x.copy_(result.view(x.shape))

"""npu_moe_init_routing_v2 and its twin. Modes that MoeInitRoutingV3 lacks quantise first, and then route bytes."""

from typing import Any

import torch
from torch import Tensor

from cannery.model.dtypes import DType
from cannery.model.errors import AttrError
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, NotServedError, function, require_soc, soc
from cannery.torch.npu.narrow import dtype_of, packed

_UNQUANTISED, _DYNAMIC, _HIFLOAT8_CAST, _HIFLOAT8_DYNAMIC, _MXFP4, _INT4 = -1, 1, 6, 8, 9, 13
# By quant_mode: the dtype, and the least that a block's greatest magnitude counts for.
_MXFP8 = {
    2: (DType.float8_e5m2, 0.0),
    3: (DType.float8_e4m3fn, 0.0),
    16: (DType.float8_e5m2, 1e-4),
    17: (DType.float8_e4m3fn, 1e-4),
}


@function(
    """npu_moe_init_routing_v2(Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None,
    int active_num=-1, int expert_capacity=-1, int expert_num=-1, int drop_pad_mode=0, int expert_tokens_num_type=0,
    bool expert_tokens_num_flag=False, int quant_mode=-1, int[2] active_expert_range=[], int row_idx_type=0,
    int? x_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)"""
)
def npu_moe_init_routing_v2(
    x: Tensor,
    expert_idx: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    quant_mode: int,
    x_dtype: int | None,
    **attrs: Any,
) -> Any:
    if x_dtype is not None and dtype_of(x_dtype, "x_dtype") is DType.int4 and quant_mode == _DYNAMIC:
        raise AttrError("x_dtype is int4, which takes quant_mode=13; quant_mode 1 gives int8")
    if soc() not in A2_AND_LATER:
        return _on_older_chips(x, expert_idx, scale, offset, quant_mode, attrs)
    if quant_mode > _DYNAMIC:
        require_soc(ONLY_950, f"quant_mode {quant_mode}")
        if offset is not None or attrs["drop_pad_mode"]:
            raise AttrError(f"quant_mode is {quant_mode}, which has no offset and no drop_pad_mode")
        if quant_mode == _INT4:
            rows, *others = OPS.moe_init_routing_v3(x, expert_idx, scale, quant_mode=quant_mode, **attrs)
            return packed(rows, torch.uint8), *others
        (x, scale), quant_mode = _quantised(x, scale, quant_mode), _UNQUANTISED
    elif quant_mode == _DYNAMIC and x.shape[:1] == (0,):
        scale = None  # torch_npu does not look at it then

    def route(rows: Tensor, scale: Tensor | None = None) -> list[Tensor]:
        is_moved = rows.itemsize == 1 and quant_mode == _UNQUANTISED
        given = rows.view(torch.int8) if is_moved else rows
        expanded, *others = OPS.moe_init_routing_v3(given, expert_idx, scale, offset, quant_mode=quant_mode, **attrs)
        return [expanded.view(rows.dtype) if is_moved else expanded, *others]

    if scale is None or scale.itemsize > 1 or scale.dim() < 2 or quant_mode != _UNQUANTISED:
        return tuple(route(x, scale))
    # MX scales are rows of their own. In pairs, torch_npu returns them as plain bytes.
    scales = route(scale.flatten(1))[0]
    scales = scales.view(*scales.shape[:-1], *scale.shape[1:])
    return *route(x)[:3], scales.view(torch.uint8) if scale.dim() > 2 else scales


def _quantised(x: Tensor, scale: Tensor | None, mode: int) -> tuple[Tensor, Tensor | None]:
    """The tokens' bytes, and their scales."""
    if mode not in (*_MXFP8, _MXFP4, _HIFLOAT8_CAST, _HIFLOAT8_DYNAMIC):
        raise NotServedError(f"quant_mode is {mode}, which the stand-in does not serve")
    if scale is not None:
        raise NotServedError(f"scale is given, but quant_mode {mode} has no use for it")
    if mode == _HIFLOAT8_CAST:
        return packed(OPS.cast(x, dst_type=DType.hifloat8.code)), None
    if mode == _HIFLOAT8_DYNAMIC:
        y, scales = OPS.dynamic_quant(x, dst_type=DType.hifloat8.code)
    elif mode == _MXFP4:
        y, scales = OPS.dynamic_mx_quant(x, dst_type=DType.float4_e2m1.code)
    else:
        dtype, least = _MXFP8[mode]
        y, scales = OPS.dynamic_mx_quant(x, dst_type=dtype.code, scale_alg=1, max_low_bound=least)
        scales = scales.flatten(1)
    return packed(y), scales


def _on_older_chips(
    x: Tensor, expert_idx: Tensor, scale: Tensor | None, offset: Tensor | None, quant_mode: int, attrs: dict[str, Any]
) -> Any:
    """They have only MoeInitRoutingV2, and always give running totals."""
    experts, modes = attrs["expert_num"], {name: attrs[name] for name in ("drop_pad_mode", "row_idx_type")}
    modes |= {"quant_mode": quant_mode != _UNQUANTISED, "scale": scale is not None, "offset": offset is not None}
    modes["a part of the experts in active_expert_range"] = attrs["active_expert_range"] not in ([], [0, experts])
    for name in filter(modes.get, modes):
        require_soc(A2_AND_LATER, name)
    rows, places, totals, _ = OPS.moe_init_routing_v2(
        x, expert_idx, active_num=max(attrs["active_num"], 0), expert_num=experts, expert_tokens_count_or_cumsum_flag=1
    )
    return rows, places, totals, torch.zeros_like(totals)


@function(
    """npu_moe_init_routing_quant(Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None,
    int active_num=1024, int expert_capacity=0, int expert_num=256, int drop_pad_mode=0, int expert_tokens_num_mode=0,
    bool expert_tokens_before_capacity_flag=False, int quant_mode=1) -> (Tensor, Tensor, Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_moe_init_routing_quant(expert_tokens_num_mode: int, **arguments: Any) -> Any:
    return OPS.moe_init_routing_quant_v2(expert_tokens_count_or_cumsum_flag=expert_tokens_num_mode, **arguments)

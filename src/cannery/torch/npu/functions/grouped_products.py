"""npu_grouped_matmul, and how torch_npu passes experts' weights."""

import itertools
from typing import Any

import torch
from torch import Tensor

from cannery.catalog.grouped_products.arrangements import K_AXIS, M_AXIS, NO_AXIS, RESULTS
from cannery.model.dtypes import DType, as_dtype
from cannery.model.errors import AttrError, DataError, DTypeError, ShapeError
from cannery.torch.npu.adapting import OPS, NotServedError, function
from cannery.torch.npu.narrow import code_of, dtype_of, unpacked

Tensors = list[Tensor] | None

_SCALES = """Tensor[]? bias=None, Tensor[]? scale=None, Tensor[]? offset=None, Tensor[]? antiquant_scale=None,
    Tensor[]? antiquant_offset=None, Tensor[]? per_token_scale=None"""
_MODES = """Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None,
    Tensor[]? activation_quant_offset=None, int? split_item=0, int? group_type=None, int? group_list_type=0,
    int? act_type=0"""


def each_unpacked(tensors: Tensors, dtype: DType | int | None = None) -> Tensors:
    return tensors and [unpacked(each, dtype) for each in tensors]


def scales_of(tensors: Tensors, dtype: int | None = None) -> Tensors:
    """The catalogue has packed scales as uint64, which torch_npu's callers give as int64."""
    is_packed = tensors and tensors[0].dtype is torch.int64 and dtype is None
    return each_unpacked(tensors, DType.uint64 if is_packed else dtype)


def weights_of(weight: list[Tensor], dtype: int | None, x: Tensor) -> tuple[Tensors, bool]:
    """And whether they are transposed, which matters only where an int32 holds eight int4 along k."""
    if not weight:
        raise ShapeError("weight is empty, but must hold at least one tensor")
    first = weight[0]
    if dtype is None and first.dtype is torch.float32 and x.dtype is not torch.float32:
        return each_unpacked(weight, DType.float4_e2m1), False
    if dtype is None and first.dtype is torch.int32 and first.dim() > 1 and first.stride(-2) == 1 != first.stride(-1):
        return [each.mT for each in weight], True
    return each_unpacked(weight, dtype), False


def _result_code(x: Tensor, wanted: DType | None) -> int:
    own = as_dtype(x.dtype)
    codes = {
        dtype: code for code, dtype in RESULTS.items() if dtype is own or not x.is_floating_point() or own.bits <= 8
    }
    if (wanted or own) not in codes:
        raise DTypeError(f"output_dtype is {wanted}, but for an x of {own} it must be {' or '.join(codes)}")
    return codes[wanted or own]


@function(
    f"""npu_grouped_matmul(Tensor[] x, Tensor[] weight, *, {_SCALES}, Tensor? group_list=None, {_MODES},
    int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None, int? weight_dtype=None, int? scale_dtype=None,
    int? per_token_scale_dtype=None) -> Tensor[]""",
    hints=("tuning_config",),
)
def npu_grouped_matmul(
    x: list[Tensor],
    weight: list[Tensor],
    *,
    bias: Tensors,
    scale: Tensors,
    offset: Tensors,
    antiquant_scale: Tensors,
    antiquant_offset: Tensors,
    split_item: int | None,
    group_type: int | None,
    group_list: Tensor | None,
    output_dtype: int | None,
    per_token_scale: Tensors = None,
    group_list_type: int | None = 0,
    act_type: int | None = 0,
    x_dtype: int | None = None,
    weight_dtype: int | None = None,
    scale_dtype: int | None = None,
    per_token_scale_dtype: int | None = None,
) -> Any:
    if group_type is None:
        raise AttrError("Requires manual passing group_type: -1, 0 or 2")
    if group_type not in (NO_AXIS, M_AXIS, K_AXIS):
        raise AttrError(f"The group type must be -1, 0 or 2, but group_type is {group_type}")
    if not x:
        raise ShapeError("x is empty, but must hold at least one tensor")
    x = [unpacked(each, x_dtype) for each in x]
    weights, is_transposed = weights_of(weight, weight_dtype, x[0])
    is_mx = antiquant_scale and antiquant_scale[0].dtype is torch.uint8
    by_token = each_unpacked(per_token_scale, per_token_scale_dtype)
    return OPS.grouped_matmul(
        x,
        weights,
        bias,
        scales_of(scale, scale_dtype),
        offset,
        each_unpacked(antiquant_scale, DType.float8_e8m0 if is_mx else None),
        antiquant_offset,
        group_list,
        (by_token[0] if len(by_token) == 1 else torch.cat(by_token)) if by_token else None,
        split_item=split_item or 0,
        dtype=_result_code(x[0], None if output_dtype is None else dtype_of(output_dtype, "output_dtype")),
        transpose_weight=is_transposed,
        group_type=group_type,
        group_list_type=group_list_type or 0,
        act_type=act_type or 0,
    )


@function(
    f"""npu_grouped_matmul.List(Tensor[] x, Tensor[] weight, *, {_SCALES}, int[]? group_list=None, {_MODES},
    ScalarType? output_dtype=None) -> Tensor[]"""
)
def npu_grouped_matmul_by_list(
    x: list[Tensor],
    weight: list[Tensor],
    bias: Tensors,
    scale: Tensors,
    offset: Tensors,
    antiquant_scale: Tensors,
    antiquant_offset: Tensors,
    group_list: list[int] | None,
    split_item: int | None,
    group_type: int | None,
    group_list_type: int | None,
    act_type: int | None,
    output_dtype: torch.dtype | None,
) -> Any:
    if group_type == K_AXIS or group_list_type or act_type:
        raise NotServedError("group_type 2, group_list_type and act_type need a tensor as group_list")
    is_one_result, ends = split_item in (2, 3), None
    if group_list and is_one_result and x:
        ends = torch.tensor(group_list, device=x[0].device)
    elif group_list:
        spans = [*itertools.pairwise([0, *group_list])]
        if len(x) != 1 or any(stop < start for start, stop in spans) or group_list[-1] != x[0].shape[0]:
            raise DataError(f"group_list is {group_list}, but must rise to the number of rows in the one tensor of x")
        x = [x[0][start:stop] for start, stop in spans]
    return npu_grouped_matmul(
        x,
        weight,
        bias=bias,
        scale=scale,
        offset=offset,
        antiquant_scale=antiquant_scale,
        antiquant_offset=antiquant_offset,
        split_item=split_item,
        group_type=M_AXIS if is_one_result else NO_AXIS,
        group_list=ends,
        output_dtype=None if output_dtype is None else code_of(as_dtype(output_dtype)),
    )

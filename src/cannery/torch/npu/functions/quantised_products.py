"""Products of quantised tensors, and the packing of their scales and weights."""

from typing import Any

import torch
from torch import Tensor

from cannery.model.dtypes import DType, as_dtype
from cannery.model.errors import AttrError
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, NotServedError, function, require_soc
from cannery.torch.npu.functions.formats import FORMATS, format_of, tagged
from cannery.torch.npu.functions.products import given
from cannery.torch.npu.narrow import dtype_of, packed, unpacked

_NIBBLES_IN = {torch.int32: DType.int4, torch.float32: DType.float4_e2m1}
_PACKED_FORMATS = {
    FORMATS[f"FRACTAL_NZ{before}"]: FORMATS[f"FRACTAL_NZ{after}"]
    for before, after in (("", ""), ("_C0_16", "_C0_2"), ("_C0_32", "_C0_4"))
}


def _elements(x: Tensor, code: int | None) -> Tensor:
    """Words of 32 bits hold eight elements each, unless a dtype is named."""
    return unpacked(x, _NIBBLES_IN.get(x.dtype) if code is None else code)


def _scale(scale: Tensor | None, code: int | None = None) -> Tensor | None:
    """Bytes are MX scales, if no dtype is named."""
    if scale is None:
        return None
    return unpacked(scale, DType.float8_e8m0 if code is None and scale.dtype is torch.uint8 else code)


def _group_size(sizes: list[int] | None) -> int:
    m, n, k = sizes if sizes and len(sizes) == 3 else (0, 0, 0)
    if sizes and (len(sizes) != 3 or not all(0 <= size <= 0xFFFF for size in sizes)):
        raise AttrError(f"group_sizes is {sizes}, but must be three sizes from 0 to 65535, for m, n and k")
    return m << 32 | n << 16 | k


@function("npu_trans_quant_param(Tensor scale, Tensor? offset=None, int? round_mode=0) -> Tensor")
def npu_trans_quant_param(scale: Tensor, offset: Tensor | None, round_mode: int | None) -> Any:
    return OPS.trans_quant_param_v2(scale, offset, round_mode=round_mode or 0).view(torch.int64)


@function("npu_convert_weight_to_int4pack(Tensor weight, int inner_k_tiles=0) -> Tensor", hints=("inner_k_tiles",))
def npu_convert_weight_to_int4pack(weight: Tensor) -> Any:
    if weight.is_floating_point():
        require_soc(ONLY_950, "a float weight")
    result, tag = OPS.convert_weight_to_int4_pack(weight), format_of(weight)
    return tagged(result, _PACKED_FORMATS[tag]) if tag in _PACKED_FORMATS else result


@function(
    """npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, Tensor? pertoken_scale=None,
    Tensor? bias=None, int? output_dtype=None, int? x1_dtype=None, int? x2_dtype=None, int? pertoken_scale_dtype=None,
    int? scale_dtype=None, int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor"""
)
def npu_quant_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    offset: Tensor | None,
    pertoken_scale: Tensor | None,
    bias: Tensor | None,
    y_scale: Tensor | None,
    output_dtype: int | None,
    group_sizes: list[int] | None,
    **codes: int | None,
) -> Any:
    x1, x2 = _elements(x1, codes["x1_dtype"]), _elements(x2, codes["x2_dtype"])
    scale, pertoken_scale = unpacked(scale, codes["scale_dtype"]), _scale(pertoken_scale, codes["pertoken_scale_dtype"])
    first, second = as_dtype(x1.dtype), as_dtype(x2.dtype)
    if second is DType.int4:
        require_soc(A2_AND_LATER, "int4")
    dtype = DType.int8 if output_dtype is None else dtype_of(output_dtype, "output_dtype")
    attrs = {"dtype": dtype.code, "group_size": _group_size(group_sizes)}
    # As in torch_npu, a lone float32 scale is packed, and so cut to 19 bits, unless the vector unit is to apply it.
    is_for_vectors = dtype is DType.int32 or (dtype is DType.bfloat16 and first.is_integer)
    if scale.dtype is torch.float32 and pertoken_scale is None and not is_for_vectors:
        scale = OPS.trans_quant_param_v2(scale, offset)
    if first.bits == second.bits and y_scale is None and not (first.is_integer and attrs["group_size"]):
        return OPS.quant_batch_matmul_v3(x1, x2, scale, offset, bias, pertoken_scale, **attrs)
    x2_offset, y_offset = (None, offset) if (first, second) == (DType.int8, DType.int4) else (offset, None)
    y_scale = y_scale.view(torch.uint64) if y_scale is not None and y_scale.dtype is torch.int64 else y_scale
    return OPS.quant_batch_matmul_v4(x1, x2, bias, pertoken_scale, scale, y_scale, None, x2_offset, y_offset, **attrs)


@function(
    """npu_weight_quant_batchmatmul(Tensor x, Tensor weight, Tensor antiquant_scale, Tensor? antiquant_offset=None,
    Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? bias=None, int antiquant_group_size=0,
    int inner_precise=0, int? weight_dtype=None) -> Tensor"""
)
def npu_weight_quant_batchmatmul(
    x: Tensor,
    weight: Tensor,
    antiquant_scale: Tensor,
    antiquant_offset: Tensor | None,
    quant_scale: Tensor | None,
    quant_offset: Tensor | None,
    bias: Tensor | None,
    weight_dtype: int | None,
    **attrs: int,
) -> Any:
    if (group := attrs["antiquant_group_size"]) and (group % 32 or not 0 < group < x.shape[-1]):
        raise AttrError(f"antiquant_group_size is {group}, but must be 0, or a multiple of 32 below K")
    if quant_scale is not None:
        is_plain = quant_scale.dtype is torch.float32
        quant_scale = (
            OPS.trans_quant_param_v2(quant_scale, quant_offset) if is_plain else quant_scale.view(torch.uint64)
        )
    weight, parameters = unpacked(weight, weight_dtype), [_scale(antiquant_scale), antiquant_offset]
    # Words are packed along the axis that is last in memory.
    is_transposed = weight.dtype in _NIBBLES_IN and weight.dim() > 1 and weight.stride(-1) != 1 == weight.stride(-2)
    if is_transposed:
        weight, parameters = weight.mT, [each if each is None or each.dim() < 2 else each.mT for each in parameters]
    return OPS.weight_quant_batch_matmul_v2(
        x, weight, *parameters, quant_scale, quant_offset, bias, transpose_weight=is_transposed, **attrs
    )


@function(
    """npu_weight_quant_preprocess(Tensor weight, Tensor weight_scale, int x_dtype, int weight_dtype,
    int weight_scale_dtype, Tensor? weight_offset=None, Tensor? bias=None, int? x_scale_dtype=None,
    int? k_group_size=0) -> (Tensor, Tensor, Tensor, Tensor)""",
    socs=ONLY_950,
)
def npu_weight_quant_preprocess(
    weight: Tensor, weight_scale: Tensor, bias: Tensor | None, weight_offset: Tensor | None, **others: int | None
) -> Any:
    """The device changes only the weight's layout, which here is a tag."""
    codes = [others[f"{name}_dtype"] for name in ("x", "weight", "x_scale", "weight_scale")]
    mode = [None if code is None else dtype_of(code) for code in codes]
    if mode != [DType.float8_e4m3fn, DType.float4_e2m1, DType.float8_e8m0, DType.float8_e8m0]:
        raise NotServedError("the only mode is x of float8_e4m3fn and a weight of float4_e2m1, both with MX scales")
    if others["k_group_size"] not in (None, 0, 32):
        raise AttrError(f"k_group_size is {others['k_group_size']}, but for MX it must be 32")
    if weight.dim() not in (2, 3) or weight_scale.dim() != weight.dim() + 1 or weight.stride(-2) != 1:
        raise AttrError("weight must be transposed, with 2 or 3 axes, and weight_scale must have one axis more")
    copies = [None if each is None else each.clone() for each in (weight_scale, weight_offset, bias)]
    return tagged(weight.clone(), FORMATS["FRACTAL_NZ_C0_16"]), *copies


@function(
    """npu_transpose_quant_batchmatmul(Tensor x1, Tensor x2, int dtype, *, Tensor? bias=None, Tensor? x1_scale=None,
    Tensor? x2_scale=None, int[]? group_sizes=None, int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None,
    int? batch_split_factor=1, int? x1_dtype=None, int? x2_dtype=None) -> Tensor""",
    socs=ONLY_950,
)
def npu_transpose_quant_batchmatmul(
    x1: Tensor,
    x2: Tensor,
    dtype: int,
    bias: Tensor | None,
    x1_scale: Tensor | None,
    x2_scale: Tensor | None,
    group_sizes: list[int] | None,
    x1_dtype: int | None,
    x2_dtype: int | None,
    **attrs: Any,
) -> Any:
    scales = [
        each.view(torch.uint64) if each is not None and each.dtype is torch.int64 else each
        for each in (x1_scale, x2_scale)
    ]
    attrs = {"perm_x1": [1, 0, 2], "dtype": dtype_of(dtype).code, "group_size": _group_size(group_sizes)} | given(attrs)
    operands = unpacked(x1, x1_dtype), unpacked(x2, x2_dtype)
    return packed(OPS.transpose_quant_batch_mat_mul(*operands, bias, *scales, **attrs))


_ADDED = """Tensor x1, Tensor x2, Tensor x2_scale, *, Tensor? x1_scale=None, int[]? group_sizes=None,
    int? x1_dtype=None, int? x2_dtype=None, int? x1_scale_dtype=None, int? x2_scale_dtype=None"""


@function(f"npu_add_quant_matmul_(Tensor(a!) self, {_ADDED}) -> Tensor(a!)", socs=ONLY_950)
def npu_add_quant_matmul_(self: Tensor, group_sizes: list[int] | None, **others: Any) -> Tensor:
    x1, x2, x2_scale, x1_scale = (
        None if others[name] is None else unpacked(others[name], others[f"{name}_dtype"])
        for name in ("x1", "x2", "x2_scale", "x1_scale")
    )
    OPS.quant_batch_matmul_inplace_add(x1, x2, x2_scale, self, x1_scale, group_size=_group_size(group_sizes))
    return self


@function(f"npu_add_quant_matmul(Tensor self, {_ADDED}) -> Tensor", socs=ONLY_950)
def npu_add_quant_matmul(self: Tensor, **others: Any) -> Tensor:
    return npu_add_quant_matmul_(self.clone(), **others)


@function(
    """npu_dual_level_quant_matmul(Tensor x1, Tensor x2, Tensor x1_level0_scale, Tensor x2_level0_scale,
    Tensor x1_level1_scale, Tensor x2_level1_scale, *, Tensor? bias=None, int output_dtype=15) -> Tensor""",
    socs=ONLY_950,
)
def npu_dual_level_quant_matmul(
    x1: Tensor, x2: Tensor, bias: Tensor | None, output_dtype: int, **scales: Tensor
) -> Any:
    operands = [unpacked(each, DType.float4_e2m1, -1) for each in (x1, x2)]
    by_level = [
        unpacked(scales[f"{operand}_level{level}_scale"], dtype)
        for operand in ("x1", "x2")
        for level, dtype in enumerate((None, DType.float8_e8m0))
    ]
    return OPS.dual_level_quant_batch_matmul(*operands, *by_level, bias, dtype=dtype_of(output_dtype).code)

"""Quantisation by given scales, by rows and by blocks, and updates of a cache."""

from typing import Any

import torch
from torch import Tensor

from cannery.model.dtypes import DType, as_dtype
from cannery.model.errors import DTypeError, ShapeError
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, function, require_soc
from cannery.torch.npu.functions.formats import FORMATS, format_of, tagged
from cannery.torch.npu.narrow import dtype_of, packed, unpacked

_MOST_ATB_AXES = 8
_QUANTIZE_NAMES = {DType.int8: "qint8", DType.uint8: "quint8", DType.int32: "qint32"}
_HELD_IN = {torch.int32: DType.int4, torch.uint8: DType.hifloat8}


def _in_float32(*tensors: Tensor | None) -> list[Tensor | None]:
    """CANN casts floats that no column of an operator takes together. Widening them changes no value."""
    return [each.float() if each is not None and each.is_floating_point() else each for each in tensors]


def _are_all(dtype: torch.dtype, *tensors: Tensor | None) -> bool:
    return all(each is None or each.dtype is dtype for each in tensors)


def _or_int4(code: int | None, subject: str) -> DType:
    """Where a result is packed in int32, that dtype asks for int4."""
    dtype = DType.int32 if code is None else dtype_of(code, subject)
    return DType.int4 if dtype is DType.int32 else dtype


def _divided(x: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: DType, axis: int) -> Tensor:
    factors = [scales, zero_points]
    factors = factors if _are_all(torch.bfloat16, x, *factors) else _in_float32(*factors)
    return packed(OPS.quantize(x, *factors, dtype=f"torch.{_QUANTIZE_NAMES.get(dtype, dtype)}", axis=axis))


@function(
    "npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1, bool div_mode=True) -> Tensor"
)
def npu_quantize(
    self: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: int, axis: int, div_mode: bool
) -> Tensor:
    if div_mode:
        return _divided(self, scales, zero_points, dtype_of(dtype, "dtype"), axis)
    inputs = [self, scales, zero_points]
    inputs = inputs if _are_all(self.dtype, *inputs) else _in_float32(*inputs)
    # torch_npu takes any axis that is not negative for the last.
    y = packed(OPS.ascend_quant_v2(*inputs, dst_type=_or_int4(dtype, "dtype").code, axis=min(axis, -1)))
    return tagged(y, FORMATS["FRACTAL_NZ"]) if format_of(self) == FORMATS["FRACTAL_NZ"] else y


@function("_npu_quantize_per_tensor(Tensor x, Tensor scale, Tensor zero_point, Tensor(a!) y) -> ()", namespace="atb")
def npu_quantize_per_tensor(x: Tensor, scale: Tensor, zero_point: Tensor, y: Tensor) -> None:
    """In spite of its name, the factors may span the last axes of x."""
    if (rank := max(each.dim() for each in (x, scale, zero_point, y))) > _MOST_ATB_AXES:
        raise ShapeError(f"an ATB tensor supports at most {_MOST_ATB_AXES} dimensions, but got {rank}")
    if y.shape != x.shape or y.dtype is not torch.int8:
        raise ShapeError(f"y is {y.dtype} of shape {(*y.shape,)}, but must be int8 of the shape of x")
    count = scale.numel()
    if count != 1 and x.shape[-scale.dim() :] != scale.shape:
        raise ShapeError(f"scale has shape {(*scale.shape,)}, but needs one element, or the last sizes of x")
    offsets = zero_point.flatten() if zero_point.numel() else None
    rows = x if count == 1 else x.flatten(-scale.dim())
    y.copy_(_divided(rows, scale.flatten(), offsets, DType.int8, -1).view(x.shape))


@function(
    "npu_anti_quant(Tensor x, Tensor scale, *, Tensor? offset=None, int? dst_dtype=None, int? src_dtype=None) -> Tensor"
)
def npu_anti_quant(
    x: Tensor, scale: Tensor, offset: Tensor | None, dst_dtype: int | None, src_dtype: int | None
) -> Tensor:
    source = _HELD_IN.get(x.dtype) or as_dtype(x.dtype)
    if src_dtype is not None and (given := dtype_of(src_dtype, "src_dtype")) is not source:
        raise DTypeError(f"src_dtype is {given}, but a tensor of {x.dtype} holds {source}")
    factors = [scale, offset] if _are_all(torch.bfloat16, scale, offset) else _in_float32(scale, offset)
    target = DType.float16 if dst_dtype is None else dtype_of(dst_dtype, "dst_dtype")
    y: Tensor = OPS.ascend_anti_quant_v2(unpacked(x, source, -1), *factors, dst_type=target.code)
    return y


@function(
    """npu_group_quant(Tensor x, Tensor scale, Tensor group_index, *, Tensor? offset=None,
    ScalarType? dst_dtype=None) -> Tensor""",
    socs=A2_AND_LATER,
)
def npu_group_quant(
    x: Tensor, scale: Tensor, group_index: Tensor, offset: Tensor | None, dst_dtype: torch.dtype | None
) -> Tensor:
    known = {None: DType.int8, torch.qint8: DType.int8, torch.quint4x2: DType.int4, torch.int32: DType.int4}
    dtype = known.get(dst_dtype) or as_dtype(dst_dtype)
    return packed(OPS.group_quant(x, scale, group_index, offset, dst_type=dtype.code))


@function(
    """npu_quant_max(Tensor x, Tensor scale, *, str round_mode="rint", int dst_dtype=291,
    Tensor? group_list=None) -> (Tensor, Tensor)""",
    socs=ONLY_950,
)
def npu_quant_max(x: Tensor, scale: Tensor, round_mode: str, dst_dtype: int, group_list: Tensor | None) -> Any:
    attrs = {"round_mode": round_mode, "dst_type": dtype_of(dst_dtype, "dst_dtype").code}
    if group_list is None or group_list.numel() <= 1:
        y, amax = OPS.quant_max(x, scale, **attrs)
    else:
        y, amax = OPS.grouped_quant_max(x, scale, group_list, **attrs)
    return packed(y), amax


_DYNAMIC = """(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None, int? dst_type=None,
    str quant_mode="pertoken", float dst_type_max=0.0)"""


def _dynamic(
    *,
    input: Tensor,
    smooth_scales: Tensor | None,
    group_index: Tensor | None,
    dst_type: int | None,
    quant_mode: str,
    dst_type_max: float,
    is_symmetrical: bool,
) -> tuple[Tensor, ...]:
    if input.dim() < 2:
        raise ShapeError(f"input has shape {(*input.shape,)}, but needs two axes or more")
    inputs, code = (
        (input, smooth_scales, group_index),
        DType.int8.code if dst_type is None else dtype_of(dst_type, "dst_type").code,
    )
    if quant_mode != "pertoken":
        require_soc(ONLY_950, f"quant_mode {quant_mode}")
    if is_symmetrical and quant_mode == "pertoken" and not dst_type_max:
        y, *factors = OPS.dynamic_quant(*inputs, dst_type=code)
    else:
        y, *factors = OPS.dynamic_quant_v2(
            *inputs, dst_type=code, is_symmetrical=is_symmetrical, quant_mode=quant_mode, dst_type_max=dst_type_max
        )
    return packed(y), *factors


@function(f"npu_dynamic_quant{_DYNAMIC} -> (Tensor, Tensor)")
def npu_dynamic_quant(**arguments: Any) -> Any:
    return _dynamic(**arguments, is_symmetrical=True)[:2]


@function(f"npu_dynamic_quant_asymmetric{_DYNAMIC} -> (Tensor, Tensor, Tensor)")
def npu_dynamic_quant_asymmetric(**arguments: Any) -> Any:
    return _dynamic(**arguments, is_symmetrical=False)


@function(
    """npu_dynamic_block_quant(Tensor x, *, float min_scale=0.0, str round_mode="rint", int dst_type=1,
    int row_block_size=1, int col_block_size=128, float dst_type_max=0.0) -> (Tensor y, Tensor scale)""",
    socs=A2_AND_LATER,
)
def npu_dynamic_block_quant(x: Tensor, dst_type: int, **attrs: Any) -> Any:
    if (attrs["row_block_size"], attrs["col_block_size"]) != (1, 128):
        require_soc(ONLY_950, "a block other than 1 by 128")
    y, scale = OPS.dynamic_block_quant(x, dst_type=dtype_of(dst_type, "dst_type").code, **attrs)
    return packed(y), scale


@function(
    """npu_grouped_dynamic_block_quant(Tensor x, Tensor group_list, *, float min_scale=0.0, str round_mode="rint",
    int dst_type=291, int row_block_size=1, int col_block_size=128, int group_list_type=0,
    float dst_type_max=0.0) -> (Tensor, Tensor)""",
    socs=ONLY_950,
)
def npu_grouped_dynamic_block_quant(x: Tensor, group_list: Tensor, dst_type: int, **attrs: Any) -> Any:
    y, scale = OPS.grouped_dynamic_block_quant(x, group_list, dst_type=dtype_of(dst_type, "dst_type").code, **attrs)
    return packed(y), scale


@function(
    """npu_kronecker_quant(Tensor x, Tensor kronecker_p1, Tensor kronecker_p2, float? clip_ratio=None,
    int? dst_dtype=None, float? dst_type_max=None) -> (Tensor out, Tensor quant_scale)""",
    socs=A2_AND_LATER,
)
def npu_kronecker_quant(
    x: Tensor,
    kronecker_p1: Tensor,
    kronecker_p2: Tensor,
    clip_ratio: float | None,
    dst_dtype: int | None,
    dst_type_max: float | None,
) -> Any:
    attrs = {"clip_ratio": 1.0 if clip_ratio is None else clip_ratio, "dst_type_max": dst_type_max or 0.0}
    outputs = OPS.flat_quant(x, kronecker_p1, kronecker_p2, dst_dtype=_or_int4(dst_dtype, "dst_dtype").code, **attrs)
    return tuple(map(packed, outputs))


@function("scatter_update_(Tensor(a!) self, Tensor indices, Tensor updates, int axis) -> Tensor(a!)")
def scatter_update_(self: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    OPS.scatter(self, indices, updates, reduce="update", axis=axis)
    return self


@function("scatter_update(Tensor self, Tensor indices, Tensor updates, int axis) -> Tensor")
def scatter_update(self: Tensor, **arguments: Any) -> Tensor:
    return scatter_update_(self.clone(), **arguments)


_SCATTER = """Tensor indices, Tensor updates, Tensor quant_scales, Tensor? quant_zero_points=None, int axis=-2,
    int quant_axis=-1, str reduce='update', int? dst_type=None, str? round_mode='rint'"""


@function(f"npu_quant_scatter_(Tensor(a!) self, {_SCATTER}) -> Tensor(a!)")
def npu_quant_scatter_(self: Tensor, dst_type: int | None, round_mode: str | None, **arguments: Any) -> Tensor:
    OPS.quant_update_scatter(unpacked(self, dst_type), round_mode=round_mode or "rint", **arguments)
    return self


@function(f"npu_quant_scatter(Tensor self, {_SCATTER}) -> Tensor")
def npu_quant_scatter(self: Tensor, **arguments: Any) -> Tensor:
    return npu_quant_scatter_(self.clone(), **arguments)

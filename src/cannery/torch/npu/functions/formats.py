"""Formats and casts. A format is a tag on a tensor's storage: its shape, values and bytes stay as they are."""

from typing import Any

import torch
from torch import Tensor

from cannery.model.dtypes import DType, as_dtype
from cannery.model.errors import FormatError
from cannery.runtime.torch_tensors import PLAIN_TYPES
from cannery.torch.ascend_names import stride_add
from cannery.torch.npu.adapting import OPS, function
from cannery.torch.npu.device.memory import block_of
from cannery.torch.npu.narrow import dtype_of, packed, unpacked

FORMATS = {
    "UNDEFINED": -1,
    "NCHW": 0,
    "NHWC": 1,
    "ND": 2,
    "NC1HWC0": 3,
    "FRACTAL_Z": 4,
    "NC1HWC0_C04": 12,
    "HWCN": 16,
    "NDHWC": 27,
    "FRACTAL_NZ": 29,
    "NCDHW": 30,
    "NDC1HWC0": 32,
    "FRACTAL_Z_3D": 33,
    "NC": 35,
    "NCL": 47,
    **{f"FRACTAL_NZ_C0_{size}": code for code, size in enumerate((16, 32, 2, 4, 8), 50)},
}
_PLAIN_BY_RANK = {4: FORMATS["NCHW"], 5: FORMATS["NCDHW"]}
_DTYPES = "*, int? customize_dtype=None, int? input_dtype=None"
_TILE_HINTS = ("customize_dtype", "input_dtype")  # they choose the size of a tile, and no tile is made


def is_real(tensor: Tensor) -> bool:
    return type(tensor) in PLAIN_TYPES and not (tensor.is_meta or tensor.is_cpu or torch._is_functional_tensor(tensor))


@function("get_npu_format(Tensor self) -> int")
def format_of(self: Tensor) -> int:
    """Under tracing a tensor has no tag, so no result may depend on one."""
    tag = block_of(self.untyped_storage()).npu_format if is_real(self) else None
    return _PLAIN_BY_RANK.get(self.dim(), FORMATS["ND"]) if tag is None else tag


@function(f"npu_format_cast_.acl_format(Tensor(a!) self, int acl_format, {_DTYPES}) -> Tensor(a!)", hints=_TILE_HINTS)
def tagged(self: Tensor, acl_format: int) -> Tensor:
    if acl_format not in FORMATS.values():
        raise FormatError(f"acl_format is {acl_format}, which is the code of no format")
    if is_real(self):
        block_of(self.untyped_storage()).npu_format = None if acl_format == FORMATS["UNDEFINED"] else acl_format
    return self


@function(f"npu_format_cast(Tensor self, int acl_format, {_DTYPES}) -> Tensor", hints=_TILE_HINTS)
def npu_format_cast(self: Tensor, acl_format: int) -> Tensor:
    if is_real(self) and format_of(self) == acl_format:
        return self
    return tagged(self.clone(memory_format=torch.preserve_format), acl_format)


@function(f"npu_format_cast.Tensor(Tensor self, Tensor dst, {_DTYPES}) -> Tensor", hints=_TILE_HINTS)
def npu_format_cast_like(self: Tensor, dst: Tensor) -> Tensor:
    return npu_format_cast(self, format_of(dst))


@function(f"npu_format_cast_(Tensor(a!) self, Tensor src, {_DTYPES}) -> Tensor(a!)", hints=_TILE_HINTS)
@function("npu_dtype_cast_(Tensor(a!) self, Tensor src) -> Tensor(a!)")
def copied(self: Tensor, src: Tensor) -> Tensor:
    return self.copy_(src)


@function(
    """empty_with_format(int[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None,
    bool? pin_memory=None, int acl_format=2, int? base_addr_aligned_kb=None) -> Tensor""",
    hints=("base_addr_aligned_kb", "pin_memory", "layout"),
)
def empty_with_format(size: list[int], dtype: torch.dtype | None, device: Any, acl_format: int) -> Tensor:
    return tagged(torch.empty(size, dtype=dtype, device=device or "npu"), acl_format)


@function("npu_dtype_cast(Tensor self, int dtype, int? input_dtype=None) -> Tensor")
def npu_dtype_cast(self: Tensor, dtype: int, input_dtype: int | None) -> Tensor:
    return _cast(unpacked(self, input_dtype), dtype_of(dtype, "dtype"))


@function("_npu_dtype_cast(Tensor self, ScalarType dtype) -> Tensor")
def npu_plain_dtype_cast(self: Tensor, dtype: torch.dtype) -> Tensor:
    return _cast(self, as_dtype(dtype))


def _cast(x: Tensor, dtype: DType) -> Tensor:
    return packed(OPS.cast(x, dst_type=dtype.code), torch.uint8 if dtype is DType.int4 else None)


@function("npu_stride_add(Tensor self, Tensor other, Scalar offset1, Scalar offset2, Scalar c1_len) -> Tensor")
def npu_stride_add(self: Tensor, other: Tensor, offset1: float, offset2: float, c1_len: float) -> Any:
    return stride_add(self, other, offset1, offset2, c1_len)

"""Dtypes that torch lacks, as torch_npu passes them: an integer code, and a tensor of some other dtype for the bytes.

The catalogue's operators take one element a byte, in the dtype that `torch_dtype` gives. Only bits move here.
"""

import torch
from torch import Tensor

from cannery.model.dtypes import DType, as_dtype
from cannery.model.errors import DTypeError, ShapeError
from cannery.runtime.torch_tensors import torch_dtype
from cannery.torch.npu.adapting import require_dtype

_OWN_CODES_FROM = 256  # torch_npu's codes are CANN's, plus this
# A torch dtype that is given for an `int` arrives as its ScalarType.
_SCALAR_TYPES = {
    **dict(enumerate(["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex32"])),
    9: "complex64",
    10: "complex128",
    11: "bool",
    12: "int8",
    13: "uint8",
    14: "int32",
    15: "bfloat16",
    16: "int4",
    23: "float8_e5m2",
    24: "float8_e4m3fn",
    27: "uint16",
    28: "uint32",
    29: "uint64",
    40: "int4",
    44: "float8_e8m0",
    45: "float4_e2m1",
}
_BY_CODE = {code: as_dtype(name) for code, name in _SCALAR_TYPES.items()}
_BY_CODE |= {_OWN_CODES_FROM + dtype.code: dtype for dtype in DType if dtype.torch_name}


def code_of(dtype: DType) -> int:
    """Such as `torch_npu.hifloat8`."""
    return _OWN_CODES_FROM + dtype.code


def dtype_of(code: int, subject: str = "the dtype") -> DType:
    """What an `int` argument means, be it a torch dtype or one of torch_npu's. The chip must have it."""
    if code not in _BY_CODE:
        raise DTypeError(f"{subject} is {code}, which is the code of no dtype that the stand-in has")
    require_dtype(_BY_CODE[code], subject)
    return _BY_CODE[code]


def unpacked(tensor: Tensor, dtype: DType | int | None = None, axis: int | None = None) -> Tensor:
    """The elements of `dtype` that a tensor's bytes hold. With no dtype, those that its own dtype names.

    A 4-bit type is copied, and `axis` grows: by default the last, or the one before if the tensor is transposed.
    """
    if dtype is None:
        if tensor.dtype is not torch.float4_e2m1fn_x2:
            return tensor
        dtype = DType.float4_e2m1
    dtype = dtype if isinstance(dtype, DType) else dtype_of(dtype)
    if dtype.bits >= 8:
        if tensor.itemsize != dtype.itemsize:
            raise DTypeError(f"a tensor of {tensor.dtype} cannot hold {dtype}")
        return tensor if tensor.dtype is torch_dtype(dtype) else tensor.view(torch_dtype(dtype))
    if axis is None:
        axis = -2 if tensor.dim() > 1 and tensor.stride(-1) != 1 and tensor.stride(-2) == 1 else -1
    rows = tensor.transpose(axis, -1)
    rows = rows.view(torch.uint8) if tensor.itemsize == 1 else rows.flatten().contiguous().view(torch.uint8)
    halves = torch.stack([rows & 15, rows >> 4], dim=-1)
    shape = tensor.transpose(axis, -1).shape
    return halves.reshape(*shape[:-1], shape[-1] * 2 * tensor.itemsize).transpose(axis, -1).view(torch_dtype(dtype))


def packed(tensor: Tensor, holder: torch.dtype | None = None) -> Tensor:
    """An operator's result as torch_npu returns it, packed along the last axis.

    By default int4 goes in int32, and hifloat8, float8_e8m0 and the float4 types in uint8. Any other stays as it is.
    """
    dtype = as_dtype(tensor.dtype)
    if dtype.bits >= 8:
        is_foreign = dtype in (DType.hifloat8, DType.float8_e8m0)
        return tensor.view(holder or torch.uint8) if is_foreign else tensor
    holder = holder or (torch.int32 if dtype is DType.int4 else torch.uint8)
    count = 2 * holder.itemsize
    if not tensor.dim() or tensor.shape[-1] % count:
        raise ShapeError(f"{dtype} is packed {count} to an element, which the shape {(*tensor.shape,)} does not allow")
    codes = tensor.view(torch.uint8)
    pairs = (codes[..., 0::2] & 15 | codes[..., 1::2] << 4).contiguous()
    return pairs.flatten().view(holder).reshape(*tensor.shape[:-1], tensor.shape[-1] // count)

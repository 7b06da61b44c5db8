"""Between stored elements and computed ones: loads widen, and stores round once."""

import math

from cannery.kernels.codecs import decode, encode
from cannery.kernels.complex_parts import converted
from cannery.kernels.float_formats import FORMATS
from cannery.kernels.llvm.target import Target
from cannery.kernels.primitives import copysign, from_parts, imag, real
from cannery.kernels.round_modes import with_sticky_bit
from cannery.kernels.values import Value, compute_dtype, where
from cannery.model.dtypes import CODED, COMPLEX, COMPLEX_PARTS, FLOATS, DType, unsigned_like

# All but 12 bits of float64's mantissa. That leaves two more than float16 has, and few enough that float32 holds
# the number exactly even among its subnormals, down to where every narrow float gives 0.
_DROPPED = (1 << 40) - 1


def memory_dtype(dtype: DType) -> DType:
    """The type in which elements are loaded and stored."""
    return unsigned_like(dtype) if dtype is DType.bool or dtype.widened is not dtype else dtype


def prepared_to_round(value: Value, stored: DType) -> Value:
    """`narrow` reaches a narrow float by way of float32. Rounding to odd on that way makes the two roundings one."""
    if stored in COMPLEX:
        parts = (prepared_to_round(part(value), COMPLEX_PARTS[stored]) for part in (real, imag))
        return from_parts(*(part.astype(compute_dtype(COMPLEX_PARTS[stored])) for part in parts))
    if value.is_complex:
        return converted(value, stored) if stored is DType.bool else prepared_to_round(real(value), stored)
    if not stored.is_float or stored.bits >= 32 or value.dtype is DType.float32 or value.dtype.itemsize < 4:
        return value
    exact = with_sticky_bit(value)
    if stored is DType.float8_e8m0:  # it rounds down, so what float32 cannot hold must not become infinite
        exact = where((exact > stored.layout.greatest) & (exact < math.inf), stored.layout.greatest, exact)
    bits = exact.reinterpret(DType.int64)
    return ((bits | (bits & _DROPPED) + _DROPPED) & ~_DROPPED).reinterpret(DType.float64).astype(DType.float32)


def without_underflow(value: Value, stored: DType) -> Value:
    """Round to float16's subnormals by adding. To convert such a number is then exact, and so raises no flag."""
    if stored is not DType.float16 or not value.is_float:
        return value
    least_normal, dropped = stored.layout.least_normal, FORMATS[value.dtype].mantissa - stored.layout.mantissa
    rounder = least_normal * 2**dropped  # its last bit is the least subnormal
    return where(abs(value) < least_normal, copysign(abs(value) + rounder - rounder, value), value)


def widen(raw: Value, dtype: DType, target: Target) -> Value:
    """Loaded elements of `dtype`, in their compute type."""
    if dtype is DType.complex32:
        return from_parts(
            *(widen(Value(part, DType.uint16, (raw,)), DType.float16, target) for part in ("real", "imag"))
        )
    if dtype is DType.bfloat16:
        return (raw.astype(DType.uint32) << 16).reinterpret(DType.float32)
    if _needs_codec(dtype, target):
        return decode(raw, dtype)
    if dtype is DType.float16:
        return raw.reinterpret(dtype).astype(DType.float32)
    return raw != 0 if dtype is DType.bool else raw


def narrow(value: Value, dtype: DType, target: Target) -> Value:
    """A computed value, ready to be stored as `dtype`."""
    if dtype in COMPLEX:
        parts = tuple(narrow(part(value), COMPLEX_PARTS[dtype], target) for part in (real, imag))
        return Value("complex", memory_dtype(dtype), parts)
    if _needs_codec(dtype, target):
        return encode(value, dtype)
    value = value.astype(compute_dtype(dtype))
    if dtype is DType.bfloat16:
        return (_rounded_to_top_half(value) >> 16).astype(DType.uint16)
    if dtype in FLOATS:
        value = _with_one_nan(value)
    if dtype is DType.float16:
        return Value("cast", dtype, (value,)).reinterpret(DType.uint16)
    return value.astype(memory_dtype(dtype))


def _needs_codec(dtype: DType, target: Target) -> bool:
    """Without F16C, LLVM would call conversion routines that a JIT may not find."""
    return dtype in CODED or (dtype is DType.float16 and not target.converts_float16)


def _with_one_nan(value: Value) -> Value:
    """Which nan an instruction yields depends on the CPU and on operand order, so only one is ever stored."""
    return where(value != value, math.nan, value)


def _rounded_to_top_half(value: Value) -> Value:
    bits = _with_one_nan(value.astype(DType.float32)).reinterpret(DType.uint32)
    return bits + 0x7FFF + (bits >> 16 & 1)


def widen_pairs(pairs: Value) -> tuple[Value, Value]:
    """The even and the odd elements of bfloat16 loaded as uint32. Nothing has to move between lanes."""
    return (pairs << 16).reinterpret(DType.float32), (pairs & 0xFFFF0000).reinterpret(DType.float32)


def narrow_pairs(even: Value, odd: Value) -> Value:
    """The inverse of `widen_pairs`."""
    return _rounded_to_top_half(even) >> 16 | _rounded_to_top_half(odd) & 0xFFFF0000

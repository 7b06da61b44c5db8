"""Scales and weights, packed as the products take them."""

from typing import Literal

from cannery.authoring.decorators import elementwise, operator
from cannery.catalog.quantised_products.scaled import OFFSET_BITS, OFFSET_SHIFT, SCALE_BITS, to_9_bits
from cannery.catalog.quantised_products.scales import PACKED_MARK
from cannery.kernels.program import Program
from cannery.kernels.values import Value, where
from cannery.kernels.views import View
from cannery.model.dtypes import DType

NIBBLES_IN_WORD = 8
NIBBLES_OF = {DType.int32: DType.int4, DType.float32: DType.float4_e2m1}  # what a word of each dtype holds
_DROPPED_BITS = 13
_EXPONENT, _SIGN = 0x7F800000, 0x80000000


@elementwise("TransQuantParamV2", "scale: float32, offset?: float32 -> y: uint64", {}, depends_on_dtype=True)
def trans_quant_param_v2(scale: Value, offset: Value | None, *, round_mode: Literal[0, 1] = 0) -> Value:
    """A scale and an offset in one word: the top 19 bits of the scale, a 1 in bit 46, and the offset in bits 37 to 45.

    round_mode 0 cuts the scale. 1 rounds it to nearest even, and takes a subnormal one as 0. The offset is rounded
    to nearest even, and saturates.
    """
    bits = scale.reinterpret(DType.uint32)
    if round_mode:
        nearest = bits + ((1 << _DROPPED_BITS - 1) - 1) + (bits >> _DROPPED_BITS & 1)
        bits = where(bits & _EXPONENT == 0, bits & _SIGN, where(bits & _EXPONENT == _EXPONENT, bits, nearest))
    word = (bits & SCALE_BITS).astype(DType.uint64) | PACKED_MARK
    if offset is None:
        return word
    return word | (to_9_bits(offset).astype(DType.int32).astype(DType.uint64) & (1 << OFFSET_BITS) - 1) << OFFSET_SHIFT


@operator(
    "ConvertWeightToINT4Pack",
    "weight: T[..., 8*n] -> weight_int4_pack: T[..., n]",
    [*NIBBLES_OF],
    domain=(-6, 6),
    depends_on_dtype=True,
)
def convert_weight_to_int4_pack(program: Program, weight: View, packed: View) -> None:
    """Eight neighbours in each word, the first in its lowest 4 bits.

    An int32 gives its low 4 bits, and a float32 the code of the nearest float4_e2m1. In CANN this is only an aclnn
    function, with no definition.
    """

    def joined(low: Value, high: Value) -> Value:
        return low & 0xF | high << 4

    program.copy(weight, codes := program.temporary(weight.shape, NIBBLES_OF[weight.dtype]))
    pairs = codes.bits().reshape((weight.size // 2, 2))
    words = packed if packed.dtype is weight.dtype else program.temporary(packed.shape, weight.dtype)  # TTK widens it
    program.map(joined, [pairs[:, 0], pairs[:, 1]], [words.reinterpret(DType.uint8).reshape((weight.size // 2,))])
    if words is not packed:
        program.copy(words, packed)

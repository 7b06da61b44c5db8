"""Primitives that no machine has as they are defined here, in terms of those that every machine has."""

from cannery.kernels.llvm.approximations import APPROXIMATIONS
from cannery.kernels.values import Value, maximum, where
from cannery.model.dtypes import FLOATS, SIGNED, DType


def in_basic_terms(value: Value) -> Value | None:
    """None for a primitive that is left to the evaluator."""
    x = value.operands[0]
    match value.primitive:
        case "negative" if x.dtype not in FLOATS:
            return 0 - x
        case "absolute" if x.dtype not in FLOATS:
            return maximum(x, 0 - x) if x.dtype in SIGNED else x
        case "invert":
            return x ^ -1
        case "cast" if value.dtype is DType.bool:
            return x != 0
        case "truncated_divide":  # the instruction traps on a divisor of 0, and on the least integer by -1
            divisor = value.operands[1]
            negates = (divisor == -1) & (x.dtype in SIGNED)
            quotient = Value("safe_divide", x.dtype, (x, where((divisor == 0) | negates, 1, divisor)))
            return where(divisor == 0, 0, where(negates, -x, quotient))
        case name if name in APPROXIMATIONS:
            return APPROXIMATIONS[name](*value.operands)
    return None

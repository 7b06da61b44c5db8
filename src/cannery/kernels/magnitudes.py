"""How large or tiny the values inside a formula can get, as far as its graph tells."""

from collections.abc import Sequence

from cannery.kernels.graphs import Graph, placeholders
from cannery.kernels.values import Value, in_order

_PRODUCTS = ("multiply", "divide", "multiply_add")
_NEAR_ONE_AT_ZERO = ("exp", "erfc", "cos")
_STEEP_AT_ZERO = {"divide": 1, "log": 0, "power": 0, "sqrt": 0}  # and in which operand
_SIZEABLE_FROM = 2.0**-10


def degree(graph: Graph, counted: Sequence[bool]) -> float:
    """At most how many of the `counted` arguments are multiplied together, or divided, in one of its values."""
    degrees = [*map(float, counted)]
    for node in graph.nodes:
        operands = [degrees[number] for number in node.operands]
        if node.primitive in _PRODUCTS:
            operands.append(operands[0] + operands[1])
        degrees.append(max(operands, default=0) / (2 if node.primitive == "sqrt" else 1))
    return max(degrees, default=0)


def magnifies_a_product(graph: Graph) -> bool:
    """Whether it divides by a product that may vanish, or takes the root, power or logarithm of one."""
    sizeable: set[int] = set()
    vanishing: set[int] = set()
    for value in in_order(graph(*placeholders(graph.dtypes))):
        may_vanish = [id(operand) in vanishing for operand in value.operands]
        if value.primitive in _STEEP_AT_ZERO and may_vanish[_STEEP_AT_ZERO[value.primitive]]:
            return True
        if _is_sizeable(value, [id(operand) in sizeable for operand in value.operands]):
            sizeable.add(id(value))
        elif value.primitive in _PRODUCTS or (any(may_vanish) and value.primitive not in _NEAR_ONE_AT_ZERO):
            vanishing.add(id(value))
    return False


def _is_sizeable(value: Value, operands: list[bool]) -> bool:
    """Whether a tiny term is lost in it anyway, as in 1 + x * x, given the same of its operands."""
    match value.primitive:
        case "constant":
            return value.is_float and abs(value.payload) >= _SIZEABLE_FROM
        case "add" | "subtract":
            return any(operands)
        case "multiply":
            return all(operands)
        case "multiply_add":
            return operands[2]
    return False

"""How large or tiny the values inside a formula can get, as far as its graph tells."""

from collections.abc import Sequence

from cannery.kernels.graphs import Graph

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
    for number, node in enumerate(graph.nodes, len(graph.dtypes)):
        may_vanish = [operand in vanishing for operand in node.operands]
        if node.primitive in _STEEP_AT_ZERO and may_vanish[_STEEP_AT_ZERO[node.primitive]]:
            return True
        is_sizeable_constant = (
            node.primitive == "constant" and node.dtype.is_float and abs(node.number) >= _SIZEABLE_FROM
        )
        if is_sizeable_constant or _stays_sizeable(node.primitive, [operand in sizeable for operand in node.operands]):
            sizeable.add(number)
        elif node.primitive in _PRODUCTS or (any(may_vanish) and node.primitive not in _NEAR_ONE_AT_ZERO):
            vanishing.add(number)
    return False


def _stays_sizeable(primitive: str, operands: list[bool]) -> bool:
    """Whether a tiny term is lost in its result anyway, as in 1 + x * x, given the same of its operands."""
    match primitive:
        case "add" | "subtract":
            return any(operands)
        case "multiply":
            return all(operands)
        case "multiply_add":
            return operands[2]
    return False

"""Writes the body of a Triton kernel as text, and lowers values to it. Every value is a block of rank 2."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cannery.kernels.codecs import decode, encode
from cannery.kernels.gpu.launch import pointed_to
from cannery.kernels.gpu.rewrites import rewritten
from cannery.kernels.values import Value, compute_dtype, in_order, leaf
from cannery.model.dtypes import CODED, FLOATS, DType, unsigned_like

_SYMBOLS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "safe_divide": "//",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
    "not_equal": "!=",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "left_shift": "<<",
    "right_shift": ">>",
}
_BOOL_SYMBOLS = {"add": "|", "multiply": "&"}
_FUNCTIONS = {"where": "where", "floor": "floor", "multiply_add": "fma"}
# Triton's plain division and root of float32 are approximate, and those of float64 exact.
_FLOAT32_FUNCTIONS = {"divide": "div_rn", "sqrt": "sqrt_rn"}
_FLOAT64_FUNCTIONS = {"sqrt": "sqrt"}


def type_of(dtype: DType) -> str:
    return "tl.int1" if dtype is DType.bool else f"tl.{dtype}"


def _literal(number: float, dtype: DType) -> str:
    """By its bits, since Triton's own constants lose -0."""
    if dtype is DType.bool:
        return f"tl.full((1, 1), {int(bool(number))}, tl.int1)"
    with np.errstate(over="ignore"):
        stored = np.array(number, dtype.numpy) if dtype in FLOATS else np.array(int(number) % 2**64, np.uint64)
    bits = int(stored.astype(dtype.numpy).view(unsigned_like(dtype).numpy))
    return f"tl.full((1, 1), {bits}, {type_of(unsigned_like(dtype))}).to({type_of(dtype)}, bitcast=True)"


class Emitter:
    """Equal expressions share one name for as long as it is in scope."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = 1
        self._names: dict[str, str] = {}

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def variable(self, expression: str) -> str:
        """A name of its own, which may be assigned to again."""
        name = f"v{len(self.lines)}"
        self.line(f"{name} = {expression}")
        return name

    def name(self, expression: str) -> str:
        if expression not in self._names:
            self._names[expression] = self.variable(expression)
        return self._names[expression]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(header)
        outside, self._depth = dict(self._names), self._depth + 1
        yield
        self._names, self._depth = outside, self._depth - 1

    def load(self, pointers: str, mask: str | None, dtype: DType) -> Value:
        """Stored elements, widened. bool is stored as bytes."""
        raw = f"tl.load({pointers}, mask={mask})" if mask else f"tl.load({pointers})"
        wide = compute_dtype(dtype)
        if dtype in CODED:
            return decode(leaf(DType.uint8, self.name(raw)), dtype).astype(wide)
        return leaf(wide, self.name(f"{raw} != 0" if dtype is DType.bool else f"{raw}.to({type_of(wide)})"))

    def store(self, pointers: str, value: Value, mask: str, dtype: DType) -> None:
        """Round once, to nearest even."""
        value = encode(value, dtype) if dtype in CODED else value.astype(compute_dtype(dtype))
        self.line(f"tl.store({pointers}, {self.lower(value)}.to({type_of(pointed_to(dtype))}), mask={mask})")

    def lower(self, root: Value, known: dict[int, tuple[Value, str]] | None = None) -> str:
        """The name that holds a value, emitting what it needs."""
        known = {} if known is None else known  # each value is kept there so that its id stays its own
        for value in in_order([root], known):
            if value.primitive == "leaf":
                name: str = value.payload
            elif value.primitive == "constant":
                name = self.name(_literal(value.payload, value.dtype))
            elif (other := rewritten(value)) is not None:
                name = self.lower(other, known)
            else:
                name = self.name(_expression(value, [known[id(operand)][1] for operand in value.operands]))
            known[id(value)] = value, name
        return known[id(root)][1]


def _expression(value: Value, names: list[str]) -> str:
    primitive, source = value.primitive, value.operands[0].dtype
    if primitive in ("cast", "convert", "reinterpret"):
        return f"{names[0]}.to({type_of(value.dtype)}{', bitcast=True' * (primitive == 'reinterpret')})"
    functions = _FUNCTIONS | (_FLOAT32_FUNCTIONS if source is DType.float32 else _FLOAT64_FUNCTIONS)
    if primitive == "multiply_add":  # unlike the rest, tl.fma may not broadcast all its operands against each other
        names = [f"tl.broadcast({name}, {' + '.join(names)})[0]" for name in names]
    if primitive in functions:
        return f"tl.{functions[primitive]}({', '.join(names)})"
    symbols = _SYMBOLS | {"divide": "/"} | (_BOOL_SYMBOLS if source is DType.bool else {})
    return f" {symbols[primitive]} ".join(names)

"""Gates that open by x * sigmoid(x)."""

from cannery.authoring.decorators import operator
from cannery.catalog.gates.halves import HALF, WHOLE, halves
from cannery.kernels.primitives import exp, sigmoid
from cannery.kernels.program import Program
from cannery.kernels.values import Value, where
from cannery.kernels.views import View
from cannery.model.dtypes import SINGLES


def swiglu(gate: Value, linear: Value) -> Value:
    return gate * (sigmoid(gate) * linear)  # halving a subnormal gate first would lose a bit


@operator("SwiGlu", f"x: T{WHOLE} -> y: T{HALF}", SINGLES)
def swi_glu(program: Program, x: View, y: View, *, dim: int = -1) -> None:
    """a * sigmoid(a) * b, where a is the first half of x along dim, and b the second."""
    program.map(swiglu, halves(x, dim), [y])


def _swiglu_gradients(dy: Value, gate: Value, linear: Value) -> tuple[Value, Value]:
    decay = exp(-abs(gate))
    larger = 1 / (1 + decay)
    smaller = decay * larger
    share, rest = where(gate < 0, smaller, larger), where(gate < 0, larger, smaller)  # 1 - share would cancel
    return dy * linear * (share * (1 + gate * rest)), gate * (dy * share)


@operator("SwiGluGrad", f"y_grad: T[*a, n @ dim, *b], x: T{WHOLE} -> x_grad: T[*a, 2*n, *b]", SINGLES)
def swi_glu_grad(program: Program, y_grad: View, x: View, x_grad: View, *, dim: int = -1) -> None:
    """The gradient of SwiGlu."""
    program.map(_swiglu_gradients, [y_grad, *halves(x, dim)], halves(x_grad, dim))

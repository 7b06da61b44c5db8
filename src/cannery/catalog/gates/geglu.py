"""Gates that open by GELU."""

from typing import Literal

from cannery.authoring.decorators import operator
from cannery.catalog.activations.self_gated import Approximation, gelu_factors, gelu_grad_v2
from cannery.catalog.gates.halves import HALF, WHOLE, halves
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import SINGLES

APPROXIMATIONS: tuple[Approximation, ...] = ("none", "tanh")  # by their number


def _geglu(gate: Value, linear: Value, approximate: str) -> tuple[Value, Value]:
    gate, share = gelu_factors(gate, approximate)
    return gate * (share * linear), gate * share


@operator("GeGluV2", f"x: T{WHOLE} -> y: T[*a, n, *b], gelu: T[*a, n, *b]", SINGLES)
def ge_glu_v2(
    program: Program,
    x: View,
    y: View,
    gelu: View,
    *,
    dim: int = -1,
    approximate: Literal[0, 1] = 1,
    activate_left: bool = False,
) -> None:
    """One half of x along dim, times the GELU of the other, which is also given.

    The second half is activated, unless activate_left. approximate is 0 for the erf form, and 1 for the tanh form.
    """
    parts = halves(x, dim, activate_left=activate_left)
    program.map(lambda gate, linear: _geglu(gate, linear, APPROXIMATIONS[approximate]), parts, [y, gelu])


@operator("GeGluGradV2", f"dy: T{HALF}, x: T{WHOLE}, gelu: T{HALF} -> dx: T[*a, 2*n, *b]", SINGLES)
def ge_glu_grad_v2(
    program: Program,
    dy: View,
    x: View,
    gelu: View,
    dx: View,
    *,
    dim: int = -1,
    approximate: Literal[0, 1] = 1,
    activate_left: bool = False,
) -> None:
    """The gradient of GeGluV2's y. gelu is that operator's second output."""

    def formula(dy: Value, gelu: Value, gate: Value, linear: Value) -> tuple[Value, Value]:
        return gelu_grad_v2(dy * linear, gate, approximate=APPROXIMATIONS[approximate]), dy * gelu

    parts, targets = (halves(view, dim, activate_left=activate_left) for view in (x, dx))
    program.map(formula, [dy, gelu, *parts], targets)


@operator("GeluMul", "input: T[..., 2*n] -> output: T[..., n]", SINGLES)
def gelu_mul(program: Program, x: View, y: View, *, approximate: Approximation = "none") -> None:
    """GeluV2 of the first half of the last axis, times the second half."""
    program.map(lambda gate, linear: _geglu(gate, linear, approximate)[0], halves(x, -1), [y])

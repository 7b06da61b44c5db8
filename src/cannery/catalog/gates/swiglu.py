"""Gates that open by x * sigmoid(x)."""

import math
from typing import Literal

from cannery.authoring.decorators import operator
from cannery.catalog.activations.self_gated import at_most, clamped, swish_slope
from cannery.catalog.gates.halves import HALF, WHOLE, alternate, halves
from cannery.catalog.gates.row_groups import Operands, add_grouped_step, check_tables, draw_groups, groups_of
from cannery.kernels.primitives import sigmoid
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import SINGLES
from cannery.model.errors import AttrError
from cannery.model.tensor_spec import TensorSpec


def swiglu(gate: Value, linear: Value) -> Value:
    return gate * (sigmoid(gate) * linear)  # halving a subnormal gate first would lose a bit


def clipped_before(gate: Value, linear: Value, limit: Value, alpha: Value, bias: Value) -> Value:
    """GPT-OSS's form."""
    gate = at_most(gate, limit)
    return gate * (sigmoid(alpha * gate) * (clamped(linear, limit) + bias))


def clipped_after(gate: Value, linear: Value, limit: Value) -> Value:
    return at_most(gate * sigmoid(gate), limit) * clamped(linear, limit)


def check_limit(attr: str, limit: float) -> None:
    if not limit > 0:
        raise AttrError(f"{attr} is {limit}, but must be above 0")


@operator("SwiGlu", f"x: T{WHOLE} -> y: T[*a, n, *b]", SINGLES)
def swi_glu(program: Program, x: View, y: View, *, dim: int = -1) -> None:
    """a * sigmoid(a) * b, where a is the first half of x along dim, and b the second."""
    program.map(swiglu, halves(x, dim), [y])


def swiglu_gradients(dy: Value, gate: Value, linear: Value) -> tuple[Value, Value]:
    return dy * linear * swish_slope(gate), swiglu(gate, dy)


@operator("SwiGluGrad", f"y_grad: T{HALF}, x: T{WHOLE} -> x_grad: T[*a, 2*n, *b]", SINGLES)
def swi_glu_grad(program: Program, y_grad: View, x: View, x_grad: View, *, dim: int = -1) -> None:
    """The gradient of SwiGlu."""
    program.map(swiglu_gradients, [y_grad, *halves(x, dim)], halves(x_grad, dim))


def _check_clipped(x: TensorSpec, group_index: TensorSpec | None, *, limit: float) -> None:
    check_limit("limit", limit)
    check_tables(group_index, 1)


@operator(
    "ClippedSwiglu",
    f"x: T{WHOLE}, group_index?: int64[g] -> y: T[*a, n, *b]",
    SINGLES,
    check=_check_clipped,
    domain={"group_index": (0, 1), "limit": [7.0, 1.5], "alpha": [1.702, 1.0]},
    make_valid=lambda random, x, group_index, *, dim: draw_groups(random, group_index, math.prod(x.shape[:dim])),
)
def clipped_swiglu(
    program: Program,
    x: View,
    group_index: View | None,
    y: View,
    *,
    dim: int = -1,
    alpha: float = 1.702,
    limit: float = 7.0,
    bias: float = 1.0,
    interleaved: bool = True,
    clamp_mode: Literal[0, 1] = 0,
) -> None:
    """a * sigmoid(alpha * a) * (b + bias), once a is cut down to limit, and b to within ±limit.

    The axes from dim on count as one row. a and b are its even and odd places if it is interleaved, and else its
    halves. With clamp_mode 1, a * sigmoid(a) is cut in place of a, and alpha and bias have no part.
    group_index holds the number of rows in each group, and rows beyond the last group give 0.
    """
    rows, width = math.prod(y.shape[:dim]), math.prod(y.shape[dim:])
    x = program.reshape(x, (rows, 2 * width))
    gate, linear = alternate(x) if interleaved else halves(x, -1)
    numbers = {"limit": limit} if clamp_mode else {"limit": limit, "alpha": alpha, "bias": bias}
    formula = clipped_after if clamp_mode else clipped_before
    operands: Operands = {"gate": gate, "linear": linear, **numbers}
    add_grouped_step(program, groups_of(group_index), formula, operands, {}, y.reshape((rows, width)))

"""Adam with decoupled weight decay."""

from cannery.authoring.decorators import elementwise
from cannery.kernels.primitives import multiply_add, sqrt
from cannery.kernels.values import Value, maximum
from cannery.model.dtypes import SINGLES

# The one-element inputs, each with its value in a typical step.
_SETTINGS = {"beta1_power": 0.9, "beta2_power": 0.99, "lr": 0.01, "weight_decay": 0.1}
_SETTINGS |= {"beta1": 0.9, "beta2": 0.99, "epsilon": 1e-4}


@elementwise(
    "ApplyAdamW",
    f"var: T, m: T, v: T, {', '.join(f'{name}: T[*ones()]' for name in _SETTINGS)}, grad: T, max_grad_norm?: T"
    " -> var: T, m: T, v: T",
    SINGLES,
    broadcasts=False,
    domain={"m": (-4, 4), "v": (0.1, 4), "max_grad_norm": (0.1, 4)}
    | {name: [usual, 0.5, 0.125] for name, usual in _SETTINGS.items()},
)
def apply_adam_w(*inputs: Value, amsgrad: bool = False, maximize: bool = False) -> tuple[Value, Value, Value]:
    """An AdamW step in place, on var and its moments m and v, as torch.optim.AdamW makes it.

    The seven settings hold one element each. The powers are those of the step before, so 1 at the first, and are not
    advanced. With amsgrad, max_grad_norm is the greatest v so far, if it is given; it is not updated either.
    """
    var, m, v, beta1_power, beta2_power, lr, weight_decay, beta1, beta2, epsilon, grad, max_grad_norm = inputs
    m = beta1 * m + (1 - beta1) * (-grad if maximize else grad)
    v = beta2 * v + (1 - beta2) * grad * grad
    greatest = maximum(v, max_grad_norm) if amsgrad and max_grad_norm is not None else v
    spread = sqrt(greatest / _bias(beta2, beta2_power)) + epsilon
    return var * (1 - lr * weight_decay) - lr / _bias(beta1, beta1_power) * m / spread, m, v


def _bias(beta: Value, power: Value) -> Value:
    """1 - beta * power, whose product is near 1 in the first steps, and so must not be rounded."""
    return multiply_add(-beta, power, 1)

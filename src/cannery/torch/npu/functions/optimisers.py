"""Steps of optimisers."""

from torch import Tensor

from cannery.model.errors import AttrError
from cannery.torch.npu.adapting import OPS, function


@function(
    """npu_apply_adam_w.out(Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay, Scalar beta1,
    Scalar beta2, Scalar epsilon, Tensor grad, Tensor? max_grad_norm, bool? amsgrad, bool? maximize, *, Tensor(a!) var,
    Tensor(b!) m, Tensor(c!) v) -> (Tensor(a!), Tensor(b!), Tensor(c!))"""
)
def npu_apply_adam_w(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    grad: Tensor,
    max_grad_norm: Tensor | None,
    amsgrad: bool | None,
    maximize: bool | None,
    **settings: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The settings are rounded to the gradient's dtype, as on a device."""
    if amsgrad and max_grad_norm is None:
        raise AttrError("amsgrad is set, so max_grad_norm must be given")
    rounded = (grad.new_full((1,), setting) for setting in settings.values())
    OPS.apply_adam_w(var, m, v, *rounded, grad, max_grad_norm, amsgrad=bool(amsgrad), maximize=bool(maximize))
    return var, m, v

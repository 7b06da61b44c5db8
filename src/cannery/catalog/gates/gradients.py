"""Gated activations."""

from torch import Tensor

from cannery.authoring.gradients import OPS, Gradients, gradient_of


@gradient_of("SwiGlu")
def _swi_glu(grad: Tensor, *, x: Tensor, dim: int) -> Gradients:
    return {"x": OPS.swi_glu_grad(grad, x, dim=dim)}

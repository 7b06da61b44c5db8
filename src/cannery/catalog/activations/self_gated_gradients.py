"""The forms of GELU that have a gradient operator of their own."""

from torch import Tensor

from cannery.authoring.gradients import OPS, Gradients, gradient_of


@gradient_of("GeluV2")
def _gelu_v2(grad: Tensor, *, x: Tensor, approximate: str) -> Gradients:
    return {"x": OPS.gelu_grad_v2(grad, x, approximate=approximate)}


@gradient_of("FastGelu")
def _fast_gelu(grad: Tensor, *, x: Tensor) -> Gradients:
    return {"x": OPS.fast_gelu_grad(grad, x)}

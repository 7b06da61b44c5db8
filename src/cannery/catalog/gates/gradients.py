"""Gated activations."""

import torch
from torch import Tensor

from cannery.authoring.gradients import OPS, Gradients, gradient_of
from cannery.catalog.gates.geglu import APPROXIMATIONS


@gradient_of("SwiGlu")
def _swi_glu(grad: Tensor, *, x: Tensor, dim: int) -> Gradients:
    return {"x": OPS.swi_glu_grad(grad, x, dim=dim)}


@gradient_of("GeGluV2")
def _ge_glu_v2(
    dy: Tensor, dgelu: Tensor | None = None, *, x: Tensor, gelu: Tensor, dim: int, approximate: int, activate_left: bool
) -> Gradients:
    dx = OPS.ge_glu_grad_v2(dy, x, gelu, dim=dim, approximate=approximate, activate_left=activate_left)
    if dgelu is not None:
        size = gelu.shape[dim]
        gate = x.narrow(dim, 0 if activate_left else size, size)
        parts = [OPS.gelu_grad_v2(dgelu, gate, approximate=APPROXIMATIONS[approximate]), torch.zeros_like(gate)]
        dx = dx + torch.cat(parts if activate_left else parts[::-1], dim)
    return {"x": dx}

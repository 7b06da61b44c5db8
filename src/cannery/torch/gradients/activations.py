"""Rectifiers, and the other elementwise functions that have a gradient operator."""

import torch
from torch import Tensor

from cannery.torch.autograd import OPS, Gradients, gradient_of
from cannery.torch.gradients.precision import wide, widened


@gradient_of("Relu")
def _relu(grad: Tensor, *, y: Tensor) -> Gradients:
    return {"x": OPS.relu_grad(grad, y)}


@gradient_of("LeakyRelu")
def _leaky_relu(grad: Tensor, *, x: Tensor, negative_slope: float) -> Gradients:
    return {"x": OPS.leaky_relu_grad(grad, x, negative_slope=negative_slope)}


@gradient_of("Elu")
def _elu(grad: Tensor, *, x: Tensor, y: Tensor, alpha: float, scale: float, input_scale: float) -> Gradients:
    if alpha == scale == input_scale == 1:
        return {"x": OPS.elu_grad(grad, y)}
    grad, x = wide(grad), wide(x)
    curve = OPS.elu(x, input_scale=input_scale)
    # EluGrad finds the curved side by its sign, which a negative input_scale turns over.
    along_curve = OPS.elu_grad(grad, curve) if input_scale >= 0 else grad * (curve + 1)
    return {"x": scale * torch.where(x > 0, grad, alpha * input_scale * along_curve)}


@gradient_of("Gelu")
def _gelu(grad: Tensor, *, x: Tensor) -> Gradients:
    return {"x": torch.ops.aten.gelu_backward(grad, x, approximate="tanh")}


@gradient_of("Softplus")
@widened
def _softplus(grad: Tensor, *, x: Tensor) -> Gradients:
    return {"x": grad * x.sigmoid()}


@gradient_of("Sigmoid")
def _sigmoid(grad: Tensor, *, y: Tensor) -> Gradients:
    return {"x": OPS.sigmoid_grad(y, grad, complex_conj=True)}


@gradient_of("Tanh")
def _tanh(grad: Tensor, *, y: Tensor) -> Gradients:
    return {"x": OPS.tanh_grad(y, grad, complex_conj=True)}


@gradient_of("Rsqrt")
def _rsqrt(grad: Tensor, *, y: Tensor) -> Gradients:
    return {"x": OPS.rsqrt_grad(y.conj(), grad)}

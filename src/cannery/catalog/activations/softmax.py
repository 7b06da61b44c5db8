"""Softmax, its gradients and its cross entropy."""

import math
from collections.abc import Sequence
from typing import Literal

from cannery.authoring.decorators import rowwise
from cannery.authoring.sampling import Drawn, Sample, Sampled, Sampler
from cannery.kernels.primitives import exp, log, log1p, max_of, sum_of
from cannery.kernels.values import Value, where
from cannery.model.dtypes import FLOATS, SINGLES, DType
from cannery.model.errors import ShapeError
from cannery.model.shapes import Shape, broadcast
from cannery.model.tensor_spec import TensorSpec


def _typically_probabilities(sampler: Sampler, shape: Shape) -> Sampled:
    return Drawn(shape, 0, 2 / (1 + math.prod(shape[-1:]))) if sampler.choice(True, False) else shape


def _sample_softmax(sampler: Sampler) -> Sample:
    is_half, widens = sampler.dtypes["x"] is DType.float16, sampler.dtypes["y"] is DType.float32
    half_to_float = widens if is_half else sampler.choice(False, True)
    return Sample([sampler.shape], {"axes": sampler.axes(len(sampler.shape)) or [-1], "half_to_float": half_to_float})


@rowwise(
    "SoftmaxV2",
    "x: T -> y: T",
    [*FLOATS, (DType.float16, DType.float32)],
    over="axes",
    dtype=lambda x, *, half_to_float: DType.float32 if half_to_float and x.dtype is DType.float16 else x.dtype,
    sample=_sample_softmax,
    stays_in_range=True,
)
def softmax_v2(x: Value, *, axes: Sequence[int] = (-1,), half_to_float: bool = False) -> Value:
    """exp(x) / sum(exp(x)), with the sum over all of the axes jointly.

    -inf gives exactly 0, but a slice that holds nan, inf or only -inf gives nan throughout. half_to_float makes
    float32 of float16, and has no effect on other dtypes. An empty list of axes is refused.
    """
    weight = exp(x - max_of(x))
    return weight * (1 / sum_of(weight))


def log_of_total(shifted: Value) -> Value:
    """log(sum(exp(shifted))), where the greatest is 0. Its term of 1 is kept apart, since it would swamp small ones."""
    is_peak = shifted == 0
    return log1p(sum_of(where(is_peak, 0, exp(shifted))) + (sum_of(is_peak.astype(shifted.dtype)) - 1))


@rowwise("LogSoftmaxV2", "logits: T -> logsoftmax: T", SINGLES, over="axes", stays_in_range=True)
def log_softmax_v2(logits: Value, *, axes: Sequence[int] = (-1,)) -> Value:
    """logits - log(sum(exp(logits))), with the sum over all of the axes jointly.

    A slice that holds nan, inf or only -inf gives nan throughout. An empty list of axes is refused.
    """
    shifted = logits - max_of(logits)
    return shifted - log_of_total(shifted)


@rowwise("LogSoftmaxGrad", "grad: T, x: T -> y: T", SINGLES, over="axis", domain={"x": (-10.0, 0.0)})
def log_softmax_grad(grad: Value, x: Value, *, axis: Sequence[int] = (-1,)) -> Value:
    """grad - exp(x) * sum(grad), where x is the output of LogSoftmaxV2.

    axis is a list, and the sum is over all of its axes jointly. An empty list is refused.
    """
    return grad - exp(x) * sum_of(grad)


def _centred(grad: Value, softmax: Value) -> Value:
    return grad - sum_of(grad * softmax)


@rowwise("SoftmaxGrad", "softmax: T, grad_softmax: T -> grad_x: T", SINGLES, over="axes")
def softmax_grad(softmax: Value, grad_softmax: Value, *, axes: Sequence[int] = (-1,)) -> Value:
    """softmax * (grad_softmax - sum(grad_softmax * softmax)), with the sum over all of the axes jointly.

    An empty list of axes is refused.
    """
    return _centred(grad_softmax, softmax) * softmax


@rowwise("SoftmaxGradExt", "grad: T, x1: T, x2: T[*ones()] | [...] -> y: T", SINGLES, over="axes")
def softmax_grad_ext(grad: Value, x1: Value, x2: Value, *, axes: int = 1, keep_dims: Literal[True] = True) -> Value:
    """(grad - sum(grad * x1)) * x1 * x2 along one axis: the gradient of the softmax x1, scaled by x2.

    x2 holds one element or has the shape of grad, and keep_dims must be True. The default axis is the prototype's,
    1, although the Ascend 950 kernel takes only the last.
    """
    return _centred(grad, x1) * x1 * x2


@rowwise("ConfusionSoftmaxGrad", "grad: T, x: T -> y: T", SINGLES, over=-1)
def confusion_softmax_grad(grad: Value, x: Value) -> Value:
    """grad - sum(grad * x) along the last axis.

    It leaves out the last step of the gradient of the softmax x, which is to multiply by x.
    """
    return _centred(grad, x)


def _check_batch(features: TensorSpec, labels: TensorSpec) -> None:
    if features.rank is not None and labels.rank is not None and max(features.rank, labels.rank) not in (2, 4):
        raise ShapeError(
            f"features {features.shape} and labels {labels.shape} must broadcast to [batch, classes] "
            "or [batch, classes, height, width]"
        )


def _cross_entropy_shapes(features: TensorSpec, labels: TensorSpec) -> tuple[Shape, Shape]:
    shape = broadcast(features=features.shape, labels=labels.shape)
    return shape[:1] if len(shape) == 2 else (shape[0], 1, *shape[2:]), shape


def _sample_cross_entropy(sampler: Sampler) -> Sample:
    rank = sampler.choice(2, 2, 4)
    shape = sampler.with_rank(rank, rank)
    other = sampler.broadcastable(shape)
    features, labels = sampler.choice((shape, other), (other, shape))
    return Sample([features, _typically_probabilities(sampler, labels)])


@rowwise(
    "SoftmaxCrossEntropyWithLogits",
    "features: T[~s], labels: T[~s] -> loss: T, backprop: T",
    FLOATS,
    over=1,
    check=_check_batch,
    shape=_cross_entropy_shapes,
    sample=_sample_cross_entropy,
)
def softmax_cross_entropy_with_logits(features: Value, labels: Value) -> tuple[Value, Value]:
    """loss = -sum(labels * log(softmax(features))) and backprop = softmax(features) - labels, along axis 1.

    The inputs broadcast to [batch, classes], or to [N, C, H, W], whose loss is [N, 1, H, W]. Labels are dense weights
    and are not normalised. A class with a feature of -inf and a label of 0 adds nothing to the loss.
    """
    shifted = features - max_of(features)
    weight = exp(shifted)
    total = sum_of(weight)
    surprise = log(total) - shifted
    terms = where((labels == 0) & (surprise == math.inf), 0, labels * surprise)
    return sum_of(terms), weight * (1 / total) - labels

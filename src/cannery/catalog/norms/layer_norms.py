"""Layer normalisation."""

import math

from cannery.authoring.decorators import operator, rowwise
from cannery.authoring.definitions import Choices
from cannery.authoring.sampling import Fixed, Sample, Sampler
from cannery.kernels.primitives import mean_of, sqrt
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.values import Value, maximum
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, SINGLES, Array
from cannery.model.errors import DataError, ShapeError
from cannery.model.shapes import UNKNOWN, UNKNOWN_RANK, Shape, common_shape, is_known
from cannery.model.tensor_spec import TensorSpec

# T is the data's dtype. The parameters (P) and statistics (S) have it too, or else float32.
LAYER_DTYPES: list[Choices] = [{"T": dtype, "P": (dtype, "float32"), "S": (dtype, "float32")} for dtype in SINGLES]
EPSILONS = [1e-5, 1e-3, 0.5]  # usual ones, and one large enough to show in the result
_NORMED = "x: T[*a, *n @ begin_norm_axis] & [*b, *p @ begin_params_axis], gamma: P[*p], beta: P[*p] -> y: T[*b, *p]"
_STATISTIC = "P[*a, *ones(n)]"


def centred(x: Value) -> tuple[Value, Value, Value]:
    """x less its mean, the mean and the biased variance."""
    mean = mean_of(x)
    rest = x - mean
    # What rounding took from the mean. Left in, it would be scaled up by rstd wherever x barely varies.
    drift = mean_of(rest)
    return rest - drift, mean, maximum(mean_of(rest * rest) - drift * drift, 0)


def layer_normalised(x: Value, gamma: Value, beta: Value, epsilon: float | Value) -> tuple[Value, Value, Value, Value]:
    """y, the mean, the biased variance and rstd."""
    rest, mean, variance = centred(x)
    rstd = 1 / sqrt(variance + epsilon)
    return rest * rstd * gamma + beta, mean, variance, rstd


@rowwise(
    "LayerNorm",
    f"{_NORMED}, mean: {_STATISTIC}, variance: {_STATISTIC}",
    LAYER_DTYPES,
    over="n",
    domain={"epsilon": EPSILONS},
)
def layer_norm(
    x: Value, gamma: Value, beta: Value, *, begin_norm_axis: int = 0, begin_params_axis: int = 0, epsilon: float = 1e-7
) -> tuple[Value, ...]:
    """Normalises from begin_norm_axis on; also the mean and the biased variance.

    By default the whole tensor is normalised as one. gamma and beta have the shape of x from begin_params_axis on,
    and give the statistics their dtype. Over no elements those are nan. The default of epsilon is that of CANN's
    prototype. Its kernel's definition has 1e-12, so state epsilon in a case.
    """
    return layer_normalised(x, gamma, beta, epsilon)[:3]


@rowwise(
    "LayerNormV3",
    f"{_NORMED}, mean: {_STATISTIC}, rstd: {_STATISTIC}",
    LAYER_DTYPES,
    over="n",
    domain={"epsilon": EPSILONS},
)
def layer_norm_v3(
    x: Value, gamma: Value, beta: Value, *, begin_norm_axis: int = 0, begin_params_axis: int = 0, epsilon: float = 1e-5
) -> tuple[Value, ...]:
    """Normalises from begin_norm_axis on; also the mean and 1 / sqrt(variance + epsilon).

    By default the whole tensor is normalised as one. gamma and beta have the shape of x from begin_params_axis on,
    and give the statistics their dtype. Over no elements those are nan.
    """
    y, mean, _, rstd = layer_normalised(x, gamma, beta, epsilon)
    return y, mean, rstd


def _v4_shapes(
    x: TensorSpec, normalized_shape: TensorSpec, gamma: TensorSpec | None, beta: TensorSpec | None
) -> list[Shape]:
    if x.shape == UNKNOWN_RANK:
        return [x.shape] * 3
    if not is_known(normalized_shape.shape):
        return [x.shape, *[(UNKNOWN,) * len(x.shape)] * 2]
    count = int(math.prod(normalized_shape.shape))
    if not 1 <= count <= len(x.shape):
        raise ShapeError(f"normalized_shape names {count} axes, but must name 1 or more of the {len(x.shape)} of x")
    parameters = {port: spec.shape for port, spec in (("gamma", gamma), ("beta", beta)) if spec is not None}
    common_shape(**{"the normalised part of x": x.shape[-count:]}, **parameters)
    return [x.shape, *[x.shape[:-count] + (1,) * count] * 2]


def _sample_v4(sampler: Sampler) -> Sample:
    shape = sampler.with_rank(1)
    row = shape[sampler.axis(len(shape)) :]
    parameters = sampler.choice(row, None), sampler.choice(row, None)
    return Sample([shape, Fixed(row), *parameters], {"epsilon": sampler.choice(*EPSILONS)})


def _name_last_axes(_: Randomness, x: Array, normalized_shape: Array, *__: Array | None) -> None:
    if normalized_shape.flags.writeable:
        normalized_shape.flat[:] = x.shape[-normalized_shape.size :]


@operator(
    "LayerNormV4",
    "x: T, normalized_shape: I[k] | [], gamma?: P, beta?: P -> y: T, mean: float32, rstd: float32",
    [{"T": dtype, "P": (dtype, "float32"), "I": ("int32", "int64")} for dtype in SINGLES],
    shape=_v4_shapes,
    sample=_sample_v4,
    make_valid=_name_last_axes,
)
def layer_norm_v4(
    program: Program,
    x: View,
    normalized_shape: View,
    gamma: View | None,
    beta: View | None,
    *outputs: View,
    epsilon: float = 1e-5,
) -> None:
    """Normalises over the last axes, as torch does; also the mean and 1 / sqrt(variance + epsilon).

    normalized_shape must hold the sizes of those axes, although a device reads only its length.
    Over no elements the statistics are nan.
    """
    row = x.shape[-normalized_shape.size :]

    def refuse(_: Array) -> None:
        raise DataError(f"normalized_shape must hold {row}, the sizes of the last axes of x")

    for axis, size in enumerate(row):
        program.check_range(normalized_shape.reshape((len(row),))[axis : axis + 1], size, size + 1, refuse)

    def formula(x: Value, gamma: Value, beta: Value, epsilon: Value) -> tuple[Value, ...]:
        y, mean, _, rstd = layer_normalised(x, gamma, beta, epsilon)
        return y, mean, rstd

    inputs: list[View | float] = [x, 1.0 if gamma is None else gamma, 0.0 if beta is None else beta, epsilon]
    program.reduce(formula, inputs, outputs, range(-normalized_shape.size, 0))


@rowwise(
    "AddLayerNorm",
    "x1: T[..., *n], x2: T[..., *n], gamma: P[*n], beta: P[*n], bias?: T[*n] | [..., *n]"
    " -> y: T[..., *n], mean: float32[..., *ones(n)], rstd: float32[..., *ones(n)], x: T[..., *n]",
    [*LAYER_DTYPES, *({"T": "float32", "P": "float32", port: HALVES} for port in ("x1", "x2"))],
    unwritten=lambda *_, additional_output: [] if additional_output else ["x"],
    over="n",
    domain={"epsilon": EPSILONS},
)
def add_layer_norm(
    x1: Value,
    x2: Value,
    gamma: Value,
    beta: Value,
    bias: Value | None,
    *,
    epsilon: float = 1e-5,
    additional_output: bool = False,
) -> tuple[Value, ...]:
    """x = x1 + x2 + bias, normalised over the axes that gamma spans; also the mean and 1 / sqrt(variance + epsilon).

    The sum is normalised before it is rounded to x's dtype. bias has the shape of gamma or of x1.
    x is always written here, but CANN promises it only with additional_output.
    """
    x = x1 + x2 if bias is None else x1 + x2 + bias
    y, mean, _, rstd = layer_normalised(x, gamma, beta, epsilon)
    return y, mean, rstd, x

"""Layer normalisation and its gradients."""

from collections.abc import Callable

from cannery.authoring.decorators import operator, rowwise
from cannery.authoring.definitions import Choices
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.kernels.primitives import mean_of, sqrt, sum_of
from cannery.kernels.program import Program
from cannery.kernels.values import Value, maximum
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, SINGLES
from cannery.model.errors import ShapeError
from cannery.model.shapes import UNKNOWN_RANK, common_shape
from cannery.model.tensor_spec import TensorSpec

# T is the data's dtype. The parameters (P) and statistics (S) have it too, or else float32.
_DTYPES: list[Choices] = [{"T": dtype, "P": (dtype, "float32"), "S": (dtype, "float32")} for dtype in SINGLES]
EPSILONS = [1e-5, 1e-3, 0.5]  # usual ones, and one large enough to show in the result
_NORMED = "x: T[*a, *n @ begin_norm_axis] & [*b, *p @ begin_params_axis], gamma: P[*p], beta: P[*p] -> y: T[*b, *p]"
_STATISTIC = "P[*a, *ones(n)]"


def layer_normalised(x: Value, gamma: Value, beta: Value, epsilon: float | Value) -> tuple[Value, Value, Value, Value]:
    """y, the mean, the biased variance and rstd."""
    mean = mean_of(x)
    centred = x - mean
    # What rounding took from the mean. Left in, it would be scaled up by rstd wherever x barely varies.
    drift = mean_of(centred)
    variance = maximum(mean_of(centred * centred) - drift * drift, 0)
    rstd = 1 / sqrt(variance + epsilon)
    return (centred - drift) * rstd * gamma + beta, mean, variance, rstd


def through_layer_norm(grad: Value, unit: Value, rstd: Value) -> Value:
    """The gradient of x, from that of its normalised form, `unit`."""
    return rstd * (grad - mean_of(grad) - unit * mean_of(grad * unit))


@rowwise(
    "LayerNorm",
    f"{_NORMED}, mean: {_STATISTIC}, variance: {_STATISTIC}",
    _DTYPES,
    over="n",
    domain={"epsilon": EPSILONS},
)
def layer_norm(
    x: Value, gamma: Value, beta: Value, *, begin_norm_axis: int = 0, begin_params_axis: int = 0, epsilon: float = 1e-7
) -> tuple[Value, ...]:
    """Normalises from begin_norm_axis on; also the mean and the biased variance.

    By default the whole tensor is normalised as one. gamma and beta have the shape of x from begin_params_axis on,
    and give the statistics their dtype. Over no elements those are nan.
    """
    return layer_normalised(x, gamma, beta, epsilon)[:3]


@rowwise(
    "LayerNormV3", f"{_NORMED}, mean: {_STATISTIC}, rstd: {_STATISTIC}", _DTYPES, over="n", domain={"epsilon": EPSILONS}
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


@rowwise(
    "AddLayerNorm",
    "x1: T[..., *n], x2: T[..., *n], gamma: P[*n], beta: P[*n], bias?: T[*n] | [..., *n]"
    " -> y: T[..., *n], mean: float32[..., *ones(n)], rstd: float32[..., *ones(n)], x: T[..., *n]",
    [*_DTYPES, *({"T": "float32", "P": "float32", port: HALVES} for port in ("x1", "x2"))],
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


def _sample_x_backprop(sampler: Sampler) -> Sample:
    shape = sampler.with_rank(1)
    first_axis = sampler.axis(len(shape)) % len(shape)
    scattered = tuple(sampler.choice(size, 1) for size in shape)
    statistic = sampler.choice(shape[:first_axis] + (1,) * (len(shape) - first_axis), scattered)
    return Sample([shape, shape, Drawn(statistic, 0.25, 4), statistic, shape[first_axis:]])


def _x_backprop(name: str, spread: str, rstd_of: Callable[[Value, bool], Value], summary: str) -> None:
    """Register one. `rstd_of` gets the input named `spread`, and whether that is stored in 16 bits."""

    def check(dy: TensorSpec, x: TensorSpec, given: TensorSpec, mean: TensorSpec, gamma: TensorSpec) -> None:
        shape, statistic = common_shape(dy=dy.shape, x=x.shape), common_shape(**{spread: given.shape}, mean=mean.shape)
        if UNKNOWN_RANK not in (shape, statistic) and len(statistic) != len(shape):
            raise ShapeError(f"mean has shape {statistic}, but must have x's {shape} with 1 on the normalised axes")

    def kernel(program: Program, dy: View, x: View, given: View, mean: View, gamma: View, *outputs: View) -> None:
        is_half = given.dtype in HALVES

        def formula(dy: Value, x: Value, given: Value, mean: Value, gamma: Value) -> tuple[Value, Value]:
            rstd = rstd_of(given, is_half)
            unit, scaled = (x - mean) * rstd, dy * gamma
            return through_layer_norm(scaled, unit, rstd), unit

        axes = [axis for axis, size in enumerate(mean.shape) if size == 1]
        program.reduce(formula, [dy, x, given, mean, gamma], outputs, axes)

    operator(
        name,
        f"dy: T[*s], x: T[*s], {spread}: S[~s], mean: S[~s], gamma: P[~s] -> pd_x: T[*s], res_for_gamma: float32[*s]",
        _DTYPES,
        summary=f"{summary}\nThe normalised axes are those where mean has size 1. res_for_gamma is (x - mean) * rstd.",
        check=check,
        sample=_sample_x_backprop,
        depends_on_dtype=spread == "variance",
    )(kernel)


_x_backprop(
    "LayerNormXBackpropV2",
    "variance",
    lambda variance, is_half: 1 / sqrt(variance + (1e-5 if is_half else 1e-12)),
    "The gradient of LayerNorm with respect to x.\n\n"
    "Epsilon is fixed: 1e-5 if variance is float16 or bfloat16, and 1e-12 if it is float32.",
)
_x_backprop("LayerNormXBackpropV3", "rstd", lambda rstd, _: rstd, "The gradient of LayerNormV3 with respect to x.\n")


@rowwise(
    "LayerNormBetaGammaBackpropV2",
    "dy: T[..., *shape_gamma], res_for_gamma: float32[..., *shape_gamma]"
    " -> pd_gamma: float32[*shape_gamma], pd_beta: float32[*shape_gamma]",
    SINGLES,
    over="...",
)
def layer_norm_beta_gamma_backprop_v2(
    dy: Value, res_for_gamma: Value, *, shape_gamma: list[int]
) -> tuple[Value, Value]:
    """The gradients of a layer norm with respect to gamma and beta, always in float32."""
    return sum_of(dy * res_for_gamma), sum_of(dy)

"""RMS norms whose result is quantised to an MX format."""

from cannery.authoring.decorators import operator
from cannery.authoring.definitions import Choices
from cannery.authoring.sampling import Sample, Sampler
from cannery.catalog.norms.layer_norms import EPSILONS
from cannery.catalog.quantisation.mx_blocks import (
    MX_ELEMENTS,
    MxScheme,
    mx_dtypes,
    quantise_mx,
    sample_scheme,
    scheme_of,
)
from cannery.kernels.primitives import mean_of, rsqrt
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, DType
from cannery.model.tensor_spec import TensorSpec

_DTYPES: list[Choices] = [{"T": dtype, "P": (dtype, "float32"), "Q": MX_ELEMENTS} for dtype in HALVES]
_PARAMETERS = "gamma: P[n], beta?: P[n]"
_SCALES = "mxscale: float8_e8m0[..., blocks(n, 64), 2], rstd: float32[..., 1]"


def _sample(sampler: Sampler) -> Sample:
    shape, terms = sampler.with_rank(1, 7), 1 + ("x2" in sampler.dtypes)
    attrs = sample_scheme(sampler, sampler.dtypes["y"]) | {"epsilon": sampler.choice(*EPSILONS), "output_rstd": True}
    return Sample([*[shape] * terms, shape[-1:], sampler.choice(shape[-1:], None)], attrs)


def _normalised(x: Value, epsilon: Value, gamma: Value, beta: Value | None = None) -> tuple[Value, Value]:
    rstd = rsqrt((mean_of(x * x) + epsilon).widened()).astype(x.dtype)  # once a row, so it can afford one rounding
    y = x * rstd * gamma
    return y if beta is None else y + beta, rstd


@operator(
    "RmsNormDynamicMxQuant",
    f"x: T[..., n], {_PARAMETERS} -> y: Q[..., n], {_SCALES}",
    _DTYPES,
    check=scheme_of,
    dtype=lambda *_, dst_type: (*mx_dtypes(dst_type=dst_type), DType.float32),
    sample=_sample,
)
def rms_norm_dynamic_mx_quant(
    program: Program,
    x: View,
    gamma: View,
    beta: View | None,
    y: View,
    mxscale: View,
    rstd: View,
    *,
    epsilon: float = 1e-6,
    scale_alg: int = 0,
    round_mode: str = "rint",
    dst_type: int = 40,
    output_rstd: bool = False,
) -> None:
    """DynamicMxQuant of RmsNorm(x) + beta, which is first rounded to x's dtype.

    rstd is always written here, but CANN promises it only with output_rstd.
    """
    normalised, parameters = program.temporary(x.shape, x.dtype), [gamma] if beta is None else [gamma, beta]
    program.reduce(_normalised, [x, epsilon, *parameters], [normalised, rstd], [-1])
    quantise_mx(program, MxScheme(y.dtype, round_mode, scale_alg), [normalised], y, mxscale)


def _add_dtypes(x1: TensorSpec, *_: object, dst_type: int) -> tuple[DType, ...]:
    y, mxscale = mx_dtypes(dst_type=dst_type)
    return y, x1.dtype, mxscale, DType.float32


def _of_sum(x1: Value, x2: Value, *others: Value) -> tuple[Value, ...]:
    return *_normalised(x := x1 + x2, *others), x


@operator(
    "AddRmsNormDynamicMxQuant",
    f"x1: T[..., n], x2: T[..., n], {_PARAMETERS} -> y: Q[..., n], x: T[..., n], {_SCALES}",
    _DTYPES,
    check=scheme_of,
    dtype=_add_dtypes,
    sample=_sample,
)
def add_rms_norm_dynamic_mx_quant(
    program: Program,
    x1: View,
    x2: View,
    gamma: View,
    beta: View | None,
    y: View,
    x: View,
    mxscale: View,
    rstd: View,
    *,
    epsilon: float = 1e-6,
    scale_alg: int = 0,
    round_mode: str = "rint",
    dst_type: int = 40,
    output_rstd: bool = False,
) -> None:
    """RmsNormDynamicMxQuant of x = x1 + x2. The sum is normalised before it is rounded to x's dtype."""
    normalised, parameters = program.temporary(x.shape, x.dtype), [gamma] if beta is None else [gamma, beta]
    program.reduce(_of_sum, [x1, x2, epsilon, *parameters], [normalised, rstd, x], [-1])
    quantise_mx(program, MxScheme(y.dtype, round_mode, scale_alg), [normalised], y, mxscale)

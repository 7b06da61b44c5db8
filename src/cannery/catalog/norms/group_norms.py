"""Group norms with a swish after them, as in diffusion models. x is [N, C, ...], and a group is a run of channels."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from cannery.authoring.decorators import operator
from cannery.authoring.definitions import Choices
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.catalog.activations.self_gated import swish_slope
from cannery.catalog.norms.layer_norms import EPSILONS, layer_normalised, through_layer_norm
from cannery.kernels.primitives import sigmoid, sum_of
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import SINGLES, DType
from cannery.model.errors import AttrError
from cannery.model.shapes import UNKNOWN, Shape, holds
from cannery.model.tensor_spec import TensorSpec

_DTYPES: list[Choices] = [{"T": dtype, "P": (dtype, "float32")} for dtype in SINGLES]
_BATCH, _STATISTICS = "T[N, C, *s]", "mean: P[N, num_groups], rstd: P[N, num_groups]"
_WITHIN_GROUPS, _ACROSS_CHANNELS = (2, 3), (0, 3)


def _check_groups(*_: TensorSpec | None, sizes: Mapping[str, Any], num_groups: int) -> None:
    channels = sizes.get("C", UNKNOWN)
    if num_groups < 1 or (channels != UNKNOWN and not holds(channels % num_groups == 0)):
        raise AttrError(f"num_groups is {num_groups}, but must be above 0 and divide the {channels} channels of x")


def _sample_groups(sampler: Sampler) -> tuple[Shape, int]:
    shape = sampler.with_rank(2)
    return shape, math.gcd(shape[1], sampler.choice(32, 1, 3, 35, shape[1] or 1))


def _grouped(program: Program, batch: View, groups: int) -> View:
    return program.reshape(batch, (batch.shape[0], groups, batch.shape[1] // groups, math.prod(batch.shape[2:])))


def _by_channel(program: Program, parameter: View, groups: int) -> View:
    return program.reshape(parameter, (groups, parameter.size // groups, 1))


def _normalise(
    program: Program, x: View, gamma: View | None, beta: View | None, outputs: tuple[View, ...], *numbers: float
) -> None:
    """The numbers are epsilon, and if the swish is wanted, its scale."""
    groups = outputs[1].shape[1]
    parameters = [
        absent if view is None else _by_channel(program, view, groups) for view, absent in ((gamma, 1.0), (beta, 0.0))
    ]

    def formula(x: Value, gamma: Value, beta: Value, eps: Value, scale: Value | None = None) -> tuple[Value, ...]:
        y, mean, _, rstd = layer_normalised(x, gamma, beta, eps)
        return y if scale is None else y * sigmoid(scale * y), mean, rstd

    program.reduce(formula, [_grouped(program, x, groups), *parameters, *numbers], outputs, _WITHIN_GROUPS)


def _silu_dtypes(x: TensorSpec, gamma: TensorSpec | None, beta: TensorSpec | None) -> tuple[DType, ...]:
    statistic = (gamma or beta or x).dtype
    return x.dtype, statistic, statistic


def _sample_silu(sampler: Sampler) -> Sample:
    shape, groups = _sample_groups(sampler)
    may_lack_both = sampler.dtypes["x"] is sampler.dtypes["gamma"]
    gamma, beta = sampler.choice(shape[1:2], None if may_lack_both else shape[1:2]), sampler.choice(shape[1:2], None)
    attrs = {"num_groups": groups, "eps": sampler.choice(*EPSILONS), "activate_silu": sampler.choice(True, False)}
    return Sample([shape, gamma, beta], attrs)


@operator(
    "GroupNormSilu",
    f"x: {_BATCH}, gamma?: P[C], beta?: P[C] -> y: {_BATCH}, {_STATISTICS}",
    _DTYPES,
    check=_check_groups,
    dtype=_silu_dtypes,
    sample=_sample_silu,
)
def group_norm_silu(
    program: Program,
    x: View,
    gamma: View | None,
    beta: View | None,
    *outputs: View,
    num_groups: int,
    eps: float = 1e-5,
    activate_silu: bool = True,
) -> None:
    """GroupNormSwish with a swish_scale of 1, and with optional parameters.

    mean and rstd have the parameters' dtype, as on the Ascend 950. Earlier chips give them that of x.
    """
    _normalise(program, x, gamma, beta, outputs, eps, *[1.0] * activate_silu)


def _sample_swish(sampler: Sampler) -> Sample:
    shape, groups = _sample_groups(sampler)
    attrs = {"eps": sampler.choice(*EPSILONS), "activate_swish": sampler.choice(True, False)}
    attrs |= {"num_groups": groups, "swish_scale": sampler.choice(1.0, 0.5)}
    return Sample([shape, shape[1:2], shape[1:2]], attrs)


@operator(
    "GroupNormSwish",
    f"x: {_BATCH}, gamma: P[C], beta: P[C] -> y: {_BATCH}, {_STATISTICS}",
    _DTYPES,
    check=_check_groups,
    sample=_sample_swish,
)
def group_norm_swish(
    program: Program,
    x: View,
    gamma: View,
    beta: View,
    *outputs: View,
    num_groups: int,
    data_format: Literal["NCHW"] = "NCHW",
    eps: float = 1e-5,
    activate_swish: bool = True,
    swish_scale: float = 1.0,
) -> None:
    """z * sigmoid(swish_scale * z), where z is the group norm of x; also each group's mean and rstd.

    Without activate_swish, y is z.
    """
    _normalise(program, x, gamma, beta, outputs, eps, *[swish_scale] * activate_swish)


def _sample_grad(sampler: Sampler) -> Sample:
    shape, groups = _sample_groups(sampler)
    mean, rstd = Drawn((shape[0], groups), -1, 1), Drawn((shape[0], groups), 0.25, 1)
    attrs = {"num_groups": groups, "swish_scale": sampler.choice(1.0, 0.5)}
    return Sample([shape, mean, rstd, shape, shape[1:2], shape[1:2]], attrs)


@operator(
    "GroupNormSwishGrad",
    f"dy: {_BATCH}, {_STATISTICS}, x: {_BATCH}, gamma: P[C], beta: P[C] -> dx: {_BATCH}, dgamma: P[C], dbeta: P[C]",
    _DTYPES,
    check=_check_groups,
    sample=_sample_grad,
)
def group_norm_swish_grad(
    program: Program,
    dy: View,
    mean: View,
    rstd: View,
    x: View,
    gamma: View,
    beta: View,
    *outputs: View,
    num_groups: int,
    data_format: Literal["NCHW"] = "NCHW",
    swish_scale: float = 1.0,
    dgamma_is_require: bool = True,
    dbeta_is_require: bool = True,
) -> None:
    """The gradients of GroupNormSwish's three inputs.

    dgamma and dbeta are always written here, but CANN promises them only if they are required.
    """
    dy, x = (_grouped(program, view, num_groups) for view in (dy, x))
    mean, rstd = (program.reshape(view, (*view.shape, 1, 1)) for view in (mean, rstd))
    gamma, beta = (_by_channel(program, view, num_groups) for view in (gamma, beta))

    def through_swish(dy: Value, x: Value, mean: Value, rstd: Value, gamma: Value, beta: Value, scale: Value) -> Value:
        return dy * swish_slope(scale * ((x - mean) * rstd * gamma + beta))

    def of_x(dz: Value, x: Value, mean: Value, rstd: Value, gamma: Value) -> Value:
        return through_layer_norm(dz * gamma, (x - mean) * rstd, rstd)

    def of_parameters(dz: Value, x: Value, mean: Value, rstd: Value) -> tuple[Value, Value]:
        return sum_of(dz * ((x - mean) * rstd)), sum_of(dz)

    dz = program.temporary(x.shape, program.computed(x.dtype))
    program.map(through_swish, [dy, x, mean, rstd, gamma, beta, swish_scale], [dz])
    program.reduce(of_x, [dz, x, mean, rstd, gamma], outputs[:1], _WITHIN_GROUPS)
    program.reduce(of_parameters, [dz, x, mean, rstd], outputs[1:], _ACROSS_CHANNELS)

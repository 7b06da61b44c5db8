"""The backward operators of the whole batch norms."""

from collections.abc import Sequence
from typing import Literal

from cannery.authoring.sampling import Drawn, Sample, Sampled, Sampler
from cannery.catalog.channel_norms.batch_norms import (
    BATCH_DTYPES,
    V3_DTYPES,
    Layout,
    naming,
    sample_mode,
    valid_variance,
)
from cannery.catalog.channel_norms.channels import Channels, batch_shapes, by_channels, check_data_format, sample_batch
from cannery.catalog.norms.layer_backward import check_output_mask, masked_out, rstd_from
from cannery.kernels.positions import ask
from cannery.kernels.primitives import sum_of
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.shapes import Shape
from cannery.model.tensor_spec import TensorSpec


def _of_parameters(dy: Value, x: Value, mean: Value, rstd: Value) -> tuple[Value, Value]:
    """rstd comes after the sum. Beside a float16 output, no flag would tell that a tiny one made the terms vanish."""
    return sum_of(dy * (x - mean)) * rstd, sum_of(dy)


def _in_training(dy: Value, x: Value, mean: Value, rstd: Value, scale: Value) -> tuple[Value, ...]:
    of_scale, of_offset = _of_parameters(dy, x, mean, rstd)
    count = ask("count").astype(dy.dtype)
    return scale * (rstd * (dy - of_offset / count - (x - mean) * rstd * (of_scale / count))), of_scale, of_offset


def _in_inference(dy: Value, x: Value, mean: Value, rstd: Value, scale: Value) -> tuple[Value, ...]:
    """The statistics do not depend on x."""
    return dy * (scale * rstd), *_of_parameters(dy, x, mean, rstd)


def _add_backward(
    program: Program, dy: View, x: View, statistics: Sequence[View], outputs: Sequence[View], is_training: bool
) -> None:
    """`statistics` are the mean, rstd and the scale."""
    channels = Channels(program, dy=dy, x=x)
    inputs = [dy, x, *map(channels.spread, statistics)]
    program.reduce(_in_training if is_training else _in_inference, inputs, outputs, channels.other_axes)


def _shapes(
    dy: TensorSpec,
    x: TensorSpec,
    scale: TensorSpec,
    mean: TensorSpec,
    spread: TensorSpec,
    _: TensorSpec | None,
    *,
    data_format: str,
    output_mask: Sequence[bool],
) -> list[Shape]:
    check_data_format(data_format, "NHWC", x=x, y_backprop=dy)
    check_output_mask(output_mask)
    shape, statistic = batch_shapes(
        {"y_backprop": dy, "x": x}, scale=scale, reserve_space_1=mean, reserve_space_2=spread
    )
    return [shape, *[statistic] * 4]


def _unwritten(*_: TensorSpec | None, is_training: bool, output_mask: Sequence[bool]) -> list[str]:
    masked = [] if is_training else masked_out(("x_backprop", "scale_backprop", "offset_backprop"), output_mask)
    return [*masked, "reserve_space_4", "reserve_space_5"]


def _sample(sampler: Sampler) -> Sample:
    shape, statistic, layout = sample_batch(sampler)
    inputs: list[Sampled | None] = [
        shape,
        shape,
        statistic,
        statistic,
        Drawn(statistic, 0.25, 4),
        sampler.choice(None, (1,)),
    ]
    attrs = sample_mode(sampler) | {"output_mask": [True] * 3} | naming(layout)
    return Sample(inputs, attrs, {"y_backprop": layout, "x": layout})


@by_channels(
    "BatchNormGrad",
    "y_backprop: T, x: T, scale: S, reserve_space_1: S, reserve_space_2: S, reserve_space_3?: S"
    " -> x_backprop: T, scale_backprop: S, offset_backprop: S, reserve_space_4: S, reserve_space_5: S",
    BATCH_DTYPES,
    shape=_shapes,
    unwritten=_unwritten,
    sample=_sample,
    make_valid=valid_variance(4),
)
def batch_norm_grad(
    program: Program,
    dy: View,
    x: View,
    scale: View,
    mean: View,
    spread: View,
    _: View | None,
    *outputs: View,
    epsilon: float = 1e-4,
    data_format: Layout = "NHWC",
    is_training: bool = True,
    output_mask: Sequence[bool] = (True, False, False),
) -> None:
    """The gradients of BatchNorm with respect to x, scale and offset.

    reserve_space_1 is the mean. reserve_space_2 is 1 / sqrt(variance + epsilon) in training, and the variance in
    inference, as BatchNorm gives them. All three gradients are computed here, but in inference CANN promises only those
    in output_mask. reserve_space_3 is not read. reserve_space_4 and reserve_space_5 mean nothing, and are 0.
    data_format must place the channels where the format of x does. Its default gives way to any format but ND.
    """
    rstd = spread if is_training else rstd_from(program, spread, epsilon)
    _add_backward(program, dy, x, [mean, rstd, scale], outputs[:3], is_training)
    for unused in outputs[3:]:
        program.fill(unused, 0)


def _v3_shapes(dy: TensorSpec, x: TensorSpec, *statistics: TensorSpec) -> list[Shape]:
    ports = ("weight", "running_mean", "running_var", "save_mean", "save_rstd")
    shape, statistic = batch_shapes({"dy": dy, "x": x}, **dict(zip(ports, statistics, strict=True)))
    return [shape, statistic, statistic]


def _sample_v3(sampler: Sampler) -> Sample:
    shape, statistic, layout = sample_batch(sampler)
    spread = Drawn(statistic, 0.25, 4)
    return Sample(
        [shape, shape, statistic, statistic, spread, statistic, spread],
        sample_mode(sampler),
        {"dy": layout, "x": layout},
    )


@by_channels(
    "BatchNormGradV3",
    "dy: T, x: T, weight: P, running_mean: R, running_var: R, save_mean: float32, save_rstd: float32"
    " -> dx: T, dweight: P, dbias: P",
    V3_DTYPES,
    shape=_v3_shapes,
    unwritten=lambda *_, is_training: [] if is_training else ["dweight", "dbias"],
    sample=_sample_v3,
    make_valid=valid_variance(4),
)
def batch_norm_grad_v3(
    program: Program,
    dy: View,
    x: View,
    *views: View,
    is_training: bool = True,
    epsilon: float = 1e-5,
    version: Literal[0] = 0,
) -> None:
    """The gradients of BatchNormV3 with respect to x, weight and bias.

    Training reads the saved statistics, and takes save_rstd as 1 / sqrt(variance + epsilon), as the Ascend 950 does.
    Inference reads the running statistics. It computes dweight and dbias here too, but CANN does not promise them.
    """
    weight, running_mean, running_var, mean, rstd, *outputs = views
    if not is_training:
        mean, rstd = running_mean, rstd_from(program, running_var, epsilon)
    _add_backward(program, dy, x, [mean, rstd, weight], outputs, is_training)

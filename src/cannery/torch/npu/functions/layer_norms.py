"""Layer norms and group norms."""

from typing import Any

from torch import Tensor

from cannery.model.errors import ShapeError
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, function, soc


@function(
    """npu_add_layer_norm(Tensor x1, Tensor x2, Tensor gamma, Tensor beta, float epsilon=1e-05,
    bool additional_output=False) -> (Tensor, Tensor, Tensor, Tensor)"""
)
def npu_add_layer_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor, epsilon: float, additional_output: bool
) -> Any:
    return OPS.add_layer_norm(x1, x2, gamma, beta, None, epsilon=epsilon, additional_output=additional_output)


@function(
    """npu_layer_norm_eval(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None,
    float eps=1e-05) -> Tensor"""
)
def npu_layer_norm_eval(
    input: Tensor, normalized_shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Any:
    axis = -len(normalized_shape)
    if not axis or [*input.shape[axis:]] != normalized_shape:
        raise ShapeError(f"normalized_shape is {normalized_shape}, but must be the last sizes of {(*input.shape,)}")
    weight = (input if bias is None else bias).new_ones(normalized_shape) if weight is None else weight
    bias = weight.new_zeros(normalized_shape) if bias is None else bias
    return OPS.layer_norm_v3(input, weight, bias, begin_norm_axis=axis, begin_params_axis=axis, epsilon=eps)[0]


@function(
    """npu_deep_norm(Tensor x, Tensor gx, Tensor beta, Tensor gamma, float alpha=0.3, float epsilon=1e-06)
    -> (Tensor, Tensor, Tensor)"""
)
def npu_deep_norm(x: Tensor, gx: Tensor, beta: Tensor, gamma: Tensor, alpha: float, epsilon: float) -> Any:
    return OPS.deep_norm(x, gx, beta, gamma, alpha=alpha, epsilon=epsilon)


@function(
    """npu_deep_norm_backward(Tensor dy, Tensor x, Tensor gx, Tensor gamma, Tensor mean, Tensor rstd, float alpha=0.3)
    -> (Tensor, Tensor, Tensor, Tensor)"""
)
def npu_deep_norm_backward(
    dy: Tensor, x: Tensor, gx: Tensor, gamma: Tensor, mean: Tensor, rstd: Tensor, alpha: float
) -> Any:
    return OPS.deep_norm_grad(dy, x, gx, gamma, mean, rstd, alpha=alpha)


@function(
    """npu_group_norm_silu(Tensor input, Tensor? weight, Tensor? bias, int group, float eps=0.00001)
    -> (Tensor, Tensor, Tensor)"""
)
def npu_group_norm_silu(input: Tensor, weight: Tensor | None, bias: Tensor | None, group: int, eps: float) -> Any:
    y, *statistics = OPS.group_norm_silu(input, weight, bias, num_groups=group, eps=eps)
    return y, *(each if soc() in ONLY_950 else each.to(input.dtype) for each in statistics)


@function(
    """npu_group_norm_swish(Tensor input, int num_groups, Tensor weight, Tensor bias, float? eps=1e-5,
    float? swish_scale=1.0) -> (Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_group_norm_swish(
    input: Tensor, num_groups: int, weight: Tensor, bias: Tensor, eps: float | None, swish_scale: float | None
) -> Any:
    eps, swish_scale = 1e-5 if eps is None else eps, 1.0 if swish_scale is None else swish_scale
    return OPS.group_norm_swish(input, weight, bias, num_groups=num_groups, eps=eps, swish_scale=swish_scale)


@function(
    """npu_group_norm_swish_grad(Tensor grad, Tensor input, int num_groups, Tensor weight, Tensor bias, Tensor mean,
    Tensor rstd, bool[3] grad_input_mask, float? swish_scale=1.0) -> (Tensor, Tensor, Tensor)""",
    socs=A2_AND_LATER,
    hints=["grad_input_mask"],
)
def npu_group_norm_swish_grad(
    grad: Tensor,
    input: Tensor,
    num_groups: int,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    rstd: Tensor,
    swish_scale: float | None,
) -> Any:
    scale = 1.0 if swish_scale is None else swish_scale
    return OPS.group_norm_swish_grad(grad, mean, rstd, input, weight, bias, num_groups=num_groups, swish_scale=scale)

"""Generated from the registry by `make generate`. Do not edit."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

# A NumPy array or a torch tensor: what goes in decides what comes out.
Tensor = TypeVar("Tensor")

def __getattr__(name: str) -> Callable[..., Any]: ...

def abs(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """|x|. The least integer wraps to itself, and a complex number gives its modulus as a real one.

    Runs CANN's Abs and returns y.
    """

def acos(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The arccosine, from 0 to π. It is nan if x is real and |x| > 1. A complex x gives the principal value.

    Runs CANN's Acos and returns y.
    """

def ada_cast(x: Tensor, *, pixel: int = 65535, out: Tensor | None = None) -> Tensor:
    """The samples of an image over its white level, pixel, which must be positive.

    The quotient is rounded once, to nearest even, and is at most 65504. CANN multiplies by 1 / pixel in float32, so
    its result may be the neighbouring float16.

    Runs CANN's AdaCast and returns y.
    """

def adam_apply_one(input0: Tensor, input1: Tensor, input2: Tensor, input3: Tensor, input4: Tensor, mul0_x: Tensor, mul1_x: Tensor, mul2_x: Tensor, mul3_x: Tensor, add2_y: Tensor, *, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """An Adam step with no bias correction, into new tensors.

    input0 is the gradient, and input4 is the learning rate. The second moment is output0 = input0² * mul3_x + input1 *
    mul2_x. The first moment is output1 = input2 * mul0_x + input0 * mul1_x. The new weights are output2 = input3 -
    input4 * output1 / (sqrt(output0) + add2_y). All the inputs broadcast together, and every output has that shape.

    Runs CANN's AdamApplyOne and returns output0, output1, output2.
    """

def adam_apply_one_with_decay(input0: Tensor, input1: Tensor, input2: Tensor, input3: Tensor, input4: Tensor, mul0_x: Tensor, mul1_x: Tensor, mul2_x: Tensor, mul3_x: Tensor, mul4_x: Tensor, add2_y: Tensor, *, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """AdamApplyOne with weight decay: it also subtracts input4 * mul4_x * input3 from output2.

    Runs CANN's AdamApplyOneWithDecay and returns output0, output1, output2.
    """

def adam_apply_one_with_decay_assign(input0: Tensor, input1: Tensor, input2: Tensor, input3: Tensor, input4: Tensor, mul0_x: Tensor, mul1_x: Tensor, mul2_x: Tensor, mul3_x: Tensor, mul4_x: Tensor, add2_y: Tensor, *, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """AdamApplyOneWithDecay in place, on input1, input2 and input3.

    Those three must have one shape, and the other inputs broadcast to it. The formula in CANN's README leaves out the
    decay, but its kernel and its golden apply it, and so does Cannery.

    Runs CANN's AdamApplyOneWithDecayAssign and returns input1, input2, input3.
    Overwrites input1, input2, input3.
    """

def adaptive_avg_pool2d(x: Tensor, *, output_size: Sequence[int], out: Tensor | None = None) -> Tensor:
    """The means of windows that divide H and W of an NCHW or CHW image into output_size parts.

    Window i of m, along an axis of n, runs from floor(i * n / m) up to ceil((i + 1) * n / m), as in torch.

    Runs CANN's AdaptiveAvgPool2d and returns y.
    """

def adaptive_avg_pool2d_grad(input_grad: Tensor, *, orig_input_shape: Sequence[int], out: Tensor | None = None) -> Tensor:
    """The gradient of AdaptiveAvgPool2d for an x of the shape orig_input_shape.

    Runs CANN's AdaptiveAvgPool2dGrad and returns output_grad.
    """

def adaptive_avg_pool3d(x: Tensor, *, output_size: Sequence[int], data_format: str = 'NDHWC', out: Tensor | None = None) -> Tensor:
    """AdaptiveAvgPool2d for D, H and W. An x of rank 4 is in data_format without its N.

    Runs CANN's AdaptiveAvgPool3d and returns y.
    """

def adaptive_avg_pool3d_grad(y_grad: Tensor, x: Tensor, *, data_format: str = 'NDHWC', out: Tensor | None = None) -> Tensor:
    """The gradient of AdaptiveAvgPool3d. x gives only its shape.

    Runs CANN's AdaptiveAvgPool3dGrad and returns x_grad.
    """

def add(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 + x2, with broadcasting. Integers wrap, bool is a logical or, and 16 bits with float32 give float32.

    It has no SoC configs, so it runs on all chips. Its tiling is the placeholder that CANN's graph engine registers:
    the int64 values 10, 200 and 10.

    Runs CANN's Add and returns y.
    """

def add_layer_norm(x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-05, additional_output: bool = False, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """x = x1 + x2 + bias, normalised over the axes that gamma spans; also the mean and 1 / sqrt(variance + epsilon).

    The sum is normalised before it is rounded to x's dtype. bias has the shape of gamma or of x1.
    x is always written here, but CANN promises it only with additional_output.

    Runs CANN's AddLayerNorm and returns y, mean, rstd, x.
    """

def add_layer_norm_quant(x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor, bias: Tensor | None = None, scales1: Tensor | None = None, scales2: Tensor | None = None, zero_points1: Tensor | None = None, zero_points2: Tensor | None = None, *, quant_mode: str = 'dynamic', epsilon: float = 1e-05, additional_output: bool = False, div_mode: bool = True, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """AddLayerNorm's y, quantised to int8 in two ways; also the sum x.

    The static mode gives y / scales + zero_points, rounded and saturated. Without div_mode the scales multiply.
    Its out_scales mean nothing, and are 0. The dynamic mode gives DynamicQuant of y * scales, and refuses zero points.
    Absent scales count as 1. CANN promises y2 and out_scales2 only with scales2, and x only with additional_output.

    Runs CANN's AddLayerNormQuant and returns y1, y2, x, out_scales1, out_scales2.
    """

def add_lora(y: Tensor, x: Tensor, weightB: Tensor, indices: Tensor, weightA: Tensor | None = None, *, layer_idx: int = 0, scale: float = 0.001, y_offset: int = 0, y_slice_size: int = -1, out: Tensor | None = None) -> Tensor:
    """y, with x[i] @ weightA[j].T @ weightB[j].T * scale added to a slice of row i, where j is indices[i].

    The scale and each product are rounded to float16, as on the device. A row with a negative index stays as it is.

    Runs CANN's AddLora and returns y_out.
    """

def add_n(x: Sequence[Tensor], *, N: int | None = None, out: Tensor | None = None) -> Tensor:
    """The sum of the N tensors in x, which have one shape.

    Integers wrap. 16-bit floats are summed in float32 and rounded once, where CANN's golden rounds every partial sum.

    Runs CANN's AddN and returns y.
    """

def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, *, epsilon: float = 1e-06, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """RmsNorm of x = x1 + x2.

    The sum is normalised before it is rounded to x's dtype.

    Runs CANN's AddRmsNorm and returns y, rstd, x.
    """

def add_rms_norm_cast(x1: Tensor, x2: Tensor, gamma: Tensor, *, epsilon: float = 1e-06, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """AddRmsNorm, with its result both in float32 and in the inputs' dtype.

    y1 has all of float32's precision: it is not y2 made wider.

    Runs CANN's AddRmsNormCast and returns y1, y2, rstd, x.
    """

def add_rms_norm_dynamic_mx_quant(x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor | None = None, *, epsilon: float = 1e-06, scale_alg: int = 0, round_mode: str = 'rint', dst_type: int = 40, output_rstd: bool = False, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """RmsNormDynamicMxQuant of x = x1 + x2. The sum is normalised before it is rounded to x's dtype.

    Runs CANN's AddRmsNormDynamicMxQuant and returns y, x, mxscale, rstd.
    """

def add_rms_norm_dynamic_quant(x1: Tensor, x2: Tensor, gamma: Tensor, smooth_scale1: Tensor | None = None, smooth_scale2: Tensor | None = None, beta: Tensor | None = None, *, epsilon: float = 1e-06, output_mask: Sequence[bool] = (), dst_type: int = 2, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """DynamicQuant of AddRmsNorm's y plus beta, for each of two smoothing scales.

    output_mask tells whether y1 and y2 are wanted. If it is empty, y1 is, and y2 is if smooth_scale2 is given.
    An output that is not wanted is one 0, and so is its scale.

    A smoothing scale for such an output is refused.

    Runs CANN's AddRmsNormDynamicQuant and returns y1, y2, x, scale1, scale2.
    """

def add_rms_norm_quant(x1: Tensor, x2: Tensor, gamma: Tensor, scales1: Tensor, scales2: Tensor | None = None, zero_points1: Tensor | None = None, zero_points2: Tensor | None = None, beta: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-06, div_mode: bool = True, dst_type: int = 2, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """AddRmsNorm's y plus beta, quantised in two ways: y / scales + zero_points, rounded and saturated.

    Without div_mode the scales multiply. Where scales2 is absent it counts as 1, though CANN promises no y2 then.

    An axis other than -1 is refused.

    Runs CANN's AddRmsNormQuant and returns y1, y2, x.
    """

def add_v2(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 + x2 in one dtype, with broadcasting. Integers wrap.

    Runs CANN's AddV2 and returns y.
    """

def addcdiv(input_data: Tensor, x1: Tensor, x2: Tensor, value: Tensor, *, out: Tensor | None = None) -> Tensor:
    """input_data + value * x1 / x2, where value holds one element and the others broadcast.

    Runs CANN's Addcdiv and returns y.
    """

def addcmul(input_data: Tensor, x1: Tensor, x2: Tensor, value: Tensor, *, out: Tensor | None = None) -> Tensor:
    """input_data + value * x1 * x2, where value holds one element and the others broadcast. Integers wrap.

    Runs CANN's Addcmul and returns y.
    """

def adds(x: Tensor, *, value: float, out: Tensor | None = None) -> Tensor:
    """x + value.

    As in CANN's kernel and golden, integers are computed in float32, so they lose bits beyond 2^24, and are cut
    toward zero. int16 then wraps, and the others saturate.

    Runs CANN's Adds and returns y.
    """

def adjacent_difference(x: Tensor, *, y_dtype: int = 3, out: Tensor | None = None) -> Tensor:
    """1 where an element differs from the one before it, and else 0.

    The tensor is read flat, and its first element gives 0. nan differs from everything, and 0 equals -0.

    Runs CANN's AdjacentDifference and returns y.
    """

def all_gather_matmul_v2(x1: Tensor, x2: Tensor, bias: Tensor | None = None, x1_scale: Tensor | None = None, x2_scale: Tensor | None = None, quant_scale: Tensor | None = None, *, group: str, is_trans_a: bool = False, is_trans_b: bool = False, gather_index: int = 0, comm_turn: int = 0, rank_size: int = 0, block_size: int = 0, group_size: int = 0, is_gather_out: bool = True, is_amax_out: bool = False, y_dtype: int = 28, comm_mode: str, out: tuple[Tensor, Tensor | None, Tensor | None] | None = None) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """x1 @ x2 * x1_scale * x2_scale + bias, where x1 and x1_scale are the rows of all ranks, in rank order.

    gather_out holds those rows of x1.

    Runs CANN's AllGatherMatmulV2 and returns y, gather_out, amax_out.
    """

def anti_mx_quant(x: Tensor, mxscale: Tensor, *, axis: int = -1, dst_type: int = 27, out: Tensor | None = None) -> Tensor:
    """Each block of 32 along axis times its scale: the inverse of DynamicMxQuant.

    Runs CANN's AntiMxQuant and returns y.
    """

def apply_adagrad_d(var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, *, update_slots: bool = True, use_locking: bool = False, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """An Adagrad step in place: accum += grad², then var -= lr * grad / sqrt(accum).

    lr holds one element, and there is no epsilon. Without update_slots, accum stays as it is. use_locking has no
    effect. Integers are computed in float64 and cut toward zero, saturating, with nan as 0. Complex numbers follow
    the formula as written, with the principal root.

    Runs CANN's ApplyAdagradD and returns var, accum.
    Overwrites var, accum.
    """

def apply_adam(var: Tensor, m: Tensor, v: Tensor, beta1_power: Tensor, beta2_power: Tensor, lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor, grad: Tensor, *, use_locking: bool = False, use_nesterov: bool = False, out: Tensor | None = None) -> Tensor:
    """The step of ApplyAdamD, with settings in float32.

    It updates var, m and v in place, but only var is an output.

    Runs CANN's ApplyAdam and returns var.
    Overwrites var, m, v.
    """

def apply_adam_d(var: Tensor, m: Tensor, v: Tensor, beta1_power: Tensor, beta2_power: Tensor, lr: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor, grad: Tensor, *, use_locking: bool = False, use_nesterov: bool = False, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """An Adam step in place, on var and its moments m and v.

    m += (1 - beta1) * (grad - m) and v += (1 - beta2) * (grad² - v). Then var -= a * u / (sqrt(v) + epsilon), where
    a is lr * sqrt(1 - beta2_power) / (1 - beta1_power), and u is m, or with use_nesterov beta1 * m + (1 - beta1) *
    grad. Unlike in torch, epsilon is added before the bias correction.

    The six settings hold one element each, and the powers are not advanced. use_locking has no effect. Integers are
    computed in float64 and cut toward zero, saturating, with nan as 0. Complex numbers follow the formula as
    written, with the principal root.

    Runs CANN's ApplyAdamD and returns var, m, v.
    Overwrites var, m, v.
    """

def apply_adam_w(var: Tensor, m: Tensor, v: Tensor, beta1_power: Tensor, beta2_power: Tensor, lr: Tensor, weight_decay: Tensor, beta1: Tensor, beta2: Tensor, epsilon: Tensor, grad: Tensor, max_grad_norm: Tensor | None = None, *, amsgrad: bool = False, maximize: bool = False, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """An AdamW step in place, on var and its moments m and v, as torch.optim.AdamW makes it.

    The seven settings hold one element each. The powers are those of the step before, so 1 at the first, and are not
    advanced. With amsgrad, max_grad_norm is the greatest v so far, if it is given; it is not updated either.

    Runs CANN's ApplyAdamW and returns var, m, v.
    Overwrites var, m, v.
    """

def apply_adam_wv2(var: Tensor, m: Tensor, v: Tensor, grad: Tensor, step: Tensor, max_grad_norm: Tensor | None = None, *, lr: float = 0.1, beta1: float = 0.1, beta2: float = 0.1, weight_decay: float = 0.1, eps: float = 1e-08, amsgrad: bool = False, maximize: bool = False, out: tuple[Tensor, Tensor, Tensor, Tensor | None] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """An AdamW step in place, as torch.optim.AdamW makes it, with the settings as attributes.

    step is the number of steps before this one, so it is 0 at the first. It is not advanced. With amsgrad,
    max_grad_norm is required: it holds the greatest v so far, and is updated. Without amsgrad it stays as it is.
    CANN's definition lists no outputs. Its case files list the four inputs that may change, and so does Cannery.

    Runs CANN's ApplyAdamWV2 and returns var, m, v, max_grad_norm.
    Overwrites var, m, v, max_grad_norm.
    """

def apply_ftrl(var: Tensor, accum: Tensor, linear: Tensor, grad: Tensor, lr: Tensor, l1: Tensor, l2: Tensor, lr_power: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """An FTRL-proximal step in place, on var, accum and linear. Only var is an output.

    Let rate(a) be a^-lr_power / lr. First accum += grad², and linear += grad - (rate(new accum) - rate(old accum)) *
    var. Then var is (sign(linear) * l1 - linear) / (rate(accum) + 2 * l2) where |linear| > l1. Elsewhere it is 0, also
    where linear is nan. The four settings hold one element each. use_locking has no effect.

    Runs CANN's ApplyFtrl and returns var.
    Overwrites var, accum, linear.
    """

def apply_gradient_descent(var: Tensor, alpha: Tensor, delta: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """var -= alpha * delta, in place.

    alpha holds one element. Integers wrap. use_locking has no effect.

    Runs CANN's ApplyGradientDescent and returns var.
    Overwrites var.
    """

def apply_keras_momentum(var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, momentum: Tensor, *, use_locking: bool = False, use_nesterov: bool = False, out: Tensor | None = None) -> Tensor:
    """The step of InplaceApplyKerasMomentum.

    It updates var and accum in place, but only var is an output.

    Runs CANN's ApplyKerasMomentum and returns var.
    Overwrites var, accum.
    """

def apply_momentum(var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, momentum: Tensor, *, use_nesterov: bool = False, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """A momentum step in place: accum = momentum * accum + grad, then var -= lr * accum.

    With use_nesterov, var -= lr * grad + lr * momentum * accum instead. Both are updated, but only var is an output.
    lr and momentum hold one element each. use_locking has no effect.

    Runs CANN's ApplyMomentum and returns var.
    Overwrites var, accum.
    """

def apply_rotary_pos_emb(query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, *, layout: int = 1, rotary_mode: str = 'half', out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """RotaryPositionEmbedding of query and of key, in place.

    The layouts 1 to 4 are BSND, SBND, BNSD and TND. query and key may differ only in N, their number of heads.
    cos and sin have size 1 there, and broadcast.

    Runs CANN's ApplyRotaryPosEmb and returns query, key.
    Overwrites query, key.
    """

def apply_top_k_top_p_with_sorted(sorted_value: Tensor, sorted_indices: Tensor, p: Tensor | None = None, k: Tensor | None = None, logits: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
    """Logits in their own order, with -inf for those that top-k and then top-p remove. Rows come in ascending order.

    Top-k removes what is below the k-th greatest, so it keeps ties; a k that is not from 1 to v removes nothing.
    Top-p removes the least while their softmax sums to at most 1 - p, but never the last. What is kept is taken
    from logits, if that is given.

    Among equals, top-p removes those that come first in sorted_value. Its running sum is in float64. A device uses
    float32, so it may keep one element more or fewer. A row of sorted_value that falls is refused, and so is an index
    out of range.

    Runs CANN's ApplyTopKTopPWithSorted and returns out.
    """

def arg_max_v2(x: Tensor, dimension: Any, *, dtype: int = 3, out: Tensor | None = None) -> Tensor:
    """The index of the greatest element along an axis.

    The index is that of the first nan, or else of the first of equals. An empty axis is refused.

    Runs CANN's ArgMaxV2 and returns y.
    """

def arg_max_with_value(x: Tensor, *, dimension: int, keep_dims: bool = False, indice_dtype: int = 3, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The index of the greatest element along an axis, and that element.

    The index is that of the first nan, or else of the first of equals. An empty axis is refused.

    Runs CANN's ArgMaxWithValue and returns indice, values.
    """

def arg_min(x: Tensor, dimension: Any, *, dtype: int = 3, out: Tensor | None = None) -> Tensor:
    """The index of the least element along an axis.

    The index is that of the first nan, or else of the first of equals. An empty axis is refused.

    Runs CANN's ArgMin and returns y.
    """

def arg_min_with_value(x: Tensor, *, dimension: int, keep_dims: bool = False, indice_dtype: int = 3, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The index of the least element along an axis, and that element.

    The index is that of the first nan, or else of the first of equals. An empty axis is refused.

    Runs CANN's ArgMinWithValue and returns indice, values.
    """

def ascend_anti_quant_v2(x: Tensor, scale: Tensor, offset: Tensor | None = None, *, dst_type: int = 1, sqrt_mode: bool = False, out: Tensor | None = None) -> Tensor:
    """(x + offset) * scale, along the last axis. With sqrt_mode, it is multiplied by scale twice.

    Runs CANN's AscendAntiQuantV2 and returns y.
    """

def ascend_quant(x: Tensor, *, scale: float, offset: float, sqrt_mode: bool = False, round_mode: str = 'Round', dst_type: int = 2, out: Tensor | None = None) -> Tensor:
    """AscendQuantV2 with scale and offset as attributes. round_mode starts with a capital letter, as in `Round`.

    Runs CANN's AscendQuant and returns y.
    """

def ascend_quant_v2(x: Tensor, scale: Tensor, offset: Tensor | None = None, *, sqrt_mode: bool = False, round_mode: str = 'round', dst_type: int = 2, axis: int = -1, out: Tensor | None = None) -> Tensor:
    """x * scale + offset, saturated to dst_type; nan gives 0. With sqrt_mode, x is multiplied by scale twice.

    scale and offset have one element, or one for each position along axis. round_mode `round` takes ties to even,
    but for hifloat8 away from zero. Integers also have `floor`, `ceil` and `trunc`, and hifloat8 has `hybrid`.

    Runs CANN's AscendQuantV2 and returns y.
    """

def asin(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The arcsine, from -π/2 to π/2. It is nan if x is real and |x| > 1. A complex x gives the principal value.

    Runs CANN's Asin and returns y.
    """

def assign_add(ref: Tensor, value: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """ref += value, in place.

    The shapes must be equal. Integers wrap, and a float32 ref also takes a 16-bit value. use_locking has no effect.

    Runs CANN's AssignAdd and returns ref.
    Overwrites ref.
    """

def assign_sub(var: Tensor, value: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """var -= value, in place.

    The shapes must be equal. Integers wrap. use_locking has no effect.

    Runs CANN's AssignSub and returns var.
    Overwrites var.
    """

def atan(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The arctangent, from -π/2 to π/2. A complex x gives the principal value.

    Runs CANN's Atan and returns y.
    """

def atanh(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of the hyperbolic tangent.

    For a real x it is infinite if |x| is 1, and nan if |x| > 1. A complex x gives the principal value.

    Runs CANN's Atanh and returns y.
    """

def atb_attention(query: Tensor, key: Tensor, value: Tensor, context_lens: Tensor, seq_len: Tensor | None = None, block_table: Tensor | None = None, mask: Tensor | None = None, slopes: Tensor | None = None, *, num_kv_heads: int, scale_value: float = 1.0, mask_type: str = 'added', takes_root: bool = False, out: Tensor | None = None) -> Tensor:
    """Attention for sequences that lie one after the other, with seq_len queries, or one, and context_lens keys.

    CANN has no such definition, so the name and the ports are Cannery's.

    The queries are in TND, and the lengths are plain lengths in int32. The keys are in TND too, or are paged as for
    FusedInferAttentionScore. The mask is [sequences, heads, queries, keys], and an axis of size 1 broadcasts. mask_type
    says what it means:

    - `added`: it is added to the scores.
    - `added_by_token`: it is added too, and has the rows of all sequences one after the other.
    - `hiding`: it hides a key where it is not 0.
    - `causal`: it must be a causal mask that aligns the last query with the last key. Any other is refused.

    With slopes, a score gains the slope of its head times the distance from the query to the key, or with takes_root
    times the root of that distance. The slopes are then negative. A causal mask must hold those distances below its
    diagonal, because a device reads them there.

    Runs CANN's AtbAttention and returns out.
    """

def attention_update(lse: Sequence[Tensor], go: Sequence[Tensor], *, update_type: int, sp: int, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The sum of sp results, each weighted by the softmax of their log-sum-exps; also the merged log-sum-exp.

    A log-sum-exp of +inf or -inf marks a part with no keys. If all are such, the result is 0 and keeps the first mark.
    lse_m is always written here, but CANN promises it only with update_type 1.

    Runs CANN's AttentionUpdate and returns output, lse_m.
    """

def avg_pool(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str, data_format: str = 'NHWC', out: Tensor | None = None) -> Tensor:
    """The mean of each window of an image. padding is SAME or VALID, as in MaxPoolV3, and is never counted.

    Runs CANN's AvgPool and returns y.
    """

def avg_pool3_d(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], pads: Sequence[int], ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int = 0, data_format: str = 'NDHWC', out: Tensor | None = None) -> Tensor:
    """AvgPoolV2 in 3-D, where count_include_pad is the opposite of exclusive.

    pads holds one number for all sides, one for each of D, H and W, or [front, back, top, bottom, left, right].

    Runs CANN's AvgPool3D and returns y.
    """

def avg_pool3_d_grad(orig_input_shape: Any, grads: Tensor, *, ksize: Sequence[int], strides: Sequence[int], pads: Sequence[int], ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int = 0, data_format: str = 'NDHWC', out: Tensor | None = None) -> Tensor:
    """The gradient of AvgPool3D for an x of the shape orig_input_shape.

    Each element of grads, over its window's divisor, is added to every element of that window.

    Runs CANN's AvgPool3DGrad and returns output.
    """

def avg_pool_grad(orig_input_shape: Any, input_grad: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str, data_format: str = 'NHWC', out: Tensor | None = None) -> Tensor:
    """The gradient of AvgPool for an x of the shape orig_input_shape.

    Each element of input_grad, over its window's divisor, is added to every element of that window.

    Runs CANN's AvgPoolGrad and returns out_grad.
    """

def avg_pool_v2(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding_mode: str = 'CALCULATED', pads: Sequence[int] = (0, 0, 0, 0), data_format: str = 'NCHW', global_pooling: bool = False, ceil_mode: bool = False, exclusive: bool = True, divisor_override: int = 0, out: Tensor | None = None) -> Tensor:
    """The mean of each window of an image. The windows are those of MaxPoolV3.

    The divisor is divisor_override, unless that is 0. Otherwise it is the number of elements in the window, and
    includes the padding unless exclusive is set. What ceil_mode adds beyond the padding is never counted.

    Runs CANN's AvgPoolV2 and returns y.
    """

def avg_pool_v2_grad(orig_input_shape: Any, input_grad: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding_mode: str = 'CALCULATED', pads: Sequence[int] = (0, 0, 0, 0), data_format: str = 'NCHW', global_pooling: bool = False, ceil_mode: bool = False, exclusive: bool = True, divisor_override: int = 0, out: Tensor | None = None) -> Tensor:
    """The gradient of AvgPoolV2 for an x of the shape orig_input_shape.

    Each element of input_grad, over its window's divisor, is added to every element of that window.

    Runs CANN's AvgPoolV2Grad and returns out_grad.
    """

def axpy(x1: Tensor, x2: Tensor, *, alpha: float, out: Tensor | None = None) -> Tensor:
    """x1 + alpha * x2, with broadcasting.

    int32 is computed in float32, cut toward zero and saturated; but if alpha is 1 it is added exactly, and wraps.

    Runs CANN's Axpy and returns y.
    """

def axpy_v2(x1: Tensor, x2: Tensor, alpha: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 + alpha * x2, where all three broadcast. Integers wrap, and bool gives x1 or (alpha and x2).

    Runs CANN's AxpyV2 and returns y.
    """

def bn_inference_d(x: Tensor, mean: Tensor, variance: Tensor, scale: Tensor | None = None, b: Tensor | None = None, *, momentum: float = 0.9, epsilon: float = 1e-05, use_global_stats: bool = True, mode: int = 1, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """(x + mean) * variance * scale + b in each channel: a batch norm whose statistics are already folded.

    mean must hold the negated mean, and variance 1 / sqrt(variance + epsilon).
    Without scale, b is ignored. So are all four attributes, epsilon included.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BNInferenceD and returns y.
    """

def bn_training_reduce(x: Tensor, *, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The sums of x and of x² in each channel.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BNTrainingReduce and returns sum, square_sum.
    """

def bn_training_reduce_grad(grads: Tensor, x: Tensor, diff_scale: Tensor, diff_offset: Tensor, scale: Tensor, batch_mean: Tensor, batch_variance: Tensor, *, epsilon: float = 0.0001, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """The gradient of a batch norm in training with respect to x, given those from BNTrainingUpdateGrad.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BNTrainingReduceGrad and returns y.
    """

def bn_training_update(x: Tensor, sum: Tensor, square_sum: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor, *, factor: float, epsilon: float, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Normalises x by the sums from BNTrainingReduce, and updates the running mean and variance in place.

    factor weights the new statistic. batch_variance is biased, and 0 where the sums would make it negative.
    The running variance takes in the unbiased one, which is 0 for a batch of one.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BNTrainingUpdate and returns y, mean, variance, batch_mean, batch_variance.
    Overwrites mean, variance.
    """

def bn_training_update_grad(grads: Tensor, x: Tensor, batch_mean: Tensor, batch_variance: Tensor, *, epsilon: float = 0.0001, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The gradients of a batch norm with respect to scale and offset. batch_variance is the biased one.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BNTrainingUpdateGrad and returns diff_scale, diff_offset.
    """

def bn_training_update_v2(x: Tensor, sum: Tensor, square_sum: Tensor, scale: Tensor, offset: Tensor, *, epsilon: float, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises x by the sums from BNTrainingReduce, and gives the batch's mean and its biased variance.

    The variance is 0 where the sums would make it negative.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BNTrainingUpdateV2 and returns y, batch_mean, batch_variance.
    """

def bn_training_update_v3(x: Tensor, sum: Tensor, square_sum: Tensor, scale: Tensor, offset: Tensor, *, epsilon: float, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Normalises x by the sums from BNTrainingReduce, and gives the batch's statistics.

    batch_variance is unbiased, and 0 for a batch of one. reserve_1 is the mean and reserve_2 the biased variance.
    Both are 0 where the sums would make them negative.
    CANN's open kernel takes axis 1 as the channel even in NHWC; this follows its header.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BNTrainingUpdateV3 and returns y, batch_mean, batch_variance, reserve_1, reserve_2.
    """

def batch_mat_mul_v3(x1: Tensor, x2: Tensor, bias: Tensor | None = None, offset_w: Tensor | None = None, *, adj_x1: bool = False, adj_x2: bool = False, offset_x: int = 0, enable_hf32: bool = False, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """x1 @ x2 + bias, with batch axes that broadcast. The sum is rounded once, with the bias.

    x1 and x2 may be in FRACTAL_NZ. enable_hf32 first rounds float32 operands, as opImplMode 64 does in MatMulV3.

    y has the dtype of x1, but a case file may declare float32 for 16-bit inputs. offset_x and offset_w are refused.

    Runs CANN's BatchMatMulV3 and returns y.
    """

def batch_norm(x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor | None = None, variance: Tensor | None = None, *, epsilon: float = 0.0001, data_format: str = 'NHWC', is_training: bool = True, exponential_avg_factor: float = 1.0, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Normalises each channel: in training by the batch's statistics, and else by mean and variance.

    In training, batch_mean and batch_variance are the new running statistics. exponential_avg_factor weights the
    batch's own, and counts as 1 if mean or variance is absent. That variance is unbiased, and nan for a batch of one.
    reserve_space_1 is the batch's mean, and reserve_space_2 is 1 / sqrt(biased variance + epsilon).
    In inference, both pairs are copies of mean and variance. reserve_space_3 means nothing, and is 0.
    data_format must place the channels where the format of x does. Its default gives way to any format but ND.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BatchNorm and returns y, batch_mean, batch_variance, reserve_space_1, reserve_space_2, reserve_space_3.
    """

def batch_norm_grad(y_backprop: Tensor, x: Tensor, scale: Tensor, reserve_space_1: Tensor, reserve_space_2: Tensor, reserve_space_3: Tensor | None = None, *, epsilon: float = 0.0001, data_format: str = 'NHWC', is_training: bool = True, output_mask: Sequence[bool] = (True, False, False), formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The gradients of BatchNorm with respect to x, scale and offset.

    reserve_space_1 is the mean. reserve_space_2 is 1 / sqrt(variance + epsilon) in training, and the variance in
    inference, as BatchNorm gives them. All three gradients are computed here, but in inference CANN promises only those
    in output_mask. reserve_space_3 is not read. reserve_space_4 and reserve_space_5 mean nothing, and are 0.
    data_format must place the channels where the format of x does. Its default gives way to any format but ND.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BatchNormGrad and returns x_backprop, scale_backprop, offset_backprop, reserve_space_4, reserve_space_5.
    """

def batch_norm_grad_v3(dy: Tensor, x: Tensor, weight: Tensor, running_mean: Tensor, running_var: Tensor, save_mean: Tensor, save_rstd: Tensor, *, is_training: bool = True, epsilon: float = 1e-05, version: int = 0, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of BatchNormV3 with respect to x, weight and bias.

    Training reads the saved statistics, and takes save_rstd as 1 / sqrt(variance + epsilon), as the Ascend 950 does.
    Inference reads the running statistics. It computes dweight and dbias here too, but CANN does not promise them.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BatchNormGradV3 and returns dx, dweight, dbias.
    """

def batch_norm_v3(x: Tensor, weight: Tensor, bias: Tensor, running_mean: Tensor, running_var: Tensor, *, epsilon: float = 1e-05, momentum: float = 0.1, is_training: bool = True, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The batch norm of torch. In training it updates the running statistics in place, and momentum weights the new.

    running_var takes in the unbiased variance, which is nan for a batch of one. save_rstd is
    1 / sqrt(biased variance + epsilon), as on the Ascend 950; earlier chips store the variance there.
    In inference CANN promises no save_mean and save_rstd. Here they come from the running statistics.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's BatchNormV3 and returns y, running_mean, running_var, save_mean, save_rstd.
    Overwrites running_mean, running_var.
    """

def batch_to_space_nd(x: Tensor, block_shape: Any, crops: Any, *, out: Tensor | None = None) -> Tensor:
    """The inverse of SpaceToBatchND. `crops` gives the amounts to cut off, before and after on each axis.

    Runs CANN's BatchToSpaceND and returns y.
    """

def bernoulli_mask(mask: Tensor, *, output_shape: Sequence[int], mask_aliases_out: int = 0, out: Tensor | None = None) -> Tensor:
    """The first bits of a mask, lowest first, as zeros and ones in the shape output_shape.

    A case file chooses their dtype, and a call gives float32. mask_aliases_out says that a device finds the mask in the
    memory of the output, which changes no value.

    Runs CANN's BernoulliMask and returns out.
    """

def bias_add(x: Tensor, bias: Tensor, *, data_format: str = 'NHWC', formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """x plus a vector that runs along its channel axis.

    At any rank that is the last axis for NHWC and NDHWC, and axis 1 for NCHW and NCDHW. If x is tagged with one of
    these formats, the tag decides instead of data_format.

    Runs CANN's BiasAdd and returns y.
    """

def bias_add_grad(x: Tensor, *, data_format: str = 'NHWC', out: Tensor | None = None) -> Tensor:
    """The sum over every axis but the channel's, which is the gradient of BiasAdd's bias.

    The channel is the last axis for NHWC and axis 1 for NCHW, at any rank from 2 up. The format tag of x plays no part.

    Runs CANN's BiasAddGrad and returns y.
    """

def binary_cross_entropy(x: Tensor, y: Tensor, weight: Tensor | None = None, *, reduction: str = 'mean', out: Tensor | None = None) -> Tensor:
    """-weight * (y * log(x) + (1 - y) * log(1 - x)) for each element, or the mean or the sum of those as a scalar.

    Each logarithm is at least -100, as in torch. An x below 0 or above 1 gives nan. The mean of no elements is nan.

    Runs CANN's BinaryCrossEntropy and returns output.
    """

def binary_cross_entropy_grad(x: Tensor, y: Tensor, grad_output: Tensor, weight: Tensor | None = None, *, reduction: str = 'mean', out: Tensor | None = None) -> Tensor:
    """grad_output * weight * (x - y) / max(x * (1 - x), 1e-12), with broadcasting.

    For "mean" it is divided by the number of elements in the output.

    Runs CANN's BinaryCrossEntropyGrad and returns output.
    """

def bincount(array: Tensor, size: Any, weights: Tensor, *, out: Tensor | None = None) -> Tensor:
    """For each number below size, the sum of the weights at the places where array holds it.

    Empty weights count as ones. Numbers from size up are not counted, and negative ones are refused.

    Runs CANN's Bincount and returns bins.
    """

def bitwise_and(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The bitwise and of x1 and x2 in two's complement, with broadcasting.

    Runs CANN's BitwiseAnd and returns y.
    """

def bitwise_or(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The bitwise or of x1 and x2 in two's complement, with broadcasting.

    Runs CANN's BitwiseOr and returns y.
    """

def bitwise_xor(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The bitwise exclusive or of x1 and x2 in two's complement, with broadcasting.

    Runs CANN's BitwiseXor and returns y.
    """

def block_sparse_attention(query: Tensor, key: Tensor, value: Tensor, block_sparse_mask: Tensor | None = None, atten_mask: Tensor | None = None, block_shape: Any | None = None, actual_seq_lengths: Any | None = None, actual_seq_lengths_kv: Any | None = None, block_table: Tensor | None = None, q_dequant_scale: Tensor | None = None, k_dequant_scale: Tensor | None = None, v_dequant_scale: Tensor | None = None, p_quant_scale: Tensor | None = None, *, q_input_layout: str = 'TND', kv_input_layout: str = 'TND', num_key_value_heads: int = 1, mask_type: int = 0, scale_value: float = 0.0, inner_precise: int = 0, block_size: int = 0, pre_tokens: int = 2147483647, next_tokens: int = 2147483647, softmax_lse_flag: int = 0, quant_mode: int = 0, dst_type_max: float = 0.0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Attention in which a block of queries sees a block of keys where block_sparse_mask is not 0.

    The lengths are plain lengths, also in TND. A row that sees no key gives 0, and its softmax_lse is +inf.
    softmax_lse is always written here, but CANN promises it only with softmax_lse_flag.

    Runs CANN's BlockSparseAttention and returns attention_out, softmax_lse.
    """

def block_sparse_attention_grad(dout: Tensor, query: Tensor, key: Tensor, value: Tensor, attentionOut: Tensor, softmaxLse: Tensor, blockSparseMaskOptional: Tensor | None = None, attenMaskOptional: Tensor | None = None, blockShapeOptional: Any | None = None, actualSeqLengthsOptional: Any | None = None, actualSeqLengthsKvOptional: Any | None = None, qDequantScaleOptional: Tensor | None = None, kDequantScaleOptional: Tensor | None = None, vDequantScaleOptional: Tensor | None = None, doDequantScaleOptional: Tensor | None = None, pQuantScaleOptional: Tensor | None = None, dsQuantScaleOptional: Tensor | None = None, *, qInputLayout: str = 'TND', kvInputLayout: str = 'TND', numKeyValueHeads: int = 1, maskType: int = 0, scaleValue: float = 0.0, preTokens: int = 2147483647, nextTokens: int = 2147483647, quantMode: int = 0, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of BlockSparseAttention, from its attentionOut and softmaxLse as they are given.

    Runs CANN's BlockSparseAttentionGrad and returns dq, dk, dv.
    """

def broadcast_gradient_args(x1: Tensor, x2: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """For two shapes that broadcast together, the axes along which the gradient of each must be summed.

    Those are the axes of the result where that shape has a 1 or no size, even if the other one has a 1 too. For two
    equal shapes both lists are empty. A negative size, or shapes that do not broadcast, are an error.

    Runs CANN's BroadcastGradientArgs and returns y1, y2.
    """

def broadcast_to(x: Tensor, shape: Any, *, out: Tensor | None = None) -> Tensor:
    """x broadcast to `shape`, as in NumPy.

    A -1 keeps the size of x, and means 1 on a new axis.

    Runs CANN's BroadcastTo and returns y.
    """

def bucketize_v2(x: Tensor, boundaries: Tensor, *, out_int32: bool = False, right: bool = False, out: Tensor | None = None) -> Tensor:
    """For each element of x, the number of boundaries that are less than it. With right, equal ones count too.

    nan is greater than any number. Boundaries that are not in rising order are an error. y is int32 with out_int32, and
    else int64.

    Runs CANN's BucketizeV2 and returns y.
    """

def ctc_loss_v2(log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any, *, blank: int = 0, reduction: str = 'none', zero_infinity: bool = False, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """For each sequence, -log of the probability of all paths through log_probs that spell its labels.

    log_probs is [steps, batch, classes]. targets has a row for each sequence, or all their labels one after another.
    A label that is no class is refused. log_alpha is [batch, steps, 2 * max(target_lengths) + 1], as on Ascend 950. It
    holds the log probability of reaching each state at each step. Beyond a sequence's steps or states it is -inf; the
    device leaves most of those places unwritten.

    There is always one loss for each sequence, so a reduction other than "none" is refused. The loss is inf if no path
    fits, also with zero_infinity. That is so on a device and in torch's _ctc_loss: the backward operator finds such a
    sequence by its inf, and the framework sets the loss to 0 afterwards.

    Runs CANN's CTCLossV2 and returns neg_log_likelihood, log_alpha.
    """

def cast(x: Tensor, *, dst_type: int, out: Tensor | None = None) -> Tensor:
    """x in the dtype whose code is dst_type, such as `cannery.DType.float16.code`.

    Floats round once, to nearest even, but hifloat8 takes ties away from zero and float8_e8m0 rounds down. They
    overflow to infinity, or to nan in an 8-bit type that has none; the 4-bit types saturate. They become integers by
    a cut toward zero; out of range, which CANN leaves open, they saturate, and nan gives 0. Integers narrow to their
    low bits. bool is x != 0, and any other real dtype takes a complex number's real part.

    Runs CANN's Cast and returns y.
    """

def cdist(x1: Tensor, x2: Tensor, *, p: float = 2.0, out: Tensor | None = None) -> Tensor:
    """The distance in the p-norm from each row of x1 to each row of x2. The batch axes broadcast.

    For p = 0 it is the number of elements that differ, and for p = inf the largest difference.

    Runs CANN's Cdist and returns y.
    """

def ceil(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The least whole number that is not below x. Between -1 and 0 that is -0.

    Runs CANN's Ceil and returns y.
    """

def chamfer_distance(xyz1: Tensor, xyz2: Tensor, *, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each point of either set, the squared distance to the nearest point of the other set, and that point's index.

    A set is [2, batch, points]: first all x, and then all y. Of equally near points the first counts, and nan counts as
    the nearest. The nearest point is chosen in float32, as the definition says, so that near ties go as on the device.

    Runs CANN's ChamferDistance and returns dist1, dist2, idx1, idx2.
    """

def chunk_gated_delta_rule(query: Tensor, key: Tensor, value: Tensor, beta: Tensor, initial_state: Tensor, actual_seq_lengths: Tensor, g: Tensor | None = None, *, scale_value: float = 1.0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """For each token in turn: S *= exp(g), then S += beta * (value - S @ key) ⊗ key, and out = S @ query * scale_value.

    The sequences follow each other, and each has a state S for each head of value. Neighbouring heads share a key.

    This is the linear attention of models such as Qwen3-Next. actual_seq_lengths must add up to the number of tokens,
    and a length may be 0. S starts as initial_state, and is not rounded between the tokens of one call. final_state
    holds it at the end of each sequence.

    Runs CANN's ChunkGatedDeltaRule and returns out, final_state.
    """

def clip_by_norm_no_div_sum(x: Tensor, greater_zeros: Tensor, select_ones: Tensor, maximum_ones: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The divisor that clips a tensor by its norm, where x is the sum of its squares. The inputs broadcast.

    It takes sqrt(x) where x > greater_zeros, and x elsewhere, and gives the larger of that and maximum_ones.
    Only where x or greater_zeros is nan does it take sqrt(select_ones).

    Runs CANN's ClipByNormNoDivSum and returns y.
    """

def clip_by_value(x: Tensor, clip_value_min: Tensor, clip_value_max: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x, kept between two bounds, with broadcasting.

    Where the bounds cross, the result is clip_value_min. A nan in any input gives nan.

    Runs CANN's ClipByValue and returns y.
    """

def clip_by_value_v2(x: Tensor, clip_value_min: Tensor, clip_value_max: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As ClipByValue, but where the bounds cross, the result is clip_value_max.

    That follows CANN's kernel, its golden and torch's clamp. CANN's README has the formula of ClipByValue.

    Runs CANN's ClipByValueV2 and returns y.
    """

def clipped_swiglu(x: Tensor, group_index: Tensor | None = None, *, dim: int = -1, alpha: float = 1.702, limit: float = 7.0, bias: float = 1.0, interleaved: bool = True, clamp_mode: int = 0, out: Tensor | None = None) -> Tensor:
    """a * sigmoid(alpha * a) * (b + bias), once a is cut down to limit, and b to within ±limit.

    The axes from dim on count as one row. a and b are its even and odd places if it is interleaved, and else its
    halves. With clamp_mode 1, a * sigmoid(a) is cut in place of a, and alpha and bias have no part.
    group_index holds the number of rows in each group, and rows beyond the last group give 0.

    Runs CANN's ClippedSwiglu and returns y.
    """

def coalesce_sparse(unique_len: Tensor, unique_indices: Tensor, indices: Tensor, values: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Merge the rows of a sparse tensor by slot: new_values[unique_indices[i]] += values[i], in row order.

    unique_indices maps each row to its slot, and only the length of unique_len matters: it counts the slots.
    A slot keeps the indices of its last row, or zeros if it has none.

    A slot out of range is refused. Floats are summed in float32, whereas a device rounds to float16 after each
    addition. int32 wraps. `cannery.coalesce` does the whole job from a raw COO tensor.

    Its tiling has fourteen uint64 fields. If there are no rows, or the rows are empty, upstream divides by zero. The
    counts are then 0 here.

    Runs CANN's CoalesceSparse and returns new_indices, new_values.
    """

def concat_d(x: Sequence[Tensor], *, concat_dim: int, N: int | None = None, out: Tensor | None = None) -> Tensor:
    """The N tensors of x, one after another along the axis concat_dim.

    Their other axes must agree. If N is left out, it is the length of x.

    Runs CANN's ConcatD and returns y.
    """

def concat_offset(concat_dim: Tensor, x: Sequence[Tensor], *, N: int | None = None, out: list[Tensor] | None = None) -> list[Tensor]:
    """For tensors of the shapes x that are joined along concat_dim, the coordinates at which each one starts.

    Shapes that differ along another axis are an error. An offset beyond int32 wraps.

    Runs CANN's ConcatOffset and returns y.
    """

def confusion_softmax_grad(grad: Tensor, x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """grad - sum(grad * x) along the last axis.

    It leaves out the last step of the gradient of the softmax x, which is to multiply by x.

    Runs CANN's ConfusionSoftmaxGrad and returns y.
    """

def confusion_transpose_d(x: Tensor, *, perm: Sequence[int], shape: Sequence[int], transpose_first: bool, out: Tensor | None = None) -> Tensor:
    """A transpose and a reshape in one step.

    With transpose_first, x is transposed by `perm` and then given `shape`. Otherwise x is given `shape`, and then
    transposed. `shape` must list every size: it cannot hold -1.

    Runs CANN's ConfusionTransposeD and returns y.
    """

def const(*, value: Any, out: Tensor | None = None) -> Tensor:
    """A copy of the array in the `value` attribute.

    Runs CANN's Const and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def conv2_d_backprop_filter_d(x: Tensor, out_backprop: Tensor, *, filter_size: Sequence[int], strides: Sequence[int], pads: Sequence[int], dilations: Sequence[int] = (1, 1, 1, 1), groups: int = 1, data_format: str = 'NHWC', formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """The gradient of a 2-D convolution with respect to its filter, in float32.

    pads is [top, bottom, left, right]; strides and dilations follow data_format. filter_size follows y's tag, which
    may be HWCN, NCHW or NHWC; without one it is HWCN for NHWC data and NCHW for NCHW. Padding is multiplied like
    any other zero, so an infinite gradient makes nan of it.

    Runs CANN's Conv2DBackpropFilterD and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def conv2_d_backprop_input_d(filter: Tensor, out_backprop: Tensor, *, input_size: Sequence[int], strides: Sequence[int], pads: Sequence[int], dilations: Sequence[int] = (1, 1, 1, 1), groups: int = 1, data_format: str = 'NHWC', formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """The gradient of a 2-D convolution with respect to its input.

    pads is [top, bottom, left, right]; input_size, strides and dilations follow data_format. The filter's tag may
    be HWCN, NCHW or NHWC; without one it is HWCN for NHWC data and NCHW for NCHW. int8 gives int32, and wraps.

    Runs CANN's Conv2DBackpropInputD and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def conv2_dv2(x: Tensor, filter: Tensor, bias: Tensor | None = None, offset_w: Tensor | None = None, *, strides: Sequence[int], pads: Sequence[int] = (0, 0, 0, 0), dilations: Sequence[int] = (1, 1, 1, 1), groups: int = 1, data_format: str = 'NCHW', offset_x: int = 0, pad_mode: str = 'SPECIFIC', enable_hf32: bool = False, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """A 2-D convolution plus a bias, rounded once.

    pads is [top, bottom, left, right], and counts only if pad_mode is SPECIFIC. VALID has no padding. SAME and
    SAME_UPPER put an odd element of padding at the end, and SAME_LOWER puts it at the start. strides and dilations
    follow the layout of x, which is its tag or else data_format. The filter's tag may be HWCN, NCHW or NHWC; without
    one it is HWCN for NHWC data and NCHW for NCHW. enable_hf32 first rounds float32 x and filter to 10 stored mantissa
    bits, as Ascend 950 does. offset_w is refused, and offset_x must be 0.

    Runs CANN's Conv2DV2 and returns y.
    """

def conv3_d_backprop_filter_v2(x: Tensor, filter_size: Any, out_backprop: Tensor, *, strides: Sequence[int], pads: Sequence[int], dilations: Sequence[int] = (1, 1, 1, 1, 1), groups: int = 1, data_format: str = 'NDHWC', enable_hf32: bool = False, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """The gradient of Conv3DV2 with respect to its filter, in float32.

    pads and enable_hf32 are as in Conv3DV2. filter_size follows y's tag, which may be DHWCN, NCDHW or NDHWC; without
    one it is DHWCN for NDHWC data and NCDHW for NCDHW. Padding is multiplied like any other zero, so an infinite
    gradient makes nan of it.

    Runs CANN's Conv3DBackpropFilterV2 and returns y.
    """

def conv3_d_backprop_input_v2(input_size: Any, filter: Tensor, out_backprop: Tensor, *, strides: Sequence[int], pads: Sequence[int], dilations: Sequence[int] = (1, 1, 1, 1, 1), groups: int = 1, data_format: str = 'NDHWC', enable_hf32: bool = False, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """The gradient of Conv3DV2 with respect to x, whose shape is input_size.

    pads, the layouts and enable_hf32 are as in Conv3DV2. The images' layout is the tag of out_backprop, or else
    data_format.

    Runs CANN's Conv3DBackpropInputV2 and returns y.
    """

def conv3_d_transpose_v2(input_size: Any, x: Tensor, filter: Tensor, bias: Tensor | None = None, offset_w: Tensor | None = None, *, strides: Sequence[int], pads: Sequence[int], dilations: Sequence[int] = (1, 1, 1, 1, 1), groups: int = 1, data_format: str = 'NDHWC', output_padding: Sequence[int] = (0, 0, 0, 0, 0), offset_x: int = 0, enable_hf32: bool = False, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """A transposed 3-D convolution plus a bias: Conv3DBackpropInputV2, with x as the gradient.

    input_size is the shape of y. If it is all zeros, that shape is the least that convolves to x, plus
    output_padding. The filter's N is the channels of x. offset_w is refused, and offset_x must be 0.

    Runs CANN's Conv3DTransposeV2 and returns y.
    """

def conv3_dv2(x: Tensor, filter: Tensor, bias: Tensor | None = None, scale: Tensor | None = None, offset: Tensor | None = None, offset_w: Tensor | None = None, *, strides: Sequence[int], pads: Sequence[int] = (0, 0, 0, 0, 0, 0), dilations: Sequence[int] = (1, 1, 1, 1, 1), groups: int = 1, data_format: str = 'NCDHW', offset_x: int = 0, pad_mode: str = 'SPECIFIC', enable_hf32: bool = False, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """A 3-D convolution plus a bias, as Conv2DV2. pads is [front, back, top, bottom, left, right].

    For int8 it is the exact sum times scale, plus bias, and the padding holds offset_x. y is then float16 if bias is,
    and else bfloat16, unless a case file declares the other. offset and offset_w are refused.

    Runs CANN's Conv3DV2 and returns y.
    """

def convert_weight_to_int4_pack(weight: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Eight neighbours in each word, the first in its lowest 4 bits.

    An int32 gives its low 4 bits, and a float32 the code of the nearest float4_e2m1. In CANN this is only an aclnn
    function, with no definition.

    Runs CANN's ConvertWeightToINT4Pack and returns weight_int4_pack.
    """

def cos(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The cosine, accurate at any size of angle. Infinity gives nan.

    Runs CANN's Cos and returns y.
    """

def cross(x1: Tensor, x2: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The cross products of the vectors along dim, which have 3 elements.

    The inputs have one rank, and their other axes broadcast. A dim of -65530, which is the default in a graph, means
    the first axis of x1 that has 3 elements. Integers wrap.

    Runs CANN's Cross and returns y.
    """

def cross_entropy_loss(input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = 'mean', ignore_index: int = -100, label_smoothing: float = 0.0, lse_square_scale_for_zloss: float = 0.0, return_zloss: bool = False, out: tuple[Tensor, Tensor, Tensor | None, Tensor | None] | None = None) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """log_prob is the log softmax of each row of input, and loss is its NLLLoss, as in torch's cross_entropy.

    label_smoothing is the share of each target that is spread evenly over all classes. A target that equals
    ignore_index counts for nothing, and any other that is no class is refused. The mean of no targets is nan. CANN does
    not implement the z-loss, so its attributes must keep their defaults, and its two outputs are absent.

    Runs CANN's CrossEntropyLoss and returns loss, log_prob, zloss, lse_for_zloss.
    """

def cross_entropy_loss_grad(grad_loss: Tensor, log_prob: Tensor, target: Tensor, weight: Tensor | None = None, grad_zloss: Tensor | None = None, lse_for_zloss: Tensor | None = None, *, reduction: str = 'mean', ignore_index: int = -100, label_smoothing: float = 0.0, lse_square_scale_for_zloss: float = 0.0, out: Tensor | None = None) -> Tensor:
    """The gradient of the loss of CrossEntropyLoss, from its output log_prob.

    The row of a target that equals ignore_index is multiplied by 0, and any other target that is no class is refused.
    For "mean", targets that weigh nothing in all give nan. CANN does not implement the z-loss, so its inputs must be
    absent, and its scale must be 0.

    Runs CANN's CrossEntropyLossGrad and returns x_grad.
    """

def cross_entropy_sum_exp_and_index_logit(vocab_parallel_logits: Tensor, target: Tensor, global_logits_max: Tensor, *, vocab_start_index: int, vocab_end_index: int, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """One rank's part of a cross entropy, for the words from vocab_start_index up to vocab_end_index, without it.

    exp_logits is exp(vocab_parallel_logits - global_logits_max), and sum_exp_logits is its sum along the last axis.
    target_offset is target - vocab_start_index, and predicted_logits is the logit there less global_logits_max. Both
    are 0 where the target is not among these words. target_mask is 1 there, and else 0.

    Runs CANN's CrossEntropySumExpAndIndexLogit and returns predicted_logits, sum_exp_logits, exp_logits, target_offset, target_mask.
    """

def cumsum(x: Tensor, axis: Any, *, exclusive: bool = False, reverse: bool = False, out: Tensor | None = None) -> Tensor:
    """The running sum along an axis.

    With exclusive, each sum leaves out its own element. With reverse, the sums run from the end. Floats are added in
    float64, and integers wrap.

    Runs CANN's Cumsum and returns y.
    """

def data_compare(x1: Tensor, x2: Tensor, *, atol: float = 1e-05, rtol: float = 0.001, out: Tensor | None = None) -> Tensor:
    """The number of elements for which abs(x1 - x2) > atol + rtol * abs(x2).

    That is judged in float64, which holds every input exactly. As the formula implies, a nan is never counted, nor is
    an infinite x2.

    Runs CANN's DataCompare and returns num.
    """

def deep_norm(x: Tensor, gx: Tensor, beta: Tensor, gamma: Tensor, *, alpha: float = 0.3, epsilon: float = 1e-06, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The layer norm of alpha * x + gx over the axes that gamma spans, after its mean and rstd.

    Runs CANN's DeepNorm and returns mean, rstd, y.
    """

def deep_norm_grad(dy: Tensor, x: Tensor, gx: Tensor, gamma: Tensor, mean: Tensor, rstd: Tensor, *, alpha: float = 0.3, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of DeepNorm's four inputs.

    mean and rstd hold one number for each row, in any shape. dbeta and dgamma are always float32.

    Runs CANN's DeepNormGrad and returns dx, dgx, dbeta, dgamma.
    """

def depth_to_space(x: Tensor, *, block_size: int, mode: str = 'DCR', data_format: str = 'NHWC', out: Tensor | None = None) -> Tensor:
    """Each pixel's channels, spread over a square of block_size by block_size pixels.

    In mode DCR the channels of x are ordered by row in the block, then column, then channel of y, as in TensorFlow.
    In mode CRD the channel of y comes first, as in torch's pixel_shuffle.

    Runs CANN's DepthToSpace and returns y.
    """

def dequant_swiglu_quant(x: Tensor, weight_scale: Tensor | None = None, activation_scale: Tensor | None = None, bias: Tensor | None = None, quant_scale: Tensor | None = None, quant_offset: Tensor | None = None, group_index: Tensor | None = None, *, activate_left: bool = False, quant_mode: str = 'static', dst_type: int = 2, round_mode: str = 'rint', activate_dim: int = -1, swiglu_mode: int = 0, clamp_limit: float = 7.0, glu_alpha: float = 1.702, glu_bias: float = 1.0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """SwiGlu of x * weight_scale * activation_scale + bias, quantised along the last axis.

    A bias of int32 is added before the scales. The second half along activate_dim is activated, unless activate_left.
    swiglu_mode 1 is ClippedSwiglu, 2 is that on halves, and 3 is that on halves with its clamp_mode 1.
    If quant_mode is dynamic, the result is multiplied by quant_scale, and DynamicQuant follows. If it is static,
    y is the result / quant_scale + quant_offset, and scale is 0.
    group_index holds the number of rows in each group. Rows beyond the last group give 0.

    y is int8, hifloat8, float8 or float4. These are refused:

    - quant_offset with a dynamic scale, and a group_index with two axes.
    - Groups, or swiglu_mode 1, along an axis other than the last. That mode also needs activate_left.
    - weight_scale, activation_scale or bias with an x of floats, and an x of int32 without weight_scale.

    Runs CANN's DequantSwigluQuant and returns y, scale.
    """

def diag(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A tensor with the axes of x twice over, where y[i, i] is x[i] for each index i of x, and all else is 0.

    Runs CANN's Diag and returns y.
    """

def diag_flat(x: Tensor, *, diagonal: int = 0, out: Tensor | None = None) -> Tensor:
    """A square matrix with the elements of x on one diagonal, and 0 elsewhere.

    `diagonal` is 0 for the main one, positive above it, and negative below it. Each side of y is longer by that much.

    Runs CANN's DiagFlat and returns y.
    """

def diag_part(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of Diag: y[i] is x[i, i]. The two halves of the shape of x must be equal.

    Runs CANN's DiagPart and returns y.
    """

def diag_part_d(x: Tensor, assist: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sum of x * assist over the last half of the axes: the diagonal, if assist is the identity.

    Being a product, it lets a nan or an infinity off the diagonal reach y.

    Runs CANN's DiagPartD and returns y.
    """

def diag_v2(x: Tensor, *, diagonal: int = 0, out: Tensor | None = None) -> Tensor:
    """One diagonal of a matrix. For a vector it gives the matrix of DiagFlat instead, as torch.diag does.

    `diagonal` is 0 for the main one, positive above it, and negative below it. One outside the matrix is empty.

    Runs CANN's DiagV2 and returns y.
    """

def div(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 / x2, with broadcasting. Integers round down: -7 / 2 is -4.

    An integer divided by zero, which CANN leaves open, gives 0.

    Runs CANN's Div and returns y.
    """

def div_no_nan(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 / x2, or 0 where x2 is zero, with broadcasting.

    That is 0 even if x1 is nan or infinite. Integers are cut toward zero.

    Runs CANN's DivNoNan and returns y.
    """

def dot(input_x: Tensor, input_y: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sum of the products of two vectors' elements, as a scalar. Integers wrap.

    Runs CANN's Dot and returns output.
    """

def drop_out_do_mask(x: Tensor, mask: Tensor, keep_prob: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x / keep_prob where the mask has a 1, and 0 elsewhere.

    A uint8 mask holds a bit for each element, lowest first, and is padded to 128 bits. A uint1 mask has the shape of x.
    Whatever the mask is, a keep_prob of 1 gives x, and one of 0 gives zeros.

    Runs CANN's DropOutDoMask and returns y.
    """

def drop_out_do_mask_v3_d(x: Tensor, mask: Tensor, *, keep_prob: float, out: Tensor | None = None) -> Tensor:
    """As DropOutDoMask, with a whole byte of the mask for each element. Any further bytes are padding.

    Upstream's documents speak of bits, but its cases and its golden have bytes.

    Runs CANN's DropOutDoMaskV3D and returns y.
    """

def drop_out_v3(x: Tensor, noise_shape: Tensor | None, p: Tensor, seed: Tensor, offset: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Each element is multiplied by 0 with the probability p, and else divided by 1 - p.

    The mask has a 1 for each element that is kept, lowest bit first, and zeros pad it to 128 bits. A p of 0 keeps all,
    and a p of 1 gives zeros. The random numbers are Philox's, in the order of CANN's kernel, which depends on the
    number of elements and on their width. offset is 0 and then a multiple of 4. CANN reserves noise_shape and draws
    for each element, so one that is neither empty nor the shape of x is refused.

    Runs CANN's DropOutV3 and returns y, mask.
    """

def dual_level_quant_batch_matmul(x1: Tensor, x2: Tensor, x1_level0_scale: Tensor, x1_level1_scale: Tensor, x2_level0_scale: Tensor, x2_level1_scale: Tensor, bias: Tensor | None = None, *, dtype: int, transpose_x1: bool = False, transpose_x2: bool = True, level0_group_size: int = 512, level1_group_size: int = 32, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """x1 @ x2 + bias, where each operand has MX scales, and above them float32 scales for longer stretches of K.

    Runs CANN's DualLevelQuantBatchMatmul and returns y.
    """

def dynamic_block_mx_quant(x: Tensor, *, round_mode: str = 'rint', dst_type: int = 40, scale_alg: int = 0, dst_type_max: float = 0.0, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """DynamicMxQuant with one scale for each square of 32 by 32 elements.

    scale1 repeats the scales for each row, as if the blocks ran along the last axis. scale2 does so for each column.

    Runs CANN's DynamicBlockMxQuant and returns y, scale1, scale2.
    """

def dynamic_block_quant(x: Tensor, *, min_scale: float = 0.0, round_mode: str = 'rint', dst_type: int = 35, row_block_size: int = 1, col_block_size: int = 128, dst_type_max: float = 0.0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Each block of x, over the scale that takes its greatest magnitude to the greatest of dst_type.

    Unless min_scale is 0, no finite scale is above 1 / min_scale, and y saturates. A block of zeros has the scale 0.
    A nan or an infinity in a block makes its scale the same, and its elements 0. dst_type_max, unless it is 0, stands
    for the greatest of hifloat8.

    Runs CANN's DynamicBlockQuant and returns y, scale.
    """

def dynamic_dual_level_mx_quant(x: Tensor, smooth_scale: Tensor | None = None, *, round_mode: str = 'rint', level0_block_size: int = 512, level1_block_size: int = 32, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Scales each block of 512 of x * smooth_scale to a greatest magnitude of 6, and takes DynamicMxQuant of that.

    The result of the first level is rounded to x's dtype.

    Runs CANN's DynamicDualLevelMxQuant and returns y, level0_scale, level1_scale.
    """

def dynamic_mx_quant(x: Tensor, *, axis: int = -1, round_mode: str = 'rint', dst_type: int = 40, blocksize: int = 32, scale_alg: int = 0, dst_type_max: float = 0.0, max_low_bound: float = 0.0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Each block of x along axis, over a power of two that its greatest magnitude decides.

    scale_alg 0 takes that magnitude into the highest binade of dst_type, where it may saturate. 1 (float8) and 2
    (float4_e2m1) keep it within the range, or within dst_type_max. mxscale holds the scales of two blocks side by
    side. A block of zeros has the least scale; one with a nan or an infinity has the scale nan, and elements of 0.

    Runs CANN's DynamicMxQuant and returns y, mxscale.
    """

def dynamic_mx_quant_with_dual_axis(x: Tensor, *, round_mode: str = 'rint', dst_type: int = 40, scale_alg: int = 0, dst_type_max: float = 0.0, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """DynamicMxQuant along the last axis, and also along the one before it.

    Runs CANN's DynamicMxQuantWithDualAxis and returns y1, mxscale1, y2, mxscale2.
    """

def dynamic_quant(x: Tensor, smooth_scales: Tensor | None = None, group_index: Tensor | None = None, *, dst_type: int = 2, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Each row of x * smooth_scales, over the scale that takes its greatest magnitude to the greatest of dst_type.

    group_index holds the row at which each group ends, and smooth_scales then has a row for each group.
    A row of zeros gives zeros, and a scale of 0.

    Runs CANN's DynamicQuant and returns y, scale.
    """

def dynamic_quant_update_scatter(var: Tensor, var_scale: Tensor, indices: Tensor, updates: Tensor, smooth_scales: Tensor | None = None, *, reduce: str, axis: int = 0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """DynamicQuant of updates * smooth_scales, then Scatter of the result into var and of its scales into var_scale.

    axis cannot be the first or the last. Every value of reduce means the same.

    Runs CANN's DynamicQuantUpdateScatter and returns var, var_scale.
    Overwrites var, var_scale.
    """

def dynamic_quant_update_scatter_v2(x: Tensor, indices: Tensor, var: Tensor, var_scale: Tensor, var_offset: Tensor, *, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Quantises row i of x to int4, and writes it with its scale and offset at position indices[i] of sequence i.

    The row's greatest element becomes 7 and its least -8, so x is near (var + var_offset) * var_scale. A scale is at
    least 1e-12, so a row of equal elements gives 7 throughout. An index out of range writes nothing, as on a device.

    Runs CANN's DynamicQuantUpdateScatterV2 and returns var, var_scale, var_offset.
    Overwrites var, var_scale, var_offset.
    """

def dynamic_quant_v2(x: Tensor, smooth_scales: Tensor | None = None, group_index: Tensor | None = None, *, dst_type: int = 2, is_symmetrical: bool = False, quant_mode: str = 'pertoken', dst_type_max: float = 0.0, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """As DynamicQuant, but y = x / scale + offset spans all of dst_type, unless it is_symmetrical: then offset is 0.

    There is one scale for each row (pertoken), for each column of a matrix (perchannel) or for the whole tensor.
    With perchannel, smooth_scales has an element for each row. Unless it is_symmetrical, equal elements give 0 in
    all three outputs. dst_type_max, unless it is 0, stands for the greatest of hifloat8.

    group_index is refused with perchannel.

    Runs CANN's DynamicQuantV2 and returns y, scale, offset.
    """

def dynamic_stitch(indices: Sequence[Any], x: Sequence[Tensor], *, N: int = 1, out: Tensor | None = None) -> Tensor:
    """y[indices[m][p]] = x[m][p] for each pair in order, so that the last write wins.

    y ends at the largest index. A row that no index names, which a device leaves unspecified, is zero.

    Runs CANN's DynamicStitch and returns y.
    """

def eltwise(x: Sequence[Tensor], *, mode: int = 1, coeff: Sequence[float] = (), out: Tensor | None = None) -> Tensor:
    """The product (mode 0), the sum (mode 1) or the greatest (mode 2) of up to 32 tensors of one shape.

    If coeff is not empty, it holds a weight for each term of the sum. The other modes refuse it.

    Runs CANN's Eltwise and returns y.
    """

def elu(x: Tensor, *, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0, out: Tensor | None = None) -> Tensor:
    """scale * x where x is positive, and scale * alpha * (exp(input_scale * x) - 1) elsewhere.

    Runs CANN's Elu and returns y.
    """

def elu_grad(grads: Tensor, activations: Tensor, *, out: Tensor | None = None) -> Tensor:
    """grads * (activations + 1) where activations is negative, and grads elsewhere.

    activations is the output of Elu with an alpha of 1, not its input.

    Runs CANN's EluGrad and returns y.
    """

def elu_grad_v2(grads: Tensor, activations: Tensor, *, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0, is_result: bool = False, out: Tensor | None = None) -> Tensor:
    """grads times the derivative of Elu with these attributes.

    activations is the input of Elu, or with is_result its output. Where it is nan, the slope is scale.

    Runs CANN's EluGradV2 and returns y.
    """

def embedding_bag(weight: Tensor, indices: Tensor, offsets: Tensor | None = None, per_sample_weight: Tensor | None = None, *, mode: str = 'mean', scale_grad_by_freq: bool = False, sparse: bool = False, include_last_offset: bool = False, padding_idx: int = -1, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each bag of indices, the sum, mean or maximum of the rows of weight that it names. An empty bag gives 0.

    If indices is a matrix, its rows are the bags. Otherwise offsets says where each bag starts, and with
    include_last_offset also where the last one ends. An index that equals padding_idx is left out; a negative
    padding_idx names no row, as on a device. per_sample_weight scales the rows of a sum. In the other modes it must
    be absent or all ones. scale_grad_by_freq and sparse matter only to a gradient.

    offset2bag has the bag of each index, and bag_size counts the indices that are not left out. For "max", max_indices
    has the index of the first greatest element, or -1 for an empty bag; nan is the greatest only if it comes first. In
    the other modes a device does not write max_indices, so it has no golden. Here it equals bag_size, as in torch.

    Runs CANN's EmbeddingBag and returns y, offset2bag, bag_size, max_indices.
    """

def embedding_dense_grad(grad: Tensor, indices: Tensor, *, num_weights: int, padding_idx: int = -1, scale_grad_by_freq: bool = False, out: Tensor | None = None) -> Tensor:
    """Row k is the sum of the rows of grad whose index is k, or with scale_grad_by_freq their mean.

    indices has one element for each row of grad, in any shape. The row padding_idx is 0; a negative padding_idx names
    no row. An index that is negative or too large is an error.

    Runs CANN's EmbeddingDenseGrad and returns grad_weight.
    """

def embedding_dense_grad_v2(grad: Tensor, sort_indices: Tensor, pos_idx: Tensor, *, num_weights: int, padding_idx: int = -1, scale_grad_by_freq: bool = False, out: Tensor | None = None) -> Tensor:
    """EmbeddingDenseGrad, where sort_indices[i] is the index of the row pos_idx[i] of grad.

    A device needs sort_indices in rising order, and drawn inputs have that.

    Runs CANN's EmbeddingDenseGradV2 and returns y.
    """

def equal(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 == x2, with broadcasting. It is false if either is nan, and -0 equals 0.

    Runs CANN's Equal and returns y.
    """

def erf(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Gauss error function.

    Runs CANN's Erf and returns y.
    """

def erfc(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 - erf(x), accurate for large x.

    Runs CANN's Erfc and returns y.
    """

def exp(x: Tensor, *, base: float = -1.0, scale: float = 1.0, shift: float = 0.0, out: Tensor | None = None) -> Tensor:
    """base to the power of scale * x + shift, where the default base of -1 stands for e.

    Any other base must be positive. The exponent is formed in float64.

    Runs CANN's Exp and returns y.
    """

def expand(x: Tensor, shape: Any, *, out: Tensor | None = None) -> Tensor:
    """As BroadcastTo, but a 1 in `shape` also keeps the size of x.

    Runs CANN's Expand and returns y.
    """

def expand_dims(x: Tensor, axis: Any, *, out: Tensor | None = None) -> Tensor:
    """x with one new axis of length 1; an axis of -1 appends it.

    Runs CANN's ExpandDims and returns y.
    """

def expm1(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """exp(x) - 1, accurate for x near 0.

    Runs CANN's Expm1 and returns y.
    """

def extend_conv2_d(x: Tensor, filter: Tensor, bias: Tensor | None = None, offset_w: Tensor | None = None, scale0: Tensor | None = None, relu_weight0: Tensor | None = None, clip_value0: Tensor | None = None, scale1: Tensor | None = None, relu_weight1: Tensor | None = None, clip_value1: Tensor | None = None, *, strides: Sequence[int], pads: Sequence[int] = (0, 0, 0, 0), dilations: Sequence[int] = (1, 1, 1, 1), groups: int = 1, data_format: str = 'NCHW', offset_x: int = 0, round_mode: str = 'rint', pad_mode: str = 'SPECIFIC', enable_hf32: bool = False, enable_relu0: bool = False, enable_relu1: bool = False, dual_output: bool = False, dtype0: int = -1, dtype1: int = -1, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor | None] | None = None) -> tuple[Tensor, Tensor | None]:
    """(The 2-D convolution + bias) * scale0, then perhaps Relu. The windows and layouts are those of Conv2DV2.

    With dual_output, y1 is the same sum with scale1 and enable_relu1. A scale has a word of TransQuantParamV2 for each
    output channel, or one for all. An int8 result is rounded to nearest even, gains the offset in that word, and
    saturates. For int8 x the padding holds offset_x. round_mode must be round for a hifloat8 result, and else rint.
    offset_w, the relu weights and the clip values are refused.

    Runs CANN's ExtendConv2D and returns y0, y1.
    """

def eye(*, num_rows: int, num_columns: int = 0, batch_shape: Sequence[int] = (), dtype: int = 0, out: Tensor | None = None) -> Tensor:
    """Matrices with 1 on the main diagonal and 0 elsewhere, one for each index of batch_shape.

    They are square if num_columns is 0 or less. `dtype` is a code, such as `cannery.DType.float16.code`.

    Runs CANN's Eye and returns y.
    """

def ffn(x: Tensor, weight1: Tensor, weight2: Tensor, expert_tokens: Tensor | None = None, bias1: Tensor | None = None, bias2: Tensor | None = None, scale: Tensor | None = None, offset: Tensor | None = None, deq_scale1: Tensor | None = None, deq_scale2: Tensor | None = None, antiquant_scale1: Tensor | None = None, antiquant_scale2: Tensor | None = None, antiquant_offset1: Tensor | None = None, antiquant_offset2: Tensor | None = None, *, activation: str, inner_precise: int = 0, output_dtype: int = -1, tokens_index_flag: bool = False, out: Tensor | None = None) -> Tensor:
    """activation(x @ weight1 + bias1) @ weight2 + bias2, with an expert for each group of rows if there are groups.

    expert_tokens holds each group's size, or with tokens_index_flag where it ends. A gated activation multiplies the
    first half by the activated second. For an x of int8, the activation times scale plus offset is rounded to int8.
    y is then bfloat16 if output_dtype is 1. Else it is float16, and so is every step between the two products.

    For floats, the result is rounded once, at the end. FRACTAL_NZ is refused.

    Runs CANN's FFN and returns y.
    """

def fast_gelu(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x * sigmoid(1.702 * x).

    Runs CANN's FastGelu and returns y.
    """

def fast_gelu_grad(dy: Tensor, x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """dy times the derivative of FastGelu at x.

    Runs CANN's FastGeluGrad and returns z.
    """

def fill(dims: Any, value: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A tensor of shape `dims`, with the one element of `value` everywhere.

    Runs CANN's Fill and returns y.
    """

def fills(x: Tensor, *, value: float, out: Tensor | None = None) -> Tensor:
    """`value` everywhere, with the shape and dtype of x.

    For integers it is cut toward zero. Beyond their range, which CANN leaves open, it saturates, and nan gives 0.

    Runs CANN's Fills and returns y.
    """

def flash_attention_score(query: Tensor, key: Tensor, value: Tensor, real_shift: Tensor | None = None, drop_mask: Tensor | None = None, padding_mask: Tensor | None = None, atten_mask: Tensor | None = None, prefix: Any | None = None, actual_seq_qlen: Any | None = None, actual_seq_kvlen: Any | None = None, q_start_idx: Any | None = None, kv_start_idx: Any | None = None, d_scale_q: Tensor | None = None, d_scale_k: Tensor | None = None, d_scale_v: Tensor | None = None, query_rope: Tensor | None = None, key_rope: Tensor | None = None, sink: Tensor | None = None, *, scale_value: float = 1.0, keep_prob: float = 1.0, pre_tockens: int = 2147483647, next_tockens: int = 2147483647, head_num: int, input_layout: str, inner_precise: int = 0, sparse_mode: int = 0, pse_type: int = 1, seed: int = 0, offset: int = 0, out_dtype: int = 0, softmax_out_layout: str = '', out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Attention for training, with each row's greatest score and sum of weights for the backward pass.

    docs/operators/attention.md has its modes.
    A row that sees no key gives 0, with softmax_max -inf and softmax_sum 0.

    Runs CANN's FlashAttentionScore and returns softmax_max, softmax_sum, softmax_out, attention_out.
    """

def flash_attention_score_grad(query: Tensor, key: Tensor, value: Tensor, dy: Tensor, pse_shift: Tensor | None = None, drop_mask: Tensor | None = None, padding_mask: Tensor | None = None, atten_mask: Tensor | None = None, softmax_max: Tensor | None = None, softmax_sum: Tensor | None = None, softmax_in: Tensor | None = None, attention_in: Tensor | None = None, prefix: Any | None = None, actual_seq_qlen: Any | None = None, actual_seq_kvlen: Any | None = None, q_start_idx: Any | None = None, kv_start_idx: Any | None = None, d_scale_q: Tensor | None = None, d_scale_k: Tensor | None = None, d_scale_v: Tensor | None = None, d_scale_dy: Tensor | None = None, d_scale_o: Tensor | None = None, query_rope: Tensor | None = None, key_rope: Tensor | None = None, sink: Tensor | None = None, *, scale_value: float = 1.0, keep_prob: float = 1.0, pre_tockens: int = 2147483647, next_tockens: int = 2147483647, head_num: int, input_layout: str, inner_precise: int = 0, sparse_mode: int = 0, pse_type: int = 1, seed: int = 0, offset: int = 0, out_dtype: int = 0, softmax_in_layout: str = '', out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]:
    """The gradients of FlashAttentionScore, from its attention_out, softmax_max and softmax_sum as they are given.

    Without pse_shift, dpse is empty.

    Runs CANN's FlashAttentionScoreGrad and returns dq, dk, dv, dpse, dq_rope, dk_rope, dsink.
    """

def flat_quant(x: Tensor, kronecker_p1: Tensor, kronecker_p2: Tensor, group_list: Tensor | None = None, *, clip_ratio: float = 1.0, dst_dtype: int = 29, dst_type_max: float = 0.0, group_list_type: int = 0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Quantises kronecker_p1 @ x @ kronecker_p2, for each matrix of x. group_list is refused.

    For int4, one scale takes clip_ratio times the greatest magnitude of a matrix to 7. For float4_e2m1 each matrix
    becomes a row, which is quantised as by DynamicMxQuant: with scale_alg 2 if dst_type_max is not 0.

    clip_ratio counts only for int4.

    Runs CANN's FlatQuant and returns out, quant_scale.
    """

def floor(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The greatest whole number that is not above x.

    Runs CANN's Floor and returns y.
    """

def floor_div(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """floor(x1 / x2), with broadcasting.

    A float quotient is first rounded to float32 (float64 stays), so 1 / 0.1 gives 10 where NumPy gives 9.
    An integer divided by zero, which CANN leaves open, gives 0.

    Runs CANN's FloorDiv and returns y.
    """

def floor_mod(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The remainder of x1 / x2 that has the sign of x2, with broadcasting.

    A zero divisor gives nan for floats. For integers it gives -1, as CANN's golden and its Ascend 950 kernel do.

    Runs CANN's FloorMod and returns y.
    """

def foo_test(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A fixture of CANN's own tests, which computes nothing.

    It has only a shape rule, for `cannery.infer`: two shapes of one rank broadcast.

    Runs CANN's FooTest and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def foo_test_guard(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A fixture of CANN's own tests, which computes nothing.

    It has only a shape rule, for `cannery.infer`: two shapes of one rank broadcast.

    Runs CANN's FooTestGuard and returns y.
    """

def foreach_add_scalar(x: Sequence[Tensor], scalar: Tensor, *, out: list[Tensor] | None = None) -> list[Tensor]:
    """x[i] + scalar, for each tensor of the list x. Integers wrap.

    Runs CANN's ForeachAddScalar and returns y.
    """

def foreach_add_scalar_list(x: Sequence[Tensor], scalars: Tensor, *, out: list[Tensor] | None = None) -> list[Tensor]:
    """x[i] + scalars[i], for each tensor of the list x. Integers wrap.

    Runs CANN's ForeachAddScalarList and returns y.
    """

def foreach_addcmul_scalar(x1: Sequence[Tensor], x2: Sequence[Tensor], x3: Sequence[Tensor], scalar: Tensor, *, out: list[Tensor] | None = None) -> list[Tensor]:
    """x1[i] + scalar * x2[i] * x3[i], for three lists of one length.

    The three tensors at each position must have the same shape. Integers wrap.

    Runs CANN's ForeachAddcmulScalar and returns y.
    """

def foreach_div_scalar(x: Sequence[Tensor], scalar: Tensor, *, out: list[Tensor] | None = None) -> list[Tensor]:
    """x[i] / scalar, for each tensor of the list x.

    Runs CANN's ForeachDivScalar and returns y.
    """

def foreach_div_scalar_list(x: Sequence[Tensor], scalars: Tensor, *, out: list[Tensor] | None = None) -> list[Tensor]:
    """x[i] / scalars[i], for each tensor of the list x.

    Runs CANN's ForeachDivScalarList and returns y.
    """

def foreach_lerp_scalar(x1: Sequence[Tensor], x2: Sequence[Tensor], weight: Tensor, *, out: list[Tensor] | None = None) -> list[Tensor]:
    """x1[i] + weight * (x2[i] - x1[i]), for two lists of one length.

    The two tensors at each position must have the same shape. As in torch, a weight of size 0.5 or more is measured
    from x2, so a weight of 1 gives x2 exactly.

    Runs CANN's ForeachLerpScalar and returns y.
    """

def foreach_mul_scalar(x: Sequence[Tensor], scalar: Tensor, *, out: list[Tensor] | None = None) -> list[Tensor]:
    """x[i] * scalar, for each tensor of the list x. Integers wrap.

    Runs CANN's ForeachMulScalar and returns y.
    """

def foreach_mul_scalar_list(x: Sequence[Tensor], scalars: Tensor, *, out: list[Tensor] | None = None) -> list[Tensor]:
    """x[i] * scalars[i], for each tensor of the list x. Integers wrap.

    Runs CANN's ForeachMulScalarList and returns y.
    """

def foreach_non_finite_check_and_unscale(scaled_grads: Sequence[Tensor], found_inf: Tensor, inv_scale: Tensor, *, out: tuple[list[Tensor], Tensor] | None = None) -> tuple[list[Tensor], Tensor]:
    """Multiplies each tensor of scaled_grads by inv_scale in place, and notes whether any held nan or infinity.

    If one did, found_inf becomes 1. Otherwise it stays as it is. The check looks at the values before they are scaled.
    CANN's definition lists no outputs. Its case files list the two inputs that change, and so does Cannery.

    Runs CANN's ForeachNonFiniteCheckAndUnscale and returns scaled_grads, found_inf.
    Overwrites scaled_grads, found_inf.
    """

def foreach_norm(x: Sequence[Tensor], scalar: Tensor, *, out: list[Tensor] | None = None) -> list[Tensor]:
    """A norm of each tensor of the list x: the 1-norm, the 2-norm or the greatest magnitude.

    `scalar` is the order: 1, 2 or infinity. Any other is refused, since the Ascend 950 gives one of these three norms
    for it, and earlier chips promise the p-norm. The norm of an empty tensor is 0.

    Runs CANN's ForeachNorm and returns y.
    """

def foreach_sqrt(x: Sequence[Tensor], *, out: list[Tensor] | None = None) -> list[Tensor]:
    """The square root of each tensor of the list x.

    Runs CANN's ForeachSqrt and returns y.
    """

def fused_cross_entropy_loss_with_max_sum(logits_max: Tensor, sum_exp_logits: Tensor, predicted_logits: Tensor, input: Tensor | None = None, weight: Tensor | None = None, vocab_parallel_logits: Tensor | None = None, *, label_smoothing: float = 0.0, out: tuple[Tensor, Tensor | None] | None = None) -> tuple[Tensor, Tensor | None]:
    """loss = log(sum_exp_logits) - predicted_logits, once those have been summed over the ranks.

    With vocab_parallel_logits it also gives their softmax, exp(vocab_parallel_logits - logits_max) / sum_exp_logits.
    input and weight are the factors of the logits, and play no part. label_smoothing must be 0, as in CANN's own API.

    Runs CANN's FusedCrossEntropyLossWithMaxSum and returns loss, softmax_logits.
    """

def fused_infer_attention_score(query: Tensor, key: Sequence[Tensor], value: Sequence[Tensor], pse_shift: Tensor | None = None, atten_mask: Tensor | None = None, actual_seq_lengths: Any | None = None, actual_seq_lengths_kv: Any | None = None, dequant_scale1: Tensor | None = None, quant_scale1: Tensor | None = None, dequant_scale2: Tensor | None = None, quant_scale2: Tensor | None = None, quant_offset2: Tensor | None = None, antiquant_scale: Tensor | None = None, antiquant_offset: Tensor | None = None, block_table: Tensor | None = None, query_padding_size: Tensor | None = None, kv_padding_size: Tensor | None = None, key_antiquant_scale: Tensor | None = None, key_antiquant_offset: Tensor | None = None, value_antiquant_scale: Tensor | None = None, value_antiquant_offset: Tensor | None = None, key_shared_prefix: Tensor | None = None, value_shared_prefix: Tensor | None = None, actual_shared_prefix_len: Any | None = None, query_rope: Tensor | None = None, key_rope: Tensor | None = None, key_rope_antiquant_scale: Tensor | None = None, dequant_scale_query: Tensor | None = None, learnable_sink: Tensor | None = None, q_start_idx: Any | None = None, kv_start_idx: Any | None = None, *, num_heads: int, scale: float = 1.0, pre_tokens: int = 2147483647, next_tokens: int = 2147483647, input_layout: str = 'BSH', num_key_value_heads: int = 0, sparse_mode: int = 0, inner_precise: int = 1, block_size: int = 0, antiquant_mode: int = 0, softmax_lse_flag: bool = False, key_antiquant_mode: int = 0, value_antiquant_mode: int = 0, query_quant_mode: int = 0, pse_type: int = 0, out_dtype: int = 0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Attention for prompts and for decoding, also on paged and quantised caches, with each row's log-sum-exp.

    docs/operators/attention.md has its modes. A row that sees no key gives 0.

    Runs CANN's FusedInferAttentionScore and returns attention_out, softmax_lse.
    """

def fused_mat_mul(x1: Tensor, x2: Tensor, bias: Tensor | None = None, x3: Tensor | None = None, *, transpose_x1: bool = False, transpose_x2: bool = False, enable_hf32: bool = False, fused_op_type: str = '', inner_precise: int = 1, out: Tensor | None = None) -> Tensor:
    """x1 @ x2 + bias, then plus or times x3, or through an activation. 16cast32 gives it in float32.

    With inner_precise 1, it is rounded to its dtype before it meets x3. Otherwise there is one rounding.

    fused_op_type is empty, add, mul, relu, gelu_erf, gelu_tanh or 16cast32.

    gelu_erf keeps its accuracy far below 0. enable_hf32 leaves x3 as it is.

    Runs CANN's FusedMatMul and returns y.
    """

def fused_mul_add_n(x1: Tensor, x2: Tensor, x3: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 * x3 + x2, where x1 and x2 have one shape and x3 holds one element.

    Integers wrap. CANN's header suggests (x1 + x2) * x3, but its README and its golden have this form.

    Runs CANN's FusedMulAddN and returns y.
    """

def fused_mul_add_nl2loss(x1: Tensor, x2: Tensor, x3: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """y1 is x1 * x3 + x2, where x3 holds one number. y2 is half the sum of x1² over every element.

    Runs CANN's FusedMulAddNL2loss and returns y1, y2.
    """

def glu(x: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The first half of x along dim, times the sigmoid of the second half.

    Runs CANN's GLU and returns y.
    """

def gather_elements(x: Tensor, index: Tensor, *, dim: int = 0, out: Tensor | None = None) -> Tensor:
    """For each element of index, the element of x at the same position but for dim, where index gives it.

    This is torch's gather. Along the other axes index may be shorter than x. An index that is negative or too large is
    an error.

    Runs CANN's GatherElements and returns y.
    """

def gather_nd(x: Tensor, indices: Tensor, *, negative_index_support: bool = False, out: Tensor | None = None) -> Tensor:
    """y[p] = x[indices[p]], as TensorFlow's gather_nd. The last axis of indices holds coordinates along x's first axes.

    With negative_index_support a negative coordinate counts from the end. One out of range is an error.

    Runs CANN's GatherNd and returns y.
    """

def gather_pa_kv_cache(key_cache: Tensor, value_cache: Tensor, block_tables: Tensor, seq_lens: Tensor, key: Tensor, value: Tensor, seq_offset: Tensor | None = None, *, cache_mode: str = 'Norm', is_seq_lens_cumsum: bool = True, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Reads the tokens of several sequences from paged caches, into the first rows of key and value.

    A row of block_tables lists a sequence's blocks. seq_lens holds the lengths, or with is_seq_lens_cumsum 0 and then
    their running sum. Each sequence is read from the start of the block in which its seq_offset lies.

    The rows of key and value after the last token stay as they were.

    Runs CANN's GatherPaKvCache and returns key, value.
    Overwrites key, value.
    """

def gather_v2(x: Tensor, indices: Tensor, axis: Any, *, batch_dims: int = 0, negative_index_support: bool = False, out: Tensor | None = None) -> Tensor:
    """The slices of x along axis that indices name, as TensorFlow's gather.

    x and indices share their first batch_dims axes, and the other axes of indices replace axis. With
    negative_index_support a negative index counts from the end. An index out of range is an error.

    Upstream's golden ignores negative_index_support, and fails on a negative index.

    Runs CANN's GatherV2 and returns y.
    """

def gcd(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The greatest common divisor of |x1| and |x2|, with broadcasting.

    Two zeros give 0. Only the size of the least integer does not fit the dtype, and it wraps to the least integer.

    Runs CANN's Gcd and returns y.
    """

def ge_glu_grad_v2(dy: Tensor, x: Tensor, gelu: Tensor, *, dim: int = -1, approximate: int = 1, activate_left: bool = False, out: Tensor | None = None) -> Tensor:
    """The gradient of GeGluV2's y. gelu is that operator's second output.

    Runs CANN's GeGluGradV2 and returns dx.
    """

def ge_glu_v2(x: Tensor, *, dim: int = -1, approximate: int = 1, activate_left: bool = False, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """One half of x along dim, times the GELU of the other, which is also given.

    The second half is activated, unless activate_left. approximate is 0 for the erf form, and 1 for the tanh form.

    Runs CANN's GeGluV2 and returns y, gelu.
    """

def gelu(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x³))).

    This is always the tanh form, where torch's default is the erf form. -inf gives the limit, -0.

    Runs CANN's Gelu and returns y.
    """

def gelu_grad(dy: Tensor, x: Tensor, y: Tensor, *, out: Tensor | None = None) -> Tensor:
    """dy times the derivative of Gelu at x, with broadcasting.

    y is Gelu's output, of which only the shape is used.

    Runs CANN's GeluGrad and returns z.
    """

def gelu_grad_v2(dy: Tensor, x: Tensor, *, approximate: str = 'none', out: Tensor | None = None) -> Tensor:
    """dy times the derivative of GeluV2 at x, with broadcasting.

    Runs CANN's GeluGradV2 and returns z.
    """

def gelu_mul(input: Tensor, *, approximate: str = 'none', out: Tensor | None = None) -> Tensor:
    """GeluV2 of the first half of the last axis, times the second half.

    Runs CANN's GeluMul and returns output.
    """

def gelu_quant(x: Tensor, input_scale: Tensor | None = None, input_offset: Tensor | None = None, *, approximate: str = 'none', quant_mode: str = 'dynamic', dst_type: int = 2, round_mode: str = 'rint', out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """GeluV2 times input_scale, and then quantised.

    If quant_mode is dynamic, DynamicQuant follows, and input_offset has no part. If it is static, that is added, and
    out_scale is one 0, which the device does not write. hifloat8 needs the round_mode round or hybrid.

    Runs CANN's GeluQuant and returns y, out_scale.
    """

def gelu_v2(x: Tensor, *, approximate: str = 'none', out: Tensor | None = None) -> Tensor:
    """x / 2 * (1 + erf(x / sqrt(2))), or Gelu if approximate is "tanh".

    -inf gives the limit, -0.

    Runs CANN's GeluV2 and returns y.
    """

def gemm_v3(a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float, beta: float, transpose_a: bool, transpose_b: bool, enable_hf32: bool, out: Tensor | None = None) -> Tensor:
    """alpha * (a @ b) + beta * c, in c's dtype. If beta is 0, c is not read.

    Runs CANN's GemmV3 and returns y.
    """

def gemma_rms_norm(x: Tensor, gamma: Tensor, *, epsilon: float = 1e-06, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """RmsNorm with 1 + gamma in place of gamma.

    Runs CANN's GemmaRmsNorm and returns y, rstd.
    """

def ger(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The outer product of two vectors: y[i, j] = x1[i] * x2[j].

    Runs CANN's Ger and returns y.
    """

def get_shape(x: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """The sizes of all the tensors of x, one shape after another. A scalar adds none.

    CANN's kernel reads each shape from a descriptor that lies in place of the tensor's data. Cannery draws plain
    tensors, so the inputs that it writes cannot be replayed on that kernel as they are.

    Runs CANN's GetShape and returns y.
    """

def global_lp_pool(x: Tensor, *, p: float = 2.0, out: Tensor | None = None) -> Tensor:
    """The p-norm of each channel of each image: the sum of abs(x) ** p, to the power 1 / p. p must be above 0.

    Runs CANN's GlobalLpPool and returns y.
    """

def greater(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 > x2, with broadcasting. It is false if either is nan.

    Runs CANN's Greater and returns y.
    """

def greater_equal(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 >= x2, with broadcasting. It is false if either is nan.

    Runs CANN's GreaterEqual and returns y.
    """

def group_norm(x: Tensor, gamma: Tensor, beta: Tensor, *, num_groups: int, data_format: str = 'NCHW', eps: float = 0.0001, is_training: bool = True, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises each group of channels in each sample; also each group's mean and biased variance.

    The channels are always on axis 1. There are no running statistics, so is_training has no effect.
    Over no elements the statistics are nan.

    Runs CANN's GroupNorm and returns y, mean, variance.
    """

def group_norm_grad(dy: Tensor, mean: Tensor, rstd: Tensor, x: Tensor, gamma: Tensor, *, num_groups: int, data_format: str = 'NCHW', dx_is_require: bool = True, dgamma_is_require: bool = True, dbeta_is_require: bool = True, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of GroupNormV2's three inputs.

    All three are computed here, but CANN promises only those that are required.

    Runs CANN's GroupNormGrad and returns dx, dgamma, dbeta.
    """

def group_norm_silu(x: Tensor, gamma: Tensor | None = None, beta: Tensor | None = None, *, num_groups: int, eps: float = 1e-05, activate_silu: bool = True, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """GroupNormSwish with a swish_scale of 1, and with optional parameters.

    mean and rstd have the parameters' dtype, as on the Ascend 950. Earlier chips give them that of x.

    Runs CANN's GroupNormSilu and returns y, mean, rstd.
    """

def group_norm_swish(x: Tensor, gamma: Tensor, beta: Tensor, *, num_groups: int, data_format: str = 'NCHW', eps: float = 1e-05, activate_swish: bool = True, swish_scale: float = 1.0, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """z * sigmoid(swish_scale * z), where z is the group norm of x; also each group's mean and rstd.

    Without activate_swish, y is z.

    A data_format other than NCHW is refused.

    Runs CANN's GroupNormSwish and returns y, mean, rstd.
    """

def group_norm_swish_grad(dy: Tensor, mean: Tensor, rstd: Tensor, x: Tensor, gamma: Tensor, beta: Tensor, *, num_groups: int, data_format: str = 'NCHW', swish_scale: float = 1.0, dgamma_is_require: bool = True, dbeta_is_require: bool = True, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of GroupNormSwish's three inputs.

    dgamma and dbeta are always written here, but CANN promises them only if they are required.

    Runs CANN's GroupNormSwishGrad and returns dx, dgamma, dbeta.
    """

def group_norm_v2(x: Tensor, gamma: Tensor | None = None, beta: Tensor | None = None, *, num_groups: int, data_format: str = 'NHWC', eps: float = 1e-05, is_training: bool = True, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """GroupNorm with optional parameters, and with 1 / sqrt(variance + eps) in place of the variance.

    CANN reserves data_format, and says that the channels are on axis 1, even for its default of NHWC.

    Runs CANN's GroupNormV2 and returns y, mean, rstd.
    """

def group_quant(x: Tensor, scale: Tensor, group_index: Tensor, offset: Tensor | None = None, *, dst_type: int = 2, out: Tensor | None = None) -> Tensor:
    """x * scale + offset, saturated to dst_type. Each group has a row of scale, and ends at its row in group_index.

    Runs CANN's GroupQuant and returns y.
    """

def group_topk(token: Tensor, *, k: int = 0, group_num: int = 1, n: int = 1, out: Tensor | None = None) -> Tensor:
    """Keeps the k best of the group_num groups of each row, and sets the others to 0, in place.

    A group's score is the sum of its n greatest elements. Of equals the lower group wins, and nan is the greatest.
    This is an operator of the ATB library, which has no OpDef.

    Runs CANN's GroupTopk and returns token.
    Overwrites token.
    """

def grouped_bias_add_grad(grad_y: Tensor, group_idx: Tensor | None = None, *, group_idx_type: int = 0, out: Tensor | None = None) -> Tensor:
    """The sum of the rows of each group.

    group_idx holds where each group ends if group_idx_type is 0, and its size if that is 1. The groups must cover all
    rows, and an empty one gives 0. With no group_idx, grad_y is [groups, rows, channels].

    Runs CANN's GroupedBiasAddGrad and returns grad_bias.
    """

def grouped_dynamic_block_quant(x: Tensor, group_list: Tensor, *, min_scale: float = 0.0, round_mode: str = 'rint', dst_type: int = 35, row_block_size: int = 1, col_block_size: int = 128, group_list_type: int = 0, dst_type_max: float = 0.0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """DynamicBlockQuant of each group of rows. group_list holds the row at which each ends.

    The scales of group g, whose first row is r, start at row r // row_block_size + g. Those between groups are 0.

    group_list_type 1 is refused.

    Runs CANN's GroupedDynamicBlockQuant and returns y, scale.
    """

def grouped_dynamic_mx_quant(x: Tensor, group_index: Tensor, *, round_mode: str = 'rint', dst_type: int = 35, blocksize: int = 32, scale_alg: int = 0, dst_type_max: float = 0.0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """DynamicMxQuant down the columns of each group of rows. group_index holds the row at which each ends.

    The scales of group g, whose first row is r, start at row r // 64 + g. Those between groups have the code 0.

    Runs CANN's GroupedDynamicMxQuant and returns y, mxscale.
    """

def grouped_matmul(x: Sequence[Tensor], weight: Sequence[Tensor], bias: Sequence[Tensor] | None = None, scale: Sequence[Tensor] | None = None, offset: Sequence[Tensor] | None = None, antiquant_scale: Sequence[Tensor] | None = None, antiquant_offset: Sequence[Tensor] | None = None, group_list: Tensor | None = None, per_token_scale: Tensor | None = None, *, split_item: int = 0, dtype: int = 0, transpose_weight: bool = False, transpose_x: bool = False, group_type: int = -1, group_list_type: int = 0, act_type: int = 0, tuning_config: Sequence[int] = (0,), formats: Mapping[str, Any] | None = None, out: list[Tensor] | None = None) -> list[Tensor]:
    """x @ weight + bias for each group, with its own weight and scales.

    group_type -1 pairs up the lists, 0 splits the rows, and 2 the summed axis. group_list holds where each group ends
    (group_list_type 0), its size (1), or its expert and its size (2). Rows beyond the last group are 0. For a quantised
    x, dtype picks int8 (-1), float16 (0), bfloat16 (1), int32 (2) or float32 (3). An int32 factor holds eight int4.

    It has gradients only for plain floats. In a case file, the dtype of the output overrules the attribute dtype, which
    may be left out. These are refused:

    - act_type 3, and an activation on floats or on an integer result.
    - transpose_x, unless group_type is 2.
    - With group_type 2: a bias, integers, blocks of 128, and FRACTAL_NZ.
    - One x that is split into several y.

    Runs CANN's GroupedMatmul and returns y.
    """

def grouped_matmul_finalize_routing(x: Tensor, w: Tensor, scale: Tensor | None = None, bias: Tensor | None = None, pertoken_scale: Tensor | None = None, group_list: Tensor | None = None, shared_input: Tensor | None = None, logit: Tensor | None = None, row_index: Tensor | None = None, offset: Tensor | None = None, *, dtype: int = 0, shared_input_weight: float = 1.0, shared_input_offset: int = 0, transpose_x: bool = False, transpose_w: bool = False, output_bs: int = 0, group_list_type: int = 1, tuning_config: Sequence[int] = (0,), formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """Row i of a scaled grouped product, times logit[i], is added to y[row_index[i]].

    y has output_bs rows, or if that is 0 as many as x. It starts as zeros, with shared_input times its weight from the
    row shared_input_offset on. Rows of x beyond the last group are not read, and nor are their indices.

    A bias is refused if the weights are int8.

    Runs CANN's GroupedMatmulFinalizeRouting and returns y.
    """

def grouped_matmul_swiglu_quant(x: Tensor, weight: Tensor, weight_scale: Tensor, x_scale: Tensor, weight_assistance_matrix: Tensor | None, group_list: Tensor, *, is_enable_weight_assistance_matrix: bool = True, dequant_mode: int = 0, limited: float = 0.0, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The scaled product of each group of rows and its expert, through SwiGlu, and quantised with a scale for each row.

    group_list holds where each group ends. Rows beyond the last give zeros and a scale of 0, as a row of zeros does.
    If `limited` is above 0, it caps the gate, and the magnitude of the other half.

    Runs CANN's GroupedMatmulSwigluQuant and returns y, y_scale.
    """

def grouped_matmul_swiglu_quant_v2(x: Tensor, x_scale: Tensor, group_list: Tensor, weight: Sequence[Tensor], weight_scale: Sequence[Tensor], weight_assist_matrix: Sequence[Tensor] | None = None, bias: Tensor | None = None, smooth_scale: Tensor | None = None, *, dequant_mode: int = 0, dequant_dtype: int = 0, quant_mode: int = 0, quant_dtype: int = 0, transpose_weight: bool = False, group_list_type: int = 0, tuning_config: Sequence[int] = (0,), swiglu_limit: float = 0.0, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """As GroupedMatmulSwigluQuant, and also for lists of weights, 4-bit x, 8-bit floats and the MX formats.

    dequant_mode and quant_mode are 2 for MX. quant_dtype is the code of y's dtype, or 0 for int8. If dequant_dtype is
    that of float16 or bfloat16, the product is rounded to it. smooth_scale multiplies the result of SwiGlu.

    A bias and quant_mode 1 are refused.

    Runs CANN's GroupedMatmulSwigluQuantV2 and returns y, y_scale.
    """

def grouped_quant_max(x: Tensor, scale: Tensor, group_list: Tensor, *, round_mode: str = 'rint', dst_type: int = 35, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """QuantMax of each group along the first axis. group_list holds the position at which each ends.

    Runs CANN's GroupedQuantMax and returns y, amax.
    """

def hard_sigmoid(input_x: Tensor, *, alpha: float = 0.16666666666666666, beta: float = 0.5, out: Tensor | None = None) -> Tensor:
    """alpha * x + beta, kept from 0 to 1.

    int32 is computed in float32, as on the device, and then cut toward zero. So it gives 0 or 1.

    Runs CANN's HardSigmoid and returns output_y.
    """

def hardtanh_grad(result: Tensor, grad: Tensor, *, min_val: float = -1.0, max_val: float = 1.0, out: Tensor | None = None) -> Tensor:
    """0 where result <= min_val or result >= max_val, and grad elsewhere.

    A result of nan passes its gradient on.

    Runs CANN's HardtanhGrad and returns y.
    """

def hc_post(x: Tensor, residual: Tensor, post: Tensor, comb: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Mix a sublayer's output into the hc residual streams of a hyper-connection.

    y[t, j] = post[t, j] * x[t] + sum over i of comb[t, i, j] * residual[t, i].
    x is [T, D], residual [T, hc, D], post [T, hc] and comb [T, hc, hc]; [B, S] may stand for [T].

    A call sums in float32, in the order of the 910b: first post * x, and then i = 0, 1, and so on. Each product is
    rounded before it is added. The 950 uses another order, so its last bits may differ. A golden is computed in
    float64. Any hc and D work here, but only hc = 4 with D a multiple of 64 works in every device kernel.

    Its tiling has ten int64 fields. The key is 1 for a 16-bit x on the 950, and otherwise 0.

    Runs CANN's HcPost and returns y.
    """

def hc_post_grad(dy: Tensor, x: Tensor, residual: Tensor, post: Tensor, comb: Tensor, *, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of HcPost's four inputs, given dy, that of its output.

    dx[t] = sum over j of post[t, j] * dy[t, j], and dresidual[t, i] likewise with comb[t, i, j].
    dpost[t, j] = x[t] . dy[t, j], and dcomb[t, i, j] = residual[t, i] . dy[t, j].

    Runs CANN's HcPostGrad and returns dx, dresidual, dpost, dcomb.
    """

def hc_pre(x: Tensor, hc_fn: Tensor, hc_scale: Tensor, hc_base: Tensor, *, hc_mult: int = 4, hc_sinkhorn_iters: int = 20, hc_eps: float = 1e-06, norm_eps: float = 1e-06, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Collapse a hyper-connection's streams into a sublayer's input, and give the weights for HcPost.

    It is HcPreSinkhorn, with HcPreInvRms for rsqrt, and for mixes the flattened x times hc_fn transposed.
    x is [T, hc, D], hc_fn [(2 + hc) * hc, hc * D], hc_scale [3] and hc_base [(2 + hc) * hc]; [B, S] may stand for [T].

    It has the ports, attributes and defaults of vllm-ascend's operator. That operator and its HcPreSinkhorn take only
    bfloat16 streams, and its npu_hc_pre_v2 takes only hc = 4 with D = 4096 or 7168. Cannery does not check those
    limits, even with `soc=`.

    The product with hc_fn is in full float32, whereas upstream's test cuts both operands to 10 bits of mantissa. The
    result has the same bytes at any thread count and vector width. It agrees with the two operators that it is made of
    within the rounding of float32, but not bit for bit.

    Runs CANN's HcPre and returns y, post, comb_frag.
    """

def hc_pre_grad(dy: Tensor, dpost: Tensor, dcomb_frag: Tensor, x: Tensor, hc_fn: Tensor, hc_scale: Tensor, hc_base: Tensor, *, hc_mult: int = 4, hc_sinkhorn_iters: int = 20, hc_eps: float = 1e-06, norm_eps: float = 1e-06, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of HcPre's four inputs, given those of its three outputs.

    Runs CANN's HcPreGrad and returns dx, dhc_fn, dhc_scale, dhc_base.
    """

def hc_pre_inv_rms(x: Tensor, *, epsilon: float = 1e-06, out: Tensor | None = None) -> Tensor:
    """1 / sqrt(mean(x²) + epsilon), over all the streams of each token.

    x is [T, hc, D] and y [T, 1]; [B, S] may stand for [T].

    Runs CANN's HcPreInvRms and returns y.
    """

def hc_pre_sinkhorn(mixes: Tensor, rsqrt: Tensor, hc_scale: Tensor, hc_base: Tensor, x: Tensor, *, hc_mult: int = 4, hc_sinkhorn_iters: int = 20, hc_eps: float = 1e-06, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """A hyper-connection's gates from its mixes, and its streams collapsed into one.

    mixes * rsqrt is cut into parts of hc, hc and hc² values, and z_k = part_k * hc_scale[k] + hc_base's part.
    y[t] = sum over i of (sigmoid(z_0[t, i]) + hc_eps) * x[t, i], post = 2 * sigmoid(z_1), and comb_frag is
    softmax(z_2) + hc_eps after Sinkhorn's iterations. x is [T, hc, D], mixes [T, (2 + hc) * hc] and rsqrt [T, 1].

    The softmax is over each row. The iterations first divide the columns by their sums plus hc_eps. Then they divide
    the rows and again the columns in the same way, hc_sinkhorn_iters - 1 times.

    Runs CANN's HcPreSinkhorn and returns y, post, comb_frag.
    """

def hc_pre_sinkhorn_grad(dy: Tensor, dpost: Tensor, dcomb_frag: Tensor, mixes: Tensor, rsqrt: Tensor, hc_scale: Tensor, hc_base: Tensor, x: Tensor, *, hc_mult: int = 4, hc_sinkhorn_iters: int = 20, hc_eps: float = 1e-06, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The gradients of HcPreSinkhorn's five inputs, given those of its three outputs.

    Runs CANN's HcPreSinkhornGrad and returns dmixes, drsqrt, dhc_scale, dhc_base, dx.
    """

def hcom_all_reduce(x: Tensor, *, reduction: str, group: str, fusion: int = 1, fusion_id: int = -1, out: Tensor | None = None) -> Tensor:
    """The elementwise "sum", "prod", "max" or "min" of x over all ranks, given to each of them.

    The ranks are those of cannery.run_ranks or torch.distributed; alone, y = x. Every rank gets the same bytes, reduced
    in rank order. Floats are reduced in float64 and rounded once, integers wrap, and max and min pass a nan on.

    Runs CANN's HcomAllReduce and returns y.
    """

def histogram_v2(x: Tensor, min: Tensor, max: Tensor, *, bins: int = 100, y_dtype: int = 3, out: Tensor | None = None) -> Tensor:
    """How many elements lie in each of so many bins of equal width from min to max.

    The bin of an element is (x - min) * bins / (max - min), cut to a whole number, and max is in the last bin. For
    integers that is exact. For floats each step is rounded to float32, as in CANN's kernels, since that decides the
    bin of an element at an edge. nan and elements outside the bounds are not counted.

    Equal bounds are moved apart by 1 each, as in CANN's kernels; it is aclnnHistc that looks at the data instead.
    Bounds that are not finite, or not in order, are refused, and so are more than 2^26 bins.

    Runs CANN's HistogramV2 and returns y.
    """

def in_infer_v2(x: Tensor, gamma: Tensor | None = None, beta: Tensor | None = None, mean: Tensor | None = None, variance: Tensor | None = None, *, epsilon: float = 1e-05, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor | None, Tensor | None] | None = None) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta; also copies of mean and variance.

    Those four hold one number for each channel of each sample, in any shape. gamma and beta may both be absent.
    A call without mean or variance is refused, as on a device.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's INInferV2 and returns y, batch_mean, batch_variance.
    """

def in_training_update_grad(dy: Tensor, x: Tensor, variance: Tensor, mean: Tensor, *, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Each sample's share of the gradients of an instance norm's gamma and beta.

    The layout is always NDC1HWC0, and epsilon is always 1e-6.

    Runs CANN's INTrainingUpdateGrad and returns res_gamma, res_beta.
    """

def identity(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy of x.

    Runs CANN's Identity and returns y.
    """

def im2col(x: Tensor, *, ksizes: Sequence[int], strides: Sequence[int] = (1,), dilations: Sequence[int] = (1,), padding_mode: str = 'CALCULATED', pads: Sequence[int] = (0,), formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """Each sliding window of an image, as the channels of one pixel.

    In NCHW, which ND also means, the channels of y are ordered by channel of x, then row and column in the window, as
    in torch's unfold. In NHWC the channel of x comes last, as in CANN's kernel and in TensorFlow.

    The image is padded with zeros. With padding_mode CALCULATED, `pads` is top, bottom, left and right. SAME pads
    until there is a window for every stride, with the larger half after the image. VALID pads nothing. One entry in a
    list serves every axis.

    Runs CANN's Im2col and returns y.
    """

def incre_flash_attention(query: Tensor, key: Sequence[Tensor], value: Sequence[Tensor], pse_shift: Tensor | None = None, atten_mask: Tensor | None = None, actual_seq_lengths: Any | None = None, dequant_scale1: Tensor | None = None, quant_scale1: Tensor | None = None, dequant_scale2: Tensor | None = None, quant_scale2: Tensor | None = None, quant_offset2: Tensor | None = None, antiquant_scale: Tensor | None = None, antiquant_offset: Tensor | None = None, block_table: Tensor | None = None, kv_padding_size: Tensor | None = None, *, num_heads: int, scale_value: float = 1.0, input_layout: str = 'BSH', num_key_value_heads: int = 0, block_size: int = 0, inner_precise: int = 1, out: Tensor | None = None) -> Tensor:
    """Attention for one new token of each sequence. actual_seq_lengths holds the lengths of the keys.

    docs/operators/attention.md has its modes. A row that sees no key gives 0.

    Runs CANN's IncreFlashAttention and returns attention_out.
    """

def index(x: Tensor, indexed_sizes: Any, indexed_strides: Tensor, indices: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """x[indices], as in NumPy and torch. indexed_sizes has a 1 for each axis that takes the next tensor of indices.

    It has a 0 for each axis that is kept whole. The tensors of indices broadcast together. Their axes replace the
    indexed ones if those are neighbours, and else come first. A negative index counts from the end, and one out of
    range is an error. indexed_strides has no effect on the result.

    Runs CANN's Index and returns y.
    """

def index_fill(x: Tensor, indices: Tensor, value: Tensor, *, dim: int, out: Tensor | None = None) -> Tensor:
    """x, with value in each slice along dim that indices name.

    A negative index counts from the end, and one out of range is an error.

    Runs CANN's IndexFill and returns y.
    """

def index_fill_d(x: Tensor, assist1: Tensor, assist2: Tensor, *, dim: int, out: Tensor | None = None) -> Tensor:
    """x where assist1 is greater than 0, and else assist2. A framework makes these two from the indices and the value.

    dim has no effect on the result.

    Runs CANN's IndexFillD and returns y.
    """

def index_put_v2(x: Tensor, value: Tensor, indexed_sizes: Any, indexed_strides: Tensor, indices: Sequence[Tensor], *, accumulate: bool = False, out: Tensor | None = None) -> Tensor:
    """x[indices] = value, in place, or with accumulate x[indices] += value. The indices mean what they do in Index.

    value broadcasts to x[indices]. Of equal indices the last wins, and with accumulate all count.

    Runs CANN's IndexPutV2 and returns x.
    Overwrites x.
    """

def index_put_with_sort_v2(self: Tensor, linear_index: Tensor, pos_idx: Tensor, values: Tensor, *, indexed_sizes: Sequence[int], accumulate: bool = False, out: Tensor | None = None) -> Tensor:
    """IndexPutV2, where linear_index[i] is the offset in self of the slice that gets the slice pos_idx[i] of values.

    An offset counts elements in C order. One that is not the start of a slice is an error. Of equal offsets the first
    wins, as on a device, and with accumulate all count. A device needs them in rising order, as drawn ones are.

    Runs CANN's IndexPutWithSortV2 and returns self.
    Overwrites self.
    """

def inplace_add(x: Tensor, indices: Tensor, v: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy of x, with y[indices[i]] += v[i]. Each index is taken modulo the number of rows.

    A device may write y over x; here x is left as it is. A device leaves the result of repeated indices undefined.
    Here they all count, and drawn indices name each row once if there is room.

    Runs CANN's InplaceAdd and returns y.
    """

def inplace_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, *, epsilon: float = 1e-06, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """AddRmsNorm in place: x1 becomes the result, and x2 the sum.

    Runs CANN's InplaceAddRmsNorm and returns x1, rstd, x2.
    Overwrites x1, x2.
    """

def inplace_apply_keras_momentum(var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, momentum: Tensor, *, use_locking: bool = False, use_nesterov: bool = False, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """A momentum step in place: accum = momentum * accum - lr * grad, then var += accum.

    With use_nesterov, var += momentum * accum - lr * grad instead. lr and momentum hold one element each. use_locking
    has no effect.

    Runs CANN's InplaceApplyKerasMomentum and returns var, accum.
    Overwrites var, accum.
    """

def inplace_index_add(var: Tensor, indices: Tensor, updates: Tensor, alpha: Tensor | None = None, *, axis: int, out: Tensor | None = None) -> Tensor:
    """Add alpha times each slice of updates along axis to the slice of var that indices names, in place.

    This is torch's index_add_. Without alpha the factor is 1. Equal indices all count. An index that is negative or too
    large is an error. For bools, a sum is "or" and a product is "and".

    Runs CANN's InplaceIndexAdd and returns var.
    Overwrites var.
    """

def inplace_sub(x: Tensor, indices: Tensor, v: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy of x, with y[indices[i]] -= v[i]. Each index is taken modulo the number of rows.

    A device may write y over x; here x is left as it is. A device leaves the result of repeated indices undefined.
    Here they all count, and drawn indices name each row once if there is room.

    Runs CANN's InplaceSub and returns y.
    """

def instance_norm(x: Tensor, gamma: Tensor, beta: Tensor, *, data_format: str = 'NDHWC', epsilon: float = 1e-06, formats: Mapping[str, Any] | None = None, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises each channel of each sample; also its mean and its biased variance.

    Over no elements those are nan.
    data_format must place the channels where the format of x does. Its default gives way to any format but ND.

    The format of x places the channels: last for NHWC and NDHWC, and else on axis 1, at any rank from 2 up.
    NC1HWC0 works too, with statistics of C1 * C0 elements.

    Runs CANN's InstanceNorm and returns y, mean, variance.
    """

def instance_norm_grad(dy: Tensor, x: Tensor, variance: Tensor, mean: Tensor, gamma: Tensor, *, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of InstanceNorm's three inputs. The channels are always last, and epsilon is always 1e-6.

    Runs CANN's InstanceNormGrad and returns pd_x, pd_gamma, pd_beta.
    """

def interleave_rope(x: Tensor, cos: Tensor, sin: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The rotary embedding of DeepSeek's models, which is RotaryPositionEmbedding in mode 3.

    The pairs are neighbours in x, and come out in the two halves of y. cos and sin broadcast to x.

    Runs CANN's InterleaveRope and returns y.
    """

def invert(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x with every bit flipped.

    Runs CANN's Invert and returns y.
    """

def is_close(x1: Tensor, x2: Tensor, *, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False, out: Tensor | None = None) -> Tensor:
    """Whether |x1 - x2| <= atol + rtol * |x2|, with broadcasting.

    An infinity is close only to itself. Two nans are close if equal_nan is true. The test is made in float64, which
    holds every int32; CANN's kernel makes it in float32.

    Runs CANN's IsClose and returns y.
    """

def is_finite(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether x is neither nan nor infinite, as every integer and bool is.

    Runs CANN's IsFinite and returns y.
    """

def is_inf(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether x is inf or -inf.

    Runs CANN's IsInf and returns y.
    """

def is_nan(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether x is nan.

    Runs CANN's IsNan and returns y.
    """

def is_neg_inf(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether x is -inf.

    Runs CANN's IsNegInf and returns y.
    """

def is_pos_inf(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether x is inf.

    Runs CANN's IsPosInf and returns y.
    """

def kl_div_v2(x: Tensor, target: Tensor, *, reduction: str = 'mean', log_target: bool = False, out: Tensor | None = None) -> Tensor:
    """target * (log(target) - x) for each element, or the mean or the sum of those as a scalar.

    x holds logarithms, and with log_target so does target. "batchmean" divides the sum by the size of the first axis.
    0 * log(0) counts as 0, and a negative target gives nan. The mean of no elements is nan.

    Runs CANN's KLDivV2 and returns y.
    """

def kl_div_loss_grad(grad: Tensor, input: Tensor, target: Tensor, *, reduction: str = 'mean', log_target: bool = False, out: Tensor | None = None) -> Tensor:
    """-grad * target, or with log_target -grad * exp(target), with broadcasting.

    Of input only the shape is used. "mean" divides by its number of elements, and "batchmean" by the size of its first
    axis, as on the device.

    Runs CANN's KlDivLossGrad and returns y.
    """

def kv_quant_sparse_flash_attention(query: Tensor, key: Tensor, value: Tensor, sparse_indices: Tensor, key_dequant_scale: Tensor | None = None, value_dequant_scale: Tensor | None = None, block_table: Tensor | None = None, actual_seq_lengths_query: Tensor | None = None, actual_seq_lengths_kv: Tensor | None = None, sinks: Tensor | None = None, *, scale_value: float, key_quant_mode: int, value_quant_mode: int, sparse_block_size: int = 1, layout_query: str = 'BSND', layout_kv: str = 'BSND', sparse_mode: int = 3, pre_tokens: int = 9223372036854775807, next_tokens: int = 9223372036854775807, attention_mode: int = 0, quant_scale_repo_mode: int = 1, tile_size: int = 128, rope_head_dim: int = 64, return_softmax_lse: bool = False, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """SparseFlashAttention on a cache whose rows hold codes, then the bytes of the rope, then those of the scales.

    The dequantised keys are rounded to the query's dtype. They are the values too, so value is not read.

    Runs CANN's KvQuantSparseFlashAttention and returns attention_out, softmax_max, softmax_sum.
    """

def kv_rms_norm_rope_cache(kv: Tensor, gamma: Tensor, cos: Tensor, sin: Tensor, index: Tensor, k_cache: Tensor, ckv_cache: Tensor, k_rope_scale: Tensor | None = None, c_kv_scale: Tensor | None = None, k_rope_offset: Tensor | None = None, c_kv_offset: Tensor | None = None, v: Tensor | None = None, *, epsilon: float = 1e-05, cache_mode: str = 'Norm', is_output_kv: bool = False, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """c_kv is the RmsNorm of the front of each row of kv, and k_rope the InterleaveRope of the rest. Both are cached.

    index holds each token's slot; in Norm its place in its batch's cache; and in the BLK modes the first slot of each
    block of tokens. -1 is skipped. A quantised cache gets the result times its scale, saturated. c_kv and k_rope are
    always written here, but CANN promises them only with is_output_kv. The offsets and v are refused.

    All six cache modes are served. A quantised cache may be int8, float8 or hifloat8.

    Runs CANN's KvRmsNormRopeCache and returns k_cache, ckv_cache, k_rope, c_kv.
    Overwrites k_cache, ckv_cache.
    """

def l1_loss_grad(grads: Tensor, predict: Tensor, label: Tensor, *, reduction: str = 'mean', out: Tensor | None = None) -> Tensor:
    """grads times the sign of predict - label, with broadcasting.

    The sign is 0 where they are equal, and where one is nan. For "mean" the result is divided by the number of elements
    in label, as on the device.

    Runs CANN's L1LossGrad and returns y.
    """

def l2_loss(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Half the sum of x² over every element, as a scalar.

    Runs CANN's L2Loss and returns y.
    """

def l2_normalize_grad(x: Tensor, y: Tensor, dy: Tensor, *, dim: Sequence[int] = (1,), eps: float = 0.0001, out: Tensor | None = None) -> Tensor:
    """The gradient of y = x / max(norm, eps), where norm is the 2-norm of x over the axes `dim`.

    It is (dy - y * sum(y * dy)) / max(norm, eps), also where the norm is below eps. An empty `dim` is refused.

    Runs CANN's L2NormalizeGrad and returns dx.
    """

def layer_norm(x: Tensor, gamma: Tensor, beta: Tensor, *, begin_norm_axis: int = 0, begin_params_axis: int = 0, epsilon: float = 1e-07, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises from begin_norm_axis on; also the mean and the biased variance.

    By default the whole tensor is normalised as one. gamma and beta have the shape of x from begin_params_axis on,
    and give the statistics their dtype. Over no elements those are nan. The default of epsilon is that of CANN's
    prototype. Its kernel's definition has 1e-12, so state epsilon in a case.

    Runs CANN's LayerNorm and returns y, mean, variance.
    """

def layer_norm_beta_gamma_backprop_v2(dy: Tensor, res_for_gamma: Tensor, *, shape_gamma: Sequence[int], out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The gradients of a layer norm with respect to gamma and beta, always in float32.

    Runs CANN's LayerNormBetaGammaBackpropV2 and returns pd_gamma, pd_beta.
    """

def layer_norm_grad(dy: Tensor, x: Tensor, variance: Tensor, mean: Tensor, gamma: Tensor, *, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """As LayerNormGradV3, but from the biased variance that LayerNorm gives.

    Epsilon is fixed: 1e-5 if x is float16 or bfloat16, and 1e-12 if it is float32.

    Runs CANN's LayerNormGrad and returns pd_x, pd_gamma, pd_beta.
    """

def layer_norm_grad_v3(dy: Tensor, x: Tensor, rstd: Tensor, mean: Tensor, gamma: Tensor, *, output_mask: Sequence[bool] = (True, True, True), out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of LayerNormV4 with respect to x, gamma and beta.

    rstd and mean hold one number for each row, in any shape. pd_gamma and pd_beta have the dtype of gamma, unless
    a case file asks for float32. All three outputs are computed here, but CANN promises only those in output_mask.

    Runs CANN's LayerNormGradV3 and returns pd_x, pd_gamma, pd_beta.
    """

def layer_norm_v3(x: Tensor, gamma: Tensor, beta: Tensor, *, begin_norm_axis: int = 0, begin_params_axis: int = 0, epsilon: float = 1e-05, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises from begin_norm_axis on; also the mean and 1 / sqrt(variance + epsilon).

    By default the whole tensor is normalised as one. gamma and beta have the shape of x from begin_params_axis on,
    and give the statistics their dtype. Over no elements those are nan.

    Runs CANN's LayerNormV3 and returns y, mean, rstd.
    """

def layer_norm_v4(x: Tensor, normalized_shape: Tensor, gamma: Tensor | None = None, beta: Tensor | None = None, *, epsilon: float = 1e-05, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises over the last axes, as torch does; also the mean and 1 / sqrt(variance + epsilon).

    normalized_shape must hold the sizes of those axes, although a device reads only its length.
    Over no elements the statistics are nan.

    Runs CANN's LayerNormV4 and returns y, mean, rstd.
    """

def layer_norm_x_backprop_v2(dy: Tensor, x: Tensor, variance: Tensor, mean: Tensor, gamma: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The gradient of LayerNorm with respect to x.

    Epsilon is fixed: 1e-5 if variance is float16 or bfloat16, and 1e-12 if it is float32.
    The normalised axes are those where mean has size 1. res_for_gamma is (x - mean) * rstd.

    Runs CANN's LayerNormXBackpropV2 and returns pd_x, res_for_gamma.
    """

def layer_norm_x_backprop_v3(dy: Tensor, x: Tensor, rstd: Tensor, mean: Tensor, gamma: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The gradient of LayerNormV3 with respect to x.

    The normalised axes are those where mean has size 1. res_for_gamma is (x - mean) * rstd.

    Runs CANN's LayerNormXBackpropV3 and returns pd_x, res_for_gamma.
    """

def leaky_relu(x: Tensor, *, negative_slope: float = 0.0, out: Tensor | None = None) -> Tensor:
    """x where it is positive, and negative_slope * x elsewhere.

    The default slope is 0, not torch's 0.01. With it, -inf gives nan.

    Runs CANN's LeakyRelu and returns y.
    """

def leaky_relu_grad(gradients: Tensor, features: Tensor, *, negative_slope: float = 0.0, out: Tensor | None = None) -> Tensor:
    """gradients where features is positive, and negative_slope * gradients elsewhere, with broadcasting.

    A feature of 0 or nan takes the slope.

    Runs CANN's LeakyReluGrad and returns backprops.
    """

def lerp(start: Tensor, end: Tensor, weight: Tensor, *, out: Tensor | None = None) -> Tensor:
    """start + weight * (end - start), where all three broadcast.

    As in torch, it goes back from end unless |weight| < 0.5, so that a weight of 1 gives exactly end.

    Runs CANN's Lerp and returns y.
    """

def less(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 < x2, with broadcasting. It is false if either is nan.

    Runs CANN's Less and returns y.
    """

def less_equal(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 <= x2, with broadcasting. It is false if either is nan.

    Runs CANN's LessEqual and returns y.
    """

def lightning_indexer(query: Tensor, key: Tensor, weights: Tensor, actual_seq_lengths_query: Tensor | None = None, actual_seq_lengths_key: Tensor | None = None, block_table: Tensor | None = None, *, layout_query: str = 'BSND', layout_key: str = 'BSND', sparse_count: int = 2048, sparse_mode: int = 3, pre_tokens: int = 9223372036854775807, next_tokens: int = 9223372036854775807, return_values: bool = False, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """For each query token, the keys with the greatest sum over the heads of weights * relu(query @ key), best first.

    Of equals the lower index comes first, and nan comes last. Past the keys that a token sees come -1 and -inf.

    Runs CANN's LightningIndexer and returns sparse_indices, sparse_values.
    """

def lin_space(start: Tensor, stop: Tensor, num: Any, *, out: Tensor | None = None) -> Tensor:
    """`num` evenly spaced numbers from start to stop, both included. If num is 1, that is just start.

    Integers are the exact numbers cut toward zero. A device computes them in float32, so it may be off by one.

    Runs CANN's LinSpace and returns output.
    """

def log(x: Tensor, *, base: float = -1.0, scale: float = 1.0, shift: float = 0.0, out: Tensor | None = None) -> Tensor:
    """The logarithm of scale * x + shift, where the default base of -1 stands for e.

    Any other base must be positive, and a base of 1 divides by zero. The argument is formed in float64: 0 gives
    -inf and a negative one nan. Integers and bool give float32.

    Runs CANN's Log and returns y.
    """

def log1p(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log(1 + x), accurate for x near 0.

    -1 gives -inf, and a lower real number nan.

    Runs CANN's Log1p and returns y.
    """

def log_sigmoid(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log(1 / (1 + exp(-x))), with no overflow on the way.

    Runs CANN's LogSigmoid and returns y.
    """

def log_sigmoid_grad(grads: Tensor, features: Tensor, *, out: Tensor | None = None) -> Tensor:
    """grads * sigmoid(-features), where features is the input of LogSigmoid.

    Runs CANN's LogSigmoidGrad and returns backprops.
    """

def log_softmax_grad(grad: Tensor, x: Tensor, *, axis: Sequence[int] = (-1,), out: Tensor | None = None) -> Tensor:
    """grad - exp(x) * sum(grad), where x is the output of LogSoftmaxV2.

    axis is a list, and the sum is over all of its axes jointly. An empty list is refused.

    Runs CANN's LogSoftmaxGrad and returns y.
    """

def log_softmax_v2(logits: Tensor, *, axes: Sequence[int] = (-1,), out: Tensor | None = None) -> Tensor:
    """logits - log(sum(exp(logits))), with the sum over all of the axes jointly.

    A slice that holds nan, inf or only -inf gives nan throughout. An empty list of axes is refused.

    Runs CANN's LogSoftmaxV2 and returns logsoftmax.
    """

def logical_and(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 and x2, with broadcasting.

    Runs CANN's LogicalAnd and returns y.
    """

def logical_not(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Not x.

    Runs CANN's LogicalNot and returns y.
    """

def logical_or(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 or x2, with broadcasting. A number is true unless it is zero, so nan is true.

    Runs CANN's LogicalOr and returns y.
    """

def lp_loss(predict: Tensor, label: Tensor, *, p: int, reduction: str = 'mean', out: Tensor | None = None) -> Tensor:
    """abs(predict - label) for each element, or the mean or the sum of those as a scalar.

    p must be 1, as on the device. The mean of no elements is nan.

    Runs CANN's LpLoss and returns y.
    """

def lp_norm_update(x: Tensor, *, p: int = 2, epsilon: float = 1e-12, out: Tensor | None = None) -> Tensor:
    """The last step of a p-norm: the p-th root of x, but at least epsilon.

    A negative x counts as 0. A p of ±2147483647 or beyond stands for an infinity, and takes no root.
    For float16, a positive epsilon is at least 1e-7. A p of 0 and a negative epsilon are refused, as on a device.

    Runs CANN's LpNormUpdate and returns y.
    """

def lp_norm_v2(x: Tensor, *, p: float = 2.0, axes: Sequence[int] = (), keepdim: bool = False, epsilon: float = 1e-12, out: Tensor | None = None) -> Tensor:
    """The p-norm over `axes`, or over all axes if that is empty; but at least epsilon.

    A p of 0 counts the elements that are not 0. A p of ±2147483647 or beyond gives the greatest or the least magnitude.
    Over no elements the norm is 0, or infinity if p is negative. For float16, a positive epsilon is at least 1e-7.
    y has the dtype of x, unless a case file asks for float32.

    Runs CANN's LpNormV2 and returns y.
    """

def mvnv2(x: Tensor, *, eps: float = 1e-09, axes: Sequence[int] = (0, 2, 3), out: Tensor | None = None) -> Tensor:
    """(x - mean) / (sqrt(biased variance) + eps), over `axes`. Note that eps is added after the root.

    Of the default axes, those that x lacks are left out. With no axes, each element is its own mean.

    Runs CANN's MVNV2 and returns y.
    """

def map_index(x: Tensor, data_seq: Tensor, level_index: Tensor | None = None, *, transpose: bool = False, out: Tensor | None = None) -> Tensor:
    """The number of the first row of data_seq that equals x, or -1 if none does. Each row is as long as x.

    level_index must have an entry for each row, but has no effect on the result, as on the Ascend 950. transpose is
    refused.

    Runs CANN's MapIndex and returns y.
    """

def masked_fill(x: Tensor, mask: Tensor, value: Tensor, *, out: Tensor | None = None) -> Tensor:
    """value where mask is true, and x elsewhere. All three broadcast.

    Runs CANN's MaskedFill and returns y.
    """

def masked_scale(x: Tensor, mask: Tensor, *, value: float, out: Tensor | None = None) -> Tensor:
    """x * mask * value, where x and mask have one shape.

    The mask is a factor, so it may hold any numbers, and its zeros do not hide a nan or an infinity.

    Runs CANN's MaskedScale and returns y.
    """

def masked_scatter(x: Tensor, mask: Tensor, updates: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x, with the first elements of updates where mask is true, both in C order.

    mask broadcasts to x. updates may have any shape, but too few elements are an error.

    Runs CANN's MaskedScatter and returns y.
    """

def masked_scatter_with_position(x: Tensor, mask: Tensor, position: Tensor, updates: Tensor, *, out: Tensor | None = None) -> Tensor:
    """MaskedScatter in place. position is the running sum of mask in C order, before mask is broadcast.

    A device relies on position, so any other values in it are an error. Drawn inputs get the right ones.

    Runs CANN's MaskedScatterWithPosition and returns x.
    Overwrites x.
    """

def masked_select_v3(x: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements of x where mask is true, in C order. The two broadcast together.

    Runs CANN's MaskedSelectV3 and returns y.
    """

def masked_softmax_with_rel_pos_bias(x: Tensor, atten_mask: Tensor | None, relative_pos_bias: Tensor, *, scale_value: float = 1.0, inner_precision_mode: int = 0, out: Tensor | None = None) -> Tensor:
    """The softmax of scale_value * x + atten_mask + relative_pos_bias, along the last axis.

    x is [batch, windows, heads, s, t], or has the first two axes merged. The mask is for each window, and the bias
    for each head.

    Runs CANN's MaskedSoftmaxWithRelPosBias and returns y.
    """

def mat_mul(x1: Tensor, x2: Tensor, bias: Tensor | None = None, *, transpose_x1: bool = False, transpose_x2: bool = False, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """x1 @ x2 + bias for matrices, either of which may be transposed.

    Integers are exact, and wrap.

    The sum is rounded once, with the bias. x1, x2 and y may be in FRACTAL_NZ.
    Without a plain shape, an input's padding is cropped to what the other tensors say, and else is kept.

    Runs CANN's MatMul and returns y.
    """

def mat_mul_v2(x1: Tensor, x2: Tensor, bias: Tensor | None = None, offset_w: Tensor | None = None, *, transpose_x1: bool = False, transpose_x2: bool = False, offset_x: int = 0, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """x1 @ x2 + bias, as MatMul, and also from int8 to int32.

    Integers are exact, and wrap. offset_w is ignored; so is offset_x, except that for int8 it must be 0.

    The sum is rounded once, with the bias. x1, x2 and y may be in FRACTAL_NZ.
    Without a plain shape, an input's padding is cropped to what the other tensors say, and else is kept.

    Runs CANN's MatMulV2 and returns y.
    """

def mat_mul_v3(x1: Tensor, x2: Tensor, bias: Tensor | None = None, offset_w: Tensor | None = None, *, transpose_x1: bool = False, transpose_x2: bool = False, offset_x: int = 0, opImplMode: int = 1, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """x1 @ x2 + bias, as MatMul, with a choice of HF32 for float32.

    opImplMode 64 first rounds float32 x1 and x2, but not the bias, to 11 stored mantissa bits, with ties away
    from zero. Other modes change nothing, and offset_w and offset_x are ignored.

    The sum is rounded once, with the bias. x1, x2 and y may be in FRACTAL_NZ.
    Without a plain shape, an input's padding is cropped to what the other tensors say, and else is kept.

    Runs CANN's MatMulV3 and returns y.
    """

def matmul_all_reduce(x1: Tensor, x2: Tensor, bias: Tensor | None = None, x3: Tensor | None = None, antiquant_scale: Tensor | None = None, antiquant_offset: Tensor | None = None, dequant_scale: Tensor | None = None, pertoken_scale: Tensor | None = None, comm_quant_scale_1: Tensor | None = None, comm_quant_scale_2: Tensor | None = None, *, group: str, reduce_op: str = 'sum', is_trans_a: bool = False, is_trans_b: bool = False, comm_turn: int = 0, antiquant_group_size: int = 0, group_size: int = 0, y_dtype: int = 28, comm_quant_mode: int = 0, out: Tensor | None = None) -> Tensor:
    """The sum over the ranks of x1 @ x2 + bias + x3, with x2 or the product scaled if it is of integers.

    The sum is made in float64, in rank order, and rounded once.

    Runs CANN's MatmulAllReduce and returns y.
    """

def matmul_reduce_scatter_v2(x1: Tensor, x2: Tensor, bias: Tensor | None = None, x1_scale: Tensor | None = None, x2_scale: Tensor | None = None, quant_scale: Tensor | None = None, *, group: str, reduce_op: str, is_trans_a: bool = False, is_trans_b: bool = False, comm_turn: int = 0, rank_size: int = 0, block_size: int = 0, group_size: int = 0, is_amax_out: bool = False, y_dtype: int = 28, comm_mode: str, out: tuple[Tensor, Tensor | None] | None = None) -> tuple[Tensor, Tensor | None]:
    """The sum over the ranks of x1 @ x2 * x1_scale * x2_scale + bias. Each rank gets its share of the rows.

    The sum is made in float64, in rank order, and rounded once.

    Runs CANN's MatmulReduceScatterV2 and returns y, amax_out.
    """

def matrix_set_diag(x: Tensor, diagonal: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each matrix of x, with its main diagonal taken from `diagonal`.

    Runs CANN's MatrixSetDiag and returns y.
    """

def matrix_set_diag_v2(input: Tensor, diagonal: Tensor, k: Any, *, out: Tensor | None = None) -> Tensor:
    """Each matrix of `input`, with the diagonals from k[0] to k[1] taken from `diagonal`.

    The main diagonal is 0, and those above it are positive. One number in k names one diagonal. For several,
    `diagonal` has a row for each, with the highest first. A shorter diagonal takes the start of its row.

    Runs CANN's MatrixSetDiagV2 and returns output.
    """

def max_pool3_d(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str, pads: Sequence[int] = (0, 0, 0, 0, 0, 0), dilation: Sequence[int] = (1, 1, 1, 1, 1), ceil_mode: int = 0, data_format: str = 'NDHWC', out: Tensor | None = None) -> Tensor:
    """MaxPoolV3 in 3-D, with a dilation. pads is [front, back, top, bottom, left, right].

    A dilated window that meets only padding gives -inf.

    Runs CANN's MaxPool3D and returns y.
    """

def max_pool_grad(x1: Tensor, x2: Tensor, grad: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str, data_format: str = 'NHWC', formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """The gradient of MaxPoolV2: each element of grad is added to the place of the greatest of its window in x1.

    That is the first of equals, or the last nan. x2, the pooled x1, gives only its shape, and a drawn one is replaced
    by the true one. The tensors may be in NC1HWC0. A case file may declare a float32 y for float16 inputs.

    Runs CANN's MaxPoolGrad and returns y.
    """

def max_pool_grad_with_argmax(x: Tensor, grad: Tensor, argmax: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str, include_batch_in_index: bool = False, data_format: str = 'NHWC', out: Tensor | None = None) -> Tensor:
    """The gradient of MaxPoolWithArgmax: each element of grad is added to the place that argmax gives.

    x gives only its shape. An argmax of -1 adds nothing, and any other out of range is refused. A drawn argmax is
    replaced by the true one of x.

    Runs CANN's MaxPoolGradWithArgmax and returns y.
    """

def max_pool_grad_with_argmax_v3(x: Tensor, grad: Tensor, argmax: Tensor, *, ksize: Sequence[int], strides: Sequence[int], pads: Sequence[int], dtype: int = 3, dilation: Sequence[int] = (1, 1), ceil_mode: bool = False, data_format: str = 'NCHW', out: Tensor | None = None) -> Tensor:
    """The gradient of MaxPoolWithArgmaxV3: each element of grad is added to the place that argmax gives.

    x gives only its shape. An argmax of -1 adds nothing, and any other out of range is refused. A drawn argmax is
    replaced by the true one of x.

    Runs CANN's MaxPoolGradWithArgmaxV3 and returns y.
    """

def max_pool_v2(x: Tensor, ksize: Any, strides: Any, *, padding: str, data_format: str = 'NCHW', out: Tensor | None = None) -> Tensor:
    """MaxPoolV3 with ksize and strides as inputs. padding is SAME or VALID.

    Runs CANN's MaxPoolV2 and returns y.
    """

def max_pool_v3(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding_mode: str = 'CALCULATED', pads: Sequence[int] = (0, 0, 0, 0), data_format: str = 'NCHW', global_pooling: bool = False, ceil_mode: bool = False, out: Tensor | None = None) -> Tensor:
    """The greatest element of each window of an image, or nan if it holds one. Padding never counts.

    ksize and strides hold one number, one for each of H and W, or one for each axis of data_format. VALID has no
    padding. SAME pads so that there is one window for each stride, with an odd element at the end. CALCULATED takes
    pads as [top, bottom, left, right], each less than the window. With ceil_mode a last window may reach past the
    padding, if it starts before it; that is refused for VALID. global_pooling takes each whole plane as one window.

    Runs CANN's MaxPoolV3 and returns y.
    """

def max_pool_with_argmax(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str, Targmax: int = 9, include_batch_in_index: bool = False, data_format: str = 'NHWC', nan_prop: bool = False, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The greatest element of each window, and its flat place in its image, channels included.

    padding is SAME or VALID, as in MaxPoolV3. The place is that of the first of equals. With nan_prop, a window that
    holds nan gives nan and the place of the last. Without it nan is passed over, and a window of nothing else gives
    -inf and -1. Targmax is the code of the dtype of argmax. include_batch_in_index must be false.

    Runs CANN's MaxPoolWithArgmax and returns y, argmax.
    """

def max_pool_with_argmax_v3(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], pads: Sequence[int], dtype: int = 3, dilation: Sequence[int] = (1, 1), ceil_mode: bool = False, data_format: str = 'NCHW', out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The greatest element of each window, and its place h * W + w, as torch's max_pool2d gives them.

    pads applies to both sides of an axis. The place is that of the first of equals, or of the last nan. A dilated
    window that meets only padding gives -inf and -1. dtype is the code of the dtype of argmax.

    Runs CANN's MaxPoolWithArgmaxV3 and returns y, argmax.
    """

def maximum(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The larger of x1 and x2, with broadcasting. A nan in either gives nan, and 0 is above -0.

    Runs CANN's Maximum and returns y.
    """

def mhc_pre(x: Tensor, phi: Tensor, alpha: Tensor, bias: Tensor, gamma: Tensor | None = None, *, out_flag: int = 0, norm_eps: float = 1e-06, hc_eps: float = 1e-06, op_impl_mode: int = 0, out: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]:
    """As HcPre, but h_res is what goes into the softmax, and x is multiplied by gamma before it meets phi.

    If alpha has two elements, phi and bias have no part for h_res, which is then one 0. With out_flag, it also gives
    what MhcPreBackward needs. With op_impl_mode 1, the factors of h_mix are first rounded to 10 bits of mantissa.

    It comes from a later release of CANN, and torch_npu calls it on the Ascend 950. Its gradient needs an alpha of 3
    elements. The outputs that out_flag adds have no gradient of their own.

    Runs CANN's MhcPre and returns hin, h_post, h_res, inv_rms, h_mix, h_pre.
    """

def mhc_pre_backward(x: Tensor, phi: Tensor, alpha: Tensor, grad_h_in: Tensor, grad_h_post: Tensor, grad_h_res: Tensor, inv_rms: Tensor, h_mix: Tensor, h_pre: Tensor, h_post: Tensor, gamma: Tensor | None = None, grad_x_post: Tensor | None = None, *, hc_eps: float = 1e-06, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor | None] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor | None]:
    """The gradients of MhcPre's inputs, given those of its first three outputs, and what it saved.

    grad_x_post, which reaches x through MhcPost, is added to grad_x.

    Runs CANN's MhcPreBackward and returns grad_x, grad_phi, grad_alpha, grad_bias, grad_gamma.
    """

def mhc_sinkhorn(h_res: Tensor, *, eps: float = 1e-06, num_iters: int = 20, out_flag: int = 0, out: tuple[Tensor, Tensor | None, Tensor | None] | None = None) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """softmax(h_res) + eps, with its columns and rows divided in turn by their sums plus eps.

    The softmax counts as the first division of rows. With out_flag, it also gives each step's result and sums for
    MhcSinkhornBackward, in the order in which the Ascend 950 stores them. Their padding is 0.

    A matrix has at most 8 rows. The outputs that out_flag adds have no gradient of their own.

    Runs CANN's MhcSinkhorn and returns y, norm_out, sum_out.
    """

def mhc_sinkhorn_backward(grad_y: Tensor, norm: Tensor, sum: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The gradient of MhcSinkhorn, from the steps that it saved. Their sizes tell the number of iterations.

    Runs CANN's MhcSinkhornBackward and returns grad_input.
    """

def minimum(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The smaller of x1 and x2, with broadcasting. A nan in either gives nan, and -0 is below 0.

    Runs CANN's Minimum and returns y.
    """

def mirror_pad(x: Tensor, paddings: Any, *, mode: str, out: Tensor | None = None) -> Tensor:
    """As Pad, with a mirror image of x in the margins. SYMMETRIC repeats the element at the edge, and REFLECT does not.

    A margin cannot be wider than what there is to mirror.

    Runs CANN's MirrorPad and returns y.
    """

def mish(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x * tanh(softplus(x)).

    Runs CANN's Mish and returns y.
    """

def mish_grad(grad: Tensor, x: Tensor, tanhx: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
    """grad * (t + x * sigmoid(x) * (1 - t²)), which is grad times the derivative of Mish at x.

    t is tanhx if that is given, and else tanh(softplus(x)).

    Runs CANN's MishGrad and returns x_grad.
    """

def mla_prolog_v2(token_x: Tensor, weight_dq: Tensor, weight_uq_qr: Tensor, weight_uk: Tensor, weight_dkv_kr: Tensor, rmsnorm_gamma_cq: Tensor, rmsnorm_gamma_ckv: Tensor, rope_sin: Tensor, rope_cos: Tensor, cache_index: Tensor, kv_cache: Tensor, kr_cache: Tensor, dequant_scale_x: Tensor | None = None, dequant_scale_w_dq: Tensor | None = None, dequant_scale_w_uq_qr: Tensor | None = None, dequant_scale_w_dkv_kr: Tensor | None = None, quant_scale_ckv: Tensor | None = None, quant_scale_ckr: Tensor | None = None, smooth_scales_cq: Tensor | None = None, *, rmsnorm_epsilon_cq: float = 1e-05, rmsnorm_epsilon_ckv: float = 1e-05, cache_mode: str = 'BNSD', out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The query of multi-head latent attention, and each token's two rows in its caches.

    RmsNorm(x @ weight_dq) @ weight_uq_qr gives each head two parts. The first times weight_uk is query, and the
    InterleaveRope of the second is query_rope. x @ weight_dkv_kr has two parts too: the RmsNorm of the first goes to
    kv_cache, and the InterleaveRope of the second to kr_cache. cache_mode must be given, as PA_BSND or PA_NZ.
    The dtypes say what is quantised, and an output that is not computed is empty.

    The weights are plain matrices, and not in FRACTAL_NZ. Nothing is rounded on the way, except where it is quantised.
    A device also rounds to bfloat16 between the products, so its last bits differ. Upstream's golden rounds the query
    to bfloat16 twice before it quantises it, so about 11% of its int8 values are off by one.

    If the whole cache has one scale, the query is quantised too, with a scale for each token and head. query_rope is
    then multiplied by the scale of the cache, and divided by that of the query unless that is 0. If the scale of the
    cache is repeated for each channel, its first element counts.

    Runs CANN's MlaPrologV2 and returns query, query_rope, kv_cache, kr_cache, dequant_scale_q_nope.
    Overwrites kv_cache, kr_cache.
    """

def mla_prolog_v3(token_x: Tensor, weight_dq: Tensor, weight_uq_qr: Tensor, weight_uk: Tensor, weight_dkv_kr: Tensor, rmsnorm_gamma_cq: Tensor, rmsnorm_gamma_ckv: Tensor, rope_sin: Tensor, rope_cos: Tensor, kv_cache: Tensor, kr_cache: Tensor, cache_index: Tensor | None = None, dequant_scale_x: Tensor | None = None, dequant_scale_w_dq: Tensor | None = None, dequant_scale_w_uq_qr: Tensor | None = None, dequant_scale_w_dkv_kr: Tensor | None = None, quant_scale_ckv: Tensor | None = None, quant_scale_ckr: Tensor | None = None, smooth_scales_cq: Tensor | None = None, actual_seq_len: Tensor | None = None, *, rmsnorm_epsilon_cq: float = 1e-05, rmsnorm_epsilon_ckv: float = 1e-05, cache_mode: str = 'BNSD', query_norm_flag: bool = False, weight_quant_mode: int = 0, kv_cache_quant_mode: int = 0, query_quant_mode: int = 0, ckvkr_repo_mode: int = 0, quant_scale_repo_mode: int = 0, tile_size: int = 128, k_nope_clip_alpha: float = 1.0, qc_qr_scale: float = 1.0, kc_scale: float = 1.0, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """MlaPrologV2, with float8 and MX weights, and with the cache modes BSND and TND, which have a row for each token.

    The two RmsNorms are multiplied by qc_qr_scale and kc_scale, and with query_norm_flag the first is an output too.
    The three quant modes must agree with the dtypes. kv_cache_quant_mode 3 is refused, and so are the two repo modes
    that go with it; only that mode reads tile_size and k_nope_clip_alpha.

    weight_quant_mode is 0 to 4, and kv_cache_quant_mode is 0 to 2. The cache modes BNSD and PA_BLK are refused, and so
    is hifloat8.

    Runs CANN's MlaPrologV3 and returns query, query_rope, kv_cache, kr_cache, dequant_scale_q_nope, query_norm, dequant_scale_q_norm.
    Overwrites kv_cache, kr_cache.
    """

def mod(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The exact remainder of x1 / x2 that has the sign of x1, with broadcasting.

    A zero divisor gives nan for floats. For integers it gives -1, or 255 in uint8, as CANN's kernel does up to 32 bits.

    Runs CANN's Mod and returns y.
    """

def moe_compute_expert_tokens(sorted_experts: Tensor, *, num_experts: int, out: Tensor | None = None) -> Tensor:
    """For each expert, the number of elements that name it or a lower one: where its rows end.

    Runs CANN's MoeComputeExpertTokens and returns total_rows_before_expert.
    """

def moe_distribute_combine(expand_x: Tensor, expert_ids: Tensor, expand_idx: Tensor, ep_send_counts: Tensor, expert_scales: Tensor, tp_send_counts: Tensor | None = None, x_active_mask: Tensor | None = None, activation_scale: Tensor | None = None, weight_scale: Tensor | None = None, group_list: Tensor | None = None, expand_scales: Tensor | None = None, *, group_ep: str, ep_world_size: int, ep_rank_id: int, moe_expert_num: int, group_tp: str = '', tp_world_size: int = 0, tp_rank_id: int = 0, expert_shard_type: int = 0, shared_expert_num: int = 1, shared_expert_rank_num: int = 0, global_bs: int = 0, out_dtype: int = 0, comm_quant_mode: int = 0, group_list_type: int = 0, out: Tensor | None = None) -> Tensor:
    """The inverse of the dispatch: each token's results, summed with its expert_scales.

    expand_x has its rows where the dispatch put them, and the indices and ep_send_counts are those that it gave. Pairs
    that x_active_mask leaves out add nothing. A token's terms are summed in order, and rounded once.

    Runs CANN's MoeDistributeCombine and returns x.
    """

def moe_distribute_combine_v2(expand_x: Tensor, expert_ids: Tensor, assist_info_for_combine: Tensor, ep_send_counts: Tensor, expert_scales: Tensor, tp_send_counts: Tensor | None = None, x_active_mask: Tensor | None = None, activation_scale: Tensor | None = None, weight_scale: Tensor | None = None, group_list: Tensor | None = None, expand_scales: Tensor | None = None, shared_expert_x: Tensor | None = None, elastic_info: Tensor | None = None, ori_x: Tensor | None = None, const_expert_alpha_1: Tensor | None = None, const_expert_alpha_2: Tensor | None = None, const_expert_v: Tensor | None = None, *, group_ep: str, ep_world_size: int, ep_rank_id: int, moe_expert_num: int, group_tp: str = '', tp_world_size: int = 0, tp_rank_id: int = 0, expert_shard_type: int = 0, shared_expert_num: int = 1, shared_expert_rank_num: int = 0, global_bs: int = 0, out_dtype: int = 0, comm_quant_mode: int = 0, group_list_type: int = 0, comm_alg: str = '', zero_expert_num: int = 0, copy_expert_num: int = 0, const_expert_num: int = 0, out: Tensor | None = None) -> Tensor:
    """The inverse of the dispatch: each token's results, summed with its expert_scales.

    expand_x has its rows where the dispatch put them, and the indices and ep_send_counts are those that it gave. Pairs
    that x_active_mask leaves out add nothing. A token's terms are summed in order, and rounded once.
    shared_expert_x is added as it is.

    Runs CANN's MoeDistributeCombineV2 and returns x.
    """

def moe_distribute_dispatch(x: Tensor, expert_ids: Tensor, scales: Tensor | None = None, x_active_mask: Tensor | None = None, expert_scales: Tensor | None = None, *, group_ep: str, ep_world_size: int, ep_rank_id: int, moe_expert_num: int, group_tp: str = '', tp_world_size: int = 0, tp_rank_id: int = 0, expert_shard_type: int = 0, shared_expert_num: int = 1, shared_expert_rank_num: int = 0, quant_mode: int = 0, global_bs: int = 0, expert_token_nums_type: int = 1, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Sends each token to the ranks of its experts, who hold equal, consecutive shares of them.

    expand_x has room for the most that can come. Its rows are ordered by expert, source rank, token and slot, and the rest
    are 0. expert_token_nums holds each expert's count, or with expert_token_nums_type 0 the running totals. quant_mode 2
    sends DynamicQuant of x * scales, with its dynamic_scales. The other outputs are for the combine.

    Runs CANN's MoeDistributeDispatch and returns expand_x, dynamic_scales, expand_idx, expert_token_nums, ep_recv_count, tp_recv_count, expand_scales.
    """

def moe_distribute_dispatch_v2(x: Tensor, expert_ids: Tensor, scales: Tensor | None = None, x_active_mask: Tensor | None = None, expert_scales: Tensor | None = None, elastic_info: Tensor | None = None, *, group_ep: str, ep_world_size: int, ep_rank_id: int, moe_expert_num: int, group_tp: str = '', tp_world_size: int = 0, tp_rank_id: int = 0, expert_shard_type: int = 0, shared_expert_num: int = 1, shared_expert_rank_num: int = 0, quant_mode: int = 0, global_bs: int = 0, expert_token_nums_type: int = 1, comm_alg: str = '', zero_expert_num: int = 0, copy_expert_num: int = 0, const_expert_num: int = 0, out: tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Sends each token to the ranks of its experts, who hold equal, consecutive shares of them.

    expand_x has room for the most that can come. Its rows are ordered by expert, source rank, token and slot, and the rest
    are 0. expert_token_nums holds each expert's count, or with expert_token_nums_type 0 the running totals. quant_mode 2
    sends DynamicQuant of x * scales, with its dynamic_scales. The other outputs are for the combine.

    Runs CANN's MoeDistributeDispatchV2 and returns expand_x, dynamic_scales, assist_info_for_combine, expert_token_nums, ep_recv_count, tp_recv_count, expand_scales.
    """

def moe_finalize_routing_v2(expanded_x: Tensor, expanded_row_idx: Tensor, x1: Tensor | None = None, x2: Tensor | None = None, bias: Tensor | None = None, scales: Tensor | None = None, expert_idx: Tensor | None = None, *, drop_pad_mode: int = 0, out: Tensor | None = None) -> Tensor:
    """y[t] = x1[t] + x2[t] + the sum over j of scales[t, j] * (expanded_x[row] + bias[expert_idx[t, j]]).

    The row is expanded_row_idx[j*tokens + t] in the modes 0 and 1, and expanded_row_idx[t*k + j] in 2 and 3, which is
    what MoeInitRoutingV2 and V3 give. In 1 and 3, expanded_x is [experts, capacity, h]. A pair whose row is -1 adds
    nothing, not even its bias.

    Upstream's kernels also leave that bias out, but its golden adds it. The modes 0 and 1 suit MoeInitRouting.

    Runs CANN's MoeFinalizeRoutingV2 and returns y.
    """

def moe_gating_top_k(x: Tensor, bias: Tensor | None = None, *, k: int, k_group: int = 1, group_count: int = 1, group_select_mode: int = 0, renorm: int = 0, norm_type: int = 0, out_flag: bool = False, routed_scaling_factor: float = 1.0, eps: float = 1e-20, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """DeepSeek's gate: the k best experts within the k_group best of group_count groups.

    out is softmax(x), or with norm_type 1 sigmoid(x). Experts rank by out + bias, in float32, and groups by their best
    expert, or with group_select_mode 1 by the sum of their best two. Of equals the lower one comes first.
    y is routed_scaling_factor times the chosen experts' scores, without bias. For a sigmoid, or with renorm, those
    are first divided by their sum plus eps. out is always written here, but CANN promises it only with out_flag.

    A score is computed in float64 and rounded once, so a call and a golden choose the same experts. renorm comes from
    vllm-ascend's version of this operator.

    Runs CANN's MoeGatingTopK and returns y, expert_idx, out.
    """

def moe_gating_top_k_softmax(x: Tensor, finished: Tensor | None = None, *, k: int, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The k greatest of softmax(x), and their experts. row_idx[t, j] is j*tokens + t.

    Experts rank by their logits, and of equals the lower one comes first. A finished token gets the expert e, which
    does not exist.

    Runs CANN's MoeGatingTopKSoftmax and returns y, expert_idx, row_idx.
    """

def moe_gating_top_k_softmax_v2(x: Tensor, finished: Tensor | None = None, *, k: int, renorm: int = 0, output_softmax_result_flag: bool = False, out: tuple[Tensor, Tensor, Tensor | None] | None = None) -> tuple[Tensor, Tensor, Tensor | None]:
    """As MoeGatingTopKSoftmax. With renorm, y is the softmax of just the k greatest logits.

    softmax_result is softmax(x). It is there only with its flag, and without renorm.

    Runs CANN's MoeGatingTopKSoftmaxV2 and returns y, expert_idx, softmax_result.
    """

def moe_init_routing(x: Tensor, row_idx: Tensor, expert_idx: Tensor, *, active_num: int, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The pairs in the stable order of their experts, under the numbers that MoeGatingTopKSoftmax gives in row_idx.

    The pair numbered n takes the token n % t to the row expanded_row_idx[n]. Only active_num * k rows are kept.

    Runs CANN's MoeInitRouting and returns expanded_x, expanded_row_idx, expanded_expert_idx.
    """

def moe_init_routing_quant_v2(x: Tensor, expert_idx: Tensor, scale: Tensor | None = None, offset: Tensor | None = None, *, active_num: int = 0, expert_capacity: int = 0, expert_num: int = 0, drop_pad_mode: int = 0, expert_tokens_count_or_cumsum_flag: int = 0, expert_tokens_before_capacity_flag: bool = False, quant_mode: int = 0, out: tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None] | None = None) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]:
    """MoeInitRoutingV2 with rows in int8, by the quant_mode 0 or 1 of MoeInitRoutingV3.

    Runs CANN's MoeInitRoutingQuantV2 and returns expanded_x, expanded_row_idx, expert_tokens_count_or_cumsum, expert_tokens_before_capacity, dynamic_quant_scale.
    """

def moe_init_routing_v2(x: Tensor, expert_idx: Tensor, *, active_num: int = 0, expert_capacity: int = 0, expert_num: int = 0, drop_pad_mode: int = 0, expert_tokens_count_or_cumsum_flag: int = 0, expert_tokens_before_capacity_flag: bool = False, out: tuple[Tensor, Tensor, Tensor | None, Tensor | None] | None = None) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """A copy of each token for each of its experts, in their stable order. expanded_row_idx[t*k + j] is its row.

    active_num, unless it is 0, keeps only so many rows. With drop_pad_mode, expanded_x is [expert_num,
    expert_capacity, h], padded with 0, and a pair that finds no room gets the row -1. The counts of each expert's
    pairs are expert_tokens_before_capacity in that mode, and else expert_tokens_count_or_cumsum, whose flag is 1 for
    running totals and 2 for counts.

    An expert that cannot be counted is refused.

    Runs CANN's MoeInitRoutingV2 and returns expanded_x, expanded_row_idx, expert_tokens_count_or_cumsum, expert_tokens_before_capacity.
    """

def moe_init_routing_v3(x: Tensor, expert_idx: Tensor, scale: Tensor | None = None, offset: Tensor | None = None, *, active_num: int = -1, expert_capacity: int = -1, expert_num: int = -1, drop_pad_mode: int = 0, expert_tokens_num_type: int = 0, expert_tokens_num_flag: bool = False, quant_mode: int = -1, active_expert_range: Sequence[int] = (), row_idx_type: int = 0, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """MoeInitRoutingV2 for the experts in active_expert_range. Other pairs get the row -1, and spare rows are 0.

    With row_idx_type 1, expanded_row_idx lists the pair of each row instead. expert_tokens_num_type is 0 for running
    totals, 1 for counts, and 2 for a table of the experts that have pairs, with their counts.

    With quant_mode -1, scale holds a number for each token, which travels with it. 0 rounds x * scale + offset to
    int8. 1 is DynamicQuant of x * scale, which has one row, or one for each active expert. 13, from a later release
    of CANN, is the same in int4.

    The pairs that are dropped include those with the expert -1, and those of finished tokens. With row_idx_type 1 they
    come last, in an order that starts after the range and wraps round to its start. The counts are written whatever
    expert_tokens_num_flag says.

    quant_mode 0 rounds once. A device and upstream's golden go through float16, so about 2% of their results differ by
    one. With quant_mode 1, a row of zeros gives zeros and a scale of 0.

    Runs CANN's MoeInitRoutingV3 and returns expanded_x, expanded_row_idx, expert_tokens_count_or_cumsum, expanded_scale.
    """

def moe_re_routing(tokens: Tensor, expert_token_num_per_rank: Tensor, per_token_scales: Tensor | None = None, *, expert_token_num_type: int = 1, idx_type: int = 0, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Tokens that have come by rank and then by expert, ordered by expert and then by rank. Their scales go along.

    permute_token_idx tells where each row was, or with idx_type 1 where it went. expert_token_num holds each
    expert's count, or with expert_token_num_type 0 the running totals. Absent scales give bytes of 0.

    Counts that do not add up to the number of tokens are refused.

    Runs CANN's MoeReRouting and returns permute_tokens, permute_per_token_scales, permute_token_idx, expert_token_num.
    """

def moe_token_permute(tokens: Tensor, indices: Tensor, *, num_out_tokens: int = 0, padded_mode: bool = False, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """A copy of each token for each of its experts in indices, in the stable order of those experts.

    sorted_indices[t*k + j] is the row that token t has for its expert j. num_out_tokens, unless it is 0, keeps only
    the rows `[:num_out_tokens]`; sorted_indices then still counts the others.

    Runs CANN's MoeTokenPermute and returns permute_tokens, sorted_indices.
    """

def moe_token_permute_grad(permuted_output_grad: Tensor, sorted_indices: Tensor, *, num_topk: int, padded_mode: bool = False, out: Tensor | None = None) -> Tensor:
    """The gradient of MoeTokenPermute: for each token, the sum of its num_topk rows. Dropped ones add nothing.

    Runs CANN's MoeTokenPermuteGrad and returns input_grad.
    """

def moe_token_unpermute(permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None = None, *, padded_mode: bool = False, restore_shape: Sequence[int] = (), out: Tensor | None = None) -> Tensor:
    """Token t is the sum over j of probs[t, j] * permuted_tokens[sorted_indices[t*k + j]]. Without probs, k is 1.

    A pair adds nothing if its weight is 0, if its index is -1, or if its row is among those that num_out_tokens
    dropped. restore_shape has a meaning only in padded_mode, which CANN does not have either.

    A nan in a row that adds nothing does no harm.

    Runs CANN's MoeTokenUnpermute and returns unpermuted_tokens.
    """

def moe_token_unpermute_grad(permuted_tokens: Tensor, unpermuted_tokens_grad: Tensor, sorted_indices: Tensor, probs: Tensor | None = None, *, padded_mode: bool = False, restore_shape: Sequence[int] = (1, 1), out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The gradients of MoeTokenUnpermute. Several pairs may name one row. Without probs, probs_grad is 0.

    Runs CANN's MoeTokenUnpermuteGrad and returns permuted_tokens_grad, probs_grad.
    """

def moe_update_expert(expert_ids: Tensor, eplb_table: Tensor, expert_scales: Tensor | None = None, pruning_threshold: Tensor | None = None, active_mask: Tensor | None = None, *, local_rank_id: int = -1, world_size: int = -1, balance_mode: int = 0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Replaces each expert by one of its replicas. A row of eplb_table holds their number, and then their ids.

    With balance_mode 0 the ranks share the replicas out in blocks, and with 1 the tokens take them in turn. A pair is
    active unless its token is not, or its scale is below pruning_threshold times the sum of its token's scales.

    Runs CANN's MoeUpdateExpert and returns balanced_expert_ids, balanced_active_mask.
    """

def mse_loss(predict: Tensor, label: Tensor, *, reduction: str = 'mean', out: Tensor | None = None) -> Tensor:
    """(predict - label)² for each element, or the mean or the sum of those as a scalar.

    The mean of no elements is nan.

    Runs CANN's MseLoss and returns y.
    """

def mse_loss_grad(predict: Tensor, label: Tensor, dout: Tensor, *, reduction: str = 'mean', out: Tensor | None = None) -> Tensor:
    """2 * (predict - label) * dout, with broadcasting.

    For "mean" it is divided by the number of elements in predict, as on the device.

    Runs CANN's MseLossGrad and returns y.
    """

def mul(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 * x2, with broadcasting. Integers wrap, bool is a logical and, and 16 bits with float32 give float32.

    Runs CANN's Mul and returns y.
    """

def muls(x: Tensor, *, value: float, out: Tensor | None = None) -> Tensor:
    """x * value.

    Integers are computed in float32, so they lose bits beyond 2^24, and are cut toward zero. int16 then wraps, as
    CANN's kernel and golden do, and the others saturate. Cutting int64 follows the golden; the kernel rounds.

    Runs CANN's Muls and returns y.
    """

def multislice_concat(x: Tensor, *, concat_size: Sequence[int], slice_begin: Sequence[int], silce_size: Sequence[int], concat_num: int, max_concat_size: int, out: list[Tensor] | None = None) -> list[Tensor]:
    """Ranges of a matrix's columns, of which output k joins the next concat_size[k].

    Range j is the silce_size[j] columns (CANN's spelling) from slice_begin[j] on, and there may be up to 65,536.
    `max_concat_size` is ignored.

    Runs CANN's MultisliceConcat and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def mx_to_block_mx_quant(x: Tensor, mxscale: Tensor, *, dst_type: int = 36, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The same numbers in float8, with one scale for each square of 32 rows and 32 columns.

    That scale is the greatest of the square's 32, over the greatest power of two by which every float4 still fits
    dst_type, and is at least 2^-127. scale1 holds it as MX scales along the rows, and scale2 as those down the
    columns. A square with a scale of nan has the scale nan, and elements of 0.

    Runs CANN's MxToBlockMxQuant and returns y, scale1, scale2.
    """

def nll_loss(x: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = 'mean', ignore_index: int = -100, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """-weight[target] * x[target] for each target, or the weighted mean or the sum of those as a scalar.

    The classes lie along axis 1 of x, or along its only axis. A target that equals ignore_index counts for nothing, and
    any other that is no class is refused. total_weight is the sum of the targets' weights. For "none" the device
    does not write it, so it has no golden. The mean of no targets is nan.

    Runs CANN's NLLLoss and returns y, total_weight.
    """

def nll_loss_grad(x: Tensor, y_grad: Tensor, target: Tensor, weight: Tensor, total_weight: Tensor, *, reduction: str = 'mean', ignore_index: int = -100, out: Tensor | None = None) -> Tensor:
    """The gradient of NLLLoss: -weight[target] * y_grad at the class of each target, and 0 elsewhere.

    For "mean" it is divided by total_weight. Of x only the shape is used. A target that equals ignore_index gives 0,
    and any other that is no class is refused.

    Runs CANN's NLLLossGrad and returns x_grad.
    """

def nan_to_num(x: Tensor, *, nan: float, posinf: float, neginf: float, out: Tensor | None = None) -> Tensor:
    """x, with these numbers in place of nan, inf and -inf. Each is rounded to the dtype of x, and may overflow.

    Runs CANN's NanToNum and returns y.
    """

def neg(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-x. The least integer wraps to itself.

    Runs CANN's Neg and returns y.
    """

def not_equal(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 != x2, with broadcasting. It is true if either is nan, and -0 equals 0.

    Runs CANN's NotEqual and returns y.
    """

def notify_dispatch(sendData: Tensor, tokenPerExpertData: Tensor, *, sendCount: int, num_tokens: int, comm_group: str, rank_size: int, rank_id: int, local_rank_size: int, local_rank_id: int, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Exchange, among all ranks, how many tokens each expert will get and where they start.

    sendData becomes (count, offset, num_tokens) for each expert, sendDataOffset those offsets, and recvData
    the triples that each rank holds for this rank's experts. The ranks are those of cannery.run_ranks or
    torch.distributed.

    There are sendCount / 3 experts, and each rank has an equal share of them. The offset of an expert is the sum of the
    counts before it. A rank with no tokens takes part too. If the ranks disagree, or one rank is refused, the whole
    call fails.

    sendData is scratch: its content is ignored and overwritten, unless it is read-only. The float columns hold the
    counts as numbers. A count that is negative or not whole is refused, and so is a result that the dtype cannot hold
    exactly. The device kernel reads the bytes of those columns as int32, so do not compare them with a device.

    The tiling data holds the seven uint32 fields and the uint64 at the end of the device's struct. The two HCCL structs
    before them are opaque, and are left out. The key is 20, 22 or 23 on every chip. Upstream adds 100 on the 910b,
    where no kernel has such a key. Tiling refuses more than 384 ranks, and data that does not fit the window. The
    window has HCCL_BUFFSIZE MiB (200 by default), of which 2 MiB hold flags.

    Runs CANN's NotifyDispatch and returns sendDataOffset, recvData.
    Overwrites sendData.
    """

def nsa_selected_attention(query: Tensor, key: Tensor, value: Tensor, topk_indices: Tensor, atten_mask: Tensor | None = None, actual_seq_qlen: Any | None = None, actual_seq_kvlen: Any | None = None, *, scale_value: float = 1.0, head_num: int = 1, sparse_mode: int = 0, input_layout: str, selected_block_size: int, selected_block_count: int, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Attention over the blocks of keys that topk_indices lists for each query token and key head.

    With atten_mask, whose values are not read, query i of a sequence sees only the keys up to i.

    Runs CANN's NsaSelectedAttention and returns softmax_max, softmax_sum, attention_out.
    """

def one_hot(x: Tensor, depth: Any, on_value: Tensor, off_value: Tensor, *, axis: int = -1, out: Tensor | None = None) -> Tensor:
    """x with a new axis of length `depth`, which holds on_value at the index that x gives, and off_value elsewhere.

    An index that is negative, or not below depth, gives off_value all along the axis.

    Runs CANN's OneHot and returns y.
    """

def ones_like(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Ones, with the shape and dtype of x.

    Runs CANN's OnesLike and returns y.
    """

def p_relu(x: Tensor, weight: Tensor, *, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """x where it is positive, and weight * x elsewhere.

    weight holds one slope, or one for each channel. The channels are on the last axis for NHWC and NDHWC, and else on
    axis 1. A blocked format, such as NC1HWC0, takes only one slope.

    Runs CANN's PRelu and returns y.
    """

def pack(x: Sequence[Tensor], *, axis: int = 0, N: int | None = None, out: Tensor | None = None) -> Tensor:
    """The N tensors of x, stacked along a new axis.

    They must have one shape. If N is left out, it is the length of x.

    Runs CANN's Pack and returns y.
    """

def pad(x: Tensor, paddings: Any, *, out: Tensor | None = None) -> Tensor:
    """x with margins of zeros. paddings[i] holds the amounts before and after on axis i.

    This is PadV3 in mode constant, so a negative amount crops.

    Runs CANN's Pad and returns y.
    """

def pad_v2(x: Tensor, paddings: Any, constant_values: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As Pad, with the one element of constant_values in the margins.

    Runs CANN's PadV2 and returns y.
    """

def pad_v3(x: Tensor, paddings: Any, constant_values: Tensor | None = None, *, mode: str = 'constant', paddings_contiguous: bool = True, out: Tensor | None = None) -> Tensor:
    """x with margins, filled by a mode: constant, edge, reflect, symmetric or circular.

    `paddings` starts with the first axis: before0, after0, before1, ..., or without `paddings_contiguous` all the
    befores and then all the afters. A negative amount crops, once the other side has been padded. The default
    constant has all bits clear, which is 2^-127 in float8_e8m0, a type with no zero.

    Runs CANN's PadV3 and returns y.
    """

def pad_v3_grad(x: Tensor, paddings: Any, *, mode: str = 'reflect', paddings_contiguous: bool = True, out: Tensor | None = None) -> Tensor:
    """The gradient of PadV3's input, where x is the gradient of its output.

    Each element of y is the sum of x over the places to which PadV3 copies that element. It is 0 if that is cropped.

    Runs CANN's PadV3Grad and returns y.
    """

def population_count(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The number of bits of x that are 1, in two's complement.

    Runs CANN's PopulationCount and returns y.
    """

def pow(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 to the power x2, with broadcasting.

    Floats follow C's pow: 0^0 is 1, and a negative base with a fractional exponent gives nan. Integers wrap.
    A negative integer exponent, which CANN leaves open, gives 0 unless the base is 1 or -1.

    Runs CANN's Pow and returns y.
    """

def power(x: Tensor, *, power: float = 1.0, scale: float = 1.0, shift: float = 0.0, out: Tensor | None = None) -> Tensor:
    """(scale * x + shift) to the given power. The base is formed in float64.

    It follows C's pow: a power of 0 gives 1, and a negative base with a fractional power gives nan.

    Runs CANN's Power and returns y.
    """

def prompt_flash_attention(query: Tensor, key: Tensor, value: Tensor, pse_shift: Tensor | None = None, atten_mask: Tensor | None = None, actual_seq_lengths: Any | None = None, actual_seq_lengths_kv: Any | None = None, deq_scale1: Tensor | None = None, quant_scale1: Tensor | None = None, deq_scale2: Tensor | None = None, quant_scale2: Tensor | None = None, quant_offset2: Tensor | None = None, *, num_heads: int, scale_value: float = 1.0, pre_tokens: int = 214748647, next_tokens: int = 0, input_layout: str = 'BSH', num_key_value_heads: int = 0, sparse_mode: int = 0, inner_precise: int = 1, out: Tensor | None = None) -> Tensor:
    """Attention for the tokens of a prompt.

    docs/operators/attention.md has its modes. A row that sees no key gives 0.

    Runs CANN's PromptFlashAttention and returns attention_out.
    """

def quant_batch_matmul_inplace_add(x1: Tensor, x2: Tensor, x2_scale: Tensor, y: Tensor, x1_scale: Tensor | None = None, *, transpose_x1: bool = False, transpose_x2: bool = False, group_size: int = 0, out: Tensor | None = None) -> Tensor:
    """Adds x1 @ x2 to y, with the scales of QuantBatchMatmulV3. The sum is rounded once.

    Runs CANN's QuantBatchMatmulInplaceAdd and returns y.
    Overwrites y.
    """

def quant_batch_matmul_v3(x1: Tensor, x2: Tensor, scale: Tensor, offset: Tensor | None = None, bias: Tensor | None = None, pertoken_scale: Tensor | None = None, *, dtype: int, transpose_x1: bool = False, transpose_x2: bool = False, group_size: int = 0, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """x1 @ x2, times x2's scale and x1's pertoken_scale, with a bias. dtype is the code of the result's dtype.

    A scale is for the tensor, for each line, for blocks of group_size, or MX. Sums of integers are exact.

    A float32 scale is used as it is given. In some modes, a device and upstream's golden cut a scale for the whole
    tensor to 19 bits, which changes a result by up to 0.1%.

    Runs CANN's QuantBatchMatmulV3 and returns y.
    """

def quant_batch_matmul_v4(x1: Tensor, x2: Tensor, bias: Tensor | None = None, x1_scale: Tensor | None = None, x2_scale: Tensor | None = None, y_scale: Tensor | None = None, x1_offset: Tensor | None = None, x2_offset: Tensor | None = None, y_offset: Tensor | None = None, x2_table: Tensor | None = None, *, dtype: int, compute_type: int = -1, transpose_x1: bool = False, transpose_x2: bool = False, group_size: int = -1, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """As QuantBatchMatmulV3, and also for 8-bit x1 with 4-bit x2, and for integers with scales in blocks.

    - int8 and int4 give `((x1 - 8) @ (x2 * x2_scale) + y_offset) * x1_scale`. So y_offset should be 8 times the sum of
      each scaled column.
    - int4 and int4 give `(x1 @ ((x2 - x2_offset) * x2_scale)) * x1_scale + bias`.
    - float8 and float4_e2m1, with a 16-bit scale, give `(x1 @ (x2 * x2_scale)) * y_scale`. The scaled x2 is rounded to
      the dtype of the scale, and then to that of x1.

    x1_offset, x2_table and compute_type are refused.

    Runs CANN's QuantBatchMatmulV4 and returns y.
    """

def quant_conv3_d(x: Tensor, filter: Tensor, scale: Tensor, bias: Tensor | None = None, offset: Tensor | None = None, *, dtype: int, strides: Sequence[int], pads: Sequence[int] = (0, 0, 0, 0, 0, 0), dilations: Sequence[int] = (1, 1, 1, 1, 1), groups: int = 1, data_format: str = 'NCDHW', offset_x: int = 0, round_mode: str = 'rint', pad_mode: str = 'SPECIFIC', formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """(The 3-D convolution + bias) * scale, rounded once. The windows and layouts are those of Conv3DV2.

    scale has a word of TransQuantParamV2 for each output channel. For int8 the sum is exact, and the padding holds
    offset_x. round_mode must be round for a hifloat8 y, and else rint. offset is refused.

    Runs CANN's QuantConv3D and returns y.
    """

def quant_grouped_matmul_dequant(x: Tensor, quantized_weight: Tensor, weight_scale: Tensor, group_list: Tensor, bias: Tensor | None = None, x_scale: Tensor | None = None, x_offset: Tensor | None = None, smooth_scale: Tensor | None = None, *, x_quant_mode: str = 'pertoken', transpose_weight: bool = True, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """x * smooth_scale is quantised to int8, and then multiplied by each group's weights and by both scales.

    Without x_scale, each row gets the scale that takes its greatest magnitude to 127. group_list holds where each
    group ends, and rows beyond the last are 0.

    This is how the Ascend 310P multiplies. bias and x_offset are refused.

    Runs CANN's QuantGroupedMatmulDequant and returns y.
    """

def quant_grouped_matmul_inplace_add(x1: Tensor, x2: Tensor, scale2: Tensor, group_list: Tensor, y: Tensor, scale1: Tensor | None = None, *, group_list_type: int = 0, group_size: int = 0, out: Tensor | None = None) -> Tensor:
    """Add to y[g] the product of x1 [k, m], transposed, and x2 [k, n], over the rows of group g and with its scales.

    Runs CANN's QuantGroupedMatmulInplaceAdd and returns y.
    Overwrites y.
    """

def quant_lightning_indexer(query: Tensor, key: Tensor, weights: Tensor, query_dequant_scale: Tensor, key_dequant_scale: Tensor, actual_seq_lengths_query: Tensor | None = None, actual_seq_lengths_key: Tensor | None = None, block_table: Tensor | None = None, *, query_quant_mode: int, key_quant_mode: int, layout_query: str = 'BSND', layout_key: str = 'BSND', sparse_count: int = 2048, sparse_mode: int = 3, pre_tokens: int = 9223372036854775807, next_tokens: int = 9223372036854775807, key_stride0: int = -1, key_dequant_scale_stride0: int = -1, out: Tensor | None = None) -> Tensor:
    """LightningIndexer on queries and keys that have a scale for each token and head.

    Runs CANN's QuantLightningIndexer and returns sparse_indices.
    """

def quant_max(x: Tensor, scale: Tensor, *, round_mode: str = 'rint', dst_type: int = 35, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """x * scale, saturated to dst_type; also the greatest magnitude in x, which is 0 if x is empty.

    Runs CANN's QuantMax and returns y, amax.
    """

def quant_update_scatter(var: Tensor, indices: Tensor, updates: Tensor, quant_scales: Tensor, quant_zero_points: Tensor | None = None, *, reduce: str, axis: int = -2, quant_axis: int = -1, reciprocal_scale: bool = False, round_mode: str = 'rint', out: Tensor | None = None) -> Tensor:
    """Scatter of updates / quant_scales + quant_zero_points, saturated to var's dtype.

    With reciprocal_scale, updates is multiplied by quant_scales.

    Runs CANN's QuantUpdateScatter and returns var.
    Overwrites var.
    """

def quantize(x: Tensor, scales: Tensor, zero_points: Tensor | None = None, *, dtype: str, axis: int = 1, out: Tensor | None = None) -> Tensor:
    """x / scales + zero_points, rounded to nearest and saturated; nan gives 0.

    scales and zero_points have one element, or one for each position along axis. dtype is `torch.` and then qint8,
    quint8, qint32, hifloat8, float8_e4m3fn or float8_e5m2.

    Runs CANN's Quantize and returns y.
    """

def ragged_bin_count(splits: Tensor, values: Tensor, size: Any, weights: Tensor, *, binary_output: bool = False, out: Tensor | None = None) -> Tensor:
    """Bincount for each row of a ragged tensor, whose row i is values[splits[i]:splits[i + 1]].

    values and weights are read flat. splits must run from 0 to the number of values, and never fall. With
    binary_output, each number that occurs gives 1, whatever its weights are.

    Runs CANN's RaggedBinCount and returns output.
    """

def random_standard_normal_v2(shape: Any, offset: Tensor, *, dtype: int, seed: int = 0, seed2: int = 0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Numbers from the standard normal distribution: those of TensorFlow's RandomStandardNormal.

    seed is Philox's key, and seed2 and offset are the high and the low half of its first counter. A negative offset
    counts as 0 there. offset then grows by 256 for each element. If both seeds are 0, a device picks its own at random.
    Cannery keeps them, and `cannery compare` judges y by its distribution.

    Runs CANN's RandomStandardNormalV2 and returns y, offset.
    Overwrites offset.
    """

def range(start: Any, limit: Any, delta: Any, *, is_closed: bool = False, out: Tensor | None = None) -> Tensor:
    """start, start + delta, start + 2 * delta, ... up to `limit`, which is included if `is_closed`.

    y is float32 if the inputs differ in dtype. Integers are exact. With floats, the length and each element are
    computed in float64 from the inputs as they are stored, so 0 to 0.3 by 0.1 has four elements in float32.

    Runs CANN's Range and returns y.
    """

def real_div(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 / x2, with broadcasting. Integers are cut toward zero: -7 / 2 is -3.

    bool gives float32. An integer divided by zero, which CANN leaves open, gives 0.

    Runs CANN's RealDiv and returns y.
    """

def reciprocal(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / x. A real zero gives the infinity of its sign.

    Runs CANN's Reciprocal and returns y.
    """

def recurrent_gated_delta_rule(query: Tensor, key: Tensor, value: Tensor, beta: Tensor, state: Tensor, actual_seq_lengths: Tensor, ssm_state_indices: Tensor, g: Tensor | None = None, gk: Tensor | None = None, num_accepted_tokens: Tensor | None = None, *, scale_value: float = 1.0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """ChunkGatedDeltaRule for decoding: the state after each token is stored at its slot in ssm_state_indices.

    A sequence starts from the slot of its last accepted token, by default its first. exp(gk) decays each column of
    the state further. All states are read before any is written, and of equal slots the last wins.

    A slot outside state is refused. So is a number of accepted tokens that is not from 1 to the length of its sequence.

    Runs CANN's RecurrentGatedDeltaRule and returns out, state.
    Overwrites state.
    """

def reduce_all(x: Tensor, axes: Any, *, keep_dims: bool = False, out: Tensor | None = None) -> Tensor:
    """Whether every element along axes is true, or not zero.

    An empty list of axes reduces every axis.

    Runs CANN's ReduceAll and returns y.
    """

def reduce_all_d(x: Tensor, *, axes: Sequence[int], keep_dims: bool = False, out: Tensor | None = None) -> Tensor:
    """Whether every element along axes is true, or not zero.

    An empty list of axes reduces every axis.

    Runs CANN's ReduceAllD and returns y.
    """

def reduce_any(x: Tensor, axes: Any, *, keep_dims: bool = False, out: Tensor | None = None) -> Tensor:
    """Whether any element along axes is true, or not zero.

    An empty list of axes reduces every axis.

    Runs CANN's ReduceAny and returns y.
    """

def reduce_any_d(x: Tensor, *, axes: Sequence[int], keep_dims: bool = False, out: Tensor | None = None) -> Tensor:
    """Whether any element along axes is true, or not zero.

    An empty list of axes reduces every axis.

    Runs CANN's ReduceAnyD and returns y.
    """

def reduce_log_sum_exp(x: Tensor, axes: Any, *, keep_dims: bool = False, noop_with_empty_axes: bool = False, out: Tensor | None = None) -> Tensor:
    """log(sum(exp(x))) over axes, with no overflow on the way.

    Of no elements it is -inf.

    An empty list of axes reduces nothing if noop_with_empty_axes is true, and else every axis.

    Runs CANN's ReduceLogSumExp and returns y.
    """

def reduce_max(x: Tensor, axes: Any, *, keep_dims: bool = False, noop_with_empty_axes: bool = True, out: Tensor | None = None) -> Tensor:
    """The maximum over axes.

    Of no elements it is -inf, or the least integer.
    Any nan gives nan. Complex numbers are ordered as in NumPy: by their real and then their imaginary parts.

    An empty list of axes reduces nothing if noop_with_empty_axes is true, and else every axis.

    Runs CANN's ReduceMax and returns y.
    """

def reduce_max_d(x: Tensor, *, axes: Sequence[int], keep_dims: bool = False, out: Tensor | None = None) -> Tensor:
    """The maximum over axes.

    Of no elements it is -inf, or the least integer.
    Any nan gives nan. Complex numbers are ordered as in NumPy: by their real and then their imaginary parts.

    An empty list of axes reduces every axis.

    Runs CANN's ReduceMaxD and returns y.
    """

def reduce_mean(x: Tensor, axes: Any, *, keep_dims: bool = False, noop_with_empty_axes: bool = True, out: Tensor | None = None) -> Tensor:
    """The mean over axes.

    Of integers it is the exact mean cut toward zero. Of no elements it is nan, or 0 for integers.

    An empty list of axes reduces nothing if noop_with_empty_axes is true, and else every axis.

    Runs CANN's ReduceMean and returns y.
    """

def reduce_mean_d(x: Tensor, *, axes: Sequence[int], keep_dims: bool = False, noop_with_empty_axes: bool = False, out: Tensor | None = None) -> Tensor:
    """The mean over axes.

    Of integers it is the exact mean cut toward zero. Of no elements it is nan, or 0 for integers.

    An empty list of axes reduces nothing if noop_with_empty_axes is true, and else every axis.

    Runs CANN's ReduceMeanD and returns y.
    """

def reduce_min(x: Tensor, axes: Any, *, keep_dims: bool = False, noop_with_empty_axes: bool = True, out: Tensor | None = None) -> Tensor:
    """The minimum over axes.

    Of no elements it is inf, or the greatest integer.
    Any nan gives nan. Complex numbers are ordered as in NumPy: by their real and then their imaginary parts.

    An empty list of axes reduces nothing if noop_with_empty_axes is true, and else every axis.

    Runs CANN's ReduceMin and returns y.
    """

def reduce_min_d(x: Tensor, *, axes: Sequence[int], keep_dims: bool = False, out: Tensor | None = None) -> Tensor:
    """The minimum over axes.

    Of no elements it is inf, or the greatest integer.
    Any nan gives nan. Complex numbers are ordered as in NumPy: by their real and then their imaginary parts.

    An empty list of axes reduces every axis.

    Runs CANN's ReduceMinD and returns y.
    """

def reduce_prod(x: Tensor, axes: Any, *, keep_dims: bool = False, noop_with_empty_axes: bool = True, out: Tensor | None = None) -> Tensor:
    """The product over axes.

    Integers wrap.

    An empty list of axes reduces nothing if noop_with_empty_axes is true, and else every axis.

    Runs CANN's ReduceProd and returns y.
    """

def reduce_prod_d(x: Tensor, *, axes: Sequence[int], keep_dims: bool = False, out: Tensor | None = None) -> Tensor:
    """The product over axes.

    Integers wrap.

    An empty list of axes reduces every axis.

    Runs CANN's ReduceProdD and returns y.
    """

def reduce_std_v2(x: Tensor, *, dim: Sequence[int] = (), correction: int = 1, keepdim: bool = False, is_mean_out: bool = True, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The standard deviation and the mean over the axes dim.

    The sum of the squared distances from the mean is divided by max(0, N - correction), for N elements.
    An empty dim means every axis. If is_mean_out is false, a device writes no mean, so that has no golden.

    Runs CANN's ReduceStdV2 and returns std, mean.
    """

def reduce_sum(x: Tensor, axes: Any, *, keep_dims: bool = False, noop_with_empty_axes: bool = True, out: Tensor | None = None) -> Tensor:
    """The sum over axes.

    Integers wrap.

    An empty list of axes reduces nothing if noop_with_empty_axes is true, and else every axis.

    Runs CANN's ReduceSum and returns y.
    """

def reduce_sum_d(x: Tensor, *, axes: Sequence[int], keep_dims: bool = False, out: Tensor | None = None) -> Tensor:
    """The sum over axes.

    Integers wrap.

    An empty list of axes reduces every axis.

    Runs CANN's ReduceSumD and returns y.
    """

def reduce_var(x: Tensor, *, dim: Sequence[int] = (), correction: int = 1, keepdim: bool = False, is_mean_out: bool = True, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The variance and the mean over the axes dim.

    The sum of the squared distances from the mean is divided by max(0, N - correction), for N elements.
    An empty dim means every axis. If is_mean_out is false, a device writes no mean, so that has no golden.

    Runs CANN's ReduceVar and returns var, mean.
    """

def relu(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """max(x, 0).

    nan stays nan, and -0 becomes 0.

    Runs CANN's Relu and returns y.
    """

def relu_grad(gradients: Tensor, features: Tensor, *, out: Tensor | None = None) -> Tensor:
    """gradients times 0 where features <= 0, and gradients elsewhere, with broadcasting.

    A nan feature passes its gradient on. The mask multiplies, so a masked gradient that is not finite gives nan.

    Runs CANN's ReluGrad and returns backprops.
    """

def relu_grad_v2(gradients: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """gradients where the mask of ReluV2 is 1, and 0 elsewhere.

    Runs CANN's ReluGradV2 and returns backprops.
    """

def relu_v2(x: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Relu, and a mask with one bit for each element, which is 1 where x is positive.

    nan stays nan, and its bit is 0.

    Runs CANN's ReluV2 and returns y, mask.
    """

def repeat(x: Tensor, repeat_times: Any, *, out: Tensor | None = None) -> Tensor:
    """Each row x[i], repeat_times[i] times in a row.

    Runs CANN's Repeat and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def repeat_interleave(x: Tensor, repeats: Any, *, axis: int = 1000, out: Tensor | None = None) -> Tensor:
    """Each slice of x along axis, as many times in a row as repeats says. One count stands for every slice.

    A negative count is an error. So is the default of axis, as in CANN: a call must give an axis.

    Runs CANN's RepeatInterleave and returns y.
    """

def repeat_interleave_grad(y_grad: Tensor, repeats: Tensor, *, axis: int = -1, out: Tensor | None = None) -> Tensor:
    """The sum of each run of y_grad along axis. repeats holds their lengths, which must add up to that axis.

    Runs CANN's RepeatInterleaveGrad and returns x_grad.
    """

def reshape(x: Tensor, shape: Any, *, axis: int = 0, num_axes: int = -1, out: Tensor | None = None) -> Tensor:
    """The elements of x in row-major order, under a new shape.

    `shape` replaces the `num_axes` axes from `axis` on; -1 means all the rest, and an axis of -1 is the end.
    One size of -1 is worked out, and a 0 copies the size that it replaces. If x is empty a 0 means 0, and a -1
    beside it is refused.

    Runs CANN's Reshape and returns y.
    """

def reverse_v2(x: Tensor, axis: Any, *, out: Tensor | None = None) -> Tensor:
    """x in reverse order along each of the axes that axis lists. An axis that is listed twice is an error.

    Runs CANN's ReverseV2 and returns y.
    """

def right_shift(x: Tensor, y: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x shifted right by y bits, with broadcasting. A signed x keeps its sign.

    As in TensorFlow and CANN's kernel, a negative y counts as 0, and the longest shift is one less than the width
    of the dtype. So the top bit of an unsigned x is never shifted out.

    Runs CANN's RightShift and returns z.
    """

def ring_attention_update(prev_attn_out: Tensor, prev_softmax_max: Tensor, prev_softmax_sum: Tensor, cur_attn_out: Tensor, cur_softmax_max: Tensor, cur_softmax_sum: Tensor, actual_seq_qlen: Tensor | None = None, *, input_layout: str = 'SBH', input_softmax_layout: str = '', out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Two results of FlashAttentionScore with their statistics, as one over the keys of both.

    In TND the statistics hold [heads, tokens] for one sequence after the other, unless input_softmax_layout is TND.

    Runs CANN's RingAttentionUpdate and returns attn_out, softmax_max, softmax_sum.
    """

def rms_norm(x: Tensor, gamma: Tensor, *, epsilon: float = 1e-06, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """x * rstd * gamma, where rstd is 1 / sqrt(mean(x²) + epsilon) over the axes that gamma spans.

    Runs CANN's RmsNorm and returns y, rstd.
    """

def rms_norm_dynamic_mx_quant(x: Tensor, gamma: Tensor, beta: Tensor | None = None, *, epsilon: float = 1e-06, scale_alg: int = 0, round_mode: str = 'rint', dst_type: int = 40, output_rstd: bool = False, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """DynamicMxQuant of RmsNorm(x) + beta, which is first rounded to x's dtype.

    rstd is always written here, but CANN promises it only with output_rstd.

    Runs CANN's RmsNormDynamicMxQuant and returns y, mxscale, rstd.
    """

def rms_norm_grad(dy: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The gradients of RmsNorm with respect to x and gamma.

    rstd holds one number for each row, in any shape. dgamma is always float32, and 0 if there are no rows.

    Upstream's golden runs only on bfloat16, and gives nan for dgamma if there are no rows.

    Runs CANN's RmsNormGrad and returns dx, dgamma.
    """

def rms_norm_quant_v3(x: Tensor, gamma: Tensor, scales1: Tensor, scales2: Tensor | None = None, zero_points1: Tensor | None = None, zero_points2: Tensor | None = None, beta: Tensor | None = None, *, epsilon: float = 1e-06, div_mode: bool = True, dst_type: int = 2, output_rstd: bool = False, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """As AddRmsNormQuant, of one input.

    rstd is always written here, but CANN promises it only with output_rstd.

    Runs CANN's RmsNormQuantV3 and returns y1, y2, rstd.
    """

def roll(x: Tensor, *, shifts: Sequence[int], dims: Sequence[int] = (), out: Tensor | None = None) -> Tensor:
    """x shifted by shifts[i] along the axis dims[i]. What leaves at one end enters at the other.

    With no dims, x is shifted as one flat sequence. The shifts of an axis that is named twice add up.

    Runs CANN's Roll and returns y.
    """

def rope_with_sin_cos_cache(positions: Tensor, queryIn: Tensor, keyIn: Tensor, cosSinCache: Tensor, *, numQHeads: int, numKHeads: int, headSize: int, mropeSection: Sequence[int] = (0, 0, 0), qStride: int = 0, kStride: int = 0, isNeoxStyle: bool = True, cacheMode: int = 0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Turns each head of the query and the key by the angles at its token's position.

    A row of cosSinCache holds cosines and then sines. As many elements of a head are turned as that row has, and the
    rest are copied. With isNeoxStyle the two halves of those are paired, and else neighbours.

    With a mropeSection, positions has a row for each section, and a section says how many pairs follow that row.
    They are consecutive; with cacheMode 1 the three rows take turns instead.

    The sections must add up to the number of pairs. cacheMode comes from a later release of CANN, for Qwen3-VL: pair i
    follows row i % 3 while the section of that row lasts, and after that row 0.

    A position outside the cache is refused. qStride and kStride must be 0 or the length of a row. If the rows lie
    further apart, pass a view.

    Runs CANN's RopeWithSinCosCache and returns queryOut, keyOut.
    """

def rotary_position_embedding(x: Tensor, cos: Tensor, sin: Tensor, *, mode: int = 0, out: Tensor | None = None) -> Tensor:
    """x * cos + turned(x) * sin, where turned makes (-b, a) of each pair (a, b) along the last axis.

    Mode 0 pairs the two halves of that axis, 1 neighbours, and 2 the two quarters of each half. Mode 3 first moves
    the even elements to the first half and the odd ones to the second, and is then as 0. cos and sin broadcast to x.

    Runs CANN's RotaryPositionEmbedding and returns y.
    """

def rotary_position_embedding_grad(dy: Tensor, cos: Tensor, sin: Tensor, x: Tensor | None = None, *, mode: int = 0, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of RotaryPositionEmbedding. Without x, dcos and dsin are zero; a device leaves them unwritten.

    Runs CANN's RotaryPositionEmbeddingGrad and returns dx, dcos, dsin.
    """

def round(x: Tensor, *, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """x rounded to so many decimal places, with ties to even. With decimals of -2 it is rounded to hundreds.

    As in CANN's kernel and torch, x * 10^decimals is first rounded to float32 (float64 stays), so 2.675 gives 2.68.
    If that product overflows, the result is x. Integers are exact, and a result that does not fit is the least
    integer. More than 308 places, on either side, are refused.

    Runs CANN's Round and returns y.
    """

def rsqrt(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / sqrt(x).

    0 gives inf, -0 gives -inf, and a negative real number nan.

    Runs CANN's Rsqrt and returns y.
    """

def rsqrt_grad(y: Tensor, dy: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-dy * y³ / 2, where y is the output of Rsqrt.

    int32 cuts dy * y / -2 toward zero and then multiplies by y²; its products wrap. int8 cuts the whole result
    toward zero, and saturates. A complex y is not conjugated.

    Runs CANN's RsqrtGrad and returns z.
    """

def scatter(var: Tensor, indices: Tensor, updates: Tensor, *, reduce: str, axis: int = 0, out: Tensor | None = None) -> Tensor:
    """Writes updates[i] into var[i], from position indices[i] along axis, which cannot be the first.

    If indices holds pairs, each gives the entry of var and then the position. Where stretches overlap, the last wins.

    Runs CANN's Scatter and returns var.
    Overwrites var.
    """

def scatter_add(var: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """var[indices[p]] += updates[p], in place. A scalar for updates stands for every element.

    Equal indices all count. An index that is negative or too large is an error. use_locking has no effect.

    Runs CANN's ScatterAdd and returns var.
    Overwrites var.
    """

def scatter_add_with_sorted(var: Tensor, value: Tensor, sorted_index: Tensor, pos: Tensor | None = None, *, reduction: str = 'add', out: Tensor | None = None) -> Tensor:
    """var[sorted_index[i]] += value[pos[i]], in place, where i and pos count slices in C order. Without pos, it is i.

    A scalar for value stands for every element. A device needs sorted_index in rising order, and drawn inputs have
    that. An index out of range is an error, and so is another reduction than "add".

    Runs CANN's ScatterAddWithSorted and returns var.
    Overwrites var.
    """

def scatter_elements(data: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = 'none', out: Tensor | None = None) -> Tensor:
    """data, with each element of updates sent to its own position but for axis, where indices gives it.

    indices may be shorter than updates, and than data along the other axes. With the reduction "none" the last of equal
    indices wins; with the others all count. An index that is negative or too large is an error.

    Runs CANN's ScatterElements and returns y.
    """

def scatter_elements_v2(var: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = 'none', include_self: bool = True, out: Tensor | None = None) -> Tensor:
    """ScatterElements in place, with more reductions, as torch's scatter_reduce_.

    Without include_self, an element that gets an update leaves its old value out of the reduction. The mean of
    integers or bools is refused.

    Runs CANN's ScatterElementsV2 and returns var.
    Overwrites var.
    """

def scatter_nd(indices: Tensor, x: Tensor, shape: Any, *, out: Tensor | None = None) -> Tensor:
    """Zeros of the given shape, with y[indices[p]] += x[p].

    The last axis of indices holds coordinates along y's first axes. Equal indices all count. A coordinate that is
    negative or too large is an error.

    Runs CANN's ScatterNd and returns y.
    """

def scatter_nd_add(var: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """var[indices[p]] = the sum of itself and updates[p], in place.

    The last axis of indices holds coordinates along var's first axes. Equal indices all count, and nan propagates.
    A coordinate that is negative or too large is an error. use_locking has no effect.

    Runs CANN's ScatterNdAdd and returns var.
    Overwrites var.
    """

def scatter_nd_max(var: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """var[indices[p]] = the maximum of itself and updates[p], in place.

    The last axis of indices holds coordinates along var's first axes. Equal indices all count, and nan propagates.
    A coordinate that is negative or too large is an error. use_locking has no effect.

    Runs CANN's ScatterNdMax and returns var.
    Overwrites var.
    """

def scatter_nd_min(var: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """var[indices[p]] = the minimum of itself and updates[p], in place.

    The last axis of indices holds coordinates along var's first axes. Equal indices all count, and nan propagates.
    A coordinate that is negative or too large is an error. use_locking has no effect.

    Runs CANN's ScatterNdMin and returns var.
    Overwrites var.
    """

def scatter_nd_update(var: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """var[indices[p]] = updates[p], in place. The last axis of indices holds coordinates along var's first axes.

    Of equal indices the last wins. One with a coordinate of -1 is padding and is skipped, as on a device; any other
    out of range is an error, and var is then unchanged. use_locking has no effect.

    Runs CANN's ScatterNdUpdate and returns var.
    Overwrites var.
    """

def scatter_pa_cache(key: Tensor, key_cache: Tensor, slot_mapping: Tensor, compress_lens: Tensor | None = None, compress_seq_offset: Tensor | None = None, seq_lens: Tensor | None = None, *, cache_mode: str = 'Norm', out: Tensor | None = None) -> Tensor:
    """Writes each token's key to its slot in a cache of [blocks, block_size, heads, head_size].

    Of equal slots the last wins, and a slot of -1 is skipped. The three inputs that compress heads are refused.

    cache_mode must be Norm.

    Runs CANN's ScatterPaCache and returns key_cache.
    Overwrites key_cache.
    """

def scatter_pa_kv_cache(key: Tensor, key_cache: Tensor, slot_mapping: Tensor, value: Tensor, value_cache: Tensor, compress_lens: Tensor | None = None, compress_seq_offset: Tensor | None = None, seq_lens: Tensor | None = None, *, cache_mode: str = 'Norm', scatter_mode: str = 'None', strides: Sequence[int] = (1, 1), offsets: Sequence[int] = (0, 0), out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Writes each token's key and value to its slot in two paged caches.

    They are [blocks, block_size, heads, head_size], or in PA_NZ [blocks, heads * head_size / chunk, block_size, chunk].
    Of equal slots the last wins, and a slot of -1 is skipped. The three inputs that compress heads are refused.

    cache_mode is Norm or PA_NZ. scatter_mode, strides and offsets must keep their defaults.

    Runs CANN's ScatterPaKvCache and returns key_cache, value_cache.
    Overwrites key_cache, value_cache.
    """

def scatter_sub(var: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """var[indices[p]] -= updates[p], in place. A scalar for updates stands for every element.

    Equal indices all count. An index that is negative or too large is an error. use_locking has no effect.

    Runs CANN's ScatterSub and returns var.
    Overwrites var.
    """

def scatter_update(var: Tensor, indices: Tensor, updates: Tensor, *, use_locking: bool = False, out: Tensor | None = None) -> Tensor:
    """var[indices[p]] = updates[p], in place. A scalar for updates stands for every element.

    Of equal indices the last wins. An index that is negative or too large is an error. use_locking has no effect.

    Runs CANN's ScatterUpdate and returns var.
    Overwrites var.
    """

def segment_sum(x: Tensor, segment_ids: Any, *, out: Tensor | None = None) -> Tensor:
    """y[k] = the sum of the slices of x whose id is k. y ends at the last id, and an empty segment is 0.

    Ids that are negative or not in rising order are an error.

    Runs CANN's SegmentSum and returns y.
    """

def select(condition: Tensor, x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 where the condition holds, and x2 elsewhere.

    x1 and x2 have one shape. A condition of lower rank lines up with their leading axes, unlike in NumPy, so a
    vector picks whole rows. A condition of shape (1,) counts as a scalar.

    Runs CANN's Select and returns y.
    """

def select_v2(condition: Tensor, then: Tensor, else_: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`then` where the condition holds, and `else` elsewhere. All three broadcast as in NumPy.

    Runs CANN's SelectV2 and returns result.
    """

def sigmoid(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / (1 + exp(-x)).

    Runs CANN's Sigmoid and returns y.
    """

def sigmoid_grad(y: Tensor, dy: Tensor, *, complex_conj: bool = False, out: Tensor | None = None) -> Tensor:
    """dy * y * (1 - y), where y is the output of Sigmoid.

    With complex_conj, a complex y is conjugated first.

    Runs CANN's SigmoidGrad and returns z.
    """

def sign(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 where x > 0, -1 where x < 0, and 0 elsewhere, nan included. A complex number gives x / |x|, or 0 for 0.

    Runs CANN's Sign and returns y.
    """

def sign_bits_pack(x: Tensor, *, size: int, out: Tensor | None = None) -> Tensor:
    """A bit for each element, which is 1 if it is below 0. The bytes are given as `size` rows.

    The first element of a byte has its highest bit, and ones fill the last byte. -0 and nan give 0.

    Runs CANN's SignBitsPack and returns y.
    """

def signbit(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether the sign bit of x is set.

    It is set in negative numbers, in -0 and in some nans. Unsigned integers and bool give false.

    Runs CANN's Signbit and returns y.
    """

def silu_grad(dy: Tensor, x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """dy times the derivative of x * sigmoid(x), with broadcasting.

    Two different dtypes give float32.

    Runs CANN's SiluGrad and returns dx.
    """

def sim_thread_exponential(self: Tensor, *, count: int, lambd: float, seed: int, offset: int, out: Tensor | None = None) -> Tensor:
    """Fills self with numbers from the exponential distribution with the rate lambd.

    Each is -log(u) / lambd, where u is Philox's, in the order of CANN's kernel. count must be the number of elements,
    and offset a multiple of 4. A tensor of more than 2 GiB is refused.

    Runs CANN's SimThreadExponential and returns self.
    Overwrites self.
    """

def sin(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sine, accurate at any size of angle. Infinity gives nan.

    Runs CANN's Sin and returns y.
    """

def sinc(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """sin(πx) / (πx), or 1 where x is 0.

    Any other whole number gives exactly 0, and infinity gives nan.

    Runs CANN's Sinc and returns y.
    """

def slice(x: Tensor, offsets: Any, size: Any, *, out: Tensor | None = None) -> Tensor:
    """The size[i] elements from offsets[i] on, along each axis i.

    A size of -1 runs to the end. The window must lie inside x.

    Runs CANN's Slice and returns y.
    """

def slice_d(x: Tensor, *, offsets: Sequence[int], size: Sequence[int], out: Tensor | None = None) -> Tensor:
    """The size[i] elements from offsets[i] on, along each axis i.

    A size of -1 runs to the end. The window must lie inside x.

    Runs CANN's SliceD and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def smooth_l1_loss_grad_v2(predict: Tensor, label: Tensor, dout: Tensor, *, sigma: float = 1.0, reduction: str = 'mean', out: Tensor | None = None) -> Tensor:
    """dout times (predict - label) / sigma, which is kept from -1 to 1, with broadcasting.

    For "mean" it is divided by the number of elements in predict, as on the device. A negative sigma is refused. With a
    sigma of 0, equal elements give 0.

    Runs CANN's SmoothL1LossGradV2 and returns gradient.
    """

def smooth_l1_loss_v2(predict: Tensor, label: Tensor, *, sigma: float = 1.0, reduction: str = 'mean', out: Tensor | None = None) -> Tensor:
    """d² / (2 * sigma) where d = abs(predict - label) is below sigma, and d - sigma / 2 elsewhere.

    It gives those terms, or their mean or sum as a scalar. The mean of no elements is nan. A negative sigma is refused.

    Runs CANN's SmoothL1LossV2 and returns y.
    """

def softmax_cross_entropy_with_logits(features: Tensor, labels: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """loss = -sum(labels * log(softmax(features))) and backprop = softmax(features) - labels, along axis 1.

    The inputs broadcast to [batch, classes], or to [N, C, H, W], whose loss is [N, 1, H, W]. Labels are dense weights
    and are not normalised. A class with a feature of -inf and a label of 0 adds nothing to the loss.

    Runs CANN's SoftmaxCrossEntropyWithLogits and returns loss, backprop.
    """

def softmax_grad(softmax: Tensor, grad_softmax: Tensor, *, axes: Sequence[int] = (-1,), out: Tensor | None = None) -> Tensor:
    """softmax * (grad_softmax - sum(grad_softmax * softmax)), with the sum over all of the axes jointly.

    An empty list of axes is refused.

    Runs CANN's SoftmaxGrad and returns grad_x.
    """

def softmax_grad_ext(grad: Tensor, x1: Tensor, x2: Tensor, *, axes: int = 1, keep_dims: bool = True, out: Tensor | None = None) -> Tensor:
    """(grad - sum(grad * x1)) * x1 * x2 along one axis: the gradient of the softmax x1, scaled by x2.

    x2 holds one element or has the shape of grad, and keep_dims must be True. The default axis is the prototype's,
    1, although the Ascend 950 kernel takes only the last.

    Runs CANN's SoftmaxGradExt and returns y.
    """

def softmax_v2(x: Tensor, *, axes: Sequence[int] = (-1,), half_to_float: bool = False, out: Tensor | None = None) -> Tensor:
    """exp(x) / sum(exp(x)), with the sum over all of the axes jointly.

    -inf gives exactly 0, but a slice that holds nan, inf or only -inf gives nan throughout. half_to_float makes
    float32 of float16, and has no effect on other dtypes. An empty list of axes is refused.

    Runs CANN's SoftmaxV2 and returns y.
    """

def softplus(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log(1 + exp(x)), with no overflow on the way.

    Runs CANN's Softplus and returns y.
    """

def space_to_batch_nd(x: Tensor, block_shape: Any, paddings: Any, *, out: Tensor | None = None) -> Tensor:
    """x padded with zeros and cut into blocks, with each position in a block as a batch of its own.

    block_shape[i] and the two amounts in paddings[i] belong to axis i + 1 of x. The first axis of y runs over the
    positions in a block, and within each position over the first axis of x. This is TensorFlow's operator.

    Runs CANN's SpaceToBatchND and returns y.
    """

def space_to_depth(x: Tensor, *, block_size: int, data_format: str = 'NHWC', out: Tensor | None = None) -> Tensor:
    """Each square of block_size by block_size pixels, gathered into the channels of one pixel.

    For NHWC this undoes DepthToSpace in mode DCR. For NCHW it undoes mode CRD, as CANN's kernel and torch's
    pixel_unshuffle do. TensorFlow has DCR for both.

    Runs CANN's SpaceToDepth and returns y.
    """

def sparse_flash_attention(query: Tensor, key: Tensor, value: Tensor, sparse_indices: Tensor, block_table: Tensor | None = None, actual_seq_lengths_query: Tensor | None = None, actual_seq_lengths_kv: Tensor | None = None, query_rope: Tensor | None = None, key_rope: Tensor | None = None, sinks: Tensor | None = None, *, scale_value: float, sparse_block_size: int = 1, layout_query: str = 'BSND', layout_kv: str = 'BSND', sparse_mode: int = 3, pre_tokens: int = 9223372036854775807, next_tokens: int = 9223372036854775807, attention_mode: int = 2, return_softmax_lse: bool = False, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Attention over the blocks of keys that sparse_indices lists for each query token. An index of -1 ends a list.

    Runs CANN's SparseFlashAttention and returns attention_out, softmax_max, softmax_sum.
    """

def sparse_segment_mean(x: Tensor, indices: Tensor, segment_ids: Tensor, *, out: Tensor | None = None) -> Tensor:
    """y[k] = the mean of the slices x[indices[i]] for which segment_ids[i] is k. An empty segment is 0.

    y ends at the last id. Ids that are negative or not in rising order are an error, and so is an index out of range.

    Runs CANN's SparseSegmentMean and returns y.
    """

def sparse_slice(indices: Tensor, values: Tensor, shape: Tensor, start: Tensor, size: Tensor, *, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The entries of a sparse tensor that lie in the box of this start and size, in their order.

    y_indices counts from start, and y_shape is the size of the part of the box that lies within shape. A negative
    number in shape, start or size is an error, and so is a coordinate outside shape.

    Runs CANN's SparseSlice and returns y_indices, y_values, y_shape.
    """

def sparse_softmax_cross_entropy_with_logits(features: Tensor, labels: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """loss = -log(softmax(features))[labels], and backprop = softmax(features) less 1 at each label.

    The classes lie along the last axis. A label that is no class is refused.

    Runs CANN's SparseSoftmaxCrossEntropyWithLogits and returns loss, backprop.
    """

def sparse_tensor_dense_mat_mul(x1_indices: Tensor, x1_values: Tensor, x1_shape: Any, x2: Tensor, *, adjoint_a: bool = False, adjoint_b: bool = False, out: Tensor | None = None) -> Tensor:
    """The product of a sparse matrix x1 and a dense one. adjoint_a and adjoint_b transpose and conjugate them first.

    Equal coordinates all count, and one out of range is an error. An element that x1 lacks adds nothing, even against
    an infinity. Integers wrap.

    Runs CANN's SparseTensorDenseMatMul and returns y.
    """

def sparse_to_dense(indices: Tensor, output_shape: Any, values: Tensor, default_value: Tensor, *, validate_indices: bool = True, out: Tensor | None = None) -> Tensor:
    """A tensor of output_shape that holds default_value, but for y[indices[i]] = values[i]. One value stands for all.

    A coordinate out of range is an error. With validate_indices, so are entries that repeat or are not in C order.
    Without it, the last of equal entries wins.

    Runs CANN's SparseToDense and returns y.
    """

def split(split_dim: Any, x: Tensor, *, num_split: int, out: list[Tensor] | None = None) -> list[Tensor]:
    """x cut along `split_dim` into `num_split` equal pieces.

    There may be up to 65,536 of them.

    Runs CANN's Split and returns y.
    """

def split_d(x: Tensor, *, split_dim: int, num_split: int, out: list[Tensor] | None = None) -> list[Tensor]:
    """x cut along `split_dim` into `num_split` equal pieces.

    There may be up to 65,536 of them.

    Runs CANN's SplitD and returns y.
    """

def split_v(x: Tensor, size_splits: Any, split_dim: Any, *, num_split: int, out: list[Tensor] | None = None) -> list[Tensor]:
    """x cut along `split_dim` into pieces whose lengths are `size_splits`.

    One length may be -1, for whatever is left. There may be up to 65,536 pieces.

    Runs CANN's SplitV and returns y.
    """

def split_vd(x: Tensor, *, size_splits: Sequence[int], split_dim: int, num_split: int, out: list[Tensor] | None = None) -> list[Tensor]:
    """x cut along `split_dim` into pieces whose lengths are `size_splits`.

    One length may be -1, for whatever is left. There may be up to 65,536 pieces.

    Runs CANN's SplitVD and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def sqrt(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square root.

    That of a real number is correctly rounded, and nan if the number is negative.

    Runs CANN's Sqrt and returns y.
    """

def sqrt_grad(y: Tensor, dy: Tensor, *, out: Tensor | None = None) -> Tensor:
    """dy / (2 * y), where y is the output of Sqrt. A complex y is conjugated first.

    It is 0 where dy is 0, even if y is 0 or nan. That follows CANN's kernel; its golden gives nan there.

    Runs CANN's SqrtGrad and returns z.
    """

def square(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x * x. Integers wrap.

    Runs CANN's Square and returns y.
    """

def square_sum_all(x1: Tensor, x2: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The sum of x1² and the sum of x2², each over every element. The inputs have one shape.

    Runs CANN's SquareSumAll and returns y1, y2.
    """

def square_sum_v1(x: Tensor, *, axis: Sequence[int], keep_dims: bool = False, noop_with_empty_axes: bool = False, out: Tensor | None = None) -> Tensor:
    """The sum of x² over axes.

    x is squared even where nothing is reduced.

    An empty list of axes reduces nothing if noop_with_empty_axes is true, and else every axis.

    Runs CANN's SquareSumV1 and returns y.
    """

def squared_difference(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """(x1 - x2)², with broadcasting.

    Integers wrap. Complex numbers give |x1 - x2|², as in TensorFlow, which CANN's golden calls.

    Runs CANN's SquaredDifference and returns y.
    """

def squeeze(x: Tensor, *, axis: Sequence[int] = (), out: Tensor | None = None) -> Tensor:
    """x without the listed axes, which have length 1.

    An empty list drops every axis of length 1.

    Runs CANN's Squeeze and returns y.
    """

def stateless_drop_out_gen_mask(shape: Any, prob: Tensor, seed: Tensor, seed1: Tensor, offset: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
    """A bit for each element of a shape, lowest first, which is 1 with the probability prob. Zeros pad y to 128 bits.

    seed is the generator's key, and offset its first counter, low half first. seed1 has no effect, as in CANN.
    These are the bits that DropOutDoMask and FlashAttentionScore take.

    Upstream's golden has the same bits, but does not pad them.

    Runs CANN's StatelessDropOutGenMask and returns y.
    """

def stateless_randperm(n: Any, seed: Tensor, offset: Tensor, *, layout: int = 0, dtype: int = 9, out: Tensor | None = None) -> Tensor:
    """The numbers from 0 to n - 1 in a random order. The dtype must hold each of them.

    The order depends on seed and offset alone, but it is not the one that a device gives, so `cannery compare` judges y
    as a permutation.

    Runs CANN's StatelessRandperm and returns y.
    """

def stop_gradient(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy of x, which marks where differentiation stops.

    Runs CANN's StopGradient and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def stride_add(x1: Tensor, x2: Tensor, *, x1_c1_offset: int, x2_c1_offset: int, c1_len: int, out: Tensor | None = None) -> Tensor:
    """Add c1_len channel blocks of two NC1HWC0 tensors, each from its own offset.

    y[:, c] = x1[:, x1_c1_offset + c] + x2[:, x2_c1_offset + c]. Offsets count blocks of C0 channels.

    x1 and x2 are [N, C1, H, W, C0], and may differ only in C1. Padding is added like any other data. Shape inference
    accepts an unknown C1.

    Its tiling has six int64 and three int32 fields, padded to 64 bytes. It needs C0 = 16, and more than 128 KiB of UB.

    Runs CANN's StrideAdd and returns y.
    """

def strided_slice(x: Tensor, begin: Any, end: Any, strides: Any, *, begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0, out: Tensor | None = None) -> Tensor:
    """x[begin[0]:end[0]:strides[0], begin[1]:end[1]:strides[1], ...], clamped as in Python.

    Bit i of begin_mask or end_mask leaves out that bound of entry i. Bit i of ellipsis_mask, new_axis_mask or
    shrink_axis_mask, in that order of precedence, makes the entry `...`, a new axis, or the plain index begin[i].
    Bits beyond the last entry are ignored.

    Runs CANN's StridedSlice and returns y.
    """

def strided_slice_assign_v2(var: Tensor, input_value: Tensor, begin: Any, end: Any, strides: Any, axes: Any | None = None, *, out: Tensor | None = None) -> Tensor:
    """Writes input_value in place, into the window of var that StridedSliceV3 would read.

    input_value must have the window's shape, and the strides must be positive.

    Runs CANN's StridedSliceAssignV2 and returns var.
    Overwrites var.
    """

def strided_slice_d(x: Tensor, *, begin: Sequence[int], end: Sequence[int], strides: Sequence[int], begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0, out: Tensor | None = None) -> Tensor:
    """x[begin[0]:end[0]:strides[0], begin[1]:end[1]:strides[1], ...], clamped as in Python.

    Bit i of begin_mask or end_mask leaves out that bound of entry i. Bit i of ellipsis_mask, new_axis_mask or
    shrink_axis_mask, in that order of precedence, makes the entry `...`, a new axis, or the plain index begin[i].
    Bits beyond the last entry are ignored.

    Runs CANN's StridedSliceD and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def strided_slice_v2(x: Tensor, begin: Any, end: Any, axes: Any | None = None, strides: Any | None = None, *, begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0, out: Tensor | None = None) -> Tensor:
    """x[begin[i]:end[i]:strides[i]] along each axis axes[i], clamped as in Python. Other axes stay whole.

    By default the axes are the first ones, and the strides are 1. Bit a of a mask belongs to axis a of x. begin_mask
    and end_mask leave out that bound, and shrink_axis_mask makes the start a plain index. ellipsis_mask and
    new_axis_mask are refused unless they are 0.

    Runs CANN's StridedSliceV2 and returns y.
    """

def strided_slice_v3(x: Tensor, begin: Any, end: Any, axes: Any | None = None, strides: Any | None = None, *, out: Tensor | None = None) -> Tensor:
    """StridedSliceV2 with no masks, as ONNX's Slice defines it.

    It differs from Python in one case. With a negative stride, a start before the first element means the first one.

    Runs CANN's StridedSliceV3 and returns y.
    """

def sub(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 - x2, with broadcasting. Integers wrap, and bool is an exclusive or.

    Runs CANN's Sub and returns y.
    """

def swi_glu(x: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """a * sigmoid(a) * b, where a is the first half of x along dim, and b the second.

    Runs CANN's SwiGlu and returns y.
    """

def swi_glu_grad(y_grad: Tensor, x: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The gradient of SwiGlu.

    Runs CANN's SwiGluGrad and returns x_grad.
    """

def swi_glu_quant(x: Tensor, smooth_scales: Tensor | None = None, offsets: Tensor | None = None, group_index: Tensor | None = None, *, activate_left: bool = False, quant_mode: str = 'dynamic', group_list_type: int = 0, dst_type: int = 2, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """SwiGlu of the last axis, times smooth_scales, and then quantised.

    The second half is activated, unless activate_left. If quant_mode is dynamic, each row is multiplied by its scale,
    which is the inverse of DynamicQuant's, and offsets have no part. If it is static, they are added, and scale is 0.
    group_index holds where each group of rows ends (group_list_type 0), or its size. Rows beyond the last give 0.

    y is int8 or int4.

    Runs CANN's SwiGluQuant and returns y, scale.
    """

def swiglu_backward_mx_quant_with_dual_axis(x: Tensor, y_grad: Tensor, group_index: Tensor | None = None, *, activate_left: bool = True, round_mode: str = 'rint', scale_alg: int = 0, dst_dtype: int = 35, max_dtype_value: float = 0.0, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As SwigluMxQuantWithDualAxis, for the gradient of SwiGlu with respect to x.

    Runs CANN's SwigluBackwardMxQuantWithDualAxis and returns y1_out, mxscale1_out, y2_out, mxscale2_out.
    """

def swiglu_group(x: Tensor, weight: Tensor | None = None, group_index: Tensor | None = None, *, clamp_limit: float = -1.0, out: Tensor | None = None) -> Tensor:
    """SwiGlu(x) times a weight for each row. A clamp_limit above 0 bounds the gate above, and the other half both ways.

    group_index counts the rows of each group, as far as x has rows. Later rows, which a device leaves alone, give 0.

    Runs CANN's SwigluGroup and returns y.
    """

def swiglu_group_quant(x: Tensor, weight: Tensor | None = None, group_index: Tensor | None = None, scale: Tensor | None = None, *, dst_type: int = 36, quant_mode: int = 0, block_size: int = 0, round_scale: bool = False, clamp_limit: float = -1.0, dst_type_max: float = 15.0, output_origin: bool = False, out: tuple[Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Quantises y_origin = SwiGlu(x) * weight. A clamp_limit above 0 bounds the gate above, and the other half.

    quant_mode 0 gives float8 in blocks of 128, whose scales round_scale rounds up to powers of two, and 1 gives an MX
    format. 2 and 3 give hifloat8: times each group's scale, or with each group's greatest magnitude at dst_type_max.
    group_index counts the rows of each group, as far as x has rows; later ones give 0. A device writes y_origin
    only with output_origin, so only then does it get a golden.

    Nothing is rounded on the way. As in CANN, a greatest magnitude counts as at least 1e-4 for float8 and 1e-8 for
    hifloat8, and quant_mode 0 leaves nan and infinity out of the scale. dst_type and round_scale count only in
    quant_mode 0 and 1, and scale only in quant_mode 2.

    Runs CANN's SwigluGroupQuant and returns y, y_scale, y_origin.
    """

def swiglu_group_quant_grad(grad_y: Tensor, x: Tensor, weight: Tensor | None = None, y_origin: Tensor | None = None, group_index: Tensor | None = None, *, clamp_limit: float = -1.0, out: tuple[Tensor, Tensor | None] | None = None) -> tuple[Tensor, Tensor | None]:
    """The gradient of SwigluGroupQuant's y_origin with respect to x; also the sum of grad_y * y_origin in each row.

    The gradient is 0 at clamp_limit and beyond it, and in rows after the last group.

    Runs CANN's SwigluGroupQuantGrad and returns grad_x, grad_weight.
    """

def swiglu_mx_quant(x: Tensor, group_index: Tensor | None = None, *, activate_dim: int = -1, activate_left: bool = False, swiglu_mode: int = 0, clamp_limit: float = 7.0, glu_alpha: float = 1.702, glu_bias: float = 1.0, group_mode: int = 0, axis: int = -1, dst_type: int = 40, round_mode: str = 'rint', scale_alg: int = 0, max_dtype_value: float = 0.0, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """DynamicMxQuant along axis of SwiGlu, or with swiglu_mode 1 of ClippedSwiglu on alternate elements.

    group_index counts the rows of each group. Along the first axis, each group starts a new pair of blocks, whose
    scales follow those of the group before. Along the last axis, groups change nothing.

    The result of the gate is rounded to 16 bits before it is quantised, as on a device. activate_left counts only in
    swiglu_mode 0. group_mode 1 is refused, and so is group_index unless activate_dim is the last axis.

    Runs CANN's SwigluMxQuant and returns y, mxscale.
    """

def swiglu_mx_quant_with_dual_axis(x: Tensor, group_index: Tensor | None = None, *, activate_left: bool = True, round_mode: str = 'rint', scale_alg: int = 0, dst_type: int = 35, max_dtype_value: float = 0.0, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """DynamicMxQuantWithDualAxis of SwiGlu.

    With group_index, y2 and its scales are those of GroupedDynamicMxQuant, and rows after the last group are 0 there.

    Runs CANN's SwigluMxQuantWithDualAxis and returns y1, mx_scale1, y2, mx_scale2.
    """

def swish(x: Tensor, *, scale: float = 1.0, out: Tensor | None = None) -> Tensor:
    """x * sigmoid(scale * x). With the default scale it is also called SiLU.

    Runs CANN's Swish and returns y.
    """

def swish_grad(grad: Tensor, x: Tensor, y: Tensor, *, scale: float = 1.0, out: Tensor | None = None) -> Tensor:
    """grad times the derivative of Swish at x.

    y is the output of Swish, of which only the shape is used.

    Runs CANN's SwishGrad and returns grad_x.
    """

def sync_batch_norm_backward_elemt(grad_output: Tensor, save_input: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor, mean_dy: Tensor, mean_dy_xmu: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The gradient of a batch norm with respect to x, from the whole batch's means of dy and of dy * (x - mean).

    Every input has the shape of x.

    Runs CANN's SyncBatchNormBackwardElemt and returns grad_input.
    """

def sync_batch_norm_backward_reduce(sum_dy: Tensor, sum_dy_dx_pad: Tensor, mean: Tensor, invert_std: Tensor, *, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The sum of dy * (x - mean), from the sums of dy and of dy * x.

    y is that times invert_std, which is the weight's gradient.

    Runs CANN's SyncBatchNormBackwardReduce and returns sum_dy_xmu, y.
    """

def sync_batch_norm_gather_stats(total_sum: Tensor, total_square_sum: Tensor, sample_count: Tensor, mean: Tensor, variance: Tensor, *, momentum: float = 0.1, eps: float = 1e-05, out: tuple[Tensor, Tensor, Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The mean and 1 / sqrt(biased variance + eps) of a whole batch, from the sums of N devices.

    It updates the running mean and variance in place. momentum weights the new mean, and the new unbiased variance.
    A variance is 0 where the sums would make it negative. A negative count is refused.

    Runs CANN's SyncBatchNormGatherStats and returns batch_mean, batch_invstd, mean, variance.
    Overwrites mean, variance.
    """

def tanh(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent.

    Runs CANN's Tanh and returns y.
    """

def tanh_grad(y: Tensor, dy: Tensor, *, complex_conj: bool = False, out: Tensor | None = None) -> Tensor:
    """dy * (1 - y²), where y is the output of Tanh, with broadcasting.

    With complex_conj, a complex y is conjugated first. Two different dtypes of 16 or 32 bits give float32.

    Runs CANN's TanhGrad and returns z.
    """

def tensor_equal(input_x: Tensor, input_y: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether two tensors have the same shape and equal elements. nan equals nothing, and 0 equals -0.

    Runs CANN's TensorEqual and returns output_z.
    """

def tensor_move(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy of x.

    Runs CANN's TensorMove and returns y.
    """

def threshold_v2(x: Tensor, threshold: Tensor, value: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
    """value where x <= threshold, and x elsewhere.

    threshold and value are single numbers. They may have any shape, but a device reads only their first elements, so
    others that differ are refused. An absent value is 0. nan stays nan.

    Runs CANN's ThresholdV2 and returns y.
    """

def tile(x: Tensor, multiples: Any, *, out: Tensor | None = None) -> Tensor:
    """The whole of x, repeated multiples[i] times along axis i.

    The shorter of the shape and `multiples` gains leading ones, as in NumPy. For too few multiples that follows
    CANN's golden, with which its shape inference disagrees.

    Runs CANN's Tile and returns y.
    """

def tile_d(x: Tensor, *, multiples: Sequence[int], out: Tensor | None = None) -> Tensor:
    """The whole of x, repeated multiples[i] times along axis i.

    The shorter of the shape and `multiples` gains leading ones, as in NumPy. For too few multiples that follows
    CANN's golden, with which its shape inference disagrees.

    Runs CANN's TileD and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def top_kv2(x: Tensor, k: Any, *, sorted: bool = True, dim: int = -1, largest: bool = True, indices_dtype: int = 3, out: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The k greatest or least elements along dim, best first, and their indices.

    Of equals the lower index comes first, and nan is greater than any number. The results are always in order here,
    but CANN promises that only with `sorted`. indices_dtype is 3 for int32, or 9 for int64.

    0 and -0 are equal. If k is the length of the axis, this is a stable sort.

    Runs CANN's TopKV2 and returns values, indices.
    """

def trans_data(src: Tensor, *, src_format: str, dst_format: str, src_subformat: int = 0, dst_subformat: int = 0, groups: int = 1, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """src in another layout: from a plain one to FRACTAL_NZ, NC1HWC0 or FRACTAL_Z, back, or to another plain one.

    Blocking pads with zeros, and uses the default C0 unless the format names one, as FRACTAL_NZ_C0_8 does. The way
    back crops to the plain shape that formats gives for src, and without one keeps the padding.

    Such names run from FRACTAL_NZ_C0_2 to FRACTAL_NZ_C0_32. The 3-D layouts NDC1HWC0 and FRACTAL_Z_3D work too.
    These are refused: a conversion from one blocked layout to another, groups and subformats.

    Runs CANN's TransData and returns dst.
    """

def trans_quant_param_v2(scale: Tensor, offset: Tensor | None = None, *, round_mode: int = 0, out: Tensor | None = None) -> Tensor:
    """A scale and an offset in one word: the top 19 bits of the scale, a 1 in bit 46, and the offset in bits 37 to 45.

    round_mode 0 cuts the scale. 1 rounds it to nearest even, and takes a subnormal one as 0. The offset is rounded
    to nearest even, and saturates.

    Runs CANN's TransQuantParamV2 and returns y.
    """

def transpose(x: Tensor, perm: Any, *, out: Tensor | None = None) -> Tensor:
    """x with its axes in another order: axis i of y is axis perm[i] of x.

    A negative entry counts from the end.

    Runs CANN's Transpose and returns y.
    """

def transpose_batch_mat_mul(x1: Tensor, x2: Tensor, bias: Tensor | None = None, scale: Tensor | None = None, *, perm_x1: Sequence[int] = (), perm_x2: Sequence[int] = (), perm_y: Sequence[int] = (), enable_hf32: bool = False, batch_split_factor: int = 1, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """[B, M, K] @ [B, K, N], stored as [M, B, N]. perm_x1 may be [1, 0, 2], and perm_x2 may be [0, 2, 1].

    A batch_split_factor F above 1 gives [F, M, B * N / F]. A packed scale of [B * N] gives int8, as [M, 1, B * N].

    Runs CANN's TransposeBatchMatMul and returns y.
    """

def transpose_d(x: Tensor, *, perm: Sequence[int], out: Tensor | None = None) -> Tensor:
    """x with its axes in another order: axis i of y is axis perm[i] of x.

    A negative entry counts from the end.

    Runs CANN's TransposeD and returns y.
    Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found.
    """

def transpose_quant_batch_mat_mul(x1: Tensor, x2: Tensor, bias: Tensor | None = None, x1_scale: Tensor | None = None, x2_scale: Tensor | None = None, *, dtype: int, group_size: int = 0, perm_x1: Sequence[int] = (), perm_x2: Sequence[int] = (), perm_y: Sequence[int] = (), batch_split_factor: int = 1, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """As TransposeBatchMatMul, for 8-bit floats with scales of [M] and [N], or with MX scales ordered as x1 and x2.

    Runs CANN's TransposeQuantBatchMatMul and returns y.
    """

def tril(x: Tensor, *, diagonal: int = 0, out: Tensor | None = None) -> Tensor:
    """Each matrix of x, with 0 in place of the elements above one diagonal.

    `diagonal` is 0 for the main one, positive above it, and negative below it. It may lie outside the matrix.

    Runs CANN's Tril and returns y.
    """

def triu(x: Tensor, *, diagonal: int = 0, out: Tensor | None = None) -> Tensor:
    """Each matrix of x, with 0 in place of the elements below one diagonal.

    `diagonal` is 0 for the main one, positive above it, and negative below it. It may lie outside the matrix.

    Runs CANN's Triu and returns y.
    """

def trunc(input_x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """input_x cut toward zero, with its sign kept. Integers stay as they are.

    Runs CANN's Trunc and returns output_y.
    """

def truncate_div(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 / x2 cut toward zero, with broadcasting.

    A float quotient is first rounded to float32 (float64 stays), and so is an int32 beside a float32. An integer
    divided by zero, which CANN leaves open, gives -1, or all ones if it is unsigned, as most of CANN's kernels do.

    Runs CANN's TruncateDiv and returns y.
    """

def truncate_mod(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The exact remainder of x1 / x2 that has the sign of x1, with broadcasting.

    A zero divisor gives nan for floats. For integers it gives -1, or 255 in uint8, as CANN's kernel does up to 32 bits.

    Runs CANN's TruncateMod and returns y.
    """

def unique_consecutive(x: Tensor, *, return_idx: bool = False, return_counts: bool = False, axis: int = 1000, out_idx: int = 9, out: tuple[Tensor, Tensor | None, Tensor | None] | None = None) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The first element of each run of equal ones, with x taken in C order. 0 equals -0, and nan equals nothing.

    With return_idx, idx says to which run each element belongs. With return_counts, count has the length of each run.
    A device does not write an output that is not asked for, so it is absent here. out_idx is the code of their dtype.
    An axis other than 1000 is refused, as by upstream's kernel.

    Runs CANN's UniqueConsecutive and returns y, idx, count.
    """

def unpack(x: Tensor, *, num: int, axis: int = 0, out: list[Tensor] | None = None) -> list[Tensor]:
    """The `num` slices of x along an axis, each without that axis.

    There may be up to 65,536 of them.

    Runs CANN's Unpack and returns y.
    """

def unsorted_segment_max(x: Tensor, segment_ids: Tensor, num_segments: Any, *, out: Tensor | None = None) -> Tensor:
    """y[k] = the maximum of the slices of x whose id is k.

    Each segment starts from the dtype's lowest finite value, which an empty one keeps. Negative ids are
    skipped, an id from num_segments up is an error, and nan propagates.

    Runs CANN's UnsortedSegmentMax and returns y.
    """

def unsorted_segment_min(x: Tensor, segment_ids: Tensor, num_segments: Any, *, out: Tensor | None = None) -> Tensor:
    """y[k] = the minimum of the slices of x whose id is k.

    Each segment starts from the dtype's highest finite value, which an empty one keeps. Negative ids are
    skipped, an id from num_segments up is an error, and nan propagates.

    Runs CANN's UnsortedSegmentMin and returns y.
    """

def unsorted_segment_sum(x: Tensor, segment_ids: Tensor, num_segments: Any, *, is_preprocessed: bool = False, check_ids: bool = False, out: Tensor | None = None) -> Tensor:
    """y[k] = the sum of the slices of x whose id is k. An empty segment is 0.

    Negative ids are skipped. An id from num_segments up is an error, whatever check_ids says. is_preprocessed is
    deprecated, and must be false.

    Runs CANN's UnsortedSegmentSum and returns y.
    """

def unsqueeze(x: Tensor, *, axes: Sequence[int] = (), out: Tensor | None = None) -> Tensor:
    """x with new axes of length 1, at positions that are counted in the result.

    Runs CANN's Unsqueeze and returns y.
    """

def weight_quant_batch_matmul_v2(x: Tensor, weight: Tensor, antiquant_scale: Tensor, antiquant_offset: Tensor | None = None, quant_scale: Tensor | None = None, quant_offset: Tensor | None = None, bias: Tensor | None = None, *, transpose_x: bool = False, transpose_weight: bool = False, antiquant_group_size: int = 0, dtype: int = -1, inner_precise: int = 0, formats: Mapping[str, Any] | None = None, out: Tensor | None = None) -> Tensor:
    """x @ ((weight + antiquant_offset) * antiquant_scale) + bias. With quant_scale, that is quantised to int8.

    The weight's sum and product are each rounded to x's dtype, as on the device. An int32 weight holds eight int4 along
    its last axis, and a float32 one eight float4_e2m1. inner_precise changes nothing.

    The scale and the offset are for the whole tensor, for each channel, or for groups of antiquant_group_size rows. MX
    scales are [K / 32, N]. A packed antiquant_scale applies after the sum.

    Runs CANN's WeightQuantBatchMatmulV2 and returns y.
    """

def xlogy(x1: Tensor, x2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x1 * log(x2), with broadcasting. It is 0 where x1 is 0, unless x2 is nan.

    Runs CANN's Xlogy and returns y.
    """

def zeros_like(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Zeros, with the shape and dtype of x.

    Runs CANN's ZerosLike and returns y.
    """

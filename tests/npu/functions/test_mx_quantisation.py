import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import torch_npu

pytestmark = pytest.mark.soc("ascend950")
E4M3 = torch.float8_e4m3fn
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def normal(*shape):
    return torch.randn(shape).bfloat16().npu()


def elements(y):
    if y.dtype is E4M3:
        return y.cpu().float()
    return torch.cat([E2M1, -E2M1])[torch.stack([y.cpu() & 15, y.cpu() >> 4], -1).flatten(-2).long()]


def restored(y, scales, axis=-1):
    """Of a matrix."""
    assert scales.dtype is torch.uint8
    codes = scales.cpu().flatten(1) if axis == -1 else scales.cpu().transpose(1, 2).flatten(0, 1)
    values = elements(y)
    return values * 2 ** (codes.float() - 127).repeat_interleave(32, axis).narrow(axis, 0, values.shape[axis])


def assert_restores(y, scales, expected, axis=-1):
    """An element may saturate, or fall among the subnormals."""
    expected = expected.detach().cpu().float()
    rtol, share = (0.13, 2**-12) if y.dtype is E4M3 else (0.26, 2**-4)
    assert_close(restored(y, scales, axis), expected, rtol=rtol, atol=share * expected.abs().max().item())


def test_float8_is_ocp_s_rule_and_anti_mx_quant_undoes_it():
    x = normal(3, 64)
    y, scales = torch_npu.npu_dynamic_mx_quant(x, dst_type=E4M3, scale_alg=None)
    blocks = x.cpu().float().view(3, 2, 32)
    exponents = blocks.abs().amax(2).log2().floor() - 8
    assert scales.tolist() == (exponents + 127)[:, None].tolist()
    assert y.tolist() == (blocks / 2 ** exponents[..., None]).clamp(-448, 448).to(E4M3).view(3, 64).tolist()
    assert torch_npu.npu_anti_mx_quant(y, scales).tolist() == restored(y, scales).tolist()
    with pytest.raises(RuntimeError, match="src_type is float8_e5m2"):
        torch_npu.npu_anti_mx_quant(y, scales, src_type=torch.float8_e5m2)


def test_float4_comes_in_pairs():
    x = normal(3, 64)
    y, scales = torch_npu.npu_dynamic_mx_quant(x, round_mode="round")
    assert_restores(y, scales, x)
    back = torch_npu.npu_anti_mx_quant(y, scales, dst_type=torch.float32, src_type=torch_npu.float4_e2m1fn_x2)
    assert torch.equal(back.cpu(), restored(y, scales))
    y, level0, level1 = torch_npu.npu_dynamic_dual_level_mx_quant(x, smooth_scale=x[0])
    assert_restores(y, level1, x.float() * x[0] / level0)
    left, right = normal(8, 8), normal(8, 8)
    outputs = torch_npu.npu_kronecker_quant(x.view(3, 8, 8), left, right, dst_dtype=torch_npu.float4_e2m1fn_x2)
    assert_restores(*outputs, (left.float() @ x.view(3, 8, 8).float() @ right.float()).flatten(1))


def test_both_axes_squares_and_groups():
    x = normal(64, 64)
    y1, scale1, y2, scale2 = torch_npu.npu_dynamic_mx_quant_with_dual_axis(x, dst_type=E4M3)
    assert_restores(y1, scale1, x)
    assert_restores(y2, scale2, x, 0)
    y, scale1, scale2 = torch_npu.npu_dynamic_block_mx_quant(x, dst_type=E4M3)
    assert_restores(y, scale1, x)
    assert_restores(y, scale2, x, 0)
    y, scales = torch_npu.npu_grouped_dynamic_mx_quant(x, torch.tensor([32, 64]).int().npu(), dst_type=E4M3)
    assert_restores(y[32:], scales[1:2], x[32:], 0)


def test_fused_norms_give_rstd_only_for_training():
    x1, x2, gamma, beta = normal(3, 64), normal(3, 64), normal(64), normal(64)
    y, scales, rstd = torch_npu.npu_rms_norm_dynamic_mx_quant(x1, gamma, beta=beta, dst_type=E4M3)
    assert_restores(y, scales, functional.rms_norm(x1.float(), [64], gamma.float(), 1e-6) + beta)
    assert rstd.shape == (0,)
    total = x1.float() + x2
    y, x, scales, rstd = torch_npu.npu_add_rms_norm_dynamic_mx_quant(x1.requires_grad_(), x2.requires_grad_(), gamma)
    assert_restores(y, scales, functional.rms_norm(total, [64], gamma.float(), 1e-6))
    assert_close((x, rstd), (total.bfloat16(), (total.square().mean(1, keepdim=True) + 1e-6).rsqrt()))


def swiglu(x):
    gate, linear = x.float().chunk(2, -1)
    return functional.silu(gate) * linear


def test_fused_gates():
    x, y_grad = normal(64, 128), normal(64, 64)
    assert_restores(*torch_npu.npu_swiglu_mx_quant(x), swiglu(x.roll(64, 1)))
    leaf = x.cpu().float().requires_grad_()
    (x_grad,) = torch.autograd.grad(swiglu(leaf), leaf, y_grad.cpu().float())
    forward = torch_npu.npu_swiglu_mx_quant_with_dual_axis(x)
    backward = torch_npu._npu_swiglu_backward_mx_quant_with_dual_axis(x, y_grad)
    for (y1, scale1, y2, scale2), expected in ((forward, swiglu(x)), (backward, x_grad)):
        assert_restores(y1, scale1, expected)
        assert_restores(y2, scale2, expected, 0)


def test_weighted_gates_clear_the_rows_of_no_group():
    x, weight, counts = torch.randn(4, 16).npu(), torch.randn(4, 1).npu(), torch.tensor([1, 2]).npu()
    expected = swiglu(x) * weight
    y, scales, origin = torch_npu.npu_swiglu_group_quant(
        x, weight=weight, group_index=counts, quant_mode=3, output_origin=True
    )
    assert_close((scales, origin), (torch.stack([expected[0].abs().max(), expected[1:3].abs().max()]) / 15, expected))
    values = torch_npu.npu_dtype_cast(y, torch.float32, torch_npu.hifloat8)
    assert_close(values[:3] * scales[[0, 1, 1], None], expected[:3], rtol=0.13, atol=1e-3)
    assert not values[3].any()

    leaves = x.requires_grad_(), weight.requires_grad_()
    grad_y, is_grouped = torch.randn(4, 8).npu(), torch.tensor([[1], [1], [1], [0]]).npu()
    expected = torch.autograd.grad(swiglu(x) * weight, leaves, grad_y * is_grouped)
    ours = torch_npu.npu_swiglu_group_quant_backward(grad_y, x, weight=weight, y_origin=swiglu(x), group_index=counts)
    assert_close(ours, expected)
    assert torch_npu.npu_swiglu_group_quant_backward(grad_y, x)[1].shape == (0,)

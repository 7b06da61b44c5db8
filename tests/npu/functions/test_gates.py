import pytest
import torch
from torch.nn import functional

import torch_npu
from tests.npu.functions.test_norms import assert_near, leaves
from tests.npu.functions.test_quantisation import assert_rounds, exact, int4_of, normal, on_950


def assert_gradient(ours, expected, wide, dy):
    assert_near(ours, torch.autograd.grad(expected, wide, exact(dy))[0])


def test_swiglu():
    x, dy = normal(6, 8), normal(3, 8)
    (wide,) = leaves(x)
    assert_near(torch_npu.npu_swiglu(x, 0), expected := functional.silu(wide[:3]) * wide[3:])
    assert_gradient(torch_npu.npu_swiglu_backward(dy, x, 0), expected, wide, dy)
    gate, linear = wide[:, :4].clamp(max=1), wide[:, 4:].clamp(-1, 1)
    clipped = torch_npu.npu_clipped_swiglu(x, interleaved=False, alpha=2.0, limit=1.0, bias=0.5)
    assert_near(clipped, gate * torch.sigmoid(2 * gate) * (linear + 0.5))


def test_geglu():
    x, dy = normal(3, 8, dtype=torch.float32), normal(3, 4, dtype=torch.float32)
    (wide,) = leaves(x)
    y, gelu = torch_npu.npu_geglu(x, -1, 0, True)
    assert_near(y, expected := functional.gelu(wide[:, :4]) * wide[:, 4:])
    assert_near(torch_npu.npu_gelu_mul(x), expected)
    assert_gradient(torch_npu.npu_geglu_grad(dy, x, gelu, -1, 0, True), expected, wide, dy)


def test_the_forms_of_gelu():
    x, dy = normal(9, dtype=torch.float32), normal(9, dtype=torch.float32)
    (wide,) = leaves(x)
    assert_near(torch_npu.npu_gelu(x, approximate="tanh"), expected := functional.gelu(wide, approximate="tanh"))
    assert_gradient(torch_npu.npu_gelu_backward(dy, x, approximate="tanh"), expected, wide, dy)
    assert_near(torch_npu.npu_fast_gelu(x), expected := wide * torch.sigmoid(1.702 * wide))
    assert_near(torch_npu.fast_gelu(x), expected)
    assert_gradient(torch_npu.npu_fast_gelu_backward(dy, x), expected, wide, dy)


@on_950
def test_gelu_quant():
    x, scale, offset = normal(3, 8), normal(8) * 9, normal(8)
    y = functional.gelu(exact(x)) * exact(scale)
    ours, found = torch_npu.npu_gelu_quant(x, input_scale=scale)
    assert_rounds(ours, y * 127 / y.abs().amax(-1, keepdim=True))
    assert_near(found, y.abs().amax(-1) / 127)
    ours, found = torch_npu.npu_gelu_quant(x, input_scale=scale, input_offset=offset, quant_mode="static")
    assert_rounds(ours, y + exact(offset))
    assert found is None


def test_swiglu_quant_packs_int4_in_int8():
    x, smooth, counts = normal(3, 16), normal(2, 8, dtype=torch.float32), torch.tensor([1, 2]).int().npu()
    y = exact(x[:, :8]) * functional.silu(exact(x[:, 8:])) * exact(smooth)[[0, 1, 1]]
    ours, inverse = torch_npu.npu_swiglu_quant(
        x, smooth_scales=smooth, group_index=counts, quant_mode=1, group_list_type=1, dst_type=torch.quint4x2
    )
    assert (ours.dtype, ours.shape) == (torch.int8, (3, 4))
    assert_near(inverse, 7 / y.abs().amax(-1))
    assert_rounds(int4_of(ours.cpu().view(torch.int32)), y * exact(inverse)[:, None])


def test_dequant_swiglu_quant():
    x, counts = torch.randint(-9, 9, (3, 8), dtype=torch.int32).npu(), torch.tensor([2, 1]).npu()
    weight, token = normal(2, 8, dtype=torch.float32), normal(3, 1, dtype=torch.float32)
    gate, linear = (exact(x) * exact(weight)[[0, 0, 1]] * exact(token)).chunk(2, -1)
    y = functional.silu(gate) * linear
    ours, scale = torch_npu.npu_dequant_swiglu_quant(
        x, weight_scale=weight, activation_scale=token, group_index=counts, activate_left=True, quant_mode=1
    )
    assert_near(scale, y.abs().amax(-1) / 127)
    assert_rounds(ours, y / exact(scale)[:, None])
    with pytest.raises(RuntimeError, match="quant_mode is 2"):
        torch_npu.npu_dequant_swiglu_quant(x, weight_scale=weight[0], quant_mode=2)
    with pytest.raises(RuntimeError, match="activate_dim other than the last needs ascend950"):
        torch_npu.npu_dequant_swiglu_quant(x[:2], weight_scale=weight[0], activate_dim=0)


def test_attention_softmax_works_in_place():
    logits, values, dy = (normal(2, *shape, dtype=torch.float32) for shape in ((3, 5), (5, 4), (3, 4)))
    (wide,) = leaves(logits)
    assert torch_npu.npu_attn_softmax_(logits) is logits
    assert_near(logits, wide.softmax(-1))
    torch_npu.npu_attn_softmax_backward_(logits, dy, values)
    assert_gradient(logits, wide.softmax(-1) @ exact(values), wide, dy)


def test_masked_softmax_repeats_the_windows():
    x, mask, bias = normal(4, 3, 2, 5), normal(2, 2, 5), normal(3, 2, 5)
    logits = 0.5 * exact(x) + exact(mask).repeat(2, 1, 1)[:, None] + exact(bias)
    assert_near(torch_npu.npu_masked_softmax_with_rel_pos_bias(x, mask, bias, 0.5), logits.softmax(-1))

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import torch_npu
from tests.npu.functions.test_quantisation import assert_rounds, exact, int4_of, normal, on_950


def assert_near(ours, expected):
    tolerance = max(torch.finfo(ours.dtype).eps, 1e-5)
    assert ours.is_npu
    assert_close(exact(ours), expected, rtol=tolerance, atol=tolerance)


def leaves(*tensors):
    return [exact(each).requires_grad_() for each in tensors]


def rms_norm(x, gamma, epsilon=1e-6):
    return functional.rms_norm(x, gamma.shape, gamma, epsilon)


def test_rms_norm_and_its_backward():
    x, gamma, dy = normal(2, 3, 8), normal(8), normal(2, 3, 8)
    y, rstd = torch_npu.npu_rms_norm(x, gamma, 0.5)
    expected = rms_norm(*(inputs := leaves(x, gamma)), 0.5)
    assert_near(y, expected)
    found = torch_npu.npu_rms_norm_backward(dy, x, gamma, rstd)
    for ours, theirs in zip(found, torch.autograd.grad(expected, inputs, exact(dy)), strict=True):
        assert_near(ours, theirs)
    assert_near(torch_npu.npu_gemma_rms_norm(x, gamma, 0.5)[0], rms_norm(exact(x), 1 + exact(gamma), 0.5))


def test_the_forms_of_add_rms_norm():
    x1, x2, gamma = normal(3, 8), normal(3, 8), normal(8)
    x = exact(x1) + exact(x2)
    y, rstd = rms_norm(x, exact(gamma), 0.5), (x.square().mean(-1, keepdim=True) + 0.5).rsqrt()
    for name, expected in (("", (y, rstd, x)), ("_cast", (y, y, rstd, x)), ("_v2_functional", (rstd, y, x))):
        for pair in zip(getattr(torch_npu, f"npu_add_rms_norm{name}")(x1, x2, gamma, 0.5), expected, strict=True):
            assert_near(*pair)
    for pair in zip((torch_npu.npu_add_rms_norm_v2(x1, x2, gamma, 0.5), x1, x2), (rstd, y, x), strict=True):
        assert_near(*pair)


def test_add_rms_norm_quant():
    x1, x2, gamma, beta, scale = normal(3, 8), normal(3, 8), normal(8), normal(8), normal(8, dtype=torch.float32) * 9
    points = torch.arange(8, dtype=torch.int32).npu()
    y = rms_norm(exact(x1) + exact(x2), exact(gamma)) + exact(beta)
    y1, y2, _ = torch_npu.npu_add_rms_norm_quant(x1, x2, gamma, scale, points, beta, -scale, div_mode=False)
    assert_rounds(y1, y * exact(scale) + exact(points))
    assert_rounds(y2, -y * exact(scale))
    with pytest.raises(RuntimeError, match="float32 needs ascend950"):
        torch_npu.npu_add_rms_norm_quant(x1.float(), x2.float(), gamma.float(), scale, None)


@pytest.mark.parametrize("way", [0, 1])
def test_add_rms_norm_dynamic_quant_gives_what_the_mask_asks_for(way):
    x1, x2, gamma = normal(3, 8), normal(3, 8), normal(8)
    y = rms_norm(exact(x1) + exact(x2), exact(gamma))
    found = torch_npu.npu_add_rms_norm_dynamic_quant(
        x1, x2, gamma, output_mask=[way == 0, way == 1], y_dtype=torch_npu.int4
    )
    assert_near(found[3 + way], y.abs().amax(-1) / 7)
    assert_rounds(int4_of(found[way]), y * 7 / y.abs().amax(-1, keepdim=True))
    assert found[1 - way].shape == found[4 - way].shape == ()


@on_950
def test_rms_norm_quant_normalises_only_the_last_axis():
    x, gamma, beta, scale, offset = (
        normal(3, 8),
        normal(1, 8),
        normal(1, 8),
        normal(1) / 9,
        torch.tensor([3]).char().npu(),
    )
    y = rms_norm(exact(x), exact(gamma[0]))
    assert_rounds(torch_npu.npu_rms_norm_quant(x, gamma, beta, scale, offset), (y + exact(beta)) / exact(scale) + 3)
    ours, rstd = torch_npu.npu_rms_norm_quant_v2(x, gamma, 1 / scale, div_mode=False)
    assert_rounds(ours, y * exact(1 / scale))
    assert rstd.shape == (0,)
    rstd = torch_npu.npu_rms_norm_quant_v2(x.requires_grad_(), gamma, scale)[1]
    assert_near(rstd, exact(x).square().mean(-1, keepdim=True).rsqrt())


def test_layer_norms():
    x, gx, gamma, beta, dy = normal(3, 8), normal(3, 8), normal(8), normal(8), normal(3, 8)
    wide = leaves(x, gx, beta, gamma)

    def layer_norm(alpha):
        return functional.layer_norm(alpha * wide[0] + wide[1], (8,), wide[3], wide[2], 0.5)

    assert_near(torch_npu.npu_add_layer_norm(x, gx, gamma, beta, 0.5)[0], layer_norm(1))
    assert_near(torch_npu.npu_layer_norm_eval(gx, [8], gamma, beta, 0.5), layer_norm(0))
    assert_near(torch_npu.npu_layer_norm_eval(x, [3, 8]), functional.layer_norm(wide[0], (3, 8)))
    mean, rstd, y = torch_npu.npu_deep_norm(x, gx, beta, gamma, 2.0, 0.5)
    assert_near(y, layer_norm(2))
    found = torch_npu.npu_deep_norm_backward(dy, x, gx, gamma, mean, rstd, 2.0)
    for pair in zip(found, torch.autograd.grad(layer_norm(2), wide, exact(dy)), strict=True):
        assert_near(*pair)
    with pytest.raises(RuntimeError, match="normalized_shape"):
        torch_npu.npu_layer_norm_eval(x, [3])


def test_group_norms():
    x, dy, gamma, beta = (
        normal(2, 6, 5),
        normal(2, 6, 5),
        normal(6, dtype=torch.float32),
        normal(6, dtype=torch.float32),
    )
    wide = leaves(x, gamma, beta)
    z = functional.group_norm(wide[0], 3, *wide[1:], 0.5)
    y, mean, _ = torch_npu.npu_group_norm_silu(x, gamma, beta, 3, 0.5)
    assert_near(y, functional.silu(z))
    assert mean.dtype is x.dtype
    y, mean, rstd = torch_npu.npu_group_norm_swish(x, 3, gamma, beta, 0.5, 2.0)
    assert_near(y, expected := z * torch.sigmoid(2 * z))
    found = torch_npu.npu_group_norm_swish_grad(dy, x, 3, gamma, beta, mean, rstd, [True] * 3, 2.0)
    for pair in zip(found, torch.autograd.grad(expected, wide, exact(dy)), strict=True):
        assert_near(*pair)

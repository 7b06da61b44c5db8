import pytest
import torch

import torch_npu
from tests.catalog.records.mhc import mhc_pre, sinkhorn_steps
from tests.npu.functions.test_norms import assert_near, leaves
from tests.npu.functions.test_quantisation import exact, normal, on_950

pytestmark = on_950


def single(*shape):
    return normal(*shape, dtype=torch.float32)


def test_mhc_post():
    inputs, dy = [normal(3, 4, 8), single(3, 4, 4), normal(3, 8), single(3, 4)], normal(3, 4, 8)
    x, h_res, h_out, h_post = wide = leaves(*inputs)
    added = h_post[..., None] * h_out[:, None]
    assert_near(torch_npu.npu_mhc_post(*inputs), expected := h_res.mT @ x + added)
    assert_near(torch_npu.npu_mhc_post(inputs[0], None, *inputs[2:]), x + added)
    for pair in zip(
        torch_npu.npu_mhc_post_backward(dy, *inputs), torch.autograd.grad(expected, wide, exact(dy)), strict=True
    ):
        assert_near(*pair)
    with pytest.raises(RuntimeError, match="x dtype must be"):
        torch_npu.npu_mhc_post(inputs[0].float(), *inputs[1:])


def test_mhc_pre():
    inputs, grads = (
        [normal(3, 4, 8), single(24, 32) / 6, single(3), single(24)],
        [normal(3, 8), single(3, 4), single(3, 4, 4)],
    )
    expected = mhc_pre(*(wide := leaves(*inputs)), None, out_flag=1)
    assert torch_npu.npu_mhc_pre(*inputs)[3:] == (None, None, None)
    outputs = torch_npu.npu_mhc_pre(*inputs, out_flag=1)
    *found, dgamma = torch_npu.npu_mhc_pre_backward(*inputs[:3], *grads, *outputs[3:], outputs[1])
    gradients = torch.autograd.grad(expected[:3], wide, [*map(exact, grads)])
    for pair in zip([*outputs, *found, dgamma], [*expected, *gradients, torch.zeros(4, 8).double()], strict=True):
        assert_near(*pair)


def test_mhc_sinkhorn():
    x, dy = single(2, 3, 4, 4).requires_grad_(), single(2, 3, 4, 4)
    (wide,) = leaves(x.detach())
    y, norm, sums = torch_npu.npu_mhc_sinkhorn(x, num_iters=2, out_flag=1)
    assert_near(y, expected := sinkhorn_steps(wide, 1e-6, 2)[0][-1])
    assert not norm.requires_grad
    (gradient,) = torch.autograd.grad(expected, wide, exact(dy))
    assert_near(torch_npu.npu_mhc_sinkhorn_backward(dy, norm, sums), gradient)
    assert_near(torch.autograd.grad(y, x, dy)[0], gradient)

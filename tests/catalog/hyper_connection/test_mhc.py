"""The gradients of MhcPre and MhcSinkhorn against autograd, and the rounding to HF32."""

import pytest
import torch
from torch.testing import assert_close

import cannery.torch  # noqa: F401 (it turns the gradients on)
from cannery import CanneryError, ops
from tests.catalog.records.mhc import mhc_pre, sinkhorn_steps


def pre_inputs(has_gamma=True):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, 4, 16).half(), torch.randn(24, 64) / 8, torch.rand(3), torch.randn(24)]
    return [*inputs, torch.rand(4, 16) + 0.5 if has_gamma else None]


def gradients(function, inputs, convert):
    leaves = [each if each is None else convert(each).requires_grad_() for each in inputs]
    outputs = function(*leaves)
    torch.manual_seed(1)
    grads = [torch.randn(each.shape).half().to(each.dtype) for each in outputs]
    return torch.autograd.grad(outputs, [each for each in leaves if each is not None], grads)


def assert_same_gradients(ours, theirs, inputs):
    for found, exact in zip(
        gradients(ours, inputs, torch.clone), gradients(theirs, inputs, torch.Tensor.double), strict=True
    ):
        assert_close(found.double(), exact, rtol=1e-3 if found.dtype is torch.float16 else 1e-4, atol=1e-4)


@pytest.mark.parametrize(("out_flag", "has_gamma"), [(0, True), (1, False)])
def test_the_gradients_of_mhc_pre(out_flag, has_gamma):
    def first_three(function):
        return lambda *inputs: function(*inputs, out_flag=out_flag, hc_eps=0.125)[:3]

    assert_same_gradients(first_three(ops.mhc_pre), first_three(mhc_pre), pre_inputs(has_gamma))


@pytest.mark.parametrize("out_flag", [0, 1])
def test_the_gradient_of_mhc_sinkhorn(out_flag):
    assert_same_gradients(
        lambda x: ops.mhc_sinkhorn(x, eps=0.125, num_iters=3, out_flag=out_flag)[:1],
        lambda x: sinkhorn_steps(x, 0.125, 3)[0][-1:],
        [torch.randn(131, 4, 4)],
    )


def test_what_is_saved_has_no_gradient():
    _, norm, _ = ops.mhc_sinkhorn(torch.randn(1, 4, 4, requires_grad=True), num_iters=1, out_flag=1)
    with pytest.raises(CanneryError, match="norm_out is only for the backward pass"):
        norm.sum().backward()


def test_hf32_keeps_ten_bits_of_both_factors():
    x, phi, alpha, bias, gamma = pre_inputs()

    def rounded(tensor):
        mantissa, exponent = torch.frexp(tensor.double())
        return torch.ldexp((mantissa.abs() * 2**11 + 0.5).floor() * mantissa.sign(), exponent - 11)

    mixes = ops.mhc_pre(x, phi, alpha, bias, gamma, out_flag=1, op_impl_mode=1)[4]
    assert_close(mixes.double(), rounded(x * gamma).flatten(-2) @ rounded(phi).T, rtol=0, atol=2e-6)

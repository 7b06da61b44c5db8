import pytest
import torch

from cannery import CanneryError
from cannery.torch import ascend_names, install_ascend_names
from tests.catalog.records import hyper_connection as plain


@pytest.fixture
def libraries():
    """Whatever is installed, or added to this list, is gone after the test."""
    torch.manual_seed(0)
    yield ascend_names._LIBRARIES
    while ascend_names._LIBRARIES:
        ascend_names._LIBRARIES.pop()._destroy()


@pytest.fixture
def installed(libraries):
    install_ascend_names()
    install_ascend_names()


def assert_same_with_gradients(ours, theirs, inputs):
    results = [function(*inputs) for function in (ours, theirs)]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sin().sum(), inputs) for each in results), rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize(("namespace", "compiles"), [("custom", False), ("_C_ascend", True)])
def test_a_block_as_ascend_models_write_it(installed, namespace, compiles):
    hc_post = getattr(torch.ops, namespace).npu_hc_post

    def ours(x, *parameters):
        y, post, comb = torch.ops._C_ascend.npu_hc_pre_v2(x, *parameters, 4, 3, 0.5, 0.125)
        return hc_post(y, x, post, comb)

    def theirs(x, *parameters):
        y, post, comb = plain.hc_pre(x, *parameters, hc_sinkhorn_iters=3, norm_eps=0.5, hc_eps=0.125)
        return plain.hc_post(y, x, post, comb)

    inputs = [torch.randn(shape).mul(0.3).requires_grad_() for shape in ((2, 5, 4, 40), (24, 160), (3,), (24,))]
    assert_same_with_gradients(
        torch.compile(ours, fullgraph=True, backend="aot_eager") if compiles else ours, theirs, inputs
    )


def test_upstreams_stride_add_case(installed):
    one = torch.ones(1, 1, 1, 1, 1)
    expected = torch.tensor([2.0] + [0.0] * 15).reshape(1, 16, 1, 1, 1)
    assert torch.equal(torch.ops.npu.npu_stride_add(one, one, 0, 0, 1), expected)


@pytest.mark.parametrize("route", ["eager", "channels_last", "exported"])
def test_stride_add_adds_slices_of_channels(installed, route):
    class Model(torch.nn.Module):
        def forward(self, a, b):
            return torch.ops.npu.npu_stride_add(a, b, 1.0, offset2=2, c1_len=2)

    def sliced(a, b):
        return a[:, 16:48] + torch.cat([b[:, 32:], torch.zeros(len(b), 14, 3, 5)], 1)

    model, layout = Model(), torch.channels_last if route == "channels_last" else torch.contiguous_format
    inputs = [torch.randn(2, channels, 3, 5).to(memory_format=layout).requires_grad_() for channels in (64, 50)]
    if route == "exported":
        batch = {0: torch.export.Dim("batch")}
        examples = torch.ones(4, 64, 3, 5), torch.ones(4, 50, 3, 5)
        model = torch.export.export(model, examples, dynamic_shapes=(batch, batch)).module()
    assert_same_with_gradients(model, sliced, inputs)


@pytest.mark.parametrize(
    ("other", "offset", "message"),
    [((1, 32, 3, 2), 0, "may differ only in C"), ((32,), 0, r"must be \[N, C"), ((1, 32, 2, 3), 2, "x2_c1_offset")],
)
def test_stride_add_refusals(installed, other, offset, message):
    with pytest.raises(CanneryError, match=message):
        torch.ops.npu.npu_stride_add(torch.ones(1, 32, 2, 3), torch.ones(other), 0, offset, 1)


def test_a_real_operator_is_left_alone(libraries):
    real = torch.library.Library("_C_ascend", "DEF")
    libraries.append(real)
    real.define("npu_hc_post(Tensor x) -> Tensor")
    real.impl("npu_hc_post", torch.neg, "CPU")
    install_ascend_names()
    assert torch.ops._C_ascend.npu_hc_post(torch.ones(1)).tolist() == [-1]
    assert hasattr(torch.ops._C_ascend, "npu_hc_pre_v2")


def test_vllm_ascends_gemma_norm_and_fused_experts():
    install_ascend_names()
    names, x = torch.ops._C_ascend, torch.tensor([[3.0, -3]])
    assert names.npu_gemma_rms_norm(x, torch.tensor([0.0, 1]), 0.0)[0].tolist() == [[1, -2]]
    weight, ones = torch.tensor([[[100, 100, 9, -1]]], dtype=torch.int8), torch.ones(1, 4)
    y, scale, _ = names.grouped_matmul_swiglu_quant_weight_nz(
        torch.ones(1, 1, dtype=torch.int8), weight, ones, ones[0, :1], torch.tensor([1]), swiglu_limit=4.0
    )
    assert y.tolist() == [[127, -32]]
    torch.testing.assert_close(scale, torch.nn.functional.silu(torch.tensor([4.0])) * 4 / 127)

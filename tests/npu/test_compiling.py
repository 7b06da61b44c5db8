"""torch.compile on the device."""

import copy

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import cannery


def test_compile_with_dynamic_shapes_traces_once():
    def compute(x, weight):
        return cannery.ops.relu(x @ weight).softmax(-1) * torch.arange(x.shape[0], device="npu")[:, None]

    compiled, weight = torch.compile(compute, dynamic=True, fullgraph=True), torch.randn(4, 5).npu().requires_grad_()
    for rows in (3, 7):
        x = torch.randn(rows, 4).npu()
        with torch.compiler.set_stance("default" if rows == 3 else "fail_on_recompile"):
            ours = compiled(x, weight)
        theirs = compute(x, weight)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(each[:, 0].sum(), weight) for each in (ours, theirs)))


def test_gradients_survive_strides_that_the_tracer_did_not_foresee():
    on_cpu = nn.Sequential(nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4), nn.Flatten()).to(memory_format=torch.channels_last)
    on_device, x = copy.deepcopy(on_cpu).npu(), torch.randn(2, 2, 5, 5)
    on_cpu(x).sin().sum().backward()
    torch.compile(on_device)(x.npu()).sin().sum().backward()
    torch.testing.assert_close(on_device[0].weight.grad.cpu(), on_cpu[0].weight.grad, rtol=1e-4, atol=1e-4)


def test_a_compiled_checkpoint_keeps_its_dropout():
    x = torch.ones(64, device="npu", requires_grad=True)
    y = torch.compile(lambda: checkpoint(lambda x: functional.dropout(x) * x, x, use_reentrant=False))()
    y.sum().backward()
    assert x.grad.equal(2 * y)


def test_streams_and_the_current_device_need_no_graph_break():
    stream, x = torch.npu.Stream(), torch.ones(1).npu()

    @torch.compile(fullgraph=True, backend="npugraph_ex", options={"frozen_parameter": True})
    def compute(x):
        with torch.npu.stream(stream):
            y = x + torch.npu.current_device()
        torch.npu.current_stream().wait_stream(stream)
        return y

    assert compute(x).item() == 1
    with torch.npu.device(2):
        assert compute(x).item() == 3


def test_a_generator_may_be_used_in_compiled_code():
    generator = torch.Generator("npu")

    @torch.compile
    def draw(x):
        return x + torch.rand(2, device="npu", generator=generator.manual_seed(0))

    assert draw(torch.zeros(2).npu()).tolist() == torch.rand(2).tolist()

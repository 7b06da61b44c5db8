"""Captured graphs."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import cannery
from tests.npu.comparing import same


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_captured_graph_replays_on_new_values(mode):
    with mode():
        x, steps, graph = torch.ones(3).npu(), torch.zeros(1).npu(), torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            assert torch.npu.is_current_stream_capturing()
            steps += 1
            y = cannery.ops.relu(functional.linear(x, x[None]) + x[1:] * steps)
        assert steps.item() == 0
        x.copy_(torch.tensor([1.0, 2, -20]))
        graph.replay()
        graph.replay()
        same(y, torch.tensor([409.0, 365]))


def test_a_task_of_a_graph_can_be_replaced():
    x, y, graph, stream = torch.ones(2).npu(), torch.zeros(2).npu(), torch.npu.NPUGraph(), torch.npu.Stream()
    with torch.npu.graph(graph):
        torch.npu.graph_task_group_begin(stream)
        torch.mul(x, 2, out=y)
        task = torch.npu.graph_task_group_end(stream)
        z = y + 1
    torch.npu.graph_task_update_begin(stream, task)
    torch.mul(x, 5, out=y)
    torch.npu.graph_task_update_end(stream)
    graph.replay()
    same(z, torch.full((2,), 6.0))


@pytest.mark.parametrize("read", [torch.Tensor.item, torch.Tensor.cpu, torch.nonzero, lambda x: x[x > 0]])
def test_a_graph_cannot_read_values_on_the_host(read):
    x = torch.ones(1).npu()
    with pytest.raises(RuntimeError, match="captured graph"), torch.npu.graph(torch.npu.NPUGraph()):
        read(x)
    assert not torch.npu.is_current_stream_capturing()


def test_a_captured_training_step_leaves_no_trace_until_it_is_replayed():
    x, on_cpu, graph = torch.randn(3, 2), nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), torch.npu.NPUGraph()
    on_device, given = copy.deepcopy(on_cpu).npu(), x.npu()

    def step(model, x):
        model.zero_grad()
        model(x).sin().sum().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()

    with torch.npu.graph(graph):
        step(on_device, given)
    for _ in range(2):
        graph.replay()
        step(on_cpu, x)
    torch.testing.assert_close(on_device.state_dict(), on_cpu.state_dict(), check_device=False)


def test_a_graph_keeps_the_hosts_values_and_draws_anew():
    x, factor, lengths, graph = torch.ones(2).npu(), torch.tensor(2.0), torch.ones(2), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        total, drawn = torch.tensor([10.0, 20], device="npu"), torch.rand(2, device="npu")
        total += x * factor + lengths.npu()
    factor += 100
    lengths += 100
    for _ in range(2):
        graph.replay()
        same(total, torch.tensor([13.0, 23]))
        same(drawn, torch.rand(2))


def test_a_graph_copies_to_and_from_pinned_memory():
    source, target, graph = torch.zeros(1, pin_memory=True), torch.zeros(1, pin_memory=True), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        target.copy_(source.to("npu", non_blocking=True) + 1, non_blocking=True)
    assert target.item() == 0
    source += 5
    graph.replay()
    assert target.item() == 6

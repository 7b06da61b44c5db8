import gc
import weakref

import pytest
import torch

import cannery
from cannery import CanneryError, ops
from cannery.kernels.gpu import program
from tests.gpu.running import DEVICE


@pytest.fixture
def start_capturing(monkeypatch):
    """Only as far as Cannery can tell, so that these tests need no GPU."""
    return lambda: monkeypatch.setattr(program, "is_capturing", lambda device: True)


def forget_plans(name):
    cannery.operators()[name].plans.clear()
    gc.collect()


def test_captured_constants_outlive_their_plan(start_capturing, monkeypatch):
    uploads, upload = [], program.GpuProgram.upload

    def watched(*arguments):
        uploads.append(weakref.ref(tensor := upload(*arguments)))
        return tensor

    monkeypatch.setattr(program.GpuProgram, "upload", watched)
    x = torch.ones(2, device=DEVICE)
    for value in (0.375, 0.625):
        ops.muls(x, value=value)
    start_capturing()
    ops.muls(x, value=0.625)
    forget_plans("Muls")
    assert [each().item() for each in uploads if each() is not None] == [0.625]


def test_what_cannot_be_captured_says_why(start_capturing):
    x, slots = torch.ones(2, 2, device=DEVICE), torch.tensor([0, 1], device=DEVICE)
    start_capturing()
    with pytest.raises(CanneryError, match=r"Muls: .* make the same call once before capturing"):
        ops.muls(x, value=0.875)
    with pytest.raises(CanneryError, match="CoalesceSparse: checks its indices on the host"):
        ops.coalesce_sparse(slots, slots, slots[:, None], x)


@pytest.mark.skipif(DEVICE.type != "cuda", reason="only a GPU has graphs")
def test_a_graph_replays_after_its_plans_are_forgotten():
    x, graph = torch.ones(2, device=DEVICE), torch.cuda.CUDAGraph()
    ops.muls(x, value=3.0)
    with torch.cuda.graph(graph):
        y = ops.muls(x, value=3.0)
    forget_plans("Muls")
    ops.muls(x.fill_(2), value=5.0)
    graph.replay()
    assert y.tolist() == [6, 6]

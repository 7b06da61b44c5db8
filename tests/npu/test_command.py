"""`cannery npu`, and `install`, in processes of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cannery.model.npu_machine import SITE
from tests.torch.ranks import LOOPBACK


def run(*words):
    """Outside the stand-in that these tests run under."""
    paths = [each for each in os.environ["PYTHONPATH"].split(os.pathsep) if each != str(SITE)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CANNERY_NPU")}
    environment |= LOOPBACK | {"PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True, timeout=300)


def npu(*words):
    return run("-m", "cannery", "npu", *words)


def test_importing_torch_is_enough_in_a_grandchild_and_the_status_comes_back():
    child = (
        "import torch; print(torch.ones(1).to('npu:2').device, torch.npu.get_device_name(), torch.npu.device_count())"
    )
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}]); sys.exit(7)"
    result = npu("--soc", "Ascend950", "--devices", "3", "python", "-c", parent, "--soc", "its own")
    assert (result.returncode, result.stdout, result.stderr) == (7, "npu:2 Ascend950PR_9599 3\n", "")


def test_cuda_means_npu_after_transfer_to_npu():
    program = """
import torch_npu, torch
from torch_npu.contrib import transfer_to_npu
assert torch.cuda.amp.autocast_mode.autocast and torch.cuda.amp.autocast is torch.npu.amp.autocast
torch.cuda.set_device("cuda:1")
made = [torch.ones(1, device="cuda"), torch.ones(1).cuda(), torch.nn.Linear(1, 1).to(torch.device("cuda")).bias]
with torch.autocast("cuda", torch.bfloat16):
    print({str(each.device) for each in made}, made[0].is_cuda, torch.cuda.is_available(), (made[0] @ made[1]).dtype)
"""
    result = npu("python", "-c", program)
    assert result.stdout == "{'npu:1'} True True torch.bfloat16\n", result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--soc", "ascend91b", "true"], "did you mean 'ascend910b'"),
        (["--soc", "ascend610", "true"], "has no ascend610"),
        (["--devices", "0", "true"], "from 1 to 64"),
        (["no-such-program"], "cannot run 'no-such-program'"),
    ],
)
def test_what_cannot_start_says_why(words, message):
    result = npu(*words)
    assert result.returncode == 2
    assert message in result.stderr


def test_cannery_alone_offers_no_torch_npu_and_replaces_none():
    program = """
import importlib.util, sys, types, torch, cannery.torch
print(importlib.util.find_spec("torch_npu"), hasattr(torch, "npu"))
sys.modules["torch_npu"] = types.ModuleType("torch_npu")
cannery.torch.npu.install()
"""
    result = run("-c", program)
    assert result.stdout == "None False\n"
    assert "never replaces one" in result.stderr


def test_hccl_and_deep_ep_under_torchrun():
    program = Path(__file__).with_name("on_two_ranks.py")
    result = npu("torchrun", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2", str(program))
    assert result.returncode == 0, result.stderr[-4000:]
    assert result.stdout.count("is done") == 2

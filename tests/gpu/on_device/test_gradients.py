import pytest
import torch

import cannery.torch  # noqa: F401 (gives the gradients)
from cannery import ops
from tests.gpu.running import DEVICE

OVERLAPPING = {"concat_num": 1, "max_concat_size": 2, "concat_size": [2], "slice_begin": [0, 1], "silce_size": [2, 2]}


@pytest.mark.parametrize(
    ("forward", "expected"),
    [
        (lambda x: ops.repeat(x, [3, 1]), [[3, 3, 3], [1, 1, 1]]),
        (lambda x: ops.pad_v3(x, [0, 0, 2, 1], mode="edge"), [[3, 1, 2]] * 2),
        (lambda x: ops.multislice_concat(x, **OVERLAPPING)[0], [[1, 2, 1]] * 2),
    ],
)
def test_copies_are_summed_without_atomics(forward, expected, monkeypatch):
    x = torch.ones(2, 3, device=DEVICE, requires_grad=True)
    total = forward(x).sum()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(torch.Tensor, "index_add", None)  # it has them on a GPU
    total.backward()
    assert x.grad.tolist() == expected

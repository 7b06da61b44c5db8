"""A device's tensor against the CPU's."""

import torch


def same(on_device, on_cpu):
    assert on_device.device.type == "npu"
    torch.testing.assert_close(on_device.cpu(), on_cpu, rtol=0, atol=0, equal_nan=True)

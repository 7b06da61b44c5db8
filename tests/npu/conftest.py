"""These tests run with the stand-in installed, on "ascend910b" unless one is marked `soc("ascend950")` or the like."""

import pytest

from cannery.torch.npu import install


@pytest.fixture(autouse=True)
def _on_its_soc(request):
    import torch

    marker = request.node.get_closest_marker("soc")
    install(marker.args[0] if marker else "ascend910b", devices=4)
    torch.npu.set_device(0)
    torch.manual_seed(0)

"""What importing the stand-in does to torch. None of it can be undone in a process."""

from types import ModuleType

import torch

from cannery.model.errors import CanneryError
from cannery.torch.ascend_names import install_ascend_names
from cannery.torch.npu.device import accelerator, aten, autocast, compiling, pinning, state
from cannery.torch.npu.hccl import register_hccl
from cannery.torch.npu.registering import register_functions


def start(npu: ModuleType) -> None:
    """`npu` becomes `torch.npu`."""
    state.check_torch()
    if (taken := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise CanneryError(f"torch has room for one outside device, and {taken!r} has taken it")
    accelerator.become_the_accelerator(npu)
    aten.register_all()
    autocast.register_autocast()
    pinning.serve_pinned_memory()
    compiling.divert_inductor()
    register_functions()
    install_ascend_names()
    if torch.distributed.is_available():
        register_hccl()

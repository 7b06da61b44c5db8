"""The few names of torch_npu's native module that its clients use."""

from types import SimpleNamespace
from typing import Any

from torch_npu.npu import options


def _npu_getOption(name: str) -> bytes | None:  # noqa: N802
    if name == "ALLOW_INTERNAL_FORMAT":
        return b"enable" if options.config.allow_internal_format else b"disable"
    return options.OPTIONS[name].encode() if name in options.OPTIONS else None


class _HcclOptions:
    """Buffer sizes and the like, which gloo has no use for."""

    def __init__(self) -> None:
        self.hccl_config: dict[str, Any] = {}


_distributed_c10d = SimpleNamespace(ProcessGroupHCCL=SimpleNamespace(Options=_HcclOptions))

"""`torch_npu._C._distributed_c10d`."""

from typing import Any


class ProcessGroupHCCL:
    """Only its options are here. `init_process_group("hccl")` and `new_group` make the groups."""

    class Options:
        """Buffer sizes and the like, which gloo has no use for."""

        def __init__(self) -> None:
            self.hccl_config: dict[str, Any] = {}

    def __init__(self, *arguments: Any) -> None:
        raise NotImplementedError('the stand-in cannot make a ProcessGroupHCCL by hand; use new_group(backend="hccl")')

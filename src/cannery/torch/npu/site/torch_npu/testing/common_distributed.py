"""`torch_npu.testing.common_distributed`."""

from collections.abc import Callable

from torch_npu.npu import device_count
from torch_npu.testing.common_utils import Test, skipping


def skipIfUnsupportMultiNPU(npu_number_needed: int) -> Callable[[Test], Test]:  # noqa: N802
    reason = f"Multi-NPU {npu_number_needed} condition not satisfied"
    return skipping(lambda: reason if device_count() < npu_number_needed else None)

"""`torch.npu`, which is also `torch_npu.npu`."""

from torch_npu.npu import amp, utils  # noqa: F401
from torch_npu.npu.amp import get_amp_supported_dtype as get_amp_supported_dtype
from torch_npu.npu.devices import *  # noqa: F403
from torch_npu.npu.graphs import *  # noqa: F403
from torch_npu.npu.memory import *  # noqa: F403
from torch_npu.npu.options import *  # noqa: F403
from torch_npu.npu.random import *  # noqa: F403
from torch_npu.npu.streams import *  # noqa: F403
from torch_npu.npu.tensor_types import TENSOR_TYPES

globals().update(TENSOR_TYPES)

"""Expert parallelism with the interface of sgl-kernel-npu's `deep_ep`, in its normal mode, on torch.distributed."""

from cannery.torch.deep_ep.buffer import Buffer
from cannery.torch.deep_ep.tuning import Config, EventOverlap

__all__ = ["Buffer", "Config", "EventOverlap"]

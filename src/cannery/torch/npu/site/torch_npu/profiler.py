"""`torch_npu.profiler`: torch's own profiler, on the CPU, which is where the work is done."""

import enum
from typing import Any

import torch
from torch.profiler import ProfilerAction, schedule

__all__ = ["ProfilerAction", "schedule"]

ProfilerActivity = enum.Enum("ProfilerActivity", "CPU NPU")
ProfilerLevel = enum.Enum("ProfilerLevel", "Level_none Level0 Level1 Level2")
ExportType = enum.Enum("ExportType", "Text Db")
AiCMetrics = enum.Enum(
    "AiCMetrics",
    "AiCoreNone PipeUtilization ArithmeticUtilization Memory MemoryL0 MemoryUB "
    "ResourceConflictRatio L2Cache MemoryAccess",
)


class _ExperimentalConfig:
    """It chooses among a chip's counters, and there are none to record."""

    def __init__(self, **counters: Any) -> None:
        self.counters = counters


def profile(*, activities: Any = None, experimental_config: Any = None, **options: Any) -> torch.profiler.profile:
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], **options)


def tensorboard_trace_handler(dir_name: str | None = None, worker_name: str | None = None, **analysis: Any) -> Any:
    return torch.profiler.tensorboard_trace_handler(dir_name or ".", worker_name)


class dynamic_profile:  # noqa: N801
    """Profiling that a daemon turns on. Workers call `step` whether or not they called `init`."""

    @staticmethod
    def init(path: str) -> None:
        raise NotImplementedError("the stand-in has no dynamic_profile; use torch_npu.profiler.profile")

    @staticmethod
    def step() -> None:
        """Nothing is being recorded."""

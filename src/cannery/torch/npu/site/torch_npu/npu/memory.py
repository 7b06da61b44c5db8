"""Memory counters. They count the bytes of live storages. Nothing is cached, so reserved equals allocated."""

from typing import Any

from cannery.torch.npu.device import state
from cannery.torch.npu.device.memory import Place, place_at

__all__ = [
    "MemPool", "NPUPluggableAllocator",
    "empty_cache", "max_memory_allocated", "max_memory_reserved", "mem_get_info", "memory_allocated",
    "memory_reserved", "memory_stats", "memory_stats_as_nested_dict", "reset_accumulated_memory_stats",
    "reset_max_memory_allocated", "reset_peak_memory_stats",
]  # fmt: skip


def _place(device: Any) -> Place:
    return place_at(state.index_of(device))


def memory_allocated(device: Any = None) -> int:
    return _place(device).allocated


def max_memory_allocated(device: Any = None) -> int:
    return _place(device).peak


def reset_peak_memory_stats(device: Any = None) -> None:
    _place(device).peak = _place(device).allocated


memory_reserved, max_memory_reserved = memory_allocated, max_memory_allocated
reset_max_memory_allocated = reset_peak_memory_stats


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """The free and the total bytes of the chip that is being played."""
    total = state.machine.chip.gibibytes << 30
    return max(total - memory_allocated(device), 0), total


def memory_stats_as_nested_dict(device: Any = None) -> dict[str, Any]:
    counts = {"all": {"current": memory_allocated(device), "peak": max_memory_allocated(device)}}
    return {f"{kind}_bytes": counts for kind in ("allocated", "reserved", "active", "requested")}


def memory_stats(device: Any = None) -> dict[str, int]:
    nested = memory_stats_as_nested_dict(device).items()
    return {f"{kind}.all.{when}": count for kind, counts in nested for when, count in counts["all"].items()}


def empty_cache() -> None:
    """There is no cache."""


def reset_accumulated_memory_stats(device: Any = None) -> None:
    """No counter accumulates."""


class _OwnAllocation:
    """Clients name these types as they are imported, even if they never make one."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError(f"the stand-in has no {type(self).__name__}: all its memory is the host's")


class MemPool(_OwnAllocation):
    pass


class NPUPluggableAllocator(_OwnAllocation):
    pass

"""Interleaved timing: every contender meets the same noise."""

import time
from collections.abc import Callable, Mapping

# Makes glibc's malloc keep its memory, so that no peer pays for page faults.
WARM_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}
_SAMPLE_SECONDS = 0.01
_SLOW_SECONDS = 0.15


def _sample(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def best_times(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each contender's least seconds per call, over rounds in which they take turns. Slow ones sit some out."""
    best = {}
    for name, call in contenders.items():
        call()  # compiles, and fills the allocator
        best[name] = _sample(call, 1)
    for number in range(rounds):
        for name, call in contenders.items():
            if best[name] < _SLOW_SECONDS:
                call()  # wakes its threads, and lets the last contender's go to sleep
            elif number >= 2:
                continue
            best[name] = min(best[name], _sample(call, max(1, int(_SAMPLE_SECONDS / best[name]))))
    return best

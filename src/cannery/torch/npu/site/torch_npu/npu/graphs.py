"""Captured graphs. `cannery.torch.npu.device.recording` does the work."""

import itertools
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode_stack

from cannery.torch.npu.device.recording import Recorder, Task

__all__ = [
    "NPUGraph", "graph", "graph_pool_handle", "graph_task_group_begin", "graph_task_group_end",
    "graph_task_update_begin", "graph_task_update_end", "is_current_stream_capturing",
]  # fmt: skip

_pools = itertools.count(1)


def _recorder() -> Recorder | None:
    return next((each for each in _get_current_dispatch_mode_stack() if isinstance(each, Recorder)), None)


def _capturing() -> Recorder:
    if (recorder := _recorder()) is None:
        raise RuntimeError("no graph is being captured")
    return recorder


def is_current_stream_capturing() -> bool:
    return _recorder() is not None


def graph_pool_handle() -> tuple[int, int]:
    return 0, next(_pools)


class NPUGraph:
    def __init__(self) -> None:
        self._tasks: list[Task] | None = None
        self._pool = graph_pool_handle()

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        if is_current_stream_capturing():
            raise RuntimeError("a graph is already being captured")
        self._pool = pool or self._pool
        Recorder().__enter__()  # type: ignore[no-untyped-call]

    def capture_end(self) -> None:
        self._tasks = _capturing().finish()

    def replay(self) -> None:
        if self._tasks is None:
            raise RuntimeError("Called NPUGraph::replay without a preceding successful capture")
        with _disable_current_modes(), torch.inference_mode(), torch.autocast("npu", enabled=False):
            for call in (call for task in self._tasks for call in task.calls):
                call.replay()

    def update(self, cpu_update_input: Any) -> None:
        raise NotImplementedError("Cannery's stand-in has no NPUGraph.update; use graph_task_update_begin")

    def reset(self) -> None:
        self._tasks = None

    def pool(self) -> tuple[int, int]:
        return self._pool


class graph:  # noqa: N801
    """Captures the calls of a `with` block."""

    def __init__(self, npu_graph: NPUGraph, pool: Any = None, stream: Any = None, **modes: Any) -> None:
        self._graph, self._pool = npu_graph, pool

    def __enter__(self) -> None:
        self._graph.capture_begin(self._pool)

    def __exit__(self, failure: Any, *details: object) -> None:
        self._graph.capture_end()
        if failure is not None:
            self._graph.reset()


def graph_task_group_begin(stream: Any) -> None:
    _capturing().tasks.append(Task())


def graph_task_group_end(stream: Any) -> Task:
    tasks = _capturing().tasks
    tasks.append(Task())
    return tasks[-2]


def graph_task_update_begin(stream: Any, handle: Task) -> None:
    """The calls from here to `graph_task_update_end` take the place of that group's."""
    recorder = Recorder()
    handle.calls, recorder.tasks = [], [handle]
    recorder.__enter__()  # type: ignore[no-untyped-call]


def graph_task_update_end(stream: Any) -> None:
    _capturing().finish()

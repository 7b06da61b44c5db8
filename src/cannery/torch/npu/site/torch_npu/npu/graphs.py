"""Captured graphs. A capture records the operators, and a replay runs them again on the same memory."""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, _get_current_dispatch_mode_stack
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = [
    "NPUGraph", "graph", "graph_pool_handle", "graph_task_group_begin", "graph_task_group_end",
    "graph_task_update_begin", "graph_task_update_end", "is_current_stream_capturing",
]  # fmt: skip

_pools = itertools.count(1)


def _tensors(given: Any) -> list[Tensor]:
    return [each for each in tree_leaves(given) if isinstance(each, Tensor)]


def _as_it_lies(given: Any) -> Any:
    """A graph holds addresses and layouts, whatever becomes of the tensors."""
    return tree_map_only(Tensor, Tensor.detach, given)


def _is_sized_by_data(operator: Any, given: dict[str, Any]) -> bool:
    if operator is torch.ops.aten.index.Tensor:
        return any(each.dtype in (torch.bool, torch.uint8) for each in _tensors(given["indices"]))
    return torch.Tag.dynamic_output_shape in operator.tags and given.get("output_size") is None


class _Call(NamedTuple):
    operator: Any
    arguments: Any
    keywords: Any
    results: list[Tensor]

    def replay(self) -> None:
        results = _tensors(self.operator(*self.arguments, **self.keywords))
        for kept, result in zip(self.results, results, strict=True):
            if kept.data_ptr() != result.data_ptr():
                kept.copy_(result)


@dataclass
class _Task:
    """Calls that can be replaced together."""

    calls: list[_Call] = field(default_factory=list)


class _Recorder(TorchDispatchMode):
    """A device runs nothing while it captures. We must, to get the shapes, and so undo the writes afterwards."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tasks, self._overwritten = [_Task()], list[tuple[Tensor, Tensor]]()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords, schema = keywords or {}, operator._schema
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd"):
            with self:  # in inference mode it has not been taken apart yet
                return operator.decompose(*arguments, **keywords)
        given = dict(zip((each.name for each in schema.arguments), arguments, strict=False)) | keywords
        written = _tensors([given.get(each.name) for each in schema.arguments if each.is_write])
        is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
        self._overwritten += [(each.detach(), each.clone()) for each in written if not (each.is_cpu or is_view)]
        result = operator(*arguments, **keywords)
        reads, writes = (any(not each.is_cpu for each in _tensors(side)) for side in (given, [result, written]))
        if reads and not writes and (_tensors(result) or torch.Tag.data_dependent_output in operator.tags):
            raise RuntimeError(f"{operator} hands a device's values to the host, which a captured graph cannot do")
        if reads and _is_sized_by_data(operator, given):
            raise RuntimeError(f"the data decides the shape that {operator} gives, which a captured graph cannot allow")
        if writes and not is_view:
            self.tasks[-1].calls.append(_Call(operator, *_as_it_lies([arguments, keywords, _tensors(result)])))
        return result

    def finish(self) -> list[_Task]:
        self.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        with torch.inference_mode():
            while self._overwritten:
                tensor, before = self._overwritten.pop()
                tensor.data.copy_(before)
        return self.tasks


def _recorder() -> _Recorder | None:
    return next((each for each in _get_current_dispatch_mode_stack() if isinstance(each, _Recorder)), None)


def _capturing() -> _Recorder:
    if (recorder := _recorder()) is None:
        raise RuntimeError("no graph is being captured")
    return recorder


def is_current_stream_capturing() -> bool:
    return _recorder() is not None


def graph_pool_handle() -> tuple[int, int]:
    return 0, next(_pools)


class NPUGraph:
    def __init__(self) -> None:
        self._tasks: list[_Task] | None = None
        self._pool = graph_pool_handle()

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        if is_current_stream_capturing():
            raise RuntimeError("a graph is already being captured")
        self._pool = pool or self._pool
        _Recorder().__enter__()  # type: ignore[no-untyped-call]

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
    _capturing().tasks.append(_Task())


def graph_task_group_end(stream: Any) -> _Task:
    tasks = _capturing().tasks
    tasks.append(_Task())
    return tasks[-2]


def graph_task_update_begin(stream: Any, handle: _Task) -> None:
    """The calls from here to `graph_task_update_end` take the place of that group's."""
    recorder = _Recorder()
    handle.calls, recorder.tasks = [], [handle]
    recorder.__enter__()  # type: ignore[no-untyped-call]


def graph_task_update_end(stream: Any) -> None:
    _capturing().finish()

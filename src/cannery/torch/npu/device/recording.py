"""A capture records the operators, and a replay runs them again on the same memory."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from cannery.torch.npu.device import generators, state

aten = torch.ops.aten
_POINT_TO_POINT = ("c10d::send", "c10d::recv_", "c10d::recv_any_source_")


def _tensors(given: Any) -> list[Tensor]:
    return [each for each in tree_leaves(given) if isinstance(each, Tensor)]


def _as_it_is_now(tensor: Tensor) -> Tensor:
    """A graph holds the addresses and layouts of a device's tensors, but the values of the host's."""
    return tensor.detach().clone() if tensor.is_cpu else tensor.detach()


def _written(operator: Any, given: dict[str, Any]) -> list[Tensor]:
    """The schemas of collectives and of batch norm hide what they write."""
    if operator.namespace == "c10d":
        return _tensors(given)
    names = [each.name for each in operator._schema.arguments if each.is_write]
    return _tensors([given.get(name) for name in (*names, "running_mean", "running_var")])


def _is_pinned_transfer(given: dict[str, Any]) -> bool:
    """The one way in which a graph may read or write the host's memory."""
    return bool(given.get("non_blocking")) and all(each.is_pinned() for each in _tensors(given) if each.is_cpu)


def _is_sized_by_data(operator: Any, given: dict[str, Any]) -> bool:
    if operator is aten.index.Tensor:
        return any(each.dtype in (torch.bool, torch.uint8) for each in _tensors(given["indices"]))
    return torch.Tag.dynamic_output_shape in operator.tags and given.get("output_size") is None


def _run_to_the_end(operator: Any, arguments: Any, keywords: Any) -> Any:
    """A collective returns before it has written its results."""
    result = operator(*arguments, **keywords)
    if operator.namespace == "c10d" and result is not None:
        torch.distributed.Work.unbox(result[-1] if isinstance(result, tuple) else result).wait()
    elif operator.namespace == "_c10d_functional":
        for tensor in _tensors(result):
            torch.ops._c10d_functional.wait_tensor(tensor)
    return result


class _Call(NamedTuple):
    operator: Any
    arguments: Any
    keywords: Any
    results: list[Tensor]

    def replay(self) -> None:
        results = _tensors(_run_to_the_end(self.operator, self.arguments, self.keywords))
        for kept, result in zip(self.results, results, strict=True):
            if kept.data_ptr() != result.data_ptr():
                kept.copy_(result)


@dataclass
class Task:
    """Calls that can be replaced together."""

    calls: list[_Call] = field(default_factory=list)


class Recorder(TorchDispatchMode):
    """A device runs nothing while it captures. We must, to get the shapes, and so undo the writes afterwards."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tasks, self._overwritten = [Task()], list[tuple[Tensor, Tensor]]()
        self._generator = generators.default_generator(state.current_device())
        self._random_state = self._generator.get_state()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords, name = keywords or {}, operator.name()
        if any(each is not Tensor for each in types):
            return NotImplemented  # a wrapper, such as a DTensor, comes back here with the tensors that it holds
        if torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd"):
            with self:  # in inference mode it has not been taken apart yet
                return operator.decompose(*arguments, **keywords)
        if name in _POINT_TO_POINT:
            raise NotImplementedError("the stand-in for torch_npu cannot have send or recv in a captured graph")
        if operator is aten.lift_fresh.default and not arguments[0].is_cpu:
            operator = aten.lift_fresh_copy.default  # each replay starts from the values given to `torch.tensor`
        return self._recorded(operator, arguments, keywords)

    def _recorded(self, operator: Any, arguments: Any, keywords: Any) -> Any:
        given = dict(zip((each.name for each in operator._schema.arguments), arguments, strict=False)) | keywords
        reads = any(not each.is_cpu for each in _tensors(given))
        is_transfer = reads and operator is aten.copy_.default and _is_pinned_transfer(given)
        written = [each for each in _written(operator, given) if is_transfer or not each.is_cpu]
        is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
        self._overwritten += [(each.detach(), each.clone()) for each in written if not is_view]
        result = _run_to_the_end(operator, arguments, keywords)
        writes = written or any(not each.is_cpu for each in _tensors(result))
        if reads and not writes and (_tensors(result) or torch.Tag.data_dependent_output in operator.tags):
            raise RuntimeError(f"{operator} hands a device's values to the host, which a captured graph cannot do")
        if reads and _is_sized_by_data(operator, given):
            raise RuntimeError(f"the data decides the shape that {operator} gives, which a captured graph cannot allow")
        if writes and not is_view:
            keep = Tensor.detach if _is_pinned_transfer(given) else _as_it_is_now
            kept = tree_map_only(Tensor, keep, [arguments, keywords, _tensors(result)])
            self.tasks[-1].calls.append(_Call(operator, *kept))
        return result

    def finish(self) -> list[Task]:
        self.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        self._generator.set_state(self._random_state)
        with torch.inference_mode():
            while self._overwritten:
                tensor, before = self._overwritten.pop()
                tensor.data.copy_(before)
        return self.tasks

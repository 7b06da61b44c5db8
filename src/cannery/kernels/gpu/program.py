"""GpuProgram: a Program whose slots hold torch tensors, and whose steps are Triton kernels or torch's own."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch

from cannery.kernels.gpu.launch import GpuLaunch, NoGpuPathError, tensor_of, torch_dtype
from cannery.kernels.gpu.patterns import gpu_fold_rows, gpu_map
from cannery.kernels.gpu.segments import fold_segments, sort_by_target
from cannery.kernels.graphs import Graph
from cannery.kernels.llvm.emitter import has_vector_code
from cannery.kernels.llvm.launch import Argument, Body
from cannery.kernels.numpy_evaluator import array_of
from cannery.kernels.patterns.gather import counted_from_start
from cannery.kernels.patterns.passes import ROWS_PER_PART
from cannery.kernels.program import Program
from cannery.kernels.range_faults import Step
from cannery.kernels.tracing import ready_to_store
from cannery.kernels.values import apply
from cannery.kernels.views import View
from cannery.model.dtypes import COMPLEX, FLOATS, SIGNED, Array, DType, as_dtype
from cannery.model.errors import CanneryError
from cannery.model.shapes import Shape
from cannery.model.tensor_spec import TensorSpec

# A CUDA graph replays addresses, and nothing tells us when it is gone.
_read_by_graphs: set[torch.Tensor] = set()


def is_capturing(device: torch.device) -> bool:
    """Whether the current stream is being recorded as a CUDA graph."""
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


class GpuProgram(Program):
    """Planning is shared with the CPU, and only the steps differ. What has no GPU form is refused then."""

    is_on_cpu = False

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self._uploads: list[torch.Tensor] = []

    @property
    def takes_native_code(self) -> bool:
        return False

    def run(self, addresses: list[Any]) -> None:
        """Run the steps on the current stream, given the tensor for each argument."""
        if self._uploads:
            self._hold_uploads()
        slots = [*addresses, *[make() for make in self._temporaries]]
        for step in self._steps:
            step(slots)

    def _hold_uploads(self) -> None:
        """A plan may be forgotten while a graph or another stream has yet to read its constants."""
        if is_capturing(self.device):
            _read_by_graphs.update(self._uploads)
        elif self.device.type == "cuda":
            stream = torch.cuda.current_stream()
            for tensor in self._uploads:
                tensor.record_stream(stream)

    def allocator(self, spec: TensorSpec) -> Callable[[], torch.Tensor]:
        return functools.partial(torch.empty, spec.shape, dtype=torch_dtype(spec.dtype), device=self.device)

    def upload(self, array: Array) -> torch.Tensor:
        """A contiguous copy on the device, of any dtype. The host waits for it, so any stream may read it."""
        if is_capturing(self.device):
            raise CanneryError("has constants to upload, so make the same call once before capturing a CUDA graph")
        tensor = self.allocator(TensorSpec(array.shape, array.dtype))()
        if array.size:
            tensor.view(-1).view(torch.uint8).copy_(torch.from_numpy(array.flatten().view(np.uint8)))
            self._uploads.append(tensor)
        return tensor

    def temporary(self, shape: Shape, dtype: DType) -> View:
        return self._add_temporary(TensorSpec(shape, dtype), self.allocator(TensorSpec(shape, dtype)))

    def constant(self, values: object, dtype: object) -> View:
        tensor = self.upload(array_of(values, as_dtype(dtype)))
        return self._add_temporary(TensorSpec(tensor.shape, dtype), lambda: tensor)

    def triton(self, kernel: Any, programs: int, arguments: Sequence[object], **settings: object) -> None:
        """Run a hand-written kernel on a flat grid. It gets a pointer for each view, and `settings` by keyword."""
        if programs:
            self.add_step(GpuLaunch(kernel, programs, arguments, **settings))

    def call_torch(self, function: Callable[..., object], views: Sequence[View]) -> None:
        """Call `function` on torch tensors over these views, which have no negative stride."""
        self.add_step(lambda slots: function(*(tensor_of(view, slots) for view in views)))

    def _is_native(self, graph: Graph, inputs: Sequence[View], outputs: Sequence[View]) -> bool:
        for view in (*inputs, *outputs):
            if view.dtype in COMPLEX:
                raise NoGpuPathError(f"arithmetic on {view.dtype}")
        for node in graph.nodes:
            if not has_vector_code(node.primitive, node.dtype):
                raise NoGpuPathError(f"{node.primitive} of {node.dtype}")
        return True

    def _map_step(self, graph: Graph, views: Sequence[View], streams: bool) -> Step:
        return gpu_map(graph, views)

    def _move_step(self, graph: Graph, source: View, target: View, streams: bool) -> Step:
        return gpu_map(graph, [source, target])

    def fold_rows(self, graph: Graph, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        self.add_step(gpu_fold_rows(ready_to_store(graph, outputs), inputs, outputs))

    def fold_columns(
        self, terms: Graph, folds: tuple[str, ...], inputs: Sequence[View], parts: Sequence[View], axis: int
    ) -> None:
        """Each part is a row of the row pattern, whose tiles then run across memory."""
        graph = Graph.trace(lambda *values: tuple(map(apply, folds, terms(*values))), terms.dtypes)

        def as_rows(view: View, start: int, count: int, length: int) -> View:
            shape = (*view.shape[:axis], count, length, *view.shape[axis + 1 :])
            order = [each for each in range(len(shape)) if each != axis + 1]
            return view.narrow(axis, start, count * length).reshape(shape).transpose([*order, axis + 1])

        whole, rest = divmod(inputs[0].shape[axis], ROWS_PER_PART)
        for first, count, length in ((0, whole, ROWS_PER_PART), (whole, 1, rest)):
            if count * length:
                sources = [as_rows(view, first * ROWS_PER_PART, count, length) for view in inputs]
                self.fold_rows(graph, sources, [as_rows(view, first, count, 1) for view in parts])

    def segments(self, indices: View, count: int, first: int = 0) -> tuple[View, View]:
        """For `fold_segments`: the rows in a stable order by their index, and where each of `count` targets starts."""
        order, starts = self.temporary((indices.size,), DType.int64), self.temporary((count + 1,), DType.int64)
        self.add_step(functools.partial(sort_by_target, indices.reshape((indices.size,)), first, order, starts))
        return order, starts

    def _scatter_step(self, indices: View, source: View, target: View, combine: str | None, first: int) -> Step:
        return fold_segments(*self.segments(indices, target.shape[0], first), source, target, combine, keeps=True)

    def gather_runs(self, source: View, indices: View, target: View, axis: int) -> None:
        def gather(table: torch.Tensor, places: torch.Tensor, result: torch.Tensor) -> None:
            torch.gather(table, axis, places.expand(result.shape), out=result)

        source = self.contiguous(source) if min(source.strides) < 0 else source
        indices = indices[tuple(slice(None if stride else 1) for stride in indices.strides)]
        places, size = self.temporary(indices.shape, DType.int64), self.constant(source.shape[axis], DType.int64)
        self.map(counted_from_start, [indices, size], [places])
        signed = as_dtype(f"int{8 * target.dtype.itemsize}")  # torch does little with unsigned integers
        self.call_torch(gather, [source.reinterpret(signed), places, target.reinterpret(signed)])

    def grouped_product(self, *views: Any, **options: Any) -> None:
        raise NoGpuPathError("grouped matrix products")

    def check_range(self, view: View, least: int | None, stop: int, refuse: Callable[[Array], None]) -> None:
        """Two numbers come to the host, and the elements only if they are to be refused."""

        def check(elements: torch.Tensor) -> None:
            if is_capturing(self.device):
                raise CanneryError("checks its indices on the host, so it cannot be captured in a CUDA graph")
            low, high = torch.stack(torch.aminmax(elements)).tolist()
            if high >= stop or (least is not None and low < least):
                refuse(elements.cpu().numpy())

        if view.dtype not in (*SIGNED, DType.uint8):
            raise NoGpuPathError(f"indices of {view.dtype}")
        if view.size:
            self.call_torch(check, [self.contiguous(view) if min(view.strides, default=0) < 0 else view])

    def matmul(self, left: View, right: View, product: View) -> None:
        if product.dtype not in FLOATS:
            raise NoGpuPathError(f"matrix products of {product.dtype}")
        self.call_torch(_multiply, [left, right, product])

    def launch(
        self, body: Body, arguments: Sequence[Argument], *, items: int, item_bytes: int, **constants: Hashable
    ) -> None:
        raise NoGpuPathError("a kernel that is written for the CPU")

    def raw_numpy(self, function: Callable[..., object], inputs: Sequence[View], outputs: Sequence[View] = ()) -> None:
        raise NoGpuPathError("its NumPy code")


def _multiply(left: torch.Tensor, right: torch.Tensor, product: torch.Tensor) -> None:
    if torch.backends.cuda.matmul.fp32_precision == "tf32":  # a setting for the whole process, so not ours to change
        left, right = left.double(), right.double()
    with torch.autocast(product.device.type, enabled=False):
        product.copy_(left @ right)

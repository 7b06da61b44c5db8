"""Loops: the basic steps, each of which chooses a loop pattern. A GPU replaces only the last step of each."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from cannery.kernels import schedule
from cannery.kernels.graphs import Graph
from cannery.kernels.llvm.emitter import has_vector_code
from cannery.kernels.llvm.launch import Argument, Body, Launch, views_among
from cannery.kernels.patterns.columns import fold_columns
from cannery.kernels.patterns.gather import gather_runs
from cannery.kernels.patterns.in_numpy import sweep
from cannery.kernels.patterns.interleaved import copy_interleaved, map_interleaved
from cannery.kernels.patterns.map import vector_map
from cannery.kernels.patterns.pieces import copy_pieces
from cannery.kernels.patterns.reduce import plan_reduce
from cannery.kernels.patterns.rows import fold_rows
from cannery.kernels.patterns.scatter import scatter_rows
from cannery.kernels.patterns.transpose import is_across_the_grain, tiled_transpose
from cannery.kernels.patterns.updates import TILE, update_tiles
from cannery.kernels.positions import Question, UnansweredError, answering
from cannery.kernels.range_faults import Step
from cannery.kernels.tracing import Traced, ready_to_store, trace
from cannery.kernels.values import FOLDS, Formula, Precision, Value, apply, compute_dtype
from cannery.kernels.views import View
from cannery.model.dtypes import COMPLEX, INDEX, Array, DType
from cannery.model.errors import DefinitionError, FormatError, ShapeError
from cannery.model.shapes import Shape, broadcast, cdiv

_LONGEST_KEPT_COUNT = 1 << 16
_TURNED_FROM = 1 << 16
_FEW_INDICES = 64  # Python checks so many in less time than NumPy takes to start
_MANY_INDICES = 1 << 18  # for so many, one pass on all threads repays its kernel


def _identity(x: Value) -> Value:
    return x


def _ends_of(x: Value) -> tuple[Value, Value]:
    return apply("min_of", x), apply("max_of", x)


def _own_axis(axis: int, shape: Shape) -> int:
    if not -len(shape) <= axis < len(shape):
        raise DefinitionError(f"the axis of index_along is {axis}, but the formula sweeps the shape {shape}")
    return axis % len(shape)


def _with_rank(view: View, rank: int) -> View:
    return view.broadcast_to((1,) * (rank - len(view.shape)) + view.shape)


def _in_memory_order(views: Sequence[View], leader: View) -> list[View]:
    """Broadcast, and walked in the order of the leader's memory: scattered writes cost more than reads."""
    axes = sorted(range(len(leader.shape)), key=lambda axis: -abs(leader.strides[axis]))
    return [view.broadcast_to(leader.shape).transpose(axes) for view in views]


def _are_flat(inputs: Sequence[View], outputs: Sequence[View]) -> bool:
    """Whether the outputs are contiguous, and no input is repeated but as one element."""
    size = outputs[0].size
    return size > 0 and all(view.is_contiguous for view in outputs) and {view.size for view in inputs} <= {1, size}


class Loops(schedule.Schedule):
    """Formulas, copies and calls of NumPy, out of which `steps/` builds the rest of a Program."""

    def map(self, formula: Formula, inputs: Sequence[View | float], outputs: Sequence[View]) -> None:
        """outputs = formula(*inputs) at every element. Inputs broadcast to the outputs' shape.

        A number arrives as a value of the first input's type, or as a float if it is one and that is not.
        An output may be the very same view as an input, but must not overlap one in any other way.
        """
        shape = outputs[0].shape
        if any(view.shape != shape for view in outputs):
            raise DefinitionError("the outputs of one map must have one shape")
        sources, (graph, faults, quick) = self._trace(formula, self._as_views(inputs), outputs, shape, None)
        if any(node.primitive in FOLDS for node in graph.nodes):
            raise DefinitionError("its formula folds, so it must be declared with rowwise, or run by program.reduce")
        if not self._is_native(graph, sources, outputs):
            self._sweep_in_numpy(graph, [*sources, *outputs], shape, frozenset())
        elif quick and self.is_on_cpu and _are_flat(sources, outputs):
            views = [*map(self.contiguous, sources), *outputs]
            marks = self.temporary((cdiv(outputs[0].size, TILE),), DType.uint8)
            quick, graph = ready_to_store(quick, outputs), ready_to_store(graph, outputs)
            self.add_step(update_tiles(quick, graph, faults, views, marks))
        else:
            with self._watching(faults):
                self.map_graph(graph, sources, outputs)

    def map_graph(self, graph: Graph, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        """The map pattern, for `map` and `reduce`."""
        if outputs[0].size:
            views, streams = _in_memory_order([*inputs, *outputs], outputs[0]), self.streams(outputs[0], inputs)
            views[: len(inputs)] = map(self._with_the_grain, views[: len(inputs)])
            self.add_step(self._map_step(ready_to_store(graph, outputs), views, streams and len(outputs) == 1))

    def _with_the_grain(self, view: View) -> View:
        """A copy of a large transposed input. The map would take a cache line for each of its elements."""
        is_large = self.is_on_cpu and view.size >= _TURNED_FROM and 0 not in view.strides
        return self.contiguous(view) if is_large and is_across_the_grain(view) else view

    def reduce(
        self,
        formula: Formula,
        inputs: Sequence[View | float],
        outputs: Sequence[View],
        axes: Iterable[int],
        *,
        in_passes: bool = False,
    ) -> None:
        """As `map`, for a formula that also folds along `axes` with sum_of, max_of and the like.

        The inputs broadcast together. Each output is contiguous, overlaps no input, and has either their shape
        or one element for each fold, in any shape; that one may depend only on what is the same along the axes.
        `in_passes` folds all rows before it writes any. That is quicker for many short rows with much work at each.
        """
        sources = self._as_views(inputs)
        shape = broadcast(**{f"input {position}": view.shape for position, view in enumerate(sources)})
        folded = frozenset(range(len(shape))[axis] for axis in axes)
        folded_shape = tuple(1 if axis in folded else size for axis, size in enumerate(shape))
        if math.prod(folded_shape) == 0:
            return
        targets = [view.reshape(folded_shape if view.size == math.prod(folded_shape) else shape) for view in outputs]
        sources, (graph, faults, _) = self._trace(formula, sources, targets, shape, folded)
        lengths = ([_with_rank(view, len(shape)).shape[axis] for axis in folded] for view in sources)
        varying = graph.varies_with(number for number, along in enumerate(lengths) if math.prod(along) > 1)
        if any(varies and target.shape != shape for varies, target in zip(varying, targets, strict=True)):
            raise DefinitionError("an output lacks the folded axes, but its formula still varies along them")
        if not self._is_native(graph, sources, targets):
            self._sweep_in_numpy(graph, [*sources, *targets], shape, folded)
        else:
            sources = [_with_rank(view, len(shape)) for view in sources]
            with self._watching(faults):
                plan_reduce(self, graph, sources, targets, shape, folded, in_passes=in_passes and self.is_on_cpu)

    def _map_step(self, graph: Graph, views: Sequence[View], streams: bool) -> Step:
        return vector_map(graph, views, streams)

    def _move_step(self, graph: Graph, source: View, target: View, streams: bool) -> Step:
        streamed = copy_pieces([source], [target], streams) if streams and 0 not in source.strides else None
        return streamed or tiled_transpose(source, target, streams) or vector_map(graph, [source, target], streams)

    def _scatter_step(self, indices: View, source: View, target: View, combine: str | None, first: int) -> Step:
        return scatter_rows(indices, source, target, combine, first)

    def fold_rows(self, graph: Graph, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        """The row pattern, for `reduce`."""
        streams = {self.streams(view, inputs) for view in outputs if view.shape[-1] > 1} == {True}
        self.add_step(fold_rows(ready_to_store(graph, outputs), inputs, outputs, streams))

    def map_columns(self, graph: Graph, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        """A map over the columns of very short rows, whose outputs overlap no input."""
        views = _in_memory_order([*inputs, *outputs], outputs[0])
        streams = all(self.streams(view, inputs) for view in outputs)
        if self.is_on_cpu and (step := map_interleaved(ready_to_store(graph, outputs), views, streams)):
            self.add_step(step)
        else:
            self.map_graph(graph, inputs, outputs)

    def fold_columns(
        self, terms: Graph, folds: tuple[str, ...], inputs: Sequence[View], parts: Sequence[View], axis: int
    ) -> None:
        """The column pattern, for `reduce`."""
        self.add_step(fold_columns(terms, folds, inputs, parts, axis))

    def gather_runs(self, source: View, indices: View, target: View, axis: int) -> None:
        """The gather pattern, for indices that have been checked."""
        takes_rows = axis < len(source.shape) - 1 and not indices.strides[-1] and source.shape[-1] > 1
        if takes_rows and source.strides[-1] != 1 and source.size <= 2 * target.size:
            source = self.contiguous(source)  # or else each element would be fetched by itself
        self.add_step(gather_runs(source, indices, target, axis, self.streams(target, [source])))

    def _as_views(self, inputs: Sequence[View | float]) -> list[View]:
        views: list[View] = []
        for each in inputs:
            if not isinstance(each, View):
                dtype = views[0].dtype
                is_whole = dtype.is_integer or dtype is DType.bool
                dtype = DType.float32 if isinstance(each, float) and is_whole else dtype
                each = self.constant(each, compute_dtype(dtype, reference=self.reference))
            views.append(each)
        return views

    def _trace(
        self, formula: Formula, inputs: list[View], outputs: Sequence[View], shape: Shape, folded: frozenset[int] | None
    ) -> tuple[list[View], Traced]:
        """The graph, and its inputs, of which the last answer what the formula asks of its loop."""
        is_last_step, questions = not (self._is_inner or any(map(self.is_temporary, outputs))), list[Question]()
        while True:
            try:
                answered = answering(formula, questions)
                traced = trace(
                    answered,
                    inputs,
                    outputs,
                    self.precision,
                    self.remedy,
                    is_last_step=is_last_step,
                    can_rerun=self._can_rerun,
                    constant_slots=self._constant_slots,
                )
                return inputs, traced
            except UnansweredError as error:
                axes = folded
                if isinstance(error.question, int):
                    axes = frozenset([_own_axis(error.question, shape)])
                    for view in (view for view in (*inputs, *outputs) if not view.format.is_plain):
                        raise FormatError(
                            f"depends on where an element lies, so it cannot take {view.format}"
                        ) from None
                if axes is None:
                    raise
                questions.append(error.question)
                inputs = [*inputs, self._answer(error.question, shape, axes)]

    def _answer(self, question: Question, shape: Shape, axes: frozenset[int]) -> View:
        shape = tuple(size if axis in axes else 1 for axis, size in enumerate(shape))
        count = math.prod(shape)
        dtype = DType.int32 if count < 2**31 else DType.int64
        if question == "count":
            return self.constant(count, dtype)
        if question == "place" and not count:
            raise ShapeError("the folded axes are empty, so they have no greatest or least element")
        low = self.constant(np.arange(min(count, _LONGEST_KEPT_COUNT)), dtype)
        if low.size == count:
            return low.reshape(shape)
        high = self.constant(np.arange(0, count, low.size)[:, None], dtype)  # a plan is to hold little memory
        self.map(Value.__add__, [high, low], [numbers := self.temporary((high.size, low.size), dtype)])
        return numbers.reshape((numbers.size,))[:count].reshape(shape)

    def _is_native(self, graph: Graph, inputs: Sequence[View], outputs: Sequence[View]) -> bool:
        return self.precision is not Precision.REFERENCE and all(
            has_vector_code(node.primitive, node.dtype) for node in graph.nodes
        )

    def _sweep_in_numpy(self, graph: Graph, views: Sequence[View], shape: Shape, axes: frozenset[int]) -> None:
        views = [_with_rank(view, len(shape)) for view in views]
        self.add_step(lambda addresses: sweep(graph, shape, axes, [view.as_array(addresses) for view in views]))

    def copy(self, source: View, target: View) -> None:
        """Copy bit for bit, broadcasting. Between two dtypes, convert."""
        if source.dtype is not target.dtype:
            by_parts = source.dtype in COMPLEX and target.dtype in COMPLEX  # which then need no shuffling
            self.map(_identity, *([view.real_parts() if by_parts else view] for view in (source, target)))
        else:
            self._move(source, target, self.streams(target, [source]))

    def copy_together(self, sources: Sequence[View], targets: Sequence[View]) -> bool:
        """Make several copies within one dtype in one pass, if they lie so that this gains. It says whether it did."""
        pairs = [(source.broadcast_to(target.shape), target) for source, target in zip(sources, targets, strict=True)]
        bits = [[view.bits() for view in pair] for pair in pairs if pair[1].size]
        if not bits or not self.is_on_cpu:
            return False
        read, written = zip(*bits, strict=True)
        streams = any(self.streams(target, sources) for target in targets)
        step = copy_interleaved(read, written, streams) or copy_pieces(read, written, streams)
        if step is not None:
            self.add_step(step)
        return step is not None

    def _move(self, source: View, target: View, streams: bool) -> None:
        if target.size:
            source, target = _in_memory_order([source.bits(), target.bits()], target.bits())
            graph = Graph.trace(_identity, [source.dtype])
            self.add_step(self._move_step(graph, source, target, streams))

    def scatter(self, indices: View, source: View, target: View, combine: str | None = None, first: int = 0) -> None:
        """target[indices[i] - first] = source[i], for each row of a matrix in turn. Indices outside are skipped.

        With `combine`, such as "add", the target's row takes that primitive of itself and the source's.
        `target` is contiguous, and its dtype has vector code unless the rows are only moved.
        """
        if source.size and target.size:
            if combine is None:
                source, target = source.bits(), target.bits()
            source = self.rows(source, (indices.size, source.size // indices.size))
            target = target.reshape((target.shape[0], source.shape[1]))
            indices = self.contiguous(indices)
            self.add_combining(self._scatter_step(indices, source, target, combine, first), target, combine)

    def add_combining(self, step: Step, target: View, combine: str | None) -> None:
        """Add a step that combines into `target`, and watch its range if it rounds."""
        with self._watching(self._faults_by_hand([target]) if combine in ("add", "multiply") else 0):
            self.add_step(step)

    def fill(self, target: View, number: float) -> None:
        """Set every element."""
        # A fill reads nothing that would evict it.
        streams = self.streams(target) and target.nbytes >= schedule.STREAM_FROM
        self._move(self.constant(number, target.dtype), target, streams)

    def contiguous(self, view: View) -> View:
        """The view if it is in C order, else a copy that is."""
        if view.is_contiguous:
            return view
        copy = self.temporary(view.shape, view.dtype)
        self.copy(view, copy)
        return copy

    def reshape(self, view: View, shape: Shape) -> View:
        """An input in another shape, copied only if its strides demand it."""
        reshaped = view.try_reshape(shape)
        return self.contiguous(view).reshape(shape) if reshaped is None else reshaped

    def matrix(self, view: View) -> View:
        """As `reshape`, with all axes but the last merged."""
        return self.reshape(view, (math.prod(view.shape[:-1]), view.shape[-1]))

    def rows(self, view: View, shape: Shape) -> View:
        """As `reshape`, and with neighbours along the last axis side by side in memory."""
        view = self.reshape(view, shape)
        return view if view.strides[-1] == 1 or shape[-1] == 1 else self.contiguous(view)

    def launch(
        self,
        body: Body,
        arguments: Sequence[Argument],
        *,
        items: int,
        item_bytes: int,
        faults: int | None = None,
        **constants: Hashable,
    ) -> None:
        """Run a hand-written kernel over independent work items, each of which moves about `item_bytes`.

        `faults` are the range faults that mean harm in it, if its arguments' dtypes do not tell them.
        """
        if items:
            with self._watching(self._faults_by_hand([*views_among(arguments)]) if faults is None else faults):
                self.add_step(Launch(body, arguments, items, item_bytes, **constants))

    def check_range(self, view: View, least: int | None, stop: int, refuse: Callable[[Array], None]) -> None:
        """Call `refuse` with the elements, for it to raise, unless all are from `least` up and below `stop`."""

        def is_outside(low: Any, high: Any) -> bool:
            return bool(high >= stop or (least is not None and low < least))

        def check(elements: Array, *ends: Array) -> None:
            if is_outside(*ends or (elements.min(), elements.max())):
                refuse(elements)

        if not view.size:
            return
        if not (view.dtype in INDEX and view.is_contiguous and view.size <= _FEW_INDICES):
            is_folded = view.size >= _MANY_INDICES and self.takes_native_code
            ends = [self.temporary((), view.dtype) for _ in range(2 * is_folded)]
            if is_folded:
                self.reduce(_ends_of, [view], ends, range(len(view.shape)))
            self.raw_numpy(check, [view, *ends])
            return
        listed, start = np.ctypeslib.as_ctypes_type(view.dtype.numpy) * view.size, view.offset * view.dtype.itemsize

        def check_few(addresses: Sequence[int]) -> None:
            elements = listed.from_address(addresses[view.slot] + start)[:]
            if is_outside(min(elements), max(elements)):
                refuse(view.as_array(addresses, writable=False))

        self.add_step(check_few)

    def matmul(self, left: View, right: View, product: View) -> None:
        """product = left @ right, for matrices of one dtype that BLAS can read: float32, float64 or int32."""
        self.raw_numpy(multiply_matrices, [left, right], [product])

    def numpy(self, function: Callable[..., object], inputs: Sequence[View], outputs: Sequence[View] = ()) -> None:
        """Call `function(*inputs, *outputs)` on NumPy arrays, which it must not keep. Inputs are read-only.

        Floats are in the type that formulas compute in, and what it writes is rounded once.
        """
        # Outputs too, as one may be updated, or written only in part.
        wide = [self.widened(view) for view in (*inputs, *outputs)]
        self.raw_numpy(function, wide[: len(inputs)], wide[len(inputs) :])
        for source, target in zip(wide[len(inputs) :], outputs, strict=True):
            if source is not target:
                self.copy(source, target)

    def widened(self, view: View) -> View:
        """The view if formulas compute in its dtype, else a copy in the dtype that they do compute in."""
        if (dtype := self.computed(view.dtype)) is view.dtype:
            return view
        self.copy(view, wide := self.temporary(view.shape, dtype))
        return wide


def multiply_matrices(left: Array, right: Array, product: Array) -> None:
    """What `Loops.matmul` runs."""
    if product.dtype.kind == "f":
        np.matmul(left, right, out=product)
    else:  # BLAS has no integers, and for them einsum is several times as fast as matmul
        np.einsum("...mk,...kn->...mn", left.view(np.uint32), right.view(np.uint32), out=product.view(np.uint32))

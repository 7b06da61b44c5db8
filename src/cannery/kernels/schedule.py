"""Schedule: tensors in slots, the steps that run on them, and the rerun after a range fault."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from typing_extensions import Self

from cannery.kernels import buffers
from cannery.kernels.llvm.launch import Launch
from cannery.kernels.llvm.series import Series
from cannery.kernels.numpy_evaluator import array_of
from cannery.kernels.range_faults import LeftRangeError, Remedy, Step, faults_of_sums, with_rerun
from cannery.kernels.values import Precision, compute_dtype
from cannery.kernels.views import View, element_strides
from cannery.model.dtypes import COMPLEX_PARTS, Array, DType, as_dtype
from cannery.model.shapes import Shape
from cannery.model.tensor_spec import TensorSpec

STREAM_FROM = 24 << 20
_MOST_KEPT_BYTES = 64 << 10  # of temporaries, between the runs of one program
_MOST_REPLANNED = 512
_NUMPY_BYTES_AN_ELEMENT = 16  # a guess at the copies that a step in NumPy makes
WIDE_RANGING = {DType.float32, DType.bfloat16, DType.float8_e8m0}  # a product of two may leave float32's range


class Schedule:
    """Planned once, run many times. With `reference`, its steps are to compute floats in float64."""

    is_on_cpu = True

    def __init__(self, precision: Precision = Precision.FAST) -> None:
        self.precision, self.reference = precision, precision is not Precision.FAST
        self.remedy = Remedy.NONE
        self.working_bytes = 0  # an estimate of what a run needs besides its arguments
        self._arguments: list[View] = []
        self._temporaries: list[Callable[[], Any]] = []
        self._constant_slots: set[int] = set()
        self._steps: list[Step] = []
        self._series: Series | None = None  # the last step, if launches may still join it
        self._idle_temporaries: list[tuple[list[Any], list[int]]] = []  # arrays, and their addresses
        self._has_run = self._avoids_openmp = False
        self._can_rerun = self._has_watched_steps = self._is_inner = False
        self._watched = 0  # the range faults that matter in the steps that are being added
        self._rerunning: Step | None = None

    @property
    def takes_native_code(self) -> bool:
        """Whether `launch` may be used. If not, a kernel hook says its work with `map` and `reduce`."""
        return not self.reference

    @property
    def arguments(self) -> Sequence[View]:
        """The tensors that each run supplies."""
        return self._arguments

    @property
    def may_rerun(self) -> bool:
        """Whether a run may read its inputs again after it has written its outputs."""
        return self._rerunning is not None

    def computed(self, dtype: DType) -> DType:
        """The dtype of a temporary that is to hold values computed from `dtype`, and not round them."""
        return compute_dtype(dtype, reference=self.reference or self.remedy is Remedy.WIDEN)

    def run(self, addresses: list[int]) -> None:
        """Run the steps, given the address of each argument in the order of their declaration."""
        (self._rerunning or self._run_steps)(addresses)

    def _run_steps(self, addresses: Sequence[int]) -> None:
        try:
            temporaries, is_kept = self._idle_temporaries.pop(), True
        except IndexError:
            arrays = [make() for make in self._temporaries]
            temporaries = arrays, [*map(buffers.address_of, arrays)]
            # To make small ones costs more than to fill them. But many programs run only once.
            is_kept = self._has_run and sum([array.nbytes for array in arrays]) <= _MOST_KEPT_BYTES
            self._has_run = True
        slots = (*addresses, *temporaries[1])
        for step in self._steps:
            step(slots)
        if is_kept:
            self._idle_temporaries.append(temporaries)

    def runner(self) -> Step:
        """`run`, or the one step that it comes to, for callers that count microseconds."""
        is_one_step = len(self._steps) == 1 and not self._temporaries
        return self._rerunning or (self._steps[0] if is_one_step else self._run_steps)

    def plan_in_range(
        self, add_steps: Callable[[Self], object], changed: Sequence[View] = (), *, can_repeat: bool = True
    ) -> None:
        """Call `add_steps`, such that no intermediate value overflows or vanishes. It overwrites `changed`."""
        dtypes = {COMPLEX_PARTS.get(view.dtype, view.dtype) for view in self._arguments}
        has_float64 = DType.float64 in dtypes
        # To save much for a rerun would cost more than to compute in float64, if that is any wider.
        saves_much = sum(view.nbytes for view in changed) > self._argument_bytes // 8 and not has_float64
        self._can_rerun = can_repeat and self.is_on_cpu and self.precision is not Precision.REFERENCE and not saves_much
        if has_float64 or (not self.reference and dtypes & WIDE_RANGING):
            self.remedy = Remedy.RERUN if self._can_rerun else Remedy.WIDEN
        add_steps(self)

        @functools.cache
        def wider_program() -> Schedule:
            program = type(self)(Precision.REFERENCE if self.reference or has_float64 else Precision.EXACT)
            program._arguments = self._arguments
            program.plan_in_range(add_steps, changed)
            return program

        if self._has_watched_steps:
            self._rerunning = with_rerun(self.runner(), lambda slots: wider_program().run([*slots]), changed)

    @classmethod
    def run_once(cls, plan: Callable[..., None], *arrays: Array) -> None:
        """Plan and run at once, for work whose sizes depend on the data: `plan(program, *views of arrays)`."""
        program = cls()
        views = [program.argument(TensorSpec(array.shape, array.dtype), element_strides(array)) for array in arrays]
        program.plan_in_range(lambda each: plan(each, *views))
        program.run([buffers.address_of(array) for array in arrays])

    def replanned(self, plan: Callable[..., None]) -> Callable[..., None]:
        """`run_once` for a `raw_numpy` step to call, in this program's precision, with a plan kept for each layout.

        The function takes arrays by keyword, and `plan(program, **views)` gets their views under the same names.
        Any of them may be a temporary of this program, so after a range fault it is this one that runs again.
        """
        kind, precision, remedy, can_rerun = type(self), self.precision, self.remedy, self._can_rerun
        self._has_watched_steps |= can_rerun

        @functools.lru_cache(_MOST_REPLANNED)
        def planned(*layouts: tuple[str, Shape, np.dtype[Any], Shape]) -> Step:
            program = kind(precision)
            program.remedy, program._can_rerun, program._is_inner = remedy, can_rerun, True
            views = {
                name: program.argument(TensorSpec(shape, dtype), tuple(each // dtype.itemsize for each in strides))
                for name, shape, dtype, strides in layouts
            }
            plan(program, **views)
            return program.runner()

        def run(**arrays: Array) -> None:
            step = planned(*[(name, array.shape, array.dtype, array.strides) for name, array in arrays.items()])
            step([*map(buffers.address_of, arrays.values())])

        return run

    def argument(self, spec: TensorSpec, strides: Shape | None = None) -> View:
        """Declare a tensor that each run supplies. All arguments come before any temporary."""
        assert not self._temporaries
        self._arguments.append(View(spec, len(self._arguments), strides))
        return self._arguments[-1]

    @functools.cached_property
    def _argument_bytes(self) -> int:
        return sum(view.nbytes for view in self._arguments)

    def is_temporary(self, view: View) -> bool:
        return view.slot >= len(self._arguments)

    def temporary(self, shape: Shape, dtype: DType) -> View:
        """An uninitialised contiguous tensor that lasts for one run."""
        return self._add_temporary(TensorSpec(shape, dtype), buffers.allocator(shape, dtype.numpy))

    def constant(self, values: object, dtype: object) -> View:
        """A number or a small array, as a tensor. Another value makes no other kernel."""
        array = array_of(values, as_dtype(dtype))
        view = self._add_temporary(TensorSpec(array.shape, dtype), lambda: array)
        self._constant_slots.add(view.slot)
        return view

    def _add_temporary(self, spec: TensorSpec, make: Callable[[], Any]) -> View:
        self._temporaries.append(make)
        self.working_bytes += spec.nbytes
        return View(spec, len(self._arguments) + len(self._temporaries) - 1)

    def streams(self, target: View, sources: Sequence[View] = ()) -> bool:
        """Whether to store past the caches, which saves reading each line first: if it would not stay there anyway."""
        is_read_again = self.is_temporary(target) or any(view.slot == target.slot for view in sources)
        return self._argument_bytes >= STREAM_FROM and target.nbytes >= STREAM_FROM // 16 and not is_read_again

    def add_step(self, step: Step) -> None:
        """Run `step` with the address in each slot."""
        if isinstance(step, Launch):
            if self._avoids_openmp:
                step.avoid_openmp()
            step.watched = self._watched
            self._has_watched_steps |= bool(self._watched)
        if isinstance(step, Launch) and not step.may_use_pool:
            if self._series is None:
                self._series = Series()
                self._steps.append(self._series.run)
            step.join(self._series)
        else:
            self._series = None
            self._steps.append(step)

    @contextmanager
    def _watching(self, faults: int) -> Iterator[None]:
        self._watched = faults if self._can_rerun else 0
        yield
        self._watched = 0

    def _faults_by_hand(self, stored: Sequence[View]) -> int:
        return faults_of_sums(stored) if self.remedy is Remedy.RERUN else 0

    def check_for_faults(self, check: Callable[..., object], inputs: Sequence[View]) -> None:
        """Have `check`, a function of NumPy arrays, tell of a range fault that no flag shows, as one inside BLAS."""

        def step(*arrays: Array) -> None:
            if check(*arrays):
                raise LeftRangeError

        self.raw_numpy(step, inputs)
        self._has_watched_steps = True

    def will_use_blas(self) -> None:
        """Say so before the first step. BLAS has threads of its own, which OpenMP's would starve by spinning."""
        self.avoid_openmp()

    def avoid_openmp(self) -> None:
        """Have the steps that follow use only threads that sleep when they are done."""
        self._avoids_openmp = True

    def raw_numpy(self, function: Callable[..., object], inputs: Sequence[View], outputs: Sequence[View] = ()) -> None:
        """Call `function(*inputs, *outputs)` on NumPy arrays over the tensors' own memory, in their stored dtypes."""

        def step(addresses: Sequence[int]) -> None:
            arrays = [view.as_array(addresses, writable=False) for view in inputs]
            with np.errstate(all="ignore"):
                function(*arrays, *(view.as_array(addresses) for view in outputs))

        self.working_bytes += _NUMPY_BYTES_AN_ELEMENT * sum(view.size for view in (*inputs, *outputs))
        self.add_step(step)

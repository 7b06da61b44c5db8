"""From a formula to the graph that runs: in which width it computes, and how its results are rounded."""

from collections.abc import Callable, Container, Sequence
from itertools import compress
from typing import NamedTuple

from cannery.kernels.complex_parts import in_real_terms
from cannery.kernels.graphs import Graph
from cannery.kernels.llvm.storage import prepared_to_round, without_underflow
from cannery.kernels.magnitudes import degree, magnifies_a_product
from cannery.kernels.range_faults import OVERFLOW, UNDERFLOW, Remedy, faults_of_formula
from cannery.kernels.roundings import Roundings
from cannery.kernels.values import Formula, Precision, Value, compute_dtype
from cannery.kernels.views import View
from cannery.model.dtypes import COMPLEX, DType
from cannery.model.errors import DefinitionError

_SAFE_DEGREE = 5  # float32 holds every product of so many float16 numbers


class Traced(NamedTuple):
    """A graph, and the range faults that matter in its steps.

    If it was widened only for fear of those, `quick` is the graph that was not.
    """

    graph: Graph
    faults: int
    quick: Graph | None = None


def trace(
    formula: Formula,
    inputs: Sequence[View],
    outputs: Sequence[View],
    precision: Precision,
    remedy: Remedy,
    *,
    is_last_step: bool,
    can_rerun: bool = False,
    constant_slots: Container[int] = (),
) -> Traced:
    """The graph takes each input in its compute dtype, and widens it further by itself if need be.

    `is_last_step` says that no later step computes with the outputs, and `can_rerun` that its faults are heeded.
    """
    dtypes = [compute_dtype(view.dtype) for view in inputs]

    def traced(formula: Formula) -> Graph:
        graph = Graph.trace(formula, dtypes)
        return graph if precision is Precision.REFERENCE else in_real_terms(graph)

    if any(dtype in COMPLEX for dtype in dtypes) and precision is Precision.FAST:
        precision = Precision.EXACT  # or else the parts of a product could cancel to noise
    graph = quick = traced(formula)
    if (count := len(graph.results)) != len(outputs):
        raise DefinitionError(f"a formula gives {count} results for {len(outputs)} outputs")
    roundings = Roundings(graph)
    may_leave_range = not roundings.is_last or bool(roundings.primitives and not is_last_step)
    is_exact = roundings.are_exact([view.dtype for view in inputs], [view.dtype for view in outputs])
    if (
        precision is Precision.REFERENCE
        or (precision is Precision.EXACT and not is_exact)
        or (remedy is Remedy.WIDEN and may_leave_range)
    ):
        graph = traced(lambda *values: formula(*map(Value.widened, values)))
    is_data = [view.slot not in constant_slots for view in inputs]
    is_steep = precision is Precision.FAST and degree(quick, is_data) > _SAFE_DEGREE
    is_narrow = remedy is not Remedy.NONE or is_steep  # whether the computing type may lack the range
    # No type is wide enough for every long product, or for every exponential.
    may_outgrow = is_narrow or not roundings.primitives.isdisjoint(("exp", "expm1", "power"))
    data, stored = ({view.dtype for view in views} for views in (compress(inputs, is_data), outputs))
    if "product_of" in roundings.primitives:
        faults = OVERFLOW | UNDERFLOW
    elif not (may_outgrow and may_leave_range):
        faults = 0
    elif data == {DType.float16} and DType.float16 in stored and not is_steep:
        faults = OVERFLOW  # nothing can vanish, and to store quietly costs a norm a quarter of its speed
    else:
        faults = faults_of_formula(roundings.primitives, needs_tiny_values=is_narrow and magnifies_a_product(quick))
    if faults and remedy is Remedy.WIDEN and precision is Precision.FAST:
        return Traced(graph, faults, _stored_quietly(quick, outputs, faults))
    return Traced(_stored_quietly(graph, outputs, faults) if can_rerun else graph, faults)


def _stored_quietly(graph: Graph, outputs: Sequence[View], faults: int) -> Graph:
    """A subnormal float16 is a common result, and must not pass for an intermediate value that has vanished."""
    is_needed = faults & UNDERFLOW and any(view.dtype is DType.float16 for view in outputs)
    return _finished(graph, outputs, without_underflow) if is_needed else graph


def ready_to_store(graph: Graph, outputs: Sequence[View]) -> Graph:
    """The graph, with results that native code rounds once to the outputs' dtypes."""
    return _finished(graph, outputs, prepared_to_round)


def _finished(graph: Graph, outputs: Sequence[View], finish: Callable[[Value, DType], Value]) -> Graph:
    """The graph, with `finish` applied to each result and the dtype that stores it."""
    dtypes = [view.dtype for view in outputs]
    return Graph.trace(lambda *values: tuple(map(finish, graph(*values), dtypes)), graph.dtypes)

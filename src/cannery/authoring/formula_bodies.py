"""The kernel of an operator that is one formula: it lines the tensors up by their axes' names, and maps or folds."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from cannery.authoring.axes import Axes
from cannery.authoring.declarations import Declaration
from cannery.authoring.definitions import STORED
from cannery.authoring.signatures import LEADING, PortForm, Term
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.attrs import AttrType
from cannery.model.errors import AttrError, DefinitionError, ShapeError
from cannery.model.names import python_name
from cannery.model.registry import Hook, HookOptions
from cannery.model.shapes import UNKNOWN_RANK, Shape, folded_axes, is_known
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.structure import Held, flatten, map_ports, members, unflatten

Over: TypeAlias = str | int


@dataclass
class FormulaBody:
    """`over` is None for a formula that does not fold."""

    declaration: Declaration
    formula: Hook
    over: Sequence[Over] | None
    by_parts: bool = False

    def hooks(self) -> HookOptions:
        signature = self.declaration.signature
        self._check_parameters([port.name for port in signature.inputs if "!" not in port.marks])
        if not self.declaration.is_mapped and any("*" in port.marks for port in signature.outputs):
            raise DefinitionError("a formula gives lists only for lists that it takes in step, and with no count")
        if self.over == []:
            raise DefinitionError("`over` is empty, but must give the axes to fold")
        listing = (AttrType.INT, AttrType.LIST_INT)
        names = {name for name, each in self.declaration.attributes.items() if each.type in listing}
        names |= {*(port.name for port in signature.inputs if "!" in port.marks)}
        names |= {"..." if term.name == LEADING else term.name or "" for term in signature.terms}
        for each in self.over or ():
            if isinstance(each, str) and each not in names:
                raise DefinitionError(f"over={each!r} names no axis, no integer attribute and no input marked `!`")
        # A tensor that is placed by name is not read at the output's own position, so its layout matters.
        kinds = {tuple(term.text for term in each.terms) for port in signature.inputs for each in port.patterns}
        is_pointwise = self.over is None and len(kinds - {("ones()",)}) <= 1
        if self.over is not None:
            self.declaration.checks.append(self._check_folds)
        return HookOptions(
            kernel=self.kernel, pointwise=is_pointwise, depends_on_dtype=bool(self._wanted({STORED: None}))
        )

    def _check_parameters(self, ports: list[str]) -> None:
        signature = inspect.signature(self.formula)
        named = [name for name in signature.parameters if name in ports]
        if len(named) == len(ports) and named != ports:
            raise DefinitionError(f"its body takes {', '.join(named)}, but the inputs come as {', '.join(ports)}")
        try:
            signature.bind(
                *ports, **self._wanted(dict.fromkeys([*map(python_name, self.declaration.attributes), STORED]))
            )
        except TypeError as error:
            raise DefinitionError(f"its body does not fit the inputs {', '.join(ports)}: {error}") from None

    def _wanted(self, offered: Mapping[str, Any]) -> dict[str, Any]:
        """What the formula names, and with `**` every attribute."""
        parameters = inspect.signature(self.formula).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        return {name: each for name, each in offered.items() if name in parameters or (takes_all and name != STORED)}

    def _check_folds(self, *specs: Held[TensorSpec], **attrs: Any) -> None:
        if all(spec.shape != UNKNOWN_RANK for held in specs for spec in members(held)):
            self._folded(specs, self._axes(specs, attrs), attrs)

    def _axes(self, specs: Sequence[Held[TensorSpec]], attrs: Mapping[str, Any]) -> Axes:
        return Axes(self.declaration.signature, specs, self.declaration.attrs_in(attrs))

    def _folded(self, specs: Sequence[Held[TensorSpec]], axes: Axes, attrs: Mapping[str, Any]) -> list[int]:
        given: dict[str, Any] = dict(
            zip(self.declaration.definition.inputs, specs, strict=True)
        ) | self.declaration.attrs_in(attrs)
        rank, positions, folded = *axes.frame(), list[int]()
        for each in self.over or ():
            term = LEADING if each == "..." else each
            if term in positions:
                if not positions[str(term)] and term != LEADING:
                    raise ShapeError(f"the shapes leave no axis for *{term}, which is folded, so it needs one or more")
                folded += positions[str(term)]
                continue
            is_axis = any(other.name == term for other in self.declaration.signature.terms)
            if is_axis or (isinstance(each, str) and given[each] is None):
                if all(is_known(spec.shape) for held in specs for spec in members(held)) and all(
                    spec.value is not None
                    for port, held in zip(self.declaration.signature.inputs, specs, strict=True)
                    if "!" in port.marks
                    for spec in members(held)
                ):
                    raise DefinitionError(f"over={each!r} is no axis of the formula's main input, and lists none")
                continue  # where it lies may not be known yet
            listed = each if isinstance(each, int) else given[each]
            listed = (listed.integers or ()) if isinstance(listed, TensorSpec) else listed
            if listed == () and not isinstance(given.get(str(each)), TensorSpec):
                raise AttrError(f"{each} is empty, but must name at least one axis")
            label = each if isinstance(each, str) else "the axes to fold"
            folded += folded_axes(label, listed if isinstance(listed, tuple) else [listed], rank)
        return folded

    def kernel(self, program: Program, *views: Held[View], **attrs: Any) -> None:
        inputs, outputs = self.declaration.sources_and_targets(views)
        calls = [[*inputs.values(), *outputs.values()]]
        for call in self.declaration.each_member(calls[0]) if self.declaration.is_mapped else calls:
            self._add_step(program, call[: len(inputs)], call[len(inputs) :], attrs)

    def _add_step(self, program: Program, inputs: list[Any], outputs: list[Any], attrs: Mapping[str, Any]) -> None:
        ports, axes = {port.name: port for port in self.declaration.signature.inputs}, self._axes(inputs, attrs)
        data = {name: held for name, held in zip(ports, inputs, strict=True) if "!" not in ports[name].marks}
        data = map_ports(lambda name, view: program.reshape(view, _aligned(ports[name], view.shape, axes)), data)
        sources: list[View] = flatten(data)
        offered = {**attrs, STORED: sources[0].dtype} if sources else attrs
        wanted = self._wanted(offered)
        floats = {name: value for name, value in wanted.items() if isinstance(value, float)}
        targets = [view for view in outputs if view is not None]
        if self.by_parts:
            sources, targets = ([view.real_parts() for view in views] for views in (sources, targets))

        def with_attrs(*values: Value) -> Any:
            numbers = dict(zip(floats, values[len(sources) :], strict=True))
            results = self.formula(*unflatten(values, data).values(), **wanted | numbers)
            results = results if isinstance(results, tuple) else (results,)
            if len(results) != len(outputs):
                return results  # for the loop to refuse
            return tuple(result for result, target in zip(results, outputs, strict=True) if target is not None)

        folded = None if self.over is None else self._folded(inputs, axes, attrs)
        for port, target in zip(self.declaration.signature.outputs, outputs, strict=True):
            if target is not None:
                _check_output(port, axes, folded)
        if folded is None:
            program.map(with_attrs, [*sources, *floats.values()], targets)
        else:
            program.reduce(with_attrs, [*sources, *floats.values()], targets, folded)


def _aligned(port: PortForm, shape: Shape, axes: Axes) -> Shape:
    """The shape in which a tensor broadcasts as its axes' names say."""
    if math.prod(shape) == 1 and any(pattern.is_one_element for pattern in port.patterns):
        return ()
    rank, positions = axes.frame()
    if port.patterns[0].broadcasts:
        return shape + (1,) * (rank - _place(port, port.terms[0], positions).stop)
    placings = (axes.placed.get(pattern.text, []) for pattern in port.patterns)
    placed = next(each for each in placings if sum(len(own) for _, own in each) == len(shape))
    if placed is axes.main:
        return shape
    kept = [(term, own) for term, own in placed if not term.is_ones]
    order = [axis for term, _ in kept for axis in _place(port, term, positions)]
    if order != sorted({*order}):
        raise DefinitionError(f"the axes of {port.name} are not in the order of the main input's")
    sizes = dict(zip(order, (shape[axis] for _, own in kept for axis in own), strict=True))
    return tuple(sizes.get(axis, 1) for axis in range(rank))


def _check_output(port: PortForm, axes: Axes, folded: list[int] | None) -> None:
    """A formula cannot rearrange, so an output has the main input's axes, or those that a fold leaves."""
    rank, positions = axes.frame()
    order = [
        axis for term in port.terms if folded is None or not term.is_ones for axis in _place(port, term, positions)
    ]
    ones = [] if folded is None else [axis for term, own in axes.main if term.is_ones for axis in own]
    allowed = [[axis for axis in range(rank) if axis not in left_out] for left_out in (ones, [*ones, *(folded or ())])]
    if port.patterns and order not in allowed:
        raise DefinitionError(f"the axes of {port.name} must be the main input's, or those that are not folded")


def _place(port: PortForm, term: Term, positions: Mapping[str, range]) -> range:
    if term.text not in positions:
        raise DefinitionError(f"{port.name} has the axis {term.text}, which the formula's main input lacks")
    return positions[term.text]

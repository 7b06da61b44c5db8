"""Each operator as a Python function, with a real signature and docstring."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from cannery.model.errors import ShapeError, about
from cannery.model.names import python_name
from cannery.model.ports import Port
from cannery.model.registry import Operator
from cannery.runtime.arguments import tags_of
from cannery.runtime.arrays import Tensor
from cannery.runtime.calls import execute
from cannery.runtime.groups import refusing_together
from cannery.runtime.plans import Settings
from cannery.runtime.shortcuts import Shortcuts
from cannery.runtime.structure import ByPort

INFERRED = "Its meaning is inferred from a sibling, a header or its shape rule: no kernel or golden was found."
_REQUIRED = inspect.Parameter.empty

# (operator, inputs, attributes, formats) to the outputs, or to None for a call that it leaves to the call path.
Detour = Callable[[Operator, Mapping[str, Any], Mapping[str, object], Any], ByPort[Tensor] | None]
_detours: list[Detour] = []


def send_traced_calls_to(detour: Detour) -> None:
    """Offer `detour` each new kind of call first. It is how `cannery.torch` takes those that torch has to see."""
    _detours[:] = [detour]


class _Source(str):
    """An annotation that prints as the code that it is."""

    def __repr__(self) -> str:
        return str(self)


def _annotation(port: Port, container: str, by_value: bool = False) -> str:
    item = "Any" if by_value else "Tensor"  # Python numbers will do for one whose values decide a shape
    return f"{container}[{item}]" if port.is_dynamic else f"{item} | None" if port.is_optional else item


def _parameter(name: str, annotation: str, default: object, *, by_position: bool = False) -> inspect.Parameter:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if by_position else inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(python_name(name), kind, default=default, annotation=_Source(annotation))


def signature_of(operator: Operator) -> inspect.Signature:
    """Inputs by position, attributes by keyword, and `out`."""
    definition = operator.definition
    parameters: list[inspect.Parameter] = []
    for port in reversed(definition.inputs.values()):
        may_be_left_out = port.is_optional and all(later.default is None for later in parameters)
        default: object = None if may_be_left_out else _REQUIRED
        parameters.insert(
            0,
            _parameter(
                port.name, _annotation(port, "Sequence", port.name in operator.value_inputs), default, by_position=True
            ),
        )
    for attr in definition.attrs.values():
        parameters.append(_parameter(attr.name, attr.annotation, attr.default if attr.optional else _REQUIRED))
    if operator.hooks.reads_formats:
        parameters.append(_parameter("formats", "Mapping[str, Any] | None", None))
    results = [_annotation(port, "list") for port in definition.outputs.values()]
    result = results[0] if len(results) == 1 else f"tuple[{', '.join(results) or '()'}]"
    parameters.append(_parameter("out", f"{result} | None", None))
    return inspect.Signature(parameters, return_annotation=_Source(result))


def docstring_of(operator: Operator) -> str:
    """The operator's summary, and what the definition adds to it."""
    lines = [inspect.cleandoc(operator.hooks.summary) or f"CANN's {operator.name}.", ""]
    lines.append(f"Runs CANN's {operator.name} and returns {', '.join(operator.definition.outputs)}.")
    if operator.changed_inputs:
        lines.append(f"Overwrites {', '.join(operator.changed_inputs)}.")
    if operator.hooks.is_inferred:
        lines.append(INFERRED)
    return "\n".join(lines)


def _by_name(
    operator: Operator, positional: tuple[Tensor, ...], keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A call's inputs and attributes, under CANN's names."""
    ports = operator.definition.inputs
    if len(positional) > len(ports):
        raise ShapeError(
            f"{operator.name}: takes inputs ({', '.join(ports)}) but got {len(positional)}; attributes go by keyword"
        )
    inputs = dict(zip(ports, positional, strict=False))
    attrs: dict[str, Any] = {}
    cann_names = {python_name(name): name for name in (*ports, *operator.definition.attrs)}
    for keyword, value in keywords.items():
        name = cann_names.get(keyword, keyword)
        if name in inputs:
            raise ShapeError(f"{operator.name}: got input {name} twice")
        (inputs if name in ports else attrs)[name] = value
    return inputs, attrs


def _out_by_port(operator: Operator, out: Any) -> ByPort[Tensor]:
    ports = operator.definition.outputs
    held = (out,) if len(ports) == 1 else out
    if not isinstance(held, tuple | list) or len(held) != len(ports):
        raise ShapeError(f"{operator.name}: out must be a tuple with one entry for each of {', '.join(ports)}")
    return {name: list(each) if isinstance(each, tuple) else each for name, each in zip(ports, held, strict=True)}


@functools.cache
def function_for(operator: Operator) -> Callable[..., Any]:
    """The function in `cannery.ops`."""
    shortcuts = Shortcuts(operator)

    def function(*positional: Tensor, out: Tensor = None, **keywords: Any) -> Any:
        result = shortcuts.attempt(positional, keywords, out)
        if result is not None:
            return result
        with refusing_together(operator.name, keywords):
            results = tuple(in_full(positional, keywords, out).values())
        return results[0] if len(results) == 1 else results

    def in_full(positional: tuple[Tensor, ...], keywords: dict[str, Any], out: Tensor) -> ByPort[Tensor]:
        inputs, attrs = _by_name(operator, positional, keywords)
        formats = attrs.pop("formats", None) if operator.hooks.reads_formats else None
        with about(operator.name):
            settings = Settings(tags_of(operator, formats))
            if _detours and out is None and (outputs := _detours[0](operator, inputs, attrs, formats)) is not None:
                return outputs
        outcome = execute(operator, inputs, attrs, settings, None if out is None else _out_by_port(operator, out))
        shortcuts.record(positional, keywords, out, outcome)
        return outcome.outputs

    function.__name__ = function.__qualname__ = operator.function_name
    function.__module__ = "cannery.ops"
    function.__doc__ = docstring_of(operator)
    function.__annotations__ = {}
    function.__signature__ = signature_of(operator)  # type: ignore[attr-defined]
    return function

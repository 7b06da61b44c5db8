"""Ties gradient rules to torch's autograd. A gradient that no rule gives is an error, never a zero."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from cannery.model.attrs import bind_attrs
from cannery.model.errors import CanneryError, about
from cannery.model.names import python_name
from cannery.runtime.structure import ByPort, flatten, map_ports, members, unflatten
from cannery.runtime.torch_tensors import needs_gradient, refuse_tangent
from cannery.torch.schemas import Schema

Gradients = dict[str, Any]
Rule = TypeVar("Rule", bound=Callable[..., Gradients])

_RULES: dict[str, tuple[Callable[..., Gradients], list[str]]] = {}


def gradient_of(*operators: str) -> Callable[[Rule], Rule]:
    """Register the backward pass of the named operators.

    The rule gets each output's gradient by position. By keyword it gets what it names, and only that is saved:
    any input, output or attribute, `formats` as JSON, `shapes` (the inputs' by port) and `needs` (the ports whose
    gradient is wanted). It returns a gradient for each of those ports, or None for zero. torch itself sums a
    broadcast gradient down to its input's shape, and converts its dtype.
    """

    def register(rule: Rule) -> Rule:
        parameters = inspect.signature(rule).parameters.values()
        wanted = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
        _RULES.update(dict.fromkeys(operators, (rule, wanted)))
        return rule

    return register


def is_differentiable(operator: str) -> bool:
    """Whether the operator of this CANN name has a gradient rule."""
    return operator in _RULES


@dataclass
class _Call:
    schema: Schema
    run: Callable[[], Any]
    constants: ByPort[Any]
    tensors: ByPort[torch.Tensor]
    keywords: dict[str, Any]
    outputs: ByPort[torch.Tensor] | None = None


def autograd_kernel(schema: Schema, overload: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Run a torch operator, and record it if an input needs a gradient."""

    def run() -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*arguments, **keywords)

    operator, inputs = schema.operator, schema.inputs(arguments)
    tensors = {name: held for name, held in inputs.items() if name not in schema.constants}
    flat = flatten(tensors)
    with about(operator.name):
        for tensor in flat:
            refuse_tangent(tensor)
        if not any(map(needs_gradient, flat)):
            return run()
        if operator.changed_inputs:
            raise CanneryError(
                f"overwrites {', '.join(operator.changed_inputs)}, so it cannot be differentiated, but an input needs "
                "a gradient: use torch.no_grad()"
            )
    call = _Call(schema, run, {name: inputs[name] for name in schema.constants}, tensors, keywords)
    results = _Differentiated.apply(call, *flat)  # type: ignore[no-untyped-call]
    assert call.outputs is not None
    return schema.returned(unflatten(results, call.outputs))


def _outline(by_port: ByPort[Any]) -> ByPort[bool]:
    """The structure alone, which keeps no tensor alive."""
    return map_ports(lambda _name, _tensor: True, by_port)


class _Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *_: torch.Tensor) -> tuple[torch.Tensor, ...]:
        schema, operator = call.schema, call.schema.operator
        outputs = call.outputs = schema.outputs(call.run())
        ctx.operator, ctx.inputs, ctx.outputs = operator.name, _outline(call.tensors), _outline(outputs)
        ctx.rule, wanted = _RULES.get(operator.name, (None, []))
        needed = unflatten(ctx.needs_input_grad[1:], call.tensors)
        ctx.needs = {name for name, held in needed.items() if any(members(held))}

        tensors = {python_name(name): held for name, held in (outputs | call.tensors).items()}
        others = bind_attrs(operator.definition.attrs, schema.attrs(call.keywords)) | call.constants
        others = {python_name(name): value for name, value in others.items()} | {
            "formats": call.keywords.get("formats"),
            "shapes": map_ports(lambda _, tensor: tensor.shape, call.tensors),
            "needs": ctx.needs,
        }
        # Operators that share a rule may differ in their ports, so a name that this one lacks is left to its default.
        saved = {name: tensors[name] for name in wanted if name in tensors}
        ctx.others = {name: others[name] for name in wanted if name in others}
        ctx.saved = _outline(saved)
        ctx.save_for_backward(*flatten(saved))
        return tuple(flatten(outputs))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        found: Gradients = {}
        if ctx.rule is not None:
            by_output = unflatten(gradients, ctx.outputs).values()
            found = ctx.rule(*by_output, **ctx.others, **unflatten(ctx.saved_tensors, ctx.saved))
        if missing := sorted(ctx.needs - found.keys()):
            raise CanneryError(
                f"{ctx.operator}: has no gradient for {', '.join(missing)}: detach that input, or register a rule "
                "with cannery.torch.gradient_of"
            )
        by_input = [
            (name in ctx.needs and members(found[name])) or [None] * len(members(held))
            for name, held in ctx.inputs.items()
        ]
        return None, *(gradient for held in by_input for gradient in held)

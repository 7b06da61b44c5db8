"""Ties gradient rules to torch's autograd. A gradient that no rule gives is an error, never a zero."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd import forward_ad

from cannery import catalog
from cannery.authoring import gradients as rules
from cannery.authoring.gradients import OPS, RULES, STOP, Gradients, Rule, SomeRule
from cannery.model.errors import CanneryError, DefinitionError, about
from cannery.model.names import python_name
from cannery.model.registry import defined_operator, operators_like
from cannery.runtime.structure import ByPort, flatten, map_ports, members
from cannery.runtime.torch_tensors import PLAIN_TYPES, check_memory, is_watched, refuse_tangent
from cannery.torch.schemas import Schema

_NO_RULE = Rule(lambda *_: {}, set(), set())


def _cann_name(name: str) -> str:
    """A function's name stands for its operator. Any other stays, since a rule may come before the definition."""
    catalog.load_gradients(name)
    return next((each.name for each in operators_like(name) if each.function_name == name), name)


def _rule_for(operator: str) -> Rule:
    name = operator if operator in RULES else _cann_name(operator)
    rule, defined = RULES.get(name, _NO_RULE), defined_operator(name)
    is_built_in = rule is STOP or rule.compute.__module__.startswith("cannery.catalog.")
    return _NO_RULE if is_built_in and not (defined and defined.is_built_in) else rule  # a user's has taken the name


def gradient_of(*operators: str, constants: Collection[str] = ()) -> Callable[[SomeRule], SomeRule]:
    """Register the backward pass of the named operators.

    The rule gets each output's gradient by position: zeros for an unused output, or None if that is the parameter's
    default. By keyword it gets what it names, and only that is saved: any input, output or attribute, all the
    `attrs`, `formats` as JSON, the inputs' `shapes` and `dtypes` by port, and `needs` (the ports whose gradient is
    wanted). It returns, for each of those ports, a gradient, None for zero, or a function that gives either and is
    called only if need be. A broadcast gradient is then summed down to its input's shape, and gets its dtype.

    The outputs that `constants` names need no gradient, as if they were detached.
    """
    return rules.gradient_of(*map(_cann_name, operators), constants=constants)


def is_differentiable(operator: str) -> bool:
    """Whether the operator, as `HcPost` or `hc_post`, has a gradient rule."""
    return _rule_for(operator) not in (_NO_RULE, STOP)


def autograd_kernel(schema: Schema, overload: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Run a torch operator, and record it if an input needs a gradient."""
    operator = schema.operator
    if forward_ad._current_level >= 0:
        with about(operator.name):
            for tensor in flatten(schema.tensors(arguments)):
                refuse_tangent(tensor)
    if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)) or _rule_for(operator.name) is STOP:
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*arguments, **keywords)
    if schema.changed:
        raise CanneryError(
            f"{operator.name}: overwrites {', '.join(schema.changed)}, so it cannot be differentiated, but an input "
            "needs a gradient: use torch.no_grad()"
        )
    if torch._C._are_functorch_transforms_active():
        raise CanneryError(f"{operator.name}: cannot be differentiated by torch.func: use torch.autograd.grad")
    call = _Call(schema, overload, arguments, keywords, schema.tensors(arguments), {})
    results = iter(_Differentiated.apply(call, *flatten(call.tensors)))  # type: ignore[no-untyped-call]
    return schema.returned(_each(lambda _: next(results), call.outputs))


def _each(convert: Callable[[Any], Any], by_port: ByPort[Any]) -> ByPort[Any]:
    """A quicker `map_ports`, for what cannot be refused."""
    return {
        name: [*map(convert, held)] if isinstance(held, list) else None if held is None else convert(held)
        for name, held in by_port.items()
    }


@dataclass
class _Call:
    schema: Schema
    overload: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    tensors: ByPort[torch.Tensor]
    outputs: ByPort[torch.Tensor]

    def facts(self, wanted: set[str]) -> dict[str, Any]:
        """What a rule may ask for, other than tensors."""
        attrs = self.schema.operator.bound_attrs(self.schema.attrs(self.keywords), self.tensors)
        attrs = {python_name(name): value for name, value in attrs.items()}
        inputs = self.schema.inputs(self.arguments)
        facts = {
            "attrs": attrs,
            "formats": self.keywords.get("formats"),
            "shapes": _each(lambda tensor: tensor.shape, self.tensors),
            "dtypes": _each(lambda tensor: tensor.dtype, self.tensors),
            **attrs,
            **{python_name(name): inputs[name] for name in self.schema.constants},
        }
        # Operators that share a rule may differ in their ports, so a name that this one lacks is left to its default.
        return {name: facts[name] for name in wanted if name in facts}


class _Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *_: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with torch._C._AutoDispatchBelowAutograd():
            call.outputs = call.schema.outputs(call.overload(*call.arguments, **call.keywords))
        ctx.operator = call.schema.operator.name
        ctx.rule = rule = _rule_for(ctx.operator)
        # Only outlines stay on ctx, so that it keeps alive no tensor but those that are saved.
        is_needed = iter(ctx.needs_input_grad[1:])
        ctx.needed = _each(lambda _: next(is_needed), call.tensors)
        ctx.outputs = _each(lambda tensor: (tensor.shape, tensor.dtype, tensor.device), call.outputs)
        ctx.shapes = [tensor.shape for tensor in flatten(call.tensors)]
        saved = {}
        if rule.wanted:
            tensors = {python_name(name): held for name, held in (call.outputs | call.tensors).items()}
            saved = {name: held for name, held in tensors.items() if name in rule.wanted}
            ctx.save_for_backward(*flatten(saved))
        ctx.saved = _each(lambda _: True, saved)
        ctx.facts = call.facts(rule.wanted) if len(saved) < len(rule.wanted) else {}
        ctx.set_materialize_grads(False)
        if rule.constants:
            ctx.mark_non_differentiable(*flatten({name: call.outputs[name] for name in rule.constants}))
        return tuple(flatten(call.outputs))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        needs = {name for name, held in ctx.needed.items() if any(members(held))}
        is_reached = any(gradient is not None for gradient in gradients)
        with about(ctx.operator):
            found = _apply_rule(ctx, gradients, needs) if is_reached else {}
        by_input = [members(found.get(name)) or [None] * len(members(held)) for name, held in ctx.needed.items()]
        flat = [gradient for held in by_input for gradient in held]
        return None, *(
            each if each is None else _summed_to(each, shape) for each, shape in zip(flat, ctx.shapes, strict=True)
        )


def _summed_to(gradient: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """A broadcast gradient in its input's shape. torch would sum it too, but with partial sums that may overflow."""
    added = gradient.dim() - len(shape)
    stretched = [
        axis for axis, size in enumerate(shape, added) if added >= 0 and size == 1 and gradient.shape[axis] != 1
    ]
    if not (axes := [*range(added), *stretched]):
        return gradient
    total: torch.Tensor = OPS.reduce_sum(gradient, axes, keep_dims=True)
    return total.reshape(total.shape[added:])


def _still_whole(saved: torch.Tensor) -> torch.Tensor:
    """A rule may hand it to torch, which would read past the end of a storage that has shrunk since."""
    if type(saved) in PLAIN_TYPES and not (saved.is_meta or is_watched()):
        check_memory(saved)
    return saved


def _apply_rule(ctx: Any, gradients: tuple[torch.Tensor | None, ...], needs: set[str]) -> Gradients:
    """The gradient of each port that needs one."""
    rule, given, tensors = ctx.rule, iter(gradients), iter(ctx.saved_tensors)
    saved = map_ports(lambda _, __: _still_whole(next(tensors)), ctx.saved)

    def next_or_zeros(outline: tuple[torch.Size, torch.dtype, torch.device]) -> torch.Tensor:
        gradient, (shape, dtype, device) = next(given), outline
        return torch.zeros(shape, dtype=dtype, device=device) if gradient is None else gradient

    by_output = [
        _each((lambda _: next(given)) if position in rule.takes_none else next_or_zeros, {name: held})[name]
        for position, (name, held) in enumerate(ctx.outputs.items())
    ]
    keywords = ({"needs": needs} if "needs" in rule.wanted else {}) | ctx.facts
    found = rule.compute(*by_output, **keywords | saved)
    if not isinstance(found, Mapping):
        raise DefinitionError(f"its gradient rule must return a dict by port, not a {type(found).__name__}")
    if missing := sorted(needs - found.keys()):
        raise CanneryError(
            f"has no gradient for {', '.join(missing)}: detach that input, or register a rule with "
            "cannery.torch.gradient_of"
        )
    return {name: found[name]() if callable(found[name]) else found[name] for name in needs}

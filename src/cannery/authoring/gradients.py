"""The gradient rules by operator. This needs torch, so a family's other modules do not import it."""

import inspect
import json
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch

from cannery.model.formats import Format, as_tag

OPS = torch.ops.cannery

Gradients: TypeAlias = dict[str, Any]
SomeRule = TypeVar("SomeRule", bound=Callable[..., Gradients])


class Rule(NamedTuple):
    compute: Callable[..., Gradients]
    wanted: set[str]  # its keywords
    takes_none: set[int]  # the outputs for whose gradient, if it is unused, it needs no zeros
    constants: Collection[str] = ()  # the outputs that no gradient flows through


STOP = Rule(lambda *_: {}, set(), set())
RULES: dict[str, Rule] = {}


def gradient_of(*operators: str, constants: Collection[str] = ()) -> Callable[[SomeRule], SomeRule]:
    """Register the backward pass of operators, by their CANN names. `cannery.torch.gradient_of` describes a rule."""

    def register(rule: SomeRule) -> SomeRule:
        parameters = inspect.signature(rule).parameters.values()
        wanted = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
        takes_none = {
            position
            for position, parameter in enumerate(parameters)
            if parameter.default is None and parameter.name not in wanted
        }
        RULES.update(dict.fromkeys(operators, Rule(rule, wanted, takes_none, constants)))
        return rule

    return register


def stop_gradients_at(*operators: str) -> None:
    """Have the named operators give constants, as `Tensor.detach` does."""
    RULES.update(dict.fromkeys(operators, STOP))


def format_of(port: str, formats: str | None) -> Format:
    """The layout that the JSON of a checked call gives a port."""
    return as_tag((json.loads(formats or "{}") or {}).get(port, Format.ND)).format


def only_tag_of(port: str, formats: str | None) -> str:
    """That JSON for another operator, which shares just this port."""
    return json.dumps({port: format_of(port, formats)})

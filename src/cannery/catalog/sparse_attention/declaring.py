"""Operators whose hooks are the methods of one class, so that they share one check of a call."""

import inspect
from collections.abc import Mapping
from typing import Any

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Sample, Sampler
from cannery.authoring.signatures import Signature
from cannery.kernels.program import Program
from cannery.model.names import snake_case


def plain_name(name: str) -> str:
    """For a definition in camel case: `blockShapeOptional` becomes `block_shape`."""
    return snake_case(name).removesuffix("_optional")


def declare(name: str, signature: str, dtypes: Any, attrs: Mapping[str, object], call: Any, **options: Any) -> None:
    """Declare an operator from a class of checked calls, which takes the inputs by port and the attributes.

    It has `shapes`, `add_steps` and `make_valid`, and a class method `sample` that gives inputs and attributes
    under their plain names.
    """
    ports = [port.name for port in Signature.parse(signature).inputs]

    def checked(tensors: tuple[Any, ...], given: dict[str, Any]) -> Any:
        return call(dict(zip(ports, tensors, strict=False)), given)

    def sample(sampler: Sampler) -> Sample:
        inputs, chosen = call.sample(sampler)
        given = {attr: chosen[plain_name(attr)] for attr in attrs if plain_name(attr) in chosen}
        return Sample([inputs.get(plain_name(port)) for port in ports], given)

    def kernel(program: Program, *views: Any, **given: Any) -> None:
        checked(views, given).add_steps(program, *views[len(ports) :])

    operator(
        name,
        signature,
        dtypes,
        attrs,
        summary=inspect.getdoc(call) or "",
        shape=lambda *specs, **given: checked(specs, given).shapes(),
        sample=sample,
        make_valid=lambda random, *arrays, **given: checked(arrays, given).make_valid(random),
        **options,
    )(kernel)

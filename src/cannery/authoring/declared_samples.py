"""The sampler that a declaration implies: a valid call around any shape."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from cannery.authoring.axes import evaluate, solve
from cannery.authoring.declarations import Declaration
from cannery.authoring.sampling import Drawn, Fixed, Sample, Sampled, Sampler, sample_attrs
from cannery.authoring.signatures import Pattern, PortForm, Term
from cannery.model.attrs import AttrType
from cannery.model.dtypes import INTEGERS
from cannery.model.shapes import Shape

# By input, (low, high) or a list of values; by attribute, a list of values. A bare range is that of every input.
Domain: TypeAlias = tuple[float, float] | Mapping[str, tuple[float, float] | list[Any]]

_LONG_LIST = 18
_PLAIN_VALUES: dict[str, tuple[object, ...]] = {
    AttrType.INT: (1, 2, 0, -1),
    AttrType.STR: ("",),
    AttrType.TENSOR: (np.ones(1, np.float32),),
}
_ANY_VALUE_IS_VALID: dict[str, type] = {AttrType.BOOL: bool, AttrType.FLOAT: float}


def sample_of(declaration: Declaration, domain: Domain, over: Sequence[object], sampler: Sampler) -> Sample:
    """`over` are the axes that the operator folds, among which an attribute's name may be."""
    inputs = declaration.signature.inputs
    by_name = domain if isinstance(domain, Mapping) else dict.fromkeys((port.name for port in inputs), domain)
    if numbered := [max(axis + 1, -axis) for axis in over if isinstance(axis, int)]:
        sampler = replace(sampler, shape=sampler.with_rank(max(numbered)))
    return _Choices(declaration, by_name, over, sampler).sample()


class _Choices:
    """The sizes and attributes of one call, each chosen when it is first needed."""

    def __init__(
        self, declaration: Declaration, domain: Mapping[str, Any], over: Sequence[object], sampler: Sampler
    ) -> None:
        self._attributes, self._signature, self._sampler = declaration.attributes, declaration.signature, sampler
        self._domain, self._over, self._shape = domain, over, sampler.shape
        self._keeps_defaults = bool(self._attributes) and sampler.choice(False, False, False, True)
        has_lists = any("*" in port.marks for port in self._signature.inputs)
        self._length = sampler.choice(3, 1, 2, _LONG_LIST) if has_lists else 0
        self._values: dict[str, Any] = {port.count: self._length for port in self._signature.inputs if port.count}

    def sample(self) -> Sample:
        inputs, names = self._signature.inputs, {name for term in self._signature.terms for name in term.names}
        names |= {term.anchor for term in self._signature.terms if term.anchor and term.anchor in self._domain}
        for name in self._attributes:
            is_chosen = self._attributes[name].default is not None or name in self._domain
            if name in names and is_chosen and name not in self._values:
                self._values[name] = self._attribute(name)
        exact = [port for port in inputs if port.patterns and not (port.patterns[0].broadcasts or port.is_choice)]
        exact = [port for port in exact if not port.patterns[0].is_one_element]
        if exact:
            for pattern in max(exact, key=lambda port: len(port.terms)).patterns:
                self._shape = self._lay_out(pattern)
        tensors = {port.name: self._input(port) for port in inputs if "!" not in port.marks}
        attrs = {
            name: self._values[name] if name in self._values else self._attribute(name) for name in self._attributes
        }
        return Sample([tensors[port.name] if port.name in tensors else self._constant(port) for port in inputs], attrs)

    def _lay_out(self, pattern: Pattern) -> Shape:
        """Give the wanted shape to a tensor, or the nearest that it can have."""
        sampler, terms, widths = self._sampler, pattern.terms, self._settled_widths(pattern.terms)
        groups = [index for index in range(len(terms)) if index not in widths]
        are_adjacent = len(groups) > 1 and groups[1] == groups[0] + 1
        least = sum(widths.values()) + (are_adjacent or any(terms[index].anchor for index in groups))
        shape = sampler.with_rank(least, 8 if groups else least) if least or groups else ()
        first = spare = len(shape) - sum(widths.values())
        if len(groups) > 1:  # an axis parts them: the one between, or else the first of the second
            first = sampler.axis(spare + (not are_adjacent)) % (spare + (not are_adjacent))
        widths |= dict(zip(groups, [first, spare - first, *[0] * len(groups)], strict=False))
        position = 0
        for index, term in enumerate(terms):
            if term.anchor is not None and term.anchor not in self._values:
                self._values[term.anchor] = position - sampler.choice(len(shape), 0)
            self._fit(term, shape[position : position + widths[index]])
            position += widths[index]
        return shape

    def _settled_widths(self, terms: Sequence[Term]) -> dict[int, int]:
        """By position, how many axes those terms have that the choices so far leave no freedom."""
        widths = {index: 1 for index, term in enumerate(terms) if not term.is_group}
        for index, term in enumerate(terms):
            if term.is_group and term.names and term.names[0] in self._values:
                widths[index] = len(self._values[term.names[0]])
        for index, term in enumerate(terms):
            if (axis := self._values.get(term.anchor or "")) is not None:
                stretch = range(index) if axis >= 0 else range(index, len(terms))
                for other in (other for other in stretch if other not in widths):
                    widths[other] = max(abs(axis) - sum(widths.get(each, 0) for each in stretch), 0)
        return widths

    def _fit(self, term: Term, sizes: Shape) -> None:
        for name in (name for name in term.names if name not in self._values):
            if term.name is not None:
                self._values[name] = sizes if term.is_group else sizes[0]
            elif name not in self._signature.groups:
                others = {other: self._values.get(other, 1) for other in term.names}
                self._values[name] = max(solve(term, name, sizes[0], others) or 0, 0) if term.is_solvable else sizes[0]

    def _sizes(self, port: PortForm, pattern: Pattern) -> Shape:
        if pattern.is_one_element:
            return self._sampler.choice((1,), (), (1, 1))
        for anchored in (each for each in port.patterns if any(term.anchor for term in each.terms)):
            self._lay_out(anchored)
        for name in (name for term in pattern.terms for name in term.names if name not in self._values):
            is_group = name in self._signature.groups
            self._values[name] = self._shape if is_group else self._sampler.integer(1, 5, typical=4)
        parts = (evaluate(term.tree, self._values) for term in pattern.terms)
        shape = tuple(size for part in parts for size in (part if isinstance(part, tuple) else (part,)))
        is_alone = sum(bool(port.patterns) for port in self._signature.inputs) == 1 and not self._length
        is_whole = is_alone or any(output.name == port.name for output in self._signature.outputs)
        return self._sampler.broadcastable(shape) if pattern.broadcasts and not is_whole else shape

    def _input(self, port: PortForm) -> Sampled | list[Sampled] | None:
        if "?" in port.marks and self._sampler.choice(True, False):
            return None
        return [self._tensor(port) for _ in range(self._length)] if "*" in port.marks else self._tensor(port)

    def _constant(self, port: PortForm) -> Sampled | list[Sampled] | None:
        if port.name in self._over:
            return Fixed(self._sampler.axes(len(self._shape)))
        if port.name in self._signature.groups:
            return Fixed(self._values.get(port.name, self._shape))
        if any(port.name in term.names for term in self._signature.terms):
            self._values.setdefault(port.name, self._sampler.integer(1, 3))
        return Fixed(self._values[port.name]) if port.name in self._values else self._input(port)

    def _tensor(self, port: PortForm) -> Sampled:
        patterns = port.patterns if port.is_choice else port.patterns[:1]
        shape = self._sizes(port, self._sampler.choice(*patterns)) if patterns else self._shape
        match self._domain.get(port.name):
            case tuple([low, high]):
                return Drawn(shape, low, high)
            case list(values) if shape not in ((), (1,), (1, 1)):
                return Drawn(shape, min(values), max(values))
            case list(values):
                is_whole = self._sampler.dtypes[port.name] in INTEGERS and isinstance(values[0], float)
                value = self._sampler.choice(*((2, 0, 1, 3) if is_whole else values))
                return Fixed([[value]] if shape == (1, 1) else [value] if shape == (1,) else value)
        return shape

    def _attribute(self, name: str) -> object:
        sampler, (kind, default, choices), rank = self._sampler, self._attributes[name], len(self._shape)
        if name in self._over:
            return sampler.axis(max(rank, 1)) if kind == AttrType.INT else sampler.axes(rank) or [-1]
        if self._keeps_defaults and default is not None:
            return default
        if options := self._domain.get(name) or sorted(choices, key=lambda each: each != default):
            return sampler.choice(*options)
        if kind in _ANY_VALUE_IS_VALID:
            return sample_attrs(sampler, {name: _ANY_VALUE_IS_VALID[kind] if default is None else default})[name]
        if default is not None:
            return sampler.choice(default)  # the only value that is known to be valid
        plain = _PLAIN_VALUES.get(kind, ([], [1], [0]))
        is_size = any(name in term.names for term in self._signature.terms)
        return sampler.choice(
            *plain[:2] if is_size or any(port.count == name for port in self._signature.outputs) else plain
        )

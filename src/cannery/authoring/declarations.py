"""Declaration: a signature and its attributes, from which the checks and the shapes of a call derive."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from cannery.authoring.axes import Axes
from cannery.authoring.definitions import Attribute, DTypes, attributes_of, definition_of
from cannery.authoring.signatures import OPEN, PortForm, Signature
from cannery.kernels.views import View
from cannery.model.attrs import AttrType
from cannery.model.errors import AttrError, CanneryError, DefinitionError, FormatError, ShapeError, brief, suggestion
from cannery.model.names import python_name
from cannery.model.opdef import OpDef
from cannery.model.ports import Port
from cannery.model.registry import Hook, call_hook
from cannery.model.shapes import UNKNOWN_RANK, Shape, UnknownRankError
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.structure import ByPort, Held, members

MAX_LIST = 65_536


@contextmanager
def declaring(name: str, body: Callable[..., object]) -> Iterator[None]:
    """Any refusal inside is a fault of the declaration, at its place."""
    try:
        yield
    except CanneryError as error:
        code = getattr(inspect.unwrap(body), "__code__", None)
        place = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
        raise DefinitionError(f"{place}{name}: {error}") from None


def checked_count(attr: str, count: int, least: int = 1) -> int:
    """The length of a list of outputs, which cannot stay symbolic."""
    if not least <= count <= MAX_LIST:
        raise AttrError(f"{attr} is {count}, but must be from {least} to {MAX_LIST:,}")
    return int(count)


@dataclass
class Declaration:
    """`checks` are hooks that may refuse a call, once it fits the signature. `only_if` is the decorators'."""

    signature: Signature
    attributes: Mapping[str, Attribute]
    definition: OpDef
    checks: list[Hook] = field(default_factory=list)
    only_if: Mapping[str, str | Hook] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        name: str,
        signature: Signature,
        dtypes: DTypes | OpDef,
        body: Hook | None,
        attrs: Mapping[str, object] | None,
    ) -> "Declaration":
        """If `dtypes` is a full definition, that gives the attributes, and must have the signature's ports."""
        if not isinstance(dtypes, OpDef):
            attributes = attributes_of(body, attrs)
            return cls(signature, attributes, definition_of(name, signature, dtypes, attributes))
        for ports, defined in ((signature.inputs, dtypes.inputs), (signature.outputs, dtypes.outputs)):
            if [port.name for port in ports] != [*defined]:
                raise DefinitionError(f"its signature must have the ports of its definition: {', '.join(defined)}")
        defaults = {
            attr.name: Attribute(attr.type, attr.default if attr.optional else None) for attr in dtypes.attrs.values()
        }
        return cls(signature, defaults, dtypes)

    def __post_init__(self) -> None:
        sizes = (AttrType.INT, AttrType.LIST_INT)
        given = [name for name, each in self.attributes.items() if each.type in sizes]
        self.signature.check([*given, *(port.name for port in self.signature.inputs if "!" in port.marks)])
        for term in self.signature.terms:
            for name, is_list in [
                (term.anchor or "", False),
                *((name, name in self.signature.groups) for name in term.names),
            ]:
                if name in self.attributes and self.attributes[name].type != sizes[is_list]:
                    raise DefinitionError(
                        f"the attribute {name} must be {'a list of integers' if is_list else 'an integer'}"
                    )
        for port in (*self.signature.inputs, *self.signature.outputs):
            if port.count and port.count not in given:
                raise DefinitionError(f"`{port.name}*{port.count}` names no integer attribute")

    @classmethod
    def assumed(cls, definition: OpDef) -> "Declaration":
        """For a definition that comes with no signature: every tensor is taken to have one shape."""

        def side(ports: Mapping[str, Port]) -> str:
            return ", ".join(
                f"{name}{'?' * port.is_optional}{'*' * port.is_dynamic}: T" for name, port in ports.items()
            )

        signature = Signature.parse(f"{side(definition.inputs)} -> {side(definition.outputs)}", default="[...]")
        return cls.of(definition.name, signature, definition, None, None)

    def gives_shapes(self) -> bool:
        """Whether the signature gives the outputs' shapes. One that gives only a part of them is refused."""
        outputs = self.signature.outputs
        if not any(port.patterns for port in outputs):
            return False
        if not all(port.patterns for port in outputs):
            raise DefinitionError("either every output needs its axes in brackets, or there must be a `shape=`")
        for port in (port for port in outputs if "*" in port.marks and not (port.count or self.is_mapped)):
            raise DefinitionError(f"{port.name} is a list, so it needs a count, as in `{port.name}*num`")
        return True

    def attrs_in(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """A hook's keywords, under the names that the signature knows."""
        return {name: attrs[python_name(name)] for name in self.attributes if python_name(name) in attrs}

    def sources_and_targets(self, views: Sequence[Held[View]]) -> tuple[ByPort[View], ByPort[View]]:
        """A kernel's views by port. An output that is written in place is among both."""
        inputs, outputs = self.definition.inputs, self.definition.outputs
        sources, fresh = dict(zip(inputs, views, strict=False)), iter(views[len(inputs) :])
        return sources, {name: sources[name] if name in sources else next(fresh) for name in outputs}

    def check_same_blocking(self, *specs: Held[TensorSpec]) -> None:
        """Elements pair up by position, which means nothing between a blocked layout and another one."""
        labelled = (
            each for port, held in zip(self.signature.inputs, specs, strict=True) for each in port.labelled(held)
        )
        tagged = {label: spec.format for label, spec in labelled if spec.format != "ND" and spec.size != 1}
        if len(set(tagged.values())) > 1 and not all(tag.is_plain for tag in tagged.values()):
            raise FormatError(" and ".join(f"{label} in {tag}" for label, tag in tagged.items()) + " do not line up")

    def checking_before(self, rule: Hook) -> Hook:
        """A shape rule for what the signature cannot say, which gets only calls that fit it."""

        def shapes(*specs: Held[TensorSpec], **attrs: Any) -> object:
            self._checked(specs, attrs)
            try:
                return call_hook(rule, specs, attrs)
            except UnknownRankError:
                if any("*" in port.marks for port in self.signature.outputs):
                    raise
                return (
                    UNKNOWN_RANK if len(self.signature.outputs) == 1 else [UNKNOWN_RANK] * len(self.signature.outputs)
                )

        return shapes

    def shapes(self, *specs: Held[TensorSpec], **attrs: Any) -> object:
        """The shape rule."""
        if self.is_mapped:
            by_member = [self._shapes(each, attrs) for each in self.each_member(specs)]
            shapes: list[Any] = [list(each) for each in zip(*by_member, strict=True)]
        else:
            single = zip(self.signature.outputs, self._shapes(specs, attrs), strict=True)
            shapes = [
                [shape] * checked_count(port.count, attrs[port.count], least=0) if "*" in port.marks else shape
                for port, shape in single
            ]
        return shapes[0] if len(shapes) == 1 else shapes

    @property
    def is_mapped(self) -> bool:
        """Whether it goes through its lists in step, as the foreach operators do: they have no counts to say else."""
        has_lists = any("*" in port.marks for port in self.signature.inputs)
        return has_lists and all("*" in port.marks and not port.count for port in self.signature.outputs)

    def each_member(self, tensors: Sequence[Any]) -> list[list[Any]]:
        """The first member of each list with the other tensors, then the second, and so on."""
        lengths = {len(held) for held in tensors if isinstance(held, list)}
        if len(lengths) > 1:
            names = " and ".join(port.name for port in self.signature.inputs if "*" in port.marks)
            raise ShapeError(f"{names} must be lists of one length, not of {' and '.join(map(str, sorted(lengths)))}")
        return [[held[n] if isinstance(held, list) else held for held in tensors] for n in range(max(lengths))]

    def _shapes(self, specs: Sequence[Held[TensorSpec]], attrs: Mapping[str, Any]) -> list[Shape | None]:
        axes = self._checked(specs, attrs)
        return [
            axes.shape_of(port.patterns[0]) if "?" not in port.marks or self._is_given(port, specs, attrs) else None
            for port in self.signature.outputs
        ]

    def _is_given(self, output: PortForm, specs: Sequence[Held[TensorSpec]], attrs: Mapping[str, Any]) -> bool:
        """Whether a call has an optional output. It has none whose memory or sizes are those of an absent input."""
        given = {port.name: held is not None for port, held in zip(self.signature.inputs, specs, strict=True)}
        names = {name for port in self.signature.inputs if given[port.name] for name in (port.name, *port.names)}
        if not (given.get(output.name, True) and {*output.names} <= {*names, *self.attributes, OPEN}):
            return False
        if (condition := self.only_if.get(output.name)) is None:
            return True
        return bool(
            call_hook(condition, specs, attrs) if callable(condition) else (self.attrs_in(attrs) | given)[condition]
        )

    def _checked(self, specs: Sequence[Held[TensorSpec]], attrs: Mapping[str, Any]) -> Axes:
        for name, value in self.attrs_in(attrs).items():
            if (choices := self.attributes[name].choices) and value not in choices:
                raise AttrError(f"{name} is {brief(value)}{suggestion(value, [*map(str, choices)])}")
        for port, held in zip(self.signature.inputs, specs, strict=True):
            if port.count and (count := attrs[port.count]) != len(members(held)):
                tensors = f"the number of tensors in {port.name}, which is {len(members(held))}"
                raise AttrError(f"{port.count} is {count}, but must be {tensors}")
        axes = Axes(self.signature, specs, self.attrs_in(attrs))
        for check in self.checks:
            call_hook(check, specs, {"sizes": axes.sizes, **attrs})
        return axes

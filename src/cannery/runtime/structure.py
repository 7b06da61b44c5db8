"""What a port holds: one tensor, a list of them if it is dynamic, or None if it is left out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

from cannery.model.errors import ShapeError, about, brief, suggestion
from cannery.model.ports import Port

Item = TypeVar("Item")
Other = TypeVar("Other")
Held: TypeAlias = Item | list[Item] | None
ByPort: TypeAlias = dict[str, Held[Item]]


def members(held: Held[Item]) -> list[Item]:
    """The tensors of one port."""
    return held if isinstance(held, list) else [] if held is None else [held]


def members_or_gap(held: Held[Item]) -> list[Item | None]:
    """The tensors of one port, or a single None if it is left out."""
    return [*members(held)] or [None]


def flatten(by_port: ByPort[Item]) -> list[Item]:
    """The tensors of all ports, in order."""
    return [item for held in by_port.values() for item in members(held)]


def leaves(value: Any) -> Iterator[Any]:
    """What nested lists, tuples and ranges hold, in order."""
    if isinstance(value, list | tuple | range):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def map_ports(convert: Callable[[str, Item], Other], by_port: ByPort[Item]) -> ByPort[Other]:
    """`convert(port name, tensor)` for each tensor, in the same structure. A refusal names the port."""
    converted: ByPort[Other] = {}
    for name, held in by_port.items():
        with about(name):
            items = [convert(name, item) for item in members(held)]
        converted[name] = items if isinstance(held, list) else items[0] if items else None
    return converted


def unflatten(items: Iterable[Other], like: ByPort[Item]) -> ByPort[Other]:
    """The inverse of `flatten`."""
    remaining = iter(items)
    return map_ports(lambda _name, _item: next(remaining), like)


def in_port_order(ports: Mapping[str, Port], given: Mapping[str, Any], kind: str = "input") -> ByPort[Any]:
    """What the caller gave for each port, in the declared order, after checking that it is all there."""
    if not isinstance(given, Mapping):
        raise ShapeError(f"{kind}s are given as a dict by port name ({', '.join(ports)}), not as {brief(given)}")
    for name in given:
        if name not in ports:
            raise ShapeError(f"no {kind} {brief(name)}{suggestion(name, ports)}")
    ordered: ByPort[Any] = {}
    for name, port in ports.items():
        held = given.get(name)
        if held is None and not port.is_optional:
            raise ShapeError(f"missing {kind} {name}")
        if port.may_be_empty and (held is None or (isinstance(held, list | tuple) and not held)):
            held = None
        elif port.is_dynamic:
            if not isinstance(held, list | tuple) or not held:
                raise ShapeError(f"{name} is a dynamic {kind}: give a list of one or more tensors")
            held = list(held)
        elif isinstance(held, list):
            held = tuple(held)  # numbers, not tensors: only a dynamic port holds a list
        ordered[name] = held
    return ordered

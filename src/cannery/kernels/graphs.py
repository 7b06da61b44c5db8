"""Graph: a traced formula as plain data. Equal graphs share one kernel, whichever function they came from."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cannery.kernels.values import FOLDS, Formula, Value, constant, in_order, leaf
from cannery.model.dtypes import INTEGERS, DType, integer_limits
from cannery.model.errors import DefinitionError


class _Node(NamedTuple):
    primitive: str
    dtype: DType
    operands: tuple[int, ...]
    number: Any
    spelling: str  # tells -0.0 from 0.0, which equality does not


@dataclass(frozen=True)
class Graph:
    """Values are numbered: the arguments, then the nodes. Call it with values to trace it again."""

    dtypes: tuple[DType, ...]
    nodes: tuple[_Node, ...]
    results: tuple[int, ...]

    @classmethod
    def between(cls, arguments: Sequence[Value], results: Sequence[Value]) -> "Graph":
        """The part of a formula that leads from `arguments`, which may be any of its values, to `results`."""
        numbers = {id(value): number for number, value in enumerate(arguments)}
        nodes: list[_Node] = []
        for value in in_order(results, frozenset(numbers)):
            if value.primitive == "leaf":
                raise DefinitionError("a formula uses a value that is not one of its arguments")
            operands = tuple(numbers[id(operand)] for operand in value.operands)
            numbers[id(value)] = len(arguments) + len(nodes)
            nodes.append(_Node(value.primitive, value.dtype, operands, value.payload, repr(value.payload)))
        return cls(
            tuple(value.dtype for value in arguments), tuple(nodes), tuple(numbers[id(each)] for each in results)
        )

    @classmethod
    def trace(cls, formula: Formula, dtypes: Iterable[DType]) -> "Graph":
        """What a formula does to arguments of these dtypes."""
        arguments = placeholders(dtypes)
        result = formula(*arguments)
        results = result if isinstance(result, tuple) else (result,)
        if not all(isinstance(value, Value) for value in results):
            raise DefinitionError("a formula returns a Value, or a tuple of them")
        return cls.between(arguments, results)

    def __call__(self, *arguments: Value) -> tuple[Value, ...]:
        values = list(arguments)
        for node in self.nodes:
            values.append(Value(node.primitive, node.dtype, tuple(values[each] for each in node.operands), node.number))
        return tuple(values[number] for number in self.results)

    def varies_with(self, arguments: Iterable[int]) -> list[bool]:
        """For each result, whether it depends on one of these arguments other than through a fold."""
        varying = set(arguments)
        for number, node in enumerate(self.nodes, len(self.dtypes)):
            if node.primitive not in FOLDS and not varying.isdisjoint(node.operands):
                varying.add(number)
        return [number in varying for number in self.results]

    @property
    def result_dtypes(self) -> list[DType]:
        dtypes = [*self.dtypes, *(node.dtype for node in self.nodes)]
        return [dtypes[number] for number in self.results]


def placeholders(dtypes: Iterable[DType]) -> list[Value]:
    """Leaves to trace with. Each one's payload is its position."""
    return [leaf(dtype, position) for position, dtype in enumerate(dtypes)]


def folds_by_pass(results: Sequence[Value]) -> list[list[Value]]:
    """The folds behind `results`, grouped so that each group needs only those before it."""
    depths: dict[int, int] = {}
    passes: list[list[Value]] = []
    for value in in_order(results):
        depth = max((depths[id(operand)] for operand in value.operands), default=0)
        if value.primitive in FOLDS:
            passes.extend([] for _ in range(len(passes), depth + 1))
            passes[depth].append(value)
            depth += 1
        depths[id(value)] = depth
    return passes


def identity_of(fold: str, dtype: DType) -> Value:
    """What a fold gives over no elements."""
    least, greatest = (
        integer_limits(dtype) if dtype in INTEGERS else (0, 1) if dtype is DType.bool else (-math.inf, math.inf)
    )
    return constant({"sum_of": 0, "product_of": 1, "max_of": least, "min_of": greatest}[fold], dtype)

"""What an operator's sampler works with. Property tests, the benchmark and generated cases all draw from it.

The caller picks a column and a shape. The sampler makes a valid call around them, choosing the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from cannery.kernels.randomness import Randomness
from cannery.model.dtypes import DType
from cannery.model.shapes import Shape

Item = TypeVar("Item")


@dataclass(frozen=True)
class Drawn:
    """An input that is valid only within a range. Integers reach both bounds."""

    shape: Shape
    low: float
    high: float


@dataclass(frozen=True)
class Fixed:
    """An input with these very values: a number, nested lists or an array."""

    values: object


# A bare shape is an input that may hold any values.
Sampled: TypeAlias = Shape | Drawn | Fixed


@dataclass(frozen=True)
class Sample:
    """One valid call. `inputs` is in port order, with a list for a dynamic port and None for an absent one."""

    inputs: Sequence[Sampled | list[Sampled] | None]
    attrs: Mapping[str, object] = field(default_factory=dict)
    formats: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Sampler:
    """`shape` is wanted for the main tensor, and `dtypes` holds every port's, outputs included.

    Without `random`, every choice is the typical one, which is what the benchmark times.
    """

    shape: Shape
    dtypes: Mapping[str, DType]
    random: Randomness | None = None
    typical_axis: int = -1

    def integer(self, low: int, high: int, typical: int | None = None) -> int:
        """From `low` to `high`, both included. Typically `low`, unless another is given."""
        if self.random is None:
            return low if typical is None else typical
        return low + int(self.random.below(high - low + 1, 1)[0])

    def choice(self, *options: Item) -> Item:
        """One of the options; typically the first."""
        return options[self.integer(0, len(options) - 1)]

    def axis(self, rank: int) -> int:
        """An axis of a tensor of rank 1 or more, counted from either end."""
        return self.integer(-rank, rank - 1, self.typical_axis)

    def axes(self, rank: int) -> list[int]:
        """Distinct axes in any order, counted from either end; perhaps none."""
        if self.random is None:
            return [self.typical_axis] if rank else []
        return [axis - self.choice(0, rank) for axis in self.permutation(rank)[: self.integer(0, rank)]]

    def permutation(self, count: int) -> list[int]:
        """0 to `count` - 1 in some order; typically reversed."""
        order = range(count)[::-1] if self.random is None else self.random.distinct(count, count)
        return [int(each) for each in order]

    def broadcastable(self, shape: Shape) -> Shape:
        """A shape that broadcasts to `shape`; typically the same."""
        if self.choice(True, False):
            return shape
        return tuple(self.choice(size, 1) for size in shape[self.integer(0, len(shape)) :])

    def with_rank(self, least: int, most: int = 8) -> Shape:
        """`shape`, with leading sizes of 1 added or leading axes merged to bring its rank within these."""
        shape = (1,) * (least - len(self.shape)) + self.shape
        while len(shape) > most:
            shape = (shape[0] * shape[1], *shape[2:])
        return shape


def sample_attrs(sampler: Sampler, attrs: Mapping[str, object]) -> dict[str, object]:
    """Values for those of `define`'s attributes that are floats or bools, for which any value is valid."""
    sampled: dict[str, object] = {}
    for name, given in attrs.items():
        if given is float or isinstance(given, float):
            sampled[name] = sampler.choice(0.5 if given is float else given, 0.25, -1.5, 3.0)
        elif given is bool or isinstance(given, bool):
            sampled[name] = sampler.choice(given is True, given is not True)
    return sampled

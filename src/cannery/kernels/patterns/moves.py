"""How a short run is copied: in a few moves of one width, of which the last overlaps the one before."""

from collections.abc import Iterator
from typing import NamedTuple

from cannery.kernels.llvm.builder import CACHE_LINE, Builder, Span
from cannery.kernels.values import Value, minimum
from cannery.model.shapes import cdiv

_MOST_UNROLLED = 4


class Moves(NamedTuple):
    """`number` is 0 if there are so many that they take a loop."""

    lanes: int
    number: int

    @classmethod
    def of(cls, length: int, itemsize: int) -> "Moves":
        lanes = min(1 << length.bit_length() - 1, CACHE_LINE // itemsize)
        return cls(lanes, count if (count := cdiv(length, lanes)) <= _MOST_UNROLLED else 0)

    def spans(self, k: Builder, length: Value) -> Iterator[Span]:
        last = length - self.lanes
        if not self.number:
            yield from (Span(minimum(start, last), self.lanes) for start in k.range(0, length, self.lanes))
            return
        yield from (Span(n * self.lanes, self.lanes) for n in range(self.number - 1))
        yield Span(last if self.number > 1 else 0, self.lanes)

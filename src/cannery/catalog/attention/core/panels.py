"""Small matrices in a thread's own memory: their products, and the moves between them and the tensors."""

from collections.abc import Callable
from typing import NamedTuple

from cannery.catalog.attention.core.operands import Lines
from cannery.kernels.llvm.builder import Buffer, Position, Span
from cannery.kernels.primitives import multiply_add
from cannery.kernels.values import Value, constant, minimum, where

Place = tuple[Value, Value, Value]  # of a line in its tensor: batch or block, head, token


class Panel(NamedTuple):
    """A matrix whose lines lie `pitch` apart."""

    buffer: Buffer
    pitch: Value | int

    def line(self, number: Value) -> Buffer:
        return self.buffer.at(number * self.pitch)

    def from_column(self, column: Value) -> "Panel":
        return Panel(self.buffer.at(column), self.pitch)

    def clear(self, height: Value | int, width: Value | int) -> None:
        """Set it to 0. The width is in whole vectors."""
        k = self.buffer.builder
        lanes = k.lanes(self.buffer.dtype)
        for number in k.range(0, height):
            for column in k.range(0, width, lanes):
                self.line(number)[Span(column, lanes)] = 0


def put(buffer: Buffer, position: Position, value: Value) -> None:
    """Store a float as it is, which saves the search for nan."""
    buffer.bits[position] = value.astype(buffer.dtype).reinterpret(buffer.bits.dtype)


def multiply(
    left: Panel,
    right: Panel,
    product: Panel,
    sizes: tuple[Value, Value, Value],
    finish: Callable[[Value, Value, Span], Value],
    *,
    transposes_left: bool = False,
) -> None:
    """product = finish(left @ right, product, columns), for a height, a depth and a width in whole vectors.

    Vectors run along the width, and each sum is taken in order, so the bytes do not depend on the CPU's vectors.
    """
    k, (height, depth, width) = product.buffer.builder, sizes
    lanes, zero = k.lanes(product.buffer.dtype), constant(0, product.buffer.dtype)
    down, along = (1, left.pitch) if transposes_left else (left.pitch, 1)
    done: Value | int = 0
    # The sums of a step fill half the registers. The second shape is for what is left, and for decoding.
    for step_height, vectors in ((4, 2 if k.target.register_bytes == 32 else 4), (8, 1)):
        first, done = done, width & -(vectors * lanes)
        for column in k.range(first, done, vectors * lanes):
            spans = [Span(column + vector * lanes, lanes) for vector in range(vectors)]
            for top in k.range(0, height, step_height):
                numbers = [minimum(top + n, height - 1) for n in range(step_height)]  # the last line may repeat
                starts = [left.buffer.at(number * down) for number in numbers]
                totals = [[k.variable(zero, lanes) for _ in spans] for _ in numbers]
                for n in k.range(0, depth):
                    loaded = [right.line(n)[span] for span in spans]
                    for start, line in zip(starts, totals, strict=True):
                        factor = start[n * along]
                        for vector, total in zip(loaded, line, strict=True):
                            total.set(multiply_add(factor, vector, total.get()))
                for n, span in enumerate(spans):
                    targets = [product.line(number) for number in numbers]
                    results = [
                        finish(line[n].get(), target[span], span) for line, target in zip(totals, targets, strict=True)
                    ]
                    for target, result in zip(targets, results, strict=True):
                        put(target, span, result)


def transpose(source: Panel, target: Panel, height: Value, width: Value) -> None:
    """`height` and `width` are those of the source."""
    k = source.buffer.builder
    for number in k.range(0, height):
        for column in k.range(0, width):
            target.line(column).bits[number] = source.line(number).bits[column]


def load(
    source: Lines,
    place_of: Callable[[Value], Place],
    count: Value,
    target: Panel,
    prefetch: Callable[[Place], None] = lambda _: None,
) -> None:
    """Widen `count` lines into a panel."""
    k = target.buffer.builder
    with k.when(source.data.is_present):
        for number in k.range(0, count):
            prefetch(place := place_of(number))
            for chunk in k.range(0, source.chunks):
                run, copy = source.data.at(*place, chunk), target.line(number).at(chunk * source.width)
                for span in k.spans(source.width, k.lanes(copy.dtype)):
                    put(copy, span, run[span])


def dequantise(source: Lines, places_of: Callable[[Value], tuple[Place, Place]], count: Value, target: Panel) -> None:
    """Apply the scales of lines that have been loaded. Each has a place in its tensor, and one in its sequence."""
    if source.scale is None or source.offset is None:
        return
    k = target.buffer.builder
    for number in k.range(0, count):
        place = [where(source.by_sequence != 0, b, a) for a, b in zip(*places_of(number), strict=True)]
        line, scale, offset = target.line(number), source.scale.at(*place), source.offset.at(*place)
        for by_channel in (True, False):
            with k.when(source.scale.strides[3] == int(by_channel)):
                for span in k.spans(source.channels, k.lanes(line.dtype)):
                    channel = span if by_channel else 0
                    put(line, span, (line[span] + offset[channel]) * scale[channel])


def store(
    source: Panel,
    count: Value,
    target: Lines,
    place_of: Callable[[Value], Place],
    finish: Callable[[Value, Value], Value] = lambda element, _: element,
) -> None:
    """Round `finish(element, number of its line)` into lines of one chunk."""
    k = source.buffer.builder
    for number in k.range(0, count):
        line = target.data.at(*place_of(number))
        for span in k.spans(target.width, k.lanes(source.buffer.dtype)):
            line[span] = finish(source.line(number)[span], number)

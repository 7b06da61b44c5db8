"""Small matrices in a thread's own memory: their products, and the moves between them and the tensors."""

from collections.abc import Callable
from typing import NamedTuple

from cannery.catalog.attention.core.operands import WIDEST_VECTOR, Lines
from cannery.kernels.llvm.builder import Buffer, Builder, Position, Span
from cannery.kernels.primitives import multiply_add
from cannery.kernels.values import Value, constant, minimum, where

Place = tuple[Value, Value, Value]  # of a line in its tensor: batch or block, head, token
_LINES = 4
_TOKENS_AHEAD = 8  # the CPU does not foresee lines that lie a page or more apart


class Panel(NamedTuple):
    """A matrix whose lines lie `pitch` apart."""

    buffer: Buffer
    pitch: Value | int

    def line(self, number: Value) -> Buffer:
        return self.buffer.at(number * self.pitch)

    def from_column(self, column: Value) -> "Panel":
        return Panel(self.buffer.at(column), self.pitch)

    def clear(self, height: Value | int, width: Value | int) -> None:
        """Set it to 0. The width is rounded up to whole vectors."""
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
    finish: Callable[[Value, Value, Value], Value],
    *,
    transposes_left: bool = False,
) -> None:
    """product = finish(left @ right, product, number of the line), for a height, a depth and a width.

    The width is rounded up to whole vectors. Each sum is taken in order, so the bytes do not depend on their length.
    """
    k, (height, depth, width) = product.buffer.builder, sizes
    lanes, zero = k.lanes(product.buffer.dtype), constant(0, product.buffer.dtype)
    down, along = (1, left.pitch) if transposes_left else (left.pitch, 1)
    width = width + lanes - 1 & -lanes
    done: Value | int = 0
    # The sums of a step fill half the registers. The second shape is for what is left.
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
                for position, span in enumerate(spans):
                    results = [
                        finish(line[position].get(), product.line(number)[span], number)
                        for line, number in zip(totals, numbers, strict=True)
                    ]
                    for number, result in zip(numbers, results, strict=True):
                        put(product.line(number), span, result)


def multiply_lines(left: Panel, right: Panel, product: Panel, sizes: tuple[Value, Value, Value], scale: Value) -> None:
    """product = left @ right.T * scale, for a width too small to fill a vector. Both are 0 past the depth.

    Vectors run along the depth. They have one length on every CPU, so the order of the sums is the same too.
    """
    k, (height, depth, width) = product.buffer.builder, sizes
    for column in k.range(0, width):
        for top in k.range(0, height, _LINES):
            numbers = [minimum(top + n, height - 1) for n in range(_LINES)]
            totals = [k.variable(constant(0, scale.dtype), WIDEST_VECTOR) for _ in numbers]
            for start in k.range(0, depth, WIDEST_VECTOR):
                vector = right.line(column)[span := Span(start, WIDEST_VECTOR)]
                for number, total in zip(numbers, totals, strict=True):
                    total.set(multiply_add(left.line(number)[span], vector, total.get()))
            sums = _sums_of_lanes(k, [total.get() for total in totals]) * scale
            for lane, number in enumerate(numbers):
                put(product.line(number), column, k.shuffle(sums, sums, [lane * WIDEST_VECTOR // _LINES]))


def _sums_of_lanes(k: Builder, vectors: list[Value]) -> Value:
    """One vector that holds each one's sum, evenly spaced. Each round halves the lanes that a sum is spread over."""
    gap = WIDEST_VECTOR // 2
    while gap:
        pairs = [*zip(vectors[::2], vectors[1::2], strict=False)] or [(vectors[0], vectors[0])]
        lanes = [lane for lane in range(2 * WIDEST_VECTOR) if not lane & gap]
        lanes = lanes if len(vectors) > 1 else [lane & ~gap for lane in range(WIDEST_VECTOR)]
        vectors = [k.shuffle(*pair, lanes) + k.shuffle(*pair, [lane + gap for lane in lanes]) for pair in pairs]
        gap //= 2
    return vectors[0]


def transpose(source: Panel, target: Panel, height: Value, width: Value) -> None:
    """`height` and `width` are those of the source."""
    k = source.buffer.builder
    for number in k.range(0, height):
        for column in k.range(0, width):
            target.line(column).bits[number] = source.line(number).bits[column]


def load(source: Lines, place_of: Callable[[Value], Place], count: Value, target: Panel) -> None:
    """Widen `count` lines into a panel."""
    k = target.buffer.builder
    with k.when(source.data.is_present):
        for number in k.range(0, count):
            place = place_of(number)
            for chunk in k.range(0, source.chunks):
                run, copy = source.data.at(*place, chunk), target.line(number).at(chunk * source.width)
                for span in k.spans(source.width, k.lanes(copy.dtype)):
                    run.at(_TOKENS_AHEAD * source.data.strides[2]).prefetch(span)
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

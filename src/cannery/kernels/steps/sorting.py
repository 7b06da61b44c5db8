"""The best few of each row, and the stable order of whole numbers. Full sorts of floats go to NumPy."""

from collections.abc import Iterator

import numpy as np

from cannery.kernels.llvm.builder import INDEX, Buffer, Builder, Span
from cannery.kernels.loops import Loops
from cannery.kernels.primitives import index_along
from cannery.kernels.values import Precision, Value, apply, constant, leaf, maximum, minimum, where
from cannery.kernels.views import View
from cannery.model.dtypes import UNSIGNED, Array, DType, integer_limits
from cannery.model.errors import ShapeError

_MOST_IN_REGISTERS = 64
_SCANNED_AT_ONCE = 16
_DIGIT_BITS = 11
_FIRST, _LAST = (constant(limit, INDEX) for limit in integer_limits(INDEX))


def _check_countable(count: int, indices: View) -> None:
    if count > integer_limits(indices.dtype)[1]:
        raise ShapeError(f"{count:,} elements are too many for indices of {indices.dtype}")


def _sort_key(x: Value, stored: DType, largest: bool) -> Value:
    """A signed integer that is less for a better element."""
    signed = DType.int64 if stored.itemsize == 8 else DType.int32
    sign, all_but_sign = integer_limits(signed)
    if stored.is_float:
        infinity = 0x7FF << 52 if signed is DType.int64 else 0xFF << 23
        bits = x.reinterpret(signed)
        magnitude = bits & all_but_sign
        key = where(magnitude > infinity, all_but_sign, where(bits < 0, -magnitude, magnitude))
    else:
        key = x.astype(signed) ^ sign if stored in UNSIGNED else x.astype(signed)
    return ~key if largest else key


def _entry(key: Value, index: Value) -> Value:
    """A key of 32 bits above an index, so that no two are equal and the lower index wins a tie."""
    return key.astype(INDEX) << 32 | index


def top_k(program: Loops, source: View, values: View | None, indices: View, largest: bool) -> None:
    width, count, stored = source.shape[-1], indices.shape[-1], source.dtype
    _check_countable(width, indices)
    if not indices.size:
        return
    rows = indices.size // count
    source, indices = program.rows(source, (rows, width)), indices.reshape((rows, count))
    packs = stored.itemsize <= 4 and width < 2**32 and program.precision is not Precision.REFERENCE
    if packs and count <= _MOST_IN_REGISTERS:
        program.launch(
            _keep_best,
            [source, source.strides[0], width, values, indices, count],
            items=rows,
            item_bytes=4 * width + 256 * count,  # an insertion takes as long as moving that much
            lanes=max(8, 1 << (count - 1).bit_length()),
            largest=largest,
        )
        return

    def key_of(x: Value) -> Value:
        key = _sort_key(x, stored, largest)
        return _entry(key, index_along(1)) if packs else key

    program.map(key_of, [source], [keys := program.temporary(source.shape, INDEX)])
    program.raw_numpy(_sort_entries if packs else _sort_keys, [], [keys, indices])
    if values is not None:
        program.gather_runs(source.bits(), indices, values.reshape(indices.shape).bits(), 1)


def _sort_entries(entries: Array, indices: Array) -> None:
    count = indices.shape[1]
    if count < entries.shape[1]:
        entries.partition(count - 1)
    best = entries[:, :count]
    best.sort()
    np.bitwise_and(best, 2**32 - 1, out=indices, casting="unsafe")


def _sort_keys(keys: Array, indices: Array) -> None:
    indices[...] = np.argsort(keys, kind="stable")[:, : indices.shape[1]]


def _lanes_where(k: Builder, condition: Value, lanes: int) -> Iterator[Value]:
    """A loop over the numbers of the lanes in which a condition holds."""
    emitter = k.emitter
    mask = emitter.lower(condition)
    packed = emitter.pure(f"i{lanes}", 1, f"bitcast {mask} to i{lanes}", mask)
    left = k.variable(leaf(INDEX, emitter.pure("i64", 1, f"zext {packed} to i64", packed)))
    with k.forever() as go_on_if:
        bits = left.get()
        go_on_if(bits != 0)
        yield leaf(INDEX, emitter.effect("i64", 1, f"call i64 @llvm.cttz({emitter.lower(bits)}, i1 true)"))
        left.set(bits & bits - 1)


def _keep_best(
    k: Builder,
    rows: Iterator[Value],
    source: Buffer,
    stride: Value,
    width: Value,
    values: Buffer | None,
    indices: Buffer,
    count: Value,
    *,
    lanes: int,
    largest: bool,
) -> None:
    """The best entries so far stay in order in the last `count` lanes of a vector. Few elements get past the last."""
    spare, found = lanes - count, k.local(INDEX, lanes)
    for row in rows:
        given = source.at(row * stride)
        best = k.variable(where(k.lane_numbers(lanes).astype(INDEX) < spare, _FIRST, _LAST), lanes)
        for span in k.spans(width, _SCANNED_AT_ONCE):
            held = best.get()
            bar = (k.shuffle(held, held, [lanes - 1]) >> 32).astype(DType.int32)
            for lane in _lanes_where(k, _sort_key(given[span], source.dtype, largest) <= bar, span.lanes):
                index, held = lane + span.start, best.get()
                entry = _entry(_sort_key(given[index], source.dtype, largest), index)
                moved_up = k.shuffle(held, k.spread(_FIRST, lanes), [lanes, *range(lanes - 1)])
                best.set(minimum(held, maximum(moved_up, entry)))
        found[Span(0, lanes)] = best.get()
        for rank in k.range(0, count):
            index = found[spare + rank] & 2**32 - 1
            indices[row * count + rank] = index
            if values is not None:
                values.bits[row * count + rank] = given.bits[index]


def stable_order(program: Loops, keys: View, order: View, places: View) -> None:
    _check_countable(keys.size, order)
    if keys.size:
        program.launch(_sort_by_digits, [program.contiguous(keys), order, places, keys.size], items=1, item_bytes=0)


def _sort_by_digits(
    k: Builder, once: Iterator[Value], keys: Buffer, order: Buffer, places: Buffer, count: Value
) -> None:
    """A counting sort for each digit in which the keys differ, from the lowest. `places` holds the order before it."""
    starts, top_digit = k.local(INDEX, 1 << _DIGIT_BITS), (1 << _DIGIT_BITS) - 1
    least, greatest, shift = k.variable(_LAST), k.variable(_FIRST), k.variable(constant(0, DType.uint64))

    def from_this_digit(key: Value) -> Value:
        return apply("right_shift", (key.astype(INDEX) - least.get()).astype(DType.uint64), shift.get())

    def start_of(item: Value) -> Buffer:
        return starts.at((from_this_digit(keys[item]) & top_digit).astype(INDEX))

    for _ in once:
        for item in k.range(0, count):
            least.set(minimum(least.get(), keys[item].astype(INDEX)))
            greatest.set(maximum(greatest.get(), keys[item].astype(INDEX)))
            order[item] = item
        with k.forever() as go_on_if:
            go_on_if(shift.get() < 64)
            reach = from_this_digit(greatest.get())
            go_on_if(reach != 0)
            digits, total = minimum(reach, top_digit).astype(INDEX) + 1, k.variable(0)
            for digit in k.range(0, digits):
                starts[digit] = 0
            for item in k.range(0, count):
                places[item], tally = order[item], start_of(item)
                tally[0] = tally[0] + 1
            for digit in k.range(0, digits):
                before = total.get()
                total.set(before + starts[digit])
                starts[digit] = before
            for place in k.range(0, count):
                item = places[place].astype(INDEX)
                start = start_of(item)
                order[start[0]] = item
                start[0] = start[0] + 1
            shift.set(shift.get() + _DIGIT_BITS)
        for place in k.range(0, count):
            places[order[place].astype(INDEX)] = place

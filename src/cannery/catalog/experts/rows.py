"""The two passes over tokens' rows: spreading each to its experts' places, and summing those again with weights."""

from collections.abc import Iterator, Sequence

from cannery.kernels.llvm.builder import INDEX, Buffer, Builder, Span
from cannery.kernels.llvm.storage import prepared_to_round
from cannery.kernels.primitives import multiply_add
from cannery.kernels.program import Program
from cannery.kernels.values import Value, constant, minimum, where
from cannery.kernels.views import View
from cannery.model.dtypes import DType
from cannery.model.shapes import cdiv

DROPPED = -1
_AHEAD_BYTES, _PREFETCHED_FROM = 768, 2 << 20

_Matrix = tuple[Buffer, Value]  # its memory, and the stride between its rows


def _matrix(program: Program, view: View) -> tuple[View, int]:
    view = program.rows(view, view.shape)
    return view, view.strides[0]


def _row(matrix: _Matrix, number: Value) -> Buffer:
    return matrix[0].at(number * matrix[1])


def _is_row(number: Value, count: Value) -> Value:
    return (number >= 0) & (number < count)


def spread_rows(program: Program, tokens: View, places: View, target: View, is_filled: View | None = None) -> None:
    """target[places[t, j]] = tokens[t], bit for bit. A place that the target lacks is skipped, and none comes twice.

    The rows that `is_filled` does not mark become 0. Without it, the places must name them all.
    """
    if not (places.size and target.size):
        program.fill(target, 0)
        return
    (count, slots), width = places.shape, tokens.size // places.shape[0]
    source, rows = _matrix(program, program.reshape(tokens, (count, width)).bits()), target.size // width
    program.launch(
        _spread,
        [source, program.contiguous(places), slots, target.bits(), rows, width, is_filled, cdiv(rows, count)],
        items=count,
        item_bytes=(tokens.nbytes + target.nbytes) // count,
        streams=program.streams(target),
    )


def _spread(
    k: Builder,
    tokens: Iterator[Value],
    source: _Matrix,
    places: Buffer,
    slots: Value,
    target: Buffer,
    rows: Value,
    width: Value,
    is_filled: Buffer | None,
    rows_per_token: Value,
    *,
    streams: bool,
) -> None:
    """Going by tokens, each is read from memory only once. A token also clears its share of the blank rows."""

    def spans(row: Buffer) -> Iterator[Span]:
        return k.spans(width, 4 * k.lanes(target.dtype), then=8, stream_to=row if streams else None)

    for token in tokens:
        for pair in k.range(token * slots, (token + 1) * slots):
            place = places[pair].astype(INDEX)
            with k.when(_is_row(place, rows)):
                for span in spans(row := target.at(place * width)):
                    row[span] = _row(source, token)[span]
        if is_filled is not None:
            for place in k.range(token * rows_per_token, minimum((token + 1) * rows_per_token, rows)):
                with k.when(~is_filled[place]):
                    for span in spans(row := target.at(place * width)):
                        row[span] = 0


def sum_rows(
    program: Program,
    rows: View,
    places: View,
    weights: View | None,
    sums: View,
    *,
    starts: View | None = None,
    bias: tuple[View, View] | None = None,
    addends: Sequence[View] = (),
    skips_zeros: bool = False,
) -> None:
    """sums[t] = the addends' rows t + the sum over j of weights[t, j] * rows[places[t, j]], rounded once.

    A place that `rows` lacks adds nothing, and with `skips_zeros` nor does a weight of 0. `bias` is a matrix, and for
    each place the checked number of a row of it, which is added before weighting. With `starts`, the places and
    weights are flat, and those of sum t run from starts[t] to starts[t + 1].
    """
    if not sums.size:
        return
    count, width = sums.shape
    program.launch(
        _sum,
        [
            _matrix(program, rows),
            rows.shape[0],
            program.contiguous(places),
            places.size,
            None if weights is None else program.contiguous(weights),
            places.size // count if starts is None else starts,
            None if bias is None else (_matrix(program, bias[0]), program.contiguous(bias[1])),
            tuple(_matrix(program, each) for each in addends),
            sums,
            width,
        ],
        items=count,
        item_bytes=(cdiv(places.size, count) + len(addends) + 1) * width * sums.dtype.itemsize,
        streams=program.streams(sums),
        wide=program.computed(sums.dtype),
        skips_zeros=skips_zeros and weights is not None,
        prefetches=rows.nbytes >= _PREFETCHED_FROM,
    )


def _sum(
    k: Builder,
    tokens: Iterator[Value],
    rows: _Matrix,
    count: Value,
    places: Buffer,
    pairs: Value,
    weights: Buffer | None,
    slots: Value | Buffer,
    bias: tuple[_Matrix, Buffer] | None,
    addends: tuple[_Matrix, ...],
    sums: Buffer,
    width: Value,
    *,
    streams: bool,
    wide: DType,
    skips_zeros: bool,
    prefetches: bool,
) -> None:
    """A token's rows are read side by side, so that the total stays in registers."""
    for token in tokens:
        first, stop = (slots[each] if isinstance(slots, Buffer) else each * slots for each in (token, token + 1))
        target = sums.at(token * width)
        for span in k.spans(width, 8 * k.lanes(wide), stream_to=target if streams else None, any_order=True):
            total = k.variable(constant(0, wide), span.lanes)
            # Rows are too short for the CPU to find them ahead, so ask: further on, or else in the next token's rows.
            ahead = constant(span.start, INDEX) + _AHEAD_BYTES // sums.dtype.itemsize
            for addend in addends:
                if prefetches and span.lanes > 1:
                    _row(addend, token).prefetch(Span(ahead, span.lanes))
                total.set(total.get() + _row(addend, token)[span])
            skipped, ahead = where(ahead < width, 0, stop - first), where(ahead < width, ahead, ahead - width)
            for pair in k.range(first, stop):
                if prefetches and span.lanes > 1:
                    later = places[minimum(pair + skipped, pairs - 1)].astype(INDEX)
                    _row(rows, later).prefetch(Span(ahead, span.lanes))
                place = places[pair].astype(INDEX)
                weight = constant(1, wide) if weights is None else weights[pair].astype(wide)
                with k.when(_is_row(place, count) & (weight != 0) if skips_zeros else _is_row(place, count)):
                    term = _row(rows, place)[span].astype(wide)
                    if bias is not None:
                        term = term + _row(bias[0], bias[1][pair].astype(INDEX))[span]
                    total.set(multiply_add(weight, term, total.get()))
            target[span] = prepared_to_round(total.get(), sums.dtype)

"""Routes: which row each pair of a token and an expert gets, and the tokens' way there, quantised or not."""

from collections.abc import Iterator
from typing import NamedTuple

from cannery.catalog.experts.rows import DROPPED, spread_rows
from cannery.catalog.quantisation.scaling import quantised_row, saturated
from cannery.kernels.llvm.builder import INDEX, Buffer, Builder
from cannery.kernels.program import Program
from cannery.kernels.values import Value, where
from cannery.kernels.views import View
from cannery.model.dtypes import DType

UNQUANTISED, STATIC, DYNAMIC = -1, 0, 1


class Routes(NamedTuple):
    """`places` has the shape of `expert_idx`. `is_filled` marks the rows that a pair has, unless all do."""

    expert_idx: View
    places: View
    is_filled: View | None = None
    first_expert: int = 0

    def send(self, program: Program, source: View, target: View) -> None:
        """Move the rows of `source`, which has one for each token or one for each pair."""
        is_by_token = source.shape[0] == self.places.shape[0]
        places = self.places if is_by_token else self.places.reshape((self.places.size, 1))
        spread_rows(program, source, places, target, self.is_filled)


def sorted_routes(program: Program, expert_idx: View, places: View) -> Routes:
    """Every pair gets a row, in the stable order of the experts."""
    program.stable_order(expert_idx, program.temporary(places.shape, places.dtype), places)
    return Routes(expert_idx, places.reshape(expert_idx.shape))


def counted_routes(
    program: Program,
    expert_idx: View,
    places: View,
    counts: View,
    rows: int,
    *,
    first_expert: int = 0,
    capacity: int = 0,
    cumulative: bool = False,
    pairs_by_row: View | None = None,
) -> Routes:
    """As `sorted_routes`, for just the experts that `counts` has room for. The other pairs are dropped.

    With a `capacity`, each expert has that many rows, and drops the pairs that come after. They are counted, though.
    `pairs_by_row` gets the pairs in the order of their experts, going round from `first_expert`.
    """
    expert_idx, order = program.contiguous(expert_idx), program.temporary(places.shape, places.dtype)
    is_filled = program.temporary((rows,), DType.bool)
    program.stable_order(expert_idx, order, places)
    program.launch(
        _assign_rows,
        [
            expert_idx,
            order,
            order.size,
            first_expert,
            counts,
            counts.size,
            capacity,
            places,
            is_filled,
            rows,
            pairs_by_row,
        ],
        items=1,
        item_bytes=0,
        cumulative=cumulative,
    )
    return Routes(expert_idx, places.reshape(expert_idx.shape), is_filled, first_expert)


def _assign_rows(
    k: Builder,
    once: Iterator[Value],
    expert_idx: Buffer,
    order: Buffer,
    pairs: Value,
    first_expert: Value,
    counts: Buffer,
    experts: Value,
    capacity: Value,
    places: Buffer,
    is_filled: Buffer,
    rows: Value,
    pairs_by_row: Buffer | None,
    *,
    cumulative: bool,
) -> None:
    for _ in once:
        for expert in k.range(0, experts):
            counts[expert] = 0
        for row in k.range(0, rows):
            is_filled[row] = False
        before = k.variable(0)  # the pairs of experts below the first
        for rank in k.range(0, pairs):
            pair = order[rank].astype(INDEX)
            expert = expert_idx[pair].astype(INDEX) - first_expert
            places[pair] = DROPPED
            before.set(before.get() + (expert < 0).astype(INDEX))
            with k.when((expert >= 0) & (expert < experts)):
                slot = counts[expert].astype(INDEX)
                counts[expert] = slot + 1
                padded = where(slot < capacity, expert * capacity + slot, DROPPED)
                places[pair] = row = where(capacity > 0, padded, rank - before.get())
                with k.when((row >= 0) & (row < rows)):
                    is_filled[row] = True
        for expert in k.range(1, experts) if cumulative else ():
            counts[expert] = counts[expert] + counts[expert - 1]
        if pairs_by_row is not None:
            for rank in k.range(0, pairs):
                row = rank - before.get()
                pairs_by_row[where(row < 0, row + pairs, row)] = order[rank]


def expand(
    program: Program,
    routes: Routes,
    quant_mode: int,
    inputs: tuple[View, View | None, View | None],
    expanded_x: View,
    expanded_scale: View | None,
) -> None:
    """Send x, scale and offset along. A token is quantised before it is copied, so only once if that will do."""
    x, scale, offset = inputs
    if quant_mode == STATIC:
        assert scale is not None
        factors = [scale.reshape(()), program.constant(0, scale.dtype) if offset is None else offset.reshape(())]
        steps = program.temporary(x.shape, expanded_x.dtype)
        program.map(lambda x, scale, offset: saturated(x * scale + offset, steps.dtype), [x, *factors], [steps])
        x, scale = steps, None
    elif quant_mode != UNQUANTISED:
        x, scale = _quantised_rows(program, routes, x, scale, expanded_x.dtype)
    routes.send(program, x, expanded_x)
    if expanded_scale is not None and scale is not None:
        routes.send(program, scale, expanded_scale)
    elif expanded_scale is not None:
        program.fill(expanded_scale, 0)


def _quantised_rows(
    program: Program, routes: Routes, x: View, smoothing: View | None, dtype: DType
) -> tuple[View, View]:
    (tokens, width), slots = x.shape, 1
    if smoothing is not None and smoothing.shape[0] > 1:
        smoothing, slots = _by_pair(program, routes, smoothing), routes.places.shape[1]
    steps, scales = (
        program.temporary((tokens, slots, width), dtype),
        program.temporary((tokens * slots,), DType.float32),
    )
    x = program.reshape(x, (tokens, 1, width))
    if smoothing is None:
        program.reduce(lambda x: quantised_row(x, dtype), [x], [steps, scales], [2])
    else:
        program.reduce(lambda x, factor: quantised_row(x * factor, dtype), [x, smoothing], [steps, scales], [2])
    return steps.reshape((tokens * slots, width)), scales


def _by_pair(program: Program, routes: Routes, by_expert: View) -> View:
    """The row of each pair's expert. A dropped pair gets the first."""
    bounds = [program.constant(each, INDEX) for each in (routes.first_expert, by_expert.shape[0])]

    def row_of(expert: Value, first: Value, count: Value) -> Value:
        row = expert.astype(INDEX) - first
        return where((row >= 0) & (row < count), row, 0)

    program.map(row_of, [routes.expert_idx, *bounds], [rows := program.temporary(routes.expert_idx.shape, INDEX)])
    program.gather(by_expert, rows, picked := program.temporary((*rows.shape, by_expert.shape[1]), by_expert.dtype))
    return picked

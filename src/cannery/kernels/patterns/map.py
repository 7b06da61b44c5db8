"""The map pattern: a formula applied to every element of views that have one shape."""

from collections.abc import Callable, Iterator, Sequence

from cannery.kernels.graphs import Graph
from cannery.kernels.llvm.builder import Buffer, Builder, Span
from cannery.kernels.llvm.launch import Argument, Launch
from cannery.kernels.patterns.axes import AxisTable, axis_table, locate
from cannery.kernels.patterns.prefetching import gains_by_prefetching, prefetch_beyond
from cannery.kernels.patterns.runs import map_runs
from cannery.kernels.patterns.tiles import STAGED_TILE, Access, cut_into_tiles
from cannery.kernels.patterns.widths import lanes_for
from cannery.kernels.values import Value, minimum
from cannery.kernels.views import View

_STRETCHED_AT_ONCE = 8


def vector_map(graph: Graph, views: Sequence[View], streams: bool) -> Launch:
    """The map over its inputs and then its outputs. With `streams`, the one output may be stored past the caches."""
    return map_runs(graph, views, streams) or _map_tiles(graph, views, streams)


def _map_tiles(graph: Graph, views: Sequence[View], streams: bool) -> Launch:
    """One kernel serves every shape that gives its operands the same access."""
    tiles = cut_into_tiles(views)
    accesses = tuple(
        tiles.access(n, view.dtype.itemsize, is_input=n < len(graph.dtypes)) for n, view in enumerate(views)
    )
    operands: list[Argument] = []
    for position, (view, access) in enumerate(zip(views, accesses, strict=True)):
        moves = tiles.moves(position, access) if access.has_moves else None
        moves_per_slab = 0 if moves is None else len(moves) // tiles.slabs
        operands.append((view, tiles.cut_strides[position], moves, moves_per_slab))
    tile_bytes = tiles.slabs * tiles.slab_size * sum(view.dtype.itemsize for view in views)
    return Launch(
        _sweep_tiles,
        (tuple(operands), tiles.slab_size, tiles.slabs, tiles.cut_size, axis_table(tiles.outer_axes)),
        tiles.count,
        tile_bytes,
        graph=graph,
        accesses=accesses,
        # With a strided input a vector is half a cache line, and streaming those can be 17 times as slow.
        streams=streams and accesses[-1].kind == "flat" and all(access.kind != "strided" for access in accesses),
        prefetches=gains_by_prefetching(graph, views),
    )


class _Operand:
    """One tensor, inside the kernel."""

    def __init__(
        self, k: Builder, access: Access, tensor: Buffer, cut_stride: Value, moves: Buffer, moves_per_slab: Value
    ) -> None:
        self.k, self.access, self.tensor, self.cut_stride = k, access, tensor, cut_stride
        self._moves, self._moves_per_slab = moves, moves_per_slab
        if access.is_staged:
            self._stage = k.local(tensor.dtype, STAGED_TILE + access.run)
            self._staged_offset, self._staged_slabs = k.variable(0), k.variable(0)

    def _each_move(self, slabs: Value) -> Iterator[tuple[Value, Span]]:
        for move in self.k.range(0, slabs * self._moves_per_slab):
            yield self._moves[2 * move], Span(self._moves[2 * move + 1], self.access.run)

    def reader(self, offset: Value, slabs: Value) -> Callable[[Span], Value]:
        """Make ready to read the tile at `offset`."""
        source = self.tensor.at(offset)
        if self.access.kind == "constant":
            element = source[0]
            return lambda _: element
        if self.access.kind == "flat":
            return source.__getitem__
        if self.access.kind == "strided":
            return lambda span: source.every(self.access.run, span)
        # A broadcast row is the same in tile after tile, and is staged only once.
        with self.k.when((offset != self._staged_offset.get()) | (slabs > self._staged_slabs.get())):
            self._staged_offset.set(offset)
            self._staged_slabs.set(slabs)
            self._fill_stage(source.bits, slabs)
        return self._stage.__getitem__

    def _fill_stage(self, source: Buffer, slabs: Value) -> None:
        k, stage, run = self.k, self._stage.bits, self.access.run
        if self.access.has_moves:
            for start, span in self._each_move(slabs):
                stage[span] = source[Span(start, span.lanes if self.access.kind == "copied" else 1)]
            return
        for span in k.spans(slabs, _STRETCHED_AT_ONCE):
            column, lanes = source[span], span.lanes * run
            rows = k.shuffle(column, column, (lane // run for lane in range(lanes))) if span.lanes > 1 else column
            stage[Span(span.start * run, lanes)] = rows

    def target(self, offset: Value) -> Buffer:
        """Where to write the tile at `offset`."""
        return self._stage if self.access.is_staged else self.tensor.at(offset)

    def flush(self, offset: Value, slabs: Value) -> None:
        """Move a staged tile to its place."""
        if self.access.is_staged:
            for start, span in self._each_move(slabs):
                self.tensor.bits[Span(offset + start, span.lanes)] = self._stage.bits[span]


def _sweep_tiles(
    k: Builder,
    tiles: Iterator[Value],
    arguments: Sequence[tuple[Buffer, Value, Buffer, Value]],
    slab_size: Value,
    slabs_per_tile: Value,
    cut_size: Value,
    outer_axes: AxisTable,
    *,
    graph: Graph,
    accesses: tuple[Access, ...],
    streams: bool,
    prefetches: bool,
) -> None:
    operands = [_Operand(k, access, *argument) for access, argument in zip(accesses, arguments, strict=True)]
    input_count, lanes = len(graph.dtypes), lanes_for(k, graph, [operand.tensor for operand in operands])
    is_uniform = len({operand.tensor.dtype for operand in operands if operand.access.kind != "constant"}) == 1
    if any(access.kind == "strided" for access in accesses):  # their shuffles grow fast, and keep the lanes in order
        lanes, is_uniform = min(lanes, max(8, 32 // operands[-1].tensor.dtype.itemsize)), False
    tiles_along_cut, _ = k.divmod(cut_size + slabs_per_tile - 1, slabs_per_tile)
    for tile in tiles:
        outer_index, along_cut = k.divmod(tile, tiles_along_cut)
        first_slab = along_cut * slabs_per_tile
        slabs = minimum(slabs_per_tile, cut_size - first_slab)
        offsets = locate(k, outer_index, outer_axes, [first_slab * each.cut_stride for each in operands])
        placed = list(zip(operands, offsets, strict=True))
        readers = [operand.reader(offset, slabs) for operand, offset in placed[:input_count]]
        coming = [each.tensor.at(at) for each, at in placed[:input_count] if prefetches and each.access.kind == "flat"]
        targets = [operand.target(offset) for operand, offset in placed[input_count:]]
        for span in k.spans(slabs * slab_size, lanes, stream_to=targets[0] if streams else None, any_order=is_uniform):
            prefetch_beyond(span, coming)
            results = graph(*(read(span) for read in readers))
            for target, result in zip(targets, results, strict=True):
                target[span] = result
        for operand, offset in placed[input_count:]:
            operand.flush(offset, slabs)

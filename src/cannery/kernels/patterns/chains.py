"""The chain pattern: a scatter that combines all the rows for one target at once, and so rounds only once."""

from collections.abc import Iterator

from cannery.kernels.llvm.builder import INDEX, Buffer, Builder
from cannery.kernels.llvm.launch import Launch
from cannery.kernels.llvm.storage import prepared_to_round
from cannery.kernels.values import Value, apply, minimum, where
from cannery.kernels.views import View
from cannery.model.dtypes import DType

_TILE = 2048
_END = -1


def link_chains(indices: View, firsts: View, nexts: View) -> Launch:
    """For each target that is named, the first place in `indices` that names it. For each place, the next such one."""
    return Launch(_link, (indices, firsts, nexts, indices.size), 1, 0)


def _link(k: Builder, items: Iterator[Value], indices: Buffer, firsts: Buffer, nexts: Buffer, count: Value) -> None:
    for _ in items:
        for place in k.range(0, count):
            firsts[indices[place].astype(INDEX)] = _END
        for done in k.range(0, count):
            first = firsts.at(indices[place := count - 1 - done].astype(INDEX))
            nexts[place], first[0] = first[0], place


def combine_chains(links: tuple[View, View, View], source: View, target: View, combine: str, wide: DType) -> Launch:
    """`links` are those of `link_chains`. `target` is a contiguous matrix, and each row of `source` is contiguous."""
    rows, width = source.shape
    arguments = (*links, source, source.strides[0], target, width)
    return Launch(_combine, arguments, rows, 3 * width * source.dtype.itemsize, combine=combine, wide=wide)


def _combine(
    k: Builder,
    places: Iterator[Value],
    indices: Buffer,
    firsts: Buffer,
    nexts: Buffer,
    source: Buffer,
    source_stride: Value,
    target: Buffer,
    width: Value,
    *,
    combine: str,
    wide: DType,
) -> None:
    """The first place of each chain does the work of the whole chain, a tile at a time."""
    totals = k.local(wide, _TILE)

    def fold(so_far: Buffer, place: Value, into: Buffer, left: Value) -> None:
        given = source.at(place * source_stride + left)
        for span in k.spans(minimum(width - left, _TILE), 2 * k.lanes(wide), then=4):
            total = apply(combine, so_far[span].astype(wide), given[span].astype(wide))
            into[span] = prepared_to_round(total, into.dtype)

    for place in places:
        index = indices[place].astype(INDEX)
        for left in k.range(0, where(firsts[index] == place, width, 0), _TILE):
            kept, link = target.at(index * width + left), k.variable(nexts[place])
            with k.when(link.get() == _END):
                fold(kept, place, kept, left)
            with k.when(link.get() != _END):
                fold(kept, place, totals, left)
                with k.forever() as go_on_if:
                    go_on_if(nexts[link.get()] != _END)
                    fold(totals, link.get(), totals, left)
                    link.set(nexts[link.get()])
                fold(totals, link.get(), kept, left)

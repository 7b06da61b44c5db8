"""The rotation that every rotary embedding is made of: the elements of a head, turned in pairs."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cannery.kernels.llvm.builder import CACHE_LINE, Buffer, Builder, Span
from cannery.kernels.patterns.axes import AxisTable, axis_table, run_starts
from cannery.kernels.patterns.prefetching import prefetch_beyond
from cannery.kernels.primitives import multiply_add
from cannery.kernels.program import Program
from cannery.kernels.range_faults import Remedy
from cannery.kernels.values import Value, where
from cannery.kernels.views import View, merge_axes
from cannery.model.dtypes import DType
from cannery.model.shapes import cdiv

_ITEM_PAIRS = 1 << 13
_FEWEST_HEADS = 8  # along one axis, to pay for finding where they start


class Pairs(NamedTuple):
    """The first and the second member of each pair, as two views of one tensor."""

    first: View
    second: View


def halves(view: View) -> Pairs:
    """Each element of the first half of the last axis goes with its like in the second."""
    half = view.shape[-1] // 2
    return Pairs(view.narrow(-1, 0, half), view.narrow(-1, half, half))


def quarters(view: View) -> Pairs:
    """As `halves`, within each half."""
    return halves(view.reshape((*view.shape[:-1], 2, view.shape[-1] // 2)))


def neighbours(view: View) -> Pairs:
    """Each even element of the last axis goes with the next."""
    leading = [slice(None)] * (len(view.shape) - 1)
    return Pairs(view[(*leading, slice(0, None, 2))], view[(*leading, slice(1, None, 2))])


def rotate(program: Program, x: Pairs, cos: Pairs, sin: Pairs, y: Pairs, *, backward: bool = False) -> None:
    """y = x * cos + (-second, first) * sin, with broadcasting. `backward` applies the transposed matrix.

    y may be x itself, and else overlaps no input.
    """
    shape = y.first.shape
    if not y.first.size:
        return
    operands = [Pairs(*(view.broadcast_to(shape) for view in each)) for each in (x, cos, sin, y)]
    if not (program.takes_native_code and all(map(_is_dense, operands))):
        program.map(functools.partial(_turned, backward=backward), [*x, *cos, *sin], y)
        return
    axes = merge_axes([each.first.narrow(-1, 0, 1) for each in operands]) or [(1, (0,) * len(operands))]
    heads, strides = axes.pop(max(range(len(axes)), key=lambda n: (min(axes[n][0], _FEWEST_HEADS), n)))
    per_item, itemsize = min(heads, cdiv(_ITEM_PAIRS, shape[-1])), y.first.dtype.itemsize
    is_aligned = y.first.strides[-1] == 1 and _gap(y) * itemsize % CACHE_LINE == 0
    program.launch(
        _rotate_heads,
        [
            tuple(each.first for each in operands),
            tuple(map(_gap, operands)),
            shape[-1],
            (strides, heads, per_item, axis_table(axes)),
        ],
        items=cdiv(heads, per_item) * math.prod(size for size, _ in axes),
        item_bytes=4 * per_item * shape[-1] * itemsize,
        steps=tuple(each.first.strides[-1] for each in operands),
        backward=backward,
        mends=program.remedy is Remedy.WIDEN,
        streams=is_aligned and program.streams(y.first, [x.first]),
    )


def _gap(pairs: Pairs) -> int:
    return pairs.second.offset - pairs.first.offset


def _is_dense(pairs: Pairs) -> bool:
    """Whether whole vectors of each member can be moved: they lie apart in two runs, or alternate in one."""
    return pairs.first.strides[-1] == 1 or (pairs.first.strides[-1] == 2 and _gap(pairs) == 1)


def _turned(*values: Value, backward: bool) -> tuple[Value, Value]:
    first, second, cos1, cos2, sin1, sin2 = values
    if backward:
        return multiply_add(first, cos1, second * sin2), multiply_add(second, cos2, -(first * sin1))
    return multiply_add(first, cos1, -(second * sin1)), multiply_add(second, cos2, first * sin2)


class _Head(NamedTuple):
    """One head of a tensor, inside the kernel. Its pairs start `step` apart, and their members lie `gap` apart."""

    start: Buffer
    gap: Value
    step: int

    def _both(self, span: Span) -> Span:
        # Loaded in any order, bfloat16 comes as its even lanes and then its odd ones, with no shuffle.
        return Span(2 * span.start, 2 * span.lanes, any_order=self.start.dtype is DType.bfloat16)

    def read(self, k: Builder, span: Span) -> tuple[Value, Value]:
        if self.step == 1 or span.lanes == 1:
            first = span if self.step == 1 else Span(2 * span.start, 1)
            return self.start[first], self.start[first + self.gap]
        both = self._both(span)
        loaded = self.start[both]
        if both.any_order:
            return k.halves(loaded, both.lanes)
        even, odd = (k.shuffle(loaded, loaded, range(member, both.lanes, 2)) for member in (0, 1))
        return even, odd

    def write(self, k: Builder, span: Span, pair: tuple[Value, Value]) -> None:
        if self.step == 1 or span.lanes == 1:
            first = span if self.step == 1 else Span(2 * span.start, 1)
            self.start[first], self.start[first + self.gap] = pair
        elif (both := self._both(span)).any_order:
            self.start[both] = k.join(*pair)
        else:
            self.start[both] = k.shuffle(*pair, (lane // 2 + lane % 2 * span.lanes for lane in range(both.lanes)))


def _rotate_heads(
    k: Builder,
    items: Iterator[Value],
    tensors: Sequence[Buffer],
    gaps: Sequence[Value],
    count: Value,
    walk: tuple[Sequence[Value], Value, Value, AxisTable],
    *,
    steps: tuple[int, ...],
    backward: bool,
    mends: bool,
    streams: bool,
) -> None:
    """A call in place cannot be run again after an overflow, so it `mends` each vector in float64 as it goes."""
    any_order = {*steps} == {1} and len({each.dtype for each in tensors}) == 1
    lanes = k.lanes(tensors[0].dtype) * (2 if steps[-1] == 1 else 1)
    for starts in run_starts(k, items, tensors, *walk):
        *sources, y = map(_Head, starts, gaps, steps)
        for span in k.spans(count, lanes, then=8, stream_to=y.start if streams else None, any_order=any_order):
            prefetch_beyond(Span(2 * span.start, 2 * span.lanes), starts[:1] if span.lanes > 1 else ())
            turned = _turned(*_read(k, sources, span), backward=backward)
            y.write(k, span, _mended(k, turned, sources, span, backward) if mends else turned)


def _read(k: Builder, sources: Sequence[_Head], span: Span) -> list[Value]:
    return [member for source in sources for member in source.read(k, span)]


def _mended(
    k: Builder, turned: tuple[Value, Value], sources: Sequence[_Head], span: Span, backward: bool
) -> tuple[Value, Value]:
    """Finite lanes stay, or their last bits would depend on which others share a vector with them."""
    first, second = (k.variable(member, span.lanes) for member in turned)
    with k.when(k.any(~(abs(turned[0] + turned[1]) < math.inf))):
        # Arithmetic is emitted where its operands are, so they are read again to keep it in this branch.
        wide = _turned(*(value.widened() for value in _read(k, sources, span)), backward=backward)
        for member, exact in zip((first, second), wide, strict=True):
            quick = member.get()
            member.set(where(abs(quick) < math.inf, quick, exact.astype(quick.dtype)))
    return first.get(), second.get()

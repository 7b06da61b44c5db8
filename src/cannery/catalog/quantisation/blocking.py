"""The step that gives each block of a tensor a scale of its own."""

from collections.abc import Callable, Mapping, Sequence

from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.shapes import Shape, cdiv

BlockFormula = Callable[..., tuple[Value, Value]]
_MANY_ELEMENTS = 1 << 16  # from which more launches cost less than to wait for each block's scale in turn


def block_counts(shape: Shape, sizes: Mapping[int, int]) -> Shape:
    """How many blocks there are along each axis. `sizes` has a block's size by axis, counted from the start."""
    return tuple(cdiv(size, sizes.get(axis, 1)) for axis, size in enumerate(shape))


def leading(view: View, shape: Shape) -> View:
    """The part of this shape that starts at the first element."""
    return view[tuple(slice(size) for size in shape)]


def by_blocks(
    program: Program,
    quantise: BlockFormula,
    inputs: Sequence[View],
    y: View,
    scales: View,
    sizes: Mapping[int, int],
    values: Callable[..., Value] = lambda x: x,
) -> None:
    """y, scales = quantise(values(*inputs)), folding over each block. A block that is cut short ends in zeros.

    The inputs broadcast to y. It is contiguous, as is `scales`, which has an element for each block.
    """
    if not y.size:
        return
    counts = block_counts(y.shape, sizes)
    lengths = [min(sizes.get(axis, 1), size) for axis, size in enumerate(y.shape)]
    whole = tuple(count * length for count, length in zip(counts, lengths, strict=True))
    if whole != y.shape:
        program.fill(padded := program.temporary(whole, program.computed(inputs[0].dtype)), 0)
        program.map(values, inputs, [leading(padded, y.shape)])
        by_blocks(program, quantise, [padded], padded_y := program.temporary(whole, y.dtype), scales, sizes)
        program.copy(leading(padded_y, y.shape), y)
        return
    split = tuple(size for pair in zip(counts, lengths, strict=True) for size in pair)
    sources = [view.broadcast_to(y.shape).reshape(split) for view in inputs]
    axes, in_passes = range(1, len(split), 2), y.size >= _MANY_ELEMENTS
    program.reduce(lambda *each: quantise(values(*each)), sources, [y, scales], axes, in_passes=in_passes)

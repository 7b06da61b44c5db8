"""The three sums of a convolution, for any number of axes. Images have their channels first.

The windows of a block of outputs are the columns of a matrix, so each block is one matrix product for each group.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cannery.catalog.convolutions.geometry import Geometry, Tap, taps_of
from cannery.catalog.products.matrix_products import in_hf32
from cannery.kernels.program import Program
from cannery.kernels.steps.blas import Result, check_sums, pieces, summed_in
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.shapes import Shape

_PIECE_ELEMENTS = 1 << 20  # of the images that are widened at once, and of the columns of a block
# BLAS repacks the filter for each block, so blocks are never very thin, as far as memory allows.
_LEAST_COLUMNS, _MOST_ELEMENTS = 512, 1 << 24
_HF32_DROPPED_BITS = 13  # as on Ascend 950


def operands(program: Program, *views: View, enable_hf32: bool) -> list[View]:
    """As the cube sees them."""
    return [in_hf32(program, view, _HF32_DROPPED_BITS) if enable_hf32 else view for view in views]


def convolve(
    program: Program, geometry: Geometry, weights: View, image: View, results: Sequence[Result], fill: int = 0
) -> None:
    """The forward sum, over padding that holds `fill`. The results' extras are vectors along the channels."""
    step = functools.partial(_convolve, geometry, fill)
    _batch_by_batch(program, step, weights, image, results, math.prod(weights.shape[1:]))


def spread(program: Program, geometry: Geometry, weights: View, output: View, result: Result) -> None:
    """The transpose of `convolve`, which is its gradient with respect to the image."""
    terms = weights.shape[0] // geometry.groups * math.prod(weights.shape[2:])
    _batch_by_batch(program, functools.partial(_spread, geometry), weights, output, [result], terms, channels_last=True)


def correlate(program: Program, geometry: Geometry, image: View, output: View, weights: View) -> None:
    """The gradient of `convolve` with respect to the filter."""
    if not (weights.size and output.size):
        program.fill(weights, 0)
        return
    program.will_use_blas()
    dtype, batches = program.computed(image.dtype), _batches(image, output)
    image_room, output_room = (program.temporary(view[batches[0]].shape, dtype) for view in (image, output))
    program.fill(total := program.temporary(weights.shape, dtype), 0)
    for batch in batches:
        wide = [_widened(program, image[batch], image_room), _widened(program, output[batch], output_room)]
        program.raw_numpy(functools.partial(_correlate, geometry), wide, [total])
    check_sums(program, total, [image, output], output.size, image.dtype)
    program.copy(total, weights)


def _batch_by_batch(
    program: Program,
    step: Callable[..., None],
    weights: View,
    source: View,
    results: Sequence[Result],
    terms: int,
    *,
    channels_last: bool = False,
) -> None:
    """`step(weights, source, total)` on a few images at a time, in the type in which so many terms are summed."""
    if not (target := results[0].view).size:
        return
    program.will_use_blas()
    dtype, batches = summed_in(program, source.dtype, terms), _batches(source, target)
    weights = _widened(program, weights, program.temporary(weights.shape, dtype))
    source_room, total_room = (
        _room(program, view[batches[0]].shape, dtype, channels_last) for view in (source, target)
    )
    by_channel = (1,) * (len(target.shape) - 2)
    for batch in batches:
        wide = _widened(program, source[batch], source_room)
        program.raw_numpy(step, [weights, wide], [total := total_room[: wide.shape[0]]])
        check_sums(program, total, [weights, wide], terms, source.dtype)
        for result in results:
            extras = [each.reshape((each.size, *by_channel)) for each in result.extras]
            program.map(result.formula(is_whole=source.dtype is DType.int8), [total, *extras], [result.view[batch]])


def _batches(image: View, output: View) -> list[slice]:
    return pieces(image.shape[0], _PIECE_ELEMENTS // max(math.prod(image.shape[1:]), math.prod(output.shape[1:])))


def _room(program: Program, shape: Shape, dtype: DType, channels_last: bool) -> View:
    if not channels_last:
        return program.temporary(shape, dtype)
    batch, channels, *area = shape
    return program.temporary((batch, *area, channels), dtype).transpose([0, len(area) + 1, *range(1, len(area) + 1)])


def _widened(program: Program, source: View, room: View) -> View:
    room = room[: source.shape[0]]
    program.copy(source, room)
    return room


def _part(array: Array, stretches: Sequence[slice]) -> Array:
    """Of [channels, batch, *area], with all its channels."""
    index = (slice(None), *stretches)
    return array[index]


def _blocks(geometry: Geometry, weights: Array, image: Array, output: Array) -> Iterator[tuple[Array, list[Tap]]]:
    """Each block of the output as [channels, batch, *area], with its taps."""
    height = max(geometry.groups * math.prod(weights.shape[1:]), 1)
    columns = max(_PIECE_ELEMENTS // height, min(_LEAST_COLUMNS, _MOST_ELEMENTS // height))
    output, slides = output.swapaxes(0, 1), geometry.slides(image.shape[2:], weights.shape[2:])
    sizes = output.shape[1:]
    if not output.size:
        return
    stretches = [pieces(size, columns // math.prod(sizes[axis + 1 :])) for axis, size in enumerate(sizes)]
    for block in itertools.product(*stretches):
        positions = [range(size)[stretch] for size, stretch in zip(sizes, block, strict=True)]
        yield _part(output, block), taps_of(slides, image.shape[2:], positions)


def _by_group(array: Array, groups: int, row_axes: int = 1) -> Array:
    """A matrix for each group, whose rows are the first axes."""
    return array.reshape(groups, math.prod(array.shape[:row_axes]) // groups, math.prod(array.shape[row_axes:]))


def _columns(geometry: Geometry, image: Array, block: Array, taps: list[Tap], fill: int = 0) -> Array:
    """[group, channel in the group and tap, position in the block]."""
    image = image.swapaxes(0, 1)
    columns = np.empty((len(image), len(taps), *block.shape[1:]), image.dtype)
    for column, tap in zip(columns.swapaxes(0, 1), taps, strict=True):
        if (inside := _part(image, tap.image)).size < column.size:
            column[...] = fill
        _part(column, tap.output)[...] = inside
    return _by_group(columns, geometry.groups, 2)


def _convolve(geometry: Geometry, fill: int, weights: Array, image: Array, total: Array) -> None:
    for block, taps in _blocks(geometry, weights, image, total):
        product = _by_group(weights, geometry.groups) @ _columns(geometry, image, block, taps, fill)
        block[...] = product.reshape(block.shape)


def _spread(geometry: Geometry, weights: Array, output: Array, total: Array) -> None:
    """Each tap's share of the output, added to the pixels that the tap read. With channels last, the runs are long."""
    groups, image = geometry.groups, np.moveaxis(total, 1, -1)
    by_tap = np.ascontiguousarray(np.moveaxis(weights, (0, 1), (-2, -1)))
    # With one filter to a group there is nothing to sum, and matmul would be slow.
    multiply = np.multiply if len(weights) == groups else np.matmul

    def matrices(pixels: Array) -> Array:
        return pixels.reshape(math.prod(pixels.shape[:-1]), groups, pixels.shape[-1] // groups).swapaxes(0, 1)

    total[...] = 0
    for block, taps in _blocks(geometry, weights, total, output):
        rows, share = matrices(np.moveaxis(block, 0, -1)), np.empty((*block.shape[1:], image.shape[-1]), image.dtype)
        for tap in taps:
            multiply(rows, _by_group(by_tap[tap.filter], groups), out=matrices(share))
            image[tap.image] += share[tap.output]


def _correlate(geometry: Geometry, image: Array, output: Array, total: Array) -> None:
    """Add to each tap the products of the pixels that it read and the output."""
    by_group = _by_group(total, geometry.groups)
    for block, taps in _blocks(geometry, total, image, output):
        by_group += _by_group(block, geometry.groups) @ _columns(geometry, image, block, taps).swapaxes(1, 2)

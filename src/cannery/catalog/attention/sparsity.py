"""CANN's lists of lengths, masks and sparse modes, in the terms of the core."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cannery.catalog.attention.core import NO_LIMIT, Sequences
from cannery.kernels.primitives import max_of
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import AttrError, DataError, ShapeError, brief
from cannery.model.shapes import Shape, is_known, surely
from cannery.model.tensor_spec import TensorSpec

ALL_TOKENS = 2**31 - 1  # the default of a band's two sides

# The sparse modes. In those with a compressed mask the band says everything, and the mask is always the same.
DEFAULT_MASK, ALL_MASK, LEFT_UP, RIGHT_DOWN, BAND, PREFIX, COMPRESSED_PREFIX, LAST_IS_BAND, FIRST_IS_BAND = range(9)
_SIDE = 2048
COMPRESSED: dict[int, Shape] = {
    **dict.fromkeys((LEFT_UP, RIGHT_DOWN, BAND, LAST_IS_BAND, FIRST_IS_BAND), (_SIDE, _SIDE)),
    COMPRESSED_PREFIX: (_SIDE + _SIDE // 2, _SIDE),
}


def check_choice(name: str, value: object, served: Sequence[object]) -> None:
    if value not in served:
        raise AttrError(f"{name} is {brief(value)}, but only {', '.join(map(repr, served))} can be computed")


def refuse_given(reason: str, **ports: object) -> None:
    """Refuse the first of these inputs that a call has."""
    for port in (port for port, held in ports.items() if held is not None):
        raise ShapeError(f"{port} is given, but {reason}")


def listed(spec: TensorSpec | None) -> Array | None:
    """The numbers in a list that decides the plan. An empty list counts as none."""
    if spec is None or not spec.size:
        return None
    assert spec.value is not None
    return spec.value.astype(np.int64).ravel()


def from_ends(port: str, ends: Array | None) -> tuple[Array, Array]:
    """The lengths and starts of sequences that lie one after the other. Zeros at the end stand for empty ones."""
    if ends is None:
        raise ShapeError(f"{port} is missing, but a layout with the axis T needs it")
    used = len(np.trim_zeros(ends, "b"))
    filled = np.concatenate([[0], ends[:used], np.full(len(ends) - used, ends[:used].max(initial=0))])
    if (filled[1:] < filled[:-1]).any():
        raise DataError(f"{port} is {brief(ends.tolist())}, but holds running totals, which cannot fall or be negative")
    return np.diff(filled), filled[:-1]


def check_same_count(**lists: Array) -> int:
    """The number of sequences, on which these lists must agree."""
    if len(counts := {len(each) for each in lists.values()}) > 1:
        raise ShapeError(
            " and ".join(f"{port} has {len(each)} entries" for port, each in lists.items()) + ", but must have as many"
        )
    return counts.pop()


def check_compressed(mask: TensorSpec, mode: int) -> None:
    wanted = COMPRESSED[mode]
    if is_known(mask.shape) and not is_compressed(mask, mode):
        raise ShapeError(
            f"atten_mask has shape {mask.shape}, but sparse_mode {mode} takes the compressed mask {wanted}"
        )


def is_compressed(mask: TensorSpec, mode: int) -> bool:
    """Whether the mask has the shape that stands for this mode's band."""
    if mode not in COMPRESSED or not 2 <= len(mask.shape) <= 4:
        return False
    wanted = (1, 1, *COMPRESSED[mode])[-len(mask.shape) :]
    return all(surely(size == other) for size, other in zip(mask.shape, wanted, strict=True))


def compressed_mask(mode: int) -> Array:
    """What a device must be given in that mode."""
    rows, columns = np.ogrid[: COMPRESSED[mode][0], :_SIDE]
    return np.asarray(columns > np.where(rows < _SIDE, rows, _SIDE // 2 - 1))


def _differs(mask: Value, expected: Value) -> Value:
    return max_of((mask != 0).astype(DType.uint8) ^ expected)


def check_compressed_values(program: Program, mask: View, mode: int) -> None:
    """Refuse, on each run, any mask but `compressed_mask`. A device reads it, but the core has only the band."""
    mask, is_wrong = mask.reshape(COMPRESSED[mode]), program.temporary(COMPRESSED[mode][:1], DType.uint8)
    # Each row of the triangle is a window of one line, so only the mask has to come from memory.
    triangle = program.constant(np.arange(1 - _SIDE, _SIDE) > 0, DType.uint8).windows(0, _SIDE)[::-1]
    program.reduce(_differs, [mask[:_SIDE], triangle], [is_wrong[:_SIDE]], [1])
    program.reduce(_differs, [mask[_SIDE:], triangle[_SIDE // 2 - 1]], [is_wrong[_SIDE:]], [1])

    def refuse(is_wrong: Array) -> None:
        if is_wrong[row := is_wrong.argmax()]:
            raise DataError(
                f"atten_mask is not the compressed mask that sparse_mode {mode} takes: row {row} must be 0 in its first"
                f" {np.count_nonzero(~compressed_mask(mode)[row])} columns, and nowhere else"
            )

    program.raw_numpy(refuse, [is_wrong])


def as_grid(mask: View) -> View:
    """A mask of [queries, keys], of [batch, queries, keys] or of rank 4, at rank 4."""
    if len(mask.shape) == 3:
        return mask.reshape((mask.shape[0], 1, *mask.shape[1:]))
    return mask.broadcast_to((1, 1, *mask.shape)[-4:])


def with_band(sequences: Sequences, mode: int, before: int, after: int) -> Sequences:
    """The sequences with the band of a sparse mode. `before` and `after` are CANN's pre_tokens and next_tokens."""
    before, after = (min(max(side, -2 * NO_LIMIT), 2 * NO_LIMIT) for side in (before, after))
    if mode in (DEFAULT_MASK, ALL_MASK):
        return sequences if mode == ALL_MASK else replace(sequences, lowest=-before, highest=after)
    queries = np.broadcast_to(sequences.query_lengths, sequences.count)
    corner = sequences.key_lengths - queries  # the diagonal that ends at the last query and the last key
    has_band, used = np.full(sequences.count, mode == BAND), np.flatnonzero(queries)
    has_band[{LAST_IS_BAND: used[-1:], FIRST_IS_BAND: used[:1]}.get(mode, used[:0])] = True
    highest = np.where(has_band, corner + after, 0 if mode in (LEFT_UP, FIRST_IS_BAND) else corner)
    return replace(sequences, lowest=np.where(has_band, corner - before, -NO_LIMIT), highest=highest)

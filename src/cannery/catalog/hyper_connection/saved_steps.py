"""How the Ascend 950 lays out the steps that MhcSinkhorn saves for its gradient.

Each core has a run of tokens, which it takes a tile at a time. A tile's steps lie together, and lines are padded to 8.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cannery.kernels.views import View
from cannery.model.shapes import cdiv

LINE = 8
_CORES = 64
_ROOM = 31_672  # the floats that one tile may take on a core


class Steps(NamedTuple):
    """Each iteration divides by the sums of rows, and then by those of columns. The first takes a softmax of rows."""

    matrices: View  # [2 * iterations, n, n, tokens], after each step
    row_sums: View  # [iterations, n, tokens]
    column_sums: View


def _tile_size(run: int, n: int) -> int:
    def floats(tokens: int) -> int:
        return 2 * cdiv(tokens * n * n, LINE) * LINE + 2 * tokens * (n + 1) * LINE

    return run if floats(run) <= _ROOM else _ROOM // floats(1) // LINE * LINE


def _tiles(view: View, n: int) -> Iterator[View]:
    """A view with the tokens first, as pieces that each lead with the axes [cores, tiles, tokens of a tile]."""
    tokens, *rest = view.shape
    longest = cdiv(tokens, _CORES)
    size, first = _tile_size(longest, n), 0
    for cores, run in ((tokens // longest, longest), (1, tokens % longest)):
        runs, first = view[first : first + cores * run].reshape((cores, run, *rest)), first + cores * run
        whole = run // size * size
        for start, count, length in ((0, run // size, size), (whole, 1, run - whole)):
            if count * length:
                yield runs.narrow(1, start, count * length).reshape((cores, count, length, *rest))


def counterparts(steps: Steps, norm: View, sums: View) -> Iterator[tuple[View, View]]:
    """Pieces of the steps, each with its place in the two flat tensors."""
    iterations, n, tokens = steps.row_sums.shape
    plain = [view.transpose((len(view.shape) - 1, *range(len(view.shape) - 1))) for view in steps]
    flat = [view.reshape((tokens, view.size // tokens)) for view in (norm, sums)]
    for matrices, rows, columns, norm_tiles, sum_tiles in zip(*(_tiles(view, n) for view in plain + flat), strict=True):
        *leading, size = matrices.shape[:3]
        lines = norm_tiles.reshape((*leading, 2 * iterations, n, size, LINE))
        yield matrices.transpose((0, 1, 3, 4, 2, 5)), lines.narrow(-1, 0, n)
        by_rows = sum_tiles.reshape((*leading, iterations, 2, LINE, size))
        yield rows.transpose((0, 1, 3, 4, 2)), by_rows[:, :, :, 0, :n]
        by_columns = sum_tiles.reshape((*leading, iterations, 2, size, LINE))
        yield columns.transpose((0, 1, 3, 2, 4)), by_columns[:, :, :, 1, :, :n]

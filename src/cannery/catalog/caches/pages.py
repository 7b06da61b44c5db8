"""A paged cache: blocks of slots, each of which holds one token's row.

A block holds its rows one after the other. In the NZ layout it holds the first chunk of every row, then the second,
and so on.
"""

import math
from typing import NamedTuple

import numpy as np

from cannery.catalog.indexed.slices import PADDING, write_slices
from cannery.kernels.program import Program
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import ShapeError
from cannery.model.shapes import UNKNOWN, Shape, common_size, holds, is_known
from cannery.model.tensor_spec import TensorSpec

CHUNK_BYTES = 32


class Pages(NamedTuple):
    """The sizes of a cache, in the order in which it is stored. A row has one chunk, unless the layout is NZ."""

    blocks: int
    chunks: int
    block_size: int
    chunk: int

    @classmethod
    def of(cls, shape: Shape, *, is_nz: bool = False) -> "Pages":
        """From [blocks, block_size, *row], or in NZ from [blocks, *chunks, block_size, chunk]."""
        if is_nz:
            return cls(shape[0], math.prod(shape[1:-2]), *shape[-2:])
        return cls(shape[0], 1, shape[1], math.prod(shape[2:]))

    def in_chunks_of(self, dtype: DType) -> "Pages":
        """For a cache that lies in NZ, though its shape does not show that."""
        chunk = CHUNK_BYTES // dtype.itemsize
        return self._replace(chunks=self.width // chunk, chunk=chunk)

    @property
    def slots(self) -> int:
        return self.blocks * self.block_size

    @property
    def width(self) -> int:
        return self.chunks * self.chunk

    def write(self, program: Program, rows: View, slots: View, cache: View) -> None:
        """Send each row to its slot, in order, and skip padding. The slots must have been checked."""
        if self.chunks == 1:
            write_slices(program, slots, rows, cache, (self.blocks, self.block_size))
            return
        places = program.temporary((slots.size, self.chunks), DType.int64)
        program.raw_numpy(self._place_chunks, [program.reshape(slots, (slots.size,))], [places])
        write_slices(program, places, rows, cache, (self.blocks, self.chunks, self.block_size))

    def _place_chunks(self, slots: Array, places: Array) -> None:
        block, offset = np.divmod(slots[:, None].astype(np.int64), self.block_size)
        places[...] = (block * self.chunks + np.arange(self.chunks)) * self.block_size + offset
        places[slots == PADDING] = PADDING


def check_holds_rows(cache_port: str, cache: TensorSpec, port: str, rows: TensorSpec, cache_mode: str) -> None:
    """Each slot of the cache must be as long as a row of `rows`, which is [tokens, *row]."""
    is_nz = cache_mode == "PA_NZ"
    if cache.rank is None:
        return
    has_sizes = is_known(cache.shape) and is_known(rows.shape)
    if cache.rank < 3 + is_nz or (
        has_sizes and not holds(Pages.of(cache.shape, is_nz=is_nz).width == math.prod(rows.shape[1:]))
    ):
        layout = "[blocks, row / chunk, block_size, chunk]" if is_nz else "[blocks, block_size, *row]"
        raise ShapeError(
            f"{cache_port} has shape {cache.shape}, but in the cache_mode {cache_mode} it must be {layout}, "
            f"where {port} is [tokens, *row]: {rows.shape}"
        )
    if is_nz and not holds(cache.shape[-1] * cache.dtype.bits <= 8 * CHUNK_BYTES):
        raise ShapeError(f"{cache_port} has shape {cache.shape}, but a chunk of PA_NZ has at most {CHUNK_BYTES} bytes")


def check_same_slots(key_cache: TensorSpec, value_cache: TensorSpec, cache_mode: str) -> None:
    """For caches whose ranks have been checked."""
    if key_cache.rank is not None and value_cache.rank is not None:
        for axis in (0, -2 if cache_mode == "PA_NZ" else 1):
            common_size(
                "the number or size of blocks", key_cache=key_cache.shape[axis], value_cache=value_cache.shape[axis]
            )


def check_whole_chunks(port: str, cache: TensorSpec, width: int) -> None:
    """For `Pages.in_chunks_of`."""
    if width != UNKNOWN and not holds(width * cache.dtype.itemsize % CHUNK_BYTES == 0):
        raise ShapeError(
            f"a row of {port} has {width} elements, but in NZ its bytes must be a multiple of {CHUNK_BYTES}"
        )

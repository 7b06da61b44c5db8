"""Source: a tensor that is read piece by piece, from memory or from a file of any size."""

import math
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from cannery.cases.tensor_files import Contents, is_npy, npy_contents
from cannery.model.dtypes import COMPLEX_PARTS, HELD, Array, DType, as_dtype
from cannery.model.errors import CanneryError, DataError, DTypeError, about
from cannery.model.shapes import Shape

# As replay folders and TTK's dumps name their files.
FILE_NAME = re.compile(
    r"(?P<kind>input|golden|output)_(?:(?P<mode>dyn|cst|bin)_)?(?P<index>\d{1,9})_(?P<dtype>\w+?)"
    r"(?:__?shape_(?P<shape>scalar|\d{1,18}(?:x\d{1,18})*))?\.bin"
)


def part_of(dtype: DType) -> DType:
    """The real type in which elements are compared. Those that NumPy lacks are compared as their bytes."""
    return COMPLEX_PARTS.get(dtype, dtype) if dtype in HELD else DType.int8


@dataclass(frozen=True)
class Source:
    """`read(start, stop)` gives elements in C order. A complex tensor is real here, with a last axis of 2."""

    dtype: DType
    shape: Shape
    read: Callable[[int, int], Array]

    @property
    def part(self) -> DType:
        return part_of(self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def gather(self, positions: Array) -> Array:
        """The elements at a few flat positions, as float64."""
        return np.array([self.read(position, position + 1)[0] for position in positions.tolist()], np.float64)


def array_source(array: Array) -> Source:
    dtype = as_dtype(array.dtype)
    parts = array[..., None].view(part_of(dtype).numpy) if dtype in COMPLEX_PARTS else array
    flat = parts.reshape(-1) if parts.flags.c_contiguous else parts.flat
    return Source(dtype, parts.shape, lambda start, stop: flat[start:stop])


def declared_by(path: Path) -> tuple[DType | None, Shape | None]:
    """What a file's header or name says of its tensor."""
    with suppress(OSError, CanneryError):  # whatever is wrong with it is said when it is opened
        if is_npy(path) and path.is_file():
            with path.open("rb") as file:
                return npy_contents(file, None, None)[:2]
        if name := FILE_NAME.fullmatch(path.name):
            sizes = name["shape"] and re.findall(r"\d+", name["shape"])
            return as_dtype(name["dtype"]), None if sizes is None else tuple(map(int, sizes))
    return None, None


def file_source(files: ExitStack, path: Path, dtype: DType | None, shape: Shape | None) -> Source:
    """Raw data with no `shape` is flat. A DataError means that the file is absent, damaged or of another size."""
    with about(str(path)):
        try:
            if not path.is_file():
                raise DataError("is not a regular file" if path.exists() else "is missing")
            file = files.enter_context(path.open("rb"))
            if is_npy(path):
                return _elements(file, npy_contents(file, dtype, shape), path)
        except OSError as error:
            raise DataError(f"cannot be read: {error.strerror}") from None
        if dtype is None:
            raise DTypeError("a raw file does not say what it holds, so give --dtype and --shape")
        if shape is None or dtype not in HELD:
            shape = (os.fstat(file.fileno()).st_size // (dtype.itemsize if dtype in HELD else 1),)
        return _elements(file, Contents(dtype, shape), path)


def _elements(file: BinaryIO, contents: Contents, path: Path) -> Source:
    dtype, part, offset = contents.dtype, part_of(contents.dtype).numpy, file.tell()
    shape = (*contents.shape, 2) if dtype in COMPLEX_PARTS else contents.shape
    needed, held = math.prod(shape) * part.itemsize, os.fstat(file.fileno()).st_size - offset
    if held != needed:
        raise DataError(f"holds {held} bytes of data, but {dtype} {contents.shape} takes {needed}")

    def read_in_order(start: int, stop: int) -> Array:
        data = np.empty((stop - start) * part.itemsize, np.uint8)
        if os.preadv(file.fileno(), [data.data], offset + start * part.itemsize) != data.size:
            raise DataError(f"{path}: was cut short while it was read")
        return data.view(part)

    read: Callable[[int, int], Array] = read_in_order
    if contents.is_column_major and needed:
        read = array_source(np.memmap(file, dtype.numpy, "r", offset, contents.shape, "F")).read
    if contents.is_big_endian:
        return Source(
            dtype, shape, lambda start, stop: read(start, stop).view(f"u{part.itemsize}").byteswap().view(part)
        )
    return Source(dtype, shape, read)

"""The caller's tensors that a run writes to: `out=`, in-place inputs and scratch."""

from collections.abc import Sequence

import numpy as np

from cannery.kernels import buffers
from cannery.kernels.buffers import address_of
from cannery.model.dtypes import Array, as_dtype
from cannery.model.errors import CanneryError
from cannery.runtime.arrays import Library, Tensor

_OVERLAP_WORK = 10_000


def overlap(a: Array, b: Array) -> bool:
    """Whether two arrays share an element; also true where that is too hard to decide."""
    try:
        return np.may_share_memory(a, b) and np.shares_memory(a, b, max_work=_OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _repeats_elements(array: Array) -> bool:
    """Whether two positions may be one element, as in a broadcast view."""
    reach = array.itemsize
    for stride, size in sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape, strict=True)):
        if size > 1 and stride < reach:
            return array.size > 0
        reach += stride * (size - 1)
    return False


def _is_same_view(a: Array, b: Array) -> bool:
    return (address_of(a), a.shape, a.strides, a.dtype) == (address_of(b), b.shape, b.strides, b.dtype)


def check_target(is_writable: bool, target: Array, other_targets: Sequence[Array]) -> None:
    """Refuse a tensor that cannot take a result. Only addresses are looked at."""
    if not is_writable:
        raise CanneryError("is to be written, but is read-only or a lazily conjugated or negated view")
    if _repeats_elements(target):
        raise CanneryError("is to be written, but its strides repeat elements; pass a contiguous copy")
    if any(overlap(target, other) for other in other_targets):
        raise CanneryError("shares memory with another tensor that is written; give each its own")


class Destinations:
    """Kernels write contiguous memory that nothing else reads. Any other target is filled from a stand-in."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._targets: list[tuple[Tensor, Array, Array]] = []

    def add(self, tensor: Tensor, readers: Sequence[Array], *, is_read: bool, may_alias: bool = False) -> Array:
        """The array that the kernel is to write for `tensor`, while it reads `readers`.

        With `is_read` it holds the tensor's values; with `may_alias` it may be exactly one of the readers.
        """
        target = self._library.as_array(tensor)
        check_target(self._library.is_writable(tensor), target, [other for _, other, _ in self._targets])
        clashes = any(overlap(target, other) and not (may_alias and _is_same_view(target, other)) for other in readers)
        written = target
        # NumPy calls a complex array aligned if its parts are, which is too little for a streamed store.
        is_aligned = address_of(target) % target.itemsize == 0
        if clashes or not (target.flags.c_contiguous and target.dtype.isnative and is_aligned):
            written = buffers.empty(target.shape, as_dtype(target.dtype).numpy)
            if is_read:
                np.copyto(written, target)
        self._targets.append((tensor, target, written))
        return written

    def finish(self) -> None:
        """Hand the results to their tensors."""
        for tensor, target, written in self._targets:
            if written is not target:
                np.copyto(target, written)
            self._library.mark_written(tensor)

"""Operators that keep some elements of a tensor, so that the data decides the size of the result."""

import numpy as np

from cannery.authoring.decorators import arraywise
from cannery.authoring.sampling import Drawn, Sample, Sampled, Sampler
from cannery.model.dtypes import FLOATS, INDEX, INTEGERS, SINGLES, Array, DType, dtype_coded
from cannery.model.errors import AttrError
from cannery.model.tensor_spec import TensorSpec

_NO_AXIS = 1000


@arraywise("MaskedSelectV3", "x: T[~s], mask: bool[~s] -> y: T[?]", [*FLOATS, *INTEGERS, DType.bool], as_stored=True)
def masked_select_v3(x: Array, mask: Array) -> Array:
    """The elements of x where mask is true, in C order. The two broadcast together."""
    x, mask = np.broadcast_arrays(x, mask)
    return x.compress(mask.ravel())


def _check_no_axis(x: TensorSpec, *, axis: int) -> None:
    if axis != _NO_AXIS:
        raise AttrError(f"axis is {axis}, but only {_NO_AXIS}, which means all elements in C order, is implemented")


def _run_dtypes(x: TensorSpec, *, out_idx: int) -> tuple[DType, DType, DType]:
    index = dtype_coded(out_idx, INDEX, "out_idx")
    return x.dtype, index, index


def _sample_runs(sampler: Sampler) -> Sample:
    low = 0 if sampler.dtypes["x"] in INTEGERS else 2 - 2.0 ** -sampler.dtypes["x"].layout.mantissa
    wanted = {"return_idx": sampler.choice(False, True), "return_counts": sampler.choice(True, False)}
    x: Sampled = Drawn(sampler.shape, low, 2) if sampler.choice(True, False) else sampler.shape
    return Sample([x], wanted | {"out_idx": sampler.dtypes["count"].code})


def _run_lengths(is_edge: Array) -> Array:
    edges = np.flatnonzero(is_edge)
    np.subtract(edges[1:], edges[:-1], out=edges[:-1])  # in place, since these may take gigabytes
    return edges[:-1]


@arraywise(
    "UniqueConsecutive",
    "x: T[...] -> y: T[?], idx?: I[...], count?: I[?]",
    {"T": (*SINGLES, *INTEGERS), "I": INDEX[::-1]},
    as_stored=True,
    attrs={"return_idx": False, "return_counts": False, "axis": _NO_AXIS, "out_idx": DType.int64.code},
    check=_check_no_axis,
    dtype=_run_dtypes,
    only_if={"idx": "return_idx", "count": "return_counts"},
    sample=_sample_runs,
)
def unique_consecutive(x: Array, *, return_idx: bool, return_counts: bool) -> tuple[Array, Array | None, Array | None]:
    """The first element of each run of equal ones, with x taken in C order. 0 equals -0, and nan equals nothing.

    With return_idx, idx says to which run each element belongs. With return_counts, count has the length of each run.
    A device does not write an output that is not asked for, so it is absent here. out_idx is the code of their dtype.
    An axis other than 1000 is refused, as by upstream's kernel.
    """
    flat = x.ravel()
    is_edge = np.ones(flat.size + 1, bool)  # where a run starts, and the end of the last one
    np.not_equal(flat[1:], flat[:-1], out=is_edge[1:-1])
    runs = (np.cumsum(is_edge[:-1]) - 1).reshape(x.shape) if return_idx else None
    return flat.compress(is_edge[:-1]), runs, _run_lengths(is_edge) if return_counts else None

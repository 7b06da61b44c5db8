"""HcomAllReduce. Each rank reduces one share of the elements, and then the shares are gathered."""

from typing import Literal

import numpy as np

from cannery.authoring.decorators import operator
from cannery.kernels.program import Program
from cannery.kernels.values import compute_dtype
from cannery.kernels.views import View
from cannery.model.dtypes import SIGNED, Array, DType
from cannery.model.errors import AttrError, DTypeError, ShapeError
from cannery.model.shapes import cdiv
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.groups import Group, agree, declare_collective, find_group

_REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
_ROUND_ELEMENTS = 1 << 20  # exchanged at a time, which bounds the copies


def _check_group(x: TensorSpec, *, group: str) -> None:
    if not group:
        raise AttrError("group is empty, but must be a name such as 'hccl_world_group'")


@operator(
    "HcomAllReduce",
    "x: T[...] -> y: T[...]",
    (DType.float32, DType.float16, *SIGNED),
    check=_check_group,
    domain={"group": ["hccl_world_group"]},
)
def _all_reduce(
    program: Program,
    x: View,
    y: View,
    *,
    reduction: Literal["sum", "prod", "max", "min"],
    group: str,
    fusion: int = 1,
    fusion_id: int = -1,
) -> None:
    """The elementwise "sum", "prod", "max" or "min" of x over all ranks, given to each of them.

    The ranks are those of cannery.run_ranks or torch.distributed; alone, y = x. Every rank gets the same bytes, reduced
    in rank order. Floats are reduced in float64 and rounded once, integers wrap, and max and min pass a nan on.
    """
    terms = {"group": group, "reduction": reduction, "dtype": x.dtype.value, "shape": x.shape}
    wide = compute_dtype(x.dtype, reference=True)

    def reduce_in_place(elements: Array) -> None:
        ranks = find_group(group)
        agree(ranks, "HcomAllReduce", terms, dtype=DTypeError, shape=ShapeError)
        reduce_over(ranks, elements, _REDUCTIONS[reduction], wide)

    program.copy(x, y)
    program.raw_numpy(reduce_in_place, [], [y.reshape((y.size,))])


def reduce_over(group: Group, elements: Array, combine: np.ufunc, wide: DType) -> None:
    """Replace each element of a vector by its reduction over the ranks, which is computed in `wide`."""
    if group.size > 1:
        for start in range(0, elements.size, _ROUND_ELEMENTS):
            _reduce_round(group, elements[start : start + _ROUND_ELEMENTS], combine, wide)


def _reduce_round(group: Group, elements: Array, combine: np.ufunc, wide: DType) -> None:
    shares = np.zeros((group.size, cdiv(elements.size, group.size)), elements.dtype)
    shares.reshape(-1)[: elements.size] = elements
    first, *others = group.all_to_all(shares)
    total = first.astype(wide.numpy)
    if group.rank * total.size < elements.size:  # else this rank's share is all padding
        for share in others:
            combine(total, share, out=total)
    elements[:] = group.stack(total.astype(elements.dtype)).reshape(-1)[: elements.size]


declare_collective("HcomAllReduce", group_attr="group")

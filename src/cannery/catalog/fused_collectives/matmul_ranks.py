"""What the collectives that are fused with a product share: the result's dtype, and how the ranks meet."""

from collections.abc import Mapping
from typing import Any

from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, DType
from cannery.model.errors import AttrError, DTypeError, ShapeError
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.groups import MAX_RANKS, Group, agree, find_group

WORLD = "hccl_world_group"
UNDEFINED = DType.undefined.code


def result_dtype(x1: TensorSpec, y_dtype: int, otherwise: DType) -> DType:
    """That of x1 if it is a float. Else y_dtype says, unless it is the code of `undefined`."""
    if y_dtype == UNDEFINED:
        return x1.dtype if x1.dtype in HALVES else otherwise
    for dtype in HALVES:
        if dtype.code == y_dtype:
            return dtype
    raise AttrError(f"y_dtype is {y_dtype}, but must be the code of float16 or bfloat16, or {UNDEFINED}")


def check_rank_size(rank_size: Any) -> int:
    if not (hasattr(rank_size, "__index__") and 1 <= rank_size <= MAX_RANKS):
        raise AttrError(f"rank_size is {rank_size}, but must be the number of ranks, from 1 to {MAX_RANKS}")
    return int(rank_size)


def on_every_rank(attrs: Mapping[str, Any]) -> list[dict[str, object]]:
    """The ranks of a case."""
    return [dict(attrs)] * check_rank_size(attrs.get("rank_size", 0))


def meet(operator: str, group: str, shared: View, rank_size: int | None = None, **terms: object) -> Group:
    """The group, once all its ranks are known to exchange tensors like `shared`."""
    ranks, terms = find_group(group), {"group": group, "dtype": shared.dtype.value, "shape": shared.shape, **terms}
    agree(ranks, operator, terms | {"rank_size": rank_size}, dtype=DTypeError, shape=ShapeError)
    if rank_size not in (None, ranks.size):
        raise AttrError(f"rank_size is {rank_size}, but the group has {ranks.size} ranks")
    return ranks

import numpy as np
import scipy.special

from cannery import AttrError, DataError, ShapeError
from tests.catalog.records import record, refusal


def best_first(x, largest=True):
    """The order of the last axis: nan is the greatest, and of equals the lower index comes first."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if largest else ranks, kind="stable")


def top_k(x, k, *, dim, largest):
    indices = np.moveaxis(best_first(np.moveaxis(x, dim, -1), largest)[..., : k.item()], -1, dim)
    return np.take_along_axis(x, indices, dim), indices


def group_topk(token, *, k, group_num, n):
    groups = token.reshape(len(token), group_num, token.shape[1] // group_num)
    scores = np.take_along_axis(groups, best_first(groups)[..., :n], -1).sum(-1)
    is_kept = best_first(scores).argsort() < k
    return np.where(is_kept[..., None], groups, 0).reshape(token.shape)


def top_k_top_p(sorted_value, sorted_indices, p, k, logits):
    out, size = np.empty_like(sorted_value), sorted_value.shape[1]
    for row, values in enumerate(sorted_value if size else ()):
        if k is not None and 0 < k[row] < size:
            values = np.where(values >= values[-k[row]], values, -np.inf)
        if p is not None:
            cut = min(np.sum(scipy.special.softmax(values).cumsum() <= 1 - p[row]), size - 1)
            values = np.concatenate([np.full(cut, -np.inf), values[cut:]])
        out[row, sorted_indices[row]] = values
    return out


record(
    "TopKV2",
    reference=top_k,
    special="extremes",
    defaults={"sorted": True, "dim": -1, "largest": True, "indices_dtype": 3},
    refusals=[
        refusal(ShapeError, k=4),
        refusal(ShapeError, k=-1),
        refusal(AttrError, dim=2),
        refusal(AttrError, indices_dtype=2),
    ],
)
record(
    "GroupTopk",
    reference=group_topk,
    defaults={"k": 0, "group_num": 1, "n": 1},
    refusals=[
        refusal(AttrError, k=0),
        refusal(AttrError, k=3),
        refusal(AttrError, n=2),
        refusal(ShapeError, token=(2, 3)),
    ],
)
record(
    "ApplyTopKTopPWithSorted",
    reference=top_k_top_p,
    refusals=[
        refusal(DataError, sorted_value=[[1, 2, 3], [1, 3, 2]]),
        refusal(DataError, sorted_indices=[[0, 1, 2], [0, 1, 3]]),
        refusal(ShapeError, p=(3,)),
    ],
)

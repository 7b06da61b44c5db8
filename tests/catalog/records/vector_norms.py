import numpy as np
import torch

from cannery import AttrError, ShapeError
from tests.catalog.records import ALONG_EITHER_AXIS, record, refusal
from tests.catalog.records.norms import mean_over, with_sizes, with_term_sizes


def floored(norm, epsilon, dtypes):
    return np.maximum(norm, max(epsilon, 1e-7) if epsilon and dtypes["x"] == "float16" else epsilon)


def lp_norm(x, *, p, axes, keepdim, epsilon, dtypes):
    axes = tuple(axes or range(x.ndim))
    if x.size:
        norm = torch.linalg.vector_norm(torch.tensor(x), p, axes or None, keepdim).numpy()
    else:
        norm = x.sum(axes, keepdims=keepdim) + (np.inf if p < 0 else 0)
    return floored(norm, epsilon, dtypes)


record(
    "LpNormV2",
    reference=lp_norm,
    ulps=4,
    defaults={"p": 2.0, "axes": [], "keepdim": False, "epsilon": 1e-12},
    refusals=[refusal(AttrError, axes=[7])],
    peer=lambda x, p, axes, epsilon: torch.linalg.vector_norm(x, p, axes).clamp_(min=epsilon),
    timing=ALONG_EITHER_AXIS,
)


def lp_norm_update(x, *, p, epsilon, dtypes):
    return floored(x if abs(p) >= 2**31 - 1 else abs(np.maximum(x, 0)) ** (1 / p), epsilon, dtypes)


record(
    "LpNormUpdate",
    reference=lp_norm_update,
    ulps=1,
    defaults={"p": 2, "epsilon": 1e-12},
    refusals=[refusal(AttrError, p=0), refusal(AttrError, epsilon=-1.0)],
    peer=lambda x, p, epsilon: x.clamp(min=0).pow_(1 / p).clamp_(min=epsilon),
)


def l2_normalize_grad(x, y, dy, *, dim, eps, sign=-1):
    axes = tuple(dim) if x.ndim else ()
    norm = np.sqrt(np.square(x).sum(axes, keepdims=True))
    return (dy + sign * y * (y * dy).sum(axes, keepdims=True)) / np.maximum(norm, eps)


record(
    "L2NormalizeGrad",
    **with_term_sizes(l2_normalize_grad),
    defaults={"dim": [1], "eps": 1e-4},
    refusals=[refusal(ShapeError, dy=(7,)), refusal(AttrError, dim=[7])],
)


def mean_variance_norm(x, *, eps, axes):
    centred = x - mean_over(x, axes)
    return centred / (np.sqrt(mean_over(np.square(centred), axes)) + eps), 1


def mean_variance_norm_in_torch(x, eps, axes):
    deviation, mean = torch.std_mean(x, axes, correction=0, keepdim=True)
    return (x - mean).div_(deviation + eps)


record(
    "MVNV2",
    **with_sizes(mean_variance_norm),
    ulps=4,
    defaults={"eps": 1e-9, "axes": [0, 2, 3]},
    refusals=[refusal(AttrError, axes=[7])],
    peer=mean_variance_norm_in_torch,
    timing=ALONG_EITHER_AXIS,
)

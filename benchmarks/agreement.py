"""A time means nothing unless the result is the peer's."""

import torch
from torch.utils._pytree import tree_leaves


def check_agreement(ours: object, theirs: object) -> None:
    """Loosely, since torch rounds 16 bits at every step."""
    ours, theirs = (
        [each for each in tree_leaves(results) if isinstance(each, torch.Tensor)] for results in (ours, theirs)
    )
    for a, b in zip(ours, theirs, strict=True):
        a, b = a.flatten()[:100_000].double(), b.flatten()[:100_000].double()
        scale = b.nan_to_num(0, 0, 0).abs().mean().item()
        assert not a.numel() or a.isclose(b, 0.05, 0.05 * scale, equal_nan=True).double().mean() > 0.9, (a[:5], b[:5])

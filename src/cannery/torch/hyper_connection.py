"""HyperConnection: DeepSeek-V4's replacement for a residual connection, as a trainable module."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class HyperConnection(nn.Module):
    """Keeps `hc_mult` residual streams around a sublayer: `streams = connection(streams, sublayer)`.

    Streams are [T, hc_mult, hidden_size] or [B, S, hc_mult, hidden_size], in bfloat16, float16 or float32.
    The parameters `fn`, `base` and `scale` are named and shaped as in `transformers`, so its state dicts load.
    """

    def __init__(
        self,
        hidden_size: int,
        hc_mult: int = 4,
        *,
        hc_sinkhorn_iters: int = 20,
        hc_eps: float = 1e-6,
        norm_eps: float = 1e-6,
    ) -> None:
        super().__init__()
        self.hidden_size, self.hc_mult, self.hc_sinkhorn_iters = hidden_size, hc_mult, hc_sinkhorn_iters
        self.hc_eps, self.norm_eps = hc_eps, norm_eps
        mixes = (2 + hc_mult) * hc_mult
        self.fn = nn.Parameter(torch.empty(mixes, hc_mult * hidden_size, dtype=torch.float32))
        self.base = nn.Parameter(torch.empty(mixes, dtype=torch.float32))
        self.scale = nn.Parameter(torch.empty(3, dtype=torch.float32))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Initialise as `transformers` does."""
        nn.init.normal_(self.fn, std=0.02)
        nn.init.zeros_(self.base)
        nn.init.ones_(self.scale)

    def collapse(self, streams: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """HcPre: the sublayer's input, and the weights `post` and `comb` for `expand`."""
        results: tuple[Tensor, Tensor, Tensor] = torch.ops.cannery.hc_pre(
            streams,
            self.fn.float(),  # casting a whole model casts these too
            self.scale.float(),
            self.base.float(),
            hc_mult=self.hc_mult,
            hc_sinkhorn_iters=self.hc_sinkhorn_iters,
            hc_eps=self.hc_eps,
            norm_eps=self.norm_eps,
        )
        return results

    def expand(self, update: Tensor, streams: Tensor, post: Tensor, comb: Tensor) -> Tensor:
        """HcPost: the next streams. The sublayer's output takes their dtype, from which autocast may have moved it."""
        mixed: Tensor = torch.ops.cannery.hc_post(update.to(streams.dtype), streams, post, comb)
        return mixed

    def forward(self, streams: Tensor, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        """The next streams. `sublayer` maps [..., hidden_size] to the same shape."""
        collapsed, post, comb = self.collapse(streams)
        return self.expand(sublayer(collapsed), streams, post, comb)

    def extra_repr(self) -> str:
        return f"{self.hidden_size}, hc_mult={self.hc_mult}, hc_sinkhorn_iters={self.hc_sinkhorn_iters}"

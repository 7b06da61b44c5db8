"""Rotary embeddings. The gradients of the tables are computed only where one is wanted."""

from torch import Tensor

from cannery.authoring.gradients import OPS, Gradients, gradient_of


@gradient_of("RotaryPositionEmbedding", "InterleaveRope")
def _rotary(dy: Tensor, *, x: Tensor, cos: Tensor, sin: Tensor, needs: set[str], mode: int = 3) -> Gradients:
    """InterleaveRope has no mode, and is mode 3."""
    gradients = OPS.rotary_position_embedding_grad(dy, cos, sin, x if needs - {"x"} else None, mode=mode)
    return dict(zip(("x", "cos", "sin"), gradients, strict=True))

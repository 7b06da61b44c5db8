"""The gradient of TopKV2."""

from typing import Any

from torch import Tensor

from cannery.authoring.gradients import Gradients, gradient_of


@gradient_of("TopKV2")
def _top_k(dvalues: Tensor, _dindices: None = None, *, indices: Tensor, dim: int, shapes: dict[str, Any]) -> Gradients:
    return {"x": dvalues.new_zeros(shapes["x"]).scatter(dim, indices.long(), dvalues)}

"""The gradient of GatherV2."""

import math

import torch
from torch import Tensor

from cannery.authoring.gradient_precision import wide
from cannery.authoring.gradients import Gradients, gradient_of
from cannery.catalog.indexed.slices import gather_axes


@gradient_of("GatherV2")
def _gather_v2(dy: Tensor, *, indices: Tensor, axis: int, batch_dims: int, shapes: dict[str, torch.Size]) -> Gradients:
    shape = shapes["x"]
    axis, batch = gather_axes(axis, batch_dims, len(shape), indices.dim())
    batches, between, after = (math.prod(part) for part in (shape[:batch], shape[batch:axis], shape[axis + 1 :]))
    count, size = math.prod(indices.shape[batch:]), shape[axis]
    terms = wide(dy).reshape(batches, between, count, after)
    places = torch.where(indices < 0, indices + size, indices).long().reshape(batches, 1, count, 1)
    total = terms.new_zeros(batches, between, size, after).scatter_add_(2, places.expand_as(terms), terms)
    return {"x": total.reshape(shape)}

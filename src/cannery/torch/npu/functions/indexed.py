"""Slices, gathers and scatters."""

from typing import Any

import torch
from torch import Tensor

from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import as_axis
from cannery.torch.npu.adapting import OPS, function

_SLICE = """Tensor self, int[] begin, int[] end, int[] strides, int begin_mask=0, int end_mask=0, int ellipsis_mask=0,
    int new_axis_mask=0, int shrink_axis_mask=0"""
_MOST_AXES = 8


@function(f"npu_indexing({_SLICE}) -> Tensor")
def npu_indexing(self: Tensor, begin: list[int], end: list[int], strides: list[int], **masks: int) -> Any:
    """The operator takes more than torch_npu does."""
    plain_indices = masks["shrink_axis_mask"] & ~masks["ellipsis_mask"] & ~masks["new_axis_mask"]
    if any(stride < 0 and plain_indices >> entry & 1 for entry, stride in enumerate(strides)):
        raise AttrError(f"strides is {strides}, but must be positive where shrink_axis_mask is set")
    result = OPS.strided_slice(self, begin, end, strides, **masks)
    if result.dim() > _MOST_AXES:
        raise ShapeError(f"the result would have {result.dim()} axes, but a device has at most {_MOST_AXES}")
    return result


@function(f"npu_indexing.out({_SLICE}, *, Tensor(a!) out) -> Tensor(a!)")
def npu_indexing_out(out: Tensor, **others: Any) -> Tensor:
    result = npu_indexing(**others)
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


@function("npu_scatter_nd_update_(Tensor(a!) self, Tensor indices, Tensor updates) -> Tensor(a!)")
def npu_scatter_nd_update_(self: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    OPS.scatter_nd_update(self, indices, updates)
    return self


@function("npu_scatter_nd_update(Tensor self, Tensor indices, Tensor updates) -> Tensor")
def npu_scatter_nd_update(self: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return npu_scatter_nd_update_(self.clone(), indices, updates)


@function("npu_gather_sparse_index(Tensor input, Tensor index) -> Tensor")
def npu_gather_sparse_index(input: Tensor, index: Tensor) -> Any:
    return OPS.gather_v2(input, index, 0)


@function("repeat_interleave_backward_tensor(Tensor grad, Tensor self, Tensor repeats, int? dim=None) -> Tensor")
def repeat_interleave_backward_tensor(grad: Tensor, self: Tensor, repeats: Tensor, dim: int | None) -> Any:
    """Without a dim, `self` was flattened. One count stands for all."""
    shape = (self.numel(),) if dim is None else self.shape
    axis = as_axis("dim", dim or 0, len(shape))
    counts = repeats.reshape(1).expand(shape[axis]) if repeats.numel() == 1 else repeats
    sums = OPS.repeat_interleave_grad(grad, counts, axis=axis)
    if sums.shape != shape:
        raise ShapeError(f"grad and repeats give the shape {(*sums.shape,)}, but that of self is {(*shape,)}")
    return sums.view(self.shape)


@function("repeat_interleave_backward_int(Tensor grad, Tensor self, SymInt repeats, int? dim=None) -> Tensor")
def repeat_interleave_backward_int(grad: Tensor, self: Tensor, repeats: int, dim: int | None) -> Any:
    return repeat_interleave_backward_tensor(grad, self, grad.new_full((1,), repeats, dtype=torch.int64), dim)

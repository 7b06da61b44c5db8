"""StrideAdd and CoalesceSparse."""

import torch
from torch import Size, Tensor

from cannery.torch.autograd import Gradients, gradient_of


@gradient_of("StrideAdd")
def _stride_add(
    grad: Tensor, *, shapes: dict[str, Size], needs: set[str], x1_c1_offset: int, x2_c1_offset: int
) -> Gradients:
    def among_zeros(port: str, offset: int) -> Tensor:
        after = shapes[port][1] - offset - grad.shape[1]
        return torch.nn.functional.pad(grad, (0, 0, 0, 0, 0, 0, offset, after))

    offsets = {"x1": x1_c1_offset, "x2": x2_c1_offset}
    return {port: among_zeros(port, offset) for port, offset in offsets.items() if port in needs}


@gradient_of("CoalesceSparse")
def _coalesce_sparse(_new_indices: Tensor, new_values: Tensor, *, unique_indices: Tensor) -> Gradients:
    return {"values": new_values.index_select(0, unique_indices)}

"""Gates and routing. The choice of experts is a step function, so only their weights and rows carry gradients."""

from typing import Any

import torch
from torch import Tensor

from cannery.authoring.gradient_precision import double, doubled, wide
from cannery.authoring.gradients import OPS, Gradients, gradient_of
from cannery.catalog.experts.finalizing import MODES_BY_COLUMN
from cannery.catalog.experts.gating import SIGMOID


def _through_softmax(grad: Tensor, softmax: Tensor) -> Tensor:
    return softmax * (grad - (grad * softmax).sum(-1, keepdim=True))


def _placed(grad: Tensor, experts: Tensor, x: Tensor, dense: Tensor | None = None) -> Tensor:
    """The gradient of the chosen elements of x as one of them all, added to `dense`."""
    return (torch.zeros_like(x) if dense is None else dense).scatter_add(-1, experts, grad)


@gradient_of("MoeGatingTopKSoftmax", "MoeGatingTopKSoftmaxV2")
def _softmax_gate(
    dy: Tensor, _: None = None, dall: Tensor | None = None, *, x: Tensor, k: int, renorm: int = 0
) -> Gradients:
    # Chosen again, since expert_idx does not tell those of a finished token.
    experts = OPS.moe_gating_top_k_softmax(x.detach(), k=k)[1].long()
    x, dy = double(x), double(dy)
    if renorm:
        return {"x": _placed(_through_softmax(dy, x.gather(-1, experts).softmax(-1)), experts, x)}
    return {"x": _through_softmax(_placed(dy, experts, x, None if dall is None else double(dall)), x.softmax(-1))}


@gradient_of("MoeGatingTopK")
@doubled
def _grouped_gate(
    dy: Tensor,
    _: None = None,
    dout: Tensor | None = None,
    *,
    x: Tensor,
    expert_idx: Tensor,
    renorm: int,
    norm_type: int,
    routed_scaling_factor: float,
    eps: float,
) -> Gradients:
    scores, experts = x.sigmoid() if norm_type == SIGMOID else x.softmax(-1), expert_idx.long()
    grad = dy * routed_scaling_factor
    if norm_type == SIGMOID or renorm:
        chosen = scores.gather(-1, experts)
        total = chosen.sum(-1, keepdim=True) + eps
        grad = (grad - (grad * chosen).sum(-1, keepdim=True) / total) / total
    grad = _placed(grad, experts, x, dout)
    return {
        "x": grad * scores * (-x).sigmoid() if norm_type == SIGMOID else _through_softmax(grad, scores),
        "bias": lambda: x.new_zeros(x.shape[-1:]),
    }


def _sum_copies(grad: Tensor, places: Tensor, shapes: dict[str, Any], experts: str) -> Tensor:
    slots = (*shapes[experts], 1)[1]
    total: Tensor = OPS.moe_token_permute_grad(grad.flatten(0, -2), places, num_topk=slots)
    return total


@gradient_of("MoeTokenPermute")
def _permute(grad: Tensor, _: None = None, *, sorted_indices: Tensor, shapes: dict[str, Any]) -> Gradients:
    return {"tokens": _sum_copies(grad, sorted_indices, shapes, "indices")}


@gradient_of("MoeInitRoutingV2")
def _init_routing(grad: Tensor, *_: None, expanded_row_idx: Tensor, shapes: dict[str, Any]) -> Gradients:
    return {"x": _sum_copies(grad, expanded_row_idx, shapes, "expert_idx")}


@gradient_of("MoeTokenPermuteGrad")
def _permute_grad(grad: Tensor, *, sorted_indices: Tensor, num_topk: int, shapes: dict[str, Any]) -> Gradients:
    unread = grad.new_empty(()).expand(shapes["permuted_output_grad"])
    by_pair = grad if num_topk == 1 else grad.repeat_interleave(num_topk, 0)
    return {"permuted_output_grad": OPS.moe_token_unpermute_grad(unread, by_pair, sorted_indices)[0]}


@gradient_of("MoeTokenUnpermute")
def _unpermute(grad: Tensor, *, permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None) -> Gradients:
    rows, weights = OPS.moe_token_unpermute_grad(permuted_tokens, grad, sorted_indices, probs)
    return {"permuted_tokens": rows, "probs": weights}


@gradient_of("MoeFinalizeRoutingV2")
def _finalize_routing(
    dy: Tensor,
    *,
    expanded_x: Tensor,
    expanded_row_idx: Tensor,
    bias: Tensor | None,
    scales: Tensor | None,
    expert_idx: Tensor | None,
    drop_pad_mode: int,
) -> Gradients:
    by_pair = scales if scales is not None else expert_idx
    tokens, slots = dy.shape[0], 1 if by_pair is None else by_pair.shape[1]
    weights = dy.new_ones((tokens, slots), dtype=torch.float32) if scales is None else wide(scales)
    places = (
        expanded_row_idx.reshape(slots, tokens).T.flatten() if drop_pad_mode in MODES_BY_COLUMN else expanded_row_idx
    )
    drows, dscales = OPS.moe_token_unpermute_grad(expanded_x.flatten(0, -2), dy, places, weights)
    dbias = None
    if bias is not None and expert_idx is not None:
        experts = torch.where(places < 0, places, expert_idx.flatten())
        dbias, through_bias = OPS.moe_token_unpermute_grad(bias, dy, experts, weights)
        dscales = dscales + through_bias
    return {"expanded_x": drows.reshape(expanded_x.shape), "x1": dy, "x2": dy, "bias": dbias, "scales": dscales}

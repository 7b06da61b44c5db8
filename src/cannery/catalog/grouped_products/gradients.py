"""GroupedMatmul of plain floats. Each gradient is another grouped product."""

from collections.abc import Sequence

import torch
from torch import Size, Tensor

from cannery.authoring.gradient_precision import wide
from cannery.authoring.gradients import OPS, Gradients, format_of, gradient_of
from cannery.catalog.grouped_products.arrangements import K_AXIS, M_AXIS, Arrangement
from cannery.catalog.grouped_products.group_lists import PAIRS, SIZES
from cannery.model.errors import FormatError


@gradient_of("GroupedMatmul")
def _grouped_matmul(
    grads: list[Tensor],
    *,
    x: list[Tensor],
    weight: list[Tensor],
    group_list: Tensor | None,
    split_item: int,
    transpose_weight: bool,
    transpose_x: bool,
    group_type: int,
    group_list_type: int,
    formats: str | None,
    shapes: dict[str, list[Size]],
) -> Gradients:
    if x[0].dtype != weight[0].dtype or x[0].element_size() == 1:
        return {}
    if not (layout := format_of("weight", formats)).is_plain:
        raise FormatError(f"weight is in {layout}, but there is a gradient only in plain layouts")
    x, weight = _turned(x, transpose_x), _turned(weight, transpose_weight)
    arrangement = Arrangement.of(x, group_list, split_item, group_type)
    if group_list is not None and arrangement is Arrangement.ROWS:
        found = _of_rows(grads[0], x[0], weight, group_list, group_list_type)
    elif group_list is not None and arrangement is Arrangement.TERMS:
        found = _of_terms(grads[0], x[0], weight[0], group_list, group_list_type)
    elif arrangement is Arrangement.TERMS_APART:
        found = _of_terms_apart(grads, x[0], weight)
    else:
        parts = grads if arrangement is Arrangement.APART else torch.split(grads[0], [each.shape[0] for each in x])
        found = _of_pairs(parts, x, weight)
    return {
        "x": lambda: _turned(found["x"](), transpose_x),
        "weight": lambda: _turned(found["weight"](), transpose_weight),
        "bias": lambda: [each.reshape(shape) for each, shape in zip(found["bias"](), shapes["bias"], strict=True)],
    }


def _turned(matrices: Sequence[Tensor], is_turned: bool = True) -> list[Tensor]:
    return [each.mT if is_turned else each for each in matrices]


def _product(x: Tensor, weight: Sequence[Tensor], listed: Tensor, kind: int, axis: int) -> Tensor:
    result: Tensor = OPS.grouped_matmul(
        [x], weight, group_list=listed, group_list_type=kind, group_type=axis, split_item=3
    )[0]
    return result


def _of_rows(grad: Tensor, x: Tensor, weight: list[Tensor], listed: Tensor, kind: int) -> Gradients:
    def by_expert(left: Tensor, right: Tensor) -> list[Tensor]:
        if kind == PAIRS:
            sums = _product(left, [right], listed[:, 1], SIZES, K_AXIS)
            sums = torch.zeros_like(sums).index_add(0, listed[:, 0] * (listed[:, 1] > 0), sums)
        else:
            sums = _product(left, [right], listed, kind, K_AXIS)
        return [sums] if weight[0].dim() == 3 else [*sums.unbind()]

    return {
        "x": lambda: [_product(grad, _turned(weight), listed, kind, M_AXIS)],
        "weight": lambda: by_expert(x.T, grad),
        "bias": lambda: by_expert(wide(grad.new_ones(1, grad.shape[0])), wide(grad)),
    }


def _of_terms(grad: Tensor, x: Tensor, weight: Tensor, listed: Tensor, kind: int) -> Gradients:
    return {
        "x": lambda: [_product(weight, [grad.mT], listed, kind, M_AXIS).T],
        "weight": lambda: [_product(x.T, [grad], listed, kind, M_AXIS)],
    }


def _of_terms_apart(grads: list[Tensor], x: Tensor, weight: list[Tensor]) -> Gradients:
    depths = [each.shape[0] for each in weight]
    *parts, unused = torch.split(x, [*depths, x.shape[1] - sum(depths)], 1)
    found = _of_pairs(grads, parts, weight)
    return found | {"x": lambda: [torch.cat([*found["x"](), torch.zeros_like(unused)], 1)]}


def _of_pairs(grads: Sequence[Tensor], x: Sequence[Tensor], weight: list[Tensor]) -> Gradients:
    rows = [each.flatten(0, -2) for each in grads]
    return {
        "x": lambda: OPS.grouped_matmul(grads, _turned(weight)),
        "weight": lambda: OPS.grouped_matmul([each.flatten(0, -2).T for each in x], rows),
        "bias": lambda: [OPS.reduce_sum(wide(each), [0]) for each in rows],
    }

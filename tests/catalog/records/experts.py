import inspect

import numpy as np
import scipy.special

from cannery import AttrError, DataError, ShapeError
from tests.catalog.records import record, refusal
from tests.catalog.records.ranking import best_first


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def softmax_gate_v2(x, finished, *, k, renorm, output_softmax_result_flag):
    experts = best_first(x)[..., :k]
    y = softmax(np.take_along_axis(x, experts, -1)) if renorm else np.take_along_axis(softmax(x), experts, -1)
    experts = experts if finished is None else np.where(finished[..., None], x.shape[-1], experts)
    return y, experts, softmax(x) if output_softmax_result_flag and not renorm else None


def softmax_gate(x, finished, *, k):
    y, experts, _ = softmax_gate_v2(x, finished, k=k, renorm=0, output_softmax_result_flag=False)
    return y, experts, np.arange(y.size).reshape(k, y.size // k).T.reshape(y.shape)


def grouped_gate(x, bias, *, k, k_group, group_count, group_select_mode, renorm, norm_type, routed_scaling_factor, eps):
    scores = scipy.special.expit(x) if norm_type else softmax(x)
    merits = scores.astype(np.float32) + np.float32(0 if bias is None else bias)
    groups = merits.reshape(len(x), group_count, x.shape[1] // group_count)
    places = best_first(np.sort(groups)[..., -1 - group_select_mode :].sum(-1)).argsort()
    experts = best_first(np.where(places[..., None] < k_group, groups, -np.inf).reshape(x.shape))[:, :k]
    y = np.take_along_axis(scores, experts, 1)
    return routed_scaling_factor * (y / (y.sum(1, keepdims=True) + eps) if norm_type or renorm else y), experts, scores


# The difference of two logits is rounded before its exponential is taken, so the error grows with it.
SOFTMAX_ULPS = 12
record(
    "MoeGatingTopKSoftmax",
    reference=softmax_gate,
    ulps=SOFTMAX_ULPS,
    refusals=[refusal(AttrError, k=4), refusal(AttrError, k=0)],
)
record(
    "MoeGatingTopKSoftmaxV2",
    reference=softmax_gate_v2,
    ulps=SOFTMAX_ULPS,
    defaults={"renorm": 0, "output_softmax_result_flag": False},
    refusals=[refusal(AttrError, k=4), refusal(AttrError, renorm=2)],
)
record(
    "MoeGatingTopK",
    reference=grouped_gate,
    ulps=1,
    defaults={
        "k_group": 1,
        "group_count": 1,
        "group_select_mode": 0,
        "renorm": 0,
        "norm_type": 0,
        "out_flag": False,
        "routed_scaling_factor": 1.0,
        "eps": 1e-20,
    },
    refusals=[
        refusal(AttrError, k=4),
        refusal(AttrError, group_count=2),
        refusal(AttrError, k_group=2),
        refusal(AttrError, norm_type=2),
        refusal(AttrError, group_select_mode=1, group_count=3, k=1),
        refusal(ShapeError, bias=(2,)),
    ],
)


def by_expert(experts):
    """The pairs in order, and the place of each."""
    order = np.lexsort([np.arange(experts.size), experts.ravel()])
    return order, order.argsort()


def permute(tokens, indices, *, num_out_tokens):
    order, places = by_expert(indices)
    return tokens.repeat((*indices.shape, 1)[1], 0)[order][: num_out_tokens or None], places


def picked(rows, places):
    """A place that the rows lack gives zeros."""
    padded = np.concatenate([rows, np.zeros((1, rows.shape[1]))])
    return padded[np.where(places < len(rows), places, -1)]


def unpermute(permuted_tokens, sorted_indices, probs):
    if probs is None:
        return picked(permuted_tokens, sorted_indices)
    places = sorted_indices.reshape(probs.shape)
    terms = probs[..., None] * picked(permuted_tokens, places)
    return np.where(((probs != 0) & (places >= 0) & (places < len(permuted_tokens)))[..., None], terms, 0).sum(1)


def permute_grad(permuted_output_grad, sorted_indices, *, num_topk):
    return picked(permuted_output_grad, sorted_indices.reshape(-1, num_topk)).sum(1)


def unpermute_grad(permuted_tokens, grad, sorted_indices, probs):
    weights = np.ones((len(grad), 1)) if probs is None else probs
    places, rows = sorted_indices.reshape(weights.shape), np.zeros_like(permuted_tokens)
    is_kept = (places >= 0) & (places < len(rows))
    np.add.at(rows, places[is_kept], (weights[..., None] * grad[:, None])[is_kept])
    return rows, 0 * weights if probs is None else (picked(permuted_tokens, places) * grad[:, None]).sum(2)


def finalize(expanded_x, expanded_row_idx, x1, x2, bias, scales, expert_idx, *, drop_pad_mode):
    slots = 1 if scales is None else scales.shape[1]
    places = expanded_row_idx.reshape((len(expanded_row_idx) // slots, slots), order="FC"[drop_pad_mode // 2])
    terms = picked(np.concatenate(expanded_x) if drop_pad_mode % 2 else expanded_x, places)
    terms = (terms if bias is None else terms + bias[expert_idx]) * (1 if scales is None else scales[..., None])
    return np.where(places[..., None] >= 0, terms, 0).sum(1) + sum(each for each in (x1, x2) if each is not None)


def of_magnitudes(function):
    """The same sums, with no term that cancels another."""

    def magnitude(*inputs, **attrs):
        return function(
            *(abs(each) if each is not None and each.dtype.kind == "f" else each for each in inputs), **attrs
        )

    magnitude.__wrapped__ = function
    return magnitude


def record_sums(name, reference, **fields):
    record(name, reference=reference, ulps=3, magnitude=of_magnitudes(reference), **fields)


PADDED = refusal(AttrError, padded_mode=True)
record(
    "MoeTokenPermute",
    reference=permute,
    special="extremes",
    defaults={"num_out_tokens": 0, "padded_mode": False},
    refusals=[PADDED, refusal(ShapeError, indices=(3, 2))],
)
record_sums(
    "MoeTokenUnpermute",
    unpermute,
    defaults={"padded_mode": False, "restore_shape": []},
    refusals=[
        PADDED,
        refusal(DataError, sorted_indices=[0, 1, 2, 4]),
        refusal(DataError, sorted_indices=[0, 1, 2, -2]),
        refusal(ShapeError, sorted_indices=(5,)),
    ],
)
record_sums(
    "MoeTokenPermuteGrad",
    permute_grad,
    defaults={"padded_mode": False},
    refusals=[PADDED, refusal(AttrError, num_topk=0), refusal(ShapeError, sorted_indices=(5,))],
)
record_sums(
    "MoeTokenUnpermuteGrad",
    unpermute_grad,
    defaults={"padded_mode": False, "restore_shape": [1, 1]},
    refusals=[PADDED, refusal(DataError, sorted_indices=[0, 1, 2, 4])],
)
record_sums(
    "MoeFinalizeRoutingV2",
    finalize,
    defaults={"drop_pad_mode": 0},
    refusals=[
        refusal(DataError, expanded_row_idx=[0, 1, 2, 4]),
        refusal(ShapeError, expanded_row_idx=(5,)),
        refusal(ShapeError, drop_pad_mode=1),
        refusal(AttrError, drop_pad_mode=4),
    ],
)


def init_routing(x, row_idx, expert_idx, *, active_num):
    order, _ = by_expert(expert_idx)
    numbers = row_idx.ravel()[order]
    return x[numbers % max(len(x), 1)][: active_num * row_idx.shape[1]], numbers.argsort(), np.sort(expert_idx, None)


def quantised(rows, scale, offset, quant_mode):
    """The rows before they are rounded, and their scales."""
    if quant_mode == 0:
        return np.clip(rows * scale + offset, -128, 127), np.zeros(len(rows))
    rows = rows if scale is None else rows * scale
    peak, greatest = abs(rows).max(1, keepdims=True, initial=0), 7 if quant_mode == 13 else 127
    return np.where(peak == 0, 0, rows / peak * greatest), peak[:, 0] / greatest


def route(x, expert_idx, scale, offset, experts, active_num, capacity, quant_mode):
    """The rows, each pair's place, each expert's count, and the rows' scales. It goes expert by expert."""
    slots, flat = expert_idx.shape[1], expert_idx.ravel()
    size = len(experts) * capacity if capacity else flat.size
    rows, scales, places, counts = np.zeros((size, x.shape[1]), x.dtype), np.zeros(size), np.full(flat.size, -1), []
    for number, expert in enumerate(experts):
        pairs = np.flatnonzero(flat == expert)
        start = number * capacity if capacity else sum(counts)
        counts.append(len(pairs))
        pairs = pairs[: capacity or None]
        places[pairs] = own = start + np.arange(len(pairs))
        if quant_mode == -1:
            rows[own], scales[own] = x[pairs // slots], 0 if scale is None else scale[pairs // slots]
        else:
            factor = None if scale is None else scale[number % len(scale)]
            rows[own], scales[own] = quantised(x[pairs // slots], factor, offset, quant_mode)
    if capacity:
        return rows.reshape(len(experts), capacity, x.shape[1]), places, np.array(counts), scales
    kept = slice(active_num if active_num > 0 else None)
    return rows[kept], places, np.array(counts), scales[kept]


def with_attrs(function, defaults):
    """The fields for a reference that takes its many attributes as one mapping."""

    def reference(*inputs, **attrs):
        return function(*inputs, attrs=attrs)

    keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in defaults]
    reference.__signature__ = inspect.Signature(keywords)
    return {"reference": reference, "defaults": defaults}


def init_routing_quant(x, expert_idx, scale, offset, *, attrs):
    is_padded, counting, mode = attrs["drop_pad_mode"], attrs["expert_tokens_count_or_cumsum_flag"], attrs["quant_mode"]
    experts, capacity = range(attrs["expert_num"]), attrs["expert_capacity"] * is_padded
    rows, places, counts, scales = route(x, expert_idx, scale, offset, experts, attrs["active_num"], capacity, mode)
    before_capacity = counts if is_padded and attrs["expert_tokens_before_capacity_flag"] else None
    counts = None if is_padded else [None, counts.cumsum(), counts][counting]
    return rows, places, counts, before_capacity, scales if mode == 1 else None


def init_routing_v2(x, expert_idx, *, attrs):
    return init_routing_quant(x, expert_idx, None, None, attrs=attrs | {"quant_mode": -1})[:4]


def init_routing_v3(x, expert_idx, scale, offset, *, attrs):
    experts = range(*attrs["active_expert_range"] or [attrs["expert_num"]])
    capacity, mode = attrs["expert_capacity"] * attrs["drop_pad_mode"], attrs["quant_mode"]
    rows, places, counts, scales = route(x, expert_idx, scale, offset, experts, attrs["active_num"], capacity, mode)
    if attrs["row_idx_type"]:
        places, _ = by_expert((expert_idx - experts.start) % attrs["expert_num"])
    table = [(expert, count) for expert, count in zip(experts, counts, strict=True) if count]
    table += [(0, 0)] * (attrs["expert_num"] - len(table))
    return rows, places, [counts.cumsum(), counts, np.array(table)][attrs["expert_tokens_num_type"]], scales


def of_the_offset(x, expert_idx, scale, offset):
    return 0 if offset is None else min(abs(offset.item()), 1e30)


ROUTING_DEFAULTS = {
    "active_num": 0,
    "expert_capacity": 0,
    "expert_num": 0,
    "drop_pad_mode": 0,
    "expert_tokens_count_or_cumsum_flag": 0,
    "expert_tokens_before_capacity_flag": False,
}
V3_DEFAULTS = {
    "active_num": -1,
    "expert_capacity": -1,
    "expert_num": -1,
    "drop_pad_mode": 0,
    "expert_tokens_num_type": 0,
    "expert_tokens_num_flag": False,
    "quant_mode": -1,
    "active_expert_range": [],
    "row_idx_type": 0,
}
ROUTING_REFUSALS = [
    refusal(ShapeError, expert_idx=(3, 2)),
    refusal(AttrError, expert_num=0),
    refusal(AttrError, expert_num=2**31 - 1),
    refusal(AttrError, expert_capacity=3, drop_pad_mode=1),
    refusal(AttrError, drop_pad_mode=2),
]
NO_SUCH_EXPERT = refusal(DataError, expert_idx=[[0, 1], [2, 8]])
record(
    "MoeInitRouting",
    reference=init_routing,
    special="extremes",
    refusals=[
        refusal(DataError, row_idx=[[0, 1], [2, 4]]),
        refusal(DataError, row_idx=[[0, 1], [2, 2]]),
        refusal(AttrError, active_num=-1),
    ],
)
record(
    "MoeInitRoutingV2",
    **with_attrs(init_routing_v2, ROUTING_DEFAULTS),
    special="extremes",
    refusals=[*ROUTING_REFUSALS, NO_SUCH_EXPERT],
)
record(
    "MoeInitRoutingQuantV2",
    **with_attrs(init_routing_quant, ROUTING_DEFAULTS | {"quant_mode": 0}),
    ulps=3,
    magnitude=of_the_offset,
    refusals=[NO_SUCH_EXPERT, refusal(AttrError, quant_mode=0), refusal(AttrError, quant_mode=-1)],
)
record(
    "MoeInitRoutingV3",
    **with_attrs(init_routing_v3, V3_DEFAULTS),
    ulps=3,
    magnitude=of_the_offset,
    refusals=[
        refusal(AttrError, active_expert_range=[2, 9]),
        refusal(AttrError, active_expert_range=[2, 2]),
        refusal(AttrError, active_expert_range=[1, 8], drop_pad_mode=1, expert_capacity=1),
        refusal(AttrError, row_idx_type=1, drop_pad_mode=1, expert_capacity=1),
        refusal(AttrError, quant_mode=0),
        refusal(AttrError, quant_mode=2),
        refusal(AttrError, expert_num=-1, active_expert_range=[]),
    ],
)


def re_routing(tokens, counts, scales, *, expert_token_num_type, idx_type, dtypes):
    if scales is None:
        scales = np.full(len(tokens), 0 if dtypes["per_token_scales"] == "float32" else 2.0**-127)
    runs = np.split(np.arange(len(tokens)), counts.cumsum()[:-1])
    origins = np.concatenate([runs[number] for number in np.arange(counts.size).reshape(counts.shape).T.flat])
    totals = counts.sum(0) if expert_token_num_type else counts.sum(0).cumsum()
    return tokens[origins], scales[origins], origins.argsort() if idx_type else origins, totals


def update_expert(
    expert_ids, eplb_table, expert_scales, threshold, active_mask, *, local_rank_id, world_size, balance_mode
):
    balanced, is_active = np.empty_like(expert_ids), np.ones(expert_ids.shape, bool)
    for expert, (count, *replicas) in enumerate(eplb_table.tolist()):
        tokens, slots = np.nonzero(expert_ids == expert)
        turn = tokens % count if balance_mode else int(local_rank_id / np.ceil(world_size / count))
        balanced[tokens, slots] = np.array(replicas)[turn]
    if expert_scales is not None:
        is_active &= expert_scales >= np.outer(expert_scales.sum(1), threshold)
    return balanced, is_active if active_mask is None else (is_active.T & active_mask).T


record(
    "MoeComputeExpertTokens",
    reference=lambda experts, *, num_experts: np.bincount(experts, minlength=num_experts).cumsum()[:num_experts],
    refusals=[refusal(DataError, sorted_experts=[0, 2, 1]), refusal(AttrError, num_experts=0)],
)
record(
    "MoeReRouting",
    reference=re_routing,
    defaults={"expert_token_num_type": 1, "idx_type": 0},
    refusals=[
        refusal(DataError, expert_token_num_per_rank=[[1, 2]]),
        refusal(DataError, expert_token_num_per_rank=[[3, -1]]),
        refusal(ShapeError, per_token_scales=(3,)),
    ],
)
record(
    "MoeUpdateExpert",
    reference=update_expert,
    defaults={"local_rank_id": -1, "world_size": -1, "balance_mode": 0},
    refusals=[
        refusal(DataError, expert_ids=[[0, 1, 2], [3, 4, 16]]),
        refusal(DataError, eplb_table=[[2, 0]] * 16),
        refusal(AttrError, local_rank_id=8),
    ],
)

"""What a single rank gets. tests/catalog/collectives/test_moe_distribute.py has several."""

import numpy as np

from cannery import AttrError, DataError, ShapeError
from tests.catalog.records import record, refusal
from tests.catalog.records.experts import of_magnitudes, route

GROUP = {"group_tp": "", "tp_world_size": 0, "tp_rank_id": 0, "expert_shard_type": 0, "shared_expert_num": 1}
GROUP |= {"shared_expert_rank_num": 0, "global_bs": 0}
V2 = {"comm_alg": "", "zero_expert_num": 0, "copy_expert_num": 0, "const_expert_num": 0}
REFUSALS = [
    refusal(AttrError, ep_rank_id=1),
    refusal(AttrError, ep_world_size=2),
    refusal(AttrError, moe_expert_num=7, ep_world_size=2),
    refusal(AttrError, shared_expert_rank_num=1),
    refusal(AttrError, tp_world_size=2),
    refusal(DataError, expert_ids=[[0, 1], [2, 8]]),
]


def masked(expert_ids, mask):
    return expert_ids if mask is None else np.where(mask if mask.ndim == 2 else mask[:, None], expert_ids, -1)


def padded(array, length):
    return np.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))


def dispatch(x, expert_ids, scales, mask, weights, *v2, moe_expert_num, quant_mode, global_bs, expert_token_nums_type):
    experts, size = masked(expert_ids, mask), (global_bs or len(x)) * expert_ids.shape[1]
    rows, places, counts, row_scales = route(x, experts, scales, None, range(moe_expert_num), 0, 0, quant_mode - 1)
    numbers, moved_weights = np.zeros(experts.size, int), np.zeros(size)
    for expert, count in enumerate(counts):
        numbers[experts.ravel() == expert] = np.arange(count)
    if weights is not None:
        moved_weights[places[places >= 0]] = weights.ravel()[places >= 0]
    info, totals = padded(numbers, size * 128) if v2 else numbers, counts.cumsum()
    by_expert = counts if expert_token_nums_type else totals
    return padded(rows, size), padded(row_scales, size), info, by_expert, totals, np.zeros(0, int), moved_weights


def combine(expand_x, expert_ids, info, ends, weights, _, mask, *others):
    experts = masked(expert_ids, mask)
    rows = np.concatenate([[0], ends])[experts] + info.reshape(experts.shape)
    terms = weights[..., None] * expand_x[np.where(experts < 0, 0, rows)]
    shared = others[4] if len(others) > 4 else None
    return np.where(experts[..., None] < 0, 0, terms).sum(1) + (0 if shared is None else shared)


for _suffix, _more in (("", {}), ("V2", V2)):
    record(
        f"MoeDistributeDispatch{_suffix}",
        reference=dispatch,
        ulps=3,
        defaults=GROUP | {"quant_mode": 0, "expert_token_nums_type": 1} | _more,
        refusals=[*REFUSALS, refusal(AttrError, quant_mode=1), refusal(AttrError, global_bs=1)],
    )
    record(
        f"MoeDistributeCombine{_suffix}",
        reference=combine,
        ulps=3,
        magnitude=of_magnitudes(combine),
        defaults=GROUP | {"out_dtype": 0, "comm_quant_mode": 0, "group_list_type": 0} | _more,
        refusals=[
            *REFUSALS,
            refusal(AttrError, comm_quant_mode=2),
            refusal(ShapeError, ep_send_counts=(7,)),
            refusal(DataError, ep_send_counts=[1, 0, 3, 4, 4, 4, 4, 4]),
            refusal(DataError, ep_send_counts=[1, 2, 3, 4, 4, 4, 4, 5]),
            refusal(DataError, ep_send_counts=[2, 2, 3, 4, 4, 4, 4, 4]),
        ],
    )

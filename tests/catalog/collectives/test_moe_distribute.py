import numpy as np
import pytest

import cannery
from cannery import AttrError, DataError

RANKS, EXPERTS, SLOTS, TOKENS = 3, 6, 2, (4, 0, 3)


def on_ranks(op, inputs, **attrs):
    group = {"group_ep": "ep", "ep_world_size": RANKS, "moe_expert_num": EXPERTS, "global_bs": 12} | attrs
    return cannery.run_ranks(op, [(each, group | {"ep_rank_id": rank}) for rank, each in enumerate(inputs)])


def tokens_on_ranks():
    """A token holds its rank and its number."""
    random = np.random.default_rng(0)
    return [
        {
            "x": np.float16([(rank, token + 1) for token in range(count)]).reshape(count, 2),
            "expert_ids": random.random((count, EXPERTS)).argsort()[:, :SLOTS].astype(np.int32),
            "x_active_mask": random.random((count, SLOTS)) < 0.8,
        }
        for rank, count in enumerate(TOKENS)
    ]


@pytest.mark.parametrize(("version", "info"), [("", "expand_idx"), ("V2", "assist_info_for_combine")])
def test_tokens_reach_their_experts_and_come_back(version, info):
    given, returns = tokens_on_ranks(), []
    for rank, (own, got) in enumerate(zip(given, on_ranks(f"MoeDistributeDispatch{version}", given), strict=True)):
        arrivals = [
            (expert, each["x"][token].tolist())
            for expert in (2 * rank, 2 * rank + 1)
            for each in given
            for token in np.nonzero((each["expert_ids"] == expert) & each["x_active_mask"])[0]
        ]
        experts, rows = zip(*arrivals, strict=True)
        assert got["expand_x"].tolist() == [*rows, *[[0, 0]] * (24 - len(rows))]
        assert got["expert_token_nums"].tolist() == [experts.count(2 * rank), experts.count(2 * rank + 1)]
        got["expand_x"][: len(rows)] *= 1 + np.float16(experts)[:, None]
        weights = np.float32([[1, 8]]).repeat(TOKENS[rank], 0)
        returns.append(
            {name: own[name] for name in ("expert_ids", "x_active_mask")}
            | {"expand_x": got["expand_x"], info: got[info], "ep_send_counts": got["ep_recv_count"]}
            | {"expert_scales": weights}
        )
    for own, got in zip(given, on_ranks(f"MoeDistributeCombine{version}", returns), strict=True):
        factors = ((1 + own["expert_ids"]) * own["x_active_mask"]) @ [[1], [8]]
        assert got["x"].tolist() == (own["x"] * factors).tolist()


def test_ranks_must_agree_on_the_room_that_they_have():
    with pytest.raises(AttrError, match="ranks disagree on expand_x"):
        on_ranks("MoeDistributeDispatch", tokens_on_ranks(), global_bs=0)


def test_more_rows_than_a_rank_has_room_for_are_refused():
    crowded = {"x": np.ones((4, 2), np.float16), "expert_ids": np.zeros((4, SLOTS), np.int32)}
    with pytest.raises(DataError, match="a rank gets 24 rows, with room for 12"):
        on_ranks("MoeDistributeDispatch", [crowded] * RANKS, moe_expert_num=3)

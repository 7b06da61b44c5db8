import numpy as np
import pytest

from cannery import AttrError, DataError, ops

F32, I32 = np.float32, np.int32


def test_of_equal_experts_the_lower_comes_first():
    x = F32([[1, 3, 3, 0, 3, 1]])
    assert ops.moe_gating_top_k_softmax(x, k=4)[1].tolist() == [[1, 2, 4, 0]]
    # The groups tie at 3, and the first two stay.
    assert ops.moe_gating_top_k(x, k=3, group_count=3, k_group=2, norm_type=1)[1].tolist() == [[1, 2, 0]]


def test_logits_rank_even_where_their_softmax_vanishes():
    y, experts, _ = ops.moe_gating_top_k_softmax(F32([[-900, 0, -800]]), k=3)
    assert (y.tolist(), experts.tolist()) == ([[1, 0, 0]], [[1, 2, 0]])


def test_a_group_counts_its_best_twice_if_that_ties():
    x = F32([[2, 2, -9, 3, -9, -9]])
    assert ops.moe_gating_top_k(x, k=1, group_count=2, group_select_mode=1, norm_type=1)[1].tolist() == [[0]]


def test_experts_outside_the_range_are_dropped_and_spare_rows_are_zero():
    x, experts = F32([[1], [2], [3]]), I32([[3, -1], [2, 8], [0, 2]])
    attrs = {"expert_num": 8, "active_expert_range": [2, 5], "expert_tokens_num_type": 1}
    rows, places, counts, _ = ops.moe_init_routing_v3(x, experts, **attrs)
    assert (rows.ravel().tolist(), counts.tolist()) == ([2, 3, 1, 0, 0, 0], [2, 1, 0])
    assert places.tolist() == [2, -1, 0, -1, -1, 1]
    assert ops.moe_init_routing_v3(x, experts, row_idx_type=1, **attrs)[1].tolist() == [2, 5, 0, 3, 1, 4]


def test_a_row_of_zeros_is_quantised_to_zeros():
    rows, _, _, scales = ops.moe_init_routing_v3(F32([[0, 0], [1, -2]]), I32([[0], [1]]), expert_num=2, quant_mode=1)
    assert (rows.tolist(), scales.tolist()) == ([[0, 0], [64, -127]], [0, F32(2 / 127)])


def test_a_static_scale_may_have_no_axes():
    scale, offset = np.array(2, F32), np.array(1, F32)
    assert ops.moe_init_routing_quant_v2(F32([[1, 2]]), I32([[0]]), scale, offset)[0].tolist() == [[3, 5]]


def test_a_pair_that_is_dropped_or_weightless_adds_nothing():
    rows = F32([[1], [np.nan], [4]])
    assert ops.moe_token_unpermute(rows, I32([0, 1, -1, 2, 5, 2]), F32([[2, 0, 7], [1, 7, 1]])).tolist() == [[2], [8]]
    assert ops.moe_token_unpermute(rows[:1], I32([1]), F32([[0]])).tolist() == [[0]]
    bias, weights = F32([[10], [20]]), F32([[1, 1]])
    y = ops.moe_finalize_routing_v2(rows, I32([-1, 2]), bias=bias, scales=weights, expert_idx=I32([[0, 1]]))
    assert y.tolist() == [[24]]
    with pytest.raises(DataError, match="expert_idx holds 2"):
        ops.moe_finalize_routing_v2(rows, I32([0, 2]), bias=bias, scales=weights, expert_idx=I32([[0, 2]]))


def test_a_row_that_several_pairs_name_gets_all_their_gradients():
    rows, weights = ops.moe_token_unpermute_grad(
        F32([[1], [2]]), F32([[1], [10]]), I32([1, 1, 1, -1]), F32([[1, 2]] * 2)
    )
    assert (rows.tolist(), weights.tolist()) == ([[0], [13]], [[2, 2], [20, 0]])


def test_inputs_that_a_mode_has_no_use_for_are_refused():
    x, experts = F32([[1, 2]]), I32([[0]])
    with pytest.raises(AttrError, match="offset is given"):
        ops.moe_init_routing_v3(x, experts, None, F32([1]), expert_num=2, quant_mode=1)


def test_top_k_keeps_ties_and_top_p_keeps_the_last():
    values, indices = F32([[0, 1, 1, 1]] * 3), I32([[3, 0, 1, 2]] * 3)
    out = ops.apply_top_k_top_p_with_sorted(values, indices, F32([1, 0.5, 0]), I32([2, 2, 0]))
    assert np.isfinite(out).tolist() == [[1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 1, 0]]

import numpy as np
import pytest

from cannery import DataError, ops


def test_batch_dims_may_count_from_the_end_of_indices():
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    assert ops.gather_v2(x, np.array([[2, 0], [1, 1]]), 1, batch_dims=-1).tolist() == [[2, 0], [4, 4]]


def test_the_last_update_wins_and_padding_is_skipped():
    var = np.zeros((2, 3), np.float32)
    ops.scatter_nd_update(var, np.array([[1, 2], [1, -1], [0, 1], [1, 2], [-1, 2]]), np.float32([1, 2, 3, 4, 5]))
    assert var.tolist() == [[0, 3, 0], [0, 0, 4]]
    ops.scatter_nd_update(var.T, np.array([[-1], [0]]), np.float32([[6, 7], [8, 9]]))
    assert var.tolist() == [[8, 3, 0], [9, 0, 4]]


def test_a_refused_update_changes_nothing():
    var = np.zeros((2, 3), np.float32)
    with pytest.raises(DataError, match=r"indices\[\.\.\., 1\] holds 3"):
        ops.scatter_nd_update(var, np.array([[0, 0], [0, 3]]), np.ones(2, np.float32))
    assert not var.any()

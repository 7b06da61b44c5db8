"""The products that are fused with a collective, on two ranks."""

import numpy as np
import pytest

import cannery

BY_ROWS = {"group": "tp", "rank_size": 2, "comm_mode": "aiv", "y_dtype": 1}


def test_each_rank_gets_its_part_of_the_whole():
    random = np.random.default_rng(0)
    x1, x2 = (random.integers(-9, 10, shape).astype("int8") for shape in ((2, 4, 5), (2, 5, 3)))
    by_row, by_column = (2.0 ** random.integers(-1, 2, shape).astype("float32") for shape in ((2, 4, 1), (2, 1, 3)))
    products = x1.astype(int) @ x2 * by_row * by_column

    def on_ranks(name, ports, attrs, rows=by_row):
        inputs = zip(x1, x2, rows, by_column, strict=True)
        return cannery.run_ranks(name, [(dict(zip(("x1", "x2", *ports), each, strict=True)), attrs) for each in inputs])

    scattered = on_ranks("MatmulReduceScatterV2", ("x1_scale", "x2_scale"), BY_ROWS | {"reduce_op": "sum"})
    gathered = on_ranks("AllGatherMatmulV2", ("x1_scale", "x2_scale"), BY_ROWS)
    reduced = on_ranks("MatmulAllReduce", ("pertoken_scale", "dequant_scale"), {"group": "tp"}, by_row[..., 0])
    for rank in range(2):
        np.testing.assert_array_equal(scattered[rank]["y"], products.sum(0)[2 * rank : 2 * rank + 2])
        np.testing.assert_array_equal(reduced[rank]["y"], products.sum(0))
        np.testing.assert_array_equal(gathered[rank]["gather_out"], x1.reshape(8, 5))
        np.testing.assert_array_equal(gathered[rank]["y"], (x1 * by_row).reshape(8, 5) @ x2[rank] * by_column[rank])


def test_ranks_must_agree_on_the_shape():
    ranks = [({"x1": np.ones((m, 3), "float16"), "x2": np.ones((3, 2), "float16")}, BY_ROWS) for m in (2, 4)]
    with pytest.raises(cannery.ShapeError, match="ranks disagree on shape"):
        cannery.run_ranks("AllGatherMatmulV2", ranks)

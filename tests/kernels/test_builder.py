import numpy as np
import pytest

from cannery.kernels.llvm.builder import Span
from tests.kernels.running import run_program


def mark_negative_rows(k, rows, x, marks, *, lanes):
    for row in rows:
        with k.when(k.any(x[Span(row * lanes, lanes)] < 0)):
            marks[row] = 1


@pytest.mark.parametrize("lanes", [1, 32])
def test_any_sees_every_lane(lanes):
    x, marks = -np.eye(lanes + 1, lanes, dtype=np.float32), np.zeros(lanes + 1, np.int32)
    run_program(
        lambda program, *views: program.launch(mark_negative_rows, views, items=len(x), item_bytes=4, lanes=lanes),
        x,
        marks,
    )
    assert marks.tolist() == [1] * lanes + [0]

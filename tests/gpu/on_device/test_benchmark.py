from benchmarks.gpu import cells, contenders
from tests.gpu.running import DEVICE


def test_every_cell_agrees_with_its_peer():
    checked = [contenders(cell, with_compile=False) for cell in cells(DEVICE.type, tokens=2, width=16)]
    assert [list(calls) for calls in checked] == [["ours", "eager", "copy"]] * 22

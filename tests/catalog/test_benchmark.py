"""The benchmark's first and last cell for each operator, made small. Nothing is timed."""

import itertools

import pytest

from benchmarks.catalogue import ELEMENTS, cells, contenders

CELLS = {name: [*group] for name, group in itertools.groupby(cells("", ELEMENTS), lambda cell: cell[0]["op"])}


@pytest.mark.parametrize("name", CELLS)
@pytest.mark.parametrize("position", [0, -1])
def test_the_peer_agrees(name, position):
    cell, column = CELLS[name][position]
    rows, *others = cell["shape"]
    _, moved = contenders(name, column, (min(rows, 256), *(min(size, 12) for size in others)), cell["axis"])
    assert moved > 0

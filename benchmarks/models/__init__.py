"""The operators of language models, in bfloat16, at 1 and 2,048 tokens of width 4,096. A file a family:

    @cell("RmsNorm")
    def _rms_norm(tokens):
        def peer(x, gamma): ...
        return Work(ops.rms_norm, peer, [random(tokens, WIDTH), random(WIDTH)])

`python -m benchmarks.models --only REGEX [--no-compile]` prints the table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

WIDTH = 4096
TOKENS = (1, 2048)


@dataclass
class Work:
    """`ours` and `peer` are called with `arguments`, and must agree. The peer is also compiled.

    The quickest of the peer and its `other_forms` counts as torch eager. `moved` is the bytes that must be read and
    written, if that is not the size of the arguments and the results.
    """

    ours: Callable
    peer: Callable
    arguments: Sequence[object]
    other_forms: Sequence[Callable] = ()
    moved: int | None = None


@dataclass
class Cell:
    name: str
    make: Callable[[int], Work]
    is_product: bool


CELLS: list[Cell] = []


def cell(name: str, *, is_product: bool = False) -> Callable:
    """Register work by its token count. Products and attention meet only the quickest eager form."""

    def register(make: Callable[[int], Work]) -> Callable[[int], Work]:
        CELLS.append(Cell(name, make, is_product))
        return make

    return register


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    """Normal floats, or integers over all of int8."""
    return torch.randn(shape).to(dtype) if dtype.is_floating_point else torch.randint(-127, 128, shape, dtype=dtype)

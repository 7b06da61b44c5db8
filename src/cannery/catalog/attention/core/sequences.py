"""Where each sequence lies in the tensors, and which keys its queries may see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from cannery.kernels.views import View
from cannery.model.dtypes import Array

NO_LIMIT = 1 << 30  # of a band. Positions are compared as int32, so every sequence is shorter.

# One number for all sequences, or one for each.
Numbers: TypeAlias = int | Sequence[int] | Array


@dataclass(frozen=True)
class Sequences:
    """Sequence s lies in batch s of each tensor, or in its only batch, from the token `query_starts` or `key_starts`.

    Counted from those starts, query i sees key j if `i + lowest <= j <= i + highest`, or if `j < prefixes`.
    Its mask and bias are at `[s, head, mask_rows + i, mask_columns + j]`, and its distance is `|j - i + shifts|`.
    `names` are the ports to blame for the query lengths and the key lengths.
    """

    count: int
    query_lengths: Numbers
    key_lengths: Numbers
    query_starts: Numbers = 0
    key_starts: Numbers = 0
    lowest: Numbers = -NO_LIMIT
    highest: Numbers = NO_LIMIT
    prefixes: Numbers = 0
    mask_rows: Numbers = 0
    mask_columns: Numbers = 0
    shifts: Numbers = 0
    names: tuple[str, str] = ("query", "key")


class LateSequences(NamedTuple):
    """Sequences that the data decides. `describe` gets `inputs` as NumPy arrays when they change, and may refuse."""

    number: int
    describe: Callable[..., Sequences]
    inputs: Sequence[View]

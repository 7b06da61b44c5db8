"""Range faults: an intermediate value that overflows or vanishes, where the result might have fitted.

The CPU notes each in a sticky flag, which costs a kernel nothing, and a launch reports the flags that it raised.
A program that raises one is run again in the next wider precision.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any

from cannery.kernels.views import View
from cannery.model.dtypes import DType

OVERFLOW, UNDERFLOW = 1, 2

Step = Callable[[Sequence[Any]], Any]  # it gets what each slot holds: an address, or on a GPU a tensor

_MAY_RERUN = ContextVar("may_rerun", default=True)


class Remedy(Enum):
    """What a program does about range faults."""

    NONE = auto()  # it can have none
    RERUN = auto()
    WIDEN = auto()  # it cannot be run twice, so formulas that might have one are mended in place, or else in float64


class LeftRangeError(Exception):
    """A step has had a range fault, so the run is to be made again."""


def faults_of_formula(primitives: set[str], *, needs_tiny_values: bool = False) -> int:
    """Those that mean harm in a formula that rounds in these primitives."""
    underflows_anyway = not primitives.isdisjoint(("exp", "erfc", "power"))  # an exponential is meant to vanish
    return OVERFLOW if underflows_anyway and not needs_tiny_values else OVERFLOW | UNDERFLOW


def faults_of_sums(stored: Sequence[View]) -> int:
    """Those that mean harm in a kernel that stores sums of products in these views."""
    # Storing a float16 raises the flag for every subnormal, and a term that vanishes lies thirty decades below those.
    return OVERFLOW if any(view.dtype is DType.float16 for view in stored) else OVERFLOW | UNDERFLOW


@contextmanager
def without_reruns() -> Iterator[None]:
    """A range fault raises LeftRangeError here, for a caller that lacks the memory for a wider run."""
    token = _MAY_RERUN.set(False)
    try:
        yield
    finally:
        _MAY_RERUN.reset(token)


def with_rerun(run: Step, wider: Step, changed: Sequence[View]) -> Step:
    """`run`, and after a range fault `wider`, which finds the `changed` inputs as they first were."""

    def attempt(addresses: Sequence[int]) -> None:
        saved = [view.as_array(addresses).copy() for view in changed] if changed else ()
        try:
            run(addresses)
        except LeftRangeError:
            if not _MAY_RERUN.get():
                raise
            for view, array in zip(changed, saved, strict=True):
                view.as_array(addresses)[...] = array
            wider(addresses)

    return attempt

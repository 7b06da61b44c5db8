"""One record for each operator, in the file of its family. The generic tests and the benchmark run from it."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.utils._pytree import tree_map_only


@dataclass(frozen=True)
class Timing:
    """The benchmark's cells. `axes` are the sampler's typical axes. If `rows_matter`, short rows are timed too."""

    rows_matter: bool = False
    axes: tuple[int, ...] = (-1,)
    uses_blas: bool = False
    shapes: tuple[tuple[int, ...], ...] = ()  # instead of the usual ones


BY_ROWS = Timing(rows_matter=True)
ALONG_EITHER_AXIS = Timing(rows_matter=True, axes=(-1, 0))


@dataclass(frozen=True)
class Record:
    """What the tests know of an operator. None of it may come from Cannery's own code.

    `reference` is its meaning in plain NumPy, SciPy or torch. It gets the inputs by position (floats in float64,
    complex numbers in complex128, integers as they are) and by keyword the attributes that it names. It may also name
    `dtypes` (the stored dtype's name for every port) and `formats`. It returns the output, or a tuple of them, with a
    list for a dynamic one. At the ends of float64's range it gets long doubles, if it `has_long_double`.

    A float result may be off by its final rounding, and by `ulps` of float32 (float64, if that is its dtype).
    Those ulps are of the result, plus `magnitude`: a function, called like the reference, that gives the size of the
    terms that may cancel. `special` says what is planted in inputs that may hold any values: nothing, the
    "non-finite" values and zeros, or the dtype's "extremes" too.

    With `ulps`, a quantised output may be given as floats that are saturated but not yet rounded. It must then be the
    nearest to some number within those ulps, so that a near tie may go either way.

    `defaults` has every optional attribute, as CANN declares it. Each of `refusals` is made by `refusal`.

    `peer` is the quickest form in torch eager, and need only cover the sampler's typical call. It gets the tensors by
    position, with Python numbers for those whose values decide a shape, and by keyword the attributes that it names,
    `formats`, and its first output's `dtype`. Its results are in new memory, unless the operator works in place.
    """

    reference: Callable | None = None
    has_long_double: bool = True
    ulps: float = 0
    magnitude: Callable | None = None
    special: str | None = "non-finite"
    defaults: Mapping[str, object] = field(default_factory=dict)
    refusals: Sequence[tuple[type, dict]] = ()
    peer: Callable | None = None
    timing: Timing = Timing()


RECORDS: dict[str, Record] = {}


def record(*names, **fields):
    """With no `reference`, the peer serves as one, in float64. It must then cover every call."""
    assert not RECORDS.keys() & names, f"{names} has a record already"
    if "reference" not in fields and "peer" in fields:
        fields |= {"reference": on_arrays(fields["peer"]), "has_long_double": False}
    RECORDS.update(dict.fromkeys(names, Record(**fields)))


def refusal(error, /, **changes):
    """The typical call around the shape (2, 3), changed so that it must raise `error` and name the first change.

    For an input, a tuple is a shape, a string is a dtype, and anything else is its values.
    """
    return error, changes


def on_arrays(function):
    """A function of torch tensors, as one of NumPy arrays."""

    @functools.wraps(function)
    def compute(*arrays, **attrs):
        tensors = tree_map_only(np.ndarray, lambda array: torch.from_numpy(array.copy()), arrays)
        return tree_map_only(torch.Tensor, torch.Tensor.numpy, function(*tensors, **attrs))

    return compute


for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

COMPUTING = sorted(name for name, each in RECORDS.items() if each.reference)

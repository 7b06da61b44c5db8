"""What tests in several folders share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from cannery import DType
from tests import narrow

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
UPSTREAM = ROOT.parent / "shared" / "upstream"

needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason="the upstream files are not beside this checkout")

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
COMPLEX32 = DType.complex32.numpy
HAS_LONG_DOUBLE = np.finfo(np.longdouble).maxexp > 1024


def random_array(random, shape, dtype, *, special=False):
    """Normal floats or integers of the whole range; with `special`, a tenth are edge values."""
    dtype = COMPLEX32 if isinstance(dtype, str) and dtype == "complex32" else np.dtype(dtype)
    if dtype.kind == "b":
        return np.array(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        array = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        edges = [limits.min, limits.max, 0, 1]
    elif dtype.kind == "c" or dtype == COMPLEX32:
        return narrowed(np.array(random.normal(size=shape) + 1j * random.normal(size=shape)), dtype)
    else:
        limits = ml_dtypes.finfo(dtype)
        array = np.array(random.normal(size=shape)).astype(dtype)
        edges = [np.nan, np.inf, -np.inf, 0.0, -0.0, limits.max, limits.min, limits.smallest_subnormal]
    if special:
        array = np.where(random.random(shape) < 0.1, random.choice(np.array(edges, dtype), shape), array)
    return np.array(array, dtype)


def scrambled(random, array):
    """The same elements, read-only, in memory that is transposed, reversed and has gaps at random."""
    order = random.permutation(array.ndim) if random.random() < 0.4 else np.arange(array.ndim)
    steps = [int(random.choice([1, 1, 1, 2, -1])) for _ in order]
    sizes = [array.shape[axis] for axis in order]
    room = np.zeros(
        [size * abs(step) + random.integers(2) for size, step in zip(sizes, steps, strict=True)], array.dtype
    )
    view = room[(*(slice(None, None, step) for step in steps), ...)][(*map(slice, sizes), ...)].transpose(
        np.argsort(order)
    )
    view[...] = array
    view.flags.writeable = False
    return view


def is_complex(array):
    return array.dtype.kind == "c" or array.dtype == COMPLEX32


def limits_of(dtype):
    """Of a float, or of a complex number's parts."""
    return ml_dtypes.finfo(np.float16 if dtype == COMPLEX32 else dtype)


def widened(array):
    """In float64, or complex128."""
    with np.errstate(all="ignore"):
        if array.dtype == COMPLEX32:  # by its parts, since not every ml_dtypes has this type
            return np.array(array)[..., None].view(np.float16).astype(np.float64).view(np.complex128)[..., 0]
        array = narrow.numbers_in(array) if array.dtype in narrow.NAMES else array
        return array.astype(np.complex128 if is_complex(array) else np.float64)


def narrowed(array, dtype):
    """The inverse of `widened`."""
    with np.errstate(all="ignore"):
        if dtype == COMPLEX32:
            return np.stack([array.real, array.imag], -1).astype(np.float16).view(COMPLEX32)[..., 0]
        name = narrow.NAMES.get(np.dtype(dtype))
        return narrow.stored_as(array, name) if name else array.astype(dtype)


def assert_same(actual, expected):
    """Equal dtype, shape and bits, but for which nan it is."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    actual, expected = widened(actual), widened(expected)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual.real[expected == 0]), np.signbit(expected.real[expected == 0]))


def run_python(code, *arguments, **environment):
    """What a script prints in a fresh process, in which it must succeed."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()

"""Holds the stand-in's `torch_npu.testing` against the real one, on pairs that lie around each tolerance.

    pip download --no-deps torch-npu
    python -m tools.npu_testing torch_npu-*.whl

The wheel cannot be imported without CANN, so this runs just its file of assertions.
"""

import argparse
import itertools
import sys
import unittest
import warnings
import zipfile
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch

import cannery.torch

_DTYPES = "float16 bfloat16 float32 float64 int8 uint8 int16 int32 int64 bool complex64"
_CHECKS = {
    "assertRtolEqual": [{}, {"prec": 1e-2, "prec16": 1e-2}, {"auto_trans_dtype": True}],
    "assertEqual": [{}, {"prec": 1e-2}, {"allow_inf": True}, {"exact_dtype": True}],
    "assertNotEqual": [{}, {"prec": 1e-2}],
    "assertAlmostEqual": [{}, {"places": 2}],
}


def _real_test_case(wheel: str) -> Any:
    utilities = sys.modules["torch_npu.testing.common_utils"]
    source = zipfile.ZipFile(wheel).read("torch_npu/testing/testcase.py")
    unused = dict.fromkeys(["iter_indices", "PERF_TEST_ENABLE", "PerfBaseline"])
    names: dict[str, Any] = {}
    with (
        mock.patch.dict(sys.modules, expecttest=SimpleNamespace(TestCase=unittest.TestCase)),
        mock.patch.dict(vars(utilities), unused),
    ):
        exec(source, names)
    return names["TestCase"]()


def _pairs(count: int) -> Iterator[tuple[Any, Any]]:
    random = np.random.default_rng(0)
    for dtype in itertools.islice(itertools.cycle(_DTYPES.split()), count):
        size = random.choice([1, 3, 1000, 20_000], p=[0.3, 0.3, 0.3, 0.1])
        x = random.normal(size=size) * random.choice([1e-4, 1, 100])
        y, spoilt = x.copy(), random.integers(size, size=random.choice([0, 1, 2, 3, 12, size]))
        y[spoilt] += random.choice([-1, 1]) * 10 ** random.uniform(-6, 0.5) * random.choice([1, abs(x[0])])
        for array in (x, y)[: random.choice([0, 0, 0, 0, 1, 2])]:
            array[0] = random.choice([np.nan, np.inf, -np.inf])
        dtypes = [dtype, random.choice(_DTYPES.split()) if random.random() < 0.1 else dtype]
        x, y = (torch.from_numpy(each).to(getattr(torch, name)) for each, name in zip((x, y), dtypes, strict=True))
        yield random.choice(_forms(size, "bfloat16" in dtypes))(x, y)


def _forms(size: int, is_only_torch: bool) -> list[Callable[[Any, Any], tuple[Any, Any]]]:
    forms = [
        lambda x, y: (x, y),
        lambda x, y: (x.npu(), y.npu()),
        lambda x, y: ([x, y], [y, y]),
        lambda x, y: (x, y[None]),
    ]
    if size < 10:
        forms += [lambda x, y: (x[0].item(), y[0].item()), lambda x, y: (x, y.tolist()), lambda x, y: ({1: x}, {1: y})]
    return forms if is_only_torch or size > 1000 else [*forms, lambda x, y: (x.numpy(), y.numpy())]


def _passes(case: Any, check: str, pair: tuple[Any, Any], options: dict[str, Any]) -> bool:
    try:
        getattr(case, check)(*pair, **options)
    except Exception:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.npu_testing", description=__doc__.partition("\n")[0])
    parser.add_argument("wheel")
    parser.add_argument("--pairs", type=int, default=3000)
    arguments = parser.parse_args()
    cannery.torch.npu.install()
    from torch_npu.testing.testcase import TestCase

    warnings.simplefilter("ignore")
    cases, verdicts = (TestCase(), _real_test_case(arguments.wheel)), []
    for pair in _pairs(arguments.pairs):
        for check, options in ((check, options) for check, choices in _CHECKS.items() for options in choices):
            verdicts.append(verdict := [_passes(case, check, pair, options) for case in cases])
            if verdict[0] != verdict[1]:
                print(f"{check} {options}: ours {verdict[0]}, theirs {verdict[1]}: {pair!r:.200}")
    different = sum(ours != theirs for ours, theirs in verdicts)
    print(f"{len(verdicts)} verdicts; the real one passes {sum(each[1] for each in verdicts)}; {different} differ")
    sys.exit(different > 0)


if __name__ == "__main__":
    main()

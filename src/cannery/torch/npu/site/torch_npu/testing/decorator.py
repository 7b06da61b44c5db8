"""`torch_npu.testing.decorator`: one test for each dtype and format."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

from torch_npu.testing.common_utils import Test


def _marking(kind: str, *choices: Any) -> Callable[[Test], Test]:
    def mark(test: Test) -> Test:
        setattr(test, f"{kind}s", choices)
        return test

    return mark


Dtypes, Formats = functools.partial(_marking, "dtype"), functools.partial(_marking, "format")


def instantiate_tests(cls: type) -> type:
    """A marked test becomes several. Each gets its choices in the parameters whose names hold "dtype" or "format"."""
    for name, test in [*vars(cls).items()]:
        if kinds := [kind for kind in ("dtype", "format") if hasattr(test, f"{kind}s")]:
            parameters = inspect.signature(test).parameters
            names = [next(each for each in parameters if kind in each) for kind in kinds]
            for choices in itertools.product(*(getattr(test, f"{kind}s") for kind in kinds)):
                given = dict(zip(names, choices, strict=True)) | ({"device": "npu"} if "device" in parameters else {})
                suffix = "".join(f"_{str(each).removeprefix('torch.')}" for each in choices)
                setattr(cls, name + suffix, _given(test, given))
            delattr(cls, name)
    return cls


def _given(test: Test, keywords: dict[str, Any]) -> Test:
    return functools.wraps(test)(lambda self: test(self, **keywords))

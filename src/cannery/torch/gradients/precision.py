"""Rules compute as kernels do: narrow floats in 32 bits. torch then rounds each gradient once, to its input's dtype."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cannery.torch.autograd import Gradients


def wide(tensor: Tensor) -> Tensor:
    """In float32 or complex64, unless it is wider already or holds no floats."""
    if tensor.dtype is torch.complex32:
        return tensor.to(torch.complex64)
    return tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor


def summable(tensor: Tensor) -> Tensor:
    """Widened only if torch has no arithmetic for it. torch sums 16-bit floats in float32 by itself."""
    return tensor if tensor.dtype in (torch.float16, torch.bfloat16) else wide(tensor)


def widened(rule: Callable[..., Gradients]) -> Callable[..., Gradients]:
    """The rule, with every tensor that it gets made `wide`."""

    def convert(given: Any) -> Any:
        return wide(given) if isinstance(given, Tensor) else given

    @functools.wraps(rule)
    def call(*gradients: Any, **saved: Any) -> Gradients:
        return rule(*map(convert, gradients), **{name: convert(each) for name, each in saved.items()})

    return call

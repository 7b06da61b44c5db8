"""What the hyper-connection operators' signatures cannot say. Their tensors lead with the token axes `t`."""

from collections.abc import Mapping
from typing import Any

from cannery.model.errors import AttrError, ShapeError
from cannery.model.tensor_spec import TensorSpec

MAX_STREAMS = 16
_MAX_ITERATIONS = 1000


def check_tokens(*_: TensorSpec, sizes: Mapping[str, Any]) -> None:
    if len(sizes.get("t", [1])) not in (1, 2):
        raise ShapeError(f"x leads with the token axes {sizes['t']}, but must have one ([T, ...]) or two ([B, S, ...])")


def check_streams(*_: TensorSpec, sizes: Mapping[str, Any]) -> None:
    check_tokens(sizes=sizes)
    if sizes.get("hc") == 0 or sizes.get("D") == 0:
        raise ShapeError("x has an empty axis after its tokens, but hc and D must be at least 1")


def check_gates(*_: TensorSpec, sizes: Mapping[str, Any], hc_mult: int, hc_sinkhorn_iters: int) -> None:
    for attr, value, most in (
        ("hc_mult", hc_mult, MAX_STREAMS),
        ("hc_sinkhorn_iters", hc_sinkhorn_iters, _MAX_ITERATIONS),
    ):
        if not 1 <= value <= most:
            raise AttrError(f"{attr} is {value}, but must be from 1 to {most}")
    check_streams(sizes=sizes)

"""Dropout's bits, from a Philox seed and offset, and the state of a device's generator in those terms."""

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from cannery.model.errors import AttrError
from cannery.torch.npu.adapting import OPS, function
from cannery.torch.npu.device import state
from cannery.torch.npu.device.generators import default_generator

_OFFSETS = 2**62


def next_seed_and_offset(device: torch.device) -> tuple[int, Tensor]:
    """As on a device, the seed is the generator's, and the offset is 0 straight after seeding and then differs.

    The offset is drawn by an operator, so a captured or compiled graph draws another on each run.
    """
    seed = default_generator(state.index_of(device)).initial_seed()
    with _disable_current_modes():
        first = int(torch.randint(_OFFSETS, (1,), generator=torch.Generator().manual_seed(seed), device="cpu"))
    return (seed + 2**63) % 2**64 - 2**63, torch.randint(_OFFSETS, (1,), device=device) ^ first


def as_index(number: int | Tensor, device: torch.device) -> Tensor:
    """An int64 tensor of one element."""
    if isinstance(number, Tensor):
        return number.to(device, torch.int64).reshape(1)
    return torch.full((1,), number, dtype=torch.int64, device=device)


def kept_bits(like: Tensor, size: list[int], keep_prob: float, seed: int | Tensor, offset: int | Tensor) -> Tensor:
    """The probability is rounded to the dtype of `like`, as on a device."""
    dtype = like.dtype if like.dtype in (torch.float16, torch.bfloat16) else torch.float32
    prob, zero = torch.full((1,), keep_prob, dtype=dtype, device=like.device), as_index(0, like.device)
    counter = torch.cat([zero, as_index(offset, like.device)])
    bits: Tensor = OPS.stateless_drop_out_gen_mask(size, prob, as_index(seed, like.device), zero, counter)
    return bits


@function(
    """_npu_dropout_gen_mask.Tensor(Tensor self, int[] size, float p, int seed, int offset, *, bool? parallel=True,
    bool? sync=None) -> Tensor""",
    hints=("parallel", "sync"),
)
def seeded_mask(self: Tensor, size: list[int], p: float, seed: int | Tensor, offset: int | Tensor) -> Tensor:
    if not 0 <= p <= 1:
        raise AttrError(f"dropout probability has to be between 0 and 1, but got {p}")
    return kept_bits(self, size, 1 - p, seed, offset)


@function(
    """npu_dropout_gen_mask(int[] size, float p, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None,
    bool? pin_memory=None) -> Tensor""",
    hints=("dtype", "layout", "pin_memory"),
)
def npu_dropout_gen_mask(size: list[int], p: float, device: torch.device | None) -> Tensor:
    like = torch.empty(0, dtype=torch.float32, device=device or "npu")
    return seeded_mask(like, size, p, *next_seed_and_offset(like.device))

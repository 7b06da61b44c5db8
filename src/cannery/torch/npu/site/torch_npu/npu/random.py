"""The devices' default generators. They draw the CPU's numbers, which differ from a real NPU's."""

from collections.abc import Iterable
from typing import Any

import torch

from cannery.torch.npu.device import generators, state

__all__ = [
    "default_generators", "get_rng_state", "get_rng_state_all", "initial_seed", "manual_seed", "manual_seed_all",
    "seed", "seed_all", "set_rng_state", "set_rng_state_all",
]  # fmt: skip


def _generator(device: Any = None) -> torch.Generator:
    return generators.default_generator(state.index_of(device))


class _Defaults:
    def __len__(self) -> int:
        return state.device_count()

    def __getitem__(self, index: int) -> torch.Generator:
        return _generator(range(len(self))[index])


default_generators = _Defaults()


def manual_seed(seed: int) -> None:
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    generators.seed_all(int(seed))


def seed() -> None:
    _generator().seed()


def seed_all() -> None:
    manual_seed_all(_generator().seed())


def initial_seed() -> int:
    return _generator().initial_seed()


def get_rng_state(device: Any = "npu") -> torch.Tensor:
    return _generator(device).get_state()


def set_rng_state(new_state: torch.Tensor, device: Any = "npu") -> None:
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [*map(get_rng_state, range(state.device_count()))]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, new_state in enumerate(new_states):
        set_rng_state(new_state, index)

"""Random numbers. Each device has a generator of its own, so drawing there leaves the CPU's numbers as they were."""

import weakref
from typing import Any

import torch
from torch._library import opaque_object

from cannery.torch.npu.device import state

_CpuGenerator = torch._C.Generator
# By their address in C++, since a kernel gets another Python object for the same generator.
_living: weakref.WeakValueDictionary[int, "NpuGenerator"] = weakref.WeakValueDictionary()


class NpuGenerator(_CpuGenerator):
    """A CPU generator that says that it is a device's."""

    _device: torch.device

    def __new__(cls, index: int) -> "NpuGenerator":
        generator = super().__new__(cls, "cpu")  # type: ignore[call-arg]
        generator._device = torch.device("npu", index)
        _living[generator._cdata] = generator  # type: ignore[attr-defined]
        return generator

    def __init__(self, index: int) -> None:
        pass

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self._device

    def clone_state(self) -> torch.Generator:
        return NpuGenerator(self._device.index).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return NpuGenerator, (self._device.index,), super().__reduce__()[2]


# The compiler must break its graph at one, as at torch's own, and not take it for an object that graphs can hold.
vars(opaque_object)["_OPAQUE_TYPES"][NpuGenerator] = None


class _AnyGenerator(type(_CpuGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _CpuGenerator)


class Generator(_CpuGenerator, metaclass=_AnyGenerator):
    """It takes the place of `torch.Generator`, which cannot make one for a device that Python registered."""

    __module__ = "torch"

    def __new__(cls, device: Any = "cpu") -> Any:
        device = torch.device(device or "cpu") if not isinstance(device, int) else torch.device(device)
        return NpuGenerator(state.index_of(device)) if device.type == "npu" else _CpuGenerator(device)


_defaults: dict[int, NpuGenerator] = {}
_seed_of_all = [torch.initial_seed()]


def default_generator(index: int) -> NpuGenerator:
    if index not in _defaults:
        _defaults.setdefault(index, NpuGenerator(index)).manual_seed(_seed_of_all[0])
    return _defaults[index]


def seed_all(seed: int) -> None:
    _seed_of_all[0] = seed
    for generator in _defaults.values():
        generator.manual_seed(seed)


def checked(generator: torch.Generator | None, index: int) -> torch.Generator:
    """The generator from which a call on this device draws."""
    if generator is not None and generator._cdata not in _living:  # type: ignore[attr-defined]
        raise RuntimeError(f"Expected a 'npu' device type for generator but found '{generator.device.type}'")
    return default_generator(index) if generator is None else generator

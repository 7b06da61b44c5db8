"""Settings that choose how a chip compiles or lays out its work. They are kept, and change no result here."""

import enum
from collections.abc import Mapping
from types import SimpleNamespace

__all__ = [
    "CubeMathType", "are_compatible_impl_enabled", "config", "conv", "is_jit_compile_false", "matmul",
    "set_compile_mode", "set_option", "use_compatible_impl",
]  # fmt: skip

CubeMathType = enum.IntEnum(
    "CubeMathType", "KEEP_DTYPE ALLOW_FP32_DOWN_PRECISION USE_FP16 USE_HF32 FORCE_GRP_ACC_FOR_FP32", start=0
)
OPTIONS: dict[str, str] = {}

config = SimpleNamespace(allow_internal_format=False)
matmul = SimpleNamespace(allow_hf32=False, cube_math_type=None)
conv = SimpleNamespace(allow_hf32=True)
_modes = SimpleNamespace(jit_compile=False, is_compatible=False)


def set_option(option: Mapping[str, object]) -> None:
    OPTIONS.update({name: str(value) for name, value in option.items()})


def set_compile_mode(jit_compile: bool = False) -> None:
    _modes.jit_compile = jit_compile


def is_jit_compile_false() -> bool:
    return not _modes.jit_compile


def use_compatible_impl(is_enable: bool) -> None:
    _modes.is_compatible = is_enable


def are_compatible_impl_enabled() -> bool:
    return bool(_modes.is_compatible)

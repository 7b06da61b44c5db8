"""What a tiling hook works with, and what it leaves for the device kernel."""

import dataclasses
import struct
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar, get_args

from cannery.model.errors import CanneryError, brief, suggestion
from cannery.model.socs import Platform

DEFAULT_CAPACITY = 2048
MAX_WORKSPACES = 16
LIBRARY_WORKSPACE = 16 << 20  # the bytes that the Ascend C library asks for on behalf of any kernel

CompileInfo = TypeVar("CompileInfo")
CType = Literal["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]

_STRUCT_CODES = dict(zip(get_args(CType), "bBhHiIqQfd", strict=True))


class TilingData:
    """A byte buffer of fixed capacity, which remembers the named fields put into it."""

    def __init__(self, capacity: int = DEFAULT_CAPACITY) -> None:
        self.capacity = capacity
        self.fields: dict[str, float] = {}
        self._bytes = b""

    def __bytes__(self) -> bytes:
        return self._bytes

    def append(self, ctype: CType, /, *values: float, **fields: float) -> None:
        """Add values, then named fields, of one C type: little-endian, and with no padding."""
        if ctype not in _STRUCT_CODES:
            raise CanneryError(f"unknown C type {brief(ctype)}{suggestion(ctype, _STRUCT_CODES)}")
        packed = b""
        for name, value in [*(("value", value) for value in values), *fields.items()]:
            try:
                packed += struct.pack(f"<{_STRUCT_CODES[ctype]}", value)
            except (struct.error, OverflowError):
                raise CanneryError(f"tiling {name} is {brief(value)}, which {ctype} cannot hold") from None
        self.append_bytes(packed)
        self.fields.update(fields)

    def align(self, alignment: int) -> None:
        """Pad with zeros, as a C compiler does inside a struct and at its end."""
        self.append_bytes(bytes(-len(self._bytes) % alignment))

    def append_bytes(self, data: bytes) -> None:
        """Add raw bytes. What does not fit is refused whole."""
        if (size := len(self._bytes) + len(data)) > self.capacity:
            raise CanneryError(f"tiling data of {size} bytes exceeds its capacity of {self.capacity}")
        self._bytes += data


@dataclass(kw_only=True)
class _Launch:
    """How the device is to launch the kernel."""

    key: int = 0
    block_dim: int = 0
    workspaces: list[int] = field(default_factory=list)
    local_memory_bytes: int = 0
    need_atomic_clean: bool = False
    condition: int = 0
    schedule_mode: int = 0
    aicpu_block_dim: int = 0
    simt_block_dim: tuple[int, int, int] = (0, 0, 0)
    simt_grid_dim: tuple[int, int, int] = (0, 0, 0)
    core_shares: list[int] = field(default_factory=list)  # consecutive elements of the first output, core by core


@dataclass(kw_only=True)
class Tiling(_Launch):
    """An operator's tiling. Each of `fields` is also an attribute, under its name in the C++ struct."""

    data: bytes
    fields: dict[str, float]

    def __getattr__(self, name: str) -> float:
        fields: dict[str, float] = vars(self).get("fields", {})
        if name not in fields:
            raise AttributeError(f"no tiling field {name!r}{suggestion(name, fields)}")
        return fields[name]


@dataclass(kw_only=True)
class TilingContext(_Launch, Generic[CompileInfo]):
    """A tiling hook reads the platform and compile info here, and sets key, block dim, workspaces and data."""

    platform: Platform
    compile_info: CompileInfo
    outputs: dict[str, Any]
    deterministic: bool = False
    data: TilingData = field(default_factory=TilingData)

    def result(self) -> Tiling:
        """What the hook left, checked against the widths that the device gives it."""
        if len(self.workspaces) > MAX_WORKSPACES:
            raise CanneryError(f"tiling asks for {len(self.workspaces)} workspaces; the limit is {MAX_WORKSPACES}")
        limits = [("key", self.key, 64), ("block_dim", self.block_dim, 32)]
        for name, value, bits in limits + [("workspace", size, 64) for size in self.workspaces]:
            if not 0 <= value < 2**bits:
                raise CanneryError(f"tiling {name} is {value}, which uint{bits} cannot hold")
        launch = {setting.name: getattr(self, setting.name) for setting in dataclasses.fields(_Launch)}
        return Tiling(**launch, data=bytes(self.data), fields=dict(self.data.fields))

"""Streams and events. Every call ends before it returns, so there is never anything to wait for."""

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Iterator
from typing import Any

import torch

from cannery.torch.npu.device import state

__all__ = [
    "Event",
    "ExternalEvent",
    "Stream",
    "current_stream",
    "default_stream",
    "set_stream",
    "stream",
    "synchronize",
]

_PRIVATE_USE = torch._C._autograd.DeviceType.PrivateUse1.value
_numbers = itertools.count(1)


class Event:
    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self.enable_timing, self._recorded_at = enable_timing, None

    def record(self, stream: Any = None) -> None:
        self._recorded_at = time.perf_counter()  # type: ignore[assignment]

    def elapsed_time(self, end_event: "Event") -> float:
        """Milliseconds of the host's clock."""
        if not (self.enable_timing and end_event.enable_timing):
            raise RuntimeError("Both events must be created with enable_timing=True")
        if self._recorded_at is None or end_event._recorded_at is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time")
        return (end_event._recorded_at - self._recorded_at) * 1e3

    def query(self) -> bool:
        return True

    def wait(self, stream: Any = None) -> None:
        """It has happened already."""

    synchronize = wait


class ExternalEvent(Event):
    reset = Event.wait


class Stream(torch.Stream):
    def __new__(cls, device: Any = None, priority: int = 0, *, stream_id: int | None = None, **known: Any) -> "Stream":
        index = known.get("device_index", state.index_of(device))
        number = next(_numbers) if stream_id is None else stream_id
        return super().__new__(cls, stream_id=number, device_index=index, device_type=_PRIVATE_USE)

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._entered: list[Any] = []

    @property
    def npu_stream(self) -> int:
        return self.stream_id

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def synchronize(self, awaited: Any = None) -> None:
        """All has been done already."""

    wait_event = wait_stream = synchronize  # type: ignore[assignment]

    def __enter__(self) -> "Stream":
        self._entered.append(stream(self))
        self._entered[-1].__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._entered.pop().__exit__(None, None, None)


class _Current(threading.local):
    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}


_current = _Current()


@functools.cache
def _default_of(index: int) -> Stream:
    return Stream(index, stream_id=0)


def default_stream(device: Any = None) -> Stream:
    return _default_of(state.index_of(device))


def current_stream(device: Any = None) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return torch.accelerator.current_stream(*([] if device is None else [device]))  # which the compiler knows
    return _current.streams.get(state.index_of(device)) or default_stream(device)


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        state.exchange_device(stream.device_index)
        _current.streams[stream.device_index] = stream


@contextlib.contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    if torch.compiler.is_dynamo_compiling():
        stream = None  # the compiler cannot follow a switch, and it changes no result
    before = [] if stream is None else [current_stream(stream.device_index), current_stream()]
    set_stream(stream)
    try:
        yield
    finally:
        for each in before:
            set_stream(each)


def synchronize(device: Any = None) -> None:
    state.index_of(device)

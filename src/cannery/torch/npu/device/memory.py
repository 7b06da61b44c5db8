"""An "npu" tensor and a CPU tensor over the same memory, made from each other without a copy."""

import ctypes
import functools
from typing import Any

import torch
from torch import Tensor

from cannery.model.errors import CanneryError

CPU = torch.device("cpu")
_TO_CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_storage_at = torch._C._construct_storage_from_data_pointer
_to_dlpack, _from_dlpack = torch._C._to_dlpack, torch._C._from_dlpack
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_integer_at = ctypes.c_int64.from_address
_DLPACK_DEVICE_AT, _DLPACK_EXTENSION = 8, 12  # where a DLTensor names its device, and the type that means PrivateUse1
_IN_DLPACK = {torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.bool}
_IN_DLPACK |= {torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64}
_QUANTIZED = {torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4}


class Place:
    """One device, and the bytes that its tensors hold."""

    def __init__(self, index: int) -> None:
        self.index, self.device = index, torch.device("npu", index)
        self.allocated = self.peak = 0
        self.in_dlpack = ctypes.c_int64.from_buffer((ctypes.c_int32 * 2)(_DLPACK_EXTENSION, index)).value

    def count(self, size: int) -> None:
        self.allocated += size
        if self.allocated > self.peak:
            self.peak = self.allocated


place_at = functools.cache(Place)


class Block:
    """It hangs on a device's storage, and keeps the memory alive.

    `host` is a CPU tensor of that memory. It serves as it is for any tensor whose layout equals `layout`.
    `npu_format` is the storage's tag, if it was given one.
    """

    __slots__ = ("host", "layout", "npu_format", "place", "size")

    def __init__(self, host: Tensor, layout: object, place: Place, size: int) -> None:
        self.host, self.layout, self.place, self.size = host, layout, place, size
        self.npu_format: int | None = None
        place.count(size)

    def __del__(self) -> None:
        self.place.allocated -= self.size


def with_cpu_kernel(operator: Any, *arguments: Any, **keywords: Any) -> Any:
    """Run the CPU's kernel on tensors of any device, which is right if it touches only their layouts."""
    return operator.redispatch(_TO_CPU_KERNEL, *arguments, **keywords)


def over(storage: Any, dtype: torch.dtype = torch.uint8) -> Tensor:
    """A CPU tensor of all of a CPU storage."""
    return torch.empty(0, dtype=dtype, device=CPU).set_(storage)


def block_of(storage: Any) -> Block:
    try:
        block: Block = storage.block
    except AttributeError:  # torch made it over memory that something else owns, as from_dlpack does
        host = over(_storage_at(storage.data_ptr(), CPU, storage.nbytes()))
        block = storage.block = Block(host, None, place_at(storage.device.index), 0)
    return block


def on_host(tensor: Tensor, block: Block) -> Tensor:
    """A CPU tensor that shows the same elements. Only a caller that then calls `follow` may change its layout."""
    dtype, shape, strides, offset = tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()
    is_lazy = tensor.is_neg() or tensor.is_conj()
    if (dtype, shape, strides, offset, is_lazy) == block.layout:
        return block.host
    host = block.host if block.host.dtype is dtype else over(block.host.untyped_storage(), dtype)
    host = host.as_strided(shape, strides, offset)
    return _with_signs_of(tensor, host) if is_lazy else host


def alias_on_host(tensor: Tensor) -> Tensor:
    """As `on_host`, but a tensor of the caller's own, which it may keep or mark."""
    return on_host(tensor, block_of(tensor.untyped_storage())).detach()


def on_device(host: Tensor, place: Place) -> Tensor:
    """A device's tensor that takes over the memory of a new CPU tensor."""
    dtype = host.dtype
    if host.layout is not torch.strided or host.is_nested or dtype in _QUANTIZED:
        raise NotImplementedError("the stand-in for torch_npu has no sparse, quantized or nested tensors")
    if dtype in _IN_DLPACK and (size := host.nbytes) and size == host.untyped_storage().nbytes() and not host.is_neg():
        tensor, strides = _through_dlpack(host, place), host.stride()
        if strides == tensor.stride():
            tensor.untyped_storage().block = Block(host, (dtype, host.shape, strides, 0, False), place, size)  # type: ignore[attr-defined]
            return tensor
    blank = _through_dlpack(torch.empty(16, dtype=torch.uint8, device=CPU), place)
    tensor = with_cpu_kernel(torch.ops.aten.view.dtype, blank, dtype)
    return _with_signs_of(host, _point(tensor, new_storage(host.untyped_storage(), place), host))


def new_storage(host_storage: Any, place: Place) -> Any:
    """A device's storage that takes over a CPU one."""
    storage: Any = _storage_at(host_storage.data_ptr(), place.device, host_storage.nbytes())
    storage.block = Block(over(host_storage), None, place, host_storage.nbytes())
    return storage


def follow(tensor: Tensor, host: Tensor) -> None:
    """Give a tensor the layout and the memory that a kernel has given to its CPU tensor, as `out=` may."""
    if host.data_ptr() == tensor.data_ptr() and host.shape == tensor.shape and host.stride() == tensor.stride():
        return
    storage = tensor.untyped_storage()
    block = block_of(storage)
    if block.host is host:
        block.host, block.layout = over(host.untyped_storage()), None
    if host.untyped_storage() is not block.host.untyped_storage() or not _can_move(storage):
        storage = new_storage(host.untyped_storage(), block.place)
    else:
        _follow_memory(storage, block)
    _point(tensor, storage, host)


def resize(storage: Any, size: int) -> None:
    block = block_of(storage)
    if not _can_move(storage):
        raise CanneryError(f"an npu storage cannot be resized under torch {torch.__version__}; 2.13 can do it")
    block.host, block.layout = over(block.host.untyped_storage()), None
    block.host.untyped_storage().resize_(size)
    _follow_memory(storage, block)


def shared(storage: Any) -> Any:
    """Move a storage to memory that other processes can map, and give the CPU's storage of that."""
    block = block_of(storage)
    if not _can_move(storage):
        raise CanneryError(f"an npu storage cannot be shared under torch {torch.__version__}; 2.13 can do it")
    host_storage = block.host.untyped_storage().share_memory_()
    _follow_memory(storage, block)
    return host_storage


def _can_move(storage: Any) -> bool:
    return hasattr(storage, "_swap_data_ptr_")


def _follow_memory(storage: Any, block: Block) -> None:
    """Point the storage, and with it all its tensors, to where the host's now lies."""
    host_storage = block.host.untyped_storage()
    address, size = host_storage.data_ptr(), host_storage.nbytes()
    if (address, size) != (storage.data_ptr(), storage.nbytes()):
        for replacement in ((0, 0), (address, size)):  # only an empty storage swaps with one of another size
            storage._swap_data_ptr_(_storage_at(replacement[0], block.place.device, replacement[1]))
        block.place.count(size - block.size)
        block.size = size


def _through_dlpack(host: Tensor, place: Place) -> Tensor:
    """The quickest way to change a tensor's device and nothing else, and the only one that can choose its index."""
    capsule = _to_dlpack(host)
    _integer_at(_pointer_in(capsule, b"dltensor") + _DLPACK_DEVICE_AT).value = place.in_dlpack
    return _from_dlpack(capsule)


def _point(tensor: Tensor, storage: Any, like: Tensor) -> Tensor:
    layout = like.storage_offset(), like.shape, like.stride()
    with_cpu_kernel(torch.ops.aten.set_.source_Storage_storage_offset, tensor, storage, *layout)
    return tensor


def _with_signs_of(source: Tensor, target: Tensor) -> Tensor:
    torch._C._set_neg(target, source.is_neg())
    torch._C._set_conj(target, source.is_conj())
    return target

"""What torch expects of its accelerator in C++, and a device that Python registered does not have."""

import ctypes
from multiprocessing import reduction
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch.multiprocessing.reductions import reduce_storage
from torch.utils import backend_registration

from cannery.torch.npu.device import generators, memory, state
from cannery.torch.npu.device.kernels import Kernel, untraced

_PRIVATE_USE = torch._C._autograd.DeviceType.PrivateUse1


def become_the_accelerator(npu: ModuleType) -> None:
    """`npu` is to be `torch.npu`."""
    backend_registration._setup_privateuseone_for_python_backend("npu", npu)
    torch.Generator = generators.Generator  # type: ignore[misc]
    _lend_the_cpu_allocator()
    _name_the_device_to_dlpack()
    _make_storages_in_python()
    _share_storages_between_processes()
    _keep_backward_in_its_thread()
    _answer_for_torch_accelerator(npu)


def _lend_the_cpu_allocator() -> None:
    """With no allocator for the device, C++ that makes a storage for it would end the process."""
    library = ctypes.CDLL(torch._C.__file__)
    allocator = ctypes.CFUNCTYPE(ctypes.c_void_p)(("_ZN3c1015GetCPUAllocatorEv", library))()
    set_allocator = library["_ZN3c1012SetAllocatorENS_10DeviceTypeEPNS_9AllocatorEh"]
    set_allocator(_PRIVATE_USE.value, ctypes.c_void_p(allocator), 0)


def _name_the_device_to_dlpack() -> None:
    tensors: Any = torch.Tensor
    of_others, extension = tensors.__dlpack_device__, torch.utils.dlpack.DLDeviceType.kDLExtDev
    tensors.__dlpack_device__ = lambda tensor: (extension, tensor.device.index) if tensor.is_npu else of_others(tensor)


def _make_storages_in_python() -> None:
    base: Any = torch._C.StorageBase

    @untraced
    def new(cls: type, *arguments: Any, **keywords: Any) -> Any:
        if (device := keywords.get("device")) is None or torch.device(device).type != "npu":
            return base.__new__(cls, *arguments, **keywords)
        place = memory.place_at(state.index_of(keywords.pop("device")))
        return memory.new_storage(base.__new__(cls, *arguments, **keywords), place)

    @untraced
    def resize(storage: Any, size: int) -> Any:
        (memory.resize if storage.device.type == "npu" else base.resize_)(storage, size)
        return storage

    storages: Any = torch.UntypedStorage
    storages.__new__, storages.resize_ = staticmethod(new), resize
    storages.new = lambda storage: storages(device=storage.device)
    backend_registration._generate_storage_methods_for_privateuse1_backend("npu")


def _share_storages_between_processes() -> None:
    def reduce(storage: Any) -> Any:
        if storage.device.type != "npu":
            return reduce_storage(storage)  # type: ignore[no-untyped-call]
        return _storage_over, (memory.shared(storage), storage.device.index)

    reduction.register(torch.UntypedStorage, reduce)


def _storage_over(host_storage: Any, index: int) -> Any:
    return memory.new_storage(host_storage, memory.place_at(index))


def _keep_backward_in_its_thread() -> None:
    """Autograd believes in one device, and has no thread for the others."""

    class Engine(torch._C._ImperativeEngine):
        @untraced
        def run_backward(self, *arguments: Any, **keywords: Any) -> Any:
            with torch.autograd.set_multithreading_enabled(False):
                return super().run_backward(*arguments, **keywords)

    torch.autograd.Variable._execution_engine = Engine()


def _no_capability(device: int) -> NoReturn:
    raise NotImplementedError("the stand-in for torch_npu has no torch.accelerator.get_device_capability")


def _answer_for_torch_accelerator(npu: ModuleType) -> None:
    answers = {
        "getDeviceIndex": state.current_device,
        "setDeviceIndex": npu.set_device,
        "exchangeDevice": state.exchange_device,
        "maybeExchangeDevice": state.exchange_device,
        "getStream": npu.current_stream,
        "setStream": npu.set_stream,
        "synchronizeDevice": npu.synchronize,
        "isAllocatorInitialized": npu.is_initialized,
        "emptyCache": npu.empty_cache,
        "emptyHostCache": npu.empty_cache,
        "getDeviceCapability": _no_capability,
        "getDeviceStats": npu.memory_stats_as_nested_dict,
        "resetAccumulatedStats": npu.reset_accumulated_memory_stats,
        "resetPeakStats": npu.reset_peak_memory_stats,
        "getMemoryInfo": npu.mem_get_info,
    }
    vars(torch._C).update({f"_accelerator_{name}": _as_if_native(answer) for name, answer in answers.items()})


def _as_if_native(answer: Kernel) -> Kernel:
    """The compiler has rules for whatever bears such a name, which must not apply to the function in `torch.npu`."""
    return untraced(lambda *arguments: answer(*arguments))

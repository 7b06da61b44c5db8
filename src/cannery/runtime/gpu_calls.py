"""The launcher for tensors on a GPU. Only a few numbers ever come to the host: constants, and checks of indices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from cannery.kernels.program import Program
from cannery.kernels.range_faults import Step
from cannery.kernels.values import Precision
from cannery.model.dtypes import Array, as_dtype
from cannery.model.errors import CanneryError
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime import torch_tensors
from cannery.runtime.arrays import Tensor, library_of, torch_library
from cannery.runtime.launchers import Launcher


class GpuLauncher(Launcher):
    """Its programs run on the tensors themselves."""

    takes_addresses = False

    def __init__(self, device: torch.device) -> None:
        super().__init__(torch_library())
        self._device = device

    def new_program(self, precision: Precision) -> Program:
        if precision is not Precision.FAST:
            raise CanneryError("exact=True and reference=True take tensors on the CPU")
        try:
            from cannery.kernels.gpu.program import GpuProgram
        except ModuleNotFoundError as error:
            raise CanneryError(
                f"tensors on {self._device} need Triton, which the extra cannery[gpu] installs: {error}"
            ) from None
        return GpuProgram(self._device)

    def runner(self, program: Any) -> Step:
        def run(tensors: Sequence[torch.Tensor]) -> None:
            if self._device.type == "cuda" and self._device.index != torch.cuda.current_device():
                with torch.cuda.device(self._device):  # Triton launches on the current device
                    program.run(tensors)
            else:
                program.run(tensors)

        return run

    def allocator(self, spec: TensorSpec) -> Callable[[], Tensor]:
        dtype = torch_tensors.torch_dtype(spec.dtype)
        return functools.partial(torch.empty, spec.shape, dtype=dtype, device=self._device)

    def constant(self, program: Any, values: Array) -> Any:
        return program.upload(values)

    def tensor_of(self, values: Array) -> Tensor:
        return super().tensor_of(values).to(self._device)

    def checked(self, tensor: Tensor) -> Tensor:
        return on_device(tensor, self._device)

    def footprint(self, tensor: Tensor) -> Array:
        on_device(tensor, self._device)
        return torch_tensors.footprint(tensor)

    def copy(self, source: Tensor, target: Tensor) -> None:
        if target.dtype is source.dtype and target.itemsize == 1:  # torch cannot copy int4 and the like
            source, target = source.view(torch.uint8), target.view(torch.uint8)
        target.copy_(source)


def on_device(tensor: Tensor, device: torch.device) -> torch.Tensor:
    """A caller's tensor, once it is known that a kernel on `device` can read all of it."""
    if not isinstance(tensor, torch.Tensor) or tensor.device != device:
        library_of(tensor)  # refuses what is no tensor
        where = tensor.device if isinstance(tensor, torch.Tensor) else "the CPU, as a NumPy array"
        raise CanneryError(f"is on {where}, but another tensor of this call is on {device}")
    torch_tensors.check_dense(tensor)
    torch_tensors.check_memory(tensor)
    as_dtype(tensor.dtype)
    return tensor.resolve_conj().resolve_neg()


def run_once_on_gpu(plan: Callable[..., None], *tensors: torch.Tensor) -> None:
    """As `run_once`, for checked tensors on one device."""
    launcher = GpuLauncher(tensors[0].device)
    program = launcher.new_program(Precision.FAST)
    plan(program, *(program.argument(TensorSpec(each.shape, each.dtype), each.stride()) for each in tensors))
    launcher.runner(program)(tensors)

"""The two things that stand in for a GPU: Triton's interpreter, and its compiler with nothing to run on."""

import re

import numpy as np
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime import driver, interpreter, jit

from cannery.kernels.gpu.program import GpuProgram
from tests.support import BFLOAT16

# Approximate arithmetic, atomics, whose order would vary, and the traps on overflow that debugging would add.
_FORBIDDEN = re.compile(r"div\.(?:full|approx)\S*|sqrt\.approx\S*f32|\b(?:atom|red)\.\S+|__assertfail")
_FLUSHED = re.compile(r"\S+\.ftz\.\S*f32")


def round_as_a_gpu_does():
    """The interpreter truncates float32 to bfloat16, and mistakes bfloat16's subnormals."""
    truncating = interpreter._convert_float

    def convert(data, source, target, rounding):
        if (source, target) == (tl.float32, tl.bfloat16):
            return data.astype(BFLOAT16).view(np.uint16)
        if (source, target) == (tl.bfloat16, tl.float32):
            return data.view(BFLOAT16).astype(np.float32)
        return truncating(data, source, target, rounding)

    interpreter._convert_float = convert


class _Hopper:
    """All that Triton asks of a driver until it launches."""

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_only():
    """Make each launch stop after `triton.compile`, which it reaches with its real arguments. Returns the kernels."""
    compiled = {}

    def launcher(kernel, grid):
        def launch(*arguments, **settings):
            result = kernel.warmup(*arguments, grid=grid, debug=True, **settings)
            assert result.asm["cubin"]
            assert not _FORBIDDEN.findall(result.asm["ptx"])
            if "f64" not in result.asm["ptx"]:  # whose library functions may start from a float32 guess
                assert not _FLUSHED.findall(result.asm["ptx"])
            compiled[result.hash] = result

        return launch

    driver.set_active(_Hopper())
    jit.JITFunction.__getitem__ = launcher
    GpuProgram.call_torch = lambda *_: None  # it would read indices that no kernel has written
    return compiled

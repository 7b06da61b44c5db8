import numpy as np

from cannery import Program, TensorSpec
from cannery.kernels.values import Precision
from cannery.kernels.views import element_strides


def _arguments(program, arrays):
    return [program.argument(TensorSpec(each.shape, each.dtype), element_strides(each)) for each in arrays]


def run_program(plan, *arrays, reference=False):
    program = Program(Precision.REFERENCE if reference else Precision.FAST)
    plan(program, *_arguments(program, arrays))
    program.run([array.ctypes.data for array in arrays])


def run_guarded(plan, *arrays, precision=Precision.FAST, changed=()):
    """As a call runs its kernel hook: again in a wider type, if it leaves its range."""
    program = Program(precision)
    views = _arguments(program, arrays)
    program.plan_in_range(lambda each: plan(each, *views), [views[n] for n in changed])
    program.run([array.ctypes.data for array in arrays])


def mapped(formula, inputs, dtype, *, run=run_program, **options):
    result = np.empty(np.broadcast_shapes(*(array.shape for array in inputs)), dtype)
    run(lambda program, *views: program.map(formula, views[:-1], views[-1:]), *inputs, result, **options)
    return result

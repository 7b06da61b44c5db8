"""Calls whose outputs have a size that only the data decides. They are computed first, and allocated after."""

from collections.abc import Mapping

import numpy as np

from cannery.kernels.numpy_evaluator import convert
from cannery.model.dtypes import COMPLEX, Array
from cannery.model.errors import CanneryError, DefinitionError, about
from cannery.model.registry import Operator, call_hook
from cannery.model.shapes import UNKNOWN, Shape
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.arrays import Tensor, read
from cannery.runtime.destinations import Destinations, checked_out
from cannery.runtime.inference import infer_call
from cannery.runtime.launchers import Launcher
from cannery.runtime.plans import Settings
from cannery.runtime.structure import ByPort, Held, flatten, map_ports, members, unflatten


def fits(shape: Shape, spec: TensorSpec) -> bool:
    """Whether a shape has the rank and the sizes of `spec`, as far as those are known."""
    is_same_rank = len(shape) == spec.rank
    return spec.rank is None or (
        is_same_rank and all(b in (a, UNKNOWN) for a, b in zip(shape, spec.shape, strict=True))
    )


def as_declared(name: str, results: Held[Array], declared: Held[TensorSpec]) -> list[Array]:
    """What a NumPy body gave for one output, checked and rounded. Nothing, if that output is left out."""
    found, wanted = ([] if declared is None else members(results)), members(declared)
    if len(found) != len(wanted) or not all(map(fits, map(np.shape, found), wanted)):
        shapes = [str([each.shape for each in side])[1:-1] for side in (found, wanted)]
        given = f"the shape {shapes[0]}" if found else "nothing"
        raise DefinitionError(f"its body gives {name} {given}, not the {shapes[1]} declared")
    if any(np.iscomplexobj(array) for array in found) and wanted[0].dtype not in COMPLEX:
        raise DefinitionError(f"its body gives {name} complex numbers, but that is {wanted[0].dtype}")
    with np.errstate(all="ignore"):
        return [convert(array, spec.dtype) for array, spec in zip(found, wanted, strict=True)]


def run_data_sized(
    operator: Operator,
    launcher: Launcher,
    inputs: ByPort[Tensor],
    attrs: Mapping[str, object],
    settings: Settings,
    out: ByPort[Tensor] | None,
) -> ByPort[Tensor]:
    """The results are always copied, so none shares memory with an input."""
    if not launcher.takes_addresses:
        raise CanneryError("has no GPU path for outputs sized by the data; move the tensors to the CPU to run it there")
    if changed := operator.changed_inputs:
        raise DefinitionError(f"the data decides a size of its outputs, so it cannot overwrite {', '.join(changed)}")
    arrays, by_value = map_ports(_read_only, inputs), operator.value_inputs
    specs = map_ports(lambda name, array: settings.spec_of(name, array, array if name in by_value else None), arrays)
    inference = infer_call(operator, specs, attrs, settings.family, settings.formats)
    computed = call_hook(operator.hooks.sized_by_data, [*arrays.values()], inference.attrs)

    rounded = [array for name, held in inference.outputs.items() for array in as_declared(name, computed[name], held)]
    sized = [
        TensorSpec(array.shape, spec.dtype) for array, spec in zip(rounded, flatten(inference.outputs), strict=True)
    ]
    if out is None:
        results = [launcher.allocator(spec)() for spec in sized]
    else:
        results = checked_out(out, unflatten(sized, inference.outputs), inputs, launcher.library)
    destinations = Destinations(launcher)
    with about("out"):  # a result may be a view of an input, so those are still to be read
        targets = [destinations.add(each, flatten(arrays), is_read=False) for each in results] if out else results
    for target, array in zip(targets, rounded, strict=True):
        np.copyto(launcher.library.as_array(target), array)
    destinations.finish()
    return unflatten(results, inference.outputs)


def _read_only(name: str, tensor: Tensor) -> Array:
    array = read(name, tensor).view()
    array.flags.writeable = False
    return array

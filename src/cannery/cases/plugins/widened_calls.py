"""Calls whose tensors TTK has widened, under golden_mode="Promote". No column of the operator need have such dtypes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from cannery.cases.plugins.promotion import WIDER, WIDER_OUTPUT
from cannery.cases.plugins.ttk_call import TtkCall
from cannery.kernels.numpy_evaluator import convert
from cannery.model.columns import Column
from cannery.model.dtypes import FLOATS_8, Array, DType, as_dtype
from cannery.model.errors import CanneryError
from cannery.model.registry import Operator
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.inference import infer_call
from cannery.runtime.structure import ByPort, flatten, map_ports, members

_DTypes = dict[str, DType]  # by port
_TELLING_VALUES = 10


@dataclass(eq=False)
class _Widened(Operator):
    """An operator with other columns than its definition's."""

    wide_columns: list[Column] = field(default_factory=list)

    def columns(self, family: str | None = None) -> list[Column]:
        return self.wide_columns


def readings(call: TtkCall) -> list[tuple[Operator, ByPort[Array]]]:
    """The operator and the inputs that give the outputs which TTK asks for.

    There are several if the result depends on the row's dtypes, and the widened data does not tell them.
    """
    as_given, given = (call.operator, call.arrays), _dtypes_of(call.specs)
    if call.keywords.get("golden_mode", "Promote") != "Promote":
        return [as_given]
    own = _results_for(call, given)

    def is_asked(results: ByPort[TensorSpec]) -> bool:
        dtypes = _dtypes_of(results).items()
        return all(
            call.output_dtypes.get(name, dtype) is dtype or is_widened_later(call, name, dtype)
            for name, dtype in dtypes
        )

    own_fits = own is not None and is_asked(own)
    origins = [*_origins(call, given)]
    if not origins or (own_fits and "golden_mode" not in call.keywords):
        return [as_given]
    # Several columns may widen to the same inputs and yet to other outputs, so output_dtypes chooses.
    results = max((results for _, results in origins), key=is_asked)
    if own_fits and not is_asked(results):
        return [as_given]
    if call.operator.hooks.depends_on_dtype:
        in_place = {name: dtype for name, dtype in given.items() if name in results}  # as wide as their results
        fitting = _fitting(call, [narrow | in_place for narrow, each in origins if each == results])
        # TTK leaves a float64 row as it is. Its data might fit 16 bits, being constant, but hardly just 32.
        is_plain = _narrowed(call, dict.fromkeys(given, DType.bfloat16)) is not None
        may_be_given = own_fits and is_plain and not any(dtype in WIDER for dtype in given.values())
        if fitting:
            found = [(_with_outputs(call.operator, narrow, results), arrays) for narrow, arrays in fitting]
            return found + [as_given] * may_be_given
    return [as_given if results == own else (_with_outputs(call.operator, given, results), call.arrays)]


def is_widened_later(call: TtkCall, output: str, dtype: DType) -> bool:
    """Whether TTK asks for a quantised output in float32. Its own dtype sets its scale, so it is computed in that."""
    return dtype in FLOATS_8 and call.output_dtypes.get(output) is DType.float32


def _dtypes_of(specs: ByPort[TensorSpec]) -> _DTypes:
    return {name: spec.dtype for name, held in specs.items() for spec in members(held)}


def _results_for(call: TtkCall, dtypes: _DTypes) -> ByPort[TensorSpec] | None:
    """The outputs if the inputs had these dtypes, or None if the operator does not take them."""
    specs: ByPort[TensorSpec] = map_ports(lambda name, spec: replace(spec, dtype=dtypes[name]), call.specs)
    with suppress(CanneryError):
        return infer_call(call.operator, specs, call.attrs, None, call.tags).outputs
    return None


def _origins(call: TtkCall, given: _DTypes) -> Iterator[tuple[_DTypes, ByPort[TensorSpec]]]:
    """The dtypes of each column whose inputs widen to these, and its widened outputs in their own shapes."""
    for column in call.operator.columns():
        narrow = {name: column.inputs[name][0] or dtype for name, dtype in given.items()}
        is_source = narrow != given and {name: WIDER.get(dtype, dtype) for name, dtype in narrow.items()} == given
        if is_source and (results := _results_for(call, narrow)) is not None:
            moved = () if call.operator.hooks.depends_on_dtype else narrow.values()
            wider = {old: new for old, new in WIDER_OUTPUT.items() if old not in FLOATS_8 or old in moved}
            yield narrow, map_ports(lambda _, each: replace(each, dtype=wider.get(each.dtype, each.dtype)), results)  # noqa: B023


def _fitting(call: TtkCall, candidates: list[_DTypes]) -> list[tuple[_DTypes, ByPort[Array]]]:
    """Those that may have been the row's, each with the inputs in it."""
    fitting = [(dtypes, arrays) for dtypes in candidates if (arrays := _narrowed(call, dtypes))]
    coarse = [(dtypes, arrays) for dtypes, arrays in fitting if DType.float16 not in dtypes.values()]
    # Most bfloat16 data fits float16 too, but many fractions of float16 do not all fit bfloat16 by chance.
    fractions = (np.unique(x[x != np.trunc(x)]) for x in flatten(call.arrays) if x.dtype.kind == "f")
    return coarse if coarse and sum(map(len, fractions)) >= _TELLING_VALUES else fitting


def _narrowed(call: TtkCall, dtypes: _DTypes) -> ByPort[Array] | None:
    """The inputs with their floats in these dtypes, or None if that would change a value."""
    with np.errstate(all="ignore"):
        arrays = map_ports(lambda name, x: convert(x, dtypes[name]) if x.dtype.kind in "fc" else x, call.arrays)
        for new, old in zip(flatten(arrays), flatten(call.arrays), strict=True):
            if new is not old and not np.array_equal(convert(new, as_dtype(old.dtype)), old, equal_nan=True):
                return None
    return arrays


def _with_outputs(operator: Operator, inputs: _DTypes, results: ByPort[TensorSpec]) -> Operator:
    outputs, shapes = _dtypes_of(results), list(map_ports(lambda _, spec: spec.shape, results).values())
    first = operator.columns()[0]  # for the dtypes of absent outputs, which must merely agree
    columns = [
        Column(
            {name: (inputs.get(name), layout) for name, (_, layout) in column.inputs.items()},
            {name: (outputs.get(name, first.outputs[name][0]), layout) for name, (_, layout) in column.outputs.items()},
        )
        for column in operator.columns()
    ]
    hooks = replace(operator.hooks, dtype=None, shape=lambda *_: shapes if len(shapes) > 1 else shapes[0])
    return _Widened(operator.name, hooks, _definition=operator.definition, wide_columns=columns)

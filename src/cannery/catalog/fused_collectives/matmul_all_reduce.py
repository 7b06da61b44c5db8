"""MatmulAllReduce: each rank multiplies its part of the summed axis, and all get the sum."""

import math
from typing import Any, Literal

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.catalog.collectives.all_reduce import reduce_over
from cannery.catalog.fused_collectives.matmul_ranks import UNDEFINED, WORLD, meet, result_dtype
from cannery.catalog.grouped_products import samples
from cannery.catalog.grouped_products.checks import Weights, blocks, check_form, check_presence, require_ranks
from cannery.catalog.grouped_products.expert_products import multiply
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, Array, DType
from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import UNKNOWN, Shape, holds
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.groups import declare_collective

_ANTIQUANT, _DEQUANT = ("antiquant_scale", "antiquant_offset"), ("dequant_scale", "pertoken_scale")
_OPTIONAL = ("bias", "x3", *_ANTIQUANT, *_DEQUANT, "comm_quant_scale_1", "comm_quant_scale_2")


def _scales_used(x1: DType, x2: DType) -> tuple[str, ...]:
    """The first is needed, and the second may be given."""
    return _DEQUANT if x1.is_integer else _ANTIQUANT if x2.is_integer else ()


def _shape(x1: TensorSpec, x2: TensorSpec, *others: Any, is_trans_b: bool, antiquant_group_size: int) -> Shape:
    require_ranks(x1, x2, *others)
    given, scales = dict(zip(_OPTIONAL, others, strict=True)), _scales_used(x1.dtype, x2.dtype)
    check_presence(f"a product of {x1.dtype} and {x2.dtype}", given, scales[:1], ("bias", "x3", *scales))
    if len(x1.shape) not in (2, 3):
        raise ShapeError(f"x1 has shape {x1.shape}, but must have 2 or 3 axes")
    (*rows, k), weights = x1.shape, Weights.of("x2", x2, is_transposed=is_trans_b, stacked=False)
    weights.check_depth(k, source="x1")
    weights.check_channels("bias", given["bias"])
    n, length = weights.n, antiquant_group_size
    if length and (length < 0 or scales != _ANTIQUANT or (k != UNKNOWN and not (k and holds(k % length == 0)))):
        raise AttrError(f"antiquant_group_size is {length}, but must be 0, or with antiquant_scale divide K")
    forms = [(blocks(k, length), n)] if length else [(n,), (1, n), (1,)]
    for port in ("antiquant_scale", "dequant_scale"):
        check_form(port, given[port], *forms)
    for scale in filter(None, [given["antiquant_scale"]]):
        check_form("antiquant_offset", given["antiquant_offset"], scale.shape)
    check_form("pertoken_scale", given["pertoken_scale"], (UNKNOWN if UNKNOWN in rows else math.prod(rows),))
    check_form("x3", given["x3"], (*rows, n))
    return *rows, n


def _dtype(x1: TensorSpec, _: TensorSpec, *others: Any, y_dtype: int) -> DType:
    scale = others[_OPTIONAL.index("dequant_scale")]
    return result_dtype(x1, y_dtype, DType.bfloat16 if scale and scale.dtype is DType.bfloat16 else DType.float16)


def _sample(sampler: Sampler) -> Sample:
    (m, k, n, _), dtypes, is_trans_b = samples.sizes(sampler), sampler.dtypes, sampler.choice(False, True)
    scales = _scales_used(dtypes["x1"], dtypes["x2"])
    length = sampler.choice(0, k // 2) if scales == _ANTIQUANT and k % 2 == 0 else 0
    form = (2, n) if length else sampler.choice((n,), (1,))
    offered = {"bias": (n,), "x3": (m, n), "antiquant_offset": form, "pertoken_scale": Drawn((m,), 0.5, 2)}
    given: dict[str, Any] = {port: offered[port] for port in ("bias", "x3", *scales[1:]) if sampler.choice(True, False)}
    given |= {port: samples.scales(dtypes[port], form) for port in scales[:1]}
    x2 = samples.values(dtypes["x2"], (n, k) if is_trans_b else (k, n))
    attrs = {"group": WORLD, "is_trans_b": is_trans_b, "antiquant_group_size": length}
    return Sample([(m, k), x2, *map(given.get, _OPTIONAL)], attrs)


def _make_valid(random: Randomness, _: Array, __: Array, *others: Array) -> None:
    samples.draw_packed_scales(random, others[_OPTIONAL.index("dequant_scale")])


@operator(
    "MatmulAllReduce",
    "x1: X, x2: W, bias?: B, x3?: T, antiquant_scale?: T, antiquant_offset?: T, dequant_scale?: D,"
    " pertoken_scale?: float32, comm_quant_scale_1?: T, comm_quant_scale_2?: T -> y: T",
    [
        *({**dict.fromkeys("XBTD", half), "W": (half, "int8", "int4")} for half in HALVES),
        {"X": "int8", "W": "int8", "B": "int32", "T": "float16", "D": ("uint64", "int64", "float32")},
        {"X": "int8", "W": "int8", "B": "int32", "T": "bfloat16", "D": "bfloat16"},
    ],
    shape=_shape,
    dtype=_dtype,
    sample=_sample,
    make_valid=_make_valid,
    depends_on_dtype=True,
)
def _matmul_all_reduce(
    program: Program,
    x1: View,
    x2: View,
    *others: Any,
    group: str,
    reduce_op: Literal["sum"] = "sum",
    is_trans_a: Literal[False] = False,
    is_trans_b: bool = False,
    comm_turn: int = 0,
    antiquant_group_size: int = 0,
    group_size: Literal[0] = 0,
    y_dtype: int = UNDEFINED,
    comm_quant_mode: Literal[0] = 0,
) -> None:
    """The sum over the ranks of x1 @ x2 + bias + x3, with x2 or the product scaled if it is of integers.

    The sum is made in float64, in rank order, and rounded once.
    """

    def exchange(elements: Array) -> None:
        reduce_over(meet("MatmulAllReduce", group, y), elements, np.add, DType.float64)

    given, y, m = dict(zip(_OPTIONAL, others, strict=False)), others[-1], math.prod(x1.shape[:-1])
    total = program.temporary(y.shape, DType.float64)
    multiply(
        program,
        x=program.reshape(x1, (m, x1.shape[-1])),
        weight=x2,
        y=total.reshape((m, y.shape[-1])),
        x_scale=given["pertoken_scale"],
        scale=given["antiquant_scale"] or given["dequant_scale"],
        weight_offset=given["antiquant_offset"],
        bias=given["bias"],
        is_transposed=is_trans_b,
    )
    if given["x3"] is not None:
        program.map(lambda product, x3: product + x3.widened(), [total, given["x3"]], [total])
    program.raw_numpy(exchange, [], [total.reshape((total.size,))])
    program.copy(total, y)


declare_collective("MatmulAllReduce", group_attr="group")

"""Products whose rows are spread over the ranks: gathered before the product, or summed and scattered after it."""

from typing import Any, Literal

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.definitions import Choices
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.catalog.fused_collectives import matmul_ranks
from cannery.catalog.fused_collectives.matmul_ranks import UNDEFINED, WORLD, check_rank_size, meet
from cannery.catalog.grouped_products import samples
from cannery.catalog.grouped_products.checks import Weights, check_form, check_presence, sides_of_x
from cannery.catalog.grouped_products.expert_products import multiply
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, Array, DType
from cannery.model.errors import ShapeError
from cannery.model.shapes import UNKNOWN, Shape, holds
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.groups import declare_collective

_INPUTS = "x1: T, x2: T, bias?: B, x1_scale?: float32, x2_scale?: S, quant_scale?: float32"
_COLUMNS: list[Choices] = [
    *({"T": half, "B": (half, "float32"), "S": "float32", "Y": half} for half in HALVES),
    *({"T": "int8", "B": ("float32", half), "S": "float32", "Y": half} for half in HALVES),
    {"T": "int8", "B": ("float32", "float16"), "S": "int64", "Y": "float16"},
]
_Mode = Literal["ai_cpu", "aiv", "ccu"]  # which of the device's engines moves the data


def _sides(x1: TensorSpec, x2: TensorSpec, bias: Any, *others: Any, is_trans_b: bool) -> tuple[int, int, int]:
    """m, k and n of one rank's product."""
    if any(spec is not None and spec.rank is None for spec in (x1, x2, bias, *others)):
        return UNKNOWN, UNKNOWN, UNKNOWN
    scales, is_quantised = dict(zip(("x1_scale", "x2_scale", "quant_scale"), others, strict=True)), x1.dtype.is_integer
    check_presence(f"a product of {x1.dtype}", scales, ["x2_scale"] * is_quantised, ["x1_scale"] * is_quantised)
    (m, k), weights = sides_of_x(x1, port="x1"), Weights.of("x2", x2, is_transposed=is_trans_b, stacked=False)
    weights.check_depth(k, source="x1")
    weights.check_channels("bias", bias)
    check_form("x1_scale", scales["x1_scale"], (m, 1), (m,))
    check_form("x2_scale", scales["x2_scale"], (1, weights.n), (weights.n,), (1,))
    return m, k, weights.n


def _result_dtype(x1: TensorSpec, *others: Any, y_dtype: int) -> DType:
    is_packed = others[3] is not None and others[3].dtype is DType.int64
    return matmul_ranks.result_dtype(x1, y_dtype, DType.float16 if is_packed else DType.bfloat16)


def _sample(sampler: Sampler, **attrs: object) -> Sample:
    (m, k, n, _), is_trans_b, dtypes = samples.sizes(sampler), sampler.choice(False, True), sampler.dtypes
    scales = [sampler.choice(Drawn((m, 1), 0.5, 2), None), samples.scales(dtypes["x2_scale"], (1, n))]
    inputs = [(m, k), (n, k) if is_trans_b else (k, n), sampler.choice(None, (n,))]
    attrs |= {"group": WORLD, "is_trans_b": is_trans_b, "rank_size": 1, "y_dtype": dtypes["y"].code, "comm_mode": "aiv"}
    return Sample([*inputs, *(scales if dtypes["x1"] is DType.int8 else [None] * 2), None], attrs)


def _make_valid(random: Randomness, *inputs: Array) -> None:
    samples.draw_packed_scales(random, inputs[4])


def _scattered_shapes(*specs: Any, is_trans_b: bool, rank_size: int) -> tuple[Shape, None]:
    count, (m, _, n) = check_rank_size(rank_size), _sides(*specs, is_trans_b=is_trans_b)
    if m != UNKNOWN and not holds(m % count == 0):
        raise ShapeError(f"x1 has {m} rows, which {count} ranks cannot share equally")
    return (m if m == UNKNOWN else m // count, n), None


@operator(
    "MatmulReduceScatterV2",
    f"{_INPUTS} -> y: Y, amax_out?: float32",
    _COLUMNS,
    shape=_scattered_shapes,
    dtype=lambda *specs, y_dtype: (_result_dtype(*specs, y_dtype=y_dtype), DType.float32),
    sample=lambda sampler: _sample(sampler, reduce_op="sum"),
    make_valid=_make_valid,
    ranks=matmul_ranks.on_every_rank,
)
def _matmul_reduce_scatter(
    program: Program,
    x1: View,
    x2: View,
    bias: View | None,
    x1_scale: View | None,
    x2_scale: View | None,
    quant_scale: None,
    y: View,
    amax_out: None,
    *,
    group: str,
    reduce_op: Literal["sum"],
    is_trans_a: Literal[False] = False,
    is_trans_b: bool = False,
    comm_turn: int = 0,
    rank_size: int = 0,
    block_size: Literal[0] = 0,
    group_size: Literal[0] = 0,
    is_amax_out: Literal[False] = False,
    y_dtype: int = UNDEFINED,
    comm_mode: _Mode,
) -> None:
    """The sum over the ranks of x1 @ x2 * x1_scale * x2_scale + bias. Each rank gets its share of the rows.

    The sum is made in float64, in rank order, and rounded once.
    """

    def exchange(own: Array, share: Array) -> None:
        ranks = meet("MatmulReduceScatterV2", group, y, rank_size)
        share[...] = 0
        for term in ranks.all_to_all(own.reshape(ranks.size, *share.shape)):
            np.add(share, term, out=share)

    product = program.temporary((x1.shape[0], y.shape[1]), DType.float64)
    multiply(program, x=x1, weight=x2, y=product, x_scale=x1_scale, scale=x2_scale, bias=bias, is_transposed=is_trans_b)
    program.raw_numpy(exchange, [product], [total := program.temporary(y.shape, DType.float64)])
    program.copy(total, y)


def _gathered_shapes(*specs: Any, is_trans_b: bool, rank_size: int, is_gather_out: bool) -> tuple[Shape | None, ...]:
    count, (m, k, n) = check_rank_size(rank_size), _sides(*specs, is_trans_b=is_trans_b)
    rows = m if m == UNKNOWN else m * count
    return (rows, n), (rows, k) if is_gather_out else None, None


@operator(
    "AllGatherMatmulV2",
    f"{_INPUTS} -> y: Y, gather_out?: T, amax_out?: float32",
    _COLUMNS,
    shape=_gathered_shapes,
    dtype=lambda *specs, y_dtype: (_result_dtype(*specs, y_dtype=y_dtype), specs[0].dtype, DType.float32),
    sample=lambda sampler: _sample(sampler, is_gather_out=sampler.choice(True, False)),
    make_valid=_make_valid,
    ranks=matmul_ranks.on_every_rank,
)
def _all_gather_matmul(
    program: Program,
    x1: View,
    x2: View,
    bias: View | None,
    x1_scale: View | None,
    x2_scale: View | None,
    quant_scale: None,
    y: View,
    gather_out: View | None,
    amax_out: None,
    *,
    group: str,
    is_trans_a: Literal[False] = False,
    is_trans_b: bool = False,
    gather_index: Literal[0] = 0,
    comm_turn: int = 0,
    rank_size: int = 0,
    block_size: Literal[0] = 0,
    group_size: Literal[0] = 0,
    is_gather_out: bool = True,
    is_amax_out: Literal[False] = False,
    y_dtype: int = UNDEFINED,
    comm_mode: _Mode,
) -> None:
    """x1 @ x2 * x1_scale * x2_scale + bias, where x1 and x1_scale are the rows of all ranks, in rank order.

    gather_out holds those rows of x1.
    """

    def exchange(*arrays: Array) -> None:
        ranks = meet("AllGatherMatmulV2", group, x1, rank_size, x1_scale=x1_scale is not None)
        for own, of_all in zip(arrays[: len(sources)], arrays[len(sources) :], strict=True):
            of_all[...] = ranks.stack(np.ascontiguousarray(own)).reshape(of_all.shape)

    rows = gather_out or program.temporary((y.shape[0], x1.shape[1]), x1.dtype)
    scales = x1_scale and program.temporary((y.shape[0],), x1_scale.dtype)
    sources, targets = ([each for each in views if each is not None] for views in ((x1, x1_scale), (rows, scales)))
    program.raw_numpy(exchange, sources, targets)
    multiply(program, x=rows, weight=x2, y=y, x_scale=scales, scale=x2_scale, bias=bias, is_transposed=is_trans_b)


declare_collective("MatmulReduceScatterV2", group_attr="group")
declare_collective("AllGatherMatmulV2", group_attr="group")

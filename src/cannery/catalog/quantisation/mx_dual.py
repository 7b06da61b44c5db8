"""MX quantisation with two sets of scales: for both axes of a matrix, or on two levels."""

from typing import Literal

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Sample, Sampler
from cannery.catalog.quantisation.blocking import block_counts, by_blocks
from cannery.catalog.quantisation.mx_blocks import (
    MX_BLOCK,
    MX_ELEMENTS,
    MxScheme,
    mx_dtypes,
    quantise_mx,
    sample_scheme,
    scheme_of,
    store_in_pairs,
)
from cannery.catalog.quantisation.scaling import in_steps, limits_of, peak_of
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, DType
from cannery.model.shapes import with_size

_OF_ROWS, _OF_COLUMNS = "float8_e8m0[..., m, blocks(n, 64), 2]", "float8_e8m0[..., blocks(m, 64), n, 2]"


def _sample_matrices(sampler: Sampler) -> Sample:
    dtype = sampler.dtypes.get("y") or sampler.dtypes["y1"]
    return Sample([sampler.with_rank(2, 3)], sample_scheme(sampler, dtype))


@operator(
    "DynamicMxQuantWithDualAxis",
    f"x: T[..., m, n] -> y1: Q[..., m, n], mxscale1: {_OF_ROWS}, y2: Q[..., m, n], mxscale2: {_OF_COLUMNS}",
    {"Q": MX_ELEMENTS, "T": HALVES},
    check=scheme_of,
    dtype=lambda *_, dst_type: mx_dtypes(dst_type=dst_type) * 2,
    sample=_sample_matrices,
)
def dynamic_mx_quant_with_dual_axis(
    program: Program,
    x: View,
    y1: View,
    mxscale1: View,
    y2: View,
    mxscale2: View,
    *,
    round_mode: str = "rint",
    dst_type: int = 40,
    scale_alg: int = 0,
    dst_type_max: float = 0.0,
) -> None:
    """DynamicMxQuant along the last axis, and also along the one before it."""
    scheme = MxScheme(y1.dtype, round_mode, scale_alg, dst_type_max)
    quantise_mx(program, scheme, [x], y1, mxscale1)
    quantise_mx(program, scheme, [x], y2, mxscale2, axis=-2)


@operator(
    "DynamicBlockMxQuant",
    f"x: T[..., m, n] -> y: Q[..., m, n], scale1: {_OF_ROWS}, scale2: {_OF_COLUMNS}",
    {"Q": MX_ELEMENTS, "T": HALVES},
    check=scheme_of,
    dtype=lambda *_, dst_type: (*mx_dtypes(dst_type=dst_type), DType.float8_e8m0),
    sample=_sample_matrices,
)
def dynamic_block_mx_quant(
    program: Program,
    x: View,
    y: View,
    scale1: View,
    scale2: View,
    *,
    round_mode: str = "rint",
    dst_type: int = 40,
    scale_alg: int = 0,
    dst_type_max: float = 0.0,
) -> None:
    """DynamicMxQuant with one scale for each square of 32 by 32 elements.

    scale1 repeats the scales for each row, as if the blocks ran along the last axis. scale2 does so for each column.
    """
    rows, columns = len(x.shape) - 2, len(x.shape) - 1
    sizes = {rows: MX_BLOCK, columns: MX_BLOCK}
    codes = program.temporary(block_counts(x.shape, sizes), DType.uint8)
    by_blocks(program, MxScheme(y.dtype, round_mode, scale_alg, dst_type_max).quantised, [x], y, codes, sizes)
    for scale, repeated, paired in ((scale1, rows, columns), (scale2, columns, rows)):
        if scale.size:
            squares = program.constant(np.arange(x.shape[repeated]) // MX_BLOCK, DType.int64)
            spread = program.temporary(with_size(codes.shape, repeated, squares.size), DType.uint8)
            program.gather(codes, squares, spread, repeated)
            store_in_pairs(program, spread, scale, paired)


def _first_level(x: Value) -> tuple[Value, Value]:
    peak, greatest = peak_of(x), limits_of(DType.float4_e2m1)[1]
    return in_steps(x, peak, greatest), peak / greatest


@operator(
    "DynamicDualLevelMxQuant",
    "x: T[..., n], smooth_scale?: T[n] -> y: float4_e2m1[..., n],"
    " level0_scale: float32[..., blocks(n, 512)], level1_scale: float8_e8m0[..., blocks(n, 64), 2]",
    HALVES,
    domain={"round_mode": ["rint", "round", "floor"]},
)
def dynamic_dual_level_mx_quant(
    program: Program,
    x: View,
    smooth_scale: View | None,
    y: View,
    level0_scale: View,
    level1_scale: View,
    *,
    round_mode: Literal["rint", "round", "floor"] = "rint",
    level0_block_size: Literal[512] = 512,
    level1_block_size: Literal[32] = 32,
) -> None:
    """Scales each block of 512 of x * smooth_scale to a greatest magnitude of 6, and takes DynamicMxQuant of that.

    The result of the first level is rounded to x's dtype.
    """
    scaled, sizes = program.temporary(x.shape, x.dtype), {len(x.shape) - 1: level0_block_size}
    if smooth_scale is None:
        by_blocks(program, _first_level, [x], scaled, level0_scale, sizes)
    else:
        by_blocks(program, _first_level, [x, smooth_scale], scaled, level0_scale, sizes, Value.__mul__)
    quantise_mx(program, MxScheme(y.dtype, round_mode), [scaled], y, level1_scale)

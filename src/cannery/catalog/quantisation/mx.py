"""Quantisation to the MX formats, and back."""

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Sample, Sampler
from cannery.catalog.quantisation.mx_blocks import MX_BLOCK, MX_ELEMENTS, MxScheme, quantise_mx, sample_scheme
from cannery.catalog.quantisation.scaling import dtype_coded
from cannery.kernels.program import Program
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, DType
from cannery.model.errors import AttrError

_LONGEST_BLOCK = 1024


def _check_mx(
    *_: object,
    round_mode: str,
    dst_type: int,
    blocksize: int,
    scale_alg: int,
    dst_type_max: float,
    max_low_bound: float,
) -> None:
    MxScheme(dtype_coded(dst_type, MX_ELEMENTS), round_mode, scale_alg, dst_type_max, max_low_bound)
    if blocksize % MX_BLOCK or not 0 < blocksize <= _LONGEST_BLOCK:
        raise AttrError(f"blocksize is {blocksize}, but must be a multiple of {MX_BLOCK}, up to {_LONGEST_BLOCK}")


def _sample_mx(sampler: Sampler) -> Sample:
    shape, attrs = sampler.with_rank(1, 7), sample_scheme(sampler, sampler.dtypes["y"])
    attrs |= {"axis": sampler.axis(len(shape)), "blocksize": sampler.choice(32, 32, 64)}
    if attrs["scale_alg"] == 1:
        attrs["max_low_bound"] = sampler.choice(0.0, 3.75)
    if attrs["scale_alg"] == 2:
        attrs |= {"dst_type_max": sampler.choice(0.0, 7.0, 9.5), "blocksize": 32}
    return Sample([shape], attrs)


@operator(
    "DynamicMxQuant",
    "x: T[*a, n @ axis, *b] -> y: Q[*a, n, *b], mxscale: float8_e8m0[*a, blocks(n, 2*blocksize), *b, 2]",
    {"Q": MX_ELEMENTS, "T": (*HALVES, DType.float32)},
    check=_check_mx,
    dtype=lambda *_, dst_type: (dtype_coded(dst_type, MX_ELEMENTS), DType.float8_e8m0),
    sample=_sample_mx,
)
def dynamic_mx_quant(
    program: Program,
    x: View,
    y: View,
    mxscale: View,
    *,
    axis: int = -1,
    round_mode: str = "rint",
    dst_type: int = 40,
    blocksize: int = 32,
    scale_alg: int = 0,
    dst_type_max: float = 0.0,
    max_low_bound: float = 0.0,
) -> None:
    """Each block of x along axis, over a power of two that its greatest magnitude decides.

    scale_alg 0 takes that magnitude into the highest binade of dst_type, where it may saturate. 1 (float8) and 2
    (float4_e2m1) keep it within the range, or within dst_type_max. mxscale holds the scales of two blocks side by
    side. A block of zeros has the least scale; one with a nan or an infinity has the scale nan, and elements of 0.
    """
    scheme = MxScheme(y.dtype, round_mode, scale_alg, dst_type_max, max_low_bound)
    quantise_mx(program, scheme, [x], y, mxscale, axis=axis, blocksize=blocksize)

"""Products whose summed axis is split, so that each group has a matrix of its own. They give weights' gradients."""

from typing import Literal

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Sample, Sampler
from cannery.catalog.grouped_products import samples
from cannery.catalog.grouped_products.checks import check_form, check_presence, sides_of_x
from cannery.catalog.grouped_products.expert_products import multiply
from cannery.catalog.grouped_products.group_lists import GroupList
from cannery.catalog.quantisation.scaling import FLOAT8S
from cannery.catalog.quantised_products.scaled import MX_BLOCK
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.shapes import UNKNOWN, Shape, cdiv, common_size, with_rank
from cannery.model.tensor_spec import TensorSpec

_MX_PAIR = 2 * MX_BLOCK


def scale_forms(dtype: DType, count: int, k: int, size: int) -> list[Shape]:
    """The shapes of the scales of a [k, size] factor. Each group starts MX blocks anew, and so has a spare pair."""
    if dtype is DType.float8_e8m0:
        return [(UNKNOWN if UNKNOWN in (k, count) else k // _MX_PAIR + count, size, 2)]
    return [(count, size), (count,), (count, 1)]


def multiply_terms(
    program: Program, x: View, x_scale: View | None, weight: View, scale: View | None, groups: GroupList, y: View
) -> None:
    """y[g] = x[terms].T @ weight[terms] for the terms of each group g. An empty group gives zeros."""
    scales = {name: view for name, view in (("x_scale", x_scale), ("scale", scale)) if view is not None}
    is_mx, run = any(view.dtype is DType.float8_e8m0 for view in scales.values()), program.replanned(multiply)

    def step(listed: Array, left: Array, right: Array, *others: Array) -> None:
        *all_scales, results = others
        shares = dict(groups.shares(listed, len(right)))
        results[[group for group in range(len(results)) if group not in shares]] = 0
        for group, terms in shares.items():
            first = terms.start // _MX_PAIR + group
            pick = slice(first, first + cdiv(terms.stop - terms.start, _MX_PAIR)) if is_mx else group
            own = {name: each[pick, ...] for name, each in zip(scales, all_scales, strict=True)}
            if is_mx:
                own["x_scale"] = own["x_scale"].swapaxes(0, 1)
            run(x=left[terms].T, weight=right[terms], y=results[group], **own)

    program.raw_numpy(step, [groups.view, x, weight, *scales.values()], [y])


def _shape(
    x1: TensorSpec, x2: TensorSpec, scale2: TensorSpec, group_list: TensorSpec, y: TensorSpec, scale1: TensorSpec | None
) -> Shape:
    if any(spec and spec.rank is None for spec in (x1, x2, scale2, group_list, y, scale1)):
        return y.shape
    check_presence(f"a product of {x1.dtype}", {"scale1": scale1}, needed=["scale1"])
    (m, k), (depth, n) = sides_of_x(x1, port="x1", is_transposed=True), sides_of_x(x2, port="x2")
    k, (count,) = (
        common_size("K, the summed size,", x1=k, x2=depth),
        with_rank("group_list", group_list.shape, 1, "a list"),
    )
    check_form("scale1", scale1, *scale_forms(scale2.dtype, count, k, m))
    check_form("scale2", scale2, *scale_forms(scale2.dtype, count, k, n))
    check_form("y", y, (count, m, n))
    return y.shape


def _sample(sampler: Sampler) -> Sample:
    m, k, n, count = samples.sizes(sampler)
    kind, dtype = sampler.choice(0, 1), sampler.dtypes["scale2"]
    first, second = (samples.scales(dtype, sampler.choice(*scale_forms(dtype, count, k, size))) for size in (m, n))
    listed = samples.group_list(sampler, k, count, kind)
    return Sample([(k, m), (k, n), second, listed, (count, m, n), first], {"group_list_type": kind})


def _make_valid(
    random: Randomness, x1: Array, _: Array, __: Array, group_list: Array, *___: Array, group_list_type: int
) -> None:
    samples.draw_group_list(random, group_list, len(x1), group_list_type)


@operator(
    "QuantGroupedMatmulInplaceAdd",
    "x1: A, x2: B, scale2: S, group_list: int64, y: float32, scale1?: S -> y: float32",
    [
        {"A": FLOAT8S, "B": FLOAT8S, "S": DType.float8_e8m0},
        {"A": DType.hifloat8, "B": DType.hifloat8, "S": DType.float32},
        {"A": DType.float4_e2m1, "B": DType.float4_e2m1, "S": DType.float8_e8m0},
    ],
    shape=_shape,
    sample=_sample,
    make_valid=_make_valid,
    depends_on_dtype=True,
)
def _inplace_add(
    program: Program,
    x1: View,
    x2: View,
    scale2: View,
    group_list: View,
    y: View,
    scale1: View,
    *,
    group_list_type: Literal[0, 1] = 0,
    group_size: Literal[0] = 0,
) -> None:
    """Add to y[g] the product of x1 [k, m], transposed, and x2 [k, n], over the rows of group g and with its scales."""
    products = program.temporary(y.shape, DType.float64)  # a product beyond float32 may cancel against y
    multiply_terms(program, x1, scale1, x2, scale2, GroupList(group_list, group_list_type), products)
    program.map(lambda product, old: product + old.astype(product.dtype), [products, y], [y])

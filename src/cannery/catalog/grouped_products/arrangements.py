"""The calls that GroupedMatmul takes: which inputs go with which dtypes, and how the lists make groups."""

from collections.abc import Sequence
from enum import Enum, auto

from cannery.catalog.grouped_products.checks import (
    Spec,
    Weights,
    check_form,
    check_group_list,
    check_plain,
    check_presence,
    sides_of_x,
    token_scale_forms,
    unless_placeholder,
)
from cannery.catalog.grouped_products.expert_products import INT4S
from cannery.catalog.grouped_products.group_lists import PAIRS
from cannery.catalog.grouped_products.split_terms import scale_forms
from cannery.model.dtypes import SINGLES, DType
from cannery.model.errors import AttrError, FormatError, ShapeError
from cannery.model.shapes import UNKNOWN, UNKNOWN_RANK, Shape, common_size, holds, with_rank
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.structure import ByPort, Held, flatten, members

OPTIONAL = ("bias", "scale", "offset", "antiquant_scale", "antiquant_offset", "group_list", "per_token_scale")
# The values of group_type, and of dtype.
NO_AXIS, M_AXIS, K_AXIS = -1, 0, 2
RESULTS = {-1: DType.int8, 0: DType.float16, 1: DType.bfloat16, 2: DType.int32, 3: DType.float32}


class Arrangement(Enum):
    APART = auto()  # each x with its own weight, to its own y
    JOINED = auto()  # the same, to the rows of one y
    ROWS = auto()  # a group list splits the rows of one x
    TERMS = auto()  # a group list splits the summed axis
    TERMS_APART = auto()  # the weights' lengths split it

    @classmethod
    def of(cls, x: Sequence[object], group_list: object, split_item: int, group_type: int) -> "Arrangement":
        is_one_result = split_item >= 2
        if group_type == K_AXIS:
            return cls.TERMS if is_one_result else cls.TERMS_APART
        if is_one_result != (group_type == M_AXIS):
            allowed = "0 or 1" if is_one_result else "2 or 3"
            raise AttrError(f"split_item is {split_item}, but with group_type {group_type} it must be {allowed}")
        return cls.APART if group_type == NO_AXIS else cls.JOINED if len(x) > 1 or group_list is None else cls.ROWS


def optional_inputs(tensors: Sequence[Held[Spec]]) -> ByPort[Spec]:
    """By port."""
    return dict(zip(OPTIONAL, map(unless_placeholder, tensors), strict=True))


def result_dtype(x: DType, code: int) -> DType:
    return x if x in SINGLES else RESULTS[code]


def inputs_used(x: DType, weight: DType, y: DType) -> tuple[list[str], list[str]]:
    """The scales and biases that a product of these dtypes needs, and the others that it may have."""
    if x in SINGLES:
        return (
            ([], ["bias"])
            if weight is x
            else (["antiquant_scale"], ["bias", *["antiquant_offset"] * weight.is_integer])
        )
    if x.is_float and weight.bits < x.bits:
        return ["antiquant_scale", "per_token_scale"], ["bias"]
    if y.is_integer:
        return ["scale"] * (y is DType.int8), ["bias"]
    biases = [] if x in INT4S else ["bias", "offset"] if weight in INT4S else ["bias"]
    return ["scale"], ["per_token_scale", *biases]


def result_shapes(
    x: list[TensorSpec],
    weight: list[TensorSpec],
    *others: Held[TensorSpec],
    split_item: int,
    dtype: int,
    transpose_weight: bool,
    transpose_x: bool,
    group_type: int,
    group_list_type: int,
    act_type: int,
) -> list[Shape]:
    """The shape rule."""
    given = optional_inputs(others)
    check_plain(x=x, **given)
    arrangement = Arrangement.of(x, given["group_list"], split_item, group_type)
    if any(spec.rank is None for spec in (*x, *weight, *flatten(given))):
        return [UNKNOWN_RANK] * (1 if split_item >= 2 else len(weight))
    _check_mode(x[0].dtype, weight[0].dtype, result_dtype(x[0].dtype, dtype), given, act_type)
    stacked = None if arrangement is Arrangement.ROWS else False
    weights = Weights.of("weight", weight, is_transposed=transpose_weight, stacked=stacked)
    if group_type == K_AXIS:
        if not weight[0].format.is_plain:
            raise FormatError(f"weight is in {weight[0].format}, but with group_type 2 it must be in ND")
        return _split_terms(x, weights, given, arrangement, transpose_x, group_list_type)
    if transpose_x:
        raise AttrError("transpose_x is set, but only group_type 2 takes it")
    weights.check_channels("bias", given["bias"])
    weights.check_channels("offset", given["offset"])
    for port in ("scale", "antiquant_scale"):
        weights.check_scales(port, given[port], x[0].dtype)
    for offset, scale in zip(members(given["antiquant_offset"]), members(given["antiquant_scale"]), strict=False):
        check_form("antiquant_offset", offset, scale.shape)
    weights.check_count("antiquant_offset", given["antiquant_offset"])
    if arrangement is not Arrangement.ROWS and len(x) != len(weight):
        raise ShapeError(f"x has {len(x)} tensors and weight has {len(weight)}, but they must pair up")
    if arrangement is Arrangement.APART:
        return _apart(x, weights, given)
    return [_split_rows(x, weights, given, group_list_type)]


def _check_mode(x: DType, weight: DType, y: DType, given: ByPort[TensorSpec], act_type: int) -> None:
    mode, (needed, allowed) = f"a product of {x} and {weight} to {y}", inputs_used(x, weight, y)
    if any(spec.dtype is DType.float8_e8m0 for spec in members(given["scale"])):
        needed.append("per_token_scale")
    check_presence(mode, given, needed + ["bias"] * bool(given["offset"]), [*allowed, "group_list"])
    if act_type and (x in SINGLES or y.is_integer):
        raise AttrError(f"act_type is {act_type}, but {mode} has no activation")


def _apart(x: list[TensorSpec], weights: Weights, given: ByPort[TensorSpec]) -> list[Shape]:
    check_presence("group_type -1", {port: given[port] for port in ("group_list", "per_token_scale")})
    for spec in x:
        if not 2 <= len(spec.shape) <= 6:
            raise ShapeError(f"x has a tensor of shape {spec.shape}, but each must have from 2 to 6 axes")
    weights.check_depth(*(sides_of_x(TensorSpec(spec.shape[-2:], spec.dtype))[1] for spec in x))
    return [(*spec.shape[:-1], n) for spec, (_, n) in zip(x, weights.sides, strict=True)]


def _split_rows(x: list[TensorSpec], weights: Weights, given: ByPort[TensorSpec], kind: int) -> Shape:
    rows, depths = zip(*map(sides_of_x, x), strict=True)
    weights.check_depth(*depths)
    m, count = UNKNOWN if UNKNOWN in rows else sum(rows), weights.count
    for listed in members(given["group_list"]):
        check_group_list("group_list", listed, kind, count)
    if len(x) > 1 and kind == PAIRS and given["group_list"] is not None:
        raise AttrError("group_list_type is 2, but with several tensors in x it must be 0 or 1")
    for scale in members(given["per_token_scale"]):
        by_group = [(count,), (count, 1)] * (len(x) == 1 and x[0].dtype.is_float and scale.dtype is DType.float32)
        for k in depths:
            check_form("per_token_scale", scale, *token_scale_forms(m, k, x[0].dtype, scale.dtype), *by_group)
    return m, weights.n


def _split_terms(
    x: list[TensorSpec],
    weights: Weights,
    given: ByPort[TensorSpec],
    arrangement: Arrangement,
    transpose_x: bool,
    kind: int,
) -> list[Shape]:
    is_listed = arrangement is Arrangement.TERMS
    mode = f"group_type 2 with split_item {'2 or 3' if is_listed else '0 or 1'}"
    scales = ("scale", "per_token_scale") if is_listed and x[0].dtype.is_float else ()
    check_presence(mode, given, ["group_list"] * is_listed, scales)
    if len(x) > 1 or (is_listed and len(weights.sides) > 1) or len(members(given["scale"])) > 1:
        raise ShapeError(f"{mode} takes one tensor in x{', in weight and in scale' * is_listed}")
    if not x[0].dtype.is_float or kind == PAIRS:
        raise AttrError(f"group_type is 2, which takes neither an x of integers nor group_list_type {PAIRS}")
    m, k = sides_of_x(x[0], is_transposed=transpose_x)
    if not is_listed:
        depths = [depth for depth, _ in weights.sides]
        if UNKNOWN not in (k, *depths) and not holds(sum(depths) <= k):
            raise ShapeError(f"the tensors of weight have {sum(depths)} rows together, but K in x is only {k}")
        return [(m, n) for _, n in weights.sides]
    k, n = common_size("K, the summed size,", x=k, weight=weights.sides[0][0]), weights.n
    (count,) = with_rank("group_list", members(given["group_list"])[0].shape, 1, "a list")
    for port, size, is_across in (("scale", n, weights.is_transposed), ("per_token_scale", m, not transpose_x)):
        for scale in members(given[port]):
            forms = scale_forms(scale.dtype, count, k, size)
            is_swapped = is_across and scale.dtype is DType.float8_e8m0
            check_form(port, scale, *([(size, forms[0][0], 2)] if is_swapped else forms))
    return [(count, m, n)]

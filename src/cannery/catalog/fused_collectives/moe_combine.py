"""MoeDistributeCombine: the experts' results go back to their tokens' ranks, and are summed there."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Sample, Sampled, Sampler
from cannery.catalog.experts.rows import DROPPED, sum_rows
from cannery.catalog.experts.sizes import length_of, matrix_shape, sample_sizes, times
from cannery.catalog.fused_collectives.moe_ranks import (
    GROUP_ATTRS,
    V2_ATTRS,
    active_experts,
    attrs_by_rank,
    by_column,
    check_call,
    exchanged,
    joined_group,
)
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, Array, DType
from cannery.model.errors import DataError, ShapeError
from cannery.model.shapes import UNKNOWN, holds
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.groups import declare_collective

_OPTIONAL = {
    "tp_send_counts": "int32",
    "x_active_mask": "bool[t] | [t, k]",
    "activation_scale": "float32",
    "weight_scale": "float32",
    "group_list": "int64",
    "expand_scales": "float32",
}
_V2_OPTIONAL = _OPTIONAL | {"shared_expert_x": "T[t, h]", "elastic_info": "int32", "ori_x": "T"}
_V2_OPTIONAL |= dict.fromkeys(("const_expert_alpha_1", "const_expert_alpha_2", "const_expert_v"), "T")
# The first two only repeat what the dispatch gave, for a device's choice of path.
_SERVED = ("tp_send_counts", "expand_scales", "x_active_mask", "shared_expert_x")
_SUMMARY = """The inverse of the dispatch: each token's results, summed with its expert_scales.

expand_x has its rows where the dispatch put them, and the indices and ep_send_counts are those that it gave. Pairs
that x_active_mask leaves out add nothing. A token's terms are summed in order, and rounded once.
"""


def _by_name(optional: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(_V2_OPTIONAL, optional, strict=False))


def _check(
    info_name: str,
    _x: TensorSpec,
    expert_ids: TensorSpec,
    info: TensorSpec,
    counts: TensorSpec,
    *others: Any,
    **attrs: Any,
) -> None:
    check_call(attrs, **{name: spec for name, spec in _by_name(others[1:]).items() if name not in _SERVED})
    pairs = times(*matrix_shape("expert_ids", expert_ids))
    for name, spec, least in ((info_name, info, pairs), ("ep_send_counts", counts, attrs["moe_expert_num"])):
        if UNKNOWN not in (length := length_of(name, spec), least) and not holds(length >= least):
            raise ShapeError(f"{name} has {length} elements, but needs at least {least}")


def _sample(ports: Sequence[str], sampler: Sampler) -> Sample:
    """One rank alone, which `cannery.run` can serve."""
    tokens, width, experts, slots = sample_sizes(sampler)
    pairs = tokens, min(slots, experts)
    count = pairs[0] * pairs[1]
    optional: dict[str, Sampled | None] = {
        "x_active_mask": sampler.choice(None, (tokens,), pairs),
        "shared_expert_x": sampler.choice(None, (tokens, width)),
    }
    indices = [Drawn(shape, 0, 0) for shape in (pairs, (count,), (experts,))]
    attrs = {"group_ep": "ep", "ep_world_size": 1, "ep_rank_id": 0, "moe_expert_num": experts}
    return Sample([(count, width), *indices, Drawn(pairs, 0, 1), *map(optional.get, ports)], attrs)


def _route_alike(
    random: Randomness, expand_x: Array, expert_ids: Array, info: Array, ends: Array, *others: Any, **attrs: Any
) -> None:
    """Each rank's data is drawn by itself. So all take the experts in turn, and can tell what the others have sent."""
    mask, experts, ranks = _by_name(others[1:])["x_active_mask"], attrs["moe_expert_num"], attrs["ep_world_size"]
    if not all(each.flags.writeable for each in (expert_ids, info, ends, mask) if each is not None):
        return
    (tokens, slots), pairs = expert_ids.shape, np.arange(expert_ids.size)
    active = tokens if mask is None else tokens - tokens // 4
    if mask is not None:
        mask[:active], mask[active:] = True, False
    expert_ids[...], info[: pairs.size] = pairs.reshape(expert_ids.shape) % experts, pairs // experts
    counts = np.bincount(pairs[: active * slots] % experts, minlength=experts).reshape(ranks, -1)
    ends[:experts] = counts[attrs["ep_rank_id"]].repeat(ranks).cumsum()


def _combine(
    program: Program,
    expand_x: View,
    expert_ids: View,
    info: View,
    ends: View,
    weights: View,
    *others: Any,
    **attrs: Any,
) -> None:
    optional, x = _by_name(others[:-1]), others[-1]
    returned = program.temporary((expert_ids.size, x.shape[1]), x.dtype)
    places, masks = program.temporary(expert_ids.shape, DType.int64), filter(None, [optional["x_active_mask"]])
    program.raw_numpy(
        functools.partial(_bring_back, attrs), [expand_x, expert_ids, info, ends, *masks], [returned, places]
    )
    sum_rows(program, returned, places, weights, x, addends=[*filter(None, [optional.get("shared_expert_x")])])


def _bring_back(
    attrs: dict[str, Any], expand_x: Array, expert_ids: Array, info: Array, ends: Array, *rest: Array
) -> None:
    """`returned` gets this rank's rows in the order of their experts, and `places` the row of each pair."""
    count, (*masks, returned, places) = attrs["moe_expert_num"], rest
    experts, runs = (
        active_experts(expert_ids, masks[0] if masks else None, count),
        np.diff(ends[:count].astype(np.int64), prepend=0),
    )
    if runs.min() < 0 or runs.sum() > len(expand_x):
        raise DataError(
            f"ep_send_counts must hold running totals, from 0 to at most the {len(expand_x)} rows of expand_x"
        )
    group = joined_group("MoeDistributeCombine", attrs, row=(expand_x.shape[1], expand_x.dtype.name))
    table = group.stack(runs).reshape(group.size, -1, group.size)  # by holder, the holder's expert and home
    rows = exchanged(group, expand_x[by_column(table[group.rank])], table.sum(1))

    counts, numbers = table[:, :, group.rank].ravel(), info[: experts.size].reshape(experts.shape)
    if not np.array_equal(counts, np.bincount(experts[experts >= 0], minlength=count)):
        raise DataError("ep_send_counts does not fit expert_ids and x_active_mask, which must be those of the dispatch")
    if (strays := numbers[(experts >= 0) & ((numbers < 0) | (numbers >= counts[experts]))]).size:
        raise DataError(f"the indices from the dispatch hold {strays[0]}, but that expert did not get so many tokens")
    returned[: len(rows)] = rows
    places[...] = np.where(experts < 0, DROPPED, (counts.cumsum() - counts)[experts] + numbers)


def _declare(name: str, info: str, optional: dict[str, str], more_attrs: dict[str, object]) -> None:
    optional_ports = ", ".join(f"{port}?: {form}" for port, form in optional.items())
    operator(
        name,
        f"expand_x: T[rows, h], expert_ids: int32[t, k], {info}: int32, ep_send_counts: int32,"
        f" expert_scales: float32[t, k], {optional_ports} -> x: T[t, h]",
        HALVES,
        GROUP_ATTRS | {"global_bs": 0, "out_dtype": 0, "comm_quant_mode": 0, "group_list_type": 0} | more_attrs,
        summary=_SUMMARY + "shared_expert_x is added as it is.\n" * ("shared_expert_x" in optional),
        check=functools.partial(_check, info),
        sample=functools.partial(_sample, [*optional]),
        make_valid=_route_alike,
        ranks=attrs_by_rank,
    )(_combine)
    declare_collective(name, group_attr="group_ep")


_declare("MoeDistributeCombine", "expand_idx", _OPTIONAL, {})
_declare("MoeDistributeCombineV2", "assist_info_for_combine", _V2_OPTIONAL, V2_ATTRS)

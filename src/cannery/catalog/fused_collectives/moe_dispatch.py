"""MoeDistributeDispatch: each token goes to the ranks that hold its experts."""

import functools
from typing import Any

import numpy as np

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.catalog.experts.routes import DYNAMIC, UNQUANTISED, counted_routes, expand
from cannery.catalog.experts.sizes import matrix_shape, sample_sizes, times
from cannery.catalog.fused_collectives.moe_ranks import (
    DYNAMIC_QUANT,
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
from cannery.model.errors import AttrError, DataError
from cannery.model.shapes import UNKNOWN, Shape, holds, larger, smaller
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.groups import declare_collective

_INFO_PER_ROW = 128
_SUMMARY = """Sends each token to the ranks of its experts, who hold equal, consecutive shares of them.

expand_x has room for the most that can come. Its rows are ordered by expert, source rank, token and slot, and the rest
are 0. expert_token_nums holds each expert's count, or with expert_token_nums_type 0 the running totals. quant_mode 2
sends DynamicQuant of x * scales, with its dynamic_scales. The other outputs are for the combine.
"""


def _shapes(
    x: TensorSpec,
    expert_ids: TensorSpec,
    scales: TensorSpec | None,
    _mask: TensorSpec | None,
    _weights: TensorSpec | None,
    elastic_info: TensorSpec | None = None,
    **attrs: Any,
) -> list[Shape]:
    check_call(attrs, elastic_info=elastic_info)
    if scales is not None and attrs["quant_mode"] != DYNAMIC_QUANT:
        raise AttrError(f"scales is given, but only quant_mode {DYNAMIC_QUANT} has a use for it")
    (tokens, width), slots = matrix_shape("x", x), matrix_shape("expert_ids", expert_ids)[1]
    ranks, experts = attrs["ep_world_size"], attrs["moe_expert_num"]
    everyones = attrs["global_bs"] or times(tokens, ranks)
    if tokens != UNKNOWN and not holds(tokens * ranks <= everyones):
        raise AttrError(f"global_bs is {everyones}, but {ranks} ranks of {tokens} tokens need {tokens * ranks}")
    rows = UNKNOWN if slots == UNKNOWN else times(everyones, smaller(experts // ranks, slots))
    info = times(tokens, slots)
    if "comm_alg" in attrs:
        info = UNKNOWN if UNKNOWN in (info, rows) else larger(info, rows * _INFO_PER_ROW)
    return [(rows, width), (rows,), (info,), (experts // ranks,), (experts,), (attrs["tp_world_size"],), (rows,)]


def _dtypes(x: TensorSpec, *_: object, quant_mode: int) -> tuple[object, ...]:
    return DType.int8 if quant_mode else x.dtype, "float32", "int32", "int64", "int32", "int32", "float32"


def _sample(absent: int, sampler: Sampler) -> Sample:
    """One rank alone, which `cannery.run` can serve."""
    tokens, width, experts, slots = sample_sizes(sampler)
    pairs, is_quantised = (tokens, min(slots, experts)), sampler.dtypes["expand_x"] is DType.int8
    inputs = [
        sampler.choice(None, Drawn((experts, width), 0.5, 2)) if is_quantised else None,
        sampler.choice(None, (tokens,), pairs),
        sampler.choice(None, Drawn(pairs, 0, 1)),
    ]
    attrs = {"group_ep": "ep", "ep_world_size": 1, "ep_rank_id": 0, "moe_expert_num": experts}
    attrs |= {"quant_mode": DYNAMIC_QUANT * is_quantised, "expert_token_nums_type": sampler.choice(1, 0)}
    attrs["global_bs"] = sampler.choice(0, tokens + 2)
    return Sample([(tokens, width), Drawn(pairs, 0, 0), *inputs, *[None] * absent], attrs)


def _draw_experts(random: Randomness, x: Array, expert_ids: Array, *_: Array | None, moe_expert_num: int) -> None:
    """Those of one token differ."""
    tokens, slots = expert_ids.shape
    if expert_ids.flags.writeable and slots <= moe_expert_num:
        expert_ids[...] = random.words(tokens * moe_expert_num).reshape(tokens, moe_expert_num).argsort()[:, :slots]


def _dispatch(program: Program, x: View, expert_ids: View, scales: View | None, *others: Any, **attrs: Any) -> None:
    mask, weights, *_ = others
    expand_x, dynamic_scales, info, expert_counts, received_counts, unused_counts, expand_scales = others[-7:]
    experts, pairs = attrs["moe_expert_num"], expert_ids.size

    def choose(expert_ids: Array, *rest: Array) -> None:
        rest[-1][...] = active_experts(expert_ids, None if mask is None else rest[0], experts)

    chosen, places = program.temporary(expert_ids.shape, DType.int32), program.temporary((pairs,), DType.int32)
    program.raw_numpy(choose, [expert_ids] if mask is None else [expert_ids, mask], [chosen])
    routes = counted_routes(program, chosen, places, counts := program.temporary((experts,), DType.int64), pairs)
    targets = [expand_x, *[dynamic_scales] * bool(attrs["quant_mode"]), *[expand_scales] * (weights is not None)]
    sent = [program.temporary((pairs, *each.shape[1:]), each.dtype) for each in targets]
    if attrs["quant_mode"]:
        expand(program, routes, DYNAMIC, (x, scales, None), sent[0], sent[1])
    else:
        expand(program, routes, UNQUANTISED, (x, None, None), sent[0], None)
    if weights is not None:
        routes.send(program, program.reshape(weights, (pairs,)), sent[-1])
    for output in (expand_x, dynamic_scales, info, unused_counts, expand_scales):
        program.fill(output, 0)
    program.raw_numpy(_number_by_expert, [chosen, places, counts], [info])
    terms = {"expand_x": (expand_x.shape, expand_x.dtype.value), "has expert_scales": weights is not None}
    exchange = functools.partial(_exchange, attrs, terms)
    program.raw_numpy(exchange, [], [counts, expert_counts, received_counts, *sent, *targets])


def _number_by_expert(experts: Array, places: Array, counts: Array, info: Array) -> None:
    """For each pair, how many this rank sends to the same expert before it."""
    info[: places.size] = np.where(places < 0, 0, places - (counts.cumsum() - counts)[experts.ravel()])


def _exchange(
    attrs: dict[str, Any], terms: dict[str, object], counts: Array, by_expert: Array, by_run: Array, *rows: Array
) -> None:
    """`rows` are what is sent, and then where each of those lands."""
    sent, targets = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    group = joined_group("MoeDistributeDispatch", attrs, **terms)
    table = group.stack(counts).reshape(group.size, group.size, -1)  # by source, target and the target's expert
    if (most := table.sum((0, 2)).max()) > len(targets[0]):
        raise DataError(f"expert_ids repeats experts, so a rank gets {most} rows, with room for {len(targets[0])}")
    own = table[:, group.rank]
    order, by_run[...] = by_column(own), own.T.cumsum()
    by_expert[...] = own.sum(0) if attrs["expert_token_nums_type"] else own.sum(0).cumsum()
    for source, target in zip(sent, targets, strict=True):
        target[: len(order)] = exchanged(group, source, table.sum(2))[order]


def _declare(name: str, more_inputs: list[str], info: str, more_attrs: dict[str, object]) -> None:
    operator(
        name,
        "x: T[t, h], expert_ids: int32[t, k], scales?: float32[moe_expert_num, h], x_active_mask?: bool[t] | [t, k],"
        f" {', '.join(['expert_scales?: float32[t, k]', *more_inputs])} -> expand_x: T, dynamic_scales: float32,"
        f" {info}: int32, expert_token_nums: int64, ep_recv_count: int32, tp_recv_count: int32, expand_scales: float32",
        [*HALVES, {"T": HALVES, "expand_x": DType.int8}],
        GROUP_ATTRS | {"quant_mode": 0, "global_bs": 0, "expert_token_nums_type": 1} | more_attrs,
        summary=_SUMMARY,
        shape=_shapes,
        dtype=_dtypes,
        sample=functools.partial(_sample, len(more_inputs)),
        make_valid=_draw_experts,
        ranks=attrs_by_rank,
    )(_dispatch)
    declare_collective(name, group_attr="group_ep")


_declare("MoeDistributeDispatch", [], "expand_idx", {})
_declare("MoeDistributeDispatchV2", ["elastic_info?: int32"], "assist_info_for_combine", V2_ATTRS)

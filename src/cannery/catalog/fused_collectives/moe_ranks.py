"""What the fused dispatch and combine share: their attributes, their group, and an exchange of runs of rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cannery.catalog.experts.routing_sizes import MAX_EXPERTS
from cannery.catalog.experts.sizes import check_from
from cannery.model.attrs import Attr, AttrType
from cannery.model.dtypes import Array
from cannery.model.errors import AttrError, DataError, brief
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.groups import MAX_RANKS, Group, agree, find_group

GROUP_ATTRS: dict[str, object] = {
    "group_ep": str,
    "ep_world_size": int,
    "ep_rank_id": int,
    "moe_expert_num": int,
    "group_tp": "",
    "tp_world_size": 0,
    "tp_rank_id": 0,
    "expert_shard_type": 0,
    "shared_expert_num": 1,
    "shared_expert_rank_num": 0,
}
V2_ATTRS: dict[str, object] = {"comm_alg": "", "zero_expert_num": 0, "copy_expert_num": 0, "const_expert_num": 0}
DYNAMIC_QUANT = 2

_ALWAYS_ZERO = (
    *("tp_rank_id", "expert_shard_type", "shared_expert_rank_num", "out_dtype", "comm_quant_mode", "group_list_type"),
    *("zero_expert_num", "copy_expert_num", "const_expert_num"),
)
_SERVED: dict[str, tuple[object, ...]] = dict.fromkeys(_ALWAYS_ZERO, (0,)) | {
    "tp_world_size": (0, 1),
    "shared_expert_num": (0, 1),
    "quant_mode": (0, DYNAMIC_QUANT),
    "expert_token_nums_type": (0, 1),
    "comm_alg": ("", "fullmesh", "fullmesh_v1", "fullmesh_v2", "hierarchy"),  # the way that the bytes take
}


def check_call(attrs: Mapping[str, Any], **unserved: TensorSpec | None) -> None:
    """Refuse a mode that is not implemented, or a group that cannot be."""
    for name in (name for name, spec in unserved.items() if spec is not None):
        raise AttrError(f"{name} is given, but that input is not implemented")
    for name, choices in _SERVED.items():
        if name in attrs and attrs[name] not in choices:
            raise AttrError(
                f"{name} is {brief(attrs[name])}, but only {' or '.join(map(repr, choices))} is implemented"
            )
    ranks, experts = attrs["ep_world_size"], attrs["moe_expert_num"]
    check_from("ep_world_size", ranks, 1, MAX_RANKS)
    check_from("ep_rank_id", attrs["ep_rank_id"], 0, ranks - 1, "the last rank")
    check_from("moe_expert_num", experts, 1, MAX_EXPERTS)
    check_from("global_bs", attrs["global_bs"], 0, 2**24)
    if experts % ranks:
        raise AttrError(f"moe_expert_num is {experts}, but must be a multiple of ep_world_size, which is {ranks}")


def attrs_by_rank(attrs: Mapping[str, object]) -> list[dict[str, object]]:
    """A case's attributes for each of its ranks."""
    ranks = Attr("ep_world_size", AttrType.INT).convert(attrs.get("ep_world_size"))
    check_from("ep_world_size", ranks, 1, MAX_RANKS)
    return [{**attrs, "ep_rank_id": rank} for rank in range(ranks)]


def joined_group(call: str, attrs: Mapping[str, Any], **terms: object) -> Group:
    """The group, once all its ranks have come with the same terms."""
    ranks, rank = attrs["ep_world_size"], attrs["ep_rank_id"]
    group = find_group(attrs["group_ep"], needs_peers=ranks > 1)
    if (group.size, group.rank) != (ranks, rank):
        raise AttrError(
            f"ep_rank_id is {rank} and ep_world_size {ranks}, but this is rank {group.rank} of {group.size}"
        )
    agree(group, call, {"moe_expert_num": attrs["moe_expert_num"], **terms})
    return group


def active_experts(expert_ids: Array, mask: Array | None, experts: int) -> Array:
    """The expert of each pair, with -1 for one that the mask leaves out."""
    is_active = np.ones(expert_ids.shape, bool) if mask is None else np.broadcast_to(mask.T, expert_ids.T.shape).T
    if (strays := expert_ids[is_active & ((expert_ids < 0) | (expert_ids >= experts))]).size:
        raise DataError(f"expert_ids holds {strays[0]}, but an expert must be from 0 to {experts - 1}")
    return np.where(is_active, expert_ids, -1)


def by_column(counts: Array) -> Array:
    """For runs of these lengths that lie row by row, the order of their elements that takes them column by column."""
    return np.argsort(np.repeat(np.arange(counts.size) % counts.shape[1], counts.ravel()), kind="stable")


def exchanged(group: Group, rows: Array, counts: Array) -> Array:
    """Rank a sends its next `counts[a, b]` rows to each rank b in turn. This rank's come in the order of the ranks."""
    places = np.arange(counts.max())
    blocks = np.zeros((group.size, len(places), *rows.shape[1:]), rows.dtype)
    blocks[places < counts[group.rank, :, None]] = rows[: counts[group.rank].sum()]
    received: Array = group.all_to_all(blocks) if blocks.size else blocks
    return received[places < counts[:, group.rank, None]]

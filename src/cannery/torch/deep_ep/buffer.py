"""Buffer: sends tokens to their experts' ranks, and brings the weighted results back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor
from torch._compile import _disable_dynamo

from cannery.model.errors import AttrError, CanneryError, DTypeError, ShapeError, about, brief
from cannery.runtime.groups import agree
from cannery.torch.deep_ep import checks
from cannery.torch.deep_ep.routes import Handle, Route
from cannery.torch.deep_ep.tuning import Config, EventOverlap
from cannery.torch.distributed import TorchRanks, register_group

Method = TypeVar("Method", bound=Callable[..., object])

_DISAGREEMENTS = {"num_experts": ShapeError, "hidden": ShapeError, "top_k": ShapeError, "dtype": DTypeError}


def _untraced(method: Method) -> Method:
    """Sizes here depend on the data, and kernels take addresses, so torch.compile must call it as it is."""
    return cast(Method, _disable_dynamo(_also_on_npu(method)))  # `disable` would import the compiler


def _also_on_npu(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def run(*arguments: Any, **keywords: Any) -> Any:
        tensors = [each for each in (*arguments, *keywords.values()) if isinstance(each, Tensor)]
        if {each.device.type for each in tensors} != {"npu"} or len({each.device for each in tensors}) > 1:
            return method(*arguments, **keywords)  # which refuses a mixture on every rank
        from cannery.torch.deep_ep.on_npu import run_on_host

        return run_on_host(method, tensors, arguments, keywords)

    return run


def _unsupported(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise CanneryError(f"Buffer: {name} is not supported, only the normal mode's dispatch and combine")

    return refuse


class Buffer:
    """Expert parallelism on a process group of W ranks, where expert e of E lives on rank e // (E / W).

    All ranks make the same calls in the same order, idle ones too. If one refuses its arguments, all get an error.
    Buffer sizes, configs, events and the other options about a device's streams and links are accepted and change
    nothing. An option that would change a result, and is not supported, is refused by name.
    """

    num_sms = 20
    get_low_latency_rdma_size_hint = _unsupported("get_low_latency_rdma_size_hint")
    low_latency_dispatch = _unsupported("low_latency_dispatch")
    low_latency_combine = _unsupported("low_latency_combine")
    fused_deep_moe = _unsupported("fused_deep_moe")

    def __init__(
        self,
        group: dist.ProcessGroup,
        num_nvl_bytes: int = 0,
        num_rdma_bytes: int = 0,
        low_latency_mode: bool = False,
        num_qps_per_rank: int = 12,
        allow_nvlink_for_low_latency_mode: bool = True,
        allow_mnnvl: bool = False,
        normal_strategy: str = "default",
        low_latency_strategy: str = "default",
    ) -> None:
        with about("Buffer"):
            checks.only(False, low_latency_mode=low_latency_mode)
            checks.only("default", normal_strategy=normal_strategy, low_latency_strategy=low_latency_strategy)
            self._ranks = TorchRanks(group)
        self.group, self.rank, self.group_size = group, self._ranks.rank, self._ranks.size
        self.num_nvl_bytes, self.num_rdma_bytes, self.low_latency_mode = num_nvl_bytes, num_rdma_bytes, low_latency_mode
        self.moe_all_to_all_group_name = f"deep_ep_{group.group_name}"
        register_group(self.moe_all_to_all_group_name, group)

    @staticmethod
    def get_dispatch_config(num_ranks: int) -> Config:
        """A config for `dispatch`."""
        return Config(Buffer.num_sms)

    @staticmethod
    def get_combine_config(num_ranks: int) -> Config:
        """A config for `combine`."""
        return Config(Buffer.num_sms)

    @staticmethod
    def set_num_sms(new_num_sms: int) -> None:
        """Set the `num_sms` of later configs."""
        Buffer.num_sms = new_num_sms

    @staticmethod
    def capture() -> EventOverlap:
        """An event to pass as `previous_event`."""
        return EventOverlap()

    def clean_low_latency_buffer(self, num_max_dispatch_tokens_per_rank: int, hidden: int, num_experts: int) -> None:
        """Callers make this call between the two modes. Nothing is kept between calls, so all is clean already."""

    @_untraced
    def get_dispatch_layout(
        self,
        topk_idx: Tensor,
        num_experts: int,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
    ) -> tuple[Tensor, None, Tensor, Tensor, EventOverlap]:
        """(num_tokens_per_rank [W], None, num_tokens_per_expert [E], is_token_in_rank [T, W], event).

        topk_idx is [T, K], and a negative id masks its slot. This exchanges nothing unless it refuses: then it takes
        the place of the `dispatch` that the other ranks go on to, and gives them the error.
        """
        with about("get_dispatch_layout"), self._ranks.refusing_together():
            _, (per_rank, per_expert, in_rank) = checks.routing(topk_idx, num_experts, self.group_size)
        return per_rank, None, per_expert, in_rank, EventOverlap()

    @_untraced
    def dispatch(
        self,
        x: Tensor,
        handle: Handle | None = None,
        num_tokens_per_rank: Tensor | None = None,
        num_tokens_per_rdma_rank: Tensor | None = None,
        is_token_in_rank: Tensor | None = None,
        num_tokens_per_expert: Tensor | None = None,
        topk_idx: Tensor | None = None,
        topk_weights: Tensor | None = None,
        expert_alignment: int = 1,
        num_worst_tokens: int = 0,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
        dispatch_wait_recv_cost_stats: Tensor | None = None,
        quant_mode: str | None = None,
    ) -> tuple[Tensor, Tensor, Tensor, list[int], Handle, EventOverlap]:
        """(recv_x, recv_topk_idx, recv_topk_weights, rows for each local expert, handle, event), for x [T, H].

        recv_x has a row for each (token, slot) that chose a local expert, ordered by expert, source rank, token and
        slot. In its own slot, a row's recv_topk_idx is its local expert and its recv_topk_weights its weight; in the
        others they are -1 and 0. `combine` applies the weights, so the caller must not.
        """
        with about("dispatch"):
            with self._ranks.refusing_together():
                if isinstance(x, tuple):
                    raise AttrError("x as a tuple, which asks for quantisation, is not supported")
                checks.only(None, handle=handle, num_tokens_per_rdma_rank=num_tokens_per_rdma_rank)
                checks.only(None, dispatch_wait_recv_cost_stats=dispatch_wait_recv_cost_stats)
                checks.only(1, expert_alignment=expert_alignment)
                checks.only(0, num_worst_tokens=num_worst_tokens)
                checks.only("bf16", quant_mode=quant_mode or "bf16")
                checks.plain_environment()
                tokens, hidden = checks.tensor("x", x, checks.ROW_DTYPES, "tokens", "hidden").shape
                experts = checks.expert_count(num_tokens_per_expert)
                ids, layout = checks.routing(topk_idx, experts, self.group_size, tokens)
                weights = checks.tensor("topk_weights", topk_weights, (torch.float32,), *ids.shape)
                checks.same_device(x=x, topk_idx=ids, topk_weights=weights)
                checks.same_layout(layout, num_tokens_per_rank, num_tokens_per_expert, is_token_in_rank)
            terms = {"num_experts": experts, "hidden": hidden, "top_k": ids.shape[1], "dtype": x.dtype}
            agree(self._ranks, "dispatch", terms, **_DISAGREEMENTS)
            with self._ranks.committed():
                route = Route(self._ranks, self.moe_all_to_all_group_name, layout, ids, weights)
                recv_x = route.scatter(x)

        is_own_slot = route.slots[:, None] == torch.arange(ids.shape[1], device=x.device)
        recv_topk_idx = torch.where(is_own_slot, route.experts[:, None], -1)
        recv_topk_weights = torch.where(is_own_slot, route.weights[:, None], 0)
        triples = torch.stack([route.sources, route.tokens, route.slots], dim=1).flatten().int()
        recv_count = route.counts.T.flatten().cumsum(0).int()
        handle = Handle((None, None, None, triples, is_token_in_rank, recv_count, ids, route.topk_weights))
        handle.route = route
        return recv_x, recv_topk_idx, recv_topk_weights, route.counts.sum(0).tolist(), handle, EventOverlap()

    @_untraced
    def combine(
        self,
        x: Tensor,
        handle: Handle,
        topk_weights: Tensor | None = None,
        bias: Tensor | None = None,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
        combine_send_cost_stats: Tensor | None = None,
    ) -> tuple[Tensor, None, EventOverlap]:
        """(combined_x [T, H], None, event), for x with a row in place of each of recv_x's.

        A token gets the sum, over its slots in order, of the weight given to `dispatch` times the slot's row: in
        float32, and rounded once. So the result does not depend on the number of ranks.
        """
        with about("combine"):
            with self._ranks.refusing_together():
                checks.only(None, bias=bias, combine_send_cost_stats=combine_send_cost_stats)
                route = self._route_of(handle)
                checks.saved_weights(topk_weights, route.topk_weights)
                checks.tensor("x", x, checks.ROW_DTYPES, len(route.tokens), "hidden")
                checks.same_device(x=x, handle=route.tokens)
            terms = {"the handle": route.serial, "hidden": x.shape[1], "dtype": x.dtype}
            agree(self._ranks, "combine", terms, **_DISAGREEMENTS)
            with self._ranks.committed():
                return route.gather(x), None, EventOverlap()

    def _route_of(self, handle: object) -> Route:
        if not isinstance(handle, Handle):
            raise CanneryError(f"handle must be the very one that dispatch returned, not {brief(handle)}")
        if handle.route.ranks.group is not self.group:
            raise CanneryError("handle comes from a dispatch on another group")
        return handle.route

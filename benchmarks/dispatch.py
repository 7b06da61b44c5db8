"""Measures a dispatch and combine round trip on processes of this machine, and prints one JSON line."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing

from cannery.torch.deep_ep import Buffer

_EXPERTS, _TOP_K = 256, 8
_TARGET = 1.5


def _ours(buffer: Buffer, x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor) -> tuple[torch.Tensor, ...]:
    per_rank, _, per_expert, in_rank, _ = buffer.get_dispatch_layout(ids, _EXPERTS)
    rows, _, _, _, handle, _ = buffer.dispatch(x, None, per_rank, None, in_rank, per_expert, ids, weights)
    return rows, buffer.combine(rows, handle)[0]


def _exchanged(rows: torch.Tensor, sent: list[int], received: list[int]) -> torch.Tensor:
    arrived = rows.new_empty((sum(received), rows.shape[1]))
    dist.all_to_all_single(arrived, rows, received, sent)
    return arrived


def _plain(x: torch.Tensor, ids: torch.Tensor, weights: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The same rows in the same order. It sums in bfloat16, which is quicker than float32 and less exact."""
    size = dist.get_world_size()
    pairs = torch.argsort(ids.flatten(), stable=True)
    counts = torch.bincount(ids.flatten(), minlength=_EXPERTS).view(size, -1)
    their_counts = _exchanged(counts, [1] * size, [1] * size)
    sent, received = counts.sum(1).tolist(), their_counts.sum(1).tolist()
    by_expert = torch.argsort(torch.repeat_interleave(their_counts.flatten()) % counts.shape[1], stable=True)
    rows = _exchanged(x.index_select(0, pairs // _TOP_K), sent, received).index_select(0, by_expert)
    back = _exchanged(rows.index_select(0, torch.argsort(by_expert)), received, sent)
    back *= weights.flatten()[pairs, None].to(x.dtype)
    return rows, torch.zeros_like(x).index_add_(0, pairs // _TOP_K, back)


def _bare(x: torch.Tensor, ids: torch.Tensor) -> Callable[[], None]:
    """Only the bytes that must cross, between buffers that exist: a token once a rank, and each result back."""
    size, homes = dist.get_world_size(), ids // (_EXPERTS // dist.get_world_size())
    is_sent = torch.stack([(homes == rank) & (rank != dist.get_rank()) for rank in range(size)])
    ours = torch.stack([is_sent.any(2).sum(1), is_sent.sum((1, 2))], dim=1)
    (tokens, pairs), (their_tokens, their_pairs) = ours.T.tolist(), _exchanged(ours, [1] * size, [1] * size).T.tolist()
    trips = [
        (x.new_ones((sum(received), x.shape[1])), x.new_ones((sum(sent), x.shape[1])), received, sent)
        for sent, received in ((tokens, their_tokens), (their_pairs, pairs))
    ]

    def exchange() -> None:
        for trip in trips:
            dist.all_to_all_single(*trip)

    return exchange


def _check(ours: tuple[torch.Tensor, ...], plain: tuple[torch.Tensor, ...]) -> None:
    """A time means nothing unless the result is the peer's, to within the peer's roundings."""
    assert torch.equal(ours[0], plain[0])
    torch.testing.assert_close(ours[1], plain[1], rtol=_TOP_K * torch.finfo(torch.bfloat16).eps / 2, atol=0)


def _best_times(
    contenders: Mapping[str, Callable[[], object]], rounds: int, clock: Callable[[], float]
) -> dict[str, float]:
    """Each contender's least seconds on the slowest rank. Unlike in `best_times`, all ranks make as many calls."""
    times = torch.empty(rounds, len(contenders), dtype=torch.float64)
    for number in range(rounds):
        for position, call in enumerate(contenders.values()):
            dist.barrier()
            start = clock()
            call()
            times[number, position] = clock() - start
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return dict(zip(contenders, times.amin(0).tolist(), strict=True))


def _measure_rank(rank: int, meeting: str, options: argparse.Namespace) -> None:
    dist.init_process_group("gloo", meeting, rank=rank, world_size=options.ranks)
    torch.manual_seed(rank)
    x = torch.randn(options.tokens, options.hidden, dtype=torch.bfloat16)
    weights, ids = torch.rand(options.tokens, _EXPERTS).topk(_TOP_K)
    buffer = Buffer(dist.group.WORLD)
    _check(_ours(buffer, x, ids, weights), _plain(x, ids, weights))
    contenders = {
        "ours": lambda: _ours(buffer, x, ids, weights),
        "eager": lambda: _plain(x, ids, weights),
        "all_to_all": _bare(x, ids),
    }
    times = _best_times(contenders, options.rounds, time.process_time if options.cpu_time else time.perf_counter)
    if rank == 0:
        name = f"dispatch + combine {options.tokens}x{options.hidden} top-{_TOP_K} bfloat16, {options.ranks} ranks"
        print(json.dumps({"name": name, "targets": {"eager": _TARGET}, "times": times}), flush=True)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dispatch", description=__doc__)
    parser.add_argument("--tokens", type=int, default=4096, help="on each rank")
    parser.add_argument("--hidden", type=int, default=7168)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--cpu-time", action="store_true", help="in place of elapsed time, for a busy machine")
    options = parser.parse_args()
    threads = str(max(1, torch.get_num_threads() // options.ranks))
    os.environ.update(OMP_NUM_THREADS=threads, CANNERY_THREADS=threads)
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_measure_rank, (Path(folder, "meeting").as_uri(), options), options.ranks)


if __name__ == "__main__":
    main()

"""The best of each row, and a sampler's filters."""

import torch

from benchmarks.models import WIDTH, Work, cell, random
from cannery import ops


def _top_k(k):
    def make(tokens):
        def ours(x):
            return ops.top_kv2(x, k, indices_dtype=9)[0]

        # Among ties torch chooses as it likes, so only the values can agree.
        return Work(ours, lambda x: x.topk(k).values, [random(tokens, WIDTH)])

    return make


for _k in (8, 50, 512):
    cell(f"TopKV2 of {_k}")(_top_k(_k))


@cell("ApplyTopKTopPWithSorted")
def _top_k_top_p(tokens):
    def peer(values, indices, p, k):
        values = values.masked_fill(values < values.gather(1, WIDTH - k.long()[:, None]), -torch.inf)
        is_removed = values.softmax(-1, dtype=torch.float32).cumsum(-1) <= 1 - p.float()[:, None]
        is_removed[:, -1] = False
        return torch.empty_like(values).scatter_(1, indices.long(), values.masked_fill(is_removed, -torch.inf))

    values, indices = random(tokens, WIDTH).sort(stable=True)
    p, k = torch.full((tokens,), 0.9).bfloat16(), torch.full((tokens,), 50, dtype=torch.int32)
    return Work(ops.apply_top_k_top_p_with_sorted, peer, [values, indices.int(), p, k])

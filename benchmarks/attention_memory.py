"""The peak memory of causal attention at several lengths, each in a process of its own."""

import json
import resource
import subprocess
import sys

import ml_dtypes
import numpy as np
import psutil

from cannery import ops

HEADS, HEAD, LENGTHS = 4, 128, (2048, 4096, 8192, 16384)


def _measure(tokens: int) -> list[float]:
    """The bytes that the process has gained by the end of the forward pass, and of the backward pass."""
    mask, pattern = ~np.tri(2048, dtype=bool), np.random.default_rng(0).normal(size=10_007).astype(ml_dtypes.bfloat16)
    options = {
        "atten_mask": mask,
        "sparse_mode": 3,
        "head_num": HEADS,
        "input_layout": "BNSD",
        "scale_value": HEAD**-0.5,
    }

    def peaks(tokens: int) -> list[int]:
        query, key, value = (np.resize(pattern[start:], (1, HEADS, tokens, HEAD)) for start in range(3))
        greatest, total, _, out = ops.flash_attention_score(query, key, value, **options)
        forward = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        saved = {"softmax_max": greatest, "softmax_sum": total, "attention_in": out}
        ops.flash_attention_score_grad(query, key, value, out, **saved, **options)
        return [forward, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]

    peaks(64)  # loads LLVM, whose memory is the constant
    before = psutil.Process().memory_info().rss
    return [peak * (1 if sys.platform == "darwin" else 1024) - before for peak in peaks(tokens)]


def main() -> None:
    print(f"\n| Attention, {HEADS} heads of {HEAD}: tokens | Peak MB, forward | And backward | All scores would take |")
    print("|--:|--:|--:|--:|")
    for tokens in LENGTHS:
        peaks = json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.attention_memory", str(tokens)]))
        print(f"| {tokens:,} | {' | '.join(f'{size / 1e6:,.0f}' for size in (*peaks, 4 * HEADS * tokens**2))} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(_measure(int(sys.argv[1]))))
    else:
        main()

"""The GPU path against torch eager, torch.compile and a copy, in Markdown. A ratio is the peer's time over ours."""

import argparse
import functools
import re
import sys
from collections.abc import Callable, Iterator

import torch

import cannery.torch  # noqa: F401 (gives the gradients)
from benchmarks.core_cells import hc_post_by_bmm, hc_post_by_elements
from benchmarks.timing import best_times
from cannery import ops
from cannery.catalog.collectives.token_rows import pack_rows, sum_rows

_QUEUED = 20  # calls between waits, as a model queues them
_TARGETS = {"HcPost 2": {"eager": 3, "compile": 1, "copy": 0.85}, "StrideAdd": {"copy": 0.85}}

Function = Callable[..., object]
# A name, our function, torch's quickest eager form, the form that compiles best, the inputs, and the bytes moved.
Cell = tuple[str, Function, Function, Function, list[torch.Tensor], int]


def _trained(forward: Function) -> Function:
    def step(grad: torch.Tensor, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        leaves = [each.detach().requires_grad_() for each in inputs]
        return torch.autograd.grad(forward(*leaves), leaves, grad)

    return step


def cells(device: str, tokens: int, width: int) -> Iterator[Cell]:
    for dtype in (torch.bfloat16, torch.float32):
        random, name = functools.partial(torch.randn, device=device, dtype=dtype), str(dtype).removeprefix("torch.")
        x, streams, size = random(tokens, width), random(tokens, 4, width), f"{tokens} x 4 x {width}, {name}"
        inputs = [x, streams, random(tokens, 4).float(), random(tokens, 4, 4).float()]
        forms = ops.hc_post, hc_post_by_bmm, hc_post_by_elements
        yield f"HcPost {size}", *forms, inputs, 9 * x.nbytes
        yield f"HcPost with backward {size}", *forms, [random(streams.shape), *inputs], 23 * x.nbytes
        yield f"HcPost of 16 tokens, {name}", *forms, [each[:16] for each in inputs], 9 * x[:16].nbytes

        def sliced(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
            return a[:, 1:17] + b[:, 3:19]

        images = [random(max(tokens // 16, 1), 20, 32, max(width // 128, 1), 16) for _ in range(2)]
        ours = functools.partial(ops.stride_add, x1_c1_offset=1, x2_c1_offset=3, c1_len=16)
        yield f"StrideAdd 16 of 20 blocks, {name}", ours, sliced, sliced, images, 3 * images[0].nbytes * 16 // 20

        softmax = functools.partial(torch.softmax, dim=-1)
        yield f"Add {size}", ops.add, torch.add, torch.add, [streams, random(streams.shape)], 3 * streams.nbytes
        yield f"SoftmaxV2 {size}", ops.softmax_v2, softmax, softmax, [streams], 2 * streams.nbytes
        gelu = functools.partial(torch.nn.functional.gelu, approximate="tanh")
        yield f"Gelu {size}", ops.gelu, gelu, gelu, [streams], 2 * streams.nbytes
        ours, peer = (lambda x: ops.reduce_sum(x, [0, 1])), functools.partial(torch.sum, dim=(0, 1))
        yield f"ReduceSum of columns {size}", ours, peer, peer, [streams], streams.nbytes
        ours, peer = (lambda x: ops.transpose(x, [2, 0, 1])), lambda x: x.permute(2, 0, 1).contiguous()
        yield f"Transpose {size}", ours, peer, peer, [streams], 2 * streams.nbytes

        def gathered(rows: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
            return rows[index]

        def summed(rows: torch.Tensor, index: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
            return (rows[index] * weights[..., None]).sum(1).to(rows.dtype)

        index = torch.randperm(4 * tokens, device=device)
        pack, total = (lambda rows, *rest, f=f: f([rows], *rest) for f in (pack_rows, sum_rows))
        yield f"Packing rows {size}", pack, gathered, gathered, [x, index // 4], 5 * x.nbytes
        yield (
            f"Summing rows {size}",
            total,
            summed,
            summed,
            [streams.flatten(0, 1), index.view(-1, 4), inputs[2]],
            5 * x.nbytes,
        )


def contenders(cell: Cell, *, with_compile: bool) -> dict[str, Callable[[], object]]:
    """Each is checked against eager first, since a time means nothing unless the result is the peer's."""
    name, ours, eager, compilable, inputs, moved = cell
    torch.compiler.reset()
    forms = {"ours": ours, "eager": eager} | (
        {"compile": torch.compile(compilable, dynamic=False)} if with_compile else {}
    )
    calls = {
        peer: functools.partial(_trained(form) if "backward" in name else form, *inputs) for peer, form in forms.items()
    }
    for a, b in zip(
        *(each if isinstance(each, tuple) else (each,) for each in (calls["ours"](), calls["eager"]())), strict=True
    ):
        assert (a.float() - b.float()).norm() <= 0.01 * b.float().norm(), name
    source = torch.ones(moved // 8, device=inputs[0].device)
    return calls | {"copy": functools.partial(torch.empty_like(source).copy_, source)}


def _queued(call: Callable[[], object]) -> None:
    for _ in range(_QUEUED):
        call()
    torch.cuda.synchronize()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("there is no CUDA device, and the interpreter's times would mean nothing")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}.\n")
    print("| Work | Ours, µs | torch eager | torch.compile | Copy | Target missed |\n|---|--:|--:|--:|--:|---|")
    for cell in cells("cuda", 2048, 4096):
        if re.search(options.only, name := cell[0]):
            calls = contenders(cell, with_compile=not options.no_compile)
            times = best_times({peer: functools.partial(_queued, call) for peer, call in calls.items()}, rounds=8)
            ratios = {peer: seconds / times["ours"] for peer, seconds in times.items()}
            targets = next((each for start, each in _TARGETS.items() if name.startswith(start)), {})
            missed = ", ".join(f"{peer} {least}" for peer, least in targets.items() if ratios.get(peer, least) < least)
            shown = " | ".join(
                f"{ratios[peer]:.2f}" if peer in ratios else "-" for peer in ("eager", "compile", "copy")
            )
            print(f"| {name} | {times['ours'] / _QUEUED * 1e6:.0f} | {shown} | {missed} |", flush=True)


if __name__ == "__main__":
    main()

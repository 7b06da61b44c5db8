"""What the "npu" device costs: the time of some work there, over its time on the CPU."""

import copy
import functools
from collections.abc import Callable, Iterator

import torch

import cannery.torch
from benchmarks.timing import best_times

Pair = tuple[Callable[[], object], Callable[[], object]]


def _calls() -> Iterator[tuple[str, Pair]]:
    forms = {
        "x + y": lambda x, y: x + y,
        "x.add_(y)": lambda x, y: x.add_(y),
        "x.exp()": lambda x, _: x.exp(),
        "x.sum()": lambda x, _: x.sum(),
        "torch.cat": lambda x, y: torch.cat([x, y]),
        "x.view(2, 4)": lambda x, _: x.view(2, 4),
    }
    for name, form in forms.items():
        on_cpu, on_npu = ([torch.zeros(8, device=device) for _ in "xy"] for device in ("cpu", "npu"))
        yield f"{name} on 8 elements", (functools.partial(form, *on_cpu), functools.partial(form, *on_npu))
    large = torch.ones(1 << 24)
    yield "`.npu()` of 64 MiB, against `.clone()`", (large.clone, large.npu)


def _models() -> Iterator[tuple[str, Pair]]:
    import transformers  # only now, since it looks for an NPU

    sizes = {"hidden_size": 1024, "intermediate_size": 3072, "num_attention_heads": 16, "num_key_value_heads": 8}
    on_cpu = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(vocab_size=8192, num_hidden_layers=4, **sizes))
    models = on_cpu, copy.deepcopy(on_cpu).npu()

    def infer(model: torch.nn.Module, count: int) -> None:
        with torch.inference_mode():
            model(torch.ones(1, count, dtype=torch.long, device=model.device))

    def train(model: torch.nn.Module, count: int) -> None:
        model.zero_grad()
        model(torch.ones(1, count, dtype=torch.long, device=model.device)).logits.sum().backward()

    for name, work, count in (("forward", infer, 1), ("forward", infer, 128), ("forward and backward", train, 128)):
        on_both = [functools.partial(work, model, count) for model in models]
        yield f"Qwen3 of hidden size 1,024, {name}, {count} token{'s' * (count > 1)}", (on_both[0], on_both[1])


def main() -> None:
    cannery.torch.npu.install()
    print('\n| Work | CPU, ms | "npu" over CPU |\n|---|--:|--:|')
    for name, (on_cpu, on_npu) in (*_calls(), *_models()):
        times = best_times({"cpu": on_cpu, "npu": on_npu}, rounds=8)
        print(f"| {name} | {times['cpu'] * 1e3:.3g} | {times['npu'] / times['cpu']:.2f} |", flush=True)


if __name__ == "__main__":
    main()

"""Measures the hyper-connection in training, in this process, and prints one JSON line for each cell."""

import argparse
import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence

import torch
from transformers import DeepseekV4Config
from transformers.models.deepseek_v4.modeling_deepseek_v4 import DeepseekV4HyperConnection

from benchmarks.core_cells import Call, hc_post_by_bmm, hc_post_by_elements, hc_post_by_one_bmm
from benchmarks.timing import best_times
from cannery.torch import HyperConnection

_HC, _D = 4, 4096
# Each peer's forms, of which the quickest counts.
Forms = dict[str, list[Call]]


def _forward(function: Callable[..., torch.Tensor], inputs: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    with torch.no_grad():
        return (function(*inputs),)


def _with_backward(
    function: Callable[..., torch.Tensor],
    inputs: Sequence[torch.Tensor],
    grad: torch.Tensor,
    parameters: Sequence[torch.Tensor] = (),
) -> tuple[torch.Tensor, ...]:
    output = function(*inputs)
    return output.detach(), *torch.autograd.grad(output, [*inputs, *parameters], grad)


def _compiled(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return torch.compile(function, fullgraph=True, dynamic=False)


def _post_as_in_transformers(x, residual, post, comb):
    """Its decoder layer has this step inline, in the dtype of the streams."""
    return post.to(x.dtype).unsqueeze(-1) * x.unsqueeze(-2) + comb.to(x.dtype).transpose(-1, -2) @ residual


def _hc_post(tokens: int, *, with_compile: bool) -> Forms:
    x, residual, grad = (torch.randn(tokens, *sizes).bfloat16() for sizes in ((_D,), (_HC, _D), (_HC, _D)))
    inputs = [each.requires_grad_() for each in (x, residual, torch.randn(tokens, _HC), torch.randn(tokens, _HC, _HC))]
    eager = [hc_post_by_bmm, hc_post_by_one_bmm, _post_as_in_transformers]
    functions = {"ours": [torch.ops.cannery.hc_post], "eager": eager}
    if with_compile:
        functions["compile"] = [_compiled(hc_post_by_elements), _compiled(hc_post_by_one_bmm)]
    return {
        peer: [functools.partial(_with_backward, function, inputs, grad) for function in forms]
        for peer, forms in functions.items()
    }


def _block(tokens: int, *, with_compile: bool, trains: bool) -> Forms:
    """HcPre and HcPost around a sublayer that does nothing."""
    ours, theirs = HyperConnection(_D), DeepseekV4HyperConnection(DeepseekV4Config(hidden_size=_D))
    theirs.load_state_dict(ours.state_dict(keep_vars=True), assign=True)
    streams, grad = (torch.randn(1, tokens, _HC, _D).bfloat16() for _ in range(2))

    def in_transformers(streams: torch.Tensor) -> torch.Tensor:
        post, comb, collapsed = theirs(streams)
        return _post_as_in_transformers(collapsed, streams, post, comb)

    functions = {"ours": functools.partial(ours, sublayer=torch.nn.Identity()), "eager": in_transformers}
    if with_compile:
        functions["compile"] = _compiled(in_transformers)
    run = functools.partial(_with_backward, grad=grad, parameters=list(ours.parameters())) if trains else _forward
    return {peer: [functools.partial(run, each, [streams.requires_grad_()])] for peer, each in functions.items()}


def _check(forms: Forms) -> None:
    """A time means nothing unless the results are the peer's. By norm, since some peers round at every step."""
    ours = forms["ours"][0]()
    for peer, calls in forms.items():
        for call in calls:
            for a, b in zip(ours, call(), strict=True):
                assert (a.float() - b.float()).norm() <= 0.02 * b.float().norm(), (peer, a.shape)


def measure(forms: Forms, rounds: int) -> dict[str, float]:
    """The least seconds of each peer's quickest form, and ours."""
    _check(forms)
    times = best_times({f"{peer} {n}": call for peer, calls in forms.items() for n, call in enumerate(calls)}, rounds)
    return {peer: min(times[f"{peer} {n}"] for n in range(len(calls))) for peer, calls in forms.items()}


def _cells() -> Iterator[tuple[str, Callable[..., Forms], dict[str, float]]]:
    yield "HcPost forward + backward", _hc_post, {"eager": 3, "compile": 1}
    yield "Hyper-connection forward", functools.partial(_block, trains=False), {"eager": 2}
    yield "Hyper-connection forward + backward", functools.partial(_block, trains=True), {"eager": 2}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    parser.add_argument("--only", default="")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=2048)
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    torch.manual_seed(0)
    for title, make, targets in _cells():
        name = f"{title} {options.tokens} x {_HC} x {_D}, bfloat16"
        if re.search(options.only, name):
            times = measure(make(options.tokens, with_compile=not options.no_compile), options.rounds)
            print(json.dumps({"name": name, "targets": targets, "times": times}), flush=True)


if __name__ == "__main__":
    main()

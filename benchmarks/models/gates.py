"""The result is WIDTH wide, and so the input twice that."""

import functools

import torch
from torch.nn import functional

from benchmarks.models import WIDTH, Work, cell, random
from cannery import ops

EXPERTS = 8


def _swiglu(x):
    gate, linear = x.chunk(2, -1)
    return functional.silu(gate).mul_(linear)


@cell("SwiGlu")
def _swi_glu(tokens):
    return Work(ops.swi_glu, _swiglu, [random(tokens, 2 * WIDTH)])


@cell("SwiGluGrad")
def _swi_glu_grad(tokens):
    def peer(dy, x):
        gate, linear = x.chunk(2, -1)
        return torch.cat([torch.ops.aten.silu_backward(dy * linear, gate), functional.silu(gate).mul_(dy)], -1)

    return Work(ops.swi_glu_grad, peer, [random(tokens, WIDTH), random(tokens, 2 * WIDTH)])


@cell("GeGluV2")
def _ge_glu(tokens):
    def peer(x):
        linear, gate = x.chunk(2, -1)
        gelu = functional.gelu(gate, approximate="tanh")
        return gelu * linear, gelu

    return Work(ops.ge_glu_v2, peer, [random(tokens, 2 * WIDTH)])


def _dequant_swiglu_quant(tokens, experts):
    def peer(x, weight_scale, activation_scale, *others):
        if experts:
            weight_scale = weight_scale[torch.repeat_interleave(others[-1], output_size=tokens)]
        y = _swiglu((x * weight_scale).mul_(activation_scale.unsqueeze(-1)))
        scale = y.abs().amax(-1, keepdim=True) / 127
        return y.div_(scale).round_().to(torch.int8), scale.squeeze(-1)

    sums = (random(tokens, 2 * WIDTH, dtype=torch.float32) * 1e5).int()
    scales = torch.rand(experts or 1, 2 * WIDTH) * 1e-3, torch.rand(tokens) * 0.02 + 0.01
    counts = torch.randint(experts, (tokens,)).bincount(minlength=experts) if experts else None
    ours = functools.partial(ops.dequant_swiglu_quant, activate_left=True, quant_mode="dynamic")
    return Work(ours, peer, [sums, *scales, None, None, None, counts])


cell("DequantSwigluQuant")(functools.partial(_dequant_swiglu_quant, experts=0))
cell(f"DequantSwigluQuant, {EXPERTS} experts")(functools.partial(_dequant_swiglu_quant, experts=EXPERTS))

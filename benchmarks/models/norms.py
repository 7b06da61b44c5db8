import functools

import torch
from torch.nn import functional

from benchmarks.models import WIDTH, Work, cell, random
from cannery import ops

EPSILON = 1e-6
STREAMS, ITERATIONS = 4, 20


def _normalised(x, gamma):
    """In float32, as the models write it. torch's own rms_norm is made of the same steps on a CPU."""
    x = x.float()
    rstd = x.square().mean(-1, keepdim=True).add_(EPSILON).rsqrt_()
    return (x * rstd).mul_(gamma), rstd


def _fused(x, gamma):
    return torch.ops.aten._fused_rms_norm(x, gamma.shape, gamma, EPSILON)


def _by_vector_norm(x, gamma):
    """It rounds to bfloat16 on the way, but makes no wide copy."""
    rstd = torch.linalg.vector_norm(x, dim=-1, keepdim=True).float().square_().div_(WIDTH).add_(EPSILON).rsqrt_()
    return (x * rstd.to(x.dtype)).mul_(gamma), rstd


def _work(ours, form, arguments):
    """`form` takes one of the ways to normalise, and then the arguments."""
    peer, *others = (functools.partial(form, norm) for norm in (_normalised, _fused, _by_vector_norm))
    return Work(ours, peer, arguments, others)


def _two_terms(tokens):
    return [random(tokens, WIDTH), random(tokens, WIDTH), random(WIDTH)]


@cell("RmsNorm")
def _rms_norm(tokens):
    def form(norm, x, gamma):
        y, rstd = norm(x, gamma)
        return y.to(x.dtype), rstd

    return _work(ops.rms_norm, form, _two_terms(tokens)[1:])


@cell("GemmaRmsNorm")
def _gemma_rms_norm(tokens):
    def form(norm, x, gamma):
        y, rstd = norm(x, 1 + gamma)
        return y.to(x.dtype), rstd

    return _work(ops.gemma_rms_norm, form, _two_terms(tokens)[1:])


@cell("RmsNormGrad")
def _rms_norm_grad(tokens):
    def peer(dy, x, rstd, gamma):
        wide, unit = dy.float(), x * rstd
        scaled = wide * gamma
        dx = scaled.addcmul(unit, (scaled * unit).mean(-1, keepdim=True), value=-1).mul_(rstd)
        return dx.to(x.dtype), wide.mul_(unit).sum(0)

    dy, x, gamma = _two_terms(tokens)
    return Work(ops.rms_norm_grad, peer, [dy, x, ops.rms_norm(x, gamma)[1], gamma])


@cell("AddRmsNorm")
def _add_rms_norm(tokens):
    def form(norm, x1, x2, gamma):
        y, rstd = norm(x := x1 + x2, gamma)
        return y.to(x.dtype), rstd, x

    return _work(ops.add_rms_norm, form, _two_terms(tokens))


@cell("AddRmsNormCast")
def _add_rms_norm_cast(tokens):
    def form(norm, x1, x2, gamma):
        y, rstd = norm(x := x1 + x2, gamma)
        return y.float(), y.to(x.dtype), rstd, x

    return _work(ops.add_rms_norm_cast, form, _two_terms(tokens))


@cell("AddRmsNormQuant")
def _add_rms_norm_quant(tokens):
    """The peer is spared y2, which nobody reads."""

    def form(norm, x1, x2, gamma, scales, _, zero_points):
        y, _ = norm(x := x1 + x2, gamma)
        return y.div_(scales).add_(zero_points).round_().clamp_(-128, 127).to(torch.int8), x

    arguments = [*_two_terms(tokens), random(WIDTH).abs() / 100 + 0.03, None, random(WIDTH)]
    return _work(lambda *inputs: ops.add_rms_norm_quant(*inputs)[::2], form, arguments)


@cell("AddRmsNormDynamicQuant")
def _add_rms_norm_dynamic_quant(tokens):
    def form(norm, x1, x2, gamma):
        y, _ = norm(x := x1 + x2, gamma)
        scale = y.abs().amax(-1, keepdim=True) / 127
        return y.div_(scale).round_().to(torch.int8), x, scale.squeeze(-1).float()

    def ours(*inputs):
        y, _, x, scale, _ = ops.add_rms_norm_dynamic_quant(*inputs)
        return y, x, scale

    return _work(ours, form, _two_terms(tokens))


@cell("HcPre")
def _hc_pre(tokens):
    parts = [STREAMS, STREAMS, STREAMS**2]

    def peer(x, hc_fn, hc_scale, hc_base):
        flat = x.float().flatten(-2)
        rsqrt = (torch.linalg.vector_norm(flat, dim=-1, keepdim=True).square() / flat.shape[-1] + EPSILON).rsqrt()
        mixes = (functional.linear(flat, hc_fn) * rsqrt).split(parts, -1)
        pre, post, comb = (
            mix * hc_scale[n] + base for n, (mix, base) in enumerate(zip(mixes, hc_base.split(parts), strict=True))
        )
        comb = comb.unflatten(-1, (STREAMS, STREAMS)).softmax(-1) + EPSILON
        for step in range(2 * ITERATIONS - 1):
            comb = comb / (comb.sum(-1 if step % 2 else -2, keepdim=True) + EPSILON)
        y = (pre.sigmoid() + EPSILON).unsqueeze(-2) @ flat.view(x.shape)
        return y.squeeze(-2).to(x.dtype), 2 * post.sigmoid(), comb

    weights = (random(*shape, dtype=torch.float32) for shape in ((sum(parts), STREAMS * WIDTH), (3,), (sum(parts),)))
    hc_fn, hc_scale, hc_base = weights
    return Work(ops.hc_pre, peer, [random(tokens, STREAMS, WIDTH), hc_fn / 128, hc_scale, hc_base])

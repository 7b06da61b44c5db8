import torch

from benchmarks.peers import peer

_SHAPES = ((512, 4 * 4096),)  # the streams, flattened


@peer("HcPreInvRms", shapes=_SHAPES)
def inverse_rms(x, epsilon):
    norm = torch.linalg.vector_norm(x.flatten(-2), dim=-1, keepdim=True, dtype=torch.float32)
    return (norm.square() / (x.shape[-2] * x.shape[-1]) + epsilon).rsqrt()


@peer("HcPreSinkhorn", shapes=_SHAPES)
def sinkhorn(mixes, rsqrt, hc_scale, hc_base, x, hc_sinkhorn_iters, hc_eps):
    hc = x.shape[-2]
    parts = zip((mixes * rsqrt).split([hc, hc, hc * hc], -1), hc_scale, hc_base.split([hc, hc, hc * hc]), strict=True)
    pre, post, comb = (part * scale + base for part, scale, base in parts)
    comb = comb.unflatten(-1, (hc, hc)).softmax(-1) + hc_eps
    for step in range(2 * hc_sinkhorn_iters - 1):
        comb = comb / (comb.sum(-1 if step % 2 else -2, keepdim=True) + hc_eps)
    y = (pre.sigmoid() + hc_eps).unsqueeze(-2) @ x.float()
    return y.squeeze(-2).to(x.dtype), 2 * post.sigmoid(), comb


@peer("HcPre", shapes=_SHAPES)
def pre(x, hc_fn, hc_scale, hc_base, hc_sinkhorn_iters, hc_eps, norm_eps):
    wide = x.float()
    mixes, rsqrt = wide.flatten(-2) @ hc_fn.T, inverse_rms(wide, norm_eps)
    y, post, comb = sinkhorn(mixes, rsqrt, hc_scale, hc_base, wide, hc_sinkhorn_iters, hc_eps)
    return y.to(x.dtype), post, comb


@peer("HcPostGrad", shapes=((512, 4096),))
def post_grad(dy, x, residual, post, comb):
    wide = dy.float()
    dx, dresidual = post.float().unsqueeze(-2) @ wide, comb.float() @ wide
    dpost, dcomb = x.float().unsqueeze(-2) @ wide.mT, residual.float() @ wide.mT
    return dx.squeeze(-2).to(x.dtype), dresidual.to(x.dtype), dpost.squeeze(-2).to(post.dtype), dcomb.to(post.dtype)

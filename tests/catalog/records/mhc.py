"""The formulas in torch. tests/catalog/hyper_connection holds the two gradients against their autograd."""

import functools

import numpy as np
import torch

from cannery import AttrError, ShapeError
from tests.catalog.records import Timing, on_arrays, record, refusal
from tests.catalog.records.hyper_connection import hc_pre_inv_rms


def largest_results(compute):
    """Each output is judged by its largest element, or else by 1."""

    @functools.wraps(compute)
    def magnitude(*arrays, **attrs):
        results = compute(*arrays, **attrs)
        return tuple(0 if each is None else np.abs(each[np.isfinite(each)]).max(initial=1) for each in results)

    return magnitude


def mhc_pre(x, phi, alpha, bias, gamma, *, out_flag=0, norm_eps=1e-6, hc_eps=1e-6):
    hc, rsqrt = x.shape[-2], hc_pre_inv_rms(x, epsilon=norm_eps)
    mixes, parts = (x if gamma is None else x * gamma).flatten(-2) @ phi.T, [hc, hc, len(phi) - 2 * hc]
    pre, post, res = (mixes * rsqrt * alpha.repeat_interleave(torch.tensor(parts[: len(alpha)])) + bias).split(
        parts, -1
    )
    pre, res = pre.sigmoid() + hc_eps, res.unflatten(-1, (hc, hc)) if len(alpha) == 3 else x.new_zeros(1)
    saved = (rsqrt[..., 0], mixes, pre) if out_flag else (None,) * 3
    return (pre[..., None] * x).sum(-2), 2 * post.sigmoid(), res, *saved


record(
    "MhcPre",
    reference=on_arrays(mhc_pre),
    has_long_double=False,
    ulps=8,
    magnitude=largest_results(on_arrays(mhc_pre)),
    special=None,
    defaults={"out_flag": 0, "norm_eps": 1e-6, "hc_eps": 1e-6, "op_impl_mode": 0},
    refusals=[refusal(ShapeError, phi=(7, 4)), refusal(ShapeError, alpha=(2,)), refusal(ShapeError, alpha=(4,))],
)


def mhc_pre_backward(x, phi, alpha, dy, dpost, dres, rsqrt, mixes, pre, post, gamma, addend, *, hc_eps, sign=-1):
    """By the chain rule. With a sign of 1 and magnitudes for the rest, the size of its terms."""
    (hc, d), gain, rsqrt = x.shape[-2:], 1 if gamma is None else gamma.ravel(), rsqrt.reshape(-1, 1)
    flat, mixes, share = x.reshape(-1, hc * d), mixes.reshape(-1, len(phi)), pre + sign * hc_eps
    parts = (x @ dy[..., None])[..., 0] * share * (1 + sign * share), dpost * post * (2 + sign * post) / 2
    dlogits = np.concatenate([*parts, dres.reshape(*pre.shape[:-1], hc * hc)], -1).reshape(mixes.shape)
    dmixes = dlogits * np.repeat(alpha, [hc, hc, hc * hc]) * rsqrt
    through_rsqrt = (dmixes * mixes).sum(-1, keepdims=True) * rsqrt**2 / (hc * d) * flat
    dx = ((dmixes @ phi) * gain + sign * through_rsqrt).reshape(x.shape) + pre[..., None] * dy[..., None, :]
    dalpha = np.add.reduceat((dlogits * mixes * rsqrt).sum(0), [0, hc, 2 * hc])
    dgamma = None if gamma is None else ((dmixes @ phi) * flat).sum(0).reshape(hc, d)
    return dx + (0 if addend is None else addend), dmixes.T @ (flat * gain), dalpha, dlogits.sum(0), dgamma


def backward_sizes(*inputs, hc_eps):
    sizes = mhc_pre_backward(*(each if each is None else abs(each) for each in inputs), hc_eps=hc_eps, sign=1)
    return tuple(0 if each is None else each for each in sizes)


record(
    "MhcPreBackward",
    reference=mhc_pre_backward,
    ulps=8,
    magnitude=backward_sizes,
    special=None,
    defaults={"hc_eps": 1e-6},
    refusals=[refusal(ShapeError, h_mix=(2, 7)), refusal(ShapeError, alpha=(2,))],
)


def sinkhorn_steps(h_res, eps, num_iters):
    """The softmax and the result of each later step, and what each step divides by."""
    matrices, sums = [h_res.softmax(-1)], [torch.ones_like(h_res[..., 0])]
    for axis in ([-1, -2] * num_iters)[1:]:
        matrix = matrices[-1] + (eps if len(matrices) == 1 else 0)
        sums.append(matrix.sum(axis) + eps)
        matrices.append(matrix / sums[-1].unsqueeze(axis))
    return matrices, sums


def saved_places(tokens, n, steps):
    """Where matrices [steps, tokens, n, n] and sums [steps, tokens, n] lie in the flat tensors."""
    run, most = -(-tokens // 64) or 1, {1: 659, 4: 282, 6: 158, 8: 116}[n]
    size = run if run <= most else {1: 656, 4: 280, 6: 152, 8: 112}[n]
    token = np.arange(tokens)[:, None]
    place = token % run % size
    start = token - place
    length = np.minimum(start + size, np.minimum((token // run + 1) * run, tokens)) - start
    step, line = np.arange(steps)[:, None, None], np.arange(n)
    rows = start * steps * n + (step * n + line) * length + place
    within = np.where(step % 2, place * 8 + line, line * length + place)
    return rows[..., None] * 8 + line, (start * steps + step * length) * 8 + within


def mhc_sinkhorn(h_res, *, eps, num_iters, out_flag):
    n = h_res.shape[-1]
    matrices, sums = (
        torch.stack(each).numpy() for each in sinkhorn_steps(torch.tensor(h_res).flatten(0, -3), eps, num_iters)
    )
    saved = [None, None]
    if out_flag:
        saved = [np.zeros(each.size // n * 8) for each in (matrices, sums)]
        places = saved_places(matrices.shape[1], n, 2 * num_iters)
        saved[0][places[0]], saved[1][places[1]] = matrices, sums
    return matrices[-1].reshape(h_res.shape), *saved


record(
    "MhcSinkhorn",
    reference=mhc_sinkhorn,
    ulps=8,
    magnitude=lambda h_res: 1,
    defaults={"eps": 1e-6, "num_iters": 20, "out_flag": 0},
    refusals=[refusal(ShapeError, h_res=(2, 4, 3)), refusal(AttrError, num_iters=0)],
    peer=lambda h_res, eps, num_iters: (sinkhorn_steps(h_res, eps, num_iters)[0][-1], None, None),
    timing=Timing(shapes=((4096, 4),)),
)


def mhc_sinkhorn_backward(grad_y, norm, sums, sign=-1):
    n = grad_y.shape[-1]
    grad = grad_y.reshape(-1, n, n)
    places = saved_places(len(grad), n, len(sums) // (8 * len(grad)) if len(grad) else 1)
    matrices, sums = norm[places[0]], sums[places[1]]
    for step in reversed(range(len(matrices))):
        axis = -2 if step % 2 else -1
        grad = grad + sign * (grad * matrices[step]).sum(axis, keepdims=True)
        grad = grad / np.expand_dims(sums[step], axis) if step else grad * matrices[0]
    return grad.reshape(grad_y.shape)


record(
    "MhcSinkhornBackward",
    reference=mhc_sinkhorn_backward,
    ulps=8,
    magnitude=lambda *inputs: mhc_sinkhorn_backward(*map(abs, inputs), sign=1),
    special=None,
    refusals=[refusal(ShapeError, norm=(7,))],
)

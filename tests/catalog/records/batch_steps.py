import math

import numpy as np
import torch
from torch.nn import functional

from cannery import DataError, ShapeError
from tests.catalog.records import Timing, record, refusal
from tests.catalog.records.norms import with_term_sizes


class Table:
    """A batch as rows of channels."""

    def __init__(self, x, formats):
        layout = next(iter(formats.values()), "ND")
        self.axes = {"NHWC": [-1], "NDHWC": [-1], "NC1HWC0": [1, -1]}.get(layout, [1])
        self.last = range(-len(self.axes), 0)
        self.moved = np.moveaxis(x, self.axes, self.last).shape
        self.count, self.channels = math.prod(self.moved[: self.last[0]]), math.prod(self.moved[self.last[0] :])
        self.statistic = (1, x.shape[1], 1, 1, x.shape[4]) if layout == "NC1HWC0" else (self.channels,)

    def rows(self, batch):
        return np.moveaxis(batch, self.axes, self.last).reshape(self.count, self.channels)

    def batch(self, rows):
        return np.moveaxis(rows.reshape(self.moved), self.last, self.axes)

    def statistics(self, *columns):
        return tuple(each.reshape(self.statistic) for each in columns)


def standardised(rows, mean, variance, epsilon):
    if not rows.size:
        return rows
    return functional.batch_norm(
        *(torch.tensor(each) for each in (rows, mean.ravel(), variance.ravel())), eps=epsilon
    ).numpy()


def reduce(x, *, formats):
    table = Table(x, formats)
    return table.statistics(table.rows(x).sum(0), np.square(table.rows(x)).sum(0))


def as_nchw(x, formats):
    """NHWC becomes torch's channels_last, with no copy."""
    return x.permute(0, 3, 1, 2) if formats["x"] == "NHWC" else x


def reduce_in_torch(x, formats):
    x = as_nchw(x, formats).float()
    return x.sum((0, 2, 3)), x.square().sum((0, 2, 3))


# The axis is the channel's: 1 makes the sampler choose NCHW, and -1 NHWC.
IN_EITHER_LAYOUT = Timing(axes=(1, -1), shapes=((32, 64, 64, 64), (128, 256, 16, 16), (64, 208, 208, 3)))

record(
    "BNTrainingReduce",
    reference=reduce,
    ulps=4,
    magnitude=lambda x, formats: (reduce(abs(x), formats=formats)[0], 0),
    refusals=[refusal(ShapeError, x=())],
    peer=reduce_in_torch,
    timing=IN_EITHER_LAYOUT,
)


def normalised(x, total, squares, scale, offset, epsilon, table):
    """y, the size of its terms, the mean, and the biased and unbiased variances."""
    mean = total / table.count
    variance = np.maximum(squares / table.count - mean**2, 0)
    unit, scale, offset = standardised(table.rows(x), mean, variance, epsilon), scale.ravel(), offset.ravel()
    terms = (abs(unit) + abs(mean / np.sqrt(variance + epsilon)).ravel()) * abs(scale) + abs(offset)
    unbiased = variance * (table.count / (table.count - 1) if table.count != 1 else 0)
    return table.batch(unit * scale + offset), table.batch(terms), mean, variance, unbiased


def update_v3_sizes(x, total, squares, scale, offset, *, epsilon, formats):
    return normalised(x, total, squares, scale, offset, epsilon, Table(x, formats))[1], 0, 0, 0, 0


def update_v3(x, total, squares, scale, offset, *, epsilon, formats):
    table = Table(x, formats)
    y, _, mean, variance, unbiased = normalised(x, total, squares, scale, offset, epsilon, table)
    return y, *table.statistics(mean, unbiased, mean, variance)


def as_given(y, formats):
    return y.permute(0, 2, 3, 1) if formats["x"] == "NHWC" else y


def update_v3_in_torch(x, total, squares, scale, offset, epsilon, formats):
    count = x.numel() // len(total)
    mean = total / count
    variance = squares / count - mean * mean
    y = functional.batch_norm(as_nchw(x, formats), mean, variance, scale, offset, eps=epsilon)
    return as_given(y, formats), mean, variance * (count / (count - 1)), mean.clone(), variance


record(
    "BNTrainingUpdateV3",
    reference=update_v3,
    ulps=2,
    magnitude=update_v3_sizes,
    refusals=[refusal(ShapeError, scale=(7,))],
    peer=update_v3_in_torch,
    timing=IN_EITHER_LAYOUT,
)


def update_v2(*inputs, epsilon, formats):
    y, mean, _, _, biased = update_v3(*inputs, epsilon=epsilon, formats=formats)
    return y, mean, biased


def update_v2_in_torch(*inputs, epsilon, formats):
    y, mean, _, _, biased = update_v3_in_torch(*inputs, epsilon, formats)
    return y, mean, biased


record(
    "BNTrainingUpdateV2",
    reference=update_v2,
    ulps=2,
    magnitude=update_v3_sizes,
    refusals=[refusal(ShapeError, scale=(7,))],
    peer=update_v2_in_torch,
    timing=IN_EITHER_LAYOUT,
)


def update_sizes(x, total, squares, scale, offset, old_mean, old_variance, *, epsilon, formats):
    terms = normalised(x, total, squares, scale, offset, epsilon, Table(x, formats))[1]
    return terms, abs(old_mean), abs(old_variance), 0, 0


def update(x, total, squares, scale, offset, old_mean, old_variance, *, factor, epsilon, formats):
    table = Table(x, formats)
    y, _, mean, variance, unbiased = normalised(x, total, squares, scale, offset, epsilon, table)
    running = (factor * new + (1 - factor) * old for new, old in ((mean, old_mean), (unbiased, old_variance)))
    return y, *running, *table.statistics(mean, variance)


def update_in_torch(x, total, squares, scale, offset, old_mean, old_variance, factor, epsilon, formats):
    y, mean, unbiased, _, variance = update_v3_in_torch(x, total, squares, scale, offset, epsilon, formats)
    return y, old_mean.lerp_(mean, factor), old_variance.lerp_(unbiased, factor), mean, variance


record(
    "BNTrainingUpdate",
    reference=update,
    ulps=2,
    magnitude=update_sizes,
    refusals=[refusal(ShapeError, scale=(7,))],
    peer=update_in_torch,
    timing=IN_EITHER_LAYOUT,
)


def update_grad_sizes(grads, x, mean, variance, *, epsilon, formats):
    return update_grad(abs(grads), abs(x), -abs(mean), variance, epsilon=epsilon, formats=formats)


def update_grad(grads, x, mean, variance, *, epsilon, formats):
    table = Table(x, formats)
    scale, offset = (torch.ones(table.channels, dtype=torch.float64, requires_grad=True) for _ in range(2))
    unit = (table.rows(x) - mean.ravel()) / np.sqrt(variance.ravel() + epsilon)
    (torch.tensor(unit) * scale + offset).backward(torch.tensor(table.rows(grads)))
    return table.statistics(scale.grad.numpy(), offset.grad.numpy())


def update_grad_in_torch(grads, x, mean, variance, epsilon, formats):
    batch, wanted = (as_nchw(grads, formats), as_nchw(x, formats)), [False, True, True]
    return torch.ops.aten.native_batch_norm_backward(
        *batch, torch.ones_like(mean), mean, variance, None, None, False, epsilon, wanted
    )[1:]


record(
    "BNTrainingUpdateGrad",
    reference=update_grad,
    ulps=3,
    magnitude=update_grad_sizes,
    defaults={"epsilon": 1e-4},
    refusals=[refusal(ShapeError, batch_mean=(7,))],
    peer=update_grad_in_torch,
    timing=IN_EITHER_LAYOUT,
)


def reduce_grad_sizes(grads, x, diff_scale, diff_offset, scale, mean, variance, *, epsilon, formats):
    adding_up = abs(grads), abs(x), -abs(diff_scale), -abs(diff_offset), abs(scale), -abs(mean), variance
    return reduce_grad(*adding_up, epsilon=epsilon, formats=formats)


def reduce_grad(grads, x, *statistics, epsilon, formats):
    """No library takes the two sums as inputs; test_batch_norms.py holds the whole chain against autograd."""
    table = Table(x, formats)
    diff_scale, diff_offset, scale, mean, variance = map(np.ravel, statistics)
    rstd = (variance + epsilon) ** -0.5
    unit = (table.rows(x) - mean) * rstd
    return table.batch((table.rows(grads) - (diff_offset + unit * diff_scale) / table.count) * scale * rstd)


def reduce_grad_in_torch(grads, x, diff_scale, diff_offset, scale, mean, variance, epsilon, formats):
    """torch's fused backward makes its own sums, so this is an affine function of x, plus one of grads."""
    count, rstd = x.numel() // len(mean), (variance + epsilon).rsqrt()
    gain = scale * rstd
    y = functional.batch_norm(
        as_nchw(x, formats), mean, variance, -gain * diff_scale / count, -gain * diff_offset / count, eps=epsilon
    )
    return as_given(y.addcmul_(as_nchw(grads, formats), gain.to(x.dtype).view(-1, 1, 1)), formats)


record(
    "BNTrainingReduceGrad",
    reference=reduce_grad,
    ulps=3,
    magnitude=reduce_grad_sizes,
    defaults={"epsilon": 1e-4},
    refusals=[refusal(ShapeError, scale=(7,))],
    peer=reduce_grad_in_torch,
    timing=IN_EITHER_LAYOUT,
)


def inference_sizes(*inputs, formats):
    return inference(*(None if each is None else abs(each) for each in inputs), formats=formats)


def inference(x, mean, variance, scale, b, *, formats):
    table = Table(x, formats)
    y = (table.rows(x) + mean.ravel()) * variance.ravel()
    if scale is not None:
        y = y * scale.ravel() + (0 if b is None else b.ravel())
    return table.batch(y)


def inference_in_torch(x, mean, variance, scale, b, formats):
    y = functional.batch_norm(as_nchw(x, formats), -mean, torch.ones_like(mean), variance * scale, b)
    return as_given(y, formats)


record(
    "BNInferenceD",
    reference=inference,
    ulps=1.5,
    magnitude=inference_sizes,
    defaults={"momentum": 0.9, "epsilon": 1e-5, "use_global_stats": True, "mode": 1},
    refusals=[refusal(ShapeError, mean=(7,))],
    peer=inference_in_torch,
    timing=IN_EITHER_LAYOUT,
)


def gather_stats(total, squares, counts, old_mean, old_variance, *, momentum, eps):
    count = np.float64(counts.sum())
    mean = total.sum(0) / count
    biased = np.maximum(squares.sum(0) / count - mean**2, 0)
    pairs = (old_mean, mean), (old_variance, biased * count / (count - 1))
    return mean, (biased + eps) ** -0.5, *(old * (1 - momentum) + new * momentum for old, new in pairs)


record(
    "SyncBatchNormGatherStats",
    reference=gather_stats,
    ulps=1,
    magnitude=lambda total, squares, counts, mean, variance: (0, 0, abs(mean), abs(variance)),
    defaults={"momentum": 0.1, "eps": 1e-5},
    refusals=[refusal(ShapeError, mean=(7,)), refusal(DataError, sample_count=[3, -1])],
)


def backward_reduce(sum_dy, sum_dy_x, mean, rstd, sign=-1):
    centred = sum_dy_x + sign * mean * sum_dy
    return centred, rstd * centred


def backward_elements(dy, x, mean, rstd, weight, mean_dy, mean_dy_xmu, sign=-1):
    return weight * rstd * (dy + sign * mean_dy + sign * (x + sign * mean) * rstd**2 * mean_dy_xmu)


record("SyncBatchNormBackwardReduce", **with_term_sizes(backward_reduce), refusals=[refusal(ShapeError, mean=(7,))])
record("SyncBatchNormBackwardElemt", **with_term_sizes(backward_elements), refusals=[refusal(ShapeError, mean=(7,))])

import numpy as np
import torch
from torch.nn import functional

from cannery import AttrError, ShapeError
from tests.catalog.records import record, refusal


def logistic(x):
    return np.exp(-np.logaddexp(0, -x))


def swi_glu(x, *, dim):
    gate, linear = np.split(x, 2, dim)
    return gate * logistic(gate) * linear


def swi_glu_in_torch(x, dim):
    gate, linear = x.chunk(2, dim)
    return functional.silu(gate).mul_(linear)


ODD_OR_NO_AXIS = [refusal(ShapeError, x=(2, 3)), refusal(AttrError, dim=7)]

record("SwiGlu", reference=swi_glu, ulps=4, defaults={"dim": -1}, refusals=ODD_OR_NO_AXIS, peer=swi_glu_in_torch)


def swi_glu_grad(y_grad, x, *, dim):
    gate, linear = np.split(x, 2, dim)
    slope = logistic(gate) * (1 + gate * logistic(-gate))
    return np.concatenate([y_grad * linear * slope, y_grad * (gate * logistic(gate))], dim)


def swi_glu_grad_sizes(y_grad, x, *, dim):
    gate, linear = np.split(x, 2, dim)
    return np.concatenate([abs(y_grad * linear * logistic(gate)), 0 * gate], dim)


def swi_glu_grad_in_torch(y_grad, x, dim):
    gate, linear = x.chunk(2, dim)
    return torch.cat([torch.ops.aten.silu_backward(y_grad * linear, gate), functional.silu(gate).mul_(y_grad)], dim)


record(
    "SwiGluGrad",
    reference=swi_glu_grad,
    ulps=4,
    magnitude=swi_glu_grad_sizes,
    defaults={"dim": -1},
    refusals=[refusal(ShapeError, y_grad=(7,)), refusal(AttrError, dim=7)],
    peer=swi_glu_grad_in_torch,
)

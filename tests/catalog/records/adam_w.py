import numpy as np

from cannery import ShapeError
from tests.catalog.records import record, refusal


def step_parts(m, v, others, amsgrad, maximize):
    """The new moments, the share of var that decays, and the step for a first moment."""
    *settings, grad, greatest = others
    beta1_power, beta2_power, lr, weight_decay, beta1, beta2, epsilon = (each.reshape(()) for each in settings)
    m, v = beta1 * m + (1 - beta1) * (-grad if maximize else grad), beta2 * v + (1 - beta2) * np.square(grad)
    second = np.maximum(v, greatest) if amsgrad and greatest is not None else v
    rate = lr / (1 - beta1_power * beta1) / (np.sqrt(second / (1 - beta2_power * beta2)) + epsilon)
    return m, v, lr * weight_decay, rate


def adam_w(var, m, v, *others, amsgrad, maximize):
    m, v, decay, rate = step_parts(m, v, others, amsgrad, maximize)
    return var * (1 - decay) - rate * m, m, v


def adam_w_terms(var, m, v, *others, amsgrad, maximize):
    _, _, decay, rate = step_parts(m, v, others, amsgrad, maximize)
    beta1, beta2, grad = others[4].item(), others[5].item(), others[7]
    first, second = abs(beta1 * m) + abs((1 - beta1) * grad), abs(beta2 * v) + abs(1 - beta2) * grad**2
    return abs(var) * (1 + abs(decay)) + abs(rate) * first, first, second


def adam_w_in_torch(var, m, v, beta1_power, beta2_power, lr, weight_decay, beta1, beta2, epsilon, grad, greatest):
    m.lerp_(grad, 1 - beta1.item())
    v.mul_(beta2).addcmul_(grad, grad, value=1 - beta2.item())
    spread = (v / (1 - beta2_power * beta2)).sqrt_().add_(epsilon)
    return var.mul_(1 - lr * weight_decay).addcdiv_(m, spread, value=(lr / (beta1_power * beta1 - 1)).item()), m, v


record(
    "ApplyAdamW",
    reference=adam_w,
    ulps=4,
    magnitude=adam_w_terms,
    defaults={"amsgrad": False, "maximize": False},
    refusals=[refusal(ShapeError, grad=(7,)), refusal(ShapeError, weight_decay=(7,))],
    peer=adam_w_in_torch,
)

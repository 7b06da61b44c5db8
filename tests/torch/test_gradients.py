"""Each gradient rule against finite differences of the operator's float64 reference, on calls from its sampler."""

import itertools

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import cannery.torch
from cannery.model.attrs import bind_attrs
from cannery.model.names import python_name
from cannery.runtime.structure import flatten, map_ports
from tests.catalog.records import COMPUTING, RECORDS
from tests.catalog.test_values import ask, is_exact, main_columns
from tests.support import widened
from tests.tiers import some
from tests.torch.sampled import OPERATORS, as_wide_array, has_blocked_matrix, is_inexact, tensors_in, torch_call

# The hyper-connection's rules have tests of their own.
RULED = [name for name in COMPUTING if cannery.torch.is_differentiable(name) and not name.startswith(("Hc", "Mhc"))]
SHAPES = [(3, 4), (2, 3, 2), (), (5,), (0, 3), (2, 1, 3, 2), (1,), (2, 0)]
STEP, PROBES = 1e-6, 6


def weighted_sum(name, column, sample, inputs, weights):
    """A real loss of the reference's outputs, whose gradient with respect to them is `weights`."""
    attrs = bind_attrs(OPERATORS[name].definition.attrs, sample.attrs)
    keywords = {python_name(attr): value for attr, value in attrs.items()} | {"opImplMode": 1}  # HF32 is a staircase
    dtypes = {port: str(dtype) for port, (dtype, _) in (column.outputs | column.inputs).items()}
    outputs = ask(RECORDS[name].reference, inputs, keywords | {"dtypes": dtypes, "formats": sample.formats})
    pairs = zip(flatten(dict(enumerate(outputs))), weights, strict=True)
    return np.concatenate([(output * weight.conj()).real.ravel() for output, weight in pairs if weight is not None])


def slope(loss, array, index, direction):
    """The central difference, or nan at a kink or a pole."""
    original, terms = array[index], []
    for step in (-STEP, 0, STEP):
        array[index] = original + step * direction
        terms.append(loss())
    array[index] = original
    left, right = ((after - before).sum() / STEP for before, after in itertools.pairwise(terms))
    is_smooth = np.isfinite(terms[1]).all() and abs(left - right) <= 1e-3 * (1e-2 + abs(left))
    return (left + right) / 2 if is_smooth else np.nan


def check_gradients(name, column, shape, seed):
    """The number of derivatives that were compared."""
    call, random = torch_call(name, column, shape, seed, needs_gradients=True), np.random.default_rng(seed)
    outputs = tensors_in(call())
    used = [each.requires_grad and (seed % 2 == 0 or random.random() < 0.5) for each in outputs]
    if not any(used) or has_blocked_matrix(name, call):
        return 0
    torch.manual_seed(seed)
    grads = [
        torch.randn(each.shape, dtype=torch.complex64 if each.is_complex() else None).to(each.dtype) if use else None
        for each, use in zip(outputs, used, strict=True)
    ]
    leaves = [each for each in tensors_in(call.arguments) if is_inexact(each)]
    found = torch.autograd.grad([*itertools.compress(outputs, used)], leaves, [*itertools.compress(grads, used)])

    inputs = map_ports(lambda _, array: array if is_exact(array) else widened(array), call.sample.inputs)
    weights = [None if each is None else as_wide_array(each) for each in grads]
    epsilon = max(1e-6, *(torch.finfo(each.dtype).eps for each in leaves + outputs if is_inexact(each)))
    epsilon = max(epsilon, 2**-11 * (call.keywords.get("opImplMode") == 64))
    compared = 0
    for array, gradient in zip((each for each in flatten(inputs) if not is_exact(each)), found, strict=True):
        limit, gradient = torch.finfo(gradient.dtype).max, as_wide_array(gradient)
        scale = 1 + np.median(np.abs(np.nan_to_num(gradient))) if gradient.size else 0
        for position in random.permutation(array.size)[:PROBES]:
            index = np.unravel_index(position, array.shape)
            expected = sum(
                direction
                * slope(lambda: weighted_sum(name, column, call.sample, inputs, weights), array, index, direction)
                for direction in ((1, 1j) if array.dtype.kind == "c" else (1,))
            )
            if abs(expected) < limit:
                allowed = max(4 * epsilon, 1e-4) * (scale + abs(expected))
                assert abs(gradient[index] - expected) <= allowed, f"{gradient[index]} at {index}, not {expected}"
                compared += 1
    return compared


def columns_to_check(name):
    """The main ones, and a complex one."""
    complex_ones = [column for column in OPERATORS[name].columns() if "'complex64'" in repr(column.inputs)]
    return main_columns(name) + complex_ones[:1]


@pytest.mark.parametrize("name", RULED)
def test_a_rule_matches_finite_differences(name):
    first, *others = columns_to_check(name)
    cases = [(first, shape) for shape in SHAPES + SHAPES[1::-1]] + [
        (column, shape) for column in others for shape in SHAPES[:2]
    ]
    chosen, compared = some(range(len(cases)), 3, name), 0
    with np.errstate(all="ignore"):
        for seed in sorted(range(len(cases)), key=lambda seed: seed not in chosen):
            if seed in chosen or compared <= 5:  # an empty call, for one, compares nothing
                compared += check_gradients(name, *cases[seed], seed)
    assert compared > 5


@pytest.mark.parametrize(
    ("name", "gradient_operators"),
    [
        *(
            (name, [f"{name}Grad"])
            for name in ("Relu", "LeakyRelu", "Elu", "Gelu", "Sigmoid", "Tanh", "Rsqrt", "BiasAdd")
        ),
        *((name, ["SoftmaxGrad"]) for name in ("SoftmaxV2", "SoftmaxCrossEntropyWithLogits")),
        *(
            (name, ["LayerNormXBackpropV3", "LayerNormBetaGammaBackpropV2"])
            for name in ("LayerNorm", "LayerNormV3", "AddLayerNorm")
        ),
        ("BNTrainingUpdateV3", ["BNTrainingUpdateGrad", "BNTrainingReduceGrad"]),
    ],
)
def test_a_rule_runs_the_gradient_operator(name, gradient_operators):
    column = next(column for column in OPERATORS[name].columns() if "'float32'" in repr(column))
    call = torch_call(name, column, SHAPES[0], None, needs_gradients=True)
    outputs = tensors_in(call())
    graph = make_fx(lambda: torch.autograd.grad(outputs, tensors_in(call.arguments), outputs))().code
    assert [each for each in gradient_operators if f"cannery.{OPERATORS[each].function_name}." not in graph] == []


def test_the_two_steps_of_a_batch_norm_give_the_gradients_of_torch():
    torch.manual_seed(0)
    leaves = x, scale, offset = [torch.randn(shape, requires_grad=True) for shape in ((4, 3, 5), 3, 3)]
    ours, *_ = cannery.ops.bn_training_update_v3(x, *cannery.ops.bn_training_reduce(x), scale, offset, epsilon=1e-3)
    exact = torch.nn.functional.batch_norm(x.double(), None, None, scale.double(), offset.double(), True, eps=1e-3)
    grad = torch.randn_like(ours)
    torch.testing.assert_close(torch.autograd.grad(ours, leaves, grad), torch.autograd.grad(exact, leaves, grad))


def test_a_pooled_result_may_be_changed_in_place():
    x = torch.ones(3 << 20, dtype=torch.bfloat16, requires_grad=True)
    cannery.ops.add(x, x).mul_(3).backward(torch.ones_like(x))
    assert (x.grad == 6).all()

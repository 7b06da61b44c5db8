"""Bodies of each kind, against NumPy in float64."""

from typing import Literal

import numpy as np
import pytest
from ml_dtypes import bfloat16

import cannery
from cannery import FLOATS, ops
from cannery.cases.generating.samples import sample_call
from cannery.primitives import exp, index_along, log, max_of, mean_of, sum_of
from tests.support import run_python

pytestmark = pytest.mark.usefixtures("own_registry")

X = np.random.default_rng(0).normal(size=(3, 3, 3))


def run(*inputs, **attrs):
    ports = cannery.operators()["Mine"].definition.inputs
    return [*cannery.run("Mine", dict(zip(ports, inputs, strict=False)), attrs).values()]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_inputs_line_up_by_the_names_of_their_axes(axis):
    @cannery.elementwise("Mine", "x: T[*a, n @ axis, *b], w: T[n], bias?: T[*b] -> y: T[*a, n, *b]", FLOATS)
    def scaled(x, w, bias, *, axis=1, gain=2.0):
        return x * w * gain if bias is None else x * w * gain + bias

    weights, bias = np.arange(3.0), X[(0,) * (axis % 3 + 1)][...]
    expected = np.moveaxis(np.moveaxis(X, axis, -1) * weights, -1, axis)
    np.testing.assert_allclose(run(X, weights, axis=axis)[0], 2 * expected)
    np.testing.assert_allclose(run(X, weights, bias, axis=axis, gain=3)[0], 3 * expected + bias)


def test_axes_in_another_order_are_refused_and_not_misread():
    cannery.elementwise("Mine", "a: T[m, n], b: T[n, m] -> y: T[m, n]", FLOATS)(lambda a, b: a + b)
    with pytest.raises(cannery.DefinitionError, match="axes of b are not in the order"):
        run(X[0], X[1])


@pytest.mark.parametrize(
    "signature", ["a: T[m, n] -> y: T[n, m]", "a: T[m, n] -> y: T[m, n, 2]", "a: T[m, n] -> y: T[m * n]"]
)
def test_an_output_that_is_not_in_the_inputs_order_is_refused(signature):
    cannery.elementwise("Mine", signature, FLOATS)(lambda a: a)
    with pytest.raises(cannery.DefinitionError, match=r"axes of y|y has the axis"):
        run(X[0])


def test_a_formula_goes_through_lists_in_step():
    cannery.elementwise("Mine", "a*: T, b*: T, k: T[*ones()] -> y*: T", FLOATS, broadcasts=False)(
        lambda a, b, k: a + k * b
    )
    first, second = run([X, X[0, 0]], [X, X[1, 1]], np.array([2.0]))[0]
    np.testing.assert_allclose(first, 3 * X)
    np.testing.assert_allclose(second, X[0, 0] + 2 * X[1, 1])
    with pytest.raises(cannery.ShapeError, match="lists of one length"):
        run([X, X], [X], np.array(2.0))


@pytest.mark.parametrize(
    ("signature", "over", "axes"),
    [
        ("x: T[m, n, k] -> y: T[m, k]", "n", 1),
        ("x: T[m, n, k] -> y: T[n]", ["m", "k"], (0, 2)),
        ("x: T[..., k] -> y: T[k]", "...", (0, 1)),
        ("x: T[m, n, k] -> y: T[n, k]", 0, 0),
    ],
)
def test_the_axes_to_fold(signature, over, axes):
    cannery.rowwise("Mine", signature, FLOATS, over=over)(lambda x: max_of(x) - mean_of(x))
    np.testing.assert_allclose(run(X)[0], X.max(axes) - X.mean(axes))


def test_an_output_that_keeps_a_folded_axis_in_place_of_another_is_refused():
    cannery.rowwise("Mine", "x: T[m, n] -> y: T[n]", FLOATS, over="n")(lambda x: sum_of(x))
    with pytest.raises(cannery.DefinitionError, match="axes of y"):
        run(X[0])


def test_a_formula_that_asks_for_an_index_takes_no_blocked_layout():
    cannery.elementwise("Mine", "x: T -> y: T", FLOATS)(
        lambda x: cannery.where(index_along(-1) > index_along(-2), 0, x)
    )
    np.testing.assert_array_equal(run(X)[0], np.tril(X))
    with pytest.raises(cannery.FormatError, match="cannot take FRACTAL_NZ"):
        cannery.run("Mine", {"x": np.ones((1, 1, 16, 16))}, formats={"x": "FRACTAL_NZ"})


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_exponential_beyond_float64_does_not_spoil_a_result_that_fits(dtype, exact):
    cannery.rowwise("Mine", "x: T[..., n] -> y: T[...]", FLOATS, over="n")(lambda x: log(sum_of(exp(x))))
    x = np.array([[100, 100], [1000, 1000]], dtype)
    np.testing.assert_allclose(cannery.run("Mine", {"x": x}, exact=exact)["y"], x[:, 0] + np.log(2), rtol=1e-3)


def test_over_means_an_axis_before_the_attribute_that_is_its_size():
    cannery.rowwise("Mine", "x: T[b, g, k] -> y: T[b, k]", FLOATS, over="g")(lambda x, *, g=2: sum_of(x))
    np.testing.assert_allclose(run(X[:, :2])[0], X[:, :2].sum(1))


@pytest.mark.parametrize(
    ("signature", "over", "formula", "message"),
    [
        ("x: T[b, n], z?: T[b, n] -> y: T[b]", "n", lambda x, z: x + sum_of(x), "still varies"),
        ("x: T[b, n], z: T[b, m] -> y: T[b]", "n", lambda x, z: sum_of(x), "z has the axis m"),
        ("x: T[b, n], z: T[b, n], w?: T[m] -> y: T[b, n]", "m", lambda x, z, w: x - sum_of(x), "is no axis"),
        ("x: T, z: T -> y: T", -1, lambda z, x: x - z, "the inputs come as x, z"),
        ("x: T, z: T -> y: T", -1, lambda x: x, "does not fit the inputs"),
        ("x: T, z: T -> y: T", None, lambda x, z: sum_of(x), "with rowwise"),
    ],
)
def test_a_formula_that_does_not_fit_its_signature_is_refused(signature, over, formula, message):
    def declare_and_run():
        options = {} if over is None else {"over": over}
        (cannery.rowwise if options else cannery.elementwise)("Mine", signature, FLOATS, **options)(formula)
        run(X[0], X[1])

    with pytest.raises(cannery.DefinitionError, match=message):
        declare_and_run()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_a_numpy_body_may_return_an_input_that_it_also_overwrites(dtype):
    cannery.arraywise("Mine", "a: T[n] -> a: T[n], old: T[n]", [dtype])(lambda a: (a + 1, a))
    assert [each.tolist() for each in run(np.array([1, 2], dtype))] == [[2, 3], [1, 2]]


@pytest.mark.parametrize("declare", [cannery.elementwise, cannery.arraywise])
def test_an_optional_output_is_absent_when_its_condition_fails(declare):
    @declare(
        "Mine",
        "x: T[n], z?: T[n] -> y: T[n], z?: T[n], total?: T[n], half?: T[n]",
        FLOATS,
        only_if={"total": "z", "half": "halves"},
    )
    def body(x, z, *, halves=False):
        return (-x, None, None, x / 2) if z is None else (-x, z * 2, x + z, x / 2)

    def listed(*inputs, **attrs):
        return [each if each is None else each.tolist() for each in ops.Mine(*inputs, **attrs)]

    assert listed(np.array([4.0])) == [[-4], None, None, None]
    assert listed(np.array([4.0]), np.array([1.0]), halves=True) == [[-4], [2], [5], [2]]


def test_an_optional_output_is_absent_with_the_input_that_gives_its_size():
    cannery.arraywise("Mine", "x: T[n], z?: T[m] -> y: T[n], w?: T[m]", FLOATS)(lambda x, z: (x, z))
    assert ops.Mine(X[0, 0])[1] is None
    assert run(X[0, 0], np.ones(2))[1].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("size", "body", "message"), [("?", lambda x: x * 1j, "complex"), ("n", lambda x: None, "nothing")]
)
def test_a_numpy_body_that_would_lose_a_result_is_refused(size, body, message):
    cannery.arraywise("Mine", f"x: T[n] -> y: T[{size}]", FLOATS)(body)
    with pytest.raises(cannery.DefinitionError, match=f"gives y {message}"):
        run(X[0, 0])


def test_a_step_whose_folded_output_still_varies_is_refused():
    cannery.operator("Mine", "x: T[m, n] -> y: T[m]", FLOATS)(
        lambda program, x, y: program.reduce(lambda x: x - max_of(x), [x], [y], [1])
    )
    with pytest.raises(cannery.DefinitionError, match="still varies"):
        run(X[0])


@pytest.mark.parametrize(
    ("declare", "signature", "options"),
    [
        (cannery.arraywise, "x: T[*a, n @ i, *b], z: T[*c, n @ j, *d] -> y: T[n]", {"attrs": {"i": 0, "j": int}}),
        (cannery.arraywise, "x: T[*a, n @ i, *b], z: T[*c, n @ i, *d] -> y: T[n]", {"attrs": {"i": 0}}),
        (cannery.arraywise, "x: T[*a, n @ i, *b] -> y: T[n]", {"attrs": {"i": 2}, "domain": {"i": [2, -3]}}),
        (cannery.rowwise, "x: T -> y: T", {"over": 2}),
        (cannery.arraywise, "x: T[n] -> y: T[n]", {"attrs": {"table": np.ndarray}}),
        (cannery.elementwise, "x: T, z: T -> x: T", {}),
    ],
)
def test_the_derived_sampler_draws_valid_calls(declare, signature, options):
    declare("Mine", signature, ["float32"], **options)(lambda *inputs, **attrs: inputs[0])
    operator = cannery.operators()["Mine"]
    for seed, shape in enumerate([(5,), (2, 3), (2, 3, 4, 5)] * 8):
        call = sample_call(operator, operator.columns()[0], shape, seed)
        assert cannery.infer("Mine", call.inputs, call.attrs)
        assert all(call.attrs[name] in values for name, values in options.get("domain", {}).items())


def test_over_must_name_something():
    with pytest.raises(cannery.DefinitionError, match="over='m' names no axis"):
        cannery.rowwise("Mine", "x: T[..., n] -> y: T[...]", FLOATS, over="m")(lambda x: sum_of(x))


def test_a_numpy_body_gets_wide_floats_and_is_rounded_once():
    cannery.arraywise("Mine", "x: T[n] -> y: T[], at: int32[]", FLOATS)(lambda x: (x.cumsum()[-1], x.argmax()))
    total, position = run(np.ones(4096, bfloat16))
    assert (total.dtype, float(total), position.dtype) == (bfloat16, 4096, np.int32)


def test_a_numpy_body_that_breaks_its_signature_is_refused():
    cannery.arraywise("Mine", "x: T[n] -> y: T[n]", FLOATS)(lambda x: x[:1])
    with pytest.raises(cannery.DefinitionError, match=r"gives y the shape \(1,\), not the \(3,\)"):
        run(X[0, 0])


def test_keyword_only_parameters_are_the_attributes():
    @cannery.arraywise("Mine", "x: T[n] -> y: T[n]", FLOATS)
    def body(x, *, lambda_: float, weights=(0.5, 1), grid: list[list[int]] = ((1,),), mode: Literal["a", "b"] = "b"):
        return x * lambda_ * sum(weights) + grid[0][0]

    attrs = cannery.operators()["Mine"].definition.attrs
    assert {name: each.type for name, each in attrs.items()} == {
        "lambda": "float",
        "weights": "listFloat",
        "grid": "listListInt",
        "mode": "str",
    }
    np.testing.assert_allclose(ops.Mine(X[0, 0], lambda_=2), 3 * X[0, 0] + 1)
    with pytest.raises(cannery.AttrError, match=r"mode is 'c'"):
        ops.Mine(X[0, 0], lambda_=2, mode="c")


def test_the_forms_without_axes_are_cases_of_the_same():
    @cannery.elementwise("Mine", inputs=("a", "b"), output="z", dtypes=FLOATS, result="bool", attrs={"margin": 0.5})
    def exceeds(first, second, margin):
        return first > second + margin

    assert cannery.operators()["Mine"].signature == "a: T, b: T -> z: bool"
    np.testing.assert_array_equal(run(X, X[0])[0], X[0] + 0.5 < X)


def test_a_family_is_loaded_when_it_is_first_named():
    printed = run_python("""
        import sys
        from cannery import ops
        ops.relu, ops.L2Loss
        print(sorted({name.split(".")[2] for name in sys.modules if name.startswith("cannery.catalog.")}))
        print([name for name in vars(ops) if name[0] != "_"], "torch" in sys.modules)
    """)
    assert printed.splitlines() == ["['activations', 'index', 'reductions']", "['relu'] False"]


def test_an_own_operator_takes_the_name_of_a_built_in_one_but_not_its_gradient():
    printed = run_python("""
        import torch, cannery, cannery.torch
        cannery.elementwise("RmsNorm", "x: T -> y: T", cannery.FLOATS)(lambda x: x + 1)
        print(cannery.ops.rms_norm(torch.ones(1)).item(), end=" ")
        print(*map(cannery.torch.is_differentiable, ["RmsNorm", "AddRmsNorm"]))
        cannery.ops.relu
        try:
            cannery.elementwise("Relu", "x: T -> y: T", cannery.FLOATS)(lambda x: x)
        except cannery.DefinitionError as error:
            print("in use" in str(error))
    """)
    assert printed.splitlines() == ["2.0 False True", "True"]

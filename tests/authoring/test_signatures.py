"""What a signature infers, refuses and samples. Expected shapes are worked out by hand."""

import pytest

import cannery
from cannery import TensorSpec
from cannery.cases.generating.samples import sample_call
from cannery.runtime.structure import flatten

pytestmark = pytest.mark.usefixtures("own_registry")

SWIGLU = "x: T[*a, 2*n @ dim, *b] -> y: T[*a, n, *b]", {"dim": -1}
QUANT = "x: T[..., n], smooth?: T[n] -> y: int8[..., n], scale: float32[...]", {}
MX = "x: T[*a, n @ axis, *b] -> y: T[*a, n, *b], scale: T[*a, blocks(n, 2*block), *b, 2]", {"axis": -1, "block": 32}
NORM = "x: T[..., *n], gamma: T[*n] -> y: T[..., *n], rstd: T[..., *ones(n)]", {}
FLAT = "x: T[m, *s], w: T[size(s) + 1], b: T[~s], k: T[*ones()] -> y: T[m, size(s)]", {}
EITHER = "x: T[..., n], b: T[n] | [..., n] -> y: T[..., n]", {}
OPEN_CHOICE = "x: T[..., *n], g: T[*n], b: T[*n] | [..., *n] -> y: T[..., *ones(n)]", {}
BROADCAST = "a: T[~s], b: T[~s] -> y: T[*s]", {}
ALL = [SWIGLU, QUANT, MX, NORM, FLAT, EITHER, OPEN_CHOICE, BROADCAST]


def declare(signature, attrs=None, **options):
    cannery.operator("Mine", signature, ["float32"], attrs, **options)(lambda program, *views: None)
    return cannery.operators()["Mine"]


def infer(declared, shapes, **attrs):
    ports = declare(*declared).definition.inputs
    inputs = {port: TensorSpec(shape, "float32") for port, shape in zip(ports, shapes, strict=False)}
    return [spec.shape for spec in cannery.infer("Mine", inputs, attrs).values()]


@pytest.mark.parametrize(
    ("declared", "shapes", "attrs", "expected"),
    [
        (SWIGLU, [(3, 8, 5)], {"dim": 1}, [(3, 4, 5)]),
        (SWIGLU, [(3, 0)], {}, [(3, 0)]),
        (SWIGLU, [(-1, -1)], {}, [(-1, -1)]),
        (SWIGLU, [(-2,)], {}, [(-2,)]),
        (QUANT, [(2, 3, -1), (7,)], {}, [(2, 3, 7), (2, 3)]),
        (QUANT, [(7,)], {}, [(7,), ()]),
        (MX, [(5, 65, 3)], {"axis": -2}, [(5, 65, 3), (5, 2, 3, 2)]),
        (NORM, [(2, -1, 4), (3, -1)], {}, [(2, 3, 4), (2, 1, 1)]),
        (NORM, [(2, 3), (-2,)], {}, [(2, 3), (-1, -1)]),
        (FLAT, [(5, 2, 3), (7,), (3,), (1, 1)], {}, [(5, 6)]),
        (EITHER, [(-1, 3), (2, 3)], {}, [(2, 3)]),
        (OPEN_CHOICE, [(2, 3), (-2,), (2, 3)], {}, [(-1, -1)]),
        (("x: T[b, n], s: T[b, blocks(n, 32)] -> y: T[b, n]", {}), [(2, -1), (2, 4)], {}, [(2, -1)]),
        (("x: T[m * n], z: T[n + 1] -> y: T[m]", {}), [(6,), (3,)], {}, [(3,)]),
        (("x: T[n], z: T[(2 + n) * n] -> y: T[n]", {}), [(-1,), (15,)], {}, [(-1,)]),
        (("x: T[n] -> y: T[size]", {"size": 3}), [(6,)], {}, [(3,)]),
        (BROADCAST, [(2, 1), (3,)], {}, [(2, 3)]),
    ],
)
def test_inference(declared, shapes, attrs, expected):
    assert infer(declared, shapes, **attrs) == expected


@pytest.mark.parametrize(
    ("declared", "shapes", "attrs", "message"),
    [
        (SWIGLU, [(3, 7)], {}, r"x has shape \(3, 7\), but must be \[\*a, 2\*n @ dim, \*b\], where dim is -1"),
        (SWIGLU, [(4,)], {"dim": 1}, "dim is 1, but a tensor of rank 1 has the axes from -1 to 0"),
        (QUANT, [(2, 3), (4,)], {}, "n is 3 in x but 4 in smooth"),
        (("x: T[n + 1] -> y: T[n]", {}), [(0,)], {}, "x has shape"),
        (("x: T[n // 2], z: T[2*n] -> y: T[n]", {}), [(3,), (8,)], {}, "x has shape"),
        (QUANT, [()], {}, r"x has shape \(\), but must be \[\.\.\., n\]"),
        (MX, [(4,)], {"block": 0}, "divides by zero"),
        (MX, [(4,)], {"block": -1}, "block is -1, but no size may be negative"),
        (NORM, [(3,), (2, 3)], {}, r"x has shape \(3,\), .* where n is \(2, 3\) in gamma"),
        (FLAT, [(5, 2, 3), (6,), (3,), ()], {}, r"w has shape \(6,\)"),
        (FLAT, [(5, 2, 3), (7,), (2,), ()], {}, r"b has shape \(2,\), which does not broadcast"),
        (FLAT, [(5, 2, 3), (7,), (3,), (2,)], {}, "k has shape .* must hold one element"),
        (EITHER, [(4, 2, 3), (2, 3)], {}, r"b has shape \(2, 3\), but must be \[n\] or \[\.\.\., n\]"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(declared, shapes, attrs, message):
    with pytest.raises(cannery.CanneryError, match=f"^Mine: .*{message}"):
        infer(declared, shapes, **attrs)


@pytest.mark.parametrize("declared", ALL)
def test_every_sample_fits(declared):
    operator, seen = declare(*declared), set()
    for seed, shape in enumerate([(), (6,), (7,), (0, 3), (2, 5), (3, 4, 5), (2, 1, 2, 3)] * 4):
        call = sample_call(operator, operator.columns()[0], shape, seed)
        assert cannery.infer("Mine", call.inputs, call.attrs)
        seen |= {array.shape for array in flatten(call.inputs)}
    assert len(seen) >= 6


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("x: T", "inputs -> outputs"),
        ("x T -> y: T", "cannot read a port"),
        ("x: T[n ** 2] -> y: T[n]", "cannot read the axis"),
        ("x: T[__import__('os')] -> y: T[]", "cannot read the axis"),
        ("x: T[*a, *b] -> y: T[*a]", "nothing tells where the axes of x"),
        ("x: T[m * n] -> y: T[m]", "nothing tells"),
        ("x: T[n] -> y: T[m]", "y has the axis m, which no input"),
        ("x: T[*a, n @ dim, *b] -> y: T[n]", "`@ dim` names no integer attribute"),
        ("x: T[n], z: T[*n] -> y: T[n]", "both for one axis and for any number"),
        ("x: T[*s] -> y: T[s + 1]", "both for one axis"),
        ("x: T[n * n] -> y: T[n]", "nothing tells"),
        ("x: T[n] -> y: T[size(2)]", "cannot read the axis"),
        ("x: T[n] -> y?*: T[n]", "cannot be an optional list"),
        ("x: T[?] -> y: T[]", "x is an input"),
        ("x: T[n], x: T[n] -> y: T[n]", "two ports named x"),
        ("x: U[n] -> y: T[n]", "unknown dtype 'U'"),
        ("x*N: T[n] -> y: T[n]", "names no integer attribute"),
        ("x: T[n] -> y: T[n], z: T", "every output needs its axes"),
        ("x: T[n] -> y*: T[n]", "y is a list, so it needs a count"),
        ("x: T[n] -> y: T[?]", "use arraywise"),
    ],
)
def test_a_faulty_signature_is_refused_at_its_place(signature, message):
    with pytest.raises(cannery.DefinitionError, match=rf"test_signatures\.py:\d+: Mine: .*{message}"):
        declare(signature)
    assert "Mine" not in cannery.operators()


def test_a_shape_rule_that_slices_an_unknown_rank_gives_an_unknown_rank():
    operator = declare("x: T -> y: T", shape=lambda x: x.shape[:-1])
    assert cannery.infer("Mine", {"x": TensorSpec((-2,), "float32")})["y"].rank is None
    cannery.impl(operator.name, shape=lambda x: x.shape[:-1])
    with pytest.raises(cannery.ShapeError, match="unknown rank has no axes"):
        cannery.infer("Mine", {"x": TensorSpec((-2,), "float32")})

"""No intermediate overflows or vanishes: every float operator at the ends of its dtypes, against a wider reference."""

import numpy as np
import pytest

import cannery
from cannery import ops
from cannery.cases.generating.samples import sample_call
from cannery.model.dtypes import COMPLEX, FLOATS
from cannery.runtime.structure import flatten, map_ports
from tests.catalog.records import COMPUTING, RECORDS
from tests.catalog.test_values import OPERATORS, ask, assert_agrees, is_exact, keywords_for, with_magnitudes
from tests.support import HAS_LONG_DOUBLE, is_complex, limits_of, narrowed, widened
from tests.tiers import THOROUGH, some

pytestmark = pytest.mark.optimised  # range faults are flags that the machine code raises

SHAPES = [(2, 40), (9, 3)]  # few, since each takes kernels of its own
SEEDS = 40 if THOROUGH else 12


def float_columns(name):
    """By dtype, one for each float or complex dtype that a first such input has."""
    found = {}
    for column in OPERATORS[name].columns():
        dtypes = [dtype for dtype, _ in column.inputs.values() if dtype in (*FLOATS, *COMPLEX)]
        found.setdefault(next(iter(dtypes), None), column)
    return {dtype: column for dtype, column in found.items() if dtype is not None}


ROUNDING = [name for name in COMPUTING if RECORDS[name].ulps and float_columns(name)]


def at_extremes(random, array, level):
    """The array's signs and proportions, at one of the sizes where a square or a sum leaves the range."""
    limits = limits_of(array.dtype)
    most, least = float(limits.max), float(limits.tiny)
    sizes = np.array(
        [most, 4 * most**0.5, most ** (1 / 3) * 2, 1, least**0.5 / 64, least**0.5 / 2**12, least * 8, least / 8]
    )
    size = sizes[random.integers(len(sizes), size=array.shape)] if level >= len(sizes) else sizes[level]
    wide = widened(array)
    largest = max(np.abs(wide.real).max(initial=0), np.abs(wide.imag).max(initial=0)) or 1
    return narrowed(np.asarray(wide / largest * size), array.dtype)


def extreme_inputs(call, seed):
    random = np.random.default_rng(seed)
    described, shared = iter(flatten(call.described)), random.integers(9)

    def disturbed(_, array):
        if isinstance(next(described), cannery.Fixed) or is_exact(array) or array.dtype == "int4":
            return array
        return at_extremes(random, array, shared if seed % 3 == 0 else random.integers(9))

    return map_ports(disturbed, call.inputs)


def in_long_double(array):
    return widened(array).astype(np.result_type(widened(array), np.longdouble))


def where_it_fits(actual, exact):
    """Of a complex number that overflows, neither part says much."""
    with np.errstate(all="ignore"):
        fits = np.abs(exact) < float(limits_of(actual.dtype).max) if is_complex(actual) else True
    return np.where(fits, actual, np.zeros((), actual.dtype)), np.where(fits, exact, 0)


def check(name, column, call, seed, widen):
    record, inputs, keywords = RECORDS[name], extreme_inputs(call, seed), keywords_for(name, column, call)
    wide = map_ports(lambda _, array: array.copy() if is_exact(array) else widen(array), inputs)
    expected = ask(record.reference, wide, keywords)
    magnitudes = ask(record.magnitude, wide, keywords) if record.magnitude else (0,)
    given = map_ports(lambda _, array: array.copy(), {port: held for port, held in inputs.items() if held is not None})
    outputs = cannery.run(name, given, call.attrs, formats=call.formats, exact=seed % 4 == 3)
    for position, (port, wanted) in enumerate(zip(OPERATORS[name].definition.outputs, expected, strict=True)):
        for actual, each, size in with_magnitudes(outputs.get(port), wanted, magnitudes[position % len(magnitudes)]):
            where = f"{port}, seed {seed}, in {keywords['dtypes']}"
            assert_agrees(*where_it_fits(actual, each), record.ulps, size, where)


@pytest.mark.parametrize("name", ROUNDING)
def test_results_that_fit_are_right(name):
    columns = [*enumerate(float_columns(name).items())]
    # Halves are computed in float32, so the ends of float16 say least.
    telling = [(number, (dtype, column)) for number, (dtype, column) in columns if THOROUGH or dtype != "float16"]
    for number, (_, column) in some(telling or columns, 1, name):
        is_double = any(dtype in ("float64", "complex128") for dtype, _ in column.inputs.values())
        call = sample_call(OPERATORS[name], column, SHAPES[number % 2], number)
        for seed in range(SEEDS if HAS_LONG_DOUBLE or not is_double else 0):
            check(name, column, call, seed, in_long_double if is_double and RECORDS[name].has_long_double else widened)


def both_ways(name, *inputs, **attrs):
    """The first output of `ops`, and of a golden."""
    ports = OPERATORS[name].definition.inputs
    for exact in (False, True):
        given = {
            port: np.copy(each) if isinstance(each, np.ndarray) else each
            for port, each in zip(ports, inputs, strict=False)
        }
        yield next(iter(cannery.run(name, given, attrs, exact=exact).values()))


F32, F64 = np.float32, np.float64


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    [
        ("Sigmoid", [np.array([-900 + 2j, -20000 + 2j])], {}, [0, 0]),
        ("TanhGrad", [F32([1e20]), F32([1e-20])], {}, [-1e20]),
        ("ReduceMean", [F32([3e38] * 40), [0]], {}, 3e38),
        ("ReduceMean", [F64([1.5e308] * 40), [0]], {}, 1.5e308),
        ("ReduceSum", [F32([3e38, 3e38, -3e38]), [0]], {}, 3e38),
        ("ReduceProd", [F32([2.0**100] * 200 + [3] + [2.0**-100] * 200), [0]], {}, 3),
        ("ReduceProd", [np.float16([2.0**-14] * 40 + [3] + [2.0**14] * 40), [0]], {}, 3),
        ("L2Loss", [F32([2.4e19])], {}, 2.88e38),
        ("SquareSumV1", [F32([2.0**-80] * 2**16)], {"axis": [0]}, 2.0**-144),
        ("LayerNormV3", [F32([-3e38, 3e38]), F32([1, 1]), F32([0, 0])], {}, [-1, 1]),
        ("ApplyAdagradD", [F32([0, 0]), F32([0, 0]), F32([1]), F32([1e-30, -1e30])], {}, [-1, 1]),
        ("ApplyAdagradD", [F64([0, 0]), F64([0, 0]), F64([1]), F64([1e-200, -1e200])], {}, [-1, 1]),
        ("MatMul", [F32([[3e38, 3e38, -3e38]]), F32([[2], [1], [2]])], {}, [[3e38]]),
        ("MatMul", [np.full((1, 4096), 2.0**-76, F32), np.full((4096, 1), 2.0**-76, F32)], {}, [[2.0**-140]]),
        ("Range", [F64([-1.5e308]), F64([1.5e308]), F64([1e308])], {}, [-1.5e308, -0.5e308, 0.5e308]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_known_faults(name, inputs, attrs, expected):
    if inputs[0].dtype == F64 and not HAS_LONG_DOUBLE:
        pytest.skip("this machine has no type wider than float64")
    for result in both_ways(name, *inputs, **attrs):
        np.testing.assert_allclose(result, expected, rtol=1e-6)


def test_a_constant_channel_has_no_negative_variance():
    x, ones = np.full((7, 2, 11, 13), 1234.567, F32), np.ones(2, F32)
    for count in range(1, 8):  # the rounded sums fall on either side
        y, _, variance, *_ = ops.bn_training_update_v3(
            x[:count], *ops.bn_training_reduce(x[:count]), ones, ones, epsilon=1e-5
        )
        assert np.isfinite(y).all()
        assert (variance >= 0).all()


def test_a_rerun_finds_its_inputs_as_they_were():
    for _ in range(3):  # the later calls use the kept plan
        x = np.full(5, 3e38, F32)
        assert ops.add_n([x, x, -x], N=3, out=x).tolist() == [F32(3e38)] * 5
        y = F32([1e20])
        assert ops.tanh_grad(y, F32([2.0**-70]), out=y).tolist() == [pytest.approx(-1e40 * 2.0**-70)]
        x, ones, running = np.full((64, 1), 3e38, F32), np.ones(1, F32), [F32([4]), F32([4])]
        y, *_ = ops.bn_training_update(
            x, F32([-3e38]), F32([3e38]), F32([1e-3]), ones, *running, factor=0.5, epsilon=1e6
        )
        assert running[0].tolist() == [pytest.approx(2 - 3e38 / 128)]
        assert y.ravel().tolist() == [pytest.approx(3e38 * (1 + 1 / 64) * 1e-6)] * 64


def test_a_fault_on_another_thread_is_seen():
    x = np.ones((4096, 1024), F32)
    for row in (0, 2047, 4095):
        x[row] = 3e38
        assert ops.reduce_mean(x, [1])[row] == F32(3e38)
        x[row] = 1


def test_hand_written_kernels_sum_beyond_the_range():
    _, values = cannery.coalesce(np.zeros((1, 3), np.int64), F32([3e38, 3e38, -3e38]), (1,))
    assert values.tolist() == [F32(3e38)]
    slots = np.zeros(3, np.int32)
    _, values = ops.coalesce_sparse(slots[:1], slots, slots[:, None], F32([3e38, 3e38, -3e38]))
    assert values.tolist() == [F32(3e38)]
    streams, comb = np.full((1, 3, 40), 3e38, F32), np.tile(F32([[1], [1], [-1]]), (1, 1, 3))
    assert (ops.hc_post(streams[:, 0], streams, np.zeros((1, 3), F32), comb) == F32(3e38)).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_optimiser_mends_only_what_left_the_range(dtype):
    var, accum, grad = np.zeros((3, 300_001), dtype)
    grad[:] = 2
    grad[[0, 5000, -1]] = [2.0**-100, 2.0**100, 2.0**-90]
    ops.apply_adagrad_d(var, accum, np.ones(1, dtype), grad)
    assert (var == -1).all()  # a second step on any tile would show
    assert np.flatnonzero(accum != 4).tolist() == [0, 5000, 300_000]

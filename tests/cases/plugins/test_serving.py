import ml_dtypes
import numpy as np
import pytest

import cannery
from cannery.cases.generating.samples import sample_call
from cannery.cases.plugins.serving import serve
from cannery.cases.plugins.writing import servable
from cannery.kernels.values import Precision
from cannery.model.dtypes import as_dtype
from cannery.model.formats import as_tag
from cannery.runtime.plans import Settings
from cannery.runtime.structure import flatten, map_ports
from tests.support import BFLOAT16, assert_same, narrowed, widened
from tests.tiers import covering

# TTK's own table.
PROMOTED = {
    **dict.fromkeys(("float16", "bfloat16", "float8_e5m2", "float8_e4m3fn", "float8_e8m0fnu", "hifloat8"), "float32"),
    "float32": "float64",
    "complex32": "complex64",
    "complex64": "complex128",
}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(6, 10))


def promoted(array):
    name = as_dtype(array.dtype).replace("e8m0", "e8m0fnu")
    return widened(array).astype(PROMOTED[name]) if name in PROMOTED else array


def promoted_output(array):
    return array if as_dtype(array.dtype) == "float8_e8m0" else promoted(array)


def by_port(ports, pick):
    return tuple(
        tuple(map(pick, held)) if isinstance(held, list) else None if held is None else pick(held) for held in ports
    )


def columns_that_widen(operator):
    """One column for each way in which its dtypes widen. bfloat16 goes as float16 does, and most 8-bit floats alike."""

    def way_of(dtype):
        if dtype is not None and dtype.is_float and dtype.bits <= 8:
            return "scale" if dtype == "float8_e8m0" else f"{dtype.bits} bits"
        return PROMOTED.get(dtype)

    def widening(column):
        return tuple(way_of(dtype) for dtype, _ in (*column.inputs.values(), *column.outputs.values()))

    # Data of the other 8-bit floats may fit float8_e4m3fn too, and a call that it leaves in doubt is refused.
    by_preference = sorted(operator.columns(), key=lambda column: "e4m3" not in repr(column.inputs))
    found = {widening(column): column for column in reversed(by_preference)}
    columns = [column for key, column in found.items() if any(key[: len(column.inputs)])]
    return covering(columns, lambda column: enumerate(widening(column)))


WIDENING = [each for each in servable() if columns_that_widen(each) and "FooTest" not in each.name]


@pytest.mark.parametrize("operator", WIDENING, ids=lambda each: each.name)
def test_every_operator_takes_widened_inputs(operator, monkeypatch):
    # Only the choice of dtypes is at stake, so no kernel need be compiled for those that a column has.
    monkeypatch.setattr(
        "cannery.cases.plugins.serving.Settings", lambda tags, **_: Settings(tags, None, Precision.REFERENCE)
    )
    for column in columns_that_widen(operator):
        call = sample_call(operator, column, (4, 16))
        for array in flatten(call.inputs):
            if array.dtype == "float8_e4m3fn":
                array.flat[:1] = 15 / 128  # no other 8-bit float holds this, so a few values tell their dtype
        narrow = cannery.run(
            operator.name,
            map_ports(lambda _, a: a.copy(), call.inputs),
            call.attrs,
            formats=call.formats,
            reference=True,
        )
        inputs = map_ports(lambda _, array: promoted(array), call.inputs)
        outputs = map_ports(lambda _, array: promoted_output(array), narrow)
        if all(promoted(array) is array for array in flatten(call.inputs)):
            continue
        tags = {port: as_tag(call.formats.get(port, "ND")) for port in (*inputs, *operator.definition.outputs)}
        results = serve(
            operator.name,
            list(inputs.values()),
            call.attrs
            | {
                "golden_mode": "Promote",
                "input_dtypes": by_port(inputs.values(), lambda array: as_dtype(array.dtype)),
                "output_dtypes": by_port(
                    map(outputs.get, operator.definition.outputs), lambda array: as_dtype(array.dtype)
                ),
                "input_formats": [tags[port].format for port in inputs],
                "output_formats": [tags[port].format for port in operator.definition.outputs],
            },
        )
        for result, expected in zip([each for each in results if each is not None], flatten(narrow), strict=True):
            if as_dtype(expected.dtype) == "uint1":
                expected = np.packbits(expected.view("uint8"), bitorder="little")
            result = result.view(as_dtype(result.dtype).numpy)  # TTK holds float4 in a type of en_dtypes
            assert (result.dtype, result.shape) == (promoted_output(expected).dtype, expected.shape)
            if np.isinf(widened(expected)).any():  # the wider dtype holds what overflows the other
                result = narrowed(widened(result), expected.dtype)
            np.testing.assert_allclose(widened(result), widened(expected), rtol=0.02, atol=0.02)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("Exp", [X], {}, np.exp(X)),
        ("Sigmoid", [X], {}, 1 / (1 + np.exp(-X))),
        ("SoftmaxV2", [X], {"axes": [-1]}, softmax(X)),
        ("MatMulV3", [X, X.T, None, None], {}, X @ X.T),
        ("L2Loss", [X], {}, (X * X).sum() / 2),
        ("ReduceMean", [X, np.int32([0])], {}, X.mean(0)),
        ("Mul", [X + 1j, X - 2j], {}, (X + 1j) * (X - 2j)),
    ],
)
@pytest.mark.parametrize("mode", [{"golden_mode": "Promote"}, {}], ids=["told", "older TTK"])
def test_float64_keeps_its_precision(op, inputs, attrs, expected, mode):
    (result,) = serve(op, inputs, attrs | mode | {"output_dtypes": (expected.dtype.name,)})
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(result, expected, rtol=1e-13, atol=1e-14)


def test_outputs_widen_each_by_its_own_step():
    x, one = X.astype("f4"), np.ones(10)  # from a float16 x with float32 parameters
    attrs = {"begin_norm_axis": 1, "begin_params_axis": 1, "golden_mode": "Promote"}
    y, mean, _ = serve("LayerNormV3", [x, one, 0 * one], attrs)
    assert (y.dtype, mean.dtype) == (np.float32, np.float64)
    np.testing.assert_allclose(mean.ravel(), x.astype("f8").mean(1), rtol=1e-13)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_blocked_output_is_widened_in_its_layout(dtype):
    a, b = RANDOM.integers(9, size=(2, 32, 32)).astype(dtype)
    keywords = {"golden_mode": "Promote", "output_dtypes": (dtype,), "output_formats": ("FRACTAL_NZ",)}
    (y,) = serve("MatMulV2", [a, b], keywords)
    assert_same(y, (a @ b).reshape(2, 16, 2, 16).transpose(2, 0, 1, 3))


def test_a_cast_is_not_narrowed_unless_ttk_asks():
    x = X.astype("f4")
    assert_same(serve("Cast", [x], {"dst_type": 1, "golden_mode": "Promote", "output_dtypes": ("float32",)})[0], x)
    assert_same(serve("Cast", [x], {"dst_type": 1, "golden_mode": "Enable"})[0], x.astype("f2"))
    whole = np.int32([2049])  # nothing to widen, so TTK leaves output_dtypes as it is
    keywords = {"dst_type": 1, "golden_mode": "Promote", "output_dtypes": ("float16",)}
    assert_same(serve("Cast", [whole], keywords)[0], whole.astype("f2"))


def test_complex32_is_pairs_both_ways():
    pairs = np.float16([[1, 2], [3, -1]])
    (y,) = serve("Mul", [pairs, pairs], {"input_dtypes": ("complex32",), "output_dtypes": ("complex32",)})
    assert_same(y, np.float16([[-3, 4], [8, -6]]))
    assert_same(serve("Mul", [pairs, pairs], {"input_dtypes": ("float16", "float16")})[0], pairs * pairs)


def test_lists_come_in_as_sequences_and_go_out_flat():
    x = X.astype(BFLOAT16)
    assert_same(serve("AddN", [(x, x)], {"N": 2, "input_dtypes": (("bfloat16", "bfloat16"),)})[0], x + x)
    for part, expected in zip(serve("Unpack", [x], {"num": 6, "axis": 0}), x, strict=True):
        assert_same(part, expected)


def test_a_scalar_gets_its_shape_back():
    (y,) = serve("ExpandDims", [np.float32([7]), np.int32([0])], {"input_ori_shapes": ((), ())})
    assert_same(y, np.float32([7]))


def test_an_input_that_is_written_in_place_stays_as_it_was():
    ref = X.astype("f4")
    (result,) = serve("AssignAdd", [ref, ref], {})
    assert_same(ref, X.astype("f4"))
    assert_same(result, 2 * ref)


def test_formats_decide_the_channel_axis():
    x = RANDOM.integers(9, size=(2, 3, 3, 3)).astype("f4")
    for layout, axes in (("NCHW", (0, 2, 3)), ("NHWC", (0, 1, 2))):
        total, _ = serve("BNTrainingReduce", [x], {"input_formats": (layout,)})
        assert_same(total, x.sum(axes))


def test_a_dtype_that_no_column_widens_to_is_refused():
    with pytest.raises(cannery.DTypeError, match="LogicalNot: x is float64"):
        serve("LogicalNot", [X], {"golden_mode": "Promote"})


PROMOTE = {"golden_mode": "Promote"}


@pytest.mark.parametrize("dtype", ["float16", BFLOAT16, "float32", "float64"], ids=str)
def test_an_empty_segment_holds_the_limit_of_the_rows_own_dtype(dtype):
    x = X.astype(dtype)
    (y,) = serve("UnsortedSegmentMax", [promoted(x), np.zeros(6, "i4"), np.int32([2])], PROMOTE)
    assert y.dtype == promoted(x).dtype
    assert y.tolist() == [widened(x).max(0).tolist(), [float(ml_dtypes.finfo(dtype).min)] * 10]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_data_that_fits_several_dtypes_is_refused_only_if_that_matters(dtype):
    ones, ids = np.ones((2, 3), dtype), np.int32([0, 1])
    assert_same(serve("UnsortedSegmentMin", [ones, ids, np.int32([2])], PROMOTE)[0], ones)
    with pytest.raises(cannery.DTypeError, match="depends on the row's dtype"):
        serve("UnsortedSegmentMin", [ones, ids, np.int32([3])], PROMOTE)


def test_a_widened_cache_is_rounded_to_its_own_dtype_if_its_data_tells_that():
    def updated(cache):
        inputs = [cache, np.int32([0]), np.full((1, 1, 16), 9.25, "f4"), np.ones(16, "f4")]
        return serve("QuantUpdateScatter", inputs, PROMOTE | {"reduce": "update"})[0]

    only_in_e4m3 = np.full((1, 2, 16), 144, "f4")
    assert updated(only_in_e4m3).tolist() == [[[9] * 16, [144] * 16]]
    with pytest.raises(cannery.DTypeError, match="depends on the row's dtype"):
        updated(0 * only_in_e4m3)


def test_widening_keeps_the_roundings_that_are_part_of_a_meaning():
    assert serve("FloorDiv", [np.ones(1), promoted(np.float32([0.1]))], PROMOTE)[0].tolist() == [10]
    just_above_one = np.full((1, 1), 1 + 2.0**-14)
    (y,) = serve("MatMulV3", [just_above_one, just_above_one], PROMOTE | {"opImplMode": 64})
    assert y.tolist() == [[1]]


def test_a_float32_that_was_widened_is_still_computed_in_float64():
    x = np.float32([-9.5, -10])
    exact = widened(x) / (1 + np.exp(-np.sqrt(8 / np.pi) * (widened(x) + 0.044715 * widened(x) ** 3)))
    assert_same(serve("Gelu", [x], PROMOTE)[0], exact.astype("float32"))

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from cannery import DataError, DefinitionError, DType, Program
from cannery.kernels import schedule
from cannery.kernels.patterns import scatter
from cannery.kernels.values import Precision
from cannery.primitives import argmax_of, max_of
from tests.kernels.running import run_guarded, run_program
from tests.support import BFLOAT16, assert_same, narrowed, random_array, scrambled, widened


@pytest.fixture
def random():
    return np.random.default_rng(0)


def stepped(step, inputs, result, *arguments, precision=Precision.FAST, **options):
    def plan(program, *views):
        getattr(program, step)(*views, *arguments, **options)

    run_guarded(plan, *inputs, result, precision=precision)
    return result


def test_numpy_gets_floats_widened_and_its_results_are_rounded_once():
    ones, total, seen = np.ones(4096, BFLOAT16), np.empty((), BFLOAT16), []

    def add_up(x, y):
        seen.append((x.dtype, y.dtype))
        y[...] = sum(x[1:], x[0])

    run_program(lambda program, x, y: program.numpy(add_up, [x], [y]), ones, total, reference=True)
    run_program(lambda program, x, y: program.numpy(add_up, [x], [y]), ones, total)
    assert total == 4096
    run_program(lambda program, x, y: program.raw_numpy(add_up, [x], [y]), ones, total)
    assert total == 256
    assert seen == [(np.float64, np.float64), (np.float32, np.float32), (BFLOAT16, BFLOAT16)]


def test_numpy_updates_an_output_in_place_and_leaves_integers_alone():
    def update(counts, y):
        assert counts.tolist() == [2**62 + 3]
        for _ in range(counts[0] % 4):
            y[0] += 1

    counts, y = np.int64([2**62 + 3]), np.array([[256.0, 9], [5, 9]], BFLOAT16)
    run_program(lambda program, counts, y: program.numpy(update, [counts], [y]), counts, y[:, 0])
    assert y.tolist() == [[260, 9], [5, 9]]


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "float32", "complex128"])
@pytest.mark.parametrize(
    ("shape", "picks", "axis"),
    [
        ((9, 300), (4, 5), 0),
        ((3, 9, 5), (20,), 1),
        ((40, 9), (2,), -1),
        ((9,), (), 0),
        ((9, 0), (3,), 0),
        ((9, 2), (0,), 0),
    ],
)
def test_gather_is_take(shape, picks, axis, dtype, random):
    x, indices = random_array(random, shape, dtype), np.array(random.integers(-9, 9, picks), "int32")
    expected = np.asarray(x.take(indices, axis))
    for inputs in ([x, indices], [scrambled(random, x), scrambled(random, indices)]):
        assert_same(stepped("gather", inputs, np.empty_like(expected), axis, from_end=True), expected)


@pytest.mark.parametrize("index_dtype", ["uint8", "int64"])
@pytest.mark.parametrize(
    ("shape", "picks", "axis"),
    [((200, 7), (30, 7), 0), ((70, 200), (70, 5000), 1), ((3, 200, 40), (3, 6, 1), 1), ((1, 200), (4, 3), 1)],
)
def test_gather_along_is_take_along_axis(shape, picks, axis, index_dtype, random):
    x, indices = random_array(random, shape, "float32"), random.integers(0, 200, picks).astype(index_dtype)
    expected = np.take_along_axis(x, indices, axis)
    for inputs in ([x, indices], [scrambled(random, x), scrambled(random, indices)]):
        assert_same(stepped("gather_along", inputs, np.empty_like(expected), axis), expected)


@pytest.mark.parametrize(
    ("combine", "dtype"),
    [
        (None, "complex128"),
        (None, "float16"),
        ("add", "complex64"),
        ("add", "int8"),
        ("add", "bool"),
        ("maximum", "bfloat16"),
    ],
)
@pytest.mark.parametrize(
    ("shape", "picks", "axis"),
    [
        ((5, 7), (30, 7), 0),
        ((4, 5), (4, 9), -1),
        ((3, 5, 40), (9, 1), 1),
        ((3, 5, 2, 4), (3, 9, 2, 1), 1),
        ((5, 2), (0, 2), 0),
    ],
)
def test_scatter_along_goes_in_order(shape, picks, axis, combine, dtype, random):
    indices, target = random.integers(-5, 5, picks).astype("int16"), random_array(random, shape, dtype)
    sizes = [*shape]
    sizes[axis] = picks[axis - len(shape) if axis >= 0 else axis]
    source, expected = random_array(random, sizes, dtype), target.copy()
    for place, index in np.ndenumerate(np.broadcast_to(indices, sizes)):
        at = tuple(index if n == axis % len(shape) else each for n, each in enumerate(place))
        expected[at] = getattr(np, combine)(expected[at], source[place]) if combine else source[place]
    for order in "CF":
        inputs = [scrambled(random, indices), scrambled(random, source)]
        assert_same(stepped("scatter_along", inputs, target.copy(order), axis, combine, from_end=True), expected)


@pytest.mark.parametrize("dtype", ["float16", "complex32"])
def test_a_few_rows_of_a_large_target_are_summed_alike(dtype):
    """Only the named rows are widened, so the others keep even the payload of a nan."""
    target, source = np.full((40_000, 4), 0x7E01, "uint16").view("float16"), np.ones((5, 4), "float16")
    target[[3, 39_999]] = 2048
    expected, stored = target.copy(), DType(dtype).numpy
    expected[[3, 39_999]] = [[2052], [2048]]
    inputs = [np.int32([[3], [39_999], [3], [3], [3]]), source.view(stored)]
    assert stepped("scatter_along", inputs, target.view(stored), 0, "add").tobytes() == expected.tobytes()


@pytest.mark.parametrize("last", [299, 0], ids=["distinct", "repeated"])
@pytest.mark.parametrize("dtype", ["bfloat16", "complex32"])
def test_long_rows_are_rounded_once_whether_or_not_one_is_named_twice(dtype, last, random):
    target, source = (random_array(random, (300, 256), dtype) for _ in range(2))
    indices, expected = np.int32([*random.permutation(299), last]), widened(target)
    np.add.at(expected, indices, widened(source))
    actual = stepped("scatter_along", [indices[:, None], source], target, 0, "add")
    assert_same(actual, narrowed(expected, target.dtype))


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("width", [33, 2048 + 37])
@pytest.mark.parametrize(("combine", "low", "high"), [("add", -99, 99), ("multiply", 1, 4)])
def test_chains_of_any_length_are_combined_and_rounded_once(combine, low, high, width, precision, random):
    indices = random.permutation(np.repeat([6, 0, 3, 4], [1, 2, 3, 9]))  # small whole numbers combine exactly
    target, source = (random.integers(low, high, (rows, width)).astype(BFLOAT16) for rows in (7, len(indices)))
    getattr(np, combine).at(expected := widened(target), indices, widened(source))
    actual = stepped("scatter_along", [indices[:, None], source], target, 0, combine, precision=precision)
    assert_same(actual, narrowed(expected, BFLOAT16))


@pytest.mark.parametrize(("shape", "axis"), [((2,), 0), ((3, 2), 1), ((2, 40), 0)], ids=["one", "lines", "chains"])
def test_scattered_sums_are_rounded_once_and_stay_in_range(shape, axis):
    indices = np.zeros([4096 if n == axis else 1 for n in range(len(shape))], "int32")
    ones, huge = np.ones(indices.shape, BFLOAT16), np.repeat([2.0**127, -(2.0**127)], 2048).astype(BFLOAT16)
    actual = stepped("scatter_along", [indices, ones], np.full(shape, 32, BFLOAT16), axis, "add")
    assert (np.moveaxis(actual, axis, -1) == [4128, 32]).all()
    inputs, target = [indices, huge.reshape(ones.shape)], np.zeros(shape, BFLOAT16)
    run_guarded(lambda program, *views: program.scatter_along(*views, axis, "add"), *inputs, target, changed=[2])
    assert not target.any()


@pytest.mark.parametrize("wrong", [-1, 3])
@pytest.mark.parametrize("at", [0, 170_001, -1])
def test_a_bad_index_is_found_among_many(wrong, at):
    indices = np.zeros(300_007, "int32")
    indices[at] = wrong
    with pytest.raises(DataError, match=f"indices holds {wrong}, but"):
        stepped("gather", [np.ones(3), indices], np.empty(indices.shape), 0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((40_000,), 0),
        ((9000, 3), 1),
        ((23, 1025), -1),
        ((5, 1500, 3), 1),
        ((3, 9, 15), 1),
        ((2, 7, 1024 + 23), 1),
        ((0, 3), 1),
    ],
)
def test_a_running_sum_goes_in_order_and_is_rounded_once(shape, axis, dtype, random):
    x = random_array(random, shape, dtype)
    expected = x.cumsum(axis, x.dtype) if dtype == "int8" else narrowed(widened(x).cumsum(axis), x.dtype)
    for order in "CF":
        assert_same(stepped("running_sum", [scrambled(random, x)], np.empty_like(x, order=order), axis), expected)


@pytest.mark.parametrize("width", [1, 16])
def test_a_running_sum_keeps_a_first_negative_zero_and_recovers_from_overflow(width):
    x = np.float16([[-0.0], [6e4], [6e4], [-6e4]]).repeat(width, 1)
    expected = np.float16([[-0.0], [6e4], [np.inf], [6e4]]).repeat(width, 1)
    assert stepped("running_sum", [x], np.empty_like(x), 0).tobytes() == expected.tobytes()


@pytest.mark.parametrize("step", ["gather", "gather_along", "scatter_along"])
@pytest.mark.parametrize(
    ("index", "dtype", "size", "from_end"),
    [
        (3, "int32", 3, True),
        (-1, "int8", 3, False),
        (-4, "int64", 3, True),
        (2**64 - 1, "uint64", 3, True),
        (0, "int32", 0, True),
    ],
)
def test_a_bad_index_is_refused_before_anything_is_written(step, index, dtype, size, from_end):
    table, indices, picked = np.ones(size), np.array([0, index], dtype), np.full(2, 2.0)
    inputs, result = ([indices, picked], table) if step == "scatter_along" else ([table, indices], picked)
    with pytest.raises(DataError, match=f"ids holds {index}, but"):
        stepped(step, inputs, result, 0, name="ids", from_end=from_end)
    assert (table.tolist(), picked.tolist()) == ([1] * size, [2, 2])


@pytest.mark.parametrize(
    ("step", "inputs", "result", "arguments"),
    [
        ("gather", [np.ones((3, 2)), np.int32([0])], np.ones((2, 2)), []),
        ("gather", [np.ones(3), np.float32([0])], np.ones(1), []),
        ("gather", [np.ones(3), np.int32([0])], np.ones(1, "float32"), []),
        ("gather_along", [np.ones((3, 2)), np.int32([[0]])], np.ones((1, 3)), [0]),
        ("scatter_along", [np.int32([0, 0]), np.ones(3)], np.ones(3), [0]),
        ("scatter_along", [np.int32([0]), np.ones(1)], np.ones(3), [0, "divide"]),
        ("batched_product", [np.ones((2, 3)), np.ones((2, 3))], np.ones((2, 3)), []),
        ("batched_product", [np.ones((2, 2), "int64")] * 2, np.ones((2, 2), "int64"), []),
        ("grouped_product", [np.ones((2, 3)), np.ones((2, 3, 4)), np.int64([2])], np.ones((2, 4)), []),
    ],
)
def test_views_that_do_not_fit_a_step_are_refused(step, inputs, result, arguments):
    with pytest.raises(DefinitionError):
        stepped(step, inputs, result, *arguments)


@pytest.mark.parametrize(
    ("sizes", "steps", "dilations", "padding"),
    [
        ((2, 2), (2, 2), (1, 1), [(0, 0)] * 2),
        ((3, 3), (2, 1), (1, 2), [(1, 2), (0, 3)]),
        ((9, 11), (1, 1), (1, 1), [(0, 0)] * 2),
    ],
)
@pytest.mark.parametrize("batch", [0, 2])
def test_pooling_is_a_fold_over_windows(batch, sizes, steps, dilations, padding, random):
    x = random_array(random, (batch, 9, 11, 3), "float32")
    padded = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=-np.inf)
    spans = sliding_window_view(padded, [(n - 1) * gap + 1 for n, gap in zip(sizes, dilations, strict=True)], (1, 2))
    spans = spans[:, :: steps[0], :: steps[1], :, :: dilations[0], :: dilations[1]]
    spans = spans.reshape(*spans.shape[:4], sizes[0] * sizes[1])

    def pool(program, x, *outputs):
        windows = program.windows(x, (1, -2), sizes, steps=steps, dilations=dilations, padding=padding, fill=-np.inf)
        program.reduce(lambda x: (max_of(x), argmax_of(x)), [windows], outputs, (0, 1))

    greatest, places = np.empty(spans.shape[:4], "float32"), np.empty(spans.shape[:4], "int64")
    run_program(pool, scrambled(random, x), greatest, places)
    assert_same(greatest, spans.max(-1))
    assert_same(places, spans.argmax(-1))


def test_windows_never_reach_outside():
    def plan(program, x):
        assert program.windows(x, [0], [3], dilations=[2]).shape == (3, 0)
        for options in ({"steps": [0]}, {"dilations": [-1]}, {"padding": [(-1, 0)]}, {"steps": [1, 1]}):
            with pytest.raises(DefinitionError):
                program.windows(x, [0], [2], **options)

    run_program(plan, np.ones(4))


def small_integers(random, shape, dtype):
    """Their sums are exact in float32 in any order, but not in 16 bits."""
    return scrambled(random, random.integers(-100, 100, shape).astype(dtype))


@pytest.mark.parametrize(("dtype", "stored"), [("bfloat16",) * 2, ("float32",) * 2, ("int8", "int32"), ("int32",) * 2])
@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 1, 5, 300), (3, 300, 4)],
        [(6, 1, 30), (30, 7)],
        [(5, 3), (2, 3, 4)],
        [(2, 3, 0), (0, 4)],
        [(0, 3, 2), (2, 4)],
    ],
)
def test_batched_products_broadcast_and_round_once(shapes, dtype, stored, random):
    left, right = (small_integers(random, shape, dtype) for shape in shapes)
    expected = (left.astype(float) @ right.astype(float)).astype(stored)
    for order in "CF":
        assert_same(stepped("batched_product", [left, right], np.ones(expected.shape, stored, order)), expected)


def product_of_vectors(step, left, right, dtype, stored, precision=Precision.FAST):
    inputs = [np.array([left], dtype), np.array(right, dtype)[:, None]]
    if step == "grouped_product":
        inputs = [inputs[0], inputs[1][None], np.int64([1])]
    return stepped(step, inputs, np.empty((1, 1), stored), precision=precision).item()


@pytest.mark.parametrize("step", ["batched_product", "grouped_product"])
def test_products_keep_their_precision_and_range(step):
    assert product_of_vectors(step, [2**30, 1, -(2**30)], [1, 1, 1], "float32", "float32", Precision.EXACT) == 1
    assert product_of_vectors(step, [2.0**100, 2.0**100], [2.0**100, -(2.0**100)], "bfloat16", "bfloat16") == 0
    assert product_of_vectors(step, [2.0**-76] * 64, [2.0**-76] * 64, "float32", "float32") == 2.0**-146
    assert product_of_vectors(step, [127] * 5001, [127] * 5001, "int8", "int32") == 127 * 127 * 5001


@pytest.mark.parametrize(("dtype", "stored"), [("bfloat16",) * 2, ("float32",) * 2, ("int8", "int32")])
@pytest.mark.parametrize(("counts", "cumulative"), [([3, 0, 5, 2], True), ([0, 4, 1], False), ([], True)])
def test_grouped_products_split_rows(counts, cumulative, dtype, stored, random):
    groups = np.array(np.cumsum(counts) if cumulative else counts, "int64")
    is_member = np.zeros((10, len(counts)))
    is_member[range(sum(counts)), np.repeat(np.arange(len(counts)), counts)] = 1
    left, right = (small_integers(random, shape, dtype) for shape in ((10, 70), (len(counts), 70, 6)))
    expected = np.einsum("mg,mk,gkn->mn", is_member, left.astype(float), right.astype(float)).astype(stored)
    actual = stepped("grouped_product", [left, right, groups], np.ones_like(expected), cumulative=cumulative)
    assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("groups", "cumulative", "message"),
    [
        ([3, 2], True, "holds 2 at position 1, but cannot fall below 3"),
        ([-1, 2], True, "holds -1 at position 0"),
        ([3, -1], False, "a count cannot be negative"),
        ([2, 5], True, "end at 5"),
        ([2**63 - 1, 2**63 - 1], False, f"end at {2**64 - 2}"),
    ],
)
def test_a_bad_group_list_is_refused(groups, cumulative, message):
    inputs = [np.ones((4, 3)), np.ones((2, 3, 5)), np.int64(groups)]
    with pytest.raises(DataError, match=message):
        stepped("grouped_product", inputs, np.ones((4, 5)), cumulative=cumulative)


@pytest.mark.parametrize("precision", [Precision.FAST, Precision.EXACT])
def test_work_whose_sizes_the_data_decides_is_planned_once_for_each_layout(precision):
    planned = []

    def halve_sum(program, *, x, y):
        planned.append((x.shape, program.precision))
        program.map(lambda x: (x + x + x) / 4, [x], [y])

    def plan(program, ends, x, y):
        run = program.replanned(halve_sum)

        def step(ends, x, y):
            for start, stop in zip([0, *ends], ends, strict=False):
                run(x=x[start:stop], y=y[start:stop])

        program.raw_numpy(step, [ends, x], [y])

    x, y = np.float32([4, 8, 12, 16, 20, 24, 28]), np.zeros(7, "float32")
    run_guarded(plan, np.int64([2, 5, 7]), x, y, precision=precision)
    assert y.tolist() == [3, 6, 9, 12, 15, 18, 21]
    assert planned == [((2,), precision), ((3,), precision)]


def test_a_range_fault_in_replanned_work_widens_the_temporaries_around_it():
    def plan(program, x, y):
        run = program.replanned(lambda inner, *, x, y: inner.map(lambda x: x * x, [x], [y]))
        squares = program.temporary(x.shape, program.computed(x.dtype))
        program.raw_numpy(lambda x, y: run(x=x, y=y), [x], [squares])
        program.map(lambda square, x: square / x, [squares, x], [y])

    x = np.float32([2.0**-100, 2.0**100])
    Program.run_once(plan, x, y := np.zeros_like(x))
    assert y.tolist() == x.tolist()


@pytest.mark.parametrize("width", [192, 2049])
@pytest.mark.parametrize("order", ["C", "F"])
def test_long_rows_are_gathered_to_any_alignment(width, order, random, monkeypatch):
    monkeypatch.setattr(schedule, "STREAM_FROM", 0)
    source, indices = random.integers(1, 999, (40, width), np.int16).copy(order), random.integers(40, size=50)
    for shift in (0, 1, 31):
        room = np.zeros(50 * width + 64, np.int16)
        target = room[-room.ctypes.data % 64 // 2 + shift :][: 50 * width].reshape(50, width)
        assert_same(stepped("gather", [source, indices], target, 0), source[indices])
        assert np.count_nonzero(room) == target.size


@pytest.mark.parametrize(("count", "width"), [(1, 37), (3, 37), (3, 16)])
def test_threads_share_a_scatter_by_its_targets(count, width, random, monkeypatch):
    monkeypatch.setattr(scatter, "threads", SimpleNamespace(thread_count=lambda: count))
    source, indices = random_array(random, (1300, width), "float32"), random.integers(-3, 50, 1300)
    expected, inside = np.zeros((47, width), np.float32), (indices >= 0) & (indices < 47)
    np.add.at(expected, indices[inside], source[inside])
    assert_same(stepped("scatter", [indices, source], np.zeros_like(expected), "add"), expected)

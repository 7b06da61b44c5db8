"""What the records cannot see: chosen results, rare arrangements, bad lists, and rows of case files."""

import csv

import numpy as np
import pytest

import cannery
from cannery import AttrError, DataError, FormatError, ShapeError, ops
from tests.cases.helpers import make_row, read_bin, write_golden
from tests.cli.conftest import cli  # noqa: F401

ROWS = {"split_item": 3, "group_type": 0}
X, WEIGHTS = np.float32([[1], [2], [3], [4]]), np.float32([[[10, 20]], [[100, 200]]])


def test_integers_are_exact_at_any_depth():
    k = 100_003
    x, weight = np.full((2, k), 127, "int8"), np.full((2, k, 1), [[[127]], [[-125]]], "int8")
    (y,) = ops.grouped_matmul([x], [weight], group_list=np.int64([1, 2]), dtype=2, **ROWS)
    assert y.tolist() == [[127 * 127 * k], [-127 * 125 * k]]


def test_pairs_may_name_experts_in_any_order_and_an_empty_group_names_none():
    def by_pairs(*pairs):
        return ops.grouped_matmul([X], [WEIGHTS], group_list=np.int64(pairs), group_list_type=2, **ROWS)[0][:, 0]

    assert by_pairs([1, 1], [0, 2]).tolist() == [100, 20, 30, 0]
    assert by_pairs([1, 3], [-1, 0]).tolist() == [100, 200, 300, 0]
    with pytest.raises(DataError, match="names the expert 2, but they are from 0 to 1"):
        by_pairs([0, 1], [2, 1])


def test_a_list_must_agree_with_the_tensors_of_x():
    (y,) = ops.grouped_matmul([X[:1], X[1:]], [*WEIGHTS], group_list=np.int64([1, 4]), **ROWS)
    assert y[:, 0].tolist() == [10, 200, 300, 400]
    with pytest.raises(DataError, match=r"group_list is \[2, 4\], but the tensors of x make it \[1, 4\]"):
        ops.grouped_matmul([X[:1], X[1:]], [*WEIGHTS], group_list=np.int64([2, 4]), **ROWS)


def test_unsplit_tensors_may_have_more_axes_and_widths_of_their_own():
    first, second = ops.grouped_matmul([X.reshape(2, 2, 1), X.T], [WEIGHTS[0], np.ones((4, 1), "float32")])
    assert (first.tolist(), second.tolist()) == ([[[10, 20], [20, 40]], [[30, 60], [40, 80]]], [[10]])


def test_eight_bit_floats_may_have_one_scale_for_the_rows_of_each_group():
    x, weight = (each.astype(cannery.DType.float8_e4m3fn.numpy) for each in (X, np.ones((2, 1, 2))))
    scales = {"scale": [np.float32([1, 10])], "per_token_scale": np.float32([2, 3])}
    (y,) = ops.grouped_matmul([x], [weight], group_list=np.int64([1, 4]), dtype=3, **scales, **ROWS)
    assert y[:, 0].tolist() == [2, 60, 90, 120]


def test_a_packed_scale_brings_its_offset_to_an_int8_result():
    scale = np.full((1, 1), int(np.float32(0.5).view("uint32")) | (512 - 3) << 37, "uint64")
    x, weight = np.int8([[1], [3], [-127]]), np.int8([[[5]]])
    (y,) = ops.grouped_matmul([x], [weight], None, [scale], group_list=np.int64([3]), dtype=-1, **ROWS)
    assert y.ravel().tolist() == [2 - 3, 8 - 3, -128]


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (ShapeError, "scale is given, but a product of float32", {"scale": [np.ones((2, 2), "uint64")]}),
        (ShapeError, r"bias has shape \(2,\), but must have \(2, 2\)", {"bias": [np.ones(2, "float32")]}),
        (
            ShapeError,
            "group_list is given, but group_type -1",
            {"weight": [WEIGHTS[0]], "group_type": -1, "split_item": 0},
        ),
        (ShapeError, "2 in x but 1 in weight", {"x": [X.reshape(2, 2)]}),
        (FormatError, "x is in FRACTAL_NZ", {"formats": {"x": "FRACTAL_NZ"}}),
        (AttrError, "group_type is 1", {"group_type": 1}),
    ],
)
def test_a_mode_that_is_not_served_is_refused_by_name(error, message, changes):
    with pytest.raises(error, match=message):
        ops.grouped_matmul(**{"x": [X], "weight": [WEIGHTS], "group_list": np.int64([1, 4]), **ROWS, **changes})


def test_a_scale_of_int8_by_int8_cannot_vary_along_k():
    factors, scale = ([np.ones((1, 4), "int8")], [np.ones((1, 4, 3), "int8")]), np.ones((1, 2, 3), "float32")
    with pytest.raises(ShapeError, match=r"scale has shape \(1, 2, 3\), but must have \(1, 3\)"):
        ops.grouped_matmul(*factors, scale=[scale], group_list=np.int64([1]), **ROWS)


def test_a_row_of_zeros_and_one_beyond_the_groups_have_the_scale_zero():
    x, weight = np.int8([[0], [2], [9]]), np.int8([[[50, 50, 2, -1]]])
    x_scale = np.float32([1, 1, np.nan])
    y, scale = ops.grouped_matmul_swiglu_quant(x, weight, np.ones((1, 4), "float32"), x_scale, None, np.int64([2]))
    assert y.tolist() == [[0, 0], [127, -64], [0, 0]]
    assert scale.tolist() == [0, pytest.approx(400 / 127), 0]


@pytest.mark.parametrize(("code", "product"), [(0, 257), (27, 256)])
def test_dequant_dtype_rounds_the_product(code, product):
    inputs = np.int8([[1]]), np.float32([1]), np.int64([1]), [np.int8([[[1, 1]]])], [np.float32([[257, 127]])]
    assert ops.grouped_matmul_swiglu_quant_v2(*inputs, dequant_dtype=code)[1].tolist() == [product]


def test_only_the_indices_of_rows_in_a_group_must_be_in_range():
    def routed(used):
        inputs = {"scale": np.ones((1, 1), "float32"), "group_list": np.int64([used]), "row_index": np.int64([1, 1, 7])}
        return ops.grouped_matmul_finalize_routing(np.int8([[1], [2], [4]]), np.int8([[[3]]]), output_bs=2, **inputs)

    assert routed(2).tolist() == [[0], [9]]
    with pytest.raises(DataError, match="row_index holds 7, but y has the rows from 0 to 1"):
        routed(3)


def test_a_row_with_placeholders_and_blocked_weights_gets_a_valid_list_and_a_golden(cli, tmp_path):  # noqa: F811
    shapes = "[[(17, 40)], [{}], [(3, 24)], [(0,)], [(0,)], [(0,)], [(0,)], (3,), None]"
    row = {
        "testcase_name": "blocked",
        "op_name": "grouped_matmul",
        "input_shapes": shapes.format((3, 3, 2, 16, 16)),
        "input_ori_shapes": shapes.format((3, 24, 40)),
        "input_dtypes": [*["float16"] * 3, "uint64", "float32", "float16", "float16", "int64", "float32"],
        "input_formats": ["ND", "FRACTAL_NZ", *["ND"] * 7],
        "input_ori_formats": ["ND"] * 9,
        "output_shapes": "(((17, 24),),)",
        "output_dtypes": "('float16',)",
        "attributes": {**ROWS, "group_list_type": 1, "transpose_weight": True},
    }
    with (tmp_path / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows([row, row.values()])
    assert cli("golden", "cases.csv", "-o", "data").status == 0
    folder = tmp_path / "data/blocked"
    x, blocked, bias = (np.fromfile(folder / f"input_{at}_float16.bin", "float16").astype(float) for at in range(3))
    weight = blocked.reshape(3, 3, 2, 16, 16).transpose(0, 2, 3, 1, 4).reshape(3, 32, 48)[:, :24, :40]
    experts = np.repeat(np.arange(3), np.fromfile(folder / "input_7_int64.bin", "int64"))
    expected = np.einsum("mk,mnk->mn", x.reshape(17, 40), weight[experts]) + bias.reshape(3, 24)[experts]
    assert (folder / "golden_0_float16__shape_17x24.bin").read_bytes() == expected.astype("float16").tobytes()


def test_a_row_may_leave_the_dtype_to_its_output(tmp_path):
    shapes = {"input_shapes": "(((2, 300),), ((300, 1),))", "output_shapes": "(((2, 1),),)"}
    dtypes = {"input_dtypes": "int8", "output_dtypes": "int32"}
    write_golden(tmp_path, make_row(op_name="grouped_matmul", input_data_ranges="((99, 99),)", **shapes, **dtypes))
    (golden,) = (tmp_path / "one").glob("golden*")
    assert read_bin(golden, "int32").tolist() == [300 * 99 * 99] * 2

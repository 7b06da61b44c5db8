"""The numbers are small and whole, and the scales are powers of two, so plain torch gives the very same results."""

import pytest
import torch

pytestmark = pytest.mark.soc("ascend950")
FLOAT4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@pytest.fixture
def npu(_on_its_soc):
    import torch_npu

    return torch_npu


def whole(*shape, dtype=torch.float32, most=4):
    return torch.randint(-most, most, shape).to(dtype)


def powers(*shape, dtype=torch.float32):
    return (2.0 ** torch.randint(-3, 1, shape)).to(dtype)


def mx_scales(*shape):
    """As bytes, and for each element of a row."""
    codes = torch.randint(125, 129, (*shape, 2), dtype=torch.uint8)
    return codes.npu(), (2.0 ** (codes.float() - 127)).flatten(-2).repeat_interleave(32, -1)


def float4(*shape):
    """Two to a byte, and as numbers."""
    codes = torch.randint(0, 16, shape)
    return (codes[..., ::2] + 16 * codes[..., 1::2]).to(torch.uint8).npu(), FLOAT4[codes]


def assert_same(actual, expected, dtype):
    torch.testing.assert_close(actual.cpu(), expected.to(dtype), rtol=0, atol=0)


def test_int8_with_each_kind_of_bias(npu):
    x, w, scale, by_token, bias = whole(5, 40), whole(24, 40), powers(24), powers(5), whole(24)
    operands = x.char().npu(), w.char().npu().T, scale.npu()
    y = npu.npu_quant_matmul(*operands, pertoken_scale=by_token.npu(), bias=bias.npu(), output_dtype=torch.bfloat16)
    assert_same(y, x @ w.T * scale * by_token[:, None] + bias, torch.bfloat16)
    y = npu.npu_quant_matmul(*operands, bias=bias.int().npu(), output_dtype=torch.float16)
    assert_same(y, (x @ w.T + bias) * scale, torch.float16)
    assert_same(npu.npu_quant_matmul(*operands, output_dtype=torch.int32), x @ w.T, torch.int32)
    y = npu.npu_quant_matmul(*operands, offset=(40 * bias).npu())
    assert_same(y, ((x @ w.T * scale).round() + 40 * bias).clamp(-128, 127), torch.int8)


def test_an_offset_that_is_not_in_the_packed_scale_is_refused(npu):
    x, scale = torch.ones(2, 2, dtype=torch.int8).npu(), npu.npu_trans_quant_param(torch.ones(2).npu())
    assert scale.tolist() == [2**46 + 0x3F800000] * 2
    with pytest.raises(RuntimeError, match="offset is not the offset in the packed scale"):
        npu.npu_quant_matmul(x, x, scale, offset=torch.ones(2).npu())


def test_int4_weights(npu):
    x, w, scale, by_token = whole(3, 64, most=8), whole(64, 16, most=8), powers(2, 16), powers(3)
    packed_x, by_rows, by_columns = (npu.npu_convert_weight_to_int4pack(each.int().npu()) for each in (x, w, w.T))
    scaled = w * scale.repeat_interleave(32, 0)
    for weight in (by_rows, by_columns.T):
        options = {"pertoken_scale": by_token.npu(), "output_dtype": torch.float16}
        y = npu.npu_quant_matmul(packed_x, weight, scale[0].npu(), **options)
        assert_same(y, x @ w * scale[0] * by_token[:, None], torch.float16)
        y = npu.npu_weight_quant_batchmatmul(x.half().npu(), weight, scale.half().npu(), antiquant_group_size=32)
        assert_same(y, x @ scaled, torch.float16)
    options |= {"offset": 8 * scaled.sum(0).npu(), "group_sizes": [0, 0, 32]}
    y = npu.npu_quant_matmul(x.char().npu(), by_rows, npu.npu_trans_quant_param(scale.npu()), **options)
    assert_same(y, x @ scaled * by_token[:, None], torch.float16)


def test_int8_weights_and_a_quantised_result(npu):
    x, w, scale, offset = whole(3, 20), whole(20, 8), powers(8), whole(8)
    given = x.half().npu(), w.char().npu(), scale.half().npu(), offset.half().npu()
    expected = x @ ((w + offset) * scale)
    assert_same(npu.npu_weight_quant_batchmatmul(*given), expected, torch.float16)
    y = npu.npu_weight_quant_batchmatmul(*given, scale.npu(), offset.npu())
    assert_same(y, ((expected * scale).round() + offset).clamp(-128, 127), torch.int8)


def test_mx(npu):
    (x4, x), (w4, w), (x_scale, a), (w_scale, b) = float4(3, 128), float4(8, 128), mx_scales(3, 2), mx_scales(8, 2)
    x8, expected = x.to(torch.float8_e4m3fn).npu(), (x * a) @ (w * b).T
    mx, float4s = npu.float8_e8m0fnu, npu.float4_e2m1fn_x2
    weight, scale, _, _ = npu.npu_weight_quant_preprocess(
        w4.T, w_scale.transpose(0, 1), torch.float8_e4m3fn, float4s, mx, x_scale_dtype=mx
    )
    options = {"pertoken_scale": x_scale, "scale_dtype": mx, "pertoken_scale_dtype": mx, "x2_dtype": float4s}
    options |= {"output_dtype": torch.bfloat16, "group_sizes": [1, 1, 32]}
    assert_same(npu.npu_quant_matmul(x4, weight, scale, x1_dtype=float4s, **options), expected, torch.bfloat16)
    assert_same(npu.npu_quant_matmul(x8, weight, scale, **options), expected, torch.bfloat16)

    outer = powers(3, 1), powers(1, 8)
    y = npu.npu_dual_level_quant_matmul(x4, w4, outer[0].npu(), outer[1].npu(), x_scale, w_scale)
    assert_same(y, expected * outer[0] * outer[1], torch.bfloat16)

    w8, total = w.to(torch.float8_e4m3fn).npu().T, torch.ones(3, 8).npu()
    options = {"x1_scale": x_scale, "x1_scale_dtype": mx, "x2_scale_dtype": mx}
    assert_same(npu.npu_add_quant_matmul(total, x8, w8, scale, **options), expected + 1, torch.float32)
    npu.npu_add_quant_matmul_(total, x8, w8, scale, **options)
    assert_same(total, expected + 1, torch.float32)

    scales = {"x1_scale": x_scale[:, None], "x2_scale": scale[None]}
    scales = {name: each.view(torch.float8_e8m0fnu) for name, each in scales.items()}
    y = npu.npu_transpose_quant_batchmatmul(x8[:, None], w8[None], torch.float16, group_sizes=[0, 0, 32], **scales)
    assert_same(y, expected[:, None], torch.float16)


def test_products_of_floats(npu):
    x, w, added = whole(4, 3, 10), whole(4, 10, 6), whole(4, 3, 6)
    halves = x.half().npu(), w.half().npu()
    assert_same(npu.npu_transpose_batchmatmul(*halves, perm_y=(1, 0, 2)), (x @ w).transpose(0, 1), torch.float16)
    assert_same(npu.npu_fused_matmul(*halves, x3=added.half().npu(), fused_op_type="mul"), x @ w * added, torch.float16)
    npu._npu_matmul_add_fp32(halves[0][0].T, halves[1][0], total := added[0].npu())
    assert_same(total, x[0] @ w[0] + added[0], torch.float32)


@pytest.mark.soc("ascend910b")
def test_adapters_for_each_token(npu):
    y, x, up, down = whole(3, 5), whole(3, 6), whole(2, 1, 5, 4), whole(2, 1, 4, 6)
    expected = y + torch.stack([up[1, 0] @ down[1, 0] @ x[0], torch.zeros(5), up[0, 0] @ down[0, 0] @ x[2]]) * 2
    for call in (npu.npu_batch_gather_matmul, npu.npu_batch_gather_matmul_):
        given = [each.half().npu() for each in (y, x, up, down)]
        result = call(*given[:3], torch.tensor([1, -1, 0], dtype=torch.int32).npu(), given[3], scale=2)
        assert_same(result, expected, torch.float16)
        assert_same(given[0], expected, torch.float16)


@pytest.mark.soc("ascend910b")
def test_a_chip_without_mx_refuses_it(npu):
    x, (scale, _) = torch.ones(2, 64, dtype=torch.uint8).npu(), mx_scales(2, 1)
    with pytest.raises(RuntimeError, match="ascend910b lacks"):
        npu.npu_quant_matmul(x, x.T, scale, x1_dtype=npu.float4_e2m1fn_x2)


def test_torchs_own_products_of_float16_round_once():
    bias, x, w = whole(6), whole(40, 300, most=20), whole(300, 6, most=20)
    y = torch.addmm(*(each.half().npu() for each in (bias, x, w)), beta=2)
    assert_same(y, 2 * bias + x @ w, torch.float16)

"""Each function against plain torch, in the modes in which vllm-ascend calls it."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

SIZES = torch.tensor([2, 0, 3])
EXPERTS = torch.repeat_interleave(SIZES)  # of each row
M, K, N = 5, 64, 128
BY_SIZES = {"group_list": SIZES, "group_list_type": 1, "group_type": 0, "split_item": 2}
FLOAT4S = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0, -0.5, -1, -1.5, -2, -3, -4, -6])


def call(name, *arguments, **keywords):
    import torch_npu

    arguments, keywords = tree_map_only(torch.Tensor, lambda each: each.npu(), (arguments, keywords))
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, getattr(torch_npu, name)(*arguments, **keywords))


def integers(*shape, most=8):
    return torch.randint(-most, most, shape, dtype=torch.int8)


def by_experts(x, weights):
    return torch.einsum("mk,mkn->mn", x.double(), weights.double()[EXPERTS])


def nibbles(codes, holder):
    codes = codes.to(torch.uint8) & 15
    return (codes[..., ::2] | codes[..., 1::2] << 4).contiguous().view(holder)


def packed_scales(scales):
    return scales.view(torch.int32).long()


def powers_of_two(*shape):
    """As the codes of float8_e8m0, and as numbers."""
    codes = torch.randint(125, 129, shape, dtype=torch.uint8)
    return codes, 2.0 ** (codes.float() - 127)


def swiglu(product):
    gate, linear = product.chunk(2, -1)
    return functional.silu(gate) * linear


def test_floats_with_a_bias_and_their_gradients():
    import torch_npu

    on_cpu = [torch.randn(shape, requires_grad=True) for shape in ((M, K), (3, N, K), (3, N))]
    x, weight, bias = on_npu = [each.detach().npu().requires_grad_() for each in on_cpu]
    (y,) = torch_npu.npu_grouped_matmul([x], [weight.mT], bias=[bias], **BY_SIZES | {"group_list": SIZES.npu()})
    expected, grad = (by_experts(on_cpu[0], on_cpu[1].mT) + on_cpu[2][EXPERTS]).float(), torch.randn(M, N)
    ours = [each.cpu() for each in (y, *torch.autograd.grad(y, on_npu, grad.npu()))]
    assert_close(ours, [expected, *torch.autograd.grad(expected, on_cpu, grad)], rtol=1e-5, atol=1e-4)


def test_it_compiles_for_any_number_of_rows():
    import torch_npu

    def layer(x, weight, sizes):
        return torch_npu.npu_grouped_matmul([x], [weight], **BY_SIZES | {"group_list": sizes})[0]

    compiled, weight = torch.compile(layer, backend="aot_eager", dynamic=True, fullgraph=True), torch.randn(3, K, N)
    for rows in (M, M + 2):
        x = torch.randn(rows, K)
        y = compiled(x.npu(), weight.npu(), SIZES.npu()).cpu()
        assert_close(y, functional.pad(by_experts(x[:M], weight), (0, 0, 0, rows - M)).float(), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("split_item", [1, 3])
def test_a_python_list_of_ends(split_item):
    x, weights = integers(M, K).half(), integers(3, K, N, most=2).half()
    results = call("npu_grouped_matmul", [x], [*weights], group_list=[2, 2, 5], split_item=split_item)
    assert [len(each) for each in results] == ([2, 0, 3] if split_item == 1 else [5])
    assert_close(torch.cat(results), by_experts(x, weights).half())


def test_int8_with_token_scales():
    x, weight, scale, by_token = integers(M, K), integers(3, K, N), torch.rand(3, N).bfloat16(), torch.rand(M)
    scales = {"scale": [scale], "per_token_scale": [by_token], "output_dtype": torch.bfloat16}
    (y,) = call("npu_grouped_matmul", [x], [weight], **scales, **BY_SIZES)
    assert_close(y, (by_experts(x, weight) * scale[EXPERTS] * by_token[:, None]).bfloat16())
    assert_close(
        call("npu_grouped_matmul", [x], [weight], output_dtype=torch.int32, **BY_SIZES)[0], by_experts(x, weight).int()
    )


@pytest.mark.parametrize("is_transposed", [False, True])
def test_int4_weights_in_int32(is_transposed):
    x, weight, scale = integers(M, K).half(), integers(3, K, N), powers_of_two(3, 2, N)[1].half()
    words = nibbles(weight.mT, torch.int32).mT if is_transposed else nibbles(weight, torch.int32)
    (y,) = call("npu_grouped_matmul", [x], [words], antiquant_scale=[scale], antiquant_offset=[scale], **BY_SIZES)
    scale = scale.repeat_interleave(K // 2, 1)
    assert_close(y, by_experts(x, (weight + scale) * scale).half())


def test_int8_by_int4_takes_the_bias_that_makes_up_for_the_shift():
    x, weight, scale, by_token = integers(M, K, most=128), integers(3, K, N), powers_of_two(3, 1, N)[1], torch.rand(M)
    scales = {"scale": [packed_scales(scale)], "bias": [8 * (weight * scale).sum(1)], "per_token_scale": [by_token]}
    (y,) = call(
        "npu_grouped_matmul", [x], [nibbles(weight, torch.int32)], output_dtype=torch.float16, **scales, **BY_SIZES
    )
    assert_close(y, (by_experts(x, weight * scale) * by_token[:, None]).half())


def mx_operands():
    """An x of float8 and transposed weights of float4, each with its scales, and their product."""
    x, codes = integers(M, K).to(torch.float8_e4m3fn), torch.randint(16, (3, N, K))
    (x_codes, x_scale), (w_codes, w_scale) = powers_of_two(M, 1, 2), powers_of_two(3, N, 1, 2)
    left = x.float() * x_scale.flatten(1).repeat_interleave(32, 1)
    right = FLOAT4S[codes] * w_scale.flatten(2).repeat_interleave(32, 2)
    return x, x_codes, nibbles(codes, torch.uint8).mT, w_codes.transpose(1, 2), by_experts(left, right.mT)


@pytest.mark.soc("ascend950")
def test_the_mx_formats():
    import torch_npu

    x, x_scale, weight, scale, product = mx_operands()
    e8m0, e2m1 = torch_npu.float8_e8m0fnu, torch_npu.float4_e2m1fn_x2
    scales = {"antiquant_scale": [scale], "per_token_scale": [x_scale], "per_token_scale_dtype": e8m0}
    (y,) = call(
        "npu_grouped_matmul", [x], [weight], weight_dtype=e2m1, output_dtype=torch.bfloat16, **scales, **BY_SIZES
    )
    assert_close(y, product.bfloat16())

    dtypes = {"weight_dtype": e2m1, "weight_scale_dtype": e8m0, "x_scale_dtype": e8m0, "quant_dtype": x.dtype}
    inputs = x, [weight], [scale], x_scale, SIZES.cumsum(0)
    y, y_scale = call("npu_grouped_matmul_swiglu_quant_v2", *inputs, dequant_mode=2, quant_mode=2, **dtypes)
    blocks = swiglu(product).view(M, 2, 32)
    steps = 2 ** (blocks.abs().amax(2, keepdim=True).log2().floor() - 8)
    assert_close(y_scale.double(), steps.mT)
    assert_close(y.double(), (blocks / steps).clamp(-448, 448).flatten(1).to(x.dtype).double())


@pytest.mark.parametrize("layout", ["plain", "blocked", "a view of a cast"])
def test_swiglu_and_quantisation(layout):
    import torch_npu

    x, weight, scale, by_token = integers(M, K), integers(3, K, N), torch.rand(3, N), torch.rand(M) / 100
    stored = weight.view(3, K // 16, 16, N // 32, 32).permute(0, 3, 1, 2, 4) if layout == "blocked" else weight
    if layout == "a view of a cast":
        stored = torch_npu.npu_format_cast(weight.npu(), 29).view(3, N // 32, K // 16, 16, 32)
    y, y_scale, _ = call("npu_grouped_matmul_swiglu_quant", x, stored, SIZES.cumsum(0), scale, by_token)
    exact = swiglu(by_experts(x, weight) * scale[EXPERTS] * by_token[:, None])
    assert_close(y_scale, exact.abs().amax(1).float() / 127)
    assert_close(y.double(), exact / y_scale[:, None], rtol=0, atol=0.501)
    second = call("npu_grouped_matmul_swiglu_quant_v2", x, [stored], [scale], by_token, SIZES, group_list_type=1)
    assert_close(second, (y, y_scale))


def test_finalize_routing():
    x, weight, scale, logit = integers(M, K), integers(3, K, N), torch.rand(3, N), torch.rand(M)
    rows, shared = torch.tensor([2, 0, 2, 1, 0]), torch.randn(2, N).bfloat16()
    inputs = {"scale": scale, "logit": logit, "row_index": rows, "shared_input": shared, "shared_input_weight": 0.5}
    y = call("npu_grouped_matmul_finalize_routing", x, weight, SIZES, shared_input_offset=1, output_bs=3, **inputs)
    start = functional.pad(shared.double() / 2, (0, 0, 1, 0))
    assert_close(
        y,
        start.index_add(0, rows, by_experts(x, weight) * scale[EXPERTS] * logit[:, None]).float(),
        rtol=1e-5,
        atol=1e-4,
    )


@pytest.mark.soc("ascend310p")
def test_the_310p_quantises_x_itself():
    x, weight, scale = integers(M, K).half(), integers(3, N, K), torch.rand(3, N)
    x[:, 0] = 127
    y = call("npu_quant_grouped_matmul_dequant", x / 4, weight, scale, SIZES.cumsum(0))
    assert_close(y, (by_experts(x / 4, weight.mT) * scale[EXPERTS]).half())


@pytest.mark.soc("ascend950")
def test_gradients_of_weights_are_added_in_place_or_to_a_copy():
    import torch_npu

    x1, x2 = (integers(M, size).to(torch.float8_e5m2) for size in (4, 6))
    (codes1, scale1), (codes2, scale2), start = powers_of_two(3, 4, 2), powers_of_two(3, 6, 2), torch.randn(3, 4, 6)
    left, right = (x.float() * scale[EXPERTS, :, 0] for x, scale in ((x1, scale1), (x2, scale2)))
    expected = start.index_add(0, EXPERTS, left[:, :, None] * right[:, None])
    dtypes = dict.fromkeys(("x1_scale_dtype", "x2_scale_dtype"), torch_npu.float8_e8m0fnu)
    inputs = (total := start.npu()), x1.T, x2, codes2, SIZES.cumsum(0)
    for name, after in (("npu_add_quant_gmm", start), ("npu_add_quant_gmm_", expected)):
        assert_close(call(name, *inputs, x1_scale=codes1.transpose(0, 1), **dtypes), expected)
        assert_close(total.cpu(), after)


def test_ffn_with_experts_and_with_a_gate():
    x, first, second = torch.randn(M, K).half(), (torch.randn(3, K, N) / 8).half(), (torch.randn(3, N, K) / 8).half()
    expected = by_experts(functional.silu(by_experts(x, first)), second).half()
    assert_close(call("npu_ffn", x, first, second, "silu", expert_tokens=[2, 0, 3]), expected)
    assert_close(call("npu_ffn", x, first, second, "silu", expert_tokens_index=[2, 2, 5]), expected)
    linear, gate = (x.double() @ first[0].double()).chunk(2, 1)
    expected = (linear * gate.relu() @ second[0, :K].double()).half()
    assert_close(call("npu_ffn", x[None], first[0], second[0, :K], "reglu"), expected[None])


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("Requires manual passing group_type", {"group_type": None}),
        ("output_dtype is float32", {"output_dtype": torch.float32}),
        ("activation_input is given", {"activation_input": [SIZES]}),
        ("a count cannot be negative", {"group_list": -SIZES}),
    ],
)
def test_refusals_are_runtime_errors(message, changes):
    with pytest.raises(RuntimeError, match=message):
        call("npu_grouped_matmul", [torch.ones(M, K).half()], [torch.ones(3, K, N).half()], **BY_SIZES | changes)

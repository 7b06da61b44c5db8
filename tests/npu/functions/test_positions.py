import pytest
import torch

npu, atb = torch.ops.npu, torch.ops.atb


def eighths(*shape, dtype=torch.float32):
    """Their products and sums are exact in float32."""
    return (torch.randint(-16, 16, shape) / 8).to(dtype)


def turned(x, cos, sin, mode="half"):
    if mode == "interleave":
        return x * cos + torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2) * sin
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def on_npu(*tensors):
    return [each.detach().npu() for each in tensors]


def assert_same(actual, expected):
    torch.testing.assert_close([each.cpu() for each in actual], [*expected], rtol=0, atol=0)


@pytest.mark.parametrize("mode", ["half", "interleave"])
def test_rotary_mul_and_its_gradients(mode):
    inputs, grad = [eighths(2, 3, 4, 8), eighths(1, 3, 1, 8), eighths(1, 3, 1, 8)], eighths(2, 3, 4, 8)
    expected = turned(*(each.requires_grad_() for each in inputs), mode)
    gradients = torch.autograd.grad(expected, inputs, grad)
    leaves = [each.requires_grad_() for each in on_npu(*inputs)]
    y = npu.npu_rotary_mul(*leaves, mode)
    assert_same([y, *torch.autograd.grad(y, leaves, grad.npu())], [expected, *gradients])
    assert_same(npu.npu_rotary_mul_backward(*on_npu(grad, *inputs), mode), gradients)


def test_rotary_mul_casts_its_tables_and_refuses_what_the_chip_lacks():
    x, cos, sin = eighths(3, 2, 8, dtype=torch.float16), eighths(3, 1, 8), eighths(3, 1, 8)
    assert_same([npu.npu_rotary_mul(*on_npu(x, cos, sin))], [turned(x, cos, sin).half()])
    with pytest.raises(RuntimeError, match="quarter, on ascend910b"):
        npu.npu_rotary_mul(*on_npu(x, cos, sin), "quarter")


def test_apply_rotary_pos_emb_overwrites_query_and_key():
    query, key, cos, sin = eighths(2, 4, 3, 8), eighths(2, 2, 3, 8), eighths(2, 1, 3, 8), eighths(2, 1, 3, 8)
    given = on_npu(query, key, cos, sin)
    results = npu.npu_apply_rotary_pos_emb(*given, "BNSD")
    assert_same([*results, *given[:2]], [turned(x, cos, sin) for x in (query, key)] * 2)


def test_interleave_rope():
    x, cos, sin = (eighths(2, heads, 1, 64, dtype=torch.float16) for heads in (3, 1, 1))
    sorted_out = torch.cat((x[..., ::2], x[..., 1::2]), -1)
    assert_same([npu.npu_interleave_rope(*on_npu(x, cos, sin))], [turned(sorted_out, cos, sin)])


def test_mrope_with_sections():
    positions, query, key, cache = torch.randint(9, (3, 5)), eighths(5, 24), eighths(5, 12), eighths(9, 12)
    by_pair = cache[positions].view(3, 5, 2, 6)[[0, 1, 1, 2, 2, 2], :, :, range(6)].permute(1, 2, 0).repeat(1, 1, 2)
    expected = [turned(x.view(5, -1, 12), by_pair[:, :1], by_pair[:, 1:]).flatten(1) for x in (query, key)]
    assert_same(npu.npu_mrope(*on_npu(positions.int(), query, key, cache), 12, mrope_section=[1, 2, 3]), expected)


@pytest.mark.parametrize("spelling", ["interleave", "interleaved"])
def test_mrope_of_neighbours(spelling):
    positions, query, key, cache = torch.randint(9, (5,)), eighths(5, 16), eighths(5, 8), eighths(9, 8)
    cos, sin = cache[positions, None].repeat_interleave(2, -1).chunk(2, -1)
    expected = [turned(x.view(5, -1, 8), cos, sin, "interleave").flatten(1) for x in (query, key)]
    assert_same(npu.npu_mrope(*on_npu(positions, query, key, cache), 8, rotary_mode=spelling), expected)


def test_rotary_embedding_in_place_with_a_wider_cache():
    positions, cache = torch.randint(9, (5,)), eighths(9, 8)
    query, key = eighths(5, 2, 8, dtype=torch.float16), eighths(5, 8, dtype=torch.float16)
    cos, sin = cache[positions, None].repeat_interleave(2, -1).chunk(2, -1)
    given = on_npu(query, key)
    atb._npu_rotary_embedding(positions.npu(), *given, 8, cache.npu(), False)
    assert_same(given, [turned(x.view(5, -1, 8), cos, sin, "interleave").view(x.shape).half() for x in (query, key)])

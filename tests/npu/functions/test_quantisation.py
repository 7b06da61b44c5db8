import pytest
import torch
from torch.testing import assert_close

import torch_npu

on_950 = pytest.mark.soc("ascend950")
E4M3 = torch.float8_e4m3fn


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype).npu()


def exact(tensor):
    return tensor.cpu().double()


def int4_of(words):
    return (words.cpu()[..., None] << torch.arange(28, -1, -4, dtype=torch.int32) >> 28).flatten(-2)


def assert_rounds(ours, unrounded, least=-128, greatest=127):
    assert_close(exact(ours), unrounded.clamp(least, greatest), rtol=0, atol=0.501)


def test_quantize_divides_or_multiplies():
    x, scale, offset = normal(3, 8), normal(8, dtype=torch.float32) * 9, normal(8)
    product = exact(x) * exact(scale) + exact(offset)
    assert_rounds(torch_npu.npu_quantize(x, scale, offset, torch.qint8, 0, False), product)
    blocked = torch_npu.npu_quantize(torch_npu.npu_format_cast(x, 29), scale, offset, torch.quint4x2, -1, False)
    assert_rounds(int4_of(blocked), product, -8, 7)
    assert torch_npu.get_npu_format(blocked) == 29
    divided = torch_npu.npu_quantize(x, scale[:3] / 99, None, torch.quint8, 0)
    assert_rounds(divided, exact(x) / exact(scale[:3, None] / 99), 0, 255)


def test_atb_quantises_into_y():
    x, scale, offset = normal(2, 3, 4).half(), normal(3, 4).half() / 9, torch.arange(12).char().view(3, 4).npu()
    y = torch.empty_like(x, dtype=torch.int8)
    torch_npu._npu_quantize_per_tensor(x, scale, offset, y)
    assert_rounds(y, exact(x) / exact(scale) + exact(offset))
    with pytest.raises(RuntimeError, match="scale has shape"):
        torch_npu._npu_quantize_per_tensor(x, scale.t(), offset, y)


def test_anti_quant_unpacks_int32():
    words, scale, offset = torch.tensor([[0x7654321F], [-9]]).int().npu(), normal(8).float(), normal(8).float()
    expected = (int4_of(words) + exact(offset)) * exact(scale)
    assert_close(torch_npu.npu_anti_quant(words, scale, offset=offset).cpu(), expected.half())
    with pytest.raises(RuntimeError, match="src_dtype is int8"):
        torch_npu.npu_anti_quant(words, scale, src_dtype=torch.int8)


def test_groups_pick_their_rows_of_scales():
    x, scales, ends = normal(3, 8), normal(2, 8), torch.tensor([1, 3]).int().npu()
    smoothed = exact(x) * exact(scales)[[0, 1, 1]]
    assert_rounds(int4_of(torch_npu.npu_group_quant(x, scales, ends, dst_dtype=torch.quint4x2)), smoothed, -8, 7)
    y, scale = torch_npu.npu_dynamic_quant(x, smooth_scales=scales, group_index=ends, dst_type=torch.quint4x2)
    assert_close(scale.cpu(), smoothed.abs().amax(1).float() / 7)
    assert_rounds(int4_of(y), smoothed / exact(scale)[:, None])


def test_asymmetric_rows_span_int8():
    x = normal(3, 8)
    y, scale, offset = torch_npu.npu_dynamic_quant_asymmetric(x)
    assert (y.amin(1).tolist(), y.amax(1).tolist()) == ([-128] * 3, [127] * 3)
    assert_rounds(y, exact(x) / exact(scale)[:, None] + exact(offset)[:, None])


@pytest.mark.parametrize("keywords", [{"quant_mode": "perchannel"}, {"dst_type": E4M3}])
def test_what_needs_a_later_chip_is_refused(keywords):
    with pytest.raises(RuntimeError, match="ascend950"):
        torch_npu.npu_dynamic_quant(normal(3, 8), **keywords)


def test_dynamic_quant_compiles():
    def quantise(x):
        return torch_npu.npu_dynamic_quant(x, dst_type=torch.quint4x2)

    compiled = torch.compile(quantise, backend="aot_eager", dynamic=True, fullgraph=True)
    for x in (normal(3, 16), normal(5, 32)):
        assert_close(compiled(x), quantise(x), rtol=0, atol=0)


@on_950
def test_blocks_and_grouped_blocks():
    x, ends = normal(4, 256), torch.tensor([1, 4]).int().npu()
    peaks = x.cpu().float().view(4, 2, 128).abs().amax(2)
    y, scale = torch_npu.npu_dynamic_block_quant(x)
    assert_close(scale.cpu(), peaks / 127)
    assert_rounds(y, exact(x) / exact(scale).repeat_interleave(128, 1))
    y, scale = torch_npu.npu_grouped_dynamic_block_quant(x, ends, dst_type=E4M3, row_block_size=128)
    assert_close(scale.cpu(), torch.stack([peaks[0], peaks[1:].amax(0)]) / 448)
    assert_close(exact(y) * exact(scale)[[0, 1, 1, 1]].repeat_interleave(128, 1), exact(x), rtol=2**-4, atol=1e-4)


@on_950
def test_quant_max_with_and_without_groups():
    x, scales = normal(3, 8), torch.tensor([2.0, 8.0]).npu()
    y, amax = torch_npu.npu_quant_max(x, scales[:1], dst_dtype=E4M3)
    assert (y.tolist(), amax.tolist()) == ((x.cpu() * 2).to(E4M3).tolist(), [x.abs().max().item()])
    y, amax = torch_npu.npu_quant_max(x, scales, group_list=torch.tensor([1, 3]).npu())
    assert y.tolist() == (x.cpu() * torch.tensor([[2], [8], [8]])).to(torch.float8_e5m2).tolist()
    assert amax.tolist() == [x[0].abs().max().item(), x[1:].abs().max().item()]


def test_kronecker_quant_clips():
    x, left, right = normal(3, 4, 8), normal(4, 4), normal(8, 8)
    flat = exact(left) @ exact(x) @ exact(right)
    y, scale = torch_npu.npu_kronecker_quant(x, left, right, 0.5, torch.int32)
    assert_close(scale.cpu(), flat.abs().amax((1, 2)).float() / 14)
    assert_rounds(int4_of(y), flat / exact(scale)[:, None, None], -8, 7)


def test_scatters_copy_unless_their_name_ends_in_an_underscore():
    cache, starts = torch.zeros(2, 3, 8, dtype=torch.int8).npu(), torch.tensor([2, 0]).npu()
    updates, scales, expected = normal(2, 1, 8), normal(8), torch.zeros(2, 3, 8, dtype=torch.int8)
    quantised = (exact(updates) / exact(scales)).round().clamp(-128, 127).char()
    expected[[0, 1], [2, 0]] = quantised[:, 0]
    assert torch.equal(torch_npu.scatter_update(cache, starts, quantised.npu(), -2).cpu(), expected)
    assert torch.equal(torch_npu.npu_quant_scatter(cache, starts, updates, scales).cpu(), expected)
    assert not cache.any()
    for update, arguments in (
        (torch_npu.npu_quant_scatter_, (updates, scales)),
        (torch_npu.scatter_update_, (quantised.npu(), 1)),
    ):
        assert update(cache.zero_(), starts, *arguments) is cache
        assert torch.equal(cache.cpu(), expected)

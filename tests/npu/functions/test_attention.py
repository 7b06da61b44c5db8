"""The attention functions, against torch's own attention on the CPU."""

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

SCALE = 0.25


def drawn(*shapes, dtype=torch.float32):
    return [torch.randn(shape).to(dtype) for shape in shapes]


def on_npu(tensors):
    return [each.detach().npu().requires_grad_(each.requires_grad) for each in tensors]


def triangle():
    return torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu()


def plain(query, key, value, mask=None):
    """In BNSD, and float32."""
    return scaled_dot_product_attention(query.float(), key.float(), value.float(), mask, scale=SCALE, enable_gqa=True)


def assert_near(actual, expected):
    tolerance = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}[actual.dtype]
    torch.testing.assert_close(actual.cpu().float(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("version", ["", "_v2", "_v3"])
def test_packed_causal_training(version):
    leaves = [each.requires_grad_() for each in drawn((7, 4, 8), (7, 2, 8), (7, 2, 6))]
    shown = torch.block_diag(torch.ones(3, 3), torch.ones(4, 4)).tril().bool()
    expected, (dy,) = plain(*(each.transpose(0, 1) for each in leaves), shown).transpose(0, 1), drawn((7, 4, 6))
    ends, inputs = torch.tensor([3, 7]) if version == "_v3" else [3, 7], on_npu(leaves)
    options = {"atten_mask": triangle(), "sparse_mode": 3, "actual_seq_qlen": ends, "actual_seq_kvlen": ends}
    out, greatest, total, *_ = getattr(torch.ops.npu, f"npu_fusion_attention{version}")(
        *inputs, 4, "TND", scale=SCALE, **options
    )
    assert_near(out, expected)
    assert not greatest.requires_grad
    options |= {"softmax_max": greatest, "softmax_sum": total, "attention_in": out, "scale_value": SCALE}
    by_hand = getattr(torch.ops.npu, f"npu_fusion_attention_grad{version}")(*inputs, dy.npu(), 4, "TND", **options)
    for gradients in (torch.autograd.grad(out, inputs, dy.npu()), by_hand[:3]):
        for found, exact in zip(gradients, torch.autograd.grad(expected, leaves, dy, retain_graph=True), strict=True):
            assert_near(found, exact)


def test_dropout_follows_its_seed_and_offset():
    query, key, value = tensors = drawn(*[(1, 2, 9, 8)] * 3)
    torch.npu.manual_seed(5)
    offsets = []
    for _ in range(2):
        out, *_, seed, offset, count = torch.ops.npu.npu_fusion_attention(
            *on_npu(tensors), 2, "BNSD", scale=SCALE, keep_prob=0.75
        )
        bits = torch.ops.npu._npu_dropout_gen_mask(out, [count], 0.25, seed, offset).cpu().numpy()
        kept = torch.from_numpy(np.unpackbits(bits, count=count, bitorder="little")).view(1, 2, 9, 9)
        assert_near(out, ((query @ key.mT * SCALE).softmax(-1) * kept / 0.75) @ value)
        offsets.append(offset)
    assert (seed, offsets[0]) == (5, 0)
    assert offsets[1] != 0
    bits = torch.ops.npu.npu_dropout_gen_mask([100, 128], 0.25, device="npu").cpu().numpy()
    assert np.unpackbits(bits).mean() == pytest.approx(0.75, abs=0.02)


def test_a_compiled_call_draws_new_dropout_each_time():
    def attend(x):
        return torch.ops.npu.npu_fusion_attention_v3(x, x, x, 2, "BNSD", keep_prob=0.5)[0]

    compiled, x = torch.compile(attend, backend="aot_eager", fullgraph=True), torch.randn(1, 2, 9, 8).npu()
    torch.npu.manual_seed(0)
    results = [compiled(x), compiled(x)]
    assert not torch.equal(*results)
    torch.npu.manual_seed(0)
    assert all(torch.equal(attend(x), each) for each in results)


@pytest.mark.soc("ascend950")
def test_float8_in_blocks():
    tensors, scales = (
        drawn(*[(1, 2, 130, 8)] * 3, dtype=torch.float8_e4m3fn),
        torch.tensor([0.5, 2]).expand(1, 2, 2)[..., None],
    )
    options = {"d_scale_q": scales.npu(), "d_scale_k": scales[:, :, :1].npu(), "d_scale_v": scales[:, :, 1:].npu()}
    out = torch.ops.npu.npu_quant_fusion_attention(*on_npu(tensors), 2, "BNSD", scale=SCALE, **options)[0]
    query, key, value = (each.float() for each in tensors)
    assert_near(out, plain(query * scales.repeat_interleave(128, 2)[:, :, :130], key / 2, value * 2))


def test_a_paged_window_with_sinks_into_given_tensors():
    query, cache, sinks = drawn((3, 4, 8), (3, 4, 16), (4,), dtype=torch.bfloat16)
    keys = cache[[2, 0]].view(8, 2, 8)[:6].transpose(0, 1)
    keys = torch.cat([keys, torch.zeros(2, 1, 8)], 1)  # the sink's
    bias = torch.ones(4, 3, 7).tril(3).triu(1).log()
    bias[..., 6] = sinks[:, None]
    options = {
        "block_table": torch.tensor([[2, 0]]).int().npu(),
        "block_size": 4,
        "atten_mask": triangle().to(torch.int8),
    }
    options |= {"actual_seq_qlen": [3], "actual_seq_kvlen": [6], "sparse_mode": 4, "pre_tokens": 2, "next_tokens": 0}
    options |= {"num_query_heads": 4, "num_key_value_heads": 2, "input_layout": "TND", "softmax_scale": SCALE}
    inputs, out = on_npu([query, cache, cache]), on_npu([torch.empty_like(query), torch.ones(1, dtype=query.dtype)])
    workspace = torch.ops.npu._npu_fused_infer_attention_score_v2_get_max_workspace(*inputs, **options)
    torch.ops.npu.npu_fused_infer_attention_score_v2.out(
        *inputs, learnable_sink=sinks.npu(), workspace=workspace, out=out, **options
    )
    assert_near(out[0], plain(query.transpose(0, 1), keys, keys, bias).transpose(0, 1))
    assert out[1].item() == 1


def test_latent_attention_with_its_log_sum_exp():
    tensors = query, key, query_rope, key_rope = drawn(
        (2, 4, 1, 8), (2, 1, 5, 8), (2, 4, 1, 2), (2, 1, 5, 2), dtype=torch.float16
    )
    q, k, q_rope, k_rope = on_npu(tensors)
    options = {"num_heads": 4, "num_key_value_heads": 1, "scale": SCALE, "softmax_lse_flag": True}
    out, lse = torch.ops.npu.npu_fused_infer_attention_score(
        q, k, k, query_rope=q_rope, key_rope=k_rope, input_layout="BNSD_NBSD", **options
    )
    whole_query, whole_key = torch.cat([query, query_rope], 3).float(), torch.cat([key, key_rope], 3).float()
    assert_near(out, plain(whole_query, whole_key, key).transpose(0, 1))
    assert_near(lse, (whole_query @ whole_key.mT * SCALE).logsumexp(-1, keepdim=True))


@pytest.mark.soc("ascend950")
@pytest.mark.parametrize(
    ("dtype", "layout", "sizes"), [(torch.float8_e4m3fn, "BNSD", (2, 4, 1)), (torch.int8, "BSND_NBSD", (2, 1, 4))]
)
def test_quantised_latent_decoding_as_vllm_calls_it(dtype, layout, sizes):
    """The caller divides the query's rope by both scales."""
    query, rope, key_rope = drawn((2, 4, 1, 8), (2, 4, 1, 2), (2, 1, 4, 2), dtype=torch.bfloat16)
    cache, key_scale = torch.randint(-8, 8, (2, 1, 4, 8)).to(dtype), torch.tensor([0.125])
    codes, scale = torch.ops.npu.npu_dynamic_quant(query.view(2, 4, 8).npu(), dst_type=dtype)
    rope = (rope / scale.cpu().view(2, 4, 1, 1) / key_scale).bfloat16()
    options = {"query_rope": rope.view(*sizes, 2).npu(), "key_rope": key_rope.npu(), "softmax_scale": SCALE}
    options |= {"block_table": torch.tensor([[1], [0]]).int().npu(), "block_size": 4, "input_layout": layout}
    options |= {"num_query_heads": 4, "num_key_value_heads": 1, "query_quant_mode": 3}
    options |= dict.fromkeys(("dequant_scale_key", "dequant_scale_value"), key_scale.npu())
    options |= {"dequant_scale_query": scale.view(sizes), "actual_seq_kvlen": [3, 3]}
    inputs = codes.view(*sizes, 8), cache.npu(), cache.npu()
    out, _ = torch.ops.npu.npu_fused_infer_attention_score_v2(*inputs, **options)
    whole_query = torch.cat([codes.cpu().float()[:, :, None], rope], 3) * scale.cpu().view(2, 4, 1, 1)
    whole_key = torch.cat([cache.float(), key_rope], 3).flip(0)[:, :, :3] * key_scale
    expected = plain(whole_query, whole_key, whole_key[..., :8])
    assert_near(out, expected if layout == "BNSD" else expected.transpose(0, 1))
    with pytest.raises(RuntimeError, match="out_dtype is float16"):
        torch.ops.npu.npu_fused_infer_attention_score_v2(*inputs, out_dtype=torch.float16, **options)


def test_a_cache_of_int4_in_int32():
    (query,), numbers = drawn((1, 2, 1, 8), dtype=torch.float16), torch.randint(-8, 8, (1, 2, 5, 8))
    cache, scale = (
        ((numbers & 15) << torch.arange(0, 32, 4)).sum(-1, keepdim=True).int().npu(),
        torch.full((1,), 0.25).half().npu(),
    )
    options = {"key_antiquant_scale": scale, "value_antiquant_scale": scale, "num_heads": 2, "input_layout": "BNSD"}
    out, _ = torch.ops.npu.npu_fused_infer_attention_score(query.npu(), cache, cache, scale=SCALE, **options)
    assert_near(out, plain(query, numbers / 4, numbers / 4))


def test_the_older_functions():
    query, key, bias = tensors = drawn((1, 2, 3, 8), (1, 2, 5, 8), (1, 2, 3, 5), dtype=torch.float16)
    (q, k, pse), options = on_npu(tensors), {"num_heads": 2, "scale_value": SCALE, "input_layout": "BNSD"}
    assert_near(
        torch.ops.npu.npu_prompt_flash_attention(q, k, k, pse_shift=pse, **options),
        plain(query, key, key, bias.float()),
    )
    out = torch.ops.npu.npu_incre_flash_attention(q[:, :, :1], k, k, actual_seq_lengths=[4], **options)
    assert_near(out, plain(query[:, :, :1], key[:, :, :4], key[:, :, :4]))
    with pytest.raises(RuntimeError, match="padding_mask"):
        torch.ops.npu.npu_prompt_flash_attention(q, k, k, padding_mask=pse, **options)

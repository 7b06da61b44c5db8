"""ATB's attention, sparse attention and the merging functions, against torch's own attention on the CPU."""

import pytest
import torch

from cannery import CanneryError
from tests.npu.functions.test_attention import SCALE, assert_near, drawn, on_npu, plain

ATB, NPU = torch.ops.atb, torch.ops.npu
HEADS = {"num_heads": 4, "num_kv_heads": 2, "scale_value": SCALE}
TABLE, KEYS, QUERIES = [[2, 0], [1, -1]], [21, 5], [3, 2]


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


def halves(*shapes):
    return drawn(*shapes, dtype=torch.float16)


def by_tokens(query, key, value, mask=None):
    """In TND."""
    return plain(*(each.transpose(0, 1) for each in (query, key, value)), mask).transpose(0, 1)


def unpaged(cache):
    return [cache[row].flatten(0, 1)[:length] for row, length in zip(TABLE, KEYS, strict=True)]


def on_pages(query, key, value, queries, mask_of=lambda *_: None):
    parts = zip(query.split(queries), unpaged(key), unpaged(value), strict=True)
    return torch.cat([by_tokens(q, k, v, mask_of(len(q), len(k))) for q, k, v in parts])


def causal(queries, keys):
    return torch.zeros(queries, keys).masked_fill(~torch.ones(queries, keys).tril(keys - queries).bool(), -torch.inf)


def alibi(slopes, power):
    def mask_of(queries, keys):
        distance = (torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]).abs()
        return causal(queries, keys) + slopes[:, None, None] * distance**power

    return mask_of


def distances(size, power=1):
    """A compressed mask for ALiBi."""
    return ((torch.arange(size)[:, None] - torch.arange(size)).abs() ** power - causal(size, size)).half().npu()


def in_nz(matrices):
    return matrices.unflatten(2, (-1, 16)).transpose(1, 2).contiguous()


def written(function, like, *arguments, **keywords):
    function(*arguments, **keywords, out=(out := torch.empty_like(like, dtype=arguments[0].dtype).npu()))
    return out


@pytest.mark.parametrize(
    ("name", "dtype", "is_causal"),
    [
        ("_npu_flash_attention", torch.float16, True),
        ("_npu_flash_attention", torch.bfloat16, True),
        ("_npu_flash_attention_unpad", torch.float16, False),
        ("_npu_flash_attention_unpad_v2", torch.float16, False),
        pytest.param("_npu_flash_attention", torch.float16, True, marks=pytest.mark.soc("ascend310p")),
        pytest.param("_npu_flash_attention_v3", torch.float16, True, marks=pytest.mark.soc("ascend310p")),
    ],
)
def test_prompts(name, dtype, is_causal):
    tensors, shown = (
        drawn((7, 4, 8), (7, 2, 8), (7, 2, 6), dtype=dtype),
        torch.block_diag(*map(torch.ones, [(3, 3), (4, 4)])),
    )
    expected = by_tokens(*tensors, (shown.tril() if is_causal else shown).bool())
    mask = causal(32, 32) if dtype is torch.float16 else torch.ones(32, 32).triu(1)
    mask = in_nz(mask[None]) if "310" in torch.npu.get_device_name() else mask
    masks = [mask.to(dtype)] * is_causal
    assert_near(written(getattr(ATB, name), expected, *on_npu(tensors + masks), ints([3, 4]), **HEADS), expected)


@pytest.mark.parametrize(("mask_type", "power"), [(2, 1), (4, 1), (5, 0.5)])
def test_prompts_with_alibi(mask_type, power):
    tensors, slopes = halves((5, 32), (5, 16), (5, 16)), -torch.rand(4)
    expected = by_tokens(*(each.unflatten(1, (-1, 8)) for each in tensors), bias := alibi(slopes, power)(5, 5))
    given = {"mask": bias.half().npu()} if mask_type == 2 else {"mask": distances(9, power), "slopes": slopes.npu()}
    out = written(ATB._npu_flash_attention_v2, expected, *on_npu(tensors), [5], mask_type=mask_type, **given, **HEADS)
    assert_near(out, expected)


@pytest.mark.parametrize("is_nz", [False, pytest.param(True, marks=pytest.mark.soc("ascend310p"))])
def test_paged_caches(is_nz):
    query, *caches = halves((5, 4, 16), (3, 16, 2, 16), (3, 16, 2, 16))
    stored = on_npu([in_nz(each.flatten(2)) if is_nz else each for each in caches])
    pages = {"block_table": ints(TABLE).npu(), "context_lens": ints(KEYS).npu(), **HEADS}
    expected = on_pages(query[:2], *caches, 1)
    assert_near(written(ATB._npu_paged_attention, expected, query[:2].npu(), *stored, **pages), expected)
    assert not written(ATB._npu_paged_attention_get_workspace, expected[:0], query[:2].npu(), *stored, **pages).numel()

    expected, rows = on_pages(query, *caches, QUERIES, causal), causal(32, 32).half()[[18, 19, 20, 3, 4]]
    for function, mask in (
        (ATB._npu_paged_attention_splitfuse, in_nz(rows[None]) if is_nz else rows),
        (ATB._npu_paged_attention_splitfuse_v2, causal(2, 2).half()),
        (ATB._npu_flash_attention_qlens, causal(2, 2).half()),
    ):
        out = written(function, expected, query.npu(), *stored, mask=mask.npu(), seq_len=ints(QUERIES), **pages)
        assert_near(out, expected)


def test_paged_caches_with_alibi():
    tensors, slopes, table = halves((5, 4, 8), (3, 16, 2, 8), (3, 16, 2, 8)), -torch.rand(4), ints(TABLE).npu()
    (query, key, value), mask = on_npu(tensors), distances(2)
    expected, options = on_pages(*tensors, QUERIES, alibi(slopes, 1)), {"slopes": slopes.npu(), "mask_type": 4, **HEADS}
    out = written(
        ATB._npu_flash_attention_prefix_v2, expected, query, key, value, table, mask, QUERIES, KEYS, **options
    )
    assert_near(out, expected)
    with pytest.raises(CanneryError, match=r"mask has -1 for query 1 and key 0, but .* their distance, 1"):
        ATB._npu_flash_attention_prefix_v2(query, key, value, table, -mask, QUERIES, KEYS, **options, out=out)

    (bias,) = halves((4, 1, 21))
    expected = on_pages(tensors[0][:2], *tensors[1:], 1, lambda _, keys: bias[..., :keys].float())
    options = {"value_cache": value, "mask": bias.npu(), "mask_type": 2, **HEADS}
    assert_near(written(ATB._npu_paged_attention_v2, expected, query[:2], key, table, KEYS, **options), expected)


def test_a_paged_cache_of_int8():
    tensors = [torch.randint(-3, 4, shape, dtype=torch.int8) for shape in ((2, 4, 8), (3, 16, 2, 8), (3, 16, 2, 8))]
    first, second = torch.rand(2, 4, 1)
    expected, out = on_pages(tensors[0] * first, *tensors[1:], 1) * second, torch.empty(2, 4, 8).half().npu()
    pages, scales = (ints(TABLE).npu(), ints(KEYS)), on_npu([first[:, 0], second[:, 0]])
    ATB._npu_paged_attention_quant(*on_npu(tensors), 2, 4, SCALE, *pages, 3, 1, *scales, out)
    assert_near(out, expected)


@pytest.mark.parametrize("cache_mode", ["krope_ctkv", "nzcache"])
def test_latent_attention(cache_mode):
    query, cache = halves((2, 4, 48), (3, 16, 1, 48))
    expected, table = on_pages(query, cache, cache[..., :32], 1), ints(TABLE).npu()
    out = written(ATB._npu_paged_attention_mla, expected, *on_npu([query, cache]), 1, 4, SCALE, table, ints(KEYS), 32)
    assert_near(out, expected)
    caches = [in_nz(each.flatten(2)) if cache_mode == "nzcache" else each for each in cache.split(32, -1)]
    arguments = (*on_npu([*query.split(32, -1), *caches]), table, KEYS, 4, SCALE, 1)
    assert_near(ATB.npu_multi_head_latent_attention(*arguments, cache_mode=cache_mode), expected)
    _, lse = ATB.npu_multi_head_latent_attention(*arguments, True, cache_mode=cache_mode, calc_type="calc_type_ring")
    scores = [q.float() @ k[:, 0].float().T * SCALE for q, k in zip(query, unpaged(cache), strict=True)]
    assert_near(lse, torch.stack([each.logsumexp(1, keepdim=True) for each in scores]))
    with pytest.raises(CanneryError, match="only 'calc_type_ring' writes lse"):
        ATB.npu_multi_head_latent_attention(*arguments, True, cache_mode=cache_mode, output=out, lse=lse)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"mask": torch.zeros(2, 2).half()}, "must be causal"),
        ({"mask": torch.ones(3, 3).triu(1).index_fill(0, torch.tensor(1), 0).half()}, "not hide key 2 from query 1"),
        ({"block_table": ints([[2, 3], [1, 0]])}, "the block 3"),
        ({"block_table": ints(TABLE[:1])}, "block_table"),
        ({"context_lens": ints([33, 5])}, "context_lens"),
        ({"seq_len": ints([3, 3])}, "seq_len"),
        ({"mask_type": 1}, "mask_type"),
        ({"out": torch.empty(4, 4, 8).half()}, "out has shape"),
    ],
)
def test_bad_paged_calls_are_refused(changes, words):
    query, out, cache = halves((5, 4, 8), (5, 4, 8), (3, 16, 2, 8))
    given = {"query": query, "key_cache": cache, "value_cache": cache, "mask": causal(2, 2).half(), "out": out}
    given |= {"block_table": ints(TABLE), "context_lens": ints(KEYS), "seq_len": ints(QUERIES), **HEADS, **changes}
    with pytest.raises(CanneryError, match=words):
        ATB._npu_paged_attention_splitfuse_v2(**{k: v.npu() if torch.is_tensor(v) else v for k, v in given.items()})


@pytest.mark.parametrize("is_quantised", [False, True])
def test_an_indexer_feeds_sparse_attention(is_quantised):
    """Each key has a value of its own in one channel, so no scores tie."""
    pages = {"block_table": ints(TABLE).npu(), "actual_seq_lengths_query": ints([3, 5]).npu(), "layout_query": "TND"}
    lengths, ranks = ints(KEYS).npu(), torch.randperm(48).reshape(3, 16, 1, 1) + 1
    ones, options = torch.ones(5, 2).half().npu(), {"layout_key": "PA_BSND", "sparse_count": 5, **pages}
    if is_quantised:
        inputs = ones[..., None].char(), ranks.char().npu(), ones, ones, torch.ones(3, 16, 1).half().npu()
        indices = NPU.npu_quant_lightning_indexer(*inputs, 0, 0, actual_seq_lengths_key=lengths, **options)
    else:
        inputs = ones[..., None], ranks.half().npu(), ones
        indices, _ = NPU.npu_lightning_indexer(*inputs, actual_seq_lengths_key=lengths, **options)

    def best(queries, keys):
        scores = unpaged(ranks)[KEYS.index(keys)].flatten() + causal(queries, keys)
        return scores >= scores.topk(5).values[:, -1:].clamp(min=0)

    assert indices[3, 0, -1] == -1
    query, rope = halves((5, 4, 10), (3, 16, 1, 2))
    codes, scales = torch.randint(-9, 9, (3, 16, 1, 8), dtype=torch.int8), torch.rand(3, 16, 1, 2) / 4
    value = (codes * scales.repeat_interleave(4, -1)).half()
    options = {"actual_seq_lengths_kv": lengths, "layout_kv": "PA_BSND", "attention_mode": 2, **pages}
    if is_quantised:
        cache = torch.cat([codes, rope.view(torch.int8), scales.view(torch.int8)], -1).npu()
        options |= {"tile_size": 4, "rope_head_dim": 2}
        out = NPU.npu_kv_quant_sparse_flash_attention(query.npu(), cache, cache, indices, SCALE, 2, 2, **options)
    else:
        options |= {"query_rope": query[..., 8:].npu(), "key_rope": rope.npu()}
        out, *_ = NPU.npu_sparse_flash_attention(*on_npu([query[..., :8], value, value]), indices, SCALE, **options)
    assert_near(out, on_pages(query, torch.cat([value, rope], -1), value, QUERIES, best))


def test_each_key_head_selects_its_own_blocks():
    tensors, shown = halves((1, 2, 8), (6, 2, 8), (6, 2, 4)), torch.tensor([[[0, 0, 0, 0, 1, 1]], [[1, 1, 0, 0, 0, 0]]])
    lengths = {"actual_seq_qlen": [1], "actual_seq_kvlen": [6]}
    out, *_ = NPU.npu_nsa_select_attention(*on_npu([*tensors, ints([[[2], [0]]])]), SCALE, 2, 2, 1, **lengths)
    assert_near(out, by_tokens(*tensors, shown.bool()))


def test_block_sparse_training():
    leaves = [each.requires_grad_() for each in halves((1, 4, 5, 8), (1, 2, 6, 8), (1, 2, 6, 8))]
    mask, (dout,) = torch.tensor([[1, 0], [0, 1], [1, 1]], dtype=torch.int8).repeat(1, 4, 1, 1), halves((1, 4, 5, 8))
    expected, inputs = (
        plain(*leaves, mask.repeat_interleave(2, 2).repeat_interleave(4, 3)[..., :5, :6] == 1),
        on_npu(leaves),
    )
    options = {"q_input_layout": "BNSD", "kv_input_layout": "BNSD", "num_key_value_heads": 2, "scale_value": SCALE}
    out, lse = NPU.npu_block_sparse_attention(*inputs, mask.npu(), [2, 4], **options)
    assert_near(out, expected)
    by_hand = NPU.npu_block_sparse_attention_backward(
        dout.npu(), *inputs, out, lse, mask.npu(), [2, 4], None, None, **options
    )
    for gradients in (torch.autograd.grad(out, inputs, dout.npu()), by_hand):
        for found, exact in zip(gradients, torch.autograd.grad(expected, leaves, dout, retain_graph=True), strict=True):
            assert_near(found, exact.float())


def test_a_block_is_128_by_128_and_other_ports_are_refused():
    tensors, mask = halves((1, 1, 2, 8), (1, 1, 130, 8), (1, 1, 130, 8)), torch.tensor([[[[0, 1]]]], dtype=torch.int8)
    options = {"q_input_layout": "BNSD", "kv_input_layout": "BNSD", "scale_value": SCALE}
    out, _ = torch.ops.cannery.block_sparse_attention(*on_npu([*tensors, mask]), **options)
    assert_near(out, plain(*tensors, torch.arange(130)[None] >= 128))
    with pytest.raises(CanneryError, match="atten_mask is given"):
        torch.ops.cannery.block_sparse_attention(*tensors, mask, mask, **options)


@pytest.mark.parametrize("mark", [torch.inf, -torch.inf])
def test_parts_of_the_keys_merge_into_the_whole(mark):
    query, key, value = drawn((3, 8), (7, 8), (7, 4))
    scores = query @ key.T * SCALE
    logs = [*(each.logsumexp(1) for each in scores.split(4, 1)), torch.full((3,), mark)]
    parts = [each.softmax(1) @ part for each, part in zip(scores.split(4, 1), value.split(4), strict=True)]
    parts.append(torch.full((3, 4), torch.nan))
    out, lse = NPU.npu_attention_update(on_npu(logs), on_npu(parts), 1)
    assert_near(out, plain(query[None], key[None], value[None])[0])
    assert_near(lse, scores.logsumexp(1))
    out, lse = NPU.npu_attention_update(on_npu(logs[2:]), on_npu(parts[2:]), 0)
    assert not out.any()
    assert lse is None


def test_a_ring_merges_the_results_of_fusion_attention():
    query, key, value = drawn((5, 2, 8), (8, 2, 8), (8, 2, 8))
    lengths = {"actual_seq_qlen": [2, 5], "actual_seq_kvlen": [2, 4], "scale": SCALE}
    first, second = (
        NPU.npu_fusion_attention(*on_npu([query, key[side::2], value[side::2]]), 2, "TND", **lengths)[:3]
        for side in (0, 1)
    )
    ends = torch.tensor([0, 2, 5]).npu()
    out, *_ = NPU.npu_ring_attention_update(*first, *second, actual_seq_qlen=ends, input_layout="TND")
    assert_near(out, by_tokens(query, key, value, torch.block_diag(torch.ones(2, 4), torch.ones(3, 4)).bool()))

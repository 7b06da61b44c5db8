import pytest
import torch
from torch.nn.functional import rms_norm

npu, atb = torch.ops.npu, torch.ops.atb
SLOTS = [9, -1, 2, 7]  # in three blocks of four
KEPT = [0, 2, 3]


def drawn(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to(dtype)


def on_npu(*tensors):
    return [each.npu() for each in tensors]


def written(cache, rows):
    result = cache.clone()
    result.flatten(0, 1)[[SLOTS[n] for n in KEPT]] = rows[KEPT].view(len(KEPT), *cache.shape[2:]).to(cache.dtype)
    return result


def in_nz(cache, chunk=16):
    return cache.flatten(2).unflatten(2, (-1, chunk)).transpose(1, 2).contiguous()


def assert_same(actual, expected):
    torch.testing.assert_close([each.cpu() for each in actual], [*expected], rtol=0, atol=0)


def assert_near(actual, expected):
    torch.testing.assert_close([each.cpu() for each in actual], [each.bfloat16() for each in expected])


@pytest.fixture
def pair():
    """A key and a value, their caches, and those caches once they are written."""
    rows, caches = [drawn(4, 2, 16), drawn(4, 2, 32)], [drawn(3, 4, 2, 16), drawn(3, 4, 2, 32)]
    return rows, caches, [*map(written, caches, rows)]


def test_scatter_pa_kv_cache_in_each_layout(pair):
    (rows, caches, expected), slots = pair, torch.tensor(SLOTS).npu()
    given = on_npu(*caches)
    assert_same(npu.npu_scatter_pa_kv_cache_functional(*on_npu(*rows), *given, slots, cache_mode=None), expected)
    assert_same(given, caches)
    by_head = [in_nz(cache).unflatten(1, (2, -1)).npu() for cache in caches]  # five axes, as vllm-ascend has them
    npu.npu_scatter_pa_kv_cache(*on_npu(*rows), *by_head, slots)
    assert_same([each.flatten(1, 2) for each in by_head], map(in_nz, expected))


def test_reshape_and_cache_follows_the_format(pair):
    (rows, caches, expected), slots = pair, torch.tensor(SLOTS).int().npu()
    plain, blocked = on_npu(*caches), [npu.npu_format_cast(in_nz(cache).npu(), 29) for cache in caches]
    for given in (plain, blocked):
        atb._npu_reshape_and_cache(*on_npu(*rows), *given, slots)
    assert_same(plain + blocked, [*expected, *map(in_nz, expected)])


@pytest.mark.soc("ascend950")
def test_one_cache(pair):
    (rows, caches, expected), slots = pair, torch.tensor(SLOTS).int().npu()
    key_cache, value_cache = on_npu(*caches)
    assert npu.npu_scatter_pa_cache(rows[0].npu(), slots, key_cache=key_cache) is key_cache
    atb._npu_reshape_and_cache_siso(rows[1].npu(), value_cache, slots)
    assert_same([key_cache, value_cache], expected)
    with pytest.raises(NotImplementedError, match="compress_lens"):
        npu.npu_scatter_pa_cache(rows[0].npu(), slots, key_cache=key_cache, compress_lens=slots)


def test_gathering_starts_at_the_block_of_each_offset(pair):
    caches = pair[1]
    tables, lengths, starts = on_npu(*(torch.tensor(each).int() for each in ([[2, 0], [0, 1]], [5, 2], [0, 5])))
    expected = [cache.flatten(0, 1)[[8, 9, 10, 11, 0, 4, 5]] for cache in caches]
    assert_same(atb.npu_paged_cache_load(*on_npu(*caches), tables, lengths, seq_starts=starts), expected)
    blocked, rooms = (
        [npu.npu_format_cast(in_nz(each).npu(), 29) for each in caches],
        on_npu(*map(torch.zeros_like, expected)),
    )
    assert_same(npu.npu_gather_pa_kv_cache_functional(*blocked, tables, lengths, *rooms, seq_offset=starts), expected)
    assert not any(room.any() for room in rooms)
    with pytest.raises(RuntimeError, match="sequence 0 5 tokens, from the seq_offset 4"):
        npu.npu_gather_pa_kv_cache(*blocked, tables, lengths, *rooms, seq_offset=starts + 4)


def turned(x, cos, sin):
    first, second = x[..., ::2], x[..., 1::2]
    return torch.cat((first, second), -1) * cos + torch.cat((-second, first), -1) * sin


def test_kv_rmsnorm_rope_cache():
    inputs, caches = (
        [drawn(4, 1, 1, 48), drawn(32), drawn(4, 1, 1, 16), drawn(4, 1, 1, 16)],
        [drawn(3, 4, 1, n) for n in (16, 32)],
    )
    kv, gamma, cos, sin = (each.double() for each in inputs)
    rows = turned(kv[..., 32:], cos, sin), rms_norm(kv[..., :32], [32], gamma, 1e-5)
    expected, given = [*map(written, caches, rows)], on_npu(*inputs, torch.tensor(SLOTS), *caches)
    assert_near(npu.npu_kv_rmsnorm_rope_cache_v2_functional(*given, cache_mode="PA"), [*rows, *expected])
    assert_same(given[-2:], caches)
    results = npu.npu_kv_rmsnorm_rope_cache(*given, cache_mode="PA", is_output_kv=True)
    assert_near([*results, *given[-2:]], [*expected, *rows, *expected])


@pytest.mark.parametrize(("mode", "index"), [("Norm", [[1], [-1]]), ("PA_BLK_BNSD", [-1, 2])])
def test_kv_rmsnorm_rope_cache_skips_padding(mode, index):
    caches = [torch.zeros((2, 1, 2, 2) if mode == "Norm" else (2, 2, 1, 2)).half() for _ in range(2)]
    ones = [torch.ones(shape).half() for shape in ((2, 1, 1, 4), (2,), (2, 1, 1, 2), (2, 1, 1, 2))]
    _, ckv_cache, *_ = npu.npu_kv_rmsnorm_rope_cache(*on_npu(*ones, torch.tensor(index), *caches), cache_mode=mode)
    assert ckv_cache[..., 0].flatten().tolist() == ([0, 1, 0, 0] if mode == "Norm" else [0, 0, 1, 0])


def test_mla_prolog():
    shapes = [(4, 24), (24, 12), (12, 2 * 24), (2, 8, 32), (24, 48), (12,), (32,), (4, 16), (4, 16)]
    inputs, caches = [drawn(*shape) for shape in shapes], [drawn(3, 4, 1, 32), drawn(3, 4, 1, 16)]
    x, w_dq, w_uq, w_uk, w_dkv, gamma_q, gamma_kv, sin, cos = (each.double() for each in inputs)
    low = rms_norm(x @ w_dq, [12], gamma_q, 1e-5)
    heads, key = (low @ w_uq).view(4, 2, 24), x @ w_dkv
    queries = [torch.einsum("tnd,ndh->tnh", heads[..., :8], w_uk), turned(heads[..., 8:], cos[:, None], sin[:, None])]
    rows = rms_norm(key[:, :32], [32], gamma_kv, 1e-5), turned(key[:, 32:], cos, sin)
    expected, given, slots = [*map(written, caches, rows)], on_npu(*inputs), torch.tensor(SLOTS).npu()

    assert_near(npu.npu_mla_prolog_v2(*given, slots, *on_npu(*caches))[:4], queries + expected)
    query, query_rope, scale, norm, norm_scale, *written_caches = npu.npu_mla_prolog_v3_functional(
        *given, *on_npu(*caches), cache_index=slots, query_norm_flag=True
    )
    assert_near([query, query_rope, norm, *written_caches], [*queries, low, *expected])
    assert scale.shape == norm_scale.shape == (0,)

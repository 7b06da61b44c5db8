import pytest
import torch
from torch.testing import assert_close

import torch_npu
from tests.support import run_python
from tests.torch.ranks import LOOPBACK


def tokens_and_experts(dtype=torch.float32, width=64):
    return torch.randn(6, width).to(dtype), torch.rand(6, 8).topk(2).indices.int()


def sources_of(experts):
    return experts.flatten().argsort(stable=True) // experts.shape[1]


def on_cpu(results):
    return [each.cpu() for each in results]


def test_gates():
    x, bias = torch.randn(5, 8), torch.randn(8)
    weights, experts = x.softmax(-1).topk(3)
    assert_close(on_cpu(torch_npu.npu_moe_gating_top_k_softmax(x.npu(), k=3)[:2]), [weights, experts.int()])
    renormed = on_cpu(torch_npu.npu_moe_gating_top_k_softmax_v2(x.npu(), k=3, renorm=1, output_softmax=True))
    assert_close(renormed, [weights / weights.sum(1, keepdim=True), experts.int(), torch.empty(0)])
    experts = (x.sigmoid() + bias).topk(2).indices
    weights = x.sigmoid().gather(1, experts)
    found = torch_npu.npu_moe_gating_top_k(x.npu(), 2, bias=bias.npu(), norm_type=1, routed_scaling_factor=2)
    assert_close(on_cpu(found), [2 * weights / weights.sum(1, keepdim=True), experts.int(), x.sigmoid()])
    with pytest.raises(NotImplementedError, match="input_ids is given"):
        torch_npu.npu_moe_gating_top_k(x.npu(), 2, input_ids=experts[:, 0].npu())


def test_filters():
    scores = torch.tensor([[1, 4, 3, 3, 0, 5]], dtype=torch.float16).npu()
    torch_npu._npu_group_topk(scores, k=1, group_num=3, n=2)
    assert scores.tolist() == [[0, 0, 3, 3, 0, 0]]
    logits = torch.tensor([[0.1, 0.5, 0.15, 0.25]] * 2).log()
    found = torch_npu.npu_top_k_top_p(logits.npu(), torch.tensor([0.7, 1]).npu(), torch.tensor([4, 3]).int().npu())
    assert_close(found.cpu(), logits.masked_fill(torch.tensor([[1, 0, 1, 0], [1, 0, 0, 0]]).bool(), -torch.inf))


@pytest.mark.parametrize("is_weighted", [True, False])
def test_permuting_and_unpermuting_with_gradients(is_weighted):
    x, experts = tokens_and_experts()
    leaves = [x.npu().requires_grad_(), torch.rand(6, 2).npu().requires_grad_()][: 1 + is_weighted]
    rows, places = torch_npu.npu_moe_token_permute(leaves[0], experts.npu())
    assert torch.equal(rows.cpu(), x[sources_of(experts)])
    y = torch_npu.npu_moe_token_unpermute(rows.square(), places, *leaves[1:])
    squares = leaves[0].square()
    exact = squares * leaves[1].sum(1, keepdim=True) if is_weighted else squares.repeat_interleave(2, 0)
    grad = torch.randn_like(y)
    assert_close(*(on_cpu([each, *torch.autograd.grad(each, leaves, grad)]) for each in (y, exact)))


def test_the_gradients_as_functions():
    x, experts = (each.npu() for each in tokens_and_experts())
    rows, places = torch_npu.npu_moe_token_permute(x, experts)
    assert torch.equal(torch_npu.npu_moe_token_permute_grad(x, rows, experts, places), 2 * x)
    found = torch_npu.npu_moe_token_unpermute_grad(rows, x, places, torch.full((6, 2), 3.0).npu())
    assert_close(on_cpu(found), on_cpu([3 * rows, x.square().sum(1, keepdim=True).expand(6, 2)]))


def test_the_first_routing_and_its_way_back():
    x, logits = torch.randn(6, 64).npu(), torch.randn(6, 8).npu()
    weights, experts, numbers = torch_npu.npu_moe_gating_top_k_softmax(logits, k=2)
    rows, places, sorted_experts = torch_npu.npu_moe_init_routing(x, numbers, experts, 6)
    ends = torch_npu.npu_moe_compute_expert_tokens(sorted_experts, 8)
    assert ends.tolist() == experts.cpu().flatten().bincount(minlength=8).cumsum(0).tolist()
    y = torch_npu.npu_moe_finalize_routing(rows * sorted_experts[:, None], x, None, None, weights, places, experts)
    assert_close(y.cpu(), (x + x * (weights * experts).sum(1, keepdim=True)).cpu())
    assert torch.equal(torch_npu.npu_moe_finalize_routing(rows, None, None, None, None, places, None, k=2), 2 * x)


def test_routing_to_int8():
    x, experts = tokens_and_experts()
    sources, counts = x[sources_of(experts)], experts.flatten().bincount(minlength=8)
    scales = sources.abs().amax(1) / 127
    steps = (sources / scales[:, None]).round().to(torch.int8)
    given = x.npu(), experts.npu()
    rows, _, totals, found = torch_npu.npu_moe_init_routing_v2(*given, expert_num=8, quant_mode=1)
    assert_close(on_cpu([rows, totals, found]), [steps, counts.cumsum(0), scales])
    rows, _, totals, absent, found = torch_npu.npu_moe_init_routing_quant(
        *given, expert_num=8, expert_tokens_num_mode=2
    )
    assert_close(on_cpu([rows, totals, found]), [steps, counts.int(), scales])
    assert absent is None
    with pytest.raises(NotImplementedError, match="quant_mode 3 needs ascend950"):
        torch_npu.npu_moe_init_routing_v2(*given, expert_num=8, quant_mode=3)


@pytest.mark.soc("ascend310p")
def test_routing_on_a_310p_gives_running_totals():
    x, experts = tokens_and_experts(torch.float16)
    rows, _, totals, _ = torch_npu.npu_moe_init_routing_v2(x.npu(), experts.npu(), expert_num=8)
    assert_close(
        on_cpu([rows, totals]), [x[sources_of(experts)], experts.flatten().bincount(minlength=8).cumsum(0).int()]
    )


@pytest.mark.soc("ascend950")
def test_routing_to_mxfp8_and_routing_what_is_in_it():
    x, experts = tokens_and_experts(torch.bfloat16, 128)
    blocks = x.float().view(6, 4, 32)
    powers = (blocks.abs().amax(-1) / 448).log2().ceil().exp2()
    steps, scales = (blocks / powers[..., None]).view(6, 128).to(torch.float8_e4m3fn), powers.to(torch.float8_e8m0fnu)
    sources, codes = sources_of(experts), scales.view(torch.uint8).view(6, 2, 2)

    rows, _, _, found = on_cpu(torch_npu.npu_moe_init_routing_v2(x.npu(), experts.npu(), expert_num=8, quant_mode=3))
    assert (rows.dtype, found.dtype) == (steps.dtype, scales.dtype)
    assert_close([rows.float(), found.float()], [steps.float()[sources], powers[sources]])
    moved = torch_npu.npu_moe_init_routing_v2(steps.npu(), experts.npu(), scale=codes.npu(), expert_num=8)
    assert_close([moved[0].cpu().float(), moved[3].cpu()], [rows.float(), codes[sources]])


@pytest.mark.soc("ascend950")
def test_a_block_of_zeros_and_the_padding_of_mx_scales_have_the_code_0():
    x = torch.tensor([[448.0, 0, 896]]).repeat_interleave(32, 1).bfloat16()
    scales = torch_npu.npu_moe_init_routing_v2(x.npu(), torch.tensor([[0]]).int().npu(), expert_num=1, quant_mode=3)[3]
    assert scales.view(torch.uint8).tolist() == [[127, 0, 128, 0]]


@pytest.mark.soc("ascend950")
@pytest.mark.parametrize(
    ("mode", "dtype", "numbers", "scale"),
    [
        (6, "hifloat8", [7, -2, 0.5, 0], 0),
        (8, "hifloat8", [32768, -8192, 2048, 0], 7 / 32768),
        (9, "float4_e2m1fn_x2", [6, -2, 0.5, 0], 127),
        (13, "int4", [7, -2, 0, 0], 1),
    ],
)
def test_routing_to_dtypes_that_torch_lacks(mode, dtype, numbers, scale):
    x, experts = torch.tensor([[0, 0, 0, 0], [7, -2, 0.5, 0]]).bfloat16().npu(), torch.tensor([[1], [0]]).int().npu()
    rows, _, _, scales = torch_npu.npu_moe_init_routing_v2(x, experts, expert_num=2, quant_mode=mode)
    assert rows.dtype is torch.uint8
    assert torch_npu.npu_dtype_cast(rows, torch.float32, getattr(torch_npu, dtype)).tolist() == [numbers, [0] * 4]
    assert scales.flatten()[0].item() == scale


@pytest.mark.soc("ascend950")
def test_rerouting_and_replicas():
    tokens, counts = torch.arange(6, dtype=torch.uint8)[:, None].npu(), torch.tensor([[1, 2], [2, 1]]).npu()
    found = torch_npu.npu_moe_re_routing(tokens, counts, per_token_scales=tokens, tokens_dtype=torch_npu.hifloat8)
    assert [each.flatten().tolist() for each in found] == [[0, 3, 4, 1, 2, 5]] * 3 + [[3, 3]]
    experts, table = torch.tensor([[1, 0], [1, 0]]).npu(), torch.tensor([[1, 5, 0], [2, 6, 7]]).int().npu()
    assert torch_npu.npu_moe_update_expert(experts, table, balance_mode=1)[0].tolist() == [[6, 5], [7, 5]]


def test_dispatch_and_combine_between_two_ranks(tmp_path):
    script = """
        import os, sys
        import torch, torch.distributed as dist
        from cannery.torch.npu import install

        install("ascend910_93", devices=2)
        import torch_npu

        rank = int(not (child := os.fork()))
        torch.npu.set_device(rank)
        dist.init_process_group("hccl", sys.argv[1], world_size=2, rank=rank)
        name = dist.group.WORLD._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
        group = {"group_ep": name, "ep_world_size": 2, "ep_rank_id": rank, "moe_expert_num": 4}
        torch.manual_seed(rank)
        x, (weights, experts) = torch.randn(5, 32).half().npu(), torch.rand(5, 4).npu().topk(2)
        for version, mode in (("", 0), ("_v2", 2)):
            dispatch = getattr(torch_npu, f"npu_moe_distribute_dispatch{version}")
            rows, scales, info, counts, ends, _, _ = dispatch(x, experts.int(), quant_mode=mode, **group)
            factors = torch.ones(len(rows)).npu() * (2 * rank + 1)
            factors[counts[0] :] += 1
            results = (rows * (factors * scales if mode else factors)[:, None]).half()
            combine = getattr(torch_npu, f"npu_moe_distribute_combine{version}")
            y = combine(results, experts.int(), info, ends, weights, **group)
            exact = x * (weights * (experts + 1)).sum(1, keepdim=True)
            torch.testing.assert_close(y.float().cpu(), exact.cpu(), rtol=2e-3, atol=0.05 * mode)
        dist.destroy_process_group()
        os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else 0)
    """
    run_python(script, (tmp_path / "meeting").as_uri(), **LOOPBACK)

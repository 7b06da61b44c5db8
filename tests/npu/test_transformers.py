"""Models of transformers, unchanged, with small random weights. The CPU gives the expected values."""

import copy

import pytest
import torch
import transformers

SMALL = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "pad_token_id": 0}
SMALL |= {"bos_token_id": 1, "eos_token_id": None, "initializer_range": 0.2}
GROUPED = SMALL | {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
CONFIGS = {
    "llama": GROUPED | {"tie_word_embeddings": True},
    "qwen3": GROUPED,
    "qwen3_moe": GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "phi3": GROUPED,
    "gpt_neox": SMALL | {"intermediate_size": 48},
}


def results_of(model, device):
    """For a padded batch and a full one, which take different attention calls."""
    tokens = torch.randint(2, 64, (2, 7), generator=torch.Generator().manual_seed(0)).to(device)
    mask = (torch.arange(7) >= torch.tensor([[0], [3]])).to(device)
    logits = [model(tokens).logits, model(tokens, attention_mask=mask.long()).logits[mask]]
    sum(each.logsumexp(-1).mean() for each in logits).backward()
    generated = model.generate(tokens, attention_mask=mask.long(), max_new_tokens=4, do_sample=False)
    return logits, {name: each.grad for name, each in model.named_parameters()}, generated


@pytest.mark.parametrize("attention", ["sdpa", "flash_attention_2"])
@pytest.mark.parametrize("name", CONFIGS)
def test_logits_gradients_and_greedy_tokens_are_the_cpus(name, attention):
    config = transformers.AutoConfig.for_model(name, **CONFIGS[name])
    on_cpu = transformers.AutoModelForCausalLM.from_config(config).eval()
    on_npu = copy.deepcopy(on_cpu).to("npu")
    on_npu.set_attn_implementation(attention)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as calls:
        on_npu(torch.ones(1, 2, dtype=torch.long).npu())
    assert any("npu_fusion_attention" in each.name for each in calls.events()) == (attention != "sdpa")
    ours, theirs = results_of(on_npu, "npu"), results_of(on_cpu, "cpu")
    torch.testing.assert_close(ours, theirs, check_device=False, rtol=1e-4, atol=1e-5)

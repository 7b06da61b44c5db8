"""Swaps Cannery's hyper-connection into the DeepSeek-V4 of `transformers`, and compares logits and gradients.

The model is small and randomly initialised, so nothing is downloaded. Run: python examples/deepseek_v4.py
"""

import copy
import types

import torch
from transformers import DeepseekV4Config, DeepseekV4ForCausalLM

from cannery.torch import HyperConnection


def converted(theirs: torch.nn.Module, config: DeepseekV4Config) -> HyperConnection:
    """Our module, on the very parameters of theirs."""
    ours = HyperConnection(
        config.hidden_size,
        config.hc_mult,
        hc_sinkhorn_iters=config.hc_sinkhorn_iters,
        hc_eps=config.hc_eps,
        norm_eps=config.rms_norm_eps,
    )
    ours.load_state_dict(theirs.state_dict(keep_vars=True), assign=True)
    return ours


def layer_forward(
    layer: torch.nn.Module, streams: torch.Tensor, input_ids: torch.Tensor | None = None, **options: object
) -> torch.Tensor:
    """Their decoder layer mixes the streams back inline, so replacing that step means replacing its `forward`."""
    streams = layer.attn_hc(streams, lambda x: layer.self_attn(layer.input_layernorm(x), **options)[0])
    return layer.ffn_hc(streams, lambda x: layer.mlp(layer.post_attention_layernorm(x), input_ids=input_ids))


def swap_in(model: DeepseekV4ForCausalLM) -> DeepseekV4ForCausalLM:
    """Replace every hyper-connection. The state dict keeps its keys."""
    for layer in model.model.layers:
        layer.attn_hc, layer.ffn_hc = converted(layer.attn_hc, model.config), converted(layer.ffn_hc, model.config)
        layer.forward = types.MethodType(layer_forward, layer)
    return model


def small_model() -> DeepseekV4ForCausalLM:
    config = DeepseekV4Config(
        vocab_size=128,
        hidden_size=64,
        num_hidden_layers=3,
        layer_types=["sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention"],
        compress_rates={"compressed_sparse_attention": 4, "heavily_compressed_attention": 8},
        mlp_layer_types=["moe"] * 3,
        num_attention_heads=4,
        head_dim=32,
        q_lora_rank=32,
        o_groups=2,
        o_lora_rank=16,
        index_n_heads=2,
        index_head_dim=16,
        sliding_window=8,
        moe_intermediate_size=32,
        n_routed_experts=4,
        num_experts_per_tok=2,
        initializer_range=0.1,  # large enough that the streams and their gates differ widely
    )
    return DeepseekV4ForCausalLM(config)


def logits_and_gradients(model: DeepseekV4ForCausalLM, tokens: torch.Tensor) -> dict[str, torch.Tensor]:
    output = model(tokens, labels=tokens, use_cache=False)
    output.loss.backward()
    gradients = {name: each.grad for name, each in model.named_parameters() if each.grad is not None}
    return {"logits": output.logits.detach(), **gradients}


def main() -> None:
    torch.manual_seed(0)
    model = small_model()
    tokens = torch.randint(model.config.vocab_size, (2, 24))
    ours = logits_and_gradients(swap_in(copy.deepcopy(model)), tokens)
    theirs = logits_and_gradients(model, tokens)
    assert ours.keys() == theirs.keys()
    errors = {name: float((ours[name] - each).abs().max() / each.abs().max()) for name, each in theirs.items()}
    print(f"logits: off by {errors.pop('logits'):.1e} of the largest")
    print(f"{len(errors)} gradients: off by at most {max(errors.values()):.1e} of each one's largest")
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)


if __name__ == "__main__":
    main()

import pytest
import torch

npu = torch.ops.npu


@pytest.fixture
def tokens():
    query, key = torch.nn.functional.normalize(torch.randn(2, 5, 1, 16), dim=-1).bfloat16()
    value, beta = torch.randn(5, 2, 72).bfloat16(), torch.rand(5, 2).bfloat16()
    return {"query": query, "key": key, "value": value, "beta": beta, "g": -torch.rand(5, 2)}


def step(state, tokens, t):
    query, key, value, beta, g = (each[t].double() for each in tokens.values())
    state = state.double() * g.exp()[:, None, None]
    state = state + (beta[:, None] * (value - state @ key[0]))[..., None] * key
    return (state @ query[0] * 0.25).bfloat16(), state


def on_npu(tokens, **lists):
    return {name: each.npu() for name, each in tokens.items()} | {
        name: torch.tensor(each).int().npu() for name, each in lists.items()
    }


def test_chunk_keeps_the_state_of_an_empty_sequence(tokens):
    initial = torch.randn(3, 2, 72, 16).bfloat16()
    states, outputs = initial.double(), []
    for t, sequence in enumerate([0, 0, 2, 2, 2]):
        output, states[sequence] = step(states[sequence], tokens, t)
        outputs.append(output)
    given = on_npu(tokens, actual_seq_lengths=[2, 0, 3])
    out, final = npu.npu_chunk_gated_delta_rule(**given, initial_state=initial.npu(), scale=0.25)
    torch.testing.assert_close((out.cpu(), final.cpu()), (torch.stack(outputs), states.bfloat16()))
    with pytest.raises(RuntimeError, match="scale is None"):
        npu.npu_chunk_gated_delta_rule(**given, initial_state=initial.npu())


def test_recurrent_starts_from_the_last_accepted_token(tokens):
    slots, initial = [4, 0, 5, 2, 1], torch.randn(6, 2, 72, 16).bfloat16()
    stored, outputs, state = initial.clone(), [], None
    for t, start in enumerate([0, None, 1, None, None]):
        output, state = step(state if start is None else initial[start], tokens, t)
        stored[slots[t]] = state
        outputs.append(output)
    given = on_npu(tokens, actual_seq_lengths=[2, 3], ssm_state_indices=slots, num_accepted_tokens=[2, 3])
    out, final = npu.npu_recurrent_gated_delta_rule_functional(**given, state=initial.npu(), scale=0.25)
    torch.testing.assert_close((out.cpu(), final.cpu()), (torch.stack(outputs), stored))
    given["num_accepted_tokens"] += 1
    with pytest.raises(RuntimeError, match="num_accepted_tokens holds 3 for a sequence of 2"):
        npu.npu_recurrent_gated_delta_rule(**given, state=initial.npu(), scale=0.25)

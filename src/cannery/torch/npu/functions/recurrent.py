"""The gated delta rule. Its schemas make optional what torch_npu then asks for, and so does the stand-in."""

from typing import Any

from torch import Tensor

from cannery.model.errors import AttrError
from cannery.torch.npu.adapting import A2_AND_LATER, OPS, function

_TOKENS = "Tensor query, Tensor key, Tensor value"
_STEPS = """*, Tensor? beta=None, float? scale=None, Tensor? actual_seq_lengths=None, Tensor? ssm_state_indices=None,
    Tensor? num_accepted_tokens=None, Tensor? g=None, Tensor? gk=None"""
_MAY_BE_ABSENT = ("num_accepted_tokens", "g", "gk")


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    for name in (name for name, value in given.items() if value is None and name not in _MAY_BE_ABSENT):
        raise AttrError(f"{name} is None, but must be given")
    return {"scale_value" if name == "scale" else name: value for name, value in given.items()}


@function(
    f"""npu_chunk_gated_delta_rule({_TOKENS}, *, Tensor? beta=None, Tensor? initial_state=None,
    Tensor? actual_seq_lengths=None, float? scale=None, Tensor? g=None) -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_chunk_gated_delta_rule(**given: Any) -> Any:
    return OPS.chunk_gated_delta_rule(**_arguments(given))


@function(f"npu_recurrent_gated_delta_rule({_TOKENS}, Tensor(a!) state, {_STEPS}) -> Tensor", socs=A2_AND_LATER)
def npu_recurrent_gated_delta_rule(**given: Any) -> Any:
    return OPS.recurrent_gated_delta_rule(**_arguments(given))


@function(
    f"npu_recurrent_gated_delta_rule_functional({_TOKENS}, Tensor state, {_STEPS}) -> (Tensor, Tensor)",
    socs=A2_AND_LATER,
)
def npu_recurrent_gated_delta_rule_functional(state: Tensor, **others: Any) -> Any:
    state = state.clone()
    return npu_recurrent_gated_delta_rule(state=state, **others), state

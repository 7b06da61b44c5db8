"""Valid calls of FlashAttentionScore and its gradient."""

from collections.abc import Sequence
from typing import Any

from cannery.authoring.sampling import Drawn, Fixed, Sample, Sampler
from cannery.catalog.attention import samples, sparsity
from cannery.catalog.attention.samples import is_drawn, moderate
from cannery.catalog.attention.training_calls import BLOCK_SCALES, COPIES, FLOAT8, LAYOUTS, SLOPES
from cannery.kernels.randomness import Randomness
from cannery.model.dtypes import Array, DType
from cannery.model.registry import Hook, find_operator
from cannery.model.shapes import cdiv
from cannery.runtime.api import run

_RESULTS = {"softmax_max": "softmax_max", "softmax_sum": "softmax_sum", "attention_in": "attention_out"}


def _sample(sampler: Sampler, pse: str, statistics_layout: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs of both operators by port, and the attributes."""
    is_quantised = sampler.dtypes["query"] in FLOAT8
    layout = sampler.choice(*(LAYOUTS[:-1] if is_quantised else (*LAYOUTS, "TND")))
    is_packed = layout == "TND"
    count, query, key, value = samples.sample_sizes(sampler, is_packed=is_packed)
    out, statistic = query._replace(channels=value.channels), query._replace(channels=COPIES)
    sizes = {"query": query, "key": key, "value": value, "dy": out, "attention_in": out}
    if sampler.choice(False, False, True):
        sizes |= {"query_rope": query._replace(channels=3), "key_rope": key._replace(channels=3)}
    inputs: dict[str, Any] = {port: moderate(each.shape_in(layout)) for port, each in sizes.items()}
    inputs |= dict.fromkeys(
        ("softmax_max", "softmax_sum"), Drawn(statistic.shape_in("TND" if is_packed else "BNSD"), 1, 2)
    )
    attrs = {"head_num": query.heads, "input_layout": layout, "scale_value": sampler.choice(query.channels**-0.5, 0.5)}
    if is_quantised:
        attrs["out_dtype"] = int(sampler.dtypes["attention_out"] is DType.bfloat16)
        for port, (name, block) in BLOCK_SCALES.items():
            inputs[name] = Drawn((*sizes[port][:2], cdiv(sizes[port].tokens, block), 1), 0.5, 2)
    if is_packed:
        for port, tokens in (("actual_seq_qlen", query.tokens), ("actual_seq_kvlen", key.tokens)):
            inputs[port] = Fixed(samples.sample_ends(sampler, count, tokens))
        attrs[statistics_layout] = sampler.choice("", "same_as_input")
    scores = (query.batch, query.heads, query.tokens, key.tokens)
    if sampler.choice(False, True):
        modes = (6, 7, 8) if is_packed else (5, 6)
        attrs["sparse_mode"] = mode = sampler.choice(0, 1, sampler.choice(2, 3, 4, *modes))
        shape = sampler.choice(scores[2:], scores, (scores[0], 1, *scores[2:]))
        inputs["atten_mask"] = samples.sample_mask(mode, scores[2:] if is_packed else shape)
        attrs |= {"pre_tockens": sampler.choice(70, 2, 0), "next_tockens": sampler.choice(0, 3, 70)}
        if mode in (sparsity.PREFIX, sparsity.COMPRESSED_PREFIX):
            inputs["prefix"] = Fixed([sampler.integer(0, key.tokens) for _ in range(count)])
    if sampler.choice(False, True):
        attrs["pse_type"] = kind = sampler.integer(SLOPES if is_packed else 0, 3)
        if kind >= SLOPES:
            inputs[pse] = Drawn(sampler.choice((query.heads,), (count, query.heads)), 0, 0.25)
            inputs["q_start_idx"] = sampler.choice(None, Fixed([2]))
        else:
            inputs[pse] = moderate(sampler.choice(scores, (1, *scores[1:]), (*scores[:2], 1, key.tokens)))
    if sampler.choice(False, False, True):
        attrs["keep_prob"] = 0.75
        inputs["drop_mask"] = Drawn((16 * cdiv(query.batch * query.heads * query.tokens * key.tokens, 128),), 0, 255)
    inputs["sink"] = sampler.choice(None, None, moderate((query.heads,)))
    return inputs, attrs


def sample_forward(sampler: Sampler) -> Sample:
    inputs, attrs = _sample(sampler, "real_shift", "softmax_out_layout")
    return Sample([inputs.get(port) for port in find_operator("FlashAttentionScore").definition.inputs], attrs)


def sample_backward(sampler: Sampler) -> Sample:
    inputs, attrs = _sample(sampler, "pse_shift", "softmax_in_layout")
    return Sample([inputs.get(port) for port in find_operator("FlashAttentionScoreGrad").definition.inputs], attrs)


def valid_inputs(ports: Sequence[str]) -> Hook:
    """The hook that mends drawn inputs. For the gradient, it takes the forward pass's results from that pass."""

    def make_valid(random: Randomness, *arrays: Array | None, **attrs: Any) -> None:
        given: dict[str, Any] = dict(zip(ports, arrays, strict=True))
        samples.mend_mask(random, given["atten_mask"], attrs["sparse_mode"])
        samples.mend_ends(random, given["actual_seq_qlen"], len(given["query"]))
        samples.mend_ends(random, given["actual_seq_kvlen"], len(given["key"]))
        samples.mend_lengths(random, given["prefix"], max(given["key"].shape[:-1]))
        if drawn := [port for port in _RESULTS if "dy" in given and is_drawn(given[port])]:
            given["real_shift"], attrs["softmax_out_layout"] = given["pse_shift"], attrs.pop("softmax_in_layout")
            inputs = {port: given[port] for port in find_operator("FlashAttentionScore").definition.inputs}
            results = run("FlashAttentionScore", inputs, attrs, exact=True)
            results["softmax_max"][results["softmax_sum"] == 0] = 0  # it has no effect there, so keep it finite
            for port in drawn:
                given[port][...] = results[_RESULTS[port]]

    return make_valid

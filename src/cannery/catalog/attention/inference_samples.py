"""Valid calls of the three operators for inference."""

from collections.abc import Callable, Sequence
from typing import Any

from cannery.authoring.sampling import Drawn, Fixed, Sample, Sampler
from cannery.catalog.attention import quantised, samples
from cannery.catalog.attention.inference_calls import LAYOUTS, InferenceCall
from cannery.catalog.attention.layouts import Sizes
from cannery.catalog.attention.samples import is_drawn, moderate
from cannery.kernels.randomness import Randomness
from cannery.model.dtypes import Array, DType
from cannery.model.registry import Hook, find_operator
from cannery.model.shapes import Shape, cdiv
from cannery.model.tensor_spec import TensorSpec


class _Draft:
    """A call in the making, under FusedInferAttentionScore's names. It uses only what the operator's ports allow."""

    def __init__(self, sampler: Sampler, ports: Sequence[str]) -> None:
        self.sampler, self.ports, self.dtypes = sampler, ports, sampler.dtypes
        self.has_quantised_query = self.dtypes["query"] in quantised.QUANTISED_QUERIES
        self.is_decoding = "actual_seq_lengths_kv" not in ports
        layout = sampler.choice(*(each for each in LAYOUTS if not (self.is_decoding and "T" in each)))
        self.layout, self.is_packed = layout.split("_")[0], "T" in layout
        self.count, self.query, self.key, self.value = samples.sample_sizes(sampler, is_packed="B" not in layout)
        self.count = self.count if self.is_packed else self.query.batch
        if self.is_decoding or sampler.choice(False, False, False, True):
            self.query = self.query._replace(tokens=1)
        self.keys = self.key.tokens
        self.is_paged = "block_table" in ports and sampler.choice(False, True)
        self.inputs: dict[str, Any] = {}
        self.attrs: dict[str, Any] = {
            "num_heads": self.query.heads,
            "num_key_value_heads": self.key.heads,
            "input_layout": layout,
            **dict.fromkeys(("scale", "scale_value"), sampler.choice(self.query.channels**-0.5, 0.5)),
            "softmax_lse_flag": sampler.choice(False, True),
        }

    def add_lengths(self) -> None:
        sampler, count = self.sampler, self.count

        def lengths(most: int) -> Fixed:
            return Fixed([most - sampler.integer(0, most) for _ in range(count)])

        queries: Fixed | None
        keys: Fixed | None
        if self.is_packed:
            queries, keys = (
                Fixed(samples.sample_ends(sampler, count, each)) for each in (self.query.tokens, self.keys)
            )
        else:
            queries, keys = (sampler.choice(None, lengths(each)) for each in (self.query.tokens, self.keys))
        if self.is_paged:
            size = self.attrs["block_size"] = sampler.choice(16, 4)
            keys, each = lengths(self.keys), cdiv(self.keys, size) + 1
            order = sampler.permutation(count * each)
            self.inputs["block_table"] = Fixed([order[start : start + each] for start in range(0, len(order), each)])
            self.key, self.value = (part._replace(batch=len(order), tokens=size) for part in (self.key, self.value))
        self.inputs |= {"actual_seq_lengths": keys if self.is_decoding else queries, "actual_seq_lengths_kv": keys}

    def _cache_shape(self, sizes: Sizes) -> Shape:
        if not self.is_paged:
            return sizes.shape_in(self.layout)
        width = 2 - sizes.channels % 2
        in_chunks = (sizes.batch, sizes.heads, sizes.channels // width, sizes.tokens, width)
        return self.sampler.choice(sizes.shape_in("BSH"), sizes.shape_in("BNSD"), in_chunks)

    def add_tensors(self) -> None:
        shapes = {
            "query": self.query.shape_in(self.layout),
            "key": self._cache_shape(self.key),
            "value": self._cache_shape(self.value),
        }
        if "query_rope" in self.ports and (self.has_quantised_query or self.sampler.choice(False, False, True)):
            shapes["query_rope"] = self.query._replace(channels=4).shape_in(self.layout)
            shapes["key_rope"] = self._cache_shape(self.key._replace(channels=4))
        for port, shape in shapes.items():
            self.inputs[port] = moderate(shape) if self.dtypes[port].is_float else Drawn(shape, -8, 7)
        self.inputs["learnable_sink"] = self.sampler.choice(None, None, moderate((self.query.heads,)))

    def add_mask_and_bias(self) -> None:
        sampler, scores = self.sampler, (self.query.tokens, self.keys)
        if sampler.choice(False, True):
            mode = self.attrs["sparse_mode"] = 0 if self.is_decoding else sampler.choice(0, 1, sampler.integer(2, 4))
            shape = sampler.choice((self.count, 1, *scores), (1, *scores), scores)
            self.inputs["atten_mask"] = samples.sample_mask(mode, shape)
            self.attrs |= {"pre_tokens": sampler.choice(70, 2, 0), "next_tokens": sampler.choice(0, 3, 70)}
        if sampler.choice(False, False, True):
            self.inputs["pse_shift"] = moderate((sampler.choice(self.count, 1), self.query.heads, *scores))

    def add_scales(self) -> None:
        sampler, heads = self.sampler, self.query.heads
        if self.dtypes["attention_out"] is DType.int8:
            shape = sampler.choice((1,), (heads, self.value.channels))
            self.inputs |= {
                "quant_scale2": Drawn(shape, 20, 200),
                "quant_offset2": sampler.choice(None, Drawn(shape, -9, 9)),
            }
        if self.has_quantised_query:
            self.attrs["query_quant_mode"] = quantised.BY_TOKEN_AND_HEAD
            self.inputs["dequant_scale_query"] = _scales(self.query.shape_in(self.layout.replace("H", "ND"))[:-1])
            self.inputs |= dict.fromkeys(("key_antiquant_scale", "value_antiquant_scale"), _scales((1,)))
        elif not self.dtypes["key"].is_float:
            self._add_cache_scales()

    def _add_cache_scales(self) -> None:
        sampler, (blocks, heads, size, _) = self.sampler, self.key
        sequences, has_offset = self.count if self.is_paged else blocks, sampler.choice(False, True)
        shapes: dict[str, Shape] = {"": (2, heads, self.key.channels) if self.key == self.value else (2,)}
        if "key_antiquant_scale" in self.ports and sampler.choice(True, True, False):
            shapes = {}
            for prefix, sizes in (("key_", self.key), ("value_", self.value)):
                by_mode: list[Shape] = [
                    (heads, 1, sizes.channels),
                    (sequences, self.keys),
                    (heads,),
                    (sequences, heads, self.keys),
                ]
                by_mode += [(blocks, size), (blocks, heads, size)] * self.is_paged
                self.attrs[f"{prefix}antiquant_mode"] = mode = sampler.integer(0, len(by_mode) - 1)
                shapes[prefix] = by_mode[mode]
        for prefix, shape in shapes.items():
            self.inputs[f"{prefix}antiquant_scale"] = _scales(shape)
            self.inputs[f"{prefix}antiquant_offset"] = Drawn(shape, -2, 2) if has_offset else None


def _scales(shape: Shape) -> Drawn:
    return Drawn(shape, 1 / 16, 1 / 4)


def sampler_for(name: str, ports: Sequence[str]) -> Hook:
    def sample(sampler: Sampler) -> Sample:
        draft, definition = _Draft(sampler, ports), find_operator(name).definition
        for add in (draft.add_lengths, draft.add_tensors, draft.add_mask_and_bias, draft.add_scales):
            add()
        inputs = [
            [draft.inputs[port]] if definition.inputs[port].is_dynamic else draft.inputs.get(port) for port in ports
        ]
        return Sample(inputs, {attr: value for attr, value in draft.attrs.items() if attr in definition.attrs})

    return sample


def valid_inputs(ports: Sequence[str], checked: Callable[[tuple[Any, ...], dict[str, Any]], InferenceCall]) -> Hook:
    """The hook that mends the mask, the lengths and the block table that were drawn for a case row."""

    def spec_of(held: Any) -> Any:
        if isinstance(held, list):
            return [*map(spec_of, held)]
        return None if held is None else TensorSpec(held.shape, held.dtype)

    def make_valid(random: Randomness, *arrays: Array | None, **attrs: Any) -> None:
        given: dict[str, Any] = dict(zip(ports, arrays, strict=True))
        call, blocks = checked(tuple(map(spec_of, arrays)), attrs), given.get("block_table")
        samples.mend_mask(random, given["atten_mask"], attrs.get("sparse_mode", 0))
        mend = samples.mend_ends if call.is_packed else samples.mend_lengths
        mend(random, given["actual_seq_lengths"], call.query.tokens)
        keys = given.get("actual_seq_lengths_kv", given["actual_seq_lengths"])
        if blocks is None:
            mend(random, keys, call.key.tokens)
            return
        samples.mend_lengths(random, keys, call.key.tokens * blocks.shape[1])
        if is_drawn(blocks) and call.key.batch:
            draw = random.distinct if blocks.size <= call.key.batch else random.below
            blocks.flat[:] = draw(call.key.batch, blocks.size)

    return make_valid

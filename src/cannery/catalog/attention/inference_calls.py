"""What the three operators for inference share: the checks of a call, and its steps.

Ports and attributes have FusedInferAttentionScore's names. The other two operators are special cases of it.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from cannery.catalog.attention import quantised, sparsity
from cannery.catalog.attention.core import NO_LIMIT, Attention, Cache, LateSequences, Sequences, attend
from cannery.catalog.attention.layouts import (
    Sizes,
    by_heads,
    check_groups,
    check_ropes,
    common_sizes,
    paged_by_heads,
    paged_sizes,
    sizes_of,
)
from cannery.catalog.attention.sparsity import ALL_TOKENS, COMPRESSED, check_choice, refuse_given
from cannery.kernels.program import Program
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import UNKNOWN, UNKNOWN_RANK, Shape, common_shape, common_size, is_known, surely, with_rank

# After an underscore comes the layout of the output.
LAYOUTS = (
    *("BNSD", "BSH", "BSND", "TND", "NTD", "NSD", "BNSD_BSND", "BSH_BNSD", "BSND_BNSD"),
    *("BNSD_NBSD", "BSH_NBSD", "BSND_NBSD", "TND_NTD", "NTD_TND"),
)
ATTRS = {
    "num_heads": int,
    "scale": 1.0,
    "pre_tokens": ALL_TOKENS,
    "next_tokens": ALL_TOKENS,
    "input_layout": "BSH",
    "num_key_value_heads": 0,
    "sparse_mode": 0,
    "inner_precise": 1,
    "block_size": 0,
    "antiquant_mode": 0,
    "softmax_lse_flag": False,
    "key_antiquant_mode": 0,
    "value_antiquant_mode": 0,
    "query_quant_mode": 0,
    "pse_type": 0,
    "out_dtype": 0,
}
LENGTHS = ("actual_seq_lengths", "actual_seq_lengths_kv")
_NOT_IMPLEMENTED = (
    *("deq_scale1", "dequant_scale1", "quant_scale1", "deq_scale2", "dequant_scale2", "query_padding_size"),
    *("kv_padding_size", "key_shared_prefix", "value_shared_prefix", "actual_shared_prefix_len"),
    *("key_rope_antiquant_scale", "q_start_idx", "kv_start_idx"),
)


class InferenceCall:
    """A checked call. `ports` holds specs, or for planning views. `key_lengths` is the port that has those."""

    def __init__(
        self,
        ports: Mapping[str, Any],
        attrs: Mapping[str, Any],
        key_lengths: str = "actual_seq_lengths_kv",
        *,
        is_prompt: bool = False,
    ) -> None:
        self.ports: dict[str, Any] = defaultdict(lambda: None, ports)
        self.attrs: dict[str, Any] = {**ATTRS, **attrs}
        self._key_lengths, self._is_prompt = key_lengths, is_prompt
        self._check_attrs()
        refuse_given("is not implemented", **{port: self.ports[port] for port in _NOT_IMPLEMENTED})
        for port in ("key", "value"):
            if isinstance(held := self.ports[port], list):
                if len(held) != 1:
                    raise ShapeError(f"{port} is a list of {len(held)} tensors, but only a list of one is implemented")
                self.ports[port] = held[0]
        layouts = self.attrs["input_layout"].split("_")
        self.layout, self.out_layout = layouts[0], layouts[-1]
        self.is_packed, self.is_paged = "T" in self.layout, self.ports["block_table"] is not None
        self.heads = self.attrs["num_heads"]
        self.key_heads = self.attrs["num_key_value_heads"] or self.heads
        self.query, self.key, self.value = map(self._sizes, ("query", "key", "value"))
        check_groups(self.heads, self.key_heads)
        common_sizes("channels" if self.is_paged else "batch channels", query=self.query, key=self.key)
        common_sizes("batch tokens", key=self.key, value=self.value)
        self._check_others()

    def _check_attrs(self) -> None:
        attrs = self.attrs
        check_choice("input_layout", attrs["input_layout"], LAYOUTS)
        for name, served in (
            ("sparse_mode", range(5)),
            ("inner_precise", range(4)),
            ("pse_type", (0,)),
            ("out_dtype", (0,)),
        ):
            check_choice(name, attrs[name], served)
        quantised.check_modes(attrs)
        for name, least in (("num_heads", 1), ("num_key_value_heads", 0)):
            if not least <= attrs[name] < NO_LIMIT:
                raise AttrError(f"{name} is {attrs[name]}, but must be a number of heads, from {least} up")

    def _sizes(self, port: str) -> Sizes:
        shape = self.ports[port].shape
        if port.startswith("query"):
            return sizes_of(port, shape, self.layout, self.heads, "num_heads")
        if not self.is_paged:
            return sizes_of(port, shape, self.layout, self.key_heads, "num_key_value_heads")
        sizes = paged_sizes(port, shape, self.key_heads, "num_key_value_heads")
        common_size("the size of a block", **{port: sizes.tokens}, block_size=self.attrs["block_size"] or UNKNOWN)
        return sizes

    def _check_others(self) -> None:
        ports, mode = self.ports, self.attrs["sparse_mode"]
        check_ropes(ports, self.query, self.key, self._sizes)
        if ports["learnable_sink"] is not None:
            common_shape(learnable_sink=ports["learnable_sink"].shape, num_heads=(self.heads,))
        if self.is_paged:
            with_rank("block_table", ports["block_table"].shape, 2, "[sequences, blocks]")
            if ports[self._key_lengths] is None:
                raise ShapeError(f"{self._key_lengths} is missing, but block_table needs it")
        if ports["pse_shift"] is not None:
            heads = with_rank("pse_shift", ports["pse_shift"].shape, 4, "[batch, heads, queries, keys]")[1]
            common_size("the number of heads", pse_shift=heads, num_heads=self.heads)
        if (mask := ports["atten_mask"]) is not None and mask.shape != UNKNOWN_RANK and not 2 <= len(mask.shape) <= 4:
            raise ShapeError(f"atten_mask has shape {mask.shape}, but must have a rank from 2 to 4")
        if mode != sparsity.DEFAULT_MASK and not self._is_decoding and is_known((self.query.tokens,)):
            if mask is None:
                raise ShapeError(f"atten_mask is missing, but sparse_mode {mode} needs it")
            if mode in COMPRESSED:
                sparsity.check_compressed(mask, mode)

    @property
    def _has_one_query(self) -> bool:
        return not self.is_packed and surely(self.query.tokens == 1)

    @property
    def _is_decoding(self) -> bool:
        """Whether a device takes its path for decoding, which has no sparse modes. PromptFlashAttention never does."""
        return self._has_one_query and self.ports["query_rope"] is None and not self._is_prompt

    @property
    def out_shape(self) -> Shape:
        return self.query._replace(channels=self.value.channels).shape_in(self.out_layout)

    @property
    def lse_shape(self) -> Shape:
        return self.query._replace(channels=1).shape_in(self._lse_layout) if self.attrs["softmax_lse_flag"] else (0,)

    @property
    def _lse_layout(self) -> str:
        return "TND" if self.is_packed else "BNSD"

    def _describe(self, lists: Mapping[str, Array]) -> Sequences:
        """The sequences, for the lists of lengths that a run has."""
        names, count = ("actual_seq_lengths", self._key_lengths), self.query.batch
        if not self.is_packed:
            is_whole = self._has_one_query and not self._is_prompt
            queries = 1 if is_whole else _lengths(lists, names[0], count, self.query.tokens)
            return Sequences(count, queries, _lengths(lists, names[1], count, self.key.tokens), names=names)
        queries, query_starts = sparsity.from_ends(names[0], lists.get(names[0]))
        keys, key_starts = (lists[names[1]], 0) if self.is_paged else sparsity.from_ends(names[1], lists.get(names[1]))
        count = sparsity.check_same_count(**dict(zip(names, (queries, keys), strict=True)))
        return Sequences(count, queries, keys, query_starts, key_starts, names=names)

    def _sequences(self) -> Sequences | LateSequences:
        """The lengths are read on each run, since every step of decoding has new ones. An empty list counts as none."""
        mask, mode = self.ports["atten_mask"], self.attrs["sparse_mode"]
        lists = {port: view for port in LENGTHS if (view := self.ports[port]) is not None and view.size}
        if self.is_paged and self._key_lengths not in lists and self.query.batch:
            raise ShapeError(f"{self._key_lengths} is empty, but block_table needs it")

        def describe(*arrays: Array) -> Sequences:
            sequences = self._describe({port: each.ravel() for port, each in zip(lists, arrays, strict=True)})
            if mask is None or (self._is_decoding and not sparsity.is_compressed(mask, mode)):
                return sequences
            return sparsity.with_band(sequences, mode, self.attrs["pre_tokens"], self.attrs["next_tokens"])

        if not lists:
            return describe()
        count = next(iter(lists.values())).size if self.is_packed else self.query.batch
        return LateSequences(count, describe, [*lists.values()])

    def _whole_mask(self, program: Program) -> View | None:
        """At rank 4. A compressed mask says no more than the band does."""
        if (mask := self.ports["atten_mask"]) is None:
            return None
        if sparsity.is_compressed(mask, self.attrs["sparse_mode"]):
            sparsity.check_compressed_values(program, mask, self.attrs["sparse_mode"])
            return None
        is_by_batch = self._is_decoding and len(mask.shape) == 2
        return sparsity.as_grid(mask.reshape((mask.shape[0], 1, mask.shape[1])) if is_by_batch else mask)

    def like_query(self, view: View) -> View:
        return by_heads(view, self.layout, self.heads)

    def _cache(self, port: str) -> Cache:
        view = self.ports[port]
        return Cache(
            paged_by_heads(view, self.key_heads) if self.is_paged else by_heads(view, self.layout, self.key_heads)
        )

    def add_steps(self, program: Program, out: View, lse: View | None = None) -> None:
        ports = self.ports
        blocks, rope = ports["block_table"], ports["query_rope"]
        attention = Attention(
            self.like_query(ports["query"]),
            self._cache("key"),
            self._cache("value"),
            self._sequences(),
            scale=self.attrs["scale"],
            query_rope=rope and self.like_query(rope),
            key_rope=rope and self._cache("key_rope"),
            block_table=blocks and blocks.reshape((blocks.shape[0], 1, blocks.shape[1])),
            mask=self._whole_mask(program),
            bias=ports["pse_shift"],
            sinks=ports["learnable_sink"],
        )
        attention = quantised.with_scales(program, attention, ports, self.attrs, self.layout)
        target = by_heads(out, self.out_layout, self.heads)
        if out.dtype is DType.int8:
            statistics = attend(
                program, attention, wide := program.temporary(target.shape, program.computed(DType.float32))
            )
            quantised.quantise(program, wide, ports["quant_scale2"], ports["quant_offset2"], target)
        else:
            refuse_given("quant_scale2 is missing", quant_offset2=ports["quant_offset2"])
            statistics = attend(program, attention, target)
        if lse is not None and self.attrs["softmax_lse_flag"]:
            statistics.log_sum_exp(program, by_heads(lse, self._lse_layout, self.heads), empty=np.inf)


def _lengths(lists: Mapping[str, Array], port: str, count: int, whole: int) -> Array | int:
    if (lengths := lists.get(port)) is None:
        return whole
    if len(lengths) < count and len(lengths) != 1:
        raise ShapeError(f"{port} has {len(lengths)} entries, but must have 1, or one for each of {count} sequences")
    return lengths[:count] if count else 0

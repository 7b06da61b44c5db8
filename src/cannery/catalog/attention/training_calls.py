"""What FlashAttentionScore and its gradient share: the checks of a call, and its meaning for the core."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cannery.catalog.attention import sparsity
from cannery.catalog.attention.core import NO_LIMIT, Attention, Cache, Sequences
from cannery.catalog.attention.layouts import (
    Sizes,
    by_heads,
    check_groups,
    check_ropes,
    common_sizes,
    quotient,
    sizes_of,
)
from cannery.catalog.attention.sparsity import ALL_TOKENS, COMPRESSED, check_choice, listed, refuse_given
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import Array, DType
from cannery.model.errors import AttrError, DataError, ShapeError
from cannery.model.shapes import UNKNOWN, UNKNOWN_RANK, Shape, cdiv, common_shape, holds, surely, with_rank

LAYOUTS = ("BNSD", "BSH", "SBH", "BSND", "TND")
COPIES = 8  # of each statistic, which fill a device's smallest block
FLOAT8 = (DType.float8_e4m3fn, DType.float8_e5m2)
BLOCK_SCALES = {"query": ("d_scale_q", 128), "key": ("d_scale_k", 256), "value": ("d_scale_v", 256)}
ATTRS = {
    "scale_value": 1.0,
    "keep_prob": 1.0,
    "pre_tockens": ALL_TOKENS,
    "next_tockens": ALL_TOKENS,
    "head_num": int,
    "input_layout": str,
    "inner_precise": 0,
    "sparse_mode": 0,
    "pse_type": 1,
    "seed": 0,
    "offset": 0,
    "out_dtype": 0,
}
ADDED_AFTER_SCALE, ADDED_BEFORE_SCALE, SLOPES, SLOPES_OF_ROOTS = range(4)  # the values of pse_type


class TrainingCall:
    """A checked call. `ports` holds specs, or for planning views. `pse` is the name of that operator's bias."""

    def __init__(self, ports: Mapping[str, Any], attrs: Mapping[str, Any], pse: str, statistics_layout: str) -> None:
        self.ports, self.attrs, self.pse = ports, attrs, pse
        self.layout, self.heads = attrs["input_layout"].upper(), attrs["head_num"]
        self.is_packed, self.has_slopes = self.layout == "TND", attrs["pse_type"] in (SLOPES, SLOPES_OF_ROOTS)
        self._check_attrs(statistics_layout)
        self._by_tokens = attrs[statistics_layout] == "same_as_input"
        refuse_given("no device takes it", padding_mask=ports["padding_mask"])
        self.query = self._sizes("query", self.heads, "head_num")
        key_shape = with_rank("key", ports["key"].shape, len(self.layout), self.layout)
        if "H" in self.layout:
            key_heads = quotient("key", key_shape[-1], self.query.channels, "the channels of a head")
        else:
            key_heads = key_shape[self.layout.index("N")]
        check_groups(self.heads, key_heads)
        self.key, self.value = self._sizes("key", key_heads, "its shape"), self._sizes("value", key_heads, "key")
        common_sizes("batch channels", query=self.query, key=self.key)
        common_sizes("batch tokens", key=self.key, value=self.value)
        self._check_scales()
        check_ropes(ports, self.query, self.key, self._rope_sizes)
        self._check_biases()
        self._check_mask()

    def _sizes(self, port: str, heads: int, source: str) -> Sizes:
        return sizes_of(port, self.ports[port].shape, self.layout, heads, source)

    def _rope_sizes(self, port: str) -> Sizes:
        return self._sizes(port, *((self.heads, "head_num") if port == "query_rope" else (self.key.heads, "key")))

    def _check_attrs(self, statistics_layout: str) -> None:
        attrs = self.attrs
        check_choice("input_layout", self.layout, LAYOUTS)
        modes = (0, 1, 2, 3, 4, 6, 7, 8) if self.is_packed else range(7)
        check_choice("sparse_mode", attrs["sparse_mode"], modes)
        for name, served in (("pse_type", range(4)), ("inner_precise", range(4)), ("out_dtype", (0, 1))):
            check_choice(name, attrs[name], served)
        check_choice(statistics_layout, attrs[statistics_layout], ("", "same_as_input"))
        if not 0 < self.heads < NO_LIMIT:
            raise AttrError(f"head_num is {self.heads}, but must be a positive number of heads")
        if not 0 < attrs["keep_prob"] <= 1:
            raise AttrError(f"keep_prob is {attrs['keep_prob']}, but must be above 0 and at most 1")
        if attrs["keep_prob"] < 1 and self.ports["drop_mask"] is None:
            raise AttrError("keep_prob is below 1, so drop_mask must be given; StatelessDropOutGenMask makes one")

    def _check_scales(self) -> None:
        if self.ports["query"].dtype not in FLOAT8 or self.is_packed:
            scales = {port: spec for port, spec in self.ports.items() if port.startswith("d_scale")}
            refuse_given("is implemented only for FlashAttentionScore on float8, outside TND", **scales)
        for port, (name, block) in BLOCK_SCALES.items() if self.ports["query"].dtype in FLOAT8 else ():
            if self.ports[name] is None:
                raise ShapeError(f"{name} is missing, but {port} is float8")
            batch, heads, tokens, _ = self.query if port == "query" else self.key
            wanted = (batch, heads, UNKNOWN if tokens == UNKNOWN else cdiv(tokens, block), 1)
            common_shape(**{name: self.ports[name].shape, f"the blocks of {block} tokens of {port}": wanted})

    def _check_biases(self) -> None:
        pse, sink, batch = self.ports[self.pse], self.ports["sink"], self.query.batch
        if sink is not None:
            common_shape(sink=sink.shape, head_num=(self.heads,))
        if pse is not None and self.has_slopes:
            _check_grid(self.pse, pse.shape, (UNKNOWN if self.is_packed else batch, self.heads), (1, 2), exact=1)
        elif self.is_packed:
            refuse_given("in TND only the slopes of pse_type 2 and 3 are implemented", **{self.pse: pse})
        elif pse is not None:
            _check_grid(self.pse, pse.shape, (batch, self.heads, self.query.tokens, self.key.tokens), (4,), exact=1)

    def _check_mask(self) -> None:
        mask, mode = self.ports["atten_mask"], self.attrs["sparse_mode"]
        if mask is not None and mode in COMPRESSED:
            sparsity.check_compressed(mask, mode)
        elif mask is not None and self.is_packed:
            with_rank("atten_mask", mask.shape, 2, "[longest query, longest key]")
        elif mask is not None:
            whole = (self.query.batch, self.heads, self.query.tokens, self.key.tokens)
            _check_grid("atten_mask", mask.shape, whole, (2, 4), exact=2)

    @property
    def out_shape(self) -> Shape:
        return self.query._replace(channels=self.value.channels).shape_in(self.layout)

    @property
    def statistic_shape(self) -> Shape:
        return self.query._replace(channels=COPIES).shape_in("TND" if self.is_packed else "BNSD")

    def by_heads(self, view: View, *, of_keys: bool = False) -> View:
        return by_heads(view, self.layout, self.key.heads if of_keys else self.heads)

    def statistic_by_heads(self, view: View) -> View:
        """For one whose rows are in the order of its shape."""
        return by_heads(view, "TND" if self.is_packed else "BNSD", self.heads)

    def statistic_order(self) -> Array | None:
        """Which row of [tokens, heads] each stored row is, unless they are stored in that order.

        By default a statistic in TND holds [heads, tokens] for one sequence after the other, despite its shape.
        """
        if not self.is_packed or self._by_tokens:
            return None
        rows = np.arange(self.query.tokens * self.heads).reshape(-1, self.heads)
        lengths, starts = sparsity.from_ends("actual_seq_qlen", listed(self.ports["actual_seq_qlen"]))
        return np.concatenate([part.T.ravel() for part in np.split(rows, starts + lengths)])

    def _sequences(self) -> Sequences:
        names = ("actual_seq_qlen", "actual_seq_kvlen")
        if not self.is_packed:
            refuse_given("only TND takes lengths", **{port: listed(self.ports[port]) for port in names})
            return Sequences(self.query.batch, self.query.tokens, self.key.tokens)
        (queries, query_starts), (keys, key_starts) = (
            sparsity.from_ends(port, listed(self.ports[port])) for port in names
        )
        count = sparsity.check_same_count(actual_seq_qlen=queries, actual_seq_kvlen=keys)
        return Sequences(count, queries, keys, query_starts, key_starts, names=names)

    def _with_sparsity(self, sequences: Sequences) -> Sequences:
        mode, prefixes = self.attrs["sparse_mode"], listed(self.ports["prefix"])
        starts = [listed(self.ports[port]) for port in ("q_start_idx", "kv_start_idx")]
        query_start, key_start = (0 if each is None else int(each[0]) for each in starts)
        if max(abs(query_start), abs(key_start)) >= NO_LIMIT:
            raise DataError(f"q_start_idx and kv_start_idx are {query_start} and {key_start}, beyond any sequence")
        is_cut = np.arange(sequences.count) == 0 if mode == sparsity.FIRST_IS_BAND else True
        sequences = replace(sequences, shifts=(key_start - query_start) * is_cut)
        if self.ports["atten_mask"] is None:
            return sequences
        if mode not in (sparsity.PREFIX, sparsity.COMPRESSED_PREFIX):
            refuse_given("only sparse_mode 5 and 6 take it", prefix=prefixes)
        elif sequences.count:
            if prefixes is None or len(prefixes) != sequences.count or (prefixes < 0).any():
                raise DataError(f"prefix must hold a length for each of the {sequences.count} sequences")
            sequences = replace(sequences, prefixes=prefixes)
        return sparsity.with_band(sequences, mode, self.attrs["pre_tockens"], self.attrs["next_tockens"])

    def slopes_of(self, pse: View) -> View:
        return pse.broadcast_to((1, *pse.shape)[-2:])

    def _dequantised(self, program: Program, port: str) -> View:
        """Query, key or value by heads. One of float8 is multiplied by the scale of each block of its tokens."""
        view, (name, block) = self.by_heads(self.ports[port], of_keys=port != "query"), BLOCK_SCALES[port]
        if self.ports[name] is None:
            return view
        blocks = program.constant(np.arange(view.shape[2]) // block, DType.int64)
        program.gather(self.ports[name], blocks, scales := program.temporary((*view.shape[:3], 1), DType.float32), 2)
        program.map(
            Value.__mul__, [view, scales], [wide := program.temporary(view.shape, program.computed(view.dtype))]
        )
        return wide

    def attention(self, program: Program) -> Attention:
        ports, attrs = self.ports, self.attrs
        mask, pse, rope, kept = ports["atten_mask"], ports[self.pse], ports["key_rope"], ports["drop_mask"]
        if mask is not None and attrs["sparse_mode"] in COMPRESSED:
            sparsity.check_compressed_values(program, mask, attrs["sparse_mode"])
            mask = None
        return Attention(
            query=self._dequantised(program, "query"),
            key=Cache(self._dequantised(program, "key")),
            value=Cache(self._dequantised(program, "value")),
            sequences=self._with_sparsity(self._sequences()),
            scale=attrs["scale_value"],
            query_rope=rope and self.by_heads(ports["query_rope"]),
            key_rope=rope and Cache(self.by_heads(rope, of_keys=True)),
            mask=mask and sparsity.as_grid(mask),
            bias=None if self.has_slopes else pse,
            bias_scale=attrs["scale_value"] if attrs["pse_type"] == ADDED_BEFORE_SCALE else 1,
            slopes=self.slopes_of(pse) if pse and self.has_slopes else None,
            takes_root=attrs["pse_type"] == SLOPES_OF_ROOTS,
            sinks=ports["sink"],
            kept=program.reshape(kept, (kept.size,)) if attrs["keep_prob"] < 1 else None,
            keep_share=attrs["keep_prob"],
        )


def _check_grid(port: str, shape: Shape, whole: Shape, ranks: tuple[int, ...], exact: int) -> None:
    """It must have the last sizes of `whole`. But for the last `exact` of them, each may be 1 instead."""
    pairs = enumerate(zip(reversed(shape), reversed(whole), strict=False))
    if shape != UNKNOWN_RANK and not (
        len(shape) in ranks
        and all(
            UNKNOWN in pair or (n >= exact and surely(pair[0] == 1)) or holds(pair[0] == pair[1]) for n, pair in pairs
        )
    ):
        raise ShapeError(f"{port} has shape {shape}, but must fit {whole}, at rank {' or '.join(map(str, ranks))}")

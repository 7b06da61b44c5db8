"""SparseFlashAttention, and its form for a quantised cache."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cannery.authoring.sampling import Drawn, Sampler
from cannery.catalog.attention.core import Statistics
from cannery.catalog.attention.layouts import common_sizes, sizes_of
from cannery.catalog.attention.samples import is_drawn, moderate
from cannery.catalog.attention.sparsity import check_choice, refuse_given
from cannery.catalog.sparse_attention.declaring import declare
from cannery.catalog.sparse_attention.selection import Selection, check_block_size, mend_indices
from cannery.catalog.sparse_attention.tokens import BAND_ATTRS, Draft, Tokens
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, Array, DType
from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import UNKNOWN, Shape, common_shape, common_size, holds

_ABSORBED, _BY_TILE, _IN_KEY = 2, 2, 1  # attention_mode, the quant modes, and quant_scale_repo_mode
_LISTS = "block_table?: int32, actual_seq_lengths_query?: int32, actual_seq_lengths_kv?: int32"
_OUTPUTS = "attention_out: T, softmax_max: float32, softmax_sum: float32"
_ATTRS = {"sparse_block_size": 1, "layout_query": "BSND", "layout_kv": "BSND", **BAND_ATTRS}


class _Call:
    """What both operators share."""

    channels: int  # of the result

    def __init__(self, ports: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
        self.ports, self.attrs = ports, attrs
        self.tokens = tokens = Tokens.of_latent_keys(ports, attrs, "kv")
        check_choice("attention_mode", attrs["attention_mode"], (_ABSORBED,))
        check_block_size("sparse_block_size", attrs["sparse_block_size"])
        common_shape(sparse_indices=ports["sparse_indices"].shape, query=tokens.by_key_head(UNKNOWN))
        if ports["sinks"] is not None:
            common_shape(sinks=ports["sinks"].shape, **{"the heads of query": (tokens.query.heads,)})

    def shapes(self) -> list[Shape]:
        query, layout = self.tokens.query, self.tokens.layout
        statistic = (query.batch, 1, query.tokens, query.heads)[layout == "TND" :]
        statistic = statistic if self.attrs["return_softmax_lse"] else (0,)
        return [query._replace(channels=self.channels).shape_in(layout), statistic, statistic]

    def select(self, program: Program) -> Selection:
        indices, size = self.ports["sparse_indices"], self.attrs["sparse_block_size"]
        return Selection(program, self.tokens, "sparse_indices", indices, size)

    def store(self, program: Program, statistics: Statistics, targets: tuple[View, ...]) -> None:
        if self.attrs["return_softmax_lse"]:
            for statistic, target in zip(statistics, targets, strict=True):
                program.copy(statistic.reshape(target.shape), target)

    def make_valid(self, random: Randomness) -> None:
        mend_indices(random, self.tokens, self.ports["sparse_indices"], self.attrs["sparse_block_size"])

    @staticmethod
    def draft(sampler: Sampler) -> Draft:
        draft = Draft(sampler, "kv")
        draft.inputs["sparse_indices"] = Drawn(draft.like_query(heads=1, channels=sampler.choice(3, 1, 70)), 0, 0)
        draft.inputs["sinks"] = sampler.choice(None, moderate((draft.query.heads,)))
        draft.attrs |= {
            "scale_value": draft.query.channels**-0.5,
            "sparse_block_size": sampler.choice(1, 2, 4),
            "attention_mode": _ABSORBED,
            "return_softmax_lse": sampler.choice(False, True),
        }
        return draft


class _PlainCall(_Call):
    """Attention over the blocks of keys that sparse_indices lists for each query token. An index of -1 ends a list."""

    def __init__(self, ports: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
        super().__init__(ports, attrs)
        tokens, ropes = self.tokens, {port: ports[port] for port in ("query_rope", "key_rope")}
        common_sizes("channels", query=tokens.query, key=tokens.key)
        common_shape(value=ports["value"].shape, key=ports["key"].shape)
        self.channels = tokens.query.channels
        if any(rope is None for rope in ropes.values()):
            refuse_given("query_rope and key_rope go together", **ropes)
        else:
            query_rope = sizes_of("query_rope", ropes["query_rope"].shape, tokens.layout, tokens.query.heads, "query")
            key_rope = sizes_of("key_rope", ropes["key_rope"].shape, tokens.key_layout, 1, "key")
            common_sizes("batch tokens", query_rope=query_rope, query=tokens.query)
            common_sizes("batch tokens", key_rope=key_rope, key=tokens.key)
            common_sizes("channels", query_rope=query_rope, key_rope=key_rope)

    def add_steps(self, program: Program, out: View, *targets: View) -> None:
        ports = self.ports
        key, value = (program.matrix(ports[port]) for port in ("key", "value"))
        ropes = ports["key_rope"] and (ports["query_rope"], program.matrix(ports["key_rope"]))
        scale = self.attrs["scale_value"]
        statistics = self.select(program).attend(ports["query"], key, value, out, scale, ropes, ports["sinks"])
        self.store(program, statistics, targets)

    @classmethod
    def sample(cls, sampler: Sampler) -> tuple[dict[str, Any], dict[str, Any]]:
        draft = cls.draft(sampler)
        shapes = {"query": draft.like_query(), "key": draft.like_key(), "value": draft.like_key()}
        if sampler.choice(True, False):
            shapes |= {"query_rope": draft.like_query(channels=4), "key_rope": draft.like_key(channels=4)}
        return draft.inputs | {port: moderate(shape) for port, shape in shapes.items()}, draft.attrs


class _QuantisedCall(_Call):
    """SparseFlashAttention on a cache whose rows hold codes, then the bytes of the rope, then those of the scales.

    The dequantised keys are rounded to the query's dtype. They are the values too, so value is not read.
    """

    def __init__(self, ports: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
        super().__init__(ports, attrs)
        for name in ("key_quant_mode", "value_quant_mode"):
            check_choice(name, attrs[name], (_BY_TILE,))
        check_choice("quant_scale_repo_mode", attrs["quant_scale_repo_mode"], (_IN_KEY,))
        refuse_given(
            "the scales lie in key", **{port: ports[port] for port in ("key_dequant_scale", "value_dequant_scale")}
        )
        self.tile, self.rope, whole = attrs["tile_size"], attrs["rope_head_dim"], self.tokens.query.channels
        for name in ("tile_size", "rope_head_dim"):
            if attrs[name] < 1:
                raise AttrError(f"{name} is {attrs[name]}, but must be at least 1")
        self.channels = UNKNOWN if whole == UNKNOWN else whole - self.rope
        if whole != UNKNOWN:
            if not (holds(self.channels > 0) and holds(self.channels % self.tile == 0)):
                raise ShapeError(f"query has {whole} channels, but must have rope_head_dim and a multiple of tile_size")
            size = _row_bytes(self.channels, self.rope, self.tile)
            common_size("the size of a row", key=self.tokens.key.channels, **{"the codes, rope and scales": size})

    def add_steps(self, program: Program, out: View, *targets: View) -> None:
        query, cache, selection = self.ports["query"], program.matrix(self.ports["key"]), self.select(program)
        count, tiles = min(cache.shape[0], selection.table.size), self.channels // self.tile
        codes = program.temporary((count, tiles, self.tile), cache.dtype)
        rope = program.temporary((count, self.rope), query.dtype)
        scales = program.temporary((count, tiles, 1), DType.float32)
        program.raw_numpy(_unpack_used_rows, [cache, selection.counts], [selection.table, codes, rope, scales])
        key = program.temporary(codes.shape, query.dtype)
        program.map(lambda scale, code: code.astype(scale.dtype) * scale, [scales, codes], [key])
        key, ropes = key.reshape((count, self.channels)), (query.narrow(-1, self.channels, self.rope), rope)
        scale, sinks = self.attrs["scale_value"], self.ports["sinks"]
        statistics = selection.attend(query.narrow(-1, 0, self.channels), key, key, out, scale, ropes, sinks)
        self.store(program, statistics, targets)

    def make_valid(self, random: Randomness) -> None:
        super().make_valid(random)
        if is_drawn(key := self.ports["key"]):
            floats = key.view(np.uint8)[..., self.channels :]
            floats[...] = 0x3C + random.below(3, floats.size).reshape(floats.shape)  # from 1/128 to 2, in any dtype

    @classmethod
    def sample(cls, sampler: Sampler) -> tuple[dict[str, Any], dict[str, Any]]:
        draft, rope = cls.draft(sampler), sampler.choice(4, 1)
        channels = draft.query.channels
        tile = channels // sampler.choice(2 - channels % 2, 1)
        key = Drawn(draft.like_key(channels=_row_bytes(channels, rope, tile)), -8, 7)
        inputs = {"query": moderate(draft.like_query(channels=channels + rope)), "key": key, "value": key}
        modes = {"key_quant_mode": _BY_TILE, "value_quant_mode": _BY_TILE, "tile_size": tile, "rope_head_dim": rope}
        return draft.inputs | inputs, draft.attrs | modes


def _row_bytes(channels: int, rope: int, tile: int) -> int:
    return channels + 2 * rope + 4 * (channels // tile)


def _unpack_used_rows(cache: Array, counts: Array, table: Array, *parts: Array) -> None:
    """Split the rows that the table names into their parts, and have it name those. A cache may be far larger."""
    is_listed, is_used = np.arange(table.shape[1]) < counts[:, None], np.zeros(len(cache), bool)
    is_used[listed := table[is_listed]] = True
    table[is_listed] = (is_used.cumsum() - 1)[listed]
    rows, start = cache.view(np.uint8)[is_used], 0
    for part in parts if len(parts[0]) else ():
        target = part.reshape(len(part), -1).view(np.uint8)
        target[: len(rows)], target[len(rows) :] = rows[:, start : start + target.shape[1]], 0
        start += target.shape[1]


declare(
    "SparseFlashAttention",
    f"query: T, key: T, value: T, sparse_indices: int32, {_LISTS}, query_rope?: T, key_rope?: T, sinks?: float32"
    f" -> {_OUTPUTS}",
    HALVES,
    {"scale_value": float, **_ATTRS, "attention_mode": _ABSORBED, "return_softmax_lse": False},
    _PlainCall,
)
declare(
    "KvQuantSparseFlashAttention",
    "query: T, key: K, value: K, sparse_indices: int32, key_dequant_scale?: float32, value_dequant_scale?: float32,"
    f" {_LISTS}, sinks?: float32 -> {_OUTPUTS}",
    {"T": HALVES, "K": ("int8", "float8_e4m3fn", "hifloat8")},
    {
        "scale_value": float,
        "key_quant_mode": int,
        "value_quant_mode": int,
        **_ATTRS,
        "attention_mode": 0,
        "quant_scale_repo_mode": _IN_KEY,
        "tile_size": 128,
        "rope_head_dim": 64,
        "return_softmax_lse": False,
    },
    _QuantisedCall,
    depends_on_dtype=True,
)

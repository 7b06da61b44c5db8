"""The lightning indexers, which choose the keys for sparse flash attention. They score in float64, through NumPy."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from cannery.authoring.sampling import Drawn, Sampler
from cannery.catalog.attention.layouts import common_sizes
from cannery.catalog.attention.samples import moderate
from cannery.catalog.attention.sparsity import check_choice
from cannery.catalog.sparse_attention.declaring import declare
from cannery.catalog.sparse_attention.tokens import BAND_ATTRS, Draft, Located, Tokens
from cannery.kernels.numpy_evaluator import convert
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, Array, DType, as_dtype
from cannery.model.errors import AttrError
from cannery.model.shapes import Shape, common_shape

_MOST_KEPT, _PRODUCTS_AT_ONCE = 8192, 1 << 22
_LISTS = "actual_seq_lengths_query?: int32, actual_seq_lengths_key?: int32, block_table?: int32"
_ATTRS = {"layout_query": "BSND", "layout_key": "BSND", "sparse_count": 2048, **BAND_ATTRS}
_SCALES = ("query_dequant_scale", "key_dequant_scale")
_STRIDES = {"key_stride0": -1, "key_dequant_scale_stride0": -1}  # for caches that are not contiguous

_wide = functools.partial(convert, dtype=DType.float64)


class _Call:
    """For each query token, the keys with the greatest sum over the heads of weights * relu(query @ key), best first.

    Of equals the lower index comes first, and nan comes last. Past the keys that a token sees come -1 and -inf.
    """

    def __init__(self, ports: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
        self.ports, self.attrs = ports, attrs
        self.tokens = tokens = Tokens.of_latent_keys(ports, attrs, "key")
        if not 1 <= attrs["sparse_count"] <= _MOST_KEPT:
            raise AttrError(f"sparse_count is {attrs['sparse_count']}, but must be from 1 to {_MOST_KEPT}")
        common_sizes("channels", query=tokens.query, key=tokens.key)
        queries, keys = tokens.query.shape_in(tokens.layout), tokens.key.shape_in(tokens.key_layout)
        for port, shape in zip(("weights", *_SCALES), (queries, queries, keys), strict=True):
            if port in ports:
                common_shape(**{port: ports[port].shape, "one number for each head": shape[:-1]})

    def shapes(self) -> Any:
        shape = self.tokens.by_key_head(self.attrs["sparse_count"])
        return [shape, shape if self.attrs["return_values"] else (0,)]

    def add_steps(self, program: Program, indices: View, values: View | None = None) -> None:
        inputs = [self.ports[port] for port in ("query", "key", "weights", *_SCALES) if port in self.ports]
        has_values = self.attrs.get("return_values", False)
        self.tokens.add_step(
            program,
            lambda located, *arrays: self._choose(located, arrays[len(inputs) :], *arrays[: len(inputs)]),
            inputs,
            [indices, values] if values and has_values else [indices],
        )

    def _choose(
        self, located: Located, outputs: tuple[Array, ...], query: Array, key: Array, weights: Array, *scales: Array
    ) -> None:
        count, (_, heads, _, channels) = len(located.visible), self.tokens.query
        query, weights = _wide(query).reshape(count, heads, channels), _wide(weights).reshape(count, 1, heads)
        query = query * _wide(scales[0]).reshape(count, heads, 1) if scales else query
        indices = np.full((count, self.attrs["sparse_count"]), -1, np.int32)
        values = np.full(indices.shape, -np.inf)
        for sequence in np.unique(located.sequences[located.visible > 0]):
            tokens = np.flatnonzero((located.sequences == sequence) & (located.visible > 0))
            positions = np.arange(located.visible[tokens].max())
            places = np.unravel_index(located.slots(sequence, positions), key.shape[:-1])
            keys = _wide(key[places]) * (_wide(scales[1][places])[:, None] if scales else 1)
            for part in np.array_split(tokens, 1 + len(tokens) * heads * len(keys) // _PRODUCTS_AT_ONCE):
                scores = (weights[part] @ np.maximum(query[part] @ keys.T, 0))[:, 0]
                is_seen = positions < located.visible[part, None]
                best = np.argsort(np.where(is_seen, -scores, np.nan), kind="stable")[:, : indices.shape[1]]
                is_seen = is_seen[:, : best.shape[1]]  # the hidden keys are the last, before the sort and after it
                indices[part, : best.shape[1]] = np.where(is_seen, best, -1)
                values[part, : best.shape[1]] = np.where(is_seen, np.take_along_axis(scores, best, 1), -np.inf)
        for target, result in zip(outputs, (indices, values), strict=False):
            target[...] = convert(result, as_dtype(target.dtype)).reshape(target.shape)

    def make_valid(self, random: Randomness) -> None:
        self.tokens.mend_lists(random)

    @staticmethod
    def sample(sampler: Sampler) -> tuple[dict[str, Any], dict[str, Any]]:
        draft = Draft(sampler, "key")
        queries, keys = draft.like_query(), draft.like_key()
        inputs = {"query": Drawn(queries, -4, 4), "key": Drawn(keys, -4, 4), "weights": moderate(queries[:-1])}
        inputs |= {port: Drawn(shape[:-1], 1 / 16, 1) for port, shape in zip(_SCALES, (queries, keys), strict=True)}
        attrs = {"sparse_count": sampler.choice(3, 1, 100), "return_values": sampler.choice(False, True)}
        return draft.inputs | inputs, draft.attrs | attrs | {"query_quant_mode": 0, "key_quant_mode": 0}


class _QuantisedCall(_Call):
    """LightningIndexer on queries and keys that have a scale for each token and head."""

    def shapes(self) -> Shape:
        for name, served in ({"query_quant_mode": 0, "key_quant_mode": 0} | _STRIDES).items():
            check_choice(name, self.attrs[name], (served,))
        return self.tokens.by_key_head(self.attrs["sparse_count"])


declare(
    "LightningIndexer",
    f"query: T, key: T, weights: W, {_LISTS} -> sparse_indices: int32, sparse_values: T",
    [{"T": dtype, "W": (dtype, "float32")} for dtype in HALVES],
    _ATTRS | {"return_values": False},
    _Call,
)
declare(
    "QuantLightningIndexer",
    f"query: T, key: T, weights: W, query_dequant_scale: S, key_dequant_scale: S, {_LISTS} -> sparse_indices: int32",
    [
        {"T": ("int8", "float8_e4m3fn"), "W": "float16", "S": "float16"},
        {"T": ("float8_e4m3fn", "hifloat8"), "W": "bfloat16", "S": "float32"},
    ],
    {"query_quant_mode": int, "key_quant_mode": int, **_ATTRS, **_STRIDES},
    _QuantisedCall,
)

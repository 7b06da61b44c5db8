"""Which keys each query token may see, and where they lie, for the operators that treat each token on its own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cannery.authoring.sampling import Drawn, Sampler
from cannery.catalog.attention import samples
from cannery.catalog.attention.layouts import Sizes, check_groups, common_sizes, sizes_of
from cannery.catalog.attention.sparsity import (
    DEFAULT_MASK,
    LEFT_UP,
    RIGHT_DOWN,
    check_choice,
    check_same_count,
    from_ends,
    refuse_given,
)
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import Array
from cannery.model.errors import DataError, ShapeError, brief
from cannery.model.shapes import UNKNOWN, Shape, cdiv, common_size, holds, with_rank

WHOLE_BAND = 2**63 - 1
PAGED = "PA_BSND"
BAND_ATTRS = {"sparse_mode": RIGHT_DOWN, "pre_tokens": WHOLE_BAND, "next_tokens": WHOLE_BAND}


class Located(NamedTuple):
    """For each query token: its sequence, the keys of that, and how many of them it sees. Padding has none."""

    sequences: Array
    key_lengths: Array
    visible: Array
    is_real: Array
    block_starts: Array  # [sequences, blocks], in slots: the tokens of the key tensor, counted through its batch
    block_size: int

    def slots(self, sequences: Array | int, keys: Array) -> Array:
        """Where these keys of these sequences lie."""
        blocks, within = np.divmod(keys, self.block_size)
        slots: Array = self.block_starts[sequences, blocks] + within
        return slots


class Tokens:
    """The checked sizes of a call. `ports` holds specs, views or arrays. `lists` names the ports of the lengths."""

    def __init__(self, ports: Mapping[str, Any], lists: tuple[str, str], layouts: tuple[str, str], mode: int) -> None:
        self.layout, self.is_paged, self._mode, self._names = layouts[0], layouts[1] == PAGED, mode, lists
        self.key_layout = "BSND" if self.is_paged else self.layout
        self.query = sizes_of("query", ports["query"].shape, self.layout, UNKNOWN, "")
        self.key = sizes_of("key", ports["key"].shape, self.key_layout, UNKNOWN, "")
        check_groups(self.query.heads, self.key.heads)
        self.lists = {port: ports[port] for port in (*lists, "block_table") if ports.get(port) is not None}
        needed = [*lists[: 2 * (self.layout == "TND")], *(lists[1], "block_table") * self.is_paged]
        for port in (port for port in needed if port not in self.lists):
            raise ShapeError(f"{port} is missing, but the layouts {' and '.join(layouts)} need it")
        if self.is_paged:
            with_rank("block_table", ports["block_table"].shape, 2, "[sequences, blocks]")
        else:
            refuse_given(f"the keys are not in {PAGED}", block_table=ports.get("block_table"))
            common_sizes("batch", query=self.query, key=self.key)
        for port in self.lists.keys() & lists:
            count = with_rank(port, ports[port].shape, 1, "[sequences]")[0]
            if self.layout == "BSND":
                common_size("the number of sequences", **{port: count}, query=self.query.batch)

    @classmethod
    def of_latent_keys(cls, ports: Mapping[str, Any], attrs: Mapping[str, Any], side: str) -> "Tokens":
        """For the indexers and sparse flash attention, which have one key head. `side` is their word for the keys."""
        layouts = attrs["layout_query"], attrs[f"layout_{side}"]
        check_choice("layout_query", layouts[0], ("BSND", "TND"))
        check_choice(f"layout_{side}", layouts[1], (layouts[0], PAGED))
        check_choice("sparse_mode", attrs["sparse_mode"], (DEFAULT_MASK, RIGHT_DOWN))
        for name in ("pre_tokens", "next_tokens"):
            check_choice(name, attrs[name], (WHOLE_BAND,))
        tokens = cls(ports, ("actual_seq_lengths_query", f"actual_seq_lengths_{side}"), layouts, attrs["sparse_mode"])
        if tokens.key.heads != UNKNOWN and not holds(tokens.key.heads == 1):
            raise ShapeError(f"key has {tokens.key.heads} heads, but must have 1")
        return tokens

    def by_key_head(self, size: int) -> Shape:
        """The shape of a tensor with that many numbers for each query token and key head."""
        return self.query._replace(heads=self.key.heads, channels=size).shape_in(self.layout)

    def add_step(
        self, program: Program, function: Callable[..., None], inputs: Sequence[View], outputs: Sequence[View]
    ) -> None:
        """As `raw_numpy`, for a function that first gets a `Located`."""

        def step(*arrays: Array) -> None:
            function(self.locate(dict(zip(self.lists, arrays, strict=False))), *arrays[len(self.lists) :])

        program.raw_numpy(step, [*self.lists.values(), *inputs], outputs)

    def _stretches(self, port: str, given: Array | None, sizes: Sizes) -> tuple[Array, Array]:
        """The lengths and starts of the sequences in a tensor that is not paged."""
        if self.layout == "TND":
            lengths, starts = from_ends(port, None if given is None else given.astype(np.int64))
            _check_lengths(port, lengths.cumsum(), sizes.tokens)
            return lengths, starts
        lengths = np.full(sizes.batch, sizes.tokens) if given is None else given.astype(np.int64)
        _check_lengths(port, lengths, sizes.tokens)
        return lengths, np.arange(sizes.batch) * sizes.tokens

    def _blocks(self, lengths: Array, table: Array) -> Array:
        if len(table) < len(lengths):
            raise ShapeError(f"block_table has {len(table)} rows, but there are {len(lengths)} sequences")
        table, size = table[: len(lengths)].astype(np.int64), self.key.tokens
        _check_lengths(self._names[1], lengths, table.shape[1] * size)
        is_used = np.arange(table.shape[1]) * size < lengths[:, None]
        for sequence, position in np.argwhere(is_used & ((table < 0) | (table >= self.key.batch)))[:1]:
            block = table[sequence, position]
            raise DataError(f"block_table gives sequence {sequence} the block {block}, but key has {self.key.batch}")
        return table * size

    def locate(self, lists: Mapping[str, Array]) -> Located:
        """It refuses lengths and blocks that are out of range."""
        query_name, key_name = self._names
        queries, query_starts = self._stretches(query_name, lists.get(query_name), self.query)
        if self.is_paged:
            keys = lists[key_name].astype(np.int64)
            block_starts = self._blocks(keys, lists["block_table"])
        else:
            keys, key_starts = self._stretches(key_name, lists.get(key_name), self.key)
            block_starts = key_starts[:, None]
        count = check_same_count(**{query_name: queries, key_name: keys})
        owners = np.repeat(np.arange(count), queries)
        positions = np.arange(len(owners)) - in_a_row(queries)[1][owners]
        lengths = keys[owners]
        reach = {LEFT_UP: positions + 1, RIGHT_DOWN: lengths - queries[owners] + positions + 1}.get(self._mode, lengths)
        columns = np.zeros((4, self.query.batch * self.query.tokens), np.int64)
        columns[:, query_starts[owners] + positions] = owners, lengths, np.clip(reach, 0, lengths), np.ones_like(owners)
        return Located(columns[0], columns[1], columns[2], columns[3], block_starts, max(self.key.tokens, 1))

    def mend_lists(self, random: Randomness) -> None:
        """Make drawn lengths and blocks valid."""
        queries, keys = map(self.lists.get, self._names)
        mend = samples.mend_ends if self.layout == "TND" else samples.mend_lengths
        mend(random, queries, self.query.tokens)
        if self.is_paged:
            mend_block_table(random, self.lists["block_table"], keys, self.key.batch, self.key.tokens)
        else:
            mend(random, keys, self.key.tokens)


def _check_lengths(port: str, lengths: Array, room: int) -> None:
    if ((lengths < 0) | (lengths > room)).any():
        raise DataError(f"{port} is {brief(lengths.tolist())}, but each must be from 0 to {room}")


def in_a_row(lengths: Array) -> tuple[Array, Array]:
    """The lengths in int64, and where sequences of those lengths start if they lie one after the other."""
    lengths = lengths.astype(np.int64)
    return lengths, lengths.cumsum() - lengths


def mend_packed_lengths(random: Randomness, lengths: Array | None, total: int) -> None:
    if lengths is not None and samples.is_drawn(lengths):
        samples.mend_ends(random, lengths, total)
        lengths.flat[:] = np.diff(lengths.ravel(), prepend=0)


def mend_block_table(random: Randomness, table: Array, lengths: Array | None, blocks: int, size: int) -> None:
    samples.mend_lengths(random, lengths, table.shape[-1] * size)
    if samples.is_drawn(table) and blocks:
        table.flat[:] = (random.distinct if table.size <= blocks else random.below)(blocks, table.size)


class Draft:
    """The sizes, lists and layouts of a sampled call with one key head. `Tokens.mend_lists` fills the lists."""

    def __init__(self, sampler: Sampler, side: str) -> None:
        self.layout, is_paged = sampler.choice("BSND", "TND"), sampler.choice(False, True)
        count, self.query, key, _ = samples.sample_sizes(sampler, is_packed=self.layout == "TND")
        self.key, self.key_layout = key._replace(heads=1), "BSND" if is_paged else self.layout
        has_lengths = self.layout == "TND" or is_paged or sampler.choice(False, True)
        self.inputs: dict[str, Any] = {
            f"actual_seq_lengths_{each}": Drawn((count,), 0, 0) for each in ("query", side) if has_lengths
        }
        if is_paged:
            size = sampler.choice(16, 4)
            self.inputs["block_table"] = Drawn((count, blocks := cdiv(key.tokens, size)), 0, 0)
            self.key = self.key._replace(batch=count * blocks + 1, tokens=size)
        self.attrs: dict[str, Any] = {
            "layout_query": self.layout,
            f"layout_{side}": PAGED if is_paged else self.layout,
            "sparse_mode": sampler.choice(RIGHT_DOWN, DEFAULT_MASK),
        }

    def like_query(self, **changes: int) -> Shape:
        return self.query._replace(**changes).shape_in(self.layout)

    def like_key(self, **changes: int) -> Shape:
        return self.key._replace(**changes).shape_in(self.key_layout)

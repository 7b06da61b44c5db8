"""The selected attention of Native Sparse Attention."""

from collections.abc import Mapping
from typing import Any

from cannery.authoring.sampling import Drawn, Fixed, Sampler
from cannery.catalog.attention import samples
from cannery.catalog.attention.layouts import common_sizes, sizes_of
from cannery.catalog.attention.sparsity import DEFAULT_MASK, LEFT_UP, check_choice
from cannery.catalog.attention.training_calls import COPIES
from cannery.catalog.sparse_attention.declaring import declare
from cannery.catalog.sparse_attention.selection import Selection, check_block_size, mend_indices
from cannery.catalog.sparse_attention.tokens import Tokens
from cannery.kernels.program import Program
from cannery.kernels.randomness import Randomness
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES
from cannery.model.errors import AttrError
from cannery.model.shapes import Shape, common_shape, common_size


class _Call:
    """Attention over the blocks of keys that topk_indices lists for each query token and key head.

    With atten_mask, whose values are not read, query i of a sequence sees only the keys up to i.
    """

    def __init__(self, ports: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
        self.ports, self.attrs = ports, attrs
        check_choice("input_layout", attrs["input_layout"], ("TND",))
        check_choice("sparse_mode", attrs["sparse_mode"], (DEFAULT_MASK, LEFT_UP))
        check_block_size("selected_block_size", attrs["selected_block_size"])
        for name in ("head_num", "selected_block_count"):
            if attrs[name] < 1:
                raise AttrError(f"{name} is {attrs[name]}, but must be at least 1")
        mode = DEFAULT_MASK if ports["atten_mask"] is None else LEFT_UP
        self.tokens = tokens = Tokens(ports, ("actual_seq_qlen", "actual_seq_kvlen"), ("TND", "TND"), mode)
        self.value = sizes_of("value", ports["value"].shape, "TND", tokens.key.heads, "key")
        common_size("the number of heads", head_num=attrs["head_num"], query=tokens.query.heads)
        common_sizes("channels", query=tokens.query, key=tokens.key)
        common_sizes("tokens", key=tokens.key, value=self.value)
        wanted = tokens.by_key_head(attrs["selected_block_count"])
        common_shape(topk_indices=ports["topk_indices"].shape, **{"[tokens, key heads, selected_block_count]": wanted})

    def shapes(self) -> list[Shape]:
        sizes = (COPIES, COPIES, self.value.channels)
        return [self.tokens.query._replace(channels=size).shape_in("TND") for size in sizes]

    def add_steps(self, program: Program, greatest: View, total: View, out: View) -> None:
        ports, size = self.ports, self.attrs["selected_block_size"]
        key, value = (program.matrix(ports[port]) for port in ("key", "value"))
        selection = Selection(program, self.tokens, "topk_indices", ports["topk_indices"], size)
        statistics = selection.attend(ports["query"], key, value, out, self.attrs["scale_value"])
        for statistic, target in zip(statistics, (greatest, total), strict=True):
            program.copy(statistic.reshape((*target.shape[:2], 1)), target)

    def make_valid(self, random: Randomness) -> None:
        mend_indices(random, self.tokens, self.ports["topk_indices"], self.attrs["selected_block_size"])

    @staticmethod
    def sample(sampler: Sampler) -> tuple[dict[str, Any], dict[str, Any]]:
        count, query, key, value = samples.sample_sizes(sampler, is_packed=True)
        tensors, blocks = {"query": query, "key": key, "value": value}, sampler.choice(2, 1, 5)
        inputs = {
            **{port: samples.moderate(sizes.shape_in("TND")) for port, sizes in tensors.items()},
            "topk_indices": Drawn((query.tokens, key.heads, blocks), 0, 0),
            "atten_mask": sampler.choice(None, Fixed([[0, 1], [0, 0]])),
            "actual_seq_qlen": Fixed(samples.sample_ends(sampler, count, query.tokens)),
            "actual_seq_kvlen": Fixed(samples.sample_ends(sampler, count, key.tokens)),
        }
        return inputs, {
            "scale_value": query.channels**-0.5,
            "head_num": query.heads,
            "sparse_mode": LEFT_UP,
            "input_layout": "TND",
            "selected_block_size": sampler.choice(16, 2),
            "selected_block_count": blocks,
        }


declare(
    "NsaSelectedAttention",
    "query: T, key: T, value: T, topk_indices: int32, atten_mask?: M, actual_seq_qlen?!: int64,"
    " actual_seq_kvlen?!: int64 -> softmax_max: float32, softmax_sum: float32, attention_out: T",
    {"T": HALVES, "M": ("bool", "uint8")},
    {
        "scale_value": 1.0,
        "head_num": 1,
        "sparse_mode": DEFAULT_MASK,
        "input_layout": str,
        "selected_block_size": int,
        "selected_block_count": int,
    },
    _Call,
)

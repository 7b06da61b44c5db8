"""The layouts of attention's tensors, which CANN names by their axes.

B is the batch, S the tokens of a sequence, T those of all sequences, N the heads, D a head's channels and H all heads'.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cannery.kernels.views import View
from cannery.model.errors import ShapeError
from cannery.model.shapes import UNKNOWN, Shape, common_size, holds, with_rank


class Sizes(NamedTuple):
    """Those of a tensor in any layout. Each may be unknown or symbolic. Without B the batch is 1."""

    batch: int
    heads: int
    tokens: int
    channels: int

    def shape_in(self, layout: str) -> Shape:
        hidden = UNKNOWN if UNKNOWN in (self.heads, self.channels) else self.heads * self.channels
        by_axis = dict(zip("BNSD", self, strict=True)) | {"T": self.tokens, "H": hidden}
        return tuple(by_axis[axis] for axis in layout)


def quotient(port: str, hidden: int, divisor: int, meaning: str) -> int:
    """The last size of a tensor with an axis H, over its heads or over a head's channels."""
    if UNKNOWN in (hidden, divisor):
        return UNKNOWN
    if not (holds(divisor > 0) and holds(hidden % divisor == 0)):
        raise ShapeError(f"{port} has {hidden} channels, which do not split by {meaning}, {divisor}")
    return hidden // divisor


def sizes_of(port: str, shape: Shape, layout: str, heads: int, source: str) -> Sizes:
    """`heads` is what the tensor must have, according to `source`."""
    by_axis = dict(zip(layout, with_rank(port, shape, len(layout), layout), strict=True))
    heads = common_size("the number of heads", **{port: by_axis.get("N", UNKNOWN), source: heads})
    channels = quotient(port, by_axis["H"], heads, source) if "H" in layout else by_axis["D"]
    if not holds(channels != 0):
        raise ShapeError(f"{port} has shape {shape}, but a head must have at least one channel")
    return Sizes(by_axis.get("B", 1), heads, by_axis["T" if "T" in layout else "S"], channels)


def common_sizes(axes: str, **sizes: Sizes) -> None:
    """Refuse ports that differ in any of these fields of `Sizes`."""
    for axis in axes.split():
        common_size(
            f"the number of {axis}" if axis != "batch" else "the batch",
            **{port: getattr(each, axis) for port, each in sizes.items()},
        )


def check_ropes(ports: Mapping[str, Any], query: Sizes, key: Sizes, sizes: Callable[[str], Sizes]) -> None:
    """A call has both query_rope and key_rope, or neither. `sizes` gives those of a port."""
    given = [port for port in ("query_rope", "key_rope") if ports[port] is not None]
    if len(given) == 1:
        raise ShapeError(f"{given[0]} is given, but query_rope and key_rope go together")
    if given:
        query_rope, key_rope = map(sizes, given)
        common_sizes("batch tokens", query_rope=query_rope, query=query)
        common_sizes("batch tokens", key_rope=key_rope, key=key)
        common_sizes("channels", query_rope=query_rope, key_rope=key_rope)


def check_groups(heads: int, key_heads: int) -> None:
    if UNKNOWN not in (heads, key_heads) and not (holds(key_heads > 0) and holds(heads % key_heads == 0)):
        raise ShapeError(f"key has {key_heads} heads, which must divide the {heads} of query")


def by_heads(view: View, layout: str, heads: int) -> View:
    """The view as [batch, heads, tokens, channels]. It is never copied, so it may be an output."""
    if "H" in layout:
        view, layout = view.reshape((*view.shape[:-1], heads, view.shape[-1] // heads)), layout.replace("H", "ND")
    if "B" not in layout:
        view, layout = view.broadcast_to((1, *view.shape)), f"B{layout}"
    return view.transpose([layout.replace("T", "S").index(axis) for axis in "BNSD"])


def paged_sizes(port: str, shape: Shape, heads: int, source: str) -> Sizes:
    """Those of a cache in blocks, as [blocks, size, H], [blocks, N, size, D] or [blocks, N, D / c, size, c]."""
    if len(shape) == 5:
        shape = (*shape[:2], shape[3], UNKNOWN if UNKNOWN in shape[2::2] else shape[2] * shape[4])
    return sizes_of(port, shape, "BNSD" if len(shape) == 4 else "BSH", heads, source)


def paged_by_heads(view: View, heads: int) -> View:
    """Such a cache, as the core takes it."""
    if len(view.shape) == 5:
        return view.transpose((0, 1, 3, 2, 4))
    return view if len(view.shape) == 4 else by_heads(view, "BSH", heads)

"""The scales of quantised caches, queries and outputs, in the operators for inference."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cannery.catalog.attention.core import Attention, Cache
from cannery.catalog.attention.layouts import by_heads
from cannery.catalog.attention.sparsity import check_choice, refuse_given
from cannery.kernels.program import Program
from cannery.kernels.round_modes import round_whole
from cannery.kernels.views import View
from cannery.model.dtypes import FLOATS, DType
from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import Shape, squeezed

BY_CHANNEL, BY_TOKEN, BY_HEAD, BY_TOKEN_AND_HEAD, BY_SLOT, BY_SLOT_AND_HEAD = range(6)
QUANTISED_QUERIES = (DType.int8, DType.float8_e4m3fn)  # the caches then have the same dtype
_SIDES = ("key", "value")


def check_modes(attrs: Mapping[str, Any]) -> None:
    check_choice("antiquant_mode", attrs["antiquant_mode"], (BY_CHANNEL, BY_TOKEN))
    check_choice("query_quant_mode", attrs["query_quant_mode"], (0, BY_TOKEN_AND_HEAD))
    for side in _SIDES:
        check_choice(f"{side}_antiquant_mode", attrs[f"{side}_antiquant_mode"], range(6))


def with_scales(
    program: Program, attention: Attention, ports: Mapping[str, Any], attrs: Mapping[str, Any], layout: str
) -> Attention:
    """The call with the scales that its narrow dtypes need. A device refuses scales for the others too."""
    names = [f"{side}antiquant_{kind}" for side in ("", "key_", "value_") for kind in ("scale", "offset")]
    if attention.query.dtype not in QUANTISED_QUERIES:
        refuse_given("query is not quantised", dequant_scale_query=ports["dequant_scale_query"])
    if attention.key.data.dtype in FLOATS:
        refuse_given("key and value are not quantised", **{port: ports[port] for port in names})
        return attention
    caches = []
    for position, (side, cache) in enumerate(zip(_SIDES, (attention.key, attention.value), strict=True)):
        # The scales of each side come before those that hold both, as on a device.
        prefix = f"{side}_" if ports["key_antiquant_scale"] or ports["value_antiquant_scale"] else ""
        port, mode = f"{prefix}antiquant_scale", attrs[f"{prefix}antiquant_mode"]
        scale, offset = ports[port], ports[f"{prefix}antiquant_offset"]
        if scale is None:
            raise ShapeError(f"{port} is missing, but {side} is {cache.data.dtype}")
        if offset is not None and offset.shape != scale.shape:
            raise ShapeError(f"{prefix}antiquant_offset has shape {offset.shape}, but {port} has {scale.shape}")
        if not prefix:
            refuse_given("its scale is missing", **{each: ports[each] for each in names[3::2]})
            if scale.shape[:1] != (2,):
                raise ShapeError(f"{port} has shape {scale.shape}, but its first axis is for key and value, of size 2")
            scale, offset = scale[position], offset and offset[position]
        shape = _scale_shape(port, scale.shape, mode, attention, cache)
        scale, offset = (each and program.reshape(each, shape) for each in (scale, offset))
        caches.append(Cache(cache.data, scale, offset, by_sequence=mode in (BY_TOKEN, BY_TOKEN_AND_HEAD)))
    attention = replace(attention, key=caches[0], value=caches[1])
    if attention.query.dtype in QUANTISED_QUERIES:
        return _with_wide_query(program, attention, ports["dequant_scale_query"], attrs["query_quant_mode"], layout)
    return attention


def _scale_shape(port: str, given: Shape, mode: int, attention: Attention, cache: Cache) -> Shape:
    """That of a scale at rank 4. It may be given with or without axes of size 1, and [heads, channels] also flat."""
    (blocks, heads, size), channels = cache.data.shape[:3], cache.channels
    sequences, tokens = blocks if attention.block_table is None else attention.count, given[-1] if given else 1
    if mode in (BY_SLOT, BY_SLOT_AND_HEAD) and attention.block_table is None:
        raise AttrError(f"{port} has the mode {mode}, which needs a block_table")
    wanted = {
        BY_CHANNEL: (1, heads, 1, channels) if squeezed(given) else (1, 1, 1, 1),
        BY_TOKEN: (sequences, 1, tokens, 1),
        BY_HEAD: (1, heads, 1, 1),
        BY_TOKEN_AND_HEAD: (sequences, heads, tokens, 1),
        BY_SLOT: (blocks, 1, size, 1),
        BY_SLOT_AND_HEAD: (blocks, heads, size, 1),
    }[mode]
    if squeezed(given) != squeezed(wanted) and (mode, squeezed(given)) != (BY_CHANNEL, (heads * channels,)):
        raise ShapeError(f"{port} has shape {given} for one cache, but in the mode {mode} must have the sizes {wanted}")
    return wanted


def _with_wide_query(program: Program, attention: Attention, scale: View | None, mode: int, layout: str) -> Attention:
    """The scales of a quantised query and its key apply to the whole score, so also to the ropes' part of it."""
    query, rope, key = attention.query, attention.query_rope, attention.key
    if scale is None or rope is None or mode != BY_TOKEN_AND_HEAD:
        raise ShapeError(
            f"query is {query.dtype}, which is implemented with dequant_scale_query, query_rope and query_quant_mode 3"
        )
    if key.scale is None or key.scale.size != 1 or key.offset is not None:
        raise ShapeError("key_antiquant_scale must hold one element, and have no offset, since query is quantised")
    layout = layout.replace("H", "ND")
    shape = tuple(1 if axis == "D" else query.shape["BNS".index(axis)] for axis in layout.replace("T", "S"))
    if squeezed(scale.shape) != squeezed(shape):
        raise ShapeError(f"dequant_scale_query has shape {scale.shape}, but must have {shape[:-1]}")
    scales = [by_heads(program.reshape(scale, shape), layout, query.shape[1]), key.scale]
    wide = [program.temporary(each.shape, program.computed(DType.float32)) for each in (query, rope)]
    for source, target in zip((query, rope), wide, strict=True):
        program.map(lambda x, a, b: x.astype(a.dtype) * a * b, [source, *scales], [target])
    return replace(attention, query=wide[0], query_rope=wide[1], key=Cache(key.data))


def quantise(program: Program, wide: View, scale: View, offset: View | None, target: View) -> None:
    """target = wide * scale + offset, to the nearest and then to even. Both are [batch, heads, tokens, channels]."""
    _, heads, _, channels = target.shape
    if scale.size not in (1, heads * channels):
        raise ShapeError(f"quant_scale2 has shape {scale.shape}, but must hold 1 or {heads * channels} elements")
    if offset is not None and offset.shape != scale.shape:
        raise ShapeError(f"quant_offset2 has shape {offset.shape}, but quant_scale2 has {scale.shape}")
    shape = () if scale.size == 1 else (heads, 1, channels)
    factors = [
        program.constant(0, scale.dtype) if each is None else program.reshape(each, shape) for each in (scale, offset)
    ]
    program.map(lambda x, scale, offset: round_whole(x * scale + offset, "rint"), [wide, *factors], [target])

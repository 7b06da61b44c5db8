"""Rotary embeddings that are given the cosine and sine for each element."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Drawn, Sample, Sampler
from cannery.catalog.positions.rotation import Pairs, halves, neighbours, quarters, rotate
from cannery.kernels.primitives import sum_of
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import HALVES, DType
from cannery.model.errors import ShapeError
from cannery.model.shapes import UNKNOWN, Shape, cdiv, check_broadcasts, common_shape, holds, with_rank, with_size
from cannery.model.tensor_spec import TensorSpec


class _Mode(NamedTuple):
    """How the pairs lie in x, and in the result and the tables. A head's size is a multiple of `multiple`."""

    name: str
    source: Callable[[View], Pairs]
    target: Callable[[View], Pairs]
    multiple: int = 2


# In the order of their numbers.
MODES = (
    _Mode("half", halves, halves),
    _Mode("interleave", neighbours, neighbours),
    _Mode("quarter", quarters, quarters, 4),
    _Mode("interleave-half", neighbours, halves),
)
_MODE_NAMED = {mode.name: mode for mode in MODES}
_INTERLEAVE_HALF = 3
# For each of ApplyRotaryPosEmb's layouts, the names of its axes.
LAYOUTS = {1: "BSND", 2: "SBND", 3: "BNSD", 4: "TND"}
_DTYPES = (DType.float16, DType.float32, DType.bfloat16)
_TABLES = "cos: T[*t, D], sin: T[*t, D]"


def _check_tables(port: str, x: TensorSpec, cos: TensorSpec, sin: TensorSpec, mode: _Mode) -> None:
    check_broadcasts(port, x.shape, cos=cos.shape, sin=sin.shape)
    if x.rank and x.shape[-1] != UNKNOWN and not holds(x.shape[-1] % mode.multiple == 0):
        raise ShapeError(
            f"{port} has shape {x.shape}, but in the mode {mode.name} its last size is a multiple of {mode.multiple}"
        )


def _rotate(program: Program, x: View, cos: View, sin: View, y: View, mode: _Mode) -> None:
    rotate(program, mode.source(x), *map(mode.target, (cos, sin, y)))


def _sampled_heads(sampler: Sampler, mode: _Mode, rank: int = 4) -> Shape:
    *leading, width = sampler.with_rank(rank, rank)
    return *leading, cdiv(width, mode.multiple) * mode.multiple


def _sampled_tables(sampler: Sampler, x: Shape, heads_axis: int) -> list[Drawn]:
    """The tables typically serve every head."""
    sizes = [
        sampler.choice(1, size) if axis == heads_axis else sampler.choice(size, 1) for axis, size in enumerate(x[:-1])
    ]
    return [Drawn((*sizes, x[-1]), -1, 1)] * 2


def _sample_embedding(sampler: Sampler) -> Sample:
    mode = sampler.integer(0, len(MODES) - 1)
    x = _sampled_heads(sampler, MODES[mode])
    return Sample([x, *_sampled_tables(sampler, x, 2)], {"mode": mode})


@operator(
    "RotaryPositionEmbedding",
    f"x: T[*s, D], {_TABLES} -> y: T[*s, D]",
    _DTYPES,
    check=lambda x, cos, sin, *, mode: _check_tables("x", x, cos, sin, MODES[mode]),
    sample=_sample_embedding,
)
def rotary_position_embedding(
    program: Program, x: View, cos: View, sin: View, y: View, *, mode: Literal[0, 1, 2, 3] = 0
) -> None:
    """x * cos + turned(x) * sin, where turned makes (-b, a) of each pair (a, b) along the last axis.

    Mode 0 pairs the two halves of that axis, 1 neighbours, and 2 the two quarters of each half. Mode 3 first moves
    the even elements to the first half and the odd ones to the second, and is then as 0. cos and sin broadcast to x.
    """
    _rotate(program, x, cos, sin, y, MODES[mode])


def _sample_gradient(sampler: Sampler) -> Sample:
    forward = _sample_embedding(sampler)
    return Sample([*forward.inputs, sampler.choice(forward.inputs[0], None)], forward.attrs)


def _table_gradients(dy1: Value, dy2: Value, first: Value, second: Value) -> tuple[Value, ...]:
    return sum_of(dy1 * first), sum_of(dy2 * second), sum_of(-dy1 * second), sum_of(dy2 * first)


@operator(
    "RotaryPositionEmbeddingGrad",
    f"dy: T[*s, D], {_TABLES}, x?: T[*s, D] -> dx: T[*s, D], dcos: T[*t, D], dsin: T[*t, D]",
    _DTYPES,
    check=lambda dy, cos, sin, x, *, mode: _check_tables("dy", dy, cos, sin, MODES[mode]),
    sample=_sample_gradient,
)
def rotary_position_embedding_grad(
    program: Program, dy: View, cos: View, sin: View, x: View | None, *outputs: View, mode: Literal[0, 1, 2, 3] = 0
) -> None:
    """The gradients of RotaryPositionEmbedding. Without x, dcos and dsin are zero; a device leaves them unwritten."""
    (dx, dcos, dsin), (_, source, target, _) = outputs, MODES[mode]
    rotate(program, target(dy), target(cos), target(sin), source(dx), backward=True)
    if x is None or not x.size:
        program.fill(dcos, 0)
        program.fill(dsin, 0)
        return
    results, shape = [*target(dcos), *target(dsin)], target(dy).first.shape
    kept = (1,) * (len(shape) - len(results[0].shape)) + results[0].shape
    sums = [program.temporary(each.shape, program.computed(dy.dtype)) for each in results]
    axes = [axis for axis, size in enumerate(kept) if size == 1]
    program.reduce(_table_gradients, [*target(dy), *source(x)], sums, axes)
    for total, result in zip(sums, results, strict=True):
        program.copy(total, result)


def _sample_interleave(sampler: Sampler) -> Sample:
    x = _sampled_heads(sampler, MODES[_INTERLEAVE_HALF])
    return Sample([x, *[Drawn((x[0], 1, sampler.choice(x[2], 1), x[3]), -1, 1)] * 2])


@operator(
    "InterleaveRope",
    f"x: T[*s, D], {_TABLES} -> y: T[*s, D]",
    HALVES,
    check=lambda x, cos, sin: _check_tables("x", x, cos, sin, MODES[_INTERLEAVE_HALF]),
    sample=_sample_interleave,
)
def interleave_rope(program: Program, x: View, cos: View, sin: View, y: View) -> None:
    """The rotary embedding of DeepSeek's models, which is RotaryPositionEmbedding in mode 3.

    The pairs are neighbours in x, and come out in the two halves of y. cos and sin broadcast to x.
    """
    _rotate(program, x, cos, sin, y, MODES[_INTERLEAVE_HALF])


def _check_query_and_key(
    query: TensorSpec, key: TensorSpec, cos: TensorSpec, sin: TensorSpec, *, layout: int, rotary_mode: str
) -> None:
    axes, specs = LAYOUTS[layout], {"query": query, "key": key, "cos": cos}
    shapes = {port: with_rank(port, spec.shape, len(axes), f"in the layout {axes}") for port, spec in specs.items()}
    heads = axes.index("N")
    common_shape(**{f"{port}, but for its heads,": with_size(shapes[port], heads, 1) for port in ("query", "key")})
    if shapes["cos"][heads] not in (1, UNKNOWN):
        raise ShapeError(f"cos has shape {cos.shape}, but in the layout {axes} it must have size 1 on the axis N")
    for port in ("query", "key"):
        _check_tables(port, specs[port], cos, sin, _MODE_NAMED[rotary_mode])


def _sample_query_and_key(sampler: Sampler) -> Sample:
    layout, mode = sampler.choice(*LAYOUTS), sampler.choice(*MODES[:_INTERLEAVE_HALF])
    query, heads = _sampled_heads(sampler, mode, len(LAYOUTS[layout])), LAYOUTS[layout].index("N")
    key, table = with_size(query, heads, cdiv(query[heads], sampler.choice(4, 1))), with_size(query, heads, 1)
    return Sample([query, key, *[Drawn(table, -1, 1)] * 2], {"layout": layout, "rotary_mode": mode.name})


@operator(
    "ApplyRotaryPosEmb",
    f"query: T[*q, D], key: T[*k, D], {_TABLES} -> query: T[*q, D], key: T[*k, D]",
    _DTYPES,
    check=_check_query_and_key,
    sample=_sample_query_and_key,
)
def apply_rotary_pos_emb(
    program: Program,
    query: View,
    key: View,
    cos: View,
    sin: View,
    *,
    layout: Literal[1, 2, 3, 4] = 1,
    rotary_mode: Literal["half", "interleave", "quarter"] = "half",
) -> None:
    """RotaryPositionEmbedding of query and of key, in place.

    The layouts 1 to 4 are BSND, SBND, BNSD and TND. query and key may differ only in N, their number of heads.
    cos and sin have size 1 there, and broadcast.
    """
    for x in (query, key):
        _rotate(program, x, cos, sin, x, _MODE_NAMED[rotary_mode])

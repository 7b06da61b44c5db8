"""The shape rules and samplers that the versions of MoeInitRouting share."""

from collections.abc import Mapping
from typing import Any

from cannery.authoring.sampling import Drawn, Sampled, Sampler
from cannery.catalog.experts.routes import STATIC, UNQUANTISED
from cannery.catalog.experts.sizes import at_most, check_from, length_of, matrix_shape, times
from cannery.kernels.randomness import Randomness
from cannery.model.dtypes import Array
from cannery.model.errors import AttrError, DTypeError, ShapeError
from cannery.model.shapes import UNKNOWN, Shape, check_one_element, common_size, holds, surely
from cannery.model.tensor_spec import TensorSpec

MAX_EXPERTS = 10_240


def expanded_shapes(x: TensorSpec, expert_idx: TensorSpec, attrs: Mapping[str, Any]) -> tuple[Shape, Shape, Shape]:
    """Those of expanded_x, of expanded_row_idx, and of a scale for each row."""
    (tokens, width), (listed, slots) = matrix_shape("x", x), matrix_shape("expert_idx", expert_idx)
    tokens = common_size("t", x=tokens, expert_idx=listed)
    pairs = times(tokens, slots)
    if not attrs["drop_pad_mode"]:
        rows = at_most(pairs, attrs["active_num"])
        return (rows, width), (pairs,), (rows,)
    experts, capacity = attrs["expert_num"], attrs["expert_capacity"]
    check_from("expert_capacity", capacity, 1, UNKNOWN if surely(tokens == 0) else tokens, "the number of tokens")
    return (experts, capacity, width), (pairs,), (experts * capacity,)


def check_scales(x: TensorSpec, scale: TensorSpec | None, offset: TensorSpec | None, mode: int, experts: int) -> None:
    """Each quant_mode has its own use for scale and offset."""
    tokens, width = matrix_shape("x", x)
    if mode != UNQUANTISED and not x.dtype.is_float:
        raise DTypeError(f"x is {x.dtype}, but with quant_mode {mode} it must hold floats")
    if offset is not None and mode != STATIC:
        raise AttrError(f"offset is given, but quant_mode {mode} has none")
    if scale is None:
        if mode == STATIC:
            raise AttrError(f"quant_mode is {mode}, which needs scale")
    elif mode == STATIC:
        check_one_element(scale=scale.shape, offset=() if offset is None else offset.shape)
    elif mode == UNQUANTISED:
        common_size("t", x=tokens, scale=length_of("scale", scale))
    else:
        rows, columns = matrix_shape("scale", scale)
        common_size("h", x=width, scale=columns)
        if rows not in (UNKNOWN, 1) and not (experts > 0 and holds(rows == experts)):
            raise ShapeError(f"scale has {rows} rows, but must have 1, or one for each of the {experts} experts")


def sample_capacity(sampler: Sampler, tokens: int) -> dict[str, object]:
    """The attributes that say how many rows there are."""
    if sampler.choice(False, False, True):
        return {"drop_pad_mode": 1, "expert_capacity": sampler.integer(1, max(tokens // 4, 1))}
    return {"active_num": sampler.choice(0, 0, tokens + 1)}


def sample_scales(sampler: Sampler, mode: int, experts: int) -> tuple[Sampled | None, Sampled | None]:
    """scale and offset."""
    tokens, width = sampler.with_rank(2, 2)
    if mode == STATIC:
        return Drawn((1,), 10, 40), Drawn((1,), -4, 4)
    shape = (tokens,) if mode == UNQUANTISED else (sampler.choice(experts, 1), width)
    return sampler.choice(None, Drawn(shape, 0.5, 2)), None


def keep_below(random: Randomness, x: Array, expert_idx: Array, *_: Array | None, expert_num: int) -> None:
    """Drawn experts must exist."""
    if expert_num > 0 and expert_idx.flags.writeable:
        expert_idx %= expert_num

"""What the family's shape rules and samplers share. A pair is one token with one of its experts."""

from cannery.authoring.sampling import Sampler
from cannery.kernels.randomness import Randomness
from cannery.model.dtypes import Array
from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import UNKNOWN, common_size, holds, smaller, with_rank
from cannery.model.tensor_spec import TensorSpec


def matrix_shape(name: str, spec: TensorSpec) -> tuple[int, int]:
    """Its rows and columns, which may be unknown."""
    rows, columns = with_rank(name, spec.shape, 2, "a matrix")
    return rows, columns


def length_of(name: str, spec: TensorSpec) -> int:
    return with_rank(name, spec.shape, 1, "a vector")[0]


def times(first: int, second: int) -> int:
    return UNKNOWN if UNKNOWN in (first, second) else first * second


def at_most(size: int, limit: int) -> int:
    """A limit of 0 or less is none."""
    return size if size == UNKNOWN or limit <= 0 else smaller(size, limit)


def check_from(name: str, value: int, least: int, most: int = UNKNOWN, meaning: str = "") -> None:
    """Refuse an attribute outside a range, whose end may be unknown."""
    if not holds(value >= least):
        raise AttrError(f"{name} is {value}, but must be at least {least}")
    if most != UNKNOWN and not holds(value <= most):
        raise AttrError(f"{name} is {value}, but must be at most {most}{meaning and f', {meaning}'}")


def token_count(name: str, indices: TensorSpec, slots: int, **known: int) -> int:
    """The number of tokens whose pairs `indices` lists, `slots` for each. Other ports may know it too."""
    pairs, tokens = length_of(name, indices), common_size("the number of tokens", **known)
    if UNKNOWN in (pairs, slots):
        return tokens
    if tokens == UNKNOWN and slots != 0:
        tokens = pairs // slots
    if not holds(pairs == tokens * slots):
        wanted = f"{tokens} tokens" if known else "each token"
        raise ShapeError(f"{name} has {pairs} elements, but must have {slots} for {wanted}")
    return tokens


def sample_sizes(sampler: Sampler) -> tuple[int, int, int, int]:
    """The number of tokens, their width, the number of experts, and how many of those each token has."""
    tokens, width = sampler.with_rank(2, 2)
    return tokens, width, sampler.choice(8, 1, 3, 40), sampler.choice(2, 1, 3)


def shuffle_into(random: Randomness, places: Array, count: int) -> None:
    """Draw places below `count` anew, all different as far as that allows, unless a case has fixed them."""
    if places.flags.writeable:
        drawn = random.distinct(max(count, places.size), places.size)
        places[...] = drawn.reshape(places.shape)

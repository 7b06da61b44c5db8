"""The operands of batched products: matrices behind any batch axes, perhaps transposed, and perhaps in FRACTAL_NZ."""

from typing import NamedTuple

from cannery.authoring.sampling import Sampler
from cannery.kernels.program import Program
from cannery.kernels.steps.factors import transposed
from cannery.kernels.views import View
from cannery.model.errors import FormatError, ShapeError
from cannery.model.formats import Format, Tag
from cannery.model.shapes import UNKNOWN, UNKNOWN_RANK, Shape, broadcast, check_broadcasts, common_size, is_known
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.layouts import FRACTAL_ROWS, blocked_shape, blocking_of, default_c0

_NZ_FORMATS = [each for each in Format if each.startswith(Format.FRACTAL_NZ)]
_MOST_SAMPLED_COLUMNS = 2048


class Sizes(NamedTuple):
    """Those of [*batch, m, k] @ [*batch, k, n]."""

    batch: Shape
    m: int
    k: int
    n: int

    @classmethod
    def of(cls, **operands: Shape) -> "Sizes":
        """From the left and the right operand, by port, as they are multiplied."""
        (first, left), (second, right) = operands.items()
        k = common_size("K, the summed size,", **{first: left[-1], second: right[-2]})
        return cls(broadcast(**{first: left[:-2], second: right[:-2]}), left[-2], k, right[-1])

    @property
    def result(self) -> Shape:
        return *self.batch, self.m, self.n

    def check_bias(self, port: str, bias: TensorSpec | None) -> None:
        """It has a value for each column, and perhaps a row of them for each matrix."""
        if bias is not None and bias.shape != UNKNOWN_RANK:
            common_size("N, the number of columns,", **{"the product": self.n, port: (bias.shape or (1,))[-1]})
            check_broadcasts("a row of each product", (*self.batch, 1, self.n), **{port: bias.shape})


def swapped(shape: Shape, is_transposed: bool = True) -> Shape:
    """With the last two sizes swapped."""
    return (*shape[:-2], shape[-1], shape[-2]) if is_transposed else shape


def matrix_shape(port: str, x: TensorSpec, is_transposed: bool = False) -> Shape:
    """An operand's shape as it is multiplied. One in FRACTAL_NZ with no plain shape keeps its padding."""
    least = 2 if x.format.is_plain else 4
    if not x.format.is_plain and x.format not in _NZ_FORMATS:
        raise FormatError(f"{port} is in {x.format}, but must be in ND or FRACTAL_NZ")
    if len(x.shape[:]) < least:
        raise ShapeError(f"{port} has shape {x.shape}, but matrices in {x.format} have at least {least} axes")
    if x.format.is_plain:
        return swapped(x.shape, is_transposed)
    *batch, across, down, _, c0 = x.shape
    padded = (*batch, down * FRACTAL_ROWS, across * c0) if is_known(x.shape) else (*batch, UNKNOWN, UNKNOWN)
    plain = padded if x.plain_shape is None else x.plain_shape
    if len(plain) < 2 or (
        is_known(x.shape + plain) and blocked_shape(plain, Format.ND, Format.FRACTAL_NZ, c0) != x.shape
    ):
        raise ShapeError(f"{port} has shape {x.shape}, which is not that of {plain} in {x.format}")
    return swapped(plain, is_transposed)


def check_plain(tags: dict[str, Tag], **inputs: TensorSpec | None) -> None:
    """Refuse blocked layouts for the outputs, and for these inputs."""
    for port, each in (inputs | tags).items():
        if each is not None and not each.format.is_plain:
            raise FormatError(f"{port} is in {each.format}, but must be in ND")


def matrices(program: Program, x: View, is_transposed: bool = False) -> View:
    """An operand in a plain layout, as it is multiplied."""
    if not x.format.is_plain:
        blocked, x = x, program.temporary(matrix_shape("", x), x.dtype)
        blocking_of(x.shape, Format.ND, Format.FRACTAL_NZ, blocked.shape[-1]).unblock(program, blocked, x)
    return transposed(x) if is_transposed else x


def sample_sizes(sampler: Sampler, most_rank: int = 4) -> Sizes:
    """The sampler's shape is the left operand's, and typically meets a square."""
    *batch, m, k = sampler.with_rank(2, most_rank)
    n = sampler.integer(0, 40, typical=min(k, _MOST_SAMPLED_COLUMNS)) if k < 1 << 16 else sampler.integer(1, 3)
    return Sizes(tuple(batch), m, k, n)


def sample_weight(sampler: Sampler, port: str, shape: Shape) -> tuple[Shape, dict[str, object]]:
    """The stored shape and the formats of a right operand, which is now and then in FRACTAL_NZ."""
    if sampler.integer(0, 3) < 3:
        return shape, {}
    c0 = default_c0(sampler.dtypes[port])
    return blocked_shape(shape, Format.ND, Format.FRACTAL_NZ, c0), {port: ("FRACTAL_NZ", shape)}

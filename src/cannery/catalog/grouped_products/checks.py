"""The shapes of experts' weights, and of the scales, biases and lists that go with them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from cannery.catalog.grouped_products.group_lists import PAIRS
from cannery.catalog.quantised_products.scaled import MX_BLOCK
from cannery.model.dtypes import DType
from cannery.model.errors import FormatError, ShapeError
from cannery.model.formats import Format
from cannery.model.shapes import UNKNOWN, Shape, UnknownRankError, cdiv, common_size, holds, is_known, with_rank
from cannery.model.tensor_spec import TensorSpec
from cannery.runtime.layouts import FRACTAL_ROWS, blocked_shape
from cannery.runtime.structure import Held, members

Spec = TypeVar("Spec", bound=TensorSpec)

SCALE_BLOCK = 128  # the side of a block of 8-bit floats that share a scale
INT4S_IN_INT32 = 8


def require_ranks(*tensors: Held[TensorSpec]) -> None:
    """Give up on the outputs' shapes unless every input has a known rank."""
    if any(spec.rank is None for held in tensors for spec in members(held)):
        raise UnknownRankError("the rank of an input is unknown")


def unless_placeholder(held: Held[Spec]) -> Held[Spec]:
    """CANN stands in for an absent list with one tensor of no elements."""
    return None if isinstance(held, list) and [spec.shape for spec in held] == [(0,)] else held


def check_plain(**tensors: Held[TensorSpec]) -> None:
    """Only weights may be blocked."""
    for port, held in tensors.items():
        for spec in members(held):
            if not spec.format.is_plain:
                raise FormatError(f"{port} is in {spec.format}, but must be in ND")


def check_presence(
    mode: str, given: Mapping[str, object], needed: Collection[str] = (), allowed: Collection[str] = ()
) -> None:
    """Refuse an optional input that a mode needs and lacks, or has and cannot use."""
    for port, held in given.items():
        if held is None and port in needed:
            raise ShapeError(f"{port} is missing, but {mode} needs it")
        if held is not None and port not in (*needed, *allowed):
            raise ShapeError(f"{port} is given, but {mode} does not take it")


def check_form(port: str, spec: TensorSpec | None, *forms: Shape) -> None:
    """The tensor, if there is one, must have one of these shapes."""

    def fits(shape: Shape, form: Shape) -> bool:
        pairs = zip(shape, form, strict=False)
        return len(shape) == len(form) and all(UNKNOWN in pair or holds(pair[0] == pair[1]) for pair in pairs)

    if spec is not None and not any(fits(spec.shape, form) for form in forms):
        wanted = " or ".join(dict.fromkeys(str(form).replace(str(UNKNOWN), "any") for form in forms))
        raise ShapeError(f"{port} has shape {spec.shape}, but must have {wanted}")


def check_group_list(port: str, spec: TensorSpec | None, kind: int, experts: int) -> None:
    """It has an entry for each expert."""
    check_form(port, spec, (experts, 2) if kind == PAIRS else (experts,))


def blocks(size: int, length: int) -> int:
    """How many blocks cover a size that may be unknown."""
    return UNKNOWN if size == UNKNOWN else cdiv(size, length)


def _unpacked(size: int, dtype: DType) -> int:
    return size * INT4S_IN_INT32 if dtype is DType.int32 and size != UNKNOWN else size


def sides_of_x(x: TensorSpec, *, port: str = "x", is_transposed: bool = False) -> tuple[int, int]:
    """m and k."""
    rows, columns = with_rank(port, x.shape, 2, "a matrix")
    return (_unpacked(columns, x.dtype), rows) if is_transposed else (rows, _unpacked(columns, x.dtype))


def token_scale_forms(m: int, k: int, x: DType, scale: DType) -> list[Shape]:
    """The shapes that the scales of an [m, k] matrix may have."""
    if scale is DType.float8_e8m0:
        return [(m, blocks(k, 2 * MX_BLOCK), 2), (m, blocks(k, MX_BLOCK))]
    return [(m,), (m, 1), *[(m, blocks(k, SCALE_BLOCK))] * x.is_float]


def is_summed_whole(x: DType, weight: DType) -> bool:
    """Whether a whole row is summed in int32, to which a bias may be added. No scale can then vary along k."""
    return x is weight is DType.int8


def _plain_shape(port: str, spec: TensorSpec) -> Shape:
    """In FRACTAL_NZ it is the tag's. Without one, the padding counts."""
    if spec.format.is_plain:
        return spec.shape
    if spec.format is not Format.FRACTAL_NZ:
        raise FormatError(f"{port} is in {spec.format}, but must be in ND or FRACTAL_NZ")
    if len(spec.shape) < 4 or spec.shape[-2] not in (FRACTAL_ROWS, UNKNOWN) or spec.shape[-1] == 0:
        raise ShapeError(f"{port} has shape {spec.shape}, but in FRACTAL_NZ it ends in columns / C0, rows / 16, 16, C0")
    *batch, across, down, _, c0 = spec.shape
    if (plain := spec.plain_shape) is None:
        return *batch, *(
            UNKNOWN if UNKNOWN in each else each[0] * each[1] for each in ((down, FRACTAL_ROWS), (across, c0))
        )
    if is_known(spec.shape) and (expected := blocked_shape(plain, Format.ND, spec.format, c0)) != spec.shape:
        raise ShapeError(f"{port} has shape {spec.shape}, but its plain shape {plain} is {expected} in FRACTAL_NZ")
    return plain


@dataclass(frozen=True)
class Weights:
    """A matrix for each expert: a list of them, or one stack, whose length is then the `batch`."""

    port: str
    dtype: DType
    batch: Shape
    sides: Sequence[tuple[int, int]]  # k and n of each tensor
    is_transposed: bool

    @classmethod
    def of(
        cls, port: str, held: Held[TensorSpec], *, is_transposed: bool = False, stacked: bool | None = None
    ) -> "Weights":
        """They must be `stacked`, or must not be, unless that is None."""
        shapes, dtype = [_plain_shape(port, spec) for spec in members(held)], members(held)[0].dtype
        if stacked is None:
            stacked = len(shapes) == 1 and len(shapes[0]) > 2
        for shape in shapes:
            with_rank(port, shape, 2 + stacked, "a stack of matrices" if stacked else "a matrix")
        if stacked and shapes[0][0] == 0:
            raise ShapeError(f"{port} has shape {shapes[0]}, but must hold at least one expert")
        stored = [(shape[-2], _unpacked(shape[-1], dtype)) for shape in shapes]
        sides = [(columns, rows) if is_transposed else (rows, columns) for rows, columns in stored]
        return cls(port, dtype, shapes[0][:-2], sides, is_transposed)

    @property
    def count(self) -> int:
        """The number of experts."""
        return self.batch[0] if self.batch else len(self.sides)

    @property
    def n(self) -> int:
        """The number of columns, which all must share."""
        return common_size("N, the number of columns,", **{label: n for label, (_, n) in self._labelled()})

    def check_depth(self, *depths: int, source: str = "x") -> None:
        """Each matrix has as many rows as `source` has columns: one number for all, or one for each."""
        for (label, (k, _)), depth in zip(self._labelled(), depths * len(self.sides), strict=False):
            common_size("K, the summed size,", **{source: depth, label: k})

    def check_channels(self, port: str, held: Held[TensorSpec]) -> None:
        """A value for each column of each expert."""
        self.check_each(port, held, lambda _, n: [(n,), (1, n)])

    def check_scales(self, port: str, held: Held[TensorSpec], x: DType) -> None:
        """For each expert: one scale, or one for each column, for each group of k in a column, or for each block."""
        is_mx = any(spec.dtype is DType.float8_e8m0 for spec in members(held))

        def grid(down: int, across: int) -> Shape:
            return (across, down) if self.is_transposed else (down, across)

        def forms(k: int, n: int) -> list[Shape]:
            if is_mx:
                return [(*grid(blocks(k, 2 * MX_BLOCK), n), 2), grid(blocks(k, MX_BLOCK), n)]
            finest = grid(blocks(k, SCALE_BLOCK), blocks(n, SCALE_BLOCK)) if self.dtype.is_float else (UNKNOWN, n)
            return [(n,), (1,), (), *[finest] * (not is_summed_whole(x, self.dtype))]

        self.check_each(port, held, forms)
        for spec, (k, _) in zip(members(held), self.sides, strict=False):
            is_by_group = len(spec.shape) == len(self.batch) + 2 and not self.dtype.is_float
            if is_by_group and UNKNOWN not in (groups := spec.shape[-2], k) and (groups == 0 or k % groups):
                raise ShapeError(f"{port} has shape {spec.shape}, but {groups} groups do not divide K, which is {k}")

    def check_count(self, port: str, held: Held[TensorSpec]) -> None:
        """As many tensors as the weights have, if any."""
        if held is not None and len(members(held)) != len(self.sides):
            raise ShapeError(f"{port} has {len(members(held))} tensors, but {self.port} has {len(self.sides)}")

    def check_each(self, port: str, held: Held[TensorSpec], forms: Callable[[int, int], Sequence[Shape]]) -> None:
        """A port that is stacked or listed as the weights are. `forms` gives one expert's shapes from its k and n."""
        self.check_count(port, held)
        for spec, (k, n) in zip(members(held), self.sides, strict=False):
            check_form(port, spec, *((*self.batch, *form) for form in forms(k, n)))

    def _labelled(self) -> list[tuple[str, tuple[int, int]]]:
        is_one = len(self.sides) == 1
        return [(self.port if is_one else f"{self.port}[{at}]", sides) for at, sides in enumerate(self.sides)]

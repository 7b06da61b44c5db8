"""Valid inputs for the operators of this family: for generated calls, and for the rows of case files."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cannery.authoring.sampling import Drawn, Fixed, Sampled, Sampler
from cannery.catalog.grouped_products.checks import INT4S_IN_INT32, SCALE_BLOCK, is_summed_whole, token_scale_forms
from cannery.catalog.grouped_products.group_lists import PAIRS, list_of
from cannery.catalog.quantised_products.scaled import MX_BLOCK, PACKED_SCALES, SCALE_BITS
from cannery.kernels.randomness import Randomness
from cannery.model.dtypes import Array, DType, as_dtype
from cannery.model.formats import Format
from cannery.model.shapes import Shape, cdiv
from cannery.runtime.layouts import blocked_shape, default_c0
from cannery.runtime.structure import Held, members

_LONG = 1 << 12
_SCALES = 2.0**-10, 2.0**-8  # with these, sums of int8 come near the range of int8


def sizes(sampler: Sampler, *, multiple: int = 1) -> tuple[int, int, int, int]:
    """m, k, n and the number of experts. n is a `multiple`, and packed tensors fill their words."""
    m, k = sampler.with_rank(2, 2)
    n = sampler.integer(1, 3 if max(m, k) > _LONG else 40, typical=min(k + 2, 2 if k > _LONG else 256))
    word = INT4S_IN_INT32 if DType.int32 in [sampler.dtypes.get(port) for port in ("weight", "w", "weight1")] else 1
    step = math.lcm(multiple, word)
    return m, cdiv(k, word) * word, cdiv(n, step) * step, sampler.integer(1, 4, typical=4)


def group_sizes(sampler: Sampler, size: int, count: int, *, fills: bool = False) -> list[int]:
    """Typically even. Unless it `fills` the axis, the last group may end early."""
    ends = sorted(sampler.integer(0, size, typical=size * (group + 1) // count) for group in range(count))
    ends[-1] = size if fills else sampler.choice(size, size, ends[-1])
    return [stop - start for start, stop in zip([0, *ends], ends, strict=False)]


def group_list(sampler: Sampler, size: int, count: int, kind: int) -> Fixed:
    """A list that splits an axis of this size."""
    experts = np.array(sampler.permutation(count))
    return Fixed(list_of(np.array(group_sizes(sampler, size, count)), kind, experts))


def values(dtype: DType, shape: Shape) -> Sampled:
    """A quantised matrix, with its last size counted in elements even if they are packed."""
    if dtype is DType.int32:
        return Drawn((*shape[:-1], shape[-1] // INT4S_IN_INT32), -(2**31), 2**31 - 1)
    return Drawn(shape, -8, 7) if dtype is DType.int4 else shape


def scales(dtype: DType, shape: Shape) -> Sampled:
    """Packed ones get their values from `draw_packed_scales`."""
    if dtype in PACKED_SCALES:
        return Drawn(shape, 0, 0)
    return Drawn(shape, 0.25, 4) if dtype is DType.float8_e8m0 else Drawn(shape, *_SCALES)


def token_scales(sampler: Sampler, port: str, m: int, k: int) -> Sampled:
    """The scales of x."""
    dtype = sampler.dtypes[port]
    shape = sampler.choice(*token_scale_forms(m, k, sampler.dtypes["x"], dtype))
    return scales(dtype, shape) if dtype is DType.float8_e8m0 else Drawn(shape, 0.5, 2)


@dataclass(frozen=True)
class Experts:
    """`count` matrices of [k, n], in one stack or in a list. Each method gives the tensors of one port."""

    sampler: Sampler
    count: int
    k: int
    n: int
    is_stacked: bool = True
    is_transposed: bool = False

    def each(self, *shape: int) -> list[Shape]:
        """This shape for every expert."""
        return [(self.count, *shape)] if self.is_stacked else [shape] * self.count

    def weights(self, port: str, *, may_block: bool = True) -> tuple[list[Sampled], Mapping[str, object]]:
        """And their formats."""
        dtype, shapes = self.sampler.dtypes[port], self.each(*self._stored(self.k, self.n))
        if not may_block or dtype is DType.int32 or self.sampler.integer(0, 3) < 3:
            return [values(dtype, shape) for shape in shapes], {}
        blocked = blocked_shape(shapes[0], Format.ND, Format.FRACTAL_NZ, default_c0(dtype))
        return [values(dtype, blocked)] * len(shapes), {port: ("FRACTAL_NZ", shapes[0])}

    def scales(self, port: str, form: Shape) -> list[Sampled]:
        return [scales(self.sampler.dtypes[port], shape) for shape in self.each(*form)]

    def scale_form(self, port: str, weight: str) -> Shape:
        """One of the shapes that an expert's scales may have; typically a scale for each column."""
        k, n, choice = self.k, self.n, self.sampler.choice
        if self.sampler.dtypes[port] is DType.float8_e8m0:
            return choice((*self._stored(cdiv(k, 2 * MX_BLOCK), n), 2), self._stored(cdiv(k, MX_BLOCK), n))
        if self.sampler.dtypes[weight].is_float:
            return choice((n,), (1,), self._stored(cdiv(k, SCALE_BLOCK), cdiv(n, SCALE_BLOCK)))
        is_whole = is_summed_whole(self.sampler.dtypes["x"], self.sampler.dtypes[weight])
        return choice((n,), (1,), *[] if is_whole else [self.by_group()])

    def by_group(self) -> Shape:
        """The shape of an expert's scales for groups of k."""
        return self.sampler.choice(*(groups for groups in (2, 3, 5, 1) if self.k % groups == 0)), self.n

    def _stored(self, down: int, across: int) -> Shape:
        return (across, down) if self.is_transposed else (down, across)


def draw_group_list(random: Randomness, listed: Array | None, size: int, kind: int) -> None:
    """Unless the row gives the list, split the whole axis at random."""
    if listed is not None and listed.flags.writeable and listed.size:
        count = len(listed)
        ends = np.append(np.sort(random.below(size + 1, count - 1)).astype(np.int64), size)
        experts = random.distinct(count, count).astype(np.int64) if kind == PAIRS else None
        listed[...] = list_of(np.diff(ends, prepend=0), kind, experts)


def draw_packed_scales(random: Randomness, *ports: Held[Array]) -> None:
    """Drawn integers would stand for scales of nearly 0, so replace them with the bits of usual ones."""
    low, high = np.array(_SCALES, np.float32).view(np.uint32).tolist()
    for array in (array for held in ports for array in members(held)):
        if as_dtype(array.dtype) in PACKED_SCALES and array.flags.writeable:
            array[...] = ((low + random.below(high - low, array.size)) & SCALE_BITS).reshape(array.shape)

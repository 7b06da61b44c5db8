"""AddLora: a low-rank adapter of its own for each token."""

import numpy as np

from cannery.authoring.decorators import arraywise
from cannery.authoring.sampling import Drawn, Sample, Sampled, Sampler
from cannery.kernels.randomness import Randomness
from cannery.model.dtypes import Array
from cannery.model.errors import AttrError, DataError
from cannery.model.shapes import UNKNOWN, common_size
from cannery.model.tensor_spec import TensorSpec


def _check(*specs: TensorSpec | None, sizes: dict[str, int], layer_idx: int, y_offset: int, y_slice_size: int) -> None:
    layers, width, h, rank, n = (sizes.get(name, UNKNOWN) for name in ("layers", "width", "h", "rank", "n"))
    if layer_idx < 0 or (layers != UNKNOWN and layer_idx >= layers):
        raise AttrError(f"layer_idx is {layer_idx}, but the weights have {layers} layers")
    if specs[-1] is None:
        common_size("with no weightA, the rank", x=h, weightB=rank)
    if y_slice_size < -1:
        raise AttrError(f"y_slice_size is {y_slice_size}, but must be a size, or -1 for all of y")
    common_size("the slice's width", y_slice_size=width if y_slice_size == -1 else y_slice_size, weightB=n)
    if y_offset < 0 or (UNKNOWN not in (n, width) and y_offset + n > width):
        raise AttrError(f"y_offset is {y_offset}, but {n} columns from there must lie within y's {width}")


def _sample(sampler: Sampler) -> Sample:
    tokens, h = sampler.with_rank(2, 2)
    count, layers, n, before = (
        sampler.integer(1, 3, 2),
        sampler.integer(1, 2),
        sampler.integer(1, 20, 16),
        sampler.integer(0, 3),
    )
    rank = sampler.choice(16, h) if h < 100 else 16
    weights: list[Sampled | None] = [
        (count, layers, n, rank),
        Drawn((tokens,), -1, count - 1),
        (count, layers, rank, h) if rank == 16 else None,
    ]
    attrs = {"layer_idx": layers - 1, "scale": sampler.choice(0.5, -0.125), "y_offset": before, "y_slice_size": n}
    return Sample([(tokens, before + n), (tokens, h), *weights], attrs)


def _make_valid(random: Randomness, y: Array, x: Array, weight_b: Array, indices: Array, _: Array | None) -> None:
    if indices.flags.writeable:
        np.minimum(indices, len(weight_b) - 1, out=indices)


@arraywise(
    "AddLora",
    "y: T[b, width], x: T[b, h], weightB: T[w, layers, n, rank], indices: int32[b], weightA?: T[w, layers, rank, h]"
    " -> y_out: T[b, width]",
    {"T": "float16"},
    check=_check,
    sample=_sample,
    make_valid=_make_valid,
    depends_on_dtype=True,
)
def add_lora(
    y: Array,
    x: Array,
    weight_b: Array,
    indices: Array,
    weight_a: Array | None,
    *,
    layer_idx: int = 0,
    scale: float = 0.001,
    y_offset: int = 0,
    y_slice_size: int = -1,
) -> Array:
    """y, with x[i] @ weightA[j].T @ weightB[j].T * scale added to a slice of row i, where j is indices[i].

    The scale and each product are rounded to float16, as on the device. A row with a negative index stays as it is.
    """
    if indices.size and indices.max() >= len(weight_b):
        raise DataError(f"indices holds {indices.max()}, but there are only {len(weight_b)} adapters")
    result = y.copy()
    for adapter in np.unique(indices[indices >= 0]):
        rows = indices == adapter
        narrow = x[rows] if weight_a is None else (x[rows] @ weight_a[adapter, layer_idx].T).astype(np.float16)
        added = (narrow @ weight_b[adapter, layer_idx].T).astype(np.float16) * np.float16(scale)
        result[rows, y_offset : y_offset + added.shape[1]] += added
    return result

"""Spells a call as the cells of a TTK row: the reverse of parsing one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cannery.model.dtypes import COMPLEX, as_dtype
from cannery.model.shapes import Shape
from cannery.runtime.structure import Held, members


@dataclass(frozen=True)
class Tensor:
    """What a row says of one tensor. `file` holds an input's data."""

    shape: Shape
    dtype: str
    format: str = "ND"
    ori_shape: Shape | None = None
    ori_format: str | None = None
    data_range: tuple[float, ...] | None = None
    file: str | None = None


def spell_cells(
    inputs: Sequence[Held[Tensor]], outputs: Sequence[Held[Tensor]], attrs: Mapping[str, object]
) -> dict[str, str]:
    """The cells that have something to say, by header. `attrs` includes the values of constant inputs."""
    return {
        **_layout_cells("input", inputs),
        **_layout_cells("output", outputs),
        **({"attributes": repr({name: _literal(value) for name, value in attrs.items()})} if attrs else {}),
        **_cell("input_data_ranges", inputs, lambda tensor: tensor.data_range),
        **_cell("manual_input_binaries", inputs, lambda tensor: tensor.file),
    }


def _layout_cells(side: str, ports: Sequence[Held[Tensor]]) -> dict[str, str]:
    cells = {
        **_cell(f"{side}_shapes", ports, lambda tensor: tensor.shape),
        **_cell(f"{side}_dtypes", ports, lambda tensor: tensor.dtype),
        **_cell(f"{side}_formats", ports, lambda tensor: tensor.format),
    }
    if any(tensor.ori_shape is not None for held in ports for tensor in members(held)):
        cells |= _cell(f"{side}_ori_shapes", ports, lambda it: it.shape if it.ori_shape is None else it.ori_shape)
        cells |= _cell(f"{side}_ori_formats", ports, lambda tensor: tensor.ori_format or tensor.format)
    return cells


def _cell(header: str, ports: Sequence[Held[Tensor]], entry_of: Callable[[Tensor], object]) -> dict[str, str]:
    if all(entry_of(tensor) is None for held in ports for tensor in members(held)):
        return {}
    entries = tuple(
        tuple(map(entry_of, held)) if isinstance(held, list) else None if held is None else entry_of(held)
        for held in ports
    )
    return {header: repr(entries)}


def _literal(value: object) -> object:
    """In Python's own types, since the `repr` of NumPy's is a call."""
    if isinstance(value, np.ndarray | np.generic):
        if as_dtype(value.dtype) in COMPLEX and not (wide := value.astype(complex)).imag.any():
            return wide.real.tolist()  # (1+0j) would be a sum
        return value.tolist()
    return [_literal(item) for item in value] if isinstance(value, list | tuple | range) else value

import numpy as np
import torch

from cannery import AttrError, DataError, DTypeError, ShapeError
from tests.catalog.records import record, refusal


def histogram_v2(x, low, high, *, bins):
    """Integers in Python's own, and floats in float32."""
    low, high, x = low.item(), high.item(), x.ravel().astype(np.float64 if x.dtype.kind == "f" else object)
    low, high = (low - 1, high + 1) if low == high else (low, high)
    x = x[(x >= low) & (x <= high)]
    if x.dtype == object:
        places = (x - low) * bins // (high - low)
    else:
        places = (x - low).astype(np.float32) * np.float32(bins) / np.float32(high - low)
    return np.bincount(np.minimum(places.astype(np.int64), bins - 1), minlength=bins)


record(
    "HistogramV2",
    reference=histogram_v2,
    special="extremes",
    defaults={"bins": 100, "y_dtype": 3},
    refusals=[
        refusal(AttrError, bins=0),
        refusal(AttrError, bins=2**26 + 1),
        refusal(DataError, min=[9]),
        refusal(DataError, max=[np.inf]),
        refusal(DataError, min=[np.nan]),
        refusal(ShapeError, min=(2,)),
    ],
    peer=lambda x, low, high, bins: torch.histc(x.float(), bins, low.item(), high.item()).int(),
)


def bincount(array, size, weights):
    totals, counts = np.zeros(size.item()), array < size.item()
    np.add.at(totals, array[counts], weights[counts] if weights.size else 1)
    return totals


record(
    "Bincount",
    reference=bincount,
    ulps=1,
    refusals=[
        refusal(DataError, array=[0, 1, -1, 2, 3, 4]),
        refusal(ShapeError, weights=(5,)),
        refusal(ShapeError, size=[-1]),
    ],
    peer=lambda array, size, weights: torch.bincount(array, weights, *size),
)


def ragged_bin_count(splits, values, size, weights, *, binary_output):
    rows = zip(*(np.split(each, splits[1:-1]) for each in (values, weights)), strict=True)
    if binary_output:
        return np.stack([np.isin(np.arange(size.item()), row) for row, _ in rows]).astype(float)
    return np.stack([bincount(row, size, its_weights) for row, its_weights in rows])


record(
    "RaggedBinCount",
    reference=ragged_bin_count,
    ulps=1,
    defaults={"binary_output": False},
    refusals=[
        refusal(DataError, splits=[0, 4, 3, 6]),
        refusal(DataError, splits=[1, 6]),
        refusal(DataError, splits=[0, 7]),
        refusal(ShapeError, splits=(0,)),
        refusal(DataError, values=[0, 1, -1, 2, 3, 4]),
    ],
)
record(
    "DataCompare",
    reference=lambda x1, x2, atol, rtol: (abs(x1 - 1.0 * x2) > atol + rtol * abs(1.0 * x2)).sum(),
    special="extremes",
    defaults={"atol": 1e-5, "rtol": 1e-3},
    refusals=[refusal(ShapeError, x2=(3,))],
)
record(
    "TensorEqual",
    reference=lambda x, y: np.array([np.array_equal(x, y)]),
    refusals=[refusal(DTypeError, input_y="int32")],
    peer=lambda x, y: torch.tensor([torch.equal(x, y)]),
)


def adjacent_difference(x):
    differs = x != np.roll(x, 1)
    return np.where(np.arange(x.size).reshape(x.shape) > 0, differs, False)


record(
    "AdjacentDifference",
    reference=adjacent_difference,
    special="extremes",
    defaults={"y_dtype": 3},
    refusals=[refusal(AttrError, y_dtype=0)],
)
record(
    "SignBitsPack",
    reference=lambda x, size: (~np.packbits(~(x < 0))).reshape(size, -(-x.size // 8) // size),
    special="extremes",
    refusals=[refusal(AttrError, size=0), refusal(AttrError, size=2), refusal(ShapeError, x=(2, 4))],
)

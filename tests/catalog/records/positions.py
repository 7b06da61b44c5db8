# ruff: noqa: N803 (attributes keep CANN's spelling)

import numpy as np
import torch

from cannery import AttrError, DataError, DTypeError, ShapeError
from tests.catalog.records import Timing, record, refusal

HEADS = Timing(shapes=((1, 32, 128), (2048, 32, 128)))
MODE_NUMBERS = {"half": 0, "interleave": 1, "quarter": 2}


def sources(size, mode):
    """For each element of a result, the one of x that meets the cosine, the one that meets the sine, and its sign."""
    place, half = np.arange(size), max(size // 2, 1)
    if mode == 3:
        own = 2 * (place % half) + place // half
        return own, own ^ 1, np.where(place < half, -1, 1)
    distance = max([size // 2, 1, size // 4][mode], 1)
    sign = np.where(place // distance % 2, 1, -1)
    return place, place - sign * distance, sign


def rotary(x, cos, sin, *, mode=3):
    own, other, sign = sources(x.shape[-1], mode)
    return x[..., own] * cos + sign * x[..., other] * sin


def rotary_terms(x, cos, sin, *, mode=3):
    own, other, _ = sources(x.shape[-1], mode)
    return abs(x[..., own] * cos) + abs(x[..., other] * sin)


def turned_halves(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def summed_like(terms, table):
    shape = (1,) * (terms.ndim - table.ndim) + table.shape
    return terms.sum(tuple(axis for axis, size in enumerate(shape) if size == 1)).reshape(table.shape)


def rotary_gradients(each):
    def compute(dy, cos, sin, x, *, mode):
        own, other, sign = sources(dy.shape[-1], mode)
        dx = each(dy * cos)[..., np.argsort(own)] + each(sign * dy * sin)[..., np.argsort(other)]
        if x is None:
            return dx, np.zeros_like(cos), np.zeros_like(sin)
        return dx, summed_like(each(dy * x[..., own]), cos), summed_like(each(sign * dy * x[..., other]), sin)

    return compute


def rotary_gradients_in_torch(dy, cos, sin, x):
    (first, second), (upper, lower) = x.chunk(2, -1), (dy * sin).chunk(2, -1)
    dcos, dsin = ((dy * each).sum_to_size(cos.shape) for each in (x, torch.cat((-second, first), -1)))
    return dy * cos + torch.cat((lower, -upper), -1), dcos, dsin


def of_query_and_key(function):
    def compute(query, key, cos, sin, *, rotary_mode):
        return tuple(function(x, cos, sin, mode=MODE_NUMBERS[rotary_mode]) for x in (query, key))

    return compute


def by_position(function):
    def compute(positions, query, key, cache, *, headSize, mropeSection, isNeoxStyle, cacheMode):
        tables = cache[positions].reshape(*positions.shape, 2, cache.shape[1] // 2)
        if positions.ndim == 2 and cacheMode:
            by_section, tables = tables, tables[0].copy()
            for section in (1, 2):
                own = slice(section, 3 * mropeSection[section], 3)
                tables[..., own] = by_section[section][..., own]
        elif positions.ndim == 2:
            parts = np.split(tables, np.cumsum(mropeSection)[:-1], -1)
            tables = np.concatenate([part[section] for section, part in enumerate(parts)], -1)
        tables = np.tile(tables, 2) if isNeoxStyle else np.repeat(tables, 2, -1)

        def turned(x):
            heads = x.reshape(len(x), x.shape[1] // headSize, headSize).copy()
            part = heads[..., : cache.shape[1]]
            part[...] = function(part, tables[:, :1], tables[:, 1:], mode=0 if isNeoxStyle else 1)
            return heads.reshape(x.shape)

        return turned(query), turned(key)

    return compute


def by_position_in_torch(positions, query, key, cache, *, headSize):
    cos, sin = cache[positions][:, None].chunk(2, -1)

    def turned(x):
        first, second = x.unflatten(1, (-1, headSize)).chunk(2, -1)
        return torch.cat((first * cos - second * sin, second * cos + first * sin), -1).flatten(1)

    return turned(query), turned(key)


record(
    "RotaryPositionEmbedding",
    reference=rotary,
    ulps=1,
    magnitude=rotary_terms,
    defaults={"mode": 0},
    refusals=[
        refusal(AttrError, mode=4),
        refusal(ShapeError, cos=(1, 1, 3, 4), sin=(1, 1, 3, 4)),
        refusal(ShapeError, x=(2, 3), cos=(1, 3), sin=(1, 3)),
        refusal(ShapeError, x=(2, 6), cos=(1, 6), sin=(1, 6), mode=2),
        refusal(DTypeError, cos="float32"),
    ],
    peer=turned_halves,
    timing=HEADS,
)
record(
    "RotaryPositionEmbeddingGrad",
    reference=rotary_gradients(np.positive),
    ulps=8,
    magnitude=rotary_gradients(np.abs),
    defaults={"mode": 0},
    refusals=[refusal(AttrError, mode=-1), refusal(ShapeError, x=(1, 1, 3, 4))],
    peer=rotary_gradients_in_torch,
    timing=HEADS,
)
record(
    "InterleaveRope",
    reference=rotary,
    ulps=1,
    magnitude=rotary_terms,
    refusals=[refusal(ShapeError, sin=(1, 1, 1, 4)), refusal(DTypeError, x="float32")],
    peer=lambda x, cos, sin: turned_halves(torch.cat((x[..., ::2], x[..., 1::2]), -1), cos, sin),
    timing=HEADS,
)
record(
    "ApplyRotaryPosEmb",
    reference=of_query_and_key(rotary),
    ulps=1,
    magnitude=of_query_and_key(rotary_terms),
    defaults={"layout": 1, "rotary_mode": "half"},
    refusals=[
        refusal(AttrError, layout=0),
        refusal(AttrError, rotary_mode="interleave-half"),
        refusal(ShapeError, key=(1, 2, 1, 4)),
        refusal(ShapeError, query=(1, 2, 4)),
        refusal(ShapeError, cos=(1, 1, 2, 4), sin=(1, 1, 2, 4), key=(1, 1, 2, 4)),
    ],
    peer=lambda query, key, cos, sin: tuple(x.copy_(turned_halves(x, cos, sin)) for x in (query, key)),
    timing=HEADS,
)
record(
    "RopeWithSinCosCache",
    reference=by_position(rotary),
    ulps=1,
    magnitude=by_position(rotary_terms),
    defaults={"mropeSection": [0, 0, 0], "qStride": 0, "kStride": 0, "isNeoxStyle": True, "cacheMode": 0},
    refusals=[
        refusal(DataError, positions=[4]),
        refusal(DataError, positions=[-1]),
        refusal(ShapeError, positions=(3, 1)),
        refusal(ShapeError, cosSinCache=(4, 6)),
        refusal(ShapeError, queryIn=(1, 12)),
        refusal(AttrError, mropeSection=[1, 1, 1], positions=(3, 1)),
        refusal(AttrError, cacheMode=1, mropeSection=[1, 1], positions=(2, 1)),
        refusal(AttrError, qStride=16),
    ],
    peer=by_position_in_torch,
    timing=HEADS,
)

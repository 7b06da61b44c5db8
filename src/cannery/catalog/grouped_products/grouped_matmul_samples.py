"""Valid calls of GroupedMatmul, in each of its arrangements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cannery.authoring.sampling import Sample, Sampled, Sampler
from cannery.catalog.grouped_products import samples
from cannery.catalog.grouped_products.activations import ACT_TYPES
from cannery.catalog.grouped_products.arrangements import (
    K_AXIS,
    M_AXIS,
    NO_AXIS,
    OPTIONAL,
    RESULTS,
    Arrangement,
    inputs_used,
)
from cannery.catalog.grouped_products.group_lists import list_of
from cannery.catalog.grouped_products.split_terms import scale_forms
from cannery.kernels.randomness import Randomness
from cannery.model.dtypes import SINGLES, Array, DType


def sample(sampler: Sampler) -> Sample:
    (m, k, n, count), dtypes = samples.sizes(sampler), sampler.dtypes
    x, y = dtypes["x"], dtypes["y"]
    needed, allowed = inputs_used(x, dtypes["weight"], y)
    ports = needed + [port for port in allowed if sampler.choice(True, False) or dtypes[port] is DType.float8_e8m0]
    ports = [port for port in ports if port != "offset" or "bias" in ports]
    options = [Arrangement.ROWS] * 3 + [Arrangement.JOINED] + [Arrangement.APART] * ("per_token_scale" not in ports)
    options += [Arrangement.TERMS] * (x.is_float and "antiquant_scale" not in ports)
    arrangement = sampler.choice(*options, *[Arrangement.TERMS_APART] * (x in SINGLES and not needed))
    is_transposed, kind = sampler.choice(False, True), sampler.integer(0, 2 if arrangement is Arrangement.ROWS else 1)
    code = next(code for code, dtype in RESULTS.items() if dtype is y)
    attrs: dict[str, object] = {"transpose_weight": is_transposed, "group_list_type": kind, "dtype": code}
    if arrangement in (Arrangement.TERMS, Arrangement.TERMS_APART):
        return _sample_terms(sampler, arrangement, (m, k, n, count), ports, attrs)
    is_stacked = arrangement is Arrangement.ROWS and sampler.choice(True, True, False)
    experts = samples.Experts(sampler, count, k, n, is_stacked, is_transposed)
    weight, formats = experts.weights("weight", may_block=dtypes["weight"] not in SINGLES)
    scale_port = "scale" if "scale" in ports else "antiquant_scale"
    form = experts.scale_form(scale_port, "weight")
    rows = [m] if arrangement is Arrangement.ROWS else samples.group_sizes(sampler, m, count, fills=True)
    offered: dict[str, Any] = {
        "bias": experts.each(n),
        scale_port: experts.scales(scale_port, form),
        "offset": experts.scales("offset", (1, n)),
        "antiquant_offset": experts.each(*form),
        "per_token_scale": samples.token_scales(sampler, "per_token_scale", m, k),
    }
    given = {port: offered[port] for port in ports}
    if arrangement is Arrangement.ROWS:
        given["group_list"] = samples.group_list(sampler, m, count, kind)
    if x not in SINGLES and y.is_float:
        attrs["act_type"] = sampler.choice(0, 0, 0, *ACT_TYPES)
    attrs |= {"group_type": NO_AXIS} if arrangement is Arrangement.APART else {"group_type": M_AXIS, "split_item": 3}
    return Sample([[samples.values(x, (each, k)) for each in rows], weight, *map(given.get, OPTIONAL)], attrs, formats)


def _sample_terms(
    sampler: Sampler, arrangement: Arrangement, sizes: Sequence[int], ports: list[str], attrs: dict[str, Any]
) -> Sample:
    (m, k, n, count), is_listed = sizes, arrangement is Arrangement.TERMS
    attrs |= {"transpose_x": True, "transpose_weight": False, "group_type": K_AXIS, "split_item": 3 * is_listed}

    def scale(port: str, size: int) -> Sampled:
        dtype = sampler.dtypes[port]
        return samples.scales(dtype, sampler.choice(*scale_forms(dtype, count, k, size)))

    given: dict[str, Any] = {"scale": [scale("scale", n)], "per_token_scale": scale("per_token_scale", m)}
    given = {port: each for port, each in given.items() if port in ports}
    if is_listed:
        given["group_list"] = samples.group_list(sampler, k, count, attrs["group_list_type"])
    depths = [k] if is_listed else samples.group_sizes(sampler, k, count)
    return Sample([[(k, m)], [(depth, n) for depth in depths], *map(given.get, OPTIONAL)], attrs)


def make_valid(
    random: Randomness,
    x: list[Array],
    _: object,
    *others: Any,
    transpose_x: bool,
    group_type: int,
    group_list_type: int,
) -> None:
    given = dict(zip(OPTIONAL, others, strict=True))
    samples.draw_packed_scales(random, given["scale"])
    if (listed := given["group_list"]) is not None and len(x) > 1 and listed.flags.writeable:
        listed[...] = list_of(np.array([*map(len, x)]), group_list_type)
    elif len(x) == 1:
        size = x[0].shape[-1 if (group_type == K_AXIS) != transpose_x else 0]
        samples.draw_group_list(random, listed, size, group_list_type)

"""What a single rank gets. The family's own tests have several."""

from cannery import AttrError, ShapeError
from tests.catalog.records import record, refusal
from tests.catalog.records.grouped_products import Layer, factor, sized


def own_product(x1, x2, bias, x1_scale, x2_scale, shift, is_trans_b, dtypes, size):
    types = dtypes["x1"], dtypes["x2"], None
    if dtypes["x1"] == "int8" and x2_scale is not None:
        x2_scale = x2_scale.ravel()  # one for each column, and not for groups of terms
    layer = Layer(types, x2, is_transposed=is_trans_b, bias=bias, scale=x2_scale, weight_offset=shift)
    return layer.times(factor(x1), x1_scale, 0, size)


def reduce_scatter(x1, x2, bias, x1_scale, x2_scale, quant_scale, *, is_trans_b, dtypes, size=lambda each: each):
    return own_product(x1, x2, bias, x1_scale, x2_scale, None, is_trans_b, dtypes, size), None


def all_gather(x1, x2, bias, x1_scale, x2_scale, _, *, is_trans_b, is_gather_out, dtypes, size=lambda each: each):
    y = own_product(x1, x2, bias, x1_scale, x2_scale, None, is_trans_b, dtypes, size)
    return y, size(x1) if is_gather_out else None, None


def all_reduce(x1, x2, bias, x3, antiquant, shift, dequant, by_token, *_, is_trans_b, dtypes, size=lambda each: each):
    y = own_product(x1, x2, bias, by_token, antiquant if dequant is None else dequant, shift, is_trans_b, dtypes, size)
    return y if x3 is None else y + size(x3)


SHARED = {"is_trans_a": False, "is_trans_b": False, "comm_turn": 0, "group_size": 0, "y_dtype": 28}
BY_ROWS = SHARED | {"rank_size": 0, "block_size": 0, "is_amax_out": False}
REFUSALS = [refusal(ShapeError, x2=(7, 5)), refusal(AttrError, is_trans_a=True), refusal(AttrError, y_dtype=3)]

record(
    "MatmulReduceScatterV2",
    reference=reduce_scatter,
    ulps=4,
    magnitude=sized(reduce_scatter),
    defaults=BY_ROWS,
    refusals=[*REFUSALS, refusal(AttrError, rank_size=0), refusal(AttrError, rank_size=2)],
)
record(
    "AllGatherMatmulV2",
    reference=all_gather,
    ulps=4,
    magnitude=sized(all_gather),
    defaults=BY_ROWS | {"gather_index": 0, "is_gather_out": True},
    refusals=[*REFUSALS, refusal(AttrError, gather_index=1), refusal(AttrError, rank_size=2)],
)
record(
    "MatmulAllReduce",
    reference=all_reduce,
    ulps=4,
    magnitude=sized(all_reduce),
    defaults=SHARED | {"reduce_op": "sum", "antiquant_group_size": 0, "comm_quant_mode": 0},
    refusals=[*REFUSALS, refusal(AttrError, antiquant_group_size=3), refusal(AttrError, reduce_op="max")],
)

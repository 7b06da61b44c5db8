"""Products that are fused with a collective. `hcom` is the name that `get_hccl_comm_name` gives a group."""

from typing import Any

import torch
from torch import Tensor

from cannery.model.dtypes import DType, as_dtype
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, function, require_soc
from cannery.torch.npu.narrow import dtype_of, unpacked

_SCALES = "Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None"
_MODES = "int comm_turn=0, ScalarType? output_dtype=None, str? comm_mode=None"


def _by_rows(operator: Any, given: dict[str, Any], **attrs: Any) -> Any:
    mode, scale, wanted = given["comm_mode"] or "ai_cpu", given["x2_scale"], given["output_dtype"]
    if scale is not None and mode == "ai_cpu":
        require_soc(ONLY_950, "x2_scale with the comm_mode ai_cpu")
    # As in torch_npu, output_dtype counts only where the scales are floats.
    is_chosen = wanted is not None and scale is not None and scale.is_floating_point()
    return operator(
        *(given[name] for name in ("self", "x2", "bias", "x1_scale", "x2_scale")),
        group=given["hcom"],
        rank_size=given["world_size"],
        comm_turn=given["comm_turn"],
        y_dtype=(as_dtype(wanted) if is_chosen else DType.undefined).code,
        comm_mode=mode,
        **attrs,
    )


@function(
    f"""npu_mm_reduce_scatter_base(Tensor self, Tensor x2, str hcom, int world_size, *, str reduce_op='sum', {_SCALES},
    {_MODES}) -> Tensor""",
    socs=A2_AND_LATER,
)
def npu_mm_reduce_scatter_base(reduce_op: str, **given: Any) -> Any:
    return _by_rows(OPS.matmul_reduce_scatter_v2, given, reduce_op=reduce_op)[0]


@function(
    f"""npu_all_gather_base_mm(Tensor self, Tensor x2, str hcom, int world_size, *, {_SCALES}, int gather_index=0,
    bool gather_output=True, {_MODES}) -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_all_gather_base_mm(gather_index: int, gather_output: bool, **given: Any) -> Any:
    y, rows, _ = _by_rows(OPS.all_gather_matmul_v2, given, gather_index=gather_index, is_gather_out=gather_output)
    return y, rows if gather_output else given["self"].new_empty(0)


@function(
    """npu_mm_all_reduce_base(Tensor x1, Tensor x2, str hcom, *, str reduce_op='sum', Tensor? bias=None,
    Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, Tensor? x3=None, Tensor? dequant_scale=None,
    Tensor? pertoken_scale=None, Tensor? comm_quant_scale_1=None, Tensor? comm_quant_scale_2=None,
    int antiquant_group_size=0, int comm_turn=0, int[]? group_sizes=None, int? y_dtype=None, int? x1_dtype=None,
    int? x2_dtype=None, int? dequant_scale_dtype=None, int? pertoken_scale_dtype=None, int comm_quant_mode=0,
    str? comm_mode=None) -> Tensor""",
    hints=("comm_turn", "comm_mode"),
)
def npu_mm_all_reduce_base(
    x1: Tensor,
    x2: Tensor,
    hcom: str,
    reduce_op: str,
    bias: Tensor | None,
    antiquant_scale: Tensor | None,
    antiquant_offset: Tensor | None,
    x3: Tensor | None,
    dequant_scale: Tensor | None,
    pertoken_scale: Tensor | None,
    antiquant_group_size: int,
    y_dtype: int | None,
) -> Any:
    return OPS.matmul_all_reduce(
        x1,
        unpacked(x2, DType.int4 if x2.dtype is torch.int32 else None),
        bias,
        x3,
        antiquant_scale,
        antiquant_offset,
        dequant_scale,
        pertoken_scale,
        group=hcom,
        reduce_op=reduce_op,
        antiquant_group_size=antiquant_group_size,
        y_dtype=(DType.undefined if y_dtype is None else dtype_of(y_dtype, "y_dtype")).code,
    )

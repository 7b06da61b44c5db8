"""npu_fusion_attention and its gradient, in three versions. v2 adds ropes and slopes; v3 has tensors for its lists."""

import itertools
from typing import Any

import torch
from torch import Tensor

from cannery.model.errors import AttrError, ShapeError
from cannery.model.shapes import check_one_element
from cannery.runtime.torch_tensors import is_watched
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, function
from cannery.torch.npu.functions.dropout_masks import as_index, kept_bits, next_seed_and_offset
from cannery.torch.npu.narrow import unpacked

_HEAD = "Tensor query, Tensor key, Tensor value, int head_num, str input_layout"
_GRAD_HEAD = "Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, str input_layout"
_MASKS = "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None"
_SAVED = "Tensor? softmax_max=None, Tensor? softmax_sum=None, Tensor? softmax_in=None, Tensor? attention_in=None"
_ROPES = "Tensor? query_rope=None, Tensor? key_rope=None"
_BAND = "float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0"
_BAND_V2 = _BAND.replace("tockens", "tokens")
_MODES = "int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False"
_LISTS = f"int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None, {_MODES}"
_LISTS_V3 = f"[]? prefix=None, Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None, {_MODES}"
_SLOPES = "int pse_type=1, int[]? q_start_idx=None, int[]? kv_start_idx=None"
_SINK = 'str softmax_layout="", Tensor? sink=None'
_DROPOUT = "Tensor? dropout_mask=None, int seed=0, int offset=0"
_DRAWN = "int seed=0, int offset=0, int numels=0"
_FORWARD_V3 = f"{_HEAD}, {_MASKS}, float scale=1., {_BAND}, {{}}{_LISTS_V3}, {_SINK}"
_GRAD = f"{_GRAD_HEAD}, *, {_MASKS}, {_SAVED}"
_GRAD_V3 = f"{_GRAD}, float scale_value=1., {_BAND}, Tensor? seed=None, Tensor? offset=None, {{}}{_LISTS_V3}, {_SINK}"
_SEVEN = "(Tensor, Tensor, Tensor, Tensor, int, int, int)"


def _tensors(count: int) -> str:
    return f"({', '.join(['Tensor'] * count)})"


def _lists(given: dict[str, Any]) -> dict[str, Any]:
    """Outside TND, torch_npu does not pass the lengths on."""
    names = ["prefix", "q_start_idx", "kv_start_idx"]
    names += ["actual_seq_qlen", "actual_seq_kvlen"] if given["input_layout"].upper() == "TND" else []
    return {name: each.tolist() if isinstance(each := given.get(name), Tensor) else each for name in names}


def _shared(given: dict[str, Any], statistics_layout: str) -> dict[str, Any]:
    """The keywords of both operators."""
    if given["softmax_layout"] not in ("", "TND") or (
        given["softmax_layout"] and given["input_layout"].upper() != "TND"
    ):
        raise AttrError(f"softmax_layout is {given['softmax_layout']!r}, but must be empty, or TND if the input is")
    same = ("query", "key", "value", "padding_mask", "atten_mask", "query_rope", "key_rope", "sink", "keep_prob")
    same_too = ("head_num", "input_layout", "inner_precise", "sparse_mode", "pse_type")
    return {
        **{name: given[name] for name in (*same, *same_too) if name in given},
        **{f"{side}_tockens": given.get(f"{side}_tockens", given.get(f"{side}_tokens")) for side in ("pre", "next")},
        **_lists(given),
        "scale_value": given.get("scale", given.get("scale_value")),
        statistics_layout: "same_as_input" if given["softmax_layout"] else "",
    }


def _score_count(given: dict[str, Any]) -> Any:
    layout, query, key = given["input_layout"].upper(), given["query"], given["key"]
    if layout == "TND":
        lists = _lists(given)
        lengths = (
            [end - start if end else 0 for start, end in itertools.pairwise([0, *(lists[name] or ())])]
            for name in ("actual_seq_qlen", "actual_seq_kvlen")
        )
        return given["head_num"] * sum(queries * keys for queries, keys in zip(*lengths, strict=False))
    if not ({*"BS"} <= {*layout} and query.dim() == key.dim() == len(layout)):
        raise ShapeError(f"query and key have the ranks {query.dim()} and {key.dim()}, which do not fit {layout}")
    return (
        given["head_num"]
        * query.shape[layout.index("B")]
        * query.shape[layout.index("S")]
        * key.shape[layout.index("S")]
    )


def _drop_mask(given: dict[str, Any], seed: int | Tensor, offset: int | Tensor) -> Tensor | None:
    if not 0 < given["keep_prob"] < 1:
        return None
    return kept_bits(given["query"], [_score_count(given)], given["keep_prob"], seed, offset)


def _attend(given: dict[str, Any]) -> tuple[Any, ...]:
    """The four tensors, and the seed and offset of the dropout."""
    mask, seed, offset = given.get("dropout_mask"), given.get("seed", 0), given.get("offset", 0)
    if mask is None and given["keep_prob"] < 1:
        if not seed:
            seed, offset = next_seed_and_offset(given["query"].device)
        mask = _drop_mask(given, seed, offset)
    keywords = _shared(given, "softmax_out_layout")
    greatest, total, unused, out = OPS.flash_attention_score(real_shift=given["pse"], drop_mask=mask, **keywords)
    return out, greatest, total, unused.reshape(0), seed, offset


@function(
    f"npu_fusion_attention({_HEAD}, {_MASKS}, float scale=1., {_BAND}, {_LISTS}, {_SINK}, {_DROPOUT}) -> {_SEVEN}",
    socs=A2_AND_LATER,
)
@function(
    f"""npu_fusion_attention_v2({_HEAD}, *, {_MASKS}, {_ROPES}, float scale=1., {_BAND_V2}, {_LISTS}, {_SLOPES},
    {_SINK}, {_DROPOUT}) -> {_SEVEN}""",
    socs=A2_AND_LATER,
)
def npu_fusion_attention(**given: Any) -> Any:
    """A graph cannot hand a drawn offset to the host, so there it is returned as 0. Autograd does not need it."""
    *tensors, seed, offset = _attend(given)
    if isinstance(offset, Tensor):
        offset = 0 if is_watched() else int(offset)
    return *tensors, seed, offset, _score_count(given)


@function(f"npu_fusion_attention_v3({_FORWARD_V3.format('SymInt')}) -> {_tensors(6)}", socs=A2_AND_LATER)
def npu_fusion_attention_v3(**given: Any) -> Any:
    *tensors, seed, offset = _attend(given)
    return *tensors, *(as_index(each, given["query"].device) for each in (seed, offset))


@function(
    f"""npu_fusion_attention_grad_v2({_GRAD}, {_ROPES}, float scale_value=1., {_BAND_V2}, {_DRAWN}, {_LISTS},
    {_SLOPES}, {_SINK}) -> {_tensors(7)}""",
    socs=A2_AND_LATER,
)
def npu_fusion_attention_grad_v2(**given: Any) -> Any:
    """The dropout's bits are made again. They do not depend on their number, so numels is not needed."""
    seed, offset = (0 if given[name] is None else given[name] for name in ("seed", "offset"))
    gradients = OPS.flash_attention_score_grad(
        pse_shift=given["pse"],
        drop_mask=_drop_mask(given, seed, offset),
        **{name: given[name] for name in ("dy", "softmax_max", "softmax_sum", "softmax_in", "attention_in")},
        **_shared(given, "softmax_in_layout"),
    )
    dtypes = [given["query"].dtype] * 6 + [torch.float32]
    pairs = zip(gradients, dtypes, strict=True)
    return tuple(given["query"].new_empty(0, dtype=dtype) if each is None else each for each, dtype in pairs)


@function(
    f"npu_fusion_attention_grad({_GRAD}, float scale_value=1., {_BAND}, {_DRAWN}, {_LISTS}, {_SINK}) -> {_tensors(5)}",
    socs=A2_AND_LATER,
)
@function(f"npu_fusion_attention_grad_v3({_GRAD_V3.format('SymInt')}) -> {_tensors(5)}", socs=A2_AND_LATER)
def npu_fusion_attention_grad(**given: Any) -> Any:
    *gradients, _, _, dsink = npu_fusion_attention_grad_v2(**given)
    return *gradients, dsink


@function(
    f"""npu_quant_fusion_attention({_HEAD}, *, Tensor d_scale_q, Tensor d_scale_k, Tensor d_scale_v,
    Tensor? p_scale=None, float scale=1., int? query_dtype=None) -> {_SEVEN}""",
    socs=ONLY_950,
)
def npu_quant_fusion_attention(scale: float, query_dtype: int | None, p_scale: Tensor | None, **given: Any) -> Any:
    """A device multiplies the weights by p_scale, rounds them to 8 bits and divides again. Cannery keeps them exact."""
    if p_scale is not None:
        check_one_element(p_scale=(*p_scale.shape,))
    given |= {name: unpacked(given[name], query_dtype) for name in ("query", "key", "value")}
    greatest, total, unused, out = OPS.flash_attention_score(scale_value=scale, **given)
    return out, greatest, total, unused.reshape(0), 0, 0, _score_count(given)


@function(f"_npu_fusion_attention_v3_get_max_workspace({_FORWARD_V3.format('int')}) -> Tensor", socs=A2_AND_LATER)
@function(f"_npu_fusion_attention_grad_v3_get_max_workspace({_GRAD_V3.format('int')}) -> Tensor", socs=A2_AND_LATER)
def no_workspace(**given: Any) -> Any:
    """Cannery's operators find their own room."""
    return given["query"].new_empty(0, dtype=torch.uint8)

"""Paged caches of keys and values."""

from typing import Any

from torch import Tensor

from cannery.model.errors import DataError, ShapeError
from cannery.torch.npu.adapting import A2_AND_LATER, ONLY_950, OPS, function
from cannery.torch.npu.functions.formats import FORMATS, format_of, is_real

_COMPRESSION = "Tensor? compress_lens=None, Tensor? compress_seq_offsets=None, Tensor? seq_lens=None"
_GATHERED = "Tensor key_cache, Tensor value_cache, Tensor block_tables, Tensor seq_lens"
_GATHERING = "*, Tensor? seq_offset=None, bool is_seq_lens_cumsum=False"
_LOADED = """Tensor key_cache, Tensor value_cache, Tensor block_table, Tensor context_lens, *, Tensor? seq_starts=None,
    bool cumsum=False"""


def _mode_of(cache: Tensor, rows: Tensor) -> str:
    """torch_npu goes by the cache's format. Under tracing there is none, and the shapes tell."""
    is_nz = format_of(cache) == FORMATS["FRACTAL_NZ"] if is_real(cache) else cache.shape[2:] != rows.shape[1:]
    return "PA_NZ" if is_nz else "Norm"


@function(
    f"""npu_scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache,
    Tensor slot_mapping, *, {_COMPRESSION}, str? cache_mode='PA_NZ') -> ()""",
    socs=A2_AND_LATER,
)
def npu_scatter_pa_kv_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_mapping: Tensor, cache_mode: str | None
) -> None:
    OPS.scatter_pa_kv_cache(key, key_cache, slot_mapping, value, value_cache, cache_mode=cache_mode or "Norm")


@function(
    f"""npu_scatter_pa_kv_cache_functional(Tensor key, Tensor value, Tensor key_cache, Tensor value_cache,
    Tensor slot_mapping, *, {_COMPRESSION}, str? cache_mode='PA_NZ') -> (Tensor, Tensor)""",
    socs=A2_AND_LATER,
)
def npu_scatter_pa_kv_cache_functional(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_mapping: Tensor, cache_mode: str | None
) -> tuple[Tensor, Tensor]:
    caches = key_cache.clone(), value_cache.clone()
    npu_scatter_pa_kv_cache(key, value, *caches, slot_mapping, cache_mode)
    return caches


@function(
    f"""npu_scatter_pa_cache.value(Tensor key, Tensor slot_mapping, *, {_COMPRESSION}, Tensor(a!) key_cache)
    -> Tensor(a!)""",
    socs=ONLY_950,
)
def npu_scatter_pa_cache(key: Tensor, slot_mapping: Tensor, key_cache: Tensor) -> Tensor:
    OPS.scatter_pa_cache(key, key_cache, slot_mapping)
    return key_cache


@function(
    """_npu_reshape_and_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache,
    Tensor slot_indices) -> ()""",
    namespace="atb",
)
def npu_reshape_and_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor
) -> None:
    npu_scatter_pa_kv_cache(key, value, key_cache, value_cache, slot_indices, _mode_of(key_cache, key))


@function("_npu_reshape_and_cache_siso(Tensor key, Tensor(a!) key_cache, Tensor slot_indices) -> ()", namespace="atb")
def npu_reshape_and_cache_siso(key: Tensor, key_cache: Tensor, slot_indices: Tensor) -> None:
    OPS.scatter_pa_cache(key, key_cache, slot_indices)


@function(
    f"npu_gather_pa_kv_cache({_GATHERED}, Tensor(a!) key, Tensor(b!) value, {_GATHERING}) -> ()", socs=A2_AND_LATER
)
def npu_gather_pa_kv_cache(
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    key: Tensor,
    value: Tensor,
    seq_offset: Tensor | None,
    is_seq_lens_cumsum: bool,
) -> None:
    attrs = {"cache_mode": _mode_of(key_cache, key), "is_seq_lens_cumsum": is_seq_lens_cumsum}
    OPS.gather_pa_kv_cache(key_cache, value_cache, block_tables, seq_lens, key, value, seq_offset, **attrs)


@function(
    f"npu_gather_pa_kv_cache_functional({_GATHERED}, Tensor key, Tensor value, {_GATHERING}) -> (Tensor, Tensor)",
    socs=A2_AND_LATER,
)
def npu_gather_pa_kv_cache_functional(key: Tensor, value: Tensor, **others: Any) -> tuple[Tensor, Tensor]:
    npu_gather_pa_kv_cache(key=(key := key.clone()), value=(value := value.clone()), **others)
    return key, value


@function(
    f"npu_paged_cache_load.out({_LOADED}, Tensor(a!) key, Tensor(b!) value) -> (Tensor(a!), Tensor(b!))",
    namespace="atb",
    socs=A2_AND_LATER,
)
def npu_paged_cache_load_out(
    block_table: Tensor, context_lens: Tensor, seq_starts: Tensor | None, cumsum: bool, **tensors: Tensor
) -> tuple[Tensor, Tensor]:
    npu_gather_pa_kv_cache(
        block_tables=block_table, seq_lens=context_lens, seq_offset=seq_starts, is_seq_lens_cumsum=cumsum, **tensors
    )
    return tensors["key"], tensors["value"]


@function(f"npu_paged_cache_load({_LOADED}) -> (Tensor, Tensor)", namespace="atb", socs=A2_AND_LATER)
def npu_paged_cache_load(**given: Any) -> tuple[Tensor, Tensor]:
    """The lengths decide the size of the results, so this reads them, as torch_npu does."""
    lengths, key_cache, value_cache = given["context_lens"].flatten(), given["key_cache"], given["value_cache"]
    if key_cache.dim() != 4:
        raise ShapeError("key_cache must be [blocks, block_size, heads, head_size]")
    tokens = (lengths[-1:] if given["cumsum"] else lengths).sum().item()
    reach = given["block_table"].numel() * key_cache.shape[1]
    if is_real(lengths) and not 0 <= tokens <= reach:
        raise DataError(f"context_lens adds up to {tokens}, but block_table covers {reach} tokens")
    key, value = (cache.new_empty((tokens, *cache.shape[2:])) for cache in (key_cache, value_cache))
    return npu_paged_cache_load_out(**given, key=key, value=value)

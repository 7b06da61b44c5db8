"""torch's own operators on the device."""

import functools
import re
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from cannery.torch.npu.device import state
from cannery.torch.npu.device.kernels import Kernel, host_kernel, untraced
from cannery.torch.npu.device.memory import with_cpu_kernel

aten = torch.ops.aten
_LIBRARY = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
_DEVICE, _ABOVE_AUTOGRAD = ("PrivateUse1",), ("PrivateUse1", "AutogradPrivateUse1")

# torch's own kernel serves any device, and must: it gives a view that its schema hides, or leaves a result on the CPU.
_LEFT_TO_TORCH = re.compile(
    r"_unsafe_view|unsafe_split.*|lift|_pack_padded_sequence|_new_zeros_with_same_feature_meta|_has_same_storage_numel"
    r"|is_pinned|_pin_memory|_?nested.*|_?sparse.*|.*_overrideable|_efficientzerotensor|native_dropout"
)
_ANYWHERE = {
    **dict.fromkeys(["index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index"], ("indices",)),
    **dict.fromkeys(["copy_", "copy", "_foreach_copy_"], ("self", "src")),
    **dict.fromkeys(["_ctc_loss", "_ctc_loss_backward"], ("targets", "input_lengths", "target_lengths")),
    **dict.fromkeys(["_foreach_addcmul", "_foreach_addcmul_", "_foreach_addcdiv", "_foreach_addcdiv_"], ("scalars",)),
}
_RECURRENT = (
    aten.lstm.input,
    aten.lstm.data,
    aten.gru.input,
    aten.gru.data,
    aten.lstm_cell.default,
    aten.gru_cell.default,
)
_PRODUCTS, _LEAST_WIDENED_ROWS = ("mm", "bmm", "addmm", "baddbmm"), 32
_WIDER = {"Half": (torch.float16, torch.float32), "BFloat16": (torch.bfloat16, torch.float32)}
_WIDER_FOR_COUNTING = {"Int": (torch.int32, torch.float64), "Long": (torch.int64, torch.float64)}


def register(operator: Any, kernel: Kernel, keys: tuple[str, ...] = _DEVICE) -> None:
    for key in keys:
        _LIBRARY.impl(operator, kernel, key)  # type: ignore[no-untyped-call]


def register_all() -> None:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for qualified in torch._C._dispatch_get_all_op_names():
        name, _, overload = qualified.partition(".")
        if name.startswith("aten::") and not has_kernel(qualified, "CompositeImplicitAutograd"):
            is_composite = any(
                has_kernel(qualified, f"CompositeExplicitAutograd{kind}") for kind in ("", "NonFunctional")
            )
            has_own = has_kernel(qualified, "CPU")
            if (has_own or is_composite) and (kernel := _kernel_for(name, overload, has_own=has_own)):
                register(qualified, kernel)
    register(aten.record_stream.default, lambda *_: None)
    # This answer keeps nn.TransformerEncoder away from nested tensors.
    register(aten._nested_tensor_from_mask_left_aligned.default, lambda *_: False)
    register(aten._efficientzerotensor.default, aten.zeros.default)
    register(aten.native_dropout.default, _dropout)
    register(aten._has_compatible_shallow_copy_type.default, _can_share_identity, _ABOVE_AUTOGRAD)
    register(aten.scaled_dot_product_attention.default, _attention, _ABOVE_AUTOGRAD)
    register(aten.repeat_interleave.self_Tensor, _repeat_interleave, _ABOVE_AUTOGRAD)
    for operator in _RECURRENT:
        register(operator, _by_copies(operator), _ABOVE_AUTOGRAD)
    state.on_leaving_first_device.append(_resolve_bare_npu)


def _kernel_for(name: str, overload: str, *, has_own: bool) -> Kernel | None:
    """None leaves it to the kernel that torch has for all devices, which calls other operators."""
    short = name.removeprefix("aten::")
    if _LEFT_TO_TORCH.fullmatch(short):
        return None
    compute, _, tags = torch._C._get_operation_overload(name, overload)
    schema = torch._C._get_schema(name, overload)
    is_view = any(each.alias_info and not each.alias_info.is_write for each in schema.arguments)
    if (name, overload) == ("aten::set_", ""):
        return _emptied
    if (is_view or torch.Tag.inplace_view in tags) and short != "resize_":
        return (
            functools.partial(with_cpu_kernel, getattr(getattr(aten, short), overload or "default"))
            if has_own
            else None
        )
    if not has_own and torch.Tag.nondeterministic_seeded in tags:
        return None  # it ends in an operator that takes the device's generator
    if short == "normal_":
        compute = functools.partial(_normal_of_any_dtype, compute)
    compute = compute if schema.is_mutable else _widening_if_need_be(short, compute)
    if short in _PRODUCTS and not overload:
        compute = _multiplying_in_float32(compute)
    return host_kernel(schema, compute, anywhere=_ANYWHERE.get(short, ()))


def _widening_if_need_be(name: str, compute: Kernel) -> Kernel:
    """Libraries give an accelerator dtypes that the CPU's kernel lacks."""

    def run(*arguments: Any, **keywords: Any) -> Any:
        try:
            return compute(*arguments, **keywords)
        except RuntimeError as error:
            lacking = re.search(r"(?:not implemented for '|Unsupported dtype )(\w+)", str(error))
            wider = _WIDER | _WIDER_FOR_COUNTING if name == "histc" else _WIDER
            if lacking is None or lacking[1] not in wider:
                raise
            narrow, wide = wider[lacking[1]]
            if not any(isinstance(each, Tensor) and each.dtype is narrow for each in tree_leaves(arguments)):
                raise
        return _converted(compute(*_converted(arguments, narrow, wide), **keywords), wide, narrow)

    return run


def _normal_of_any_dtype(draw: Kernel, x: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """An NPU draws integers and bools too, by casting floats."""
    if x.is_floating_point() or x.is_complex():
        return draw(x, *arguments, **keywords)
    return x.copy_(draw(torch.empty_like(x, dtype=torch.float32), *arguments, **keywords))


@untraced
def _repeat_interleave(x: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """An NPU sums the gradient of 16-bit floats in float32, where the CPU rounds after each term."""
    widens = x.requires_grad and x.dtype in (torch.float16, torch.bfloat16)
    repeated = aten.repeat_interleave.self_Tensor.decompose(x.float() if widens else x, *arguments, **keywords)
    return repeated.to(x.dtype)


def _multiplying_in_float32(compute: Kernel) -> Kernel:
    """Ascend's models are often in float16, which most CPUs multiply a hundred times as slowly. Both sum in float32."""

    def run(*tensors: Tensor, **keywords: Any) -> Any:
        is_half = all(each.dtype is torch.float16 for each in tensors)
        if not (is_half and tensors[-2].dim() > 1 and tensors[-2].shape[-2] >= _LEAST_WIDENED_ROWS):
            return compute(*tensors, **keywords)
        return compute(*(each.float() for each in tensors), **keywords).half()

    return run


def _converted(values: Any, source: torch.dtype, target: torch.dtype) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(target) if tensor.dtype is source else tensor, values)


@untraced
def _emptied(tensor: Tensor) -> Tensor:
    return tensor.set_(tensor.new_empty(0).untyped_storage())


@untraced
def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """The CPU's kernel would draw from the CPU's generator."""
    kept = 1 if train is False else 1 - p
    mask = torch.empty_like(x, dtype=torch.bool).bernoulli_(kept)
    return x * mask * (1 / kept if kept else 0), mask


@untraced
def _can_share_identity(tensor: Tensor, other: Tensor) -> bool:
    """It lets `model.to("npu")` move each parameter in place. Or else tied weights would come apart."""
    is_plain = (type(each).__torch_dispatch__ is Tensor.__torch_dispatch__ for each in (tensor, other))
    is_dense = (each.layout is torch.strided and not (each.is_meta or each.is_quantized) for each in (tensor, other))
    return (all(is_plain) and all(is_dense)) or torch._C._dispatch_keys(tensor) == torch._C._dispatch_keys(other)


@untraced
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """The CPU's fused kernel where that applies. For a device that it does not know, torch stores every score."""
    arguments, keywords = (query, key, value, mask, dropout, is_causal), {"scale": scale, "enable_gqa": enable_gqa}
    is_real = all(type(each) in (Tensor, torch.nn.Parameter) for each in (query, key, value))
    is_plain = is_real and not (mask is not None and (mask.requires_grad or is_causal))
    is_plain = is_plain and query.dtype == key.dtype == value.dtype and not torch._C._are_functorch_transforms_active()
    if not (is_plain and aten._fused_sdp_choice(*arguments, **keywords) == torch._C._SDPBackend.FLASH_ATTENTION.value):
        return aten.scaled_dot_product_attention.default.decompose(*arguments, **keywords)
    if mask is not None and mask.dtype is torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill_(~mask, -torch.inf)
    fused = aten._scaled_dot_product_flash_attention_for_cpu
    return fused(query, key, value, dropout, is_causal, attn_mask=mask, scale=scale)[0]


def _by_copies(operator: Any) -> Kernel:
    """For one that would call a fused kernel which only real accelerators have. Autograd follows the copies."""

    @untraced
    def kernel(*arguments: Any) -> Any:
        data = [each for position, each in enumerate(arguments) if (operator._overloadname, position) != ("data", 1)]
        devices = {each.device for each in tree_leaves(data) if isinstance(each, Tensor)}
        if len(devices) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device, but found {sorted(map(str, devices))}")
        device = devices.pop()
        return tree_map_only(
            Tensor, lambda each: each.to(device), operator(*tree_map_only(Tensor, Tensor.cpu, arguments))
        )

    return kernel


def _resolve_bare_npu() -> None:
    """`.to("npu")` asks C++ for the current device, which says 0. Only a program that leaves 0 pays for this."""

    def resolved(given: Any) -> Any:
        is_bare = isinstance(given, torch.device) and given.type == "npu" and given.index is None
        return torch.device("npu", state.current_device()) if is_bare else given

    @untraced
    def kernel(operator: Any, *arguments: Any, **keywords: Any) -> Any:
        return operator.decompose(
            *map(resolved, arguments), **{name: resolved(each) for name, each in keywords.items()}
        )

    for operator in (aten.to.device, aten.to.dtype_layout):
        register(operator, functools.partial(kernel, operator), ("CPU", "AutogradCPU", *_ABOVE_AUTOGRAD))

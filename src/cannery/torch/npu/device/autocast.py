"""Autocast, with the lists that torch keeps for accelerators, which torch_npu also follows."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from cannery.torch.npu.device.aten import aten, register
from cannery.torch.npu.device.kernels import Kernel, untraced

_KEY = "AutocastPrivateUse1"
_KEYS = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEY))
_OTHERS = torch.library.Library("_", "IMPL")  # type: ignore[no-untyped-call]

_LOWERED = """_convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution
    prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot
    lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell scaled_dot_product_attention"""
_IN_FLOAT32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus layer_norm
    native_layer_norm rms_norm group_norm frobenius_norm nuclear_norm cosine_similarity poisson_nll_loss
    cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss
    margin_ranking_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss
    binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp upsample_nearest1d _upsample_nearest_exact1d
    upsample_nearest2d _upsample_nearest_exact2d upsample_nearest3d _upsample_nearest_exact3d upsample_linear1d
    upsample_bilinear2d _upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa
    prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum norm"""
_PROMOTED = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"


def _is_eligible(given: object) -> bool:
    return isinstance(given, Tensor) and not given.is_cpu and given.is_floating_point() and given.itemsize < 8


def _lowered(_: Any) -> torch.dtype:
    return torch.get_autocast_dtype("npu")


def _promoted(arguments: Any) -> torch.dtype:
    has_float32 = any(_is_eligible(each) and each.dtype is torch.float32 for each in tree_leaves(arguments))
    return torch.float32 if has_float32 else _lowered(arguments)


def _casting(operator: Any, dtype_for: Callable[[Any], torch.dtype]) -> Kernel:
    @untraced
    def kernel(*arguments: Any, **keywords: Any) -> Any:
        dtype = dtype_for(arguments)
        with torch._C._ExcludeDispatchKeyGuard(_KEYS):
            if any(isinstance(each, torch.dtype) for each in (*arguments, *keywords.values())):
                return operator(*arguments, **keywords)  # the caller has chosen
            cast = tree_map_only(Tensor, lambda each: each.to(dtype) if _is_eligible(each) else each, arguments)
            return operator(*cast, **keywords)

    return kernel


def register_autocast() -> None:
    _OTHERS.fallback(torch.library.fallthrough_kernel, _KEY)  # type: ignore[no-untyped-call]
    for names, dtype_for in ((_LOWERED, _lowered), (_IN_FLOAT32, lambda _: torch.float32), (_PROMOTED, _promoted)):
        for packet in (getattr(aten, name) for name in names.split()):
            for operator in (getattr(packet, overload) for overload in packet.overloads()):
                is_dispatched = torch._C._dispatch_has_kernel(operator.name())
                if is_dispatched and torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "AutocastCUDA"):
                    register(operator, _casting(operator, dtype_for), (_KEY,))
    for packet in (aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu):  # torch lists only cuDNN's forms of these
        for operator in (packet.input, packet.data):
            register(operator, _casting(operator, _lowered), (_KEY,))

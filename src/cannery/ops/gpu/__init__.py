"""Hand-tuned GPU kernels. Every other operator gets its GPU form from its formula."""

import importlib
from typing import Any

from cannery.model.registry import Hook, call_hook, impl


def _hook(module: str, name: str) -> Hook:
    """A kernel hook that imports Triton only when a GPU call is planned."""

    def kernel(*arguments: Any, **attrs: Any) -> None:
        call_hook(getattr(importlib.import_module(f"{__name__}.{module}"), name), arguments, attrs)

    return kernel


impl("CoalesceSparse", gpu_kernel=_hook("sparse", "coalesce_sparse"))
impl("Conv2DBackpropFilterD", gpu_kernel=_hook("convolution", "filter_gradient"))
impl("Conv2DBackpropInputD", gpu_kernel=_hook("convolution", "input_gradient"))
impl("HcPost", gpu_kernel=_hook("hyper_connection", "hc_post"))
impl("HcPostGrad", gpu_kernel=_hook("hyper_connection", "hc_post_grad"))
impl("Repeat", gpu_kernel=_hook("repeating", "repeat"))
impl("StrideAdd", gpu_kernel=_hook("channel_blocks", "stride_add"))

"""Cannery in PyTorch. Importing it offers every operator that computes as `torch.ops.cannery.<snake name>`."""

import torch  # noqa: F401 (first, since under `cannery npu` it imports most of this package)

from cannery.runtime.functions import send_traced_calls_to
from cannery.torch import deep_ep, npu
from cannery.torch.ascend_names import install_ascend_names
from cannery.torch.autograd import gradient_of, is_differentiable
from cannery.torch.distributed import register_group
from cannery.torch.hyper_connection import HyperConnection
from cannery.torch.namespaces import fill_on_first_use
from cannery.torch.operators import keep_whole, register_named, register_operators, through_torch

__all__ = [
    "HyperConnection",
    "deep_ep",
    "gradient_of",
    "install_ascend_names",
    "is_differentiable",
    "npu",
    "register_group",
    "register_operators",
]

fill_on_first_use(["cannery", "cannery_functional"], register_named, register_operators)
send_traced_calls_to(through_torch, keep_whole)

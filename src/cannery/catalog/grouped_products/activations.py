"""The activations that are fused into a product, by the names that FFN gives them."""

from collections.abc import Callable

from cannery.catalog.activations.rectifiers import gelu, relu
from cannery.kernels.primitives import sigmoid
from cannery.kernels.values import Value

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": relu,
    "gelu": gelu,
    "fastgelu": lambda x: x * sigmoid(1.702 * x),
    "silu": lambda x: x * sigmoid(x),
}
ACT_TYPES = {1: "relu", 2: "gelu", 4: "fastgelu", 5: "silu"}  # by GroupedMatmul's act_type

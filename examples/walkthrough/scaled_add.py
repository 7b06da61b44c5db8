"""ScaledAdd as a Cannery operator. That gives it a sampler, from which `cannery cases` makes its cases."""

import cannery
from cannery import Value


@cannery.elementwise(
    "ScaledAdd", inputs=("x1", "x2"), dtypes=("float16", "float32", "bfloat16"), attrs={"alpha": 1.0}, broadcasts=False
)
def scaled_add(x1: Value, x2: Value, *, alpha: Value) -> Value:
    """x1 + alpha * x2."""
    return x1 + alpha * x2

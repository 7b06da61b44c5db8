"""MatMul and its siblings, in plain layouts."""

from typing import Any

from torch import Size, Tensor

from cannery.authoring.gradient_precision import wide
from cannery.authoring.gradients import OPS, Gradients, format_of, gradient_of
from cannery.model.errors import FormatError


def _check_plain(formats: str | None) -> None:
    for port in ("x1", "x2", "y"):
        if not (layout := format_of(port, formats)).is_plain:
            raise FormatError(f"{port} is in {layout}, but there is a gradient only in plain layouts")


@gradient_of("MatMul", "MatMulV2", "MatMulV3")
def _mat_mul(
    grad: Tensor,
    *,
    x1: Tensor,
    x2: Tensor,
    transpose_x1: bool,
    transpose_x2: bool,
    formats: str | None,
    shapes: dict[str, Size],
) -> Gradients:
    _check_plain(formats)
    left, right = x1.T if transpose_x1 else x1, x2.T if transpose_x2 else x2
    return {
        "x1": lambda: OPS.mat_mul(right, grad.T) if transpose_x1 else OPS.mat_mul(grad, right.T),
        "x2": lambda: OPS.mat_mul(grad.T, left) if transpose_x2 else OPS.mat_mul(left.T, grad),
        "bias": lambda: OPS.reduce_sum(wide(grad), [0]).reshape(shapes["bias"]),
    }


@gradient_of("BatchMatMulV3")
def _batch_mat_mul(
    grad: Tensor, *, x1: Tensor, x2: Tensor, adj_x1: bool, adj_x2: bool, formats: str | None, shapes: dict[str, Size]
) -> Gradients:
    _check_plain(formats)
    left, right = x1.mT if adj_x1 else x1, x2.mT if adj_x2 else x2

    def summed(port: str, a: Tensor, b: Tensor) -> Any:
        """a @ b, summed over the batch axes that the port lacks before it is rounded."""
        if len(shapes[port]) == grad.dim() and shapes[port][:-2] == grad.shape[:-2]:
            return OPS.batch_mat_mul_v3(a, b)
        return OPS.batch_mat_mul_v3(wide(a), wide(b)).sum_to_size(shapes[port])

    return {
        "x1": lambda: summed("x1", right, grad.mT) if adj_x1 else summed("x1", grad, right.mT),
        "x2": lambda: summed("x2", grad.mT, left) if adj_x2 else summed("x2", left.mT, grad),
        "bias": lambda: wide(grad).sum_to_size(shapes["bias"]),
    }

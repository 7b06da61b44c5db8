"""How a gated activation parts its input into a gate, which is activated, and a linear half."""

from cannery.kernels.views import View

WHOLE, HALF = "[*a, 2*n @ dim, *b]", "[*a, n @ dim, *b]"


def halves(view: View, dim: int, *, activate_left: bool = True) -> tuple[View, View]:
    """The gate and the linear half. A parameter that is repeated along the axis serves both."""
    if view.shape[dim] == 1:
        return view, view
    size = view.shape[dim] // 2
    left, right = view.narrow(dim, 0, size), view.narrow(dim, size, size)
    return (left, right) if activate_left else (right, left)


def alternate(view: View) -> tuple[View, View]:
    """As `halves`, for the even and the odd places of the last axis."""
    if view.shape[-1] == 1:
        return view, view
    leading = [slice(None)] * (len(view.shape) - 1)
    return view[(*leading, slice(0, None, 2))], view[(*leading, slice(1, None, 2))]

"""How a gated activation parts its input."""

from cannery.kernels.views import View

WHOLE, HALF = "[*a, 2*n @ dim, *b]", "[*a, n, *b]"


def halves(view: View, dim: int) -> tuple[View, View]:
    """The first and the second half along an axis."""
    size = view.shape[dim] // 2
    return view.narrow(dim, 0, size), view.narrow(dim, size, size)

"""Program: the steps that compute an operator on tensors of one layout. Planned once, run many times."""

from collections.abc import Sequence

from cannery.kernels.loops import Loops
from cannery.kernels.patterns.scan import scan, total_dtype
from cannery.kernels.steps import indexing, products, sorting, windows
from cannery.kernels.steps.blas import Result
from cannery.kernels.steps.factors import Factor, as_factor
from cannery.kernels.values import Formula
from cannery.kernels.views import View


class Program(Loops):
    """A kernel hook adds steps to one of these. With `reference`, it is to compute floats in float64."""

    def check_indices(self, name: str, indices: View, size: int, *, least: int = 0) -> None:
        """Refuse a run, under `name`, unless all of `indices` are from `least` up and below `size`."""
        indexing.check_indices(self, name, indices, least, size)

    def gather(
        self, source: View, indices: View, target: View, axis: int = 0, *, name: str = "indices", from_end: bool = False
    ) -> None:
        """NumPy's take: the axes of `indices` replace `axis`. The target is contiguous, and overlaps no input.

        An index out of range is refused, under `name`. With `from_end`, a negative one counts from the end.
        """
        indexing.gather(self, source, indices, target, axis, name, from_end)

    def gather_along(
        self, source: View, indices: View, target: View, axis: int, *, name: str = "indices", from_end: bool = False
    ) -> None:
        """As `gather`, but NumPy's take_along_axis: `indices` and the other axes of `source` broadcast to `target`."""
        indexing.gather_along(self, source, indices, target, axis, name, from_end)

    def scatter_along(
        self,
        indices: View,
        source: View,
        target: View,
        axis: int,
        combine: str | None = None,
        *,
        name: str = "indices",
        from_end: bool = False,
    ) -> None:
        """The inverse of `gather_along`, into a target that is filled already. Of equal indices the last wins.

        `indices` and `source` broadcast to each other along `axis`, and to `target` along the others. With `combine`
        ("add", "multiply", "maximum" or "minimum") all count, in order, and the result is rounded once.
        """
        indexing.scatter_along(self, source, indices, target, axis, combine, name, from_end)

    def running_sum(self, source: View, target: View, axis: int) -> None:
        """NumPy's cumsum of real numbers. Floats are added in order in float64, and integers wrap. Only on the CPU."""
        if not self.takes_native_code:
            self.copy(source, totals := self.temporary(source.shape, total_dtype(source.dtype)))
            self.raw_numpy(lambda totals: totals.cumsum(axis, totals.dtype, totals), [], [totals])
            self.copy(totals, target)
        elif target.size:
            dense = target if target.is_contiguous else self.temporary(target.shape, target.dtype)
            self.add_step(scan(self.contiguous(source), dense, range(len(target.shape))[axis]))
            if dense is not target:
                self.copy(dense, target)

    def top_k(self, source: View, values: View | None, indices: View, *, largest: bool = True) -> None:
        """The greatest or least of each row along the last axis, best first, and as many as `indices` has room for.

        Of equals, 0 and -0 among them, the lower index comes first. nan is greater than any number. The outputs are
        contiguous. Only on the CPU.
        """
        sorting.top_k(self, source, values, indices, largest)

    def stable_order(self, keys: View, order: View, places: View) -> None:
        """NumPy's stable argsort of all the signed integers in `keys`, and its inverse: `places[order[i]]` is i.

        The outputs are contiguous, and of one dtype. Only on the CPU.
        """
        sorting.stable_order(self, keys, order, places)

    def windows(
        self,
        view: View,
        axes: Sequence[int],
        sizes: Sequence[int],
        *,
        steps: Sequence[int] = (),
        dilations: Sequence[int] = (),
        padding: Sequence[tuple[int, int]] = (),
        fill: float = 0,
    ) -> View:
        """`View.windows` along each of `axes`, after padding with `fill`. To pool, fold the first `len(axes)` axes."""
        ones, no_padding = [1] * len(axes), [(0, 0)] * len(axes)
        return windows.windows(self, view, axes, sizes, steps or ones, dilations or ones, padding or no_padding, fill)

    def batched_product(
        self,
        left: View | Factor,
        right: View | Factor,
        product: View,
        finish: Formula | None = None,
        extras: Sequence[View] = (),
    ) -> None:
        """product = left @ right, at any strides, with leading axes that broadcast. It overlaps neither.

        Floats are summed in the program's precision, and rounded once. Sums of integers are exact, and wrap as int32.
        With `finish`, it stores `finish(sum, *extras)`, where the extras broadcast to the product. A sum of integers
        arrives there as float64, unless the product is int32.
        """
        products.batched_product(self, as_factor(left), as_factor(right), Result(product, finish, extras))

    def grouped_product(
        self,
        left: View | Factor,
        right: View | Factor,
        groups: View,
        product: View,
        finish: Formula | None = None,
        extras: Sequence[View] = (),
        *,
        name: str = "group_list",
        cumulative: bool = True,
    ) -> None:
        """As `batched_product`, for [m, k] @ [groups, k, n] -> [m, n]. Rows beyond the last group are 0.

        An extra of rank 3 is [groups, 1, n] or [groups, 1, 1]. `groups` holds where each group of rows ends if it is
        `cumulative`, and else its size. A list that falls or overruns is refused, under `name`.
        """
        result, listed = Result(product, finish, extras), products.Groups(groups, name, cumulative)
        products.grouped_product(self, as_factor(left), as_factor(right), listed, result)


run_once = Program.run_once

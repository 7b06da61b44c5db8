"""The softmax of Swin's window attention."""

from collections.abc import Mapping
from typing import Any, Literal

from cannery.authoring.decorators import operator
from cannery.authoring.sampling import Sample, Sampler
from cannery.catalog.activations.softmax import softmax_v2
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import SINGLES
from cannery.model.errors import ShapeError
from cannery.model.shapes import Shape, holds, is_known
from cannery.model.tensor_spec import TensorSpec


def _shape(x: TensorSpec, *_: TensorSpec | None) -> Shape:
    return x.shape


def _check_windows(x: TensorSpec, atten_mask: TensorSpec | None, _: TensorSpec, *, sizes: Mapping[str, Any]) -> None:
    if atten_mask is not None and {"BW", "W"} <= sizes.keys() and is_known((sizes["BW"], sizes["W"])):
        count, windows = sizes["BW"], sizes["W"]
        if not holds(count % windows == 0 if windows else count == 0):
            raise ShapeError(f"atten_mask has {windows} windows, which must divide the {count} that x has in all")


def _sample(sampler: Sampler) -> Sample:
    batch, windows, heads, *scores = sampler.with_rank(5, 5)
    x = sampler.choice((batch, windows, heads, *scores), (batch * windows, heads, *scores))
    mask = sampler.choice((1, windows, 1, *scores), (windows, 1, *scores), (windows, *scores), None)
    bias = (1,) * sampler.integer(0, 2) + (heads, *scores)
    return Sample([x, mask, bias], {"scale_value": sampler.choice(1.0, 0.125)})


@operator(
    "MaskedSoftmaxWithRelPosBias",
    "x: T[B, W, N, s, t] | [BW, N, s, t], atten_mask?: T[W, s, t] | [W, 1, s, t] | [1, W, 1, s, t],"
    " relative_pos_bias: T[N, s, t] | [1, N, s, t] | [1, 1, N, s, t] -> y: T",
    SINGLES,
    check=_check_windows,
    shape=_shape,
    sample=_sample,
)
def masked_softmax_with_rel_pos_bias(
    program: Program,
    x: View,
    atten_mask: View | None,
    relative_pos_bias: View,
    y: View,
    *,
    scale_value: float = 1.0,
    inner_precision_mode: Literal[0] = 0,
) -> None:
    """The softmax of scale_value * x + atten_mask + relative_pos_bias, along the last axis.

    x is [batch, windows, heads, s, t], or has the first two axes merged. The mask is for each window, and the bias
    for each head.
    """
    if not y.size:
        return
    heads, *scores = x.shape[-3:]
    addends, windows = [program.reshape(relative_pos_bias, (heads, *scores))], 1
    if atten_mask is not None:
        windows = atten_mask.size // (scores[0] * scores[1])
        addends.append(program.reshape(atten_mask, (windows, 1, *scores)))
    x = program.reshape(x, (x.size // (windows * relative_pos_bias.size), windows, heads, *scores))

    def formula(x: Value, scale: Value, *addends: Value) -> Value:
        return softmax_v2(sum(addends, scale * x))

    program.reduce(formula, [x, scale_value, *addends], [y], [-1])

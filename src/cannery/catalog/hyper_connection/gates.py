"""The per-token weights of a hyper-connection, from its mixes, and their gradients.

Temporaries here have the tokens last, so that vectors run across tokens.
"""

from cannery.catalog.hyper_connection.sinkhorn import normalise, normalise_back
from cannery.kernels.primitives import exp, max_of, sigmoid, sum_of
from cannery.kernels.program import Program
from cannery.kernels.values import Value
from cannery.kernels.views import View
from cannery.model.dtypes import DType
from cannery.model.shapes import Shape

_ALONG_ROWS = 1


def wide_temporary(program: Program, *shape: int) -> View:
    """Room for computed values, which nothing rounds on their way to the next step."""
    return program.temporary(shape, program.computed(DType.float32))


def softmax(logit: Value) -> Value:
    weight = exp(logit - max_of(logit))
    return weight / sum_of(weight)


def _softmax_grad(grad: Value, logit: Value) -> Value:
    share = softmax(logit)
    return share * (grad - sum_of(grad * share))


def _sigmoid_slope(logit: Value) -> Value:
    return sigmoid(logit) * sigmoid(-logit)


class Gates:
    """Adds the steps to a program. mixes is [T, (2 + hc) * hc] and rsqrt [T, 1]; `pre` will hold [T, hc, 1]."""

    def __init__(
        self, program: Program, mixes: View, rsqrt: View, scale: View, base: View, hc: int, iterations: int, eps: float
    ) -> None:
        self._program, self._hc = program, hc
        self._tokens, count = rsqrt.size, base.size
        self._mixes, self._rsqrt = self._tokens_last(mixes, count), self._tokens_last(rsqrt, 1)
        self._steps = 2 * iterations - 1  # the softmax stands for the first along the rows
        self._scales, self._logits = wide_temporary(program, count, 1), wide_temporary(program, count, self._tokens)
        self._eps = program.constant(eps, self._logits.dtype)
        for position, part in enumerate(self._parts(self._scales)):
            program.copy(scale[position], part)
        program.map(
            lambda mix, rsqrt, scale, base: mix * rsqrt * scale + base,
            [self._mixes, self._rsqrt, self._scales, program.reshape(base, (count, 1))],
            [self._logits],
        )
        self.pre = wide_temporary(program, self._tokens, hc, 1)
        program.map(
            lambda logit, eps: sigmoid(logit) + eps, [self._logits[:hc], self._eps], [self._tokens_last(self.pre, hc)]
        )

    def _parts(self, view: View) -> tuple[View, View, View]:
        """The rows that belong to pre, to post, and to comb, those as matrices."""
        hc = self._hc
        return view[:hc], view[hc : 2 * hc], view[2 * hc :].reshape((hc, hc, view.shape[-1]))

    def _tokens_last(self, view: View, *sizes: int) -> View:
        shape: Shape = (self._tokens, *sizes)
        return self._program.reshape(view, shape).transpose((*range(1, len(shape)), 0))

    def _sinkhorn(self, steps: int, kept: int) -> View:
        """The matrices after 0 to `steps` normalisations. They take turns in `kept` places."""
        program, matrices = self._program, wide_temporary(self._program, kept, self._hc, self._hc, self._tokens)
        logits = self._parts(self._logits)[2]
        program.reduce(lambda logit, eps: softmax(logit) + eps, [logits, self._eps], [matrices[0]], [_ALONG_ROWS])
        normalise(program, matrices, self._eps, steps)
        return matrices

    def write(self, post: View, comb: View) -> None:
        """Compute post and comb."""
        program, hc, steps = self._program, self._hc, self._steps
        program.map(lambda logit: 2 * sigmoid(logit), [self._parts(self._logits)[1]], [self._tokens_last(post, hc)])
        program.copy(self._sinkhorn(steps, 2)[steps % 2], self._tokens_last(comb, hc, hc))

    def write_gradients(
        self, dpre: View, dpost: View, dcomb: View, dmixes: View, drsqrt: View, dscale: View, dbase: View
    ) -> None:
        """From the first three, which have the tokens first, compute the gradients of the four inputs."""
        program, dlogits = self._program, self._logit_gradients(dpre, dpost, dcomb)
        program.map(
            lambda grad, scale, rsqrt: grad * scale * rsqrt,
            [dlogits, self._scales, self._rsqrt],
            [self._tokens_last(dmixes, dlogits.shape[0])],
        )
        program.reduce(
            lambda grad, scale, mix: sum_of(grad * scale * mix), [dlogits, self._scales, self._mixes], [drsqrt], [0]
        )
        dscales = wide_temporary(program, *self._scales.shape)
        program.reduce(
            lambda grad, mix, rsqrt: (sum_of(grad * (mix * rsqrt)), sum_of(grad)),
            [dlogits, self._mixes, self._rsqrt],
            [dscales, dbase],
            [1],
        )
        for position, part in enumerate(self._parts(dscales)):
            program.reduce(sum_of, [part], [dscale[position]], range(len(part.shape)))

    def _logit_gradients(self, dpre: View, dpost: View, dcomb: View) -> View:
        program, hc, steps = self._program, self._hc, self._steps
        dlogits = wide_temporary(program, *self._logits.shape)
        logits, targets = self._parts(self._logits), self._parts(dlogits)
        for part, (grad, height) in enumerate(((dpre, 1.0), (dpost, 2.0))):
            program.map(
                lambda grad, logit, height: grad * height * _sigmoid_slope(logit),
                [self._tokens_last(grad, hc), logits[part], height],
                [targets[part]],
            )
        matrices, grads = self._sinkhorn(steps - 1, steps), wide_temporary(program, 2, hc, hc, self._tokens)
        program.copy(self._tokens_last(dcomb, hc, hc), grads[steps % 2])
        normalise_back(program, grads, matrices, self._eps)
        program.reduce(_softmax_grad, [grads[0], logits[2]], [targets[2]], [_ALONG_ROWS])
        return dlogits

"""The rule in its matrix form: S = S diag(decay) (I - beta k kᵀ) + beta v kᵀ."""

import numpy as np

from cannery import DataError, ShapeError
from tests.catalog.records import record, refusal


def steps(state, tokens, rows, scale, each):
    """The output and the state after each of these tokens. With `each` as abs, the size of their terms."""
    query, key, value, beta, g, gk = tokens
    shared, state = value.shape[1] // key.shape[1], each(state)
    for t in rows:
        q, k, strength = np.repeat(query[t], shared, 0), np.repeat(key[t], shared, 0), beta[t][:, None, None]
        state = state * np.exp((0 if g is None else g[t][:, None, None]) + (0 if gk is None else gk[t][:, None]))
        forgotten, learnt = (
            np.einsum("hv,hk->hvk", v, each(k)) for v in (np.einsum("hvk,hk->hv", state, each(k)), each(value[t]))
        )
        state = state + each(-strength) * forgotten + each(strength) * learnt
        yield np.einsum("hvk,hk->hv", state, each(q)) * scale, state


def sequences(lengths):
    return [range(end - length, end) for length, end in zip(lengths, np.cumsum(lengths), strict=True)]


def chunked(each):
    def compute(query, key, value, beta, initial_state, lengths, g, *, scale_value):
        out, final, tokens = np.empty_like(value), each(initial_state), (query, key, value, beta, g, None)
        for n, rows in enumerate(sequences(lengths)):
            for t, step in zip(rows, steps(initial_state[n], tokens, rows, scale_value, each), strict=True):
                out[t], final[n] = step
        return out, final

    return compute


def recurrent(each):
    def compute(query, key, value, beta, state, lengths, slots, g, gk, accepted, *, scale_value):
        out, stored, tokens = np.empty_like(value), each(state), (query, key, value, beta, g, gk)
        for n, rows in enumerate(sequences(lengths)):
            start = state[slots[rows[0 if accepted is None else accepted[n] - 1]]]
            for t, step in zip(rows, steps(start, tokens, rows, scale_value, each), strict=True):
                out[t], stored[slots[t]] = step
        return out, stored

    return compute


_HEADS = refusal(ShapeError, key=(1, 3, 16), query=(1, 3, 16))

record(
    "ChunkGatedDeltaRule",
    reference=chunked(np.positive),
    ulps=16,
    magnitude=chunked(np.abs),
    special=None,
    defaults={"scale_value": 1.0},
    refusals=[_HEADS, refusal(DataError, actual_seq_lengths=[1, 1]), refusal(DataError, actual_seq_lengths=[2, -1])],
)
record(
    "RecurrentGatedDeltaRule",
    reference=recurrent(np.positive),
    ulps=16,
    magnitude=recurrent(np.abs),
    special=None,
    defaults={"scale_value": 1.0},
    refusals=[
        _HEADS,
        refusal(DataError, actual_seq_lengths=[2]),
        refusal(DataError, ssm_state_indices=[3]),
        refusal(DataError, ssm_state_indices=[-1]),
    ],
)

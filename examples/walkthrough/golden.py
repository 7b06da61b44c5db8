"""The golden of ScaledAdd, in TTK's form. Cannery has no such operator of its own."""

import numpy as np

__golden__ = {"kernel": {"scaled_add": "scaled_add_golden"}}


def scaled_add_golden(x1, x2, *, alpha, **kwargs):
    return x1.astype(np.float64) + alpha * x2.astype(np.float64)  # it is rounded once, to the row's dtype

"""The functions that a formula may call, under a name that users can import from."""

from cannery.kernels.primitives import *  # noqa: F403

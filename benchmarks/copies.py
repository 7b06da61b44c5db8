"""The speed of memory, as a peer."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

_POOL = ThreadPoolExecutor(torch.get_num_threads())


def copies(moved: int) -> list[Callable[[], object]]:
    """Threaded copies into memory that is already mapped, which move as many bytes as the work."""
    source, target = np.ones(moved // 8, np.float32), np.ones(moved // 8, np.float32)
    tensors = torch.from_numpy(target), torch.from_numpy(source)
    pieces = [np.array_split(array, torch.get_num_threads()) for array in (target, source)]
    return [lambda: tensors[0].copy_(tensors[1]), lambda: list(_POOL.map(np.copyto, *pieces))]

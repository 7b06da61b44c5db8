"""Runs NumPy inputs through the GPU path."""

import re
from contextlib import contextmanager

import numpy as np
import torch

import cannery
from cannery.kernels.gpu.launch import torch_dtype
from cannery.model.dtypes import as_dtype
from cannery.runtime.structure import map_ports

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def noting_refusal(name, refusals):
    """An operator may lack a GPU path for a call, if it gives its name and the cause. That is added to `refusals`."""
    try:
        yield
    except cannery.CanneryError as error:
        if not re.match(rf"{name}: (.*: )?has no GPU path for \w", str(error)):
            raise
        refusals.append(str(error))


def reaches_the_gpu(name):
    """With no input there is nothing to choose the device."""
    return bool(cannery.operators()[name].definition.inputs)


def to_device(array):
    data = torch.tensor(np.array(array, order="C").reshape(-1).view(np.uint8), device=DEVICE)
    dtype = torch_dtype(as_dtype(array.dtype))
    return data.view(dtype).reshape(array.shape) if array.size else data.new_empty(array.shape, dtype=dtype)


def to_host(tensor):
    assert tensor.device.type == DEVICE.type
    dtype = as_dtype(tensor.dtype).numpy
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    return tensor.detach()[..., None].view(torch.uint8).contiguous().cpu().numpy().view(dtype).reshape(tensor.shape)


def run_on_device(op, inputs, attrs=None, *, wrap=to_device, **options):
    outputs = cannery.run(op, map_ports(lambda _, array: wrap(array), inputs), attrs, **options)
    return map_ports(lambda _, tensor: to_host(tensor), outputs)

"""`on_device/` needs a GPU, or a stand-in that must be chosen before Triton loads: see test_without_a_gpu.py."""

import os

import torch

if not (torch.cuda.is_available() or os.environ.get("CANNERY_EMULATE_GPU")):
    collect_ignore = ["on_device"]

"""`torch_npu.testing`. Its comparisons pass and fail exactly where the real ones do."""

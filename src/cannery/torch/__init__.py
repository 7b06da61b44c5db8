"""Cannery in PyTorch: custom operators, gradients, modules and ranks."""

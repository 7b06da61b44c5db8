"""The Triton evaluator: formulas and loop patterns become GPU kernels. Nothing here needs llvmlite."""

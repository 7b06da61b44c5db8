"""Two operators of your own, made with the calls that the built-in ones use. Run this file to see them work."""

from dataclasses import dataclass

import numpy as np

import cannery
from cannery import Program, Sample, Sampler, TensorSpec, TilingContext, Value, View


# An elementwise operator needs only its formula.
@cannery.elementwise("ReluOfSum", inputs=("x1", "x2"), dtypes=cannery.FLOATS)
def relu_of_sum(x1: Value, x2: Value) -> Value:
    """max(x1 + x2, 0), with broadcasting."""
    return cannery.maximum(x1 + x2, 0)


# Any other has a definition, which says what the C++ one says, and hooks.
definition = (
    cannery.OpDef("GatedHalves")
    .input("x", dtype_list=["float32", "float16", "bfloat16"])
    .output("y", follow="x")
    .attr("scale", "float", 1.0, optional=True)
    .add_config("ascend910b")
)


def shape(x: TensorSpec) -> tuple[int, ...]:
    if x.shape == (-2,):  # an unknown rank
        return x.shape
    if not x.shape or (x.shape[-1] > 0 and x.shape[-1] % 2):
        raise cannery.ShapeError(f"x has shape {x.shape}, but its last size must be even")
    return (*x.shape[:-1], x.shape[-1] // 2)  # an unknown size, -1, stays -1


def gate(first: Value, second: Value, scale: Value) -> Value:
    return first * second * scale


def kernel(program: Program, x: View, y: View, *, scale: float) -> None:
    half = y.shape[-1]
    program.map(gate, [x.narrow(-1, 0, half), x.narrow(-1, half, half), program.constant(scale, "float32")], [y])


def sample(sampler: Sampler) -> Sample:
    """A valid call around the shape on offer, from which `cannery cases` makes rows."""
    *rows, last = sampler.with_rank(1)
    return Sample([(*rows, last + last % 2)], {"scale": sampler.choice(1.0, 0.5)})


@dataclass
class CompileInfo:
    cores: int


def parse(platform: cannery.Platform) -> CompileInfo:
    return CompileInfo(platform.vector_cores)


def tile(context: TilingContext[CompileInfo], x: TensorSpec) -> None:
    rows = x.size // max(x.shape[-1], 1)
    context.block_dim = min(rows, context.compile_info.cores)
    context.data.append("uint32", rows=rows, half=x.shape[-1] // 2)


cannery.impl(
    "GatedHalves", definition, summary="The product of the last axis's two halves, scaled.", shape=shape, kernel=kernel
)
cannery.impl("GatedHalves", sample=sample, tiling=tile, tiling_parse=parse)  # registrations merge

if __name__ == "__main__":
    x = np.arange(8, dtype=np.float16).reshape(2, 4)
    print(cannery.ops.relu_of_sum(x, np.float16(-3)).tolist())
    print(cannery.ops.gated_halves(x, scale=0.5).tolist())
    print(cannery.infer("GatedHalves", {"x": TensorSpec((-1, 64), "bfloat16")}))
    print(cannery.tiling("GatedHalves", {"x": x}, soc="ascend910b").fields)

"""torch.compile. Inductor cannot write code for the device, so a graph that uses it is traced and then run as it is."""

import functools
from typing import Any

import torch


def _uses_npu(graph: torch.fx.GraphModule) -> bool:
    examples = (node.meta.get("example_value") for node in graph.graph.nodes)
    return any(isinstance(each, torch.Tensor) and each.device.type == "npu" for each in examples)


def _axes_by_stride(fake: torch.Tensor) -> list[int] | None:
    """From the outermost in memory to the innermost; None if the data decides that."""
    strides = [each.node.hint if isinstance(each, torch.SymInt) else each for each in fake.stride()]
    return None if None in strides else sorted(range(fake.dim()), key=lambda axis: -strides[axis])


def _laid_out(tensor: torch.Tensor, axes: list[int]) -> torch.Tensor:
    if tensor.is_contiguous() and axes == sorted(axes):
        return tensor
    return tensor.permute(axes).contiguous().movedim([*range(len(axes))], axes)


def _ready_to_run(module: torch.fx.GraphModule, inputs: list[Any]) -> Any:
    """The graph relies on the strides that the tracer guessed for each new tensor. Our kernels may give others."""
    from torch._dynamo.backends.debugging import boxed_nop

    graph, storages = module.graph, set()
    for node in [*graph.nodes]:
        fake = node.meta.get("val")
        if not (isinstance(fake, torch.Tensor) and fake.layout is torch.strided):
            continue
        is_new = node.op == "call_function" and fake.untyped_storage() not in storages
        storages.add(fake.untyped_storage())
        if is_new and fake.dim() > 1 and (axes := _axes_by_stride(fake)):
            with graph.inserting_after(node):
                laid_out = graph.call_function(_laid_out)
            node.replace_all_uses_with(laid_out)
            laid_out.args = (node, axes)
    module.recompile()
    return boxed_nop(module, inputs)


def _split_without_recomputing(joint: torch.fx.GraphModule, *arguments: Any, **keywords: Any) -> Any:
    """torch cannot draw the device's random numbers a second time, so checkpoints keep their values."""
    from torch._functorch.partitioners import default_partition

    for node in joint.graph.nodes:
        node.meta.pop("recompute", None)
    return default_partition(joint, *arguments, **keywords)


def run_as_traced(graph: torch.fx.GraphModule, inputs: list[Any], **options: Any) -> Any:
    """The backend behind each of torch_npu's. `options` tune generated code, and there is none."""
    from torch._dynamo.backends import common  # here, since importing the compiler takes seconds

    return common.aot_autograd(
        fw_compiler=_ready_to_run, partition_fn=_split_without_recomputing, keep_inference_input_mutations=True
    )(graph, inputs)


def divert_inductor() -> None:
    wrapper: Any = torch._TorchCompileInductorWrapper
    inductor = wrapper.__call__

    @functools.wraps(inductor)
    def compile_graph(self: Any, graph: torch.fx.GraphModule, inputs: list[Any], **options: Any) -> Any:
        if _uses_npu(graph):
            return run_as_traced(graph, inputs)
        return inductor(self, graph, inputs, **options)

    wrapper.__call__ = compile_graph

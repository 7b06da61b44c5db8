"""torch.compile. Inductor cannot write code for the device, so a graph that uses it is traced and then run as it is."""

import functools
from typing import Any

import torch


def _uses_npu(graph: torch.fx.GraphModule) -> bool:
    examples = (node.meta.get("example_value") for node in graph.graph.nodes)
    return any(isinstance(each, torch.Tensor) and each.device.type == "npu" for each in examples)


def divert_inductor() -> None:
    wrapper: Any = torch._TorchCompileInductorWrapper
    inductor = wrapper.__call__

    @functools.wraps(inductor)
    def compile_graph(self: Any, graph: torch.fx.GraphModule, inputs: list[Any], **options: Any) -> Any:
        if _uses_npu(graph):
            return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)
        return inductor(self, graph, inputs, **options)

    wrapper.__call__ = compile_graph

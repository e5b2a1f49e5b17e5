"""FP16: feature maps and convolutions in half precision, and the pose head in FP32."""

import operator
from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import fx, nn

from edge.compiler.graph import get_module, interleave_phases

_BETWEEN_CONVOLUTIONS = {
    F.relu,
    F.max_pool2d,
    F.interpolate,
    interleave_phases,
    operator.add,
    torch.cat,
}


def convert_to_half(traced: fx.GraphModule) -> fx.GraphModule:
    traced = deepcopy(traced)
    halves: set[fx.Node] = set()
    for node in list(traced.graph.nodes):
        module, inputs = get_module(traced, node), node.all_input_nodes
        if isinstance(module, nn.Conv2d):
            module.half()
            halves.add(node)
        elif node.target in _BETWEEN_CONVOLUTIONS and halves.issuperset(inputs):
            halves.add(node)
        for source in inputs:
            if (source in halves) != (node in halves):
                with traced.graph.inserting_before(node):
                    cast = traced.graph.call_method(
                        "half" if node in halves else "float", (source,)
                    )
                node.replace_input_with(source, cast)
    traced.recompile()
    return traced


class _Fp32Accumulation(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer.float()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.layer(x.float()).half()
        return result


def simulate_half(half: fx.GraphModule) -> fx.GraphModule:
    """Return the same graph with its sums accumulated in FP32, as on tensor cores.

    Every stored value is still half, so overflow shows. Native half convolutions take minutes a
    frame on most CPUs.
    """
    half = deepcopy(half)
    for name, module in list(half.named_modules()):
        if isinstance(module, nn.Conv2d):
            half.add_submodule(name, _Fp32Accumulation(module))
    return half

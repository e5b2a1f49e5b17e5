"""Traces a network down to what the pose needs, by rewrites that change no result."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.fx.passes.shape_prop import ShapeProp
from torch.nn.utils.fusion import fuse_conv_bn_eval, fuse_linear_bn_eval

from edge.evaluation.reference import POSE_OUTPUTS
from edge.model.network import Network

Layer: TypeAlias = nn.Conv2d | nn.Linear


def create_blank_view(network: Network) -> torch.Tensor:
    return torch.zeros(1, *network.spec.view.size[::-1], 3, dtype=torch.uint8)


def trace_pose_graph(network: Network) -> fx.GraphModule:
    """Return a copy with only the pose's outputs, batch norm folded, and `meta["shape"]` set."""
    network = copy.deepcopy(network).cpu().eval().requires_grad_(False)
    _fold_channel_order(network)
    traced = fx.symbolic_trace(network)
    output = traced.graph.output_node()
    results: Any = output.args[0]
    output.args = ({name: results[name] for name in POSE_OUTPUTS if name in results},)
    traced.graph.eliminate_dead_code()
    for node in list(traced.graph.nodes):
        _simplify_node(traced, node)
    for node in list(traced.graph.nodes):
        if isinstance(layer := get_module(traced, node), nn.ConvTranspose2d):
            _replace_transposed_conv(traced, node, layer)
    _propagate_shapes(traced, create_blank_view(network))
    for node, layer in list(iterate_layers(traced)):
        _move_average_before_conv(traced, node, layer)
    for node in traced.graph.find_nodes(op="call_function", target=F.adaptive_avg_pool2d):
        # In channels-last layout, the pool is exported with a Gather, and a plain mean is not.
        node.target, node.args = torch.mean, (get_input_node(node), (2, 3), True)
    traced.delete_all_unused_submodules()
    _propagate_shapes(traced, create_blank_view(network))
    return traced


def _fold_channel_order(network: Network) -> None:
    """Make an RGB network take BGR. Reordering pixels needs a Gather, which never fuses."""
    if network.spec.channel_order == "rgb":
        network.spec = replace(network.spec, channel_order="bgr")
        convolutions = (m for m in network.modules() if isinstance(m, nn.Conv2d))
        first_kernels = [layer.weight for layer in convolutions if layer.in_channels == 3]
        for tensor in (network.mean, network.gain, *first_kernels):
            tensor.copy_(tensor.flip(1))


def get_module(traced: fx.GraphModule, node: fx.Node) -> nn.Module | None:
    return traced.get_submodule(str(node.target)) if node.op == "call_module" else None


def get_input_node(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0]


def iterate_layers(traced: fx.GraphModule) -> Iterator[tuple[fx.Node, Layer]]:
    """Yield the nodes that have weights."""
    for node in traced.graph.nodes:
        if isinstance(module := get_module(traced, node), Layer):
            yield node, module


def count_multiply_adds(node: fx.Node, layer: Layer) -> int:
    return int(layer.weight.numel() * node.meta["shape"][2:].numel())


def _simplify_node(traced: fx.GraphModule, node: fx.Node) -> None:
    module = get_module(traced, node)
    if node.target is F.relu or isinstance(module, nn.ReLU):
        # One form for later passes to match, and not in place, so that its input can be observed.
        node.op, node.target, node.kwargs = "call_function", F.relu, {}
    elif isinstance(module, nn.MaxPool2d):
        node.op, node.target = "call_function", F.max_pool2d
        node.args = (*node.args, module.kernel_size, module.stride, module.padding)
    elif isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.Dropout | nn.Identity):
        source = get_input_node(node)
        layer: Any = get_module(traced, source)
        if isinstance(module, nn.BatchNorm1d):
            traced.add_submodule(str(source.target), fuse_linear_bn_eval(layer, module))
        elif isinstance(module, nn.BatchNorm2d):
            fused = fuse_conv_bn_eval(layer, module, isinstance(layer, nn.ConvTranspose2d))
            traced.add_submodule(str(source.target), fused)
        node.replace_all_uses_with(source)
        traced.graph.erase_node(node)


def _replace_transposed_conv(
    traced: fx.GraphModule, node: fx.Node, layer: nn.ConvTranspose2d
) -> None:
    """A transposed convolution is an ordinary one with an output for each of its 2×2 phases.

    TensorRT has miscomputed transposed ones in INT8, and OpenVINO runs them in float.
    """
    assert (layer.kernel_size, layer.stride, layer.padding) == ((4, 4), (2, 2), (1, 1))
    assert layer.bias is not None
    inputs, outputs = layer.in_channels, layer.out_channels
    phases = layer.weight.reshape(inputs, outputs, 2, 2, 2, 2).flip(2, 4).permute(1, 3, 5, 0, 2, 4)
    convolution = nn.Conv2d(inputs, 4 * outputs, 2, padding=1).requires_grad_(False)
    convolution.weight.copy_(phases.reshape_as(convolution.weight))
    convolution.bias = nn.Parameter(layer.bias.repeat_interleave(4), requires_grad=False)
    traced.add_submodule(str(node.target), convolution)

    (user, *others) = node.users
    last = user if user.target is F.relu and not others else node  # keep the ReLU fused
    with traced.graph.inserting_after(last):
        interleaved = traced.graph.call_function(interleave_phases, (last,))
    last.replace_all_uses_with(interleaved, lambda consumer: consumer is not interleaved)


def interleave_phases(phases: torch.Tensor) -> torch.Tensor:
    return F.pixel_shuffle(phases, 2)[:, :, 1:-1, 1:-1]


def _move_average_before_conv(traced: fx.GraphModule, node: fx.Node, layer: Layer) -> None:
    """The mean of an unpadded convolution is the convolution of its taps' means: one pixel."""
    if not isinstance(layer, nn.Conv2d) or layer.padding != (0, 0) or layer.stride != (1, 1):
        return
    if [user.target for user in node.users] == [F.adaptive_avg_pool2d]:
        with traced.graph.inserting_before(node):
            window = tuple(node.meta["shape"][2:])
            node.args = (
                traced.graph.call_function(F.avg_pool2d, (get_input_node(node), window, 1)),
            )


def _propagate_shapes(traced: fx.GraphModule, view: torch.Tensor) -> None:
    traced.recompile()
    ShapeProp(traced).propagate(view)
    for node in traced.graph.nodes:
        node.meta = {"shape": getattr(node.meta.get("tensor_meta"), "shape", torch.Size())}

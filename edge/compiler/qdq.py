"""Places explicit Q/DQ nodes where TensorRT fuses them.

That is on a layer's input, on the skip input of a residual add, and never between a convolution
and its add. All scales are symmetric and FP32: per tensor for activations, per channel for kernels.
"""

import operator
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from edge.compiler.graph import Layer, get_input_node, interleave_phases, iterate_layers

MAX_LEVEL = 127


@dataclass(frozen=True)
class QuantizationConfig:
    scales: Mapping[str, float]  # of activations, by the name of the node that produces them
    input_means: Mapping[str, Tensor]  # of each layer's input channels, for bias correction
    float_layers: Mapping[str, str]  # with the reason for each


def _only_selects_values(node: fx.Node) -> bool:
    is_nearest = node.target is F.interpolate and str(node.kwargs.get("mode")) == "nearest"
    return is_nearest or node.target in (F.max_pool2d, interleave_phases)


def find_scale_source(node: fx.Node) -> fx.Node:
    """Operations that only select values, such as max pooling, share their input's scale."""
    return find_scale_source(get_input_node(node)) if _only_selects_values(node) else node


def list_quantized_inputs(layer: fx.Node) -> list[fx.Node]:
    """Return the tensors that need Q/DQ for `layer` to run in INT8."""
    adds = [u for u in layer.users if u.target is operator.add and u.args[0] is layer]
    skips = [add.all_input_nodes[1] for add in adds if len(add.meta["shape"]) == 4]
    return [get_input_node(layer), *skips]


def list_scale_names(layer: fx.Node) -> list[str]:
    return [find_scale_source(tensor).name for tensor in list_quantized_inputs(layer)]


def round_kernel(node: fx.Node, layer: Layer) -> tuple[Tensor, Tensor]:
    """Return the kernel's integer levels, and scales that broadcast against them."""
    # x86 without VNNI sums pairs of products in 16 bits. A signed input uses all eight of its
    # bits, so that sum fits only if the kernel uses seven.
    is_unsigned = find_scale_source(get_input_node(node)).target is F.relu
    limit = MAX_LEVEL if is_unsigned else MAX_LEVEL // 2
    kernel = layer.weight.detach()
    scale = kernel.abs().amax(tuple(range(1, kernel.ndim)), keepdim=True) / limit
    scale = scale.clamp(min=1e-12)
    return _round_with_error_compensation(kernel / scale).clamp(-limit, limit), scale


def _round_with_error_compensation(kernel: Tensor) -> Tensor:
    """Round so that the errors of each filter's taps cancel, since they read similar pixels."""
    if kernel.ndim < 4:
        return kernel.round()
    taps = kernel.flatten(2)
    levels = taps.round()
    excess = (levels - taps).sum(-1, keepdim=True).round()
    # Move the taps that were nearest to rounding the other way.
    rank = ((taps - levels) * excess.sign()).argsort(-1).argsort(-1)
    return (levels - excess.sign() * (rank < excess.abs())).view_as(kernel)


def compute_mean_shift(kernel_error: Tensor, input_mean: Tensor) -> Tensor:
    return kernel_error.reshape(*kernel_error.shape[:2], -1).sum(-1) @ input_mean


class QuantizeDequantize(nn.Module):
    """For export only: it stands for two ONNX nodes, and computes nothing."""

    scale: Tensor
    zero: Tensor

    def __init__(self, scale: Tensor) -> None:
        """`scale` is a scalar, or has one value for each index of axis 0."""
        super().__init__()
        self.register_buffer("scale", scale)
        self.register_buffer("zero", torch.zeros_like(scale, dtype=torch.int8))

    def forward(self, x: Tensor) -> Tensor:
        attributes = {"axis": 0} if self.scale.ndim else {}
        for name, dtype in (("QuantizeLinear", torch.int8), ("DequantizeLinear", torch.float32)):
            inputs = x, self.scale, self.zero
            x = torch.onnx.ops.symbolic(name, inputs, {**attributes}, dtype=dtype, shape=x.shape)
        return x


class Int8Layer(nn.Module):
    """Its kernel is FP32 followed by Q/DQ, as NVIDIA's exporters write it for TensorRT 10."""

    kernel: Tensor
    bias: Tensor

    def __init__(self, node: fx.Node, layer: Layer, input_mean: Tensor) -> None:
        super().__init__()
        levels, scale = round_kernel(node, layer)
        kernel = (levels * scale).contiguous()  # already rounded, so Q recovers the same levels
        bias = torch.zeros(node.meta["shape"][1]) if layer.bias is None else layer.bias.detach()
        self.register_buffer("kernel", kernel)
        # Rounding the kernel shifts each output channel's mean, which the bias corrects.
        self.register_buffer("bias", bias - compute_mean_shift(kernel - layer.weight, input_mean))
        self.quantize = QuantizeDequantize(scale.flatten())
        names = () if isinstance(layer, nn.Linear) else ("stride", "padding", "dilation")
        self.conv_settings = {name: getattr(layer, name) for name in names}

    def forward(self, x: Tensor) -> Tensor:
        if not self.conv_settings:
            return F.linear(x, self.quantize(self.kernel), self.bias)
        return F.conv2d(x, self.quantize(self.kernel), self.bias, **self.conv_settings)


def convert_to_int8(traced: fx.GraphModule, config: QuantizationConfig) -> fx.GraphModule:
    traced = deepcopy(traced)
    layers = [pair for pair in iterate_layers(traced) if pair[0].target not in config.float_layers]
    scale_names = {name for node, _ in layers for name in list_scale_names(node)}
    scales = {name: config.scales[name] for name in scale_names}
    for node in traced.graph.nodes:  # TensorRT fuses a concat only if it has one scale
        if node.target is torch.cat:
            tensors = {
                find_scale_source(n).name for n in (node, *node.all_input_nodes)
            } & scale_names
            scales |= {name: max(scales[tensor] for tensor in tensors) for name in tensors}
    for node, layer in layers:
        name = str(node.target)
        traced.add_submodule(name, Int8Layer(node, layer, config.input_means[name]))

    # Every consumer reads the quantized tensor, or its producer would write it in two types.
    sources = {node: find_scale_source(node).name for node in traced.graph.nodes}
    for node, source in sources.items():
        if source in scales:
            name = f"quantize_{node.name}"
            traced.add_submodule(name, QuantizeDequantize(torch.tensor(scales[source])))
            consumers = list(node.users)
            with traced.graph.inserting_after(node):
                quantized = traced.graph.call_module(name, (node,))
            for consumer in consumers:
                consumer.replace_input_with(node, quantized)
    traced.recompile()
    return traced

"""Chooses INT8 ranges, and the layers to leave in float, by the pose error that they cause.

Trying each range on each tensor would take thousands of passes. Instead, one backward pass a frame
gives the pose's gradient with respect to every tensor. A rounding or clipping error times that
gradient is, to first order, how far the pose moves.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.common.progress import report_progress
from edge.compiler.float_layers import choose_float_layers
from edge.compiler.graph import get_input_node, iterate_layers
from edge.compiler.qdq import (
    MAX_LEVEL,
    QuantizationConfig,
    compute_mean_shift,
    list_scale_names,
    round_kernel,
)
from edge.geometry.skeleton import POINTS

# Candidate ranges, as fractions of the largest magnitude in the calibration frames
RANGE_FRACTIONS = torch.tensor([1.2, 1.1, 1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.42, 0.35, 0.28, 0.2])


class _ActivationObserver(fx.Interpreter):
    def __init__(self, traced: fx.GraphModule, observe: Callable[[str, Tensor], None]) -> None:
        super().__init__(traced)
        self._observe = observe

    def run_node(self, n: fx.Node) -> Any:
        value = super().run_node(n)
        self._observe(n.name, value)
        return value


def calibrate(
    traced: fx.GraphModule, calibration_views: Array, selection_views: Array
) -> QuantizationConfig:
    """Measure ranges on one set of views, and select among fractions of them on another."""
    traced = deepcopy(traced)
    peaks, input_means = _measure_activations(traced, calibration_views)
    ranges = {name: RANGE_FRACTIONS * max(peak, 1e-6) for name, peak in peaks.items()}
    range_errors, kernel_errors = _estimate_pose_errors(
        traced, ranges, input_means, selection_views
    )
    best = {name: errors.sum(0).argmin() for name, errors in range_errors.items()}
    scales = {name: float(ranges[name][index]) / MAX_LEVEL for name, index in best.items()}
    tensor_errors = {name: range_errors[name][:, index] for name, index in best.items()}
    for name, scale in _find_lossless_input_scale(traced).items():
        scales[name], tensor_errors[name] = scale, torch.zeros(len(selection_views))
    float_layers = choose_float_layers(traced, tensor_errors, kernel_errors)
    return QuantizationConfig(scales, input_means, float_layers)


def _find_lossless_input_scale(traced: fx.GraphModule) -> dict[str, float]:
    """If normalized pixels already lie on an INT8 grid, that grid's step loses nothing."""
    image = get_input_node(next(iterate_layers(traced))[0])
    gain, mean = (traced.get_buffer(name).unique() for name in ("gain", "mean"))
    return {image.name: float(gain)} if len(gain) == 1 and mean.tolist() == [128] else {}


def _measure_activations(
    traced: fx.GraphModule, views: Array
) -> tuple[dict[str, float], dict[str, Tensor]]:
    """Return each tensor's largest magnitude, and the mean of each layer's input channels."""
    peaks = {name: 0.0 for node, _ in iterate_layers(traced) for name in list_scale_names(node)}
    inputs = {str(node.target): get_input_node(node).name for node, _ in iterate_layers(traced)}
    totals: dict[str, Any] = dict.fromkeys(inputs.values(), 0)

    def observe_activation(name: str, value: Tensor) -> None:
        if name in peaks:
            low, high = torch.aminmax(value)
            if not (high - low).isfinite():
                raise UserError(f"The network gives non-finite values at {name}. Retrain it.")
            peaks[name] = max(peaks[name], float(high), -float(low))
        if name in totals:
            totals[name] += value.reshape(value.shape[1], -1).mean(1)

    with torch.no_grad():
        for view in report_progress(views, "Measuring ranges"):
            _ActivationObserver(traced, observe_activation).run(torch.tensor(view[None]))
    return peaks, {layer: totals[name] / len(views) for layer, name in inputs.items()}


def _estimate_pose_errors(
    traced: fx.GraphModule, ranges: dict[str, Tensor], input_means: dict[str, Tensor], views: Array
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return each frame's mean squared drift: by tensor and range, and by rounded kernel."""
    range_errors = {name: torch.zeros(len(views), len(RANGE_FRACTIONS)) for name in ranges}
    kernel_errors = {name: torch.zeros(len(views)) for name in input_means}

    def add_range_errors(name: str, value: Tensor, gradient: Tensor) -> None:
        errors = _estimate_range_errors(value, gradient, ranges[name])
        range_errors[name][frame_index] += errors / len(POINTS)

    def attach_hook(name: str, value: Tensor) -> None:
        if name in ranges:
            # A hook that held its own tensor would keep every frame's activations alive.
            value.requires_grad_().register_hook(partial(add_range_errors, name, value.detach()))

    rounding = {}
    for node, layer in iterate_layers(traced):
        levels, scale = round_kernel(node, layer)
        rounding[str(node.target)] = layer.requires_grad_(), levels * scale - layer.weight.detach()
    generator = torch.Generator().manual_seed(0)
    for frame_index, view in enumerate(report_progress(views, "Selecting ranges")):
        points = _ActivationObserver(traced, attach_hook).run(torch.tensor(view[None]))["points"]
        # The square of a random ±1 projection of the drift has its squared length as its mean.
        points.backward(torch.randint(2, points.shape, generator=generator) * 2.0 - 1)
        for name, (layer, error) in rounding.items():
            drift = _estimate_kernel_drift(layer, error, input_means[name])
            kernel_errors[name][frame_index] = drift**2 / len(POINTS)
            layer.zero_grad()
    return range_errors, kernel_errors


def _estimate_range_errors(value: Tensor, gradient: Tensor, ranges: Tensor) -> Tensor:
    signed_gradient = gradient * value.sign()
    # Rounding errors are independent of each other, and zeros have none.
    rounding = signed_gradient.square().sum() * (ranges / MAX_LEVEL) ** 2 / 12
    # Clipping errors all have one sign, so they are summed before they are squared.
    is_large = value.abs() > ranges[-1]
    excess = (value[is_large].abs() - ranges[:, None]).clamp(min=0)
    return rounding + (excess @ signed_gradient[is_large]) ** 2


def _estimate_kernel_drift(layer: Any, error: Tensor, input_mean: Tensor) -> float:
    if layer.weight.grad is None:  # the points do not depend on this layer
        return 0
    drift = (layer.weight.grad * error).sum()
    if layer.bias is not None:
        drift -= layer.bias.grad @ compute_mean_shift(error, input_mean)
    return float(drift)

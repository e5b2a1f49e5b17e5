"""Chooses the layers of an INT8 graph that stay in float."""

from collections import defaultdict
from collections.abc import Collection

import torch
from torch import Tensor, fx, nn

from edge.compiler.graph import count_multiply_adds, get_input_node, iterate_layers
from edge.compiler.qdq import list_scale_names

# The estimated RMS drift of an average frame, below which no more speed is given up. The measured
# mean drift is about half of it.
TARGET_DRIFT_METRES = 0.008
MAX_FLOAT_FRACTION = 0.1  # of the multiply-adds
# Layers stay in float if their fraction of the error is this many times their fraction of the cost.
SENSITIVITY_RATIO, SENSITIVITY_RATIO_ABOVE_TARGET = 25, 1.5
_WEIGHT_READ_COST = 10  # reading a weight takes about as long as this many multiply-adds


def choose_float_layers(
    traced: fx.GraphModule, tensor_errors: dict[str, Tensor], kernel_errors: dict[str, Tensor]
) -> dict[str, str]:
    """Return a reason for each layer, given each frame's squared drift by tensor and by kernel."""
    layers = {str(node.target): (node, layer) for node, layer in iterate_layers(traced)}
    work = {name: count_multiply_adds(*pair) for name, pair in layers.items()}
    cost = {
        name: work[name] + _WEIGHT_READ_COST * layers[name][1].weight.numel() for name in layers
    }
    readers: dict[str, list[str]] = defaultdict(list)
    for name, (node, _) in layers.items():
        for tensor in list_scale_names(node):
            readers[tensor].append(name)

    def estimate_errors(in_float: Collection[str]) -> Tensor:
        """A tensor is quantized for every consumer if any layer that reads it is in INT8."""
        errors = [error for name, error in kernel_errors.items() if name not in in_float]
        errors += [tensor_errors[t] for t, names in readers.items() if not {*names} <= {*in_float}]
        return sum(errors, torch.zeros_like(next(iter(kernel_errors.values()))))

    reasons = {}
    for name, (node, layer) in layers.items():
        if not _affects_points(node):
            reasons[name] = "it computes only confidence and presence, which drift does not measure"
        elif isinstance(layer, nn.Linear) and len(get_input_node(node).users) > 1:
            reasons[name] = "its input is also read in float"
    total_error, total_cost = float(estimate_errors(reasons).mean()), sum(cost.values())

    def estimate_gain(group: list[str]) -> tuple[float, float]:
        """Return the error that leaving `group` in float removes, and its ratio to the cost."""
        gain = float((estimate_errors(reasons) - estimate_errors([*reasons, *group])).mean())
        return gain, gain * total_cost / max(sum(map(cost.__getitem__, group)) * total_error, 1e-30)

    groups = [[name] for name in layers] + [names for names in readers.values() if len(names) > 1]
    for candidates in sorted(groups, key=lambda group: -estimate_gain(group)[1]):
        group = [name for name in candidates if name not in reasons]
        gain, ratio = estimate_gain(group)
        # Average per-frame RMS drift, not squared drift, so that one outlier cannot decide.
        drift = estimate_errors(reasons).sqrt().mean()
        min_ratio = (
            SENSITIVITY_RATIO_ABOVE_TARGET if drift > TARGET_DRIFT_METRES else SENSITIVITY_RATIO
        )
        # Far above the target the build risks being refused, which is worse than being slower.
        max_fraction = MAX_FLOAT_FRACTION * (2 if drift > 1.5 * TARGET_DRIFT_METRES else 1)
        float_work = sum(work[name] for name in (*reasons, *group))
        if ratio > min_ratio and float_work <= max_fraction * sum(work.values()):
            subject = "it" if len(group) == 1 else "the layers that read its input"
            reasons |= dict.fromkeys(
                group, f"in INT8 {subject} would move joints by {1000 * gain**0.5:.1f} mm"
            )
    return reasons


def _affects_points(node: fx.Node) -> bool:
    points = node.graph.output_node().args[0]["points"]  # type: ignore[index,call-overload]
    pending, visited = [node], set[fx.Node]()
    while pending:
        if (current := pending.pop()) is points:
            return True
        pending += current.users.keys() - visited
        visited |= current.users.keys()
    return False

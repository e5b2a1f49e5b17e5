"""Runs a network in PyTorch at full precision: the reference for every comparison."""

import numpy as np
import torch
from torch import nn

from edge.common.arrays import Array

POSE_OUTPUTS = ("points", "confidence", "presence")
_BATCH_SIZE = 8


def get_torch_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@torch.no_grad()
def run_reference(
    network: nn.Module, views: Array, output_names: tuple[str, ...] = POSE_OUTPUTS
) -> dict[str, Array]:
    """Return those of `output_names` that the network has, for (count, height, width, 3) views."""
    device = next(network.parameters()).device
    batches: dict[str, list[Array]] = {}
    # TF32 convolutions are on by default, and would make the reference itself inexact.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for start in range(0, len(views), _BATCH_SIZE):
            outputs = network(torch.tensor(views[start : start + _BATCH_SIZE], device=device))
            for name in outputs.keys() & output_names:
                batches.setdefault(name, []).append(outputs[name].float().cpu().numpy())
    return {name: np.concatenate(parts) for name, parts in batches.items()}

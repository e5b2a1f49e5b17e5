"""The base class of every network."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from edge.model.config import NetworkSpec, TrainingConfig

Tensors = dict[str, Tensor]


class Network(nn.Module):
    """Takes (batch, height, width, 3) uint8 BGR views.

    Returns `points` (batch, 17, 3) in metres, and whichever it has of `confidence` (batch, 17),
    `presence` (batch, 1), `heatmaps`, `depth` and `regions`.

    Submodule names are the keys of stored weights. `tests/test_stored.py` checks that none changes.
    """

    default_spec: ClassVar[NetworkSpec]
    default_training: ClassVar[TrainingConfig]
    stores_half_precision: ClassVar[bool] = False  # whether its weights file has FP16 kernels
    has_optional_neck: ClassVar[bool] = False  # whether a checkpoint may lack the Neck output

    mean: Tensor
    gain: Tensor
    to_rgb: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("mean", torch.tensor(spec.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("gain", 1 / torch.tensor(spec.std).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("to_rgb", torch.tensor([2, 1, 0]), persistent=False)

    def forward(self, view: Tensor) -> Tensors:
        return self.estimate_pose(self.normalize(view))

    def normalize(self, view: Tensor) -> Tensor:
        image = view.float().permute(0, 3, 1, 2)
        if self.spec.channel_order == "rgb":
            image = image.index_select(1, self.to_rgb)
        return (image - self.mean) * self.gain

    def estimate_pose(self, image: Tensor) -> Tensors:
        raise NotImplementedError

    def compute_losses(self, outputs: Tensors, targets: Tensors) -> Tensors:
        """Return weighted terms by name. Training minimizes their sum."""
        raise NotImplementedError

    def load_imagenet(self) -> None:
        raise NotImplementedError

    def initialize_to_mean_pose(self, points: Tensor) -> None:
        """Prepare random weights for training, given the data's (17, 3) mean pose."""

    def get_early_layers(self) -> list[nn.Module]:
        """Return the layers whose ImageNet features are general enough to stay frozen."""
        raise NotImplementedError

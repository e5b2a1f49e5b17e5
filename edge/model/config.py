"""The settings that each network carries: how its input is prepared and how it is trained."""

from dataclasses import dataclass
from typing import Literal

from edge.common.schema import Schema
from edge.geometry.lens import LENS_SCHEMA, Lens


@dataclass(frozen=True)
class NetworkSpec:
    """Everything besides the tensors that is needed to use a set of weights correctly."""

    architecture: str
    view: Lens
    width: float = 1.0  # scales the number of channels
    channel_order: Literal["rgb", "bgr"] = "rgb"
    mean: tuple[float, ...] = (127.5, 127.5, 127.5)  # of pixels from 0 to 255, in `channel_order`
    std: tuple[float, ...] = (127.5, 127.5, 127.5)
    metres_per_unit: float = 1.0
    has_neck: bool = True  # without it, points are relative to Neck

    def scale_channels(self, full_count: int) -> int:
        return max(8, round(full_count * self.width / 8) * 8)


@dataclass(frozen=True)
class TrainingConfig:
    epochs: float
    batch_size: int
    learning_rate: float
    optimizer: Literal["adam", "muon"]
    schedule: Literal["halving", "decay"]
    augment: bool = False
    freeze_early_layers: bool = False
    progressive_resizing: bool = False  # on a CPU, train most steps on smaller views

    def get_learning_rate(self, progress: float) -> float:
        """`progress` is the completed fraction of training."""
        if self.schedule == "halving":
            return self.learning_rate / float(2 ** int(progress * 5))
        return self.learning_rate * min(progress / 0.01 + 0.05, 1, (1.005 - progress) / 0.6)

    def get_view_side(self, progress: float, full_side: int) -> int:
        is_reduced = self.progressive_resizing and progress < 0.8
        return 32 * round(full_side * 2 / 3 / 32) if is_reduced else full_side


SPEC_SCHEMA = Schema(
    NetworkSpec,
    "architecture view width channel_order mean std metres_per_unit has_neck",
    nested={"view": LENS_SCHEMA},
)
TRAINING_SCHEMA = Schema(
    TrainingConfig,
    "epochs batch rate optimizer schedule augment freeze grow",
    renamed={
        "batch": "batch_size",
        "rate": "learning_rate",
        "freeze": "freeze_early_layers",
        "grow": "progressive_resizing",
    },
)

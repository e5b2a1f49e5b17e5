"""Trains the full-size `paper` in an hour on one core, so that its INT8 parity can be measured.

`edge.train` would take a day. This trades accuracy for time: it runs the frozen ImageNet stages
once a frame, trains one last stage for both encoders, and then lets the decoders learn briefly.
"""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edge import model
from edge.cli.command import run_command
from edge.cli.options import Count, Directory
from edge.cli.terminal import print_status
from edge.common.errors import UserError
from edge.common.progress import report_progress
from edge.data.cache import CachedDataset
from edge.geometry.mount import Mount
from edge.geometry.skeleton import POINT_INDEX, POINTS
from edge.model import weights
from edge.model.config import TrainingConfig
from edge.model.losses import draw_gaussians, subtract_neck
from edge.model.network import Tensors
from edge.model.paper import Paper
from edge.training.batches import create_targets
from edge.training.device import enable_mixed_precision
from edge.training.loop import Trainer, create_optimizers

POSE_TRAINING = TrainingConfig(3.2, 96, 1.2e-3, "muon", "decay")
MAP_TRAINING = TrainingConfig(0.08, 8, 3e-3, "adam", "decay", freeze_early_layers=True)
CPU = torch.device("cpu")


class PoseOnly(Paper):
    def get_early_layers(self) -> list[nn.Module]:
        """All that `LastStage` trained, so that only the decoders are left to learn."""
        assert self.segdepth
        encoders = [self.heatmap.encoder, self.segdepth.encoder]
        embeds = [self.heatmap.embedding.embed, self.segdepth.decoder.embedding.embed]
        return [*encoders, *embeds, self.gather, self.blocks, self.points]


class LastStage(nn.Module):
    """An encoder's last stage and embedding, on every second row and column.

    Its dilations are all even, so it never mixes the four such grids, and one is a quarter of
    the work. The embedding's nine taps are tied, which makes it a 1×1 convolution.
    """

    def __init__(self, network: Paper) -> None:
        super().__init__()
        self.stage = deepcopy(network.heatmap.encoder.layer4)
        for layer in self.stage.modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                layer.dilation = layer.padding = (layer.dilation[0] // 2,) * 2
        embed = network.heatmap.embedding.embed
        self.embed = nn.Conv2d(embed.in_channels, embed.out_channels, 1)
        self.auxiliary = nn.Conv2d(embed.in_channels, 4 * len(POINTS), 1)

    def forward(
        self, early: Tensor, rows_slice: slice, columns_slice: slice
    ) -> tuple[Tensor, Tensor]:
        """Return the embedding, and for each cell a score and a position for each joint."""
        cells = (
            early[..., rows_slice, columns_slice]
            .float()
            .contiguous(memory_format=torch.channels_last)
        )
        features, side = self.stage(cells), early.shape[2]
        # How much each row counts in the average of an unpadded 3×3 convolution.
        rows = torch.tensor([1, 2, *[3] * (side - 4), 2, 1]) / (3 * side - 6)
        row_weights = 4 * rows[rows_slice, None] * rows[columns_slice]
        pooled = (features * row_weights.to(features.dtype)).sum((2, 3), keepdim=True)
        auxiliary = self.auxiliary(features).flatten(2).unflatten(1, (len(POINTS), 4))
        return self.embed(pooled).flatten(1), auxiliary.float()

    @torch.no_grad()
    def copy_to(self, stage: nn.Module, embed: nn.Conv2d) -> None:
        stage.load_state_dict(self.stage.state_dict())
        taps = self.embed.weight.expand_as(embed.weight) / 9
        embed.load_state_dict({"weight": taps, "bias": self.embed.bias})


def get_subgrid(number: int) -> tuple[slice, slice]:
    """Return the rows and columns of the four subgrids in turn."""
    return slice(number % 2, None, 2), slice(number // 2 % 2, None, 2)


def filter_xr_egopose_mounts(data: CachedDataset, count: int) -> None:
    """Keep the frames whose Head joint lies nearest to where xR-EgoPose's camera sees it."""
    posed = data.records[data.records["posed"]]
    offsets = posed["points"][:, POINT_INDEX["Head"]] + Mount().position @ Mount().rotation
    data.records = posed[np.sort(np.linalg.norm(offsets, axis=1).argsort()[:count])]


@torch.no_grad()
def compute_early_features(network: Paper, data: CachedDataset) -> Tensor:
    """They are stored in eight bits, which is 262 kB a frame."""
    parts = []
    for records in report_progress(np.array_split(data.records, len(data) // 4), "Frozen stages"):
        image = network.normalize(torch.from_numpy(data.get_views(records)))
        with enable_mixed_precision(CPU):
            features, _ = network.heatmap.encoder.run_early_stages(image)
        parts.append(features.to(torch.float8_e4m3fn))
    return torch.cat(parts)


def compute_pose_losses(
    points: Tensor, auxiliary: Tensor, target_maps: Tensor, truth: Tensors
) -> Tensors:
    target_maps = F.normalize(target_maps.flatten(2), p=1, dim=-1) * truth["visible"][..., None]
    position_errors = (auxiliary[:, :, 1:] / 4 - truth["points"][..., None]).norm(dim=2)
    return {
        "pose": 20 * (subtract_neck(points) - subtract_neck(truth["points"])).norm(dim=-1).mean(),
        "camera": 5 * (points - truth["points"]).norm(dim=-1).mean(),
        "cells": -(target_maps * auxiliary[:, :, 0].log_softmax(-1)).sum(-1).mean(),
        "positions": 5 * (target_maps * position_errors).sum(-1).mean(),
    }


def train_pose_head(network: Paper, data: CachedDataset, features: Tensor) -> None:
    assert network.segdepth
    last, side = LastStage(network), features.shape[2]
    trainable = nn.ModuleList([last, network.gather, network.blocks, network.points]).train()
    for layer in trainable.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.1
    optimizers = create_optimizers(nn.ModuleList([last, network.gather]), POSE_TRAINING)
    optimizers += create_optimizers(trainable[2:], replace(POSE_TRAINING, optimizer="adam"))

    order = torch.cat([torch.randperm(len(data)) for _ in range(int(POSE_TRAINING.epochs) + 1)])
    batches = order.split(POSE_TRAINING.batch_size)[
        : int(POSE_TRAINING.epochs * len(data) / POSE_TRAINING.batch_size)
    ]
    for step, chosen in enumerate(batches):
        truth = create_targets(data.records[chosen.numpy()], data.view, None)
        rows_slice, columns_slice = get_subgrid(step)
        with enable_mixed_precision(CPU):
            embedding, auxiliary = last(features[chosen], rows_slice, columns_slice)
            no_depth = embedding.new_zeros(len(chosen), network.spec.scale_channels(128))
            points = network.regress_points(torch.cat([embedding, embedding, no_depth], 1))
        target_maps = draw_gaussians(truth["keypoints_2d"], side, sigma=1.0)[
            ..., rows_slice, columns_slice
        ]
        terms = compute_pose_losses(points, auxiliary, target_maps, truth)
        trainable.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = POSE_TRAINING.get_learning_rate(step / len(batches))
            optimizer.step()
        if step % 10 == 0:
            print_status(f"Step {step} of {len(batches)}: {50 * terms['pose'].item():.0f} mm")
        if step == len(batches) * 9 // 10:  # earlier than the other, so that the two differ
            last.copy_to(network.segdepth.encoder.layer4, network.segdepth.decoder.embedding.embed)
    last.copy_to(network.heatmap.encoder.layer4, network.heatmap.embedding.embed)
    # The pose head has seen only zeros from the depth features, so they start small.
    nn.init.constant_(network.segdepth.depth_features[-1][1].weight, 0.05)  # type: ignore[index]


def main(
    data: Directory, out: Directory = Path("runs/quick-paper"), frames: Count = 15_000
) -> None:
    """Train `paper` from ImageNet weights.

    Args:
        data: A rendered set.
        out: The directory for the weights. It must not hold an earlier run's.
        frames: How many to train on. About two in five rendered frames have a mount like xR's.
    """
    if out.exists() and any(out.iterdir()):
        raise UserError(f"{out} is not empty. Give --out a new directory.")
    torch.manual_seed(0)
    network = PoseOnly(model.get_default_spec("paper"), "regions")
    training = CachedDataset(data / "TrainSet", network.spec.view)
    filter_xr_egopose_mounts(training, frames)
    network.initialize_to_mean_pose(torch.from_numpy(training.records["points"].mean(axis=0)))
    network.load_imagenet()
    network.to(memory_format=torch.channels_last).eval()

    train_pose_head(network, training, compute_early_features(network, training))
    history = f"{len(training)} frames of {data.resolve().name}, by {Path(__file__).name}"
    weights.save_weights(network, out / "pose.safetensors", history)
    Trainer(network, MAP_TRAINING, training, out, seed=0).fit(None, history)


if __name__ == "__main__":
    run_command(main, extra="train")

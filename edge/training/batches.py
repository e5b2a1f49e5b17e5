"""The batch for each step. It depends only on the seed and the step, so resuming is exact."""

from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch.utils.data import Dataset

from edge.common.arrays import Array
from edge.data.cache import CachedDataset
from edge.geometry.lens import Lens
from edge.model.config import TrainingConfig
from edge.model.network import Tensors
from edge.training import augment


@lru_cache(maxsize=2)
def _get_permutation(count: int, seed: int, epoch: int) -> Array:
    return np.random.default_rng([seed, epoch]).permutation(count)


class BatchDataset(Dataset[Tensors]):
    """Labels, and `planes` as they were cached, for `prepare_images` to finish on the device.

    Where the device already holds every frame, `rows` says which of them to take instead.
    """

    def __init__(
        self,
        data: CachedDataset,
        config: TrainingConfig,
        seed: int,
        rank: int,
        world_size: int,
        on_device: bool,
    ) -> None:
        self._data, self._config, self._seed, self._rank = data, config, seed, rank
        self._batch_offsets, self._on_device = (
            np.arange(rank, config.batch_size, world_size),
            on_device,
        )

    def __len__(self) -> int:
        return max(1, round(self._config.epochs * len(self._data) / self._config.batch_size))

    def __getitem__(self, step: int) -> Tensors:
        data, seed = self._data, self._seed
        positions = zip(
            *divmod(step * self._config.batch_size + self._batch_offsets, len(data)), strict=True
        )
        records = data.records[
            [_get_permutation(len(data), seed, epoch)[position] for epoch, position in positions]
        ]
        rng = np.random.default_rng([seed, step, self._rank, 1]) if self._config.augment else None
        rows = records["row"].copy()
        name, frames = ("rows", rows) if self._on_device else ("planes", data.planes[rows])
        return create_targets(records, data.view, rng) | {
            name: torch.from_numpy(np.asarray(frames))
        }


def create_targets(records: Array, view: Lens, rng: Generator | None) -> Tensors:
    """With `rng`, return the targets after augmentation, which `grids` and `blank` describe."""
    points = records["points"]
    batch = {name: records[name].copy() for name in ("posed", "has_depth", "has_regions")}
    if rng:
        points, batch["grids"], upright = augment.augment_camera(points, view, rng)
        batch["blank"] = rng.random(len(records)) < augment.BLANK_PROBABILITY
        batch["posed"] &= upright
        for name in ("posed", "has_depth", "has_regions"):
            batch[name] &= ~batch["blank"]
    keypoints_2d = (view.project(points) + 0.5) / view.size
    batch["visible"] = view.is_in_field_of_view(points) & (abs(keypoints_2d - 0.5) < 0.5).all(
        axis=-1
    )
    batch |= {"points": points.astype(np.float32), "keypoints_2d": keypoints_2d.astype(np.float32)}
    return {name: torch.from_numpy(values) for name, values in batch.items()}


def prepare_images(batch: Tensors, side: int) -> Tensors:
    """Return the batch with its `view`, `depth` and `regions`, each `side` pixels across."""
    planes = batch["planes"].permute(0, 3, 1, 2).contiguous()
    image, maps = planes[:, :3] / 255, planes[:, 3:].float()
    if "grids" in batch:
        image, maps = augment.warp_images(image, maps, batch["grids"], side)
    elif side != image.shape[2]:
        image = F.interpolate(image, side, mode="bilinear")
        maps = F.interpolate(maps, side, mode="nearest-exact")
    depth, regions = maps.split(1, 1)
    if "grids" in batch:
        image = augment.replace_with_blank(
            augment.augment_appearance(image, regions), regions, batch["blank"]
        )
    view = (255 * image + 0.5).clamp_(0, 255).byte().permute(0, 2, 3, 1).contiguous()
    return batch | {"view": view, "depth": depth / 255, "regions": regions[:, 0].long()}

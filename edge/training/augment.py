"""Augmentations for which the labels can be transformed exactly.

Pixels are changed on the training device, since a GPU consumes frames faster than its CPUs
could prepare them. Images are (batch, 3, height, width), from 0 to 1.
"""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from edge.common.arrays import Array
from edge.data.layout import BACKGROUND, OUTSIDE_CIRCLE
from edge.geometry.lens import Lens
from edge.geometry.skeleton import MIRRORED_INDICES

ROTATED_PROBABILITY = 0.045  # these frames are negatives for the presence output
BLANK_PROBABILITY = 0.012


def augment_camera(points: Array, view: Lens, rng: Generator) -> tuple[Array, Array, Array]:
    """Roll and mirror at random. Return the points, `warp_images` grids and an upright mask.

    The view must be round and centred, so that rotating the image equals rolling the camera.
    """
    count = len(points)
    upright, mirrored = rng.random(count) > ROTATED_PROBABILITY, rng.random(count) < 0.5
    angle = np.radians(rng.normal(0, 7, count) + 90 * rng.integers(1, 4, count) * ~upright)
    cos, sin, sign = np.cos(angle), np.sin(angle), 1 - 2 * mirrored
    rotation = np.array([[cos * sign, sin * sign], [-sin, cos]]).transpose(2, 0, 1)
    # Zooming and shifting simulate an error in the estimated lens.
    matrix = rotation * rng.lognormal(0, 0.025, (count, 1, 1))
    shift = rng.normal(0, view.size[0] / 150, (count, 1, 2))

    points = np.where(mirrored[:, None, None], points[:, MIRRORED_INDICES], points)
    rays = view.unproject((view.project(points) - view.centre) @ matrix + view.centre + shift)
    along_rays = rays * np.linalg.norm(points, axis=-1, keepdims=True)
    rotated = np.concatenate([points[..., :2] @ rotation, points[..., 2:]], axis=-1)
    is_in_view = view.is_in_field_of_view(points) & (rays[..., 2] > 0.1)

    inverse = np.linalg.inv(matrix)
    grids = np.concatenate([inverse, -2 * shift / view.size @ inverse], axis=1).swapaxes(1, 2)
    return np.where(is_in_view[..., None], along_rays, rotated), grids.astype(np.float32), upright


def warp_images(image: Tensor, maps: Tensor, grids: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """`maps` holds the depth code and the segmentation class, which must not be blended."""
    grid = F.affine_grid(grids, [len(image), 3, side, side], align_corners=False)
    maps = F.grid_sample(maps, grid, "nearest", align_corners=False)
    maps[:, 1].masked_fill_(grid.abs().amax(-1) >= 1, OUTSIDE_CIRCLE)
    return F.grid_sample(image, grid, align_corners=False), maps


class _BatchRandom:
    """Random values, one for each frame, that broadcast against a batch of images."""

    def __init__(self, image: Tensor) -> None:
        self._image = image

    def draw_uniform(self, low: float, high: float) -> Tensor:
        return self._image.new_empty(len(self._image), 1, 1, 1).uniform_(low, high)

    def draw_bernoulli(self, probability: float) -> Tensor:
        return self.draw_uniform(0, 1) < probability

    def draw_normal(self, std: float, channels: int = 1, cells: int = 1) -> Tensor:
        return self._image.new_empty(len(self._image), channels, cells, cells).normal_(0, std)

    def draw_smooth_noise(self, cells: int, mode: str = "bilinear") -> Tensor:
        """Return noise that is smooth over 1 / `cells` of the image."""
        return F.interpolate(self.draw_normal(1, cells=cells), self._image.shape[2:], mode=mode)

    def create_box_mask(
        self, x: Tensor | float, y: Tensor | float, width: Tensor, height: Tensor
    ) -> Tensor:
        """The centre and the sides are fractions of the image's side."""
        steps = torch.linspace(0, 1, self._image.shape[2], device=self._image.device)
        return ((steps - x).abs() < width / 2) & ((steps[:, None] - y).abs() < height / 2)


def augment_appearance(image: Tensor, regions: Tensor) -> Tensor:
    """Add the clutter, shading and sensor effects that real images have and rendered ones lack.

    Half of the frames are unchanged, or too few would look as clear as a good camera's.
    """
    image, untouched = image.tensor_split(2)
    random = _BatchRandom(image)
    image = _add_occlusions(_add_clutter(image, regions[: len(image)], random), random)
    return torch.cat([_apply_sensor_effects(_add_shading(image, random), random), untouched])


def _add_clutter(image: Tensor, regions: Tensor, random: _BatchRandom) -> Tensor:
    """Imitate cables, chair legs and small objects with the contours and peaks of noise."""
    patches = random.draw_smooth_noise(7) > random.draw_uniform(0, 1.2)
    lines = (
        random.draw_smooth_noise(12, "bicubic").abs() < random.draw_uniform(0.02, 0.12)
    ) & random.draw_bernoulli(0.35)
    specks = (random.draw_smooth_noise(40) > random.draw_uniform(0.7, 1.8)) & random.draw_bernoulli(
        0.3
    )
    allowed = (regions == BACKGROUND) | (random.draw_bernoulli(0.15) & (regions != OUTSIDE_CIRCLE))
    colour = random.draw_uniform(0, 1) ** 2 + random.draw_normal(0.08, 3)
    return torch.where(patches & (lines | specks) & allowed, colour, image)


def _add_occlusions(image: Tensor, random: _BatchRandom) -> Tensor:
    # Faces vary far more than rendered ones, and recordings blur them.
    face = random.create_box_mask(
        0.5, 0, random.draw_uniform(0.28, 0.56), random.draw_uniform(0.2, 0.48)
    ) & random.draw_bernoulli(0.3)
    top, rest = image.tensor_split([image.shape[2] // 4], 2)
    blurred = F.interpolate(F.avg_pool2d(top, 8), top.shape[2:], mode="bilinear")
    image = torch.cat([torch.where(face[:, :, : top.shape[2]], blurred, top), rest], 2)
    position_range, size = (0.15, 0.85), (0.04, 0.16)
    patch = random.create_box_mask(
        *(random.draw_uniform(*span) for span in (position_range, position_range, size, size))
    )
    return torch.where(patch & random.draw_bernoulli(0.2), image.roll(1, 0).flip(2), image)


def _add_shading(image: Tensor, random: _BatchRandom) -> Tensor:
    shadows, folds = (
        random.draw_smooth_noise(5) * random.draw_uniform(0, 0.3),
        random.draw_smooth_noise(32) * random.draw_uniform(0, 0.35) ** 2,
    )
    return image * ((shadows + folds) * random.draw_bernoulli(0.6)).exp()


def _apply_box_blur(image: Tensor) -> Tensor:
    """Compute a 3×3 mean as sums of slices: on a CPU, avg_pool2d takes several times as long."""
    padded = F.pad(image, (1, 1, 1, 1))
    rows = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def _apply_sensor_effects(image: Tensor, random: _BatchRandom) -> Tensor:
    # Views of real cameras are reduced from many more pixels than rendered ones, so are sharper.
    image = image.lerp(
        _apply_box_blur(image), -random.draw_uniform(-0.4, 1.4) * random.draw_bernoulli(0.7)
    )
    saturation = random.draw_uniform(0.5, 1.3) * random.draw_bernoulli(0.96)
    image = image.mean(1, keepdim=True).lerp(image, saturation).clamp_(0, 1)
    gain = (0.06 + random.draw_normal(0.2) + random.draw_normal(0.06, 3)).exp()
    image = (image ** (0.05 + random.draw_normal(0.2)).exp() * gain).clamp_(0, 1)
    contrast = random.draw_uniform(0, 1) * random.draw_bernoulli(0.4)
    image = image.lerp(image * image * (3 - 2 * image), contrast)
    noise = torch.randn_like(image[:, :1]) * random.draw_uniform(0, 0.16) ** 2
    return image + (noise + random.draw_uniform(0, 0.1) * random.draw_bernoulli(0.3))


def replace_with_blank(image: Tensor, regions: Tensor, blank: Tensor) -> Tensor:
    """Replace the frames that `blank` selects with a black, white or noise image."""
    random = _BatchRandom(image)
    level = random.draw_uniform(-0.3, 1.3).clamp(0, 1) * (1 + random.draw_normal(0.03, 3))
    noise_image = level + torch.randn_like(image[0]) * random.draw_uniform(0, 0.5) ** 2
    noise_image.masked_fill_((regions == OUTSIDE_CIRCLE) & random.draw_bernoulli(0.6), 0)
    return torch.where(blank.view(-1, 1, 1, 1), noise_image, image)

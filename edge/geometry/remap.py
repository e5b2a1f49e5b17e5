"""The view that a network takes, and the table that remaps any camera into it.

A view is a small virtual lens with the wearer's face at the top. Anti-aliasing is defined once:
downscale the source with a box filter, then average 2×2 bilinear samples for each view pixel.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from edge.common.arrays import Array
from edge.geometry.lens import XR_EGOPOSE, Lens

SUPERSAMPLING = 2
OUTSIDE = -8.0  # a coordinate whose bilinear neighbours are all black
ROTATIONS = (0, 90, 180, 270)

VIEWS = {
    # The negative k1 gives more resolution to the centre, where the distant feet are.
    "fisheye": replace(Lens.create_ideal((192, 192), fov=180, radius=96, k1=-0.08), fov=190),
    "squashed": XR_EGOPOSE.resize((256, 256)),
}


def get_roll_matrix(degrees: float) -> Array:
    """Return the rotation about the optical axis that turns the image clockwise."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


@dataclass(frozen=True, eq=False)
class RemapTable:
    lens: Lens
    view: Lens
    rotation: float  # degrees clockwise that bring the face to the top
    is_mirrored: bool  # whether the image is flipped horizontally before that rotation
    origin: tuple[int, int]  # of the part of the source image that `lens` describes
    downscale_factor: int  # side of the box filter, a power of two
    roi: tuple[int, int, int, int]  # left, top, right and bottom of the sampled source pixels
    sample_coordinates: Array  # (2 × height, 2 × width, 2) float32, in the downscaled ROI

    @classmethod
    def build(
        cls,
        lens: Lens,
        view: Lens,
        rotation: float = 0,
        is_mirrored: bool = False,
        origin: tuple[int, int] = (0, 0),
    ) -> "RemapTable":
        """The coordinates of `origin` must be even, to keep YUV chroma pairs together."""
        fractions, rays, is_valid = _get_view_samples(view)
        if rotation == 0 and not is_mirrored and _is_plain_resize(lens, view):
            coordinates = fractions * lens.size - 0.5
            is_valid = np.ones(coordinates.shape[:2], bool)
        else:
            rays = rays @ _get_view_axes(rotation, is_mirrored)
            coordinates = lens.project(rays)
            is_valid = is_valid & lens.is_in_field_of_view(rays)
        x, y = coordinates[..., 0], coordinates[..., 1]
        is_valid &= (x > -1) & (x < lens.size[0]) & (y > -1) & (y < lens.size[1])

        # A bilinear sample covers two pixels, so downscale until samples are about that far apart.
        row, column = coordinates.shape[0] // 2, coordinates.shape[1] // 2
        diagonal = coordinates[row, column] - coordinates[row + 1, column + 1]
        spacing = np.linalg.norm(diagonal) / math.sqrt(2)
        factor = 2 ** max(0, math.ceil(math.log2(max(spacing, 1) / 2.6)))
        roi = _compute_roi(x[is_valid], y[is_valid], lens.size, factor)
        coordinates = (coordinates - roi[:2] + 0.5) / factor - 0.5
        # OpenCV's fixed-point remap resolves 1/32 pixel. Rounding here makes the GPU match it.
        coordinates = np.where(is_valid[..., None], np.round(coordinates * 32) / 32, OUTSIDE)
        roi = roi[0] + origin[0], roi[1] + origin[1], roi[2] + origin[0], roi[3] + origin[1]
        return cls(
            lens, view, rotation, is_mirrored, origin, factor, roi, coordinates.astype(np.float32)
        )

    def crop(self, image: Array) -> Array:
        left, top, right, bottom = self.roi
        return image[top:bottom, left:right]

    def remap(self, image: Array) -> Array:
        """Return the view of a whole image, with the same channels."""
        return self.remap_cropped(self.crop(image))

    def remap_cropped(self, cropped: Array) -> Array:
        for _ in range(self.downscale_factor.bit_length() - 1):
            cropped = _halve_size(cropped)
        return _halve_size(cv2.remap(cropped, *self._fixed_point_maps, cv2.INTER_LINEAR))

    def remap_labels(self, image: Array) -> Array:
        """Return the view of a depth or class image, whose values must not be interpolated."""
        return np.asarray(cv2.remap(self.crop(image), self._centres, None, cv2.INTER_NEAREST))

    def project_to_source(self, points: Array) -> Array:
        """Map points in the view's camera frame to pixels of the source image."""
        pixels = self.lens.project(points @ _get_view_axes(self.rotation, self.is_mirrored))
        return np.asarray(pixels + self.origin)

    @cached_property
    def _fixed_point_maps(self) -> tuple[Array, Array]:
        return cv2.convertMaps(self.sample_coordinates, None, cv2.CV_16SC2)  # type: ignore[call-overload]

    @cached_property
    def _centres(self) -> Array:
        first, last = (self.sample_coordinates[i::SUPERSAMPLING, i::SUPERSAMPLING] for i in (0, 1))
        centres = ((first + last) / 2 + 0.5) * self.downscale_factor - 0.5
        return np.where((first == OUTSIDE) | (last == OUTSIDE), np.float32(OUTSIDE), centres)


get_remap_table = lru_cache(maxsize=8)(RemapTable.build)


def _get_view_axes(rotation: float, is_mirrored: bool) -> Array:
    return get_roll_matrix(rotation) * [-1 if is_mirrored else 1, 1, 1]


@lru_cache(maxsize=2)
def _get_view_samples(view: Lens) -> tuple[Array, Array, Array]:
    """Return each sample's position from 0 to 1, its ray, and whether it is in the circle."""
    fine = view.resize((view.size[0] * SUPERSAMPLING, view.size[1] * SUPERSAMPLING))
    pixels = fine.get_pixel_grid()
    return (pixels + 0.5) / fine.size, fine.unproject(pixels), fine.is_in_circle(pixels)


def _halve_size(image: Array) -> Array:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _is_plain_resize(lens: Lens, view: Lens) -> bool:
    """Return whether the view is the whole source image resized, including its corners."""
    other = lens.resize(view.size)
    return (other.model, other.coefficients) == (view.model, view.coefficients) and np.allclose(
        other.matrix + other.centre, view.matrix + view.centre
    )


def _compute_roi(
    x: Array, y: Array, size: tuple[int, int], downscale_factor: int
) -> tuple[int, int, int, int]:
    step = max(downscale_factor, 2)  # even coordinates keep YUV chroma pairs together
    if not len(x):
        return 0, 0, step, step
    low = np.maximum(np.floor(np.array([x.min(), y.min()]) / step) - 1, 0) * step
    high = np.ceil(np.array([x.max(), y.max()]) / step) + 2
    high = np.minimum(high, np.floor_divide(size, step)) * step
    return int(low[0]), int(low[1]), int(high[0]), int(high[1])

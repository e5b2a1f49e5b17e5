"""Fisheye lenses.

In every model, a ray's angle from the axis gives a radius, and a 2×2 matrix and a centre turn that
into a pixel. The unified model adds a tangential term. Angles come from `atan2`, so rays past 90
degrees are right. Pixel (0, 0) is the centre of the top left pixel.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

from edge.common.arrays import Array
from edge.common.schema import Schema


def _compute_kannala_brandt_radius(angle: Array, *k: float) -> Array:
    return np.asarray(angle * polyval(angle**2, (1.0, *k)))


def _compute_ocam_radius(angle: Array, *polynomial: float) -> Array:
    return np.asarray(polyval(angle - np.pi / 2, polynomial))


def _compute_double_sphere_radius(angle: Array, xi: float, alpha: float) -> Array:
    r, z = np.sin(angle), np.cos(angle) + xi
    return np.asarray(r / (alpha * np.hypot(r, z) + (1 - alpha) * z))


def _compute_extended_unified_radius(angle: Array, alpha: float, beta: float) -> Array:
    r, z = np.sin(angle), np.cos(angle)
    return np.asarray(r / (alpha * np.sqrt(beta * r**2 + z**2) + (1 - alpha) * z))


def _compute_unified_radius(angle: Array, xi: float, k1: float, k2: float, *_: float) -> Array:
    """Two more coefficients follow, which are tangential."""
    radius = np.sin(angle) / (np.cos(angle) + xi)
    return np.asarray(radius * polyval(radius**2, (1.0, k1, k2)))


MODELS: dict[str, Callable[..., Array]] = {
    "unified": _compute_unified_radius,
    "kannala-brandt": _compute_kannala_brandt_radius,
    "ocam": _compute_ocam_radius,
    "double-sphere": _compute_double_sphere_radius,
    "extended-unified": _compute_extended_unified_radius,
}


UNKNOWN_SIZE = (0, 0)  # of a lens whose file states none


def rescale_pixels(pixels: Array, scale: float) -> Array:
    """Return the coordinates of `pixels` after their image is resized by `scale`."""
    return pixels * scale + (scale - 1) / 2


@dataclass(frozen=True)
class Lens:
    size: tuple[int, int]  # width, height
    centre: tuple[float, float]
    matrix: tuple[float, float, float, float]  # row by row; usually fx, skew, 0, fy
    model: str = "kannala-brandt"
    coefficients: tuple[float, ...] = ()
    fov: float = 240.0  # degrees across the image circle, where that is known

    @classmethod
    def create_ideal(
        cls,
        size: tuple[int, int],
        fov: float,
        radius: float,
        centre: tuple[float, float] | None = None,
        k1: float = 0.0,
    ) -> "Lens":
        """Create a symmetric lens whose circle of `radius` pixels spans `fov` degrees."""
        focal = radius / float(_compute_kannala_brandt_radius(np.radians(np.array(fov / 2)), k1))
        centre = centre or ((size[0] - 1) / 2, (size[1] - 1) / 2)
        return cls(size, centre, (focal, 0.0, 0.0, focal), coefficients=(k1,), fov=fov)

    @cached_property
    def _profile(self) -> tuple[Array, Array]:
        """Angles and their radii, up to the circle's edge or while the radius increases."""
        angles = np.linspace(0, math.radians(self.fov / 2), 4096)
        radii = MODELS[self.model](angles, *self.coefficients)
        falling = np.flatnonzero(~(np.diff(radii) > 0))
        end = falling[0] + 1 if len(falling) else len(angles)
        return angles[:end], radii[:end]

    @property
    def max_angle(self) -> float:
        """The largest angle from the optical axis within the field of view, in radians."""
        return float(self._profile[0][-1])

    @cached_property
    def _matrix(self) -> Array:
        return np.reshape(self.matrix, (2, 2))

    def project(self, points: Array) -> Array:
        """Map (..., 3) camera-frame points to (..., 2) pixels, clamped to the image circle."""
        planar = np.hypot(points[..., 0], points[..., 1])
        radius = np.interp(np.arctan2(planar, points[..., 2]), *self._profile)
        offset = points[..., :2] * (radius / np.maximum(planar, 1e-12))[..., None]
        if self.model == "unified":
            offset = offset + self._compute_tangential_shift(offset)
        return np.asarray(offset @ self._matrix.T + self.centre)

    def unproject(self, pixels: Array) -> Array:
        """Map (..., 2) pixels, clamped to the image circle, to (..., 3) unit rays."""
        offset, radius = self._to_polar(pixels)
        angles, radii = self._profile
        angle = np.interp(radius, radii, angles)
        planar = offset * (np.sin(angle) / np.maximum(radius, 1e-12))[..., None]
        return np.concatenate([planar, np.cos(angle)[..., None]], axis=-1)

    def measure_span(self, ends: Array) -> float:
        """Return the degrees between two pixels on opposite sides of the centre."""
        return float(np.degrees(np.arccos(self.unproject(ends)[:, 2]).sum()))

    def is_in_field_of_view(self, points: Array) -> Array:
        length = np.sqrt(np.einsum("...i,...i", points, points))
        return np.asarray(points[..., 2] >= length * math.cos(self.max_angle))

    def is_in_circle(self, pixels: Array) -> Array:
        return np.asarray(self._to_polar(pixels)[1] <= self._profile[1][-1])

    def _to_polar(self, pixels: Array) -> tuple[Array, Array]:
        offset = (pixels - self.centre) @ np.linalg.inv(self._matrix).T
        if self.model == "unified":
            distorted = offset
            for _ in range(4):
                offset = distorted - self._compute_tangential_shift(offset)
        return offset, np.hypot(offset[..., 0], offset[..., 1])

    def _compute_tangential_shift(self, offset: Array) -> Array:
        """Return the tangential distortion of points that have only the radial one."""
        xi, _, _, p1, p2 = self.coefficients
        radius = np.linalg.norm(offset, axis=-1, keepdims=True)
        angle = np.interp(radius, *self._profile[::-1])
        undistorted = offset * np.sin(angle) / (np.cos(angle) + xi) / np.maximum(radius, 1e-12)
        squared = (undistorted**2).sum(axis=-1, keepdims=True)
        return np.asarray(
            2 * (undistorted @ [p2, p1])[..., None] * undistorted + squared * [p2, p1]
        )

    def reorient(self, orientation: Array) -> "Lens":
        """Return the lens for images turned or flipped by a 2×2 signed permutation matrix."""
        size = abs(orientation) @ self.size
        centre = orientation @ (self.centre - (np.array(self.size) - 1) / 2) + (size - 1) / 2
        coefficients = self.coefficients
        if self.model == "unified":
            coefficients = (*coefficients[:3], *(orientation @ coefficients[:2:-1])[::-1].tolist())
        matrix = orientation @ self._matrix @ orientation.T
        values = (tuple(array.ravel().tolist()) for array in (size.astype(int), centre, matrix))
        return Lens(*values, self.model, coefficients, self.fov)  # type: ignore[call-arg,arg-type]

    def get_pixel_grid(self) -> Array:
        """Return the (height, width, 2) coordinates of every pixel."""
        return np.stack(np.meshgrid(*map(np.arange, self.size)), axis=-1).astype(float)

    def resize(self, size: tuple[int, int]) -> "Lens":
        """Return the lens for images resized to `size`."""
        sx, sy = size[0] / self.size[0], size[1] / self.size[1]
        a, b, c, d = self.matrix
        centre = ((self.centre[0] + 0.5) * sx - 0.5, (self.centre[1] + 0.5) * sy - 0.5)
        return replace(self, size=size, centre=centre, matrix=(a * sx, b * sx, c * sy, d * sy))


LENS_SCHEMA = Schema(Lens, "size centre matrix model coefficients fov")

XR_EGOPOSE = Lens(
    size=(1280, 800),
    centre=(654.681023, 400.952228),
    matrix=(352.596198, 0.0, 0.0, 352.702763),
    coefficients=(-0.05631892, -0.00383334, -0.00024682, -0.00012153),
)

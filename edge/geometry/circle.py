"""Finds a fisheye's image circle in an image, for cameras that have no calibration."""

import math

import cv2
import numpy as np

from edge.common.arrays import Array
from edge.geometry.lens import XR_EGOPOSE, Lens

TYPICAL_FOV = 180.0
_TYPICAL_K1 = -0.02
_WORKING_SIDE = 256
_RANSAC_TRIALS = 200
_MATCH_TOLERANCE = 0.01  # as a fraction of the shorter side


def estimate_lens(image: Array, fov: float = TYPICAL_FOV, previous: Lens | None = None) -> Lens:
    """Return a typical fisheye that spans `fov` degrees across the circle in a BGR image.

    If the circle matches that of the `previous` lens or of xR-EgoPose's, return that lens instead.
    """
    estimate, half_angle = _fit_typical_lens(image, fov), math.radians(fov / 2)
    rays = np.array(
        [
            [math.sin(half_angle), 0, math.cos(half_angle)],
            [0, -math.sin(half_angle), math.cos(half_angle)],
            [0, 0, 1],
        ]
    )
    for known_lens in filter(None, (previous, XR_EGOPOSE.resize(estimate.size))):
        if abs(known_lens.project(rays) - estimate.project(rays)).max() < _MATCH_TOLERANCE * min(
            estimate.size
        ):
            return known_lens
    return estimate


def find_image_circle(image: Array) -> tuple[float, float, float] | None:
    """Return the centre and radius of a circle on a dark or uniform surround, in a BGR image."""
    foreground, _ = _find_foreground(image)
    if foreground is None or not (circle := _find_circle(foreground)):
        return None
    (x, y, radius), (height, width) = circle, image.shape[:2]
    return (
        (x + 0.5) * width / foreground.shape[1] - 0.5,
        (y + 0.5) * height / foreground.shape[0] - 0.5,
        radius * (max(width, height) / _WORKING_SIDE),
    )


def find_stereo_half(image: Array) -> tuple[int, int, int, int] | None:
    """Return x, y, width and height of the first lens's half, if a BGR image shows two lenses."""
    height, width = image.shape[:2]
    is_side_by_side = width > 1.4 * height
    if not is_side_by_side and width > 1.05 * height:
        return None
    halves = np.array_split(image, 2, axis=int(is_side_by_side))
    # Two sensors side by side are wider than any single one, even where no circle shows.
    if width >= 2.5 * height or all(map(find_image_circle, halves)):
        return 0, 0, halves[0].shape[1], halves[0].shape[0]
    return None


def _fit_typical_lens(image: Array, fov: float) -> Lens:
    size = image.shape[1], image.shape[0]
    if circle := find_image_circle(image):
        return Lens.create_ideal(size, fov, circle[2], circle[:2], _TYPICAL_K1)
    # Bright corners mean that the circle is larger than the sensor. A dark image tells nothing.
    diameter = min(size) if _find_foreground(image)[1] else math.hypot(*size)
    return Lens.create_ideal(size, fov, diameter / 2, k1=_TYPICAL_K1)


def _find_foreground(image: Array) -> tuple[Array | None, bool]:
    """Return a small mask of what differs from the corners, and whether the image is mostly dark.

    There is no mask if the corners are not a surround, because they are bright and differ.
    """
    height, width = image.shape[:2]
    scale = max(width, height) / _WORKING_SIDE
    size = (max(8, round(width / scale)), max(8, round(height / scale)))
    coarse = cv2.resize(image, (2 * size[0], 2 * size[1]))
    small = cv2.resize(coarse, size, interpolation=cv2.INTER_AREA).max(axis=2)
    corners = np.stack([small[:4, :4], small[:4, -4:], small[-4:, :4], small[-4:, -4:]])
    surround_level = float(np.median(corners))
    difference = cv2.medianBlur(small, 5) - surround_level
    if surround_level < 50:
        return difference > 5, bool((difference > 5).mean() <= 0.5)
    is_uniform = np.ptp(np.median(corners, axis=(1, 2))) < 6
    return abs(difference) > 5 if is_uniform else None, False


def _find_circle(foreground: Array) -> tuple[float, float, float] | None:
    """Find by RANSAC the circle that follows and encloses most of the foreground's outline.

    Dark clothes and rooms indent the outline, so a least-squares fit alone would be too small.
    """
    contours, _ = cv2.findContours(
        foreground.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    outline = np.concatenate([np.empty((0, 1, 2)), *contours])[:, 0]
    outline = outline[
        ((outline > 0) & (outline < np.array(foreground.shape[::-1]) - 1)).all(axis=1)
    ]
    if len(outline) < 40:
        return None
    outline = outline[:: 1 + len(outline) // 600]
    triples = outline[np.random.default_rng(0).integers(len(outline), size=(_RANSAC_TRIALS, 3))]
    centres, radii = _fit_circles(triples)
    residuals = np.linalg.norm(outline - centres[:, None], axis=2) - radii[:, None]
    plausible = (radii > 0.25 * min(foreground.shape)) & (
        radii < 0.55 * math.hypot(*foreground.shape)
    )
    plausible &= (abs(centres / foreground.shape[::-1] - 0.5) < 0.2).all(axis=1)
    scores = ((abs(residuals) < 1.5).sum(axis=1) - 3 * (residuals > 3).sum(axis=1)) * plausible
    if scores.max() < max(25, 0.12 * len(outline)):
        return None
    centre, radius = _fit_circles(outline[abs(residuals[scores.argmax()]) < 1.5])
    return float(centre[0]), float(centre[1]), float(radius) + 0.5


def _fit_circles(points: Array) -> tuple[Array, Array]:
    """Return least-squares centres and radii for (..., count, 2) points."""
    design = np.concatenate([2 * points, np.ones_like(points[..., :1])], axis=-1)
    solution = (np.linalg.pinv(design) @ (points**2).sum(axis=-1, keepdims=True))[..., 0]
    centres = solution[..., :2]
    return centres, np.sqrt(abs(solution[..., 2] + (centres**2).sum(axis=-1)))

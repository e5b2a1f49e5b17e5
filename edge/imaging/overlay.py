"""Draws a skeleton on an image."""

import cv2
import numpy as np

from edge.common.arrays import Array
from edge.geometry.skeleton import BONES, POINTS

SUBPIXEL_BITS = 4
TRUNK_COLOUR = (235, 235, 235)
_SIDE_COLOURS = {"Left": (80, 175, 255), "Right": (255, 200, 70)}  # orange and blue, in BGR
POINT_COLOURS = [
    next((colour for side, colour in _SIDE_COLOURS.items() if name.startswith(side)), TRUNK_COLOUR)
    for name in POINTS
]


def to_fixed_point(pixels: Array) -> list[list[int]]:
    return list(np.rint(np.clip(pixels, -4096, 4096) * 2**SUBPIXEL_BITS).astype(int).tolist())


def draw_skeleton(
    image: Array, pixels: Array, width: int = 2, colour: tuple[int, int, int] | None = None
) -> None:
    """Draw (17, 2) pixels in place. By default the left side is orange and the right blue."""
    ends, radius = to_fixed_point(pixels), (width + 1) << SUBPIXEL_BITS
    for parent, child in BONES:
        bone_colour = colour or POINT_COLOURS[child]
        cv2.line(image, ends[parent], ends[child], bone_colour, width, cv2.LINE_AA, SUBPIXEL_BITS)
        cv2.circle(image, ends[child], radius, bone_colour, -1, cv2.LINE_AA, SUBPIXEL_BITS)

"""An image as its source delivered it."""

from dataclasses import dataclass, field
from enum import IntEnum
from time import monotonic
from typing import NamedTuple

import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError


class PixelFormat(IntEnum):
    """The formats that engines read directly, numbered as in preprocess.h."""

    BGR = 0  # (height, width, 3)
    GREY = 1  # (height, width)
    YUYV = 2  # (height, width, 2), BT.601 limited range
    NV12 = 3  # (1.5 × height, width), BT.601 limited range


_CHANNEL_AXES = {PixelFormat.BGR: (3,), PixelFormat.YUYV: (2,)}


def get_image_size(image: Array, pixel_format: PixelFormat) -> tuple[int, int]:
    return image.shape[1], len(image) * 2 // 3 if pixel_format is PixelFormat.NV12 else len(image)


class StoredGeometry(NamedTuple):
    """How a video's pixels were stored, if that differs from how they are displayed."""

    size: tuple[int, int]
    orientation: Array  # the 2×2 signed permutation from stored to displayed coordinates


@dataclass(frozen=True, eq=False)
class Frame:
    image: Array | None  # None while a camera is unplugged or stalled
    pixel_format: PixelFormat = PixelFormat.BGR
    index: int = 0
    time: float = 0.0  # seconds from the source's start
    file_name: str | None = None  # for an image file
    capture_time: float = field(default_factory=monotonic)
    downscale_factor: int = 1  # of the image, relative to the camera's resolution
    stored_geometry: StoredGeometry | None = None

    @classmethod
    def from_array(
        cls, image: Array, pixel_format: PixelFormat, index: int = 0, time: float = 0.0
    ) -> "Frame":
        """Validate a caller's array. In place of BGR, it may be BGRA or single-channel grey."""
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
            actual = getattr(image, "dtype", type(image).__name__)
            raise UserError(f"`image` must be a uint8 array, as from cv2.imread, but got {actual}.")
        if not isinstance(pixel_format, PixelFormat):
            raise UserError(f"`pixel_format` is {pixel_format!r}; expected an edge.PixelFormat.")
        if pixel_format is PixelFormat.BGR and image.shape[2:] == (4,):
            image = np.ascontiguousarray(image[..., :3])
        elif pixel_format is PixelFormat.BGR and image.ndim == 2:
            pixel_format = PixelFormat.GREY
        if image.ndim < 2 or image.shape[2:] != _CHANNEL_AXES.get(pixel_format, ()):
            raise UserError(f"An array of shape {image.shape} is not a {pixel_format.name} image.")
        row_multiple = 3 if pixel_format is PixelFormat.NV12 else 1
        is_yuv = pixel_format in (PixelFormat.YUYV, PixelFormat.NV12)
        if is_yuv and (image.shape[1] % 2 or len(image) % row_multiple):
            raise UserError(
                f"An array of shape {image.shape} is not {pixel_format.name} with even sides."
            )
        return cls(image, pixel_format, index, time)

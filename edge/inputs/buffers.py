"""Converts camera buffers, whose rows may be padded, to images that engines can read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.imaging.frame import PixelFormat


class RawFormat(NamedTuple):
    channel_count: int  # of the packed image
    conversion: PixelFormat | int  # the format that engines know it as, or OpenCV's code for BGR
    chroma_plane_count: int = 0  # of half height, which follow the first plane

    @property
    def is_yuv(self) -> bool:
        return self.channel_count == 2 or self.chroma_plane_count > 0


RAW_FORMATS = {
    "BGR": RawFormat(3, PixelFormat.BGR),
    "GREY": RawFormat(1, PixelFormat.GREY),
    "YUYV": RawFormat(2, PixelFormat.YUYV),
    "NV12": RawFormat(1, PixelFormat.NV12, 1),
    "RGB": RawFormat(3, cv2.COLOR_RGB2BGR),
    "BGRA": RawFormat(4, cv2.COLOR_BGRA2BGR),
    "RGBA": RawFormat(4, cv2.COLOR_RGBA2BGR),
    "UYVY": RawFormat(2, cv2.COLOR_YUV2BGR_UYVY),
    "YVYU": RawFormat(2, cv2.COLOR_YUV2BGR_YVYU),
    "NV21": RawFormat(1, cv2.COLOR_YUV2BGR_NV21, 1),
    "I420": RawFormat(1, cv2.COLOR_YUV2BGR_I420, 2),
    "YV12": RawFormat(1, cv2.COLOR_YUV2BGR_YV12, 2),
}
_JPEG_FLAGS = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}
# One table serves luma and chroma, to within two levels.
_TO_LIMITED_RANGE = np.rint(128 + (np.arange(256) - 128) * 219 / 255).astype(np.uint8)


@dataclass(frozen=True)
class BufferLayout:
    format: str  # a key of RAW_FORMATS
    size: tuple[int, int]
    strides: Sequence[int]  # bytes from one row to the next, for each plane
    offsets: Sequence[int]  # of each plane, in bytes
    is_full_range: bool = False

    def __post_init__(self) -> None:
        raw_format, (width, height) = RAW_FORMATS[self.format], self.size
        if raw_format.is_yuv and (width % 2 or (raw_format.chroma_plane_count and height % 2)):
            raise UserError(f"The frames are {width}×{height} {self.format}; expected even sides.")


def unpack_raw(buffer: Array, layout: BufferLayout) -> tuple[Array | None, PixelFormat]:
    """Copy the image out of `buffer`. It is None if the buffer is too short."""
    raw_format, (width, height) = RAW_FORMATS[layout.format], layout.size
    channel_count, conversion, chroma_count = raw_format
    shapes = [(height, width * channel_count)]
    shapes += [(height // 2, width // max(chroma_count, 1))] * chroma_count
    ends = np.cumsum([rows * row_length for rows, row_length in shapes])
    packed = np.empty(ends[-1], np.uint8)
    planes = zip(np.split(packed, ends[:-1]), shapes, layout.strides, layout.offsets, strict=False)
    for destination, (rows, row_length), stride, offset in planes:
        if offset + (rows - 1) * stride + row_length > len(buffer):
            return None, PixelFormat.BGR
        plane = np.ndarray((rows, row_length), np.uint8, buffer, offset, (stride, 1))
        destination.reshape(plane.shape)[:] = plane
    image = (
        packed.reshape(-1, width, channel_count) if channel_count > 1 else packed.reshape(-1, width)
    )
    if raw_format.is_yuv and layout.is_full_range:
        image = cv2.LUT(image, _TO_LIMITED_RANGE)
    if isinstance(conversion, PixelFormat):
        return image, conversion
    return cv2.cvtColor(image, conversion), PixelFormat.BGR


def decode_jpeg(buffer: Array, downscale_factor: int) -> Array | None:
    """Return None for a damaged image. OpenCV 4 itself accepts a truncated one."""
    data = buffer.tobytes()
    end_of_image, start_of_scan = data.rfind(b"\xff\xd9"), data.rfind(b"\xff\xda")
    if end_of_image <= start_of_scan:
        return None
    return cv2.imdecode(buffer, _JPEG_FLAGS[downscale_factor])

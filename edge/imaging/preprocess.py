"""Converts a raw frame to a view on the CPU. preprocess.h does the same on the GPU."""

import sys
from pathlib import Path
from typing import NamedTuple

import cv2

from edge.common.arrays import Array
from edge.geometry.remap import RemapTable
from edge.imaging.frame import PixelFormat

_TO_BGR = {
    PixelFormat.GREY: cv2.COLOR_GRAY2BGR,
    PixelFormat.YUYV: cv2.COLOR_YUV2BGR_YUYV,
    PixelFormat.NV12: cv2.COLOR_YUV2BGR_NV12,
}


class RawImage(NamedTuple):
    """An image that has not been preprocessed, with the table that remaps it to a view."""

    pixels: Array
    pixel_format: PixelFormat
    table: RemapTable

    def get_roi_planes(self) -> list[Array]:
        """Return the part of each plane that the table samples, without copying."""
        planes = [self.table.crop(self.pixels)]
        if self.pixel_format is PixelFormat.NV12:
            left, top, right, bottom = self.table.roi
            chroma = self.pixels[len(self.pixels) * 2 // 3 :]
            planes.append(chroma[top // 2 : bottom // 2, left:right])
        return planes

    def to_view(self) -> Array:
        cropped, *chroma = self.get_roi_planes()
        if self.pixel_format is PixelFormat.GREY:
            return to_bgr(self.table.remap_cropped(cropped), self.pixel_format)
        if chroma:
            pairs = chroma[0].reshape(len(chroma[0]), -1, 2)
            bgr = cv2.cvtColorTwoPlane(cropped, pairs, _TO_BGR[self.pixel_format])
            return self.table.remap_cropped(bgr)
        return self.table.remap_cropped(to_bgr(cropped, self.pixel_format))


def to_bgr(image: Array, pixel_format: PixelFormat) -> Array:
    return image if pixel_format is PixelFormat.BGR else cv2.cvtColor(image, _TO_BGR[pixel_format])


def find_kernel() -> Path | None:
    """Return the compiled CUDA kernel, which exists if nvcc was available at install time."""
    paths = (Path(entry, "preprocess.fatbin") for entry in sys.modules["edge.imaging"].__path__)
    return next(filter(Path.exists, paths), None)

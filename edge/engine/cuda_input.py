"""Moves one input from host memory into a network's input tensor on the GPU."""

import logging
import math
from typing import Any

import numpy as np

from edge.common.arrays import Array
from edge.imaging.preprocess import RawImage, find_kernel

logger = logging.getLogger(__name__)

_BLOCK = (32, 4, 1)


def load_kernel(cuda: Any) -> Any:
    """Return the preprocessing kernel, or None if it was not compiled."""
    if not (path := find_kernel()):
        logger.warning("The CUDA kernel is not built, so the CPU preprocesses. Run make install.")
        return None
    return cuda.module_from_file(str(path)).get_function("preprocess").prepare("PPPiiiiii")


def _get_planes(value: Array | RawImage) -> list[Array]:
    return value.get_roi_planes() if isinstance(value, RawImage) else [value]


class InputBuffer:
    """Pinned memory for inputs like `example`, with a device copy unless it `is_mapped`."""

    def __init__(self, cuda: Any, example: Array | RawImage, is_mapped: bool) -> None:
        self._cuda, planes = cuda, _get_planes(example)
        ends = np.cumsum([plane.size for plane in planes])
        flags = cuda.host_alloc_flags.DEVICEMAP if is_mapped else 0
        self._pinned = cuda.pagelocked_empty(int(ends[-1]), np.uint8, mem_flags=flags)
        parts = zip(np.split(self._pinned, ends[:-1]), planes, strict=True)
        self._pinned_planes = [part.reshape(plane.shape) for part, plane in parts]
        self._device_copy = None if is_mapped else cuda.mem_alloc(self._pinned.nbytes)
        memory = self._device_copy
        self._address = int(self._pinned.base.get_device_pointer() if memory is None else memory)
        self._coordinates = None
        if isinstance(example, RawImage):
            table = example.table
            self._coordinates = cuda.to_device(np.ascontiguousarray(table.sample_coordinates))
            self._view_size = table.view.size
            self._source = *planes[0].shape[1::-1], example.pixel_format, table.downscale_factor

    def write(self, value: Array | RawImage, upload_stream: Any) -> None:
        for pinned, plane in zip(self._pinned_planes, _get_planes(value), strict=True):
            np.copyto(pinned, plane)
        if self._device_copy is not None:
            self._cuda.memcpy_htod_async(self._device_copy, self._pinned, upload_stream)

    def enqueue_preprocessing(self, kernel: Any, destination: int, stream: Any) -> None:
        """Remap a raw image to `destination`, or copy an input that needs no preprocessing."""
        if self._coordinates is None:
            self._cuda.memcpy_dtod_async(destination, self._address, self._pinned.nbytes, stream)
            return
        width, height = self._view_size
        grid = math.ceil(width / _BLOCK[0]), math.ceil(height / _BLOCK[1])
        pointers = self._address, int(self._coordinates), destination
        kernel.prepared_async_call(grid, _BLOCK, stream, *pointers, *self._source, width, height)

"""Streams frames from a V4L2 device through memory-mapped buffers.

OpenCV's capture ignores the row stride, the quantization range and the driver's error flag.
"""

import ctypes
import fcntl
import mmap
import os
import select
import struct
from contextlib import suppress
from ctypes import c_long, c_uint32, c_uint64
from time import monotonic

import numpy as np

from edge.common.errors import UserError
from edge.imaging.frame import Frame, PixelFormat
from edge.inputs.buffers import BufferLayout, decode_jpeg, unpack_raw
from edge.inputs.camera import Capture
from edge.inputs.camera_mode import FORMATS, CameraMode, choose_downscale_factor
from edge.inputs.v4l2_device import MULTI_PLANAR, SINGLE_PLANAR, Device

_BUFFER_COUNT = 4

# Constants, ioctl numbers and structures from linux/videodev2.h, for 64-bit systems
_S_FMT, _S_PARM, _REQBUFS, _STREAMON = 0xC0D05605, 0xC0CC5616, 0xC0145608, 0x40045612
_QUERYBUF, _QBUF, _DQBUF = 0xC0585609, 0xC058560F, 0xC0585611
_MEMORY_MMAP, _FIELD_NONE, _COLORSPACE_JPEG, _FULL_RANGE = 1, 1, 7, 1
_FLAG_ERROR, _FLAG_MONOTONIC = 0x40, 0x2000
_FORMAT_HEAD = struct.Struct("I4xII4sI")  # type, width, height, pixelformat, field
# Byte offsets of bytesperline, colorspace and quantization in v4l2_format
_FORMAT_OFFSETS = {SINGLE_PLANAR: (24, 32, 48), MULTI_PLANAR: (32, 24, 191)}
_STREAM_PARAMETERS = struct.Struct("I8xII184x")  # type, timeperframe


class _Plane(ctypes.Structure):
    _fields_ = (
        ("bytesused", c_uint32), ("length", c_uint32), ("offset", c_uint64),
        ("data_offset", c_uint32), ("reserved", c_uint32 * 11),
    )  # fmt: skip


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("index", c_uint32), ("type", c_uint32), ("bytesused", c_uint32), ("flags", c_uint32),
        ("field", c_uint32), ("seconds", c_long), ("microseconds", c_long),
        ("timecode", c_uint32 * 4), ("sequence", c_uint32), ("memory", c_uint32),
        ("offset", c_uint64), ("length", c_uint32), ("reserved", c_uint32 * 2),
    )  # fmt: skip


class V4l2Capture(Capture):
    def __init__(self, device: Device, mode: CameraMode, min_stride: int = 0) -> None:
        """The driver may grant another mode than `mode`, and a longer stride than `min_stride`."""
        self._type, self._plane = device.buffer_type or SINGLE_PLANAR, _Plane()
        self._mappings: list[mmap.mmap] = []
        self._descriptor = os.open(device.path, os.O_RDWR | os.O_NONBLOCK)
        try:
            self._set_mode(mode, min_stride)
            self._start_streaming()
        except BaseException:
            self.close()
            raise

    def _set_mode(self, requested: CameraMode, min_stride: int) -> None:
        stride_offset, colorspace_offset, range_offset = _FORMAT_OFFSETS[self._type]
        settings = bytearray(208)
        head = self._type, *requested.size, requested.format.encode(), _FIELD_NONE
        _FORMAT_HEAD.pack_into(settings, 0, *head)
        struct.pack_into("I", settings, stride_offset, min_stride)
        fcntl.ioctl(self._descriptor, _S_FMT, settings)
        _, width, height, code, _ = _FORMAT_HEAD.unpack_from(settings)
        if (code := code.decode("latin-1")) not in FORMATS:
            raise UserError(f"The driver granted the format {code}; expected {requested.format}.")

        interval = self._type, 1000, round(1000 * requested.frame_rate)
        parameters = bytearray(_STREAM_PARAMETERS.pack(*interval))
        with suppress(OSError):  # a camera with a fixed frame rate need not support this
            fcntl.ioctl(self._descriptor, _S_PARM, parameters)
        _, numerator, denominator = _STREAM_PARAMETERS.unpack(parameters)
        frame_rate = denominator / numerator if numerator * denominator else requested.frame_rate
        self.mode = CameraMode(code, (width, height), frame_rate)

        self.layout, self._downscale_factor = None, 1
        if code == "MJPG":  # which decodes several times as fast at a reduced size
            self._downscale_factor = choose_downscale_factor(self.mode.size)
            return
        (stride,) = struct.unpack_from("I", settings, stride_offset)
        quantization = settings[range_offset] or settings[colorspace_offset] == _COLORSPACE_JPEG
        planes = (stride, stride), (0, stride * height)
        self.layout = BufferLayout(code, self.mode.size, *planes, quantization == _FULL_RANGE)

    def _start_streaming(self) -> None:
        request = bytearray(struct.pack("III8x", _BUFFER_COUNT, self._type, _MEMORY_MMAP))
        fcntl.ioctl(self._descriptor, _REQBUFS, request)
        for index in range(struct.unpack_from("I", request)[0]):
            _, plane = self._call_buffer_ioctl(_QUERYBUF, index)
            self._mappings.append(mmap.mmap(self._descriptor, plane.length, offset=plane.offset))
            self._call_buffer_ioctl(_QBUF, index)
        fcntl.ioctl(self._descriptor, _STREAMON, struct.pack("I", self._type))

    def _call_buffer_ioctl(self, request: int, index: int = 0) -> tuple[_Buffer, _Buffer | _Plane]:
        """Return the buffer, and the structure that has its offset, length and bytes used."""
        buffer = _Buffer(index=index, type=self._type, memory=_MEMORY_MMAP)
        if self._type == MULTI_PLANAR:
            buffer.offset, buffer.length = ctypes.addressof(self._plane), 1
        fcntl.ioctl(self._descriptor, request, buffer)
        return buffer, self._plane if self._type == MULTI_PLANAR else buffer

    def read_frame(self, timeout: float) -> Frame | None:
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        if not poller.poll(1000 * timeout):
            return None
        buffer, plane = self._call_buffer_ioctl(_DQBUF)
        capture_time = monotonic()
        if buffer.flags & _FLAG_MONOTONIC:
            timestamp = buffer.seconds + buffer.microseconds / 1e6
            if 0 < capture_time - timestamp < 1:  # some drivers set the flag for another clock
                capture_time = timestamp
        image, pixel_format = None, PixelFormat.BGR
        if not buffer.flags & _FLAG_ERROR:
            data = np.frombuffer(self._mappings[buffer.index], np.uint8)
            data = data[self._plane.data_offset : plane.bytesused]
            if self.layout:
                image, pixel_format = unpack_raw(data, self.layout)
            else:
                image = decode_jpeg(data, self._downscale_factor)
        self._call_buffer_ioctl(_QBUF, buffer.index)
        return Frame(
            image, pixel_format, capture_time=capture_time, downscale_factor=self._downscale_factor
        )

    def close(self) -> None:
        self._mappings.clear()
        os.close(self._descriptor)

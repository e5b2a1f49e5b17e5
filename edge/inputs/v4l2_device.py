"""Lists V4L2 devices and their modes."""

import fcntl
import itertools
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge.common.files import get_natural_sort_key
from edge.inputs.camera_mode import FORMATS, CameraMode

_COMMON_SIZES = ((640, 480), (800, 600), (1280, 720), (1280, 960), (1920, 1080))

# Constants, ioctl numbers and structures from linux/videodev2.h
SINGLE_PLANAR, MULTI_PLANAR = 1, 9  # buffer types
_CAP_SINGLE_PLANAR, _CAP_MULTI_PLANAR, _DISCRETE = 0x1, 0x1000, 1
_QUERYCAP = 0x80685600, struct.Struct("16s32s32sIII12x")
_ENUM_FMT = 0xC0405602, struct.Struct("III32s4s16x")
_ENUM_FRAMESIZES = 0xC02C564A, struct.Struct("I4sI6I8x")
_ENUM_FRAMEINTERVALS = 0xC034564B, struct.Struct("I4sIII6I8x")


@dataclass(frozen=True)
class Device:
    path: Path
    name: str
    bus: str
    buffer_type: int | None  # None for a node that captures no video, such as UVC's metadata node
    modes: tuple[CameraMode, ...]

    @property
    def readable_modes(self) -> list[CameraMode]:
        return [mode for mode in self.modes if mode.format in FORMATS]


def query_device(path: Path) -> Device:
    """Raises OSError if `path` is missing, inaccessible or not a V4L2 device."""
    descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        request, structure = _QUERYCAP
        reply = fcntl.ioctl(descriptor, request, bytes(structure.size))
        _, name, bus, _, _, capabilities = structure.unpack(reply)
        types = (_CAP_SINGLE_PLANAR, SINGLE_PLANAR), (_CAP_MULTI_PLANAR, MULTI_PLANAR)
        buffer_type = next((value for flag, value in types if capabilities & flag), None)
        modes = tuple(_enumerate_modes(descriptor, buffer_type)) if buffer_type else ()
        name, bus = (text.split(b"\0")[0].decode(errors="replace") for text in (name, bus))
        return Device(path, name, bus, buffer_type, modes)
    finally:
        os.close(descriptor)


def list_cameras() -> list[Device]:
    """Return the capture devices that this user can open."""
    devices = []
    for path in sorted(Path("/dev").glob("video*"), key=get_natural_sort_key):
        with suppress(OSError):
            devices.append(query_device(path))
    return [device for device in devices if device.buffer_type]


def _enumerate(descriptor: int, ioctl: tuple[int, struct.Struct], query: bytes) -> Iterator[Any]:
    """Yield each reply of an ioctl whose structure starts with an index and `query`."""
    request, structure = ioctl
    for index in itertools.count():
        argument = (struct.pack("I", index) + query).ljust(structure.size, b"\0")
        try:
            yield structure.unpack(fcntl.ioctl(descriptor, request, argument))
        except OSError:
            return


def _enumerate_modes(descriptor: int, buffer_type: int) -> Iterator[CameraMode]:
    for *_, code in _enumerate(descriptor, _ENUM_FMT, struct.pack("I", buffer_type)):
        sizes: list[tuple[int, int]] = []
        # A discrete size is (a, b). A stepwise one has widths a to b and heights c to d.
        for _, _, size_type, a, b, _, c, d, _ in _enumerate(descriptor, _ENUM_FRAMESIZES, code):
            in_range = [(w, h) for w, h in _COMMON_SIZES if a <= w <= b and c <= h <= d]
            sizes += [(a, b)] if size_type == _DISCRETE else in_range or [(b, d)]
        for size in sizes or _COMMON_SIZES[:1]:
            replies = _enumerate(descriptor, _ENUM_FRAMEINTERVALS, code + struct.pack("II", *size))
            for frame_rate in [reply[6] / reply[5] for reply in replies if reply[5]] or [30.0]:
                yield CameraMode(code.decode(errors="replace").strip(), size, frame_rate)

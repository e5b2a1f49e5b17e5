"""Opens frame sources and headset pose sources by name."""

import os
import re
from numbers import Real
from pathlib import Path

from edge.common.errors import UserError
from edge.imaging.image_file import is_image_name
from edge.inputs.csi import open_csi_camera
from edge.inputs.gstreamer import open_pipeline
from edge.inputs.headset import FilePoseSource, HeadsetPoseSource
from edge.inputs.headset_udp import UdpPoseSource
from edge.inputs.image_files import ImageFileSource
from edge.inputs.recording_layout import is_recording
from edge.inputs.source import FrameSource
from edge.inputs.v4l2_camera import open_v4l2_camera
from edge.inputs.vmt import VmtPoseSource


def is_gstreamer_source(name: str) -> bool:
    return bool(re.search(r"^csi:\d+$|!\s*appsink\b", name)) and not os.path.exists(name)


def open_camera(name: str, mode: str = "", lens_size: tuple[int, int] | None = None) -> FrameSource:
    """`name` is a device, its number, csi:N, or a GStreamer pipeline that ends in appsink."""
    if not is_gstreamer_source(name):
        return open_v4l2_camera(
            Path(f"/dev/video{name}" if name.isdecimal() else name), mode, lens_size
        )
    if csi := re.fullmatch(r"csi:(\d+)", name):
        return open_csi_camera(int(csi[1]), mode, lens_size)
    if mode:
        raise UserError("`mode` does not apply to a GStreamer pipeline. Put caps in the pipeline.")
    return open_pipeline(name)


def open_recording(name: str, is_paced: bool = False, fps: float | None = None) -> FrameSource:
    """`name` is a video, a URL, "-" for standard input, an image, or a directory."""
    from edge.inputs.recording import RecordingSource  # PyAV takes a while to import
    from edge.inputs.video import VideoSource, is_url

    if fps is not None and not (isinstance(fps, Real) and 0.01 <= fps <= 1000):
        raise UserError(f"`fps` is {fps!r}; expected 0.01 to 1000.")
    if name != "-" and not is_url(name):
        path = Path(name)
        if is_recording(path):
            if fps is not None:
                raise UserError("`fps` does not apply to a recording, which has its own timing.")
            return RecordingSource(path, is_paced)
        if path.is_dir() or (path.is_file() and is_image_name(path.name)):
            return ImageFileSource(path, is_paced, fps)
        if not (path.is_file() or path.is_fifo()):
            hint = "Open a device as `camera`." if path.exists() else "Check the path."
            raise UserError(f"{name} is not a file or a directory. {hint}")
    return VideoSource(name, is_paced, fps)


def open_source(
    name: str, mode: str, lens_size: tuple[int, int] | None, is_paced: bool, fps: float | None
) -> FrameSource:
    """Open a camera or a recording, whichever `name` is."""
    is_device = Path(name).is_char_device() or name.startswith(("/dev/video", "/dev/v4l/"))
    if is_device or is_gstreamer_source(name) or (name.isdecimal() and not os.path.exists(name)):
        if fps is not None:
            raise UserError("`fps` does not apply to a camera. Use `mode`, such as @60.")
        return open_camera(name, mode, lens_size)
    if mode:
        raise UserError("`mode` applies only to a camera.")
    return open_recording(name, is_paced, fps)


def open_headset(name: str, has_floor: bool = True) -> HeadsetPoseSource:
    """`name` is [HOST:]PORT, vrchat[:HOST], vmt[:HOST[:PORT]] or a file.

    Without `has_floor`, y = 0 need not be on the floor.
    """
    kind, _, host = name.partition(":")
    if kind == "vrchat":
        from edge.inputs.oscquery import OscQueryPoseSource

        return OscQueryPoseSource(host)
    if kind == "vmt":
        return VmtPoseSource(host)
    if name.rpartition(":")[2].isdecimal():
        source = UdpPoseSource(name)
        source.has_floor = has_floor
        return source
    if os.path.isfile(name):
        return FilePoseSource(Path(name), has_floor)
    raise UserError(f"`headset` {name} is not a port, HOST:PORT, vrchat, vmt, or a file.")

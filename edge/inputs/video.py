"""Decodes a video file, a network stream or standard input, as it is meant to be displayed."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.imaging.frame import Frame, StoredGeometry
from edge.imaging.image_file import check_image_size
from edge.inputs.source import FrameSource
from edge.inputs.timeline import Timeline

logger = logging.getLogger(__name__)

_NETWORK_TIMEOUT_SECONDS = 10
_MAX_CONSECUTIVE_READ_ERRORS = 50


def is_url(name: str) -> bool:
    return bool(re.match(r"(rtsps?|https?)://", name, re.IGNORECASE))


class VideoSource(FrameSource):
    def __init__(self, name: str, is_paced: bool = False, frame_rate: float | None = None) -> None:
        """`name` is a path, a URL or "-". A `frame_rate` replaces the video's own timestamps."""
        # A URL's user information and query may hold a password.
        self._label = re.sub(r"(?<=://)[^/]*@|\?.*", "", name) if is_url(name) else name
        self._uses_timestamps = frame_rate is None
        with ExitStack() as stack:
            try:
                self._container = self._open_container(name, stack)
                self._stream = stream = self._container.streams.video[0]
            except (av.FFmpegError, IndexError) as error:
                if is_url(name) and isinstance(error, av.FFmpegError):
                    raise UserError(f"Cannot open {self._label}: {error.strerror}.") from None
                raise UserError(
                    f"{self._label} is damaged, or is not a video or an image."
                ) from None
            size = stream.codec_context.width, stream.codec_context.height
            if any(size):
                check_image_size(*size)
            self._resources = stack.pop_all()
        stated_rate = float(stream.guessed_rate or stream.average_rate or 0)
        self.frame_rate = frame_rate or (stated_rate if 0 < stated_rate < 1000 else self.frame_rate)
        self._duration = _get_duration(stream)
        self.frame_count = stream.frames or round(self._duration * stated_rate) or None
        self.is_live = is_url(name) and not (self._duration or self._container.duration)
        self.is_paced = is_paced and not self.is_live
        super().__init__(f"{self._label}, {size[0]}×{size[1]} at {self.frame_rate:.4g} fps")

    @staticmethod
    def _open_container(name: str, stack: ExitStack) -> Any:
        if is_url(name):
            options = {"rtsp_flags": "prefer_tcp", "tls_verify": "1"}
            return stack.enter_context(
                av.open(name, options=options, timeout=_NETWORK_TIMEOUT_SECONDS)
            )
        # As a file object, so that FFmpeg never takes the name for a protocol or a pattern.
        file = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))  # noqa: SIM115
        # With sortdts, an AVI file's timestamps come from its index, so they survive lost frames.
        options = {"protocol_whitelist": "file", "fflags": "+sortdts"}
        return stack.enter_context(av.open(file, "r", options=options))

    def read_frames(self) -> Iterator[Frame]:
        timeline, frame = Timeline(self.frame_rate), None
        for decoded in self._decode_frames():
            index, time, lost_count = timeline.add_frame(
                decoded.time if self._uses_timestamps else None
            )
            if lost_count:
                logger.warning(f"{lost_count} frames are missing or damaged before {time:.2f} s.")
            self.damaged_count += lost_count
            image, geometry = self._convert_to_display(decoded)
            frame = Frame(image, index=index, time=time, stored_geometry=geometry)
            yield replace(frame, capture_time=self.wait_until_due(time))
        if self.stop_event.is_set():
            return
        if not frame:
            raise UserError(f"{self._label} holds no frame that can be decoded.")
        if self._uses_timestamps and frame.time + 0.1 + 3 / self.frame_rate < self._duration:
            logger.warning(
                f"{self._label} is truncated: "
                f"it ends at {frame.time:.2f} s of {self._duration:.2f} s."
            )

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        """Skip whatever is damaged. The timestamps of later frames show how much that was."""
        error_count = 0
        while not self.stop_event.is_set():
            try:
                for packet in self._container.demux(self._stream):
                    try:
                        frames = packet.decode()
                    except av.InvalidDataError:
                        continue
                    error_count = 0
                    yield from (frame for frame in frames if not frame.is_corrupt)
                return
            except av.FFmpegError as error:
                error_count += 1
                is_damage = isinstance(error, av.InvalidDataError)
                if not is_damage or error_count == _MAX_CONSECUTIVE_READ_ERRORS:
                    raise UserError(f"Cannot read {self._label}: {error.strerror}.") from None

    def _convert_to_display(self, frame: av.VideoFrame) -> tuple[Array, StoredGeometry | None]:
        """Apply the pixel aspect ratio, rotation and flip."""
        image, pixel_aspect = (
            frame.to_ndarray(format="bgr24"),
            self._stream.sample_aspect_ratio or 1,
        )
        orientation = np.eye(2, dtype=int)
        if matrix := frame.side_data.get("DISPLAYMATRIX"):
            values = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].T
            orientation = np.sign(values) * (abs(values) > abs(values).max(axis=0) / 2)
        if pixel_aspect == 1 and np.trace(orientation) == 2:
            return image, None
        if abs(orientation).sum() != 2:
            raise UserError(
                f"{self._label} has a rotation tag that is not a multiple of 90 degrees."
            )
        display_size = round(frame.width * pixel_aspect), frame.height
        check_image_size(*display_size)
        resized = cv2.resize(image, display_size, interpolation=cv2.INTER_CUBIC)
        turned = resized if orientation[0, 0] else resized.swapaxes(0, 1)
        x_step, y_step = orientation.sum(axis=1)
        geometry = StoredGeometry((frame.width, frame.height), orientation)
        return np.ascontiguousarray(turned[::y_step, ::x_step]), geometry

    def _release_resources(self) -> None:
        self._resources.close()


def _get_duration(stream: Any) -> float:
    """Return the video stream's own seconds, or 0. The container's include a longer audio track."""
    if tag := re.fullmatch(r"(\d+):(\d+):([\d.]+)", stream.metadata.get("DURATION", "")):
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
    # A truncated AVI file's duration is estimated from its size, but its frame count is stated.
    counted = stream.frames / stream.average_rate if stream.average_rate else 0
    return float(max((stream.duration or 0) * stream.time_base, counted))

"""Saves a run's raw frames, headset poses and calibration, so that it can be replayed exactly."""

import json
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from edge.common.errors import UserError
from edge.geometry.calibration import Calibration, write_calibration
from edge.imaging.frame import Frame, get_image_size
from edge.inputs import recording_layout as layout
from edge.inputs.headset import format_pose_line
from edge.outputs.record_writer import RecordWriter
from edge.outputs.sink import Sink
from edge.tracking.result import Result


class RecordingSink(Sink):
    needs_image = True

    def __init__(self, directory: Path, calibration: Calibration, frame_rate: float) -> None:
        self.name, self._latency, self._frame_rate = str(directory), calibration.latency, frame_rate
        write_calibration(directory / layout.CALIBRATION_FILE, calibration)
        with ExitStack() as stack:
            self._index, self._poses = (
                stack.enter_context(closing(RecordWriter(directory / name)))
                for name in (layout.FRAME_INDEX_FILE, layout.HEADSET_FILE)
            )
            video = stack.enter_context((directory / layout.LOSSLESS_VIDEO_FILE).open("wb"))
            self._muxer = stack.enter_context(av.open(video, "w", "avi"))
            self._resources = stack.pop_all()
        self._stream: Any = None
        self._layout: object = None
        self._image_count = 0

    def write(self, result: Result) -> None:
        frame, stored = result.frame, result.frame.stored_geometry
        if frame.image is not None:
            self._encode_image(frame)
        if pose := result.headset_pose:
            line = format_pose_line(pose._replace(time=frame.time - (self._latency or 0)))
            self._poses.write(line.encode())
        record = {
            "frame": frame.index,
            "time": frame.time,
            "format": frame.pixel_format.name,
            "downscale": frame.downscale_factor,
            "stored": stored and {"size": stored.size, "orientation": stored.orientation.tolist()},
            "image": frame.image is not None,
            "pose": pose is not None,
        }
        self._index.write(json.dumps(record).encode() + b"\n")

    def _encode_image(self, frame: Frame) -> None:
        """Ut Video is lossless, and several times as fast as FFV1 or PNG."""
        assert frame.image is not None
        packed, planar = layout.FFMPEG_FORMATS[frame.pixel_format]
        size = get_image_size(frame.image, frame.pixel_format)
        if not self._stream:
            rate = Fraction(self._frame_rate).limit_denominator(1001)
            self._stream = self._muxer.add_stream(
                "ffvhuff" if planar == "gray" else "utvideo", rate
            )
            codec, self._layout = self._stream.codec_context, (size, packed)
            (codec.width, codec.height), codec.pix_fmt = size, planar
        if self._layout != (size, packed):
            raise UserError(f"The image's size or format changed, so {self.name} ends here.")
        stored = av.VideoFrame.from_ndarray(frame.image, packed)
        stored.pts = self._image_count  # the real times are in the frame index
        self._image_count += 1
        self._muxer.mux(self._stream.encode(stored))

    def close(self) -> None:
        with self._resources:
            if self._stream:
                self._muxer.mux(self._stream.encode())

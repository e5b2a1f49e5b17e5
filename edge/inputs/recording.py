"""Replays a recording directory: its frames, its headset poses and its calibration."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.geometry.calibration import read_calibration
from edge.imaging.frame import Frame, PixelFormat, StoredGeometry
from edge.inputs import recording_layout as layout
from edge.inputs.headset import FilePoseSource, HeadsetPose
from edge.inputs.video import VideoSource


class RecordingSource(VideoSource):
    def __init__(self, directory: Path, is_paced: bool = False) -> None:
        self.calibration = read_calibration(directory / layout.CALIBRATION_FILE)
        self._records = _read_frame_index(directory / layout.FRAME_INDEX_FILE)
        headset_path = directory / layout.HEADSET_FILE
        if headset_path.is_file() and headset_path.stat().st_size:
            self.headset = _RecordedPoseSource(headset_path, self._records)
        video = layout.LOSSLESS_VIDEO_FILE if self._records else layout.RENDERED_VIDEO_FILE
        super().__init__(str(directory / video), is_paced)

    def read_frames(self) -> Iterator[Frame]:
        if not self._records:
            yield from super().read_frames()
            return
        decoded = self._decode_frames()
        for frame, has_image, _ in self._records:
            if has_image:
                if not (stored := next(decoded, None)):  # the recorder was killed
                    return
                frame = replace(frame, image=_restore_pixels(stored, frame.pixel_format))
            yield replace(frame, capture_time=self.wait_until_due(frame.time))


_Record = tuple[Frame, bool, bool]  # and whether it had an image, and a headset pose


class _RecordedPoseSource(FilePoseSource):
    """Its floor is in the recording's calibration."""

    def __init__(self, path: Path, records: list[_Record]) -> None:
        super().__init__(path, has_floor=False)
        self._times_without_pose = {frame.time for frame, _, has_pose in records if not has_pose}

    def get_pose(self, frame: Frame, latency: float = 0.0) -> HeadsetPose | None:
        return None if frame.time in self._times_without_pose else super().get_pose(frame, latency)


def _read_frame_index(path: Path) -> list[_Record]:
    def parse_record(record: dict[str, Any]) -> _Record:
        frame = Frame(
            None, PixelFormat[record["format"]], int(record["frame"]), float(record["time"])
        )
        if stored := record["stored"]:
            geometry = StoredGeometry(tuple(stored["size"]), np.array(stored["orientation"]))
            frame = replace(frame, stored_geometry=geometry)
        return replace(frame, downscale_factor=record["downscale"]), record["image"], record["pose"]

    try:
        lines = path.read_bytes().splitlines() if path.exists() else []
        return [parse_record(json.loads(line)) for line in lines if line.strip()]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error!r}.") from None


def _restore_pixels(stored: av.VideoFrame, pixel_format: PixelFormat) -> Array:
    return stored.to_ndarray(format=layout.FFMPEG_FORMATS[pixel_format][0])

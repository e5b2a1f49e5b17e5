"""Lets a build use a user's own video or photos, whose lens and rotation are unknown."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import cv2

from edge.common.arrays import Array
from edge.data.reader import FrameFiles, find_frames
from edge.engine.directory import SHIPPED_ENGINE
from edge.geometry.lens import Lens
from edge.geometry.remap import get_remap_table
from edge.imaging.preprocess import to_bgr
from edge.inputs.factory import open_recording
from edge.inputs.recording_layout import is_recording
from edge.tracking.tracker import Tracker

_MAX_VIDEO_FRAMES = 450


@contextmanager
def list_frames(path: Path) -> Iterator[list[FrameFiles]]:
    """List the frames in a directory, or extract an even sample of a video's or a recording's."""
    if not (path.is_file() or is_recording(path)):
        yield find_frames(path)
        return
    with tempfile.TemporaryDirectory() as temporary, open_recording(str(path)) as video:
        directory = Path(temporary, path.resolve().stem)
        directory.mkdir()
        step = 1 + (video.frame_count or 0) // _MAX_VIDEO_FRAMES
        for frame in video:
            if frame.image is not None and frame.index % step == 0:
                bgr = to_bgr(frame.image, frame.pixel_format)
                cv2.imencode(".jpg", bgr)[1].tofile(directory / f"{frame.index}.jpg")
        yield find_frames(directory)


class ViewReader:
    """Reads frames as views. The shipped engine detects a lens and rotation that are not stated."""

    def __init__(self, view: Lens) -> None:
        self.view = view
        self._clip: Path | None = None

    def read_view(self, frame: FrameFiles) -> Array:
        image, lens = frame.read_image()
        if frame.image.startswith("rgba/") or ".rgba." in frame.image:
            return get_remap_table(lens, self.view).remap(image)
        if frame.clip != self._clip:  # each directory may be from another camera
            self._clip = frame.clip
            self._tracker.forget()
        self._tracker.track(image)
        table = self._tracker.estimator.table
        assert table
        return get_remap_table(table.lens, self.view, table.rotation, origin=table.origin).remap(
            image
        )

    @cached_property
    def _tracker(self) -> Tracker:
        return Tracker(SHIPPED_ENGINE, target="cpu")

"""The options that choose a camera or a recording, which several commands share."""

import os
import signal
import sys
from dataclasses import dataclass
from typing import Annotated

from edge.cli.options import with_metavar
from edge.common.errors import UserError
from edge.inputs.factory import is_gstreamer_source, open_camera, open_recording
from edge.inputs.source import FrameSource


@dataclass
class SourceOptions:
    camera: Annotated[str | None, with_metavar("DEVICE")] = None
    """A V4L2 device such as /dev/video0, csi:0 on a Jetson, or a GStreamer pipeline."""
    input: Annotated[str | None, with_metavar("PATH")] = None
    """A video, an image, a directory of images, a recording, an RTSP or HTTP URL, or - for
    standard input."""
    mode: Annotated[str, with_metavar("MODE")] = ""
    """The camera's mode, such as MJPG:1280x720@60 or a part of that. By default the fastest."""
    fps: Annotated[float | None, with_metavar("RATE")] = None
    """Read a numbered directory as a sequence at this frame rate, or replace a video's timing."""

    def open_source(self, lens_size: tuple[int, int] | None, is_paced: bool) -> FrameSource:
        if bool(self.camera) == bool(self.input):
            raise UserError("Give one of --camera DEVICE or --input PATH.")
        if self.mode and not self.camera:
            raise UserError("`mode` has no effect without --camera.")
        if not self.camera:
            return open_recording(self.input or "", is_paced, self.fps)
        if self.fps is not None:
            raise UserError("`fps` has no effect without --input.")
        if is_gstreamer_source(self.camera):
            _redirect_native_stdout()
        return open_camera(self.camera, self.mode, lens_size)


def stop_on_signals(source: FrameSource) -> None:
    """The first signal stops the source, so that every file is finished. A second one kills."""

    def stop_source(signal_number: int, _: object) -> None:
        source.stop_event.set()
        signal.signal(signal_number, signal.SIG_DFL)

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal_number, stop_source)


def _redirect_native_stdout() -> None:
    """NVIDIA's GStreamer elements print to descriptor 1, which would corrupt JSON Lines there."""
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

"""A frame source for any kind of camera, which reconnects when the camera fails."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from edge.common.errors import UserError
from edge.imaging.frame import Frame
from edge.inputs.camera_mode import CameraMode
from edge.inputs.source import FrameSource

_POLL_SECONDS = 0.25
_RECONNECT_TIMEOUT_SECONDS = 2  # without a frame


class Capture(ABC):
    """One connection to a camera."""

    mode: CameraMode
    is_live = True

    @abstractmethod
    def read_frame(self, timeout: float) -> Frame | None:
        """Return None after `timeout` seconds. A damaged frame has no image.

        Raises OSError if the connection fails, and EOFError at the end of the stream.
        """

    @abstractmethod
    def close(self) -> None: ...


class CameraSource(FrameSource):
    def __init__(
        self, description: str, capture: Capture, reconnect: Callable[[], Capture]
    ) -> None:
        super().__init__(description)
        self.is_live, self.frame_rate = capture.is_live, capture.mode.frame_rate
        self._capture: Capture | None = capture
        self._reconnect = reconnect

    def read_frames(self) -> Iterator[Frame]:
        capture_time = 0.0
        frames = self._read_live_frames() if self.is_live else self._read_recorded_frames()
        for index, frame in enumerate(frames):
            if frame.image is None:
                self.damaged_count += 1
                continue
            capture_time = max(frame.capture_time, capture_time + 1e-4)
            time = max(capture_time - self.start_time, 0) if self.is_live else frame.time
            yield replace(frame, index=index, time=time, capture_time=capture_time)

    def _read_recorded_frames(self) -> Iterator[Frame]:
        with suppress(EOFError):
            while self._capture and not self.stop_event.is_set():
                if frame := self._capture.read_frame(_POLL_SECONDS):
                    yield frame

    def _read_live_frames(self) -> Iterator[Frame]:
        while True:
            deadline = monotonic() + _RECONNECT_TIMEOUT_SECONDS
            with suppress(OSError, EOFError):
                while self._capture and monotonic() < deadline and not self.stop_event.is_set():
                    if frame := self._capture.read_frame(_POLL_SECONDS):
                        yield frame
                        deadline = monotonic() + _RECONNECT_TIMEOUT_SECONDS
            self._release_resources()
            if self.stop_event.wait(_POLL_SECONDS):
                return
            with suppress(OSError, UserError):
                self._capture = self._reconnect()

    def _release_resources(self) -> None:
        capture, self._capture = self._capture, None
        if capture:
            capture.close()
